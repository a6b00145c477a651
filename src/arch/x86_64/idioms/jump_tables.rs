//! The dispatch through a jump table.

use crate::ir::{Code, Instruction, InstructionIndex};
use crate::model::{Address, Segment};

/// The maximum number of instructions between the load of a table's address and the jump.
const MAX_TABLE_LOAD_DISTANCE: usize = 8;

/// A jump table in a method's constant section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JumpTable {
    pub start: Address,
    /// Whether each entry is a 32-bit offset from `start`, rather than an address.
    is_relative: bool,
}

impl JumpTable {
    /// The table in `constants` through which the indirect jump at `index` dispatches.
    pub fn find(constants: &Segment, code: &Code, index: InstructionIndex) -> Option<JumpTable> {
        let jump = &code.instructions[index];
        let preceding = code.get_preceding(index).iter().rev().take(MAX_TABLE_LOAD_DISTANCE);
        let mut addresses = [jump].into_iter().chain(preceding).filter_map(get_absolute_address);
        let start = addresses.find(|address| constants.get_range().contains(address))?;
        // A jump through a register has added the table's address to an entry.
        Some(JumpTable { start, is_relative: jump.get_memory_operand().is_none() })
    }

    /// The targets of the entries below the address `end`.
    pub fn read_targets(self, constants: &Segment, end: Address) -> impl Iterator<Item = Address> {
        let entries = (self.start..end).step_by(if self.is_relative { 4 } else { 8 });
        entries.map_while(move |entry| match self.is_relative {
            false => constants.read_word(entry),
            true => {
                let offset = i32::from_le_bytes(constants.get(entry, 4)?.try_into().ok()?);
                Some(self.start.wrapping_add_signed(offset.into()))
            }
        })
    }
}

/// The absolute or pc-relative memory address of `instruction`, or else its immediate.
fn get_absolute_address(instruction: &Instruction) -> Option<Address> {
    match instruction.get_memory_operand() {
        Some(memory) => memory.base.is_none().then_some(memory.displacement as Address),
        None => instruction.get_immediate().map(|immediate| immediate.value),
    }
}
