//! Names, loads and lays out classes.

use super::error::{Outcome, build_bytecode_error, build_missing_error, build_unsupported_error};
use super::heap::MIRROR_SIZE;
use super::ids::ClassId;
use super::runtime::{ClassDefinition, Runtime, RuntimeClass};
use super::value::ValueKind;
use crate::model::access_flags::INTERFACE;
use crate::model::{
    Address, Class, ClassCode, ConstantIndex, DeclaredMethod, JavaType, LoadedClass,
};
use crate::vm::StopReason;
use crate::vm::hierarchy::{CLASS, MAX_DEPTH, OBJECT};
use std::{cmp::Reverse, rc::Rc, sync::Arc};

/// Precedes the address in the name of a hidden class, and of a second class with one name.
pub const NAME_SUFFIX: &str = ".0x";

/// The type that a `Class` entry names: `java/lang/String` or `[I`.
pub fn parse_class_name(name: &str) -> Option<JavaType> {
    if name.starts_with('[') {
        JavaType::from_descriptor(name)
    } else {
        Some(JavaType::object(name))
    }
}

/// The package of a class with this name, which may have a suffix.
pub fn get_package(name: &str) -> &str {
    let plain_name = name.split_once(NAME_SUFFIX).map_or(name, |parts| parts.0);
    plain_name.rsplit_once('.').map_or("", |parts| parts.0)
}

impl Runtime<'_, '_, '_> {
    /// The class of exactly this type. It is not loaded.
    pub fn get_class(&mut self, java_type: &JavaType) -> ClassId {
        if let Some(&class) = self.state.caches.class_by_type.get(java_type) {
            return class;
        }
        let class = RuntimeClass { java_type: java_type.clone(), ..RuntimeClass::default() };
        let class = self.state.classes.push(class);
        self.state.caches.class_by_type.insert(java_type.clone(), class);
        class
    }

    pub fn get_named_class(&mut self, name: &str) -> ClassId {
        self.get_class(&JavaType::object(name))
    }

    pub fn get_array_class(&mut self, element: ClassId) -> ClassId {
        self.get_class(&self.state.classes[element].java_type.clone().array())
    }

    pub fn get_element_class(&mut self, array: ClassId) -> Option<ClassId> {
        let element = self.state.classes[array].java_type.element()?.clone();
        Some(self.get_class(&element))
    }

    /// The class that bytecode means by `java_type`, unless that depends on its class loader.
    pub fn resolve_type(&mut self, java_type: &JavaType) -> Outcome<ClassId> {
        let innermost = std::iter::successors(Some(java_type), |it| it.element()).last();
        if let Some(JavaType::Object(name)) = innermost
            && self.state.library.get_process().ambiguous_class_names.contains(name)
        {
            let feature = format!("the name {name}, which several class loaders define");
            return Err(build_unsupported_error(feature).into());
        }
        Ok(self.get_class(java_type))
    }

    /// The class that the entry `index` of the pool of `holder` names.
    pub fn resolve_class(&mut self, holder: ClassId, index: ConstantIndex) -> Outcome<ClassId> {
        let code = self.get_code(holder)?;
        let name = code.get_class_name(index);
        if name == code.get_class_name(code.this_class) {
            return Ok(holder);
        }
        let java_type = name.as_deref().and_then(parse_class_name);
        self.resolve_type(&java_type.ok_or_else(|| self.build_constant_error(holder, index))?)
    }

    pub fn build_constant_error(&self, holder: ClassId, index: ConstantIndex) -> StopReason {
        let cause = format!("constant pool entry {index} is invalid where it is used");
        build_bytecode_error(self.state.get_class_name(holder), cause)
    }

    pub fn find_code(&mut self, class: ClassId) -> Outcome<Option<Arc<ClassCode>>> {
        let class = &mut self.state.classes[class];
        if let (None, JavaType::Object(name)) = (&class.code, &class.java_type) {
            class.code = self.state.library.find_code(name)?;
        }
        Ok(class.code.clone())
    }

    pub fn get_code(&mut self, class: ClassId) -> Outcome<Arc<ClassCode>> {
        Ok(self.find_code(class)?.ok_or_else(|| self.build_missing_code_error(class))?)
    }

    fn build_missing_code_error(&self, class: ClassId) -> StopReason {
        let name = self.state.get_class_name(class);
        let help = match name.contains(NAME_SUFFIX) {
            true => "capture again with --heap",
            false => "pass --classes with the class path or the JDK that has it",
        };
        build_missing_error(format!("the bytecode of {name}"), help)
    }

    /// Loads `class` with its supertypes, or an array's element type.
    pub fn load_class(&mut self, class: ClassId) -> Outcome<Rc<ClassDefinition>> {
        self.load_class_at_depth(class, 0)
    }

    fn load_class_at_depth(
        &mut self,
        class: ClassId,
        depth: usize,
    ) -> Outcome<Rc<ClassDefinition>> {
        if let Some(definition) = &self.state.classes[class].definition {
            return Ok(definition.clone());
        }
        let definition = match self.state.classes[class].java_type.clone() {
            JavaType::Object(name) if depth > MAX_DEPTH => {
                return Err(build_bytecode_error(name, "it is its own supertype").into());
            }
            JavaType::Object(name) => self.define_instance_class(class, &name, depth)?,
            JavaType::Array(element) => {
                let element = self.get_class(&element);
                self.load_class_at_depth(element, depth)?;
                let interfaces = ["java.lang.Cloneable", "java.io.Serializable"];
                ClassDefinition {
                    superclass: Some(self.get_named_class(OBJECT)),
                    interfaces: interfaces.map(|name| self.get_named_class(name)).into(),
                    ..ClassDefinition::default()
                }
            }
            _ => ClassDefinition::default(),
        };
        Ok(self.state.classes[class].definition.insert(Rc::new(definition)).clone())
    }

    fn define_instance_class(
        &mut self,
        class: ClassId,
        name: &str,
        depth: usize,
    ) -> Outcome<ClassDefinition> {
        let is_loaded = self.heap.find_class(name).is_some_and(|known| known.loaded.is_some());
        let code = if is_loaded { None } else { self.find_code(class)? };
        let declared = match (&code, self.heap.find_class(name)) {
            (Some(code), _) => describe_class(code).ok_or_else(|| {
                build_bytecode_error(name, "a supertype or descriptor is invalid")
            })?,
            (None, Some(known)) => Class {
                superclass: known.superclass.clone(),
                interfaces: known.interfaces.clone(),
                is_interface: known.is_interface,
                fields: known.fields.clone(),
                ..Class::default()
            },
            (None, None) if name == OBJECT => Class::default(),
            (None, None) => return Err(self.build_missing_code_error(class).into()),
        };
        let mut load_supertype = |name: &String| {
            let java_type = JavaType::object(name);
            let supertype =
                if is_loaded { self.get_class(&java_type) } else { self.resolve_type(&java_type)? };
            self.load_class_at_depth(supertype, depth + 1).map(|_| supertype)
        };
        let superclass = declared.superclass.as_ref().map(&mut load_supertype).transpose()?;
        let interfaces = declared.interfaces.iter().map(load_supertype).collect::<Outcome<_>>()?;
        let is_interface = declared.is_interface;
        let fields = match code {
            Some(_) => self.register_class(class, name, declared)?,
            None => declared.fields,
        };
        Ok(ClassDefinition { superclass, interfaces, is_interface, fields })
    }

    /// Tells the machine of a class from a class file. Returns its fields, with the known offsets.
    fn register_class(
        &mut self,
        class: ClassId,
        name: &str,
        mut declared: Class,
    ) -> Outcome<Vec<crate::model::Field>> {
        let known = self.heap.find_class(name);
        let stated_fields = known.iter().flat_map(|known| &known.fields);
        let mut has_stated_layout = false;
        for stated in stated_fields.filter(|stated| stated.offset.is_some()) {
            let field = declared.fields.iter_mut().find(|field| field.name == stated.name);
            field.into_iter().for_each(|field| field.offset = stated.offset);
            has_stated_layout = true;
        }
        let is_known = known.is_some();
        let get_size = |name: &str| self.heap.get_instance_size(&JavaType::object(name));
        // Without a snapshot's layouts, inputs and compiled code use offsets that are unknown here.
        let sizes = declared.superclass.as_deref().and_then(get_size).zip(get_size(CLASS));
        let sizes = sizes.filter(|_| !has_stated_layout && !self.heap.has_guarded_input(name));
        if let Some((superclass_size, mirror_size)) = sizes {
            let instance_size = self.assign_offsets(&mut declared, false, superclass_size);
            if self.assign_offsets(&mut declared, true, mirror_size) > MIRROR_SIZE {
                let feature = format!("loading {name}, which has too many static fields");
                return Err(build_unsupported_error(feature).into());
            }
            declared.loaded = Some(LoadedClass {
                mirror: self.heap.get_mirror(&JavaType::object(name))?,
                instance_size: (!declared.is_interface).then_some(instance_size as u32),
                ..LoadedClass::default()
            });
            self.state.classes[class].is_new = true;
        }
        let fields = declared.fields.clone();
        if sizes.is_some() || !is_known {
            self.heap.define_class(name, declared);
        }
        Ok(fields)
    }

    /// Places the static or the instance fields from `start` on, and returns their aligned end.
    fn assign_offsets(&self, class: &mut Class, is_static: bool, start: u64) -> u64 {
        let fields = class.fields.iter_mut().filter(|field| field.is_static == is_static);
        let mut fields: Vec<_> = fields
            .map(|field| (self.heap.get_size(ValueKind::from_type(&field.field_type)), field))
            .collect();
        fields.sort_by_key(|&(size, _)| Reverse(size));
        let mut end = start.next_multiple_of(8);
        for (size, field) in fields {
            field.offset = Some(end as u32);
            end += size;
        }
        end.next_multiple_of(8)
    }

    /// The class and its superclasses.
    pub fn list_ancestors(&mut self, class: ClassId) -> Outcome<Vec<ClassId>> {
        let mut ancestors = vec![class];
        while let Some(superclass) = self.load_class(ancestors[ancestors.len() - 1])?.superclass {
            ancestors.push(superclass);
        }
        Ok(ancestors)
    }

    /// Every interface that the class or a superclass implements or extends.
    pub fn list_interfaces(&mut self, class: ClassId) -> Outcome<Vec<ClassId>> {
        let (mut pending, mut interfaces) = (self.list_ancestors(class)?, Vec::new());
        while let Some(next) = pending.pop() {
            for &interface in &self.load_class(next)?.interfaces {
                if !interfaces.contains(&interface) {
                    interfaces.push(interface);
                    pending.push(interface);
                }
            }
        }
        Ok(interfaces)
    }

    pub fn get_object_class(&mut self, object: Address) -> Outcome<ClassId> {
        let klass = self.heap.read_klass(object)?;
        if let Some(&class) = self.state.caches.class_by_klass.get(&klass) {
            return Ok(class);
        }
        let java_type = self.heap.read_type(object)?;
        let class = self.get_class(&java_type);
        self.state.caches.class_by_klass.insert(klass, class);
        Ok(class)
    }

    pub fn is_subtype(&mut self, subtype: ClassId, supertype: ClassId) -> Outcome<bool> {
        // The machine learns of the supertypes that only class files have when they are loaded.
        if !self.heap.decides_subtype(
            &self.state.classes[subtype].java_type,
            &self.state.classes[supertype].java_type,
        ) {
            self.load_class(subtype)?;
        }
        let classes = &self.state.classes;
        self.heap.is_subtype(&classes[subtype].java_type, &classes[supertype].java_type)
    }

    /// Whether `object`, which is not null, is an instance of `class`.
    pub fn is_instance(&mut self, object: Address, class: ClassId) -> Outcome<bool> {
        let key = (self.heap.read_klass(object)?, class);
        if let Some(&is_instance) = self.state.caches.subtypes.get(&key) {
            return Ok(is_instance);
        }
        let object_class = self.get_object_class(object)?;
        let is_instance = self.is_subtype(object_class, class)?;
        self.state.caches.subtypes.insert(key, is_instance);
        Ok(is_instance)
    }
}

/// The declarations of a class file.
fn describe_class(code: &ClassCode) -> Option<Class> {
    let get_name = |&index: &ConstantIndex| Some(code.get_class_name(index)?.replace('/', "."));
    let methods = code.methods.iter().map(|method| {
        let (name, flags) = (method.name.clone(), method.flags);
        Some(DeclaredMethod { name, descriptor: method.descriptor.parse().ok()?, flags })
    });
    Some(Class {
        superclass: if code.superclass == 0 { None } else { Some(get_name(&code.superclass)?) },
        interfaces: code.interfaces.iter().map(get_name).collect::<Option<_>>()?,
        is_interface: code.flags & INTERFACE != 0,
        fields: code.fields.iter().map(|(field, _)| field.clone()).collect(),
        methods: methods.collect::<Option<_>>()?,
        ..Class::default()
    })
}
