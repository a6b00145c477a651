//! Parses the parts that only an `hs_err` file has.

mod code;
mod frames;
mod memory;
mod report;

pub use code::{
    BareMethod, FATAL_ERROR, OUT_OF_MEMORY, explain_missing_code, find_bare_methods,
    is_pointer_description,
};
pub use report::{CrashLog, parse_crash_log};
