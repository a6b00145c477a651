//! The interface through which evidence from the code types what no declaration does.

use crate::analysis::cfg::BlockIndex;
use crate::verify::ops::{OpIndex, Storage};
use crate::verify::type_set::TypeSet;

/// Where a value enters the method.
#[derive(Clone, Copy, Debug)]
pub enum ValueSource {
    /// The output of the micro-op at this index: a load, a call's result or a constant.
    Op(OpIndex),
    /// An argument, or a value that an edge which the input lacks brings to this block.
    LiveIn(BlockIndex, Storage),
}

/// Evidence supports findings, and never a proof.
pub trait TypeEvidence {
    /// The types that the uses of the value suggest.
    fn infer_types(&self, source: ValueSource) -> TypeSet;

    /// Whether the load at `op_index` reads the top of the thread's allocation buffer.
    fn is_allocation_top(&self, op_index: OpIndex) -> bool;
}
