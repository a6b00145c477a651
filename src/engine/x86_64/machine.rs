//! The emulated processor's state, which Rust owns and lends to Unicorn for each run.

use super::lane::Vector;
use crate::engine::memory::{Memory, MemoryFault};
use crate::engine::{EngineError, UNLIMITED};
use crate::model::Address;

/// The status flags as separate fields, so that an instruction sets them with plain stores.
#[derive(Clone, Copy, Default)]
pub struct Flags {
    pub carry: bool,
    pub zero: bool,
    pub sign: bool,
    pub overflow: bool,
    pub adjust: bool,
    /// A byte with an odd number of ones if the parity flag is set.
    pub parity: u8,
    pub direction: bool,
}

impl Flags {
    pub fn from_bits(bits: u64) -> Flags {
        let bit = |position: u32| bits >> position & 1 != 0;
        Flags {
            carry: bit(0),
            parity: bit(2).into(),
            adjust: bit(4),
            zero: bit(6),
            sign: bit(7),
            direction: bit(10),
            overflow: bit(11),
        }
    }

    /// As `pushf` gives them to user code, which always has interrupts enabled.
    pub fn bits(self) -> u64 {
        0x202
            | u64::from(self.carry)
            | u64::from(self.is_parity_set()) << 2
            | u64::from(self.adjust) << 4
            | u64::from(self.zero) << 6
            | u64::from(self.sign) << 7
            | u64::from(self.direction) << 10
            | u64::from(self.overflow) << 11
    }

    #[inline(always)]
    pub fn is_parity_set(self) -> bool {
        self.parity.count_ones() % 2 == 1
    }

    /// These flags with all but the direction cleared.
    #[inline(always)]
    pub fn clear_status_flags(self) -> Flags {
        Flags { direction: self.direction, ..Flags::default() }
    }
}

/// The number of a register that is always zero, for addresses without a base or an index.
pub const ZERO_REGISTER: u8 = 16;
/// 32 vector registers, then scratch slots. With 64, an index needs a mask and no bounds check.
pub const VECTOR_SLOTS: usize = 64;
/// All exceptions masked, rounding to nearest.
pub const DEFAULT_MXCSR: u32 = 0x1f80;

/// The x87 register stack.
#[derive(Clone, Default)]
pub struct X87State {
    /// `None` is an empty register.
    pub slots: [Option<f64>; 8],
    /// The index in `slots` of ST(0).
    pub top: u8,
    /// The low three bits of the quotient of the last `fprem`.
    pub quotient_bits: u8,
}

#[derive(Clone)]
pub struct Registers {
    /// The sixteen real ones, then zeros. With 32, an index needs a mask and no check.
    pub gprs: [u64; 32],
    pub pc: Address,
    pub flags: Flags,
    pub masks: [u64; 8],
    pub mxcsr: u32,
    pub x87: X87State,
    pub vectors: [Vector; VECTOR_SLOTS],
}

impl Default for Registers {
    fn default() -> Self {
        Registers {
            gprs: [0; 32],
            pc: 0,
            flags: Flags::default(),
            masks: [0; 8],
            mxcsr: DEFAULT_MXCSR,
            x87: X87State::default(),
            vectors: [Vector::ZERO; VECTOR_SLOTS],
        }
    }
}

/// The state that an instruction can read or write.
pub struct Machine {
    pub registers: Registers,
    pub memory: Memory,
    /// The instructions that may still execute.
    pub budget: u64,
    /// The reason for the last memory trap. Kept here so that a trap fits in one byte.
    pub memory_fault: MemoryFault,
    /// See [`ExecutionProfile::store_increases`](crate::engine::ExecutionProfile::store_increases).
    pub store_increases: Vec<(Address, u64)>,
}

impl Machine {
    pub fn new() -> Result<Machine, EngineError> {
        Ok(Machine {
            registers: Registers::default(),
            memory: Memory::new()?,
            budget: UNLIMITED,
            memory_fault: MemoryFault::ArenaFull,
            store_increases: Vec::new(),
        })
    }

    /// Subtracts `work` from the budget, and returns whether the budget covered it.
    #[inline(always)]
    pub fn consume_budget(&mut self, work: u64) -> bool {
        let is_covered = self.budget >= work;
        if self.budget != UNLIMITED {
            self.budget = self.budget.saturating_sub(work);
        }
        is_covered
    }
}
