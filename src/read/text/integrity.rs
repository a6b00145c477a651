//! Detects malformed methods whose lines are individually valid.

use super::body::MethodText;

use super::nmethod_header::Sections;
use super::{entries, errors, values};
use crate::arch::idioms;
use crate::ir::{Code, ControlFlow, Opcode};
use crate::model::*;
use crate::runtime::{self, Group};

/// Checks the comments against each other, and against the method's `header`.
pub fn check_comments(body: &mut MethodText, header: &Header) {
    if !matches!(header.compiler, Compiler::C1 | Compiler::C2) {
        return;
    }
    // Every safepoint has a scope, whose flags say what a call returns.
    let has_scopes = body.comment_groups.iter().any(|group| group.scope.is_some());
    let mut safepoints = body.comment_groups.iter().filter(|group| !group.maps.is_empty());
    if let Some(group) =
        safepoints.find(|group| group.has_lost_scope || has_scopes && group.scope.is_none())
    {
        body.record_error(group.line, "the scope of the oop map is missing or damaged");
    }
    // A -XX:+PrintCompilation line can complete an interrupted header with another method's name.
    let declared = body
        .signature_lines
        .iter()
        .find_map(|line| values::parse_method(line.text.strip_prefix("# ")?));
    let scope = body
        .comment_groups
        .iter()
        .find_map(|group| group.scope.as_ref().filter(|_| !group.has_lost_scope));
    let outermost =
        scope.and_then(|scope| scope.frames.last()).map(|frame| frame.method.to_string());
    let names: Vec<String> =
        declared.map(|it| it.get_qualified_name()).into_iter().chain(outermost).collect();
    if !names.is_empty() && !names.iter().any(|name| values::is_same_name(name, &header.name)) {
        body.record_error(
            header.line.unwrap_or_default(),
            format!("the code is that of {}", names[0]),
        );
    }
}

/// Checks the decoded `method`. `has_header_line` is false if its compiler was inferred from its
/// code.
pub fn check_method(
    method: &Method,
    code: &Code,
    body: &mut MethodText,
    sections: &Sections,
    has_header_line: bool,
) {
    let line = method.header.line.unwrap_or_default();
    let printed = method.constants.get_range();
    if !printed.is_empty() && sections.constants.as_ref().is_some_and(|stated| *stated != printed) {
        body.record_error(line, "lines of the constant pool are missing");
    }
    if method.header.compiler == Compiler::Native {
        return;
    }
    if sections.main.is_none() && method.entries.deopt_handler.is_none() {
        body.record_error(body.last_line, "the code is cut off before its deoptimization handler");
    }
    if let Some(error) = entries::find_label_error(body) {
        body.record_error(line, error);
    }
    let handler = method.entries.deopt_handler.and_then(|pc| code.find_instruction(pc));
    if !has_header_line
        && handler.is_some_and(|it| it.is_call() != (method.header.compiler == Compiler::C2))
    {
        body.record_error(
            line,
            "the deoptimization handler is damaged, so the compiler is unknown",
        );
    }
    if !method.entries.has_value_convention
        && body.find_label("Entry Point") > body.find_label("Verified Entry Point")
    {
        body.record_error(line, "the label of the entry point follows that of the verified one");
    }
    if !has_header_line && method.header.osr_bci.is_some() && method.frame_size.is_some() {
        body.record_error(line, "the line of the frame size is damaged");
    }
    let declared_count = method.header.descriptor.as_ref().map(|it| it.parameters.len());
    let printed_count =
        body.signature_lines.iter().filter(|it| it.text.starts_with("# parm")).count();
    if !method.entries.has_value_convention && declared_count.is_some_and(|it| it < printed_count) {
        body.record_error(line, "the signature has more parameters than the descriptor");
    }
    if let Some(row) =
        method.relocations.rows.iter().find(|row| !matches_instruction(method, row, code))
    {
        body.record_error(
            line,
            format!("the comment at {:#x} does not fit its instruction", row.pc),
        );
    }
    if let Some(name) = find_corrupted_call_name(method, code) {
        body.record_error(
            line,
            format!("the call name `{name}` is unknown, or has other output in it"),
        );
    }
    let architecture = method.abi.get_architecture();
    // The last instruction may be cut short by padding.
    let inner = code.instructions.raw.split_last().map_or(&[][..], |parts| parts.1);
    if let Some(invalid) = inner.iter().find(|instruction| instruction.flow == ControlFlow::Invalid)
    {
        body.record_error(
            line,
            format!("the bytes at {:#x} are not {architecture} code", invalid.pc),
        );
    }
    let mut locations = method.safepoints.iter().flat_map(Safepoint::iter_locations);
    if let Some(location) = locations.find(|&it| !architecture.get_registers().has_location(it)) {
        body.record_error(line, format!("`{location}` is not a register of {architecture}"));
    }
    if let Some(pc) =
        (!body.rows.is_empty()).then(|| find_padded_instruction(method, code)).flatten()
    {
        body.record_error(line, format!("lines are missing after the instruction at {pc:#x}"));
    }
    if method.relocations.rows.is_empty() && method.safepoints.is_empty() {
        body.record_error(line, errors::NO_COMMENTS);
    }
}

/// Returns an instruction that was assembled with a 32-bit zero displacement to fill a gap. Only
/// C1's patching stubs contain that encoding.
fn find_padded_instruction(method: &Method, code: &Code) -> Option<Address> {
    let is_template =
        |pc: &Address| code.patch_sites.iter().any(|it| (it.copy..it.call).contains(pc));
    let padded = code
        .instructions
        .iter()
        .filter(|it| idioms::has_displacement_placeholder(&method.code, it));
    padded.map(|instruction| instruction.pc).find(|pc| !is_template(pc))
}

/// Whether a poll or Java call `relocation` is at an instruction of that kind.
fn matches_instruction(method: &Method, relocation: &Relocation, code: &Code) -> bool {
    code.find_instruction(relocation.pc).is_none_or(|instruction| match relocation.kind {
        // JDK 8 also relocates the load of a far polling page's address.
        RelocationKind::Poll => {
            method.get_instruction_set().is_poll(instruction)
                || instruction
                    .match_op(Opcode::Move)
                    .or(instruction.match_op(Opcode::Address))
                    .is_some()
        }
        RelocationKind::JavaCall(_) => instruction.is_call(),
        _ => true,
    })
}

/// Returns a call name without an oop map that becomes a compiler runtime routine's name if a
/// substring is removed. Such a routine may clobber registers or never return, unlike the leaf
/// function that an unknown name is taken for.
fn find_corrupted_call_name<'a>(method: &'a Method, code: &Code) -> Option<&'a str> {
    const MAX_NAME_LENGTH: usize = 200;
    let is_compiler_routine = |name: &str| {
        let is_blob = name.ends_with("Blob");
        (is_blob || matches!(runtime::parse_name(name).0, Group::C1 | Group::C2 | Group::Shared))
            && runtime::lookup(name).is_some()
    };
    let has_insertion = |name: &str| {
        let cuts = || (0..=name.len()).filter(|&cut| name.is_char_boundary(cut));
        let mut ranges = cuts()
            .flat_map(|start| cuts().filter(move |&end| end > start).map(move |end| (start, end)));
        name.len() > MAX_NAME_LENGTH
            || ranges
                .any(|(start, end)| is_compiler_routine(&[&name[..start], &name[end..]].concat()))
    };
    // These are often missing from the table, and trying each cut is slow.
    let is_leaf = |name: &str| {
        name.starts_with("Stub") || name.contains("Runtime::") || name.ends_with("(stub gen)")
    };
    method.relocations.rows.iter().find_map(|row| {
        let RelocationKind::RuntimeCall(Some(name)) = &row.kind else { return None };
        let has_map = || {
            code.find_instruction(row.pc)
                .is_some_and(|it| method.find_safepoint(it.get_next_pc()).is_some())
        };
        (!has_map() && !is_leaf(name) && runtime::lookup(name).is_none() && has_insertion(name))
            .then_some(name.as_str())
    })
}
