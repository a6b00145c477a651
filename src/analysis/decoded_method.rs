//! A method together with the static analyses of its code.

use super::call_inference::arraycopy::infer_copy_routine;
use super::call_resolution::find_call_sites;
use super::calls::{CallSite, Callee, find_call_site};
use super::{cfg::ControlFlowGraph, register_liveness, scopes, vm_inference::InferredVmInfo};
use crate::arch::decode_method;
use crate::ir::{Code, Immediate, InstructionIndex, Register};
use crate::model::{
    Address, Compiler, Compression, ConstantOop, JavaType, Metadata, Method, RelocationKind,
    ScopeDesc, VmProcess,
};
use std::sync::OnceLock;

/// A method with its instructions, call sites, control-flow graph and inferred VM properties.
pub struct DecodedMethod {
    pub method: Method,
    pub code: Code,
    pub calls: Vec<CallSite>,
    pub vm_info: InferredVmInfo,
    cfg: OnceLock<ControlFlowGraph>,
}

/// A klass as an immediate.
pub struct KlassConstant<'a> {
    pub java_type: &'a JavaType,
    pub value: u64,
    pub is_narrow: bool,
}

impl DecodedMethod {
    pub fn new(method: Method, process: &VmProcess) -> DecodedMethod {
        let code = decode_method(&method);
        let mut calls = find_call_sites(&method, &code, process);
        let vm_info = InferredVmInfo::infer(&method, &code, &calls);
        for call in &mut calls {
            if let Some(contract) = infer_copy_routine(&method, &code, &vm_info, call, process) {
                call.callee = Callee::Runtime(contract);
            }
        }
        DecodedMethod { method, code, calls, vm_info, cfg: OnceLock::new() }
    }

    pub fn get_cfg(&self) -> &ControlFlowGraph {
        self.cfg.get_or_init(|| ControlFlowGraph::build(&self.method, &self.code, &self.calls))
    }

    pub fn find_call_site(&self, pc: Address) -> Option<&CallSite> {
        find_call_site(&self.calls, pc)
    }

    /// The scope of the instruction at `pc`. See [`scopes::find_scope`].
    pub fn find_scope(&self, pc: Address) -> Option<&ScopeDesc> {
        scopes::find_scope(&self.method, &self.code, pc)
    }

    /// The constant oops in the code, with uncompressed addresses.
    pub fn iter_constants(&self, oops: Compression) -> impl Iterator<Item = ConstantOop> {
        self.iter_printed_constants().map(move |(constant, is_narrow)| {
            let address = if is_narrow { oops.decode(constant.address) } else { constant.address };
            ConstantOop { address, ..constant.clone() }
        })
    }

    /// The constant oops in the code, each with whether its address is just the narrow immediate. A
    /// log of JDK 8 prints no address, nor does any log for a string that contains a line break.
    pub fn iter_printed_constants(&self) -> impl Iterator<Item = (&ConstantOop, bool)> {
        self.method.relocations.rows.iter().filter_map(|relocation| {
            let RelocationKind::Oop(Some(constant)) = &relocation.kind else { return None };
            let is_narrow = self
                .find_immediate(relocation.pc)
                .is_some_and(|immediate| immediate.size < 8 && immediate.value == constant.address);
            Some((constant, is_narrow))
        })
    }

    /// The constant klasses in the code.
    pub fn iter_klasses(&self) -> impl Iterator<Item = KlassConstant<'_>> {
        self.method.relocations.rows.iter().filter_map(|relocation| {
            let RelocationKind::Metadata(Metadata::Klass(java_type)) = &relocation.kind else {
                return None;
            };
            let immediate = self.find_immediate(relocation.pc)?;
            let is_narrow = immediate.size < 8;
            let value = if is_narrow { u64::from(immediate.value as u32) } else { immediate.value };
            (value != 0).then_some(KlassConstant { java_type, value, is_narrow })
        })
    }

    fn find_immediate(&self, pc: Address) -> Option<Immediate> {
        self.code.find_instruction(pc)?.get_immediate()
    }

    /// Whether the code after the call at `pc` takes a value object's fields from registers. C1
    /// accepts a buffer too.
    pub fn expects_scalarized_result(&self, pc: Address) -> bool {
        self.method.header.compiler == Compiler::C2
            && self.find_scope(pc).is_some_and(|scope| scope.returns_scalarized)
    }

    /// Whether some path from the call at `index` may read `register` before it writes it.
    pub fn reads_result(&self, index: InstructionIndex, register: Register) -> bool {
        register_liveness::is_read_after(&self.method, &self.code, index, register)
    }
}
