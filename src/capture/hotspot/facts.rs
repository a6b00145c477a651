//! The VM's configuration, and the offsets and constants that analysis and emulation of its code need.

use super::configuration::{Configuration, LEGACY_LOCKING, LIGHTWEIGHT_LOCKING};
use super::{heap::Heap, klasses::InstanceLayout, vm::Vm};
use crate::model::{Collector, Fact, JavaType, VmFacts};
use std::collections::BTreeMap;

/// The C++ classes whose fields and constants are kept.
const CLASSES: &[&str] = &[
    "Array<Klass*>",
    "ArrayKlass",
    "BasicLock",
    "BasicObjectLock",
    "CardTable",
    "Deoptimization",
    "G1HeapRegion",
    "HeapRegion",
    "InstanceKlass",
    "JavaFrameAnchor",
    "JavaThread",
    "Klass",
    "LockStack",
    "Method",
    "ObjArrayKlass",
    "ObjectMonitor",
    "PtrQueue",
    "SATBMarkQueue",
    "ShenandoahHeapRegion",
    "Thread",
    "ThreadLocalAllocBuffer",
    "ThreadShadow",
    "ValueKlass",
    "java_lang_Class",
    "markWord",
    "oopDesc",
];

/// The flags that affect code generation, with their sizes.
const FLAGS: &[(&str, u64)] = &[
    ("CompactStrings", 1),
    ("GCCardSizeInBytes", 4),
    ("LockingMode", 4),
    ("ObjectAlignmentInBytes", 4),
    ("PreserveFramePointer", 1),
    ("ShenandoahCardBarrier", 1),
    ("ShenandoahLoadRefBarrier", 1),
    ("ShenandoahSATBBarrier", 1),
    ("StackShadowPages", 4),
    ("TrustFinalNonStaticFields", 1),
    ("UseAVX", 4),
    ("UseBiasedLocking", 1),
    ("UseCondCardMark", 1),
    ("UseSSE", 4),
    ("UseSecondarySupersTable", 1),
    ("UseTLAB", 1),
    ("ValueTypePassFieldsAsArgs", 1),
    ("ValueTypeReturnedAsFields", 1),
    ("ZeroTLAB", 1),
];

pub fn read_facts(heap: &Heap) -> VmFacts {
    let (vm, configuration) = (heap.klasses.vm, heap.configuration);
    let mut constants = read_constants(vm);
    // These two are stated even where their flags are gone.
    let locking_mode =
        if configuration.has_stack_locks { LEGACY_LOCKING } else { LIGHTWEIGHT_LOCKING };
    constants.entry("LockingMode".into()).or_insert(locking_mode as i64);
    constants.insert("UseObjectMonitorTable".into(), configuration.has_monitor_table.into());
    let cards = find_card_table_base(vm, configuration);
    constants.extend(cards.map(|base| ("byte_map_base".into(), base as i64)));
    constants.extend(list_array_offsets(heap));
    if let Some(&card_size) = constants.get("GCCardSizeInBytes") {
        constants.insert("CardTable::card_shift".into(), card_size.trailing_zeros().into());
    }
    let colors = heap.zgc.iter().flat_map(|zgc| &zgc.colors);
    constants.extend(colors.map(|(name, &value)| (format!("Z{name}"), value as i64)));
    VmFacts {
        release: Some(vm.release),
        oops: Fact::stated(configuration.oops),
        klasses: Fact::stated(configuration.header.klasses),
        compact_headers: Fact::stated(configuration.header.compact_shift.is_some()),
        collector: Fact::stated(configuration.collector),
        constants,
    }
}

/// The offset of an array's length, and that of the first element for each element type.
fn list_array_offsets(heap: &Heap) -> Vec<(String, i64)> {
    let get_base_offset =
        |element| match heap.klasses.find(&JavaType::from_source(element)?.array())?.shape {
            InstanceLayout::Array { header_size, .. } => {
                Some((format!("arrayOopDesc::base_offset({element})"), header_size as i64))
            }
            InstanceLayout::Instance { .. } => None,
        };
    let elements = "boolean byte char short int long float double java.lang.Object".split(' ');
    let length =
        ("arrayOopDesc::length_offset".into(), heap.configuration.header.get_size() as i64);
    elements.filter_map(get_base_offset).chain([length]).collect()
}

fn read_constants(vm: &Vm) -> BTreeMap<String, i64> {
    let is_kept =
        |name: &str| name.split("::").next().is_some_and(|class| CLASSES.contains(&class));
    let structs = &vm.structs;
    let members =
        structs.members.iter().filter(|row| is_kept(row.0)).filter_map(|(name, member)| {
            let value = match member.is_static {
                true => vm.memory.read_uint(member.offset_or_address, member.width?).ok()?,
                false => member.offset_or_address,
            };
            Some((name.clone(), value))
        });
    let sizes = CLASSES
        .iter()
        .filter_map(|&class| Some((format!("sizeof({class})"), *structs.sizes.get(class)?)));
    let flags =
        FLAGS.iter().filter_map(|&(name, size)| Some((name.to_owned(), vm.find_flag(name, size)?)));
    let numbers = members.chain(sizes).chain(flags).map(|(name, value)| (name, value as i64));
    let named = structs.constants.iter().filter(|row| is_kept(row.0));
    numbers.chain(named.map(|(name, &value)| (name.clone(), value))).collect()
}

/// The address of the card for address zero, under a collector whose barrier marks cards.
fn find_card_table_base(vm: &Vm, configuration: &Configuration) -> Option<u64> {
    let has_cards = matches!(configuration.collector, Collector::CardTable | Collector::G1)
        && vm.find_bool_flag("UseEpsilonGC") != Some(true);
    let field = match vm.has_field("BarrierSet::_barrier_set") {
        _ if !has_cards => return None,
        true => {
            let barrier_set = vm.read_static_field("BarrierSet::_barrier_set").ok()?;
            let table = vm.read_field(barrier_set, "CardTableBarrierSet::_card_table").ok()?;
            vm.get_field_address(table, "CardTable::_byte_map_base")
        }
        false => vm.get_field_address(
            vm.read_static_field("oopDesc::_bs").ok()?,
            "CardTableModRefBS::byte_map_base",
        ),
    };
    vm.memory.read_uint(field.ok()?, 8).ok()
}
