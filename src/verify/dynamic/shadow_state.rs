//! Applies each instruction's micro-ops to the shadows, and synthesizes the values that it reads.
//!
//! Callees are not executed: a call is modeled as a collection followed by a synthetic result. A
//! synthetic value has its declared type where the input gives one, and otherwise the type that the
//! dataflow analysis inferred.

use super::declared_types::{Declarations, JavaValueType};
use super::frame::{HeapPointer, Shadow, ShadowFrame, StaleOop};
use super::heap::{ObjectId, SyntheticHeap};
use super::observations::{DynamicResult, Observation};
use crate::analysis::calls::Callee;
use crate::engine::{self, Cpu};
use crate::ir::{self, ControlFlow, Instruction, InstructionIndex, Register};
use crate::model::{Address, Compression, JavaType, RelocationKind};
use crate::verify::Kind;
use crate::verify::dataflow::{DataflowResult, TaintedStorage, ValueId};
use crate::verify::ops::{
    AddressBase, InitialType, MemoryAccess, MicroOp, OpIndex, Opcode, SiteIndex, Storage, UseKind,
    iter_op_indexes, iter_set_bits,
};
use crate::verify::taint::Taint;
use crate::verify::type_set::TypeSet;
use crate::vm::ObjectLayout;

/// The result of an out-of-bounds load.
const OUT_OF_BOUNDS_WORD: u64 = 0x0bad_0bad;

pub struct ShadowState<'a> {
    pub dataflow: &'a DataflowResult<'a>,
    pub layout: ObjectLayout,
    pub frame: ShadowFrame,
    pub heap: SyntheticHeap<'a>,
    pub declarations: Option<Declarations<'a>>,
    pub stale_oops: Vec<StaleOop>,
    pub result: DynamicResult,
    /// Whether to record the frame's contents at each site.
    pub records_frames: bool,
    /// The site index and the storage that a directed execution targets.
    pub target: Option<(SiteIndex, Storage)>,
    /// The index of the load that must read out of bounds.
    pub out_of_bounds_load: Option<OpIndex>,
    /// Whether the execution has taken an edge that its concrete values would not.
    pub is_forced: bool,
    /// The current instruction's memory operand.
    pub operand: MemoryOperand,
    /// A conditional move in progress: its output, that output's previous bits, and the shadow of
    /// the other input.
    pub pending_cmov: Option<(Storage, u64, Shadow)>,
}

#[derive(Clone, Copy, Default)]
pub struct MemoryOperand {
    address: Address,
    holder: Option<ObjectId>,
    base: Option<AddressBase>,
    /// The displacement, if the address has no index and is not waiting to be patched.
    displacement: Option<i32>,
}

impl<'a> ShadowState<'a> {
    /// Applies the micro-ops of instruction `index`. Returns whether the engine must execute it.
    pub fn prepare_instruction(&mut self, cpu: &mut dyn Cpu, index: InstructionIndex) -> bool {
        let lowered = self.dataflow.lowered;
        let instruction = &lowered.code.instructions[index];
        let stays_in_method =
            matches!(instruction.flow, ControlFlow::Next | ControlFlow::Branch { .. });
        // A synthetic count could make a string instruction run for hours.
        let mut executes =
            stays_in_method && instruction.ops.iter().all(|op| op.opcode != ir::Opcode::Advance);
        for op_index in iter_op_indexes(lowered.get_instruction_ops(index)) {
            self.check_uses(op_index);
            executes &= self.apply_op(cpu, instruction, op_index, executes);
        }
        executes
    }

    /// Completes the last instruction, which the engine has executed.
    pub fn finish_instruction(&mut self, cpu: &dyn Cpu) {
        if let Some((storage, before, other)) = self.pending_cmov.take()
            && self.frame.read_bits(cpu, storage, 4) != before
        {
            self.frame.shadows[storage.index()] = other;
        }
    }

    /// Sets the shadow of each output of instruction `index` to `Unknown` after an emulation fault.
    pub fn invalidate_outputs(&mut self, index: InstructionIndex) {
        let lowered = self.dataflow.lowered;
        self.pending_cmov = None;
        for op in &lowered.ops[lowered.get_instruction_ops(index)] {
            self.frame.shadows[op.output.index()] = Shadow::Unknown;
        }
    }

    /// Writes to `storage` a synthetic value of the type `declared`, or else of the inferred type
    /// of `value`.
    pub fn synthesize_value(
        &mut self,
        cpu: &mut dyn Cpu,
        storage: Storage,
        value: ValueId,
        declared: Option<&JavaType>,
    ) {
        let declared =
            self.declarations.zip(declared).map(|(it, declared)| it.resolve_type(declared));
        let types = select_types(declared, self.dataflow.get_type_set(value));
        if types.intersects(TypeSet::REFERENCE) {
            let object = self.heap.allocate_object();
            self.heap.declare_type(object, declared);
            self.write_reference(cpu, storage, object, false);
        } else {
            self.frame.write_bits(cpu, storage, 4, 0);
            self.frame.shadows[storage.index()] = get_scalar_shadow(types);
        }
    }

    pub fn write_reference(
        &mut self,
        cpu: &mut dyn Cpu,
        storage: Storage,
        object: ObjectId,
        is_narrow: bool,
    ) {
        let compression = if is_narrow { self.layout.oops } else { Compression::Off };
        self.frame.write_bits(
            cpu,
            storage,
            compression.get_width(),
            compression.encode(self.heap.get_address(object)),
        );
        self.frame.shadows[storage.index()] = Shadow::from_object(object);
    }

    /// Returns whether the instruction can still be executed.
    fn apply_op(
        &mut self,
        cpu: &mut dyn Cpu,
        instruction: &Instruction,
        index: OpIndex,
        executes: bool,
    ) -> bool {
        let op = &self.dataflow.lowered.ops[index];
        let (value, inputs) = (
            self.dataflow.values.outputs[index],
            op.inputs.map(|storage| self.frame.get_shadow(storage)),
        );
        self.frame.shadows[op.output.index()] = match op.opcode {
            Opcode::Access(access) => return self.apply_access(cpu, instruction, access, inputs),
            Opcode::Load(size) => return self.apply_load(cpu, index, size.into(), executes),
            Opcode::Define(initial_type) => {
                return self.apply_define(cpu, instruction, index, initial_type);
            }
            Opcode::Safepoint(site) => {
                self.collect_garbage(cpu, site);
                // The polling page is not mapped.
                return instruction.match_op(ir::Opcode::Test).is_none();
            }
            Opcode::Clobber(registers) => {
                iter_set_bits(registers.get_mask())
                    .for_each(|storage| self.frame.shadows[storage] = Shadow::Undefined);
                return true;
            }
            Opcode::Use(UseKind::Store(_)) => {
                if self.operand.holder.is_some() {
                    self.heap.store_reference(
                        self.operand.holder,
                        self.operand.address,
                        inputs[0].get_object(),
                    );
                }
                return true;
            }
            Opcode::Use(_) | Opcode::UnknownUse => return true,
            // The payload's shadow is a scalar, so a reference in it is synthesized here.
            Opcode::Truncate
                if self.dataflow.get_type_set(value).intersects(TypeSet::NARROW_OOP)
                    && self
                        .dataflow
                        .values
                        .find_payload_load(self.dataflow.lowered, index)
                        .is_some() =>
            {
                let object = self.heap.allocate_object();
                self.write_reference(cpu, op.output, object, true);
                return false;
            }
            _ if !executes => Shadow::Unknown,
            // A directed execution forces a conditional move as it does a branch.
            Opcode::Select
                if self.target.is_some()
                    && op.inputs[1] != Storage::SCRATCH
                    && inputs[0].as_heap_pointer().is_some()
                        != inputs[1].as_heap_pointer().is_some() =>
            {
                let chosen = usize::from(inputs[1].as_heap_pointer().is_some());
                let bits = self.frame.read_bits(cpu, op.inputs[chosen], 8);
                self.frame.write_bits(cpu, op.output, 8, bits);
                (self.frame.shadows[op.output.index()], self.is_forced) = (inputs[chosen], true);
                return false;
            }
            Opcode::Select => {
                self.pending_cmov =
                    Some((op.output, self.frame.read_bits(cpu, op.output, 4), inputs[1]));
                inputs[0]
            }
            _ => self.compute_shadow(op, inputs, value),
        };
        true
    }

    fn compute_shadow(&self, op: &MicroOp, inputs: [Shadow; 2], value: ValueId) -> Shadow {
        let propagate = |shadow: Shadow| {
            let pointer = shadow.as_heap_pointer()?;
            let taint = pointer.taint.propagate_through(op.opcode, self.dataflow.lowered.layout)?;
            Some(HeapPointer {
                taint,
                is_unread_copy: op.opcode != Opcode::Save || pointer.is_unread_copy,
                ..pointer
            })
        };
        match (op.opcode, inputs.map(propagate)) {
            (Opcode::Subtract, [Some(left), Some(right)])
                if left.stale_index.is_none() && right.stale_index.is_none() =>
            {
                Shadow::Number
            }
            (_, [Some(left), Some(right)]) => {
                Shadow::HeapPointer(if right.stale_index.is_some() { right } else { left })
            }
            (_, [Some(only), _] | [_, Some(only)]) => Shadow::HeapPointer(only),
            (Opcode::Copy | Opcode::Save | Opcode::Truncate | Opcode::Recode(_), _) => inputs[0],
            _ if inputs.contains(&Shadow::OutOfBounds) => Shadow::OutOfBounds,
            _ => get_scalar_shadow(self.dataflow.get_type_set(value)),
        }
    }

    fn apply_access(
        &mut self,
        cpu: &dyn Cpu,
        instruction: &Instruction,
        access: MemoryAccess,
        inputs: [Shadow; 2],
    ) -> bool {
        let Some(memory) =
            instruction.get_memory_operand().filter(|it| it.get_relative_address().is_none())
        else {
            self.operand = MemoryOperand::default();
            return true;
        };
        let [base, index] = [memory.base, memory.index.and_then(Register::as_gpr)]
            .map(|it| it.map_or(0, |register| cpu.get_gpr(register)));
        let address =
            base.wrapping_add(index << access.scale).wrapping_add_signed(memory.displacement);
        let holder = inputs[0].get_object().or(inputs[1].get_object());
        let is_indexed = memory.index.is_some() && access.base != AddressBase::Heap;
        let displacement = access.offset.filter(|_| !is_indexed);
        self.operand = MemoryOperand { address, holder, base: Some(access.base), displacement };
        if let Some((holder, declarations)) = holder.zip(self.declarations)
            && !access.is_write
            && address.wrapping_sub(self.heap.get_address(holder)) < declarations.header_size
        {
            self.heap.get_class_mut(holder).is_checked = true;
        }
        // Klasses, profiles and native memory are not mapped, and their contents are irrelevant.
        cpu.get_access(address) == Some(engine::Access::ReadWrite)
    }

    /// The declared type of the `size` bytes that the current instruction loads, whose inferred type
    /// is `inferred`.
    fn find_declared_type(&mut self, size: u64, inferred: TypeSet) -> Option<JavaValueType<'a>> {
        let MemoryOperand { address, holder, displacement, .. } = self.operand;
        let offset = address.wrapping_sub(self.heap.get_address(holder?)) as i64;
        let class = *self.heap.get_class_mut(holder?);
        let is_constant = displacement.map(i64::from) == Some(offset);
        let member =
            self.declarations?.find_member_type(class.declared?, offset, is_constant, size)?;
        (!class.is_checked || member.is_reference() == inferred.intersects(TypeSet::REFERENCE))
            .then_some(member)
    }

    fn apply_load(&mut self, cpu: &mut dyn Cpu, index: OpIndex, size: u64, executes: bool) -> bool {
        let (output, MemoryOperand { address, holder, base, .. }) =
            (self.dataflow.lowered.ops[index].output, self.operand);
        let inferred = self.dataflow.get_type_set(self.dataflow.values.outputs[index]);
        let declared = self.find_declared_type(size, inferred);
        let types = select_types(declared, inferred);
        let (shadow, bits) = match base {
            _ if self.out_of_bounds_load == Some(index) => {
                (Shadow::OutOfBounds, OUT_OF_BOUNDS_WORD)
            }
            _ if !types.intersects(TypeSet::REFERENCE) => {
                self.frame.shadows[output.index()] = get_scalar_shadow(types);
                return true;
            }
            _ => {
                // The thread's allocation buffer gives a new object each time.
                let object = match base {
                    Some(AddressBase::Thread) | None => self.heap.allocate_object(),
                    _ => self.heap.get_referent(holder, address),
                };
                self.heap.declare_type(object, declared);
                let (start, in_field) =
                    (self.heap.get_address(object), base != Some(AddressBase::Thread));
                let bits = match size {
                    4 => self.layout.oops.encode(start),
                    _ if self.layout.oops == Compression::Off
                        && in_field
                        && self.is_colored_load(index) =>
                    {
                        self.layout.encode_reference(start)
                    }
                    _ => start,
                };
                (Shadow::from_object(object), bits)
            }
        };
        self.frame.shadows[output.index()] = shadow;
        let is_stored = executes && base.is_some() && cpu.store(address, size, bits).is_ok();
        if !is_stored {
            self.frame.write_bits(cpu, output, size, bits);
        }
        is_stored
    }

    /// Whether the word that the load at `index` reads has generational ZGC's color. Those in an
    /// OSR buffer have none, and code shifts the others soon after it loads them.
    fn is_colored_load(&self, index: OpIndex) -> bool {
        let (lowered, op) = (self.dataflow.lowered, &self.dataflow.lowered.ops[index]);
        let following = lowered.code.get_following(op.instruction_index).iter().take(4);
        let removes_color = |next: &Instruction| {
            let shifted =
                next.match_op(ir::Opcode::ShiftRight).and_then(|shift| shift.destination.as_gpr());
            shifted.map(Storage::from_gpr) == Some(op.output)
        };
        lowered.layout.is_colored
            && (self.operand.holder.is_some() || following.into_iter().any(removes_color))
    }

    fn apply_define(
        &mut self,
        cpu: &mut dyn Cpu,
        instruction: &Instruction,
        op_index: OpIndex,
        initial_type: InitialType,
    ) -> bool {
        let lowered = self.dataflow.lowered;
        let (output, value) =
            (lowered.ops[op_index].output, self.dataflow.values.outputs[op_index]);
        let types = self.dataflow.get_type_set(value);
        if instruction.flow != ControlFlow::Next {
            let call = lowered
                .find_call_site(op_index)
                .filter(|call| matches!(call.callee, Callee::Java(_)));
            self.synthesize_value(
                cpu,
                output,
                value,
                call.and_then(|call| lowered.find_result_type(call)),
            );
        } else if types.intersects(TypeSet::REFERENCE) {
            // Models the VM's patching of a constant when its object moves.
            let immediate = instruction.get_immediate();
            let constant = immediate.map(|it| it.value).filter(|&constant| constant != 0);
            let object = self.heap.get_referent(None, constant.unwrap_or(instruction.pc));
            for relocation in lowered.method.get_relocations(instruction.get_range()) {
                if let RelocationKind::Oop(Some(constant)) = &relocation.kind {
                    self.heap.declare_type(
                        object,
                        self.declarations.map(|it| it.resolve_constant(constant)),
                    );
                }
            }
            let is_narrow = initial_type == InitialType::NarrowReference
                || initial_type == InitialType::LargeConstant
                    && immediate.is_none_or(|it| it.size != 8)
                    && self.layout.oops != Compression::Off;
            self.write_reference(cpu, output, object, is_narrow);
            return false;
        } else {
            self.frame.shadows[output.index()] = get_scalar_shadow(types);
        }
        true
    }

    /// Records each use of a stale value by the micro-op at `index`.
    fn check_uses(&mut self, index: OpIndex) {
        let op = &self.dataflow.lowered.ops[index];
        match op.opcode {
            _ if self.stale_oops.is_empty() => {}
            Opcode::Safepoint(_) | Opcode::UnknownUse => (0..self.frame.shadows.len())
                .for_each(|storage| self.check_use(index, Storage::from_index(storage))),
            _ => op.iter_inputs().for_each(|storage| self.check_use(index, storage)),
        }
    }

    fn check_use(&mut self, op_index: OpIndex, storage: Storage) {
        let Shadow::HeapPointer(
            pointer @ HeapPointer { stale_index: Some(stale_index), taint, is_unread_copy, .. },
        ) = self.frame.get_shadow(storage)
        else {
            return;
        };
        let mut tainted = TaintedStorage { storage, taint, is_unread_copy };
        let (stale_use, _) = tainted.apply_op(self.dataflow, op_index);
        // A register save leaves `is_unread_copy` set, so that `compute_shadow` can propagate it.
        self.frame.shadows[storage.index()] =
            Shadow::HeapPointer(HeapPointer { is_unread_copy: tainted.is_unread_copy, ..pointer });
        let StaleOop { site, storage, old_address, new_address, is_interior } =
            self.stale_oops[stale_index as usize];
        let is_allowed =
            || taint.is_pointer && self.dataflow.may_compare((site, storage), op_index);
        if let Some(verb) = stale_use.filter(|_| !is_allowed()) {
            let description = || {
                format!(
                    "the object moved from {old_address:#x} to {new_address:#x}, and the stale value was {verb}"
                )
            };
            self.record_observation(
                get_finding_kind(taint, is_interior),
                site,
                storage,
                Some((op_index, verb)),
                description,
            );
        }
    }

    pub fn record_observation(
        &mut self,
        kind: Kind,
        site: SiteIndex,
        storage: Storage,
        stale_use: Option<(OpIndex, &'static str)>,
        description: impl FnOnce() -> String,
    ) {
        let entry = self.result.violations.entry((site, storage));
        let observation = entry.or_insert_with(|| Observation {
            kind,
            stale_use,
            description: description(),
            case: None,
            is_forced: true,
        });
        observation.is_forced &= self.is_forced;
    }

    pub fn mark_reached(&mut self, cpu: &dyn Cpu, site: SiteIndex) {
        self.result.is_reached[site] = true;
        // The frame of the execution that observed a violation is never overwritten.
        if self.records_frames && self.result.violations.keys().all(|key| key.0 != site) {
            let lowered = self.dataflow.lowered;
            let listed = lowered.sites[site].oop_map_entries.iter().map(|entry| entry.0);
            for storage in self.dataflow.liveness.site_live_out[site].iter().chain(listed) {
                let is_narrow = self
                    .dataflow
                    .get_type_set(self.dataflow.get_value_at(site, storage))
                    .intersects(TypeSet::NARROW_OOP);
                self.result.frame_bits.insert(
                    (site, storage),
                    self.frame.read_bits(cpu, storage, if is_narrow { 4 } else { 8 }),
                );
            }
        }
    }
}

fn get_finding_kind(taint: Taint, is_interior: bool) -> Kind {
    match (taint.is_pointer, is_interior) {
        (false, _) => Kind::StaleAddress,
        (true, true) => Kind::MissingDerived,
        (true, false) => Kind::MissingOop,
    }
}

/// A declaration takes precedence over the `inferred` types.
fn select_types(declared: Option<JavaValueType>, inferred: TypeSet) -> TypeSet {
    declared.map_or(inferred, |it| if it.is_reference() { TypeSet::OOP } else { TypeSet::SCALAR })
}

/// The shadow of a value that has one of `types` and points to no object.
fn get_scalar_shadow(types: TypeSet) -> Shadow {
    match types {
        TypeSet::SCALAR | TypeSet::UPPER_HALF => Shadow::Number,
        TypeSet::UNDEFINED => Shadow::Undefined,
        _ => Shadow::Unknown,
    }
}
