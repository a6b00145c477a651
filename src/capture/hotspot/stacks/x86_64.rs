//! The layout of HotSpot's frames on x86-64.

use crate::capture::process::{FrameRegisters, Memory};
use crate::model::{Address, Gpr};

/// The interpreter's pointer to the current bytecode.
pub const BYTECODE_POINTER: Gpr = Gpr::R13;
/// Offsets from an interpreted frame's frame pointer.
pub const SENDER_STACK_POINTER_OFFSET: i64 = -8;
pub const METHOD_OFFSET: i64 = -24;
/// The saved bytecode pointer. The second is JDK 8's, whose frames have no mirror.
pub const BYTECODE_POINTER_OFFSETS: [i64; 2] = [-64, -56];
/// The offset of the `JavaCallWrapper` from an entry frame's frame pointer.
pub const CALL_WRAPPER_OFFSET: i64 = -48;

/// The caller of a frame that has no other contents than the return address at `slot`.
pub fn pop_return_address(
    memory: &Memory,
    slot: Address,
    frame_pointer: Address,
) -> Option<FrameRegisters> {
    let pc = memory.read_uint(slot, 8).ok()?;
    Some(FrameRegisters { pc, stack_pointer: slot.checked_add(8)?, frame_pointer })
}

/// The caller of a frame that saved the frame pointer at `link`, below the return address.
pub fn pop_linked_frame(memory: &Memory, link: Address) -> Option<FrameRegisters> {
    pop_return_address(memory, link.checked_add(8)?, memory.read_uint(link, 8).ok()?)
}

/// The caller of `frame`, whose stack pointer is `height` bytes below its return address.
pub fn pop_sized_frame(
    memory: &Memory,
    frame: FrameRegisters,
    height: u64,
) -> Option<FrameRegisters> {
    match height.checked_sub(8) {
        Some(offset) => pop_linked_frame(memory, frame.stack_pointer.checked_add(offset)?),
        None => pop_return_address(memory, frame.stack_pointer, frame.frame_pointer),
    }
}

/// The return address of the call that the frame at `stack_pointer` has made.
pub fn read_pushed_return_address(memory: &Memory, stack_pointer: Address) -> Option<Address> {
    memory.read_uint(stack_pointer.checked_sub(8)?, 8).ok()
}
