//! Infers the VM's constants from a method's code: thread offsets, compression, the card table.
//!
//! An abstract interpreter (`interpreter`) tracks the origin of each value along the control flow,
//! and each use of a value yields constraints (`observations`). It covers only some paths, so it
//! may miss a property, but it never assumes one. Nothing here depends on the JDK release.

mod address_mode;
mod interpreter;
mod observations;
mod state;
mod transfer;
mod value;

pub use value::{AbstractValue, ConstantKind, LoadedValue};

use super::{calls::CallSite, layout_constraints::LayoutConstraints};
use crate::ir::Code;
use crate::model::{Address, Method};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

/// The properties of the VM that one method's code implies.
#[derive(Clone, Debug, Default)]
pub struct InferredVmInfo {
    pub constraints: LayoutConstraints,
    /// The purpose of each recognized thread field, by offset.
    pub thread_fields: BTreeMap<u32, ThreadField>,
    /// Instructions that read a thread field of unknown purpose, and its offset.
    pub unknown_thread_reads: BTreeMap<Address, u32>,
    /// The comparisons with which entry barriers start.
    pub entry_guards: BTreeSet<Address>,
    /// The narrow klasses in compact headers that the code stores as plain numbers.
    pub header_klasses: BTreeSet<u64>,
    pub card_table: Option<CardTable>,
    /// The uses of each loaded value, by the load's pc.
    pub load_uses: FxHashMap<Address, LoadUses>,
    /// Accesses to addresses that are constants in the code, by pc.
    pub fixed_accesses: BTreeMap<Address, FixedAccess>,
    /// Accesses to fields of the parameters, by pc.
    pub parameter_fields: BTreeMap<Address, ParameterField>,
    /// The first C arguments at each call that has no name, by pc.
    pub leaf_arguments: FxHashMap<Address, [AbstractValue; 4]>,
}

impl InferredVmInfo {
    pub fn infer(method: &Method, code: &Code, calls: &[CallSite]) -> InferredVmInfo {
        interpreter::interpret_method(method, code, calls)
    }
}

/// The thread fields that the emulated VM cannot leave zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadField {
    TlabTop,
    TlabEnd,
    /// An address that the stack pointer is compared with: the poll word, or the reserved stack limit.
    StackLimit,
    /// The address that a loop's poll reads.
    PollPage,
    /// The field from which a C1 handler loads its exception.
    Exception,
    /// The offset of the lock stack's first free slot, and its value when nothing is locked.
    LockStackTop {
        empty: u32,
    },
}

/// The byte at `base + (address >> shift)` describes `address`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CardTable {
    pub base: Address,
    pub shift: u8,
    /// The value that lets G1 skip the rest of its barrier.
    pub young_card_value: u8,
}

impl CardTable {
    /// The base-2 logarithms of the card sizes that the VM accepts.
    pub const SHIFTS: RangeInclusive<u8> = 7..=10;
}

/// The uses of a loaded value. They identify which field of a klass the load reads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LoadUses {
    /// The constant klasses that it is compared with, compressed or not.
    pub compared_klasses: Vec<u64>,
    /// It is compared with another register.
    pub is_compared: bool,
    /// It is compared by order or sign-extended, so it is a number.
    pub is_numeric: bool,
    /// It is decoded, returned or listed as a reference.
    pub is_reference: bool,
    /// It is an index in an address.
    pub is_index: bool,
    /// It is stored as an object's first word.
    pub is_stored_as_header: bool,
    /// Its bits are counted.
    pub is_bitmap: bool,
    /// It is modified and stored back to the same address.
    pub is_counter: bool,
    /// The pcs of the accesses that use it as their base.
    pub dereference_pcs: Vec<Address>,
}

/// An access to a field of a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParameterField {
    /// Its index, counting the receiver.
    pub parameter: u8,
    pub offset: i64,
    pub size: u64,
}

/// An access to a constant address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FixedAccess {
    /// The constant in the code.
    pub base: Address,
    pub origin: ConstantKind,
    pub offset: i64,
    pub size: u64,
    pub is_read: bool,
}
