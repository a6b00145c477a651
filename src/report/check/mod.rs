//! Renders the results of `verify` and `fuzz`, which share every output format.
//!
//! Each command converts its results to [`CheckResults`], from which every format is rendered. That
//! holds no parsed method, so each input can be closed in turn.

mod baseline;
mod caveats;
mod diagnostic;
pub mod excerpt;
pub mod json;
pub mod junit;
mod results;
pub mod sarif;
mod snippet;
pub mod text;

pub use diagnostic::{Diagnostic, FindingStep, Reproduction, SourceLine, StepRole};
pub use results::{CaptureGap, Check, CheckResults, CheckedMethod, Gap, GapReason};
pub use snippet::Snippet;
