//! Parses the comments that HotSpot prints beside code: oop maps, scopes, relocations and implicit
//! exceptions.

use super::line_kind::has_fragment;
use super::lines::{split_hex, split_pointer};
use super::values;
use crate::model::*;
use crate::read::classes::bytecode::is_mnemonic;
use smallvec::SmallVec;

/// One comment. A line may contain several.
#[derive(Debug, PartialEq)]
pub enum Comment<'a> {
    /// An oop map, with its offset from the code's start where that is printed.
    Map(Vec<OopMapEntry>, Option<u32>),
    /// The start of a scope.
    Bytecode(&'a str, ScopeFlags),
    /// One method of a scope.
    Frame(Frame<'a>),
    /// A relocation. `None` is a filler or a kind that HotSpot does not name.
    Relocation(Option<RelocationKind>),
    /// The continuation pc of an implicit exception at this instruction.
    Continuation(Address),
    /// Code bytes in hexadecimal, from `hsdis-print-bytes`.
    Bytes(&'a str),
    /// A comment that the model does not store.
    Remark,
    /// A well-formed relocation or scope flag of a kind that no known JDK prints.
    Unknown(&'a str),
}

/// `{reexecute=0 rethrow=0 return_oop=1 return_scalarized=0}`.
#[derive(Debug, Default, PartialEq)]
pub struct ScopeFlags {
    pub reexecute: bool,
    pub returns_oop: bool,
    pub returns_scalarized: bool,
}

/// `a.B::m@7 (line 20)`.
#[derive(Debug, PartialEq)]
pub struct Frame<'a> {
    pub method: &'a str,
    pub bci: i32,
    pub line: Option<u32>,
    pub reexecute: bool,
}

/// Parses `text` as a sequence of comments. Returns `None` if any part is not a comment.
pub fn parse_all(mut text: &str) -> Option<SmallVec<Comment<'_>, 2>> {
    let mut comments = SmallVec::new();
    while !text.is_empty() {
        let (comment, rest) = split_comment(text.strip_prefix(';')?)?;
        comments.push(comment);
        text = rest.trim_ascii_start();
    }
    Some(comments)
}

/// Splits one comment off `text`, which follows a semicolon. Returns `None` if it is malformed.
fn split_comment(text: &str) -> Option<(Comment<'_>, &str)> {
    let (is_adjacent, text) = (!text.starts_with(' '), text.trim_ascii_start());
    let split_at_semicolon =
        || text.split_at(memchr::memchr(b';', text.as_bytes()).unwrap_or(text.len()));
    match text.as_bytes().first() {
        Some(b'-') => {
            let (comment, rest) = split_at_semicolon();
            Some((Comment::Frame(parse_frame(comment[1..].trim_ascii())?), rest))
        }
        Some(b'*') => {
            let (comment, rest) = split_at_semicolon();
            Some((parse_bytecode(comment[1..].trim_ascii())?, rest))
        }
        Some(b'{') => {
            let known = parse_relocation(&text[1..]).map(Comment::Relocation);
            Some((known.or_else(|| parse_unknown_relocation(text))?, ""))
        }
        Some(b'I' | b'O') => {
            let (entries, offset, rest) = split_map(text)?;
            Some((Comment::Map(entries, offset), rest))
        }
        Some(b'i') => match text.strip_prefix("implicit exception: ")? {
            graal if graal.starts_with("deoptimizes") => {
                Some((Comment::Remark, split_at_semicolon().1))
            }
            rest => {
                let (address, rest) = split_pointer(rest.strip_prefix("dispatches to ")?)?;
                Some((Comment::Continuation(address), rest))
            }
        },
        Some(b'.') => {
            let digits = text.strip_prefix("...")?;
            let is_valid = digits.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b' ');
            is_valid.then_some((Comment::Bytes(digits), ""))
        }
        Some(b';') => (is_adjacent && !has_fragment(text)).then_some((Comment::Remark, "")),
        _ => None,
    }
}

/// Splits an oop map in any JDK's spelling off the front, with its `off=`.
pub fn split_map(text: &str) -> Option<(Vec<OopMapEntry>, Option<u32>, &str)> {
    let text = text.strip_prefix("Immutable").unwrap_or(text).strip_prefix("OopMap")?;
    let (inside, rest) = text.trim_ascii_start().strip_prefix('{')?.split_once('}')?;
    let (mut entries, mut offset) = (Vec::new(), None);
    for entry in inside.split_ascii_whitespace() {
        let (key, kind) = entry.split_once('=')?;
        let kind = match kind {
            _ if key == "off" => {
                offset = Some(kind.split('/').next()?.parse().ok()?);
                continue;
            }
            "Oop" => EntryKind::Oop,
            "NarrowOop" => EntryKind::NarrowOop,
            // These entries describe no reference of this frame.
            _ if kind == "Value" || kind.starts_with("Callers_") => continue,
            _ => EntryKind::Derived { base: kind.strip_prefix("Derived_oop_")?.parse().ok()? },
        };
        entries.push(OopMapEntry { location: key.parse().ok()?, kind });
    }
    Some((entries, offset, rest))
}

fn parse_bytecode(text: &str) -> Option<Comment<'_>> {
    let Some(brace) = memchr::memchr(b'{', text.as_bytes()) else {
        return is_bytecode_name(text).then(|| Comment::Bytecode(text, ScopeFlags::default()));
    };
    is_bytecode_name(text[..brace].trim_ascii_end()).then_some(())?;
    let mut flags = ScopeFlags::default();
    for flag in text[brace + 1..].strip_suffix('}')?.split(' ') {
        let (key, is_set) = match flag.split_once('=')? {
            (key, "0") => (key, false),
            (key, "1") => (key, true),
            _ => return None,
        };
        match key {
            "reexecute" => flags.reexecute = is_set,
            "return_oop" => flags.returns_oop = is_set,
            "return_scalarized" => flags.returns_scalarized = is_set,
            "rethrow" => {}
            _ if !is_identifier(key) => return None,
            // The flag may change what the call returns. Text inserted into a known key ends here too.
            _ if is_set => return Some(Comment::Unknown(flag)),
            _ => {}
        }
    }
    Some(Comment::Bytecode(text[..brace].trim_ascii_end(), flags))
}

/// Whether `text` is a mnemonic, with a member's name if it takes one, or names a special bci.
fn is_bytecode_name(text: &str) -> bool {
    const SPECIAL_BCIS: [&str; 6] = [
        "synchronization entry",
        "method exit (unlocked if synchronized)",
        "unwind (locked if synchronized)",
        "unwind (unlocked if synchronized)",
        "unknown",
        "invalid frame state",
    ];
    let is_named = match text.split_once(' ') {
        Some((mnemonic, _)) => {
            is_mnemonic(mnemonic)
                && ["invoke", "get", "put"].iter().any(|it| mnemonic.starts_with(it))
        }
        None => is_mnemonic(text),
    };
    is_named || SPECIAL_BCIS.contains(&text)
}

/// `{name}` or `{name details}`.
fn parse_unknown_relocation(text: &str) -> Option<Comment<'_>> {
    let name = text.strip_prefix('{')?.strip_suffix('}')?.split(' ').next()?;
    is_identifier(name).then_some(Comment::Unknown(text))
}

fn is_identifier(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Parses one frame of a scope, from a comment or from a debug build's table.
pub fn parse_frame(text: &str) -> Option<Frame<'_>> {
    let (text, mut reexecute) = match text.strip_prefix("(reexecute) ") {
        Some(rest) => (rest, true),
        None => (text, false),
    };
    let separator = memchr::memrchr(b'@', text.as_bytes())?;
    let mut rest = &text[separator + 1..];
    if let Some(before) = rest.strip_suffix("reexecute=true") {
        (rest, reexecute) = (before.trim_ascii_end(), true);
    }
    let (bci, line) = match rest.split_once(' ') {
        Some((bci, line)) => {
            let line: i32 = line.strip_prefix("(line ")?.strip_suffix(')')?.parse().ok()?;
            (bci, line.try_into().ok())
        }
        None => (rest, None),
    };
    Some(Frame { method: &text[..separator], bci: bci.parse().ok()?, line, reexecute })
}

/// `text` follows the opening brace.
fn parse_relocation(text: &str) -> Option<Option<RelocationKind>> {
    use RelocationKind::*;
    if let Some(object) = text.strip_prefix("oop(") {
        // Before JDK 17 a newline in a string ends the line.
        let object = object.strip_suffix(")}").or(object.starts_with('"').then_some("\""))?;
        let constant =
            if values::is_null(object) { None } else { Some(values::parse_constant_oop(object)?) };
        return Some(Some(Oop(constant)));
    }
    let text = text.strip_suffix('}')?;
    if let Some(description) = text.strip_prefix("metadata(") {
        return Some(Some(Metadata(values::parse_metadata(description.strip_suffix(')')?))));
    }
    let (kind, detail) = text.split_once(' ').unwrap_or((text, ""));
    let get_name = || Some(detail.trim_ascii()).filter(|name| !name.is_empty()).map(str::to_owned);
    Some(Some(match kind {
        "runtime_call" | "runtime_call_w_cp" => RuntimeCall(get_name()),
        "external_word" => ExternalWord(get_name()),
        "optimized" => JavaCall(Dispatch::OptimizedVirtual),
        "barrier" => Barrier(detail.strip_prefix("format=")?.parse().ok()?),
        "patchable_barrier" => {
            let target = detail.split(' ').find_map(|field| field.strip_prefix("target="))?;
            PatchableBarrier { target: split_hex(target).filter(|parts| parts.1.is_empty())?.0 }
        }
        "no_reloc" | "other" | "prefix" | "trampoline_stub" | "type_mask" => return Some(None),
        _ => parse_simple_relocation(kind)?,
    }))
}

/// Parses a relocation type that has no operand, and the same name in comments and tables.
pub fn parse_simple_relocation(name: &str) -> Option<RelocationKind> {
    use RelocationKind::*;
    Some(match name {
        "static_call" => JavaCall(Dispatch::Static),
        "virtual_call" => JavaCall(Dispatch::Virtual),
        "opt_virtual_call" => JavaCall(Dispatch::OptimizedVirtual),
        "static_stub" => StaticStub,
        "poll" => Poll,
        "poll_return" => PollReturn,
        "internal_word" => InternalWord,
        "section_word" => SectionWord,
        "post_call_nop" => PostCallNop,
        "entry_guard" => EntryGuard,
        _ => return None,
    })
}
