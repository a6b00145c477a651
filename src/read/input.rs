//! A named file, decoded but not yet parsed.

use super::{Bytes, ReadError, encoding, limits};
use std::{io, path::Path};

/// An input, decompressed, and in UTF-8 if it had a byte-order mark.
pub struct Input {
    name: String,
    bytes: Bytes,
    /// The size of the file before it was decoded.
    stored_size: usize,
}

impl Input {
    /// Opens a file. `-` is standard input.
    pub fn open(path: &Path) -> Result<Input, ReadError> {
        let name = if path == Path::new("-") { "<stdin>".into() } else { path.to_string_lossy() };
        Input::decode(&name, Bytes::read(path), limits::MAX_SPOOLED_SIZE)
    }

    /// Decodes `bytes`. Error messages refer to them as `name`.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Input, ReadError> {
        Input::decode(name, Ok(bytes.into()), limits::MAX_SPOOLED_SIZE)
    }

    /// Fails if `stored` decompresses to more than `max_size` bytes.
    pub(super) fn decode(
        name: &str,
        stored: io::Result<Bytes>,
        max_size: u64,
    ) -> Result<Input, ReadError> {
        let input = stored.and_then(|stored| {
            let stored_size = stored.len();
            let bytes = encoding::decode(
                stored,
                max_size.min(limits::compute_max_unpacked_size(stored_size)),
            )?;
            Ok(Input { name: name.to_owned(), bytes, stored_size })
        });
        input.map_err(|error| ReadError::from(error).in_input(name))
    }

    /// The name used in error messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The decoded contents.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Returns a shared handle to the decoded contents.
    pub fn share_bytes(&self) -> Bytes {
        self.bytes.clone()
    }

    /// The decoded contents as text. Invalid UTF-8 becomes U+FFFD.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }

    /// Fails if the file was truncated since it was opened. Whatever was parsed is then invalid.
    pub fn check_unchanged(&self) -> Result<(), ReadError> {
        self.bytes.check_unchanged().map_err(|error| ReadError::from(error).in_input(&self.name))
    }

    /// Returns the maximum unpacked size, summed over all nesting levels.
    pub(super) fn get_max_unpacked_size(&self) -> u64 {
        limits::compute_max_unpacked_size(self.stored_size)
    }
}
