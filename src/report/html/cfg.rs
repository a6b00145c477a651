//! The block order and the highlighted paths of a drawn control-flow graph.

use crate::analysis::cfg::{BlockIndex, ControlFlowGraph};
use std::collections::{HashMap, HashSet, VecDeque};

/// Reverse postorder, but with the entry before any other root.
pub fn order_blocks(cfg: &ControlFlowGraph) -> Vec<BlockIndex> {
    let mut order = cfg.reverse_postorder.clone();
    if let Some(entry_position) = order.iter().position(|&block| Some(block) == cfg.entry) {
        order[..=entry_position].rotate_right(1);
    }
    order
}

/// The edges of a shortest path from the first to the second block of each of `endpoints`.
pub fn find_path_edges(
    cfg: &ControlFlowGraph,
    endpoints: HashSet<[BlockIndex; 2]>,
) -> HashSet<(BlockIndex, BlockIndex)> {
    let mut edges = HashSet::new();
    for [start, end] in endpoints {
        let (predecessors, mut block) = (search_breadth_first(cfg, start), end);
        while let Some(&predecessor) = predecessors.get(&block).filter(|_| block != start) {
            edges.insert((predecessor, block));
            block = predecessor;
        }
    }
    edges
}

/// For each block that is reachable from `start`, its predecessor on a shortest path.
fn search_breadth_first(
    cfg: &ControlFlowGraph,
    start: BlockIndex,
) -> HashMap<BlockIndex, BlockIndex> {
    let (mut predecessors, mut queue) = (HashMap::new(), VecDeque::from([start]));
    while let Some(block) = queue.pop_front() {
        for edge in &cfg.blocks[block].edges {
            predecessors.entry(edge.target).or_insert_with(|| {
                queue.push_back(edge.target);
                block
            });
        }
    }
    predecessors
}
