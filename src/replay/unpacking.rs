//! Reads the interpreter's frames from the scope values of the top compiled frame, and allocates the
//! objects that escape analysis removed.

use crate::interpreter::{Slot, UnpackedFrame};
use crate::model::{
    Address, Field, FrameValues, JavaType, Location, ObjectValue, ScopeDesc, ScopeValue, SlotKind,
};
use crate::vm::{Machine, MissingInput, StopReason, hierarchy};
use rustc_hash::FxHashMap;

/// From this release, a scalar-replaced object lists its fields in declaration order, not by offset.
const FIRST_RELEASE_WITH_DECLARATION_ORDER: u32 = 25;

struct Unpacker<'u, 'a> {
    machine: &'u mut Machine<'a>,
    values: &'u FrameValues,
    /// The address of each reallocated object, by its id.
    addresses: FxHashMap<u32, Address>,
    /// The objects whose fields are still zero. A worklist allows cycles.
    unfilled: Vec<(Address, &'u JavaType, &'u [ScopeValue])>,
}

/// The frames of `scope`, outermost first.
pub fn unpack_frames(
    machine: &mut Machine,
    scope: &ScopeDesc,
    values: &FrameValues,
) -> Result<Vec<UnpackedFrame>, StopReason> {
    if scope.frames.len() != values.frames.len() {
        return Err(build_scope_error("have another number of frames than their scope"));
    }
    let mut unpacker =
        Unpacker { machine, values, addresses: FxHashMap::default(), unfilled: Vec::new() };
    let mut frames = Vec::new();
    for (position, frame) in scope.frames.iter().zip(&values.frames).rev() {
        let mut read_slots = |values: &[ScopeValue]| {
            values.iter().map(|it| unpacker.read_slot(it)).collect::<Result<_, _>>()
        };
        let (locals, stack) = (read_slots(&frame.locals)?, read_slots(&frame.stack)?);
        let monitors =
            frame.monitors.iter().map(|monitor| match unpacker.read_slot(&monitor.owner)? {
                Slot::Reference(owner) => Ok(owner),
                _ => Err(build_scope_error("lock something other than an object")),
            });
        frames.push(UnpackedFrame {
            position: position.clone(),
            locals,
            stack,
            monitors: monitors.collect::<Result<_, _>>()?,
        });
    }
    while let Some((object, class, fields)) = unpacker.unfilled.pop() {
        unpacker.fill_object(object, class, fields)?;
    }
    Ok(frames)
}

fn build_scope_error(defect: &str) -> StopReason {
    StopReason::Refused(format!("the scope values of the deoptimized frame {defect}"))
}

impl<'u> Unpacker<'u, '_> {
    fn read_slot(&mut self, value: &ScopeValue) -> Result<Slot, StopReason> {
        let machine = &*self.machine;
        Ok(match *value {
            ScopeValue::Empty => Slot::Dead,
            ScopeValue::Int(number) => Slot::Bits(number as u32),
            ScopeValue::Long(number) => Slot::Wide(number as u64),
            ScopeValue::Double(number) => Slot::Wide(number.to_bits()),
            ScopeValue::Oop(address) => {
                Slot::Reference(machine.constants.find_at(address).map_or(address, |it| it.address))
            }
            ScopeValue::Object(id) => return self.reallocate_object(id),
            ScopeValue::At(location, kind) => match kind {
                SlotKind::Oop | SlotKind::NarrowOop => {
                    Slot::Reference(machine.read_reference(location, kind)?)
                }
                SlotKind::Long | SlotKind::Double => Slot::Wide(machine.read_location(location)?),
                SlotKind::Normal | SlotKind::Int | SlotKind::Float => {
                    Slot::Bits(machine.read_location(location)? as u32)
                }
                SlotKind::Vector => return Err(build_scope_error("hold a vector outside its box")),
                SlotKind::Address => {
                    return Err(build_scope_error("hold a `jsr` address, which is not supported"));
                }
            },
        })
    }

    fn find_object(&self, id: u32) -> Result<&'u ObjectValue, StopReason> {
        let object = self.values.objects.iter().find(|object| object.id == id);
        object.ok_or_else(|| build_scope_error("refer to an object that they do not define"))
    }

    fn reallocate_object(&mut self, id: u32) -> Result<Slot, StopReason> {
        if let Some(&address) = self.addresses.get(&id) {
            return Ok(Slot::Reference(address));
        }
        let object = self.find_object(id)?;
        let Some(class) = &object.class else {
            let choice = self.select_merged_object(&object.fields)?;
            return self.read_slot(choice);
        };
        if object.is_merge_candidate && !self.is_selected(id)? {
            return Ok(Slot::Reference(0));
        }
        let address = match class.element() {
            Some(element) => self
                .machine
                .new_array(element, (object.fields.len() / count_slots(element)) as u32)?,
            None if self.machine.model.get_instance_size(class).is_some() => {
                self.machine.new_instance(class)?
            }
            None => return Err(MissingInput::Size(class.clone()).into()),
        };
        self.addresses.insert(id, address);
        self.unfilled.push((address, class, &object.fields));
        Ok(Slot::Reference(address))
    }

    /// The choice of a merge, whose `fields` are a selector, the reference for a selector of -1, and
    /// the candidates.
    fn select_merged_object(
        &mut self,
        fields: &'u [ScopeValue],
    ) -> Result<&'u ScopeValue, StopReason> {
        let is_merge = |value: &ScopeValue| matches!(*value, ScopeValue::Object(id) if self.find_object(id).is_ok_and(|it| it.class.is_none()));
        if let [selector, choices @ ..] = fields
            && !fields.iter().any(is_merge)
            && !matches!(selector, ScopeValue::Object(_))
            && let Slot::Bits(index) = self.read_slot(selector)?
            && let Some(choice) = choices.get(index.wrapping_add(1) as usize)
        {
            return Ok(choice);
        }
        Err(build_scope_error("select none of the objects of a merge"))
    }

    /// Whether some merge selects the object `id`.
    fn is_selected(&mut self, id: u32) -> Result<bool, StopReason> {
        for merge in self.values.objects.iter().filter(|object| object.class.is_none()) {
            if *self.select_merged_object(&merge.fields)? == ScopeValue::Object(id) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn fill_object(
        &mut self,
        object: Address,
        class: &JavaType,
        mut values: &[ScopeValue],
    ) -> Result<(), StopReason> {
        let mismatch = || build_scope_error(&format!("do not fit the fields of {class}"));
        let fields = match class.element() {
            Some(element) => {
                let indexes = 0..(values.len() / count_slots(element)) as u64;
                indexes
                    .map(|index| {
                        (self.machine.get_element_address(0, element, index), element.clone())
                    })
                    .collect()
            }
            None => self.list_fields(class)?,
        };
        for (offset, field_type) in fields {
            let value = values
                .split_off(..count_slots(&field_type))
                .and_then(<[_]>::last)
                .ok_or_else(mismatch)?;
            let slot = match *value {
                ScopeValue::At(location, SlotKind::Vector) => {
                    Slot::Reference(self.new_vector_payload(class, location)?)
                }
                _ => self.read_slot(value)?,
            };
            let bits = match (slot, field_type.is_reference(), count_slots(&field_type)) {
                (Slot::Reference(bits), true, _) | (Slot::Wide(bits), false, 2) => bits,
                (Slot::Bits(bits), false, 1) => bits.into(),
                _ => return Err(mismatch()),
            };
            self.machine.store_field(object + offset, &field_type, bits)?;
        }
        values.is_empty().ok_or_else(mismatch)
    }

    /// The array of the lanes at `location`, for a Vector API box of `class`.
    fn new_vector_payload(
        &mut self,
        class: &JavaType,
        location: Location,
    ) -> Result<Address, StopReason> {
        let (machine, name) = (&mut *self.machine, class.to_string());
        let extends = |base: &str| {
            let base = JavaType::object(&format!("jdk.internal.vm.vector.VectorSupport${base}"));
            hierarchy::is_subtype(&machine.model.classes, class, &base) == Some(true)
        };
        let (is_mask, is_shuffle) = (extends("VectorMask"), extends("VectorShuffle"));
        let (length, mirror) =
            (machine.load_static(&name, "VLENGTH")?.1, machine.load_static(&name, "ETYPE")?.1);
        let mut primitives = machine.process.java_runtime.primitive_mirrors.iter();
        let declared =
            primitives.find(|it| *it.1 == mirror).and_then(|it| JavaType::from_source(it.0));
        let unsupported = || build_scope_error(&format!("hold a {class}, which is not supported"));
        let element = if is_mask { Some(JavaType::Boolean) } else { declared };
        let element = element.filter(|_| !is_shuffle).ok_or_else(unsupported)?;
        let size = element
            .primitive_size()
            .map(|it| it * length)
            .filter(|size| *size <= 64)
            .ok_or_else(unsupported)?;
        let lanes = machine.read_vector(location, size)?;
        let array = machine.new_array(&element, length as u32)?;
        machine
            .define_bytes(machine.get_element_address(array, &element, 0), &lanes)
            .map(|()| array)
    }

    /// The offset and type of each instance field of `class`, in the order of its scope values.
    fn list_fields(&self, class: &JavaType) -> Result<Vec<(u64, JavaType)>, StopReason> {
        let ancestors: Vec<_> =
            hierarchy::iter_ancestors(&self.machine.model.classes, &class.to_string()).collect();
        let declared = ancestors
            .iter()
            .rev()
            .flat_map(|(_, ancestor)| &ancestor.fields)
            .filter(|it| !it.is_static);
        let locate = |field: &Field| Some((u64::from(field.offset?), field.field_type.clone()));
        let mut fields: Vec<_> = declared
            .map(locate)
            .collect::<Option<_>>()
            .ok_or_else(|| MissingInput::Size(class.clone()))?;
        match self.machine.process.facts.release {
            Some(FIRST_RELEASE_WITH_DECLARATION_ORDER..) => {}
            Some(_) => fields.sort_by_key(|field| field.0),
            None if fields.is_sorted_by_key(|field| field.0) => {}
            None => {
                return Err(
                    MissingInput::Layout("the order of a scalar-replaced object's fields").into()
                );
            }
        }
        Ok(fields)
    }
}

/// How many scope values a field of `java_type` takes.
fn count_slots(java_type: &JavaType) -> usize {
    if java_type.primitive_size() == Some(8) { 2 } else { 1 }
}
