//! Builds the values that users write in the machine's heap.

use super::build_error::{BuildError, check_class, reject_input};
use super::collections::{CollectionInput, UnfilledCollection, parse_collection};
use super::identities::{Aliasing, Identities, find_constant};
use super::named_inputs::{build_box, choose_boxed_type, find_canonical, may_be_enum, read_static};
use super::scenario::{Statics, parse_address};
use super::types::{
    self, CLASS_KEY, CONSTANT_KEY, FieldLayoutCache, FieldSlot, ID_KEY, INTERNED_KEY, META_KEYS,
    NEW_KEY, REF_KEY, STATIC_KEY, abbreviate_value,
};
use crate::model::{Address, JavaType};
use crate::vm::hierarchy::{self, CLASS, STRING};
use crate::vm::{ClassKind, FlatSlot, Machine, StopReason, UNKNOWN_INSTANCE_SIZE};
use rustc_hash::FxHashMap;
use serde_json::{Map, Value};
use std::ops::Range;

/// The fields of `java.lang.Enum`, which an existing constant already has.
const ENUM_KEYS: [&str; 3] = ["name", "ordinal", "hash"];

/// An object that has its header, and waits for its contents. A queue of these, rather than
/// recursion, lets lists be of any length.
enum PendingObject<'s> {
    Instance(Address, String, &'s Map<String, Value>),
    /// An enum constant, and the fields that the input adds to it.
    Enum(Address, String, &'s Map<String, Value>),
    Array(Address, JavaType, &'s [Value]),
    Collection(Address, CollectionInput<'s>),
}

#[derive(Default)]
pub struct InputBuilder<'s> {
    definitions: FxHashMap<String, &'s Value>,
    built: FxHashMap<String, Address>,
    pending_objects: Vec<PendingObject<'s>>,
    /// Flat fields and elements, each with the class and the buffer of its value. They are copied
    /// once the buffers are filled.
    flat_copies: Vec<(FlatSlot, JavaType, Address)>,
    /// The collections that bytecode has yet to fill, outer ones first.
    pub unfilled_collections: Vec<UnfilledCollection>,
    pub identities: Identities,
    /// The name and the bytes of each static field and constant that the scenario gives.
    pub given_data: Vec<(String, Range<Address>)>,
    pub field_layouts: FieldLayoutCache,
    /// The element type and length of each array, for code whose arrays have no header.
    pub bare_arrays: FxHashMap<Address, (JavaType, u32)>,
}

impl<'s> InputBuilder<'s> {
    pub fn new(aliasing: Aliasing) -> Self {
        InputBuilder { identities: Identities::new(aliasing), ..InputBuilder::default() }
    }

    /// Records every `@id` in `value`, so that a `@ref` may come before it.
    pub fn declare_ids(&mut self, value: &'s Value) -> Result<(), BuildError> {
        let earlier =
            value.get(ID_KEY).and_then(|id| self.definitions.insert(id.to_string(), value));
        if earlier.is_some_and(|earlier| !std::ptr::eq(earlier, value)) {
            return reject_input(format!("two objects have the {ID_KEY} {}", value[ID_KEY]));
        }
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.declare_ids(item)),
            Value::Object(fields) => fields.values().try_for_each(|field| self.declare_ids(field)),
            _ => Ok(()),
        }
    }

    /// Calls `visit` with each object that a later value may refer to.
    pub fn visit_roots(&mut self, visit: &mut dyn FnMut(&mut Address)) {
        self.built.values_mut().chain(self.identities.canonical.values_mut()).for_each(visit);
    }

    /// Discards all ids, so that the next value has its own.
    pub fn forget_names(&mut self) {
        self.definitions.clear();
        self.built.clear();
    }

    /// The bits that a register holds for `value`, with all that it refers to built.
    pub fn build_value(
        &mut self,
        machine: &mut Machine,
        value: &'s Value,
        java_type: &JavaType,
    ) -> Result<u64, BuildError> {
        let bits = self.start_input(machine, value, java_type)?;
        self.fill_pending(machine).map(|()| bits)
    }

    fn fill_pending(&mut self, machine: &mut Machine) -> Result<(), BuildError> {
        while let Some(next) = self.pending_objects.pop() {
            match next {
                PendingObject::Instance(object, class, fields) => {
                    self.fill_fields(machine, object, &class, false, fields.iter())?
                }
                PendingObject::Enum(object, class, fields) => {
                    let own = fields.iter().filter(|(key, _)| !ENUM_KEYS.contains(&key.as_str()));
                    self.fill_fields(machine, object, &class, false, own)?
                }
                PendingObject::Collection(object, input) => {
                    self.start_items(machine, object, input)?
                }
                PendingObject::Array(array, element, items) => {
                    self.fill_array(machine, array, &element, items)?
                }
            }
        }
        // A value has no more fields than one that contains it, and was started later.
        let mut copies = std::mem::take(&mut self.flat_copies);
        copies.reverse();
        copies.sort_by_cached_key(|(_, class, _)| match machine.model.get_class_kind(class) {
            ClassKind::Value(layout) => layout.scalar_fields.len(),
            _ => 0,
        });
        for (slot, class, buffer) in copies {
            if buffer == 0 && slot.null_marker.is_none() {
                return reject_input(format!(
                    "a null-free field or element of {class} cannot be null"
                ));
            }
            machine.store_flat(slot, &class, buffer)?;
        }
        Ok(())
    }

    /// The bits of `value`. An object has its header, and is filled by [`InputBuilder::fill_pending`].
    pub(super) fn start_input(
        &mut self,
        machine: &mut Machine,
        value: &'s Value,
        java_type: &JavaType,
    ) -> Result<u64, BuildError> {
        let bits = self.start_value(machine, value, java_type)?;
        if java_type.is_reference() && bits != 0 && !machine.heap.get_extent().contains(&bits) {
            self.identities.resolved.insert(bits);
        }
        Ok(bits)
    }

    fn start_value(
        &mut self,
        machine: &mut Machine,
        value: &'s Value,
        java_type: &JavaType,
    ) -> Result<u64, BuildError> {
        if let Some(name) = value.get(STATIC_KEY) {
            return read_static(&mut self.identities, machine, name, java_type);
        }
        let tagged = types::parse_tagged(value);
        if !java_type.is_reference() {
            let untagged =
                tagged.filter(|(tag, _)| tag == java_type).map_or(value, |(_, inner)| inner);
            return types::encode_primitive(untagged, java_type).map_err(BuildError::Input);
        }
        let id = value.get(ID_KEY).or_else(|| value.get(REF_KEY)).map(Value::to_string);
        if let Some(&object) = id.as_ref().and_then(|id| self.built.get(id)) {
            if let Ok(class) = machine.read_class(object) {
                check_class(machine, &class, java_type)?;
            }
            return Ok(object);
        }
        if let (Some(id), None) = (&id, value.get(ID_KEY)) {
            let Some(&definition) = self.definitions.get(id) else {
                return reject_input(format!("no object has the {ID_KEY} {id}"));
            };
            return self.start_input(machine, definition, java_type);
        }
        let object = match (value, tagged) {
            (Value::Null, _) => 0,
            (Value::Bool(_) | Value::Number(_) | Value::String(_), _)
                if let Some(primitive) = choose_boxed_type(value, java_type) =>
            {
                build_box(&mut self.identities, machine, value, &primitive, java_type)?
            }
            (Value::String(name), _) if may_be_enum(machine, java_type) => {
                self.identities.build_enum(machine, java_type, name)?
            }
            (Value::String(text), _) => {
                check_class(machine, &JavaType::object(STRING), java_type)?;
                self.identities.build_string(machine, text)?
            }
            _ if let Some(text) = value.get(INTERNED_KEY) => {
                let text = expect_string(machine, text, java_type)?;
                self.identities.build_interned(machine, text)?
            }
            _ if let Some(text) = value.get(NEW_KEY).filter(|it| !it.is_boolean()) => {
                let text = expect_string(machine, text, java_type)?;
                machine.new_string(text)?
            }
            (Value::Object(fields), _) if let Some(address) = fields.get(CONSTANT_KEY) => {
                let object = find_constant(machine, address)?;
                let class = machine.read_class(object)?;
                check_class(machine, &class, java_type)?;
                self.pending_objects.push(PendingObject::Instance(
                    object,
                    class.to_string(),
                    fields,
                ));
                object
            }
            _ if let Some(input) = parse_collection(machine, value, java_type) => {
                let object = Self::allocate_collection(machine, &input.class, java_type)?;
                self.pending_objects.push(PendingObject::Collection(object, input));
                object
            }
            (_, Some((tag, inner))) if !tag.is_reference() => {
                build_box(&mut self.identities, machine, inner, &tag, java_type)?
            }
            (_, Some((tag, inner))) => {
                check_class(machine, &tag, java_type)?;
                self.start_array(machine, inner, &tag)?
            }
            (Value::Object(fields), None) if java_type.element().is_none() => {
                self.start_instance(machine, value, fields, java_type)?
            }
            _ => self.start_array(machine, value, java_type)?,
        };
        self.built.extend(id.map(|id| (id, object)));
        Ok(object)
    }

    fn start_array(
        &mut self,
        machine: &mut Machine,
        value: &'s Value,
        java_type: &JavaType,
    ) -> Result<Address, BuildError> {
        let (Some(items), Some(element)) = (value.as_array(), java_type.element()) else {
            let hint = if value.is_array() {
                "; give an array its type, as in {\"int[]\": [1, 2]}"
            } else {
                ""
            };
            return reject_input(format!(
                "expected {java_type}, found {}{hint}",
                abbreviate_value(value)
            ));
        };
        let length = i32::try_from(items.len())
            .or_else(|_| reject_input("the array is too long".to_owned()))?
            as u32;
        let array = machine.new_array(element, length)?;
        if machine.layout.headers.is_none() {
            self.bare_arrays.insert(array, (element.clone(), length));
        }
        self.pending_objects.push(PendingObject::Array(array, element.clone(), items));
        Ok(array)
    }

    fn fill_array(
        &mut self,
        machine: &mut Machine,
        array: Address,
        element: &JavaType,
        items: &'s [Value],
    ) -> Result<(), BuildError> {
        let flat = if machine.layout.headers.is_some() {
            machine.find_flat_layout(array, element)?
        } else {
            None
        };
        let size = machine.layout.get_field_size(element) as usize;
        let mut bytes = Vec::with_capacity(items.len() * size);
        for (index, item) in items.iter().enumerate() {
            let bits = self
                .start_input(machine, item, element)
                .map_err(|error| error.with_context(format_args!("element {index}")))?;
            if let Some(flat) = flat {
                self.flat_copies.push((flat.get_slot(array, index as u64), element.clone(), bits));
                continue;
            }
            let stored =
                if element.is_reference() { machine.layout.encode_reference(bits) } else { bits };
            bytes.extend_from_slice(&stored.to_le_bytes()[..size]);
        }
        Ok(machine.define_bytes(machine.get_element_address(array, element, 0), &bytes)?)
    }

    fn start_instance(
        &mut self,
        machine: &mut Machine,
        value: &Value,
        fields: &'s Map<String, Value>,
        java_type: &JavaType,
    ) -> Result<Address, BuildError> {
        let class = match fields.get(CLASS_KEY) {
            None => java_type.clone(),
            Some(Value::String(name)) => JavaType::object(name),
            Some(other) => {
                return reject_input(format!(
                    "expected a class name, found {}",
                    abbreviate_value(other)
                ));
            }
        };
        check_class(machine, &class, java_type)?;
        let name = class.to_string();
        if let (CLASS, Some(of)) = (
            name.as_str(),
            fields.get("of").and_then(Value::as_str).and_then(JavaType::from_source),
        ) {
            return Ok(machine.get_or_create_mirror(&of)?);
        }
        if machine.model.classes.get(&name).is_some_and(|class| class.is_interface) {
            return reject_input(format!(
                "{name} is an interface; say which `{CLASS_KEY}` the object has"
            ));
        }
        if machine.model.klasses.is_ambiguous(&class) {
            return Err(StopReason::Refused(format!(
                "the code names two different classes {name}"
            ))
            .into());
        }
        if let Some(object) = find_canonical(&mut self.identities, machine, fields, &class)? {
            if hierarchy::get_boxed_type(&class).is_none() {
                self.pending_objects.push(match machine.heap.get_extent().contains(&object) {
                    true => PendingObject::Instance(object, name, fields),
                    false => PendingObject::Enum(object, name, fields),
                });
            }
            return Ok(object);
        }
        let may_exist = !fields.contains_key(NEW_KEY);
        let existing =
            may_exist.then(|| self.identities.find_instance(machine, &class, value)).flatten();
        let object = if let Some(object) = existing {
            object
        } else if machine.model.get_instance_size(&class).is_some() {
            machine.new_instance(&class)?
        } else {
            let object = machine.new_guarded_instance(&class)?;
            for slot in types::list_declared_fields(&machine.model.classes, &name, false) {
                check_bounds(machine, &name, false, &slot)?;
                slot.store(machine, object, 0)?;
            }
            object
        };
        self.pending_objects.push(PendingObject::Instance(object, name, fields));
        Ok(object)
    }

    fn fill_fields(
        &mut self,
        machine: &mut Machine,
        object: Address,
        class: &str,
        is_static: bool,
        fields: impl Iterator<Item = (&'s String, &'s Value)>,
    ) -> Result<(), BuildError> {
        let declared = types::list_declared_fields(&machine.model.classes, class, is_static);
        let mut used_ranges: Vec<(Range<u64>, &str)> = Vec::new();
        for (key, value) in fields.filter(|(key, _)| !META_KEYS.contains(&key.as_str())) {
            let slot =
                match (declared.iter().find(|slot| slot.key == *key), types::parse_offset_key(key))
                {
                    (Some(slot), _) => slot.clone(),
                    (None, Some((java_type, offset))) => FieldSlot {
                        key: key.clone(),
                        ..FieldSlot::from_offset(java_type, offset.into())
                    },
                    (None, None) => {
                        return reject_input(describe_unknown_field(class, key, &declared));
                    }
                };
            let bytes = check_bounds(machine, class, is_static, &slot)?;
            if let Some((_, other)) = used_ranges
                .iter()
                .find(|(other, _)| other.start < bytes.end && bytes.start < other.end)
            {
                return reject_input(format!(
                    "the fields `{other}` and `{key}` of {class} overlap"
                ));
            }
            if is_static {
                let name = format!("the static field {class}.{key}");
                self.given_data.push((name, object + bytes.start..object + bytes.end));
            }
            used_ranges.push((bytes, key));
            self.field_layouts.add_field(class, is_static, &slot);
            let bits = self
                .start_input(machine, value, &slot.java_type)
                .map_err(|error| error.with_context(format_args!("field `{key}` of {class}")))?;
            match slot.flat {
                Some(flat) => self.flat_copies.push((
                    FlatSlot::from_field(object, slot.offset, flat),
                    slot.java_type,
                    bits,
                )),
                None => slot.store(machine, object, bits)?,
            }
        }
        Ok(())
    }

    pub fn set_statics(
        &mut self,
        machine: &mut Machine,
        statics: &'s Statics,
    ) -> Result<(), BuildError> {
        for (class, fields) in statics {
            let mirror = machine.get_or_create_mirror(&JavaType::object(class))?;
            self.fill_fields(
                machine,
                mirror,
                class,
                true,
                fields.iter().map(|(key, value)| (key, &value.0)),
            )?;
        }
        self.fill_pending(machine)
    }

    /// Gives contents to the constant at `address`, if the loaded code names one there.
    pub fn set_constant(
        &mut self,
        machine: &mut Machine,
        address: &str,
        value: &'s Value,
    ) -> Result<(), BuildError> {
        let Some(constant) =
            machine.constants.find_at(parse_address(address).map_err(BuildError::Input)?).cloned()
        else {
            self.given_data.push((format!("the constant at {address}"), 0..0));
            return Ok(());
        };
        match (constant.class.element(), value) {
            _ if let Some(primitive) =
                hierarchy::get_boxed_type(&constant.class).filter(|_| !value.is_object()) =>
            {
                let bits = types::encode_primitive(value, &primitive).map_err(BuildError::Input)?;
                machine.define_box(constant.address, &constant.class, bits)?;
                let spelling = types::decode_primitive(bits, &primitive).to_string();
                self.identities.bind_constant(&constant.class, spelling, constant.address);
            }
            (None, Value::String(_)) if may_be_enum(machine, &constant.class) => {
                self.identities.bind_constant(&constant.class, value.to_string(), constant.address)
            }
            (Some(element), Value::Array(items)) => {
                machine.require_known_flatness(element)?;
                let length = constant.address + machine.layout.get_header_size();
                let stated = machine
                    .is_known(length, 4)
                    .then(|| machine.read_array_length(constant.address))
                    .transpose()?;
                if let Some(stated) = stated.filter(|stated| *stated as usize != items.len()) {
                    return reject_input(format!(
                        "the constant at {address} has {stated} elements, not {}",
                        items.len()
                    ));
                }
                machine.store(length, 4, items.len() as u64)?;
                self.fill_array(machine, constant.address, element, items)?;
            }
            (None, Value::Object(fields)) => self.fill_fields(
                machine,
                constant.address,
                &constant.class.to_string(),
                false,
                fields.iter(),
            )?,
            _ => {
                return reject_input(format!(
                    "the constant at {address} is {}, but {} is given",
                    constant.class,
                    abbreviate_value(value)
                ));
            }
        }
        self.fill_pending(machine)
    }
}

fn expect_string<'v>(
    machine: &Machine,
    text: &'v Value,
    declared: &JavaType,
) -> Result<&'v str, BuildError> {
    check_class(machine, &JavaType::object(STRING), declared)?;
    text.as_str().map_or_else(
        || reject_input(format!("expected a string, found {}", abbreviate_value(text))),
        Ok,
    )
}

fn check_bounds(
    machine: &Machine,
    class: &str,
    is_static: bool,
    slot: &FieldSlot,
) -> Result<Range<u64>, BuildError> {
    let size = if slot.flat.is_some() { 1 } else { machine.layout.get_field_size(&slot.java_type) };
    let instance_size =
        machine.model.get_instance_size(&JavaType::object(class)).unwrap_or(UNKNOWN_INSTANCE_SIZE);
    let (start, end) =
        (machine.layout.get_header_size(), if is_static { 1 << 20 } else { instance_size });
    if slot.offset < start
        || slot.offset + size > end
        || (machine.layout.headers.is_some() && !slot.offset.is_multiple_of(size))
    {
        return reject_input(format!(
            "the field `{}` of {class} must be aligned to its {size} bytes, between offsets {start} and {end}",
            slot.key
        ));
    }
    Ok(slot.offset..slot.offset + size)
}

fn describe_unknown_field(class: &str, key: &str, declared: &[FieldSlot]) -> String {
    let names: Vec<_> = declared.iter().map(|slot| slot.key.as_str()).collect();
    match names.is_empty() {
        true => format!(
            "the offset of `{key}` in {class} is unknown; use a key such as \"int@12\", give it under [classes] in a scenario, or use `reheat capture`"
        ),
        false => format!("{class} has no field `{key}`; it has {}", names.join(", ")),
    }
}
