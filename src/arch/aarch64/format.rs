//! Formats instructions as assembly text.

use super::lift::{decode_word, is_trap, sve};
use crate::arch::listing::{ListingFormatter, OPERAND_COLUMN, TokenKind};
use crate::ir::{ControlFlow, Instruction};
use crate::model::{Address, Segment};
use disarm64_defn::{InsnOperandClass, InsnOperandKind, defn::InsnOperand};
use yaxpeax_arm::armv8::a64::{Opcode, Operand, SIMDSizeCode};

pub struct Formatter;

fn read_word(code: &Segment, pc: Address) -> u32 {
    code.get(pc, 4).and_then(|bytes| bytes.try_into().ok()).map_or(0, u32::from_le_bytes)
}

fn format_data(word: u32) -> String {
    format!(".word {word:#010x}")
}

/// The decoder gives neither element sizes nor the values of immediates, so `…` stands for those.
fn format_sve(word: u32) -> Option<String> {
    let definition = sve::decode_definition(word)?;
    let format_operand = |operand: &InsnOperand| {
        let number = sve::get_register_number(operand, word);
        match (operand.class, operand.kind) {
            (_, InsnOperandKind::Rd_SP | InsnOperandKind::Rn_SP | InsnOperandKind::SVE_Rn_SP) => {
                format_base(number)
            }
            (InsnOperandClass::INT_REG, _) if number == 31 => "xzr".to_owned(),
            (InsnOperandClass::INT_REG, _) => format_base(number),
            (InsnOperandClass::PRED_REG, _) => format!("p{number}"),
            (InsnOperandClass::SVE_REG | InsnOperandClass::SVE_REGLIST, _) => format!("z{number}"),
            (
                InsnOperandClass::SIMD_REG | InsnOperandClass::FP_REG | InsnOperandClass::SISD_REG,
                _,
            ) => format!("v{number}"),
            (InsnOperandClass::ADDRESS, _) => format!("[{}, …]", format_base(word >> 5 & 31)),
            _ => "…".to_owned(),
        }
    };
    let operands: Vec<_> = definition.operands.iter().map(format_operand).collect();
    Some(format!("{} {}", definition.mnemonic, operands.join(", ")))
}

fn format_base(number: u32) -> String {
    if number == 31 { "sp".to_owned() } else { format!("x{number}") }
}

/// The text of the instruction at `pc`, and the address that it refers to relative to the pc.
fn format_with_target(code: &Segment, pc: Address) -> (String, Option<Address>) {
    let word = read_word(code, pc);
    let Some(instruction) = decode_word(word) else {
        return (format_sve(word).unwrap_or_else(|| format_data(word)), None);
    };
    let base = if instruction.opcode == Opcode::ADRP { pc & !0xfff } else { pc };
    let target = instruction.operands.iter().find_map(|operand| match *operand {
        Operand::PCOffset(offset) => Some(base.wrapping_add_signed(offset)),
        _ => None,
    });
    // The decoder prints such an operand last, as `$+offset`.
    let mut text = instruction.to_string();
    text.truncate(text.find('$').unwrap_or(text.len()));
    (text, target)
}

pub fn format_instruction(code: &Segment, pc: Address) -> String {
    let (text, target) = format_with_target(code, pc);
    target.map_or_else(|| text.clone(), |target| format!("{text}{target:#x}"))
}

/// C2 loads a `float` or `double` into a scalar register, whereas other constants are bit patterns.
pub fn format_operand_value(code: &Segment, pc: Address, bytes: &[u8]) -> String {
    let destination = decode_word(read_word(code, pc)).map(|instruction| instruction.operands[0]);
    let format_lane = |bytes: &[u8]| {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match destination {
            Some(Operand::SIMDRegister(SIMDSizeCode::S, _)) => {
                format!("{:?}f", f32::from_bits(bits as u32))
            }
            Some(Operand::SIMDRegister(SIMDSizeCode::D, _)) => {
                format!("{:?}", f64::from_bits(bits))
            }
            _ => format!("{bits:#x}"),
        }
    };
    bytes.chunks(8).map(format_lane).collect::<Vec<_>>().join(", ")
}

impl ListingFormatter for Formatter {
    fn format_tokens(
        &mut self,
        code: &Segment,
        instruction: &Instruction,
        on_token: &mut dyn FnMut(&str, TokenKind),
    ) {
        let word = read_word(code, instruction.pc);
        let (text, target) = match instruction.flow == ControlFlow::Halt && !is_trap(word) {
            true => (format_data(word), None),
            false => format_with_target(code, instruction.pc),
        };
        let Some((mnemonic, operands)) = text.split_once(' ') else {
            return on_token(&text, TokenKind::Mnemonic);
        };
        on_token(mnemonic, TokenKind::Mnemonic);
        let padding = (OPERAND_COLUMN as usize).saturating_sub(mnemonic.len()).max(1);
        on_token(&" ".repeat(padding), TokenKind::Other);
        let is_separator = |byte: &u8| b" ,[]{}!".contains(byte);
        let tokens =
            operands.as_bytes().chunk_by(|left, right| is_separator(left) == is_separator(right));
        for token in tokens.filter_map(|bytes| str::from_utf8(bytes).ok()) {
            on_token(token, classify_token(token));
        }
        if let Some(target) = target {
            on_token(&format!("{target:#x}"), TokenKind::Target(target));
        }
    }
}

fn classify_token(token: &str) -> TokenKind {
    match token.as_bytes() {
        [b'#' | b'0'..=b'9', ..] => TokenKind::Number,
        [b'a'..=b'z', b'0'..=b'9', ..] | b"sp" | b"wsp" | b"xzr" | b"wzr" => TokenKind::Register,
        _ => TokenKind::Other,
    }
}
