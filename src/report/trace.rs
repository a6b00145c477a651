//! Renders the steps of a traced replay.

use super::json::format_address;
use super::listing::{AnnotatedListing, Annotator};
use super::text::{Style, Text};
use crate::model::{SourceFrame, VmProcess};
use crate::replay::{Plan, Step};
use serde_json::{Map, Value, json};

const CHANGES_COLUMN: usize = 60;

pub struct TracePrinter<'a> {
    plan: &'a Plan,
    /// One for each method of `plan`.
    listings: Vec<AnnotatedListing<'a>>,
    /// The method and line that were last printed.
    last_position: Option<(&'a str, Option<u32>)>,
}

impl<'a> TracePrinter<'a> {
    pub fn new(plan: &'a Plan, process: &'a VmProcess, annotator: &'a Annotator) -> Self {
        let methods = plan.program.methods.iter();
        let listings =
            methods.map(|decoded| annotator.annotate(&decoded.method, process)).collect();
        TracePrinter { plan, listings, last_position: None }
    }

    fn find_frame(&self, step: &Step) -> Option<&'a SourceFrame> {
        self.plan.program.methods[step.site.method_index].find_scope(step.site.pc)?.frames.first()
    }

    fn format_instruction(&self, step: &Step) -> Text {
        let listing = &self.listings[step.site.method_index];
        let instruction = listing.code.find_instruction(step.site.pc);
        instruction.map_or_default(|instruction| listing.format_instruction(instruction.pc))
    }

    pub fn add_step(&mut self, text: &mut Text, step: &Step) {
        let listing = &self.listings[step.site.method_index];
        if let Some(frame) = self.find_frame(step)
            && self.last_position != Some((&frame.method, frame.line))
        {
            self.last_position = Some((&frame.method, frame.line));
            text.push_styled(Style::Source, frame);
            if let Some(source) = listing.read_source_line(frame) {
                text.push_styled(Style::Strong, format_args!(" | {source}"));
            }
            text.end_line();
        }
        text.push_styled(Style::Faint, format_args!("  {}  ", listing.format_offset(step.site.pc)))
            .append(&self.format_instruction(step));
        for (register, words) in &step.changes {
            text.pad_to(CHANGES_COLUMN)
                .push_plain(format_args!(" {register}="))
                .push_styled(Style::Number, format_register_value(words));
        }
        text.end_line();
    }

    pub fn render_json(&self, step: &Step) -> Value {
        let changes: Map<_, _> = (step.changes.iter())
            .map(|(register, words)| (register.clone(), format_register_value(words).into()))
            .collect();
        json!({
            "pc": format_address(step.site.pc),
            "instruction": self.format_instruction(step).to_string(),
            "changes": changes,
            "source": self.find_frame(step),
        })
    }
}

/// `words`, which start with the least significant, as one hexadecimal number.
fn format_register_value(words: &[u64]) -> String {
    let mut significant = words.iter().rev().skip_while(|word| **word == 0);
    let first = format!("{:#x}", significant.next().unwrap_or(&0));
    significant.fold(first, |digits, word| format!("{digits}_{word:016x}"))
}
