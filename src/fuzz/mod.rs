//! Finds miscompilations by running compiled code and its bytecode on the same generated inputs.

mod comparison;
mod coverage;
mod diagnosis;
mod effects;
mod executor;
mod fuzzer;
mod generator;
mod image;
mod legality;
mod minimizer;
mod mutator;
mod numbers;
mod obstacles;
mod result;
mod scheduler;
mod schema;
mod search;
mod snapshot_objects;
mod spelling;
mod target;
mod test_input;
mod tracer;
mod types;
mod versions;

pub use fuzzer::Fuzzer;
#[cfg(feature = "internals")]
pub use result::FindingKind;
pub use result::{CallEnd, Finding, Input, MethodResult, Obstacle, Options};
pub use versions::compare_versions;
