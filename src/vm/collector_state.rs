//! The collector's settings, and what it keeps between collections.

use super::InstructionSite;
use crate::model::{Address, Location};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::{collections::VecDeque, ops::Range, sync::Arc};

/// When the heap is collected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CollectionPolicy {
    /// Never, so that a checkpoint stays valid.
    #[default]
    Never,
    /// At the first safepoint after the allocation limit is passed.
    WhenFull,
    /// At every safepoint.
    Stress,
}

/// One location of one compiled frame during one collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameLocation {
    /// The number of earlier collections.
    pub collection_index: u64,
    /// The number of compiled frames above this one.
    pub frame_depth: usize,
    /// The pc of the frame's oop map.
    pub safepoint: InstructionSite,
    pub location: Location,
}

/// The addresses that one collection vacated.
pub(super) struct Evacuation {
    pub from_space: Range<Address>,
    /// The locations that pointed into `from_space` and were in no oop map, with their values.
    pub unlisted: Vec<(FrameLocation, Address)>,
}

#[derive(Default)]
pub struct CollectorState {
    pub policy: CollectionPolicy,
    pub collection_count: u64,
    /// The collector sets this location to null, to test whether a run depends on it.
    pub cleared_location: Option<FrameLocation>,
    /// Why the last collection was not possible.
    pub(super) obstacle: Option<String>,
    /// The most recent ones, oldest first.
    pub(super) evacuations: VecDeque<Evacuation>,
    /// Whether each field that the VM has stored in a pinned object is a reference.
    pub(super) is_reference_by_field: FxHashMap<Address, bool>,
    /// The address and klass of each object of the snapshot, sorted. Built on first use.
    pub snapshot_objects: Option<Arc<[(Address, Address)]>>,
}
