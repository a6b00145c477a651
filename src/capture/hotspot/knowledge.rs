//! The encodings of HotSpot that vmStructs does not describe.
//!
//! No row is chosen by the VM's release. Every encoding is a candidate for every VM, and the checks
//! decide. The release of a row is where it first appeared, so that a test can leave the row out.

/// A prefix of names in vmStructs, and the prefix under which capture looks them up.
pub type Renaming = (&'static str, &'static str);

/// How a relocation's 16 bits are divided, and what the types after `post_call_nop` are.
#[derive(Clone, Copy)]
pub struct RelocationFormat {
    pub type_bits: u32,
    pub format_bits: u32,
    /// The types from 17 on.
    pub barrier_types: &'static [BarrierType],
}

/// The relocation types whose numbers have changed.
#[derive(Clone, Copy)]
pub enum BarrierType {
    EntryGuard,
    Barrier,
    PatchableBarrier,
}

/// What a scalar-replaced object has besides its mirror and fields.
#[derive(Clone, Copy)]
pub struct ObjectFormat {
    /// A byte before the mirror, which marks the object as a root.
    pub has_root_flag: bool,
    /// A value after the mirror: a null marker, or an array's properties.
    pub has_properties: bool,
}

/// The kinds of klass that differ in how they are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KlassKind {
    Instance,
    /// A concrete value class.
    Value,
    Array,
    /// One layout of a reference array type, whose own klass is its superclass.
    RefinedArray {
        is_flat: bool,
    },
}

/// What a dependency says about the instances of its first argument.
#[derive(Clone, Copy)]
pub enum DependencyType {
    /// They have exactly that class.
    Leaf,
    /// They are instances of the second argument, or of its holder if that is a method.
    Unique,
    Other,
}

/// The dependency types from number 1 on, each with its arguments: `k`lass, `m`ethod or `o`op.
pub type DependencyFormat = &'static [(DependencyType, &'static str)];

/// The newest first. A VM that has none of them is still read, without its dependencies.
#[rustfmt::skip]
pub const DEPENDENCY_FORMATS: [DependencyFormat; 4] = {
    use DependencyType::*;
    [
        // JDK 28 adds `mismatch_calling_convention`.
        &[(Other, "m"), (Other, "m"), (Leaf, "k"), (Unique, "kk"), (Unique, "kmkm"), (Unique, "kk"), (Other, "k"), (Other, "oo")],
        // JDK 27 drops `unique_concrete_method_2`.
        &[(Other, "m"), (Leaf, "k"), (Unique, "kk"), (Unique, "kmkm"), (Unique, "kk"), (Other, "k"), (Other, "oo")],
        // JDK 17 to 26.
        &[(Other, "m"), (Leaf, "k"), (Unique, "kk"), (Unique, "km"), (Unique, "kmkm"), (Unique, "kk"), (Other, "k"), (Other, "oo")],
        // The first updates of JDK 17 have no `unique_implementor`.
        &[(Other, "m"), (Leaf, "k"), (Unique, "kk"), (Unique, "km"), (Unique, "kmkm"), (Other, "k"), (Other, "oo")],
    ]
};

const TESTED_RELEASES: [u32; 12] = [8, 11, 17, 20, 21, 22, 23, 24, 25, 26, 27, 28];

const RENAMED_MEMBERS: &[(u32, Renaming)] = &[
    (8, ("CompiledMethod::", "nmethod::")),
    (8, ("nmethod::_deoptimize_offset", "nmethod::_deopt_handler_offset")),
    (8, ("Flag", "JVMFlag")),
    (8, ("GenericGrowableArray::", "GrowableArrayBase::")),
    (8, ("Universe::_narrow_oop.", "CompressedOops::")),
    (8, ("Universe::_narrow_klass.", "CompressedKlassPointers::")),
    (8, ("CompressedOops::_narrow_oop.", "CompressedOops::")),
    (8, ("CompressedKlassPointers::_narrow_klass.", "CompressedKlassPointers::")),
    (8, ("CollectedHeap::_is_gc_active", "CollectedHeap::_is_stw_gc_active")),
    (8, ("ConstMethod::_flags", "ConstMethod::_flags._flags")),
    (8, ("ConstMethod::_has_", "ConstMethodFlags::_misc_has_")),
    (8, ("vmSymbols::_symbols[0]", "Symbol::_vm_symbols[0]")),
    (8, ("markOopDesc::", "markWord::")),
    (8, ("InstanceKlass::_class_loader_data", "Klass::_class_loader_data")),
    (26, ("nmethod::_deopt_handler_entry_offset", "nmethod::_deopt_handler_offset")),
    (27, ("InstanceKlass::_access_flags", "Klass::_access_flags")),
];

const RELOCATION_FORMATS: &[(u32, RelocationFormat)] = {
    use BarrierType::*;
    const fn new(
        type_bits: u32,
        format_bits: u32,
        barrier_types: &'static [BarrierType],
    ) -> RelocationFormat {
        RelocationFormat { type_bits, format_bits, barrier_types }
    }
    &[
        (28, new(5, 3, &[Barrier, PatchableBarrier])),
        (21, new(5, 3, &[EntryGuard, Barrier])),
        (20, new(5, 2, &[EntryGuard])),
        (8, new(4, 2, &[])),
    ]
};

const OBJECT_FORMATS: &[(u32, ObjectFormat)] = &[
    (28, ObjectFormat { has_root_flag: true, has_properties: true }),
    (22, ObjectFormat { has_root_flag: true, has_properties: false }),
    (8, ObjectFormat { has_root_flag: false, has_properties: false }),
];

/// By the names of `Klass::KlassKind`, without the suffix `KlassKind`.
const KLASS_KINDS: &[(u32, (&str, KlassKind))] = &[
    (8, ("Instance", KlassKind::Instance)),
    (8, ("InstanceRef", KlassKind::Instance)),
    (8, ("InstanceMirror", KlassKind::Instance)),
    (8, ("InstanceClassLoader", KlassKind::Instance)),
    (20, ("InstanceStackChunk", KlassKind::Instance)),
    (8, ("TypeArray", KlassKind::Array)),
    (8, ("ObjArray", KlassKind::Array)),
    (28, ("Value", KlassKind::Value)),
    (28, ("RefArray", KlassKind::RefinedArray { is_flat: false })),
    (28, ("FlatArray", KlassKind::RefinedArray { is_flat: true })),
];

/// The field flags that each add a number to a field's record, in the order of those numbers.
const OPTIONAL_FIELD_PARTS: &[(u32, &str)] =
    &[(21, "initialized"), (21, "generic"), (21, "contended"), (28, "flat"), (28, "null_marker")];

/// The rows of the tables above that capture may use.
#[derive(Clone)]
pub struct Knowledge {
    /// On any other release, a failed check refuses the JVM, and the snapshot is marked.
    pub tested_releases: Vec<u32>,
    pub renamed_members: Vec<Renaming>,
    pub relocation_formats: Vec<RelocationFormat>,
    pub object_formats: Vec<ObjectFormat>,
    pub klass_kinds: Vec<(&'static str, KlassKind)>,
    pub optional_field_parts: Vec<&'static str>,
}

impl Knowledge {
    /// What was known before any release after `release` existed.
    pub fn from_releases_up_to(release: u32) -> Knowledge {
        fn select_rows<T: Copy>(table: &[(u32, T)], release: u32) -> Vec<T> {
            table.iter().filter(|row| row.0 <= release).map(|row| row.1).collect()
        }
        Knowledge {
            tested_releases: TESTED_RELEASES.into_iter().filter(|&row| row <= release).collect(),
            renamed_members: select_rows(RENAMED_MEMBERS, release),
            relocation_formats: select_rows(RELOCATION_FORMATS, release),
            object_formats: select_rows(OBJECT_FORMATS, release),
            klass_kinds: select_rows(KLASS_KINDS, release),
            optional_field_parts: select_rows(OPTIONAL_FIELD_PARTS, release),
        }
    }
}

impl Default for Knowledge {
    fn default() -> Knowledge {
        Knowledge::from_releases_up_to(u32::MAX)
    }
}
