//! `pcmpestri`, with which HotSpot searches and compares strings.

use super::lane_loops::load_operand;
use super::{LaneOperation, OperationQuery};
use crate::engine::x86_64::lane::Vector;
use crate::engine::x86_64::machine::{Flags, Machine};
use crate::engine::x86_64::ops::OpResult;
use crate::engine::x86_64::ops::bits::get_low_mask;
use crate::engine::x86_64::ops::operand::Op;
use crate::model::Gpr;

pub(super) fn find_operation(query: &OperationQuery) -> Option<LaneOperation> {
    (query.name == "pcmpestri").then(|| LaneOperation::from_handler(compare_strings))
}

/// The characters, in the format that the low bits of `control` name.
fn read_characters(vector: &Vector, control: u64) -> [i32; 16] {
    std::array::from_fn(|i| match control & 3 {
        0 => vector.get::<u8>(i).into(),
        1 => vector.get::<u16>(i).into(),
        2 => vector.get::<i8>(i).into(),
        _ => vector.get::<i16>(i).into(),
    })
}

/// Whether index `i` of `text` matches. A register holds `capacity` characters.
fn is_match(pattern: &[i32], text: &[i32], i: usize, capacity: usize, control: u64) -> bool {
    match control >> 2 & 3 {
        // Any of the characters
        0 => text.get(i).is_some_and(|c| pattern.contains(c)),
        // In any of the ranges
        1 => {
            let (ranges, _) = pattern.as_chunks();
            text.get(i).is_some_and(|c| ranges.iter().any(|&[low, high]| (low..=high).contains(c)))
        }
        // Equal at the same index
        2 => pattern.get(i) == text.get(i),
        // The start of a match, which may continue past the register
        _ => (i..capacity).zip(pattern).all(|(position, c)| text.get(position) == Some(c)),
    }
}

fn compare_strings(m: &mut Machine, op: &Op) -> OpResult {
    let control = op.immediate;
    let capacity = if control & 1 == 0 { 16 } else { 8 };
    let slots = [op.a.index(), load_operand(m, op)?];
    let [pattern, text] = slots.map(|slot| read_characters(&m.registers.vectors[slot], control));
    let mut length =
        |register| ((*m.get_gpr_mut(register) as i32).unsigned_abs() as usize).min(capacity);
    let (pattern, text) = (&pattern[..length(Gpr::Rax)], &text[..length(Gpr::Rdx)]);
    let hit = |i| u64::from(is_match(pattern, text, i, capacity, control)) << i;
    let negated = match control >> 4 & 3 {
        1 => capacity,
        3 => text.len(),
        _ => 0,
    };
    let hits = (0..capacity).map(hit).sum::<u64>() ^ get_low_mask(negated as u8);
    *m.get_gpr_mut(Gpr::Rcx) = match hits {
        0 => capacity as u64,
        _ if control & 0x40 != 0 => hits.ilog2().into(),
        _ => hits.trailing_zeros().into(),
    };
    m.registers.flags = Flags {
        carry: hits != 0,
        zero: text.len() < capacity,
        sign: pattern.len() < capacity,
        overflow: hits & 1 != 0,
        ..m.registers.flags.clear_status_flags()
    };
    Ok(())
}
