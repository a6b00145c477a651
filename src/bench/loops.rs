//! Sums the counts by loop, and maps each loop to its source lines.

use super::counts::{Counts, MethodProfile};
use crate::analysis::loops::{Loop, find_loops};
use crate::ir::InstructionIndex;
use crate::model::Address;
use std::collections::{BTreeMap, BTreeSet};
use std::{cmp::Reverse, ops::Range, sync::Arc};

/// The counts of one loop in one call.
#[derive(Clone, Debug)]
pub struct LoopCounts {
    /// The index of its method: 0 for the benchmarked method, and higher for a compiled callee.
    pub method_index: usize,
    /// The pc of its header.
    pub header: Address,
    /// The header of the enclosing loop.
    pub parent: Option<Address>,
    /// The number of executions of the header. Each covers several source iterations if the loop is
    /// unrolled.
    pub iterations: u64,
    /// Includes inner loops, but not callees.
    pub counts: Counts,
    /// The number of instructions that it executed outside its inner loops.
    pub own_instructions: u64,
    /// The address ranges of its executed instructions, sorted and coalesced.
    pub ranges: Vec<Range<Address>>,
    /// The methods that its instructions belong to, outermost first, each with its line numbers.
    pub sources: Vec<(Arc<str>, BTreeSet<u32>)>,
}

/// The loops that were executed, hottest first.
pub fn rank_loops(profiles: &[MethodProfile]) -> Vec<LoopCounts> {
    let mut ranking = Vec::new();
    for (method_index, profile) in profiles.iter().enumerate() {
        let loops = find_loops(profile.decoded.get_cfg());
        let mut totals: Vec<_> =
            loops.iter().map(|cfg_loop| count_loop(method_index, profile, cfg_loop)).collect();
        for (index, cfg_loop) in loops.iter().enumerate() {
            let Some(parent) = cfg_loop.parent else { continue };
            totals[index].parent = Some(totals[parent].header);
            if totals[index].sources.is_empty() {
                // C2 moves a counted loop's poll, and thus its only scope, to an enclosing loop.
                totals[index].sources = totals[parent].sources.clone();
            }
            totals[parent].own_instructions -= totals[index].counts.instructions;
        }
        ranking.extend(totals.into_iter().filter(|total| total.counts.instructions > 0));
    }
    ranking
        .sort_by_key(|total| (Reverse(total.own_instructions), total.method_index, total.header));
    ranking
}

fn count_loop(method_index: usize, profile: &MethodProfile, cfg_loop: &Loop) -> LoopCounts {
    let blocks = &profile.decoded.get_cfg().blocks;
    let instructions = &profile.get_code().instructions;
    let executed: Vec<InstructionIndex> = (cfg_loop.blocks.iter())
        .flat_map(|&block| blocks[block].instructions.iter())
        .filter(|&index| profile.counts[index].instructions > 0)
        .collect();
    let counts: Counts = executed.iter().map(|&index| &profile.counts[index]).sum();
    let get_range = |indexes: &[InstructionIndex]| {
        instructions[indexes[0]].pc..instructions[indexes[indexes.len() - 1]].get_next_pc()
    };
    let header_index = blocks[cfg_loop.header].instructions.start;
    LoopCounts {
        method_index,
        header: instructions[header_index].pc,
        parent: None,
        iterations: profile.counts[header_index].instructions,
        counts,
        own_instructions: counts.instructions,
        ranges: executed.chunk_by(|&index, &next| index + 1 == next).map(get_range).collect(),
        sources: collect_source_lines(profile, &executed),
    }
}

/// Uses only the scopes that are recorded inside the loop, since the next one may be anywhere.
fn collect_source_lines(
    profile: &MethodProfile,
    indexes: &[InstructionIndex],
) -> Vec<(Arc<str>, BTreeSet<u32>)> {
    let end_pcs = indexes.iter().map(|&index| profile.get_code().instructions[index].get_next_pc());
    let scopes = end_pcs.filter_map(|pc| profile.decoded.method.find_scope(pc));
    let mut methods: BTreeMap<Arc<str>, (usize, BTreeSet<u32>)> = BTreeMap::new();
    for (depth, frame) in scopes.flat_map(|scope| scope.frames.iter().rev().enumerate()) {
        let (min_depth, lines) =
            methods.entry(frame.method.clone()).or_insert((depth, BTreeSet::new()));
        *min_depth = depth.min(*min_depth);
        lines.extend(frame.line);
    }
    let mut methods: Vec<_> = methods.into_iter().collect();
    methods.sort_by_key(|(_, (depth, _))| *depth);
    methods.into_iter().map(|(name, (_, lines))| (name, lines)).collect()
}
