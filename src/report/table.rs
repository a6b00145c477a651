//! Text tables with aligned columns.

use super::text::{Style, Text};

/// The horizontal alignment of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

/// A line of headings, then one line for each row.
pub fn render_table(columns: &[(&str, Align)], rows: impl IntoIterator<Item = Vec<Text>>) -> Text {
    let headings =
        columns.iter().map(|column| Text::from_styled(Style::Strong, column.0)).collect();
    let rows: Vec<Vec<Text>> = std::iter::once(headings).chain(rows).collect();
    let get_max_width =
        |index| rows.iter().filter_map(|row| row.get(index)).map(Text::get_width).max();
    let widths: Vec<usize> = (0..columns.len()).filter_map(get_max_width).collect();
    let mut text = Text::new();
    for row in &rows {
        let mut column_start = 0;
        for ((cell, &width), (_, align)) in row.iter().zip(&widths).zip(columns) {
            if !cell.is_empty() {
                let indent = if *align == Align::Right { width - cell.get_width() } else { 0 };
                text.pad_to(column_start + indent).append(cell);
            }
            column_start += width + 2;
        }
        text.end_line();
    }
    text
}
