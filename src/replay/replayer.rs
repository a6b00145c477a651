//! Finds the program and the layout under which a case runs.
//!
//! Neither is known at the start. A callee is found only when a run reaches its call, and the run
//! then starts again with it loaded, so that its constants are in place before any input is built.
//! Where the code leaves several layouts possible, the case runs under each, and has a result only
//! if all that do not crash agree.

use super::alternatives::Alternative;
use super::build_error::BuildError;
use super::call::LinkRequest;
use super::call_result::{classify_stop, describe_stop};
use super::context::{ReplayContext, describe_missing_descriptor};
use super::declarations::collect_declarations;
use super::identities::Aliasing;
use super::stale_references::describe_wrong_map;
use super::trace::{Step, Tracer};
use super::{
    Case, Interruption, Options, Outcome, Plan, PreparedCall, Replay, ReplayError, Scenario,
    StopKind,
};
use crate::analysis::{DecodedMethod, layout_constraints::LayoutConstraints};
use crate::engine::{Emulator, Engine, EngineError, EngineKind, with_engine, with_fastest_engine};
use crate::interpreter::ClassLibrary;
use crate::model::{Compiler, JavaType, Method, VmProcess};
use crate::read::Dump;
use crate::vm::{
    self, CallProfile, Link, MissingInput, ObjectLayout, Program, StopReason, ValueSupport,
};
use std::sync::{Arc, Mutex, atomic::Ordering};

/// Each restarts the run, so time grows with the square of their number.
const MAX_LINKS: usize = 300;

fn describe_link_limit() -> String {
    format!("the run reaches over {MAX_LINKS} calls to other compiled methods")
}

/// Replays one compiled method.
pub struct Replayer<'a> {
    pub(super) context: ReplayContext<'a>,
    pub(super) constraints: LayoutConstraints,
    /// The callees that earlier cases reached. Each would restart the next case.
    linked: Mutex<Linkage>,
    records_profiles: bool,
}

/// A program, and the index in the dump of each of its methods.
#[derive(Clone)]
struct Linkage {
    program: Program,
    indexes: Vec<usize>,
}

impl Linkage {
    fn new(decoded: &Arc<DecodedMethod>, index: usize) -> Linkage {
        Linkage {
            program: Program { methods: vec![decoded.clone()], links: Vec::new() },
            indexes: vec![index],
        }
    }
}

/// One run of a case.
pub(super) struct Execution {
    pub replay: Replay,
    /// Whether the layout could have mattered.
    has_objects: bool,
    alternatives: Vec<Alternative>,
    profile: Option<CallProfile>,
}

/// One run under one layout.
struct Attempt {
    plan: Plan,
    result: Result<Replay, String>,
    /// Whether it faulted or rejected an input, as a run under the wrong layout does.
    is_layout_mismatch: bool,
    alternatives: Vec<Alternative>,
}

impl<'a> Replayer<'a> {
    /// Prepares the method at `index` of the dump's headers.
    pub fn new(
        dump: &'a Dump,
        index: usize,
        scenario: &'a Scenario,
        options: Options,
    ) -> Result<Self, ReplayError> {
        let mut method = dump.method(index)?;
        scenario.apply_descriptor(&mut method)?;
        let process =
            scenario.extend_process(&dump.runs()[method.header.run]).map_err(ReplayError::Input)?;
        let decoded = Arc::new(DecodedMethod::new(method, &process));
        let mut constraints = LayoutConstraints::from_vm_facts(&process.facts);
        constraints.merge(&decoded.vm_info.constraints);
        if !constraints.is_determined() || !constraints.has_watermark_polls {
            constraints.merge(&vm::collect_layout_constraints(
                dump,
                decoded.method.header.run,
                index,
            ));
        }
        // The input's facts outrank the code, in which a flat element can look like a wide reference.
        let mut facts = LayoutConstraints::from_vm_facts(&process.facts);
        if facts.is_determined() {
            facts.klass_compression = if process.facts.klasses.is_some() {
                facts.klass_compression
            } else {
                constraints.klass_compression
            };
            (facts.color_shift, facts.color) = (constraints.color_shift, constraints.color);
            facts.has_watermark_polls = constraints.has_watermark_polls;
            constraints = facts;
        }
        let stated = scenario.get_layout_constraints();
        if constraints.contradicts(&stated) {
            return Err(ReplayError::Input(
                "what the scenario states under [vm] contradicts the code".to_owned(),
            ));
        }
        constraints.merge(&stated);
        let declarations = collect_declarations(&scenario.classes, &process.classes)
            .map_err(ReplayError::Input)?;
        let linked = Mutex::new(Linkage::new(&decoded, index));
        let class_library = ClassLibrary::new(dump, decoded.method.header.run);
        let context = ReplayContext {
            dump,
            index,
            decoded,
            scenario,
            options,
            process,
            declarations,
            class_library,
            has_used_class_library: false.into(),
            loads_math_stubs: false.into(),
        };
        Ok(Replayer { context, constraints, linked, records_profiles: false })
    }

    /// Makes each run record its events for [`Plan::profile`]. The heap must never be collected.
    pub fn with_profiles(self) -> Self {
        Replayer { records_profiles: true, ..self }
    }

    /// The method at `index` of the dump's headers, as a program of this replayer has it.
    pub fn decode_method(&self, index: usize) -> Result<Arc<DecodedMethod>, ReplayError> {
        Ok(match index == self.context.index {
            true => self.context.decoded.clone(),
            false => Arc::new(DecodedMethod::new(
                self.context.dump.method(index)?,
                &self.context.process,
            )),
        })
    }

    /// The method that is replayed.
    pub fn get_method(&self) -> &Method {
        &self.context.decoded.method
    }

    /// The types of the method's arguments, receiver first.
    pub fn get_parameters(&self) -> Result<Vec<JavaType>, ReplayError> {
        self.context.get_parameters().map_err(ReplayError::Input)
    }

    /// The program of the method alone, and the likeliest layout of its objects.
    pub fn plan_unlinked(&self) -> Result<Plan, StopReason> {
        let Linkage { program, indexes } = Linkage::new(&self.context.decoded, self.context.index);
        let layout = ObjectLayout::list_candidates(&self.constraints, &program.methods)?[0];
        Ok(Plan { program, layout, can_link: false, indexes, binds_routines: false, profile: None })
    }

    /// The VM process that it belongs to, with what the scenario adds.
    pub fn get_process(&self) -> &VmProcess {
        &self.context.process
    }

    /// Replays one case.
    pub fn run(&self, engine: &mut dyn Engine, case: &Case) -> Result<Replay, ReplayError> {
        // Stubs, guesses and the constants of a log make a link depend on the case.
        let is_reusable = !self.context.options.assume
            && case.stubs.is_empty()
            && self.context.scenario.stubs.is_empty()
            && self
                .context
                .process
                .classes
                .values()
                .next()
                .is_some_and(|class| class.loaded.is_some());
        match self.linked.try_lock() {
            Ok(mut linked) if is_reusable && linked.program.links.len() < MAX_LINKS / 2 => {
                Ok(self.link_and_run(engine, case, &mut linked)?.0)
            }
            _ => Ok(self.plan(engine, case)?.0),
        }
    }

    /// Replays `cases` on a new engine of `kind`. A case that is wrong gives its error message.
    pub fn run_cases(
        &self,
        kind: EngineKind,
        cases: &[Case],
    ) -> Result<Vec<Result<Replay, String>>, EngineError> {
        let run_all = |engine: &mut dyn Engine| {
            let replays =
                cases.iter().map(|case| self.run(engine, case).map_err(|error| error.to_string()));
            (replays.collect(), self.context.has_used_class_library.load(Ordering::Relaxed))
        };
        if kind == EngineKind::Auto {
            let is_conclusive = |(replays, _): &(Vec<Result<Replay, _>>, _)| {
                replays.iter().flatten().all(Replay::is_conclusive)
            };
            let ((mut replays, _), kind) =
                with_fastest_engine(&mut Emulator::new()?, run_all, is_conclusive)?;
            replays.iter_mut().flatten().for_each(|replay| replay.engine = Some(kind));
            return Ok(replays);
        }
        match with_engine(kind, run_all)? {
            // The sandbox can open no file, so a run on the emulator loads the class files first.
            (_, true)
                if kind == EngineKind::Native && self.context.class_library.has_class_path() =>
            {
                run_all(&mut Emulator::new()?);
                Ok(with_engine(kind, run_all)?.0)
            }
            (replays, _) => Ok(replays),
        }
    }

    /// Replays one case, and gives the plan under which it can be repeated, if it ran at all.
    pub fn plan(
        &self,
        engine: &mut dyn Engine,
        case: &Case,
    ) -> Result<(Replay, Option<Plan>), ReplayError> {
        self.link_and_run(
            engine,
            case,
            &mut Linkage::new(&self.context.decoded, self.context.index),
        )
    }

    /// Replays one case, and adds the callees that it reaches to `linkage`.
    fn link_and_run(
        &self,
        engine: &mut dyn Engine,
        case: &Case,
        linkage: &mut Linkage,
    ) -> Result<(Replay, Option<Plan>), ReplayError> {
        let method = self.get_method();
        if method.header.descriptor.is_none() {
            return Err(ReplayError::Input(describe_missing_descriptor(method)));
        }
        if matches!(method.header.compiler, Compiler::Native | Compiler::Jvmci) {
            return Ok((
                self.build_stopped_replay(&StopReason::Refused(format!(
                    "{} code cannot be replayed",
                    method.header.compiler
                ))),
                None,
            ));
        }
        let Linkage { program, indexes } = linkage;
        let mut guesses = Vec::new();
        loop {
            match self.run_under_each_layout(engine, case, program) {
                Ok(attempts) => {
                    let (mut replay, plan, alternatives) = self.reconcile_attempts(attempts)?;
                    let plan = Plan { can_link: false, indexes: indexes.clone(), ..plan };
                    if replay.stop_kind.is_none() {
                        for (missing, assumed_value) in
                            self.find_dependencies(engine, case, &plan, &replay, alternatives)
                        {
                            self.assume_or_stop(&mut replay, missing, assumed_value);
                        }
                    }
                    replay.assumptions.splice(0..0, guesses);
                    return Ok((replay, Some(plan)));
                }
                Err(Interruption::Input(message)) => return Err(ReplayError::Input(message)),
                Err(Interruption::Stop(stop)) => {
                    return Ok((self.build_stopped_replay(&stop), None));
                }
                Err(Interruption::Callees(_)) if program.links.len() >= MAX_LINKS => {
                    return Ok((
                        self.build_stopped_replay(&StopReason::Refused(describe_link_limit())),
                        None,
                    ));
                }
                Err(Interruption::Callees(requests)) => {
                    for guess in requests.iter().filter_map(|request| request.guess.clone()) {
                        guesses.extend(Some(guess).filter(|guess| !guesses.contains(guess)));
                    }
                    self.add_links(program, indexes, requests)?;
                }
            }
        }
    }

    fn add_links(
        &self,
        program: &mut Program,
        indexes: &mut Vec<usize>,
        requests: Vec<LinkRequest>,
    ) -> Result<(), ReplayError> {
        for LinkRequest { call, receiver, index, .. } in requests {
            let target =
                indexes.iter().position(|&loaded| loaded == index).unwrap_or(indexes.len());
            if target == indexes.len() {
                program.methods.push(self.decode_method(index)?);
                indexes.push(index);
            }
            program.links.push(Link { call, receiver, target });
        }
        Ok(())
    }

    /// Adds to `plan` the callees that a repetition of its case has reached, and lets it reach more.
    pub fn extend_plan(
        &self,
        plan: &mut Plan,
        requests: Vec<LinkRequest>,
    ) -> Result<(), ReplayError> {
        if plan.program.links.len() >= MAX_LINKS && !requests.is_empty() {
            return Err(ReplayError::Input(describe_link_limit()));
        }
        self.add_links(&mut plan.program, &mut plan.indexes, requests)?;
        plan.can_link = plan.program.links.len() < MAX_LINKS;
        Ok(())
    }

    /// Builds the case's inputs under a plan, for repeated calls.
    pub fn prepare<'c>(
        &'c self,
        engine: &'c mut dyn Engine,
        case: &'c Case,
        plan: &Plan,
    ) -> Result<PreparedCall<'c>, Interruption> {
        PreparedCall::new(&self.context, engine, case, plan, Aliasing::default())
    }

    /// Repeats a case under its plan, and calls `on_step` for each instruction. It may ask to stop.
    pub fn trace(
        &self,
        engine: &mut dyn Engine,
        case: &Case,
        plan: &Plan,
        on_step: &mut dyn FnMut(Step) -> std::ops::ControlFlow<()>,
    ) {
        if let Ok(mut call) = self.prepare(engine, case, plan) {
            let mut tracer = Tracer::new(&call.machine, on_step);
            // How the run ends is already known.
            let _ = call.run(Some(&mut tracer));
            tracer.finish(call.machine.engine);
        }
    }

    fn run_under_each_layout(
        &self,
        engine: &mut dyn Engine,
        case: &Case,
        program: &Program,
    ) -> Result<Vec<Attempt>, Interruption> {
        let mut attempts = Vec::new();
        for layout in ObjectLayout::list_candidates(&self.constraints, &program.methods)? {
            let mut plan = Plan {
                program: program.clone(),
                layout,
                can_link: program.links.len() < MAX_LINKS,
                indexes: Vec::new(),
                binds_routines: false,
                profile: None,
            };
            let (result, has_objects, alternatives) =
                match self.run_once(engine, case, &plan, Aliasing::default()) {
                    Ok(Execution { replay, has_objects, alternatives, profile }) => {
                        plan.profile = profile;
                        (Ok(replay), has_objects, alternatives)
                    }
                    Err(Interruption::Input(message)) => (Err(message), true, Vec::new()),
                    Err(Interruption::Stop(stop)) => {
                        (Ok(self.build_stopped_replay(&stop)), true, Vec::new())
                    }
                    Err(callee) => return Err(callee),
                };
            let is_layout_mismatch =
                result.as_ref().ok().is_none_or(|it| it.stop_kind == Some(StopKind::Fault));
            attempts.push(Attempt { plan, result, is_layout_mismatch, alternatives });
            if !has_objects {
                break;
            }
        }
        Ok(attempts)
    }

    pub(super) fn run_once(
        &self,
        engine: &mut dyn Engine,
        case: &Case,
        plan: &Plan,
        aliasing: Aliasing,
    ) -> Result<Execution, Interruption> {
        let mut call = PreparedCall::new(&self.context, engine, case, plan, aliasing.clone())?;
        let before = call.read_arguments()?;
        let mut pending_profile = None;
        if self.records_profiles {
            // A barrier then takes one path, however much the call allocates.
            call.machine.mark_cards_young(u64::MAX)?;
            pending_profile = Some(call.machine.start_profile()?);
        }
        let end = match call.run(None) {
            Ok(event) => Ok(event),
            Err(Interruption::Stop(stop)) => Err(stop),
            Err(other) => return Err(other),
        };
        if call.machine.code.has_requested_math_stub
            && !self.context.loads_math_stubs.swap(true, Ordering::Relaxed)
        {
            drop(call);
            return self.run_once(engine, case, plan, aliasing);
        }
        let profile = pending_profile.map(|it| call.machine.finish_profile(it)).transpose()?;
        // A scalarized result becomes an object only when it is described.
        let has_objects =
            call.machine.has_objects() || call.machine.model.value_support != ValueSupport::Absent;
        let alternatives = if end.is_ok() { call.list_alternatives() } else { Vec::new() };
        let described = call.build_replay(&end, &before);
        drop(call);
        let replay = match (described, &end) {
            (_, &Err(StopReason::WrongOopMap(ref error)))
            | (Err(BuildError::Stop(StopReason::WrongOopMap(ref error))), Ok(_)) => {
                describe_wrong_map(&self.context, engine, case, plan, error.clone())
            }
            (Err(BuildError::Stop(_)), Err(first)) => self.build_stopped_replay(first),
            (described, _) => described?,
        };
        Ok(Execution { replay, has_objects, alternatives, profile })
    }

    fn reconcile_attempts(
        &self,
        mut attempts: Vec<Attempt>,
    ) -> Result<(Replay, Plan, Vec<Alternative>), ReplayError> {
        if attempts.iter().any(|attempt| !attempt.is_layout_mismatch) {
            attempts.retain(|attempt| !attempt.is_layout_mismatch);
        }
        let Attempt { plan, result, is_layout_mismatch, alternatives } = attempts.remove(0);
        let mut replay = result.map_err(ReplayError::Input)?;
        let differs = |other: &&Attempt| {
            other.result.as_ref().is_ok_and(|other| {
                Replay { collection_count: replay.collection_count, ..other.clone() } != replay
            })
        };
        let is_stopped = matches!(replay.outcome, Outcome::Stopped { .. });
        if let Some(other) =
            attempts.iter().find(differs).filter(|_| !is_layout_mismatch && !is_stopped)
        {
            let same_headers = other.plan.layout.headers == plan.layout.headers;
            let missing = MissingInput::Layout(if same_headers {
                "how references are compressed"
            } else {
                "the shape of object headers"
            });
            self.assume_or_stop(&mut replay, missing, &plan.layout.to_string());
        }
        Ok((replay, plan, alternatives))
    }

    /// Lists `assumed_value` as what `replay` assumed for `missing`, or without `--assume` makes it a stop.
    fn assume_or_stop(&self, replay: &mut Replay, missing: MissingInput, assumed_value: &str) {
        match self.context.options.assume {
            true => replay.assumptions.push(format!("{}: {assumed_value}", missing.get_subject())),
            false => *replay = self.build_stopped_replay(&missing.into()),
        }
    }

    /// A replay that has only its stop reason.
    fn build_stopped_replay(&self, stop: &StopReason) -> Replay {
        Replay {
            stop_kind: Some(classify_stop(stop)),
            ..Replay::from_outcome(describe_stop(stop, &self.context.process))
        }
    }
}
