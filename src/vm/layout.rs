//! How objects look in memory under one configuration of the VM.

use crate::analysis::layout_constraints::ObjectHeaderLayout;
use crate::model::{Address, Compression, JavaType};
use std::fmt;

/// The mark word of an object that is unlocked and has no hash.
const UNLOCKED: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectLayout {
    /// `None` for code whose objects are plain memory, such as LLVM's.
    pub headers: Option<ObjectHeaderLayout>,
    pub oops: Compression,
    pub klasses: Compression,
    /// Generational ZGC's shift and color.
    pub color: Option<(u8, u16)>,
    /// Whether the code shows JDK 16 or later, which fixes the layout of strings.
    pub is_recent: bool,
    /// How strings are built where the input does not state `CompactStrings`.
    pub strings: StringEncoding,
    /// Whether classes of unknown kind are built as value classes.
    pub assumes_value_classes: bool,
    /// A constant's address, and that of another object which the code is to take it for.
    pub merged_constant: Option<(Address, Address)>,
}

/// How a string whose characters all fit in a byte is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StringEncoding {
    Latin1,
    Utf16,
    /// As Latin-1, but the run is interrupted when the code reads the string's `coder`.
    WatchedCoder,
}

impl ObjectLayout {
    /// Bytes before an instance's first field, which is also where an array keeps its length.
    pub fn get_header_size(&self) -> u64 {
        self.headers.map_or(0, ObjectHeaderLayout::get_size)
    }

    /// Bytes in a field or element of this type.
    pub fn get_field_size(&self, java_type: &JavaType) -> u64 {
        java_type.primitive_size().unwrap_or(self.oops.get_width())
    }

    /// Bytes before the first element of an array of `element`.
    pub fn get_array_base(&self, element: &JavaType) -> u64 {
        self.headers.map_or(0, |headers| headers.get_array_base(self.get_field_size(element)))
    }

    pub fn get_heap_base(&self) -> Address {
        match self.oops {
            Compression::On { base, .. } => base,
            Compression::Off => 0,
        }
    }

    /// What a field holds when it refers to `object`.
    pub fn encode_reference(&self, object: Address) -> u64 {
        self.color
            .map_or(self.oops.encode(object), |(shift, color)| object << shift | u64::from(color))
    }

    pub fn decode_reference(&self, stored: u64) -> Address {
        self.color.map_or(self.oops.decode(stored), |(shift, _)| stored >> shift)
    }

    /// The first word of a new object.
    pub fn build_mark_word(&self, klass: Address) -> u64 {
        match self.headers {
            Some(ObjectHeaderLayout::Compact) => {
                self.klasses.encode(klass) << ObjectHeaderLayout::COMPACT_KLASS_SHIFT | UNLOCKED
            }
            _ => UNLOCKED,
        }
    }
}

impl fmt::Display for ObjectLayout {
    /// As a scenario's `[vm]` table would state it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let oops = match self.oops {
            Compression::Off => "off",
            Compression::On { shift: 0, .. } => "unscaled",
            Compression::On { .. } => "shifted",
        };
        let headers = self.headers.map_or("none", |headers| {
            ["standard", "compact", "wide", "wide-packed"][headers as usize]
        });
        write!(f, "oops = \"{oops}\", headers = \"{headers}\"")
    }
}
