//! Formats oop maps and scope values.

use crate::model::{InterpreterFrame, ObjectValue, Safepoint, ScopeValue, SlotKind};

/// `OopMap {rbp=Oop [8]=NarrowOop}`, with the entries in HotSpot's notation.
pub fn format_oop_map(safepoint: &Safepoint) -> String {
    let entries: Vec<String> = safepoint.map.iter().map(ToString::to_string).collect();
    format!("OopMap {{{}}}", entries.join(" "))
}

/// One line each for the locals, the expression stack and the locks, unless it is empty.
pub fn format_frame_values(frame: &InterpreterFrame) -> Vec<String> {
    let format_local = |(slot, value): (usize, &ScopeValue)| {
        let declared = frame.declared.iter().find(|local| usize::from(local.slot) == slot);
        let name = declared.and_then(|local| local.name.clone());
        format!("{}={}", name.unwrap_or_else(|| format!("l{slot}")), format_scope_value(value))
    };
    let live_locals =
        frame.locals.iter().enumerate().filter(|(_, value)| **value != ScopeValue::Empty);
    let locks = frame.monitors.iter().map(|monitor| match monitor.eliminated {
        true => format!("{} (eliminated)", format_scope_value(&monitor.owner)),
        false => format!("{} (record {})", format_scope_value(&monitor.owner), monitor.lock),
    });
    let groups: [(&str, Vec<String>); 3] = [
        ("locals", live_locals.map(format_local).collect()),
        ("stack", frame.stack.iter().map(format_scope_value).collect()),
        ("locks", locks.collect()),
    ];
    let groups = groups.into_iter().filter(|(_, values)| !values.is_empty());
    groups.map(|(name, values)| format!("{name}: {}", values.join(", "))).collect()
}

pub fn format_object_value(object: &ObjectValue) -> String {
    let class = object.class.as_ref().map_or_else(|| "object".to_owned(), ToString::to_string);
    let fields: Vec<String> = object.fields.iter().map(format_scope_value).collect();
    format!("#{} is a scalar-replaced {class} {{{}}}", object.id, fields.join(", "))
}

fn format_scope_value(value: &ScopeValue) -> String {
    match value {
        ScopeValue::Empty => "_".to_owned(),
        ScopeValue::At(location, SlotKind::Normal) => location.to_string(),
        ScopeValue::At(location, kind) => {
            format!("{location}:{}", format!("{kind:?}").to_lowercase())
        }
        ScopeValue::Int(number) => number.to_string(),
        ScopeValue::Long(number) => format!("{number}L"),
        ScopeValue::Double(number) => format!("{number:?}"),
        ScopeValue::Oop(0) => "null".to_owned(),
        ScopeValue::Oop(address) => format!("oop {address:#x}"),
        ScopeValue::Object(id) => format!("#{id}"),
    }
}
