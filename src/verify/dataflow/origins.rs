//! Finds where a value comes from, for the label of a finding.

use super::{DataflowResult, Definition, ValueId};
use crate::verify::ops::{InitialType, Opcode};
use crate::verify::type_set::TypeSet;
use crate::verify::violation::LabeledIndex;
use rustc_hash::FxHashSet;

/// `value`, and the values of `types` that it is computed from, nearest first.
pub fn collect_def_chain(
    dataflow: &DataflowResult,
    value: ValueId,
    types: TypeSet,
) -> Vec<ValueId> {
    let values = &dataflow.values;
    let (mut chain, mut visited) = (vec![value], FxHashSet::from_iter([value]));
    let mut next = 0;
    while let Some(&value) = chain.get(next) {
        let operands = values.get_defining_op(value).into_iter().flat_map(|it| values.inputs[it]);
        let inputs = values.iter_phi_inputs(value).chain(operands);
        let inputs = inputs.filter(|&input| dataflow.get_type_set(input).intersects(types));
        chain.extend(inputs.filter(|&input| visited.insert(input)));
        next += 1;
    }
    chain
}

/// The instruction that gives `value` one of `types`.
pub fn find_origin(
    dataflow: &DataflowResult,
    value: ValueId,
    types: TypeSet,
) -> Option<LabeledIndex> {
    let (lowered, values) = (dataflow.lowered, &dataflow.values);
    let is_reference = types.intersects(TypeSet::REFERENCE);
    let mut sources =
        collect_def_chain(dataflow, value, if is_reference { TypeSet::REFERENCE } else { types });
    if types == TypeSet::ADDRESS_BITS {
        // The address became an integer in the earliest of them.
        sources.reverse();
    }
    let describe_source = |&source: &ValueId| match values.get_definition(source) {
        Definition::Incoming { block, .. } | Definition::UnknownLiveIn { block } => {
            Some((lowered.cfg.blocks[block].instructions.start, "arrives"))
        }
        Definition::Op(index) => {
            let op = &lowered.ops[index];
            let verb = match op.opcode {
                _ if lowered.get_instruction(index).is_call() => "is returned",
                Opcode::Load(_) => "is loaded",
                Opcode::Define(InitialType::Reference | InitialType::NarrowReference) => {
                    "is a constant"
                }
                // A change of width is not the origin of a reference.
                _ if is_reference && values.inputs[index].iter().any(|it| sources.contains(it)) => {
                    return None;
                }
                _ => "is made",
            };
            Some((op.instruction_index, verb))
        }
        _ => None,
    };
    let (instruction_index, verb) = sources.iter().find_map(describe_source)?;
    let noun = if is_reference { "reference" } else { "value" };
    Some((instruction_index, format!("the {noun} {verb} here")))
}
