//! Renders results as text, JSON, SARIF, JUnit and HTML. Nothing here writes a file.
//!
//! Text from a dump is untrusted. It reaches a terminal only through [`text::Text`], and a program
//! only through [`json::format_printable`], both of which escape control characters.

pub mod bench;
pub mod capture;
pub mod check;
pub mod compare;
pub mod crash;
pub mod fuzz;
pub mod header;
pub mod html;
pub mod json;
pub mod line_width;
pub mod list;
pub mod listing;
pub mod moar;
pub mod profile;
pub mod recorded;
pub mod replay;
pub mod show;
pub mod table;
pub mod text;
pub mod trace;
pub mod verify;

/// The output formats that every command supports.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}
