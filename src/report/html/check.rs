//! The page of `verify` and `fuzz`.

use super::page::{Card, Page, Row};
use super::view::MethodView;
use crate::report::check::{Check, CheckResults, CheckedMethod, Diagnostic, text};
use crate::report::table::Align;
use crate::report::text::{Style, Text, format_count_with_noun};
use crate::verify::Verdict;

/// `views` has one element for each of `results.methods`.
pub fn build_check_page<C: Check>(
    results: &CheckResults<C>,
    views: Vec<Option<MethodView>>,
) -> Page {
    let file_count = results.methods.chunk_by(|a, b| a.file == b.file).count();
    let (mut cards, mut rows) = (Vec::new(), Vec::new());
    for (id, (method, view)) in results.methods.iter().zip(views).enumerate() {
        cards.extend(method.findings.iter().map(|finding| build_card(id, method, finding)));
        let warning = match &method.verdict {
            Verdict::Unchecked(reason) => Some(reason.clone()),
            _ => None,
        };
        rows.push(Row { id, cells: render_cells(results, method, file_count > 1), view, warning });
    }
    rows.sort_by_key(|row| {
        let method = &results.methods[row.id];
        (method.findings.is_empty(), row.warning.is_none(), !results.has_rejected_gap(method))
    });
    if let Some(first_card) = cards.first_mut() {
        first_card.is_open = true;
    }
    let errors = results.list_errors().into_iter();
    let errors = errors.map(|error| Text::from_labeled(Style::Error, "error", error));
    let caveats = results.list_caveats().into_iter().map(Text::from_plain);
    Page {
        command: C::COMMAND,
        input: match file_count {
            1 => results.methods[0].file.clone(),
            _ => format_count_with_noun(file_count, "file"),
        },
        status: results.get_status(),
        conclusion: text::render_conclusion(results),
        problems: errors.chain(text::list_incomplete_items(results, false)).collect(),
        cards,
        caveats: text::list_gap_reasons(results, false).into_iter().chain(caveats).collect(),
        columns: list_columns(C::COLUMNS),
        rows,
    }
}

fn list_columns(count_columns: &[&'static str]) -> Vec<(&'static str, Align)> {
    let mut columns = vec![("verdict", Align::Left), ("findings", Align::Right)];
    columns.extend(count_columns.iter().map(|&name| (name, Align::Right)));
    columns.extend([("id", Align::Right), ("compiler", Align::Left), ("method", Align::Left)]);
    columns
}

fn build_card<D>(method_id: usize, method: &CheckedMethod<D>, finding: &Diagnostic) -> Card {
    let mut title = Text::from_styled(Style::Error, finding.kind);
    if let Some(location) = &finding.location {
        title.push_styled(Style::Strong, format_args!(" {location}"));
    }
    title.push_plain(format_args!(" in {}", method.format_title()));
    title.push_styled(Style::Faint, format_args!(" at {}", finding.pc));
    Card {
        method_id: Some(method_id),
        finding_index: Some(finding.index),
        title,
        body: finding.rendered.clone(),
        is_open: false,
    }
}

fn render_cells<C: Check>(
    results: &CheckResults<C>,
    method: &CheckedMethod<C::Details>,
    shows_file: bool,
) -> Vec<Text> {
    let verdict = match &method.verdict {
        Verdict::Unchecked(_) => Text::from_styled(Style::Warning, "unchecked"),
        Verdict::Skipped(_) => Text::from_styled(Style::Faint, "skipped"),
        _ if !method.findings.is_empty() => Text::from_styled(Style::Error, "faulty"),
        _ if results.has_rejected_gap(method) => Text::from_styled(Style::Warning, C::GAP_LABEL),
        Verdict::Faulty => Text::from_styled(Style::Faint, "accepted"),
        Verdict::Clean => Text::from_styled(Style::Good, "clean"),
    };
    let mut name = Text::from_styled(Style::Strong, &method.name);
    if shows_file {
        name.push_styled(Style::Faint, format_args!("  {}", method.file));
    }
    if let Verdict::Skipped(reason) = &method.verdict {
        name.push_styled(Style::Faint, format_args!("  {reason}"));
    }
    let mut cells = vec![verdict, Text::from_plain(method.findings.len())];
    cells.extend(C::list_counts(&method.details).into_iter().map(Text::from_plain));
    cells.extend([Text::from_plain(method.id), Text::from_plain(&method.compiler), name]);
    cells
}
