//! What the bytecode and the compiler's dependencies state about the types of values in a method.
//!
//! A type that is called *declared* here is a name from a descriptor or a constant pool. See
//! [`VmProcess::ambiguous_class_names`](super::VmProcess::ambiguous_class_names).

use super::{JavaType, MethodRef};
use serde::{Deserialize, Serialize};

/// A class-hierarchy dependency: every instance of `context` is an instance of `subtype`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubtypeDependency {
    /// A class or an interface.
    pub context: JavaType,
    /// Equals `context` for a `leaf_type` dependency, which states that it has no subclass.
    pub subtype: JavaType,
}

/// A class-hierarchy dependency: no subtype of `context` selects another implementation than `method`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MethodDependency {
    /// A class or an interface.
    pub context: JavaType,
    /// The unique concrete method.
    pub method: MethodRef,
}

/// The interpreter frame at the entry bci of an OSR method, from a type-flow pass over the bytecode.
///
/// With `n` locals, the OSR buffer has local `i` in word `n - 1 - i`. The value of a long or double
/// is in the word of local `i + 1`. Each monitor then takes two words: the lock record and the owner.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OsrFrame {
    /// One for each of the method's `max_locals` slots.
    pub locals: Vec<LocalType>,
    /// How many monitors are held, that of a synchronized method included.
    pub monitor_count: u32,
}

/// The type of a local variable slot on every path to a bytecode.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LocalType {
    /// Unassigned on some path, or of conflicting types.
    Dead,
    /// An int, long, float or double. Both slots of a long or double have its type.
    Primitive(JavaType),
    /// Null, or an instance of one of these declared types. With no type it is always null.
    Reference(Vec<JavaType>),
}

/// The constant pool operand of the bytecode that a C1 patching stub resolves. Types are declared.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PatchOperand {
    /// The field of a field access. For a static field, one stub loads the mirror and another
    /// patches the offset.
    Field {
        /// The class that the bytecode names, which may inherit the field.
        holder: JavaType,
        /// The field's type.
        field_type: JavaType,
        /// Whether the field is in a mirror.
        is_static: bool,
    },
    /// The klass that an allocation or a type check loads. For `anewarray` it is the array's.
    Klass(JavaType),
    /// The type of the object that an `ldc` loads, or `Object` for the appendix of a call site.
    Constant(JavaType),
}
