//! x86-64: decoding, lifting, idioms, patching, formatting and assembling.

pub mod assembler;
pub mod batch_loop;
mod costs;
pub mod decode;
mod extensions;
mod format;
pub mod idioms;
mod instruction_set;
mod lift;
pub mod live_code;
mod not_entrant;
pub mod operands;
pub mod patch;
pub mod registers;

pub use costs::compute_instruction_cost;
pub use decode::{decode_code, decode_instruction, match_patch_stub};
pub use extensions::find_unsupported_extension;
pub use format::format_for_assembler;
pub use instruction_set::X86_64;
pub use not_entrant::{Prologue, repair_not_entrant_entry};
