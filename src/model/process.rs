//! The state that the methods of one VM process share.

use super::{Address, CallRecording, Classes, CpuProfile, Crash, JavaRuntime, Segment, VmFacts};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, ops::Range, sync::Arc};

/// One VM process. An input may contain several, which are independent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct VmProcess {
    /// What the input states about the VM.
    pub facts: VmFacts,
    /// Named code and data outside the methods, sorted by start and not overlapping.
    pub symbols: Vec<Symbol>,
    /// Memory outside the methods whose contents are known, sorted by start and not overlapping:
    /// stub code and its tables, klasses, constant objects, static fields.
    pub memory: Vec<Segment>,
    /// The classes that are known.
    pub classes: Classes,
    /// How many methods the VM compiled that the input lacks, if the input can tell.
    pub discarded_methods: Option<u32>,
    /// Which objects `capture` was asked to keep.
    #[serde(default)]
    pub heap_policy: HeapPolicy,
    /// The texts of constant strings that are proven to be class file literals. Any other string
    /// may be run-time data.
    #[serde(default)]
    pub literals: BTreeSet<String>,
    /// Whether `capture` read a JDK release that it was not tested with. Its checks passed.
    #[serde(default)]
    pub is_untested_release: bool,
    /// The class names that several loaders define. A descriptor or a field's type that has such a
    /// name, or an array of it, may mean any of those classes. Klass and oop constants, superclasses
    /// and dependencies are exact: each class but the first has its klass address as a suffix.
    #[serde(default)]
    pub ambiguous_class_names: BTreeSet<String>,
    /// What a bytecode interpreter needs.
    #[serde(default)]
    pub java_runtime: JavaRuntime,
    /// The samples of `capture --profile`.
    #[serde(default)]
    pub cpu_profile: Option<CpuProfile>,
    /// The fatal error, if the JVM was captured after one.
    #[serde(default)]
    pub crash: Option<Crash>,
    /// The calls that `capture --calls` recorded.
    #[serde(default)]
    pub call_recording: Option<Arc<CallRecording>>,
}

/// Which heap objects are in [`VmProcess::memory`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum HeapPolicy {
    /// The input is a log, or a snapshot of format 1, which holds application data.
    #[default]
    Unrecorded,
    /// Only what class files determine, and the JDK's constant tables and linkage objects.
    ConstantsOnly,
    /// Application data too, as `capture --heap` keeps it.
    Heap {
        /// How many objects a chain of references may pass.
        depth: u32,
        /// Bytes in the largest object whose contents are kept.
        object_size: u64,
    },
    /// What a recorded call could reach at its entry. No file has this.
    RecordedCall,
}

/// A stub routine, runtime blob or VM function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Symbol {
    /// Its addresses.
    pub range: Range<Address>,
    /// Its name as HotSpot prints it: `jint_disjoint_arraycopy`, `SharedRuntime::OSR_migration_end`.
    pub name: String,
}

impl VmProcess {
    /// The symbol that covers `address`.
    pub fn find_symbol(&self, address: Address) -> Option<&Symbol> {
        let after = self.symbols.partition_point(|symbol| symbol.range.start <= address);
        self.symbols[..after].last().filter(|symbol| symbol.range.contains(&address))
    }

    /// The little-endian number of `size` bytes, at most eight, at `address`.
    pub fn read_uint(&self, address: Address, size: u64) -> Option<u64> {
        let bytes = self.find_segment(address)?.get(address, size as usize)?;
        Some(bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte)))
    }

    /// The known memory that covers `address`.
    pub fn find_segment(&self, address: Address) -> Option<&Segment> {
        let after = self.memory.partition_point(|segment| segment.start <= address);
        self.memory[..after].last().filter(|segment| segment.get_range().contains(&address))
    }
}
