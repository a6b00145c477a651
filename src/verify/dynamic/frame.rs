//! The executing frame: concrete bits in the engine, and a shadow type for each register and slot.

use super::heap::{ObjectId, SyntheticHeap};
use crate::engine::Cpu;
use crate::model::{Address, Gpr, Location};
use crate::verify::ops::{SiteIndex, Storage, StorageLayout};
use crate::verify::taint::Taint;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shadow {
    /// Null, or a synthetic value of unknown type.
    Unknown,
    Number,
    /// Never written, or clobbered by a call.
    Undefined,
    /// Read from outside an array.
    OutOfBounds,
    /// A value that depends on an object's address.
    HeapPointer(HeapPointer),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeapPointer {
    pub object: ObjectId,
    pub taint: Taint,
    /// Whether it was copied since the last safepoint, and has not been read.
    pub is_unread_copy: bool,
    /// The index of the [`StaleOop`] that made it stale.
    pub stale_index: Option<u32>,
}

/// A location that an oop map omitted, and that still holds an object's old address.
#[derive(Clone, Copy, Debug)]
pub struct StaleOop {
    pub site: SiteIndex,
    pub storage: Storage,
    pub old_address: Address,
    pub new_address: Address,
    /// Whether it pointed into the object rather than at its start.
    pub is_interior: bool,
}

impl Shadow {
    pub fn from_object(object: ObjectId) -> Shadow {
        Shadow::HeapPointer(HeapPointer {
            object,
            taint: Taint::POINTER,
            is_unread_copy: false,
            stale_index: None,
        })
    }

    pub fn as_heap_pointer(self) -> Option<HeapPointer> {
        if let Shadow::HeapPointer(pointer) = self { Some(pointer) } else { None }
    }

    /// The object that it points to or into.
    pub fn get_object(self) -> Option<ObjectId> {
        self.as_heap_pointer()
            .filter(|pointer| pointer.taint.is_pointer)
            .map(|pointer| pointer.object)
    }
}

pub struct ShadowFrame {
    pub shadows: Vec<Shadow>,
    storage_layout: StorageLayout,
    /// The address of the slot that holds the return address.
    return_address_slot: Address,
}

/// The state from which an execution can resume.
#[derive(Default)]
pub struct Checkpoint {
    gprs: [u64; 16],
    flags: u64,
    vectors: Vec<(Storage, u64)>,
    stack: Vec<u8>,
    shadows: Vec<Shadow>,
    move_count: usize,
}

impl ShadowFrame {
    pub fn new(storage_layout: StorageLayout, return_address_slot: Address) -> ShadowFrame {
        ShadowFrame {
            shadows: vec![Shadow::Undefined; storage_layout.count],
            storage_layout,
            return_address_slot,
        }
    }

    pub fn get_shadow(&self, storage: Storage) -> Shadow {
        if storage == Storage::NONE { Shadow::Unknown } else { self.shadows[storage.index()] }
    }

    /// The low `size` bytes of `storage`.
    pub fn read_bits(&self, cpu: &dyn Cpu, storage: Storage, size: u64) -> u64 {
        let bits = match self.storage_layout.get_location(storage, 0) {
            Location::Gpr(register) => cpu.get_gpr(register),
            Location::Xmm(number) | Location::Simd(number) => cpu.get_vector(number)[0],
            Location::Stack(offset) => cpu.load(self.get_slot_address(offset), size).unwrap_or(0),
        };
        bits & u64::MAX >> (64 - 8 * size)
    }

    pub fn write_bits(&self, cpu: &mut dyn Cpu, storage: Storage, size: u64, bits: u64) {
        match self.storage_layout.get_location(storage, 0) {
            _ if storage == Storage::NONE || storage == Storage::SCRATCH => {}
            Location::Gpr(register) => cpu.set_gpr(register, bits),
            Location::Xmm(number) | Location::Simd(number) => {
                cpu.set_vector(number, [bits, 0, 0, 0, 0, 0, 0, 0])
            }
            Location::Stack(offset) => {
                cpu.store(self.get_slot_address(offset), size, bits).expect("the stack is mapped")
            }
        }
    }

    /// Fills `checkpoint`, whose buffers are reused.
    pub fn save_checkpoint(
        &self,
        cpu: &dyn Cpu,
        heap: &SyntheticHeap,
        checkpoint: &mut Checkpoint,
    ) {
        (checkpoint.gprs, checkpoint.flags) =
            (Gpr::ALL.map(|register| cpu.get_gpr(register)), cpu.get_flags());
        checkpoint.move_count = heap.get_move_count();
        checkpoint.shadows.clone_from(&self.shadows);
        let vectors = Storage::VECTORS
            .map(Storage::from_index)
            .filter(|&storage| self.get_shadow(storage).as_heap_pointer().is_some());
        checkpoint.vectors.clear();
        checkpoint
            .vectors
            .extend(vectors.map(|storage| (storage, self.read_bits(cpu, storage, 8))));
        checkpoint.stack.resize(4 * (self.storage_layout.count - Storage::FIRST_SLOT), 0);
        cpu.read(self.get_lowest_address(), &mut checkpoint.stack).expect("the stack is mapped");
    }

    pub fn restore_checkpoint(
        &mut self,
        cpu: &mut dyn Cpu,
        heap: &mut SyntheticHeap,
        checkpoint: &Checkpoint,
    ) {
        Gpr::ALL
            .into_iter()
            .zip(checkpoint.gprs)
            .for_each(|(register, bits)| cpu.set_gpr(register, bits));
        cpu.set_flags(checkpoint.flags);
        heap.undo_moves(checkpoint.move_count);
        self.shadows.clone_from(&checkpoint.shadows);
        checkpoint
            .vectors
            .iter()
            .for_each(|&(storage, bits)| self.write_bits(cpu, storage, 8, bits));
        cpu.write(self.get_lowest_address(), &checkpoint.stack).expect("the stack is mapped");
    }

    fn get_slot_address(&self, offset: i32) -> Address {
        self.return_address_slot.wrapping_add_signed(offset.into())
    }

    fn get_lowest_address(&self) -> Address {
        self.get_slot_address(-self.storage_layout.get_max_height())
    }
}
