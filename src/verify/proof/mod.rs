//! Types every register and stack slot at every safepoint, by a forward abstract interpretation.
//!
//! Types come from declarations: descriptors, field layouts, relocations and the runtime call table.
//! Oop maps and scope values are never read here. They are the obligations that
//! [`obligations`](super::obligations) checks against the result.
//!
//! - `value` is the lattice, and `state` the join of frames.
//! - `sources`, `arithmetic`, `memory` and `branches` are the transfer functions.
//! - A value that no declaration types carries an [`Assumption`], and never passes a proof.
//!   [`TypeEvidence`] may still type it well enough for a finding.

mod access_facts;
mod arithmetic;
mod branches;
mod class_table;
mod evidence;
mod frame;
mod interpreter;
mod memory;
mod sources;
mod state;
mod value;
mod vm_facts;

pub use access_facts::AccessFacts;
pub use evidence::{TypeEvidence, ValueSource};
pub use frame::Context;
pub use interpreter::{SiteState, Solution, interpret_method};
pub use memory::MemoryType;
pub use value::{AbstractValue, Assumption, Detail, ObjectLabel};
pub use vm_facts::ProcessFacts;
