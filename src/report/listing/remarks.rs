//! Remarks on an instruction's operands and implicit control flow.

use super::annotated::AnnotatedListing;
use crate::analysis::calls::{Callee, find_call_site};
use crate::analysis::vm_inference::ThreadField;
use crate::ir::{ControlFlow, Instruction, Opcode, Register};
use crate::model::{
    Address, CatchType, ConstantDetail, ConstantOop, Dispatch, Handler, Location, Metadata,
    RelocationKind, VmProcess,
};
use crate::runtime::Routine;
use crate::vm::{get_trap_reason_name, infer_releases};

impl AnnotatedListing<'_> {
    pub fn list_remarks(&self, instruction: &Instruction) -> Vec<String> {
        let (pc, method) = (instruction.pc, self.method);
        let relocations = method.get_relocations(instruction.get_range()).iter();
        let mut remarks: Vec<String> = relocations
            .filter_map(|relocation| describe_relocation(&relocation.kind, self.process))
            .collect();
        remarks.extend(self.field_names.get(&pc).cloned());
        if instruction.get_direct_target().is_none() {
            remarks.extend(self.find_callee_name(pc));
        }
        remarks.extend(self.describe_relative_operand(instruction));
        remarks.extend(self.describe_thread_operand(instruction).map(str::to_owned));
        remarks.extend(self.describe_uncommon_trap(pc));
        if self.code.patch_sites.binary_search_by_key(&pc, |patch| patch.site.start).is_ok() {
            remarks.push("not patched yet".to_owned());
        }
        if let Some(continuation) = method.find_continuation(pc) {
            remarks.push(format!("a fault continues at {}", self.format_target(continuation)));
        }
        if let Some(safepoint) = self.find_safepoint(pc) {
            let handlers = method.handlers.iter().flatten();
            let handlers = handlers.filter(|handler| handler.from == safepoint.pc);
            remarks.extend(handlers.map(|handler| self.describe_handler(handler)));
        }
        remarks
    }

    fn describe_handler(&self, handler: &Handler) -> String {
        let target = self.format_target(handler.to);
        match (&handler.catches, handler.bci) {
            (Some(CatchType::Class(class)), _) => format!("{class} is caught at {target}"),
            (_, -1) => format!("an exception unwinds through {target}"),
            (_, bci) => format!("an exception may be caught at {target} (bci {bci})"),
        }
    }

    /// The inferred role of the thread's field that `instruction` accesses.
    fn describe_thread_operand(&self, instruction: &Instruction) -> Option<&'static str> {
        let thread = self.method.abi.get_thread_register()?;
        let offset = instruction.get_memory_operand()?.get_offset_from(thread)?;
        let vm_info = self.get_vm_info();
        if vm_info.entry_guards.contains(&instruction.pc) {
            return Some("entry barrier");
        }
        Some(match vm_info.thread_fields.get(&offset.try_into().ok()?)? {
            ThreadField::TlabTop => "TLAB top",
            ThreadField::TlabEnd => "TLAB end",
            ThreadField::PollPage => "polling page",
            ThreadField::Exception => "pending exception",
            ThreadField::LockStackTop { .. } => "top of the lock stack",
            ThreadField::StackLimit => return None,
        })
    }

    /// The reason of the trap request that is loaded before the call at `pc`.
    fn describe_uncommon_trap(&self, pc: Address) -> Option<String> {
        let Callee::Runtime(routine) = find_call_site(&self.calls, pc)?.callee else { return None };
        let input = routine.inputs.first().filter(|_| routine.routine == Routine::Deoptimize)?;
        let Location::Gpr(register) = input.0.to_location(self.method.abi) else { return None };
        let definition = (self.code.get_preceding(self.code.find_index(pc)?).iter().rev())
            .take_while(|instruction| instruction.flow == ControlFlow::Next)
            .find(|instruction| instruction.writes_register(Register::Gpr(register)))?;
        let request = definition.match_op(Opcode::Move)?.sources[0].as_constant()?;
        let releases = infer_releases(self.method, &self.code);
        let reason = get_trap_reason_name(request as i32, &self.process.facts, releases);
        Some(format!("deoptimizes: {reason}"))
    }

    /// The value of a pc-relative operand in the constant section, or else its symbol.
    fn describe_relative_operand(&self, instruction: &Instruction) -> Option<String> {
        let operand = instruction.get_memory_operand()?;
        let address = operand.get_relative_address()?;
        match self.method.constants.get(address, operand.size.into()) {
            Some([]) => Some("in the constants".to_owned()),
            Some(bytes) => Some(self.method.get_instruction_set().format_operand_value(
                &self.method.code,
                instruction.pc,
                bytes,
            )),
            None => self.process.find_symbol(address).map(|symbol| symbol.name.clone()),
        }
    }
}

/// `None` for the kinds that the instruction's own text already shows.
fn describe_relocation(kind: &RelocationKind, process: &VmProcess) -> Option<String> {
    Some(match kind {
        RelocationKind::Oop(Some(object)) => describe_oop(object, process),
        RelocationKind::Oop(None) => "oop, null or not patched yet".to_owned(),
        RelocationKind::Metadata(Metadata::Klass(class)) => format!("klass {class}"),
        RelocationKind::Metadata(Metadata::Method(method)) => {
            format!("method {}", method.get_qualified_name())
        }
        RelocationKind::Metadata(Metadata::MethodData(method)) => {
            format!("profile of {}", method.get_qualified_name())
        }
        RelocationKind::Metadata(Metadata::Unknown) => "metadata".to_owned(),
        RelocationKind::JavaCall(Dispatch::Static) => "static call".to_owned(),
        RelocationKind::JavaCall(Dispatch::OptimizedVirtual) => {
            "virtual call, one target".to_owned()
        }
        RelocationKind::JavaCall(Dispatch::Virtual) => "virtual call".to_owned(),
        RelocationKind::StaticStub => "stub for a call to the interpreter".to_owned(),
        RelocationKind::Poll => "poll".to_owned(),
        RelocationKind::PollReturn => "poll at return".to_owned(),
        RelocationKind::ExternalWord(name) => {
            name.as_deref().unwrap_or("address in the VM").to_owned()
        }
        RelocationKind::Barrier(_) | RelocationKind::PatchableBarrier { .. } => {
            "patched by the collector".to_owned()
        }
        RelocationKind::InternalWord
        | RelocationKind::SectionWord
        | RelocationKind::EntryGuard
        | RelocationKind::FunctionCall(_)
        | RelocationKind::JumpTable(_)
        | RelocationKind::RuntimeCall(_)
        | RelocationKind::PostCallNop => return None,
    })
}

/// A string is quoted only if it is a known literal. Any other may be run-time data, such as a token.
fn describe_oop(object: &ConstantOop, process: &VmProcess) -> String {
    match &object.detail {
        Some(ConstantDetail::Text(text) | ConstantDetail::Printed(text))
            if process.literals.contains(text) =>
        {
            format!("oop \"{text}\"")
        }
        Some(ConstantDetail::Mirror(class)) => format!("oop {class}.class"),
        Some(ConstantDetail::Length(length)) => format!("oop {} of length {length}", object.class),
        _ => format!("oop {}", object.class),
    }
}
