//! Parses objects, classes and methods as HotSpot's `print_value_on` prints them.

use super::lines::split_hex;
use crate::model::{Address, ConstantDetail, ConstantOop, JavaType, Metadata, MethodRef};

/// Parses `{method} {0x…} 'name' '(I)J' in 'a/B'`.
pub fn parse_method(text: &str) -> Option<MethodRef> {
    let mut quoted = text.strip_prefix("{method}")?.split('\'').skip(1).step_by(2);
    let (name, descriptor, holder) = (quoted.next()?, quoted.next()?, quoted.next()?);
    let descriptor = descriptor.parse().ok()?;
    Some(MethodRef { holder: holder.replace('/', "."), name: name.to_owned(), descriptor })
}

/// Whether two qualified names are equal. A hidden class is spelled with `/`, `+` or `.`.
pub fn is_same_name(left: &str, right: &str) -> bool {
    left.replace(['/', '+'], ".") == right.replace(['/', '+'], ".")
}

/// Parses the description of a `Klass`, `Method` or `MethodData`.
pub fn parse_metadata(text: &str) -> Metadata {
    let parsed = match text.strip_prefix("method data for ") {
        Some(profiled) => parse_method(profiled).map(Metadata::MethodData),
        None if text.starts_with("{method}") => parse_method(text).map(Metadata::Method),
        None => split_klass(text).map(|(klass, _)| Metadata::Klass(klass)),
    };
    parsed.unwrap_or(Metadata::Unknown)
}

/// Splits `'a/B'[]` or `{type array int}` off the front.
fn split_klass(text: &str) -> Option<(JavaType, &str)> {
    let (element, dimensions, rest) = match text.strip_prefix("{type array ") {
        Some(rest) => rest.split_once('}').map(|(name, rest)| (name.to_owned(), "[]", rest))?,
        None => {
            let (name, rest) = text.strip_prefix('\'')?.split_once('\'')?;
            (name.replace('/', "."), "", rest)
        }
    };
    let (extra_dimensions, rest) = rest.split_at(rest.len() - rest.trim_start_matches("[]").len());
    Some((JavaType::from_source(&[&element, dimensions, extra_dimensions].concat())?, rest))
}

/// Whether `text` is some JDK's spelling of null.
pub fn is_null(text: &str) -> bool {
    matches!(text, "NULL" | "nullptr" | "null")
}

/// Parses the description of an object. Its address is zero if it is not printed, as in JDK 8.
pub fn parse_constant_oop(text: &str) -> Option<ConstantOop> {
    if let Some(string) = text.strip_prefix('"') {
        return Some(parse_string_constant(string));
    }
    let Some(instance) = text.strip_prefix("a ") else {
        let (descriptor, rest) = text.split_at_checked(2)?;
        let class = JavaType::from_descriptor(descriptor)?;
        return Some(ConstantOop { address: split_address(rest).0, class, detail: None });
    };
    let (class, rest) = split_klass(instance)?;
    if let Some((length, rest)) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        let detail = length.parse().ok().map(ConstantDetail::Length);
        return Some(ConstantOop { address: split_address(rest).0, class: class.array(), detail });
    }
    let (address, rest) = split_address(rest);
    let is_mirror = matches!(&class, JavaType::Object(name) if name == "java.lang.Class");
    let mirrored = rest.strip_prefix(" = ").filter(|_| is_mirror).and_then(|name| {
        split_klass(name).map(|(klass, _)| klass).or_else(|| JavaType::from_source(name))
    });
    Some(ConstantOop { address, class, detail: mirrored.map(ConstantDetail::Mirror) })
}

fn split_address(text: &str) -> (Address, &str) {
    let braced = text.trim_ascii_start().strip_prefix('{').and_then(split_hex);
    braced.map_or((0, text), |(address, rest)| (address, rest.trim_start_matches('}')))
}

/// `text` follows the opening quote. Quotes inside are not escaped, so the last one closes it.
fn parse_string_constant(text: &str) -> ConstantOop {
    let (content, address) = match text.rsplit_once('"') {
        Some((content, "")) => (Some(content), 0),
        Some((content, rest)) => match split_address(rest) {
            (address, "") => (Some(content), address),
            _ => (None, 0),
        },
        None => (None, 0),
    };
    // Escapes look like literal backslashes, other characters lose their high byte, and long
    // strings lose their middle.
    let is_exact = |content: &str| {
        content.bytes().all(|byte| (b' '..=b'~').contains(&byte))
            && !["\\x", "\\u", " characters om"].iter().any(|mark| content.contains(mark))
    };
    let detail = content.map(|content| match is_exact(content) {
        true => ConstantDetail::Text(content.to_owned()),
        false => ConstantDetail::Printed(content.to_owned()),
    });
    ConstantOop { address, class: JavaType::object("java.lang.String"), detail }
}
