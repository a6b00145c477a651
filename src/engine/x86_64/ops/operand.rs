//! A decoded instruction, and access to its operands of up to eight bytes.

use super::{Handler, OpResult, Trap};
use crate::engine::memory::MemoryFault;
use crate::engine::x86_64::machine::{Machine, ZERO_REGISTER};
use crate::model::{Address, Gpr};
use iced_x86::{EncodingKind, Instruction, OpKind, Register};

/// A handler with this body, and with a copy of its own for each listed kind of target, kind of
/// `b` and size. Registers of four and eight bytes are the default.
macro_rules! shaped {
    ($shape:expr, |$m:ident, $op:ident| $body:expr) => {
        shaped!($shape, |$m, $op| $body, Gpr Gpr 4, Gpr Gpr 8)
    };
    ($shape:expr, |$m:ident, $op:ident| $body:expr, $($target:ident $source:ident $size:literal),*) => {{
        #[allow(unused_imports, reason = "the list may be empty")]
        use crate::engine::x86_64::ops::operand::OperandKind;
        match ($shape.target.kind, $shape.b.kind, $shape.target.size, $shape.b.size) {
            $((OperandKind::$target, OperandKind::$source, $size, $size) => |$m, $op| {
                let $op = &$op.specialize(OperandKind::$target, OperandKind::$source, $size);
                $body
            },)*
            _ => |$m, $op| $body,
        }
    }};
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OperandKind {
    Gpr,
    #[default]
    Immediate,
    Memory,
    Vector,
    Mask,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Operand {
    pub kind: OperandKind,
    /// Which register, if it is one.
    pub number: u8,
    /// In bytes.
    pub size: u8,
}

impl Operand {
    pub const fn from_gpr(register: Gpr, size: u8) -> Operand {
        Operand { kind: OperandKind::Gpr, number: register as u8, size }
    }

    fn from_register(register: Register) -> Option<Operand> {
        let (kind, number) = if register.is_vector_register() {
            (OperandKind::Vector, register.number())
        } else if register.is_k() {
            (OperandKind::Mask, register.number())
        } else if register.is_gpr() && !(Register::AH..=Register::BH).contains(&register) {
            (OperandKind::Gpr, register.full_register().number())
        } else {
            return None;
        };
        Some(Operand { kind, number: number as u8, size: register.size() as u8 })
    }

    /// The register's number, in a range that the compiler can see.
    #[inline(always)]
    pub fn index(self) -> usize {
        usize::from(self.number % 64)
    }

    #[inline(always)]
    pub fn bits(self) -> u32 {
        u32::from(self.size) * 8
    }

    /// The bits of a word above an operand of this size.
    #[inline(always)]
    pub fn count_unused_bits(self) -> u32 {
        64u32.wrapping_sub(self.bits()) % 64
    }

    #[inline(always)]
    pub fn truncate(self, value: u64) -> u64 {
        value & u64::MAX >> self.count_unused_bits()
    }

    #[inline(always)]
    pub fn sign_extend(self, value: u64) -> i64 {
        (value << self.count_unused_bits()) as i64 >> self.count_unused_bits()
    }
}

/// What an instruction without a mask does to a vector register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandShape {
    /// 128 bits from registers, with the bits above them kept.
    Legacy,
    /// 128 bits from registers.
    Single,
    /// 256 bits from registers.
    Double,
    /// At most 128 bits, with `b` in memory.
    Loading,
    Other,
}

impl OperandShape {
    pub fn from_op(op: &Op) -> OperandShape {
        match (op.target.kind, op.b.kind, op.width) {
            _ if op.mask != 0 => OperandShape::Other,
            (OperandKind::Vector, OperandKind::Vector, 16) if op.legacy => OperandShape::Legacy,
            (OperandKind::Vector, OperandKind::Vector, 16) => OperandShape::Single,
            (OperandKind::Vector, OperandKind::Vector, 32) => OperandShape::Double,
            (OperandKind::Vector, OperandKind::Memory, 16) => OperandShape::Loading,
            _ => OperandShape::Other,
        }
    }
}

/// An instruction, ready to execute.
///
/// Its operands have the same roles in every encoding. Not counting an immediate, `target` is the
/// first, `b` the last and `a` the one before the last, so `a` is the target again in a two-operand
/// form. `c` is the target too, unless there is a fourth operand.
#[derive(Clone, Copy)]
pub struct Op {
    pub run: Handler,
    pub ip: Address,
    pub next: Address,
    /// The immediate, or where a direct branch goes.
    pub immediate: u64,
    pub displacement: u64,
    pub base: u8,
    pub index: u8,
    pub scale: u8,
    /// The bits that an address has, which a size prefix halves.
    pub address_mask: u64,
    pub target: Operand,
    pub a: Operand,
    pub b: Operand,
    pub c: Operand,
    /// Without VEX or EVEX, so that the upper bits of a vector register stay.
    pub legacy: bool,
    /// The AVX-512 mask register, or 0.
    pub mask: u8,
    pub zeroing: bool,
    pub broadcast: bool,
    /// The size of a result lane, which one bit of a mask governs.
    pub lane: u8,
    /// How many lanes the result has, and its size.
    pub lanes: u8,
    pub width: u8,
    /// The size of the memory behind each result lane, if a mask can suppress its faults, or 0.
    pub element: u8,
    /// The bits that must be zero in the address of the memory operand.
    pub alignment: u8,
    /// Whether the result fills a vector register with no mask, and `b` is a register or as wide.
    pub is_plain: bool,
    pub shape: OperandShape,
    /// Whether Unicorn may execute it too.
    pub in_unicorn: bool,

    /// How many instructions from here on Rust can execute if no branch is taken: 0 if not even this.
    pub run_length: u8,
    /// How many of those come before the first that is not for Unicorn, or `u8::MAX`.
    pub before_rust: u8,
}

impl Op {
    /// An instruction that does nothing but call `run`.
    pub fn without_operands(instruction: &Instruction, run: Handler) -> Op {
        Op {
            run,
            ip: instruction.ip(),
            next: instruction.next_ip(),
            immediate: 0,
            displacement: 0,
            base: ZERO_REGISTER,
            index: ZERO_REGISTER,
            scale: 1,
            address_mask: u64::MAX,
            target: Operand::default(),
            a: Operand::default(),
            b: Operand::default(),
            c: Operand::default(),
            legacy: instruction.encoding() == EncodingKind::Legacy,
            mask: instruction.op_mask().number() as u8,
            zeroing: instruction.zeroing_masking(),
            broadcast: instruction.is_broadcast(),
            lane: 0,
            lanes: 0,
            width: 0,
            element: 0,
            alignment: 0,
            is_plain: false,
            shape: OperandShape::Other,
            in_unicorn: false,

            run_length: 0,
            before_rust: 0,
        }
    }

    /// Decodes the operands, unless one is of a kind that Rust does not handle.
    pub(super) fn with_operands(instruction: &Instruction) -> Option<Op> {
        let mut op = Op::without_operands(instruction, |_, _| Err(Trap::Unsupported));
        if matches!(instruction.segment_prefix(), Register::FS | Register::GS) {
            return None;
        }
        let mut operands = [Operand::default(); 5];
        let mut count = 0;
        for index in 0..instruction.op_count() {
            let memory_size = || instruction.memory_size().size() as u8;
            operands[count] = match instruction.op_kind(index) {
                OpKind::Register => Operand::from_register(instruction.op_register(index))?,
                OpKind::Memory | OpKind::MemoryESRDI | OpKind::MemorySegRSI => {
                    op.decode_address(instruction);
                    Operand { kind: OperandKind::Memory, number: 0, size: memory_size() }
                }
                OpKind::NearBranch64 => {
                    op.immediate = instruction.near_branch64();
                    continue;
                }
                _ => {
                    op.immediate = instruction.try_immediate(index).ok()?;
                    continue;
                }
            };
            count += 1;
        }
        let last = count.clamp(1, 3) - 1;
        op.target = operands[0];
        op.a = operands[last.saturating_sub(1)];
        op.b = operands[last];
        op.c = operands[if count == 4 { 3 } else { 0 }];
        Some(op)
    }

    fn decode_address(&mut self, instruction: &Instruction) {
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let number =
            |register| Operand::from_register(register).map_or(ZERO_REGISTER, |r| r.number);
        // The decoder has already added the pc to a relative displacement.
        self.displacement = instruction.memory_displacement64();
        self.base = number(base);
        self.index = number(index);
        self.scale = instruction.memory_index_scale() as u8;
        if base.is_gpr32() || index.is_gpr32() || base == Register::EIP {
            self.address_mask = u32::MAX.into();
        }
    }

    /// The same instruction, with what is known of its operands as constants. Code that is inlined
    /// after this call loses the tests and shifts that other kinds and sizes need.
    #[inline(always)]
    pub fn specialize(&self, target: OperandKind, b: OperandKind, size: u8) -> Op {
        let target = Operand { kind: target, size, ..self.target };
        let (a, b) = (Operand { size, ..self.a }, Operand { kind: b, size, ..self.b });
        Op { target, a, b, ..*self }
    }

    /// The address of the memory operand, with this value for its index.
    #[inline(always)]
    pub fn compute_indexed_address(&self, machine: &Machine, index: u64) -> Address {
        let base = machine.registers.gprs[usize::from(self.base % 32)];
        let scaled = index.wrapping_mul(self.scale.into());
        let address = base.wrapping_add(scaled).wrapping_add(self.displacement);
        address & self.address_mask
    }

    #[inline(always)]
    pub fn compute_address(&self, machine: &Machine) -> Address {
        self.compute_indexed_address(machine, machine.registers.gprs[usize::from(self.index % 32)])
    }
}

impl Machine {
    #[cold]
    pub fn raise_fault(&mut self, fault: MemoryFault) -> Trap {
        self.memory_fault = fault;
        Trap::Memory
    }

    #[inline(always)]
    pub fn get_gpr_mut(&mut self, register: Gpr) -> &mut u64 {
        &mut self.registers.gprs[register as usize]
    }

    /// Loads `size` bytes, at most eight.
    #[inline(always)]
    pub fn load(&mut self, address: Address, size: u8) -> OpResult<u64> {
        match self.memory.get_readable(address, 8).and_then(<[u8]>::first_chunk::<8>) {
            // A wider load than the last store to the address would stall the host.
            Some(&[a, b, c, d, ..]) if size == 4 => Ok(u32::from_le_bytes([a, b, c, d]).into()),
            Some(&word) if size == 8 => Ok(u64::from_le_bytes(word)),
            Some(&[a, ..]) if size == 1 => Ok(a.into()),
            Some(&[a, b, ..]) => Ok(u16::from_le_bytes([a, b]).into()),
            None => self.load_slow_path(address, size),
        }
    }

    #[cold]
    fn load_slow_path(&mut self, address: Address, size: u8) -> OpResult<u64> {
        let mut word = [0; 8];
        let read = self.memory.guest_read(address, &mut word[..size.into()]);
        read.map(|()| u64::from_le_bytes(word)).map_err(|fault| self.raise_fault(fault))
    }

    #[inline(always)]
    pub fn store(&mut self, address: Address, size: u8, value: u64) -> OpResult {
        let bytes = value.to_le_bytes();
        match self.memory.get_writable(address, 8) {
            Some(word) if size == 4 => word[..4].copy_from_slice(&bytes[..4]),
            Some(word) if size == 8 => word.copy_from_slice(&bytes),
            Some(word) if size == 1 => word[0] = bytes[0],
            Some(word) => word[..2].copy_from_slice(&bytes[..2]),
            None => return self.store_slow_path(address, &bytes[..size.into()]),
        }
        Ok(())
    }

    #[cold]
    pub fn store_slow_path(&mut self, address: Address, bytes: &[u8]) -> OpResult {
        self.memory.guest_write(address, bytes).map_err(|fault| self.raise_fault(fault))
    }

    /// Traps if a store would.
    #[cold]
    pub fn probe_store(&mut self, address: Address, size: u8) -> OpResult {
        self.memory
            .probe_access(address, size.into(), true)
            .map_err(|fault| self.raise_fault(fault))
    }

    /// The value of a general register or of memory.
    #[inline(always)]
    pub fn read_operand(&mut self, op: &Op, operand: Operand) -> OpResult<u64> {
        if operand.kind == OperandKind::Gpr {
            Ok(operand.truncate(self.registers.gprs[operand.index() % 32]))
        } else {
            self.load(op.compute_address(self), operand.size)
        }
    }

    /// The value of a target that is about to be written, so that a fault counts as a write.
    #[inline(always)]
    pub fn read_for_update(&mut self, op: &Op, operand: Operand) -> OpResult<u64> {
        if operand.kind == OperandKind::Memory
            && self.memory.get_writable(op.compute_address(self), 8).is_none()
        {
            self.probe_store(op.compute_address(self), operand.size)?;
        }
        self.read_operand(op, operand)
    }

    /// Writes the low bytes of `value` to a general register or to memory.
    #[inline(always)]
    pub fn write_operand(&mut self, op: &Op, operand: Operand, value: u64) -> OpResult {
        if operand.kind != OperandKind::Gpr {
            return self.store(op.compute_address(self), operand.size, value);
        }
        let register = &mut self.registers.gprs[operand.index() % 32];
        *register = match operand.size {
            4.. => operand.truncate(value),
            _ => *register ^ operand.truncate(*register ^ value),
        };
        Ok(())
    }

    /// Completes a taken branch.
    #[inline(always)]
    pub fn jump(&mut self, target: Address) -> OpResult {
        self.registers.pc = target;
        Err(Trap::Branched)
    }

    pub fn push(&mut self, value: u64) -> OpResult {
        let top = self.get_gpr_mut(Gpr::Rsp).wrapping_sub(8);
        self.store(top, 8, value)?;
        *self.get_gpr_mut(Gpr::Rsp) = top;
        Ok(())
    }

    pub fn pop(&mut self) -> OpResult<u64> {
        let top = *self.get_gpr_mut(Gpr::Rsp);
        let value = self.load(top, 8)?;
        *self.get_gpr_mut(Gpr::Rsp) = top.wrapping_add(8);
        Ok(value)
    }
}
