//! The address space of a stopped process, or of a core file.

use super::core_file::{CoreFile, CoreOptions};
use super::mapping::{Mapping, parse_mapping};
use crate::capture::error::{CaptureError, Result};
use crate::model::Address;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::{cell::RefCell, fs::File, io, ops::Range, os::unix::fs::FileExt};

pub const PAGE_SIZE: usize = 4096;
/// No single structure of a VM is larger. A length beyond it was read from corrupt memory.
const MAX_READ: u64 = 64 << 20;
const MAX_C_STRING: usize = 1024;

type Page = Box<[u8; PAGE_SIZE]>;

enum Backing {
    Live(File),
    Core(CoreFile),
}

/// Reads an address space, a page at a time, and caches the pages.
pub struct Memory {
    backing: Backing,
    /// Sorted by address.
    pub mappings: Vec<Mapping>,
    /// Where the process's `/` is for us. It differs in a container.
    root: PathBuf,
    pages: RefCell<FxHashMap<Address, Option<Page>>>,
}

impl Memory {
    pub fn from_process(pid: u32) -> Result<Memory> {
        let directory = PathBuf::from(format!("/proc/{pid}"));
        let to_attach_error = |cause: io::Error| match cause.kind() {
            io::ErrorKind::NotFound => CaptureError::NoSuchProcess(pid),
            _ => CaptureError::Refused(pid, cause),
        };
        let maps = std::fs::read(directory.join("maps")).map_err(to_attach_error)?;
        Ok(Memory {
            backing: Backing::Live(File::open(directory.join("mem")).map_err(to_attach_error)?),
            mappings: String::from_utf8_lossy(&maps).lines().filter_map(parse_mapping).collect(),
            root: directory.join("root"),
            pages: RefCell::default(),
        })
    }

    pub fn from_core(path: &Path, options: CoreOptions) -> Result<Memory> {
        let (core, mappings) = CoreFile::open(path, options)?;
        let backing = Backing::Core(core);
        Ok(Memory { backing, mappings, root: "/".into(), pages: RefCell::default() })
    }

    pub fn get_core(&self) -> Option<&CoreFile> {
        if let Backing::Core(core) = &self.backing { Some(core) } else { None }
    }

    /// Discards the cached pages. Call it after the process has run.
    pub fn clear_cache(&self) {
        self.pages.borrow_mut().clear();
    }

    /// The mapping that covers `address`.
    pub fn find_mapping(&self, address: Address) -> Option<&Mapping> {
        let after = self.mappings.partition_point(|mapping| mapping.range.start <= address);
        self.mappings[..after].last().filter(|mapping| mapping.range.contains(&address))
    }

    /// Opens a regular file by the name that the process knows it by.
    pub fn open_file(&self, path: &Path) -> io::Result<File> {
        let copy = self.get_core().and_then(|core| core.search_sysroot(path));
        let path = copy.unwrap_or_else(|| self.root.join(path.strip_prefix("/").unwrap_or(path)));
        // A core file may name anything, and opening a pipe or a device may block.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        File::open(path)
    }

    fn load_page(&self, start: Address) -> Option<Page> {
        let mut page = Box::new([0; PAGE_SIZE]);
        match &self.backing {
            Backing::Live(file) => file.read_exact_at(&mut page[..], start).ok()?,
            Backing::Core(core) if core.contains(start) => core.read(start, &mut page[..])?,
            // A core leaves out pages that still equal their file's.
            Backing::Core(_) => {
                let mapping = self.find_mapping(start)?;
                let offset = mapping.file_offset.checked_add(start - mapping.range.start)?;
                let file = self.open_file(&mapping.path).ok()?;
                file.read_at(&mut page[..], offset).ok().filter(|&length| length > 0)?;
            }
        }
        Some(page)
    }

    fn read_into(&self, mut address: Address, mut buffer: &mut [u8]) -> Result<()> {
        let mut pages = self.pages.borrow_mut();
        while !buffer.is_empty() {
            let offset = address as usize % PAGE_SIZE;
            let start = address - offset as u64;
            let page = pages.entry(start).or_insert_with(|| self.load_page(start));
            let page = page.as_ref().ok_or(CaptureError::Unreadable(address))?;
            let (in_page, rest) = buffer.split_at_mut(buffer.len().min(PAGE_SIZE - offset));
            in_page.copy_from_slice(&page[offset..][..in_page.len()]);
            (address, buffer) = (address.wrapping_add(in_page.len() as u64), rest);
        }
        Ok(())
    }

    pub fn read_bytes(&self, address: Address, length: u64) -> Result<Vec<u8>> {
        if length > MAX_READ {
            return Err(CaptureError::Unreadable(address));
        }
        let mut bytes = vec![0; length as usize];
        self.read_into(address, &mut bytes)?;
        Ok(bytes)
    }

    /// As many of `length` bytes as can be read, for a table whose end is not recorded.
    pub fn read_available(&self, address: Address, length: u64) -> Vec<u8> {
        match self.read_bytes(address, length) {
            Err(CaptureError::Unreadable(end)) => self.read_range(address..end).unwrap_or_default(),
            bytes => bytes.unwrap_or_default(),
        }
    }

    pub fn read_range(&self, range: Range<Address>) -> Result<Vec<u8>> {
        self.read_bytes(range.start, range.end.wrapping_sub(range.start))
    }

    /// The unsigned number of `width` bytes, at most eight.
    pub fn read_uint(&self, address: Address, width: u64) -> Result<u64> {
        // Most reads are of one word in a cached page.
        let offset = address as usize % PAGE_SIZE;
        if let Some(Some(page)) = self.pages.borrow().get(&(address - offset as u64))
            && let Some(&word) = page[offset..].first_chunk()
            && let 1..=8 = width
        {
            return Ok(u64::from_le_bytes(word) & u64::MAX >> (64 - 8 * width));
        }
        let mut bytes = [0; 8];
        self.read_into(address, &mut bytes[..width.min(8) as usize])?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// The pointer at `address`. Anything else there is an error, so sums with it cannot overflow.
    pub fn read_pointer(&self, address: Address) -> Result<Address> {
        let pointer = self.read_uint(address, 8)?;
        if pointer >> 57 == 0 { Ok(pointer) } else { Err(CaptureError::Unreadable(pointer)) }
    }

    pub fn read_c_string(&self, address: Address) -> Result<String> {
        let (mut text, mut buffer) = (Vec::new(), [0; 64]);
        while text.len() < MAX_C_STRING {
            // The page after the terminator may be unmapped.
            let start = address.wrapping_add(text.len() as u64);
            let chunk = &mut buffer[..64.min(PAGE_SIZE - start as usize % PAGE_SIZE)];
            self.read_into(start, chunk)?;
            let terminator = memchr::memchr(0, chunk);
            text.extend(&chunk[..terminator.unwrap_or(chunk.len())]);
            if terminator.is_some() {
                break;
            }
        }
        Ok(String::from_utf8_lossy(&text).into_owned())
    }
}
