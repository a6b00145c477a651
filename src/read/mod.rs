//! Reads every supported input format into the model.
//!
//! Opening an input only indexes it. Each method is parsed on demand, so a malformed method does
//! not affect the others.

mod archive;

mod bytes;
pub mod classes;
pub mod elf;
mod encoding;
mod error;
mod input;
mod limits;
mod mapping;
pub mod recorded;
mod select;
pub mod snapshot;
pub mod source_path;
mod text;

pub use bytes::Bytes;
pub use error::ReadError;
pub use input::Input;
pub use select::{SelectError, Selected, Selection};
pub use text::{CrashLog, parse_crash_log};

use crate::model::{Address, Header, Method, VmProcess};
use std::{path::PathBuf, sync::Arc};

/// The key in `VmFacts::constants` that is 1 if the JVM had `--enable-preview`.
pub const PREVIEW_FLAG: &str = "Arguments::_enable_preview";

/// An indexed input in one of the supported formats.
pub trait InputFormat: Send + Sync {
    /// The methods, in the input's order.
    fn headers(&self) -> &[Header];
    /// The VM processes that [`Header::run`] indexes.
    fn runs(&self) -> &[VmProcess];
    /// Parses the method at `index`, which is in range.
    fn method(&self, index: usize) -> Result<Method, ReadError>;
    /// Returns the pc at which the process crashed, if the input records it.
    fn get_crash_pc(&self, run: usize) -> Option<Address> {
        self.runs().get(run)?.crash.as_ref()?.pc
    }
    /// Returns the class path of the process `run`, if `--classes` gave one.
    fn get_class_path(&self, _run: usize) -> Option<&classes::ClassPath> {
        None
    }
    /// Returns the index of the method inside which the input ends, if any.
    fn find_truncated_method(&self) -> Option<usize> {
        None
    }
}

/// Auxiliary files that supplement an input.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Class directories, jars, JDK homes or class listings.
    pub classes: Vec<PathBuf>,
    /// The LLVM IR of an object file.
    pub ir: Option<PathBuf>,
}

/// An input that contains at least one compiled method.
pub struct Dump {
    name: String,
    reader: Arc<dyn InputFormat>,
    /// The contents that `reader` parses.
    bytes: Bytes,
}

impl Dump {
    /// Indexes a file in any supported format. `-` is standard input.
    #[cfg(feature = "internals")]
    pub fn open(path: &std::path::Path) -> Result<Dump, ReadError> {
        Dump::open_with(path, &ReadOptions::default())
    }

    /// Like [`Dump::open`], with the auxiliary files in `options`.
    #[cfg(feature = "internals")]
    pub fn open_with(path: &std::path::Path, options: &ReadOptions) -> Result<Dump, ReadError> {
        Dump::from_input(Input::open(path)?, options)
    }

    /// Indexes `bytes` in any supported format. Error messages refer to them as `name`.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Dump, ReadError> {
        Dump::from_input(Input::from_bytes(name, bytes)?, &ReadOptions::default())
    }

    /// Indexes an input that is already open.
    pub fn from_input(input: Input, options: &ReadOptions) -> Result<Dump, ReadError> {
        Dump::open_selected(input, options, &Selection::default())
    }

    /// Like [`Dump::from_input`], but looks up classes only for the methods in `selection`.
    pub fn open_selected(
        input: Input,
        options: &ReadOptions,
        selection: &Selection,
    ) -> Result<Dump, ReadError> {
        if input.is_archive() {
            return Dump::open_only_member(input, options, selection);
        }
        let (name, bytes) = (input.name().to_owned(), input.share_bytes());
        let reader = if let Some(format) = archive::find_unsupported_format(&bytes) {
            Err(ReadError::new(format!("this is a {format} file; unpack it first")))
        } else if snapshot::matches_format(&bytes) {
            snapshot::open(bytes.clone())
        } else if elf::matches_format(&bytes) {
            elf::open(&bytes, options)
        } else {
            text::Log::open(bytes.clone()).map(|log| Box::new(log) as Box<dyn InputFormat>)
        };
        let reader = reader.and_then(|reader| classes::enrich(reader, &options.classes, selection));
        let reader = input.check_unchanged().and(reader).map_err(|error| error.in_input(&name))?;
        Ok(Dump { name, reader: reader.into(), bytes })
    }

    /// Opens the only member of `archive` that has a method in `selection`.
    fn open_only_member(
        archive: Input,
        options: &ReadOptions,
        selection: &Selection,
    ) -> Result<Dump, ReadError> {
        let name = archive.name().to_owned();
        let mut chosen: Option<Dump> = None;
        let is_selected = |dump: &Dump| !dump.select(selection).is_empty();
        for member in archive.into_files() {
            let dump = match Dump::open_selected(member?, options, selection) {
                Err(error) if error.is_unrecognized() => continue,
                dump => dump?,
            };
            match &chosen {
                Some(first) if is_selected(first) && is_selected(&dump) => {
                    let (first, second) = (first.name(), dump.name());
                    let message = format!(
                        "both {first} and {second} hold compiled code; extract the one to read"
                    );
                    return Err(ReadError::new(message).in_input(&name));
                }
                Some(first) if is_selected(first) => {}
                _ => chosen = Some(dump),
            }
        }
        let message = "no file in the archive holds compiled code";
        chosen.ok_or_else(|| ReadError::new(message).mark_unrecognized().in_input(&name))
    }

    /// Wraps a custom `reader`.
    #[cfg(feature = "internals")]
    pub fn from_format(name: &str, reader: Box<dyn InputFormat>) -> Dump {
        Dump { name: name.to_owned(), reader: reader.into(), bytes: Vec::new().into() }
    }

    /// The name used in error messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The methods, in the input's order.
    pub fn headers(&self) -> &[Header] {
        self.reader.headers()
    }

    /// The VM processes that [`Header::run`] indexes.
    pub fn runs(&self) -> &[VmProcess] {
        self.reader.runs()
    }

    /// Returns the pc at which the JVM crashed, if it is inside the method of `header`.
    pub fn get_crash_pc(&self, header: &Header) -> Option<Address> {
        self.reader.get_crash_pc(header.run).filter(|pc| header.code.contains(pc))
    }

    /// Whether the input records a crash of one of its processes.
    pub fn has_crash(&self) -> bool {
        let mut processes = self.runs().iter().enumerate();
        processes.any(|(run, it)| it.crash.is_some() || self.reader.get_crash_pc(run).is_some())
    }

    /// Returns the class path of the process `run`, if `--classes` gave one.
    pub fn get_class_path(&self, run: usize) -> Option<&classes::ClassPath> {
        self.reader.get_class_path(run)
    }

    /// Returns the error for the last method, if the input ends inside it.
    pub fn find_truncation_error(&self) -> Option<ReadError> {
        let method = self.method(self.reader.find_truncated_method()?);
        let build_error = |method: Method| {
            Some(ReadError::new(format!("{}: {}", method.header.name, method.unusable_reason?)))
        };
        method.map_or_else(Some, build_error).map(|error| error.in_input(&self.name))
    }

    /// Parses the method at this index of [`Dump::headers`].
    pub fn method(&self, index: usize) -> Result<Method, ReadError> {
        let method = match self.headers().get(index) {
            Some(_) => self.reader.method(index),
            None => Err(ReadError::new(format!("there is no method at index {index}"))),
        };
        self.check_unchanged().and(method).map_err(|error| error.in_input(&self.name))
    }

    /// Fails if the file was truncated since it was opened. Results from it are then invalid.
    pub fn check_unchanged(&self) -> Result<(), ReadError> {
        self.bytes.check_unchanged().map_err(|error| ReadError::from(error).in_input(&self.name))
    }
}
