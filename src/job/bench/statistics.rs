//! The ratio of two times, with a confidence interval that assumes no distribution.

use crate::report::bench::TimeRatio;

/// The probability that the interval misses the true ratio on one side.
const TAIL_PROBABILITY: f64 = 0.025;

/// The median of the ratios in `pairs`, each of which has the two times of one round, reference
/// first. The interval is that of the sign test. `None` if there are too few, or a time is zero.
pub fn estimate_ratio(pairs: &[[f64; 2]]) -> Option<TimeRatio> {
    let compute_ratio =
        |&[reference, time]: &[f64; 2]| (reference > 0.0 && time > 0.0).then(|| time / reference);
    let mut ratios = pairs.iter().map(compute_ratio).collect::<Option<Vec<_>>>()?;
    ratios.sort_by(f64::total_cmp);
    let round_count = ratios.len();
    let outlier_count = count_excluded_ranks(round_count)?;
    Some(TimeRatio {
        median: (ratios[(round_count - 1) / 2] * ratios[round_count / 2]).sqrt(),
        interval: [ratios[outlier_count], ratios[round_count - 1 - outlier_count]],
        round_count,
    })
}

/// The largest k for which at most k of `count` values lie below their median with a probability
/// of at most `TAIL_PROBABILITY`.
fn count_excluded_ranks(count: usize) -> Option<usize> {
    let (mut probability, mut cumulative) = (0.5f64.powi(count as i32), 0.0);
    let is_in_tail = |&rank: &usize| {
        cumulative += probability;
        probability *= (count - rank) as f64 / (rank + 1) as f64;
        cumulative <= TAIL_PROBABILITY
    };
    (0..count).take_while(is_in_tail).last()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are the sign test's critical values at a two-sided level of 5%.
    #[test]
    fn the_interval_is_that_of_the_sign_test() {
        let actual = [5, 6, 9, 12, 20, 100].map(count_excluded_ranks);
        assert_eq!(actual, [None, Some(0), Some(1), Some(2), Some(5), Some(39)]);
    }

    #[test]
    fn drift_and_an_outlier_do_not_affect_the_ratio() {
        let mut pairs: Vec<_> = (1..=9).map(f64::from).map(|time| [time, 2.0 * time]).collect();
        pairs[4][1] = 1000.0;
        let expected = TimeRatio { median: 2.0, interval: [2.0, 2.0], round_count: 9 };
        assert_eq!(estimate_ratio(&pairs), Some(expected));
    }
}
