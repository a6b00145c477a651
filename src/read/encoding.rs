//! Decodes whole-file encodings: compression, UTF-16 and Docker's JSON records.

use super::{Bytes, limits};
use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Cursor, Read};

/// The prefix of each line in Docker's `json-file` log.
const DOCKER_RECORD_START: &[u8] = b"{\"log\":\"";

/// Decodes `bytes`. Decompression stops with an error after `max_size` bytes.
pub fn decode(mut bytes: Bytes, max_size: u64) -> io::Result<Bytes> {
    let original = bytes.clone();
    let decode_all = || {
        for _ in 0..=limits::MAX_NESTING_DEPTH {
            match decompress(&bytes, max_size)? {
                Some(decompressed) => bytes = decompressed,
                None => return transcode(bytes).and_then(decode_docker_log),
            }
        }
        Err(io::Error::other(limits::NESTED_TOO_DEEPLY))
    };
    let decoded = decode_all();
    original.check_unchanged().and(decoded)
}

fn open_reader(bytes: &Bytes) -> impl BufRead {
    BufReader::with_capacity(64 << 10, bytes.open_stream(0..bytes.len()))
}

/// `None` if `bytes` are not compressed.
fn decompress(bytes: &Bytes, max_size: u64) -> io::Result<Option<Bytes>> {
    let (format, decoder): (_, Box<dyn Read>) = match **bytes {
        [0x1f, 0x8b, ..] => {
            ("gzip", Box::new(flate2::bufread::MultiGzDecoder::new(open_reader(bytes))))
        }
        // `pzstd` starts with a skippable frame.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            ("zstd", Box::new(zstd::Decoder::with_buffer(open_reader(bytes))?))
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            let flags = liblzma::stream::CONCATENATED;
            let stream = liblzma::stream::Stream::new_stream_decoder(limits::MAX_XZ_MEMORY, flags)?;
            ("xz", Box::new(liblzma::bufread::XzDecoder::new_stream(open_reader(bytes), stream)))
        }
        _ => return Ok(None),
    };
    Bytes::spool(decoder, max_size).map(Some).map_err(|cause| {
        io::Error::other(match cause.kind() {
            io::ErrorKind::UnexpectedEof => format!(
                "the {format} stream is cut off; to read what is there, pipe `{format} -dc` to `-`"
            ),
            _ => format!("cannot unpack it as {format}: {cause}"),
        })
    })
}

fn transcode(bytes: Bytes) -> io::Result<Bytes> {
    if encoding_rs::Encoding::for_bom(&bytes).is_none() {
        return Ok(bytes);
    }
    Bytes::spool(
        encoding_rs_io::DecodeReaderBytes::new(open_reader(&bytes)),
        limits::MAX_SPOOLED_SIZE,
    )
}

fn decode_docker_log(bytes: Bytes) -> io::Result<Bytes> {
    // `tail -c` leaves part of a record on the first line.
    let mut first_lines = bytes[..bytes.len().min(64 << 10)].split(|&byte| byte == b'\n').take(2);
    if !first_lines.any(|line| line.starts_with(DOCKER_RECORD_START)) {
        return Ok(bytes);
    }
    let records = open_reader(&bytes);
    let decoder =
        DockerDecoder { records, partial_lines: BTreeMap::new(), line: Cursor::default() };
    Bytes::spool(decoder, limits::MAX_SPOOLED_SIZE)
}

#[derive(serde::Deserialize)]
struct DockerRecord {
    log: String,
    #[serde(default)]
    stream: String,
}

/// Yields one line for each record, so that line numbers stay those of the file.
struct DockerDecoder<R> {
    records: R,
    /// For each stream, the start of a line that continues in a later record.
    partial_lines: BTreeMap<String, String>,
    line: Cursor<Vec<u8>>,
}

impl<R: BufRead> DockerDecoder<R> {
    /// A line that is not a record is returned unchanged. The result is empty at the end.
    fn decode_next_record(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        if self
            .records
            .by_ref()
            .take(limits::MAX_LINE_LENGTH as u64)
            .read_until(b'\n', &mut line)?
            == 0
        {
            let last = self.partial_lines.pop_first();
            return Ok(last.map(|(_, text)| (text + "\n").into_bytes()).unwrap_or_default());
        }
        let Ok(DockerRecord { log, stream }) = serde_json::from_slice(&line) else {
            return Ok(line);
        };
        let text = self.partial_lines.remove(&stream).unwrap_or_default() + &log;
        if text.ends_with('\n') || text.len() > limits::MAX_LINE_LENGTH {
            return Ok(text.into_bytes());
        }
        self.partial_lines.insert(stream, text);
        Ok(b"\n".to_vec())
    }
}

impl<R: BufRead> Read for DockerDecoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.fill_buf()?.is_empty() {
            self.line = Cursor::new(self.decode_next_record()?);
        }
        self.line.read(buffer)
    }
}
