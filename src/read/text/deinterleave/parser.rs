//! Validates and parses the candidates for a repaired line.

use crate::model::{Address, RelocationKind};
use crate::read::text::comments::{self, Comment};
use crate::read::text::line_kind::LineKind;
use crate::read::text::{hex, lines::split_address, rows, signatures};
use rustc_hash::FxHashSet;
use std::cell::Cell;

/// The maximum number of candidates for one method.
const MAX_CANDIDATES: u32 = 500_000;

/// The contents of a valid line.
#[derive(PartialEq)]
pub struct ParsedLine {
    pub address: Option<Address>,
    pub code: Vec<u8>,
    /// The words of its comments or its parameter.
    words: Vec<String>,
}

fn split_words(text: &str) -> Vec<String> {
    text.split_ascii_whitespace().map(str::to_owned).collect()
}

pub struct CandidateParser<'a> {
    pub is_hex: bool,
    /// Whether lines of bytes still end in the space that HotSpot prints.
    pub has_padded_rows: bool,
    /// The method's comments before repair.
    original_comments: FxHashSet<&'a str>,
    count: Cell<u32>,
}

impl<'a> CandidateParser<'a> {
    /// `lines` are those of the method.
    pub fn new(lines: &[&'a str], is_hex: bool) -> Self {
        let comments =
            lines.iter().filter_map(|line| Some(line[line.find(';')?..].trim_ascii_end()));
        let padded_rows = lines.iter().filter(|line| line.ends_with(' ') && line.contains(" | "));
        let has_padded_rows = padded_rows.count() > 2;
        CandidateParser {
            is_hex,
            has_padded_rows,
            original_comments: comments.collect(),
            count: Cell::new(0),
        }
    }

    /// Counts one more candidate, and returns whether the limit allows it.
    pub fn count_candidate(&self) -> bool {
        self.count.update(|count| count.saturating_add(1));
        !self.is_exhausted()
    }

    pub fn is_exhausted(&self) -> bool {
        self.count.get() > MAX_CANDIDATES
    }

    /// Parses `line`. Returns `None` unless it is valid and its code ends at `next_address`.
    pub fn parse(&self, line: &str, next_address: Address) -> Option<ParsedLine> {
        let line = line.trim_ascii();
        if let LineKind::Signature(text) = LineKind::classify(line) {
            let parsed = ParsedLine { address: None, code: Vec::new(), words: split_words(text) };
            return signatures::is_well_formed(text).then_some(parsed);
        }
        let (row, comment) = line.split_at(line.find(';').unwrap_or(line.len()));
        let (address, code) = match split_address(row) {
            None if row.is_empty() && !comment.is_empty() => (None, Vec::new()),
            None => return None,
            Some((address, text)) => {
                (Some(address), self.parse_code(address, text.trim_ascii(), next_address)?)
            }
        };
        comments::parse_all(comment)?;
        Some(ParsedLine { address, code, words: split_words(comment) })
    }

    fn parse_code(&self, address: Address, text: &str, next_address: Address) -> Option<Vec<u8>> {
        if text.starts_with("0x") {
            return Some(hex::parse_constant(text)?.to_le_bytes().into());
        }
        let length = next_address.checked_sub(address)?;
        if text.is_empty() {
            return (length == 0).then(Vec::new);
        }
        if !self.is_hex {
            return Some(rows::assemble_text(text, &(address..next_address)).ok()?.to_vec());
        }
        let mut bytes = [0; hex::MAX_ROW_SIZE];
        let count = hex::parse_row(text, &mut bytes).filter(|&count| count as u64 == length)?;
        Some(bytes[..count].to_vec())
    }

    /// Whether the names in the comment of `line`, which was joined at `cut`, are certainly intact.
    /// A grammar cannot show that, since a name may contain any text.
    pub fn has_intact_names(&self, line: &str, cut: usize) -> bool {
        if line.starts_with('#') {
            return line[..cut].matches('\'').count().is_multiple_of(2);
        }
        let line = line.trim_ascii_end();
        let Some(start) = line.find(';').filter(|&start| start < cut) else { return true };
        let (comment, before_cut) = (&line[start..], &line[start..cut.min(line.len())]);
        let is_after_names = |parsed: &Comment| match parsed {
            Comment::Bytecode(text, _) => !text.contains(' ') || before_cut.contains(" {"),
            Comment::Frame(_) => before_cut.contains('@'),
            Comment::Relocation(Some(RelocationKind::RuntimeCall(Some(name)))) => {
                crate::runtime::lookup(name).is_some()
            }
            Comment::Relocation(Some(
                RelocationKind::RuntimeCall(None)
                | RelocationKind::Oop(_)
                | RelocationKind::Metadata(_),
            ))
            | Comment::Remark
            | Comment::Unknown(_) => false,
            _ => true,
        };
        self.original_comments.contains(comment)
            || cut >= line.len() && comment.ends_with(")}")
            || comments::parse_all(comment).is_some_and(|all| all.iter().all(is_after_names))
    }
}
