//! Translates an input from the notation of scenarios to Java statements that build it.
//!
//! The statements name classes and fields only in string literals, so they need no access rights.

use crate::model::{Classes, JavaType};
use crate::replay::types::{
    BOX_KEY, CLASS_KEY, ID_KEY, INTERNED_KEY, NEW_KEY, REF_KEY, STATIC_KEY, parse_tagged,
};
use crate::vm::hierarchy::{self, CLASS};
use serde_json::{Map, Value};
use std::collections::HashMap;

/// A Java method has at most 64 KiB of bytecode, and a value takes up to about 16 bytes.
const MAX_VALUE_COUNT: usize = 4000;

/// An error says why Java source cannot build the input.
type Result<T> = std::result::Result<T, String>;

/// The body of a method that sets `statics`, and returns `arguments` as an `Object[]`.
pub fn format_input(
    classes: &Classes,
    parameters: &[JavaType],
    arguments: &[Value],
    statics: &Map<String, Value>,
) -> Result<Vec<String>> {
    let mut writer = InputWriter::new(classes);
    arguments.iter().chain(statics.values()).for_each(|value| writer.collect_definitions(value));
    if writer.value_count > MAX_VALUE_COUNT {
        return Err(format!("the input has more than {MAX_VALUE_COUNT} values"));
    }
    let arguments = arguments.iter().zip(parameters);
    let arguments = arguments.map(|(value, parameter)| writer.format_value(value, parameter));
    let arguments = arguments.collect::<Result<Vec<_>>>()?;
    for (class, fields) in statics {
        for (name, value) in fields.as_object().into_iter().flatten() {
            let value = writer.format_value(value, find_field_type(classes, class, name)?)?;
            let [class, name] = [class, name].map(|text| format_string(text));
            writer.statements.push(format!("setStatic({class}, {name}, {value});"));
        }
    }
    writer.statements.push(format!("return new Object[] {{{}}};", arguments.join(", ")));
    Ok(writer.statements)
}

/// A string literal in ASCII. A Unicode escape of a line break or quote would end the literal.
pub fn format_string(text: &str) -> String {
    let escape_unit = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ (b'"' | b'\\')) => format!("\\{}", char::from(byte)),
        Ok(byte @ b' '..=b'~') => char::from(byte).to_string(),
        Ok(byte) => format!("\\{byte:03o}"),
        Err(_) => format!("\\u{unit:04x}"),
    };
    format!("\"{}\"", text.encode_utf16().map(escape_unit).collect::<String>())
}

struct InputWriter<'a> {
    classes: &'a Classes,
    /// The value that has each `@id`.
    definitions: HashMap<String, &'a Value>,
    /// The variable that holds each `@id`.
    variables: HashMap<String, String>,
    statements: Vec<String>,
    value_count: usize,
}

impl<'a> InputWriter<'a> {
    fn new(classes: &'a Classes) -> Self {
        let (definitions, variables) = Default::default();
        InputWriter { classes, definitions, variables, statements: Vec::new(), value_count: 0 }
    }

    fn collect_definitions(&mut self, value: &'a Value) {
        self.value_count += 1;
        self.definitions.extend(value.get(ID_KEY).map(|id| (id.to_string(), value)));
        let fields = value.as_object().into_iter().flat_map(Map::values);
        for child in value.as_array().into_iter().flatten().chain(fields) {
            self.collect_definitions(child);
        }
    }

    /// Declares a variable for `value`, and returns its name.
    fn declare_variable(&mut self, value: &Value, initializer: String) -> String {
        let name = format!("value{}", self.statements.len());
        self.statements.push(format!("var {name} = {initializer};"));
        self.variables.extend(value.get(ID_KEY).map(|id| (id.to_string(), name.clone())));
        name
    }

    /// An expression for `value`, which is valid after `self.statements`.
    fn format_value(&mut self, value: &'a Value, declared_type: &JavaType) -> Result<String> {
        let tagged = parse_tagged(value);
        if !declared_type.is_reference() {
            return format_primitive(tagged.map_or(value, |(_, inner)| inner), declared_type);
        }
        let id = value.get(ID_KEY).or(value.get(REF_KEY)).map(Value::to_string);
        if let Some(variable) = id.as_ref().and_then(|id| self.variables.get(id)) {
            return Ok(variable.clone());
        }
        let class = value[CLASS_KEY].as_str().map_or(declared_type.clone(), JavaType::object);
        let class_name = class.to_string();
        let is_enum = hierarchy::find_enum_class(self.classes, &class_name).is_some();
        let format_enum = |name: &str| {
            format!("getStatic({}, {})", format_string(&class_name), format_string(name))
        };
        let expression = match (value, tagged) {
            (Value::Null, _) => return Ok("null".to_owned()),
            _ if value.get(REF_KEY).is_some() => {
                let definition = id.and_then(|id| self.definitions.get(&id).copied());
                let definition = definition.ok_or_else(|| describe_unsupported(value))?;
                return self.format_value(definition, declared_type);
            }
            (Value::Array(items), _) => return self.format_array(value, items, declared_type),
            (_, Some((tag, Value::Array(items)))) => return self.format_array(value, items, &tag),
            (_, Some((tag, inner))) => format!("(Object) {}", format_primitive(inner, &tag)?),
            _ if let Some(primitive) = hierarchy::get_boxed_type(&class) => {
                let inner = value.get(BOX_KEY).unwrap_or(value);
                format!("(Object) {}", format_primitive(inner, &primitive)?)
            }
            _ if is_enum && let Some(name) = value.as_str().or(value["name"].as_str()) => {
                format_enum(name)
            }
            _ if let Some(text) = value[INTERNED_KEY].as_str() => format_string(text),
            _ if let Some(text) = value.as_str().or(value[NEW_KEY].as_str()) => {
                format!("new String({})", format_string(text))
            }
            _ if let Some((class, name)) =
                value[STATIC_KEY].as_str().and_then(|name| name.rsplit_once('.')) =>
            {
                format!("getStatic({}, {})", format_string(class), format_string(name))
            }
            _ if class_name == CLASS
                && let Some(mirrored) = value["of"].as_str().and_then(JavaType::from_source) =>
            {
                format_class(&mirrored)
            }
            (Value::Object(fields), _) => return self.format_instance(value, fields, &class_name),
            _ => return Err(describe_unsupported(value)),
        };
        Ok(if id.is_some() { self.declare_variable(value, expression) } else { expression })
    }

    fn format_array(
        &mut self,
        value: &Value,
        items: &'a [Value],
        array_type: &JavaType,
    ) -> Result<String> {
        let element = array_type.element().ok_or_else(|| describe_unsupported(value))?;
        if !element.is_reference() {
            let items = items.iter().map(|item| format_literal(item, element));
            let items = items.collect::<Result<Vec<_>>>()?.join(", ");
            return Ok(self.declare_variable(value, format!("new {element}[] {{{items}}}")));
        }
        let allocation =
            format!("(Object[]) Array.newInstance({}, {})", format_class(element), items.len());
        let array = self.declare_variable(value, allocation);
        for (index, item) in items.iter().enumerate().filter(|(_, item)| !item.is_null()) {
            let item = self.format_value(item, element)?;
            self.statements.push(format!("{array}[{index}] = {item};"));
        }
        Ok(array)
    }

    fn format_instance(
        &mut self,
        value: &Value,
        fields: &'a Map<String, Value>,
        class: &str,
    ) -> Result<String> {
        let superclass = self.classes.get(class).and_then(|class| class.superclass.as_deref());
        if class.contains('/') || superclass == Some("java.lang.Record") {
            return Err(format!("reflection cannot set the fields of {class}"));
        }
        let object = self.declare_variable(value, format!("allocate({})", format_string(class)));
        for (name, field) in fields {
            if ![CLASS_KEY, ID_KEY, NEW_KEY].contains(&name.as_str()) {
                let field =
                    self.format_value(field, find_field_type(self.classes, class, name)?)?;
                self.statements.push(format!("set({object}, {}, {field});", format_string(name)));
            }
        }
        Ok(object)
    }
}

fn find_field_type<'a>(classes: &'a Classes, class: &'a str, name: &str) -> Result<&'a JavaType> {
    let mut fields = hierarchy::iter_ancestors(classes, class).flat_map(|(_, class)| &class.fields);
    let field = fields.find(|field| field.name == name);
    Ok(&field.ok_or_else(|| format!("reflection cannot set `{name}` of {class}"))?.field_type)
}

fn describe_unsupported(value: &Value) -> String {
    format!("Java source cannot build the value {:.80}", value.to_string())
}

/// An expression of type `Class`.
fn format_class(java_type: &JavaType) -> String {
    match java_type {
        JavaType::Object(name) => format!("load({})", format_string(name)),
        JavaType::Array(element) => format!("{}.arrayType()", format_class(element)),
        primitive => format!("{primitive}.class"),
    }
}

/// An expression of exactly `primitive`.
fn format_primitive(value: &Value, primitive: &JavaType) -> Result<String> {
    let literal = format_literal(value, primitive)?;
    let needs_cast = matches!(primitive, JavaType::Byte | JavaType::Short | JavaType::Char);
    Ok(if needs_cast { format!("({primitive}) ({literal})") } else { literal })
}

/// A constant that can be assigned to `primitive`.
fn format_literal(value: &Value, primitive: &JavaType) -> Result<String> {
    let floating_class = if *primitive == JavaType::Float { "Float" } else { "Double" };
    let literal = match (primitive, value.as_str()) {
        (JavaType::Boolean, _) => value.as_bool().map(|flag| flag.to_string()),
        (_, Some("NaN")) => Some(format!("{floating_class}.NaN")),
        (_, Some("Infinity")) => Some(format!("{floating_class}.POSITIVE_INFINITY")),
        (_, Some("-Infinity")) => Some(format!("{floating_class}.NEGATIVE_INFINITY")),
        (JavaType::Float, _) => value.as_f64().map(|number| format!("{:?}f", number as f32)),
        (JavaType::Double, _) => value.as_f64().map(|number| format!("{number:?}")),
        (JavaType::Long, _) => value.as_i64().map(|number| format!("{number}L")),
        _ => value.as_i64().map(|number| number.to_string()),
    };
    literal.ok_or_else(|| describe_unsupported(value))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn string_literal_cannot_end_early() {
        assert_eq!(format_string("\"\n\\u0022é€😀"), r#""\"\012\\u0022\351\u20ac\ud83d\ude00""#);
    }

    #[test]
    fn reference_before_its_definition_is_an_alias() {
        let arguments = [json!({"@ref": "a"}), json!({"@id": "a", "float[]": [-0.0, "NaN"]})];
        let parameters = [JavaType::Float.array(), JavaType::Float.array()];
        let statements = format_input(&Classes::new(), &parameters, &arguments, &Map::new());
        let expected = [
            "var value0 = new float[] {-0.0f, Float.NaN};",
            "return new Object[] {value0, value0};",
        ];
        assert_eq!(statements.unwrap(), expected);
    }
}
