//! Refines a state by the outcome of a comparison. C2's casts emit no code, so an object's class is
//! known only from the check that guards the cast.

use super::class_table::ClassBound;
use super::frame::Context;
use super::memory::{MemoryType, find_field_type, get_stored_type};
use super::state::Comparison;
use super::value::{AbstractValue, Detail, ObjectLabel};
use crate::ir::Condition;
use crate::verify::ops::OpIndex;
use crate::verify::type_set::TypeSet;

/// The layout helper of an array klass is negative, with this tag in its top two bits if the
/// elements are references.
const OBJECT_ARRAY_TAG: i32 = -2;
const ARRAY_TAG_SHIFT: u8 = 30;

/// What a comparison's outcome shows about the object that a label denotes.
#[derive(Clone, Copy, Debug)]
pub enum Refinement {
    Null(ObjectLabel),
    /// Its offset from the heap base is zero, which needs no base to be null.
    ZeroOffset(ObjectLabel),
    InstanceOf(ObjectLabel, ClassBound),
    /// It is the constant oop that has the second label.
    SameAsConstant(ObjectLabel, ObjectLabel, ClassBound),
}

/// What follows if `condition` holds for `comparison`.
pub fn find_refinement(
    context: &Context,
    &[left, right]: &Comparison,
    condition: Condition,
) -> Option<Refinement> {
    let swapped = || match condition {
        Condition::Equal | Condition::NotEqual => refine_operand(context, &right, &left, condition),
        _ => None,
    };
    refine_operand(context, &left, &right, condition).or_else(swapped)
}

fn refine_operand(
    context: &Context,
    value: &AbstractValue,
    other: &AbstractValue,
    condition: Condition,
) -> Option<Refinement> {
    use {Condition::*, Detail::*};
    if value.types.intersects(TypeSet::HEAP_OFFSET)
        && (condition, other.detail) == (Equal, Constant(0))
    {
        return Some(Refinement::ZeroOffset(value.object));
    }
    let object = Some(value.object).filter(|object| object.is_tracked())?;
    let class = match (value.detail, condition, other.detail) {
        (Pointer { offset: Some(0), .. }, Equal, Constant(0)) => {
            return Some(Refinement::Null(object));
        }
        (Pointer { offset: Some(0), .. }, Equal, _) if other.object.is_constant() => {
            let (class, offset) = other.detail.get_pointer(&context.facts.classes)?;
            return (offset == Some(0)).then_some(Refinement::SameAsConstant(
                object,
                other.object,
                class,
            ));
        }
        (Klass(_) | Supertype, Equal, Klass(class)) if class != ClassBound::OBJECT => class,
        (SubtypeCheck { class, is_zero_on_success: true }, Equal, Constant(0))
        | (SubtypeCheck { class, is_zero_on_success: false }, NotEqual, Constant(0)) => class,
        (LayoutHelper { shift: ARRAY_TAG_SHIFT }, Equal, Constant(OBJECT_ARRAY_TAG)) => {
            ClassBound::OBJECT.to_array()
        }
        (LayoutHelper { shift: 0 }, Less, Constant(limit))
            if limit <= (OBJECT_ARRAY_TAG + 1) << ARRAY_TAG_SHIFT =>
        {
            ClassBound::OBJECT.to_array()
        }
        (LayoutHelper { shift: 0 }, Less, Constant(..=0))
        | (LayoutHelper { shift: 0 }, LessOrEqual | Equal, Constant(..0)) => ClassBound::ANY_ARRAY,
        _ => return None,
    };
    Some(Refinement::InstanceOf(object, class))
}

/// Applies `refinement` to `values`. Appends to `checked_loads` each load whose holder's class it
/// establishes only now.
pub fn apply_refinement(
    context: &Context,
    refinement: Refinement,
    values: &mut [AbstractValue],
    checked_loads: &mut Vec<OpIndex>,
) {
    let (Refinement::Null(object)
    | Refinement::ZeroOffset(object)
    | Refinement::InstanceOf(object, _)
    | Refinement::SameAsConstant(object, ..)) = refinement;
    let classes = &context.facts.classes;
    for value in values.iter_mut().filter(|value| value.object == object) {
        if let Refinement::ZeroOffset(_) = refinement {
            value.types = value.types.replace(TypeSet::HEAP_OFFSET, TypeSet::OOP);
        }
        match (refinement, &mut value.detail) {
            (
                Refinement::Null(_) | Refinement::ZeroOffset(_),
                &mut Detail::Pointer { offset, .. },
            ) if object.is_tracked() => {
                // The types stay, since a narrow null in a slot is not a wide one.
                value.detail = offset.map_or(value.detail, Detail::Constant);
                value.object = ObjectLabel::NULL;
            }
            (
                Refinement::InstanceOf(_, checked) | Refinement::SameAsConstant(.., checked),
                Detail::Pointer { class, .. } | Detail::Klass(class),
            ) => *class = classes.meet_bounds(*class, checked),
            (Refinement::InstanceOf(_, checked), &mut Detail::UncheckedField { offset, size }) => {
                if let Some(MemoryType::HeapReference(class)) =
                    find_field_type(context, checked, offset, size)
                    && let Some(load) = value.assumption.map(|assumption| assumption.op_index)
                {
                    checked_loads.push(load);
                    // The value may have been decoded since.
                    let types = match value.types.intersects(TypeSet::REFERENCE) {
                        true => value.types,
                        false => get_stored_type(context, size),
                    };
                    value.detail = Detail::Pointer { class, offset: Some(0) };
                    (value.types, value.object) = (types, ObjectLabel::UNTRACKED);
                }
            }
            _ => {}
        }
        if let Refinement::SameAsConstant(_, constant, _) = refinement {
            value.object = constant;
        }
    }
}
