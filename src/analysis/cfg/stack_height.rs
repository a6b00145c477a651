//! Computes the stack height: the offset of the stack pointer, and of the frame pointer while it
//! points into the frame.

use super::{BlockIndex, BlockKind, ControlFlowGraph, EdgeKind};
use crate::analysis::solver::{Analysis, solve};
use crate::arch::idioms;
use crate::ir::{Code, Instruction, InstructionIndex, MicroOp, Opcode};
use crate::model::{Architecture, Gpr, Method};
use oxc_index::{IndexVec, index_vec};

const WORD_SIZE: i32 = 8;

/// Distances in bytes below the return address. `None` is unknown, or differs between paths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StackHeight {
    pub stack_pointer: Option<i32>,
    pub frame_pointer: Option<i32>,
    /// The stack pointer that a string intrinsic saved, to restore it with a pop.
    saved_stack_pointer: Option<i32>,
    architecture: Architecture,
}

impl StackHeight {
    /// At the entry of `method`. A return address in a register counts as not yet pushed.
    pub fn at_entry(method: &Method) -> StackHeight {
        let pushed_size = method.get_registers().pushed_return_address_size;
        StackHeight::from_stack_pointer(method, pushed_size - WORD_SIZE)
    }

    fn from_stack_pointer(method: &Method, height: i32) -> StackHeight {
        let architecture = method.abi.get_architecture();
        StackHeight { stack_pointer: Some(height), architecture, ..StackHeight::default() }
    }

    /// The height of `register`, if it points into the stack.
    pub fn get_register_height(self, register: Gpr) -> Option<i32> {
        let registers = self.architecture.get_registers();
        match register {
            _ if register == registers.stack_pointer => self.stack_pointer,
            _ if register == registers.frame_pointer => self.frame_pointer,
            _ => None,
        }
    }

    /// The heights after `instruction`.
    pub fn apply_instruction(self, instruction: &Instruction) -> StackHeight {
        if idioms::match_stack_repair(instruction).is_some() {
            return StackHeight { stack_pointer: Some(WORD_SIZE), ..self };
        }
        instruction.ops.iter().fold(self, StackHeight::apply_op)
    }

    fn apply_op(mut self, op: &MicroOp) -> StackHeight {
        let pushed_bytes = match op.opcode {
            Opcode::Push => i32::from(op.size),
            Opcode::Pop => -i32::from(op.size),
            _ => 0,
        };
        self.stack_pointer = self.stack_pointer.and_then(|height| height.checked_add(pushed_bytes));
        let Some(destination) = op.destination.as_gpr() else { return self };
        let registers = self.architecture.get_registers();
        if destination == registers.stack_pointer {
            self.stack_pointer = match op.opcode {
                Opcode::Pop => self.saved_stack_pointer.take(),
                _ => self.compute_result_height(op),
            };
        } else if destination == registers.frame_pointer {
            self.frame_pointer = self.compute_result_height(op);
        } else if destination == idioms::STACK_POINTER_BACKUP
            && (op.opcode, op.sources[0].as_gpr()) == (Opcode::Move, Some(registers.stack_pointer))
        {
            self.saved_stack_pointer = self.stack_pointer;
        }
        self
    }

    fn compute_result_height(self, op: &MicroOp) -> Option<i32> {
        let get_source_height = || self.get_register_height(op.sources[0].as_gpr()?);
        let get_constant = || op.sources[1].as_constant().map(|value| value as i32);
        match op.opcode {
            Opcode::Move => get_source_height(),
            Opcode::Subtract => get_source_height()?.checked_add(get_constant()?),
            Opcode::Add => get_source_height()?.checked_sub(get_constant()?),
            Opcode::Address => {
                let address = op.sources[0].as_memory().filter(|memory| memory.index.is_none())?;
                self.get_register_height(address.base?)?.checked_sub(address.displacement as i32)
            }
            _ => None,
        }
    }

    fn join(self, other: StackHeight) -> StackHeight {
        let keep_equal = |left: Option<i32>, right| left.filter(|_| left == right);
        let saved_stack_pointer = keep_equal(self.saved_stack_pointer, other.saved_stack_pointer);
        StackHeight {
            // A string intrinsic copies a string to the stack on some paths only. After the join it
            // addresses only what it pushes from there on, so either height describes it.
            stack_pointer: match saved_stack_pointer.and(other.stack_pointer) {
                Some(_) => self.stack_pointer,
                None => keep_equal(self.stack_pointer, other.stack_pointer),
            },
            frame_pointer: keep_equal(self.frame_pointer, other.frame_pointer),
            saved_stack_pointer,
            ..self
        }
    }
}

/// The stack height before each instruction, and the frame size.
pub fn compute_stack_heights(
    cfg: &ControlFlowGraph,
    method: &Method,
    code: &Code,
) -> (IndexVec<InstructionIndex, StackHeight>, u32) {
    let mut analysis = HeightAnalysis {
        cfg,
        code,
        unwound_frame_size: method.frame_size.filter(|_| method.get_rules().pushes_arguments),
        heights: index_vec![StackHeight::default(); code.instructions.len()],
        is_solved: index_vec![false; cfg.blocks.len()],
    };
    // The other entries may extend the stack for converted arguments before they join the body.
    let body_entry =
        code.find_index(method.get_body_entry()).map(|index| cfg.get_block_index(index));
    analysis.solve_from(body_entry, StackHeight::at_entry(method));
    for entry in cfg.iter_blocks_of_kind(&[BlockKind::Entry]) {
        analysis.solve_from([entry], StackHeight::at_entry(method));
    }
    let frame_size = method.frame_size.unwrap_or_else(|| analysis.infer_frame_size(method));
    let roots = cfg.iter_blocks_of_kind(&[BlockKind::Trap, BlockKind::Handler]);
    analysis
        .solve_from(roots, StackHeight::from_stack_pointer(method, get_body_height(frame_size)));
    (analysis.heights, frame_size)
}

fn get_body_height(frame_size: u32) -> i32 {
    (frame_size as i32).wrapping_sub(WORD_SIZE)
}

struct HeightAnalysis<'a> {
    cfg: &'a ControlFlowGraph,
    code: &'a Code,
    /// The frame size at a handler, if the unwinder drops the arguments that a call pushed.
    unwound_frame_size: Option<u32>,
    heights: IndexVec<InstructionIndex, StackHeight>,
    is_solved: IndexVec<BlockIndex, bool>,
}

impl HeightAnalysis<'_> {
    /// Solves the blocks that `roots` reach, except those that earlier roots reached.
    fn solve_from(&mut self, roots: impl IntoIterator<Item = BlockIndex>, height: StackHeight) {
        let is_unsolved = |block: &BlockIndex| !self.is_solved[*block];
        let roots: Vec<_> =
            roots.into_iter().filter(is_unsolved).map(|root| (root, height)).collect();
        if !roots.is_empty() {
            let order: Vec<_> =
                self.cfg.reverse_postorder.iter().copied().filter(is_unsolved).collect();
            solve(self, self.cfg.blocks.len(), order, roots);
        }
    }

    /// The least height at a safepoint, or else the greatest of all, plus the return address.
    fn infer_frame_size(&self, method: &Method) -> u32 {
        let at_safepoints = method.safepoints.iter().filter_map(|safepoint| {
            self.heights[self.code.find_index_ending_at(safepoint.pc)?].stack_pointer
        });
        let get_max_height = || self.heights.iter().filter_map(|height| height.stack_pointer).max();
        at_safepoints.min().or_else(get_max_height).unwrap_or(0).max(0) as u32 + WORD_SIZE as u32
    }
}

impl Analysis for HeightAnalysis<'_> {
    type Node = BlockIndex;
    type State = StackHeight;

    fn transfer_node(
        &mut self,
        block: BlockIndex,
        state: &StackHeight,
        outputs: &mut Vec<(BlockIndex, StackHeight)>,
    ) {
        self.is_solved[block] = true;
        let (block, mut height) = (&self.cfg.blocks[block], *state);
        for index in block.instructions.iter() {
            self.heights[index] = height;
            height = height.apply_instruction(&self.code.instructions[index]);
        }
        outputs.extend(block.edges.iter().map(|edge| match (edge.kind, self.unwound_frame_size) {
            (EdgeKind::Exception, Some(size)) => {
                (edge.target, StackHeight { stack_pointer: Some(get_body_height(size)), ..height })
            }
            _ => (edge.target, height),
        }));
    }

    fn join_state(
        &mut self,
        _: BlockIndex,
        state: &mut StackHeight,
        incoming: StackHeight,
    ) -> bool {
        let joined = state.join(incoming);
        std::mem::replace(state, joined) != joined
    }
}
