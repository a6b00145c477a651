//! Generates typed object graphs. Where a snapshot has instances of a class, they are its models.

use super::numbers::NumberSource;
use super::schema::{InputSchema, Root, RootRole};
use super::snapshot_objects::SnapshotObjects;
use super::test_input::{Slot, TestInput, decode_object, encode_object};
use super::types::{Shape, SlotType, TypeId, TypeTable};
use crate::model::Address;
use crate::vm::hierarchy::{OBJECT, STRING};
use fastrand::Rng;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// How many objects one new value may consist of. Mutations add more where the code reads.
const OBJECT_BUDGETS: [usize; 6] = [1, 2, 3, 4, 6, 12];
const MAX_DEPTH: usize = 3;
pub const MAX_OBJECT_COUNT: usize = 300;
/// The longest array of the snapshot that is copied into an input.
const MAX_COPIED_LENGTH: u64 = 1024;
/// The classes that a parameter of a wide type often has.
const COMMON_CLASSES: [&str; 6] =
    [OBJECT, STRING, "java.lang.Integer", "java.lang.Long", "int[]", "java.lang.Object[]"];

/// The values that a reference of one declared type can have.
struct Choices {
    /// The subtypes of which an input can hold an instance.
    all_types: Vec<TypeId>,
    /// Those that the code names, and the declared type. Some occur twice.
    likely_types: Vec<TypeId>,
    constants: Vec<Address>,
}

pub struct Generator<'a> {
    pub types: &'a TypeTable,
    pub snapshot: &'a SnapshotObjects<'a>,
    pub schema: InputSchema,
    pub random: Rng,
    choices: FxHashMap<TypeId, Rc<Choices>>,
    /// Most arrays of an input share this length, so that a loop over several stays in bounds.
    pub array_length: usize,
    /// How many more objects the current value may have.
    object_budget: usize,
    /// The objects that are being filled. A reference to one would make a cycle.
    unfinished_objects: Vec<usize>,
}

impl<'a> Generator<'a> {
    pub fn new(
        types: &'a TypeTable,
        snapshot: &'a SnapshotObjects<'a>,
        schema: InputSchema,
        seed: u64,
    ) -> Self {
        Generator {
            types,
            snapshot,
            schema,
            random: Rng::with_seed(seed),
            choices: FxHashMap::default(),
            array_length: 0,
            object_budget: 0,
            unfinished_objects: Vec::new(),
        }
    }

    pub fn get_numbers(&mut self) -> NumberSource<'_> {
        let (random, schema) = (&mut self.random, &self.schema);
        NumberSource { random, schema, array_length: self.array_length }
    }

    pub fn get_slot_type(&self, input: &TestInput, slot: Slot) -> SlotType {
        match slot {
            Slot::Root(index) => self.schema.roots[index].slot_type,
            Slot::Member { object, index } => input.get_member_type(self.types, object, index),
        }
    }

    /// Whether the method has no receiver, or an input can hold one.
    pub fn can_generate_receiver(&mut self) -> bool {
        let mut input = TestInput::default();
        self.schema.roots.first().is_none_or(|root| root.role != RootRole::Receiver)
            || (0..16).any(|_| self.generate_input(&mut input))
    }

    /// Replaces `input` by one that has no cycle, and no null argument where an object is possible.
    /// Returns false if it lacks its receiver.
    pub fn generate_input(&mut self, input: &mut TestInput) -> bool {
        input.clear();
        self.array_length = self.get_numbers().generate_length();
        self.add_missing_roots(input);
        self.has_receiver(input)
    }

    /// Whether `input` has the receiver that the method needs, if any.
    pub fn has_receiver(&self, input: &TestInput) -> bool {
        self.schema.roots.first().is_none_or(|root| root.role != RootRole::Receiver)
            || match decode_object(input.roots[0]) {
                Some(_) => true,
                None => input.roots[0] != 0 && !self.schema.is_constructor,
            }
    }

    /// Makes `compact` a copy of `input` without its unreachable objects.
    pub fn remove_unreachable(&self, input: &TestInput, compact: &mut TestInput) {
        let roots = self.schema.iter_reference_roots(input.roots.len());
        compact.copy_reachable(input, self.types, roots);
    }

    /// Gives `input` a value for each root that the schema has gained since it was generated.
    pub fn add_missing_roots(&mut self, input: &mut TestInput) {
        while let Some(root) = self.schema.roots.get(input.roots.len()) {
            let Root { ref role, slot_type } = *root;
            let word = match (role, slot_type) {
                (&RootRole::Pinned { address, .. }, SlotType::Reference(Some(id))) => {
                    self.generate_pinned_object(input, id, address)
                }
                (&RootRole::Static { address, .. }, _)
                    if self.random.u32(..4) != 0
                        && let Some(word) = self.snapshot.read_slot(address, slot_type) =>
                {
                    word
                }
                _ => self.generate_value(input, slot_type),
            };
            input.roots.push(word);
        }
    }

    fn generate_pinned_object(
        &mut self,
        input: &mut TestInput,
        id: TypeId,
        address: Address,
    ) -> u64 {
        let length = match self.types[id].shape {
            Shape::Array(_) => self.snapshot.read_length(address).unwrap_or(0) as usize,
            _ => self.types[id].fields.len(),
        };
        let is_copied = self.random.u32(..3) != 0;
        let object = is_copied.then(|| self.copy_object(input, address, length as u64)).flatten();
        let object = object.unwrap_or_else(|| {
            self.reset_object_budget();
            let object = input.add_object(id, length);
            self.fill_object(input, object, 0, 1);
            object
        });
        input.objects[object].pinned_address = Some(address);
        encode_object(object)
    }

    /// A value of `slot_type`, which is not null if an object is possible.
    pub fn generate_value(&mut self, input: &mut TestInput, slot_type: SlotType) -> u64 {
        self.reset_object_budget();
        self.generate_nested_value(input, slot_type, 0)
    }

    /// An instance of `id` or of one of its subtypes, which is new if that is possible.
    pub fn generate_instance(&mut self, input: &mut TestInput, id: TypeId) -> u64 {
        self.reset_object_budget();
        let id = if self.is_available(id) { Some(id) } else { self.choose_type(id) };
        id.map_or(0, |id| self.generate_object(input, id, 0))
    }

    fn generate_nested_value(
        &mut self,
        input: &mut TestInput,
        slot_type: SlotType,
        depth: usize,
    ) -> u64 {
        let declared = match slot_type {
            SlotType::Primitive(primitive) => return self.get_numbers().generate_word(primitive),
            SlotType::Reference(None) => return 0,
            SlotType::Reference(Some(declared)) => declared,
        };
        let existing = match self.random.u32(..16) {
            0 if depth > 0 => Some(0),
            1 | 2 => self.choose_alias(input, declared),
            3 | 4 => {
                let choices = self.get_choices(declared);
                self.random.choice(&choices.constants).copied()
            }
            _ => None,
        };
        existing.unwrap_or_else(|| {
            self.choose_type(declared).map_or(0, |id| self.generate_object(input, id, depth))
        })
    }

    fn reset_object_budget(&mut self) {
        self.object_budget = OBJECT_BUDGETS[self.random.usize(..OBJECT_BUDGETS.len())];
    }

    /// An object of `input` that fits `declared`.
    pub fn choose_alias(&mut self, input: &TestInput, declared: TypeId) -> Option<u64> {
        let (count, start) = (input.objects.len(), self.random.usize(..=input.objects.len()));
        let fits = |object: &usize| {
            self.types.is_subtype(input.objects[*object].type_id, declared)
                && !self.unfinished_objects.contains(object)
        };
        (start..count).chain(0..start).find(fits).map(encode_object)
    }

    fn choose_type(&mut self, declared: TypeId) -> Option<TypeId> {
        let choices = self.get_choices(declared);
        let is_likely = !choices.likely_types.is_empty() && self.random.u32(..6) != 0;
        let types = if is_likely { &choices.likely_types } else { &choices.all_types };
        self.random.choice(types).copied()
    }

    /// Whether an input can hold an instance of exactly the type `id`.
    fn is_available(&self, id: TypeId) -> bool {
        (self.types[id].is_instantiable || !self.snapshot.get_instances(id).is_empty())
            && !self.schema.excluded_types.contains(&id)
    }

    fn get_choices(&mut self, declared: TypeId) -> Rc<Choices> {
        if let Some(choices) = self.choices.get(&declared) {
            return choices.clone();
        }
        let types = self.types;
        let fits = |id: &TypeId| types.is_subtype(*id, declared) && self.is_available(*id);
        let all_types: Vec<_> = types
            .get_subtypes(declared)
            .iter()
            .copied()
            .filter(|&it| self.is_available(it))
            .collect();
        let mut likely_types: Vec<_> = [declared].into_iter().filter(fits).collect();
        for &named in self.schema.named_types.iter().filter(|&&it| types.is_subtype(it, declared)) {
            let subtypes = types.get_subtypes(named).iter().filter(|&&it| self.is_available(it));
            match fits(&named) {
                true => likely_types.extend([named; 2]),
                false => likely_types.extend(subtypes.take(2)),
            }
        }
        if !matches!(types[declared].shape, Shape::Array(_)) {
            let common = COMMON_CLASSES.iter().filter_map(|name| types.find_class(name));
            likely_types.extend(common.filter(fits));
        }
        let constants = self.schema.constants.iter().filter(|it| fits(&it.1)).map(|it| it.0);
        let choices = Rc::new(Choices { all_types, likely_types, constants: constants.collect() });
        self.choices.entry(declared).or_insert(choices).clone()
    }

    fn generate_object(&mut self, input: &mut TestInput, id: TypeId, depth: usize) -> u64 {
        let info = &self.types[id];
        let is_array = matches!(info.shape, Shape::Array(_));
        let model = self.random.choice(self.snapshot.get_instances(id)).copied();
        let has_budget =
            self.object_budget > 0 && depth <= MAX_DEPTH && input.objects.len() < MAX_OBJECT_COUNT;
        if !info.is_instantiable || !has_budget {
            // An array of the snapshot may belong to a string.
            return model.filter(|_| !is_array).unwrap_or(0);
        }
        self.object_budget -= 1;
        let model_percentage = if info.shape == Shape::Instance && !info.is_box { 70 } else { 15 };
        if let Some(model) = model.filter(|_| self.random.u32(..100) < model_percentage)
            && let Some(object) = self.copy_object(input, model, MAX_COPIED_LENGTH)
        {
            return encode_object(object);
        }
        let length = match info.shape {
            Shape::Instance => info.fields.len(),
            _ if self.random.u32(..4) == 0 => self.get_numbers().generate_length(),
            _ => self.array_length,
        };
        let length = match info.shape {
            Shape::Array(SlotType::Reference(_)) if self.random.u32(..8) != 0 => length % 9,
            Shape::String if depth > 0 => length % 41,
            _ => length,
        };
        let object = input.add_object(id, length);
        self.fill_object(input, object, 0, depth + 1);
        encode_object(object)
    }

    /// Adds a shallow copy of the snapshot's object at `address`, if all of it is known and it has
    /// at most `max_length` elements.
    fn copy_object(
        &self,
        input: &mut TestInput,
        address: Address,
        max_length: u64,
    ) -> Option<usize> {
        let words = self.snapshot.read_contents(self.types, address, max_length)?;
        let object = input.add_object(self.snapshot.find_type(address)?, words.len());
        input.get_words_mut(object).copy_from_slice(&words);
        Some(object)
    }

    /// A copy of the snapshot's object at `address` that mutations can change, if a real run could
    /// hold one.
    pub fn import_object(&self, input: &mut TestInput, address: Address) -> Option<u64> {
        let id = self.snapshot.find_type(address).filter(|&id| self.is_available(id))?;
        let can_copy = self.types[id].is_instantiable && input.objects.len() < MAX_OBJECT_COUNT;
        can_copy.then(|| self.copy_object(input, address, MAX_COPIED_LENGTH))?.map(encode_object)
    }

    /// Generates the words of `object` from `start` on.
    pub fn refill_object(&mut self, input: &mut TestInput, object: usize, start: usize) {
        self.reset_object_budget();
        self.fill_object(input, object, start, 1);
    }

    fn fill_object(&mut self, input: &mut TestInput, object: usize, start: usize, depth: usize) {
        match self.types[input.objects[object].type_id].shape {
            Shape::String => {
                self.get_numbers().fill_text(&mut input.get_words_mut(object)[start..])
            }
            Shape::Array(SlotType::Primitive(primitive)) => {
                self.get_numbers().fill_array(primitive, &mut input.get_words_mut(object)[start..])
            }
            shape => {
                self.unfinished_objects.push(object);
                for index in start..input.objects[object].length {
                    let word = if shape != Shape::Instance && index > 0 && self.object_budget == 0 {
                        input.get_words(object)[self.random.usize(..index)]
                    } else {
                        let slot_type = input.get_member_type(self.types, object, index);
                        self.generate_nested_value(input, slot_type, depth)
                    };
                    input.get_words_mut(object)[index] = word;
                }
                self.unfinished_objects.pop();
            }
        }
    }
}
