//! Decodes a method's code, and separates the data in it.

use super::lift::{INSTRUCTION_SIZE, Lifter};
use crate::ir::{Code, ControlFlow, Instruction};
use crate::model::{Address, Gpr, Segment};
use rustc_hash::FxHashSet;

/// `dcps1 #0xdeae`, with which HotSpot stops at a fatal error.
const STOP: u32 = 0xd4bb_d5c1;

pub fn decode_code(segment: &Segment) -> Code {
    let words: Vec<_> =
        segment.bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    let (mut code, mut lifter, mut data_pcs) =
        (Code::default(), Lifter::default(), FxHashSet::default());
    code.instructions.reserve(words.len());
    for index in 0..words.len() {
        let pc = segment.start.wrapping_add(index as u64 * INSTRUCTION_SIZE);
        if data_pcs.remove(&pc) {
            code.instructions.push(Lifter::lift_without_effect(pc, ControlFlow::Halt));
            continue;
        }
        let instruction = match skips_decoding_of_null(&words, index) {
            true => Lifter::lift_without_effect(pc, ControlFlow::Next),
            false => lifter.lift_instruction(pc, &words[index..]),
        };
        let data = match words[index..] {
            [STOP, _, high_half, ..] if is_message_inline(&code, high_half) => {
                Some((instruction.get_next_pc(), 8))
            }
            _ => find_literal(&instruction),
        };
        if let Some((start, size)) = data {
            data_pcs.extend((0..size).step_by(4).map(|offset| start.wrapping_add(offset)));
        }
        code.instructions.push(instruction);
    }
    code
}

/// Whether the word at `index` is the branch of `mov d, s; cbz s, +8; add d, x27, s, lsl n`, where the
/// move is absent if `d` is `s`. Without it, the IR decodes null as it does any other reference.
fn skips_decoding_of_null(words: &[u32], index: usize) -> bool {
    let [branch, addition, ..] = words[index..] else { return false };
    let (source, destination) = (branch & 31, addition & 31);
    let is_copy = |word: &u32| word & 0x7fff_ffff == 0x2a00_03e0 | source << 16 | destination;
    branch & 0x7fff_ffe0 == 0x3400_0040
        && addition & 0xffff_03e0 == 0x8b00_0360 | source << 16
        && (source == destination || words[..index].last().is_some_and(is_copy))
}

/// The address and size of the constant that `instruction` loads, such as the entry guard or the
/// target of a trampoline.
fn find_literal(instruction: &Instruction) -> Option<(Address, u64)> {
    let memory =
        instruction.get_memory_operand().filter(|_| instruction.flow == ControlFlow::Next)?;
    Some((memory.get_relative_address()?, memory.size.into()))
}

/// Whether the address of a stop's message follows it, as until JDK 21. It is in `x0` since.
fn is_message_inline(preceding: &Code, high_half: u32) -> bool {
    let load =
        preceding.instructions.iter().rev().take(3).find_map(Instruction::match_pointer_load);
    high_half <= u16::MAX.into() && load.is_none_or(|(register, _)| register != Gpr::X0)
}
