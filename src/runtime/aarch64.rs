//! The locations of the operands of HotSpot's stubs on AArch64.

use super::StubOperand;
use crate::model::{Gpr, Location};

pub const SEARCH_TEMPORARIES: &[Gpr] = &[Gpr::X1, Gpr::X2, Gpr::X3, Gpr::X8, Gpr::X9];

pub fn locate_operand(operand: StubOperand) -> Location {
    use StubOperand::*;
    match operand {
        ResultRegister => Location::Gpr(Gpr::X0),
        SupertypeArray => Location::Gpr(Gpr::X1),
        Dimensions => Location::Gpr(Gpr::X2),
        ExceptionPc | Klass => Location::Gpr(Gpr::X3),
        SearchedKlass => Location::Gpr(Gpr::X4),
        SearchResult => Location::Gpr(Gpr::X5),
        FirstThrowOperand => Location::Gpr(Gpr::X8),
        SecondThrowOperand => Location::Gpr(Gpr::X9),
        Length | Method => Location::Gpr(Gpr::X19),
        PushedSubklass => Location::Stack(0),
        PushedSuperklass => Location::Stack(8),
    }
}
