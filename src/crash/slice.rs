//! A backward slice on the IR: the definitions that reach a register, through copies, spills and
//! pointer arithmetic. It follows every path, since the input does not say which one ran.

use crate::analysis::cfg::EdgeKind;
use crate::analysis::cfg::{BlockKind, StackHeight};
use crate::analysis::{DecodedMethod, calls::Callee, heap_base::HeapBaseUse, scopes};
use crate::ir::{Instruction, InstructionIndex, MemoryOperand, MicroOp, Opcode, Operand, Register};
use crate::model::{Gpr, Location, RegisterRoles};
use std::collections::{BTreeSet, VecDeque};

/// The number of pairs of an instruction and a location that one slice may visit.
const MAX_STATE_COUNT: usize = 20_000;

/// Where a slice ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition {
    /// The value was in this location at the method's entry.
    Entry(Location),
    /// This instruction loads this many bytes from outside the frame.
    Load(InstructionIndex, MemoryOperand, u8),
    CallResult(InstructionIndex),
    Constant(InstructionIndex),
    /// This instruction computes a number.
    Arithmetic(InstructionIndex),
    /// The path starts at an edge that the input lacks, or the slice reached its limit.
    Unknown,
}

/// A definition, and the safepoints between it and the use.
#[derive(Clone, Debug)]
pub struct ReachingDefinition {
    pub definition: Definition,
    /// Each call or poll of the shortest path, in execution order, and the value's location there.
    pub crossings: Vec<(InstructionIndex, Location)>,
}

/// The value in `location` before the instruction at `index`.
#[derive(Clone)]
struct Query {
    index: InstructionIndex,
    location: Location,
    crossings: Vec<(InstructionIndex, Location)>,
}

/// What an instruction does to the location that a slice follows.
enum Transfer {
    /// The value comes from these locations, before the instruction.
    Continue(Vec<Location>),
    /// It also, or only, comes from a definition.
    Define(Definition, Vec<Location>),
}

pub struct Slicer<'a> {
    pub decoded: &'a DecodedMethod,
    pub has_compressed_oops: bool,
}

impl Slicer<'_> {
    fn get_registers(&self) -> &'static RegisterRoles {
        self.decoded.method.get_registers()
    }

    fn to_location(&self, operand: Operand) -> Option<Location> {
        match operand {
            Operand::Register(Register::Gpr(register)) => Some(Location::Gpr(register)),
            Operand::Register(Register::Vector(number)) => {
                Some((self.get_registers().get_vector)(number))
            }
            Operand::Memory(memory) => Some(Location::Stack(
                memory.get_offset_from(self.get_registers().stack_pointer)?.try_into().ok()?,
            )),
            _ => None,
        }
    }

    /// Whether `memory` decodes a compressed oop in its index register.
    pub fn decodes_oop(&self, memory: MemoryOperand) -> bool {
        self.is_heap_base(memory.base)
    }

    fn is_heap_base(&self, register: Option<Gpr>) -> bool {
        let DecodedMethod { method, code, .. } = self.decoded;
        self.has_compressed_oops
            && register == Some(self.get_registers().heap_base)
            && (self.get_registers().reserves_zero_heap_base
                || HeapBaseUse::classify(method, code) == HeapBaseUse::Reserved)
    }

    /// The registers of `memory` that can hold a pointer. A scaled index is a number.
    pub fn list_pointer_registers(&self, memory: MemoryOperand) -> Vec<Gpr> {
        let base = memory.base.filter(|_| !self.decodes_oop(memory));
        let index = memory.index.and_then(Register::as_gpr);
        base.into_iter().chain(index.filter(|_| base.is_none() || memory.shift == 0)).collect()
    }

    /// The definitions of `register` before the instruction at `index`, nearest first.
    pub fn find_definitions(
        &self,
        index: InstructionIndex,
        register: Gpr,
    ) -> Vec<ReachingDefinition> {
        let first = Query { index, location: Location::Gpr(register), crossings: Vec::new() };
        let (mut pending, mut visited) = (VecDeque::from([first]), BTreeSet::new());
        let mut results: Vec<ReachingDefinition> = Vec::new();
        let mut add_result = |definition, crossings: &[_]| {
            if results.iter().all(|other| other.definition != definition) {
                let crossings = crossings.iter().rev().copied().collect();
                results.push(ReachingDefinition { definition, crossings });
            }
        };
        while let Some(Query { index, location, crossings }) = pending.pop_front() {
            if !visited.insert((index, location)) {
                continue;
            }
            if visited.len() > MAX_STATE_COUNT {
                add_result(Definition::Unknown, &[]);
                break;
            }
            if let Some(definition) = self.find_root_definition(index, location) {
                add_result(definition, &crossings);
            }
            for (previous, has_completed) in self.list_predecessors(index) {
                let mut crossings = crossings.clone();
                let transfer = match has_completed {
                    true => self.apply_instruction(previous, location),
                    false => Transfer::Continue(vec![location]),
                };
                let locations = match transfer {
                    Transfer::Define(definition, locations) => {
                        add_result(definition, &crossings);
                        locations
                    }
                    Transfer::Continue(locations) => {
                        if has_completed && self.is_safepoint(previous) {
                            crossings.push((previous, location));
                        }
                        locations
                    }
                };
                let to_query =
                    |location| Query { index: previous, location, crossings: crossings.clone() };
                pending.extend(locations.into_iter().map(to_query));
            }
        }
        results
    }

    fn is_safepoint(&self, index: InstructionIndex) -> bool {
        let DecodedMethod { method, code, .. } = self.decoded;
        let pc = code.instructions[index].pc;
        scopes::find_safepoint(method, code, pc).is_some()
            || self
                .decoded
                .find_call_site(pc)
                .is_some_and(|it| matches!(it.callee, Callee::Java(_)))
    }

    /// The definition of `location`, if control can enter the graph at `index`.
    fn find_root_definition(
        &self,
        index: InstructionIndex,
        location: Location,
    ) -> Option<Definition> {
        let cfg = self.decoded.get_cfg();
        let block = &cfg.blocks[cfg.get_block_index(index)];
        match block.kind {
            _ if block.instructions.start != index => None,
            BlockKind::Inner => None,
            BlockKind::Entry => Some(Definition::Entry(location)),
            _ => Some(Definition::Unknown),
        }
    }

    /// The instructions that can run just before `index`, each with whether it had its effect.
    fn list_predecessors(&self, index: InstructionIndex) -> Vec<(InstructionIndex, bool)> {
        let cfg = self.decoded.get_cfg();
        let target = cfg.get_block_index(index);
        if cfg.blocks[target].instructions.start != index {
            return vec![(index - 1, true)];
        }
        let sources = cfg.blocks[target].predecessors.iter().map(|&source| &cfg.blocks[source]);
        let edges = sources.flat_map(|source| {
            let edges = source.edges.iter().filter(|edge| edge.target == target);
            edges.map(|edge| {
                (source.instructions.get_last(), edge.kind != EdgeKind::ImplicitException)
            })
        });
        edges.collect()
    }

    /// Maps `location` after the instruction at `index` to the value's sources before it.
    fn apply_instruction(&self, index: InstructionIndex, location: Location) -> Transfer {
        let instruction = &self.decoded.code.instructions[index];
        if instruction.is_call() {
            return match self.find_result_location(instruction) == Some(location) {
                true => Transfer::Define(Definition::CallResult(index), Vec::new()),
                false => Transfer::Continue(vec![location]),
            };
        }
        let defines = |op: &&MicroOp| match op.opcode {
            Opcode::Push => location == Location::Stack(0),
            _ => self.to_location(op.destination) == Some(location),
        };
        match (instruction.ops.iter().find(defines), location) {
            (Some(op), _)
                if !op.iter_read_registers().any(|it| it == Register::Temporary)
                    && !instruction.is_atomic =>
            {
                self.apply_definition(index, op)
            }
            (Some(_), _) => Transfer::Define(Definition::Arithmetic(index), Vec::new()),
            (None, Location::Stack(offset)) => {
                let before = StackHeight::at_entry(&self.decoded.method);
                let heights =
                    before.apply_instruction(instruction).stack_pointer.zip(before.stack_pointer);
                let growth = heights.and_then(|(after, before)| after.checked_sub(before));
                match growth.and_then(|growth| offset.checked_sub(growth)) {
                    Some(offset) => Transfer::Continue(vec![Location::Stack(offset)]),
                    None => Transfer::Define(Definition::Unknown, Vec::new()),
                }
            }
            (None, _) => Transfer::Continue(vec![location]),
        }
    }

    fn find_result_location(&self, call: &Instruction) -> Option<Location> {
        match self.decoded.find_call_site(call.pc).map(|site| &site.callee) {
            Some(Callee::Runtime(routine)) => {
                routine.result.map(|(operand, _)| operand.to_location(self.decoded.method.abi))
            }
            _ => Some(Location::Gpr(self.get_registers().result)),
        }
    }

    fn apply_definition(&self, index: InstructionIndex, op: &MicroOp) -> Transfer {
        use Opcode::*;
        let sources = match (op.opcode, op.sources[0]) {
            (Pop, _) => return Transfer::Continue(vec![Location::Stack(0)]),
            (Move | Push, Operand::Immediate(_)) => {
                return Transfer::Define(Definition::Constant(index), Vec::new());
            }
            (Address, Operand::Memory(memory)) if op.size == 8 => {
                let registers = self.list_pointer_registers(memory);
                if registers.is_empty() {
                    return Transfer::Define(Definition::Constant(index), Vec::new());
                }
                return Transfer::Continue(registers.into_iter().map(Location::Gpr).collect());
            }
            (Move | Push | Select(_), _) if op.size >= 4 => &op.sources[..],
            (Add | Or, _) if op.size == 8 => &op.sources[..],
            (Subtract | And | ShiftLeft | ShiftRight, _) if op.size == 8 => &op.sources[..1],
            _ => return Transfer::Define(Definition::Arithmetic(index), Vec::new()),
        };
        let is_heap_base = |it: &Location| matches!(*it, Location::Gpr(register) if self.is_heap_base(Some(register)));
        let locations = sources.iter().filter_map(|&source| self.to_location(source));
        let locations: Vec<_> = locations.filter(|it| !is_heap_base(it)).collect();
        let loaded = sources.iter().filter(|&&source| self.to_location(source).is_none());
        match loaded.into_iter().find_map(|source| source.as_memory()) {
            Some(memory) => Transfer::Define(Definition::Load(index, memory, op.size), locations),
            None if locations.is_empty() => {
                Transfer::Define(Definition::Constant(index), locations)
            }
            None => Transfer::Continue(locations),
        }
    }
}
