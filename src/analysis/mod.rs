//! Static analysis of a method's machine code: instructions, calls, control flow and loops.
//!
//! Nothing here runs code or does I/O.

pub mod call_inference;
pub mod call_resolution;
pub mod calls;
pub mod cfg;
mod decoded_method;
pub mod dominators;
pub mod heap_base;
pub mod layout_constraints;
pub mod loops;
pub mod register_liveness;
pub mod scopes;
pub mod solver;
pub mod source_positions;
pub mod vm_inference;

pub use decoded_method::{DecodedMethod, KlassConstant};
