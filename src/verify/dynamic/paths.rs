//! The edges that an execution may take, including inferred ones, and paths along them.

use crate::analysis::cfg::{Block, BlockIndex, EdgeKind};
use crate::ir::InstructionIndex;
use crate::verify::dataflow::DataflowResult;
use crate::verify::violation::Violation;
use oxc_index::{IndexVec, index_vec};

/// An edge from an instruction to a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathEdge {
    pub instruction_index: InstructionIndex,
    pub target: BlockIndex,
    pub kind: EdgeKind,
}

pub struct EdgeTable {
    /// Sorted by instruction.
    edges: Vec<PathEdge>,
    /// For each instruction, the index in `edges` of its first edge.
    first_edge_indexes: Vec<u32>,
}

impl EdgeTable {
    pub fn compute(dataflow: &DataflowResult) -> EdgeTable {
        let cfg = dataflow.lowered.cfg;
        let mut edges = Vec::with_capacity(2 * cfg.blocks.len());
        for block in &cfg.blocks {
            let instruction = block.instructions.get_last();
            edges.extend(block.edges.iter().map(|edge| PathEdge {
                instruction_index: instruction,
                target: edge.target,
                kind: edge.kind,
            }));
        }
        // If every edge is known, a block without a predecessor is dead, and no execution enters it.
        let inferred = (!dataflow.lowered.has_complete_edges()).then(|| dataflow.infer_edges());
        edges.extend(inferred.into_iter().flatten().map(|(instruction, edge)| PathEdge {
            instruction_index: instruction,
            target: edge.target,
            kind: edge.kind,
        }));
        edges.sort_by_key(|edge| edge.instruction_index);
        let mut first_edge_indexes = vec![0; dataflow.lowered.code.instructions.len() + 1];
        edges.iter().for_each(|edge| first_edge_indexes[edge.instruction_index.index() + 1] += 1);
        for index in 1..first_edge_indexes.len() {
            first_edge_indexes[index] += first_edge_indexes[index - 1];
        }
        EdgeTable { edges, first_edge_indexes }
    }

    pub fn get_outgoing_edges(&self, index: InstructionIndex) -> &[PathEdge] {
        self.get_edges_between(index, index + 1)
    }

    fn get_block_edges(&self, block: &Block) -> &[PathEdge] {
        self.get_edges_between(block.instructions.start, block.instructions.end)
    }

    fn get_edges_between(&self, start: InstructionIndex, end: InstructionIndex) -> &[PathEdge] {
        let [start, end] =
            [start, end].map(|index| self.first_edge_indexes[index.index()] as usize);
        &self.edges[start..end]
    }

    /// A path from the entry, through the value's origin and the safepoint, to the stale use.
    pub fn find_path_to_violation(
        &self,
        dataflow: &DataflowResult,
        violation: &Violation,
    ) -> Option<Vec<PathEdge>> {
        let (lowered, cfg) = (dataflow.lowered, dataflow.lowered.cfg);
        let (entry, site) =
            (cfg.entry?, lowered.get_block_index(lowered.sites[violation.site_index].op_index));
        let via_origin = violation.origin.as_ref().and_then(|origin| {
            let origin = cfg.get_block_index(origin.0);
            Some(
                [
                    self.find_shortest_path(dataflow, entry, origin)?,
                    self.find_shortest_path(dataflow, origin, site)?,
                ]
                .concat(),
            )
        });
        let mut path = via_origin.or_else(|| self.find_shortest_path(dataflow, entry, site))?;
        for &[block, successor] in violation.block_path.array_windows() {
            let mut outgoing = self.get_block_edges(&cfg.blocks[block]).iter();
            path.push(*outgoing.rfind(|edge| edge.target == successor)?);
        }
        Some(path)
    }

    /// The edges between the instruction indexes in `visited`, up to the first pair that no edge
    /// connects.
    pub fn convert_trace(
        &self,
        dataflow: &DataflowResult,
        visited: &[InstructionIndex],
    ) -> Vec<PathEdge> {
        let cfg = dataflow.lowered.cfg;
        let mut path = Vec::new();
        for &[current, next] in visited.array_windows() {
            let starts_next = |edge: &&PathEdge| cfg.blocks[edge.target].instructions.start == next;
            match self.get_outgoing_edges(current).iter().find(starts_next) {
                Some(&edge) => path.push(edge),
                None if next == current || next == current + 1 => {}
                None => break,
            }
        }
        path
    }

    fn find_shortest_path(
        &self,
        dataflow: &DataflowResult,
        from: BlockIndex,
        to: BlockIndex,
    ) -> Option<Vec<PathEdge>> {
        let cfg = dataflow.lowered.cfg;
        let mut incoming_edges: IndexVec<BlockIndex, Option<PathEdge>> =
            index_vec![None; cfg.blocks.len()];
        let mut queue = std::collections::VecDeque::from([from]);
        while to != from && incoming_edges[to].is_none() {
            for &edge in self.get_block_edges(&cfg.blocks[queue.pop_front()?]) {
                if edge.target != from && incoming_edges[edge.target].is_none() {
                    incoming_edges[edge.target] = Some(edge);
                    queue.push_back(edge.target);
                }
            }
        }
        let get_previous_edge =
            |edge: &PathEdge| incoming_edges[cfg.get_block_index(edge.instruction_index)];
        let mut path: Vec<PathEdge> =
            std::iter::successors(incoming_edges[to], get_previous_edge).collect();
        path.reverse();
        Some(path)
    }
}
