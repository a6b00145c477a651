//! The calls of a method, and its jumps to other code.

use crate::model::{Address, Dispatch, Method};
use crate::runtime::{self, Group, RuntimeCall};

/// A call, or a jump out of the method.
#[derive(Clone, Debug, PartialEq)]
pub struct CallSite {
    /// The address of the call or jump.
    pub pc: Address,
    /// The address of the next instruction, which is the pc of a call's oop map.
    pub next_pc: Address,
    /// The target address in the dump. `None` if it is computed at run time.
    pub target: Option<Address>,
    /// The address of the move that loads the target, for a call through a register.
    pub target_load: Option<Address>,
    pub callee: Callee,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Callee {
    /// A Java method. The safepoint at `next_pc` identifies it, if the input does.
    Java(Dispatch),
    Runtime(&'static RuntimeCall),
    /// A routine that is not in the runtime call table, with its name if it has one. A call without
    /// an oop map is a C leaf call.
    Unknown(Option<String>),
}

impl CallSite {
    /// The callee's name, if it is not in the runtime call table and its group implies no contract.
    /// Every generated stub that is called without an oop map returns, and reaches no safepoint.
    pub fn get_unknown_name(&self, method: &Method) -> Option<&str> {
        let Callee::Unknown(Some(name)) = &self.callee else { return None };
        let is_leaf_stub = runtime::parse_name(name).0 == Group::StubGenerator
            && method.find_safepoint(self.next_pc).is_none();
        (!is_leaf_stub).then_some(name)
    }
}

/// The call site whose instruction starts at `pc`. `calls` must be sorted by pc.
pub fn find_call_site(calls: &[CallSite], pc: Address) -> Option<&CallSite> {
    calls.binary_search_by_key(&pc, |site| site.pc).ok().map(|index| &calls[index])
}
