//! Lowers instructions other than calls, returns and polls, which are in `calls`.

use super::{Lowering, operands::LoweredOperand};
use crate::arch::idioms;
use crate::ir::{self, ArithmeticKind, Condition, ControlFlow, Instruction, Operand, Register};
use crate::model::Gpr;
use crate::verify::ops::{DeclaredType, InitialType, Opcode, Recoding, Storage, UseKind};

const NONE: Storage = Storage::NONE;

impl Lowering<'_> {
    pub fn lower_instruction(&mut self) -> Result<(), String> {
        let instruction = self.get_instruction();
        if instruction.flow == ControlFlow::Invalid {
            return Err(format!("the bytes at {:#x} are not a valid instruction", instruction.pc));
        }
        if self.lower_poll(instruction)? {
            return Ok(());
        }
        if !matches!(instruction.flow, ControlFlow::Next | ControlFlow::Branch { .. }) {
            return self.lower_control_transfer(instruction);
        }
        instruction.ops.iter().for_each(|op| self.lower_op(instruction, op));
        Ok(())
    }

    fn lower_op(&mut self, instruction: &Instruction, op: &ir::MicroOp) {
        use ir::Opcode::*;
        let (code, index) = (self.lowered.code, self.instruction_index);
        let constant = op.sources[1].as_constant();
        let count = constant.map(|count| count as u8 & 63);
        let is_64_bit = op.size == 8;
        let opcode = match op.opcode {
            Prefetch => return,
            // A fence.
            Add if instruction.is_atomic && constant == Some(0) => return,
            Move => return self.lower_move(op),
            Address => return self.lower_address(op),
            Push | Pop => return self.lower_push_or_pop(op),
            Compare | Test => return self.lower_compare(op),
            Select(_) => return self.lower_select(op),
            Advance => return self.lower_advance(op),
            Add | Subtract if is_64_bit => return self.lower_add(op),
            ShiftLeft | ShiftRight | Or if let Some(recoding) = self.match_color_operation(op) => {
                return self.lower_color_operation(op, recoding);
            }
            And if idioms::is_clearing_result_tag(code, index) => {
                return self.emit_recode(Recoding::ClearTag, op);
            }
            ExtractLowBits if let Some(bits) = self.find_loaded_constant(op.sources[1]) => {
                let op = ir::MicroOp { sources: [op.sources[0], Operand::None], ..*op };
                return self.lower_computation(&op, Opcode::Mask(bits.min(64) as u8));
            }
            ZeroExtend(size) => Opcode::Mask(size * 8),
            And if constant.is_some() => Opcode::Mask(get_mask_width(constant)),
            ShiftLeft if is_64_bit && let Some(count) = count => Opcode::Shift(count as i8),
            ShiftRight if is_64_bit && let Some(count) = count => Opcode::Shift(-(count as i8)),
            ShiftRight | ShiftRightSigned | ExtractLowBits => {
                Opcode::Compute(ArithmeticKind::RightShifting(count.unwrap_or(63)))
            }
            And | Or | Xor | ShiftLeft => Opcode::Compute(ArithmeticKind::Bitwise),
            Add | Subtract | Divide | SignExtend(_) | SetIf(_) => {
                Opcode::Compute(ArithmeticKind::Numeric)
            }
            Use => Opcode::Use(UseKind::Bits(64)),
            Compute(kind) => Opcode::Compute(kind),
        };
        self.lower_computation(op, opcode);
    }

    /// Lowers `op` to `opcode`, with the same operands.
    fn lower_computation(&mut self, op: &ir::MicroOp, opcode: Opcode) {
        let sources = op.sources.map(|source| self.resolve_operand(source));
        match self.resolve_operand(op.destination) {
            LoweredOperand::Storage(output) => {
                let inputs = sources.map(|source| self.emit_read(source));
                self.emit_op(opcode, output, inputs);
                if let Some(slot) = op.destination.as_memory() {
                    self.clobber_upper_slots(output, slot.size);
                }
            }
            destination => {
                if let LoweredOperand::Memory(memory) = destination {
                    self.emit_access(memory, true);
                }
                for source in sources.into_iter().filter(|&source| source != destination) {
                    let input = self.emit_read(source);
                    self.emit_use(UseKind::Bits(64), input);
                }
            }
        }
    }

    fn lower_move(&mut self, op: &ir::MicroOp) {
        let (output, input) =
            (self.resolve_operand(op.destination), self.resolve_operand(op.sources[0]));
        let output = match output {
            LoweredOperand::Storage(output) => output,
            LoweredOperand::Constant(_) => return,
            LoweredOperand::Memory(memory) => return self.emit_store(memory, input),
        };
        match input {
            LoweredOperand::Memory(memory) => self.emit_load(memory, output),
            // The other bytes keep their value.
            LoweredOperand::Constant(_) if op.size < 4 => {
                self.emit_op(Opcode::Compute(ArithmeticKind::Bitwise), output, [NONE; 2])
            }
            LoweredOperand::Constant(initial_type) => self.emit_define(initial_type, output),
            LoweredOperand::Storage(input) => {
                let opcode = match op.size {
                    0..4 => Opcode::Compute(ArithmeticKind::Bitwise),
                    4 => Opcode::Truncate,
                    _ if self.is_register_save(op) => Opcode::Save,
                    _ => Opcode::Copy,
                };
                self.emit_op(opcode, output, [input, NONE]);
            }
        }
        self.clobber_upper_slots(output, op.size);
        let height =
            op.sources[0].as_gpr().and_then(|it| self.stack_height.get_register_height(it));
        self.set_frame_pointer(output, height.map(i32::wrapping_neg));
    }

    /// Whether the memory operand is below the frame, where stubs save registers temporarily.
    fn is_register_save(&self, op: &ir::MicroOp) -> bool {
        let frame_bottom = 8 - i64::from(self.lowered.cfg.frame_size);
        let offset = op.get_memory_operand().and_then(|memory| self.get_frame_offset(memory));
        offset.is_some_and(|offset| offset < frame_bottom)
    }

    fn lower_address(&mut self, op: &ir::MicroOp) {
        let Operand::Memory(address) = op.sources[0] else { return };
        let output = self.get_register_storage(op.destination.as_register());
        if let Some(offset) = self.get_frame_offset(address) {
            self.emit_define(InitialType::Number, output);
            return self.set_frame_pointer(output, offset.try_into().ok());
        }
        let base = self.get_register_storage(address.base.map(Register::Gpr));
        let mut index = self.get_register_storage(address.index);
        if op.size < 8 {
            return self.emit_op(Opcode::Compute(ArithmeticKind::Bitwise), output, [base, index]);
        }
        if address.shift != 0 {
            self.emit_op(Opcode::Shift(address.shift as i8), Storage::SCRATCH, [index, NONE]);
            index = Storage::SCRATCH;
        }
        if index != NONE && self.is_heap_base(address.base) {
            self.emit_op(Opcode::Recode(Recoding::AddHeapBase), Storage::SCRATCH, [index, NONE]);
            index = Storage::SCRATCH;
        }
        let is_unpatched = self.lowered.find_unpatched_site(self.get_instruction().pc).is_some();
        let addend = address.displacement.try_into().ok().filter(|_| !is_unpatched);
        match (base, index, addend) {
            (NONE, NONE, _) if address.base.is_some() => {
                self.emit_define(InitialType::Metadata, output)
            }
            (NONE, NONE, _) => self.emit_define(InitialType::Number, output),
            (NONE, only, Some(0)) | (only, NONE, Some(0)) => {
                self.emit_op(Opcode::Copy, output, [only, NONE]);
            }
            _ => self.emit_op(Opcode::Add(addend), output, [base, index]),
        }
    }

    fn lower_push_or_pop(&mut self, op: &ir::MicroOp) {
        let is_push = op.opcode == ir::Opcode::Push;
        let operand = if is_push { op.sources[0] } else { op.destination };
        let height = self.stack_height.stack_pointer;
        let top = height.map(|height| -i64::from(height) - if is_push { 8 } else { 0 });
        let top =
            top.and_then(|top| self.lowered.storage_layout.allocate_slot(top)).unwrap_or(NONE);
        let opcode = if operand.as_register().is_some() { Opcode::Save } else { Opcode::Copy };
        if !is_push {
            // The destination's address is computed after the stack pointer is incremented.
            self.stack_height.stack_pointer = height.map(|height| height.wrapping_sub(8));
        }
        match (self.resolve_operand(operand), is_push) {
            (LoweredOperand::Storage(input), true) => self.emit_op(opcode, top, [input, NONE]),
            (LoweredOperand::Constant(initial_type), true) => self.emit_define(initial_type, top),
            (LoweredOperand::Memory(memory), true) => self.emit_load(memory, top),
            (LoweredOperand::Storage(output), false) => {
                match top {
                    NONE => self.emit_define(InitialType::Unknown, output),
                    _ => self.emit_op(opcode, output, [top, NONE]),
                }
                self.clobber_upper_slots(output, 8);
            }
            (LoweredOperand::Constant(_), false) => {}
            (LoweredOperand::Memory(memory), false) => {
                self.emit_store(memory, LoweredOperand::Storage(top));
            }
        }
        if is_push {
            self.clobber_upper_slots(top, 8);
        }
    }

    fn lower_compare(&mut self, op: &ir::MicroOp) {
        let [left, right] = op.sources.map(|source| self.resolve_operand(source));
        let is_test = op.opcode == ir::Opcode::Test;
        let use_kind = match right {
            LoweredOperand::Memory(memory)
                if self
                    .instruction_set
                    .is_null_check(self.lowered.code, self.instruction_index) =>
            {
                return self.emit_access(memory, false);
            }
            LoweredOperand::Constant(_) if is_test => {
                UseKind::Bits(get_mask_width(op.sources[1].as_constant()))
            }
            _ if op.size < 4 => UseKind::Number,
            _ if is_test && left == right => UseKind::NullTest,
            _ if is_test => UseKind::Bits(64),
            LoweredOperand::Constant(InitialType::Zero) => UseKind::NullTest,
            LoweredOperand::Constant(InitialType::Number | InitialType::Thread) => UseKind::Number,
            LoweredOperand::Constant(InitialType::Metadata) => UseKind::Klass,
            _ => UseKind::Compare,
        };
        let inputs = [self.emit_read(left), self.emit_read(right)];
        self.emit_op(Opcode::Use(use_kind), NONE, inputs);
    }

    fn lower_select(&mut self, op: &ir::MicroOp) {
        let chosen = self.resolve_operand(op.sources[1]);
        match self.resolve_operand(op.destination) {
            LoweredOperand::Memory(memory) => self.emit_store(memory, chosen),
            LoweredOperand::Storage(output) => {
                let kept = self.get_register_storage(op.sources[0].as_register());
                let chosen = self.emit_read(chosen);
                // Compression replaces null by the heap base, which stands for null.
                if chosen != NONE {
                    self.emit_op(Opcode::Select, output, [kept, chosen]);
                }
            }
            LoweredOperand::Constant(_) => {}
        }
    }

    fn lower_advance(&mut self, op: &ir::MicroOp) {
        let pointer = self.get_register_storage(op.destination.as_register());
        self.emit_use(UseKind::Argument(DeclaredType::Other), pointer);
        self.emit_op(Opcode::Add(None), pointer, [pointer, NONE]);
    }

    fn lower_add(&mut self, op: &ir::MicroOp) {
        let subtracts = op.opcode == ir::Opcode::Subtract;
        if self.is_heap_base(op.sources[1].as_gpr()) {
            let recoding =
                if subtracts { Recoding::SubtractHeapBase } else { Recoding::AddHeapBase };
            return self.emit_recode(recoding, op);
        }
        let opcode = match (op.sources[1].as_constant(), self.resolve_operand(op.sources[1])) {
            (Some(0), _) if op.destination == op.sources[0] => return,
            (Some(constant), _) if subtracts => Opcode::Add((constant as i32).checked_neg()),
            (Some(constant), _) => Opcode::Add(Some(constant as i32)),
            (None, LoweredOperand::Constant(_)) => Opcode::Add(None),
            (None, _) if subtracts => Opcode::Subtract,
            (None, _) => Opcode::Add(Some(0)),
        };
        self.lower_computation(op, opcode);
    }

    fn emit_recode(&mut self, recoding: Recoding, op: &ir::MicroOp) {
        if let LoweredOperand::Storage(output) = self.resolve_operand(op.destination) {
            let source = self.resolve_operand(op.sources[0]);
            let input = self.emit_read(source);
            self.emit_op(Opcode::Recode(recoding), output, [input, NONE]);
        }
    }

    /// Matches an operation that may add or remove generational ZGC's color. A `long` that is
    /// shifted by the same count remains a scalar, so the two cases need not be distinguished.
    fn match_color_operation(&self, op: &ir::MicroOp) -> Option<Recoding> {
        let is_color_operation = self.lowered.layout.is_colored
            && self.instruction_set.is_color_operation(self.lowered.code, self.instruction_index);
        is_color_operation.then_some(match op.opcode {
            ir::Opcode::ShiftLeft => Recoding::AddColor,
            ir::Opcode::ShiftRight => Recoding::RemoveColor,
            _ => Recoding::SetColor,
        })
    }

    /// Only a load barrier branches on the bits that it has shifted out.
    fn lower_color_operation(&mut self, op: &ir::MicroOp, recoding: Recoding) {
        self.emit_recode(recoding, op);
        let next = self.lowered.code.get_following(self.instruction_index).first();
        if let Some(ControlFlow::Branch { condition: Condition::Above, .. }) =
            next.map(|next| next.flow)
        {
            let storage = self.get_register_storage(op.destination.as_register());
            self.emit_use(UseKind::Argument(DeclaredType::Reference), storage);
        }
    }

    /// The constant that one of the last few instructions moved into the register `operand`.
    fn find_loaded_constant(&self, operand: Operand) -> Option<u64> {
        const MAX_DISTANCE: usize = 8;
        let register = operand.as_register()?;
        let preceding = self.lowered.code.get_preceding(self.instruction_index);
        let load = (preceding.iter().rev().take(MAX_DISTANCE))
            .take_while(|earlier| earlier.flow == ControlFlow::Next)
            .find(|earlier| earlier.writes_register(register))?;
        load.match_op(ir::Opcode::Move)?.sources[0].as_constant()
    }

    pub fn is_heap_base(&self, register: Option<Gpr>) -> bool {
        self.has_heap_base && register == Some(self.registers.heap_base)
    }
}

/// The bit width of `mask`, or 64 if it is unknown.
fn get_mask_width(mask: Option<u64>) -> u8 {
    mask.map_or(64, |mask| mask.bit_width() as u8)
}
