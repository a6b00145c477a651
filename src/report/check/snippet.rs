//! The layout of a compiler error: a message, a location, quoted lines with labels, and notes.

use crate::report::text::{Style, Text};
use std::fmt::Display;

pub struct Snippet {
    text: Text,
    /// The number of columns to the left of the vertical separator.
    gutter_width: usize,
}

impl Snippet {
    /// `level` is `error` or `note`.
    pub fn new(level: (Style, &str), kind: &str, message: &str, gutter_width: usize) -> Snippet {
        let mut text = Text::from_styled(level.0, format_args!("{}[{kind}]", level.1));
        text.push_styled(Style::Strong, format_args!(": {message}")).end_line();
        Snippet { text, gutter_width }
    }

    /// The first location gets the arrow.
    pub fn add_locations(&mut self, locations: impl IntoIterator<Item = String>) {
        for (index, location) in locations.into_iter().enumerate() {
            self.text
                .pad_to(self.gutter_width)
                .push_styled(Style::Note, if index == 0 { "--> " } else { "    " });
            self.text.push_line(location);
        }
        self.add_separator();
    }

    pub fn add_separator(&mut self) {
        self.add_gutter("").end_line();
    }

    pub fn add_ellipsis(&mut self) {
        self.text
            .pad_to(self.gutter_width.saturating_sub(3))
            .push_styled(Style::Note, "...")
            .end_line();
    }

    pub fn add_quoted_line(&mut self, number: impl Display, line: &Text) {
        self.add_gutter(number).push_plain(" ").append(line).end_line();
    }

    /// Underlines the first `width` columns of the line just quoted.
    pub fn add_label(&mut self, width: usize, is_primary: bool, label: &str) {
        let (style, underline) = if is_primary { (Style::Error, "^") } else { (Style::Note, "-") };
        self.add_gutter("")
            .push_plain(" ")
            .push_styled(style, format_args!("{} {label}", underline.repeat(width)))
            .end_line();
    }

    pub fn add_footer(&mut self, name: &str, content: impl Display) {
        self.text.pad_to(self.gutter_width).push_styled(Style::Note, " = ");
        self.text.push_styled(Style::Strong, name).push_plain(": ").push_line(content);
    }

    pub fn finish(self) -> Text {
        self.text
    }

    fn add_gutter(&mut self, number: impl Display) -> &mut Text {
        self.text.push_styled(
            Style::Note,
            format_args!("{:>1$} |", number.to_string(), self.gutter_width),
        )
    }
}
