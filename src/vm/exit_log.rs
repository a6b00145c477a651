//! Records where the code exits to the VM, and how long it runs in between.

use super::InstructionSite;
use crate::model::Address;
use rustc_hash::FxHashMap;
use std::time::Duration;

/// The exits through the trampoline of one call instruction.
#[derive(Clone, Copy, Default)]
pub struct SiteExits {
    pub count: u64,
    /// What the VM allocated before the code continued.
    pub allocated_bytes: u64,
}

#[derive(Default)]
pub struct ExitLog {
    pub calls: FxHashMap<InstructionSite, SiteExits>,
    /// The exits at a fault or a breakpoint.
    pub signal_count: u64,
    /// All exits, the final return included.
    pub exit_count: u64,
    /// The time inside the engine. It includes entering and leaving it, but nothing that the VM does.
    pub engine_time: Duration,
    /// The site of the last exit and the heap's top then, if it was a call.
    pub(super) last_call: Option<(InstructionSite, Address)>,
}
