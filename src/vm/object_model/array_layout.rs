//! The layout of arrays, flat or not.

use super::{ClassKind, ObjectModel, ValueSupport};
use crate::model::{Address, FlatField, JavaType, RefinedArray, ValueLayout};
use crate::vm::{MissingInput, StopReason};

/// Where the elements of a flat array lie.
#[derive(Clone, Copy, Debug)]
pub struct FlatArrayLayout {
    pub base: u64,
    pub element_size: u64,
    /// The null marker's offset in an element, unless the array is null-free.
    null_marker: Option<u64>,
}

impl FlatArrayLayout {
    pub fn get_slot(self, array: Address, index: u64) -> FlatSlot {
        let payload = array.wrapping_add(self.base + index * self.element_size);
        FlatSlot { payload, null_marker: self.null_marker.map(|it| payload.wrapping_add(it)) }
    }

    pub fn is_null_free(self) -> bool {
        self.null_marker.is_none()
    }
}

/// Where a flat value lies.
#[derive(Clone, Copy, Debug)]
pub struct FlatSlot {
    pub payload: Address,
    /// The address of the byte that is zero for null, unless the slot is null-free.
    pub null_marker: Option<Address>,
}

impl FlatSlot {
    /// The flat field at `offset` of `holder`.
    pub fn from_field(holder: Address, offset: u64, field: FlatField) -> FlatSlot {
        let null_marker = field.null_marker_offset.map(|it| holder.wrapping_add(it.into()));
        FlatSlot { payload: holder.wrapping_add(offset), null_marker }
    }

    /// The address that a buffered instance would have if its payload were this one.
    pub(in crate::vm) fn get_object_base(self, layout: &ValueLayout) -> Address {
        self.payload.wrapping_sub(layout.payload_offset.into())
    }
}

impl ObjectModel<'_> {
    /// Whether neither a snapshot nor the scenario says if arrays of `element` are flat.
    pub(in crate::vm) fn may_have_unknown_flat_arrays(&self, element: &JavaType) -> bool {
        if self.get_class_kind(element) == ClassKind::Identity {
            return false;
        }
        let name = element.to_string();
        let is_loaded = self.classes.get(&name).is_some_and(|class| class.loaded.is_some());
        // With its null marker, such a value is too large for an atomic access.
        let is_too_large = matches!(name.as_str(), "java.lang.Long" | "java.lang.Double");
        !is_loaded && !is_too_large && !self.declarations.kinds.contains_key(&name)
    }

    pub(in crate::vm) fn find_refined_array(
        &self,
        klass: Address,
        class: &JavaType,
    ) -> Option<RefinedArray> {
        let loaded = self.classes.get(&class.to_string())?.loaded.as_ref()?;
        loaded.refined_arrays.iter().find(|refined| refined.klass == klass).copied()
    }

    /// The layout of arrays of `element` whose klass is at `klass`, if they are flat.
    pub(in crate::vm) fn get_flat_layout(
        &self,
        klass: Address,
        element: &JavaType,
    ) -> Result<Option<FlatArrayLayout>, MissingInput> {
        if self.value_support != ValueSupport::Enabled {
            return Ok(None);
        }
        let missing = || MissingInput::FlatArray(element.clone());
        let (base, element_size, is_null_free) = match self
            .find_refined_array(klass, &element.clone().array())
        {
            Some(refined) if refined.is_flat => {
                let helper =
                    self.read_klass_field(klass, "Klass::_layout_helper", 4).ok_or_else(missing)?;
                (helper >> 16 & 0xff, 1 << (helper & 0xf), refined.is_null_free)
            }
            None if let Some(&size) = self.declarations.element_sizes.get(&element.to_string()) => {
                (self.layout.get_array_base(&JavaType::Long), size, false)
            }
            _ => return Ok(None),
        };
        let value = self.get_value_layout(element)?;
        let null_marker =
            value.null_marker_offset.and_then(|it| it.checked_sub(value.payload_offset));
        let null_marker =
            if is_null_free { None } else { Some(null_marker.ok_or_else(missing)?.into()) };
        Ok(Some(FlatArrayLayout { base, element_size, null_marker }))
    }

    /// The offset of the first element and the size of each, in an array of `element`.
    pub(in crate::vm) fn get_element_geometry(
        &self,
        flat: Option<FlatArrayLayout>,
        element: &JavaType,
    ) -> (u64, u64) {
        let plain = (self.layout.get_array_base(element), self.layout.get_field_size(element));
        flat.map_or(plain, |flat| (flat.base, flat.element_size))
    }

    pub(in crate::vm) fn compute_layout_helper(
        &self,
        class: &JavaType,
        klass: Address,
    ) -> Result<Option<u64>, StopReason> {
        use JavaType::*;
        const BASIC_TYPES: [JavaType; 8] = [Boolean, Char, Float, Double, Byte, Short, Int, Long];
        let Some(element) = class.element() else { return Ok(self.get_instance_size(class)) };
        let (base, size) =
            (self.layout.get_array_base(element), self.layout.get_field_size(element));
        let (tag, basic_type, base, size) = match self.get_flat_layout(klass, element)? {
            Some(flat) => (0xa, 15, flat.base, flat.element_size),
            None if let Some(index) =
                BASIC_TYPES.iter().position(|java_type| java_type == element) =>
            {
                (0xc, index as u64 + 4, base, size)
            }
            None => (0x8, 12, base, size),
        };
        Ok(Some(tag << 28 | base << 16 | basic_type << 8 | u64::from(size.trailing_zeros())))
    }
}
