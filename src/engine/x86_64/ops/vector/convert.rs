//! Conversions between the sizes of integers, between precisions, and between the two.

use super::float_type::{Float, Rounding};
use super::half::Half;
use super::lane_loops::{self, read_low_word};
use super::{LaneOperation, OperationQuery};
use crate::engine::x86_64::lane::Lane;
use crate::engine::x86_64::machine::Machine;
use crate::engine::x86_64::ops::OpResult;
use crate::engine::x86_64::ops::operand::Op;

/// Makes each lane from the lane of `b` with the same number. `$setup` sees the machine first.
macro_rules! convert {
    ($from:ty => $to:ty, $setup:expr, |$b:ident, $with:pat_param| $body:expr) => {
        LaneOperation {
            run: |m, op| {
                let $with = $setup(&*m, op)?;
                lane_loops::compute_lanes::<$to>(m, op, |v, i| {
                    let $b: $from = v.b.get(i);
                    $body
                })
            },
            lane: size_of::<$to>(),
            source: size_of::<$from>(),
        }
    };
    ($from:ty => $to:ty, |$b:ident| $body:expr) => {
        convert!($from => $to, |_, _| Ok(()), |$b, ()| $body)
    };
}

/// Like [`sized!`], for a source type `S` and a target type `T`.
macro_rules! pairs {
    ($names:expr, $($key:tt: $from:ty => $to:ty),+; $form:expr) => {
        match $names {
            $($key => {
                type S = $from;
                type T = $to;
                $form
            })+
            _ => return None,
        }
    };
}

pub(super) fn find_operation(query: &OperationQuery) -> Option<LaneOperation> {
    let Some(rest) = query.name.strip_prefix("cvt") else { return find_resize(query) };
    let (from, to) = rest.split_once('2')?;
    match from.strip_prefix('t') {
        Some(from) => find_integer_conversion::<true>(from, to),
        None => {
            find_integer_conversion::<false>(from, to).or_else(|| find_float_conversion(from, to))
        }
    }
}

fn find_resize(query: &OperationQuery) -> Option<LaneOperation> {
    macro_rules! widen {
        ($sizes:expr, $b:ty, $w:ty, $d:ty, $q:ty) => {
            pairs!($sizes, "bw": $b => $w, "bd": $b => $d, "bq": $b => $q, "wd": $w => $d,
                "wq": $w => $q, "dq": $d => $q; convert!(S => T, |b| b.into()))
        };
    }
    macro_rules! narrow {
        ($sizes:expr, $b:ty, $w:ty, $d:ty, $q:ty, |$value:ident| $body:expr) => {
            pairs!($sizes, "wb": $w => $b, "db": $d => $b, "qb": $q => $b, "dw": $d => $w,
                "qw": $q => $w, "qd": $q => $d; convert!(S => T, |$value| $body as T))
        };
    }
    let (stem, sizes) = query.split_suffix(2);
    Some(match stem {
        "pmovzx" => widen!(sizes, u8, u16, u32, u64),
        "pmovsx" => widen!(sizes, i8, i16, i32, i64),
        "pmov" => narrow!(sizes, u8, u16, u32, u64, |b| b),
        "pmovus" => narrow!(sizes, u8, u16, u32, u64, |b| b.min(T::MAX.into())),
        "pmovs" => narrow!(sizes, i8, i16, i32, i64, |b| b.clamp(T::MIN.into(), T::MAX.into())),
        _ => return None,
    })
}

/// `value` rounded to an integer of `bits` bits, or the value that stands for "out of range".
#[inline(always)]
fn round_to_integer(value: f64, rounding: Rounding, bits: u32, signed: bool) -> u64 {
    let half = (1u64 << (bits - 1)) as f64;
    // The common case needs no rounding function, which is a call on a host without SSE4.
    if signed && rounding == Rounding::TowardZero && value.abs() < half {
        return value as i64 as u64;
    }
    match rounding.to_integer(value) {
        rounded if signed && (-half..half).contains(&rounded) => rounded as i64 as u64,
        rounded if !signed && (0.0..2.0 * half).contains(&rounded) => rounded as u64,
        _ if signed => 1 << (bits - 1),
        _ => u64::MAX,
    }
}

fn get_rounding<const TRUNCATE: bool>(m: &Machine, _: &Op) -> OpResult<Rounding> {
    Ok(if TRUNCATE { Rounding::TowardZero } else { Rounding::from_mxcsr(m) })
}

fn convert_to_gpr<F: Float, const TRUNCATE: bool, const SIGNED: bool>(
    m: &mut Machine,
    op: &Op,
) -> OpResult {
    let value = F::from_word(read_low_word(m, op)?).into();
    m.write_operand(
        op,
        op.target,
        round_to_integer(value, get_rounding::<TRUNCATE>(m, op)?, op.target.bits(), SIGNED),
    )
}

#[allow(clippy::useless_conversion, reason = "one body serves every precision")]
fn find_integer_conversion<const TRUNCATE: bool>(from: &str, to: &str) -> Option<LaneOperation> {
    Some(match to {
        "si" => {
            sized!(from, "sh": Half, "ss": f32, "sd": f64; LaneOperation::from_handler(convert_to_gpr::<T, TRUNCATE, true>))
        }
        "usi" => {
            sized!(from, "sh": Half, "ss": f32, "sd": f64; LaneOperation::from_handler(convert_to_gpr::<T, TRUNCATE, false>))
        }
        _ => pairs!((from, to),
            ("ph", "w"): Half => i16, ("ph", "uw"): Half => u16,
            ("ph", "dq"): Half => i32, ("ph", "udq"): Half => u32,
            ("ph", "qq"): Half => i64, ("ph", "uqq"): Half => u64,
            ("ps", "dq"): f32 => i32, ("ps", "udq"): f32 => u32,
            ("ps", "qq"): f32 => i64, ("ps", "uqq"): f32 => u64,
            ("pd", "dq"): f64 => i32, ("pd", "udq"): f64 => u32,
            ("pd", "qq"): f64 => i64, ("pd", "uqq"): f64 => u64;
            convert!(S => T, get_rounding::<TRUNCATE>, |b, rounding| {
                round_to_integer(b.into(), rounding, T::BITS, T::MIN != 0) as T
            })
        ),
    })
}

#[allow(clippy::unnecessary_cast, reason = "one body serves every source type")]
fn find_float_conversion(from: &str, to: &str) -> Option<LaneOperation> {
    macro_rules! scalar {
        (|$bits:ident, $op:pat_param| $body:expr) => {
            sized!(to, "ss": f32, "sd": f64; LaneOperation::from_handler(|m, op| {
                Rounding::require_nearest(m, op)?;
                let $op = op;
                lane_loops::map_scalar(m, op, op.a.index(), |_, $bits, _| $body as T)
            }).with_lane_size(T::SIZE))
        };
    }
    Some(match (from, to) {
        (_, "sh") => convert_to_scalar_half(from)?,
        ("si", _) => scalar!(|bits, op| op.b.sign_extend(bits)),
        ("usi", _) => scalar!(|bits, _| bits),
        ("sh", _) => scalar!(|bits, _| f64::from(Half::from_word(bits))),
        ("ss", "sd") => scalar!(|bits, _| f32::from_word(bits)),
        ("sd", "ss") => scalar!(|bits, _| f64::from_word(bits)),
        ("ph", "ps" | "psx") => convert!(Half => f32, |b| f64::from(b) as f32),
        ("ph", "pd") => convert!(Half => f64, |b| b.into()),
        ("ps", "ph") => {
            convert!(f32 => Half, |m, op| Ok(Rounding::from_immediate(m, op)), |b, mode| {
                Half::round_from(b.into(), mode)
            })
        }
        (_, "ph" | "phx") => pairs!(from,
            "ps": f32 => Half, "pd": f64 => Half, "w": i16 => Half, "uw": u16 => Half,
            "dq": i32 => Half, "udq": u32 => Half, "qq": i64 => Half, "uqq": u64 => Half;
            convert!(S => T, Rounding::require_nearest, |b, ()| T::from_f64(b as f64))
        ),
        names => pairs!(names,
            ("ps", "pd"): f32 => f64, ("pd", "ps"): f64 => f32,
            ("dq", "ps"): i32 => f32, ("udq", "ps"): u32 => f32,
            ("qq", "ps"): i64 => f32, ("uqq", "ps"): u64 => f32,
            ("dq", "pd"): i32 => f64, ("udq", "pd"): u32 => f64,
            ("qq", "pd"): i64 => f64, ("uqq", "pd"): u64 => f64;
            convert!(S => T, Rounding::require_nearest, |b, ()| b as T)
        ),
    })
}

/// An integer that a double cannot hold exactly overflows a half, so going through a double is exact.
fn convert_to_scalar_half(from: &str) -> Option<LaneOperation> {
    macro_rules! scalar {
        (|$bits:ident, $op:pat_param| $body:expr) => {
            LaneOperation::from_handler(|m, op| {
                Rounding::require_nearest(m, op)?;
                let $op = op;
                lane_loops::map_scalar(m, op, op.a.index(), |_, $bits, _| Half::from_f64($body))
            })
        };
    }
    let form = match from {
        "si" => scalar!(|bits, op| op.b.sign_extend(bits) as f64),
        "usi" => scalar!(|bits, _| bits as f64),
        "ss" => scalar!(|bits, _| f32::from_word(bits).into()),
        "sd" => scalar!(|bits, _| f64::from_word(bits)),
        _ => return None,
    };
    Some(form.with_lane_size(Half::SIZE))
}
