//! Guest memory at its own addresses in this process.
//!
//! Only pages that were free are ever mapped, and only pages mapped here are ever touched, so no
//! guest address can reach Rust's memory through this module.
//!
//! A large range, such as a heap, is deferred: it takes address space one granule at a time, when it
//! is first touched.
#![allow(unsafe_code)]

use super::sandbox::check_errno;
use crate::engine::arena::build_allocation_error;
use crate::engine::regions::{Regions, round_to_pages};
use crate::engine::{Access, EngineError, Unmapped};
use crate::model::Address;
use libc::{PROT_EXEC, PROT_NONE, PROT_READ, PROT_WRITE, c_int};
use std::{cell::RefCell, io, ops::Range};

/// A longer range than this is deferred.
const GRANULE_SIZE: u64 = 32 << 20;

#[derive(Default)]
pub struct GuestAddressSpace {
    regions: Regions,
    /// Pages that execute, whatever else they allow.
    code: Vec<Range<Address>>,
    /// Pages of `code` that do not execute at present.
    suspended_code: Range<Address>,
    /// The parts of `regions` that the host has not mapped yet. A read maps them too.
    deferred: RefCell<Vec<Range<Address>>>,
    pub allocation_error: RefCell<Option<EngineError>>,
}

fn get_protection_flags(access: Access) -> c_int {
    match access {
        Access::None => PROT_NONE,
        Access::Read => PROT_READ,
        Access::ReadWrite => PROT_READ | PROT_WRITE,
    }
}

fn get_size(range: &Range<Address>) -> usize {
    (range.end - range.start) as usize
}

fn intersect(first: &Range<Address>, second: &Range<Address>) -> Range<Address> {
    first.start.max(second.start)..first.end.min(second.end)
}

/// The parts of `ranges` outside `removed`.
fn subtract(ranges: &[Range<Address>], removed: &Range<Address>) -> Vec<Range<Address>> {
    let outside = [0..removed.start, removed.end..Address::MAX];
    let parts = ranges.iter().flat_map(|range| outside.iter().map(|side| intersect(range, side)));
    parts.filter(|part| !part.is_empty()).collect()
}

fn map_on_host(range: &Range<Address>, access: Access) -> io::Result<()> {
    use libc::{MAP_ANONYMOUS, MAP_FIXED_NOREPLACE, MAP_NORESERVE, MAP_PRIVATE};
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    // SAFETY: with these flags the call fails rather than replace a mapping.
    let start = unsafe {
        libc::mmap(range.start as _, get_size(range), get_protection_flags(access), flags, -1, 0)
    };
    if start as Address == range.start { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// # Safety
/// [`map_on_host`] mapped `range`, and no reference into it is kept.
unsafe fn unmap_on_host(range: &Range<Address>) {
    // SAFETY: as the caller promises.
    unsafe { libc::munmap(range.start as _, get_size(range)) };
}

/// Fails if the host uses any of `range`. The kernel checks that before the address space limit.
fn check_free_on_host(range: &Range<Address>) -> io::Result<()> {
    match map_on_host(range, Access::None) {
        Err(error) if error.kind() == io::ErrorKind::OutOfMemory => Ok(()),
        // SAFETY: it was just mapped.
        result => result.map(|()| unsafe { unmap_on_host(range) }),
    }
}

impl GuestAddressSpace {
    pub fn unmap(&mut self, range: Range<Address>) {
        for (mapped, _) in self.regions.list_mapped(range.clone()) {
            for part in self.get_committed_parts(mapped) {
                // SAFETY: these pages were mapped here, and no reference into them is kept.
                unsafe { unmap_on_host(&part) };
            }
        }
        self.code = subtract(&self.code, &range);
        self.deferred.replace_with(|deferred| subtract(deferred, &range));
        self.regions.remove(range);
    }

    pub fn reset(&mut self) {
        self.unmap(0..Address::MAX);
        *self = GuestAddressSpace {
            allocation_error: self.allocation_error.clone(),
            ..GuestAddressSpace::default()
        };
    }

    pub fn map(&mut self, start: Address, length: u64, access: Access) -> Result<(), EngineError> {
        for gap in self.regions.list_gaps(round_to_pages(start, length)?) {
            if gap.end - gap.start > GRANULE_SIZE {
                check_free_on_host(&gap).map_err(|cause| self.build_map_error(&gap, cause))?;
                self.deferred.get_mut().push(gap.clone());
            } else {
                map_on_host(&gap, access).map_err(|cause| self.build_map_error(&gap, cause))?;
            }
            self.regions.insert(gap, access);
        }
        Ok(())
    }

    fn build_map_error(&self, range: &Range<Address>, cause: io::Error) -> EngineError {
        // The kernel gives the same error number for an address that no process can have.
        if cause.kind() == io::ErrorKind::OutOfMemory && range.end < 1 << 47 {
            let error = build_allocation_error(range.end - range.start, cause);
            self.allocation_error.replace(Some(error.clone()));
            return error;
        }
        EngineError(format!(
            "the native engine cannot have the addresses {:#x}..{:#x}: {cause}",
            range.start, range.end
        ))
    }

    fn get_committed_parts(&self, range: Range<Address>) -> Vec<Range<Address>> {
        self.deferred.borrow().iter().fold(vec![range], |parts, it| subtract(&parts, it))
    }

    /// Whether the host has yet to map some of `range`.
    pub fn is_deferred(&self, range: Range<Address>) -> bool {
        self.deferred.borrow().iter().any(|deferred| !intersect(deferred, &range).is_empty())
    }

    /// Maps the deferred granules that `range`, which is mapped for the guest, overlaps.
    #[cold]
    pub fn commit(&self, range: Range<Address>) -> Result<(), EngineError> {
        let granules = range.start - range.start % GRANULE_SIZE
            ..range.end.checked_next_multiple_of(GRANULE_SIZE).unwrap_or(Address::MAX);
        let deferred = self.deferred.borrow().clone();
        for part in deferred.iter().map(|it| intersect(it, &granules)).filter(|it| !it.is_empty()) {
            map_on_host(&part, Access::None).map_err(|cause| {
                let error = self.build_map_error(&part, cause);
                self.allocation_error.replace(Some(error.clone()));
                error
            })?;
            self.deferred.replace_with(|deferred| subtract(deferred, &part));
            self.regions
                .list_mapped(part)
                .for_each(|(pages, access)| self.apply_protection(pages, access));
        }
        Ok(())
    }

    pub fn make_executable(&mut self, range: Range<Address>) {
        self.code.push(range.clone());
        self.protect(range, Access::Read);
    }

    /// Makes the code in `range` fault when it is fetched, and the code of the last such range execute again.
    pub fn suspend_execution(&mut self, range: Range<Address>) {
        let previous = std::mem::replace(&mut self.suspended_code, range.clone());
        for changed in [previous, range] {
            let parts = self.code.iter().map(|code| intersect(code, &changed));
            parts
                .filter(|it| !it.is_empty())
                .for_each(|it| self.apply_protection(it, Access::Read));
        }
    }

    pub fn protect(&mut self, range: Range<Address>, access: Access) {
        self.regions.protect(range.clone(), access, |_| {});
        let parts =
            self.regions.list_mapped(range).flat_map(|(part, _)| self.get_committed_parts(part));
        parts.for_each(|part| self.apply_protection(part, access));
    }

    /// Gives pages that are mapped here this protection.
    fn apply_protection(&self, range: Range<Address>, access: Access) {
        let set = |range: Range<Address>, protection| {
            // SAFETY: the pages are the guest's, and no reference into them is kept.
            let status = unsafe { libc::mprotect(range.start as _, get_size(&range), protection) };
            check_errno(status).expect("the kernel has room for another mapping");
        };
        set(range.clone(), get_protection_flags(access));
        let overlaps = self.code.iter().map(|code| intersect(code, &range));
        let overlaps: Vec<_> = overlaps.filter(|code| !code.is_empty()).collect();
        for code in subtract(&overlaps, &self.suspended_code) {
            set(code, get_protection_flags(access) | PROT_EXEC);
        }
    }

    pub fn get_access(&self, address: Address) -> Option<Access> {
        self.regions.get_access(address)
    }

    /// Calls `operation` while all the bytes are mapped and allow at least `required`.
    fn with_access<T>(
        &self,
        start: Address,
        length: u64,
        required: Access,
        operation: impl FnOnce() -> T,
    ) -> Result<T, Unmapped> {
        let bytes = start..start.saturating_add(length);
        if self.is_deferred(bytes.clone()) {
            self.regions.check_mapped(start, length)?;
            self.commit(bytes).map_err(|_| Unmapped(start))?;
        }
        let allows = |access| access == required || access == Access::ReadWrite;
        if self
            .regions
            .find_region(start)
            .is_some_and(|(end, access)| length <= end - start && allows(access))
        {
            return Ok(operation());
        }
        self.regions.check_mapped(start, length)?;
        let touched = round_to_pages(start, length).map_err(|_| Unmapped(start))?;
        let list_protected_parts =
            || self.regions.list_mapped(touched.clone()).filter(|&(_, access)| !allows(access));
        list_protected_parts().for_each(|(part, _)| self.apply_protection(part, Access::ReadWrite));
        let result = operation();
        list_protected_parts().for_each(|(part, access)| self.apply_protection(part, access));
        Ok(result)
    }

    pub fn read(&self, address: Address, into: &mut [u8]) -> Result<(), Unmapped> {
        // SAFETY: `with_access` has made the guest's bytes readable, and `into` is not the guest's.
        self.with_access(address, into.len() as u64, Access::Read, || unsafe {
            into.as_mut_ptr().copy_from_nonoverlapping(address as _, into.len());
        })
    }

    pub fn load_word(&self, address: Address) -> Result<u64, Unmapped> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).map(|()| u64::from_le_bytes(bytes))
    }

    pub fn write(&mut self, address: Address, bytes: &[u8]) -> Result<(), Unmapped> {
        // SAFETY: `with_access` has made the guest's bytes writable, and `bytes` is not the guest's.
        self.with_access(address, bytes.len() as u64, Access::ReadWrite, || unsafe {
            bytes.as_ptr().copy_to_nonoverlapping(address as _, bytes.len());
        })
    }

    pub fn fill(&mut self, start: Address, length: u64, byte: u8) -> Result<(), Unmapped> {
        // SAFETY: `with_access` has made the bytes writable.
        self.with_access(start, length, Access::ReadWrite, || unsafe {
            (start as *mut u8).write_bytes(byte, length as usize);
        })
    }

    pub fn copy(&mut self, from: Address, to: Address, length: u64) -> Result<(), Unmapped> {
        self.with_access(from, length, Access::Read, || {
            // SAFETY: the two calls have opened both sides, and the copy allows them to overlap.
            self.with_access(to, length, Access::ReadWrite, || unsafe {
                (from as *const u8).copy_to(to as _, length as usize);
            })
        })?
    }
}
