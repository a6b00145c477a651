//! Builds the VM process of a recorded state from that at the end of the run.

use super::state::EntryState;
use crate::model::*;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// From the final addresses of objects to those of a state.
pub type ObjectMap = FxHashMap<Address, Address>;

/// What all states share of `final_process`: neither its objects nor its classes.
pub fn create_process(final_process: &VmProcess, recording: &CallRecording) -> VmProcess {
    let (heap, runtime) = (&recording.heap, &final_process.java_runtime);
    let is_outside = |it: &&Segment| it.get_range().end <= heap.start || it.start >= heap.end;
    VmProcess {
        facts: final_process.facts.clone(),
        symbols: final_process.symbols.clone(),
        memory: final_process.memory.iter().filter(is_outside).cloned().collect(),
        heap_policy: HeapPolicy::RecordedCall,
        literals: final_process.literals.clone(),
        is_untested_release: final_process.is_untested_release,
        ambiguous_class_names: final_process.ambiguous_class_names.clone(),
        java_runtime: JavaRuntime {
            class_path: runtime.class_path.clone(),
            assertion_options: runtime.assertion_options.clone(),
            ..JavaRuntime::default()
        },
        ..VmProcess::default()
    }
}

/// Gives `process`, which `create_process` made, the objects and classes of `state`.
pub fn update_process(
    process: &mut VmProcess,
    final_process: &VmProcess,
    recording: &CallRecording,
    state: &EntryState,
) -> ObjectMap {
    let count_below = |address| process.memory.partition_point(|segment| segment.start < address);
    let heap_indexes = count_below(recording.heap.start)..count_below(recording.heap.end);
    process.memory.splice(heap_indexes, state.list_segments());
    let classes: FxHashMap<&str, &ClassEntryState> = (state.classes.iter())
        .map(|(&index, class)| (&*recording.classes[index as usize].name, class))
        .collect();
    for class in &recording.classes {
        let mirror = classes.get(&*class.name).map_or(0, |class| class.mirror);
        class.mirror_handle.into_iter().for_each(|handle| write_word(process, handle, mirror));
    }
    let objects = map_objects(process, recording, state);
    update_classes(process, final_process, &classes, &objects);
    let translate_all = |named: &BTreeMap<String, Address>| {
        named.iter().filter_map(|(name, it)| Some((name.clone(), *objects.get(it)?))).collect()
    };
    let (runtime, final_runtime) = (&mut process.java_runtime, &final_process.java_runtime);
    runtime.interned_strings = translate_all(&final_runtime.interned_strings);
    runtime.primitive_mirrors = translate_all(&final_runtime.primitive_mirrors);
    runtime.resolved_methods = state.resolved_methods.clone();
    objects
}

fn write_word(process: &mut VmProcess, address: Address, value: u64) {
    let count = process.memory.partition_point(|segment| segment.start <= address);
    if let Some(segment) = process.memory[..count].last_mut()
        && let Some(rest) = segment.bytes.get_mut((address - segment.start) as usize..)
        && let Some(word) = rest.first_chunk_mut()
    {
        *word = value.to_le_bytes();
    }
}

/// The objects of the constant fields that were already set in `state`.
fn map_objects(process: &VmProcess, recording: &CallRecording, state: &EntryState) -> ObjectMap {
    let oops = process.facts.oops.map_or(Compression::Off, |fact| fact.value);
    let read_field = |field: &ConstantField| {
        let class = state.classes.get(&field.class_index)?;
        let holder = if field.is_in_pool { class.resolved_references } else { class.mirror };
        let slot = (holder != 0).then_some(holder + u64::from(field.offset))?;
        let object = oops.decode(process.read_uint(slot, oops.get_width())?);
        recording.heap.contains(&object).then_some((field.final_address, object))
    };
    recording.constant_fields.iter().filter_map(read_field).collect()
}

/// Keeps exactly `classes`. The interpreter loads any other as a class that the JVM never loaded.
fn update_classes(
    process: &mut VmProcess,
    final_process: &VmProcess,
    classes: &FxHashMap<&str, &ClassEntryState>,
    objects: &ObjectMap,
) {
    retain_classes(&mut process.classes, &final_process.classes, classes);
    for (name, class) in &mut process.classes {
        class.loaded.iter_mut().for_each(|loaded| loaded.mirror = classes[&**name].mirror);
    }
    let (states, final_states) =
        (&mut process.java_runtime.classes, &final_process.java_runtime.classes);
    retain_classes(states, final_states, classes);
    let translate =
        |object: Address| if object == 0 { Some(0) } else { objects.get(&object).copied() };
    for (name, class) in states {
        let final_class = &final_states[name];
        class.initialization = classes[&**name].initialization;
        class.resolved_constants = (final_class.resolved_constants.iter())
            .filter_map(|(&index, &object)| Some((index, translate(object)?)))
            .collect();
        class.linked_calls = (final_class.linked_calls.iter())
            .filter(|call| classes.contains_key(&*call.adapter.holder.replace('/', ".")))
            .filter_map(|call| {
                Some(LinkedCall { appendix: translate(call.appendix)?, ..call.clone() })
            })
            .collect();
    }
}

/// Makes `kept` have the entries of `all` whose names are in `classes`. It copies only new ones.
fn retain_classes<T: Clone>(
    kept: &mut BTreeMap<String, T>,
    all: &BTreeMap<String, T>,
    classes: &FxHashMap<&str, &ClassEntryState>,
) {
    kept.retain(|name, _| classes.contains_key(&**name));
    for (name, class) in all {
        if classes.contains_key(&**name) && !kept.contains_key(name) {
            kept.insert(name.clone(), class.clone());
        }
    }
}
