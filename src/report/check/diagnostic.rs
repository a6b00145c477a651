//! A finding, independent of the command and of the output format.

use crate::ci::BaselineEntry;
use crate::model::Address;
use crate::report::text::Text;
use serde_json::Value;
use std::{fmt, path::PathBuf};

/// A finding as the reports present it. `Display` gives its text with the quoted code.
#[derive(Debug)]
pub struct Diagnostic {
    /// The stable name of its kind, such as `missing-oop`.
    pub kind: &'static str,
    /// The description of its kind.
    pub rule: &'static str,
    /// One line that describes this finding.
    pub message: String,
    /// Sixteen hex digits that identify it in any run of the same program.
    pub fingerprint: String,
    /// The address of the safepoint or instruction, or the block of a graph.
    pub pc: String,
    /// The register, stack slot or SSA version.
    pub location: Option<String>,
    /// Its index among all findings of its method, accepted ones included.
    pub(crate) index: usize,
    pub(crate) baseline_entry: BaselineEntry,
    pub(crate) source: Option<SourceLine>,
    /// In execution order.
    pub(crate) steps: Vec<FindingStep>,
    pub(crate) witness: Option<Reproduction>,
    /// An object with the JSON fields that only its command has, or null.
    pub(crate) properties: Value,
    /// The diagnostic in the style of a compiler error.
    pub(crate) rendered: Text,
}

impl Diagnostic {
    /// The steps that are in machine code, each with its address.
    pub(crate) fn iter_code_steps(&self) -> impl Iterator<Item = (Address, &FindingStep)> {
        self.steps.iter().filter_map(|step| Some((step.address?, step)))
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rendered.fmt(f)
    }
}

/// What an execution showed, and the command that reproduces it.
#[derive(Debug)]
pub struct Reproduction {
    pub description: String,
    pub command: String,
}

#[derive(Clone, Debug)]
pub struct SourceLine {
    pub path: PathBuf,
    pub line: u32,
}

/// An instruction that a finding refers to.
#[derive(Debug)]
pub struct FindingStep {
    pub role: StepRole,
    pub pc: String,
    /// `None` in a graph.
    pub address: Option<Address>,
    pub instruction: String,
    pub label: String,
    pub source: Option<SourceLine>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum StepRole {
    Origin,
    Safepoint,
    /// The load or store that lacks a barrier.
    Access,
    Use,
    /// The instruction at which the code departs from its bytecode.
    Divergence,
}

impl StepRole {
    /// Whether a machine code finding is reported at this step.
    pub fn is_primary(self) -> bool {
        matches!(self, StepRole::Safepoint | StepRole::Access | StepRole::Divergence)
    }
}
