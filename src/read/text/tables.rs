//! Parses the tables that a debug build prints after a method's code, and JDK 11's list of oop
//! maps.
//!
//! A table is accepted only once its end is seen, so that a truncated one is not taken as complete.

use super::body::MethodText;
use super::comments::{self, parse_simple_relocation};
use super::lines::{
    Line, find_address, find_line_range, find_text_after, parse_hex_after, parse_number_after,
    split_hex, split_pointer,
};
use super::{scope_values, values};
use crate::model::*;
use rustc_hash::FxHashMap;

#[rustfmt::skip]
const TITLES: [&str; 11] = [
    "Oops:", "Metadata:", "pc-bytecode offsets:", "oop maps:", "scopes:", "relocations:",
    "Dependencies:", "ExceptionHandlerTable", "ImplicitExceptionTable", "Recorded oops:",
    "Recorded metadata:",
];

/// Text that occurs only in the rows of one table, with that table's title.
const ROW_PATTERNS: [(&str, &str); 5] = [
    ("PcDesc(pc=", "pc-bytecode offsets:"),
    ("relocInfo@", "relocations:"),
    (" addr=0x0", "relocations:"),
    ("catch_pco = ", "ExceptionHandlerTable"),
    (" -> pco ", "ExceptionHandlerTable"),
];

/// Relocation types that the table lists and the model does not take from it.
const SKIPPED_RELOCATIONS: [&str; 6] =
    ["none", "prefix", "data_prefix_tag", "trampoline_stub", "barrier", "patchable_barrier"];

/// Bytes in one entry of a handler table. A `catch_pco` row is an entry too.
const HANDLER_ENTRY_SIZE: usize = 12;

const DAMAGED_TABLE: &str = "the table is damaged";

/// The tables of one method. `None` is not printed.
#[derive(Default)]
pub struct Tables {
    /// Sorted by pc.
    pub maps: Vec<OopMapTableEntry>,
    pub scopes: Option<Vec<(PcDesc, Option<FrameValues>)>>,
    pub relocations: Option<Vec<Relocation>>,
    pub handlers: Option<Vec<Handler>>,
    pub implicit_exceptions: Option<Vec<ImplicitException>>,
}

/// A map and one of the pcs that share it.
pub struct OopMapTableEntry {
    pub pc: Address,
    pub line: u64,
    pub entries: std::rc::Rc<[OopMapEntry]>,
}

/// Parses `ImmutableOopMap {rbp=Oop } pc offsets: 43 108`.
fn parse_map_table_row(line: Line, start: Address, maps: &mut Vec<OopMapTableEntry>) {
    let Some((entries, _, rest)) = comments::split_map(line.text) else { return };
    let offsets = find_text_after(rest, "pc offsets:").unwrap_or_default().split_ascii_whitespace();
    let pcs = offsets.map_while(|offset| start.checked_add(offset.parse().ok()?));
    let entries: std::rc::Rc<[OopMapEntry]> = entries.into();
    maps.extend(pcs.map(|pc| OopMapTableEntry { pc, line: line.number, entries: entries.clone() }));
}

/// Returns the offset of JDK 11's list of oop maps, if it starts on the last line of the code.
pub fn find_inline_map_list(text: &str) -> Option<usize> {
    let offsets = memchr::memmem::find(text.as_bytes(), b"}pc offsets:")?;
    let line = find_line_range(text.as_bytes(), offsets).start;
    let start = line + text[line..offsets].rfind("ImmutableOopMap{")?;
    let before = &text[line..start];
    (before.contains(';') || find_address(before).is_some()).then_some(start)
}

/// A table's title, and the lines up to its end.
struct PrintedTable<'a> {
    name: &'static str,
    title: Line<'a>,
    rows: Vec<Line<'a>>,
}

impl Tables {
    /// Parses the `lines` after the code, whose start address is `start`.
    pub fn parse<'a>(
        lines: impl Iterator<Item = Line<'a>>,
        start: Address,
        body: &mut MethodText<'a>,
    ) -> Tables {
        let mut tables = Tables::default();
        let (mut complete, mut current) = (Vec::new(), None::<PrintedTable>);
        for line in lines {
            let name = TITLES.into_iter().find(|title| line.text.starts_with(title));
            if name.is_some() || line.text.starts_with("- - - -") {
                complete.extend(current.take());
                current = name.map(|name| PrintedTable { name, title: line, rows: Vec::new() });
            } else if line.text.starts_with("ImmutableOopMap") {
                parse_map_table_row(line, start, &mut tables.maps);
            } else if let Some(table) = current.as_mut().filter(|it| !is_misplaced(line, it.name)) {
                table.rows.push(line);
            } else if is_misplaced(line, "") {
                body.record_error(line.number, DAMAGED_TABLE);
            }
        }
        let find_table = |name| complete.iter().find(|table: &&PrintedTable| table.name == name);
        for table in &complete {
            if tables.add_table(table, find_table, start, body).is_none() {
                body.record_error(table.title.number, DAMAGED_TABLE);
            }
        }
        tables.maps.sort_by_key(|map| map.pc);
        tables
    }

    /// Returns `None` if the table is malformed. `find_table` looks up another table by its title.
    fn add_table<'a: 't, 't>(
        &mut self,
        PrintedTable { name, title, rows }: &PrintedTable<'a>,
        find_table: impl Fn(&'static str) -> Option<&'t PrintedTable<'a>>,
        start: Address,
        body: &mut MethodText<'a>,
    ) -> Option<()> {
        let texts = rows.iter().map(|row| row.text);
        match *name {
            "pc-bytecode offsets:" => {
                // The `scopes` table repeats this one, and so shows any text that was changed.
                let is_equal = |copy: &PrintedTable| {
                    scope_values::list_entries(&copy.rows) == scope_values::list_entries(rows)
                };
                find_table("scopes:").is_none_or(is_equal).then_some(())?;
                self.scopes = Some(scope_values::parse_pc_descs(rows, body));
            }
            "relocations:" => {
                let objects = find_table("Oops:").into_iter().flat_map(|table| &table.rows);
                let objects = objects.filter_map(|row| parse_oop_row(row.text)).collect();
                let rows =
                    texts.filter(|row| row.contains("relocInfo@") || row.contains(" addr=0x"));
                let rows: Option<Vec<_>> =
                    rows.map(|row| parse_relocation(row, &objects)).collect();
                self.relocations = Some(rows?.into_iter().flatten().collect());
            }
            "ExceptionHandlerTable" => {
                let rows: Vec<_> = texts.filter(|row| row.contains("pco ")).collect();
                let size: usize = parse_number_after(title.text, "size =")?;
                (size / HANDLER_ENTRY_SIZE == rows.len()).then_some(())?;
                self.handlers = Some(parse_handlers(rows.into_iter(), start)?);
            }
            "ImplicitExceptionTable" if title.text.contains(" is empty") => {
                self.implicit_exceptions = Some(Vec::new());
            }
            "ImplicitExceptionTable" => {
                let rows: Vec<_> = texts
                    .flat_map(|row| row.split('<'))
                    .filter_map(parse_implicit_exception)
                    .collect();
                (parse_number_after(title.text, "size =") == Some(rows.len())).then_some(())?;
                self.implicit_exceptions = Some(rows);
            }
            _ => {}
        }
        Some(())
    }
}

/// Whether `line` is a row of a table other than `name`, whose own title is therefore lost.
fn is_misplaced(line: Line, name: &str) -> bool {
    ROW_PATTERNS.iter().any(|&(pattern, table)| table != name && line.text.contains(pattern))
}

/// `0x…:   0x000000069eca5d20 a 'a/B'{0x…}`.
fn parse_oop_row(row: &str) -> Option<(Address, ConstantOop)> {
    let (address, description) = split_hex(find_text_after(row, ":")?.trim_ascii_start())?;
    Some((address, values::parse_constant_oop(description.trim_ascii_start())?))
}

/// Parses `relocInfo@0x… [type=6(runtime_call) addr=0x… offset=17] | […]`. Returns `None` if `row`
/// is malformed, and `Some(None)` for a skipped type.
fn parse_relocation(
    row: &str,
    objects: &FxHashMap<Address, ConstantOop>,
) -> Option<Option<Relocation>> {
    let (name, rest) =
        find_text_after(find_text_after(row, "relocInfo@")?, "(")?.split_once(')')?;
    let (pc, rest) = split_pointer(rest.strip_prefix(" addr=")?)?;
    rest.starts_with(" offset=").then_some(())?;
    let kind = match name {
        "oop" => {
            let (oop, _) = split_pointer(find_text_after(rest, " *=")?)
                .filter(|it| it.1.starts_with([' ', ']']))?;
            RelocationKind::Oop(Some(oop).filter(|&oop| oop != 0).map(|address| {
                let class = JavaType::object("java.lang.Object");
                objects.get(&address).cloned().unwrap_or(ConstantOop {
                    address,
                    class,
                    detail: None,
                })
            }))
        }
        "metadata" => RelocationKind::Metadata(values::parse_metadata(
            find_text_after(rest, ": ").unwrap_or(""),
        )),
        "runtime_call" | "runtime_call_w_cp" => RelocationKind::RuntimeCall(None),
        "external_word" => RelocationKind::ExternalWord(None),
        _ if SKIPPED_RELOCATIONS.contains(&name) => return Some(None),
        _ => parse_simple_relocation(name)?,
    };
    Some(Some(Relocation { pc, kind }))
}

/// `catch_pco = 276 (…, 1 entries)`, then that many of `bci 27 at scope depth 1 -> pco 1524`.
fn parse_handlers<'a>(
    mut rows: impl Iterator<Item = &'a str>,
    start: Address,
) -> Option<Vec<Handler>> {
    let mut handlers = Vec::new();
    while let Some(site) = rows.next() {
        let from = parse_code_offset(site, "catch_pco =", start)?;
        let count: usize =
            site.strip_suffix(" entries)")?.rsplit([' ', '(']).next()?.parse().ok()?;
        for _ in 0..count {
            let row = rows.next()?;
            handlers.push(Handler {
                from,
                bci: parse_number_after(row, "bci")?,
                scope_depth: parse_number_after(row, "depth")?,
                to: parse_code_offset(row, "pco", start)?,
                catches: None,
            });
        }
    }
    Some(handlers)
}

/// The address for the offset after `key`, which must equal the `(pc=0x…` that newer JDKs add.
fn parse_code_offset(row: &str, key: &str, start: Address) -> Option<Address> {
    let address = start.checked_add(parse_number_after(row, key)?)?;
    parse_hex_after(row, "(pc=").is_none_or(|printed| printed == address).then_some(address)
}

/// ` 0x…, 0x… >`.
fn parse_implicit_exception(pair: &str) -> Option<ImplicitException> {
    let (pc, rest) = split_pointer(pair.trim_ascii_start())?;
    let (continuation, rest) = split_pointer(rest.strip_prefix(", ")?)?;
    rest.starts_with(" >").then_some(ImplicitException { pc, continuation })
}
