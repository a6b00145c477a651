//! Allocating arrays, and accessing their elements whether they are flat or not.

use super::object_model::{FLAT_BIT, FlatArrayLayout, NULL_FREE_BIT};
use super::{Machine, MissingInput, StopReason, ValueSupport};
use crate::model::{Address, Compiler, JavaType};
use std::ops::Range;

impl Machine<'_> {
    /// An array of `element` as `new` makes it, with every element zero.
    pub fn new_array(&mut self, element: &JavaType, length: u32) -> Result<Address, StopReason> {
        let class = element.clone().array();
        // After an exact test of the klass, C2 takes the array's layout for granted.
        let is_tested = || {
            let methods = self.code.methods.iter().map(|loaded| &loaded.decoded);
            let mut optimized =
                methods.filter(|decoded| decoded.method.header.compiler == Compiler::C2);
            optimized.any(|decoded| {
                decoded.iter_klasses().any(|it| it.is_narrow && *it.java_type == class)
            })
        };
        if self.model.may_have_unknown_flat_arrays(element) && is_tested() {
            self.require_known_flatness(element)?;
        }
        let klass = self.model.klasses.get_klass_address(&class);
        self.new_array_of_klass(klass, element, length)
    }

    /// An array whose klass the code passes to the VM, and whose layout it therefore knows.
    pub(super) fn new_array_for_code(
        &mut self,
        klass: Address,
        element: &JavaType,
        length: u32,
    ) -> Result<Address, StopReason> {
        let class = element.clone().array();
        self.require_known_flatness(element)?;
        match self.model.find_refined_array(klass, &class) {
            Some(refined) if refined.is_null_free => Err(StopReason::Refused(format!(
                "the VM's allocation of a null-free {class} is not supported"
            ))),
            Some(_) => self.new_array_of_klass(klass, element, length),
            None => self.new_array(element, length),
        }
    }

    fn new_array_of_klass(
        &mut self,
        klass: Address,
        element: &JavaType,
        length: u32,
    ) -> Result<Address, StopReason> {
        let (base, element_size) =
            self.model.get_element_geometry(self.model.get_flat_layout(klass, element)?, element);
        let array = self.allocate(base + u64::from(length) * element_size)?;
        self.write_klass(array, klass, &element.clone().array())?;
        if self.layout.headers.is_some() {
            self.store(array + self.layout.get_header_size(), 4, length.into())?;
        }
        Ok(array)
    }

    /// Stops unless it is known whether arrays of `element` are flat.
    pub fn require_known_flatness(&mut self, element: &JavaType) -> Result<(), StopReason> {
        if self.model.may_have_unknown_flat_arrays(element) {
            self.assume(MissingInput::FlatArray(element.clone()), "it is not")?;
        }
        Ok(())
    }

    /// The layout of `array`, an array of `element`, if it is flat.
    pub fn find_flat_layout(
        &mut self,
        array: Address,
        element: &JavaType,
    ) -> Result<Option<FlatArrayLayout>, StopReason> {
        if self.model.value_support == ValueSupport::Absent
            || !element.is_reference()
            || self.load(array, 8)? & FLAT_BIT == 0
        {
            return Ok(None);
        }
        let klass = self.read_klass(array)?;
        let layout = self.model.get_flat_layout(klass, element)?;
        Ok(Some(layout.ok_or_else(|| MissingInput::FlatArray(element.clone()))?))
    }

    /// The object at `index` of a reference array. A flat element is buffered.
    pub fn load_element(
        &mut self,
        array: Address,
        element: &JavaType,
        index: u64,
    ) -> Result<Address, StopReason> {
        match self.find_flat_layout(array, element)? {
            Some(flat) => self.load_flat(flat.get_slot(array, index), element),
            None => self.load_field(self.get_element_address(array, element, index), element),
        }
    }

    /// Stores `value` at `index` of a reference array. Returns false for null in a null-free one.
    pub fn store_element(
        &mut self,
        array: Address,
        element: &JavaType,
        index: u64,
        value: Address,
    ) -> Result<bool, StopReason> {
        match self.find_flat_layout(array, element)? {
            Some(flat) if value == 0 && flat.is_null_free() => return Ok(false),
            Some(flat) => self.store_flat(flat.get_slot(array, index), element, value)?,
            None => {
                self.store_field(self.get_element_address(array, element, index), element, value)?
            }
        }
        Ok(true)
    }

    pub(super) fn get_element_type(&mut self, array: Address) -> Result<JavaType, StopReason> {
        Ok(self.read_class(array)?.element().ok_or(MissingInput::ClassOf(array))?.clone())
    }

    /// A new array with the klass of `array` and its elements in `range`. Those past its end are zero.
    pub(super) fn copy_array_range(
        &mut self,
        array: Address,
        range: Range<u32>,
    ) -> Result<Address, StopReason> {
        let (element, klass) = (self.get_element_type(array)?, self.read_klass(array)?);
        let (length, flat) =
            (self.read_array_length(array)?, self.find_flat_layout(array, &element)?);
        let is_null_free = self.load(array, 8)? & NULL_FREE_BIT != 0
            && self.model.value_support == ValueSupport::Enabled;
        if range.start > range.end.min(length) || is_null_free && range.end > length {
            return Err(StopReason::Refused(format!(
                "the VM's copy of the elements {range:?} of an array of length {length} is not supported"
            )));
        }
        let copy = self.new_array_of_klass(klass, &element, range.end - range.start)?;
        let (base, element_size) = self.model.get_element_geometry(flat, &element);
        let copied_count = u64::from(range.end.min(length) - range.start);
        let first = array + base + u64::from(range.start) * element_size;
        self.copy_bytes(first, copy + base, copied_count * element_size).map(|()| copy)
    }
}
