//! What the call that ends at a safepoint invokes or resolves.

use super::{Nmethod, relocation_table::RawRelocation, scopes::PcRecord};
use crate::arch::{live_code::BRANCH_SIZE, match_patch_stub};
use crate::capture::error::{Result, check};
use crate::capture::hotspot::{knowledge::KlassKind, methods::Callee};
use crate::model::*;

impl Nmethod<'_> {
    /// Fills in the callee, the signature and the patch operand of the safepoint at `index`.
    pub(super) fn describe_call(
        &self,
        method: &mut Method,
        index: usize,
        record: &PcRecord,
        rows: &[(Address, RawRelocation)],
    ) -> Result<()> {
        let (methods, frame) = (&self.jvm.methods, &record.frames[0]);
        let (call_pc, compiler) = (record.pc.wrapping_sub(BRANCH_SIZE), method.header.compiler);
        let safepoint = &mut method.safepoints[index];
        let Some((dispatch, callee_index)) = find_java_call(rows, call_pc) else {
            if compiler == Compiler::C1 && match_patch_stub(&method.code, call_pc).is_some() {
                safepoint.patch_operand = self.read_patch_operand(record).map(Box::new);
            }
            return Ok(());
        };
        let callee = match callee_index {
            0 => {
                check(
                    compiler == Compiler::Jvmci || methods.may_invoke(&frame.method, frame.bci),
                    "a Java call's scope is at an invoke bytecode",
                )?;
                methods.resolve_callee(&frame.method, frame.bci)
            }
            index => Some(methods.get_method(self.read_metadata(index)?)?.as_callee()),
        };
        let signature = methods.build_call_signature(&frame.method, frame.bci, callee.as_ref());
        signature.iter().for_each(|signature| self.roots.borrow_mut().add_descriptor(signature));
        let is_bound = dispatch == Dispatch::OptimizedVirtual
            && callee.as_ref().is_some_and(|it| !it.is_static);
        safepoint.call_signature = signature.filter(|signature| {
            compiler == Compiler::C1 || !self.may_scalarize(signature, is_bound)
        });
        if let Some(callee) = callee {
            self.add_signature(&callee);
            if callee.is_static {
                make_static(&mut method.relocations.rows, call_pc);
            }
            safepoint.callee = Some(callee.method);
        }
        Ok(())
    }

    pub(super) fn add_signature(&self, callee: &Callee) {
        let mut roots = self.roots.borrow_mut();
        roots.add_descriptor(&callee.method.descriptor);
        callee.holder.iter().for_each(|holder| roots.add_klass(holder));
    }

    /// Whether C2 may pass an argument as its fields. `is_bound` says that the first argument is a
    /// receiver for which C2 has selected one method, which a value class may declare.
    fn may_scalarize(&self, signature: &Descriptor, is_bound: bool) -> bool {
        let klasses = self.jvm.heap.klasses;
        let may_be_value = |(index, java_type): (usize, &JavaType)| match klasses.find(java_type) {
            Some(klass) if is_bound && index == 0 && klasses.may_have_value_subclass(&klass) => {
                true
            }
            Some(klass) => klass.kind == KlassKind::Value,
            None => matches!(java_type, JavaType::Object(_)),
        };
        self.jvm.encodings.value_convention.passes_fields
            && signature.parameters.iter().enumerate().any(may_be_value)
    }

    fn read_patch_operand(&self, record: &PcRecord) -> Option<PatchOperand> {
        let (methods, frame) = (&self.jvm.methods, &record.frames[0]);
        let bytecode = methods.decode_bytecode(&frame.method, frame.bci)?;
        let operand = methods.resolve_operand(&frame.method, &bytecode).ok()?;
        let mut roots = self.roots.borrow_mut();
        match &operand {
            PatchOperand::Field { holder, field_type, .. } => {
                roots.add_type(holder);
                roots.add_type(field_type);
            }
            PatchOperand::Klass(java_type) | PatchOperand::Constant(java_type) => {
                roots.add_type(java_type);
            }
        }
        Some(operand)
    }
}

/// The dispatch of the Java call at `call_pc`, and the metadata index of its attached method or zero.
fn find_java_call(rows: &[(Address, RawRelocation)], call_pc: Address) -> Option<(Dispatch, u32)> {
    let rows = &rows[rows.partition_point(|row| row.0 < call_pc)..];
    rows.iter().take_while(|row| row.0 == call_pc).find_map(|row| match row.1 {
        RawRelocation::JavaCall { dispatch, callee } => Some((dispatch, callee)),
        _ => None,
    })
}

/// A method handle's adapter is static, and declares the handle as its first parameter.
fn make_static(rows: &mut [Relocation], call_pc: Address) {
    let first = rows.partition_point(|row| row.pc < call_pc);
    for row in rows[first..].iter_mut().take_while(|row| row.pc == call_pc) {
        if let RelocationKind::JavaCall(dispatch @ Dispatch::OptimizedVirtual) = &mut row.kind {
            *dispatch = Dispatch::Static;
        }
    }
}
