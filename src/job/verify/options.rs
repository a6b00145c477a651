//! The options of a verification.

use crate::ci::Shard;
use crate::job::{ListingOptions, Result, ResultExt};
use crate::model::Address;
use crate::read::{ReadOptions, Selection};
use crate::replay::Scenario;
use crate::verify;
use std::path::PathBuf;

/// How each method is verified.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// Whether to execute the code after the static check. The default is `true`.
    pub runs_dynamic_check: bool,
    /// The number of instructions that the dynamic check may execute for one method.
    pub instruction_budget: u64,
    /// Report only the safepoint that has this pc, or whose call covers this address.
    pub address: Option<Address>,
    /// A scenario file, which selects a method and gives its descriptor or cases to execute.
    pub scenario: Option<PathBuf>,
    /// Whether to fill [`MethodReport::safepoints`](crate::MethodReport::safepoints).
    pub reports_frames: bool,
}

impl Default for VerifyOptions {
    fn default() -> VerifyOptions {
        let verify::Options { runs_dynamic_check, instruction_budget, reports_frames, .. } =
            verify::Options::default();
        VerifyOptions {
            runs_dynamic_check,
            instruction_budget,
            address: None,
            scenario: None,
            reports_frames,
        }
    }
}

impl VerifyOptions {
    /// Reads the scenario, and returns the verifier's options.
    pub(crate) fn resolve(&self) -> Result<verify::Options> {
        Ok(verify::Options {
            runs_dynamic_check: self.runs_dynamic_check,
            reports_frames: self.reports_frames,
            selected_address: self.address,
            instruction_budget: self.instruction_budget,
            trusts_forced_paths: false,
            scenario: self.scenario.as_deref().map(Scenario::read).transpose().into_job_result()?,
        })
    }
}

/// The options of [`verify_files`](crate::verify_files), which are those of `reheat verify`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct VerifyFilesOptions {
    /// Class files or LLVM IR that supplement the inputs.
    pub read: ReadOptions,
    /// The directory that has the libraries of a core file from another machine.
    pub sysroot: Option<PathBuf>,
    /// The methods to verify.
    pub selection: Selection,
    /// Verify only this shard of the selected methods.
    pub shard: Option<Shard>,
    /// How each method is verified.
    pub verify: VerifyOptions,
    /// Whether an unproved safepoint gives [`Status::Incomplete`](crate::Status::Incomplete).
    pub requires_proof: bool,
    /// How findings quote code.
    pub listing: ListingOptions,
    /// A baseline file, whose findings are accepted.
    pub baseline: Option<PathBuf>,
    /// A baseline file to which all findings are added, which accepts them.
    pub save_baseline: Option<PathBuf>,
    /// The file to which the HTML page is written.
    pub html: Option<PathBuf>,
}
