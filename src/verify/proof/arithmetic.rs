//! The transfer functions of copies, encodings and arithmetic.

use super::frame::Context;
use super::state::LabelJoiner;
use super::value::{AbstractValue, Assumption, Detail, ObjectLabel};
use crate::ir::{self, ArithmeticKind};
use crate::model::PatchOperand;
use crate::verify::UnprovedReason;
use crate::verify::lowered_method::OopEncoding;
use crate::verify::ops::{MicroOp, OpIndex, Opcode, Recoding, Storage};
use crate::verify::taint::Taint;
use crate::verify::type_set::TypeSet;

/// The types that no encoding changes.
const UNENCODED: TypeSet = TypeSet::NULL
    .union(TypeSet::NARROW_NULL)
    .union(TypeSet::SCALAR)
    .union(TypeSet::UNDEFINED)
    .union(TypeSet::UNKNOWN);

/// The output of the micro-op `op` at `op_index`, which reads no memory.
pub fn compute_value(
    context: &Context,
    op_index: OpIndex,
    op: &MicroOp,
    inputs: [&AbstractValue; 2],
) -> AbstractValue {
    let [first, second] = inputs;
    let (layout, unscaled) = (context.lowered.layout, context.lowered.layout.may_be_unscaled());
    let with_base = context.lowered.layout.has_heap_base;
    // What a decoding shift yields, and an encoding shift takes.
    let offset_type = if with_base { TypeSet::HEAP_OFFSET } else { TypeSet::OOP };
    let converted = match op.opcode {
        // A zero-extended unscaled reference is valid in both widths.
        Opcode::Copy if unscaled && op.output.is_slot() && !op.inputs[0].is_slot() => {
            let types = first.types.replace(TypeSet::NARROW_OOP, TypeSet::ANY_WIDTH);
            Some(AbstractValue { types, ..*first })
        }
        Opcode::Copy | Opcode::Save => Some(*first),
        Opcode::Select => Some(select_value(context, op_index, first, second)),
        Opcode::Truncate if unscaled => convert(first, TypeSet::REFERENCE, TypeSet::NARROW_OOP),
        Opcode::Truncate => convert(first, TypeSet::NARROW_OOP, TypeSet::NARROW_OOP),
        Opcode::Shift(bits) if layout.may_shift_by(bits.unsigned_abs()) => match bits > 0 {
            true => convert(first, TypeSet::NARROW_OOP, offset_type),
            false => convert(first, offset_type, TypeSet::NARROW_OOP),
        },
        Opcode::Recode(recoding) => recode_value(context, recoding, first),
        Opcode::Add(addend) => {
            add_values(context, op_index, addend, inputs, op.inputs.contains(&Storage::NONE))
        }
        Opcode::Subtract => subtract_values(context, op_index, first, second),
        _ => None,
    };
    let mut value = converted.unwrap_or_else(|| compute_integer(context, op_index, op, inputs));
    let is_encoding = matches!(op.opcode, Opcode::Truncate | Opcode::Shift(_));
    if is_encoding && first.types.intersects(TypeSet::REFERENCE) && !layout.is_compression_known() {
        let reason = UnprovedReason::OopEncoding;
        value.assumption.get_or_insert(Assumption { reason, op_index });
    }
    let (lowered, classes) = (context.lowered, &context.facts.classes);
    if !value.types.intersects(TypeSet::POINTER) {
        let extends = || lowered.get_instruction(op_index).match_op(ir::Opcode::SignExtend(4));
        value.detail = match first.detail {
            Detail::Constant(_) if extends().is_some() => first.detail,
            _ => compute_scalar_detail(op.opcode, value.detail, inputs),
        };
    } else if op.opcode == Opcode::Add(None)
        && let Some(PatchOperand::Field { field_type, .. }) = lowered.find_patch_operand(op_index)
    {
        value.detail = Detail::UnresolvedField(classes.resolve_field_type(field_type));
    }
    value
}

fn select_value(
    context: &Context,
    op_index: OpIndex,
    first: &AbstractValue,
    second: &AbstractValue,
) -> AbstractValue {
    let object = match LabelJoiner::default().join_labels(first.object, second.object) {
        _ if first.object == second.object => first.object,
        ObjectLabel::UNTRACKED => ObjectLabel::UNTRACKED,
        // Two selects on one condition may choose a base and a pointer derived from it.
        _ if (first.types | second.types).intersects(TypeSet::DERIVED_OOP) => {
            ObjectLabel::UNTRACKED
        }
        _ => ObjectLabel::from_op(op_index),
    };
    first.join(second, object, &context.facts.classes)
}

/// Changes the encoding `from` to `to`. `None` if `value` may depend on an address in another way.
fn convert(value: &AbstractValue, from: TypeSet, to: TypeSet) -> Option<AbstractValue> {
    let from = from | TypeSet::ANY_WIDTH;
    let others = value.types.difference(from | UNENCODED);
    let is_convertible = value.types.intersects(from) || others.is_empty();
    is_convertible.then(|| AbstractValue {
        types: value.types.replace(others, TypeSet::ADDRESS_BITS).replace(from, to),
        address_bits: (!others.is_empty()).then_some(Taint::ALL_BITS),
        ..*value
    })
}

fn recode_value(
    context: &Context,
    recoding: Recoding,
    value: &AbstractValue,
) -> Option<AbstractValue> {
    let is_unscaled = context.lowered.layout.oop_encoding == OopEncoding::Compressed(Some(0));
    let offset_type = if is_unscaled { TypeSet::NARROW_OOP } else { TypeSet::HEAP_OFFSET };
    let with_base = context.lowered.layout.has_heap_base;
    match recoding {
        Recoding::AddHeapBase if with_base => convert(value, offset_type, TypeSet::OOP),
        Recoding::SubtractHeapBase if with_base => convert(value, TypeSet::OOP, offset_type),
        // Evidence does not tell whether a reference has its color.
        Recoding::AddColor | Recoding::RemoveColor if value.assumption.is_some() => {
            Some(AbstractValue {
                types: value.types.replace(TypeSet::COLORED_OOP, TypeSet::OOP),
                ..*value
            })
        }
        Recoding::AddColor => convert(value, TypeSet::OOP, TypeSet::COLORED_OOP),
        Recoding::RemoveColor => convert(value, TypeSet::COLORED_OOP, TypeSet::OOP),
        _ => Some(*value),
    }
}

/// The types that are the address of an object or of a byte in one.
pub fn get_address_types(context: &Context) -> TypeSet {
    let wide = TypeSet::OOP | TypeSet::ANY_WIDTH | TypeSet::DERIVED_OOP | TypeSet::UNPUBLISHED;
    if context.lowered.layout.may_be_unscaled() { wide | TypeSet::NARROW_OOP } else { wide }
}

/// `addend` plus both inputs, if one of them is a pointer.
fn add_values(
    context: &Context,
    op_index: OpIndex,
    addend: Option<i32>,
    [first, second]: [&AbstractValue; 2],
    has_one_input: bool,
) -> Option<AbstractValue> {
    let addresses = get_address_types(context);
    let (pointer, other) =
        if first.types.intersects(addresses) { (first, second) } else { (second, first) };
    let addend = match other.detail {
        _ if has_one_input => addend,
        Detail::Constant(constant) => addend.and_then(|addend| addend.checked_add(constant)),
        _ => None,
    };
    pointer.types.intersects(addresses).then(|| derive_pointer(op_index, pointer, other, addend))
}

fn subtract_values(
    context: &Context,
    op_index: OpIndex,
    first: &AbstractValue,
    second: &AbstractValue,
) -> Option<AbstractValue> {
    let addresses = get_address_types(context);
    let assumption = first.assumption.or(second.assumption);
    // LLVM's parameters may be pointers into one object.
    let may_share_object = first.object == second.object
        || [first.object, second.object].contains(&ObjectLabel::UNTRACKED)
        || !context.lowered.method.get_rules().has_strict_roots;
    match (first.types.intersects(addresses), second.types.intersects(addresses)) {
        (true, false) => Some(derive_pointer(op_index, first, second, None)),
        (true, true) if first.object == second.object && first.object.is_tracked() => {
            Some(AbstractValue { assumption, ..AbstractValue::SCALAR })
        }
        (true, true) if may_share_object => {
            let unproved = Assumption { reason: UnprovedReason::AddressArithmetic, op_index };
            Some(AbstractValue {
                assumption: assumption.or(Some(unproved)),
                ..AbstractValue::SCALAR
            })
        }
        _ => None,
    }
}

fn derive_pointer(
    op_index: OpIndex,
    pointer: &AbstractValue,
    offset: &AbstractValue,
    addend: Option<i32>,
) -> AbstractValue {
    let is_unpublished = pointer.types.intersects(TypeSet::UNPUBLISHED);
    let is_unchecked = matches!(pointer.detail, Detail::UncheckedField { .. });
    let depends_on_two_addresses = !offset.is_heap_independent() || pointer.address_bits.is_some();
    let unproved = Assumption { reason: UnprovedReason::AddressArithmetic, op_index };
    AbstractValue {
        types: if is_unpublished { TypeSet::UNPUBLISHED } else { TypeSet::DERIVED_OOP },
        address_bits: None,
        object: if is_unchecked { ObjectLabel::UNTRACKED } else { pointer.object },
        detail: pointer.detail.add_offset(addend),
        assumption: (pointer.assumption.or(offset.assumption))
            .or(depends_on_two_addresses.then_some(unproved)),
    }
}

/// The result of an operation that yields no pointer.
fn compute_integer(
    context: &Context,
    op_index: OpIndex,
    op: &MicroOp,
    [first, second]: [&AbstractValue; 2],
) -> AbstractValue {
    let taints = [first.get_taint(), second.get_taint()];
    let [left, right] = taints.map(|it| it?.propagate_through(op.opcode, context.lowered.layout));
    let address_bits = Taint::join(left, right).map(Taint::as_integer);
    let is_sum = matches!(op.opcode, Opcode::Add(_) | Opcode::Subtract);
    let types = match address_bits {
        Some(_) => TypeSet::ADDRESS_BITS,
        None if is_sum && (first.types | second.types).intersects(TypeSet::UNKNOWN) => {
            TypeSet::UNKNOWN
        }
        None => TypeSet::SCALAR,
    };
    let is_dropped = |taint: &Taint| match op.opcode {
        Opcode::Mask(bits) => !taint.is_constant_below(bits),
        _ => true,
    };
    let reason = match op.opcode {
        Opcode::Compute(ArithmeticKind::Vector) => UnprovedReason::AddressArithmetic,
        _ => UnprovedReason::AlignmentBits,
    };
    let drops_taint = address_bits.is_none() && taints.iter().flatten().any(is_dropped);
    let object = match types {
        TypeSet::UNKNOWN => ObjectLabel::UNTRACKED,
        TypeSet::SCALAR if first.detail.is_vm_word() => first.object,
        TypeSet::SCALAR if matches!(first.detail, Detail::LayoutHelper { .. }) => first.object,
        TypeSet::SCALAR if second.detail.is_vm_word() => second.object,
        _ => ObjectLabel::NULL,
    };
    AbstractValue {
        types,
        address_bits,
        object,
        detail: Detail::Any,
        assumption: (first.assumption.or(second.assumption))
            .or(drops_taint.then_some(Assumption { reason, op_index })),
    }
}

/// Follows constants and klass pointers. `detail` is what a copy would leave.
fn compute_scalar_detail(
    opcode: Opcode,
    detail: Detail,
    [first, second]: [&AbstractValue; 2],
) -> Detail {
    match (opcode, first.detail, second.detail) {
        (Opcode::Copy | Opcode::Save | Opcode::Select | Opcode::Recode(_), ..) => detail,
        (Opcode::Truncate, Detail::Constant(..0), _) => Detail::Any,
        (Opcode::Truncate, ..) => detail,
        (Opcode::Shift(_), it @ (Detail::Constant(0) | Detail::UncheckedField { .. }), _)
            if it == detail =>
        {
            it
        }
        // A klass pointer is only ever decoded or encoded.
        (Opcode::Add(_), it @ (Detail::Klass(_) | Detail::SupertypeArray), _)
        | (Opcode::Add(_), _, it @ (Detail::Klass(_) | Detail::SupertypeArray))
        | (Opcode::Shift(_) | Opcode::Subtract, it @ Detail::Klass(_), _) => it,
        // With compact headers, the narrow klass is in the high bits of the mark word.
        (
            Opcode::Shift(..0) | Opcode::Compute(ArithmeticKind::RightShifting(_)),
            Detail::MarkWord(class),
            _,
        ) => Detail::Klass(class),
        (
            Opcode::Compute(ArithmeticKind::RightShifting(shift @ ..32)),
            Detail::LayoutHelper { shift: 0 },
            _,
        ) => Detail::LayoutHelper { shift },
        (_, left, right) if left.is_vm_word() || right.is_vm_word() => Detail::VmWord,
        _ => Detail::Any,
    }
}
