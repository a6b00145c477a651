//! Integer arithmetic, logic, shifts and comparisons on lanes.

use super::{LaneOperation, OperationQuery};
use std::cmp::Ordering;

pub(super) fn find_operation(query: &OperationQuery) -> Option<LaneOperation> {
    find_logic_operation(query)
        .or_else(|| find_multiplication(query))
        .or_else(|| find_typed_operation(query))
        .or_else(|| find_shift(query))
}

fn find_logic_operation(query: &OperationQuery) -> Option<LaneOperation> {
    let form = match query.name {
        "pand" | "pandd" | "pandq" | "andps" | "andpd" => lanes!(u64, |a, b| a & b),
        "pandn" | "pandnd" | "pandnq" | "andnps" | "andnpd" => lanes!(u64, |a, b| !a & b),
        "por" | "pord" | "porq" | "orps" | "orpd" => lanes!(u64, |a, b| a | b),
        "pxor" | "pxord" | "pxorq" | "xorps" | "xorpd" => lanes!(u64, |a, b| a ^ b),
        "pternlogd" | "pternlogq" => {
            lanes!(u64, |a, b, c, op| apply_truth_table(op.immediate, [b, a, c]))
        }
        _ => return None,
    };
    Some(form.with_lane_size(query.element.min(8)))
}

/// Looks each bit of the inputs up in `table`. The first input is the lowest bit of the row.
fn apply_truth_table(table: u64, inputs: [u64; 3]) -> u64 {
    let matches = |row: usize| {
        (0..3).fold(!0, |all, n| all & if row >> n & 1 != 0 { inputs[n] } else { !inputs[n] })
    };
    (0..8).filter(|row| table >> row & 1 != 0).fold(0, |any, row| any | matches(row))
}

/// The sum of the products of the two signed halves.
fn sum_word_products(a: i32, b: i32) -> i32 {
    (i32::from(a as i16) * i32::from(b as i16)).wrapping_add((a >> 16) * (b >> 16))
}

/// The sum of the products of the unsigned bytes of `a` and the signed ones of `b`.
fn sum_byte_products<const N: usize>(a: [u8; N], b: [u8; N]) -> i32 {
    a.into_iter().zip(b).map(|(a, b)| i32::from(a) * i32::from(b as i8)).sum()
}

fn multiply_52_bits(a: u64, b: u64) -> u128 {
    u128::from(a % (1 << 52)) * u128::from(b % (1 << 52))
}

fn find_multiplication(query: &OperationQuery) -> Option<LaneOperation> {
    Some(match query.name {
        "pmulhw" => lanes!(i16, |a, b| ((i32::from(a) * i32::from(b)) >> 16) as i16),
        "pmulhuw" => lanes!(u16, |a, b| ((u32::from(a) * u32::from(b)) >> 16) as u16),
        "pmulhrsw" => lanes!(i16, |a, b| ((i32::from(a) * i32::from(b) + 0x4000) >> 15) as i16),
        "pmuldq" => lanes!(i64, |a, b| i64::from(a as i32) * i64::from(b as i32)),
        "pmuludq" => lanes!(u64, |a, b| u64::from(a as u32) * u64::from(b as u32)),
        "pmaddwd" => lanes!(i32, |a, b| sum_word_products(a, b)),
        "pmaddubsw" => lanes!(i16, |a, b| {
            sum_byte_products(a.to_le_bytes(), b.to_le_bytes()).clamp(-0x8000, 0x7fff) as i16
        }),
        "pdpwssd" => lanes!(i32, |a, b, c, _| c.wrapping_add(sum_word_products(a, b))),
        "pdpbusd" => {
            lanes!(i32, |a, b, c, _| c
                .wrapping_add(sum_byte_products(a.to_le_bytes(), b.to_le_bytes())))
        }
        "pmadd52luq" => {
            lanes!(u64, |a, b, c, _| c.wrapping_add(multiply_52_bits(a, b) as u64 % (1 << 52)))
        }
        "pmadd52huq" => {
            lanes!(u64, |a, b, c, _| c.wrapping_add((multiply_52_bits(a, b) >> 52) as u64))
        }
        "psadbw" => lanes!(u64, |a, b| {
            let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
            pairs.map(|(a, b)| u64::from(a.abs_diff(b))).sum()
        }),
        _ => return None,
    })
}

/// Whether `ordering` satisfies the predicate of `vpcmp`.
fn satisfies_predicate(ordering: Ordering, predicate: u64) -> bool {
    let is_true = [ordering.is_eq(), ordering.is_lt(), ordering.is_le(), false];
    is_true[predicate as usize % 4] != (predicate & 4 != 0)
}

fn find_typed_operation(query: &OperationQuery) -> Option<LaneOperation> {
    /// All ones for true.
    macro_rules! truth {
        ($is_true:expr) => {
            T::from($is_true).wrapping_neg()
        };
    }
    let (stem, size) = query.split_suffix(1);
    Some(match stem {
        "padd" => unsigned!(size, lanes!(T, |a, b| a.wrapping_add(b))),
        "psub" => unsigned!(size, lanes!(T, |a, b| a.wrapping_sub(b))),
        "pmull" => sized!(size, "w": u16, "d": u32, "q": u64; lanes!(T, |a, b| a.wrapping_mul(b))),
        "padds" => sized!(size, "b": i8, "w": i16; lanes!(T, |a, b| a.saturating_add(b))),
        "psubs" => sized!(size, "b": i8, "w": i16; lanes!(T, |a, b| a.saturating_sub(b))),
        "paddus" => sized!(size, "b": u8, "w": u16; lanes!(T, |a, b| a.saturating_add(b))),
        "psubus" => sized!(size, "b": u8, "w": u16; lanes!(T, |a, b| a.saturating_sub(b))),
        "pavg" => sized!(size, "b": u8, "w": u16; lanes!(T, |a, b| (a | b) - ((a ^ b) >> 1))),
        "pmins" => signed!(size, lanes!(T, |a, b| a.min(b))),
        "pmaxs" => signed!(size, lanes!(T, |a, b| a.max(b))),
        "pminu" => unsigned!(size, lanes!(T, |a, b| a.min(b))),
        "pmaxu" => unsigned!(size, lanes!(T, |a, b| a.max(b))),
        "pabs" => signed!(size, lanes!(T, |_, b| b.wrapping_abs())),
        "psign" => signed!(size, lanes!(T, |a, b| a.wrapping_mul(b.signum()))),
        "popcnt" => unsigned!(size, lanes!(T, |_, b| b.count_ones() as T)),
        "plzcnt" => sized!(size, "d": u32, "q": u64; lanes!(T, |_, b| b.leading_zeros() as T)),
        "pcmpeq" => unsigned!(size, lanes!(T, |a, b| truth!(a == b))),
        "pcmpgt" => signed!(size, lanes!(T, |a, b| truth!(a > b))),
        "pcmp" => {
            signed!(
                size,
                lanes!(T, |a, b, _, op| truth!(satisfies_predicate(a.cmp(&b), op.immediate)))
            )
        }
        "pcmpu" => {
            unsigned!(
                size,
                lanes!(T, |a, b, _, op| truth!(satisfies_predicate(a.cmp(&b), op.immediate)))
            )
        }
        "ptestm" => unsigned!(size, lanes!(T, |a, b| truth!(a & b != 0))),
        "ptestnm" => unsigned!(size, lanes!(T, |a, b| truth!(a & b == 0))),
        "pconflict" => sized!(size, "d": u32, "q": u64; pick!(T, |v, i| {
            (0..i).map(|earlier| T::from(v.b.get::<T>(earlier) == v.b.get::<T>(i)) << earlier).sum()
        })),
        _ => return None,
    })
}

/// A count as shifts take it: whole, not modulo the size.
#[inline(always)]
fn saturate_shift_count(count: impl TryInto<u32>) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

/// The upper half of `high:low` after a shift left.
macro_rules! funnel_left {
    ($high:expr, $low:expr, $count:expr) => {{
        let count = u32::from($count as u8) % T::BITS;
        $high << count | $low.unbounded_shr(T::BITS - count)
    }};
}

/// The lower half of `high:low` after a shift right.
macro_rules! funnel_right {
    ($high:expr, $low:expr, $count:expr) => {{
        let count = u32::from($count as u8) % T::BITS;
        $low >> count | $high.unbounded_shl(T::BITS - count)
    }};
}

fn find_shift(query: &OperationQuery) -> Option<LaneOperation> {
    /// The three sources of a count: an immediate, the low word of `b`, and each lane of `b`.
    macro_rules! counted {
        ($each_lane:expr, $method:ident) => {
            match ($each_lane, query.has_immediate) {
                (true, _) => lanes!(T, |a, b| a.$method(saturate_shift_count(b))),
                (_, true) => lanes!(T, |_, b, _, op| b.$method(saturate_shift_count(op.immediate))),
                _ => pick!(T, |v, i| v
                    .a
                    .get::<T>(i)
                    .$method(saturate_shift_count(v.b.get::<u64>(0)))),
            }
        };
    }
    macro_rules! words {
        ($size:expr, $form:expr) => {
            sized!($size, "w": u16, "d": u32, "q": u64; $form)
        };
    }
    let (stem, size) = query.split_suffix(1);
    let each_lane = stem.ends_with('v');
    Some(match stem {
        "psll" | "psllv" => words!(size, counted!(each_lane, unbounded_shl)),
        "psrl" | "psrlv" => words!(size, counted!(each_lane, unbounded_shr)),
        "psra" | "psrav" => {
            sized!(size, "w": i16, "d": i32, "q": i64; counted!(each_lane, unbounded_shr))
        }
        // `pslldq` and `psrldq`, which count bytes.
        "pslld" => lanes!(u128, |_, b, _, op| b.unbounded_shl(8 * op.immediate as u32)),
        "psrld" => lanes!(u128, |_, b, _, op| b.unbounded_shr(8 * op.immediate as u32)),
        "prol" => words!(size, lanes!(T, |_, b, _, op| b.rotate_left(op.immediate as u32))),
        "pror" => words!(size, lanes!(T, |_, b, _, op| b.rotate_right(op.immediate as u32))),
        "prolv" => words!(size, lanes!(T, |a, b| a.rotate_left(b as u8 as u32))),
        "prorv" => words!(size, lanes!(T, |a, b| a.rotate_right(b as u8 as u32))),
        "pshld" => words!(size, lanes!(T, |a, b, _, op| funnel_left!(a, b, op.immediate))),
        "pshrd" => words!(size, lanes!(T, |a, b, _, op| funnel_right!(b, a, op.immediate))),
        "pshldv" => words!(size, lanes!(T, |a, b, c, _| funnel_left!(c, a, b))),
        "pshrdv" => words!(size, lanes!(T, |a, b, c, _| funnel_right!(a, c, b))),
        "pmultishiftq" => {
            pick!(u8, |v, i| v.b.get::<u64>(i / 8).rotate_right(v.a.get::<u8>(i).into()) as u8)
        }
        _ => return None,
    })
}
