//! The observations that the executions of a method accumulate.

use crate::verify::Kind;
use crate::verify::ops::{OpIndex, SiteIndex, Storage};
use oxc_index::IndexVec;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The results of all executions of a method.
#[derive(Default)]
pub struct DynamicResult {
    /// Whether an execution reached each site.
    pub is_reached: IndexVec<SiteIndex, bool>,
    /// The frame's contents at each site, if `Options::reports_frames` is set: from the first
    /// execution that observed a violation there, or else from the last that reached it.
    pub frame_bits: FxHashMap<(SiteIndex, Storage), u64>,
    /// Whether the execution compressed references as the code is known to.
    pub is_compression_known: bool,
    /// By site index and storage.
    pub violations: BTreeMap<(SiteIndex, Storage), Observation>,
}

/// A violation that an execution observed.
pub struct Observation {
    pub kind: Kind,
    /// The index of the micro-op that used a stale value, and the description of the use.
    pub stale_use: Option<(OpIndex, &'static str)>,
    pub description: String,
    pub case: Option<String>,
    /// Whether every execution that observed it had forced a branch.
    pub is_forced: bool,
}
