//! Class files, parsed by `cafebabe`.

use super::bytecode::get_mnemonic;
use super::definition::{
    ClassDefinition, ExceptionTableEntry, Instruction, LocalType, LocalVariable, MethodBody,
    is_static,
};
use super::normalize::normalize;
use crate::model::{CatchType, Class, DeclaredMethod, Field, JavaType, MethodRef};
use cafebabe::attributes::{AttributeData, CodeData, StackMapEntry, VerificationType};
use cafebabe::constant_pool::{ConstantPoolItem, LiteralConstant};
use cafebabe::{ClassAccessFlags, FieldAccessFlags, FieldInfo, MethodInfo, bytecode::Opcode};

pub const MAGIC: &[u8] = b"\xca\xfe\xba\xbe";
/// From this version, the JVM requires stack map frames and forbids subroutines.
const FIRST_VERSION_WITH_FRAMES: u16 = 51;
const FIRST_VERSION_WITH_DYNAMIC_CONSTANTS: u16 = 55;
/// JDK 28's version.
const LATEST_VERSION: u16 = 72;
const PREVIEW_MINOR_VERSION: u16 = 0xffff;
/// The limit on the total number of locals in one method's expanded frames.
const MAX_FRAME_SLOTS: usize = 1 << 20;

pub fn parse_class_file(bytes: &[u8]) -> Result<ClassDefinition, String> {
    let major_version = bytes.get(6..8).map_or(0, |it| u16::from_be_bytes([it[0], it[1]]));
    let normalized =
        (major_version >= FIRST_VERSION_WITH_DYNAMIC_CONSTANTS).then(|| normalize(bytes)).flatten();
    let file = cafebabe::parse_class(normalized.as_deref().unwrap_or(bytes)).map_err(|error| {
        match major_version {
            ..=LATEST_VERSION => error.to_string(),
            _ => format!(
                "its version is {major_version}, and the latest known is {LATEST_VERSION}: {error}"
            ),
        }
    })?;
    let is_preview = file.minor_version == PREVIEW_MINOR_VERSION;
    let build_descriptor_error = || "a descriptor is malformed".to_owned();
    let methods: Vec<_> = file
        .methods
        .iter()
        .map(convert_method)
        .collect::<Option<_>>()
        .ok_or_else(build_descriptor_error)?;
    let has_frames = file.major_version >= FIRST_VERSION_WITH_FRAMES;
    let convert_body = |(info, method): (&MethodInfo, &DeclaredMethod)| {
        let code = info.attributes.iter().find_map(|attribute| match &attribute.data {
            AttributeData::Code(code) => Some(code),
            _ => None,
        });
        code.map_or_else(MethodBody::default, |code| {
            convert_code(code, has_frames.then_some(method))
        })
    };
    let bodies = file.methods.iter().zip(&methods).map(convert_body).collect();
    let class = Class {
        superclass: file.super_class.as_deref().map(convert_internal_name),
        interfaces: file.interfaces.iter().map(|name| convert_internal_name(name)).collect(),
        is_interface: file.access_flags.contains(ClassAccessFlags::INTERFACE),
        source_file: file.attributes.iter().find_map(|attribute| match &attribute.data {
            AttributeData::SourceFile(name) => Some(name.to_string()),
            _ => None,
        }),
        fields: file
            .fields
            .iter()
            .map(convert_field)
            .collect::<Option<_>>()
            .ok_or_else(build_descriptor_error)?,
        methods,
        loaded: None,
        is_final: file.access_flags.contains(ClassAccessFlags::FINAL),
        is_abstract: file.access_flags.contains(ClassAccessFlags::ABSTRACT),
    };
    let literals = file.constantpool_iter().filter_map(|item| match item {
        ConstantPoolItem::LiteralConstant(LiteralConstant::String(text)) => Some(text.into_owned()),
        _ => None,
    });
    let literals = literals.collect();
    Ok(ClassDefinition {
        name: convert_internal_name(&file.this_class),
        class,
        bodies,
        literals,
        is_preview,
    })
}

fn convert_internal_name(name: &str) -> String {
    let array = name.starts_with('[').then(|| JavaType::from_descriptor(name)).flatten();
    array.unwrap_or_else(|| JavaType::object(name)).to_string()
}

fn convert_field(info: &FieldInfo) -> Option<Field> {
    Some(Field {
        name: info.name.to_string(),
        field_type: JavaType::from_descriptor(&info.descriptor.to_string())?,
        is_static: info.access_flags.contains(FieldAccessFlags::STATIC),
        flags: info.access_flags.bits(),
        ..Field::default()
    })
}

fn convert_method(info: &MethodInfo) -> Option<DeclaredMethod> {
    let descriptor = info.descriptor.to_string().parse().ok()?;
    Some(DeclaredMethod {
        name: info.name.to_string(),
        descriptor,
        flags: info.access_flags.bits(),
    })
}

/// `verified_method` is `Some` if the JVM verifies `code` against its stack map frames.
fn convert_code(code: &CodeData, verified_method: Option<&DeclaredMethod>) -> MethodBody {
    let opcodes = code.bytecode.iter().flat_map(|bytecode| &bytecode.opcodes);
    let mut body = MethodBody {
        has_bytecode_indexes: true,
        instructions: opcodes
            .map(|(bci, opcode)| convert_instruction(code.code, *bci, opcode))
            .collect(),
        ..MethodBody::default()
    };
    body.exception_table.extend(code.exception_table.iter().map(|row| {
        ExceptionTableEntry {
            range: row.start_pc.into()..row.end_pc.into(),
            handler: row.handler_pc.into(),
            catches: row
                .catch_type
                .as_deref()
                .map_or(CatchType::Any, |name| CatchType::Class(convert_internal_name(name))),
        }
    }));
    let mut stack_map: &[StackMapEntry] = &[];
    for attribute in &code.attributes {
        match &attribute.data {
            AttributeData::LineNumberTable(rows) => {
                body.lines.extend(
                    rows.iter().map(|row| (i32::from(row.start_pc), u32::from(row.line_number))),
                );
            }
            AttributeData::LocalVariableTable(rows) => {
                body.variables.extend(rows.iter().filter_map(|row| {
                    let start = i32::from(row.start_pc);
                    let kind = LocalType::from_java_type(&JavaType::from_descriptor(
                        &row.descriptor.to_string(),
                    )?);
                    let range = start..start + i32::from(row.length);
                    Some(LocalVariable {
                        range,
                        index: row.index,
                        name: row.name.to_string(),
                        kind,
                    })
                }))
            }
            AttributeData::StackMapTable(entries) => stack_map = entries,
            _ => {}
        }
    }
    body.frames =
        verified_method.and_then(|method| expand_stack_map(method, stack_map)).unwrap_or_default();
    body
}

fn convert_instruction(code: &[u8], bci: usize, opcode: &Opcode) -> Instruction {
    let name = code.get(bci).copied().and_then(get_mnemonic).unwrap_or_default();
    let (mut text, mut callee, mut store) = (name.into(), None, None);
    match *opcode {
        Opcode::Getfield(ref member)
        | Opcode::Putfield(ref member)
        | Opcode::Getstatic(ref member)
        | Opcode::Putstatic(ref member)
        | Opcode::Invokevirtual(ref member)
        | Opcode::Invokespecial(ref member)
        | Opcode::Invokestatic(ref member)
        | Opcode::Invokeinterface(ref member, _) => {
            let name_and_type = &member.name_and_type;
            text = format!("{name} {}", name_and_type.name).into();
            callee = name_and_type.descriptor.parse().ok().map(|descriptor| {
                Box::new(MethodRef {
                    holder: convert_internal_name(&member.class_name),
                    name: name_and_type.name.to_string(),
                    descriptor,
                })
            });
        }
        Opcode::Astore(index) => store = Some((index, LocalType::Reference)),
        Opcode::Istore(index) | Opcode::Fstore(index) => store = Some((index, LocalType::OneWord)),
        Opcode::Lstore(index) | Opcode::Dstore(index) => store = Some((index, LocalType::TwoWord)),
        _ => {}
    }
    Instruction { position: bci as i32, text, callee, store }
}

/// Expands the delta-encoded `stack_map` to full frames. The initial frame comes from the
/// descriptor.
fn expand_stack_map(
    method: &DeclaredMethod,
    stack_map: &[StackMapEntry],
) -> Option<Vec<(i32, Vec<LocalType>)>> {
    let receiver = (!is_static(method)).then_some(LocalType::Reference);
    let mut locals: Vec<_> = receiver
        .into_iter()
        .chain(method.descriptor.parameters.iter().map(LocalType::from_java_type))
        .collect();
    let (mut frames, mut bci, mut budget) = (vec![(0, locals.clone())], -1i32, MAX_FRAME_SLOTS);
    for entry in stack_map {
        let (StackMapEntry::Same { offset_delta }
        | StackMapEntry::SameLocals1StackItem { offset_delta, .. }
        | StackMapEntry::Chop { offset_delta, .. }
        | StackMapEntry::Append { offset_delta, .. }
        | StackMapEntry::FullFrame { offset_delta, .. }) = entry;
        match entry {
            StackMapEntry::Chop { chop_count, .. } => {
                locals.truncate(locals.len().checked_sub((*chop_count).into())?)
            }
            StackMapEntry::Append { locals: appended, .. } => {
                locals.extend(appended.iter().map(convert_verification_type))
            }
            StackMapEntry::FullFrame { locals: all, .. } => {
                locals = all.iter().map(convert_verification_type).collect()
            }
            _ => {}
        }
        bci = bci.checked_add(i32::from(*offset_delta) + 1)?;
        budget = budget.checked_sub(locals.len())?;
        frames.push((bci, locals.clone()));
    }
    Some(frames)
}

fn convert_verification_type(kind: &VerificationType) -> LocalType {
    match kind {
        VerificationType::Top => LocalType::Top,
        VerificationType::Integer | VerificationType::Float => LocalType::OneWord,
        VerificationType::Long | VerificationType::Double => LocalType::TwoWord,
        _ => LocalType::Reference,
    }
}
