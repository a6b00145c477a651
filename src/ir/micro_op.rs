//! Micro-operations in three-address form. Any operand may be in memory.

use crate::model::{Address, Gpr};

/// `destination = opcode(sources)`.
///
/// A write of four or more bytes to a register replaces all of it. A narrower write keeps the other
/// bytes, which compilers do not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MicroOp {
    pub opcode: Opcode,
    /// The width of the operation in bytes.
    pub size: u8,
    pub destination: Operand,
    pub sources: [Operand; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    /// Copies `sources[0]`. An idiom that clears a register is a move of zero.
    Move,
    /// Extends this many low bytes of `sources[0]`.
    ZeroExtend(u8),
    SignExtend(u8),
    /// The address of the memory operand `sources[0]`, which is not accessed.
    Address,
    Add,
    Subtract,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    /// Keeps the low `sources[1]` bits of `sources[0]`.
    ExtractLowBits,
    /// An integer division. It faults if the divisor, `sources[1]`, is zero.
    Divide,
    /// Sets the flags as `Subtract` would.
    Compare,
    /// Sets the flags as `And` would.
    Test,
    /// `sources[1]` if the condition holds, and otherwise `sources[0]`.
    Select(Condition),
    /// One if the condition holds, and otherwise zero.
    SetIf(Condition),
    /// Decrements the stack pointer by `size`, and stores `sources[0]` there. With no source, it
    /// stores the flags.
    Push,
    /// Loads from the stack pointer and increments it, and then writes the destination.
    Pop,
    /// Fetches the cache line of the memory operand `sources[0]`. It cannot fault.
    Prefetch,
    /// Moves the pointer `sources[0]` past the elements that a string instruction processes.
    Advance,
    /// Reads its sources, and has no destination.
    Use,
    /// Any other function of its sources. An instruction with more than two sources, or several
    /// destinations, accumulates them in [`Register::Temporary`].
    Compute(ArithmeticKind),
}

/// What an operation implies about its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArithmeticKind {
    /// Compilers apply it to numbers alone.
    Numeric,
    /// Barriers and alignment code also apply it to addresses. Each result bit depends only on
    /// input bits at the same or a lower position.
    Bitwise,
    /// Like `Bitwise`, but bits may move right by up to this count.
    RightShifting(u8),
    /// It reads a vector register, of which it may ignore some lanes.
    Vector,
}

/// A predicate on the flags. `Below` and `Above` are unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Below,
    BelowOrEqual,
    Above,
    AboveOrEqual,
    /// Sign, overflow, parity, or something other than the flags.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    None,
    Register(Register),
    Immediate(Immediate),
    Memory(MemoryOperand),
}

/// A whole register, whatever part of it an operation uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    Gpr(Gpr),
    Vector(u8),
    /// Holds a value between two micro-ops of one instruction.
    Temporary,
    /// A mask, x87 or system register. None holds a pointer.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Immediate {
    /// Extended as the processor extends it.
    pub value: u64,
    /// Its encoded size in bytes. Zero if the opcode implies it.
    pub size: u8,
}

/// The `size` bytes at `base + (index << shift) + displacement`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryOperand {
    pub base: Option<Gpr>,
    /// A vector register for a gather or scatter.
    pub index: Option<Register>,
    pub shift: u8,
    /// Zero if it is not fixed, or nothing is accessed. At most 64.
    pub size: u8,
    pub displacement: i64,
    pub mode: AddressingMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressingMode {
    Plain,
    /// Encoded relative to the pc. The displacement is the resulting address.
    PcRelative,
    /// Relative to the operating system's thread-local storage.
    ThreadLocal,
}

impl Condition {
    pub fn negate(self) -> Condition {
        use Condition::*;
        let opposites = [
            (Equal, NotEqual),
            (Less, GreaterOrEqual),
            (Greater, LessOrEqual),
            (Below, AboveOrEqual),
            (Above, BelowOrEqual),
        ];
        let find_opposite =
            |(left, right)| [(left, right), (right, left)].into_iter().find(|pair| pair.0 == self);
        opposites.into_iter().find_map(find_opposite).map_or(Other, |pair| pair.1)
    }
}

impl MicroOp {
    /// The first memory operand.
    pub fn get_memory_operand(&self) -> Option<MemoryOperand> {
        [self.destination, self.sources[0], self.sources[1]]
            .into_iter()
            .find_map(Operand::as_memory)
    }

    /// The source registers, and those of each address.
    pub fn iter_read_registers(&self) -> impl Iterator<Item = Register> {
        let address = self.get_memory_operand().into_iter();
        let in_address = address.flat_map(|memory| [memory.base.map(Register::Gpr), memory.index]);
        self.sources.map(Operand::as_register).into_iter().chain(in_address).flatten()
    }
}

impl Operand {
    pub const fn from_gpr(register: Gpr) -> Operand {
        Operand::Register(Register::Gpr(register))
    }

    pub fn as_register(self) -> Option<Register> {
        if let Operand::Register(register) = self { Some(register) } else { None }
    }

    pub fn as_gpr(self) -> Option<Gpr> {
        self.as_register()?.as_gpr()
    }

    pub fn as_immediate(self) -> Option<Immediate> {
        if let Operand::Immediate(immediate) = self { Some(immediate) } else { None }
    }

    /// The value of an immediate.
    pub fn as_constant(self) -> Option<u64> {
        self.as_immediate().map(|immediate| immediate.value)
    }

    pub fn as_memory(self) -> Option<MemoryOperand> {
        if let Operand::Memory(memory) = self { Some(memory) } else { None }
    }
}

impl Register {
    pub fn as_gpr(self) -> Option<Gpr> {
        if let Register::Gpr(register) = self { Some(register) } else { None }
    }
}

impl MemoryOperand {
    /// The address, if it is encoded relative to the pc.
    pub fn get_relative_address(self) -> Option<Address> {
        (self.mode == AddressingMode::PcRelative).then_some(self.displacement as Address)
    }

    /// The displacement, if the address is `register` plus a constant.
    pub fn get_offset_from(self, register: Gpr) -> Option<i64> {
        (self.base == Some(register) && self.index.is_none()).then_some(self.displacement)
    }
}
