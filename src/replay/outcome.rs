//! The result of a replay, as plain data.

use crate::engine::EngineKind;
use crate::model::{Address, Location, SourceFrame};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The result of one call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    /// How the call ended.
    pub outcome: Outcome,
    /// Where it ended, unless it returned.
    pub position: Option<CodePosition>,
    /// The arguments after the call.
    pub args: Vec<Value>,
    /// The indexes of the arguments that the call changed.
    pub changed_args: Vec<usize>,
    /// The static fields that it changed, by class, and the constants that it changed, by address.
    pub statics: Map<String, Value>,
    /// Objects that lie too deep in a value to be written inline.
    pub objects: Vec<Value>,
    /// What was assumed for each missing input.
    pub assumptions: Vec<String>,
    /// The expectations that do not hold.
    pub failures: Vec<String>,
    /// Why it stopped, if the outcome is [`Outcome::Stopped`].
    pub stop_kind: Option<StopKind>,
    /// The scenario's entries that had no effect on the call.
    pub unused: Vec<UnusedEntry>,
    /// Where compiled frames were replaced by interpreter frames, in the order of first occurrence.
    pub deoptimizations: Vec<Deoptimization>,
    /// If the call stopped in the interpreter, its innermost frames, innermost first.
    pub interpreter_frames: Vec<SourceFrame>,
    /// The values that a JVM would take from its environment, such as the time.
    pub environment_inputs: Vec<String>,
    /// How often the heap was collected.
    pub collection_count: u64,
    /// The oop map that a collection showed to be wrong.
    pub wrong_map: Option<WrongMap>,
    /// The engine that [`EngineKind::Auto`] selected, if that was requested.
    pub engine: Option<EngineKind>,
}

/// A transfer from a compiled frame to the interpreter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deoptimization {
    /// The trap's reason as HotSpot names it, or `invalidated` after a new class was instantiated.
    pub reason: String,
    /// The call at which the frame was replaced.
    pub position: CodePosition,
    /// How often that happened.
    pub count: u64,
}

/// An oop map, and the location that it describes wrongly.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WrongMap {
    /// `missing-oop`, `not-an-oop` or `bad-location`, as `verify` names them.
    pub kind: String,
    /// Its pc is that of the map: a call's return address, or a poll's start.
    pub safepoint: CodePosition,
    /// The register or stack slot.
    pub location: Location,
}

/// The cause of a stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopKind {
    /// The input lacks something that the result could depend on.
    MissingInput,
    /// The code did what correct code does not, such as an access to unmapped memory.
    Fault,
    /// The instruction budget ran out.
    OutOfBudget,
    /// A collection showed that an oop map is wrong.
    WrongOopMap,
    /// A limit of the replay, or a failure of the engine.
    Other,
}

/// A stub, static field or constant that a scenario gives and the call did not use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnusedEntry {
    /// A sentence that names the entry.
    pub description: String,
    /// Whether the entry belongs to the case, so that no other case can use it.
    pub is_case_entry: bool,
    /// Whether it is a stub that no call instruction of the loaded methods can match.
    pub is_unmatched_stub: bool,
    /// Whether it is a stub, and no stub of the case matches any call.
    pub are_all_stubs_unmatched: bool,
}

impl Replay {
    /// A replay that has an outcome and nothing else.
    pub fn from_outcome(outcome: Outcome) -> Replay {
        Replay {
            outcome,
            position: None,
            args: Vec::new(),
            changed_args: Vec::new(),
            statics: Map::new(),
            objects: Vec::new(),
            assumptions: Vec::new(),
            failures: Vec::new(),
            stop_kind: None,
            unused: Vec::new(),
            collection_count: 0,
            wrong_map: None,
            engine: None,
            deoptimizations: Vec::new(),
            interpreter_frames: Vec::new(),
            environment_inputs: Vec::new(),
        }
    }

    /// Whether the emulator would end the call as the native engine did. Their budgets and their
    /// limits differ.
    pub(crate) fn is_conclusive(&self) -> bool {
        matches!(self.stop_kind, None | Some(StopKind::MissingInput | StopKind::WrongOopMap))
    }

    /// The result, if the call returned.
    pub fn value(&self) -> Option<&Value> {
        if let Outcome::Returned(value) = &self.outcome { Some(value) } else { None }
    }
}

/// How a call ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// It returned this value, which is null for `void`.
    Returned(Value),
    /// An exception of this class left the method.
    Threw(String),
    /// The code deoptimized, and the interpreter is off or lacks the bytecode or the scope values.
    Deoptimized {
        /// The trap's reason, as HotSpot names it.
        reason: String,
        /// The interpreter's frames, innermost first, where the input has scope values.
        frames: Option<Vec<Frame>>,
    },
    /// There is no exact result.
    Stopped {
        /// Why.
        reason: String,
        /// How to supply the missing input.
        help: Option<String>,
    },
}

impl Outcome {
    /// `returned`, `threw`, `deoptimized` or `stopped`.
    pub fn name(&self) -> &'static str {
        match self {
            Outcome::Returned(_) => "returned",
            Outcome::Threw(_) => "threw",
            Outcome::Deoptimized { .. } => "deoptimized",
            Outcome::Stopped { .. } => "stopped",
        }
    }
}

/// An instruction and its source position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CodePosition {
    /// The compiled method.
    pub method: String,
    /// Its compile id.
    pub id: u32,
    /// In the dump's address space.
    pub pc: Address,
    /// The bytecode there, as HotSpot prints it.
    pub bytecode: Option<String>,
    /// The inlined methods there, innermost first.
    pub scope: Vec<SourceFrame>,
}

/// An interpreter frame that deoptimization would build.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// The method and bytecode index.
    pub position: SourceFrame,
    /// One value per slot. A long or double is in the second of its two, and a dead slot is `{}`.
    pub locals: Vec<Value>,
    /// The expression stack, bottom first.
    pub stack: Vec<Value>,
    /// The locked objects.
    pub monitors: Vec<Value>,
}
