//! Vector, floating-point and mask instructions, from SSE to AVX-512.
//!
//! Each operation is written once, for one lane, and found by its mnemonic without the leading
//! `v`. The loops in [`lane_loops`] add the width, the memory operand, broadcasts and masks, so one line
//! serves every encoding.

#[macro_use]
mod lane_loops;
mod arithmetic;
mod convert;
mod crypto;
mod fast_paths;
mod float;
mod float_type;
mod half;
mod masks;
mod moves;
mod pcmpestri;
mod sha512;
mod shuffle;

pub use lane_loops::iterate_set_bits;

use super::operand::{OperandKind, OperandShape};
use super::{Handler, Op};
use iced_x86::{Instruction, Mnemonic, RoundingControl};

/// A handler, with the lane sizes that the lane loops need.
struct LaneOperation {
    run: Handler,
    /// The size of a result lane, or 0 for that of the elements of the memory operand.
    lane: usize,
    /// The size of the part of `b` that each result lane is made from, or 0 if there is none.
    source: usize,
}

impl LaneOperation {
    /// A handler that accesses its operands itself.
    fn from_handler(run: Handler) -> LaneOperation {
        LaneOperation { run, lane: 0, source: 0 }
    }

    /// The same operation, with `size` as the lane size that masks use.
    fn with_lane_size(self, size: usize) -> LaneOperation {
        LaneOperation { lane: size, source: size, ..self }
    }
}

/// An instruction to find the [`LaneOperation`] for.
struct OperationQuery<'a> {
    /// The mnemonic in lower case, without the `v` of VEX and EVEX.
    name: &'a str,
    op: &'a Op,
    has_immediate: bool,
    /// The size of the elements of the memory operand, or of the register in its place.
    element: usize,
}

impl OperationQuery<'_> {
    /// The name without its last `length` letters, and those letters.
    fn split_suffix(&self, length: usize) -> (&str, &str) {
        self.name.split_at(self.name.len().saturating_sub(length))
    }
}

pub fn find_handler(instruction: &Instruction, op: &mut Op) -> Option<Handler> {
    use Mnemonic::{Ldmxcsr, Stmxcsr};
    let is_vector_form = !op.legacy
        || [op.target, op.b].iter().any(|operand| operand.kind == OperandKind::Vector)
        || matches!(instruction.mnemonic(), Ldmxcsr | Stmxcsr);
    if !is_vector_form || instruction.rounding_control() != RoundingControl::None {
        return None;
    }
    let mnemonic = format!("{:?}", instruction.mnemonic()).to_ascii_lowercase();
    let name = mnemonic.strip_prefix('v').unwrap_or(&mnemonic);
    let element = instruction.memory_size().element_size();
    let has_immediate =
        (0..instruction.op_count()).any(|index| instruction.try_immediate(index).is_ok());
    let query = OperationQuery { name, op, has_immediate, element };
    let finders = [
        moves::find_operation,
        arithmetic::find_operation,
        float::find_operation,
        convert::find_operation,
        shuffle::find_operation,
        masks::find_operation,
        pcmpestri::find_operation,
        crypto::find_operation,
        sha512::find_operation,
    ];
    let form = finders.iter().find_map(|find_form| find_form(&query))?;
    let lane = if form.lane == 0 { element.max(1) } else { form.lane };
    let mut lanes = (16 << instruction.op_code().l()) / lane.max(form.source);
    // The memory operand of a scatter has the size of one lane.
    if op.target.kind == OperandKind::Vector
        || op.target.kind == OperandKind::Memory && !instruction.is_vsib()
    {
        lanes = lanes.min(usize::from(op.target.size) / lane);
    }
    (op.lane, op.lanes, op.width) = (lane as u8, lanes as u8, (lanes * lane) as u8);
    // Sums of products read all of their operand, whatever the mask.
    op.element = if matches!(name, "pmaddwd" | "pmaddubsw") { 0 } else { form.source as u8 };
    if needs_alignment(name, instruction, op) {
        op.alignment = op.target.size.max(op.b.size) - 1;
    }
    let b_is_full_width = op.b.kind == OperandKind::Vector
        || op.b.kind == OperandKind::Memory && op.b.size == op.width;
    op.is_plain =
        op.mask == 0 && op.target.kind == OperandKind::Vector && op.width >= 16 && b_is_full_width;
    op.shape = OperandShape::from_op(op);
    Some(form.run)
}

fn needs_alignment(name: &str, instruction: &Instruction, op: &Op) -> bool {
    let starts_with_any = |stems: &[&str]| stems.iter().any(|stem| name.starts_with(stem));
    let legacy_vector = op.legacy && instruction.memory_size().size() == 16;
    starts_with_any(&["movap", "movdqa", "movnt"])
        || legacy_vector && !starts_with_any(&["movup", "movdqu", "lddqu", "pcmpestr", "pcmpistr"])
}
