//! Infers the most likely predecessor of each block whose incoming edge a stock log lacks.
//!
//! The dynamic check follows these edges. They are heuristic, so no finding depends on them.

use super::DataflowResult;
use super::missing_edges::{
    ImplicitCheck, UnlinkedBlock, find_implicit_checks, iter_throwing_sites, iter_unlinked_blocks,
};
use crate::analysis::cfg::{Edge, EdgeKind};
use crate::ir::InstructionIndex;
use crate::model::ScopeDesc;
use crate::verify::ops::{OpIndex, SiteIndex};
use crate::verify::type_set::TypeSet;
use oxc_index::{IndexVec, index_vec};

impl DataflowResult<'_> {
    /// The most likely edge into each unlinked block, with the index of its source instruction.
    pub fn infer_edges(&self) -> impl Iterator<Item = (InstructionIndex, Edge)> {
        let unlinked_blocks: Vec<_> = iter_unlinked_blocks(self).collect();
        let mut checks = find_implicit_checks(self, &unlinked_blocks);
        let instruction = |op_index: OpIndex| self.lowered.ops[op_index].instruction_index;
        let mut edge_counts: IndexVec<SiteIndex, _> = index_vec![0; self.lowered.sites.len()];
        let infer_edge = move |unlinked: UnlinkedBlock| {
            let unlinked = &unlinked;
            if let Some(check) = unlinked.find_best_check(self, &checks) {
                checks[check].has_continuation = true;
                let instruction = instruction(checks[check].op_index);
                return Some((
                    instruction,
                    Edge { target: unlinked.block, kind: EdgeKind::ImplicitException },
                ));
            }
            let candidates = iter_throwing_sites(self, unlinked)
                .filter(|&site| unlinked.iter_omitted_oops(self, site).next().is_none());
            // A call in a handler is only reached if the handler is.
            let rank = |&site: &SiteIndex| {
                (
                    self.is_behind_missing_edge(site),
                    -unlinked.score_site_match(self, site),
                    edge_counts[site],
                )
            };
            let site = candidates.min_by_key(rank)?;
            edge_counts[site] += 1;
            Some((
                instruction(self.lowered.sites[site].op_index),
                Edge { target: unlinked.block, kind: EdgeKind::Exception },
            ))
        };
        unlinked_blocks.into_iter().filter_map(infer_edge)
    }
}

impl UnlinkedBlock {
    fn score_site_match(&self, dataflow: &DataflowResult, site: SiteIndex) -> i32 {
        score_scope_match(
            self.find_scope(dataflow),
            dataflow.lowered.method.find_scope(dataflow.lowered.sites[site].pc),
        )
    }

    fn find_best_check(
        &self,
        dataflow: &DataflowResult,
        checks: &[ImplicitCheck],
    ) -> Option<usize> {
        let scope = self.trap_site.and(Some(self.find_scope(dataflow)))?;
        let score = |check: &ImplicitCheck| {
            let value_types = self
                .live_in_oops
                .iter()
                .map(|live_in| dataflow.get_type_set(check.state[live_in.storage.index()]));
            let pointer_count =
                value_types.filter(|types| types.intersects(TypeSet::POINTER)).count();
            (
                score_scope_match(scope, check.scope),
                check.is_first_access,
                !check.has_continuation,
                pointer_count,
            )
        };
        let candidates = checks
            .iter()
            .enumerate()
            .filter(|(_, check)| self.iter_mismatches(dataflow, &check.state).next().is_none());
        candidates.min_by_key(|(_, check)| std::cmp::Reverse(score(check))).map(|(index, _)| index)
    }
}

/// Twice the number of outermost frames that two scopes share, plus one if they are equal.
fn score_scope_match(left: Option<&ScopeDesc>, right: Option<&ScopeDesc>) -> i32 {
    let (Some(left), Some(right)) = (left, right) else { return 0 };
    let pairs = left.frames.iter().rev().zip(right.frames.iter().rev());
    let shared = pairs
        .take_while(|(left, right)| left.bci == right.bci && left.method == right.method)
        .count();
    2 * shared as i32 + i32::from(shared == left.frames.len() && shared == right.frames.len())
}
