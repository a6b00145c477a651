//! The code in a machine, and the mapping between its addresses and the dump's.

use super::{InstructionSite, breakpoints::Breakpoint, stub_code::StubCode};
use crate::analysis::DecodedMethod;
use crate::engine::TRAMPOLINE_SIZE;
use crate::model::Address;
use std::{collections::BTreeMap, ops::Range, sync::Arc};

/// An address at which control passes from the code to the VM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trampoline {
    /// The return address of an entry frame.
    Exit,
    /// The target of this call or jump.
    From(InstructionSite),
    /// A safepoint between a linked call and `entry`, an entry of the method at `callee_index`.
    Linked { call: InstructionSite, callee_index: usize, entry: Address },
}

/// A relocated method. A pc in it is a pc in the dump plus a constant.
pub struct LoadedMethod {
    pub decoded: Arc<DecodedMethod>,
    pub(super) delta: u64,
    /// By their pc in the dump.
    pub(super) breakpoints: BTreeMap<Address, Breakpoint>,
}

impl LoadedMethod {
    pub fn to_relocated(&self, original: Address) -> Address {
        original.wrapping_add(self.delta)
    }

    pub fn to_original(&self, relocated: Address) -> Address {
        relocated.wrapping_sub(self.delta)
    }

    /// The relocated entry that takes the arguments which the descriptor declares.
    pub fn get_verified_entry(&self) -> Address {
        self.to_relocated(self.decoded.method.entries.verified)
    }

    /// The relocated addresses of the code.
    pub fn get_code_range(&self) -> Range<Address> {
        let original = self.decoded.method.code.get_range();
        self.to_relocated(original.start)..self.to_relocated(original.end)
    }
}

#[derive(Default)]
pub struct LoadedCode {
    /// In the program's order, which is also address order.
    pub methods: Vec<LoadedMethod>,
    /// Indexed by [`Exit::Trampoline`](crate::engine::Exit::Trampoline).
    pub(super) trampolines: Vec<Trampoline>,
    pub(super) trampoline_start: Address,
    /// The methods, the trampolines and the batch loop.
    pub(super) extent: Range<Address>,
    pub(super) batch_loop_start: Address,
    /// Where calls return to once the batch loop is loaded.
    pub(super) batch_return_address: Option<Address>,
    /// See [`RuntimeSupport::binds_routines`](super::RuntimeSupport::binds_routines).
    pub(super) binds_routines: bool,
    /// Maps unmapped addresses near the code to the VM data that it addresses relative to the pc.
    pub(super) proxy_addresses: BTreeMap<Address, Address>,
    pub(super) stub_code: StubCode,
    /// Whether the run has asked for a stub of `Math`, which only some machines load.
    pub has_requested_math_stub: bool,
}

impl LoadedCode {
    /// The instruction that is loaded at `address`.
    pub fn find_site(&self, address: Address) -> Option<InstructionSite> {
        let later = self.methods.partition_point(|it| it.get_code_range().start <= address);
        let method_index = later.checked_sub(1)?;
        let loaded = &self.methods[method_index];
        let site = InstructionSite { method_index, pc: loaded.to_original(address) };
        loaded.get_code_range().contains(&address).then_some(site)
    }

    /// Like [`LoadedCode::find_site`]. A call that never returns may be the last instruction of its
    /// method, so `return_address` may be the method's end.
    pub fn find_return_site(&self, return_address: Address) -> Option<InstructionSite> {
        self.find_site(return_address).or_else(|| {
            let last = self.find_site(return_address.wrapping_sub(1))?;
            Some(InstructionSite { pc: last.pc + 1, ..last })
        })
    }

    /// The return address of an entry frame, which leads to [`Trampoline::Exit`].
    pub fn get_exit_address(&self) -> Address {
        self.batch_return_address.unwrap_or(self.trampoline_start)
    }

    /// Returns the address of a new trampoline.
    pub(super) fn add_trampoline(&mut self, trampoline: Trampoline) -> Address {
        self.trampolines.push(trampoline);
        self.trampoline_start + (self.trampolines.len() as u64 - 1) * TRAMPOLINE_SIZE
    }
}
