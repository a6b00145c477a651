//! The contents of the VM's vector masks and tables, inferred from the instructions that use them.

use super::match_truncation;
use crate::arch::x86_64::decode::decode_machine_instruction;
use crate::ir::{self, Code, InstructionIndex};
use crate::model::{Address, Method, RelocationKind};
use iced_x86::{Instruction, Mnemonic, Mnemonic::*, Register};

const FLOAT_SIGNS: u64 = 0x8000_0000_8000_0000;
const DOUBLE_SIGN: u64 = 1 << 63;
/// The length of the longest sequence that is matched.
const WINDOW_LENGTH: usize = 20;

/// The `size` bytes outside `method` that the instruction at `index` reads. `heap_base` is given if
/// the VM compresses oops.
pub fn infer_external_constant(
    method: &Method,
    code: &Code,
    index: InstructionIndex,
    size: usize,
    heap_base: Option<Address>,
) -> Option<Vec<u8>> {
    let decode = |it: &ir::Instruction| decode_machine_instruction(&method.code, it.pc);
    let previous = code.get_preceding(index).last().map(decode).unwrap_or_default();
    let following: Vec<_> = code.get_suffix(index).iter().take(WINDOW_LENGTH).map(decode).collect();
    if let Some(lane_size) = find_index_lane_size(&previous, &following) {
        let indexes = (0u64..).flat_map(|index| index.to_le_bytes().into_iter().take(lane_size));
        return Some(indexes.take(size).collect());
    }
    let (instruction, lifted) = (&following[0], &code.instructions[index]);
    let mut relocations = method.get_relocations(lifted.get_range()).iter();
    let is_converted = |earlier: &ir::Instruction| {
        match_truncation(&method.code, earlier).is_some()
            && decode(earlier).op0_register() == instruction.op0_register()
    };
    // A compiler's own constants are in its method, so this is one of the VM's few masks.
    let word = match instruction.mnemonic() {
        Andps | Vandps => !FLOAT_SIGNS,
        Andpd | Vandpd => !DOUBLE_SIGN,
        Xorps | Vxorps => FLOAT_SIGNS,
        Xorpd | Vxorpd => DOUBLE_SIGN,
        Pand | Vpand | Movdqu | Vmovdqu | Vmovdqu32 | Vmovdqu64 => {
            match find_truncation_compare(&previous, &following) {
                Some(Vpcmpeqd) => FLOAT_SIGNS,
                Some(_) => DOUBLE_SIGN,
                None if is_shifted_sign(&following) => DOUBLE_SIGN,
                None => infer_narrowing_mask(&following)?,
            }
        }
        // The result of a conversion that overflows.
        Cmp if code.get_preceding(index).iter().rev().take(2).any(is_converted) => {
            if instruction.op0_register().is_gpr64() { DOUBLE_SIGN } else { FLOAT_SIGNS }
        }
        // A debug build checks its heap-base register.
        Cmp if instruction.op0_register().full_register() == Register::R12 => heap_base?,
        Test if relocations
            .any(|it| matches!(it.kind, RelocationKind::Poll | RelocationKind::PollReturn)) =>
        {
            0
        }
        _ => return None,
    };
    Some(word.to_le_bytes().into_iter().cycle().take(size).collect())
}

/// If the loaded vector is compared next with the result of a truncation, the comparison.
fn find_truncation_compare(
    truncation: &Instruction,
    following: &[Instruction],
) -> Option<Mnemonic> {
    let [load, compare, ..] = following else { return None };
    let expected = match truncation.mnemonic() {
        Vcvttps2dq | Vcvttpd2dq => Vpcmpeqd,
        Vcvttps2qq | Vcvttpd2qq => Vpcmpeqq,
        _ => return None,
    };
    (compare.mnemonic() == expected && has_sources(compare, truncation, load)).then_some(expected)
}

/// Before AVX-512, `long >> n` is a logical shift, and the sign bit shifted as far then extends it.
fn is_shifted_sign(instructions: &[Instruction]) -> bool {
    let [load, shift, flip, subtract, ..] = instructions else { return false };
    let last = |it: &Instruction| it.op_register(it.op_count().saturating_sub(1));
    matches!(
        [shift, flip, subtract].map(Instruction::mnemonic),
        [Psrlq, Pxor, Psubq] | [Vpsrlq, Vpxor, Vpsubq]
    ) && [shift.op0_register(), last(flip), last(subtract)] == [load.op0_register(); 3]
}

/// C2 makes a vector of loop indexes as a broadcast plus 0, 1, 2…. Returns the lane size in bytes.
fn find_index_lane_size(broadcast: &Instruction, following: &[Instruction]) -> Option<usize> {
    let [load, add, ..] = following else { return None };
    let lane = match (broadcast.mnemonic(), add.mnemonic()) {
        (Vpbroadcastb, Vpaddb) => 1,
        (Vpbroadcastw, Vpaddw) => 2,
        (Vpbroadcastd, Vpaddd) => 4,
        (Vpbroadcastq, Vpaddq) => 8,
        _ => return None,
    };
    let is_move =
        matches!(load.mnemonic(), Movdqu | Vmovdqu | Vmovdqu32 | Vmovdqu64 | Vmovq | Vmovd);
    (is_move && has_sources(add, broadcast, load)).then_some(lane)
}

/// Whether the two sources of `instruction` are the results of `one` and `other`.
fn has_sources(instruction: &Instruction, one: &Instruction, other: &Instruction) -> bool {
    let sources = [1, 2].map(|number| instruction.op_register(number).full_register());
    [one, other].iter().all(|source| sources.contains(&source.op0_register().full_register()))
}

/// Narrowing masks each lane, then packs. The packs that follow say how far it narrows.
fn infer_narrowing_mask(instructions: &[Instruction]) -> Option<u64> {
    let is_and = |it: &Instruction| matches!(it.mnemonic(), Pand | Vpand);
    let read = instructions.first()?;
    let register = read.op0_register().full_register();
    let uses_mask = |it: &&Instruction| {
        (0..it.op_count()).any(|n| it.op_register(n).full_register() == register)
    };
    let is_masking =
        is_and(read) || instructions.iter().skip(1).take(8).find(uses_mask).is_some_and(is_and);
    let is_pack =
        |it: &&Instruction| matches!(it.mnemonic(), Packusdw | Vpackusdw | Packuswb | Vpackuswb);
    let first = instructions.iter().take(16).position(|it| is_pack(&it)).filter(|_| is_masking)?;
    let packs = instructions[first..].iter().take(4).take_while(|it| !is_and(it)).filter(is_pack);
    let from_ints: Vec<_> = packs.map(|it| matches!(it.mnemonic(), Packusdw | Vpackusdw)).collect();
    match from_ints[..] {
        [false] => Some(0x00ff_00ff_00ff_00ff),
        [true] => Some(0x0000_ffff_0000_ffff),
        [true, false] => Some(0x0000_00ff_0000_00ff),
        _ => None,
    }
}
