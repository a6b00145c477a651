//! Directs an execution: along a given path, or through every reachable block.
//!
//! Exploration is depth-first. The execution follows its concrete values, and saves a checkpoint at
//! each edge that it does not take. When it ends or reaches a visited block, it restores the latest
//! checkpoint and forces that edge. So each instruction executes once.

use super::frame::{Checkpoint, Shadow};
use super::paths::{EdgeTable, PathEdge};
use super::shadow_state::ShadowState;
use crate::analysis::cfg::{BlockIndex, EdgeKind};
use crate::engine::{Cpu, Engine, EngineError, Exit, Observer};
use crate::ir::InstructionIndex;
use crate::model::{Address, Compiler, REGISTERS};
use crate::verify::ops::Storage;
use oxc_index::{IndexVec, index_vec};
use std::ops::ControlFlow;

pub struct Explorer<'a> {
    pub state: ShadowState<'a>,
    edge_table: &'a EdgeTable,
    /// The offset from a pc of the dump to the loaded code.
    load_offset: u64,
    /// The rest of the given path, in reverse order.
    path: Option<Vec<PathEdge>>,
    is_visited: IndexVec<BlockIndex, bool>,
    /// Edges not taken. Each has the checkpoint of the same index.
    pending_edges: Vec<PathEdge>,
    checkpoints: Vec<Checkpoint>,
    /// The registers and stack that a call of the method starts with.
    entry_checkpoint: Checkpoint,
    entry_rsp: Address,
    /// The instruction that is running, or that runs next.
    current_index: InstructionIndex,
    is_running: bool,
    /// The number of instructions that may still execute.
    budget: u64,
}

impl<'a> Explorer<'a> {
    /// `cpu` must be in the state that a call of the method produces.
    pub fn new(
        cpu: &dyn Cpu,
        state: ShadowState<'a>,
        edge_table: &'a EdgeTable,
        load_offset: u64,
        budget: u64,
    ) -> Explorer<'a> {
        let is_visited = index_vec![false; state.dataflow.lowered.cfg.blocks.len()];
        let (pending_edges, checkpoints, mut entry_checkpoint) =
            (Vec::new(), Vec::new(), Checkpoint::default());
        state.frame.save_checkpoint(cpu, &state.heap, &mut entry_checkpoint);
        Explorer {
            state,
            edge_table,
            load_offset,
            path: None,
            is_visited,
            pending_edges,
            checkpoints,
            entry_checkpoint,
            entry_rsp: cpu.get_gpr(REGISTERS.stack_pointer),
            current_index: InstructionIndex::new(0),
            is_running: false,
            budget,
        }
    }

    /// Executes from the block `entry`: along `path` to the end of its last block, or through every
    /// reachable block if `path` is `None`.
    pub fn execute_from(
        &mut self,
        engine: &mut dyn Engine,
        entry: BlockIndex,
        path: Option<Vec<PathEdge>>,
    ) -> Result<(), EngineError> {
        self.path = path.map(|path| path.into_iter().rev().collect());
        self.enter_method(engine, entry);
        while self.budget > 0 {
            let control_flow = match engine.run_observed(self)? {
                Exit::Interrupted | Exit::OutOfBudget => break,
                _ if !self.is_running => self.backtrack(engine),
                // Synthetic values cause faults that real ones would not.
                _ => {
                    self.state.invalidate_outputs(self.current_index);
                    self.advance_instruction(engine, None)
                }
            };
            if control_flow.is_break() {
                break;
            }
        }
        Ok(())
    }

    pub fn clear_visits(&mut self) {
        self.is_visited.raw.fill(false);
    }

    fn enter_method(&mut self, cpu: &mut dyn Cpu, entry: BlockIndex) {
        let state = &mut self.state;
        state.frame.restore_checkpoint(cpu, &mut state.heap, &self.entry_checkpoint);
        // In descending order, so that a reference among untyped stack arguments keeps its upper
        // half.
        let arguments = state.dataflow.lowered.list_arguments(entry);
        for (index, &value) in state.dataflow.values.get_block_state(entry).iter().enumerate().rev()
        {
            if !value.is_sentinel() {
                let storage = Storage::from_index(index);
                let argument = arguments.iter().find(|argument| argument.storage == storage);
                state.synthesize_value(
                    cpu,
                    storage,
                    value,
                    argument.and_then(|it| it.java_type.as_ref()),
                );
            }
        }
        state.is_forced = false;
        self.pending_edges.clear();
        self.enter_block(cpu, entry);
    }

    fn enter_block(&mut self, cpu: &mut dyn Cpu, block: BlockIndex) {
        self.is_visited[block] = true;
        let lowered = self.state.dataflow.lowered;
        let start = lowered.cfg.blocks[block].instructions.start;
        // The frame stays at one address, though an entry may have extended the stack.
        if !lowered.method.entries.scalarized.is_empty()
            && let Some(height) = lowered.cfg.get_stack_height(start).stack_pointer
        {
            cpu.set_gpr(
                REGISTERS.stack_pointer,
                self.entry_rsp.wrapping_add_signed(-i64::from(height)),
            );
        }
        self.resume_at(cpu, start);
    }

    fn resume_at(&mut self, cpu: &mut dyn Cpu, instruction: InstructionIndex) {
        (self.current_index, self.is_running) = (instruction, false);
        cpu.set_pc(self.get_relocated_pc(instruction));
    }

    fn get_relocated_pc(&self, instruction: InstructionIndex) -> Address {
        self.state.dataflow.lowered.code.instructions[instruction].pc.wrapping_add(self.load_offset)
    }

    fn take_edge(&mut self, cpu: &mut dyn Cpu, edge: PathEdge) {
        let state = &mut self.state;
        if edge.kind == EdgeKind::Exception && state.dataflow.lowered.get_compiler() == Compiler::C2
        {
            let exception = state.heap.allocate_object();
            state.write_reference(cpu, Storage::from_gpr(REGISTERS.exception), exception, false);
        }
        state.frame.shadows[Storage::SCRATCH.index()] = Shadow::Unknown;
        self.enter_block(cpu, edge.target);
    }

    /// Returns the one of `edges` that the given path takes. Without a path, saves a checkpoint for
    /// each unvisited edge.
    fn select_edge(
        &mut self,
        cpu: &dyn Cpu,
        mut edges: impl Iterator<Item = PathEdge>,
    ) -> Option<PathEdge> {
        if let Some(path) = &mut self.path {
            return path.pop_if(|next| edges.any(|edge| edge == *next));
        }
        for edge in edges.filter(|edge| !self.is_visited[edge.target]) {
            if self.checkpoints.len() == self.pending_edges.len() {
                self.checkpoints.push(Checkpoint::default());
            }
            self.state.frame.save_checkpoint(
                cpu,
                &self.state.heap,
                &mut self.checkpoints[self.pending_edges.len()],
            );
            self.pending_edges.push(edge);
        }
        None
    }

    fn backtrack(&mut self, cpu: &mut dyn Cpu) -> ControlFlow<()> {
        while let Some(edge) = self.pending_edges.pop() {
            if !self.is_visited[edge.target] {
                let state = &mut self.state;
                state.frame.restore_checkpoint(
                    cpu,
                    &mut state.heap,
                    &self.checkpoints[self.pending_edges.len()],
                );
                state.is_forced = true;
                self.take_edge(cpu, edge);
                return ControlFlow::Continue(());
            }
        }
        ControlFlow::Break(())
    }

    /// Advances past the current instruction. `next_pc` is the engine's pc after it, if it
    /// executed.
    fn advance_instruction(
        &mut self,
        cpu: &mut dyn Cpu,
        next_pc: Option<Address>,
    ) -> ControlFlow<()> {
        let (cfg, index) = (self.state.dataflow.lowered.cfg, self.current_index);
        let is_last = cfg.blocks[cfg.get_block_index(index)].instructions.get_last() == index;
        let outgoing = self
            .edge_table
            .get_outgoing_edges(index)
            .iter()
            .copied()
            .filter(|edge| edge.kind != EdgeKind::ImplicitException);
        let mut normal = outgoing.clone().filter(|edge| edge.kind != EdgeKind::Exception);
        let unforced = match (normal.clone().count(), next_pc) {
            (2.., Some(pc)) => normal.find(|edge| {
                self.get_relocated_pc(cfg.blocks[edge.target].instructions.start) == pc
            }),
            (count, _) => normal.next().filter(|_| count == 1),
        };
        let is_exploring = self.path.is_none();
        let chosen =
            self.select_edge(cpu, outgoing.filter(|&edge| !is_exploring || Some(edge) != unforced));
        self.state.is_forced |= chosen.is_some() && chosen != unforced;
        match chosen.or(unforced.filter(|edge| is_exploring && !self.is_visited[edge.target])) {
            Some(edge) => self.take_edge(cpu, edge),
            None if is_last => return self.backtrack(cpu),
            None => self.resume_at(cpu, index + 1),
        }
        ControlFlow::Continue(())
    }
}

impl Observer for Explorer<'_> {
    fn before_instruction(&mut self, cpu: &mut dyn Cpu, pc: Address) -> ControlFlow<()> {
        if self.is_running {
            self.state.finish_instruction(cpu);
            self.advance_instruction(cpu, Some(pc))?;
        }
        // The engine executes the instruction at `pc` unless the pc changes. So this loops until
        // the current instruction is that one, or another that the engine must execute.
        while cpu.get_pc() == pc {
            self.budget =
                self.budget.checked_sub(1).map_or(ControlFlow::Break(()), ControlFlow::Continue)?;
            let outgoing = self.edge_table.get_outgoing_edges(self.current_index).iter().copied();
            if let Some(edge) = self
                .select_edge(cpu, outgoing.filter(|edge| edge.kind == EdgeKind::ImplicitException))
            {
                self.state.is_forced = true;
                self.take_edge(cpu, edge);
            } else if self.state.prepare_instruction(cpu, self.current_index) {
                self.is_running = true;
                break;
            } else {
                self.advance_instruction(cpu, None)?;
            }
        }
        ControlFlow::Continue(())
    }
}
