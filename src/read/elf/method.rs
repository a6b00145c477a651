//! Converts one ELF function to a `Method`.

use super::callees::{CallInstruction, collect_calls, get_symbol_name};
use super::code::{CallSuccessor, FunctionCode, is_indirect_jump};
use super::image::SectionKind;
use super::object::ElfFile;
use super::stackmaps::StackMapRecord;
use super::statepoint::Statepoint;
use super::x86_64::RETURN_ADDRESS_SIZE;
use crate::analysis::call_resolution::find_call_sites;
use crate::analysis::cfg::{BlockIndex, BlockKind, ControlFlowGraph, StackHeight};
use crate::ir::{Instruction, InstructionIndex};
use crate::model::*;
use crate::runtime::library;
use oxc_index::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

impl ElfFile {
    pub fn build_method(&self, index: usize, function: &FunctionCode) -> Method {
        let (statepoints, declaration) =
            (self.find_statepoints(index, function), self.find_declaration(index));
        let is_managed =
            declaration.map_or(!statepoints.is_empty(), |declaration| declaration.has_collector);
        let stack_size = self.functions[index].stack_map.as_ref().map(|frame| frame.stack_size);
        let mut method = Method {
            header: self.headers[index].clone(),
            abi: Abi::SystemV,
            is_static: Some(true),
            code: function.segment.clone(),
            constants: self.build_constant_segment(function),
            entries: EntryPoints { verified: function.segment.start, ..EntryPoints::default() },
            frame_size: stack_size
                .and_then(|size| u32::try_from(size).ok()?.checked_add(RETURN_ADDRESS_SIZE)),
            relocations: Table { rows: self.build_data_relocations(function), is_complete: true },
            safepoints: Vec::new(),
            pc_descs: Vec::new(),
            handlers: function.landing_pads.as_ref().map(|_| build_handlers(function)),
            implicit_exceptions: Table { rows: Vec::new(), is_complete: true },
            loads_only_references: declaration
                .is_some_and(|declaration| declaration.loads_only_references),
            ..Method::default()
        };
        self.add_calls(&mut method, function, collect_calls(function, &statepoints), is_managed);
        let mut cfg = self.build_cfg(&method, function);
        if mark_returning_calls(&mut method, function, &cfg) {
            cfg = self.build_cfg(&method, function);
        }
        self.add_calls(&mut method, function, find_indirect_tail_calls(function, &cfg), is_managed);
        for (&pc, record) in &statepoints {
            if let Err(cause) = add_safepoint(&mut method, function, &cfg, pc, record) {
                method.unusable_reason.get_or_insert(format!("the statepoint at {pc:#x} {cause}"));
            }
        }
        method.unusable_reason =
            self.find_unusable_reason(&method, function).or(method.unusable_reason);
        method
    }

    fn build_cfg(&self, method: &Method, function: &FunctionCode) -> ControlFlowGraph {
        ControlFlowGraph::build(
            method,
            &function.code,
            &find_call_sites(method, &function.code, &self.processes[0]),
        )
    }

    fn add_calls(
        &self,
        method: &mut Method,
        function: &FunctionCode,
        calls: Vec<(InstructionIndex, CallInstruction)>,
        is_managed: bool,
    ) {
        let indirect_descriptor = self.get_indirect_call_descriptor(&method.header, function);
        let relocations = &mut method.relocations.rows;
        relocations.extend(calls.into_iter().map(|(index, call)| {
            let mut callee = self.callees.describe_callee(&call, is_managed, &self.image, &self.ir);
            if call.target.is_none() {
                callee.descriptor = indirect_descriptor.cloned();
            }
            let kind = RelocationKind::FunctionCall(Box::new(callee));
            Relocation { pc: function.code.instructions[index].pc, kind }
        }));
        relocations.sort_by_key(|relocation| relocation.pc);
    }

    /// Returns the descriptor shared by all indirect calls in the function. Returns `None` if the
    /// code loads a function's address into a register, since a direct call in the IR may then be
    /// indirect in the machine code.
    fn get_indirect_call_descriptor(
        &self,
        header: &Header,
        function: &FunctionCode,
    ) -> Option<&Descriptor> {
        let descriptor =
            self.find_declaration(header.id as usize - 1)?.indirect_call_descriptor.as_ref()?;
        let mut names = function
            .iter_constants()
            .map(|address| get_symbol_name(address, &self.image, &self.ir));
        let is_function =
            |name: String| self.ir.functions.contains_key(&name) || library::never_collects(&name);
        (!names.any(is_function)).then_some(descriptor)
    }

    /// Returns the smallest segment that covers all jump tables. It is relocated with the code.
    fn build_constant_segment(&self, function: &FunctionCode) -> Segment {
        let iter_table_ranges = || function.jump_tables.values().map(|table| &table.entries);
        let read_covering_segment = || {
            let start = iter_table_ranges().map(|range| range.start).min()?;
            let length = iter_table_ranges().map(|range| range.end).max()? - start;
            let bytes =
                self.image.get_bytes_from(start, SectionKind::ReadOnly)?.get(..length as usize)?;
            Some(Segment { start, bytes: bytes.to_vec() })
        };
        read_covering_segment().unwrap_or_default()
    }

    fn build_data_relocations(&self, function: &FunctionCode) -> Vec<Relocation> {
        let build_relocation = |instruction: &Instruction| {
            let address = function.get_data_reference(instruction)?;
            let kind = match self.image.get_bytes_from(address, SectionKind::ReadOnly) {
                Some(_) => RelocationKind::SectionWord,
                None => RelocationKind::ExternalWord(
                    self.image.find_data_symbol(address).map(|symbol| symbol.name.clone()),
                ),
            };
            Some(Relocation { pc: instruction.pc, kind })
        };
        let mut rows: Vec<_> =
            function.code.instructions.iter().filter_map(build_relocation).collect();
        for (&jump, table) in &function.jump_tables {
            let kind = RelocationKind::JumpTable(table.cases.clone());
            rows.push(Relocation { pc: function.code.instructions[jump].pc, kind });
            let words = table.entries.clone().step_by(8).filter(|_| !table.is_relative);
            rows.extend(words.map(|pc| Relocation { pc, kind: RelocationKind::InternalWord }));
        }
        rows
    }

    fn find_unusable_reason(&self, method: &Method, function: &FunctionCode) -> Option<String> {
        let (range, failed) = (method.code.get_range(), &self.image.failed_relocations);
        let first = failed.get(failed.partition_point(|row| row.0 < range.start));
        if let Some((address, kind)) = first.filter(|row| range.contains(&row.0)) {
            return Some(format!(
                "the relocation of type {kind} at {address:#x} cannot be applied"
            ));
        }
        if function.landing_pads.is_none() {
            return Some("its entry in `.gcc_except_table` cannot be read".to_owned());
        }
        let callees = function
            .iter_calls()
            .filter_map(|(_, call)| Some(&method.find_function(call.pc)?.name));
        std::iter::once(&method.header.name).chain(callees).find_map(|name| {
            let convention = self.ir.functions.get(name)?.unsupported_convention.as_ref()?;
            Some(format!(
                "{name} has the calling convention `{convention}`, which is not supported"
            ))
        })
    }
}

fn build_handlers(function: &FunctionCode) -> Vec<Handler> {
    let build_handler = |(_, call): (InstructionIndex, &Instruction)| {
        let pad = function.find_landing_pad(call).filter(|_| call.is_call())?;
        // The language's personality routine determines which exceptions a `catch` clause matches.
        let (bci, catches) = if pad.is_cleanup { (-1, Some(CatchType::Any)) } else { (0, None) };
        Some(Handler { from: call.get_next_pc(), bci, scope_depth: 0, to: pad.address, catches })
    };
    function.iter_calls().filter_map(build_handler).collect()
}

/// Marks a call as returning if the loop after it is otherwise unreachable. Returns whether any
/// call was marked.
fn mark_returning_calls(
    method: &mut Method,
    function: &FunctionCode,
    cfg: &ControlFlowGraph,
) -> bool {
    let ambiguous_calls = function
        .iter_call_successors()
        .filter(|&(_, successor)| successor == CallSuccessor::BranchTarget);
    let call_by_block: FxHashMap<_, _> =
        ambiguous_calls.map(|(index, _)| (cfg.get_block_index(index), index)).collect();
    let mut is_reached: IndexVec<BlockIndex, _> =
        cfg.blocks.iter().map(|block| block.kind != BlockKind::Unreachable).collect();
    let (mut worklist, mut returning_calls) = (cfg.reverse_postorder.clone(), FxHashSet::default());
    while let Some(block) = worklist.pop() {
        let call = call_by_block
            .get(&block)
            .filter(|&&index| index + 1 == cfg.blocks[block].instructions.end);
        let Some(&call) = call else { continue };
        let rest = function.code.get_following(call).iter();
        let target_index = call
            + 1
            + rest.take_while(|instruction| !function.is_branch_target(instruction.pc)).count();
        let mut pending = Vec::from_iter(
            (target_index < function.code.instructions.len())
                .then(|| cfg.get_block_index(target_index)),
        );
        while let Some(next) = pending.pop() {
            if !std::mem::replace(&mut is_reached[next], true) {
                returning_calls.insert(function.code.instructions[call].pc);
                worklist.push(next);
                pending.extend(cfg.blocks[next].edges.iter().map(|edge| edge.target));
            }
        }
    }
    for row in method.relocations.rows.iter_mut().filter(|row| returning_calls.contains(&row.pc)) {
        if let RelocationKind::FunctionCall(callee) = &mut row.kind {
            callee.returns = Some(true);
        }
    }
    !returning_calls.is_empty()
}

/// Returns the indirect jumps that execute after the frame is popped and load no jump table entry.
fn find_indirect_tail_calls(
    function: &FunctionCode,
    cfg: &ControlFlowGraph,
) -> Vec<(InstructionIndex, CallInstruction)> {
    let jumps = cfg.unresolved_jumps.iter().filter_map(|&pc| function.code.find_index(pc));
    let is_tail_call = |&index: &InstructionIndex| {
        is_indirect_jump(&function.code.instructions[index])
            && cfg.get_stack_height(index).stack_pointer == Some(0)
            && function.find_table_load(index).is_none()
    };
    let build_call = |index| {
        (
            index,
            CallInstruction {
                target: function.resolve_call_target(index),
                successor: None,
                is_statepoint: false,
            },
        )
    };
    jumps.filter(is_tail_call).map(build_call).collect()
}

fn add_safepoint(
    method: &mut Method,
    function: &FunctionCode,
    cfg: &ControlFlowGraph,
    pc: Address,
    record: &StackMapRecord,
) -> Result<(), String> {
    let statepoint = Statepoint::from_record(record)
        .ok_or("has a record without a statepoint's operand layout")?;
    let call =
        function.code.find_instruction_ending_at(pc).filter(|instruction| instruction.is_call());
    let call = call.ok_or("follows no call; a runtime that patches one in must do so first")?.pc;
    let height = function
        .code
        .find_index(call)
        .map_or(StackHeight::default(), |index| cfg.get_stack_height(index));
    let map = statepoint.build_oop_map(height)?;
    let values = Some(statepoint.build_frame_values(&map, height)?);
    let callee = method.find_function(call).and_then(|callee| {
        let (name, descriptor) = (callee.name.clone(), callee.descriptor.clone()?);
        Some(MethodRef { holder: String::new(), name, descriptor })
    });
    // There is no bytecode, so the bci is the statepoint's index within its function.
    let bci = method.safepoints.len() as i32;
    let frames = vec![SourceFrame { method: method.header.name.as_str().into(), bci, line: None }];
    let bytecode = Some(format!("statepoint {}", record.id).into());
    method
        .pc_descs
        .push(PcDesc { pc, scope: ScopeDesc { frames, bytecode, ..ScopeDesc::default() } });
    method.safepoints.push(Safepoint { pc, map, values, callee, ..Safepoint::default() });
    Ok(())
}
