//! The loops that apply an operation on lanes to an instruction's operands.
//!
//! There are three: [`map_lanes`] where each lane depends on the same lane of the sources, [`compute_lanes`]
//! where it may depend on any, and [`map_scalar`] for the lowest lane alone.

use super::fast_paths::{self, clear_above};
use crate::engine::memory::MemoryFault;
use crate::engine::x86_64::lane::{Block, Lane, Vector, build_block};
use crate::engine::x86_64::machine::Machine;
use crate::engine::x86_64::ops::bits::get_low_mask;
use crate::engine::x86_64::ops::operand::{Op, Operand, OperandKind};
use crate::engine::x86_64::ops::{OpResult, Trap};
use crate::model::Address;
use std::ops::Range;

/// After the 32 registers comes a copy of a source that is not a vector register,
const OPERAND_SLOT: usize = 32;
/// and a result on its way through a mask or to a target that is not one.
pub const RESULT_SLOT: usize = 33;

/// `lanes!(u8, |a, b| …)`, or with `|a, b, c, op|`, is the [`LaneOperation`](super::LaneOperation) for [`map_lanes`].
macro_rules! lanes {
    ($type:ty, |$a:pat_param, $b:pat_param| $body:expr) => {
        lanes!($type, |$a, $b, _, _| $body)
    };
    ($type:ty, |$a:pat_param, $b:pat_param, $c:pat_param, $op:pat_param| $body:expr) => {
        LaneOperation::from_handler(|m, op| {
            let $op = op;
            super::lane_loops::map_lanes(m, op, |$a: $type, $b: $type, $c: $type| $body)
        })
        .with_lane_size(size_of::<$type>())
    };
}

/// `pick!(u8, |v, i| …)` is the [`LaneOperation`](super::LaneOperation) for [`compute_lanes`].
macro_rules! pick {
    ($type:ty, |$v:pat_param, $i:pat_param| $body:expr) => {
        LaneOperation {
            run: |m, op| super::lane_loops::compute_lanes::<$type>(m, op, |$v, $i| $body),
            lane: size_of::<$type>(),
            source: 0,
        }
    };
}

/// `sized!(suffix, "b": u8, "w": u16; form)` is the form with `T` as the type that the suffix names.
macro_rules! sized {
    ($suffix:expr, $($key:literal: $type:ty),+; $form:expr) => {
        match $suffix {
            $($key => {
                type T = $type;
                $form
            })+
            _ => return None,
        }
    };
}

/// [`sized!`] for the four usual suffixes of integers.
macro_rules! unsigned {
    ($suffix:expr, $form:expr) => {
        sized!($suffix, "b": u8, "w": u16, "d": u32, "q": u64; $form)
    };
}

macro_rules! signed {
    ($suffix:expr, $form:expr) => {
        sized!($suffix, "b": i8, "w": i16, "d": i32, "q": i64; $form)
    };
}

#[inline(always)]
pub fn map_lanes<T: Lane>(m: &mut Machine, op: &Op, operation: impl Fn(T, T, T) -> T) -> OpResult {
    let on_block = |a: &Block, b: &Block, c: &Block| {
        build_block(|i| operation(T::read(a, i), T::read(b, i), T::read(c, i)))
    };
    let fast_result = fast_paths::try_map_blocks(m, op, |a, b, c| Some(on_block(a, b, c)));
    fast_result.map_or_else(|| map_blocks(m, op, on_block), Ok)
}

#[inline(never)]
fn map_blocks(
    m: &mut Machine,
    op: &Op,
    operation: impl Fn(&Block, &Block, &Block) -> Block,
) -> OpResult {
    let b = match op.b.kind {
        OperandKind::Vector if op.is_plain => op.b.index(),
        _ if op.is_plain && load_whole_operand(m, op) => OPERAND_SLOT,
        _ => return execute_slow_path(m, op),
    };
    let (vectors, target) = (&mut m.registers.vectors, op.target.index());
    for block in 0..usize::from(op.width / 16) {
        let [a, b, c] = [op.a.index(), b, op.c.index()].map(|source| vectors[source].0[block % 4]);
        vectors[target].0[block % 4] = operation(&a, &b, &c);
    }
    clear_above(&mut vectors[target], op, op.width);
    Ok(())
}

/// Stages a memory operand of a block or more, unless that needs [`load_operand_slow_path`].
#[inline(never)]
fn load_whole_operand(m: &mut Machine, op: &Op) -> bool {
    let bytes = get_aligned_address(m, op)
        .and_then(|address| m.memory.get_readable(address, op.b.size.into()));
    let slot = m.registers.vectors[OPERAND_SLOT].as_bytes_mut();
    bytes.map(|bytes| copy_blocks(slot, bytes, op.b.size)).is_some()
}

/// Executes a masked, narrow or memory form as a load, the plain register form, and a masked write.
#[cold]
#[inline(never)]
pub fn execute_slow_path(m: &mut Machine, op: &Op) -> OpResult {
    let slot = |number: usize, like: Operand| Operand {
        kind: OperandKind::Vector,
        number: number as u8,
        ..like
    };
    let plain = Op { b: slot(load_operand(m, op)?, op.b), is_plain: true, ..*op };
    if op.mask == 0 && op.target.kind == OperandKind::Vector && op.width >= 16 {
        return (op.run)(m, &plain);
    }
    (op.run)(m, &Op { target: slot(RESULT_SLOT, op.target), ..plain })?;
    write_result(m, op, get_enabled_lanes(m, op))
}

/// The sources of an instruction, as [`compute_lanes`] offers them.
pub struct SourceVectors<'a> {
    pub a: &'a Vector,
    pub b: &'a Vector,
    pub c: &'a Vector,
    pub immediate: usize,
    /// How many lanes the result has.
    pub lanes: usize,
}

#[inline(always)]
pub fn compute_lanes<T: Lane>(
    m: &mut Machine,
    op: &Op,
    lane: impl Fn(&SourceVectors, usize) -> T,
) -> OpResult {
    if !op.is_plain || op.b.kind != OperandKind::Vector {
        return execute_slow_path(m, op);
    }
    let vectors = &mut m.registers.vectors;
    let sources = SourceVectors {
        a: &vectors[op.a.index()],
        b: &vectors[op.b.index()],
        c: &vectors[op.c.index()],
        immediate: usize::from(op.immediate as u8),
        lanes: op.lanes.into(),
    };
    let mut result = Vector::ZERO;
    for (number, block) in result.0.iter_mut().enumerate().take(op.width.div_ceil(16).into()) {
        *block = build_block(|index| lane(&sources, number * T::PER_BLOCK + index));
    }
    copy_blocks(
        vectors[op.target.index()].as_bytes_mut(),
        result.as_bytes(),
        if op.legacy { 16 } else { 64 },
    );
    Ok(())
}

/// The low bytes of `b`, wherever it is.
#[inline(always)]
pub fn read_low_word(m: &mut Machine, op: &Op) -> OpResult<u64> {
    match op.b.kind {
        OperandKind::Vector => Ok(m.registers.vectors[op.b.index()].get(0)),
        OperandKind::Mask => Ok(m.registers.masks[op.b.index() % 8]),
        _ => m.read_operand(op, op.b),
    }
}

/// Sets the lowest lane from those of `a` and `c` and the bits of `b`. The rest of the low block
/// comes from register `rest`.
#[inline(always)]
pub fn map_scalar<T: Lane>(
    m: &mut Machine,
    op: &Op,
    rest: usize,
    operation: impl Fn(T, u64, T) -> T,
) -> OpResult {
    if op.mask != 0 || op.target.kind != OperandKind::Vector {
        return map_masked_scalar(m, op, rest);
    }
    let b = read_low_word(m, op)?;
    let vectors = &mut m.registers.vectors;
    let result = operation(vectors[op.a.index()].get(0), b, vectors[op.c.index()].get(0));
    let mut block = vectors[rest].0[0];
    result.write(&mut block, 0);
    vectors[op.target.index()].0[0] = block;
    clear_above(&mut vectors[op.target.index()], op, 16);
    Ok(())
}

/// A scalar instruction that has a mask, or makes one.
#[cold]
#[inline(never)]
fn map_masked_scalar(m: &mut Machine, op: &Op, rest: usize) -> OpResult {
    let op = &Op { lanes: 1, width: 16, ..*op };
    m.registers.vectors[RESULT_SLOT] = m.registers.vectors[rest];
    if get_enabled_lanes(m, op) != 0 {
        let target = Operand { kind: OperandKind::Vector, number: RESULT_SLOT as u8, ..op.target };
        (op.run)(m, &Op { target, mask: 0, ..*op })?;
    }
    write_result(m, op, get_enabled_lanes(m, op))
}

/// Copies 16, 32 or 64 bytes, without a call.
#[inline(always)]
pub fn copy_blocks(to: &mut [u8], from: &[u8], width: u8) {
    match width {
        32 => to[..32].copy_from_slice(&from[..32]),
        16 => to[..16].copy_from_slice(&from[..16]),
        _ => to[..64].copy_from_slice(&from[..64]),
    }
}

/// A bit for each lane that the instruction's mask enables.
#[inline(always)]
pub fn get_enabled_lanes(m: &Machine, op: &Op) -> u64 {
    let mask = if op.mask == 0 { u64::MAX } else { m.registers.masks[usize::from(op.mask % 8)] };
    mask & get_low_mask(op.lanes)
}

/// The indexes of the set bits.
pub fn iterate_set_bits(bits: u64) -> impl Iterator<Item = usize> {
    let rest = |&bits: &u64| Some(bits & (bits - 1)).filter(|&rest| rest != 0);
    std::iter::successors((bits != 0).then_some(bits), rest).map(|b| b.trailing_zeros() as usize)
}

/// The bytes of a lane.
pub fn get_lane_bytes(lane: usize, size: u8) -> Range<usize> {
    lane * usize::from(size)..(lane + 1) * usize::from(size)
}

/// The address of the memory operand, if it is as aligned as it must be.
#[inline(always)]
pub fn get_aligned_address(m: &Machine, op: &Op) -> Option<Address> {
    Some(op.compute_address(m)).filter(|address| address & u64::from(op.alignment) == 0)
}

#[inline(always)]
fn check_alignment(m: &mut Machine, op: &Op) -> OpResult<Address> {
    let address = op.compute_address(m);
    if get_aligned_address(m, op).is_none() && get_enabled_lanes(m, op) != 0 {
        return Err(m.raise_fault(MemoryFault::Denied {
            address,
            write: op.target.kind == OperandKind::Memory,
        }));
    }
    Ok(address)
}

/// The slot that holds `b`, which is copied there first if it is not a vector register.
#[inline(always)]
pub fn load_operand(m: &mut Machine, op: &Op) -> OpResult<usize> {
    if op.b.kind == OperandKind::Vector {
        return Ok(op.b.index());
    }
    if op.b.kind == OperandKind::Memory && op.b.size >= 16 {
        if load_whole_operand(m, op) {
            return Ok(OPERAND_SLOT);
        }
        check_alignment(m, op)?;
    }
    m.registers.vectors[OPERAND_SLOT] = load_operand_slow_path(m, op)?;
    Ok(OPERAND_SLOT)
}

/// `b` in all the less common cases.
#[inline(never)]
fn load_operand_slow_path(m: &mut Machine, op: &Op) -> OpResult<Vector> {
    let mut value = Vector::ZERO;
    let suppresses_faults = op.b.kind == OperandKind::Memory && op.mask != 0 && op.element != 0;
    if suppresses_faults && !op.broadcast {
        // A broadcast of several elements needs each for more than one lane.
        let count = op.b.size / op.element;
        let needed = iterate_set_bits(get_enabled_lanes(m, op))
            .fold(0, |all, lane| all | 1 << (lane as u8 % count));
        return load_lanes(m, op, op.element, needed);
    } else if suppresses_faults && get_enabled_lanes(m, op) == 0 {
        return Ok(value);
    } else if op.b.kind != OperandKind::Memory || op.b.size <= 8 {
        value.set(0, read_low_word(m, op)?);
    } else {
        value = load_lanes(m, op, op.b.size, 1)?;
    }
    Ok(if op.broadcast { broadcast_bytes(&value, op.b.size) } else { value })
}

/// Repeats the first `size` bytes across the vector.
pub fn broadcast_bytes(value: &Vector, size: u8) -> Vector {
    let block = match size {
        1 => build_block(|_| value.get::<u8>(0)),
        2 => build_block(|_| value.get::<u16>(0)),
        4 => build_block(|_| value.get::<u32>(0)),
        8 => build_block(|_| value.get::<u64>(0)),
        _ => value.0[0],
    };
    let second = if size == 32 { value.0[1] } else { block };
    Vector([block, second, block, second])
}

/// Loads the selected lanes of the memory operand, and touches no others. The rest are zero.
pub fn load_lanes(m: &mut Machine, op: &Op, size: u8, lane_mask: u64) -> OpResult<Vector> {
    let mut value = Vector::ZERO;
    for lane in iterate_set_bits(lane_mask).map(|lane| get_lane_bytes(lane, size)) {
        let address = op.compute_address(m).wrapping_add(lane.start as u64);
        let read = m.memory.guest_read(address, &mut value.as_bytes_mut()[lane]);
        read.map_err(|fault| m.raise_fault(fault))?;
    }
    Ok(value)
}

/// Stores the selected lanes, if all of them may be written.
pub fn store_lanes(m: &mut Machine, op: &Op, value: &Vector, lane_mask: u64) -> OpResult {
    let start = check_alignment(m, op)?;
    if lane_mask == get_low_mask(op.lanes) {
        return m.store_slow_path(start, &value.as_bytes()[..op.width.into()]);
    }
    let lanes = || iterate_set_bits(lane_mask).map(|lane| get_lane_bytes(lane, op.lane));
    let address = |lane: &Range<usize>| start.wrapping_add(lane.start as u64);
    lanes().try_for_each(|lane| m.probe_store(address(&lane), op.lane))?;
    lanes().try_for_each(|lane| m.store_slow_path(address(&lane), &value.as_bytes()[lane]))
}

/// Moves the selected lanes of the result to the target. A mask register gets their top bits.
#[inline(never)]
pub fn write_result(m: &mut Machine, op: &Op, lane_mask: u64) -> OpResult {
    let mut result = m.registers.vectors[RESULT_SLOT];
    match op.target.kind {
        OperandKind::Vector => {
            let target = &mut m.registers.vectors[op.target.index()];
            let old = if op.zeroing { Vector::ZERO } else { *target };
            for lane in iterate_set_bits(!lane_mask & get_low_mask(op.lanes))
                .map(|lane| get_lane_bytes(lane, op.lane))
            {
                result.as_bytes_mut()[lane.clone()].copy_from_slice(&old.as_bytes()[lane]);
            }
            result.as_bytes_mut()[op.width.into()..].fill(0);
            copy_blocks(target.as_bytes_mut(), result.as_bytes(), if op.legacy { 16 } else { 64 });
        }
        OperandKind::Mask => {
            m.registers.masks[op.target.index() % 8] =
                result.collect_sign_bits(op.lane, op.lanes) & lane_mask;
        }
        OperandKind::Memory => return store_lanes(m, op, &result, lane_mask),
        OperandKind::Gpr | OperandKind::Immediate => return Err(Trap::Unsupported),
    }
    Ok(())
}
