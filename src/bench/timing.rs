//! Times repeated calls.
//!
//! A sample is the mean of as many calls as fit in about a millisecond. Only the time inside the engine
//! counts, less the cost of each entry, and less the share in which the thread was preempted.

use super::repetition::{RepeatedCall, RepetitionError};
use crate::analysis::calls::Callee;
use crate::engine::{EngineKind, read_thread_cpu_time};
use crate::runtime::Routine;
use crate::vm::{InstructionSite, Machine};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

const SAMPLE_TIME: Duration = Duration::from_millis(1);
const MIN_SAMPLE_COUNT: usize = 5;
/// The fraction of the duration that is spent on warm-up.
const WARM_UP_FRACTION: f64 = 0.2;
/// A preemption lasts at least about this long.
const MIN_PREEMPTION_TIME: Duration = Duration::from_micros(50);
/// Work in reheat evicts the code's cache lines and branch history, so an exit can cost this many times
/// the overhead that is measured.
const EXCLUDED_WORK_ERROR_FACTOR: f64 = 20.0;

/// How calls are timed.
#[derive(Clone, Copy, Debug)]
pub struct TimingOptions {
    pub engine: EngineKind,
    /// For all samples and their warm-up.
    pub duration: Duration,
    /// Whether what a call changes is restored before the next.
    pub is_cold: bool,
}

/// Work that reheat's runtime or interpreter did for a timed call. A JVM takes its own time for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExcludedWork {
    /// The method or runtime routine, or the kind of event.
    pub name: String,
    /// How often it occurred, on average over the timed calls.
    pub count_per_call: f64,
}

/// The time of one call in nanoseconds. It covers the compiled code and the JVM's own stubs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Timing {
    /// The engine that executed the calls. It is never [`EngineKind::Auto`].
    pub engine: EngineKind,
    /// The median of the samples.
    pub median: f64,
    /// The minimum of the samples.
    pub fastest: f64,
    /// The lower and the upper quartile of the samples.
    pub quartiles: [f64; 2],
    /// The number of samples, each of which is the mean of one or more calls.
    pub sample_count: usize,
    /// The number of calls in all samples.
    pub call_count: u64,
    /// What was subtracted from each call for entering and leaving the engine.
    pub overhead: f64,
    /// Whether what a call changes was restored before the next.
    pub is_cold: bool,
    /// The work that is not in the time, most frequent first. A JVM's time includes it.
    pub excluded: Vec<ExcludedWork>,
    /// Sentences on how the timed calls differ from the call that was counted.
    pub notes: Vec<String>,
    /// Sorted.
    samples: Vec<f64>,
}

impl Timing {
    /// Half the distance between the quartiles, as a fraction of the median.
    pub fn get_relative_spread(&self) -> f64 {
        (self.quartiles[1] - self.quartiles[0]) / 2.0 / self.median.max(1.0)
    }

    /// Whether the call is so short that the error in the overhead matters.
    pub fn is_imprecise(&self) -> bool {
        let factor = if self.excluded.is_empty() { 1.0 } else { EXCLUDED_WORK_ERROR_FACTOR };
        self.median < factor * self.overhead
    }

    /// One timing with the samples of all `timings`, which are of the same call. The first gives the rest.
    pub fn merge(timings: &[Timing]) -> Option<Timing> {
        let mut merged = timings.first()?.clone();
        merged.call_count = timings.iter().map(|timing| timing.call_count).sum();
        merged.set_samples(timings.iter().flat_map(|timing| timing.samples.clone()).collect());
        Some(merged)
    }

    /// `samples` is not empty.
    fn set_samples(&mut self, mut samples: Vec<f64>) {
        samples.sort_by(f64::total_cmp);
        let [fastest, lower, median, upper] =
            [0, 1, 2, 3].map(|quarters| samples[(samples.len() - 1) * quarters / 4]);
        (self.fastest, self.median, self.quartiles) = (fastest, median, [lower, upper]);
        (self.sample_count, self.samples) = (samples.len(), samples);
    }
}

fn describe_exit(machine: &Machine, site: InstructionSite) -> String {
    let decoded = machine.get_method(site.method_index);
    let Some(call) = decoded.find_call_site(site.pc) else { return "a call".to_owned() };
    match &call.callee {
        Callee::Java(_) => {
            let callee =
                decoded.method.find_safepoint(call.next_pc).and_then(|it| it.callee.as_ref());
            callee.map_or("a method that is not linked".to_owned(), |it| it.get_qualified_name())
        }
        Callee::Runtime(runtime) => match runtime.routine {
            Routine::Deoptimize | Routine::Patch => "deoptimization".to_owned(),
            Routine::HandleException | Routine::Unwind => "exception dispatch".to_owned(),
            _ => runtime.name.to_owned(),
        },
        Callee::Unknown(name) => name.clone().unwrap_or("a routine with no name".to_owned()),
    }
}

/// Takes samples, and sums what they exclude.
struct Sampler<'r, 'a> {
    repeated: &'r mut RepeatedCall<'a>,
    /// See [`RepeatedCall::measure_exit_overheads`].
    exit_overheads: [f64; 2],
    batch_size: u64,
    call_count: u64,
    total_overhead: f64,
    exit_counts: rustc_hash::FxHashMap<InstructionSite, u64>,
    signal_count: u64,
}

impl Sampler<'_, '_> {
    /// The nanoseconds of one batch, or `None` if the heap is full.
    fn time_batch(&mut self) -> Result<Option<f64>, RepetitionError> {
        if !self.repeated.prepare_batch(self.batch_size)? {
            return Ok(None);
        }
        let (start_cpu_time, start) = (read_thread_cpu_time(), Instant::now());
        let log = self.repeated.run_batch(self.batch_size)?;
        let elapsed = start.elapsed();
        let cpu_time = start_cpu_time.and_then(|start| Some(read_thread_cpu_time()? - start));
        // Some systems advance the CPU time only at a timer tick.
        let cpu_time =
            cpu_time.filter(|time| !time.is_zero() && *time + MIN_PREEMPTION_TIME <= elapsed);
        let running_time = cpu_time.unwrap_or(elapsed);
        // A preemption may fall inside the engine or outside. With many exits, both get their share.
        let engine_time = match cpu_time {
            Some(time) if log.exit_count > 1 => {
                log.engine_time.mul_f64(time.div_duration_f64(elapsed))
            }
            _ => log.engine_time.min(running_time),
        };
        let [trampoline_overhead, signal_overhead] = self.exit_overheads;
        let overhead = trampoline_overhead * (log.exit_count - log.signal_count) as f64
            + signal_overhead * log.signal_count as f64;
        self.call_count += self.batch_size;
        self.total_overhead += overhead;
        self.signal_count += log.signal_count;
        for (site, exits) in log.calls {
            *self.exit_counts.entry(site).or_default() += exits.count;
        }
        let batch_size = self.batch_size << u32::from(running_time < SAMPLE_TIME / 2);
        self.batch_size = batch_size.min(self.repeated.get_max_batch_size());
        Ok(Some(engine_time.as_nanos() as f64 - overhead))
    }

    /// The mean time of a call, or `None` if the heap is full.
    fn take_sample(&mut self) -> Result<Option<f64>, RepetitionError> {
        let (start, earlier_call_count, mut total) = (Instant::now(), self.call_count, 0.0);
        while self.call_count == earlier_call_count || start.elapsed() < SAMPLE_TIME / 2 {
            let Some(time) = self.time_batch()? else { return Ok(None) };
            total += time;
        }
        Ok(Some(total.max(0.0) / (self.call_count - earlier_call_count) as f64))
    }

    fn list_excluded_work(&self) -> Vec<ExcludedWork> {
        let mut counts = BTreeMap::from([("faults and breakpoints".to_owned(), self.signal_count)]);
        for (&site, count) in &self.exit_counts {
            *counts.entry(describe_exit(&self.repeated.call.machine, site)).or_default() += count;
        }
        let to_work = |(name, count)| ExcludedWork {
            name,
            count_per_call: count as f64 / self.call_count as f64,
        };
        let mut excluded: Vec<_> =
            counts.into_iter().filter(|&(_, count)| count > 0).map(to_work).collect();
        excluded.sort_by(|first, second| second.count_per_call.total_cmp(&first.count_per_call));
        excluded
    }
}

pub(super) fn time_calls(
    repeated: &mut RepeatedCall,
    options: TimingOptions,
) -> Result<Timing, RepetitionError> {
    let mut sampler = Sampler {
        exit_overheads: repeated.measure_exit_overheads()?,
        repeated,
        batch_size: 1,
        call_count: 0,
        total_overhead: 0.0,
        exit_counts: Default::default(),
        signal_count: 0,
    };
    // The first sample also commits the TLAB.
    sampler.take_sample()?;
    let start = Instant::now();
    while start.elapsed() < options.duration.mul_f64(WARM_UP_FRACTION)
        && sampler.repeated.can_restore()
    {
        sampler.take_sample()?;
    }
    (sampler.call_count, sampler.total_overhead, sampler.signal_count) = (0, 0.0, 0);
    sampler.exit_counts.clear();
    let mut samples = Vec::new();
    while (samples.len() < MIN_SAMPLE_COUNT || start.elapsed() < options.duration)
        && let Some(time) = sampler.take_sample()?
    {
        samples.push(time);
    }
    if samples.is_empty() {
        return Err(RepetitionError::Other("its repetitions fill the heap".to_owned()));
    }
    let mut timing = Timing {
        engine: options.engine,
        median: 0.0,
        fastest: 0.0,
        quartiles: [0.0; 2],
        sample_count: 0,
        call_count: sampler.call_count,
        overhead: sampler.total_overhead / sampler.call_count as f64,
        is_cold: options.is_cold,
        excluded: sampler.list_excluded_work(),
        notes: Vec::new(),
        samples: Vec::new(),
    };
    timing.set_samples(samples);
    Ok(timing)
}
