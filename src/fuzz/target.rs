//! The method under test, with the tables of its process.

use super::snapshot_objects::SnapshotObjects;
use super::types::TypeTable;
use crate::analysis::DecodedMethod;
use crate::interpreter::ClassLibrary;
use crate::model::{Address, ClassCode, Descriptor, JavaType, MethodCode, SourceFrame};
use crate::read::classes::bytecode::find_line_number;
use crate::replay::Plan;
use crate::vm::StopReason;
use std::cell::Cell;
use std::sync::Arc;

/// What all methods of one VM process share.
pub struct ProcessTables<'a> {
    pub library: ClassLibrary<'a>,
    pub types: TypeTable,
    pub snapshot: SnapshotObjects<'a>,
    /// The address and klass of each object, as the collector needs them.
    pub pinned_objects: Arc<[(Address, Address)]>,
}

pub struct Target<'a> {
    pub tables: &'a ProcessTables<'a>,
    /// Its program has no other method, so every callee is interpreted.
    pub plan: Plan,
    pub descriptor: Descriptor,
    /// Set once a run has needed the stubs of `Math`, which are slow to load.
    pub loads_math_stubs: Cell<bool>,
}

impl Target<'_> {
    pub fn get_decoded(&self) -> &DecodedMethod {
        &self.plan.program.methods[0]
    }

    /// The class file of the method's class.
    pub fn find_class_code(&self) -> Result<Option<Arc<ClassCode>>, StopReason> {
        let holder = JavaType::object(self.get_decoded().method.header.holder());
        self.tables.library.find_code(&holder.to_string())
    }

    pub fn find_method_code<'c>(&self, class: &'c ClassCode) -> Option<&'c MethodCode> {
        let name = self.get_decoded().method.header.bare_name();
        let descriptor = self.descriptor.to_string();
        class.methods.iter().find(|it| it.name == name && it.descriptor == descriptor)
    }

    /// The source position of the instruction at `pc`, innermost first. Without debug information
    /// it is the start of the method.
    pub fn find_source(&self, pc: Address) -> Vec<SourceFrame> {
        let (decoded, method) = (self.get_decoded(), &self.get_decoded().method);
        let scope = decoded.find_scope(pc).or(method.pc_descs.last().map(|it| &it.scope));
        if let Some(scope) = scope.filter(|scope| !scope.frames.is_empty()) {
            return scope.frames.clone();
        }
        let class = self.find_class_code().ok().flatten();
        let line = class.and_then(|it| find_line_number(&self.find_method_code(&it)?.lines, 0));
        vec![SourceFrame { method: method.header.name.as_str().into(), bci: 0, line }]
    }
}
