//! Explores a bounded number of paths through a method, depth first.
//!
//! States are never joined. An observation holds if it holds on any one path, and a join would
//! discard the origin of each value that differs between paths.

use super::InferredVmInfo;
use super::observations::UseAnalyzer;
use super::state::AbstractState;
use super::transfer::{evaluate_address, execute_instruction};
use super::value::{AbstractValue, ConstantKind, ObjectKind};
use crate::analysis::calls::{CallSite, Callee, find_call_site};
use crate::analysis::{heap_base::HeapBaseUse, layout_constraints::OopWidth};
use crate::arch::idioms;
use crate::ir::{Code, ControlFlow, Instruction, InstructionIndex};
use crate::model::{Address, EntryKind, Location, Method};
use crate::runtime::{OperandType, Preserves};
use oxc_index::{IndexVec, index_vec};

/// The maximum number of visits to an instruction, each with a different set of loaded values.
const MAX_VISITS: usize = 3;
const ANY_REFERENCE: AbstractValue = AbstractValue::Reference(ObjectKind::Any);

#[derive(Clone, Copy, Default)]
struct Visits {
    count: usize,
    /// [`AbstractState::hash_loads`] at the last visit.
    last_hash: u64,
}

struct Interpreter<'a> {
    method: &'a Method,
    code: &'a Code,
    calls: &'a [CallSite],
    analyzer: UseAnalyzer<'a>,
    visits: IndexVec<InstructionIndex, Visits>,
    worklist: Vec<(InstructionIndex, AbstractState)>,
}

pub fn interpret_method(method: &Method, code: &Code, calls: &[CallSite]) -> InferredVmInfo {
    let mut interpreter = Interpreter {
        method,
        code,
        calls,
        analyzer: UseAnalyzer::new(method, code),
        visits: index_vec![Visits::default(); code.instructions.len()],
        worklist: Vec::new(),
    };
    let may_have_heap_base = HeapBaseUse::classify(method, code) != HeapBaseUse::Allocated;
    if !may_have_heap_base && method.get_registers().reserves_zero_heap_base {
        interpreter.analyzer.vm_info.constraints.oop_width.join_value(OopWidth::Uncompressed);
    }
    let initial_state = AbstractState::new(method, may_have_heap_base);
    interpreter.interpret_entries(initial_state.clone());
    // Handlers and the targets of jump tables have no edge that the interpreter follows.
    for index in code.instructions.indices() {
        if interpreter.visits[index].count == 0 {
            interpreter.interpret_from(index, initial_state.clone());
        }
    }
    interpreter.analyzer.finish()
}

impl Interpreter<'_> {
    fn interpret_entries(&mut self, mut state: AbstractState) {
        let (method, entries) = (self.method, &self.method.entries);
        let receiver = method.abi.get_java_convention().integer_registers[0];
        let is_osr = method.header.osr_bci.is_some();
        if !is_osr {
            if entries.unverified.is_some_and(|entry| entry != entries.verified) {
                state.set_register(receiver, ANY_REFERENCE);
            }
            define_parameters(method, &mut state);
        }
        if let Some(index) = self.code.find_index(entries.verified) {
            self.interpret_from(index, state.clone());
        }
        let unverified_pc =
            entries.unverified.or(entries.scalarized.is_empty().then_some(method.code.start));
        let unverified = unverified_pc.and_then(|pc| self.code.find_index(pc));
        if let Some(index) = unverified.filter(|&index| self.visits[index].count == 0) {
            if !is_osr {
                state.set_register(receiver, ANY_REFERENCE);
                state.set_register(
                    method.get_registers().inline_cache,
                    AbstractValue::Constant(0, ConstantKind::Klass),
                );
            }
            self.interpret_from(index, state);
        }
    }

    fn interpret_from(&mut self, start: InstructionIndex, state: AbstractState) {
        self.worklist.push((start, state));
        while let Some((mut index, mut state)) = self.worklist.pop() {
            while self.record_visit(index, &state) && self.step_instruction(index, &mut state) {
                index += 1;
            }
        }
    }

    fn record_visit(&mut self, index: InstructionIndex, state: &AbstractState) -> bool {
        let Some(visits) = self.visits.get_mut(index) else { return false };
        let hash = state.hash_loads();
        let is_new = visits.count == 0 || visits.count < MAX_VISITS && visits.last_hash != hash;
        if is_new {
            *visits = Visits { count: visits.count + 1, last_hash: hash };
        }
        is_new
    }

    /// Applies the instruction at `index` to `state`. Returns whether control can fall through it.
    fn step_instruction(&mut self, index: InstructionIndex, state: &mut AbstractState) -> bool {
        let instruction = &self.code.instructions[index];
        match instruction.flow {
            ControlFlow::Next if idioms::restores_heap_base(self.code, index) => {
                state.set_register(self.method.get_registers().heap_base, AbstractValue::HeapBase);
            }
            ControlFlow::Next => execute_instruction(&mut self.analyzer, index, state),
            ControlFlow::Call(_) => return self.execute_call(instruction, state),
            ControlFlow::Branch { .. } | ControlFlow::Jump(_) => {
                let target =
                    instruction.get_direct_target().and_then(|pc| self.code.find_index(pc));
                self.worklist.extend(target.map(|target| (target, state.clone())));
            }
            ControlFlow::Return => {
                let descriptor = self.method.header.descriptor.as_ref();
                if descriptor.is_some_and(|descriptor| descriptor.result.is_reference()) {
                    self.analyzer.observe_reference_use(
                        state.get_register(self.method.get_registers().result),
                    );
                }
            }
            ControlFlow::Halt | ControlFlow::Invalid => {}
        }
        matches!(instruction.flow, ControlFlow::Next | ControlFlow::Branch { .. })
    }

    /// Returns whether `call` is known to return.
    fn execute_call(&mut self, call: &Instruction, state: &mut AbstractState) -> bool {
        let Some(site) = find_call_site(self.calls, call.pc) else { return false };
        let (method, abi) = (self.method, self.method.abi);
        if let Some(memory) = call.get_memory_operand() {
            self.analyzer.observe_access(call, &evaluate_address(memory, state));
        }
        self.apply_oop_map(site.next_pc, state);
        let (preserves, result) = match &site.callee {
            Callee::Runtime(contract) if !contract.returns => return false,
            Callee::Runtime(contract) => (
                contract.preserves,
                contract
                    .result
                    .map(|(operand, operand_type)| (operand.to_location(abi), operand_type)),
            ),
            Callee::Java(_) => {
                let returns_oop =
                    method.find_scope(site.next_pc).is_some_and(|scope| scope.returns_oop);
                let result =
                    (Location::Gpr(self.method.get_registers().result), OperandType::Reference);
                (Preserves::Java, returns_oop.then_some(result))
            }
            // The call may not return, or may clobber any register.
            Callee::Unknown(_) if site.get_unknown_name(method).is_some() => return false,
            Callee::Unknown(_) => {
                let registers = abi.get_native_convention().integer_registers;
                let arguments = std::array::from_fn(|index| state.get_register(registers[index]));
                self.analyzer.vm_info.leaf_arguments.insert(call.pc, arguments);
                (Preserves::C, None)
            }
        };
        for &register in method.get_registers().gprs {
            if !preserves.is_preserved(register, abi)
                && state.get_register(register) != AbstractValue::HeapBase
            {
                state.set_register(register, AbstractValue::Unknown);
            }
        }
        if let Some((location, operand_type)) = result {
            let is_reference = operand_type == OperandType::Reference;
            state.set_value(
                location,
                if is_reference { ANY_REFERENCE } else { AbstractValue::Unknown },
            );
        }
        true
    }

    fn apply_oop_map(&mut self, pc: Address, state: &mut AbstractState) {
        for entry in self.method.find_safepoint(pc).iter().flat_map(|safepoint| &safepoint.map) {
            let value = state.get_value(entry.location);
            self.analyzer.record_reference_hint(value);
            // The map may itself be wrong, so it only refines values that are not known otherwise.
            if entry.kind == EntryKind::Oop
                && matches!(value, AbstractValue::Unknown | AbstractValue::Integer)
            {
                state.set_value(entry.location, ANY_REFERENCE);
            }
        }
    }
}

fn define_parameters(method: &Method, state: &mut AbstractState) {
    let parameters = method.get_parameters().unwrap_or_default();
    let locations = method.abi.get_java_convention().assign_locations(&parameters);
    for (index, (java_type, location)) in parameters.iter().zip(locations).enumerate() {
        let location = match location {
            Location::Stack(offset) => {
                Location::Stack(offset + method.get_registers().pushed_return_address_size)
            }
            register => register,
        };
        if java_type.is_reference() {
            state.set_value(
                location,
                AbstractValue::Reference(ObjectKind::from_parameter(index, java_type)),
            );
        } else if java_type.primitive_size().is_some_and(|size| size <= 4) {
            state.set_value(location, AbstractValue::Integer);
        }
    }
}
