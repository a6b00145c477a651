//! Reads the spellings of inputs that stand for existing objects: static fields, boxes and enum constants.

use super::build_error::{BuildError, check_class, reject_input};
use super::identities::{Identities, may_be_enum_constant};
use super::types::{self, BOX_KEY, META_KEYS, NEW_KEY, abbreviate_value};
use crate::model::{Address, JavaType};
use crate::vm::Machine;
use crate::vm::hierarchy::{self, STRING};
use serde_json::{Map, Value};

/// The value of the static field in `{"@static": "a.B.NAME"}`.
pub fn read_static(
    identities: &mut Identities,
    machine: &mut Machine,
    name: &Value,
    java_type: &JavaType,
) -> Result<u64, BuildError> {
    let Some((class_name, field)) = name.as_str().and_then(|name| name.rsplit_once('.')) else {
        return reject_input(format!(
            "expected a static field such as \"a.B.NAME\", found {}",
            abbreviate_value(name)
        ));
    };
    let class = JavaType::object(class_name);
    if let Some(declared) = machine.model.classes.get(class_name).filter(|it| it.loaded.is_some())
        && !declared.fields.iter().any(|it| it.is_static && it.name == field)
    {
        return reject_input(format!("{class_name} has no static field `{field}`"));
    }
    let (field_type, bits) = match (machine.load_static(class_name, field), class_name, field) {
        (Ok(loaded), ..) => loaded,
        (_, "java.lang.Boolean", "TRUE" | "FALSE") => {
            return build_box(
                identities,
                machine,
                &(field == "TRUE").into(),
                &JavaType::Boolean,
                java_type,
            );
        }
        _ if hierarchy::find_enum_class(&machine.model.classes, class_name).is_some()
            && may_be_enum_constant(machine, &class, field) =>
        {
            (class.clone(), identities.build_enum(machine, &class, field)?)
        }
        (Err(stop), ..) => return Err(stop.into()),
    };
    match field_type.is_reference() && java_type.is_reference() {
        true if bits != 0
            && let Ok(class) = machine.read_class(bits) =>
        {
            check_class(machine, &class, java_type).map(|()| bits)
        }
        true => Ok(bits),
        false if field_type == *java_type => {
            types::encode_primitive(&types::decode_primitive(bits, java_type), java_type)
                .map_err(BuildError::Input)
        }
        false => {
            reject_input(format!("expected {java_type}, but {class_name}.{field} is {field_type}"))
        }
    }
}

/// The box of `primitive` that holds `value`.
pub fn build_box(
    identities: &mut Identities,
    machine: &mut Machine,
    value: &Value,
    primitive: &JavaType,
    declared: &JavaType,
) -> Result<Address, BuildError> {
    let Some(class) =
        hierarchy::get_box_class(primitive).filter(|_| machine.layout.headers.is_some())
    else {
        return reject_input(format!("expected {declared}, found {}", abbreviate_value(value)));
    };
    check_class(machine, &class, declared)?;
    let bits = types::encode_primitive(value, primitive).map_err(BuildError::Input)?;
    Ok(identities.build_box(machine, &class, primitive, bits)?)
}

/// The enum constant or box that `fields` describe, if `class` has such instances.
pub fn find_canonical(
    identities: &mut Identities,
    machine: &mut Machine,
    fields: &Map<String, Value>,
    class: &JavaType,
) -> Result<Option<Address>, BuildError> {
    let mut given = fields.iter().filter(|(key, _)| !META_KEYS.contains(&key.as_str()));
    if let Some(primitive) = hierarchy::get_boxed_type(class)
        && let (Some((key, value)), None) = (given.next(), given.next())
        && (key == BOX_KEY
            || types::parse_offset_key(key).is_some_and(|it| {
                it.0 == primitive && machine.model.is_box_offset(class, it.1.into())
            }))
    {
        if !fields.contains_key(NEW_KEY) {
            return build_box(identities, machine, value, &primitive, class).map(Some);
        }
        let bits = types::encode_primitive(value, &primitive).map_err(BuildError::Input)?;
        return Ok(Some(machine.new_box(class, &primitive, bits)?));
    }
    let classes = &machine.model.classes.clone();
    let Some(enum_name) = hierarchy::find_enum_class(classes, &class.to_string())
        .filter(|_| !fields.contains_key(NEW_KEY))
    else {
        return Ok(None);
    };
    let (constants, enum_class) =
        (hierarchy::list_enum_constants(classes, enum_name), JavaType::object(enum_name));
    let ordinal = fields.get("ordinal").and_then(Value::as_u64);
    let by_ordinal = ordinal.and_then(|ordinal| constants.get(ordinal as usize).copied());
    let name = fields.get("name").and_then(Value::as_str).filter(|name| !name.is_empty());
    let Some(name) =
        name.or(by_ordinal).filter(|name| may_be_enum_constant(machine, &enum_class, name))
    else {
        return Ok(None);
    };
    if ordinal.is_some() && !constants.is_empty() && by_ordinal != Some(name) {
        return reject_input(format!(
            "{enum_name}.{name} does not have the ordinal {}",
            fields["ordinal"]
        ));
    }
    identities.build_enum(machine, &enum_class, name).map(Some)
}

/// The primitive type of the box that `value` stands for where `declared` is expected. As in Java,
/// a number is an `int` if it fits and the declared type does not say otherwise.
pub fn choose_boxed_type(value: &Value, declared: &JavaType) -> Option<JavaType> {
    hierarchy::get_boxed_type(declared).or(match value {
        _ if declared.element().is_some() => None,
        Value::Bool(_) => Some(JavaType::Boolean),
        Value::Number(number) => Some(match number.as_i64().map(i32::try_from) {
            Some(Ok(_)) => JavaType::Int,
            Some(Err(_)) => JavaType::Long,
            None => JavaType::Double,
        }),
        _ => None,
    })
}

/// Whether `class` is an enum, or is no supertype of `String` and could be one.
pub fn may_be_enum(machine: &Machine, class: &JavaType) -> bool {
    let (JavaType::Object(name), classes) = (class, &machine.model.classes) else { return false };
    let superclass = classes.get(name).and_then(|class| class.superclass.as_deref());
    machine.layout.headers.is_some()
        && superclass.is_none_or(|it| it == hierarchy::ENUM)
        && hierarchy::is_subtype(classes, &JavaType::object(STRING), class) == Some(false)
}
