//! An input as a flat object graph, which is cheap to copy and to mutate.

use super::types::{Primitive, Shape, SlotType, TypeId, TypeTable};
use crate::model::Address;
use smallvec::SmallVec;

/// Marks a word that refers to an object of the input. Any other reference is an address.
const OBJECT_TAG: u64 = 1 << 63;

pub fn encode_object(index: usize) -> u64 {
    OBJECT_TAG | index as u64
}

/// The index of the object that the reference `word` names, if that is one of the input's.
pub fn decode_object(word: u64) -> Option<usize> {
    (word & OBJECT_TAG != 0).then_some((word & !OBJECT_TAG) as usize)
}

/// The text of a string whose words are `code_points`.
pub fn decode_text(code_points: &[u64]) -> impl Iterator<Item = char> + Clone {
    code_points.iter().map(|&word| char::from_u32(word as u32).unwrap_or('?'))
}

#[derive(Clone, Copy, Debug)]
pub struct InputObject {
    pub type_id: TypeId,
    /// The index of its first word.
    start: usize,
    /// The number of its fields, elements or code points.
    pub length: usize,
    /// Set if it gives contents to a constant of the compiled code.
    pub pinned_address: Option<Address>,
}

/// A root, or a field, element or code point of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Root(usize),
    Member { object: usize, index: usize },
}

#[derive(Clone, Debug, Default)]
pub struct TestInput {
    /// One word for each root of the schema. A primitive is normalized.
    pub roots: Vec<u64>,
    pub objects: Vec<InputObject>,
    words: Vec<u64>,
    /// Whether each allocation by compiled code takes its slow path.
    pub has_slow_allocation: bool,
    /// Whether concurrent marking is active and all cards are clean, so that barriers take their
    /// slow paths.
    pub has_slow_barriers: bool,
}

impl TestInput {
    /// Like `clone_from`, and reuses the buffers.
    pub fn copy_from(&mut self, other: &TestInput) {
        self.roots.clone_from(&other.roots);
        self.objects.clone_from(&other.objects);
        self.words.clone_from(&other.words);
        self.has_slow_allocation = other.has_slow_allocation;
        self.has_slow_barriers = other.has_slow_barriers;
    }

    pub fn clear(&mut self) {
        self.copy_from(&TestInput::default());
    }

    pub fn count_words(&self) -> usize {
        self.words.len()
    }

    /// Adds an object whose `length` words are zero, and returns its index.
    pub fn add_object(&mut self, type_id: TypeId, length: usize) -> usize {
        let start = self.words.len();
        self.words.resize(start + length, 0);
        self.objects.push(InputObject { type_id, start, length, pinned_address: None });
        self.objects.len() - 1
    }

    pub fn get_words(&self, object: usize) -> &[u64] {
        &self.words[self.objects[object].start..][..self.objects[object].length]
    }

    pub fn get_words_mut(&mut self, object: usize) -> &mut [u64] {
        &mut self.words[self.objects[object].start..][..self.objects[object].length]
    }

    /// Truncates an array or string, or appends zeros to it.
    pub fn resize_object(&mut self, object: usize, new_length: usize) {
        let InputObject { start, length, .. } = self.objects[object];
        if new_length > length {
            self.objects[object].start = self.words.len();
            self.words.extend_from_within(start..start + length);
            self.words.resize(self.words.len() + new_length - length, 0);
        }
        self.objects[object].length = new_length;
    }

    /// Whether `slot` exists. A mutation may have truncated its array.
    pub fn has_slot(&self, slot: Slot) -> bool {
        match slot {
            Slot::Root(index) => index < self.roots.len(),
            Slot::Member { object, index } => {
                self.objects.get(object).is_some_and(|it| index < it.length)
            }
        }
    }

    pub fn get_word(&self, slot: Slot) -> u64 {
        match slot {
            Slot::Root(index) => self.roots[index],
            Slot::Member { object, index } => self.get_words(object)[index],
        }
    }

    pub fn set_word(&mut self, slot: Slot, word: u64) {
        match slot {
            Slot::Root(index) => self.roots[index] = word,
            Slot::Member { object, index } => self.get_words_mut(object)[index] = word,
        }
    }

    /// The type of the word at `index` of `object`. A code point is mutated as a `char`.
    pub fn get_member_type(&self, types: &TypeTable, object: usize, index: usize) -> SlotType {
        let info = &types[self.objects[object].type_id];
        match info.shape {
            Shape::Instance => info.fields[index].slot_type,
            Shape::Array(element) => element,
            Shape::String => SlotType::Primitive(Primitive::Char),
        }
    }

    /// The indexes of the words of `object` that are references.
    pub fn iter_reference_indexes(
        &self,
        types: &TypeTable,
        object: usize,
    ) -> impl Iterator<Item = usize> {
        let InputObject { type_id, length, .. } = self.objects[object];
        let has_references =
            matches!(types[type_id].shape, Shape::Instance | Shape::Array(SlotType::Reference(_)));
        (0..if has_references { length } else { 0 }).filter(move |&index| {
            matches!(self.get_member_type(types, object, index), SlotType::Reference(_))
        })
    }

    /// Makes this a copy of the objects of `source` that the roots at `reference_roots` reach.
    pub fn copy_reachable(
        &mut self,
        source: &TestInput,
        types: &TypeTable,
        reference_roots: impl Iterator<Item = usize>,
    ) {
        self.clear();
        self.roots.extend(&source.roots);
        self.has_slow_allocation = source.has_slow_allocation;
        self.has_slow_barriers = source.has_slow_barriers;
        let mut new_indexes = SmallVec::<Option<u32>, 64>::new();
        new_indexes.resize(source.objects.len(), None);
        let mut old_indexes = SmallVec::<usize, 32>::new();
        let mut forward = |copy: &mut TestInput, old_indexes: &mut SmallVec<_, 32>, word| {
            let Some(old_index) = decode_object(word) else { return word };
            let new_index = new_indexes[old_index].get_or_insert_with(|| {
                copy.objects
                    .push(InputObject { start: copy.words.len(), ..source.objects[old_index] });
                copy.words.extend(source.get_words(old_index));
                old_indexes.push(old_index);
                copy.objects.len() as u32 - 1
            });
            encode_object(*new_index as usize)
        };
        for index in reference_roots {
            self.roots[index] = forward(self, &mut old_indexes, source.roots[index]);
        }
        let mut object = 0;
        while let Some(&old_index) = old_indexes.get(object) {
            for index in source.iter_reference_indexes(types, old_index) {
                let word = forward(self, &mut old_indexes, source.get_words(old_index)[index]);
                self.get_words_mut(object)[index] = word;
            }
            object += 1;
        }
    }
}
