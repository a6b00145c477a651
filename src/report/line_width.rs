//! Fits text to the width of a terminal.

use super::text::{Style, Text};
use unicode_width::UnicodeWidthChar;

type StyledCharacter = (Style, char);

fn split_lines(text: &Text) -> Vec<Vec<StyledCharacter>> {
    let spans = text.iter_spans();
    let characters: Vec<_> =
        spans.flat_map(|(style, content)| content.chars().map(move |it| (style, it))).collect();
    characters.split(|&(_, character)| character == '\n').map(<[_]>::to_vec).collect()
}

fn build_text(characters: &[StyledCharacter]) -> Text {
    let mut text = Text::new();
    for span in characters.chunk_by(|left, right| left.0 == right.0) {
        text.push_styled(span[0].0, span.iter().map(|it| it.1).collect::<String>());
    }
    text
}

/// The number of leading `characters` that fit in `max_width` columns.
fn count_fitting(characters: &[StyledCharacter], max_width: usize) -> usize {
    let mut width = 0;
    let fits = |(_, character): &&StyledCharacter| {
        width += character.width().unwrap_or(0);
        width <= max_width
    };
    characters.iter().take_while(fits).count()
}

/// Cuts each line that is wider than `max_width`, and ends it with an ellipsis.
pub fn truncate_lines(text: Text, max_width: Option<usize>) -> Text {
    let Some(max_width) = max_width else { return text };
    let mut truncated = Text::new();
    for (index, line) in split_lines(&text).iter().enumerate() {
        if index > 0 {
            truncated.end_line();
        }
        if count_fitting(line, max_width) == line.len() {
            truncated.append(&build_text(line));
        } else {
            let length = count_fitting(line, max_width.saturating_sub(1));
            truncated.append(&build_text(&line[..length])).push_styled(Style::Faint, "…");
        }
    }
    truncated
}

/// Splits one line into parts of at most `max_width` columns, at spaces where it can.
pub fn wrap_line(line: &Text, max_width: usize) -> Vec<Text> {
    if line.get_width() <= max_width {
        return vec![line.clone()];
    }
    let (characters, mut parts) = (split_lines(line).concat(), Vec::new());
    let mut rest = &characters[..];
    loop {
        let length = count_fitting(rest, max_width).max(1);
        if length >= rest.len() {
            parts.push(build_text(rest));
            return parts;
        }
        let space_index = (length / 2..=length).rfind(|&index| rest[index].1 == ' ');
        let (end, next_start) = space_index.map_or((length, length), |index| (index, index + 1));
        parts.push(build_text(&rest[..end]));
        rest = &rest[next_start..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widths_are_in_columns() {
        let mut text = Text::new();
        text.push_line("漢字漢字").push_line("abcde");
        assert_eq!(truncate_lines(text, Some(5)).to_string(), "漢字…\nabcde\n");
        let parts = wrap_line(&Text::from_plain("one two 漢字漢字漢字"), 8);
        assert_eq!(
            parts.iter().map(Text::to_string).collect::<Vec<_>>(),
            ["one two", "漢字漢字", "漢字"]
        );
    }
}
