//! Copies the objects that a replay of a call is compared with.

use crate::capture::error::{CaptureError, Result};
use crate::capture::hotspot::heap::{Heap, Object};
use crate::capture::hotspot::klasses::{InstanceLayout, Klass};
use crate::model::{Address, ResultObject, Segment};
use rustc_hash::FxHashSet;
use std::{collections::VecDeque, rc::Rc};

/// The number of objects and of bytes that are copied for a result.
pub const RESULT_LIMITS: (usize, u64) = (2000, 1 << 20);
/// The same for the arguments together, and for the static fields.
pub const SIDE_EFFECT_LIMITS: (usize, u64) = (200, 64 << 10);
/// The prefixes of the classes whose instances, and those of subclasses, the VM itself changes.
const OPAQUE_CLASSES: [&str; 6] = [
    "java.lang.Class",
    "java.lang.Module",
    "java.lang.Thread",
    "java.lang.Throwable",
    "java.lang.invoke.",
    "java.lang.ref.",
];

pub struct ResultCopier<'a> {
    heap: &'a Heap<'a>,
    visited: FxHashSet<Address>,
    pub objects: Vec<ResultObject>,
}

impl<'a> ResultCopier<'a> {
    pub fn new(heap: &'a Heap<'a>) -> Self {
        ResultCopier { heap, visited: FxHashSet::default(), objects: Vec::new() }
    }

    /// Copies the objects nearest to `roots`, within `limits`.
    pub fn copy_reachable(&mut self, roots: Vec<Address>, limits: (usize, u64)) -> Result<()> {
        let (mut pending, (count, mut size_left)) = (VecDeque::from(roots), limits);
        let final_count = self.objects.len() + count;
        while let Some(address) = pending.pop_front().filter(|_| self.objects.len() < final_count) {
            if address == 0 || !self.visited.insert(address) {
                continue;
            }
            let object = self.heap.get_object(address)?;
            if object.address != address {
                return Err(CaptureError::Busy("a concurrent collector is moving objects"));
            }
            let size = match object.klass.shape {
                _ if is_opaque(&object.klass) => 0,
                InstanceLayout::Instance { size } => size,
                InstanceLayout::Array { header_size, .. } => {
                    self.heap.read_size(&object)?.min(header_size + size_left)
                }
            };
            size_left = size_left.saturating_sub(size);
            for offset in self.list_references(&object, size)?.into_iter().take(count) {
                pending.push_back(self.load_reference(address + offset)?);
            }
            let bytes = self.heap.klasses.vm.memory.read_bytes(address, size)?;
            let contents = Segment { start: address, bytes };
            self.objects.push(ResultObject { class: object.klass.java_type.clone(), contents });
        }
        Ok(())
    }

    /// Copies the objects nearest to the static fields of `klass`, and returns its mirror.
    pub fn copy_static_fields(&mut self, klass: &Klass) -> Result<Segment> {
        let mirror = self.heap.load_mirror(klass)?;
        let roots = (self.heap.klasses.get_fields(klass)?.iter().map(|info| &info.field))
            .filter(|field| field.is_static && field.field_type.is_reference())
            .filter_map(|field| {
                Some(self.load_reference(mirror.address + u64::from(field.offset?)))
            });
        self.copy_reachable(roots.collect::<Result<_>>()?, SIDE_EFFECT_LIMITS)?;
        let memory = &self.heap.klasses.vm.memory;
        let bytes = memory.read_bytes(mirror.address, self.heap.read_size(&mirror)?)?;
        Ok(Segment { start: mirror.address, bytes })
    }

    fn load_reference(&self, slot: Address) -> Result<Address> {
        self.heap.load_address(slot, self.heap.configuration.oops)
    }

    /// The offsets of the references in the first `size` bytes of `object`.
    fn list_references(&self, object: &Object, size: u64) -> Result<Vec<u64>> {
        Ok(match object.klass.shape {
            InstanceLayout::Array { header_size, element_size }
                if object.klass.element.is_some() =>
            {
                let end = header_size + element_size * self.heap.read_length(object)?;
                (header_size..end.min(size)).step_by(element_size as usize).collect()
            }
            _ => (self.heap.klasses.get_slots(&object.klass)?.iter())
                .filter(|slot| slot.java_type.is_reference() && u64::from(slot.offset) < size)
                .map(|slot| slot.offset.into())
                .collect(),
        })
    }
}

fn is_opaque(klass: &Rc<Klass>) -> bool {
    let has_prefix =
        |klass: &Rc<Klass>| OPAQUE_CLASSES.iter().any(|it| klass.printed_name.starts_with(it));
    !klass.is_array() && klass.iter_ancestors().any(has_prefix)
}
