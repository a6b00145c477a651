//! Resolves the call targets of one process, for methods whose own comments do not name them.
//!
//! The table is computed on first use, from as few methods as possible.

use super::{Log, relocation_recovery};
use crate::analysis::call_inference::{CallNameVotes, RelocationsByAddress};
use crate::model::{Compiler, RelocationKind};
use memchr::memmem::Finder;
use rustc_hash::FxHashSet;

/// The number of methods per compiler that vote, in a process that names no runtime call.
const MAX_VOTING_METHODS: usize = 40;

impl Log {
    pub(super) fn collect_call_targets(&self, run: usize) -> RelocationsByAddress {
        let mut targets = RelocationsByAddress::default();
        for index in self.find_methods_with_new_call_comments(run) {
            if let Ok((method, code)) = self.parse_method(index) {
                targets.extend(relocation_recovery::collect_named_targets(&method, &code));
            }
        }
        // Even JDK 8 names stub routines, in the operand.
        let is_named = |kind: &RelocationKind| matches!(kind, RelocationKind::RuntimeCall(Some(name)) if !name.starts_with("Stub::"));
        if targets.values().any(is_named) {
            return targets;
        }
        let mut votes = CallNameVotes::default();
        for compiler in [Compiler::C1, Compiler::C2] {
            let methods = self.index.contexts[run].methods.clone();
            let candidates: Vec<usize> =
                methods.filter(|&index| self.index.headers[index].compiler == compiler).collect();
            let voters =
                candidates.iter().step_by(candidates.len().div_ceil(MAX_VOTING_METHODS).max(1));
            for (method, code) in voters.filter_map(|&index| self.parse_method(index).ok()) {
                if method.unusable_reason.is_none() {
                    votes.add_method(&method, &code);
                }
            }
        }
        votes.into_majority_names().into_iter().chain(targets).collect()
    }

    /// Returns the methods that contain the first occurrence of some `{…_call …}` comment.
    fn find_methods_with_new_call_comments(&self, run: usize) -> Vec<usize> {
        let (finder, mut seen) = (Finder::new("_call"), FxHashSet::default());
        let has_new_comment = |&index: &usize| {
            let range = self.index.entries[index].block.bytes.clone();
            let block = &self.bytes[range.clone()];
            let comments = finder.find_iter(block).filter_map(|offset| {
                // Eight preceding bytes distinguish `optimized virtual` from `virtual`.
                let rest = &block[offset.saturating_sub(8)..block.len().min(offset + 256)];
                Some(&rest[..memchr::memchr(b'}', rest)?])
            });
            let new_count = comments
                .filter(|&comment| !seen.contains(comment) && seen.insert(comment.to_vec()))
                .count();
            self.bytes.release(range);
            new_count > 0
        };
        self.index.contexts[run].methods.clone().filter(has_new_comment).collect()
    }
}
