//! Proves oop maps right or finds their faults, and executes the code under a moving collector as
//! a witness.
//!
//! `lower` resolves the IR's operands and calls into `ops`. `proof` types them, `dataflow` checks
//! each map against the types, and `dynamic` executes them.

mod address_filter;
mod barriers;
mod check;
mod coverage;
mod dataflow;
mod debug_info;
mod dynamic;
mod field_names;
mod finding;
mod liveness;
mod lower;
mod lowered_method;
mod native_wrapper;
mod ops;
mod proof;
mod scenario_paths;
mod taint;
mod type_set;
mod unknown_calls;
mod unproved;
mod verdict;
mod violation;

pub use dynamic::start_emulators;
pub use field_names::FieldNamer;
pub use finding::{Finding, Kind, Place, Witness, compute_fingerprint};
pub use unproved::{Unproved, UnprovedReason};
pub use verdict::{
    BlindSpot, FrameSlot, MethodReport, SafepointReport, SafepointVerdict, Summary, Verdict,
};

use crate::analysis::layout_constraints::LayoutConstraints;
use crate::model::{Address, Header, Method};
use crate::read::Dump;
use crate::replay::Scenario;
use crate::vm;
use address_filter::AddressFilter;
use rayon::prelude::*;
use std::error::Error;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

/// The options of a verification.
#[derive(Clone, Debug)]
pub struct Options {
    /// Whether to run the dynamic check after the dataflow check.
    pub runs_dynamic_check: bool,
    /// Whether a fault on a path with a forced branch counts too. Such a path may be infeasible, so
    /// this is for testing the proof, which covers every path.
    pub trusts_forced_paths: bool,
    /// Whether to report each safepoint's oop map and frame contents.
    pub reports_frames: bool,
    /// Report only the safepoint that has this pc, or whose call covers this address. A method
    /// that has none is skipped.
    pub selected_address: Option<Address>,
    /// The total number of instructions that the dynamic check may execute for one method.
    pub instruction_budget: u64,
    /// A descriptor for the methods, and cases whose paths are run as well.
    pub scenario: Option<Scenario>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            runs_dynamic_check: true,
            trusts_forced_paths: false,
            reports_frames: false,
            selected_address: None,
            instruction_budget: 2_000_000,
            scenario: None,
        }
    }
}

/// Verifies the methods at these indexes of [`Dump::headers`], in parallel. The order of the
/// reports is independent of the thread count. `progress` is called as each is completed.
pub fn verify_methods(
    dump: &Dump,
    methods: &[usize],
    options: &Options,
    progress: &(dyn Fn(&MethodReport) + Sync),
) -> Vec<MethodReport> {
    let verifier = Verifier::new(dump, options);
    methods.par_iter().map(|&index| verifier.verify_index(index)).inspect(progress).collect()
}

/// Verifies methods of one dump, which may have been edited since they were read.
pub struct Verifier<'a> {
    dump: &'a Dump,
    options: &'a Options,
    /// What is known of each VM process.
    processes: Vec<OnceLock<(LayoutConstraints, proof::ProcessFacts<'a>)>>,
}

impl<'a> Verifier<'a> {
    /// Nothing is parsed until a method is verified.
    pub fn new(dump: &'a Dump, options: &'a Options) -> Verifier<'a> {
        Verifier { dump, options, processes: dump.runs().iter().map(|_| OnceLock::new()).collect() }
    }

    /// Verifies one method. An internal error makes it unchecked.
    #[cfg(feature = "internals")]
    pub fn verify_method(&self, method: Method) -> MethodReport {
        self.verify_with_cases(method, &[])
    }

    /// Verifies the method at this index of [`Dump::headers`].
    pub fn verify_index(&self, index: usize) -> MethodReport {
        let header = &self.dump.headers()[index];
        let unchecked =
            |reason: String| MethodReport::from_verdict(header, Verdict::Unchecked(reason));
        report_internal_error(header, || {
            self.try_verify_index(index).unwrap_or_else(|error| unchecked(error.to_string()))
        })
    }

    fn try_verify_index(&self, index: usize) -> Result<MethodReport, Box<dyn Error>> {
        let (mut method, options) = (self.dump.method(index)?, self.options);
        let mut cases = scenario_paths::CasePaths::default();
        if let Some(scenario) = &options.scenario {
            scenario.apply_descriptor(&mut method)?;
            // An OSR version takes locals, not the arguments that the cases give.
            if options.runs_dynamic_check && method.header.osr_bci.is_none() {
                cases = scenario_paths::record_paths(
                    self.dump,
                    index,
                    scenario,
                    options.instruction_budget / 2,
                )?;
            }
        }
        let filter = options.selected_address.map(|address| AddressFilter::new(&method, address));
        let mut report = self.verify_with_cases(method, &cases.paths);
        cases.add_gaps_to(&mut report);
        if let Some(filter) = filter {
            filter.apply_to(&mut report);
        }
        Ok(report)
    }

    fn verify_with_cases(&self, method: Method, cases: &[dynamic::CasePath]) -> MethodReport {
        let header = method.header.clone();
        report_internal_error(&header, || {
            let (constraints, facts) = self.processes[header.run].get_or_init(|| {
                // Starting from the process's first method makes a verdict independent of the
                // selection.
                let first = self.dump.headers().iter().position(|other| other.run == header.run);
                (
                    vm::collect_layout_constraints(self.dump, header.run, first.unwrap_or(0)),
                    proof::ProcessFacts::new(&self.dump.runs()[header.run]),
                )
            });
            check::check_method(method, facts, constraints, cases, self.options)
        })
    }
}

fn report_internal_error(header: &Header, check: impl FnOnce() -> MethodReport) -> MethodReport {
    catch_internal_error(check)
        .unwrap_or_else(|reason| MethodReport::from_verdict(header, Verdict::Unchecked(reason)))
}

/// Converts a panic in `check` to the reason why its method is unchecked.
pub fn catch_internal_error<T>(check: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(check)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        format!("internal error: {cause}")
    })
}
