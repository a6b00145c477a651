//! Renders the CPU time that `capture --profile` sampled.

use super::text::{Style, Text, format_count_with_noun};
use crate::model::{CpuProfile, CpuTime};
use serde_json::{Value, json};
use std::cmp::Reverse;

/// The smallest share that the summary of a profile names.
const MIN_LISTED_SHARE: f64 = 0.01;

/// A part of the CPU time of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimeShare {
    /// The sampled CPU time of this part.
    pub microseconds: u64,
    /// That of the whole process.
    pub total_microseconds: u64,
}

impl TimeShare {
    pub(crate) fn new(microseconds: CpuTime, total_microseconds: CpuTime) -> TimeShare {
        TimeShare { microseconds, total_microseconds }
    }

    /// The share, from 0 to 1.
    pub fn get_fraction(self) -> f64 {
        self.microseconds as f64 / self.total_microseconds.max(1) as f64
    }

    /// `12.34%`, or nothing if it has no sample.
    pub(crate) fn format_percentage(self) -> String {
        match self.microseconds {
            0 => String::new(),
            _ => format!("{:.2}%", 100.0 * self.get_fraction()),
        }
    }

    /// The percentage, emphasized if it is large.
    pub(crate) fn render_percentage(self) -> Text {
        let style =
            if self.get_fraction() < MIN_LISTED_SHARE { Style::Plain } else { Style::Warning };
        Text::from_styled(style, self.format_percentage())
    }

    /// `41.20% of the CPU time (1320 ms)`.
    pub(crate) fn describe(self) -> String {
        let time = format_cpu_time(self.microseconds);
        format!("{} of the CPU time ({time})", self.format_percentage())
    }

    /// Adds `share` and `cpu_ms` to the JSON `object`.
    pub(crate) fn add_json_fields(self, object: &mut Value) {
        object["share"] = self.get_fraction().into();
        object["cpu_ms"] = (self.microseconds as f64 / 1000.0).into();
    }
}

pub fn format_cpu_time(time: CpuTime) -> String {
    format!("{:.0} ms", time as f64 / 1000.0)
}

/// All compiled methods together, and each other kind of code, by descending time.
fn list_parts(profile: &CpuProfile) -> Vec<(&str, TimeShare)> {
    let other_code = profile.other_code.iter().map(|(name, &time)| (name.as_str(), time));
    let total_time = profile.compute_total_time();
    let parts = other_code.chain([("compiled methods", profile.compute_compiled_time())]);
    let mut parts: Vec<_> = parts.map(|it| (it.0, TimeShare::new(it.1, total_time))).collect();
    parts.sort_by_key(|(_, share)| Reverse(share.microseconds));
    parts
}

/// The total time, and a line for each kind of code that has a notable share.
pub fn render_summary(profile: &CpuProfile) -> Text {
    let mut text = Text::from_styled(Style::Strong, format_cpu_time(profile.compute_total_time()));
    let samples = format_count_with_noun(profile.sample_count as usize, "sample");
    text.push_line(format_args!(" of CPU time in {samples}"));
    for (name, share) in list_parts(profile) {
        if share.get_fraction() >= MIN_LISTED_SHARE {
            text.push_line(format_args!("{:>7}  {name}", share.format_percentage()));
        }
    }
    text
}

pub fn render_summary_json(file: &str, run: usize, profile: &CpuProfile) -> Value {
    let render_part = |(name, share): (&str, TimeShare)| {
        let mut part = json!({ "name": name });
        share.add_json_fields(&mut part);
        part
    };
    json!({
        "file": file,
        "run": run,
        "samples": profile.sample_count,
        "cpu_ms": profile.compute_total_time() as f64 / 1000.0,
        "parts": list_parts(profile).into_iter().map(render_part).collect::<Value>(),
    })
}
