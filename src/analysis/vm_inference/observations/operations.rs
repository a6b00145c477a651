//! Observes comparisons and arithmetic, and the thread fields that they read.

use super::{UseAnalyzer, get_primary_memory_operand};
use crate::analysis::layout_constraints::{ObjectHeaderLayout, OopWidth};
use crate::analysis::vm_inference::{
    ThreadField,
    address_mode::AddressMode,
    value::{AbstractValue, ConstantKind, LoadedValue},
};
use crate::arch::idioms;
use crate::ir::{Condition, Instruction, InstructionIndex, MicroOp, Opcode};
use crate::model::{Compression, RelocationKind};

/// The size of a thread's lock stack.
const LOCK_STACK_BYTES: u32 = 8 * 8;
/// The maximum number of instructions from a shift of a bitmap to its population count.
const MAX_BIT_COUNT_DISTANCE: usize = 6;

impl UseAnalyzer<'_> {
    /// Observes `op`, the only micro-op of the instruction at `index`. `sources` are its values.
    pub fn observe_operation(
        &mut self,
        index: InstructionIndex,
        op: &MicroOp,
        sources: [AbstractValue; 2],
        address: Option<&AddressMode>,
    ) {
        let (instructions, [left, right]) = (self.code.get_suffix(index), sources);
        if let Some(offset) = address.and_then(AddressMode::get_thread_offset) {
            self.observe_thread_read(instructions, op, offset, left);
        }
        if let AbstractValue::Constant(immediate, ConstantKind::Oop) =
            if op.opcode == Opcode::Move { left } else { right }
            && op.size == 4
        {
            self.observe_constant_oop(&instructions[0], immediate);
        }
        if let Some(coloring) =
            self.method.get_instruction_set().match_coloring(self.method, instructions)
        {
            self.vm_info.constraints.constrain_coloring(coloring);
        }
        match (op.opcode, left, right) {
            (Opcode::Move, ..)
                if let Some(address) = address
                    && op.destination.as_memory().is_some() =>
            {
                self.observe_store(op, address, left);
            }
            (Opcode::Compare, ..) => {
                self.observe_comparison(instructions, op.size == 4, left, right);
                self.observe_comparison(instructions, op.size == 4, right, left);
            }
            (
                Opcode::Add | Opcode::Subtract,
                AbstractValue::Loaded(_) | AbstractValue::Reference(_),
                AbstractValue::HeapBase,
            ) => {
                self.vm_info.constraints.adds_heap_base |=
                    op.size == 8 && op.destination.as_gpr().is_some();
            }
            (
                Opcode::ShiftRight,
                AbstractValue::Loaded(load),
                AbstractValue::Constant(shift, _),
            ) => {
                let klass = LoadedValue { right_shift: shift as u8, ..load };
                if load.object_kind.is_some() && load.is_unmodified() && klass.is_compact_klass() {
                    self.restrict_headers(&[ObjectHeaderLayout::Compact]);
                }
            }
            (Opcode::SignExtend(4), AbstractValue::Loaded(load), _) => {
                self.observe_numeric_use(load)
            }
            (Opcode::Add, ..) => self.observe_increment(instructions, left),
            (Opcode::Address, ..) if let Some(address) = address => {
                self.observe_increment(instructions, address.base)
            }
            (Opcode::ShiftLeft | Opcode::Test, AbstractValue::Loaded(load), _)
                if load.size == 8 =>
            {
                let mut following = instructions.iter().take(MAX_BIT_COUNT_DISTANCE);
                let is_counted = following.any(|next| idioms::counts_bits(&self.method.code, next));
                self.get_uses_mut(load).is_bitmap |= is_counted;
            }
            _ => {}
        }
    }

    /// Observes `op`, which starts `instructions` and addresses the thread field at `offset`.
    fn observe_thread_read(
        &mut self,
        instructions: &[Instruction],
        op: &MicroOp,
        offset: u32,
        left: AbstractValue,
    ) {
        let (pc, vm_info) = (instructions[0].pc, &mut self.vm_info);
        match op.opcode {
            Opcode::Compare
                if op.sources[0].as_gpr() == Some(self.method.get_registers().stack_pointer) =>
            {
                vm_info.thread_fields.insert(offset, ThreadField::StackLimit);
                let condition = instructions.get(1).and_then(Instruction::get_branch_condition);
                vm_info.constraints.has_watermark_polls |= condition == Some(Condition::Above);
            }
            Opcode::Compare if idioms::is_entry_guard(instructions) => {
                vm_info.entry_guards.insert(pc);
            }
            // ZGC tests a loaded reference against the thread's bad mask.
            Opcode::Test if matches!(left, AbstractValue::Loaded(LoadedValue { size: 8, .. })) => {
                vm_info.constraints.oop_width.join_value(OopWidth::Uncompressed);
            }
            Opcode::Move
                if let Some(destination) = op.destination.as_gpr()
                    && op.size == 8 =>
            {
                let clears_field = |next: &Instruction| {
                    get_primary_memory_operand(next)
                        .is_some_and(|field| field.displacement == i64::from(offset))
                        && next.get_immediate().is_some_and(|immediate| immediate.value == 0)
                };
                if destination == self.method.get_registers().exception
                    && instructions.iter().skip(1).take(2).any(clears_field)
                {
                    vm_info.thread_fields.insert(offset, ThreadField::Exception);
                }
                vm_info.unknown_thread_reads.insert(pc, offset);
            }
            _ => {}
        }
    }

    fn observe_numeric_use(&mut self, load: LoadedValue) {
        self.get_uses_mut(load).is_numeric = true;
        if load.is_after_mark_word()
            && load.is_unmodified()
            && load.size == 4
            && load.object_kind.is_some()
        {
            self.restrict_headers(&[ObjectHeaderLayout::Compact]);
        }
    }

    fn observe_comparison(
        &mut self,
        instructions: &[Instruction],
        is_narrow: bool,
        value: AbstractValue,
        other: AbstractValue,
    ) {
        let compare = &instructions[0];
        match (value, other) {
            (AbstractValue::Loaded(load), AbstractValue::Constant(klass, ConstantKind::Klass)) => {
                let compared = &mut self.get_uses_mut(load).compared_klasses;
                if !compared.contains(&klass) {
                    compared.push(klass);
                }
                if !is_narrow {
                    self.observe_klass_use(load);
                } else if load.is_after_mark_word() {
                    self.restrict_headers(&[ObjectHeaderLayout::Standard]);
                }
            }
            (AbstractValue::Loaded(load), _) => {
                self.get_uses_mut(load).is_compared = true;
                let condition = instructions.get(1).and_then(get_tested_condition);
                if !matches!(condition, None | Some(Condition::Equal | Condition::NotEqual)) {
                    self.observe_numeric_use(load);
                }
                let checks_receiver = compare.pc < self.method.entries.verified
                    && self.method.header.osr_bci.is_none();
                if checks_receiver
                    && is_narrow
                    && load.is_after_mark_word()
                    && load.object_kind.is_some()
                {
                    self.restrict_headers(&[ObjectHeaderLayout::Standard]);
                }
            }
            (AbstractValue::EncodedReference(shift), AbstractValue::Loaded(_)) if is_narrow => {
                self.vm_info.constraints.constrain_narrow_oop_shift(shift)
            }
            // C1 checks for null by comparing any register with the object's first word.
            (AbstractValue::Reference(_), AbstractValue::Loaded(load))
                if load.object_kind.is_some() && load.offset != Some(0) =>
            {
                match is_narrow {
                    true => self.vm_info.constraints.constrain_narrow_oop_shift(0),
                    false => self.observe_reference_use(other),
                }
            }
            (
                AbstractValue::ThreadField { offset: top, is_incremented: true },
                AbstractValue::ThreadField { offset: end, is_incremented: false },
            ) => {
                self.vm_info.thread_fields.insert(top, ThreadField::TlabTop);
                self.vm_info.thread_fields.insert(end, ThreadField::TlabEnd);
            }
            (
                AbstractValue::ThreadField { offset, is_incremented: false },
                AbstractValue::Constant(end, _),
            ) => {
                // The lock stack directly follows its top field, whose value is an offset in the
                // thread.
                let end = (end as u32).checked_next_multiple_of(8).unwrap_or(0);
                let empty = end.saturating_sub(LOCK_STACK_BYTES);
                if is_narrow && empty > offset && empty - offset <= 24 {
                    self.vm_info.thread_fields.insert(offset, ThreadField::LockStackTop { empty });
                }
            }
            _ => {}
        }
    }

    /// A narrow immediate and the address in its relocation together determine the base and shift.
    fn observe_constant_oop(&mut self, instruction: &Instruction, immediate: u64) {
        let relocations = self.method.get_relocations(instruction.get_range());
        let address = relocations.iter().find_map(|relocation| match &relocation.kind {
            RelocationKind::Oop(Some(constant)) => Some(constant.address),
            _ => None,
        });
        let Some(address) = address else { return };
        let narrow = u64::from(immediate as u32);
        let encodings = [0, 3, 4].map(|shift| (address.wrapping_sub(narrow << shift), shift));
        // The base is at least page-aligned, and a wrong shift leaves nonzero low bits.
        let most_aligned = encodings.into_iter().max_by_key(|(base, _)| base.trailing_zeros());
        if let Some((base, shift)) = most_aligned.filter(|(base, _)| base.trailing_zeros() >= 16) {
            self.vm_info.constraints.oop_width.join_value(OopWidth::Compressed);
            // JDK 8 prints no address, and the reader then gives the immediate itself.
            if narrow.trailing_zeros() < 13 && address != narrow {
                self.vm_info.constraints.constrain_oop_compression(Compression::On { base, shift });
            }
        }
    }

    /// A counter is incremented in memory, or loaded, incremented and stored back.
    fn observe_increment(&mut self, instructions: &[Instruction], value: AbstractValue) {
        let AbstractValue::Loaded(load) = value else { return };
        let Some(source) =
            self.code.find_instruction(load.pc).and_then(Instruction::get_memory_operand)
        else {
            return;
        };
        let stores_back = |next: &Instruction| {
            get_primary_memory_operand(next).is_some_and(|memory| {
                (memory.base, memory.displacement) == (source.base, source.displacement)
            })
        };
        self.get_uses_mut(load).is_counter |= instructions.iter().take(2).any(stores_back);
    }
}

/// The condition of a branch, a conditional move or a conditional set.
fn get_tested_condition(instruction: &Instruction) -> Option<Condition> {
    match instruction.get_single_op().map(|op| op.opcode) {
        Some(Opcode::Select(condition) | Opcode::SetIf(condition)) => Some(condition),
        _ => instruction.get_branch_condition(),
    }
}
