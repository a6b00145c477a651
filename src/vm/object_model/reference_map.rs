//! The size of each class's instances, and the offsets of their references.

use super::{ClassKind, ObjectModel, ValueSupport};
use crate::model::{Address, Field, JavaType};
use crate::vm::hierarchy::{self, OBJECT, STRING};
use std::rc::Rc;

/// What the collector must know of a klass.
#[derive(Debug)]
pub struct ReferenceMap {
    /// The size of an instance, or the offset of an array's first element.
    pub base_size: u64,
    /// Zero for an instance.
    pub element_size: u64,
    /// From the start of an instance, or from the start of each element.
    pub offsets: Vec<u64>,
}

impl ReferenceMap {
    pub fn get_size(&self, length: u64) -> u64 {
        self.base_size + length * self.element_size
    }

    /// The offset of each reference in an instance, or in an array of `length` elements.
    pub fn iter_offsets(&self, length: u64) -> impl Iterator<Item = u64> {
        let (start, count) = match self.element_size {
            0 => (0, 1),
            _ => (self.base_size, if self.offsets.is_empty() { 0 } else { length }),
        };
        (0..count).flat_map(move |index| {
            self.offsets.iter().map(move |offset| start + index * self.element_size + offset)
        })
    }

    pub fn is_reference(&self, offset: u64) -> bool {
        match self.element_size {
            0 => self.offsets.contains(&offset),
            size => offset
                .checked_sub(self.base_size)
                .is_some_and(|it| self.offsets.contains(&(it % size))),
        }
    }
}

impl ObjectModel<'_> {
    /// `None` if the input does not give every reference field of the klass at `klass`.
    pub(in crate::vm) fn find_reference_map(&mut self, klass: Address) -> Option<Rc<ReferenceMap>> {
        if let Some(map) = self.reference_maps.get(&klass) {
            return Some(map.clone());
        }
        let class = self.klasses.find_type(klass)?;
        let map = Rc::new(match class.element() {
            Some(element) => self.compute_array_map(klass, element)?,
            None => self.compute_instance_map(&class)?,
        });
        self.reference_maps.insert(klass, map.clone());
        Some(map)
    }

    fn compute_array_map(&self, klass: Address, element: &JavaType) -> Option<ReferenceMap> {
        if self.may_have_unknown_flat_arrays(element) {
            return None;
        }
        let flat = self.get_flat_layout(klass, element).ok()?;
        let (base_size, element_size) = self.get_element_geometry(flat, element);
        let offsets = self.list_value_references(element, flat.is_some())?;
        Some(ReferenceMap { base_size, element_size, offsets })
    }

    fn compute_instance_map(&self, class: &JavaType) -> Option<ReferenceMap> {
        let (name, header_size) = (class.to_string(), self.layout.get_header_size());
        let (base_size, offsets) = match self.get_instance_size(class) {
            Some(size) if let ClassKind::Value(layout) = self.get_class_kind(class) => {
                let in_payload = self.list_value_references(class, true)?.into_iter();
                (size, in_payload.map(|it| it + u64::from(layout.payload_offset)).collect())
            }
            Some(size) => (size, self.list_instance_references(&name)?),
            None if name == OBJECT => (header_size, Vec::new()),
            None if name == STRING => {
                let layout = self.get_string_layout().ok().filter(|_| self.layout.is_recent)?;
                (layout.size, vec![layout.value])
            }
            None => {
                let primitive = hierarchy::get_boxed_type(class)
                    .filter(|_| self.value_support == ValueSupport::Absent)?;
                (
                    self.get_box_offsets(class, &primitive)[0]
                        + self.layout.get_field_size(&primitive),
                    Vec::new(),
                )
            }
        };
        let fits = offsets.iter().all(|offset| offset + self.layout.oops.get_width() <= base_size);
        (fits && base_size >= header_size).then_some(ReferenceMap {
            base_size,
            element_size: 0,
            offsets,
        })
    }

    fn list_instance_references(&self, name: &str) -> Option<Vec<u64>> {
        let mut offsets = Vec::new();
        for (ancestor, class) in hierarchy::iter_ancestors(&self.classes, name) {
            let fields = class.fields.iter().chain(&class.loaded.as_ref()?.injected_fields);
            offsets.extend(self.list_field_references(fields.filter(|field| !field.is_static))?);
            if ancestor == OBJECT || class.superclass.as_deref() == Some(OBJECT) {
                return Some(offsets);
            }
        }
        None
    }

    /// The offsets of the references among the static fields of `class`, in its mirror.
    pub(in crate::vm) fn list_static_references(&self, class: &JavaType) -> Option<Vec<u64>> {
        let class = self.classes.get(&class.to_string())?;
        let fields = class.fields.iter().chain(&class.loaded.as_ref()?.injected_fields);
        self.list_field_references(fields.filter(|field| field.is_static))
    }

    fn list_field_references<'f>(
        &self,
        fields: impl Iterator<Item = &'f Field>,
    ) -> Option<Vec<u64>> {
        let mut offsets = Vec::new();
        for field in fields {
            let (start, inner) = (
                field.offset?,
                self.list_value_references(&field.field_type, field.flat.is_some())?,
            );
            offsets.extend(inner.into_iter().map(|offset| u64::from(start) + offset));
        }
        Some(offsets)
    }

    /// The offsets of the references in a field or element of `java_type`.
    fn list_value_references(&self, java_type: &JavaType, is_flat: bool) -> Option<Vec<u64>> {
        if !is_flat {
            return Some(Vec::from_iter(java_type.is_reference().then_some(0)));
        }
        let layout = self.get_value_layout(java_type).ok()?;
        let references =
            layout.scalar_fields.iter().filter(|field| field.field_type.is_reference());
        references
            .map(|field| Some(field.offset.checked_sub(layout.payload_offset)?.into()))
            .collect()
    }
}
