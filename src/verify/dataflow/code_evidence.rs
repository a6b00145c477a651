//! Gives the proof the types that `type_inference` finds for undeclared values, with their widths.

use super::ssa::{Definition, SsaValues, ValueId};
use super::type_inference::{EquivalenceClasses, InferredType, is_allocation_top};
use crate::analysis::cfg::BlockKind;
use crate::model::Compiler;
use crate::verify::liveness::Liveness;
use crate::verify::lowered_method::LoweredMethod;
use crate::verify::ops::{InitialType, OpIndex, Opcode, Storage};
use crate::verify::proof::{TypeEvidence, ValueSource};
use crate::verify::type_set::TypeSet;
use std::cell::OnceCell;

pub struct CodeEvidence<'a> {
    lowered: &'a LoweredMethod<'a>,
    liveness: &'a Liveness,
    values: &'a SsaValues,
    equivalence_classes: &'a OnceCell<EquivalenceClasses>,
    is_uncompressed: OnceCell<Vec<bool>>,
}

impl<'a> CodeEvidence<'a> {
    pub fn new(
        lowered: &'a LoweredMethod<'a>,
        liveness: &'a Liveness,
        values: &'a SsaValues,
        equivalence_classes: &'a OnceCell<EquivalenceClasses>,
    ) -> CodeEvidence<'a> {
        let is_uncompressed = OnceCell::new();
        CodeEvidence { lowered, liveness, values, equivalence_classes, is_uncompressed }
    }

    /// The type that `value` has if it is a reference. `None` if it cannot be one.
    fn get_reference_type(&self, value: ValueId) -> Option<TypeSet> {
        // C1 keeps no reference compressed from one operation to the next.
        let is_c1 = self.lowered.get_compiler() == Compiler::C1;
        let opcode = self.values.get_defining_op(value).map(|index| self.lowered.ops[index].opcode);
        Some(match (self.values.get_definition(value), opcode) {
            (Definition::Incoming { .. }, _) | (_, Some(Opcode::Load(8))) => TypeSet::OOP,
            (_, Some(Opcode::Load(4) | Opcode::Truncate)) => TypeSet::NARROW_OOP,
            (_, Some(Opcode::Load(_))) => return None,
            (_, None | Some(Opcode::Define(InitialType::Unknown))) if is_c1 => TypeSet::OOP,
            _ if self.is_uncompressed.get_or_init(|| self.find_uncompressed_values())
                [value.index()] =>
            {
                TypeSet::OOP
            }
            _ => TypeSet::ANY_WIDTH,
        })
    }

    /// For each value, whether C2 copies it in 64 bits and never decodes it. C2 copies a narrow
    /// reference in 32.
    fn find_uncompressed_values(&self) -> Vec<bool> {
        let (lowered, values) = (self.lowered, self.values);
        let mut is_uncompressed = vec![false; values.definitions.len()];
        if lowered.get_compiler() != Compiler::C2 || lowered.layout.may_shift_by(0) {
            return is_uncompressed;
        }
        let iter_ops = || lowered.ops.iter().zip(&values.inputs);
        for (op, inputs) in iter_ops().filter(|(op, _)| op.opcode == Opcode::Copy) {
            is_uncompressed[inputs[0].index()] |=
                !(op.output.is_vector() && op.inputs[0].is_vector());
        }
        for value in self.iter_wide_trap_live_ins() {
            is_uncompressed[value.index()] = true;
        }
        for (_, inputs) in iter_ops().filter(|(op, _)| matches!(op.opcode, Opcode::Shift(1..))) {
            is_uncompressed[inputs[0].index()] = false;
        }
        is_uncompressed
    }

    /// The values that reach traps by a missing edge, in slots that are only ever stored in 64 bits.
    fn iter_wide_trap_live_ins(&self) -> impl Iterator<Item = ValueId> {
        let (lowered, values) = (self.lowered, self.values);
        let all_storage = (0..lowered.storage_layout.count).map(Storage::from_index);
        let mut is_wide_slot: Vec<_> = all_storage.map(Storage::is_slot).collect();
        for op in lowered.ops.iter().filter(|op| op.opcode != Opcode::Copy) {
            is_wide_slot[op.output.index()] = false;
        }
        let traps = lowered.cfg.iter_blocks_of_kind(&[BlockKind::Trap]);
        let live_ins = traps.flat_map(|block| values.get_block_state(block).iter().enumerate());
        live_ins.filter(move |&(index, _)| is_wide_slot[index]).map(|(_, &value)| value).filter(
            |&value| matches!(values.get_definition(value), Definition::UnknownLiveIn { .. }),
        )
    }
}

impl TypeEvidence for CodeEvidence<'_> {
    fn infer_types(&self, source: ValueSource) -> TypeSet {
        let (lowered, values) = (self.lowered, self.values);
        let (value, is_on_missing_edge) = match source {
            ValueSource::Op(op_index) => (values.outputs[op_index], false),
            ValueSource::LiveIn(block, storage) => (
                values.get_block_state(block)[storage.index()],
                lowered.cfg.blocks[block].kind != BlockKind::Entry,
            ),
        };
        let compute = || EquivalenceClasses::compute(lowered, self.liveness, values);
        let inferred_type = self.equivalence_classes.get_or_init(compute).get_inferred_type(value);
        match (inferred_type, is_on_missing_edge) {
            _ if value.is_sentinel() => TypeSet::UNKNOWN,
            (InferredType::Reference, _) if let Some(types) = self.get_reference_type(value) => {
                if is_on_missing_edge {
                    types | TypeSet::UNKNOWN
                } else {
                    types
                }
            }
            (InferredType::Number, false) => TypeSet::SCALAR,
            _ => TypeSet::UNKNOWN,
        }
    }

    fn is_allocation_top(&self, op_index: OpIndex) -> bool {
        is_allocation_top(self.lowered, self.values, op_index)
    }
}
