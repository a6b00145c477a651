//! Finds and describes objects in the Java heap.

use super::klasses::{InstanceLayout, Klass, Klasses};
use super::{configuration::Configuration, vm::Vm, zgc::Zgc};
use crate::capture::error::{CaptureError, Result};
use crate::model::{Address, Collector, Compression, JavaType};
use std::rc::Rc;

const LOCK_BITS: u64 = 0b11;
const STACK_LOCKED: u64 = 0b00;
const UNLOCKED: u64 = 0b01;
const MONITOR: u64 = 0b10;
const FORWARDED: u64 = 0b11;
const MALFORMED: CaptureError = CaptureError::Malformed("heap");

/// An object whose class is known.
#[derive(Clone)]
pub struct Object {
    pub address: Address,
    pub klass: Rc<Klass>,
}

/// The heap at one moment.
pub struct Heap<'a> {
    vm: &'a Vm,
    pub klasses: Klasses<'a>,
    pub configuration: &'a Configuration,
    pub zgc: Option<Zgc<'a>>,
}

impl<'a> Heap<'a> {
    pub fn new(klasses: Klasses<'a>, configuration: &'a Configuration) -> Result<Self> {
        let zgc = Zgc::read(klasses.vm, configuration.collector)?;
        Ok(Heap { vm: klasses.vm, klasses, configuration, zgc })
    }

    /// The object at `address`, or its new copy if a collector has left a forwarding pointer.
    pub fn get_object(&self, address: Address) -> Result<Object> {
        let read_object = |address| {
            let klass = self.configuration.header.read_klass(self.vm, address)?;
            let klass = self.klasses.get(klass);
            let klass = klass.map_err(|_| CaptureError::Check("each object has a loaded class"))?;
            Ok(Object { address, klass })
        };
        match self.vm.memory.read_uint(address, 8)? {
            // A full collection marks an object with the same bits, and leaves no pointer.
            mark if mark & LOCK_BITS == FORWARDED => {
                read_object(mark & !LOCK_BITS).or_else(|_: CaptureError| read_object(address))
            }
            _ => read_object(address),
        }
    }

    /// The address in the field or handle at `slot`. A handle is never compressed.
    pub fn load_address(&self, slot: Address, compression: Compression) -> Result<Address> {
        let stored = self.vm.memory.read_uint(slot, compression.get_width())?;
        self.zgc.as_ref().map_or(Ok(compression.decode(stored)), |zgc| zgc.decode_pointer(stored))
    }

    /// What the field or handle at `slot` refers to.
    pub fn load(&self, slot: Address, compression: Compression) -> Result<Option<Object>> {
        let address = self.load_address(slot, compression)?;
        (address != 0).then(|| self.get_object(address)).transpose()
    }

    /// What the field at `offset` in `holder` refers to.
    pub fn load_field(&self, holder: &Object, offset: u64) -> Result<Option<Object>> {
        self.load(holder.address + offset, self.configuration.oops)
    }

    /// Whether the field at `offset` in `holder` refers to `object`.
    pub fn refers_to(&self, holder: &Object, offset: u64, object: &Object) -> bool {
        let address = match self.configuration.collector {
            // The field may point to an old copy.
            Collector::Shenandoah => self.load_field(holder, offset).map(|o| o.map(|o| o.address)),
            _ => self.load_address(holder.address + offset, self.configuration.oops).map(Some),
        };
        address.is_ok_and(|address| address == Some(object.address))
    }

    /// The bytes of a field or handle that refers to `address`.
    pub fn encode_reference(&self, address: Address, compression: Compression) -> Vec<u8> {
        let stored = self
            .zgc
            .as_ref()
            .map_or(compression.encode(address), |zgc| zgc.encode_pointer(address));
        stored.to_le_bytes()[..compression.get_width() as usize].to_vec()
    }

    /// The object that code embeds as `stored`, in a method whose entry barrier has this guard.
    pub fn load_from_code(&self, stored: u64, guard: Option<u32>) -> Result<Object> {
        let zgc = self.zgc.as_ref();
        self.get_object(zgc.map_or(Ok(stored), |zgc| zgc.decode_code_pointer(stored, guard))?)
    }

    /// The mark word as it would be with no lock held: locks belong to threads that are not kept.
    pub fn read_unlocked_mark(&self, object: &Object) -> Result<u64> {
        self.unlock_mark(self.vm.memory.read_uint(object.address, 8)?)
    }

    /// The unlocked form of the mark word `mark`.
    pub fn unlock_mark(&self, mark: u64) -> Result<u64> {
        let memory = &self.vm.memory;
        let is_displaced = match mark & LOCK_BITS {
            STACK_LOCKED => self.configuration.has_stack_locks,
            MONITOR => !self.configuration.has_monitor_table,
            _ => false,
        };
        let mark = if is_displaced { memory.read_uint(mark & !LOCK_BITS, 8)? } else { mark };
        Ok(mark & !LOCK_BITS | UNLOCKED)
    }

    pub fn read_length(&self, array: &Object) -> Result<u64> {
        self.vm.memory.read_uint(array.address + self.configuration.header.get_size(), 4)
    }

    /// The object's size in bytes. A mirror's includes its static fields.
    pub fn read_size(&self, object: &Object) -> Result<u64> {
        Ok(match object.klass.shape {
            InstanceLayout::Instance { .. } if self.is_mirror(object) => {
                let offset = self.vm.read_static_field("java_lang_Class::_oop_size_offset")?;
                8 * self.vm.memory.read_uint(object.address + offset, 4)?
            }
            InstanceLayout::Instance { size } => size,
            InstanceLayout::Array { header_size, element_size } => {
                (header_size + element_size * self.read_length(object)?).next_multiple_of(8)
            }
        })
    }

    /// The offsets of an array's references, those inside flat elements included.
    pub fn list_element_references(&self, array: &Object) -> Result<Vec<u64>> {
        let (InstanceLayout::Array { header_size, element_size }, Some(element)) =
            (array.klass.shape, &array.klass.element)
        else {
            return Ok(Vec::new());
        };
        let offsets = match array.klass.is_flat_array() {
            true => self.klasses.list_payload_references(element)?,
            false => vec![0],
        };
        let starts = (0..self.read_length(array)?).map(|index| header_size + index * element_size);
        Ok(starts.flat_map(|start| offsets.iter().map(move |offset| start + offset)).collect())
    }

    pub fn is_string(&self, object: &Object) -> bool {
        object.klass.address == self.configuration.string_klass
    }

    pub fn is_mirror(&self, object: &Object) -> bool {
        object.klass.address == self.configuration.class_klass
    }

    /// The offset of the instance field `name`.
    fn find_offset(&self, object: &Object, name: &str) -> Option<u64> {
        let slots = self.klasses.get_slots(&object.klass).ok()?;
        slots.iter().find(|slot| slot.name == name).map(|slot| slot.offset.into())
    }

    /// The object that the instance field `name` of `object` refers to.
    pub fn load_named_field(&self, object: &Object, name: &str) -> Option<Object> {
        self.load_field(object, self.find_offset(object, name)?).ok()?
    }

    /// The object that the static field `name` of a loaded class refers to.
    pub fn load_named_static(&self, class_name: &str, name: &str) -> Option<Object> {
        let klass = self.klasses.find(&JavaType::object(class_name))?;
        let info = self.klasses.get_fields(&klass).ok()?.iter().find(|it| it.field.name == name)?;
        self.load_field(&self.load_mirror(&klass).ok()?, info.field.offset?.into()).ok()?
    }

    /// The `java.lang.Class` of `klass`.
    pub fn load_mirror(&self, klass: &Klass) -> Result<Object> {
        let slot = super::configuration::get_mirror_slot(self.vm, klass.address)?;
        self.load(slot, Compression::Off)?.ok_or(MALFORMED)
    }

    fn read_hidden_klass(&self, mirror: &Object, offset: &str) -> Result<Option<Rc<Klass>>> {
        let address =
            self.vm.memory.read_pointer(mirror.address + self.vm.read_static_field(offset)?)?;
        (address != 0).then(|| self.klasses.get(address)).transpose()
    }

    /// The klass that a `java.lang.Class` stands for. A primitive type has none.
    pub fn get_mirrored_klass(&self, mirror: &Object) -> Result<Option<Rc<Klass>>> {
        self.read_hidden_klass(mirror, "java_lang_Class::_klass_offset")
    }

    pub fn get_mirrored_type(&self, mirror: &Object) -> Result<JavaType> {
        if let Some(klass) = self.get_mirrored_klass(mirror)? {
            return Ok(klass.java_type.clone());
        }
        match self.read_hidden_klass(mirror, "java_lang_Class::_array_klass_offset")? {
            Some(array) => array.java_type.element().cloned().ok_or(MALFORMED),
            None => Ok(JavaType::Void),
        }
    }

    /// The array of a string's characters.
    pub fn load_string_value(&self, string: &Object) -> Option<Object> {
        self.load_named_field(string, "value")
    }

    /// A string's text, unless it has a lone surrogate.
    pub fn read_text(&self, string: &Object) -> Option<String> {
        let (value, memory) = (self.load_string_value(string)?, &self.vm.memory);
        let InstanceLayout::Array { header_size, element_size } = value.klass.shape else {
            return None;
        };
        let size = self.read_length(&value).ok()? * element_size;
        let bytes = memory.read_bytes(value.address + header_size, size).ok()?;
        if let Some(coder) = self.find_offset(string, "coder")
            && memory.read_uint(string.address + coder, 1).ok()? == 0
        {
            return Some(bytes.into_iter().map(char::from).collect());
        }
        let units = bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit));
        char::decode_utf16(units).map(|character| character.ok()).collect()
    }
}
