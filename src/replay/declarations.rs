//! The `[classes]` table of a scenario: layouts and properties that a text dump lacks.

use super::types;
use crate::model::{Classes, Field, FlatField, JavaType, ScalarField, ValueLayout};
use crate::vm::{ClassKind, Declarations, hierarchy};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::BTreeMap;

/// The widest reference, which bounds a payload whatever the compression.
const MAX_REFERENCE_SIZE: u64 = 8;
/// More fields than a value class can have within the size of an instance.
const MAX_SCALAR_FIELDS: usize = 4096;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ClassEntry {
    extends: Option<String>,
    implements: Vec<String>,
    /// In the order of declaration, which is that of a value object's registers.
    fields: Map<String, Value>,
    value: Option<ValueEntry>,
    initialized: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    expecting = "expected true, false, or a table of payload_offset, null_marker_offset and element_size"
)]
enum ValueEntry {
    Flag(bool),
    Layout(FlatEntry),
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FlatEntry {
    payload_offset: Option<u16>,
    null_marker_offset: Option<u16>,
    element_size: Option<u8>,
}

pub(super) type ClassEntries = BTreeMap<String, ClassEntry>;

impl ClassEntry {
    /// The flat layout, if the entry declares a value class.
    fn get_value_entry(&self) -> Option<FlatEntry> {
        match self.value.as_ref()? {
            ValueEntry::Flag(is_value) => is_value.then(FlatEntry::default),
            ValueEntry::Layout(entry) => Some(*entry),
        }
    }

    /// The start of the payload and the null marker, counted from the start of an instance.
    fn get_payload(&self) -> Option<(u32, Option<u32>)> {
        let entry = self.get_value_entry()?;
        let offsets = self.fields.values().filter_map(|it| Some(parse_field(it)?.1));
        let start = entry.payload_offset.map(u32::from).or(offsets.min()).unwrap_or(8);
        Some((start, entry.null_marker_offset.map(u32::from).filter(|&it| it >= start)))
    }
}

/// Reads `int@12` or `flat a.B@16` as a type, an offset and whether the field is flat.
fn parse_field(text: &Value) -> Option<(JavaType, u32, bool)> {
    let text = text.as_str()?;
    let flat = text.strip_prefix("flat ");
    types::parse_offset_key(flat.unwrap_or(text))
        .map(|(java_type, offset)| (java_type, offset, flat.is_some()))
}

fn is_loaded(classes: &Classes, name: &str) -> bool {
    classes.get(name).is_some_and(|class| class.loaded.is_some())
}

/// Adds `entries` to `classes`. What a VM laid out is not overruled.
pub(super) fn add_classes(entries: &ClassEntries, classes: &mut Classes) -> Result<(), String> {
    for (name, entry) in entries {
        if is_loaded(classes, name) {
            continue;
        }
        let class = classes.entry(name.clone()).or_default();
        class.superclass = entry.extends.clone().or(class.superclass.take());
        class.interfaces.extend(entry.implements.iter().cloned());
        for (field, text) in &entry.fields {
            let (java_type, offset, is_flat) = parse_field(text).ok_or_else(|| {
                let text = text.as_str().map_or_else(|| text.to_string(), str::to_owned);
                format!("[classes.\"{name}\"] gives `{field}` as `{text}`, not as a type and offset such as `int@12`")
            })?;
            let get_flat = || match entries
                .get(&java_type.to_string())
                .and_then(ClassEntry::get_payload)
            {
                Some((start, Some(marker))) => Ok(FlatField {
                    null_marker_offset: Some(offset.saturating_add(marker - start)),
                }),
                _ => Err(format!(
                    "the field `{field}` of {name} is flat, so [classes.\"{java_type}\"] needs a `value` with a `null_marker_offset`"
                )),
            };
            let flat = is_flat.then(get_flat).transpose()?;
            class.fields.retain(|other| other.name != *field);
            class.fields.push(Field {
                name: field.clone(),
                field_type: java_type,
                offset: Some(offset),
                flat,
                ..Field::default()
            });
        }
    }
    Ok(())
}

/// What `entries` state beyond the model's classes. `classes` already has their fields.
pub(super) fn collect_declarations(
    entries: &ClassEntries,
    classes: &Classes,
) -> Result<Declarations, String> {
    let mut declarations = Declarations::default();
    for (name, entry) in entries {
        declarations.initialized.extend(entry.initialized.then(|| name.clone()));
        if entry.value.is_none() || is_loaded(classes, name) {
            continue;
        }
        let java_type = match entry.get_payload() {
            Some(payload) => ClassKind::Value(compute_layout(entries, classes, name, payload)?),
            None => ClassKind::Identity,
        };
        declarations.kinds.insert(name.clone(), java_type);
        let element_size = entry.get_value_entry().and_then(|it| it.element_size);
        declarations.element_sizes.extend(element_size.map(|size| (name.clone(), size.into())));
    }
    Ok(declarations)
}

fn compute_layout(
    entries: &ClassEntries,
    classes: &Classes,
    name: &str,
    (payload_offset, null_marker_offset): (u32, Option<u32>),
) -> Result<ValueLayout, String> {
    let mut scalar_fields = Vec::new();
    add_scalar_fields(entries, classes, name, 0, 0, &mut scalar_fields)?;
    let get_end = |field: &ScalarField| {
        // A reference that is not aligned to 8 bytes, or that has a field close behind it, is narrow.
        let next = scalar_fields
            .iter()
            .map(|it| it.offset)
            .chain(null_marker_offset)
            .filter(|&it| it > field.offset)
            .min();
        let size = field.field_type.primitive_size().unwrap_or(MAX_REFERENCE_SIZE) as u32;
        field.offset.saturating_add(size).min(next.unwrap_or(u32::MAX))
    };
    let end = scalar_fields
        .iter()
        .map(get_end)
        .chain(null_marker_offset.map(|it| it + 1))
        .max()
        .unwrap_or(0);
    if u64::from(end) > crate::vm::UNKNOWN_INSTANCE_SIZE {
        return Err(format!(
            "the value class {name} has a field past offset {}",
            crate::vm::UNKNOWN_INSTANCE_SIZE
        ));
    }
    let payload_size = end.saturating_sub(payload_offset);
    Ok(ValueLayout {
        payload_offset,
        payload_size,
        null_marker_offset,
        scalar_fields,
        is_returned_as_fields: true,
    })
}

/// Adds the fields of `name` in the order of the calling convention, each moved by `shift` bytes.
fn add_scalar_fields(
    entries: &ClassEntries,
    classes: &Classes,
    name: &str,
    shift: u32,
    depth: usize,
    fields: &mut Vec<ScalarField>,
) -> Result<(), String> {
    if depth > hierarchy::MAX_DEPTH || fields.len() > MAX_SCALAR_FIELDS {
        return Err(format!("the flat fields of {name} contain each other"));
    }
    let get_payload_offset =
        |name: &str| entries.get(name).and_then(ClassEntry::get_payload).map_or(0, |it| it.0);
    let mut ancestors: Vec<_> = hierarchy::iter_ancestors(classes, name).collect();
    ancestors.reverse();
    let declared = ancestors.into_iter().flat_map(|(_, class)| &class.fields);
    let count_before = fields.len();
    for field in declared.filter(|field| !field.is_static) {
        let offset = field.offset.ok_or_else(|| {
            format!("the value class {name} needs an offset for its field `{}`", field.name)
        })?;
        let offset = offset.wrapping_add(shift);
        let Some(flat) = field.flat else {
            fields.push(ScalarField { field_type: field.field_type.clone(), offset });
            continue;
        };
        let nested = field.field_type.to_string();
        add_scalar_fields(
            entries,
            classes,
            &nested,
            offset.wrapping_sub(get_payload_offset(&nested)),
            depth + 1,
            fields,
        )?;
        let marker = flat.null_marker_offset.map(|it| it.wrapping_add(shift));
        fields.extend(marker.map(|offset| ScalarField { field_type: JavaType::Boolean, offset }));
    }
    // The VM gives a class that has no field one byte.
    if fields.len() == count_before {
        fields.push(ScalarField {
            field_type: JavaType::Byte,
            offset: get_payload_offset(name).wrapping_add(shift),
        });
    }
    Ok(())
}
