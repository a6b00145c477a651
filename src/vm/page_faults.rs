//! Accesses to guarded or unmapped memory: permits those whose bytes are known or follow
//! from the code, and names what the others lack.

use super::{
    InstructionSite, Machine, MissingInput, StopReason, StringEncoding, UNKNOWN_INSTANCE_SIZE,
    external_data, guarded_memory::split_by_page, hierarchy,
    klass_fields::guards_substitutability_call,
};
use crate::analysis::vm_inference::ConstantKind;
use crate::arch::decode_instruction;
use crate::arch::operands::{
    MAX_INSTRUCTION_LENGTH, MemoryAccess, VectorOperand, list_memory_accesses,
};
use crate::engine::{Access, Exit, PAGE};
use crate::ir::{Instruction, Opcode};
use crate::model::{Address, Compiler, ConstantDetail, ConstantOop, JavaType, Segment};
use smallvec::SmallVec;

/// More than the profile of a method that C1 compiles takes.
const MAX_PROFILE_SIZE: u64 = 1 << 16;

/// More than the fields of `Throwable` take.
const MAX_EXCEPTION_SIZE: u64 = 64;

impl Machine<'_> {
    /// Executes the instruction at the pc, which faulted, if all that it reads can be known.
    pub fn step_guarded(&mut self) -> Result<Option<Exit>, StopReason> {
        let pc = self.engine.get_pc();
        let code = self.fetch_instruction(pc)?;
        let mut pages = SmallVec::<Address, 4>::new();
        for access in list_memory_accesses(&code, pc, |register| self.engine.get_gpr(register)) {
            if access.reads && !self.is_known(access.address, access.size)
                || self.is_synthetic_klass_field(access.address)
            {
                self.resolve_read(access, &code)?;
            }
            if access.reads && self.engine.get_access(access.address) == Some(Access::None) {
                self.memory.reads.insert((access.address, access.size));
            }
            if access.writes {
                self.resolve_write(access)?;
            }
            let accessed_pages = split_by_page(access.address, access.size).map(|(page, _)| page);
            pages.extend(
                accessed_pages.filter(|&page| self.engine.get_access(page) == Some(Access::None)),
            );
        }
        pages.iter().for_each(|&page| self.engine.protect(page, PAGE, Access::ReadWrite));
        let exit = self.engine.step();
        pages.iter().for_each(|&page| self.engine.protect(page, PAGE, Access::None));
        match exit? {
            Some(Exit::Fault { address, .. }) if self.engine.get_pc() == pc => {
                Err(build_invalid_access_error(address))
            }
            exit => Ok(exit),
        }
    }

    /// The relocated bytes of the instruction at `pc`, and possibly some that follow it.
    fn fetch_instruction(&self, pc: Address) -> Result<Segment, StopReason> {
        let is_mapped = self.engine.get_access(pc + MAX_INSTRUCTION_LENGTH - 1).is_some();
        let mut bytes =
            vec![0; if is_mapped { MAX_INSTRUCTION_LENGTH } else { PAGE - pc % PAGE } as usize];
        self.engine.read(pc, &mut bytes)?;
        Ok(Segment { start: pc, bytes })
    }

    /// Defines the bytes that `access` of the first instruction of `code` reads, or stops.
    fn resolve_read(&mut self, access: MemoryAccess, code: &Segment) -> Result<(), StopReason> {
        let MemoryAccess { address, size, .. } = access;
        if self.is_card(access)? {
            return Ok(());
        }
        let instruction = &decode_instruction(code, code.start);
        if let Some(site) = self.code.find_site(instruction.pc) {
            if self.resolve_klass_read(site, access, instruction)? {
                return Ok(());
            }
            if self.is_profile(site, address) {
                return self.map_profile(access);
            }
            let decoded = self.get_method(site.method_index).clone();
            if guards_substitutability_call(
                &decoded,
                decoded.code.find_instruction(site.pc).unwrap_or(instruction),
            ) {
                return self.memory.define_bytes(self.engine, address, &u32::MAX.to_le_bytes());
            }
            let is_vm_data = decoded.vm_info.fixed_accesses.get(&site.pc).is_some_and(|access| {
                matches!(access.origin, ConstantKind::Plain | ConstantKind::External)
            });
            let original = decoded.code.find_instruction(site.pc).filter(|_| is_vm_data);
            if let Some(bytes) = original.and_then(|original| {
                external_data::infer_contents(&self.model, &decoded, original, address)
            }) {
                return self.memory.define_bytes(self.engine, address, &bytes);
            }
        }
        if self.is_exception_store_barrier(address, instruction) {
            return self.store(address, 8, self.layout.encode_reference(0));
        }
        // String intrinsics read whole vectors and ignore what lies past the array's end.
        if size >= 8
            && VectorOperand::find_destination(code, instruction.pc).is_some()
            && self.is_in_complete_array(address)
        {
            return split_by_page(address, size)
                .try_for_each(|(page, _)| self.memory.map_page(self.engine, page).map(drop));
        }
        self.require_known(address, size)
    }

    /// Whether `instruction` is ZGC's test of a field in a preallocated exception. C2 is about to
    /// clear the message there, so its old value does not matter.
    fn is_exception_store_barrier(&self, address: Address, instruction: &Instruction) -> bool {
        let is_exception = |constant: &ConstantOop| {
            let throwable = JavaType::object(hierarchy::THROWABLE);
            constant.class.to_string().starts_with("java.lang.")
                && address - constant.address < MAX_EXCEPTION_SIZE
                && hierarchy::is_subtype(&self.model.classes, &constant.class, &throwable)
                    == Some(true)
        };
        self.layout.color.is_some()
            && instruction.match_op(Opcode::Test).is_some_and(|op| op.size == 4)
            && self.constants.find_covering(address).is_some_and(is_exception)
    }

    /// Whether `address` is in an array of the snapshot whose elements are all known.
    fn is_in_complete_array(&mut self, address: Address) -> bool {
        let Some(segment) = self.process.find_segment(address) else { return false };
        let starts = (segment.start.div_ceil(8)..=address / 8).rev().map(|word| 8 * word);
        for array in starts.filter(|&it| segment.read_word(it).is_some_and(|mark| mark & 7 == 1)) {
            let class = self.read_class(array).ok();
            let Some(element) = class.as_ref().and_then(JavaType::element) else { continue };
            let Ok(length) = self.with_strict_mode(|machine| machine.read_array_length(array))
            else {
                continue;
            };
            let end = self.get_element_address(array, element, length.into());
            return address <= end.next_multiple_of(8) && end <= segment.get_range().end;
        }
        false
    }

    /// Whether the instruction updates a profile or counter, which no result depends on.
    fn is_profile(&self, site: InstructionSite, address: Address) -> bool {
        let decoded = self.get_method(site.method_index);
        let Some(access) = decoded.vm_info.fixed_accesses.get(&site.pc) else {
            // From JDK 28, C1 computes the address of a profile's cell, and profiles lie among klasses.
            return decoded.vm_info.fixed_accesses.values().any(|profile| {
                profile.origin == ConstantKind::Profile
                    && address.wrapping_sub(profile.base) < MAX_PROFILE_SIZE
                    && !self.model.klasses.has_klass_in(profile.base..address + 1)
            });
        };
        let is_counter =
            decoded.vm_info.load_uses.get(&site.pc).is_some_and(|uses| uses.is_counter);
        let is_named_elsewhere = || {
            decoded
                .vm_info
                .fixed_accesses
                .values()
                .any(|other| other.base == access.base && other.origin == ConstantKind::Profile)
        };
        match access.origin {
            ConstantKind::Profile => true,
            ConstantKind::Plain if decoded.method.header.compiler == Compiler::C1 => {
                is_counter || is_named_elsewhere()
            }
            ConstantKind::External => is_counter,
            _ => false,
        }
    }

    /// Profiles start at zero. A page that holds nothing else needs no guard.
    fn map_profile(&mut self, access: MemoryAccess) -> Result<(), StopReason> {
        for (page, _) in split_by_page(access.address, access.size) {
            // Metaspace has lists of supertypes next to profiles.
            let segments = &self.process.memory;
            let next_segment =
                segments.get(segments.partition_point(|segment| segment.get_range().end <= page));
            let is_shared = self.model.klasses.span.contains(&page)
                || next_segment.is_some_and(|segment| segment.start < page + PAGE)
                || self.code.proxy_addresses.range(page..page + PAGE).next().is_some();
            if !is_shared
                && self.engine.get_access(page).is_none()
                && (PAGE..1 << 47).contains(&page)
            {
                self.engine.map(page, PAGE, Access::ReadWrite)?;
            }
        }
        self.memory.mark_known(self.engine, access.address, access.size)
    }

    fn is_card(&mut self, access: MemoryAccess) -> Result<bool, StopReason> {
        Ok(access.size == 1 && self.map_constant_card(access.address)?)
    }

    fn resolve_write(&mut self, access: MemoryAccess) -> Result<(), StopReason> {
        let MemoryAccess { address, size, .. } = access;
        if self.engine.get_access(address) == Some(Access::ReadWrite)
            && size <= PAGE - address % PAGE
            || self.is_card(access)?
        {
            return Ok(());
        }
        let site = self.code.find_site(self.engine.get_pc());
        if site.is_some_and(|site| self.is_profile(site, address)) {
            return self.map_profile(access);
        }
        if !self.is_known(address, size) {
            self.describe_missing_bytes(address, size)?;
        }
        self.record_constant_write(address, size);
        self.mark_known(address, size)
    }

    /// The missing input that covers `size` bytes at `address`, or a fault if no data can be there.
    pub(super) fn describe_missing_bytes(
        &mut self,
        address: Address,
        size: u64,
    ) -> Result<MissingInput, StopReason> {
        self.check_not_stale(address)?;
        if let Some((&proxy, &original)) = self
            .code
            .proxy_addresses
            .range(..=address)
            .next_back()
            .filter(|entry| address - entry.0 < 64)
        {
            return Ok(MissingInput::Data {
                address: original.wrapping_add(address - proxy),
                size,
            });
        }
        if let Some(slot) = self.thread.find_osr_slot(address) {
            return Ok(MissingInput::Local(slot));
        }
        let is_guarded_input = (self.heap.guarded.start..self.heap.guarded_top).contains(&address);
        let object = address & !(UNKNOWN_INSTANCE_SIZE - 1);
        if let Some(&(_, role)) = self.exceptions.placeholders.get(&object) {
            return Ok(MissingInput::ExceptionState(role));
        }
        if self.layout.strings == StringEncoding::WatchedCoder {
            let named = self.constants.find_covering(address).map(|constant| constant.address);
            let owner = if is_guarded_input { Some(object) } else { named };
            if owner.is_some_and(|it| self.heap.presumed_compact_strings.contains(&it)) {
                return Err(StopReason::Interrupted);
            }
        }
        if is_guarded_input && self.constants.find_at(object).is_none() {
            return Ok(MissingInput::Field {
                class: self.read_class(object)?,
                offset: address - object,
                size,
            });
        }
        let is_inside = |constant: &&ConstantOop| {
            let is_mirror = matches!(constant.detail, Some(ConstantDetail::Mirror(_)));
            is_mirror
                || self
                    .model
                    .get_instance_size(&constant.class)
                    .is_none_or(|it| address - constant.address < it)
        };
        if let Some(constant) = self.constants.find_covering(address).filter(is_inside) {
            let offset = address - constant.address;
            return Ok(match &constant.detail {
                Some(ConstantDetail::Mirror(class)) => {
                    let declared = self.model.classes.get(&class.to_string());
                    let mut fields = declared.into_iter().flat_map(|class| &class.fields);
                    match fields.find(|it| it.is_static && it.offset.map(u64::from) == Some(offset))
                    {
                        Some(field) => MissingInput::NamedStatic {
                            class: class.to_string(),
                            name: field.name.clone(),
                        },
                        None => MissingInput::Static { class: class.clone(), offset, size },
                    }
                }
                _ => MissingInput::ConstantField {
                    class: constant.class.clone(),
                    address: constant.address,
                    offset,
                    size,
                },
            });
        }
        let site = self.code.find_site(self.engine.get_pc());
        let is_fixed = site.is_some_and(|site| {
            self.get_method(site.method_index).vm_info.fixed_accesses.contains_key(&site.pc)
        });
        // With a snapshot's pointers in play, any address may be one that the snapshot left out.
        let is_plausible =
            is_fixed || !self.process.memory.is_empty() || self.is_near_named_address(address);
        let is_possible = (PAGE..1 << 47).contains(&address)
            && !self.heap.get_extent().contains(&address)
            && size < 1 << 32;
        if is_plausible && is_possible {
            Ok(MissingInput::Data { address, size })
        } else {
            Err(build_invalid_access_error(address))
        }
    }

    /// Whether the address is in a table that the code names, or in a klass.
    fn is_near_named_address(&self, address: Address) -> bool {
        let mut instructions =
            self.code.methods.iter().flat_map(|it| &it.decoded.code.instructions);
        let named = |it: &Instruction| {
            let relative =
                it.get_memory_operand().and_then(|operand| operand.get_relative_address());
            relative.or_else(|| Some(it.get_immediate()?.value))
        };
        self.model.klasses.span.contains(&address)
            || instructions.any(|it| {
                named(it).is_some_and(|start| {
                    start >= 1 << 32 && address.wrapping_sub(start) < 16 * PAGE
                })
            })
    }
}

fn build_invalid_access_error(address: Address) -> StopReason {
    StopReason::Fault(format!("the code accesses {address:#x}, where nothing is"))
}
