//! Finds out which strings the JVM has interned.
//!
//! libjvm does not describe its string table. The table's weak handles are in an `OopStorage`, which
//! is found beside the one for JNI's weak handles, and is recognized by its name.

use super::heap::{Heap, Object};
use super::vm::Vm;
use crate::capture::error::{Result, check};
use crate::model::{Address, Collector, Compression};
use rustc_hash::FxHashSet;

const JNI_STORAGE: &str = "JNIHandles::_weak_global_handles";
const STORAGE_NAME: &str = "StringTable Weak";
/// `OopStorageSet::_storages` has fewer elements.
const MAX_STORAGE_COUNT: usize = 32;
/// The offsets of `OopStorage::_active_array`, and of that array's block count and first block.
const ACTIVE_ARRAY: u64 = 8;
const BLOCK_COUNT: u64 = 8;
const FIRST_BLOCK: u64 = 24;
/// A block has this many handles, then the mask of those in use, then the address of its storage.
const HANDLES_PER_BLOCK: u64 = 64;
/// The bit of `String.flags` that marks the interned strings of a shared archive, which have no handle.
const DEDUPLICATION_FORBIDDEN: u64 = 1;

pub struct StringTable<'a> {
    heap: &'a Heap<'a>,
    addresses: FxHashSet<Address>,
    flags_offset: u64,
}

impl<'a> StringTable<'a> {
    /// `None` if the table does not have the expected layout.
    pub fn read(heap: &'a Heap<'a>) -> Option<Self> {
        let string_klass = heap.klasses.get(heap.configuration.string_klass).ok()?;
        let fields = heap.klasses.get_all_fields(&string_klass).ok()?;
        let flags = fields.iter().find(|info| info.is_injected && info.field.name == "flags")?;
        Some(StringTable {
            heap,
            addresses: read_handles(heap, find_storage(heap.klasses.vm)?).ok()?,
            flags_offset: flags.field.offset?.into(),
        })
    }

    pub fn contains(&self, string: &Object) -> bool {
        let flags = self.heap.klasses.vm.memory.read_uint(string.address + self.flags_offset, 1);
        self.addresses.contains(&string.address)
            || flags.is_ok_and(|flags| flags & DEDUPLICATION_FORBIDDEN != 0)
    }
}

fn find_storage(vm: &Vm) -> Option<Address> {
    let (memory, library) = (&vm.memory, &vm.libjvm.range);
    let jni_storage = vm.has_field(JNI_STORAGE).then(|| vm.read_static_field(JNI_STORAGE))?.ok()?;
    let has_name = |storage: &Address| {
        let name = memory.read_pointer(*storage).and_then(|name| memory.read_c_string(name));
        name.is_ok_and(|name| name == STORAGE_NAME)
    };
    // The zero-filled data starts in the last mapping of the file.
    let mut starts = memory.mappings.iter().map(|mapping| mapping.range.start);
    let start = starts.rfind(|start| library.contains(start))?;
    let data = memory.read_available(start, library.end.checked_sub(start)?);
    let words: Vec<_> = data.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    let indexes = (0..words.len()).filter(|&index| words[index] == jni_storage);
    let neighbors = indexes.flat_map(|index| {
        &words[index.saturating_sub(MAX_STORAGE_COUNT)..words.len().min(index + MAX_STORAGE_COUNT)]
    });
    neighbors.copied().find(has_name)
}

fn read_handles(heap: &Heap, storage: Address) -> Result<FxHashSet<Address>> {
    let (vm, mut addresses) = (heap.klasses.vm, FxHashSet::default());
    let array = vm.memory.read_pointer(storage + ACTIVE_ARRAY)?;
    let block_count = vm.memory.read_uint(array + BLOCK_COUNT, 8)?;
    for block in vm.read_pointers(array + FIRST_BLOCK, block_count)? {
        let mask = vm.memory.read_uint(block + 8 * HANDLES_PER_BLOCK, 8)?;
        let owner = vm.memory.read_pointer(block + 8 * HANDLES_PER_BLOCK + 8)?;
        check(owner == storage, "each block of the string table names its storage")?;
        for index in (0..HANDLES_PER_BLOCK).filter(|index| mask >> index & 1 != 0) {
            // The handle of a dead string may be dangling.
            let address = match heap.configuration.collector {
                Collector::Shenandoah => (heap.load(block + 8 * index, Compression::Off).ok())
                    .and_then(|string| Some(string?.address)),
                _ => heap.load_address(block + 8 * index, Compression::Off).ok(),
            };
            addresses.extend(address);
        }
    }
    Ok(addresses)
}
