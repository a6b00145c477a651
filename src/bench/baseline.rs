//! Stored counts, and how new ones compare with them.
//!
//! An entry's key is stable across JVM runs: the method, its compiler and tier, and the case's name.
//! Times are not stored, since they depend on the machine.

use super::Counts;
use crate::model::Header;
use crate::replay::Case;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Baseline {
    format: u32,
    benchmarks: BTreeMap<String, BaselineEntry>,
}

#[derive(Debug, Serialize, Deserialize)]
struct BaselineEntry {
    /// A checksum of the arguments, since counts for other arguments are not comparable.
    arguments: u32,
    counts: BTreeMap<String, u64>,
}

#[derive(Debug, thiserror::Error)]
pub enum BaselineError {
    #[error("this is not a baseline of `reheat bench`: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("the baseline has format {0}, and this version of reheat reads format {FORMAT}")]
    Format(u32),
    #[error("the baseline has no counts for {0}; add them with --save-baseline")]
    Missing(String),
    #[error("the baseline's counts for {0} are for other arguments")]
    OtherArguments(String),
}

/// A count that differs from the baseline.
#[derive(Clone, Debug, PartialEq)]
pub struct CountChange {
    pub name: &'static str,
    pub before: u64,
    pub after: u64,
    /// Whether it increased by more than the threshold.
    pub is_regression: bool,
}

fn format_key(header: &Header, case: &Case) -> String {
    let descriptor = header.descriptor.as_ref().map_or(String::new(), ToString::to_string);
    let tier = header.tier.map_or(String::new(), |tier| format!(", tier {tier}"));
    let entry = header.osr_bci.map_or(String::new(), |bci| format!(", OSR at {bci}"));
    let case = if case.name.is_empty() { String::new() } else { format!(", case {}", case.name) };
    format!("{}{descriptor}, {}{tier}{entry}{case}", header.name, header.compiler)
}

fn compute_checksum(case: &Case) -> u32 {
    let mut checksum = flate2::Crc::new();
    case.args.iter().for_each(|argument| checksum.update(format!("{},", argument.0).as_bytes()));
    checksum.sum()
}

impl Default for Baseline {
    fn default() -> Self {
        Baseline { format: FORMAT, benchmarks: BTreeMap::new() }
    }
}

impl Baseline {
    pub fn parse(text: &str) -> Result<Baseline, BaselineError> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        match serde_json::from_str::<Version>(text)?.format {
            FORMAT => Ok(serde_json::from_str(text)?),
            other => Err(BaselineError::Format(other)),
        }
    }

    /// Adds these counts, or replaces those that it had for the same version and case.
    pub fn record_counts(&mut self, header: &Header, case: &Case, counts: &Counts) {
        let counts = counts.list_costs().map(|(name, count)| (name.to_owned(), count)).into();
        self.benchmarks.insert(
            format_key(header, case),
            BaselineEntry { arguments: compute_checksum(case), counts },
        );
    }

    /// The counts that differ. An increase of more than `threshold_percent` is a regression.
    pub fn compare(
        &self,
        header: &Header,
        case: &Case,
        counts: &Counts,
        threshold_percent: f64,
    ) -> Result<Vec<CountChange>, BaselineError> {
        let key = format_key(header, case);
        let entry = self.benchmarks.get(&key).ok_or_else(|| BaselineError::Missing(key.clone()))?;
        if entry.arguments != compute_checksum(case) {
            return Err(BaselineError::OtherArguments(key));
        }
        let compute_change = |(name, after): (&'static str, u64)| {
            let before = entry.counts.get(name).copied().unwrap_or(0);
            let is_regression =
                after.saturating_sub(before) as f64 > before as f64 * threshold_percent / 100.0;
            (after != before).then_some(CountChange { name, before, after, is_regression })
        };
        Ok(counts.list_costs().into_iter().filter_map(compute_change).collect())
    }
}
