//! Support for CI jobs: input discovery, sharding, baselines of known findings, and exit codes.

mod baseline;
mod files;
mod shard;
mod status;

pub use baseline::{Baseline, BaselineEntry, BaselineError, FindingSite};
pub use files::list_directory;
pub use shard::Shard;
pub use status::Status;
