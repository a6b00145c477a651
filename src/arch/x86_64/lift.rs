//! Lifts x86-64 instructions into the IR.
//!
//! Moves, address arithmetic and comparisons have their own rules. Any other instruction becomes
//! [`Opcode::Compute`], with the operands that the decoder's tables report.

use super::registers::get_gpr;
use crate::ir::{
    AddressingMode, ArithmeticKind, Condition, ControlFlow, Immediate, Instruction, MemoryOperand,
    MicroOp, Opcode, Operand, Register, Target,
};
use crate::model::Gpr;
use iced_x86::{
    self as iced, ConditionCode, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
};
use smallvec::SmallVec;

const NONE: Operand = Operand::None;
const TEMPORARY: Operand = Operand::Register(Register::Temporary);

pub struct Lifter {
    info_factory: InstructionInfoFactory,
    ops: SmallVec<MicroOp, 1>,
    /// The operand size of the current instruction.
    size: u8,
}

impl Lifter {
    pub fn new() -> Lifter {
        Lifter { info_factory: InstructionInfoFactory::new(), ops: SmallVec::new(), size: 0 }
    }

    pub fn lift_instruction(&mut self, instruction: &iced::Instruction) -> Instruction {
        let flow = lift_control_flow(instruction);
        self.size = get_operand_size(instruction, 0);
        match flow {
            ControlFlow::Next => self.lift_operation(instruction),
            ControlFlow::Jump(Target::Indirect) | ControlFlow::Call(Target::Indirect) => {
                self.emit_op(Opcode::Use, NONE, [lift_operand(instruction, 0), NONE]);
            }
            _ => {}
        }
        let swaps_memory =
            instruction.mnemonic() == Mnemonic::Xchg && instruction.op0_kind() == OpKind::Memory;
        Instruction {
            pc: instruction.ip(),
            length: instruction.len() as u8,
            flow,
            ops: std::mem::take(&mut self.ops),
            reads_flags: instruction.rflags_read() != 0,
            writes_flags: instruction.rflags_modified() != 0,
            is_atomic: instruction.has_lock_prefix() || swaps_memory,
        }
    }

    fn emit_op(&mut self, opcode: Opcode, destination: Operand, sources: [Operand; 2]) {
        self.ops.push(MicroOp { opcode, size: self.size, destination, sources });
    }

    fn emit_move(&mut self, destination: Operand, source: Operand) {
        self.emit_op(Opcode::Move, destination, [source, NONE]);
    }

    fn lift_operation(&mut self, instruction: &iced::Instruction) {
        use Mnemonic::*;
        let mnemonic = instruction.mnemonic();
        if matches!(mnemonic, Nop | Vzeroupper | Endbr64) {
            return;
        }
        if is_partial_access(instruction) {
            return self.lift_generic(instruction);
        }
        let (first, second) = (lift_operand(instruction, 0), lift_operand(instruction, 1));
        let third = || lift_operand(instruction, 2);
        let get_condition = || lift_condition(instruction.condition_code());
        let get_source_size = || get_operand_size(instruction, 1);
        let are_identical = |left: Operand, right| left == right && left.as_register().is_some();
        let (opcode, destination, sources) = match mnemonic {
            Mov | Movnti | Movq | Vmovq | Movd | Vmovd | Movsd | Vmovsd | Movss | Vmovss
            | Movaps | Vmovaps | Movapd | Vmovapd | Movdqu | Vmovdqu | Movdqa | Vmovdqa
            | Movups | Vmovups | Movupd | Vmovupd | Vmovdqu8 | Vmovdqu16 | Vmovdqu32
            | Vmovdqu64 | Vmovdqa32 | Vmovdqa64
                if instruction.op_count() == 2 && !instruction.is_string_instruction() =>
            {
                self.size = match mnemonic {
                    Movss | Vmovss => 4,
                    _ => self.size.min(get_source_size()),
                };
                (Opcode::Move, first, [second, NONE])
            }
            Xor | Sub | Pxor | Xorps | Xorpd if are_identical(first, second) => {
                (Opcode::Move, first, [build_constant(0), NONE])
            }
            Vpxor | Vpxord | Vpxorq | Vxorps | Vxorpd if are_identical(second, third()) => {
                (Opcode::Move, first, [build_constant(0), NONE])
            }
            Sbb | Pcmpeqb | Pcmpeqw | Pcmpeqd | Pcmpeqq if are_identical(first, second) => {
                (Opcode::Compute(ArithmeticKind::Numeric), first, [NONE; 2])
            }
            Vpcmpeqb | Vpcmpeqw | Vpcmpeqd | Vpcmpeqq if are_identical(second, third()) => {
                (Opcode::Compute(ArithmeticKind::Numeric), first, [NONE; 2])
            }
            Movzx => (Opcode::ZeroExtend(get_source_size()), first, [second, NONE]),
            Movsx | Movsxd => (Opcode::SignExtend(get_source_size()), first, [second, NONE]),
            Lea => (Opcode::Address, first, [second, NONE]),
            Add => (Opcode::Add, first, [first, second]),
            Sub => (Opcode::Subtract, first, [first, second]),
            Inc => (Opcode::Add, first, [first, build_constant(1)]),
            Dec => (Opcode::Subtract, first, [first, build_constant(1)]),
            And => (Opcode::And, first, [first, second]),
            Or => (Opcode::Or, first, [first, second]),
            Xor => (Opcode::Xor, first, [first, second]),
            Shl | Sal => (Opcode::ShiftLeft, first, [first, second]),
            Shr => (Opcode::ShiftRight, first, [first, second]),
            Sar => (Opcode::ShiftRightSigned, first, [first, second]),
            Shlx => (Opcode::ShiftLeft, first, [second, third()]),
            Shrx => (Opcode::ShiftRight, first, [second, third()]),
            Sarx => (Opcode::ShiftRightSigned, first, [second, third()]),
            Bzhi => (Opcode::ExtractLowBits, first, [second, third()]),
            Cmp => (Opcode::Compare, NONE, [first, second]),
            Test => (Opcode::Test, NONE, [first, second]),
            Cmova | Cmovae | Cmovb | Cmovbe | Cmove | Cmovg | Cmovge | Cmovl | Cmovle | Cmovne
            | Cmovno | Cmovnp | Cmovns | Cmovo | Cmovp | Cmovs => {
                (Opcode::Select(get_condition()), first, [first, second])
            }
            Seta | Setae | Setb | Setbe | Sete | Setg | Setge | Setl | Setle | Setne | Setno
            | Setnp | Setns | Seto | Setp | Sets => {
                (Opcode::SetIf(get_condition()), first, [NONE; 2])
            }
            Push | Pushfq | Pop | Popfq => {
                self.size = instruction.stack_pointer_increment().unsigned_abs() as u8;
                match mnemonic {
                    Push | Pushfq => (Opcode::Push, NONE, [first, NONE]),
                    _ => (Opcode::Pop, first, [NONE; 2]),
                }
            }
            Prefetchw | Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2 => {
                (Opcode::Prefetch, NONE, [first, NONE])
            }
            Leave => {
                self.size = 8;
                self.emit_move(Operand::from_gpr(Gpr::Rsp), Operand::from_gpr(Gpr::Rbp));
                (Opcode::Pop, Operand::from_gpr(Gpr::Rbp), [NONE; 2])
            }
            Xchg => {
                self.emit_move(TEMPORARY, first);
                self.emit_move(first, second);
                (Opcode::Move, second, [TEMPORARY, NONE])
            }
            Cmpxchg => {
                let expected = Operand::from_gpr(Gpr::Rax);
                self.emit_move(TEMPORARY, first);
                self.emit_op(Opcode::Compare, NONE, [expected, TEMPORARY]);
                self.emit_op(Opcode::Select(Condition::Equal), first, [TEMPORARY, second]);
                (Opcode::Move, expected, [TEMPORARY, NONE])
            }
            Div | Idiv if self.size > 1 => {
                let (low, high) = (Operand::from_gpr(Gpr::Rax), Operand::from_gpr(Gpr::Rdx));
                let numeric = Opcode::Compute(ArithmeticKind::Numeric);
                self.emit_op(Opcode::Divide, TEMPORARY, [low, first]);
                self.emit_op(numeric, low, [TEMPORARY, high]);
                (numeric, high, [low, NONE])
            }
            _ => return self.lift_generic(instruction),
        };
        self.emit_op(opcode, destination, sources);
    }

    /// Lifts an instruction as a function from all that it reads to all that it writes.
    fn lift_generic(&mut self, instruction: &iced::Instruction) {
        let info = self.info_factory.info(instruction);
        let (mut sources, mut destinations, mut pointers) =
            (SmallVec::<_, 4>::new(), SmallVec::<_, 4>::new(), SmallVec::<_, 2>::new());
        let mut add_operand = |operand: Operand, reads: bool, writes: bool| {
            if reads && !sources.contains(&operand) {
                sources.push(operand);
            }
            if writes && !destinations.contains(&operand) {
                destinations.push(operand);
            }
        };
        let merged_operand_index = find_merged_operand(instruction);
        for index in 0..instruction.op_count() {
            let (operand, access) = (lift_operand(instruction, index), info.op_access(index));
            if matches!(operand, Operand::Register(_) | Operand::Memory(_)) {
                let reads = is_read(access) && merged_operand_index != Some(index);
                add_operand(operand, reads, is_write(access));
            }
        }
        let explicit_registers = (0..instruction.op_count())
            .map(|index| instruction.op_register(index))
            .chain([instruction.memory_base(), instruction.memory_index()])
            .map(iced::Register::full_register);
        for used in info.used_registers() {
            let register = used.register().full_register();
            let operand = Operand::Register(lift_register(register));
            let is_pointer = matches!(register, iced::Register::RSI | iced::Register::RDI);
            if is_pointer && instruction.is_string_instruction() {
                if !pointers.contains(&operand) {
                    pointers.push(operand);
                }
            } else {
                // An explicit operand may also be an implicit one, as in `mul rax`.
                let is_implicit = explicit_registers.clone().all(|explicit| explicit != register);
                add_operand(
                    operand,
                    is_implicit && is_read(used.access()),
                    is_write(used.access()),
                );
            }
        }
        for pointer in pointers {
            self.ops.push(MicroOp {
                opcode: Opcode::Advance,
                size: 8,
                destination: pointer,
                sources: [pointer, NONE],
            });
        }
        // A consumer then needs no second temporary for the loaded value.
        sources.sort_by_key(|source| source.as_memory().is_none());
        self.emit_computation(get_arithmetic_kind(instruction, &sources), &sources, &destinations);
    }

    fn emit_computation(
        &mut self,
        kind: ArithmeticKind,
        sources: &[Operand],
        destinations: &[Operand],
    ) {
        let opcode = Opcode::Compute(kind);
        let mut inputs = [0, 1].map(|index| sources.get(index).copied().unwrap_or(NONE));
        for &source in sources.iter().skip(2) {
            self.emit_op(opcode, TEMPORARY, inputs);
            inputs = [TEMPORARY, source];
        }
        if destinations.len() > 1 {
            self.emit_op(opcode, TEMPORARY, inputs);
            inputs = [TEMPORARY, NONE];
        }
        if destinations.is_empty() {
            self.emit_op(opcode, NONE, inputs);
        }
        for &destination in destinations {
            self.emit_op(opcode, destination, inputs);
        }
    }
}

fn lift_control_flow(instruction: &iced::Instruction) -> ControlFlow {
    let target = instruction.near_branch_target();
    match instruction.flow_control() {
        _ if instruction.is_invalid() => ControlFlow::Invalid,
        FlowControl::ConditionalBranch => {
            ControlFlow::Branch { condition: lift_condition(instruction.condition_code()), target }
        }
        FlowControl::UnconditionalBranch => ControlFlow::Jump(Target::Direct(target)),
        FlowControl::IndirectBranch => ControlFlow::Jump(Target::Indirect),
        FlowControl::IndirectCall => ControlFlow::Call(Target::Indirect),
        FlowControl::Return => ControlFlow::Return,
        FlowControl::Exception | FlowControl::Interrupt => ControlFlow::Halt,
        // The decoder also counts `syscall` as a call. The engines reject it.
        _ => match instruction.mnemonic() {
            Mnemonic::Call => ControlFlow::Call(Target::Direct(target)),
            Mnemonic::Xbegin => ControlFlow::Branch { condition: Condition::Other, target },
            Mnemonic::Hlt => ControlFlow::Halt,
            _ => ControlFlow::Next,
        },
    }
}

fn lift_condition(condition: ConditionCode) -> Condition {
    match condition {
        ConditionCode::e => Condition::Equal,
        ConditionCode::ne => Condition::NotEqual,
        ConditionCode::l => Condition::Less,
        ConditionCode::le => Condition::LessOrEqual,
        ConditionCode::g => Condition::Greater,
        ConditionCode::ge => Condition::GreaterOrEqual,
        ConditionCode::b => Condition::Below,
        ConditionCode::be => Condition::BelowOrEqual,
        ConditionCode::a => Condition::Above,
        ConditionCode::ae => Condition::AboveOrEqual,
        _ => Condition::Other,
    }
}

fn lift_operand(instruction: &iced::Instruction, index: u32) -> Operand {
    let size = match instruction.op_kind(index) {
        _ if index >= instruction.op_count() => return NONE,
        OpKind::Register => {
            return Operand::Register(lift_register(instruction.op_register(index)));
        }
        OpKind::Memory => return Operand::Memory(lift_memory_operand(instruction)),
        OpKind::Immediate64 => 8,
        OpKind::Immediate32 | OpKind::Immediate32to64 => 4,
        OpKind::Immediate16 => 2,
        _ => 1,
    };
    let immediate = instruction.try_immediate(index);
    immediate.map_or(NONE, |value| Operand::Immediate(Immediate { value, size }))
}

fn lift_register(register: iced::Register) -> Register {
    match get_gpr(register) {
        Some(register) => Register::Gpr(register),
        None if register.is_vector_register() => Register::Vector(register.number() as u8),
        None => Register::Other,
    }
}

fn lift_memory_operand(instruction: &iced::Instruction) -> MemoryOperand {
    let index = instruction.memory_index();
    let mode = match instruction.segment_prefix() {
        iced::Register::FS | iced::Register::GS => AddressingMode::ThreadLocal,
        _ if instruction.is_ip_rel_memory_operand() => AddressingMode::PcRelative,
        _ => AddressingMode::Plain,
    };
    let has_32_bit_address = instruction.memory_base().is_gpr32() || index.is_gpr32();
    MemoryOperand {
        base: get_gpr(instruction.memory_base()),
        index: (index != iced::Register::None).then(|| lift_register(index)),
        shift: instruction.memory_index_scale().trailing_zeros() as u8,
        size: instruction.memory_size().size().min(64) as u8,
        displacement: match has_32_bit_address {
            true => (instruction.memory_displacement32() as i32).into(),
            false => instruction.memory_displacement64() as i64,
        },
        mode,
    }
}

fn build_constant(value: u64) -> Operand {
    Operand::Immediate(Immediate { value, size: 0 })
}

/// The size of an operand in bytes. An immediate counts as the maximum.
fn get_operand_size(instruction: &iced::Instruction, index: u32) -> u8 {
    let size = match instruction.op_kind(index) {
        OpKind::Register => instruction.op_register(index).size(),
        OpKind::Memory => instruction.memory_size().size(),
        _ => usize::MAX,
    };
    size.min(64) as u8
}

/// Whether `instruction` is masked, or names a register that is not the low part of another.
fn is_partial_access(instruction: &iced::Instruction) -> bool {
    use iced::Register::{AH, BH, CH, DH};
    instruction.has_op_mask()
        || (0..instruction.op_count())
            .any(|index| matches!(instruction.op_register(index), AH | BH | CH | DH))
}

/// The operand from which a scalar instruction copies only the unused upper lanes of its result.
fn find_merged_operand(instruction: &iced::Instruction) -> Option<u32> {
    use Mnemonic::*;
    match instruction.mnemonic() {
        Cvtsi2sd | Cvtsi2ss | Cvtsd2ss | Cvtss2sd | Sqrtsd | Sqrtss | Roundsd | Roundss
        | Movlpd => Some(0),
        Vcvtsi2sd | Vcvtsi2ss | Vcvtsd2ss | Vcvtss2sd | Vsqrtsd | Vsqrtss | Vroundsd | Vroundss
        | Vrndscalesd | Vrndscaless => Some(1),
        _ => None,
    }
}

fn get_arithmetic_kind(instruction: &iced::Instruction, sources: &[Operand]) -> ArithmeticKind {
    use Mnemonic::*;
    let is_vector = |source: &Operand| matches!(source, Operand::Register(Register::Vector(_)));
    match instruction.mnemonic() {
        _ if sources.iter().any(is_vector) => ArithmeticKind::Vector,
        Imul | Mul | Idiv | Div | Cdq | Cqo | Cdqe | Cvtsi2sd | Vcvtsi2sd | Cvtsi2ss
        | Vcvtsi2ss => ArithmeticKind::Numeric,
        Andn | Not | Neg => ArithmeticKind::Bitwise,
        _ => ArithmeticKind::RightShifting(63),
    }
}

/// A conditional write may keep the old value, so it reads it too.
fn is_read(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Read | CondRead | ReadWrite | ReadCondWrite | CondWrite)
}

fn is_write(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}
