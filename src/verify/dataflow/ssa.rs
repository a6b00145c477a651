//! Builds the SSA form of a method, in which every copy of a value has the same id.

use crate::analysis::cfg::{BlockIndex, BlockKind, EdgeKind};
use crate::model::Compiler;
use crate::verify::liveness::Liveness;
use crate::verify::lowered_method::{Argument, LoweredMethod, OopEncoding};
use crate::verify::ops::{
    InitialType, OpIndex, Opcode, SiteIndex, Storage, iter_op_indexes, iter_set_bits,
};
use crate::verify::type_set::TypeSet;
use oxc_index::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

/// An index into [`SsaValues::definitions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ValueId(u32);

impl ValueId {
    /// An operand that is absent or constant.
    pub const ABSENT: ValueId = ValueId(0);
    pub const ZERO: ValueId = ValueId(1);
    /// The contents of storage before it is written, or after a call has clobbered it.
    pub const UNDEFINED: ValueId = ValueId(2);
    pub const UPPER_HALF: ValueId = ValueId(3);
    /// A value that no known path reads, and that is therefore not tracked.
    pub const DEAD: ValueId = ValueId(4);
    /// The number of sentinels above. Each represents many values, so it gets no type evidence.
    pub const SENTINEL_COUNT: usize = 5;
    pub const SENTINEL_TYPES: [TypeSet; ValueId::SENTINEL_COUNT] = [
        TypeSet::empty(),
        TypeSet::NULL,
        TypeSet::UNDEFINED,
        TypeSet::UPPER_HALF,
        TypeSet::UNKNOWN,
    ];

    pub fn from_index(index: usize) -> ValueId {
        ValueId(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn is_sentinel(self) -> bool {
        self.index() < ValueId::SENTINEL_COUNT
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition {
    Sentinel,
    /// Defined by the micro-op at this index.
    Op(OpIndex),
    /// An argument from a caller, or an exception from the VM.
    Incoming {
        initial_type: InitialType,
        block: BlockIndex,
    },
    /// Live into a block whose incoming edge the input lacks.
    UnknownLiveIn {
        block: BlockIndex,
    },
    /// A phi at the start of `block`. `last_input` indexes [`SsaValues::phi_inputs`].
    Phi {
        block: BlockIndex,
        last_input: u32,
    },
}

impl Definition {
    /// The block at whose start the value is defined.
    pub fn get_block(self) -> Option<BlockIndex> {
        match self {
            Definition::Incoming { block, .. }
            | Definition::UnknownLiveIn { block }
            | Definition::Phi { block, .. } => Some(block),
            Definition::Sentinel | Definition::Op(_) => None,
        }
    }
}

const NO_INPUT: u32 = u32::MAX;

/// The value in each register and stack slot, indexed by [`Storage`].
pub type FrameState = [ValueId];

pub struct SsaValues {
    pub definitions: Vec<Definition>,
    /// Linked lists: an input of a phi, and the index of that phi's previous input.
    phi_inputs: Vec<(ValueId, u32)>,
    /// The input values of each micro-op.
    pub inputs: IndexVec<OpIndex, [ValueId; 2]>,
    /// The output value of each micro-op.
    pub outputs: IndexVec<OpIndex, ValueId>,
    storage_count: usize,
    /// The states at the start of each block, concatenated.
    block_states: Vec<ValueId>,
    /// The states at each site, concatenated.
    site_states: Vec<ValueId>,
}

impl SsaValues {
    pub fn compute(lowered: &LoweredMethod, liveness: &Liveness) -> SsaValues {
        let (cfg, storage_count) = (lowered.cfg, lowered.storage_layout.count);
        let values = SsaValues {
            definitions: vec![Definition::Sentinel; ValueId::SENTINEL_COUNT],
            phi_inputs: Vec::new(),
            inputs: IndexVec::with_capacity(lowered.ops.len()),
            outputs: IndexVec::with_capacity(lowered.ops.len()),
            storage_count,
            block_states: vec![ValueId::UNDEFINED; cfg.blocks.len() * storage_count],
            site_states: Vec::with_capacity(lowered.sites.len() * storage_count),
        };
        let merged_edge_counts = index_vec![0; cfg.blocks.len()];
        let mut builder = SsaBuilder {
            lowered,
            liveness,
            values,
            merged_edge_counts,
            is_started: index_vec![false; cfg.blocks.len()],
            truncations: FxHashMap::default(),
        };
        let mut state = vec![ValueId::UNDEFINED; storage_count];
        for &block in &cfg.reverse_postorder {
            builder.build_block(block, &mut state);
        }
        builder.values
    }

    pub fn get_definition(&self, value: ValueId) -> Definition {
        self.definitions[value.index()]
    }

    /// The index of the micro-op that defines `value`, if one does.
    pub fn get_defining_op(&self, value: ValueId) -> Option<OpIndex> {
        match self.get_definition(value) {
            Definition::Op(op_index) => Some(op_index),
            _ => None,
        }
    }

    /// The 64-bit load of which the micro-op at `index` takes one half, if that load may read the
    /// payload of a flat value object. The half may then be a narrow reference.
    pub fn find_payload_load(&self, lowered: &LoweredMethod, index: OpIndex) -> Option<OpIndex> {
        let may_be_flat = lowered.ops[index].opcode == Opcode::Truncate
            && lowered.method.entries.has_value_convention
            && lowered.get_compiler() == Compiler::C2
            && lowered.layout.oop_encoding != OopEncoding::Uncompressed;
        let mut load_index = self.get_defining_op(self.inputs[index][0]).filter(|_| may_be_flat)?;
        if lowered.ops[load_index].opcode == Opcode::Shift(-32) {
            load_index = self.get_defining_op(self.inputs[load_index][0])?;
        }
        (lowered.ops[load_index].opcode == Opcode::Load(8)).then_some(load_index)
    }

    /// The inputs of `value`, if it is a phi.
    pub fn iter_phi_inputs(&self, value: ValueId) -> impl Iterator<Item = ValueId> {
        let mut next = match self.get_definition(value) {
            Definition::Phi { last_input, .. } => last_input,
            _ => NO_INPUT,
        };
        std::iter::from_fn(move || {
            let &(input, previous) = self.phi_inputs.get(next as usize)?;
            next = previous;
            Some(input)
        })
    }

    /// For each value, whether it is neither zero nor a phi of zeros.
    pub fn compute_nonzero_values(&self) -> Vec<bool> {
        let values = || (0..self.definitions.len()).map(ValueId::from_index);
        let is_nonzero_leaf =
            |value| value != ValueId::ZERO && self.iter_phi_inputs(value).next().is_none();
        let mut nonzero: Vec<bool> = values().map(is_nonzero_leaf).collect();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for value in values() {
                if !nonzero[value.index()]
                    && self.iter_phi_inputs(value).any(|input| nonzero[input.index()])
                {
                    (nonzero[value.index()], changed) = (true, true);
                }
            }
        }
        nonzero
    }

    pub fn get_site_state(&self, site: SiteIndex) -> &FrameState {
        &self.site_states[site.index() * self.storage_count..][..self.storage_count]
    }

    pub fn get_block_state(&self, block: BlockIndex) -> &FrameState {
        &self.block_states[block.index() * self.storage_count..][..self.storage_count]
    }

    /// Updates `state` with the micro-op at `index`, whose output must already be computed.
    pub fn apply_op(&self, lowered: &LoweredMethod, index: OpIndex, state: &mut FrameState) {
        let op = &lowered.ops[index];
        if let Opcode::Clobber(registers) = op.opcode {
            iter_set_bits(registers.get_mask())
                .for_each(|storage| state[storage] = ValueId::UNDEFINED);
        } else if op.output != Storage::NONE {
            state[op.output.index()] = self.outputs[index];
        }
    }

    fn define_value(&mut self, definition: Definition) -> ValueId {
        self.definitions.push(definition);
        ValueId::from_index(self.definitions.len() - 1)
    }
}

struct SsaBuilder<'a> {
    lowered: &'a LoweredMethod<'a>,
    liveness: &'a Liveness,
    values: SsaValues,
    /// For each block, the number of incoming edges whose states have been merged.
    merged_edge_counts: IndexVec<BlockIndex, usize>,
    is_started: IndexVec<BlockIndex, bool>,
    /// The low half of each value, so that two 32-bit copies of it are one value.
    truncations: FxHashMap<ValueId, ValueId>,
}

impl SsaBuilder<'_> {
    fn build_block(&mut self, block: BlockIndex, state: &mut FrameState) {
        let lowered = self.lowered;
        self.start_block(block, state);
        let last_ops =
            lowered.get_instruction_ops(lowered.cfg.blocks[block].instructions.get_last());
        let before_last = lowered.get_block_ops(block).start..last_ops.start;
        for (op_range, is_implicit_exception) in [(before_last, true), (last_ops, false)] {
            iter_op_indexes(op_range).for_each(|index| self.build_op(index, state));
            let edges = lowered.cfg.blocks[block].edges.iter();
            for edge in edges
                .filter(|edge| (edge.kind == EdgeKind::ImplicitException) == is_implicit_exception)
            {
                let previous = state[self.lowered.method.get_registers().exception.index()];
                if edge.kind == EdgeKind::Exception && lowered.get_compiler() == Compiler::C2 {
                    let exception = Definition::Incoming {
                        initial_type: InitialType::Reference,
                        block: edge.target,
                    };
                    state[self.lowered.method.get_registers().exception.index()] =
                        self.values.define_value(exception);
                }
                self.merge_state(edge.target, state);
                state[self.lowered.method.get_registers().exception.index()] = previous;
            }
        }
    }

    fn start_block(&mut self, block: BlockIndex, state: &mut FrameState) {
        let basic_block = &self.lowered.cfg.blocks[block];
        let has_unmerged_edges = self.merged_edge_counts[block] < basic_block.predecessors.len();
        if basic_block.kind != BlockKind::Inner {
            self.define_root_state(block, state);
            self.merge_state(block, state);
        }
        if has_unmerged_edges {
            for storage in self.liveness.block_live_in[block].iter() {
                self.get_or_insert_phi(block, storage.index());
            }
        }
        self.is_started[block] = true;
        state.copy_from_slice(self.values.get_block_state(block));
    }

    fn define_root_state(&mut self, block: BlockIndex, state: &mut FrameState) {
        let lowered = self.lowered;
        if lowered.cfg.blocks[block].kind == BlockKind::Entry {
            state.fill(ValueId::UNDEFINED);
            for Argument { storage, initial_type, .. } in lowered.list_arguments(block) {
                state[storage.index()] = match initial_type {
                    InitialType::UpperHalf => ValueId::UPPER_HALF,
                    _ => self.values.define_value(Definition::Incoming { initial_type, block }),
                };
            }
        } else {
            state.fill(ValueId::DEAD);
            for storage in self.liveness.block_live_in[block].iter() {
                state[storage.index()] =
                    self.values.define_value(Definition::UnknownLiveIn { block });
            }
        }
        state[Storage::NONE.index()] = ValueId::ABSENT;
    }

    fn merge_state(&mut self, block: BlockIndex, state: &FrameState) {
        let first = block.index() * state.len();
        self.merged_edge_counts[block] += 1;
        if self.merged_edge_counts[block] == 1 {
            return self.values.block_states[first..][..state.len()].copy_from_slice(state);
        }
        for storage in self.liveness.block_live_in[block].iter().map(Storage::index) {
            if self.values.block_states[first + storage] != state[storage] {
                let phi = self.get_or_insert_phi(block, storage);
                self.add_phi_input(phi, state[storage]);
            }
        }
        if !self.is_started[block] {
            let existing = self.values.block_states[first..].iter_mut().zip(state).enumerate();
            for (storage, (existing, _)) in
                existing.filter(|(_, (existing, incoming))| **existing != **incoming)
            {
                if !self.liveness.block_live_in[block].contains(Storage::from_index(storage)) {
                    *existing = ValueId::DEAD;
                }
            }
        }
    }

    /// The phi for `storage` at the start of `block`, created if there is none yet.
    fn get_or_insert_phi(&mut self, block: BlockIndex, storage: usize) -> ValueId {
        let current = self.values.get_block_state(block)[storage];
        if matches!(self.values.get_definition(current), Definition::Phi { block: phi_block, .. } if phi_block == block)
        {
            return current;
        }
        let phi = self.values.define_value(Definition::Phi { block, last_input: NO_INPUT });
        self.add_phi_input(phi, current);
        self.values.block_states[block.index() * self.values.storage_count + storage] = phi;
        phi
    }

    fn add_phi_input(&mut self, phi: ValueId, input: ValueId) {
        if let Definition::Phi { last_input, .. } = &mut self.values.definitions[phi.index()] {
            self.values.phi_inputs.push((input, *last_input));
            *last_input = self.values.phi_inputs.len() as u32 - 1;
        }
    }

    fn build_op(&mut self, index: OpIndex, state: &mut FrameState) {
        let op = &self.lowered.ops[index];
        let inputs = op.inputs.map(|storage| state[storage.index()]);
        let output = match op.opcode {
            Opcode::Safepoint(_) => {
                self.values.site_states.extend_from_slice(state);
                ValueId::ABSENT
            }
            _ if op.output == Storage::NONE => ValueId::ABSENT,
            Opcode::Copy | Opcode::Save | Opcode::Recode(_) => inputs[0],
            Opcode::Truncate if self.fits_32_bits(inputs[0]) => inputs[0],
            Opcode::Truncate => {
                let define = || self.values.define_value(Definition::Op(index));
                *self.truncations.entry(inputs[0]).or_insert_with(define)
            }
            Opcode::Define(InitialType::Zero) => ValueId::ZERO,
            Opcode::Define(InitialType::UpperHalf) => ValueId::UPPER_HALF,
            _ => self.values.define_value(Definition::Op(index)),
        };
        self.values.inputs.push(inputs);
        self.values.outputs.push(output);
        self.values.apply_op(self.lowered, index, state);
    }

    fn fits_32_bits(&self, value: ValueId) -> bool {
        let opcode =
            self.values.get_defining_op(value).map(|op_index| self.lowered.ops[op_index].opcode);
        value.is_sentinel() && value != ValueId::UPPER_HALF
            || matches!(opcode, Some(Opcode::Truncate | Opcode::Load(4)))
    }
}
