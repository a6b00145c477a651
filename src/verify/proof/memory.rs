//! Types memory by declaration: fields and elements by the object's class, and the VM's own
//! structures by their offsets. There is no abstract heap.

use super::arithmetic::get_address_types;
use super::class_table::{ClassBound, FieldLayout, FieldType};
use super::evidence::ValueSource;
use super::frame::{Context, Frame};
use super::value::{AbstractValue, Detail, ObjectLabel};
use super::vm_facts::ThreadField;
use crate::analysis::layout_constraints::ObjectHeaderLayout;
use crate::model::{LocalType, PatchOperand};
use crate::verify::UnprovedReason;
use crate::verify::lowered_method::OopEncoding;
use crate::verify::ops::{AddressBase, MemoryAccess, MicroOp, OpIndex};
use crate::verify::type_set::TypeSet;

/// The number of entries in `Klass::_primary_supers`.
const PRIMARY_SUPER_COUNT: i32 = 8;

/// The abstract address of a memory access.
#[derive(Clone, Copy, Debug)]
pub struct AbstractAddress {
    pub base: AbstractValue,
    /// The distance from `base`, if it is constant.
    pub offset: Option<i32>,
    pub size: u8,
    /// Whether it is an access to a field that C1 has not resolved yet.
    pub is_unpatched: bool,
    /// The index of the access.
    pub op_index: OpIndex,
}

/// What an access reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryType {
    /// A field or element that holds a reference.
    HeapReference(ClassBound),
    /// Several fields or elements, of which some hold references.
    PackedReferences,
    /// An uncompressed reference outside the heap.
    Root(ClassBound),
    /// The root behind an `OopHandle`, which has a color if fields do.
    HandleRoot(ClassBound),
    TlabTop,
    Scalar(Detail),
    Unknown(UnprovedReason),
}

const NUMBER: MemoryType = MemoryType::Scalar(Detail::Any);
const VM_WORD: MemoryType = MemoryType::Scalar(Detail::VmWord);
const UNKNOWN_VM_WORD: MemoryType = MemoryType::Unknown(UnprovedReason::VmStructure);

impl AbstractAddress {
    pub fn new(
        context: &Context,
        frame: &Frame,
        op_index: OpIndex,
        op: &MicroOp,
        access: MemoryAccess,
    ) -> AbstractAddress {
        let mut operands = op.inputs;
        let addresses = get_address_types(context) | TypeSet::UNKNOWN;
        let rank = |value: &AbstractValue| {
            let is_pointer = value.types.intersects(TypeSet::POINTER);
            (is_pointer, value.types.intersects(addresses), value.detail.is_vm_word())
        };
        // Without a scale, the base and the index are interchangeable. A scaled narrow reference or
        // klass may have no base at all.
        let [first, second] = operands.map(|storage| frame.get_value(storage));
        if operands[0].is_none() || access.scale == 0 && rank(second) > rank(first) {
            operands.reverse();
        }
        let (mut base, mut index) = (*frame.get_value(operands[0]), operands[1]);
        if access.base == AddressBase::Thread {
            (base, index) = (AbstractValue::from_scalar(Detail::Thread), op.inputs[1]);
        }
        let offset = match frame.get_value(index).detail {
            _ if index.is_none() => access.offset,
            Detail::Constant(index) => (index.checked_mul(1 << access.scale).zip(access.offset))
                .and_then(|(scaled, offset)| scaled.checked_add(offset)),
            _ => None,
        };
        AbstractAddress {
            base,
            offset,
            size: access.size,
            is_unpatched: access.offset.is_none(),
            op_index,
        }
    }

    /// The distance from the start of the base's object, if it is constant.
    pub fn get_object_offset(&self) -> Option<i32> {
        match self.base.detail.add_offset(self.offset) {
            Detail::Pointer { offset, .. }
            | Detail::Mirror { offset, .. }
            | Detail::Allocation { offset, .. } => offset,
            _ => None,
        }
    }
}

/// The value that the load at `op_index` reads from `address`, which holds `memory_type`.
pub fn load_value(
    context: &Context,
    address: &AbstractAddress,
    memory_type: MemoryType,
    op_index: OpIndex,
) -> AbstractValue {
    let label = ObjectLabel::from_op(op_index);
    match memory_type {
        MemoryType::HeapReference(class) | MemoryType::HandleRoot(class) => {
            AbstractValue::from_reference(get_stored_type(context, address.size), class, label)
        }
        MemoryType::PackedReferences => AbstractValue::from_types(TypeSet::PACKED_OOPS),
        MemoryType::Root(class) => AbstractValue::from_reference(TypeSet::OOP, class, label),
        MemoryType::TlabTop => AbstractValue {
            object: label,
            detail: Detail::Allocation { offset: Some(0), has_mark: false, class: None },
            ..AbstractValue::from_types(TypeSet::UNPUBLISHED)
        },
        MemoryType::Scalar(Detail::Constant(0)) => AbstractValue::NULL,
        MemoryType::Scalar(detail) => {
            let is_from_header = !matches!(address.base.detail, Detail::Klass(_));
            let describes_object = match detail {
                Detail::Klass(_) | Detail::MarkWord(_) => {
                    is_from_header && address.get_object_offset().is_some_and(|it| it <= 8)
                }
                Detail::Supertype | Detail::SupertypeArray | Detail::LayoutHelper { .. } => true,
                _ => false,
            };
            let object = if describes_object { address.base.object } else { ObjectLabel::NULL };
            AbstractValue { object, ..AbstractValue::from_scalar(detail) }
        }
        MemoryType::Unknown(reason) => {
            let value = context.assume_value(ValueSource::Op(op_index), reason);
            let offset = address.get_object_offset().and_then(|offset| offset.try_into().ok());
            match (address.base.assumption, offset) {
                // The cause is that of the base.
                (assumption @ Some(_), _) => AbstractValue { assumption, ..value },
                (None, Some(offset)) if reason == UnprovedReason::ClassNotEstablished => {
                    let detail = Detail::UncheckedField { offset, size: address.size };
                    AbstractValue { object: address.base.object, detail, ..value }
                }
                _ => value,
            }
        }
    }
}

/// The type of a reference in a heap field of `size` bytes.
pub fn get_stored_type(context: &Context, size: u8) -> TypeSet {
    match size {
        4 => TypeSet::NARROW_OOP,
        _ if context.lowered.layout.is_colored => TypeSet::COLORED_OOP,
        _ => TypeSet::OOP,
    }
}

pub fn resolve_memory_type(
    context: &Context,
    frame: &Frame,
    address: &AbstractAddress,
) -> MemoryType {
    let base = &address.base;
    let memory_type = match base.detail {
        _ if address.is_unpatched
            && let Some(PatchOperand::Field { field_type, .. }) =
                context.lowered.find_patch_operand(address.op_index) =>
        {
            let field_type = context.facts.classes.resolve_field_type(field_type);
            convert_field_type(context, field_type, address.size)
        }
        _ if address.is_unpatched => MemoryType::Unknown(UnprovedReason::UnresolvedConstant),
        // LLVM's objects have no known layout, and it keeps references in globals.
        _ if !context.lowered.method.get_rules().has_object_headers => {
            MemoryType::Unknown(UnprovedReason::FieldLayout)
        }
        Detail::Pointer { .. } | Detail::Mirror { .. } => resolve_object_access(context, address),
        Detail::UnresolvedField(field_type) => {
            convert_field_type(context, field_type, address.size)
        }
        // The access faults, so no value results.
        Detail::Constant(0) if address.offset.is_some_and(|offset| (0..4096).contains(&offset)) => {
            MemoryType::Scalar(Detail::Constant(0))
        }
        _ if base.assumption.is_some() || base.types.intersects(TypeSet::POINTER) => {
            MemoryType::Unknown(UnprovedReason::FieldLayout)
        }
        _ if base.address_bits.is_some() => MemoryType::Unknown(UnprovedReason::AddressArithmetic),
        Detail::Thread if address.size == 8 => resolve_thread_access(context, frame, address),
        Detail::Klass(class) => resolve_klass_access(context, class, address),
        Detail::OsrBuffer => resolve_osr_access(context, address),
        Detail::Handle(class) if address.offset == Some(0) && address.size == 8 => {
            MemoryType::HandleRoot(class)
        }
        Detail::SupertypeArray if address.size == 8 => MemoryType::Scalar(Detail::Supertype),
        // An unidentified word may be a handle.
        Detail::VmWord if address.offset == Some(0) && address.size == 8 => UNKNOWN_VM_WORD,
        detail if detail.is_vm_word() && address.size == 8 => VM_WORD,
        _ => NUMBER,
    };
    let is_too_small = match context.lowered.layout.oop_encoding {
        OopEncoding::Uncompressed => address.size < 8,
        _ => address.size < 4,
    };
    // The base is not known to be an object, or the layout of headers is unknown.
    let may_be_klass = || {
        address.size == 4 && matches!(address.get_object_offset().or(address.offset), Some(4 | 8))
    };
    match memory_type {
        MemoryType::Unknown(_) if is_too_small && may_be_klass() => VM_WORD,
        MemoryType::Unknown(_) if is_too_small && address.size != 0 => NUMBER,
        _ => memory_type,
    }
}

fn resolve_object_access(context: &Context, address: &AbstractAddress) -> MemoryType {
    let (lowered, classes) = (context.lowered, &context.facts.classes);
    let Some((class, _)) = address.base.detail.get_pointer(classes) else { return NUMBER };
    let offset = address.get_object_offset();
    // Evidence may have taken a pointer to native memory for a reference.
    if address.base.types.intersects(TypeSet::UNKNOWN)
        || address.base.assumption.is_some() && class == ClassBound::OBJECT && offset != Some(8)
    {
        return MemoryType::Unknown(UnprovedReason::FieldLayout);
    }
    let header_size = match lowered.layout.headers {
        Some(headers) => headers.get_size() as i32,
        None if offset == Some(0) => 8,
        None if class.get_element() == Some(FieldType::Primitive) => return NUMBER,
        None if offset.is_none_or(|offset| offset >= 24 || offset >= 16 && address.size >= 16) => {
            16
        }
        None => return MemoryType::Unknown(UnprovedReason::FieldLayout),
    };
    match (offset, class.get_element()) {
        (Some(0..8), _) => MemoryType::Scalar(Detail::MarkWord(class)),
        (Some(8), _) if header_size == 8 + i32::from(address.size) => {
            MemoryType::Scalar(Detail::Klass(class))
        }
        (Some(offset), _) if offset < header_size => {
            MemoryType::Unknown(UnprovedReason::FieldLayout)
        }
        // The length.
        (Some(offset), Some(_)) if offset == header_size && address.size == 4 => NUMBER,
        (_, Some(FieldType::Reference(_))) if lowered.method.entries.has_value_convention => {
            MemoryType::Unknown(UnprovedReason::ValueObject)
        }
        (_, Some(element)) => convert_field_type(context, element, address.size),
        _ if !context.facts.has_layouts => MemoryType::Unknown(UnprovedReason::FieldLayout),
        (Some(offset @ 0..), None) => resolve_field_access(context, class, offset, address),
        _ => MemoryType::Unknown(UnprovedReason::VariableOffset),
    }
}

fn resolve_field_access(
    context: &Context,
    class: ClassBound,
    offset: i32,
    address: &AbstractAddress,
) -> MemoryType {
    let (classes, size) = (&context.facts.classes, address.size);
    let mirrored = match address.base.detail {
        Detail::Mirror { class, .. } => Some(class),
        _ => None,
    };
    let [klass_offset, array_klass_offset] = context.facts.mirror_klass_offsets;
    if [klass_offset, array_klass_offset].contains(&Some(offset))
        && class == classes.resolve_name("java.lang.Class")
    {
        let mirrored = mirrored.unwrap_or(ClassBound::OBJECT);
        let is_known_array = array_klass_offset == Some(offset) && mirrored != ClassBound::OBJECT;
        let class = if is_known_array { mirrored.to_array() } else { mirrored };
        return MemoryType::Scalar(Detail::Klass(class));
    }
    let statics = mirrored.map(|class| classes.iter_static_fields(class, offset as u32, size));
    let statics = statics.and_then(|it| combine_fields(context, it, offset as u32, size));
    statics
        .or_else(|| find_field_type(context, class, offset as u32, size))
        .unwrap_or(MemoryType::Unknown(UnprovedReason::ClassNotEstablished))
}

/// The type of the `size` bytes at `offset` in every instance of `class`, given the method's
/// class-hierarchy dependencies.
pub fn find_field_type(
    context: &Context,
    mut class: ClassBound,
    offset: u32,
    size: u8,
) -> Option<MemoryType> {
    let classes = &context.facts.classes;
    loop {
        let fields = classes.iter_fields(class, offset, size);
        if let Some(memory_type) = combine_fields(context, fields, offset, size) {
            return Some(memory_type);
        }
        class = context.lowered.method.subtype_dependencies.iter().find_map(|dependency| {
            let subtype = classes.resolve_exact(&dependency.subtype);
            let applies = subtype != class
                && classes.is_subtype(subtype, class)
                && classes.is_subtype(class, classes.resolve_exact(&dependency.context))
                && classes.resolve_exact(&dependency.context) != ClassBound::OBJECT;
            applies.then_some(subtype)
        })?;
    }
}

/// The type of an access that covers `fields`. `None` unless one starts at `offset`.
fn combine_fields(
    context: &Context,
    fields: impl Iterator<Item = FieldLayout>,
    offset: u32,
    size: u8,
) -> Option<MemoryType> {
    let (mut first, mut has_later_reference) = (None, false);
    for field in fields {
        match field.offset == offset {
            true => first = Some(field.field_type),
            false => has_later_reference |= field.field_type != FieldType::Primitive,
        }
    }
    Some(match convert_field_type(context, first?, size) {
        MemoryType::Scalar(_) if has_later_reference => MemoryType::PackedReferences,
        memory_type => memory_type,
    })
}

fn convert_field_type(context: &Context, field_type: FieldType, size: u8) -> MemoryType {
    let reference_size = match context.lowered.layout.oop_encoding {
        OopEncoding::Compressed(_) => 4,
        OopEncoding::Uncompressed => 8,
        OopEncoding::Unknown if matches!(size, 4 | 8) => 0,
        OopEncoding::Unknown => 8,
    };
    match field_type {
        FieldType::Primitive => NUMBER,
        FieldType::Unknown => MemoryType::Unknown(UnprovedReason::ClassNotEstablished),
        FieldType::Flat => MemoryType::Unknown(UnprovedReason::ValueObject),
        FieldType::Reference(_) if reference_size == 0 => {
            MemoryType::Unknown(UnprovedReason::OopEncoding)
        }
        FieldType::Reference(class) if size == reference_size => MemoryType::HeapReference(class),
        FieldType::Reference(_) if size > reference_size => MemoryType::PackedReferences,
        FieldType::Reference(_) => MemoryType::Unknown(UnprovedReason::AddressArithmetic),
    }
}

fn resolve_thread_access(
    context: &Context,
    frame: &Frame,
    address: &AbstractAddress,
) -> MemoryType {
    let (Some(fields), Some(offset)) = (&context.facts.thread_fields, address.offset) else {
        let is_top = context.evidence.is_allocation_top(address.op_index + 1);
        return if is_top { MemoryType::TlabTop } else { UNKNOWN_VM_WORD };
    };
    match fields.iter().find(|field| field.0 == offset).map(|field| field.1) {
        Some(ThreadField::TlabTop) => MemoryType::TlabTop,
        Some(ThreadField::ExceptionOop) => MemoryType::Root(frame.exception_class),
        Some(ThreadField::Oop) => MemoryType::Root(ClassBound::OBJECT),
        Some(ThreadField::Handle(class)) => MemoryType::Scalar(Detail::Handle(class)),
        None => VM_WORD,
    }
}

fn resolve_klass_access(
    context: &Context,
    class: ClassBound,
    address: &AbstractAddress,
) -> MemoryType {
    let Some(offsets) = &context.facts.klass_offsets else {
        return if address.size == 8 { UNKNOWN_VM_WORD } else { NUMBER };
    };
    let is_primary_super = |offset: i32| {
        (0..PRIMARY_SUPER_COUNT * 8).contains(&offset.wrapping_sub(offsets.primary_supers))
    };
    MemoryType::Scalar(match address.offset {
        Some(offset) if offset == offsets.layout_helper => Detail::LayoutHelper { shift: 0 },
        _ if address.size != 8 => Detail::Any,
        // The offset is another klass's `_super_check_offset`.
        None => Detail::Supertype,
        Some(offset) if is_primary_super(offset) => Detail::Supertype,
        offset if offset == offsets.secondary_super_cache => Detail::Supertype,
        Some(offset) if offset == offsets.secondary_supers => Detail::SupertypeArray,
        Some(offset) if offset == offsets.java_mirror => {
            Detail::Handle(context.facts.classes.resolve_name("java.lang.Class"))
        }
        Some(offset) if offset == offsets.superclass => Detail::Klass(ClassBound::OBJECT),
        Some(offset) if offset == offsets.element_klass => match class.get_element() {
            Some(FieldType::Reference(element)) => Detail::Klass(element),
            _ => Detail::Klass(ClassBound::OBJECT),
        },
        // No VM exports the offset of the prototype header, which has the klass if headers are compact.
        _ if context.lowered.layout.headers == Some(ObjectHeaderLayout::Compact) => {
            Detail::MarkWord(class)
        }
        _ => Detail::VmWord,
    })
}

fn resolve_osr_access(context: &Context, address: &AbstractAddress) -> MemoryType {
    let unknown = MemoryType::Unknown(UnprovedReason::OsrLocal);
    let (Some(frame), Some(offset @ 0..)) = (&context.lowered.method.osr_frame, address.offset)
    else {
        return unknown;
    };
    let (classes, word) = (&context.facts.classes, offset as usize / 8);
    match frame.locals.iter().rev().nth(word) {
        Some(LocalType::Primitive(_)) => NUMBER,
        Some(LocalType::Reference(types)) if address.size == 8 => {
            let bounds = types.iter().map(|declared| classes.resolve_declared(declared));
            let class = bounds.reduce(|left, right| classes.join_bounds(left, right));
            MemoryType::Root(class.unwrap_or(ClassBound::OBJECT))
        }
        Some(_) => unknown,
        // Each monitor is a lock record and its owner.
        None => match word - frame.locals.len() {
            word if word / 2 >= frame.monitor_count as usize => unknown,
            word if word % 2 == 0 => NUMBER,
            _ => MemoryType::Root(ClassBound::OBJECT),
        },
    }
}

/// Records a store of `value` to `address`. An allocation becomes an object once its mark word and
/// its klass are stored.
pub fn store_value(
    context: &Context,
    frame: &mut Frame,
    address: &AbstractAddress,
    value: &AbstractValue,
) {
    let Detail::Allocation { mut has_mark, mut class, .. } = address.base.detail else { return };
    let stored_class = match value.detail {
        Detail::Klass(class) | Detail::MarkWord(class) => class,
        _ => ClassBound::OBJECT,
    };
    match (address.get_object_offset(), context.lowered.layout.headers) {
        (Some(0), Some(ObjectHeaderLayout::Compact) | None) => {
            (has_mark, class) = (true, Some(stored_class));
        }
        (Some(0), _) => has_mark = true,
        (Some(8), Some(_)) => class = class.or(Some(stored_class)),
        _ => return,
    }
    for pointer in frame.iter_allocation_mut(address.base.object) {
        let Detail::Allocation { offset, .. } = pointer.detail else { continue };
        pointer.detail = Detail::Allocation { offset, has_mark, class };
        if let Some(class) = class.filter(|_| has_mark) {
            pointer.detail = Detail::Pointer { class, offset };
            pointer.types = if offset == Some(0) { TypeSet::OOP } else { TypeSet::DERIVED_OOP };
        }
    }
}
