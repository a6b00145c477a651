//! One call of the method, with its inputs built in a machine.

use super::{
    Case, Deoptimization, ExecutionMode, Plan, Stub, context::ReplayContext, types::infer_type,
};
use super::{build_error::BuildError, identities::Aliasing, inputs::InputBuilder};
use crate::engine::{Engine, Observer};
use crate::interpreter::Interpreter;
use crate::model::{Address, JavaType, Location};
use crate::vm::{
    DeoptimizationPoint, ExecutionEvent, InstructionSite, Machine, RuntimeSupport, StopReason,
};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering;

/// Why a call did not complete.
#[derive(Debug)]
pub enum Interruption {
    /// It cannot continue.
    Stop(StopReason),
    /// An argument or the scenario is wrong.
    Input(String),
    /// It calls methods of the dump that must be loaded with it.
    Callees(Vec<LinkRequest>),
}

/// A call of a compiled method that is not linked.
#[derive(Debug, PartialEq)]
pub struct LinkRequest {
    pub(super) call: InstructionSite,
    /// The receiver's class, if another could select another method.
    pub(super) receiver: Option<JavaType>,
    /// The callee's index in the dump.
    pub(super) index: usize,
    /// What was assumed to find it.
    pub(super) guess: Option<String>,
}

impl<Cause: Into<StopReason>> From<Cause> for Interruption {
    fn from(cause: Cause) -> Self {
        Interruption::Stop(cause.into())
    }
}

impl From<BuildError> for Interruption {
    fn from(error: BuildError) -> Self {
        match error {
            BuildError::Input(message) => Interruption::Input(message),
            BuildError::Stop(stop) => Interruption::Stop(stop),
        }
    }
}

/// A call between compiled code and the interpreter that has not ended.
#[derive(PartialEq)]
pub(super) enum Activation {
    /// Interpreter frames that return to compiled code, or end the call.
    Interpreted,
    /// Interpreter frames that return to other interpreter frames.
    InterpretedCallee,
    /// Compiled frames that return a value of this type to the interpreter.
    Compiled(JavaType),
}

/// A machine with a case's inputs in it, ready to make the call any number of times.
pub struct PreparedCall<'a> {
    /// The machine, for checkpoints and counts.
    pub machine: Machine<'a>,
    /// About how many instructions each run may take.
    pub budget: u64,
    pub(super) context: &'a ReplayContext<'a>,
    pub(super) case: &'a Case,
    pub(super) inputs: InputBuilder<'a>,
    /// Each argument's type and bits. A dead local has neither.
    pub(super) arguments: Vec<Option<(JavaType, u64)>>,
    argument_locations: Vec<(Location, u64)>,
    /// The stub that each call matched, by the receiver's class.
    pub(super) matched_stubs: FxHashMap<(InstructionSite, Option<JavaType>), usize>,
    /// How often each stub has been called.
    pub(super) stub_calls: Vec<usize>,
    /// The calls that go straight to another method, so that no stub sees them.
    pub(super) linked_calls: Vec<InstructionSite>,
    /// See [`Plan::can_link`].
    pub(super) can_link: bool,
    /// The calls that the run has made and that can be linked. It is then repeated.
    pub(super) deferred_links: Vec<LinkRequest>,
    /// How often such calls were made.
    pub(super) deferred_call_count: usize,
    /// Created when it is first needed.
    pub(super) interpreter: Option<Interpreter<'a>>,
    /// Outermost first. The replayed method's own frames are below them.
    pub(super) activations: Vec<Activation>,
    pub(super) deoptimizations: Vec<Deoptimization>,
}

impl<'a> PreparedCall<'a> {
    pub(super) fn new(
        context: &'a ReplayContext<'a>,
        engine: &'a mut dyn Engine,
        case: &'a Case,
        plan: &Plan,
        aliasing: Aliasing,
    ) -> Result<Self, Interruption> {
        let machine = Machine::with_declarations(
            engine,
            &context.process,
            &plan.program,
            plan.layout,
            context.get_machine_options(),
            &context.declarations,
            RuntimeSupport {
                collection: context.options.collection,
                loads_math_stubs: context.loads_math_stubs.load(Ordering::Relaxed),
                binds_routines: plan.binds_routines,
            },
        )?;
        let stub_calls = vec![0; case.stubs.len() + context.scenario.stubs.len()];
        let (arguments, argument_locations, matched_stubs) = Default::default();
        let linked_calls = plan.program.links.iter().map(|link| link.call).collect();
        let inputs = InputBuilder::new(aliasing);
        let mut call = PreparedCall {
            machine,
            budget: context.options.budget,
            context,
            case,
            inputs,
            arguments,
            argument_locations,
            matched_stubs,
            stub_calls,
            linked_calls,
            can_link: plan.can_link,
            deferred_links: Vec::new(),
            deferred_call_count: 0,
            interpreter: None,
            activations: Vec::new(),
            deoptimizations: Vec::new(),
        };
        call.build_constants_and_statics()?;
        match context.decoded.method.header.osr_bci {
            Some(_) => call.build_locals()?,
            None => call.build_arguments()?,
        }
        let used = call.machine.get_heap_top() - call.machine.heap.open.start;
        call.machine.mark_cards_young(used + (16 << 20))?;
        Ok(call)
    }

    pub(super) fn iter_stubs(&self) -> impl Iterator<Item = &'a Stub> + use<'a> {
        self.case.stubs.iter().chain(&self.context.scenario.stubs)
    }

    fn build_constants_and_statics(&mut self) -> Result<(), BuildError> {
        let (scenario, case) = (self.context.scenario, self.case);
        let statics = [&scenario.statics, &case.statics];
        let static_values = statics
            .into_iter()
            .flat_map(|statics| statics.values())
            .flat_map(|fields| fields.values());
        let returned = self
            .iter_stubs()
            .flat_map(|stub| stub.returns.iter().chain(stub.returns_each.iter().flatten()));
        let values = case
            .args
            .iter()
            .chain(&scenario.objects)
            .chain(scenario.constants.values())
            .chain(static_values)
            .chain(returned);
        values.into_iter().try_for_each(|value| self.inputs.declare_ids(&value.0))?;
        for (address, value) in &scenario.constants {
            self.inputs.set_constant(&mut self.machine, address, &value.0)?;
        }
        statics
            .into_iter()
            .try_for_each(|statics| self.inputs.set_statics(&mut self.machine, statics))?;
        self.fill_collections()
    }

    fn build_arguments(&mut self) -> Result<(), BuildError> {
        let parameters = self.context.get_parameters().map_err(BuildError::Input)?;
        let method = &self.context.decoded.method;
        if parameters.len() != self.case.args.len() {
            let types: Vec<_> = parameters.iter().map(JavaType::to_string).collect();
            let receiver = if method.is_static == Some(false) { ", receiver first" } else { "" };
            return Err(BuildError::Input(format!(
                "{} takes ({}){receiver}: expected {} --arg, found {}",
                method.header.name,
                types.join(", "),
                parameters.len(),
                self.case.args.len()
            )));
        }
        let locations = method.abi.get_java_convention().assign_locations(&parameters);
        for (index, ((java_type, location), value)) in
            parameters.into_iter().zip(locations).zip(&self.case.args).enumerate()
        {
            let bits = self
                .build_input(&value.0, &java_type)
                .map_err(|error| error.with_context(format_args!("argument {index}")))?;
            if index == 0 && bits == 0 && method.is_static == Some(false) {
                return Err(BuildError::Input(
                    "argument 0 is the receiver, which cannot be null".to_owned(),
                ));
            }
            self.argument_locations.push((location, bits));
            self.arguments.push(Some((java_type, bits)));
        }
        Ok(())
    }

    fn build_locals(&mut self) -> Result<(), BuildError> {
        for (slot, value) in self.case.args.iter().enumerate() {
            let is_dead = value.0.as_object().is_some_and(|fields| fields.is_empty());
            let local = (!is_dead).then(|| {
                let java_type = infer_type(&value.0).map_err(BuildError::Input)?;
                Ok::<_, BuildError>((java_type.clone(), self.build_input(&value.0, &java_type)?))
            });
            self.arguments.push(
                local
                    .transpose()
                    .map_err(|error| error.with_context(format_args!("local {slot}")))?,
            );
        }
        if let Some(slots) =
            self.context.get_max_locals().filter(|slots| *slots != self.arguments.len())
        {
            return Err(BuildError::Input(format!(
                "the method has {slots} local variable slots, and {} are given",
                self.arguments.len()
            )));
        }
        let locals: Vec<_> =
            self.arguments.iter().map(|local| local.as_ref().map(|local| local.1)).collect();
        let register = self.context.decoded.method.abi.get_java_convention().integer_registers[0];
        self.argument_locations
            .push((Location::Gpr(register), self.machine.new_osr_buffer(&locals)?));
        Ok(())
    }

    /// `call_arguments` hold the references that the top frame is about to pass.
    pub(super) fn collect_garbage(
        &mut self,
        call_arguments: &[Location],
    ) -> Result<(), StopReason> {
        self.machine.collect_garbage(call_arguments, &mut |visit| {
            let references = self.arguments.iter_mut().flatten().filter(|it| it.0.is_reference());
            references.for_each(|(_, object)| visit(object));
            self.inputs.visit_roots(visit);
            self.interpreter.iter_mut().for_each(|interpreter| interpreter.visit_roots(visit));
        })
    }

    /// See [`Machine::load_batch_loop`].
    pub fn load_batch_loop(&mut self) -> Result<Address, StopReason> {
        self.machine.load_batch_loop(&self.argument_locations)
    }

    pub fn has_interpreter(&self) -> bool {
        self.interpreter.is_some()
    }

    /// Makes the call, and gives its last event. Memory is left as the call leaves it.
    pub fn run(
        &mut self,
        observer: Option<&mut dyn Observer>,
    ) -> Result<ExecutionEvent, Interruption> {
        match self.enter().and_then(|()| self.resume(observer)) {
            end if self.deferred_links.is_empty() => end,
            _ => Err(Interruption::Callees(std::mem::take(&mut self.deferred_links))),
        }
    }

    /// Sets the machine to the first instruction of the call.
    pub(super) fn enter(&mut self) -> Result<(), Interruption> {
        // A `memset` of nothing, at a dangling address, takes longer than a short method does.
        if !self.stub_calls.is_empty() {
            self.stub_calls.fill(0);
        }
        self.machine.set_budget(self.budget);
        self.interpreter.iter_mut().for_each(|interpreter| interpreter.set_budget(self.budget));
        self.machine.enter_method(0, &self.argument_locations)?;
        self.activations.clear();
        if self.context.options.mode == ExecutionMode::Interpreted {
            self.interpret_method()?;
        }
        Ok(())
    }

    /// Runs to the end of the call. If `observer` interrupts that, it can be resumed again.
    pub(super) fn resume(
        &mut self,
        mut observer: Option<&mut dyn Observer>,
    ) -> Result<ExecutionEvent, Interruption> {
        loop {
            let reborrowed = observer.as_deref_mut().map(|observer| observer as &mut dyn Observer);
            let mut event = match self.is_interpreting() {
                true => self.resume_interpreter()?,
                false => {
                    let event = self.machine.resume(reborrowed).map(Some);
                    self.recover_from_stop(event)?
                }
            };
            while let Some(pending) = event {
                event = match (pending, self.activations.last()) {
                    (ExecutionEvent::Call(site, dispatch), _) => {
                        self.handle_call(site, dispatch)?
                    }
                    (ExecutionEvent::Safepoint(exit), _) => {
                        self.collect_garbage(&exit.arguments)?;
                        let event = self.machine.leave_safepoint(&exit);
                        self.recover_from_stop(event)?
                    }
                    (ExecutionEvent::Returned, Some(Activation::Compiled(result_type))) => {
                        self.return_to_interpreter(Ok(self.machine.read_result(result_type)?));
                        None
                    }
                    (ExecutionEvent::Threw { exception, .. }, Some(_)) => {
                        self.return_to_interpreter(Err(exception));
                        None
                    }
                    (
                        trap @ ExecutionEvent::Deoptimized(DeoptimizationPoint::Trap {
                            call,
                            request,
                        }),
                        _,
                    ) => {
                        if !self.interpret_after_trap(call, request)? {
                            return Ok(trap);
                        }
                        None
                    }
                    (end, _) => return Ok(end),
                };
            }
        }
    }

    pub(super) fn is_interpreting(&self) -> bool {
        matches!(
            self.activations.last(),
            Some(Activation::Interpreted | Activation::InterpretedCallee)
        )
    }

    fn recover_from_stop(
        &mut self,
        event: Result<Option<ExecutionEvent>, StopReason>,
    ) -> Result<Option<ExecutionEvent>, StopReason> {
        event.or_else(|stop| self.interpret_instead_of_runtime_call(stop).map(|()| None))
    }
}
