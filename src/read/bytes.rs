//! The contents of a file or a stream, without holding them in memory.
//!
//! A plain file is mapped. A large stream is spooled to an unnamed temporary file, which is then
//! mapped too.

use super::{limits, mapping::Mapping};
use goblin::elf::{Elf, header::ET_CORE};
use std::io::{self, Read, Write};
use std::ops::{Deref, Range};
use std::{fs::File, path::Path, sync::Arc};

/// A stream smaller than this is buffered in memory.
const MAX_IN_MEMORY_SIZE: u64 = 8 << 20;
/// The size of each spooled write. It fits in the L2 cache.
const CHUNK_SIZE: u64 = 256 << 10;

/// Bytes that are either mapped or owned. A clone shares them.
#[derive(Clone)]
pub struct Bytes(Arc<Storage>);

enum Storage {
    Mapped(Mapping),
    Owned(Vec<u8>),
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.0 {
            Storage::Mapped(mapping) => mapping.as_bytes(),
            Storage::Owned(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Bytes {
        Bytes(Arc::new(Storage::Owned(bytes)))
    }
}

impl Bytes {
    /// Releases the pages of `range`, so that a large file never becomes fully resident.
    pub fn release(&self, range: Range<usize>) {
        if let Storage::Mapped(mapping) = &*self.0 {
            mapping.release(range);
        }
    }

    /// Fails if the file was truncated since it was opened. Whatever was parsed is then invalid.
    pub(super) fn check_unchanged(&self) -> io::Result<()> {
        match &*self.0 {
            Storage::Mapped(mapping) if !mapping.is_unchanged() => Err(io::Error::other(
                "the file was truncated or overwritten while it was read; read a copy of it",
            )),
            _ => Ok(()),
        }
    }

    /// Reads a file. `-` is standard input.
    pub(super) fn read(path: &Path) -> io::Result<Bytes> {
        if path == Path::new("-") {
            return Bytes::spool(io::stdin().lock(), limits::MAX_SPOOLED_SIZE);
        }
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.len() > 0 {
            Bytes::map(&file)
        } else {
            Bytes::spool(file, limits::MAX_SPOOLED_SIZE)
        }
    }

    fn map(file: &File) -> io::Result<Bytes> {
        Ok(Bytes(Arc::new(Storage::Mapped(Mapping::new(file)?))))
    }

    /// Stops as soon as `max_size` is exceeded, so that an endless stream does not fill the disk.
    pub(super) fn spool(mut reader: impl Read, max_size: u64) -> io::Result<Bytes> {
        let mut chunk = Vec::new();
        let first_size = reader.by_ref().take(MAX_IN_MEMORY_SIZE).read_to_end(&mut chunk)? as u64;
        if first_size < MAX_IN_MEMORY_SIZE && first_size <= max_size {
            return Ok(chunk.into());
        }
        if Elf::parse_header(&chunk).is_ok_and(|header| header.e_type == ET_CORE) {
            return Err(io::Error::other(
                "it is a core file, which must be a plain file; unpack or save it first",
            ));
        }
        let describe_error = |cause: io::Error| {
            let directory = std::env::temp_dir();
            let directory = directory.display();
            io::Error::other(format!("cannot spool it in {directory}: {cause}; set TMPDIR"))
        };
        let mut file = tempfile::tempfile().map_err(describe_error)?;
        let (mut size, mut line_length) = (0, 0);
        while !chunk.is_empty() {
            size += chunk.len() as u64;
            line_length = memchr::memrchr(b'\n', &chunk)
                .map_or(line_length + chunk.len(), |newline| chunk.len() - newline);
            if size > max_size {
                return Err(io::Error::other(limits::TOO_LARGE));
            }
            if line_length > limits::MAX_LINE_LENGTH {
                return Err(io::Error::other(limits::LINE_TOO_LONG));
            }
            file.write_all(&chunk).map_err(describe_error)?;
            chunk.clear();
            reader.by_ref().take(CHUNK_SIZE).read_to_end(&mut chunk)?;
        }
        Bytes::map(&file)
    }

    /// Returns a sequential reader of `range` that releases the pages it has read.
    pub(super) fn open_stream(&self, range: Range<usize>) -> impl Read + '_ {
        Stream { bytes: self, unread: range }
    }
}

struct Stream<'a> {
    bytes: &'a Bytes,
    unread: Range<usize>,
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const RELEASE_SIZE: usize = 1 << 20;
        let mut rest = self.bytes.get(self.unread.clone()).ok_or(io::ErrorKind::UnexpectedEof)?;
        let count = rest.read(buffer)?;
        let positions = [self.unread.start, self.unread.start + count];
        let [released, consumed] = positions.map(|position| position & !(RELEASE_SIZE - 1));
        if consumed > released {
            self.bytes.release(released..consumed);
        }
        self.unread.start += count;
        Ok(count)
    }
}
