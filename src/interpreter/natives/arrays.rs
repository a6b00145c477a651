//! `System.arraycopy` and `java.lang.reflect.Array`.

use super::call::NativeCall;
use crate::interpreter::error::Outcome;
use crate::interpreter::ids::ClassId;
use crate::interpreter::runtime::Runtime;
use crate::interpreter::value::ValueKind;
use crate::model::{Address, JavaType};

const ARRAY_STORE: &str = "java.lang.ArrayStoreException";
const ILLEGAL_ARGUMENT: &str = "java.lang.IllegalArgumentException";
const OUT_OF_BOUNDS: &str = "java.lang.ArrayIndexOutOfBoundsException";
const MAX_DIMENSIONS: usize = 255;

/// One side of a copy.
struct CopyOperand {
    role: &'static str,
    array: Address,
    class: ClassId,
    kind: ValueKind,
    start: i32,
}

impl CopyOperand {
    fn new(runtime: &mut Runtime, role: &'static str, array: Address, start: u64) -> Outcome<Self> {
        let class = runtime.get_object_class(array)?;
        let java_type = &runtime.state.classes[class].java_type;
        let Some(kind) = java_type.element().map(ValueKind::from_type) else {
            let name = runtime.get_external_name(java_type);
            let message = format!("arraycopy: {role} type {name} is not an array");
            return Err(runtime.throw_new(ARRAY_STORE, message));
        };
        Ok(CopyOperand { role, array, class, kind, start: start as i32 })
    }

    fn get_element_type<'a>(&self, runtime: &'a Runtime) -> &'a JavaType {
        let java_type = &runtime.state.classes[self.class].java_type;
        java_type.element().unwrap_or(java_type)
    }

    fn describe_elements(&self, runtime: &Runtime) -> String {
        match self.kind {
            ValueKind::Reference => "object array".to_owned(),
            _ => self.get_element_type(runtime).to_string(),
        }
    }
}

pub fn copy_elements(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    runtime.require_non_null(call[0])?;
    runtime.require_non_null(call[2])?;
    let source = CopyOperand::new(runtime, "source", call[0], call[1])?;
    let target = CopyOperand::new(runtime, "destination", call[2], call[3])?;
    let (kind, count) = (source.kind, call[4] as i32);
    if source.class != target.class && [kind, target.kind] != [ValueKind::Reference; 2] {
        let [from, to] = [&source, &target].map(|operand| operand.describe_elements(runtime));
        let message = format!("arraycopy: type mismatch: can not copy {from}[] into {to}[]");
        return Err(runtime.throw_new(ARRAY_STORE, message));
    }
    if let Some(message) = describe_invalid_range(runtime, [&source, &target], count)? {
        return Err(runtime.throw_new(OUT_OF_BOUNDS, format_args!("arraycopy: {message}")));
    }
    if source.class == target.class || runtime.is_subtype(source.class, target.class)? {
        let [from, to] = [&source, &target].map(|it| {
            it.array.wrapping_add(runtime.heap.get_element_offset(kind, it.start as u32))
        });
        runtime.heap.copy_bytes(from, to, count as u64 * runtime.heap.get_size(kind))?;
        return Ok(0);
    }
    for index in 0..count as u32 {
        let element = runtime.heap.load_element(source.array, kind, source.start as u32 + index)?;
        if element != 0 && !runtime.is_storable(target.array, element)? {
            let [from, to] = [&source, &target]
                .map(|it| runtime.get_external_name(it.get_element_type(runtime)));
            let message = match runtime.is_subtype(target.class, source.class)? {
                true => format!(
                    "arraycopy: element type mismatch: can not cast one of the elements of {from}[] \
                     to the type of the destination array, {to}"
                ),
                false => format!("arraycopy: type mismatch: can not copy {from}[] into {to}[]"),
            };
            return Err(runtime.throw_new(ARRAY_STORE, message));
        }
        runtime.heap.store_element(target.array, kind, target.start as u32 + index, element)?;
    }
    Ok(0)
}

fn describe_invalid_range(
    runtime: &mut Runtime,
    operands: [&CopyOperand; 2],
    count: i32,
) -> Outcome<Option<String>> {
    let lengths = [
        runtime.heap.read_length(operands[0].array)?,
        runtime.heap.read_length(operands[1].array)?,
    ];
    let describe = |prefix: &str, operand: &CopyOperand, index: i64, length: u32| {
        let (role, elements) = (operand.role, operand.describe_elements(runtime));
        format!("{prefix}{role} index {index} out of bounds for {elements}[{length}]")
    };
    let get_end = |operand: &CopyOperand| i64::from(operand.start) + i64::from(count);
    let mut sides = operands.into_iter().zip(lengths);
    Ok(match sides.clone().find(|side| side.0.start < 0) {
        Some((operand, length)) => Some(describe("", operand, operand.start.into(), length)),
        None if count < 0 => Some(format!("length {count} is negative")),
        None => (sides.find(|&(operand, length)| get_end(operand) > length.into()))
            .map(|(operand, length)| describe("last ", operand, get_end(operand), length)),
    })
}

pub fn new_array(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    allocate_array(runtime, call[0], &[call[1] as i32])
}

pub fn new_multi_array(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    runtime.require_non_null(call[1])?;
    let lengths = runtime.read_elements(call[1], ValueKind::Word)?;
    allocate_array(runtime, call[0], &Vec::from_iter(lengths.into_iter().map(|bits| bits as i32)))
}

fn allocate_array(runtime: &mut Runtime, element_mirror: Address, lengths: &[i32]) -> Outcome<u64> {
    let element = runtime.get_mirrored_type(element_mirror)?;
    let element_dimension_count =
        std::iter::successors(element.element(), |it| it.element()).count();
    if element == JavaType::Void
        || lengths.is_empty()
        || element_dimension_count + lengths.len() > MAX_DIMENSIONS
    {
        return Err(runtime.throw_with_unknown_message(ILLEGAL_ARGUMENT));
    }
    let class = runtime.get_class(&lengths.iter().fold(element, |element, _| element.array()));
    runtime.new_array(class, lengths)
}

fn get_element_type(runtime: &mut Runtime, array: Address) -> Outcome<JavaType> {
    runtime.require_non_null(array)?;
    match runtime.heap.read_type(array)? {
        JavaType::Array(element) => Ok(*element),
        _ => Err(runtime.throw_new(ILLEGAL_ARGUMENT, "Argument is not an array")),
    }
}

pub fn get_length(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    get_element_type(runtime, call[0])?;
    runtime.heap.read_length(call[0]).map(u64::from)
}

pub fn get_element(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let (element, index) = (get_element_type(runtime, call[0])?, call[1] as u32);
    if index >= runtime.heap.read_length(call[0])? {
        return Err(runtime.throw_with_unknown_message(OUT_OF_BOUNDS));
    }
    let bits = runtime.heap.load_element(call[0], ValueKind::from_type(&element), index)?;
    runtime.box_value(&element, bits)
}
