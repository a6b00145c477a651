//! The SHA512 extension, which few hosts have: a digest computed with it must be `sha512sum`'s.

use crate::common::Output;
use crate::contract::{CODE, load_at};
use crate::evex::encode;
use iced_x86::{Code, Instruction, Register::*};
use reheat::internals::engine::{Cpu, Emulator, Engine};
use std::process::Command;

type Words = [u64; 4];

/// The first 64 fraction bits of the `degree`th root of `prime`, as FIPS 180-4 defines its constants.
fn compute_root_fraction(prime: u64, degree: usize) -> u64 {
    // Little-endian digits of 32 bits, so that a root has two fraction digits.
    let multiply = |digits: Vec<u128>, factor: u128| {
        let mut carry = 0;
        let next_digit = |digit: u128| {
            let product = digit * factor + carry;
            carry = product >> 32;
            product & 0xffff_ffff
        };
        digits.into_iter().chain([0; 3]).map(next_digit).collect()
    };
    let is_below_root = |root: u128| {
        let power: Vec<u128> = (0..degree).fold(vec![1], |power, _| multiply(power, root));
        power[2 * degree] < prime.into()
    };
    let add_bit =
        |root: u128, bit: u32| if is_below_root(root | 1 << bit) { root | 1 << bit } else { root };
    (0..68).rev().fold(0, add_bit) as u64
}

/// Executes `instruction` with `sources` in ymm1 to ymm3, and returns ymm1.
fn execute(engine: &mut Emulator, instruction: &Instruction, sources: &[Words]) -> Words {
    engine.reset();
    load_at(engine, CODE, &encode(instruction).unwrap().bytes);
    engine.set_pc(CODE);
    for (register, &[a, b, c, d]) in (1..).zip(sources) {
        engine.set_vector(register, [a, b, c, d, 0, 0, 0, 0]);
    }
    assert_eq!(engine.step(), Ok(Option::None));
    *engine.get_vector(1).first_chunk().unwrap()
}

#[test]
fn the_digest_of_one_block_is_that_of_sha512sum() {
    let engine = &mut Emulator::new().unwrap();
    let start = Instruction::with2(Code::VEX_Vsha512msg1_ymm_xmm, YMM1, XMM2).unwrap();
    let finish = Instruction::with2(Code::VEX_Vsha512msg2_ymm_ymm, YMM1, YMM2).unwrap();
    let get_round_count =
        Instruction::with3(Code::VEX_Vsha512rnds2_ymm_ymm_xmm, YMM1, YMM2, XMM3).unwrap();
    let primes: Vec<u64> = (2..410).filter(|n| (2..*n).all(|factor| n % factor != 0)).collect();

    // "abc", padded, with its length in bits.
    let mut schedule = vec![0; 16];
    (schedule[0], schedule[15]) = (u64::from_be_bytes(*b"abc\x80\0\0\0\0"), 24);
    for index in (16..80).step_by(4) {
        let get_words = |back: usize| *schedule[index - back..].first_chunk().unwrap();
        let partial = execute(engine, &start, &[get_words(16), get_words(12)]);
        let partial = std::array::from_fn(|lane| partial[lane].wrapping_add(get_words(7)[lane]));
        schedule.extend(execute(engine, &finish, &[partial, get_words(4)]));
    }
    let initial: [u64; 8] = std::array::from_fn(|index| compute_root_fraction(primes[index], 2));
    let [a, b, c, d, e, f, g, h] = initial;
    let (mut abef, mut cdgh) = ([f, e, b, a], [h, g, d, c]);
    for round in (0..80).step_by(2) {
        let [first, second] = [round, round + 1]
            .map(|index| schedule[index].wrapping_add(compute_root_fraction(primes[index], 3)));
        (abef, cdgh) =
            (execute(engine, &get_round_count, &[cdgh, abef, [first, second, 0, 0]]), abef);
    }
    let ([f, e, b, a], [h, g, d, c]) = (abef, cdgh);
    let words = [a, b, c, d, e, f, g, h].into_iter().zip(initial);
    let digest: String =
        words.map(|(word, old)| format!("{:016x}", word.wrapping_add(old))).collect();
    let expected = Output::of(Command::new("sh").args(["-c", "printf abc | sha512sum"])).exits(0);
    assert_eq!(digest, expected.stdout[..128]);
}
