//! Instructions that rearrange lanes: shuffles, permutations, packs, blends and insertions.

use super::lane_loops::{self, RESULT_SLOT, SourceVectors};
use super::{LaneOperation, OperationQuery};
use crate::engine::x86_64::lane::{Lane, Vector};
use crate::engine::x86_64::machine::Machine;
use crate::engine::x86_64::ops::OpResult;
use crate::engine::x86_64::ops::operand::{Op, OperandKind};

pub(super) fn find_operation(query: &OperationQuery) -> Option<LaneOperation> {
    find_in_block_shuffle(query)
        .or_else(|| find_interleave(query))
        .or_else(|| find_cross_block_shuffle(query))
        .or_else(|| find_block_move(query))
        .or_else(|| find_blend(query))
}

/// Lane `choice` of the block that holds lane `i`.
#[inline(always)]
fn get_lane_in_block<T: Lane>(vector: &Vector, i: usize, choice: usize) -> T {
    vector.get(i - i % T::PER_BLOCK + choice % T::PER_BLOCK)
}

/// The two bits of the immediate that choose lane `i` among four.
#[inline(always)]
fn get_lane_selector(v: &SourceVectors, i: usize) -> usize {
    v.immediate >> (2 * (i % 4)) & 3
}

/// `a` for the lower half of each block of `T`, and `b` for the upper half.
#[inline(always)]
fn select_source_by_half<'a, T: Lane>(v: &SourceVectors<'a>, i: usize) -> &'a Vector {
    if i % T::PER_BLOCK < T::PER_BLOCK / 2 { v.a } else { v.b }
}

/// The neighbours that a horizontal operation combines into lane `i`.
#[inline(always)]
pub fn get_horizontal_pair<T: Lane>(v: &SourceVectors, i: usize) -> [T; 2] {
    [0, 1].map(|second| get_lane_in_block(select_source_by_half::<T>(v, i), i, 2 * i + second))
}

fn find_in_block_shuffle(query: &OperationQuery) -> Option<LaneOperation> {
    macro_rules! pack {
        ($from:ty => $to:ty) => {
            pick!($to, |v, i| {
                let wide: $from = get_lane_in_block(select_source_by_half::<$to>(v, i), i / 2, i);
                wide.clamp(<$to>::MIN.into(), <$to>::MAX.into()) as $to
            })
        };
    }
    macro_rules! horizontal {
        ($method:ident) => {
            sized!(query.split_suffix(1).1, "w": u16, "d": u32; pick!(T, |v, i| {
                let [first, second] = get_horizontal_pair::<T>(v, i);
                first.$method(second)
            }))
        };
    }
    Some(match (query.name, query.has_immediate) {
        ("pshufb", _) => pick!(u8, |v, i| match v.b.get::<u8>(i) {
            0x80.. => 0,
            choice => get_lane_in_block(v.a, i, choice.into()),
        }),
        ("pshufd" | "permilps", true) => {
            pick!(u32, |v, i| get_lane_in_block(v.b, i, get_lane_selector(v, i)))
        }
        ("pshuflw", _) => {
            pick!(u16, |v, i| get_lane_in_block(v.b, i, [get_lane_selector(v, i), i][i / 4 % 2]))
        }
        ("pshufhw", _) => pick!(u16, |v, i| get_lane_in_block(
            v.b,
            i,
            [i, 4 + get_lane_selector(v, i)][i / 4 % 2]
        )),
        ("permilpd", true) => pick!(u64, |v, i| get_lane_in_block(v.b, i, v.immediate >> i)),
        ("permilps", false) => {
            pick!(u32, |v, i| get_lane_in_block(v.a, i, v.b.get::<u32>(i) as usize))
        }
        ("permilpd", false) => {
            pick!(u64, |v, i| get_lane_in_block(v.a, i, v.b.get::<u64>(i) as usize >> 1))
        }
        ("shufps", _) => pick!(u32, |v, i| get_lane_in_block(
            select_source_by_half::<u32>(v, i),
            i,
            get_lane_selector(v, i)
        )),
        ("shufpd", _) => pick!(u64, |v, i| get_lane_in_block(
            select_source_by_half::<u64>(v, i),
            i,
            v.immediate >> i
        )),
        ("movddup", _) => pick!(u64, |v, i| v.b.get(i & !1)),
        ("movsldup", _) => pick!(u32, |v, i| v.b.get(i & !1)),
        ("movshdup", _) => pick!(u32, |v, i| v.b.get(i | 1)),
        ("palignr", _) => pick!(u8, |v, i| match i % 16 + v.immediate {
            position @ 0..16 => get_lane_in_block(v.b, i, position),
            position @ 16..32 => get_lane_in_block(v.a, i, position),
            _ => 0,
        }),
        ("packsswb", _) => pack!(i16 => i8),
        ("packuswb", _) => pack!(i16 => u8),
        ("packssdw", _) => pack!(i32 => i16),
        ("packusdw", _) => pack!(i32 => u16),
        ("phaddw" | "phaddd", _) => horizontal!(wrapping_add),
        ("phsubw" | "phsubd", _) => horizontal!(wrapping_sub),
        ("phminposuw", _) => pick!(u16, |v, i| {
            let (least, position) = (0..8).map(|n| (v.b.get(n), n as u16)).fold((!0, 8), Ord::min);
            [least, position].get(i).copied().unwrap_or(0)
        }),
        ("pinsrb" | "pinsrw" | "pinsrd" | "pinsrq", _) => unsigned!(
            query.split_suffix(1).1,
            pick!(T, |v, i| if i == v.immediate % v.lanes { v.b.get(0) } else { v.a.get(i) })
        ),
        ("insertps", _) => LaneOperation::from_handler(insert_single),
        _ => return None,
    })
}

fn insert_single(m: &mut Machine, op: &Op) -> OpResult {
    let source = if op.b.size == 4 { 0 } else { op.immediate as usize >> 6 };
    lane_loops::compute_lanes::<u32>(m, op, |v, i| {
        match (v.immediate >> i & 1, i == v.immediate >> 4 & 3) {
            (1, _) => 0,
            (_, true) => v.b.get(source),
            (_, false) => v.a.get(i),
        }
    })
}

fn find_interleave(query: &OperationQuery) -> Option<LaneOperation> {
    let (half, size) = query.name.split_once("unpck")?.1.split_at(1);
    macro_rules! from_half {
        ($half:literal) => {
            sized!(size, "bw": u8, "wd": u16, "dq": u32, "ps": u32, "qdq": u64, "pd": u64;
                pick!(T, |v, i| {
                    let first = if $half { T::PER_BLOCK / 2 } else { 0 };
                    get_lane_in_block([v.a, v.b][i % 2], i, first + i % T::PER_BLOCK / 2)
                })
            )
        };
    }
    Some(if half == "h" { from_half!(true) } else { from_half!(false) })
}

fn find_cross_block_shuffle(query: &OperationQuery) -> Option<LaneOperation> {
    /// Lane `index` of two vectors, laid end to end.
    fn index_two_vectors<T: Lane>(v: &SourceVectors, tables: [&Vector; 2], index: usize) -> T {
        tables[index / v.lanes % 2].get(index % v.lanes)
    }
    let name = query.name.replace("ps", "d").replace("pd", "q");
    let (stem, size) = name.split_at(name.len() - 1);
    Some(match stem {
        "perm" if query.has_immediate => {
            pick!(u64, |v, i| v.b.get((i & !3) + get_lane_selector(v, i)))
        }
        "perm" => unsigned!(size, pick!(T, |v, i| v.b.get(v.a.get::<T>(i) as usize % v.lanes))),
        "permi2" => {
            unsigned!(
                size,
                pick!(T, |v, i| index_two_vectors(v, [v.a, v.b], v.c.get::<T>(i) as usize))
            )
        }
        "permt2" => {
            unsigned!(
                size,
                pick!(T, |v, i| index_two_vectors(v, [v.c, v.b], v.a.get::<T>(i) as usize))
            )
        }
        "align" => {
            unsigned!(
                size,
                pick!(T, |v, i| index_two_vectors(v, [v.b, v.a], i + v.immediate % v.lanes))
            )
        }
        _ => return None,
    })
}

/// Moves of 128 or 256 bits. The lane size matters only for masking.
fn find_block_move(query: &OperationQuery) -> Option<LaneOperation> {
    let (stem, shape) = query.name.split_at(query.name.find(['1', '3', '6'])?);
    let stem = stem.strip_suffix(['f', 'i'])?;
    let run: crate::engine::x86_64::ops::Handler = match stem {
        "extract" => |m, op| {
            if op.target.kind == OperandKind::Memory {
                // Here a mask suppresses no fault.
                m.probe_store(op.compute_address(m), op.target.size)?;
            }
            let (part, total) = (usize::from(op.target.size / 16), usize::from(op.b.size / 16));
            lane_loops::compute_lanes::<u128>(m, op, |v, i| {
                v.b.get((v.immediate * part) & (total - 1) | i)
            })
        },
        "insert" => |m, op| {
            let (part, total) = (usize::from(op.b.size / 16), usize::from(op.target.size / 16));
            lane_loops::compute_lanes::<u128>(m, op, |v, i| {
                match i ^ (v.immediate * part) & (total - 1) {
                    inside if inside < part => v.b.get(inside),
                    _ => v.a.get(i),
                }
            })
        },
        "perm2" => |m, op| {
            lane_loops::compute_lanes::<u128>(m, op, |v, i| match v.immediate >> (4 * i) & 15 {
                8.. => 0,
                choice => [v.a, v.b][choice / 2 % 2].get(choice % 2),
            })
        },
        "shuf" => |m, op| {
            lane_loops::compute_lanes::<u128>(m, op, |v, i| match op.width {
                32 => [v.a, v.b][i % 2].get(v.immediate >> i & 1),
                _ => [v.a, v.b][i / 2 % 2].get(get_lane_selector(v, i)),
            })
        },
        _ => return None,
    };
    Some(LaneOperation { run, lane: if shape.starts_with("64") { 8 } else { 4 }, source: 0 })
}

fn find_blend(query: &OperationQuery) -> Option<LaneOperation> {
    macro_rules! by_immediate {
        ($type:ty) => {
            pick!($type, |v, i| [v.a, v.b][v.immediate >> (i % 8) & 1].get(i))
        };
    }
    /// The legacy forms take their signs from xmm0.
    fn blend_by_sign<T: Lane + PartialOrd + Default>(m: &mut Machine, op: &Op) -> OpResult {
        let mut op = *op;
        op.c.number = if op.legacy { 0 } else { op.c.number };
        lane_loops::map_lanes(m, &op, |a: T, b, c| if c < T::default() { b } else { a })
    }
    Some(match query.name {
        "pblendw" => by_immediate!(u16),
        "pblendd" | "blendps" => by_immediate!(u32),
        "blendpd" => by_immediate!(u64),
        "pblendvb" => LaneOperation::from_handler(blend_by_sign::<i8>),
        "blendvps" => LaneOperation::from_handler(blend_by_sign::<i32>),
        "blendvpd" => LaneOperation::from_handler(blend_by_sign::<i64>),
        "pblendmb" | "pblendmw" | "pblendmd" | "pblendmq" | "blendmps" | "blendmpd" => {
            LaneOperation::from_handler(blend_by_mask).with_lane_size(query.element)
        }
        _ => return None,
    })
}

/// A masked move of `b` into a copy of `a`.
fn blend_by_mask(m: &mut Machine, op: &Op) -> OpResult {
    let b = lane_loops::load_operand(m, op)?;
    let vectors = &mut m.registers.vectors;
    vectors[RESULT_SLOT] = vectors[b];
    vectors[op.target.index()] = vectors[op.a.index()];
    lane_loops::write_result(m, op, lane_loops::get_enabled_lanes(m, op))
}
