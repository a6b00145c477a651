//! Interprets instructions in Rust while that is faster than entering Unicorn.

use super::Guest;
use crate::engine::profile::RangeRecorder;
use crate::engine::x86_64::machine::Machine;
use crate::engine::x86_64::ops::{Op, OpResult, Trap};
use crate::engine::x86_64::program::{Image, Program};

/// How many instructions Rust executes past the last one that needed it, before it returns to
/// Unicorn.
const INTERPRETER_LINGER_COUNT: u32 = 256;
/// Unicorn is not entered for fewer instructions than this.
const MIN_UNICORN_RUN_LENGTH: u8 = 16;

/// Why Rust stopped executing.
pub enum InterpreterExit {
    Trap(Trap),
    NoInstruction,
}

/// Tracks the current instruction sequence, the profile, and the count left before re-entering
/// Unicorn. A sequence is consecutive instructions that Rust can execute; a taken branch ends it.
struct InterpreterState<'a> {
    program: &'a Program,
    profile: Option<&'a mut RangeRecorder>,
    image: &'a Image,
    sequence: &'a [Op],
    linger_count: u32,
    exit: InterpreterExit,
}

/// The body, 128 times over.
macro_rules! unrolled {
    ($body:block) => { unrolled!($body twice twice twice twice twice twice twice) };
    ($body:block twice) => {{ $body $body }};
    ($body:block twice $($more:ident)+) => { unrolled!({ $body $body } $($more)+) };
}

impl Guest {
    pub(super) fn interpret(&mut self) -> InterpreterExit {
        let Guest { machine, program, profile } = self;
        let Some(image) = program.find_image(machine.registers.pc) else {
            return InterpreterExit::NoInstruction;
        };
        let (profile, pause) = (profile.as_mut(), InterpreterExit::NoInstruction);
        let mut state = InterpreterState {
            program,
            profile,
            image,
            sequence: &[],
            linger_count: 0,
            exit: pause,
        };
        state.execute_sequences(machine);
        state.exit
    }
}

impl<'a> InterpreterState<'a> {
    /// Each instruction of a guest's loop is called from a separate call site, which then has one
    /// target. The host predicts such a call in a fraction of the time.
    fn execute_sequences(&mut self, machine: &mut Machine) -> Option<()> {
        let mut ops = self.begin_sequence(machine)?.iter();
        let mut op = ops.next()?;
        'lap: loop {
            unrolled!({
                match ((op.run)(machine, op), ops.next()) {
                    (Ok(()), Some(next)) => op = next,
                    (outcome, _) => {
                        let left = op.ip;
                        ops = self.finish_sequence(machine, op, outcome)?.iter();
                        op = ops.next()?;
                        if op.ip <= left {
                            continue 'lap;
                        }
                    }
                }
            });
        }
    }

    /// Ends the sequence at `last`, and returns the next one. `#[cold]` keeps this call off the
    /// straight-line path.
    #[cold]
    #[inline(never)]
    fn finish_sequence(
        &mut self,
        machine: &mut Machine,
        last: &Op,
        outcome: OpResult,
    ) -> Option<&'a [Op]> {
        let first = self.sequence.first()?;
        let executed = first.run_length - last.run_length + 1;
        machine.consume_budget(executed.into());
        match outcome {
            Ok(()) => machine.registers.pc = last.next,
            Err(Trap::Branched) => {
                let target = machine.registers.pc;
                if let Some(profile) = self.profile.as_mut().filter(|_| target != last.next) {
                    profile.record_branch(last.next, target);
                }
            }
            Err(trap) => {
                machine.registers.pc = last.ip;
                return self.stop(trap);
            }
        }
        self.linger_count = match executed > first.before_rust {
            true => INTERPRETER_LINGER_COUNT,
            false => self.linger_count.saturating_sub(executed.into()),
        };
        self.begin_sequence(machine)
    }

    #[inline(always)]
    fn begin_sequence(&mut self, machine: &Machine) -> Option<&'a [Op]> {
        let pc = machine.registers.pc;
        if !self.image.pages.contains(&pc) {
            self.image = self.program.find_image(pc)?;
        }
        let ops = self.image.ops.get(self.image.count_ops_before(pc)..)?;
        let first = ops.first().filter(|op| op.ip == pc)?;
        if machine.budget == 0 {
            return self.stop(Trap::OutOfBudget);
        }
        if first.run_length == 0
            || self.linger_count == 0 && first.before_rust >= MIN_UNICORN_RUN_LENGTH
        {
            return self.stop(Trap::NeedsUnicorn);
        }
        self.sequence = ops.get(..first.run_length.into())?;
        Some(self.sequence)
    }

    fn stop(&mut self, trap: Trap) -> Option<&'a [Op]> {
        self.exit = InterpreterExit::Trap(trap);
        None
    }
}
