//! The options that control how disassembly is printed.

use super::{Error, Result};
use crate::read::source_path::SourcePath;
use crate::report::listing::{Annotator, Syntax};
use std::path::PathBuf;

/// How reports print disassembly.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ListingOptions {
    /// The assembly syntax.
    pub syntax: Syntax,
    /// Root directories of Java packages, from which source lines are quoted.
    pub source_directories: Vec<PathBuf>,
    /// The number of columns to which long lines of text are fitted.
    pub max_width: Option<usize>,
}

impl ListingOptions {
    pub(crate) fn create_annotator(&self) -> Result<Annotator> {
        if let Some(path) = self.source_directories.iter().find(|path| !path.is_dir()) {
            return Err(Error::Input(format!("{}: --source needs a directory", path.display())));
        }
        let source_path = SourcePath::new(self.source_directories.clone());
        Ok(Annotator { syntax: self.syntax, source_path, max_width: self.max_width })
    }
}
