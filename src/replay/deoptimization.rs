//! Describes the frames at an uncommon trap that ends a replay.

use super::types::{self, CLASS_KEY};
use super::{Frame, Outcome, values::ValueReader};
use crate::model::{FrameValues, JavaType, ScopeValue, SlotKind};
use crate::vm::{
    DeoptimizationPoint, InstructionSite, Machine, StopReason, get_trap_reason_name, infer_releases,
};
use serde_json::{Value, json};

/// Objects that escape analysis removed may refer to each other in a cycle.
const MAX_VIRTUAL_DEPTH: usize = 4;

/// The name of the reason that the trap at `call` passes as `request`.
pub(super) fn get_trap_reason(
    machine: &Machine,
    call: InstructionSite,
    request: Option<i32>,
) -> String {
    let decoded = machine.get_method(call.method_index);
    request.map_or("predicate".to_owned(), |request| {
        let releases = infer_releases(&decoded.method, &decoded.code);
        get_trap_reason_name(request, &machine.process.facts, releases)
    })
}

pub(super) fn describe_deoptimization(
    reader: &mut ValueReader,
    point: DeoptimizationPoint,
) -> Result<Outcome, StopReason> {
    let DeoptimizationPoint::Trap { call, request } = point else {
        return Ok(Outcome::Deoptimized { reason: "null_check".to_owned(), frames: None });
    };
    let machine = reader.get_machine_mut();
    let decoded = machine.get_method(call.method_index).clone();
    let reason = get_trap_reason(machine, call, request);
    let safepoint = decoded
        .find_call_site(call.pc)
        .and_then(|site| decoded.method.find_safepoint(site.next_pc));
    let (Some(values), Some(scope)) =
        (safepoint.and_then(|s| s.values.as_ref()), decoded.find_scope(call.pc))
    else {
        return Ok(Outcome::Deoptimized { reason, frames: None });
    };
    let frames = scope.frames.iter().zip(&values.frames).map(|(position, frame)| {
        let mut slots = |slots: &mut dyn Iterator<Item = &ScopeValue>| {
            slots.map(|slot| read_scope_value(reader, slot, values, 0)).collect::<Result<_, _>>()
        };
        Ok(Frame {
            position: position.clone(),
            locals: slots(&mut frame.locals.iter())?,
            stack: slots(&mut frame.stack.iter())?,
            monitors: slots(&mut frame.monitors.iter().map(|monitor| &monitor.owner))?,
        })
    });
    Ok(Outcome::Deoptimized { reason, frames: Some(frames.collect::<Result<_, StopReason>>()?) })
}

fn read_scope_value(
    reader: &mut ValueReader,
    value: &ScopeValue,
    all: &FrameValues,
    depth: usize,
) -> Result<Value, StopReason> {
    let reference = types::get_object_type();
    let (java_type, bits) = match *value {
        ScopeValue::Empty | ScopeValue::At(_, SlotKind::Vector | SlotKind::Address) => {
            return Ok(json!({}));
        }
        ScopeValue::Int(number) => (JavaType::Int, number as u64),
        ScopeValue::Long(number) => (JavaType::Long, number as u64),
        ScopeValue::Double(number) => (JavaType::Double, number.to_bits()),
        ScopeValue::Oop(address) => {
            return Ok(reader
                .read_value(address, &reference)
                .unwrap_or_else(|_| json!({ "@constant": format!("{address:#x}") })));
        }
        ScopeValue::Object(id) => {
            let object = all.objects.iter().find(|object| object.id == id);
            // A value object's properties are its null marker.
            let instance =
                object.filter(|it| it.class.as_ref().is_none_or(|it| it.element().is_none()));
            if let Some(marker) = instance
                .and_then(|it| it.properties.as_ref())
                .filter(|_| depth <= MAX_VIRTUAL_DEPTH)
                && read_scope_value(reader, marker, all, depth + 1)? == 0
            {
                return Ok(Value::Null);
            }
            let fields = object
                .iter()
                .flat_map(|object| &object.fields)
                .filter(|_| depth < MAX_VIRTUAL_DEPTH);
            let fields = fields
                .map(|field| read_scope_value(reader, field, all, depth + 1))
                .collect::<Result<Vec<_>, _>>()?;
            let class = object.and_then(|object| object.class.as_ref()).map(JavaType::to_string);
            return Ok(json!({ CLASS_KEY: class, "@virtual": id, "slots": fields }));
        }
        ScopeValue::At(location, kind) => {
            let machine = reader.get_machine_mut();
            let bits = machine.read_location(location)?;
            match kind {
                SlotKind::Oop | SlotKind::NarrowOop => {
                    (reference, machine.read_reference(location, kind)?)
                }
                SlotKind::Long => (JavaType::Long, bits),
                SlotKind::Float => (JavaType::Float, bits),
                SlotKind::Double => (JavaType::Double, bits),
                _ => (JavaType::Int, bits),
            }
        }
    };
    reader.read_value(bits, &java_type)
}
