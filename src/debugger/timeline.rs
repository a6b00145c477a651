//! Moves a paused call forward and backward, to the next breakpoint or watchpoint.

use crate::arch::operands::{MAX_INSTRUCTION_LENGTH, list_memory_accesses};
use crate::engine::Cpu;
use crate::model::{Address, Segment, VmProcess};
use crate::replay::PausedCall;
use crate::vm::StopReason;
use gdbstub::target::ext::breakpoints::WatchKind;
use std::ops::Range;

#[derive(Clone, PartialEq)]
pub struct Watchpoint {
    pub range: Range<Address>,
    pub kind: WatchKind,
}

/// The breakpoints and watchpoints. GDB may set one twice, and then removes it twice.
#[derive(Default)]
pub struct Triggers {
    pub breakpoints: Vec<Address>,
    pub watchpoints: Vec<Watchpoint>,
}

/// What a call has stopped at, before it got as far as it was asked to.
pub enum Hit {
    Breakpoint,
    Watchpoint(Watchpoint),
}

/// Finds the watchpoint that the step between two states triggers.
struct WatchDetector<'a> {
    watchpoints: &'a [Watchpoint],
    process: &'a VmProcess,
    /// The watched bytes in the last state. A change also reveals a write by the runtime.
    contents: Vec<Vec<Option<u8>>>,
    /// The read or access watchpoint that the last state's instruction triggers.
    accessed: Option<&'a Watchpoint>,
}

impl<'a> WatchDetector<'a> {
    fn new<'c: 'a>(watchpoints: &'a [Watchpoint], call: &PausedCall<'c>) -> Self {
        let machine = call.get_machine();
        let mut detector = WatchDetector {
            watchpoints,
            process: machine.process,
            contents: Vec::new(),
            accessed: None,
        };
        detector.observe_state(machine.engine);
        detector
    }

    /// A page of the snapshot is mapped only when the call first touches it.
    fn read_byte(&self, cpu: &dyn Cpu, address: Address) -> Option<u8> {
        cpu.load(address, 1).ok().or_else(|| self.process.read_uint(address, 1)).map(|it| it as u8)
    }

    fn observe_state(&mut self, cpu: &dyn Cpu) -> Option<&'a Watchpoint> {
        if self.watchpoints.is_empty() {
            return None;
        }
        let read_contents =
            |it: &Watchpoint| it.range.clone().map(|it| self.read_byte(cpu, it)).collect();
        let contents: Vec<Vec<_>> = self.watchpoints.iter().map(read_contents).collect();
        let mut changes = self.watchpoints.iter().zip(self.contents.iter().zip(&contents));
        let changed = changes.find(|(it, (old, new))| it.kind != WatchKind::Read && old != new);
        let hit = self.accessed.or(changed.map(|(watchpoint, _)| watchpoint));
        (self.contents, self.accessed) = (contents, self.find_accessed(cpu));
        hit
    }

    fn find_accessed(&self, cpu: &dyn Cpu) -> Option<&'a Watchpoint> {
        let mut candidates =
            self.watchpoints.iter().filter(|it| it.kind != WatchKind::Write).peekable();
        candidates.peek()?;
        let pc = cpu.get_pc();
        let addresses = pc..pc.saturating_add(MAX_INSTRUCTION_LENGTH);
        let code = Segment {
            start: pc,
            bytes: addresses.map_while(|it| self.read_byte(cpu, it)).collect(),
        };
        let accesses = list_memory_accesses(&code, pc, |register| cpu.get_gpr(register));
        candidates.find(|Watchpoint { range, kind }| {
            accesses.iter().any(|access| {
                (access.reads || *kind == WatchKind::ReadWrite)
                    && access.address < range.end
                    && range.start < access.address.saturating_add(access.size)
            })
        })
    }
}

impl Triggers {
    /// Runs `call` for at most `step_count` instructions. A watchpoint stops it after the access.
    pub fn run_forward(&self, call: &mut PausedCall, step_count: u64) -> Option<Hit> {
        let (mut detector, mut hit) = (WatchDetector::new(&self.watchpoints, call), None);
        call.advance(call.get_position() + step_count, &mut |cpu, _| {
            let watchpoint = detector.observe_state(cpu).cloned().map(Hit::Watchpoint);
            hit =
                watchpoint.or(self.breakpoints.contains(&cpu.get_pc()).then_some(Hit::Breakpoint));
            hit.is_some()
        });
        hit
    }

    /// Moves `call` back by at most `step_count` instructions. A watchpoint stops it before the
    /// access.
    pub fn run_backward<'a>(
        &self,
        mut call: PausedCall<'a>,
        step_count: u64,
    ) -> Result<(PausedCall<'a>, Option<Hit>), StopReason> {
        let origin = call.get_position();
        let (mut destination, mut hit) = (origin.saturating_sub(step_count), None);
        if step_count > 1 || !self.watchpoints.is_empty() {
            call = call.restart()?;
            call.advance(destination, &mut |_, _| false);
            let mut detector = WatchDetector::new(&self.watchpoints, &call);
            let mut previous_pc = call.get_machine().engine.get_pc();
            call.advance(origin, &mut |cpu, position| {
                let is_breakpoint =
                    self.breakpoints.contains(&std::mem::replace(&mut previous_pc, cpu.get_pc()));
                let watchpoint = detector.observe_state(cpu).cloned().map(Hit::Watchpoint);
                if let Some(latest) = watchpoint.or(is_breakpoint.then_some(Hit::Breakpoint)) {
                    (destination, hit) = (position - 1, Some(latest));
                }
                false
            });
        }
        call = call.restart()?;
        call.advance(destination, &mut |_, _| false);
        Ok((call, hit))
    }
}
