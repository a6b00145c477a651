//! The instructions of one method.

use super::Instruction;
use crate::model::Address;
use oxc_index::IndexVec;
use std::ops::Range;

oxc_index::define_index_type! {
    /// An index into [`Code::instructions`].
    pub struct InstructionIndex = u32;
}

/// The instructions from `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstructionRange {
    pub start: InstructionIndex,
    pub end: InstructionIndex,
}

impl InstructionRange {
    pub fn iter(self) -> impl DoubleEndedIterator<Item = InstructionIndex> + Clone {
        (self.start.raw()..self.end.raw()).map(InstructionIndex::from_raw)
    }

    pub fn contains(self, index: InstructionIndex) -> bool {
        self.start <= index && index < self.end
    }

    /// The last index. The range must not be empty.
    pub fn get_last(self) -> InstructionIndex {
        self.end - 1
    }
}

/// A method's instructions, sorted by address. Bytes that are not code leave gaps.
#[derive(Clone, Debug, Default)]
pub struct Code {
    pub instructions: IndexVec<InstructionIndex, Instruction>,
    pub patch_sites: Vec<PatchSite>,
}

/// A C1 instruction that is patched once a class or field is resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PatchSite {
    /// The instruction's address range. Until it is patched, it starts with a jump to `call`.
    pub site: Range<Address>,
    /// The stub's copy of the instruction, with a placeholder for its constant or offset.
    pub copy: Address,
    /// The stub's call into the VM, after which it jumps back to the site.
    pub call: Address,
}

impl PatchSite {
    /// The address range of the stub's copy.
    pub fn get_copy_range(&self) -> Range<Address> {
        self.copy..self.copy + (self.site.end - self.site.start)
    }
}

impl Code {
    /// The index of the instruction that starts at `pc`.
    pub fn find_index(&self, pc: Address) -> Option<InstructionIndex> {
        self.instructions.binary_search_by_key(&pc, |instruction| instruction.pc).ok()
    }

    /// The index of the instruction that ends at `pc`, such as the call of a return address.
    pub fn find_index_ending_at(&self, pc: Address) -> Option<InstructionIndex> {
        let count = self.instructions.raw.partition_point(|instruction| instruction.pc < pc);
        let index = InstructionIndex::new(count.checked_sub(1)?);
        (self.instructions[index].get_next_pc() == pc).then_some(index)
    }

    /// The instruction that starts at `pc`.
    pub fn find_instruction(&self, pc: Address) -> Option<&Instruction> {
        self.find_index(pc).map(|index| &self.instructions[index])
    }

    /// The instruction that ends at `pc`.
    pub fn find_instruction_ending_at(&self, pc: Address) -> Option<&Instruction> {
        self.find_index_ending_at(pc).map(|index| &self.instructions[index])
    }

    pub fn get_instructions(&self, range: InstructionRange) -> &[Instruction] {
        &self.instructions.raw[range.start.index()..range.end.index()]
    }

    /// The instruction at `index` and those after it, in address order.
    pub fn get_suffix(&self, index: InstructionIndex) -> &[Instruction] {
        &self.instructions.raw[index.index()..]
    }

    /// The instructions before `index`, in address order.
    pub fn get_preceding(&self, index: InstructionIndex) -> &[Instruction] {
        &self.instructions.raw[..index.index()]
    }

    /// The instructions after `index`, in address order.
    pub fn get_following(&self, index: InstructionIndex) -> &[Instruction] {
        &self.instructions.raw[index.index() + 1..]
    }
}
