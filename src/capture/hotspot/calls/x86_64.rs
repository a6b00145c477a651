//! The instructions with which x86-64 code enters and leaves a frame.

use crate::capture::process::Memory;
use crate::model::{Address, Segment};
use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, Register};

/// An entry barrier is among the first instructions of a method, and so many follow a pop of a
/// return address until the exception is loaded.
const MAX_INSTRUCTION_COUNT: usize = 24;
/// `pop r13`, with which the interpreter returns.
const POP_FOR_RETURN: [u8; 2] = [0x41, 0x5d];
/// `pop rdx`, with which the interpreter and the stubs of both compilers pass an exception on.
const POP_FOR_EXCEPTION: u8 = 0x5a;

/// What the instruction does that took a return address off the stack without jumping to it.
pub enum FrameExit {
    Return,
    /// The exception is in its register, or else in the thread's field at this offset.
    Exception {
        thread_offset: Option<u64>,
    },
}

fn iter_instructions(bytes: &[u8], start: Address) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(64, bytes, start, DecoderOptions::NONE).into_iter().take(MAX_INSTRUCTION_COUNT)
}

/// The address of the immediate that the entry barrier after `entry` compares with the thread's.
pub fn find_guard_address(code: &Segment, entry: Address) -> Option<Address> {
    let bytes = code.bytes.get(entry.checked_sub(code.start)? as usize..)?;
    let comparison = iter_instructions(bytes, entry)
        .find(|it| it.code() == Code::Cmp_rm32_imm32 && it.memory_base() == Register::R15)?;
    Some(comparison.next_ip() - 4).filter(|address| address.is_multiple_of(4))
}

/// Classifies the instruction that ends at `pc`.
pub fn classify_frame_exit(memory: &Memory, pc: Address) -> Option<FrameExit> {
    let bytes = memory.read_available(pc - 2, 128);
    match bytes.split_first_chunk()? {
        (&POP_FOR_RETURN, _) => Some(FrameExit::Return),
        ([_, POP_FOR_EXCEPTION], following) => {
            let is_straight = |it: &Instruction| {
                matches!(it.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch)
            };
            let load = iter_instructions(following, pc).take_while(is_straight).find(|it| {
                it.code() == Code::Mov_r64_rm64
                    && (it.op0_register(), it.memory_base()) == (Register::RAX, Register::R15)
            });
            Some(FrameExit::Exception { thread_offset: load.map(|it| it.memory_displacement64()) })
        }
        _ => None,
    }
}
