//! The fixed instruction sequences that HotSpot emits on AArch64.

use super::lift::INSTRUCTION_SIZE;
use super::{decode, format};
use crate::arch::instruction_set::{Coloring, InstructionSet};
use crate::arch::listing::{ListingFormatter, Syntax};
use crate::ir::{
    Code, ControlFlow, Instruction, InstructionIndex, MicroOp, Opcode, Operand, Register, Target,
};
use crate::model::{Address, Gpr, Method, RelocationKind, Segment};

const NOP: u32 = 0xd503_201f;
/// The maximum number of instructions from the load of a branch's target to the branch.
const MAX_TARGET_LOAD_DISTANCE: usize = 6;
/// Generational ZGC's color always takes this many low bits.
const COLOR_SHIFT: u8 = 16;
/// The maximum size in bytes of an unrolled loop that a computed jump enters.
const MAX_UNROLLED_SIZE: u64 = 1024;

pub struct AArch64;

/// Whether `bytes` have the instructions with which a compiled method builds its frame.
pub fn has_prologue(bytes: &[u8]) -> bool {
    let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    let allocates = |word: u32| word & 0xffc0_03ff == 0xd100_03ff;
    words.array_windows().any(|pair| match *pair {
        // `stp x29, x30, [sp, #-16]!`, and then `mov x29, sp` or `sub sp, sp, #size`.
        [0xa9bf_7bfd, next] => next == 0x9100_03fd || allocates(next),
        // `sub sp, sp, #size; stp x29, x30, [sp, #offset]`.
        [first, save] => allocates(first) && save & 0xffc0_7fff == 0xa900_7bfd,
    })
}

/// The last instruction before `index` that writes `register`, within straight-line code.
fn find_definition(
    code: &Code,
    index: InstructionIndex,
    register: Gpr,
) -> Option<InstructionIndex> {
    let preceding = code.get_preceding(index).iter().rev().take(MAX_TARGET_LOAD_DISTANCE);
    let distance = (preceding.take_while(|it| it.flow == ControlFlow::Next))
        .position(|it| it.writes_register(Register::Gpr(register)))?;
    Some(index - distance - 1)
}

fn get_branch_register(branch: &Instruction) -> Option<Gpr> {
    branch.match_op(Opcode::Use)?.sources[0].as_gpr()
}

/// The targets of `adr x, end; sub x, x, count, lsl n; br x`, which skips part of an unrolled loop.
fn list_unrolled_entries(code: &Code, index: InstructionIndex) -> Option<Vec<Address>> {
    let branch = &code.instructions[index];
    let subtraction = find_definition(code, index, get_branch_register(branch)?)?;
    let [.., shift, subtract] = &code.instructions[subtraction].ops[..] else { return None };
    let stride = 1u64.checked_shl(shift.sources[1].as_constant()?.try_into().ok()?)?;
    let load = find_definition(code, subtraction, subtract.sources[0].as_gpr()?)?;
    let end = code.instructions[load].get_loaded_address()?;
    let size = end.checked_sub(branch.get_next_pc()).filter(|&size| size <= MAX_UNROLLED_SIZE)?;
    let is_match = (shift.opcode, subtract.opcode) == (Opcode::ShiftLeft, Opcode::Subtract);
    is_match.then(|| (0..=size / stride).map(|count| end - count * stride).collect())
}

/// The return address in `adr lr, continuation; b stub`, a call that returns elsewhere.
fn find_return_address(code: &Code, index: InstructionIndex) -> Option<Address> {
    let load =
        code.instructions[find_definition(code, index, Gpr::X30)?].match_op(Opcode::Address)?;
    load.sources[0].as_memory()?.get_relative_address()
}

fn transfers_frame_record(instruction: &Instruction) -> bool {
    let [first, second, ..] = &instruction.ops[..] else { return false };
    let names = |op: &MicroOp, register| {
        [op.destination, op.sources[0]].contains(&Operand::from_gpr(register))
            && op.get_memory_operand().is_some_and(|slot| slot.base == Some(Gpr::Sp))
    };
    names(first, Gpr::X29) && names(second, Gpr::X30)
}

impl InstructionSet for AArch64 {
    fn decode_code(&self, segment: &Segment) -> Code {
        decode::decode_code(segment)
    }

    fn find_unsupported_extension(&self, _: &Segment, _: &Code) -> Option<String> {
        None
    }

    /// The jump replaces a `nop`.
    fn repair_entry(&self, code: &mut Segment, entry: Address) -> bool {
        let first = Segment { start: entry, bytes: code.get(entry, 4).unwrap_or_default().into() };
        let leaves = |instruction: &Instruction| match instruction.flow {
            ControlFlow::Jump(Target::Direct(target)) => !code.get_range().contains(&target),
            _ => false,
        };
        if decode::decode_code(&first).instructions.iter().any(leaves) {
            code.bytes[(entry - code.start) as usize..][..4].copy_from_slice(&NOP.to_le_bytes());
        }
        true
    }

    fn get_instruction_size(&self) -> Option<u64> {
        Some(INSTRUCTION_SIZE)
    }

    fn patches_unresolved_sites(&self) -> bool {
        false
    }

    fn create_formatter(&self, _: Syntax) -> Box<dyn ListingFormatter> {
        Box::new(format::Formatter)
    }

    fn format_instruction(&self, code: &Segment, pc: Address) -> String {
        format::format_instruction(code, pc)
    }

    fn format_operand_value(&self, code: &Segment, pc: Address, bytes: &[u8]) -> String {
        format::format_operand_value(code, pc, bytes)
    }

    /// `ldr wzr, [page]`.
    fn is_poll(&self, instruction: &Instruction) -> bool {
        instruction.match_op(Opcode::Test).is_some_and(|op| op.sources[0].as_memory().is_some())
    }

    /// `ldr x8, [x28, #poll_word]; cmp sp, x8`, after the frame is removed.
    fn is_return_poll(&self, code: &Code, index: InstructionIndex) -> bool {
        let comparison =
            code.get_following(index).first().and_then(|it| it.match_op(Opcode::Compare));
        comparison.is_some_and(|op| op.sources[0].as_gpr() == Some(Gpr::Sp))
            && code.get_preceding(index).iter().rev().take(3).any(transfers_frame_record)
    }

    /// `ldr xzr, [object]`, the only comparison that the lifter gives a memory operand.
    fn is_null_check(&self, code: &Code, index: InstructionIndex) -> bool {
        code.instructions[index].match_op(Opcode::Compare).is_some()
    }

    fn is_throw_start(&self, instruction: &Instruction) -> bool {
        instruction.loads_own_address() && instruction.writes_register(Register::Gpr(Gpr::X3))
    }

    fn is_call_placeholder(&self, instruction: &Instruction) -> bool {
        instruction.is_nop()
    }

    fn find_target_load(
        &self,
        code: &Code,
        index: InstructionIndex,
    ) -> Option<(Address, InstructionIndex)> {
        let load = find_definition(code, index, get_branch_register(&code.instructions[index])?)?;
        Some((code.instructions[load].match_constant_load()?.1, load))
    }

    fn list_computed_targets(&self, code: &Code, index: InstructionIndex) -> Vec<Address> {
        list_unrolled_entries(code, index)
            .unwrap_or_else(|| Vec::from_iter(find_return_address(code, index)))
    }

    /// The load of the method, which follows an `isb`.
    fn starts_static_stub(&self, instruction: &Instruction) -> bool {
        instruction.match_pointer_load().is_some_and(|(register, _)| register == Gpr::R12)
    }

    fn saves_frame_pointer(&self, instruction: &Instruction) -> bool {
        transfers_frame_record(instruction) && instruction.reads_register(Register::Gpr(Gpr::X29))
    }

    fn pops_frame(&self, instruction: &Instruction) -> bool {
        let addition = instruction.match_op(Opcode::Add);
        addition.is_some_and(|op| op.destination.as_gpr() == Some(Gpr::Sp))
            || transfers_frame_record(instruction) && !self.saves_frame_pointer(instruction)
    }

    /// The prologue has stack bangs through `x9`, and adjusts `sp` before it saves the frame record.
    fn find_c1_osr_entry(&self, main_code: &[Instruction]) -> Option<Address> {
        let save_index = main_code.iter().rposition(|it| self.saves_frame_pointer(it))?;
        let builds_frame = |instruction: &&Instruction| {
            let uses = |register| instruction.reads_register(Register::Gpr(register));
            instruction.flow == ControlFlow::Next
                && (uses(Gpr::Sp)
                    || uses(Gpr::X9)
                    || instruction.writes_register(Register::Gpr(Gpr::X9)))
        };
        let count = main_code[..save_index].iter().rev().take_while(builds_frame).count();
        Some(main_code[save_index - count].pc)
    }

    /// HotSpot prints a label only at the start of a 4-byte row, so here it omits none.
    fn find_exception_handler(&self, _: &[Instruction]) -> Option<Address> {
        None
    }

    /// A barrier's relocation is at the load of a color or a mask, or at the branch before a shift.
    fn match_coloring(&self, method: &Method, instructions: &[Instruction]) -> Option<Coloring> {
        let first = instructions.first()?;
        let start = first.pc.saturating_sub(2 * INSTRUCTION_SIZE);
        let mut relocations = method.get_relocations(start..first.get_next_pc()).iter();
        let is_barrier = relocations.any(|it| matches!(it.kind, RelocationKind::Barrier(_)));
        is_barrier.then_some(Coloring { shift: COLOR_SHIFT, color: None })
    }

    /// `lsr x, x, #16`, and `orr x, color, x, lsl #16`.
    fn is_color_operation(&self, code: &Code, index: InstructionIndex) -> bool {
        let (shift, expected) = match &code.instructions[index].ops[..] {
            [shift] => (shift, Opcode::ShiftRight),
            [shift, or] if or.opcode == Opcode::Or => (shift, Opcode::ShiftLeft),
            _ => return false,
        };
        (shift.opcode, shift.size) == (expected, 8)
            && shift.sources[1].as_constant() == Some(COLOR_SHIFT.into())
    }
}
