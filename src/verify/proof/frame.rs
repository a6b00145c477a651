//! The abstract frame inside a block, and what every transfer function needs.

use super::class_table::ClassBound;
use super::evidence::{TypeEvidence, ValueSource};
use super::state::Comparison;
use super::value::{AbstractValue, Assumption, Detail, ObjectLabel};
use super::vm_facts::ProcessFacts;
use crate::verify::UnprovedReason;
use crate::verify::lowered_method::LoweredMethod;
use crate::verify::ops::{Storage, StorageSet};
use crate::verify::type_set::TypeSet;

/// The inputs of the proof of one method.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub lowered: &'a LoweredMethod<'a>,
    pub facts: &'a ProcessFacts<'a>,
    pub evidence: &'a dyn TypeEvidence,
}

impl Context<'_> {
    /// The value from `source`, which no declaration types because of `reason`.
    pub fn assume_value(&self, source: ValueSource, reason: UnprovedReason) -> AbstractValue {
        let types = self.evidence.infer_types(source);
        let (op_index, object) = match source {
            ValueSource::Op(index) if !types.intersects(TypeSet::UNKNOWN) => {
                (index, ObjectLabel::from_op(index))
            }
            ValueSource::Op(index) => (index, ObjectLabel::UNTRACKED),
            ValueSource::LiveIn(block, _) => {
                (self.lowered.get_block_ops(block).start, ObjectLabel::UNTRACKED)
            }
        };
        let value = match types.intersects(TypeSet::REFERENCE) {
            true => AbstractValue::from_reference(types, ClassBound::OBJECT, object),
            false if types == TypeSet::SCALAR => AbstractValue::SCALAR,
            false => AbstractValue { object, ..AbstractValue::from_types(types) },
        };
        AbstractValue { assumption: Some(Assumption { reason, op_index }), ..value }
    }
}

pub struct Frame {
    /// Indexed by [`Storage`]. Dead storage holds what an earlier block left in it.
    values: Vec<AbstractValue>,
    pub comparison: Option<Comparison>,
    pub exception_class: ClassBound,
    pub current_addresses: StorageSet,
}

impl Frame {
    pub fn new(lowered: &LoweredMethod) -> Frame {
        let mut values = vec![AbstractValue::UNDEFINED; lowered.storage_layout.count];
        values[Storage::NONE.index()] = AbstractValue::SCALAR;
        Frame {
            values,
            comparison: None,
            exception_class: ClassBound::OBJECT,
            current_addresses: StorageSet::new(&lowered.storage_layout),
        }
    }

    pub fn get_value(&self, storage: Storage) -> &AbstractValue {
        &self.values[storage.index()]
    }

    /// Sets the value of `storage` without the side effects of a write.
    pub fn restore_value(&mut self, storage: Storage, value: AbstractValue) {
        self.values[storage.index()] = value;
    }

    pub fn write_value(&mut self, storage: Storage, value: AbstractValue) {
        if storage == Storage::NONE {
            return;
        }
        let is_upper_half = value.types == TypeSet::UPPER_HALF;
        if storage.index() > Storage::FIRST_SLOT && !is_upper_half {
            let below = &mut self.values[storage.index() - 1];
            if below.types.intersects(TypeSet::WIDE_POINTER) {
                *below = AbstractValue::UNDEFINED;
            }
        }
        match value.is_heap_independent() || is_upper_half || storage == Storage::SCRATCH {
            true => self.current_addresses.remove(storage),
            false => self.current_addresses.insert(storage),
        }
        self.values[storage.index()] = value;
    }

    /// The pointers into the allocation that `object` labels.
    pub fn iter_allocation_mut(
        &mut self,
        object: ObjectLabel,
    ) -> impl Iterator<Item = &mut AbstractValue> {
        self.values.iter_mut().filter(move |value| {
            value.object == object && matches!(value.detail, Detail::Allocation { .. })
        })
    }
}
