//! The ELF file from which GDB takes its symbols. It has no code: GDB reads that from memory.

use super::dwarf::{build_sections, get_caller_range};
use super::x86_64::ELF_MACHINE;
use crate::read::source_path::SourcePath;
use crate::vm::Machine;
use object::write::elf::{FileHeader, SectionHeader, Writer};
use object::{Endianness, elf};
use std::error::Error;

pub fn build_symbol_file(
    machine: &Machine,
    source_path: &SourcePath,
) -> Result<Vec<u8>, Box<dyn Error>> {
    let dwarf = build_sections(machine, source_path)?;
    let template = SectionHeader {
        sh_name: 0,
        sh_type: elf::SHT_PROGBITS,
        sh_flags: Default::default(),
        sh_addr: 0,
        sh_offset: 0,
        sh_size: 0,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: 1,
        sh_entsize: 0,
    };
    let code_ranges = machine.code.methods.iter().map(|loaded| loaded.get_code_range());
    let describe_code = |range: std::ops::Range<u64>| {
        let (sh_flags, sh_size) = (elf::SHF_ALLOC | elf::SHF_EXECINSTR, range.end - range.start);
        let header = SectionHeader {
            sh_type: elf::SHT_NOBITS,
            sh_flags,
            sh_addr: range.start,
            sh_size,
            ..template.clone()
        };
        (".text", header, &[][..])
    };
    let mut sections: Vec<_> =
        code_ranges.chain([get_caller_range(machine)]).map(describe_code).collect();
    dwarf.for_each(|id, contents| {
        let header = SectionHeader { sh_size: contents.slice().len() as u64, ..template.clone() };
        sections.extend((header.sh_size > 0).then_some((id.name(), header, contents.slice())));
        Ok::<_, Box<dyn Error>>(())
    })?;

    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut file);
    writer.reserve_file_header();
    let mut names = Vec::new();
    for (name, header, contents) in &mut sections {
        writer.reserve_section_index();
        names.push(writer.add_section_name(name.as_bytes()));
        header.sh_offset = writer.reserve(contents.len() as u64, 1);
    }
    writer.reserve_shstrtab_section_index();
    writer.reserve_shstrtab()?;
    writer.reserve_section_headers();
    writer.write_file_header(&FileHeader {
        os_abi: elf::ELFOSABI_NONE,
        abi_version: 0,
        e_type: elf::ET_EXEC,
        e_machine: ELF_MACHINE,
        e_entry: 0,
        e_flags: Default::default(),
    })?;
    sections.iter().for_each(|(_, _, contents)| writer.write(contents));
    writer.write_shstrtab();
    writer.write_null_section_header();
    for ((_, header, _), name) in sections.into_iter().zip(names) {
        writer.write_section_header(&SectionHeader {
            sh_name: writer.section_name_offset(Some(name)),
            ..header
        });
    }
    writer.write_shstrtab_section_header();
    Ok(file)
}
