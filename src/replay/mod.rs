//! Runs one method on given inputs. The result is exact, or the replay stops and says what it lacks.

mod alternatives;
mod build_error;
mod call;
mod call_dispatch;
mod call_result;
mod callees;
mod collection_inputs;
mod collections;
mod compare;
mod context;
mod debug;
mod declarations;
mod deoptimization;
mod dependencies;
mod expect;
mod identities;
mod inputs;
mod interpretation;
mod json;
mod named_inputs;
mod outcome;
pub mod recorded;
mod recorded_comparison;
mod recorded_scenario;
mod replayer;
mod scenario;
mod scenario_template;
mod stale_references;
mod trace;
pub(crate) mod types;
mod unpacking;
mod unused;
mod values;

pub use call::{Interruption, LinkRequest, PreparedCall};
pub use callees::CallFacts;
pub use compare::{
    CompareError, Comparison, Difference, Version, VersionError, Versions, compare, select_versions,
};
pub use context::{DEFAULT_BUDGET, ExecutionMode, Options, Plan};
pub use debug::{PausedCall, StateEdit};
pub use json::Json;
pub use outcome::{
    CodePosition, Deoptimization, Frame, Outcome, Replay, StopKind, UnusedEntry, WrongMap,
};
pub use recorded_scenario::build_recorded_scenario;
pub use replayer::Replayer;
pub use scenario::{Case, Scenario, Stub};
pub use scenario_template::build_scenario_template;
pub use trace::Step;
pub use types::{abbreviate_value, decode_primitive, list_declared_fields};
pub use unpacking::unpack_frames;
pub use unused::collect_unused;
pub use values::read_heap_value;

use crate::read::ReadError;

/// Input that cannot be replayed as given. A run that stops is an [`Outcome`], not an error.
#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    /// The method cannot be read.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// An argument or the scenario is wrong.
    #[error("{0}")]
    Input(String),
}
