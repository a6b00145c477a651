//! Findings that are known, and no longer fail a run.

use crate::output_file::OutputFile;
use crate::read::{Input, ReadError};
use crate::verify::compute_fingerprint;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

const FORMAT: u32 = 1;

/// Known findings by key, sorted so that diffs of the file are small.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Baseline {
    schema: u32,
    accepted: BTreeMap<String, BaselineEntry>,
}

/// What identifies a finding in any run of the same program: no address, and no compile id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BaselineEntry {
    pub kind: String,
    pub method: String,
    /// `None` in an entry of reheat 0.1.0, whose key is the finding's fingerprint.
    #[serde(flatten)]
    pub site: Option<FindingSite>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FindingSite {
    /// `None` if the input does not give it.
    pub descriptor: Option<String>,
    pub compiler: String,
    /// The inlined methods with their bytecode indexes, innermost first.
    pub position: String,
    /// The register or stack slot.
    pub location: Option<String>,
    /// How many earlier findings of the compiled method are equal in every other field.
    pub occurrence: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum BaselineError {
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    #[error("{0} is not a baseline from --save-baseline: {1}")]
    Malformed(String, serde_json::Error),
    #[error("{0} is a baseline of format {1}, and this reheat reads format {FORMAT}")]
    UnsupportedFormat(String, u32),
}

impl BaselineEntry {
    /// Sixteen hex digits that cover every field.
    pub fn compute_key(&self) -> String {
        let descriptor = self.site.as_ref().and_then(|site| site.descriptor.as_deref());
        compute_fingerprint(&format!("{}\n{}", self.format_site(), descriptor.unwrap_or_default()))
    }

    /// Every field but the descriptor.
    fn format_site(&self) -> String {
        let site = self.site.as_ref().map(|site| {
            let FindingSite { compiler, position, location, occurrence, .. } = site;
            let location = location.as_deref().unwrap_or_default();
            format!("{compiler}\n{position}\n{location}\n{occurrence}")
        });
        format!("{}\n{}\n{}", self.kind, self.method, site.unwrap_or_default())
    }

    fn get_descriptor(&self) -> Option<&str> {
        self.site.as_ref()?.descriptor.as_deref()
    }
}

impl Default for Baseline {
    fn default() -> Baseline {
        Baseline { schema: FORMAT, accepted: BTreeMap::new() }
    }
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Baseline, BaselineError> {
        #[derive(Deserialize)]
        struct Versioned {
            schema: u32,
        }
        let input = Input::open(path)?;
        let build_error = |error| BaselineError::Malformed(input.name().to_owned(), error);
        match serde_json::from_slice(input.bytes()).map_err(build_error)? {
            Versioned { schema: FORMAT } => {
                serde_json::from_slice(input.bytes()).map_err(build_error)
            }
            Versioned { schema } => {
                Err(BaselineError::UnsupportedFormat(input.name().to_owned(), schema))
            }
        }
    }

    /// The baseline that `file` holds now, which is empty if there is no such file.
    pub fn read_existing(file: &OutputFile) -> Result<Baseline, BaselineError> {
        if file.has_contents() { Baseline::read(file.get_path()) } else { Ok(Baseline::default()) }
    }

    pub fn count_entries(&self) -> usize {
        self.accepted.len()
    }

    /// Removes the entries for which `is_obsolete` holds, and then adds `findings`.
    pub fn update(
        &mut self,
        findings: impl IntoIterator<Item = BaselineEntry>,
        is_obsolete: impl Fn(&BaselineEntry) -> bool,
    ) {
        self.accepted.retain(|_, entry| !is_obsolete(entry));
        self.accepted.extend(findings.into_iter().map(|entry| (entry.compute_key(), entry)));
    }

    /// Returns a function that finds the key and the entry that accept a finding, given the
    /// finding's own entry and its fingerprint.
    pub fn build_matcher<'a>(
        &'a self,
    ) -> impl Fn(&BaselineEntry, &str) -> Option<(&'a String, &'a BaselineEntry)> {
        let mut by_site = HashMap::<_, Vec<_>>::new();
        for (key, entry) in &self.accepted {
            by_site.entry(entry.format_site()).or_default().push((key, entry));
        }
        move |finding, fingerprint| {
            // The same method has a descriptor in one input and none in another.
            let is_same_overload = |(_, entry): &(_, &BaselineEntry)| {
                entry.get_descriptor().zip(finding.get_descriptor()).is_none_or(|(a, b)| a == b)
            };
            let mut candidates = by_site.get(&finding.format_site()).into_iter().flatten().copied();
            candidates.find(is_same_overload).or_else(|| {
                self.accepted.get_key_value(fingerprint).filter(|(_, entry)| entry.site.is_none())
            })
        }
    }
}
