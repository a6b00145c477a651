//! AES, SHA, and arithmetic without carries, for HotSpot's intrinsic stubs.

use super::lane_loops::{self, iterate_set_bits};
use super::{LaneOperation, OperationQuery};
use crate::engine::x86_64::lane::{Block, Lane, build_block};
use crate::engine::x86_64::machine::Machine;
use crate::engine::x86_64::ops::OpResult;
use crate::engine::x86_64::ops::operand::Op;
use std::array::from_fn;
use std::sync::LazyLock;

type Words = [u32; 4];

fn split_words(block: u128) -> Words {
    from_fn(|i| (block >> (32 * i)) as u32)
}

fn join_words(words: Words) -> u128 {
    u128::from_le_bytes(build_block(|i| words[i]))
}

pub(super) fn find_operation(query: &OperationQuery) -> Option<LaneOperation> {
    macro_rules! on_words {
        ($function:ident) => {
            lanes!(u128, |a, b| join_words($function(split_words(a), split_words(b))))
        };
    }
    Some(match query.name {
        "pclmulqdq" => lanes!(u128, |a, b, _, op| {
            let half = |block: u128, upper: u64| (block >> (64 * (upper & 1))) as u64;
            let a = u128::from(half(a, op.immediate));
            iterate_set_bits(half(b, op.immediate >> 4)).fold(0, |product, bit| product ^ a << bit)
        }),
        "gf2p8affineqb" => pick!(u8, |v, i| {
            let (rows, byte) = (v.b.get::<u64>(i / 8).to_le_bytes(), v.a.get::<u8>(i));
            let product =
                rows.iter().fold(0, |bits, row| bits << 1 | (row & byte).count_ones() & 1);
            product as u8 ^ v.immediate as u8
        }),
        "aesenc" => {
            lanes!(u128, |a, key| mix_columns(substitute_bytes(a, false), MIX_COLUMNS_FACTORS)
                ^ key)
        }
        "aesenclast" => lanes!(u128, |a, key| substitute_bytes(a, false) ^ key),
        "aesdec" => lanes!(u128, |a, key| mix_columns(
            substitute_bytes(a, true),
            INVERSE_MIX_COLUMNS_FACTORS
        ) ^ key),
        "aesdeclast" => lanes!(u128, |a, key| substitute_bytes(a, true) ^ key),
        "aesimc" => lanes!(u128, |_, b| mix_columns(b, INVERSE_MIX_COLUMNS_FACTORS)),
        "sha1rnds4" => lanes!(u128, |a, b, _, op| {
            join_words(sha1_rounds(split_words(a), split_words(b), op.immediate as usize % 4))
        }),
        "sha1nexte" => {
            lanes!(u128, |a, b| {
                b.wrapping_add(u128::from(split_words(a)[3].rotate_left(30)) << 96)
            })
        }
        "sha1msg1" => lanes!(u128, |a, b| a ^ (a << 64 | b >> 64)),
        "sha1msg2" => on_words!(sha1_schedule),
        "sha256rnds2" => LaneOperation::from_handler(sha256_rounds).with_lane_size(16),
        "sha256msg1" => on_words!(sha256_schedule_start),
        "sha256msg2" => on_words!(sha256_schedule_end),
        _ => return None,
    })
}

/// A product in the field of AES.
fn multiply_in_gf256(a: u8, b: u8) -> u8 {
    let doubled = |&x: &u8| Some((x << 1) ^ ((x >> 7) * 0x1b));
    let powers = std::iter::successors(Some(a), doubled).take(8).enumerate();
    powers.filter(|(bit, _)| b >> bit & 1 != 0).fold(0, |sum, (_, power)| sum ^ power)
}

/// The S-box and its inverse.
static S_BOXES: LazyLock<[[u8; 256]; 2]> = LazyLock::new(|| {
    let mut boxes = [[0; 256]; 2];
    for byte in 0..=255 {
        let inverse = (1..=255).find(|&other| multiply_in_gf256(byte, other) == 1).unwrap_or(0);
        let image = (0..5).fold(0x63, |sum, turn| sum ^ inverse.rotate_left(turn));
        boxes[0][usize::from(byte)] = image;
        boxes[1][usize::from(image)] = byte;
    }
    boxes
});

/// ShiftRows and SubBytes, or their inverses.
fn substitute_bytes(state: u128, inverse: bool) -> u128 {
    let (bytes, table) = (state.to_le_bytes(), &S_BOXES[usize::from(inverse)]);
    let stride = if inverse { 13 } else { 5 };
    u128::from_le_bytes(from_fn(|i| table[usize::from(bytes[i * stride % 16])]))
}

const MIX_COLUMNS_FACTORS: [u8; 4] = [2, 3, 1, 1];
const INVERSE_MIX_COLUMNS_FACTORS: [u8; 4] = [14, 11, 13, 9];

fn mix_columns(state: u128, factors: [u8; 4]) -> u128 {
    let bytes = state.to_le_bytes();
    let term = |i: usize, n: usize| multiply_in_gf256(bytes[i / 4 * 4 + (i + n) % 4], factors[n]);
    u128::from_le_bytes(from_fn(|i| (0..4).fold(0, |sum, n| sum ^ term(i, n))))
}

fn choose(x: u32, y: u32, z: u32) -> u32 {
    x & y | !x & z
}

fn compute_majority(x: u32, y: u32, z: u32) -> u32 {
    x & y | x & z | y & z
}

fn sum_wrapping<const N: usize>(terms: [u32; N]) -> u32 {
    terms.into_iter().fold(0, u32::wrapping_add)
}

fn sha1_rounds([mut d, mut c, mut b, mut a]: Words, message: Words, stage: usize) -> Words {
    let constant = [0x5a82_7999, 0x6ed9_eba1, 0x8f1b_bcdc, 0xca62_c1d6][stage];
    // The first word of the message already holds `e`.
    let mut e = 0;
    for word in message.into_iter().rev() {
        let mixed = [choose(b, c, d), b ^ c ^ d, compute_majority(b, c, d), b ^ c ^ d][stage];
        (a, b, c, d, e) = (
            sum_wrapping([mixed, a.rotate_left(5), word, e, constant]),
            a,
            b.rotate_left(30),
            c,
            d,
        );
    }
    [d, c, b, a]
}

fn sha1_schedule(a: Words, b: Words) -> Words {
    let first = (a[3] ^ b[2]).rotate_left(1);
    [
        (a[0] ^ first).rotate_left(1),
        (a[1] ^ b[0]).rotate_left(1),
        (a[2] ^ b[1]).rotate_left(1),
        first,
    ]
}

/// Two rounds, on the message words in xmm0.
fn sha256_rounds(m: &mut Machine, op: &Op) -> OpResult {
    let message: Block = m.registers.vectors[0].0[0];
    let sigma = |x: u32, turns: [u32; 3]| turns.iter().fold(0, |all, &n| all ^ x.rotate_right(n));
    lane_loops::map_lanes(m, op, |older: u128, newer, _| {
        let ([mut h, mut g, mut d, mut c], [mut f, mut e, mut b, mut a]) =
            (split_words(older), split_words(newer));
        for round in 0..2 {
            let t = sum_wrapping([
                choose(e, f, g),
                sigma(e, [6, 11, 25]),
                u32::read(&message, round),
                h,
            ]);
            (h, g, f, e) = (g, f, e, t.wrapping_add(d));
            (d, c, b, a) =
                (c, b, a, sum_wrapping([t, compute_majority(a, b, c), sigma(a, [2, 13, 22])]));
        }
        join_words([f, e, b, a])
    })
}

fn sha256_schedule_start(a: Words, b: Words) -> Words {
    let sigma = |x: u32| x.rotate_right(7) ^ x.rotate_right(18) ^ x >> 3;
    from_fn(|i| a[i].wrapping_add(sigma(*a.get(i + 1).unwrap_or(&b[0]))))
}

fn sha256_schedule_end(a: Words, b: Words) -> Words {
    let next =
        |word: u32, x: u32| word.wrapping_add(x.rotate_right(17) ^ x.rotate_right(19) ^ x >> 10);
    let (first, second) = (next(a[0], b[2]), next(a[1], b[3]));
    [first, second, next(a[2], first), next(a[3], second)]
}
