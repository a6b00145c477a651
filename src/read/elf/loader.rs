//! Assigns addresses to the sections and symbols of an ELF file.
//!
//! A linked file keeps its addresses. An object's first code section starts at zero, as in
//! `objdump`. Each undefined symbol gets a unique unmapped address.

use super::image::{ElfImage, Section, SectionKind, build_malformed_error};
use crate::model::{Address, Segment, Symbol};
use crate::read::ReadError;
use goblin::elf::{Elf, SectionHeader, Sym, header, section_header::*, sym};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The alignment of an object's first data section. It keeps data above the low addresses that no
/// process maps.
const DATA_ALIGNMENT: u64 = 1 << 20;
/// The address range of each undefined symbol, so that an offset from one rarely reaches the next.
const IMPORT_SIZE: u64 = 256;
/// The maximum total size of loaded `SHT_NOBITS` sections. The contents of further ones are
/// unknown.
const MAX_ZERO_FILL_SIZE: u64 = 16 << 20;
/// Sections end below this, so sums of addresses and sizes cannot overflow.
const ADDRESS_LIMIT: Address = 1 << 46;

pub struct ElfLoader<'a> {
    pub elf: &'a Elf<'a>,
    pub image: ElfImage,
    /// The load address of each section by its header index, or `None` if it is not allocated.
    pub section_addresses: Vec<Option<Address>>,
    /// The lowest address above all assigned addresses.
    pub next_free_address: Address,
    imports: FxHashMap<&'a str, Address>,
    /// The remaining byte budget for copied names. Many symbols can share one long string.
    name_budget: usize,
}

impl<'a> ElfLoader<'a> {
    /// Loads the sections and symbols of `elf`, which was parsed from `bytes`.
    pub fn new(elf: &'a Elf<'a>, bytes: &[u8]) -> Result<ElfLoader<'a>, ReadError> {
        if elf.header.e_machine != super::x86_64::MACHINE || !elf.is_64 || !elf.little_endian {
            let (machine, bits) = (elf.header.e_machine, if elf.is_64 { 64 } else { 32 });
            return Err(ReadError::new(format!(
                "this is a {bits}-bit ELF file for {}, and reheat reads only x86-64; \
                 compile with `llc -mtriple=x86_64-linux-gnu`",
                header::machine_to_str(machine)
            )));
        }
        let mut loader = ElfLoader {
            elf,
            image: ElfImage::default(),
            section_addresses: vec![None; elf.section_headers.len()],
            next_free_address: 0,
            imports: FxHashMap::default(),
            name_budget: 8 * bytes.len(),
        };
        let is_loaded = |(_, header): &(usize, &SectionHeader)| {
            header.is_alloc() && header.sh_flags & u64::from(SHF_TLS) == 0
        };
        let (code, data): (Vec<_>, Vec<_>) = (elf.section_headers.iter().enumerate())
            .filter(is_loaded)
            .partition(|(_, header)| header.is_executable());
        let (mut file_budget, mut zero_fill_budget) = (bytes.len() as u64, MAX_ZERO_FILL_SIZE);
        for (index, header) in code.iter().chain(&data).copied() {
            if data.first().is_some_and(|first| first.0 == index) {
                loader.next_free_address =
                    (loader.next_free_address + 1).next_multiple_of(DATA_ALIGNMENT);
            }
            let range = loader.assign_address_range(header)?;
            loader.section_addresses[index] = Some(range.start);
            let is_zero_filled = header.sh_type == SHT_NOBITS;
            let budget = if is_zero_filled { &mut zero_fill_budget } else { &mut file_budget };
            let contents = match budget.checked_sub(header.sh_size) {
                None if is_zero_filled => continue,
                None => None,
                Some(remaining) if is_zero_filled => {
                    Some((remaining, vec![0; header.sh_size as usize]))
                }
                Some(remaining) => (header.file_range().and_then(|range| bytes.get(range)))
                    .map(|contents| (remaining, contents.to_vec())),
            };
            let (remaining, bytes) =
                contents.ok_or_else(|| build_malformed_error("a section is truncated"))?;
            *budget = remaining;
            loader.add_section(header, Segment { start: range.start, bytes })?;
        }
        let sections = &mut loader.image.sections;
        sections.sort_by_key(|section| section.contents.start);
        if sections
            .array_windows()
            .any(|[lower, upper]| lower.contents.get_range().end > upper.contents.start)
        {
            return Err(build_malformed_error("two sections overlap"));
        }
        loader.next_free_address = (loader.next_free_address + 1).next_multiple_of(DATA_ALIGNMENT);
        loader.load_symbols()?;
        Ok(loader)
    }

    pub fn into_image(self) -> ElfImage {
        let mut image = self.image;
        image.function_symbols.sort_by_key(|symbol| symbol.range.start);
        image.data_symbols.sort_by_key(|symbol| symbol.range.start);
        image.failed_relocations.sort_unstable();
        image
    }

    pub fn is_relocatable(&self) -> bool {
        self.elf.header.e_type == header::ET_REL
    }

    fn assign_address_range(
        &mut self,
        header: &SectionHeader,
    ) -> Result<Range<Address>, ReadError> {
        let start = match self.is_relocatable() {
            true => self.next_free_address.checked_next_multiple_of(header.sh_addralign.max(1)),
            false => Some(header.sh_addr),
        };
        let range = start.and_then(|start| Some(start..start.checked_add(header.sh_size)?));
        let range = range.filter(|range| range.end < ADDRESS_LIMIT);
        let range = range
            .ok_or_else(|| build_malformed_error("a section is outside the user address space"))?;
        self.next_free_address = self.next_free_address.max(range.end);
        Ok(range)
    }

    fn add_section(&mut self, header: &SectionHeader, contents: Segment) -> Result<(), ReadError> {
        let name = self.copy_name(self.elf.shdr_strtab.get_at(header.sh_name).unwrap_or(""))?;
        // These sections are read-only after relocation.
        let is_relro = name.starts_with(".got") || name.starts_with(".data.rel.ro");
        let kind = match header.is_executable() {
            true => SectionKind::Code,
            false if header.is_writable() && !is_relro => SectionKind::Writable,
            false => SectionKind::ReadOnly,
        };
        if !contents.bytes.is_empty() {
            self.image.sections.push(Section { name, kind, contents });
        }
        Ok(())
    }

    pub fn copy_name(&mut self, name: &str) -> Result<String, ReadError> {
        let remaining = self.name_budget.checked_sub(name.len());
        self.name_budget = remaining.ok_or_else(|| {
            build_malformed_error("the total length of its names exceeds 8 times the file size")
        })?;
        Ok(name.to_owned())
    }

    fn load_symbols(&mut self) -> Result<(), ReadError> {
        let elf = self.elf;
        let (symbols, names) = match elf.syms.is_empty() {
            false => (&elf.syms, &elf.strtab),
            true => (&elf.dynsyms, &elf.dynstrtab),
        };
        for symbol in symbols.iter() {
            let name = names.get_at(symbol.st_name).filter(|name| !name.is_empty());
            let (Some(name), Some(start)) = (name, self.get_symbol_address(&symbol)) else {
                continue;
            };
            let name = self.copy_name(name)?;
            let entry = Symbol { range: start..start.saturating_add(symbol.st_size), name };
            match symbol.st_type() {
                sym::STT_FUNC => self.image.function_symbols.push(entry),
                sym::STT_OBJECT if symbol.st_size > 0 => self.image.data_symbols.push(entry),
                _ => {}
            }
        }
        Ok(())
    }

    /// Returns the address of `symbol`, if it is defined in a loaded section.
    fn get_symbol_address(&self, symbol: &Sym) -> Option<Address> {
        let is_reserved = (SHN_LORESERVE..=SHN_HIRESERVE).contains(&(symbol.st_shndx as u32));
        let start =
            self.section_addresses.get(symbol.st_shndx).filter(|_| !is_reserved).copied()??;
        Some(symbol.st_value.wrapping_add(if self.is_relocatable() { start } else { 0 }))
    }

    /// Returns the name and address of the symbol with this `index` in a relocation.
    pub fn resolve_symbol(&mut self, index: usize) -> Result<(&'a str, Address), ReadError> {
        let elf = self.elf;
        let (symbols, names) = match self.is_relocatable() {
            true => (&elf.syms, &elf.strtab),
            false => (&elf.dynsyms, &elf.dynstrtab),
        };
        if index == 0 {
            return Ok(("", 0));
        }
        let symbol = symbols
            .get(index)
            .ok_or_else(|| build_malformed_error("a relocation has an invalid symbol index"))?;
        let name = names.get_at(symbol.st_name).unwrap_or("");
        let address = match self.get_symbol_address(&symbol) {
            Some(address) => address,
            None if symbol.st_shndx == SHN_ABS as usize => symbol.st_value,
            None => self.allocate_import(name)?,
        };
        Ok((name, address))
    }

    pub fn allocate_import(&mut self, name: &'a str) -> Result<Address, ReadError> {
        if let Some(&address) = self.imports.get(name) {
            return Ok(address);
        }
        let range = self.next_free_address..self.next_free_address + IMPORT_SIZE;
        self.next_free_address = range.end;
        self.imports.insert(name, range.start);
        let symbol = Symbol { range, name: self.copy_name(name)? };
        self.image.data_symbols.push(symbol);
        Ok(self.next_free_address - IMPORT_SIZE)
    }
}
