//! The address range for new objects, which references can encode and the dump does not use.

use super::StopReason;
use crate::analysis::vm_inference::CardTable;
use crate::engine::PAGE;
use crate::model::{Address, Compression, JavaType};
use rustc_hash::FxHashMap;
use std::ops::Range;

const GRANULE: u64 = 64 << 20;
const MAX_SIZE: u64 = 4 << 30;
/// Where to look when references are not compressed. It is low enough for ZGC to shift.
const WIDE_SPACE: Range<Address> = 0x20_0000_0000..0x28_0000_0000;

#[derive(Debug)]
pub struct Heap {
    /// The addresses of moving objects. Those outside `open` are protected.
    pub reserved: Range<Address>,
    /// The current space, whose every byte is known. The TLAB is its unused part.
    pub open: Range<Address>,
    /// Pinned objects whose layout is known only in part, one per guarded page.
    pub guarded: Range<Address>,
    /// The end of the objects in `open`, when the code has no TLAB to keep it in.
    pub(super) top: Address,
    /// A collection is due when the objects reach this address. The TLAB ends here.
    pub(super) limit: Address,
    pub(super) guarded_top: Address,
    /// The class of each object in `guarded`.
    pub guarded_classes: Vec<JavaType>,
    /// The strings that are Latin-1 although the input does not say that strings are compact.
    pub(super) presumed_compact_strings: Vec<Address>,
    /// The strings that the run has interned or looked up, by their UTF-16 code units.
    pub(super) interned_strings: FxHashMap<Vec<u16>, Address>,
    /// The field or element from which the interpreter last loaded null.
    pub last_null_load: Address,
    pub(super) card_table: Option<CardTable>,
    /// The arrays of the last copy, cached so that the next copy needs no search.
    pub(super) recent_arrays: [Range<Address>; 2],
}

impl Heap {
    pub fn choose_range(
        oops: Compression,
        used: impl Iterator<Item = Range<Address>>,
    ) -> Result<Heap, StopReason> {
        // A shifted heap starts above 4 GiB, so that code which does not shift faults at once.
        let space = match oops {
            Compression::Off => WIDE_SPACE,
            Compression::On { base, shift: 0 } => base + 4 * GRANULE..base + (1 << 32),
            Compression::On { base, shift } => base + (1 << 32)..base + (1 << 32 << shift.min(3)),
        };
        let mut is_free = vec![true; ((space.end - space.start) / GRANULE) as usize];
        for range in used.filter(|range| range.start < space.end && range.end > space.start) {
            let granule = |address: Address| {
                ((address.clamp(space.start, space.end - 1) - space.start) / GRANULE) as usize
            };
            is_free[granule(range.start)..=granule(range.end.max(range.start))].fill(false);
        }
        let mut best = 0..0;
        let mut start = space.start;
        for granules in is_free.chunk_by(|a, b| a == b) {
            let size = granules.len() as u64 * GRANULE;
            if granules[0] && size.min(MAX_SIZE) > best.end - best.start {
                best = start..start + size.min(MAX_SIZE);
            }
            start += size;
        }
        if best.is_empty() {
            return Err(StopReason::Refused(
                "the dump's constants leave no room for a heap".to_owned(),
            ));
        }
        let boundary = best.start + (best.end - best.start) / 4;
        // The last page is left for reads past the last object, which string intrinsics make.
        let (guarded, open) = (best.start..boundary, boundary + PAGE..best.end - PAGE);
        Ok(Heap {
            top: open.start,
            limit: open.end,
            reserved: open.clone(),
            interned_strings: FxHashMap::default(),

            guarded_top: guarded.start,
            open,
            guarded,
            guarded_classes: Vec::new(),
            presumed_compact_strings: Vec::new(),
            last_null_load: 0,
            card_table: None,
            recent_arrays: [0..0, 0..0],
        })
    }

    /// Whether all `length` bytes at `start` are in `open`.
    #[inline]
    pub fn is_open(&self, start: Address, length: u64) -> bool {
        self.open.contains(&start) && length <= self.open.end - start
    }

    /// Both parts and what lies between them.
    pub fn get_extent(&self) -> Range<Address> {
        self.guarded.start..self.reserved.end + PAGE
    }
}
