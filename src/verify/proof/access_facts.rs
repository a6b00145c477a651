//! What the proof establishes about each memory access, for the check of GC barriers.

use super::class_table::ClassBound;
use super::frame::Context;
use super::memory::{AbstractAddress, MemoryType};
use super::value::{AbstractValue, Detail};
use crate::ir::Instruction;
use crate::model::RelocationKind;
use crate::verify::type_set::TypeSet;

#[derive(Clone, Copy, Debug)]
pub struct AccessFacts {
    pub memory_type: MemoryType,
    /// The bound on the class of the object, if the address is proved to be inside one.
    pub holder: Option<ClassBound>,
    /// The class whose static fields the object holds, if it is a known mirror.
    pub mirrored_class: Option<ClassBound>,
    /// The offset in the object, if it is constant.
    pub object_offset: Option<i32>,
    /// Whether it is proved to store a reference or null, and on some path a reference.
    pub stores_reference: bool,
    pub stores_null: bool,
}

impl AccessFacts {
    pub fn new(address: &AbstractAddress, memory_type: MemoryType) -> AccessFacts {
        let holder = match address.base.detail {
            _ if address.base.assumption.is_some() => None,
            Detail::Pointer { class, .. } => Some(class),
            Detail::Mirror { .. } => Some(ClassBound::OBJECT),
            _ => None,
        };
        let mirrored_class = match address.base.detail {
            Detail::Mirror { class, .. } => Some(class),
            _ => None,
        };
        let object_offset = address.get_object_offset();
        AccessFacts {
            memory_type,
            holder,
            mirrored_class,
            object_offset,
            stores_reference: false,
            stores_null: false,
        }
    }

    pub fn record_store(&mut self, value: &AbstractValue) {
        self.stores_null = value.detail == Detail::Constant(0) || value.types == TypeSet::NULL;
        self.stores_reference = value.assumption.is_none()
            && value.types.intersects(TypeSet::REFERENCE)
            && (TypeSet::REFERENCE | TypeSet::NULL).contains(value.types);
    }
}

/// The value that `store` writes, if its source is an immediate or the heap base register.
pub fn build_stored_constant(context: &Context, store: &Instruction) -> AbstractValue {
    let mut relocations = context.lowered.method.get_relocations(store.get_range()).iter();
    match store.get_immediate() {
        _ if relocations.any(|it| matches!(it.kind, RelocationKind::Oop(Some(_)))) => {
            AbstractValue::from_types(TypeSet::NARROW_OOP)
        }
        Some(immediate) if immediate.value != 0 => AbstractValue::SCALAR,
        _ => AbstractValue::NULL,
    }
}
