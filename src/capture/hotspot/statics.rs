//! Finds the static fields that code uses.
//!
//! Code loads a class's mirror as a constant and addresses the field from there. Tracking that value
//! through registers and stack slots selects exactly the fields that are used, so a secret in the
//! next field is not captured. A use that this misses stops a replay; it cannot falsify one.

use crate::analysis::solver::{Analysis, solve};
use crate::ir::{
    Code, ControlFlow, Instruction, InstructionIndex, Opcode, Operand, Register, Target,
};
use crate::model::{Address, Location, REGISTERS};
use smallvec::SmallVec;
use std::collections::BTreeSet;

/// The locations that may hold a mirror, each with the address of its klass.
type MirrorLocations = SmallVec<(Location, Address), 2>;

struct MirrorTracking<'a> {
    code: &'a Code,
    used_fields: BTreeSet<(Address, u32)>,
}

/// The klass and the offset of each field that is addressed from a mirror. `loads` has the pc of each
/// instruction that loads a mirror, and the mirror's klass.
pub fn find_used_statics(code: &Code, loads: &[(Address, Address)]) -> BTreeSet<(Address, u32)> {
    let to_root = |&(pc, klass): &(Address, Address)| {
        let load = code.find_instruction(pc)?;
        let location = get_location(load.ops.first()?.destination)?;
        Some((code.find_index(load.get_next_pc())?, [(location, klass)].into_iter().collect()))
    };
    let mut tracking = MirrorTracking { code, used_fields: BTreeSet::new() };
    if !loads.is_empty() {
        let (count, roots) = (code.instructions.len(), loads.iter().filter_map(to_root));
        solve(&mut tracking, count, code.instructions.indices(), roots);
    }
    tracking.used_fields
}

impl Analysis for MirrorTracking<'_> {
    type Node = InstructionIndex;
    type State = MirrorLocations;

    fn transfer_node(
        &mut self,
        index: InstructionIndex,
        mirrors: &MirrorLocations,
        outputs: &mut Vec<(InstructionIndex, MirrorLocations)>,
    ) {
        let (code, mut next) = (self.code, MirrorLocations::new());
        let instruction = &code.instructions[index];
        for &(location, klass) in mirrors {
            self.used_fields.extend(find_field_offset(instruction, location).map(|it| (klass, it)));
            let copy = instruction.match_op(Opcode::Move);
            let copy = copy.filter(|op| get_location(op.sources[0]) == Some(location));
            next.extend(copy.and_then(|op| get_location(op.destination)).map(|it| (it, klass)));
            next.extend(is_preserved(instruction, location).then_some((location, klass)));
        }
        if !next.is_empty() {
            let successors = iter_successors(instruction).filter_map(|pc| code.find_index(pc));
            outputs.extend(successors.map(|successor| (successor, next.clone())));
        }
    }

    fn join_state(
        &mut self,
        _: InstructionIndex,
        mirrors: &mut MirrorLocations,
        incoming: MirrorLocations,
    ) -> bool {
        let count = mirrors.len();
        for mirror in incoming {
            if !mirrors.contains(&mirror) {
                mirrors.push(mirror);
            }
        }
        mirrors.len() > count
    }
}

/// The offset at which `instruction` addresses the object in `location`.
fn find_field_offset(instruction: &Instruction, location: Location) -> Option<u32> {
    match instruction.get_memory_operand() {
        Some(memory) if memory.base.map(Location::Gpr) == Some(location) => {
            Some(memory.displacement as u32)
        }
        // Shenandoah's barrier takes the field's address, which C2 may compute in place.
        _ => {
            let add = instruction.match_op(Opcode::Add)?;
            let offset = add.sources[1].as_constant()?;
            (get_location(add.sources[0]) == Some(location)).then_some(offset as u32)
        }
    }
}

fn get_location(operand: Operand) -> Option<Location> {
    match operand {
        Operand::Register(Register::Gpr(register)) => Some(Location::Gpr(register)),
        Operand::Register(Register::Vector(number)) => Some(Location::Xmm(number)),
        Operand::Memory(memory) => {
            Some(Location::Stack(memory.get_offset_from(REGISTERS.stack_pointer)? as i32))
        }
        _ => None,
    }
}

fn is_preserved(instruction: &Instruction, location: Location) -> bool {
    match instruction.is_call() {
        // Code never reads a register that a call has clobbered, but it does read the result.
        true => location != Location::Gpr(REGISTERS.result),
        false => instruction.ops.iter().all(|op| get_location(op.destination) != Some(location)),
    }
}

fn iter_successors(instruction: &Instruction) -> impl Iterator<Item = Address> {
    let next = Some(instruction.get_next_pc());
    let successors = match instruction.flow {
        ControlFlow::Next | ControlFlow::Call(_) => [next, None],
        ControlFlow::Branch { target, .. } => [next, Some(target)],
        ControlFlow::Jump(Target::Direct(target)) => [Some(target), None],
        _ => [None, None],
    };
    successors.into_iter().flatten()
}
