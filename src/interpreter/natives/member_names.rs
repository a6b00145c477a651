//! Resolves the `MemberName` objects of `java.lang.invoke`.

use super::call::NativeCall;
use super::reflection::{FIELD, get_described_field, get_reflected_method, is_trusted_final};
use crate::interpreter::error::Outcome;
use crate::interpreter::ids::{ClassId, MethodId};
use crate::interpreter::members::ResolvedField;
use crate::interpreter::method_handles::{INVOKE_VIRTUAL, MEMBER_NAME};
use crate::interpreter::runtime::Runtime;
use crate::model::access_flags::{STATIC, VARARGS};
use crate::model::{Address, JavaType};
use crate::vm::hierarchy::OBJECT;

// The bits of `MemberName.flags` above the modifiers.
const IS_METHOD: u64 = 1 << 16;
const IS_CONSTRUCTOR: u64 = 1 << 17;
const IS_FIELD: u64 = 1 << 18;
const TRUSTED_FINAL: u64 = 1 << 21;
const REFERENCE_KIND_SHIFT: u64 = 24;

// The reference kinds of method handles.
const GET_FIELD: u64 = 1;
const PUT_FIELD: u64 = 3;
const INVOKE_STATIC: u64 = 6;
const INVOKE_SPECIAL: u64 = 7;
const INVOKE_INTERFACE: u64 = 9;

pub fn resolve(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let (member, is_speculative) = (call[0], call.arguments.last().is_some_and(|&it| it != 0));
    let fields =
        ["clazz", "name", "type", "flags"].map(|it| runtime.read_field(member, MEMBER_NAME, it));
    let [class, name, member_type, flags] = fields;
    let (class, name, flags) =
        (runtime.get_mirrored_class(class?)?, runtime.read_text(name?)?, flags?);
    let reference_kind = flags >> REFERENCE_KIND_SHIFT & 0xf;
    let error = if flags & IS_FIELD != 0 {
        let field_type = runtime.get_mirrored_type(member_type?)?;
        if let Some(field) = runtime.find_field(class, &name, &field_type)? {
            return bind_field(runtime, member, &field, reference_kind >= PUT_FIELD)
                .map(|()| member);
        }
        "java.lang.NoSuchFieldError"
    } else {
        let descriptor = runtime.read_method_type(member_type?)?.to_string();
        let method = runtime.find_method(class, &name, &descriptor)?;
        match method
            .filter(|&it| !name.starts_with('<') || runtime.state.methods[it].holder == class)
        {
            Some(method)
                if runtime.has_method_flag(method, STATIC) == (reference_kind == INVOKE_STATIC) =>
            {
                let is_virtual = [INVOKE_VIRTUAL, INVOKE_INTERFACE].contains(&reference_kind);
                return bind_method(runtime, member, class, method, is_virtual).map(|()| member);
            }
            Some(_) => "java.lang.IncompatibleClassChangeError",
            None => "java.lang.NoSuchMethodError",
        }
    };
    if is_speculative { Ok(0) } else { Err(runtime.throw_with_unknown_message(error)) }
}

/// Resolves a `MemberName` to a `Field`, `Method` or `Constructor`.
pub fn initialize(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let (member, reflected) = (call[0], call[1]);
    if runtime.heap.read_type(reflected)? == JavaType::object(FIELD) {
        let field = get_described_field(runtime, reflected, FIELD)?;
        return bind_field(runtime, member, &field, false).map(|()| 0);
    }
    let method = get_reflected_method(runtime, reflected)?;
    let resolved = &runtime.state.methods[method];
    // The JDK handles a signature-polymorphic method that stays unresolved.
    if !runtime.is_signature_polymorphic(resolved.holder, resolved.get_declaration().flags) {
        bind_method(runtime, member, resolved.holder, method, true)?;
    }
    Ok(0)
}

fn bind_field(
    runtime: &mut Runtime,
    member: Address,
    field: &ResolvedField,
    is_setter: bool,
) -> Outcome<()> {
    let declaration = &field.declaration;
    let reference_kind =
        if is_setter { PUT_FIELD } else { GET_FIELD } + u64::from(declaration.is_static);
    let trust =
        if is_trusted_final(runtime, field.holder, declaration)? { TRUSTED_FINAL } else { 0 };
    let flags =
        u64::from(declaration.flags) | IS_FIELD | trust | reference_kind << REFERENCE_KIND_SHIFT;
    let holder = runtime.get_mirror(field.holder)?;
    runtime.write_field(member, MEMBER_NAME, "flags", flags)?;
    runtime.write_field(member, MEMBER_NAME, "clazz", holder)
}

/// `named_class` is the class through which `method` was found.
fn bind_method(
    runtime: &mut Runtime,
    member: Address,
    named_class: ClassId,
    method: MethodId,
    is_virtual: bool,
) -> Outcome<()> {
    let resolved = &runtime.state.methods[method];
    let (mut holder, mut modifiers) = (resolved.holder, resolved.get_declaration().flags);
    let is_constructor = resolved.get_declaration().name == "<init>";
    if runtime.is_signature_polymorphic(holder, modifiers) {
        modifiers &= !VARARGS;
    }
    let reference_kind = if modifiers & STATIC != 0 {
        INVOKE_STATIC
    } else if !is_virtual || is_constructor || runtime.is_statically_bound(method) {
        INVOKE_SPECIAL
    } else if holder == runtime.get_named_class(OBJECT) || !runtime.load_class(holder)?.is_interface
    {
        INVOKE_VIRTUAL
    } else if runtime.load_class(named_class)?.is_interface {
        INVOKE_INTERFACE
    } else {
        holder = named_class;
        INVOKE_VIRTUAL
    };
    let category = if is_constructor { IS_CONSTRUCTOR } else { IS_METHOD };
    let flags = u64::from(modifiers) | category | reference_kind << REFERENCE_KIND_SHIFT;
    let name_class = runtime.get_named_class("java.lang.invoke.ResolvedMethodName");
    runtime.load_class(name_class)?;
    let name_object =
        runtime.heap.new_opaque_instance(&runtime.state.classes[name_class].java_type)?;
    runtime.state.caches.method_by_name_object.insert(name_object, method);
    // Compiled code would read the VM's pointer to the method, which this object lacks.
    runtime.state.has_invalidated_code = true;
    let holder = runtime.get_mirror(holder)?;
    runtime.write_field(member, MEMBER_NAME, "flags", flags)?;
    runtime.write_field(member, MEMBER_NAME, "clazz", holder)?;
    runtime.write_field(member, MEMBER_NAME, "method", name_object)
}

pub fn get_field_offset(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    let field = get_described_field(runtime, call[0], MEMBER_NAME)?;
    runtime.get_field_offset(&field).map(u64::from)
}

pub fn get_field_base(runtime: &mut Runtime, call: &NativeCall) -> Outcome<u64> {
    runtime.read_field(call[0], MEMBER_NAME, "clazz")
}
