//! The locations of the operands of HotSpot's stubs on x86-64.

use super::StubOperand;
use crate::model::{Gpr, Location};

pub const SEARCH_TEMPORARIES: &[Gpr] = &[Gpr::Rbx, Gpr::Rcx, Gpr::Rdx, Gpr::R11];

pub fn locate_operand(operand: StubOperand) -> Location {
    use StubOperand::*;
    match operand {
        ResultRegister => Location::Gpr(Gpr::Rax),
        ExceptionPc | Klass => Location::Gpr(Gpr::Rdx),
        Length | Method | SupertypeArray => Location::Gpr(Gpr::Rbx),
        Dimensions => Location::Gpr(Gpr::Rcx),
        SearchedKlass => Location::Gpr(Gpr::Rsi),
        SearchResult => Location::Gpr(Gpr::Rdi),
        FirstThrowOperand | PushedSuperklass => Location::Stack(0),
        SecondThrowOperand | PushedSubklass => Location::Stack(8),
    }
}
