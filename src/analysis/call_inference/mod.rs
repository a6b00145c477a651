//! Infers the callee of a call that the input does not name.

pub mod arraycopy;
pub mod leaf;
mod votes;

pub use votes::{CallNameVotes, RelocationsByAddress, find_external_target};
