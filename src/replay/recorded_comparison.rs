//! Compares the end of a replay with what the recorded call left behind in the JVM.

use super::types::{self, FieldSlot, abbreviate_value, decode_primitive};
use super::{Outcome, PreparedCall, Replay, StopKind};
use crate::model::{
    Address, CallEnd, JavaType, RecordedResult, ResultObject, Segment, Uncertainty,
};
use crate::vm::hierarchy::{self, STRING};
use crate::vm::{Machine, StopReason};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// The JVM's result depends on the size of its heap or stack.
const RESOURCE_ERRORS: [&str; 2] = ["java.lang.OutOfMemoryError", "java.lang.StackOverflowError"];
/// A replay starts with no lock held.
const MONITOR_EXCEPTION: &str = "java.lang.IllegalMonitorStateException";
/// The fields of a string that make up its text.
const STRING_FIELDS: [&str; 2] = ["value", "coder"];

/// A reference in the JVM, and the one that the replay has in its position.
struct ReferencePair {
    path: String,
    expected: Address,
    found: Address,
    /// False for the bytes of a string, which equal strings may share.
    has_identity: bool,
}

struct HeapComparison<'r, 'm> {
    machine: &'r mut Machine<'m>,
    have_objects_moved: bool,
    objects: FxHashMap<Address, &'r ResultObject>,
    /// The replay's object for each of the JVM's that was compared, and the reverse.
    found_by_expected: FxHashMap<Address, Address>,
    expected_by_found: FxHashMap<Address, Address>,
    pending: VecDeque<ReferencePair>,
}

/// The error describes the first difference.
type ComparisonResult = Result<(), String>;

fn describe_difference(
    path: &str,
    expected: impl std::fmt::Display,
    found: impl std::fmt::Display,
) -> String {
    format!("in the JVM {path} is {expected}, and in the replay {found}")
}

fn decode_uint(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte))
}

impl HeapComparison<'_, '_> {
    fn compare_values(
        &mut self,
        path: impl FnOnce() -> String,
        java_type: &JavaType,
        [expected, found]: [u64; 2],
    ) -> ComparisonResult {
        if java_type.is_reference() {
            if [expected, found] != [0, 0] {
                self.pending.push_back(ReferencePair {
                    path: path(),
                    expected,
                    found,
                    has_identity: true,
                });
            }
            return Ok(());
        }
        // The text tells the two zeros apart, and no two NaNs.
        let spell = |bits| abbreviate_value(&decode_primitive(bits, java_type));
        match expected == found || spell(expected) == spell(found) {
            true => Ok(()),
            false => Err(describe_difference(&path(), spell(expected), spell(found))),
        }
    }

    /// Compares a field or an element, which has the bytes `expected` in the JVM.
    fn compare_slot(
        &mut self,
        path: impl FnOnce() -> String,
        java_type: &JavaType,
        expected: &[u8],
        slot: Address,
    ) -> ComparisonResult {
        // What the state lacks, the call has neither read nor written.
        let Ok(found) = self.read_exactly(|it| it.load(slot, expected.len() as u64)) else {
            return Ok(());
        };
        let decode = |stored| match java_type.is_reference() {
            true => self.machine.layout.decode_reference(stored),
            false => stored,
        };
        let values = [decode_uint(expected), found].map(decode);
        self.compare_values(path, java_type, values)
    }

    fn read_exactly<T>(
        &mut self,
        read: impl FnOnce(&mut Machine) -> Result<T, StopReason>,
    ) -> Result<T, StopReason> {
        self.machine.with_strict_mode(|machine| read(machine))
    }

    fn compare_fields(
        &mut self,
        path: &str,
        slots: &[FieldSlot],
        expected: &Segment,
        found: Address,
    ) -> ComparisonResult {
        for FieldSlot { key, java_type, offset, .. } in slots {
            let size = self.machine.layout.get_field_size(java_type) as usize;
            if let Some(bytes) = expected.get(expected.start.wrapping_add(*offset), size) {
                self.compare_slot(
                    || format!("{path}.{key}"),
                    java_type,
                    bytes,
                    found.wrapping_add(*offset),
                )?;
            }
        }
        Ok(())
    }

    fn compare_elements(
        &mut self,
        path: &str,
        element: &JavaType,
        expected: &Segment,
        found: Address,
    ) -> ComparisonResult {
        let length_offset = self.machine.layout.get_header_size();
        let (Some(length), Ok(found_length)) = (
            expected.bytes.get(length_offset as usize..).and_then(|rest| rest.first_chunk()),
            self.read_exactly(|it| it.read_array_length(found)),
        ) else {
            return Ok(());
        };
        let length = u32::from_le_bytes(*length);
        if length != found_length {
            return Err(describe_difference(&format!("{path}.length"), length, found_length));
        }
        let start = self.machine.get_element_address(found, element, 0);
        let size = self.machine.layout.get_field_size(element).max(1);
        let bytes = expected.bytes.get((start - found) as usize..).unwrap_or_default();
        for (index, bytes) in (0..u64::from(length)).zip(bytes.chunks_exact(size as usize)) {
            self.compare_slot(|| format!("{path}[{index}]"), element, bytes, start + index * size)?;
        }
        Ok(())
    }

    /// Returns whether the two objects are compared for the first time.
    fn compare_identities(&mut self, pair: &ReferencePair) -> Result<bool, String> {
        let &ReferencePair { ref path, expected, found, .. } = pair;
        let existed = |object| self.machine.process.find_segment(object).is_some();
        if !self.have_objects_moved && expected != found && (existed(expected) || existed(found)) {
            let describe = |object| match existed(object) {
                true => format!("the object at {object:#x}"),
                false => "a new object".to_owned(),
            };
            return Err(describe_difference(path, describe(expected), describe(found)));
        }
        match (
            self.found_by_expected.insert(expected, found),
            self.expected_by_found.insert(found, expected),
        ) {
            (None, None) => Ok(true),
            earlier if earlier == (Some(found), Some(expected)) => Ok(false),
            _ => {
                Err(format!("{path} is shared with other references in the JVM than in the replay"))
            }
        }
    }

    fn compare_objects(&mut self, pair: ReferencePair) -> ComparisonResult {
        let ReferencePair { ref path, expected, found, has_identity } = pair;
        match [expected, found] {
            [0, _] => return Err(describe_difference(path, "null", "an object")),
            [_, 0] => return Err(describe_difference(path, "an object", "null")),
            _ => {}
        }
        let (Some(&ResultObject { class, contents }), Ok(found_class)) =
            (self.objects.get(&expected), self.machine.read_class(found))
        else {
            return Ok(());
        };
        let name = class.to_string();
        // A class that the call loaded has a layout, and if it is hidden a name, of the replay's own.
        if class.element().is_none() && !self.machine.process.classes.contains_key(&name) {
            return Ok(());
        }
        if *class != found_class {
            return Err(describe_difference(
                path,
                format!("of class {class}"),
                format!("of class {found_class}"),
            ));
        }
        // Compilers may replace a string, a box or an exception with an equal one.
        let is_value = name == STRING || hierarchy::get_boxed_type(class).is_some();
        if contents.bytes.is_empty()
            || has_identity && !is_value && !self.compare_identities(&pair)?
        {
            return Ok(());
        }
        if let Some(element) = class.element() {
            return match has_identity || !element.is_reference() {
                true => self.compare_elements(path, element, contents, found),
                false => Ok(()),
            };
        }
        let mut slots = types::list_declared_fields(&self.machine.model.classes, &name, false);
        slots.retain(|slot| name != STRING || STRING_FIELDS.contains(&slot.key.as_str()));
        let pending_count = self.pending.len();
        self.compare_fields(path, &slots, contents, found)?;
        self.pending.range_mut(pending_count..).for_each(|field| field.has_identity = !is_value);
        // A string or a box refers to no instance, so nothing is compared twice in a cycle.
        if !has_identity {
            self.pending.truncate(pending_count);
        }
        Ok(())
    }

    fn compare_pending(&mut self) -> ComparisonResult {
        while let Some(pair) = self.pending.pop_front() {
            self.compare_objects(pair)?;
        }
        Ok(())
    }
}

impl PreparedCall<'_> {
    /// The first difference between the end of the call and `recorded`.
    fn compare_with_recording(
        &mut self,
        recorded: &RecordedResult,
        outcome: &Outcome,
        (result_type, result): (JavaType, u64),
    ) -> ComparisonResult {
        let mut comparison = HeapComparison {
            machine: &mut self.machine,
            have_objects_moved: recorded.have_objects_moved,
            objects: recorded
                .objects
                .iter()
                .map(|object| (object.contents.start, object))
                .collect(),
            found_by_expected: FxHashMap::default(),
            expected_by_found: FxHashMap::default(),
            pending: VecDeque::new(),
        };
        match (&recorded.end, outcome) {
            (&CallEnd::Returned(expected), Outcome::Returned(_)) => {
                comparison.compare_values(
                    || "the value".into(),
                    &result_type,
                    [expected, result],
                )?;
            }
            (CallEnd::Threw(expected), Outcome::Threw(found)) if expected.to_string() == *found => {
            }
            (CallEnd::Threw(class), _) => return Err(format!("in the JVM the call threw {class}")),
            (CallEnd::Returned(_), _) => return Err("in the JVM the call returned".into()),
        }
        // An argument that the state has stays at its address.
        for (index, argument) in
            self.arguments.iter().enumerate().filter(|_| !recorded.have_objects_moved)
        {
            if let Some((java_type, bits)) = argument {
                comparison.compare_values(|| format!("argument {index}"), java_type, [*bits; 2])?;
            }
        }
        let holder = JavaType::object(self.context.decoded.method.header.holder());
        if let Some(mirror) = comparison.machine.find_mirror(&holder) {
            let name = holder.to_string();
            let slots = types::list_declared_fields(&comparison.machine.model.classes, &name, true);
            comparison.compare_fields(&name, &slots, &recorded.static_fields, mirror)?;
        }
        comparison.compare_pending()
    }

    /// Why `replay` need not have the result `recorded`, even if the compiled code and the replay are right.
    fn find_uncertainty(&self, recorded: &RecordedResult, replay: &Replay) -> Option<String> {
        let reason = match (recorded.uncertainty, &recorded.end, &replay.outcome) {
            (Some(Uncertainty::Race), ..) => "another thread ran during the call",
            (Some(Uncertainty::SizeLimit), ..) => {
                "the call could reach more objects than the size limit of a recording"
            }
            (Some(Uncertainty::ClassLoading), ..) => {
                "the JVM loaded or initialized a class during the call"
            }
            (Some(Uncertainty::ClassUnloading), ..) => {
                "the JVM later unloaded a class that the call could use"
            }
            (Some(Uncertainty::NanPayload), ..) => "an argument is a NaN with a payload",
            (_, CallEnd::Threw(class), _) if RESOURCE_ERRORS.contains(&&*class.to_string()) => {
                return Some(format!("the JVM threw {class}"));
            }
            (_, _, Outcome::Threw(class)) if class == MONITOR_EXCEPTION => {
                "the call may need a lock that its caller held"
            }
            _ if let Some(input) = replay.environment_inputs.first() => {
                return Some(format!("the call depends on its environment: {input}"));
            }
            _ if self.machine.has_interned_unlisted_string() => {
                "the call depends on which strings the JVM had interned"
            }
            _ => return None,
        };
        Some(reason.to_owned())
    }

    /// If the case is a recorded call, adds to `replay` its difference from the JVM's result, or
    /// makes it a stop if such a difference shows no fault.
    pub(super) fn check_recorded_result(&mut self, replay: &mut Replay, result: (JavaType, u64)) {
        let Some(recorded) = self.case.expect.recorded.as_deref() else { return };
        let help = match &replay.outcome {
            Outcome::Returned(_) | Outcome::Threw(_) => {
                match self.compare_with_recording(recorded, &replay.outcome, result) {
                    Ok(()) => return,
                    Err(difference) => difference,
                }
            }
            Outcome::Stopped { reason, .. } if replay.stop_kind == Some(StopKind::Fault) => {
                reason.clone()
            }
            _ => return,
        };
        match self.find_uncertainty(recorded, replay) {
            Some(reason) => {
                let help = Some(format!("record more calls; as recorded, {help}"));
                (replay.outcome, replay.stop_kind) =
                    (Outcome::Stopped { reason, help }, Some(StopKind::Other));
            }
            None => replay.failures.extend(replay.stop_kind.is_none().then_some(help)),
        }
    }
}
