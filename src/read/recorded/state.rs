//! Applies the deltas of a recording.

use crate::model::*;
use crate::read::ReadError;
use crate::read::snapshot::{build_corruption_error, unpack_value};
use std::collections::BTreeMap;

/// Four times the pages of the largest state that `capture` writes.
const MAX_PAGE_COUNT: usize = 1 << 18;

struct Page {
    known: WordMask,
    bytes: Box<[u8; RECORDED_PAGE_SIZE]>,
}

#[derive(Default)]
pub struct EntryState {
    /// How many of the recording's deltas were applied.
    delta_count: usize,
    pages: BTreeMap<Address, Page>,
    pub classes: BTreeMap<u32, ClassEntryState>,
    pub methods: BTreeMap<u32, Vec<ConstantSlot>>,
    pub resolved_methods: BTreeMap<Address, MethodRef>,
}

impl EntryState {
    /// Becomes the state of `recording` with `state_index`, or after an error the empty state.
    pub fn seek(&mut self, recording: &CallRecording, state_index: u32) -> Result<(), ReadError> {
        let delta_count = state_index as usize + 1;
        let previous = std::mem::take(self);
        let mut state =
            if previous.delta_count <= delta_count { previous } else { Self::default() };
        for packed in &recording.states[state.delta_count..delta_count] {
            let delta: StateDelta = unpack_value(packed)?;
            for page in &delta.pages {
                state.apply_page(recording, page).map_err(build_corruption_error)?;
            }
            apply_map_delta(&mut state.classes, delta.classes);
            apply_map_delta(&mut state.methods, delta.methods);
            apply_map_delta(&mut state.resolved_methods, delta.resolved_methods);
        }
        let is_object = |address: Address| address == 0 || recording.heap.contains(&address);
        let is_valid = |(&index, class): (&u32, &ClassEntryState)| {
            (index as usize) < recording.classes.len()
                && [class.mirror, class.resolved_references].into_iter().all(is_object)
        };
        if !state.classes.iter().all(is_valid) {
            return Err(build_corruption_error("a recorded state has an impossible class"));
        }
        *self = EntryState { delta_count, ..state };
        Ok(())
    }

    fn apply_page(
        &mut self,
        recording: &CallRecording,
        delta: &PageDelta,
    ) -> Result<(), &'static str> {
        let word_count: u32 = delta.changed.iter().map(|bits| bits.count_ones()).sum();
        let is_valid = delta.address.is_multiple_of(RECORDED_PAGE_SIZE as u64)
            && recording.heap.contains(&delta.address)
            && recording.heap.end - delta.address >= RECORDED_PAGE_SIZE as u64
            && delta.bytes.len() == 8 * word_count as usize;
        if !is_valid || self.pages.len() > MAX_PAGE_COUNT {
            return Err("a recorded state has an impossible page");
        }
        if delta.known == WordMask::default() {
            self.pages.remove(&delta.address);
            return Ok(());
        }
        let create_page = || Page { known: WordMask::default(), bytes: Box::new([0; _]) };
        let page = self.pages.entry(delta.address).or_insert_with(create_page);
        let is_given =
            |index: usize| delta.known[index] & !page.known[index] & !delta.changed[index] == 0;
        if !(0..delta.known.len()).all(is_given) {
            return Err("a recorded state has a word without a value");
        }
        page.known = delta.known;
        let mut rest = &delta.bytes[..];
        for words in iter_word_ranges(&delta.changed) {
            let bytes;
            (bytes, rest) = rest.split_at(8 * words.len());
            page.bytes[8 * words.start..8 * words.end].copy_from_slice(bytes);
        }
        Ok(())
    }

    /// The known bytes of the heap, sorted by address.
    pub fn list_segments(&self) -> Vec<Segment> {
        let mut segments: Vec<Segment> = Vec::new();
        for (address, page) in &self.pages {
            for words in iter_word_ranges(&page.known) {
                let start = address + 8 * words.start as u64;
                let bytes = &page.bytes[8 * words.start..8 * words.end];
                match segments.last_mut().filter(|last| last.get_range().end == start) {
                    Some(last) => last.bytes.extend_from_slice(bytes),
                    None => segments.push(Segment { start, bytes: bytes.to_vec() }),
                }
            }
        }
        segments
    }
}
