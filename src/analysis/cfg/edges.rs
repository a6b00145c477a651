//! Finds the successors of each instruction, and splits the code into basic blocks.

use super::{Block, BlockKind, ControlFlowGraph, Edge, EdgeKind, jump_tables::JumpTables};
use crate::analysis::calls::{CallSite, Callee};
use crate::ir::{
    Code, ControlFlow, Instruction, InstructionIndex, InstructionRange, Register, Target,
};
use crate::model::{Address, Compiler, Location, Method, RelocationKind};
use crate::runtime::Routine;
use oxc_index::{IndexVec, index_vec};

#[derive(Clone, Copy, PartialEq, Eq)]
struct InstructionEdge {
    source: InstructionIndex,
    target: InstructionIndex,
    kind: EdgeKind,
}

/// Collects edges between instructions, before blocks are formed.
struct CfgBuilder<'a> {
    method: &'a Method,
    code: &'a Code,
    edges: Vec<InstructionEdge>,
    /// For each instruction, whether control cannot fall through it.
    is_terminator: IndexVec<InstructionIndex, bool>,
    unresolved_jumps: Vec<Address>,
}

/// Builds the blocks and edges. Every block's kind is still `Unreachable`.
pub fn build_blocks(method: &Method, code: &Code, calls: &[CallSite]) -> ControlFlowGraph {
    let mut builder = CfgBuilder {
        method,
        code,
        edges: Vec::new(),
        is_terminator: index_vec![false; code.instructions.len()],
        unresolved_jumps: Vec::new(),
    };
    builder.add_jumps(calls);
    builder.add_patchable_barriers();
    builder.add_patch_stubs();
    let patch_calls = builder.add_completed_patches(calls);
    builder.add_exceptions();
    for call in calls {
        if let Some(index) = builder.match_negative_allocation(call) {
            builder.is_terminator[index] = true;
        }
    }
    ControlFlowGraph { patch_calls, ..builder.into_blocks() }
}

impl CfgBuilder<'_> {
    fn add_edge(&mut self, source: InstructionIndex, target_pc: Address, kind: EdgeKind) {
        match self.code.find_index(target_pc) {
            Some(target) => self.edges.push(InstructionEdge { source, target, kind }),
            None => self.unresolved_jumps.push(self.code.instructions[source].pc),
        }
    }

    fn add_jumps(&mut self, calls: &[CallSite]) {
        let tables = JumpTables::find(self.method, self.code);
        let mut calls = calls.iter().peekable();
        for (source, instruction) in self.code.instructions.iter_enumerated() {
            let site = calls.next_if(|site| site.pc == instruction.pc);
            self.is_terminator[source] = match instruction.flow {
                ControlFlow::Next | ControlFlow::Branch { .. } => false,
                ControlFlow::Call(_) => site.is_some_and(|site| !self.is_returning(site)),
                _ => true,
            };
            let computed_targets = match instruction.flow {
                ControlFlow::Jump(Target::Direct(_)) if site.is_none() => Vec::new(),
                ControlFlow::Jump(_) => {
                    self.method.get_instruction_set().list_computed_targets(self.code, source)
                }
                _ => Vec::new(),
            };
            for &target in &computed_targets {
                self.add_edge(source, target, EdgeKind::JumpTable);
            }
            match instruction.flow {
                _ if site.is_some() || !computed_targets.is_empty() => {}
                ControlFlow::Branch { target, .. } | ControlFlow::Jump(Target::Direct(target)) => {
                    self.add_edge(source, target, EdgeKind::Jump);
                }
                ControlFlow::Jump(Target::Indirect) => {
                    let (cases, kind) = (tables.get_targets(source), EdgeKind::JumpTable);
                    if cases.is_empty() {
                        self.unresolved_jumps.push(instruction.pc);
                    }
                    self.edges.extend(cases.into_iter().map(|target| InstructionEdge {
                        source,
                        target,
                        kind,
                    }));
                }
                _ => {}
            }
        }
    }

    fn is_returning(&self, site: &CallSite) -> bool {
        match site.callee {
            Callee::Runtime(contract) => contract.returns,
            // An edge that may not exist could support a false finding.
            _ => self
                .method
                .find_function(site.pc)
                .is_none_or(|function| function.returns == Some(true)),
        }
    }

    /// The index of `call`, if it is C2's allocation of an array whose length is a negative
    /// constant. That always throws, and C2 emits no continuation for it.
    fn match_negative_allocation(&self, call: &CallSite) -> Option<InstructionIndex> {
        let Callee::Runtime(contract) = call.callee else { return None };
        if (self.method.header.compiler, contract.routine) != (Compiler::C2, Routine::NewArray) {
            return None;
        }
        let Location::Gpr(length) = contract.inputs.get(1)?.0.to_location(self.method.abi) else {
            return None;
        };
        let call_index = self.code.find_index(call.pc)?;
        let preceding = self.code.get_preceding(call_index).iter().rev();
        let (distance, load) =
            (preceding.take_while(|it| it.flow == ControlFlow::Next).enumerate())
                .find(|(_, instruction)| instruction.writes_register(Register::Gpr(length)))?;
        let bypasses_load =
            |edge: &InstructionEdge| (call_index - distance..=call_index).contains(&edge.target);
        let is_negative = (load.match_constant_load()?.1 as i32) < 0;
        (is_negative && !self.edges.iter().any(bypasses_load)).then_some(call_index)
    }

    /// The collector switches each of these instructions between a no-op and a jump.
    fn add_patchable_barriers(&mut self) {
        for relocation in &self.method.relocations.rows {
            if let RelocationKind::PatchableBarrier { target } = relocation.kind
                && let Some(index) = self.code.find_index(relocation.pc)
                && !std::mem::take(&mut self.is_terminator[index])
            {
                self.add_edge(index, target, EdgeKind::Jump);
            }
        }
    }

    /// Redirects each patching stub's jump from the patch site to the stub's copy of the
    /// instruction.
    fn add_patch_stubs(&mut self) {
        let code = self.code;
        for patch in &code.patch_sites {
            let (Some(call), Some(copy), Some(last_copied)) = (
                code.find_index(patch.call),
                code.find_index(patch.copy),
                code.find_index_ending_at(patch.get_copy_range().end),
            ) else {
                self.unresolved_jumps.push(patch.site.start);
                continue;
            };
            if let Some(jump_back) = self.edges.iter_mut().find(|edge| edge.source > call) {
                (jump_back.target, jump_back.kind) = (copy, EdgeKind::Patched);
            }
            self.is_terminator[last_copied] = true;
            self.add_edge(last_copied, patch.site.end, EdgeKind::Patched);
        }
    }

    /// Adds an edge from each already patched site to its stub. Returns the pcs of the stubs'
    /// calls.
    fn add_completed_patches(&mut self, calls: &[CallSite]) -> Vec<Address> {
        let code = self.code;
        let is_completed_patch = |call: &&CallSite| {
            matches!(call.callee, Callee::Runtime(contract) if contract.routine == Routine::Patch)
                && code.patch_sites.iter().all(|patch| patch.call != call.pc)
        };
        let call_pcs: Vec<_> =
            calls.iter().filter(is_completed_patch).map(|call| call.pc).collect();
        for call in call_pcs.iter().filter_map(|&pc| code.find_index(pc)) {
            if let Some(jump_back) = self.edges.iter().find(|edge| edge.source > call) {
                let (source, kind) = (jump_back.target, EdgeKind::ImplicitException);
                self.edges.push(InstructionEdge { source, target: call, kind });
            }
        }
        call_pcs
    }

    fn add_exceptions(&mut self) {
        /// C1's `athrow` has its oop map up to this many instructions before its call.
        const MAX_THROW_LENGTH: usize = 4;
        let (method, code) = (self.method, self.code);
        for entry in &method.implicit_exceptions.rows {
            // A site that is not patched yet cannot fault; its copy can.
            let patch = code.patch_sites.iter().find(|patch| patch.site.start == entry.pc);
            if let Some(source) = code.find_index(patch.map_or(entry.pc, |patch| patch.copy)) {
                self.add_edge(source, entry.continuation, EdgeKind::ImplicitException);
            }
        }
        for handler in method.handlers.iter().flatten() {
            let first = code.instructions.raw.partition_point(|it| it.get_next_pc() < handler.from);
            let first = InstructionIndex::new(first);
            let mut candidates = code.get_suffix(first).iter().take(MAX_THROW_LENGTH);
            if let Some(distance) = candidates.position(Instruction::is_call) {
                self.add_edge(first + distance, handler.to, EdgeKind::Exception);
            }
        }
    }

    fn into_blocks(mut self) -> ControlFlowGraph {
        let (entries, instructions) = (&self.method.entries, &self.code.instructions);
        let mut is_leader: IndexVec<InstructionIndex, _> =
            index_vec![false; instructions.len() + 1];
        for edge in &self.edges {
            (is_leader[edge.source + 1], is_leader[edge.target]) = (true, true);
        }
        for index in
            entries.iter_verified().chain(entries.stubs).filter_map(|pc| self.code.find_index(pc))
        {
            is_leader[index] = true;
        }
        let mut cfg = ControlFlowGraph {
            unresolved_jumps: self.unresolved_jumps,
            ..ControlFlowGraph::default()
        };
        for index in instructions.indices() {
            let next_block = cfg.blocks.next_idx();
            let predecessor = cfg.blocks.last_mut().filter(|_| !self.is_terminator[index - 1]);
            match predecessor {
                Some(block) if !is_leader[index] => block.instructions.end += 1,
                _ => {
                    if let Some(block) = predecessor {
                        block.edges.push(Edge { target: next_block, kind: EdgeKind::FallThrough });
                    }
                    cfg.blocks.push(Block {
                        instructions: InstructionRange { start: index, end: index + 1 },
                        edges: Default::default(),
                        predecessors: Default::default(),
                        kind: BlockKind::Unreachable,
                        is_dead: false,
                    });
                }
            }
            cfg.block_indexes.push(cfg.blocks.last_idx());
        }
        self.edges.dedup();
        for InstructionEdge { source, target, kind } in self.edges {
            let (source, target) = (cfg.get_block_index(source), cfg.get_block_index(target));
            cfg.blocks[source].edges.push(Edge { target, kind });
        }
        cfg
    }
}
