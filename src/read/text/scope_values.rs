//! Parses a debug build's `PcDesc` table: exact scopes, with their values for deoptimization.

use super::lines::{Line, split_pointer};
use super::{body::MethodText, comments, values};
use crate::model::*;

const HEADINGS: [&str; 4] = ["Locals", "Expression stack", "Monitor stack", "Objects"];

/// Returns each scope, with its values unless one of them has an unknown format.
pub fn parse_pc_descs<'a>(
    rows: &[Line<'a>],
    body: &mut MethodText<'a>,
) -> Vec<(PcDesc, Option<FrameValues>)> {
    let descriptions = rows.chunk_by(|_, next| !next.text.starts_with("PcDesc("));
    descriptions.filter_map(|lines| parse_pc_desc(lines, body)).collect()
}

/// Returns the text that the `PcDesc` and `ScopeDesc` tables share: each pc with the lines of its
/// scope.
pub fn list_entries<'a>(rows: &[Line<'a>]) -> Vec<(Option<Address>, &'a str)> {
    let (mut entries, mut pc) = (Vec::new(), None);
    for Line { text, .. } in rows {
        if let Some(rest) = text.strip_prefix("PcDesc(pc=").or(text.strip_prefix("ScopeDesc(pc=")) {
            pc = split_pointer(rest).map(|(address, _)| address);
        } else if text.starts_with("- ")
            || HEADINGS.contains(text)
            || comments::parse_frame(text).is_some()
        {
            entries.push((pc, *text));
        }
    }
    entries
}

fn parse_pc_desc<'a>(
    lines: &[Line<'a>],
    body: &mut MethodText<'a>,
) -> Option<(PcDesc, Option<FrameValues>)> {
    let (title, rows) = lines.split_first()?;
    let (pc, _) = split_pointer(title.text.strip_prefix("PcDesc(pc=")?)?;
    let mut scope = ScopeDesc::default();
    let (mut values, mut are_values_valid, mut heading) = (FrameValues::default(), true, "");
    for row in rows {
        if let Some(item) = row.text.strip_prefix("- ") {
            are_values_valid &= add_value(&mut values, heading, item).is_some();
        } else if let Some(frame) = comments::parse_frame(row.text) {
            scope.reexecute |= frame.reexecute;
            scope.frames.push(body.intern_frame(&frame));
            values.frames.push(InterpreterFrame::default());
        } else if HEADINGS.contains(&row.text) {
            heading = row.text;
        }
    }
    (!scope.frames.is_empty()).then(|| (PcDesc { pc, scope }, are_values_valid.then_some(values)))
}

fn add_value(values: &mut FrameValues, heading: &str, item: &str) -> Option<()> {
    let (key, text) = item.split_once(": ")?;
    let frame = values.frames.last_mut()?;
    match heading {
        "Locals" => frame.locals.push(parse_scope_value(text)?),
        "Expression stack" => frame.stack.push(parse_scope_value(text)?),
        "Monitor stack" => frame.monitors.push(parse_monitor(text)?),
        "Objects" => {
            let (class, fields) = text.split_once(' ').unwrap_or((text, ""));
            let fields =
                fields.split(", ").filter(|field| !field.is_empty()).map(parse_scope_value);
            values.objects.push(ObjectValue {
                id: key.parse().ok()?,
                class: JavaType::from_descriptor(class)
                    .filter(JavaType::is_reference)
                    .or(Some(JavaType::object(class))),
                fields: fields.collect::<Option<_>>()?,
                ..ObjectValue::default()
            });
        }
        _ => return None,
    }
    Some(())
}

/// `monitor{stack[184],oop,stack[176]} (eliminated)`.
fn parse_monitor(text: &str) -> Option<Monitor> {
    let (inside, rest) = text.strip_prefix("monitor{")?.rsplit_once('}')?;
    let (owner, lock) = inside.rsplit_once(',')?;
    let ScopeValue::At(lock, _) = parse_scope_value(lock)? else { return None };
    Some(Monitor {
        owner: parse_scope_value(owner)?,
        lock,
        eliminated: rest.contains("eliminated"),
    })
}

fn parse_scope_value(text: &str) -> Option<ScopeValue> {
    if text.starts_with("stack[") || text.starts_with("reg ") {
        let (location, kind) = text.split_once(',').unwrap_or((text, ""));
        let location = location.strip_prefix("stack").or_else(|| location.split(' ').nth(1))?;
        return Some(ScopeValue::At(location.parse().ok()?, parse_slot_kind(kind)?));
    }
    if let Some(id) = text.strip_prefix("obj[").or(text.strip_prefix("box[")) {
        return Some(ScopeValue::Object(id.strip_suffix(']')?.parse().ok()?));
    }
    match text {
        "empty" => Some(ScopeValue::Empty),
        _ if values::is_null(text) => Some(ScopeValue::Oop(0)),
        // A small long is printed like an int.
        _ => (text.parse().map(ScopeValue::Int).ok())
            .or_else(|| text.parse().map(ScopeValue::Long).ok())
            .or_else(|| text.parse().map(ScopeValue::Double).ok())
            .or_else(|| {
                values::parse_constant_oop(text).map(|object| ScopeValue::Oop(object.address))
            }),
    }
}

fn parse_slot_kind(name: &str) -> Option<SlotKind> {
    Some(match name {
        "" => SlotKind::Normal,
        "oop" => SlotKind::Oop,
        "narrowoop" => SlotKind::NarrowOop,
        "int" => SlotKind::Int,
        "long" => SlotKind::Long,
        "float" => SlotKind::Float,
        "double" => SlotKind::Double,
        "address" => SlotKind::Address,
        "vector" => SlotKind::Vector,
        _ => return None,
    })
}
