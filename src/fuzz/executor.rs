//! Runs the bytecode or the compiled code of one method on one input after another.
//!
//! Only the method under test is compiled code: its callees are interpreted on both sides.

use super::image::Image;
use super::schema::{InputSchema, RootRole};
use super::target::Target;
use super::test_input::TestInput;
use super::tracer::{Access, Failure, Tracer};
use super::types::SlotType;
use crate::analysis::calls::Callee;
use crate::analysis::vm_inference::ThreadField;
use crate::engine::Engine;
use crate::interpreter::{
    CallKind, Event, Interpreter, ResolvedCallee, Resumption, Slot, UnpackedFrame,
};
use crate::model::{
    Address, Collector, Dispatch, JavaType, Location, MethodRef, REGISTERS, SourceFrame, VmProcess,
};
use crate::replay::{CallFacts, Plan, unpack_frames};
use crate::runtime::Routine;
use crate::vm::{
    CollectionPolicy, DEFAULT_LOAD_ADDRESS, Declarations, DeoptimizationPoint, ExecutionEvent,
    Journal, Machine, MachineOptions, MissingInput, RuntimeSupport, StopReason, Strictness,
    hierarchy,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::rc::Rc;

/// The input and all that one call allocates must fit in this many bytes.
const HEAP_SIZE: u64 = 8 << 20;
/// The machine instructions that are allowed for each bytecode of a budget.
const INSTRUCTIONS_PER_BYTECODE: u64 = 50;
/// With this factor, the machine allows one exit to the VM for each bytecode.
const MACHINE_BUDGET_FACTOR: u64 = 200;
/// The offsets in the thread at which the collector keeps its own data.
const GC_DATA_OFFSETS: std::ops::Range<i64> = 0..0x80;

/// The result of a call, or its exception.
pub type Completion = Result<u64, Address>;

pub struct Executor<'a> {
    pub target: &'a Target<'a>,
    pub machine: Machine<'a>,
    pub interpreter: Interpreter<'a>,
    pub image: Image<'a>,
    pub tracer: Tracer<'a>,
    /// The method itself, for the interpreter.
    bytecode_entry: Option<ResolvedCallee>,
    /// Where the compiled code takes each argument.
    argument_locations: Vec<Location>,
    osr_buffer: Address,
    /// By the pc of the call.
    callees: FxHashMap<Address, Rc<(ResolvedCallee, Vec<Location>)>>,
    /// The thread's flag by which G1's barriers know that concurrent marking is active.
    marking_flag: Option<Address>,
    has_slow_barriers: Option<bool>,
    /// The pc of the oop map at which the last compiled run deoptimized.
    pub deoptimization: Option<Address>,
    /// Whether that run went on in compiled code after it asked for a class's initialization.
    pub has_initialized_class: bool,
}

/// A machine with the method of `plan` loaded.
pub fn create_machine<'a>(
    engine: &'a mut dyn Engine,
    process: &'a VmProcess,
    plan: &Plan,
    support: RuntimeSupport,
) -> Result<Machine<'a>, StopReason> {
    let options =
        MachineOptions { load_address: DEFAULT_LOAD_ADDRESS, strictness: Strictness::Exact };
    Machine::with_declarations(
        engine,
        process,
        &plan.program,
        plan.layout,
        options,
        Declarations::NONE,
        support,
    )
}

fn find_marking_flag(target: &Target, machine: &Machine) -> Option<Address> {
    let (decoded, collector) = (target.get_decoded(), machine.process.facts.collector.as_ref()?);
    let mut instructions = decoded.code.instructions.iter();
    let offset = instructions.find_map(|instruction| {
        let operand = instruction.get_memory_operand().filter(|operand| operand.size == 1)?;
        operand.get_offset_from(REGISTERS.thread).filter(|it| GC_DATA_OFFSETS.contains(it))
    })?;
    (collector.value == Collector::G1).then(|| machine.thread.address + offset as u64)
}

impl<'a> Executor<'a> {
    /// Under [`CollectionPolicy::Stress`] it can make only one call.
    pub fn new(
        engine: &'a mut dyn Engine,
        target: &'a Target<'a>,
        collection: CollectionPolicy,
    ) -> Result<Self, StopReason> {
        let (tables, method) = (target.tables, &target.get_decoded().method);
        let support = RuntimeSupport {
            collection,
            loads_math_stubs: target.loads_math_stubs.get(),
            binds_routines: false,
        };
        let mut machine = create_machine(engine, tables.snapshot.process, &target.plan, support)?;
        let locals = method.osr_frame.as_ref().map(|frame| vec![Some(0); frame.locals.len()]);
        let osr_buffer = locals.map_or(Ok(0), |locals| machine.new_osr_buffer(&locals))?;
        machine.journal = Some(Journal::default());
        machine.collector.snapshot_objects = Some(tables.pinned_objects.clone());
        if collection != CollectionPolicy::Stress {
            machine.partition_heap(HEAP_SIZE)?;
        }
        let parameters = method.get_parameters().unwrap_or_default();
        Ok(Executor {
            target,
            interpreter: Interpreter::new(&tables.library),
            image: Image::new(tables, &machine),
            tracer: Tracer::new(target, &machine),
            bytecode_entry: None,
            argument_locations: method.abi.get_java_convention().assign_locations(&parameters),
            osr_buffer,
            callees: FxHashMap::default(),
            marking_flag: find_marking_flag(target, &machine),
            has_slow_barriers: None,
            deoptimization: None,
            has_initialized_class: false,
            machine,
        })
    }

    /// To be called once for each input, before either side runs.
    pub fn prepare_input(&mut self, input: &TestInput) -> Result<(), StopReason> {
        self.image.build(&mut self.machine, input)
    }

    /// Undoes the last call, and loads the input.
    fn reset_state(
        &mut self,
        schema: &InputSchema,
        input: &TestInput,
        budget: u64,
    ) -> Result<(), StopReason> {
        self.image.record_heap_top(self.machine.get_heap_top());
        self.machine.roll_back()?;
        self.interpreter.reset_stack();
        self.interpreter.set_budget(budget);
        self.machine.set_budget(budget.saturating_mul(MACHINE_BUDGET_FACTOR));
        self.machine.engine.set_budget(budget.saturating_mul(INSTRUCTIONS_PER_BYTECODE));
        self.image.load(&mut self.machine, schema, input)
    }

    /// The number of bytes that the last call allocated.
    pub fn get_allocated_size(&self) -> u64 {
        self.machine.get_heap_top().saturating_sub(self.image.range.end)
    }

    /// Interprets the method for at most `budget` bytecodes.
    pub fn run_bytecode(
        &mut self,
        schema: &InputSchema,
        input: &TestInput,
        budget: u64,
    ) -> Result<Completion, StopReason> {
        self.reset_state(schema, input, budget)?;
        let Executor { machine, interpreter, image, target, .. } = self;
        machine.heap.last_null_load = 0;
        // The stubs of `Math` need a stack.
        machine.enter_method(0, &[])?;
        machine.engine.return_from_call()?;
        let (method, get_bits) =
            (&target.get_decoded().method, |it| image.get_root_bits(schema, input, it));
        if let Some(bci) = method.header.osr_bci {
            let locals =
                (0..schema.argument_count).map(|index| match schema.roots[index].slot_type {
                    _ if schema.roots[index].role == RootRole::DeadLocal => Slot::Dead,
                    SlotType::Reference(_) => Slot::Reference(get_bits(index)),
                    SlotType::Primitive(it) if it.get_size() == 8 => Slot::Wide(get_bits(index)),
                    SlotType::Primitive(_) => Slot::Bits(get_bits(index) as u32),
                });
            let position =
                SourceFrame { method: method.header.name.as_str().into(), bci, line: None };
            let frame = UnpackedFrame {
                position,
                locals: locals.collect(),
                stack: Vec::new(),
                monitors: Vec::new(),
            };
            interpreter.enter_frames(
                machine,
                &[frame],
                &target.descriptor,
                Resumption::Reexecute,
            )?;
        } else {
            let callee = match self.bytecode_entry {
                Some(callee) => callee,
                None => {
                    let (holder, name) =
                        (method.header.holder().into(), method.header.bare_name().into());
                    let named = MethodRef { holder, name, descriptor: target.descriptor.clone() };
                    let kind = if method.is_static == Some(false) {
                        CallKind::Special
                    } else {
                        CallKind::Static
                    };
                    *self.bytecode_entry.insert(interpreter.resolve_callee(machine, &named, kind)?)
                }
            };
            let arguments: SmallVec<_, 8> = (0..schema.argument_count).map(get_bits).collect();
            interpreter.enter_resolved_call(machine, callee, &arguments)?;
        }
        self.finish_activation()
    }

    /// Runs the compiled code. `budget` counts bytecodes, and also limits the machine instructions.
    pub fn run_compiled(
        &mut self,
        schema: &InputSchema,
        input: &TestInput,
        budget: u64,
    ) -> Result<Completion, Failure> {
        self.tracer.start_execution();
        (self.deoptimization, self.has_initialized_class) = (None, false);
        self.reset_state(schema, input, budget)?;
        self.select_slow_paths(input)?;
        self.enter_compiled_code(schema, input)?;
        let mut pending_event = Ok(None);
        loop {
            pending_event = match pending_event {
                Ok(None) => match self.step_to_event(input) {
                    Err(Failure::Stop(stop)) => Err(stop),
                    event => Ok(Some(event?)),
                },
                Ok(Some(ExecutionEvent::Returned)) => {
                    return Ok(Ok(self.machine.read_result(&self.target.descriptor.result)?));
                }
                Ok(Some(ExecutionEvent::Threw { exception, .. })) => return Ok(Err(exception)),
                Ok(Some(ExecutionEvent::Call(site, dispatch))) => {
                    Ok(self.interpret_callee(site.pc, dispatch)?)
                }
                Ok(Some(ExecutionEvent::Safepoint(exit))) => {
                    self.collect_garbage(&exit.arguments)?;
                    self.machine.leave_safepoint(&exit)
                }
                Ok(Some(ExecutionEvent::Deoptimized(DeoptimizationPoint::Trap { .. }))) => {
                    return Ok(self.deoptimize_frame()?);
                }
                Err(StopReason::Missing(MissingInput::Initialization(class)))
                    if self.allocate_after_initialization(&class)? =>
                {
                    Ok(None)
                }
                Err(StopReason::Missing(MissingInput::Initialization(_) | MissingInput::Patch)) => {
                    return Ok(self.deoptimize_frame()?);
                }
                Ok(Some(ExecutionEvent::Deoptimized(_))) => return Err(build_scope_error().into()),
                Err(stop) => return Err(self.classify_stop(stop, input)),
            };
        }
    }

    fn select_slow_paths(&mut self, input: &TestInput) -> Result<(), StopReason> {
        let machine = &mut self.machine;
        if machine.collector.policy == CollectionPolicy::Stress {
            return Ok(());
        }
        if let Some(field) = machine.thread.find_field_address(ThreadField::TlabEnd) {
            let end = if input.has_slow_allocation { 0 } else { machine.heap.open.end };
            machine.engine.store(field, 8, end)?;
        }
        let is_slow = input.has_slow_barriers;
        if self.has_slow_barriers.replace(is_slow) != Some(is_slow) {
            self.marking_flag
                .map_or(Ok(()), |flag| machine.engine.store(flag, 1, is_slow.into()))?;
            machine.reset_cards(is_slow)?;
        }
        Ok(())
    }

    fn enter_compiled_code(
        &mut self,
        schema: &InputSchema,
        input: &TestInput,
    ) -> Result<(), StopReason> {
        let values =
            (0..schema.argument_count).map(|it| self.image.get_root_bits(schema, input, it));
        if !schema.is_osr {
            let arguments: SmallVec<_, 8> =
                self.argument_locations.iter().copied().zip(values).collect();
            return self.machine.enter_method(0, &arguments);
        }
        for (address, bits) in (self.osr_buffer..).step_by(8).zip(values.rev()) {
            self.machine.engine.store(address, 8, bits)?;
        }
        let convention = self.target.get_decoded().method.abi.get_java_convention();
        self.machine
            .enter_method(0, &[(Location::Gpr(convention.integer_registers[0]), self.osr_buffer)])
    }

    fn step_to_event(&mut self, input: &TestInput) -> Result<ExecutionEvent, Failure> {
        let Executor { machine, tracer, image, .. } = self;
        let mut has_exited = false;
        loop {
            match tracer.find_instruction(machine.engine.get_pc()) {
                Some(index) => tracer.observe_instruction(index, machine, image, input)?,
                // The VM has entered one of its stubs, whose accesses only the guards check.
                None if has_exited => machine.restore_guards(),
                None => {}
            }
            let exit = machine.engine.step()?;
            has_exited = exit.is_some();
            if let Some(event) = exit.map_or(Ok(None), |exit| machine.handle_exit(exit))? {
                return Ok(event);
            }
        }
    }

    /// An access far outside an object of the input finds memory that the snapshot may omit.
    fn classify_stop(&self, stop: StopReason, input: &TestInput) -> Failure {
        let is_stray = |access: &Access| {
            let object = self.image.find_object(input, access.base);
            self.tracer.find_instruction(self.machine.engine.get_pc())
                == Some(self.tracer.last_index)
                && self.machine.collector.collection_count == 0
                && object.is_some_and(|it| self.image.addresses[it] == access.base)
                && self.image.find_object(input, access.address) != object
        };
        match (stop, self.tracer.last_access.filter(is_stray)) {
            (StopReason::Missing(_) | StopReason::Fault(_), Some(access)) => {
                Failure::InvalidAccess(access)
            }
            (stop, _) => Failure::Stop(stop),
        }
    }

    /// Runs the interpreter's innermost activation to its end.
    fn finish_activation(&mut self) -> Result<Completion, StopReason> {
        loop {
            match self.interpreter.resume(&mut self.machine)? {
                Event::Returned(bits) => return Ok(Ok(bits)),
                Event::Threw(exception) => return Ok(Err(exception)),
                Event::CollectionNeeded => self.collect_garbage(&[])?,
                Event::Call(..) => unreachable!("the interpreter has no call filter"),
            }
        }
    }

    /// Does nothing but under stress. A full heap stops the next allocation.
    fn collect_garbage(&mut self, arguments: &[Location]) -> Result<(), StopReason> {
        let Executor { machine, interpreter, image, .. } = self;
        if machine.collector.policy != CollectionPolicy::Stress {
            return Ok(());
        }
        let pause = machine.pause_journal();
        let result = machine.collect_garbage(arguments, &mut |visit| {
            interpreter.visit_roots(visit);
            image.addresses.iter_mut().for_each(visit);
        });
        machine.resume_journal(pause);
        result
    }

    fn interpret_callee(
        &mut self,
        pc: Address,
        dispatch: Dispatch,
    ) -> Result<Option<ExecutionEvent>, StopReason> {
        let Executor { machine, interpreter, callees, target, .. } = self;
        let callee = match callees.get(&pc) {
            Some(callee) => callee.clone(),
            None => {
                let call = CallFacts { caller: target.get_decoded(), pc, dispatch, receiver: None };
                let missing =
                    || MissingInput::Callee { name: call.get_display_name(), candidate: None };
                let (named, parameters) =
                    call.get_callee().zip(call.get_parameters()).ok_or_else(missing)?;
                let locations =
                    call.caller.method.abi.get_java_convention().assign_locations(&parameters);
                let resolved = interpreter.resolve_callee(machine, named, call.get_kind())?;
                callees.entry(pc).or_insert(Rc::new((resolved, locations))).clone()
            }
        };
        let arguments = callee.1.iter().map(|&location| machine.read_location(location));
        let arguments = arguments.collect::<Result<SmallVec<_, 8>, _>>()?;
        interpreter.enter_resolved_call(machine, callee.0, &arguments)?;
        self.collect_garbage(&[])?;
        let completion = self.finish_activation()?;
        self.machine.site = None;
        match completion {
            Ok(bits) => self.machine.set_result(bits).map(|()| None),
            Err(exception) => {
                self.machine.throw_exception(exception, Some(self.machine.engine.get_pc()))
            }
        }
    }

    /// Interprets the rest of the call, from the oop map at the pc.
    fn deoptimize_frame(&mut self) -> Result<Completion, StopReason> {
        let (machine, decoded) = (&mut self.machine, self.target.get_decoded());
        let site =
            machine.code.find_return_site(machine.engine.get_pc()).ok_or_else(build_scope_error)?;
        let values = decoded.method.find_safepoint(site.pc).and_then(|it| it.values.as_ref());
        let (values, scope) =
            values.zip(decoded.method.find_scope(site.pc)).ok_or_else(build_scope_error)?;
        self.deoptimization = Some(site.pc);
        let frames = unpack_frames(machine, scope, values)?;
        self.interpreter.enter_frames(
            machine,
            &frames,
            &self.target.descriptor,
            Resumption::Reexecute,
        )?;
        machine.remove_frame(decoded, site.pc)?;
        self.finish_activation()
    }

    /// Completes a runtime call that allocates an instance of the uninitialized `class`, as the VM
    /// does. Returns false if this is no such call, or linking `class` could invalidate the code.
    fn allocate_after_initialization(&mut self, class: &JavaType) -> Result<bool, StopReason> {
        let (machine, decoded) = (&mut self.machine, self.target.get_decoded());
        let is_unrelated = machine.process.classes.get(&class.to_string()).is_some_and(|class| {
            class.interfaces.is_empty() && class.superclass.as_deref() == Some(hierarchy::OBJECT)
        });
        let callee =
            machine.site.and_then(|site| decoded.find_call_site(site.pc)).map(|it| &it.callee);
        let (true, Some(Callee::Runtime(call))) = (is_unrelated, callee) else { return Ok(false) };
        let (Routine::NewInstance, Some((result, _))) = (call.routine, call.result) else {
            return Ok(false);
        };
        self.has_initialized_class = true;
        self.interpreter.initialize_class(machine, class)?;
        let object = machine.new_instance(class)?;
        machine.write_location(result.to_location(decoded.method.abi), object).map(|()| true)
    }
}

fn build_scope_error() -> StopReason {
    let subject = "the scope values of a deoptimization".to_owned();
    MissingInput::Described { subject, help: "use `reheat capture`".to_owned() }.into()
}
