//! Measures one call of a method: counts that are the same on every machine, and time.
//!
//! The call is replayed once with all checks enabled, and that run is counted. Counts cover the
//! compiled methods, not the VM's stubs. The time comes from another machine, whose calls are bound to
//! those stubs.

mod baseline;
mod counts;
mod loops;
mod repetition;
mod timed_case;
mod timing;

pub use baseline::{Baseline, BaselineError, CountChange};
pub use counts::{Counts, MethodProfile};
pub use loops::LoopCounts;
pub use timing::{ExcludedWork, Timing, TimingOptions};

use crate::engine::{
    Emulator, Engine, EngineError, EngineKind, with_engine, with_fastest_engine, with_native_engine,
};
use crate::read::Dump;
use crate::replay::{Case, Options, Outcome, Plan, Replay, ReplayError, Replayer, Scenario};
use crate::vm::{CallProfile, CollectionPolicy};
use repetition::RepetitionError;
use serde::{Deserialize, Serialize};
use timed_case::TimedCase;

/// The measurements of one case on one compiled version.
pub struct Measurement {
    /// The checked run. If it stopped, nothing was counted.
    pub replay: Replay,
    /// For one call, callees included.
    pub counts: Counts,
    /// The method, then the compiled methods that it calls.
    pub profiles: Vec<MethodProfile>,
    /// The loops that were executed, hottest first.
    pub loops: Vec<LoopCounts>,
    /// The time, or why it could not be measured. `None` if no time was requested.
    pub timing: Option<Result<Timing, String>>,
    /// The engine that counted.
    counting_engine: EngineKind,
    /// `None` if it was made in another process.
    plan: Option<Plan>,
}

#[derive(Debug, thiserror::Error)]
pub enum BenchError {
    #[error(transparent)]
    Replay(#[from] ReplayError),
    #[error(transparent)]
    Engine(#[from] EngineError),
}

/// The result of the counted run, which may come from another process.
#[derive(Serialize, Deserialize)]
struct CountedRun {
    replay: Replay,
    profile: CallProfile,
    /// The index in the dump of each method of `profile`.
    method_indexes: Vec<usize>,
    #[serde(skip)]
    plan: Option<Plan>,
}

/// Measures the cases of one compiled method.
pub struct Bencher<'a> {
    replayer: Replayer<'a>,
    counting_engine: EngineKind,
}

impl<'a> Bencher<'a> {
    /// Prepares the method at `index` of the dump's headers.
    pub fn new(
        dump: &'a Dump,
        index: usize,
        scenario: &'a Scenario,
        options: Options,
    ) -> Result<Self, ReplayError> {
        // A collection would move the arguments of a batch, and hide what a call allocates.
        let options = Options { collection: CollectionPolicy::Never, ..options };
        let replayer = Replayer::new(dump, index, scenario, options)?.with_profiles();
        Ok(Bencher { replayer, counting_engine: EngineKind::Auto })
    }

    /// Selects the engine that counts. All give the same counts.
    pub fn with_engine(self, counting_engine: EngineKind) -> Self {
        Bencher { counting_engine, ..self }
    }

    pub fn get_replayer(&self) -> &Replayer<'a> {
        &self.replayer
    }

    /// Counts the events of `case`, and also times it if `timing_options` is given.
    pub fn measure_case(
        &self,
        case: &Case,
        timing_options: Option<TimingOptions>,
    ) -> Result<Measurement, BenchError> {
        let (run, counting_engine) = self.count_case(case)?;
        let CountedRun { replay, profile, method_indexes, plan } =
            run.map_err(ReplayError::Input)?;
        let mut profiles = Vec::new();
        for (position, (&index, events)) in method_indexes.iter().zip(&profile.methods).enumerate()
        {
            let decoded = match &plan {
                Some(plan) => plan.program.methods[position].clone(),
                None => self.replayer.decode_method(index)?,
            };
            profiles.push(MethodProfile::new(decoded, events));
        }
        let total: Counts = profiles.iter().flat_map(|profile| &profile.counts).sum();
        let counts = Counts { allocated_bytes: profile.allocated_bytes, ..total };
        let loops = loops::rank_loops(&profiles);
        let mut measurement =
            Measurement { replay, counts, profiles, loops, timing: None, counting_engine, plan };
        if let Some(options) = timing_options.filter(|_| !measurement.has_stopped()) {
            measurement.timing = Some(self.time_case(case, &measurement, options)?);
        }
        Ok(measurement)
    }

    /// The inner error says what is wrong with `case`.
    fn count_case(
        &self,
        case: &Case,
    ) -> Result<(Result<CountedRun, String>, EngineKind), EngineError> {
        let job = |engine: &mut dyn Engine| {
            let (replay, plan) =
                self.replayer.plan(engine, case).map_err(|error| error.to_string())?;
            let mut plan = plan.filter(|_| replay.stop_kind.is_none());
            let profile = plan.as_mut().and_then(|plan| plan.profile.take()).unwrap_or_default();
            let method_indexes = plan.as_ref().map_or_default(|plan| plan.indexes.clone());
            Ok(CountedRun { replay, profile, method_indexes, plan })
        };
        let run = match self.counting_engine {
            EngineKind::Auto => {
                let is_conclusive = |run: &Result<CountedRun, _>| {
                    run.as_ref().is_ok_and(|it| it.replay.is_conclusive())
                };
                return with_fastest_engine(&mut Emulator::new()?, job, is_conclusive);
            }
            EngineKind::Unicorn => with_engine(EngineKind::Unicorn, job)?,
            // The sandbox can open no file, so a run on the emulator loads the class files first.
            EngineKind::Native => with_native_engine(job).or_else(|_| {
                with_engine(EngineKind::Unicorn, job).and_then(|_| with_native_engine(job))
            })?,
        };
        Ok((run, self.counting_engine))
    }

    /// Times `case`, which has given `measurement` and has not stopped. The inner error says why the call
    /// has no time. The outer one is a failure of the engine.
    pub fn time_case(
        &self,
        case: &Case,
        measurement: &Measurement,
        options: TimingOptions,
    ) -> Result<Result<Timing, String>, EngineError> {
        let timed = TimedCase {
            replayer: &self.replayer,
            case,
            outcome: &measurement.replay.outcome,
            instruction_count: measurement.counts.instructions,
        };
        // An error has its reason, and whether another engine could do better.
        let measure_time = |engine: &mut dyn Engine, kind| {
            let plan =
                measurement.plan.clone().or_else(|| self.replayer.plan(engine, case).ok()?.1);
            let plan = plan.ok_or(("the call cannot be replayed again".to_owned(), true))?;
            let timing =
                timed.measure_time(engine, plan, TimingOptions { engine: kind, ..options });
            timing.map_err(|error| {
                (error.to_string(), matches!(error, RepetitionError::FirstCall(_)))
            })
        };
        let emulate =
            || with_engine(EngineKind::Unicorn, |engine| measure_time(engine, EngineKind::Unicorn));
        let result = match options.engine {
            EngineKind::Unicorn => emulate()?,
            kind => match with_native_engine(|engine| measure_time(engine, EngineKind::Native)) {
                Ok(Err((reason, true))) | Err(EngineError(reason)) if kind == EngineKind::Auto => {
                    emulate()?.map(|mut timing| {
                        timing.notes.push(format!("The host cannot time this call: {reason}."));
                        timing
                    })
                }
                result => result?,
            },
        };
        Ok(result.map_err(|(reason, _)| reason))
    }
}

impl Measurement {
    pub fn has_stopped(&self) -> bool {
        matches!(self.replay.outcome, Outcome::Stopped { .. })
    }

    /// The engine that timed the call or, if none did, the one that counted it.
    pub fn get_engine(&self) -> EngineKind {
        self.get_timing().map_or(self.counting_engine, |timing| timing.engine)
    }

    /// The time, if it was measured.
    pub fn get_timing(&self) -> Option<&Timing> {
        self.timing.as_ref()?.as_ref().ok()
    }
}
