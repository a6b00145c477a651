//! The state of a JVM at a fatal error, as a crash log or the JVM's memory gives it.
//!
//! It has no text from the Java heap, not even a thread's name.

use super::{
    Address, Architecture, Compiler, Descriptor, Gpr, JavaType, OopMapEntry, Segment, SourceFrame,
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, ops::Range};

/// A fatal error, and the stacks at that time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Crash {
    pub event: CrashEvent,
    /// The instruction that raised the signal.
    pub pc: Option<Address>,
    /// The registers before that instruction.
    pub registers: BTreeMap<Gpr, u64>,
    /// The bytes around `pc`.
    pub code: Segment,
    /// What the values in `registers` point to, where that is known.
    pub pointees: BTreeMap<Address, Pointee>,
    /// The addresses that are reserved for the Java heap.
    pub heap: Option<Range<Address>>,
    /// The thread that crashed, then the others.
    pub threads: Vec<ThreadStack>,
    /// The name and the position of each field access in the bytecode of the crashed compiled
    /// method, and of those that are inlined in it.
    pub field_accesses: Vec<(String, SourceFrame)>,
    /// The method that the crashed thread was compiling.
    pub compiled_method: Option<String>,
    /// Measurements of the host's memory, each with its name.
    pub memory_figures: Vec<(String, String)>,
    /// A description of each part that the input lacks.
    pub missing_parts: Vec<String>,
}

impl Crash {
    pub fn find_stack_pointer(&self) -> Option<Address> {
        let architectures = [Architecture::X86_64, Architecture::AArch64].into_iter();
        architectures
            .filter_map(|it| self.registers.get(&it.get_registers().stack_pointer))
            .copied()
            .next()
    }
}

/// What ended the JVM.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum CrashEvent {
    #[default]
    Unknown,
    /// A signal, or a Windows exception.
    Signal {
        /// `SIGSEGV` or `EXCEPTION_ACCESS_VIOLATION`.
        name: String,
        /// `SEGV_MAPERR`.
        code: Option<String>,
        /// The address of the failed access. The processor gives none for a non-canonical one.
        fault_address: Option<Address>,
    },
    /// A check in the VM failed at `position`, a file and a line of its source.
    InternalError { position: String, message: String },
    /// A native allocation failed.
    OutOfMemory { request: String },
}

impl CrashEvent {
    /// An internal error, without the exception message that `-XX:AbortVMOnException` quotes.
    pub fn from_internal_error(position: &str, message: &str) -> CrashEvent {
        let message = match message.split_once("Saw ") {
            Some((prefix, exception)) => {
                let class = exception.split([':', ',']).next().unwrap_or_default();
                format!("{prefix}Saw {class}, aborting")
            }
            None => message.lines().next().unwrap_or_default().to_owned(),
        };
        CrashEvent::InternalError { position: position.to_owned(), message }
    }
}

/// What is at an address that should be a reference.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pointee {
    Null,
    Object(JavaType),
    /// No object starts there.
    Invalid,
    /// An object that a collection has moved.
    Stale,
    /// The collector may be moving objects, so the heap cannot tell.
    Unknown,
}

impl Pointee {
    pub fn is_bad(&self) -> bool {
        matches!(self, Pointee::Invalid | Pointee::Stale)
    }
}

/// One thread's frames.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ThreadStack {
    /// The operating system's id.
    pub id: Option<u32>,
    pub kind: ThreadKind,
    /// The stack's memory, guard pages included.
    pub bounds: Option<Range<Address>>,
    /// Innermost first.
    pub frames: Vec<MachineFrame>,
    /// Whether Java frames may be missing.
    pub is_truncated: bool,
}

/// The work of a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ThreadKind {
    /// It runs Java code.
    Java,
    /// It compiles methods.
    Compiler,
    /// It collects garbage.
    Collector,
    /// Any other thread, or one that the input does not describe.
    #[default]
    Other,
}

/// One physical frame.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MachineFrame {
    /// The interrupted instruction of the innermost frame, and the return address of any other.
    pub pc: Option<Address>,
    pub code: FrameCode,
    /// The contents of each location in the frame's oop map.
    pub slots: Vec<OopSlot>,
}

/// The code that a frame runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FrameCode {
    /// An nmethod, whose code begins at `start`.
    Compiled {
        name: String,
        descriptor: Option<Descriptor>,
        id: Option<u32>,
        compiler: Compiler,
        is_osr: bool,
        start: Option<Address>,
    },
    Interpreted(SourceFrame),
    /// Code that the VM generated, by its name.
    Stub(String),
    /// A function of a shared library.
    Native {
        library: Option<String>,
        symbol: Option<String>,
    },
}

/// The name in a C++ signature, without its result type, template arguments and parameters.
fn strip_signature(signature: &str) -> String {
    let (mut name, mut depth) = (String::new(), 0u32);
    for character in signature.replace("(anonymous namespace)::", "").chars() {
        match character {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            '(' | '[' if depth == 0 => break,
            _ if depth == 0 => name.push(character),
            _ => {}
        }
    }
    name.split_ascii_whitespace().last().unwrap_or_default().to_owned()
}

impl FrameCode {
    /// The function that has `signature`, in the library whose file name is `library`.
    pub fn from_native(library: Option<&str>, signature: Option<&str>) -> FrameCode {
        FrameCode::Native {
            library: library.map(str::to_owned),
            symbol: signature.map(strip_signature),
        }
    }

    /// The Java method, without those that are inlined in it.
    pub fn get_method_name(&self) -> Option<&str> {
        match self {
            FrameCode::Compiled { name, .. } => Some(name),
            FrameCode::Interpreted(position) => Some(&position.method),
            FrameCode::Stub(_) | FrameCode::Native { .. } => None,
        }
    }

    /// Whether it is a function of HotSpot's own library.
    pub fn is_in_vm(&self) -> bool {
        matches!(self, FrameCode::Native { library: Some(library), .. }
            if ["libjvm.so", "libjvm.dylib", "jvm.dll"].contains(&library.as_str()))
    }

    /// The name of a native function.
    pub fn get_symbol(&self) -> Option<&str> {
        if let FrameCode::Native { symbol, .. } = self { symbol.as_deref() } else { None }
    }
}

/// A location that an oop map lists, and what it held.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OopSlot {
    pub entry: OopMapEntry,
    /// The reference, uncompressed.
    pub address: Address,
    pub pointee: Pointee,
}
