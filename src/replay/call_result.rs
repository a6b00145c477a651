//! Turns the end of a call into a [`Replay`].

use super::build_error::BuildError;
use super::deoptimization::describe_deoptimization;
use super::types::{self, FieldSlot};
use super::{
    CodePosition, Interruption, Outcome, PreparedCall, Replay, StopKind, values::ValueReader,
};
use crate::analysis::DecodedMethod;
use crate::model::{Address, ConstantDetail, JavaType, SourceFrame, VmProcess};
use crate::vm::{ExecutionEvent, StopReason};
use serde_json::{Map, Value, json};

impl<'a> PreparedCall<'a> {
    /// The arguments as they are now, each with the objects that lie too deep in it.
    pub(super) fn read_arguments(&mut self) -> Result<Vec<(Value, Vec<Value>)>, StopReason> {
        let read = |argument: &Option<(JavaType, u64)>| {
            let mut reader = ValueReader::new(&mut self.machine, &self.inputs);
            let value = argument
                .as_ref()
                .map_or(Ok(json!({})), |(java_type, bits)| reader.read_value(*bits, java_type))?;
            Ok((value, reader.overflow))
        };
        self.arguments.iter().map(read).collect()
    }

    fn read_result(&mut self, has_returned: bool) -> Result<(JavaType, u64), StopReason> {
        let descriptor = self.context.decoded.method.header.descriptor.as_ref();
        let java_type = descriptor.map_or(JavaType::Void, |descriptor| descriptor.result.clone());
        if has_returned && java_type.is_reference() {
            let object =
                self.machine.buffer_result(self.context.decoded.method.abi, Some(&java_type))?;
            return Ok((java_type, object));
        }
        let bits = self.machine.read_result(&java_type)?;
        Ok((java_type, bits))
    }

    /// Like [`PreparedCall::run`], and also describes how the call ended.
    pub fn run_to_outcome(&mut self) -> Result<(ExecutionEvent, Outcome), Interruption> {
        let before = self.read_arguments()?;
        let end = self.run(None)?;
        let outcome = self.build_replay(&Ok(end.clone()), &before)?.outcome;
        Ok((end, outcome))
    }

    /// `before` is what [`PreparedCall::read_arguments`] gave before the call.
    pub(super) fn build_replay(
        &mut self,
        end: &Result<ExecutionEvent, StopReason>,
        before: &[(Value, Vec<Value>)],
    ) -> Result<Replay, BuildError> {
        let site = match end {
            Ok(ExecutionEvent::Returned) => None,
            Ok(ExecutionEvent::Threw { origin, .. }) => *origin,
            _ => self.machine.site.filter(|_| !self.is_interpreting()),
        };
        let assumptions = self
            .machine
            .assumptions
            .listed
            .iter()
            .map(|(missing, assumed_value)| format!("{}: {assumed_value}", missing.get_subject()))
            .collect();
        let after = self.read_arguments()?;
        let changed_args =
            (0..after.len()).filter(|&index| before[index] != after[index]).collect();
        let (result_kind, result) =
            self.read_result(matches!(end, Ok(ExecutionEvent::Returned)))?;
        let statics = self.list_changed_statics();
        let mut reader = ValueReader::new(&mut self.machine, &self.inputs);
        let outcome = match end {
            Ok(ExecutionEvent::Returned) => {
                Outcome::Returned(reader.read_value(result, &result_kind)?)
            }
            Ok(ExecutionEvent::Threw { exception, .. }) => {
                Outcome::Threw(reader.get_machine_mut().read_class(*exception)?.to_string())
            }
            Ok(ExecutionEvent::Deoptimized(how)) => describe_deoptimization(&mut reader, *how)?,
            Ok(ExecutionEvent::Call(..) | ExecutionEvent::Safepoint(_)) => {
                describe_stop(&StopReason::Interrupted, reader.get_machine_mut().process)
            }
            Err(stop) => describe_stop(stop, reader.get_machine_mut().process),
        };
        let mut args = Vec::new();
        for (argument, (value, overflow)) in self.arguments.iter().zip(after) {
            // Ids must be unique only where the list of deep objects makes values share them.
            let shared =
                argument.as_ref().filter(|_| !overflow.is_empty() || !reader.overflow.is_empty());
            args.push(
                shared
                    .map_or(Ok(value), |(java_type, bits)| reader.read_value(*bits, java_type))?,
            );
        }
        let mut changed = Map::new();
        for (owner, slot, bits) in statics {
            changed.entry(owner).or_insert_with(|| json!({}))[slot.key] =
                reader.read_value(bits, &slot.java_type)?;
        }
        let objects = reader.overflow;
        let position =
            site.map(|site| get_code_position(self.machine.get_method(site.method_index), site.pc));
        let mut replay = Replay {
            outcome,
            position,
            args,
            changed_args,
            statics: changed,
            objects,
            assumptions,
            failures: Vec::new(),
            collection_count: self.machine.collector.collection_count,
            wrong_map: None,
            engine: None,
            deoptimizations: self.deoptimizations.clone(),
            interpreter_frames: self.list_interpreter_frames(),
            environment_inputs: self.list_environment_inputs(),
            stop_kind: end.as_ref().err().map(classify_stop),
            unused: if end.is_ok() { self.list_unused_entries() } else { Vec::new() },
        };
        replay.failures = self.list_failures(&replay.outcome, (result_kind.clone(), result))?;
        self.check_recorded_result(&mut replay, (result_kind, result));
        Ok(replay)
    }

    /// The innermost frames, if the call has stopped in the interpreter.
    fn list_interpreter_frames(&self) -> Vec<SourceFrame> {
        const MAX_LISTED: usize = 8;
        let frames = self
            .interpreter
            .iter()
            .filter(|_| self.is_interpreting())
            .flat_map(|it| it.list_frames());
        frames.rev().take(MAX_LISTED).map(|frame| frame.position).collect()
    }

    fn list_environment_inputs(&self) -> Vec<String> {
        let interpreted = self.interpreter.iter().flat_map(|it| it.list_inputs());
        interpreted.chain(self.machine.environment.inputs.iter().cloned()).collect()
    }

    /// The class or constant, field and new value of each write that changed something.
    fn list_changed_statics(&mut self) -> Vec<(String, FieldSlot, u64)> {
        let mut changed = Vec::new();
        for (address, write) in self.machine.constants.writes.clone() {
            let Some(constant) = self.machine.constants.find_covering(address).cloned() else {
                continue;
            };
            let (owner, slots) = match &constant.detail {
                Some(ConstantDetail::Mirror(class)) => (
                    class.to_string(),
                    self.inputs.field_layouts.list_fields(
                        &self.machine.model.classes,
                        &class.to_string(),
                        true,
                    ),
                ),
                _ => (
                    format!("{:#x}", constant.address),
                    self.inputs.field_layouts.list_fields(
                        &self.machine.model.classes,
                        &constant.class.to_string(),
                        false,
                    ),
                ),
            };
            let is_same = write.before.is_some()
                && self.machine.engine.load(address, write.size).ok() == write.before;
            let (mut offset, end) =
                (address - constant.address, address - constant.address + write.size);
            // Locking a constant writes to its header.
            while offset < end && !is_same && offset >= self.machine.layout.get_header_size() {
                let slot = slots.iter().find(|slot| slot.offset == offset).cloned();
                let slot = slot
                    .unwrap_or_else(|| self.infer_field(constant.address, offset, end - offset));
                offset += self.machine.layout.get_field_size(&slot.java_type);
                if let Ok(bits) =
                    self.machine.with_strict_mode(|machine| slot.load(machine, constant.address))
                {
                    changed.push((owner.clone(), slot, bits));
                }
            }
        }
        changed
    }

    fn infer_field(&mut self, object: u64, offset: u64, size: u64) -> FieldSlot {
        let reference = types::get_object_type();
        let fits = size == self.machine.layout.get_field_size(&reference);
        let target =
            fits.then(|| self.machine.load_field(object + offset, &reference).ok()).flatten();
        let java_type = if target.is_some_and(|target| self.machine.is_object(target)) {
            reference
        } else {
            types::get_integer_type(size)
        };
        FieldSlot::from_offset(java_type, offset)
    }
}

pub(super) fn classify_stop(stop: &StopReason) -> StopKind {
    match stop {
        StopReason::Missing(_) => StopKind::MissingInput,
        StopReason::Fault(_) => StopKind::Fault,
        StopReason::WrongOopMap(_) => StopKind::WrongOopMap,
        StopReason::OutOfBudget => StopKind::OutOfBudget,
        _ => StopKind::Other,
    }
}

pub(super) fn describe_stop(stop: &StopReason, process: &VmProcess) -> Outcome {
    match stop {
        StopReason::Missing(missing) => Outcome::Stopped {
            reason: format!("needs {missing}"),
            help: Some(missing.get_help(process)),
        },
        _ => Outcome::Stopped { reason: stop.to_string(), help: None },
    }
}

/// The instruction of `decoded` at `pc`.
pub(super) fn get_code_position(decoded: &DecodedMethod, pc: Address) -> CodePosition {
    let scope = decoded.find_scope(pc).cloned().unwrap_or_default();
    let header = &decoded.method.header;
    CodePosition {
        method: header.name.clone(),
        id: header.id,
        pc,
        bytecode: scope.bytecode.as_deref().map(str::to_owned),
        scope: scope.frames,
    }
}
