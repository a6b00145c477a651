//! Converts the results of `fuzz` to those that [`super::check`] renders, and writes reproducers.

mod diagnostic;
mod java_input;
mod java_reproducer;
mod totals;

pub use diagnostic::{FindingContext, Reproducer, build_diagnostic};
pub use totals::{FuzzCoverage, FuzzResults, FuzzSummary, describe_obstacle, render_json};
