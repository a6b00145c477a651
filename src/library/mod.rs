//! The public interface: thin wrappers around `job` that expose only stable types.

mod bench;
mod capture;
mod compare;
mod crash;
mod debugger;
mod dump;
mod fuzz;
mod method;
mod recorded;
mod verify_files;

pub use bench::{BenchOptions, BenchReport, Benchmark, bench_methods, bench_recorded_pair};
pub use capture::{CaptureReport, capture};
pub use compare::{CompareOptions, ComparisonReport};
pub use crash::{CrashReport, explain_crash};
pub use dump::Dump;
pub use fuzz::{FuzzReport, fuzz_files};
pub use method::Method;
pub use verify_files::{VerifyReport, verify_files};
