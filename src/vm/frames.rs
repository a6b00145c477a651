//! The layout of compiled frames, and how they are removed.

use super::{Machine, StopReason};
use crate::analysis::DecodedMethod;
use crate::arch::idioms::match_stack_repair;
use crate::ir::{Instruction, Opcode};
use crate::model::{Abi, Address, Gpr, JavaType, Location, REGISTERS, SlotKind};

impl Machine<'_> {
    /// Pops the stack arguments that `decoded` pushed for the call that returns to `pc`.
    pub(super) fn drop_arguments(&mut self, decoded: &DecodedMethod, pc: Address) {
        if decoded.method.get_rules().pushes_arguments
            && let Some(call) = decoded.code.find_index_ending_at(pc)
            && let Some(height) = decoded.get_cfg().get_stack_height(call).stack_pointer
        {
            let pushed_size = height + 8 - decoded.get_cfg().frame_size as i32;
            self.engine.set_gpr(REGISTERS.stack_pointer, self.get_slot_address(pushed_size));
        }
    }

    /// The address of the lowest of `saved_count` saved registers in the frame of `decoded` at
    /// `stack_pointer`. The return address follows the last of them.
    pub(super) fn find_save_area(
        &self,
        decoded: &DecodedMethod,
        stack_pointer: Address,
        saved_count: u64,
    ) -> Result<Address, StopReason> {
        let size = Some(decoded.get_cfg().frame_size).filter(|size| (16..1 << 24).contains(size));
        let size = size.ok_or_else(|| {
            StopReason::Refused(format!(
                "the frame size of {} is unknown",
                decoded.method.header.name
            ))
        })?;
        // An entry that unpacks value objects may extend the frame, which then stores its own size.
        let repair_slot = decoded
            .method
            .entries
            .has_value_convention
            .then(|| decoded.code.instructions.iter().find_map(match_stack_repair));
        let offset = match repair_slot.flatten() {
            Some(slot) => self.engine.load(stack_pointer.wrapping_add_signed(slot), 8)?,
            None => u64::from(size).saturating_sub(8 + 8 * saved_count),
        };
        Ok(stack_pointer.wrapping_add(offset))
    }

    /// The reference that a scope value of `kind` at `location` in the top frame stands for.
    pub fn read_reference(
        &self,
        location: Location,
        kind: SlotKind,
    ) -> Result<Address, StopReason> {
        Ok(match (kind, self.read_location(location)?) {
            (SlotKind::NarrowOop, bits) => self.layout.oops.decode(bits & u64::from(u32::MAX)),
            // C2 may decode a null without a test.
            (_, bits) if bits == self.layout.get_heap_base() => 0,
            (_, bits) => bits,
        })
    }

    /// The first `size` bytes, at most 64, of the vector at `location` in the top frame.
    pub fn read_vector(&mut self, location: Location, size: u64) -> Result<Vec<u8>, StopReason> {
        let words = match location {
            Location::Stack(offset) => return self.read_bytes(self.get_slot_address(offset), size),
            Location::Xmm(number) | Location::Simd(number) => self.engine.get_vector(number),
            Location::Gpr(register) => [self.engine.get_gpr(register); 8],
        };
        Ok(words.into_iter().flat_map(u64::to_le_bytes).take(size as usize).collect())
    }

    /// Releases the locks of the top frame, which is at `pc` of `decoded`, and pops it. Returns its
    /// return address.
    pub fn remove_frame(
        &mut self,
        decoded: &DecodedMethod,
        pc: Address,
    ) -> Result<Address, StopReason> {
        self.release_locks(decoded, pc)?;
        let saved = list_saved_registers(decoded);
        let mut slot =
            self.find_save_area(decoded, self.get_slot_address(0), saved.len() as u64)?;
        for register in saved.into_iter().rev() {
            self.engine.set_gpr(register, self.engine.load(slot, 8)?);
            slot = slot.wrapping_add(8);
        }
        self.engine.set_gpr(REGISTERS.stack_pointer, slot);
        Ok(self.engine.return_from_call()?)
    }
}

/// The caller's registers that a frame of `decoded` holds, from the return address down.
fn list_saved_registers(decoded: &DecodedMethod) -> Vec<Gpr> {
    if !decoded.method.get_rules().saves_callee_registers {
        return vec![REGISTERS.frame_pointer];
    }
    let callee_saved = decoded.method.abi.get_java_convention().callee_saved;
    let sets_frame_pointer = |it: &Instruction| {
        it.match_op(Opcode::Move)
            .is_some_and(|op| op.sources[0].as_gpr() == Some(REGISTERS.stack_pointer))
    };
    let instructions = decoded.code.instructions.iter();
    let prologue = instructions.skip_while(|it| it.match_op(Opcode::Push).is_none());
    let pushed = prologue
        .filter(|it| !sets_frame_pointer(it))
        .map_while(|it| it.match_op(Opcode::Push)?.sources[0].as_gpr());
    pushed.take_while(|register| callee_saved.contains(register)).collect()
}

/// The locations of the references among `parameters`, in a Java call.
pub fn list_reference_arguments(abi: Abi, parameters: &[JavaType]) -> Vec<Location> {
    let locations = abi.get_java_convention().assign_locations(parameters).into_iter();
    locations
        .zip(parameters)
        .filter(|(_, it)| it.is_reference())
        .map(|(location, _)| location)
        .collect()
}
