//! The sequences that identify an nmethod's entry points when a log has no label for them.

use super::{is_stack_bang, saves_frame_pointer, starts_static_stub};
use crate::ir::{ControlFlow, Instruction, Target};
use crate::model::{Address, Gpr};

/// Whether `instruction` starts a deoptimization handler before JDK 26. C1's loads its pc, and C2's
/// pushes it with a call to the next instruction.
pub fn starts_deopt_handler(instruction: &Instruction) -> bool {
    instruction.loads_own_address()
        || instruction.flow == ControlFlow::Call(Target::Direct(instruction.get_next_pc()))
}

/// The deoptimization handler since JDK 26: `call blob`, and then the entry, a short jump back.
pub fn is_deopt_handler([call, jump]: &[Instruction; 2]) -> bool {
    matches!(call.flow, ControlFlow::Call(Target::Direct(_)))
        && (jump.flow, jump.length) == (ControlFlow::Jump(Target::Direct(call.pc)), 2)
}

/// The first instruction of `stub_code` that is not part of a static call stub.
pub fn skip_static_stubs(mut stub_code: &[Instruction]) -> Option<Address> {
    loop {
        stub_code = match stub_code {
            [first, rest @ ..] if first.is_nop() && !rest.is_empty() => rest,
            [load, jump, rest @ ..]
                if starts_static_stub(load)
                    && matches!(jump.flow, ControlFlow::Jump(Target::Direct(_))) =>
            {
                rest
            }
            _ => return stub_code.first().map(|instruction| instruction.pc),
        }
    }
}

/// C1's OSR entry, which is the last prologue in `main_code`: stack bangs, `push rbp`, and then an
/// instruction that copies or adjusts `rsp`.
pub fn find_c1_osr_entry(main_code: &[Instruction]) -> Option<Address> {
    let builds_frame = |[push, next]: &[Instruction; 2]| {
        let mut operands = next.ops.iter().flat_map(|op| [op.destination, op.sources[0]]);
        saves_frame_pointer(push) && operands.any(|operand| operand.as_gpr() == Some(Gpr::Rsp))
    };
    let push_index = main_code.array_windows().rposition(builds_frame)?;
    let bang_count =
        main_code[..push_index].iter().rev().take_while(|it| is_stack_bang(it)).count();
    Some(main_code[push_index - bang_count].pc)
}
