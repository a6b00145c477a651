//! Opens an input of any supported kind: machine code, a JVM's core file, or a MoarVM log.

use crate::capture::{self, CaptureOptions, CoreOptions, HeapLimits};
use crate::moar::SpeshLog;
use crate::model::Address;
use crate::read::{Dump, Input, ReadError, ReadOptions, Selection, snapshot};
use std::path::{Path, PathBuf};

/// All that supplements an input.
#[derive(Clone, Copy)]
pub struct InputOptions<'a> {
    pub read: &'a ReadOptions,
    /// See [`CoreOptions`].
    pub sysroot: Option<&'a Path>,
    pub objects: &'a [Address],
}

impl<'a> InputOptions<'a> {
    pub fn new(read: &'a ReadOptions, sysroot: Option<&'a Path>) -> Self {
        InputOptions { read, sysroot, objects: &[] }
    }
}

impl<'a> From<&'a ReadOptions> for InputOptions<'a> {
    fn from(read: &'a ReadOptions) -> Self {
        InputOptions::new(read, None)
    }
}

/// An input whose methods have been indexed.
pub enum IndexedInput {
    MachineCode(Dump),
    Moar(SpeshLog),
}

impl IndexedInput {
    /// Indexes the file at `path`. The caller reads only the methods that match `selection`.
    pub fn open<'a>(
        path: &Path,
        options: impl Into<InputOptions<'a>>,
        selection: &Selection,
    ) -> Result<IndexedInput, ReadError> {
        let options = options.into();
        IndexedInput::from_input(
            read_input(path, options, HeapLimits::DEFAULT)?,
            options.read,
            selection,
        )
    }

    fn from_input(
        input: Input,
        options: &ReadOptions,
        selection: &Selection,
    ) -> Result<IndexedInput, ReadError> {
        if SpeshLog::matches_format(input.bytes()) {
            let log = SpeshLog::from_input(&input);
            return input.check_unchanged().and(log).map(IndexedInput::Moar);
        }
        Dump::open_selected(input, options, selection).map(IndexedInput::MachineCode)
    }
}

/// Indexes the file at `path`, which must contain machine code.
pub fn open_dump<'a>(path: &Path, options: impl Into<InputOptions<'a>>) -> Result<Dump, ReadError> {
    match IndexedInput::open(path, options, &Selection::default())? {
        IndexedInput::MachineCode(dump) => Ok(dump),
        IndexedInput::Moar(log) => {
            Err(ReadError::new("a MoarVM log has no machine code").in_input(&log.name))
        }
    }
}

/// The files that `options` name, which no output may replace.
pub fn iter_option_paths(options: &ReadOptions) -> impl Iterator<Item = &Path> {
    options.classes.iter().chain(&options.ir).map(PathBuf::as_path)
}

/// Indexes the file at `path` or, if it is an archive, each member in turn. The names of
/// [unrecognized](ReadError::is_unrecognized) members are added to `unrecognized_members`. An archive
/// with no other members yields one unrecognized error.
pub fn iter_inputs<'a>(
    path: &Path,
    options: impl Into<InputOptions<'a>>,
    selection: &Selection,
    unrecognized_members: &mut Vec<String>,
) -> impl Iterator<Item = Result<IndexedInput, ReadError>> {
    let options = options.into();
    let input = read_input(path, options, HeapLimits::DEFAULT);
    let archive = input.as_ref().ok().filter(|input| input.is_archive());
    let archive_name = archive.map(|input| input.name().to_owned());
    let is_archive = archive_name.is_some();
    let (files, error) = match input {
        Ok(input) => (Some(input.into_files()), None),
        Err(error) => (None, Some(error)),
    };
    let mut inputs = files
        .into_iter()
        .flatten()
        .map(move |file| IndexedInput::from_input(file?, options.read, selection))
        .filter(move |result| match result {
            Err(error) if is_archive && error.is_unrecognized() => {
                unrecognized_members.push(error.input.clone());
                false
            }
            _ => true,
        })
        .peekable();
    let error = error.or_else(|| {
        let name = archive_name.filter(|_| inputs.peek().is_none())?;
        let error = ReadError::new("no file in the archive holds compiled code");
        Some(error.mark_unrecognized().in_input(&name))
    });
    inputs.chain(error.map(Err))
}

/// The contents of a file. A core file yields the snapshot that `capture` would write with `heap`.
pub(super) fn read_input(
    path: &Path,
    options: InputOptions,
    heap: HeapLimits,
) -> Result<Input, ReadError> {
    if !capture::is_core(path) {
        return Input::open(path);
    }
    let name = path.to_string_lossy();
    let core = CoreOptions { sysroot: options.sysroot, objects: options.objects };
    let options = CaptureOptions { heap, ..CaptureOptions::default() };
    let jvm = capture::read_core(path, core, &options).map_err(|error| {
        let subject = if error.has_subject() { "" } else { &name };
        ReadError::new(error.to_string()).in_input(subject)
    })?;
    let mut bytes = Vec::new();
    snapshot::write(&[jvm.recording], &mut bytes)?;
    Input::from_bytes(&name, bytes)
}
