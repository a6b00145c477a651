//! The layout of each class's instances. Nothing here reads or writes the heap.

mod array_layout;
mod class_table;
mod klasses;
mod reference_map;
mod value_classes;

pub use array_layout::FlatArrayLayout;
pub use array_layout::FlatSlot;
pub use class_table::ClassTable;
pub(super) use reference_map::ReferenceMap;
pub use value_classes::{ClassKind, Declarations, ValueSupport};
pub(super) use value_classes::{FLAT_BIT, NULL_FREE_BIT, VALUE_BIT};

use super::hierarchy::{self, STRING};
use super::{MissingInput, ObjectLayout, Program, StopReason};
use crate::model::{Address, Class, JavaType, ScalarField, ValueLayout, VmProcess};
use klasses::Klasses;
use rustc_hash::FxHashMap;
use std::rc::Rc;

pub struct ObjectModel<'a> {
    pub process: &'a VmProcess,
    pub layout: ObjectLayout,
    pub classes: ClassTable<'a>,
    pub klasses: Klasses<'a>,
    pub value_support: ValueSupport,
    /// The first instantiated class that may be a value class, in code that tests for those.
    pub class_of_unknown_kind: Option<JavaType>,
    pub(super) declarations: &'a Declarations,
    /// By klass.
    reference_maps: FxHashMap<Address, Rc<ReferenceMap>>,
}

pub(in crate::vm) struct StringLayout {
    pub value: u64,
    /// JDK 8 has none: its strings hold a `char[]`.
    pub coder: Option<u64>,
    pub size: u64,
}

impl<'a> ObjectModel<'a> {
    pub(super) fn new(
        process: &'a VmProcess,
        program: &Program,
        layout: ObjectLayout,
        declarations: &'a Declarations,
    ) -> Result<Self, StopReason> {
        Ok(ObjectModel {
            process,
            layout,
            classes: ClassTable::new(&process.classes),
            klasses: Klasses::new(&process.classes, layout.klasses, program)?,
            value_support: ValueSupport::infer(process, &program.methods, declarations),
            class_of_unknown_kind: None,
            declarations,
            reference_maps: FxHashMap::default(),
        })
    }

    /// Adds a class that was loaded during the run, and returns the address of its klass.
    pub fn define_class(&mut self, name: &str, mut class: Class) -> Address {
        let klass = self.klasses.get_klass_address(&JavaType::object(name));
        if let Some(loaded) = &mut class.loaded {
            loaded.klass = klass;
        }
        self.classes.insert(name, class);
        klass
    }

    pub fn get_instance_size(&self, java_type: &JavaType) -> Option<u64> {
        match self.classes.get(&java_type.to_string()).and_then(|class| class.loaded.as_ref()) {
            Some(loaded) => loaded.instance_size.map(u64::from),
            // The declaration of a value class lists every field.
            None if let ClassKind::Value(layout) = self.get_class_kind(java_type) => Some(
                (u64::from(layout.payload_offset) + u64::from(layout.payload_size))
                    .next_multiple_of(8),
            ),
            None => None,
        }
    }

    pub(in crate::vm) fn get_string_layout(&self) -> Result<StringLayout, MissingInput> {
        let offset = |name| {
            let mut fields = hierarchy::iter_instance_fields(&self.classes, STRING);
            fields.find(|(field, _)| field.name == name).map(|(_, offset)| offset)
        };
        let width = self.layout.oops.get_width();
        if let Some(value) = offset("value") {
            let size = self.get_instance_size(&JavaType::object(STRING)).unwrap_or(64);
            return Ok(StringLayout { value, coder: offset("coder"), size });
        }
        // The VM puts `int hash` first, then the byte fields, then the reference.
        let hash = self.layout.get_header_size();
        let value = (hash + 8).next_multiple_of(width);
        let layout = StringLayout { value, coder: Some(hash + 4), size: value + width };
        self.layout.is_recent.then_some(layout).ok_or(MissingInput::StringLayout)
    }

    /// The offset of a box's value, in an identity class and in a value class. The latter aligns
    /// the value and its null marker for an atomic access.
    pub(in crate::vm) fn get_box_offsets(
        &self,
        class: &JavaType,
        primitive: &JavaType,
    ) -> [u64; 2] {
        let mut fields = hierarchy::iter_instance_fields(&self.classes, &class.to_string());
        if let Some((_, offset)) = fields.find(|(field, _)| field.name == "value") {
            return [offset; 2];
        }
        let size = self.layout.get_field_size(primitive);
        let [identity, value] = [size, (2 * size).min(8)]
            .map(|alignment| self.layout.get_header_size().next_multiple_of(alignment));
        [identity, if self.value_support == ValueSupport::Absent { identity } else { value }]
    }

    /// The layout of `class` as a value class, if it is a box class.
    pub(in crate::vm) fn get_box_layout(&self, class: &JavaType) -> Option<ValueLayout> {
        let field_type = hierarchy::get_boxed_type(class)?;
        let offset = self.get_box_offsets(class, &field_type)[1] as u32;
        let size = self.layout.get_field_size(&field_type) as u32;
        Some(ValueLayout {
            payload_offset: offset,
            payload_size: size + 1,
            null_marker_offset: Some(offset + size),
            scalar_fields: vec![ScalarField { field_type, offset }],
            is_returned_as_fields: true,
        })
    }

    /// Whether the value of a box of `class` may be at `offset`.
    pub fn is_box_offset(&self, class: &JavaType, offset: u64) -> bool {
        hierarchy::get_boxed_type(class)
            .is_some_and(|it| self.get_box_offsets(class, &it).contains(&offset))
    }

    /// The field `name` of the klass at `klass`, if a snapshot holds both its offset and its bytes.
    pub(in crate::vm) fn read_klass_field(
        &self,
        klass: Address,
        name: &str,
        size: u64,
    ) -> Option<u64> {
        let address = klass.checked_add_signed(*self.process.facts.constants.get(name)?)?;
        self.process.read_uint(address, size)
    }
}
