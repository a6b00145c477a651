//! The methods that run together, and the calls that are bound between them.

use crate::analysis::{DecodedMethod, calls::Callee};
use crate::model::{Address, JavaType};
use std::sync::Arc;

/// An instruction of a loaded method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InstructionSite {
    /// An index into [`Program::methods`].
    pub method_index: usize,
    /// In the dump's address space.
    pub pc: Address,
}

/// Methods that run together. The first is the one that is called.
#[derive(Clone, Default)]
pub struct Program {
    pub methods: Vec<Arc<DecodedMethod>>,
    pub links: Vec<Link>,
}

impl Program {
    pub(super) fn has_unknown_safepoint_call(&self) -> bool {
        self.methods.iter().any(|decoded| {
            let mut unknown =
                decoded.calls.iter().filter(|call| matches!(call.callee, Callee::Unknown(_)));
            unknown.any(|call| decoded.method.find_safepoint(call.next_pc).is_some())
        })
    }
}

/// A call that is bound to another method of the program.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub call: InstructionSite,
    /// For a virtual call, the receiver's exact class.
    pub receiver: Option<JavaType>,
    /// An index into [`Program::methods`].
    pub target: usize,
}
