//! Memory operands, in terms of abstract values.

use super::value::{AbstractValue, ConstantKind, ObjectKind};

/// A memory operand. Pointer decoding that the addressing mode performs is folded into `base`.
pub struct AddressMode {
    pub base: AbstractValue,
    /// The index, and the base-2 logarithm of its scale.
    pub index: Option<(AbstractValue, u8)>,
    pub displacement: i64,
}

impl AddressMode {
    pub fn new(
        base: Option<AbstractValue>,
        index: Option<(AbstractValue, u8)>,
        displacement: i64,
    ) -> AddressMode {
        let folded = match (base, index) {
            (None | Some(AbstractValue::HeapBase), Some((index, scale))) => {
                Some(index.shift_left(scale))
            }
            (Some(base), Some((index, scale))) => Some(base.add_value(index.shift_left(scale)))
                .filter(|sum| {
                    matches!(sum, AbstractValue::Shifted { .. } | AbstractValue::Loaded(_))
                }),
            _ => None,
        };
        match folded {
            Some(base) => AddressMode { base, index: None, displacement },
            None => AddressMode { base: base.unwrap_or_default(), index, displacement },
        }
    }

    /// The address that this operand denotes.
    pub fn get_effective_address(&self) -> AbstractValue {
        let indexed = match self.index {
            Some((_, scale)) if self.get_object_kind().is_some() => {
                AbstractValue::DerivedPointer { scale: Some(1 << scale) }
            }
            Some((index, scale)) => self.base.add_value(index.shift_left(scale)),
            None => self.base,
        };
        indexed.add_value(AbstractValue::Constant(self.displacement as u64, ConstantKind::Plain))
    }

    pub fn get_object_kind(&self) -> Option<ObjectKind> {
        let is_interior = matches!(self.base, AbstractValue::DerivedPointer { .. });
        self.base.as_object().or(is_interior.then_some(ObjectKind::Any))
    }

    pub fn get_field_offset(&self) -> Option<u8> {
        let is_fixed =
            self.index.is_none() && !matches!(self.base, AbstractValue::DerivedPointer { .. });
        u8::try_from(self.displacement).ok().filter(|_| is_fixed)
    }

    pub fn get_thread_offset(&self) -> Option<u32> {
        let is_field = self.base == AbstractValue::Thread && self.index.is_none();
        u32::try_from(self.displacement).ok().filter(|_| is_field)
    }
}
