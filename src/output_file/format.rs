//! The formats of output files, and how an existing file of each is recognized.

use serde::{Deserialize, de::IgnoredAny};
use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read};

/// Every signature lies within this many bytes of the start of its file.
const HEADER_SIZE: u64 = 4096;

/// What an output file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFormat {
    Html,
    VerifyBaseline,
    BenchBaseline,
    McaAssembly,
    Snapshot,
    ManPage,
    /// A scenario or a Java program for a finding of `fuzz`.
    Reproducer,
}

/// The top-level keys that distinguish the two kinds of baseline from other JSON documents.
#[derive(Default, Deserialize)]
struct BaselineKeys {
    schema: Option<u32>,
    accepted: Option<IgnoredAny>,
    format: Option<u32>,
    benchmarks: Option<IgnoredAny>,
}

impl FileFormat {
    /// The first bytes of every snapshot.
    pub const SNAPSHOT_MAGIC: &[u8; 8] = b"\x89reheat\n";

    /// The comment on the first line of every reproducer.
    pub const REPRODUCER_SIGNATURE: &str = "A reproducer that `reheat fuzz` wrote.";

    /// Whether only the file's owner may read it.
    pub(super) fn is_private(self) -> bool {
        self == FileFormat::Snapshot
    }

    /// Whether `file`, which is read from its start, has this format.
    pub(super) fn matches_file(self, mut file: File) -> io::Result<bool> {
        let mut header = Vec::new();
        file.by_ref().take(HEADER_SIZE).read_to_end(&mut header)?;
        let text = String::from_utf8_lossy(&header);
        let read_keys = || -> BaselineKeys {
            serde_json::from_reader(BufReader::new(header.chain(file))).unwrap_or_default()
        };
        Ok(match self {
            FileFormat::Html => {
                let start = text.trim_start().to_ascii_lowercase();
                start.starts_with("<!doctype html") || start.starts_with("<html")
            }
            FileFormat::VerifyBaseline => {
                matches!(read_keys(), BaselineKeys { schema: Some(_), accepted: Some(_), .. })
            }
            FileFormat::BenchBaseline => {
                matches!(read_keys(), BaselineKeys { format: Some(_), benchmarks: Some(_), .. })
            }
            FileFormat::McaAssembly => {
                text.starts_with('#') && text.lines().nth(1) == Some(".Lloop:")
            }
            FileFormat::Snapshot => header.starts_with(FileFormat::SNAPSHOT_MAGIC),
            FileFormat::Reproducer => {
                text.lines().next().is_some_and(|line| line.ends_with(Self::REPRODUCER_SIGNATURE))
            }
            FileFormat::ManPage => {
                text.starts_with('.') && text.lines().any(|line| line.starts_with(".TH "))
            }
        })
    }
}

impl fmt::Display for FileFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            FileFormat::Html => "an HTML page",
            FileFormat::VerifyBaseline => "a baseline of `reheat verify`",
            FileFormat::BenchBaseline => "a baseline of `reheat bench`",
            FileFormat::McaAssembly => "a loop that --mca wrote",
            FileFormat::Snapshot => "a snapshot",
            FileFormat::ManPage => "a man page",
            FileFormat::Reproducer => "a reproducer of `reheat fuzz`",
        })
    }
}
