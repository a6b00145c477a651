//! Unicorn, tuned, behind a safe call that runs a guest until it needs Rust.
//!
//! Its physical memory is the guest's arena followed by a separate code memory. The TLB hook
//! sends loads and stores to the first and fetches to the second, which holds only allowed
//! instructions and `hlt`. So no data page is ever executable, which keeps stores on the fast path.
//! The code memory is not executable either: that makes Unicorn call a hook before it translates anything,
//! and a jump into the middle of an instruction is refused there.
//!
//! The C interface is used directly, because the crate's closures cost more than the hooks' work.
#![allow(unsafe_code)]

use super::Guest;
use super::exit_checks::{CONTEXT_MODE_MARKER, disable_exit_checks};
use crate::engine::arena::{MAX_ARENA_SIZE, reserve_memory};
use crate::engine::memory::MemoryFault;
use crate::engine::x86_64::machine::Flags;
use crate::engine::x86_64::program::HLT;
use crate::engine::x86_64::spills::SpillMoves;
use crate::engine::{EngineError, PAGE, UNLIMITED};
use crate::model::Address;
use memmap2::MmapMut;
use std::ffi::{c_int, c_void};
use std::ptr::{from_mut, null_mut};
use std::sync::Mutex;
use unicorn_engine::unicorn_const::{self as uc, ControlType, HookType, RegisterX86, uc_engine};
use unicorn_engine::{MemType, Prot, TlbEntry};

/// The physical address of the code memory, which is above every arena.
const CODE_MEMORY_START: u64 = MAX_ARENA_SIZE as u64;
/// Copies of unloaded code are left in place, with their translations, up to this size.
const STALE_CODE_LIMIT: usize = 4 << 20;
const TRANSLATION_BUFFER_SIZE: u32 = 32 << 20;
/// More than Unicorn allocates as it starts, apart from the translation buffer.
const STARTUP_MARGIN: usize = 16 << 20;
/// Unicorn grows its TLB only at a flush, so one is made after this many misses, then twice as many.
const FIRST_TLB_GROWTH: u32 = 512;
const LAST_TLB_GROWTH: u32 = 1 << 19;
const TRAP_FLAG: u64 = 1 << 8;

/// The general registers in encoding order, then the pc and the flags.
#[rustfmt::skip]
const REGISTERS: [RegisterX86; 18] = {
    use RegisterX86::*;
    [RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15, RIP, RFLAGS]
};

/// Why Unicorn returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnicornStop {
    /// The pc is at something that it may not execute.
    NotAllowed,
    Stepped,
    /// It knows only the page of the address.
    Memory(MemoryFault),
    DivideError,
    OutOfBudget,
}

/// The user data of every hook.
struct HookState {
    /// Valid during a run.
    guest: *mut Guest,
    /// One page of `hlt`, which stands for every page without code, then copies of images.
    code_memory: MmapMut,
    code_used: usize,
    stop: Option<UnicornStop>,
    is_stepping: bool,
    /// The end of the block that executed last.
    block_end: Address,
    tlb_misses: u32,
    next_tlb_growth: u32,
}

pub struct Unicorn {
    handle: *mut uc_engine,
    /// A leaked box, since the hooks use it while `self` is borrowed.
    hook_state: *mut HookState,
    /// The state before any exception. A second divide error would be a double fault.
    clean_state: *mut uc::uc_context,
    block_hook: Option<uc::uc_hook>,
    /// The size of the arena that the handle maps. An arena that has grown may also have moved.
    arena_size: usize,
    /// The general registers as Unicorn has them.
    gprs: [u64; 16],
    /// Whether a page that Unicorn may have seen has changed its frame or its access.
    pub is_tlb_stale: bool,
}

// SAFETY: the pointers are owned, and Unicorn keeps nothing in thread-local storage.
unsafe impl Send for Unicorn {}

fn check_status(status: uc::uc_error) -> Result<(), EngineError> {
    match status {
        uc::uc_error::OK => Ok(()),
        _ => Err(EngineError(format!("Unicorn failed: {status:?}"))),
    }
}

fn get_xmm_id(number: usize) -> c_int {
    RegisterX86::XMM0 as c_int + number as c_int
}

fn get_live_code_size(guest: &Guest) -> usize {
    guest.program.images.iter().map(|image| (image.pages.end - image.pages.start) as usize).sum()
}

/// The code memory in use after a refresh, plus one more copy of every image.
fn get_required_code_size(guest: &Guest) -> usize {
    STALE_CODE_LIMIT + 2 * get_live_code_size(guest)
}

fn check_version() -> Result<(), EngineError> {
    // SAFETY: null asks for the packed version alone.
    let [major, minor, patch, _] = unsafe { uc::uc_version(null_mut(), null_mut()) }.to_be_bytes();
    // The library in the 2.1.5 crate calls itself 2.1.4.
    if (major, minor) == (2, 1) && patch >= 4 {
        return Ok(());
    }
    Err(EngineError(format!(
        "this build is linked with Unicorn {major}.{minor}.{patch}, not the one it was tested \
         with; build it again with UNICORN_NO_PKG_CONFIG=1"
    )))
}

/// Changes a setting, or gives a command, which ignores `value`.
///
/// # Safety
/// `handle` is open, and `control` takes one 32-bit value or none.
unsafe fn send_control(handle: *mut uc_engine, control: ControlType, value: u32) -> uc::uc_error {
    const WRITE: u32 = 1 << 30;
    // SAFETY: as the caller promises.
    unsafe { uc::uc_ctl(handle, ControlType(control.0 | WRITE), value) }
}

impl Unicorn {
    /// Every later call must be given the same `guest`.
    pub fn new(guest: &mut Guest) -> Result<Unicorn, EngineError> {
        check_version()?;
        let code_size = 2 * get_required_code_size(guest);
        let mut code_memory = reserve_memory(code_size)?;
        code_memory[..PAGE as usize].fill(HLT);
        let code = code_memory.as_mut_ptr().cast();
        // Unicorn ends the process if it cannot allocate its buffer, so test for the space first,
        // and let no other thread start an instance in between.
        static STARTUP_LOCK: Mutex<()> = Mutex::new(());
        let _guard = STARTUP_LOCK.lock();
        drop(reserve_memory(TRANSLATION_BUFFER_SIZE as usize + STARTUP_MARGIN)?);
        let mut handle = null_mut();
        // SAFETY: `handle` is there to be written.
        check_status(unsafe { uc::uc_open(uc::Arch::X86, uc::Mode::MODE_64, &mut handle) })?;
        let link = Box::into_raw(Box::new(HookState {
            guest: null_mut(),
            code_memory,
            code_used: PAGE as usize,
            stop: None,
            is_stepping: false,
            block_end: 0,
            tlb_misses: 0,
            next_tlb_growth: FIRST_TLB_GROWTH,
        }));
        let arena = guest.machine.memory.get_arena_mut();
        let mut this = Unicorn {
            handle,
            hook_state: link,
            clean_state: null_mut(),
            block_hook: None,
            arena_size: arena.len(),
            gprs: [0; 16],
            is_tlb_stale: false,
        };
        this.configure(arena.as_mut_ptr().cast(), code, code_size as u64)?;
        guest.program.images.iter_mut().for_each(|image| image.unicorn_offset = None);
        Ok(this)
    }

    fn configure(
        &mut self,
        arena: *mut c_void,
        code: *mut c_void,
        code_size: u64,
    ) -> Result<(), EngineError> {
        self.send_control(ControlType::CPU_MODEL, uc::X86CpuModel::SKYLAKE_SERVER as u32)?;
        self.send_control(ControlType::TCG_BUFFER_SIZE, TRANSLATION_BUFFER_SIZE)?;
        self.send_control(ControlType::TLB_TYPE, uc::TlbType::VIRTUAL as u32)?;
        // With a list of exits, even an empty one, starting a run is twenty times as fast.
        self.send_control(ControlType::UC_USE_EXITS, 1)?;
        self.send_control(ControlType::CONTEXT_MODE, CONTEXT_MODE_MARKER)?;
        // SAFETY: the handle is open, and has just been given the marker.
        unsafe { disable_exit_checks(self.handle) };
        self.send_control(ControlType::CONTEXT_MODE, uc::ContextMode::CPU.0)?;
        let data_size = self.arena_size as u64;
        let read_write = (Prot::READ | Prot::WRITE).0;
        // SAFETY: both mappings have these sizes. Unicorn touches them only in `run_once`, which
        // borrows their owners, and which `run` does not call on this handle once the arena moved.
        unsafe {
            check_status(uc::uc_mem_map_ptr(self.handle, 0, data_size, read_write, arena))?;
            check_status(uc::uc_mem_map_ptr(
                self.handle,
                CODE_MEMORY_START,
                code_size,
                Prot::READ.0,
                code,
            ))?;
        }
        self.add_hook(HookType::TLB_FILL, on_tlb_miss as *mut c_void, 0)?;
        self.add_hook(HookType::INTR, on_exception as *mut c_void, 0)?;
        // A memory hook that covered the arena would slow every store.
        self.add_hook(HookType::MEM_FETCH_PROT, on_fetch as *mut c_void, CODE_MEMORY_START)?;
        for register in &REGISTERS[..16] {
            self.write_register(*register, 0);
        }
        // SAFETY: the handle is open, and the context is allocated before it is filled.
        unsafe {
            check_status(uc::uc_context_alloc(self.handle, &mut self.clean_state))?;
            check_status(uc::uc_context_save(self.handle, self.clean_state))
        }
    }

    fn send_control(&mut self, setting: ControlType, value: u32) -> Result<(), EngineError> {
        // SAFETY: the handle is open, and this module uses no control with other arguments.
        check_status(unsafe { send_control(self.handle, setting, value) })
    }

    /// Hooks all addresses from `start` on.
    fn add_hook(
        &mut self,
        kind: HookType,
        callback: *mut c_void,
        start: u64,
    ) -> Result<uc::uc_hook, EngineError> {
        let (mut id, link) = (0, self.hook_state.cast());
        // SAFETY: each caller gives the callback for its kind, and `link` outlives the handle.
        check_status(unsafe {
            uc::uc_hook_add(self.handle, &mut id, kind.0 as c_int, callback, link, start, u64::MAX)
        })?;
        Ok(id)
    }

    fn write_register(&mut self, register: RegisterX86, value: u64) {
        // SAFETY: the handle is open, and all of `REGISTERS` have eight bytes.
        unsafe { uc::uc_reg_write(self.handle, register as c_int, (&raw const value).cast()) };
    }

    fn get_hook_state(&mut self) -> &mut HookState {
        // SAFETY: the box lives as long as `self`, and no hook runs while `self` is borrowed here.
        unsafe { &mut *self.hook_state }
    }

    /// Adds or removes the block hook, which doubles the time of a tight loop.
    fn set_block_counting(&mut self, is_enabled: bool) -> Result<(), EngineError> {
        match self.block_hook {
            None if is_enabled => {
                self.block_hook =
                    Some(self.add_hook(HookType::BLOCK, on_block as *mut c_void, 0)?);
            }
            Some(id) if !is_enabled => {
                self.block_hook = None;
                // SAFETY: the hook is one of this handle's, and is deleted once.
                check_status(unsafe { uc::uc_hook_del(self.handle, id) })?;
            }
            _ => return Ok(()),
        }
        self.send_control(ControlType::TB_FLUSH, 0)
    }

    /// Flushes Unicorn's TLB, and its translations if stale code exceeds `STALE_CODE_LIMIT`.
    fn flush_stale_caches(&mut self, guest: &mut Guest) -> Result<(), EngineError> {
        if self.get_hook_state().code_used > STALE_CODE_LIMIT + get_live_code_size(guest) {
            self.get_hook_state().code_used = PAGE as usize;
            guest.program.images.iter_mut().for_each(|image| image.unicorn_offset = None);
            self.send_control(ControlType::TB_FLUSH, 0)?;
        }
        self.is_tlb_stale = false;
        self.get_hook_state().tlb_misses = 0;
        self.get_hook_state().next_tlb_growth = FIRST_TLB_GROWTH;
        self.send_control(ControlType::TLB_FLUSH, 0)
    }

    /// Runs from the pc, for one instruction if `stepping`.
    pub fn run(&mut self, guest: &mut Guest, stepping: bool) -> Result<UnicornStop, EngineError> {
        loop {
            let lacks_code_memory = self.is_tlb_stale
                && get_required_code_size(guest) > self.get_hook_state().code_memory.len();
            if lacks_code_memory || guest.machine.memory.get_arena_mut().len() != self.arena_size {
                *self = Unicorn::new(guest).inspect_err(|error| {
                    guest.machine.memory.allocation_error = Some(error.clone());
                })?;
            }
            match self.run_once(guest, stepping)? {
                // The instruction has had no effect, so it is repeated in a larger arena.
                UnicornStop::Memory(MemoryFault::ArenaFull) => guest.machine.memory.grow_arena()?,
                stop => return Ok(stop),
            }
        }
    }

    fn run_once(&mut self, guest: &mut Guest, stepping: bool) -> Result<UnicornStop, EngineError> {
        let pc = guest.machine.registers.pc;
        if !stepping {
            let counts = guest.machine.budget != UNLIMITED || guest.profile.is_some();
            // Deleting a hook asks the TLB hook where the code is.
            self.get_hook_state().guest = guest;
            self.set_block_counting(counts)?;
        }
        if self.is_tlb_stale {
            self.flush_stale_caches(guest)?;
        }
        self.write_registers(guest, if stepping { TRAP_FLAG } else { 0 });
        // Rust executes these moves itself in single steps.
        let copies_spills = !stepping;
        if copies_spills {
            self.write_spill_registers(guest);
        }
        guest.machine.memory.is_pinned = true;
        let link = self.get_hook_state();
        (link.guest, link.stop, link.is_stepping, link.block_end) =
            (from_mut(guest), None, stepping, pc);
        // SAFETY: the handle is open, and until this returns only the hooks use the guest.
        let status = unsafe { uc::uc_emu_start(self.handle, pc, 0, 0, 0) };
        guest.machine.memory.is_pinned = false;
        self.read_registers(guest);
        if copies_spills {
            self.read_spill_registers(guest);
        }
        match self.get_hook_state().stop {
            Some(UnicornStop::DivideError) => {
                self.gprs = [0; 16];
                // SAFETY: the context was saved from this handle.
                check_status(unsafe { uc::uc_context_restore(self.handle, self.clean_state) })?;
                Ok(UnicornStop::DivideError)
            }
            Some(stop) => Ok(stop),
            None => {
                check_status(status)?;
                // It has executed an inserted `hlt`.
                guest.machine.registers.pc = guest.machine.registers.pc.wrapping_sub(1);
                Ok(UnicornStop::NotAllowed)
            }
        }
    }

    fn write_registers(&mut self, guest: &Guest, extra_flags: u64) {
        let registers = &guest.machine.registers;
        for (number, &value) in registers.gprs[..16].iter().enumerate() {
            if value != self.gprs[number] {
                self.write_register(REGISTERS[number], value);
            }
        }
        self.write_register(RegisterX86::RFLAGS, registers.flags.bits() | extra_flags);
    }

    fn write_spill_registers(&mut self, guest: &Guest) {
        for number in guest.program.spills.iter_registers() {
            let words = SpillMoves::encode_for_unicorn(&guest.machine.registers.vectors[number]);
            // SAFETY: the handle is open, and the register has sixteen bytes.
            unsafe { uc::uc_reg_write(self.handle, get_xmm_id(number), words.as_ptr().cast()) };
        }
    }

    fn read_spill_registers(&mut self, guest: &mut Guest) {
        let spills = &guest.program.spills;
        for number in spills.iter_registers() {
            let mut words = [0u64; 2];
            // SAFETY: as in `lend_vectors`.
            unsafe { uc::uc_reg_read(self.handle, get_xmm_id(number), words.as_mut_ptr().cast()) };
            spills.decode_from_unicorn(&mut guest.machine.registers.vectors[number], words);
        }
    }

    fn read_registers(&mut self, guest: &mut Guest) {
        let mut values = [0u64; 18];
        let mut pointers = values.each_mut().map(|value| from_mut(value).cast::<c_void>());
        let names = REGISTERS.map(|register| register as c_int);
        // SAFETY: there are eighteen names and pointers, each for eight bytes.
        unsafe { uc::uc_reg_read_batch(self.handle, names.as_ptr(), pointers.as_mut_ptr(), 18) };
        let [gprs @ .., pc, flags] = values;
        self.gprs = gprs;
        let registers = &mut guest.machine.registers;
        registers.gprs[..16].copy_from_slice(&gprs);
        (registers.pc, registers.flags) = (pc, Flags::from_bits(flags));
    }
}

impl Drop for Unicorn {
    fn drop(&mut self) {
        // SAFETY: each is freed once, and the link after the handle whose hooks use it.
        unsafe {
            if !self.clean_state.is_null() {
                uc::uc_context_free(self.clean_state);
            }
            uc::uc_close(self.handle);
            drop(Box::from_raw(self.hook_state));
        }
    }
}

impl HookState {
    /// The physical address from which Unicorn fetches `page`.
    fn get_code_address(&mut self, guest: &mut Guest, page: Address) -> Option<u64> {
        let Some(image) = guest.program.find_image_mut(page) else {
            return Some(CODE_MEMORY_START);
        };
        if image.unicorn_offset.is_none() {
            let end = self.code_used + (image.pages.end - image.pages.start) as usize;
            image.write_unicorn_code(self.code_memory.get_mut(self.code_used..end)?);
            image.unicorn_offset = Some(std::mem::replace(&mut self.code_used, end));
        }
        Some(CODE_MEMORY_START + image.unicorn_offset? as u64 + (page - image.pages.start))
    }

    fn translate_page(
        &mut self,
        guest: &mut Guest,
        page: u64,
        kind: MemType,
    ) -> Result<TlbEntry, MemoryFault> {
        if kind == MemType::FETCH {
            let paddr = self.get_code_address(guest, page).ok_or(MemoryFault::ArenaFull)?;
            return Ok(TlbEntry { paddr, perms: Prot::EXEC });
        }
        let (frame, writable) = guest.machine.memory.translate(page, kind == MemType::WRITE)?;
        let perms = if writable { Prot::READ | Prot::WRITE } else { Prot::READ };
        Ok(TlbEntry { paddr: frame as u64, perms })
    }
}

/// # Safety
/// Called from a hook, with its user data, and at most once in it.
unsafe fn borrow_hook_state<'a>(link: *mut HookState) -> (&'a mut HookState, &'a mut Guest) {
    // SAFETY: hooks run only inside `Unicorn::run`, which has set the guest and uses neither.
    unsafe { (&mut *link, &mut *(*link).guest) }
}

unsafe extern "C" fn on_tlb_miss(
    handle: *mut uc_engine,
    page: u64,
    kind: MemType,
    entry: *mut TlbEntry,
    link: *mut HookState,
) -> bool {
    // SAFETY: this is a hook.
    let (link, guest) = unsafe { borrow_hook_state(link) };
    link.tlb_misses = link.tlb_misses.wrapping_add(1);
    if link.tlb_misses == link.next_tlb_growth && link.next_tlb_growth <= LAST_TLB_GROWTH {
        (link.tlb_misses, link.next_tlb_growth) = (0, link.next_tlb_growth * 2);
        // SAFETY: the command takes no argument, and Unicorn looks its entry up again after a miss.
        unsafe { send_control(handle, ControlType::TLB_FLUSH, 0) };
    }
    let translated = link.translate_page(guest, page, kind);
    // SAFETY: Unicorn passes an entry to fill.
    let filled = translated.map(|translated| unsafe { entry.write(translated) });
    filled.map_err(|fault| link.stop = Some(UnicornStop::Memory(fault))).is_ok()
}

/// Called for the bytes that Unicorn translates, while the pc is at the start of their block.
unsafe extern "C" fn on_fetch(
    handle: *mut uc_engine,
    _kind: MemType,
    _address: u64,
    _size: c_int,
    _value: i64,
    link: *mut HookState,
) -> bool {
    let mut pc = 0u64;
    // SAFETY: this is a hook, and the pc has eight bytes.
    let (link, guest) = unsafe {
        uc::uc_reg_read(handle, RegisterX86::RIP as c_int, (&raw mut pc).cast());
        borrow_hook_state(link)
    };
    let allowed = guest.program.find_image_mut(pc).is_none_or(|image| image.find_op(pc).is_some());
    if !allowed {
        link.stop = Some(UnicornStop::NotAllowed);
    }
    allowed
}

unsafe extern "C" fn on_exception(handle: *mut uc_engine, vector: u32, link: *mut HookState) {
    // SAFETY: this is a hook.
    let (link, _) = unsafe { borrow_hook_state(link) };
    // No allowed instruction raises any other.
    link.stop = Some(if vector == 0 { UnicornStop::DivideError } else { UnicornStop::Stepped });
    // SAFETY: the handle is running.
    unsafe { uc::uc_emu_stop(handle) };
}

unsafe extern "C" fn on_block(handle: *mut uc_engine, start: u64, size: u32, link: *mut HookState) {
    // SAFETY: this is a hook.
    let (link, guest) = unsafe { borrow_hook_state(link) };
    if link.is_stepping {
        return;
    }
    let end = start.wrapping_add(size.into());
    let previous_end = std::mem::replace(&mut link.block_end, end);
    if let Some(profile) = guest.profile.as_mut().filter(|_| start != previous_end) {
        profile.record_branch(previous_end, start);
    }
    let instructions = guest
        .program
        .find_image_mut(start)
        .map_or(0, |it| it.count_ops_before(end) - it.count_ops_before(start));
    if !guest.machine.consume_budget(instructions as u64) {
        link.stop = Some(UnicornStop::OutOfBudget);
        // SAFETY: the handle is running.
        unsafe { uc::uc_emu_stop(handle) };
    }
}
