//! The `java.lang.Class` objects, and the names and modifiers that they show.

use super::classes::{NAME_SUFFIX, get_package};
use super::error::{Outcome, build_missing_error};
use super::ids::ClassId;
use super::runtime::Runtime;
use crate::model::access_flags::{ABSTRACT, FINAL, PRIVATE, PROTECTED, PUBLIC};
use crate::model::{Address, JavaType};
use crate::vm::hierarchy::{CLASS, OBJECT};

/// The fields of a mirror that are the same for classes of one loader and module.
const LOADER_FIELDS: [&str; 2] = ["classLoader", "module"];
/// The class file's flags that are modifiers: all but `ACC_SUPER` and `ACC_MODULE`.
const MODIFIER_MASK: u16 = 0x7fdf;

impl Runtime<'_, '_, '_> {
    pub fn get_mirror(&mut self, class: ClassId) -> Outcome<Address> {
        if let Some(mirror) = self.state.classes[class].mirror {
            return Ok(mirror);
        }
        let (java_type, library) =
            (self.state.classes[class].java_type.clone(), self.state.library);
        let mirror = if java_type.is_reference() {
            self.load_class(class)?;
            self.heap.get_mirror(&java_type)?
        } else {
            let recorded = library.get_runtime().primitive_mirrors.get(&java_type.to_string());
            let subject = || format!("the object {java_type}.class");
            *recorded.ok_or_else(|| build_missing_error(subject(), "use `reheat capture`"))?
        };
        self.state.classes[class].mirror = Some(mirror);
        self.state.caches.class_by_mirror.insert(mirror, class);
        let is_snapshot = self.heap.get_instance_size(&JavaType::object(CLASS)).is_some();
        if is_snapshot && library.get_process().find_segment(mirror).is_none() {
            self.fill_mirror(class, mirror)?;
        }
        Ok(mirror)
    }

    /// The class that `mirror` stands for. Null throws.
    pub fn get_mirrored_class(&mut self, mirror: Address) -> Outcome<ClassId> {
        if let Some(&class) = self.state.caches.class_by_mirror.get(&mirror) {
            return Ok(class);
        }
        self.require_non_null(mirror)?;
        let mut primitives = self.state.library.get_runtime().primitive_mirrors.iter();
        let primitive = primitives.find(|row| *row.1 == mirror).map(|row| row.0);
        let java_type = match primitive.and_then(|name| JavaType::from_source(name)) {
            Some(primitive) => primitive,
            None => self.heap.get_mirrored_type(mirror)?,
        };
        let class = self.get_class(&java_type);
        self.state.caches.class_by_mirror.insert(mirror, class);
        Ok(class)
    }

    /// Gives a new mirror its fields. Those that cannot be derived stay unknown.
    fn fill_mirror(&mut self, class: ClassId, mirror: Address) -> Outcome<()> {
        let element = self.get_element_class(class);
        let sibling = match element {
            Some(element) if self.state.classes[element].java_type.is_reference() => Some(element),
            Some(_) => Some(self.get_named_class(OBJECT)),
            None => self.find_module_sibling(class)?,
        };
        let sibling_mirror = sibling.map(|sibling| self.get_mirror(sibling)).transpose()?;
        let mirror_class = self.get_named_class(CLASS);
        for field in self.load_class(mirror_class)?.fields.iter().filter(|field| !field.is_static) {
            let bits = match (field.name.as_str(), element) {
                (name, _) if LOADER_FIELDS.contains(&name) => {
                    sibling_mirror.and_then(|sibling| self.find_field_value(sibling, CLASS, name))
                }
                ("protectionDomain", None) => None,
                ("componentType", Some(element)) => self.get_mirror(element).ok(),
                ("modifiers", _) => self.get_modifiers(class).ok().map(u64::from),
                ("classFileAccessFlags", None) => Some(self.get_code(class)?.flags.into()),
                _ => Some(0),
            };
            bits.map_or(Ok(()), |bits| self.write_field(mirror, CLASS, &field.name, bits))?;
        }
        Ok(())
    }

    /// A class with the loader and module of `class`, whose mirror exists.
    fn find_module_sibling(&mut self, class: ClassId) -> Outcome<Option<ClassId>> {
        if let Some(lookup_class) = self.state.classes[class].lookup_class {
            return Ok(Some(lookup_class));
        }
        let (name, library) = (self.state.get_class_name(class), self.state.library);
        let classes = library.get_process().classes.iter();
        let mut loaded = classes
            .filter(|(name, class)| class.loaded.is_some() && !name.ends_with("[]"))
            .map(|(name, _)| name.as_str());
        let package = get_package(&name);
        let find_module = |name| library.find_file(name).ok().flatten().map(|file| file.module);
        let is_in_package =
            |other: &&str| other.starts_with(package) && get_package(other) == package;
        let sibling = loaded.clone().find(is_in_package).or_else(|| match find_module(&name)? {
            Some(module) if module == "java.base" => Some(OBJECT),
            module => loaded.find(|other| find_module(other).as_ref() == Some(&module)),
        });
        Ok(sibling.filter(|sibling| *sibling != name).map(|sibling| self.get_named_class(sibling)))
    }

    /// What `Class.getModifiers` returns.
    pub fn get_modifiers(&mut self, class: ClassId) -> Outcome<u16> {
        if let Some(element) = self.get_element_class(class) {
            let access = self.get_modifiers(element)? & (PUBLIC | PRIVATE | PROTECTED);
            return Ok(access | ABSTRACT | FINAL);
        }
        if !self.state.classes[class].java_type.is_reference() {
            return Ok(PUBLIC | ABSTRACT | FINAL);
        }
        let code = self.get_code(class)?;
        Ok(code.inner_class.map_or(code.flags, |inner| inner.flags) & MODIFIER_MASK)
    }

    pub fn is_hidden(&self, class: ClassId) -> bool {
        matches!(&self.state.classes[class].java_type, JavaType::Object(name) if self.is_hidden_name(name))
    }

    fn is_hidden_name(&self, name: &str) -> bool {
        let parts = name.rsplit_once(NAME_SUFFIX);
        parts.is_some_and(|(plain_name, _)| self.state.library.find_state(plain_name).is_none())
    }

    /// What `Class.getName` returns.
    pub fn get_external_name(&self, java_type: &JavaType) -> String {
        match java_type {
            JavaType::Object(name)
                if let Some((plain, address)) = name.rsplit_once(NAME_SUFFIX) =>
            {
                if self.is_hidden_name(name) {
                    format!("{plain}/0x{address}")
                } else {
                    plain.into()
                }
            }
            JavaType::Array(element) => match **element {
                JavaType::Object(_) => format!("[L{};", self.get_external_name(element)),
                JavaType::Array(_) => format!("[{}", self.get_external_name(element)),
                _ => java_type.descriptor(),
            },
            _ => java_type.to_string(),
        }
    }
}
