//! Moves between vector registers, general registers and memory.

use super::fast_paths::{self, clear_above};
use super::lane_loops::{
    self, RESULT_SLOT, copy_blocks, get_aligned_address, get_enabled_lanes, get_lane_bytes,
    iterate_set_bits, load_operand, read_low_word,
};
use super::{LaneOperation, OperationQuery};
use crate::engine::x86_64::lane::{Lane, Vector, build_block};
use crate::engine::x86_64::machine::Machine;
use crate::engine::x86_64::ops::bits::get_low_mask;
use crate::engine::x86_64::ops::operand::{Op, Operand, OperandKind};
use crate::engine::x86_64::ops::{Handler, OpResult};

pub(super) fn find_operation(query: &OperationQuery) -> Option<LaneOperation> {
    let op = query.op;
    let stores = op.target.kind == OperandKind::Memory;
    let form = match query.name {
        "movaps" | "movapd" | "movups" | "movupd" | "movdqa" | "movdqa32" | "movdqa64"
        | "movdqu" | "movdqu8" | "movdqu16" | "movdqu32" | "movdqu64" | "lddqu" | "movntdq"
        | "movntdqa" | "movntps" | "movntpd" => {
            match (op.mask, op.target.kind, op.b.kind, op.b.size) {
                (0, _, OperandKind::Memory, 16) => LaneOperation::from_handler(load::<16>),
                (0, _, OperandKind::Memory, 32) => LaneOperation::from_handler(load::<32>),
                (0, _, OperandKind::Memory, _) => LaneOperation::from_handler(load::<64>),
                (0, OperandKind::Memory, _, 16) => LaneOperation::from_handler(store::<16>),
                (0, OperandKind::Memory, _, 32) => LaneOperation::from_handler(store::<32>),
                (0, OperandKind::Memory, _, _) => LaneOperation::from_handler(store::<64>),
                _ => LaneOperation::from_handler(copy).with_lane_size(query.element),
            }
        }
        "movd" => LaneOperation::from_handler(move_low::<4>(op)),
        "movq" => LaneOperation::from_handler(move_low::<8>(op)),
        "movw" => LaneOperation::from_handler(move_half),
        "movsh" => move_scalar::<2>(op),
        "movss" => move_scalar::<4>(op),
        "movsd" => move_scalar::<8>(op),
        "movlps" | "movlpd" if stores => LaneOperation::from_handler(move_low::<8>(op)),
        "movhps" | "movhpd" if stores => pick!(u64, |v, _| v.b.get(1)),
        "movlps" | "movlpd" => pick!(u64, |v, i| [v.b.get(0), v.a.get(1)][i % 2]),
        "movhps" | "movhpd" | "movlhps" => pick!(u64, |v, i| [v.a.get(0), v.b.get(0)][i % 2]),
        "movhlps" => pick!(u64, |v, i| [v.b.get(1), v.a.get(1)][i % 2]),
        "pextrb" => LaneOperation::from_handler(extract::<u8>),
        "pextrw" => LaneOperation::from_handler(extract::<u16>),
        "pextrd" | "extractps" => LaneOperation::from_handler(extract::<u32>),
        "pextrq" => LaneOperation::from_handler(extract::<u64>),
        "pmovmskb" => LaneOperation::from_handler(collect_signs::<1>),
        "movmskps" => LaneOperation::from_handler(collect_signs::<4>),
        "movmskpd" => LaneOperation::from_handler(collect_signs::<8>),
        "maskmovps" | "maskmovpd" | "pmaskmovd" | "pmaskmovq" => {
            LaneOperation::from_handler(move_by_signs)
        }
        "zeroupper" => LaneOperation::from_handler(clear_from::<1>),
        "zeroall" => LaneOperation::from_handler(clear_from::<0>),
        _ => return find_by_prefix(query),
    };
    Some(form)
}

fn find_by_prefix(query: &OperationQuery) -> Option<LaneOperation> {
    let name = query.name.strip_prefix('p').unwrap_or(query.name);
    let letters = |stem: &str| name.strip_prefix(stem).filter(|rest| !rest.contains("pf"));
    if letters("broadcast").is_some() && query.op.b.kind != OperandKind::Mask {
        return find_broadcast(query);
    }
    if letters("compress").is_some() {
        return Some(LaneOperation::from_handler(compress));
    }
    if letters("expand").is_some() {
        return Some(LaneOperation::from_handler(expand));
    }
    let indexes = letters("gather").or(letters("scatter"))?;
    let source = if indexes.starts_with('d') { 4 } else { 8 };
    Some(LaneOperation { run: gather_or_scatter, lane: query.element, source })
}

fn find_broadcast(query: &OperationQuery) -> Option<LaneOperation> {
    macro_rules! repeating {
        ($size:literal) => {
            |m, op| {
                let source = load_operand(m, op)?;
                let vectors = &mut m.registers.vectors;
                vectors[RESULT_SLOT] = lane_loops::broadcast_bytes(&vectors[source], $size);
                lane_loops::write_result(m, op, get_enabled_lanes(m, op))
            }
        };
    }
    let (run, lane): (Handler, _) = match query.name.split_once("cast")?.1 {
        "b" => (repeating!(1), 1),
        "w" => (repeating!(2), 2),
        "d" | "ss" => (repeating!(4), 4),
        "q" | "sd" => (repeating!(8), 8),
        "f32x2" | "i32x2" => (repeating!(8), 4),
        "f128" | "i128" | "f32x4" | "i32x4" => (repeating!(16), 4),
        "f64x2" | "i64x2" => (repeating!(16), 8),
        "f32x8" | "i32x8" => (repeating!(32), 4),
        "f64x4" | "i64x4" => (repeating!(32), 8),
        _ => return None,
    };
    Some(LaneOperation::from_handler(run).with_lane_size(lane))
}

fn copy(m: &mut Machine, op: &Op) -> OpResult {
    lane_loops::map_lanes(m, op, |_, b: u128, _| b)
}

#[cold]
fn copy_slow_path(m: &mut Machine, op: &Op) -> OpResult {
    lane_loops::execute_slow_path(m, &Op { run: copy, ..*op })
}

fn load<const WIDTH: u8>(m: &mut Machine, op: &Op) -> OpResult {
    let Some(bytes) =
        get_aligned_address(m, op).and_then(|address| m.memory.get_readable(address, WIDTH.into()))
    else {
        return copy_slow_path(m, op);
    };
    let target = &mut m.registers.vectors[op.target.index()];
    copy_blocks(target.as_bytes_mut(), bytes, WIDTH);
    clear_above(target, op, WIDTH);
    Ok(())
}

fn store<const WIDTH: u8>(m: &mut Machine, op: &Op) -> OpResult {
    let Some(bytes) =
        get_aligned_address(m, op).and_then(|address| m.memory.get_writable(address, WIDTH.into()))
    else {
        return copy_slow_path(m, op);
    };
    copy_blocks(bytes, m.registers.vectors[op.b.index()].as_bytes(), WIDTH);
    Ok(())
}

/// Moves the low `SIZE` bytes, and clears the rest of a register.
fn move_low<const SIZE: u8>(op: &Op) -> Handler {
    match (op.target.kind, op.b.kind) {
        (OperandKind::Vector, OperandKind::Gpr) => {
            |m, op| copy_low_bytes(m, &op.specialize(OperandKind::Vector, OperandKind::Gpr, SIZE))
        }
        (OperandKind::Vector, OperandKind::Memory) => |m, op| {
            let value = if SIZE == 4 {
                fast_paths::try_load_lane::<u32>(m, op).map(u64::from)
            } else {
                fast_paths::try_load_lane(m, op)
            };
            let Some(value) = value else { return load_low(m, op) };
            set_low(m, op, value);
            Ok(())
        },
        (OperandKind::Gpr, _) => {
            |m, op| copy_low_bytes(m, &op.specialize(OperandKind::Gpr, OperandKind::Vector, SIZE))
        }
        _ => |m, op| copy_low_bytes(m, &op.specialize(op.target.kind, OperandKind::Vector, SIZE)),
    }
}

#[inline(always)]
fn copy_low_bytes(m: &mut Machine, op: &Op) -> OpResult {
    let value = op.b.truncate(read_low_word(m, op)?);
    if op.target.kind != OperandKind::Vector {
        return m.write_operand(op, op.target, value);
    }
    set_low(m, op, value);
    Ok(())
}

#[cold]
#[inline(never)]
fn load_low(m: &mut Machine, op: &Op) -> OpResult {
    copy_low_bytes(m, op)
}

#[inline(always)]
fn set_low(m: &mut Machine, op: &Op, value: u64) {
    let target = &mut m.registers.vectors[op.target.index()];
    target.0[0] = build_block(|index| [value, 0][index]);
    clear_above(target, op, 16);
}

/// Like [`move_low`] for two bytes, whose general register is wider than the value.
fn move_half(m: &mut Machine, op: &Op) -> OpResult {
    copy_low_bytes(m, &Op { b: Operand { size: 2, ..op.b }, ..*op })
}

/// `vmovsh`, `movss` and `movsd`, which merge between registers but not from memory.
fn move_scalar<const SIZE: u8>(op: &Op) -> LaneOperation {
    let form = match (op.target.kind, op.b.kind, op.mask) {
        (OperandKind::Vector, OperandKind::Vector, _) => {
            LaneOperation::from_handler(|m, op| match SIZE {
                2 => lane_loops::map_scalar(m, op, op.a.index(), |_, b, _| b as u16),
                4 => lane_loops::map_scalar(m, op, op.a.index(), |_, b, _| b as u32),
                _ => lane_loops::map_scalar(m, op, op.a.index(), |_, b, _| b),
            })
        }
        (_, _, 0) if SIZE == 2 => LaneOperation::from_handler(move_half),
        (_, _, 0) => LaneOperation::from_handler(move_low::<SIZE>(op)),
        _ => LaneOperation::from_handler(|m, op| {
            lane_loops::compute_lanes(m, &Op { lanes: 1, width: SIZE, ..*op }, |v, i| {
                v.b.get::<u64>(i)
            })
        }),
    };
    form.with_lane_size(SIZE.into())
}

fn extract<T: Lane + Into<u64>>(m: &mut Machine, op: &Op) -> OpResult {
    let lane = T::read(&m.registers.vectors[op.b.index()].0[0], op.immediate as usize);
    m.write_operand(op, op.target, lane.into())
}

fn collect_signs<const LANE: u8>(m: &mut Machine, op: &Op) -> OpResult {
    let signs = m.registers.vectors[op.b.index()].collect_sign_bits(LANE, op.b.size / LANE);
    m.write_operand(op, op.target, signs)
}

/// `vmaskmov`: a load or store of the lanes whose top bit is set in `a`.
fn move_by_signs(m: &mut Machine, op: &Op) -> OpResult {
    let lane_mask = m.registers.vectors[op.a.index()].collect_sign_bits(op.lane, op.lanes);
    if op.target.kind == OperandKind::Memory {
        let value = m.registers.vectors[op.b.index()];
        return lane_loops::store_lanes(m, op, &value, lane_mask);
    }
    m.registers.vectors[op.target.index()] = lane_loops::load_lanes(m, op, op.lane, lane_mask)?;
    Ok(())
}

fn clear_from<const BLOCK: usize>(m: &mut Machine, _: &Op) -> OpResult {
    m.registers.vectors[..16].iter_mut().for_each(|vector| vector.0[BLOCK..].fill([0; 16]));
    Ok(())
}

/// Copies lanes of `source` to other indexes of the result.
fn permute_lanes(
    m: &mut Machine,
    op: &Op,
    source: &Vector,
    moves: impl Iterator<Item = (usize, usize)>,
) {
    for (from, to) in moves {
        let result = m.registers.vectors[RESULT_SLOT].as_bytes_mut();
        result[get_lane_bytes(to, op.lane)]
            .copy_from_slice(&source.as_bytes()[get_lane_bytes(from, op.lane)]);
    }
}

fn compress(m: &mut Machine, op: &Op) -> OpResult {
    let (source, lane_mask) = (m.registers.vectors[op.b.index()], get_enabled_lanes(m, op));
    permute_lanes(m, op, &source, iterate_set_bits(lane_mask).zip(0..));
    lane_loops::write_result(m, op, get_low_mask(lane_mask.count_ones() as u8))
}

fn expand(m: &mut Machine, op: &Op) -> OpResult {
    let lane_mask = get_enabled_lanes(m, op);
    let source = match op.b.kind {
        OperandKind::Memory => {
            lane_loops::load_lanes(m, op, op.lane, get_low_mask(lane_mask.count_ones() as u8))?
        }
        _ => m.registers.vectors[op.b.index()],
    };
    permute_lanes(m, op, &source, iterate_set_bits(lane_mask).enumerate());
    lane_loops::write_result(m, op, lane_mask)
}

/// Each lane that is done leaves the mask, so that the instruction can continue after a fault.
fn gather_or_scatter(m: &mut Machine, op: &Op) -> OpResult {
    let indexes = m.registers.vectors[usize::from(op.index % 32)];
    let lane_mask = match op.mask {
        0 => m.registers.vectors[op.b.index()].collect_sign_bits(op.lane, op.lanes),
        _ => get_enabled_lanes(m, op),
    };
    for lane in iterate_set_bits(lane_mask) {
        let index = if op.element == 4 {
            indexes.get::<i32>(lane).into()
        } else {
            indexes.get::<i64>(lane)
        };
        transfer_lane(m, op, lane, op.compute_indexed_address(m, index as u64))?;
        match op.mask {
            0 => m.registers.vectors[op.b.index()].as_bytes_mut()[get_lane_bytes(lane, op.lane)]
                .fill(0),
            mask => m.registers.masks[usize::from(mask)] &= !(1 << lane),
        }
    }
    match op.mask {
        0 => m.registers.vectors[op.b.index()] = Vector::ZERO,
        mask => m.registers.masks[usize::from(mask)] = 0,
    }
    if op.target.kind == OperandKind::Vector {
        m.registers.vectors[op.target.index()].as_bytes_mut()[op.width.into()..].fill(0);
    }
    Ok(())
}

fn transfer_lane(m: &mut Machine, op: &Op, lane: usize, address: u64) -> OpResult {
    let bytes = get_lane_bytes(lane, op.lane);
    if op.target.kind == OperandKind::Memory {
        let source = m.registers.vectors[op.b.index()];
        return m.store_slow_path(address, &source.as_bytes()[bytes]);
    }
    let value = m.load(address, op.lane)?.to_le_bytes();
    let target = m.registers.vectors[op.target.index()].as_bytes_mut();
    target[bytes].copy_from_slice(&value[..op.lane.into()]);
    Ok(())
}
