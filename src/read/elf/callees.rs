//! Infers whether each call returns and whether it can trigger a garbage collection. The ELF file
//! records neither.

use super::code::{CallSuccessor, FunctionCode};
use super::image::ElfImage;
use super::ir::IrModule;
use super::statepoint::StatepointsByPc;
use crate::ir::InstructionIndex;
use crate::model::{Address, Function, JavaType};
use crate::runtime::library;
use rustc_hash::FxHashMap;

/// The properties of all calls to one function in the file.
#[derive(Clone, Copy, Default)]
struct CalleeUsage {
    has_statepoint_call: bool,
    has_returning_call: bool,
    has_noreturn_call: bool,
}

/// The usage of each callee, keyed by its address.
#[derive(Default)]
pub struct CalleeTable(FxHashMap<Address, CalleeUsage>);

/// One call or tail call.
pub struct CallInstruction {
    /// `None` for an indirect call whose target is unknown.
    pub target: Option<Address>,
    /// `None` for a tail call.
    pub successor: Option<CallSuccessor>,
    pub is_statepoint: bool,
}

/// Returns the calls and direct tail calls in `code`, each with its instruction index.
pub fn collect_calls(
    function: &FunctionCode,
    statepoints: &StatepointsByPc,
) -> Vec<(InstructionIndex, CallInstruction)> {
    let successors: FxHashMap<_, _> = function.iter_call_successors().collect();
    let calls = function.iter_calls().map(|(index, instruction)| {
        let successor = successors.get(&index).copied();
        let is_statepoint =
            successor.is_some() && statepoints.contains_key(&instruction.get_next_pc());
        (
            index,
            CallInstruction {
                target: function.resolve_call_target(index),
                successor,
                is_statepoint,
            },
        )
    });
    calls.collect()
}

impl CalleeTable {
    pub fn record_call(&mut self, call: &CallInstruction) {
        if let Some(target) = call.target {
            let usage = self.0.entry(target).or_default();
            usage.has_statepoint_call |= call.is_statepoint;
            usage.has_returning_call |= call.successor == Some(CallSuccessor::FallThrough);
            usage.has_noreturn_call |= call.successor == Some(CallSuccessor::Unreachable);
        }
    }

    /// `is_managed` is true if calls in the caller are safepoints by default.
    pub fn describe_callee(
        &self,
        call: &CallInstruction,
        is_managed: bool,
        image: &ElfImage,
        ir: &IrModule,
    ) -> Function {
        let name =
            call.target.map_or_else(String::new, |target| get_symbol_name(target, image, ir));
        let usage = call.target.and_then(|target| self.0.get(&target)).copied().unwrap_or_default();
        let descriptor =
            ir.functions.get(&name).and_then(|declaration| declaration.descriptor.clone());
        let attributes = ir.get_callee_attributes(&name);
        let has_result =
            descriptor.as_ref().is_some_and(|descriptor| descriptor.result != JavaType::Void);
        let returns = match call.successor {
            Some(CallSuccessor::Unreachable) => Some(false),
            Some(CallSuccessor::FallThrough) => Some(true),
            _ if attributes.never_returns || library::never_returns(&name) => Some(false),
            None => Some(true),
            // If the IR has both returning and non-returning calls of the callee, this call cannot
            // be matched to either.
            _ if attributes.has_returning_call || attributes.has_noreturn_call => {
                resolve_evidence(attributes.has_returning_call, attributes.has_noreturn_call)
            }
            _ if call.target.is_none() || library::never_collects(&name) => Some(true),
            _ => resolve_evidence(usage.has_returning_call || has_result, usage.has_noreturn_call),
        };
        let needs_statepoint = (attributes.has_returning_call || attributes.has_noreturn_call)
            && !ir.has_explicit_statepoints
            && !library::never_collects(&name);
        let lacks_statepoint = is_managed
            && call.target.is_some()
            && call.successor.is_some()
            && !attributes.is_leaf
            && (usage.has_statepoint_call || needs_statepoint);
        let collects = call.is_statepoint || lacks_statepoint;
        Function { name, address: call.target, descriptor, collects, returns }
    }
}

/// Returns `Some` if there is evidence for exactly one of the two answers.
fn resolve_evidence(has_positive_evidence: bool, has_negative_evidence: bool) -> Option<bool> {
    (has_positive_evidence != has_negative_evidence).then_some(has_positive_evidence)
}

/// Returns the symbol name at `address`. Among aliases, prefers the one that the IR uses.
pub fn get_symbol_name(address: Address, image: &ElfImage, ir: &IrModule) -> String {
    let aliases = image.find_function_symbols(address);
    let ir_alias = aliases.iter().find(|symbol| ir.functions.contains_key(&symbol.name));
    let find_import =
        || image.find_data_symbol(address).filter(|symbol| symbol.range.start == address);
    match ir_alias.or(aliases.last()).or_else(find_import) {
        Some(symbol) => symbol.name.clone(),
        None => format!("sub_{address:x}"),
    }
}
