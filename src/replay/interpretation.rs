//! Passes control between compiled code and the interpreter.
//!
//! While the interpreter runs, the machine's stack pointer and pc are those of the compiled frame that
//! it will return to.

use super::call::Activation;
use super::call_result::get_code_position;
use super::callees::{CallFacts, matches_stub_name};
use super::deoptimization::get_trap_reason;
use super::{
    Deoptimization, ExecutionMode, Interruption, PreparedCall, Stub, unpacking::unpack_frames,
};
use crate::analysis::{DecodedMethod, calls::Callee, scopes::get_safepoint_instruction_pc};
use crate::interpreter::{CallKind, Event, Interpreter, Resumption};
use crate::model::{Address, JavaType, MethodRef};
use crate::vm::{
    ExecutionEvent, InstructionSite, MissingInput, StopReason, ValueSupport, hierarchy,
};
use std::sync::atomic::Ordering;
use wildmatch::WildMatch;

/// Whether a call of `callee` can enter `decoded`.
fn is_code_of(decoded: &DecodedMethod, callee: &MethodRef) -> bool {
    let header = &decoded.method.header;
    header.osr_bci.is_none()
        && header.bare_name() == callee.name
        && header.holder() == callee.holder
        && header.descriptor.as_ref() == Some(&callee.descriptor)
}

impl<'a> PreparedCall<'a> {
    /// Whether the interpreter may be used, and has the bytecode of `class`.
    fn can_interpret(&mut self, class: &str) -> bool {
        let mode = self.context.options.mode;
        // Such a case is about where the compiled code ends.
        let expects_end =
            matches!(self.case.expect.outcome.as_deref(), Some("deoptimized" | "stopped"));
        let is_supported = self.machine.layout.headers.is_some()
            && self.machine.model.value_support == ValueSupport::Absent;
        if mode == ExecutionMode::Compiled || expects_end || !is_supported {
            return false;
        }
        self.create_interpreter();
        self.interpreter.as_ref().is_some_and(|it| it.has_bytecode(class))
    }

    pub(super) fn create_interpreter(&mut self) {
        self.context.has_used_class_library.store(true, Ordering::Relaxed);
        if self.interpreter.is_none() {
            let mode = self.context.options.mode;
            let mut interpreter = Interpreter::new(&self.context.class_library);
            let callable =
                self.machine.code.methods.iter().filter(|_| mode == ExecutionMode::Mixed);
            let methods: Vec<_> = callable.map(|it| it.decoded.clone()).collect();
            let stubs: Vec<_> = self.iter_stubs().collect();
            interpreter.set_call_filter(Box::new(move |callee| {
                methods.iter().any(|it| is_code_of(it, callee))
                    || stubs.iter().any(|it| matches_stub_name(it, &callee.name))
            }));
            interpreter.set_budget(self.context.options.budget);
            self.interpreter = Some(interpreter);
        }
    }

    /// Starts to interpret the replayed method, whose compiled code has just been entered.
    pub(super) fn interpret_method(&mut self) -> Result<(), StopReason> {
        let method = &self.context.decoded.method;
        let (holder, name) =
            (method.header.holder().to_owned(), method.header.bare_name().to_owned());
        let descriptor =
            method.header.descriptor.clone().filter(|_| method.header.osr_bci.is_none());
        let (true, Some(descriptor), Some(interpreter)) =
            (self.can_interpret(&holder), descriptor, &mut self.interpreter)
        else {
            return Err(StopReason::Refused(format!(
                "{} cannot be interpreted",
                method.header.name
            )));
        };
        let kind =
            if method.is_static == Some(false) { CallKind::Special } else { CallKind::Static };
        let arguments: Vec<_> =
            self.arguments.iter().flatten().map(|argument| argument.1).collect();
        self.machine.engine.return_from_call()?;
        self.activations.push(Activation::Interpreted);
        interpreter.enter_call(
            &mut self.machine,
            &MethodRef { holder, name, descriptor },
            kind,
            &arguments,
        )
    }

    /// Starts to interpret the callee of `call`. Returns false if there is no bytecode for it.
    pub(super) fn interpret_callee(&mut self, call: &CallFacts) -> Result<bool, StopReason> {
        let (Some(callee), Some(parameters)) = (call.get_callee(), call.get_parameters()) else {
            return Ok(false);
        };
        if !self.can_interpret(&callee.holder) {
            return Ok(false);
        }
        let locations = call.caller.method.abi.get_java_convention().assign_locations(&parameters);
        let arguments = locations
            .into_iter()
            .map(|it| self.machine.read_location(it))
            .collect::<Result<Vec<_>, _>>()?;
        self.activations.push(Activation::Interpreted);
        if let Some(interpreter) = &mut self.interpreter {
            interpreter.enter_call(&mut self.machine, callee, call.get_kind(), &arguments)?;
        }
        self.collect_under_stress(&[]).map(|()| true)
    }

    /// Continues in the interpreter after an uncommon trap. Returns false if that is not possible.
    pub(super) fn interpret_after_trap(
        &mut self,
        call: InstructionSite,
        request: Option<i32>,
    ) -> Result<bool, StopReason> {
        self.deoptimize_top_frame(
            get_trap_reason(&self.machine, call, request),
            Resumption::Reexecute,
        )
    }

    /// Deoptimizes at a runtime call that would resolve or initialize a class, and otherwise fails
    /// with `stop`.
    pub(super) fn interpret_instead_of_runtime_call(
        &mut self,
        stop: StopReason,
    ) -> Result<(), StopReason> {
        let reason = match stop {
            StopReason::Missing(MissingInput::Patch) => "unloaded",
            StopReason::Missing(MissingInput::Initialization(_)) => "uninitialized",
            _ => return Err(stop),
        };
        let is_at_runtime_call = self.machine.site.is_some_and(|site| {
            let loaded = &self.machine.code.methods[site.method_index];
            loaded.decoded.find_call_site(site.pc).is_some_and(|call| {
                matches!(call.callee, Callee::Runtime(_))
                    && loaded.to_relocated(call.next_pc) == self.machine.engine.get_pc()
            })
        });
        (is_at_runtime_call
            && self.deoptimize_top_frame(reason.to_owned(), Resumption::Reexecute)?)
        .ok_or(stop)
    }

    /// Replaces the top compiled frame by interpreter frames. Returns false, with the frame intact,
    /// if the input lacks its scope values or bytecode.
    fn deoptimize_top_frame(
        &mut self,
        reason: String,
        mut resumption: Resumption,
    ) -> Result<bool, StopReason> {
        let Some(site) = self.machine.code.find_return_site(self.machine.engine.get_pc()) else {
            return Ok(false);
        };
        let decoded = self.machine.get_method(site.method_index).clone();
        let method = &decoded.method;
        let values = method.find_safepoint(site.pc).and_then(|safepoint| safepoint.values.as_ref());
        let (Some(values), Some(scope), Some(descriptor)) =
            (values, method.find_scope(site.pc), &method.header.descriptor)
        else {
            return Ok(false);
        };
        if !self.can_interpret(method.header.holder()) {
            return Ok(false);
        }
        if scope.reexecute && matches!(resumption, Resumption::Return(_)) {
            resumption = Resumption::Reexecute;
        }
        let Some(interpreter) = &mut self.interpreter else { return Ok(false) };
        let frames = unpack_frames(&mut self.machine, scope, values);
        match frames.and_then(|frames| {
            interpreter.enter_frames(&mut self.machine, &frames, descriptor, resumption)
        }) {
            // A log with class files has only part of what a transfer needs.
            Err(StopReason::Missing(_)) if self.context.process.java_runtime.classes.is_empty() => {
                return Ok(false);
            }
            result => result?,
        }
        self.machine.remove_frame(&decoded, site.pc)?;
        self.activations.push(Activation::Interpreted);
        let position =
            get_code_position(&decoded, get_safepoint_instruction_pc(&decoded.code, site.pc));
        match self
            .deoptimizations
            .iter_mut()
            .find(|it| it.position == position && it.reason == reason)
        {
            Some(earlier) => earlier.count += 1,
            None => self.deoptimizations.push(Deoptimization { reason, position, count: 1 }),
        }
        Ok(true)
    }

    /// Runs the innermost activation, which is interpreted, up to its next event.
    pub(super) fn resume_interpreter(&mut self) -> Result<Option<ExecutionEvent>, Interruption> {
        let Some(interpreter) = &mut self.interpreter else { return Ok(None) };
        let result = match interpreter.resume(&mut self.machine)? {
            Event::CollectionNeeded => return Ok(self.collect_garbage(&[]).map(|()| None)?),
            Event::Call(callee, arguments) => {
                return self.call_from_interpreter(&callee, &arguments).map(|()| None);
            }
            Event::Returned(bits) => Ok(bits),
            Event::Threw(exception) => Err(exception),
        };
        if self.activations.pop() == Some(Activation::InterpretedCallee) {
            interpreter.finish_call(result);
            return Ok(None);
        }
        self.machine.site = None;
        let return_address = self.machine.engine.get_pc();
        if interpreter.has_invalidated_code()
            && return_address != self.machine.code.get_exit_address()
        {
            let resumption = result.map_or_else(Resumption::Throw, Resumption::Return);
            let missing = || MissingInput::Described {
                subject: "the scope values of a frame whose code a newly loaded class invalidates"
                    .to_owned(),
                help: "use `reheat capture`".to_owned(),
            };
            return Ok(self
                .deoptimize_top_frame("invalidated".to_owned(), resumption)?
                .then_some(None)
                .ok_or_else(missing)?);
        }
        Ok(match result {
            Ok(bits) => self.machine.set_result(bits).map(|()| None)?,
            Err(exception) => self.machine.throw_exception(exception, Some(return_address))?,
        })
    }

    /// Gives the interpreter the result of the compiled method that it called.
    pub(super) fn return_to_interpreter(&mut self, result: Result<u64, Address>) {
        self.activations.pop();
        self.machine.leave_nested_call();
        self.finish_interpreted_call(result);
    }

    fn finish_interpreted_call(&mut self, result: Result<u64, Address>) {
        self.interpreter.iter_mut().for_each(|interpreter| interpreter.finish_call(result));
    }

    fn call_from_interpreter(
        &mut self,
        callee: &MethodRef,
        arguments: &[u64],
    ) -> Result<(), Interruption> {
        let has_receiver = arguments.len() > callee.descriptor.parameters.len();
        let receiver = has_receiver.then(|| self.machine.read_class(arguments[0]).ok()).flatten();
        let matching = self
            .iter_stubs()
            .enumerate()
            .find(|(_, stub)| self.matches_interpreted_call(stub, callee, receiver.as_ref()));
        if let Some((index, stub)) = matching {
            self.stub_calls[index] += 1;
            if stub.runs.as_ref().is_none_or(|name| !name.starts_with(&callee.get_qualified_name()))
            {
                let result = self.evaluate_interpreted_stub(
                    stub,
                    self.stub_calls[index] - 1,
                    callee,
                    arguments,
                )?;
                self.finish_interpreted_call(result);
                return Ok(());
            }
        }
        let Some(interpreter) = &mut self.interpreter else { return Ok(()) };
        let loaded = self.machine.code.methods.iter().find(|it| is_code_of(&it.decoded, callee));
        match loaded.filter(|_| {
            self.context.options.mode == ExecutionMode::Mixed && !interpreter.has_invalidated_code()
        }) {
            Some(loaded) if let Some(parameters) = loaded.decoded.method.get_parameters() => {
                let locations =
                    loaded.decoded.method.abi.get_java_convention().assign_locations(&parameters);
                let arguments: Vec<_> =
                    locations.into_iter().zip(arguments.iter().copied()).collect();
                self.machine.enter_nested_call(loaded.get_verified_entry(), &arguments)?;
                self.activations.push(Activation::Compiled(callee.descriptor.result.clone()));
            }
            _ => {
                self.activations.push(Activation::InterpretedCallee);
                let kind = if has_receiver { CallKind::Special } else { CallKind::Static };
                interpreter.enter_call(&mut self.machine, callee, kind, arguments)?;
            }
        }
        Ok(())
    }

    fn matches_interpreted_call(
        &self,
        stub: &Stub,
        callee: &MethodRef,
        receiver: Option<&JavaType>,
    ) -> bool {
        let has_class = |(pattern, _): (&str, &str)| {
            let classes = &self.machine.model.classes;
            let ancestors = receiver
                .into_iter()
                .flat_map(|it| hierarchy::iter_ancestors(classes, &it.to_string()));
            ancestors
                .map(|it| it.0)
                .chain([&*callee.holder])
                .any(|it| WildMatch::new(pattern).matches(it))
                || receiver
                    .and_then(|it| hierarchy::is_subtype(classes, it, &JavaType::object(pattern)))
                    == Some(true)
        };
        let has_position = |pattern: &String| {
            let caller = self.interpreter.as_ref().and_then(|it| it.list_frames().pop());
            caller.is_some_and(|it| {
                WildMatch::new(pattern)
                    .matches(&format!("{}@{}", it.position.method, it.position.bci))
            })
        };
        matches_stub_name(stub, &callee.name)
            && stub.call.rsplit_once("::").is_none_or(has_class)
            && stub.at.as_ref().is_none_or(has_position)
    }

    /// The result of the call number `count` of `stub`, or its exception.
    fn evaluate_interpreted_stub(
        &mut self,
        stub: &'a Stub,
        count: usize,
        callee: &MethodRef,
        arguments: &[u64],
    ) -> Result<Result<u64, Address>, Interruption> {
        let (descriptor, name) = (&callee.descriptor, callee.get_qualified_name());
        if let Some(class) = &stub.throws {
            return Ok(Err(self.machine.new_exception(&JavaType::object(class))?));
        }
        if let Some(other) = &stub.runs {
            return Err(StopReason::Refused(format!(
                "a stub cannot redirect the interpreter's call of {name} to {other}"
            ))
            .into());
        }
        let is_floating =
            descriptor.parameters.iter().rev().map(JavaType::is_floating).chain([false]);
        let integers: Vec<_> =
            arguments.iter().rev().zip(is_floating).filter(|it| !it.1).map(|it| *it.0).collect();
        let argument = stub.returns_arg.and_then(|index| integers.into_iter().nth_back(index));
        let given = self
            .build_stub_result(stub, count, Some(&descriptor.result))?
            .map(|(_, bits)| bits)
            .or(argument);
        if given.is_none() && descriptor.result != JavaType::Void {
            self.machine.assume(MissingInput::StubResult(name), "zero or null")?;
        }
        Ok(Ok(given.unwrap_or(0)))
    }
}
