//! Observes compiled code before each instruction: it counts features, checks accesses against the
//! input's objects, and records what the code reads and compares.

use super::coverage::{FeatureCounts, FeatureSpace};
use super::image::Image;
use super::mutator::{ComparedOperands, Feedback};
use super::target::Target;
use super::test_input::{Slot, TestInput, encode_object};
use super::types::{Primitive, Shape, SlotType};
use crate::arch::operands::is_masked_access;
use crate::ir::{AddressingMode, Instruction, MemoryOperand, Opcode, Operand, Register};
use crate::model::{Address, REGISTERS};
use crate::vm::{CollectionPolicy, Machine, StopReason};

const MAX_READ_SLOT_COUNT: usize = 96;
const MAX_COMPARISON_COUNT: usize = 128;
/// Reads are recorded in this many executions of a block.
const RECORDED_ITERATION_COUNT: u8 = 2;
const MAX_LOG_LENGTH: usize = 1 << 18;
const WORD_SIZE: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Access {
    pub address: Address,
    pub size: u64,
    pub is_write: bool,
    /// The address in the operand's base register, or the compressed reference in its index.
    pub base: Address,
}

/// Why compiled code did not run to its end.
#[derive(Debug)]
pub enum Failure {
    Stop(StopReason),
    InvalidAccess(Access),
}

impl<Cause: Into<StopReason>> From<Cause> for Failure {
    fn from(cause: Cause) -> Self {
        Failure::Stop(cause.into())
    }
}

#[derive(Clone, Copy)]
enum MemoryUse {
    None,
    Explicit {
        operand: MemoryOperand,
        is_write: bool,
    },
    /// A string instruction, a gather or a masked access, whose bytes the operand does not give.
    Opaque,
}

/// What to observe at one instruction.
struct Probe {
    /// The block that starts here.
    block: Option<u32>,
    memory: MemoryUse,
    /// The size and the operands of an integer comparison.
    comparison: Option<(u8, [Operand; 2])>,
}

pub struct Tracer<'a> {
    target: &'a Target<'a>,
    space: FeatureSpace,
    /// The relocated start of the code.
    code_start: Address,
    /// The index of the instruction that starts at each offset, or `u32::MAX`.
    index_by_offset: Vec<u32>,
    probes: Vec<Probe>,
    pub features: FeatureCounts,
    pub feedback: Feedback,
    block: u32,
    is_recording_reads: bool,
    last_slot: Option<Slot>,
    last_inspected: u64,
    /// The index of the method's last instruction that started.
    pub last_index: u32,
    /// The access of that instruction.
    pub last_access: Option<Access>,
    pub instruction_count: u64,
    /// If present, it has the index and the access of the latest instructions.
    pub log: Option<Vec<(u32, Option<Access>)>>,
}

fn classify_memory_use(target: &Target, instruction: &Instruction) -> MemoryUse {
    let is_access = |opcode| !matches!(opcode, Opcode::Address | Opcode::Prefetch);
    let mut accesses = instruction.ops.iter().filter(|op| is_access(op.opcode));
    let is_write = accesses.clone().any(|op| op.destination.as_memory().is_some());
    match accesses.find_map(|op| op.get_memory_operand()) {
        _ if instruction.ops.iter().any(|op| op.opcode == Opcode::Advance) => MemoryUse::Opaque,
        None => MemoryUse::None,
        Some(operand) if operand.mode != AddressingMode::Plain || is_vm_operand(operand) => {
            MemoryUse::None
        }
        Some(operand)
            if operand.size == 0
                || matches!(operand.index, Some(Register::Vector(_)))
                || is_masked_access(&target.get_decoded().method.code, instruction.pc) =>
        {
            MemoryUse::Opaque
        }
        Some(operand) => MemoryUse::Explicit { operand, is_write },
    }
}

/// Whether `operand` is in the stack or in the thread.
fn is_vm_operand(operand: MemoryOperand) -> bool {
    [REGISTERS.stack_pointer, REGISTERS.thread].map(Some).contains(&operand.base)
}

fn find_comparison(instruction: &Instruction) -> Option<(u8, [Operand; 2])> {
    let op = instruction.get_single_op()?;
    let is_observable = |operand: &Operand| match *operand {
        Operand::Register(register) => {
            register.as_gpr().is_some_and(|it| it != REGISTERS.stack_pointer)
        }
        Operand::Memory(it) => {
            it.mode == AddressingMode::Plain && it.base != Some(REGISTERS.thread)
        }
        _ => true,
    };
    let operands = match (op.opcode, op.sources) {
        (Opcode::Compare, operands) => operands,
        (Opcode::Test, [left, right]) if left == right => [left, Operand::None],
        _ => return None,
    };
    operands.iter().all(is_observable).then_some((op.size.clamp(1, 8), operands))
}

/// The address of `operand`, and the base of an [`Access`] to it.
#[inline]
fn compute_address(machine: &Machine, operand: MemoryOperand) -> (Address, Address) {
    let base = operand.base.map_or(0, |register| machine.engine.get_gpr(register));
    let index = operand.index.and_then(Register::as_gpr);
    let sum = base.wrapping_add(index.map_or(0, |it| machine.engine.get_gpr(it) << operand.shift));
    let is_compressed = base == machine.layout.get_heap_base();
    (sum.wrapping_add_signed(operand.displacement), if is_compressed { sum } else { base })
}

impl<'a> Tracer<'a> {
    pub fn new(target: &'a Target<'a>, machine: &Machine) -> Self {
        let decoded = target.get_decoded();
        let (code, cfg) = (&decoded.method.code, decoded.get_cfg());
        let mut index_by_offset = vec![u32::MAX; code.bytes.len()];
        let probes = decoded.code.instructions.iter_enumerated().map(|(index, instruction)| {
            if let Some(entry) =
                index_by_offset.get_mut(instruction.pc.wrapping_sub(code.start) as usize)
            {
                *entry = index.raw();
            }
            let block = cfg.get_block_index(index);
            Probe {
                block: (cfg.blocks[block].instructions.start == index).then_some(block.raw()),
                memory: classify_memory_use(target, instruction),
                comparison: find_comparison(instruction),
            }
        });
        let (probes, space) = (probes.collect(), FeatureSpace::new(decoded));
        Tracer {
            target,
            space,
            code_start: machine.code.methods[0].get_code_range().start,
            index_by_offset,
            probes,
            features: FeatureCounts::new(space),
            feedback: Feedback::default(),
            block: u32::MAX,
            is_recording_reads: false,
            last_slot: None,
            last_inspected: 0,
            last_index: 0,
            last_access: None,
            instruction_count: 0,
            log: None,
        }
    }

    pub fn start_execution(&mut self) {
        self.features.clear();
        self.feedback.read_slots.clear();
        self.feedback.reading_instructions.clear();
        self.feedback.read_constants.clear();
        self.feedback.comparisons.clear();
        (self.block, self.last_slot, self.last_inspected) = (u32::MAX, None, 0);
        (self.last_access, self.instruction_count) = (None, 0);
    }

    /// The index of the method's instruction that is loaded at `pc`.
    #[inline]
    pub fn find_instruction(&self, pc: Address) -> Option<u32> {
        let index = self.index_by_offset.get(pc.wrapping_sub(self.code_start) as usize);
        index.copied().filter(|&index| index != u32::MAX)
    }

    /// To be called before the instruction at `index` executes.
    #[inline]
    pub fn observe_instruction(
        &mut self,
        index: u32,
        machine: &mut Machine,
        image: &Image,
        input: &TestInput,
    ) -> Result<(), Failure> {
        let Probe { block, memory, comparison } = self.probes[index as usize];
        (self.last_index, self.last_access) = (index, None);
        self.instruction_count += 1;
        if let Some(block) = block {
            let count = self.features.count_feature(block as usize);
            self.features.count_feature(self.space.get_edge_feature(self.block, block));
            (self.block, self.is_recording_reads) = (block, count <= RECORDED_ITERATION_COUNT);
        }
        match memory {
            MemoryUse::None => {}
            MemoryUse::Opaque => machine.restore_guards(),
            MemoryUse::Explicit { operand, is_write } => {
                let (address, base) = compute_address(machine, operand);
                let access = Access { address, size: operand.size.into(), is_write, base };
                self.last_access = Some(access);
                self.observe_access(access, machine, image, input)?;
            }
        }
        if let Some((size, operands)) = comparison {
            self.observe_comparison(index, size, operands, machine);
        }
        if let Some(log) = &mut self.log {
            if log.len() == MAX_LOG_LENGTH {
                log.drain(..MAX_LOG_LENGTH / 2);
            }
            log.push((index, self.last_access));
        }
        Ok(())
    }

    fn observe_access(
        &mut self,
        access: Access,
        machine: &mut Machine,
        image: &Image,
        input: &TestInput,
    ) -> Result<(), Failure> {
        let Access { address, size, is_write, base } = access;
        if !machine.heap.open.contains(&address) {
            machine.admit_access(address, size, is_write)?;
        } else if machine.collector.policy != CollectionPolicy::Stress
            && !self.is_within_object(access, machine, image, input)
        {
            return Err(Failure::InvalidAccess(access));
        }
        if is_write || !self.is_recording_reads {
            return Ok(());
        }
        if address.wrapping_sub(base) < machine.layout.get_header_size() {
            if image.range.contains(&base) {
                self.last_inspected = image.find_object(input, base).map_or(0, encode_object);
            } else if !machine.model.klasses.span.contains(&base) {
                self.last_inspected = base;
            }
        } else if let Some(slot) = image.find_slot(input, address) {
            self.last_slot = Some(slot);
            let read_slots = &mut self.feedback.read_slots;
            if read_slots.len() < MAX_READ_SLOT_COUNT && !read_slots.contains(&slot) {
                read_slots.push(slot);
                self.feedback.reading_instructions.push(self.last_index);
            }
        } else if !machine.heap.open.contains(&base) && !machine.model.klasses.span.contains(&base)
        {
            self.last_slot = None;
            let constants = &mut self.feedback.read_constants;
            if constants.len() < MAX_READ_SLOT_COUNT && !constants.contains(&base) {
                constants.push(base);
            }
        }
        Ok(())
    }

    /// Whether `access`, which is in the open heap, stays in an object. String intrinsics may read
    /// past the end of a `byte[]` or `char[]`, by words or by vectors.
    fn is_within_object(
        &self,
        access: Access,
        machine: &Machine,
        image: &Image,
        input: &TestInput,
    ) -> bool {
        let Access { address, size, is_write, .. } = access;
        let may_overrun = !is_write && size >= WORD_SIZE;
        if address >= image.range.end {
            return address + if may_overrun { 0 } else { size } <= machine.get_heap_top();
        }
        let Some(extent) = image.find_preceding(address) else { return false };
        if address + size <= extent.end {
            return !is_write
                || address - extent.start >= self.get_body_offset(input, extent.object)
                || address + size <= extent.start + WORD_SIZE;
        }
        let shape = self.target.tables.types[input.objects[extent.object].type_id].shape;
        let is_text = extent.is_string_value
            || matches!(
                shape,
                Shape::Array(SlotType::Primitive(Primitive::Byte | Primitive::Char))
            );
        is_text && may_overrun && address <= extent.end.next_multiple_of(WORD_SIZE)
    }

    /// The offset in `object` past its klass, and past its length if it is an array.
    fn get_body_offset(&self, input: &TestInput, object: usize) -> u64 {
        let tables = self.target.tables;
        let is_array = matches!(tables.types[input.objects[object].type_id].shape, Shape::Array(_));
        tables.snapshot.layout.get_header_size() + if is_array { 4 } else { 0 }
    }

    fn observe_comparison(
        &mut self,
        index: u32,
        size: u8,
        operands: [Operand; 2],
        machine: &Machine,
    ) {
        let unused_bit_count = 64 - 8 * u32::from(size);
        let values = operands.map(|operand| {
            let bits = match operand {
                Operand::Register(Register::Gpr(register)) => machine.engine.get_gpr(register),
                Operand::Immediate(immediate) => immediate.value,
                Operand::Memory(memory) => machine
                    .engine
                    .load(compute_address(machine, memory).0, size.into())
                    .unwrap_or(0),
                _ => 0,
            };
            (bits << unused_bit_count) as i64 >> unused_bit_count
        });
        let count = self.features.count_feature(self.space.get_relation_feature(index, values));
        if count == 1 && self.feedback.comparisons.len() < MAX_COMPARISON_COUNT {
            self.feedback.comparisons.push(ComparedOperands {
                instruction_index: index,
                values,
                last_slot: self.last_slot,
                last_inspected: self.last_inspected,
            });
        }
    }
}
