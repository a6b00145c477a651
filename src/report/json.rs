//! The framing and escaping of JSON documents.

use super::text::is_unprintable;
use crate::model::Address;
use serde_json::{Map, Value};

/// Incremented when a field changes its meaning or is removed, but not when one is added.
pub const SCHEMA: u32 = 1;

/// The object `body`, with the schema version as its first field.
pub fn add_schema(body: Value) -> Value {
    let Value::Object(body) = body else { unreachable!("a document is an object") };
    let mut fields = Map::from_iter([("schema".to_owned(), SCHEMA.into())]);
    fields.extend(body);
    Value::Object(fields)
}

pub fn format_document(body: Value) -> String {
    format_printable(&add_schema(body))
}

/// Indented JSON that is safe on a terminal. serde_json escapes only the characters below a space.
pub fn format_printable(value: &Value) -> String {
    let mut printable = String::new();
    for character in format!("{value:#}\n").chars() {
        if character > ' ' && is_unprintable(character) {
            printable.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            printable.push(character);
        }
    }
    printable
}

/// An address in the notation of every document.
pub fn format_address(address: Address) -> String {
    format!("{address:#x}")
}

/// One [`format_printable`] item of a document whose first field is an array too large to keep in memory.
pub fn format_stream_item(field: &str, item: &str, is_first: bool) -> String {
    let prefix =
        if is_first { format!("{{\"schema\": {SCHEMA}, \"{field}\": [") } else { ",".into() };
    format!("{prefix}\n{}", item.trim_end())
}

/// Ends a [`format_stream_item`] document with one more field.
pub fn end_stream(field: &str, value: &Value) -> String {
    format!("\n], \"{field}\": {}}}\n", format_printable(value).trim_end())
}
