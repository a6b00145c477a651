//! Memory of which only some bytes are known.
//!
//! Its pages deny all access, so each one faults and is checked against the bytes known so far:
//! those that the input holds, those that a scenario gives, and those that the code has written.

use super::StopReason;
use crate::engine::{Access, Engine, PAGE};
use crate::model::{Address, VmProcess};
use rustc_hash::FxHashMap;
use std::{collections::BTreeSet, ops::Range};

#[derive(Clone)]
pub(super) struct GuardedPage {
    /// One bit per byte.
    known: [u64; PAGE as usize / 64],
    /// Whether the same address has had different synthetic values, so that the guard must stay.
    pub is_volatile: bool,
    /// How often the code of a timed machine has faulted here.
    pub fault_count: u32,
}

pub struct GuardedMemory<'a> {
    process: &'a VmProcess,
    pub(super) pages: FxHashMap<Address, GuardedPage>,
    /// For each page that the run has written, one bit for each four bytes.
    written: FxHashMap<Address, [u64; PAGE as usize / 256]>,
    /// The start and size of each read by the code.
    pub(super) reads: BTreeSet<(Address, u64)>,
}

impl GuardedPage {
    fn mark_known(&mut self, offsets: Range<u64>) {
        offsets.for_each(|offset| self.known[offset as usize / 64] |= 1 << (offset % 64));
    }

    fn is_known(&self, mut offsets: Range<u64>) -> bool {
        offsets.all(|offset| self.known[offset as usize / 64] & 1 << (offset % 64) != 0)
    }
}

/// Splits a range at page boundaries, giving each page and the offsets in it.
pub(super) fn split_by_page(
    start: Address,
    length: u64,
) -> impl Iterator<Item = (Address, Range<u64>)> {
    let end = start.saturating_add(length);
    let pages = (start & !(PAGE - 1)..end).step_by(PAGE as usize).filter(move |_| length > 0);
    pages.map(move |page| (page, start.max(page) - page..(end - page).min(PAGE)))
}

impl<'a> GuardedMemory<'a> {
    pub(super) fn new(process: &'a VmProcess) -> Self {
        GuardedMemory {
            process,
            pages: FxHashMap::default(),
            written: FxHashMap::default(),
            reads: BTreeSet::new(),
        }
    }

    /// Writes `bytes`, which are known from then on.
    pub(super) fn define_bytes(
        &mut self,
        engine: &mut dyn Engine,
        address: Address,
        bytes: &[u8],
    ) -> Result<(), StopReason> {
        self.mark_known(engine, address, bytes.len() as u64)?;
        Ok(engine.write(address, bytes)?)
    }

    /// Whether the page at `page` is ordinary memory: mapped, and never guarded.
    fn is_ordinary(&self, engine: &dyn Engine, page: Address) -> bool {
        !self.pages.contains_key(&page)
            && engine.get_access(page).is_some_and(|access| access != Access::None)
    }

    /// The address and the bytes of each part of `page` that the input holds.
    pub(super) fn iter_segments(
        &self,
        page: Address,
    ) -> impl Iterator<Item = (Address, &'a [u8])> + use<'a> {
        let memory = &self.process.memory;
        let later = &memory[memory.partition_point(|segment| segment.get_range().end <= page)..];
        later.iter().take_while(move |segment| segment.start < page + PAGE).map(move |segment| {
            let (start, end) = (segment.start.max(page), segment.get_range().end.min(page + PAGE));
            (start, segment.get(start, end.saturating_sub(start) as usize).unwrap_or_default())
        })
    }

    /// The number of guarded pages that have been touched.
    pub fn count_pages(&self) -> usize {
        self.pages.len()
    }

    /// Maps a guarded page with what the input holds of it.
    pub(super) fn map_page(
        &mut self,
        engine: &mut dyn Engine,
        page: Address,
    ) -> Result<&mut GuardedPage, StopReason> {
        if !self.pages.contains_key(&page) {
            if !(PAGE..1 << 47).contains(&page) {
                return Err(StopReason::Fault(format!("the address {page:#x} is wild")));
            }
            engine.map(page, PAGE, Access::None)?;
            let mut state = GuardedPage { known: [0; _], is_volatile: false, fault_count: 0 };
            for (start, bytes) in self.iter_segments(page) {
                engine.write(start, bytes)?;
                state.mark_known(start - page..start - page + bytes.len() as u64);
            }
            self.pages.insert(page, state);
        }
        Ok(self.pages.get_mut(&page).expect("it was just inserted"))
    }

    /// Whether every byte of the range has a value that the real VM could have had.
    pub(super) fn is_known(
        &mut self,
        engine: &mut dyn Engine,
        start: Address,
        length: u64,
    ) -> bool {
        let (page, offset) = (start & !(PAGE - 1), start % PAGE);
        if (1..=64 - offset % 64).contains(&length)
            && let Some(state) = self.pages.get(&page)
        {
            return (state.known[offset as usize / 64] >> (offset % 64)).trailing_ones()
                >= length as u32;
        }
        split_by_page(start, length).all(|(page, offsets)| {
            let has_contents = self.pages.contains_key(&page)
                || self.process.find_segment(page + offsets.start).is_some();
            self.is_ordinary(engine, page)
                || (has_contents
                    && self.map_page(engine, page).is_ok_and(|state| state.is_known(offsets)))
        })
    }

    /// Declares the range known, with whatever it holds now or is about to.
    pub(super) fn mark_known(
        &mut self,
        engine: &mut dyn Engine,
        start: Address,
        length: u64,
    ) -> Result<(), StopReason> {
        for (page, offsets) in split_by_page(start, length) {
            if !self.is_ordinary(engine, page) {
                self.map_page(engine, page)?.mark_known(offsets);
            } else if engine.get_access(page) == Some(Access::Read) {
                return Err(StopReason::Fault(format!(
                    "the code writes to {start:#x}, which is read-only"
                )));
            }
        }
        Ok(())
    }

    /// One bit for each known byte of the aligned word at `address`, whose page is then mapped.
    pub(super) fn get_known_bytes(
        &mut self,
        engine: &mut dyn Engine,
        address: Address,
    ) -> Result<u8, StopReason> {
        let (page, offset) = (address & !(PAGE - 1), address % PAGE);
        if self.is_ordinary(engine, page) {
            return Ok(u8::MAX);
        }
        Ok((self.map_page(engine, page)?.known[offset as usize / 64] >> (offset % 64)) as u8)
    }

    /// Restores what [`GuardedMemory::get_known_bytes`] returned.
    pub(super) fn set_known_bytes(&mut self, address: Address, known_bytes: u8) {
        let (page, offset) = (address & !(PAGE - 1), address % PAGE);
        if let Some(state) = self.pages.get_mut(&page) {
            state.known[offset as usize / 64] &= !(u64::from(!known_bytes) << (offset % 64));
        }
    }

    /// Like [`GuardedMemory::mark_known`], for bytes that may come to hold a reference.
    pub(super) fn mark_written(
        &mut self,
        engine: &mut dyn Engine,
        start: Address,
        length: u64,
    ) -> Result<(), StopReason> {
        self.mark_known(engine, start, length)?;
        for (page, offsets) in
            split_by_page(start, length).filter(|(page, _)| self.pages.contains_key(page))
        {
            let bits = self.written.entry(page).or_default();
            (offsets.start / 4..offsets.end.div_ceil(4))
                .for_each(|index| bits[index as usize / 64] |= 1 << (index % 64));
        }
        Ok(())
    }

    /// The address of each written word of `size` bytes, which is four or eight.
    pub(super) fn list_written_words(&self, size: u64) -> Vec<Address> {
        let mut addresses = Vec::new();
        for (page, bitmap) in &self.written {
            for (start, mut bits) in (*page..).step_by(256).zip(*bitmap) {
                while let Some(index) = bits.lowest_one() {
                    addresses.push(start + 4 * u64::from(index));
                    bits &= bits - 1;
                }
            }
        }
        addresses.retain(|address| address.is_multiple_of(size));
        addresses
    }

    /// Whether a read of guarded memory by the code starts in `range`.
    pub fn has_read(&self, range: Range<Address>) -> bool {
        self.reads.range((range.start, 0)..).next().is_some_and(|read| read.0 < range.end)
    }

    /// An offset past every known byte of the guarded page at `page`.
    pub fn get_known_extent(&self, page: Address) -> u64 {
        let last =
            self.pages.get(&page).and_then(|state| state.known.iter().rposition(|&bits| bits != 0));
        last.map_or(0, |word| 64 * (word as u64 + 1))
    }

    /// Lets later runs use guarded memory at full speed. That is right only for runs that repeat
    /// one which has already been checked.
    pub(super) fn drop_guards(&self, engine: &mut dyn Engine) {
        for (&page, _) in self.pages.iter().filter(|(_, state)| !state.is_volatile) {
            engine.protect(page, PAGE, Access::ReadWrite);
        }
    }
}
