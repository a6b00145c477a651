//! Observes memory accesses: their base, their offset, and the value that a store writes.

use super::{UseAnalyzer, get_primary_memory_operand};
use crate::analysis::layout_constraints::{ObjectHeaderLayout, OopWidth};
use crate::analysis::vm_inference::{
    CardTable, FixedAccess, ParameterField, ThreadField,
    address_mode::AddressMode,
    value::{AbstractValue, ConstantKind, LoadedValue, ObjectKind},
};
use crate::ir::{Instruction, MicroOp, Opcode};
use crate::model::{Address, Compiler, Compression};

impl UseAnalyzer<'_> {
    pub fn observe_access(&mut self, instruction: &Instruction, address: &AddressMode) {
        let pc = instruction.pc;
        let size = instruction.get_memory_operand().map_or(0, |memory| memory.size.into());
        if let Some((AbstractValue::Loaded(load), _)) = address.index {
            self.get_uses_mut(load).is_index = true;
        }
        if let Some(object_kind) = address.get_object_kind() {
            self.observe_object_access(instruction, address, object_kind, size);
        }
        match address.base {
            AbstractValue::Loaded(load) => self.observe_dereference(load, pc),
            AbstractValue::Constant(base, origin)
                if address.index.is_none() || origin == ConstantKind::Profile =>
            {
                let is_read = instruction
                    .match_op(Opcode::Move)
                    .is_none_or(|op| op.destination.as_memory().is_none());
                let access =
                    FixedAccess { base, origin, offset: address.displacement, size, is_read };
                self.vm_info.fixed_accesses.insert(pc, access);
            }
            AbstractValue::Shifted { shift, base }
                if size == 1 && CardTable::SHIFTS.contains(&shift) =>
            {
                let base = base.wrapping_add_signed(address.displacement);
                let table = self.vm_info.card_table.get_or_insert(CardTable {
                    base,
                    shift,
                    young_card_value: 0,
                });
                if let Some(compare) = instruction.match_op(Opcode::Compare)
                    && table.young_card_value == 0
                {
                    table.young_card_value = compare.sources[1].as_constant().unwrap_or(0) as u8;
                }
            }
            AbstractValue::ThreadField { offset, is_incremented: false }
                if instruction.match_op(Opcode::Test).is_some() =>
            {
                self.vm_info.thread_fields.insert(offset, ThreadField::PollPage);
            }
            _ => {}
        }
    }

    fn observe_dereference(&mut self, load: LoadedValue, pc: Address) {
        let dereference_pcs = &mut self.get_uses_mut(load).dereference_pcs;
        if !dereference_pcs.contains(&pc) {
            dereference_pcs.push(pc);
        }
        if load.is_compact_klass() || load.base != 0 {
            self.observe_klass_use(load);
        } else if load.size == 4 && load.is_after_mark_word() {
            self.shifts_after_mark.insert(load.shift);
        } else if load.size == 4 {
            self.observe_reference_use(AbstractValue::Loaded(load));
        } else if load.object_kind.is_some()
            && load.is_unmodified()
            && load.offset.is_none_or(|offset| offset > 8)
        {
            self.vm_info.constraints.dereferences_64_bit_fields = true;
        }
    }

    fn observe_object_access(
        &mut self,
        instruction: &Instruction,
        address: &AddressMode,
        object_kind: ObjectKind,
        size: u64,
    ) {
        let is_scalar = size <= 8;
        let is_fixed =
            address.index.is_none() && address.base == AbstractValue::Reference(object_kind);
        if let (ObjectKind::Parameter(parameter), true) = (object_kind, is_fixed) {
            let field = ParameterField { parameter, offset: address.displacement, size };
            self.vm_info.parameter_fields.insert(instruction.pc, field);
        }
        match address.get_field_offset() {
            Some(8..12) if size < 4 => self.restrict_headers(&[ObjectHeaderLayout::Compact]),
            Some(offset @ (8 | 12 | 16))
                if size == 4
                    && matches!(
                        object_kind,
                        ObjectKind::PrimitiveArray | ObjectKind::ReferenceArray
                    ) =>
            {
                self.array_reads.insert((
                    offset,
                    instruction.pc,
                    object_kind == ObjectKind::PrimitiveArray,
                ));
            }
            _ => {}
        }
        if object_kind == ObjectKind::ReferenceArray
            && address.index.is_some()
            && is_scalar
            && size >= 4
        {
            let is_one_element = address.index.is_some_and(|(_, scale)| 1 << scale == size);
            if is_one_element && get_primary_memory_operand(instruction).is_none() {
                let constraints = &mut self.vm_info.constraints;
                if self.method.entries.has_value_convention {
                    // The array may be flat, so the element size does not prove the oop width.
                    constraints.dereferences_64_bit_fields |= size == 8;
                } else {
                    let width =
                        if size == 4 { OopWidth::Compressed } else { OopWidth::Uncompressed };
                    constraints.oop_width.join_value(width);
                }
            }
        }
        // C1 never folds anything else into the displacement of an element's load.
        let is_element = address.index.is_some()
            && !matches!(address.base, AbstractValue::DerivedPointer { .. })
            && get_primary_memory_operand(instruction).is_none();
        if self.method.header.compiler == Compiler::C1
            && is_element
            && is_scalar
            && address.displacement > 0
        {
            self.vm_info.constraints.retain_headers(|headers| {
                headers.get_array_base(size) == address.displacement as u64
            });
        }
    }

    pub(super) fn observe_store(
        &mut self,
        store: &MicroOp,
        address: &AddressMode,
        value: AbstractValue,
    ) {
        if let Some(offset) = address.get_thread_offset() {
            self.written_thread_fields.insert(offset);
        }
        // C2 may load a barrier queue's buffer before it tests whether the queue is full, as the
        // emulated queues are.
        if let (
            AbstractValue::ThreadField { offset, .. },
            Some((AbstractValue::ThreadField { .. }, _)),
            -8,
        ) = (address.base, address.index, address.displacement)
        {
            self.written_thread_fields.insert(offset);
        }
        let is_after_mark = address.get_field_offset() == Some(8)
            && store.destination.as_memory().is_some_and(|memory| {
                memory.base != Some(self.method.get_registers().stack_pointer)
            });
        let is_immediate = store.sources[0].as_immediate().is_some();
        match (value, store.size) {
            (AbstractValue::Loaded(load), 8) if address.get_field_offset() == Some(0) => {
                self.get_uses_mut(load).is_stored_as_header = true
            }
            (AbstractValue::Constant(mark, ConstantKind::Plain), 8)
                if address.get_field_offset() == Some(0) && address.get_object_kind().is_some() =>
            {
                if let Some(klass) = ObjectHeaderLayout::decode_compact_klass(mark) {
                    self.restrict_headers(&[ObjectHeaderLayout::Compact]);
                    self.vm_info.header_klasses.insert(klass);
                }
            }
            (AbstractValue::Constant(_, ConstantKind::Klass), 4) if is_after_mark => {
                self.restrict_headers(&[ObjectHeaderLayout::Standard]);
                if !is_immediate && self.method.header.compiler == Compiler::C1 {
                    self.vm_info
                        .constraints
                        .klass_compression
                        .join_value(Compression::On { base: 0, shift: 0 });
                }
            }
            (AbstractValue::EncodedKlass { base, shift }, 4) if is_after_mark => {
                self.restrict_headers(&[ObjectHeaderLayout::Standard]);
                self.vm_info
                    .constraints
                    .klass_compression
                    .join_value(Compression::On { base, shift });
            }
            (AbstractValue::EncodedReference(shift), 4) => {
                self.vm_info.constraints.constrain_narrow_oop_shift(shift)
            }
            (AbstractValue::Reference(_), 4) if address.get_object_kind().is_some() => {
                self.vm_info.constraints.constrain_narrow_oop_shift(0)
            }
            (AbstractValue::Reference(_), 8) if address.get_object_kind().is_some() => {
                self.vm_info.constraints.oop_width.join_value(OopWidth::Uncompressed)
            }
            _ => {}
        }
    }
}
