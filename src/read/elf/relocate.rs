//! Applies ELF relocations: the static ones of an object file, or the dynamic ones of a linked
//! file.

use super::image::{Section, SectionKind};
use super::loader::ElfLoader;
use super::x86_64::{self, RelocationFormula};
use crate::model::{Address, Segment, Symbol};
use crate::read::ReadError;
use goblin::elf::Reloc;
use rustc_hash::FxHashMap;

/// The global offset table (GOT) that a linker would create for an object file.
struct GlobalOffsetTable {
    contents: Segment,
    slots: FxHashMap<Address, Address>,
}

impl ElfLoader<'_> {
    pub fn apply_relocations(&mut self) -> Result<(), ReadError> {
        let elf = self.elf;
        let mut pending: Vec<(Address, Reloc)> = Vec::new();
        if self.is_relocatable() {
            for (index, relocations) in &elf.shdr_relocs {
                let target = elf.section_headers[*index].sh_info as usize;
                if let Some(&Some(start)) = self.section_addresses.get(target) {
                    pending.extend(relocations.iter().map(|relocation| (start, relocation)));
                }
            }
        } else {
            pending.extend(
                elf.dynrelas.iter().chain(&elf.pltrelocs).map(|relocation| (0, relocation)),
            );
        }
        let contents = Segment { start: self.next_free_address, bytes: Vec::new() };
        let mut table = GlobalOffsetTable { contents, slots: FxHashMap::default() };
        self.next_free_address =
            (self.next_free_address + 8 * pending.len() as u64).next_multiple_of(1 << 12);
        for (start, relocation) in pending {
            let address = start.wrapping_add(relocation.r_offset);
            let value = self.compute_relocation_value(&relocation, address, &mut table)?;
            if value.and_then(|(value, size)| self.write_value(address, value, size)).is_none() {
                self.image.failed_relocations.push((address, relocation.r_type));
            }
        }
        if !table.slots.is_empty() {
            let contents = table.contents;
            self.image.sections.push(Section {
                name: ".got".into(),
                kind: SectionKind::ReadOnly,
                contents,
            });
        }
        Ok(())
    }

    /// Returns the value to write at `address` and its size in bytes, or `None` if the relocation
    /// type is unsupported or the value overflows.
    fn compute_relocation_value(
        &mut self,
        relocation: &Reloc,
        address: Address,
        table: &mut GlobalOffsetTable,
    ) -> Result<Option<(u64, usize)>, ReadError> {
        let (name, symbol) = self.resolve_symbol(relocation.r_sym)?;
        let Some((kind, size)) = x86_64::classify_relocation(relocation.r_type) else {
            return Ok(None);
        };
        let got = table.contents.start;
        let (target, base) = match kind {
            RelocationFormula::Zero => return Ok(Some((0, size))),
            RelocationFormula::GotEntry => {
                self.add_got_symbol(address, name)?;
                return Ok(Some((symbol, size)));
            }
            RelocationFormula::Absolute => (symbol, 0),
            RelocationFormula::PcRelative => (symbol, address),
            RelocationFormula::GotRelative => (symbol, got),
            RelocationFormula::GotPcRelative => (got, address),
            RelocationFormula::SlotGotRelative => {
                (self.allocate_got_slot(table, name, symbol)?, got)
            }
            RelocationFormula::SlotPcRelative => {
                (self.allocate_got_slot(table, name, symbol)?, address)
            }
        };
        let value = target.wrapping_add_signed(relocation.r_addend.unwrap_or(0)).wrapping_sub(base);
        Ok((size == 8 || i32::try_from(value as i64).is_ok()).then_some((value, size)))
    }

    fn allocate_got_slot(
        &mut self,
        table: &mut GlobalOffsetTable,
        name: &str,
        symbol: Address,
    ) -> Result<Address, ReadError> {
        let next_slot = table.contents.get_range().end;
        let slot = *table.slots.entry(symbol).or_insert(next_slot);
        if slot == next_slot {
            table.contents.bytes.extend(symbol.to_le_bytes());
            self.add_got_symbol(slot, name)?;
        }
        Ok(slot)
    }

    fn add_got_symbol(&mut self, slot: Address, name: &str) -> Result<(), ReadError> {
        let name = self.copy_name(name)? + "@GOT";
        self.image.data_symbols.push(Symbol { range: slot..slot.saturating_add(8), name });
        Ok(())
    }

    fn write_value(&mut self, address: Address, value: u64, size: usize) -> Option<()> {
        let index = self.image.find_section_index(address)?;
        let contents = &mut self.image.sections[index].contents;
        let bytes = contents.bytes[(address - contents.start) as usize..].get_mut(..size)?;
        bytes.copy_from_slice(&value.to_le_bytes()[..size]);
        Some(())
    }
}
