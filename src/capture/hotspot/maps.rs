//! Oop maps, and the register numbers that they share with scopes.

use super::stream::{CompressedStream, StreamFormat};
use super::{code_cache::Blob, vm::Vm};
use crate::capture::error::{CaptureError, Result, check};
use crate::model::{Address, EntryKind, Location, OopMapEntry, Safepoint};

/// The most bytes that an entry takes: two numbers of 16 bits.
const MAX_ENTRY_SIZE: u64 = 6;
const MAX_REGISTERS: u64 = 4096;
const MALFORMED: CaptureError = CaptureError::Malformed("oop map");

/// The VM's numbering of entry types, and of registers and stack slots, four bytes at a time.
pub struct OopMapFormat {
    /// `None` for upper halves, and for registers that the model lacks, such as APX's.
    registers: Vec<Option<Location>>,
    first_stack_slot: u32,
    type_mask: u32,
    register_shift: u32,
    /// The codes of the entry types.
    oop: u32,
    narrow_oop: u32,
    derived_oop: u32,
    callee_saved: u32,
    /// JDK 8 also lists locations that hold no reference.
    non_oop: Option<u32>,
}

/// One encoded oop map.
struct EncodedMap {
    pc_offset: u64,
    entry_count: u64,
    stream: Address,
}

impl OopMapFormat {
    pub fn read(vm: &Vm) -> Result<OopMapFormat> {
        let count =
            vm.get_constant("ConcreteRegisterImpl::number_of_registers")?.min(MAX_REGISTERS);
        let names = vm.read_pointers(vm.get_field_address(0, "VMRegImpl::regName[0]")?, count)?;
        let parse_register = |name| vm.memory.read_c_string(name).ok()?.parse().ok();
        let get_code =
            |name| vm.get_constant(&format!("OopMapValue::{name}")).map(|code| code as u32);
        Ok(OopMapFormat {
            registers: names.into_iter().map(parse_register).collect(),
            first_stack_slot: vm
                .memory
                .read_uint(vm.get_field_address(0, "VMRegImpl::stack0")?, 4)?
                as u32,
            type_mask: get_code("type_mask")?,
            register_shift: get_code("register_shift")? & 31,
            oop: get_code("oop_value")?,
            narrow_oop: get_code("narrowoop_value")?,
            derived_oop: get_code("derived_oop_value")?,
            callee_saved: get_code("callee_saved_value")?,
            non_oop: vm.find_constant("OopMapValue::value_value").map(|code| code as u32),
        })
    }

    pub fn get_location(&self, number: u32) -> Result<Location> {
        match number.checked_sub(self.first_stack_slot) {
            Some(slot) => get_stack_slot(slot),
            None => (self.registers.get(number as usize).copied().flatten())
                .ok_or(CaptureError::Malformed("register number")),
        }
    }

    /// The blob's safepoints, sorted by pc, with nothing but their maps.
    pub fn read_safepoints(
        &self,
        vm: &Vm,
        format: StreamFormat,
        blob: &Blob,
    ) -> Result<Vec<Safepoint>> {
        let read_safepoint = |encoded: EncodedMap| {
            let pc = blob.code.start + encoded.pc_offset;
            check(pc <= blob.code.end, "each oop map's pc is in its method")?;
            Ok(Safepoint {
                pc,
                map: self.read_entries(vm, format, &encoded)?,
                ..Default::default()
            })
        };
        let maps = list_maps(vm, blob)?.into_iter();
        let mut safepoints = maps.map(read_safepoint).collect::<Result<Vec<_>>>()?;
        safepoints.sort_by_key(|safepoint| safepoint.pc);
        Ok(safepoints)
    }

    fn read_entries(
        &self,
        vm: &Vm,
        format: StreamFormat,
        encoded: &EncodedMap,
    ) -> Result<Vec<OopMapEntry>> {
        let bytes = vm.memory.read_available(encoded.stream, encoded.entry_count * MAX_ENTRY_SIZE);
        let (mut stream, mut map) = (CompressedStream::new(&bytes, 0, format), Vec::new());
        for _ in 0..encoded.entry_count {
            let value = stream.read_unsigned()?;
            let kind = match value & self.type_mask {
                code if code == self.oop => EntryKind::Oop,
                code if code == self.narrow_oop => EntryKind::NarrowOop,
                code if code == self.derived_oop => {
                    EntryKind::Derived { base: self.get_location(stream.read_unsigned()?)? }
                }
                code if Some(code) == self.non_oop => continue,
                // Only stubs save registers for their callers.
                _ => return Err(MALFORMED),
            };
            map.push(OopMapEntry {
                location: self.get_location(value >> self.register_shift)?,
                kind,
            });
        }
        Ok(map)
    }

    /// The registers that `stub` has saved at its call that returns to `pc`, each with its offset in
    /// the frame. `None` if that call has no map.
    pub fn read_saved_registers(
        &self,
        vm: &Vm,
        format: StreamFormat,
        stub: &Blob,
        pc: Address,
    ) -> Option<Vec<(Location, i32)>> {
        let map = list_maps(vm, stub)
            .ok()?
            .into_iter()
            .find(|it| stub.code.start + it.pc_offset == pc)?;
        let bytes = vm.memory.read_available(map.stream, map.entry_count * MAX_ENTRY_SIZE);
        let (mut stream, mut saved) = (CompressedStream::new(&bytes, 0, format), Vec::new());
        for _ in 0..map.entry_count {
            let value = stream.read_unsigned().ok()?;
            if value & self.type_mask == self.callee_saved
                && let Ok(register) = self.get_location(stream.read_unsigned().ok()?)
                && let Ok(Location::Stack(offset)) = self.get_location(value >> self.register_shift)
            {
                saved.push((register, offset));
            }
        }
        Some(saved)
    }

    /// Checks that the first map of a stub decodes, in `format`, to registers saved on the stack.
    pub fn check_saved_registers(&self, vm: &Vm, format: StreamFormat, stub: &Blob) -> Result<()> {
        const NAME: &str = "a runtime stub's oop map lists the registers that it saves";
        let maps = list_maps(vm, stub)?;
        let map =
            maps.first().filter(|map| map.entry_count > 0).ok_or(CaptureError::Check(NAME))?;
        let bytes = vm.memory.read_available(map.stream, map.entry_count * MAX_ENTRY_SIZE);
        let mut stream = CompressedStream::new(&bytes, 0, format);
        (0..map.entry_count).try_for_each(|_| {
            let (value, register) = (stream.read_unsigned()?, stream.read_unsigned()?);
            let is_saved = value & self.type_mask == self.callee_saved
                && value >> self.register_shift >= self.first_stack_slot
                && register < self.first_stack_slot;
            check(is_saved, NAME)
        })
    }
}

pub fn get_stack_slot(slot: u32) -> Result<Location> {
    (slot < 1 << 20)
        .then(|| Location::Stack(4 * slot as i32))
        .ok_or(CaptureError::Malformed("stack slot"))
}

fn list_maps(vm: &Vm, blob: &Blob) -> Result<Vec<EncodedMap>> {
    match vm.read_field(blob.address, "CodeBlob::_oop_maps")? {
        0 => Ok(Vec::new()),
        set if vm.has_field("ImmutableOopMapSet::_count") => list_packed_maps(vm, set),
        set => list_linked_maps(vm, set),
    }
}

fn list_packed_maps(vm: &Vm, set: Address) -> Result<Vec<EncodedMap>> {
    let (count, pair_size) = (
        vm.read_field(set, "ImmutableOopMapSet::_count")?,
        vm.get_type_size("ImmutableOopMapPair")?,
    );
    let (pairs, header_size) =
        (set + vm.get_type_size("ImmutableOopMapSet")?, vm.get_type_size("ImmutableOopMap")?);
    let read_map = |index| {
        let pair = pairs + index * pair_size;
        let map = pairs
            + count * pair_size
            + vm.read_field(pair, "ImmutableOopMapPair::_oopmap_offset")?;
        Ok(EncodedMap {
            pc_offset: vm.read_field(pair, "ImmutableOopMapPair::_pc_offset")?,
            entry_count: vm.read_field(map, "ImmutableOopMap::_count")?,
            stream: map + header_size,
        })
    };
    (0..count).map(read_map).collect()
}

fn list_linked_maps(vm: &Vm, set: Address) -> Result<Vec<EncodedMap>> {
    let maps = vm.read_pointers(
        vm.read_field(set, "OopMapSet::_om_data")?,
        vm.read_field(set, "OopMapSet::_om_count")?,
    )?;
    let read_map = |map| {
        Ok(EncodedMap {
            pc_offset: vm.read_field(map, "OopMap::_pc_offset")?,
            entry_count: vm.read_field(map, "OopMap::_omv_count")?,
            stream: vm.read_field(map, "OopMap::_omv_data")?,
        })
    };
    maps.into_iter().map(read_map).collect()
}
