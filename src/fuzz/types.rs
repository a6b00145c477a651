//! The classes of a VM process, indexed for generating and comparing objects.

use crate::model::{Address, JavaType, VmProcess};
use crate::model::{Class, Initialization};
use crate::replay::list_declared_fields;
use crate::vm::hierarchy::{self, ClassLookup, OBJECT, STRING, THROWABLE};
use oxc_index::IndexVec;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::{hash::BuildHasher, rc::Rc};

oxc_index::define_index_type! {
    /// A class, interface or array type of a [`TypeTable`].
    pub struct TypeId = u32;
}

/// The compilers trust the fields of these classes, and the VM links them.
pub const METHOD_HANDLE_PACKAGE: &str = "java.lang.invoke.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Primitive {
    Boolean,
    Byte,
    Char,
    Short,
    Int,
    Long,
    Float,
    Double,
}

impl Primitive {
    const TYPES: [(Primitive, JavaType); 8] = [
        (Primitive::Boolean, JavaType::Boolean),
        (Primitive::Byte, JavaType::Byte),
        (Primitive::Char, JavaType::Char),
        (Primitive::Short, JavaType::Short),
        (Primitive::Int, JavaType::Int),
        (Primitive::Long, JavaType::Long),
        (Primitive::Float, JavaType::Float),
        (Primitive::Double, JavaType::Double),
    ];

    pub fn from_type(java_type: &JavaType) -> Option<Primitive> {
        Self::TYPES.into_iter().find(|row| row.1 == *java_type).map(|row| row.0)
    }

    pub fn to_java_type(self) -> JavaType {
        Self::TYPES[self as usize].1.clone()
    }

    pub fn get_size(self) -> usize {
        [1, 1, 2, 2, 4, 8, 4, 8][self as usize]
    }

    pub fn is_floating(self) -> bool {
        matches!(self, Primitive::Float | Primitive::Double)
    }

    /// The value in the low bits of `bits`: an integer extended to 64 bits, or the bits of a
    /// floating-point number. Every NaN becomes the canonical one.
    #[inline]
    pub fn normalize(self, bits: u64) -> u64 {
        match self {
            Primitive::Boolean => (bits as u8).into(),
            Primitive::Byte => bits as i8 as u64,
            Primitive::Char => (bits as u16).into(),
            Primitive::Short => bits as i16 as u64,
            Primitive::Int => bits as i32 as u64,
            Primitive::Float if f32::from_bits(bits as u32).is_nan() => f32::NAN.to_bits().into(),
            Primitive::Float => (bits as u32).into(),
            Primitive::Double if f64::from_bits(bits).is_nan() => f64::NAN.to_bits(),
            Primitive::Long | Primitive::Double => bits,
        }
    }
}

/// The declared type of a field, element or parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotType {
    Primitive(Primitive),
    /// Without a type, only null is known to fit.
    Reference(Option<TypeId>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Instance,
    String,
    Array(SlotType),
}

pub struct FieldInfo {
    /// Its name in a scenario.
    pub key: String,
    pub offset: u64,
    pub slot_type: SlotType,
    /// False if compiled code and the interpreter may legally leave different values in it.
    pub is_compared: bool,
}

pub struct TypeInfo {
    pub java_type: JavaType,
    /// Identifies the type in any machine.
    pub name_hash: u64,
    pub shape: Shape,
    /// Zero for an array, or if it is unknown.
    pub instance_size: u64,
    pub fields: Vec<FieldInfo>,
    pub is_library: bool,
    /// Whether it declares or inherits an instance field of one of the JDK's classes.
    pub has_library_fields: bool,
    pub is_box: bool,
    pub is_throwable: bool,
    /// Whether a real run could hold a new instance with any values in its fields.
    pub is_instantiable: bool,
}

/// Whether the class `name` is part of the JDK's runtime, for which the compilers have intrinsics
/// and honor `@Stable`.
pub fn is_library_class(name: &str) -> bool {
    ["java.", "javax.", "jdk.", "sun.", "com.sun."].iter().any(|prefix| name.starts_with(prefix))
        && !name.starts_with("com.sun.tools.")
}

#[derive(Default)]
pub struct TypeTable {
    infos: IndexVec<TypeId, Rc<TypeInfo>>,
    /// Sorted. An array type has those of `java.lang.Object[]`, without array types.
    supertypes: IndexVec<TypeId, Vec<TypeId>>,
    /// Each list has the type itself too.
    subtypes: IndexVec<TypeId, Vec<TypeId>>,
    id_by_type: FxHashMap<JavaType, TypeId>,
    id_by_klass: FxHashMap<Address, TypeId>,
}

impl std::ops::Index<TypeId> for TypeTable {
    type Output = Rc<TypeInfo>;

    fn index(&self, id: TypeId) -> &Rc<TypeInfo> {
        &self.infos[id]
    }
}

impl TypeTable {
    /// The classes of `process`. If it is a log, the types of their fields and `named_types` too.
    pub fn new(process: &VmProcess, named_types: &[JavaType]) -> TypeTable {
        let classes = &process.classes;
        let mut types: Vec<_> = classes.keys().filter_map(|it| JavaType::from_source(it)).collect();
        let is_snapshot = classes.values().any(|class| class.loaded.is_some());
        if !is_snapshot {
            let fields = classes.values().flat_map(|class| &class.fields);
            let named = fields.map(|field| &field.field_type).chain(named_types);
            let with_elements =
                named.flat_map(|it| std::iter::successors(Some(it), |it| it.element()));
            types.extend(with_elements.filter(|it| it.is_reference()).cloned());
        }
        let mut table = TypeTable::default();
        types.retain(|java_type| {
            let id = TypeId::new(table.id_by_type.len());
            !is_ambiguous(process, java_type)
                && *table.id_by_type.entry(java_type.clone()).or_insert(id) == id
        });
        for java_type in types {
            let (name, mut info) = (java_type.to_string(), table.describe_type(classes, java_type));
            info.is_instantiable = is_instantiable(process, &name, info.shape);
            let supertypes = table.collect_supertypes(classes, &info.java_type);
            table.supertypes.push(supertypes);
            let id = table.infos.push(Rc::new(info));
            if let Some(loaded) = classes.get(&name).and_then(|class| class.loaded.as_ref()) {
                let klasses = loaded.refined_arrays.iter().map(|it| it.klass);
                table.id_by_klass.extend(klasses.chain([loaded.klass]).map(|klass| (klass, id)));
            }
        }
        table.subtypes = table.collect_subtypes();
        table
    }

    fn collect_subtypes(&self) -> IndexVec<TypeId, Vec<TypeId>> {
        let mut subtypes = oxc_index::index_vec![Vec::new(); self.infos.len()];
        let is_array = |&id: &TypeId| matches!(self[id].shape, Shape::Array(_));
        let arrays: Vec<_> = self.infos.indices().filter(is_array).collect();
        for (id, supertypes) in self.supertypes.iter_enumerated() {
            let arrays =
                arrays.iter().take_while(|_| is_array(&id)).filter(|&&it| self.is_subtype(id, it));
            supertypes.iter().chain(arrays).for_each(|&supertype| subtypes[supertype].push(id));
        }
        subtypes
    }

    /// Describes a type of `classes`, which need not be in the table.
    pub fn describe_type(&self, classes: &dyn ClassLookup, java_type: JavaType) -> TypeInfo {
        let name = java_type.to_string();
        let is_throwable = hierarchy::iter_ancestors(classes, &name).any(|it| it.0 == THROWABLE);
        let mut fields = self.list_fields(classes, &name, false);
        // A stack trace or a message may be omitted, and method handles count interpreted calls.
        for field in &mut fields {
            let mut throwable_fields = hierarchy::iter_instance_fields(classes, THROWABLE);
            field.is_compared = !(name.starts_with(METHOD_HANDLE_PACKAGE)
                || is_throwable && throwable_fields.any(|it| it.1 == field.offset));
        }
        let loaded = classes.find_class(&name).and_then(|(_, class)| class.loaded.as_ref());
        TypeInfo {
            name_hash: FxBuildHasher.hash_one(&name),
            shape: match java_type.element() {
                Some(element) => Shape::Array(self.get_slot_type(element)),
                None if name == STRING => Shape::String,
                None => Shape::Instance,
            },
            instance_size: loaded.and_then(|it| it.instance_size).unwrap_or(0).into(),
            fields,
            is_library: is_library_class(&name),
            has_library_fields: hierarchy::iter_ancestors(classes, &name).any(|(name, class)| {
                is_library_class(name) && class.fields.iter().any(|field| !field.is_static)
            }),
            is_box: hierarchy::get_boxed_type(&java_type).is_some(),
            is_throwable,
            is_instantiable: false,
            java_type,
        }
    }

    /// The static or the instance fields of the class `name`.
    pub fn list_fields(
        &self,
        classes: &dyn ClassLookup,
        name: &str,
        is_static: bool,
    ) -> Vec<FieldInfo> {
        let fields = list_declared_fields(classes, name, is_static).into_iter();
        let fields = fields.map(|slot| FieldInfo {
            slot_type: self.get_slot_type(&slot.java_type),
            key: slot.key,
            offset: slot.offset,
            is_compared: true,
        });
        fields.collect()
    }

    fn collect_supertypes(&self, classes: &dyn ClassLookup, java_type: &JavaType) -> Vec<TypeId> {
        let mut names = match java_type {
            JavaType::Object(name) => vec![OBJECT, name],
            _ => vec![OBJECT, "java.lang.Cloneable", "java.io.Serializable"],
        };
        let mut next_index = 0;
        while let Some(name) = names.get(next_index) {
            next_index += 1;
            let Some((_, class)) = classes.find_class(name) else { continue };
            for supertype in class.superclass.iter().chain(&class.interfaces) {
                if !names.contains(&supertype.as_str()) {
                    names.push(supertype);
                }
            }
        }
        let mut ids: Vec<_> = names.into_iter().filter_map(|it| self.find_class(it)).collect();
        ids.sort_unstable();
        ids
    }

    pub fn find_type(&self, java_type: &JavaType) -> Option<TypeId> {
        self.id_by_type.get(java_type).copied()
    }

    pub fn find_class(&self, name: &str) -> Option<TypeId> {
        self.find_type(&JavaType::from_source(name)?)
    }

    pub fn find_klass(&self, klass: Address) -> Option<TypeId> {
        self.id_by_klass.get(&klass).copied()
    }

    pub fn get_slot_type(&self, java_type: &JavaType) -> SlotType {
        Primitive::from_type(java_type)
            .map_or_else(|| SlotType::Reference(self.find_type(java_type)), SlotType::Primitive)
    }

    pub fn get_subtypes(&self, id: TypeId) -> &[TypeId] {
        &self.subtypes[id]
    }

    pub fn is_subtype(&self, subtype: TypeId, supertype: TypeId) -> bool {
        use SlotType::Reference;
        match (self[subtype].shape, self[supertype].shape) {
            _ if subtype == supertype => true,
            (Shape::Array(Reference(Some(from))), Shape::Array(Reference(Some(to)))) => {
                self.is_subtype(from, to)
            }
            _ => self.supertypes[subtype].binary_search(&supertype).is_ok(),
        }
    }
}

/// Whether several loaders define the class of `java_type`, so that a declaration may mean any.
fn is_ambiguous(process: &VmProcess, java_type: &JavaType) -> bool {
    match java_type {
        JavaType::Array(element) => is_ambiguous(process, element),
        JavaType::Object(name) => process.ambiguous_class_names.contains(name),
        _ => false,
    }
}

fn is_instantiable(process: &VmProcess, name: &str, shape: Shape) -> bool {
    let state = process.java_runtime.classes.get(name);
    let has_vm_state = |(name, class): (&str, &Class)| {
        name == hierarchy::ENUM
            || name.starts_with(METHOD_HANDLE_PACKAGE)
            || class.superclass.as_deref() == Some(hierarchy::ENUM)
            || class.loaded.as_ref().is_some_and(|it| !it.injected_fields.is_empty())
    };
    shape != Shape::Instance
        || process.classes.get(name).is_none_or(|class| !class.is_interface && !class.is_abstract)
            && state.is_none_or(|it| it.initialization == Initialization::Complete)
            && !hierarchy::iter_ancestors(&process.classes, name).any(has_vm_state)
}
