//! The mask registers of AVX-512, and the tests that set the flags from masks or vectors.

use super::lane_loops::{self, read_low_word};
use super::{LaneOperation, OperationQuery};
use crate::engine::x86_64::lane::Lane;
use crate::engine::x86_64::machine::{Flags, Machine};
use crate::engine::x86_64::ops::OpResult;
use crate::engine::x86_64::ops::operand::{Op, OperandKind};

/// An operation on the low `T` of mask registers.
macro_rules! masks {
    ($size:expr, |$a:pat_param, $b:pat_param, $op:pat_param| $body:expr) => {
        unsigned!(
            $size,
            LaneOperation::from_handler(|m, op| {
                let ($a, $b, $op) =
                    (m.registers.masks[op.a.index() % 8] as T, read_low_word(m, op)? as T, op);
                let result: T = $body;
                set_mask(m, op, result.into())
            })
        )
    };
}

pub(super) fn find_operation(query: &OperationQuery) -> Option<LaneOperation> {
    let (stem, size) = query.split_suffix(1);
    Some(match stem {
        "kmov" => masks!(size, |_, b, _| b),
        "knot" => masks!(size, |_, b, _| !b),
        "kand" => masks!(size, |a, b, _| a & b),
        "kandn" => masks!(size, |a, b, _| !a & b),
        "kor" => masks!(size, |a, b, _| a | b),
        "kxor" => masks!(size, |a, b, _| a ^ b),
        "kxnor" => masks!(size, |a, b, _| !(a ^ b)),
        "kadd" => masks!(size, |a, b, _| a.wrapping_add(b)),
        "kshiftl" => masks!(size, |_, b, op| b.unbounded_shl(op.immediate as u32)),
        "kshiftr" => masks!(size, |_, b, op| b.unbounded_shr(op.immediate as u32)),
        "kunpckb" | "kunpckw" | "kunpckd" => {
            masks!(size, |a, b, _| a << (T::BITS / 2) | b & T::MAX >> (T::BITS / 2))
        }
        "kortest" => unsigned!(
            size,
            LaneOperation::from_handler(|m, op| {
                let either = (m.registers.masks[op.a.index() % 8] | read_low_word(m, op)?) as T;
                set_flags(m, either == 0, either == T::MAX)
            })
        ),
        "ktest" => unsigned!(
            size,
            LaneOperation::from_handler(|m, op| {
                let (a, b) = (m.registers.masks[op.a.index() % 8] as T, read_low_word(m, op)? as T);
                set_flags(m, a & b == 0, !a & b == 0)
            })
        ),
        "pmovm2" => {
            unsigned!(
                size,
                pick!(T, |v, i| T::from(v.b.get::<u64>(0) >> i & 1 != 0).wrapping_neg())
            )
        }
        _ => match query.name {
            "pmovb2m" | "pmovw2m" | "pmovd2m" | "pmovq2m" => {
                unsigned!(&query.name[4..5], lanes!(u128, |_, b| b).with_lane_size(T::SIZE))
            }
            "ptest" => LaneOperation::from_handler(test_bits::<{ u64::MAX }>),
            "testps" => LaneOperation::from_handler(test_bits::<0x8000_0000_8000_0000>),
            "testpd" => LaneOperation::from_handler(test_bits::<{ 1 << 63 }>),
            _ => return None,
        },
    })
}

fn set_mask(m: &mut Machine, op: &Op, value: u64) -> OpResult {
    if op.target.kind != OperandKind::Mask {
        return m.write_operand(op, op.target, value);
    }
    m.registers.masks[op.target.index() % 8] = value;
    Ok(())
}

fn set_flags(m: &mut Machine, zero: bool, carry: bool) -> OpResult {
    m.registers.flags = Flags { zero, carry, ..m.registers.flags.clear_status_flags() };
    Ok(())
}

/// Tests the `BITS` of each word.
fn test_bits<const BITS: u64>(m: &mut Machine, op: &Op) -> OpResult {
    let b = lane_loops::load_operand(m, op)?;
    let (a, b) = (m.registers.vectors[op.a.index()].to_words(), m.registers.vectors[b].to_words());
    let words = || a.iter().zip(b).take(usize::from(op.a.size / 8));
    let (zero, carry) =
        (words().all(|(a, b)| a & b & BITS == 0), words().all(|(a, b)| !a & b & BITS == 0));
    set_flags(m, zero, carry)
}
