//! Basic blocks, their edges, and the stack height at each instruction.
//!
//! Every edge is known to exist. A stock log has no handler table and only some implicit
//! exceptions, so their targets have no incoming edge. Each such block becomes a root, and its
//! [`BlockKind`] classifies it.

mod edges;
mod jump_tables;
mod roots;
mod stack_height;

use super::calls::CallSite;
use crate::ir::{Code, InstructionIndex, InstructionRange};
use crate::model::{Address, Method};
use oxc_index::{IndexVec, index_vec};
use smallvec::SmallVec;

pub use stack_height::StackHeight;

oxc_index::define_index_type! {
    /// An index into [`ControlFlowGraph::blocks`].
    pub struct BlockIndex = u32;
    DISPLAY_FORMAT = "{}";
}

/// A method's control-flow graph. Blocks are numbered in address order and cover the code.
#[derive(Clone, Debug, Default)]
pub struct ControlFlowGraph {
    pub blocks: IndexVec<BlockIndex, Block>,
    /// The block at the verified entry, unless no instruction starts there.
    pub entry: Option<BlockIndex>,
    /// All reachable blocks.
    pub reverse_postorder: Vec<BlockIndex>,
    /// Bytes from the frame's stack pointer to the caller's, return address included.
    pub frame_size: u32,
    /// Reachable jumps whose targets are unknown.
    pub unresolved_jumps: Vec<Address>,
    block_indexes: IndexVec<InstructionIndex, BlockIndex>,
    stack_heights: IndexVec<InstructionIndex, StackHeight>,
    /// The calls of patching stubs whose sites have been patched.
    patch_calls: Vec<Address>,
}

/// A basic block. Only its last instruction has outgoing edges.
#[derive(Clone, Debug)]
pub struct Block {
    pub instructions: InstructionRange,
    pub edges: SmallVec<Edge, 2>,
    /// The reachable blocks with an edge to this one, once per edge.
    pub predecessors: SmallVec<BlockIndex, 2>,
    pub kind: BlockKind,
    /// Whether it follows a call that always deoptimizes, and no known edge leads to it.
    pub is_dead: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub target: BlockIndex,
    pub kind: EdgeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EdgeKind {
    /// To the next instruction.
    FallThrough,
    /// A taken jump.
    Jump,
    /// One target of a jump table or a computed jump.
    JumpTable,
    /// The last instruction faulted, and had no effect. A patched site also has such an edge to its
    /// stub, which models execution before the patch.
    ImplicitException,
    /// The last instruction is a call, and it threw.
    Exception,
    /// Into or out of a patching stub's copy of a C1 instruction, which models the patched site.
    Patched,
}

/// How control reaches a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    /// From a caller, with no frame yet.
    Entry,
    /// By an edge of the graph.
    Inner,
    /// By an edge that the input lacks, followed by straight-line code that throws or deoptimizes.
    /// This is almost always the continuation of an implicit exception.
    Trap,
    /// By an exception edge that the input lacks.
    Handler,
    /// Not from the verified entry: padding, the inline-cache check, and the stub section.
    Unreachable,
}

impl ControlFlowGraph {
    /// `calls` is the result of `find_call_sites` for `code`.
    pub fn build(method: &Method, code: &Code, calls: &[CallSite]) -> ControlFlowGraph {
        let mut cfg = edges::build_blocks(method, code, calls);
        cfg.entry =
            code.find_index(method.entries.verified).map(|index| cfg.get_block_index(index));
        roots::classify_blocks(&mut cfg, method, code, calls);
        cfg.unresolved_jumps.retain(|&pc| {
            let block = code.find_index(pc).map(|index| &cfg.blocks[cfg.block_indexes[index]]);
            block.is_some_and(|block| block.kind != BlockKind::Unreachable)
        });
        for &source in &cfg.reverse_postorder {
            for edge in cfg.blocks[source].edges.clone() {
                cfg.blocks[edge.target].predecessors.push(source);
            }
        }
        (cfg.stack_heights, cfg.frame_size) =
            stack_height::compute_stack_heights(&cfg, method, code);
        cfg
    }

    /// The block that contains the instruction at `index`.
    pub fn get_block_index(&self, index: InstructionIndex) -> BlockIndex {
        self.block_indexes[index]
    }

    /// The stack height before the instruction at `index`.
    pub fn get_stack_height(&self, index: InstructionIndex) -> StackHeight {
        self.stack_heights[index]
    }

    pub fn iter_blocks_of_kind(&self, kinds: &[BlockKind]) -> impl Iterator<Item = BlockIndex> {
        self.blocks.indices().filter(|&block| kinds.contains(&self.blocks[block].kind))
    }

    /// For each block, whether it is reachable from a block that satisfies `is_root`.
    pub fn find_reachable_blocks(
        &self,
        is_root: impl Fn(&BlockIndex) -> bool,
    ) -> IndexVec<BlockIndex, bool> {
        let mut is_reachable = index_vec![false; self.blocks.len()];
        let mut worklist: Vec<_> = self.blocks.indices().filter(is_root).collect();
        while let Some(block) = worklist.pop() {
            if !std::mem::replace(&mut is_reachable[block], true) {
                worklist.extend(self.blocks[block].edges.iter().map(|edge| edge.target));
            }
        }
        is_reachable
    }
}
