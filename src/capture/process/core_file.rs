//! ELF core files, as the kernel and `gcore` write them.

use super::core_registers_x86_64::CpuState;
use super::elf::{get_elf_context, read_table};
use super::mapping::Mapping;
use super::x86_64::ELF_MACHINE;
use crate::capture::error::{CaptureError, Result};
use crate::model::Address;
use goblin::elf::{Elf, ProgramHeader, SectionHeader, header, note, program_header};
use std::os::unix::{ffi::OsStrExt, fs::FileExt};
use std::{ffi::OsStr, fs::File, path::Component, path::Path, path::PathBuf};

/// The `e_phnum` of a file that has its number of segments in its first section header.
const EXTENDED_SEGMENT_COUNT: u16 = 0xffff;
/// The offset of the thread's id in an `NT_PRSTATUS` note.
const THREAD_ID_OFFSET: usize = 32;

/// How a core file is read.
#[derive(Clone, Copy, Debug, Default)]
pub struct CoreOptions<'a> {
    /// A copy of the crashed machine's root directory, or of one of its subdirectories.
    pub sysroot: Option<&'a Path>,
    /// Heap objects that are kept even if no code refers to them.
    pub objects: &'a [Address],
}

/// The memory and the threads that a core file holds.
pub struct CoreFile {
    /// Each thread's id and registers, starting with the thread that got the signal.
    pub threads: Vec<(u32, CpuState)>,
    /// The `siginfo` of that signal. Empty if the file has none.
    pub signal_info: Vec<u8>,
    /// See [`CoreOptions`].
    pub objects: Vec<Address>,
    sysroot: Option<PathBuf>,
    file: File,
    /// The loadable segments, sorted by address.
    segments: Vec<ProgramHeader>,
}

/// Whether the file starts as an ELF core file does.
pub fn is_core(path: &Path) -> bool {
    let is_file = path.metadata().is_ok_and(|metadata| metadata.is_file());
    is_file && File::open(path).is_ok_and(|file| read_core_header(&file).is_some())
}

fn read_core_header(file: &File) -> Option<header::Header> {
    let header = Elf::parse_header(&read_table(file, 0, 64)?).ok()?;
    (header.e_type == header::ET_CORE).then_some(header)
}

impl CoreFile {
    /// Also returns the files that the process had mapped.
    pub fn open(path: &Path, options: CoreOptions) -> Result<(CoreFile, Vec<Mapping>)> {
        if let Some(sysroot) = options.sysroot.filter(|sysroot| !sysroot.is_dir()) {
            return Err(CaptureError::from_file(sysroot, "--sysroot needs a directory"));
        }
        let to_file_error = |cause| CaptureError::from_file(path, cause);
        let file = File::open(path).map_err(|cause| CaptureError::from_file(path, cause))?;
        let header =
            read_core_header(&file).ok_or_else(|| to_file_error("is not an ELF core file"))?;
        if header.e_machine != ELF_MACHINE {
            return Err(to_file_error("is not the core of an x86-64 process"));
        }
        let mut segments = read_program_headers(&file, &header)
            .ok_or_else(|| to_file_error("is a core file whose program headers are damaged"))?;
        let length = file.metadata().map_or(0, |metadata| metadata.len());
        if segments.iter().any(|s| s.p_filesz > 0 && s.p_offset.saturating_add(s.p_filesz) > length)
        {
            return Err(to_file_error("is a core file that was cut short; check `ulimit -c`"));
        }
        let notes = segments.iter().find(|segment| segment.p_type == program_header::PT_NOTE);
        let notes =
            notes.and_then(|it| read_table(&file, it.p_offset, it.p_filesz)).unwrap_or_default();
        let mut mappings = (iter_notes(&notes, note::NT_FILE).next().and_then(parse_file_note))
            .ok_or_else(|| to_file_error("is a core file that does not list its mapped files"))?;
        mappings.sort_by_key(|mapping| mapping.range.start);
        segments.retain(|segment| segment.p_type == program_header::PT_LOAD);
        segments.sort_by_key(|segment| segment.p_vaddr);
        let core = CoreFile {
            threads: iter_notes(&notes, note::NT_PRSTATUS).filter_map(parse_status_note).collect(),
            signal_info: iter_notes(&notes, note::NT_SIGINFO).next().map_or_default(<[u8]>::to_vec),
            objects: options.objects.to_vec(),
            sysroot: options.sysroot.map(Path::to_owned),
            file,
            segments,
        };
        Ok((core, mappings))
    }

    /// The file in the sysroot whose relative path is the longest suffix of `path`.
    pub fn search_sysroot(&self, path: &Path) -> Option<PathBuf> {
        let sysroot = self.sysroot.as_ref()?;
        let names = path.components().filter(|it| matches!(it, Component::Normal(_)));
        let suffixes = (0..names.clone().count()).map(|count| names.clone().skip(count));
        suffixes.map(|suffix| sysroot.join(suffix.collect::<PathBuf>())).find(|copy| copy.is_file())
    }

    fn find_file_offset(&self, address: Address) -> Option<u64> {
        let after = self.segments.partition_point(|segment| segment.p_vaddr <= address);
        let segment = self.segments[..after].last()?;
        let offset = address - segment.p_vaddr;
        (offset < segment.p_filesz).then(|| segment.p_offset + offset)
    }

    pub fn contains(&self, address: Address) -> bool {
        self.find_file_offset(address).is_some()
    }

    pub fn read(&self, address: Address, page: &mut [u8]) -> Option<()> {
        self.file.read_exact_at(page, self.find_file_offset(address)?).ok()
    }
}

fn read_program_headers(file: &File, header: &header::Header) -> Option<Vec<ProgramHeader>> {
    let context = get_elf_context();
    let count = match header.e_phnum {
        EXTENDED_SEGMENT_COUNT => {
            let table = read_table(file, header.e_shoff, SectionHeader::size(context) as u64)?;
            SectionHeader::parse_from(&table, 0, 1, context).ok()?.first()?.sh_info as usize
        }
        count => count.into(),
    };
    let table = read_table(file, header.e_phoff, (count * ProgramHeader::size(context)) as u64)?;
    ProgramHeader::parse(&table, 0, count, context).ok()
}

/// The contents of each of `notes` that has the type `note_type`.
fn iter_notes(notes: &[u8], note_type: u32) -> impl Iterator<Item = &[u8]> {
    let ctx = (4, get_elf_context());
    let notes = note::NoteDataIterator { data: notes, size: notes.len(), offset: 0, ctx };
    let selected = notes.map_while(|note| note.ok()).filter(move |note| note.n_type == note_type);
    selected.filter(|note| note.name == "CORE").map(|note| note.desc)
}

fn parse_status_note(note: &[u8]) -> Option<(u32, CpuState)> {
    let id = u32::from_le_bytes(*note.get(THREAD_ID_OFFSET..)?.first_chunk()?);
    Some((id, CpuState::from_status_note(note)?))
}

/// Reads the `NT_FILE` note: a count, a page size, `start, end, page` each, then the paths.
fn parse_file_note(table: &[u8]) -> Option<Vec<Mapping>> {
    let mut words = table.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    let (count, page_size) = (words.next()? as usize, words.next()?);
    let paths = table.get(count.checked_mul(24)?.checked_add(16)?..)?.split(|&byte| byte == 0);
    let mapping = |path| {
        let range = words.next()?..words.next()?;
        let file_offset = words.next()?.checked_mul(page_size)?;
        Some(Mapping { range, file_offset, path: OsStr::from_bytes(path).into() })
    };
    paths.take(count).map(mapping).collect()
}
