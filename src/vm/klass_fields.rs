//! Synthesizes the fields of klasses that the input does not hold.
//!
//! Offsets in a klass differ between builds, so a field is recognized by what the code does with
//! it. Each read is evaluated again: one slot can serve checks against different types.

use super::{
    InstructionSite, Machine, MissingInput, StopReason, guarded_memory::split_by_page, hierarchy,
};
use crate::analysis::{DecodedMethod, calls::Callee, vm_inference::LoadUses};
use crate::arch::operands::MemoryAccess;
use crate::ir::{Condition, Instruction, MemoryOperand, Opcode, Register};
use crate::model::{Address, JavaType, REGISTERS, ScopeDesc};

/// Synthetic `super_check_offset`s start here, past any real klass's end. Each names one supertype.
const CHECK_OFFSETS: u64 = 0x80_0000;
/// In every build, the supertype cache and display lie in this part of a klass.
const SUPERTYPE_SLOTS: std::ops::Range<u64> = 0x18..0x80;
/// The cache and the display end here. A klass that is compared at or past it is the superclass.
const DISPLAY_END: u64 = 0x78;
/// More than the size of the members that a value klass points to.
const VALUE_MEMBERS_WORDS: usize = 32;
/// The layout helper follows the C++ vtable pointer in product builds.
const LAYOUT_HELPER: u64 = 8;

impl Machine<'_> {
    /// Whether the bytes at `address` were synthesized for an earlier read, and so must be evaluated again.
    pub(super) fn is_synthetic_klass_field(&self, address: Address) -> bool {
        self.synthetic_klass_data.field_values.contains_key(&address)
    }

    /// Returns whether the read is of a klass, and if so writes the field's value.
    pub(super) fn resolve_klass_read(
        &mut self,
        site: InstructionSite,
        access: MemoryAccess,
        instruction: &Instruction,
    ) -> Result<bool, StopReason> {
        let Some((klass, class, offset)) = self.decode_klass_access(access, instruction) else {
            return Ok(false);
        };
        let decoded = self.get_method(site.method_index).clone();
        let value = match self.compute_klass_field(
            &decoded,
            site.pc,
            &class,
            klass,
            offset,
            access.size,
        )? {
            Some(value) => value,
            None => self.assume(MissingInput::KlassField { class, offset }, "zero").map(|()| 0)?,
        };
        let bytes = &value.to_le_bytes()[..access.size.min(8) as usize];
        self.memory.define_bytes(self.engine, access.address, bytes)?;
        if self
            .synthetic_klass_data
            .field_values
            .insert(access.address, value)
            .is_some_and(|earlier| earlier != value)
        {
            for (page, _) in split_by_page(access.address, access.size) {
                self.memory.map_page(self.engine, page)?.is_volatile = true;
            }
        }
        Ok(true)
    }

    /// The klass, its type and the offset in it. The address may hold a decoding's last step.
    fn decode_klass_access(
        &mut self,
        access: MemoryAccess,
        instruction: &Instruction,
    ) -> Option<(Address, JavaType, u64)> {
        let operand = instruction.get_memory_operand()?;
        let displaced = access.address.wrapping_sub(operand.displacement as u64);
        let registers =
            [operand.base, operand.index.and_then(Register::as_gpr)].into_iter().flatten();
        let register_values = registers.map(|register| self.engine.get_gpr(register));
        let candidates: Vec<_> = std::iter::once(displaced).chain(register_values).collect();
        candidates.into_iter().find_map(|klass| {
            Some((klass, self.model.klasses.find_type(klass)?, access.address.checked_sub(klass)?))
        })
    }

    fn compute_klass_field(
        &mut self,
        decoded: &DecodedMethod,
        pc: Address,
        class: &JavaType,
        klass: Address,
        offset: u64,
        size: u64,
    ) -> Result<Option<u64>, StopReason> {
        let no_uses = LoadUses::default();
        let uses = decoded.vm_info.load_uses.get(&pc).unwrap_or(&no_uses);
        let code = &decoded.code;
        let accesses = || uses.dereference_pcs.iter().filter_map(|&pc| code.find_instruction(pc));
        let operands = || accesses().filter_map(Instruction::get_memory_operand);
        let loads_check_offset = |it: &Instruction| {
            has_32_bit_operand(it)
                && decoded.vm_info.load_uses.get(&it.pc).is_some_and(|uses| uses.is_index)
        };
        let reads_start =
            |it: MemoryOperand, size| it.displacement == 0 && it.index.is_none() && it.size == size;
        let checked = offset.checked_sub(CHECK_OFFSETS).and_then(|slot| {
            self.synthetic_klass_data.checked_types.get(slot as usize / 8).copied()
        });
        Ok(Some(match size {
            8 if checked.is_some() => {
                self.find_first_supertype(class, klass, checked.as_slice())?
            }
            8 if uses.is_stored_as_header => self.model.get_prototype_header(klass, class),
            8 if accesses().any(Instruction::is_call) => 0,
            8 if accesses().any(loads_check_offset) => {
                let Some(element) = class.element().filter(|element| element.is_reference()) else {
                    return Ok(None);
                };
                self.model.klasses.get_klass_address(element)
            }
            8 if uses.is_bitmap => return self.compute_secondary_bitmap(class),
            // A negative offset there sends `==` to its slow path, which is always right.
            8 if offset >= SUPERTYPE_SLOTS.end
                && accesses().any(|it| guards_substitutability_call(decoded, it)) =>
            {
                self.intern_klass_data(vec![u64::MAX; VALUE_MEMBERS_WORDS])?
            }
            8 if !SUPERTYPE_SLOTS.contains(&offset) => return Ok(None),
            8 if offset >= DISPLAY_END && !uses.compared_klasses.is_empty() => return Ok(None),
            8 if !uses.compared_klasses.is_empty() => {
                self.find_first_supertype(class, klass, &uses.compared_klasses)?
            }
            8 if operands().any(|it| reads_start(it, 4) || it.shift == 3) => {
                self.create_secondary_supers()?
            }
            8 if operands().any(|it| reads_start(it, 8)) => {
                let mirror = self.get_or_create_mirror(class)?;
                self.create_oop_handle(mirror)?
            }
            4 if uses.is_index => self.assign_check_offset(klass),
            4 if offset == LAYOUT_HELPER => return self.model.compute_layout_helper(class, klass),
            1 if let Some(state) = get_compared_state(decoded, pc) => {
                if !self.is_known_initialized(class) {
                    self.assume(MissingInput::Initialization(class.clone()), "it is")?;
                }
                state
            }
            _ => return Ok(get_finalizer_flag(decoded, pc)),
        }))
    }

    /// What a slot holds that is compared with each of `candidates`. Only a supertype can be in
    /// it, so the klass itself is a safe value when none of them is one.
    fn find_first_supertype(
        &mut self,
        class: &JavaType,
        klass: Address,
        candidates: &[Address],
    ) -> Result<u64, StopReason> {
        for &candidate in candidates {
            let supertype = self
                .model
                .klasses
                .find_type(candidate)
                .ok_or(MissingInput::HiddenRelocation(candidate))?;
            if self.is_subtype(class, &supertype)? {
                return Ok(candidate);
            }
        }
        Ok(klass)
    }

    fn assign_check_offset(&mut self, klass: Address) -> u64 {
        let slot = self
            .synthetic_klass_data
            .checked_types
            .iter()
            .position(|&checked| checked == klass)
            .unwrap_or_else(|| {
                self.synthetic_klass_data.checked_types.push(klass);
                self.synthetic_klass_data.checked_types.len() - 1
            });
        CHECK_OFFSETS + 8 * slot as u64
    }

    /// The hashed lookup of secondary supertypes starts here.
    fn compute_secondary_bitmap(&mut self, class: &JavaType) -> Result<Option<u64>, StopReason> {
        let Some(supertype) =
            self.model.klasses.find_type(self.engine.get_gpr(REGISTERS.super_klass))
        else {
            return Ok(None);
        };
        Ok(Some(if self.is_subtype(class, &supertype)? { u64::MAX } else { 0 }))
    }

    /// A linear search comes only after the cache has missed, so it finds an empty array. A hashed
    /// one comes only after the bitmap has hit, so it finds the supertype in every slot.
    fn create_secondary_supers(&mut self) -> Result<Address, StopReason> {
        let supertype = self.engine.get_gpr(REGISTERS.super_klass);
        let words = std::iter::once(0).chain([supertype; 65]);
        self.intern_klass_data(words.collect())
    }

    /// An `OopHandle` to `object`, which must be pinned.
    pub(super) fn create_oop_handle(&mut self, object: Address) -> Result<Address, StopReason> {
        let is_colored = self.layout.color.is_some();
        self.intern_klass_data(vec![if is_colored {
            self.layout.encode_reference(object)
        } else {
            object
        }])
    }

    /// Memory that holds these words, interned by its contents.
    fn intern_klass_data(&mut self, words: Vec<u64>) -> Result<Address, StopReason> {
        if let Some(&address) = self.synthetic_klass_data.tables.get(&words) {
            return Ok(address);
        }
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let address = self.thread.reserve_scratch(bytes.len() as u64)?;
        self.define_bytes(address, &bytes)?;
        self.synthetic_klass_data.tables.insert(words, address);
        Ok(address)
    }

    /// Whether the scenario says so, or a method of `class` runs, or an input is an instance of it.
    pub fn is_known_initialized(&self, class: &JavaType) -> bool {
        let name = class.to_string();
        let holder = JavaType::object(self.get_method(0).method.header.holder());
        let implies = |other: &JavaType| {
            other == class
                || hierarchy::iter_ancestors(&self.model.classes, &other.to_string())
                    .any(|it| it.0 == name)
        };
        self.model.declarations.initialized.contains(&name)
            || implies(&holder)
            || self.heap.guarded_classes.iter().any(implies)
    }

    /// Whether the klass at `klass` is initialized, if a snapshot holds its state.
    pub fn is_klass_initialized(&self, klass: Address) -> Option<bool> {
        let state = self.model.read_klass_field(klass, "InstanceKlass::_init_state", 1)?;
        Some(
            state as i64
                == *self.process.facts.constants.get("InstanceKlass::fully_initialized")?,
        )
    }

    /// The VM would run the static initializer before it allocates, and a replay cannot.
    pub(super) fn check_initialization_state(
        &mut self,
        klass: Address,
        class: &JavaType,
    ) -> Result<(), StopReason> {
        if self.is_klass_initialized(klass) == Some(false) && !self.is_known_initialized(class) {
            self.assume(MissingInput::Initialization(class.clone()), "it is")?;
        }
        Ok(())
    }
}

fn has_32_bit_operand(instruction: &Instruction) -> bool {
    instruction.get_memory_operand().is_some_and(|operand| operand.size == 4)
}

/// Whether `load` reads the offset for C2's fast `==`, and a call follows if it is negative.
pub(super) fn guards_substitutability_call(decoded: &DecodedMethod, load: &Instruction) -> bool {
    let code = &decoded.code;
    let following = code.find_index(load.pc).map_or_default(|index| code.get_following(index));
    let tests_sign = |it: &Instruction| {
        matches!(it.get_branch_condition(), Some(Condition::GreaterOrEqual | Condition::Less))
    };
    let is_comparison =
        |scope: &ScopeDesc| scope.bytecode.as_ref().is_some_and(|it| it.starts_with("if_acmp"));
    has_32_bit_operand(load)
        && following.iter().take(3).any(tests_sign)
        && decoded.calls.iter().any(|call| {
            matches!(call.callee, Callee::Java(_))
                && decoded.find_scope(call.pc).is_some_and(is_comparison)
        })
}

/// The state that an initialization check at `pc` expects.
fn get_compared_state(decoded: &DecodedMethod, pc: Address) -> Option<u64> {
    decoded.code.find_instruction(pc)?.match_op(Opcode::Compare)?.sources[1].as_constant()
}

/// Zero, if the load at `pc` tests whether a class has a finalizer. No result depends on that.
fn get_finalizer_flag(decoded: &DecodedMethod, pc: Address) -> Option<u64> {
    let code = &decoded.code;
    let mut ops = code.get_suffix(code.find_index(pc)?).iter().take(3).flat_map(|it| &it.ops);
    let is_tested = ops.any(|op| matches!(op.opcode, Opcode::Test | Opcode::And));
    let registers_finalizer = |callee: &Callee| matches!(callee, Callee::Runtime(call) if call.name == "register_finalizer");
    let innermost = decoded.find_scope(pc).and_then(|scope| scope.frames.first());
    let in_constructor = innermost.is_some_and(|frame| frame.method.ends_with("::<init>"));
    (is_tested
        && in_constructor
        && decoded.calls.iter().any(|call| registers_finalizer(&call.callee)))
    .then_some(0)
}
