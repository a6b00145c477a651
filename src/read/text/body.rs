//! Parses the lines of a method's code into bytes or instruction text, labels and comments.
//!
//! Nothing is decoded here: each comment stays at the address that it is printed with.

use super::comments::{self, Comment, Frame, ScopeFlags};
use super::line_kind::{LineKind, has_fragment, is_code_end};
use super::lines::Line;
use super::signatures::{self, Signature};
use super::{errors, hex, nmethod_header};
use crate::model::*;
use rustc_hash::FxHashMap;
use std::{iter::Peekable, sync::Arc};

/// A method's code as it is printed.
#[derive(Default)]
pub struct MethodText<'a> {
    /// The hexadecimal code, in contiguous segments.
    pub segments: Vec<Segment>,
    pub hex_row_count: usize,
    /// Disassembled code.
    pub rows: Vec<InstructionRow<'a>>,
    pub constants: Segment,
    pub comment_groups: Vec<CommentGroup>,
    pub labels: Vec<(&'a str, Address)>,
    /// The parameter list of each entry point that has one.
    pub signatures: Vec<Signature>,
    pub frame_size: Option<u32>,
    /// Whether the signature has a receiver, if it has any parameter.
    pub has_receiver: Option<bool>,
    /// The first parse error, with its line number.
    pub first_error: Option<(u64, String)>,
    /// Whether other output may be interleaved with the code.
    pub has_interleaved_output: bool,
    /// The lines of the `# {method}` block.
    pub signature_lines: Vec<Line<'a>>,
    /// Whether the disassembler lost the instruction boundaries somewhere, and so skipped comments.
    pub was_desynchronized: bool,
    /// The number of the last line of code.
    pub last_line: u64,
    pending_labels: Vec<&'a str>,
    pending_signature: Option<Signature>,
    /// A line of the signature whose location is so long that the type is on the next line.
    wrapped_parameter: Option<Line<'a>>,
    /// The address of the current row, which comments attach to.
    address: Option<Address>,
    /// Whether the previous line was hexadecimal code. Comments precede such a line.
    follows_hex_row: bool,
    /// The first line whose address is past the code's end.
    line_past_end: Option<u64>,
    /// The first line whose comment is a semicolon alone, as where a user has deleted a map.
    empty_comment_line: Option<u64>,
    names: FxHashMap<&'a str, Arc<str>>,
}

/// One disassembled instruction.
pub struct InstructionRow<'a> {
    pub address: Address,
    pub line: u64,
    pub text: &'a str,
    /// Its bytes, if they are printed too.
    pub bytes: Vec<u8>,
}

/// The comments printed with one address.
#[derive(Default)]
pub struct CommentGroup {
    pub address: Address,
    pub line: u64,
    /// The oop maps, each with its code offset if that is printed.
    pub maps: Vec<(Vec<OopMapEntry>, Option<u32>)>,
    pub scope: Option<ScopeDesc>,
    pub relocation: Option<RelocationKind>,
    /// Whether some of the scope is missing.
    pub has_lost_scope: bool,
    /// Whether `relocation` may have been printed instead of another one in the same window.
    pub may_hide_relocation: bool,
    pub continuation: Option<Address>,
    /// Whether a relocation was printed. It is the last comment of an address.
    is_complete: bool,
}

/// The marker that replaces a scope line that could not be repaired.
pub const LOST_SCOPE: &str = ";?";

impl<'a> MethodText<'a> {
    /// Parses `lines` up to the end of the code, whose end address is `end`.
    pub fn parse(
        lines: &mut Peekable<impl Iterator<Item = Line<'a>>>,
        end: Address,
    ) -> MethodText<'a> {
        let mut body = MethodText::default();
        while let Some(line) = lines.next_if(|line| !is_code_end(line.text)) {
            body.add_line(line, end);
        }
        if let Some(line) = body.wrapped_parameter {
            body.record_error(line.number, "the line of the method's signature is damaged");
        }
        // Other output may have split the comment after its semicolon.
        if let Some(line) = body.empty_comment_line.filter(|_| body.has_interleaved_output) {
            body.record_error(line, "the comment is damaged");
        }
        body
    }

    /// Whether the code is printed in hexadecimal. A malformed hexadecimal row is among `rows`.
    pub fn is_hex(&self) -> bool {
        self.hex_row_count > self.rows.len()
    }

    /// Returns the address of the label `name`, such as `Verified Entry Point`.
    pub fn find_label(&self, name: &str) -> Option<Address> {
        self.labels.iter().find(|label| label.0 == name).map(|label| label.1)
    }

    /// Records `message` for `line`, unless an earlier error is recorded.
    pub fn record_error(&mut self, line: u64, message: impl Into<String>) {
        self.first_error.get_or_insert_with(|| (line, message.into()));
    }

    fn add_line(&mut self, line: Line<'a>, end: Address) {
        if let Some(first) = self.wrapped_parameter.take() {
            return self.add_signature_line(first, &format!("{} {}", first.text, line.text));
        }
        let mut kind = LineKind::classify(line.text);
        if kind == LineKind::OtherOutput {
            let is_rule = line.text.bytes().all(|byte| byte == b'-');
            self.has_interleaved_output |= self.last_line != 0 && !is_rule;
            kind = LineKind::classify_after_prefix(line.text, end);
            if let LineKind::Comments(comments) = kind {
                // Before the code or after a label, no comment is expected at all.
                let is_expected = self.address.is_some() && self.pending_labels.is_empty();
                let length = line.text.len() - if is_expected { comments.len() } else { 0 };
                self.check_other_output(Line { text: &line.text[..length], ..line });
            }
        }
        match kind {
            LineKind::Row(address, _) if address >= end => {
                if address == end {
                    self.record_error(
                        line.number,
                        "the code continues past the end of its sections",
                    );
                }
                self.line_past_end = self.line_past_end.or(self.address.map(|_| line.number));
                self.address = None;
            }
            LineKind::Row(address, rest) => self.add_row(line.number, address, rest),
            LineKind::Comments(text) if self.follows_hex_row && !text.starts_with(";;") => {
                self.record_error(line.number, "the comment has lost its address");
            }
            LineKind::Comments(text) => self.add_comments(line.number, text),
            LineKind::Label(label) => self.add_label(line.number, label),
            LineKind::Signature(text) if signatures::is_wrapped(text) => {
                self.wrapped_parameter = Some(Line { text, ..line });
            }
            LineKind::Signature(text) => self.add_signature_line(Line { text, ..line }, text),
            LineKind::OtherOutput => self.check_other_output(line),
        }
    }

    /// Skips a line of other output, unless it may be a fragment of one of HotSpot's lines.
    fn check_other_output(&mut self, Line { number: line_number, text }: Line) {
        let follows_label = !self.pending_labels.is_empty();
        let is_in_signature =
            self.signature_lines.last().is_some_and(|it| it.number > self.last_line);
        if (self.address.is_some() || follows_label) && has_fragment(text)
            || follows_label && (text.contains("{method}") || text.contains("' in '"))
            || is_in_signature && text.contains(" = ")
            || follows_label && text.contains("  = ")
        {
            self.record_error(line_number, errors::INTERLEAVED);
        }
    }

    fn add_label(&mut self, line_number: u64, label: &'a str) {
        if self.find_label(label).is_some() {
            self.record_error(line_number, format!("the label `{label}` is repeated"));
        }
        self.pending_labels.push(label);
    }

    /// `text` is that of `line`, with its continuation if it is wrapped.
    fn add_signature_line(&mut self, line: Line<'a>, text: &str) {
        // A signature follows the label of an entry point, and has its `# {method}` line first.
        let is_misplaced = self.last_line != 0 && self.pending_labels.is_empty()
            || text.starts_with("# {method}") && self.pending_signature.is_some();
        if is_misplaced || !signatures::is_well_formed(text) {
            self.record_error(line.number, "the line of the method's signature is damaged");
        }
        self.signature_lines.push(line);
        self.frame_size = self.frame_size.or_else(|| nmethod_header::parse_frame_size(text));
        if text.starts_with("# this:") || text.starts_with("# parm") {
            self.has_receiver.get_or_insert(text.starts_with("# this:"));
            let signature = self.pending_signature.get_or_insert_default();
            signature.add_line(text);
            if signature.parameters.last() == Some(&None) {
                self.record_error(line.number, "the parameter is out of sequence");
            }
        }
    }

    fn add_row(&mut self, line_number: u64, address: Address, rest: &'a str) {
        if let Some(line) = self.line_past_end.take() {
            self.record_error(line, errors::INTERLEAVED);
        }
        if rest.starts_with("0x") {
            return match hex::parse_constant(rest) {
                Some(word) if self.last_line == 0 => self.add_constant(line_number, address, word),
                _ => self.record_error(line_number, "the constant is damaged"),
            };
        }
        // HotSpot prints no blank line after an instruction without comments.
        let follows_bare_row = self.rows.last().is_some_and(|row| row.line == self.last_line)
            && self.comment_groups.last().is_none_or(|group| Some(group.address) != self.address);
        self.has_interleaved_output |= follows_bare_row && line_number == self.last_line + 2;
        self.address = Some(address);
        self.last_line = line_number;
        self.labels.extend(self.pending_labels.drain(..).map(|label| (label, address)));
        if let Some(mut signature) = self.pending_signature.take() {
            signature.address = address;
            self.signatures.push(signature);
        }
        let (code, comments) =
            rest.split_at(memchr::memchr(b';', rest.as_bytes()).unwrap_or(rest.len()));
        self.follows_hex_row = !code.is_empty() && self.add_hex_row(line_number, address, code);
        if !code.is_empty() && !self.follows_hex_row {
            let text = code.trim_ascii();
            self.rows.push(InstructionRow { address, line: line_number, text, bytes: Vec::new() });
        }
        if self.follows_hex_row && !comments.is_empty() {
            self.record_error(line_number, errors::INTERLEAVED);
        }
        self.add_comments(line_number, comments);
    }

    fn add_constant(&mut self, line_number: u64, address: Address, word: u32) {
        self.pending_labels.clear();
        if self.constants.bytes.is_empty() {
            self.constants.start = address;
        }
        if address == self.constants.get_range().end {
            self.constants.bytes.extend(word.to_le_bytes());
        } else {
            self.record_error(
                line_number,
                "lines of the constant pool are missing before this one",
            );
        }
    }

    /// Appends the bytes in `text`. Returns false if it is not a hexadecimal row.
    fn add_hex_row(&mut self, line_number: u64, address: Address, text: &str) -> bool {
        let mut bytes = [0; hex::MAX_ROW_SIZE];
        let Some(length) = hex::parse_row(text, &mut bytes) else { return false };
        self.hex_row_count += 1;
        match self.segments.last_mut() {
            Some(last) if last.get_range().end == address => last.bytes.extend(&bytes[..length]),
            last => {
                if let Some(expected) = last.map(|last| last.get_range().end) {
                    match self.rows.last() {
                        Some(row) => self.record_error(row.line, "the line of bytes is damaged"),
                        None => self.record_error(
                            line_number,
                            format!("lines are missing: {expected:#x} should be next"),
                        ),
                    }
                }
                self.segments.push(Segment { start: address, bytes: bytes[..length].to_vec() });
            }
        }
        true
    }

    fn add_comments(&mut self, line_number: u64, text: &'a str) {
        let Some(address) = self.address.filter(|_| !text.is_empty()) else { return };
        if text.trim_ascii_end() == ";" {
            self.empty_comment_line.get_or_insert(line_number);
            return;
        }
        match comments::parse_all(text) {
            Some(comments) => {
                for comment in comments {
                    if !self.is_in_order(address, &comment) {
                        self.record_error(line_number, errors::INTERLEAVED);
                    }
                    self.add_comment(line_number, address, comment);
                }
            }
            None if text == LOST_SCOPE => {
                self.get_comment_group_mut(line_number, address).has_lost_scope = true
            }
            None => self.record_error(line_number, "the comment is damaged"),
        }
    }

    /// HotSpot prints an address's maps, then its scope, then its relocation.
    fn is_in_order(&self, address: Address, comment: &Comment) -> bool {
        let Some(group) = self.comment_groups.last().filter(|group| group.address == address)
        else {
            return true;
        };
        match comment {
            Comment::Map(..) | Comment::Bytecode(..) => group.scope.is_none() && !group.is_complete,
            Comment::Continuation(_) => group.continuation.is_none() && !group.is_complete,
            Comment::Frame(_) | Comment::Relocation(_) => !group.is_complete,
            Comment::Bytes(_) | Comment::Remark | Comment::Unknown(_) => true,
        }
    }

    fn add_comment(&mut self, line: u64, address: Address, comment: Comment<'a>) {
        match comment {
            Comment::Map(entries, offset) => {
                self.get_comment_group_mut(line, address).maps.push((entries, offset))
            }
            Comment::Bytecode(text, ScopeFlags { reexecute, returns_oop, returns_scalarized }) => {
                let bytecode = Some(self.intern_string(text));
                let scope = ScopeDesc {
                    frames: Vec::new(),
                    bytecode,
                    reexecute,
                    returns_oop,
                    returns_scalarized,
                };
                self.get_comment_group_mut(line, address).scope = Some(scope);
            }
            Comment::Frame(frame) => {
                let frame = self.intern_frame(&frame);
                self.get_comment_group_mut(line, address)
                    .scope
                    .get_or_insert_default()
                    .frames
                    .push(frame);
            }
            Comment::Relocation(kind) => {
                let group = self.get_comment_group_mut(line, address);
                group.may_hide_relocation = matches!(
                    kind,
                    None | Some(
                        RelocationKind::Poll
                            | RelocationKind::Barrier(_)
                            | RelocationKind::PatchableBarrier { .. }
                    )
                );
                (group.relocation, group.is_complete) = (kind, true);
            }
            Comment::Continuation(continuation) => {
                self.get_comment_group_mut(line, address).continuation = Some(continuation)
            }
            Comment::Bytes(digits) => {
                let bytes =
                    digits.split_ascii_whitespace().flat_map(|word| word.as_bytes().chunks(2));
                self.rows
                    .last_mut()
                    .into_iter()
                    .for_each(|row| row.bytes.extend(bytes.clone().map_while(hex::parse_byte)));
            }
            Comment::Remark => {}
            Comment::Unknown(text) => {
                self.record_error(
                    line,
                    format!("the comment `{text}` is from no JDK that reheat knows"),
                );
            }
        }
    }

    fn get_comment_group_mut(&mut self, line: u64, address: Address) -> &mut CommentGroup {
        if self.comment_groups.last().is_none_or(|group| group.address != address) {
            self.comment_groups.push(CommentGroup { address, line, ..CommentGroup::default() });
        }
        let last = self.comment_groups.len() - 1;
        &mut self.comment_groups[last]
    }

    /// Converts `frame`, interning its method name.
    pub fn intern_frame(&mut self, frame: &Frame<'a>) -> SourceFrame {
        SourceFrame { method: self.intern_string(frame.method), bci: frame.bci, line: frame.line }
    }

    fn intern_string(&mut self, text: &'a str) -> Arc<str> {
        self.names.entry(text).or_insert_with(|| text.into()).clone()
    }
}
