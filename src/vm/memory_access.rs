//! The VM's own loads and stores, which stop at bytes whose values are unknown.

use super::{ConstantWrite, Machine, OopMapError, StopReason, collector_state::Evacuation};
use crate::engine::PAGE;
use crate::model::Address;

impl Machine<'_> {
    /// Whether every byte of the range has a value that the real VM could have had.
    #[inline]
    pub fn is_known(&mut self, start: Address, length: u64) -> bool {
        self.heap.is_open(start, length) || self.memory.is_known(self.engine, start, length)
    }

    /// Declares the range known and written, with whatever it holds now or is about to.
    #[inline]
    pub fn mark_known(&mut self, start: Address, length: u64) -> Result<(), StopReason> {
        if self.heap.is_open(start, length) {
            return Ok(());
        }
        self.check_not_stale(start)?;
        self.save_words(start, length)?;
        self.memory.mark_written(self.engine, start, length)
    }

    /// Reads up to eight bytes that must be known.
    #[inline]
    pub fn load(&mut self, address: Address, size: u64) -> Result<u64, StopReason> {
        self.require_known(address, size)?;
        Ok(self.engine.load(address, size)?)
    }

    /// Reads bytes that must be known.
    pub fn read_bytes(&mut self, start: Address, length: u64) -> Result<Vec<u8>, StopReason> {
        self.require_known(start, length)?;
        let mut bytes = vec![0; length as usize];
        self.engine.read(start, &mut bytes)?;
        Ok(bytes)
    }

    /// Writes up to eight bytes, which are known from then on.
    #[inline]
    pub fn store(&mut self, address: Address, size: u64, value: u64) -> Result<(), StopReason> {
        self.mark_known(address, size)?;
        Ok(self.engine.store(address, size, value)?)
    }

    pub fn define_bytes(&mut self, address: Address, bytes: &[u8]) -> Result<(), StopReason> {
        self.mark_known(address, bytes.len() as u64)?;
        Ok(self.engine.write(address, bytes)?)
    }

    /// Stops unless the range is known. Under `--assume`, unknown bytes become zeros.
    #[inline]
    pub(super) fn require_known(
        &mut self,
        address: Address,
        length: u64,
    ) -> Result<(), StopReason> {
        if !self.is_known(address, length) {
            let missing = self.describe_missing_bytes(address, length)?;
            self.assume(missing, "zero")?;
            self.mark_known(address, length)?;
        }
        Ok(())
    }

    /// To be called before `size` bytes at `address` are written. If they are part of a constant
    /// object or are a static field, the write is reported.
    pub fn record_constant_write(&mut self, address: Address, size: u64) {
        if !self.heap.get_extent().contains(&address)
            && self.constants.find_covering(address).is_some()
        {
            let is_known = size <= 8 && self.is_known(address, size);
            let before = is_known.then(|| self.engine.load(address, size).ok()).flatten();
            self.constants.writes.entry(address).or_insert(ConstantWrite { size, before });
        }
    }

    /// Fails if `address` is in a part of the heap that a collection has vacated.
    pub(super) fn check_not_stale(&self, address: Address) -> Result<(), StopReason> {
        match self.heap.reserved.contains(&address) && !self.heap.open.contains(&address) {
            true => Err(self.describe_stale_reference(address)),
            false => Ok(()),
        }
    }

    pub(super) fn describe_stale_reference(&self, address: Address) -> StopReason {
        // A derived pointer may be just outside its object.
        let has_vacated =
            |it: &&Evacuation| (it.from_space.start..it.from_space.end + PAGE).contains(&address);
        let Some(evacuation) = self.collector.evacuations.iter().rev().find(has_vacated) else {
            return StopReason::Fault(format!(
                "the code uses the address {address:#x}, where no object is"
            ));
        };
        let mut unlisted = evacuation.unlisted.clone();
        unlisted.sort_by_key(|&(_, pointer)| (pointer > address, pointer.abs_diff(address)));
        OopMapError::StaleReference {
            address,
            suspects: unlisted.into_iter().map(|it| it.0).collect(),
        }
        .into()
    }

    /// Lets later runs use guarded memory at full speed. That is correct only for runs that repeat
    /// one which has already been checked.
    pub fn drop_guards(&mut self) {
        self.memory.drop_guards(self.engine);
    }
}
