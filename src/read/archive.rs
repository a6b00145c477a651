//! The files in tar and zip archives. Nothing is extracted to a named file.

use super::{Bytes, Input, ReadError, limits};
use std::io::{self, Cursor};
use std::ops::Range;
use zip::ZipArchive;

const TAR_BLOCK_SIZE: usize = 512;

/// The magic numbers of unsupported archive and compression formats.
const UNSUPPORTED_FORMATS: [(&[u8], &str); 7] = [
    (b"7z\xbc\xaf\x27\x1c", "7-Zip"),
    (b"Rar!\x1a\x07", "RAR"),
    (b"\x04\x22\x4d\x18", "LZ4"),
    (b"LZIP\x01", "lzip"),
    (b"\x5d\0\0", "LZMA"),
    (b"\x1f\x9d", "`compress`"),
    (b"PK\x07\x08", "split zip"),
];

/// Returns the format's name if `bytes` is an unsupported archive or compressed file.
pub fn find_unsupported_format(bytes: &[u8]) -> Option<&'static str> {
    if let [b'B', b'Z', b'h', b'1'..=b'9', ..] = bytes {
        return Some("bzip2");
    }
    UNSUPPORTED_FORMATS.iter().find(|(magic, _)| bytes.starts_with(magic)).map(|row| row.1)
}

fn is_zip(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

/// The oldest tar format has no magic number, but every header has a checksum.
fn is_tar(bytes: &[u8]) -> bool {
    let Some(block) = bytes.get(..TAR_BLOCK_SIZE) else { return false };
    let stored = tar::Header::from_byte_slice(block);
    let mut recomputed = stored.clone();
    recomputed.set_cksum();
    stored.cksum().ok() == recomputed.cksum().ok()
}

impl Input {
    /// Whether this is a tar or zip archive.
    pub fn is_archive(&self) -> bool {
        is_zip(self.bytes()) || is_tar(self.bytes())
    }

    /// The input itself or, if it is an archive, each of its regular files at any depth.
    ///
    /// A member is named `ARCHIVE/PATH`, and is unpacked when the iterator reaches it.
    pub fn into_files(self) -> impl Iterator<Item = Result<Input, ReadError>> {
        let remaining_size = self.get_max_unpacked_size();
        Files { root: Some(self), stack: Vec::new(), remaining_size }
    }
}

/// A depth-first traversal of nested archives.
struct Files {
    root: Option<Input>,
    stack: Vec<Archive>,
    /// The remaining budget of unpacked bytes.
    remaining_size: u64,
}

impl Iterator for Files {
    type Item = Result<Input, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let input = match self.root.take().map(Ok).or_else(|| self.unpack_next_member())? {
                Ok(input) if input.is_archive() => input,
                file => return Some(file),
            };
            let name = input.name().to_owned();
            let archive = match self.stack.len() {
                limits::MAX_NESTING_DEPTH => Err(io::Error::other(limits::NESTED_TOO_DEEPLY)),
                _ => Archive::open(input),
            };
            match archive {
                Ok(archive) => self.stack.push(archive),
                Err(cause) => {
                    let message = format!("cannot read the archive: {cause}");
                    return Some(Err(ReadError::new(message).in_input(&name)));
                }
            }
        }
    }
}

impl Files {
    fn unpack_next_member(&mut self) -> Option<Result<Input, ReadError>> {
        while self.stack.pop_if(|archive| archive.members.is_empty()).is_some() {}
        let archive = self.stack.last_mut()?;
        let (path, member) = archive.members.pop()?;
        let name = format!("{}/{}", archive.input.name(), path.trim_start_matches("./"));
        let input = Input::decode(&name, member.unpack(self.remaining_size), self.remaining_size);
        let input = archive.input.check_unchanged().and(input);
        match &input {
            // The member's stored size is already counted as part of the archive.
            Ok(input) => {
                let growth = input.bytes().len().saturating_sub(member.get_stored_size());
                self.remaining_size = self.remaining_size.saturating_sub(growth as u64);
            }
            // Each remaining member could expand as far again before it failed.
            Err(error) if error.message.contains(limits::TOO_LARGE) => self.stack.clear(),
            Err(_) => {}
        }
        Some(input)
    }
}

struct Archive {
    input: Input,
    /// The regular files that are not unpacked yet, with their paths, last first.
    members: Vec<(String, Member)>,
}

enum Member {
    Tar { archive: Bytes, range: Range<usize> },
    Zip { archive: ZipArchive<Cursor<Bytes>>, index: usize, stored_size: usize },
}

impl Archive {
    fn open(input: Input) -> io::Result<Archive> {
        let bytes = input.share_bytes();
        let members =
            if is_zip(&bytes) { list_zip_members(&bytes) } else { list_tar_members(&bytes) };
        let mut members = bytes.check_unchanged().and(members)?;
        members.reverse();
        Ok(Archive { input, members })
    }
}

fn list_tar_members(bytes: &Bytes) -> io::Result<Vec<(String, Member)>> {
    let mut archive = tar::Archive::new(Cursor::new(bytes));
    // Concatenated archives have zero blocks between them.
    archive.set_ignore_zeros(true);
    let mut members = Vec::new();
    for entry in archive.entries_with_seek()? {
        let entry = entry?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let entry_type = entry.header().entry_type();
        if entry_type.is_gnu_sparse() {
            return Err(io::Error::other(format!("`{path}` is a sparse file; extract it first")));
        }
        if entry_type.is_file() || entry_type.is_contiguous() {
            let start = entry.raw_file_position() as usize;
            let range = start..start.saturating_add(entry.size() as usize);
            if range.end > bytes.len() {
                return Err(io::Error::other(format!("it is cut off inside `{path}`")));
            }
            members.push((path, Member::Tar { archive: bytes.clone(), range }));
        }
    }
    Ok(members)
}

fn list_zip_members(bytes: &Bytes) -> io::Result<Vec<(String, Member)>> {
    let mut archive = ZipArchive::new(Cursor::new(bytes.clone()))?;
    // Entries that share their data would each be counted as stored, and so evade the size limit.
    if archive.has_overlapping_files()? {
        return Err(io::Error::other("its entries overlap"));
    }
    let mut members = Vec::new();
    for index in 0..archive.len() {
        let shared = archive.clone();
        let entry = archive.by_index_raw(index)?;
        if entry.is_file() {
            let path = String::from_utf8_lossy(entry.name_raw()).into_owned();
            let stored_size = entry.compressed_size() as usize;
            members.push((path, Member::Zip { archive: shared, index, stored_size }));
        }
    }
    Ok(members)
}

impl Member {
    fn get_stored_size(&self) -> usize {
        match self {
            Member::Tar { range, .. } => range.len(),
            Member::Zip { stored_size, .. } => *stored_size,
        }
    }

    fn unpack(&self, max_growth: u64) -> io::Result<Bytes> {
        let max_size = max_growth.saturating_add(self.get_stored_size() as u64);
        match self {
            Member::Tar { archive, range } => {
                Bytes::spool(archive.open_stream(range.clone()), max_size)
            }
            Member::Zip { archive, index, .. } => {
                Bytes::spool(archive.clone().by_index(*index)?, max_size)
            }
        }
    }
}
