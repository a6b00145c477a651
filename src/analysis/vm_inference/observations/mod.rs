//! Derives constraints on the VM's configuration from each use of an abstract value.

mod accesses;
mod operations;

use super::value::{AbstractValue, LoadedValue};
use super::{InferredVmInfo, LoadUses};
use crate::analysis::layout_constraints::{ObjectHeaderLayout, OopWidth};
use crate::ir::{Code, Instruction, MemoryOperand, Operand};
use crate::model::{Address, Compiler, Compression, Method};
use std::collections::BTreeSet;

pub struct UseAnalyzer<'a> {
    pub method: &'a Method,
    pub code: &'a Code,
    pub vm_info: InferredVmInfo,
    written_thread_fields: BTreeSet<u32>,
    /// Four-byte reads near the start of an array parameter. The lowest is its length.
    array_reads: BTreeSet<(u8, Address, bool)>,
    /// Shifts of what is a narrow klass under standard headers, and a reference under compact ones.
    shifts_after_mark: BTreeSet<u8>,
}

impl<'a> UseAnalyzer<'a> {
    pub fn new(method: &'a Method, code: &'a Code) -> Self {
        UseAnalyzer {
            method,
            code,
            vm_info: InferredVmInfo::default(),
            written_thread_fields: BTreeSet::new(),
            array_reads: BTreeSet::new(),
            shifts_after_mark: BTreeSet::new(),
        }
    }

    fn get_uses_mut(&mut self, load: LoadedValue) -> &mut LoadUses {
        self.vm_info.load_uses.entry(load.pc).or_default()
    }

    fn restrict_headers(&mut self, possible: &[ObjectHeaderLayout]) {
        self.vm_info.constraints.retain_headers(|headers| possible.contains(&headers));
    }

    /// Records that `value` is described as a reference, without constraining the layout.
    pub fn record_reference_hint(&mut self, value: AbstractValue) {
        if let AbstractValue::Loaded(load) = value {
            self.get_uses_mut(load).is_reference = true;
        }
    }

    /// Records that `value` is an uncompressed reference, or null.
    pub fn observe_reference_use(&mut self, value: AbstractValue) {
        self.record_reference_hint(value);
        let constraints = &mut self.vm_info.constraints;
        match value {
            AbstractValue::Loaded(load) if load.right_shift != 0 || load.base != 0 => {}
            AbstractValue::Loaded(load) if load.size == 4 => {
                constraints.constrain_narrow_oop_shift(load.shift)
            }
            AbstractValue::Loaded(load) if load.size == 8 && load.object_kind.is_some() => {
                constraints.oop_width.join_value(OopWidth::Uncompressed)
            }
            _ => {}
        }
    }

    /// Records that `load`, with the decoding applied so far, is an uncompressed klass pointer.
    fn observe_klass_use(&mut self, load: LoadedValue) {
        let narrow = Compression::On { base: load.base, shift: load.shift };
        if load.is_compact_klass() {
            self.vm_info.constraints.klass_compression.join_value(narrow);
        } else if load.is_after_mark_word() && load.size == 4 {
            self.vm_info.constraints.klass_compression.join_value(narrow);
            self.restrict_headers(&[ObjectHeaderLayout::Standard]);
        } else if load.is_after_mark_word() && load.size == 8 && load.object_kind.is_some() {
            self.restrict_headers(ObjectHeaderLayout::UNCOMPRESSED_KLASS);
        }
    }

    pub fn finish(mut self) -> InferredVmInfo {
        self.infer_array_length_offset();
        let headers = self.vm_info.constraints.get_possible_headers();
        for &shift in &self.shifts_after_mark {
            match headers[..] {
                [ObjectHeaderLayout::Standard] => self
                    .vm_info
                    .constraints
                    .klass_compression
                    .join_value(Compression::On { base: 0, shift }),
                [ObjectHeaderLayout::Compact] => {
                    self.vm_info.constraints.constrain_narrow_oop_shift(shift)
                }
                _ => {}
            }
        }
        let InferredVmInfo { thread_fields, unknown_thread_reads, .. } = &mut self.vm_info;
        unknown_thread_reads.retain(|_, offset| {
            !thread_fields.contains_key(offset) && !self.written_thread_fields.contains(offset)
        });
        self.vm_info
    }

    /// Code reads an array's length before any element, and the length has the lowest offset.
    fn infer_array_length_offset(&mut self) {
        let Some(&(offset, pc, is_primitive)) = self.array_reads.first() else { return };
        let is_compared = self.vm_info.load_uses.get(&pc).is_some_and(|uses| uses.is_compared);
        match offset {
            // C2 knows a primitive array's klass without loading it.
            8 if is_primitive && self.method.header.compiler == Compiler::C2 => {
                self.restrict_headers(&[ObjectHeaderLayout::Compact])
            }
            12 => self.restrict_headers(&[ObjectHeaderLayout::Standard]),
            16 if is_compared => self.restrict_headers(ObjectHeaderLayout::UNCOMPRESSED_KLASS),
            _ => {}
        }
    }
}

/// The memory operand that `instruction` writes, or that is the left operand of its comparison.
fn get_primary_memory_operand(instruction: &Instruction) -> Option<MemoryOperand> {
    instruction.ops.iter().find_map(|op| match op.destination {
        Operand::None => op.sources[0].as_memory(),
        destination => destination.as_memory(),
    })
}
