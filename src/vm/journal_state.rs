//! What the journal keeps between two rollbacks.

use crate::model::Address;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// An aligned word as it was before the first write to it.
#[derive(Clone, Copy)]
pub struct SavedWord {
    pub bits: u64,
    /// One bit for each byte that was known.
    pub known_bytes: u8,
}

#[derive(Default)]
pub struct Journal {
    /// By address.
    pub saved_words: FxHashMap<Address, SavedWord>,
    pub(super) is_paused: bool,
    /// The unused part of the space for permanent objects, if the heap has one.
    pub(super) permanent_space: Option<Range<Address>>,
    pub(super) unguarded_pages: FxHashSet<Address>,
}

/// What [`Machine::resume_journal`] restores.
#[must_use]
pub struct JournalPause {
    pub(super) was_paused: bool,
    pub(super) clock_read_count: u64,
    pub(super) identity_hash_count: u32,
}
