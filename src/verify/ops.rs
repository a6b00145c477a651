//! The IR with its operands resolved: stack slots are storage like registers, and each call is
//! expanded by its contract. The proof and the dynamic check both interpret these micro-ops.

use crate::ir::{ArithmeticKind, InstructionIndex};
use crate::model::{Architecture, Gpr, Location, MAX_GPR_COUNT};
use std::ops::Range;

oxc_index::define_index_type! {
    /// An index into [`LoweredMethod::sites`](super::lowered_method::LoweredMethod::sites).
    pub struct SiteIndex = u32;
}

oxc_index::define_index_type! {
    /// An index into [`LoweredMethod::ops`](super::lowered_method::LoweredMethod::ops).
    pub struct OpIndex = u32;
}

pub fn iter_op_indexes(
    range: Range<OpIndex>,
) -> impl DoubleEndedIterator<Item = OpIndex> + ExactSizeIterator {
    (range.start.raw()..range.end.raw()).map(OpIndex::from_raw)
}

/// A register, or a 4-byte stack slot. A 64-bit value is in the lower of its two slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Storage(u16);

impl Storage {
    /// An absent or constant operand, or a discarded result.
    pub const NONE: Storage = Storage(64);
    /// A temporary between two micro-ops of one instruction.
    pub const SCRATCH: Storage = Storage(65);
    /// The vector registers.
    pub const VECTORS: Range<usize> = MAX_GPR_COUNT..64;
    pub const FIRST_SLOT: usize = 66;

    pub const fn from_gpr(register: Gpr) -> Storage {
        Storage(register.index() as u16)
    }

    pub fn from_vector(number: u8) -> Storage {
        Storage::from_index(Storage::VECTORS.start + usize::from(number & 31))
    }

    pub fn from_index(index: usize) -> Storage {
        Storage(index as u16)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn is_none(self) -> bool {
        self == Storage::NONE
    }

    pub fn is_vector(self) -> bool {
        Storage::VECTORS.contains(&self.index())
    }

    /// Whether it is one of the registers that have a bit in `mask`.
    pub fn is_in_mask(self, mask: u64) -> bool {
        mask.unbounded_shr(self.0.into()) & 1 != 0
    }

    pub fn is_slot(self) -> bool {
        self.index() >= Storage::FIRST_SLOT
    }
}

/// Assigns a [`Storage`] index to each stack slot of one method.
#[derive(Clone, Copy, Debug)]
pub struct StorageLayout {
    /// The distance in bytes of the first slot below the return address.
    max_height: i32,
    architecture: Architecture,
    /// The number of allocated indexes, including those of registers.
    pub count: usize,
}

impl StorageLayout {
    /// The maximum size of a method's stack arguments.
    pub const MAX_ARGUMENT_BYTES: i32 = 256 * 8;
    /// The exclusive limit on the stack height, so that each slot's index fits a [`Storage`].
    pub const MAX_HEIGHT: i32 = 1 << 17;

    pub fn new(architecture: Architecture, max_height: i32) -> StorageLayout {
        StorageLayout {
            max_height,
            architecture,
            count: Storage::FIRST_SLOT + max_height as usize / 4 + 2,
        }
    }

    pub fn get_max_height(&self) -> i32 {
        self.max_height
    }

    /// The slot `offset` bytes above the return address, allocated if it is new.
    pub fn allocate_slot(&mut self, offset: i64) -> Option<Storage> {
        let storage = self.get_slot(offset)?;
        self.count = self.count.max(storage.index() + 2);
        Some(storage)
    }

    /// The storage of `location` while the stack pointer is `height` bytes below the return address.
    pub fn allocate_storage(&mut self, location: Location, height: i32) -> Option<Storage> {
        match location {
            Location::Stack(offset) => self.allocate_slot(i64::from(offset) - i64::from(height)),
            _ => self.find_storage(location, height),
        }
    }

    /// Like [`StorageLayout::allocate_storage`], but returns `None` for an unallocated slot.
    pub fn find_storage(&self, location: Location, height: i32) -> Option<Storage> {
        match location {
            Location::Gpr(register) => Some(Storage::from_gpr(register)),
            Location::Xmm(number) | Location::Simd(number) => Some(Storage::from_vector(number)),
            Location::Stack(offset) => {
                let storage = self.get_slot(i64::from(offset) - i64::from(height));
                storage.filter(|storage| storage.index() + 1 < self.count)
            }
        }
    }

    /// The inverse of [`StorageLayout::find_storage`].
    pub fn get_location(&self, storage: Storage, height: i32) -> Location {
        let registers = self.architecture.get_registers();
        match storage.index() {
            index if let Some(&register) = registers.gprs.get(index) => Location::Gpr(register),
            index @ ..Storage::FIRST_SLOT => (registers.get_vector)((index % MAX_GPR_COUNT) as u8),
            index => {
                Location::Stack((index - Storage::FIRST_SLOT) as i32 * 4 - self.max_height + height)
            }
        }
    }

    fn get_slot(&self, offset: i64) -> Option<Storage> {
        let is_in_range = (-i64::from(self.max_height)..=StorageLayout::MAX_ARGUMENT_BYTES.into())
            .contains(&offset);
        let slot = (offset + i64::from(self.max_height)) / 4;
        is_in_range.then(|| Storage::from_index(Storage::FIRST_SLOT + slot as usize))
    }
}

/// One step of an instruction: it reads `inputs` and writes `output`.
#[derive(Clone, Copy, Debug)]
pub struct MicroOp {
    pub opcode: Opcode,
    pub output: Storage,
    pub inputs: [Storage; 2],
    pub instruction_index: InstructionIndex,
}

impl MicroOp {
    /// The inputs other than [`Storage::NONE`].
    pub fn iter_inputs(&self) -> impl Iterator<Item = Storage> {
        self.inputs.into_iter().filter(|&storage| storage != Storage::NONE)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    /// Copies 64 bits.
    Copy,
    /// Copies the low 32 bits.
    Truncate,
    /// Saves or restores a register around a stub, whether or not the register is live.
    Save,
    /// A conditional move: yields one of the two inputs.
    Select,
    /// Defines a value that has no tracked input.
    Define(InitialType),
    /// Reads or writes memory outside the frame, at `inputs[0]` plus a multiple of `inputs[1]`.
    Access(MemoryAccess),
    /// Loads this many bytes from the address of the preceding [`Opcode::Access`].
    Load(u8),
    /// Adds the inputs and a constant in 64 bits, which preserves a pointer. The constant is `None`
    /// if it is not known.
    Add(Option<i32>),
    /// Changes the representation of a reference, but not its object.
    Recode(Recoding),
    /// Subtracts `inputs[1]` in 64 bits.
    Subtract,
    /// Shifts 64 bits, to the left if positive.
    Shift(i8),
    /// Applies a mask that has this bit width.
    Mask(u8),
    /// Any other arithmetic.
    Compute(ArithmeticKind),
    /// Uses its inputs, and has no output.
    Use(UseKind),
    /// The collector may run. Holds the index of the
    /// [`SafepointSite`](super::lowered_method::SafepointSite).
    Safepoint(SiteIndex),
    /// A call or return that may use registers, though the signature that says which is unknown.
    UnknownUse,
    /// A call leaves these registers undefined.
    Clobber(ClobberSet),
}

/// The type of a value at its definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InitialType {
    /// Zero, which is also null.
    Zero,
    /// An integer, a floating-point number, or a pointer that the collector does not move.
    Number,
    /// A pointer to a klass or other metadata.
    Metadata,
    /// The current `JavaThread`.
    Thread,
    /// The interpreter frame that an OSR method is entered with.
    OsrBuffer,
    Reference,
    NarrowReference,
    /// A large constant with no relocation, though a log may have omitted one.
    LargeConstant,
    /// Anything.
    Unknown,
    /// The upper half of the 64-bit value in the slot below.
    UpperHalf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryAccess {
    /// The displacement. That of an unpatched field access is unknown.
    pub offset: Option<i32>,
    /// The index is shifted left by this much.
    pub scale: u8,
    pub size: u8,
    pub is_write: bool,
    pub base: AddressBase,
}

/// The base of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressBase {
    /// `inputs[0]`, or no base.
    Register,
    /// The heap base, so `inputs[0]` is a compressed pointer.
    Heap,
    Thread,
}

/// A change of a reference's representation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recoding {
    AddHeapBase,
    SubtractHeapBase,
    /// Shifts it left to make room for generational ZGC's color.
    AddColor,
    SetColor,
    RemoveColor,
    /// Replaces the tagged klass of a scalarized result by null.
    ClearTag,
}

/// How a value is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UseKind {
    /// Compared with zero.
    NullTest,
    /// Compared with the other input, or with a constant that may be a pointer.
    Compare,
    /// Compared with a small constant, or otherwise treated as a number.
    Number,
    /// Compared with a pointer to a klass.
    Klass,
    /// Tested against a mask that has this bit width.
    Bits(u8),
    /// Written to memory outside the frame, in this many bytes.
    Store(u8),
    /// Passed to a callee.
    Argument(DeclaredType),
    /// Returned.
    Result(DeclaredType),
    /// Kept for deoptimization at the next safepoint.
    Scope(DeclaredType),
}

/// The type that a signature or the runtime call table declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeclaredType {
    Reference,
    Number,
    /// A pointer of some other kind.
    Other,
}

/// A bit set of [`Storage`] indexes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StorageSet(smallvec::SmallVec<u64, 4>);

impl StorageSet {
    pub fn new(layout: &StorageLayout) -> StorageSet {
        StorageSet(std::iter::repeat_n(0, layout.count.div_ceil(64)).collect())
    }

    pub fn contains(&self, storage: Storage) -> bool {
        self.0[storage.index() / 64] >> (storage.index() % 64) & 1 != 0
    }

    pub fn insert(&mut self, storage: Storage) {
        self.0[storage.index() / 64] |= 1 << (storage.index() % 64);
    }

    pub fn remove(&mut self, storage: Storage) {
        self.0[storage.index() / 64] &= !(1 << (storage.index() % 64));
    }

    /// Removes the registers that have a bit in `mask`.
    pub fn remove_registers(&mut self, mask: u64) {
        self.0[0] &= !mask;
    }

    /// Returns whether the set changed.
    pub fn extend(&mut self, other: &StorageSet) -> bool {
        let mut added = 0;
        for (word, other_word) in self.0.iter_mut().zip(&other.0) {
            added |= other_word & !*word;
            *word |= other_word;
        }
        added != 0
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = Storage> {
        let words = self.0.iter().enumerate();
        words.flat_map(|(word, &bits)| {
            iter_set_bits(bits).map(move |bit| Storage::from_index(word * 64 + bit))
        })
    }
}

/// The registers that a call destroys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClobberSet {
    /// One bit for each general-purpose register.
    pub gprs: u32,
    /// One bit for each vector register.
    pub vectors: u32,
}

impl ClobberSet {
    /// The set as a mask of [`Storage`] indexes.
    pub fn get_mask(self) -> u64 {
        u64::from(self.gprs) | u64::from(self.vectors) << Storage::VECTORS.start
    }
}

/// The positions of the bits that are set, lowest first.
pub fn iter_set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = bits.lowest_one().map(|position| position as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}
