//! Relates SSA values that may point to the same object.

use crate::model::RelocationKind;
use crate::verify::dataflow::{DataflowResult, ValueId};
use crate::verify::ops::{InitialType, OpIndex, Opcode};
use crate::verify::type_set::TypeSet;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Objects may be aligned to as much as 256 bytes, but a shift of 7 or more also indexes a card.
const MIN_TABLE_SHIFT: i8 = 7;

/// The values from which `value` gets its object: by a phi, an encoding or an offset.
pub fn iter_pointer_sources(
    dataflow: &DataflowResult,
    value: ValueId,
) -> impl Iterator<Item = ValueId> {
    let values = &dataflow.values;
    let preserves_object = |&op_index: &OpIndex| match dataflow.lowered.ops[op_index].opcode {
        Opcode::Shift(count) => count > -MIN_TABLE_SHIFT,
        opcode => matches!(opcode, Opcode::Truncate | Opcode::Select | Opcode::Add(_)),
    };
    let op_inputs =
        values.get_defining_op(value).filter(preserves_object).map(|it| values.inputs[it]);
    // An index is not a source of the element's address.
    let may_be_pointer = |&input: &ValueId| dataflow.get_type_set(input) != TypeSet::SCALAR;
    let sources = values.iter_phi_inputs(value).chain(op_inputs.into_iter().flatten());
    sources.filter(|source| !source.is_sentinel()).filter(may_be_pointer)
}

/// The indexes of the nearest few micro-ops that `value` is computed from, up to loads and calls.
pub fn collect_defining_ops(
    dataflow: &DataflowResult,
    value: ValueId,
) -> impl Iterator<Item = OpIndex> {
    const MAX_VALUE_COUNT: usize = 16;
    let values = &dataflow.values;
    let mut chain: SmallVec<ValueId, MAX_VALUE_COUNT> = SmallVec::from_iter([value]);
    for index in 0..MAX_VALUE_COUNT {
        let Some(&value) = chain.get(index) else { break };
        let op_inputs = values.get_defining_op(value).map(|op_index| values.inputs[op_index]);
        for input in values.iter_phi_inputs(value).chain(op_inputs.into_iter().flatten()) {
            if chain.len() < MAX_VALUE_COUNT && !input.is_sentinel() && !chain.contains(&input) {
                chain.push(input);
            }
        }
    }
    chain.into_iter().filter_map(|value| values.get_defining_op(value))
}

/// The pointer that the micro-op at `op_index` converts to an index into a table of cards or regions.
pub fn match_table_index(dataflow: &DataflowResult, op_index: OpIndex) -> Option<ValueId> {
    let Opcode::Shift(count) = dataflow.lowered.ops[op_index].opcode else { return None };
    (count <= -MIN_TABLE_SHIFT).then(|| dataflow.values.inputs[op_index][0])
}

/// A partition of the SSA values, in which two pointers to one object are in one set unless the
/// code loads them separately.
pub struct AliasSets {
    /// The representative of each value's set.
    representatives: Vec<usize>,
}

impl AliasSets {
    pub fn compute(dataflow: &DataflowResult) -> AliasSets {
        let value_count = dataflow.values.definitions.len();
        let mut sets = AliasSets { representatives: (0..value_count).collect() };
        let mut values_by_constant = FxHashMap::default();
        for value in (0..value_count).map(ValueId::from_index) {
            iter_pointer_sources(dataflow, value).for_each(|source| sets.unite(value, source));
            // The register allocator rematerializes constants.
            if let Some(address) = find_constant_address(dataflow, value) {
                sets.unite(value, *values_by_constant.entry(address).or_insert(value));
            }
        }
        for index in 0..value_count {
            sets.representatives[index] = sets.find_representative(index);
        }
        sets
    }

    pub fn may_alias(&self, left: ValueId, right: ValueId) -> bool {
        self.representatives[left.index()] == self.representatives[right.index()]
    }

    fn find_representative(&mut self, mut index: usize) -> usize {
        while self.representatives[index] != index {
            self.representatives[index] = self.representatives[self.representatives[index]];
            index = self.representatives[index];
        }
        index
    }

    fn unite(&mut self, left: ValueId, right: ValueId) {
        let [left, right] = [left, right].map(|value| self.find_representative(value.index()));
        self.representatives[left.max(right)] = left.min(right);
    }
}

/// The uncompressed address, if `value` is or may be a constant oop.
fn find_constant_address(dataflow: &DataflowResult, value: ValueId) -> Option<u64> {
    use InitialType::{LargeConstant, NarrowReference, Reference};
    let (lowered, op_index) = (dataflow.lowered, dataflow.values.get_defining_op(value)?);
    let Opcode::Define(Reference | NarrowReference | LargeConstant) = lowered.ops[op_index].opcode
    else {
        return None;
    };
    let instruction = lowered.get_instruction(op_index);
    let immediate = instruction.get_immediate()?.value;
    let mut relocations = lowered.method.get_relocations(instruction.get_range()).iter();
    let relocated = relocations.find_map(|relocation| match &relocation.kind {
        RelocationKind::Oop(Some(constant)) => Some(constant.address),
        _ => None,
    });
    Some(relocated.unwrap_or(immediate))
}
