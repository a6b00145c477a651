//! The work of each command, which the command line and the library share.
//!
//! A job prints nothing. It returns its results, and reports progress and diagnostics as [`Event`]s.

pub mod bench;
pub mod capture;
pub mod check;
pub mod crash;
pub mod debugger;
mod error;
mod event;
pub mod fuzz;
pub mod input;
mod input_files;
pub mod list;
mod listing_options;
pub mod moar;
pub mod ranking;
pub mod recorded;
pub mod replay;
pub mod show;
mod threads;
pub mod trace;
pub mod verify;

pub(crate) use error::ResultExt;
pub use error::{Error, Result};
pub use event::{Event, Listener};
pub use listing_options::ListingOptions;
pub use threads::limit_thread_count;
