//! The files in a directory of logs.

use crate::output_file::FileId;
use crate::read::ReadError;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// The entries under a directory.
#[derive(Debug, Default)]
pub struct DirectoryListing {
    /// The regular files, sorted. A file that has several links is listed under its first.
    pub files: Vec<PathBuf>,
    /// The entries that are not read, each with the reason.
    pub ignored: Vec<(String, &'static str)>,
    /// Broken links, and directories that cannot be read.
    pub errors: Vec<ReadError>,
}

/// Searches `directory` at any depth, and follows symbolic links.
pub fn list_directory(directory: &Path) -> DirectoryListing {
    let mut listing = DirectoryListing::default();
    let mut visited: HashSet<_> = FileId::from_path(directory).into_iter().collect();
    let is_hidden = |path: &Path| {
        path != directory
            && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let mut entries =
        WalkDir::new(directory).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next() {
        let path = match &entry {
            Ok(entry) => entry.path(),
            Err(error) => error.path().unwrap_or(directory),
        };
        let name = path.to_string_lossy().into_owned();
        match &entry {
            _ if is_hidden(path) => listing.ignored.push((name, "the name is hidden")),
            // A link to a directory that is being searched has no I/O error, and adds nothing.
            Err(error) => {
                let cause = error.io_error().map(|cause| ReadError::new(cause.to_string()));
                listing.errors.extend(cause.map(|cause| cause.in_input(&name)));
            }
            Ok(_) if FileId::from_path(path).is_some_and(|id| !visited.insert(id)) => {}
            Ok(entry) if entry.file_type().is_dir() => continue,
            Ok(entry) if entry.file_type().is_file() => listing.files.push(path.to_owned()),
            Ok(_) => listing.ignored.push((name, "not a regular file")),
        }
        if entry.is_ok_and(|entry| entry.file_type().is_dir()) {
            entries.skip_current_dir();
        }
    }
    listing
}
