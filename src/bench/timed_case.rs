//! Finds the way to time a case that comes closest to what the JVM does.

use super::repetition::{RepeatedCall, RepetitionError};
use super::timing::{Timing, TimingOptions, time_calls};
use crate::engine::Engine;
use crate::replay::{Case, Outcome, Plan, Replayer};

/// A timed call is counted too if it takes less than this.
const MAX_RECOUNTED_NANOSECONDS: f64 = 20e6;

/// A case that has been replayed and counted.
pub struct TimedCase<'t> {
    pub replayer: &'t Replayer<'t>,
    pub case: &'t Case,
    pub outcome: &'t Outcome,
    pub instruction_count: u64,
}

impl TimedCase<'_> {
    /// `engine` is of the kind in `options`.
    pub fn measure_time(
        &self,
        engine: &mut dyn Engine,
        mut plan: Plan,
        mut options: TimingOptions,
    ) -> Result<Timing, RepetitionError> {
        let mut notes = Vec::new();
        let mut requests = Vec::new();
        plan.binds_routines = true;
        loop {
            (self.replayer.extend_plan(&mut plan, std::mem::take(&mut requests)))
                .map_err(|error| RepetitionError::Other(error.to_string()))?;
            match self.time_under_plan(engine, &plan, options) {
                Ok(mut timing) => {
                    timing.notes.splice(0..0, notes);
                    return Ok(timing);
                }
                Err(RepetitionError::Callees(new_requests)) => requests = new_requests,
                // The routines that then take the stubs' place are listed as excluded.
                Err(RepetitionError::FirstCall(_)) if plan.binds_routines => {
                    plan.binds_routines = false
                }
                Err(RepetitionError::LaterCall(reason)) if !options.is_cold => {
                    options.is_cold = true;
                    notes.push(format!(
                        "Each call starts from the initial state, since a repeated call ends differently: {reason}."
                    ));
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn time_under_plan(
        &self,
        engine: &mut dyn Engine,
        plan: &Plan,
        options: TimingOptions,
    ) -> Result<Timing, RepetitionError> {
        let call = (self.replayer.prepare(engine, self.case, plan)).map_err(|cause| {
            RepetitionError::from_interruption(cause, RepetitionError::FirstCall)
        })?;
        let mut repeated = RepeatedCall::new(call, self.outcome, options.engine, options.is_cold)?;
        let mut timing = time_calls(&mut repeated, options)?;
        if repeated.has_changed_inputs
            && !options.is_cold
            && timing.median < MAX_RECOUNTED_NANOSECONDS
        {
            let pending = repeated.call.machine.start_profile()?;
            repeated.run_calls(1)?;
            let profile = repeated.call.machine.finish_profile(pending)?;
            let count: u64 = profile.methods.iter().flatten().map(|events| events.executions).sum();
            if count != self.instruction_count {
                timing.notes.push(format!(
                    "The counts are of the first call, which changes its inputs or statics. A timed call executes {count} instructions; --cold times the first."
                ));
            }
        }
        Ok(timing)
    }
}
