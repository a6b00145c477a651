//! The colored pointers of generational ZGC, whose fields hold `address << shift | color`.

use crate::arch::instruction_set::Coloring;
use crate::ir::{Code, Condition, Instruction, InstructionIndex, Opcode};
use crate::model::{Method, RelocationKind};
use std::ops::RangeInclusive;

/// The color takes this many low bits. The highest is the remap bit of the current GC phase.
pub const COLOR_SHIFTS: RangeInclusive<u8> = 13..=16;

/// Matches the barrier that starts `instructions`. Loads are `shr; ja`, weak loads `test; jne; shr`,
/// and stores `shl; or`.
pub fn match_coloring(method: &Method, instructions: &[Instruction]) -> Option<Coloring> {
    if let [test, branch, uncolor, ..] = instructions
        && let Some(test) = test.match_op(Opcode::Test)
        && branch.get_branch_condition() == Some(Condition::NotEqual)
        && uncolor.match_op(Opcode::ShiftRight).is_some()
    {
        let (bad_mask, shift) = (test.sources[1].as_constant()?, get_color_shift(uncolor)?);
        let is_barrier = is_store_good(!bad_mask & 0xff00 | 0x10, shift);
        return is_barrier.then_some(Coloring { shift, color: None });
    }
    let [first, next, ..] = instructions else { return None };
    let shift = get_color_shift(first)?;
    let mut relocations = method.get_relocations(first.get_range()).iter();
    let color = next.match_op(Opcode::Or).and_then(|op| op.sources[1].as_constant());
    let color = color.filter(|&bits| is_store_good(bits, shift)).map(|bits| bits as u16);
    let is_barrier = color.is_some()
        || next.get_branch_condition() == Some(Condition::Above)
        || relocations.any(|relocation| matches!(relocation.kind, RelocationKind::Barrier(_)));
    is_barrier.then_some(Coloring { shift, color })
}

/// The count of `instruction`, if it is a shift that can add or remove a color.
fn get_color_shift(instruction: &Instruction) -> Option<u8> {
    let op = instruction.get_single_op()?;
    let is_shift = matches!(op.opcode, Opcode::ShiftLeft | Opcode::ShiftRight)
        && op.size == 8
        && op.destination.as_gpr().is_some();
    let count = u8::try_from(op.sources[1].as_constant()?).ok()?;
    (is_shift && COLOR_SHIFTS.contains(&count)).then_some(count)
}

/// Whether the instruction at `index` may add or remove a color, if the VM colors its pointers.
pub fn is_color_operation(code: &Code, index: InstructionIndex) -> bool {
    let instruction = &code.instructions[index];
    let adds_color = || {
        let (or, shift) = (instruction.match_op(Opcode::Or)?, code.get_preceding(index).last()?);
        or.sources[1].as_constant().and(get_color_shift(shift))?;
        Some(or.size == 8 && shift.ops[0].destination == or.destination)
    };
    get_color_shift(instruction).is_some() || adds_color() == Some(true)
}

/// A store-good color has the remap bit that `shift` selects, and one bit of each of the
/// young-mark, old-mark and remembered pairs.
fn is_store_good(color: u64, shift: u8) -> bool {
    let has_one_of = |pair: u64| (color & pair).count_ones() == 1;
    color >> (shift - 1) == 1
        && color.count_ones() == 4
        && [0x30, 0x300, 0xc00].into_iter().all(has_one_of)
}
