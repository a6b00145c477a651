//! How the VM stores and locks objects.
//!
//! A flag decides where the VM has it. Flags are removed once their feature is always on, so an
//! absent one decides nothing: the VM's structures do.

use super::{candidates::Candidates, vm::Vm, zgc::Zgc};
use crate::capture::error::{CaptureError, Result, check};
use crate::model::{Address, Collector, Compression};

pub const LEGACY_LOCKING: u64 = 1;
pub const LIGHTWEIGHT_LOCKING: u64 = 2;
/// The collectors whose code runs as that of a plain card table does.
const CARD_TABLE_FLAGS: [&str; 6] = [
    "UseSerialGC",
    "UseParallelGC",
    "UseParallelOldGC",
    "UseParNewGC",
    "UseConcMarkSweepGC",
    "UseEpsilonGC",
];

/// Where an object's header has its klass.
#[derive(Clone, Copy, PartialEq)]
pub struct HeaderFormat {
    pub klasses: Compression,
    /// In a compact header, the position of the narrow klass in the mark word.
    pub compact_shift: Option<u64>,
}

impl HeaderFormat {
    /// The bytes of the mark word and the klass pointer. An array's length follows them.
    pub fn get_size(self) -> u64 {
        if self.compact_shift.is_some() { 8 } else { 8 + self.klasses.get_width() }
    }

    pub fn read_klass(self, vm: &Vm, object: Address) -> Result<Address> {
        Ok(self.klasses.decode(match self.compact_shift {
            Some(shift) => vm.memory.read_uint(object, 8)? >> (shift & 63),
            None => vm.memory.read_uint(object.wrapping_add(8), self.klasses.get_width())?,
        }))
    }
}

pub struct Configuration {
    pub oops: Compression,
    pub header: HeaderFormat,
    pub collector: Collector,
    /// Whether a lock without contention moves the mark word to its owner's stack.
    pub has_stack_locks: bool,
    /// Whether an inflated lock leaves the mark word in the object.
    pub has_monitor_table: bool,
    pub string_klass: Address,
    pub class_klass: Address,
}

impl Configuration {
    pub fn detect(vm: &Vm) -> Result<Self> {
        let (class_klass, collector) = (vm.get_well_known_klass("Class")?, detect_collector(vm)?);
        let has_stack_locks = match vm.find_flag("LockingMode", 4) {
            Some(mode) => mode != LIGHTWEIGHT_LOCKING,
            None => vm.has_field("BasicLock::_displaced_header"),
        };
        let has_displaced_mark = || {
            ["ObjectMonitor::_header", "ObjectMonitor::_metadata"]
                .iter()
                .any(|name| vm.has_field(name))
        };
        Ok(Configuration {
            oops: detect_oop_compression(vm)?,
            header: detect_header(vm, collector, class_klass)?,
            collector,
            has_stack_locks,
            has_monitor_table: (vm.find_bool_flag("UseObjectMonitorTable"))
                .unwrap_or_else(|| !has_displaced_mark()),
            string_klass: vm.get_well_known_klass("String")?,
            class_klass,
        })
    }
}

/// The slot that holds a klass's `java.lang.Class`: a handle, or a field of the klass itself.
pub fn get_mirror_slot(vm: &Vm, klass: Address) -> Result<Address> {
    let field = vm.get_field_address(klass, "Klass::_java_mirror")?;
    if vm.has_type("OopHandle") { vm.memory.read_pointer(field) } else { Ok(field) }
}

fn read_compression(vm: &Vm, class: &str) -> Result<Compression> {
    match (
        vm.read_static_field(&format!("{class}::_base"))?,
        vm.read_static_field(&format!("{class}::_shift"))?,
    ) {
        (base, shift @ 0..24) => Ok(Compression::On { base, shift: shift as u8 }),
        _ => Err(CaptureError::NotStarted),
    }
}

/// The element size of `Object[]` determines it, with or without a flag.
fn detect_oop_compression(vm: &Vm) -> Result<Compression> {
    let array =
        vm.read_field(vm.get_well_known_klass("Object")?, "InstanceKlass::_array_klasses")?;
    if array == 0 {
        return Err(CaptureError::NotStarted);
    }
    // The klass of an array type that has refined klasses may give no size.
    let array = super::value_types::read_next_refined_klass(vm, array)?.unwrap_or(array);
    match vm.read_field(array, "Klass::_layout_helper")? & 0xff {
        2 => read_compression(vm, "CompressedOops"),
        3 => Ok(Compression::Off),
        _ => Err(CaptureError::Check("a reference has 4 or 8 bytes")),
    }
}

/// The one format, of those that the flags allow, in which a mirror is a `java.lang.Class`.
fn detect_header(vm: &Vm, collector: Collector, class_klass: Address) -> Result<HeaderFormat> {
    let allows = |flag, value: bool| vm.find_bool_flag(flag).is_none_or(|actual| actual == value);
    let mut formats = Vec::new();
    if allows("UseCompressedClassPointers", true) {
        let klasses = read_compression(vm, "CompressedKlassPointers")?;
        let compact_shift = vm.find_constant("markWord::klass_shift");
        if compact_shift.is_some() && allows("UseCompactObjectHeaders", true) {
            formats.push(HeaderFormat { klasses, compact_shift });
        }
        if allows("UseCompactObjectHeaders", false) {
            formats.push(HeaderFormat { klasses, compact_shift: None });
        }
    }
    if allows("UseCompressedClassPointers", false) && vm.has_field("oopDesc::_metadata._klass") {
        formats.push(HeaderFormat { klasses: Compression::Off, compact_shift: None });
    }
    let handle = vm.memory.read_uint(get_mirror_slot(vm, class_klass)?, 8)?;
    let mirror = Zgc::read(vm, collector)?.map_or(Ok(handle), |zgc| zgc.decode_pointer(handle))?;
    if mirror == 0 {
        return Err(CaptureError::NotStarted);
    }
    // A collector may have replaced the mark word, which a compact header needs, with a pointer.
    let mark = vm.memory.read_uint(mirror, 8)?;
    let copies = [Some(mirror), (mark & 3 == 3).then_some(mark & !3)];
    Candidates::new("object headers", &formats).decode(|format| {
        let mut klasses = copies.iter().flatten().map(|&copy| format.read_klass(vm, copy));
        let is_class = klasses.any(|klass| klass.is_ok_and(|klass| klass == class_klass));
        check(is_class, "a mirror's header names java.lang.Class").map(|()| format)
    })
}

fn detect_collector(vm: &Vm) -> Result<Collector> {
    let is_selected = |flag: &str| vm.find_bool_flag(flag) == Some(true);
    if is_selected("UseG1GC") {
        Ok(Collector::G1)
    } else if is_selected("UseShenandoahGC") {
        Ok(Collector::Shenandoah)
    } else if is_selected("UseZGC") {
        let has_generations = vm.has_field("ZGlobalsForVMStructs::_ZPointerLoadShift")
            && vm.find_bool_flag("ZGenerational") != Some(false);
        Ok(if has_generations { Collector::GenerationalZ } else { Collector::Z })
    } else if CARD_TABLE_FLAGS.into_iter().any(is_selected) || vm.release <= 8 {
        // JDK 8 sets no flag when it defaults to the serial collector.
        Ok(Collector::CardTable)
    } else {
        Err(vm.refuse_layout("no known collector's flag is on".into()))
    }
}
