//! Repeats the outermost call from a loop in machine code, so that nothing between two calls exits to the VM.

use super::machine::ARGUMENT_AREA_SIZE;
use super::{Machine, StopReason};
use crate::arch::batch_loop::{BatchCall, encode_batch_loop};
use crate::engine::{Access, PAGE};
use crate::model::{Address, Location};

/// A timed machine checks this many accesses to a page of the snapshot, and then opens the page.
const MAX_CHECKED_ACCESS_COUNT: u32 = 64;

impl Machine<'_> {
    /// Makes each later outermost call repeat with `arguments`, as often as [`Machine::set_batch_size`]
    /// says. Returns the address of a breakpoint that no call reaches.
    pub fn load_batch_loop(
        &mut self,
        arguments: &[(Location, u64)],
    ) -> Result<Address, StopReason> {
        let call = BatchCall {
            entry: self.code.methods[0].get_verified_entry(),
            arguments,
            stack_pointer: self.thread.stack.end - ARGUMENT_AREA_SIZE,
            counter_offset: ARGUMENT_AREA_SIZE as i32 - 8,
            exit: self.code.get_exit_address(),
        };
        let batch_loop = encode_batch_loop(self.code.batch_loop_start, &call)
            .map_err(|error| StopReason::Refused(format!("cannot repeat the call: {error}")))?;
        self.engine.load_code(&batch_loop.code, &batch_loop.instruction_pcs)?;
        self.code.batch_return_address = Some(batch_loop.return_address);
        Ok(batch_loop.breakpoint)
    }

    pub fn set_batch_size(&mut self, call_count: u64) -> Result<(), StopReason> {
        Ok(self.engine.store(self.thread.stack.end - 8, 8, call_count)?)
    }

    /// Removes the guard of the page of `address`, where the code has faulted, if the machine is timed
    /// and has checked the page often enough. A stub needs no check: the call has been replayed with
    /// the routine that stands for it. Returns whether it did.
    pub(super) fn try_open_page(
        &mut self,
        address: Address,
        is_in_stub: bool,
    ) -> Result<bool, StopReason> {
        let page = address & !(PAGE - 1);
        let access = self.engine.get_access(page);
        if !self.code.binds_routines
            || !(PAGE..1 << 47).contains(&page)
            || access.is_some_and(|access| access != Access::None)
        {
            return Ok(false);
        }
        let is_in_snapshot = self.memory.iter_segments(page).next().is_some();
        if is_in_stub && !is_in_snapshot && access.is_none() {
            // A stub may mark the cards of a table that no loaded method names.
            self.engine.map(page, PAGE, Access::ReadWrite)?;
            return Ok(true);
        }
        if !is_in_stub && !is_in_snapshot {
            return Ok(false);
        }
        let state = self.memory.map_page(self.engine, page)?;
        state.fault_count += 1;
        let opens =
            !state.is_volatile && (is_in_stub || state.fault_count > MAX_CHECKED_ACCESS_COUNT);
        if opens {
            self.engine.protect(page, PAGE, Access::ReadWrite);
        }
        Ok(opens)
    }
}
