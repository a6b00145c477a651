//! Simulates a moving collector at a safepoint. Like a real one, it relies on the oop map alone.

use super::frame::{HeapPointer, Shadow, StaleOop};
use super::heap::ObjectId;
use super::shadow_state::ShadowState;
use crate::engine::Cpu;
use crate::model::{EntryKind, OopMapEntry};
use crate::verify::ops::{SiteIndex, Storage};
use crate::verify::type_set::TypeSet;
use crate::verify::{Kind, dataflow};
use smallvec::SmallVec;

impl ShadowState<'_> {
    /// Checks the oop map's entries, moves every object that the frame points to, and updates only
    /// the listed locations.
    pub fn collect_garbage(&mut self, cpu: &mut dyn Cpu, site_index: SiteIndex) {
        let site = &self.dataflow.lowered.sites[site_index];
        self.mark_reached(cpu, site_index);
        if site.safepoint.is_none() {
            return;
        }
        let mut mismatches = SmallVec::<Storage, 2>::new();
        for &(storage, entry) in &site.oop_map_entries {
            if let Some((kind, problem)) = self.find_mismatch(cpu, site_index, storage, entry) {
                let bits = self.frame.read_bits(
                    cpu,
                    storage,
                    if entry.kind == EntryKind::NarrowOop { 4 } else { 8 },
                );
                self.record_observation(kind, site_index, storage, None, || {
                    format!("`{}` held {bits:#x}, {problem}", entry.location)
                });
                mismatches.push(storage);
            }
        }
        // An error that a wrong entry causes must not be attributed to later maps.
        mismatches
            .into_iter()
            .for_each(|storage| self.frame.shadows[storage.index()] = Shadow::Unknown);
        self.check_trap_target(cpu, site_index);
        // The collector relocates a derived pointer by the displacement of its base.
        let get_base_storage = |&(storage, entry): &(Storage, OopMapEntry)| match entry.kind {
            EntryKind::Derived { base } => site
                .oop_map_entries
                .iter()
                .find(|map_entry| map_entry.1.location == base)
                .map_or(storage, |map_entry| map_entry.0),
            _ => storage,
        };
        let owners: SmallVec<_, 16> = site
            .oop_map_entries
            .iter()
            .map(|map_entry| self.frame.get_shadow(get_base_storage(map_entry)).get_object())
            .collect();
        let mut moved = SmallVec::<(ObjectId, u64), 16>::new();
        for storage in (0..self.frame.shadows.len()).map(Storage::from_index) {
            let Shadow::HeapPointer(pointer) = self.frame.shadows[storage.index()] else {
                continue;
            };
            let is_listed = site.find_map_entry(storage).is_some();
            // Dead copies become stale too, but nothing reads them.
            if !is_listed && !self.dataflow.liveness.site_live_out[site_index].contains(storage) {
                self.frame.shadows[storage.index()] = Shadow::Unknown;
                continue;
            }
            let known_distance =
                moved.iter().find(|entry| entry.0 == pointer.object).map(|entry| entry.1);
            let distance =
                known_distance.unwrap_or_else(|| self.heap.move_object(cpu, pointer.object));
            moved.extend(known_distance.is_none().then_some((pointer.object, distance)));
            if !is_listed {
                self.mark_stale(cpu, site_index, storage, pointer, distance);
            }
        }
        for (&(storage, entry), owner) in site.oop_map_entries.iter().zip(owners) {
            let Some(&(object, distance)) = moved.iter().find(|entry| Some(entry.0) == owner)
            else {
                continue;
            };
            let (size, bits) = match entry.kind {
                EntryKind::Oop => (8, self.heap.get_address(object)),
                EntryKind::NarrowOop => (4, self.layout.oops.encode(self.heap.get_address(object))),
                EntryKind::Derived { .. } => {
                    (8, self.frame.read_bits(cpu, storage, 8).wrapping_add(distance))
                }
            };
            self.frame.write_bits(cpu, storage, size, bits);
        }
    }

    /// No instruction follows a trap, so an execution that targets a location there checks only its
    /// contents.
    fn check_trap_target(&mut self, cpu: &dyn Cpu, site_index: SiteIndex) {
        let site = &self.dataflow.lowered.sites[site_index];
        let Some((_, storage)) =
            self.target.filter(|target| target.0 == site_index && site.is_deoptimization())
        else {
            return;
        };
        if site.find_map_entry(storage).is_none()
            && self.frame.get_shadow(storage).get_object().is_some()
        {
            let bits = self.frame.read_bits(
                cpu,
                storage,
                if self
                    .dataflow
                    .get_type_set(self.dataflow.get_value_at(site_index, storage))
                    .intersects(TypeSet::NARROW_OOP)
                {
                    4
                } else {
                    8
                },
            );
            self.record_observation(Kind::MissingOop, site_index, storage, None, || {
                format!("the trap was reached with the reference {bits:#x} there")
            });
        }
    }

    fn mark_stale(
        &mut self,
        cpu: &dyn Cpu,
        site: SiteIndex,
        storage: Storage,
        pointer: HeapPointer,
        distance: u64,
    ) {
        // The first map that omits a value is reported, unless the execution targets a later one.
        if pointer.stale_index.is_some() && self.target.is_none_or(|target| target.0 != site) {
            return;
        }
        let new_address = self.heap.get_address(pointer.object);
        let old_address = new_address.wrapping_sub(distance);
        let is_object_start = self.frame.read_bits(cpu, storage, 8) == old_address
            || self.frame.read_bits(cpu, storage, 4) == self.layout.oops.encode(old_address);
        self.stale_oops.push(StaleOop {
            site,
            storage,
            old_address,
            new_address,
            is_interior: !is_object_start,
        });
        let stale_index = Some(self.stale_oops.len() as u32 - 1);
        self.frame.shadows[storage.index()] =
            Shadow::HeapPointer(HeapPointer { stale_index, ..pointer });
    }

    /// How the contents of `storage` contradict `entry`.
    fn find_mismatch(
        &self,
        cpu: &dyn Cpu,
        site: SiteIndex,
        storage: Storage,
        entry: OopMapEntry,
    ) -> Option<(Kind, &'static str)> {
        let lowered = self.dataflow.lowered;
        // LLVM allows more, and only the dataflow check knows what this function's IR excludes.
        let types = self.dataflow.get_type_set(self.dataflow.get_value_at(site, storage));
        let is_lenient = !lowered.method.get_rules().has_strict_roots
            && dataflow::find_type_mismatch(lowered, types, storage, entry.kind).is_none();
        let base = match entry.kind {
            EntryKind::Derived { base } => {
                let listed = lowered.sites[site]
                    .oop_map_entries
                    .iter()
                    .find(|listed| listed.1.location == base);
                let Some(&(base, _)) = listed else {
                    return (!is_lenient)
                        .then_some((Kind::WrongBase, "and its base was not listed"));
                };
                // A pointer derived from null is a plain offset.
                Some(self.frame.get_shadow(base).get_object()?)
            }
            _ => None,
        };
        let pointer = match self.frame.get_shadow(storage) {
            Shadow::Unknown | Shadow::HeapPointer(HeapPointer { stale_index: Some(_), .. }) => {
                return None;
            }
            Shadow::Number | Shadow::Undefined if is_lenient => return None,
            Shadow::Number => return Some((Kind::NotAnOop, "which is a number")),
            Shadow::Undefined => {
                return Some((Kind::NotAnOop, "which was left over from earlier code"));
            }
            Shadow::OutOfBounds => {
                return Some((Kind::NotAnOop, "which was read from beyond the end of an array"));
            }
            Shadow::HeapPointer(pointer) => pointer,
        };
        let address = self.heap.get_address(pointer.object);
        let is_uncompressed = self.frame.read_bits(cpu, storage, 8) == address;
        let is_narrow = self.frame.read_bits(cpu, storage, 4) == self.layout.oops.encode(address);
        match (entry.kind, is_uncompressed, is_narrow) {
            (EntryKind::Derived { .. }, ..) => (base != Some(pointer.object))
                .then_some((Kind::WrongBase, "which is in another object than its base")),
            (EntryKind::Oop, true, _) | (EntryKind::NarrowOop, _, true) => None,
            (_, true, _) => Some((Kind::WrongWidth, "which is an object's full address")),
            (_, _, true) => Some((Kind::WrongWidth, "which is a compressed address")),
            _ if !lowered.method.get_rules().has_strict_roots => None,
            _ => Some((Kind::NotAnOop, "where no object starts")),
        }
    }
}
