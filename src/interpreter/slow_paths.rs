//! Executes the instructions that the inner loop leaves to the runtime.

use super::error::{Outcome, build_bytecode_error};
use super::execution::{Exit, execute_instructions};
use super::instruction::Instruction;
use super::runtime::{Frame, Runtime, Step};
use super::value::ValueKind::{Reference, Word};
use crate::model::Address;
use crate::vm::StopReason;
use smallvec::SmallVec;

impl Runtime<'_, '_, '_> {
    /// Executes from the top frame's current instruction through the first that needs the runtime.
    pub fn execute_frame(&mut self) -> Outcome<Step> {
        Err(match execute_instructions(self.state, &mut self.heap) {
            Exit::SlowPath if self.state.budget >= 0 => return self.execute_slow_path(),
            Exit::SlowPath | Exit::OutOfBudget => StopReason::OutOfBudget.into(),
            Exit::NullPointer => self.throw_null_pointer(),
            Exit::IndexOutOfBounds { index, length } => self.throw_new(
                "java.lang.ArrayIndexOutOfBoundsException",
                format_args!("Index {index} out of bounds for length {length}"),
            ),
            Exit::DivisionByZero => self.throw_new("java.lang.ArithmeticException", "/ by zero"),
            Exit::Abrupt(abrupt) => abrupt,
        })
    }

    /// Where it only fills a cache, the inner loop executes the instruction again.
    fn execute_slow_path(&mut self) -> Outcome<Step> {
        use Instruction::*;
        let frame = *self.state.get_top_frame();
        match self.state.methods[frame.method].code.instructions[frame.pc] {
            Unresolved(operation, index) => {
                let key = (self.state.methods[frame.method].holder, Some((frame.method, frame.pc)));
                let resolved = self.link_permanently(key, |runtime| {
                    let resolved = runtime.resolve_instruction(frame, operation, index);
                    runtime.stop_at_exception(resolved, "linking an instruction")
                })?;
                self.state.methods[frame.method].code.instructions[frame.pc] = resolved;
            }
            InvokeStatic(method) | InvokeDirect(method) => return Ok(Step::Call(method)),
            InvokeVirtual(method) => {
                let depth = self.state.methods[method].signature.parameter_slot_count;
                return self
                    .select_method(self.state.peek_reference(depth), method)
                    .map(Step::Call);
            }
            InvokeAdapter { adapter, appendix } => {
                let code = &self.state.methods[frame.method];
                let info = code.code.infos[frame.pc];
                if code.get_declaration().bytecode[usize::from(info.bci)] != INVOKE_DYNAMIC {
                    self.peek_non_null(info.popped_count.into())?;
                }
                if let Some(root) = appendix {
                    self.state.push_value(Reference, self.state.roots[root as usize]);
                }
                return Ok(Step::Call(adapter));
            }
            Return(kind) => {
                let bits = self.state.pop_value(kind);
                self.pop_frame();
                return Ok(Step::Return(kind, kind.normalize(bits)));
            }
            New(class) => return Ok(Step::Return(Reference, self.new_instance(class)?)),
            NewArray { class, dimension_count } => {
                let mut lengths: SmallVec<i32, 4> =
                    (0..dimension_count).map(|_| self.state.pop_value(Word) as i32).collect();
                lengths.reverse();
                return Ok(Step::Return(Reference, self.new_array(class, &lengths)?));
            }
            Athrow => return self.peek_non_null(1).map(Step::Throw),
            MonitorEnter => {
                let object = self.peek_non_null(1)?;
                self.state.monitors.push(object);
                self.finish_monitor_operation();
            }
            MonitorExit => {
                let object = self.peek_non_null(1)?;
                let mut held = self.state.monitors[frame.monitor_start..].iter();
                let Some(index) = held.rposition(|&owner| owner == object) else {
                    return Err(
                        self.throw_without_message("java.lang.IllegalMonitorStateException")
                    );
                };
                self.state.monitors.remove(frame.monitor_start + index);
                self.finish_monitor_operation();
            }
            StoreElement(_) => {
                let (array, object) = (self.state.peek_reference(3), self.state.peek_reference(1));
                if !self.is_storable(array, object)? {
                    let java_type = self.heap.read_type(object)?;
                    let name = self.get_external_name(&java_type);
                    return Err(self.throw_new("java.lang.ArrayStoreException", name));
                }
            }
            instruction @ (CheckCast(class) | InstanceOf(class)) => {
                let object = self.state.peek_reference(1);
                if !self.is_instance(object, class)? && instruction == CheckCast(class) {
                    return Err(self.throw_class_cast(object, class));
                }
            }
            Ret(slot) => self.return_from_subroutine(frame, slot)?,
            other => unreachable!("the inner loop executes {other:?}"),
        }
        Ok(Step::Execute)
    }

    fn peek_non_null(&mut self, depth: usize) -> Outcome<Address> {
        match self.state.peek_reference(depth) {
            0 => Err(self.throw_null_pointer()),
            object => Ok(object),
        }
    }

    fn finish_monitor_operation(&mut self) {
        self.state.pop_value(Reference);
        self.state.get_top_frame().pc += 1;
    }

    /// A return address is the index of its `jsr`, as in HotSpot's scope values.
    fn return_from_subroutine(&mut self, frame: Frame, slot: u16) -> Outcome<()> {
        let code = &self.state.methods[frame.method].code;
        let call = code.find_instruction(self.state.stack[frame.base + usize::from(slot)]);
        let target = call.map(usize::from).filter(|&call| {
            matches!(code.instructions[call], Instruction::Jsr(_))
                && code.infos[call].stack_height == code.infos[frame.pc].stack_height
        });
        let cause = "`ret` has no valid return address";
        let target = target
            .ok_or_else(|| build_bytecode_error(self.state.get_method_name(frame.method), cause))?;
        self.state.get_top_frame().pc = target + 1;
        Ok(())
    }
}

const INVOKE_DYNAMIC: u8 = 186;
