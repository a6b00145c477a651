//! Writes every output file: atomically, never over an input, and never over a file of another
//! format.
//!
//! A command calls [`OutputFile::prepare`] before its work starts, and [`OutputFile::write`] after.

mod format;
mod signals;

pub use format::FileFormat;
pub use signals::SignalMaskGuard;

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Linux's limit on a chain of symbolic links.
const MAX_LINK_COUNT: usize = 40;

/// An output file that was refused, or could not be written.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct OutputError {
    path: PathBuf,
    cause: io::Error,
}

impl OutputError {
    /// The path as the caller gave it.
    pub fn get_path(&self) -> &Path {
        &self.path
    }

    /// The I/O error, which is of kind `Other` if the file was refused.
    pub fn get_cause(&self) -> &io::Error {
        &self.cause
    }
}

/// The device and inode of a file, which all of its links share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId(u64, u64);

impl FileId {
    /// Follows symbolic links. `-` is standard input.
    pub fn from_path(path: &Path) -> Option<FileId> {
        let path = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
        path.metadata().ok().as_ref().map(FileId::from_metadata)
    }

    fn from_metadata(metadata: &Metadata) -> FileId {
        FileId(metadata.dev(), metadata.ino())
    }
}

/// A path that has been checked as the destination of one format.
#[derive(Debug)]
pub struct OutputFile {
    path: PathBuf,
    format: FileFormat,
}

impl OutputFile {
    /// Checks that `path` can be written, is none of `inputs`, and holds nothing but `format`.
    pub fn prepare(
        path: &Path,
        format: FileFormat,
        inputs: &[impl AsRef<Path>],
    ) -> Result<OutputFile, OutputError> {
        let output = OutputFile { path: path.to_owned(), format };
        let check = || {
            if !output.is_stream() {
                output.check_distinct_from(inputs)?;
                let _guard = SignalMaskGuard::new();
                output.create_temporary_file(&output.resolve_target()?)?;
            }
            Ok(())
        };
        check().map_err(|cause| output.build_error(cause))?;
        Ok(output)
    }

    /// Like [`OutputFile::prepare`], for an option that may be absent.
    pub fn prepare_optional(
        path: Option<&Path>,
        format: FileFormat,
        inputs: &[impl AsRef<Path>],
    ) -> Result<Option<OutputFile>, OutputError> {
        path.map(|path| OutputFile::prepare(path, format, inputs)).transpose()
    }

    /// Creates the directory `path` if it is missing, and checks that it accepts new files.
    pub fn prepare_directory(path: &Path) -> Result<(), OutputError> {
        let result = fs::create_dir_all(path).and_then(|()| tempfile::tempfile_in(path));
        result.map(drop).map_err(|cause| OutputError { path: path.to_owned(), cause })
    }

    /// The path as the user gave it.
    pub fn get_path(&self) -> &Path {
        &self.path
    }

    /// Refuses two outputs of one command of which the second would replace the first.
    pub fn check_all_distinct<'a>(
        outputs: impl IntoIterator<Item = &'a OutputFile>,
    ) -> Result<(), OutputError> {
        let mut targets = Vec::new();
        for output in outputs.into_iter().filter(|output| !output.is_stream()) {
            let target = output.resolve_target().map_err(|cause| output.build_error(cause))?;
            if targets.contains(&target) {
                return Err(output.build_error(io::Error::other("two options name this output")));
            }
            targets.push(target);
        }
        Ok(())
    }

    /// Replaces the file with what `write_contents` writes, and returns its size. On failure, an
    /// existing file is unchanged.
    pub fn write(
        &self,
        write_contents: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<u64, OutputError> {
        let store = || {
            if self.is_stream() {
                return write_contents(&mut File::options().write(true).open(&self.path)?)
                    .map(|()| 0);
            }
            let _guard = SignalMaskGuard::new();
            let target = self.resolve_target()?;
            let mut temporary = self.create_temporary_file(&target)?;
            write_contents(temporary.as_file_mut())?;
            temporary.as_file().sync_all()?;
            Ok(temporary.persist(target)?.metadata()?.len())
        };
        store().map_err(|cause| self.build_error(cause))
    }

    /// Like [`OutputFile::write`], for contents that are in memory.
    pub fn write_bytes(&self, contents: impl AsRef<[u8]>) -> Result<(), OutputError> {
        self.write(|file| io::Write::write_all(file, contents.as_ref())).map(drop)
    }

    /// Whether there is a file with contents, which a write would replace.
    pub fn has_contents(&self) -> bool {
        self.path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0)
    }

    /// Excludes other processes from reading and rewriting the file until the result is dropped.
    /// The lock is on the directory, since a write replaces the file's inode. `None` on a file
    /// system that cannot lock directories.
    pub fn lock_for_update(&self) -> Option<File> {
        let directory = File::open(self.resolve_target().ok()?.parent()?).ok()?;
        directory.lock().ok().map(|()| directory)
    }

    /// A pipe or a terminal stores nothing that a write could destroy.
    fn is_stream(&self) -> bool {
        let file_type = self.path.metadata().map(|metadata| metadata.file_type());
        !self.format.is_private()
            && file_type.is_ok_and(|kind| kind.is_fifo() || kind.is_char_device())
    }

    fn check_distinct_from(&self, inputs: &[impl AsRef<Path>]) -> io::Result<()> {
        let Ok(metadata) = self.path.metadata() else { return Ok(()) };
        let is_same_file =
            |path: &Path| FileId::from_path(path) == Some(FileId::from_metadata(&metadata));
        match inputs.iter().map(AsRef::as_ref).find(|input| is_same_file(input)) {
            Some(input) if metadata.is_file() => {
                Err(io::Error::other(format!("it is the input {}", input.display())))
            }
            _ if is_same_file(Path::new("/dev/stdout")) => {
                Err(io::Error::other("standard output is redirected to it"))
            }
            _ => Ok(()),
        }
    }

    /// The absolute path that a rename must replace, so that a symbolic link is written through.
    fn resolve_target(&self) -> io::Result<PathBuf> {
        let mut target = Path::new(".").join(&self.path);
        // Another user's link must not redirect a private file.
        let link_limit = if self.format.is_private() { 0 } else { MAX_LINK_COUNT };
        for _ in 0..link_limit {
            let Ok(destination) = target.read_link() else { break };
            target = target.with_file_name(destination);
        }
        match (target.parent(), target.file_name()) {
            (Some(directory), Some(name)) => Ok(directory.canonicalize()?.join(name)),
            _ => Err(io::Error::other("it is not a regular file")),
        }
    }

    /// The permissions of the file at `target`, if there is one and it may be replaced.
    fn check_replaceable(&self, target: &Path) -> io::Result<Option<Permissions>> {
        let metadata = match fs::symlink_metadata(target) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            metadata => metadata?,
        };
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // A rename ignores the file's own permissions, so open it for writing to check them.
        let file = File::options().read(true).write(true).open(target)?;
        if metadata.len() > 0 && !self.format.matches_file(file)? {
            return Err(io::Error::other(format!(
                "the file exists and is not {}; name another file, or delete this one",
                self.format
            )));
        }
        Ok(Some(metadata.permissions()))
    }

    /// A file beside `target` with its final permissions, which is deleted unless it is renamed.
    fn create_temporary_file(&self, target: &Path) -> io::Result<NamedTempFile> {
        let old_permissions = self.check_replaceable(target)?;
        let mode = if self.format.is_private() { 0o600 } else { 0o666 };
        let file = tempfile::Builder::new()
            .prefix(".reheat")
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(target.parent().unwrap_or(target))
            // The library's message names the temporary file, which means nothing to the user.
            .map_err(|cause| io::Error::from(cause.kind()))?;
        if let Some(permissions) = old_permissions.filter(|_| !self.format.is_private()) {
            file.as_file().set_permissions(permissions)?;
        }
        Ok(file)
    }

    fn build_error(&self, cause: io::Error) -> OutputError {
        OutputError { path: self.path.clone(), cause }
    }
}
