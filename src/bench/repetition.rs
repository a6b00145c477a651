//! Repeats a call in batches, and keeps the heap in the state that a benchmark harness would.
//!
//! The calls allocate from a TLAB that is larger than the processor's caches. When it is full, memory
//! is restored to its state after the warm-up, with the clock stopped. That stands for a collection.

use crate::engine::{EngineKind, PAGE, UNLIMITED};
use crate::model::Address;
use crate::replay::{Interruption, LinkRequest, Outcome, PreparedCall};
use crate::vm::{Checkpoint, ExecutionEvent, ExitLog, StopReason};
use std::mem::{Discriminant, discriminant};
use std::time::{Duration, Instant};

const NATIVE_TLAB_SIZE: u64 = 64 << 20;
/// The emulator's time says nothing about caches.
const EMULATED_TLAB_SIZE: u64 = 1 << 20;
/// The size of G1's largest regions. The TLAB shares no region with the older objects.
const TLAB_ALIGNMENT: u64 = 32 << 20;
/// The most that is allocated when memory cannot be restored.
const MAX_ALLOCATION_SIZE: u64 = 1 << 30;
/// How many calls after the first are checked for missing inputs, if they fit in `MAX_CHECKED_TIME`.
const CHECKED_CALL_COUNT: usize = 3;
const MAX_CHECKED_TIME: Duration = Duration::from_millis(100);
const OVERHEAD_SAMPLE_COUNT: usize = 201;

/// Why a call has no time.
#[derive(Debug, thiserror::Error)]
pub enum RepetitionError {
    /// The first call does not give the replay's result.
    #[error("{0}")]
    FirstCall(String),
    /// A later call does not end as the first did.
    #[error("a repeated call ends differently: {0}")]
    LaterCall(String),
    /// The calls reach compiled methods that must be linked first.
    #[error("it calls a method that is not linked")]
    Callees(Vec<LinkRequest>),
    #[error("{0}")]
    Other(String),
}

impl RepetitionError {
    pub fn from_interruption(interruption: Interruption, create: fn(String) -> Self) -> Self {
        match interruption {
            Interruption::Stop(stop) => create(stop.to_string()),
            Interruption::Input(message) => create(message),
            Interruption::Callees(requests) => RepetitionError::Callees(requests),
        }
    }
}

impl From<StopReason> for RepetitionError {
    fn from(stop: StopReason) -> Self {
        RepetitionError::Other(stop.to_string())
    }
}

/// A call that has been made once, and can be made again.
pub struct RepeatedCall<'a> {
    pub call: PreparedCall<'a>,
    /// How the first call ended. Only one that returns can be part of a larger batch.
    end: Discriminant<ExecutionEvent>,
    /// What the first call changed, if that is restored before each call.
    cold_state: Option<Checkpoint>,
    /// The state after the warm-up, while it can be restored.
    warm_state: Option<Checkpoint>,
    pub has_changed_inputs: bool,
    /// Whether a call leaves the next one the state that it found, so that all are known to end.
    is_stationary: bool,
    call_budget: u64,
    /// The most that a call has allocated, on average over a batch.
    bytes_per_call: u64,
    tlab_start: Address,
    tlab_size: u64,
    /// The end of the memory that the host has committed for the TLAB.
    committed_end: Address,
    guarded_page_count: usize,
    breakpoint: Address,
}

impl<'a> RepeatedCall<'a> {
    /// Makes the first call, which must have the `expected` outcome, and warms up.
    pub fn new(
        mut call: PreparedCall<'a>,
        expected: &Outcome,
        engine: EngineKind,
        is_cold: bool,
    ) -> Result<Self, RepetitionError> {
        let call_budget = std::mem::replace(&mut call.budget, UNLIMITED);
        let breakpoint = call.load_batch_loop()?;
        call.machine.mark_cards_young(u64::MAX)?;
        call.machine.set_batch_size(1)?;
        let (mut initial_state, initial_top) =
            (call.machine.create_checkpoint()?, call.machine.get_heap_top());
        call.machine.exit_log = Some(ExitLog::default());
        let (end, outcome) = call.run_to_outcome().map_err(|cause| {
            RepetitionError::from_interruption(cause, RepetitionError::FirstCall)
        })?;
        if outcome != *expected {
            return Err(RepetitionError::FirstCall(
                "its result differs from the replay's".to_owned(),
            ));
        }
        let has_calls = call.machine.exit_log.take().is_some_and(|log| !log.calls.is_empty());
        if is_cold && has_calls && call.has_interpreter() {
            let reason = "the state of the interpreter cannot be restored before each call";
            return Err(RepetitionError::Other(reason.to_owned()));
        }
        call.machine.narrow_checkpoint(&mut initial_state)?;
        let has_changed_inputs = call.machine.has_changes(&initial_state);
        let mut repeated = RepeatedCall {
            end: discriminant(&end),
            cold_state: (is_cold && has_changed_inputs).then_some(initial_state),
            warm_state: None,
            has_changed_inputs,
            is_stationary: is_cold || !has_changed_inputs,
            call_budget,
            bytes_per_call: call.machine.get_heap_top().saturating_sub(initial_top),
            tlab_start: 0,
            tlab_size: if engine == EngineKind::Native {
                NATIVE_TLAB_SIZE
            } else {
                EMULATED_TLAB_SIZE
            },
            committed_end: 0,
            guarded_page_count: 0,
            breakpoint,
            call,
        };
        repeated.warm_up()?;
        Ok(repeated)
    }

    fn warm_up(&mut self) -> Result<(), RepetitionError> {
        let start = Instant::now();
        for _ in 0..CHECKED_CALL_COUNT {
            if self.is_stationary || start.elapsed() > MAX_CHECKED_TIME {
                break;
            }
            let mut before = self.call.machine.create_checkpoint()?;
            self.bytes_per_call = 0;
            self.run_calls(1)?;
            self.call.machine.narrow_checkpoint(&mut before)?;
            self.is_stationary = !self.call.machine.has_changes(&before);
        }
        let machine = &mut self.call.machine;
        machine.drop_guards();
        self.guarded_page_count = machine.memory.count_pages();
        if self.bytes_per_call > 0 {
            machine.mark_cards_old()?;
        }
        self.warm_state = Some(machine.create_checkpoint()?);
        self.tlab_start = machine.get_heap_top().next_multiple_of(TLAB_ALIGNMENT);
        self.committed_end = self.tlab_start;
        Ok(machine.set_heap_top(self.tlab_start)?)
    }

    /// Whether a full TLAB can be emptied.
    pub fn can_restore(&self) -> bool {
        self.warm_state.is_some()
    }

    /// The most calls that one batch can have.
    pub fn get_max_batch_size(&self) -> u64 {
        match self.end == discriminant(&ExecutionEvent::Returned) && self.cold_state.is_none() {
            true => (self.tlab_size / 8 / self.bytes_per_call.max(1)).max(1),
            false => 1,
        }
    }

    /// Makes the heap ready for `call_count` calls. Returns false if it has no room for them.
    pub fn prepare_batch(&mut self, call_count: u64) -> Result<bool, RepetitionError> {
        let (machine, size) = (&mut self.call.machine, call_count * self.bytes_per_call);
        let mut top = machine.get_heap_top();
        if let Some(warm_state) = &self.warm_state
            && top + size > self.tlab_start + self.tlab_size
        {
            machine.restore_checkpoint(warm_state)?;
            top = self.tlab_start;
        }
        self.cold_state.iter().try_for_each(|state| machine.restore_checkpoint(state))?;
        machine.set_heap_top(top)?;
        if top > self.tlab_start + MAX_ALLOCATION_SIZE {
            return Ok(false);
        }
        if size > 0 && top + size > self.committed_end {
            let end = (top + size.max(self.tlab_size)).min(machine.heap.open.end);
            // A page fault is no part of the steady state.
            for page in (top.next_multiple_of(PAGE)..end).step_by(PAGE as usize) {
                machine.engine.store(page, 1, 0).map_err(StopReason::from)?;
            }
            self.committed_end = end;
        }
        Ok(true)
    }

    /// Makes `call_count` calls with no exit to the VM between them.
    pub fn run_calls(&mut self, call_count: u64) -> Result<(), RepetitionError> {
        self.call.budget = if self.is_stationary {
            UNLIMITED
        } else {
            self.call_budget.saturating_mul(call_count)
        };
        self.call.machine.set_batch_size(call_count)?;
        let top = self.call.machine.get_heap_top();
        let end = (self.call.run(None)).map_err(|cause| {
            RepetitionError::from_interruption(cause, RepetitionError::LaterCall)
        })?;
        if discriminant(&end) != self.end {
            return Err(RepetitionError::LaterCall(
                match end {
                    ExecutionEvent::Returned => "it returns",
                    ExecutionEvent::Threw { .. } => "it throws an exception",
                    _ => "it deoptimizes",
                }
                .to_owned(),
            ));
        }
        let size = self.call.machine.get_heap_top().saturating_sub(top);
        self.bytes_per_call = self.bytes_per_call.max(size.div_ceil(call_count));
        Ok(())
    }

    /// Like [`RepeatedCall::run_calls`], and returns the time and the exits of the calls.
    pub fn run_batch(&mut self, call_count: u64) -> Result<ExitLog, RepetitionError> {
        self.call.machine.exit_log = Some(ExitLog::default());
        self.run_calls(call_count)?;
        let machine = &mut self.call.machine;
        let log = machine.exit_log.take().unwrap_or_default();
        let has_new_pages = machine.memory.count_pages() != self.guarded_page_count;
        if has_new_pages {
            machine.drop_guards();
            self.guarded_page_count = machine.memory.count_pages();
        }
        // The checkpoint lacks those pages, and what the interpreter has loaded since.
        if has_new_pages || self.call.has_interpreter() && !log.calls.is_empty() {
            self.warm_state = None;
        }
        Ok(log)
    }

    /// The nanoseconds that the engine takes to start and to exit at once: through a trampoline, and
    /// by a signal.
    pub fn measure_exit_overheads(&mut self) -> Result<[f64; 2], RepetitionError> {
        let machine = &mut self.call.machine;
        machine.set_budget(UNLIMITED);
        let mut overheads = [0.0; 2];
        for (pc, overhead) in
            [machine.code.get_exit_address(), self.breakpoint].into_iter().zip(&mut overheads)
        {
            let mut times = Vec::new();
            for _ in 0..OVERHEAD_SAMPLE_COUNT {
                machine.enter_method(0, &[])?;
                machine.engine.set_pc(pc);
                machine.exit_log = Some(ExitLog::default());
                machine.run_engine()?;
                times.extend(machine.exit_log.take().map(|log| log.engine_time));
            }
            times.sort();
            *overhead = times[OVERHEAD_SAMPLE_COUNT / 2].as_nanos() as f64;
        }
        Ok(overheads)
    }
}
