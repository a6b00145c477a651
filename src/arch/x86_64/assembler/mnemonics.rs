//! The table of every mnemonic, built by formatting each opcode with iced.

use super::form::{Form, OperandSlot, classify_operand};
use super::syntax::Syntax;
use iced_x86::*;
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

/// One interpretation of a printed mnemonic.
#[derive(Clone, Copy)]
pub struct Spelling<'a> {
    pub name: &'a str,
    /// The syntax whose table is searched for `name`.
    pub table: Syntax,
    /// The operand size in bytes that a removed suffix states.
    pub size: Option<usize>,
}

impl Spelling<'_> {
    /// Removes a size suffix that iced never prints. Before version 2.35, binutils gave one to
    /// `jmpq` and others, and its `suffix` option gives one to most instructions.
    pub fn parse_suffix(mnemonic: &str) -> Option<Spelling<'_>> {
        let (name, size) = match mnemonic {
            // Old binutils and Capstone call `movq` to or from a 64-bit register `movd`.
            "movd" => ("movq", 8),
            "vmovd" => ("vmovq", 8),
            _ => {
                let (name, suffix) = mnemonic.split_at_checked(mnemonic.len().checked_sub(1)?)?;
                (name, 1 << ["b", "w", "l", "q"].iter().position(|known| *known == suffix)?)
            }
        };
        Some(Spelling { name, table: Syntax::Att, size: Some(size) })
    }

    /// Whether `instruction` has the operand size that the suffix states.
    pub fn matches_size(&self, instruction: &Instruction) -> bool {
        let Some(size) = self.size else { return true };
        let registers = (0..instruction.op_count()).map(|index| instruction.op_register(index));
        let mut sizes = registers.filter(|it| it.is_gpr()).map(Register::size).peekable();
        match sizes.peek() {
            Some(_) => sizes.any(|it| it == size),
            None if instruction.flow_control() != FlowControl::Next => size == 8,
            None => !self.name.ends_with("movq") && instruction.memory_size().size() == size,
        }
    }
}

type FormsByMnemonic = FxHashMap<String, Vec<Form>>;

/// The immediates that a pseudo-instruction can imply.
const IMPLIED_IMMEDIATES: std::ops::Range<u8> = 0..32;

/// Returns the forms of `mnemonic`, with those that HotSpot's assembler prefers first.
pub fn find_forms(mnemonic: &str, syntax: Syntax) -> &'static [Form] {
    static ATT: LazyLock<FormsByMnemonic> =
        LazyLock::new(|| build_mnemonic_table(&mut GasFormatter::new()));
    static INTEL: LazyLock<FormsByMnemonic> =
        LazyLock::new(|| build_mnemonic_table(&mut IntelFormatter::new()));
    let names = if syntax == Syntax::Att { &ATT } else { &INTEL };
    names.get(mnemonic).map_or(&[], Vec::as_slice)
}

/// Returns the instruction set extension of the instruction `text`, if iced does not support it.
pub fn find_extension(text: &str) -> Option<&'static str> {
    const APX: [&str; 9] =
        ["push2", "pop2", "pushp", "popp", "ccmp", "ctest", "setzu", "imulzu", "cfcmov"];
    const AVX10_2: [&str; 3] = ["vminmax", "vcomx", "vucomx"];
    let mut words =
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let is_extended_gpr = |word: &str| {
        let number = word.strip_prefix('r').map(|rest| rest.trim_end_matches(['d', 'w', 'b']));
        number.and_then(|number| number.parse().ok()).is_some_and(|it: u8| (16..32).contains(&it))
    };
    let mnemonic = words.next()?;
    let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|prefix| mnemonic.starts_with(prefix));
    if matches!(mnemonic, "nf" | "rex2") || has_prefix(&APX) || words.any(is_extended_gpr) {
        return Some("APX");
    }
    let is_saturating = mnemonic.starts_with("vcvtt")
        && ["sis", "dqs", "qqs"].iter().any(|suffix| mnemonic.contains(suffix));
    (is_saturating || has_prefix(&AVX10_2)).then_some("AVX10.2")
}

fn build_mnemonic_table(formatter: &mut impl Formatter) -> FormsByMnemonic {
    let mut codes: Vec<Code> = Code::values().filter(|code| is_supported(code.op_code())).collect();
    codes.sort_by_key(|code| {
        let info = code.op_code();
        let loads = info
            .op_kinds()
            .get(1)
            .is_some_and(|&kind| classify_operand(kind) == OperandSlot::RegisterOrMemory);
        (info.operand_size() == 16, !loads)
    });
    let (mut names, mut name) = (FormsByMnemonic::default(), String::new());
    for code in codes {
        let mut add_spelling = |formatter: &mut dyn Formatter, immediate, implied| {
            name.clear();
            formatter.format_mnemonic_options(
                &create_sample(code, immediate),
                &mut name,
                FormatMnemonicOptions::NO_PREFIXES,
            );
            let form = Form { code, implied };
            match names.get_mut(name.as_str()) {
                // A form's plain name never implies an operand.
                Some(forms)
                    if forms.iter().rev().take_while(|known| known.code == code).count() > 0 => {}
                Some(forms) => forms.push(form),
                None => drop(names.insert(name.clone(), vec![form])),
            }
        };
        let aliases = if code.condition_code() == ConditionCode::None { 1 } else { 3 };
        let takes_predicate = code.op_code().op_kinds().last() == Some(&OpCodeOperandKind::imm8);
        for (alias, has_suffix) in (0..aliases).flat_map(|alias| [(alias, false), (alias, true)]) {
            select_condition_aliases(formatter.options_mut(), alias);
            formatter.options_mut().set_gas_show_mnemonic_size_suffix(has_suffix);
            add_spelling(formatter, u8::MAX, None);
        }
        if takes_predicate && has_pseudo_names(formatter, code) {
            IMPLIED_IMMEDIATES
                .for_each(|immediate| add_spelling(formatter, immediate, Some(immediate)));
        }
    }
    names
}

fn is_supported(info: &OpCodeInfo) -> bool {
    // The reserved no-ops duplicate the real one.
    info.is_instruction()
        && info.mode64()
        && info.intel_decoder64()
        && info.decoder_option() == DecoderOptions::NONE
        && !info.is_reserved_nop()
        && info.op_kinds().iter().all(|&kind| classify_operand(kind) != OperandSlot::Unsupported)
}

fn has_pseudo_names(formatter: &mut impl Formatter, code: Code) -> bool {
    let [mut plain, mut other] = [String::new(), String::new()];
    formatter.format_mnemonic(&create_sample(code, u8::MAX), &mut plain);
    formatter.format_mnemonic(&create_sample(code, 0), &mut other);
    plain != other
}

/// Returns a minimal instruction with the opcode `code`, for formatting its mnemonic.
fn create_sample(code: Code, immediate: u8) -> Instruction {
    let mut instruction = Instruction::default();
    instruction.set_code(code);
    instruction.set_code_size(CodeSize::Code64);
    for (index, &kind) in (0..).zip(code.op_code().op_kinds()) {
        let slot = classify_operand(kind);
        let kind = match slot {
            OperandSlot::Immediate(kind, _) | OperandSlot::StringOperand(kind) => kind,
            OperandSlot::One => OpKind::Immediate8,
            OperandSlot::Branch => OpKind::NearBranch64,
            OperandSlot::Memory => OpKind::Memory,
            _ => OpKind::Register,
        };
        instruction.set_op_kind(index, kind);
        if kind == OpKind::Register {
            // A debug build of iced checks the registers that a form fixes.
            let register = match slot {
                OperandSlot::Fixed(register) => register,
                _ if index == 0 => Register::ECX,
                _ => Register::EDX,
            };
            instruction.set_op_register(index, register);
        }
    }
    instruction.set_immediate8(immediate);
    instruction
}

/// Chooses among `jae`, `jnb` and `jnc`, and likewise for the other conditions.
fn select_condition_aliases(options: &mut FormatterOptions, alias: usize) {
    fn select_alias<T>(values: impl Iterator<Item = T>, alias: usize, set: impl FnOnce(T)) {
        values.take(alias + 1).last().map(set);
    }
    select_alias(CC_b::values(), alias, |name| options.set_cc_b(name));
    select_alias(CC_ae::values(), alias, |name| options.set_cc_ae(name));
    select_alias(CC_e::values(), alias, |name| options.set_cc_e(name));
    select_alias(CC_ne::values(), alias, |name| options.set_cc_ne(name));
    select_alias(CC_be::values(), alias, |name| options.set_cc_be(name));
    select_alias(CC_a::values(), alias, |name| options.set_cc_a(name));
    select_alias(CC_p::values(), alias, |name| options.set_cc_p(name));
    select_alias(CC_np::values(), alias, |name| options.set_cc_np(name));
    select_alias(CC_l::values(), alias, |name| options.set_cc_l(name));
    select_alias(CC_ge::values(), alias, |name| options.set_cc_ge(name));
    select_alias(CC_le::values(), alias, |name| options.set_cc_le(name));
    select_alias(CC_g::values(), alias, |name| options.set_cc_g(name));
}
