//! Counts the events of each instruction in one call.

use super::exit_log::ExitLog;
use super::{LoadedMethod, Machine, StopReason, Trampoline};
use crate::analysis::vm_inference::ThreadField;
use crate::engine::{ExecutedRange, Exit, ProfileRequest};
use crate::ir::{ControlFlow, Instruction, Opcode};
use crate::model::{Address, REGISTERS};
use serde::{Deserialize, Serialize};
use std::time::Instant;

/// What one instruction did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstructionEvents {
    pub executions: u64,
    /// Jumps within the compiled code.
    pub branches_taken: u64,
    /// Calls and jumps that exit to the VM.
    pub runtime_calls: u64,
    pub allocated_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallProfile {
    /// By the index of the method, then of the instruction.
    pub methods: Vec<Vec<InstructionEvents>>,
    /// Includes what the interpreter allocated.
    pub allocated_bytes: u64,
}

/// A profile that is being recorded.
#[must_use]
pub struct PendingProfile {
    initial_heap_top: Address,
}

fn add_executed_range(
    loaded: &LoadedMethod,
    events: &mut [InstructionEvents],
    range: &ExecutedRange,
) {
    let instructions = &loaded.decoded.code.instructions.raw;
    let find_index =
        |address| instructions.partition_point(|it| loaded.to_relocated(it.pc) < address);
    let indexes = find_index(range.start)..find_index(range.end);
    let Some(last) = indexes.clone().next_back() else { return };
    // A run that the budget cut short may have counts that wrapped below zero.
    events[indexes]
        .iter_mut()
        .for_each(|it| it.executions = it.executions.wrapping_add(range.count));
    if range.is_taken
        && !matches!(instructions[last].flow, ControlFlow::Return | ControlFlow::Call(_))
    {
        events[last].branches_taken += range.count;
    }
}

impl Machine<'_> {
    /// Runs the engine, and adds the run to `exit_log` if there is one.
    pub fn run_engine(&mut self) -> Result<Exit, StopReason> {
        let Some(mut log) = self.exit_log.take() else { return Ok(self.engine.run()?) };
        if let Some((site, top)) = log.last_call.take() {
            log.calls.entry(site).or_default().allocated_bytes +=
                self.get_heap_top().saturating_sub(top);
        }
        let start = Instant::now();
        let exit = self.engine.run()?;
        log.engine_time += start.elapsed();
        log.exit_count += 1;
        if let Exit::Trampoline(index) = exit {
            if let Some(&Trampoline::From(site)) = self.code.trampolines.get(index as usize) {
                log.calls.entry(site).or_default().count += 1;
                log.last_call = Some((site, self.get_heap_top()));
            }
        } else {
            log.signal_count += 1;
        }
        self.exit_log = Some(log);
        Ok(exit)
    }

    /// The heap must not be collected until [`Machine::finish_profile`].
    pub fn start_profile(&mut self) -> Result<PendingProfile, StopReason> {
        let top_field = self.thread.find_field_address(ThreadField::TlabTop);
        let top_offset = top_field.map(|field| (field - self.thread.address) as i64);
        let stores_top = |instruction: &&Instruction| {
            let destination =
                instruction.match_op(Opcode::Move).and_then(|op| op.destination.as_memory());
            top_offset.is_some()
                && destination.and_then(|it| it.get_offset_from(REGISTERS.thread)) == top_offset
        };
        let watched_stores = self.code.methods.iter().flat_map(|loaded| {
            let stores = loaded.decoded.code.instructions.iter().filter(stores_top);
            stores.map(|instruction| loaded.to_relocated(instruction.pc))
        });
        let request = ProfileRequest {
            code: self.code.extent.clone(),
            watched_stores: watched_stores.collect(),
        };
        self.engine.start_profile(&request)?;
        self.exit_log = Some(ExitLog::default());
        Ok(PendingProfile { initial_heap_top: self.get_heap_top() })
    }

    pub fn finish_profile(&mut self, pending: PendingProfile) -> Result<CallProfile, StopReason> {
        let (executed, exits) =
            (self.engine.take_profile()?, self.exit_log.take().unwrap_or_default());
        let create_events = |it: &LoadedMethod| {
            vec![InstructionEvents::default(); it.decoded.code.instructions.len()]
        };
        let mut methods: Vec<_> = self.code.methods.iter().map(create_events).collect();
        for range in &executed.ranges {
            if let Some(site) = self.code.find_site(range.start) {
                add_executed_range(
                    &self.code.methods[site.method_index],
                    &mut methods[site.method_index],
                    range,
                );
            }
        }
        let stores = executed.store_increases.iter();
        let stores = stores.filter_map(|&(pc, bytes)| Some((self.code.find_site(pc)?, 0, bytes)));
        let calls =
            exits.calls.iter().map(|(&site, exits)| (site, exits.count, exits.allocated_bytes));
        for (site, call_count, bytes) in stores.chain(calls) {
            if let Some(index) = self.get_method(site.method_index).code.find_index(site.pc) {
                let events = &mut methods[site.method_index][index.index()];
                events.branches_taken = events.branches_taken.saturating_sub(call_count);
                events.runtime_calls += call_count;
                events.allocated_bytes = events.allocated_bytes.saturating_add(bytes);
            }
        }
        let allocated_bytes = self.get_heap_top().saturating_sub(pending.initial_heap_top);
        Ok(CallProfile { methods, allocated_bytes })
    }
}
