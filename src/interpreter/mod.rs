//! Executes JVM bytecode on the heap of a [`Machine`].
//!
//! It is a state machine that its user drives, as the machine is. Each call or deoptimization from
//! outside starts an *activation*, and [`Interpreter::resume`] runs the innermost one. Only `heap`
//! uses the machine. A value is given by its bits, and a reference by its uncompressed address.

mod calls;
mod classes;
mod decoder;
mod deoptimization;
mod error;
mod exceptions;
mod execution;
mod heap;
mod ids;
mod initialization;
mod instruction;
mod library;
mod members;
mod method_handles;
mod mirrors;
mod natives;
mod null_messages;
mod objects;
mod repetition;
mod resolution;
mod runtime;
mod slow_paths;
mod value;

pub use deoptimization::{Resumption, Slot, UnpackedFrame};
pub use library::ClassLibrary;
pub use members::CallKind;
pub use repetition::{EnteredMethod, ResolvedCallee};
pub use runtime::{CallFilter, Event};

use crate::model::{Address, Descriptor, MethodRef};
use crate::vm::{Machine, StopReason};
use heap::Heap;
use runtime::{Runtime, State, Step};

/// The interpreter of one machine. It is of no further use after a stop.
pub struct Interpreter<'a> {
    state: State<'a>,
}

impl<'a> Interpreter<'a> {
    pub fn new(library: &'a ClassLibrary<'a>) -> Self {
        Interpreter { state: State::new(library) }
    }

    /// Sets how many more bytecodes may be executed.
    pub fn set_budget(&mut self, bytecode_count: u64) {
        self.state.budget = bytecode_count.try_into().unwrap_or(i64::MAX);
    }

    /// Selects the callees that are not interpreted but announced by [`Event::Call`]. Set it before
    /// the first activation. It does not apply to static initializers or to linking a call site.
    pub fn set_call_filter(&mut self, filter: CallFilter<'a>) {
        self.state.call_filter = Some(filter);
    }

    /// Whether the input or the class path has a class file for `class`, be it usable or not.
    pub fn has_bytecode(&self, class: &str) -> bool {
        !matches!(self.state.library.find_code(&class.replace('/', ".")), Ok(None))
    }

    /// Starts an activation that calls `callee`. `arguments` start with the receiver.
    pub fn enter_call(
        &mut self,
        machine: &mut Machine,
        callee: &MethodRef,
        kind: CallKind,
        arguments: &[u64],
    ) -> Result<(), StopReason> {
        self.begin_activation(machine, |runtime| {
            let method = runtime.resolve_callee(callee, kind)?;
            runtime.prepare_call(method, kind, arguments)
        })
    }

    /// Runs `callee` to its end, and returns its result or exception. No object moves meanwhile, and
    /// the call filter does not apply.
    pub fn call_method(
        &mut self,
        machine: &mut Machine,
        callee: &MethodRef,
        arguments: &[u64],
    ) -> Result<Result<u64, Address>, StopReason> {
        let mut runtime = Runtime { heap: Heap::new(machine), state: &mut self.state };
        runtime.heap.check_support()?;
        match runtime.resolve_method_ref(callee).and_then(|it| runtime.call_method(it, arguments)) {
            Ok(bits) => Ok(Ok(bits)),
            Err(error::Abrupt::Throw(exception)) => Ok(Err(exception)),
            Err(error::Abrupt::Stop(reason)) => Err(*reason),
        }
    }

    /// Starts an activation with the frames of a deoptimized method, outermost first. `descriptor`
    /// is that of the outermost.
    pub fn enter_frames(
        &mut self,
        machine: &mut Machine,
        frames: &[UnpackedFrame],
        descriptor: &Descriptor,
        resumption: Resumption,
    ) -> Result<(), StopReason> {
        self.begin_activation(machine, |runtime| {
            runtime.push_frames(frames, descriptor, resumption)
        })
    }

    fn begin_activation(
        &mut self,
        machine: &mut Machine,
        prepare: impl FnOnce(&mut Runtime) -> error::Outcome<Step>,
    ) -> Result<(), StopReason> {
        let mut runtime = Runtime { heap: Heap::new(machine), state: &mut self.state };
        runtime.heap.check_support()?;
        runtime.state.push_activation();
        self.state.next_step = Step::from_outcome(prepare(&mut runtime))?;
        Ok(())
    }

    /// Runs the innermost activation until it needs the caller.
    pub fn resume(&mut self, machine: &mut Machine) -> Result<Event, StopReason> {
        let step = std::mem::replace(&mut self.state.next_step, Step::Execute);
        Runtime { heap: Heap::new(machine), state: &mut self.state }.run(step)
    }

    /// Answers the innermost [`Event::Call`] with the callee's result or exception.
    pub fn finish_call(&mut self, result: Result<u64, Address>) {
        let kind = self.state.awaited_results.pop().expect("a call was announced");
        self.state.next_step =
            result.map_or_else(Step::Throw, |bits| Step::Return(kind, kind.normalize(bits)));
    }

    /// Calls `visit` with each reference that the interpreter holds. It may update them.
    pub fn visit_roots(&mut self, visit: &mut dyn FnMut(&mut Address)) {
        self.state.visit_roots(visit);
    }

    /// Whether an object exists of a class that the JVM had not linked, or whose layout is not the
    /// JVM's. Compiled code may have assumed that none does, so it must not run any more.
    pub fn has_invalidated_code(&self) -> bool {
        self.state.has_invalidated_code
    }

    /// The frames of every activation, outermost first, each before its current instruction.
    pub fn list_frames(&self) -> Vec<UnpackedFrame> {
        deoptimization::unpack_frames(&self.state)
    }

    /// A sentence for each value of the environment that the code has read, such as the time.
    pub fn list_inputs(&self) -> Vec<String> {
        self.state.environment_inputs.iter().cloned().collect()
    }
}
