//! A copying collector that finds the references in compiled frames by their oop maps.
//!
//! It runs only at safepoints: [`Machine::allocate`] never moves an object. Objects outside the open
//! heap are pinned. A collection first traces without writing, so one that turns out to be impossible
//! has no effect. The vacated addresses are then protected, and a reference that an oop map omitted
//! faults at its next use.

mod frame_roots;
mod pinned_roots;
mod slot;
mod tracing;

use super::collector_state::Evacuation;
use super::{CollectionPolicy, Machine, StopReason};
use crate::analysis::vm_inference::ThreadField;
use crate::engine::{Access, PAGE};
use crate::model::{Address, Location};
use slot::{Encoding, Slot};
use tracing::{CollectionError, Trace};

/// Calls its argument with each reference that the machine's user holds.
pub type RootVisitor<'v> = dyn FnMut(&mut dyn FnMut(&mut Address)) + 'v;

/// The least that is allocated between two collections.
const MIN_ALLOCATION_SIZE: u64 = 64 << 20;
/// Under stress, addresses are reused after this many bytes.
const STRESS_RING_SIZE: u64 = 64 << 20;
/// How many collections later a stale reference can still be traced to its oop map.
const MAX_EVACUATIONS: usize = 1 << 13;

impl Machine<'_> {
    /// Whether the heap should be collected at the next safepoint.
    #[inline]
    pub fn is_collection_due(&self) -> bool {
        self.get_heap_top() >= self.heap.limit
    }

    /// Sets the allocation limit of a heap whose objects end at `top`.
    pub(super) fn reset_allocation_limit(&mut self, top: Address) -> Result<(), StopReason> {
        self.set_allocation_limit(match self.collector.policy {
            CollectionPolicy::Never => self.heap.reserved.end,
            CollectionPolicy::WhenFull => top + MIN_ALLOCATION_SIZE.max(top - self.heap.open.start),
            // Every allocation takes its slow path, which is a safepoint.
            CollectionPolicy::Stress => top + 1,
        })
    }

    fn set_allocation_limit(&mut self, limit: Address) -> Result<(), StopReason> {
        self.heap.limit = limit.min(self.heap.reserved.end);
        self.extend_open_heap(self.heap.limit);
        let field = self.thread.find_field_address(ThreadField::TlabEnd);
        Ok(field.map_or(Ok(()), |field| self.engine.store(field, 8, self.heap.limit))?)
    }

    /// Makes the heap accessible up to `end`, and a page further for vector loads.
    pub(super) fn extend_open_heap(&mut self, end: Address) {
        let (old_end, end) =
            (self.heap.open.end, (end.next_multiple_of(PAGE) + PAGE).min(self.heap.reserved.end));
        if end > old_end {
            self.engine.protect(old_end, end - old_end, Access::ReadWrite);
            self.heap.open.end = end;
        }
    }

    /// Moves every reachable object. The stack pointer and pc are those of the top frame's oop map,
    /// and `arguments` hold further references, which a call is about to pass.
    pub fn collect_garbage(
        &mut self,
        arguments: &[Location],
        visit_roots: &mut RootVisitor,
    ) -> Result<(), StopReason> {
        match self.evacuate(arguments, visit_roots) {
            Ok(()) => Ok(()),
            Err(CollectionError::Stop(stop)) => Err(stop),
            Err(CollectionError::Impossible(obstacle))
                if self.collector.policy == CollectionPolicy::Stress =>
            {
                Err(StopReason::Refused(format!("the heap cannot be collected: {obstacle}")))
            }
            // The run continues until the heap is really full.
            Err(CollectionError::Impossible(obstacle)) => {
                self.collector.obstacle = Some(obstacle);
                if self.get_heap_top() >= self.heap.reserved.end {
                    return Err(self.describe_full_heap(0));
                }
                self.set_allocation_limit(self.heap.reserved.end)
            }
        }
    }

    fn evacuate(
        &mut self,
        arguments: &[Location],
        visit_roots: &mut RootVisitor,
    ) -> Result<(), CollectionError> {
        let from_space = self.heap.open.start..self.get_heap_top();
        let mut trace = Trace::new(from_space.clone());
        let frames = self.list_frame_roots(&trace)?;
        let mut slots = frames.slots;
        slots.extend(
            arguments
                .iter()
                .map(|&it| Slot::from_location(it, self.get_slot_address(0), Encoding::Wide)),
        );
        slots.extend(self.list_thread_slots()?);
        slots.extend(self.list_pinned_slots(&from_space)?);
        let mut updates = frames.derived_pointers;
        for slot in slots {
            let object = slot.read(self)?;
            updates.push((slot, object, object));
        }
        let mut roots: Vec<_> = updates.iter().map(|&(_, _, base)| base).collect();
        self.visit_own_roots(&mut |root| roots.push(*root));
        visit_roots(&mut |root| roots.push(*root));
        for root in roots {
            trace.add_reference(self, root)?;
        }
        trace.scan_objects(self)?;
        self.charge_bytes(trace.get_work())?;

        let to_space = self.choose_to_space(from_space.end, trace.live_size)?;
        let open = std::mem::replace(&mut self.heap.open, to_space..to_space);
        self.engine.protect(open.start, open.end - open.start, Access::None);
        self.extend_open_heap(to_space + trace.live_size);
        trace.copy_objects(self, to_space)?;
        let forward = |object| trace.get_forwarded(object, to_space);
        for (slot, pointer, base) in updates.into_iter().filter(|it| from_space.contains(&it.2)) {
            slot.write(self, pointer.wrapping_add(forward(base).wrapping_sub(base)))?;
        }
        self.visit_own_roots(&mut |root| *root = forward(*root));
        visit_roots(&mut |root| *root = forward(*root));

        let mut unlisted = Vec::new();
        for (location, slot, pointer) in frames.unlisted {
            if self.collector.cleared_location == Some(location) {
                slot.write(self, 0)?;
            }
            unlisted.push((location, pointer));
        }
        if self.collector.evacuations.len() == MAX_EVACUATIONS {
            self.collector.evacuations.pop_front();
        }
        self.collector.evacuations.push_back(Evacuation { from_space, unlisted });
        self.collector.collection_count += 1;
        self.heap.recent_arrays = [0..0, 0..0];
        self.set_heap_top(to_space + trace.live_size)?;
        Ok(self.reset_allocation_limit(to_space + trace.live_size)?)
    }

    /// The new address of `live_size` bytes of objects. Low addresses are reused, which bounds the
    /// host's memory.
    fn choose_to_space(&self, top: Address, live_size: u64) -> Result<Address, CollectionError> {
        let (reserved, size) = (&self.heap.reserved, live_size + 4 * PAGE);
        let may_wrap = self.collector.policy != CollectionPolicy::Stress
            || top - reserved.start > STRESS_RING_SIZE;
        match top.next_multiple_of(PAGE) + PAGE {
            _ if may_wrap && reserved.start + size <= self.heap.open.start => Ok(reserved.start),
            above if above + size <= reserved.end => Ok(above),
            _ => Err(CollectionError::Impossible(format!(
                "{} MiB of it are reachable",
                live_size >> 20
            ))),
        }
    }

    fn visit_own_roots(&mut self, visit: &mut dyn FnMut(&mut Address)) {
        let exception = self.exceptions.thrown.iter_mut().map(|(exception, _)| exception);
        let strings = self
            .heap
            .presumed_compact_strings
            .iter_mut()
            .chain(self.heap.interned_strings.values_mut());
        exception.chain(strings).for_each(visit);
    }

    /// The thread's pending exception and its lock stack.
    fn list_thread_slots(&self) -> Result<Vec<Slot>, StopReason> {
        let exception = self.thread.find_field_address(ThreadField::Exception);
        let addresses = self.thread.get_lock_stack(self.engine)?.step_by(8).chain(exception);
        Ok(addresses.map(|address| Slot::Memory(address, Encoding::Wide)).collect())
    }
}
