//! Gives each definition of a slice a description, a declared type and the kind of its value.

use super::explanation::ValueOrigin;
use super::slice::{Definition, ReachingDefinition, Slicer};
use crate::analysis::source_positions::{PositionFinder, get_field_name};
use crate::analysis::{DecodedMethod, calls::Callee, scopes};
use crate::ir::{InstructionIndex, MemoryOperand};
use crate::model::*;
use crate::vm::hierarchy::iter_ancestors;

/// The number of loads that are followed to find the class of an object.
const MAX_LOAD_DEPTH: u32 = 3;
/// The number of definitions of one base register that are examined.
const MAX_DEFINITION_COUNT: usize = 6;
const MARK_WORD_SIZE: i64 = 8;

/// What a value is to the compiled code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Reference,
    /// A klass pointer from an object's header, or something that was loaded through one.
    Klass,
    /// A `long`.
    RawAddress,
    /// A constant or an index.
    Offset,
    Unknown,
}

/// A definition, as far as its instruction and the classes describe it.
#[derive(Clone, Debug)]
pub struct Value {
    pub kind: ValueKind,
    /// Whether `kind` follows only from the width of a load.
    pub is_inferred: bool,
    /// For a klass pointer, the declared type of the object that it came from.
    pub java_type: Option<JavaType>,
    /// Whether it is a `java.lang.Class`, whose static fields are those of `java_type`.
    is_mirror: bool,
    /// How it was defined, in execution order.
    pub steps: Vec<String>,
    /// The pc of each oop map that it crosses, and its location there.
    pub crossings: Vec<(Address, Location)>,
}

/// A value that can be in a register of the faulting address.
#[derive(Clone, Debug)]
pub struct Origin {
    pub register: Gpr,
    pub value: Value,
}

impl Origin {
    pub fn describe(&self) -> ValueOrigin {
        ValueOrigin { register: self.register, steps: self.value.steps.clone() }
    }
}

impl Value {
    fn new(kind: ValueKind, step: String) -> Value {
        let (steps, crossings) = (vec![step], Vec::new());
        Value { kind, is_inferred: false, java_type: None, is_mirror: false, steps, crossings }
    }

    fn from_type(java_type: Option<&JavaType>, step: String) -> Value {
        let kind = match java_type {
            Some(JavaType::Long) => ValueKind::RawAddress,
            Some(java_type) if java_type.is_reference() => ValueKind::Reference,
            Some(_) => ValueKind::Offset,
            None => ValueKind::Unknown,
        };
        Value { java_type: java_type.cloned(), ..Value::new(kind, step) }
    }
}

pub struct OriginFinder<'a> {
    pub slicer: Slicer<'a>,
    pub process: &'a VmProcess,
    pub positions: PositionFinder<'a>,
    /// Whether the code starts at a method's entry, so that offsets identify instructions.
    pub has_entry: bool,
}

impl OriginFinder<'_> {
    /// The values that `register` can have before the instruction at `index`.
    pub fn list_values(&self, index: InstructionIndex, register: Gpr, depth: u32) -> Vec<Value> {
        let definitions = self.slicer.find_definitions(index, register);
        let definitions = definitions.iter().take(MAX_DEFINITION_COUNT);
        definitions.map(|definition| self.describe_value(definition, depth)).collect()
    }

    /// The values of the pointer in `memory`, without offsets that are added to it.
    fn list_bases(&self, index: InstructionIndex, memory: MemoryOperand, depth: u32) -> Vec<Value> {
        let registers = self.slicer.list_pointer_registers(memory).into_iter();
        let values = registers.flat_map(|register| self.list_values(index, register, depth));
        values.filter(|value| value.kind != ValueKind::Offset).collect()
    }

    /// The field that the instruction at `index` accesses through `memory`.
    pub fn find_accessed_field(
        &self,
        index: InstructionIndex,
        memory: MemoryOperand,
    ) -> Option<&Field> {
        Some(self.find_field(&self.list_bases(index, memory, 1), memory)?.1)
    }

    fn find_field<'v>(
        &self,
        bases: &'v [Value],
        memory: MemoryOperand,
    ) -> Option<(&'v JavaType, &Field)> {
        let base = find_common_base(bases)?;
        let (holder, classes) = (base.java_type.as_ref()?, &self.process.classes);
        let JavaType::Object(name) = holder else { return None };
        (self.slicer.decodes_oop(memory) || memory.index.is_none()).then_some(())?;
        let mut fields = iter_ancestors(classes, name).flat_map(|(_, class)| &class.fields);
        let offset = u32::try_from(memory.displacement).ok();
        let field = fields
            .find(|it| it.is_static == base.is_mirror && offset.is_some() && it.offset == offset)?;
        Some((holder, field))
    }

    fn format_position(&self, index: InstructionIndex) -> String {
        let DecodedMethod { method, code, .. } = self.slicer.decoded;
        match code.instructions[index].pc {
            pc if self.has_entry => format!("at +{:#x}", pc - method.code.start),
            pc => format!("at {pc:#x}"),
        }
    }

    fn describe_value(&self, reaching: &ReachingDefinition, depth: u32) -> Value {
        let mut value = match reaching.definition {
            Definition::Entry(location) => self.describe_parameter(location),
            Definition::Load(index, memory, size) => self.describe_load(index, memory, size, depth),
            Definition::CallResult(index) => self.describe_result(index),
            Definition::Constant(index) => self.describe_constant(index),
            Definition::Arithmetic(index) => {
                Value::new(ValueKind::Offset, format!("computed {}", self.format_position(index)))
            }
            Definition::Unknown => {
                Value::new(ValueKind::Unknown, "defined on a path that the input lacks".to_owned())
            }
        };
        let DecodedMethod { method, code, .. } = self.slicer.decoded;
        for &(index, location) in &reaching.crossings {
            let instruction = &code.instructions[index];
            let safepoint = scopes::find_safepoint(method, code, instruction.pc);
            let is_listed =
                safepoint.is_some_and(|it| it.map.iter().any(|entry| entry.location == location));
            if is_listed && (value.is_inferred || value.kind == ValueKind::Unknown) {
                (value.kind, value.is_inferred) = (ValueKind::Reference, false);
            }
            value.crossings.extend(safepoint.map(|safepoint| (safepoint.pc, location)));
            value.steps.push(format!(
                "held in `{location}` across the {} {}{}",
                if instruction.is_call() { "call" } else { "poll" },
                self.format_position(index),
                if is_listed { ", whose oop map lists it" } else { "" }
            ));
        }
        value
    }

    fn describe_parameter(&self, location: Location) -> Value {
        let method = &self.slicer.decoded.method;
        let types = method.get_entry_parameters(method.entries.verified);
        let types = types.filter(|_| self.has_plain_parameters());
        let types = types.unwrap_or_default();
        // The caller's stack pointer is above the return address.
        let passed = match location {
            Location::Stack(offset) => Location::Stack(offset.saturating_sub(8)),
            register => register,
        };
        let locations = method.abi.get_java_convention().assign_locations(&types);
        match locations.iter().position(|&it| it == passed) {
            Some(0) if method.is_static == Some(false) => {
                Value::from_type(types.first(), "passed as the receiver".to_owned())
            }
            Some(index) => Value::from_type(
                Some(&types[index]),
                format!("passed as argument {index} ({})", types[index]),
            ),
            None if self.has_entry => {
                Value::new(ValueKind::Unknown, format!("passed in `{passed}`"))
            }
            None => Value::new(
                ValueKind::Unknown,
                format!("in `{location}` before the first known instruction"),
            ),
        }
    }

    /// Whether the verified entry passes its arguments to the body as they are.
    fn has_plain_parameters(&self) -> bool {
        let method = &self.slicer.decoded.method;
        method.header.osr_bci.is_none() && method.entries.scalarized.is_empty()
    }

    fn describe_result(&self, index: InstructionIndex) -> Value {
        let decoded = self.slicer.decoded;
        let call = &decoded.code.instructions[index];
        let safepoint = decoded.method.find_safepoint(call.get_next_pc());
        let scope = self.positions.find_exact_scope(index);
        let name = match decoded.find_call_site(call.pc).map(|site| &site.callee) {
            Some(Callee::Runtime(routine)) => Some(routine.name.to_owned()),
            _ => (safepoint.and_then(|it| it.callee.as_ref()).map(MethodRef::get_qualified_name))
                .or_else(|| Some(scope?.bytecode.as_deref()?.split_once(' ')?.1.to_owned())),
        };
        let callee = name.map_or("the call".to_owned(), |name| format!("`{name}`"));
        let step = format!("returned by {callee} {}", self.format_position(index));
        match safepoint.and_then(|it| it.call_signature.as_ref()) {
            Some(signature) => Value::from_type(Some(&signature.result), step),
            None if scope.is_some_and(|scope| scope.returns_oop) => {
                Value::new(ValueKind::Reference, step)
            }
            None => Value::new(ValueKind::Unknown, step),
        }
    }

    fn describe_constant(&self, index: InstructionIndex) -> Value {
        let DecodedMethod { method, code, .. } = self.slicer.decoded;
        let (instruction, position) = (&code.instructions[index], self.format_position(index));
        for relocation in method.get_relocations(instruction.get_range()) {
            if let RelocationKind::Oop(Some(constant)) = &relocation.kind {
                let step = format!("the constant {} {position}", constant.class);
                return match &constant.detail {
                    Some(ConstantDetail::Mirror(class)) => {
                        Value { is_mirror: true, ..Value::from_type(Some(class), step) }
                    }
                    _ => Value::from_type(Some(&constant.class), step),
                };
            }
        }
        Value::new(ValueKind::Offset, format!("a constant {position}"))
    }

    fn describe_load(
        &self,
        index: InstructionIndex,
        memory: MemoryOperand,
        size: u8,
        depth: u32,
    ) -> Value {
        let position = self.format_position(index);
        if memory.base == Some(self.slicer.decoded.method.get_registers().thread) {
            return Value::new(ValueKind::Unknown, format!("loaded from the thread {position}"));
        }
        if let Some(value) = self.describe_osr_local(index, memory) {
            return value;
        }
        let bases = if depth < MAX_LOAD_DEPTH {
            self.list_bases(index, memory, depth + 1)
        } else {
            Vec::new()
        };
        let has_base = |kind| bases.iter().any(|base| base.kind == kind);
        let is_header = !has_base(ValueKind::RawAddress)
            && self.is_header_load(memory, size, has_base(ValueKind::Reference));
        if is_header || has_base(ValueKind::Klass) {
            let source = if is_header {
                "its klass is loaded from its header"
            } else {
                "metadata is loaded from that"
            };
            let base = bases.iter().find(|base| base.java_type.is_some()).or(bases.first());
            let mut value =
                base.cloned().unwrap_or(Value::new(ValueKind::Klass, "an object".to_owned()));
            value.steps.push(format!("{source} {position}"));
            return Value { kind: ValueKind::Klass, is_inferred: false, ..value };
        }
        if let Some((holder, field)) = self.find_field(&bases, memory) {
            let step = format!("loaded from `{holder}.{}` {position}", field.name);
            return Value::from_type(Some(&field.field_type), step);
        }
        let holder = find_common_base(&bases).and_then(|base| base.java_type.as_ref());
        if let Some((array, element)) = holder.and_then(|array| Some((array, array.element()?))) {
            return Value::from_type(
                Some(element),
                format!("loaded from an element of `{array}` {position}"),
            );
        }
        let name = self.positions.find_exact_scope(index).and_then(get_field_name);
        let offset = memory.displacement;
        let source = match (holder, name) {
            (Some(holder), Some(name)) => format!("`{holder}.{name}`"),
            (None, Some(name)) => format!("the field `{name}`"),
            (Some(holder), None) => format!("offset {offset} of `{holder}`"),
            (None, None) => "memory".to_owned(),
        };
        // With compressed oops, a reference in the heap has four bytes, and eight are a `long`.
        let kind = match size {
            4 if self.slicer.has_compressed_oops => ValueKind::Reference,
            8 if self.slicer.has_compressed_oops || has_base(ValueKind::RawAddress) => {
                ValueKind::RawAddress
            }
            _ => ValueKind::Unknown,
        };
        let is_inferred = !has_base(ValueKind::Reference)
            || size == 8 && offset < MARK_WORD_SIZE && memory.index.is_none();
        Value { is_inferred, ..Value::new(kind, format!("loaded from {source} {position}")) }
    }

    /// Whether `size` bytes at `memory` hold the klass of the object that it is based on.
    fn is_header_load(&self, memory: MemoryOperand, size: u8, is_object: bool) -> bool {
        let facts = &self.process.facts;
        let has_wide_klass = facts.klasses.is_some_and(|fact| fact.value == Compression::Off);
        let is_compact = facts.compact_headers.is_some_and(|fact| fact.value);
        let has_no_index = memory.index.is_none() || self.slicer.decodes_oop(memory);
        has_no_index
            && match memory.displacement {
                0..MARK_WORD_SIZE => is_object,
                MARK_WORD_SIZE => !is_compact && (size == 4 || has_wide_klass && is_object),
                _ => false,
            }
    }

    /// The local variable that the instruction at `index` loads from an OSR method's buffer.
    fn describe_osr_local(&self, index: InstructionIndex, memory: MemoryOperand) -> Option<Value> {
        let method = &self.slicer.decoded.method;
        method.header.osr_bci?;
        let buffer = Location::Gpr(method.abi.get_java_convention().integer_registers[0]);
        let [only] = &self.slicer.find_definitions(index, memory.base?)[..] else { return None };
        (only.definition == Definition::Entry(buffer)).then_some(())?;
        let position = self.format_position(index);
        let locals = method.osr_frame.as_ref().map_or(&[][..], |frame| &frame.locals);
        let word = usize::try_from(memory.displacement / 8).ok()?;
        let Some(slot) = locals.len().checked_sub(word + 1) else {
            let step = format!("loaded from a local of the interpreter's frame {position}");
            return Some(Value::new(ValueKind::Unknown, step));
        };
        let java_type = match &locals[slot] {
            LocalType::Primitive(java_type) => Some(java_type),
            LocalType::Reference(types) => types.first(),
            LocalType::Dead => None,
        };
        // The value of a `long` is in the word of its second slot.
        let slot = slot.saturating_sub((java_type == Some(&JavaType::Long)).into());
        let declared = java_type.map_or_default(|java_type| format!(" ({java_type})"));
        let step =
            format!("loaded from local {slot}{declared} of the interpreter's frame {position}");
        Some(Value::from_type(java_type, step))
    }
}

/// One of `bases` that has a declared reference type, if all that have one agree.
fn find_common_base(bases: &[Value]) -> Option<&Value> {
    let mut typed =
        bases.iter().filter(|it| it.kind == ValueKind::Reference && it.java_type.is_some());
    let first = typed.next()?;
    typed.all(|other| other.java_type == first.java_type).then_some(first)
}
