//! Finds the entries of a scenario that had no effect, so that none is ignored silently.

use super::{Outcome, PreparedCall, Replay, Stub, UnusedEntry, callees::CallFacts};
use crate::analysis::calls::Callee;
use crate::vm::InstructionSite;

impl PreparedCall<'_> {
    /// The stubs, static fields and constants that the finished call did not use.
    pub(super) fn list_unused_entries(&self) -> Vec<UnusedEntry> {
        let uncalled = self.iter_stubs().enumerate().filter(|&(index, stub)| {
            // A call is linked to the method that a stub `runs` when it is first reached.
            let is_linked = stub.runs.is_some()
                && self.linked_calls.iter().any(|&site| self.may_match(stub, site));
            self.stub_calls[index] == 0 && !is_linked
        });
        // One scenario serves versions that inline different callees, so some stubs may be idle.
        let has_matched_stub = self.iter_stubs().any(|stub| self.has_matching_call(stub));
        let stubs = uncalled.map(|(index, stub)| {
            let is_unmatched_stub = !self.has_matching_call(stub);
            let at = stub.at.as_ref().map_or(String::new(), |at| format!(" at {at}"));
            let cause = if is_unmatched_stub {
                ": it matches no call, so the method may be inlined"
            } else {
                ""
            };
            UnusedEntry {
                description: format!("the stub for `{}`{at} was never called{cause}", stub.call),
                is_case_entry: index < self.case.stubs.len(),
                is_unmatched_stub,
                are_all_stubs_unmatched: !has_matched_stub,
            }
        });
        let is_unread = |(_, bytes): &&(String, std::ops::Range<u64>)| {
            !self.machine.memory.has_read(bytes.clone())
                && self.machine.constants.writes.range(bytes.clone()).next().is_none()
        };
        let data = self.inputs.given_data.iter().filter(is_unread).map(|(name, _)| UnusedEntry {
            description: format!("{name} was never read"),
            is_case_entry: false,
            is_unmatched_stub: false,
            are_all_stubs_unmatched: false,
        });
        stubs.chain(data).collect()
    }

    fn has_matching_call(&self, stub: &Stub) -> bool {
        self.machine.code.methods.iter().enumerate().any(|(method_index, loaded)| {
            loaded
                .decoded
                .calls
                .iter()
                .any(|call| self.may_match(stub, InstructionSite { method_index, pc: call.pc }))
        })
    }

    fn may_match(&self, stub: &Stub, site: InstructionSite) -> bool {
        let caller = self.machine.get_method(site.method_index);
        let Some(&Callee::Java(dispatch)) = caller.find_call_site(site.pc).map(|call| &call.callee)
        else {
            return false;
        };
        CallFacts { caller, pc: site.pc, dispatch, receiver: None }
            .may_match(stub, &self.machine.model.classes)
    }
}

/// The entries that no case used. A case that stopped may not have reached them, so there are
/// none of the scenario's then.
pub fn collect_unused(replays: &[Replay]) -> Vec<&UnusedEntry> {
    let mut unused = Vec::new();
    let finished = replays.iter().filter(|it| !matches!(it.outcome, Outcome::Stopped { .. }));
    for entry in finished.flat_map(|replay| &replay.unused) {
        // A case that loads no matching call describes the stub differently from one that does.
        let subject = entry.description.split(": it matches").next().unwrap_or_default();
        let is_listed = |replay: &Replay| {
            replay.unused.iter().any(|other| match entry.is_unmatched_stub {
                true => other == entry,
                false => other.description.starts_with(subject),
            })
        };
        if (entry.is_case_entry || replays.iter().all(is_listed)) && !unused.contains(&entry) {
            unused.push(entry);
        }
    }
    unused
}
