//! Runs the code until an event occurs that the caller must handle.

use super::runtime_calls::{Completion, NULL_POINTER};
use super::{
    CollectionPolicy, InstructionSite, Machine, MissingInput, StopReason, Trampoline, ValueSupport,
    stub_code::is_opaque_call,
};
use super::{breakpoints::Breakpoint, frames::list_reference_arguments};
use crate::analysis::{
    DecodedMethod,
    calls::{CallSite, Callee},
};
use crate::arch::idioms::is_stack_bang;
use crate::engine::{Exit, Observer, PAGE};
use crate::model::{Address, Compiler, Dispatch, JavaType, Location, REGISTERS};
use crate::runtime::{OperandType, Routine, RuntimeCall};

/// About how many emulated instructions fit in the time that one exit to the VM takes.
const EXIT_COST: u64 = 200;

/// The result of [`Machine::resume`].
#[derive(Clone, Debug, PartialEq)]
pub enum ExecutionEvent {
    /// The first frame returned, with its result in the usual register.
    Returned,
    /// This exception left the first frame. It was first thrown at `origin`.
    Threw { exception: Address, origin: Option<InstructionSite> },
    /// The code leaves for the interpreter. The stack pointer is the frame's.
    Deoptimized(DeoptimizationPoint),
    /// A call to a method that is not linked. The stack pointer is the caller's, the arguments are in place,
    /// and the pc is the return address.
    Call(InstructionSite, Dispatch),
    /// The heap should be collected. [`Machine::leave_safepoint`] must follow.
    Safepoint(Box<SafepointExit>),
}

/// A safepoint at which the code has stopped. The stack pointer and pc are those of its oop map.
#[derive(Clone, Debug, PartialEq)]
pub struct SafepointExit {
    /// The references that a call is about to pass.
    pub arguments: Vec<Location>,
    continuation: Continuation,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Continuation {
    Jump(Address),
    Call(Address),
    RuntimeCall(InstructionSite, &'static RuntimeCall),
}

impl Continuation {
    fn into_event(self, arguments: Vec<Location>) -> Option<ExecutionEvent> {
        Some(ExecutionEvent::Safepoint(Box::new(SafepointExit { arguments, continuation: self })))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeoptimizationPoint {
    /// An uncommon trap, or C1's equivalent, with the request that it passes.
    Trap { call: InstructionSite, request: Option<i32> },
    /// A C2 null check whose trap the text does not name. They all lead to one.
    NullCheck(InstructionSite),
}

impl Machine<'_> {
    /// Bounds all later runs together.
    pub fn set_budget(&mut self, instructions: u64) {
        self.engine.set_budget(instructions);
        self.exits_left = (instructions / EXIT_COST).max(instructions.min(10_000));
    }

    pub(super) fn charge_exit(&mut self) -> Result<(), StopReason> {
        self.charge_bytes(0)
    }

    pub(super) fn charge_bytes(&mut self, bytes: u64) -> Result<(), StopReason> {
        self.exits_left =
            self.exits_left.checked_sub(1 + bytes / PAGE).ok_or(StopReason::OutOfBudget)?;
        Ok(())
    }

    /// Runs from the pc, and calls `observer` before every instruction.
    pub fn resume(
        &mut self,
        mut observer: Option<&mut dyn Observer>,
    ) -> Result<ExecutionEvent, StopReason> {
        loop {
            let exit = match observer.as_deref_mut() {
                Some(observer) => self.engine.run_observed(observer)?,
                None => self.run_engine()?,
            };
            if let Some(event) = self.handle_exit(exit)? {
                return Ok(event);
            }
        }
    }

    /// Handles one exit of the engine. `None` means that the code can continue from the pc.
    pub fn handle_exit(&mut self, exit: Exit) -> Result<Option<ExecutionEvent>, StopReason> {
        let pc = self.engine.get_pc();
        let site = if let Exit::Trampoline(index) = exit {
            match self.code.trampolines.get(index as usize) {
                Some(Trampoline::Exit) => return Ok(Some(ExecutionEvent::Returned)),
                Some(&Trampoline::From(site)) => Some(site),
                Some(&Trampoline::Linked { call, callee_index, entry }) => {
                    return self.handle_linked_call(call, callee_index, entry);
                }
                None => None,
            }
        } else {
            self.code.find_site(pc)
        };
        self.site = site.or(self.site);
        self.charge_exit()?;
        match (exit, site) {
            (Exit::Trampoline(_), Some(site)) => self.handle_trampoline(site),
            (Exit::Halt, Some(site)) => self.handle_breakpoint(site),
            (Exit::Halt, None) => Err(self.code.stub_code.get_stop_reason(pc)),
            (Exit::Fault { address, .. }, Some(site)) if self.is_null(address) => {
                self.handle_implicit_exception(site, NULL_POINTER)
            }
            (Exit::Fault { address, .. }, Some(site)) if self.thread.is_stack_guard(address) => {
                self.handle_stack_overflow(site)
            }
            (Exit::Fault { address, .. }, _) if self.try_open_page(address, site.is_none())? => {
                Ok(None)
            }
            (Exit::Fault { .. }, _) => {
                self.step_guarded()?.map_or(Ok(None), |exit| self.handle_exit(exit))
            }
            (Exit::DivideError, Some(site)) => {
                self.handle_implicit_exception(site, "java.lang.ArithmeticException")
            }
            (Exit::Unsupported(instruction), _) => Err(StopReason::Unsupported(instruction)),
            (Exit::OutOfBudget, _) => Err(StopReason::OutOfBudget),
            (Exit::Interrupted, _) => Err(StopReason::Interrupted),
            (Exit::WildJump, None) if self.process.find_segment(pc).is_some() => {
                Err(self.code.stub_code.get_stop_reason(pc))
            }
            _ => Err(StopReason::Fault(format!(
                "control reached {pc:#x}, where no instruction starts"
            ))),
        }
    }

    /// Emulates the instruction that the breakpoint at the pc replaced.
    fn handle_breakpoint(
        &mut self,
        site: InstructionSite,
    ) -> Result<Option<ExecutionEvent>, StopReason> {
        let loaded = &self.code.methods[site.method_index];
        let instruction = loaded.decoded.code.find_instruction(site.pc);
        let (Some(&breakpoint), Some(instruction)) =
            (loaded.breakpoints.get(&site.pc), instruction)
        else {
            return Err(StopReason::Fault(
                "the code reached a `hlt`, which the compiler took to be unreachable".to_owned(),
            ));
        };
        let next_pc = loaded.to_relocated(instruction.get_next_pc());
        let destination = instruction.ops.last().and_then(|op| op.destination.as_gpr());
        let value = match breakpoint {
            Breakpoint::Call(target) if instruction.is_call() => {
                self.engine.enter_call(target, next_pc)?;
                return Ok(None);
            }
            Breakpoint::Call(target) => {
                self.engine.set_pc(target);
                return Ok(None);
            }
            Breakpoint::Poll => return Ok(Continuation::Jump(next_pc).into_event(Vec::new())),
            Breakpoint::ThreadRead(offset) => self.read_thread_field(offset)?,
            Breakpoint::HiddenRelocation(value) => {
                self.assume(MissingInput::HiddenRelocation(value), "a klass that no input has")?;
                value
            }
        };
        if let Some(register) = destination {
            self.engine.set_gpr(register, value);
        }
        self.engine.set_pc(next_pc);
        Ok(None)
    }

    /// The value of the thread's field at `offset`, whose purpose the code does not show.
    fn read_thread_field(&mut self, offset: u32) -> Result<u64, StopReason> {
        let constants = &self.process.facts.constants;
        let is_field = |name: &str| constants.get(name) == Some(&offset.into());
        match self.process.java_runtime.thread {
            Some(thread)
                if is_field("JavaThread::_threadObj") || is_field("JavaThread::_vthread") =>
            {
                self.create_oop_handle(thread)
            }
            // A replay runs on a platform thread, which has no continuation.
            _ if is_field("JavaThread::_cont_entry") => Ok(0),
            _ => self.assume(MissingInput::ThreadField(offset), "zero").map(|()| 0),
        }
    }

    /// Stores in the thread what its breakpoints would load, for code that has none.
    pub(super) fn store_thread_fields(&mut self) -> Result<(), StopReason> {
        let reads = self
            .code
            .methods
            .iter()
            .flat_map(|it| it.decoded.vm_info.unknown_thread_reads.values());
        for offset in reads.copied().collect::<Vec<_>>() {
            if let Ok(value @ 1..) =
                self.with_strict_mode(|machine| machine.read_thread_field(offset))
            {
                self.engine.store(self.thread.address + u64::from(offset), 8, value)?;
            }
        }
        Ok(())
    }

    fn is_null(&self, address: Address) -> bool {
        address < PAGE || address.wrapping_sub(self.layout.get_heap_base()) < PAGE
    }

    fn handle_implicit_exception(
        &mut self,
        site: InstructionSite,
        class: &str,
    ) -> Result<Option<ExecutionEvent>, StopReason> {
        let loaded = &self.code.methods[site.method_index];
        let method = &loaded.decoded.method;
        if let Some(continuation) = method.find_continuation(site.pc) {
            self.engine.set_pc(loaded.to_relocated(continuation));
            return Ok(None);
        }
        match method.header.compiler {
            Compiler::C1 if !method.implicit_exceptions.is_complete => {
                self.throw_new_exception(class, None)
            }
            Compiler::C2 if !method.implicit_exceptions.is_complete && class == NULL_POINTER => {
                Ok(Some(ExecutionEvent::Deoptimized(DeoptimizationPoint::NullCheck(site))))
            }
            _ if class == NULL_POINTER => Err(StopReason::Fault(
                "the code dereferences null, and no null check covers the instruction".to_owned(),
            )),
            _ => Err(StopReason::Fault(
                "a division faults, and no check covers the instruction".to_owned(),
            )),
        }
    }

    /// A method bangs the stack before it builds its frame, so the error is the caller's.
    fn handle_stack_overflow(
        &mut self,
        site: InstructionSite,
    ) -> Result<Option<ExecutionEvent>, StopReason> {
        let decoded = self.get_method(site.method_index);
        if !decoded.code.find_instruction(site.pc).is_some_and(is_stack_bang) {
            return Err(StopReason::Fault("the stack overflows".to_owned()));
        }
        let return_address = self.engine.return_from_call()?;
        self.throw_new_exception("java.lang.StackOverflowError", Some(return_address))
    }

    fn handle_trampoline(
        &mut self,
        site: InstructionSite,
    ) -> Result<Option<ExecutionEvent>, StopReason> {
        let decoded = self.get_method(site.method_index).clone();
        let (Some(call), Some(instruction)) =
            (decoded.find_call_site(site.pc), decoded.code.find_instruction(site.pc))
        else {
            return Err(StopReason::Fault("a trampoline has no call".to_owned()));
        };
        let is_opaque = is_opaque_call(call);
        if let Some(stub) =
            call.target.filter(|&target| is_opaque && self.code.stub_code.has_entry(target))
        {
            self.engine.set_pc(stub);
            return Ok(None);
        }
        // A jump to another function returns for its caller. The VM's own jumps never return.
        let is_tail_call = !matches!(call.callee, Callee::Runtime(runtime) if !runtime.returns);
        if instruction.is_call() || is_tail_call {
            self.engine.return_from_call()?;
        }
        match &call.callee {
            Callee::Java(dispatch) => Ok(Some(ExecutionEvent::Call(site, *dispatch))),
            Callee::Runtime(runtime) if !is_opaque => {
                match self.find_collection_roots(&decoded, call, runtime) {
                    Some(arguments) if instruction.is_call() => {
                        Ok(Continuation::RuntimeCall(site, runtime).into_event(arguments))
                    }
                    _ => self.call_runtime(site, runtime),
                }
            }
            Callee::Runtime(runtime)
                if let Ok(inputs) = self.read_call_inputs(runtime, decoded.method.abi)
                    && self.perform_library_routine(runtime, &inputs)? =>
            {
                Ok(None)
            }
            _ => self.skip_routine(call).map(|()| None),
        }
    }

    /// The reference arguments of `call`, if the heap should be collected before it.
    fn find_collection_roots(
        &self,
        caller: &DecodedMethod,
        call: &CallSite,
        runtime: &RuntimeCall,
    ) -> Option<Vec<Location>> {
        // The routines for value objects have further references in registers, which no map lists.
        let can_collect = runtime.is_safepoint
            && !matches!(
                runtime.routine,
                Routine::BufferValueArguments { .. } | Routine::BufferResult | Routine::Patch
            );
        let is_due = || match self.collector.policy {
            CollectionPolicy::Never => false,
            CollectionPolicy::WhenFull => self.is_collection_due(),
            CollectionPolicy::Stress => true,
        };
        caller.method.find_safepoint(call.next_pc).filter(|_| can_collect && is_due())?;
        let references = runtime.inputs.iter().filter(|input| input.1 == OperandType::Reference);
        Some(references.map(|input| input.0.to_location(caller.method.abi)).collect())
    }

    fn handle_linked_call(
        &mut self,
        call: InstructionSite,
        callee_index: usize,
        entry: Address,
    ) -> Result<Option<ExecutionEvent>, StopReason> {
        self.site = Some(call);
        self.charge_exit()?;
        let callee = &self.code.methods[callee_index];
        let method = &callee.decoded.method;
        let parameters = method.get_entry_parameters(callee.to_original(entry));
        // A text log does not show whether the verified entry takes value objects as their fields.
        let is_known =
            self.model.value_support == ValueSupport::Absent || !self.process.memory.is_empty();
        let Some(parameters) = parameters.filter(|_| is_known) else {
            self.engine.set_pc(entry);
            return Ok(None);
        };
        let arguments = list_reference_arguments(method.abi, &parameters);
        self.engine.return_from_call()?;
        Ok(Continuation::Call(entry).into_event(arguments))
    }

    /// Continues after [`ExecutionEvent::Safepoint`]. `None` means that the code can be resumed.
    pub fn leave_safepoint(
        &mut self,
        exit: &SafepointExit,
    ) -> Result<Option<ExecutionEvent>, StopReason> {
        match exit.continuation {
            Continuation::Jump(pc) => self.engine.set_pc(pc),
            Continuation::Call(entry) => self.engine.enter_call(entry, self.engine.get_pc())?,
            Continuation::RuntimeCall(site, call) => return self.call_runtime(site, call),
        }
        Ok(None)
    }

    fn skip_routine(&mut self, call: &CallSite) -> Result<(), StopReason> {
        let name = match &call.callee {
            Callee::Runtime(runtime) => format!("`{}`", runtime.name),
            Callee::Unknown(Some(name)) if !name.is_empty() => format!("`{name}`"),
            _ => "with no name".to_owned(),
        };
        self.assume(
            MissingInput::Routine { name, target: call.target.unwrap_or(0) },
            "it does nothing and returns zero",
        )?;
        self.set_result(0)
    }

    /// Performs a runtime call. The stack pointer is as it was before the call, and the pc is its return address.
    pub fn call_runtime(
        &mut self,
        site: InstructionSite,
        call: &RuntimeCall,
    ) -> Result<Option<ExecutionEvent>, StopReason> {
        let abi = self.get_method(site.method_index).method.abi;
        let inputs = self.read_call_inputs(call, abi)?;
        let first = inputs.first().copied();
        match call.routine {
            Routine::Deoptimize => {
                let request = first.map(|request| request as i32);
                Ok(Some(ExecutionEvent::Deoptimized(DeoptimizationPoint::Trap {
                    call: site,
                    request,
                })))
            }
            Routine::HandleException => {
                self.throw_exception(first.unwrap_or(0), inputs.get(1).copied())
            }
            Routine::Unwind => {
                let return_address = self.engine.return_from_call()?;
                self.throw_exception(first.unwrap_or(0), Some(return_address))
            }
            Routine::Patch => Err(MissingInput::Patch.into()),
            // A static method's entry barrier goes here until its class is initialized.
            Routine::Unreachable if call.name == "wrong_method" => {
                let holder = self.get_method(site.method_index).method.header.holder();
                Err(MissingInput::Initialization(JavaType::object(holder)).into())
            }
            Routine::ResultHandler => self.call_result_handler(site).map(|()| None),
            Routine::BufferResult => {
                let object = self.buffer_result(abi, None)?;
                self.engine.set_gpr(REGISTERS.result, object);
                Ok(None)
            }
            Routine::BufferValueArguments { has_receiver } => {
                let buffers = self.buffer_arguments(site, has_receiver)?;
                self.engine.set_gpr(REGISTERS.result, buffers);
                Ok(None)
            }
            Routine::Unreachable | Routine::ReturnPoll => Err(StopReason::Fault(format!(
                "the code calls {}, which correct code does not reach here",
                call.name
            ))),
            routine => match self.perform_routine(routine, &inputs)? {
                Completion::ThrowsObject(exception) => {
                    self.throw_exception(exception, Some(self.engine.get_pc()))
                }
                Completion::Throws(class) => {
                    self.throw_new_exception(class, Some(self.engine.get_pc()))
                }
                Completion::Returned(value) => {
                    call.result.map_or(Ok(()), |(operand, _)| {
                        self.write_location(operand.to_location(abi), value)
                    })?;
                    Ok(None)
                }
            },
        }
    }
}
