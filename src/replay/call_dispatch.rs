//! What happens at a call that is not linked: it is stubbed, linked or interpreted, or it stops.

use super::build_error::BuildError;
use super::call::LinkRequest;
use super::callees::{CallFacts, CalleeMatch};
use super::{
    Interruption, PreparedCall, Stub,
    types::{self, infer_type},
};
use crate::analysis::DecodedMethod;
use crate::ir::Register;
use crate::model::{Compiler, Dispatch, JavaType, Location, REGISTERS};
use crate::vm::{
    ClassKind, CollectionPolicy, ExecutionEvent, InstructionSite, MissingInput, StopReason,
    ValueSupport, list_reference_arguments,
};

/// How many calls are linked one at a time.
const IMMEDIATE_LINK_COUNT: usize = 8;
/// A run that has made this many calls which can be linked is restarted, since compiled code is faster.
const MAX_DEFERRED_CALLS: usize = 1000;

impl<'a> PreparedCall<'a> {
    /// Handles a call to a method that is not linked.
    pub(super) fn handle_call(
        &mut self,
        site: InstructionSite,
        dispatch: Dispatch,
    ) -> Result<Option<ExecutionEvent>, Interruption> {
        let caller = self.machine.get_method(site.method_index).clone();
        let receiver = match (
            dispatch,
            self.machine
                .engine
                .get_gpr(caller.method.abi.get_java_convention().integer_registers[0]),
        ) {
            (Dispatch::Static, _) => None,
            // C2 checks a direct call's receiver first, so this is a scalarized one without a buffer.
            (Dispatch::OptimizedVirtual, 0) if self.passes_fields(&caller) => {
                let call = CallFacts { caller: &caller, pc: site.pc, dispatch, receiver: None };
                call.get_callee().map(|callee| JavaType::object(&callee.holder))
            }
            (_, 0) => {
                return Ok(self.machine.throw_new_exception(
                    "java.lang.NullPointerException",
                    Some(self.machine.engine.get_pc()),
                )?);
            }
            (_, object) => self.machine.read_class(object).ok(),
        };
        let call = CallFacts { caller: &caller, pc: site.pc, dispatch, receiver };
        let key = (site, call.receiver.clone());
        let known = self.matched_stubs.get(&key).copied();
        let Some(index) = known.or_else(|| {
            self.iter_stubs().position(|stub| call.matches(stub, &self.machine.model.classes))
        }) else {
            return self.call_compiled(site, &call);
        };
        self.matched_stubs.insert(key, index);
        let stub = self.iter_stubs().nth(index).expect("the index is of a stub");
        let count = self.stub_calls[index];
        self.stub_calls[index] += 1;
        if let Some(name) = &stub.runs {
            let unknown = || {
                Interruption::Input(format!(
                    "the stub for `{}` runs {name}, which is not exactly one compiled method of the run",
                    stub.call
                ))
            };
            let index =
                self.context.create_callee_resolver().find_by_name(name).ok_or_else(unknown)?;
            return Err(request_link(site, &call, index, None));
        }
        if stub.returns_arg.is_none() {
            self.collect_under_stress(&[])?;
        }
        if let Some(class) = &stub.throws {
            return Ok(self
                .machine
                .throw_new_exception(class, Some(self.machine.engine.get_pc()))?);
        }
        check_returns(&call)?;
        self.return_from_stub(stub, count, &call)?;
        self.scalarize_result(&call).map(|()| None)
    }

    /// A call that is not linked is a safepoint too.
    pub(super) fn collect_under_stress(
        &mut self,
        arguments: &[Location],
    ) -> Result<(), StopReason> {
        match self.context.options.collection {
            CollectionPolicy::Stress => self.collect_garbage(arguments),
            _ => Ok(()),
        }
    }

    /// Whether `caller` may pass value objects as their fields.
    fn passes_fields(&self, caller: &DecodedMethod) -> bool {
        caller.method.header.compiler == Compiler::C2
            && self.machine.model.value_support != ValueSupport::Absent
    }

    /// Gives the caller the fields of the returned object, if it expects them in registers.
    fn scalarize_result(&mut self, call: &CallFacts) -> Result<(), Interruption> {
        if call.caller.expects_scalarized_result(call.pc) {
            self.machine.unpack_result(call.caller.method.abi)?;
        }
        Ok(())
    }

    /// Each link restarts the run. In a large program it is faster to interpret the callee, and to link
    /// all such calls at once.
    fn defers_links(&self) -> bool {
        self.linked_calls.len() >= IMMEDIATE_LINK_COUNT
            && self.deferred_call_count < MAX_DEFERRED_CALLS
    }

    fn call_compiled(
        &mut self,
        site: InstructionSite,
        call: &CallFacts,
    ) -> Result<Option<ExecutionEvent>, Interruption> {
        let dump = self.context.dump;
        let name = |index: usize| dump.headers()[index].name.clone();
        let callee = self.context.create_callee_resolver().resolve_call(call);
        let prefers_interpreter = match callee {
            CalleeMatch::Certain(_) => !self.can_link || self.defers_links(),
            CalleeMatch::Guess(_) | CalleeMatch::None => true,
            CalleeMatch::Native(_) => false,
        };
        if let CalleeMatch::Certain(index) = callee
            && self.can_link
        {
            let request = build_link_request(site, call, index, None);
            self.deferred_call_count += 1;
            if !self.deferred_links.contains(&request) {
                self.deferred_links.push(request);
            }
        }
        if prefers_interpreter && self.interpret_callee(call)? {
            return Ok(None);
        }
        let candidate = match callee {
            CalleeMatch::Certain(index) => return Err(request_link(site, call, index, None)),
            CalleeMatch::Guess(index) if self.context.options.assume => {
                return Err(request_link(
                    site,
                    call,
                    index,
                    Some(format!("the call to {} runs {}", call.get_display_name(), name(index))),
                ));
            }
            CalleeMatch::Guess(index) => Some(name(index)),
            CalleeMatch::None if self.perform_library_call(call)? => return Ok(None),
            CalleeMatch::Native(native) => {
                if let Some(parameters) =
                    call.get_parameters().filter(|_| !self.passes_fields(call.caller))
                {
                    self.collect_under_stress(&list_reference_arguments(
                        call.caller.method.abi,
                        &parameters,
                    ))?;
                }
                return Ok(self.machine.call_native(
                    native,
                    call.caller.method.abi.get_java_convention().integer_registers,
                )?);
            }
            CalleeMatch::None => None,
        };
        let suffix =
            if call.leads_to_interpreter() { ", which leads to the interpreter" } else { "" };
        self.machine.assume(
            MissingInput::Callee { name: call.get_display_name() + suffix, candidate },
            "it does nothing and returns zero or null",
        )?;
        check_returns(call)?;
        self.machine.set_result(0)?;
        self.scalarize_result(call).map(|()| None)
    }

    /// Performs the call if it is one that LLVM makes of its own accord, and returns whether it was.
    fn perform_library_call(&mut self, call: &CallFacts) -> Result<bool, StopReason> {
        let registers = call.caller.method.abi.get_native_convention().integer_registers;
        let [to, from, length] =
            [0, 1, 2].map(|index| self.machine.engine.get_gpr(registers[index]));
        match call.get_function().map(|function| &*function.name) {
            Some("memcpy" | "memmove") => self.machine.copy_bytes(from, to, length)?,
            Some("memset") => self.machine.fill_elements(to, from, length, 1)?,
            _ => return Ok(false),
        }
        self.machine.write_location(Location::Gpr(REGISTERS.result), to).map(|()| true)
    }

    /// The type and bits of the value that `stub` gives for its call number `count`.
    pub(super) fn build_stub_result(
        &mut self,
        stub: &'a Stub,
        count: usize,
        declared: Option<&JavaType>,
    ) -> Result<Option<(JavaType, u64)>, BuildError> {
        let Some(value) = stub.returns.as_ref().or_else(|| stub.returns_each.as_ref()?.get(count))
        else {
            return Ok(None);
        };
        let java_type =
            declared.cloned().map_or_else(|| infer_type(&value.0), Ok).map_err(BuildError::Input);
        let result = java_type.and_then(|it| Ok((it.clone(), self.build_input(&value.0, &it)?)));
        result
            .map(Some)
            .map_err(|error| error.with_context(format_args!("the stub for `{}`", stub.call)))
    }

    fn return_from_stub(
        &mut self,
        stub: &'a Stub,
        count: usize,
        call: &CallFacts,
    ) -> Result<(), Interruption> {
        let declared = call.get_descriptor().map(|descriptor| &descriptor.result);
        let result = match (self.build_stub_result(stub, count, declared)?, stub.returns_arg) {
            (Some(result), _) => Some(result),
            (None, Some(index)) => {
                let is_identity =
                    |class| self.machine.model.get_class_kind(class) == ClassKind::Identity;
                let has_plain_parameters =
                    call.get_descriptor().is_some_and(|it| it.parameters.iter().all(is_identity))
                        && call.receiver.as_ref().is_none_or(is_identity);
                if self.passes_fields(call.caller)
                    && self.machine.model.value_support == ValueSupport::Enabled
                    && !has_plain_parameters
                {
                    return Err(MissingInput::ScalarizedParameters(call.get_display_name()).into());
                }
                let register =
                    call.caller.method.abi.get_java_convention().integer_registers.get(index);
                let register = register.ok_or_else(|| {
                    Interruption::Input(format!(
                        "the stub for `{}`: only arguments in registers can be returned",
                        stub.call
                    ))
                })?;
                Some((types::get_object_type(), self.machine.engine.get_gpr(*register)))
            }
            (None, None) => None,
        };
        let is_float = result.as_ref().map(|(java_type, _)| java_type.is_floating());
        if count == 0 || result.is_none() && stub.returns_each.is_some() {
            self.check_result(call, is_float)?;
        }
        match result {
            Some((java_type, bits)) => Ok(self.machine.write_location(
                if java_type.is_floating() {
                    REGISTERS.float_result
                } else {
                    Location::Gpr(REGISTERS.result)
                },
                bits,
            )?),
            None => Ok(self.machine.set_result(0)?),
        }
    }

    /// The code must not read a result that the stub does not give.
    fn check_result(&mut self, call: &CallFacts, is_float: Option<bool>) -> Result<(), StopReason> {
        let index = call.caller.code.find_index(call.pc).unwrap_or(0.into());
        let reads = |register, given: bool| !given && call.caller.reads_result(index, register);
        let is_void =
            call.get_descriptor().is_some_and(|descriptor| descriptor.result == JavaType::Void);
        if !is_void
            && (reads(Register::Gpr(REGISTERS.result), is_float == Some(false))
                || reads(Register::Vector(0), is_float == Some(true)))
        {
            self.machine
                .assume(MissingInput::StubResult(call.get_display_name()), "zero or null")?;
        }
        Ok(())
    }
}

/// What follows a call that never returns is some other code.
fn check_returns(call: &CallFacts) -> Result<(), StopReason> {
    match call.get_function().and_then(|function| function.returns) {
        Some(false) => Err(StopReason::Refused(format!(
            "{} never returns; give it a [[stub]] that `throws`",
            call.get_display_name()
        ))),
        _ => Ok(()),
    }
}

fn build_link_request(
    site: InstructionSite,
    call: &CallFacts,
    index: usize,
    guess: Option<String>,
) -> LinkRequest {
    let receiver = call.receiver.clone().filter(|_| call.dispatch == Dispatch::Virtual);
    LinkRequest { call: site, receiver, index, guess }
}

fn request_link(
    site: InstructionSite,
    call: &CallFacts,
    index: usize,
    guess: Option<String>,
) -> Interruption {
    Interruption::Callees(vec![build_link_request(site, call, index, guess)])
}
