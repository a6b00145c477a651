//! Counts instructions at native speed, by running an instrumented copy of the code.
//!
//! The engine's caller sees only original addresses. An indirect branch finds its target's copy through
//! a table of landing pads, each of which is made when it is first missed. The original code is not
//! executable meanwhile, so any other way into it faults, and is redirected.
//!
//! An increment in memory takes longer than a short loop does. So a timer moves the busiest counters
//! to the MMX registers, which compiled code does not use.

mod code_buffer;
mod flow_graph;
mod instrumented_code;
mod spanning_tree;

use super::space::GuestAddressSpace;
use super::state::XsaveArea;
use crate::engine::x86_64::program::Program;
use crate::engine::{Access, EngineError, ExecutedRange, ExecutionProfile, PAGE, ProfileRequest};
use crate::model::Address;
use code_buffer::{BUCKET_COUNT, CodeBuffer, DataLayout};
use flow_graph::{FlowGraph, is_call};
use iced_x86::{Code, CpuidFeature, Decoder, DecoderOptions, IcedError, Instruction, Register};
use instrumented_code::InstrumentedCode;
use std::{cmp::Reverse, ops::Range};

/// How far from the original the copy starts. Displacements of 32 bits still reach the same data.
const COPY_DISTANCE: u64 = 512 << 20;
const MAX_LANDING_PAD_COUNT: usize = 4096;
const MAX_LANDING_PAD_SIZE: usize = 128;
/// The MMX register with this number holds 1, and each one below it may hold a count.
const INCREMENT_REGISTER: usize = 7;

impl From<IcedError> for EngineError {
    fn from(error: IcedError) -> Self {
        EngineError(format!("the code cannot be instrumented: {error}"))
    }
}

pub struct InstructionCounter {
    /// The pages of the original code.
    pub original_pages: Range<Address>,
    graph: FlowGraph,
    code: InstrumentedCode,
    data: DataLayout,
    /// The copy and its landing pads.
    code_range: Range<Address>,
    /// The node of each landing pad's target. Their variables follow those of the watched stores.
    landing_pads: Vec<Option<usize>>,
    /// For each node, how often the engine started there, and how often it stopped before it.
    starts: Vec<u64>,
    stops: Vec<u64>,
    /// The pc of each breakpoint that was reached, and how often.
    halts: rustc_hash::FxHashMap<Address, u64>,
    /// The index of the edge counter that each MMX register holds. `None` if the code uses x87.
    register_counters: Option<Vec<usize>>,
    /// The value of each edge counter when registers were last assigned.
    previous_counts: Vec<u64>,
}

/// The instructions of `program` that lie in `range`, and whether any at all uses the x87 registers.
fn decode_program(
    program: &Program,
    space: &GuestAddressSpace,
    range: &Range<Address>,
) -> Result<(Vec<Instruction>, bool), EngineError> {
    let (mut instructions, mut uses_x87) = (Vec::new(), false);
    for image in &program.images {
        // These bytes have `hlt` on each instruction that must not run.
        let mut bytes = vec![0; image.code.bytes.len()];
        space.read(image.code.start, &mut bytes)?;
        let mut decoder = Decoder::new(64, &bytes, DecoderOptions::NONE);
        for op in &image.ops {
            decoder.set_position((op.ip - image.code.start) as usize)?;
            decoder.set_ip(op.ip);
            let instruction = decoder.decode();
            uses_x87 |= instruction.cpuid_features().contains(&CpuidFeature::FPU);
            instructions.extend(range.contains(&image.code.start).then_some(instruction));
        }
    }
    Ok((instructions, uses_x87))
}

/// Maps `range`, none of which may be mapped yet.
fn map_unused(space: &mut GuestAddressSpace, range: Range<Address>) -> Result<(), EngineError> {
    if range.clone().step_by(PAGE as usize).any(|page| space.get_access(page).is_some()) {
        return Err(EngineError(format!("the instrumented code cannot have {range:#x?}")));
    }
    space.map(range.start, range.end - range.start, Access::ReadWrite)
}

impl InstructionCounter {
    pub fn new(
        program: &Program,
        space: &mut GuestAddressSpace,
        request: &ProfileRequest,
    ) -> Result<InstructionCounter, EngineError> {
        let (instructions, uses_x87) = decode_program(program, space, &request.code)?;
        let graph = FlowGraph::new(instructions);
        let original_pages =
            request.code.start & !(PAGE - 1)..request.code.end.next_multiple_of(PAGE);
        let start = match original_pages.start >= 2 * COPY_DISTANCE {
            true => original_pages.start - COPY_DISTANCE,
            false => original_pages.end + COPY_DISTANCE,
        };
        let data = DataLayout { start };
        let counter_count =
            graph.edges.len() + request.watched_stores.len() + MAX_LANDING_PAD_COUNT;
        let code_start = data.get_counter(counter_count).next_multiple_of(PAGE);
        let code = InstrumentedCode::new(&graph, &request.watched_stores, code_start, data)?;
        let end = code.buffer.get_end() + (MAX_LANDING_PAD_COUNT * MAX_LANDING_PAD_SIZE) as u64;
        let code_range = code_start..end.next_multiple_of(PAGE);
        map_unused(space, start..code_range.end)?;
        space.write(code_start, &code.buffer.bytes)?;
        space.write(
            data.get_bucket(0),
            &code.lookup_miss.to_le_bytes().repeat(BUCKET_COUNT as usize),
        )?;
        space.make_executable(code_range.clone());
        space.suspend_execution(original_pages.clone());
        let node_count = graph.get_outside_node();
        Ok(InstructionCounter {
            original_pages,
            previous_counts: vec![0; code.edge_counters.len()],
            graph,
            code,
            data,
            code_range,
            landing_pads: Vec::new(),
            starts: vec![0; node_count],
            stops: vec![0; node_count],
            halts: Default::default(),
            register_counters: (!uses_x87).then(Vec::new),
        })
    }

    /// Records that execution starts at the original `pc`, and returns the address to start at.
    pub fn enter_copy(&mut self, pc: Address) -> Address {
        let Some(node) = self.graph.find_node(pc) else { return pc };
        self.starts[node] += 1;
        self.code.addresses[node]
    }

    /// Records that execution stopped at `pc`, and returns the original pc.
    pub fn leave_copy(&mut self, pc: Address) -> Address {
        if !self.code_range.contains(&pc) {
            return pc;
        }
        // Only the end of the budget stops the code past the last instruction.
        let later = self.code.addresses.partition_point(|&address| address <= pc);
        let node = later.min(self.stops.len()).saturating_sub(1);
        self.stops.get_mut(node).into_iter().for_each(|count| *count += 1);
        self.graph.instructions.get(node).map_or(pc, Instruction::ip)
    }

    /// A breakpoint stands for an instruction that the engine's caller performs, so it counts.
    pub fn record_halt(&mut self, pc: Address) {
        *self.halts.entry(pc).or_default() += 1;
    }

    /// Whether `pc` is inside the copy of an instruction, or in the code between two.
    pub fn is_between_instructions(&self, pc: Address) -> bool {
        let instruction_starts = &self.code.addresses[..self.stops.len()];
        self.code_range.contains(&pc) && instruction_starts.binary_search(&pc).is_err()
    }

    pub fn find_original_return_address(&self, pushed: Address) -> Option<Address> {
        self.code.return_addresses.get(&pushed).copied()
    }

    /// The original address at which to continue after a fault at `pc`, if only the counting caused it.
    pub fn find_redirection(
        &mut self,
        space: &mut GuestAddressSpace,
        pc: Address,
    ) -> Result<Option<Address>, EngineError> {
        if pc != self.code.buffer.get_end() - 1 {
            return Ok(self.graph.find_node(pc).map(|_| pc));
        }
        let target = space.load_word(self.data.get_missed_target_slot())?;
        self.add_landing_pad(space, target)?;
        Ok(Some(target))
    }

    fn get_landing_pad_counter(&self, pad_index: usize) -> usize {
        self.code.edge_counters.len() + self.code.watched_stores.len() + pad_index
    }

    fn add_landing_pad(
        &mut self,
        space: &mut GuestAddressSpace,
        target: Address,
    ) -> Result<(), EngineError> {
        let index = self.landing_pads.len();
        if index == MAX_LANDING_PAD_COUNT {
            return Ok(());
        }
        let start = self.code.buffer.get_end() + (index * MAX_LANDING_PAD_SIZE) as u64;
        let (mut pad, bucket) = (CodeBuffer::new(start, self.data), self.data.get_bucket(target));
        pad.emit_target_check(target, space.load_word(bucket)?)?;
        let node = self.graph.find_node(target);
        match node {
            Some(node) => {
                pad.emit_counter(self.get_landing_pad_counter(index), false)?;
                pad.emit_branch(Code::Jmp_rel32_64, self.code.addresses[node])?;
            }
            None => pad.emit_far_jump(target)?,
        }
        self.landing_pads.push(node);
        space.write(start, &pad.bytes)?;
        Ok(space.write(bucket, &start.to_le_bytes())?)
    }

    /// Adds the counts in the MMX `registers` to their variables, and restores their code.
    fn release_registers(
        &mut self,
        space: &mut GuestAddressSpace,
        registers: &mut XsaveArea,
    ) -> Result<(), EngineError> {
        let assigned = self.register_counters.as_mut().map(std::mem::take).unwrap_or_default();
        for (number, index) in assigned.into_iter().enumerate() {
            let (variable, code) =
                (self.data.get_counter(index), &self.code.edge_counters[index].code);
            let count = space.load_word(variable)?.wrapping_add(registers.get_mmx(number));
            space.write(variable, &count.to_le_bytes())?;
            let offset = (code.start - self.code.buffer.start) as usize;
            space.write(
                code.start,
                &self.code.buffer.bytes[offset..][..(code.end - code.start) as usize],
            )?;
        }
        if self.register_counters.is_some() {
            registers.clear_mmx_registers();
        }
        Ok(())
    }

    fn read_counters(
        &self,
        space: &GuestAddressSpace,
        count: usize,
    ) -> Result<Vec<u64>, EngineError> {
        let mut bytes = vec![0; 8 * count];
        space.read(self.data.get_counter(0), &mut bytes)?;
        Ok(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect())
    }

    /// Moves the counters that grew the most since the last call to the MMX `registers`. The code has
    /// been interrupted at `pc`.
    pub fn assign_registers(
        &mut self,
        space: &mut GuestAddressSpace,
        registers: &mut XsaveArea,
        pc: Address,
    ) -> Result<(), EngineError> {
        let is_interrupted = |index: &usize| {
            let code = &self.code.edge_counters[*index].code;
            (code.start + 1..code.end).contains(&pc)
        };
        let interrupted = (0..self.previous_counts.len()).find(is_interrupted);
        let Some(assigned) = &self.register_counters else { return Ok(()) };
        if interrupted.is_some_and(|index| assigned.contains(&index)) {
            return Ok(());
        }
        self.release_registers(space, registers)?;
        let counts = self.read_counters(space, self.previous_counts.len())?;
        let get_growth = |index: usize| counts[index].wrapping_sub(self.previous_counts[index]);
        let mut busiest: Vec<_> =
            (0..counts.len()).filter(|&it| get_growth(it) > 0 && Some(it) != interrupted).collect();
        busiest.sort_by_key(|&index| Reverse(get_growth(index)));
        busiest.truncate(INCREMENT_REGISTER);
        let mut values = [0; 8];
        values[INCREMENT_REGISTER] = 1;
        registers.set_mmx_registers(values);
        for (number, &index) in busiest.iter().enumerate() {
            let code = self.code.edge_counters[index].code.clone();
            let [counter, increment] =
                [number, INCREMENT_REGISTER].map(|it| Register::MM0 + it as u32);
            let mut buffer = CodeBuffer::new(code.start, self.data);
            buffer.emit_instruction(Instruction::with2(
                Code::Paddq_mm_mmm64,
                counter,
                increment,
            )?)?;
            buffer.emit_padding(code.end);
            space.write(code.start, &buffer.bytes)?;
        }
        (self.previous_counts, self.register_counters) = (counts, Some(busiest));
        Ok(())
    }

    /// Unmaps the copy, so no call from it may be pending.
    pub fn finish(
        mut self,
        space: &mut GuestAddressSpace,
        registers: &mut XsaveArea,
    ) -> Result<ExecutionProfile, EngineError> {
        self.release_registers(space, registers)?;
        space.suspend_execution(0..0);
        let values =
            self.read_counters(space, self.get_landing_pad_counter(self.landing_pads.len()))?;
        space.unmap(self.data.start..self.code_range.end);
        let (edge_values, values) = values.split_at(self.code.edge_counters.len());
        let (increases, pad_values) = values.split_at(self.code.watched_stores.len());
        let mut counted = vec![None; self.graph.edges.len()];
        for (counter, &value) in self.code.edge_counters.iter().zip(edge_values) {
            counted[counter.edge] = Some(value);
        }
        let mut surpluses: Vec<_> = self
            .starts
            .iter()
            .zip(&self.stops)
            .map(|(starts, &stops)| starts.wrapping_sub(stops))
            .collect();
        for (node, &value) in self.landing_pads.iter().zip(pad_values) {
            node.iter().for_each(|&node| surpluses[node] = surpluses[node].wrapping_add(value));
        }
        surpluses.push(surpluses.iter().fold(0, |sum: u64, &surplus| sum.wrapping_sub(surplus)));
        let counts = spanning_tree::solve_counts(&self.graph.edges, &counted, surpluses);
        let mut ranges = Vec::new();
        for (instruction, edges) in
            self.graph.instructions.iter().zip(&self.graph.edges_by_instruction)
        {
            let (start, end) = (instruction.ip(), instruction.next_ip());
            let next = edges.next.filter(|_| !is_call(instruction)).map(|edge| counts[edge]);
            let skips_next = instruction.near_branch_target() != end;
            let taken = edges.taken.map(|edge| counts[edge]);
            for (count, is_taken) in
                [(next.or(self.halts.get(&start).copied()), false), (taken, skips_next)]
            {
                let count = count.filter(|&count| count > 0);
                ranges.extend(count.map(|count| ExecutedRange { start, end, is_taken, count }));
            }
        }
        let store_increases =
            self.code.watched_stores.iter().copied().zip(increases.iter().copied());
        Ok(ExecutionProfile { ranges, store_increases: store_increases.collect() })
    }
}
