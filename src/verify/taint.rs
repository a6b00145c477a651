//! Taint tracking for stale addresses: which bits of a derived value are wrong after an object
//! moves, and which uses depend on those bits.
//!
//! The dataflow check applies these rules along every path, and the dynamic check in an execution.

use super::lowered_method::KnownLayout;
use super::ops::{DeclaredType, Opcode, UseKind};
use crate::ir::ArithmeticKind;

/// The number of low address bits that support no finding. Correct code keeps them across a
/// safepoint to align a vector loop, where a wrong value affects only performance.
pub const ALIGNMENT_BITS: u8 = 6;

/// Objects are aligned to at least 8 bytes.
const MIN_ALIGNMENT_BITS: u8 = 3;

/// The part of a value that depends on an object's old address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Taint {
    /// The bits below this position are unaffected by a move.
    lowest_stale_bit: u8,
    /// Whether it still points to or into the object.
    pub is_pointer: bool,
}

impl Taint {
    pub const POINTER: Taint = Taint { lowest_stale_bit: ALIGNMENT_BITS, is_pointer: true };
    pub const ALL_BITS: Taint = Taint { lowest_stale_bit: 0, is_pointer: false };

    /// Whether the low `bit_count` bits are the same at every address that an object can have.
    pub fn is_constant_below(self, bit_count: u8) -> bool {
        bit_count <= self.lowest_stale_bit.saturating_sub(ALIGNMENT_BITS - MIN_ALIGNMENT_BITS)
    }

    pub fn as_integer(self) -> Taint {
        Taint { is_pointer: false, ..self }
    }

    pub fn join(left: Option<Taint>, right: Option<Taint>) -> Option<Taint> {
        [left, right].into_iter().flatten().min_by_key(|taint| taint.lowest_stale_bit)
    }

    /// The taint of the result of `opcode`, if an input has this taint.
    pub fn propagate_through(self, opcode: Opcode, layout: KnownLayout) -> Option<Taint> {
        let integer = |lowest_stale_bit: u8| Some(Taint { lowest_stale_bit, is_pointer: false });
        match opcode {
            Opcode::Copy
            | Opcode::Save
            | Opcode::Select
            | Opcode::Add(_)
            | Opcode::Subtract
            | Opcode::Recode(_) => Some(self),
            Opcode::Truncate => Some(self).filter(|taint| taint.lowest_stale_bit < 32),
            Opcode::Shift(bits) => {
                let lowest_stale_bit = self.lowest_stale_bit.saturating_add_signed(bits);
                let is_pointer = self.is_pointer && layout.may_shift_by(bits.unsigned_abs());
                (lowest_stale_bit < 64).then_some(Taint { lowest_stale_bit, is_pointer })
            }
            Opcode::Mask(bits) => {
                integer(self.lowest_stale_bit).filter(|_| bits > self.lowest_stale_bit)
            }
            Opcode::Compute(ArithmeticKind::RightShifting(bits)) => {
                integer(self.lowest_stale_bit.saturating_sub(bits))
            }
            // The stale lanes may be ones that it ignores.
            Opcode::Compute(ArithmeticKind::Vector) => None,
            Opcode::Compute(_) => integer(self.lowest_stale_bit),
            _ => None,
        }
    }

    /// Describes the use that `opcode` makes of a value with this taint, if the use depends on a
    /// stale bit. Completes "the stale value is …".
    pub fn describe_stale_use(self, opcode: Opcode) -> Option<&'static str> {
        Some(match opcode {
            Opcode::Access(_) if self.is_pointer => DEREFERENCED,
            Opcode::Access(_) => "used in an address",
            Opcode::Use(UseKind::Bits(bits)) if bits <= self.lowest_stale_bit => return None,
            Opcode::Use(UseKind::NullTest) if self.is_pointer => "tested for null",
            Opcode::Use(UseKind::Store(size))
                if u32::from(size) * 8 <= self.lowest_stale_bit.into() =>
            {
                return None;
            }
            Opcode::Use(UseKind::Store(_)) => "stored",
            Opcode::Use(UseKind::Argument(_)) => PASSED,
            Opcode::Use(UseKind::Result(_)) => "returned",
            Opcode::Use(UseKind::Scope(DeclaredType::Reference)) => "kept for deoptimization",
            Opcode::Use(UseKind::Scope(_)) => return None,
            Opcode::Use(_) => "compared",
            _ => return None,
        })
    }
}

pub const DEREFERENCED: &str = "dereferenced";
pub const PASSED: &str = "passed on";
pub const LISTED: &str = "listed in an oop map";
