//! The abstract values of the interpreter, and arithmetic on them.

use crate::model::{Address, JavaType};

/// The abstract value of a register or stack slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum AbstractValue {
    #[default]
    Unknown,
    /// The heap base register, as long as the method has not written it.
    HeapBase,
    Thread,
    /// An `int`, extended to 64 bits.
    Integer,
    Constant(u64, ConstantKind),
    Reference(ObjectKind),
    /// A reference plus an offset.
    DerivedPointer {
        /// The scale of the variable index in it, if there is one.
        scale: Option<u8>,
    },
    /// A load's result, possibly partially decoded.
    Loaded(LoadedValue),
    /// A reference shifted right, as encoding and card marking do.
    EncodedReference(u8),
    /// A constant klass, partially encoded.
    EncodedKlass {
        base: u64,
        shift: u8,
    },
    /// `base + (x >> shift)` in 64 bits, for any `x`.
    Shifted {
        shift: u8,
        base: u64,
    },
    /// The value of the thread field at `offset`, and whether anything was added to it.
    ThreadField {
        offset: u32,
        is_incremented: bool,
    },
}

/// The kind of a constant, by its relocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ConstantKind {
    Plain,
    Oop,
    Klass,
    Profile,
    External,
}

/// The kind of an object, by a parameter's declared type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ObjectKind {
    Any,
    /// The parameter with this index, which is not an array.
    Parameter(u8),
    PrimitiveArray,
    ReferenceArray,
}

impl ObjectKind {
    pub fn from_parameter(parameter: usize, java_type: &JavaType) -> ObjectKind {
        match java_type.element() {
            None => ObjectKind::Parameter(parameter as u8),
            Some(element) if element.is_reference() => ObjectKind::ReferenceArray,
            Some(_) => ObjectKind::PrimitiveArray,
        }
    }
}

/// `((memory >> right_shift) << shift) + base`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LoadedValue {
    pub pc: Address,
    pub size: u8,
    /// The object that is read, if the address is known to be inside one.
    pub object_kind: Option<ObjectKind>,
    /// The offset in the object, unless it is variable or large.
    pub offset: Option<u8>,
    pub right_shift: u8,
    pub shift: u8,
    pub base: u64,
}

impl LoadedValue {
    /// Whether no shift or addition has been applied.
    pub fn is_unmodified(&self) -> bool {
        self.right_shift == 0 && self.shift == 0 && self.base == 0
    }

    /// Whether it is the klass bits of a compact header.
    pub fn is_compact_klass(&self) -> bool {
        matches!((self.size, self.offset, self.right_shift), (8, Some(0), 42) | (4, Some(4), 10))
    }

    /// Whether it is the word after the mark word: a klass, unless headers are compact.
    pub fn is_after_mark_word(&self) -> bool {
        self.offset == Some(8) && self.right_shift == 0
    }
}

impl AbstractValue {
    /// The kind of the object, if the value must be a reference given that it is used as an
    /// address.
    pub fn as_object(self) -> Option<ObjectKind> {
        match self {
            AbstractValue::Reference(object_kind) => Some(object_kind),
            AbstractValue::Constant(_, ConstantKind::Oop) => Some(ObjectKind::Any),
            AbstractValue::Loaded(load)
                if load.size == 4 && load.right_shift == 0 && load.base == 0 =>
            {
                (!load.is_after_mark_word()).then_some(ObjectKind::Any)
            }
            _ => None,
        }
    }

    pub fn shift_left(self, count: u8) -> AbstractValue {
        match self {
            _ if count == 0 => self,
            AbstractValue::Loaded(load) if load.shift + count < 32 => {
                AbstractValue::Loaded(LoadedValue {
                    shift: load.shift + count,
                    base: load.base.wrapping_shl(count.into()),
                    ..load
                })
            }
            _ => AbstractValue::Unknown,
        }
    }

    pub fn shift_right(self, count: u8, is_64_bit: bool) -> AbstractValue {
        match self {
            AbstractValue::Loaded(load)
                if load.is_unmodified()
                    && (LoadedValue { right_shift: count, ..load }).is_compact_klass() =>
            {
                AbstractValue::Loaded(LoadedValue { right_shift: count, ..load })
            }
            _ if !is_64_bit => AbstractValue::Unknown,
            AbstractValue::Reference(_) if count <= 4 => AbstractValue::EncodedReference(count),
            AbstractValue::Constant(_, ConstantKind::Klass) => {
                AbstractValue::EncodedKlass { base: 0, shift: count }
            }
            AbstractValue::EncodedKlass { base, shift: 0 } => {
                AbstractValue::EncodedKlass { base, shift: count }
            }
            _ => AbstractValue::Shifted { shift: count, base: 0 },
        }
    }

    /// The 64-bit sum.
    pub fn add_value(self, other: AbstractValue) -> AbstractValue {
        self.add_ordered(other).or_else(|| other.add_ordered(self)).unwrap_or_default()
    }

    fn add_ordered(self, other: AbstractValue) -> Option<AbstractValue> {
        Some(match (self, other) {
            (value, AbstractValue::Constant(0, ConstantKind::Plain)) => value,
            (AbstractValue::Loaded(_), AbstractValue::HeapBase) => self,
            (
                AbstractValue::Loaded(load),
                AbstractValue::Constant(base, ConstantKind::Plain | ConstantKind::External),
            ) if load.base == 0 && is_klass_base(base) => {
                AbstractValue::Loaded(LoadedValue { base, ..load })
            }
            (
                AbstractValue::Constant(_, ConstantKind::Klass),
                AbstractValue::Constant(base, ConstantKind::Plain | ConstantKind::External),
            ) => AbstractValue::EncodedKlass { base: base.wrapping_neg(), shift: 0 },
            (
                AbstractValue::Shifted { shift, base: 0 },
                AbstractValue::Constant(base, ConstantKind::Plain | ConstantKind::External),
            ) => AbstractValue::Shifted { shift, base },
            (AbstractValue::ThreadField { offset, .. }, _) => {
                AbstractValue::ThreadField { offset, is_incremented: true }
            }
            (AbstractValue::DerivedPointer { scale }, AbstractValue::Constant(..)) => {
                AbstractValue::DerivedPointer { scale }
            }
            (AbstractValue::DerivedPointer { scale }, _) => {
                AbstractValue::DerivedPointer { scale: scale.or(Some(1)) }
            }
            (object, AbstractValue::Constant(..)) => {
                object.as_object().map(|_| AbstractValue::DerivedPointer { scale: None })?
            }
            (AbstractValue::Reference(_) | AbstractValue::Constant(_, ConstantKind::Oop), _) => {
                AbstractValue::DerivedPointer { scale: Some(1) }
            }
            _ => return None,
        })
    }

    /// The 64-bit difference.
    pub fn subtract_value(self, other: AbstractValue) -> AbstractValue {
        match (self, other) {
            (AbstractValue::Reference(_), AbstractValue::HeapBase) => self,
            (
                _,
                AbstractValue::Constant(constant, ConstantKind::Plain | ConstantKind::External),
            ) => self
                .add_value(AbstractValue::Constant(constant.wrapping_neg(), ConstantKind::Plain)),
            _ => AbstractValue::Unknown,
        }
    }
}

/// The klass base is page-aligned and far above any field offset.
fn is_klass_base(constant: u64) -> bool {
    constant >= 1 << 14 && constant.trailing_zeros() >= 10 && constant < 1 << 56
}
