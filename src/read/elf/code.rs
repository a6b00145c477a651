//! Decodes one function, and resolves the targets of its calls and indirect jumps.

use super::image::{ElfImage, SectionKind};
use super::unwind::{self, LandingPad};
use crate::arch::{self, idioms};
use crate::ir::{
    AddressingMode, Code, ControlFlow, Instruction, InstructionIndex, Opcode, Operand, Register,
    Target,
};
use crate::model::{Abi, Address, Gpr, Segment};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// The maximum number of instructions to search backward for the definition of a register.
const MAX_DEFINITION_DISTANCE: usize = 64;

pub struct FunctionCode<'a> {
    image: &'a ElfImage,
    pub segment: Segment,
    pub code: Code,
    /// `None` if the exception table cannot be read.
    pub landing_pads: Option<Vec<LandingPad>>,
    /// Keyed by the instruction index of the jump.
    pub jump_tables: BTreeMap<InstructionIndex, JumpTable>,
    /// The targets of branches and jump tables.
    branch_targets: FxHashSet<Address>,
    /// For each callee-saved register, its value if all its definitions load the same constant.
    constant_registers: [Option<Address>; Gpr::ALL.len()],
}

pub struct JumpTable {
    pub entries: Range<Address>,
    /// The case targets, sorted and deduplicated.
    pub cases: Vec<Address>,
    /// Whether entries are 32-bit offsets from the table start. Otherwise they are absolute
    /// addresses.
    pub is_relative: bool,
}

/// Classifies the code after a call, which indicates whether the call returns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallSuccessor {
    /// The end of the function, a trap or a landing pad.
    Unreachable,
    /// Code that is reachable only through the call.
    FallThrough,
    /// A branch target. LLVM emits nothing after a `noreturn` call, so this may be an unrelated
    /// block.
    BranchTarget,
}

impl<'a> FunctionCode<'a> {
    /// Decodes `range`, which must be inside a code section. A jump table ends at or before the
    /// next address in `data_starts`.
    pub fn decode(
        image: &'a ElfImage,
        range: Range<Address>,
        exception_table: Option<Address>,
        data_starts: &BTreeSet<Address>,
    ) -> FunctionCode<'a> {
        let bytes = image.get_bytes_from(range.start, SectionKind::Code).unwrap_or_default();
        let bytes = bytes[..(range.end - range.start) as usize].to_vec();
        let segment = Segment { start: range.start, bytes };
        let code = arch::decode_code(&segment);
        let branches = code.instructions.iter().filter(|instruction| !instruction.is_call());
        let branch_targets = branches.filter_map(Instruction::get_direct_target).collect();
        let landing_pads = exception_table.map_or(Some(Vec::new()), |table| {
            unwind::parse_landing_pads(image, range.start, table)
        });
        let mut function = FunctionCode {
            image,
            segment,
            code,
            landing_pads,
            jump_tables: BTreeMap::new(),
            branch_targets,
            constant_registers: Default::default(),
        };
        function.constant_registers = function.find_constant_registers();
        function.jump_tables = function.find_jump_tables(data_starts);
        function
            .branch_targets
            .extend(function.jump_tables.values().flat_map(|table| &table.cases));
        function
    }

    /// Returns the calls and the direct jumps to other functions, with their instruction indexes.
    pub fn iter_calls(&self) -> impl Iterator<Item = (InstructionIndex, &Instruction)> {
        let is_external = |target: Address| !self.segment.get_range().contains(&target);
        self.code.instructions.iter_enumerated().filter(move |(_, instruction)| {
            instruction.is_call() || instruction.get_direct_target().is_some_and(is_external)
        })
    }

    /// Returns the target of the call or jump at `index`, resolved through any PLT stub.
    pub fn resolve_call_target(&self, index: InstructionIndex) -> Option<Address> {
        let call = &self.code.instructions[index];
        let target = match get_source_register(call, 0) {
            Some(register) => self.get_register_constant(register, index),
            None => call.get_direct_target().or_else(|| self.read_loaded_constant(call)),
        }?;
        Some(self.resolve_plt_stub(target).unwrap_or(target))
    }

    fn resolve_plt_stub(&self, stub: Address) -> Option<Address> {
        let section = self.image.find_section(stub).filter(|section| {
            section.name.starts_with(".plt") && section.kind == SectionKind::Code
        })?;
        let mut jump = arch::decode_instruction(&section.contents, stub);
        // A stub may start with a branch target marker.
        if jump.is_nop() {
            jump = arch::decode_instruction(&section.contents, jump.get_next_pc());
        }
        self.read_loaded_constant(&jump).filter(|_| is_indirect_jump(&jump))
    }

    /// Returns the read-only word that `instruction` loads from a pc-relative address.
    fn read_loaded_constant(&self, instruction: &Instruction) -> Option<Address> {
        let slot = instruction.get_memory_operand()?.get_relative_address()?;
        let bytes = self.image.get_bytes_from(slot, SectionKind::ReadOnly)?;
        Some(u64::from_le_bytes(*bytes.first_chunk()?))
    }

    /// Returns the constants that the function loads into registers or stores.
    pub fn iter_constants(&self) -> impl Iterator<Item = Address> {
        self.code
            .instructions
            .iter()
            .filter_map(|instruction| self.get_defined_constant(instruction))
    }

    /// Returns the address or immediate that `instruction` writes to its destination.
    fn get_defined_constant(&self, instruction: &Instruction) -> Option<Address> {
        let op = instruction.get_single_op()?;
        match (op.opcode, op.destination) {
            (_, Operand::Register(Register::Vector(_))) => None,
            (Opcode::Address, _) => op.get_memory_operand()?.get_relative_address(),
            (Opcode::Move, _) => (instruction.get_encoded_immediate().map(|it| it.value))
                .or_else(|| self.read_loaded_constant(instruction)),
            _ => None,
        }
    }

    /// Only callee-saved registers qualify, because calls clobber the others.
    fn find_constant_registers(&self) -> [Option<Address>; Gpr::ALL.len()] {
        let mut values = [None; Gpr::ALL.len()];
        for instruction in &self.code.instructions {
            let definitions = instruction.ops.iter().filter(|op| op.opcode != Opcode::Pop);
            for register in definitions.filter_map(|op| op.destination.as_gpr()) {
                let (value, current) =
                    (self.get_defined_constant(instruction), &mut values[register as usize]);
                *current = Some(value.filter(|_| current.is_none_or(|previous| previous == value)));
            }
        }
        let preserved = Abi::SystemV.get_java_convention().callee_saved;
        Gpr::ALL.map(|register| {
            values[register as usize].flatten().filter(|_| preserved.contains(&register))
        })
    }

    /// Returns the index of the last definition of `register` before the instruction at index
    /// `before`, with no branch target or call between them.
    fn find_definition(&self, register: Gpr, before: InstructionIndex) -> Option<InstructionIndex> {
        let is_straight_line = |instruction: &&Instruction| {
            !self.branch_targets.contains(&instruction.get_next_pc()) && !instruction.is_call()
        };
        let preceding = self.code.get_preceding(before).iter().rev().take(MAX_DEFINITION_DISTANCE);
        let distance = preceding
            .take_while(is_straight_line)
            .position(|instruction| instruction.writes_register(Register::Gpr(register)))?;
        Some(before - (distance + 1))
    }

    /// Returns the value of `register` before the instruction at `index`, if it is a known
    /// constant.
    fn get_register_constant(&self, register: Gpr, index: InstructionIndex) -> Option<Address> {
        match self.find_definition(register, index) {
            Some(definition) => self.get_defined_constant(&self.code.instructions[definition]),
            None => self.constant_registers[register as usize],
        }
    }

    fn find_jump_tables(
        &self,
        data_starts: &BTreeSet<Address>,
    ) -> BTreeMap<InstructionIndex, JumpTable> {
        let instructions = &self.code.instructions;
        // The load of a table's address is often hoisted out of the loop around its jump.
        let mut hoisted: FxHashMap<Gpr, Vec<Address>> = FxHashMap::default();
        for instruction in instructions {
            if let Some((register, start)) = instruction
                .get_single_op()
                .and_then(|op| op.destination.as_gpr())
                .zip(self.get_defined_constant(instruction))
                && [true, false]
                    .iter()
                    .any(|&is_relative| self.read_case_target(start, start, is_relative).is_some())
            {
                hoisted.entry(register).or_default().push(start);
            }
        }
        hoisted.values_mut().for_each(Vec::dedup);
        let resolve_table = |jump: InstructionIndex| {
            let load = self.find_table_load(jump)?;
            let entry = instructions[load].get_memory_operand()?;
            let base = entry.base.map_or(Some(0), |base| {
                let get_unique_hoisted =
                    || Some(<[Address; 1]>::try_from(&hoisted.get(&base)?[..]).ok()?[0]);
                match self.find_definition(base, load) {
                    Some(definition) => self.get_defined_constant(&instructions[definition]),
                    None => get_unique_hoisted(),
                }
            })?;
            let start = base.wrapping_add_signed(entry.displacement);
            let end = data_starts.range(start.checked_add(1)?..).next().copied();
            self.read_jump_table(start..end.unwrap_or(u64::MAX), entry.shift == 2)
        };
        let jumps = instructions.indices().filter(|&index| is_indirect_jump(&instructions[index]));
        jumps.filter_map(|jump| Some((jump, resolve_table(jump)?))).collect()
    }

    /// Returns the index of the instruction that loads the table entry for the jump at index
    /// `jump`.
    pub fn find_table_load(&self, jump: InstructionIndex) -> Option<InstructionIndex> {
        let instructions = &self.code.instructions;
        let find_source_definition = |index: InstructionIndex, source| {
            self.find_definition(get_source_register(&instructions[index], source)?, index)
        };
        let is_entry_load = |&index: &InstructionIndex| {
            instructions[index].get_memory_operand().is_some_and(|entry| entry.shift >= 2)
        };
        let target = find_source_definition(jump, 0);
        let sum = target.filter(|&index| instructions[index].match_op(Opcode::Add).is_some());
        let terms = [0, 1].map(|source| find_source_definition(sum?, source));
        [Some(jump), target].into_iter().chain(terms).flatten().find(is_entry_load)
    }

    fn read_jump_table(&self, bounds: Range<Address>, is_relative: bool) -> Option<JumpTable> {
        let (start, entry_size) = (bounds.start, if is_relative { 4 } else { 8 });
        let mut cases: Vec<_> = bounds
            .step_by(entry_size)
            .map_while(|entry| self.read_case_target(start, entry, is_relative))
            .collect();
        let entries = start..start + (entry_size * cases.len()) as u64;
        // A case that is `unreachable` may be an empty block at the function's end.
        cases.retain(|&case| case != self.segment.get_range().end);
        cases.sort_unstable();
        cases.dedup();
        (!cases.is_empty()).then_some(JumpTable { entries, cases, is_relative })
    }

    fn read_case_target(
        &self,
        table: Address,
        entry: Address,
        is_relative: bool,
    ) -> Option<Address> {
        let bytes = self.image.get_bytes_from(entry, SectionKind::ReadOnly)?;
        let case = match is_relative {
            true => table.wrapping_add_signed(i32::from_le_bytes(*bytes.first_chunk()?).into()),
            false => u64::from_le_bytes(*bytes.first_chunk()?),
        };
        let is_inside = self.code.find_instruction(case).is_some() && case != self.segment.start;
        (is_inside || case == self.segment.get_range().end).then_some(case)
    }

    pub fn is_branch_target(&self, pc: Address) -> bool {
        self.branch_targets.contains(&pc)
    }

    pub fn find_landing_pad(&self, call: &Instruction) -> Option<&LandingPad> {
        let pads = self.landing_pads.as_deref()?;
        let end_index = pads.partition_point(|pad| pad.call_range.start < call.get_next_pc());
        pads[..end_index].last().filter(|pad| call.get_next_pc() <= pad.call_range.end)
    }

    /// Returns the instruction index and the successor of each call.
    pub fn iter_call_successors(&self) -> impl Iterator<Item = (InstructionIndex, CallSuccessor)> {
        let pads: FxHashSet<_> =
            self.landing_pads.iter().flatten().map(|pad| pad.address).collect();
        let calls = self.iter_calls().filter(|(_, call)| call.is_call());
        calls.map(move |(index, _)| {
            let is_branch_target = |instruction: &Instruction| {
                self.branch_targets.contains(&instruction.pc) || pads.contains(&instruction.pc)
            };
            let next = self.code.get_following(index).iter().find(|instruction| {
                !idioms::is_alignment_nop(&self.segment, instruction)
                    || is_branch_target(instruction)
            });
            let successor = match next {
                None => CallSuccessor::Unreachable,
                Some(next) if pads.contains(&next.pc) => CallSuccessor::Unreachable,
                Some(next) if is_branch_target(next) => CallSuccessor::BranchTarget,
                Some(next) if next.flow == ControlFlow::Halt => CallSuccessor::Unreachable,
                Some(_) => CallSuccessor::FallThrough,
            };
            (index, successor)
        })
    }

    /// Returns the data address that `instruction` references. An integer constant can be a false
    /// match.
    pub fn get_data_reference(&self, instruction: &Instruction) -> Option<Address> {
        let (address, mode) = match instruction.get_memory_operand() {
            Some(memory) => (memory.displacement as Address, memory.mode),
            None if instruction.match_op(Opcode::Push).is_some() => return None,
            None => (instruction.get_immediate()?.value, AddressingMode::Plain),
        };
        let may_be_address = match mode {
            AddressingMode::PcRelative => true,
            AddressingMode::ThreadLocal => false,
            // In a position-independent file, data addresses are as small as common offsets.
            AddressingMode::Plain => address >= 1 << 20,
        };
        let is_data = || match self.image.find_section(address) {
            Some(section) => section.kind != SectionKind::Code,
            None => self.image.find_data_symbol(address).is_some(),
        };
        (may_be_address && is_data()).then_some(address)
    }
}

pub fn is_indirect_jump(instruction: &Instruction) -> bool {
    instruction.flow == ControlFlow::Jump(Target::Indirect)
}

fn get_source_register(instruction: &Instruction, index: usize) -> Option<Gpr> {
    instruction.get_single_op()?.sources[index].as_gpr()
}
