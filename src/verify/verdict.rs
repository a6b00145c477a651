//! The results of verification: for one method, and totals over many.

use super::{Finding, Unproved, UnprovedReason};
use crate::model::{Address, EntryKind, Header, Location};
use std::{collections::BTreeMap, fmt};

/// The conclusion about one method.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Every safepoint was checked, and nothing is wrong.
    Clean,
    /// Every safepoint was checked, and there are findings.
    Faulty,
    /// Some safepoint was not checked, for this reason. There may be findings at the others.
    Unchecked(String),
    /// There is nothing to check, for this reason.
    Skipped(String),
}

impl Verdict {
    /// Whether the method is clean, or has nothing to check.
    pub fn passes(&self) -> bool {
        matches!(self, Verdict::Clean | Verdict::Skipped(_))
    }
}

/// A gap in coverage: a check that the input does not allow, though the method counts as checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BlindSpot {
    /// A deoptimization point with no scope values.
    ScopeValues,
    /// A safepoint in a method whose exception edges are inferred.
    HandlerEdges,
    /// A safepoint in a method whose parameter types are unknown.
    Signature,
    /// A safepoint in a method that passed through the dataflow check but could not be executed.
    NotRun,
    /// A call in LLVM's code of which it is not known whether it returns.
    Return,
    /// A safepoint in a method whose compressed references may have the bits of uncompressed ones.
    UnscaledWidth,
    /// A Java call whose result type is unknown.
    CallResult,
    /// A safepoint in a method in which a scenario's case did not end within the budget.
    CaseBudget,
    /// A reference load or store whose GC barriers could not be checked. It counts accesses.
    Barriers,
}

impl BlindSpot {
    /// The sentence that reports this gap at `count` safepoints or accesses.
    pub(crate) fn describe(self, count: u64) -> String {
        let subject = if self == BlindSpot::Barriers { "reference accesses" } else { "safepoints" };
        format!("{count} of the {subject} {self}")
    }
}

impl fmt::Display for BlindSpot {
    /// Completes "N safepoints …".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            BlindSpot::ScopeValues => {
                "deoptimize, and the input has no scope values: their entries were checked, but \
                 a missing one may go unnoticed"
            }
            BlindSpot::HandlerEdges => {
                "may lead to exception handlers, and the input has no handler table: a reference \
                 that only a handler uses may go unnoticed"
            }
            BlindSpot::Return => {
                "are calls that may never return, and --ir does not say: a reference that is used \
                 after one may go unnoticed"
            }
            BlindSpot::UnscaledWidth => {
                "list references whose compression is, or may be, unscaled: `Oop` for \
                 `NarrowOop`, or the reverse, may go unnoticed"
            }
            BlindSpot::CallResult => {
                "are calls whose result type the input does not give: a result that is only \
                 passed on may go unnoticed"
            }
            BlindSpot::CaseBudget => {
                "are in methods in which a case of the scenario did not end within --budget, so \
                 only the start of its path was run"
            }
            BlindSpot::Barriers => {
                "have GC barriers that could not be checked: a missing one may go unnoticed"
            }
            BlindSpot::NotRun => {
                "are in methods that the emulator cannot load, so they were traced but not run"
            }
            BlindSpot::Signature => {
                "are in methods whose parameter types the input does not give: a parameter that \
                 is only passed on may go unnoticed"
            }
        })
    }
}

/// The conclusion about one oop map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SafepointVerdict {
    /// It is right on every path.
    Proved,
    /// It has a finding.
    Faulty,
    /// Neither could be shown.
    Unproved(Unproved),
}

/// How one oop map was checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SafepointReport {
    /// The map's pc.
    pub pc: Address,
    /// The conclusion.
    pub verdict: SafepointVerdict,
    /// Whether the dataflow check analyzed it.
    pub traced: bool,
    /// Whether the dynamic check reached it.
    pub reached: bool,
    /// The locations that are live or in the map.
    pub frame: Vec<FrameSlot>,
}

/// One location of a frame at a safepoint: those that the map lists, and those that are live.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrameSlot {
    /// The register or stack slot.
    pub location: Location,
    /// What the map says, if it lists the location.
    pub listed: Option<EntryKind>,
    /// The inferred type, such as "reference", "narrow reference" or "interior pointer".
    pub holds: &'static str,
    /// The bits before the collection, in the first execution that reproduced a finding at the
    /// safepoint, or else in the last that reached it.
    pub bits: Option<u64>,
    /// Whether later code reads it.
    pub live: bool,
}

/// The result of verifying one method.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MethodReport {
    /// Which method.
    pub header: Header,
    /// The conclusion.
    pub verdict: Verdict,
    /// Its faults, by pc and then location.
    pub findings: Vec<Finding>,
    /// The number of its oop maps that are proved right.
    pub proved: u32,
    /// Its other oop maps that have no finding, by pc.
    pub unproved: Vec<Unproved>,
    /// The number of its safepoints that the dynamic check reached.
    pub reached: u32,
    /// Its safepoints, by pc. Left empty where a whole dump is verified, to save memory.
    pub safepoints: Vec<SafepointReport>,
    /// What could not be checked, and at how many safepoints.
    pub blind_spots: Vec<(BlindSpot, u32)>,
}

impl MethodReport {
    /// A report with no findings, on a method that was not analyzed.
    pub(super) fn from_verdict(header: &Header, verdict: Verdict) -> MethodReport {
        MethodReport {
            header: header.clone(),
            verdict,
            findings: Vec::new(),
            proved: 0,
            unproved: Vec::new(),
            reached: 0,
            safepoints: Vec::new(),
            blind_spots: Vec::new(),
        }
    }
}

/// Totals over methods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// All methods, the unchecked and the skipped included.
    pub method_count: u64,
    /// Methods with a safepoint that was not checked.
    pub unchecked_count: u64,
    /// Methods with nothing to check.
    pub skipped_count: u64,
    /// The oop maps of all methods but the skipped.
    pub safepoint_count: u64,
    /// The safepoints that the dynamic check reached.
    pub reached_count: u64,
    /// The safepoints whose oop maps are proved right.
    pub proved_count: u64,
    /// The number of unproved safepoints for each reason.
    pub unproved_counts: BTreeMap<UnprovedReason, u64>,
    /// Findings.
    pub finding_count: u64,
    /// What could not be checked, and at how many safepoints.
    pub coverage_gaps: BTreeMap<BlindSpot, u64>,
}

impl std::ops::AddAssign for Summary {
    fn add_assign(&mut self, other: Summary) {
        self.method_count += other.method_count;
        self.unchecked_count += other.unchecked_count;
        self.skipped_count += other.skipped_count;
        self.safepoint_count += other.safepoint_count;
        self.reached_count += other.reached_count;
        self.proved_count += other.proved_count;
        self.finding_count += other.finding_count;
        for (reason, count) in other.unproved_counts {
            *self.unproved_counts.entry(reason).or_default() += count;
        }
        for (gap, count) in other.coverage_gaps {
            *self.coverage_gaps.entry(gap).or_default() += count;
        }
    }
}

impl Summary {
    /// Adds up `reports`.
    pub fn from_reports<'a>(reports: impl IntoIterator<Item = &'a MethodReport>) -> Summary {
        let mut summary = Summary::default();
        for report in reports {
            summary.method_count += 1;
            if let Verdict::Skipped(_) = report.verdict {
                summary.skipped_count += 1;
                continue;
            }
            summary.unchecked_count += u64::from(matches!(report.verdict, Verdict::Unchecked(_)));
            summary.safepoint_count += u64::from(report.header.safepoints);
            summary.reached_count += u64::from(report.reached);
            summary.proved_count += u64::from(report.proved);
            for unproved in &report.unproved {
                *summary.unproved_counts.entry(unproved.reason).or_default() += 1;
            }
            summary.finding_count += report.findings.len() as u64;
            for &(gap, count) in &report.blind_spots {
                *summary.coverage_gaps.entry(gap).or_default() += u64::from(count);
            }
        }
        summary
    }
}
