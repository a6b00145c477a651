//! Styled text that is safe to print: control characters are escaped as they are added.

use anstyle::AnsiColor;
use std::borrow::Cow;
use std::fmt::{self, Display, Write};
use unicode_width::UnicodeWidthStr;

/// The role of a span of text. The terminal and the HTML page each map it to a color.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    /// Headings and results.
    Strong,
    /// Addresses, separators and other secondary text.
    Faint,
    Error,
    Warning,
    Good,
    /// Notes, and the secondary labels of an error.
    Note,
    Mnemonic,
    Register,
    Number,
    /// A label or a call target.
    Label,
    /// An oop map.
    Map,
    /// A source position.
    Source,
}

impl Style {
    fn to_ansi(self) -> anstyle::Style {
        match self {
            Style::Plain | Style::Register => anstyle::Style::new(),
            Style::Strong | Style::Mnemonic => anstyle::Style::new().bold(),
            Style::Faint => anstyle::Style::new().dimmed(),
            Style::Error => AnsiColor::Red.on_default().bold(),
            Style::Warning => AnsiColor::Yellow.on_default().bold(),
            Style::Good => AnsiColor::Green.on_default().bold(),
            Style::Note => AnsiColor::Blue.on_default().bold(),
            Style::Number => AnsiColor::Cyan.on_default(),
            Style::Label => AnsiColor::Yellow.on_default(),
            Style::Map => AnsiColor::Magenta.on_default(),
            Style::Source => AnsiColor::Green.on_default(),
        }
    }
}

/// Lines of styled text. Only [`Text::end_line`] starts a new line: a newline in the content is escaped.
///
/// `Display` gives it without color.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text {
    content: String,
    /// The end offset in `content`, and the style, of each span.
    spans: Vec<(usize, Style)>,
}

impl Text {
    pub fn new() -> Text {
        Text::default()
    }

    pub fn from_plain(content: impl Display) -> Text {
        Text::from_styled(Style::Plain, content)
    }

    pub fn from_styled(style: Style, content: impl Display) -> Text {
        let mut text = Text::new();
        text.push_styled(style, content);
        text
    }

    /// `label: message`, with `label` in `style`.
    pub fn from_labeled(style: Style, label: &str, message: impl Display) -> Text {
        let mut text = Text::from_styled(style, label);
        text.push_plain(format_args!(": {message}"));
        text
    }

    pub fn push_styled(&mut self, style: Style, content: impl Display) -> &mut Text {
        write!(Escaper(&mut self.content), "{content}").expect("a string accepts any text");
        self.close_span(style)
    }

    pub fn push_plain(&mut self, content: impl Display) -> &mut Text {
        self.push_styled(Style::Plain, content)
    }

    /// Ends the line.
    pub fn end_line(&mut self) -> &mut Text {
        self.content.push('\n');
        self.close_span(Style::Plain)
    }

    /// Adds plain content and ends the line.
    pub fn push_line(&mut self, content: impl Display) -> &mut Text {
        self.push_plain(content).end_line()
    }

    pub fn append(&mut self, other: &Text) -> &mut Text {
        for (style, content) in other.iter_spans() {
            self.content.push_str(content);
            self.close_span(style);
        }
        self
    }

    /// Adds spaces until the last line is `width` columns wide.
    pub fn pad_to(&mut self, width: usize) -> &mut Text {
        self.content.extend(std::iter::repeat_n(' ', width.saturating_sub(self.get_width())));
        self.close_span(Style::Plain)
    }

    /// The width of the last line, in terminal columns.
    pub fn get_width(&self) -> usize {
        self.content.rsplit('\n').next().map_or(0, UnicodeWidthStr::width)
    }

    pub fn is_empty(&self) -> bool {
        self.content.is_empty()
    }

    /// The maximal spans of one style, in order.
    pub fn iter_spans(&self) -> impl Iterator<Item = (Style, &str)> {
        let starts = std::iter::once(0).chain(self.spans.iter().map(|span| span.0));
        starts.zip(&self.spans).map(|(start, &(end, style))| (style, &self.content[start..end]))
    }

    /// The text with ANSI color codes.
    pub fn to_ansi(&self) -> String {
        let mut colored = String::with_capacity(2 * self.content.len());
        for (style, content) in self.iter_spans() {
            let style = style.to_ansi();
            write!(colored, "{style}{content}{style:#}").expect("a string accepts any text");
        }
        colored
    }

    fn close_span(&mut self, style: Style) -> &mut Text {
        let end = self.content.len();
        match self.spans.last_mut() {
            Some(last) if last.0 == end => {}
            Some(last) if last.1 == style => last.0 = end,
            _ => self.spans.push((end, style)),
        }
        self
    }
}

impl Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.content)
    }
}

/// Whether a character could control a terminal, reorder what is shown, or break an XML document.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// `content` with each unprintable character escaped, as `\n` or `\u{1b}`.
pub fn escape(content: &str) -> Cow<'_, str> {
    if !content.contains(is_unprintable) {
        return content.into();
    }
    let mut escaped = String::new();
    for character in content.chars() {
        if is_unprintable(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

struct Escaper<'a>(&'a mut String);

impl Write for Escaper<'_> {
    fn write_str(&mut self, content: &str) -> fmt::Result {
        self.0.write_str(&escape(content))
    }
}

/// `word` as one argument for a POSIX shell.
pub fn quote_word(word: &str) -> String {
    let quoted = shlex::Quoter::new().allow_nul(true).quote(word);
    quoted.expect("only a NUL character cannot be quoted").into_owned()
}

/// `1 method`, `2 methods`.
pub fn format_count_with_noun(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        let text = Text::from_styled(Style::Error, "a\x1b[2J\n\u{9b}\u{202e}é");
        assert_eq!(text.to_string(), r"a\u{1b}[2J\n\u{9b}\u{202e}é");
        assert_eq!(text.to_ansi(), format!("\x1b[1m\x1b[31m{text}\x1b[0m"));
    }
}
