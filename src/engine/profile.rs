//! Records what executes, as address ranges between taken branches.

use crate::model::Address;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The number of ranges whose counts are kept outside the hash table.
const CACHE_SIZE: usize = 1024;

/// What a profile must cover.
#[derive(Clone, Debug, Default)]
pub struct ProfileRequest {
    /// The images that start in this range. An engine may cover others too.
    pub code: Range<Address>,
    /// The sorted pcs of instructions that store a 64-bit register.
    pub watched_stores: Vec<Address>,
}

/// Consecutive instructions that executed with no taken branch between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExecutedRange {
    pub start: Address,
    /// The end of the last instruction.
    pub end: Address,
    /// Whether the last instruction transferred control to another address than `end`.
    pub is_taken: bool,
    pub count: u64,
}

/// What executed. Engines divide the same run into different ranges.
#[derive(Clone, Debug, Default)]
pub struct ExecutionProfile {
    pub ranges: Vec<ExecutedRange>,
    /// The pc of each watched store, and the sum of what it added to the words that it replaced.
    pub store_increases: Vec<(Address, u64)>,
}

/// The emulator's record of ranges.
pub struct RangeRecorder {
    start: Address,
    /// Indexed by a hash of the range. All of these end in a taken branch.
    cache: Box<[ExecutedRange; CACHE_SIZE]>,
    counts: FxHashMap<(Address, Address, bool), u64>,
}

impl RangeRecorder {
    pub fn new() -> RangeRecorder {
        let cache = Box::new([ExecutedRange::default(); CACHE_SIZE]);
        RangeRecorder { start: 0, cache, counts: FxHashMap::default() }
    }

    /// A run starts at `pc`.
    pub fn record_start(&mut self, pc: Address) {
        self.start = pc;
    }

    /// The instruction that ends at `end` branched.
    #[inline(always)]
    pub fn record_branch(&mut self, end: Address, target: Address) {
        let start = std::mem::replace(&mut self.start, target);
        let index = (start ^ end.wrapping_mul(3) ^ end >> 10) as usize % CACHE_SIZE;
        match &mut self.cache[index] {
            cached if (cached.start, cached.end) == (start, end) => cached.count += 1,
            _ => self.replace_cached(index, ExecutedRange { start, end, is_taken: true, count: 1 }),
        }
    }

    #[cold]
    fn replace_cached(&mut self, index: usize, range: ExecutedRange) {
        let ExecutedRange { start, end, count, .. } =
            std::mem::replace(&mut self.cache[index], range);
        if count > 0 {
            *self.counts.entry((start, end, true)).or_default() += count;
        }
    }

    /// The run stopped before the instruction at `pc`.
    pub fn record_stop(&mut self, pc: Address) {
        if self.start < pc {
            *self.counts.entry((self.start, pc, false)).or_default() += 1;
            self.start = pc;
        }
    }

    pub fn finish(mut self) -> Vec<ExecutedRange> {
        (0..CACHE_SIZE).for_each(|index| self.replace_cached(index, ExecutedRange::default()));
        let to_range =
            |((start, end, is_taken), count)| ExecutedRange { start, end, is_taken, count };
        self.counts.into_iter().map(to_range).collect()
    }
}
