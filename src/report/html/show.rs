//! The page of `show`.

use super::page::{Page, Row, format_status};
use crate::ci::Status;
use crate::report::table::Align;
use crate::report::text::{Style, Text, format_count_with_noun};

/// `errors` are those of the methods that cannot be read.
pub fn build_show_page(
    input: &str,
    status: Status,
    columns: &[(&'static str, Align)],
    mut rows: Vec<Row>,
    errors: &[String],
) -> Page {
    rows.sort_by_key(|row| row.warning.is_none());
    let mut conclusion = format_status(status);
    conclusion
        .push_styled(Style::Strong, format!(": {}", format_count_with_noun(rows.len(), "method")));
    if let count @ 1.. = rows.iter().filter(|row| row.warning.is_some()).count() {
        conclusion.push_plain(format_args!(", {count} incomplete or unreadable"));
    }
    Page {
        command: "show",
        input: input.to_owned(),
        status,
        conclusion,
        problems: errors
            .iter()
            .map(|error| Text::from_labeled(Style::Error, "error", error))
            .collect(),
        cards: Vec::new(),
        caveats: Vec::new(),
        columns: columns.to_vec(),
        rows,
    }
}
