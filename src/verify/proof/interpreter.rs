//! The forward abstract interpretation of a method's blocks.

use super::access_facts::{AccessFacts, build_stored_constant};
use super::arithmetic::compute_value;
use super::branches::{apply_refinement, find_refinement};
use super::class_table::ClassBound;
use super::evidence::ValueSource;
use super::frame::{Context, Frame};
use super::memory::{AbstractAddress, MemoryType, load_value, resolve_memory_type, store_value};
use super::sources::{self, ConstantLabels};
use super::state::BlockState;
use super::value::{AbstractValue, Assumption, Detail, ObjectLabel};
use crate::analysis::cfg::{BlockIndex, BlockKind, Edge, EdgeKind};
use crate::analysis::solver::{Analysis, solve};
use crate::ir::{self, ControlFlow};
use crate::model::{Address, Compiler};
use crate::verify::UnprovedReason;
use crate::verify::liveness::Liveness;
use crate::verify::ops::{
    DeclaredType, InitialType, MicroOp, OpIndex, Opcode, SiteIndex, Storage, StorageSet, UseKind,
    iter_op_indexes, iter_set_bits,
};
use crate::verify::type_set::TypeSet;
use oxc_index::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The frame at a safepoint.
#[derive(Clone, Debug)]
pub struct SiteState {
    /// The storage that is live afterwards, listed or read by deoptimization, sorted.
    values: Vec<(Storage, AbstractValue)>,
    /// The unlisted storage, live or not, that may hold an address which was valid until here.
    pub invalidated: StorageSet,
}

impl SiteState {
    pub fn iter_values(&self) -> impl Iterator<Item = (Storage, &AbstractValue)> {
        self.values.iter().map(|(storage, value)| (*storage, value))
    }

    pub fn find_value(&self, storage: Storage) -> Option<&AbstractValue> {
        let index = self.values.binary_search_by_key(&storage, |entry| entry.0).ok()?;
        Some(&self.values[index].1)
    }
}

/// The fixpoint of the abstract interpretation.
pub struct Solution {
    /// The state at each site. One that no path reaches has none.
    pub site_states: IndexVec<SiteIndex, Option<SiteState>>,
    /// The types of the output of each micro-op.
    pub output_types: IndexVec<OpIndex, TypeSet>,
    /// What each [`Opcode::Access`] reads or writes, by its index.
    pub accesses: IndexVec<OpIndex, Option<AccessFacts>>,
    /// The types that each block's live-in storage and each entry's arguments have.
    pub live_in_types: Vec<(BlockIndex, Storage, TypeSet)>,
    /// Each load that precedes the check of its holder's class, and the index of that check's branch.
    pub late_checks: FxHashMap<OpIndex, ir::InstructionIndex>,
    /// A micro-op that stores or passes an address as a primitive. It could come back as a scalar.
    pub escaping_address: Option<OpIndex>,
}

struct Interpreter<'a> {
    context: Context<'a>,
    liveness: &'a Liveness,
    frame: Frame,
    constant_labels: ConstantLabels,
    catch_classes: FxHashMap<Address, ClassBound>,
    /// The current instruction's memory operand, and what it holds.
    access: Option<(AbstractAddress, MemoryType)>,
    /// The arguments of the current call.
    arguments: SmallVec<AbstractValue, 4>,
    /// The storage that deoptimization reads at the next safepoint.
    scope_storage: StorageSet,
    solution: Solution,
}

pub fn interpret_method(context: Context, liveness: &Liveness) -> Solution {
    let (lowered, cfg) = (context.lowered, context.lowered.cfg);
    let mut interpreter = Interpreter {
        context,
        liveness,
        frame: Frame::new(lowered),
        constant_labels: ConstantLabels::default(),
        catch_classes: sources::collect_catch_classes(&context),
        access: None,
        arguments: SmallVec::new(),
        scope_storage: StorageSet::new(&lowered.storage_layout),
        solution: Solution {
            site_states: index_vec![None; lowered.sites.len()],
            output_types: index_vec![TypeSet::empty(); lowered.ops.len()],
            accesses: index_vec![None; lowered.ops.len()],
            live_in_types: Vec::new(),
            late_checks: FxHashMap::default(),
            escaping_address: None,
        },
    };
    let order = || cfg.reverse_postorder.iter().copied();
    let roots: Vec<_> =
        order().filter_map(|block| Some((block, interpreter.build_root_state(block)?))).collect();
    let states = solve(&mut interpreter, cfg.blocks.len(), order(), roots);
    let mut solution = interpreter.solution;
    for block in order().filter(|&block| is_join(&context, block)) {
        let values = states[block].iter().flat_map(|state| &state.values);
        let live_in = liveness.block_live_in[block].iter().zip(values);
        solution.live_in_types.extend(live_in.map(|(storage, it)| (block, storage, it.types)));
    }
    solution
}

/// Whether more than one state flows into `block`, or it is a root.
fn is_join(context: &Context, block: BlockIndex) -> bool {
    let block = &context.lowered.cfg.blocks[block];
    block.kind != BlockKind::Inner || block.predecessors.len() > 1
}

impl Analysis for Interpreter<'_> {
    type Node = BlockIndex;
    type State = BlockState;

    fn transfer_node(
        &mut self,
        block: BlockIndex,
        state: &BlockState,
        outputs: &mut Vec<(BlockIndex, BlockState)>,
    ) {
        let frame = &mut self.frame;
        for (storage, &value) in self.liveness.block_live_in[block].iter().zip(&state.values) {
            frame.restore_value(storage, value);
        }
        (frame.comparison, frame.exception_class) = (state.comparison, state.exception_class);
        frame.current_addresses.clone_from(&state.current_addresses);
        let basic_block = &self.context.lowered.cfg.blocks[block];
        let (faults, others): (SmallVec<Edge, 2>, SmallVec<Edge, 2>) =
            basic_block.edges.iter().partition(|edge| edge.kind == EdgeKind::ImplicitException);
        let last = basic_block.instructions.get_last();
        for index in basic_block.instructions.iter() {
            if index == last {
                outputs.extend(faults.iter().map(|&edge| self.follow_edge(last, edge)));
            }
            self.apply_instruction(index);
        }
        outputs.extend(others.iter().map(|&edge| self.follow_edge(last, edge)));
    }

    fn join_state(
        &mut self,
        block: BlockIndex,
        state: &mut BlockState,
        incoming: BlockState,
    ) -> bool {
        if is_join(&self.context, block) {
            return state.join(&incoming, &self.context.facts.classes);
        }
        let changed = *state != incoming;
        *state = incoming;
        changed
    }
}

impl Interpreter<'_> {
    fn build_root_state(&mut self, block: BlockIndex) -> Option<BlockState> {
        let (context, lowered) = (self.context, self.context.lowered);
        let kind = lowered.cfg.blocks[block].kind;
        // If every edge is known, a block without a predecessor is dead.
        if kind == BlockKind::Inner || kind != BlockKind::Entry && lowered.has_complete_edges() {
            return None;
        }
        self.frame = Frame::new(lowered);
        if kind == BlockKind::Entry {
            // In reverse, since a write to a slot destroys a reference in the slot below.
            for (index, argument) in lowered.list_arguments(block).iter().enumerate().rev() {
                let value = sources::build_argument(&context, block, index, argument);
                self.frame.write_value(argument.storage, value);
                self.solution.live_in_types.push((block, argument.storage, value.types));
            }
        } else {
            for storage in self.liveness.block_live_in[block].iter() {
                let source = ValueSource::LiveIn(block, storage);
                let value = context.assume_value(source, UnprovedReason::ExceptionEdges);
                self.frame.restore_value(storage, value);
            }
            let all_storage = (0..lowered.storage_layout.count).map(Storage::from_index);
            all_storage.for_each(|storage| self.frame.current_addresses.insert(storage));
        }
        let mut state = self.save_state(block);
        state.canonicalize();
        Some(state)
    }

    fn save_state(&self, block: BlockIndex) -> BlockState {
        let (frame, live_in) = (&self.frame, &self.liveness.block_live_in[block]);
        let mut values = Vec::with_capacity(live_in.count());
        values.extend(live_in.iter().map(|storage| *frame.get_value(storage)));
        BlockState {
            values,
            comparison: frame.comparison,
            exception_class: frame.exception_class,
            current_addresses: frame.current_addresses.clone(),
        }
    }

    /// The state that `edge`, which leaves the instruction `source`, brings to its target.
    fn follow_edge(
        &mut self,
        source: ir::InstructionIndex,
        edge: Edge,
    ) -> (BlockIndex, BlockState) {
        let (context, lowered) = (self.context, self.context.lowered);
        let mut state = self.save_state(edge.target);
        let condition = match (lowered.code.instructions[source].flow, edge.kind) {
            (ControlFlow::Branch { condition, .. }, EdgeKind::Jump) => Some(condition),
            (ControlFlow::Branch { condition, .. }, EdgeKind::FallThrough) => {
                Some(condition.negate())
            }
            _ => None,
        };
        let comparison = state.comparison.as_ref().zip(condition);
        if let Some(refinement) =
            comparison.and_then(|(it, holds)| find_refinement(&context, it, holds))
        {
            let mut checked_loads = Vec::new();
            apply_refinement(&context, refinement, &mut state.values, &mut checked_loads);
            self.solution.late_checks.extend(checked_loads.into_iter().map(|load| (load, source)));
            state.comparison = None;
        }
        // A branch that compares by itself leaves the flags as they were.
        if !lowered.code.instructions[source].ops.is_empty() && condition.is_some() {
            state.comparison = None;
        }
        if edge.kind == EdgeKind::Exception {
            self.deliver_exception(source, edge.target, &mut state);
        }
        if is_join(&context, edge.target) {
            state.canonicalize();
        }
        (edge.target, state)
    }

    /// C1's handlers load the exception from the thread, and C2's get it in a register.
    fn deliver_exception(
        &self,
        call: ir::InstructionIndex,
        handler: BlockIndex,
        state: &mut BlockState,
    ) {
        let lowered = self.context.lowered;
        let pc = lowered.code.instructions[lowered.cfg.blocks[handler].instructions.start].pc;
        state.exception_class = self.catch_classes.get(&pc).copied().unwrap_or(ClassBound::OBJECT);
        if lowered.get_compiler() != Compiler::C2 {
            return;
        }
        let register = Storage::from_gpr(lowered.method.get_registers().exception);
        state.current_addresses.insert(register);
        if let Some(index) =
            self.liveness.block_live_in[handler].iter().position(|it| it == register)
        {
            // The label is that of the call's first micro-op, which defines no value.
            let label = ObjectLabel::from_op(lowered.get_instruction_ops(call).start);
            state.values[index] =
                AbstractValue::from_reference(TypeSet::OOP, state.exception_class, label);
        }
    }

    fn apply_instruction(&mut self, index: ir::InstructionIndex) {
        let lowered = self.context.lowered;
        let instruction = &lowered.code.instructions[index];
        if instruction.writes_flags || instruction.is_call() {
            self.frame.comparison = None;
        }
        self.arguments.clear();
        for op_index in iter_op_indexes(lowered.get_instruction_ops(index)) {
            let op = &lowered.ops[op_index];
            if let Some(mut value) = self.apply_op(instruction, op_index, op) {
                if instruction.get_single_op().is_some_and(|op| op.size == 4) {
                    value.types = match op.output.is_slot() {
                        true => value.types.replace(TypeSet::NULL, TypeSet::NARROW_NULL),
                        false => value.types.replace(TypeSet::NARROW_NULL, TypeSet::NULL),
                    };
                }
                self.solution.output_types[op_index] = value.types;
                // The source of a dead copy may itself be dead, and then its value is not tracked.
                let copies_address = matches!(op.opcode, Opcode::Copy | Opcode::Save)
                    && self.frame.current_addresses.contains(op.inputs[0]);
                self.frame.write_value(op.output, value);
                if copies_address {
                    self.frame.current_addresses.insert(op.output);
                }
            }
        }
    }

    /// Applies the side effects of `op`, and returns its output.
    fn apply_op(
        &mut self,
        instruction: &ir::Instruction,
        op_index: OpIndex,
        op: &MicroOp,
    ) -> Option<AbstractValue> {
        let context = self.context;
        match op.opcode {
            Opcode::Access(access) => {
                let address = AbstractAddress::new(&context, &self.frame, op_index, op, access);
                let memory_type = resolve_memory_type(&context, &self.frame, &address);
                self.solution.accesses[op_index] = Some(AccessFacts::new(&address, memory_type));
                self.access = Some((address, memory_type));
            }
            Opcode::Load(_) => {
                let (address, memory_type) = self.access.as_ref()?;
                return Some(load_value(&context, address, *memory_type, op_index));
            }
            Opcode::Define(initial_type) => {
                return Some(self.define_value(instruction, op_index, op, initial_type));
            }
            Opcode::Use(use_kind) => self.apply_use(instruction, op_index, op, use_kind),
            Opcode::Safepoint(site_index) => self.record_site(site_index),
            Opcode::Clobber(registers) => iter_set_bits(registers.get_mask()).for_each(|it| {
                self.frame.write_value(Storage::from_index(it), AbstractValue::UNDEFINED);
            }),
            Opcode::UnknownUse => self.apply_unknown_call(op_index),
            Opcode::Truncate if self.may_extract_field(op) => {
                let source = ValueSource::Op(op_index);
                return Some(context.assume_value(source, UnprovedReason::ValueObject));
            }
            _ => {
                let inputs = op.inputs.map(|storage| self.frame.get_value(storage));
                let value = compute_value(&context, op_index, op, inputs);
                // Decoding skips the addition of the heap base if the shift yields zero.
                if value.types.intersects(TypeSet::HEAP_OFFSET) && instruction.writes_flags {
                    self.frame.comparison = Some([value, AbstractValue::NULL]);
                }
                return Some(value);
            }
        }
        None
    }

    /// Whether the truncation `op` may take a field from the payload of a flat value object.
    fn may_extract_field(&self, op: &MicroOp) -> bool {
        let input = self.frame.get_value(op.inputs[0]);
        self.context.lowered.method.entries.has_value_convention
            && input.assumption.is_some()
            && !input.types.intersects(TypeSet::ADDRESS_DEPENDENT)
    }

    fn define_value(
        &mut self,
        instruction: &ir::Instruction,
        op_index: OpIndex,
        op: &MicroOp,
        initial_type: InitialType,
    ) -> AbstractValue {
        let context = &self.context;
        match initial_type {
            InitialType::UpperHalf => {
                let below = self.frame.get_value(Storage::from_index(op.output.index() - 1));
                let reason = UnprovedReason::AddressArithmetic;
                let assumption = Assumption { reason, op_index };
                AbstractValue {
                    assumption: (!below.is_heap_independent()).then_some(assumption),
                    ..AbstractValue::from_types(TypeSet::UPPER_HALF)
                }
            }
            _ if instruction.flow != ControlFlow::Next => {
                sources::build_result(context, op_index, initial_type, &self.arguments)
            }
            _ => {
                sources::build_constant(context, &mut self.constant_labels, op_index, initial_type)
            }
        }
    }

    fn apply_use(
        &mut self,
        instruction: &ir::Instruction,
        op_index: OpIndex,
        op: &MicroOp,
        use_kind: UseKind,
    ) {
        let first = *self.frame.get_value(op.inputs[0]);
        let (context, frame) = (&self.context, &mut self.frame);
        let mut build_constant = |initial_type| {
            sources::build_constant(context, &mut self.constant_labels, op_index, initial_type)
        };
        let is_address =
            first.assumption.is_none() && first.types.intersects(TypeSet::ADDRESS_DEPENDENT);
        let is_comparison = || instruction.match_op(ir::Opcode::Compare).is_some();
        let second = match use_kind {
            UseKind::Argument(declared) => {
                if declared == DeclaredType::Number && is_address {
                    self.solution.escaping_address.get_or_insert(op_index);
                }
                return self.arguments.push(first);
            }
            UseKind::Scope(_) => return self.scope_storage.insert(op.inputs[0]),
            UseKind::Store(_) => {
                if let Some(access) = &mut self.solution.accesses[op_index - 1] {
                    let is_immediate = op.inputs[0].is_none();
                    let value = if is_immediate {
                        build_stored_constant(context, instruction)
                    } else {
                        first
                    };
                    access.record_store(&value);
                }
                if let Some((address, MemoryType::Scalar(Detail::Any))) = &self.access
                    && matches!(address.base.detail, Detail::Pointer { .. } | Detail::Mirror { .. })
                    && is_address
                {
                    self.solution.escaping_address.get_or_insert(op_index);
                }
                if let Some((address, _)) = &self.access
                    && matches!(address.base.detail, Detail::Allocation { .. })
                {
                    let is_immediate = op.inputs[0].is_none();
                    let value =
                        if is_immediate { build_constant(InitialType::Metadata) } else { first };
                    store_value(context, frame, address, &value);
                }
                return;
            }
            // The low half of an address may be zero when the address is not.
            UseKind::NullTest
                if first.types.intersects(TypeSet::WIDE_POINTER)
                    && !context.lowered.layout.may_be_unscaled()
                    && instruction.ops.iter().any(|op| op.size < 8) =>
            {
                return;
            }
            UseKind::NullTest => AbstractValue::NULL,
            UseKind::Klass => build_constant(InitialType::Metadata),
            UseKind::Number if is_comparison() && op.inputs[1].is_none() => {
                build_constant(InitialType::Number)
            }
            UseKind::Compare if is_comparison() && op.inputs[1].is_none() => {
                build_constant(InitialType::Reference)
            }
            UseKind::Compare if is_comparison() => *frame.get_value(op.inputs[1]),
            _ => return,
        };
        frame.comparison = Some([first, second]);
    }

    /// A callee whose contract is unknown may destroy any register that the C convention allows.
    fn apply_unknown_call(&mut self, op_index: OpIndex) {
        let lowered = self.context.lowered;
        let callee_saved = lowered.method.abi.get_native_convention().callee_saved;
        let assumption = Assumption { reason: UnprovedReason::CallSignature, op_index };
        let is_saved = |storage| callee_saved.iter().any(|&it| Storage::from_gpr(it) == storage);
        for storage in
            (0..Storage::NONE.index()).map(Storage::from_index).filter(|&it| !is_saved(it))
        {
            let mut value = *self.frame.get_value(storage);
            value.assumption.get_or_insert(assumption);
            self.frame.restore_value(storage, value);
        }
    }

    fn record_site(&mut self, site_index: SiteIndex) {
        let lowered = self.context.lowered;
        let empty = StorageSet::new(&lowered.storage_layout);
        let mut recorded = std::mem::replace(&mut self.scope_storage, empty.clone());
        let mut invalidated = std::mem::replace(&mut self.frame.current_addresses, empty);
        recorded.extend(&self.liveness.site_live_out[site_index]);
        for &(storage, _) in &lowered.sites[site_index].oop_map_entries {
            recorded.insert(storage);
            invalidated.remove(storage);
            self.frame.current_addresses.insert(storage);
        }
        invalidated.remove_registers(lowered.sites[site_index].clobber_mask);
        let mut values = Vec::with_capacity(recorded.count());
        values.extend(recorded.iter().map(|storage| (storage, *self.frame.get_value(storage))));
        self.solution.site_states[site_index] = Some(SiteState { values, invalidated });
    }
}
