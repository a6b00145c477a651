//! IEEE 754 binary16, the element type of F16C and AVX512-FP16.
//!
//! Arithmetic is done in `f64` and rounded once more. That equals a single rounding: sums and
//! products of halves are exact in `f64`, and it has over twice the precision that a quotient, a
//! square root or a multiply-add needs.

use super::float_type::{Float, Rounding};
use crate::engine::x86_64::lane::{Block, Lane};
use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Neg, Sub};

const SIGN_BIT: u16 = 0x8000;
const INFINITY: u16 = 0x7c00;
const FRACTION_MASK: u16 = 0x3ff;
/// How many more fraction bits an `f64` has.
const FRACTION_SHIFT: u32 = 42;

#[derive(Clone, Copy)]
pub(super) struct Half(u16);

/// 2 to the power of `exponent`, which is in the range of normal doubles.
fn get_power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Half {
    /// A NaN keeps the top of its payload, and becomes quiet.
    pub fn round_from(value: f64, rounding: Rounding) -> Half {
        let sign = if value.is_sign_negative() { SIGN_BIT } else { 0 };
        if !value.is_finite() {
            let payload = (value.to_bits() >> FRACTION_SHIFT | Half::QUIET_BIT) as u16;
            return Half(
                sign | INFINITY | if value.is_nan() { payload & FRACTION_MASK } else { 0 },
            );
        }
        let exponent = ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(-14);
        let ulp_count = rounding.to_integer(value * get_power_of_two(10 - exponent)).abs() as i32;
        // A count past the fraction's ten bits carries into the exponent, as it should.
        let magnitude = ((exponent + 14) << 10) + ulp_count;
        let overflows_to_infinity = rounding.to_integer(0.75f64.copysign(value)) != 0.0;
        Half(sign | magnitude.min(i32::from(INFINITY) - i32::from(!overflows_to_infinity)) as u16)
    }

    pub fn sqrt(self) -> Half {
        Half::from_f64(f64::from(self).sqrt())
    }

    pub fn mul_add(self, factor: Half, addend: Half) -> Half {
        Half::from_f64(f64::from(self) * f64::from(factor) + f64::from(addend))
    }

    pub fn is_subnormal(self) -> bool {
        self.0 & INFINITY == 0 && self.0 & FRACTION_MASK != 0
    }
}

impl From<Half> for f64 {
    fn from(Half(bits): Half) -> f64 {
        let (exponent, fraction) = (i32::from(bits >> 10 & 31), bits & FRACTION_MASK);
        let magnitude = match exponent {
            31 if fraction == 0 => f64::INFINITY,
            31 => f64::from_bits(0x7ff8 << 48 | u64::from(fraction) << FRACTION_SHIFT),
            0 => f64::from(fraction) * get_power_of_two(-24),
            _ => f64::from(fraction | 0x400) * get_power_of_two(exponent - 25),
        };
        f64::from_bits(magnitude.to_bits() | u64::from(bits >> 15) << 63)
    }
}

impl Lane for Half {
    fn read(block: &Block, index: usize) -> Half {
        Half(u16::read(block, index))
    }

    fn write(self, block: &mut Block, index: usize) {
        self.0.write(block, index);
    }
}

impl Float for Half {
    const QUIET_BIT: u64 = 1 << 9;
    const ZERO: Half = Half(0);

    fn from_word(word: u64) -> Half {
        Half(word as u16)
    }

    fn from_f64(value: f64) -> Half {
        Half::round_from(value, Rounding::Nearest)
    }

    fn to_word(self) -> u64 {
        self.0.into()
    }

    fn is_nan_value(self) -> bool {
        self.0 & !SIGN_BIT > INFINITY
    }

    fn get_next_value(self, upwards: bool) -> Half {
        match upwards {
            true => Half::round_from(f64::from(self).next_up(), Rounding::Up),
            false => Half::round_from(f64::from(self).next_down(), Rounding::Down),
        }
    }
}

impl PartialEq for Half {
    fn eq(&self, other: &Half) -> bool {
        f64::from(*self) == f64::from(*other)
    }
}

impl PartialOrd for Half {
    fn partial_cmp(&self, other: &Half) -> Option<Ordering> {
        f64::from(*self).partial_cmp(&f64::from(*other))
    }
}

impl Neg for Half {
    type Output = Half;

    fn neg(self) -> Half {
        Half(self.0 ^ SIGN_BIT)
    }
}

macro_rules! impl_operators {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for Half {
            type Output = Half;

            fn $method(self, other: Half) -> Half {
                Half::from_f64(f64::from(self).$method(f64::from(other)))
            }
        }
    )*};
}

impl_operators!(Add add, Sub sub, Mul mul, Div div);
