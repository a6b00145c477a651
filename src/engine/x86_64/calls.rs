//! Calls and returns on behalf of the guest. The return address is on the stack.

use crate::engine::{Cpu, Unmapped};
use crate::model::{Address, Gpr};

pub fn enter_call(
    cpu: &mut impl Cpu,
    target: Address,
    return_address: Address,
) -> Result<(), Unmapped> {
    let slot = cpu.get_gpr(Gpr::Rsp).wrapping_sub(8);
    cpu.store(slot, 8, return_address)?;
    cpu.set_gpr(Gpr::Rsp, slot);
    cpu.set_pc(target);
    Ok(())
}

pub fn return_from_call(cpu: &mut impl Cpu) -> Result<Address, Unmapped> {
    let slot = cpu.get_gpr(Gpr::Rsp);
    let return_address = cpu.load(slot, 8)?;
    cpu.set_gpr(Gpr::Rsp, slot.wrapping_add(8));
    cpu.set_pc(return_address);
    Ok(return_address)
}
