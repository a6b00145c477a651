//! Helpers for HTML templates.

use crate::report::text::{Style, Text, escape};
use maud::{Html, Output, ToHtml, html};

impl ToHtml for Text {
    /// Each style is a CSS class of the same name.
    fn append_html_to(&self, output: &mut Output) {
        for (style, content) in self.iter_spans() {
            match style {
                Style::Plain | Style::Register => output.push(content),
                _ => output.push(html! { i class=(format_args!("{style:?}")) { (content) } }),
            }
        }
    }
}

/// The text of `html`, with each unprintable character but the newline escaped. Templates escape
/// only HTML's own special characters, so every document and view goes through this function.
pub fn finish_markup(html: Html) -> String {
    html.into_string().split('\n').map(escape).collect::<Vec<_>>().join("\n")
}

/// `message` with its backquoted parts as `code` elements.
pub fn render_message(message: &str) -> Html {
    html! {
        @for (index, part) in message.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// A link to the method with `method_id` or, with `finding_index`, to one of its findings.
pub fn render_link(method_id: usize, finding_index: Option<usize>, content: impl ToHtml) -> Html {
    let finding = finding_index.map_or_default(|index| format!("&finding={}", index + 1));
    html! { a href={ "#method=" (method_id) (finding) } { (content) } }
}
