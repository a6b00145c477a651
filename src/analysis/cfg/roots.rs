//! Finds the blocks at which control enters the graph, and orders the blocks that they reach.

use super::{BlockIndex, BlockKind, ControlFlowGraph, EdgeKind};
use crate::analysis::calls::{CallSite, Callee, find_call_site};
use crate::ir::{Code, ControlFlow, Instruction, Target};
use crate::model::{Compiler, Method};
use crate::runtime::DEOPTIMIZING_PATCH;
use oxc_index::{IndexVec, index_vec};

/// An upper bound on the number of blocks between a continuation and its trap.
const MAX_TRAP_DISTANCE: usize = 4;

struct RootFinder<'a> {
    cfg: &'a mut ControlFlowGraph,
    method: &'a Method,
    code: &'a Code,
    calls: &'a [CallSite],
    postorder: Vec<BlockIndex>,
}

/// Sets the kind of each block of `cfg`, and its reverse postorder.
pub fn classify_blocks(
    cfg: &mut ControlFlowGraph,
    method: &Method,
    code: &Code,
    calls: &[CallSite],
) {
    let postorder = Vec::with_capacity(cfg.blocks.len());
    let mut finder = RootFinder { cfg, method, code, calls, postorder };
    for index in method.entries.iter_verified().filter_map(|pc| code.find_index(pc)) {
        let entry = finder.cfg.get_block_index(index);
        if finder.is_unvisited(entry) {
            finder.visit_depth_first(entry, BlockKind::Entry);
        }
    }
    if !method.get_rules().has_complete_edges {
        finder.mark_dead_blocks();
        finder.visit_unlinked_blocks();
    }
    finder.postorder.reverse();
    cfg.reverse_postorder = finder.postorder;
}

impl<'a> RootFinder<'a> {
    fn is_unvisited(&self, block: BlockIndex) -> bool {
        self.cfg.blocks[block].kind == BlockKind::Unreachable
    }

    fn get_instructions(&self, block: BlockIndex) -> &'a [Instruction] {
        self.code.get_instructions(self.cfg.blocks[block].instructions)
    }

    /// Marks the code that only a return from a deoptimizing patching stub would reach.
    fn mark_dead_blocks(&mut self) {
        let deoptimizes = |call: &&CallSite| call.callee == Callee::Runtime(&DEOPTIMIZING_PATCH);
        let continuations = self
            .calls
            .iter()
            .filter(deoptimizes)
            .filter_map(|call| self.code.find_index(call.next_pc));
        let mut worklist: Vec<_> =
            continuations.map(|index| self.cfg.get_block_index(index)).collect();
        while let Some(block) = worklist.pop() {
            if self.is_unvisited(block)
                && !std::mem::replace(&mut self.cfg.blocks[block].is_dead, true)
            {
                worklist.extend(self.cfg.blocks[block].edges.iter().map(|edge| edge.target));
            }
        }
    }

    fn visit_unlinked_blocks(&mut self) {
        let blocks = &self.cfg.blocks;
        let candidates: Vec<_> = blocks
            .indices()
            .filter(|&block| {
                self.is_unvisited(block) && !blocks[block].is_dead && self.may_be_root(block)
            })
            .collect();
        let mut has_predecessor: IndexVec<BlockIndex, _> = index_vec![false; blocks.len()];
        let all_edges = blocks.iter().flat_map(|block| &block.edges);
        let patched = all_edges.filter(|edge| edge.kind == EdgeKind::Patched);
        for edge in candidates.iter().flat_map(|&block| &blocks[block].edges).chain(patched) {
            has_predecessor[edge.target] = true;
        }
        // Blocks without a predecessor come first. Those that remain are cycles with no entry edge.
        let (cyclic, sources): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|&block| has_predecessor[block]);
        for block in sources.into_iter().chain(cyclic) {
            if self.is_unvisited(block) {
                self.visit_depth_first(block, self.classify_root(block));
            }
        }
    }

    fn visit_depth_first(&mut self, root: BlockIndex, kind: BlockKind) {
        self.cfg.blocks[root].kind = kind;
        let mut stack = vec![(root, 0)];
        while let Some((block, edge_index)) = stack.pop() {
            let Some(&edge) = self.cfg.blocks[block].edges.get(edge_index) else {
                self.postorder.push(block);
                continue;
            };
            stack.push((block, edge_index + 1));
            if self.is_unvisited(edge.target) {
                self.cfg.blocks[edge.target].kind = BlockKind::Inner;
                stack.push((edge.target, 0));
            }
        }
    }

    fn may_be_root(&self, block: BlockIndex) -> bool {
        let (method, instructions) = (self.method, self.get_instructions(block));
        let (first, last) = (&instructions[0], &instructions[instructions.len() - 1]);
        let (start, end) = (first.pc, last.get_next_pc());
        let is_c1 = method.header.compiler == Compiler::C1;
        let is_inline_cache_check = method.header.osr_bci.is_none()
            && method.entries.iter_verified().any(|entry| end <= entry);
        // C1 emits dead jumps. Its handlers contain more than a jump.
        let is_filler = |instruction: &Instruction| {
            instruction.is_padding()
                || is_c1 && matches!(instruction.flow, ControlFlow::Jump(Target::Direct(_)))
        };
        let is_in_stubs = method.entries.stubs.is_some_and(|stubs| start >= stubs);
        let is_in_patch_stub =
            self.code.patch_sites.iter().any(|patch| (patch.copy..patch.call).contains(&start))
                || self.cfg.patch_calls.contains(&end);
        // C1's `athrow` has its oop map before its call.
        let throws = || instructions[1..].iter().any(|it| method.find_safepoint(it.pc).is_some());
        let is_dead_end = self.cfg.blocks[block].edges.is_empty()
            && !instructions.iter().any(|instruction| self.is_safepoint_call(instruction))
            && !throws()
            && !matches!(last.flow, ControlFlow::Return | ControlFlow::Jump(_));
        // C1 also emits dead epilogues. Its handlers load the exception before they pop the frame.
        let is_dead_epilogue = is_c1 && method.get_instruction_set().pops_frame(first);
        !(is_inline_cache_check
            || is_dead_epilogue
            || is_in_stubs
            || is_in_patch_stub
            || is_dead_end
            || instructions.iter().all(is_filler))
    }

    fn classify_root(&self, root: BlockIndex) -> BlockKind {
        // C1 keeps the ordinary entry in a method that is entered by on-stack replacement.
        if self
            .get_instructions(root)
            .iter()
            .any(|it| self.method.get_instruction_set().saves_frame_pointer(it))
        {
            return BlockKind::Entry;
        }
        let mut block = root;
        for _ in 0..MAX_TRAP_DISTANCE {
            let mut edges = self.cfg.blocks[block].edges.iter();
            match (edges.find(|edge| edge.kind != EdgeKind::Exception), edges.next()) {
                (Some(edge), None) => block = edge.target,
                (None, _)
                    if self
                        .get_instructions(block)
                        .last()
                        .is_some_and(|it| self.is_safepoint_call(it)) =>
                {
                    return BlockKind::Trap;
                }
                _ => break,
            }
        }
        BlockKind::Handler
    }

    /// Whether `instruction` is a call that has an oop map, or should have.
    fn is_safepoint_call(&self, instruction: &Instruction) -> bool {
        let needs_map = |site: &CallSite| match site.callee {
            Callee::Runtime(contract) => contract.needs_map(self.method.header.compiler),
            Callee::Java(_) => true,
            Callee::Unknown(_) => false,
        };
        instruction.is_call()
            && (self.method.find_safepoint(instruction.get_next_pc()).is_some()
                || find_call_site(self.calls, instruction.pc).is_some_and(needs_map))
    }
}
