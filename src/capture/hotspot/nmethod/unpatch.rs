//! Undoes the patches that the VM has applied to an nmethod since it installed it.
//!
//! Static stubs and barriers get their idle form. The entry of a not-entrant method and the
//! post-call nops of a deoptimized one get their bytes back. C1's patched sites stay patched, since
//! they now carry more information.

use super::{Nmethod, relocation_table::RawRelocation};
use crate::arch::{Prologue, live_code, repair_not_entrant_entry};
use crate::capture::error::{CaptureError, Result};
use crate::capture::process::PAGE_SIZE;
use crate::model::{Address, Method, Segment};

/// Completes the C1 patches that wait for a class's initialization, and copies their relocations.
pub fn finish_patches(code: &mut Segment, rows: &mut Vec<(Address, RawRelocation)>) {
    let calls = rows.iter().filter(|row| row.1 == RawRelocation::RuntimeCall);
    let patches: Vec<_> =
        calls.filter_map(|row| live_code::finish_pending_patch(code, row.0)).collect();
    for patch in patches {
        let constant = rows.iter().find(|row| row.0 == patch.copy);
        rows.extend(constant.map(|row| (patch.site.start, row.1)));
        rows.sort_by_key(|row| row.0);
    }
}

pub fn reset_sites(code: &mut Segment, rows: &[(Address, RawRelocation)]) -> Result<()> {
    let reset_site = |&(pc, raw): &(Address, RawRelocation)| match raw {
        RawRelocation::StaticStub => live_code::reset_static_stub(code, pc),
        RawRelocation::PostCallNop => live_code::reset_post_call_nop(code, pc),
        RawRelocation::PatchableBarrier { target, jumps_when_idle } => {
            live_code::write_patchable_jump(code, pc, jumps_when_idle.then_some(target))
        }
        _ => Some(()),
    };
    rows.iter().try_for_each(reset_site).ok_or(CaptureError::Malformed("relocation table"))
}

impl Nmethod<'_> {
    /// Returns whether the verified entry is intact or could be restored.
    pub(super) fn restore_entry(
        &self,
        method: &mut Method,
        rows: &[(Address, RawRelocation)],
    ) -> Result<bool> {
        let entry = method.entries.verified;
        let checked_klass = rows.iter().find_map(|&(pc, raw)| match raw {
            RawRelocation::Metadata { index: 0 } if pc == entry => {
                Some(Ok(self.method.holder.address))
            }
            RawRelocation::Metadata { index } if pc == entry => Some(self.read_metadata(index)),
            _ => None,
        });
        let shadow_pages = self.jvm.vm.find_flag("StackShadowPages", 4).unwrap_or(0) as u32;
        let prologue = Prologue {
            frame_size: method.frame_size.unwrap_or(0),
            stack_shadow_size: shadow_pages.wrapping_mul(PAGE_SIZE as u32),
            checked_klass: checked_klass.transpose()?,
        };
        Ok(repair_not_entrant_entry(&mut method.code, entry, Some(&prologue)))
    }
}
