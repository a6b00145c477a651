//! Catches the entries of the selected methods, from the moment at which each is installed.
//!
//! From JDK 20 every method has an entry barrier, which calls one function of libjvm while it is
//! armed, and which that function disarms. So one breakpoint serves any number of methods, and a JVM
//! whose tracer is killed runs on. Older releases have no barriers. There, a breakpoint in each
//! running thread moves from one method to the next as the thread uses CPU time.

use super::budget::TimeBudget;
use super::methods::CompiledMethod;
use super::races::{is_compiler_thread, list_java_threads};
use super::states::{CallingThread, StateRecorder};
use super::threads::{ActiveCall, CallProgress, ExpectedEntry, TracedThread};
use crate::capture::CaptureOptions;
use crate::capture::hotspot::nmethod::JvmView;
use crate::capture::process::{
    BreakpointHit, Library, Registers, RemoteMemory, ThreadStatus, Trigger,
};
use crate::model::{Abi, Address, Collector, Compiler, Location, REGISTERS};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// `Method::set_code`, whose second argument is the nmethod.
const INSTALL_FUNCTIONS: [&str; 2] = [
    "_ZN6Method8set_codeERK12methodHandleP7nmethod",
    "_ZN6Method8set_codeERK12methodHandleP14CompiledMethod",
];
/// Its argument points to the return address in the nmethod.
const BARRIER_FUNCTION: &str = "_ZN17BarrierSetNMethod26nmethod_stub_entry_barrierEPPh";
/// The processor's number of debug registers, less the one that `TracedThread` uses.
const SHARED_BREAKPOINT_COUNT: usize = 3;
/// The CPU time between two ticks of a thread, with entry barriers and without.
const BARRIER_TICK_PERIOD: Duration = Duration::from_millis(20);
const ROTATION_TICK_PERIOD: Duration = Duration::from_millis(2);
/// A call gives up its debug register to the rotating breakpoint after this many ticks.
const MAX_CALL_TICK_COUNT: u32 = 500;
/// A new method gets the rotating breakpoints of this many threads, those that ran last.
const ROTATING_THREAD_COUNT: usize = 8;
/// The budget that must be left before deferred methods are armed again.
const REARMING_RESERVE: Duration = Duration::from_millis(100);
/// A thread has its name before this many further threads have started.
const MAX_UNNAMED_THREAD_COUNT: usize = 64;
/// A method is given up after this many calls that could not be followed.
const MAX_LOST_CALL_COUNT: u32 = 8;
/// A guard is armed if it differs from a counter of the JVM, so a lower value is always armed. The
/// top byte has flags that the JVM may be setting.
const ARMED_GUARD_BYTES: [u8; 3] = [0; 3];

/// The functions of libjvm at which threads are stopped.
#[derive(Clone, Copy)]
pub struct CallPoints {
    install: Address,
    barrier: Option<Address>,
}

impl CallPoints {
    /// `used_count` debug registers of every thread are taken. `None` if libjvm has no symbols.
    pub fn find(libjvm: &Library, used_count: usize) -> Option<CallPoints> {
        Some(CallPoints {
            install: INSTALL_FUNCTIONS.iter().find_map(|name| libjvm.find_address(name))?,
            barrier: (libjvm.find_address(BARRIER_FUNCTION))
                .filter(|_| used_count < SHARED_BREAKPOINT_COUNT),
        })
    }

    /// What every thread must be stopped at.
    pub fn list_triggers(self) -> Vec<Trigger> {
        match self.barrier {
            Some(barrier) => {
                vec![Trigger::Execution(barrier), Trigger::CpuTime(BARRIER_TICK_PERIOD)]
            }
            None => vec![Trigger::CpuTime(ROTATION_TICK_PERIOD)],
        }
    }
}

/// A method of which further calls are to be recorded.
struct Candidate {
    method: Rc<CompiledMethod>,
    /// `None` if it needs a rotating breakpoint.
    guard_address: Option<Address>,
    remaining_count: u32,
    lost_count: u32,
    /// Whether it is not armed, since the time budget was used up.
    is_deferred: bool,
    /// Grows with each tick at which it had a rotating breakpoint. The lowest gets the next.
    rotation_cost: u32,
}

pub struct CallTracer<'a> {
    pid: u32,
    options: &'a CaptureOptions,
    points: CallPoints,
    /// By the kernel's id.
    threads: BTreeMap<u32, TracedThread>,
    /// The threads that may not have their names yet, oldest first.
    unnamed_threads: VecDeque<u32>,
    /// By the address of the nmethod.
    candidates: BTreeMap<Address, Candidate>,
    budget: TimeBudget,
    /// Created for the first method. The error says why the JVM's calls cannot be recorded.
    states: Option<Result<StateRecorder, String>>,
}

impl<'a> CallTracer<'a> {
    pub fn new(pid: u32, points: CallPoints, options: &'a CaptureOptions) -> Self {
        let (threads, unnamed_threads, candidates) = Default::default();
        let budget = TimeBudget::start();
        CallTracer {
            pid,
            options,
            points,
            threads,
            unnamed_threads,
            candidates,
            budget,
            states: None,
        }
    }

    /// Any new thread may be a compiler's.
    pub fn add_thread(&mut self, thread: u32) {
        let traced = self.threads.entry(thread).or_default();
        traced.install_point = Some(self.points.install);
        traced.update_breakpoint(thread);
        self.unnamed_threads.push_back(thread);
        // Each breakpoint takes a file descriptor.
        if self.unnamed_threads.len() > MAX_UNNAMED_THREAD_COUNT
            && let Some(oldest) = self.unnamed_threads.pop_front()
            && !ThreadStatus::read(oldest).is_some_and(|status| is_compiler_thread(&status))
            && let Some(traced) = self.threads.get_mut(&oldest)
        {
            traced.install_point = None;
            traced.update_breakpoint(oldest);
        }
    }

    pub fn remove_thread(&mut self, thread: u32) {
        self.abandon_calls(thread);
        self.threads.remove(&thread);
    }

    /// Removes every breakpoint. An armed barrier disarms itself.
    pub fn stop_tracing(&mut self) {
        self.threads.clear();
        self.candidates.clear();
        self.unnamed_threads.clear();
    }

    /// Call this before the JVM frees the nmethod at `address`.
    pub fn remove_method(&mut self, address: Address) {
        self.candidates.remove(&address);
        self.states.iter_mut().flatten().for_each(|states| states.methods.remove_method(address));
        for (&thread, traced) in &mut self.threads {
            if traced.entry.take_if(|entry| entry.method.address == address).is_some() {
                traced.update_breakpoint(thread);
            }
        }
    }

    /// Call this before the JVM frees the classes of `loader_data`.
    pub fn remove_loader(&mut self, loader_data: Address) {
        self.states.iter_mut().flatten().for_each(|states| states.remove_loader(loader_data));
    }

    /// The calls, or why none could be recorded. `None` if the JVM compiled nothing.
    pub fn into_states(self) -> Option<Result<StateRecorder, String>> {
        self.states
    }

    /// Returns whether `hit` needs `handle_hit`. Before the first method, the JVM may be starting.
    pub fn note_hit(&mut self, hit: BreakpointHit) -> bool {
        let Some(traced) = self.threads.get_mut(&hit.thread) else { return false };
        if hit.is_tick() {
            traced.last_tick = Some(Instant::now());
        }
        hit.address == self.points.install
            || !self.candidates.is_empty()
            || !traced.calls.is_empty()
    }

    /// Handles a thread that is stopped by one of the triggers.
    pub fn handle_hit(&mut self, jvm: &JvmView, hit: BreakpointHit) {
        let (start, thread) = (Instant::now(), hit.thread);
        let Some(traced) = self.threads.get(&thread) else { return };
        match (hit.address, hit.arguments) {
            _ if hit.is_tick() => self.handle_tick(jvm, thread),
            (address, Some([_, nmethod])) if address == self.points.install => {
                self.add_method(jvm, nmethod);
            }
            (address, Some([slot, _])) if Some(address) == self.points.barrier => {
                self.handle_barrier(jvm, thread, slot);
            }
            (address, _) if let Some(entry) = &traced.entry => {
                if entry.pc == address {
                    self.handle_entry(jvm, thread);
                }
            }
            (address, _) if traced.calls.last().is_some_and(|call| call.slot == address) => {
                self.handle_slot_access(jvm, thread);
            }
            _ => {}
        }
        if self.threads.get_mut(&thread).is_some_and(|traced| !traced.update_breakpoint(thread)) {
            self.abandon_calls(thread);
        }
        self.budget.spent += start.elapsed();
    }

    fn create_states(&self, jvm: &JvmView) -> Result<StateRecorder, String> {
        if matches!(jvm.heap.configuration.collector, Collector::Z | Collector::GenerationalZ) {
            return Err("it uses ZGC; use another collector".into());
        }
        if jvm.encodings.value_convention.is_enabled() {
            return Err("it has value classes enabled".into());
        }
        if jvm.vm.release < 17 {
            return Err("that needs JDK 17 or later".into());
        }
        let remote = RemoteMemory::open(self.pid).map_err(|cause| cause.to_string())?;
        StateRecorder::new(jvm.vm, remote, self.options.heap).map_err(|cause| cause.to_string())
    }

    fn add_method(&mut self, jvm: &JvmView, address: Address) {
        if self.states.is_none() {
            self.states = Some(self.create_states(jvm));
        }
        let Some(Ok(states)) = &mut self.states else { return self.stop_tracing() };
        // A method that cannot be read now is reported when the snapshot is written.
        let Ok(Some(method)) = CompiledMethod::read(jvm, address, &self.options.selection) else {
            return;
        };
        let method = Rc::new(method);
        states.methods.add_method(method.clone());
        let candidate = Candidate {
            guard_address: self.points.barrier.and(method.guard_address),
            method,
            remaining_count: self.options.call_count,
            lost_count: 0,
            is_deferred: false,
            rotation_cost: 0,
        };
        let needs_rotation = candidate.guard_address.is_none();
        self.candidates.insert(address, candidate);
        self.arm_barrier(address);
        if needs_rotation {
            self.rotate_to_new_method(jvm);
        }
    }

    fn rotate_to_new_method(&mut self, jvm: &JvmView) {
        let threads = self.threads.iter().filter(|row| row.1.runs_java_code != Some(false));
        let mut ticks: Vec<_> = threads.filter_map(|(&id, it)| Some((it.last_tick?, id))).collect();
        ticks.sort_unstable();
        for (_, thread) in ticks.into_iter().rev().take(ROTATING_THREAD_COUNT) {
            self.rotate_breakpoint(jvm, thread);
            self.threads.entry(thread).and_modify(|traced| traced.skips_rotation = true);
        }
    }

    /// A candidate is never freed: `remove_method` precedes that.
    fn arm_barrier(&mut self, address: Address) {
        if let (Some(candidate), Some(Ok(states))) =
            (self.candidates.get_mut(&address), &self.states)
            && let Some(guard_address) = candidate.guard_address
        {
            candidate.is_deferred =
                !self.budget.has_time(candidate.method.compiler, Duration::ZERO)
                    || states.remote.write_bytes(guard_address, &ARMED_GUARD_BYTES).is_err();
        }
    }

    fn handle_tick(&mut self, jvm: &JvmView, thread: u32) {
        let is_due = |candidate: &&Candidate| {
            candidate.is_deferred
                && self.budget.has_time(candidate.method.compiler, REARMING_RESERVE)
        };
        let due = self.candidates.values().filter(is_due).map(|it| it.method.address);
        Vec::from_iter(due).into_iter().for_each(|address| self.arm_barrier(address));
        let Some(traced) = self.threads.get_mut(&thread) else { return };
        if self.candidates.values().all(|candidate| candidate.guard_address.is_some())
            || std::mem::take(&mut traced.skips_rotation)
        {
            return;
        }
        if let Some(call) = traced.calls.last_mut() {
            call.tick_count += 1;
            if call.tick_count > MAX_CALL_TICK_COUNT {
                self.abandon_calls(thread);
            }
        }
        self.rotate_breakpoint(jvm, thread);
    }

    /// Moves the breakpoint of `thread` to the entry of the next method without a barrier.
    fn rotate_breakpoint(&mut self, jvm: &JvmView, thread: u32) {
        let Some(traced) = self.threads.get_mut(&thread) else { return };
        if !traced.calls.is_empty() || traced.entry.as_ref().is_some_and(|it| it.frame.is_some()) {
            return;
        }
        let runs_java_code = || {
            list_java_threads(jvm.vm).is_ok_and(|threads| threads.contains(&thread))
                && ThreadStatus::read(thread).is_some_and(|status| !is_compiler_thread(&status))
        };
        if !*traced.runs_java_code.get_or_insert_with(runs_java_code) {
            return;
        }
        traced.entry = None;
        while let Some(candidate) = (self.candidates.values_mut())
            .filter(|it| it.guard_address.is_none())
            .filter(|it| self.budget.has_time(it.method.compiler, Duration::ZERO))
            .min_by_key(|it| (it.rotation_cost, std::cmp::Reverse(it.method.id)))
        {
            let method = candidate.method.clone();
            if method.is_entrant(jvm) {
                candidate.rotation_cost += if method.compiler == Compiler::C1 { 4 } else { 1 };
                traced.entry =
                    Some(ExpectedEntry { pc: method.verified_entry, method, frame: None });
                break;
            }
            self.candidates.remove(&method.address);
        }
        traced.update_breakpoint(thread);
    }

    /// `slot` holds the address at which the barrier returns to the method.
    fn handle_barrier(&mut self, jvm: &JvmView, thread: u32, slot: Address) {
        // The previous barrier did not return, so the end of a call may have passed unseen.
        if self.threads.get(&thread).and_then(|it| it.entry.as_ref()?.frame).is_some() {
            self.abandon_calls(thread);
        }
        let Ok(pc) = jvm.vm.memory.read_pointer(slot) else { return };
        let Some((&address, candidate)) = self.candidates.range_mut(..=pc).next_back() else {
            return;
        };
        if pc - address < candidate.method.code_size
            && candidate.guard_address.is_some()
            && let Some(traced) = self.threads.get_mut(&thread)
        {
            candidate.is_deferred =
                !self.budget.has_time(candidate.method.compiler, Duration::ZERO);
            let (method, frame) = (candidate.method.clone(), Some(slot + 8));
            traced.entry = (!candidate.is_deferred).then_some(ExpectedEntry { method, pc, frame });
        }
    }

    fn handle_entry(&mut self, jvm: &JvmView, thread: u32) {
        let Some(entry) = self.threads.get_mut(&thread).and_then(|it| it.entry.take()) else {
            return;
        };
        let address = entry.method.address;
        let Some(candidate) = self.candidates.get_mut(&address).filter(|it| it.remaining_count > 0)
        else {
            return;
        };
        if !entry.method.is_entrant(jvm) {
            self.candidates.remove(&address);
            return self.rotate_if_needed(jvm, thread);
        }
        candidate.remaining_count -= 1;
        self.budget.call_count += 1;
        let method = entry.method.clone();
        match (self.start_call(jvm, thread, entry), self.threads.get_mut(&thread)) {
            (Some(call), Some(traced)) => traced.calls.push(call),
            _ => self.release_candidate(&method, false),
        }
    }

    fn start_call(&mut self, jvm: &JvmView, id: u32, entry: ExpectedEntry) -> Option<ActiveCall> {
        let (registers, memory) = (Registers::read(id)?, &jvm.vm.memory);
        let stack_pointer = registers.get_gpr(REGISTERS.stack_pointer);
        let slot = match entry.frame {
            _ if registers.get_pc() != entry.pc => return None,
            Some(frame) => {
                (frame == stack_pointer).then_some(frame + entry.method.frame_size - 8)?
            }
            None => stack_pointer,
        };
        let read_argument = |location| match location {
            Location::Stack(offset) => {
                memory.read_uint((slot + 8).wrapping_add_signed(offset.into()), 8).ok()
            }
            register => registers.read_register(register),
        };
        let convention = Abi::HotSpotUnix.get_java_convention();
        let locations = convention.assign_locations(&entry.method.parameters);
        let arguments = locations.into_iter().map(read_argument).collect::<Option<_>>()?;
        let thread = CallingThread { id, address: registers.get_gpr(REGISTERS.thread) };
        let states = self.states.as_mut()?.as_mut().ok()?;
        Some(ActiveCall {
            return_address: memory.read_pointer(slot).ok()?,
            started: states.start_call(jvm, entry.method, arguments, thread).ok()?,
            tick_count: 0,
            slot,
        })
    }

    fn handle_slot_access(&mut self, jvm: &JvmView, thread: u32) {
        let (Some(traced), Some(Ok(states))) = (self.threads.get_mut(&thread), &mut self.states)
        else {
            return;
        };
        let (Some(mut call), Some(registers)) = (traced.calls.pop(), Registers::read(thread))
        else {
            return;
        };
        let method = call.started.method.clone();
        let is_recorded = match call.handle_access(jvm.heap, &registers) {
            CallProgress::Running => return traced.calls.push(call),
            CallProgress::Ended(end) => states.finish_call(jvm, call.started, end, thread).is_ok(),
            CallProgress::Lost => false,
        };
        if states.is_full() {
            return self.stop_tracing();
        }
        // The calls around one that a virtual thread has lost have left the stack too.
        if !is_recorded && traced.calls.iter().any(|call| call.started.is_on_virtual_thread()) {
            self.abandon_calls(thread);
        }
        self.release_candidate(&method, is_recorded);
        self.rotate_if_needed(jvm, thread);
    }

    fn rotate_if_needed(&mut self, jvm: &JvmView, thread: u32) {
        if self.candidates.values().any(|candidate| candidate.guard_address.is_none()) {
            self.rotate_breakpoint(jvm, thread);
        }
    }

    /// Prepares for the next call of `method`, after one has ended or was lost.
    fn release_candidate(&mut self, method: &CompiledMethod, is_recorded: bool) {
        let candidate = self.candidates.get_mut(&method.address);
        let Some(candidate) = candidate.filter(|it| it.method.id == method.id) else { return };
        match is_recorded {
            true => candidate.rotation_cost = 0,
            false => {
                candidate.remaining_count += 1;
                candidate.lost_count += 1;
            }
        }
        if candidate.remaining_count == 0 || candidate.lost_count >= MAX_LOST_CALL_COUNT {
            self.candidates.remove(&method.address);
        }
        self.arm_barrier(method.address);
    }

    fn abandon_calls(&mut self, thread: u32) {
        let Some(traced) = self.threads.get_mut(&thread) else { return };
        let entered = traced.entry.take().filter(|entry| entry.frame.is_some());
        let calls = std::mem::take(&mut traced.calls);
        calls.into_iter().for_each(|call| self.release_candidate(&call.started.method, false));
        entered.into_iter().for_each(|entry| self.arm_barrier(entry.method.address));
    }
}
