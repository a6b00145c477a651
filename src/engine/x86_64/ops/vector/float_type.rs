//! The rounding modes, and the trait that every floating-point lane type implements.

use crate::engine::x86_64::lane::Lane;
use crate::engine::x86_64::machine::Machine;
use crate::engine::x86_64::ops::operand::Op;
use crate::engine::x86_64::ops::{OpResult, Trap};
use std::ops::{Add, Neg, Sub};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Down,
    Up,
    TowardZero,
}

pub const ROUNDING_SHIFT: u32 = 13;

impl Rounding {
    fn from_bits(bits: u32) -> Rounding {
        match bits % 4 {
            0 => Rounding::Nearest,
            1 => Rounding::Down,
            2 => Rounding::Up,
            _ => Rounding::TowardZero,
        }
    }

    #[inline(always)]
    pub fn from_mxcsr(m: &Machine) -> Rounding {
        Rounding::from_bits(m.registers.mxcsr >> ROUNDING_SHIFT)
    }

    /// The mode that an immediate names, which may be the current one.
    pub fn from_immediate(m: &Machine, op: &Op) -> Rounding {
        match op.immediate & 4 {
            0 => Rounding::from_bits(op.immediate as u32),
            _ => Rounding::from_mxcsr(m),
        }
    }

    /// Stops the run unless rounding is to nearest.
    #[inline(always)]
    pub fn require_nearest(m: &Machine, _: &Op) -> OpResult {
        if Rounding::from_mxcsr(m) == Rounding::Nearest { Ok(()) } else { Err(Trap::Unsupported) }
    }

    #[inline(always)]
    pub fn to_integer(self, value: f64) -> f64 {
        match self {
            Rounding::Nearest => value.round_ties_even(),
            Rounding::Down => value.floor(),
            Rounding::Up => value.ceil(),
            Rounding::TowardZero => value.trunc(),
        }
    }
}

pub trait Float:
    Lane + PartialOrd + Into<f64> + Add<Output = Self> + Sub<Output = Self> + Neg<Output = Self>
{
    const QUIET_BIT: u64;
    const SIGN_BIT: u64 = 1 << (8 * Self::SIZE - 1);
    const ZERO: Self;
    /// From the low bits of a word.
    fn from_word(word: u64) -> Self;
    /// Rounds to nearest.
    fn from_f64(value: f64) -> Self;
    fn to_word(self) -> u64;
    fn is_nan_value(self) -> bool;
    fn get_next_value(self, upwards: bool) -> Self;
}

macro_rules! impl_float {
    ($type:ty, $bits:ty) => {
        impl Float for $type {
            const QUIET_BIT: u64 = 1 << (<$type>::MANTISSA_DIGITS - 2);
            const ZERO: Self = 0.0;

            #[inline(always)]
            fn from_word(word: u64) -> Self {
                Self::from_bits(word as $bits)
            }

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as $type
            }

            #[inline(always)]
            fn to_word(self) -> u64 {
                self.to_bits().into()
            }

            #[inline(always)]
            fn is_nan_value(self) -> bool {
                self.is_nan()
            }

            fn get_next_value(self, upwards: bool) -> Self {
                if upwards { self.next_up() } else { self.next_down() }
            }
        }
    };
}

impl_float!(f32, u32);
impl_float!(f64, u64);
