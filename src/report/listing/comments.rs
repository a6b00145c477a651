//! The lines of a listing: each instruction with its remarks, oop map and scope.

use super::annotated::AnnotatedListing;
use super::debug_info::{format_frame_values, format_object_value, format_oop_map};
use crate::ir::{ControlFlow, Instruction};
use crate::model::{Address, Safepoint, ScopeDesc};
use crate::report::line_width::wrap_line;
use crate::report::text::{Style, Text};
use std::ops::Range;

/// The number of columns for an instruction, before its comments.
const INSTRUCTION_WIDTH: usize = 40;
/// A narrower terminal shows offsets alone.
const MIN_WIDTH_WITH_ADDRESSES: usize = 120;
const COMMENT_PREFIX: &str = " ; ";

impl<'a> AnnotatedListing<'a> {
    /// The listing of `range`. `render_gutter` gives the prefix of each line, of constant width.
    pub fn render_excerpt(
        &self,
        range: Range<Address>,
        mut render_gutter: impl FnMut(&Instruction) -> Text,
    ) -> Text {
        let instructions = &self.code.instructions.raw;
        let find_index = |pc| instructions.partition_point(|instruction| instruction.pc < pc);
        let (mut text, mut previous_scope) = (Text::new(), None);
        for line in self.iter_lines(&instructions[find_index(range.start)..find_index(range.end)]) {
            let pc = line[0].pc;
            if let Some(label) = self.find_label(pc) {
                text.push_styled(Style::Label, format_args!("{label}:")).end_line();
            }
            text.append(&render_gutter(&line[0]));
            if self.max_width.is_none_or(|width| width >= MIN_WIDTH_WITH_ADDRESSES) {
                text.push_styled(Style::Faint, format_args!("{pc:#x} "));
            }
            text.push_styled(Style::Faint, format_args!("{}  ", self.format_offset(pc)));
            let instruction_column = text.get_width();
            let max_width = self.max_width.unwrap_or(usize::MAX).saturating_sub(instruction_column);
            for (index, part) in
                wrap_line(&self.format_instruction(pc), max_width).iter().enumerate()
            {
                if index > 0 {
                    text.end_line();
                }
                text.pad_to(instruction_column).append(part);
            }
            let comments = self.list_comments(line, &mut previous_scope);
            self.append_comments(&mut text, instruction_column, &comments);
        }
        text
    }

    /// Ends the line of an instruction. `comments` are beside it if all fit, and otherwise below.
    fn append_comments(&self, text: &mut Text, instruction_column: usize, comments: &[Text]) {
        let max_width = self.max_width.unwrap_or(usize::MAX).saturating_sub(COMMENT_PREFIX.len());
        let comment_column = instruction_column + INSTRUCTION_WIDTH;
        let start_column = text.get_width().max(comment_column);
        let do_all_fit = comments.iter().all(|it| start_column + it.get_width() <= max_width);
        if comments.is_empty() || !do_all_fit {
            text.end_line();
        }
        let mut append_line = |column, comment: &Text| {
            text.pad_to(column)
                .push_styled(Style::Faint, COMMENT_PREFIX)
                .append(comment)
                .end_line();
        };
        for comment in comments {
            if do_all_fit {
                append_line(comment_column, comment);
            } else {
                let parts = wrap_line(comment, max_width.saturating_sub(instruction_column));
                parts.iter().for_each(|part| append_line(instruction_column, part));
            }
        }
    }

    /// Splits `instructions` into lines. Only repeated one-byte padding shares a line.
    pub fn iter_lines<'i>(
        &self,
        instructions: &'i [Instruction],
    ) -> impl Iterator<Item = &'i [Instruction]> {
        let is_padding = |instruction: &Instruction| {
            instruction.length == 1
                && (instruction.is_nop() || instruction.flow == ControlFlow::Halt)
                && self.find_scope(instruction.pc).is_none()
                && self.find_safepoint(instruction.pc).is_none()
        };
        let get_first_byte = |instruction: &Instruction| self.method.code.get(instruction.pc, 1);
        instructions.chunk_by(move |first, second| {
            is_padding(first)
                && is_padding(second)
                && get_first_byte(first) == get_first_byte(second)
                && self.find_label(second.pc).is_none()
        })
    }

    /// The comments of one of [`AnnotatedListing::iter_lines`].
    ///
    /// `previous_scope` is the last scope that was printed, and is updated. Except at a safepoint,
    /// the callers and the source line that it has in common with this scope are omitted.
    pub fn list_comments(
        &self,
        line: &[Instruction],
        previous_scope: &mut Option<&'a ScopeDesc>,
    ) -> Vec<Text> {
        let [instruction] = line else {
            return vec![Text::from_styled(Style::Faint, format_args!("{} times", line.len()))];
        };
        let mut comments: Vec<_> =
            self.list_remarks(instruction).into_iter().map(Text::from_plain).collect();
        let safepoint = self.find_safepoint(instruction.pc);
        comments
            .extend(safepoint.map(format_oop_map).map(|map| Text::from_styled(Style::Map, map)));
        if let Some(scope) = self.find_scope(instruction.pc) {
            let previous_scope = previous_scope.replace(scope).filter(|_| safepoint.is_none());
            comments.extend(self.format_scope(scope, previous_scope, safepoint));
        }
        comments
    }

    fn format_scope(
        &self,
        scope: &ScopeDesc,
        previous_scope: Option<&ScopeDesc>,
        safepoint: Option<&Safepoint>,
    ) -> Vec<Text> {
        let values = safepoint.and_then(|safepoint| safepoint.values.as_ref());
        let has_same_callers = previous_scope
            .is_some_and(|previous| previous.frames.get(1..) == scope.frames.get(1..));
        let omits_callers = has_same_callers || (self.is_compact && safepoint.is_none());
        let frame_count = if omits_callers { 1 } else { scope.frames.len() };
        let mut lines = Vec::new();
        for (depth, frame) in scope.frames.iter().enumerate().take(frame_count) {
            let position = frame.to_string();
            let position = if self.is_compact { strip_package(&position) } else { &position };
            if depth > 0 {
                lines.push(Text::from_styled(Style::Faint, format_args!("inlined in {position}")));
            } else {
                lines.push(format_bytecode_position(position, scope));
                let is_new_line = previous_scope
                    .and_then(|previous| previous.frames.first())
                    .is_none_or(|other| other.line != frame.line || other.method != frame.method);
                if is_new_line && let Some(source) = self.read_source_line(frame) {
                    lines.push(Text::from_styled(Style::Strong, format_args!("| {source}")));
                }
            }
            let frame_values = values.and_then(|values| values.frames.get(depth));
            let value_lines = frame_values.into_iter().flat_map(format_frame_values);
            lines.extend(value_lines.map(|line| Text::from_plain(format_args!("  {line}"))));
        }
        let objects = values.into_iter().flat_map(|values| &values.objects);
        lines.extend(objects.map(format_object_value).map(Text::from_plain));
        lines
    }
}

fn strip_package(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

fn format_bytecode_position(position: &str, scope: &ScopeDesc) -> Text {
    let mut text = Text::from_styled(Style::Source, position);
    if let Some(bytecode) = &scope.bytecode {
        text.push_styled(Style::Faint, format_args!(" {bytecode}"));
    }
    if scope.reexecute {
        text.push_styled(Style::Faint, ", re-executed");
    }
    text
}
