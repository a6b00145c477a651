//! Uncached access to the memory of a running process.

use super::sys;
use crate::model::Address;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use std::fs::{File, OpenOptions};
use std::io::{self, IoSliceMut};
use std::os::unix::fs::FileExt;

/// The kernel's limit on the ranges of one read.
const MAX_RANGE_COUNT: usize = 1024;

pub struct RemoteMemory {
    pid: u32,
    file: File,
}

impl RemoteMemory {
    pub fn open(pid: u32) -> io::Result<RemoteMemory> {
        let file = OpenOptions::new().write(true).open(format!("/proc/{pid}/mem"))?;
        Ok(RemoteMemory { pid, file })
    }

    /// Fills `buffer` with `size` bytes from each of `addresses`. Returns how many of them were
    /// read: it stops at the first that is unreadable.
    pub fn read_ranges(&self, addresses: &[Address], size: usize, buffer: &mut [u8]) -> usize {
        let mut read_count = 0;
        for chunk in addresses.chunks(MAX_RANGE_COUNT) {
            // The kernel pins the pages of one range together, so adjacent ranges are joined.
            let adjacent = chunk.chunk_by(|left, right| left + size as u64 == *right);
            let ranges: Vec<_> = adjacent
                .map(|run| RemoteIoVec { base: run[0] as usize, len: size * run.len() })
                .collect();
            let local = IoSliceMut::new(&mut buffer[size * read_count..][..size * chunk.len()]);
            let length = process_vm_readv(sys::to_pid(self.pid), &mut [local], &ranges);
            read_count += length.unwrap_or(0) / size;
            if length != Ok(size * chunk.len()) {
                break;
            }
        }
        read_count
    }

    /// The eight bytes at each of `addresses`, or `None` if one is unreadable.
    pub fn read_words(&self, addresses: &[Address]) -> Option<Vec<u64>> {
        let mut words = vec![[0; 8]; addresses.len()];
        (self.read_ranges(addresses, 8, words.as_flattened_mut()) == addresses.len())
            .then(|| words.into_iter().map(u64::from_le_bytes).collect())
    }

    pub fn write_bytes(&self, address: Address, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, address)
    }
}
