//! Reads the JVM's state at the entry of a call and its result, and builds the recording.

use super::classes::ClassTracker;
use super::heap_image::HeapImage;
use super::methods::{CompiledMethod, MethodTracker};
use super::races::IdleThreads;
use super::results::{RESULT_LIMITS, ResultCopier, SIDE_EFFECT_LIMITS};
use crate::capture::error::{CaptureError, Result, check};
use crate::capture::hotspot::{heap::Heap, nmethod::JvmView, roots::TableConstants, vm::Vm};
use crate::capture::{HeapLimits, process::RemoteMemory};
use crate::model::*;
use crate::read::snapshot::pack_value;
use std::{collections::BTreeMap, rc::Rc};

/// Changes at each safepoint, and so at each collection that moves objects or starts to.
const SAFEPOINT_COUNTER: &str = "_ZN20SafepointSynchronize13_safepoint_idE";
/// No further call is recorded once the compressed states and results have this size.
const MAX_RECORDING_SIZE: usize = 256 << 20;

/// A call that has not ended.
pub struct StartedCall {
    pub method: Rc<CompiledMethod>,
    call: RecordedCall,
    safepoint_count: u64,
    class_change_count: u64,
    idle_threads: Option<IdleThreads>,
    is_truncated: bool,
}

impl StartedCall {
    pub fn is_on_virtual_thread(&self) -> bool {
        self.call.thread.is_none()
    }
}

/// The thread that makes a call.
#[derive(Clone, Copy)]
pub struct CallingThread {
    /// The kernel's id.
    pub id: u32,
    /// Its `JavaThread`.
    pub address: Address,
}

pub struct StateRecorder {
    pub remote: RemoteMemory,
    pub methods: MethodTracker,
    classes: ClassTracker,
    image: HeapImage,
    counter_address: Address,
    /// The number of safepoints when the objects of `image` were marked. `None` if they may have moved.
    marked_safepoint_count: Option<u64>,
    resolved_methods: BTreeMap<Address, MethodRef>,
    /// What the deltas so far give.
    stored_classes: BTreeMap<u32, ClassEntryState>,
    stored_methods: BTreeMap<u32, Vec<ConstantSlot>>,
    stored_resolved_methods: BTreeMap<Address, MethodRef>,
    recording: CallRecording,
    recording_size: usize,
}

/// Makes `stored` equal to `current`, which is sorted by key, and returns the changes.
fn update_map<'a, Key: Copy + Ord, Value: Clone + PartialEq + 'a>(
    stored: &mut BTreeMap<Key, Value>,
    current: impl Iterator<Item = (Key, &'a Value)>,
) -> MapDelta<Key, Value> {
    let (mut delta, mut previous) = (Vec::new(), stored.iter().peekable());
    for (key, value) in current {
        while let Some((&removed, _)) = previous.next_if(|row| *row.0 < key) {
            delta.push((removed, None));
        }
        if previous.next_if(|row| *row.0 == key).is_none_or(|row| row.1 != value) {
            delta.push((key, Some(value.clone())));
        }
    }
    delta.extend(previous.map(|(&removed, _)| (removed, None)));
    apply_map_delta(stored, delta.clone());
    delta
}

fn read_heap_range(vm: &Vm) -> Result<std::ops::Range<Address>> {
    let heap = vm.read_static_field("Universe::_collectedHeap")?;
    let region = vm.get_field_address(heap, "CollectedHeap::_reserved")?;
    let start = vm.read_field(region, "MemRegion::_start")?;
    let word_count = vm.read_field(region, "MemRegion::_word_size")?;
    check(word_count < 1 << 44, "the heap fits in the address space")?;
    Ok(start..start + 8 * word_count)
}

/// The `java.lang.Thread` of the `JavaThread` at `thread`, unless a virtual thread is mounted on it.
fn read_thread_object(heap: &Heap, thread: Address) -> Result<Option<Address>> {
    let vm = heap.klasses.vm;
    let load_handle = |name| {
        let handle = vm.memory.read_pointer(vm.get_field_address(thread, name)?)?;
        heap.load_address(handle, Compression::Off)
    };
    let carrier = load_handle("JavaThread::_threadObj")?;
    let is_virtual =
        vm.has_field("JavaThread::_vthread") && load_handle("JavaThread::_vthread")? != carrier;
    Ok((!is_virtual).then_some(carrier))
}

impl StateRecorder {
    pub fn new(vm: &Vm, remote: RemoteMemory, limits: HeapLimits) -> Result<StateRecorder> {
        let heap = read_heap_range(vm)?;
        let counter_address = vm.libjvm.find_address(SAFEPOINT_COUNTER);
        Ok(StateRecorder {
            remote,
            methods: MethodTracker::default(),
            classes: ClassTracker::new(vm)?,
            image: HeapImage::new(heap.clone(), limits.object_size),
            counter_address: counter_address.ok_or(CaptureError::Malformed("symbol table"))?,
            marked_safepoint_count: None,
            resolved_methods: BTreeMap::new(),
            stored_classes: BTreeMap::new(),
            stored_methods: BTreeMap::new(),
            stored_resolved_methods: BTreeMap::new(),
            recording: CallRecording { heap, ..CallRecording::default() },
            recording_size: 0,
        })
    }

    pub fn is_full(&self) -> bool {
        self.recording_size >= MAX_RECORDING_SIZE
    }

    /// Call this before the JVM frees the classes of `loader_data`.
    pub fn remove_loader(&mut self, loader_data: Address) {
        self.classes.remove_loader(loader_data);
        self.image.clear_layouts();
        self.marked_safepoint_count = None;
    }

    fn store_value(&mut self, value: &impl serde::Serialize) -> PackedValue {
        let packed = pack_value(value);
        self.recording_size += packed.frame.len();
        packed
    }

    /// Stores the state in which `thread`, which is stopped, calls `method` with `arguments`.
    pub fn start_call(
        &mut self,
        jvm: &JvmView,
        method: Rc<CompiledMethod>,
        arguments: Vec<u64>,
        thread: CallingThread,
    ) -> Result<StartedCall> {
        let idle_threads = IdleThreads::read(jvm.vm, thread.id);
        let safepoint_count = jvm.vm.memory.read_uint(self.counter_address, 8)?;
        let thread_object = read_thread_object(jvm.heap, thread.address)?;
        let roots: Vec<_> = iter_references(&method, &arguments).chain(thread_object).collect();
        self.classes.update(jvm.heap, &self.remote)?;
        let is_incremental = self.marked_safepoint_count.take() == Some(safepoint_count)
            && self.image.refresh_pages(jvm.heap, &self.remote);
        self.mark_objects(jvm, &roots, method.id, is_incremental)?;
        // The limit is for this call's objects, and those of earlier calls may have filled it.
        if is_incremental && self.image.is_truncated {
            self.mark_objects(jvm, &roots, method.id, false)?;
        }
        let classes: Vec<_> = self.classes.iter_states(thread.address).collect();
        let resolved_methods = self.resolved_methods.iter().map(|row| (*row.0, row.1));
        let delta = StateDelta {
            pages: self.image.take_deltas(jvm.heap),
            classes: update_map(
                &mut self.stored_classes,
                classes.iter().map(|row| (row.0, &row.1)),
            ),
            methods: update_map(&mut self.stored_methods, self.methods.iter_constants()),
            resolved_methods: update_map(&mut self.stored_resolved_methods, resolved_methods),
        };
        let (state_index, state) = (self.recording.states.len() as u32, self.store_value(&delta));
        self.recording.states.push(state);
        if self.image.has_forwarded_object {
            return Err(CaptureError::Busy("a concurrent collector is moving objects"));
        }
        let is_truncated = self.image.is_truncated;
        self.marked_safepoint_count = (!is_truncated).then_some(safepoint_count);
        let (method_id, result) = (method.id, PackedValue::default());
        Ok(StartedCall {
            method,
            call: RecordedCall { method_id, state_index, arguments, thread: thread_object, result },
            safepoint_count,
            class_change_count: self.classes.change_count,
            idle_threads,
            is_truncated,
        })
    }

    fn mark_objects(
        &mut self,
        jvm: &JvmView,
        call_roots: &[Address],
        method_id: u32,
        is_incremental: bool,
    ) -> Result<()> {
        if !is_incremental {
            self.image.clear_marks();
            self.classes.clear_objects();
            self.methods.clear_objects();
            self.resolved_methods.clear();
        }
        let constants = self.methods.read_new_roots(jvm, &self.remote, method_id)?;
        let class_roots = self.classes.read_new_roots(&self.remote)?;
        let roots = call_roots.iter().chain(&constants).chain(&class_roots);
        roots.for_each(|&root| self.image.add_root(root));
        self.image.mark_reachable(jvm.heap, &self.remote);
        for name in std::mem::take(&mut self.image.method_names) {
            let target = jvm.methods.read_method_name_target(&name);
            self.resolved_methods.extend(target.map(|it| (name.address, it.reference.clone())));
        }
        Ok(())
    }

    /// Adds `started` to the recording. `thread` is stopped at its `end`.
    pub fn finish_call(
        &mut self,
        jvm: &JvmView,
        started: StartedCall,
        end: CallEnd,
        thread: u32,
    ) -> Result<()> {
        let StartedCall { method, call, .. } = started;
        let have_objects_moved =
            jvm.vm.memory.read_uint(self.counter_address, 8)? != started.safepoint_count;
        let mut copier = ResultCopier::new(jvm.heap);
        if let (CallEnd::Returned(object), true) = (&end, method.result_type.is_reference()) {
            copier.copy_reachable(vec![*object], RESULT_LIMITS)?;
        }
        if !have_objects_moved {
            let arguments = iter_references(&method, &call.arguments).collect();
            copier.copy_reachable(arguments, SIDE_EFFECT_LIMITS)?;
        }
        let static_fields = copier.copy_static_fields(&method.holder)?;
        self.classes.update(jvm.heap, &self.remote)?;
        let has_raced = started.idle_threads.is_none()
            || started.idle_threads != IdleThreads::read(jvm.vm, thread);
        let causes = [
            (has_raced, Uncertainty::Race),
            (started.is_truncated, Uncertainty::SizeLimit),
            (self.classes.change_count != started.class_change_count, Uncertainty::ClassLoading),
        ];
        let uncertainty = causes.into_iter().find_map(|(applies, cause)| applies.then_some(cause));
        let objects = copier.objects;
        let result =
            RecordedResult { end, objects, static_fields, have_objects_moved, uncertainty };
        let result = self.store_value(&result);
        self.recording.calls.push(RecordedCall { result, ..call });
        Ok(())
    }

    /// Links the calls to the rest of the snapshot: `runtime`, and the methods' `table_constants`.
    /// `None` if there is no call.
    pub fn finish(
        mut self,
        heap: &Heap,
        runtime: &JavaRuntime,
        table_constants: TableConstants,
    ) -> Option<CallRecording> {
        self.recording.calls.sort_by_key(|call| call.state_index);
        self.recording.states.truncate(self.recording.calls.last()?.state_index as usize + 1);
        // From JDK 28 an array type that a call saw may have gained a klass, with its own handle.
        let _ = self.classes.update(heap, &self.remote);
        let linked = runtime.classes.values().flat_map(|class| {
            let appendices = class.linked_calls.iter().map(|call| &call.appendix);
            class.resolved_constants.values().chain(appendices)
        });
        let named = runtime.interned_strings.values().chain(runtime.primitive_mirrors.values());
        let targets = linked.chain(named).copied().collect();
        let to_row = |(id, slots): (u32, BTreeMap<_, _>)| (id, slots.into_iter().collect());
        Some(CallRecording {
            classes: self.classes.list_classes(),
            constant_fields: self.classes.list_constant_fields(heap, &targets),
            table_constants: table_constants.into_iter().map(to_row).collect(),
            ..self.recording
        })
    }
}

fn iter_references(method: &CompiledMethod, arguments: &[u64]) -> impl Iterator<Item = Address> {
    let typed = method.parameters.iter().zip(arguments);
    typed.filter(|(java_type, _)| java_type.is_reference()).map(|(_, &object)| object)
}
