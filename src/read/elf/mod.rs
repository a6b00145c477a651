//! x86-64 ELF objects, executables and shared libraries with LLVM stack maps.
//!
//! Each function is converted to a static method, and each statepoint to an oop map. A function
//! that cannot be converted exactly keeps its code and is marked unusable, with the reason.

mod callees;
mod code;
mod image;
mod ir;
mod loader;
mod method;
mod object;
mod relocate;
pub mod stackmaps;
mod statepoint;
mod unwind;
mod x86_64;

use super::{Input, InputFormat, ReadError, ReadOptions};
use crate::model::{Header, Method, VmProcess};
use goblin::elf::Elf;
use goblin::elf::header::{ELFMAG, ET_CORE, ET_REL};
use image::{ElfImage, build_malformed_error};
use loader::ElfLoader;
use object::{ElfFile, NO_STACK_MAPS_MESSAGE, STACK_MAP_SECTION};

const CORE_FILE_MESSAGE: &str =
    "this is a core file; read a JVM's with `reheat capture -o OUT CORE`";

/// Whether `bytes` starts with the ELF magic number.
pub fn matches_format(bytes: &[u8]) -> bool {
    bytes.starts_with(ELFMAG)
}

/// Returns the tables in `.llvm_stackmaps`, with function addresses relocated as in the methods.
#[cfg(feature = "internals")]
pub fn read_stack_maps(bytes: &[u8]) -> Result<Vec<stackmaps::StackMap>, ReadError> {
    object::parse_stack_maps(&load_image(bytes)?)
}

fn load_image(bytes: &[u8]) -> Result<ElfImage, ReadError> {
    let elf = Elf::parse(bytes).map_err(build_malformed_error)?;
    let mut loader = ElfLoader::new(&elf, bytes)?;
    loader.apply_relocations()?;
    Ok(loader.into_image())
}

/// Indexes an ELF file.
pub fn open(bytes: &[u8], options: &ReadOptions) -> Result<Box<dyn InputFormat>, ReadError> {
    let header = Elf::parse_header(bytes).map_err(build_malformed_error)?;
    let file_type = header.e_type;
    if file_type == ET_CORE {
        return Err(ReadError::new(CORE_FILE_MESSAGE));
    }
    // Section names are near the end, so a truncated file would appear to have no stack maps.
    let section_table_size = u64::from(header.e_shnum) * u64::from(header.e_shentsize);
    if header.e_shoff.saturating_add(section_table_size) > bytes.len() as u64 {
        return Err(build_malformed_error("the section header table is truncated"));
    }
    // Search for the section name before parsing, because the file may be for another architecture.
    if options.ir.is_none() && memchr::memmem::find(bytes, STACK_MAP_SECTION.as_bytes()).is_none() {
        return Err(ReadError::new(NO_STACK_MAPS_MESSAGE).mark_unrecognized());
    }
    let ir = options.ir.as_deref().map(|path| ir::read_module(&Input::open(path)?)).transpose()?;
    Ok(Box::new(ElfFile::new(load_image(bytes)?, ir.unwrap_or_default(), file_type == ET_REL)?))
}

impl InputFormat for ElfFile {
    fn headers(&self) -> &[Header] {
        &self.headers
    }

    fn runs(&self) -> &[VmProcess] {
        &self.processes
    }

    fn method(&self, index: usize) -> Result<Method, ReadError> {
        Ok(self.build_method(index, &self.decode_function(index)?))
    }
}
