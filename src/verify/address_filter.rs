//! Narrows a method's report to the safepoint that `--at` names.

use super::{MethodReport, Verdict};
use crate::arch;
use crate::model::{Address, Method};

/// How many safepoints the message about an address that matches none suggests.
const SUGGESTION_COUNT: usize = 2;

pub struct AddressFilter {
    address: Address,
    /// The return address of the call that covers `address`. A disassembly shows a call at its start,
    /// and its map has the return address.
    return_address: Option<Address>,
    /// The pcs of the method's oop maps.
    map_pcs: Vec<Address>,
}

impl AddressFilter {
    pub fn new(method: &Method, address: Address) -> AddressFilter {
        let instructions = arch::decode_method(method).instructions;
        let covering =
            instructions.iter().find(|candidate| candidate.get_range().contains(&address));
        AddressFilter {
            address,
            return_address: covering
                .filter(|instruction| instruction.is_call())
                .map(|call| call.get_next_pc()),
            map_pcs: method.safepoints.iter().map(|safepoint| safepoint.pc).collect(),
        }
    }

    /// Drops the findings at other safepoints. If no safepoint matches, the method is skipped.
    pub fn apply_to(mut self, report: &mut MethodReport) {
        // A safepoint that lacks its map is known only by its finding.
        let is_safepoint = |pc: &Address| {
            self.map_pcs.contains(pc) || report.findings.iter().any(|finding| finding.pc == *pc)
        };
        let selected_pc = [self.address].into_iter().chain(self.return_address).find(is_safepoint);
        report.findings.retain(|finding| Some(finding.pc) == selected_pc);
        report.unproved.retain(|unproved| Some(unproved.pc) == selected_pc);
        report.proved =
            (selected_pc.is_some() && report.findings.is_empty() && report.unproved.is_empty())
                .into();
        match (&report.verdict, selected_pc) {
            (Verdict::Unchecked(_) | Verdict::Skipped(_), _) => {}
            (_, Some(_)) if report.findings.is_empty() => report.verdict = Verdict::Clean,
            (_, Some(_)) => {}
            (_, None) => {
                self.map_pcs.sort_by_key(|pc| pc.abs_diff(self.address));
                let nearest = self.map_pcs.iter().take(SUGGESTION_COUNT);
                let nearest: Vec<_> = nearest.map(|pc| format!("{pc:#x}")).collect();
                report.verdict = Verdict::Skipped(match nearest.is_empty() {
                    true => "it has no safepoint".to_owned(),
                    false => format!("its nearest safepoints are at {}", nearest.join(" and ")),
                });
            }
        }
    }
}
