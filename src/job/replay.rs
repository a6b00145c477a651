//! Replays the cases of a scenario on one compiled method, or compares several versions of it.

use super::event::{Event, Listener};
use super::{Error, Result, ResultExt};
use crate::ci::Status;
use crate::engine::EngineKind;
use crate::fuzz;
use crate::model::Address;
use crate::read::{Dump, Selection};
use crate::replay::{
    self, Case, Comparison, ExecutionMode, Outcome, Replay, Replayer, Scenario, UnusedEntry,
    Version, Versions, collect_unused,
};
use crate::vm::CollectionPolicy;
use std::borrow::Cow;

/// The number of inputs that a comparison generates by default.
pub const DEFAULT_INPUT_COUNT: u64 = 200;

/// How a method is executed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReplayOptions {
    /// Whether to assume a value for each missing input, and list it, instead of stopping.
    pub assume: bool,
    /// The engine that executes the code.
    pub engine: EngineKind,
    /// The address to which the code is relocated.
    pub load_address: Address,
    /// The approximate number of instructions that one call may execute.
    pub instruction_budget: u64,
    /// The method's descriptor, such as `([II)J`, if the input lacks it.
    pub descriptor: Option<String>,
    /// Whether to move all objects at every safepoint, which tests the oop maps. Benchmarks ignore it.
    pub gc_stress: bool,
    /// Whether the interpreter continues after a deoptimization and runs uncompiled callees. The
    /// default is `true`. Comparisons never interpret.
    pub interprets: bool,
}

impl Default for ReplayOptions {
    fn default() -> ReplayOptions {
        let defaults = replay::Options::default();
        ReplayOptions {
            assume: defaults.assume,
            engine: EngineKind::default(),
            load_address: defaults.load_address,
            instruction_budget: defaults.budget,
            descriptor: None,
            gc_stress: false,
            interprets: true,
        }
    }
}

/// The calls that `replay` or `bench` makes.
#[derive(Clone)]
pub struct CallRequest {
    pub scenario: Scenario,
    pub options: replay::Options,
    pub engine: EngineKind,
    /// Whether the scenario has other cases, which may use its stubs.
    is_case_selected: bool,
}

impl CallRequest {
    pub fn new(mut scenario: Scenario, options: &ReplayOptions) -> CallRequest {
        scenario.descriptor = options.descriptor.clone().or(scenario.descriptor);
        let &ReplayOptions { assume, engine, load_address, instruction_budget, .. } = options;
        let defaults = replay::Options::default();
        let collection =
            if options.gc_stress { CollectionPolicy::Stress } else { defaults.collection };
        let mode = if options.interprets { ExecutionMode::Mixed } else { ExecutionMode::Compiled };
        let options =
            replay::Options { mode, assume, load_address, budget: instruction_budget, collection };
        CallRequest { scenario, options, engine, is_case_selected: false }
    }

    /// Removes all cases but those called `name`.
    pub fn select_case(&mut self, name: &str) -> Result<()> {
        let cases = &mut self.scenario.cases;
        if !cases.iter().any(|case| case.name == name) {
            let names: Vec<_> = cases.iter().map(|case| format!("`{}`", case.name)).collect();
            let message = format!("the scenario has no case `{name}`; it has {}", names.join(", "));
            return Err(Error::Input(message));
        }
        cases.retain(|case| case.name == name);
        self.is_case_selected = true;
        Ok(())
    }

    /// The scenario's cases or, if it has none, one call with no arguments.
    pub fn get_cases(&self) -> Cow<'_, [Case]> {
        match &self.scenario.cases[..] {
            [] => vec![Case::default()].into(),
            cases => cases.into(),
        }
    }

    /// The addresses that the arguments give as `@constant`. A core file may have objects there.
    pub fn list_object_addresses(&self) -> Vec<Address> {
        let arguments = self.scenario.cases.iter().flat_map(|case| &case.args);
        let (mut pending, mut addresses) = (Vec::from_iter(arguments.map(|it| &it.0)), Vec::new());
        while let Some(value) = pending.pop() {
            let digits = value["@constant"].as_str().and_then(|text| text.strip_prefix("0x"));
            addresses.extend(digits.and_then(|digits| Address::from_str_radix(digits, 16).ok()));
            pending.extend(value.as_array().into_iter().flatten());
            pending.extend(value.as_object().into_iter().flat_map(|fields| fields.values()));
        }
        addresses
    }

    /// The method to call. Sends a note if it is one of several versions that match.
    pub fn select_version<'a>(
        &self,
        dump: &'a Dump,
        selection: &Selection,
        listener: Listener,
    ) -> Result<Version<'a>> {
        let selected = self.scenario.select(dump, selection.clone())?;
        selected.note.into_iter().map(Event::Note).for_each(listener);
        Ok(Version { dump, index: selected.index })
    }

    pub fn create_replayer<'a>(&'a self, version: Version<'a>) -> Result<Replayer<'a>> {
        Replayer::new(version.dump, version.index, &self.scenario, self.options).into_job_result()
    }

    /// Returns one replay for each of `cases`.
    pub fn replay_cases(&self, replayer: &Replayer, cases: &[Case]) -> Result<Vec<Replay>> {
        let results = replayer.run_cases(self.engine, cases)?.into_iter().zip(cases);
        results
            .map(|(result, case)| result.map_err(|message| Error::Input(message).with_case(case)))
            .collect()
    }

    /// Compares `versions` on the scenario's cases or, if it has none, on `input_count` generated
    /// inputs.
    pub fn compare_versions(
        &self,
        versions: &Versions,
        input_count: u64,
    ) -> Result<(Comparison, Status)> {
        let CallRequest { scenario, options, engine, .. } = self;
        let comparison =
            fuzz::compare_versions(*engine, &versions.runnable, scenario, *options, input_count)
                .into_job_result()?;
        let status = match comparison.difference {
            Some(_) => Status::Findings,
            None => Status::from_incomplete(
                comparison.is_incomplete()
                    || self.are_all_stubs_unmatched(&comparison.unmatched_stubs),
            ),
        };
        Ok((comparison, status))
    }

    pub fn compute_status(&self, replays: &[Replay]) -> Status {
        if replays.iter().any(|replay| !replay.failures.is_empty() || replay.wrong_map.is_some()) {
            return Status::Findings;
        }
        Status::from_incomplete(
            replays.iter().any(|replay| matches!(replay.outcome, Outcome::Stopped { .. }))
                || self.are_all_stubs_unmatched(collect_unused(replays)),
        )
    }

    /// Whether there are stubs, and none matches a call.
    fn are_all_stubs_unmatched<'a>(
        &self,
        unused_entries: impl IntoIterator<Item = &'a UnusedEntry>,
    ) -> bool {
        unused_entries.into_iter().any(|entry| {
            entry.are_all_stubs_unmatched && (entry.is_case_entry || !self.is_case_selected)
        })
    }
}
