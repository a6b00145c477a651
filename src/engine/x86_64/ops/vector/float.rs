//! Floating-point arithmetic and comparisons, with x86's rules for NaNs.
//!
//! Of the rounding modes in MXCSR, additions and conversions to integers honour all four, which is
//! what a vectorised `Math.round` needs. Other inexact operations stop the run in any mode but round-to-nearest.

use super::float_type::{Float, ROUNDING_SHIFT, Rounding};
use super::half::Half;
use super::lane_loops::{self, read_low_word};
use super::{LaneOperation, OperationQuery, fast_paths};
use crate::engine::x86_64::lane::{Lane, build_block};
use crate::engine::x86_64::machine::{DEFAULT_MXCSR, Flags, Machine};
use crate::engine::x86_64::ops::operand::Op;
use crate::engine::x86_64::ops::{OpResult, Trap};
use std::cmp::Ordering;

const EXCEPTION_FLAGS: u32 = 0x3f;

/// `result`, unless it is a NaN: then the first NaN among the inputs, or else x86's own.
#[inline(always)]
fn propagate_nan<F: Float, const N: usize>(result: F, inputs: [F; N]) -> F {
    #[cold]
    fn select_nan<F: Float>(inputs: &[F]) -> F {
        let first = inputs.iter().find(|input| input.is_nan_value());
        F::from_word(first.map_or(!(F::QUIET_BIT - 1), |nan| nan.to_word() | F::QUIET_BIT))
    }
    if result.is_nan_value() { select_nan(&inputs) } else { result }
}

#[cold]
fn add_directed<F: Float>(a: F, b: F, rounding: Rounding) -> F {
    let sum = propagate_nan(a + b, [a, b]);
    if sum == F::ZERO && rounding == Rounding::Down {
        // Zeros of unlike signs, and opposites, add up to a negative zero in this mode alone.
        return -(-a - b);
    }
    // What rounding to nearest left out. Taking the larger first keeps this exact.
    let (large, small) = if a.into().abs() >= b.into().abs() { (a, b) } else { (b, a) };
    let error = small - (sum - large);
    let upwards = rounding == Rounding::Up || rounding == Rounding::TowardZero && sum < F::ZERO;
    let is_rounded_wrongly = if upwards { error > F::ZERO } else { error < F::ZERO };
    if is_rounded_wrongly { sum.get_next_value(upwards) } else { sum }
}

/// Whether `a` and `b` satisfy a predicate of `vcmp`.
fn satisfies_predicate<F: Float>(a: F, b: F, op: &Op) -> bool {
    // For each predicate, the outcomes that it accepts.
    const ACCEPTED: [u8; 16] = [2, 1, 3, 8, 13, 14, 12, 7, 10, 9, 11, 0, 5, 6, 4, 15];
    let outcome = match a.partial_cmp(&b) {
        Some(Ordering::Less) => 1,
        Some(Ordering::Equal) => 2,
        Some(Ordering::Greater) => 4,
        None => 8,
    };
    ACCEPTED[op.immediate as usize % if op.legacy { 8 } else { 16 }] & outcome != 0
}

/// Whether `value` is in one of the classes of `vfpclass`.
fn is_in_class<F: Float>(value: F, classes: u64, is_subnormal: bool) -> bool {
    let (wide, negative) = (value.into(), value.to_word() & F::SIGN_BIT != 0);
    let quiet = value.to_word() & F::QUIET_BIT != 0;
    let memberships = [
        value.is_nan_value() && quiet,
        wide == 0.0 && !negative,
        wide == 0.0 && negative,
        wide == f64::INFINITY,
        wide == f64::NEG_INFINITY,
        is_subnormal,
        wide.is_finite() && wide < 0.0,
        value.is_nan_value() && !quiet,
    ];
    lane_loops::iterate_set_bits(classes & 0xff).any(|class| memberships[class])
}

#[inline(always)]
fn build_lane_mask<F: Float>(is_true: bool) -> F {
    F::from_word(u64::from(is_true).wrapping_neg())
}

/// The packed or scalar form that a suffix names, with `T` as the type. `$setup` sees the machine
/// first, and its result goes to the body. A scalar keeps the other lanes of operand `$rest`.
macro_rules! float {
    ($suffix:expr, $rest:ident, $setup:expr, |$a:pat_param, $b:pat_param, $c:pat_param, $with:pat_param| $body:expr) => {{
        let (shape, precision) = $suffix.split_at_checked(1)?;
        sized!(precision, "h": Half, "s": f32, "d": f64; match shape {
            "p" => LaneOperation::from_handler(|m, op| {
                let $with = $setup(&*m, op)?;
                lane_loops::map_lanes(m, op, |$a: T, $b: T, $c: T| $body)
            }),
            "s" => LaneOperation::from_handler(|m, op| {
                let $with = $setup(&*m, op)?;
                lane_loops::map_scalar(m, op, op.$rest.index(), |$a: T, bits, $c: T| {
                    let $b = T::from_word(bits);
                    $body
                })
            }),
            _ => return None,
        }.with_lane_size(T::SIZE))
    }};
    ($suffix:expr, |$a:pat_param, $b:pat_param| $body:expr) => {
        float!($suffix, a, Rounding::require_nearest, |$a, $b, _, ()| $body)
    };
}

/// [`float!`] for an operator. `$body` is needed only for a NaN, or in an unusual mode or shape.
macro_rules! arithmetic {
    ($suffix:expr, $operator:tt) => {
        arithmetic!($suffix, $operator, Rounding::require_nearest, |a, b, ()| propagate_nan(a $operator b, [a, b]))
    };
    ($suffix:expr, $operator:tt, $setup:expr, |$a:ident, $b:ident, $with:pat_param| $body:expr) => {{
        let (shape, precision) = $suffix.split_at_checked(1)?;
        sized!(precision, "h": Half, "s": f32, "d": f64; {
            #[inline(never)]
            fn execute_slow_path<const PACKED: bool>(m: &mut Machine, op: &Op) -> OpResult {
                let $with = $setup(&*m, op)?;
                let operation = |$a: T, $b: T| $body;
                match PACKED {
                    true => lane_loops::map_lanes(m, op, |a, b, _| operation(a, b)),
                    false => lane_loops::map_scalar(m, op, op.a.index(), |a, b, _| operation(a, T::from_word(b))),
                }
            }
            match shape {
                "p" => LaneOperation::from_handler(|m, op| {
                    try_packed_fast_path(m, op, |a: T, b| a $operator b).map_or_else(|| execute_slow_path::<true>(m, op), Ok)
                }),
                "s" => LaneOperation::from_handler(|m, op| {
                    try_scalar_fast_path(m, op, |a: T, b| a $operator b).map_or_else(|| execute_slow_path::<false>(m, op), Ok)
                }),
                _ => return None,
            }.with_lane_size(T::SIZE)
        })
    }};
}

#[inline(always)]
fn try_packed_fast_path<F: Float>(
    m: &mut Machine,
    op: &Op,
    operation: impl Fn(F, F) -> F,
) -> Option<()> {
    Rounding::require_nearest(m, op).ok()?;
    fast_paths::try_map_blocks(m, op, |a, b, _| {
        let result = build_block(|i| operation(F::read(a, i), F::read(b, i)));
        let has_nan =
            (0..F::PER_BLOCK).fold(false, |any, i| any | F::read(&result, i).is_nan_value());
        (!has_nan).then_some(result)
    })
}

#[inline(always)]
fn try_scalar_fast_path<F: Float>(
    m: &mut Machine,
    op: &Op,
    operation: impl Fn(F, F) -> F,
) -> Option<()> {
    Rounding::require_nearest(m, op).ok()?;
    fast_paths::try_map_scalar(m, op, |a, b| {
        Some(operation(a, b)).filter(|result| !result.is_nan_value())
    })
}

fn get_op<'a>(_: &Machine, op: &'a Op) -> OpResult<&'a Op> {
    Ok(op)
}

#[allow(clippy::useless_conversion, reason = "one body serves every precision")]
pub(super) fn find_operation(query: &OperationQuery) -> Option<LaneOperation> {
    let (stem, suffix) = query.split_suffix(2);
    Some(match stem {
        "add" => {
            arithmetic!(suffix, +, |m, _| OpResult::Ok(Rounding::from_mxcsr(m)), |a, b, rounding| {
                match rounding {
                    Rounding::Nearest => propagate_nan(a + b, [a, b]),
                    _ => add_directed(a, b, rounding),
                }
            })
        }
        "sub" => arithmetic!(suffix, -),
        "mul" => arithmetic!(suffix, *),
        "div" => arithmetic!(suffix, /),
        "sqrt" => float!(suffix, |_, b| propagate_nan(b.sqrt(), [b])),
        "min" => float!(suffix, a, get_op, |a, b, _, _| if a < b { a } else { b }),
        "max" => float!(suffix, a, get_op, |a, b, _, _| if a > b { a } else { b }),
        "cmp" => {
            float!(suffix, a, get_op, |a, b, _, op| build_lane_mask(satisfies_predicate(a, b, op)))
        }
        "fpclass" => float!(suffix, a, get_op, |_, b, _, op| {
            build_lane_mask(is_in_class(b, op.immediate, b.is_subnormal()))
        }),
        // The upper half of the immediate would keep bits of the fraction.
        "rndscale" if query.op.immediate >> 4 != 0 => return None,
        "round" | "rndscale" => {
            float!(suffix, a, |m, op| Ok(Rounding::from_immediate(m, op)), |_, b, _, rounding| {
                propagate_nan(T::from_f64(rounding.to_integer(b.into())), [b])
            })
        }
        "comi" | "ucomi" => {
            sized!(suffix, "sh": Half, "ss": f32, "sd": f64; LaneOperation::from_handler(compare::<T>))
        }
        "hadd" => sized!(suffix, "ps": f32, "pd": f64; LaneOperation::from_handler(add_pairs::<T>)),
        _ => return find_fused_multiply_add(stem, suffix).or_else(|| find_other_operation(query)),
    })
}

/// The multiply-adds. Their digits give the order of the operands: target, `a`, `b`.
fn find_fused_multiply_add(stem: &str, suffix: &str) -> Option<LaneOperation> {
    macro_rules! ordered {
        ($order:expr, |$x:ident, $y:ident, $z:ident| $body:expr) => {
            match $order {
                "132" => {
                    float!(suffix, c, Rounding::require_nearest, |$z, $y, $x, ()| propagate_nan(
                        $body,
                        [$x, $y, $z]
                    ))
                }
                "213" => {
                    float!(suffix, c, Rounding::require_nearest, |$x, $z, $y, ()| propagate_nan(
                        $body,
                        [$x, $y, $z]
                    ))
                }
                "231" => {
                    float!(suffix, c, Rounding::require_nearest, |$x, $y, $z, ()| propagate_nan(
                        $body,
                        [$x, $y, $z]
                    ))
                }
                _ => return None,
            }
        };
    }
    let (operation, order) = stem.split_at(stem.len().checked_sub(3)?);
    Some(match operation {
        "fmadd" => ordered!(order, |x, y, z| x.mul_add(y, z)),
        "fmsub" => ordered!(order, |x, y, z| x.mul_add(y, -z)),
        "fnmadd" => ordered!(order, |x, y, z| (-x).mul_add(y, z)),
        "fnmsub" => ordered!(order, |x, y, z| (-x).mul_add(y, -z)),
        _ => return None,
    })
}

#[allow(clippy::useless_conversion, reason = "`float!` makes doubles too")]
fn find_other_operation(query: &OperationQuery) -> Option<LaneOperation> {
    Some(match query.name {
        "ldmxcsr" => LaneOperation::from_handler(load_mxcsr),
        "stmxcsr" => LaneOperation::from_handler(|m, op| {
            m.write_operand(op, op.target, m.registers.mxcsr.into())
        }),
        #[cfg(target_arch = "x86_64")]
        "rcpps" | "rcpss" => float!(query.split_suffix(2).1, a, get_op, |_, b, _, _| {
            T::from_f64(estimate_reciprocal(f64::from(b) as f32).into())
        }),
        _ => return None,
    })
}

/// The estimate differs between makers of processors, so the host's is as right as any. HotSpot's
/// `log` and `pow` start from it.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
fn estimate_reciprocal(value: f32) -> f32 {
    use std::arch::x86_64::{_mm_cvtss_f32, _mm_rcp_ss, _mm_set_ss};
    // SAFETY: every x86-64 processor has SSE.
    unsafe { _mm_cvtss_f32(_mm_rcp_ss(_mm_set_ss(value))) }
}

/// Java never unmasks an exception or flushes to zero, and neither is emulated.
fn load_mxcsr(m: &mut Machine, op: &Op) -> OpResult {
    let value = m.read_operand(op, op.b)? as u32;
    if value & !(3 << ROUNDING_SHIFT | EXCEPTION_FLAGS) != DEFAULT_MXCSR {
        return Err(Trap::Unsupported);
    }
    m.registers.mxcsr = value;
    Ok(())
}

fn compare<F: Float>(m: &mut Machine, op: &Op) -> OpResult {
    let b = F::from_word(read_low_word(m, op)?);
    let a: F = m.registers.vectors[op.a.index()].get(0);
    let unordered = a.is_nan_value() | b.is_nan_value();
    m.registers.flags = Flags {
        zero: unordered | (a == b),
        carry: unordered | (a < b),
        parity: unordered.into(),
        ..m.registers.flags.clear_status_flags()
    };
    Ok(())
}

fn add_pairs<F: Float>(m: &mut Machine, op: &Op) -> OpResult {
    Rounding::require_nearest(m, op)?;
    lane_loops::compute_lanes(m, op, |v, i| {
        let [first, second]: [F; 2] = super::shuffle::get_horizontal_pair(v, i);
        propagate_nan(first + second, [first, second])
    })
}
