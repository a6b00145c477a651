//! How values are represented.
//!
//! Outside frames, a value is 64 *bits*: an address, a `long` or `double`, or a zero-extended `int`
//! or `float`. In a frame it is one or two *slots*. A slot holds 32 bits or a tagged reference, so
//! the collector needs no maps, and a `long` or `double` has its low half in the first of two.

use crate::model::{Address, JavaType};

/// Marks a slot that holds a reference other than null.
const REFERENCE_TAG: u64 = 1 << 63;

#[inline(always)]
pub fn encode_reference(object: Address) -> u64 {
    if object == 0 { 0 } else { object | REFERENCE_TAG }
}

#[inline(always)]
pub fn decode_reference(slot: u64) -> Address {
    slot & !REFERENCE_TAG
}

pub fn is_reference(slot: u64) -> bool {
    slot & REFERENCE_TAG != 0
}

/// A Java type, reduced to how its values are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Void,
    Boolean,
    Byte,
    Char,
    Short,
    /// `int` or `float`.
    Word,
    /// `long` or `double`.
    Wide,
    Reference,
}

impl ValueKind {
    pub fn from_type(java_type: &JavaType) -> ValueKind {
        match java_type {
            JavaType::Void => ValueKind::Void,
            JavaType::Boolean => ValueKind::Boolean,
            JavaType::Byte => ValueKind::Byte,
            JavaType::Char => ValueKind::Char,
            JavaType::Short => ValueKind::Short,
            JavaType::Int | JavaType::Float => ValueKind::Word,
            JavaType::Long | JavaType::Double => ValueKind::Wide,
            JavaType::Object(_) | JavaType::Array(_) => ValueKind::Reference,
        }
    }

    #[inline(always)]
    pub fn get_slot_count(self) -> usize {
        match self {
            ValueKind::Void => 0,
            ValueKind::Wide => 2,
            _ => 1,
        }
    }

    /// Truncates `bits` to this kind, and extends a small integer to an `int`.
    #[inline(always)]
    pub fn normalize(self, bits: u64) -> u64 {
        match self {
            ValueKind::Void => 0,
            ValueKind::Boolean => bits & 1,
            ValueKind::Byte => (bits as i8 as u32).into(),
            ValueKind::Char => (bits as u16).into(),
            ValueKind::Short => (bits as i16 as u32).into(),
            ValueKind::Word => (bits as u32).into(),
            ValueKind::Wide | ValueKind::Reference => bits,
        }
    }

    /// The bits of the value whose first slot is `slots[index]`.
    #[inline(always)]
    pub fn read(self, slots: &[u64], index: usize) -> u64 {
        match self {
            ValueKind::Void => 0,
            ValueKind::Wide => slots[index] | slots[index + 1] << 32,
            _ => decode_reference(slots[index]),
        }
    }

    /// Writes `bits`, which are normalized, from `slots[index]` on. Returns the index after them.
    #[inline(always)]
    pub fn write(self, slots: &mut [u64], index: usize, bits: u64) -> usize {
        match self {
            ValueKind::Void => {}
            ValueKind::Wide => {
                (slots[index], slots[index + 1]) = ((bits as u32).into(), bits >> 32)
            }
            ValueKind::Reference => slots[index] = encode_reference(bits),
            _ => slots[index] = bits,
        }
        index + self.get_slot_count()
    }
}

/// The kinds of a method's parameters and result.
#[derive(Clone, Debug)]
pub struct Signature {
    /// The receiver first, if there is one.
    pub parameters: Vec<ValueKind>,
    pub result: ValueKind,
    pub parameter_slot_count: usize,
}

impl Signature {
    pub fn parse(descriptor: &str, has_receiver: bool) -> Option<Signature> {
        let descriptor: crate::model::Descriptor = descriptor.parse().ok()?;
        let declared = descriptor.parameters.iter().map(ValueKind::from_type);
        let parameters: Vec<_> =
            has_receiver.then_some(ValueKind::Reference).into_iter().chain(declared).collect();
        Some(Signature {
            parameter_slot_count: parameters.iter().map(|kind| kind.get_slot_count()).sum(),
            result: ValueKind::from_type(&descriptor.result),
            parameters,
        })
    }
}
