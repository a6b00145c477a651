//! Parses what a crash log says about registers and memory. It keeps no contents of an object.

use crate::model::{Address, Architecture, Classes, Field, Gpr, JavaType, Pointee, Segment};
use crate::read::text::lines::{
    find_address, find_text_after, parse_hex_after, parse_number_after, split_address, split_hex,
    split_pointer,
};
use std::{collections::BTreeMap, ops::Range};

/// An `Instructions:` block has at most 32 rows, and pasting may put blank lines between them.
const MAX_INSTRUCTION_LINE_COUNT: usize = 80;
const ROW_SIZE: usize = 16;

/// Iterates over the text after each `RAX=` or `R8 =` of `register`.
fn iter_register_values(
    report: &str,
    architecture: Architecture,
    register: Gpr,
) -> impl Iterator<Item = &str> {
    let (registers, number) = (architecture.get_registers(), register.index());
    let names = match architecture {
        Architecture::X86_64 => vec![register.name().to_ascii_uppercase()],
        Architecture::AArch64 if register == registers.stack_pointer => {
            vec!["Top of Stack: (sp".to_owned()]
        }
        Architecture::AArch64 if register == registers.frame_pointer => {
            vec![format!("R{number}"), " fp".to_owned()]
        }
        // Linux, macOS and Windows each have their own spelling.
        Architecture::AArch64 => ["R", "x", "X"].map(|prefix| format!("{prefix}{number}")).into(),
    };
    let find_ends = |name: &String| {
        report
            .match_indices(name.as_str())
            .map(|(start, name)| start + name.len())
            .collect::<Vec<_>>()
    };
    let offsets: Vec<_> = names.iter().flat_map(find_ends).collect();
    offsets.into_iter().filter_map(|end| report[end..].trim_start_matches(' ').strip_prefix('='))
}

pub fn parse_registers(report: &str, architecture: Architecture) -> BTreeMap<Gpr, u64> {
    let parse_register = |&register| {
        let (value, _) =
            iter_register_values(report, architecture, register).find_map(split_pointer)?;
        Some((register, value))
    };
    architecture.get_registers().gprs.iter().filter_map(parse_register).collect()
}

/// The JVM's own description of each register's value.
pub fn parse_pointees(report: &str, architecture: Architecture) -> BTreeMap<Address, Pointee> {
    let parse_pointee = |text: &str| {
        let (address, rest) = split_hex(text)?;
        let description = rest.lines().next()?.trim_ascii();
        let class = description.strip_prefix("is an oop: ").and_then(parse_class_name);
        let is_invalid = ["is an unknown value", "is an unallocated location in the heap"]
            .contains(&description);
        Some((address, class.map(Pointee::Object).or(is_invalid.then_some(Pointee::Invalid))?))
    };
    let registers = architecture.get_registers().gprs.iter();
    let values =
        registers.flat_map(|&register| iter_register_values(report, architecture, register));
    values.filter_map(parse_pointee).collect()
}

/// `a.B`, `a/B` or `[La.B;`.
fn parse_class_name(name: &str) -> Option<JavaType> {
    let name = name.split_ascii_whitespace().next()?;
    match name.starts_with('[') {
        true => JavaType::from_descriptor(&name.replace('.', "/")),
        false => Some(JavaType::object(name)),
    }
}

/// The instance fields of each object that the log prints, inherited ones included.
pub fn parse_classes(report: &str) -> Classes {
    let (mut classes, mut class_name) = (Classes::new(), None);
    for line in report.lines() {
        if let Some(rest) = find_text_after(line, "} - klass: '") {
            class_name = rest.split('\'').next().map(|name| name.replace('/', "."));
        } else if let (Some(name), Some(field)) = (&class_name, parse_field(line)) {
            let fields = &mut classes.entry(name.clone()).or_default().fields;
            if fields.iter().all(|other| other.offset != field.offset) {
                fields.push(field);
            }
        }
    }
    classes
}

/// ` - private final 'next' 'La/B;' @16  VALUE`.
fn parse_field(line: &str) -> Option<Field> {
    let mut parts = find_text_after(line, "- ")?.splitn(5, '\'');
    let (modifiers, name, separator) = (parts.next()?, parts.next()?, parts.next()?);
    let is_instance_field = separator == " "
        && !modifiers.contains("static")
        && modifiers.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b' ');
    is_instance_field.then_some(())?;
    Some(Field {
        name: name.to_owned(),
        field_type: JavaType::from_descriptor(parts.next()?)?,
        offset: Some(parse_number_after(parts.next()?.strip_prefix(" @")?, "")?),
        ..Field::default()
    })
}

/// The consecutive rows of the `Instructions:` block that contain `pc`.
pub fn parse_instruction_bytes(report: &str, pc: Address) -> Segment {
    let lines = find_text_after(report, "Instructions: (pc=").unwrap_or_default().lines();
    let mut code = Segment::default();
    for line in lines.skip(1).take(MAX_INSTRUCTION_LINE_COUNT) {
        let row = find_address(line).and_then(|offset| split_address(&line[offset..]));
        let Some((start, text)) = row else { continue };
        if start != code.get_range().end {
            if code.get_range().contains(&pc) {
                break;
            }
            code = Segment { start, bytes: Vec::new() };
        }
        // Older releases print AArch64's instructions as numbers of four bytes.
        let parse_unit = |digits: &str| {
            let unit =
                u32::from_str_radix(digits, 16).ok().filter(|_| matches!(digits.len(), 2 | 8))?;
            Some(unit.to_le_bytes().into_iter().take(digits.len() / 2))
        };
        let bytes = text.split_ascii_whitespace().map_while(parse_unit).flatten();
        code.bytes.extend(bytes.take(ROW_SIZE));
    }
    if code.get_range().contains(&pc) { code } else { Segment::default() }
}

/// `Heap address: 0x…, size: 32 MB`. Only a JVM with compressed oops prints it.
pub fn parse_heap_range(report: &str) -> Option<Range<Address>> {
    let line = find_text_after(report, "eap address:")?.lines().next()?;
    let start = parse_hex_after(line, "")?;
    let size = parse_number_after::<u64>(line, "size:")?.checked_mul(1 << 20)?;
    Some(start..start.checked_add(size)?)
}

/// The figures that explain a failed native allocation.
pub fn parse_memory_figures(report: &str, heap: Option<&Range<Address>>) -> Vec<(String, String)> {
    let find_line = |key| find_text_after(report, key)?.lines().next();
    let host = find_line("k page, ").unwrap_or_default();
    let limits = find_line("rlimit").unwrap_or_default();
    let format_capacity = |text: &str| {
        let (total, free) = (parse_size(text)?, parse_size(text.split_once('(')?.1)?);
        Some(format!("{} MB, of which {} MB are free", total >> 20, free >> 20))
    };
    let format_size = |text: &str| Some(format!("{} MB", parse_size(text)? >> 20));
    let figures = [
        ("physical memory", find_text_after(host, "physical ").and_then(format_capacity)),
        ("swap space", find_text_after(host, "swap ").and_then(format_capacity)),
        ("available page file", find_line("(AvailPageFile size ").and_then(format_size)),
        ("container limit", find_line("memory_limit_in_bytes: ").and_then(format_size)),
        ("container limit", find_line("memory_limit: ").and_then(format_size)),
        ("address space limit", find_text_after(limits, " AS ").and_then(format_size)),
        ("data size limit", find_text_after(limits, " DATA ").and_then(format_size)),
        ("maximum heap size", heap.map(|heap| format!("{} MB", (heap.end - heap.start) >> 20))),
    ];
    figures.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

/// The bytes in `512k`, `512 k`, `16382M` or `4096`.
fn parse_size(text: &str) -> Option<u64> {
    let unit = text.trim_start_matches(|character: char| character.is_ascii_digit());
    let count: u64 = text[..text.len() - unit.len()].parse().ok()?;
    count.checked_mul(match unit.trim_ascii_start().bytes().next() {
        Some(b'k' | b'K') => 1 << 10,
        Some(b'M') => 1 << 20,
        Some(b'G') => 1 << 30,
        _ => 1,
    })
}
