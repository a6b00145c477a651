//! Copies the instructions of a flow graph, with a counter on each edge that needs one.

use super::code_buffer::{CodeBuffer, DataLayout};
use super::flow_graph::{FlowGraph, is_call};
use crate::engine::x86_64::program::is_register_store;
use crate::model::Address;
use iced_x86::{Code, FlowControl, IcedError};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The counter of an edge. Its index in [`InstrumentedCode::edge_counters`] is that of its variable.
pub struct EdgeCounter {
    pub edge: usize,
    /// The instructions that increment it.
    pub code: Range<Address>,
}

pub struct InstrumentedCode {
    pub buffer: CodeBuffer,
    /// For each node, where its instruction starts, after the counters of the edges that lead to
    /// it. The last element is the end of the last instruction.
    pub addresses: Vec<Address>,
    /// The original of each address that a call pushes.
    pub return_addresses: FxHashMap<Address, Address>,
    pub edge_counters: Vec<EdgeCounter>,
    /// The pc of each watched store. Their variables follow those of the edges.
    pub watched_stores: Vec<Address>,
    /// The first address of the code that ends a lookup which found no landing pad. It ends the buffer.
    pub lookup_miss: Address,
    /// The end of each branch whose target is not encoded yet, and the target's node.
    unbound_branches: Vec<(Address, usize)>,
}

impl InstrumentedCode {
    /// `watched_stores` is sorted.
    pub fn new(
        graph: &FlowGraph,
        watched_stores: &[Address],
        start: Address,
        data: DataLayout,
    ) -> Result<InstrumentedCode, IcedError> {
        let mut code = InstrumentedCode {
            buffer: CodeBuffer::new(start, data),
            addresses: Vec::new(),
            return_addresses: FxHashMap::default(),
            edge_counters: Vec::new(),
            watched_stores: Vec::new(),
            lookup_miss: 0,
            unbound_branches: Vec::new(),
        };
        let edge_counter_count = graph.is_counted.iter().filter(|&&is_counted| is_counted).count();
        let mut counted_branches = Vec::new();
        for (node, instruction) in graph.instructions.iter().enumerate() {
            code.addresses.push(code.buffer.get_end());
            if is_register_store(instruction)
                && watched_stores.binary_search(&instruction.ip()).is_ok()
            {
                let index = edge_counter_count + code.watched_stores.len();
                code.buffer.emit_increase(index, instruction)?;
                code.watched_stores.push(instruction.ip());
            }
            code.emit_node(graph, node, &mut counted_branches)?;
        }
        code.addresses.push(code.buffer.get_end());
        for (branch_end, edge, target) in counted_branches {
            code.buffer.set_branch_target(branch_end, code.buffer.get_end());
            code.emit_edge_counter(graph, edge)?;
            code.emit_branch(graph, Code::Jmp_rel32_64, target)?;
        }
        for (branch_end, node) in std::mem::take(&mut code.unbound_branches) {
            code.buffer.set_branch_target(branch_end, code.addresses[node]);
        }
        code.lookup_miss = code.buffer.get_end();
        code.buffer.emit_lookup_miss()?;
        Ok(code)
    }

    /// A conditional branch whose taken edge has a counter is added to `counted_branches`, as its
    /// end, that edge and its target.
    fn emit_node(
        &mut self,
        graph: &FlowGraph,
        node: usize,
        counted_branches: &mut Vec<(Address, usize, Address)>,
    ) -> Result<(), IcedError> {
        let (instruction, edges) = (&graph.instructions[node], graph.edges_by_instruction[node]);
        let (near_code, target) =
            (instruction.code().as_near_branch(), instruction.near_branch64());
        match (instruction.flow_control(), edges.taken) {
            (FlowControl::ConditionalBranch, Some(edge)) if graph.is_counted[edge] => {
                self.buffer.emit_branch(near_code, self.buffer.start)?;
                counted_branches.push((self.buffer.get_end(), edge, target));
            }
            (flow, Some(edge)) => {
                self.emit_edge_counter(graph, edge)?;
                match flow {
                    FlowControl::Return => self.buffer.emit_instruction(*instruction)?,
                    FlowControl::IndirectBranch | FlowControl::IndirectCall => {
                        self.buffer.emit_lookup(instruction)?;
                    }
                    _ => self.emit_branch(graph, near_code, target)?,
                }
            }
            (_, None) => self.buffer.emit_instruction(*instruction)?,
        }
        if is_call(instruction) {
            self.return_addresses.insert(self.buffer.get_end(), instruction.next_ip());
        }
        let Some(edge) = edges.next else { return Ok(()) };
        self.emit_edge_counter(graph, edge)?;
        if graph.edges[edge].to == graph.get_outside_node() {
            self.emit_branch(graph, Code::Jmp_rel32_64, instruction.next_ip())?;
        }
        Ok(())
    }

    fn emit_edge_counter(&mut self, graph: &FlowGraph, edge: usize) -> Result<(), IcedError> {
        if graph.is_counted[edge] {
            let start = self.buffer.get_end();
            self.buffer.emit_counter(self.edge_counters.len(), graph.can_clobber_flags(edge))?;
            self.edge_counters.push(EdgeCounter { edge, code: start..self.buffer.get_end() });
        }
        Ok(())
    }

    /// Branches to the copy of the instruction at `target`, or to `target` if there is none.
    fn emit_branch(
        &mut self,
        graph: &FlowGraph,
        code: Code,
        target: Address,
    ) -> Result<(), IcedError> {
        self.buffer.emit_branch(code, target)?;
        self.unbound_branches.extend(graph.find_node(target).map(|it| (self.buffer.get_end(), it)));
        Ok(())
    }
}
