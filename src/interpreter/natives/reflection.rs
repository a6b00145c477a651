//! The objects of `java.lang.reflect`. They omit annotations, generic signatures and checked
//! exceptions, and the methods that would show those stop.

use super::call::NativeCall;
use super::classes::find_class_file;
use crate::interpreter::error::{
    Abrupt, Outcome, build_bytecode_error, build_missing_error, build_unsupported_error,
};
use crate::interpreter::ids::{ClassId, MethodId};
use crate::interpreter::members::ResolvedField;
use crate::interpreter::runtime::Runtime;
use crate::interpreter::value::ValueKind;
use crate::model::access_flags::{FINAL, PUBLIC, STATIC};
use crate::model::{Address, Descriptor, Field, JavaType};
use crate::vm::hierarchy;

pub const FIELD: &str = "java.lang.reflect.Field";
const METHOD: &str = "java.lang.reflect.Method";
const CONSTRUCTOR: &str = "java.lang.reflect.Constructor";

fn construct_object(
    runtime: &mut Runtime,
    class_name: &str,
    arguments: &[u64],
) -> Outcome<Address> {
    let class = runtime.get_named_class(class_name);
    let object = runtime.new_instance(class)?;
    runtime
        .call_named_method(class_name, "<init>", &[&[object], arguments].concat())
        .map(|_| object)
}

/// Whether reflection refuses to change `field` of `holder`.
pub fn is_trusted_final(runtime: &mut Runtime, holder: ClassId, field: &Field) -> Outcome<bool> {
    let is_record =
        runtime.load_class(holder)?.superclass == Some(runtime.get_named_class("java.lang.Record"));
    Ok(field.has_flags(FINAL) && (field.is_static || is_record || runtime.is_hidden(holder)))
}

pub fn list_fields(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let class = runtime.get_mirrored_class(call[0])?;
    let mut objects = Vec::new();
    for (slot, field) in (0..).zip(&runtime.load_class(class)?.fields) {
        if call[1] == 0 || field.has_flags(PUBLIC) {
            let name = runtime.intern_text(&field.name)?;
            let field_type = runtime.resolve_mirror(&field.field_type)?;
            let is_trusted = is_trusted_final(runtime, class, field)?.into();
            let arguments = [call[0], name, field_type, field.flags.into(), is_trusted, slot, 0, 0];
            objects.push(construct_object(runtime, FIELD, &arguments)?);
        }
    }
    runtime.new_object_array(FIELD, &objects)
}

pub fn list_methods(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    list_executables(runtime, call, METHOD)
}

pub fn list_constructors(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    list_executables(runtime, call, CONSTRUCTOR)
}

fn list_executables(runtime: &mut Runtime, call: &NativeCall, class_name: &str) -> Outcome<u64> {
    let (holder, code) = (call[0], find_class_file(runtime, call[0])?);
    let mut objects = Vec::new();
    for (slot, method) in (0..).zip(code.iter().flat_map(|(_, code)| &code.methods)) {
        let is_selected = match method.name.as_str() {
            "<clinit>" => false,
            name => (name == "<init>") == (class_name == CONSTRUCTOR),
        };
        if !is_selected || call[1] != 0 && !method.has_any_flag(PUBLIC) {
            continue;
        }
        let descriptor: Descriptor =
            method.descriptor.parse().map_err(|cause| build_bytecode_error(&method.name, cause))?;
        let parameters = runtime.new_class_array(&descriptor.parameters)?;
        let (exceptions, flags) = (runtime.new_class_array(&[])?, method.flags.into());
        let arguments: &[u64] = if class_name == CONSTRUCTOR {
            &[holder, parameters, exceptions, flags, slot, 0, 0, 0]
        } else {
            let (name, result) =
                (runtime.intern_text(&method.name)?, runtime.resolve_mirror(&descriptor.result)?);
            &[holder, name, parameters, result, exceptions, flags, slot, 0, 0, 0, 0]
        };
        objects.push(construct_object(runtime, class_name, arguments)?);
    }
    runtime.new_object_array(class_name, &objects)
}

/// The field that an object of `class_name`, a `Field` or a `MemberName`, describes.
pub fn get_described_field(
    runtime: &mut Runtime,
    object: Address,
    class_name: &str,
) -> Outcome<ResolvedField> {
    let [holder, name, field_type] =
        ["clazz", "name", "type"].map(|it| runtime.read_field(object, class_name, it));
    let (holder, name) = (runtime.get_mirrored_class(holder?)?, runtime.read_text(name?)?);
    let field_type = runtime.get_mirrored_type(field_type?)?;
    runtime.resolve_field(holder, &name, &field_type)
}

/// The method of a `Method` or `Constructor`.
pub fn get_reflected_method(runtime: &mut Runtime, object: Address) -> Outcome<MethodId> {
    let class_name = runtime.heap.read_type(object)?.to_string();
    let holder = runtime.read_field(object, &class_name, "clazz")?;
    let parameters = runtime.read_field(object, &class_name, "parameterTypes")?;
    let (name, result) = if class_name == METHOD {
        let [name, result] =
            ["name", "returnType"].map(|it| runtime.read_field(object, METHOD, it));
        (runtime.read_text(name?)?, runtime.get_mirrored_type(result?)?)
    } else {
        ("<init>".to_owned(), JavaType::Void)
    };
    let descriptor = Descriptor { parameters: runtime.read_class_array(parameters)?, result };
    let holder = runtime.get_mirrored_class(holder)?;
    runtime.resolve_method(holder, &name, &descriptor.to_string())
}

pub fn invoke_method(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let (mut method, receiver) = (get_reflected_method(runtime, call[0])?, call[1]);
    runtime.initialize_class(runtime.state.methods[method].holder)?;
    if runtime.has_method_flag(method, STATIC) {
        return call_with_boxes(runtime, method, None, call[2]);
    }
    runtime.require_non_null(receiver)?;
    method = runtime.select_method(receiver, method)?;
    call_with_boxes(runtime, method, Some(receiver), call[2])
}

pub fn invoke_constructor(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let constructor = get_reflected_method(runtime, call[0])?;
    let object = runtime.new_concrete_instance(runtime.state.methods[constructor].holder)?;
    call_with_boxes(runtime, constructor, Some(object), call[1]).map(|_| object)
}

fn call_with_boxes(
    runtime: &mut Runtime,
    method: MethodId,
    receiver: Option<Address>,
    boxes: Address,
) -> Outcome<u64> {
    let Descriptor { parameters, result } = runtime.get_method_ref(method).descriptor;
    let (boxes, mut arguments) =
        (runtime.read_elements(boxes, ValueKind::Reference)?, Vec::from_iter(receiver));
    let refuse =
        || build_unsupported_error("a reflective call with arguments of other types").into();
    if boxes.len() != parameters.len() {
        return Err(refuse());
    }
    for (object, parameter) in boxes.into_iter().zip(&parameters) {
        let class =
            runtime.get_class(hierarchy::get_box_class(parameter).as_ref().unwrap_or(parameter));
        let fits = if object == 0 {
            parameter.is_reference()
        } else {
            runtime.is_instance(object, class)?
        };
        arguments.push(if fits {
            runtime.unbox_value(object, parameter)?
        } else {
            return Err(refuse());
        });
    }
    match runtime.call_method(method, &arguments) {
        Err(Abrupt::Throw(cause)) => {
            const WRAPPER: &str = "java.lang.reflect.InvocationTargetException";
            Err(Abrupt::Throw(construct_object(runtime, WRAPPER, &[cause])?))
        }
        bits => runtime.box_value(&result, bits?),
    }
}

/// The class of the method that called the top frame's, unless reflection or compiled code did.
pub fn get_caller_class(runtime: &mut Runtime, _: &NativeCall) -> Outcome<u64> {
    if let [.., caller, _] = runtime.state.get_active_frames() {
        let holder = runtime.state.methods[caller.method].holder;
        let name = runtime.state.get_class_name(holder);
        if !(runtime.is_hidden_frame(holder) && name.starts_with("java.lang.invoke.")) {
            return runtime.get_mirror(holder);
        }
    }
    let help = "replay a method that calls it directly";
    Err(build_missing_error("the caller of a caller-sensitive method", help).into())
}
