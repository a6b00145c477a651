//! The interface that each architecture implements for the readers and analyses.

use super::listing::{ListingFormatter, Syntax};
use crate::ir::{Code, Instruction, InstructionIndex};
use crate::model::{Address, Method, Segment};

/// What one barrier of generational ZGC reveals of the current coloring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coloring {
    pub shift: u8,
    /// The store-good color, if the barrier is that of a store.
    pub color: Option<u16>,
}

/// Decoding, formatting, and the sequences that HotSpot emits on every architecture.
pub trait InstructionSet: Sync {
    /// Decodes and lifts all of `segment`.
    fn decode_code(&self, segment: &Segment) -> Code;

    /// The reason that `code` cannot be decoded, if it uses an extension that the decoder lacks.
    fn find_unsupported_extension(&self, segment: &Segment, code: &Code) -> Option<String>;

    /// Undoes the jump that makes the method at `entry` not entrant. Returns whether the code is
    /// intact now.
    fn repair_entry(&self, code: &mut Segment, entry: Address) -> bool;

    /// The size of each instruction, if they all have the same.
    fn get_instruction_size(&self) -> Option<u64>;

    /// Whether the VM patches C1's unresolved sites. If not, it deoptimizes there.
    fn patches_unresolved_sites(&self) -> bool;

    fn create_formatter(&self, syntax: Syntax) -> Box<dyn ListingFormatter>;

    /// The instruction at `pc` in the default syntax, for messages.
    fn format_instruction(&self, code: &Segment, pc: Address) -> String;

    /// Formats `bytes`, the memory operand of the instruction at `pc`, by its element type.
    fn format_operand_value(&self, code: &Segment, pc: Address, bytes: &[u8]) -> String;

    /// Whether `instruction` reads the polling page.
    fn is_poll(&self, instruction: &Instruction) -> bool;

    /// Whether the poll at a return starts at `index`.
    fn is_return_poll(&self, code: &Code, index: InstructionIndex) -> bool;

    /// Whether the instruction at `index` reads an object only in order to fault on null.
    fn is_null_check(&self, code: &Code, index: InstructionIndex) -> bool;

    /// Whether `instruction` starts C1's `athrow`, which passes its own address as the throwing pc.
    fn is_throw_start(&self, instruction: &Instruction) -> bool;

    /// Whether `instruction` is the no-op that C2 emits for `ensureMaterializedForStackWalk`, which
    /// keeps the call's oop map.
    fn is_call_placeholder(&self, instruction: &Instruction) -> bool;

    /// The constant target of the indirect call or jump at `index`, and the index of its load.
    fn find_target_load(
        &self,
        code: &Code,
        index: InstructionIndex,
    ) -> Option<(Address, InstructionIndex)>;

    /// The pcs at which control continues after the jump at `index`, if the code computes them.
    fn list_computed_targets(&self, code: &Code, index: InstructionIndex) -> Vec<Address>;

    /// Whether `instruction` starts the stub that leads a direct call to the interpreter.
    fn starts_static_stub(&self, instruction: &Instruction) -> bool;

    /// Whether `instruction` is the part of a prologue that saves the frame pointer.
    fn saves_frame_pointer(&self, instruction: &Instruction) -> bool;

    /// Whether `instruction` starts an epilogue.
    fn pops_frame(&self, instruction: &Instruction) -> bool;

    /// C1's OSR entry, which is the last prologue in `main_code`.
    fn find_c1_osr_entry(&self, main_code: &[Instruction]) -> Option<Address>;

    /// The start of the exception handler in `stub_code`, for a log that has no label for it.
    fn find_exception_handler(&self, stub_code: &[Instruction]) -> Option<Address>;

    /// Matches the barrier of generational ZGC that starts `instructions`.
    fn match_coloring(&self, method: &Method, instructions: &[Instruction]) -> Option<Coloring>;

    /// Whether the instruction at `index` may add or remove a color, if the VM colors its pointers.
    fn is_color_operation(&self, code: &Code, index: InstructionIndex) -> bool;
}
