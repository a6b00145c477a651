//! Finds the compiled versions of one method in one or two inputs.

use crate::model::{Compiler, Header};
use crate::read::{Dump, SelectError, Selection};
use crate::replay::Scenario;
use std::borrow::Borrow;

/// One compiled version of the method.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub dump: &'a Dump,
    /// Among the dump's headers.
    pub index: usize,
}

impl<'a> Version<'a> {
    pub fn header(&self) -> &'a Header {
        &self.dump.headers()[self.index]
    }

    /// Whether one JVM compiled both, so that they share static fields and constants.
    pub fn has_same_process(&self, other: &Version) -> bool {
        std::ptr::eq(self.dump, other.dump) && self.header().run == other.header().run
    }
}

pub struct Versions<'a> {
    /// At least two, and at least one of each input.
    pub runnable: Vec<Version<'a>>,
    /// OSR, native and JVMCI versions, which cannot be called with the method's arguments.
    pub skipped: Vec<Version<'a>>,
}

#[derive(Debug, thiserror::Error)]
pub enum VersionError {
    #[error(transparent)]
    Selection(#[from] SelectError),
    #[error("{file} has no {description} that --compare can run")]
    Missing { file: String, description: String },
    #[error("--compare needs two compiled versions, and the input has only one {0}")]
    OnlyOne(String),
}

/// `selection` and `scenario` choose the method in the first dump. Only `selection.compiler` also
/// restricts its versions: an id, or a scenario's compiler, names the one version that was replayed.
pub fn select_versions<'a>(
    dumps: &'a [impl Borrow<Dump>],
    scenario: &Scenario,
    selection: &Selection,
) -> Result<Versions<'a>, VersionError> {
    let first_dump = dumps[0].borrow();
    let selected = &first_dump.headers()[scenario.select(first_dump, selection.clone())?.index];
    let is_version = |version: &Version| {
        let header = version.header();
        header.name == selected.name
            && (header.descriptor.is_none() || header.descriptor == selected.descriptor)
            && selection.compiler.is_none_or(|compiler| compiler == header.compiler)
    };
    let is_runnable = |version: &Version| {
        let header = version.header();
        header.osr_bci.is_none() && !matches!(header.compiler, Compiler::Native | Compiler::Jvmci)
    };
    let compiler = selection.compiler.map_or(String::new(), |compiler| format!("{compiler} "));
    let descriptor = selected.descriptor.as_ref().map_or(String::new(), ToString::to_string);
    let description = format!("{compiler}version of {}{descriptor}", selected.name);
    let mut versions = Versions { runnable: Vec::new(), skipped: Vec::new() };
    for dump in dumps.iter().map(Borrow::borrow) {
        let all = (0..dump.headers().len()).map(|index| Version { dump, index });
        let (runnable, skipped): (Vec<_>, Vec<_>) = all.filter(is_version).partition(is_runnable);
        if runnable.is_empty() {
            return Err(VersionError::Missing { file: dump.name().to_owned(), description });
        }
        versions.runnable.extend(runnable);
        versions.skipped.extend(skipped);
    }
    if versions.runnable.len() < 2 { Err(VersionError::OnlyOne(description)) } else { Ok(versions) }
}
