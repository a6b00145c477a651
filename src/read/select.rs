//! Selects methods by name, compile id and compiler.

use super::Dump;
use crate::model::{Compiler, Header};
use std::{collections::BTreeSet, fmt::Write};
use wildmatch::WildMatch;

/// The maximum number of candidates in an error message.
const MAX_LISTED_CANDIDATES: usize = 20;

/// A method filter. A field that is `None` matches every method.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// A name or a glob with `*` and `?`. A descriptor may follow, to tell overloads apart.
    pub method: Option<String>,
    /// A compile id.
    pub id: Option<u32>,
    /// A compiler.
    pub compiler: Option<Compiler>,
}

/// The single method that a selection resolves to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selected {
    /// Its index among the dump's headers.
    pub index: usize,
    /// Names the selected version, if several matched.
    pub note: Option<String>,
}

/// A selection that does not resolve to exactly one method.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectError {
    /// Nothing matches.
    #[error("no compiled method matches; `reheat list` shows what the input holds")]
    Nothing,
    /// Different methods match. Each is given with its descriptor, where that is known.
    #[error("{} methods match; choose one with --method or --id:{}", .0.len(), format_candidates(.0))]
    Several(Vec<String>),
}

fn format_candidates(names: &[String]) -> String {
    let mut text: String =
        names.iter().take(MAX_LISTED_CANDIDATES).flat_map(|name| ["\n  ", name]).collect();
    if names.len() > MAX_LISTED_CANDIDATES {
        let _ = write!(text, "\n  and {} more", names.len() - MAX_LISTED_CANDIDATES);
    }
    text
}

fn format_full_name(header: &Header) -> String {
    match &header.descriptor {
        Some(descriptor) => format!("{}{descriptor}", header.name),
        None => header.name.clone(),
    }
}

impl Selection {
    /// Whether the method of `header` is selected.
    pub fn matches(&self, header: &Header) -> bool {
        self.build_matcher()(header)
    }

    /// Returns the selection without its descriptor, for use before descriptors are known.
    pub(super) fn without_descriptor(&self) -> Selection {
        let name = |glob: &str| glob.split_once('(').map_or(glob.into(), |it| format!("{}*", it.0));
        Selection { method: self.method.as_deref().map(name), ..*self }
    }

    pub(super) fn build_matcher(&self) -> impl Fn(&Header) -> bool {
        let glob = self.method.as_deref().map(|glob| (WildMatch::new(glob), glob.contains('(')));
        move |header| {
            self.id.is_none_or(|id| id == header.id)
                && self.compiler.is_none_or(|compiler| compiler == header.compiler)
                && match &glob {
                    Some((glob, true)) => glob.matches(&format_full_name(header)),
                    Some((glob, false)) => glob.matches(&header.name),
                    None => true,
                }
        }
    }
}

impl Dump {
    /// The indexes of the methods that match, in the input's order.
    pub fn select(&self, selection: &Selection) -> Vec<usize> {
        let matches = selection.build_matcher();
        (0..self.headers().len()).filter(|&index| matches(&self.headers()[index])).collect()
    }

    /// Returns the single matching method. Among several versions, prefers the last non-OSR one.
    pub fn select_one(&self, selection: &Selection) -> Result<Selected, SelectError> {
        let (headers, matches) = (self.headers(), self.select(selection));
        let candidates = || matches.iter().map(|&index| &headers[index]);
        // A version whose descriptor is not printed is no evidence of an overload.
        let names_with_descriptor: BTreeSet<&str> = candidates()
            .filter(|header| header.descriptor.is_some())
            .map(|header| header.name.as_str())
            .collect();
        let is_distinct = |header: &&Header| {
            header.descriptor.is_some() || !names_with_descriptor.contains(header.name.as_str())
        };
        let methods: BTreeSet<String> =
            candidates().filter(is_distinct).map(format_full_name).collect();
        if methods.len() > 1 {
            return Err(SelectError::Several(methods.into_iter().collect()));
        }
        let last_standard = matches.iter().rfind(|&&index| headers[index].osr_bci.is_none());
        let &index = last_standard.or(matches.last()).ok_or(SelectError::Nothing)?;
        let Header { name, id, compiler, .. } = &headers[index];
        let note = (matches.len() > 1).then(|| {
            let version_count = matches.len();
            format!(
                "{name} has {version_count} versions; using id {id} ({compiler}). --id picks another"
            )
        });
        Ok(Selected { index, note })
    }
}
