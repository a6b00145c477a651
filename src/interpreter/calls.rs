//! The outer loop: calls, returns, and unwinding.

use super::decoder::DecodedCode;
use super::error::{Abrupt, Outcome, build_bytecode_error, build_unsupported_error};
use super::execution::MAX_FRAME_COUNT;
use super::ids::MethodId;
use super::members::CallKind;
use super::runtime::{Event, Frame, Implementation, Runtime, Step};
use super::value::ValueKind;
use crate::model::access_flags::{NATIVE, STATIC, SYNCHRONIZED};
use crate::model::{Address, MethodRef};
use crate::vm::StopReason;
use smallvec::SmallVec;

/// Each upcall takes stack of the host's thread.
const MAX_UPCALL_DEPTH: usize = 100;
/// 256 MiB of slots.
const MAX_STACK_SIZE: usize = 1 << 25;

impl Runtime<'_, '_, '_> {
    /// Runs the innermost activation from `step` on.
    pub fn run(&mut self, mut step: Step) -> Result<Event, StopReason> {
        let is_upcall = self.state.upcall_depth > 0;
        loop {
            let has_frames = !self.state.get_active_frames().is_empty();
            step = Step::from_outcome(match step {
                Step::Execute => self.execute_frame(),
                Step::Call(method) if self.is_announced(method) => {
                    let arguments = self.pop_arguments(method).into_iter().collect();
                    self.state.awaited_results.push(self.state.methods[method].signature.result);
                    return Ok(Event::Call(self.get_method_ref(method), arguments));
                }
                Step::Call(method) | Step::Enter(method) => self.enter_method(method),
                Step::Return(kind, bits) if has_frames => {
                    self.state.push_value(kind, bits);
                    self.state.get_top_frame().pc += 1;
                    // Every allocation by an instruction or a native method ends here.
                    if !is_upcall && self.heap.is_collection_due() {
                        return Ok(Event::CollectionNeeded);
                    }
                    Ok(Step::Execute)
                }
                Step::Throw(exception) if has_frames => self.unwind_frame(exception),
                Step::Return(_, bits) => return Ok(self.end_activation(Event::Returned(bits))),
                Step::Throw(exception) => return Ok(self.end_activation(Event::Threw(exception))),
            })?;
        }
    }

    fn is_announced(&self, method: MethodId) -> bool {
        self.state.methods[method].is_external && self.state.upcall_depth == 0
    }

    fn end_activation(&mut self, event: Event) -> Event {
        self.state.stack_top = self.state.activations.pop().map_or(0, |it| it.stack_start);
        event
    }

    /// The method that a call from outside names.
    pub fn resolve_callee(&mut self, callee: &MethodRef, kind: CallKind) -> Outcome<MethodId> {
        let method = self.resolve_method_ref(callee)?;
        if self.has_method_flag(method, STATIC) != (kind == CallKind::Static) {
            let cause = "the call and the method differ in being static";
            return Err(build_bytecode_error(self.state.get_method_name(method), cause).into());
        }
        Ok(method)
    }

    /// Pushes the arguments of a call from outside, and selects its method.
    pub fn prepare_call(
        &mut self,
        mut method: MethodId,
        kind: CallKind,
        arguments: &[u64],
    ) -> Outcome<Step> {
        self.push_arguments(method, arguments)?;
        match kind {
            CallKind::Static => self.initialize_class(self.state.methods[method].holder)?,
            _ => self.require_non_null(arguments[0])?,
        }
        if kind == CallKind::Virtual {
            method = self.select_method(arguments[0], method)?;
        }
        Ok(Step::Enter(method))
    }

    /// Runs `method` to its end. No object moves meanwhile.
    pub fn call_method(&mut self, method: MethodId, arguments: &[u64]) -> Outcome<u64> {
        if self.state.upcall_depth == MAX_UPCALL_DEPTH {
            let feature =
                format!("over {MAX_UPCALL_DEPTH} nested initializers and reflective calls");
            return Err(build_unsupported_error(feature).into());
        }
        self.state.push_activation();
        self.push_arguments(method, arguments)?;
        self.state.upcall_depth += 1;
        let event = self.run(Step::Enter(method));
        self.state.upcall_depth -= 1;
        match event? {
            Event::Returned(bits) => Ok(bits),
            Event::Threw(exception) => Err(Abrupt::Throw(exception)),
            other => unreachable!("an upcall does not yield {other:?}"),
        }
    }

    fn push_arguments(&mut self, method: MethodId, arguments: &[u64]) -> Outcome<()> {
        let parameters = self.state.methods[method].signature.parameters.clone();
        if parameters.len() != arguments.len() {
            let cause = format!("it takes {} arguments, not {}", parameters.len(), arguments.len());
            return Err(build_bytecode_error(self.state.get_method_name(method), cause).into());
        }
        parameters
            .into_iter()
            .zip(arguments)
            .for_each(|(kind, &it)| self.state.push_value(kind, it));
        Ok(())
    }

    pub fn pop_arguments(&mut self, method: MethodId) -> SmallVec<u64, 8> {
        let signature = &self.state.methods[method].signature;
        self.state.stack_top -= signature.parameter_slot_count;
        let mut next_index = self.state.stack_top;
        let read = |kind: &ValueKind| {
            let bits = kind.read(&self.state.stack, next_index);
            next_index += kind.get_slot_count();
            bits
        };
        signature.parameters.iter().map(read).collect()
    }

    /// Calls `method`, whose arguments are on the stack.
    fn enter_method(&mut self, method: MethodId) -> Outcome<Step> {
        self.state.budget -= 1;
        match self.state.methods[method].implementation {
            _ if self.state.budget < 0 => Err(StopReason::OutOfBudget.into()),
            Implementation::Bytecode => self.enter_bytecode(method),
            Implementation::Native(row) => {
                let arguments = self.pop_arguments(method);
                let kind = self.state.methods[method].signature.result;
                Ok(Step::Return(kind, kind.normalize(self.call_native(row, method, &arguments)?)))
            }
            Implementation::InvokeBasic => self.invoke_basic(method),
            Implementation::LinkTo { is_virtual } => self.invoke_member(method, is_virtual),
            Implementation::Absent => {
                let name = self.state.get_method_name(method);
                Err(match self.has_method_flag(method, NATIVE) {
                    true => build_unsupported_error(format!("the native method {name}")).into(),
                    false => build_bytecode_error(name, "it is abstract").into(),
                })
            }
        }
    }

    fn enter_bytecode(&mut self, method: MethodId) -> Outcome<Step> {
        if self.state.frames.len() >= MAX_FRAME_COUNT || self.state.stack_top > MAX_STACK_SIZE {
            return Err(self.throw_without_message("java.lang.StackOverflowError"));
        }
        let callee = &self.state.methods[method];
        let (holder, parameter_slot_count) = (callee.holder, callee.signature.parameter_slot_count);
        let monitor = match callee.get_declaration().flags & (SYNCHRONIZED | STATIC) {
            0 | STATIC => None,
            SYNCHRONIZED => Some(self.state.peek_reference(parameter_slot_count)),
            _ => Some(self.get_mirror(holder)?),
        };
        self.push_frame(method, self.state.stack_top - parameter_slot_count)?;
        self.state.monitors.extend(monitor);
        Ok(Step::Execute)
    }

    /// Pushes a frame at the start of `method`. Its locals from the stack's top on are zero.
    pub fn push_frame(&mut self, method: MethodId, base: usize) -> Outcome<()> {
        self.decode_method(method)?;
        let DecodedCode { local_count, frame_size, .. } = self.state.methods[method].code;
        self.state.reserve_stack(base + frame_size);
        self.state.stack[self.state.stack_top..base + local_count].fill(0);
        self.state.stack_top = base + local_count;
        let monitor_start = self.state.monitors.len();
        self.state.frames.push(Frame { method, pc: 0, base, monitor_start });
        Ok(())
    }

    pub fn decode_method(&mut self, id: MethodId) -> Outcome<()> {
        let method = &self.state.methods[id];
        if method.code.instructions.is_empty() {
            let declaration = method.get_declaration();
            let code = DecodedCode::decode(&method.class_code, declaration, &method.signature)
                .map_err(|cause| build_bytecode_error(self.state.get_method_name(id), cause))?;
            let has_simple_entry = method.implementation == Implementation::Bytecode
                && !method.is_external
                && !declaration.has_any_flag(SYNCHRONIZED);
            let method = &mut self.state.methods[id];
            (method.code, method.has_simple_entry) = (code, has_simple_entry);
        }
        Ok(())
    }

    pub fn pop_frame(&mut self) {
        if let Some(frame) = self.state.frames.pop() {
            self.state.stack_top = frame.base;
            self.state.monitors.truncate(frame.monitor_start);
        }
    }

    /// Enters the top frame's handler for `exception`, or pops the frame.
    fn unwind_frame(&mut self, exception: Address) -> Outcome<Step> {
        let frame = *self.state.get_top_frame();
        let method = &self.state.methods[frame.method];
        let (holder, class_code, index) = (method.holder, method.class_code.clone(), method.index);
        let bci = method.code.infos[frame.pc].bci;
        let handlers = class_code.methods[index].handlers.iter();
        for handler in handlers.filter(|handler| handler.bci_range.contains(&bci)) {
            if handler.catch_type != 0 {
                let class = self.resolve_class(holder, handler.catch_type)?;
                if !self.is_instance(exception, class)? {
                    continue;
                }
            }
            let code = &self.state.methods[frame.method].code;
            let pc = code.find_instruction(handler.handler_bci).expect("the decoder checked it");
            self.state.stack_top = frame.base + code.local_count;
            self.state.push_value(ValueKind::Reference, exception);
            self.state.get_top_frame().pc = pc.into();
            self.state.budget -= 1;
            return if self.state.budget < 0 {
                Err(StopReason::OutOfBudget.into())
            } else {
                Ok(Step::Execute)
            };
        }
        self.pop_frame();
        Ok(Step::Throw(exception))
    }
}
