//! Classes, as far as an input describes them.

use super::{Address, Descriptor, JavaType};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Classes by name, as Java source spells it: `java.util.HashMap$Node`, `int[]`.
pub type Classes = BTreeMap<String, Class>;

/// A class, interface or array class.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Class {
    /// The superclass. Only `java.lang.Object` has none.
    pub superclass: Option<String>,
    /// The interfaces that it names directly.
    pub interfaces: Vec<String>,
    /// Whether it is an interface.
    pub is_interface: bool,
    /// The file that it was compiled from, without its directory.
    pub source_file: Option<String>,
    /// The fields that it declares.
    pub fields: Vec<Field>,
    /// The methods that it declares, which decide virtual dispatch.
    pub methods: Vec<DeclaredMethod>,
    /// Its addresses and layout in the VM. `None` if it was read from a class file.
    pub loaded: Option<LoadedClass>,
    /// Whether it is known to be `final`. False for an array class.
    #[serde(default)]
    pub is_final: bool,
    /// Whether it is known to be `abstract`, as an interface is. False for an array class.
    #[serde(default)]
    pub is_abstract: bool,
}

/// A class as a running VM laid it out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LoadedClass {
    /// The address of its `Klass`.
    pub klass: Address,
    /// The address of its `java.lang.Class`, which holds the static fields.
    pub mirror: Address,
    /// Bytes in an instance. Arrays and interfaces have none.
    pub instance_size: Option<u32>,
    /// The layout of a concrete value class.
    #[serde(default)]
    pub value_layout: Option<ValueLayout>,
    /// From JDK 28, the klasses that instances of a reference array type point to. `new T[n]` uses
    /// the first. Mirrors and subtype checks use `klass`, which is their superclass.
    #[serde(default)]
    pub refined_arrays: Vec<RefinedArray>,
    /// The fields that the VM adds to those of the class file. A native pointer is a `long`.
    #[serde(default)]
    pub injected_fields: Vec<Field>,
}

/// How a value class is laid out. Offsets count from the start of a buffered instance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ValueLayout {
    /// Where the bytes start that a flat field or a flat array element holds.
    pub payload_offset: u32,
    /// The size of those bytes.
    pub payload_size: u32,
    /// The byte that is zero in a flat null, if the class has a nullable flat layout.
    pub null_marker_offset: Option<u32>,
    /// The fields in the order of the calling convention. A flat field is expanded, and is followed
    /// by its null marker.
    pub scalar_fields: Vec<ScalarField>,
    /// Whether methods return it as `scalar_fields` in registers.
    pub is_returned_as_fields: bool,
}

/// One register or stack argument of a scalarized value object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScalarField {
    /// Its declared type. A null marker is a `boolean`.
    pub field_type: JavaType,
    /// Its offset in a buffered instance.
    pub offset: u32,
}

/// One layout of a reference array type.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefinedArray {
    /// The address of its `Klass`.
    pub klass: Address,
    /// Whether elements are payloads instead of references.
    pub is_flat: bool,
    /// Whether elements cannot be null.
    pub is_null_free: bool,
}

/// A field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// Its type.
    #[serde(rename = "kind")]
    pub field_type: JavaType,
    /// Whether it lives in the class's mirror.
    pub is_static: bool,
    /// The offset in the instance or mirror. `None` if it was read from a class file.
    pub offset: Option<u32>,
    /// The class file's access flags, or zero if the input does not give them.
    #[serde(default)]
    pub flags: u16,
    /// Set if `offset` is that of a value object's payload instead of a reference.
    #[serde(default)]
    pub flat: Option<FlatField>,
}

impl Field {
    /// `ACC_STATIC`.
    pub const STATIC: u16 = 0x8;
    /// `ACC_FINAL`.
    pub const FINAL: u16 = 0x10;
    /// `ACC_SYNTHETIC`.
    pub const SYNTHETIC: u16 = 0x1000;
    /// `ACC_ENUM`: the field holds an enum constant.
    pub const ENUM: u16 = 0x4000;

    /// Whether every bit of `flags` is set.
    pub fn has_flags(&self, flags: u16) -> bool {
        self.flags & flags == flags
    }
}

/// A field that holds a value object's payload.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlatField {
    /// The offset in the holder of the byte that is zero for null. A null-free field has none.
    pub null_marker_offset: Option<u32>,
}

/// A method that a class declares.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeclaredMethod {
    /// Its name, without its class.
    pub name: String,
    /// Its parameter and result types.
    pub descriptor: Descriptor,
    /// The class file's access flags.
    pub flags: u16,
}
