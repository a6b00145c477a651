//! Limits the share of a run's time that recording takes.

use crate::model::Compiler;
use std::time::{Duration, Instant};

/// So many calls are recorded whatever they cost, which makes a small recording deterministic.
const UNLIMITED_CALL_COUNT: usize = 100;
/// The share of the elapsed time up to which calls of optimized code are recorded.
const OPTIMIZED_SHARE: f64 = 0.4;
/// The same for C1's code, which so never takes the time that optimized code needs.
const C1_SHARE: f64 = 0.15;

pub struct TimeBudget {
    start: Instant,
    pub spent: Duration,
    pub call_count: usize,
}

impl TimeBudget {
    pub fn start() -> TimeBudget {
        TimeBudget { start: Instant::now(), spent: Duration::ZERO, call_count: 0 }
    }

    /// Whether at least `reserve` is left for calls of code from `compiler`.
    pub fn has_time(&self, compiler: Compiler, reserve: Duration) -> bool {
        let share = if compiler == Compiler::C1 { C1_SHARE } else { OPTIMIZED_SHARE };
        self.call_count < UNLIMITED_CALL_COUNT
            || self.spent + reserve < self.start.elapsed().mul_f64(share)
    }
}
