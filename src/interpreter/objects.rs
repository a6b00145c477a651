//! Creates objects and arrays, and accesses the fields that the VM knows by name.

use super::error::{Outcome, build_bytecode_error, build_missing_error};
use super::heap::ObjectTemplate;
use super::ids::ClassId;
use super::runtime::Runtime;
use super::value::ValueKind;
use crate::model::access_flags::ABSTRACT;
use crate::model::{Address, JavaType};
use crate::vm::hierarchy;

impl Runtime<'_, '_, '_> {
    fn get_template(&mut self, class: ClassId) -> Outcome<ObjectTemplate> {
        if let Some(template) = self.state.classes[class].template {
            return Ok(template);
        }
        self.load_class(class)?;
        let class = &mut self.state.classes[class];
        self.state.has_invalidated_code |= class.is_new;
        Ok(*class.template.insert(self.heap.create_template(&class.java_type)?))
    }

    /// An instance with every field zero.
    pub fn new_instance(&mut self, class: ClassId) -> Outcome<Address> {
        let template = self.get_template(class)?;
        self.heap.new_instance(template)
    }

    /// Initializes `class` and allocates an instance. It throws if `class` can have none.
    pub fn new_concrete_instance(&mut self, class: ClassId) -> Outcome<Address> {
        if self.get_modifiers(class)? & ABSTRACT != 0 {
            return Err(self.throw_with_unknown_message("java.lang.InstantiationException"));
        }
        self.initialize_class(class)?;
        self.new_instance(class)
    }

    /// An array of the array type `class`, with one length for each dimension that is allocated.
    pub fn new_array(&mut self, class: ClassId, lengths: &[i32]) -> Outcome<Address> {
        if let Some(length) = lengths.iter().find(|&&length| length < 0) {
            return Err(self.throw_new("java.lang.NegativeArraySizeException", length));
        }
        let (Some(element), [length, inner @ ..]) =
            (self.state.classes[class].java_type.element(), lengths)
        else {
            let cause = "it is allocated as an array of more dimensions than it has";
            return Err(build_bytecode_error(self.state.get_class_name(class), cause).into());
        };
        let (kind, template) = (ValueKind::from_type(element), self.get_template(class)?);
        let array = self.heap.new_array(template, kind, *length as u32)?;
        if !inner.is_empty()
            && let Some(element) = self.get_element_class(class)
        {
            for index in 0..*length as u32 {
                let row = self.new_array(element, inner)?;
                self.heap.store_element(array, kind, index, row)?;
            }
        }
        Ok(array)
    }

    /// An array of the class `element_name` that holds `elements`.
    pub fn new_object_array(
        &mut self,
        element_name: &str,
        elements: &[Address],
    ) -> Outcome<Address> {
        let class = self.get_class(&JavaType::object(element_name).array());
        let array = self.new_array(class, &[elements.len() as i32])?;
        for (index, &element) in (0..).zip(elements) {
            self.heap.store_element(array, ValueKind::Reference, index, element)?;
        }
        Ok(array)
    }

    /// A `Class[]` of the classes that bytecode means by `types`.
    pub fn new_class_array(&mut self, types: &[JavaType]) -> Outcome<Address> {
        let mirrors = types.iter().map(|java_type| self.resolve_mirror(java_type));
        let mirrors = mirrors.collect::<Outcome<Vec<_>>>()?;
        self.new_object_array(hierarchy::CLASS, &mirrors)
    }

    pub fn resolve_mirror(&mut self, java_type: &JavaType) -> Outcome<Address> {
        let class = self.resolve_type(java_type)?;
        self.get_mirror(class)
    }

    /// The elements of an array of `kind`. Null has none.
    pub fn read_elements(&mut self, array: Address, kind: ValueKind) -> Outcome<Vec<u64>> {
        let length = if array == 0 { 0 } else { self.heap.read_length(array)? };
        (0..length).map(|index| self.heap.load_element(array, kind, index)).collect()
    }

    /// The types that a `Class[]` holds.
    pub fn read_class_array(&mut self, array: Address) -> Outcome<Vec<JavaType>> {
        let mirrors = self.read_elements(array, ValueKind::Reference)?;
        mirrors.into_iter().map(|mirror| self.get_mirrored_type(mirror)).collect()
    }

    pub fn get_mirrored_type(&mut self, mirror: Address) -> Outcome<JavaType> {
        let class = self.get_mirrored_class(mirror)?;
        Ok(self.state.classes[class].java_type.clone())
    }

    /// Whether `array` can hold `object`, which is not null.
    pub fn is_storable(&mut self, array: Address, object: Address) -> Outcome<bool> {
        let key = (self.heap.read_klass(array)?, self.heap.read_klass(object)?);
        if let Some(&is_storable) = self.state.caches.array_stores.get(&key) {
            return Ok(is_storable);
        }
        let array_class = self.get_object_class(array)?;
        let element = self.get_element_class(array_class);
        let is_storable = element.map_or(Ok(false), |element| self.is_instance(object, element))?;
        self.state.caches.array_stores.insert(key, is_storable);
        Ok(is_storable)
    }

    /// The offset and kind of the instance field `name` that the class `holder` declares.
    pub fn find_named_field(&self, holder: &str, name: &str) -> Option<(u64, ValueKind)> {
        let mut fields = self.heap.find_class(holder)?.fields.iter();
        let field = fields.find(|field| !field.is_static && field.name == name)?;
        Some((field.offset?.into(), ValueKind::from_type(&field.field_type)))
    }

    fn locate_field(
        &mut self,
        object: Address,
        holder: &str,
        name: &str,
    ) -> Outcome<(Address, ValueKind)> {
        self.require_non_null(object)?;
        let (offset, kind) = self.find_named_field(holder, name).ok_or_else(|| {
            build_missing_error(format!("the offset of {holder}.{name}"), "use `reheat capture`")
        })?;
        Ok((object.wrapping_add(offset), kind))
    }

    pub fn read_field(&mut self, object: Address, holder: &str, name: &str) -> Outcome<u64> {
        let (address, kind) = self.locate_field(object, holder, name)?;
        self.heap.load(address, kind)
    }

    /// Like [`Runtime::read_field`], for a field that the input may omit.
    pub fn find_field_value(&mut self, object: Address, holder: &str, name: &str) -> Option<u64> {
        let (offset, kind) = self.find_named_field(holder, name)?;
        let address = object.wrapping_add(offset);
        self.heap.is_known(address, kind).then(|| self.heap.load(address, kind).ok())?
    }

    pub fn write_field(
        &mut self,
        object: Address,
        holder: &str,
        name: &str,
        bits: u64,
    ) -> Outcome<()> {
        let (address, kind) = self.locate_field(object, holder, name)?;
        self.heap.store(address, kind, bits)
    }

    /// The text of a string. Null throws.
    pub fn read_text(&mut self, string: Address) -> Outcome<String> {
        self.require_non_null(string)?;
        Ok(String::from_utf16_lossy(&self.heap.read_string(string)?))
    }

    pub fn intern_text(&mut self, text: &str) -> Outcome<Address> {
        self.heap.intern_text(&text.encode_utf16().collect::<Vec<_>>())
    }

    /// A new box for a value of `java_type`. A reference is its own box, and `void` has null.
    pub fn box_value(&mut self, java_type: &JavaType, bits: u64) -> Outcome<Address> {
        let Some(box_type) = hierarchy::get_box_class(java_type) else { return Ok(bits) };
        let class = self.get_class(&box_type);
        let object = self.new_instance(class)?;
        self.write_field(object, &box_type.to_string(), "value", bits).map(|()| object)
    }

    /// The value in a box of `java_type`.
    pub fn unbox_value(&mut self, object: Address, java_type: &JavaType) -> Outcome<u64> {
        match hierarchy::get_box_class(java_type) {
            Some(box_type) => self.read_field(object, &box_type.to_string(), "value"),
            None => Ok(object),
        }
    }
}
