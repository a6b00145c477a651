//! Parses a disassembler's line into prefixes, a mnemonic and operands.
//!
//! One grammar covers AT&T and Intel syntax as binutils, Capstone, fcml and iced print them.

use iced_x86::{Register, RoundingControl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Att,
    Intel,
}

/// A parsed instruction.
#[derive(Debug, Default)]
pub struct Statement<'a> {
    /// Legacy prefixes that are spelled as words.
    pub prefixes: SmallVec<u8, 4>,
    /// A REX prefix that is spelled out because some of it has no effect.
    pub rex: Option<u8>,
    /// Empty on a line of prefixes alone.
    pub mnemonic: &'a str,
    /// Destination first.
    pub operands: SmallVec<Operand, 4>,
    pub mask: Register,
    pub zeroing: bool,
    pub broadcast: bool,
    pub rounding: RoundingControl,
    pub suppresses_exceptions: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    Register(Register),
    Immediate(u64),
    /// A bare number: a branch target, or else an address (AT&T) or an immediate (Intel).
    Number(u64),
    Memory(Memory),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Memory {
    pub segment: Register,
    pub base: Register,
    pub index: Register,
    pub scale: Option<u32>,
    pub displacement: Option<u64>,
    /// The operand size in bytes, if Intel syntax states it.
    pub size: Option<usize>,
}

#[rustfmt::skip]
const PREFIXES: [(&str, u8); 19] = [
    ("lock", 0xf0), ("rep", 0xf3), ("repe", 0xf3), ("repz", 0xf3), ("xrelease", 0xf3),
    ("repne", 0xf2), ("repnz", 0xf2), ("xacquire", 0xf2), ("bnd", 0xf2),
    ("data16", 0x66), ("data32", 0x66), ("addr32", 0x67), ("notrack", 0x3e),
    ("cs", 0x2e), ("ds", 0x3e), ("es", 0x26), ("ss", 0x36), ("fs", 0x64), ("gs", 0x65),
];

#[rustfmt::skip]
const SIZES: [(&str, usize); 14] = [
    ("byte", 1), ("word", 2), ("dword", 4), ("fword", 6), ("qword", 8), ("mmword", 8),
    ("tbyte", 10), ("xword", 10), ("xmmword", 16), ("oword", 16), ("dqword", 16),
    ("ymmword", 32), ("qqword", 32), ("zmmword", 64),
];

/// Keywords that only select an encoding, which the length already determines.
const ENCODING_HINTS: [&str; 7] = ["ptr", "short", "near", "rel", "{vex}", "{vex3}", "{evex}"];

static REGISTERS: LazyLock<FxHashMap<String, Register>> = LazyLock::new(|| {
    let spellings = |register: Register| {
        let name = format!("{register:?}").to_ascii_lowercase();
        let other = match name.strip_prefix("st") {
            Some(number) => format!("st({number})"),
            None if register.is_gpr8() && name.starts_with('r') => name.replace('l', "b"),
            None => name.clone(),
        };
        [(name, register), (other, register)]
    };
    let aliases = [("st", Register::ST0), ("riz", Register::None), ("eiz", Register::None)];
    let aliases = aliases.map(|(name, register)| (name.to_owned(), register));
    Register::values().skip(1).flat_map(spellings).chain(aliases).collect()
});

/// Removes a disassembler's annotation from `text`: `# 0x…`, `# imm = 0x10`, `<symbol>` or `=
/// symbol`. Other trailing text remains, and makes the instruction invalid.
pub fn strip_annotation(text: &str) -> &str {
    let text = text.trim_ascii();
    let Some(start) = memchr::memchr3(b'#', b'<', b'=', text.as_bytes()) else { return text };
    let (instruction, annotation) = text.split_at(start);
    let first_word = annotation[1..].split_ascii_whitespace().next().unwrap_or_default();
    let last_word = instruction.split_ascii_whitespace().next_back().unwrap_or_default();
    let follows_number = parse_number(last_word).is_some();
    let is_annotation = match annotation.as_bytes()[0] {
        b'#' => {
            parse_number(first_word).is_some()
                || annotation.contains(" = ")
                || annotation.contains("Stub::")
        }
        b'<' => follows_number && annotation.ends_with('>'),
        _ => follows_number,
    };
    if is_annotation && instruction.ends_with([' ', '\t']) {
        instruction.trim_ascii_end()
    } else {
        text
    }
}

/// Parses `text`, which is in lower case and has no annotation.
pub fn parse_statement(text: &str, syntax: Syntax) -> Option<Statement<'_>> {
    let mut statement = Statement::default();
    let mut rest = text;
    while statement.mnemonic.is_empty() && !rest.is_empty() {
        let word;
        (word, rest) = split_word(rest);
        if let Some((_, byte)) = PREFIXES.iter().find(|prefix| prefix.0 == word) {
            statement.prefixes.push(*byte);
        } else if let Some(bits) = word.strip_prefix("rex")
            && bits.chars().all(|letter| ".wrxb64".contains(letter))
        {
            let bit = |letter| "bxrw".find(letter).map_or(0, |position| 1 << position);
            statement.rex =
                Some(bits.replace("64", "w").chars().fold(0x40, |rex, letter| rex | bit(letter)));
        } else if !ENCODING_HINTS.contains(&word) {
            // With its `suffix` option, binutils marks the encoding whose operands are swapped.
            statement.mnemonic = word.strip_suffix(".s").unwrap_or(word);
        }
    }
    for text in split_operands(rest) {
        let text = statement.take_decorators(text)?;
        if !text.is_empty() {
            let operand = if syntax == Syntax::Att {
                parse_att_operand(text)
            } else {
                statement.parse_intel_operand(text)
            };
            statement.operands.push(operand?);
        }
    }
    // `enter` alone has the same order in both.
    if syntax == Syntax::Att && !statement.mnemonic.starts_with("enter") {
        statement.operands.reverse();
    }
    Some(statement)
}

fn split_word(text: &str) -> (&str, &str) {
    let (word, rest) =
        text.split_at(text.find([' ', '\t', '[']).filter(|&index| index > 0).unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

fn split_operands(text: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    let is_separator = move |c| {
        is_inside = c == '(' || is_inside && c != ')';
        c == ',' && !is_inside
    };
    text.split(is_separator).map(str::trim_ascii)
}

impl Statement<'_> {
    /// Removes and records the AVX-512 decorators, such as `{k1}{z}`, at the end of an operand.
    fn take_decorators<'t>(&mut self, mut text: &'t str) -> Option<&'t str> {
        while let Some((before, decorator)) =
            text.strip_suffix('}').and_then(|text| text.rsplit_once('{'))
        {
            match decorator {
                "z" => self.zeroing = true,
                "sae" => self.suppresses_exceptions = true,
                "rn-sae" => self.rounding = RoundingControl::RoundToNearest,
                "rd-sae" => self.rounding = RoundingControl::RoundDown,
                "ru-sae" => self.rounding = RoundingControl::RoundUp,
                "rz-sae" => self.rounding = RoundingControl::RoundTowardZero,
                _ if decorator.starts_with("1to") => self.broadcast = true,
                _ => self.mask = parse_register(decorator).filter(|mask| mask.is_k())?,
            }
            text = before.trim_ascii_end();
        }
        Some(text)
    }

    /// `rax`, `0x10`, `dword ptr fs:[rax+rbx*4-10h]` or `qword ptr ds:0x10`.
    fn parse_intel_operand(&mut self, mut text: &str) -> Option<Operand> {
        let mut memory = Memory::default();
        loop {
            let (word, rest) = split_word(text);
            match SIZES.iter().find(|size| size.0 == word) {
                Some((_, size)) => memory.size = Some(*size),
                None if word == "bcst" => self.broadcast = true,
                None if ENCODING_HINTS.contains(&word) => {}
                None => break,
            }
            text = rest;
        }
        let (segment, text) = split_segment(text)?;
        memory.segment = segment;
        let Some(sum) = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) else {
            return match parse_register(text) {
                Some(register) => Some(Operand::Register(register)),
                None if memory == Memory::default() => parse_number(text).map(Operand::Number),
                None => Some(Operand::Memory(Memory {
                    displacement: Some(parse_number(text)?),
                    ..memory
                })),
            };
        };
        for term in
            sum.replace(' ', "").replace('-', "+-").split('+').filter(|term| !term.is_empty())
        {
            memory.add_term(term)?;
        }
        Some(Operand::Memory(memory))
    }
}

impl Memory {
    fn add_term(&mut self, term: &str) -> Option<()> {
        if let Some((left, right)) = term.split_once('*') {
            let (index, scale) =
                if parse_register(left).is_some() { (left, right) } else { (right, left) };
            (self.index, self.scale) = (parse_register(index)?, Some(scale.parse().ok()?));
        } else if let Some(register) = parse_register(term) {
            let is_base = self.base == Register::None && !register.is_vector_register();
            let field = if is_base { &mut self.base } else { &mut self.index };
            (std::mem::replace(field, register) == Register::None).then_some(())?;
        } else if self.displacement.replace(parse_number(term)?).is_some() {
            return None;
        }
        Some(())
    }
}

/// `%rax`, `$0x10`, `*%r10`, `0x10` or `%fs:-0x10(%rax,%rbx,4)`.
fn parse_att_operand(text: &str) -> Option<Operand> {
    if let Some(immediate) = text.strip_prefix('$') {
        return parse_number(immediate).map(Operand::Immediate);
    }
    let is_indirect = text.starts_with('*');
    let (segment, text) = split_segment(text.trim_start_matches('*'))?;
    if text.starts_with('%') {
        return parse_register(text).map(Operand::Register);
    }
    let (displacement, components) = match text.split_once('(') {
        Some((displacement, components)) => (displacement, components.strip_suffix(')')?),
        None if segment == Register::None && !is_indirect => {
            return parse_number(text).map(Operand::Number);
        }
        None => (text, ""),
    };
    let mut parts = components.split(',').map(str::trim_ascii);
    let mut next_part = || parts.next().filter(|part| !part.is_empty());
    let (base, index, scale) = (next_part(), next_part(), next_part());
    Some(Operand::Memory(Memory {
        segment,
        base: base.map_or(Some(Register::None), parse_register)?,
        index: index.map_or(Some(Register::None), parse_register)?,
        scale: scale.map_or(Some(None), |scale| scale.parse().ok().map(Some))?,
        displacement: if displacement.is_empty() {
            None
        } else {
            Some(parse_number(displacement)?)
        },
        size: None,
    }))
}

fn split_segment(text: &str) -> Option<(Register, &str)> {
    match text.split_once(':') {
        Some((segment, rest)) => {
            Some((parse_register(segment).filter(|r| r.is_segment_register())?, rest))
        }
        None => Some((Register::None, text)),
    }
}

fn parse_register(text: &str) -> Option<Register> {
    REGISTERS.get(text.strip_prefix('%').unwrap_or(text)).copied()
}

/// `-0x10`, `0ffh` or `16`, in two's complement.
fn parse_number(text: &str) -> Option<u64> {
    let magnitude = text.strip_prefix('-').unwrap_or(text);
    let value = match magnitude.strip_prefix("0x").or_else(|| magnitude.strip_suffix('h')) {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => magnitude.parse(),
    };
    let value = value.ok().filter(|_| magnitude.starts_with(|c: char| c.is_ascii_digit()))?;
    Some(if text.starts_with('-') { value.wrapping_neg() } else { value })
}
