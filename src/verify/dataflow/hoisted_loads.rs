//! Finds array element loads that are hoisted above their range check and then listed in an oop
//! map.
//!
//! If the index is out of range, such a load reads past the array, and the collector dereferences
//! the result. Correct code also loads with no check at all, or after one check for a whole loop.
//! So a load is reported only if its index is checked against the same array *afterwards*, and
//! nothing before it could have bounded the index.

use super::{DataflowResult, ValueId, type_inference::may_convert_width};
use crate::analysis::cfg::BlockIndex;
use crate::ir::{self, Condition};
use crate::model::{Compiler, OopMapEntry};
use crate::verify::Kind;
use crate::verify::lowered_method::SafepointSite;
use crate::verify::ops::{OpIndex, Opcode, SiteIndex, Storage, UseKind, iter_op_indexes};
use crate::verify::type_set::TypeSet;
use crate::verify::violation::Violation;
use oxc_index::{IndexVec, index_vec};

/// A comparison of an index with an array's length.
struct RangeCheck {
    op_index: OpIndex,
    array: ValueId,
    index: ValueId,
}

pub fn find_hoisted_loads(dataflow: &DataflowResult) -> Vec<Violation> {
    let lowered = dataflow.lowered;
    let collect_entries = |(index, site): (SiteIndex, &'_ SafepointSite)| {
        site.oop_map_entries
            .iter()
            .map(move |&(storage, entry)| (index, storage, entry))
            .collect::<Vec<_>>()
    };
    let is_element = |value: ValueId| {
        get_load_address(dataflow, value).is_some_and(|address| address[1] != ValueId::ABSENT)
    };
    let mut values =
        (ValueId::SENTINEL_COUNT..dataflow.values.definitions.len()).map(ValueId::from_index);
    if lowered.get_compiler() != Compiler::C2
        || !values.any(|value| {
            dataflow.get_type_set(value).intersects(TypeSet::REFERENCE) && is_element(value)
        })
    {
        return Vec::new();
    }
    let canonical = CanonicalValues::compute(dataflow);
    let checks: Vec<_> = lowered
        .ops
        .indices()
        .filter_map(|op_index| match_range_check(dataflow, &canonical, op_index))
        .collect();
    let check_entry = |(site, storage, entry): (SiteIndex, Storage, OopMapEntry)| {
        let element = Some(canonical.get_canonical(dataflow.get_value_at(site, storage)))
            .filter(|&value| is_element(value))?;
        let (load, address) = (
            dataflow.values.get_defining_op(element)?,
            get_load_address(dataflow, element)?.map(|value| canonical.get_canonical(value)),
        );
        let matching_checks: Vec<OpIndex> = checks
            .iter()
            .filter(|check| [check.array, check.index] == address)
            .map(|check| check.op_index)
            .collect();
        matching_checks.first().filter(|_| !may_be_bounded(dataflow, &canonical, load, address))?;
        let find_path = |from: OpIndex, goal: Option<OpIndex>| {
            find_unchecked_path(dataflow, from, &matching_checks, goal)
        };
        let safepoint_op = lowered.sites[site].op_index;
        let block_path =
            find_path(load, Some(safepoint_op)).and_then(|_| find_path(safepoint_op, None))?;
        let check = matching_checks
            .iter()
            .copied()
            .find(|&check| Some(&lowered.get_block_index(check)) == block_path.last())?;
        let location = entry.location;
        let message = format!(
            "the oop map says `{entry}`, but `{location}` holds an array element whose index has not been checked"
        );
        let label_op = |op_index: OpIndex, label: &str| {
            Some((lowered.ops[op_index].instruction_index, label.into()))
        };
        Some(Violation {
            origin: label_op(load, "the element is loaded here, perhaps from outside the array"),
            stale_use: label_op(check, "its index is not checked until here"),
            block_path,
            out_of_bounds_load: Some(load),
            ..Violation::new(Kind::NotAnOop, site, location, message)
        })
    };
    lowered.sites.iter_enumerated().flat_map(collect_entries).filter_map(check_entry).collect()
}

/// The shortest path of blocks from the micro-op `from` to the micro-op `goal` that passes none of
/// `checks`. Without `goal`, the path to the nearest check.
fn find_unchecked_path(
    dataflow: &DataflowResult,
    from: OpIndex,
    checks: &[OpIndex],
    goal: Option<OpIndex>,
) -> Option<Vec<BlockIndex>> {
    let lowered = dataflow.lowered;
    let has_check =
        |block: BlockIndex| checks.iter().any(|&check| lowered.get_block_index(check) == block);
    let is_goal = |block: BlockIndex| {
        goal.map_or_else(|| has_check(block), |goal| lowered.get_block_index(goal) == block)
    };
    let mut queue = vec![(lowered.get_block_index(from), None)];
    let mut is_visited: IndexVec<BlockIndex, _> = index_vec![false; lowered.cfg.blocks.len()];
    for next in 0.. {
        let &(block, _) = queue.get(next)?;
        if is_goal(block) {
            let mut block_path: Vec<_> = std::iter::successors(Some(next), |&index| queue[index].1)
                .map(|index| queue[index].0)
                .collect();
            block_path.reverse();
            return Some(block_path);
        }
        let edges = lowered.cfg.blocks[block].edges.iter().filter(|_| !has_check(block));
        queue.extend(
            edges
                .filter(|edge| !std::mem::replace(&mut is_visited[edge.target], true))
                .map(|edge| (edge.target, Some(next))),
        );
    }
    None
}

fn match_range_check(
    dataflow: &DataflowResult,
    canonical: &CanonicalValues,
    op_index: OpIndex,
) -> Option<RangeCheck> {
    let is_compare = dataflow.lowered.ops[op_index].opcode == Opcode::Use(UseKind::Compare);
    let [left, right] = is_compare
        .then(|| dataflow.values.inputs[op_index].map(|value| canonical.get_canonical(value)))?;
    let block = &dataflow.lowered.cfg.blocks[dataflow.lowered.get_block_index(op_index)];
    // One unsigned comparison checks both ends of the range; Java source has no such operator.
    let (index, length) = match dataflow.lowered.code.instructions[block.instructions.get_last()]
        .get_branch_condition()?
    {
        Condition::AboveOrEqual | Condition::Below => (left, right),
        Condition::Above | Condition::BelowOrEqual => (right, left),
        _ => return None,
    };
    Some(RangeCheck { op_index, array: get_load_object(dataflow, canonical, length)?, index })
}

/// The object that `value` is a field or the length of.
fn get_load_object(
    dataflow: &DataflowResult,
    canonical: &CanonicalValues,
    value: ValueId,
) -> Option<ValueId> {
    let [object, index] = get_load_address(dataflow, value)?;
    (index == ValueId::ABSENT).then(|| canonical.get_canonical(object))
}

/// Whether `index` is computed, or a micro-op before `load` compares it or uses the array's length.
fn may_be_bounded(
    dataflow: &DataflowResult,
    canonical: &CanonicalValues,
    load: OpIndex,
    [array, index]: [ValueId; 2],
) -> bool {
    let may_bound_index = |op_index: OpIndex| {
        let opcode = dataflow.lowered.ops[op_index].opcode;
        let inputs = dataflow.values.inputs[op_index].map(|value| canonical.get_canonical(value));
        let is_length =
            |&input: &ValueId| get_load_object(dataflow, canonical, input) == Some(array);
        match opcode {
            Opcode::Use(UseKind::Compare | UseKind::Number | UseKind::NullTest)
                if inputs.contains(&index) =>
            {
                true
            }
            Opcode::Copy | Opcode::Truncate | Opcode::Use(UseKind::Klass) => false,
            _ => inputs.iter().any(is_length),
        }
    };
    let is_computed = dataflow.values.get_defining_op(index).is_some_and(|op_index| {
        !matches!(dataflow.lowered.ops[op_index].opcode, Opcode::Load(_) | Opcode::Define(_))
    });
    // Micro-ops are in reverse postorder, so each dominator of the load precedes it.
    is_computed
        || dataflow.values.iter_phi_inputs(index).next().is_some()
        || iter_op_indexes(OpIndex::new(0)..load).any(may_bound_index)
}

/// The base and index of the address that `value` was loaded from.
fn get_load_address(dataflow: &DataflowResult, value: ValueId) -> Option<[ValueId; 2]> {
    let load = dataflow.values.get_defining_op(value)?;
    matches!(dataflow.lowered.ops[load].opcode, Opcode::Load(_))
        .then(|| dataflow.values.inputs[load - 1])
}

/// Maps each value to its source, looking through width conversions and redundant phis.
struct CanonicalValues(Vec<ValueId>);

impl CanonicalValues {
    fn compute(dataflow: &DataflowResult) -> CanonicalValues {
        let count = dataflow.values.definitions.len();
        let mut canonical = CanonicalValues((0..count).map(ValueId::from_index).collect());
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for value in (ValueId::SENTINEL_COUNT..count).map(ValueId::from_index) {
                if let Some(equivalent) = canonical
                    .find_equivalent(dataflow, value)
                    .filter(|_| canonical.0[value.index()] == value)
                {
                    (canonical.0[value.index()], changed) = (equivalent, true);
                }
            }
        }
        canonical
    }

    fn find_equivalent(&self, dataflow: &DataflowResult, value: ValueId) -> Option<ValueId> {
        let conversion = dataflow.values.get_defining_op(value).filter(|&op_index| {
            let extends = dataflow
                .lowered
                .get_instruction(op_index)
                .match_op(ir::Opcode::SignExtend(4))
                .is_some()
                && dataflow.lowered.ops[op_index].opcode != Opcode::Load(4);
            extends || may_convert_width(dataflow.lowered, dataflow.lowered.ops[op_index].opcode)
        });
        let inputs = conversion
            .map(|op_index| dataflow.values.inputs[op_index][0])
            .into_iter()
            .chain(dataflow.values.iter_phi_inputs(value));
        let mut others =
            inputs.map(|input| self.get_canonical(input)).filter(|&input| input != value);
        others.next().filter(|&first| !first.is_sentinel() && others.all(|other| other == first))
    }

    fn get_canonical(&self, mut value: ValueId) -> ValueId {
        while self.0[value.index()] != value {
            value = self.0[value.index()];
        }
        value
    }
}
