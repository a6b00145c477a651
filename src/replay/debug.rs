//! A call that can be paused at any instruction, and moved to an earlier one.
//!
//! A replay is deterministic, so moving backward repeats the call from its start. That also undoes
//! what the runtime, the collector and the interpreter did between two instructions.

use super::{Case, Interruption, Plan, PreparedCall, Replay, Replayer};
use super::{types::get_object_type, values::ValueReader};
use crate::engine::{Cpu, Engine, Observer};
use crate::model::{Address, JavaType, Location};
use crate::vm::{ExecutionEvent, Machine, StopReason};
use serde_json::Value;
use std::ops::ControlFlow;

/// A change that a debugger makes to the paused call.
#[derive(Clone)]
pub enum StateEdit {
    Pc(Address),
    Flags(u64),
    Register(Location, u128),
    Memory(Address, Vec<u8>),
}

pub struct PausedCall<'a> {
    replayer: &'a Replayer<'a>,
    case: &'a Case,
    plan: &'a Plan,
    call: PreparedCall<'a>,
    /// The arguments before the call, as [`PreparedCall::read_arguments`] gives them.
    initial_arguments: Vec<(Value, Vec<Value>)>,
    /// The number of instructions that have been started.
    position: u64,
    end: Option<Result<ExecutionEvent, StopReason>>,
    /// Sorted by the position at which each is applied.
    edits: Vec<(u64, StateEdit)>,
}

/// Counts instructions, and pauses at `limit` or when `should_pause` says so.
struct StepCounter<'c> {
    position: u64,
    limit: u64,
    /// The instruction at which the call was paused is observed a second time.
    is_resuming: bool,
    has_paused: bool,
    should_pause: &'c mut dyn FnMut(&dyn Cpu, u64) -> bool,
}

impl Observer for StepCounter<'_> {
    fn before_instruction(&mut self, cpu: &mut dyn Cpu, _: Address) -> ControlFlow<()> {
        if !std::mem::take(&mut self.is_resuming) {
            self.position += 1;
            self.has_paused =
                self.position == self.limit || (self.should_pause)(cpu, self.position);
        }
        if self.has_paused { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

fn to_stop_reason(interruption: Interruption) -> StopReason {
    match interruption {
        Interruption::Stop(stop) => stop,
        Interruption::Input(message) => StopReason::Refused(message),
        Interruption::Callees(_) => {
            StopReason::Refused("the call reaches a compiled method that is not loaded".to_owned())
        }
    }
}

impl<'a> PausedCall<'a> {
    /// Builds the inputs of `case`, and pauses before the first instruction.
    pub fn start(
        replayer: &'a Replayer<'a>,
        engine: &'a mut dyn Engine,
        case: &'a Case,
        plan: &'a Plan,
    ) -> Result<Self, StopReason> {
        let mut call = replayer.prepare(engine, case, plan).map_err(to_stop_reason)?;
        let initial_arguments = call.read_arguments()?;
        call.enter().map_err(to_stop_reason)?;
        let (position, end, edits) = Default::default();
        Ok(PausedCall { replayer, case, plan, call, initial_arguments, position, end, edits })
    }

    /// Returns to position zero. The edits are applied again as the call reaches them.
    pub fn restart(self) -> Result<Self, StopReason> {
        let PausedCall { replayer, case, plan, call, edits, .. } = self;
        let mut restarted =
            PausedCall { edits, ..Self::start(replayer, call.machine.engine, case, plan)? };
        restarted.apply_due_edits();
        Ok(restarted)
    }

    pub fn get_machine(&self) -> &Machine<'a> {
        &self.call.machine
    }

    pub fn get_position(&self) -> u64 {
        self.position
    }

    /// How the call ended, if its position is the last.
    pub fn get_end(&self) -> Option<&Result<ExecutionEvent, StopReason>> {
        self.end.as_ref()
    }

    /// Runs to `limit` or to the end. `should_pause` sees the state at each new position, and
    /// may end the run there.
    pub fn advance(&mut self, limit: u64, should_pause: &mut dyn FnMut(&dyn Cpu, u64) -> bool) {
        while self.end.is_none() && self.position < limit {
            let next_edit = self.edits.iter().map(|edit| edit.0).find(|&it| it > self.position);
            let mut counter = StepCounter {
                position: self.position,
                limit: next_edit.map_or(limit, |position| position.min(limit)),
                is_resuming: true,
                has_paused: false,
                should_pause,
            };
            let end = self.call.resume(Some(&mut counter));
            let StepCounter { position, limit, has_paused, .. } = counter;
            if has_paused && position < limit {
                self.position = position;
                return;
            }
            self.position = position + u64::from(!has_paused);
            self.end = (!has_paused).then(|| end.map_err(to_stop_reason));
            self.apply_due_edits();
            if should_pause(self.call.machine.engine, self.position) {
                return;
            }
        }
    }

    fn apply_due_edits(&mut self) {
        for (_, edit) in self.edits.iter().filter(|edit| edit.0 == self.position) {
            // It succeeded when it was made, in the same state.
            let _ = apply_edit(&mut self.call.machine, edit);
        }
    }

    /// Applies `edit` at the current position. That changes the future, so later edits are dropped.
    pub fn add_edit(&mut self, edit: StateEdit) -> Result<(), StopReason> {
        apply_edit(&mut self.call.machine, &edit)?;
        self.edits.retain(|edit| edit.0 <= self.position);
        self.edits.push((self.position, edit));
        Ok(())
    }

    /// The result of a call that has ended after an edit. Any other call has its planned result.
    pub fn build_edited_replay(&mut self) -> Option<Replay> {
        let end = self.end.as_ref().filter(|_| !self.edits.is_empty())?;
        self.call.build_replay(end, &self.initial_arguments).ok()
    }

    /// Fills `buffer` from `address`, up to the first byte that the input does not determine.
    /// Returns the number of bytes.
    pub fn read_known_bytes(&mut self, address: Address, buffer: &mut [u8]) -> usize {
        let machine = &mut self.call.machine;
        let addresses = (address..u64::MAX).take(buffer.len());
        let count = addresses.take_while(|&address| machine.is_known(address, 1)).count();
        machine.engine.read(address, &mut buffer[..count]).map_or(0, |()| count)
    }

    /// The class of the object at `address`, if there is one.
    pub fn find_class(&mut self, address: Address) -> Option<JavaType> {
        let machine = &mut self.call.machine;
        let is_captured =
            address.is_multiple_of(8) && machine.process.find_segment(address).is_some();
        machine.with_strict_mode(|it| {
            (is_captured || it.is_object(address)).then(|| it.read_class(address).ok())?
        })
    }

    /// The value of `object`, as a result would show it.
    pub fn read_object(&mut self, object: Address) -> Result<Value, StopReason> {
        let PreparedCall { machine, inputs, .. } = &mut self.call;
        machine.with_strict_mode(|it| {
            ValueReader::new(it, inputs).read_value(object, &get_object_type())
        })
    }
}

fn apply_edit(machine: &mut Machine, edit: &StateEdit) -> Result<(), StopReason> {
    match *edit {
        StateEdit::Pc(pc) => machine.engine.set_pc(pc),
        StateEdit::Flags(flags) => machine.engine.set_flags(flags),
        StateEdit::Register(Location::Xmm(number), value) => {
            let mut words = machine.engine.get_vector(number);
            words[..2].copy_from_slice(&[value as u64, (value >> 64) as u64]);
            machine.engine.set_vector(number, words);
        }
        StateEdit::Register(location, value) => machine.write_location(location, value as u64)?,
        StateEdit::Memory(address, ref bytes) => machine.define_bytes(address, bytes)?,
    }
    Ok(())
}
