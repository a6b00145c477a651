//! Finds the fields of pinned objects that refer to moving ones.
//!
//! Only a word that the run has written can be one. Whether it is a reference or a number follows
//! from the store, or from the layout of the object that contains it.

use super::slot::{Encoding, Slot};
use super::tracing::CollectionError;
use crate::analysis::layout_constraints::ObjectHeaderLayout;
use crate::model::{Address, JavaType};
use crate::vm::{Machine, UNKNOWN_INSTANCE_SIZE, hierarchy};
use std::ops::Range;

impl Machine<'_> {
    pub(super) fn list_pinned_slots(
        &mut self,
        from_space: &Range<Address>,
    ) -> Result<Vec<Slot>, CollectionError> {
        let mut slots = Vec::new();
        for address in self.memory.list_written_words(self.layout.oops.get_width()) {
            let slot = Slot::Memory(address, Encoding::Field);
            if self.thread.get_extent().contains(&address)
                || !from_space.contains(&slot.read(self)?)
            {
                continue;
            }
            let is_reference = self.is_pinned_reference(address).ok_or_else(|| {
                CollectionError::Impossible(format!(
                    "the input lacks the type of the field at {address:#x}; use `reheat capture`"
                ))
            })?;
            self.collector.is_reference_by_field.insert(address, is_reference);
            slots.extend(is_reference.then_some(slot));
        }
        Ok(slots)
    }

    fn is_pinned_reference(&mut self, field: Address) -> Option<bool> {
        if let Some(&is_reference) = self.collector.is_reference_by_field.get(&field) {
            return Some(is_reference);
        }
        let (object, klass) = self.find_pinned_object(field)?;
        let offset = field - object;
        if offset < self.layout.get_header_size() {
            return Some(false);
        }
        let map = self.model.find_reference_map(klass)?;
        if offset < map.base_size {
            return Some(map.is_reference(offset));
        }
        if map.element_size == 0 {
            return Some(
                self.model
                    .list_static_references(&self.find_mirrored_type(object)?)?
                    .contains(&offset),
            );
        }
        let length = self.with_strict_mode(|machine| machine.read_array_length(object)).ok()?;
        (offset < map.get_size(length.into())).then(|| map.is_reference(offset))
    }

    /// The address and klass of the nearest pinned object that starts at or below `field`.
    fn find_pinned_object(&mut self, field: Address) -> Option<(Address, Address)> {
        if self.heap.guarded.contains(&field) {
            let object = field & !(UNKNOWN_INSTANCE_SIZE - 1);
            return Some((object, self.read_klass(object).ok()?));
        }
        if self.collector.snapshot_objects.is_none() {
            self.collector.snapshot_objects = Some(self.list_snapshot_objects().into());
        }
        let objects = self.collector.snapshot_objects.as_ref()?;
        let in_snapshot = objects[..objects.partition_point(|it| it.0 <= field)].last().copied();
        let constant = self
            .constants
            .find_covering(field)
            .map(|it| (it.address, self.model.klasses.get_klass_address(&it.class)));
        constant.into_iter().chain(in_snapshot).max_by_key(|it| it.0)
    }

    /// A snapshot has the header of every object of which it has any part, so each segment either
    /// continues an object or starts with one.
    pub fn list_snapshot_objects(&mut self) -> Vec<(Address, Address)> {
        let (mut objects, mut next) = (Vec::new(), 0);
        for segment in &self.process.memory {
            next = next.max(segment.start);
            while next < segment.get_range().end
                && let Some((klass, size)) = self.parse_snapshot_object(next)
            {
                objects.push((next, klass));
                next = next.saturating_add(size);
            }
        }
        objects
    }

    /// The klass and the size of the object whose header the snapshot has at `object`.
    fn parse_snapshot_object(&mut self, object: Address) -> Option<(Address, u64)> {
        let (process, layout) = (self.process, self.layout);
        let read = |offset, size| process.read_uint(object.checked_add(offset)?, size);
        let get_constant = |name| process.facts.constants.get(name).map(|&value| value as u64);
        let mark = read(0, 8).filter(|mark| mark & 3 == 1)?;
        let klass = layout.klasses.decode(match layout.headers? {
            ObjectHeaderLayout::Compact => mark >> ObjectHeaderLayout::COMPACT_KLASS_SHIFT,
            _ => read(8, layout.klasses.get_width())?,
        });
        let map = self.model.find_reference_map(klass)?;
        let size = match map.element_size {
            0 if self.model.klasses.find_type(klass)? == JavaType::object(hierarchy::CLASS) => {
                8 * read(get_constant("java_lang_Class::_oop_size_offset")?, 4)?
            }
            0 => map.base_size,
            _ => map.get_size(read(layout.get_header_size(), 4)?),
        };
        Some((
            klass,
            size.max(8)
                .checked_next_multiple_of(get_constant("ObjectAlignmentInBytes").unwrap_or(8))?,
        ))
    }
}
