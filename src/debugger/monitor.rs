//! The `monitor` commands, which show what GDB has no concept of.

use crate::analysis::{scopes, source_positions::PositionFinder};
use crate::model::{EntryKind, JavaType, Location};
use crate::replay::{PausedCall, Replay};
use crate::report::listing::Annotator;
use crate::report::text::{Style, Text};
use crate::report::{self, header::format_version};
use crate::vm::hierarchy::iter_instance_fields;

const HELP: [&str; 4] = [
    "monitor oopmap        the oop map of this instruction, with the values that it lists",
    "monitor scope         the bytecode, the inlined methods and the locals of this instruction",
    "monitor object WHERE  the object at an address, or in a register or a slot such as [16]",
    "monitor result        how the call ends",
];
const OUTSIDE_METHODS: &str = "the pc is not in a compiled method";

pub struct Monitor<'a> {
    pub annotator: &'a Annotator,
    /// The result of the call, unless GDB changes its state.
    pub replay: &'a Replay,
}

impl Monitor<'_> {
    pub fn run_command(&self, call: &mut PausedCall, command: &str) -> Text {
        let result = match command.split_whitespace().collect::<Vec<_>>()[..] {
            ["oopmap"] => render_oop_map(call),
            ["scope"] => self.render_scope(call),
            ["object", operand] => render_object(call, operand),
            ["result"] => Ok(self.render_result(call)),
            _ => Ok(HELP
                .iter()
                .fold(Text::new(), |mut text, line| std::mem::take(text.push_line(line)))),
        };
        result.unwrap_or_else(|message| std::mem::take(Text::new().push_line(message)))
    }

    fn render_result(&self, call: &mut PausedCall) -> Text {
        let replay = call.build_edited_replay().unwrap_or_else(|| self.replay.clone());
        report::replay::render_text(
            &call.get_machine().get_method(0).method.header,
            None,
            &[replay],
        )
    }

    fn render_scope(&self, call: &PausedCall) -> Result<Text, String> {
        let machine = call.get_machine();
        let site = machine.code.find_site(machine.engine.get_pc()).ok_or(OUTSIDE_METHODS)?;
        let decoded = machine.get_method(site.method_index);
        let (header, index) =
            (&decoded.method.header, decoded.code.find_index(site.pc).ok_or(OUTSIDE_METHODS)?);
        let mut text = Text::from_plain(format_args!(
            "{} ({}), in the input:",
            header.name,
            format_version(header)
        ));
        let listing = self.annotator.annotate(&decoded.method, machine.process);
        text.end_line().append(&listing.render_excerpt(site.pc..site.pc + 1, |_| Text::new()));
        if listing.find_scope(site.pc).is_none()
            && let Some(position) = PositionFinder::new(decoded).find_position(index, None)
        {
            for (depth, frame) in position.scope.frames.iter().enumerate() {
                let label = if depth > 0 {
                    "inlined in"
                } else if position.is_exact {
                    "at"
                } else {
                    "near"
                };
                text.push_line(format_args!("{label} {frame}"));
            }
        }
        Ok(text)
    }
}

fn render_oop_map(call: &mut PausedCall) -> Result<Text, String> {
    let machine = call.get_machine();
    let site = machine.code.find_site(machine.engine.get_pc()).ok_or(OUTSIDE_METHODS)?;
    let (loaded, mut text) = (&machine.code.methods[site.method_index], Text::new());
    let decoded = loaded.decoded.clone();
    let (method, code) = (&decoded.method, &decoded.code);
    // A call's map also holds at its return address, where `finish` stops.
    let Some(safepoint) =
        scopes::find_safepoint(method, code, site.pc).or(method.find_safepoint(site.pc))
    else {
        let next = method.safepoints.iter().find(|safepoint| safepoint.pc > site.pc);
        let next =
            next.map(|it| loaded.to_relocated(scopes::get_safepoint_instruction_pc(code, it.pc)));
        let hint = next.map_or_default(|pc| format!("; the next by address is at {pc:#x}"));
        return Err(format!("this instruction is no safepoint{hint}"));
    };
    text.push_line(format_args!("the oop map at {:#x} of the input:", safepoint.pc));
    if safepoint.map.is_empty() {
        text.push_line("  no entries");
    }
    for entry in &safepoint.map {
        let machine = call.get_machine();
        let bits = machine.read_location(entry.location).map_err(|stop| stop.to_string())?;
        let address = match entry.kind {
            EntryKind::NarrowOop => machine.layout.oops.decode(bits & u64::from(u32::MAX)),
            _ => bits,
        };
        text.push_styled(Style::Map, format_args!("  {entry}"))
            .push_plain(format_args!("  {address:#x}"));
        let class = call.find_class(address);
        match (entry.kind, class) {
            (EntryKind::Derived { .. }, _) => text.end_line(),
            _ if address == 0 => text.push_line(", null"),
            (_, Some(class)) => text.push_line(format_args!(", {class}")),
            (_, None) => text.push_line(", which is no object"),
        };
    }
    Ok(text)
}

/// The C type with which GDB reads a field of `java_type`.
fn get_c_type(java_type: &JavaType, reference_size: u64) -> &'static str {
    match (java_type, java_type.primitive_size().unwrap_or(reference_size)) {
        (JavaType::Float, _) => "float",
        (JavaType::Double, _) => "double",
        (JavaType::Char, _) => "unsigned short",
        (JavaType::Int, _) => "int",
        (_, 1) => "signed char",
        (_, 2) => "short",
        (_, 4) => "unsigned",
        _ => "long",
    }
}

fn render_object(call: &mut PausedCall, operand: &str) -> Result<Text, String> {
    let address =
        operand.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    let bits = match (address, operand.trim_start_matches('$').parse::<Location>()) {
        (Some(address), _) => address,
        (_, Ok(location)) => {
            call.get_machine().read_location(location).map_err(|stop| stop.to_string())?
        }
        (_, Err(error)) => return Err(format!("{error}, nor a hexadecimal address")),
    };
    // A slot that holds a compressed oop has other data in its high half.
    let oops = call.get_machine().layout.oops;
    let mut readings = [bits, oops.decode(bits & u64::from(u32::MAX))].into_iter();
    let (object, class) = (readings.find_map(|address| Some((address, call.find_class(address)?))))
        .ok_or_else(|| format!("{bits:#x} refers to no object"))?;
    let mut text = Text::from_plain(format_args!("{class} at {object:#x}: "));
    match call.read_object(object) {
        Ok(value) => text.push_line(value),
        Err(stop) => text.push_line(stop),
    };
    let machine = call.get_machine();
    let mut push_expression = |name: &str, java_type, address: u64| {
        text.push_line(format_args!(
            "  {name}: *({} *) {address:#x}",
            get_c_type(java_type, oops.get_width())
        ));
    };
    if let Some(element) = class.element() {
        push_expression("[0]", element, machine.get_element_address(object, element, 0));
    }
    for (field, offset) in iter_instance_fields(&machine.model.classes, &class.to_string()) {
        push_expression(&field.name, &field.field_type, object + offset);
    }
    Ok(text)
}
