//! `jdk.internal.misc.Unsafe`. Each method's first argument is the `Unsafe` itself.

use super::call::NativeCall;
use super::reflection::{FIELD, get_described_field};
use crate::interpreter::error::{Abrupt, Outcome};
use crate::interpreter::members::ResolvedField;
use crate::interpreter::runtime::Runtime;
use crate::interpreter::value::ValueKind;
use crate::model::{Address, Initialization};

/// The sum of the object at `index` of the arguments and of the offset after it, for an access to
/// `count` values of `kind`.
fn get_address(
    runtime: &mut Runtime,
    call: &NativeCall,
    index: usize,
    kind: ValueKind,
    count: u64,
) -> Outcome<Address> {
    let size = count.saturating_mul(runtime.heap.get_size(kind));
    runtime.check_unsafe_access([call[index], call[index + 1]], kind, size)?;
    Ok(call[index].wrapping_add(call[index + 1]))
}

/// The kind of the last parameter, which is that of the accessed value.
fn get_operand_kind(runtime: &Runtime, call: &NativeCall) -> ValueKind {
    let parameters = &runtime.state.methods[call.method].signature.parameters;
    parameters.last().copied().unwrap_or(ValueKind::Void)
}

pub fn load(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let kind = runtime.state.methods[call.method].signature.result;
    let address = get_address(runtime, call, 1, kind, 1)?;
    match kind {
        ValueKind::Boolean => Ok((runtime.heap.load(address, ValueKind::Byte)? != 0).into()),
        _ => runtime.heap.load(address, kind),
    }
}

pub fn store(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let kind = get_operand_kind(runtime, call);
    let address = get_address(runtime, call, 1, kind, 1)?;
    runtime.heap.store(address, kind, call[3]).map(|()| 0)
}

pub fn compare_and_exchange(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let kind = get_operand_kind(runtime, call);
    let address = get_address(runtime, call, 1, kind, 1)?;
    let current = runtime.heap.load(address, kind)?;
    if current == call[3] {
        runtime.heap.store(address, kind, call[4])?;
    }
    Ok(current)
}

pub fn compare_and_set(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    Ok((compare_and_exchange(runtime, call)? == call[3]).into())
}

pub fn copy_memory(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let from = get_address(runtime, call, 1, ValueKind::Byte, call[5])?;
    let to = get_address(runtime, call, 3, ValueKind::Byte, call[5])?;
    runtime.heap.copy_bytes(from, to, call[5]).map(|()| 0)
}

pub fn fill_memory(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let start = get_address(runtime, call, 1, ValueKind::Byte, call[3])?;
    runtime.heap.fill_bytes(start, call[3], call[4] as u8).map(|()| 0)
}

pub fn allocate_instance(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let class = runtime.get_mirrored_class(call[1])?;
    runtime.new_concrete_instance(class)
}

pub fn throw_exception(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    runtime.require_non_null(call[1])?;
    Err(Abrupt::Throw(call[1]))
}

pub fn get_reflected_field_offset(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let field = get_described_field(runtime, call[1], FIELD)?;
    runtime.get_field_offset(&field).map(u64::from)
}

pub fn get_named_field_offset(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let (holder, name) = (runtime.get_mirrored_class(call[1])?, runtime.read_text(call[2])?);
    let declaration = runtime.load_class(holder)?.fields.iter().find(|it| it.name == name).cloned();
    let declaration =
        declaration.ok_or_else(|| runtime.throw_with_unknown_message("java.lang.InternalError"))?;
    let kind = ValueKind::from_type(&declaration.field_type);
    runtime.get_field_offset(&ResolvedField { holder, declaration, kind }).map(u64::from)
}

pub fn get_field_base(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    runtime.read_field(call[1], FIELD, "clazz")
}

fn get_element_kind(runtime: &mut Runtime, mirror: Address) -> Outcome<ValueKind> {
    let kind = runtime.get_mirrored_type(mirror)?.element().map(ValueKind::from_type);
    kind.ok_or_else(|| runtime.throw_with_unknown_message("java.lang.IllegalArgumentException"))
}

pub fn get_array_base(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    get_element_kind(runtime, call[1]).map(|kind| runtime.heap.get_element_offset(kind, 0))
}

pub fn get_element_size(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    get_element_kind(runtime, call[1]).map(|kind| runtime.heap.get_size(kind))
}

pub fn needs_initialization(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let class = runtime.get_mirrored_class(call[1])?;
    let is_complete = runtime.find_initialization(class) == Some(Initialization::Complete);
    Ok((!is_complete && !runtime.state.classes[class].is_initialized).into())
}

pub fn initialize_class(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let class = runtime.get_mirrored_class(call[1])?;
    runtime.initialize_class(class).map(|()| 0)
}
