//! Numbers the features of an execution, and keeps those that any execution has had.
//!
//! A feature is a block, an edge with a range of counts, or how the operands of a comparison relate.

use crate::analysis::cfg::{Block, BlockKind};
use crate::analysis::{DecodedMethod, calls::Callee};
use crate::ir::ControlFlow;
use crate::model::Address;
use crate::runtime::Routine;

/// Less, less by one, equal, greater by one, and greater.
const RELATION_COUNT: usize = 5;

/// Blocks come first, then the relations of each instruction, then hashed edges.
#[derive(Clone, Copy)]
pub struct FeatureSpace {
    block_count: usize,
    edge_start: usize,
    edge_mask: usize,
}

impl FeatureSpace {
    pub fn new(decoded: &DecodedMethod) -> FeatureSpace {
        let block_count = decoded.get_cfg().blocks.len();
        FeatureSpace {
            block_count,
            edge_start: block_count + RELATION_COUNT * decoded.code.instructions.len(),
            edge_mask: (32 * block_count).next_power_of_two() - 1,
        }
    }

    pub fn count_features(self) -> usize {
        self.edge_start + self.edge_mask + 1
    }

    #[inline]
    pub fn get_edge_feature(self, source: u32, target: u32) -> usize {
        let hash = (source.wrapping_mul(0x9e37_79b9) >> 7) ^ target;
        self.edge_start + (hash as usize & self.edge_mask)
    }

    #[inline]
    pub fn get_relation_feature(self, instruction_index: u32, [left, right]: [i64; 2]) -> usize {
        let relation = left.saturating_sub(right).clamp(-2, 2) + 2;
        self.block_count + RELATION_COUNT * instruction_index as usize + relation as usize
    }
}

/// The features of one execution.
pub struct FeatureCounts {
    counts: Vec<u8>,
    /// The features whose counts are not zero.
    touched: Vec<u32>,
}

impl FeatureCounts {
    pub fn new(space: FeatureSpace) -> FeatureCounts {
        FeatureCounts { counts: vec![0; space.count_features()], touched: Vec::new() }
    }

    pub fn clear(&mut self) {
        self.touched.drain(..).for_each(|feature| self.counts[feature as usize] = 0);
    }

    /// Returns the new count of `feature`.
    #[inline]
    pub fn count_feature(&mut self, feature: usize) -> u8 {
        let count = &mut self.counts[feature];
        if *count == 0 {
            self.touched.push(feature as u32);
        }
        *count = count.saturating_add(1);
        *count
    }

    pub fn iter_blocks(&self, space: FeatureSpace) -> impl Iterator<Item = u32> {
        self.touched.iter().copied().filter(move |&it| (it as usize) < space.block_count)
    }
}

pub struct Coverage {
    pub space: FeatureSpace,
    /// For each feature, one bit for each range of counts that it has had.
    seen_ranges: Vec<u8>,
}

impl Coverage {
    pub fn new(space: FeatureSpace) -> Coverage {
        Coverage { space, seen_ranges: vec![0; space.count_features()] }
    }

    /// Returns whether `features` has a new one.
    pub fn add_execution(&mut self, features: &FeatureCounts) -> bool {
        let mut is_new = false;
        for feature in features.touched.iter().map(|&feature| feature as usize) {
            let is_edge = feature >= self.space.edge_start;
            let range = if is_edge { 1 << features.counts[feature].ilog2() } else { 1 };
            is_new |= self.seen_ranges[feature] & range == 0;
            self.seen_ranges[feature] |= range;
        }
        is_new
    }

    /// Whether the comparison at `instruction_index` has had equal operands, and each order of them.
    pub fn is_comparison_solved(&self, instruction_index: u32) -> bool {
        let first = self.space.get_relation_feature(instruction_index, [-2, 0]);
        let seen = &self.seen_ranges[first..first + RELATION_COUNT];
        seen[0] | seen[1] != 0 && seen[2] != 0 && seen[3] | seen[4] != 0
    }

    /// The start of each block that an input could reach, and whether one has.
    pub fn list_blocks(&self, decoded: &DecodedMethod) -> Vec<(Address, bool)> {
        let blocks = decoded.get_cfg().blocks.iter().zip(&self.seen_ranges);
        let counted =
            blocks.filter(|(block, seen)| **seen != 0 || depends_on_input(decoded, block));
        counted
            .map(|(block, &seen)| {
                (decoded.code.instructions[block.instructions.start].pc, seen != 0)
            })
            .collect()
    }
}

/// False for a block that correct code never runs, or that only a request by the VM leads to.
fn depends_on_input(decoded: &DecodedMethod, block: &Block) -> bool {
    let instructions = decoded.code.get_instructions(block.instructions);
    let is_vm_request = |pc| match decoded.find_call_site(pc).map(|call| &call.callee) {
        Some(Callee::Runtime(call)) => {
            matches!(call.routine, Routine::ReturnPoll | Routine::Unreachable)
                || call.name.contains("entry_barrier")
        }
        _ => false,
    };
    block.kind != BlockKind::Unreachable
        && !instructions.iter().any(|it| it.flow == ControlFlow::Halt || is_vm_request(it.pc))
}
