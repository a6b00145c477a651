//! Quotes the source line and the instructions of a finding in machine code.

use super::diagnostic::{FindingStep, SourceLine, StepRole};
use super::snippet::Snippet;
use crate::model::{Address, SourceFrame};
use crate::report::header::format_version;
use crate::report::json::format_address;
use crate::report::listing::AnnotatedListing;
use crate::report::text::{Style, Text};
use crate::verify::Place;

/// The number of instructions that are quoted before each step.
const CONTEXT_INSTRUCTION_COUNT: usize = 2;

/// The code that a finding refers to.
pub struct Excerpt<'a> {
    pub listing: &'a AnnotatedListing<'a>,
    /// The name of the method's input.
    pub file: &'a str,
    pub pc: Address,
    /// The source position of `pc`, innermost first.
    pub source: &'a [SourceFrame],
    /// In execution order.
    pub steps: Vec<(StepRole, &'a Place)>,
}

impl Excerpt<'_> {
    /// The finding's line. The innermost frame whose source file is available has precedence over
    /// one in the JDK.
    pub fn find_source_line(&self) -> Option<SourceLine> {
        let local_frame =
            self.source.iter().find(|frame| self.listing.read_source_line(frame).is_some());
        local_frame.into_iter().chain(self.source).find_map(|frame| self.locate_frame(frame))
    }

    fn locate_frame(&self, frame: &SourceFrame) -> Option<SourceLine> {
        let line = frame.line.filter(|&line| line > 0)?;
        let path = self.listing.source_path.find_file(frame, &self.listing.process.classes)?;
        Some(SourceLine { path, line })
    }

    pub fn build_steps(&self) -> Vec<FindingStep> {
        let listing = self.listing;
        let build_step = |&(role, step): &(_, &Place)| FindingStep {
            role,
            pc: format_address(step.pc),
            address: Some(step.pc),
            instruction: match listing.code.find_instruction(step.pc) {
                Some(_) => listing.format_instruction(step.pc).to_string(),
                None => step.instruction.clone(),
            },
            label: step.label.clone(),
            source: (listing.find_scope(step.pc))
                .and_then(|scope| self.locate_frame(scope.frames.first()?)),
        };
        self.steps.iter().map(build_step).collect()
    }

    /// An error with its locations and quoted code, to which the caller adds footers.
    pub fn start_snippet(&self, kind: &str, message: &str) -> Snippet {
        let Excerpt { listing, file, pc, .. } = *self;
        let (header, offset) = (&listing.method.header, listing.format_offset(pc));
        let mut snippet = Snippet::new((Style::Error, "error"), kind, message, offset.len());
        let input = header.line.map_or_else(|| file.to_owned(), |line| format!("{file}:{line}"));
        let method = format!("{} ({}) at {pc:#x} ({offset})", header.name, format_version(header));
        snippet.add_locations([method, input]);
        let read_line = |frame: &SourceFrame| frame.line.zip(listing.read_source_line(frame));
        if let Some((number, line)) = self.source.iter().find_map(read_line) {
            snippet.add_quoted_line(number, &Text::from_styled(Style::Source, line));
            snippet.add_separator();
        }
        let mut last_index = None;
        for (role, step) in &self.steps {
            quote_step(&mut snippet, listing, step, role.is_primary(), &mut last_index);
        }
        snippet.add_separator();
        snippet
    }

    /// Adds a footer for each frame of the source position.
    pub fn add_source_footers(&self, snippet: &mut Snippet) {
        for (depth, frame) in self.source.iter().enumerate() {
            snippet.add_footer(if depth == 0 { "source" } else { "inlined in" }, frame);
        }
    }
}

/// `last_index` is that of the last quoted instruction, so that no instruction is quoted twice.
fn quote_step(
    snippet: &mut Snippet,
    listing: &AnnotatedListing,
    step: &Place,
    is_primary: bool,
    last_index: &mut Option<usize>,
) {
    let Some(index) = listing.code.find_index(step.pc).map(usize::from) else { return };
    let mut first_index = index.saturating_sub(CONTEXT_INSTRUCTION_COUNT);
    match *last_index {
        Some(last) if (first_index.saturating_sub(2)..=index).contains(&last) => {
            first_index = last + 1;
        }
        Some(_) => snippet.add_ellipsis(),
        None => {}
    }
    for instruction in listing.code.instructions.raw.get(first_index..index).unwrap_or_default() {
        let line = Text::from_styled(Style::Faint, listing.format_instruction(instruction.pc));
        snippet.add_quoted_line(listing.format_offset(instruction.pc), &line);
    }
    let line = listing.format_instruction(step.pc);
    if last_index.replace(index) != Some(index) {
        snippet.add_quoted_line(listing.format_offset(step.pc), &line);
    }
    snippet.add_label(line.get_width(), is_primary, &step.label);
}
