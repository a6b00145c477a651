//! Follows the recorded calls of one thread to their ends, with one debug register.
//!
//! A call's end is caught by a watchpoint on the stack slot of its return address, which a return,
//! an exception and a deoptimization all access. Only the innermost call needs one.

use super::methods::CompiledMethod;
use super::states::StartedCall;
use super::x86_64::{FrameExit, classify_frame_exit};
use crate::capture::hotspot::{code_cache::find_blob, heap::Heap};
use crate::capture::process::{Registers, ThreadBreakpoint, Trigger};
use crate::model::{Address, CallEnd, Location, REGISTERS};
use std::{rc::Rc, time::Instant};

/// A deoptimization moves a return address down by the size of the method's locals.
const MAX_LOCALS_SIZE: u64 = 8 << 16;

/// A method that the thread enters when it reaches `pc`.
pub struct ExpectedEntry {
    pub method: Rc<CompiledMethod>,
    pub pc: Address,
    /// The stack pointer there, if `pc` is after an entry barrier, where the frame is complete.
    pub frame: Option<Address>,
}

pub struct ActiveCall {
    pub started: StartedCall,
    pub tick_count: u32,
    /// The stack slot of the return address.
    pub slot: Address,
    pub return_address: Address,
}

/// What an access to the slot of a return address means for the call.
pub enum CallProgress {
    Running,
    Ended(CallEnd),
    /// The frame left the stack in another way, as for on-stack replacement.
    Lost,
}

#[derive(Default)]
pub struct TracedThread {
    /// Takes the debug register from `calls`.
    pub entry: Option<ExpectedEntry>,
    /// Outermost first.
    pub calls: Vec<ActiveCall>,
    /// The function that installs compiled code, while this may be a compiler thread.
    pub install_point: Option<Address>,
    pub last_tick: Option<Instant>,
    /// Known once the thread has been considered for a rotating breakpoint.
    pub runs_java_code: Option<bool>,
    /// Whether `entry` is that of a new method, which keeps the breakpoint at the next tick.
    pub skips_rotation: bool,
    breakpoint: Option<ThreadBreakpoint>,
}

impl TracedThread {
    /// Sets the debug register of the thread with the kernel's id `thread`. Returns false on failure.
    pub fn update_breakpoint(&mut self, thread: u32) -> bool {
        let trigger = (self.entry.as_ref().map(|entry| Trigger::Execution(entry.pc)))
            .or(self.calls.last().map(|call| Trigger::Access(call.slot)))
            .or(self.install_point.map(Trigger::Execution));
        if self.breakpoint.as_ref().map(|breakpoint| breakpoint.trigger) != trigger {
            // The register must be free before it is set again.
            self.breakpoint = None;
            self.breakpoint = trigger.and_then(|it| ThreadBreakpoint::set(thread, it).ok());
        }
        self.breakpoint.is_some() == trigger.is_some()
    }
}

impl ActiveCall {
    /// Handles an access to `slot` by the instruction before the pc of `registers`.
    pub fn handle_access(&mut self, heap: &Heap, registers: &Registers) -> CallProgress {
        let Ok(stored) = heap.klasses.vm.memory.read_uint(self.slot, 8) else {
            return CallProgress::Lost;
        };
        if registers.get_gpr(REGISTERS.stack_pointer) > self.slot {
            let end = self.read_end(heap, registers, stored);
            return end.map_or(CallProgress::Lost, CallProgress::Ended);
        }
        // The access may copy the frame to the heap, and another virtual thread then has the slot.
        let is_found = !self.started.is_on_virtual_thread()
            && (stored == self.return_address || self.find_moved_slot(heap, registers, stored));
        if is_found { CallProgress::Running } else { CallProgress::Lost }
    }

    /// `stored` is the return address that the thread has taken off the stack.
    fn read_end(&self, heap: &Heap, registers: &Registers, stored: Address) -> Option<CallEnd> {
        let memory = &heap.klasses.vm.memory;
        let exit = match registers.get_pc() {
            pc if pc == stored => FrameExit::Return,
            pc => classify_frame_exit(memory, pc)?,
        };
        let exception = match exit {
            FrameExit::Return if self.started.method.result_type.is_floating() => {
                return registers.read_register(REGISTERS.float_result).map(CallEnd::Returned);
            }
            FrameExit::Return => {
                return registers
                    .read_register(Location::Gpr(REGISTERS.result))
                    .map(CallEnd::Returned);
            }
            FrameExit::Exception { thread_offset: None } => registers.get_gpr(REGISTERS.exception),
            FrameExit::Exception { thread_offset: Some(offset) } => memory
                .read_pointer(registers.get_gpr(REGISTERS.thread).wrapping_add(offset))
                .ok()?,
        };
        let klass = heap.get_object(exception).ok()?.klass;
        let is_throwable =
            klass.iter_ancestors().any(|it| it.printed_name == "java.lang.Throwable");
        is_throwable.then(|| CallEnd::Threw(klass.java_type.clone()))
    }

    /// Follows a deoptimization, after which the slot holds `stored`. That of the caller redirects
    /// the return address, and that of the method itself moves it.
    fn find_moved_slot(&mut self, heap: &Heap, registers: &Registers, stored: u64) -> bool {
        let vm = heap.klasses.vm;
        let caller = find_blob(vm, self.return_address).ok().flatten();
        if caller.is_some_and(|blob| blob.is_method() && blob.code.contains(&stored)) {
            self.return_address = stored;
            return true;
        }
        let lowest = registers
            .get_gpr(REGISTERS.stack_pointer)
            .max(self.slot.saturating_sub(MAX_LOCALS_SIZE));
        let mut slots = (lowest / 8..self.slot / 8).rev().map(|word| 8 * word);
        let moved = slots.find(|&it| vm.memory.read_uint(it, 8).ok() == Some(self.return_address));
        moved.map(|slot| self.slot = slot).is_some()
    }
}
