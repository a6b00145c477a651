//! Debug information: the bytecode position of a pc, and the interpreter state for deoptimization.

use super::{Address, JavaType, Location};
use serde::{Deserialize, Serialize};
use std::{fmt, sync::Arc};

/// A scope and the pc that it is recorded for.
///
/// As in HotSpot, that is the *end* of the instructions described, except at a poll.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PcDesc {
    /// The recorded pc.
    pub pc: Address,
    /// The source position.
    pub scope: ScopeDesc,
}

/// A stack of inlined methods, each at a bytecode.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScopeDesc {
    /// Innermost first.
    pub frames: Vec<SourceFrame>,
    /// The innermost bytecode as HotSpot prints it: `iaload`, `invokestatic total`, `getfield next`.
    pub bytecode: Option<Arc<str>>,
    /// Whether the interpreter would run that bytecode again.
    pub reexecute: bool,
    /// Whether the call here returns a reference.
    pub returns_oop: bool,
    /// Whether the call here returns a value object as its fields, in registers.
    #[serde(default)]
    pub returns_scalarized: bool,
}

/// One method of a scope.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceFrame {
    /// `java.util.HashMap::put`.
    pub method: Arc<str>,
    /// The bytecode index; -1 is method entry.
    pub bci: i32,
    /// The source line.
    pub line: Option<u32>,
}

impl fmt::Display for SourceFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.method, self.bci)?;
        self.line.map_or(Ok(()), |line| write!(f, " (line {line})"))
    }
}

/// The interpreter state at a safepoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FrameValues {
    /// One per frame of the scope, innermost first.
    pub frames: Vec<InterpreterFrame>,
    /// The objects that escape analysis replaced by scalars.
    pub objects: Vec<ObjectValue>,
}

/// The slots of one interpreter frame. A long or double takes two, with its value in the second.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InterpreterFrame {
    /// Local variables.
    pub locals: Vec<ScopeValue>,
    /// The expression stack, bottom first.
    pub stack: Vec<ScopeValue>,
    /// Locks held.
    pub monitors: Vec<Monitor>,
    /// What the class file says about the locals here, by slot. Empty without a class source.
    pub declared: Vec<DeclaredLocal>,
}

/// A local variable as the class file describes it at one bytecode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeclaredLocal {
    /// Its index among the locals.
    pub slot: u16,
    /// Its name in the source.
    pub name: Option<String>,
    /// Whether it holds a reference.
    pub is_reference: bool,
}

/// A lock that a frame holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Monitor {
    /// The locked object.
    pub owner: ScopeValue,
    /// The lock record.
    pub lock: Location,
    /// Whether the compiler removed the locking.
    pub eliminated: bool,
}

/// A scalar-replaced object, which exists only as its fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ObjectValue {
    /// The id by which [`ScopeValue::Object`] refers to it.
    pub id: u32,
    /// Its class.
    pub class: Option<JavaType>,
    /// Its fields or elements, in the VM's order.
    pub fields: Vec<ScopeValue>,
    /// From JDK 28: the null marker of a value object, or the property bits of an array.
    #[serde(default)]
    pub properties: Option<ScopeValue>,
    /// From JDK 22: the VM allocates it only if a merge selects it, and otherwise takes it for null.
    #[serde(default)]
    pub is_merge_candidate: bool,
}

impl ObjectValue {
    /// Every value that deoptimization reads to rebuild the object.
    pub fn iter_values(&self) -> impl Iterator<Item = &ScopeValue> {
        self.fields.iter().chain(&self.properties)
    }
}

/// The source of one interpreter slot's value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ScopeValue {
    /// The slot is dead.
    Empty,
    /// From the compiled frame.
    At(Location, SlotKind),
    /// An int, or a float's bits.
    Int(i32),
    /// A long.
    Long(i64),
    /// A double.
    Double(f64),
    /// A constant reference; zero is null.
    Oop(Address),
    /// The scalar-replaced object with this id.
    Object(u32),
}

/// How to read a location that a scope names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SlotKind {
    /// 32 bits of an int or float.
    Normal,
    /// A 64-bit reference.
    Oop,
    /// A compressed reference.
    NarrowOop,
    /// An int in a 64-bit register.
    Int,
    /// A long.
    Long,
    /// A float in a vector register.
    Float,
    /// A double.
    Double,
    /// A `jsr` return address.
    Address,
    /// A Vector API value.
    Vector,
}
