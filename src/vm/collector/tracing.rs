//! Finds the reachable objects, and copies them.

use super::slot::{Encoding, Slot};
use crate::model::Address;
use crate::vm::object_model::ReferenceMap;
use crate::vm::{Machine, StopReason, objects::ALIGNMENT};
use rustc_hash::FxHashMap;
use std::{ops::Range, rc::Rc};

/// The bytes that can be copied in the time that tracing one object takes.
const OBJECT_WORK: u64 = 256;

pub enum CollectionError {
    /// The input lacks something that a collection needs. Nothing was changed.
    Impossible(String),
    Stop(StopReason),
}

impl<Cause: Into<StopReason>> From<Cause> for CollectionError {
    fn from(cause: Cause) -> Self {
        CollectionError::Stop(cause.into())
    }
}

struct LiveObject {
    address: Address,
    /// Zero for an instance.
    length: u64,
    map: Rc<ReferenceMap>,
    to_space_offset: u64,
}

pub struct Trace {
    pub from_space: Range<Address>,
    /// The size that the objects take in to-space.
    pub live_size: u64,
    objects: Vec<LiveObject>,
    to_space_offsets: FxHashMap<Address, u64>,
    /// The to-space offsets of each field that refers to a moving object, and of that object.
    references: Vec<(u64, u64)>,
}

impl Trace {
    pub fn new(from_space: Range<Address>) -> Trace {
        let (objects, to_space_offsets, references) = Default::default();
        Trace { from_space, live_size: 0, objects, to_space_offsets, references }
    }

    /// Marks `object` reachable. Returns its offset in to-space, unless it is null or pinned.
    pub fn add_reference(
        &mut self,
        machine: &mut Machine,
        object: Address,
    ) -> Result<Option<u64>, CollectionError> {
        if !self.from_space.contains(&object) {
            return match machine.heap.reserved.contains(&object) {
                true => Err(machine.describe_stale_reference(object).into()),
                false => Ok(None),
            };
        }
        if let Some(&offset) = self.to_space_offsets.get(&object) {
            return Ok(Some(offset));
        }
        let klass = machine.read_klass(object)?;
        let Some(map) = machine.model.find_reference_map(klass) else {
            let class = machine
                .model
                .klasses
                .find_type(klass)
                .map_or(format!("the klass at {klass:#x}"), |it| it.to_string());
            return Err(CollectionError::Impossible(format!(
                "the input lacks the layout of {class}; use `reheat capture`"
            )));
        };
        let length =
            if map.element_size == 0 { 0 } else { machine.read_array_length(object)?.into() };
        let (size, to_space_offset) = (map.get_size(length), self.live_size);
        if size > self.from_space.end - object {
            return Err(StopReason::Fault(format!(
                "the object at {object:#x} reaches past the last one"
            ))
            .into());
        }
        self.live_size += size.next_multiple_of(ALIGNMENT);
        self.to_space_offsets.insert(object, to_space_offset);
        self.objects.push(LiveObject { address: object, length, map, to_space_offset });
        Ok(Some(to_space_offset))
    }

    /// Marks everything that the marked objects lead to.
    pub fn scan_objects(&mut self, machine: &mut Machine) -> Result<(), CollectionError> {
        let mut index = 0;
        while let Some(&LiveObject { address, length, ref map, to_space_offset }) =
            self.objects.get(index)
        {
            for offset in map.clone().iter_offsets(length) {
                let target = Slot::Memory(address + offset, Encoding::Field).read(machine)?;
                if let Some(target_offset) = self.add_reference(machine, target)? {
                    self.references.push((to_space_offset + offset, target_offset));
                }
            }
            index += 1;
        }
        Ok(())
    }

    /// The cost of the collection, as a number of copied bytes.
    pub fn get_work(&self) -> u64 {
        self.live_size + OBJECT_WORK * self.objects.len() as u64
    }

    pub fn copy_objects(&self, machine: &mut Machine, to_space: Address) -> Result<(), StopReason> {
        machine.engine.fill(to_space, self.live_size, 0)?;
        for object in &self.objects {
            let size = object.map.get_size(object.length);
            machine.engine.copy(object.address, to_space + object.to_space_offset, size)?;
        }
        self.references.iter().try_for_each(|&(field, target)| {
            Slot::Memory(to_space + field, Encoding::Field).write(machine, to_space + target)
        })
    }

    /// The address of `object` after the collection.
    pub fn get_forwarded(&self, object: Address, to_space: Address) -> Address {
        self.to_space_offsets.get(&object).map_or(object, |offset| to_space + offset)
    }
}
