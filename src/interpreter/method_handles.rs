//! Links call sites and constants through the JDK's own `java.lang.invoke`, as HotSpot does, and
//! performs the calls with which lambda forms reach their targets.

use super::error::{Outcome, build_bytecode_error, build_missing_error};
use super::ids::{ClassId, MethodId};
use super::instruction::Instruction;
use super::members::METHOD_HANDLE;
use super::resolution::MemberName;
use super::runtime::{Frame, Runtime, Step};
use super::value::ValueKind;
use crate::model::access_flags::STATIC;
use crate::model::{Address, Constant, ConstantIndex, Descriptor, JavaType};
use crate::vm::hierarchy::OBJECT;

pub const LINKER: &str = "java.lang.invoke.MethodHandleNatives";
pub const MEMBER_NAME: &str = "java.lang.invoke.MemberName";
pub const INVOKE_VIRTUAL: u64 = 5;
/// Bounds a damaged pool's cycle of dynamic constants.
const MAX_CONSTANT_DEPTH: usize = 32;

impl Runtime<'_, '_, '_> {
    /// Calls the method `name` of `class_name` that takes as many arguments as are given.
    pub fn call_named_method(
        &mut self,
        class_name: &str,
        name: &str,
        arguments: &[u64],
    ) -> Outcome<u64> {
        let method =
            self.find_named_method(class_name, name, arguments.len())?.ok_or_else(|| {
                build_bytecode_error(
                    class_name,
                    format!("no method {name} takes {} arguments", arguments.len()),
                )
            })?;
        self.initialize_class(self.state.methods[method].holder)?;
        self.call_method(method, arguments)
    }

    fn find_named_method(
        &mut self,
        class_name: &str,
        name: &str,
        argument_count: usize,
    ) -> Outcome<Option<MethodId>> {
        let class = self.get_named_class(class_name);
        let code = self.get_code(class)?;
        for (index, declaration) in code.methods.iter().enumerate().filter(|it| it.1.name == name) {
            let method = self.get_method(class, index, &declaration.descriptor)?;
            if self.state.methods[method].signature.parameters.len() == argument_count {
                return Ok(Some(method));
            }
        }
        Ok(None)
    }

    /// Calls a linker method that older releases pass the pool `index` to, after the caller.
    fn call_bootstrap_linker(
        &mut self,
        name: &str,
        index: ConstantIndex,
        mut arguments: Vec<u64>,
    ) -> Outcome<u64> {
        if self.find_named_method(LINKER, name, arguments.len())?.is_none() {
            arguments.insert(1, index.into());
        }
        self.call_named_method(LINKER, name, &arguments)
    }

    /// Links the `invokedynamic` at which `frame` is, whose entry is `index`.
    pub fn link_call_site(&mut self, frame: Frame, index: ConstantIndex) -> Outcome<Instruction> {
        self.link_adapter(frame, |runtime, caller, appendix_box| {
            let mut arguments = runtime.resolve_bootstrap(caller, index, 0)?;
            arguments.push(appendix_box);
            runtime.call_bootstrap_linker("linkCallSite", index, arguments)
        })
    }

    /// Links the call of the signature-polymorphic `member` at which `frame` is.
    pub fn link_polymorphic_call(
        &mut self,
        frame: Frame,
        member: &MemberName,
    ) -> Outcome<Instruction> {
        self.link_adapter(frame, |runtime, caller, appendix_box| {
            let arguments = [
                runtime.get_mirror(caller)?,
                INVOKE_VIRTUAL,
                runtime.get_mirror(member.class)?,
                runtime.intern_text(&member.name)?,
                runtime.resolve_descriptor(caller, &member.descriptor)?,
                appendix_box,
            ];
            runtime.call_named_method(LINKER, "linkMethod", &arguments)
        })
    }

    /// Takes the JVM's link if it had one. Otherwise `link` gets the caller and an array for the
    /// appendix, and returns the adapter's `MemberName`.
    fn link_adapter(
        &mut self,
        frame: Frame,
        link: impl FnOnce(&mut Self, ClassId, Address) -> Outcome<Address>,
    ) -> Outcome<Instruction> {
        let caller = &self.state.methods[frame.method];
        let (holder, info) = (caller.holder, caller.code.infos[frame.pc]);
        let caller_name = format!("{}{}", caller.get_declaration().name, caller.descriptor);
        let state = self.state.library.find_state(&self.state.get_class_name(holder));
        let mut calls = state.into_iter().flat_map(|state| &state.linked_calls);
        let (adapter, appendix) =
            match calls.find(|it| it.bci == info.bci && it.caller == caller_name) {
                Some(call) => (self.resolve_method_ref(&call.adapter)?, call.appendix),
                None => {
                    let appendix_box = self.new_object_array(OBJECT, &[0])?;
                    let member_name = link(self, holder, appendix_box)?;
                    let appendix = self.heap.load_element(appendix_box, ValueKind::Reference, 0)?;
                    (self.get_member_method(member_name)?, appendix)
                }
            };
        let signature = &self.state.methods[adapter].signature;
        if signature.parameter_slot_count
            != usize::from(info.popped_count) + usize::from(appendix != 0)
            || signature.result.get_slot_count() != usize::from(info.pushed_count)
        {
            return Err(self.build_target_error(adapter));
        }
        let appendix = (appendix != 0).then(|| self.state.add_root(appendix));
        Ok(Instruction::InvokeAdapter { adapter, appendix })
    }

    fn build_target_error(&self, target: MethodId) -> super::error::Abrupt {
        let cause = "its descriptor does not fit the method handle's call";
        build_bytecode_error(self.state.get_method_name(target), cause).into()
    }

    /// The caller, bootstrap method, name, type and static arguments of a `Dynamic` entry.
    fn resolve_bootstrap(
        &mut self,
        holder: ClassId,
        index: ConstantIndex,
        depth: usize,
    ) -> Outcome<Vec<u64>> {
        let code = self.get_code(holder)?;
        let bootstrap = match *code.get_constant(index) {
            Constant::Dynamic { bootstrap_method, .. } if depth < MAX_CONSTANT_DEPTH => {
                code.bootstrap_methods.get(usize::from(bootstrap_method))
            }
            _ => None,
        };
        let (Some([name, descriptor]), Some([handle, argument_indexes @ ..])) =
            (code.get_name_and_type(index), bootstrap.map(Vec::as_slice))
        else {
            return Err(self.build_constant_error(holder, index).into());
        };
        let handle = self.resolve_boxed_constant(holder, *handle, depth + 1)?;
        let type_object = self.resolve_descriptor(holder, &descriptor)?;
        let arguments =
            argument_indexes.iter().map(|&it| self.resolve_boxed_constant(holder, it, depth + 1));
        let arguments = match &arguments.collect::<Outcome<Vec<_>>>()?[..] {
            [] => 0,
            arguments => self.new_object_array(OBJECT, arguments)?,
        };
        Ok(vec![self.get_mirror(holder)?, handle, self.intern_text(&name)?, type_object, arguments])
    }

    /// The value of a loadable entry as an object. `depth` counts the entries that lead to it.
    pub fn resolve_boxed_constant(
        &mut self,
        holder: ClassId,
        index: ConstantIndex,
        depth: usize,
    ) -> Outcome<Address> {
        let code = self.get_code(holder)?;
        match *code.get_constant(index) {
            Constant::Integer(bits) => self.box_value(&JavaType::Int, bits.into()),
            Constant::Float(bits) => self.box_value(&JavaType::Float, bits.into()),
            Constant::Long(bits) => self.box_value(&JavaType::Long, bits),
            Constant::Double(bits) => self.box_value(&JavaType::Double, bits),
            Constant::String(text) if let Some(text) = code.decode_utf16(text) => {
                self.heap.intern_text(&text)
            }
            Constant::Class(_) => {
                let class = self.resolve_class(holder, index)?;
                self.get_mirror(class)
            }
            _ if let Some(&root) = self.state.caches.constants.get(&(holder, index)) => {
                Ok(self.state.roots[root as usize])
            }
            _ => {
                let state = self.state.library.find_state(&self.state.get_class_name(holder));
                let object = match state.and_then(|state| state.resolved_constants.get(&index)) {
                    Some(&object) => object,
                    None => self.link_constant(holder, index, depth)?,
                };
                let root = self.state.add_root(object);
                self.state.caches.constants.insert((holder, index), root);
                Ok(object)
            }
        }
    }

    fn link_constant(
        &mut self,
        holder: ClassId,
        index: ConstantIndex,
        depth: usize,
    ) -> Outcome<Address> {
        let code = self.get_code(holder)?;
        match *code.get_constant(index) {
            Constant::MethodType(descriptor)
                if let Some(descriptor) = code.get_text(descriptor) =>
            {
                self.resolve_descriptor(holder, &descriptor)
            }
            Constant::MethodHandle { reference_kind, member } => {
                let member = self.resolve_member_name(holder, member)?;
                let arguments = [
                    self.get_mirror(holder)?,
                    reference_kind.into(),
                    self.get_mirror(member.class)?,
                    self.intern_text(&member.name)?,
                    self.resolve_descriptor(holder, &member.descriptor)?,
                ];
                self.call_named_method(LINKER, "linkMethodHandleConstant", &arguments)
            }
            _ => {
                let arguments = self.resolve_bootstrap(holder, index, depth)?;
                self.call_bootstrap_linker("linkDynamicConstant", index, arguments)
            }
        }
    }

    /// The `MethodType` of a method descriptor, or the `Class` of a field descriptor.
    fn resolve_descriptor(&mut self, holder: ClassId, descriptor: &str) -> Outcome<Address> {
        if let Some(field_type) = JavaType::from_descriptor(descriptor) {
            return self.resolve_mirror(&field_type);
        }
        let Descriptor { parameters, result } = (descriptor.parse())
            .map_err(|cause| build_bytecode_error(self.state.get_class_name(holder), cause))?;
        let arguments = [self.resolve_mirror(&result)?, self.new_class_array(&parameters)?];
        self.call_named_method(LINKER, "findMethodHandleType", &arguments)
    }

    /// The descriptor of a `MethodType`.
    pub fn read_method_type(&mut self, method_type: Address) -> Outcome<Descriptor> {
        const METHOD_TYPE: &str = "java.lang.invoke.MethodType";
        let result = self.read_field(method_type, METHOD_TYPE, "rtype")?;
        let parameters = self.read_field(method_type, METHOD_TYPE, "ptypes")?;
        Ok(Descriptor {
            parameters: self.read_class_array(parameters)?,
            result: self.get_mirrored_type(result)?,
        })
    }

    /// The method of a resolved `MemberName`.
    fn get_member_method(&mut self, member_name: Address) -> Outcome<MethodId> {
        let name_object = self.read_field(member_name, MEMBER_NAME, "method")?;
        if let Some(&method) = self.state.caches.method_by_name_object.get(&name_object) {
            return Ok(method);
        }
        let method = self.state.library.get_runtime().resolved_methods.get(&name_object);
        let method = self.resolve_method_ref(method.ok_or_else(|| {
            build_missing_error("the target of a method handle", "capture again with --heap")
        })?)?;
        self.state.caches.method_by_name_object.insert(name_object, method);
        Ok(method)
    }

    /// Performs `MethodHandle.invokeBasic`, which `intrinsic` is, up to its call of the handle's form.
    pub fn invoke_basic(&mut self, intrinsic: MethodId) -> Outcome<Step> {
        let slot_count = self.state.methods[intrinsic].signature.parameter_slot_count;
        let handle = if slot_count == 0 { 0 } else { self.state.peek_reference(slot_count) };
        let form = self.read_field(handle, METHOD_HANDLE, "form")?;
        let entry = self.read_field(form, "java.lang.invoke.LambdaForm", "vmentry")?;
        let target = self.get_member_method(entry)?;
        self.forward_call(intrinsic, slot_count, target)
    }

    /// Performs `MethodHandle.linkToStatic` or its like, whose last argument names the target.
    pub fn invoke_member(&mut self, intrinsic: MethodId, is_virtual: bool) -> Outcome<Step> {
        let slot_count =
            self.state.methods[intrinsic].signature.parameter_slot_count.checked_sub(1);
        let slot_count = slot_count.ok_or_else(|| self.build_target_error(intrinsic))?;
        let member_name = self.state.pop_value(ValueKind::Reference);
        let mut target = self.get_member_method(member_name)?;
        if slot_count > 0 && !self.has_method_flag(target, STATIC) {
            let receiver = self.state.peek_reference(slot_count);
            self.require_non_null(receiver)?;
            if is_virtual {
                target = self.select_method(receiver, target)?;
            }
        }
        self.forward_call(intrinsic, slot_count, target)
    }

    /// Calls `target` in place of `intrinsic`, with the top `slot_count` slots.
    fn forward_call(
        &mut self,
        intrinsic: MethodId,
        slot_count: usize,
        target: MethodId,
    ) -> Outcome<Step> {
        let expected = self.state.methods[intrinsic].signature.result;
        let signature = &self.state.methods[target].signature;
        match signature.result.get_slot_count() {
            _ if signature.parameter_slot_count != slot_count => {
                Err(self.build_target_error(target))
            }
            count if count == expected.get_slot_count() => Ok(Step::Call(target)),
            // A `VarHandle` call may drop the result.
            _ if expected == ValueKind::Void => {
                let arguments = self.pop_arguments(target);
                self.call_method(target, &arguments).map(|_| Step::Return(expected, 0))
            }
            _ => Err(self.build_target_error(target)),
        }
    }
}
