//! Binds methods to the objects of a recorded state.

use super::process::ObjectMap;
use crate::arch::live_code::PointerImmediate;
use crate::model::*;
use crate::read::snapshot::rebind_addresses;
use crate::read::{InputFormat, ReadError, classes::ClassPath};
use std::sync::{Arc, Mutex, PoisonError};

/// More than a mirror with its static fields takes.
const PLACEHOLDER_SIZE: u64 = 1 << 16;

/// The methods that were entrant in one state.
pub struct EntryInput {
    pub source: Arc<dyn InputFormat>,
    /// The index of the process in `source`.
    pub run: usize,
    pub process: Arc<VmProcess>,
    pub headers: Vec<Header>,
    /// For each of `headers`, its index in `source` and its constants in the state.
    pub methods: Vec<(usize, Vec<ConstantSlot>)>,
    pub objects: ObjectMap,
    /// An address without contents for each constant that the state lacks.
    pub placeholders: Mutex<ObjectMap>,
}

impl EntryInput {
    /// The objects of `method` that were in its `slots` in the state.
    fn map_constants(
        &self,
        method: &Method,
        slots: &[ConstantSlot],
        recording: &CallRecording,
    ) -> ObjectMap {
        let slots: ObjectMap = slots.iter().copied().collect();
        let immediates = method.relocations.rows.iter().filter_map(|row| match &row.kind {
            RelocationKind::Oop(Some(constant)) => {
                Some((PointerImmediate::find(&method.code, row.pc)?.address, constant.address))
            }
            _ => None,
        });
        let table = recording.table_constants.get(&method.header.id).into_iter().flatten().copied();
        let pairs = immediates.chain(table).filter_map(|(slot, it)| Some((it, *slots.get(&slot)?)));
        pairs.filter(|pair| recording.heap.contains(&pair.1)).collect()
    }

    /// The object for a site of C1's code that the JVM patched after it was installed.
    fn find_patched_constant(&self, constant: &ConstantOop) -> Option<Address> {
        let runtime = &self.process.java_runtime;
        match &constant.detail {
            _ if let Some(&object) = self.objects.get(&constant.address) => Some(object),
            Some(ConstantDetail::Text(text)) => runtime.interned_strings.get(text).copied(),
            Some(ConstantDetail::Mirror(java_type)) => {
                let name = java_type.to_string();
                let state = runtime.classes.get(&name);
                let is_usable =
                    state.is_none_or(|it| it.initialization == Initialization::Complete);
                Some(self.process.classes.get(&name).filter(|_| is_usable)?.loaded.as_ref()?.mirror)
            }
            _ => None,
        }
    }

    fn get_placeholder(
        &self,
        final_address: Address,
        recording: &CallRecording,
    ) -> Option<Address> {
        let mut placeholders = self.placeholders.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&address) = placeholders.get(&final_address) {
            return Some(address);
        }
        let memory = &self.process.memory;
        let mut address =
            placeholders.values().max().unwrap_or(&recording.heap.start) + PLACEHOLDER_SIZE;
        let later = &memory[memory.partition_point(|segment| segment.get_range().end <= address)..];
        for segment in later {
            if segment.start >= address + PLACEHOLDER_SIZE {
                break;
            }
            address = segment.get_range().end.next_multiple_of(PLACEHOLDER_SIZE);
        }
        (address + PLACEHOLDER_SIZE <= recording.heap.end)
            .then(|| *placeholders.entry(final_address).or_insert(address))
    }

    fn bind_method(&self, method: &mut Method, slots: &[ConstantSlot]) -> Option<()> {
        let recording = self.source.runs()[self.run].call_recording.as_ref()?;
        let mut objects = self.map_constants(method, slots, recording);
        for row in &method.relocations.rows {
            if let RelocationKind::Oop(Some(constant)) = &row.kind
                && !objects.contains_key(&constant.address)
            {
                let object = (self.find_patched_constant(constant))
                    .or_else(|| self.get_placeholder(constant.address, recording))?;
                objects.insert(constant.address, object);
            }
        }
        let mut table = recording.table_constants.get(&method.header.id).into_iter().flatten();
        table.all(|slot| objects.contains_key(&slot.1)).then_some(())?;
        let facts = &self.process.facts;
        let compressions = [facts.oops?.value, facts.klasses?.value];
        rebind_addresses(method, compressions, &objects, &Default::default())
    }
}

impl InputFormat for EntryInput {
    fn headers(&self) -> &[Header] {
        &self.headers
    }

    fn runs(&self) -> &[VmProcess] {
        std::slice::from_ref(&self.process)
    }

    fn method(&self, index: usize) -> Result<Method, ReadError> {
        let (source_index, slots) = &self.methods[index];
        let mut method = self.source.method(*source_index)?;
        method.header.run = 0;
        if self.bind_method(&mut method, slots).is_none() {
            method.unusable_reason.get_or_insert("the recorded state lacks its constants".into());
        }
        Ok(method)
    }

    fn get_class_path(&self, _run: usize) -> Option<&ClassPath> {
        self.source.get_class_path(self.run)
    }
}
