//! Every supported form of instruction, executed by the emulator and by the host.
//!
//! The forms come from iced's tables. The emulator executes each case twice: by `run`, which uses
//! Unicorn wherever it may, and by `step`, which uses Rust wherever it can. Forms that the host
//! lacks are left out. `REHEAT_ROUNDS=100` makes the test a hundred times as long.

use crate::cases::{Sample, State};
use fastrand::Rng;
use iced_x86::{Code, EncodingKind, Instruction, Mnemonic, RflagsBits};
use reheat::internals::engine::{Access, Emulator, Engine, EngineKind, Exit, PAGE, with_engine};
use std::collections::BTreeMap;
use std::hash::BuildHasher;

const SAMPLES_PER_FORM: usize = 8;
const STATES_PER_SAMPLE: u64 = 6;

pub fn get_round_count() -> usize {
    std::env::var("REHEAT_ROUNDS").map_or(1, |get_round_count| get_round_count.parse().unwrap())
}

/// Supported instances of each form in these encodings.
pub fn samples(encodings: &[EncodingKind], per_form: usize) -> Vec<Sample> {
    let is_selected = |code: &Code| {
        let form = code.op_code();
        form.is_instruction() && form.mode64() && encodings.contains(&form.encoding())
    };
    let instances = |code: Code| {
        let mut rng = Rng::with_seed(code as u64);
        std::iter::from_fn(move || Sample::random(code, &mut rng)).take(per_form)
    };
    Code::values().filter(is_selected).flat_map(instances).collect()
}

#[cfg(target_arch = "x86_64")]
pub fn host_words() -> usize {
    [is_x86_feature_detected!("avx"), is_x86_feature_detected!("avx512f")]
        .into_iter()
        .fold(2, |words, has| if has { 2 * words } else { words })
}

#[cfg(not(target_arch = "x86_64"))]
pub fn host_words() -> usize {
    2
}

/// Clears what the manual leaves undefined, and registers that the host does not have.
fn clear_undefined(mut state: State, instruction: &Instruction) -> State {
    use Mnemonic::*;
    let flags = [
        RflagsBits::CF,
        RflagsBits::PF,
        RflagsBits::AF,
        RflagsBits::ZF,
        RflagsBits::SF,
        RflagsBits::OF,
    ];
    let mut undefined = instruction.rflags_undefined();
    let is_narrow = instruction.memory_size().size() < 4;
    match instruction.mnemonic() {
        Shl | Sal | Shr if is_narrow => undefined |= RflagsBits::CF,
        Bsf | Bsr if state.flags & 0x40 != 0 && state.exit.is_none() => {
            state.gprs[instruction.op0_register().full_register().number()] = 0;
        }
        _ => {}
    }
    if instruction.is_string_instruction() && state.exit.is_some() {
        undefined |= instruction.rflags_modified();
    }
    for (flag, position) in flags.into_iter().zip([0, 2, 4, 6, 7, 11]) {
        state.flags &= !(u64::from(undefined & flag != 0) << position);
    }
    if let Some(Exit::Fault { address, .. }) = &mut state.exit {
        *address &= !(PAGE - 1);
    }
    state.vectors.iter_mut().for_each(|vector| vector[host_words()..].fill(0));
    if host_words() < 8 {
        state.vectors[16..].fill([0; 8]);
        state.masks = [0; 8];
    }
    state
}

/// How to execute one instruction.
type ExecutionMode = fn(&mut dyn Engine) -> Option<Exit>;

const STEP: ExecutionMode =
    |engine| engine.step().unwrap_or_else(|error| Some(Exit::Unsupported(error.0)));
/// Nothing else is loaded, so a run ends right after the instruction.
const RUN: ExecutionMode = |engine| {
    let exit = engine.run().unwrap_or_else(|error| Exit::Unsupported(error.0));
    (exit != Exit::WildJump).then_some(exit)
};

/// The states before and after each execution of sample `number`.
fn execute(
    engine: &mut dyn Engine,
    mode: ExecutionMode,
    number: usize,
    sample: &Sample,
) -> Vec<[State; 2]> {
    sample.load(engine, [Access::None, Access::Read][number % 2]);
    let case = |round| {
        let mut rng = Rng::with_seed(number as u64 * STATES_PER_SAMPLE + round);
        let before = State::random(&sample.instruction, &mut rng);
        before.load_into(engine);
        let exit = mode(engine);
        [before, clear_undefined(State::of(engine, exit), &sample.instruction)]
    };
    (0..STATES_PER_SAMPLE).map(case).collect()
}

/// `None` if the engine lacks the instruction.
fn compute_digest(cases: &[[State; 2]]) -> Option<u64> {
    let is_missing_feature =
        matches!(&cases[0][1].exit, Some(Exit::Unsupported(reason)) if reason.contains("lacks"));
    (!is_missing_feature).then(|| rustc_hash::FxBuildHasher.hash_one(cases))
}

fn describe_mismatch(number: usize, sample: &Sample, emulated: &[[State; 2]]) -> String {
    let native = with_engine(EngineKind::Native, |host| execute(host, STEP, number, sample));
    let mut pairs = emulated.iter().zip(native.unwrap());
    let ([before, actual], [_, expected]) =
        pairs.find(|(actual, expected)| **actual != *expected).unwrap();
    format!(
        "{} {:02x?}\n{}",
        sample.instruction,
        sample.bytes,
        actual.describe_differences(&expected, before)
    )
}

/// Returns how many forms were compared.
fn compare_with_host(encodings: &[EncodingKind]) -> usize {
    let samples = samples(encodings, SAMPLES_PER_FORM * get_round_count());
    let expected: Vec<_> = with_engine(EngineKind::Native, |host| {
        let numbered = samples.iter().enumerate();
        numbered
            .map(|(number, sample)| compute_digest(&execute(host, STEP, number, sample)))
            .collect()
    })
    .unwrap();
    let mut emulator = Emulator::new().unwrap();
    let (mut compared, mut failures) = (Vec::new(), BTreeMap::new());
    for (number, sample) in samples.iter().enumerate().filter(|(n, _)| expected[*n].is_some()) {
        compared.push(sample.instruction.code());
        for (name, mode) in [("run", RUN), ("step", STEP)] {
            let cases = execute(&mut emulator, mode, number, sample);
            if compute_digest(&cases) != expected[number] {
                let failure = failures.entry(sample.instruction.mnemonic());
                failure.or_insert_with(|| {
                    format!("{name}: {}", describe_mismatch(number, sample, &cases))
                });
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.into_values().collect::<String>());
    compared.dedup();
    println!("{} forms in {encodings:?} agree with the host", compared.len());
    compared.len()
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs an x86-64 host")]
fn legacy_forms_agree_with_the_host() {
    assert!(compare_with_host(&[EncodingKind::Legacy]) > 600);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs an x86-64 host")]
fn vex_forms_agree_with_the_host() {
    assert!(host_words() >= 4, "the host lacks AVX");
    assert!(compare_with_host(&[EncodingKind::VEX]) > 300);
}

#[test]
#[ignore = "needs a host with AVX-512"]
fn evex_forms_agree_with_an_avx512_host() {
    assert_eq!(host_words(), 8, "the host lacks AVX-512");
    assert!(compare_with_host(&[EncodingKind::EVEX]) > 700);
}
