//! The JDK's native methods whose whole effect is on the heap, and so need no VM.

use super::{
    ExecutionEvent, Machine, StopReason,
    runtime_calls::{Completion, NULL_POINTER},
};
use crate::model::{Address, Gpr, JavaType, MethodRef, REGISTERS};
use crate::runtime::Routine;

/// One of those methods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NativeMethod {
    Clone,
    GetClass,
    ArrayCopy,
    NewArray,
    FillInStackTrace,
    /// The method to which C2 leaves `==` on value objects. It is Java code over native accessors.
    IsSubstitutable,
    IsFlatArray,
    /// `Arrays.copyOfRange` for a flat or null-free array.
    CopySpecialArray,
}

impl NativeMethod {
    /// The native method that `holder` declares under the callee's name.
    pub fn find(holder: &str, callee: &MethodRef) -> Option<NativeMethod> {
        Some(match (holder, callee.name.as_str(), callee.descriptor.parameters.len()) {
            ("java.lang.Object", "clone", 0) => NativeMethod::Clone,
            ("java.lang.Object", "getClass", 0) => NativeMethod::GetClass,
            ("java.lang.System", "arraycopy", 5) => NativeMethod::ArrayCopy,
            ("java.lang.reflect.Array", "newArray" | "newInstance", 2)
                if callee.descriptor.parameters[1] == JavaType::Int =>
            {
                NativeMethod::NewArray
            }
            ("java.lang.Throwable", "fillInStackTrace", 0 | 1) => NativeMethod::FillInStackTrace,
            ("jdk.internal.value.ValueClass", "isFlatArray0", 1) => NativeMethod::IsFlatArray,
            ("jdk.internal.value.ValueClass", "copyOfSpecialArray0", 3) => {
                NativeMethod::CopySpecialArray
            }
            _ => return None,
        })
    }
}

impl Machine<'_> {
    /// Performs the call that [`ExecutionEvent::Call`] announced, with its arguments in these registers.
    pub fn call_native(
        &mut self,
        native: NativeMethod,
        registers: &[Gpr],
    ) -> Result<Option<ExecutionEvent>, StopReason> {
        let inputs: Vec<u64> =
            registers.iter().take(5).map(|&register| self.engine.get_gpr(register)).collect();
        let completion = match native {
            NativeMethod::Clone => self.clone_object(inputs[0])?,
            NativeMethod::GetClass => {
                let class = self.read_class(inputs[0])?;
                Completion::Returned(self.get_or_create_mirror(&class)?)
            }
            NativeMethod::ArrayCopy => self.perform_routine(Routine::SlowCopy, &inputs)?,
            NativeMethod::NewArray if inputs[0] == 0 => Completion::Throws(NULL_POINTER),
            NativeMethod::NewArray => {
                let element =
                    self.find_mirrored_type(inputs[0]).filter(|element| *element != JavaType::Void);
                let klass = self.model.klasses.get_klass_address(
                    &element.ok_or(super::MissingInput::ClassOf(inputs[0]))?.array(),
                );
                self.perform_routine(Routine::NewArray, &[klass, inputs[1]])?
            }
            NativeMethod::FillInStackTrace => {
                self.fill_in_stack_trace(inputs[0])?;
                Completion::Returned(inputs[0])
            }
            NativeMethod::IsFlatArray => {
                let element = self.get_element_type(inputs[0])?;
                Completion::Returned(self.find_flat_layout(inputs[0], &element)?.is_some().into())
            }
            NativeMethod::CopySpecialArray => {
                let range = inputs[1] as u32..inputs[2] as u32;
                Completion::Returned(self.copy_array_range(inputs[0], range)?)
            }
            NativeMethod::IsSubstitutable => {
                self.perform_routine(Routine::IsSubstitutable, &inputs)?
            }
        };
        match completion {
            Completion::ThrowsObject(exception) => {
                self.throw_exception(exception, Some(self.engine.get_pc()))
            }
            Completion::Throws(class) => {
                self.throw_new_exception(class, Some(self.engine.get_pc()))
            }
            Completion::Returned(value) => {
                self.engine.set_gpr(REGISTERS.result, value);
                Ok(None)
            }
        }
    }

    fn clone_object(&mut self, object: Address) -> Result<Completion, StopReason> {
        let class = self.read_class(object)?;
        if !self.is_subtype(&class, &JavaType::object("java.lang.Cloneable"))? {
            return Ok(Completion::Throws("java.lang.CloneNotSupportedException"));
        }
        self.copy_object(object).map(Completion::Returned)
    }

    /// A shallow copy of an instance or array.
    pub fn copy_object(&mut self, object: Address) -> Result<Address, StopReason> {
        let class = self.read_class(object)?;
        if class.element().is_some() {
            let length = self.read_array_length(object)?;
            return self.copy_array_range(object, 0..length);
        }
        let size = self
            .model
            .get_instance_size(&class)
            .ok_or_else(|| super::MissingInput::Size(class.clone()))?;
        let copy = self.new_instance(&class)?;
        let header = self.layout.get_header_size();
        self.copy_bytes(object + header, copy + header, size.saturating_sub(header))?;
        Ok(copy)
    }
}
