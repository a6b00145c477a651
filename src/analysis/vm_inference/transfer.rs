//! The effect of an instruction, other than a control transfer, on the abstract state.

use super::address_mode::AddressMode;
use super::observations::UseAnalyzer;
use super::state::AbstractState;
use super::value::{AbstractValue, ConstantKind, LoadedValue};
use crate::ir::{
    Condition, Instruction, InstructionIndex, MemoryOperand, MicroOp, Opcode, Operand, Register,
};
use crate::model::{Location, Metadata, Method, RelocationKind};

/// Applies the instruction at `index` to `state`, and reports its uses of values to `analyzer`.
pub fn execute_instruction(
    analyzer: &mut UseAnalyzer,
    index: InstructionIndex,
    state: &mut AbstractState,
) {
    let (method, instruction) = (analyzer.method, &analyzer.code.instructions[index]);
    if instruction.is_nop() || instruction.match_op(Opcode::Prefetch).is_some() {
        return;
    }
    let address = instruction.get_memory_operand().map(|memory| evaluate_address(memory, state));
    if let Some(address) =
        address.as_ref().filter(|_| instruction.match_op(Opcode::Address).is_none())
    {
        analyzer.observe_access(instruction, address);
    }
    let mut result = AbstractValue::Unknown;
    if let Some(op) = instruction.get_single_op() {
        let sources = op
            .sources
            .map(|source| evaluate_operand(method, instruction, source, address.as_ref(), state));
        analyzer.observe_operation(index, op, sources, address.as_ref());
        match op.opcode {
            Opcode::Compare => state.recognize_allocation(sources[0], sources[1]),
            Opcode::Pop => result = state.get_value(Location::Stack(0)),
            _ => result = evaluate_op(op, sources, address.as_ref()),
        }
    }
    state.stack_height = state.stack_height.apply_instruction(instruction);
    for op in &instruction.ops {
        let destination = match op.destination {
            _ if op.opcode == Opcode::Push => Some(Location::Stack(0)),
            Operand::Memory(memory) => get_stack_slot(method, memory),
            register => register.as_gpr().map(Location::Gpr),
        };
        if let Some(destination) = destination {
            state.set_value(destination, result);
        }
    }
}

fn evaluate_op(
    op: &MicroOp,
    [left, right]: [AbstractValue; 2],
    address: Option<&AddressMode>,
) -> AbstractValue {
    let is_vector = |operand: &Operand| matches!(operand, Operand::Register(Register::Vector(_)));
    // A register that is cleared or incremented holds no address that the code names.
    let is_implied = |operand: &Operand| operand.as_immediate().is_some_and(|it| it.size == 0);
    let register_size = op.destination.as_gpr().map(|_| op.size);
    let is_64_bit = register_size == Some(8);
    let shift_count = op.sources[1].as_constant().map(|count| count as u8 & 63);
    match op.opcode {
        _ if op.sources.iter().any(|source| is_vector(source) || is_implied(source)) => {
            AbstractValue::Unknown
        }
        Opcode::Move if register_size == Some(4) => match left {
            AbstractValue::Unknown => AbstractValue::Integer,
            // One field of a flat value object, whose payload was loaded whole.
            AbstractValue::Loaded(LoadedValue { size: 8, right_shift: 0, .. }) => {
                AbstractValue::Unknown
            }
            _ => left,
        },
        Opcode::Move | Opcode::Push => left,
        Opcode::SignExtend(4) => AbstractValue::Integer,
        Opcode::Select(Condition::Equal) if right == AbstractValue::HeapBase => left,
        Opcode::Address if is_64_bit => address.map_or_default(AddressMode::get_effective_address),
        Opcode::Add if is_64_bit => left.add_value(right),
        Opcode::Subtract if is_64_bit => left.subtract_value(right),
        // The optimized form of `(x << 3) >> 3`.
        Opcode::And if right == AbstractValue::Constant(u64::MAX >> 3, ConstantKind::Plain) => {
            AbstractValue::Shifted { shift: 3, base: 0 }
        }
        Opcode::ShiftLeft if is_64_bit => {
            shift_count.map_or_default(|count| left.shift_left(count))
        }
        Opcode::ShiftRight => {
            shift_count.map_or_default(|count| left.shift_right(count, is_64_bit))
        }
        _ => AbstractValue::Unknown,
    }
}

fn evaluate_operand(
    method: &Method,
    instruction: &Instruction,
    operand: Operand,
    address: Option<&AddressMode>,
    state: &AbstractState,
) -> AbstractValue {
    match (operand, address) {
        (Operand::Register(Register::Gpr(register)), _) => state.get_register(register),
        (Operand::Immediate(immediate), _) => {
            AbstractValue::Constant(immediate.value, get_constant_kind(method, instruction))
        }
        (Operand::Memory(memory), _) if let Some(slot) = get_stack_slot(method, memory) => {
            state.get_value(slot)
        }
        (Operand::Memory(_), Some(address)) if let Some(offset) = address.get_thread_offset() => {
            AbstractValue::ThreadField { offset, is_incremented: false }
        }
        (Operand::Memory(memory), Some(address)) => AbstractValue::Loaded(LoadedValue {
            pc: instruction.pc,
            size: memory.size,
            object_kind: address.get_object_kind(),
            offset: address.get_field_offset(),
            right_shift: 0,
            shift: 0,
            base: 0,
        }),
        _ => AbstractValue::Unknown,
    }
}

pub fn evaluate_address(memory: MemoryOperand, state: &AbstractState) -> AddressMode {
    if let Some(address) = memory.get_relative_address() {
        return AddressMode::new(
            Some(AbstractValue::Constant(address, ConstantKind::External)),
            None,
            0,
        );
    }
    let get_index =
        |index: Register| index.as_gpr().map_or_default(|index| state.get_register(index));
    AddressMode::new(
        memory.base.map(|base| state.get_register(base)),
        memory.index.map(|index| (get_index(index), memory.shift)),
        memory.displacement,
    )
}

fn get_constant_kind(method: &Method, instruction: &Instruction) -> ConstantKind {
    let mut relocations = method.get_relocations(instruction.get_range()).iter();
    let constant_kind = relocations.find_map(|relocation| match relocation.kind {
        RelocationKind::Oop(Some(_)) => Some(ConstantKind::Oop),
        RelocationKind::Metadata(Metadata::Klass(_)) => Some(ConstantKind::Klass),
        RelocationKind::Metadata(Metadata::MethodData(_)) => Some(ConstantKind::Profile),
        RelocationKind::ExternalWord(_) => Some(ConstantKind::External),
        _ => None,
    });
    constant_kind.unwrap_or(ConstantKind::Plain)
}

fn get_stack_slot(method: &Method, memory: MemoryOperand) -> Option<Location> {
    memory
        .get_offset_from(method.get_registers().stack_pointer)
        .map(|offset| Location::Stack(offset as i32))
}
