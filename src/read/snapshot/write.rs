//! Writes a snapshot.

use super::{BlockSizes, FORMAT, Index, MAGIC};
use crate::model::{Header, Method, PackedValue, VmProcess};
use std::io::{self, Write};
use zstd::bulk::Compressor;

/// A block is compressed once it reaches this size.
const BLOCK_SIZE: usize = 256 << 10;
/// The captured process waits for compression, so speed matters more than size.
const COMPRESSION_LEVEL: i32 = 1;

/// The captured data of one VM process. Methods are compressed as they are added, to save memory.
#[derive(Debug, Default)]
pub struct Recording {
    /// The state that all methods share.
    pub run: VmProcess,
    headers: Vec<Header>,
    closed_blocks: Vec<CompressedBlock>,
    /// The encoded methods that are not compressed yet, and the size of each.
    open_block: Vec<u8>,
    open_sizes: Vec<usize>,
}

#[derive(Debug)]
struct CompressedBlock {
    frame: Vec<u8>,
    method_sizes: Vec<usize>,
}

impl Recording {
    /// Appends `method`. Its `header.run` is ignored.
    pub fn add(&mut self, method: &Method) {
        let start = self.open_block.len();
        encode(method, &mut self.open_block);
        self.headers.push(method.header.clone());
        self.open_sizes.push(self.open_block.len() - start);
        if self.open_block.len() >= BLOCK_SIZE {
            self.closed_blocks.extend(self.compress_open_block());
            self.open_block.clear();
            self.open_sizes.clear();
        }
    }

    /// The number of methods added.
    pub fn method_count(&self) -> usize {
        self.headers.len()
    }

    fn compress_open_block(&self) -> Option<CompressedBlock> {
        (!self.open_sizes.is_empty()).then(|| CompressedBlock {
            frame: compress(&self.open_block),
            method_sizes: self.open_sizes.clone(),
        })
    }
}

/// Writes `recordings` to `output` as one snapshot.
pub fn write(recordings: &[Recording], mut output: impl Write) -> io::Result<()> {
    let mut index = Index { runs: Vec::new(), headers: Vec::new(), blocks: Vec::new() };
    let mut frames = Vec::new();
    let convert_size = |size: &usize| u32::try_from(*size).map_err(io::Error::other);
    for (run, recording) in recordings.iter().enumerate() {
        index.runs.push(&recording.run);
        index
            .headers
            .extend(recording.headers.iter().map(|header| Header { run, ..header.clone() }));
        for block in recording.closed_blocks.iter().chain(&recording.compress_open_block()) {
            let methods = block.method_sizes.iter().map(convert_size).collect::<io::Result<_>>()?;
            index.blocks.push(BlockSizes { stored: convert_size(&block.frame.len())?, methods });
            frames.extend_from_slice(&block.frame);
        }
    }
    let mut encoded = Vec::new();
    encode(&index, &mut encoded);
    let stored = compress(&encoded);
    let [stored_size, size] = [&stored, &encoded].map(|bytes| (bytes.len() as u64).to_le_bytes());
    let parts: [&[u8]; 6] = [MAGIC, &FORMAT.to_le_bytes(), &stored_size, &size, &stored, &frames];
    parts.into_iter().try_for_each(|part| output.write_all(part))
}

/// Encodes and compresses a part of the recorded calls.
pub fn pack_value(value: &impl serde::Serialize) -> PackedValue {
    let mut encoded = Vec::new();
    encode(value, &mut encoded);
    PackedValue { size: encoded.len() as u64, frame: compress(&encoded) }
}

fn encode(value: &impl serde::Serialize, output: &mut Vec<u8>) {
    rmp_serde::encode::write(output, value)
        .expect("every sequence of the model has a known length");
}

/// Compresses `bytes` to one zstd frame with a checksum.
fn compress(bytes: &[u8]) -> Vec<u8> {
    let frame = Compressor::new(COMPRESSION_LEVEL).and_then(|mut compressor| {
        compressor.set_parameter(zstd::zstd_safe::CParameter::ChecksumFlag(true))?;
        compressor.compress(bytes)
    });
    frame.expect("compression into memory fails only if allocation does")
}
