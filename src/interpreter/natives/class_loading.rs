//! Finds classes by name, and defines those that bytecode generates.

use super::call::NativeCall;
use crate::interpreter::classes::{NAME_SUFFIX, parse_class_name};
use crate::interpreter::error::{
    Outcome, build_bytecode_error, build_missing_error, build_unsupported_error,
};
use crate::interpreter::ids::ClassId;
use crate::interpreter::runtime::Runtime;
use crate::interpreter::value::ValueKind;
use crate::model::{Address, JavaType};
use crate::read::classes::parse_class_code;
use crate::vm::hierarchy::{CLASS, OBJECT};
use std::sync::Arc;

// The flags of `ClassLoader.defineClass0`.
const NESTMATE_CLASS: u64 = 1;
const HIDDEN_CLASS: u64 = 2;

/// The class `name` as `loader` sees it. Only for the boot loader is it known that there is none.
fn find_visible_class(
    runtime: &mut Runtime,
    name: &str,
    loader: Address,
) -> Outcome<Option<ClassId>> {
    let Some(java_type) = parse_class_name(name) else { return Ok(None) };
    let class = runtime.resolve_type(&java_type)?;
    let is_array = java_type.element().is_some();
    if is_array
        || runtime.state.library.find_state(&java_type.to_string()).is_some()
        || runtime.find_code(class)?.is_some()
    {
        let mirror = runtime.get_mirror(class)?;
        let is_visible = loader != 0 || runtime.read_field(mirror, CLASS, "classLoader")? == 0;
        return Ok(is_visible.then_some(class));
    }
    if loader == 0 && runtime.state.library.find_file(OBJECT)?.is_some() {
        return Ok(None);
    }
    let help = "pass --classes with the class path or the JDK that has it";
    Err(build_missing_error(format!("the class {java_type}, or to know that none exists"), help)
        .into())
}

pub fn find_boot_class(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let name = runtime.read_text(call[0])?;
    find_visible_class(runtime, &name, 0)?.map_or(Ok(0), |class| runtime.get_mirror(class))
}

pub fn load_named_class(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let (name, should_initialize, loader) = (runtime.read_text(call[0])?, call[1] != 0, call[2]);
    let class = if name.contains('/') { None } else { find_visible_class(runtime, &name, loader)? };
    let class = class
        .ok_or_else(|| runtime.throw_with_unknown_message("java.lang.ClassNotFoundException"))?;
    if should_initialize {
        runtime.initialize_class(class)?;
    }
    runtime.get_mirror(class)
}

pub fn define_lookup_class(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let lookup_class = runtime.get_mirrored_class(call[1])?;
    let (should_initialize, flags, class_data) = (call[7] != 0, call[8], call[9]);
    let hidden_name =
        (flags & HIDDEN_CLASS != 0).then(|| runtime.read_text(call[2])).transpose()?;
    let class = define_class(runtime, lookup_class, hidden_name, [call[3], call[4], call[5]])?;
    runtime.state.classes[class].nest_member =
        (flags & NESTMATE_CLASS != 0).then_some(lookup_class);
    let mirror = runtime.get_mirror(class)?;
    runtime.write_field(mirror, CLASS, "classData", class_data)?;
    if should_initialize {
        runtime.initialize_class(class)?;
    }
    Ok(mirror)
}

pub fn define_boot_class(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    if call[0] != 0 {
        return Err(build_unsupported_error("a class that an application's loader defines").into());
    }
    let lookup_class = runtime.get_named_class(OBJECT);
    let class = define_class(runtime, lookup_class, None, [call[2], call[3], call[4]])?;
    runtime.get_mirror(class)
}

/// Defines the class file in `length` bytes of `array` from `start` on.
fn define_class(
    runtime: &mut Runtime,
    lookup_class: ClassId,
    hidden_name: Option<String>,
    [array, start, length]: [u64; 3],
) -> Outcome<ClassId> {
    let elements = runtime.read_elements(array, ValueKind::Byte)?.into_iter();
    let bytes: Vec<_> =
        elements.skip(start as usize).take(length as usize).map(|it| it as u8).collect();
    let code = parse_class_code(&bytes)
        .map_err(|cause| build_bytecode_error("a generated class", cause))?;
    let name = match hidden_name {
        // HotSpot appends an address, which no number this small is.
        Some(name) => format!("{name}{NAME_SUFFIX}{:016x}", runtime.state.classes.len()),
        None => code.get_class_name(code.this_class).unwrap_or_default().into_owned(),
    };
    let java_type = JavaType::object(&name);
    let class = runtime.get_class(&java_type);
    let is_loaded = runtime.state.library.find_state(&java_type.to_string()).is_some();
    let defined = &mut runtime.state.classes[class];
    if is_loaded || defined.code.is_some() || defined.definition.is_some() {
        return Err(
            build_unsupported_error(format!("a second class with the name {java_type}")).into()
        );
    }
    (defined.code, defined.lookup_class) = (Some(Arc::new(code)), Some(lookup_class));
    Ok(class)
}
