//! The class hierarchy and field layouts of one VM process, indexed for the proof.

use crate::model::{Class, Field, JavaType, VmProcess};
use oxc_index::IndexVec;
use rustc_hash::FxHashMap;

oxc_index::define_index_type! {
    struct ClassIndex = u32;
}

const OBJECT: ClassIndex = ClassIndex::from_raw_unchecked(0);
/// The element of every primitive array type.
const PRIMITIVE: ClassIndex = ClassIndex::from_raw_unchecked(1);
/// The element of an array of which nothing else is known.
const ANY_ELEMENT: ClassIndex = ClassIndex::from_raw_unchecked(2);

/// The limit on the length of a superclass chain, which a damaged snapshot may make cyclic.
const MAX_DEPTH: usize = 256;

/// An upper bound on an object's class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClassBound {
    element: ClassIndex,
    dimensions: u8,
}

impl ClassBound {
    pub const OBJECT: ClassBound = ClassBound { element: OBJECT, dimensions: 0 };
    pub const ANY_ARRAY: ClassBound = ClassBound { element: ANY_ELEMENT, dimensions: 1 };

    pub fn to_array(self) -> ClassBound {
        ClassBound { dimensions: self.dimensions.saturating_add(1), ..self }
    }

    /// The element type, if this is an array type.
    pub fn get_element(self) -> Option<FieldType> {
        Some(match self.dimensions.checked_sub(1)? {
            0 if self.element == PRIMITIVE => FieldType::Primitive,
            0 if self.element == ANY_ELEMENT => FieldType::Unknown,
            dimensions => FieldType::Reference(ClassBound { dimensions, ..self }),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldType {
    Primitive,
    Reference(ClassBound),
    /// The payload of a value object.
    Flat,
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct FieldLayout {
    pub offset: u32,
    pub field_type: FieldType,
}

#[derive(Default)]
struct ClassRow {
    superclass: Option<ClassIndex>,
    is_interface: bool,
    /// Its own fields, sorted by offset.
    instance_fields: Vec<FieldLayout>,
    static_fields: Vec<FieldLayout>,
}

pub struct ClassTable<'a> {
    process: &'a VmProcess,
    indexes: FxHashMap<&'a str, ClassIndex>,
    /// The name of each row after the reserved ones.
    names: Vec<&'a str>,
    rows: IndexVec<ClassIndex, ClassRow>,
}

impl<'a> ClassTable<'a> {
    pub fn new(process: &'a VmProcess) -> ClassTable<'a> {
        let iter_classes = || {
            let classes = process.classes.iter();
            classes.filter(|(name, _)| !name.ends_with(']') && *name != "java.lang.Object")
        };
        let names: Vec<_> = iter_classes().map(|(name, _)| name.as_str()).collect();
        let indexes = (ANY_ELEMENT.index() + 1..).map(ClassIndex::new);
        let indexes = names.iter().copied().zip(indexes).collect();
        let mut table = ClassTable { process, indexes, names, rows: IndexVec::new() };
        let reserved = [OBJECT, PRIMITIVE, ANY_ELEMENT].map(|_| ClassRow::default());
        let rows = iter_classes().map(|(_, class)| table.build_row(class));
        table.rows = reserved.into_iter().chain(rows).collect();
        table
    }

    fn build_row(&self, class: &Class) -> ClassRow {
        let injected = class.loaded.iter().flat_map(|loaded| &loaded.injected_fields);
        let list_fields = |is_static: bool| {
            let fields = class.fields.iter().chain(injected.clone());
            let fields = fields.filter(|field| field.is_static == is_static);
            let mut layouts: Vec<_> = fields.filter_map(|it| self.build_layout(it)).collect();
            layouts.sort_by_key(|layout| layout.offset);
            layouts
        };
        ClassRow {
            superclass: Some(class.superclass.as_ref().map_or(OBJECT, |name| self.get_index(name))),
            is_interface: class.is_interface,
            instance_fields: list_fields(false),
            static_fields: list_fields(true),
        }
    }

    fn build_layout(&self, field: &Field) -> Option<FieldLayout> {
        let field_type = match field.flat {
            Some(_) => FieldType::Flat,
            None => self.resolve_field_type(&field.field_type),
        };
        Some(FieldLayout { offset: field.offset?, field_type })
    }

    fn get_index(&self, name: &str) -> ClassIndex {
        self.indexes.get(name).copied().unwrap_or(OBJECT)
    }

    /// The bound for a class that the VM identified, such as that of a constant.
    pub fn resolve_exact(&self, java_type: &JavaType) -> ClassBound {
        self.resolve_with(java_type, &|name| self.get_index(name))
    }

    /// The bound for a type from a descriptor, whose name several class loaders may define.
    pub fn resolve_declared(&self, java_type: &JavaType) -> ClassBound {
        let is_ambiguous = |name: &str| self.process.ambiguous_class_names.contains(name);
        self.resolve_with(java_type, &|name| {
            if is_ambiguous(name) { OBJECT } else { self.get_index(name) }
        })
    }

    /// The bound for a class of the JDK.
    pub fn resolve_name(&self, name: &str) -> ClassBound {
        ClassBound { element: self.get_index(name), dimensions: 0 }
    }

    pub fn resolve_field_type(&self, declared: &JavaType) -> FieldType {
        match declared.is_reference() {
            true => FieldType::Reference(self.resolve_declared(declared)),
            false => FieldType::Primitive,
        }
    }

    fn resolve_with(&self, java_type: &JavaType, find: &dyn Fn(&str) -> ClassIndex) -> ClassBound {
        match java_type {
            JavaType::Object(name) => ClassBound { element: find(name), dimensions: 0 },
            JavaType::Array(element) => self.resolve_with(element, find).to_array(),
            _ => ClassBound { element: PRIMITIVE, dimensions: 0 },
        }
    }

    /// `class`, and then its superclasses.
    fn iter_ancestors(&self, class: ClassIndex) -> impl Iterator<Item = ClassIndex> {
        std::iter::successors(Some(class), |&class| self.rows[class].superclass).take(MAX_DEPTH)
    }

    /// The names of `class` and its superclasses, without `Object`. An array has none.
    pub fn iter_ancestor_names(&self, class: ClassBound) -> impl Iterator<Item = &'a str> {
        let ancestors = self.iter_ancestors(class.element).filter(move |_| class.dimensions == 0);
        ancestors
            .filter_map(|it| Some(self.names[it.index().checked_sub(ANY_ELEMENT.index() + 1)?]))
    }

    /// The least common superclass. Interfaces count as `Object`, as in the JVM's verifier.
    pub fn join_bounds(&self, left: ClassBound, right: ClassBound) -> ClassBound {
        if left == right {
            return left;
        }
        // As an array of references, `int[][]` is an `Object[]`.
        let get_reference_dimensions = |bound: ClassBound| {
            bound
                .dimensions
                .saturating_sub([PRIMITIVE, ANY_ELEMENT].contains(&bound.element).into())
        };
        let dimensions = get_reference_dimensions(left).min(get_reference_dimensions(right));
        if dimensions == 0 && left.dimensions > 0 && right.dimensions > 0 {
            return ClassBound::ANY_ARRAY;
        }
        let is_ancestor = |ancestor: &ClassIndex| {
            self.iter_ancestors(right.element).any(|other| other == *ancestor)
        };
        let has_class_elements = (left.dimensions, right.dimensions) == (dimensions, dimensions);
        let common =
            self.iter_ancestors(left.element).filter(|_| has_class_elements).find(is_ancestor);
        ClassBound { element: common.unwrap_or(OBJECT), dimensions }
    }

    pub fn is_subtype(&self, subtype: ClassBound, supertype: ClassBound) -> bool {
        self.join_bounds(subtype, supertype) == supertype
    }

    /// A bound for an object that is within both `known` and `checked`.
    pub fn meet_bounds(&self, known: ClassBound, checked: ClassBound) -> ClassBound {
        let says_less = self.rows[checked.element].is_interface
            && checked.dimensions <= known.dimensions
            && known.element != OBJECT;
        if says_less || self.is_subtype(known, checked) { known } else { checked }
    }

    /// The instance fields of `class` that start in the `size` bytes at `offset`.
    pub fn iter_fields(
        &self,
        class: ClassBound,
        offset: u32,
        size: u8,
    ) -> impl Iterator<Item = FieldLayout> {
        let ancestors = self.iter_ancestors(class.element).filter(move |_| class.dimensions == 0);
        ancestors.flat_map(move |it| select_fields(&self.rows[it].instance_fields, offset, size))
    }

    /// The static fields of `class` that start in the `size` bytes at `offset` of its mirror.
    pub fn iter_static_fields(
        &self,
        class: ClassBound,
        offset: u32,
        size: u8,
    ) -> impl Iterator<Item = FieldLayout> {
        let fields = select_fields(&self.rows[class.element].static_fields, offset, size);
        fields.filter(move |_| class.dimensions == 0)
    }

    /// Whether the input has the layout of any class.
    pub fn has_layouts(&self) -> bool {
        self.process.classes.values().any(|class| class.loaded.is_some())
    }
}

fn select_fields(
    fields: &[FieldLayout],
    offset: u32,
    size: u8,
) -> impl Iterator<Item = FieldLayout> {
    let following = &fields[fields.partition_point(|field| field.offset < offset)..];
    following.iter().take_while(move |field| field.offset - offset < size.into()).copied()
}
