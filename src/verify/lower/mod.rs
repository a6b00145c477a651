//! Resolves the operands of each reachable instruction, and expands calls by their contracts.
//!
//! Stack slots are storage like registers, also when code accesses them through a pointer, as it
//! does lock records. The heap base register reads as null.

mod calls;
mod instructions;
mod operands;
mod value_classes;

use super::lowered_method::{KnownLayout, LoweredMethod, OopEncoding};
use super::ops::{MicroOp, OpIndex, Opcode, Storage, StorageLayout};
use crate::analysis::calls::CallSite;
use crate::analysis::cfg::{BlockIndex, ControlFlowGraph, StackHeight};
use crate::analysis::heap_base::HeapBaseUse;
use crate::arch::InstructionSet;
use crate::ir::{Code, Instruction, InstructionIndex};
use crate::model::{Classes, MAX_GPR_COUNT, Method, RegisterRoles};
use oxc_index::{IndexVec, index_vec};

/// The frame offset that each general-purpose register points to, relative to the return address.
type FramePointers = [Option<i32>; MAX_GPR_COUNT];

const NO_FRAME_POINTERS: FramePointers = [None; _];

struct Lowering<'a> {
    lowered: LoweredMethod<'a>,
    classes: &'a Classes,
    registers: &'static RegisterRoles,
    instruction_set: &'static dyn InstructionSet,
    has_heap_base: bool,
    /// The instruction being lowered.
    instruction_index: InstructionIndex,
    stack_height: StackHeight,
    frame_pointers: FramePointers,
}

/// Lowers `method`. Returns the reason as an error if its stack height or an instruction is
/// invalid.
pub fn lower_method<'a>(
    method: &'a Method,
    code: &'a Code,
    calls: &'a [CallSite],
    cfg: &'a ControlFlowGraph,
    layout: KnownLayout,
    classes: &'a Classes,
) -> Result<LoweredMethod<'a>, String> {
    let heights =
        code.instructions.indices().filter_map(|it| cfg.get_stack_height(it).stack_pointer);
    let max_height = heights.max().unwrap_or(0);
    if !(0..StorageLayout::MAX_HEIGHT).contains(&max_height) {
        return Err(format!(
            "its stack height exceeds the limit of {} bytes",
            StorageLayout::MAX_HEIGHT
        ));
    }
    let lowered = LoweredMethod {
        method,
        code,
        calls,
        cfg,
        layout,
        storage_layout: StorageLayout::new(
            method.abi.get_architecture(),
            (max_height + method.get_rules().red_zone_size) & !7,
        ),
        ops: IndexVec::with_capacity(code.instructions.len() * 2),
        op_ranges: index_vec![OpIndex::new(0)..OpIndex::new(0); code.instructions.len()],
        sites: IndexVec::with_capacity(method.safepoints.len()),
    };
    let mut lowering = Lowering {
        has_heap_base: has_heap_base(&lowered),
        lowered,
        classes,
        registers: method.get_registers(),
        instruction_set: method.get_instruction_set(),
        instruction_index: InstructionIndex::new(0),
        stack_height: StackHeight::default(),
        frame_pointers: NO_FRAME_POINTERS,
    };
    lowering.lower_blocks()?;
    Ok(lowering.lowered)
}

/// Without compression the heap base register is allocated like any other.
fn has_heap_base(lowered: &LoweredMethod) -> bool {
    match lowered.layout.oop_encoding {
        _ if !lowered.method.get_rules().has_reserved_registers => false,
        OopEncoding::Compressed(_) if lowered.method.get_registers().reserves_zero_heap_base => {
            true
        }
        _ => HeapBaseUse::classify(lowered.method, lowered.code) == HeapBaseUse::Reserved,
    }
}

impl<'a> Lowering<'a> {
    fn lower_blocks(&mut self) -> Result<(), String> {
        let cfg = self.lowered.cfg;
        let is_in_body = value_classes::find_body_blocks(&self.lowered);
        let mut exit_pointers: IndexVec<BlockIndex, Option<Box<FramePointers>>> =
            index_vec![None; cfg.blocks.len()];
        for &block in &cfg.reverse_postorder {
            // A pointer into the frame is live for a few instructions, and never around a loop.
            let inherited = cfg.blocks[block].predecessors.iter().map(|&predecessor| {
                exit_pointers[predecessor].as_deref().copied().unwrap_or(NO_FRAME_POINTERS)
            });
            let intersect = |left: FramePointers, right: FramePointers| {
                std::array::from_fn(|index| left[index].filter(|_| left[index] == right[index]))
            };
            self.frame_pointers = inherited.reduce(intersect).unwrap_or(NO_FRAME_POINTERS);
            for index in cfg.blocks[block].instructions.iter() {
                (self.instruction_index, self.stack_height) = (index, cfg.get_stack_height(index));
                let first = self.lowered.ops.next_idx();
                match is_in_body[block] {
                    true => self.lower_instruction()?,
                    false => self.lower_conversion(&is_in_body)?,
                }
                self.lowered.op_ranges[index] = first..self.lowered.ops.next_idx();
            }
            let has_frame_pointer = self.frame_pointers != NO_FRAME_POINTERS;
            exit_pointers[block] = has_frame_pointer.then(|| Box::new(self.frame_pointers));
        }
        Ok(())
    }

    fn get_instruction(&self) -> &'a Instruction {
        &self.lowered.code.instructions[self.instruction_index]
    }

    /// Records that `storage`, if it is a register, points to this offset from the return address.
    fn set_frame_pointer(&mut self, storage: Storage, offset: Option<i32>) {
        if let Some(pointer) = self.frame_pointers.get_mut(storage.index()) {
            *pointer = offset;
        }
    }

    fn emit_op(&mut self, opcode: Opcode, output: Storage, inputs: [Storage; 2]) {
        self.set_frame_pointer(output, None);
        let instruction_index = self.instruction_index;
        self.lowered.ops.push(MicroOp { opcode, output, inputs, instruction_index });
    }
}
