//! The portable engine: Unicorn for integer code, and Rust for what Unicorn cannot do exactly.
//!
//! Unicorn sees a copy of the code in which every instruction off the allow-list is `hlt`. When it
//! stops at one, Rust executes that instruction and continues for as long as more of its kind
//! follow, so a whole vector loop costs one exit. Vector registers live in Rust.
//!
//! Single steps, and so observed runs, prefer Rust: translating an instruction costs Unicorn as much
//! as executing it a thousand times. They enter Unicorn for the instructions that only it has.

mod exit_checks;
mod interpreter;
mod unicorn;

use super::lane::Vector;
use super::machine::{Flags, Machine, Registers};
use super::ops::{self, Trap};
use super::program::Program;
use crate::engine::memory::MemoryFault;
use crate::engine::profile::{ExecutionProfile, ProfileRequest, RangeRecorder};
use crate::engine::regions::round_to_pages;
use crate::engine::{
    Access, Cpu, Engine, EngineError, Exit, Observer, PAGE, TRAMPOLINE_SIZE, Unmapped,
};
use crate::model::{Address, Gpr, Segment};
use interpreter::InterpreterExit;
use unicorn::{Unicorn, UnicornStop};

/// A run is long once this many instructions have passed with few exits. The emulator takes about as
/// long for them as the native engine takes to start.
const LONG_RUN_LENGTH: u64 = 2_000_000;
/// How many instructions the emulator executes in the time that the native engine takes for a fault,
/// and for any other exit.
const NATIVE_FAULT_COST: u64 = 20_000;
const NATIVE_EXIT_COST: u64 = 200;

/// The state of [`Emulator::run_unless_long`].
#[derive(Default)]
struct LongRunDetector {
    /// The instructions since the start of the current interval, and the native cost of its exits.
    instruction_count: u64,
    exit_cost: u64,
    is_long: bool,
}

/// The guest state that Unicorn's hooks access.
struct Guest {
    machine: Machine,
    program: Program,
    profile: Option<RangeRecorder>,
}

/// See the [module documentation](self).
pub struct Emulator {
    unicorn: Unicorn,
    guest: Box<Guest>,
    long_run_detector: Option<LongRunDetector>,
}

impl Guest {
    /// The exit for a trap other than [`Trap::NeedsUnicorn`] and [`Trap::Branched`].
    fn convert_trap(&mut self, trap: Trap) -> Result<Exit, EngineError> {
        Ok(match trap {
            Trap::Memory => match self.machine.memory_fault {
                MemoryFault::Denied { address, write } => Exit::Fault { address, write },
                MemoryFault::ArenaFull => return Err(self.machine.memory.get_allocation_error()),
            },
            Trap::Halt => {
                // It stands for an instruction that the caller performs, so it counts.
                let pc = self.machine.registers.pc;
                self.profile.iter_mut().for_each(|profile| profile.record_stop(pc + 1));
                Exit::Halt
            }
            Trap::OutOfBudget => Exit::OutOfBudget,
            Trap::DivideError => Exit::DivideError,
            Trap::Unsupported | Trap::NeedsUnicorn | Trap::Branched => Exit::Unsupported(
                self.program.decode_instruction(self.machine.registers.pc).to_string(),
            ),
        })
    }

    /// The exit for a stop of Unicorn, unless the run continues.
    fn convert_stop(&mut self, stop: UnicornStop) -> Result<Option<Exit>, EngineError> {
        Ok(match stop {
            UnicornStop::NotAllowed | UnicornStop::Stepped => None,
            UnicornStop::Memory(MemoryFault::Denied { address, write }) => {
                Some(self.locate_fault(address, write))
            }
            UnicornStop::Memory(MemoryFault::ArenaFull) => {
                return Err(self.machine.memory.get_allocation_error());
            }
            UnicornStop::DivideError => Some(Exit::DivideError),
            UnicornStop::OutOfBudget => Some(Exit::OutOfBudget),
        })
    }

    /// Unicorn reports only the page, and reports a read-modify-write as a read.
    fn locate_fault(&mut self, page: Address, write: bool) -> Exit {
        let registers = &self.machine.registers;
        let accesses = self.program.list_memory_accesses(registers.pc, &registers.gprs);
        let fault = accesses.iter().find_map(|&(ref bytes, writes)| {
            let address = bytes.start.max(page);
            let hit = bytes.contains(&address) && address - page < PAGE && (writes || !write);
            hit.then_some(Exit::Fault { address, write: writes })
        });
        // A bit test's offset can lead away from its operand.
        let write = write || accesses.iter().all(|&(_, writes)| writes);
        fault.unwrap_or(Exit::Fault { address: page, write })
    }
}

/// Executes one instruction in Rust. After a trap the pc is still its own.
#[inline(always)]
fn execute_op(machine: &mut Machine, op: &ops::Op) -> Result<(), Trap> {
    if !machine.consume_budget(1) {
        return Err(Trap::OutOfBudget);
    }
    match (op.run)(machine, op) {
        Ok(()) => machine.registers.pc = op.next,
        Err(Trap::Branched) => {}
        Err(trap) => return Err(trap),
    }
    Ok(())
}

impl Emulator {
    /// Takes about 60 MiB of address space, and more as the guest touches memory. Keep one for each thread, and reset it.
    pub fn new() -> Result<Emulator, EngineError> {
        let machine = Machine::new()?;
        let mut guest = Box::new(Guest { machine, program: Program::default(), profile: None });
        Ok(Emulator { unicorn: Unicorn::new(&mut guest)?, guest, long_run_detector: None })
    }

    /// Calls `job`. Returns `None` if the guest has run so long that the native engine would be faster:
    /// from then on each run ends at once.
    pub(in crate::engine) fn run_unless_long<T>(
        &mut self,
        job: impl FnOnce(&mut dyn Engine) -> T,
    ) -> Option<T> {
        self.long_run_detector = Some(LongRunDetector::default());
        let result = job(self);
        self.long_run_detector.take().filter(|detector| !detector.is_long).map(|_| result)
    }

    /// Like [`Emulator::run_to_exit`], with the budget divided into intervals for `detector`.
    fn run_in_intervals(&mut self, detector: &mut LongRunDetector) -> Result<Exit, EngineError> {
        while !detector.is_long {
            let budget = self.guest.machine.budget;
            let interval = budget.min(LONG_RUN_LENGTH - detector.instruction_count);
            self.guest.machine.budget = interval;
            let exit = self.run_to_exit();
            let executed = interval - std::mem::replace(&mut self.guest.machine.budget, budget);
            self.guest.machine.consume_budget(executed);
            detector.instruction_count += executed;
            let is_fault = matches!(exit, Ok(Exit::Fault { .. } | Exit::Halt | Exit::DivideError));
            detector.exit_cost += if is_fault { NATIVE_FAULT_COST } else { NATIVE_EXIT_COST };
            if exit != Ok(Exit::OutOfBudget) || self.guest.machine.budget == 0 {
                return exit;
            }
            let is_long = detector.exit_cost < LONG_RUN_LENGTH;
            *detector = LongRunDetector { is_long, ..LongRunDetector::default() };
        }
        Ok(Exit::OutOfBudget)
    }

    /// Calls `run`, and records its start and end pc in the profile.
    #[inline(always)]
    fn run_profiled<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        if let Some(profile) = &mut self.guest.profile {
            profile.record_start(self.guest.machine.registers.pc);
        }
        let result = run(self);
        if let Some(profile) = &mut self.guest.profile {
            profile.record_stop(self.guest.machine.registers.pc);
        }
        result
    }

    fn run_to_exit(&mut self) -> Result<Exit, EngineError> {
        loop {
            match self.guest.interpret() {
                InterpreterExit::NoInstruction => {
                    return Ok(self.guest.program.classify_exit(self.get_pc()));
                }
                InterpreterExit::Trap(Trap::NeedsUnicorn) => {}
                InterpreterExit::Trap(trap) => return self.guest.convert_trap(trap),
            }
            let stop = self.unicorn.run(&mut self.guest, false)?;
            if let Some(exit) = self.guest.convert_stop(stop)? {
                return Ok(exit);
            }
        }
    }

    #[inline(always)]
    fn step_once(&mut self) -> Result<Option<Exit>, EngineError> {
        let guest = &mut *self.guest;
        let pc = guest.machine.registers.pc;
        let Some(op) = guest.program.find_op(pc) else {
            return Ok(Some(guest.program.classify_exit(pc)));
        };
        let next = op.next;
        let exit = match execute_op(&mut guest.machine, op) {
            Ok(()) => None,
            Err(Trap::NeedsUnicorn) => {
                let stop = self.unicorn.run(guest, true)?;
                guest.convert_stop(stop)?
            }
            Err(trap) => Some(guest.convert_trap(trap)?),
        };
        let pc = guest.machine.registers.pc;
        if let Some(profile) = guest.profile.as_mut().filter(|_| exit.is_none() && pc != next) {
            profile.record_branch(next, pc);
        }
        Ok(exit)
    }

    /// Decodes again any code in the range that Rust has overwritten.
    fn invalidate_code(&mut self, start: Address, length: u64) -> Result<(), Unmapped> {
        let Guest { machine, program, .. } = &mut *self.guest;
        let read = |address, into: &mut [u8]| machine.memory.read(address, into);
        self.unicorn.is_tlb_stale |= !program.reload_code(start..start + length, read)?.is_empty();
        Ok(())
    }

    fn get_registers_mut(&mut self) -> &mut Registers {
        &mut self.guest.machine.registers
    }
}

impl Cpu for Emulator {
    fn get_gpr(&self, register: Gpr) -> u64 {
        self.guest.machine.registers.gprs[register as usize]
    }

    fn set_gpr(&mut self, register: Gpr, value: u64) {
        self.get_registers_mut().gprs[register as usize] = value;
    }

    fn get_pc(&self) -> Address {
        self.guest.machine.registers.pc
    }

    fn set_pc(&mut self, pc: Address) {
        self.get_registers_mut().pc = pc;
    }

    fn get_flags(&self) -> u64 {
        self.guest.machine.registers.flags.bits()
    }

    fn set_flags(&mut self, flags: u64) {
        self.get_registers_mut().flags = Flags::from_bits(flags);
    }

    fn get_vector(&self, number: u8) -> [u64; 8] {
        self.guest.machine.registers.vectors[usize::from(number)].to_words()
    }

    fn set_vector(&mut self, number: u8, value: [u64; 8]) {
        self.get_registers_mut().vectors[usize::from(number)] = Vector::from_words(value);
    }

    fn get_mask(&self, number: u8) -> u64 {
        self.guest.machine.registers.masks[usize::from(number)]
    }

    #[cfg(feature = "internals")]
    fn set_mask(&mut self, number: u8, value: u64) {
        self.get_registers_mut().masks[usize::from(number)] = value;
    }

    fn enter_call(&mut self, target: Address, return_address: Address) -> Result<(), Unmapped> {
        super::calls::enter_call(self, target, return_address)
    }

    fn return_from_call(&mut self) -> Result<Address, Unmapped> {
        super::calls::return_from_call(self)
    }

    fn map(&mut self, start: Address, length: u64, access: Access) -> Result<(), EngineError> {
        self.guest.machine.memory.map(start, length, access)
    }

    fn protect(&mut self, start: Address, length: u64, access: Access) {
        if let Ok(range) = round_to_pages(start, length) {
            let changed = self.guest.machine.memory.protect(range, access);
            self.unicorn.is_tlb_stale |= changed && access != Access::ReadWrite;
        }
    }

    fn get_access(&self, address: Address) -> Option<Access> {
        self.guest.machine.memory.get_access(address)
    }

    fn read(&self, address: Address, into: &mut [u8]) -> Result<(), Unmapped> {
        self.guest.machine.memory.read(address, into)
    }

    fn write(&mut self, address: Address, bytes: &[u8]) -> Result<(), Unmapped> {
        self.guest.machine.memory.write(address, bytes)?;
        self.invalidate_code(address, bytes.len() as u64)
    }

    fn load(&self, address: Address, size: u64) -> Result<u64, Unmapped> {
        self.guest.machine.memory.load(address, size)
    }

    fn store(&mut self, address: Address, size: u64, value: u64) -> Result<(), Unmapped> {
        // Code is in no page that the guest may write.
        match self.guest.machine.memory.try_store(address, size, value) {
            true => Ok(()),
            false => self.write(address, &value.to_le_bytes()[..size as usize]),
        }
    }

    fn copy(&mut self, from: Address, to: Address, length: u64) -> Result<(), Unmapped> {
        self.guest.machine.memory.copy(from, to, length)?;
        self.invalidate_code(to, length)
    }

    fn fill(&mut self, start: Address, length: u64, byte: u8) -> Result<(), Unmapped> {
        self.guest.machine.memory.fill(start, length, byte)?;
        self.invalidate_code(start, length)
    }
}

impl Engine for Emulator {
    fn reset(&mut self) {
        *self.get_registers_mut() = Registers::default();
        self.guest.machine.memory.reset();
        self.guest.program = Program::default();
        self.guest.profile = None;
        self.unicorn.is_tlb_stale = true;
    }

    fn load_code(
        &mut self,
        image: &Segment,
        instruction_pcs: &[Address],
    ) -> Result<(), EngineError> {
        let pages = self.guest.program.load(image, instruction_pcs)?;
        let memory = &mut self.guest.machine.memory;
        memory.map(pages.start, pages.end - pages.start, Access::Read)?;
        memory.protect(pages, Access::Read);
        self.unicorn.is_tlb_stale = true;
        memory.write(image.start, &image.bytes).map_err(|_| memory.get_allocation_error())
    }

    fn map_trampolines(&mut self, start: Address, count: u32) -> Result<(), EngineError> {
        let length = u64::from(count) * TRAMPOLINE_SIZE;
        self.map(start, length, Access::None)?;
        self.guest.program.map_trampolines(start..start + length);
        Ok(())
    }

    fn set_budget(&mut self, instructions: u64) {
        self.guest.machine.budget = instructions;
    }

    fn run(&mut self) -> Result<Exit, EngineError> {
        let Some(mut detector) = self.long_run_detector.take() else {
            return self.run_profiled(Self::run_to_exit);
        };
        let exit = self.run_profiled(|emulator| emulator.run_in_intervals(&mut detector));
        self.long_run_detector = Some(detector);
        exit
    }

    fn step(&mut self) -> Result<Option<Exit>, EngineError> {
        self.run_profiled(Self::step_once)
    }

    fn run_observed(&mut self, observer: &mut dyn Observer) -> Result<Exit, EngineError> {
        loop {
            let pc = self.get_pc();
            if self.guest.machine.budget > 0 && self.guest.program.find_op(pc).is_some() {
                if observer.before_instruction(self, pc).is_break() {
                    return Ok(Exit::Interrupted);
                }
                if self.get_pc() != pc {
                    self.guest.machine.consume_budget(1);
                    continue;
                }
            }
            if let Some(exit) = self.step()? {
                return Ok(exit);
            }
        }
    }

    fn check_allocations(&mut self) -> Result<(), EngineError> {
        self.guest.machine.memory.allocation_error.take().map_or(Ok(()), Err)
    }

    fn start_profile(&mut self, request: &ProfileRequest) -> Result<(), EngineError> {
        let Guest { machine, program, profile } = &mut *self.guest;
        *profile = Some(RangeRecorder::new());
        machine.store_increases = request.watched_stores.iter().map(|&pc| (pc, 0)).collect();
        program.watch_stores(&request.watched_stores);
        self.unicorn.is_tlb_stale = true;
        Ok(())
    }

    fn take_profile(&mut self) -> Result<ExecutionProfile, EngineError> {
        let ranges = self.guest.profile.take().map(RangeRecorder::finish).unwrap_or_default();
        let store_increases = std::mem::take(&mut self.guest.machine.store_increases);
        Ok(ExecutionProfile { ranges, store_increases })
    }
}
