//! AVX-512, checked without a processor that has it.
//!
//! Forms that have a VEX equivalent are compared with that equivalent on the host, in two halves if they are 512
//! bits wide. Masked forms are compared with the same form without a mask.

use crate::cases::{Sample, State, WINDOW};
use crate::contract::CODE;
use crate::differential::{get_round_count, host_words, samples};
use fastrand::Rng;
use iced_x86::{Code, Encoder, EncodingKind, Instruction, OpKind, Register};
use reheat::internals::engine::{Access, Emulator, Engine, EngineKind, with_engine};
use std::collections::{BTreeMap, BTreeSet};

pub fn encode(instruction: &Instruction) -> Option<Sample> {
    let mut encoder = Encoder::new(64);
    encoder.encode(instruction, CODE).ok()?;
    Some(Sample::decode(encoder.take_buffer()))
}

fn name(code: Code) -> String {
    format!("{:?}", code.mnemonic()).to_lowercase()
}

fn remove_mask(mut instruction: Instruction) -> Instruction {
    instruction.set_op_mask(Register::None);
    instruction.set_zeroing_masking(false);
    instruction
}

pub fn execute(engine: &mut dyn Engine, sample: &Sample, before: &State) -> State {
    sample.load(engine, Access::None);
    before.load_into(engine);
    let exit = engine.step().unwrap();
    State { pc: CODE, ..State::of(engine, exit) }
}

fn vector_operands(instruction: &Instruction) -> impl Iterator<Item = (u32, Register)> {
    let operands = (0..instruction.op_count()).map(|index| (index, instruction.op_register(index)));
    operands.filter(|(_, register)| register.is_vector_register())
}

/// The mnemonic without the lane size that EVEX adds to some.
fn get_vex_name(code: Code) -> String {
    let name =
        name(code).replace("rndscale", "round").replace("32x4", "128").replace("64x2", "128");
    let stems = ["vmovdqa", "vmovdqu", "vpandn", "vpand", "vpor", "vpxor"];
    stems.into_iter().find(|stem| name.starts_with(stem)).map_or(name, String::from)
}

/// Whether the two halves of a 512-bit form are the 256-bit form twice.
fn is_splittable(instruction: &Instruction) -> bool {
    let name = name(instruction.code());
    let crosses = name.contains("perm") && !name.contains("permilps")
        || name.contains("broadcast")
        || name == "vshufpd";
    let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
    let fills_memory = instruction.is_broadcast() && !name.contains("cvt")
        || instruction.memory_size().size() == 64;
    !crosses
        && vector_operands(instruction).all(|(_, it)| it.is_zmm())
        && (!has_memory || fills_memory)
}

/// The VEX instructions that do the same as `evex`, one for each 256 bits.
fn find_vex_equivalents(
    evex: &Instruction,
    vex_codes: &BTreeMap<String, Vec<Code>>,
) -> Option<Vec<Sample>> {
    let numbers = |modulus| {
        vector_operands(evex).map(|(_, it)| it.number() % modulus).collect::<BTreeSet<_>>()
    };
    let is_wide = evex.op_code().l() == 2;
    if numbers(16).len() < numbers(32).len() || evex.is_vsib() || is_wide && !is_splittable(evex) {
        return None;
    }
    let equivalent = |half: u64| {
        let mut vex = *evex;
        for (index, register) in vector_operands(evex) {
            let first = if register.is_xmm() { Register::XMM0 } else { Register::YMM0 };
            vex.set_op_register(index, first + register.number() as u32 % 16);
        }
        vex.set_is_broadcast(false);
        vex.set_suppress_all_exceptions(false);
        vex.set_memory_displacement64(evex.memory_displacement64().wrapping_add(32 * half));
        vex.set_memory_displ_size(8);
        let fits = |code: &&Code| {
            let same_memory =
                code.op_code().memory_size().size() == evex.op_code().memory_size().size();
            code.op_code().op_count() == evex.op_count() && (is_wide || same_memory)
        };
        vex_codes.get(&get_vex_name(evex.code()))?.iter().filter(fits).find_map(|&code| {
            vex.set_code(code);
            encode(&vex)
        })
    };
    (0..1 + u64::from(is_wide)).map(equivalent).collect()
}

/// What `evex` must do, by what its equivalents do on the host.
fn compute_expected_state(
    host: &mut dyn Engine,
    evex: &Instruction,
    vex_equivalents: &[Sample],
    before: &State,
) -> State {
    let mut expected = before.clone();
    for (half, equivalent) in vex_equivalents.iter().enumerate() {
        let mut start = State { window: expected.window.clone(), ..before.clone() };
        for (_, register) in vector_operands(evex) {
            let words = &before.vectors[register.number()][4 * half..][..4];
            start.vectors[register.number() % 16][..4].copy_from_slice(words);
        }
        if evex.is_broadcast() {
            let operand = (0..).find(|&index| evex.op_kind(index) == OpKind::Memory).unwrap();
            let gpr =
                |it: Register, _, _| Some(if it.is_gpr() { before.gprs[it.number()] } else { 0 });
            let offset = (evex.virtual_address(operand, 0, gpr).unwrap() - WINDOW) as usize;
            let element = before.window[offset..][..evex.memory_size().size()].iter().cycle();
            start.window[offset..].iter_mut().zip(element).for_each(|(to, from)| *to = *from);
        }
        let after = execute(host, equivalent, &start);
        (expected.gprs, expected.flags) = (after.gprs, after.flags);
        expected.exit = expected.exit.or(after.exit);
        let target = evex.op0_register();
        if evex.op0_kind() == OpKind::Memory {
            expected.window = after.window;
        } else if target.is_vector_register() && evex.rflags_modified() == 0 {
            expected.vectors[target.number()][4 * half..].fill(0);
            let words = &after.vectors[target.number() % 16][..4];
            expected.vectors[target.number()][4 * half..][..4].copy_from_slice(words);
        }
    }
    expected
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs an x86-64 host")]
fn forms_agree_with_their_vex_equivalents_on_the_host() {
    assert!(host_words() >= 4, "the host lacks AVX");
    let mut vex_codes = BTreeMap::<_, Vec<_>>::new();
    for code in Code::values().filter(|code| code.encoding() == EncodingKind::VEX) {
        vex_codes.entry(name(code)).or_default().push(code);
    }
    let (emulator, mut rng) = (&mut Emulator::new().unwrap(), Rng::with_seed(1));
    let case = |sample: Sample| {
        let sample = encode(&remove_mask(sample.instruction))?;
        let vex_equivalents = find_vex_equivalents(&sample.instruction, &vex_codes)?;
        let before = State::random(&sample.instruction, &mut rng);
        let after = execute(emulator, &sample, &before);
        after.exit.is_none().then_some((sample.instruction, vex_equivalents, before, after))
    };
    let cases: Vec<_> = samples(&[EncodingKind::EVEX], 8 * get_round_count())
        .into_iter()
        .filter_map(case)
        .collect();
    let (forms, failures) = with_engine(EngineKind::Native, |host| {
        let (mut forms, mut failures) = (BTreeSet::new(), BTreeMap::new());
        for (evex, vex_equivalents, before, after) in &cases {
            let expected = compute_expected_state(host, evex, vex_equivalents, before);
            // The host lacks the equivalent too, or the equivalent reads more than a broadcast does.
            if expected.exit.is_none() {
                forms.insert(evex.code());
                if *after != expected {
                    let report =
                        format!("{evex}\n{}", after.describe_differences(&expected, before));
                    failures.insert(evex.mnemonic(), report);
                }
            }
        }
        (forms.len(), failures.into_values().collect::<String>())
    })
    .unwrap();
    assert!(failures.is_empty(), "{failures}");
    println!("{forms} EVEX forms agree with their vex_equivalents");
    assert!(forms > 400);
}

/// The size of the lanes that a mask governs, as the mnemonic spells it.
fn get_lane_size(name: &str) -> usize {
    let name = name.split_once("unpck").map_or(name, |(_, sizes)| match &sizes[1..2] {
        "p" => sizes,
        first => first,
    });
    let suffixes = [
        (4, "32x2 32x4 32x8 32 ps ss psx ldup hdup 2dq 2udq"),
        (8, "64x2 64x4 64 pd ddup"),
        (2, "16 ph phx sh"),
        (1, "8 alignr b"),
    ];
    let is_float_sd = name.ends_with("sd") && !name.starts_with("vp");
    let listed = suffixes.iter().find(|(_, list)| list.split(' ').any(|it| name.ends_with(it)));
    match name.as_bytes()[name.len() - 1] {
        _ if is_float_sd => 8,
        _ if listed.is_some() => listed.unwrap().0,
        b'w' => 2,
        b'd' => 4,
        _ => 8,
    }
}

pub fn bytes(words: [u64; 8]) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

#[test]
fn masks_merge_or_zero_the_lanes_that_they_leave_out() {
    let (emulator, mut rng) = (&mut Emulator::new().unwrap(), Rng::with_seed(2));
    let (mut forms, mut failures) = (BTreeSet::new(), BTreeSet::new());
    for sample in samples(&[EncodingKind::EVEX], 6 * get_round_count()) {
        let (instruction, name) = (sample.instruction, name(sample.instruction.code()));
        let selects_lanes = ["compress", "expand", "blendm", "gather", "scatter"]
            .iter()
            .any(|it| name.contains(it));
        if instruction.op_mask() == Register::None || selects_lanes {
            continue;
        }
        let before = State::random(&instruction, &mut rng);
        let unmasked = execute(emulator, &encode(&remove_mask(instruction)).unwrap(), &before);
        if unmasked.exit.is_some() {
            continue;
        }
        forms.insert(instruction.code());
        let masked = execute(emulator, &sample, &before);
        if !follows_mask(&instruction, get_lane_size(&name), [&before, &unmasked, &masked]) {
            failures.insert(name);
        }
    }
    assert!(failures.is_empty(), "{failures:?}");
    println!("{} masked EVEX forms follow their masks", forms.len());
    assert!(forms.len() > 700);
}

fn follows_mask(
    instruction: &Instruction,
    lane: usize,
    [before, unmasked, masked]: [&State; 3],
) -> bool {
    let (mask, target) = (before.masks[instruction.op_mask().number()], instruction.op0_register());
    if target.is_k() {
        return masked.masks[target.number()] == unmasked.masks[target.number()] & mask;
    }
    let source = instruction.op_code().memory_size();
    let name = name(instruction.code());
    let is_scalar = !source.is_packed() && !name.contains("broadcast") && !name.contains("ddup");
    // A narrowing fills less than its target.
    let lanes = match name.contains("cvt") || name.starts_with("vpmov") {
        _ if is_scalar => 1,
        true => source.element_count(),
        false if target.is_vector_register() => target.size() / lane,
        false => source.size() / lane,
    };
    let [old, all, actual] = match target.is_vector_register() {
        true => [before, unmasked, masked].map(|it| bytes(it.vectors[target.number()])),
        false => {
            let gpr =
                |it: Register, _, _| Some(if it.is_gpr() { before.gprs[it.number()] } else { 0 });
            let offset = (instruction.virtual_address(0, 0, gpr).unwrap() - WINDOW) as usize;
            [before, unmasked, masked].map(|it| it.window[offset..].to_vec())
        }
    };
    let expected = |offset_in_lane: usize| match offset_in_lane / lane {
        number if number >= lanes || mask >> number & 1 != 0 => all[offset_in_lane],
        _ if instruction.zeroing_masking() => 0,
        _ => old[offset_in_lane],
    };
    masked.exit.is_none()
        && actual.iter().enumerate().all(|(offset_in_lane, &byte)| byte == expected(offset_in_lane))
}
