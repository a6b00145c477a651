//! The options and the results of fuzzing one method, as plain data.

use crate::model::{Address, Header, Location, SourceFrame};
use serde_json::{Map, Value};
use std::{fmt, time::Duration};

/// How to fuzz one method. Fuzzing ends at the first limit that it reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// The CPU time for the method. Minimizing a finding may exceed it.
    pub time: Duration,
    /// The number of inputs. With this limit alone, the result depends only on `seed`.
    pub max_executions: u64,
    /// The seed of the input generator.
    pub seed: u64,
}

impl Default for Options {
    fn default() -> Options {
        Options { time: Duration::from_secs(1), max_executions: u64::MAX, seed: 0 }
    }
}

/// The result of fuzzing one compiled method.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MethodResult {
    /// The method.
    pub header: Header,
    /// The number of inputs that were executed.
    pub execution_count: u64,
    /// The number of those on which both the compiled code and the bytecode ran to their end.
    pub compared_count: u64,
    /// The number of basic blocks that an input could reach in one thread.
    pub block_count: usize,
    /// The number of those that some input reached.
    pub covered_block_count: usize,
    /// The start of each of those blocks.
    pub covered_pcs: Vec<Address>,
    /// Why inputs were not compared, most frequent first. It is not empty if none was compared.
    pub obstacles: Vec<Obstacle>,
    /// Fuzzing ends at the first finding.
    pub findings: Vec<Finding>,
}

/// A reason why inputs were not compared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    /// One line: "needs the static field a.B.cache".
    pub reason: String,
    /// How to supply what the snapshot lacks.
    pub help: Option<String>,
    /// The number of inputs. It is 0 if the method cannot be run at all.
    pub input_count: u64,
}

/// How compiled code differs from its bytecode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs, reason = "`FindingKind::get_rule` describes each")]
pub enum FindingKind {
    WrongResult,
    WrongDeoptState,
    InvalidAccess,
    UnexpectedFault,
    NonTermination,
    MissingOop,
    NotAnOop,
    BadLocation,
}

impl FindingKind {
    /// The stable name that scripts match on.
    pub fn get_code(self) -> &'static str {
        self.get_code_and_rule().0
    }

    /// What is wrong, as a sentence that fits every finding of the kind.
    pub fn get_rule(self) -> &'static str {
        self.get_code_and_rule().1
    }

    #[rustfmt::skip]
    fn get_code_and_rule(self) -> (&'static str, &'static str) {
        match self {
            Self::WrongResult => ("wrong-result", "The compiled code and its bytecode differ in the result, the exception or the heap."),
            Self::WrongDeoptState => ("wrong-deopt-state", "The interpreter gives a wrong result after it resumes from a deoptimization."),
            Self::InvalidAccess => ("invalid-access", "The compiled code accesses memory outside its object or array."),
            Self::UnexpectedFault => ("unexpected-fault", "The compiled code faults or halts where its bytecode does not."),
            Self::NonTermination => ("non-termination", "The compiled code does not end where its bytecode does."),
            Self::MissingOop => ("missing-oop", "The oop map omits a reference that is used afterwards."),
            Self::NotAnOop => ("not-an-oop", "The oop map lists a location that holds no reference."),
            Self::BadLocation => ("bad-location", "The oop map lists a place outside the frame, or a register that does not survive."),
        }
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.get_code())
    }
}

/// A minimized input on which compiled code differs from its bytecode.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// How it differs.
    pub kind: FindingKind,
    /// One line, with no full stop: "the result is 6, and the bytecode's is 7".
    pub message: String,
    /// The input.
    pub input: Input,
    /// What differs first: `result`, `exception`, `args[0][5]`, `args[1].next.size`, `a.B.count`.
    pub path: String,
    /// The bytecode's value at `path`. An exception is its class name.
    pub expected: Value,
    /// The compiled code's value at `path`, or a text that describes its fault.
    pub actual: Value,
    /// How the bytecode's call ended.
    pub expected_end: CallEnd,
    /// How the compiled code's call ended.
    pub actual_end: CallEnd,
    /// The faulting instruction, the deoptimizing call, the last store to what differs, the
    /// instruction that computed the result, or the safepoint of a wrong map. It is in the method.
    pub pc: Address,
    /// The instruction at `pc`, in Intel syntax.
    pub instruction: String,
    /// The source position of `pc`, innermost first.
    pub source: Vec<SourceFrame>,
    /// The register or stack slot that an oop map describes wrongly.
    pub location: Option<Location>,
    /// A scenario in TOML whose one case has `input`, and expects the bytecode's result.
    pub scenario: String,
    /// Whether it shows only with a collection at every safepoint, as under `replay --gc-stress`.
    pub needs_gc_stress: bool,
    /// Some inputs on which the compiled code returned the right result without deoptimizing.
    pub warmup_inputs: Vec<Input>,
}

/// The initial state of a call. Values are spelled as in a scenario, with `class` in every object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Input {
    /// One per parameter, receiver first. For an OSR method, one per local variable slot.
    pub args: Vec<Value>,
    /// The generated static fields: an object of fields by class name. For a `static final` array
    /// the value is its contents.
    pub statics: Map<String, Value>,
}

/// How a call ended.
#[derive(Clone, Debug, PartialEq)]
pub enum CallEnd {
    /// It returned this value, which is null for `void`.
    Returned(Value),
    /// It threw an exception of this class.
    Threw(String),
    /// It faulted or did not end, as this text describes.
    Stopped(String),
}
