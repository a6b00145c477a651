//! ZGC's colored pointers.
//!
//! ZGC heals a pointer only when it is loaded, so a live heap and its code hold stale addresses
//! and the colors of many phases. Capture does what the load barrier would: it follows each
//! pointer to its object and gives everything the colors of the last phase.

use super::vm::Vm;
use crate::arch::decode_instruction;
use crate::arch::live_code::{ZGC_BARRIER_FORMATS, overwrite_bytes};
use crate::capture::error::{CaptureError, Result};
use crate::model::{Address, Collector, Method, RelocationKind};
use rustc_hash::FxHashMap;
use std::{cell::RefCell, collections::hash_map::Entry};

const GRANULE_SHIFT: u64 = 21;
/// Generational pointers keep one of four bits here, which also gives their shift.
const REMAPPED_SHIFT: u64 = 12;
const REMEMBERED: u64 = 0b11 << 4;
/// How far into the heap's structure the two generations may lie.
const MAX_GENERATION_OFFSET: u64 = 256 << 10;

/// A longer run of collisions is searched as a miss is.
const MAX_PROBES: u64 = 64;

/// The colors of the current phase, by the names of the VM's globals.
const COLORS: [&str; 3] = ["AddressGoodMask", "AddressBadMask", "AddressWeakBadMask"];
const GENERATIONAL_COLORS: [&str; 6] = [
    "PointerLoadShift",
    "PointerLoadGoodMask",
    "PointerLoadBadMask",
    "PointerMarkBadMask",
    "PointerStoreGoodMask",
    "PointerStoreBadMask",
];

/// From the index of an object in its old page to its new offset in the heap.
type ForwardingMap = FxHashMap<u64, u64>;

pub struct Zgc<'a> {
    vm: &'a Vm,
    /// `X` for the older collector in a release that has both, otherwise `Z`.
    prefix: char,
    is_generational: bool,
    pub colors: FxHashMap<&'static str, u64>,
    offset_mask: u64,
    /// The granule maps of forwardings: the heap's, or the young and the old one.
    tables: Vec<Address>,
    forwarding_maps: RefCell<FxHashMap<Address, ForwardingMap>>,
}

impl<'a> Zgc<'a> {
    /// `None` under any other collector.
    pub fn read(vm: &'a Vm, collector: Collector) -> Result<Option<Self>> {
        let (prefix, names): (_, &[&str]) = match collector {
            Collector::GenerationalZ => ('Z', &GENERATIONAL_COLORS),
            Collector::Z if vm.has_field("XHeap::_page_table") => ('X', &COLORS),
            Collector::Z => ('Z', &COLORS),
            _ => return Ok(None),
        };
        let globals = vm.read_static_field(&format!("{prefix}GlobalsForVMStructs::_instance_p"))?;
        let read_global = |name: &str| {
            vm.memory.read_uint(
                vm.read_field(globals, &format!("{prefix}GlobalsForVMStructs::_{prefix}{name}"))?,
                8,
            )
        };
        let colors =
            names.iter().map(|&name| Ok((name, read_global(name)?))).collect::<Result<_>>()?;
        let offset_mask = match vm
            .has_field(&format!("{prefix}GlobalsForVMStructs::_{prefix}AddressOffsetMask"))
        {
            true => read_global("AddressOffsetMask")?,
            false => vm.get_constant("ZAddressOffsetMask")?,
        };
        let is_generational = collector == Collector::GenerationalZ;
        let (tables, forwarding_maps) = Default::default();
        let mut zgc =
            Zgc { vm, prefix, is_generational, colors, offset_mask, tables, forwarding_maps };
        zgc.tables = zgc.find_tables()?;
        Ok(Some(zgc))
    }

    fn add_prefix(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn find_tables(&self) -> Result<Vec<Address>> {
        let vm = self.vm;
        let heap = vm.get_field_address(
            vm.read_static_field("Universe::_collectedHeap")?,
            &self.add_prefix("CollectedHeap::_heap"),
        )?;
        if vm.has_field("ZHeap::_pagetable") {
            return Ok(vec![vm.read_field(
                vm.get_field_address(heap, "ZHeap::_pagetable")?,
                "ZAddressRangeMapForPageTable::_map",
            )?]);
        }
        let map = |table| vm.read_field(table, &self.add_prefix("GranuleMapForForwarding::_map"));
        if !self.is_generational {
            return Ok(vec![map(
                vm.get_field_address(heap, &self.add_prefix("Heap::_forwarding_table"))?
            )?]);
        }
        // The generations are not described. Each starts with its number (young is 0), pointers to
        // the heap's page allocator and page table, and then its forwarding table.
        let shared = [
            vm.get_field_address(heap, "ZHeap::_page_allocator")?,
            vm.get_field_address(heap, "ZHeap::_page_table")?,
        ];
        let read_uint = |address, width| vm.memory.read_uint(address, width).ok();
        let generation = |id| {
            let is_start = |&address: &Address| {
                [read_uint(address + 8, 8), read_uint(address + 16, 8)] == shared.map(Some)
                    && read_uint(address, 1) == Some(id)
            };
            let start = (heap..heap + MAX_GENERATION_OFFSET).step_by(8).find(is_start);
            map(start.ok_or_else(|| vm.refuse_layout("ZGC's generations are not found".into()))?
                + 24)
        };
        [0, 1].into_iter().map(generation).collect()
    }

    /// The current address of the object that a field's `stored` value refers to. Null is zero.
    pub fn decode_pointer(&self, stored: u64) -> Result<Address> {
        if self.is_generational {
            let shift =
                REMAPPED_SHIFT + 1 + u64::from((stored >> REMAPPED_SHIFT | 8).trailing_zeros());
            return self.remap_address((stored & !0xffff) >> shift, stored);
        }
        if stored == 0 {
            return Ok(0);
        }
        let offset = stored & self.offset_mask;
        let is_stale = stored & self.colors["AddressWeakBadMask"] != 0;
        let new_offset =
            if is_stale { self.find_new_offset(self.tables[0], offset)? } else { None };
        Ok(new_offset.unwrap_or(offset) | self.colors["AddressGoodMask"])
    }

    /// The same for a reference in code. Under generations, the method's guard is its color.
    pub fn decode_code_pointer(&self, stored: u64, guard: Option<u32>) -> Result<Address> {
        match guard {
            _ if !self.is_generational => self.decode_pointer(stored),
            Some(color) => self.remap_address(stored, color.into()),
            None => Err(CaptureError::Malformed("entry barrier")),
        }
    }

    /// The value of a field that refers to `address` and passes every barrier.
    pub fn encode_pointer(&self, address: Address) -> u64 {
        if !self.is_generational {
            return address;
        }
        address << (self.colors["PointerLoadShift"] & 63) | self.colors["PointerStoreGoodMask"]
    }

    /// The bytes that a barrier relocation at `pc` stands for now, and where they go.
    pub fn get_barrier_patch(&self, pc: Address, format: u8) -> Option<(Address, Vec<u8>)> {
        let &(offset, size, name) = ZGC_BARRIER_FORMATS.get(usize::from(format))?;
        Some((
            pc.wrapping_add_signed(offset),
            self.colors.get(name)?.to_le_bytes()[..size].to_vec(),
        ))
    }

    /// Gives the current colors to the barriers of `method`, which was read in an earlier phase.
    pub fn recolor_method(&self, method: &mut Method) {
        for relocation in &method.relocations.rows {
            let RelocationKind::Barrier(format) = relocation.kind else { continue };
            // All formats but the first count from the end of the instruction.
            let end = decode_instruction(&method.code, relocation.pc).get_next_pc();
            let patch =
                self.get_barrier_patch(if format == 0 { relocation.pc } else { end }, format);
            if patch.and_then(|(at, bytes)| overwrite_bytes(&mut method.code, at, &bytes)).is_none()
            {
                method.unusable_reason = Some("its barriers could not be captured".to_owned());
            }
        }
    }

    fn remap_address(&self, address: Address, color: u64) -> Result<Address> {
        let [good, actual] =
            [self.colors["PointerLoadGoodMask"], color].map(|c| c >> REMAPPED_SHIFT & 15);
        if address == 0 || actual & good != 0 {
            return Ok(address);
        }
        // The good bit is where the old generation's pair meets the young one's.
        let has_same_bit = |pair: u64| (good & pair != 0) == (actual & pair != 0);
        let (young, old, offset) = (self.tables[0], self.tables[1], address & self.offset_mask);
        let table = if has_same_bit(0b0011) {
            young
        } else if has_same_bit(0b0101)
            || color & REMEMBERED == REMEMBERED
            || self.find_forwarding(young, offset)? == 0
        {
            old
        } else {
            young
        };
        Ok(address & !self.offset_mask | self.find_new_offset(table, offset)?.unwrap_or(offset))
    }

    fn find_forwarding(&self, table: Address, offset: u64) -> Result<Address> {
        self.vm.memory.read_pointer(table + 8 * (offset >> GRANULE_SHIFT))
    }

    /// The new offset of the object that was at `offset`, if it has moved.
    fn find_new_offset(&self, table: Address, offset: u64) -> Result<Option<u64>> {
        let vm = self.vm;
        // Where pages hold their own forwarding, the low bit marks one under relocation.
        let forwarding = self.find_forwarding(table, offset)? & !1;
        if forwarding == 0 {
            return Ok(None);
        }
        let (range, shift) = if vm.has_field("ZPage::_forwarding") {
            let is_small =
                vm.read_field(forwarding, "ZPage::_type")? == vm.get_constant("ZPageTypeSmall")?;
            let shift = if is_small { 3 } else { vm.get_constant("ZObjectAlignmentMediumShift")? };
            (vm.get_field_address(forwarding, "ZPage::_virtual")?, shift)
        } else {
            let shift =
                vm.read_field(forwarding, &self.add_prefix("Forwarding::_object_alignment_shift"))?;
            (vm.get_field_address(forwarding, &self.add_prefix("Forwarding::_virtual"))?, shift)
        };
        let start = vm.memory.read_uint(
            vm.get_field_address(range, &self.add_prefix("VirtualMemory::_start"))?,
            8,
        )?;
        let index = offset.wrapping_sub(start) >> (shift & 63);
        if let Some(new_offset) = self.probe_entries(forwarding, index)? {
            return Ok(Some(new_offset));
        }
        let mut forwarding_maps = self.forwarding_maps.borrow_mut();
        let forwarding_maps = match forwarding_maps.entry(forwarding) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(self.read_forwarding_map(forwarding)?),
        };
        Ok(forwarding_maps.get(&index).copied())
    }

    /// The address and number of a forwarding's entries, which follow it.
    fn get_entries(&self, forwarding: Address) -> Result<(Address, u64)> {
        let vm = self.vm;
        let count = vm.memory.read_uint(
            vm.get_field_address(forwarding, &self.add_prefix("Forwarding::_entries"))?,
            8,
        )?;
        Ok((forwarding + vm.get_type_size(&self.add_prefix("Forwarding"))?, count))
    }

    /// Looks `index` up by the VM's hash, which saves reading the whole table. The hash is not
    /// described, so only a hit is trusted.
    fn probe_entries(&self, forwarding: Address, index: u64) -> Result<Option<u64>> {
        if self.vm.has_field("ZPage::_forwarding") {
            return Ok(None);
        }
        let (first, count) = self.get_entries(forwarding)?;
        let hash = u64::from(hash_index(index as u32));
        for slot in (0..count.min(MAX_PROBES)).map(|step| (hash + step) % count) {
            match decode_entry(self.vm.memory.read_uint(first + 8 * slot, 8)?) {
                Some((from, to)) if from == index => return Ok(Some(to)),
                Some(_) => {}
                None => break,
            }
        }
        Ok(None)
    }

    fn read_forwarding_map(&self, forwarding: Address) -> Result<ForwardingMap> {
        let vm = self.vm;
        let words = |first, count: u64| -> Result<Vec<u64>> {
            let bytes = vm.memory.read_bytes(first, count.saturating_mul(8))?;
            Ok(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect())
        };
        if vm.has_field("ZPage::_forwarding") {
            // An entry is 22 bits of index above 42 of offset; an empty one is all ones.
            let table = vm.get_field_address(forwarding, "ZPage::_forwarding")?;
            let entries = words(
                vm.read_field(table, "ZForwardingTable::_table")?,
                vm.read_field(table, "ZForwardingTable::_size")?,
            )?;
            return Ok(entries
                .into_iter()
                .filter(|&e| e != !0)
                .map(|e| (e >> 42, e << 22 >> 22))
                .collect());
        }
        let (first, count) = self.get_entries(forwarding)?;
        Ok(words(first, count)?.into_iter().filter_map(decode_entry).collect())
    }
}

/// A forwarding entry is 18 bits of index, 45 of offset, and a bit that says it is in use.
fn decode_entry(entry: u64) -> Option<(u64, u64)> {
    (entry & 1 == 1).then_some((entry >> 46, entry << 18 >> 19))
}

/// Thomas Wang's 32-bit integer hash.
fn hash_index(mut key: u32) -> u32 {
    key = (!key).wrapping_add(key << 15);
    key = (key ^ key >> 12).wrapping_mul(5);
    key = (key ^ key >> 4).wrapping_mul(2057);
    key ^ key >> 16
}
