//! The engine that runs the bytes on the host's processor, in a confined child process.
//!
//! Instructions that the emulator does not support become `hlt`, so both engines stop at the same
//! ones. That is no security measure: a jump into the middle of an instruction is not noticed, and safety
//! rests on [`sandbox`] alone. The budget is processor time, and a trampoline uses the word below `rsp`.

mod context_switch;
mod counting;
mod sandbox;
mod space;
mod state;

pub use context_switch::has_denied_system_call;

use super::machine::Flags;
use super::program::{HLT, Program};
use crate::engine::regions::round_to_pages;
use crate::engine::{
    Access, Cpu, Engine, EngineError, ExecutionProfile, Exit, Observer, ProfileRequest,
    TRAMPOLINE_SIZE, UNLIMITED, Unmapped,
};
use crate::model::{Address, Gpr, Segment};
use context_switch::{Processor, Signal};
use counting::InstructionCounter;
use iced_x86::{CpuidFeature, Instruction, Mnemonic};
use serde::{Serialize, de::DeserializeOwned};
use space::GuestAddressSpace;
use state::{XsaveArea, XsaveOffsets};
use std::time::Duration;

/// A budget allows a nanosecond for each instruction, and this much for the coarseness of timers.
const TIMER_MARGIN: Duration = Duration::from_millis(200);
/// How often the busiest counters are moved to registers.
const TICK_INTERVAL: Duration = Duration::from_millis(4);
/// A return address is at most this far above the stack pointer.
const MAX_STACK_SIZE: u64 = 1 << 30;

struct NativeEngine {
    processor: Processor,
    offsets: XsaveOffsets,
    space: GuestAddressSpace,
    program: Program,
    is_limited: bool,
    /// Present while a profile is recorded.
    counter: Option<InstructionCounter>,
    /// Whether the code that `counter` has copied has changed since.
    is_copy_stale: bool,
}

pub fn run_sandboxed<T: Serialize + DeserializeOwned>(
    job: impl FnOnce(&mut dyn Engine) -> T,
) -> Result<T, EngineError> {
    if !is_x86_feature_detected!("xsave") {
        return Err(EngineError("the native engine needs a processor that has XSAVE".into()));
    }
    build_lazy_tables();
    sandbox::run_in_sandbox(NativeEngine::new, |mut engine| job(&mut engine))
}

/// The child would wait for ever for a table that another thread was building at the fork.
fn build_lazy_tables() {
    let instruction = iced_x86::Decoder::new(64, b"\xc5\xf8\x77", 0).decode();
    let encoded = iced_x86::Encoder::new(64).encode(&instruction, 0);
    std::hint::black_box((
        super::is_supported(&instruction),
        instruction.to_string(),
        encoded.ok(),
    ));
}

/// Whether the host executes this correctly or raises #UD. Older processors decode `lzcnt`
/// and `tzcnt` as `bsr` and `bsf`.
fn is_decoded_by_host(instruction: &Instruction) -> bool {
    match instruction.mnemonic() {
        Mnemonic::Lzcnt => is_x86_feature_detected!("lzcnt"),
        Mnemonic::Tzcnt => is_x86_feature_detected!("bmi1"),
        _ => true,
    }
}

fn build_missing_feature_exit(instruction: &Instruction) -> Exit {
    let name = |feature: &CpuidFeature| format!("{feature:?}");
    let features: Vec<_> = instruction.cpuid_features().iter().map(name).collect();
    Exit::Unsupported(format!("{instruction} (this processor lacks {})", features.join(" or ")))
}

impl NativeEngine {
    fn new() -> Result<NativeEngine, EngineError> {
        let failed = |error| EngineError(format!("the native engine cannot start: {error}"));
        let processor = Processor::acquire().map_err(failed)?;
        let (space, program) = Default::default();
        Ok(NativeEngine {
            processor,
            offsets: XsaveOffsets::from_host(),
            space,
            program,
            is_limited: false,
            counter: None,
            is_copy_stale: false,
        })
    }

    /// Puts `hlt` on each instruction of the image at `address` that must not run.
    fn patch_unsupported(&mut self, address: Address) -> Result<(), Unmapped> {
        let starts =
            self.program.find_image_mut(address).map(|image| image.ops.iter().map(|op| op.ip));
        for pc in starts.into_iter().flatten().collect::<Vec<_>>() {
            let instruction = self.program.decode_instruction(pc);
            if !(super::is_supported(&instruction) && is_decoded_by_host(&instruction)) {
                self.space.write(pc, &[HLT])?;
            }
        }
        Ok(())
    }

    /// Patches again any code in the range that Rust has overwritten.
    fn invalidate_code(&mut self, start: Address, length: u64) -> Result<(), Unmapped> {
        let read = |address, into: &mut [u8]| self.space.read(address, into);
        let changed = self.program.reload_code(start..start + length, read)?;
        self.is_copy_stale |= !changed.is_empty();
        changed.into_iter().try_for_each(|image| self.patch_unsupported(image))
    }

    fn resume(&mut self, stepping: bool) -> Result<Option<Exit>, EngineError> {
        if self.program.find_op(self.get_pc()).is_none() {
            return Ok(Some(self.program.classify_exit(self.get_pc())));
        }
        let signal = match self.counter.take() {
            None => self.run_to_signal(stepping)?,
            Some(mut counter) => {
                let signal = self.run_instrumented(&mut counter, stepping);
                self.counter = Some(counter);
                signal?
            }
        };
        let exit = match signal {
            Some(signal) if stepping && signal.number == libc::SIGTRAP => return Ok(None),
            Some(signal) => self.convert_signal(signal),
            None => self.program.classify_exit(self.get_pc()),
        };
        if let (Exit::Halt, Some(counter)) = (&exit, &mut self.counter) {
            counter.record_halt(self.processor.get_context().pc);
        }
        Ok(Some(exit))
    }

    /// `None` means that the guest reached a trampoline.
    fn run_to_signal(&mut self, stepping: bool) -> Result<Option<Signal>, EngineError> {
        loop {
            match self.processor.enter_guest(stepping) {
                Some(Signal { fault: Some((address, _)), .. })
                    if self.space.is_deferred(address..address.saturating_add(1)) =>
                {
                    self.space.commit(address..address + 1)?;
                }
                signal => return Ok(signal),
            }
        }
    }

    /// Like [`NativeEngine::run_to_signal`], in the copy that `counter` has made.
    fn run_instrumented(
        &mut self,
        counter: &mut InstructionCounter,
        stepping: bool,
    ) -> Result<Option<Signal>, EngineError> {
        if self.is_copy_stale {
            return Err(EngineError("the code changed while the native engine counted it".into()));
        }
        self.set_pc(counter.enter_copy(self.get_pc()));
        loop {
            let (signal, pc) = (self.run_to_signal(stepping)?, self.get_pc());
            match signal.map(|signal| signal.number) {
                Some(libc::SIGVTALRM) => {
                    let registers = &mut self.processor.get_context_mut().vectors;
                    counter.assign_registers(&mut self.space, registers, pc)?;
                }
                Some(libc::SIGTRAP) if stepping && counter.is_between_instructions(pc) => {}
                Some(libc::SIGSEGV)
                    if let Some(target) = counter.find_redirection(&mut self.space, pc)? =>
                {
                    if stepping {
                        self.set_pc(target);
                        return Ok(Some(Signal { number: libc::SIGTRAP, fault: None }));
                    }
                    self.set_pc(counter.enter_copy(target));
                }
                _ => {
                    self.set_pc(counter.leave_copy(pc));
                    return Ok(signal);
                }
            }
        }
    }

    fn convert_signal(&mut self, signal: Signal) -> Exit {
        let pc = self.get_pc();
        let instruction = self.program.decode_instruction(pc);
        match (signal.number, signal.fault) {
            (libc::SIGPROF, _) => Exit::OutOfBudget,
            (libc::SIGSYS, _) => Exit::Unsupported("a system call".into()),
            _ if self.program.find_op(pc).is_none() => self.program.classify_exit(pc),
            (libc::SIGTRAP, _) => Exit::WildJump,
            (libc::SIGFPE, _) => Exit::DivideError,
            (libc::SIGILL, _) => build_missing_feature_exit(&instruction),
            (_, Some((address, write))) => Exit::Fault { address, write },
            _ if instruction.mnemonic() == Mnemonic::Hlt => Exit::Halt,
            _ if !is_decoded_by_host(&instruction) => build_missing_feature_exit(&instruction),
            _ if !super::is_supported(&instruction) => Exit::Unsupported(instruction.to_string()),
            // The processor does not say which address was misaligned or out of range.
            _ => {
                match self
                    .program
                    .list_memory_accesses(pc, &self.processor.get_context().gprs)
                    .first()
                {
                    Some((bytes, write)) => Exit::Fault { address: bytes.start, write: *write },
                    None => Exit::WildJump,
                }
            }
        }
    }
}

impl Cpu for NativeEngine {
    fn get_gpr(&self, register: Gpr) -> u64 {
        self.processor.get_context().gprs[register as usize]
    }

    fn set_gpr(&mut self, register: Gpr, value: u64) {
        self.processor.get_context_mut().gprs[register as usize] = value;
    }

    fn get_pc(&self) -> Address {
        self.processor.get_context().pc
    }

    fn set_pc(&mut self, pc: Address) {
        self.processor.get_context_mut().pc = pc;
    }

    fn get_flags(&self) -> u64 {
        Flags::from_bits(self.processor.get_context().flags).bits()
    }

    fn set_flags(&mut self, flags: u64) {
        self.processor.get_context_mut().flags = Flags::from_bits(flags).bits();
    }

    fn get_vector(&self, number: u8) -> [u64; 8] {
        self.processor.get_context().vectors.get_vector(&self.offsets, number)
    }

    fn set_vector(&mut self, number: u8, value: [u64; 8]) {
        self.processor.get_context_mut().vectors.set_vector(&self.offsets, number, value);
    }

    fn get_mask(&self, number: u8) -> u64 {
        self.processor.get_context().vectors.get_mask(&self.offsets, number)
    }

    #[cfg(feature = "internals")]
    fn set_mask(&mut self, number: u8, value: u64) {
        self.processor.get_context_mut().vectors.set_mask(&self.offsets, number, value);
    }

    fn enter_call(&mut self, target: Address, return_address: Address) -> Result<(), Unmapped> {
        super::calls::enter_call(self, target, return_address)
    }

    fn return_from_call(&mut self) -> Result<Address, Unmapped> {
        super::calls::return_from_call(self)
    }

    fn map(&mut self, start: Address, length: u64, access: Access) -> Result<(), EngineError> {
        self.space.map(start, length, access)
    }

    fn protect(&mut self, start: Address, length: u64, access: Access) {
        if let Ok(range) = round_to_pages(start, length) {
            self.space.protect(range, access);
        }
    }

    fn get_access(&self, address: Address) -> Option<Access> {
        self.space.get_access(address)
    }

    fn read(&self, address: Address, into: &mut [u8]) -> Result<(), Unmapped> {
        self.space.read(address, into)
    }

    fn load(&self, address: Address, size: u64) -> Result<u64, Unmapped> {
        let mut bytes = [0; 8];
        self.space.read(address, &mut bytes[..size as usize])?;
        let value = u64::from_le_bytes(bytes);
        let is_on_stack = || address.wrapping_sub(self.get_gpr(Gpr::Rsp)) < MAX_STACK_SIZE;
        let counter = self.counter.as_ref().filter(|_| is_on_stack());
        Ok(counter.and_then(|it| it.find_original_return_address(value)).unwrap_or(value))
    }

    fn write(&mut self, address: Address, bytes: &[u8]) -> Result<(), Unmapped> {
        self.space.write(address, bytes)?;
        self.invalidate_code(address, bytes.len() as u64)
    }

    fn copy(&mut self, from: Address, to: Address, length: u64) -> Result<(), Unmapped> {
        self.space.copy(from, to, length)?;
        self.invalidate_code(to, length)
    }

    fn fill(&mut self, start: Address, length: u64, byte: u8) -> Result<(), Unmapped> {
        self.space.fill(start, length, byte)?;
        self.invalidate_code(start, length)
    }
}

impl Engine for NativeEngine {
    fn reset(&mut self) {
        let context = self.processor.get_context_mut();
        (context.vectors, context.gprs, context.pc, context.flags) =
            (XsaveArea::INITIAL, [0; 16], 0, 0);
        if self.counter.take().is_some() {
            self.processor.set_tick_interval(None);
        }
        self.space.reset();
        self.program = Program::default();
    }

    fn load_code(
        &mut self,
        image: &Segment,
        instruction_pcs: &[Address],
    ) -> Result<(), EngineError> {
        let pages = self.program.load(image, instruction_pcs)?;
        self.space.map(pages.start, pages.end - pages.start, Access::ReadWrite)?;
        self.space.fill(pages.start, pages.end - pages.start, HLT)?;
        self.space.write(image.start, &image.bytes)?;
        self.patch_unsupported(image.start)?;
        self.is_copy_stale |=
            self.counter.as_ref().is_some_and(|it| it.original_pages.contains(&pages.start));
        self.space.make_executable(pages);
        Ok(())
    }

    fn map_trampolines(&mut self, start: Address, count: u32) -> Result<(), EngineError> {
        let length = u64::from(count) * TRAMPOLINE_SIZE;
        self.space.map(start, length, Access::ReadWrite)?;
        self.space.write(start, &context_switch::encode_trampoline().repeat(count as usize))?;
        self.space.make_executable(round_to_pages(start, length)?);
        self.program.map_trampolines(start..start + length);
        Ok(())
    }

    fn set_budget(&mut self, instructions: u64) {
        let limit =
            (instructions != UNLIMITED).then(|| Duration::from_nanos(instructions) + TIMER_MARGIN);
        // Timed runs have no limit, and should not pay for a system call.
        if std::mem::replace(&mut self.is_limited, limit.is_some()) || limit.is_some() {
            self.processor.set_time_limit(limit);
        }
    }

    fn run(&mut self) -> Result<Exit, EngineError> {
        Ok(self.resume(false)?.unwrap_or(Exit::WildJump))
    }

    fn step(&mut self) -> Result<Option<Exit>, EngineError> {
        let pc = self.get_pc();
        let instruction = self.program.decode_instruction(pc);
        let mut exit = self.resume(true)?;
        // The processor traps after each round of a repeated instruction.
        while exit.is_none() && instruction.is_string_instruction() && self.get_pc() == pc {
            exit = self.resume(true)?;
        }
        if exit.is_none() && instruction.mnemonic() == Mnemonic::Pushfq {
            // What it pushed has the trap flag of this step in it.
            self.store(self.get_gpr(Gpr::Rsp), 8, self.get_flags())?;
        }
        Ok(exit)
    }

    fn check_allocations(&mut self) -> Result<(), EngineError> {
        self.space.allocation_error.take().map_or(Ok(()), Err)
    }

    fn start_profile(&mut self, request: &ProfileRequest) -> Result<(), EngineError> {
        self.take_profile()?;
        self.counter = Some(InstructionCounter::new(&self.program, &mut self.space, request)?);
        self.is_copy_stale = false;
        self.processor.set_tick_interval(Some(TICK_INTERVAL));
        Ok(())
    }

    fn take_profile(&mut self) -> Result<ExecutionProfile, EngineError> {
        let Some(counter) = self.counter.take() else { return Ok(ExecutionProfile::default()) };
        self.processor.set_tick_interval(None);
        counter.finish(&mut self.space, &mut self.processor.get_context_mut().vectors)
    }

    fn run_observed(&mut self, observer: &mut dyn Observer) -> Result<Exit, EngineError> {
        loop {
            let pc = self.get_pc();
            if self.program.find_op(pc).is_some()
                && observer.before_instruction(self, pc).is_break()
            {
                return Ok(Exit::Interrupted);
            }
            if self.get_pc() == pc
                && let Some(exit) = self.step()?
            {
                return Ok(exit);
            }
        }
    }
}
