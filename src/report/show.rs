//! Renders one method in full: its header, its code and its constants.

use super::header::{format_version, get_code_size, render_header_json, render_signature};
use super::json::format_address;
use super::line_width::{truncate_lines, wrap_line};
use super::listing::{
    AnnotatedListing, format_frame_values, list_inlined_calls, render_inlining_tree,
};
use super::text::{Style, Text, format_count_with_noun};
use crate::ir::Instruction;
use crate::model::{Address, Location, Method, Safepoint, ScopeDesc};
use serde_json::{Value, json};

/// `crash_pc` is the pc at which the VM crashed, if the input is a crash log.
pub fn render_text(listing: &AnnotatedListing, crash_pc: Option<Address>) -> Text {
    let method = listing.method;
    let mut lines = vec![render_signature(&method.header)];
    let details = [Some(format_summary(method)), format_parameters(method), format_time(listing)];
    lines.extend(details.into_iter().flatten().map(|it| Text::from_plain(format_args!("  {it}"))));
    if let Some(reason) = &method.unusable_reason {
        lines.push(Text::from_labeled(Style::Warning, "  incomplete", reason));
    }
    if let Some(pc) = crash_pc {
        let message = format_args!("  the VM crashed at {pc:#x}, marked =>");
        lines.push(Text::from_styled(Style::Error, message));
    }
    let mut text = Text::new();
    for part in lines.iter().flat_map(|it| wrap_line(it, listing.max_width.unwrap_or(usize::MAX))) {
        text.append(&part).end_line();
    }
    let tree = render_inlining_tree(method, 2);
    if !tree.is_empty() {
        text.end_line().push_styled(Style::Label, "inlined:").end_line();
        text.append(&truncate_lines(tree, listing.max_width));
    }
    let render_gutter = |instruction: &Instruction| {
        let mut gutter = match has_crashed(instruction, crash_pc) {
            true => Text::from_styled(Style::Error, "=>"),
            false => Text::from_plain("  "),
        };
        gutter.append(&listing.render_share_column(instruction.get_range()));
        gutter
    };
    text.end_line().append(&listing.render_excerpt(method.code.get_range(), render_gutter));
    text.append(&render_constants(listing));
    text
}

/// `c2, id 24, tier 4, 792 bytes, frame of 80 bytes, 6 safepoints`.
pub fn format_summary(method: &Method) -> String {
    let header = &method.header;
    let parts = [
        Some(format_version(header)),
        header.tier.map(|tier| format!("tier {tier}")),
        Some(format!("{} bytes", get_code_size(header))),
        method.frame_size.map(|size| format!("frame of {size} bytes")),
        Some(format_count_with_noun(method.safepoints.len(), "safepoint")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// `41.20% of the CPU time (1320 ms), 38.00% in the loop at L10`, if the method has samples.
pub fn format_time(listing: &AnnotatedListing) -> Option<String> {
    let share = listing.compute_method_share()?;
    let hottest_loop = listing.find_hottest_loop().map_or_default(|it| {
        let (percentage, label) = (it.share.format_percentage(), listing.format_target(it.header));
        format!(", {percentage} in the loop at {label}")
    });
    Some(format!("{}{hottest_loop}", share.describe()))
}

/// The type and location of each parameter. An OSR method takes a buffer instead, and has none.
pub fn format_parameters(method: &Method) -> Option<String> {
    let is_osr = method.header.osr_bci.is_some();
    let types = method.get_parameters().filter(|types| !types.is_empty() && !is_osr)?;
    let locations = method.abi.get_java_convention().assign_locations(&types);
    let format_parameter = |(java_type, location)| match location {
        Location::Stack(offset) => format!("{java_type} in the caller's [{offset}]"),
        _ => format!("{java_type} in {location}"),
    };
    let parameters: Vec<_> = types.iter().zip(locations).map(format_parameter).collect();
    Some(format!("takes {}", parameters.join(", ")))
}

pub fn has_crashed(instruction: &Instruction, crash_pc: Option<Address>) -> bool {
    crash_pc.is_some_and(|pc| instruction.get_range().contains(&pc))
}

/// The constant section as 64-bit words, with the label of each jump table entry.
pub fn render_constants(listing: &AnnotatedListing) -> Text {
    let section = &listing.method.constants;
    let mut text = Text::new();
    if !section.bytes.is_empty() {
        text.push_styled(Style::Label, "constants:").end_line();
    }
    for (address, bytes) in section.get_range().step_by(8).zip(section.bytes.chunks(8)) {
        text.push_styled(Style::Faint, format_args!("  {address:#x}  "));
        text.push_styled(Style::Number, format_args!("0x{}", format_hex(bytes.iter().rev())));
        if let Some(label) = section.read_word(address).and_then(|word| listing.find_label(word)) {
            text.push_styled(Style::Faint, " ; jump to ").push_styled(Style::Label, label);
        }
        text.end_line();
    }
    text
}

fn format_hex<'a>(bytes: impl IntoIterator<Item = &'a u8>) -> String {
    bytes.into_iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn render_json(file: &str, listing: &AnnotatedListing, crash_pc: Option<Address>) -> Value {
    let (method, instructions) = (listing.method, listing.code.instructions.iter());
    let mut fields = render_header_json(file, &method.header);
    fields["frame_size"] = method.frame_size.into();
    fields["defect"] = method.unusable_reason.clone().into();
    if let Some(share) = listing.compute_method_share() {
        share.add_json_fields(&mut fields);
    }
    if let Some(hottest) = listing.find_hottest_loop() {
        let ranges =
            hottest.ranges.iter().map(|range| [range.start, range.end].map(format_address));
        fields["hottest_loop"] =
            json!({"header": format_address(hottest.header), "ranges": ranges.collect::<Vec<_>>()});
        hottest.share.add_json_fields(&mut fields["hottest_loop"]);
    }
    fields["inlined"] = json!(list_inlined_calls(method));
    fields["constants"] = json!({
        "address": format_address(method.constants.start),
        "bytes": format_hex(&method.constants.bytes),
    });
    fields["instructions"] = instructions
        .map(|instruction| render_instruction_json(listing, instruction, crash_pc))
        .collect();
    fields
}

/// Omits empty fields, since most instructions have no optional one.
fn render_instruction_json(
    listing: &AnnotatedListing,
    instruction: &Instruction,
    crash_pc: Option<Address>,
) -> Value {
    let pc = instruction.pc;
    let bytes = listing.method.code.get(pc, instruction.length.into()).unwrap_or_default();
    let remarks = listing.list_remarks(instruction);
    let share = listing.compute_share(instruction.get_range()).filter(|it| it.microseconds > 0);
    let fields = [
        ("pc", Some(format_address(pc).into())),
        ("label", listing.find_label(pc).map(Value::from)),
        ("bytes", Some(format_hex(bytes).into())),
        ("text", Some(listing.format_instruction(pc).to_string().into())),
        ("share", share.map(|share| share.get_fraction().into())),
        ("remarks", (!remarks.is_empty()).then(|| remarks.into())),
        ("safepoint", listing.find_safepoint(pc).map(render_safepoint_json)),
        ("scope", listing.find_scope(pc).map(render_scope_json)),
        ("crashed", has_crashed(instruction, crash_pc).then_some(true.into())),
    ];
    fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn render_safepoint_json(safepoint: &Safepoint) -> Value {
    let map: Vec<String> = safepoint.map.iter().map(ToString::to_string).collect();
    let frames = safepoint.values.as_ref().map(|values| values.frames.iter());
    let values: Option<Vec<_>> = frames.map(|frames| frames.map(format_frame_values).collect());
    json!({"pc": format_address(safepoint.pc), "map": map, "values": values})
}

fn render_scope_json(scope: &ScopeDesc) -> Value {
    json!({"bytecode": scope.bytecode, "reexecute": scope.reexecute, "frames": scope.frames})
}
