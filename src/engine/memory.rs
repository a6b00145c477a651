//! The emulator's guest memory.
//!
//! Mapping only records a range. A page gets a frame of one growing arena when it is first touched, so
//! mapping, protecting and resetting cost nothing per untouched page. Unicorn maps the same arena
//! as its physical memory, and asks here for the frame of each page.

use super::arena::{self, INITIAL_ARENA_SIZE, reserve_memory};
use super::regions::{Regions, round_to_pages};
use super::{Access, EngineError, PAGE, Unmapped};
use crate::model::Address;
use memmap2::MmapMut;
use rustc_hash::FxHashMap;
use std::ops::Range;

const FRAME_SIZE: usize = PAGE as usize;
const TLB_SIZE: usize = 512;
/// No page has this address.
const NO_PAGE: Address = 1;

/// Why a guest access failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryFault {
    Denied { address: Address, write: bool },
    ArenaFull,
}

/// A cached translation. `readable` and `writable` are its page, or `NO_PAGE` if that access is denied.
#[derive(Clone, Copy)]
struct TlbEntry {
    readable: Address,
    writable: Address,
    /// Counted in frames, so that no offset made from it can overflow.
    frame_number: u32,
}

impl TlbEntry {
    #[inline(always)]
    fn get_arena_offset(&self, address: Address) -> usize {
        self.frame_number as usize * FRAME_SIZE + get_page_offset(address)
    }
}

const INVALID_TLB_ENTRY: TlbEntry =
    TlbEntry { readable: NO_PAGE, writable: NO_PAGE, frame_number: 0 };

pub struct Memory {
    arena: MmapMut,
    regions: Regions,
    /// The arena offset of each page that has been touched.
    frames: FxHashMap<Address, usize>,
    /// Frames below this offset may hold bytes from before a reset.
    dirty_size: usize,
    tlb: [TlbEntry; TLB_SIZE],
    /// Whether Unicorn is running on the arena, which then must not move.
    pub is_pinned: bool,
    /// Why the arena could not grow.
    pub allocation_error: Option<EngineError>,
}

#[inline(always)]
fn get_page_start(address: Address) -> Address {
    address & !(PAGE - 1)
}

#[inline(always)]
fn get_page_offset(address: Address) -> usize {
    (address % PAGE) as usize
}

#[inline(always)]
fn get_tlb_index(address: Address) -> usize {
    // The higher bits keep arrays apart whose distance is a power of two.
    let page = (address / PAGE) as usize;
    (page + page / TLB_SIZE) % TLB_SIZE
}

#[inline(always)]
fn get_size_mask(size: u64) -> u64 {
    !u64::MAX.unbounded_shl(8 * size as u32)
}

/// Splits `length` bytes at `start` at page boundaries. Yields each part's address and offsets.
fn split_at_pages(start: Address, length: usize) -> impl Iterator<Item = (Address, Range<usize>)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let address = start.wrapping_add(offset as u64);
        let part = offset..length.min(offset + FRAME_SIZE - get_page_offset(address));
        offset = part.end;
        (!part.is_empty()).then_some((address, part))
    })
}

impl Memory {
    pub fn new() -> Result<Memory, EngineError> {
        Ok(Memory {
            arena: reserve_memory(INITIAL_ARENA_SIZE)?,
            regions: Regions::default(),
            frames: FxHashMap::default(),
            dirty_size: 0,
            tlb: [INVALID_TLB_ENTRY; TLB_SIZE],
            is_pinned: false,
            allocation_error: None,
        })
    }

    pub fn get_arena_mut(&mut self) -> &mut MmapMut {
        &mut self.arena
    }

    pub fn grow_arena(&mut self) -> Result<(), EngineError> {
        arena::grow_arena(&mut self.arena)
            .inspect_err(|error| self.allocation_error = Some(error.clone()))
    }

    /// The error that stands behind [`MemoryFault::ArenaFull`].
    pub fn get_allocation_error(&self) -> EngineError {
        self.allocation_error.clone().unwrap_or_else(|| EngineError("the arena is full".into()))
    }

    pub fn reset(&mut self) {
        self.dirty_size = self.dirty_size.max(self.frames.len() * FRAME_SIZE);
        for (page, _) in self.frames.drain() {
            self.tlb[get_tlb_index(page)] = INVALID_TLB_ENTRY;
        }
        self.regions.clear();
    }

    pub fn map(&mut self, start: Address, length: u64, access: Access) -> Result<(), EngineError> {
        for gap in self.regions.list_gaps(round_to_pages(start, length)?) {
            self.regions.insert(gap, access);
        }
        Ok(())
    }

    /// Returns whether any page changed.
    pub fn protect(&mut self, range: Range<Address>, access: Access) -> bool {
        let mut any = false;
        self.regions.protect(range, access, |changed| {
            any = true;
            if changed.end - changed.start >= TLB_SIZE as u64 * PAGE {
                return self.tlb.fill(INVALID_TLB_ENTRY);
            }
            changed
                .step_by(FRAME_SIZE)
                .for_each(|page| self.tlb[get_tlb_index(page)] = INVALID_TLB_ENTRY);
        });
        any
    }

    pub fn get_access(&self, address: Address) -> Option<Access> {
        self.regions.get_access(address)
    }

    /// The frame of a mapped page, which gets one now if it has none.
    fn allocate_frame(&mut self, page: Address) -> Option<usize> {
        if let Some(&frame) = self.frames.get(&page) {
            return Some(frame);
        }
        let frame = self.frames.len() * FRAME_SIZE;
        if frame == self.arena.len() && !self.is_pinned {
            self.grow_arena().ok()?;
        }
        let bytes = self.arena.get_mut(frame..frame + FRAME_SIZE)?;
        if frame < self.dirty_size {
            bytes.fill(0);
        }
        self.frames.insert(page, frame);
        Some(frame)
    }

    /// The arena offset of `address` for the guest, and whether the guest may write there.
    pub fn translate(
        &mut self,
        address: Address,
        write: bool,
    ) -> Result<(usize, bool), MemoryFault> {
        let page = get_page_start(address);
        let mut entry = self.tlb[get_tlb_index(page)];
        if entry.readable != page {
            let writable = match self.regions.get_access(page) {
                Some(Access::ReadWrite) => page,
                Some(Access::Read) => NO_PAGE,
                Some(Access::None) | None => return Err(MemoryFault::Denied { address, write }),
            };
            let frame = self.allocate_frame(page).ok_or(MemoryFault::ArenaFull)?;
            entry =
                TlbEntry { readable: page, writable, frame_number: (frame / FRAME_SIZE) as u32 };
            self.tlb[get_tlb_index(page)] = entry;
        }
        if write && entry.writable != page {
            return Err(MemoryFault::Denied { address, write });
        }
        Ok((entry.get_arena_offset(address), entry.writable == page))
    }

    /// The bytes at `address`, if they lie in one page that is in the TLB.
    #[inline(always)]
    pub fn get_readable(&self, address: Address, length: usize) -> Option<&[u8]> {
        let entry = &self.tlb[get_tlb_index(address)];
        // The next page has another slot, so one comparison also rules out a crossing.
        let hit = entry.readable == get_page_start(address.wrapping_add(length as u64 - 1));
        let offset = entry.get_arena_offset(address);
        if hit { self.arena.get(offset..offset + length) } else { None }
    }

    /// Like [`Memory::get_readable`], for a page that the guest may write.
    #[inline(always)]
    pub fn get_writable(&mut self, address: Address, length: usize) -> Option<&mut [u8]> {
        let entry = &self.tlb[get_tlb_index(address)];
        let hit = entry.writable == get_page_start(address.wrapping_add(length as u64 - 1));
        let offset = entry.get_arena_offset(address);
        if hit { self.arena.get_mut(offset..offset + length) } else { None }
    }

    /// Checks that the guest may touch all of `length` bytes at `address`.
    pub fn probe_access(
        &mut self,
        address: Address,
        length: usize,
        write: bool,
    ) -> Result<(), MemoryFault> {
        split_at_pages(address, length)
            .try_for_each(|(part_address, _)| self.translate(part_address, write).map(drop))
    }

    /// A load by the guest.
    pub fn guest_read(&mut self, address: Address, into: &mut [u8]) -> Result<(), MemoryFault> {
        for (part_address, part) in split_at_pages(address, into.len()) {
            let (offset, _) = self.translate(part_address, false)?;
            into[part.clone()].copy_from_slice(&self.arena[offset..][..part.len()]);
        }
        Ok(())
    }

    /// A store by the guest: all of it or nothing.
    pub fn guest_write(&mut self, address: Address, bytes: &[u8]) -> Result<(), MemoryFault> {
        self.probe_access(address, bytes.len(), true)?;
        for (part_address, part) in split_at_pages(address, bytes.len()) {
            let (offset, _) = self.translate(part_address, true)?;
            self.arena[offset..][..part.len()].copy_from_slice(&bytes[part]);
        }
        Ok(())
    }

    /// The arena offset of the eight bytes at `address`, if they lie in one page that has a frame.
    #[inline(always)]
    fn find_word(&self, address: Address) -> Option<usize> {
        let (recent, page) = (&self.tlb[get_tlb_index(address)], get_page_start(address));
        match get_page_offset(address) {
            offset if offset > FRAME_SIZE - 8 => None,
            _ if recent.readable == page => Some(recent.get_arena_offset(address)),
            offset => Some(self.frames.get(&page)? + offset),
        }
    }

    /// Reads 1 to 8 bytes without a copy of variable length, as the bytecode interpreter needs.
    #[inline]
    pub fn load(&self, address: Address, size: u64) -> Result<u64, Unmapped> {
        let mut bytes = [0; 8];
        match self.find_word(address).and_then(|offset| self.arena.get(offset..)?.first_chunk()) {
            Some(word) => bytes = *word,
            None => self.read(address, &mut bytes[..size as usize])?,
        }
        Ok(u64::from_le_bytes(bytes) & get_size_mask(size))
    }

    /// Writes 1 to 8 bytes if the guest may write them too, and returns whether it did.
    #[inline]
    pub fn try_store(&mut self, address: Address, size: u64, value: u64) -> bool {
        if self.get_writable(address, 8).is_none() && self.translate(address, true).is_err() {
            return false;
        }
        let Some(word) = self.get_writable(address, 8).and_then(|it| it.first_chunk_mut()) else {
            return false;
        };
        let mask = get_size_mask(size);
        *word = (u64::from_le_bytes(*word) & !mask | value & mask).to_le_bytes();
        true
    }

    pub fn read(&self, address: Address, into: &mut [u8]) -> Result<(), Unmapped> {
        for (part_address, part) in split_at_pages(address, into.len()) {
            let into = &mut into[part];
            if let Some(bytes) = self.get_readable(part_address, into.len()) {
                into.copy_from_slice(bytes);
            } else if let Some(frame) = self.frames.get(&get_page_start(part_address)) {
                into.copy_from_slice(
                    &self.arena[frame + get_page_offset(part_address)..][..into.len()],
                );
            } else {
                self.regions.check_mapped(part_address, 1)?;
                into.fill(0);
            }
        }
        Ok(())
    }

    /// Bytes within one mapped page, whatever the guest may do with it.
    fn get_page_bytes_mut(
        &mut self,
        address: Address,
        length: usize,
    ) -> Result<&mut [u8], Unmapped> {
        let frame = self.allocate_frame(get_page_start(address)).ok_or(Unmapped(address))?;
        Ok(&mut self.arena[frame + get_page_offset(address)..][..length])
    }

    pub fn write(&mut self, address: Address, bytes: &[u8]) -> Result<(), Unmapped> {
        if (1..=FRAME_SIZE).contains(&bytes.len())
            && let Some(target) = self.get_writable(address, bytes.len())
        {
            target.copy_from_slice(bytes);
            return Ok(());
        }
        self.regions.check_mapped(address, bytes.len() as u64)?;
        for (part_address, part) in split_at_pages(address, bytes.len()) {
            self.get_page_bytes_mut(part_address, part.len())?.copy_from_slice(&bytes[part]);
        }
        Ok(())
    }

    pub fn fill(&mut self, start: Address, length: u64, byte: u8) -> Result<(), Unmapped> {
        self.regions.check_mapped(start, length)?;
        for (part_address, part) in split_at_pages(start, length as usize) {
            if byte != 0 || self.frames.contains_key(&get_page_start(part_address)) {
                self.get_page_bytes_mut(part_address, part.len())?.fill(byte);
            }
        }
        Ok(())
    }

    pub fn copy(&mut self, from: Address, to: Address, length: u64) -> Result<(), Unmapped> {
        self.regions.check_mapped(from, length)?;
        self.regions.check_mapped(to, length)?;
        let downwards = to > from && to - from < length;
        let mut remaining = length;
        while remaining > 0 {
            // The longest piece that crosses no page of either side.
            let (offset, size) = if downwards {
                let get_page_remainder =
                    |start: Address| get_page_offset(start + remaining - 1) as u64 + 1;
                let size = remaining.min(get_page_remainder(from)).min(get_page_remainder(to));
                (remaining - size, size)
            } else {
                let get_page_remainder =
                    |start: Address| PAGE - get_page_offset(start + (length - remaining)) as u64;
                (
                    length - remaining,
                    remaining.min(get_page_remainder(from)).min(get_page_remainder(to)),
                )
            };
            self.copy_within_pages(from + offset, to + offset, size as usize)?;
            remaining -= size;
        }
        Ok(())
    }

    fn copy_within_pages(
        &mut self,
        from: Address,
        to: Address,
        length: usize,
    ) -> Result<(), Unmapped> {
        let Some(&frame) = self.frames.get(&get_page_start(from)) else {
            return self.fill(to, length as u64, 0);
        };
        let source = frame + get_page_offset(from);
        let target =
            self.allocate_frame(get_page_start(to)).ok_or(Unmapped(to))? + get_page_offset(to);
        self.arena.copy_within(source..source + length, target);
        Ok(())
    }
}
