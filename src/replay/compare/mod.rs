//! Runs several compiled versions of a method on the same inputs, to find a miscompilation.
//!
//! A version that deoptimizes, or stops for a missing input, has no result. One that faults or
//! never ends where another finishes differs from it.

mod initial_state;
mod results;
mod versions;

pub use versions::{Version, VersionError, Versions, select_versions};

use super::{
    Case, DEFAULT_BUDGET, Options, Outcome, Replay, ReplayError, Replayer, Scenario, StopKind,
    UnusedEntry,
};
use crate::engine::{Emulator, Engine, EngineError, EngineKind, with_engine};
use crate::model::Compiler;
use initial_state::{InitialState, unify_states};
use results::{Conflict, find_conflict, has_result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The first budget of a generated input, which can ask for a loop of any length.
const GENERATED_BUDGET: u64 = 3_000_000;
/// The second, where one version has finished and the input explains a long run of another.
const RETRY_BUDGET: u64 = 100_000_000;
/// A version is endless if it has run this many times as long as one that finished,
const ENDLESS_RATIO: u64 = 1000;
/// and for at least this many instructions.
const MIN_ENDLESS_BUDGET: u64 = 100_000;
/// A number up to this magnitude explains no long run of a loop that C2 has removed.
const MAX_SMALL_NUMBER: f64 = 1000.0;

/// The result of comparing versions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// How many inputs were tried.
    pub inputs: usize,
    /// On how many of them at least two versions had a result.
    pub compared: usize,
    /// Per version, on how many inputs its result was compared with another's.
    pub answered: Vec<usize>,
    /// Per version, why it first had no result.
    pub obstacles: Vec<Option<Outcome>>,
    /// What was assumed.
    pub assumptions: Vec<String>,
    /// The static fields and constants that differ between the JVMs, and were given one value.
    pub unified: Vec<String>,
    /// The scenario's stubs that match no call of any version.
    pub unmatched_stubs: Vec<UnusedEntry>,
    /// The first input on which two versions differ.
    pub difference: Option<Difference>,
    /// The first input on which two versions conflict, though both may be correct.
    pub undecided: Option<Difference>,
}

/// An input on which two versions differ.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// The arguments.
    pub args: Vec<Value>,
    /// The two versions' indexes, and what each gave.
    pub replays: [(usize, Replay); 2],
    /// How they differ.
    pub summary: String,
}

#[derive(Debug, thiserror::Error)]
pub enum CompareError {
    #[error(transparent)]
    Replay(#[from] ReplayError),
    #[error(transparent)]
    Engine(#[from] EngineError),
}

impl Comparison {
    /// Whether some version was never compared, or some input is undecided.
    pub fn is_incomplete(&self) -> bool {
        self.answered.contains(&0) || self.undecided.is_some()
    }

    fn count_input(&mut self, replays: &[Replay]) {
        let is_unmatched = |entry: &UnusedEntry| {
            entry.is_unmatched_stub && replays.iter().all(|replay| replay.unused.contains(entry))
        };
        // A stub of the whole scenario must be unmatched on every input.
        self.unmatched_stubs.retain(|entry| entry.is_case_entry || is_unmatched(entry));
        let is_new = |entry: &&UnusedEntry| entry.is_case_entry || self.inputs == 0;
        let entries = replays[0].unused.iter().filter(is_new).filter(|entry| is_unmatched(entry));
        self.unmatched_stubs.extend(entries.cloned());
        self.inputs += 1;
        let is_compared = replays.iter().filter(|replay| has_result(&replay.outcome)).count() > 1;
        self.compared += usize::from(is_compared);
        for (version, replay) in replays.iter().enumerate() {
            if !has_result(&replay.outcome) {
                self.obstacles[version].get_or_insert_with(|| replay.outcome.clone());
            } else if is_compared {
                self.answered[version] += 1;
                for assumption in &replay.assumptions {
                    if !self.assumptions.contains(assumption) {
                        self.assumptions.push(assumption.clone());
                    }
                }
            }
        }
    }
}

/// Compares `versions` on the scenario's cases, or if it has none on `generated_count` cases, which
/// `generate_case` gives by their index.
pub fn compare(
    engine_kind: EngineKind,
    versions: &[Version],
    scenario: &Scenario,
    options: Options,
    generated_count: u64,
    generate_case: &dyn Fn(u64) -> Case,
) -> Result<Comparison, CompareError> {
    // The interpreter would give the same result for every version.
    let options = Options { mode: super::ExecutionMode::Compiled, ..options };
    let is_generated = scenario.cases.is_empty();
    let is_default_budget = options.budget == DEFAULT_BUDGET;
    let budget = if is_generated && is_default_budget { GENERATED_BUDGET } else { options.budget };
    let mut comparer = Comparer {
        versions,
        scenarios: vec![scenario.clone(); versions.len()],
        options: Options { budget, ..options },
        max_budget: options.budget,
        has_exhausted_max_budget: false,
        emulator: Emulator::new()?,
        comparison: Comparison {
            answered: vec![0; versions.len()],
            obstacles: vec![None; versions.len()],
            ..Comparison::default()
        },
    };
    let case_count = if is_generated { generated_count as usize } else { scenario.cases.len() };
    let get_case = |index: usize| match scenario.cases.get(index) {
        Some(case) => case.clone(),
        None => generate_case(index as u64),
    };
    if case_count > 0 {
        // A state that cannot be unified matters only on an input that conflicts.
        let _ = comparer.unify_initial_states(&get_case(0))?;
    }
    while comparer.comparison.inputs < case_count && comparer.comparison.difference.is_none() {
        let cases = (comparer.comparison.inputs..case_count).map(get_case);
        if let Some(replays) = comparer.run_until_conflict(engine_kind, cases)? {
            comparer.resolve_conflict(&get_case(comparer.comparison.inputs), replays)?;
        }
    }
    comparer.emulator.check_allocations()?;
    Ok(comparer.comparison)
}

struct Comparer<'a> {
    versions: &'a [Version<'a>],
    /// For each version, the user's scenario with the unified initial state added.
    scenarios: Vec<Scenario>,
    options: Options,
    /// The user's `--budget`, up to which a call is repeated.
    max_budget: u64,
    /// Whether a call has used up `max_budget`, which takes too long to allow on every input.
    has_exhausted_max_budget: bool,
    /// Examines conflicts, since the native engine's budget is a time and not a count.
    emulator: Emulator,
    comparison: Comparison,
}

impl Comparer<'_> {
    /// Counts `cases` up to the first that has a conflict, and returns its replays.
    fn run_until_conflict(
        &mut self,
        engine_kind: EngineKind,
        cases: impl Iterator<Item = Case>,
    ) -> Result<Option<Vec<Replay>>, CompareError> {
        let replayers = build_replayers(self.versions, &self.scenarios, self.options)?;
        let mut comparison = self.comparison.clone();
        let job = |engine: &mut dyn Engine| -> Result<_, String> {
            for case in cases {
                let replays = replayers.iter().map(|replayer| replayer.run(engine, &case));
                let replays =
                    replays.collect::<Result<Vec<_>, _>>().map_err(|it| it.to_string())?;
                if find_conflict(&replays).is_some() {
                    return Ok((comparison, Some(replays)));
                }
                comparison.count_input(&replays);
            }
            Ok((comparison, None))
        };
        let replays;
        (self.comparison, replays) = with_engine(engine_kind, job)?.map_err(ReplayError::Input)?;
        Ok(replays)
    }

    fn run_version(
        &mut self,
        index: usize,
        case: &Case,
        budget: u64,
    ) -> Result<Replay, ReplayError> {
        let (Version { dump, index }, scenario) = (self.versions[index], &self.scenarios[index]);
        Replayer::new(dump, index, scenario, Options { budget, ..self.options })?
            .run(&mut self.emulator, case)
    }

    /// Counts `case` as a difference, as undecided, or as no conflict after all. It is left uncounted
    /// if the initial state has changed, so that it runs again.
    fn resolve_conflict(
        &mut self,
        case: &Case,
        mut replays: Vec<Replay>,
    ) -> Result<(), ReplayError> {
        let state_difference = match self.unify_initial_states(case)? {
            Ok(true) => return Ok(()),
            Ok(false) => None,
            Err(name) => Some(name),
        };
        while let Some(conflict) = find_conflict(&replays) {
            let (pair, mut summary, mut is_difference) = match conflict {
                Conflict::Effects { versions, summary } => (versions, summary, true),
                Conflict::Fault { other, faulting } => {
                    let (summary, is_difference) = judge_fault(&replays[other], &replays[faulting]);
                    ([other, faulting], summary.to_owned(), is_difference)
                }
                Conflict::Timeout { finished, running } => {
                    match self.judge_timeout(case, [finished, running], &mut replays[running])? {
                        Some((summary, is_endless)) => ([finished, running], summary, is_endless),
                        None => continue,
                    }
                }
            };
            let [first, second] = pair.map(|index| &self.versions[index]);
            if let Some(name) = state_difference.filter(|_| !first.has_same_process(second)) {
                summary += &format!(", but {name} differs between the JVMs, and cannot be copied");
                is_difference = false;
            }
            let Comparison { difference, undecided, .. } = &mut self.comparison;
            (if is_difference { difference } else { undecided }).get_or_insert(Difference {
                args: case.args.iter().map(|arg| arg.0.clone()).collect(),
                replays: pair.map(|index| (index, replays[index].clone())),
                summary,
            });
            break;
        }
        self.comparison.count_input(&replays);
        Ok(())
    }

    /// Runs the `running` version again with a larger budget, and updates its `replay`. If it still
    /// does not end, returns a summary and whether it is endless.
    ///
    /// C2 can replace a loop by its result, so that a correct C1 version is slower by any factor.
    /// That needs a large trip count, and C1 removes no loops.
    fn judge_timeout(
        &mut self,
        case: &Case,
        [finished, running]: [usize; 2],
        replay: &mut Replay,
    ) -> Result<Option<(String, bool)>, ReplayError> {
        let may_be_slow = self.versions[finished].header().compiler != Compiler::C1
            && !case.args.iter().all(|arg| has_only_small_numbers(&arg.0));
        let budget = match may_be_slow {
            // One undecided input already makes the comparison incomplete.
            true if self.comparison.undecided.is_some() => self.options.budget,
            false if self.has_exhausted_max_budget => self.options.budget,
            true => RETRY_BUDGET.clamp(self.options.budget, self.max_budget),
            false => self.max_budget,
        };
        if budget > self.options.budget {
            *replay = self.run_version(running, case, budget)?;
        }
        if replay.stop_kind != Some(StopKind::OutOfBudget) {
            return Ok(None);
        }
        self.has_exhausted_max_budget |= budget == self.max_budget;
        let is_endless = !may_be_slow
            && replay.assumptions.is_empty()
            && budget >= MIN_ENDLESS_BUDGET
            && has_result(&self.run_version(finished, case, budget / ENDLESS_RATIO)?.outcome);
        let summary = match is_endless {
            true => format!(
                "one finishes within {} instructions, and the other does not end in {budget}",
                budget / ENDLESS_RATIO
            ),
            false => format!("one finishes, and the other needs over {budget} instructions"),
        };
        Ok(Some((summary, is_endless)))
    }

    /// Gives every JVM's versions the initial state of the first JVM, as far as `case` reaches it.
    /// The inner result says whether that changed a scenario, or names what cannot be made equal.
    fn unify_initial_states(&mut self, case: &Case) -> Result<Result<bool, String>, ReplayError> {
        let versions = self.versions;
        // Each JVM is represented by its first version.
        let get_leader = |index: usize| {
            versions.iter().position(|it| it.has_same_process(&versions[index])).unwrap_or(index)
        };
        if (0..versions.len()).all(|index| get_leader(index) == 0) {
            return Ok(Ok(false));
        }
        let mut states: Vec<_> = versions.iter().map(|_| InitialState::default()).collect();
        for (index, replayer) in
            build_replayers(versions, &self.scenarios, self.options)?.iter().enumerate()
        {
            states[get_leader(index)].add_version(&mut self.emulator, replayer, case);
        }
        let (mut scenarios, mut names) = (self.scenarios.clone(), Vec::new());
        for leader in (1..versions.len()).filter(|&index| get_leader(index) == index) {
            let pair = scenarios.get_disjoint_mut([0, leader]).expect("`leader` is not 0");
            match unify_states([&states[0], &states[leader]], pair) {
                Ok(unified_names) => names.extend(unified_names),
                Err(name) => return Ok(Err(name)),
            }
        }
        let Some(name) = names.first().cloned() else { return Ok(Ok(false)) };
        names.retain(|name| !self.comparison.unified.contains(name));
        let scenarios: Vec<_> =
            (0..versions.len()).map(|it| scenarios[get_leader(it)].clone()).collect();
        let is_accepted = build_replayers(versions, &scenarios, self.options)?
            .iter()
            .all(|replayer| replayer.run(&mut self.emulator, case).is_ok());
        // A value that still differs after it was written cannot be written.
        if names.is_empty() || !is_accepted {
            return Ok(Err(name));
        }
        self.scenarios = scenarios;
        self.comparison.unified.extend(names);
        Ok(Ok(true))
    }
}

fn build_replayers<'a>(
    versions: &[Version<'a>],
    scenarios: &'a [Scenario],
    options: Options,
) -> Result<Vec<Replayer<'a>>, ReplayError> {
    let pairs = versions.iter().zip(scenarios);
    pairs.map(|(it, scenario)| Replayer::new(it.dump, it.index, scenario, options)).collect()
}

/// A summary, and whether the fault of `faulting` is a difference from `other`.
fn judge_fault(other: &Replay, faulting: &Replay) -> (&'static str, bool) {
    if !has_result(&other.outcome) {
        ("one faults, and the other does not finish the call", false)
    } else if !faulting.assumptions.is_empty() {
        ("one faults after an assumption, and the other finishes", false)
    } else {
        ("one faults, and the other finishes", true)
    }
}

fn has_only_small_numbers(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_f64().is_some_and(|it| it.abs() <= MAX_SMALL_NUMBER),
        Value::String(text) => !text.ends_with("Infinity"),
        Value::Array(items) => items.iter().all(has_only_small_numbers),
        Value::Object(fields) => fields.values().all(has_only_small_numbers),
        _ => true,
    }
}
