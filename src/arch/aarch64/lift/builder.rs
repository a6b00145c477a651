//! Converts operands, and collects the micro-ops of one instruction.

use crate::ir::{
    AddressingMode, ArithmeticKind, Condition, ControlFlow, Immediate, Instruction, MemoryOperand,
    MicroOp, Opcode, Operand, Register,
};
use crate::model::{Address, Architecture, Gpr};
use smallvec::SmallVec;
use yaxpeax_arm::armv8::a64::{self, SIMDSizeCode, SizeCode};

pub const NONE: Operand = Operand::None;
pub const TEMPORARY: Operand = Operand::Register(Register::Temporary);
pub const STACK_POINTER: Operand = Operand::from_gpr(Gpr::Sp);
/// The registers in which HotSpot's assembler puts a constant that an instruction cannot encode.
const SCRATCH_REGISTERS: [Gpr; 2] = [Gpr::X8, Gpr::X9];

#[derive(Default)]
pub struct OpBuilder {
    pub pc: Address,
    /// The width of the next micro-op.
    pub size: u8,
    pub reads_flags: bool,
    pub writes_flags: bool,
    pub is_atomic: bool,
    ops: SmallVec<MicroOp, 1>,
    /// The constants that the scratch registers have got since the last control transfer.
    scratch_values: [Option<u64>; 2],
}

impl OpBuilder {
    pub fn start_instruction(&mut self, pc: Address) {
        *self = OpBuilder { pc, scratch_values: self.scratch_values, ..OpBuilder::default() };
    }

    pub fn finish_instruction(&mut self, template: Instruction) -> Instruction {
        let OpBuilder { reads_flags, writes_flags, is_atomic, .. } = *self;
        let ops = std::mem::take(&mut self.ops);
        let instruction = Instruction { ops, reads_flags, writes_flags, is_atomic, ..template };
        for (value, register) in self.scratch_values.iter_mut().zip(SCRATCH_REGISTERS) {
            if instruction.flow != ControlFlow::Next
                || instruction.writes_register(Register::Gpr(register))
            {
                *value = instruction.match_constant_load().map(|load| load.1);
            }
        }
        instruction
    }

    /// The constant in `operand`, if it is a scratch register. Only offsets from the stack pointer
    /// use this: they follow their constant with no label in between.
    pub fn find_scratch_value(&self, operand: Operand) -> Option<u64> {
        self.scratch_values
            [SCRATCH_REGISTERS.iter().position(|&it| Some(it) == operand.as_gpr())?]
    }

    /// A result for the zero register is discarded.
    pub fn emit_op(&mut self, opcode: Opcode, destination: Operand, sources: [Operand; 2]) {
        let destination = if destination.as_constant().is_some() { NONE } else { destination };
        self.ops.push(MicroOp { opcode, size: self.size, destination, sources });
    }

    pub fn emit_move(&mut self, destination: Operand, source: Operand) {
        self.emit_op(Opcode::Move, destination, [source, NONE]);
    }

    /// Emits `destination` as some function of `sources`.
    pub fn emit_computation(
        &mut self,
        kind: ArithmeticKind,
        destination: Operand,
        sources: &[Operand],
    ) {
        let has_vector =
            sources.iter().any(|it| matches!(it, Operand::Register(Register::Vector(_))));
        let opcode = Opcode::Compute(if has_vector { ArithmeticKind::Vector } else { kind });
        let mut variables =
            sources.iter().copied().filter(|&it| it != NONE && it.as_constant().is_none());
        let mut inputs = [variables.next(), variables.next()].map(|it| it.unwrap_or(NONE));
        for source in variables {
            self.emit_op(opcode, TEMPORARY, inputs);
            inputs = [TEMPORARY, source];
        }
        self.emit_op(opcode, destination, inputs);
    }

    /// The bytes at `base + displacement`.
    pub fn build_memory(&self, base: Gpr, displacement: i64) -> Operand {
        Operand::Memory(self.build_address(Some(base), displacement))
    }

    /// With no `base`, `displacement` is an address that is encoded relative to the pc.
    pub fn build_address(&self, base: Option<Gpr>, displacement: i64) -> MemoryOperand {
        let mode = if base.is_some() { AddressingMode::Plain } else { AddressingMode::PcRelative };
        MemoryOperand { base, index: None, shift: 0, size: self.size, displacement, mode }
    }
}

/// A constant that one instruction encodes. It is too short to be relocated.
pub fn build_constant(value: u64) -> Operand {
    Operand::Immediate(Immediate { value, size: 2 })
}

/// The register `number`, where 31 is the stack pointer.
pub fn get_base_gpr(number: impl Into<u32>) -> Gpr {
    Architecture::AArch64.get_registers().gprs[number.into() as usize % 32]
}

/// The register `number`, unless it is the zero register.
pub fn find_gpr(number: impl Into<u32>) -> Option<Gpr> {
    Some(get_base_gpr(number)).filter(|&register| register != Gpr::Sp)
}

pub fn lift_gpr(number: impl Into<u32>) -> Operand {
    find_gpr(number).map_or(build_constant(0), Operand::from_gpr)
}

pub fn lift_vector(number: impl Into<u32>) -> Operand {
    Operand::Register(Register::Vector((number.into() % 32) as u8))
}

/// A register or a constant. Of a shifted register or a list of registers, the first register.
pub fn lift_operand(operand: a64::Operand) -> Operand {
    use a64::Operand::*;
    match operand {
        Register(_, number) | RegisterPair(_, number) | RegShift(.., number) => lift_gpr(number),
        RegisterOrSP(_, number) => Operand::from_gpr(get_base_gpr(number)),
        SIMDRegister(_, number)
        | SIMDRegisterElements(_, number, _)
        | SIMDRegisterElementsLane(_, number, ..)
        | SIMDRegisterElementsMultipleLane(_, number, ..)
        | SIMDRegisterGroup(_, number, ..)
        | SIMDRegisterGroupLane(number, ..) => lift_vector(number),
        Immediate(value) => build_constant(value.into()),
        Imm64(value) => build_constant(value),
        Imm16(value) => build_constant(value.into()),
        ImmShift(value, shift) => build_constant(u64::from(value).unbounded_shl(shift.into())),
        _ => NONE,
    }
}

/// The size in bytes of a register, or of the lane that `operand` selects.
pub fn get_operand_size(operand: a64::Operand) -> u8 {
    use a64::Operand::*;
    match operand {
        Register(SizeCode::W, _) | RegisterOrSP(SizeCode::W, _) | RegisterPair(SizeCode::W, _) => 4,
        SIMDRegister(size, _)
        | SIMDRegisterElements(size, ..)
        | SIMDRegisterGroup(size, ..)
        | SIMDRegisterElementsLane(_, _, size, _)
        | SIMDRegisterGroupLane(_, size, ..) => match size {
            SIMDSizeCode::B => 1,
            SIMDSizeCode::H => 2,
            SIMDSizeCode::S => 4,
            SIMDSizeCode::D => 8,
            SIMDSizeCode::Q => 16,
        },
        _ => 8,
    }
}

pub fn lift_condition(code: u8) -> Condition {
    use Condition::*;
    let even = [Equal, AboveOrEqual, Other, Other, Above, GreaterOrEqual, Greater, Other];
    let condition = even[usize::from(code / 2 % 8)];
    if code % 2 == 1 { condition.negate() } else { condition }
}
