//! The options that `verify` and `fuzz` share.

use crate::ci::Shard;
use crate::read::{ReadOptions, Selection};
use crate::report::text::quote_word;
use std::path::Path;

pub struct CheckOptions<'a> {
    pub read: &'a ReadOptions,
    pub sysroot: Option<&'a Path>,
    pub selection: &'a Selection,
    pub shard: Option<Shard>,
    pub scenario: Option<&'a Path>,
    pub baseline: Option<&'a Path>,
    pub save_baseline: Option<&'a Path>,
    pub html: Option<&'a Path>,
}

impl CheckOptions<'_> {
    /// The shell words that name the input at `path`, and the files that supplement it.
    pub fn format_input_arguments(&self, path: &Path) -> String {
        let quote_path = |path: &Path| quote_word(&path.to_string_lossy());
        let mut arguments = quote_path(path);
        let path_options = (self.read.classes.iter().map(|path| ("--classes", path.as_path())))
            .chain(self.read.ir.as_deref().map(|path| ("--ir", path)))
            .chain(self.sysroot.map(|path| ("--sysroot", path)))
            .chain(self.scenario.map(|path| ("--scenario", path)));
        arguments.extend(path_options.map(|(name, path)| format!(" {name} {}", quote_path(path))));
        arguments
    }
}
