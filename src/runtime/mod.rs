//! The VM's runtime calls, as one table: what each takes, returns, preserves and does.
//!
//! Analyses read the contract and the emulated VM reads the [`Routine`], so the two cannot
//! disagree. JDK versions differ here only in how they spell a name.

mod aarch64;
mod intrinsics;
pub mod library;
mod names;
mod table;
mod x86_64;

pub use names::{Group, find_contract, lookup, parse_name};
pub use table::DEOPTIMIZING_PATCH;

use crate::model::{Abi, Architecture, Compiler, Gpr, Location};

/// The contract of one runtime call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RuntimeCall {
    /// The name, without the decoration that JDK versions add.
    pub name: &'static str,
    pub routine: Routine,
    pub inputs: &'static [Operand],
    pub result: Option<Operand>,
    pub preserves: Preserves,
    /// Whether the VM may move objects during the call, so that it needs an oop map.
    pub is_safepoint: bool,
    /// Whether control returns to the next instruction.
    pub returns: bool,
}

impl RuntimeCall {
    /// Whether a call, as opposed to a jump, must have an oop map. C2 jumps to `rethrow` with its frame
    /// popped, but calls it to find a handler in the frame.
    pub fn needs_map(&self, compiler: Compiler) -> bool {
        self.is_safepoint || compiler == Compiler::C2 && self.routine == Routine::Unwind
    }
}

/// An argument or result.
pub type Operand = (OperandLocation, OperandType);

/// Where an operand is, whatever the platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandLocation {
    /// The n-th integer register of the Java convention.
    Java(usize),
    /// The n-th integer argument of the C convention.
    C(usize),
    Stub(StubOperand),
    Vector(u8),
    /// Bytes above the stack pointer at the call.
    Stack(i32),
}

/// An operand of a generated stub. Each architecture has its own location for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StubOperand {
    /// The register of an integer or reference result, in which some stubs also take an argument.
    ResultRegister,
    ExceptionPc,
    /// The klass of an allocation.
    Klass,
    /// An array's length, or its number of dimensions.
    Length,
    /// The address of the lengths of a multidimensional array.
    Dimensions,
    Method,
    FirstThrowOperand,
    SecondThrowOperand,
    /// The operands of C1's subtype check. The result replaces the first.
    PushedSubklass,
    PushedSuperklass,
    /// The operands of C2's search of secondary supertypes.
    SupertypeArray,
    SearchedKlass,
    SearchResult,
}

impl OperandLocation {
    pub fn to_location(self, abi: Abi) -> Location {
        let native = abi.get_native_convention();
        match self {
            OperandLocation::Java(index) => {
                Location::Gpr(abi.get_java_convention().integer_registers[index])
            }
            OperandLocation::C(index) => match index.checked_sub(native.integer_registers.len()) {
                None => Location::Gpr(native.integer_registers[index]),
                Some(spilled) => Location::Stack(native.shadow_space + 8 * spilled as i32),
            },
            OperandLocation::Stub(operand) => match abi.get_architecture() {
                Architecture::X86_64 => x86_64::locate_operand(operand),
                Architecture::AArch64 => aarch64::locate_operand(operand),
            },
            OperandLocation::Vector(number) => (abi.get_registers().get_vector)(number),
            OperandLocation::Stack(offset) => Location::Stack(offset),
        }
    }
}

/// What an operand holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandType {
    /// A wide reference, or null.
    Reference,
    /// A pointer into an object, or into native memory where `Unsafe` or a direct buffer is used.
    Interior,
    /// A pointer that the collector does not move: a klass, the thread, a lock record, a card.
    Raw,
    /// An integer or floating-point number.
    Number,
}

/// Which registers a call preserves. The result's register is never one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preserves {
    /// All of them.
    All,
    /// The general-purpose ones.
    Integers,
    /// All but those that a search of secondary supertypes overwrites.
    AllButSearchTemporaries,
    /// What the Java convention keeps.
    Java,
    /// What the C convention keeps.
    C,
}

impl Preserves {
    /// Whether the call preserves `register`. The heap base, where there is one, is always preserved.
    pub fn is_preserved(self, register: Gpr, abi: Abi) -> bool {
        register == abi.get_registers().stack_pointer
            || match self {
                Preserves::All | Preserves::Integers => true,
                Preserves::AllButSearchTemporaries => !match abi.get_architecture() {
                    Architecture::X86_64 => x86_64::SEARCH_TEMPORARIES,
                    Architecture::AArch64 => aarch64::SEARCH_TEMPORARIES,
                }
                .contains(&register),
                Preserves::Java => abi.get_java_convention().callee_saved.contains(&register),
                Preserves::C => abi.get_native_convention().callee_saved.contains(&register),
            }
    }
}

/// What a runtime call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routine {
    /// Has no effect that a single thread on a heap that is never collected could see.
    Nothing,
    /// Enqueues its input for concurrent marking: the slow path of a SATB pre-barrier.
    SatbBarrier,
    /// Dirties the card of its input: the slow path of G1's post-barrier in C1's code.
    CardBarrier,
    /// The slow path of generational ZGC's store barrier. Takes the field's address.
    StoreBarrier,
    /// Returns its first input: a load barrier, when nothing has moved.
    Identity,
    /// Loads the reference at its last input: a ZGC load barrier.
    Reload,
    /// Takes a klass.
    NewInstance,
    /// Takes an array klass and a length.
    NewArray,
    /// Takes an array klass and one length per dimension.
    NewMultiArray,
    /// Takes an array klass, a rank and the address of the lengths.
    NewMultiArrayFromStack,
    /// Takes an array klass and an `int[]` of lengths.
    NewMultiArrayFromArray,
    MonitorEnter,
    MonitorExit,
    /// C1's check of secondary supertypes.
    SlowSubtypeCheck,
    /// C2's check of secondary supertypes.
    SecondarySupers,
    /// Takes a mirror and an object.
    IsInstanceOf,
    /// Throws a new exception of this class.
    Throw(&'static str),
    /// Looks for a handler in the current frame.
    HandleException,
    /// Passes an exception to the caller; the frame is already popped.
    Unwind,
    /// Leaves for the interpreter. The input, if any, encodes the reason.
    Deoptimize,
    /// Resolves an unpatched C1 site, which then runs again.
    Patch,
    /// The slow path of a poll at return.
    ReturnPoll,
    /// Copies elements of this many bytes; references have size zero.
    Copy(u8),
    /// Copies elements of whatever size the two arrays have.
    CopyElements,
    /// The same, where the count may be of words instead. The elements must then be words.
    CopyWordElements,
    /// Copies references, checking the type of each.
    CheckedCopy,
    /// `System.arraycopy` with no check done yet. Returns zero, or -1 to ask for the slow one.
    GenericCopy,
    /// `System.arraycopy`, which throws.
    SlowCopy,
    /// Fills elements of this many bytes.
    Fill(u8),
    /// Fills elements of whatever size the array has.
    FillElements,
    /// Copies an object's fields to another of its class.
    Clone,
    /// Replaces a floating-point value on the stack with Java's saturating conversion of it.
    Saturate {
        from_double: bool,
        to_long: bool,
    },
    Arithmetic(Arithmetic),
    /// Takes a flat array and an index, and buffers the element.
    LoadFlatElement,
    /// Takes a flat array, an index and a value object.
    StoreFlatElement,
    /// Java's `==` on two value objects.
    IsSubstitutable,
    /// Buffers the value object that a callee returned in registers.
    BufferResult,
    /// A value class's pack or unpack handler, which moves a result between buffer and registers.
    ResultHandler,
    /// Allocates a buffer for each scalarized argument, and returns an array of them. The collector
    /// finds the arguments by the method's signature, so the call's oop map is empty.
    BufferValueArguments {
        has_receiver: bool,
    },
    /// Returns the thread.
    CurrentThread,
    /// Computes something that only the VM's own code gives exactly.
    Opaque,
    /// Is never reached by correct code.
    Unreachable,
}

impl Routine {
    /// Whether compilers call it only when value classes are enabled.
    pub fn is_for_value_classes(self) -> bool {
        use Routine::*;
        matches!(
            self,
            LoadFlatElement
                | StoreFlatElement
                | IsSubstitutable
                | BufferResult
                | ResultHandler
                | BufferValueArguments { .. }
                | Throw("java.lang.IdentityException")
        )
    }
}

/// Arithmetic that compilers leave to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    LongMultiply,
    LongDivide,
    LongRemainder,
    FloatRemainder,
    DoubleRemainder,
}
