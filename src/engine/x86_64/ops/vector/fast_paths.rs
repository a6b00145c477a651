//! Inlined fast paths for the most common operand shapes.
//!
//! A handler that makes a call first saves registers, which takes as long as the operation. So each
//! of these gives `None`, with nothing changed, and its caller then falls back to [`lane_loops`](super::lane_loops).

use crate::engine::x86_64::lane::{Block, Lane, Vector};
use crate::engine::x86_64::machine::Machine;
use crate::engine::x86_64::ops::operand::{Op, OperandShape};

#[inline(always)]
pub fn try_map_blocks(
    m: &mut Machine,
    op: &Op,
    operation: impl Fn(&Block, &Block, &Block) -> Option<Block>,
) -> Option<()> {
    let vectors = &mut m.registers.vectors;
    let [a, b, c] = [op.a, op.b, op.c].map(|source| &vectors[source.index()].0);
    let block = |index: usize| operation(&a[index], &b[index], &c[index]);
    if op.shape == OperandShape::Legacy {
        vectors[op.target.index()].0[0] = block(0)?;
    } else if matches!(op.shape, OperandShape::Single | OperandShape::Double) {
        let upper = if op.shape == OperandShape::Double { block(1)? } else { [0; 16] };
        vectors[op.target.index()].0 = [block(0)?, upper, [0; 16], [0; 16]];
    } else {
        return None;
    }
    Some(())
}

/// The lowest lane of the memory operand.
#[inline(always)]
pub fn try_load_lane<T: Lane>(m: &Machine, op: &Op) -> Option<T> {
    let mut block = [0; 16];
    block[..T::SIZE].copy_from_slice(m.memory.get_readable(op.compute_address(m), T::SIZE)?);
    Some(T::read(&block, 0))
}

/// Sets the lowest lane from those of `a` and `b`, and the rest of the low block from `a`.
#[inline(always)]
pub fn try_map_scalar<T: Lane>(
    m: &mut Machine,
    op: &Op,
    operation: impl Fn(T, T) -> Option<T>,
) -> Option<()> {
    let b = match op.shape {
        OperandShape::Legacy | OperandShape::Single => m.registers.vectors[op.b.index()].get(0),
        OperandShape::Loading => try_load_lane(m, op)?,
        _ => return None,
    };
    let mut block = m.registers.vectors[op.a.index()].0[0];
    operation(T::read(&block, 0), b)?.write(&mut block, 0);
    let target = &mut m.registers.vectors[op.target.index()];
    target.0[0] = block;
    clear_above(target, op, 16);
    Some(())
}

/// Clears a register above `width`, as every encoding but the legacy one does.
#[inline(always)]
pub fn clear_above(vector: &mut Vector, op: &Op, width: u8) {
    if !op.legacy && width <= 32 {
        vector.0[2..].fill([0; 16]);
        if width <= 16 {
            vector.0[1] = [0; 16];
        }
    }
}
