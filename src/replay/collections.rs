//! The JDK's lists, sets and maps, which inputs and results spell as JSON arrays and objects.
//!
//! They are read from their fields, because running their iterators would change the heap.

use super::types::{CLASS_KEY, ID_KEY};
use crate::model::{Address, JavaType};
use crate::vm::{Machine, hierarchy};
use serde_json::Value;

/// Bounds a cycle of nodes.
const MAX_ELEMENT_COUNT: usize = 1 << 22;
/// Bounds a cycle of wrappers.
const MAX_WRAPPER_DEPTH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CollectionKind {
    /// Any collection that is no set.
    List,
    Set,
    Map,
}

impl CollectionKind {
    pub fn get_interface(self) -> &'static str {
        ["java.util.List", "java.util.Set", "java.util.Map"][self as usize]
    }
}

/// The class that an input has if its type is an interface. The first one that fits is taken.
const DEFAULT_CLASSES: [&str; 6] = [
    "java.util.ArrayList",
    "java.util.HashSet",
    "java.util.HashMap",
    "java.util.TreeSet",
    "java.util.TreeMap",
    "java.util.ArrayDeque",
];

/// The kind of `java_type`, if it is one of the JDK's collection types.
pub fn find_collection_kind(machine: &Machine, java_type: &JavaType) -> Option<CollectionKind> {
    let extends = |name| {
        hierarchy::is_subtype(&machine.model.classes, java_type, &JavaType::object(name))
            == Some(true)
    };
    match java_type {
        JavaType::Object(name) if name == "java.lang.Iterable" => Some(CollectionKind::List),
        JavaType::Object(name) if !name.starts_with("java.util.") => None,
        _ if extends("java.util.Map") => Some(CollectionKind::Map),
        _ if extends("java.util.Set") => Some(CollectionKind::Set),
        _ => extends("java.util.Collection").then_some(CollectionKind::List),
    }
}

/// An input that stands for a collection.
pub struct CollectionInput<'s> {
    pub class: JavaType,
    pub kind: CollectionKind,
    /// An array of elements, or for a map an object or an array of pairs.
    pub contents: &'s Value,
}

/// A collection that is allocated, with its elements or with each key followed by its value.
pub struct UnfilledCollection {
    pub object: Address,
    pub class: JavaType,
    pub kind: CollectionKind,
    pub items: Vec<Address>,
}

/// The type that `item` has in a collection. There an array is a list, and an object without a class
/// is a map.
pub fn get_item_type(item: &Value) -> JavaType {
    JavaType::object(match item {
        Value::Array(_) => CollectionKind::List.get_interface(),
        Value::Object(fields) if !fields.keys().any(|key| is_reserved_key(key)) => {
            CollectionKind::Map.get_interface()
        }
        _ => hierarchy::OBJECT,
    })
}

/// The collection that `value` spells where a `declared` is expected.
pub fn parse_collection<'s>(
    machine: &Machine,
    value: &'s Value,
    declared: &JavaType,
) -> Option<CollectionInput<'s>> {
    let (java_type, contents) = match value {
        Value::Array(_) => (declared.clone(), value),
        Value::Object(_) if let Some(tagged) = parse_collection_tag(value) => tagged,
        Value::Object(fields) if fields.keys().any(|key| is_reserved_key(key)) => return None,
        Value::Object(fields) => {
            // An object for a concrete class may give its fields.
            find_collection_kind(machine, declared).filter(|&kind| kind == CollectionKind::Map)?;
            let (classes, name) = (&machine.model.classes, declared.to_string());
            let mut declared_fields = hierarchy::iter_instance_fields(classes, &name);
            let gives_fields =
                declared_fields.any(|it| fields.is_empty() || fields.contains_key(&it.0.name));
            (!gives_fields).then(|| (declared.clone(), value))?
        }
        _ => return None,
    };
    let kind = find_collection_kind(machine, &java_type)?;
    let classes = &machine.model.classes;
    let fits = |class: &JavaType| hierarchy::is_subtype(classes, class, &java_type) == Some(true);
    let is_interface = classes.get(&java_type.to_string()).is_some_and(|it| it.is_interface);
    let default =
        DEFAULT_CLASSES.into_iter().map(JavaType::object).find(fits).filter(|_| is_interface);
    Some(CollectionInput { class: default.unwrap_or(java_type), kind, contents })
}

/// Reads `{"java.util.TreeSet": [1, 2]}`.
fn parse_collection_tag(value: &Value) -> Option<(JavaType, &Value)> {
    let mut entries = value.as_object()?.iter().filter(|(key, _)| *key != ID_KEY);
    let (key, contents) = entries.next().filter(|_| entries.next().is_none())?;
    key.starts_with("java.util.").then(|| (JavaType::object(key), contents))
}

/// Whether an object that has `key` may be something other than a map.
pub fn is_reserved_key(key: &str) -> bool {
    key == CLASS_KEY
        || key.starts_with('@')
        || key.starts_with("java.util.")
        || super::types::parse_offset_key(key).is_some()
        || JavaType::from_source(key).is_some_and(|it| !matches!(it, JavaType::Object(_)))
}

/// The elements of `object` in the order of its table or links, or for a map each key followed by its
/// value. `None` if its class is not a common one, or a field is unknown.
pub fn read_collection(
    machine: &mut Machine,
    object: Address,
) -> Option<(CollectionKind, Vec<Address>)> {
    let class = machine.read_class(object).ok()?;
    // Only such a snapshot can build the collection again from this spelling.
    let kind = find_collection_kind(machine, &class)
        .filter(|_| !machine.process.java_runtime.classes.is_empty())?;
    Some((
        kind,
        machine.with_strict_mode(|machine| CollectionReader { machine }.read_items(object, 0))?,
    ))
}

struct CollectionReader<'r, 'a> {
    machine: &'r mut Machine<'a>,
}

impl CollectionReader<'_, '_> {
    fn read_items(&mut self, object: Address, depth: usize) -> Option<Vec<Address>> {
        let class =
            self.machine.read_class(object).ok().filter(|_| depth < MAX_WRAPPER_DEPTH)?.to_string();
        let mut read_delegate = |name| {
            let delegate = self.read_field(object, name)?;
            self.read_items(delegate, depth + 1)
        };
        let select_keys = |entries: Vec<Address>| entries.into_iter().step_by(2).collect();
        match class.strip_prefix("java.util.")? {
            "HashSet" | "LinkedHashSet" => read_delegate("map").map(select_keys),
            "TreeSet" => read_delegate("m").map(select_keys),
            "Collections$UnmodifiableMap" => read_delegate("m"),
            "Collections$UnmodifiableRandomAccessList"
            | "Collections$UnmodifiableList"
            | "Collections$UnmodifiableSet" => read_delegate("c"),
            "Collections$EmptyList" | "Collections$EmptySet" | "Collections$EmptyMap" => {
                Some(Vec::new())
            }
            "Collections$SingletonList" | "Collections$SingletonSet" => {
                self.read_fields(object, &["element"])
            }
            "Collections$SingletonMap" => self.read_fields(object, &["k", "v"]),
            "ArrayList" => match self.read_field(object, "size")? as usize {
                0 => Some(Vec::new()),
                size => Some(self.read_array(object, "elementData")?.get(..size)?.to_vec()),
            },
            "Arrays$ArrayList" => self.read_array(object, "a"),
            "ImmutableCollections$ListN" => self.read_array(object, "elements"),
            "ImmutableCollections$SetN" => self.read_table(object, "elements"),
            "ImmutableCollections$MapN" => self.read_table(object, "table"),
            "ImmutableCollections$Map1" => self.read_fields(object, &["k0", "v0"]),
            "ImmutableCollections$List12" | "ImmutableCollections$Set12" => {
                let (_, absent) =
                    self.machine.load_static("java.util.ImmutableCollections", "EMPTY").ok()?;
                Some(
                    self.read_fields(object, &["e0", "e1"])?
                        .into_iter()
                        .filter(|&it| it != absent)
                        .collect(),
                )
            }
            "LinkedList" => {
                let first = self.read_fields(object, &["first"])?;
                self.read_chains(&first, "next", &["item"])
            }
            "LinkedHashMap" => {
                let head = self.read_fields(object, &["head"])?;
                self.read_chains(&head, "after", &["key", "value"])
            }
            "HashMap" => {
                let bins = self.read_table(object, "table")?;
                self.read_chains(&bins, "next", &["key", "value"])
            }
            "TreeMap" => self.read_tree(object),
            _ => None,
        }
    }

    fn read_field(&mut self, object: Address, name: &str) -> Option<u64> {
        let class = self.machine.read_class(object).ok()?.to_string();
        let mut fields = hierarchy::iter_instance_fields(&self.machine.model.classes, &class);
        let (field, offset) =
            fields.find(|(field, _)| field.name == name && field.flat.is_none())?;
        let field_type = field.field_type.clone();
        drop(fields);
        self.machine.load_field(object.wrapping_add(offset), &field_type).ok()
    }

    fn read_fields(&mut self, object: Address, names: &[&str]) -> Option<Vec<Address>> {
        names.iter().map(|name| self.read_field(object, name)).collect()
    }

    /// The elements of the array in the field `name`. Null has none.
    fn read_array(&mut self, object: Address, name: &str) -> Option<Vec<Address>> {
        let array = self.read_field(object, name)?;
        if array == 0 {
            return Some(Vec::new());
        }
        let element =
            self.machine.read_class(array).ok()?.element().filter(|it| it.is_reference())?.clone();
        let length = self
            .machine
            .read_array_length(array)
            .ok()
            .filter(|&it| it as usize <= MAX_ELEMENT_COUNT)?;
        (0..length.into())
            .map(|index| self.machine.load_element(array, &element, index).ok())
            .collect()
    }

    /// Like `read_array`, without the empty slots.
    fn read_table(&mut self, object: Address, name: &str) -> Option<Vec<Address>> {
        Some(self.read_array(object, name)?.into_iter().filter(|&it| it != 0).collect())
    }

    /// The fields `names` of each node of the chains that start at `heads` and follow `link`.
    fn read_chains(
        &mut self,
        heads: &[Address],
        link: &str,
        names: &[&str],
    ) -> Option<Vec<Address>> {
        let mut items = Vec::new();
        for &(mut node) in heads {
            while node != 0 {
                items.extend(self.read_fields(node, names)?);
                node = self.read_field(node, link).filter(|_| items.len() <= MAX_ELEMENT_COUNT)?;
            }
        }
        Some(items)
    }

    fn read_tree(&mut self, map: Address) -> Option<Vec<Address>> {
        let (mut items, mut ancestors, mut node) =
            (Vec::new(), Vec::new(), self.read_field(map, "root")?);
        while items.len() + ancestors.len() <= MAX_ELEMENT_COUNT {
            if node != 0 {
                ancestors.push(node);
                node = self.read_field(node, "left")?;
                continue;
            }
            let Some(parent) = ancestors.pop() else { return Some(items) };
            items.extend(self.read_fields(parent, &["key", "value"])?);
            node = self.read_field(parent, "right")?;
        }
        None
    }
}
