//! Renders the explanation of a crash.

mod json;
mod text;

pub use json::render_json;
pub use text::{CrashCode, format_finding_title, render_headline, render_sections, render_text};
