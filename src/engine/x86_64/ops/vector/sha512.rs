//! The SHA512 extension, which HotSpot's `sha512_implCompress` stub uses where the host has it.

use super::lane_loops::SourceVectors;
use super::{LaneOperation, OperationQuery};

pub(super) fn find_operation(query: &OperationQuery) -> Option<LaneOperation> {
    Some(match query.name {
        "sha512msg1" => pick!(u64, |v, i| {
            let next = if i < 3 { v.c.get(i + 1) } else { v.b.get(0) };
            v.c.get::<u64>(i).wrapping_add(compute_small_sigma(next, [1, 8, 7]))
        }),
        "sha512msg2" => pick!(u64, |v, i| finish_schedule_word(v, i)),
        "sha512rnds2" => pick!(u64, |v, i| compute_two_rounds(v)[i % 4]),
        _ => return None,
    })
}

fn compute_small_sigma(word: u64, [first, second, shift]: [u32; 3]) -> u64 {
    word.rotate_right(first) ^ word.rotate_right(second) ^ word >> shift
}

fn compute_big_sigma(word: u64, rotations: [u32; 3]) -> u64 {
    rotations.into_iter().fold(0, |sum, count| sum ^ word.rotate_right(count))
}

/// Each word depends on the word two before it, which for the first two is in `b`.
fn finish_schedule_word(sources: &SourceVectors, index: usize) -> u64 {
    let earlier = match index.checked_sub(2) {
        Some(earlier_index) => finish_schedule_word(sources, earlier_index),
        None => sources.b.get(index + 2),
    };
    sources.c.get::<u64>(index).wrapping_add(compute_small_sigma(earlier, [19, 61, 6]))
}

/// From its top lane down, `a` holds the state words A, B, E and F, and the target C, D, G and H.
/// The result is the new A, B, E and F.
fn compute_two_rounds(sources: &SourceVectors) -> [u64; 4] {
    let [mut f, mut e, mut b, mut a] = std::array::from_fn(|lane| sources.a.get::<u64>(lane));
    let [mut h, mut g, mut d, mut c] = std::array::from_fn(|lane| sources.c.get::<u64>(lane));
    for round in 0..2 {
        let terms = [compute_big_sigma(e, [14, 18, 41]), e & f ^ !e & g, sources.b.get(round)];
        let first_sum = terms.into_iter().fold(h, u64::wrapping_add);
        let second_sum = compute_big_sigma(a, [28, 34, 39]).wrapping_add(a & b ^ a & c ^ b & c);
        (h, g, f, e) = (g, f, e, d.wrapping_add(first_sum));
        (d, c, b, a) = (c, b, a, first_sum.wrapping_add(second_sum));
    }
    [f, e, b, a]
}
