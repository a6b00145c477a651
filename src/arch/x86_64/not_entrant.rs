//! Repairs the entry of a method that was made not entrant.
//!
//! The VM overwrites the first five bytes with a jump. The bytes after the jump identify which of the
//! compilers' prologues it replaced.

use super::decode::decode_machine_instruction;
use super::live_code::{BRANCH_NOP, BRANCH_SIZE, JUMP, has_bytes, overwrite_bytes};
use crate::model::{Address, Segment};

const NOP: u8 = 0x90;
/// `mov [rsp + disp32], eax`.
const STACK_BANG: [u8; 3] = [0x89, 0x84, 0x24];
/// `sub rsp, imm32`.
const FRAME_ALLOCATION: [u8; 3] = [0x48, 0x81, 0xec];
/// `mov r10, imm64`.
const KLASS_LOAD: [u8; 2] = [0x49, 0xba];
/// `push rbp`.
const FRAME_POINTER_PUSH: u8 = 0x55;
/// The start of `mov [rsp + disp], rbp`.
const FRAME_POINTER_STORE: [u8; 2] = [0x48, 0x89];

/// The values that determine the first instruction of a method.
pub struct Prologue {
    /// In bytes, with the return address.
    pub frame_size: u32,
    /// The distance of the first stack bang from the stack pointer.
    pub stack_shadow_size: u32,
    /// The class whose initialization a static method checks first, if it does.
    pub checked_klass: Option<Address>,
}

/// The bytes that follow the jump, and the bytes to write at the entry if they do.
type Repair = (Vec<u8>, Vec<u8>);

/// Returns whether the code at `entry` is intact or was repaired.
///
/// With `prologue`, the original bytes are restored. Without it, no-ops replace a no-op or a stack
/// bang, which does not change the method's result.
pub fn repair_not_entrant_entry(
    code: &mut Segment,
    entry: Address,
    prologue: Option<&Prologue>,
) -> bool {
    // An entry may also start with a jump of its own, which stays in the method.
    if !has_bytes(code, entry, &[JUMP])
        || code.get_range().contains(&decode_machine_instruction(code, entry).near_branch64())
    {
        return true;
    }
    let repairs = prologue.map_or_else(list_equivalent_repairs, list_exact_repairs);
    let repair = repairs.into_iter().find(|repair| has_bytes(code, entry + BRANCH_SIZE, &repair.0));
    repair.and_then(|repair| overwrite_bytes(code, entry, &repair.1)).is_some()
}

fn list_equivalent_repairs() -> Vec<Repair> {
    // The last two bytes of a stack bang's displacement.
    let remove_bang = |low| (vec![low, 0xff, FRAME_POINTER_PUSH], vec![NOP; 7]);
    vec![(STACK_BANG.to_vec(), vec![NOP; 5]), remove_bang(0xfe), remove_bang(0xff)]
}

fn list_exact_repairs(prologue: &Prologue) -> Vec<Repair> {
    let bang = [&STACK_BANG[..], &prologue.stack_shadow_size.wrapping_neg().to_le_bytes()].concat();
    let size = prologue.frame_size.wrapping_sub(8).to_le_bytes();
    let candidates = match prologue.checked_klass {
        Some(klass) => vec![[&KLASS_LOAD[..], &klass.to_le_bytes()].concat()],
        None => vec![
            [&BRANCH_NOP[..], &bang].concat(),
            bang,
            [&FRAME_ALLOCATION[..], &size, &FRAME_POINTER_STORE].concat(),
        ],
    };
    candidates.into_iter().map(|bytes| (bytes[BRANCH_SIZE as usize..].to_vec(), bytes)).collect()
}
