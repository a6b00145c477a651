//! The method, scenario and options that all calls of one replay share.

use super::{Scenario, callees::CalleeResolver};
use crate::analysis::DecodedMethod;
use crate::interpreter::ClassLibrary;
use crate::model::{JavaType, Method, VmProcess};
use crate::read::Dump;
use crate::vm::{self, CollectionPolicy, Declarations, ObjectLayout, Program, Strictness};
use std::borrow::Cow;
use std::sync::{Arc, atomic::AtomicBool};

/// How many instructions a call may take: a few seconds' worth.
pub const DEFAULT_BUDGET: u64 = 2_000_000_000;

/// The division of a call between compiled code and the interpreter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExecutionMode {
    /// The call ends at a deoptimization, and stops at a callee that has no compiled code.
    Compiled,
    /// The interpreter continues after a deoptimization, and runs such callees.
    Mixed,
    /// The interpreter runs the whole call.
    Interpreted,
}

/// How to replay.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether to assume what the input lacks, and list it.
    pub assume: bool,
    /// Where the code is relocated to.
    pub load_address: u64,
    /// About how many instructions a call may take.
    pub budget: u64,
    /// What the interpreter runs.
    pub mode: ExecutionMode,
    /// When the heap is collected.
    pub collection: CollectionPolicy,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            assume: false,
            load_address: vm::DEFAULT_LOAD_ADDRESS,
            budget: DEFAULT_BUDGET,
            mode: ExecutionMode::Mixed,
            collection: CollectionPolicy::WhenFull,
        }
    }
}

/// The methods and the layout under which a case ran.
#[derive(Clone)]
pub struct Plan {
    /// The method, and the callees that the case reaches.
    pub program: Program,
    /// How objects were laid out.
    pub layout: ObjectLayout,
    /// Whether the case may start again with a further compiled callee. If not, that is interpreted.
    pub(super) can_link: bool,
    /// The index in the dump of each method of `program`.
    pub indexes: Vec<usize>,
    /// See [`vm::RuntimeSupport::binds_routines`].
    pub binds_routines: bool,
    /// The events of the run, if the replayer records them.
    pub profile: Option<vm::CallProfile>,
}

pub(super) struct ReplayContext<'a> {
    pub dump: &'a Dump,
    /// The method's index in the dump.
    pub index: usize,
    pub decoded: Arc<DecodedMethod>,
    pub scenario: &'a Scenario,
    pub options: Options,
    /// The method's VM process, with what the scenario adds.
    pub process: Cow<'a, VmProcess>,
    pub declarations: Declarations,
    pub class_library: ClassLibrary<'a>,
    /// Whether a call has looked for a class file.
    pub has_used_class_library: AtomicBool,
    /// Set by the first call that needs the stubs of `Math`, which then starts again.
    pub loads_math_stubs: AtomicBool,
}

impl ReplayContext<'_> {
    pub fn get_parameters(&self) -> Result<Vec<JavaType>, String> {
        self.decoded
            .method
            .get_parameters()
            .ok_or_else(|| describe_missing_descriptor(&self.decoded.method))
    }

    /// How many local variable slots the method has, if a scope shows it.
    pub fn get_max_locals(&self) -> Option<usize> {
        let frames = self
            .decoded
            .method
            .safepoints
            .iter()
            .filter_map(|safepoint| safepoint.values.as_ref()?.frames.last());
        frames.map(|frame| frame.locals.len()).max().filter(|slots| *slots > 0)
    }

    pub fn create_callee_resolver(&self) -> CalleeResolver<'_> {
        CalleeResolver {
            dump: self.dump,
            classes: &self.process.classes,
            root: &self.decoded.method.header,
            root_index: self.index,
        }
    }

    pub fn get_machine_options(&self) -> vm::MachineOptions {
        let strictness = if self.options.assume { Strictness::Assume } else { Strictness::Exact };
        vm::MachineOptions { load_address: self.options.load_address, strictness }
    }
}

pub(super) fn describe_missing_descriptor(method: &Method) -> String {
    let source = if method.get_rules().is_object_code { "--ir" } else { "--classes" };
    format!(
        "the input does not give the types of {}; pass {source}, or --descriptor with one such as '([II)J'",
        method.header.name
    )
}
