//! The questions that `java.lang.Class` puts to the VM.

use super::call::NativeCall;
use crate::interpreter::classes::get_package;
use crate::interpreter::error::{Outcome, build_missing_error};
use crate::interpreter::ids::ClassId;
use crate::interpreter::runtime::Runtime;
use crate::model::{Address, ClassCode, JavaType};
use crate::read::classes::parse_class_code;
use crate::vm::hierarchy::{CLASS, OBJECT};
use std::sync::Arc;

/// The class of `mirror` and its class file, unless it is an array or a primitive type.
pub fn find_class_file(
    runtime: &mut Runtime,
    mirror: Address,
) -> Outcome<Option<(ClassId, Arc<ClassCode>)>> {
    let class = runtime.get_mirrored_class(mirror)?;
    let has_file = matches!(runtime.state.classes[class].java_type, JavaType::Object(_));
    has_file.then(|| Ok((class, runtime.get_code(class)?))).transpose()
}

pub fn get_class(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let class = runtime.get_object_class(call[0])?;
    runtime.get_mirror(class)
}

pub fn initialize_name(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let java_type = runtime.get_mirrored_type(call[0])?;
    let name = runtime.intern_text(&runtime.get_external_name(&java_type))?;
    runtime.write_field(call[0], CLASS, "name", name).map(|()| name)
}

pub fn is_instance(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let class = runtime.get_mirrored_class(call[0])?;
    Ok((call[1] != 0 && runtime.is_instance(call[1], class)?).into())
}

pub fn is_assignable(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let supertype = runtime.get_mirrored_class(call[0])?;
    let subtype = runtime.get_mirrored_class(call[1])?;
    runtime.is_subtype(subtype, supertype).map(u64::from)
}

pub fn is_interface(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let class = runtime.get_mirrored_class(call[0])?;
    Ok(runtime.load_class(class)?.is_interface.into())
}

pub fn is_hidden(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let class = runtime.get_mirrored_class(call[0])?;
    Ok(runtime.is_hidden(class).into())
}

pub fn get_superclass(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let class = runtime.get_mirrored_class(call[0])?;
    let definition = runtime.load_class(class)?;
    let superclass = definition.superclass.filter(|_| !definition.is_interface);
    superclass.map_or(Ok(0), |superclass| runtime.get_mirror(superclass))
}

pub fn get_interfaces(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let class = runtime.get_mirrored_class(call[0])?;
    let definition = runtime.load_class(class)?;
    let mirrors = definition.interfaces.iter().map(|&interface| runtime.get_mirror(interface));
    let mirrors = mirrors.collect::<Outcome<Vec<_>>>()?;
    runtime.new_object_array(CLASS, &mirrors)
}

pub fn get_modifiers(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let class = runtime.get_mirrored_class(call[0])?;
    runtime.get_modifiers(class).map(u64::from)
}

pub fn get_access_flags(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    match find_class_file(runtime, call[0])? {
        Some((_, code)) => Ok(code.flags.into()),
        None if runtime.get_mirrored_type(call[0])?.is_reference() => Ok(0),
        None => get_modifiers(runtime, call),
    }
}

pub fn get_class_file_version(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let object = runtime.get_named_class(OBJECT);
    let class = find_class_file(runtime, call[0])?.map_or(object, |(class, _)| class);
    Ok(runtime.get_code(class)?.version.into())
}

pub fn get_primitive_class(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let name = runtime.read_text(call[0])?;
    runtime.resolve_mirror(&JavaType::from_source(&name).unwrap_or_default())
}

pub fn get_declaring_class(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let Some((class, code)) = find_class_file(runtime, call[0])? else { return Ok(0) };
    let Some(inner) = code.inner_class.filter(|inner| inner.outer_class != 0) else { return Ok(0) };
    runtime.resolve_boxed_constant(class, inner.outer_class, 0)
}

pub fn get_simple_name(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let file = find_class_file(runtime, call[0])?;
    let name = file.and_then(|(_, code)| code.decode_utf16(code.inner_class?.name));
    name.map_or(Ok(0), |name| runtime.heap.intern_text(&name))
}

pub fn get_enclosing_method(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let Some((class, code)) = find_class_file(runtime, call[0])? else { return Ok(0) };
    let Some([holder, method]) = code.enclosing_method else { return Ok(0) };
    let mut parts = [runtime.resolve_boxed_constant(class, holder, 0)?, 0, 0];
    for (part, text) in
        parts[1..].iter_mut().zip(code.get_name_and_type(method).into_iter().flatten())
    {
        *part = runtime.intern_text(&text)?;
    }
    runtime.new_object_array(OBJECT, &parts)
}

pub fn get_nest_host(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    find_nest_host(runtime, call[0])
}

pub fn are_nest_mates(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    Ok((find_nest_host(runtime, call[0])? == find_nest_host(runtime, call[1])?).into())
}

fn find_nest_host(runtime: &mut Runtime, mirror: Address) -> Outcome<Address> {
    let Some((class, code)) = find_class_file(runtime, mirror)? else { return Ok(mirror) };
    match runtime.state.classes[class].nest_member {
        Some(member) => {
            runtime.get_mirror(member).and_then(|member| find_nest_host(runtime, member))
        }
        None if code.nest_host != 0 => runtime.resolve_boxed_constant(class, code.nest_host, 0),
        None if code.inner_class.is_none() || runtime.is_hidden(class) => Ok(mirror),
        // Before JDK 25, the class file that `capture` rebuilds lacks the attribute.
        None => {
            let name = runtime.state.get_class_name(class);
            let file = runtime.state.library.find_file(&name)?;
            let code =
                file.and_then(|file| parse_class_code(&file.bytes).ok()).ok_or_else(|| {
                    build_missing_error(format!("the nest host of {name}"), "pass --classes")
                })?;
            let host = code.get_class_name(code.nest_host);
            host.map_or(Ok(mirror), |host| runtime.resolve_mirror(&JavaType::object(&host)))
        }
    }
}

/// Applies the JVM's options: the last for the class, else for its nearest package, else for all.
pub fn get_assertion_status(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let options = runtime.state.library.get_runtime().assertion_options.as_ref();
    let options = options.ok_or_else(|| {
        build_missing_error("the JVM's options for assertions", "use `reheat capture`")
    })?;
    let name = runtime.get_mirrored_type(call[0])?.to_string();
    let is_system_class = runtime.read_field(call[0], CLASS, "classLoader")? == 0;
    let package = get_package(&name);
    let get_precedence = |option: &str| match option.split_once(':') {
        Some((_, target)) => match target.strip_suffix("...") {
            None => (target == name).then_some(usize::MAX),
            Some(parent) => (package == parent || package.starts_with(&format!("{parent}.")))
                .then_some(parent.len() + 1),
        },
        None => {
            ((option.ends_with("sa") || option.contains("system")) == is_system_class).then_some(0)
        }
    };
    let applicable = options.iter().filter_map(|option| Some((get_precedence(option)?, option)));
    Ok(applicable.max_by_key(|row| row.0).is_some_and(|row| row.1.starts_with("-e")).into())
}
