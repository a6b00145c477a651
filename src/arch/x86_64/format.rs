//! Formats instructions as assembly text.

use super::decode::decode_machine_instruction;
use crate::arch::listing::{ListingFormatter, OPERAND_COLUMN, Syntax, TokenKind};
use crate::ir;
use crate::model::{Address, Segment};
use iced_x86::{
    Formatter, FormatterOutput, FormatterTextKind, GasFormatter, Instruction, IntelFormatter,
    MemorySize, Mnemonic, NumberKind, OpKind,
};

pub fn create_listing_formatter(syntax: Syntax) -> Box<dyn ListingFormatter> {
    let mut formatter = create_formatter(syntax);
    let options = formatter.options_mut();
    options.set_show_branch_size(false);
    options.set_signed_immediate_operands(true);
    options.set_space_after_operand_separator(true);
    options.set_first_operand_char_index(OPERAND_COLUMN);
    Box::new(formatter)
}

impl ListingFormatter for Box<dyn Formatter> {
    fn format_tokens(
        &mut self,
        code: &Segment,
        instruction: &ir::Instruction,
        on_token: &mut dyn FnMut(&str, TokenKind),
    ) {
        self.format(&decode_machine_instruction(code, instruction.pc), &mut TokenSink(on_token));
    }
}

struct TokenSink<OnToken>(OnToken);

impl<OnToken: FnMut(&str, TokenKind)> FormatterOutput for TokenSink<OnToken> {
    fn write(&mut self, text: &str, kind: FormatterTextKind) {
        let kind = match kind {
            FormatterTextKind::Mnemonic | FormatterTextKind::Prefix => TokenKind::Mnemonic,
            FormatterTextKind::Register => TokenKind::Register,
            FormatterTextKind::Number => TokenKind::Number,
            _ => TokenKind::Other,
        };
        self.0(text, kind);
    }

    fn write_number(
        &mut self,
        _: &Instruction,
        _: u32,
        _: Option<u32>,
        text: &str,
        value: u64,
        _: NumberKind,
        kind: FormatterTextKind,
    ) {
        match kind {
            FormatterTextKind::LabelAddress | FormatterTextKind::FunctionAddress => {
                self.0(text, TokenKind::Target(value));
            }
            _ => self.write(text, kind),
        }
    }
}

fn create_formatter(syntax: Syntax) -> Box<dyn Formatter> {
    let mut formatter: Box<dyn Formatter> = match syntax {
        Syntax::Intel => Box::new(IntelFormatter::new()),
        Syntax::Att => Box::new(GasFormatter::new()),
    };
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    formatter
}

/// The instruction at `pc` in the default syntax, for messages.
pub fn format_instruction(code: &Segment, pc: Address) -> String {
    let mut text = String::new();
    create_formatter(Syntax::default()).format(&decode_machine_instruction(code, pc), &mut text);
    text
}

/// The instruction at `pc` as input for LLVM's assembler. `label` replaces a direct target.
pub fn format_for_assembler(code: &Segment, pc: Address, label: &str) -> String {
    let (instruction, mut text) = (decode_machine_instruction(code, pc), String::new());
    let mut formatter = GasFormatter::new();
    formatter.options_mut().set_rip_relative_addresses(true);
    if instruction.mnemonic() == Mnemonic::Nop {
        text.push_str("nop");
    } else if instruction.op0_kind() == OpKind::NearBranch64 {
        formatter.format_mnemonic(&instruction, &mut text);
        text.extend([" ", label]);
    } else {
        formatter.format(&instruction, &mut text);
    }
    text
}

/// Formats `bytes`, the memory operand of the instruction at `pc`, by that operand's element type.
pub fn format_operand_value(code: &Segment, pc: Address, bytes: &[u8]) -> String {
    let element_type = decode_machine_instruction(code, pc).memory_size().element_type();
    let format_lane = |bytes: &[u8]| {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match element_type {
            MemorySize::Float32 => format!("{:?}f", f32::from_bits(bits as u32)),
            MemorySize::Float64 => format!("{:?}", f64::from_bits(bits)),
            _ => format!("{bits:#x}"),
        }
    };
    bytes.chunks(element_type.size().clamp(1, 8)).map(format_lane).collect::<Vec<_>>().join(", ")
}
