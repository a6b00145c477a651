//! Parses class listings: text in the style of `javap -v`, with labels instead of bcis.
//!
//! A scope's frame can be located only by its line number, so any property that differs among the
//! instructions of one line is unknown.

use super::definition::{ClassDefinition, Instruction, LocalType, LocalVariable, MethodBody};
use crate::model::{Class, DeclaredMethod, Field, JavaType, MethodRef};

const NAME_LINE: &str = "\n  this_class: ";
/// The maximum offset of the `this_class` line.
const MAX_PREAMBLE_SIZE: usize = 4096;

pub fn matches_format(bytes: &[u8]) -> bool {
    memchr::memmem::find(&bytes[..bytes.len().min(MAX_PREAMBLE_SIZE)], NAME_LINE.as_bytes())
        .is_some()
}

pub fn parse_listing(text: &str) -> Result<ClassDefinition, String> {
    let lines: Vec<&str> = text.lines().collect();
    let find_value =
        |key: &str| lines.iter().find_map(|line| line.strip_prefix(key)).map(str::trim);
    let name = find_value(&NAME_LINE[1..]).filter(|name| !name.starts_with('#'));
    let name =
        name.ok_or("is output of javap, which has no class names of its own; give the class file")?;
    let declaration = lines.iter().take_while(|line| !line.starts_with("  ")).last();
    let declaration = strip_type_arguments(declaration.unwrap_or(&""));
    let is_interface = declaration.split(' ').any(|word| word == "interface");
    let interfaces =
        declaration.split_once(if is_interface { " extends " } else { " implements " });
    let mut class = Class {
        superclass: find_value("  super_class: ")
            .filter(|_| name != "java.lang.Object")
            .map(str::to_owned),
        interfaces: interfaces
            .iter()
            .flat_map(|parts| parts.1.split(','))
            .map(|name| name.trim().to_owned())
            .collect(),
        is_interface,
        source_file: find_value("SourceFile: ").map(|file| file.trim_matches('"').to_owned()),
        ..Class::default()
    };
    let start = lines.iter().position(|&line| line == "{").ok_or("lists no members")?;
    let end = lines
        .iter()
        .rposition(|&line| line == "}")
        .filter(|&end| end > start)
        .ok_or("is cut short")?;
    let mut bodies = Vec::new();
    let is_detail = |line: &str| line.starts_with("   ") || line.trim().is_empty();
    for member in lines[start + 1..end].chunk_by(|_, next| is_detail(next)) {
        add_member(member, &mut class, &mut bodies)
            .ok_or_else(|| format!("the member `{}` is malformed", member[0].trim()))?;
    }
    Ok(ClassDefinition {
        name: name.to_owned(),
        class,
        bodies,
        literals: Default::default(),
        is_preview: false,
    })
}

fn strip_type_arguments(text: &str) -> String {
    let mut depth = 0u32;
    let is_outside = |&character: &char| {
        depth += u32::from(character == '<');
        let is_outside = depth == 0;
        depth = depth.saturating_sub((character == '>').into());
        is_outside
    };
    text.chars().filter(is_outside).collect()
}

fn add_member(lines: &[&str], class: &mut Class, bodies: &mut Vec<MethodBody>) -> Option<()> {
    let find_value = |key: &str| lines.iter().find_map(|line| line.strip_prefix(key));
    let name = lines[0].split(['(', ';']).next()?.rsplit(' ').next()?.to_owned();
    let descriptor = find_value("    descriptor: ")?.trim();
    let flags = u16::from_str_radix(find_value("    flags: (0x")?.split(')').next()?, 16).ok()?;
    if descriptor.starts_with('(') {
        class.methods.push(DeclaredMethod { name, descriptor: descriptor.parse().ok()?, flags });
        bodies.push(parse_body(lines));
    } else {
        let field_type = JavaType::from_descriptor(descriptor)?;
        class.fields.push(Field {
            name,
            field_type,
            is_static: flags & 0x8 != 0,
            ..Field::default()
        });
    }
    Some(())
}

fn parse_body(lines: &[&str]) -> MethodBody {
    let (mut body, mut position) = (MethodBody::default(), 0);
    let mut lines = lines.iter().skip_while(|line| line.trim() != "Code:");
    for line in lines.by_ref().take_while(|line| line.trim() != "LocalVariableTable:") {
        let labeled = line
            .trim()
            .split_once(": ")
            .and_then(|(label, rest)| Some((label.parse().ok()?, rest)));
        let text = match labeled {
            Some((label, text)) => {
                position = label;
                text
            }
            None if line.starts_with("            ") => line.trim(),
            None => continue,
        };
        match text.strip_prefix(".line ") {
            Some(number) => body.lines.extend(number.parse().map(|line: u32| (position, line))),
            None => body.instructions.push(parse_instruction(position, text)),
        }
    }
    body.variables = lines.skip(1).map_while(|line| parse_variable(line)).collect();
    body
}

/// Parses `invokevirtual java.util.Map.get:(Ljava/lang/Object;)Ljava/lang/Object;`.
fn parse_instruction(position: i32, text: &str) -> Instruction {
    let (mnemonic, operand) = text.split_once(' ').unwrap_or((text, ""));
    let names_member = ["invoke", "get", "put"].iter().any(|start| mnemonic.starts_with(start));
    let member = operand.split_once(':').filter(|_| names_member && mnemonic != "invokedynamic");
    let member = member.and_then(|(path, descriptor)| Some((path.rsplit_once('.')?, descriptor)));
    let callee = member.and_then(|((holder, name), descriptor)| {
        Some(Box::new(MethodRef {
            holder: holder.into(),
            name: name.into(),
            descriptor: descriptor.parse().ok()?,
        }))
    });
    let text = member.map_or(mnemonic.to_owned(), |((_, name), _)| format!("{mnemonic} {name}"));
    Instruction { position, text: text.into(), callee, store: None }
}

/// Parses `start end slot name signature`.
fn parse_variable(line: &str) -> Option<LocalVariable> {
    let &[start, end, index, name, signature] = &line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    // A generic signature is not a valid descriptor, and always denotes a reference.
    let kind = JavaType::from_descriptor(signature)
        .map_or(LocalType::Reference, |kind| LocalType::from_java_type(&kind));
    Some(LocalVariable {
        range: start.parse().ok()?..end.parse().ok()?,
        index: index.parse().ok()?,
        name: name.to_owned(),
        kind,
    })
}
