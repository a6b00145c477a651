//! What a bytecode interpreter needs from the JVM beyond class layouts and memory.

use super::{Address, MethodRef};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// The state of a JVM's class loading and linking. It is empty for a printed log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JavaRuntime {
    /// The JDK's directory, then the class path's entries. All are absolute.
    pub class_path: Vec<String>,
    /// Every class and interface that the JVM had loaded, by the names of [`super::Classes`].
    pub classes: BTreeMap<String, ClassState>,
    /// The interned strings whose contents are in memory.
    pub interned_strings: BTreeMap<String, Address>,
    /// The `java.lang.Class` of each primitive type and of `void`, by the type's name.
    pub primitive_mirrors: BTreeMap<String, Address>,
    /// The method that each `java.lang.invoke.ResolvedMethodName` in memory stands for.
    pub resolved_methods: BTreeMap<Address, MethodRef>,
    /// The `java.lang.Thread` on which a replay runs, if its contents are in memory.
    pub thread: Option<Address>,
    /// The JVM's options that enable or disable assertions, in order. `None` if they are unknown.
    #[serde(default)]
    pub assertion_options: Option<Vec<String>>,
    /// The other strings that may be interned: those whose text is omitted, and all of them if the
    /// JVM's string table could not be read.
    #[serde(default)]
    pub possibly_interned_strings: BTreeSet<Address>,
}

/// A loaded class's bytecode, and how far the JVM had initialized and linked it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClassState {
    /// The state of its static initializer.
    pub initialization: Initialization,
    /// A class file with the JVM's own bytecode and constant pool indexes. Empty if it was not kept.
    #[serde(with = "serde_bytes")]
    pub class_file: Vec<u8>,
    /// The checksum of that class file's code, by which a file on the class path is recognized.
    pub checksum: Option<u64>,
    /// The `invokedynamic` and signature-polymorphic calls that were linked.
    pub linked_calls: Vec<LinkedCall>,
    /// The resolved method handles, method types and dynamic constants, by constant pool index.
    /// A primitive constant is boxed.
    pub resolved_constants: BTreeMap<u16, Address>,
}

/// The state of a class's static initializer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Initialization {
    /// It has not started.
    #[default]
    Pending,
    /// A thread was running it.
    Running,
    /// It returned.
    Complete,
    /// It threw an exception.
    Failed,
}

/// A call that the JVM linked to an adapter method.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkedCall {
    /// The calling method's name and descriptor, such as `main([Ljava/lang/String;)V`.
    pub caller: String,
    /// The call's bytecode index.
    pub bci: u16,
    /// The method that the call runs.
    pub adapter: MethodRef,
    /// The object that is passed as an additional last argument, or zero if there is none.
    pub appendix: Address,
}
