//! The page of `crash`.

use super::annotations::MethodAnnotations;
use super::method::build_method_view;
use super::page::{Card, Page, Row};
use crate::ci::Status;
use crate::crash::CrashExplanation;
use crate::report::crash::{CrashCode, format_finding_title, render_headline, render_sections};
use crate::report::header;
use crate::report::text::{Style, Text, quote_word};
use crate::report::verify::machine_code::{InputContext, build_method_result};
use crate::verify::MethodReport;
use std::collections::BTreeMap;

/// `reports` has the verifier's result for each method of `code`, by the same index.
pub fn build_crash_page(
    input: &str,
    status: Status,
    explanation: &CrashExplanation,
    code: CrashCode,
    reports: &[(usize, MethodReport)],
) -> Page {
    let find_row = |index: Option<usize>| code.methods.keys().position(|&it| Some(it) == index);
    let crashed_row = find_row(explanation.get_frames().first().and_then(|it| it.method_index));
    let mut cards = Vec::new();
    for (index, (title, body)) in render_sections(explanation, &code, true).into_iter().enumerate()
    {
        // The diagnosis, the instruction and the crashed thread come first.
        let method_id = crashed_row.filter(|_| index == 1);
        cards.push(Card { method_id, finding_index: None, title, body, is_open: index < 3 });
    }
    let command = format!("reheat verify {}", quote_word(input));
    let context = InputContext { file: input, command: &command };
    let results: BTreeMap<_, _> = (reports.iter())
        .map(|(index, report)| {
            (*index, (report, build_method_result(report, code.methods.get(index), &context)))
        })
        .collect();
    let finding_cards = explanation.findings.iter().filter_map(|ranked| {
        let (report, result) = results.get(&ranked.method_index)?;
        let index = report.findings.iter().position(|it| *it == ranked.finding)?;
        Some(Card {
            method_id: find_row(Some(ranked.method_index)),
            finding_index: Some(index),
            title: Text::from_labeled(Style::Error, "finding", format_finding_title(ranked)),
            body: result.findings.get(index)?.rendered.clone(),
            is_open: false,
        })
    });
    cards.splice(1..1, finding_cards);
    let rows = code.methods.into_iter().enumerate().map(|(id, (index, listing))| {
        let result = results.get(&index);
        let findings = result.iter().flat_map(|(_, result)| &result.findings);
        let annotations = MethodAnnotations {
            report: result.map(|(report, _)| *report),
            findings: findings.map(|finding| (finding, false)).collect(),
            crash_pc: explanation.pc.filter(|_| Some(id) == crashed_row),
            ..MethodAnnotations::default()
        };
        let (cells, warning) =
            (header::render_cells(&listing.method.header), listing.method.unusable_reason.clone());
        Row { id, cells, view: Some(build_method_view(input, listing, &annotations)), warning }
    });
    let missing = explanation.missing_parts.iter();
    Page {
        command: "crash",
        input: input.to_owned(),
        status,
        conclusion: render_headline(explanation),
        problems: missing.map(|part| Text::from_labeled(Style::Warning, "missing", part)).collect(),
        cards,
        caveats: Vec::new(),
        columns: header::COLUMNS.to_vec(),
        rows: rows.collect(),
    }
}
