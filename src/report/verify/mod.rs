//! Converts the results of `verify` to those that [`super::check`] renders.

pub mod machine_code;
mod totals;

pub use totals::{MethodResult, SafepointResults, VerifyResults, VerifyTotals, describe_unproved};
