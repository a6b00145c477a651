//! Looks up what each relocation refers to, and notes what must be kept for it.

use super::{Nmethod, relocation_table::RawRelocation};
use crate::arch::decode_code;
use crate::arch::live_code::{PointerImmediate, overwrite_bytes};
use crate::capture::error::{CaptureError, Result};
use crate::capture::hotspot::statics;
use crate::ir::{Code, Instruction, Opcode};
use crate::model::*;

const MALFORMED: CaptureError = CaptureError::Malformed("relocation table");

impl Nmethod<'_> {
    /// Also gives the code the current addresses of its objects, and ZGC's current colors. Runtime
    /// calls and external words are left unnamed.
    pub(super) fn resolve_relocations(
        &self,
        code: &mut Segment,
        rows: &[(Address, RawRelocation)],
    ) -> Result<Table<Relocation>> {
        let decoded = decode_code(code);
        let (mut relocations, mut mirror_loads) = (Vec::with_capacity(rows.len()), Vec::new());
        for &(pc, raw) in rows {
            relocations.extend(self.resolve_relocation(
                code,
                &decoded,
                pc,
                raw,
                &mut mirror_loads,
            )?);
        }
        relocations.sort_by_key(|relocation| relocation.pc);
        let mut roots = self.roots.borrow_mut();
        roots.statics.extend(statics::find_used_statics(&decoded, &mirror_loads));
        let immediates = decoded.instructions.iter().filter_map(Instruction::get_immediate);
        roots.immediates.extend(immediates.filter(|it| it.size == 8).map(|it| it.value));
        Ok(Table { rows: relocations, is_complete: true })
    }

    fn resolve_relocation(
        &self,
        code: &mut Segment,
        decoded: &Code,
        pc: Address,
        raw: RawRelocation,
        mirror_loads: &mut Vec<(Address, Address)>,
    ) -> Result<Option<Relocation>> {
        let kind = match raw {
            RawRelocation::Oop { index } => {
                RelocationKind::Oop(self.resolve_constant(code, pc, index, mirror_loads)?)
            }
            RawRelocation::Metadata { index } => {
                RelocationKind::Metadata(self.resolve_metadata(code, pc, index)?)
            }
            RawRelocation::JavaCall { dispatch, .. } => RelocationKind::JavaCall(dispatch),
            RawRelocation::StaticStub => RelocationKind::StaticStub,
            RawRelocation::RuntimeCall => RelocationKind::RuntimeCall(None),
            RawRelocation::ExternalWord => RelocationKind::ExternalWord(None),
            RawRelocation::InternalWord => RelocationKind::InternalWord,
            RawRelocation::SectionWord => RelocationKind::SectionWord,
            // JDK 8 also marks the instruction that loads a distant polling page.
            RawRelocation::Poll | RawRelocation::PollReturn
                if decoded
                    .find_instruction(pc)
                    .and_then(|it| it.match_op(Opcode::Move))
                    .is_some() =>
            {
                return Ok(None);
            }
            RawRelocation::Poll => RelocationKind::Poll,
            RawRelocation::PollReturn => RelocationKind::PollReturn,
            RawRelocation::PostCallNop => RelocationKind::PostCallNop,
            RawRelocation::EntryGuard => RelocationKind::EntryGuard,
            RawRelocation::Barrier { format } => {
                return self.patch_barrier(code, decoded, pc, format).map(Some);
            }
            RawRelocation::PatchableBarrier { target, .. } => {
                RelocationKind::PatchableBarrier { target }
            }
        };
        Ok(Some(Relocation { pc, kind }))
    }

    /// If the constant is a mirror, appends `pc` and the mirror's klass to `mirror_loads`.
    fn resolve_constant(
        &self,
        code: &mut Segment,
        pc: Address,
        index: u32,
        mirror_loads: &mut Vec<(Address, Address)>,
    ) -> Result<Option<ConstantOop>> {
        let (heap, immediate) = (self.jvm.heap, PointerImmediate::find(code, pc));
        let oops = heap.configuration.oops;
        let stored = match &immediate {
            Some(immediate) => immediate.decode_pointer(oops),
            None => self.read_stored_oop(index)?,
        };
        if stored == 0 {
            return Ok(None);
        }
        let object = heap.load_from_code(stored, self.guard)?;
        if let Some(immediate) = immediate {
            immediate.store_pointer(code, oops, object.address).ok_or(MALFORMED)?;
        }
        let mut roots = self.roots.borrow_mut();
        roots.add_object(&object);
        let detail = if heap.is_mirror(&object) {
            if let Some(klass) = heap.get_mirrored_klass(&object)? {
                roots.add_klass(&klass);
                mirror_loads.push((pc, klass.address));
            }
            Some(ConstantDetail::Mirror(heap.get_mirrored_type(&object)?))
        } else if object.klass.is_array() {
            Some(ConstantDetail::Length(heap.read_length(&object)? as u32))
        } else if heap.is_string(&object) && self.jvm.constants.has_string(&object) {
            // Reports quote this, so any other string has its text in memory or nowhere.
            heap.read_text(&object).map(ConstantDetail::Text)
        } else {
            None
        };
        Ok(Some(ConstantOop {
            address: object.address,
            class: object.klass.java_type.clone(),
            detail,
        }))
    }

    fn resolve_metadata(&self, code: &Segment, pc: Address, index: u32) -> Result<Metadata> {
        let compression = self.jvm.heap.configuration.header.klasses;
        let address = match PointerImmediate::find(code, pc) {
            Some(immediate) if index == 0 => immediate.decode_pointer(compression),
            _ => self.read_metadata(index)?,
        };
        let (metadata, klass) = self.jvm.methods.resolve_metadata(address);
        klass.inspect(|klass| self.roots.borrow_mut().add_klass(klass));
        Ok(metadata)
    }

    /// The VM may mark the end of a barrier's instruction; the model marks the start.
    fn patch_barrier(
        &self,
        code: &mut Segment,
        decoded: &Code,
        pc: Address,
        format: u8,
    ) -> Result<Relocation> {
        let zgc = self.jvm.heap.zgc.as_ref();
        let (address, bytes) =
            zgc.and_then(|zgc| zgc.get_barrier_patch(pc, format)).ok_or(MALFORMED)?;
        overwrite_bytes(code, address, &bytes).ok_or(MALFORMED)?;
        let instructions = &decoded.instructions.raw;
        let before = &instructions[..instructions.partition_point(|it| it.pc <= address)];
        Ok(Relocation {
            pc: before.last().ok_or(MALFORMED)?.pc,
            kind: RelocationKind::Barrier(format),
        })
    }
}
