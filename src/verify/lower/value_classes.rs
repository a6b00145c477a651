//! Lowers the calls and idioms of the convention that passes value objects as their fields.

use super::Lowering;
use crate::analysis::calls::{CallSite, Callee};
use crate::analysis::cfg::{BlockIndex, BlockKind};
use crate::model::{Compiler, JavaType};
use crate::verify::lowered_method::LoweredMethod;
use crate::verify::ops::{InitialType, Storage};
use oxc_index::{IndexVec, index_vec};

impl Lowering<'_> {
    /// Whether this method may pass or return a value of type `declared` as its fields. The VM decides
    /// that for each callee when it links the class, so a descriptor does not tell.
    pub fn may_scalarize(&self, declared: &JavaType) -> bool {
        let JavaType::Object(name) = declared else { return false };
        let has_identity = || {
            let loaded = self.classes.get(name).and_then(|types| types.loaded.as_ref());
            matches!(name.as_str(), "java.lang.Object" | "java.lang.String")
                || loaded.is_some_and(|loaded| loaded.value_layout.is_none())
        };
        self.lowered.get_compiler() == Compiler::C2
            && self.lowered.method.entries.has_value_convention
            && !has_identity()
    }

    /// Whether a C2 call of a method of `holder` may be bound to a method of a value class, which may
    /// then inherit from `holder`.
    pub fn may_dispatch_to_value(&self, holder: &str) -> bool {
        self.lowered.get_compiler() == Compiler::C2 && holder != "java.lang.String"
    }

    /// Lowers an instruction of an entry that converts the arguments to the body's convention.
    ///
    /// Only C1's buffer allocation is a safepoint there, and at that call the collector finds the
    /// arguments by their signature. So no value is tracked, and the jump into the body defines its
    /// arguments.
    pub fn lower_conversion(
        &mut self,
        is_in_body: &IndexVec<BlockIndex, bool>,
    ) -> Result<(), String> {
        let LoweredMethod { method, code, cfg, .. } = self.lowered;
        let call = self.find_call_site(self.get_instruction().pc);
        let is_safepoint = |call: &&CallSite| match call.callee {
            Callee::Runtime(contract) => contract.is_safepoint,
            _ => method.find_safepoint(call.next_pc).is_some(),
        };
        if let Some(call) = call.filter(is_safepoint) {
            self.emit_safepoint(call.next_pc, Some(call), 0)?;
        }
        let block = &cfg.blocks[cfg.get_block_index(self.instruction_index)];
        let enters_body = block.instructions.get_last() == self.instruction_index
            && block.edges.iter().any(|edge| is_in_body[edge.target]);
        let entry = method.get_body_entry();
        if let Some(index) = code.find_index(entry).filter(|_| enters_body) {
            let parameters = method.get_entry_parameters(entry).unwrap_or_default();
            for location in method.abi.get_java_convention().assign_locations(&parameters) {
                self.lowered.storage_layout.allocate_storage(location, -8);
            }
            // In reverse, so that the dynamic check writes each reference after its upper half.
            let arguments = self.lowered.list_arguments(cfg.get_block_index(index));
            for argument in arguments.into_iter().rev() {
                self.emit_define(argument.initial_type, argument.storage);
            }
        }
        Ok(())
    }

    /// Defines the registers in which a callee may have returned the fields of a value object.
    pub fn define_returned_fields(&mut self) {
        let convention = self.lowered.method.abi.get_java_convention();
        for &register in convention.integer_registers {
            self.emit_define(InitialType::Unknown, Storage::from_gpr(register));
        }
        for number in 1..convention.float_register_count {
            self.emit_define(InitialType::Number, Storage::from_vector(number));
        }
    }
}

/// For each block, whether it is reached other than through an entry that converts the arguments.
pub fn find_body_blocks(lowered: &LoweredMethod) -> IndexVec<BlockIndex, bool> {
    let LoweredMethod { method, code, cfg, .. } = *lowered;
    if method.entries.scalarized.is_empty() {
        return index_vec![true; cfg.blocks.len()];
    }
    let is_body_root = |&block: &BlockIndex| match cfg.blocks[block].kind {
        BlockKind::Entry => {
            code.instructions[cfg.blocks[block].instructions.start].pc == method.get_body_entry()
        }
        kind => matches!(kind, BlockKind::Trap | BlockKind::Handler),
    };
    cfg.find_reachable_blocks(is_body_root)
}
