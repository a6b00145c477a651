//! Finds the instructions that the VM must emulate.

use crate::analysis::{DecodedMethod, scopes::get_safepoint_instruction_pc};
use crate::arch::idioms::is_poll;
use crate::model::Address;
use std::{collections::BTreeMap, ops::Range};

/// Text prints only the first relocation in each row of this many bytes.
const ROW_SIZE: u64 = 4;
/// The largest distance between two klasses.
const CLASS_SPACE_SIZE: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Breakpoint {
    /// A call or jump whose encoding cannot hold its new target.
    Call(Address),
    /// A load of the thread field at this offset, whose value is unknown.
    ThreadRead(u32),
    /// A load of what may be a klass whose relocation the text omits.
    HiddenRelocation(u64),
    /// A safepoint poll that always stops.
    Poll,
}

/// The instructions of `decoded` that depend on a missing input. `klasses` covers the known klasses.
pub(super) fn find_breakpoints(
    decoded: &DecodedMethod,
    klasses: &Range<Address>,
) -> BTreeMap<Address, Breakpoint> {
    let (method, code) = (&decoded.method, &decoded.code);
    let reads = decoded.vm_info.unknown_thread_reads.iter();
    let reads = reads.map(|(&pc, &offset)| (pc, Breakpoint::ThreadRead(offset)));
    let may_hide = !method.relocations.is_complete && !method.get_rules().is_object_code;
    let hidden = method.relocations.rows.iter().filter(|_| may_hide).filter_map(|relocation| {
        let next = code.find_instruction(code.find_instruction(relocation.pc)?.get_next_pc())?;
        let get_row = |pc: Address| pc.wrapping_sub(method.code.start) / ROW_SIZE;
        let is_hidden = get_row(next.pc) == get_row(relocation.pc)
            && method.get_relocations(next.get_range()).is_empty();
        let value = next.get_immediate().filter(|immediate| immediate.size == 8)?.value;
        let may_be_klass = value.abs_diff(klasses.start) < CLASS_SPACE_SIZE
            && !decoded.iter_klasses().any(|klass| klass.value == value);
        (is_hidden && may_be_klass).then_some((next.pc, Breakpoint::HiddenRelocation(value)))
    });
    reads.chain(hidden).collect()
}

/// The pc of each poll that has an oop map.
pub(super) fn iter_polls(decoded: &DecodedMethod) -> impl Iterator<Item = Address> {
    let code = &decoded.code;
    decoded.method.safepoints.iter().map(|safepoint| safepoint.pc).filter(|&pc| {
        get_safepoint_instruction_pc(code, pc) == pc
            && code.find_instruction(pc).is_some_and(is_poll)
    })
}
