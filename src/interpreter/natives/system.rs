//! Objects, exceptions, threads, references, clocks and mathematics.

use super::call::NativeCall;
use crate::interpreter::error::{Outcome, build_missing_error};
use crate::interpreter::runtime::Runtime;
use crate::interpreter::value::ValueKind;
use crate::vm::{MissingInput, hierarchy::THROWABLE};

const REFERENCE: &str = "java.lang.ref.Reference";

pub fn get_identity_hash(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    if call[0] == 0 { Ok(0) } else { runtime.heap.get_identity_hash(call[0]) }
}

pub fn clone_object(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let cloneable = runtime.get_named_class("java.lang.Cloneable");
    if runtime.is_instance(call[0], cloneable)? {
        return runtime.heap.clone_object(call[0]);
    }
    let java_type = runtime.heap.read_type(call[0])?;
    let name = runtime.get_external_name(&java_type);
    Err(runtime.throw_new("java.lang.CloneNotSupportedException", name))
}

pub fn is_lock_held(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    runtime.require_non_null(call[0])?;
    let is_held = runtime.state.monitors.contains(&call[0]) || runtime.heap.is_locked(call[0])?;
    if !is_held {
        runtime.heap.add_environment_input("the caller holds no lock");
    }
    Ok(is_held.into())
}

/// No other thread exists, so none waits.
pub fn notify_waiters(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    match is_lock_held(runtime, call)? {
        0 => Err(runtime.throw_with_unknown_message("java.lang.IllegalMonitorStateException")),
        _ => Ok(0),
    }
}

pub fn get_current_thread(runtime: &mut Runtime, _: &NativeCall) -> Outcome<u64> {
    let thread = runtime.state.library.get_runtime().thread;
    Ok(thread
        .ok_or_else(|| build_missing_error("the current thread", "use `reheat capture --heap`"))?)
}

/// The callers of the replayed method are unknown. A backtrace that is not null makes
/// `getStackTrace` call a native method, which stops.
pub fn fill_in_stack_trace(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    runtime.write_field(call[0], THROWABLE, "backtrace", call[0]).map(|()| call[0])
}

/// An exception that the interpreter threw has this message already. One that bytecode constructed
/// or that C2 preallocated has none.
pub fn get_extended_message(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let backtrace = runtime.read_field(call[0], THROWABLE, "backtrace")?;
    if backtrace == 0 || backtrace == call[0] {
        return Ok(0);
    }
    let Some(origin) = runtime.heap.find_null_pointer_origin(backtrace)? else { return Ok(0) };
    let missing = || MissingInput::ExceptionState("the message");
    let [method] = runtime.list_methods_at(&origin)?[..] else { return Err(missing().into()) };
    runtime.decode_method(method)?;
    let pc = runtime.state.methods[method].code.find_instruction(origin.bci).ok_or_else(missing)?;
    runtime.get_null_message(method, pc.into()).map_or(Ok(0), |text| runtime.heap.new_string(&text))
}

pub fn get_referent(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    runtime.read_field(call[0], REFERENCE, "referent")
}

pub fn is_referent(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    Ok((get_referent(runtime, call)? == call[1]).into())
}

pub fn clear_referent(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    runtime.write_field(call[0], REFERENCE, "referent", 0).map(|()| 0)
}

pub fn read_clock(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    Ok(runtime.heap.read_clock(&runtime.state.get_method_name(call.method)))
}

pub fn count_processors(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let input = format!("{} returns 1", runtime.state.get_method_name(call.method));
    runtime.state.environment_inputs.insert(input);
    Ok(1)
}

pub fn get_float_bits(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    if f32::from_bits(call[0] as u32).is_nan() {
        runtime.state.nan_reads.record_read(call[0] >> (f32::MANTISSA_DIGITS - 2) & 1 != 0);
    }
    Ok(call[0])
}

pub fn get_double_bits(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    if f64::from_bits(call[0]).is_nan() {
        runtime.state.nan_reads.record_read(call[0] >> (f64::MANTISSA_DIGITS - 2) & 1 != 0);
    }
    Ok(call[0])
}

pub fn multiply_and_add(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let operands = [call[0], call[1], call[2]];
    if runtime.state.methods[call.method].signature.result == ValueKind::Wide {
        let [first, second, addend] = operands.map(f64::from_bits);
        return Ok(first.mul_add(second, addend).to_bits());
    }
    let [first, second, addend] = operands.map(|bits| f32::from_bits(bits as u32));
    Ok(first.mul_add(second, addend).to_bits().into())
}

/// HotSpot's interpreter calls the compilers' stubs, whose results differ from the bytecode's.
pub fn call_math_stub(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let name = &runtime.state.methods[call.method].get_declaration().name;
    let arguments: Vec<_> = call.arguments.iter().copied().map(f64::from_bits).collect();
    runtime.heap.call_math_stub(name, &arguments).map(f64::to_bits)
}
