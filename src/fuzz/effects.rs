//! Serializes what a call did, so that equal behavior gives equal words in any machine.
//!
//! New objects are numbered in the order in which they are reached. Strings, boxes and the JDK's
//! exceptions have no identity here, and every NaN is the same.

use super::executor::{Completion, Executor};
use super::image::{Image, read_bits};
use super::schema::{InputSchema, RootRole};
use super::spelling::list_object_paths;
use super::target::ProcessTables;
use super::test_input::TestInput;
use super::types::{FieldInfo, Shape, SlotType, TypeInfo};
use crate::model::{Address, JavaType};
use crate::replay::decode_primitive;
use crate::vm::{Machine, SavedWord, StopReason};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::Value;
use std::{hash::BuildHasher, rc::Rc};

const INPUT_OBJECT: u64 = 1 << 62;
const NEW_OBJECT: u64 = 2 << 62;
/// Stands for a reference to something that is no object.
const INVALID_REFERENCE: u64 = u64::MAX - 1;
/// Follows the last changed slot of the snapshot.
const END_OF_CHANGES: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Omits the input's unchanged objects. Equal behavior may then give different words.
    Changes,
    Full,
    /// Like `Full`, with a label for each word.
    Labeled,
}

#[derive(Clone, Debug, Default)]
pub struct Label {
    pub path: String,
    pub value: Value,
    /// The field or element that holds the value.
    pub address: Option<Address>,
}

#[derive(Default)]
pub struct Effects {
    pub words: Vec<u64>,
    labels: Vec<Label>,
    /// The numbers of the objects that have been reached.
    numbers: FxHashMap<Address, u64>,
    /// The new objects, each with its path.
    new_objects: Vec<(Address, Rc<TypeInfo>, String)>,
    buffer: Vec<u8>,
}

struct Scanner<'s, 'a> {
    machine: &'s mut Machine<'a>,
    tables: &'a ProcessTables<'a>,
    image: &'s Image<'a>,
    input: &'s TestInput,
    effects: &'s mut Effects,
    detail: Detail,
}

impl Effects {
    /// Replaces these by the effects of the call that `executor` has just ended with `completion`.
    pub fn scan_call(
        &mut self,
        executor: &mut Executor,
        schema: &InputSchema,
        input: &TestInput,
        completion: Completion,
        detail: Detail,
    ) -> Result<(), StopReason> {
        self.words.clear();
        self.labels.clear();
        self.numbers.clear();
        self.new_objects.clear();
        let Executor { machine, image, target, .. } = executor;
        if machine.collector.collection_count > 0 {
            self.numbers.extend(image.addresses.iter().copied().zip(INPUT_OBJECT..));
        }
        let mut scanner =
            Scanner { machine, tables: target.tables, image, input, effects: self, detail };
        scanner.scan_completion(completion, &target.descriptor.result)?;
        scanner.scan_input(schema)?;
        scanner.scan_snapshot(schema)?;
        let mut index = 0;
        while let Some((object, info, path)) = scanner.effects.new_objects.get(index).cloned() {
            scanner.scan_object(object, &info, &path, None)?;
            index += 1;
        }
        Ok(())
    }

    /// The labels of the first words that differ between these and `other`, which are labeled.
    pub fn find_difference(&self, other: &Effects) -> Option<[Label; 2]> {
        let index = self.words.iter().zip(&other.words).position(|(left, right)| left != right)?;
        let [left, right] = [self, other].map(|it| it.labels[index].clone());
        if left.path == right.path {
            return Some([left, right]);
        }
        // Only one side changed a slot of the snapshot. The label of its address has the old value.
        let next = |side: &Effects| side.labels.get(index + 1).cloned().unwrap_or_default();
        Some(if self.words[index] < other.words[index] {
            [next(self), left]
        } else {
            [right, next(other)]
        })
    }
}

impl Scanner<'_, '_> {
    #[inline]
    fn emit_word(&mut self, word: u64, build_label: impl FnOnce() -> Label) {
        self.effects.words.push(word);
        if self.detail == Detail::Labeled {
            self.effects.labels.push(build_label());
        }
    }

    fn scan_completion(
        &mut self,
        completion: Completion,
        result_type: &JavaType,
    ) -> Result<(), StopReason> {
        let class = completion.err().map(|it| self.find_type(it)).transpose()?.flatten();
        self.emit_word(
            class.as_ref().map_or(completion.is_err().into(), |it| it.name_hash),
            || Label {
                path: "exception".to_owned(),
                value: class.map(|it| it.java_type.to_string()).into(),
                address: None,
            },
        );
        let (value, slot_type, path) = match completion {
            Ok(_) if *result_type == JavaType::Void => return Ok(()),
            Ok(bits) if result_type.is_reference() => (bits, SlotType::Reference(None), "result"),
            Ok(bits) => (bits, self.tables.types.get_slot_type(result_type), "result"),
            Err(exception) => (exception, SlotType::Reference(None), "exception"),
        };
        self.scan_value(value, slot_type, None, || path.to_owned())
    }

    /// The generated static fields and objects.
    fn scan_input(&mut self, schema: &InputSchema) -> Result<(), StopReason> {
        let ProcessTables { types, snapshot, .. } = self.tables;
        for (index, root) in schema.roots[..self.input.roots.len()].iter().enumerate() {
            if let RootRole::Static { address, .. } = root.role {
                let stored =
                    self.machine.engine.load(address, snapshot.get_slot_size(root.slot_type))?;
                let value = snapshot.decode_slot(stored, root.slot_type);
                self.scan_value(value, root.slot_type, Some(address), || {
                    schema.get_root_name(index)
                })?;
            }
        }
        let paths =
            (self.detail == Detail::Labeled).then(|| list_object_paths(types, schema, self.input));
        for (object, node) in self.input.objects.iter().enumerate() {
            if types[node.type_id].shape != Shape::String {
                let path = paths.as_ref().map_or("", |paths| &paths[object]);
                self.scan_object(
                    self.image.addresses[object],
                    &types[node.type_id],
                    path,
                    Some(object),
                )?;
            }
        }
        Ok(())
    }

    /// The other fields and elements of the snapshot that the call has changed.
    fn scan_snapshot(&mut self, schema: &InputSchema) -> Result<(), StopReason> {
        let saved_words = self.machine.journal.iter().flat_map(|journal| &journal.saved_words);
        let mut saved_words: Vec<_> =
            saved_words.map(|(&address, &word)| (address, word)).collect();
        saved_words.sort_unstable_by_key(|(address, _)| *address);
        for (address, saved) in saved_words {
            if saved.known_bytes != u8::MAX || self.machine.engine.load(address, 8)? != saved.bits {
                self.scan_saved_word(schema, address, saved)?;
            }
        }
        self.emit_word(END_OF_CHANGES, Label::default);
        Ok(())
    }

    fn scan_saved_word(
        &mut self,
        schema: &InputSchema,
        word: Address,
        saved: SavedWord,
    ) -> Result<(), StopReason> {
        let ProcessTables { types, snapshot, .. } = self.tables;
        let Some((object, id)) = snapshot.find_preceding(word) else { return Ok(()) };
        let is_generated = |address: Address| {
            let mut roles = schema.roots[..self.input.roots.len()].iter().map(|root| &root.role);
            roles.any(|role| matches!(*role, RootRole::Static { address: it, .. } | RootRole::Pinned { address: it, .. } if it == address))
        };
        let (info, mirror) = (&types[id], snapshot.mirrors.get(&object));
        if is_generated(object) || info.shape == Shape::String || is_library_exception(info) {
            return Ok(());
        }
        for address in word..word + 8 {
            let offset = address - object;
            let (slot_type, field, index) = match info.shape {
                Shape::Array(element) => {
                    let size = snapshot.get_slot_size(element);
                    let index =
                        offset.checked_sub(snapshot.get_array_base(element)).map(|it| it / size);
                    let is_element = |it: &u64| {
                        offset.is_multiple_of(size) && Some(*it) < snapshot.read_length(object)
                    };
                    let Some(index) = index.filter(is_element) else { continue };
                    (element, None, index)
                }
                _ => {
                    let mut fields = mirror.map_or(&info.fields, |mirror| &mirror.fields).iter();
                    let is_at_offset = |it: &&FieldInfo| it.offset == offset && it.is_compared;
                    let Some(field) = fields.find(is_at_offset).filter(|_| !is_generated(address))
                    else {
                        continue;
                    };
                    (field.slot_type, Some(field), 0)
                }
            };
            let size = snapshot.get_slot_size(slot_type).min(word + 8 - address);
            let was_known = saved.known_bytes >> (address - word) & 1 != 0;
            let old_bits = saved.bits >> (8 * (address - word)) & u64::MAX >> (64 - 8 * size);
            let old_value = was_known.then(|| snapshot.decode_slot(old_bits, slot_type));
            let value = snapshot.decode_slot(self.machine.engine.load(address, size)?, slot_type);
            if old_value == Some(value) || !self.machine.is_known(address, size) {
                continue;
            }
            let build_path = || {
                let holder = match (mirror, snapshot.owners.get(&object)) {
                    (Some(mirror), _) => mirror.class.clone(),
                    (_, Some(owner)) => format!("{}.{}", owner.class, owner.field),
                    _ => format!("({} at {object:#x})", info.java_type),
                };
                field.map_or_else(
                    || format!("{holder}[{index}]"),
                    |it| format!("{holder}.{}", it.key),
                )
            };
            self.emit_word(address, || {
                let value = match (old_value, slot_type) {
                    (Some(bits), SlotType::Primitive(it)) => {
                        decode_primitive(bits, &it.to_java_type())
                    }
                    (Some(0), _) => Value::Null,
                    _ => "unchanged".into(),
                };
                Label { path: build_path(), value, address: Some(address) }
            });
            self.scan_value(value, slot_type, Some(address), build_path)?;
        }
        Ok(())
    }

    /// The contents of `object`, which is the input's object at `input_index` if that is given.
    fn scan_object(
        &mut self,
        object: Address,
        info: &TypeInfo,
        path: &str,
        input_index: Option<usize>,
    ) -> Result<(), StopReason> {
        let snapshot = &self.tables.snapshot;
        let header_size = snapshot.layout.get_header_size();
        let size = match (input_index, info.shape) {
            (Some(index), _) => header_size + self.image.get_contents(index).len() as u64,
            (None, Shape::Array(element)) => {
                let length = self.machine.read_array_length(object)?;
                self.emit_word(length.into(), || Label {
                    path: format!("{path}.length"),
                    value: (length as i32).into(),
                    address: Some(object + header_size),
                });
                snapshot.get_array_base(element)
                    + u64::from(length) * snapshot.get_slot_size(element)
            }
            (None, _) => info.instance_size.max(header_size),
        };
        if input_index.is_none() && object + size > self.machine.get_heap_top() {
            return Ok(());
        }
        let mut bytes = std::mem::take(&mut self.effects.buffer);
        bytes.resize(size as usize, 0);
        self.machine.engine.read(object, &mut bytes)?;
        let changed_index = input_index.filter(|_| self.detail == Detail::Changes);
        if changed_index
            .is_none_or(|it| bytes[header_size as usize..] != *self.image.get_contents(it))
        {
            self.effects.words.extend(changed_index.map(|index| index as u64));
            self.scan_contents(object, info, path, &bytes)?;
        }
        self.effects.buffer = bytes;
        Ok(())
    }

    fn scan_contents(
        &mut self,
        object: Address,
        info: &TypeInfo,
        path: &str,
        bytes: &[u8],
    ) -> Result<(), StopReason> {
        let snapshot = &self.tables.snapshot;
        let read_slot = |offset: u64, slot_type| {
            let size = snapshot.get_slot_size(slot_type) as usize;
            snapshot.decode_slot(read_bits(bytes, offset as usize, size), slot_type)
        };
        let Shape::Array(element) = info.shape else {
            return info.fields.iter().filter(|field| field.is_compared).try_for_each(|field| {
                let (value, address) =
                    (read_slot(field.offset, field.slot_type), object + field.offset);
                self.scan_value(value, field.slot_type, Some(address), || {
                    format!("{path}.{}", field.key)
                })
            });
        };
        let (base, size) = (snapshot.get_array_base(element), snapshot.get_slot_size(element));
        match element {
            SlotType::Primitive(it) if !it.is_floating() && self.detail != Detail::Labeled => {
                let (words, rest) = bytes[base as usize..].as_chunks();
                let rest = rest.iter().map(|&byte| u64::from(byte));
                self.effects
                    .words
                    .extend(words.iter().copied().map(u64::from_le_bytes).chain(rest));
                Ok(())
            }
            _ => (base..bytes.len() as u64).step_by(size as usize).try_for_each(|offset| {
                let build_path = || format!("{path}[{}]", (offset - base) / size);
                self.scan_value(
                    read_slot(offset, element),
                    element,
                    Some(object + offset),
                    build_path,
                )
            }),
        }
    }

    #[inline]
    fn scan_value(
        &mut self,
        value: u64,
        slot_type: SlotType,
        address: Option<Address>,
        build_path: impl Fn() -> String,
    ) -> Result<(), StopReason> {
        match slot_type {
            SlotType::Primitive(primitive) => self.emit_word(primitive.normalize(value), || {
                let value = decode_primitive(value, &primitive.to_java_type());
                Label { path: build_path(), value, address }
            }),
            SlotType::Reference(_) => {
                let (word, value) = self.identify_object(value, &build_path)?;
                self.emit_word(word, || Label { path: build_path(), value, address });
            }
        }
        Ok(())
    }

    /// The word that stands for a reference to `object`, and its description if labels are needed.
    fn identify_object(
        &mut self,
        object: Address,
        build_path: &dyn Fn() -> String,
    ) -> Result<(u64, Value), StopReason> {
        if object == 0 {
            return Ok((0, Value::Null));
        }
        let is_labeled = self.detail == Detail::Labeled;
        let describe = |text: std::fmt::Arguments| is_labeled.then(|| text.to_string()).into();
        let heap = &self.machine.heap;
        let (is_open, is_in_heap) =
            (heap.open.contains(&object), heap.get_extent().contains(&object));
        let Some(info) = self.find_type(object)? else {
            let word = if is_in_heap { INVALID_REFERENCE } else { object };
            return Ok((word, describe(format_args!("the address {object:#x}"))));
        };
        let class = &info.java_type;
        if info.shape == Shape::String
            && let Ok(units) = self.machine.read_string(object)
        {
            let text = is_labeled.then(|| String::from_utf16_lossy(&units));
            return Ok((FxBuildHasher.hash_one(units), text.into()));
        }
        if let (true, [field]) = (info.is_box, &info.fields[..])
            && let SlotType::Primitive(primitive) = field.slot_type
            && let Ok(bits) = self.machine.load(object + field.offset, primitive.get_size() as u64)
        {
            let word = FxBuildHasher.hash_one((info.name_hash, primitive.normalize(bits)));
            let value = decode_primitive(bits, &primitive.to_java_type());
            return Ok((word, describe(format_args!("the {class} {value}"))));
        }
        // The order in which linking creates its objects differs between machines.
        if is_library_exception(&info) || is_in_heap && !is_open {
            return Ok((info.name_hash, describe(format_args!("a {class}"))));
        }
        if !is_in_heap {
            return Ok((object, describe(format_args!("the {class} at {object:#x}"))));
        }
        let has_moved = self.machine.collector.collection_count > 0;
        let extent = self
            .image
            .find_preceding(object)
            .filter(|it| it.start == object && !it.is_string_value && !has_moved);
        let known = extent.map(|it| INPUT_OBJECT + it.object as u64);
        if let Some(number) = known.or_else(|| self.effects.numbers.get(&object).copied()) {
            let origin = if number < NEW_OBJECT { "input" } else { "new" };
            let index = number % INPUT_OBJECT;
            return Ok((number, describe(format_args!("the {origin} object {index}, a {class}"))));
        }
        let Effects { numbers, new_objects, .. } = &mut self.effects;
        numbers.insert(object, NEW_OBJECT + new_objects.len() as u64);
        new_objects.push((
            object,
            info.clone(),
            if is_labeled { build_path() } else { String::new() },
        ));
        Ok((info.name_hash, describe(format_args!("a new {class}"))))
    }

    /// `None` if no object of a known class is at `object`. A stale reference is an error.
    fn find_type(&mut self, object: Address) -> Result<Option<Rc<TypeInfo>>, StopReason> {
        let (machine, types) = (&mut *self.machine, &self.tables.types);
        let klass = match machine.read_klass(object) {
            Ok(klass) => klass,
            Err(stale @ StopReason::WrongOopMap(_)) => return Err(stale),
            Err(_) => return Ok(None),
        };
        Ok(types.find_klass(klass).map(|id| types[id].clone()).or_else(|| {
            let class = machine.model.klasses.find_type(klass)?;
            Some(Rc::new(types.describe_type(&machine.model.classes, class)))
        }))
    }
}

/// C2 may throw a preallocated instance of such a class.
fn is_library_exception(info: &TypeInfo) -> bool {
    info.is_throwable && info.is_library
}
