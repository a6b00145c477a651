//! Builds one `Method` from its block of text.

use super::body::MethodText;
use super::comment_pcs::{CommentResolver, WINDOW_SIZE};
use super::lines::{count_lines, iter_lines};
use super::nmethod_header::{Platform, Sections};
use super::tables::{self, Tables};
use super::{
    deinterleave, entries, errors, index::IndexEntry, integrity, relocation_recovery, rows,
};
use crate::arch::{self, assembler::HALT_BYTE};
use crate::ir::Code;
use crate::model::*;
use crate::read::{ReadError, limits};
use rustc_hash::FxHashMap;
use std::mem::{discriminant, take};

/// Parses `text` without using other methods. [`relocation_recovery`] adds the hidden relocations
/// afterward.
pub fn read_method(
    text: &str,
    header: &Header,
    entry: &IndexEntry,
    abi: Option<Abi>,
) -> Result<(Method, Code), ReadError> {
    let parsed = parse_method(text, header, entry, abi, None)?;
    let reason = parsed.method.unusable_reason.as_ref();
    let is_desynchronized = reason.is_some_and(|message| message.ends_with(errors::DESYNCHRONIZED));
    let needs_repair = parsed.has_interleaved_output || reason.is_some();
    if entry.unusable_reason.is_some() || is_desynchronized || !needs_repair {
        return Ok((parsed.method, parsed.code));
    }
    let repaired = deinterleave::repair_lines(text, header.code.end, parsed.is_hex);
    let ambiguous_line = repaired.ambiguous_line.map(|index| entry.block.line + index as u64);
    let parsed = parse_method(&repaired.text, header, entry, abi, ambiguous_line)?;
    Ok((parsed.method, parsed.code))
}

struct ParsedMethod {
    method: Method,
    code: Code,
    has_interleaved_output: bool,
    is_hex: bool,
}

/// `ambiguous_line` is a line that parses, but that other output may have changed.
fn parse_method(
    text: &str,
    header: &Header,
    entry: &IndexEntry,
    abi: Option<Abi>,
    ambiguous_line: Option<u64>,
) -> Result<ParsedMethod, ReadError> {
    let (text, map_list) = text.split_at(tables::find_inline_map_list(text).unwrap_or(text.len()));
    let map_list_line = || entry.block.line + count_lines(text.as_bytes());
    let map_list = (!map_list.is_empty()).then(|| iter_lines(map_list, map_list_line()));
    let mut lines = iter_lines(text, entry.block.line).peekable();
    let sections = Sections::parse(lines.clone());
    let mut body = MethodText::parse(&mut lines, header.code.end);
    if let Some(line) = ambiguous_line {
        body.record_error(line, errors::INTERLEAVED);
    }
    let (is_hex, instruction_set) =
        (body.is_hex(), arch::get_instruction_set(abi.unwrap_or_default()));
    if abi == Some(Abi::HotSpotAArch64) && !is_hex && !body.rows.is_empty() {
        return Err(ReadError::at_line(entry.block.line, errors::AARCH64_DISASSEMBLY));
    }
    let table_lines = lines.chain(map_list.into_iter().flatten());
    let tables = Tables::parse(table_lines, header.code.start, &mut body);
    integrity::check_comments(&mut body, header);

    let (mut segment, first_gap) = build_code(&mut body, header, entry)?;
    let verified =
        body.find_label("Verified Entry Point").filter(|_| header.compiler != Compiler::Native);
    if verified.is_some_and(|entry| !instruction_set.repair_entry(&mut segment, entry)) {
        let cause = "its entry was overwritten before it was printed; -Xbatch avoids that";
        body.record_error(entry.block.line, cause);
    }
    let code = instruction_set.decode_code(&segment);

    let mut method = Method {
        header: header.clone(),
        abi: abi.unwrap_or_default(),
        is_static: None,
        code: segment,
        constants: take(&mut body.constants),
        entries: EntryPoints::default(),
        frame_size: body.frame_size,
        relocations: Table::default(),
        safepoints: Vec::new(),
        pc_descs: Vec::new(),
        handlers: sections.has_no_handler_table.then(Vec::new),
        implicit_exceptions: Table {
            rows: Vec::new(),
            is_complete: sections.has_no_null_check_table
                || instruction_set.get_instruction_size() == Some(WINDOW_SIZE)
                || !body.rows.is_empty() && !body.was_desynchronized,
        },
        ..Method::default()
    };
    entries::find_entry_points(
        &mut method,
        &code,
        &body,
        sections.stubs.as_ref().map(|stubs| stubs.start),
    );
    method.is_static = method.is_static.or(entry.is_static);
    let abi = abi.or_else(|| find_printed_abi(&body));
    method.abi = abi.or_else(|| entries::infer_abi(&method, &code)).unwrap_or_default();
    resolve_comments(&mut method, &code, &mut body, &tables);
    apply_tables(&mut method, &mut body, tables);
    integrity::check_method(&method, &code, &mut body, &sections, entry.has_id);
    let error = body.first_error.map(|(line, message)| format!("line {line}: {message}"));
    // An undecodable instruction also makes its maps and the code after it appear malformed.
    let is_complete = first_gap.is_none() && method.code.get_range() == header.code;
    let error = instruction_set
        .find_unsupported_extension(&method.code, &code)
        .filter(|_| is_complete && is_hex)
        .or(error);
    method.unusable_reason = match (entry.unusable_reason, first_gap) {
        (Some(reason), Some(pc)) => {
            Some(format!("{reason}. The text at {pc:#x} could not be read, and is shown as `hlt`"))
        }
        (reason, _) => reason.map(str::to_owned).or(error),
    };
    Ok(ParsedMethod { method, code, has_interleaved_output: body.has_interleaved_output, is_hex })
}

/// Returns the code, with `hlt` for missing lines, and the address of the first gap.
fn build_code(
    body: &mut MethodText,
    header: &Header,
    entry: &IndexEntry,
) -> Result<(Segment, Option<Address>), ReadError> {
    let range = &header.code;
    if range.end - range.start > limits::MAX_CODE_SIZE {
        return Err(ReadError::at_line(entry.block.line, limits::CODE_TOO_LARGE));
    }
    if body.is_hex()
        && let Some(row) = take(&mut body.rows).first()
    {
        body.record_error(row.line, "the line of bytes is damaged");
    }
    rows::assemble_rows(body, range);
    let mut segments = take(&mut body.segments);
    if segments.len() == 1 && segments[0].get_range() == *range {
        return Ok((segments.remove(0), None));
    }
    let (Some(first), Some(last)) = (segments.first(), segments.last()) else {
        return Err(ReadError::at_line(
            entry.block.line,
            format!("{} is cut off before its code", header.name),
        ));
    };
    if first.start != range.start {
        body.record_error(
            entry.block.line,
            format!("the code's first lines are missing: it starts at {:#x}", range.start),
        );
    }
    if last.get_range().end != range.end {
        // Truncation also causes a parse error on the last line.
        body.first_error.take_if(|(line, _)| *line > body.last_line);
        body.record_error(
            body.last_line,
            format!("the code is cut off: it should go on to {:#x}", range.end),
        );
    }
    let end = segments
        .iter()
        .map(|segment| segment.get_range().end)
        .filter(|&end| end <= range.end)
        .max();
    let mut bytes = vec![HALT_BYTE; end.unwrap_or(0).saturating_sub(range.start) as usize];
    for segment in &segments {
        let offset = segment.start.checked_sub(range.start).map(|offset| offset as usize);
        if let Some(destination) =
            offset.and_then(|offset| bytes.get_mut(offset..)?.get_mut(..segment.bytes.len()))
        {
            destination.copy_from_slice(&segment.bytes);
        }
    }
    let first_gap = (segments.len() > 1).then(|| segments[0].get_range().end);
    Ok((Segment { start: range.start, bytes }, first_gap))
}

/// Infers the ABI of x86-64 code from the first parameter list.
fn find_printed_abi(body: &MethodText) -> Option<Abi> {
    let lines = body.signature_lines.iter().skip_while(|line| line.text.starts_with("# {method}"));
    match Platform::infer_from_parameters(lines.copied())? {
        Platform::Supported(abi) if abi != Abi::HotSpotAArch64 => Some(abi),
        _ => None,
    }
}

fn resolve_comments(method: &mut Method, code: &Code, body: &mut MethodText, tables: &Tables) {
    let table_pcs: Vec<Address> = tables.maps.iter().map(|map| map.pc).collect();
    let (has_rows, end) = (!body.rows.is_empty(), method.code.get_range().end);
    let is_exact =
        has_rows || method.get_instruction_set().get_instruction_size() == Some(WINDOW_SIZE);
    let is_native = method.header.compiler == Compiler::Native;
    let mut resolver = CommentResolver { method, code, table_pcs: &table_pcs, is_exact };
    let mut hidden_pcs = Vec::new();
    for mut group in take(&mut body.comment_groups) {
        let (start, line) = (group.address, group.line);
        let (before, after) =
            body.rows.split_at(body.rows.partition_point(|row| row.address <= start));
        let next_row = after.first().map_or(end, |row| row.address);
        let window = start..if has_rows { next_row } else { start.saturating_add(WINDOW_SIZE) };
        // The operand names the stub, where the comment names only its blob.
        let is_named = matches!(&group.relocation, Some(RelocationKind::RuntimeCall(Some(name))) if name.starts_with("Stub::"));
        if let Some((_, name)) =
            before.last().filter(|_| !is_named).and_then(|row| rows::split_stub_name(row.text))
        {
            let name = name.split(" 0x").next().map(str::to_owned);
            group.relocation = Some(RelocationKind::RuntimeCall(name));
        }
        group.scope.take_if(|_| group.has_lost_scope);
        if group.may_hide_relocation {
            hidden_pcs.extend(window.clone().take(WINDOW_SIZE as usize));
        }
        match resolver.resolve(group, window) {
            Err(message) if !is_native => body.record_error(line, message),
            _ => {}
        }
    }
    method.relocations.rows.sort_by_key(|row| row.pc);
    method.implicit_exceptions.rows.sort_by_key(|row| row.pc);
    method.safepoints.sort_by_key(|safepoint| safepoint.pc);
    method.pc_descs.sort_by_key(|pc_desc| pc_desc.pc);
    relocation_recovery::propagate_constant_relocations(method, code, &hidden_pcs);
    complete_poll_scopes(method, code);
}

/// If an earlier scope in the window hid a poll's, copies the scope at the poll's end, which has
/// the same bytecode.
fn complete_poll_scopes(method: &mut Method, code: &Code) {
    let unscoped =
        method.safepoints.iter().filter(|safepoint| method.find_scope(safepoint.pc).is_none());
    let copied = unscoped.filter_map(|safepoint| {
        let scope = method.find_scope(code.find_instruction(safepoint.pc)?.get_next_pc())?;
        Some(PcDesc { pc: safepoint.pc, scope: ScopeDesc { reexecute: true, ..scope.clone() } })
    });
    let copied: Vec<PcDesc> = copied.collect();
    method.pc_descs.extend(copied);
    method.pc_descs.sort_by_key(|pc_desc| pc_desc.pc);
}

/// Merges `tables` into `method`. They are exact and complete, but only comments name calls and
/// bytecodes.
fn apply_tables(method: &mut Method, body: &mut MethodText, tables: Tables) {
    for table_map in &tables.maps {
        let is_equal = method
            .find_safepoint(table_map.pc)
            .is_some_and(|inline| *inline.map == *table_map.entries);
        if !is_equal && method.header.compiler != Compiler::Native {
            body.record_error(
                table_map.line,
                format!("the map for {:#x} differs from the one beside the code", table_map.pc),
            );
        }
    }
    let is_listed = |pc| tables.maps.binary_search_by_key(&pc, |map| map.pc).is_ok();
    if tables.scopes.is_some()
        && !tables.maps.is_empty()
        && let Some(unlisted) = method.safepoints.iter().find(|safepoint| !is_listed(safepoint.pc))
    {
        body.record_error(
            tables.maps[0].line,
            format!("the map at {:#x} is not in this list", unlisted.pc),
        );
    }
    if let Some(scopes) = tables.scopes {
        let get_bytecode = |pc_desc: &PcDesc| {
            Some((pc_desc.scope.frames.first()?.clone(), pc_desc.scope.bytecode.clone()))
        };
        let inline = take(&mut method.pc_descs);
        let bytecodes: FxHashMap<_, _> = inline.iter().filter_map(get_bytecode).collect();
        for (mut pc_desc, values) in scopes {
            let innermost = pc_desc.scope.frames.first();
            pc_desc.scope.bytecode = innermost.and_then(|frame| bytecodes.get(frame)?.clone());
            // The table has these flags too, as bits whose meaning depends on the JDK.
            if let Ok(index) = inline.binary_search_by_key(&pc_desc.pc, |it| it.pc) {
                pc_desc.scope.returns_oop = inline[index].scope.returns_oop;
                pc_desc.scope.returns_scalarized = inline[index].scope.returns_scalarized;
            }
            if let Ok(index) = method.safepoints.binary_search_by_key(&pc_desc.pc, |s| s.pc) {
                method.safepoints[index].values = values;
            }
            method.pc_descs.push(pc_desc);
        }
        method.pc_descs.sort_by_key(|pc_desc| pc_desc.pc);
    }
    if let Some(mut rows) = tables.relocations {
        for row in &mut rows {
            let inline = method.get_relocations(row.pc..row.pc.saturating_add(1)).iter();
            if let Some(inline) =
                { inline }.find(|r| discriminant(&r.kind) == discriminant(&row.kind))
            {
                row.kind = inline.kind.clone();
            }
        }
        let is_barrier = |row: &&Relocation| {
            matches!(row.kind, RelocationKind::Barrier(_) | RelocationKind::PatchableBarrier { .. })
        };
        rows.extend(method.relocations.rows.iter().filter(is_barrier).cloned());
        rows.sort_by_key(|row| row.pc);
        method.relocations = Table { rows, is_complete: true };
    }
    if let Some(mut rows) = tables.implicit_exceptions {
        rows.sort_by_key(|row| row.pc);
        method.implicit_exceptions = Table { rows, is_complete: true };
    }
    method.handlers = tables.handlers.or(method.handlers.take());
}
