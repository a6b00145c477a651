//! Reads values back out of the machine's heap, spelled as inputs are.

use super::collections::{CollectionKind, find_collection_kind, is_reserved_key, read_collection};
use super::inputs::InputBuilder;
use super::types::{self, BOX_KEY, CLASS_KEY, CONSTANT_KEY, FieldSlot, ID_KEY, REF_KEY};
use crate::model::{Address, HeapPolicy, JavaType};
use crate::vm::hierarchy::{self, STRING};
use crate::vm::{ClassKind, Machine, StopReason, UNKNOWN_INSTANCE_SIZE, ValueSupport};
use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};
use std::collections::VecDeque;

/// Objects deeper than this go to a flat list, since JSON readers limit nesting.
const MAX_DEPTH: usize = 40;

/// Each takes some tens of bytes as JSON.
const MAX_ELEMENTS: u64 = 1 << 25;

/// Each takes a buffer in the heap.
const MAX_VALUE_OBJECTS: u64 = 1 << 22;

/// A value shows about this many fields and elements of a recorded call's heap, which may be all of
/// an application's. Objects past them are given by address.
const MAX_RECORDED_SLOTS: usize = 1000;

/// What an object holds, with references still as addresses.
#[derive(Clone)]
enum Contents {
    /// It holds no references.
    Leaf(Value),
    Array(JavaType, Elements),
    Instance(JavaType, Vec<(FieldSlot, u64)>),
    /// For a map, each key is followed by its value.
    Collection(CollectionKind, Vec<Address>),
}

#[derive(Clone)]
enum Elements {
    Primitives(Vec<Value>),
    References(Vec<Address>),
}

impl Contents {
    fn count_slots(&self) -> usize {
        match self {
            Contents::Leaf(_) => 0,
            Contents::Array(_, Elements::Primitives(items)) => items.len(),
            Contents::Array(_, Elements::References(items)) | Contents::Collection(_, items) => {
                items.len()
            }
            Contents::Instance(_, fields) => fields.len(),
        }
    }
}

pub struct ValueReader<'r, 'a, 's> {
    machine: &'r mut Machine<'a>,
    inputs: &'r InputBuilder<'s>,
    /// Objects that were too deep to print inline.
    pub overflow: Vec<Value>,
    /// Whether sets and maps are printed in an order that does not depend on their class.
    pub sorts_sets: bool,
    /// The objects of the value being read, and how often it refers to each.
    graph: FxHashMap<Address, (Contents, usize)>,
    ids: FxHashMap<Address, usize>,
    deferred: Vec<Address>,
    /// Ids are unique among all values, since `overflow` is shared.
    last_id: usize,
    elements: u64,
    value_objects: u64,
}

/// The value of `java_type` that `bits` stand for, as a result spells it. `None` if it is too deep
/// to be written inline, or cannot be read.
pub fn read_heap_value(machine: &mut Machine, bits: u64, java_type: &JavaType) -> Option<Value> {
    let inputs = InputBuilder::default();
    let mut reader = ValueReader::new(machine, &inputs);
    reader.read_value(bits, java_type).ok().filter(|_| reader.overflow.is_empty())
}

impl<'r, 'a, 's> ValueReader<'r, 'a, 's> {
    pub fn new(machine: &'r mut Machine<'a>, inputs: &'r InputBuilder<'s>) -> Self {
        let (graph, ids) = Default::default();
        ValueReader {
            machine,
            inputs,
            overflow: Vec::new(),
            sorts_sets: false,
            graph,
            ids,
            deferred: Vec::new(),
            last_id: 0,
            elements: 0,
            value_objects: 0,
        }
    }

    pub fn get_machine_mut(&mut self) -> &mut Machine<'a> {
        self.machine
    }

    /// The value of this declared type that a register with these bits stands for.
    pub fn read_value(&mut self, bits: u64, java_type: &JavaType) -> Result<Value, StopReason> {
        if !java_type.is_reference() {
            return Ok(types::decode_primitive(bits, java_type));
        }
        self.graph.clear();
        self.ids.clear();
        self.collect_graph(bits)?;
        let value = self.format_object(bits, java_type, 0);
        while let Some(object) = self.deferred.pop() {
            let value = self.format_contents(object, &types::get_object_type(), 0);
            self.overflow.push(value);
        }
        Ok(value)
    }

    fn collect_graph(&mut self, root: Address) -> Result<(), StopReason> {
        let (mut pending, mut slots_left) = (VecDeque::from([root]), MAX_RECORDED_SLOTS);
        while let Some(object) = pending.pop_front() {
            if let Some((_, count)) = self.graph.get_mut(&object) {
                *count += 1;
                continue;
            }
            let mut contents = self.read_limited_contents(object, &mut slots_left)?;
            self.unshare_values(&mut contents)?;
            match &contents {
                Contents::Array(_, Elements::References(items))
                | Contents::Collection(_, items) => pending.extend(items),
                Contents::Instance(_, fields) => {
                    pending.extend(
                        fields
                            .iter()
                            .filter(|(slot, _)| slot.java_type.is_reference())
                            .map(|field| field.1),
                    );
                }
                _ => {}
            }
            self.graph.insert(object, (contents, 1));
        }
        Ok(())
    }

    /// Gives an object of a recorded call's heap by its address if it has more than `slots_left` slots.
    fn read_limited_contents(
        &mut self,
        object: Address,
        slots_left: &mut usize,
    ) -> Result<Contents, StopReason> {
        let is_recorded = self.machine.process.heap_policy == HeapPolicy::RecordedCall
            && !self.machine.heap.get_extent().contains(&object);
        let Some(class) = is_recorded.then(|| self.machine.read_class(object).ok()).flatten()
        else {
            return self.read_contents(object);
        };
        let name = class.to_string();
        if *slots_left > 0 || name == STRING || hierarchy::get_boxed_type(&class).is_some() {
            let contents = self.read_contents(object)?;
            let fits = contents.count_slots() <= *slots_left;
            *slots_left =
                slots_left.saturating_sub(contents.count_slots().min(MAX_RECORDED_SLOTS / 4));
            if fits {
                return Ok(contents);
            }
        }
        Ok(describe_constant(object, Some(name)))
    }

    /// Value objects have no identity, so each occurrence gets a buffer of its own, and no `@id`.
    fn unshare_values(&mut self, contents: &mut Contents) -> Result<(), StopReason> {
        let references: Vec<&mut Address> = match contents {
            _ if self.machine.model.value_support != ValueSupport::Enabled => return Ok(()),
            Contents::Array(_, Elements::References(items)) => items.iter_mut().collect(),
            Contents::Instance(_, fields) => fields
                .iter_mut()
                .filter(|it| it.0.java_type.is_reference())
                .map(|it| &mut it.1)
                .collect(),
            _ => return Ok(()),
        };
        for object in references.into_iter().filter(|object| **object != 0) {
            let Ok(class) = self.machine.read_class(*object) else { continue };
            let is_leaf = hierarchy::get_boxed_type(&class).is_some();
            if !is_leaf && matches!(self.machine.model.get_class_kind(&class), ClassKind::Value(_))
            {
                self.value_objects += 1;
                if self.value_objects > MAX_VALUE_OBJECTS {
                    return Err(StopReason::Refused(format!(
                        "a value has over {MAX_VALUE_OBJECTS} value objects, which is too many to print"
                    )));
                }
                *object = self
                    .machine
                    .with_strict_mode(|it| it.copy_value(*object, &class))
                    .unwrap_or(*object);
            }
        }
        Ok(())
    }

    fn read_contents(&mut self, object: Address) -> Result<Contents, StopReason> {
        if object == 0 {
            return Ok(Contents::Leaf(Value::Null));
        }
        if let Some((element, length)) = self.inputs.bare_arrays.get(&object) {
            let bytes = self.machine.read_bytes(
                object,
                u64::from(*length) * self.machine.layout.get_field_size(element),
            )?;
            return Ok(self.decode_array(element, &bytes));
        }
        // The search for a mirror passes every class.
        let may_be_mirror = !self.machine.heap.open.contains(&object)
            && self
                .machine
                .read_class(object)
                .ok()
                .is_none_or(|it| it == JavaType::object(hierarchy::CLASS));
        if may_be_mirror && let Some(mirrored) = self.machine.find_mirrored_type(object) {
            return Ok(Contents::Leaf(
                json!({ CLASS_KEY: "java.lang.Class", "of": mirrored.to_string() }),
            ));
        }
        let is_in_heap = self.machine.heap.get_extent().contains(&object);
        match self.machine.read_class(object) {
            Err(stop @ StopReason::WrongOopMap(_)) => Err(stop),
            Ok(class) if is_in_heap => self.read_known_contents(object, class),
            // A constant is known by its address when its contents are not.
            class => {
                let contents =
                    class.clone().and_then(|class| self.read_known_contents(object, class));
                let is_plausible = class.is_ok()
                    || self.machine.layout.headers.is_none()
                    || !is_in_heap && !self.machine.process.memory.is_empty();
                let name = class.clone().map(|class| class.to_string()).ok();
                match contents {
                    Ok(Contents::Instance(_, fields)) if fields.is_empty() => {
                        Ok(describe_constant(object, name))
                    }
                    Err(_) if is_plausible => Ok(describe_constant(object, name)),
                    Err(_) => Err(StopReason::Fault(format!(
                        "a reference holds {object:#x}, where no object is"
                    ))),
                    contents => contents,
                }
            }
        }
    }

    fn read_known_contents(
        &mut self,
        object: Address,
        class: JavaType,
    ) -> Result<Contents, StopReason> {
        let name = class.to_string();
        if let Some(element) = class.element() {
            let length =
                self.machine.with_strict_mode(|machine| machine.read_array_length(object))?;
            self.elements += u64::from(length);
            if self.elements > MAX_ELEMENTS {
                return Err(StopReason::Refused(format!(
                    "a value has over {MAX_ELEMENTS} array elements, which is too many to print"
                )));
            }
            if self
                .machine
                .with_strict_mode(|machine| machine.find_flat_layout(object, element))?
                .is_some()
            {
                let load = |index| {
                    self.machine.with_strict_mode(|it| it.load_element(object, element, index))
                };
                let items = (0..length.into()).map(load).collect::<Result<_, _>>()?;
                return Ok(Contents::Array(element.clone(), Elements::References(items)));
            }
            let bytes =
                self.machine.with_strict_mode(|machine| machine.read_elements(object, element))?;
            return Ok(self.decode_array(element, &bytes));
        }
        if let Some(primitive) = hierarchy::get_boxed_type(&class)
            && let Ok(bits) =
                self.machine.with_strict_mode(|machine| machine.read_box(object, &class))
        {
            return Ok(Contents::Leaf(
                json!({ CLASS_KEY: name, BOX_KEY: types::decode_primitive(bits, &primitive) }),
            ));
        }
        let methods = (name == STRING)
            .then(|| self.machine.with_strict_mode(|machine| machine.read_string(object)));
        if let Some(text) = methods.and_then(|methods| String::from_utf16(&methods.ok()?).ok()) {
            return Ok(Contents::Leaf(text.into()));
        }
        if let Some((kind, items)) = read_collection(self.machine, object) {
            return Ok(Contents::Collection(kind, items));
        }
        let mut fields = Vec::new();
        for slot in self.inputs.field_layouts.list_fields(&self.machine.model.classes, &name, false)
        {
            match self.machine.with_strict_mode(|machine| slot.load(machine, object)) {
                Ok(bits) => fields.push((slot, bits)),
                Err(stop @ (StopReason::HeapFull { .. } | StopReason::Engine(_))) => {
                    return Err(stop);
                }
                // A field whose value is unknown is left out.
                Err(_) => {}
            }
        }
        if self.machine.model.get_instance_size(&class).is_none()
            && self.machine.heap.get_extent().contains(&object)
        {
            self.add_unnamed_fields(object, &mut fields)?;
        }
        Ok(Contents::Instance(class, fields))
    }

    fn decode_array(&self, element: &JavaType, bytes: &[u8]) -> Contents {
        let layout = self.machine.layout;
        let words = bytes.chunks_exact(layout.get_field_size(element) as usize);
        let words =
            words.map(|word| word.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte)));
        let elements = match element.is_reference() {
            true => {
                Elements::References(words.map(|stored| layout.decode_reference(stored)).collect())
            }
            false => Elements::Primitives(
                words.map(|bits| types::decode_primitive(bits, element)).collect(),
            ),
        };
        Contents::Array(element.clone(), elements)
    }

    /// Without a layout, what is not zero goes by offset: as a reference if an object starts where
    /// it points, and else in four-byte pieces. The object ends where the next one starts.
    fn add_unnamed_fields(
        &mut self,
        object: Address,
        fields: &mut Vec<(FieldSlot, u64)>,
    ) -> Result<(), StopReason> {
        let layout = self.machine.layout;
        let is_open = self.machine.heap.open.contains(&object);
        let end = if is_open {
            UNKNOWN_INSTANCE_SIZE.min(self.machine.get_heap_top().saturating_sub(object))
        } else {
            self.machine.memory.get_known_extent(object)
        };
        let mut offset = layout.get_header_size();
        while offset < end
            && !(is_open && offset.is_multiple_of(8) && self.machine.is_object(object + offset))
        {
            let is_free = |size: u64| {
                let overlaps = |(slot, _): &(FieldSlot, u64)| {
                    let marker = slot.flat.and_then(|flat| flat.null_marker_offset).map(u64::from);
                    let end = match self.machine.model.get_class_kind(&slot.java_type) {
                        ClassKind::Value(value) if slot.flat.is_some() => {
                            slot.offset + u64::from(value.payload_size)
                        }
                        _ => slot.offset + layout.get_field_size(&slot.java_type),
                    };
                    slot.offset < offset + size && offset < end.max(marker.map_or(0, |it| it + 1))
                };
                offset.is_multiple_of(size) && !fields.iter().any(overlaps)
            };
            let kinds = [types::get_object_type(), JavaType::Int, JavaType::Short, JavaType::Byte];
            let mut step = 1;
            for java_type in kinds
                .into_iter()
                .filter(|java_type| is_free(layout.get_field_size(java_type)))
                .collect::<Vec<_>>()
            {
                if !self.machine.is_known(object + offset, layout.get_field_size(&java_type)) {
                    continue;
                }
                let bits = self.machine.load_field(object + offset, &java_type)?;
                if java_type.is_reference() && bits != 0 && !self.machine.is_object(bits) {
                    continue;
                }
                step = layout.get_field_size(&java_type);
                if bits != 0 {
                    fields.push((FieldSlot::from_offset(java_type, offset), bits));
                }
                break;
            }
            offset += step;
        }
        fields.sort_by_key(|(slot, _)| slot.offset);
        Ok(())
    }

    fn format_object(&mut self, object: Address, declared: &JavaType, depth: usize) -> Value {
        let (contents, count) = &self.graph[&object];
        if let Contents::Leaf(value) = contents {
            return value.clone();
        }
        if let Some(id) = self.ids.get(&object) {
            return json!({ REF_KEY: id });
        }
        if *count > 1 || depth >= MAX_DEPTH {
            self.last_id += 1;
            self.ids.insert(object, self.last_id);
        }
        if depth >= MAX_DEPTH {
            self.deferred.push(object);
            return json!({ REF_KEY: self.last_id });
        }
        self.format_contents(object, declared, depth)
    }

    fn format_contents(&mut self, object: Address, declared: &JavaType, depth: usize) -> Value {
        let mut printed =
            Map::from_iter(self.ids.get(&object).map(|&id| (ID_KEY.to_owned(), id.into())));
        let placeholder = Contents::Instance(JavaType::Void, Vec::new());
        let contents =
            self.graph.get_mut(&object).map(|entry| std::mem::replace(&mut entry.0, placeholder));
        match contents {
            Some(Contents::Array(element, elements)) => {
                let items = match elements {
                    Elements::Primitives(items) => items,
                    Elements::References(items) => items
                        .iter()
                        .map(|&item| self.format_object(item, &element, depth + 1))
                        .collect(),
                };
                if printed.is_empty() && declared.element() == Some(&element) {
                    return items.into();
                }
                printed.insert(element.array().to_string(), items.into());
            }
            Some(Contents::Collection(kind, items)) => {
                let items = self.format_items(kind, &items, depth + 1);
                if printed.is_empty() && find_collection_kind(self.machine, declared) == Some(kind)
                {
                    return items;
                }
                printed.insert(kind.get_interface().to_owned(), items);
            }
            Some(Contents::Instance(class, fields)) => {
                if self.machine.layout.headers.is_some() {
                    printed.insert(CLASS_KEY.to_owned(), class.to_string().into());
                }
                for (slot, bits) in fields {
                    let value = if slot.java_type.is_reference() {
                        self.format_object(bits, &slot.java_type, depth + 1)
                    } else {
                        types::decode_primitive(bits, &slot.java_type)
                    };
                    printed.insert(slot.key, value);
                }
            }
            _ => {}
        }
        printed.into()
    }

    /// An array of elements, or for a map an object or an array of pairs.
    fn format_items(&mut self, kind: CollectionKind, items: &[Address], depth: usize) -> Value {
        let mut items: Vec<_> = items.iter().map(|&item| self.format_item(item, depth)).collect();
        if kind == CollectionKind::Map {
            let get_entry = |[key, value]: &[Value; 2]| {
                Some((key.as_str().filter(|key| !is_reserved_key(key))?.to_owned(), value.clone()))
            };
            let pairs = items.as_chunks().0;
            let entries: Option<Map<_, _>> = pairs.iter().map(get_entry).collect();
            if let Some(entries) = entries {
                return entries.into();
            }
            items = pairs.iter().map(|pair| pair.to_vec().into()).collect();
        }
        if self.sorts_sets && kind != CollectionKind::List {
            items.sort_by_cached_key(Value::to_string);
        }
        items.into()
    }

    /// An element of a collection, in the shortest spelling that an input would need.
    fn format_item(&mut self, item: Address, depth: usize) -> Value {
        let value = self.format_object(item, &types::get_object_type(), depth);
        let class = value.get(CLASS_KEY).and_then(Value::as_str).map(JavaType::object);
        let [list, map] =
            [CollectionKind::List, CollectionKind::Map].map(|it| value.get(it.get_interface()));
        match (class.as_ref().and_then(hierarchy::get_boxed_type), value.get(BOX_KEY)) {
            (Some(JavaType::Int | JavaType::Boolean | JavaType::Double), Some(boxed))
                if !boxed.is_string() =>
            {
                boxed.clone()
            }
            (Some(primitive), Some(boxed)) => json!({ primitive.to_string(): boxed }),
            _ => {
                let untagged = list.or(map.filter(|it| it.is_object()));
                untagged.filter(|_| value.get(ID_KEY).is_none()).cloned().unwrap_or(value)
            }
        }
    }
}

fn describe_constant(object: Address, class: Option<String>) -> Contents {
    Contents::Leaf(json!({ CLASS_KEY: class, CONSTANT_KEY: format!("{object:#x}") }))
}
