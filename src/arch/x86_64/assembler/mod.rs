//! Assembles a line of disassembly back into its original bytes.
//!
//! A listing gives each instruction's length, as the distance to the next address. The mnemonic
//! selects iced's forms ([`mnemonics`]), the operands are bound to each form ([`bind`]), and the
//! result is the encoding of that length which decodes to the same instruction ([`encode`]).
//!
//! The result is always equivalent to the text. If two encodings of one length are equivalent, it
//! may not be the original one.

mod bind;
mod encode;
mod form;
mod mnemonics;
mod resynchronize;
mod syntax;

pub use encode::Encoding;
pub use mnemonics::find_extension;
pub use resynchronize::Resynchronizer;

use encode::{EncoderState, FormEncoder};
use iced_x86::Mnemonic;
use mnemonics::Spelling;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use syntax::{Operand, Statement, Syntax};

/// The maximum length of an instruction's text.
const MAX_TEXT_LENGTH: usize = 200;
/// The maximum length of an instruction in bytes.
pub const MAX_INSTRUCTION_LENGTH: u64 = 15;
/// The encoding of `hlt`, with which HotSpot pads code.
pub const HALT_BYTE: u8 = 0xf4;
/// What binutils prints for bytes that are not an instruction.
pub const INVALID_TEXT: &str = "(bad)";
/// The mnemonics that are also an even number of hexadecimal digits.
pub const HEX_MNEMONICS: [&str; 4] = ["adcb", "addb", "decb", "fadd"];
/// The opcodes that binutils prints as `(bad)`: those invalid in 64-bit mode, and groups with gaps.
const INVALID_OPCODES: &[u8] = b"\x06\x07\x0e\x16\x17\x1e\x1f\x27\x2f\x37\x3f\x60\x61\x62\x82\x8d\
    \x8f\x9a\xc4\xc5\xc6\xc7\xce\xd4\xd5\xd6\xea\xfe\xff";
/// The number of encodings that each thread caches.
const MAX_CACHE_SIZE: usize = 1 << 15;

/// The reason that a line cannot be assembled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AssembleError {
    /// The text is not an x86-64 instruction.
    #[error("is not an x86-64 instruction")]
    Unknown,
    /// The instruction has no encoding of the required length.
    #[error("does not reach the next address, so lines are missing after it")]
    Length,
    /// The text does not determine the operand size.
    #[error("has several possible encodings")]
    Ambiguous,
}

#[derive(Default)]
struct Assembler {
    state: EncoderState,
    cache: FxHashMap<Box<str>, Encoding>,
}

thread_local!(static ASSEMBLER: RefCell<Assembler> = RefCell::default());

/// Assembles `text`, in AT&T or Intel syntax, into `length` bytes at `address`.
pub fn assemble(text: &str, address: u64, length: usize) -> Result<Encoding, AssembleError> {
    ASSEMBLER.with_borrow_mut(|Assembler { state, cache }| {
        if let Some(bytes) = cache.get(text).filter(|bytes| bytes.len() == length) {
            return Ok(bytes.clone());
        }
        let bytes = find_encodings(text, address, length, false, state)?.swap_remove(0);
        if !is_relative(&bytes) {
            if cache.len() == MAX_CACHE_SIZE {
                cache.clear();
            }
            cache.insert(text.into(), bytes.clone());
        }
        Ok(bytes)
    })
}

/// Whether `text` is an instruction of some length.
pub fn is_instruction(text: &str) -> bool {
    // A branch is encodable only near its target, and no encoding has length zero.
    let text = syntax::strip_annotation(text);
    let target = text.rsplit_once("0x").and_then(|it| u64::from_str_radix(it.1.trim(), 16).ok());
    assemble(text, target.unwrap_or(0), 0) == Err(AssembleError::Length)
}

/// Returns every encoding of `text` with this `length`, including those that no assembler emits.
pub fn enumerate_encodings(text: &str, address: u64, length: usize) -> Vec<Encoding> {
    const IGNORED_PREFIX: u8 = 0x3e;
    if let Some(prefixes) = text.strip_suffix(INVALID_TEXT) {
        return enumerate_invalid_encodings(prefixes, address, length);
    }
    let find_with_length = |length| {
        ASSEMBLER
            .with_borrow_mut(|it| find_encodings(text, address, length, true, &mut it.state))
            .unwrap_or_default()
    };
    let mut plain = find_with_length(length);
    // Capstone and LLVM, which print a tab after the mnemonic, omit ignored prefixes.
    if text.contains('\t') {
        let shorter = find_with_length(length.saturating_sub(1));
        plain.extend(shorter.iter().map(|rest| [&[IGNORED_PREFIX], &rest[..]].concat().into()));
    }
    let mut all_encodings: Vec<_> =
        plain.iter().flat_map(encode::enumerate_equivalent_encodings).collect();
    all_encodings.sort_unstable();
    all_encodings.dedup();
    all_encodings
}

/// Returns the encodings of the text `prefixes` followed by an invalid opcode.
fn enumerate_invalid_encodings(prefixes: &str, address: u64, length: usize) -> Vec<Encoding> {
    let prefixes = match prefixes {
        "" if length == 1 => Ok(Encoding::new()),
        _ => assemble(prefixes, address, length.saturating_sub(1)),
    };
    let Ok(prefixes) = prefixes else { return Vec::new() };
    let append_opcode = |&opcode: &u8| prefixes.iter().copied().chain([opcode]).collect();
    INVALID_OPCODES.iter().map(append_opcode).collect()
}

fn is_relative(bytes: &[u8]) -> bool {
    let instruction = iced_x86::Decoder::new(64, bytes, 0).decode();
    instruction.is_ip_rel_memory_operand()
        || instruction.op0_kind() == iced_x86::OpKind::NearBranch64
}

/// Returns at least one encoding, the most likely first.
fn find_encodings(
    text: &str,
    address: u64,
    length: usize,
    is_exhaustive: bool,
    state: &mut EncoderState,
) -> Result<Vec<Encoding>, AssembleError> {
    let text = syntax::strip_annotation(text);
    if text.len() > MAX_TEXT_LENGTH {
        return Err(AssembleError::Unknown);
    }
    let text = text.to_ascii_lowercase();
    let syntax = if text.contains(['%', '$', '*']) && !text.contains('[') {
        Syntax::Att
    } else {
        Syntax::Intel
    };
    let statement = syntax::parse_statement(&text, syntax).ok_or(AssembleError::Unknown)?;
    // iced also gives this name to the no-ops that have no operand.
    if statement.mnemonic.starts_with("xchg") && statement.operands.is_empty() {
        return Err(AssembleError::Unknown);
    }
    if statement.mnemonic.is_empty() {
        let bytes: Encoding = statement.prefixes.iter().copied().chain(statement.rex).collect();
        return if bytes.len() == length && length > 0 {
            Ok(vec![bytes])
        } else {
            Err(AssembleError::Length)
        };
    }
    let mut encoder = FormEncoder {
        statement: &statement,
        address,
        length: length.min(MAX_INSTRUCTION_LENGTH as usize + 1),
        is_exhaustive,
        state,
    };
    // Disassemblers mix the mnemonics of both syntaxes, such as `movabs`.
    let other = if syntax == Syntax::Att { Syntax::Intel } else { Syntax::Att };
    let spellings =
        [syntax, other].map(|table| Spelling { name: statement.mnemonic, table, size: None });
    let mut results = spellings
        .into_iter()
        .chain(Spelling::parse_suffix(statement.mnemonic))
        .map(|spelling| encode_spelling(&mut encoder, &statement, syntax, spelling));
    results
        .find(|result| *result != Err(AssembleError::Unknown))
        .unwrap_or(Err(AssembleError::Unknown))
}

fn encode_spelling(
    encoder: &mut FormEncoder,
    statement: &Statement,
    syntax: Syntax,
    spelling: Spelling,
) -> Result<Vec<Encoding>, AssembleError> {
    let (mut encodings, mut access_sizes) = (Vec::new(), None);
    for &form in mnemonics::find_forms(spelling.name, spelling.table) {
        for operands in iter_operand_orders(&statement.operands, form.code.mnemonic()) {
            let Some(bound) = bind::bind_operands(form, statement, &operands, syntax) else {
                continue;
            };
            if !spelling.matches_size(&bound.instruction) {
                continue;
            }
            // `push 1` has a 16-bit form too, which no disassembler prints so.
            if access_sizes.is_some()
                && bound.instruction.op_code().operand_size() == 16
                && access_sizes != Some(get_access_sizes(&bound))
            {
                continue;
            }
            if encoder.add_encodings(&bound, &mut encodings) {
                if *access_sizes.get_or_insert(get_access_sizes(&bound)) != get_access_sizes(&bound)
                {
                    return Err(AssembleError::Ambiguous);
                }
                break;
            }
        }
    }
    match access_sizes {
        None => Err(AssembleError::Unknown),
        Some(_) if encodings.is_empty() => Err(AssembleError::Length),
        Some(_) => Ok(encodings),
    }
}

/// Returns the memory and stack access sizes. Equivalent forms of one mnemonic have equal sizes.
fn get_access_sizes(bound: &bind::BoundForm) -> (usize, i32) {
    let accesses = bound.memory.is_some() && bound.instruction.mnemonic() != Mnemonic::Nop
        || bound.instruction.is_string_instruction();
    (
        if accesses { bound.instruction.memory_size().size() } else { 0 },
        bound.instruction.stack_pointer_increment(),
    )
}

/// Returns `operands`, and the alternative order in which disassemblers print them for `mnemonic`.
fn iter_operand_orders(
    operands: &[Operand],
    mnemonic: Mnemonic,
) -> impl Iterator<Item = smallvec::SmallVec<Operand, 4>> {
    let other = match (mnemonic, operands) {
        (Mnemonic::Test | Mnemonic::Xchg, &[left, right]) => {
            Some(smallvec::SmallVec::from([right, left]))
        }
        (Mnemonic::Imul, &[both, factor]) => Some(smallvec::SmallVec::from([both, both, factor])),
        _ => None,
    };
    std::iter::once(operands.into()).chain(other)
}
