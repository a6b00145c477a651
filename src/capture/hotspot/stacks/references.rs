//! Checks values that should be references against the heap.

use crate::capture::hotspot::{heap::Heap, roots::Roots};
use crate::model::{Address, Collector, Compression, EntryKind, OopMapEntry, OopSlot, Pointee};
use std::{cell::RefCell, ops::Range};

const OBJECT_ALIGNMENT: u64 = 8;

pub struct ReferenceChecker<'a> {
    heap: &'a Heap<'a>,
    /// Valid objects become roots, so that a replay can be given them.
    roots: &'a RefCell<Roots>,
    /// `None` under ZGC, whose addresses have colors or lie in several ranges.
    pub reserved: Option<Range<Address>>,
    pub is_collecting: bool,
}

impl<'a> ReferenceChecker<'a> {
    pub fn new(heap: &'a Heap<'a>, roots: &'a RefCell<Roots>) -> Self {
        let vm = heap.klasses.vm;
        let read_reserved = || {
            let collected_heap = vm.read_static_field("Universe::_collectedHeap").ok()?;
            let region = vm.get_field_address(collected_heap, "CollectedHeap::_reserved").ok()?;
            let start = vm.read_field(region, "MemRegion::_start").ok()?;
            let size = vm.read_field(region, "MemRegion::_word_size").ok()?.checked_mul(8)?;
            Some(start..start.checked_add(size)?)
        };
        let is_described = heap.zgc.is_none() && vm.has_field("CollectedHeap::_reserved");
        let reserved = is_described.then(read_reserved).flatten();
        ReferenceChecker {
            heap,
            roots,
            reserved,
            is_collecting: vm.is_collecting().unwrap_or(true),
        }
    }

    /// Reads `bits` as the location of `entry` holds them. A derived pointer is not checked.
    pub fn check_slot(&self, entry: OopMapEntry, bits: u64) -> Option<OopSlot> {
        let address = match entry.kind {
            EntryKind::Oop => bits,
            EntryKind::NarrowOop => self.heap.configuration.oops.decode(bits & u64::from(u32::MAX)),
            EntryKind::Derived { .. } => return None,
        };
        Some(OopSlot { entry, address, pointee: self.find_pointee(address) })
    }

    /// `bits`, and the address that they encode if they can be a compressed oop.
    pub fn list_readings(&self, bits: u64) -> [Address; 2] {
        [bits, u32::try_from(bits).map_or(bits, |_| self.heap.configuration.oops.decode(bits))]
    }

    pub fn find_pointee(&self, address: Address) -> Pointee {
        let configuration = self.heap.configuration;
        // C2 may decode a null without a test.
        if address == 0
            || matches!(configuration.oops, Compression::On { base, .. } if base == address)
        {
            return Pointee::Null;
        }
        let Some(reserved) = &self.reserved else { return Pointee::Unknown };
        if !reserved.contains(&address) || !address.is_multiple_of(OBJECT_ALIGNMENT) {
            return Pointee::Invalid;
        }
        // A collection updates references and moves objects in separate steps, and Shenandoah
        // updates frames lazily.
        let may_be_moving = self.is_collecting || configuration.collector == Collector::Shenandoah;
        match self.heap.get_object(address) {
            Ok(object) if object.address == address => {
                self.roots.borrow_mut().add_object(&object);
                Pointee::Object(object.klass.java_type.clone())
            }
            _ if may_be_moving => Pointee::Unknown,
            Ok(_) => Pointee::Stale,
            Err(_) => Pointee::Invalid,
        }
    }
}
