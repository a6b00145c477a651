//! Copies the part of the heap that captured code refers to, and no more: a heap can hold secrets.
//!
//! An object is copied whole within the [`HeapLimits`], and otherwise as far as [`Constants`]
//! allows. Its header is always kept, so that its class and length are known. Omitted bytes are
//! absent from the snapshot, never zeroed.

use super::configuration::get_mirror_slot;
use super::constants::{Constants, KeptContents};
use super::declarations::FieldInfo;
use super::heap::{Heap, Object};
use super::klasses::{FieldSlot, InstanceLayout, Klass};
use crate::capture::{HeapLimits, error::Result};
use crate::model::{Address, Compression, Field, JavaType, Segment};
use rustc_hash::FxHashSet;
use std::{collections::VecDeque, ops::Range, rc::Rc};

pub struct ObjectCopier<'a> {
    heap: &'a Heap<'a>,
    constants: Constants,
    pub limits: HeapLimits,
    /// Objects to copy, each with its distance from the code. The nearest come first.
    pending: VecDeque<(Object, u32)>,
    visited: FxHashSet<Address>,
    pub memory: Vec<Segment>,
    /// The addresses of every object whose header is kept.
    pub extents: Vec<Range<Address>>,
    /// The classes of the objects, and those that mirrors stand for.
    pub klasses: Vec<Rc<Klass>>,
    /// The instances of `ResolvedMethodName`.
    pub method_names: Vec<Object>,
    /// How many objects only the limits admitted.
    pub application_count: usize,
    /// Their bytes.
    pub application_size: u64,
}

impl<'a> ObjectCopier<'a> {
    pub fn new(heap: &'a Heap<'a>, constants: Constants, limits: HeapLimits) -> Self {
        let (pending, visited, memory, extents, klasses) = Default::default();
        ObjectCopier {
            heap,
            constants,
            limits,
            pending,
            visited,
            memory,
            extents,
            klasses,
            method_names: Vec::new(),
            application_count: 0,
            application_size: 0,
        }
    }

    /// An object that code or a constant pool refers to. Returns its address.
    pub fn add_constant(&mut self, object: Object) -> Address {
        self.pending.push_back_mut((object, 1)).0.address
    }

    pub fn iter_copied_literals(&self) -> impl Iterator<Item = &Object> {
        self.constants.iter_literals().filter(|string| self.visited.contains(&string.address))
    }

    /// A static field of `klass`, unless it may be application data that the limits exclude.
    pub fn add_static(&mut self, klass: &Klass, info: &FieldInfo) -> Result<()> {
        let (heap, field) = (self.heap, &info.field);
        // The JDK's booleans are switches, such as that for tracing exceptions. A reference exposes
        // only its object's header.
        let is_determined = klass.is_in_jdk
            && (info.is_constant || field.field_type == JavaType::Boolean)
            || info.is_assertion_flag()
            || field.has_flags(Field::FINAL)
                && (info.constant_value_index.is_some() || field.field_type.is_reference());
        let Some(offset) = field.offset.filter(|_| is_determined || self.limits.depth > 0) else {
            return Ok(());
        };
        let slot = heap.load_mirror(klass)?.address + u64::from(offset);
        if let Some(size) = field.field_type.primitive_size() {
            return self.copy_bytes(slot..slot + size);
        }
        let target = self.copy_reference(slot, heap.configuration.oops, 1)?;
        if let Some(string) = target.filter(|target| heap.is_string(target))
            && info.constant_value_index.is_some()
            && field.has_flags(Field::FINAL)
        {
            self.constants.add_literal(heap, &string);
        }
        Ok(())
    }

    /// A klass's mirror and the handle to it. Returns the mirror's address.
    pub fn add_mirror(&mut self, klass: &Klass) -> Result<Option<Address>> {
        let slot = get_mirror_slot(self.heap.klasses.vm, klass.address)?;
        Ok(self.copy_reference(slot, Compression::Off, 1)?.map(|mirror| mirror.address))
    }

    /// Copies everything that was added, and what it leads to.
    pub fn copy_pending(&mut self) {
        while let Some((object, distance)) = self.pending.pop_front() {
            if self.visited.insert(object.address) {
                // Unreadable bytes are omitted.
                let _ = self.copy_object(&object, distance);
            }
        }
    }

    fn copy_bytes(&mut self, range: Range<Address>) -> Result<()> {
        let (start, bytes) = (range.start, self.heap.klasses.vm.memory.read_range(range)?);
        self.memory.push(Segment { start, bytes });
        Ok(())
    }

    fn copy_reference(
        &mut self,
        slot: Address,
        compression: Compression,
        distance: u32,
    ) -> Result<Option<Object>> {
        let target = self.heap.load(slot, compression)?;
        let address = target.as_ref().map_or(0, |target| target.address);
        let bytes = self.heap.encode_reference(address, compression);
        self.memory.push(Segment { start: slot, bytes });
        self.pending.extend(target.clone().map(|target| (target, distance)));
        Ok(target)
    }

    fn copy_object(&mut self, object: &Object, distance: u32) -> Result<()> {
        let (heap, start) = (self.heap, object.address);
        self.klasses.push(object.klass.clone());
        let full_size = heap.read_size(object)?;
        self.extents.push(start..start + full_size);
        let mark = heap.read_unlocked_mark(object)?;
        self.memory.push(Segment { start, bytes: mark.to_le_bytes().into() });
        // A mirror's static fields are not part of the instance.
        let (header_size, size) = match object.klass.shape {
            InstanceLayout::Instance { size } => (heap.configuration.header.get_size(), size),
            InstanceLayout::Array { header_size, .. } => (header_size, full_size),
        };
        self.copy_bytes(start + 8..start + header_size)?;
        let contents = self.select_contents(object, size, distance);
        if heap.is_mirror(object) {
            self.klasses.extend(heap.get_mirrored_klass(object)?);
        } else if object.klass.printed_name == "java.lang.invoke.ResolvedMethodName" {
            self.method_names.push(object.clone());
        }
        // A string and its bytes count as one.
        let next_distance = distance.saturating_add(u32::from(!heap.is_string(object)));
        let oops = heap.configuration.oops;
        // Injected fields have no slot. They are kept as bytes where most of the object is.
        let keeps_unlisted =
            matches!(contents, KeptContents::All | KeptContents::Linkage | KeptContents::Mirror);
        let mut end = start + header_size;
        for part in self.list_parts(object, contents)? {
            let slot = start + part.offset;
            if keeps_unlisted {
                self.copy_bytes(end..slot.max(end))?;
            }
            end = slot + part.primitive_size.unwrap_or(oops.get_width());
            match part.primitive_size {
                _ if !part.is_kept => {}
                Some(_) => self.copy_bytes(slot..end)?,
                // A dangling reference, such as a dead weak one, is omitted.
                None => drop(self.copy_reference(slot, oops, next_distance)),
            }
        }
        if keeps_unlisted { self.copy_bytes(end..end.max(start + size)) } else { Ok(()) }
    }

    fn select_contents(&mut self, object: &Object, size: u64, distance: u32) -> KeptContents {
        let allowed = self.constants.get_contents(self.heap, object);
        let is_within_limits = distance <= self.limits.depth
            && size <= self.limits.object_size
            && self.application_size + size <= HeapLimits::TOTAL_SIZE;
        let is_partial_mirror =
            allowed == KeptContents::Mirror && !self.limits.is_unlimited_in_depth();
        if !is_within_limits || allowed == KeptContents::All || is_partial_mirror {
            return allowed;
        }
        self.application_count += 1;
        self.application_size += size;
        KeptContents::All
    }

    /// The object's fields, or an array's references, sorted by offset.
    fn list_parts(&self, object: &Object, contents: KeptContents) -> Result<Vec<ObjectPart>> {
        if contents == KeptContents::Nothing {
            return Ok(Vec::new());
        }
        let mut parts: Vec<_> = if object.klass.is_array() {
            let offsets = self.heap.list_element_references(object)?.into_iter();
            offsets
                .map(|offset| ObjectPart { offset, primitive_size: None, is_kept: true })
                .collect()
        } else {
            let to_part = |slot: &FieldSlot| ObjectPart {
                offset: slot.offset.into(),
                primitive_size: slot.java_type.primitive_size(),
                is_kept: is_kept(slot, contents),
            };
            self.heap.klasses.get_slots(&object.klass)?.iter().map(to_part).collect()
        };
        parts.sort_unstable_by_key(|part| part.offset);
        Ok(parts)
    }
}

/// A field or an element.
struct ObjectPart {
    offset: u64,
    /// `None` for a reference.
    primitive_size: Option<u64>,
    is_kept: bool,
}

fn is_kept(slot: &FieldSlot, contents: KeptContents) -> bool {
    let is_reference = slot.java_type.is_reference();
    match contents {
        KeptContents::Nothing => false,
        KeptContents::EnumIdentity => slot.is_declared_in_jdk,
        KeptContents::ConstantFields => slot.is_constant,
        // `BoundMethodHandle` calls its fields `argI0`, `argJ1` and so on.
        KeptContents::Linkage => is_reference || !slot.name.starts_with("arg"),
        KeptContents::Mirror => !is_reference || slot.name == "componentType",
        KeptContents::All => true,
    }
}
