//! The runtime calls, in Rust. They see registers and memory only, so every engine shares them.

use super::{Machine, MissingInput, StopReason, stub_code::find_math_stub};
use crate::model::{Abi, Address, JavaType, REGISTERS};
use crate::runtime::{Arithmetic, Routine, RuntimeCall};
use smallvec::SmallVec;

/// How a runtime call ends.
pub(super) enum Completion {
    Returned(u64),
    /// It throws a new exception of this class.
    Throws(&'static str),
    /// It throws this new exception.
    ThrowsObject(Address),
}

pub(super) const NULL_POINTER: &str = "java.lang.NullPointerException";
const NEGATIVE_SIZE: &str = "java.lang.NegativeArraySizeException";

impl Machine<'_> {
    /// The call's inputs. The stack pointer is as it was before the call.
    pub fn read_call_inputs(
        &self,
        call: &RuntimeCall,
        abi: Abi,
    ) -> Result<SmallVec<u64, 6>, StopReason> {
        call.inputs
            .iter()
            .map(|(operand, _)| self.read_location(operand.to_location(abi)))
            .collect()
    }

    /// Does the work of a routine that may come back to its caller.
    pub(super) fn perform_routine(
        &mut self,
        routine: Routine,
        inputs: &[u64],
    ) -> Result<Completion, StopReason> {
        let input = |index: usize| inputs.get(index).copied().unwrap_or(0);
        let lengths = |words: &[u64]| words.iter().map(|&length| length as i32).collect::<Vec<_>>();
        Ok(Completion::Returned(match routine {
            Routine::Identity => input(0),
            Routine::Reload if self.layout.color.is_some() => {
                self.layout.decode_reference(input(0))
            }
            Routine::Reload => input(0),
            Routine::CurrentThread => self.thread.address,
            Routine::NewInstance => {
                let class = self.get_class_of_klass(input(0))?;
                self.check_initialization_state(input(0), &class)?;
                self.new_instance(&class)?
            }
            Routine::LoadFlatElement | Routine::StoreFlatElement => {
                let (array, index) = (input(0), u64::from(input(1) as u32));
                let element = &self.get_element_type(array)?;
                if routine == Routine::LoadFlatElement {
                    self.load_element(array, element, index)?
                } else if self.store_element(array, element, index, input(2))? {
                    0
                } else {
                    return Ok(Completion::Throws(NULL_POINTER));
                }
            }
            Routine::IsSubstitutable => self.is_substitutable(input(0), input(1))?.into(),
            Routine::NewArray | Routine::NewMultiArray => {
                return self.new_arrays(input(0), &lengths(&inputs[1..]));
            }
            Routine::NewMultiArrayFromStack => {
                let words = (0..u64::from(input(1) as u8))
                    .map(|index| self.load(input(2).wrapping_add(4 * index), 4));
                let words = words.collect::<Result<Vec<_>, _>>()?;
                return self.new_arrays(input(0), &lengths(&words));
            }
            Routine::NewMultiArrayFromArray => {
                let bytes = self.read_elements(input(1), &JavaType::Int)?;
                let (words, _) = bytes.as_chunks();
                return self.new_arrays(
                    input(0),
                    &words.iter().map(|word| i32::from_le_bytes(*word)).collect::<Vec<_>>(),
                );
            }
            Routine::SlowSubtypeCheck => self.is_subklass(input(0), input(1))?.into(),
            // The table is all that the stub is given. It is reached only with a real one.
            Routine::SecondarySupers => (!self.is_listed(input(1), input(0))?).into(),
            Routine::IsInstanceOf if input(1) == 0 => 0,
            Routine::IsInstanceOf => {
                let supertype =
                    self.find_mirrored_type(input(0)).ok_or(MissingInput::ClassOf(input(0)))?;
                let class = self.read_class(input(1))?;
                self.is_subtype(&class, &supertype)?.into()
            }
            Routine::Saturate { from_double, to_long } => {
                let value = if from_double {
                    f64::from_bits(input(0))
                } else {
                    f32::from_bits(input(0) as u32).into()
                };
                if to_long { value as i64 as u64 } else { u64::from(value as i32 as u32) }
            }
            Routine::Arithmetic(operation) => compute_arithmetic(operation, input(0), input(1)),
            Routine::Throw(class @ "java.lang.ArithmeticException") => {
                return self
                    .new_exception_with_message(class, "/ by zero")
                    .map(Completion::ThrowsObject);
            }
            // Before JDK 11 the stub has no array.
            Routine::Throw(class @ "java.lang.ArrayIndexOutOfBoundsException")
                if self.process.facts.release >= Some(11)
                    && let Ok(length) =
                        self.with_strict_mode(|it| it.read_array_length(input(1))) =>
            {
                let message =
                    format!("Index {} out of bounds for length {length}", input(0) as i32);
                return self
                    .new_exception_with_message(class, &message)
                    .map(Completion::ThrowsObject);
            }
            Routine::Throw(class) => return Ok(Completion::Throws(class)),
            Routine::Copy(_)
            | Routine::CopyElements
            | Routine::CopyWordElements
            | Routine::CheckedCopy
            | Routine::GenericCopy
            | Routine::SlowCopy
            | Routine::Fill(_)
            | Routine::FillElements
            | Routine::Clone => return self.perform_copy(routine, inputs),
            Routine::Nothing
            | Routine::SatbBarrier
            | Routine::CardBarrier
            | Routine::StoreBarrier
            | Routine::MonitorEnter
            | Routine::MonitorExit => 0,
            _ => {
                return Err(StopReason::Refused(format!(
                    "the runtime routine {routine:?} is not supported here"
                )));
            }
        }))
    }

    /// Runs the VM's stub `name`, such as `dsin`. `None` if the input lacks its code.
    pub fn call_math_stub(
        &mut self,
        name: &str,
        arguments: &[f64],
    ) -> Result<Option<f64>, StopReason> {
        self.code.has_requested_math_stub = true;
        let entry = find_math_stub(self.process, name);
        let Some(entry) = entry.filter(|&entry| self.code.stub_code.has_entry(entry)) else {
            return Ok(None);
        };
        let convention = self.get_method(0).method.abi.get_native_convention();
        let locations = convention.assign_locations(arguments.iter().map(|_| &JavaType::Double));
        let arguments: Vec<_> =
            locations.into_iter().zip(arguments.iter().map(|it| it.to_bits())).collect();
        self.enter_nested_call(entry, &arguments)?;
        self.resume(None)?;
        self.leave_nested_call();
        Ok(Some(f64::from_bits(self.read_location(REGISTERS.float_result)?)))
    }

    pub(super) fn get_class_of_klass(&mut self, klass: Address) -> Result<JavaType, StopReason> {
        Ok(self.model.klasses.find_type(klass).ok_or(MissingInput::HiddenRelocation(klass))?)
    }

    fn is_subklass(&mut self, subtype: Address, supertype: Address) -> Result<bool, StopReason> {
        let (subtype, supertype) =
            (self.get_class_of_klass(subtype)?, self.get_class_of_klass(supertype)?);
        self.is_subtype(&subtype, &supertype)
    }

    /// Whether the VM's `Array<Klass*>` at `array` holds `klass`.
    fn is_listed(&mut self, array: Address, klass: Address) -> Result<bool, StopReason> {
        for index in 0..self.load(array, 4)? {
            if self.load(array.wrapping_add(8 + 8 * index), 8)? == klass {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn new_arrays(&mut self, klass: Address, lengths: &[i32]) -> Result<Completion, StopReason> {
        if let Some(length) = lengths.iter().find(|&&length| length < 0) {
            let exception = self.new_exception_with_message(NEGATIVE_SIZE, &length.to_string())?;
            return Ok(Completion::ThrowsObject(exception));
        }
        let class = self.get_class_of_klass(klass)?;
        let array = match (class.element(), lengths) {
            (Some(element), &[length]) => self.new_array_for_code(klass, element, length as u32)?,
            _ => self.new_nested_array(&class, lengths)?,
        };
        Ok(Completion::Returned(array))
    }

    fn new_nested_array(
        &mut self,
        class: &JavaType,
        lengths: &[i32],
    ) -> Result<Address, StopReason> {
        let (Some(element), [length, inner @ ..]) = (class.element(), lengths) else {
            return Err(StopReason::Fault(format!(
                "the code allocates {class} as an array of too many dimensions"
            )));
        };
        let array = self.new_array(element, *length as u32)?;
        for index in (0..*length as u64).take_while(|_| !inner.is_empty()) {
            self.charge_exit()?;
            let row = self.new_nested_array(element, inner)?;
            self.store_field(self.get_element_address(array, element, index), element, row)?;
        }
        Ok(array)
    }
}

/// The VM's long division takes the divisor first.
fn compute_arithmetic(operation: Arithmetic, first: u64, second: u64) -> u64 {
    let (divisor, dividend) = (first as i64, second as i64);
    match operation {
        Arithmetic::LongMultiply => first.wrapping_mul(second),
        // The code has checked for zero.
        Arithmetic::LongDivide | Arithmetic::LongRemainder if divisor == 0 => 0,
        Arithmetic::LongDivide => dividend.wrapping_div(divisor) as u64,
        Arithmetic::LongRemainder => dividend.wrapping_rem(divisor) as u64,
        Arithmetic::FloatRemainder => {
            (f32::from_bits(first as u32) % f32::from_bits(second as u32)).to_bits().into()
        }
        Arithmetic::DoubleRemainder => (f64::from_bits(first) % f64::from_bits(second)).to_bits(),
    }
}
