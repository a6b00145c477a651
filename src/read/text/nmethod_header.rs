//! Parses an nmethod's header lines: `Compiled method`, the section list and the parameter list.

use super::lines::{Line, find_text_after, parse_number_after, split_hex, split_range};
use crate::model::{Abi, Address, Compiler, Descriptor, Location};
use std::ops::Range;

/// The identity of one compilation.
#[derive(Clone, Debug)]
pub struct NmethodHeader {
    pub id: u32,
    pub name: String,
    pub compiler: Compiler,
    pub tier: Option<u8>,
    pub osr_bci: Option<i32>,
    /// Milliseconds since the VM started.
    pub time: Option<u64>,
    /// The bytecode size, which distinguishes most overloads.
    pub bytecode_size: Option<u32>,
}

fn parse_compiler(name: &str) -> Option<Compiler> {
    match name.to_ascii_lowercase().as_str() {
        "c1" => Some(Compiler::C1),
        "c2" => Some(Compiler::C2),
        "jvmci" | "graal" => Some(Compiler::Jvmci),
        "n/a" | "nm" | "c2n" | "" => Some(Compiler::Native),
        _ => None,
    }
}

impl NmethodHeader {
    /// Parses `Compiled method (c2) 1034   41 %     4       Ledger::interest @ 45 (75 bytes)`. The
    /// time, the flags and the tier are each optional.
    pub fn parse(line: &str) -> Option<NmethodHeader> {
        let (kind, rest) = line.strip_prefix("Compiled method (")?.split_once(')')?;
        let colons = rest.find("::")?;
        let (columns, rest) = rest.split_at(rest[..colons].rfind(' ')? + 1);
        let end =
            rest.find(" bytes)").or_else(|| Some(rest.find("(native)")? + "(native".len()))?;
        let (method, size) = rest[..end].rsplit_once(" (")?;
        let (name, osr_bci) = match method.rsplit_once(" @ ") {
            Some((name, bci)) => (name, Some(bci.parse().ok()?)),
            None => (method, None),
        };
        let is_column = |word: &str| word.len() <= MAX_FLAG_COUNT || word.parse::<u64>().is_ok();
        if !columns.split_ascii_whitespace().all(is_column)
            || columns.contains('%') && osr_bci.is_none()
        {
            return None;
        }
        let numbers = columns.split_ascii_whitespace().filter_map(|word| word.parse().ok());
        let (time, id, tier) = match numbers.collect::<Vec<u64>>()[..] {
            [time, id, tier] => (Some(time), id, Some(tier)),
            [id, tier] if ends_in_tier(columns) => (None, id, Some(tier)),
            [time, id] => (Some(time), id, None),
            [id] => (None, id, None),
            _ => return None,
        };
        Some(NmethodHeader {
            id: id.try_into().ok()?,
            name: name.to_owned(),
            compiler: if size.starts_with("native") {
                Compiler::Native
            } else {
                parse_compiler(kind)?
            },
            tier: tier.and_then(|tier| tier.try_into().ok()),
            osr_bci,
            time,
            bytecode_size: parse_number_after(size, ""),
        })
    }

    /// Parses perfasm's `c2, level 4, a.B::m, version 4, compile id 670`.
    pub fn parse_region(line: &str) -> Option<NmethodHeader> {
        let name = line.split(", ").find(|part| part.contains("::"))?;
        Some(NmethodHeader {
            id: parse_number_after(line, "compile id")
                .or(parse_number_after(line, "version"))
                .unwrap_or(0),
            name: name.to_owned(),
            compiler: parse_compiler(line.split(',').next()?).unwrap_or(Compiler::Native),
            tier: parse_number_after(line, "level"),
            osr_bci: None,
            time: None,
            bytecode_size: None,
        })
    }

    /// Parses a crash log's frame, `8% c2 a.B.m(I)I (17 bytes) @ 0x…`, which also has the
    /// descriptor.
    pub fn parse_frame(line: &str) -> Option<(NmethodHeader, Option<Descriptor>)> {
        let (id, rest) = line.trim_ascii_start().split_once(' ')?;
        let (kind, rest) = rest.split_once(' ')?;
        let (method, rest) = rest.split_at(rest.find('(')?);
        let (holder, name) = method.rsplit_once('.')?;
        let header = NmethodHeader {
            id: id.trim_end_matches('%').parse().ok()?,
            name: format!("{holder}::{name}"),
            compiler: parse_compiler(kind)?,
            tier: None,
            osr_bci: id.ends_with('%').then_some(UNKNOWN_BCI),
            time: None,
            bytecode_size: parse_number_after(rest, " ("),
        };
        Some((header, rest.split(' ').next()?.parse().ok()))
    }

    /// Parses LogCompilation's `<nmethod …/>`, which also has the descriptor.
    pub fn parse_element(line: &str) -> Option<(NmethodHeader, Option<Descriptor>)> {
        let get_attribute =
            |name: &str| find_text_after(line, &format!(" {name}='"))?.split('\'').next();
        let mut method = get_attribute("method")?.split(' ');
        let (holder, name) = (method.next()?.replace('/', "."), method.next()?);
        let is_osr = get_attribute("compile_kind") == Some("osr");
        let header = NmethodHeader {
            id: get_attribute("compile_id")?.parse().ok()?,
            name: format!("{holder}::{name}"),
            compiler: parse_compiler(get_attribute("compiler").unwrap_or_default())?,
            tier: get_attribute("level").and_then(|level| level.parse().ok()),
            osr_bci: is_osr.then_some(UNKNOWN_BCI),
            time: None,
            bytecode_size: get_attribute("bytes").and_then(|size| size.parse().ok()),
        };
        Some((header, method.next().and_then(|descriptor| descriptor.parse().ok())))
    }
}

/// The width of the header's column of one-letter flags, such as `%s!b`.
const MAX_FLAG_COUNT: usize = 6;

/// The entry bci of an OSR method whose header line is not printed.
pub const UNKNOWN_BCI: i32 = -1;

/// Distinguishes "id, tier" from "time, id": a tier is one digit, seven columns before the name.
fn ends_in_tier(columns: &str) -> bool {
    let trimmed = columns.trim_ascii_end();
    let is_tier = matches!(trimmed.as_bytes(), [.., b' ', b'0'..=b'4']);
    is_tier && columns.len() - trimmed.len() <= 7
}

#[rustfmt::skip]
const SECTION_NAMES: [&str; 16] = [
    "total in heap", "relocation", "constants", "main code", "stub code", "oops", "metadata",
    "scopes data", "scopes pcs", "dependencies", "handler table", "nul chk table", "speculations",
    "JVMCI data", "mutable data", "immutable data",
];

/// The address ranges of an nmethod's sections.
#[derive(Clone, Debug, Default)]
pub struct Sections {
    pub main: Option<Range<Address>>,
    pub stubs: Option<Range<Address>>,
    pub constants: Option<Range<Address>>,
    /// Whether the list shows that there is no handler table.
    pub has_no_handler_table: bool,
    /// Whether the list shows that there is no implicit exception table.
    pub has_no_null_check_table: bool,
    /// Whether addresses are printed with eight digits.
    pub is_32_bit: bool,
    /// Whether the tables are inside the blob, as in the JDKs that predate compact object headers.
    pub has_inline_tables: bool,
}

impl Sections {
    /// Parses the section list among the first `lines` of a block.
    pub fn parse<'a>(lines: impl Iterator<Item = Line<'a>>) -> Sections {
        let head = lines.take_while(|line| !line.text.starts_with("0x")).take(32);
        let rows = head.filter_map(|line| Some((split_range(line.text)?, line.text)));
        let rows: Vec<_> = rows.map(|((name, range), text)| (name, range, text)).collect();
        let is_known =
            |name: &str| SECTION_NAMES.iter().any(|known_name| name.ends_with(known_name));
        let find_section =
            |name| rows.iter().find(|row| row.0.ends_with(name)).map(|row| row.1.clone());
        // Tables are contiguous, so a gap next to one means that a line is missing.
        let is_contiguous = |name| {
            find_section(name).is_none_or(|table| {
                let is_container =
                    |name: &str| name.ends_with("heap") || name.ends_with("able data");
                let iter_known_rows = || rows.iter().filter(|row| is_known(row.0));
                iter_known_rows().any(|(name, range, _)| {
                    range.start == table.end || is_container(name) && range.end == table.end
                }) && iter_known_rows().any(|(name, range, _)| {
                    range.end == table.start || is_container(name) && range.start == table.start
                })
            })
        };
        let tables = ["scopes pcs", "dependencies", "handler table", "nul chk table"];
        let is_complete =
            find_section("scopes pcs").is_some() && tables.into_iter().all(is_contiguous);
        let count_address_digits = |text: &str| find_text_after(text, "[0x")?.find(',');
        Sections {
            // JDK 11 gives a native wrapper nothing but a title: `a/B.m(I)V  [0x…, 0x…]  640 bytes`.
            main: find_section("main code")
                .or(rows.iter().find(|row| row.2.ends_with(" bytes")).map(|row| row.1.clone())),
            stubs: find_section("stub code"),
            constants: find_section("constants"),
            has_no_handler_table: is_complete && find_section("handler table").is_none(),
            has_no_null_check_table: is_complete && find_section("nul chk table").is_none(),
            has_inline_tables: is_complete
                && find_section("total in heap")
                    .zip(find_section("scopes pcs"))
                    .is_some_and(|(blob, table)| blob.contains(&table.start)),
            is_32_bit: rows.first().is_some_and(|row| count_address_digits(row.2) == Some(8)),
        }
    }

    /// Returns the range of the main code and the stub code.
    pub fn get_code_range(&self) -> Option<Range<Address>> {
        let main = self.main.as_ref()?;
        Some(main.start..self.stubs.as_ref().map_or(main.end, |stubs| stubs.end.max(main.end)))
    }
}

/// The target platform of a dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    Supported(Abi),
    /// Another architecture, with its name.
    Unsupported(&'static str),
}

impl Platform {
    /// 32-bit code for any architecture.
    pub const UNSUPPORTED_32_BIT: Platform = Platform::Unsupported("32-bit");

    /// Parses `[Disassembling for mach='i386']`, which JDK 8 and 11 print once.
    pub fn parse_machine(text: &str) -> Option<Platform> {
        match find_text_after(text, "[Disassembling for mach='")?.split('\'').next()? {
            "i386" | "arm" => Some(Platform::UNSUPPORTED_32_BIT),
            "aarch64" => Some(Platform::Supported(Abi::HotSpotAArch64)),
            _ => None,
        }
    }

    /// Infers the platform from the register of the first integer or reference parameter.
    pub fn infer_from_parameters<'a>(lines: impl Iterator<Item = Line<'a>>) -> Option<Platform> {
        // A parameter out of sequence is other output, and would give the wrong register.
        let (mut locations, mut number) = (Vec::new(), 0);
        for line in lines {
            if let Some(rest) = find_text_after(line.text, "# parm") {
                // The text that is examined may end inside a line.
                let Some((printed, rest)) = rest.split_once(':') else { break };
                (printed.parse() == Ok(number)).then_some(())?;
                locations.push(rest);
                number += 1;
            } else if let Some(rest) =
                find_text_after(line.text, "# this:").filter(|_| locations.is_empty())
            {
                locations.push(rest);
            } else {
                break;
            }
        }
        let mut registers =
            locations.into_iter().filter_map(|rest| rest.trim_ascii().split([' ', ':']).next());
        match registers.find(|name| !matches!(name.parse(), Ok(Location::Xmm(_))))? {
            // AArch64 has this name too, and is recognized by its code.
            "c_rarg1" | "f10" => Some(Platform::Unsupported("RISC-V")),
            "v0" => Some(Platform::Supported(Abi::HotSpotAArch64)),
            name if let Ok(Location::Gpr(register)) = name.parse() => {
                Abi::find_by_first_argument(register).map(Platform::Supported)
            }
            "ecx" => Some(Platform::UNSUPPORTED_32_BIT),
            "R3" | "F1" => Some(Platform::Unsupported("PowerPC")),
            "Z_R2" | "Z_F0" => Some(Platform::Unsupported("s390")),
            _ => None,
        }
    }
}

/// Parses the frame size from the line that ends with `[sp+0x40]  (sp of caller)`.
pub fn parse_frame_size(line: &str) -> Option<u32> {
    let (size, rest) = split_hex(find_text_after(line.strip_suffix("(sp of caller)")?, "[sp+")?)?;
    rest.starts_with(']').then_some(size)?.try_into().ok()
}
