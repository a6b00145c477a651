//! Resolves the symbolic operands of instructions, and constants.

use super::error::{Outcome, build_bytecode_error};
use super::ids::{ClassId, MethodId};
use super::instruction::{Instruction, SymbolicOperation};
use super::runtime::{Frame, Implementation, Runtime};
use super::value::ValueKind;
use crate::model::access_flags::STATIC;
use crate::model::{Constant, ConstantIndex, JavaType};
use crate::vm::MissingInput;

/// The types of `newarray`, from its code 4 on.
const ELEMENT_TYPES: [JavaType; 8] = {
    use JavaType::*;
    [Boolean, Char, Float, Double, Byte, Short, Int, Long]
};

/// A field or method as a pool names it.
pub struct MemberName {
    pub class: ClassId,
    pub name: String,
    pub descriptor: String,
}

impl Runtime<'_, '_, '_> {
    /// The instruction that replaces the current one of `frame`, which is `operation` on `index`.
    pub fn resolve_instruction(
        &mut self,
        frame: Frame,
        operation: SymbolicOperation,
        index: ConstantIndex,
    ) -> Outcome<Instruction> {
        use SymbolicOperation::*;
        let holder = self.state.methods[frame.method].holder;
        let instruction = match operation {
            LoadConstant => {
                let (kind, bits) = self.resolve_constant(holder, index)?;
                let pushed_count =
                    self.state.methods[frame.method].code.infos[frame.pc].pushed_count;
                (kind.get_slot_count() == usize::from(pushed_count)).then(|| match kind {
                    ValueKind::Reference => Instruction::PushRoot(self.state.add_root(bits)),
                    ValueKind::Wide => Instruction::PushWide(bits),
                    _ => Instruction::Push(bits as u32),
                })
            }
            GetStatic | PutStatic | GetField | PutField => {
                self.resolve_field_access(holder, operation, index)?
            }
            InvokeVirtual | InvokeSpecial | InvokeStatic | InvokeInterface => {
                self.resolve_call(frame, operation, index)?
            }
            InvokeDynamic => Some(self.link_call_site(frame, index)?),
            New => {
                let class = self.resolve_class(holder, index)?;
                self.initialize_class(class)?;
                let is_class = matches!(self.state.classes[class].java_type, JavaType::Object(_));
                is_class.then_some(Instruction::New(class))
            }
            CheckCast => Some(Instruction::CheckCast(self.resolve_class(holder, index)?)),
            InstanceOf => Some(Instruction::InstanceOf(self.resolve_class(holder, index)?)),
            NewPrimitiveArray => {
                let element = ELEMENT_TYPES.get(usize::from(index).wrapping_sub(4));
                let class = element.map(|element| self.get_class(&element.clone().array()));
                class.map(|class| Instruction::NewArray { class, dimension_count: 1 })
            }
            NewReferenceArray => {
                let element = self.resolve_class(holder, index)?;
                Some(Instruction::NewArray {
                    class: self.get_array_class(element),
                    dimension_count: 1,
                })
            }
            NewMultiArray { dimension_count } => Some(Instruction::NewArray {
                class: self.resolve_class(holder, index)?,
                dimension_count,
            }),
        };
        Ok(instruction.ok_or_else(|| self.build_constant_error(holder, index))?)
    }

    pub fn resolve_member_name(
        &mut self,
        holder: ClassId,
        index: ConstantIndex,
    ) -> Outcome<MemberName> {
        let code = self.get_code(holder)?;
        let (&Constant::Member { class, .. }, Some([name, descriptor])) =
            (code.get_constant(index), code.get_name_and_type(index))
        else {
            return Err(self.build_constant_error(holder, index).into());
        };
        let class = self.resolve_class(holder, class)?;
        Ok(MemberName { class, name: name.into_owned(), descriptor: descriptor.into_owned() })
    }

    fn resolve_field_access(
        &mut self,
        holder: ClassId,
        operation: SymbolicOperation,
        index: ConstantIndex,
    ) -> Outcome<Option<Instruction>> {
        use SymbolicOperation::*;
        let MemberName { class, name, descriptor } = self.resolve_member_name(holder, index)?;
        let Some(field_type) = JavaType::from_descriptor(&descriptor) else { return Ok(None) };
        let field = self.resolve_field(class, &name, &field_type)?;
        let kind = field.kind;
        Ok(Some(match (operation, field.declaration.is_static) {
            (GetField, false) => Instruction::GetField(kind, self.get_field_offset(&field)?),
            (PutField, false) => Instruction::PutField(kind, self.get_field_offset(&field)?),
            (GetStatic, true) => {
                self.initialize_class(field.holder)?;
                let address = self.get_static_address(&field)?;
                let class = self.state.get_class_name(field.holder);
                self.heap.require_known(
                    address,
                    kind,
                    MissingInput::NamedStatic { class, name },
                )?;
                Instruction::GetStatic(kind, address)
            }
            (PutStatic, true) => {
                self.initialize_class(field.holder)?;
                let address = self.get_static_address(&field)?;
                // Initializers and linking change only what the JVM would have had anyway.
                if self.state.upcall_depth == 0 {
                    self.heap.record_static_write(
                        &self.state.classes[field.holder].java_type,
                        address,
                        kind,
                    );
                }
                Instruction::PutStatic(kind, address)
            }
            _ => return Ok(None),
        }))
    }

    fn resolve_call(
        &mut self,
        frame: Frame,
        operation: SymbolicOperation,
        index: ConstantIndex,
    ) -> Outcome<Option<Instruction>> {
        let caller = self.state.methods[frame.method].holder;
        let member = self.resolve_member_name(caller, index)?;
        let method = self.resolve_method(member.class, &member.name, &member.descriptor)?;
        if self.has_method_flag(method, STATIC) != (operation == SymbolicOperation::InvokeStatic) {
            return Ok(None);
        }
        let resolved = &self.state.methods[method];
        let holder = resolved.holder;
        let needs_adapter = resolved.implementation == Implementation::Absent
            && self.is_signature_polymorphic(holder, resolved.get_declaration().flags);
        Ok(Some(match operation {
            SymbolicOperation::InvokeStatic => {
                self.initialize_class(holder)?;
                Instruction::InvokeStatic(method)
            }
            _ if needs_adapter => self.link_polymorphic_call(frame, &member)?,
            SymbolicOperation::InvokeSpecial => {
                Instruction::InvokeDirect(self.select_special_method(caller, &member, method)?)
            }
            _ if self.is_statically_bound(method) => Instruction::InvokeDirect(method),
            _ => Instruction::InvokeVirtual(method),
        }))
    }

    /// A call that names a superclass starts its search at the direct superclass.
    fn select_special_method(
        &mut self,
        caller: ClassId,
        member: &MemberName,
        resolved: MethodId,
    ) -> Outcome<MethodId> {
        match self.list_ancestors(caller)?[..] {
            [_, superclass, ref rest @ ..]
                if member.name != "<init>" && rest.contains(&member.class) =>
            {
                self.resolve_method(superclass, &member.name, &member.descriptor)
            }
            _ => Ok(resolved),
        }
    }

    /// The value of the loadable entry `index` in the pool of `holder`.
    pub fn resolve_constant(
        &mut self,
        holder: ClassId,
        index: ConstantIndex,
    ) -> Outcome<(ValueKind, u64)> {
        let code = self.get_code(holder)?;
        let object = match *code.get_constant(index) {
            Constant::Integer(bits) | Constant::Float(bits) => {
                return Ok((ValueKind::Word, bits.into()));
            }
            Constant::Long(bits) | Constant::Double(bits) => return Ok((ValueKind::Wide, bits)),
            _ => self.resolve_boxed_constant(holder, index, 0)?,
        };
        let descriptor = code.get_name_and_type(index).map(|[_, descriptor]| descriptor);
        match descriptor.map(|descriptor| JavaType::from_descriptor(&descriptor)) {
            Some(Some(primitive)) if !primitive.is_reference() => {
                Ok((ValueKind::from_type(&primitive), self.unbox_value(object, &primitive)?))
            }
            Some(None) => {
                let cause = format!("the dynamic constant {index} has no valid type");
                Err(build_bytecode_error(self.state.get_class_name(holder), cause).into())
            }
            _ => Ok((ValueKind::Reference, object)),
        }
    }
}
