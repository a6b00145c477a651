//! Which guest addresses are mapped, and what the guest may do with them.

use super::{Access, EngineError, PAGE, Unmapped};
use crate::model::Address;
use rangemap::RangeMap;
use std::ops::Range;

/// Disjoint page-aligned ranges, each with its access.
#[derive(Default)]
pub struct Regions {
    access_by_range: RangeMap<Address, Access>,
}

/// The whole pages that `length` bytes at `start` touch.
pub fn round_to_pages(start: Address, length: u64) -> Result<Range<Address>, EngineError> {
    let end = start.checked_add(length).and_then(|end| end.checked_next_multiple_of(PAGE));
    let build_overflow_error =
        || EngineError(format!("{length} bytes at {start:#x} pass the end of memory"));
    Ok(start & !(PAGE - 1)..end.ok_or_else(build_overflow_error)?)
}

impl Regions {
    pub fn clear(&mut self) {
        self.access_by_range.clear();
    }

    pub fn remove(&mut self, range: Range<Address>) {
        self.access_by_range.remove(range);
    }

    pub fn get_access(&self, address: Address) -> Option<Access> {
        self.access_by_range.get(&address).copied()
    }

    /// The end and the access of the region that contains `address`.
    pub fn find_region(&self, address: Address) -> Option<(Address, Access)> {
        self.access_by_range.get_key_value(&address).map(|(range, &access)| (range.end, access))
    }

    pub fn check_mapped(&self, start: Address, length: u64) -> Result<(), Unmapped> {
        let mut address = start;
        while address - start < length {
            (address, _) = self.find_region(address).ok_or(Unmapped(address))?;
        }
        Ok(())
    }

    /// The parts of `range` that are mapped.
    pub fn list_mapped(
        &self,
        range: Range<Address>,
    ) -> impl Iterator<Item = (Range<Address>, Access)> {
        let regions = self.access_by_range.overlapping(range.clone());
        regions
            .map(move |(region, &access)| {
                (region.start.max(range.start)..region.end.min(range.end), access)
            })
            .filter(|(part, _)| !part.is_empty())
    }

    /// The parts of `range` that are not mapped.
    pub fn list_gaps(&self, range: Range<Address>) -> Vec<Range<Address>> {
        self.access_by_range.gaps(&range).collect()
    }

    /// Maps one of the ranges from [`Regions::list_gaps`].
    pub fn insert(&mut self, gap: Range<Address>, access: Access) {
        self.access_by_range.insert(gap, access);
    }

    /// Sets the access of the mapped parts of `range`, and calls `on_change` for each that differed.
    pub fn protect(
        &mut self,
        range: Range<Address>,
        access: Access,
        mut on_change: impl FnMut(Range<Address>),
    ) {
        let changed: Vec<_> = self.list_mapped(range).filter(|&(_, old)| old != access).collect();
        for (part, _) in changed {
            self.access_by_range.insert(part.clone(), access);
            on_change(part);
        }
    }
}
