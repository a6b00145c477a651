//! The runtime calls that copy and fill.

use super::{
    Machine, MissingInput, StopReason,
    runtime_calls::{Completion, NULL_POINTER},
};
use crate::model::{Address, JavaType};
use crate::runtime::Routine;

const ARRAY_STORE: &str = "java.lang.ArrayStoreException";
const OUT_OF_BOUNDS: &str = "java.lang.ArrayIndexOutOfBoundsException";

impl Machine<'_> {
    pub(super) fn perform_copy(
        &mut self,
        routine: Routine,
        inputs: &[u64],
    ) -> Result<Completion, StopReason> {
        let &[from, to, count, ..] = inputs else {
            return Err(StopReason::Fault("a copy has too few arguments".to_owned()));
        };
        let elements = u64::from(count as u32);
        match routine {
            Routine::Copy(0) => {
                self.copy_bytes(from, to, elements * self.layout.oops.get_width())?
            }
            Routine::Copy(size) => self.copy_bytes(from, to, elements * u64::from(size))?,
            Routine::CopyElements if elements > 0 => {
                let size = self.get_common_element_size(&[from, to])?;
                self.copy_bytes(from, to, elements * size)?;
            }
            Routine::CopyWordElements if elements > 0 => {
                match self.get_common_element_size(&[from, to])? {
                    8 => self.copy_bytes(from, to, elements * 8)?,
                    _ => return Err(self.describe_unnamed_routine().into()),
                }
            }
            Routine::FillElements if elements > 0 => {
                let size = self.get_common_element_size(&[from])?;
                self.fill_elements(from, to, elements, size)?;
            }
            Routine::Clone => {
                let header = self.layout.get_header_size() & !7;
                self.copy_bytes(from + header, to + header, (elements * 8).saturating_sub(header))?;
            }
            Routine::Fill(size) => self.fill_elements(from, to, elements, size.into())?,
            Routine::CheckedCopy => {
                let element = self.get_class_of_klass(inputs[4])?;
                let copied = self.copy_with_type_checks(from, to, elements, &element)?;
                return Ok(Completion::Returned(if copied == elements { 0 } else { !copied }));
            }
            // The fast stub may always fail, and the code then calls the slow one.
            Routine::GenericCopy => {
                let done = matches!(self.perform_arraycopy(inputs)?, Completion::Returned(_));
                return Ok(Completion::Returned(if done { 0 } else { u64::MAX }));
            }
            Routine::SlowCopy => return self.perform_arraycopy(inputs),
            _ => {}
        }
        Ok(Completion::Returned(0))
    }

    /// The size of the elements that these pointers point to. Without one the stub is not the
    /// copy or fill that it looked like.
    fn get_common_element_size(&mut self, pointers: &[Address]) -> Result<u64, MissingInput> {
        let sizes: Vec<_> =
            pointers.iter().map(|&pointer| self.find_element_size(pointer)).collect();
        let common = sizes[0].filter(|_| sizes.iter().all(|size| *size == sizes[0]));
        common.ok_or_else(|| self.describe_unnamed_routine())
    }

    fn describe_unnamed_routine(&self) -> MissingInput {
        let target = self
            .site
            .and_then(|site| self.get_method(site.method_index).find_call_site(site.pc)?.target);
        MissingInput::Routine { name: "with no name".to_owned(), target: target.unwrap_or(0) }
    }

    /// Does what `memmove` does.
    pub fn copy_bytes(
        &mut self,
        from: Address,
        to: Address,
        length: u64,
    ) -> Result<(), StopReason> {
        if !self.heap.is_open(from, length) {
            self.require_known(from, length)?;
            self.memory.reads.insert((from, length));
        }
        if !self.heap.is_open(to, length) {
            self.prepare_write(to, length)?;
        }
        self.charge_bytes(length)?;
        Ok(self.engine.copy(from, to, length)?)
    }

    fn prepare_write(&mut self, to: Address, length: u64) -> Result<(), StopReason> {
        if !self.is_known(to, length) {
            self.describe_missing_bytes(to.saturating_add(length - 1), 1)?;
        }
        self.mark_known(to, length)
    }

    /// Stores `value` in `count` elements of `size` bytes.
    pub fn fill_elements(
        &mut self,
        to: Address,
        value: u64,
        count: u64,
        size: u64,
    ) -> Result<(), StopReason> {
        self.prepare_write(to, count * size)?;
        self.charge_bytes(count * size)?;
        let mut filled = size.min(count * size);
        self.engine.store(to, filled, value)?;
        while filled < count * size {
            let more = filled.min(count * size - filled);
            self.engine.copy(to, to + filled, more)?;
            filled += more;
        }
        Ok(())
    }

    /// The size of the elements of the array that `element` points into.
    fn find_element_size(&mut self, element: Address) -> Option<u64> {
        if let Some(constant) =
            self.constants.find_covering(element).filter(|_| !self.heap.open.contains(&element))
        {
            return constant.class.element().map(|java_type| self.layout.get_field_size(java_type));
        }
        let known = self.heap.recent_arrays.iter().find(|span| span.contains(&element));
        let mut array = known.map_or(element & !7, |span| span.start);
        while self.heap.open.contains(&array) {
            if self.is_object(array) {
                let class = self.read_class(array).ok()?;
                let (java_type, length) = (class.element()?, self.read_array_length(array).ok()?);
                let span = array..self.get_element_address(array, java_type, length.into());
                let size = self.layout.get_field_size(java_type);
                self.heap.recent_arrays = [span.clone(), self.heap.recent_arrays[0].clone()];
                return span.contains(&element).then_some(size);
            }
            array -= 8;
        }
        None
    }

    /// Copies references up to the first that is no `element`, and returns their count.
    fn copy_with_type_checks(
        &mut self,
        from: Address,
        to: Address,
        count: u64,
        element: &JavaType,
    ) -> Result<u64, StopReason> {
        let width = self.layout.oops.get_width();
        for index in 0..count {
            let object = self.load_field(from.wrapping_add(index * width), element)?;
            if object != 0 {
                let class = self.read_class(object)?;
                if !self.is_subtype(&class, element)? {
                    return Ok(index);
                }
            }
            self.copy_bytes(
                from.wrapping_add(index * width),
                to.wrapping_add(index * width),
                width,
            )?;
        }
        Ok(count)
    }

    /// Stores `values` in `array` from index `start`, up to the first that does not fit there.
    fn store_elements(
        &mut self,
        array: Address,
        element: &JavaType,
        start: u64,
        values: &[Address],
    ) -> Result<Completion, StopReason> {
        for (index, &value) in (start..).zip(values) {
            if value != 0 {
                let class = self.read_class(value)?;
                if !self.is_subtype(&class, element)? {
                    return Ok(Completion::Throws(ARRAY_STORE));
                }
            }
            if !self.store_element(array, element, index, value)? {
                return Ok(Completion::Throws(NULL_POINTER));
            }
        }
        Ok(Completion::Returned(0))
    }

    /// `System.arraycopy`. A copy that fails midway does the same when it is made again.
    fn perform_arraycopy(&mut self, inputs: &[u64]) -> Result<Completion, StopReason> {
        let &[source, from, target, to, count] = inputs else {
            return Ok(Completion::Throws(ARRAY_STORE));
        };
        if source == 0 || target == 0 {
            return Ok(Completion::Throws(NULL_POINTER));
        }
        let (source_class, target_class) = (self.read_class(source)?, self.read_class(target)?);
        let (Some(source_element), Some(target_element)) =
            (source_class.element(), target_class.element())
        else {
            return Ok(Completion::Throws(ARRAY_STORE));
        };
        if source_element != target_element
            && !(source_element.is_reference() && target_element.is_reference())
        {
            return Ok(Completion::Throws(ARRAY_STORE));
        }
        let [Ok(from), Ok(to), Ok(count)] =
            [from, to, count].map(|word| u64::try_from(word as i32))
        else {
            return Ok(Completion::Throws(OUT_OF_BOUNDS));
        };
        if from + count > self.read_array_length(source)?.into()
            || to + count > self.read_array_length(target)?.into()
        {
            return Ok(Completion::Throws(OUT_OF_BOUNDS));
        }
        if self
            .find_flat_layout(source, source_element)?
            .or(self.find_flat_layout(target, target_element)?)
            .is_some()
        {
            // The arrays may overlap, so every element is loaded before any is stored.
            let mut values = Vec::new();
            for index in from..from + count {
                self.charge_exit()?;
                values.push(self.load_element(source, source_element, index)?);
            }
            return self.store_elements(target, target_element, to, &values);
        }
        let (from, to) = (
            self.get_element_address(source, source_element, from),
            self.get_element_address(target, target_element, to),
        );
        if super::hierarchy::is_subtype(&self.model.classes, source_element, target_element)
            == Some(true)
        {
            self.copy_bytes(from, to, count * self.layout.get_field_size(source_element))?;
        } else if self.copy_with_type_checks(from, to, count, target_element)? < count {
            return Ok(Completion::Throws(ARRAY_STORE));
        }
        Ok(Completion::Returned(0))
    }
}
