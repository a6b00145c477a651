//! Instances of the box classes, whose layout follows from the header even where no input gives it.

use super::{Machine, MissingInput, StopReason, hierarchy};
use crate::model::{Address, JavaType};

/// Covers the largest header and value, with a null marker.
const BOX_SIZE: u64 = 32;
/// The smallest value in a box cache of a signed type.
const CACHE_LOW: i64 = -128;

impl Machine<'_> {
    /// A new box of `class`. Where two offsets are possible, both hold the value.
    pub fn new_box(
        &mut self,
        class: &JavaType,
        primitive: &JavaType,
        bits: u64,
    ) -> Result<Address, StopReason> {
        let object = self.allocate(BOX_SIZE)?;
        self.write_header(object, class)?;
        for offset in self.model.get_box_offsets(class, primitive) {
            self.store_field(object + offset, primitive, bits)?;
        }
        Ok(object)
    }

    /// Gives the constant at `object`, a box of `class`, its value.
    pub fn define_box(
        &mut self,
        object: Address,
        class: &JavaType,
        bits: u64,
    ) -> Result<(), StopReason> {
        let primitive = hierarchy::get_boxed_type(class).ok_or(MissingInput::ClassOf(object))?;
        self.store_field(
            object + self.model.get_box_offsets(class, &primitive)[0],
            &primitive,
            bits,
        )
    }

    /// The bits of the value in `object`, a box of `class`.
    pub fn read_box(&mut self, object: Address, class: &JavaType) -> Result<u64, StopReason> {
        let primitive = hierarchy::get_boxed_type(class).ok_or(MissingInput::ClassOf(object))?;
        let [identity, value] = self.model.get_box_offsets(class, &primitive);
        // An identity box ends where the value of the other layout starts.
        let is_larger = identity != value
            && (self.heap.open.start..self.get_heap_top()).contains(&(object + value))
            && !self.is_object(object + value);
        self.load_field(object + if is_larger { value } else { identity }, &primitive)
    }

    /// The object that `valueOf` returns for `value`, if the input holds the JDK's cache of `class`.
    pub fn find_cached_box(&mut self, class: &JavaType, value: i64) -> Option<Address> {
        let name = class.to_string();
        let simple_name = name.strip_prefix("java.lang.")?;
        self.with_strict_mode(|machine| {
            if simple_name == "Boolean" {
                let field = if value == 0 { "FALSE" } else { "TRUE" };
                return machine.load_static(&name, field).ok().map(|(_, object)| object);
            }
            let holder = format!("{name}${simple_name}Cache");
            let (_, cache) = machine.load_static(&holder, "cache").ok().filter(|it| it.1 != 0)?;
            let low = if simple_name == "Character" { 0 } else { CACHE_LOW };
            let index = u64::try_from(value.checked_sub(low)?).ok()?;
            let is_cached = index < machine.read_array_length(cache).ok()?.into();
            is_cached.then(|| machine.load_element(cache, class, index).ok())?
        })
        .filter(|&object| object != 0)
    }
}
