//! Walks the code cache, and finds the sections of what is in it.

use super::vm::Vm;
use crate::capture::error::{CaptureError, Result};
use crate::model::Address;
use std::ops::Range;

/// A block of the code cache: a compiled method, a stub or a buffer of stubs.
pub struct Blob {
    pub address: Address,
    /// `nmethod`, `native nmethod`, or what the stub is called.
    pub name: String,
    /// Where the constants start. They end at the code.
    pub content: Address,
    pub code: Range<Address>,
}

impl Blob {
    pub fn is_method(&self) -> bool {
        self.name == "nmethod" || self.is_native_wrapper()
    }

    pub fn is_native_wrapper(&self) -> bool {
        self.name == "native nmethod"
    }

    pub fn read(vm: &Vm, address: Address) -> Result<Blob> {
        let start = |section| get_section_start(vm, address, section);
        let name = vm.memory.read_c_string(vm.read_field(address, "CodeBlob::_name")?)?;
        let (content, code) = (start("CodeBlob::_content")?, start("CodeBlob::_code")?);
        let end = address + vm.read_field(address, "CodeBlob::_data_offset")?;
        if ![address, content, code, end, address + vm.read_field(address, "CodeBlob::_size")?]
            .is_sorted()
        {
            return Err(CaptureError::Malformed("code cache"));
        }
        Ok(Blob { address, name, content, code: code..end })
    }
}

/// Where a section such as `CodeBlob::_code` starts. Releases keep a pointer or an offset.
pub fn get_section_start(vm: &Vm, blob: Address, section: &str) -> Result<Address> {
    let pointer = format!("{section}_begin");
    if vm.has_field(&pointer) {
        return vm.read_field(blob, &pointer);
    }
    Ok(blob + vm.read_field(blob, &format!("{section}_offset"))?)
}

struct CodeHeap {
    memory: Range<Address>,
    /// The base-2 logarithm of a segment's size.
    shift: u64,
    /// One byte for each segment: how many segments to go back toward the start of its block.
    segment_map: Address,
}

impl CodeHeap {
    fn read(vm: &Vm, heap: Address) -> Result<CodeHeap> {
        let read_bound = |space, bound| vm.read_field(vm.get_field_address(heap, space)?, bound);
        Ok(CodeHeap {
            memory: read_bound("CodeHeap::_memory", "VirtualSpace::_low")?
                ..read_bound("CodeHeap::_memory", "VirtualSpace::_high")?,
            shift: vm.read_field(heap, "CodeHeap::_log2_segment_size")?.min(16),
            segment_map: read_bound("CodeHeap::_segmap", "VirtualSpace::_low")?,
        })
    }
}

/// The blob whose code covers `pc`.
pub fn find_blob(vm: &Vm, pc: Address) -> Result<Option<Blob>> {
    for heap in list_heaps(vm)? {
        let CodeHeap { memory, shift, segment_map } = CodeHeap::read(vm, heap)?;
        if !memory.contains(&pc) {
            continue;
        }
        let mut segment = (pc - memory.start) >> shift;
        loop {
            match vm.memory.read_uint(segment_map + segment, 1)? {
                0 => break,
                distance @ ..0xff if distance <= segment => segment -= distance,
                _ => return Ok(None),
            }
        }
        let block = memory.start + (segment << shift);
        if vm.read_field(block, "HeapBlock::Header::_used")? != 0 {
            let blob = Blob::read(vm, block + vm.get_type_size("HeapBlock")?)?;
            return Ok(blob.code.contains(&pc).then_some(blob));
        }
    }
    Ok(None)
}

/// Every blob, sorted by address. One that is just being built is left out.
pub fn list_blobs(vm: &Vm) -> Result<Vec<Blob>> {
    let header_size = vm.get_type_size("HeapBlock")?;
    let mut blobs = Vec::new();
    for heap in list_heaps(vm)? {
        let CodeHeap { memory: Range { start: low, end: high }, shift, segment_map } =
            CodeHeap::read(vm, heap)?;
        let mut block = low;
        while block < high {
            // The map has zero for a block's first segment, and 0xff for unused ones.
            if vm.memory.read_uint(segment_map + ((block - low) >> shift), 1)? != 0 {
                block += 1 << shift;
                continue;
            }
            if vm.read_field(block, "HeapBlock::Header::_used")? != 0 {
                blobs.extend(Blob::read(vm, block + header_size));
            }
            block += vm.read_field(block, "HeapBlock::Header::_length")?.clamp(1, u32::MAX.into())
                << shift;
        }
    }
    blobs.sort_by_key(|blob| blob.address);
    Ok(blobs)
}

fn list_heaps(vm: &Vm) -> Result<Vec<Address>> {
    if vm.has_field("CodeCache::_heap") {
        return Ok(vec![vm.read_static_field("CodeCache::_heap")?]);
    }
    let list = vm.read_static_field("CodeCache::_heaps")?;
    vm.read_pointers(
        vm.read_field(list, "GrowableArray<int>::_data")?,
        vm.read_field(list, "GrowableArrayBase::_len")?,
    )
}
