//! The card table that store barriers mark.

use super::{Machine, StopReason};
use crate::analysis::DecodedMethod;
use crate::analysis::vm_inference::CardTable;
use crate::engine::{Access, PAGE};
use crate::ir::{Instruction, Opcode};
use crate::model::{Address, REGISTERS};
use std::ops::Range;

/// The base that code gets when it loads one from the thread. Every card lies above the thread's area.
const THREAD_CARD_TABLE_BASE: Address = 0x3200_0000_0000;
const CLEAN_CARD: u8 = 0xff;

/// The thread offset of the card table's base, and the card shift. From JDK 26, G1's barrier shifts
/// the address and adds a thread field.
fn find_thread_card_table(decoded: &DecodedMethod) -> Option<(u32, u8)> {
    decoded.code.instructions.raw.array_windows().find_map(|[shift, add]: &[Instruction; 2]| {
        let (shift, add) = (shift.match_op(Opcode::ShiftRight)?, add.match_op(Opcode::Add)?);
        let offset = add.sources[1].as_memory()?.get_offset_from(REGISTERS.thread)?;
        let count = shift.sources[1].as_constant().filter(|count| (7..=10).contains(count))?;
        (shift.size == 8 && shift.destination == add.destination)
            .then_some((offset as u32, count as u8))
    })
}

impl Machine<'_> {
    /// Finds the card table that the loaded code marks, and maps the cards of the heap.
    pub(super) fn create_card_table(&mut self) -> Result<(), StopReason> {
        let methods = || self.code.methods.iter().map(|loaded| &loaded.decoded);
        let embedded = methods()
            .filter_map(|decoded| decoded.vm_info.card_table)
            .max_by_key(|it| it.young_card_value);
        let in_thread = methods()
            .filter(|decoded| decoded.method.abi.get_thread_register().is_some())
            .find_map(|decoded| find_thread_card_table(decoded))
            .filter(|(offset, _)| {
                self.thread.get_structure_range().end - self.thread.address
                    >= u64::from(*offset) + 8
            });
        self.heap.card_table = embedded;
        if let Some((offset, shift)) = in_thread {
            let base = THREAD_CARD_TABLE_BASE;
            self.engine.store(self.thread.address + u64::from(offset), 8, base)?;
            self.heap.card_table = Some(CardTable { base, shift, young_card_value: 0 });
        }
        self.map_cards(self.heap.get_extent())
    }

    /// Maps the cards of the addresses in `covered`, if the code marks cards.
    pub(super) fn map_cards(&mut self, covered: Range<Address>) -> Result<(), StopReason> {
        let Some(cards) = self.get_cards(covered) else { return Ok(()) };
        let start = cards.start & !(PAGE - 1);
        if cards.end < cards.start || cards.end >= 1 << 47 || start == 0 {
            return Err(StopReason::Refused(
                "the card table is outside the address space".to_owned(),
            ));
        }
        let length = (cards.end + 1).next_multiple_of(PAGE) - start;
        Ok(self.engine.map(start, length, Access::ReadWrite)?)
    }

    fn get_cards(&self, covered: Range<Address>) -> Option<Range<Address>> {
        let table = self.heap.card_table?;
        let get_card = |address: Address| table.base.wrapping_add(address >> table.shift);
        Some(get_card(covered.start)..get_card(covered.end))
    }

    /// Marks the cards of the first `bytes` of the heap young, as G1 finds those of new objects.
    /// The result is the same either way, but the barrier takes the path that it really takes.
    pub fn mark_cards_young(&mut self, bytes: u64) -> Result<(), StopReason> {
        let young = self.heap.card_table.map_or(0, |table| table.young_card_value);
        let open = self.heap.open.start
            ..self.heap.reserved.end.min(self.heap.open.start.saturating_add(bytes));
        for covered in [open, self.heap.guarded.start..self.heap.guarded_top] {
            if let Some(cards) = self.get_cards(covered).filter(|_| young != 0) {
                self.engine.fill(cards.start, cards.end - cards.start + 1, young)?;
            }
        }
        Ok(())
    }

    /// Marks all cards of the open heap clean, so that a barrier takes its longest path, or young.
    pub fn reset_cards(&mut self, is_clean: bool) -> Result<(), StopReason> {
        let young = self.heap.card_table.map_or(0, |table| table.young_card_value);
        let Some(cards) = self.get_cards(self.heap.open.clone()) else { return Ok(()) };
        let value = if is_clean { CLEAN_CARD } else { young };
        Ok(self.engine.fill(cards.start, cards.end - cards.start + 1, value)?)
    }

    /// Marks the cards of the objects that exist now dirty, as G1 finds them after a collection.
    pub fn mark_cards_old(&mut self) -> Result<(), StopReason> {
        let open = self.heap.open.start..self.get_heap_top();
        for covered in [open, self.heap.guarded.start..self.heap.guarded_top] {
            if let Some(cards) = self.get_cards(covered) {
                self.engine.fill(cards.start, cards.end - cards.start + 1, 0)?;
            }
        }
        Ok(())
    }

    /// Whether `card` is the card of an object outside the replay's heap. If so, it is mapped now.
    pub(super) fn map_constant_card(&mut self, card: Address) -> Result<bool, StopReason> {
        let Some(table) = self.heap.card_table else { return Ok(false) };
        let covered = card.wrapping_sub(table.base).wrapping_shl(table.shift.into());
        let last = covered.saturating_add((1 << table.shift) - 1);
        let memory = &self.process.memory;
        let is_object = self.constants.find_covering(last).is_some()
            || memory
                .get(memory.partition_point(|segment| segment.get_range().end <= covered))
                .is_some_and(|segment| segment.start <= last);
        if is_object {
            self.map_cards(covered..covered)?;
        }
        Ok(is_object)
    }
}
