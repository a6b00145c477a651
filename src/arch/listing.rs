//! The text of instructions, as tokens.

use crate::ir::Instruction;
use crate::model::{Address, Segment};

/// The column at which the operands of a listing start.
pub const OPERAND_COLUMN: u32 = 8;

/// An assembly syntax of x86-64. AArch64 has only one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Syntax {
    /// Intel syntax, with the destination first.
    #[default]
    Intel,
    /// AT&T syntax, with the destination last.
    Att,
}

/// The lexical class of a part of an instruction's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A mnemonic or a prefix.
    Mnemonic,
    Register,
    Number,
    /// The target of a direct branch, jump or call.
    Target(Address),
    Other,
}

/// Formats the instructions of a listing, with their operands aligned.
pub trait ListingFormatter {
    /// Passes each token of `instruction`, which is in `code`, to `on_token`.
    fn format_tokens(
        &mut self,
        code: &Segment,
        instruction: &Instruction,
        on_token: &mut dyn FnMut(&str, TokenKind),
    );
}
