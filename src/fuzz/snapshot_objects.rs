//! An index of the objects and static fields that a snapshot holds.

use super::types::{FieldInfo, Shape, SlotType, TypeId, TypeTable};
use crate::model::{Address, Field, VmProcess};
use crate::vm::ObjectLayout;
use rustc_hash::FxHashMap;

/// A `static final` field that refers to an object.
pub struct StaticOwner {
    pub class: String,
    pub field: String,
    pub is_enum_constant: bool,
}

/// The static fields of one class.
pub struct Mirror {
    pub class: String,
    pub fields: Vec<FieldInfo>,
}

pub struct SnapshotObjects<'a> {
    pub process: &'a VmProcess,
    pub layout: ObjectLayout,
    /// Sorted by address.
    objects: Vec<(Address, TypeId)>,
    instances: FxHashMap<TypeId, Vec<Address>>,
    /// By address.
    pub mirrors: FxHashMap<Address, Mirror>,
    /// By the object's address.
    pub owners: FxHashMap<Address, StaticOwner>,
}

impl<'a> SnapshotObjects<'a> {
    /// Indexes `objects`, each with its klass, and the enum constants of `process`. In a log those
    /// get placeholder addresses.
    pub fn new(
        process: &'a VmProcess,
        layout: ObjectLayout,
        types: &TypeTable,
        objects: &[(Address, Address)],
    ) -> Self {
        let typed = objects.iter().filter_map(|it| Some((it.0, types.find_klass(it.1)?)));
        let (instances, mirrors, owners) = Default::default();
        let mut index =
            Self { process, layout, objects: typed.collect(), instances, mirrors, owners };
        let mut enum_constants = Vec::new();
        for (name, class) in &process.classes {
            let mirror = class.loaded.as_ref().map(|loaded| loaded.mirror);
            if let Some(mirror) = mirror {
                let fields = types.list_fields(&process.classes, name, true);
                index.mirrors.insert(mirror, Mirror { class: name.clone(), fields });
            }
            let is_constant = |field: &&Field| {
                field.has_flags(Field::STATIC | Field::FINAL) && field.field_type.is_reference()
            };
            for field in class.fields.iter().filter(is_constant) {
                let is_enum_constant = field.has_flags(Field::ENUM);
                let object = match mirror.zip(field.offset) {
                    Some((mirror, offset)) => index
                        .read_slot(mirror.wrapping_add(offset.into()), SlotType::Reference(None)),
                    None => is_enum_constant.then(|| 1 + index.owners.len() as u64),
                };
                let Some(object) = object.filter(|&object| object != 0) else { continue };
                if is_enum_constant || !index.owners.contains_key(&object) {
                    let (class, field) = (name.clone(), field.name.clone());
                    index.owners.insert(object, StaticOwner { class, field, is_enum_constant });
                }
                if is_enum_constant && index.find_type(object).is_none() {
                    enum_constants.extend(types.find_class(name).map(|id| (object, id)));
                }
            }
        }
        index.objects.extend(enum_constants);
        index.objects.sort_unstable();
        for &(object, id) in &index.objects {
            index.instances.entry(id).or_default().push(object);
        }
        index
    }

    /// The objects of exactly the type `id`.
    pub fn get_instances(&self, id: TypeId) -> &[Address] {
        self.instances.get(&id).map_or(&[], Vec::as_slice)
    }

    /// The last object that starts at or below `address`.
    pub fn find_preceding(&self, address: Address) -> Option<(Address, TypeId)> {
        self.objects[..self.objects.partition_point(|it| it.0 <= address)].last().copied()
    }

    pub fn find_type(&self, object: Address) -> Option<TypeId> {
        self.find_preceding(object).filter(|it| it.0 == object).map(|it| it.1)
    }

    pub fn get_slot_size(&self, slot_type: SlotType) -> u64 {
        match slot_type {
            SlotType::Primitive(primitive) => primitive.get_size() as u64,
            SlotType::Reference(_) => self.layout.oops.get_width(),
        }
    }

    /// The offset of the first element in an array of `element`.
    pub fn get_array_base(&self, element: SlotType) -> u64 {
        self.layout.headers.map_or(0, |it| it.get_array_base(self.get_slot_size(element)))
    }

    /// The value that a slot holds if its bytes are `stored`.
    #[inline]
    pub fn decode_slot(&self, stored: u64, slot_type: SlotType) -> u64 {
        match slot_type {
            SlotType::Primitive(primitive) => primitive.normalize(stored),
            SlotType::Reference(_) => self.layout.decode_reference(stored),
        }
    }

    /// The value at `address`, if the snapshot has it.
    pub fn read_slot(&self, address: Address, slot_type: SlotType) -> Option<u64> {
        let stored = self.process.read_uint(address, self.get_slot_size(slot_type))?;
        Some(self.decode_slot(stored, slot_type))
    }

    pub fn read_length(&self, array: Address) -> Option<u64> {
        self.process.read_uint(array.checked_add(self.layout.get_header_size())?, 4)
    }

    /// The fields or elements of `object`, or the code points of a string. `None` if the snapshot
    /// lacks one, or there are over `max_length`.
    pub fn read_contents(
        &self,
        types: &TypeTable,
        object: Address,
        max_length: u64,
    ) -> Option<Vec<u64>> {
        let info = &types[self.find_type(object)?];
        let read_field = |it: &FieldInfo| self.read_slot(object + it.offset, it.slot_type);
        match info.shape {
            Shape::Instance => info.fields.iter().map(read_field).collect(),
            Shape::Array(element) => {
                let (start, size) =
                    (object + self.get_array_base(element), self.get_slot_size(element));
                let length = self.read_length(object).filter(|&length| length <= max_length)?;
                (0..length).map(|index| self.read_slot(start + index * size, element)).collect()
            }
            Shape::String => {
                let read = |key| read_field(info.fields.iter().find(|field| field.key == key)?);
                let array = read("value")?;
                matches!(types[self.find_type(array)?].shape, Shape::Array(_)).then_some(())?;
                let bytes = self.read_contents(types, array, max_length)?;
                let bytes: Vec<_> = bytes.into_iter().map(|byte| byte as u8).collect();
                Some(match read("coder")? {
                    0 => bytes.into_iter().map(u64::from).collect(),
                    _ => String::from_utf16le(&bytes).ok()?.chars().map(u64::from).collect(),
                })
            }
        }
    }
}
