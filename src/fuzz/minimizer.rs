//! Shrinks an input while it keeps showing a difference.

use super::generator::Generator;
use super::numbers::encode_integer;
use super::schema::RootRole;
use super::test_input::{Slot, TestInput};
use super::types::{Shape, SlotType};
use std::ops::Range;

/// Says whether an input shows the difference, or `None` once the budget is used up.
pub type Oracle<'a> = dyn FnMut(&TestInput) -> Option<bool> + 'a;

struct Minimizer<'m, 'a> {
    generator: &'m Generator<'a>,
    oracle: &'m mut Oracle<'m>,
    input: TestInput,
    has_shrunk: bool,
}

pub fn minimize_input<'m>(
    generator: &'m Generator,
    input: &TestInput,
    oracle: &'m mut Oracle<'m>,
) -> TestInput {
    let mut minimizer = Minimizer { generator, oracle, input: input.clone(), has_shrunk: true };
    let passes =
        [Minimizer::remove_objects, Minimizer::truncate_sequences, Minimizer::simplify_primitives];
    while std::mem::take(&mut minimizer.has_shrunk) {
        for pass in passes {
            let has_budget = pass(&mut minimizer).is_some();
            let sparse = std::mem::take(&mut minimizer.input);
            generator.remove_unreachable(&sparse, &mut minimizer.input);
            if !has_budget {
                return minimizer.input;
            }
        }
    }
    minimizer.input
}

impl Minimizer<'_, '_> {
    /// Keeps `edit` if the difference remains, and returns whether it did.
    fn try_edit(&mut self, edit: impl FnOnce(&mut TestInput)) -> Option<bool> {
        let (mut edited, mut compact) = (self.input.clone(), TestInput::default());
        edit(&mut edited);
        self.generator.remove_unreachable(&edited, &mut compact);
        let is_kept = self.generator.has_receiver(&compact) && (self.oracle)(&compact)?;
        if is_kept {
            (self.input, self.has_shrunk) = (edited, true);
        }
        Some(is_kept)
    }

    /// The roots that can change, and the fields of instances.
    fn list_scalar_slots(&self) -> Vec<Slot> {
        let Generator { schema, types, .. } = self.generator;
        let is_pinned = |&it: &usize| matches!(schema.roots[it].role, RootRole::Pinned { .. });
        let roots = (0..self.input.roots.len()).filter(|it| !is_pinned(it)).map(Slot::Root);
        let instances = self
            .input
            .objects
            .iter()
            .enumerate()
            .filter(|(_, it)| types[it.type_id].shape == Shape::Instance);
        let fields = instances.flat_map(|(object, it)| {
            (0..it.length).map(move |index| Slot::Member { object, index })
        });
        roots.chain(fields).collect()
    }

    fn remove_objects(&mut self) -> Option<()> {
        if self.input.has_slow_allocation {
            self.try_edit(|input| input.has_slow_allocation = false)?;
        }
        if self.input.has_slow_barriers {
            self.try_edit(|input| input.has_slow_barriers = false)?;
        }
        for slot in self.list_scalar_slots() {
            let is_reference =
                matches!(self.generator.get_slot_type(&self.input, slot), SlotType::Reference(_));
            if is_reference && self.input.get_word(slot) != 0 {
                self.try_edit(|input| input.set_word(slot, 0))?;
            }
        }
        Some(())
    }

    /// Arrays of one length are first truncated together.
    fn truncate_sequences(&mut self) -> Option<()> {
        let types = self.generator.types;
        for (object, is_joint) in
            (0..self.input.objects.len()).flat_map(|it| [(it, true), (it, false)])
        {
            let is_resizable = |input: &TestInput, index: usize| {
                let node = input.objects[index];
                types[node.type_id].shape != Shape::Instance && node.pinned_address.is_none()
            };
            let mut step = if is_resizable(&self.input, object) {
                self.input.objects[object].length
            } else {
                0
            };
            while step > 0 {
                let length = self.input.objects[object].length;
                let truncate = |input: &mut TestInput| {
                    for index in 0..input.objects.len() {
                        let is_peer = is_joint && input.objects[index].length == length;
                        if (index == object || is_peer) && is_resizable(input, index) {
                            input.resize_object(index, length - step);
                        }
                    }
                };
                if step > length || !self.try_edit(truncate)? {
                    step /= 2;
                }
            }
        }
        Some(())
    }

    fn simplify_primitives(&mut self) -> Option<()> {
        for slot in self.list_scalar_slots() {
            self.simplify_word(slot)?;
        }
        for object in 0..self.input.objects.len() {
            let node = self.input.objects[object];
            match self.generator.types[node.type_id].shape {
                Shape::Instance => {}
                Shape::String => self.clear_elements(object, 0..node.length, 'a'.into())?,
                Shape::Array(_) => self.clear_elements(object, 0..node.length, 0)?,
            }
        }
        Some(())
    }

    /// Sets as many elements in `range` to `neutral` as possible.
    fn clear_elements(&mut self, object: usize, range: Range<usize>, neutral: u64) -> Option<()> {
        if self.input.get_words(object)[range.clone()].iter().all(|&word| word == neutral)
            || self.try_edit(|input| input.get_words_mut(object)[range.clone()].fill(neutral))?
        {
            return Some(());
        }
        if range.len() == 1 {
            let slot = Slot::Member { object, index: range.start };
            return if neutral == 0 { self.simplify_word(slot) } else { Some(()) };
        }
        let middle = range.start.midpoint(range.end);
        self.clear_elements(object, middle..range.end, neutral)?;
        self.clear_elements(object, range.start..middle, neutral)
    }

    /// Moves a primitive toward zero.
    fn simplify_word(&mut self, slot: Slot) -> Option<()> {
        let SlotType::Primitive(primitive) = self.generator.get_slot_type(&self.input, slot) else {
            return Some(());
        };
        for simple in [0, 1, -1, 2].map(|value| encode_integer(primitive, value)) {
            if self.input.get_word(slot) == simple
                || self.try_edit(|input| input.set_word(slot, simple))?
            {
                return Some(());
            }
        }
        let mut step =
            if primitive.is_floating() { 0 } else { self.input.get_word(slot) as i64 / 2 };
        while step != 0 {
            let value = self.input.get_word(slot) as i64;
            if step.unsigned_abs() < value.unsigned_abs() {
                self.try_edit(|input| input.set_word(slot, (value - step) as u64))?;
            }
            step /= 2;
        }
        Some(())
    }
}
