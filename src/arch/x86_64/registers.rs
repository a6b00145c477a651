//! Maps the decoder's registers to the model's.

use crate::model::Gpr;

/// The 64-bit register that `register` is part of.
pub fn get_gpr(register: iced_x86::Register) -> Option<Gpr> {
    register.is_gpr().then(|| Gpr::ALL[register.full_register().number()])
}
