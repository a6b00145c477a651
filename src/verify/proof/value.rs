//! The lattice of one register or stack slot.
//!
//! A value has a set of types, which holds on some path each, and details, which hold on all paths.

use super::class_table::{ClassBound, ClassTable, FieldType};
use crate::verify::UnprovedReason;
use crate::verify::ops::OpIndex;
use crate::verify::taint::Taint;
use crate::verify::type_set::TypeSet;

/// Labels the values that refer to one object on every path, whatever their encoding or offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectLabel(u32);

impl ObjectLabel {
    /// Null, or no object. A scalar counts as derived from null.
    pub const NULL: ObjectLabel = ObjectLabel(0);
    /// Any object. Two values with this label may differ.
    pub const UNTRACKED: ObjectLabel = ObjectLabel(1);
    const FIRST_JOINED: u32 = 2;
    const FIRST_DEFINED: u32 = 1 << 17;
    const FIRST_CONSTANT: u32 = 1 << 31;

    /// The `index`-th distinct object in the state at a join.
    pub fn from_join(index: usize) -> ObjectLabel {
        ObjectLabel(ObjectLabel::FIRST_JOINED + index as u32)
    }

    /// The object that the micro-op at `index` last produced. Each cycle passes a join, which
    /// replaces the labels of earlier iterations.
    pub fn from_op(index: OpIndex) -> ObjectLabel {
        ObjectLabel(ObjectLabel::FIRST_DEFINED + index.raw())
    }

    /// The `index`-th distinct constant oop of the method.
    pub fn from_constant(index: usize) -> ObjectLabel {
        ObjectLabel(ObjectLabel::FIRST_CONSTANT + index as u32)
    }

    pub fn is_constant(self) -> bool {
        self.0 >= ObjectLabel::FIRST_CONSTANT
    }

    /// Whether what is learned about one value with this label holds for the others.
    pub fn is_tracked(self) -> bool {
        self.0 >= ObjectLabel::FIRST_JOINED
    }
}

/// What a value is on every path. "The object" is the one that its label denotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// The top element.
    Any,
    /// An integer. Zero is also below every pointer.
    Constant(i32),
    /// A pointer into the object, at this offset if that is constant.
    Pointer { class: ClassBound, offset: Option<i32> },
    /// Likewise, where the object is the mirror that holds the static fields of `class`.
    Mirror { class: ClassBound, offset: Option<i32> },
    /// A mirror or a field address that a patching stub supplies, to access a field of this type.
    UnresolvedField(FieldType),
    /// A pointer into an allocation whose header is incomplete.
    Allocation { offset: Option<i32>, has_mark: bool, class: Option<ClassBound> },
    /// What the object holds at this offset, where its established class has no field.
    UncheckedField { offset: u32, size: u8 },
    /// The object's mark word, or part of it.
    MarkWord(ClassBound),
    /// The klass of a subtype of this class, compressed or not. It is the object's, if there is one.
    Klass(ClassBound),
    /// The klass of one of the object's supertypes, or null.
    Supertype,
    /// A pointer into the array of the object's secondary supertypes.
    SupertypeArray,
    /// Zero only if the object is an instance of this class, or only if it is not.
    SubtypeCheck { class: ClassBound, is_zero_on_success: bool },
    /// The layout helper of the object's klass, shifted right by this many bits.
    LayoutHelper { shift: u8 },
    /// An `OopHandle`: the address of a root that holds an instance of this class.
    Handle(ClassBound),
    /// The current `JavaThread`.
    Thread,
    /// The interpreter frame that an OSR method is entered with.
    OsrBuffer,
    /// Any other word of the VM's own structures.
    VmWord,
}

impl Detail {
    /// Whether it may point to a VM structure, some of which hold references.
    pub fn is_vm_word(self) -> bool {
        use Detail::*;
        matches!(
            self,
            MarkWord(_)
                | Klass(_)
                | Supertype
                | SupertypeArray
                | Handle(_)
                | Thread
                | OsrBuffer
                | VmWord
        )
    }

    /// The bound on the object's class, and the offset into it, if this is a pointer.
    pub fn get_pointer(self, classes: &ClassTable) -> Option<(ClassBound, Option<i32>)> {
        match self {
            Detail::Pointer { class, offset } => Some((class, offset)),
            Detail::Mirror { offset, .. } => {
                Some((classes.resolve_name("java.lang.Class"), offset))
            }
            _ => None,
        }
    }

    /// The detail of this value plus `addend`, which is `None` if it is not constant.
    pub fn add_offset(mut self, addend: Option<i32>) -> Detail {
        match &mut self {
            Detail::Constant(value) => {
                let sum = addend.and_then(|addend| value.checked_add(addend));
                return sum.map_or(Detail::Any, Detail::Constant);
            }
            Detail::Pointer { offset, .. }
            | Detail::Mirror { offset, .. }
            | Detail::Allocation { offset, .. } => {
                *offset = offset.zip(addend).and_then(|(offset, it)| offset.checked_add(it));
            }
            // Decoding a klass adds a base that does not fit in an immediate, or rarely one that does.
            Detail::Klass(_) | Detail::SupertypeArray | Detail::UnresolvedField(_) => {}
            other => return if other.is_vm_word() { Detail::VmWord } else { Detail::Any },
        }
        self
    }

    fn join(self, other: Detail, classes: &ClassTable) -> Detail {
        use Detail::*;
        match (self, other) {
            _ if self == other => self,
            (Constant(constant), it @ (Pointer { offset, .. } | Mirror { offset, .. }))
            | (it @ (Pointer { offset, .. } | Mirror { offset, .. }), Constant(constant))
                if offset == Some(constant) =>
            {
                it
            }
            (Constant(0), it @ Klass(_)) | (it @ Klass(_), Constant(0)) => it,
            // An offset from null.
            (Constant(_), Pointer { class, .. }) | (Pointer { class, .. }, Constant(_)) => {
                Pointer { class, offset: None }
            }
            (Klass(left), Klass(right)) => Klass(classes.join_bounds(left, right)),
            (MarkWord(left), MarkWord(right)) => MarkWord(classes.join_bounds(left, right)),
            _ if let Some((left, right)) =
                self.get_pointer(classes).zip(other.get_pointer(classes)) =>
            {
                let offset = left.1.filter(|_| left.1 == right.1);
                Pointer { class: classes.join_bounds(left.0, right.0), offset }
            }
            _ if self.is_vm_word() || other.is_vm_word() => VmWord,
            _ => Any,
        }
    }
}

/// Why a value's types are not proved, and the micro-op at which that arose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Assumption {
    pub reason: UnprovedReason,
    pub op_index: OpIndex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AbstractValue {
    pub types: TypeSet,
    /// For [`TypeSet::ADDRESS_BITS`], the bits that a move of the object invalidates.
    pub address_bits: Option<Taint>,
    pub object: ObjectLabel,
    pub detail: Detail,
    /// Set if `types` is unknown, or rests on evidence from the code. Such a value proves nothing.
    pub assumption: Option<Assumption>,
}

impl AbstractValue {
    pub const SCALAR: AbstractValue = AbstractValue::from_types(TypeSet::SCALAR);
    pub const UNDEFINED: AbstractValue = AbstractValue::from_types(TypeSet::UNDEFINED);
    pub const NULL: AbstractValue =
        AbstractValue { detail: Detail::Constant(0), ..AbstractValue::from_types(TypeSet::NULL) };

    pub const fn from_types(types: TypeSet) -> AbstractValue {
        let (object, detail) = (ObjectLabel::NULL, Detail::Any);
        AbstractValue { types, address_bits: None, object, detail, assumption: None }
    }

    pub fn from_scalar(detail: Detail) -> AbstractValue {
        AbstractValue { detail, ..AbstractValue::SCALAR }
    }

    pub fn from_reference(types: TypeSet, class: ClassBound, object: ObjectLabel) -> AbstractValue {
        let detail = Detail::Pointer { class, offset: Some(0) };
        AbstractValue { object, detail, ..AbstractValue::from_types(types) }
    }

    /// The bits that would be wrong if the value's object moved and it did not.
    pub fn get_taint(&self) -> Option<Taint> {
        let moves = self.types.intersects(TypeSet::POINTER | TypeSet::PACKED_OOPS);
        if moves { Some(Taint::POINTER) } else { self.address_bits }
    }

    /// Whether it is proved that no collection affects the value.
    pub fn is_heap_independent(&self) -> bool {
        self.assumption.is_none() && !self.may_depend_on_address()
    }

    /// A reference that a test has shown to be null does not.
    pub fn may_depend_on_address(&self) -> bool {
        self.types.intersects(TypeSet::ADDRESS_DEPENDENT)
            && !matches!(self.detail, Detail::Constant(_))
    }

    /// The least upper bound. The caller determines its label, `object`.
    pub fn join(&self, other: &Self, object: ObjectLabel, classes: &ClassTable) -> AbstractValue {
        // A variable offset from null is a scalar that has no detail.
        let detail = match (self.detail, other.detail) {
            (Detail::Any, it @ Detail::Pointer { .. }) if self.is_offset_for(other) => {
                it.add_offset(None)
            }
            (it @ Detail::Pointer { .. }, Detail::Any) if other.is_offset_for(self) => {
                it.add_offset(None)
            }
            (left, right) => left.join(right, classes),
        };
        AbstractValue {
            types: self.types | other.types,
            address_bits: Taint::join(self.address_bits, other.address_bits),
            object,
            detail,
            assumption: self.assumption.or(other.assumption),
        }
    }

    fn is_offset_for(&self, pointer: &AbstractValue) -> bool {
        self.types == TypeSet::SCALAR && pointer.types.intersects(TypeSet::DERIVED_OOP)
    }
}
