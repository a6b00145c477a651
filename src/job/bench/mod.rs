//! Measures the cases of a method on one or several versions, or its recorded calls.

mod files;
mod hottest;
mod mca;
mod measure;
mod recorded;
mod statistics;
mod versions;

pub use files::{BenchFiles, BenchPaths, export_loop};
pub use measure::{DEFAULT_DURATION, MeasureOptions, measure_versions};
pub use recorded::{
    DEFAULT_CALL_COUNT, RecordedLimits, capture_command, compare_recorded_calls,
    measure_recorded_calls,
};
pub use versions::{select_all_versions, select_two_methods};
