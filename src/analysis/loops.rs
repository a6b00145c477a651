//! Finds the loop nesting forest of a method.
//!
//! A loop is a header and the blocks after it, in reverse postorder, that lie on a cycle with it.
//! That is the natural loop wherever there is one, and it also covers cycles with several entries,
//! as OSR methods have. Cycles that share a header are one loop.

use super::cfg::{BlockIndex, ControlFlowGraph};
use oxc_index::{IndexVec, index_vec};
use std::collections::BTreeSet;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loop {
    /// The block at which each iteration starts.
    pub header: BlockIndex,
    /// All its blocks, including those of inner loops, sorted.
    pub blocks: Vec<BlockIndex>,
    /// The index of the enclosing loop.
    pub parent: Option<usize>,
}

/// The loops of `cfg`. Each follows its parent.
pub fn find_loops(cfg: &ControlFlowGraph) -> Vec<Loop> {
    let mut order_indexes: IndexVec<BlockIndex, _> = index_vec![usize::MAX; cfg.blocks.len()];
    cfg.reverse_postorder
        .iter()
        .enumerate()
        .for_each(|(index, &block)| order_indexes[block] = index);
    let mut innermost: IndexVec<BlockIndex, _> = index_vec![None; cfg.blocks.len()];
    let mut loops = Vec::new();
    for &header in &cfg.reverse_postorder {
        let is_later = |block: BlockIndex| order_indexes[block] >= order_indexes[header];
        if !cfg.blocks[header].predecessors.iter().any(|&source| is_later(source)) {
            continue;
        }
        let predecessors = |block: BlockIndex| cfg.blocks[block].predecessors.iter().copied();
        let reaches_header = collect_reachable(header, predecessors, is_later);
        let successors = |block: BlockIndex| cfg.blocks[block].edges.iter().map(|edge| edge.target);
        let blocks = collect_reachable(header, successors, |block| reaches_header.contains(&block));
        if !blocks.is_empty() {
            let parent = innermost[header];
            blocks.iter().for_each(|&block| innermost[block] = Some(loops.len()));
            loops.push(Loop { header, blocks: blocks.into_iter().collect(), parent });
        }
    }
    loops
}

/// The blocks reachable from `start` by one or more edges, through blocks that satisfy
/// `is_allowed`.
fn collect_reachable<Neighbors: Iterator<Item = BlockIndex>>(
    start: BlockIndex,
    get_neighbors: impl Fn(BlockIndex) -> Neighbors,
    is_allowed: impl Fn(BlockIndex) -> bool,
) -> BTreeSet<BlockIndex> {
    let (mut visited, mut worklist) = (BTreeSet::new(), vec![start]);
    while let Some(block) = worklist.pop() {
        worklist
            .extend(get_neighbors(block).filter(|&next| is_allowed(next) && visited.insert(next)));
    }
    visited
}
