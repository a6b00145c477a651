//! The snapshot file that `reheat capture` writes: the model itself, compressed.
//!
//! | Bytes | Contents |
//! |---|---|
//! | 8 | The magic number |
//! | 4 | The format, little-endian |
//! | 8, 8 | The index's size as stored and as unpacked |
//! | … | The index: each run with its methods' headers, and the sizes of the blocks |
//! | … | Blocks of whole methods, in the order of the headers |
//!
//! The index and each block are one zstd frame with a checksum. Reading a method decompresses one
//! block, and corruption affects only one block.
//!
//! Format 2 encodes values as MessagePack: a struct is an array of its fields, and a variant is
//! its name. So the model can gain a variant, or a last field with `#[serde(default)]`, and older
//! files still open.

mod format1;
mod rebind;
mod validate;
mod write;

pub use rebind::rebind_addresses;
pub use write::{Recording, pack_value, write};

use super::{Bytes, InputFormat, ReadError, limits};
use crate::model::{Header, Method, PackedValue, VmProcess};
use crate::output_file::FileFormat;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

const MAGIC: &[u8; 8] = FileFormat::SNAPSHOT_MAGIC;
/// The format that this release writes.
pub const FORMAT: u32 = 2;
const CACHED_BLOCK_COUNT: usize = 16;

#[derive(Serialize, Deserialize)]
struct Index<R> {
    runs: Vec<R>,
    headers: Vec<Header>,
    blocks: Vec<BlockSizes>,
}

#[derive(Serialize, Deserialize)]
struct BlockSizes {
    stored: u32,
    methods: Vec<u32>,
}

struct Block {
    stored: Range<usize>,
    unpacked_size: usize,
}

/// A block's index and decompressed contents.
type CachedBlock = (usize, Arc<Vec<u8>>);

/// The decoding functions of one format. They return `None` for corrupt data.
struct Decoder {
    decode_index: fn(&[u8]) -> Option<Index<VmProcess>>,
    decode_method: fn(&[u8]) -> Option<Method>,
}

struct Snapshot {
    decoder: Decoder,
    bytes: Bytes,
    runs: Vec<VmProcess>,
    headers: Vec<Header>,
    blocks: Vec<Block>,
    /// For each method, its block index and its byte range in that block.
    method_ranges: Vec<(usize, Range<usize>)>,
    cache: [Mutex<Option<CachedBlock>>; CACHED_BLOCK_COUNT],
}

/// Whether `bytes` starts with the snapshot magic number.
pub fn matches_format(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// Reads a snapshot's index.
pub fn open(bytes: Bytes) -> Result<Box<dyn InputFormat>, ReadError> {
    let mut rest = bytes.strip_prefix(MAGIC).ok_or_else(|| ReadError::new("is not a snapshot"))?;
    let decoder = match u32::from_le_bytes(take_bytes(&mut rest)?) {
        FORMAT => Decoder { decode_index: decode_value, decode_method: decode_value },
        1 => Decoder { decode_index: format1::decode_index, decode_method: format1::decode_method },
        0 => return Err(build_corruption_error("its format number is 0")),
        format => {
            return Err(ReadError::new(format!(
                "is a snapshot of format {format}, and this release reads formats 1 to {FORMAT}; \
                 use a newer reheat"
            )));
        }
    };
    let stored = u64::from_le_bytes(take_bytes(&mut rest)?);
    let unpacked = u64::from_le_bytes(take_bytes(&mut rest)?);
    let size_budget = limits::compute_max_unpacked_size(bytes.len())
        .checked_sub(unpacked)
        .ok_or_else(build_size_error)?;
    let (frame, rest) =
        rest.split_at_checked(stored as usize).ok_or_else(build_truncation_error)?;
    let index = (decoder.decode_index)(&decompress_frame(frame, unpacked as usize)?)
        .ok_or_else(build_decode_error)?;

    let (mut blocks, mut method_ranges) = (Vec::new(), Vec::new());
    let mut position = bytes.len() - rest.len();
    for (block_index, sizes) in index.blocks.iter().enumerate() {
        let mut unpacked_size = 0;
        let locate_method = |&size| (block_index, advance(&mut unpacked_size, size));
        method_ranges.extend(sizes.methods.iter().map(locate_method));
        blocks.push(Block { stored: advance(&mut position, sizes.stored), unpacked_size });
    }
    if position > bytes.len() {
        return Err(build_truncation_error());
    }
    if blocks.iter().map(|block| block.unpacked_size as u64).sum::<u64>() > size_budget {
        return Err(build_size_error());
    }
    if position < bytes.len() || method_ranges.len() != index.headers.len() {
        return Err(build_corruption_error("its index does not match its contents"));
    }
    let Index { runs, headers, .. } = index;
    validate::check_index(&runs, &headers).map_err(build_corruption_error)?;
    Ok(Box::new(Snapshot {
        decoder,
        bytes,
        runs,
        headers,
        blocks,
        method_ranges,
        cache: Default::default(),
    }))
}

impl Snapshot {
    fn load_block(&self, block_index: usize) -> Result<Arc<Vec<u8>>, ReadError> {
        let slot = &self.cache[block_index % CACHED_BLOCK_COUNT];
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, contents)) = slot.as_ref().filter(|cached| cached.0 == block_index) {
            return Ok(contents.clone());
        }
        let block = &self.blocks[block_index];
        let contents =
            Arc::new(decompress_frame(&self.bytes[block.stored.clone()], block.unpacked_size)?);
        *slot = Some((block_index, contents.clone()));
        Ok(contents)
    }
}

impl InputFormat for Snapshot {
    fn headers(&self) -> &[Header] {
        &self.headers
    }

    fn runs(&self) -> &[VmProcess] {
        &self.runs
    }

    fn method(&self, index: usize) -> Result<Method, ReadError> {
        let (block, range) = self.method_ranges[index].clone();
        let mut method = (self.decoder.decode_method)(&self.load_block(block)?[range])
            .ok_or_else(build_decode_error)?;
        // A method is encoded before its process index is assigned.
        method.header.run = self.headers[index].run;
        validate::check_method(&method, &self.headers[index]).map_err(build_corruption_error)?;
        Ok(method)
    }
}

fn take_bytes<const N: usize>(rest: &mut &[u8]) -> Result<[u8; N], ReadError> {
    let (taken, after) = rest.split_first_chunk().ok_or_else(build_truncation_error)?;
    *rest = after;
    Ok(*taken)
}

fn advance(position: &mut usize, size: u32) -> Range<usize> {
    let start = *position;
    *position += size as usize;
    start..*position
}

fn decompress_frame(frame: &[u8], size: usize) -> Result<Vec<u8>, ReadError> {
    let mut contents = Vec::new();
    contents.try_reserve_exact(size).map_err(|_| build_size_error())?;
    let unpacked = zstd::bulk::Decompressor::new()?.decompress_to_buffer(frame, &mut contents);
    match unpacked {
        Ok(length) if length == size => Ok(contents),
        _ => Err(build_corruption_error("a part of it fails its checksum")),
    }
}

/// Decodes a part of a snapshot's recorded calls.
pub fn unpack_value<T: DeserializeOwned>(packed: &PackedValue) -> Result<T, ReadError> {
    decode_value(&decompress_frame(&packed.frame, packed.size as usize)?)
        .ok_or_else(build_decode_error)
}

fn decode_value<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    rmp_serde::from_slice(bytes).ok()
}

fn build_decode_error() -> ReadError {
    build_corruption_error("a part of it does not decode")
}

/// The error for a snapshot that breaks an invariant.
pub fn build_corruption_error(cause: &str) -> ReadError {
    ReadError::new(format!("is a damaged snapshot: {cause}"))
}

fn build_truncation_error() -> ReadError {
    build_corruption_error("it is cut short")
}

fn build_size_error() -> ReadError {
    build_corruption_error("it claims to unpack to far more than any snapshot of its size")
}
