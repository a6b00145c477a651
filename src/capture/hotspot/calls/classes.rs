//! Tracks the classes of a running JVM: their mirrors, constant pools and initialization.

use crate::capture::error::{CaptureError, Result};
use crate::capture::hotspot::configuration::get_mirror_slot;
use crate::capture::hotspot::constants::list_pool_slots;
use crate::capture::hotspot::{constant_pool::ConstantPool, heap::Heap, klasses::Klass, vm::Vm};
use crate::capture::process::RemoteMemory;
use crate::model::{Address, ClassEntryState, ConstantField, Initialization, RecordedClass};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{collections::BTreeMap, rc::Rc};

/// The variables that change when the JVM creates or frees a klass.
const CLASS_COUNTERS: [&str; 2] = [
    "_ZN20ClassLoaderDataGraph21_num_instance_classesE",
    "_ZN20ClassLoaderDataGraph18_num_array_classesE",
];
/// The fields of `java.lang.Class` that are written once, and are not final.
const CONSTANT_MIRROR_FIELDS: [&str; 3] = ["name", "packageName", "componentType"];
const UNREADABLE: CaptureError = CaptureError::Malformed("list of classes");

struct TrackedClass {
    klass: Rc<Klass>,
    mirror_handle: Address,
    pool_handle: Option<Address>,
    initialization: Initialization,
    /// The `JavaThread` that runs its static initializer.
    initializing_thread: Address,
    /// `None` if the handles must be read again.
    objects: Option<[Address; 2]>,
}

/// A klass that is not fully initialized.
struct UnfinishedClass {
    loader_data: Address,
    /// The last value of `InstanceKlass::_init_state`, once the class is tracked.
    state: Option<u8>,
    index: Option<usize>,
}

pub struct ClassTracker {
    counter_addresses: Vec<Address>,
    counter_values: Vec<u64>,
    classes: Vec<TrackedClass>,
    /// The `ClassLoaderData` of each klass that was found.
    loader_by_klass: FxHashMap<Address, Address>,
    unfinished: BTreeMap<Address, UnfinishedClass>,
    /// How often a class has been created, or has changed its state.
    pub change_count: u64,
}

impl ClassTracker {
    pub fn new(vm: &Vm) -> Result<ClassTracker> {
        let counters = CLASS_COUNTERS.iter().map(|name| vm.libjvm.find_address(name));
        let (counter_values, classes, loader_by_klass, unfinished) = Default::default();
        Ok(ClassTracker {
            counter_addresses: counters.collect::<Option<_>>().ok_or(UNREADABLE)?,
            counter_values,
            classes,
            loader_by_klass,
            unfinished,
            change_count: 0,
        })
    }

    pub fn remove_loader(&mut self, loader_data: Address) {
        self.loader_by_klass.retain(|_, owner| *owner != loader_data);
        self.unfinished.retain(|_, class| class.loader_data != loader_data);
        self.counter_values.clear();
    }

    /// Finds the classes that were loaded, linked or initialized since the last call.
    pub fn update(&mut self, heap: &Heap, remote: &RemoteMemory) -> Result<()> {
        let vm = heap.klasses.vm;
        let counters = remote.read_words(&self.counter_addresses).ok_or(UNREADABLE)?;
        if counters != self.counter_values {
            self.find_new_klasses(vm)?;
            self.counter_values = counters;
        }
        let offset = vm.get_field_address(0, "InstanceKlass::_init_state")?;
        let fields: Vec<_> = self.unfinished.keys().map(|klass| klass + offset).collect();
        let states = remote.read_words(&fields).ok_or(UNREADABLE)?;
        let changed: Vec<_> = (self.unfinished.iter().zip(states))
            .filter(|((_, class), state)| class.state != Some(*state as u8))
            .map(|((&klass, _), _)| klass)
            .collect();
        // A class that is being defined cannot be read yet.
        changed.into_iter().for_each(|klass| drop(self.update_class(heap, klass)));
        Ok(())
    }

    /// A loader adds each klass to the front of its list.
    fn find_new_klasses(&mut self, vm: &Vm) -> Result<()> {
        let mut loader_data = vm.read_static_field("ClassLoaderDataGraph::_head")?;
        let mut visited = FxHashSet::default();
        while loader_data != 0 && visited.insert(loader_data) {
            let mut klass = vm.read_field(loader_data, "ClassLoaderData::_klasses")?;
            while klass != 0 && self.loader_by_klass.insert(klass, loader_data).is_none() {
                let class = UnfinishedClass { loader_data, state: None, index: None };
                self.unfinished.insert(klass, class);
                self.change_count += 1;
                klass = vm.read_field(klass, "Klass::_next_link")?;
            }
            loader_data = vm.read_field(loader_data, "ClassLoaderData::_next")?;
        }
        Ok(())
    }

    fn update_class(&mut self, heap: &Heap, address: Address) -> Result<()> {
        let vm = heap.klasses.vm;
        let is_array = (vm.read_field(address, "Klass::_layout_helper")? as i32) < 0;
        let state = match is_array {
            true => vm.get_constant("InstanceKlass::fully_initialized")?,
            false => vm.read_field(address, "InstanceKlass::_init_state")?,
        };
        let mirror_handle = get_mirror_slot(vm, address)?;
        if state < vm.get_constant("InstanceKlass::loaded")? || mirror_handle == 0 {
            return Ok(());
        }
        let mut class = TrackedClass {
            klass: heap.klasses.get(address)?,
            mirror_handle,
            pool_handle: None,
            initialization: Initialization::Complete,
            initializing_thread: 0,
            objects: None,
        };
        if !is_array {
            let references = ConstantPool::from_klass(vm, address)?.read_resolved_references()?;
            class.pool_handle = references.map(|(handle, _)| handle);
            class.initialization = heap.klasses.read_initialization(&class.klass)?;
            class.initializing_thread = vm.read_field(address, "InstanceKlass::_init_thread")?;
        }
        let is_complete = class.initialization == Initialization::Complete;
        let unfinished = self.unfinished.get_mut(&address).ok_or(UNREADABLE)?;
        unfinished.state = Some(state as u8);
        match unfinished.index.get_or_insert(self.classes.len()) {
            index if *index < self.classes.len() => self.classes[*index] = class,
            _ => self.classes.push(class),
        }
        if is_complete {
            self.unfinished.remove(&address);
        }
        self.change_count += 1;
        Ok(())
    }

    /// Call this when objects may have moved.
    pub fn clear_objects(&mut self) {
        self.classes.iter_mut().for_each(|class| class.objects = None);
    }

    /// Reads the handles that may have changed, and returns their objects.
    pub fn read_new_roots(&mut self, remote: &RemoteMemory) -> Result<Vec<Address>> {
        let is_stale = |it: &&mut TrackedClass| it.objects.is_none() && !it.klass.is_unloaded.get();
        let stale: Vec<_> = self.classes.iter_mut().filter(is_stale).collect();
        let handles: Vec<_> = (stale.iter())
            .flat_map(|it| [it.mirror_handle, it.pool_handle.unwrap_or(it.mirror_handle)])
            .collect();
        let objects = remote.read_words(&handles).ok_or(UNREADABLE)?;
        for (class, &[mirror, pool]) in stale.into_iter().zip(objects.as_chunks().0) {
            class.objects = Some([mirror, class.pool_handle.map_or(0, |_| pool)]);
        }
        Ok(objects)
    }

    /// The loaded classes by index, as the `JavaThread` at `thread` sees them.
    pub fn iter_states(&self, thread: Address) -> impl Iterator<Item = (u32, ClassEntryState)> {
        (0..).zip(&self.classes).filter_map(move |(index, class)| {
            let [mirror, resolved_references] =
                class.objects.filter(|it| it[0] != 0 && !class.klass.is_unloaded.get())?;
            let initialization = match class.initialization {
                Initialization::Running if class.initializing_thread == thread => {
                    Initialization::Complete
                }
                initialization => initialization,
            };
            Some((index, ClassEntryState { mirror, resolved_references, initialization }))
        })
    }

    pub fn list_classes(&self) -> Vec<RecordedClass> {
        let describe_class = |class: &TrackedClass| RecordedClass {
            name: class.klass.java_type.to_string(),
            mirror_handle: (!class.klass.is_unloaded.get()).then_some(class.mirror_handle),
        };
        self.classes.iter().map(describe_class).collect()
    }

    /// The constant fields of mirrors and constant pools that refer to one of `targets`.
    pub fn list_constant_fields(
        &self,
        heap: &Heap,
        targets: &FxHashSet<Address>,
    ) -> Vec<ConstantField> {
        let mut fields = Vec::new();
        let loaded = (0..).zip(&self.classes).filter(|row| !row.1.klass.is_unloaded.get());
        for (class_index, TrackedClass { klass, .. }) in loaded {
            let mut add_field = |holder, is_in_pool, offset: u64| {
                let target = heap.load_field(holder, offset).ok().flatten();
                fields.extend(target.filter(|it| targets.contains(&it.address)).map(|it| {
                    let offset = offset as u32;
                    ConstantField { final_address: it.address, class_index, is_in_pool, offset }
                }));
            };
            let pool = (!klass.is_array()).then(|| list_pool_slots(heap, klass).ok()?).flatten();
            if let Some((array, slots)) = &pool {
                slots.iter().for_each(|&(offset, _)| add_field(array, true, offset));
            }
            let Ok(mirror) = heap.load_mirror(klass) else { continue };
            let slots = heap.klasses.get_slots(&mirror.klass).unwrap_or_default().iter();
            let own = slots.filter(|slot| CONSTANT_MIRROR_FIELDS.contains(&slot.name.as_str()));
            let statics = (heap.klasses.get_fields(klass).unwrap_or_default().iter())
                .filter(|it| {
                    it.is_constant && it.field.is_static && it.field.field_type.is_reference()
                })
                .filter_map(|it| it.field.offset);
            for offset in own.map(|slot| slot.offset).chain(statics) {
                add_field(&mirror, false, offset.into());
            }
        }
        fields
    }
}
