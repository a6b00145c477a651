//! Liveness of a single register after a call.

use super::solver::{Analysis, solve};
use crate::arch::idioms;
use crate::ir::{Code, ControlFlow, Instruction, InstructionIndex, Opcode, Operand, Register};
use crate::model::{JavaType, Method};

/// Whether some path from the call at `index` may read `register` before it writes it.
pub fn is_read_after(
    method: &Method,
    code: &Code,
    index: InstructionIndex,
    register: Register,
) -> bool {
    let is_vector = matches!(register, Register::Vector(_));
    let is_returned = method.header.descriptor.as_ref().is_none_or(|descriptor| {
        descriptor.result != JavaType::Void && descriptor.result.is_floating() == is_vector
    });
    let mut analysis = ReachingValue { code, register, is_returned, is_read: false };
    // One node past the last instruction absorbs a path that falls off the end.
    solve(
        &mut analysis,
        code.instructions.len() + 1,
        code.instructions.indices(),
        [(index + 1, ())],
    );
    analysis.is_read
}

/// Finds the instructions that the value in `register` reaches.
struct ReachingValue<'a> {
    code: &'a Code,
    register: Register,
    /// Whether the method's own result is in `register`.
    is_returned: bool,
    is_read: bool,
}

impl Analysis for ReachingValue<'_> {
    type Node = InstructionIndex;
    type State = ();

    fn transfer_node(
        &mut self,
        index: InstructionIndex,
        _: &(),
        outputs: &mut Vec<(InstructionIndex, ())>,
    ) {
        if let Some(length) = idioms::match_stack_move(self.code.get_suffix(index)) {
            return outputs.push((index + length, ()));
        }
        let instruction = &self.code.instructions[index];
        let (reads, overwrites) = classify_access(instruction, self.register);
        self.is_read |= reads || instruction.flow == ControlFlow::Return && self.is_returned;
        if self.is_read || overwrites || instruction.is_call() {
            return;
        }
        let target = instruction.get_direct_target().and_then(|pc| self.code.find_index(pc));
        outputs.extend(target.map(|target| (target, ())));
        if matches!(instruction.flow, ControlFlow::Next | ControlFlow::Branch { .. }) {
            outputs.push((index + 1, ()));
        }
    }

    fn join_state(&mut self, _: InstructionIndex, _: &mut (), _: ()) -> bool {
        false
    }
}

/// Whether `instruction` depends on the value in `register`, and whether it always replaces it.
fn classify_access(instruction: &Instruction, register: Register) -> (bool, bool) {
    let is_in_address = instruction.get_memory_operand().is_some_and(|memory| {
        memory.base.map(Register::Gpr) == Some(register) || memory.index == Some(register)
    });
    match instruction.get_single_op() {
        // The register operand of a poll or a null check is a dummy.
        Some(_) if idioms::is_poll(instruction) => (is_in_address, false),
        Some(op) if op.size == 8 && idioms::has_null_check_form(instruction) => {
            (is_in_address, false)
        }
        Some(op) if matches!(op.opcode, Opcode::Select(_)) => {
            (is_in_address || op.sources[1] == Operand::Register(register), false)
        }
        _ => (instruction.reads_register(register), instruction.writes_register(register)),
    }
}
