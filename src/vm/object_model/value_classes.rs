//! Which classes are value classes, as far as the input, the scenario and the code show.

use super::ObjectModel;
use crate::analysis::{DecodedMethod, calls::Callee};
use crate::ir::{Instruction, MicroOp, Opcode};
use crate::model::{Address, Compiler, Field, JavaType, REGISTERS, ValueLayout, VmProcess};
use crate::read::PREVIEW_FLAG;
use crate::vm::{MissingInput, hierarchy};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The mark word's bits for a value object, a null-free array and a flat array.
pub(in crate::vm) const VALUE_BIT: u64 = 1 << 7;
pub(in crate::vm) const NULL_FREE_BIT: u64 = 1 << 8;
pub(in crate::vm) const FLAT_BIT: u64 = 1 << 9;

/// Whether the VM ran with value classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueSupport {
    /// The release has none, or a snapshot shows that they are off.
    Absent,
    /// The release has them behind `--enable-preview`, and the loaded code shows nothing of them.
    Possible,
    Enabled,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClassKind {
    Identity,
    Value(ValueLayout),
    Unknown,
}

/// What a scenario states about classes that the input does not describe. Keys are class names.
#[derive(Clone, Debug, Default)]
pub struct Declarations {
    pub kinds: BTreeMap<String, ClassKind>,
    /// The element size of flat arrays, by element class.
    pub element_sizes: BTreeMap<String, u64>,
    pub initialized: BTreeSet<String>,
}

impl Declarations {
    pub const NONE: &Declarations = &Declarations {
        kinds: BTreeMap::new(),
        element_sizes: BTreeMap::new(),
        initialized: BTreeSet::new(),
    };
}

impl ValueSupport {
    pub(in crate::vm) fn infer(
        process: &VmProcess,
        methods: &[Arc<DecodedMethod>],
        declarations: &Declarations,
    ) -> Self {
        let integer =
            process.classes.get("java.lang.Integer").and_then(|class| class.loaded.as_ref());
        let is_declared = process.facts.constants.get(PREVIEW_FLAG) == Some(&1)
            || declarations.kinds.values().any(|it| matches!(it, ClassKind::Value(_)));
        let mut with_convention =
            methods.iter().filter(|it| it.method.entries.has_value_convention).peekable();
        match integer {
            Some(integer) if integer.value_layout.is_some() => ValueSupport::Enabled,
            Some(_) => ValueSupport::Absent,
            None if with_convention.peek().is_none() => ValueSupport::Absent,
            None if is_declared || with_convention.any(|it| uses_value_classes(it)) => {
                ValueSupport::Enabled
            }
            None => ValueSupport::Possible,
        }
    }
}

fn uses_value_classes(decoded: &DecodedMethod) -> bool {
    let calls_value_routine = decoded.calls.iter().any(
        |call| matches!(call.callee, Callee::Runtime(runtime) if runtime.routine.is_for_value_classes()),
    );
    calls_value_routine
        || !decoded.method.entries.scalarized.is_empty()
        || decoded.method.pc_descs.iter().any(|position| position.scope.returns_scalarized)
        || decoded.code.instructions.raw.windows(4).any(uses_value_bits)
}

/// Whether `instructions` access a mark word with a constant that has the bits of value classes.
/// C1's profiling does so without `--enable-preview` too, where those bits decide nothing else.
fn uses_value_bits(instructions: &[Instruction]) -> bool {
    let mut ops = instructions
        .iter()
        .filter_map(Instruction::get_single_op)
        .filter(|op| matches!(op.opcode, Opcode::Move | Opcode::Test | Opcode::And));
    let has_mask = |op: &MicroOp| {
        let below_klass =
            op.sources.iter().find_map(|it| it.as_constant()).unwrap_or(0) & ((1 << 42) - 1) & !3;
        [VALUE_BIT, NULL_FREE_BIT, FLAT_BIT].contains(&below_klass)
    };
    let is_mark_access = |op: &MicroOp| {
        let has_vector = [op.destination, op.sources[0]]
            .iter()
            .any(|it| it.as_register().is_some() && it.as_gpr().is_none());
        !has_vector
            && op.get_memory_operand().is_some_and(|it| {
                it.size == 8 && it.displacement == 0 && it.base != Some(REGISTERS.stack_pointer)
            })
    };
    ops.clone().any(has_mask) && ops.any(is_mark_access)
}

impl ObjectModel<'_> {
    pub fn get_class_kind(&self, class: &JavaType) -> ClassKind {
        let JavaType::Object(name) = class else { return ClassKind::Identity };
        if self.value_support == ValueSupport::Absent {
            return ClassKind::Identity;
        }
        if let Some(loaded) = self.classes.get(name).and_then(|class| class.loaded.as_ref()) {
            return loaded.value_layout.clone().map_or(ClassKind::Identity, ClassKind::Value);
        }
        if let Some(java_type) = self.declarations.kinds.get(name) {
            return java_type.clone();
        }
        match self.get_box_layout(class) {
            Some(layout) if self.value_support == ValueSupport::Enabled => ClassKind::Value(layout),
            _ if self.rules_out_value_class(name) => ClassKind::Identity,
            _ => ClassKind::Unknown,
        }
    }

    /// A concrete value class is final, has final fields only, and is no enum or exception.
    fn rules_out_value_class(&self, name: &str) -> bool {
        let classes = &self.classes;
        let is_mutable = |it: &Field| !it.is_static && it.flags != 0 && !it.has_flags(Field::FINAL);
        let extends = |supertype| {
            hierarchy::is_subtype(classes, &JavaType::object(name), &JavaType::object(supertype))
                == Some(true)
        };
        [hierarchy::OBJECT, hierarchy::STRING, hierarchy::CLASS].contains(&name)
            || [hierarchy::THROWABLE, hierarchy::ENUM].into_iter().any(extends)
            || classes
                .get(name)
                .is_some_and(|it| it.is_interface || it.fields.iter().any(is_mutable))
            || classes.iter().any(|(_, other)| {
                other.superclass.as_deref() == Some(name)
                    || other.interfaces.iter().any(|interface| interface == name)
            })
    }

    /// The layout of `class`, which the code treats as a value class.
    pub(in crate::vm) fn get_value_layout(
        &self,
        class: &JavaType,
    ) -> Result<ValueLayout, MissingInput> {
        match self.get_class_kind(class) {
            ClassKind::Value(layout) => Ok(layout),
            _ => Err(MissingInput::ValueLayout(class.clone())),
        }
    }

    /// The mark word of a new instance of `class`, whose klass is at `klass`.
    pub(in crate::vm) fn get_prototype_header(&mut self, klass: Address, class: &JavaType) -> u64 {
        let plain = self.layout.build_mark_word(klass);
        if self.value_support != ValueSupport::Enabled {
            return plain;
        }
        if let Some(element) = class.element() {
            let (is_flat, is_null_free) = match self.find_refined_array(klass, class) {
                Some(refined) => (refined.is_flat, refined.is_null_free),
                None => (self.declarations.element_sizes.contains_key(&element.to_string()), false),
            };
            return plain
                | (u64::from(is_flat) * FLAT_BIT)
                | (u64::from(is_null_free) * NULL_FREE_BIT);
        }
        let is_value = match self.get_class_kind(class) {
            ClassKind::Identity => false,
            ClassKind::Value(_) => true,
            ClassKind::Unknown => {
                self.class_of_unknown_kind.get_or_insert_with(|| class.clone());
                self.layout.assumes_value_classes
            }
        };
        plain | if is_value { VALUE_BIT } else { 0 }
    }

    /// The entry of `callee` that a call from `caller` lands on. C1 passes references. C2 passes
    /// fields, except for the receiver of a virtual call.
    pub(in crate::vm) fn select_entry(
        &self,
        caller: &DecodedMethod,
        callee: &DecodedMethod,
        is_virtual: bool,
    ) -> Result<Address, MissingInput> {
        let entries = &callee.method.entries;
        let find = |has_buffered_receiver| {
            let mut scalarized = entries.scalarized.iter();
            scalarized
                .find(|it| it.has_buffered_receiver == has_buffered_receiver)
                .map(|it| it.address)
        };
        let Some(scalarized) =
            find(false).filter(|_| caller.method.header.compiler == Compiler::C2)
        else {
            return Ok(entries.verified);
        };
        if !is_virtual {
            return Ok(scalarized);
        }
        if let Some(entry) = find(true) {
            return Ok(entry);
        }
        // The entry for virtual calls coincides with one of the other two.
        let holder = JavaType::object(callee.method.header.holder());
        let descriptor = callee.method.header.descriptor.as_ref();
        let is_identity = |class| self.get_class_kind(class) == ClassKind::Identity;
        match self.get_class_kind(&holder) {
            ClassKind::Identity => Ok(scalarized),
            ClassKind::Value(_) => Ok(entries.verified),
            _ if descriptor.is_some_and(|it| it.parameters.iter().all(is_identity)) => {
                Ok(entries.verified)
            }
            ClassKind::Unknown => Err(MissingInput::ValueLayout(holder)),
        }
    }
}
