//! How types, fields and primitives are spelled in inputs and results.

use super::json::encode_float;
use crate::model::{Address, FlatField, JavaType};
use crate::vm::hierarchy::{self, ClassLookup, OBJECT};
use crate::vm::{FlatSlot, Machine, StopReason};
use serde_json::Value;
use std::collections::BTreeMap;

pub const CLASS_KEY: &str = "class";
pub const ID_KEY: &str = "@id";
pub const REF_KEY: &str = "@ref";
pub const CONSTANT_KEY: &str = "@constant";
pub const STATIC_KEY: &str = "@static";
pub const INTERNED_KEY: &str = "@interned";
pub const NEW_KEY: &str = "@new";
/// The keys of an object that are not fields.
pub const META_KEYS: [&str; 4] = [CLASS_KEY, ID_KEY, CONSTANT_KEY, NEW_KEY];
/// The name of a box's field.
pub const BOX_KEY: &str = "value";

/// A field, under the key that inputs and results use for it.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldSlot {
    pub key: String,
    pub java_type: JavaType,
    pub offset: u64,
    pub flat: Option<FlatField>,
}

impl FieldSlot {
    /// The field of type `java_type` at `offset`, under a key that says so.
    pub fn from_offset(java_type: JavaType, offset: u64) -> FieldSlot {
        FieldSlot { key: format_offset_key(&java_type, offset), java_type, offset, flat: None }
    }

    /// The bits of a primitive, or the object that this field of `holder` refers to or contains.
    pub fn load(&self, machine: &mut Machine, holder: Address) -> Result<u64, StopReason> {
        match self.flat {
            Some(flat) => {
                machine.load_flat(FlatSlot::from_field(holder, self.offset, flat), &self.java_type)
            }
            None => machine.load_field(holder.wrapping_add(self.offset), &self.java_type),
        }
    }

    pub fn store(
        &self,
        machine: &mut Machine,
        holder: Address,
        bits: u64,
    ) -> Result<(), StopReason> {
        match self.flat {
            Some(flat) => machine.store_flat(
                FlatSlot::from_field(holder, self.offset, flat),
                &self.java_type,
                bits,
            ),
            None => machine.store_field(holder.wrapping_add(self.offset), &self.java_type, bits),
        }
    }
}

/// The fields that inputs have given by offset, so that results can name them the same way.
#[derive(Default)]
pub struct FieldLayoutCache(BTreeMap<(String, bool), Vec<FieldSlot>>);

impl FieldLayoutCache {
    pub fn add_field(&mut self, class: &str, is_static: bool, slot: &FieldSlot) {
        let slots = self.0.entry((class.to_owned(), is_static)).or_default();
        if !slots.iter().any(|other| other.offset == slot.offset) {
            slots.push(slot.clone());
        }
    }

    /// The declared fields whose offsets are known, then those that inputs gave by offset.
    pub fn list_fields(
        &self,
        classes: &dyn ClassLookup,
        class: &str,
        is_static: bool,
    ) -> Vec<FieldSlot> {
        let mut slots = list_declared_fields(classes, class, is_static);
        let given_by_offset = self.0.get(&(class.to_owned(), is_static)).into_iter().flatten();
        let others: Vec<_> = given_by_offset
            .filter(|slot| slots.iter().all(|s| s.offset != slot.offset))
            .cloned()
            .collect();
        slots.extend(others);
        slots.sort_by_key(|slot| slot.offset);
        slots
    }
}

/// A field that a subclass hides goes by its offset.
pub fn list_declared_fields(
    classes: &dyn ClassLookup,
    class: &str,
    is_static: bool,
) -> Vec<FieldSlot> {
    let own = classes
        .find_class(class)
        .into_iter()
        .flat_map(|(_, class)| &class.fields)
        .filter(|field| field.is_static);
    let fields: Vec<_> = match is_static {
        true => own.filter_map(|field| Some((field, u64::from(field.offset?)))).collect(),
        false => hierarchy::iter_instance_fields(classes, class).collect(),
    };
    let mut slots: Vec<FieldSlot> = Vec::new();
    // The VM gives a value class without fields one whose name starts with a dot.
    for (field, offset) in fields.into_iter().filter(|(field, _)| !field.name.starts_with('.')) {
        let is_hidden = slots.iter().any(|slot| slot.key == field.name);
        let key = if is_hidden {
            format_offset_key(&field.field_type, offset)
        } else {
            field.name.clone()
        };
        slots.push(FieldSlot {
            key,
            java_type: field.field_type.clone(),
            offset,
            flat: field.flat,
        });
    }
    slots
}

pub fn get_object_type() -> JavaType {
    JavaType::object(OBJECT)
}

/// `long@16`, or `ref@24` for any reference.
pub fn format_offset_key(java_type: &JavaType, offset: u64) -> String {
    if java_type.is_reference() { format!("ref@{offset}") } else { format!("{java_type}@{offset}") }
}

/// Reads `long@16`, `Ledger$Entry@24` or `ref@24`.
pub fn parse_offset_key(key: &str) -> Option<(JavaType, u32)> {
    let (java_type, offset) = key.rsplit_once('@')?;
    let java_type =
        if java_type == "ref" { get_object_type() } else { JavaType::from_source(java_type)? };
    Some((java_type, offset.parse().ok()?)).filter(|(java_type, _)| *java_type != JavaType::Void)
}

/// The integer type of this many bytes.
pub fn get_integer_type(size: u64) -> JavaType {
    match size {
        1 => JavaType::Byte,
        2 => JavaType::Short,
        4 => JavaType::Int,
        _ => JavaType::Long,
    }
}

/// The type and value in `{"long": 5}` or `{"int[]": [1, 2]}`. No field has such a name.
pub fn parse_tagged(value: &Value) -> Option<(JavaType, &Value)> {
    let mut entries = value.as_object()?.iter().filter(|(key, _)| *key != ID_KEY);
    let (key, inner) = entries.next().filter(|_| entries.next().is_none())?;
    let java_type = JavaType::from_source(key)
        .filter(|java_type| !matches!(java_type, JavaType::Object(_) | JavaType::Void))?;
    Some((java_type, inner))
}

/// The bits that a register holds for this primitive.
pub fn encode_primitive(value: &Value, java_type: &JavaType) -> Result<u64, String> {
    let integer = |low: i64, high: i64| {
        let number = value.as_i64().filter(|number| (low..=high).contains(number));
        number.ok_or_else(|| {
            format!(
                "expected {} {java_type} from {low} to {high}, found {}",
                get_article(java_type),
                abbreviate_value(value)
            )
        })
    };
    let int = |low: i32, high: i32| {
        integer(low.into(), high.into()).map(|number| u64::from(number as u32))
    };
    let describe_mismatch =
        |expected: &str| format!("expected {expected}, found {}", abbreviate_value(value));
    let floating = || {
        let named = value.as_str().filter(|name| matches!(*name, "NaN" | "Infinity" | "-Infinity"));
        let number = value.as_f64().or_else(|| named?.parse().ok());
        number.ok_or_else(|| describe_mismatch("a number, \"NaN\", \"Infinity\" or \"-Infinity\""))
    };
    match java_type {
        JavaType::Boolean => {
            value.as_bool().map(u64::from).ok_or_else(|| describe_mismatch("true or false"))
        }
        JavaType::Byte => int(i8::MIN.into(), i8::MAX.into()),
        JavaType::Char => int(0, u16::MAX.into()),
        JavaType::Short => int(i16::MIN.into(), i16::MAX.into()),
        JavaType::Int => int(i32::MIN, i32::MAX),
        JavaType::Long => integer(i64::MIN, i64::MAX).map(|number| number as u64),
        JavaType::Float => floating().map(|number| (number as f32).to_bits().into()),
        JavaType::Double => floating().map(f64::to_bits),
        _ => Err(describe_mismatch("nothing")),
    }
}

/// The primitive in the low bits.
pub fn decode_primitive(bits: u64, java_type: &JavaType) -> Value {
    match java_type {
        JavaType::Boolean => (bits as u8 != 0).into(),
        JavaType::Byte => (bits as i8).into(),
        JavaType::Char => (bits as u16).into(),
        JavaType::Short => (bits as i16).into(),
        JavaType::Int => (bits as i32).into(),
        JavaType::Long => (bits as i64).into(),
        JavaType::Float => {
            // The shortest digits that stand for the float, if they survive being read as a double.
            let exact = f32::from_bits(bits as u32);
            let short =
                exact.to_string().parse::<f64>().ok().filter(|short| *short as f32 == exact);
            encode_float(short.unwrap_or(exact.into()))
        }
        JavaType::Double => encode_float(f64::from_bits(bits)),
        _ => Value::Null,
    }
}

fn get_article(java_type: &JavaType) -> &'static str {
    if *java_type == JavaType::Int { "an" } else { "a" }
}

/// The start of a value, for a message.
pub fn abbreviate_value(value: &Value) -> String {
    abbreviate_text(&value.to_string())
}

/// The start of `text`, for a message.
pub fn abbreviate_text(text: &str) -> String {
    text.char_indices().nth(120).map_or(text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// The type of a value that nothing declares one for.
pub fn infer_type(value: &Value) -> Result<JavaType, String> {
    match value {
        Value::Bool(_) => Ok(JavaType::Boolean),
        Value::Number(number) if number.is_i64() => Ok(JavaType::Long),
        Value::Number(_) => Err(format!(
            "write {{\"double\": {value}}} or {{\"float\": {value}}}, since the type is not declared"
        )),
        _ => Ok(parse_tagged(value).map_or_else(get_object_type, |(java_type, _)| java_type)),
    }
}
