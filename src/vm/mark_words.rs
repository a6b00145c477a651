//! Identity hashes and locks, which share an object's mark word.

use super::{Machine, MissingInput, StopReason};
use crate::analysis::DecodedMethod;
use crate::model::{Address, Location, Monitor, ScopeValue, SlotKind};

const LOCK_MASK: u64 = 0b11;
const UNLOCKED: u64 = 0b01;
const HASH_MASK: u64 = (1 << 31) - 1;
/// 2^32 divided by the golden ratio. Its multiples spread evenly.
const HASH_STEP: u32 = 0x9e37_79b9;

impl Machine<'_> {
    /// The identity hash of `object`. One that has none gets the next of a fixed sequence.
    pub fn get_identity_hash(&mut self, object: Address) -> Result<u32, StopReason> {
        let constants = &self.process.facts.constants;
        let shift = constants.get("markWord::hash_shift").filter(|shift| (0..=33).contains(*shift));
        let missing = || MissingInput::Described {
            subject: "the position of the identity hash in the mark word".to_owned(),
            help: "use `reheat capture`".to_owned(),
        };
        let shift =
            *shift.filter(|_| constants.get("UseBiasedLocking") != Some(&1)).ok_or_else(missing)?;
        // The mark word of a stack-locked object points to its displaced copy.
        let mark = self.load(object, 8)?;
        let address = if self.is_stack_lock(mark) { mark } else { object };
        let header = self.load(address, 8)?;
        if header >> shift & HASH_MASK == 0 {
            if self.environment.identity_hash_count == 0 {
                self.environment
                    .inputs
                    .insert("new identity hashes come from a fixed sequence".to_owned());
            }
            self.environment.identity_hash_count += 1;
            let hash = (self.environment.identity_hash_count.wrapping_mul(HASH_STEP) >> 1).max(1);
            self.store(address, 8, header | u64::from(hash) << shift)?;
            return Ok(hash);
        }
        Ok((header >> shift & HASH_MASK) as u32)
    }

    fn is_stack_lock(&self, mark: u64) -> bool {
        mark & LOCK_MASK == 0 && self.thread.stack.contains(&mark)
    }

    /// Unlocks the objects that the top frame holds at the safepoint at `pc`, if its scope values are
    /// known.
    pub(super) fn release_locks(
        &mut self,
        decoded: &DecodedMethod,
        pc: Address,
    ) -> Result<(), StopReason> {
        let values = decoded.method.find_safepoint(pc).and_then(|it| it.values.as_ref());
        let frames = values.into_iter().flat_map(|values| &values.frames);
        let mut monitors =
            frames.flat_map(|frame| frame.monitors.iter().rev()).filter(|it| !it.eliminated);
        monitors.try_for_each(|monitor| self.release_lock(monitor))
    }

    /// The VM's slow path of locking does nothing here, so the object may not be locked.
    fn release_lock(&mut self, monitor: &Monitor) -> Result<(), StopReason> {
        let object = match monitor.owner {
            ScopeValue::Oop(object) => object,
            ScopeValue::At(location, kind @ (SlotKind::Oop | SlotKind::NarrowOop)) => {
                self.read_reference(location, kind)?
            }
            _ => return Ok(()),
        };
        let mark = self.load(object, 8)?;
        if self.is_stack_lock(mark) {
            if matches!(monitor.lock, Location::Stack(offset) if self.get_slot_address(offset) == mark)
            {
                self.store(object, 8, self.engine.load(mark, 8)?)?;
            }
            return Ok(());
        }
        let stack = self.thread.get_lock_stack(self.engine)?;
        let mut owners = stack
            .clone()
            .step_by(8)
            .map(|slot| self.engine.load(slot, 8))
            .collect::<Result<Vec<_>, _>>()?;
        if let Some((field, _)) = self.thread.find_lock_stack_top()
            && owners.pop() == Some(object)
        {
            self.engine.store(field, 4, stack.end - 8 - self.thread.address)?;
            if !owners.contains(&object) {
                self.store(object, 8, mark | UNLOCKED)?;
            }
        }
        Ok(())
    }
}
