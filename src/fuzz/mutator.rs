//! Mutates an input where the compiled code read it, and toward the operands that it compared.

use super::generator::Generator;
use super::numbers::{MAX_ARRAY_LENGTH, encode_integer};
use super::schema::RootRole;
use super::test_input::{Slot, TestInput, decode_object};
use super::types::{Shape, SlotType, TypeId};
use crate::model::Address;
use smallvec::SmallVec;

/// One executed comparison of two integers or pointers.
#[derive(Clone, Copy)]
pub struct ComparedOperands {
    /// The index of the instruction.
    pub instruction_index: u32,
    /// Sign-extended.
    pub values: [i64; 2],
    /// The slot that the code had read last.
    pub last_slot: Option<Slot>,
    /// The reference, as a word of the input, whose header it had read last.
    pub last_inspected: u64,
}

/// What the compiled code did with an input.
#[derive(Clone, Default)]
pub struct Feedback {
    pub read_slots: Vec<Slot>,
    /// For each of those, the index of the instruction that read it.
    pub reading_instructions: Vec<u32>,
    /// The addresses outside the open heap that were the base of a read.
    pub read_constants: Vec<Address>,
    pub comparisons: Vec<ComparedOperands>,
}

impl Generator<'_> {
    /// Applies a few random mutations. They may leave unreachable objects in `input`.
    pub fn mutate_input(&mut self, input: &mut TestInput, feedback: &Feedback) {
        for _ in 0..[1, 1, 1, 1, 2, 2, 3, 5][self.random.usize(..8)] {
            match self.random.u32(..40) {
                0 => input.has_slow_allocation ^= true,
                1 => input.has_slow_barriers ^= true,
                2..7 if let Some(object) = self.choose_sequence(input) => {
                    let old_length = input.objects[object].length;
                    let length = match self.random.bool() {
                        true => old_length.saturating_add_signed(self.random.isize(-4..=4)),
                        false => self.get_numbers().generate_length(),
                    };
                    self.resize_sequence(input, object, length);
                }
                7..10 if let Some(object) = self.choose_sequence(input) => {
                    self.refill_object(input, object, 0)
                }
                _ if let Some(slot) = self.choose_slot(input, feedback) => {
                    self.mutate_slot(input, slot, feedback)
                }
                _ => {}
            }
        }
    }

    /// An array or a string. Its length becomes the one that new numbers relate to.
    fn choose_sequence(&mut self, input: &TestInput) -> Option<usize> {
        let (count, start) = (input.objects.len(), self.random.usize(..=input.objects.len()));
        let is_sequence =
            |&it: &usize| self.types[input.objects[it].type_id].shape != Shape::Instance;
        let object = (start..count).chain(0..start).find(is_sequence)?;
        self.array_length = input.objects[object].length.min(MAX_ARRAY_LENGTH);
        Some(object)
    }

    /// Resizes `object`, and at times all that have its length.
    fn resize_sequence(&mut self, input: &mut TestInput, object: usize, length: usize) {
        let (old_length, resizes_all) = (input.objects[object].length, self.random.bool());
        for index in 0..input.objects.len() {
            let other = input.objects[index];
            if (index == object || resizes_all && other.length == old_length)
                && self.types[other.type_id].shape != Shape::Instance
                && other.pinned_address.is_none()
            {
                input.resize_object(index, length.min(MAX_ARRAY_LENGTH));
                self.refill_object(input, index, old_length.min(input.objects[index].length));
            }
        }
    }

    fn choose_slot(&mut self, input: &TestInput, feedback: &Feedback) -> Option<Slot> {
        let read_slots = &feedback.read_slots;
        let slot = match self.random.u32(..10) {
            0 if let Some(object) = self.random.choice(0..input.objects.len()) => {
                Slot::Member { object, index: self.random.choice(0..input.objects[object].length)? }
            }
            1..4 => Slot::Root(self.random.choice(0..input.roots.len())?),
            _ => match self.random.choice(0..input.roots.len() + read_slots.len())? {
                index if let Some(&slot) = read_slots.get(index) => slot,
                index => Slot::Root(index - read_slots.len()),
            },
        };
        Some(slot).filter(|&slot| self.is_mutable(input, slot))
    }

    fn is_mutable(&self, input: &TestInput, slot: Slot) -> bool {
        input.has_slot(slot)
            && !matches!(slot, Slot::Root(index) if matches!(self.schema.roots[index].role, RootRole::Pinned { .. }))
    }

    fn mutate_slot(&mut self, input: &mut TestInput, slot: Slot, feedback: &Feedback) {
        let (slot_type, old_word) = (self.get_slot_type(input, slot), input.get_word(slot));
        let word = match (slot_type, self.random.u32(..10)) {
            (SlotType::Primitive(primitive), 0 | 1)
                if let Some(other) = self.choose_slot(input, feedback)
                    && let SlotType::Primitive(source) = self.get_slot_type(input, other)
                    && !source.is_floating() =>
            {
                let delta = self.get_numbers().generate_delta();
                encode_integer(primitive, (input.get_word(other) as i64).wrapping_add(delta))
            }
            (SlotType::Primitive(primitive), choice) => {
                if choice == 2 {
                    self.choose_sequence(input);
                }
                self.get_numbers().mutate_word(primitive, old_word)
            }
            (SlotType::Reference(_), 0 | 1) if old_word != 0 => 0,
            (SlotType::Reference(Some(declared)), 2 | 3)
                if let Some(alias) = self.choose_alias(input, declared) =>
            {
                alias
            }
            (SlotType::Reference(_), 4..8)
                if decode_object(old_word).is_none()
                    && let Some(copy) = self.import_object(input, old_word) =>
            {
                copy
            }
            _ => self.generate_value(input, slot_type),
        };
        input.set_word(slot, word);
    }

    /// Changes `input` so that the operands of `comparison` may become equal or adjacent.
    pub fn solve_comparison(
        &mut self,
        input: &mut TestInput,
        feedback: &Feedback,
        comparison: ComparedOperands,
    ) {
        let layout = self.snapshot.layout;
        let [mut from, mut to] = comparison.values;
        if self.random.u32(..4) == 0 {
            (from, to) = (to, from);
        }
        let narrow = u64::from(to as u32);
        let klasses = [to as u64, layout.klasses.decode(narrow)];
        if let Some(id) = klasses.into_iter().find_map(|klass| self.types.find_klass(klass))
            && comparison.last_inspected != 0
        {
            let word = self.generate_instance(input, id);
            return self.replace_reference(input, feedback, comparison.last_inspected, word);
        }
        let objects = [to as u64, layout.oops.decode(narrow)];
        let mut constants = self.schema.constants.iter();
        if let Some(&(constant, id)) = constants.find(|it| objects.contains(&it.0)) {
            let slot = comparison.last_slot.or_else(|| self.choose_slot(input, feedback));
            return slot.into_iter().for_each(|it| self.store_reference(input, it, constant, id));
        }
        let is_reference =
            |it: &Slot| matches!(self.get_slot_type(input, *it), SlotType::Reference(_));
        let last_slot = comparison.last_slot.filter(|&it| self.is_mutable(input, it));
        if let Some(slot) = last_slot.filter(is_reference)
            && (from == 0 || to == 0)
            && (from == to) == (input.get_word(slot) == 0)
            && self.random.u32(..3) != 0
        {
            return self.toggle_null(input, slot);
        }
        // Equal operands need to become unequal.
        let delta = if from == to { [-1, 1, 9][self.random.usize(..3)] } else { 0 };
        let to = to.wrapping_add(delta + self.get_numbers().generate_delta());
        let roots = (0..input.roots.len()).map(Slot::Root);
        let matching = (roots.chain(feedback.read_slots.iter().copied()))
            .filter(|&slot| input.has_slot(slot) && input.get_word(slot) == from as u64);
        let matching: SmallVec<_, 16> = matching.take(16).collect();
        let has_length = |&it: &usize| input.objects[it].length as i64 == from;
        let sequences: SmallVec<_, 16> = (0..input.objects.len()).filter(has_length).collect();
        if let Some(&object) = self.random.choice(&sequences)
            && let Ok(length @ ..=MAX_ARRAY_LENGTH) = usize::try_from(to)
            && (matching.is_empty() || self.random.bool())
        {
            return self.resize_sequence(input, object, length);
        }
        // An operand that no slot holds is often a slot's value plus a constant.
        let last_slot = comparison.last_slot.filter(|_| self.random.bool());
        let slot = match last_slot.filter(|it| matching.is_empty() || matching.contains(it)) {
            Some(slot) => Some(slot),
            None => self.random.choice(matching).or_else(|| self.choose_slot(input, feedback)),
        };
        if let Some(slot) = slot.filter(|&slot| self.is_mutable(input, slot))
            && let SlotType::Primitive(primitive) = self.get_slot_type(input, slot)
            && !primitive.is_floating()
        {
            let value = (input.get_word(slot) as i64).wrapping_add(to.wrapping_sub(from));
            input.set_word(slot, encode_integer(primitive, value));
        }
    }

    /// Sets the reference in `slot` to null, or to an object if it is null.
    pub fn toggle_null(&mut self, input: &mut TestInput, slot: Slot) {
        let is_null = input.get_word(slot) == 0;
        let word =
            if is_null { self.generate_value(input, self.get_slot_type(input, slot)) } else { 0 };
        input.set_word(slot, word);
    }

    /// Replaces the snapshot's objects that the code read by copies, which mutations can change.
    /// Returns whether there was one.
    pub fn import_read_constants(&self, input: &mut TestInput, feedback: &Feedback) -> bool {
        let mut copies = SmallVec::<(Address, u64), 16>::new();
        let mut pending: Vec<_> = (0..input.roots.len()).map(Slot::Root).collect();
        pending.extend(&feedback.read_slots);
        while let Some(slot) = pending.pop() {
            let address = input.get_word(slot);
            // The code may compare a string or one of its own constants by identity.
            if !matches!(self.get_slot_type(input, slot), SlotType::Reference(_))
                || !feedback.read_constants.contains(&address)
                || self.schema.constants.iter().any(|it| it.0 == address)
                || self
                    .snapshot
                    .find_type(address)
                    .is_none_or(|id| self.types[id].shape == Shape::String)
            {
                continue;
            }
            if let Some(&(_, copy)) = copies.iter().find(|it| it.0 == address) {
                input.set_word(slot, copy);
            } else if let Some(copy) = self.import_object(input, address) {
                let object = input.objects.len() - 1;
                let indexes = input.iter_reference_indexes(self.types, object);
                pending.extend(indexes.map(|index| Slot::Member { object, index }));
                copies.push((address, copy));
                input.set_word(slot, copy);
            }
        }
        !copies.is_empty()
    }

    /// Stores `new_word` in the roots and the read slots that refer to `old_word`, where it fits.
    fn replace_reference(
        &mut self,
        input: &mut TestInput,
        feedback: &Feedback,
        old_word: u64,
        new_word: u64,
    ) {
        let id = match decode_object(new_word) {
            Some(object) => input.objects[object].type_id,
            None if let Some(id) = self.snapshot.find_type(new_word) => id,
            None => return,
        };
        for slot in
            (0..input.roots.len()).map(Slot::Root).chain(feedback.read_slots.iter().copied())
        {
            if input.has_slot(slot) && input.get_word(slot) == old_word {
                self.store_reference(input, slot, new_word, id);
            }
        }
    }

    /// Stores `word`, which refers to an instance of `id`, if it fits `slot`.
    fn store_reference(&self, input: &mut TestInput, slot: Slot, word: u64, id: TypeId) {
        if self.is_mutable(input, slot)
            && let SlotType::Reference(Some(declared)) = self.get_slot_type(input, slot)
            && self.types.is_subtype(id, declared)
            && !self.schema.excluded_types.contains(&id)
        {
            input.set_word(slot, word);
        }
    }
}
