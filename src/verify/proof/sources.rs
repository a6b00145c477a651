//! The values that enter a method other than by a load: arguments, constants and call results.

use super::class_table::ClassBound;
use super::evidence::ValueSource;
use super::frame::Context;
use super::value::{AbstractValue, Assumption, Detail, ObjectLabel};
use crate::analysis::calls::Callee;
use crate::analysis::cfg::BlockIndex;
use crate::analysis::layout_constraints::ObjectHeaderLayout;
use crate::model::{
    Address, CatchType, ConstantDetail, JavaType, Metadata, PatchOperand, RelocationKind,
};
use crate::runtime::{Routine, RuntimeCall};
use crate::verify::UnprovedReason;
use crate::verify::lowered_method::Argument;
use crate::verify::ops::{InitialType, OpIndex};
use crate::verify::type_set::TypeSet;
use rustc_hash::FxHashMap;

/// The label of each constant oop, by its address.
pub type ConstantLabels = FxHashMap<Address, ObjectLabel>;

/// The value of the `index`-th argument at the entry `block`.
pub fn build_argument(
    context: &Context,
    block: BlockIndex,
    index: usize,
    argument: &Argument,
) -> AbstractValue {
    let label = ObjectLabel::from_join(index);
    match argument.initial_type {
        InitialType::Reference => {
            let declared = argument.java_type.as_ref();
            let class = declared.map(|it| context.facts.classes.resolve_declared(it));
            AbstractValue::from_reference(TypeSet::OOP, class.unwrap_or(ClassBound::OBJECT), label)
        }
        InitialType::UpperHalf => AbstractValue::from_types(TypeSet::UPPER_HALF),
        InitialType::OsrBuffer => AbstractValue::from_scalar(Detail::OsrBuffer),
        InitialType::Unknown => {
            let source = ValueSource::LiveIn(block, argument.storage);
            let value = context.assume_value(source, UnprovedReason::Signature);
            let is_reference = value.types.intersects(TypeSet::REFERENCE);
            AbstractValue { object: if is_reference { label } else { value.object }, ..value }
        }
        _ => AbstractValue::SCALAR,
    }
}

/// The value of the constant operand of the micro-op at `op_index`, whose type is `initial_type`.
pub fn build_constant(
    context: &Context,
    labels: &mut ConstantLabels,
    op_index: OpIndex,
    initial_type: InitialType,
) -> AbstractValue {
    let (lowered, classes) = (context.lowered, &context.facts.classes);
    let instruction = lowered.get_instruction(op_index);
    let immediate = instruction.get_immediate();
    let mut get_label = |address: Address| {
        let next = ObjectLabel::from_constant(labels.len());
        *labels.entry(address).or_insert(next)
    };
    let types = match initial_type {
        InitialType::Zero => return AbstractValue::NULL,
        InitialType::Thread => return AbstractValue::from_scalar(Detail::Thread),
        // C2 folds the compact header of a new object, and gives it no relocation.
        InitialType::Number
            if lowered.layout.headers == Some(ObjectHeaderLayout::Compact)
                && let Some(class) =
                    immediate.and_then(|it| context.facts.decode_compact_header(it.value)) =>
        {
            return AbstractValue::from_scalar(Detail::MarkWord(class));
        }
        InitialType::Number => {
            // A 32-bit operation does not extend its immediate.
            let value = immediate.and_then(|immediate| match instruction.ops[0].size {
                8 => (immediate.value as i64).try_into().ok(),
                _ => Some(immediate.value as i32),
            });
            return AbstractValue::from_scalar(value.map_or(Detail::Any, Detail::Constant));
        }
        InitialType::Metadata => TypeSet::SCALAR,
        InitialType::Reference => TypeSet::OOP,
        InitialType::NarrowReference => TypeSet::NARROW_OOP,
        _ => {
            let value = context.assume_value(ValueSource::Op(op_index), UnprovedReason::Constant);
            // The same object may have a narrow and a wide constant.
            let object =
                if value.object.is_tracked() { ObjectLabel::UNTRACKED } else { value.object };
            return AbstractValue { object, ..value };
        }
    };
    let fresh = ObjectLabel::from_op(op_index);
    let relocations = lowered.method.get_relocations(instruction.get_range());
    let relocated = relocations.iter().find_map(|relocation| match &relocation.kind {
        RelocationKind::Metadata(Metadata::Klass(class)) if types == TypeSet::SCALAR => {
            Some(AbstractValue::from_scalar(Detail::Klass(classes.resolve_exact(class))))
        }
        RelocationKind::Oop(Some(oop)) if types != TypeSet::SCALAR => {
            let class = classes.resolve_exact(&oop.class);
            let mut value = AbstractValue::from_reference(types, class, get_label(oop.address));
            if let Some(ConstantDetail::Mirror(mirrored)) = &oop.detail {
                let class = classes.resolve_exact(mirrored);
                value.detail = Detail::Mirror { class, offset: Some(0) };
            }
            Some(value)
        }
        _ => None,
    });
    relocated.unwrap_or_else(|| match lowered.find_patch_operand(op_index) {
        Some(PatchOperand::Klass(class)) if types == TypeSet::SCALAR => {
            AbstractValue::from_scalar(Detail::Klass(classes.resolve_declared(class)))
        }
        _ if types == TypeSet::SCALAR => AbstractValue::from_scalar(Detail::VmWord),
        Some(PatchOperand::Field { field_type, .. }) => AbstractValue {
            detail: Detail::UnresolvedField(classes.resolve_field_type(field_type)),
            ..AbstractValue::from_reference(types, ClassBound::OBJECT, fresh)
        },
        Some(PatchOperand::Constant(class)) => {
            AbstractValue::from_reference(types, classes.resolve_declared(class), fresh)
        }
        _ => AbstractValue::from_reference(types, ClassBound::OBJECT, ObjectLabel::UNTRACKED),
    })
}

/// The result that the micro-op at `op_index` defines for its call, which took `arguments`.
pub fn build_result(
    context: &Context,
    op_index: OpIndex,
    initial_type: InitialType,
    arguments: &[AbstractValue],
) -> AbstractValue {
    let (lowered, classes) = (context.lowered, &context.facts.classes);
    let call = lowered.find_call_site(op_index);
    if let Some(Callee::Runtime(contract)) = call.map(|call| &call.callee)
        && let Some(result) = build_runtime_result(context, op_index, contract, arguments)
    {
        return result;
    }
    match initial_type {
        InitialType::Reference => {
            let declared = call.and_then(|call| lowered.find_result_type(call));
            let class = declared.map_or(ClassBound::OBJECT, |it| classes.resolve_declared(it));
            let label = ObjectLabel::from_op(op_index);
            let scope = call.and_then(|call| lowered.method.find_scope(call.next_pc));
            // The result may be a tagged klass, or an argument that an entry has converted.
            let is_value_object = scope.map_or(call.is_none(), |scope| scope.returns_scalarized);
            let assumption = Assumption { reason: UnprovedReason::ValueObject, op_index };
            AbstractValue {
                assumption: is_value_object.then_some(assumption),
                ..AbstractValue::from_reference(TypeSet::OOP, class, label)
            }
        }
        InitialType::Unknown => {
            context.assume_value(ValueSource::Op(op_index), UnprovedReason::CallSignature)
        }
        _ => AbstractValue::SCALAR,
    }
}

/// The result of a runtime call, where it depends on the arguments.
fn build_runtime_result(
    context: &Context,
    op_index: OpIndex,
    contract: &RuntimeCall,
    arguments: &[AbstractValue],
) -> Option<AbstractValue> {
    let label = ObjectLabel::from_op(op_index);
    match (contract.routine, arguments) {
        (
            Routine::NewInstance
            | Routine::NewArray
            | Routine::NewMultiArray
            | Routine::NewMultiArrayFromStack
            | Routine::NewMultiArrayFromArray,
            [AbstractValue { detail: Detail::Klass(class), .. }, ..],
        ) => {
            let is_array = contract.routine != Routine::NewInstance;
            let bound = if is_array { ClassBound::ANY_ARRAY } else { ClassBound::OBJECT };
            let class = context.facts.classes.meet_bounds(bound, *class);
            Some(AbstractValue::from_reference(TypeSet::OOP, class, label))
        }
        (Routine::Identity, [loaded, ..]) => Some(*loaded),
        (Routine::Reload, [loaded, ..]) if loaded.types.intersects(TypeSet::REFERENCE) => {
            let types = loaded.types.replace(TypeSet::COLORED_OOP, TypeSet::OOP);
            Some(AbstractValue { types, ..*loaded })
        }
        (Routine::CurrentThread, _) => Some(AbstractValue::from_scalar(Detail::Thread)),
        (Routine::SlowSubtypeCheck | Routine::SecondarySupers, _) => {
            let is_constant = |value: &&AbstractValue| value.object == ObjectLabel::NULL;
            let is_klass = |value: &&AbstractValue| matches!(value.detail, Detail::Klass(_));
            let Detail::Klass(class) = arguments.iter().filter(is_klass).find(is_constant)?.detail
            else {
                return None;
            };
            let object = arguments.iter().find(|value| value.object.is_tracked())?.object;
            let is_zero_on_success = contract.routine == Routine::SecondarySupers;
            let detail = Detail::SubtypeCheck { class, is_zero_on_success };
            Some(AbstractValue { object, ..AbstractValue::from_scalar(detail) })
        }
        _ => None,
    }
}

/// The class of the exceptions that the VM delivers to each handler, by its pc.
pub fn collect_catch_classes(context: &Context) -> FxHashMap<Address, ClassBound> {
    let classes = &context.facts.classes;
    let throwable = classes.resolve_name("java.lang.Throwable");
    let mut catch_classes = FxHashMap::default();
    for handler in context.lowered.method.handlers.iter().flatten() {
        let class = match &handler.catches {
            Some(CatchType::Class(name)) => {
                classes.meet_bounds(throwable, classes.resolve_declared(&JavaType::object(name)))
            }
            _ => throwable,
        };
        let joined = catch_classes.entry(handler.to).or_insert(class);
        *joined = classes.join_bounds(*joined, class);
    }
    catch_classes
}
