//! The control flow between single instructions, and what it would cost to count each edge.
//!
//! One more node stands for everything outside. A return and an indirect branch lead to it, and an
//! edge leads from it to the instruction after each call, so a call need not return.

use super::spanning_tree::{Edge, select_counted_edges};
use crate::model::Address;
use iced_x86::{FlowControl, Instruction, Mnemonic};

/// Compilers lay out code so that a forward branch is rarely taken, and a backward one usually.
const UNLIKELY_PROBABILITY: f32 = 0.1;
const FREQUENCY_PASS_COUNT: usize = 3;
/// Relative to a counter that is one instruction.
const FLAG_PRESERVING_COST: f32 = 4.0;
const EXTRA_JUMP_COST: f32 = 3.0;

/// The indexes of the edges that belong to an instruction.
#[derive(Clone, Copy, Default)]
pub struct InstructionEdges {
    /// To the next instruction: from this one or, for a call, from outside.
    pub next: Option<usize>,
    pub taken: Option<usize>,
}

pub struct FlowGraph {
    /// Sorted by address.
    pub instructions: Vec<Instruction>,
    pub edges: Vec<Edge>,
    pub edges_by_instruction: Vec<InstructionEdges>,
    /// For each edge, whether it has a counter.
    pub is_counted: Vec<bool>,
    /// For each node, whether the flags that `inc` writes are overwritten before they are read.
    are_flags_dead: Vec<bool>,
}

pub fn is_call(instruction: &Instruction) -> bool {
    matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
}

fn overwrites_flags(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(instruction.mnemonic(), Cmp | Test | Add | Sub | And | Or | Xor | Inc | Dec | Neg)
}

impl FlowGraph {
    pub fn new(instructions: Vec<Instruction>) -> FlowGraph {
        let (edges, edges_by_instruction, is_counted) = Default::default();
        let are_flags_dead = vec![false; instructions.len() + 1];
        let mut graph =
            FlowGraph { instructions, edges, edges_by_instruction, is_counted, are_flags_dead };
        (0..graph.get_outside_node()).for_each(|node| graph.add_edges(node));
        for (node, instruction) in graph.instructions.iter().enumerate().rev() {
            let keeps_flags_dead = instruction.flow_control() == FlowControl::Next
                && instruction.rflags_read() == 0
                && graph.edges_by_instruction[node]
                    .next
                    .is_some_and(|edge| graph.are_flags_dead[graph.edges[edge].to]);
            graph.are_flags_dead[node] = keeps_flags_dead || overwrites_flags(instruction);
        }
        let node_count = graph.get_outside_node() + 1;
        graph.is_counted = select_counted_edges(node_count, &graph.edges, &graph.estimate_costs());
        graph
    }

    pub fn get_outside_node(&self) -> usize {
        self.instructions.len()
    }

    pub fn find_node(&self, pc: Address) -> Option<usize> {
        self.instructions.binary_search_by_key(&pc, Instruction::ip).ok()
    }

    /// Whether a counter on `edge` may change the flags.
    pub fn can_clobber_flags(&self, edge: usize) -> bool {
        self.are_flags_dead[self.edges[edge].to]
    }

    fn add_edges(&mut self, node: usize) {
        use FlowControl::*;
        let (instruction, outside) = (self.instructions[node], self.get_outside_node());
        let is_adjacent = |next: &Instruction| next.ip() == instruction.next_ip();
        let has_successor = self.instructions.get(node + 1).is_some_and(is_adjacent);
        let successor = if has_successor { node + 1 } else { outside };
        let (next, taken) = match instruction.flow_control() {
            _ if instruction.mnemonic() == Mnemonic::Hlt => (None, None),
            flow @ (ConditionalBranch | UnconditionalBranch | Call) => (
                (flow != UnconditionalBranch).then_some(successor),
                Some(self.find_node(instruction.near_branch64()).unwrap_or(outside)),
            ),
            IndirectCall => (Some(successor), Some(outside)),
            IndirectBranch | Return => (None, Some(outside)),
            _ => (Some(successor), None),
        };
        let mut add_edge = |from, to| {
            self.edges.push(Edge { from, to });
            self.edges.len() - 1
        };
        let next = next.map(|to| add_edge(if is_call(&instruction) { outside } else { node }, to));
        let taken = taken.map(|to| add_edge(node, to));
        self.edges_by_instruction.push(InstructionEdges { next, taken });
    }

    /// For each edge, its estimated frequency times the cost of one count.
    fn estimate_costs(&self) -> Vec<f32> {
        let mut inflows = vec![1.0; self.get_outside_node() + 1];
        self.edges.iter().for_each(|edge| inflows[edge.to] = 0.0);
        let (mut frequencies, mut costs) =
            (vec![0.0; self.edges.len()], vec![0.0; self.edges.len()]);
        for node in (0..FREQUENCY_PASS_COUNT).flat_map(|_| 0..self.get_outside_node()) {
            let (instruction, edges) = (&self.instructions[node], self.edges_by_instruction[node]);
            let (next_probability, taken_probability, taken_cost) = match instruction.flow_control()
            {
                FlowControl::ConditionalBranch
                    if instruction.near_branch64() > instruction.ip() =>
                {
                    (1.0 - UNLIKELY_PROBABILITY, UNLIKELY_PROBABILITY, EXTRA_JUMP_COST)
                }
                FlowControl::ConditionalBranch => {
                    (UNLIKELY_PROBABILITY, 1.0 - UNLIKELY_PROBABILITY, EXTRA_JUMP_COST)
                }
                _ => (1.0, 1.0, 1.0),
            };
            let inflow = f32::clamp(inflows[node], 1e-9, 1e9);
            for (edge, probability, cost) in
                [(edges.next, next_probability, 1.0), (edges.taken, taken_probability, taken_cost)]
            {
                let Some(edge) = edge else { continue };
                let frequency = inflow * probability;
                inflows[self.edges[edge].to] += frequency - frequencies[edge];
                frequencies[edge] = frequency;
                let flag_cost =
                    if self.can_clobber_flags(edge) { 1.0 } else { FLAG_PRESERVING_COST };
                costs[edge] = frequency * cost * flag_cost;
            }
        }
        costs
    }
}
