//! Subtyping and field lookup, as far as the known classes decide them.

use crate::model::{Class, Classes, Field, JavaType};

pub const OBJECT: &str = "java.lang.Object";
pub const STRING: &str = "java.lang.String";
pub const CLASS: &str = "java.lang.Class";
pub const ENUM: &str = "java.lang.Enum";
pub const THROWABLE: &str = "java.lang.Throwable";
const SERIALIZABLE: &str = "java.io.Serializable";
const NUMBER: &str = "java.lang.Number";
const SMALL_NUMBER: &[&str] = &[NUMBER, "java.lang.Comparable", "java.lang.constant.Constable"];
const LARGE_NUMBER: &[&str] = &[
    NUMBER,
    "java.lang.Comparable",
    "java.lang.constant.Constable",
    "java.lang.constant.ConstantDesc",
];
const RUNTIME_EXCEPTION: &str = "java.lang.RuntimeException";

/// Deeper than any real hierarchy, so that a cycle in a malformed one terminates.
pub const MAX_DEPTH: usize = 128;

/// The direct supertypes of the classes that the VM makes instances of by itself.
#[rustfmt::skip]
const BUILT_IN: &[(&str, &[&str])] = &[
    (OBJECT, &[]),
    (SERIALIZABLE, &[]),
    (STRING, &[SERIALIZABLE, "java.lang.Comparable", "java.lang.CharSequence", "java.lang.constant.Constable", "java.lang.constant.ConstantDesc"]),
    ("java.lang.Comparable", &[]),
    ("java.lang.CharSequence", &[]),
    ("java.lang.constant.Constable", &[]),
    ("java.lang.constant.ConstantDesc", &[]),
    (NUMBER, &[SERIALIZABLE]),
    ("java.lang.Boolean", &[SERIALIZABLE, "java.lang.Comparable", "java.lang.constant.Constable"]),
    ("java.lang.Character", &[SERIALIZABLE, "java.lang.Comparable", "java.lang.constant.Constable"]),
    ("java.lang.Byte", SMALL_NUMBER), ("java.lang.Short", SMALL_NUMBER),
    ("java.lang.Integer", LARGE_NUMBER), ("java.lang.Long", LARGE_NUMBER),
    ("java.lang.Float", LARGE_NUMBER), ("java.lang.Double", LARGE_NUMBER),
    ("java.lang.Throwable", &[SERIALIZABLE]),
    ("java.lang.Exception", &["java.lang.Throwable"]),
    ("java.lang.Error", &["java.lang.Throwable"]),
    (RUNTIME_EXCEPTION, &["java.lang.Exception"]),
    ("java.lang.ArithmeticException", &[RUNTIME_EXCEPTION]),
    ("java.lang.ArrayStoreException", &[RUNTIME_EXCEPTION]),
    ("java.lang.ClassCastException", &[RUNTIME_EXCEPTION]),
    ("java.lang.IllegalArgumentException", &[RUNTIME_EXCEPTION]),
    ("java.lang.IllegalStateException", &[RUNTIME_EXCEPTION]),
    ("java.lang.IdentityException", &[RUNTIME_EXCEPTION]),
    ("java.lang.NegativeArraySizeException", &[RUNTIME_EXCEPTION]),
    ("java.lang.NullPointerException", &[RUNTIME_EXCEPTION]),
    ("java.lang.IndexOutOfBoundsException", &[RUNTIME_EXCEPTION]),
    ("java.lang.ArrayIndexOutOfBoundsException", &["java.lang.IndexOutOfBoundsException"]),
    ("java.lang.VirtualMachineError", &["java.lang.Error"]),
    ("java.lang.StackOverflowError", &["java.lang.VirtualMachineError"]),
];

/// A set of classes, by the names of [`Classes`].
pub trait ClassLookup {
    fn find_class(&self, name: &str) -> Option<(&str, &Class)>;
}

impl ClassLookup for Classes {
    fn find_class(&self, name: &str) -> Option<(&str, &Class)> {
        self.get_key_value(name).map(|(name, class)| (name.as_str(), class))
    }
}

/// Whether a `subtype` can be assigned to a `supertype`. `None` if the known classes do not decide it.
pub fn is_subtype(
    classes: &dyn ClassLookup,
    subtype: &JavaType,
    supertype: &JavaType,
) -> Option<bool> {
    match (subtype, supertype) {
        _ if subtype == supertype => Some(true),
        (JavaType::Array(subtype), JavaType::Array(supertype)) => {
            is_subtype(classes, subtype, supertype)
        }
        (JavaType::Array(_), JavaType::Object(supertype)) => {
            Some([OBJECT, SERIALIZABLE, "java.lang.Cloneable"].contains(&supertype.as_str()))
        }
        (JavaType::Object(_), JavaType::Object(supertype))
            if supertype == OBJECT || supertype == STRING =>
        {
            Some(supertype == OBJECT)
        }
        (JavaType::Object(subtype), JavaType::Object(supertype)) => {
            is_descendant(classes, subtype, supertype)
        }
        _ => Some(false),
    }
}

fn is_descendant(classes: &dyn ClassLookup, subtype: &str, supertype: &str) -> Option<bool> {
    let mut reached = vec![subtype];
    let mut is_complete = true;
    let mut next = 0;
    while let Some(&name) = reached.get(next).filter(|_| next < 8 * MAX_DEPTH) {
        next += 1;
        let supertypes = find_direct_supertypes(classes, name);
        is_complete &= supertypes.is_some();
        for direct in supertypes.into_iter().flatten() {
            if !reached.contains(&direct) {
                reached.push(direct);
            }
        }
    }
    let found = reached.contains(&supertype);
    (found || (is_complete && next == reached.len())).then_some(found)
}

fn find_direct_supertypes<'a>(classes: &'a dyn ClassLookup, name: &str) -> Option<Vec<&'a str>> {
    let declared = classes.find_class(name).and_then(|(_, class)| {
        let supertypes = std::iter::once(class.superclass.as_ref()?).chain(&class.interfaces);
        Some(supertypes.map(String::as_str).collect())
    });
    let built_in = || BUILT_IN.iter().find(|row| row.0 == name).map(|row| row.1.to_vec());
    declared.or_else(built_in)
}

/// The class and its superclasses, as far as they are known.
pub fn iter_ancestors<'a>(
    classes: &'a dyn ClassLookup,
    name: &str,
) -> impl Iterator<Item = (&'a str, &'a Class)> + use<'a> {
    let parent =
        move |(_, class): &(&str, &'a Class)| classes.find_class(class.superclass.as_ref()?);
    let chain = std::iter::successors(classes.find_class(name), parent);
    chain.take(MAX_DEPTH)
}

/// The instance fields whose offsets are known, those of the class itself first.
pub fn iter_instance_fields<'a>(
    classes: &'a dyn ClassLookup,
    name: &str,
) -> impl Iterator<Item = (&'a Field, u64)> + use<'a> {
    let fields = iter_ancestors(classes, name).flat_map(|(_, class)| &class.fields);
    fields.filter(|field| !field.is_static).filter_map(|field| Some((field, field.offset?.into())))
}

/// Each box class and its primitive type.
const BOXES: [(&str, JavaType); 8] = [
    ("java.lang.Boolean", JavaType::Boolean),
    ("java.lang.Byte", JavaType::Byte),
    ("java.lang.Character", JavaType::Char),
    ("java.lang.Short", JavaType::Short),
    ("java.lang.Integer", JavaType::Int),
    ("java.lang.Long", JavaType::Long),
    ("java.lang.Float", JavaType::Float),
    ("java.lang.Double", JavaType::Double),
];

/// The primitive type that instances of `class` hold, if it is a box class.
pub fn get_boxed_type(class: &JavaType) -> Option<JavaType> {
    let JavaType::Object(name) = class else { return None };
    BOXES.into_iter().find(|row| row.0 == name).map(|row| row.1)
}

pub fn get_box_class(primitive: &JavaType) -> Option<JavaType> {
    BOXES.into_iter().find(|row| row.1 == *primitive).map(|row| JavaType::object(row.0))
}

/// The enum that `name` is, or whose constant has `name` as its body.
pub fn find_enum_class<'a>(classes: &'a dyn ClassLookup, name: &str) -> Option<&'a str> {
    let mut ancestors = iter_ancestors(classes, name);
    ancestors.find(|(_, class)| class.superclass.as_deref() == Some(ENUM)).map(|(name, _)| name)
}

/// The constants of the enum `name` by ordinal. Empty if the input does not give field flags.
pub fn list_enum_constants<'a>(classes: &'a dyn ClassLookup, name: &str) -> Vec<&'a str> {
    let fields = classes.find_class(name).into_iter().flat_map(|(_, class)| &class.fields);
    fields.filter(|field| field.has_flags(Field::ENUM)).map(|field| field.name.as_str()).collect()
}
