//! Expands the paths of a job to files.

use super::input::iter_inputs;
use crate::ci;
use crate::output_file::FileId;
use crate::read::{ReadError, ReadOptions, Selection};
use std::path::{Path, PathBuf};

/// The files at some paths, with directories expanded.
#[derive(Default)]
pub struct InputFiles {
    pub files: Vec<InputFile>,
    /// The directory entries that are not read, each with the reason.
    pub ignored: Vec<(String, &'static str)>,
    pub errors: Vec<ReadError>,
}

pub struct InputFile {
    pub path: PathBuf,
    /// Whether the user named the file, which then must be a dump. A directory may contain others.
    pub is_explicit: bool,
}

impl InputFiles {
    pub fn expand(paths: &[impl AsRef<Path>]) -> InputFiles {
        let mut inputs = InputFiles::default();
        for path in paths.iter().map(AsRef::as_ref) {
            if !path.is_dir() {
                inputs.files.push(InputFile { path: path.to_owned(), is_explicit: true });
                continue;
            }
            let listing = ci::list_directory(path);
            let files = listing.files.into_iter();
            inputs.files.extend(files.map(|path| InputFile { path, is_explicit: false }));
            inputs.ignored.extend(listing.ignored);
            inputs.errors.extend(listing.errors);
        }
        inputs
    }

    /// Removes an earlier run's `output` from the files of directories, unless it is a dump.
    pub fn exclude_output(&mut self, output: &Path) {
        let Some(output_id) = FileId::from_path(output) else { return };
        let is_unrecognized = |path: &Path| {
            iter_inputs(path, &ReadOptions::default(), &Selection::default(), &mut Vec::new())
                .all(|result| result.is_err_and(|error| error.is_unrecognized()))
        };
        self.files.retain(|InputFile { path, is_explicit }| {
            *is_explicit || FileId::from_path(path) != Some(output_id) || !is_unrecognized(path)
        });
    }

    pub fn iter_paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|file| file.path.as_path())
    }
}
