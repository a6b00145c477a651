//! Unwinds an exception through compiled frames.

use super::{ExecutionEvent, InstructionSite, Machine, MissingInput, StopReason};
use crate::analysis::{DecodedMethod, calls::Callee, cfg::BlockKind, vm_inference::ThreadField};
use crate::ir::{ControlFlow, InstructionIndex, MicroOp, Opcode, Target};
use crate::model::{Address, CatchType, Compiler, Handler, JavaType, REGISTERS};
use crate::runtime::Routine;

/// The bytecode index that C2 gives the code which tests an exception's type by itself.
const CATCH_ALL: i32 = -1;

impl Machine<'_> {
    /// Throws a new exception of this class. See [`Machine::throw_exception`].
    pub fn throw_new_exception(
        &mut self,
        class: &str,
        throwing_pc: Option<Address>,
    ) -> Result<Option<ExecutionEvent>, StopReason> {
        let exception = self.new_exception(&JavaType::object(class))?;
        self.exceptions.thrown = None;
        self.throw_exception(exception, throwing_pc)
    }

    /// Throws in the top frame, at the safepoint loaded at `throwing_pc`. Without one it
    /// is thrown at the instruction that last exited to the VM. `None` means that a handler took it.
    pub fn throw_exception(
        &mut self,
        exception: Address,
        mut throwing_pc: Option<Address>,
    ) -> Result<Option<ExecutionEvent>, StopReason> {
        if self.exceptions.thrown.is_none_or(|(earlier, _)| earlier != exception) {
            self.exceptions.thrown = Some((exception, self.site));
        }
        let class = self.read_class(exception)?;
        while throwing_pc != Some(self.code.get_exit_address()) {
            let site = throwing_pc
                .map_or(self.site, |throwing_pc| self.code.find_return_site(throwing_pc));
            let site = site.ok_or_else(|| {
                StopReason::Fault("an exception unwinds into no method".to_owned())
            })?;
            let decoded = self.get_method(site.method_index).clone();
            self.drop_arguments(&decoded, site.pc);
            if let Some(handler) =
                self.find_handler(&decoded, throwing_pc.map(|_| site.pc), &class)?
            {
                self.enter_handler(
                    InstructionSite { method_index: site.method_index, pc: handler },
                    exception,
                )?;
                return Ok(None);
            }
            throwing_pc = Some(self.remove_frame(&decoded, site.pc)?);
        }
        Ok(Some(ExecutionEvent::Threw {
            exception,
            origin: self.exceptions.thrown.and_then(|(_, origin)| origin),
        }))
    }

    fn find_handler(
        &mut self,
        decoded: &DecodedMethod,
        from: Option<Address>,
        class: &JavaType,
    ) -> Result<Option<Address>, StopReason> {
        let missing = || MissingInput::Handlers {
            method: decoded.method.header.name.clone(),
            exception: class.clone(),
        };
        let (Some(table), Some(from)) = (&decoded.method.handlers, from) else {
            let has_none = decoded
                .method
                .handlers
                .as_ref()
                .map_or_else(|| has_only_rethrowing_handlers(decoded), Vec::is_empty);
            if !has_none {
                self.assume(missing(), "it does not")?;
            }
            return Ok(None);
        };
        let mut rows: Vec<&Handler> = table.iter().filter(|handler| handler.from == from).collect();
        rows.sort_by_key(|handler| {
            handler.bci == CATCH_ALL && decoded.method.header.compiler == Compiler::C2
        });
        for handler in rows {
            let catches = match &handler.catches {
                Some(CatchType::Any) => true,
                Some(CatchType::Class(name)) => self.is_subtype(class, &JavaType::object(name))?,
                None if handler.bci == CATCH_ALL => true,
                None => self.assume(missing(), "the first handler does").map(|()| true)?,
            };
            if catches {
                return Ok(Some(handler.to));
            }
        }
        Ok(None)
    }

    /// C2's handlers take the exception in a register, and C1's from the thread.
    fn enter_handler(
        &mut self,
        handler: InstructionSite,
        exception: Address,
    ) -> Result<(), StopReason> {
        self.engine.set_gpr(REGISTERS.exception, exception);
        if let Some(field) = self.thread.find_field_address(ThreadField::Exception) {
            self.engine.store(field, 8, exception)?;
        }
        self.engine.set_pc(self.code.methods[handler.method_index].to_relocated(handler.pc));
        Ok(())
    }
}

/// Whether every handler of a C2 method only passes its exception on, so that it does not matter
/// which one the missing table would pick.
fn has_only_rethrowing_handlers(decoded: &DecodedMethod) -> bool {
    let handlers = decoded.get_cfg().blocks.iter().filter(|block| block.kind == BlockKind::Handler);
    decoded.method.header.compiler == Compiler::C2
        && handlers.into_iter().all(|block| is_rethrow(decoded, block.instructions.start))
}

fn is_rethrow(decoded: &DecodedMethod, mut index: InstructionIndex) -> bool {
    let code = &decoded.code;
    let has_no_visible_effect = |op: &MicroOp| {
        let is_local =
            op.destination.as_memory().is_none_or(|it| it.base == Some(REGISTERS.stack_pointer));
        is_local && matches!(op.opcode, Opcode::Move | Opcode::Add | Opcode::Pop)
    };
    for _ in 0..code.instructions.len() {
        let Some(instruction) = code.instructions.get(index) else { return false };
        if let Some(call) = decoded.find_call_site(instruction.pc) {
            return matches!(call.callee, Callee::Runtime(runtime) if runtime.routine == Routine::Unwind);
        }
        index = match instruction.flow {
            ControlFlow::Next if instruction.ops.iter().all(has_no_visible_effect) => index + 1,
            ControlFlow::Jump(Target::Direct(pc)) if let Some(target) = code.find_index(pc) => {
                target
            }
            _ => return false,
        };
    }
    false
}
