//! Allocates objects, and accesses their headers and fields.

use super::{CollectionPolicy, Machine, MissingInput, StopReason, hierarchy};
use crate::analysis::{layout_constraints::ObjectHeaderLayout, vm_inference::ThreadField};
use crate::engine::PAGE;
use crate::model::{Address, JavaType};

/// The size that an instance gets when its class's size is unknown.
pub const UNKNOWN_INSTANCE_SIZE: u64 = PAGE;
/// The largest object alignment that a heap of up to 64 GiB needs.
pub(super) const ALIGNMENT: u64 = 16;

impl Machine<'_> {
    /// The end of the objects in the open part of the heap.
    pub fn get_heap_top(&self) -> Address {
        let in_thread = self.thread.find_field_address(ThreadField::TlabTop);
        in_thread.and_then(|field| self.engine.load(field, 8).ok()).unwrap_or(self.heap.top)
    }

    pub fn set_heap_top(&mut self, top: Address) -> Result<(), StopReason> {
        self.heap.top = top;
        let field = self.thread.find_field_address(ThreadField::TlabTop);
        Ok(field.map_or(Ok(()), |field| self.engine.store(field, 8, top))?)
    }

    /// Whether any object exists, without which the layout cannot matter.
    pub fn has_objects(&self) -> bool {
        let is_used =
            self.get_heap_top() != self.heap.open.start || !self.heap.guarded_classes.is_empty();
        is_used || self.collector.collection_count > 0 || self.constants.iter().next().is_some()
    }

    /// Zeroed memory in the heap. No object moves.
    pub fn allocate(&mut self, size: u64) -> Result<Address, StopReason> {
        if let Some(object) = self.allocate_permanent(size) {
            return object;
        }
        let reserved = self.heap.reserved.clone();
        let start = self
            .get_heap_top()
            .clamp(self.heap.open.start, reserved.end)
            .next_multiple_of(ALIGNMENT);
        let end = start.saturating_add(size.max(1).next_multiple_of(ALIGNMENT));
        if end > reserved.end {
            return Err(self.describe_full_heap(size));
        }
        self.extend_open_heap(end);
        self.engine.fill(start, end - start, 0)?;
        self.set_heap_top(end)?;
        Ok(start)
    }

    pub(super) fn describe_full_heap(&self, requested_size: u64) -> StopReason {
        let cause = match (&self.collector.obstacle, self.collector.policy) {
            (_, CollectionPolicy::Never) => "this command does not collect garbage".to_owned(),
            (Some(obstacle), _) => format!("it cannot be collected: {obstacle}"),
            (None, _) => format!("an object of {requested_size} bytes does not fit"),
        };
        StopReason::HeapFull { size: self.heap.reserved.end - self.heap.reserved.start, cause }
    }

    /// An instance with every field zero.
    pub fn new_instance(&mut self, java_type: &JavaType) -> Result<Address, StopReason> {
        let object = self
            .allocate(self.model.get_instance_size(java_type).unwrap_or(UNKNOWN_INSTANCE_SIZE))?;
        self.write_header(object, java_type)?;
        Ok(object)
    }

    /// An instance whose fields are unknown until they are stored.
    pub fn new_guarded_instance(&mut self, java_type: &JavaType) -> Result<Address, StopReason> {
        let object = self.heap.guarded_top;
        if !self.heap.guarded.contains(&object) {
            let size = self.heap.guarded.end - self.heap.guarded.start;
            return Err(StopReason::HeapFull {
                size,
                cause: "objects of unknown layout are never collected".to_owned(),
            });
        }
        self.heap.guarded_top += UNKNOWN_INSTANCE_SIZE;
        self.memory.map_page(self.engine, object)?;
        self.write_header(object, java_type)?;
        self.heap.guarded_classes.push(java_type.clone());
        Ok(object)
    }

    pub fn write_header(
        &mut self,
        object: Address,
        java_type: &JavaType,
    ) -> Result<(), StopReason> {
        let klass = self.model.klasses.get_klass_address(java_type);
        self.write_klass(object, klass, java_type)
    }

    /// Writes the header of an instance of `class`, whose klass is at `klass`.
    pub(super) fn write_klass(
        &mut self,
        object: Address,
        klass: Address,
        class: &JavaType,
    ) -> Result<(), StopReason> {
        let Some(headers) = self.layout.headers else { return Ok(()) };
        let mark = self.model.get_prototype_header(klass, class);
        self.store(object, 8, mark)?;
        if headers != ObjectHeaderLayout::Compact {
            self.store(
                object + 8,
                self.layout.klasses.get_width(),
                self.layout.klasses.encode(klass),
            )?;
        }
        Ok(())
    }

    pub fn read_klass(&mut self, object: Address) -> Result<Address, StopReason> {
        let stored = match self.layout.headers.ok_or(MissingInput::ClassOf(object))? {
            ObjectHeaderLayout::Compact => {
                self.load(object, 8)? >> ObjectHeaderLayout::COMPACT_KLASS_SHIFT
            }
            _ => self.load(object.wrapping_add(8), self.layout.klasses.get_width())?,
        };
        Ok(self.layout.klasses.decode(stored))
    }

    pub fn read_class(&mut self, object: Address) -> Result<JavaType, StopReason> {
        if self.heap.guarded.contains(&object) {
            let index = (object - self.heap.guarded.start) / UNKNOWN_INSTANCE_SIZE;
            return Ok(self
                .heap
                .guarded_classes
                .get(index as usize)
                .cloned()
                .ok_or(MissingInput::ClassOf(object))?);
        }
        if !self.is_known(object, self.layout.get_header_size()) {
            self.check_not_stale(object)?;
            let named = self.constants.find_at(object).map(|constant| constant.class.clone());
            return Ok(named.ok_or(MissingInput::ClassOf(object))?);
        }
        let klass = self.read_klass(object)?;
        Ok(self.model.klasses.find_type(klass).ok_or(MissingInput::ClassOf(object))?)
    }

    /// Whether an object of a known class starts at `address`, judged by its header.
    pub fn is_object(&mut self, address: Address) -> bool {
        if self.heap.guarded.contains(&address) {
            return address < self.heap.guarded_top
                && address.is_multiple_of(UNKNOWN_INSTANCE_SIZE);
        }
        let is_allocated = (self.heap.open.start..self.get_heap_top()).contains(&address)
            && address.is_multiple_of(8);
        let is_unlocked =
            is_allocated && self.engine.load(address, 8).is_ok_and(|mark| mark & 0x7f == 1);
        self.constants.find_at(address).is_some()
            || (is_unlocked && self.read_class(address).is_ok())
    }

    pub fn read_array_length(&mut self, array: Address) -> Result<u32, StopReason> {
        Ok(self.load(array.wrapping_add(self.layout.get_header_size()), 4)? as u32)
    }

    pub fn get_element_address(&self, array: Address, element: &JavaType, index: u64) -> Address {
        array.wrapping_add(
            self.layout.get_array_base(element) + index * self.layout.get_field_size(element),
        )
    }

    /// The bits of a primitive field, or the object that a reference field refers to.
    pub fn load_field(
        &mut self,
        address: Address,
        java_type: &JavaType,
    ) -> Result<u64, StopReason> {
        let stored = self.load(address, self.layout.get_field_size(java_type))?;
        Ok(if java_type.is_reference() { self.layout.decode_reference(stored) } else { stored })
    }

    pub fn store_field(
        &mut self,
        address: Address,
        java_type: &JavaType,
        value: u64,
    ) -> Result<(), StopReason> {
        let stored =
            if java_type.is_reference() { self.layout.encode_reference(value) } else { value };
        if !self.heap.open.contains(&address) {
            self.collector.is_reference_by_field.insert(address, java_type.is_reference());
        }
        self.store(address, self.layout.get_field_size(java_type), stored)
    }

    /// Whether a `subtype` can be assigned to a `supertype`. Under `--assume`, an unknown one cannot.
    pub fn is_subtype(
        &mut self,
        subtype: &JavaType,
        supertype: &JavaType,
    ) -> Result<bool, StopReason> {
        if let Some(answer) = hierarchy::is_subtype(&self.model.classes, subtype, supertype) {
            return Ok(answer);
        }
        self.assume(
            MissingInput::Subtype { subtype: subtype.clone(), supertype: supertype.clone() },
            "it is not",
        )?;
        Ok(false)
    }

    /// The bytes of an array's elements.
    pub fn read_elements(
        &mut self,
        array: Address,
        element: &JavaType,
    ) -> Result<Vec<u8>, StopReason> {
        let start = self.get_element_address(array, element, 0);
        let length =
            u64::from(self.read_array_length(array)?) * self.layout.get_field_size(element);
        if self.heap.open.contains(&array) && start + length > self.get_heap_top() {
            return Err(StopReason::Fault(format!(
                "the array at {array:#x} reaches past the last object"
            )));
        }
        self.read_bytes(start, length)
    }
}
