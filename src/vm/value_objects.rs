//! Value objects: buffering, the scalarized calling convention, flat storage and substitutability.

use super::object_model::VALUE_BIT;
use super::{ClassKind, FlatSlot, InstructionSite, Machine, MissingInput, StopReason, hierarchy};
use crate::analysis::{DecodedMethod, calls::Callee};
use crate::ir::{ControlFlow, Opcode};
use crate::model::{Abi, Address, JavaType, Location, REGISTERS, ScalarField, ValueLayout};
use std::collections::BTreeSet;

/// The register of each field of a scalarized result. Integers take the argument registers from
/// the last one down.
fn assign_result_registers(abi: Abi, fields: &[ScalarField]) -> Result<Vec<Location>, StopReason> {
    let convention = abi.get_java_convention();
    let mut integers =
        convention.integer_registers.iter().rev().map(|&register| Location::Gpr(register));
    let mut floats = (0..convention.float_register_count).map(Location::Xmm);
    let assign = |field: &ScalarField| match field.field_type.is_floating() {
        true => floats.next(),
        false => integers.next(),
    };
    fields.iter().map(assign).collect::<Option<_>>().ok_or_else(|| {
        StopReason::Refused(format!("a result's {} fields do not fit in registers", fields.len()))
    })
}

/// How many buffers the C1 entry takes from the array that the call at `pc` returns.
fn count_buffer_loads(decoded: &DecodedMethod, pc: Address) -> usize {
    let entries = &decoded.method.entries;
    let later_entries = entries.iter_verified().chain(entries.unverified).filter(|&it| it > pc);
    let end = later_entries.min().unwrap_or(Address::MAX);
    let code = &decoded.code;
    let following = code.find_index(pc).map_or_default(|index| code.get_following(index));
    let ops = following.iter().take_while(|it| it.pc < end).filter_map(|it| it.get_single_op());
    let loads = ops
        .filter(|op| matches!(op.opcode, Opcode::Move | Opcode::Address))
        .filter_map(|op| op.get_memory_operand());
    let offsets = loads.filter(|it| it.base == Some(REGISTERS.result)).map(|it| it.displacement);
    offsets.filter(|&offset| offset != 0).collect::<BTreeSet<_>>().len()
}

impl Machine<'_> {
    /// A zeroed instance of a class that is known to be a value class.
    fn new_buffer(&mut self, class: &JavaType) -> Result<Address, StopReason> {
        let buffer = self.new_instance(class)?;
        if self.model.get_class_kind(class) == ClassKind::Unknown {
            let mark = self.load(buffer, 8)?;
            self.store(buffer, 8, mark | VALUE_BIT)?;
        }
        Ok(buffer)
    }

    fn copy_fields(
        &mut self,
        layout: &ValueLayout,
        from: Address,
        to: Address,
    ) -> Result<(), StopReason> {
        for ScalarField { field_type, offset } in &layout.scalar_fields {
            let offset = u64::from(*offset);
            let bits = if from == 0 { 0 } else { self.load_field(from + offset, field_type)? };
            self.store_field(to.wrapping_add(offset), field_type, bits)?;
        }
        Ok(())
    }

    /// A new buffer that holds the value in `slot`, or null.
    pub fn load_flat(&mut self, slot: FlatSlot, class: &JavaType) -> Result<Address, StopReason> {
        if let Some(marker) = slot.null_marker
            && self.load(marker, 1)? == 0
        {
            return Ok(0);
        }
        let (layout, buffer) = (self.model.get_value_layout(class)?, self.new_instance(class)?);
        self.copy_fields(&layout, slot.get_object_base(&layout), buffer)?;
        Ok(buffer)
    }

    /// Copies `value`, a buffered instance of `class` or null, into `slot`.
    pub fn store_flat(
        &mut self,
        slot: FlatSlot,
        class: &JavaType,
        value: Address,
    ) -> Result<(), StopReason> {
        let layout = self.model.get_value_layout(class)?;
        // Code reads an atomic payload in one access, padding included.
        let access_size = u64::from(layout.payload_size).next_power_of_two();
        if access_size <= 8 && slot.payload.is_multiple_of(access_size) {
            self.mark_known(slot.payload, access_size)?;
        }
        self.copy_fields(&layout, value, slot.get_object_base(&layout))?;
        slot.null_marker.map_or(Ok(()), |marker| self.store(marker, 1, (value != 0).into()))
    }

    /// A second buffer that holds the same value as `object`, an instance of `class`.
    pub fn copy_value(&mut self, object: Address, class: &JavaType) -> Result<Address, StopReason> {
        let (layout, buffer) = (self.model.get_value_layout(class)?, self.new_instance(class)?);
        self.copy_fields(&layout, object, buffer)?;
        Ok(buffer)
    }

    /// Java's `==` on references.
    pub(super) fn is_substitutable(
        &mut self,
        left: Address,
        right: Address,
    ) -> Result<bool, StopReason> {
        // Each pair has the class of two payloads, or `None` for two references.
        let mut pending = vec![(left, right, None)];
        while let Some((left, right, flat_class)) = pending.pop() {
            self.charge_exit()?;
            let class = match flat_class {
                Some(class) => class,
                None if left == right => continue,
                None if left == 0 || right == 0 => return Ok(false),
                None => {
                    let class = self.read_class(left)?;
                    if class != self.read_class(right)?
                        || self.model.get_class_kind(&class) == ClassKind::Identity
                    {
                        return Ok(false);
                    }
                    class
                }
            };
            if !self.compare_fields(&class, [left, right], &mut pending)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the primitives and null markers of two values agree. Adds the other fields to `pending`.
    fn compare_fields(
        &mut self,
        class: &JavaType,
        objects: [Address; 2],
        pending: &mut Vec<(Address, Address, Option<JavaType>)>,
    ) -> Result<bool, StopReason> {
        self.model.get_value_layout(class)?;
        if hierarchy::get_boxed_type(class).is_some() {
            return Ok(self.read_box(objects[0], class)? == self.read_box(objects[1], class)?);
        }
        let classes = self.model.classes.clone();
        let fields = hierarchy::iter_instance_fields(&classes, &class.to_string());
        // The VM's own fields have names that start with a dot.
        for (field, offset) in fields.filter(|(field, _)| !field.name.starts_with('.')) {
            if let Some(flat) = field.flat {
                let [left, right] = objects.map(|it| FlatSlot::from_field(it, offset, flat));
                let mut is_present = |slot: FlatSlot| {
                    slot.null_marker.map_or(Ok(true), |it| self.load(it, 1).map(|byte| byte != 0))
                };
                match (is_present(left)?, is_present(right)?) {
                    (true, true) => {
                        let layout = self.model.get_value_layout(&field.field_type)?;
                        let [left, right] = [left, right].map(|it| it.get_object_base(&layout));
                        pending.push((left, right, Some(field.field_type.clone())));
                    }
                    (false, false) => {}
                    _ => return Ok(false),
                }
                continue;
            }
            let left = self.load_field(objects[0].wrapping_add(offset), &field.field_type)?;
            let right = self.load_field(objects[1].wrapping_add(offset), &field.field_type)?;
            if field.field_type.is_reference() {
                pending.push((left, right, None));
            } else if left != right {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The array of buffers into which a C1 method's scalarized entry packs its arguments.
    pub(super) fn buffer_arguments(
        &mut self,
        site: InstructionSite,
        has_receiver: bool,
    ) -> Result<Address, StopReason> {
        let decoded = self.get_method(site.method_index).clone();
        let method = &decoded.method;
        let parameters = method
            .get_parameters()
            .ok_or_else(|| MissingInput::Descriptor(method.header.name.clone()))?;
        let skipped = usize::from(!has_receiver && method.is_static == Some(false));
        let mut classes: Vec<_> = parameters.into_iter().skip(skipped).collect();
        classes.retain(|class| self.model.get_class_kind(class) != ClassKind::Identity);
        let buffer_count = count_buffer_loads(&decoded, site.pc);
        if classes.len() != buffer_count {
            let unknown =
                classes.iter().find(|it| self.model.get_class_kind(it) == ClassKind::Unknown);
            let missing = unknown.cloned().map_or(
                MissingInput::ScalarizedParameters(method.header.name.clone()),
                MissingInput::ValueLayout,
            );
            classes.retain(|class| self.model.get_class_kind(class) != ClassKind::Unknown);
            if classes.len() != buffer_count {
                return Err(missing.into());
            }
        }
        let element = JavaType::object(hierarchy::OBJECT);
        let array = self.new_array(&element, buffer_count as u32)?;
        for (index, class) in classes.iter().enumerate() {
            let buffer = self.new_buffer(class)?;
            self.store_field(
                self.get_element_address(array, &element, index as u64),
                &element,
                buffer,
            )?;
        }
        Ok(array)
    }

    /// The object that a method has returned. A scalarized one, which has its klass plus 1 as the
    /// result, is buffered. Text does not name that klass, so `declared` then gives the class.
    pub fn buffer_result(
        &mut self,
        abi: Abi,
        declared: Option<&JavaType>,
    ) -> Result<Address, StopReason> {
        let result = self.engine.get_gpr(REGISTERS.result);
        if result & 1 == 0 || self.model.value_support == super::ValueSupport::Absent {
            return Ok(result);
        }
        let class = self.model.klasses.find_type(result - 1).or_else(|| declared.cloned());
        let class = class.ok_or(MissingInput::HiddenRelocation(result - 1))?;
        // A box as the result shows value classes, even if no instruction does.
        self.model.value_support = super::ValueSupport::Enabled;
        let buffer = self.new_instance(&class)?;
        self.pack_result(abi, buffer, &class).map(|()| buffer)
    }

    fn pack_result(
        &mut self,
        abi: Abi,
        buffer: Address,
        class: &JavaType,
    ) -> Result<(), StopReason> {
        let fields = self.model.get_value_layout(class)?.scalar_fields;
        for (field, register) in fields.iter().zip(assign_result_registers(abi, &fields)?) {
            let bits = self.read_location(register)?;
            self.store_field(buffer + u64::from(field.offset), &field.field_type, bits)?;
        }
        Ok(())
    }

    /// Loads the fields of the returned value object into registers, where C2 expects them.
    pub fn unpack_result(&mut self, abi: Abi) -> Result<(), StopReason> {
        let object = self.engine.get_gpr(REGISTERS.result);
        if object == 0 {
            abi.get_java_convention()
                .integer_registers
                .iter()
                .for_each(|&register| self.engine.set_gpr(register, 0));
            return Ok(());
        }
        let class = self.read_class(object)?;
        let fields = self.model.get_value_layout(&class)?.scalar_fields;
        for (field, register) in fields.iter().zip(assign_result_registers(abi, &fields)?) {
            let bits = self.load_field(object + u64::from(field.offset), &field.field_type)?;
            let extended = match field.field_type {
                JavaType::Byte => u64::from(bits as i8 as u32),
                JavaType::Short => u64::from(bits as i16 as u32),
                _ => bits,
            };
            self.write_location(register, extended)?;
        }
        Ok(())
    }

    /// Performs C1's call to a value class's pack or unpack handler, which have one name. A jump
    /// over the slow path follows the first, and the epilogue follows the second.
    pub(super) fn call_result_handler(&mut self, site: InstructionSite) -> Result<(), StopReason> {
        let decoded = self.get_method(site.method_index).clone();
        let next = decoded
            .find_call_site(site.pc)
            .and_then(|call| decoded.code.find_instruction(call.next_pc));
        if next.is_some_and(|next| matches!(next.flow, ControlFlow::Jump(_))) {
            let buffer = self.engine.get_gpr(REGISTERS.result);
            let class = self.read_class(buffer)?;
            return self.pack_result(decoded.method.abi, buffer, &class);
        }
        // Any caller but C2 takes the buffer, so it needs no layout.
        let expects_fields = |decoded: &DecodedMethod| {
            decoded.calls.iter().any(|call| {
                matches!(call.callee, Callee::Java(_)) && decoded.expects_scalarized_result(call.pc)
            })
        };
        if self.code.methods.iter().any(|loaded| expects_fields(&loaded.decoded)) {
            self.unpack_result(decoded.method.abi)?;
        }
        Ok(())
    }
}
