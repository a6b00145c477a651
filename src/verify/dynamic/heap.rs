//! The synthetic heap of the dynamic check. An object has a declared type where the input gives
//! one, and its referents are allocated when they are first loaded.

use super::declared_types::JavaValueType;
use crate::engine::Cpu;
use crate::model::Address;
use crate::verify::taint::ALIGNMENT_BITS;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The bytes that move with an object. A scalar at a higher offset is lost, which changes no type.
const OBJECT_SIZE: u64 = 1 << ALIGNMENT_BITS;

/// The identity of an object, which is independent of its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectId(u32);

/// What an execution knows of an object's class.
#[derive(Clone, Copy, Default)]
pub struct ObjectClass<'a> {
    pub declared: Option<JavaValueType<'a>>,
    /// Whether code has read its klass. A synthetic header can pass any class check, so the code may
    /// then treat it as an instance of an unrelated class.
    pub is_checked: bool,
}

pub struct SyntheticHeap<'a> {
    space: Range<Address>,
    top: Address,
    addresses: Vec<Address>,
    classes: Vec<ObjectClass<'a>>,
    /// The log of moves, each with the object's previous address.
    moves: Vec<(ObjectId, Address)>,
    /// The referent of each reference in memory, by holder and offset, or by absolute address.
    fields: FxHashMap<(Option<u32>, u64), ObjectId>,
}

impl<'a> SyntheticHeap<'a> {
    pub fn new(space: Range<Address>) -> SyntheticHeap<'a> {
        let (addresses, classes, moves, fields) = Default::default();
        SyntheticHeap { top: space.start, space, addresses, classes, moves, fields }
    }

    pub fn get_address(&self, object: ObjectId) -> Address {
        self.addresses[object.0 as usize]
    }

    pub fn get_class_mut(&mut self, object: ObjectId) -> &mut ObjectClass<'a> {
        &mut self.classes[object.0 as usize]
    }

    /// Sets the type of `object` to `declared`, unless it already has one.
    pub fn declare_type(&mut self, object: ObjectId, declared: Option<JavaValueType<'a>>) {
        let class = self.get_class_mut(object);
        class.declared = class.declared.or(declared);
    }

    pub fn allocate_object(&mut self) -> ObjectId {
        let address = self.allocate_address();
        self.addresses.push(address);
        self.classes.push(ObjectClass::default());
        ObjectId(self.addresses.len() as u32 - 1)
    }

    /// The object that the word at `address` refers to, allocated on the first access.
    pub fn get_referent(&mut self, holder: Option<ObjectId>, address: Address) -> ObjectId {
        let key = self.get_field_key(holder, address);
        self.fields.get(&key).copied().unwrap_or_else(|| {
            let object = self.allocate_object();
            self.fields.insert(key, object);
            object
        })
    }

    pub fn store_reference(
        &mut self,
        holder: Option<ObjectId>,
        address: Address,
        referent: Option<ObjectId>,
    ) {
        let key = self.get_field_key(holder, address);
        match referent {
            Some(referent) => self.fields.insert(key, referent),
            None => self.fields.remove(&key),
        };
    }

    /// Copies `object` to a new address, and returns the displacement.
    pub fn move_object(&mut self, cpu: &mut dyn Cpu, object: ObjectId) -> u64 {
        let (from, to) = (self.get_address(object), self.allocate_address());
        cpu.copy(from, to, OBJECT_SIZE).expect("the heap is mapped");
        self.addresses[object.0 as usize] = to;
        self.moves.push((object, from));
        to.wrapping_sub(from)
    }

    /// How many moves there have been.
    pub fn get_move_count(&self) -> usize {
        self.moves.len()
    }

    /// Undoes every move after the first `move_count`. The old copies are still intact.
    pub fn undo_moves(&mut self, move_count: usize) {
        for (object, address) in self.moves.drain(move_count..).rev() {
            self.addresses[object.0 as usize] = address;
        }
    }

    fn get_field_key(&self, holder: Option<ObjectId>, address: Address) -> (Option<u32>, u64) {
        let start = holder.map_or(0, |holder| self.get_address(holder));
        (holder.map(|holder| holder.0), address.wrapping_sub(start))
    }

    fn allocate_address(&mut self) -> Address {
        if self.space.end - self.top < 2 * OBJECT_SIZE {
            self.top = self.space.start;
        }
        self.top += OBJECT_SIZE;
        self.top
    }
}
