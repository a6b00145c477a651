//! Renders the hottest loops of two benchmarks side by side, with their differences marked.

use super::mca::list_hot_path;
use super::results::Benchmark;
use crate::ir::Instruction;
use crate::report::line_width::truncate_lines;
use crate::report::listing::{AnnotatedListing, Annotator};
use crate::report::text::{Style, Text};

/// The alignment takes quadratic time and memory, so a longer loop is cut.
const MAX_INSTRUCTION_COUNT: usize = 1000;
const MARKER_WIDTH: usize = "  |  ".len();
const LEGEND: &str = "< only left, > only right, | other operands; register allocation is ignored";

struct Line {
    text: Text,
    mnemonic: String,
    /// The text without registers and addresses, and the width of each operation.
    shape: (String, Vec<u8>),
}

impl Line {
    fn new(listing: &AnnotatedListing, instruction: &Instruction) -> Line {
        let text = listing.format_instruction(instruction.pc);
        let is_relocated = !listing.method.get_relocations(instruction.get_range()).is_empty();
        let shape = text.iter_spans().map(|(style, token)| match style {
            Style::Register => "register",
            Style::Label if !instruction.is_call() => "label",
            Style::Number if is_relocated => "address",
            _ => token,
        });
        let shape = (shape.collect(), instruction.ops.iter().map(|op| op.size).collect());
        let mnemonic = text.iter_spans().filter(|span| span.0 == Style::Mnemonic);
        Line { mnemonic: mnemonic.map(|span| span.1).collect(), shape, text }
    }

    /// 2 for the same shape, 1 for the same mnemonic, and otherwise 0.
    fn score_match(&self, other: &Line) -> u16 {
        u16::from(self.mnemonic == other.mnemonic) + u16::from(self.shape == other.shape)
    }
}

fn list_lines(benchmark: &Benchmark, annotator: &Annotator) -> Vec<Line> {
    let measurement = &benchmark.measurement;
    let Some(hottest) = measurement.loops.first() else { return Vec::new() };
    let method = &measurement.profiles[hottest.method_index].decoded.method;
    let listing = annotator.annotate(method, benchmark.process);
    list_hot_path(measurement, hottest).into_iter().map(|it| Line::new(&listing, it)).collect()
}

/// The alignment of `left` and `right` that has the highest total score.
fn align_lines<'a>(left: &'a [Line], right: &'a [Line]) -> Vec<[Option<&'a Line>; 2]> {
    // `scores[row][column]` is the best score for `left[row..]` and `right[column..]`.
    let mut scores = vec![vec![0; right.len() + 1]; left.len() + 1];
    for row in (0..left.len()).rev() {
        for column in (0..right.len()).rev() {
            let paired = scores[row + 1][column + 1] + left[row].score_match(&right[column]);
            scores[row][column] = paired.max(scores[row + 1][column]).max(scores[row][column + 1]);
        }
    }
    let (mut pairs, mut row, mut column) = (Vec::new(), 0, 0);
    loop {
        let pair = match (left.get(row), right.get(column)) {
            (None, None) => return pairs,
            (Some(first), Some(second))
                if let score @ 1.. = first.score_match(second)
                    && scores[row][column] == scores[row + 1][column + 1] + score =>
            {
                [Some(first), Some(second)]
            }
            (Some(first), _) if scores[row][column] == scores[row + 1][column] => {
                [Some(first), None]
            }
            (_, second) => [None, second],
        };
        row += usize::from(pair[0].is_some());
        column += usize::from(pair[1].is_some());
        pairs.push(pair);
    }
}

/// The hot paths of the two loops under their `titles`. It is empty if neither call has a loop.
pub fn render_loop_diff(
    benchmarks: [&Benchmark; 2],
    titles: [Text; 2],
    annotator: &Annotator,
) -> Text {
    let (mut sides, mut text) = (benchmarks.map(|it| list_lines(it, annotator)), Text::new());
    if sides.iter().all(Vec::is_empty) {
        return text;
    }
    let is_cut = sides.iter().any(|lines| lines.len() > MAX_INSTRUCTION_COUNT);
    sides.iter_mut().for_each(|lines| lines.truncate(MAX_INSTRUCTION_COUNT));
    let max_width = annotator.max_width.map(|width| width.saturating_sub(MARKER_WIDTH) / 2);
    let left_width =
        sides[0].iter().map(|line| &line.text).chain([&titles[0]]).map(Text::get_width);
    let left_width = left_width.max().unwrap_or(0).min(max_width.unwrap_or(usize::MAX));
    let mut add_row = |[left, right]: [Option<&Text>; 2], style, marker: &str| {
        let fit_cell = |cell: &Text| truncate_lines(cell.clone(), max_width);
        text.append(&left.map_or_default(fit_cell));
        text.pad_to(left_width + 2).push_styled(style, marker);
        if let Some(right) = right {
            text.pad_to(left_width + MARKER_WIDTH).append(&fit_cell(right));
        }
        text.end_line();
    };
    add_row(titles.each_ref().map(Some), Style::Plain, "");
    for pair in align_lines(&sides[0], &sides[1]) {
        let (style, marker) = match pair {
            [Some(left), Some(right)] if left.shape == right.shape => (Style::Plain, ""),
            [Some(_), Some(_)] => (Style::Warning, "|"),
            [Some(_), None] => (Style::Error, "<"),
            [None, _] => (Style::Good, ">"),
        };
        add_row(pair.map(|line| line.map(|line| &line.text)), style, marker);
    }
    if is_cut {
        text.push_line(format_args!("... only {MAX_INSTRUCTION_COUNT} instructions are compared"));
    }
    text.push_styled(Style::Faint, LEGEND).end_line();
    text
}
