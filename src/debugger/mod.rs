//! Serves GDB's remote protocol for one replayed call.

mod connection;
mod dwarf;
mod monitor;
mod symbol_file;
mod target;
mod timeline;
mod x86_64;

pub use connection::{GdbAddress, Streams};
pub use target::{Session, serve_session};
