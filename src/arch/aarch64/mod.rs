//! AArch64: decoding, lifting, idioms and formatting.

mod decode;
mod format;
mod idioms;
mod lift;

pub use idioms::{AArch64, has_prologue};
