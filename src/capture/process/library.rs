//! The symbols of the shared libraries that a process has loaded.

use super::elf::{get_elf_context, read_table};
use super::mapping::Mapping;
use super::memory::{Memory, PAGE_SIZE};
use super::x86_64::ELF_MACHINE;
use crate::capture::error::{CaptureError, Result};
use crate::model::{Address, Symbol};
use goblin::elf::section_header::{SHT_DYNSYM, SHT_SYMTAB};
use goblin::elf::{Elf, ProgramHeader, SectionHeader, program_header::PT_LOAD, sym};
use rustc_hash::FxHashMap;
use std::{cell::RefCell, fs::File, ops::Range, rc::Rc};

/// A function or variable of a library.
pub struct Definition {
    pub range: Range<Address>,
    pub is_function: bool,
    /// Where its mangled name starts in `Library::names`.
    name_offset: usize,
}

/// A loaded library.
pub struct Library {
    /// All of its segments, zero-filled data included.
    pub range: Range<Address>,
    /// Sorted by address.
    definitions: Vec<Definition>,
    /// Its string tables.
    names: Vec<u8>,
}

impl Library {
    /// The library with this file name, or `None` if the process has none.
    pub fn find(memory: &Memory, name: &str) -> Result<Option<Library>> {
        let is_start =
            |mapping: &&Mapping| mapping.file_offset == 0 && mapping.path.ends_with(name);
        memory.mappings.iter().find(is_start).map(|first| Library::load(memory, first)).transpose()
    }

    /// Reads the library whose first page is at the start of `first`.
    fn load(memory: &Memory, first: &Mapping) -> Result<Library> {
        let help =
            memory.get_core().map_or("", |_| "; give a copy of the crashed JDK with --sysroot");
        let to_file_error =
            |cause: &dyn ToString| CaptureError::from_file(&first.path, cause.to_string() + help);
        let file = memory.open_file(&first.path).map_err(|cause| to_file_error(&cause))?;
        // The first page has the segments' sizes and the build id.
        let page = memory.read_bytes(first.range.start, PAGE_SIZE as u64)?;
        if read_table(&file, 0, PAGE_SIZE as u64).as_ref() != Some(&page) {
            return Err(to_file_error(&"is no longer the library that the process loaded"));
        }
        let header = Elf::parse_header(&page).map_err(|cause| to_file_error(&cause))?;
        if header.e_machine != ELF_MACHINE {
            return Err(to_file_error(&"is not an x86-64 library"));
        }
        Library::parse(&file, &header, first.range.start)
            .ok_or_else(|| to_file_error(&"has damaged ELF headers or symbol tables"))
    }

    /// Reads only the symbol tables: a starting JVM waits for this.
    fn parse(file: &File, header: &goblin::elf::Header, start: Address) -> Option<Library> {
        let context = get_elf_context();
        let count = usize::from(header.e_phnum);
        let table =
            read_table(file, header.e_phoff, (count * ProgramHeader::size(context)) as u64)?;
        let mut segments = ProgramHeader::parse(&table, 0, count, context).ok()?;
        segments.retain(|segment| segment.p_type == PT_LOAD);
        let bias = start.wrapping_sub(segments.iter().map(|segment| segment.p_vaddr).min()?);
        let end = segments.iter().map(|s| s.p_vaddr.saturating_add(s.p_memsz)).max()?;

        let count = usize::from(header.e_shnum);
        let table =
            read_table(file, header.e_shoff, (count * SectionHeader::size(context)) as u64)?;
        let sections = SectionHeader::parse_from(&table, 0, count, context).ok()?;
        let read_section =
            |section: &SectionHeader| read_table(file, section.sh_offset, section.sh_size);
        let (mut definitions, mut names) = (Vec::new(), Vec::new());
        for section_type in [SHT_DYNSYM, SHT_SYMTAB] {
            let Some(section) = sections.iter().find(|section| section.sh_type == section_type)
            else {
                continue;
            };
            let table = read_section(section)?;
            let count = table.len() / sym::Sym::size(context.container);
            let symbols = sym::Symtab::parse(&table, 0, count, context).ok()?;
            let to_definition = |symbol: sym::Sym| {
                let is_defined = matches!(symbol.st_type(), sym::STT_FUNC | sym::STT_OBJECT);
                let start = (is_defined && symbol.st_size > 0)
                    .then(|| bias.wrapping_add(symbol.st_value))?;
                Some(Definition {
                    range: start..start.checked_add(symbol.st_size)?,
                    is_function: symbol.is_function(),
                    name_offset: names.len() + symbol.st_name,
                })
            };
            definitions.extend(symbols.iter().filter_map(to_definition));
            names.extend(read_section(sections.get(section.sh_link as usize)?)?);
        }
        definitions.sort_by_key(|definition| definition.range.start);
        Some(Library { range: start..bias.wrapping_add(end), definitions, names })
    }

    /// The address of the symbol with this mangled name.
    pub fn find_address(&self, mangled: &str) -> Option<Address> {
        let has_name = |definition: &&Definition| {
            let name = self.names.get(definition.name_offset..).unwrap_or_default();
            name.get(mangled.len()) == Some(&0) && name.starts_with(mangled.as_bytes())
        };
        self.definitions.iter().find(has_name).map(|definition| definition.range.start)
    }

    /// The variables whose mangled names start with `prefix`.
    pub fn iter_variables(&self, prefix: &str) -> impl Iterator<Item = Symbol> {
        let has_prefix = move |definition: &&Definition| {
            let name = self.names.get(definition.name_offset..).unwrap_or_default();
            !definition.is_function && name.starts_with(prefix.as_bytes())
        };
        self.definitions.iter().filter(has_prefix).map(|definition| self.build_symbol(definition))
    }

    /// The function or variable that covers `address`. Of aliases, an exported name is preferred.
    pub fn find_definition(&self, address: Address) -> Option<&Definition> {
        let after =
            self.definitions.partition_point(|definition| definition.range.start <= address);
        let start = self.definitions[..after].last()?.range.start;
        let first = self.definitions.partition_point(|definition| definition.range.start < start);
        self.definitions[first..after].iter().find(|definition| definition.range.contains(&address))
    }

    /// `definition` with its name as C++ spells it, without parameters.
    pub fn build_symbol(&self, definition: &Definition) -> Symbol {
        let rest = self.names.get(definition.name_offset..).unwrap_or_default();
        let mangled = &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())];
        let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        let demangled = cpp_demangle::Symbol::new(mangled).ok();
        let demangled = demangled.and_then(|name| name.demangle_with_options(&options).ok());
        Symbol {
            range: definition.range.clone(),
            name: demangled.unwrap_or_else(|| String::from_utf8_lossy(mangled).into_owned()),
        }
    }
}

/// Loads each library when an address in it is first looked up.
#[derive(Default)]
pub struct Libraries(RefCell<FxHashMap<Address, Option<Rc<Library>>>>);

impl Libraries {
    /// The library whose file is mapped at `address`.
    pub fn find_library(&self, memory: &Memory, address: Address) -> Option<Rc<Library>> {
        let path = &memory.find_mapping(address)?.path;
        let first = memory.mappings.iter().find(|m| m.file_offset == 0 && m.path == *path)?;
        let load = || Library::load(memory, first).ok().map(Rc::new);
        self.0.borrow_mut().entry(first.range.start).or_insert_with(load).clone()
    }
}
