//! Expands physical frames into source frames.

use super::explanation::{CrashFrame, CrashThread, FrameKind, FrameReference};
use super::methods::{CrashInput, StackMethods};
use crate::analysis::source_positions::{PositionFinder, get_field_name, parse_field_name};
use crate::analysis::{DecodedMethod, calls::Callee, scopes};
use crate::model::{Address, FrameCode, MachineFrame, OopSlot, Pointee, SourceFrame};
use crate::read::classes::bytecode::find_line_number;
use std::sync::Arc;

/// `field_name` is the field that the faulting instruction accesses.
pub fn describe_threads(
    input: &CrashInput,
    methods: &StackMethods,
    field_name: Option<&str>,
) -> Vec<CrashThread> {
    let mut threads = Vec::new();
    for thread in &input.crash.threads {
        let mut frames = Vec::new();
        let skipped_count = match threads.is_empty() && input.crash.pc.is_none() {
            true => count_reporting_frames(&thread.frames),
            false => 0,
        };
        for frame in &thread.frames[skipped_count..] {
            let described = describe_frame(input, frame);
            match (methods.find_method(frame), frame.pc) {
                (Some((index, decoded)), Some(pc)) => {
                    let physical = CrashFrame { method_index: Some(index), ..described };
                    let field_name = field_name.filter(|_| threads.is_empty() && frames.is_empty());
                    // A stack that starts at its last Java frame has a return address there too.
                    let is_interrupted = frames.is_empty()
                        && (input.crash.pc == Some(pc)
                            || decoded.method.find_safepoint(pc).is_none());
                    frames.extend(expand_frame(
                        input,
                        physical,
                        decoded,
                        pc,
                        is_interrupted,
                        field_name,
                    ));
                }
                _ => frames.push(described),
            }
        }
        threads.push(CrashThread { id: thread.id, kind: thread.kind, frames });
    }
    threads
}

/// The number of frames through which the VM reported an error that was not a signal.
fn count_reporting_frames(frames: &[MachineFrame]) -> usize {
    let is_reporting = |frame: &MachineFrame| {
        let symbol = frame.code.get_symbol().filter(|_| frame.code.is_in_vm());
        symbol.is_some_and(|it| it.starts_with("VMError::") || it.starts_with("report_"))
    };
    frames.iter().rposition(is_reporting).map_or(0, |index| index + 1)
}

fn describe_frame(input: &CrashInput, frame: &MachineFrame) -> CrashFrame {
    let references = frame.slots.iter().map(describe_reference).collect();
    let common = CrashFrame { pc: frame.pc, references, ..CrashFrame::default() };
    match frame.code.clone() {
        FrameCode::Compiled { name, id, compiler, .. } => {
            CrashFrame { kind: FrameKind::Compiled, name, id, compiler: Some(compiler), ..common }
        }
        FrameCode::Interpreted(position) => CrashFrame {
            kind: FrameKind::Interpreted,
            name: position.method.to_string(),
            bci: Some(position.bci),
            line: position.line.or_else(|| find_line(input, &position)),
            ..common
        },
        FrameCode::Stub(name) => CrashFrame { kind: FrameKind::Stub, name, ..common },
        FrameCode::Native { library, symbol } => {
            let kind = if frame.code.is_in_vm() { FrameKind::Vm } else { FrameKind::Native };
            CrashFrame { kind, name: symbol.unwrap_or_default(), library, ..common }
        }
    }
}

/// Each bytecode of the overloads of `method` in the class files, with its position.
fn list_bytecodes(input: &CrashInput, method: &Arc<str>) -> Vec<(String, SourceFrame)> {
    let (holder, name) = method.rsplit_once("::").unwrap_or_default();
    let Ok(Some(class)) = input.class_path.find_class(holder) else { return Vec::new() };
    let bodies = class.class.methods.iter().zip(&class.bodies);
    let overloads =
        bodies.filter(|(declared, body)| declared.name == name && body.has_bytecode_indexes);
    let bytecodes = overloads.flat_map(|(_, body)| {
        body.instructions.iter().map(|instruction| {
            let (bci, method) = (instruction.position, method.clone());
            let line = find_line_number(&body.lines, bci);
            (instruction.text.to_string(), SourceFrame { method, bci, line })
        })
    });
    bytecodes.collect()
}

/// The first of `positions`, if all are on one line.
fn find_common_position(mut positions: impl Iterator<Item = SourceFrame>) -> Option<SourceFrame> {
    let first = positions.next()?;
    positions.all(|position| position.line == first.line).then_some(first)
}

/// The line that the class files give for `position`.
fn find_line(input: &CrashInput, position: &SourceFrame) -> Option<u32> {
    let bytecodes = list_bytecodes(input, &position.method).into_iter().map(|(_, it)| it);
    find_common_position(bytecodes.filter(|it| it.bci == position.bci))?.line
}

/// `frames`, moved to the only line of the innermost possible method that accesses `field_name`.
fn move_to_field_access(
    input: &CrashInput,
    frames: &[SourceFrame],
    field_name: &str,
) -> Option<Vec<SourceFrame>> {
    frames.iter().enumerate().find_map(|(depth, frame)| {
        let recorded = input.crash.field_accesses.iter();
        let recorded =
            recorded.filter(|(name, it)| name == field_name && it.method == frame.method);
        let declared = list_bytecodes(input, &frame.method).into_iter();
        let declared = declared.filter(|(text, _)| parse_field_name(text) == Some(field_name));
        let access = find_common_position(recorded.cloned().chain(declared).map(|(_, it)| it))?;
        Some([&[access], &frames[depth + 1..]].concat())
    })
}

fn describe_reference(slot: &OopSlot) -> FrameReference {
    FrameReference {
        location: slot.entry.location,
        address: slot.address,
        class: if let Pointee::Object(class) = &slot.pointee {
            Some(class.to_string())
        } else {
            None
        },
        is_invalid: (slot.pointee != Pointee::Unknown).then(|| slot.pointee.is_bad()),
    }
}

/// The methods that are inlined at `pc`, and then `physical` itself.
fn expand_frame(
    input: &CrashInput,
    mut physical: CrashFrame,
    decoded: &DecodedMethod,
    pc: Address,
    is_interrupted: bool,
    field_name: Option<&str>,
) -> Vec<CrashFrame> {
    let code = &decoded.code;
    let instruction_pc =
        if is_interrupted { pc } else { scopes::get_safepoint_instruction_pc(code, pc) };
    let Some(index) = code.find_index(instruction_pc) else { return vec![physical] };
    if instruction_pc != pc {
        physical.routine =
            decoded.find_call_site(instruction_pc).and_then(|site| match &site.callee {
                Callee::Runtime(routine) => Some(routine.name.to_owned()),
                Callee::Unknown(name) => name.clone(),
                Callee::Java(_) => None,
            });
        physical.call = Some((
            instruction_pc,
            decoded
                .method
                .get_instruction_set()
                .format_instruction(&decoded.method.code, instruction_pc),
        ));
    }
    let Some(position) = PositionFinder::new(decoded).find_position(index, field_name) else {
        return vec![physical];
    };
    let is_other_field =
        |name: &&str| !position.is_exact && get_field_name(position.scope) != Some(name);
    let moved = field_name
        .filter(is_other_field)
        .and_then(|name| move_to_field_access(input, &position.scope.frames, name));
    let Some((outermost, inlined)) = moved.as_ref().unwrap_or(&position.scope.frames).split_last()
    else {
        return vec![physical];
    };
    physical.is_nearest = !position.is_exact;
    let describe_inlined = |source: &SourceFrame| CrashFrame {
        kind: FrameKind::Inlined,
        name: source.method.to_string(),
        bci: Some(source.bci),
        line: source.line,
        call: None,
        routine: None,
        references: Vec::new(),
        ..physical.clone()
    };
    let mut frames: Vec<_> = inlined.iter().map(describe_inlined).collect();
    frames.push(CrashFrame { bci: Some(outermost.bci), line: outermost.line, ..physical });
    frames
}
