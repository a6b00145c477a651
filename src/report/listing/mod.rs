//! Annotated disassembly, which `show` prints in full and other reports quote.

mod annotated;
mod comments;
mod debug_info;
mod inlining;
mod labels;
mod remarks;
mod samples;

pub use crate::arch::Syntax;
pub use annotated::{AnnotatedListing, Annotator};
pub use debug_info::format_frame_values;
pub use inlining::{list_inlined_calls, render_inlining_tree};
