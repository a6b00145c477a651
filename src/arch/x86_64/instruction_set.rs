//! The x86-64 implementation of the architecture interface.

use super::{decode, extensions, format, idioms, not_entrant};
use crate::arch::instruction_set::{Coloring, InstructionSet};
use crate::arch::listing::{ListingFormatter, Syntax};
use crate::ir::{Code, Instruction, InstructionIndex};
use crate::model::{Address, Method, Segment};

pub struct X86_64;

impl InstructionSet for X86_64 {
    fn decode_code(&self, segment: &Segment) -> Code {
        decode::decode_code(segment)
    }

    fn find_unsupported_extension(&self, segment: &Segment, code: &Code) -> Option<String> {
        extensions::find_unsupported_extension(segment, code)
    }

    fn repair_entry(&self, code: &mut Segment, entry: Address) -> bool {
        not_entrant::repair_not_entrant_entry(code, entry, None)
    }

    fn get_instruction_size(&self) -> Option<u64> {
        None
    }

    fn patches_unresolved_sites(&self) -> bool {
        true
    }

    fn create_formatter(&self, syntax: Syntax) -> Box<dyn ListingFormatter> {
        format::create_listing_formatter(syntax)
    }

    fn format_instruction(&self, code: &Segment, pc: Address) -> String {
        format::format_instruction(code, pc)
    }

    fn format_operand_value(&self, code: &Segment, pc: Address, bytes: &[u8]) -> String {
        format::format_operand_value(code, pc, bytes)
    }

    fn is_poll(&self, instruction: &Instruction) -> bool {
        idioms::is_poll(instruction)
    }

    fn is_return_poll(&self, code: &Code, index: InstructionIndex) -> bool {
        idioms::is_return_poll(code, index)
    }

    fn is_null_check(&self, code: &Code, index: InstructionIndex) -> bool {
        idioms::is_null_check(code, index)
    }

    fn is_throw_start(&self, instruction: &Instruction) -> bool {
        idioms::is_throw_start(instruction)
    }

    fn is_call_placeholder(&self, instruction: &Instruction) -> bool {
        idioms::is_call_placeholder(instruction)
    }

    fn find_target_load(
        &self,
        code: &Code,
        index: InstructionIndex,
    ) -> Option<(Address, InstructionIndex)> {
        idioms::find_target_load(code, index)
    }

    fn list_computed_targets(&self, _: &Code, _: InstructionIndex) -> Vec<Address> {
        Vec::new()
    }

    fn starts_static_stub(&self, instruction: &Instruction) -> bool {
        idioms::starts_static_stub(instruction)
    }

    fn saves_frame_pointer(&self, instruction: &Instruction) -> bool {
        idioms::saves_frame_pointer(instruction)
    }

    fn pops_frame(&self, instruction: &Instruction) -> bool {
        idioms::pops_frame(instruction)
    }

    fn find_c1_osr_entry(&self, main_code: &[Instruction]) -> Option<Address> {
        idioms::find_c1_osr_entry(main_code)
    }

    fn find_exception_handler(&self, stub_code: &[Instruction]) -> Option<Address> {
        idioms::skip_static_stubs(stub_code)
    }

    fn match_coloring(&self, method: &Method, instructions: &[Instruction]) -> Option<Coloring> {
        idioms::match_coloring(method, instructions)
    }

    fn is_color_operation(&self, code: &Code, index: InstructionIndex) -> bool {
        idioms::is_color_operation(code, index)
    }
}
