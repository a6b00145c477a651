//! Renders a method's header: its signature, its version and its row in a table.

use super::json::format_address;
use super::table::Align;
use super::text::{Style, Text};
use crate::model::Header;
use serde_json::{Value, json};

pub const COLUMNS: [(&str, Align); 6] = [
    ("id", Align::Right),
    ("compiler", Align::Left),
    ("tier", Align::Right),
    ("bytes", Align::Right),
    ("safepoints", Align::Right),
    ("method", Align::Left),
];

pub fn render_cells(header: &Header) -> Vec<Text> {
    vec![
        Text::from_plain(header.id),
        Text::from_plain(header.compiler),
        header.tier.map(Text::from_plain).unwrap_or_default(),
        Text::from_plain(get_code_size(header)),
        Text::from_plain(header.safepoints),
        render_signature(header),
    ]
}

/// The name, the descriptor, and the entry point if it is an OSR method.
pub fn render_signature(header: &Header) -> Text {
    let mut text = Text::from_styled(Style::Strong, &header.name);
    if let Some(descriptor) = &header.descriptor {
        text.push_styled(Style::Faint, descriptor);
    }
    if let Some(bci) = header.osr_bci {
        text.push_styled(Style::Label, format_args!(" OSR @{bci}"));
    }
    text
}

/// What distinguishes a method from its other versions: `c2, id 993`.
pub fn format_version(header: &Header) -> String {
    format!("{}, id {}", header.compiler, header.id)
}

pub fn get_code_size(header: &Header) -> u64 {
    header.code.end.saturating_sub(header.code.start)
}

pub fn render_header_json(file: &str, header: &Header) -> Value {
    json!({
        "id": header.id,
        "name": header.name,
        "descriptor": header.descriptor.as_ref().map(ToString::to_string),
        "compiler": header.compiler,
        "tier": header.tier,
        "osr": header.osr_bci.is_some(),
        "osr_bci": header.osr_bci,
        "address": format_address(header.code.start),
        "code_size": get_code_size(header),
        "safepoints": header.safepoints,
        "file": file,
        "line": header.line,
        "run": header.run,
    })
}
