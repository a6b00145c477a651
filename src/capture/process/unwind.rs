//! Unwinds the frames of shared libraries by their `.eh_frame` sections.

use super::core_registers_x86_64::{
    DWARF_FRAME_POINTER, DWARF_RETURN_ADDRESS, DWARF_STACK_POINTER,
};
use super::elf::get_elf_context;
use super::memory::{Memory, PAGE_SIZE};
use crate::model::{Address, Segment};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection,
};
use goblin::elf::program_header::{PT_GNU_EH_FRAME, PT_LOAD};
use goblin::elf::{Elf, ProgramHeader};
use rustc_hash::FxHashMap;

/// The registers that locate a frame.
#[derive(Clone, Copy)]
pub struct FrameRegisters {
    pub pc: Address,
    pub stack_pointer: Address,
    pub frame_pointer: Address,
}

/// What precedes a native frame.
pub enum NativeCaller {
    Frame(FrameRegisters),
    /// The frame is the kernel's return from a signal handler. Its `ucontext` is at this address.
    SignalContext(Address),
}

struct UnwindTables {
    /// `.eh_frame_hdr`.
    index: Segment,
    /// `.eh_frame`, and what follows it in its segment.
    entries: Segment,
}

/// Reads each library's tables when they are first needed.
#[derive(Default)]
pub struct NativeUnwinder {
    tables: FxHashMap<Address, Option<UnwindTables>>,
    context: Box<UnwindContext<usize>>,
}

impl UnwindTables {
    /// Reads the tables of the library that is loaded at `start`.
    fn read(memory: &Memory, start: Address) -> Option<UnwindTables> {
        let page = memory.read_bytes(start, PAGE_SIZE as u64).ok()?;
        let header = Elf::parse_header(&page).ok()?;
        let (offset, count) = (header.e_phoff as usize, header.e_phnum.into());
        let segments = ProgramHeader::parse(&page, offset, count, get_elf_context()).ok()?;
        let loaded = || segments.iter().filter(|segment| segment.p_type == PT_LOAD);
        let bias = start.wrapping_sub(loaded().map(|segment| segment.p_vaddr).min()?);
        let read_segment =
            |start, size| Some(Segment { start, bytes: memory.read_bytes(start, size).ok()? });

        let index = segments.iter().find(|segment| segment.p_type == PT_GNU_EH_FRAME)?;
        let index = read_segment(bias.wrapping_add(index.p_vaddr), index.p_memsz)?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.start);
        let parsed = EhFrameHdr::new(&index.bytes, LittleEndian).parse(&bases, 8).ok()?;
        let first = parsed.eh_frame_ptr().direct().ok()?;
        let size = loaded().find_map(|segment| {
            let offset = first.wrapping_sub(bias).checked_sub(segment.p_vaddr)?;
            segment.p_filesz.checked_sub(offset)
        })?;
        Some(UnwindTables { entries: read_segment(first, size)?, index })
    }
}

impl NativeUnwinder {
    /// Unwinds `frame`, which runs the instruction that covers `address` in the library at
    /// `library_start`. Returns `None` at the outermost frame, and if no rule covers it.
    pub fn find_caller(
        &mut self,
        memory: &Memory,
        library_start: Address,
        address: Address,
        frame: FrameRegisters,
    ) -> Option<NativeCaller> {
        let read_tables = || UnwindTables::read(memory, library_start);
        let tables = self.tables.entry(library_start).or_insert_with(read_tables).as_ref()?;
        let bases = BaseAddresses::default()
            .set_eh_frame_hdr(tables.index.start)
            .set_eh_frame(tables.entries.start);
        let index = EhFrameHdr::new(&tables.index.bytes, LittleEndian).parse(&bases, 8).ok()?;
        let mut section = EhFrame::new(&tables.entries.bytes, LittleEndian);
        section.set_address_size(8);
        let entry = index
            .table()?
            .fde_for_address(&section, &bases, address, EhFrame::cie_from_offset)
            .ok()?;
        if entry.is_signal_trampoline() {
            return Some(NativeCaller::SignalContext(frame.stack_pointer));
        }
        let row =
            entry.unwind_info_for_address(&section, &bases, &mut self.context, address).ok()?;
        let stack_pointer = match *row.cfa() {
            CfaRule::RegisterAndOffset { register: DWARF_STACK_POINTER, offset } => {
                frame.stack_pointer.wrapping_add_signed(offset)
            }
            CfaRule::RegisterAndOffset { register: DWARF_FRAME_POINTER, offset } => {
                frame.frame_pointer.wrapping_add_signed(offset)
            }
            _ => return None,
        };
        let read_saved = |register| match row.register(register)? {
            RegisterRule::Offset(offset) => {
                memory.read_uint(stack_pointer.wrapping_add_signed(offset), 8).ok()
            }
            _ => None,
        };
        Some(NativeCaller::Frame(FrameRegisters {
            pc: read_saved(DWARF_RETURN_ADDRESS)?,
            stack_pointer,
            frame_pointer: read_saved(DWARF_FRAME_POINTER).unwrap_or(frame.frame_pointer),
        }))
    }
}
