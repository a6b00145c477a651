//! Restores a machine's memory, so that a call can be repeated.

use super::{ConstantWrite, Machine, StopReason};
use crate::engine::PAGE;
use crate::model::{Address, Segment};

/// The memory that a call can change.
pub struct Checkpoint {
    pages: Vec<Segment>,
    heap_top: Address,
}

impl Machine<'_> {
    pub fn create_checkpoint(&self) -> Result<Checkpoint, StopReason> {
        let heap_top = self.get_heap_top();
        let open = (self.heap.open.start..heap_top).step_by(PAGE as usize);
        let thread = self.thread.get_structure_range().step_by(PAGE as usize);
        let pages = open
            .chain(thread)
            .chain(self.memory.pages.keys().copied())
            .map(|start| self.save_page(start));
        Ok(Checkpoint { pages: pages.collect::<Result<_, _>>()?, heap_top })
    }

    fn save_page(&self, start: Address) -> Result<Segment, StopReason> {
        let mut bytes = vec![0; PAGE as usize];
        self.engine.read(start, &mut bytes)?;
        Ok(Segment { start, bytes })
    }

    /// Call this after one run from `checkpoint`. It keeps only what that run changed, which
    /// makes restoring cheap for later runs that do the same.
    pub fn narrow_checkpoint(&self, checkpoint: &mut Checkpoint) -> Result<(), StopReason> {
        // Pages that the run was first to touch held what the input says, or zeros.
        let saved: std::collections::BTreeSet<_> =
            checkpoint.pages.iter().map(|page| page.start).collect();
        let mut changed_ranges = Vec::new();
        for before in &checkpoint.pages {
            let after = self.save_page(before.start)?;
            if after.bytes == before.bytes {
                continue;
            }
            let is_synthetic = self.model.klasses.span.contains(&before.start)
                || before.start >= self.thread.stack.end && before.start < self.thread.scratch.end;
            let differs = |index: &usize| before.bytes[*index] != after.bytes[*index];
            let is_new_object = |index: &usize| {
                self.heap.open.contains(&before.start)
                    && before.start + *index as u64 >= checkpoint.heap_top
            };
            let mut changed =
                (0..before.bytes.len()).filter(|index| differs(index) && !is_new_object(index));
            if let Some(first) = changed.next().filter(|_| !is_synthetic) {
                let last = changed.next_back().unwrap_or(first);
                changed_ranges.push(Segment {
                    start: before.start + first as u64,
                    bytes: before.bytes[first..=last].to_vec(),
                });
            }
        }
        for &page in self.memory.pages.keys().filter(|page| !saved.contains(page)) {
            let after = self.save_page(page)?;
            for (start, bytes) in self.memory.iter_segments(page) {
                if after.get(start, bytes.len()) != Some(bytes) {
                    changed_ranges.push(Segment { start, bytes: bytes.to_vec() });
                }
            }
        }
        for (&address, &ConstantWrite { size, .. }) in self
            .constants
            .writes
            .iter()
            .filter(|(address, _)| !saved.contains(&(*address & !(PAGE - 1))))
        {
            let original = self
                .process
                .find_segment(address)
                .and_then(|segment| segment.get(address, size as usize));
            changed_ranges.push(Segment {
                start: address,
                bytes: original.map_or_else(|| vec![0; size as usize], <[u8]>::to_vec),
            });
        }
        checkpoint.pages = changed_ranges;
        Ok(())
    }

    /// Whether the run after which `checkpoint` was narrowed changed more than the thread.
    pub fn has_changes(&self, checkpoint: &Checkpoint) -> bool {
        checkpoint.pages.iter().any(|it| !self.thread.get_structure_range().contains(&it.start))
    }

    pub fn restore_checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), StopReason> {
        for page in &checkpoint.pages {
            self.engine.write(page.start, &page.bytes)?;
        }
        self.set_heap_top(checkpoint.heap_top)
    }
}
