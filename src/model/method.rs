//! One compiled method: its code, entry points and tables.

use super::*;
use serde::{Deserialize, Serialize};
use std::{fmt, ops::Range};

/// What produced a method's code.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Compiler {
    /// HotSpot's client compiler, tiers 1 to 3.
    C1,
    /// HotSpot's server compiler.
    #[default]
    C2,
    /// A JVMCI compiler such as Graal.
    Jvmci,
    /// HotSpot's generated wrapper around a native method or method-handle intrinsic.
    Native,
    /// LLVM, with statepoints.
    Llvm,
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["c1", "c2", "jvmci", "native", "llvm"][*self as usize])
    }
}

/// The properties of a method that are known without parsing its body.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// The compile id. Unique only within one VM process, and not among native wrappers.
    pub id: u32,
    /// `java.util.HashMap::put`.
    pub name: String,
    /// The descriptor, where the input gives it.
    pub descriptor: Option<Descriptor>,
    /// What produced the code.
    pub compiler: Compiler,
    /// The compilation tier, where the VM used tiers.
    pub tier: Option<u8>,
    /// The bytecode index at which an on-stack replacement method is entered.
    pub osr_bci: Option<i32>,
    /// Where the code lies: main code, then stub code.
    pub code: Range<Address>,
    /// How many oop maps it has.
    pub safepoints: u32,
    /// The index of its VM process in the input.
    pub run: usize,
    /// The line of the input on which it starts, if the input is text.
    pub line: Option<u64>,
}

impl Header {
    /// The dotted name of the method's class. Empty for a function that belongs to none.
    pub fn holder(&self) -> &str {
        self.name.rsplit_once("::").map_or("", |parts| parts.0)
    }

    /// The name without its class.
    pub fn bare_name(&self) -> &str {
        self.name.rsplit_once("::").map_or(&self.name, |parts| parts.1)
    }
}

/// Bytes at an address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    /// The address of the first byte.
    pub start: Address,
    /// The contents.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

impl Segment {
    /// The addresses that it covers.
    pub fn get_range(&self) -> Range<Address> {
        self.start..self.start.saturating_add(self.bytes.len() as u64)
    }

    /// The `length` bytes at `address`, if all are inside.
    pub fn get(&self, address: Address, length: usize) -> Option<&[u8]> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        self.bytes.get(offset..)?.get(..length)
    }

    /// The little-endian 64-bit word at `address`.
    pub fn read_word(&self, address: Address) -> Option<u64> {
        Some(u64::from_le_bytes(self.get(address, 8)?.try_into().ok()?))
    }
}

/// A table that a log may contain only in part. Rows are sorted by address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table<Row> {
    /// The rows that are known.
    pub rows: Vec<Row>,
    /// Whether `rows` is the whole table, so that a missing row proves absence.
    #[serde(rename = "complete")]
    pub is_complete: bool,
}

impl<Row> Default for Table<Row> {
    fn default() -> Self {
        Table { rows: Vec::new(), is_complete: false }
    }
}

/// A method's entry points.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryPoints {
    /// Where a call lands once the receiver's class is checked, with the arguments that the
    /// descriptor declares: JDK 28's `Verified Value Entry Point`. For an OSR method, the OSR entry.
    pub verified: Address,
    /// Where the inline-cache check starts, if there is one.
    pub unverified: Option<Address>,
    /// The start of the stub section, which follows the main code.
    pub stubs: Option<Address>,
    /// The stub through which the VM looks up a handler.
    pub exception_handler: Option<Address>,
    /// The stub that a deoptimized frame returns to.
    pub deopt_handler: Option<Address>,
    /// The verified entries, other than `verified`, that take value objects as their fields.
    #[serde(default)]
    pub scalarized: Vec<ScalarizedEntry>,
    /// Whether the VM may pass or return value objects as their fields, in this method's calls too.
    /// Text shows only that the JDK can.
    #[serde(default)]
    pub has_value_convention: bool,
}

impl EntryPoints {
    /// Every entry at which a call lands once the receiver's class is checked, `verified` first.
    pub fn iter_verified(&self) -> impl Iterator<Item = Address> {
        std::iter::once(self.verified).chain(self.scalarized.iter().map(|entry| entry.address))
    }
}

/// An entry that takes each value object as a buffer reference, a null marker and its fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScalarizedEntry {
    /// Where a call lands.
    pub address: Address,
    /// Whether the receiver stays a reference: `Verified Value Entry Point (RO)`, where that differs
    /// from `Verified Entry Point`.
    pub has_buffered_receiver: bool,
    /// The type of each argument, in the order of the Java convention, where the input gives them.
    pub parameters: Option<Vec<JavaType>>,
}

/// An edge from a safepoint to an exception handler in the method.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handler {
    /// The safepoint at which the exception arrives.
    pub from: Address,
    /// The handler's bytecode index; -1 is C2's path out of the method.
    pub bci: i32,
    /// How many inlined frames lie inside the one that catches.
    pub scope_depth: u32,
    /// The handler's code.
    pub to: Address,
    /// What the handler catches, where the input says.
    pub catches: Option<CatchType>,
}

/// The exceptions that a handler catches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CatchType {
    /// All of them, as `finally` does.
    Any,
    /// Instances of this dotted class.
    Class(String),
}

/// An entry of the implicit exception table: an instruction that may fault, and its continuation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImplicitException {
    /// The load, store or division.
    pub pc: Address,
    /// Where the signal handler resumes, with registers unchanged.
    pub continuation: Address,
}

/// A compiled method.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Method {
    /// Its identity.
    pub header: Header,
    /// Its calling conventions.
    pub abi: Abi,
    /// Whether it has no receiver, where the input says.
    pub is_static: Option<bool>,
    /// Main code and stub code.
    pub code: Segment,
    /// Floating-point and vector constants, and jump tables.
    pub constants: Segment,
    /// Where control enters.
    pub entries: EntryPoints,
    /// Bytes from the frame's `rsp` to the caller's, return address included, where stated.
    pub frame_size: Option<u32>,
    /// What the code refers to outside itself.
    pub relocations: Table<Relocation>,
    /// Its oop maps, sorted by pc.
    pub safepoints: Vec<Safepoint>,
    /// Source positions, sorted by pc. Those of safepoints are among them.
    #[serde(rename = "positions")]
    pub pc_descs: Vec<PcDesc>,
    /// Exception edges. Those of one safepoint are in the order in which the VM tries them.
    pub handlers: Option<Vec<Handler>>,
    /// Null checks and divisions that rely on a signal.
    pub implicit_exceptions: Table<ImplicitException>,
    /// Whether LLVM IR shows that every pointer which the code loads from writable memory, or
    /// gets from a call through a pointer, is a reference. Snapshots hold no such methods.
    #[serde(skip)]
    pub loads_only_references: bool,
    /// Why the method can be disassembled but neither executed nor checked, such as missing lines.
    #[serde(rename = "defect")]
    pub unusable_reason: Option<String>,
    /// The class-hierarchy dependencies that bound the class of an object.
    #[serde(default)]
    pub subtype_dependencies: Vec<SubtypeDependency>,
    /// What an OSR method's entry finds in its buffer, where the input has the bytecode.
    #[serde(default)]
    pub osr_frame: Option<OsrFrame>,
    /// The dependencies on unique concrete methods. `None` if the input does not give them.
    #[serde(default)]
    pub method_dependencies: Option<Vec<MethodDependency>>,
}

impl Method {
    /// The receiver's type, if there is a receiver, then the declared parameters.
    pub fn get_parameters(&self) -> Option<Vec<JavaType>> {
        let declared = &self.header.descriptor.as_ref()?.parameters;
        let receiver = (!self.is_static?).then(|| JavaType::object(self.header.holder()));
        Some(receiver.into_iter().chain(declared.iter().cloned()).collect())
    }

    /// The arguments that the verified entry at `entry` takes.
    pub fn get_entry_parameters(&self, entry: Address) -> Option<Vec<JavaType>> {
        match self.entries.scalarized.iter().find(|scalarized| scalarized.address == entry) {
            Some(scalarized) => scalarized.parameters.clone(),
            None => self.get_parameters(),
        }
    }

    /// The verified entry whose convention the method's body has: C2 computes with the fields of
    /// value objects, and C1 with buffers. The other entries convert their arguments.
    pub fn get_body_entry(&self) -> Address {
        let mut scalarized = self.entries.scalarized.iter();
        let own = scalarized
            .find(|entry| self.header.compiler == Compiler::C2 && !entry.has_buffered_receiver);
        own.map_or(self.entries.verified, |entry| entry.address)
    }

    /// The safepoint whose map is at exactly `pc`.
    pub fn find_safepoint(&self, pc: Address) -> Option<&Safepoint> {
        let index = self.safepoints.binary_search_by_key(&pc, |safepoint| safepoint.pc).ok()?;
        Some(&self.safepoints[index])
    }

    /// The relocations of the instruction or constant that covers `range`.
    pub fn get_relocations(&self, range: Range<Address>) -> &[Relocation] {
        let rows = &self.relocations.rows;
        let rest = &rows[rows.partition_point(|relocation| relocation.pc < range.start)..];
        &rest[..rest.partition_point(|relocation| relocation.pc < range.end)]
    }

    /// The target of the System V call or tail call at `pc`.
    pub fn find_function(&self, pc: Address) -> Option<&Function> {
        self.get_relocations(pc..pc.saturating_add(1)).iter().find_map(|row| match &row.kind {
            RelocationKind::FunctionCall(function) => Some(&**function),
            _ => None,
        })
    }

    /// The scope recorded for exactly `pc`.
    pub fn find_scope(&self, pc: Address) -> Option<&ScopeDesc> {
        let index = self.pc_descs.binary_search_by_key(&pc, |pc_desc| pc_desc.pc).ok()?;
        Some(&self.pc_descs[index].scope)
    }

    /// The first `PcDesc` at or after `pc`. It describes the instruction that ends at `pc`.
    pub fn find_next_pc_desc(&self, pc: Address) -> Option<&PcDesc> {
        self.pc_descs.get(self.pc_descs.partition_point(|pc_desc| pc_desc.pc < pc))
    }

    /// Where execution continues if the instruction at `pc` faults, if the input says.
    pub fn find_continuation(&self, pc: Address) -> Option<Address> {
        let rows = &self.implicit_exceptions.rows;
        let first = rows.get(rows.partition_point(|row| row.pc < pc))?;
        (first.pc == pc).then_some(first.continuation)
    }
}
