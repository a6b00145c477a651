//! The contents of a class file or a class listing.

use super::bytecode::find_line_number;
use crate::model::{
    CatchType, Class, DeclaredLocal, DeclaredMethod, JavaType, MethodRef, SourceFrame,
};
use rustc_hash::FxHashSet;
use std::{borrow::Cow, collections::BTreeMap, ops::Range};

const ACC_STATIC: u16 = 0x8;

pub struct ClassDefinition {
    /// The binary name, such as `java.lang.String`.
    pub name: String,
    pub class: Class,
    /// Parallel to `class.methods`.
    pub bodies: Vec<MethodBody>,
    /// The values of its `CONSTANT_String` entries.
    pub literals: FxHashSet<String>,
    /// Whether only a JVM with `--enable-preview` loads it.
    pub is_preview: bool,
}

/// A method's `Code` attribute. A *position* is a bci or, in a listing, a label number.
#[derive(Default)]
pub struct MethodBody {
    /// Whether positions are bcis.
    pub has_bytecode_indexes: bool,
    /// Sorted by position. Empty if the method is abstract or native.
    pub instructions: Vec<Instruction>,
    pub lines: Vec<(i32, u32)>,
    pub variables: Vec<LocalVariable>,
    /// The stack map frames: the types of the locals at entry and at each branch target.
    pub frames: Vec<(i32, Vec<LocalType>)>,
    pub exception_table: Vec<ExceptionTableEntry>,
}

pub struct Instruction {
    pub position: i32,
    /// The text in HotSpot's comments: `iaload`, `invokestatic total`.
    pub text: Cow<'static, str>,
    /// The referenced method, unless the call is `invokedynamic`.
    pub callee: Option<Box<MethodRef>>,
    /// The index and type of the local that it stores.
    pub store: Option<(u16, LocalType)>,
}

/// The verification type of a local. `TwoWord` also occupies the next slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LocalType {
    Top,
    Reference,
    OneWord,
    TwoWord,
}

impl LocalType {
    pub fn from_java_type(kind: &JavaType) -> LocalType {
        match kind.primitive_size() {
            None => LocalType::Reference,
            Some(8) => LocalType::TwoWord,
            Some(_) => LocalType::OneWord,
        }
    }

    pub fn get_slot_count(self) -> u16 {
        if self == LocalType::TwoWord { 2 } else { 1 }
    }
}

pub struct LocalVariable {
    pub range: Range<i32>,
    pub index: u16,
    pub name: String,
    pub kind: LocalType,
}

pub struct ExceptionTableEntry {
    pub range: Range<i32>,
    pub handler: i32,
    pub catches: CatchType,
}

pub fn is_static(method: &DeclaredMethod) -> bool {
    method.flags & ACC_STATIC != 0
}

/// The operation that a scope's frame is executing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum FrameOperation<'a> {
    /// The bytecode that the dump prints, if it prints one.
    Bytecode(Option<&'a str>),
    /// The inlined call of the next inner frame.
    InlinedCall,
}

impl MethodBody {
    /// Returns the instructions that `frame` may be executing. The result is empty if the frame
    /// belongs to another method, or to another version of this one.
    pub fn find_candidates(
        &self,
        frame: &SourceFrame,
        operation: FrameOperation,
    ) -> Vec<&Instruction> {
        let instructions = &self.instructions;
        let instructions_at_bci = match self.has_bytecode_indexes {
            _ if frame.bci < 0 => instructions.get(..1).unwrap_or_default(),
            true => instructions
                .binary_search_by_key(&frame.bci, |instruction| instruction.position)
                .map_or(&[][..], |index| &instructions[index..=index]),
            false => instructions,
        };
        let is_match = |instruction: &&Instruction| {
            let is_on_line = frame.bci < -1
                || frame.line.is_none_or(|line| {
                    find_line_number(&self.lines, instruction.position) == Some(line)
                });
            is_on_line && (frame.bci < 0 || self.matches_operation(instruction, operation))
        };
        instructions_at_bci.iter().filter(is_match).collect()
    }

    fn matches_operation(&self, instruction: &Instruction, operation: FrameOperation) -> bool {
        match operation {
            // The compilers also inline `Object`'s finalizer registration and string concatenation.
            FrameOperation::InlinedCall => {
                instruction.text.starts_with("invoke") || instruction.text == "return"
            }
            // A listing differs in mnemonics such as `aload_0` and `ldc_w`, but not in field
            // accesses and calls.
            FrameOperation::Bytecode(Some(text))
                if self.has_bytecode_indexes || text.contains(' ') =>
            {
                instruction.text == text
            }
            FrameOperation::Bytecode(_) => true,
        }
    }

    /// Returns the locals that are defined at every one of `candidates`.
    pub fn collect_locals(&self, candidates: &[&Instruction]) -> Vec<DeclaredLocal> {
        let is_in_scope = |variable: &&LocalVariable| {
            candidates.iter().all(|instruction| variable.range.contains(&instruction.position))
        };
        let variables: Vec<_> = self.variables.iter().filter(is_in_scope).collect();
        // The JVM does not verify `LocalVariableTable`, so stack map types take precedence.
        let verified =
            candidates.first().and_then(|next| self.compute_verified_types(next.position));
        let types = verified.unwrap_or_else(|| {
            variables.iter().map(|variable| (variable.index, variable.kind)).collect()
        });
        let declare_slots = |(index, kind): (u16, LocalType)| {
            let name = variables
                .iter()
                .find(|variable| (variable.index, variable.kind) == (index, kind))
                .map(|variable| &variable.name);
            let slots = index..index.saturating_add(kind.get_slot_count());
            slots.map(move |slot| DeclaredLocal {
                slot,
                name: name.cloned(),
                is_reference: kind == LocalType::Reference,
            })
        };
        types
            .into_iter()
            .filter(|local| local.1 != LocalType::Top)
            .flat_map(declare_slots)
            .collect()
    }

    /// There is no branch target between the last frame and `bci`, so only stores change that
    /// frame.
    fn compute_verified_types(&self, bci: i32) -> Option<BTreeMap<u16, LocalType>> {
        let (start, frame) =
            self.frames[..self.frames.partition_point(|frame| frame.0 <= bci)].last()?;
        let (mut types, mut next) = (BTreeMap::new(), 0u16);
        for &kind in frame {
            types.insert(next, kind);
            next = next.saturating_add(kind.get_slot_count());
        }
        let following = &self.instructions
            [self.instructions.partition_point(|instruction| instruction.position < *start)..];
        for (index, kind) in following
            .iter()
            .take_while(|instruction| instruction.position < bci)
            .filter_map(|instruction| instruction.store)
        {
            let end = index.saturating_add(kind.get_slot_count());
            types.retain(|&other, other_kind| {
                other >= end || other.saturating_add(other_kind.get_slot_count()) <= index
            });
            types.insert(index, kind);
        }
        Some(types)
    }
}
