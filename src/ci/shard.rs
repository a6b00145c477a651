//! The partition of methods among parallel jobs.

use std::{fmt, str::FromStr};

/// Shard K of N, parsed from `K/N`. Methods are assigned round-robin, so that the N shards of the
/// same inputs cover each method exactly once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    number: usize,
    count: usize,
}

impl Shard {
    /// Whether the item with the 0-based `index` belongs to this shard.
    pub fn contains(self, index: usize) -> bool {
        index % self.count + 1 == self.number
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Shard, Self::Err> {
        let numbers = text.split_once('/').and_then(|(k, n)| k.parse().ok().zip(n.parse().ok()));
        match numbers {
            Some((number, count)) if (1..=count).contains(&number) => Ok(Shard { number, count }),
            _ => Err("expected K/N with K from 1 to N, such as 2/4"),
        }
    }
}
