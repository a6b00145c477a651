//! Tracks the JVMs among a command's processes, from start to exit.

use super::error::{CaptureError, Result};
use super::hotspot::{
    CallPoints, CallTracer, DiscardPoint, Knowledge, Recorder, Vm, find_discard_points,
};
use super::process::{BreakpointHit, Breakpoints, Library, Memory, Observer, Trigger};
use super::{CaptureOptions, LaunchedJvm, profile::Profiler, session};
use crate::model::Address;
use rustc_hash::FxHashMap;
use std::{process::ExitStatus, rc::Rc};

/// A process that has loaded libjvm.
struct RunningJvm<'a> {
    libjvm: Rc<Library>,
    discard_points: Vec<(Address, DiscardPoint)>,
    /// Why there are none, until the command ends and they are removed.
    breakpoints: std::result::Result<Option<Breakpoints>, String>,
    /// Created when the JVM first discards something.
    recorder: Option<Recorder>,
    profiler: Option<Profiler>,
    /// Present if calls are to be recorded, and `breakpoints` could be set.
    call_tracer: Option<CallTracer<'a>>,
}

pub struct Launcher<'a> {
    options: &'a CaptureOptions,
    knowledge: Knowledge,
    running: FxHashMap<u32, RunningJvm<'a>>,
    pub jvms: Vec<LaunchedJvm>,
}

impl<'a> Launcher<'a> {
    pub fn new(options: &'a CaptureOptions) -> Self {
        let (knowledge, running, jvms) = Default::default();
        Launcher { options, knowledge, running, jvms }
    }
}

impl<'a> RunningJvm<'a> {
    fn new(pid: u32, libjvm: Rc<Library>, options: &'a CaptureOptions) -> Self {
        let discard_points = find_discard_points(&libjvm).unwrap_or_default();
        let call_points = (options.call_count > 0)
            .then(|| CallPoints::find(&libjvm, discard_points.len()))
            .flatten();
        let mut triggers: Vec<_> =
            discard_points.iter().map(|it| Trigger::Execution(it.0)).collect();
        triggers.extend(call_points.into_iter().flat_map(CallPoints::list_triggers));
        let breakpoints = match discard_points.is_empty() {
            true => Err("libjvm.so has no symbols for the functions that discard methods".into()),
            false => Breakpoints::set(pid, &triggers).map(Some).map_err(|cause| {
                format!(
                    "cannot set a hardware breakpoint: {cause}; that needs Linux 5.13, \
                     kernel.perf_event_paranoid at most 2, and CAP_PERFMON in a container"
                )
            }),
        };
        let profiler = options.profile.then(|| Profiler::start(pid, libjvm.clone()));
        let call_tracer = (call_points.filter(|_| breakpoints.is_ok()))
            .map(|points| CallTracer::new(pid, points, options));
        RunningJvm { libjvm, discard_points, breakpoints, recorder: None, profiler, call_tracer }
    }

    fn take_recorder(&mut self, pid: u32, knowledge: &Knowledge) -> Result<Recorder> {
        let create =
            || Recorder::new(Vm::open(Memory::from_process(pid)?, self.libjvm.clone(), knowledge)?);
        self.recorder.take().map_or_else(create, Ok)
    }

    /// Passes the recorded calls to `recorder`. The error says why none could be recorded.
    fn finish_calls(&mut self) -> std::result::Result<(), String> {
        self.breakpoints.as_ref()?;
        let tracer =
            self.call_tracer.take().ok_or("libjvm.so has no symbol for Method::set_code")?;
        let states = tracer.into_states().transpose()?;
        self.recorder.iter_mut().zip(states).for_each(|(it, states)| it.calls = Some(states));
        Ok(())
    }
}

impl Observer for Launcher<'_> {
    fn handle_exec(&mut self, pid: u32) {
        self.running.remove(&pid);
    }

    /// A JVM starts its first thread long before it compiles anything.
    fn handle_new_thread(&mut self, pid: u32, thread: u32) {
        if !self.running.contains_key(&pid)
            && let Ok(libjvm) =
                Memory::from_process(pid).and_then(|memory| Vm::find_libjvm(&memory))
        {
            self.running.insert(pid, RunningJvm::new(pid, libjvm, self.options));
        }
        let tracer = self.running.get_mut(&pid).and_then(|jvm| jvm.call_tracer.as_mut());
        tracer.into_iter().for_each(|tracer| tracer.add_thread(thread));
    }

    fn handle_thread_end(&mut self, thread: u32) {
        let tracers = self.running.values_mut().filter_map(|jvm| jvm.call_tracer.as_mut());
        tracers.for_each(|tracer| tracer.remove_thread(thread));
    }

    fn handle_breakpoint(&mut self, pid: u32, hit: BreakpointHit) -> bool {
        let Some(jvm) = self.running.get_mut(&pid) else { return false };
        let point = jvm.discard_points.iter().find(|point| point.0 == hit.address).map(|it| it.1);
        match &mut jvm.call_tracer {
            _ if point.is_some() => {}
            Some(tracer) => {
                if !tracer.note_hit(hit) {
                    return true;
                }
            }
            None => return false,
        }
        // A JVM that cannot be read fails again, with its message, when it ends.
        let Ok(mut recorder) = jvm.take_recorder(pid, &self.knowledge) else { return true };
        match (point, hit.arguments, jvm.call_tracer.as_mut()) {
            (Some(point), Some(arguments), tracer) => {
                recorder.handle_discard(point, arguments, self.options, tracer);
            }
            // The method that it discards is unknown, and its memory must not be written later.
            (Some(_), None, Some(tracer)) => tracer.stop_tracing(),
            (None, _, Some(tracer)) => drop(recorder.handle_call_hit(tracer, hit)),
            _ => {}
        }
        jvm.recorder = Some(recorder);
        true
    }

    /// Only the profiler that sent the signal has a pending sample for `thread`.
    fn handle_sample(&mut self, thread: u32, pc: Address) {
        let profilers = self.running.values_mut().filter_map(|jvm| jvm.profiler.as_mut());
        profilers.for_each(|profiler| profiler.add_sample(thread, pc, &self.knowledge));
    }

    fn remove_breakpoints(&mut self) {
        let profilers = self.running.values_mut().filter_map(|jvm| jvm.profiler.as_mut());
        profilers.for_each(Profiler::stop_sampling);
        let tracers = self.running.values_mut().filter_map(|jvm| jvm.call_tracer.as_mut());
        tracers.for_each(CallTracer::stop_tracing);
        let all = self.running.values_mut().filter_map(|jvm| jvm.breakpoints.as_mut().ok());
        all.for_each(|breakpoints| *breakpoints = None);
    }

    fn handle_end(&mut self, pid: u32, status: Option<ExitStatus>) {
        let mut jvm = self.running.remove(&pid);
        let mut profiler = jvm.as_mut().and_then(|jvm| jvm.profiler.take());
        profiler.iter_mut().for_each(Profiler::stop_sampling);
        let recording_jvm = jvm.as_mut().filter(|_| self.options.call_count > 0);
        let call_error = recording_jvm.and_then(|jvm| jvm.finish_calls().err());
        // Most processes are not JVMs, and one that hides its memory cannot be distinguished from them.
        let Ok(memory) = Memory::from_process(pid) else { return };
        let (libjvm, recorder, breakpoint_error) = match jvm {
            Some(jvm) => (Ok(jvm.libjvm), jvm.recorder, jvm.breakpoints.err()),
            None => (Vm::find_libjvm(&memory), None, None),
        };
        if matches!(libjvm, Err(CaptureError::NotJava)) {
            return;
        }
        let mut captured = libjvm.and_then(|libjvm| {
            let session = session::Session::new(libjvm, &self.knowledge, recorder);
            match status {
                Some(_) => session.read_stopped(memory, self.options),
                None => session.read_running(pid, self.options),
            }
        });
        if let Ok(captured) = &mut captured {
            let process = &mut captured.recording.run;
            process.cpu_profile = profiler.map(|profiler| profiler.finish(process));
        }
        self.jvms.push(LaunchedJvm { pid, status, captured, breakpoint_error, call_error });
    }
}
