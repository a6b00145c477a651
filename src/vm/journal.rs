//! Undoes any call in time proportional to what it wrote, so that one machine serves many inputs.
//!
//! The open heap is discarded as a whole. Every other write passes [`Machine::mark_known`], which
//! saves the old word. While the journal is paused, writes and new objects are permanent.

use super::guarded_memory::split_by_page;
use super::{Journal, JournalPause, Machine, SavedWord, StopReason, objects::ALIGNMENT};
use crate::engine::{Access, PAGE};
use crate::model::Address;
use std::collections::hash_map::Entry;

const MAX_SAVED_WORD_COUNT: usize = 1 << 20;
/// The open heap's second page starts a G1 region, so that some stores cross regions.
const MAX_REGION_SIZE: u64 = 32 << 20;
/// Clearing a table takes time proportional to its capacity.
const RETAINED_WORD_COUNT: usize = 256;

impl Machine<'_> {
    /// Limits the open heap to `open_size` bytes, and reserves space for permanent objects below it.
    /// [`Machine::roll_back`] needs this, and the heap must not be collected afterwards.
    pub fn partition_heap(&mut self, open_size: u64) -> Result<(), StopReason> {
        let (reserved, top) = (self.heap.reserved.clone(), self.get_heap_top());
        let start = top.midpoint(reserved.end).next_multiple_of(MAX_REGION_SIZE) - PAGE;
        let (permanent_start, end) = (top.next_multiple_of(PAGE), start + open_size);
        if end > reserved.end {
            return Err(self.describe_full_heap(open_size));
        }
        self.engine.protect(permanent_start, start - permanent_start, Access::None);
        self.engine.protect(end + PAGE, reserved.end.saturating_sub(end), Access::None);
        (self.heap.reserved, self.heap.open) = (start..end, start..end);
        self.journal.get_or_insert_default().permanent_space = Some(permanent_start..start - PAGE);
        self.reset_allocation_limit(start)?;
        self.set_heap_top(start)
    }

    pub fn pause_journal(&mut self) -> JournalPause {
        let journal = self.journal.as_mut();
        JournalPause {
            was_paused: journal.is_some_and(|it| std::mem::replace(&mut it.is_paused, true)),
            clock_read_count: self.environment.clock_read_count,
            identity_hash_count: self.environment.identity_hash_count,
        }
    }

    /// The call then sees the same clocks and identity hashes as one that had no pause.
    pub fn resume_journal(&mut self, pause: JournalPause) {
        if let Some(journal) = self.journal.as_mut().filter(|_| !pause.was_paused) {
            journal.is_paused = false;
            self.environment.clock_read_count = pause.clock_read_count;
            self.environment.identity_hash_count = pause.identity_hash_count;
        }
    }

    /// Zeroed memory outside the open heap, if the journal is paused and there is space for that.
    pub(super) fn allocate_permanent(&mut self, size: u64) -> Option<Result<Address, StopReason>> {
        let space = self.journal.as_mut().filter(|it| it.is_paused)?.permanent_space.as_mut()?;
        let (start, size) = (space.start, size.max(1).next_multiple_of(ALIGNMENT));
        if size > space.end - start {
            return Some(Err(self.describe_full_heap(size)));
        }
        space.start += size;
        self.engine.protect(start, size, Access::ReadWrite);
        Some(Ok(start))
    }

    /// Saves the words that a write of `length` bytes at `start` is about to change.
    pub(super) fn save_words(&mut self, start: Address, length: u64) -> Result<(), StopReason> {
        let Some(journal) = self.journal.as_mut().filter(|it| !it.is_paused) else { return Ok(()) };
        // The VM defines such bytes once, for a placeholder, a mirror or a table.
        let is_vm_data =
            self.heap.guarded.contains(&start) || self.thread.get_extent().contains(&start);
        if is_vm_data && !self.memory.is_known(self.engine, start, length) {
            return Ok(());
        }
        for address in (start & !7..start.saturating_add(length)).step_by(8) {
            if journal.saved_words.len() == MAX_SAVED_WORD_COUNT {
                let size = (8 * MAX_SAVED_WORD_COUNT) >> 20;
                let reason = format!("the call writes over {size} MiB of the snapshot's memory");
                return Err(StopReason::Refused(reason));
            }
            if let Entry::Vacant(entry) = journal.saved_words.entry(address) {
                let known_bytes = self.memory.get_known_bytes(self.engine, address)?;
                entry.insert(SavedWord { bits: self.engine.load(address, 8)?, known_bytes });
            }
        }
        Ok(())
    }

    /// Restores the saved words, and empties the open heap.
    pub fn roll_back(&mut self) -> Result<(), StopReason> {
        if let Some(journal) = &mut self.journal {
            for (address, word) in journal.saved_words.drain() {
                // A write to read-only memory has faulted, and changed nothing.
                if self.engine.load(address, 8)? != word.bits {
                    self.engine.store(address, 8, word.bits)?;
                }
                self.memory.set_known_bytes(address, word.known_bytes);
            }
            journal.saved_words.shrink_to(RETAINED_WORD_COUNT);
        }
        if let Some((field, empty)) = self.thread.find_lock_stack_top() {
            self.engine.store(field, 4, empty)?;
        }
        let open = self.heap.open.clone();
        self.heap.interned_strings.retain(|_, string| !open.contains(string));
        self.heap.recent_arrays = [0..0, 0..0];
        self.memory.reads.clear();
        (self.environment.clock_read_count, self.environment.identity_hash_count) = (0, 0);
        self.set_heap_top(open.start)
    }

    /// Lets the next instruction access known bytes of guarded memory without a fault. The page
    /// stays accessible, so each later access needs this call or [`Machine::restore_guards`] first.
    pub fn admit_access(
        &mut self,
        address: Address,
        size: u64,
        is_write: bool,
    ) -> Result<(), StopReason> {
        let is_known = self.is_known(address, size) && !self.is_synthetic_klass_field(address);
        if is_known && is_write {
            self.mark_known(address, size)?;
        }
        let Some(Journal { unguarded_pages, .. }) = &mut self.journal else { return Ok(()) };
        for (page, _) in split_by_page(address, size) {
            if is_known && self.memory.pages.contains_key(&page) && unguarded_pages.insert(page) {
                self.engine.protect(page, PAGE, Access::ReadWrite);
            } else if !is_known && unguarded_pages.remove(&page) {
                self.engine.protect(page, PAGE, Access::None);
            }
        }
        Ok(())
    }

    pub fn restore_guards(&mut self) {
        for page in self.journal.iter_mut().flat_map(|it| it.unguarded_pages.drain()) {
            self.engine.protect(page, PAGE, Access::None);
        }
    }
}
