//! Finds fields and methods by name, and selects the method that a virtual call runs.

use super::classes::get_package;
use super::decoder::DecodedCode;
use super::error::{Outcome, build_bytecode_error, build_missing_error};
use super::ids::{ClassId, MethodId};
use super::runtime::{Implementation, Runtime, RuntimeMethod};
use super::value::{Signature, ValueKind};
use crate::model::access_flags::{
    ABSTRACT, FINAL, NATIVE, PRIVATE, PROTECTED, PUBLIC, STATIC, VARARGS,
};
use crate::model::{Address, Field, JavaType, MethodRef};

pub const METHOD_HANDLE: &str = "java.lang.invoke.MethodHandle";
const VAR_HANDLE: &str = "java.lang.invoke.VarHandle";

/// How a call finds its method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    Static,
    /// It has a receiver, and runs the method that it names.
    Special,
    /// The receiver's class selects the method.
    Virtual,
}

pub struct ResolvedField {
    pub holder: ClassId,
    pub declaration: Field,
    pub kind: ValueKind,
}

impl Runtime<'_, '_, '_> {
    /// The field that `class` declares or inherits.
    pub fn find_field(
        &mut self,
        class: ClassId,
        name: &str,
        field_type: &JavaType,
    ) -> Outcome<Option<ResolvedField>> {
        let definition = self.load_class(class)?;
        let mut fields = definition.fields.iter();
        if let Some(field) = fields.find(|it| it.name == name && it.field_type == *field_type) {
            let kind = ValueKind::from_type(field_type);
            return Ok(Some(ResolvedField { holder: class, declaration: field.clone(), kind }));
        }
        let mut supertypes = definition.interfaces.iter().chain(&definition.superclass);
        supertypes.find_map(|&it| self.find_field(it, name, field_type).transpose()).transpose()
    }

    pub fn resolve_field(
        &mut self,
        class: ClassId,
        name: &str,
        field_type: &JavaType,
    ) -> Outcome<ResolvedField> {
        let field = self.find_field(class, name, field_type)?;
        Ok(field.ok_or_else(|| {
            let cause = format!("it has no field `{field_type} {name}`");
            build_bytecode_error(self.state.get_class_name(class), cause)
        })?)
    }

    /// The offset of `field` in an instance or in the mirror.
    pub fn get_field_offset(&self, field: &ResolvedField) -> Outcome<u32> {
        Ok(field.declaration.offset.ok_or_else(|| {
            let holder = self.state.get_class_name(field.holder);
            let help = match field.declaration.is_static {
                true => "use `reheat capture --heap`".to_owned(),
                false => format!("give it under [classes.\"{holder}\"], or use `reheat capture`"),
            };
            build_missing_error(format!("the offset of {holder}.{}", field.declaration.name), help)
        })?)
    }

    pub fn get_static_address(&mut self, field: &ResolvedField) -> Outcome<Address> {
        let offset = self.get_field_offset(field)?;
        let mirror = self.heap.get_mirror(&self.state.classes[field.holder].java_type)?;
        Ok(mirror.wrapping_add(offset.into()))
    }

    /// The method at `index` of the class file of `holder`, as a call with `descriptor` sees it.
    pub fn get_method(
        &mut self,
        holder: ClassId,
        index: usize,
        descriptor: &str,
    ) -> Outcome<MethodId> {
        let key = (holder, index, descriptor.to_owned());
        if let Some(&method) = self.state.caches.method_by_declaration.get(&key) {
            return Ok(method);
        }
        let (class_code, class_name) = (self.get_code(holder)?, self.state.get_class_name(holder));
        let declaration = &class_code.methods[index];
        let name = declaration.name.as_str();
        let invalid =
            || build_bytecode_error(&class_name, format!("`{descriptor}` is no descriptor"));
        let signature =
            Signature::parse(descriptor, !declaration.has_any_flag(STATIC)).ok_or_else(invalid)?;
        let implementation = match (class_name.as_str(), name) {
            (METHOD_HANDLE, "invokeBasic") => Implementation::InvokeBasic,
            (METHOD_HANDLE, "linkToStatic" | "linkToSpecial") => {
                Implementation::LinkTo { is_virtual: false }
            }
            (METHOD_HANDLE, "linkToVirtual" | "linkToInterface") => {
                Implementation::LinkTo { is_virtual: true }
            }
            _ if let Some(row) = self.find_native(&class_name, declaration) => {
                Implementation::Native(row)
            }
            _ if declaration.has_any_flag(NATIVE | ABSTRACT) => Implementation::Absent,
            _ => Implementation::Bytecode,
        };
        let method = self.state.methods.push(RuntimeMethod {
            holder,
            class_code: class_code.clone(),
            index,
            descriptor: descriptor.to_owned(),
            signature,
            implementation,
            is_external: false,
            code: DecodedCode::default(),
            has_simple_entry: false,
        });
        if let Some(filter) = &self.state.call_filter {
            self.state.methods[method].is_external = filter(&self.get_method_ref(method));
        }
        self.state.caches.method_by_declaration.insert(key, method);
        Ok(method)
    }

    pub fn get_method_ref(&self, method: MethodId) -> MethodRef {
        let method = &self.state.methods[method];
        MethodRef {
            holder: self.state.get_class_name(method.holder),
            name: method.get_declaration().name.clone(),
            descriptor: method.descriptor.parse().expect("the signature was parsed from it"),
        }
    }

    pub fn has_method_flag(&self, method: MethodId, flags: u16) -> bool {
        self.state.methods[method].get_declaration().has_any_flag(flags)
    }

    /// Whether `method` accepts a call with any descriptor.
    pub fn is_signature_polymorphic(&self, holder: ClassId, flags: u16) -> bool {
        flags & (NATIVE | VARARGS) == NATIVE | VARARGS
            && [METHOD_HANDLE, VAR_HANDLE].contains(&self.state.get_class_name(holder).as_str())
    }

    pub fn find_declared_method(
        &mut self,
        class: ClassId,
        name: &str,
        descriptor: &str,
    ) -> Outcome<Option<MethodId>> {
        if !matches!(self.state.classes[class].java_type, JavaType::Object(_)) {
            return Ok(None);
        }
        let index = self.get_code(class)?.methods.iter().position(|method| {
            method.name == name
                && (method.descriptor == descriptor
                    || self.is_signature_polymorphic(class, method.flags))
        });
        index.map(|index| self.get_method(class, index, descriptor)).transpose()
    }

    /// The method that `class` declares or inherits.
    pub fn find_method(
        &mut self,
        class: ClassId,
        name: &str,
        descriptor: &str,
    ) -> Outcome<Option<MethodId>> {
        for ancestor in self.list_ancestors(class)? {
            if let Some(method) = self.find_declared_method(ancestor, name, descriptor)? {
                return Ok(Some(method));
            }
        }
        let methods = self.list_interface_methods(class, name, descriptor)?;
        Ok(methods.into_iter().min_by_key(|&method| self.has_method_flag(method, ABSTRACT)))
    }

    pub fn resolve_method(
        &mut self,
        class: ClassId,
        name: &str,
        descriptor: &str,
    ) -> Outcome<MethodId> {
        let method = self.find_method(class, name, descriptor)?;
        Ok(method.ok_or_else(|| {
            let cause = format!("it has no method {name}{descriptor}");
            build_bytecode_error(self.state.get_class_name(class), cause)
        })?)
    }

    pub fn resolve_method_ref(&mut self, method: &MethodRef) -> Outcome<MethodId> {
        let holder = match method.holder.starts_with('[') {
            true => JavaType::from_descriptor(&method.holder),
            false => JavaType::from_source(&method.holder),
        };
        let class = self.get_class(&holder.unwrap_or_default());
        self.resolve_method(class, &method.name, &method.descriptor.to_string())
    }

    /// The maximally specific methods of the interfaces of `class`.
    fn list_interface_methods(
        &mut self,
        class: ClassId,
        name: &str,
        descriptor: &str,
    ) -> Outcome<Vec<MethodId>> {
        let (mut methods, mut overridden) = (Vec::new(), Vec::new());
        for interface in self.list_interfaces(class)? {
            if let Some(method) = self.find_declared_method(interface, name, descriptor)?
                && !self.has_method_flag(method, PRIVATE | STATIC)
            {
                methods.push(method);
                overridden.extend(self.list_interfaces(interface)?);
            }
        }
        methods.retain(|&method| !overridden.contains(&self.state.methods[method].holder));
        Ok(methods)
    }

    /// Whether no method can override `method`.
    pub fn is_statically_bound(&self, method: MethodId) -> bool {
        self.has_method_flag(method, PRIVATE | FINAL)
            || self.state.methods[method].class_code.flags & FINAL != 0
    }

    /// The method that a virtual call of `resolved` runs on `receiver`, which is not null.
    pub fn select_method(&mut self, receiver: Address, resolved: MethodId) -> Outcome<MethodId> {
        let key = (self.heap.read_klass(receiver)?, resolved);
        if let Some(&selected) = self.state.caches.selected_methods.get(&key) {
            return Ok(selected);
        }
        let class = self.get_object_class(receiver)?;
        let is_valid = self.is_subtype(class, self.state.methods[resolved].holder)?;
        let selected = if is_valid { self.find_override(class, resolved)? } else { None };
        let selected = selected.ok_or_else(|| {
            let cause = format!("it does not implement {}", self.state.get_method_name(resolved));
            build_bytecode_error(self.state.get_class_name(class), cause)
        })?;
        self.state.caches.selected_methods.insert(key, selected);
        Ok(selected)
    }

    fn find_override(&mut self, class: ClassId, resolved: MethodId) -> Outcome<Option<MethodId>> {
        if self.is_statically_bound(resolved) {
            return Ok(Some(resolved));
        }
        let method = &self.state.methods[resolved];
        let (name, descriptor) = (method.get_declaration().name.clone(), method.descriptor.clone());
        let is_inherited = self.has_method_flag(resolved, PUBLIC | PROTECTED);
        let mut candidates = Vec::new();
        for ancestor in self.list_ancestors(class)? {
            let candidate = self.find_declared_method(ancestor, &name, &descriptor)?;
            match candidate.filter(|&it| !self.has_method_flag(it, PRIVATE | STATIC)) {
                Some(candidate) if is_inherited => return Ok(Some(candidate)),
                Some(candidate) if candidate == resolved => {
                    return Ok(Some(self.find_package_override(resolved, &candidates)));
                }
                candidate => candidates.extend(candidate),
            }
        }
        let mut defaults = self.list_interface_methods(class, &name, &descriptor)?;
        defaults.retain(|&method| !self.has_method_flag(method, ABSTRACT));
        Ok(if let [only] = defaults[..] { Some(only) } else { None })
    }

    /// The first of `candidates` that overrides the package-private `resolved`, directly or through
    /// a later one.
    fn find_package_override(&self, resolved: MethodId, candidates: &[MethodId]) -> MethodId {
        let get_holder =
            |method: MethodId| self.state.get_class_name(self.state.methods[method].holder);
        candidates.iter().rev().fold(resolved, |selected, &candidate| {
            let can_override = self.has_method_flag(selected, PUBLIC | PROTECTED)
                || get_package(&get_holder(candidate)) == get_package(&get_holder(resolved));
            if can_override { candidate } else { selected }
        })
    }
}
