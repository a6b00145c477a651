//! Finds the recorded calls of a snapshot, and turns each into a case on the state at its entry.

use super::identities::Aliasing;
use super::types::{CONSTANT_KEY, decode_primitive, encode_primitive};
use super::{Case, Outcome, PreparedCall, Replay, ReplayError, Replayer};
use crate::engine::Engine;
use crate::model::{
    CallRecording, Compiler, Header, JavaType, RecordedCall, RecordedResult, Uncertainty,
};
use crate::read::snapshot::{build_corruption_error, unpack_value};
use crate::read::{Dump, Selection, recorded::StateReader};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

/// One recorded call of a dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallId {
    /// The index of its method among the dump's headers.
    pub method_index: usize,
    /// Its position among all calls of the dump, from 1.
    pub number: usize,
}

/// A recorded call that is ready to be replayed.
pub struct OpenedCall {
    /// The JVM as it was at the call's entry.
    pub dump: Dump,
    /// The index of the method among the headers of `dump`.
    pub index: usize,
    /// The arguments, and the JVM's result as the expectation.
    pub case: Case,
}

/// How the replay of a recorded call compares with the JVM's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallVerdict {
    /// It has the same value or exception, and the same effects.
    Matched,
    /// It has not, or it showed a wrong oop map.
    Differed,
    /// It has no result that could be compared.
    Stopped,
}

/// The replay of one recorded call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RecordedReplay {
    /// The call's position among all calls of the snapshot, from 1.
    pub number: usize,
    /// The compiled method.
    pub header: Header,
    /// The arguments at the entry, receiver first.
    pub args: Vec<Value>,
    /// The result. Its `failures` give the first difference from the JVM's.
    pub replay: Replay,
}

impl RecordedReplay {
    /// How it compares with the JVM's result.
    pub fn get_verdict(&self) -> CallVerdict {
        match self.replay.outcome {
            _ if !self.replay.failures.is_empty() || self.replay.wrong_map.is_some() => {
                CallVerdict::Differed
            }
            Outcome::Returned(_) | Outcome::Threw(_) => CallVerdict::Matched,
            Outcome::Deoptimized { .. } | Outcome::Stopped { .. } => CallVerdict::Stopped,
        }
    }
}

/// Each call with the index of its process and its recording, in the order of their numbers.
fn iter_calls(dump: &Dump) -> impl Iterator<Item = (usize, &CallRecording, &RecordedCall)> {
    let recordings = dump.runs().iter().enumerate();
    let recordings = recordings.filter_map(|(run, it)| Some((run, it.call_recording.as_deref()?)));
    recordings.flat_map(|(run, it)| it.calls.iter().map(move |call| (run, it, call)))
}

/// The recorded calls of the methods that match `selection`, in the order of their entries.
pub fn list_recorded_calls(dump: &Dump, selection: &Selection) -> Vec<CallId> {
    let methods = dump.select(selection).into_iter().map(|index| (&dump.headers()[index], index));
    let index_by_id: FxHashMap<_, _> = methods
        .filter(|(header, _)| header.compiler != Compiler::Native)
        .map(|(header, index)| ((header.run, header.id), index))
        .collect();
    let identify_call = |(number, (run, _, call)): (usize, (usize, _, &RecordedCall))| {
        Some(CallId { method_index: *index_by_id.get(&(run, call.method_id))?, number })
    };
    (1..).zip(iter_calls(dump)).filter_map(identify_call).collect()
}

/// Opens recorded calls. That is fastest in ascending order, if each is dropped before the next.
pub struct CallReader<'a> {
    dump: &'a Dump,
    /// The reader of the last call's process, and the index of that process.
    states: Option<(usize, StateReader<'a>)>,
}

impl<'a> CallReader<'a> {
    pub fn new(dump: &'a Dump) -> Self {
        CallReader { dump, states: None }
    }

    /// `id` must be one that [`list_recorded_calls`] gave for the same dump.
    pub fn open_call(&mut self, id: CallId) -> Result<OpenedCall, ReplayError> {
        let source = self.dump;
        let (run, recording, call) =
            iter_calls(source).nth(id.number - 1).expect("`id` is a call of the dump");
        self.states.take_if(|states| states.0 != run);
        let (_, states) =
            self.states.get_or_insert_with(|| (run, StateReader::new(source, run, recording)));
        let dump = states.open_state(call)?;
        let build_error = |cause| build_corruption_error(cause).in_input(source.name());
        let index = (dump.headers().iter().position(|header| header.id == call.method_id))
            .ok_or_else(|| build_error("a recorded call has no method"))?;
        let parameters = (source.method(id.method_index)?.get_parameters())
            .filter(|parameters| parameters.len() == call.arguments.len())
            .ok_or_else(|| build_error("a recorded call has the wrong number of arguments"))?;
        let arguments = || parameters.iter().zip(call.arguments.iter().copied());
        let mut case =
            Case::new(arguments().map(|(java_type, bits)| spell_argument(java_type, bits)));
        case.name = format!("call {}", id.number);
        let mut result: RecordedResult =
            unpack_value(&call.result).map_err(|error| error.in_input(source.name()))?;
        let classes = &dump.runs()[0].classes;
        let causes = [
            (classes.values().any(|class| class.loaded.is_none()), Uncertainty::ClassUnloading),
            (
                arguments().any(|(java_type, bits)| has_nan_payload(java_type, bits)),
                Uncertainty::NanPayload,
            ),
        ];
        let cause = causes.into_iter().find_map(|(applies, cause)| applies.then_some(cause));
        result.uncertainty = result.uncertainty.or(cause);
        case.expect.recorded = Some(result.into());
        Ok(OpenedCall { dump, index, case })
    }
}

fn spell_argument(java_type: &JavaType, bits: u64) -> Value {
    match bits {
        _ if !java_type.is_reference() => decode_primitive(bits, java_type),
        0 => Value::Null,
        object => json!({ CONSTANT_KEY: format!("{object:#x}") }),
    }
}

fn has_nan_payload(java_type: &JavaType, bits: u64) -> bool {
    let bits = if *java_type == JavaType::Float { bits as u32 as u64 } else { bits };
    java_type.is_floating()
        && encode_primitive(&decode_primitive(bits, java_type), java_type) != Ok(bits)
}

impl Replayer<'_> {
    /// The arguments of `case` before the call, spelled as results are. `None` if they cannot be built.
    pub fn read_entry_arguments(&self, engine: &mut dyn Engine, case: &Case) -> Option<Vec<Value>> {
        let plan = self.plan_unlinked().ok()?;
        let mut call =
            PreparedCall::new(&self.context, engine, case, &plan, Aliasing::default()).ok()?;
        Some(call.read_arguments().ok()?.into_iter().map(|(value, _)| value).collect())
    }
}
