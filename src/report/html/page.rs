//! The document, and the overview that it shows until a method is opened.

use super::markup::{finish_markup, render_link};
use super::view::MethodView;
use crate::ci::Status;
use crate::report::table::Align;
use crate::report::text::{Style, Text};
use maud::{DOCTYPE, Html, html};

/// The number of cards that the overview shows.
const MAX_CARD_COUNT: usize = 100;
/// The number of rows that are visible initially. The layout of thousands takes a second.
const INITIAL_ROW_COUNT: usize = 200;

const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
const STYLE: Html = Html::from_already_escaped_const(include_str!("page.css"));
const SCRIPT: Html = Html::from_already_escaped_const(include_str!("page.js"));
const FOOTER: Html = Html::from_already_escaped_const(include_str!("footer.html"));

pub struct Page {
    /// The name of the command, such as `verify`.
    pub command: &'static str,
    pub input: String,
    pub status: Status,
    pub conclusion: Text,
    /// The causes of `status` that have no card. They follow the conclusion.
    pub problems: Vec<Text>,
    pub cards: Vec<Card>,
    /// The limitations of the results. They follow the cards.
    pub caveats: Vec<Text>,
    /// The last column is the method's name.
    pub columns: Vec<(&'static str, Align)>,
    pub rows: Vec<Row>,
}

/// A finding or a measurement, with the text that a terminal shows for it.
pub struct Card {
    /// The [`Row::id`] of its method, if that has a view.
    pub method_id: Option<usize>,
    /// Its index among the findings of that method.
    pub finding_index: Option<usize>,
    pub title: Text,
    pub body: Text,
    pub is_open: bool,
}

pub struct Row {
    /// Identifies the method in URLs.
    pub id: usize,
    pub cells: Vec<Text>,
    pub view: Option<MethodView>,
    /// Why the method is incomplete or unchecked.
    pub warning: Option<String>,
}

/// `ok`, `incomplete`, `failed` or `error`.
pub fn format_status(status: Status) -> Text {
    match status {
        Status::Clean => Text::from_styled(Style::Good, "ok"),
        Status::Incomplete => Text::from_styled(Style::Warning, "incomplete"),
        Status::Findings => Text::from_styled(Style::Error, "failed"),
        Status::Unreadable => Text::from_styled(Style::Error, "error"),
    }
}

impl Page {
    pub fn render(&self) -> String {
        finish_markup(html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                    title { (self.input) " · reheat " (self.command) }
                    style { (STYLE) }
                }
                body {
                    (self.render_header())
                    main #overview tabindex="-1" { (self.render_overview()) }
                    main #method hidden {}
                    (FOOTER)
                    // The script precedes the views, so that the overview works while they load.
                    script type="module" async { (SCRIPT) }
                    @for row in &self.rows {
                        @if let Some(view) = &row.view {
                            script type="text/plain" id={ "view-" (row.id) } { (view.get_base64()) }
                            "\n"
                        }
                    }
                }
            }
        })
    }

    fn render_header(&self) -> Html {
        html! {
            header {
                a.brand href="#" { "reheat" }
                span.input { (self.command) " " (self.input) }
                span #status { (format_status(self.status)) " · exit " (self.status.get_exit_code()) }
                button #theme aria-label="Switch between the light and the dark theme" { "◐" }
            }
        }
    }

    fn render_overview(&self) -> Html {
        html! {
            h1 { (self.conclusion) }
            @for problem in &self.problems { p.problem { (problem) } }
            @for card in self.cards.iter().take(MAX_CARD_COUNT) {
                details.card open[card.is_open] {
                    summary {
                        @if let Some(id) = card.method_id {
                            (render_link(id, card.finding_index, "Open the method →"))
                        }
                        (card.title)
                    }
                    pre { (card.body) }
                }
            }
            @if let omitted_count @ 1.. = self.cards.len().saturating_sub(MAX_CARD_COUNT) {
                p.caveat { (omitted_count) " more are in the table's methods." }
            }
            @for caveat in &self.caveats { p.caveat { (caveat) } }
            .tools {
                input #filter type="search" placeholder="Filter, such as Ledger::*"
                    aria-label="Filter methods" autocomplete="off";
                output #count {}
            }
            @if self.rows.iter().any(|row| row.view.is_none() && row.warning.is_none()) {
                p.hint {
                    "The page has reached its size limit. To open a method that has no link, "
                    "select it with " code { "--method" } " or " code { "--id" } "."
                }
            }
            table #methods { (self.render_table()) }
            button #more hidden {}
        }
    }

    fn render_table(&self) -> Html {
        let is_number = |index: usize| self.columns[index].1 == Align::Right;
        html! {
            thead {
                tr {
                    @for (index, (name, _)) in self.columns.iter().enumerate() {
                        th.number[is_number(index)] { button { (name) } }
                    }
                }
            }
            tbody {
                @for (row_index, row) in self.rows.iter().enumerate() {
                    @let (name, cells) = row.cells.split_last().expect("a row has a name");
                    tr hidden[row_index >= INITIAL_ROW_COUNT] {
                        @for (index, cell) in cells.iter().enumerate() {
                            td class=[is_number(index).then_some("number")] { (cell) }
                        }
                        td {
                            @if row.view.is_some() { (render_link(row.id, None, name)) }
                            @else { (name) }
                            @if let Some(warning) = &row.warning { "  " i.Warning { (warning) } }
                        }
                    }
                    "\n"
                }
            }
        }
    }
}
