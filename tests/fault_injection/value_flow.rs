//! Follows one value through copies, to decide whether an edit of an oop map is a fault.
//!
//! Like the liveness oracle, it uses the decoder's operand tables, and neither the IR nor the
//! verifier's types. Every approximation errs toward "harmless", which only skips an edit.

use crate::oracle::{AccessKind, LivenessOracle, Storage};
use iced_x86::{ConditionCode, Instruction, Mnemonic, OpKind, Register};
use reheat::internals::analysis::calls::{CallSite, Callee};
use reheat::internals::analysis::cfg::EdgeKind;
use reheat::internals::arch::x86_64::registers::get_gpr;
use reheat::internals::model::{Address, Dispatch, Gpr, Location, Safepoint};
use std::collections::{BTreeSet, HashSet};

/// A definition that reaches a location through copies, encodes and decodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// Zero, or a value that a branch has shown to be zero.
    Null,
    /// The instruction with this index.
    Instruction(usize),
    /// The contents of this storage at an entry point.
    Entry(Storage),
}

impl Origin {
    /// Whether it is the contents of a slot in the method's own frame at entry.
    pub fn is_uninitialized_slot(self) -> bool {
        matches!(self, Origin::Entry(Storage::Stack(..0)))
    }
}

impl LivenessOracle<'_> {
    /// Whether the value in `location` at `safepoint` is needed afterward: by deoptimization, as an
    /// argument, by an instruction other than a copy, or by the collector at a later safepoint.
    pub fn is_used(&mut self, safepoint: &Safepoint, location: Location) -> bool {
        if safepoint.iter_scope_slots().any(|slot| slot.location == location) {
            return true;
        }
        let Some((start, storage)) = self.find_preserved_storage(safepoint.pc, location) else {
            return false;
        };
        let successors = self.get_successors(start, |_| true);
        let mut worklist: Vec<_> = successors.into_iter().map(|index| (index, storage)).collect();
        let mut visited = HashSet::new();
        while let Some((index, current)) = worklist.pop() {
            if !visited.insert((index, current)) {
                continue;
            }
            let is_edited_entry = (index, current) == (start, storage);
            if !is_edited_entry && self.is_in_metadata(index, current)
                || self.is_argument(index, current)
            {
                return true;
            }
            let Some(holders) = self.find_holders_after(index, current) else { return true };
            for next in self.get_successors(index, |kind| kind != EdgeKind::ImplicitException) {
                worklist.extend(holders.iter().map(|&holder| (next, holder)));
            }
            let handlers = self.get_successors(index, |kind| kind == EdgeKind::ImplicitException);
            worklist.extend(handlers.into_iter().map(|handler| (handler, current)));
        }
        false
    }

    /// The storages that hold the value of `storage`, or a pointer derived from it, after instruction
    /// `index`. `None` if that instruction uses the value.
    fn find_holders_after(&mut self, index: usize, storage: Storage) -> Option<Vec<Storage>> {
        use Mnemonic::*;
        let (instruction, access) =
            (self.instructions[index], self.classify_access(index, storage));
        let copy = self.match_copy(index);
        let destination = copy.map(|copy| copy.0).or_else(|| self.get_operand_storage(index, 0));
        let is_address = instruction.mnemonic() != Lea
            && [instruction.memory_base(), instruction.memory_index()]
                .into_iter()
                .any(|register| get_gpr(register).map(Storage::Gpr) == Some(storage));
        let has_immediate = instruction.try_immediate(1).is_ok();
        match (instruction.mnemonic(), access) {
            _ if copy.is_some_and(|copy| copy.1 == storage) => Some(vec![storage, destination?]),
            (_, AccessKind::None) => Some(vec![storage]),
            (_, AccessKind::Overwrite) => Some(Vec::new()),
            _ if is_address => None,
            // The low bits of an address survive a move.
            (Test, _) if has_immediate => Some(vec![storage]),
            (And, _) if has_immediate => Some(Vec::new()),
            (Lea | Add | Shl | Shr, _) => Some(vec![storage, destination?]),
            _ if is_conditional_move(&instruction) => Some(vec![storage, destination?]),
            _ => None,
        }
    }

    /// Whether instruction `index` is a safepoint whose oop map or scope values name `storage`.
    fn is_in_metadata(&self, index: usize, storage: Storage) -> bool {
        let instruction = &self.instructions[index];
        let is_call = instruction.mnemonic() == Mnemonic::Call;
        let pc = if is_call { instruction.next_ip() } else { instruction.ip() };
        let safepoint = self.method.find_safepoint(pc);
        safepoint.filter(|_| self.find_safepoint_instruction(pc) == Some(index)).is_some_and(
            |safepoint| {
                let listed = safepoint.map.iter().map(|entry| entry.location);
                let mut locations =
                    listed.chain(safepoint.iter_scope_slots().map(|slot| slot.location));
                locations.any(|location| self.convert_location(index, location) == Some(storage))
            },
        )
    }

    /// Whether instruction `index` is a call or tail call that passes `storage`.
    fn is_argument(&self, index: usize, storage: Storage) -> bool {
        self.decoded.find_call_site(self.instructions[index].ip()).is_some_and(|call| {
            let mut locations = self.get_argument_locations(call).into_iter();
            locations.any(|location| self.convert_location(index, location) == Some(storage))
        })
    }

    fn get_argument_locations(&self, call: &CallSite) -> Vec<Location> {
        let (abi, safepoint) = (self.method.abi, self.method.find_safepoint(call.next_pc));
        match (&call.callee, safepoint) {
            (Callee::Runtime(contract), _) => {
                contract.inputs.iter().map(|input| input.0.to_location(abi)).collect()
            }
            (Callee::Java(_), Some(Safepoint { call_signature: Some(signature), .. })) => {
                abi.get_java_convention().assign_locations(&signature.parameters)
            }
            (Callee::Java(Dispatch::Static), Some(Safepoint { callee: Some(callee), .. }))
                if !self.method.entries.has_value_convention =>
            {
                abi.get_java_convention().assign_locations(&callee.descriptor.parameters)
            }
            _ => Vec::new(),
        }
    }

    /// Whether `location` holds null on every path to the safepoint at `pc`. Null is valid with either
    /// width, and needs no entry.
    pub fn is_always_null(&mut self, pc: Address, location: Location) -> bool {
        self.find_origins(pc, location).iter().all(|&origin| origin == Origin::Null)
    }

    /// The definitions that reach `location` at the safepoint at `pc`.
    pub fn find_origins(&mut self, pc: Address, location: Location) -> BTreeSet<Origin> {
        let start = self.find_safepoint_instruction(pc);
        let start = start.and_then(|index| Some((index, self.convert_location(index, location)?)));
        let (mut origins, mut visited) = (BTreeSet::new(), HashSet::new());
        let mut worklist = Vec::from_iter(start);
        while let Some((index, storage)) = worklist.pop() {
            if !visited.insert((index, storage)) {
                continue;
            }
            let predecessors = self.get_predecessors(index);
            if storage == Storage::Gpr(Gpr::R12) && self.is_heap_base_zero {
                origins.insert(Origin::Null);
                continue;
            }
            if predecessors.is_empty() {
                origins.insert(Origin::Entry(storage));
            }
            for (previous, kind) in predecessors {
                let sources = match kind {
                    EdgeKind::ImplicitException => Ok(vec![storage]),
                    _ if self.is_null_on_edge(previous, index, storage) => Err(Origin::Null),
                    _ => self.find_sources(previous, storage),
                };
                match sources {
                    Ok(sources) => worklist.extend(sources.into_iter().map(|it| (previous, it))),
                    Err(origin) => _ = origins.insert(origin),
                }
            }
        }
        origins
    }

    /// The storages from which `storage` gets its value in instruction `index`, or else its origin.
    fn find_sources(&mut self, index: usize, storage: Storage) -> Result<Vec<Storage>, Origin> {
        use Mnemonic::*;
        if !self.writes_storage(index, storage) {
            return Ok(vec![storage]);
        }
        let instruction = self.instructions[index];
        let [first, second] = [0, 1].map(|operand| self.get_operand_storage(index, operand));
        let index_register = get_gpr(instruction.memory_index()).map(Storage::Gpr);
        let is_decode = instruction.memory_displacement64() == 0
            && matches!(instruction.memory_base(), Register::R12 | Register::None);
        match instruction.mnemonic() {
            Xor if first == second => Err(Origin::Null),
            Mov if instruction.try_immediate(1).is_ok_and(|value| value == 0) => Err(Origin::Null),
            _ if let Some((destination, source)) = self.match_copy(index)
                && destination == storage =>
            {
                Ok(vec![source])
            }
            _ if is_conditional_move(&instruction)
                && let Some(source) = second =>
            {
                Ok(vec![storage, source])
            }
            Shl | Shr => Ok(vec![storage]),
            Lea if is_decode && let Some(source) = index_register => Ok(vec![source]),
            _ => Err(Origin::Instruction(index)),
        }
    }

    /// Whether the branch at index `branch` goes to `successor` only if `storage` is zero.
    fn is_null_on_edge(&self, branch: usize, successor: usize, storage: Storage) -> bool {
        let is_equal_edge = match self.instructions[branch].condition_code() {
            _ if !self.instructions[branch].is_jcc_short_or_near() => false,
            ConditionCode::e => successor != branch + 1,
            ConditionCode::ne => successor == branch + 1,
            _ => false,
        };
        is_equal_edge && {
            let is_flags_definition =
                |&index: &usize| self.instructions[index].rflags_modified() != 0;
            (0..branch).rfind(is_flags_definition).is_some_and(|index| {
                let test = &self.instructions[index];
                let operands = [0, 1].map(|operand| self.get_operand_storage(index, operand));
                let compares_with_zero = test.try_immediate(1).is_ok_and(|value| value == 0);
                operands[0] == Some(storage)
                    && (test.mnemonic() == Mnemonic::Test && operands[1] == Some(storage)
                        || test.mnemonic() == Mnemonic::Cmp && compares_with_zero)
            })
        }
    }

    /// The destination and the source, if instruction `index` copies within the frame.
    fn match_copy(&self, index: usize) -> Option<(Storage, Storage)> {
        use Mnemonic::*;
        let get_operand = |operand| self.get_operand_storage(index, operand);
        let get_slot = |offset| self.convert_location(index, Location::Stack(offset));
        match self.instructions[index].mnemonic() {
            Mov | Movq | Vmovq | Movd | Vmovd | Movapd | Vmovapd | Movaps | Vmovaps | Movsd
            | Vmovsd | Movss | Vmovss => get_operand(0).zip(get_operand(1)),
            Push => get_slot(-8).zip(get_operand(0)),
            Pop => get_operand(0).zip(get_slot(0)),
            _ => None,
        }
    }

    /// The register or stack slot that is operand number `operand` of instruction `index`.
    fn get_operand_storage(&self, index: usize, operand: u32) -> Option<Storage> {
        let instruction = &self.instructions[index];
        let register = instruction.op_register(operand);
        match instruction.op_kinds().nth(operand as usize)? {
            OpKind::Register if register.is_vector_register() => {
                Some(Storage::Xmm(register.number() as u8))
            }
            OpKind::Register => get_gpr(register).map(Storage::Gpr),
            OpKind::Memory if instruction.memory_index() == Register::None => {
                let height = self.get_register_height(index, instruction.memory_base())?;
                Some(Storage::Stack(instruction.memory_displacement64() as i32 - height))
            }
            _ => None,
        }
    }
}

fn is_conditional_move(instruction: &Instruction) -> bool {
    instruction.condition_code() != ConditionCode::None && instruction.op_count() == 2
}
