//! A method as the checks analyze it: blocks of micro-ops, and its safepoints.

use super::ops::{InitialType, MicroOp, OpIndex, SiteIndex, Storage, StorageLayout};
use crate::analysis::calls::{CallSite, Callee, find_call_site};
use crate::analysis::cfg::{BlockIndex, ControlFlowGraph, Edge, EdgeKind};
use crate::analysis::layout_constraints::{
    FlatLattice, LayoutConstraints, ObjectHeaderLayout, OopWidth,
};
use crate::analysis::scopes;
use crate::ir::{Code, Instruction, InstructionIndex, PatchSite};
use crate::model::{Address, Compiler, Location, Method, OopMapEntry, Safepoint, ScopeDesc};
use crate::model::{JavaType, PatchOperand};
use crate::runtime::Routine;
use oxc_index::IndexVec;
use std::ops::Range;

/// The proven properties of the VM's object layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KnownLayout {
    pub oop_encoding: OopEncoding,
    /// Whether compression subtracts a base other than zero.
    pub has_heap_base: bool,
    /// The header layout, if only one is possible.
    pub headers: Option<ObjectHeaderLayout>,
    /// Whether fields hold references shifted left, with generational ZGC's color in the low bits.
    pub is_colored: bool,
}

/// How references are stored in objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OopEncoding {
    Uncompressed,
    /// In 32 bits, shifted by this much if that is known.
    Compressed(Option<u8>),
    Unknown,
}

impl KnownLayout {
    pub fn new(constraints: &LayoutConstraints, method: &Method) -> KnownLayout {
        // A finding must not depend on a layout that is only likely.
        let oop_encoding = match constraints.oop_width.get_known() {
            _ if !method.get_rules().has_object_headers => OopEncoding::Uncompressed,
            Some(OopWidth::Uncompressed) => OopEncoding::Uncompressed,
            Some(OopWidth::Compressed) => {
                OopEncoding::Compressed(constraints.oop_shift.get_known())
            }
            None => OopEncoding::Unknown,
        };
        let headers = constraints.get_possible_headers();
        let is_colored = constraints.color_shift != FlatLattice::Bottom;
        let has_heap_base = constraints.adds_heap_base
            || constraints.oop_base.get_known().is_some_and(|base| base != 0);
        let headers = (headers.len() == 1).then(|| headers[0]);
        KnownLayout { oop_encoding, has_heap_base, headers, is_colored }
    }

    pub fn is_compression_known(self) -> bool {
        matches!(self.oop_encoding, OopEncoding::Uncompressed | OopEncoding::Compressed(Some(_)))
    }

    /// Whether a compressed reference may have the bits of the uncompressed one.
    pub fn may_be_unscaled(self) -> bool {
        self.may_shift_by(0) && !self.has_heap_base
    }

    /// Whether a shift by `bits` may encode or decode a reference. With `bits` zero, whether narrow
    /// and uncompressed references may have the same bit pattern.
    pub fn may_shift_by(self, bits: u8) -> bool {
        match self.oop_encoding {
            OopEncoding::Uncompressed => false,
            OopEncoding::Compressed(Some(shift)) => bits == shift,
            // Objects may be aligned to as much as 256 bytes.
            OopEncoding::Compressed(None) | OopEncoding::Unknown => matches!(bits, 0 | 3..=8),
        }
    }
}

/// A call or poll at which the collector may run.
#[derive(Clone, Debug)]
pub struct SafepointSite<'a> {
    /// The pc at which its oop map is, or should be.
    pub pc: Address,
    pub safepoint: Option<&'a Safepoint>,
    /// The call, unless this is a poll or C1's `athrow`.
    pub call: Option<&'a CallSite>,
    /// The index of its [`Opcode::Safepoint`](super::ops::Opcode::Safepoint).
    pub op_index: OpIndex,
    /// The distance in bytes of the stack pointer below the return address.
    pub stack_height: i32,
    /// The registers that do not survive it, as a mask of [`Storage`] indexes.
    pub clobber_mask: u64,
    /// The oop map entries whose location can hold a reference here.
    pub oop_map_entries: Vec<(Storage, OopMapEntry)>,
    /// The other locations in the oop map or the scopes, each with the reason that it is invalid.
    pub invalid_locations: Vec<(Location, &'static str)>,
}

impl SafepointSite<'_> {
    pub fn find_map_entry(&self, storage: Storage) -> Option<OopMapEntry> {
        self.oop_map_entries.iter().find(|entry| entry.0 == storage).map(|entry| entry.1)
    }

    /// Whether the frame is handed to the interpreter here.
    pub fn is_deoptimization(&self) -> bool {
        let callee = self.call.map(|call| &call.callee);
        matches!(callee, Some(Callee::Runtime(call)) if call.routine == Routine::Deoptimize)
    }
}

/// A register or stack slot that a caller has set.
pub struct Argument {
    pub storage: Storage,
    pub initial_type: InitialType,
    /// Its declared type, where the input gives it.
    pub java_type: Option<JavaType>,
}

/// A lowered method.
pub struct LoweredMethod<'a> {
    pub method: &'a Method,
    pub code: &'a Code,
    pub calls: &'a [CallSite],
    pub cfg: &'a ControlFlowGraph,
    pub layout: KnownLayout,
    pub storage_layout: StorageLayout,
    /// The micro-ops of the reachable blocks, in [`ControlFlowGraph::reverse_postorder`].
    pub ops: IndexVec<OpIndex, MicroOp>,
    /// The range in `ops` of each instruction.
    pub op_ranges: IndexVec<InstructionIndex, Range<OpIndex>>,
    pub sites: IndexVec<SiteIndex, SafepointSite<'a>>,
}

impl<'a> LoweredMethod<'a> {
    pub fn get_compiler(&self) -> Compiler {
        self.method.header.compiler
    }

    /// Whether the input has every exception edge.
    pub fn has_complete_edges(&self) -> bool {
        let method = self.method;
        method.get_rules().has_complete_edges
            || method.handlers.is_some() && method.implicit_exceptions.is_complete
    }

    /// Whether the input shows all that deoptimization reads at `site`.
    pub fn has_scope_values(&self, site: &SafepointSite) -> bool {
        site.safepoint.is_some_and(|safepoint| safepoint.values.is_some())
            || !self.method.get_rules().has_typed_scope_values
    }

    /// The arguments at the entry `block`.
    pub fn list_arguments(&self, block: BlockIndex) -> Vec<Argument> {
        let (method, first) = (self.method, self.cfg.blocks[block].instructions.start);
        let convention = method.abi.get_java_convention();
        let build_argument =
            |storage, initial_type| Argument { storage, initial_type, java_type: None };
        let registers = convention.integer_registers.iter().map(|&it| Storage::from_gpr(it));
        if self.cfg.entry == Some(block) && method.header.osr_bci.is_some() {
            return registers
                .take(1)
                .map(|it| build_argument(it, InitialType::OsrBuffer))
                .collect();
        }
        // The first stack argument is just above the return address.
        let height = -8;
        let Some(parameters) = method.get_entry_parameters(self.code.instructions[first].pc) else {
            let vectors = (0..convention.float_register_count).map(Storage::from_vector);
            let first_slot = self.storage_layout.find_storage(Location::Stack(0), height);
            let slots = first_slot.map_or(usize::MAX, Storage::index)..self.storage_layout.count;
            let all_storage = registers.chain(vectors).chain(slots.map(Storage::from_index));
            let mut arguments: Vec<_> =
                all_storage.map(|storage| build_argument(storage, InitialType::Unknown)).collect();
            if method.is_static == Some(false) {
                arguments[0].initial_type = InitialType::Reference;
            }
            return arguments;
        };
        let mut arguments = Vec::new();
        for (location, java_type) in
            convention.assign_locations(&parameters).into_iter().zip(parameters)
        {
            let Some(storage) = self.storage_layout.find_storage(location, height) else {
                continue;
            };
            let initial_type =
                if java_type.is_reference() { InitialType::Reference } else { InitialType::Number };
            let has_upper_half =
                storage.is_slot() && java_type.primitive_size().is_none_or(|size| size == 8);
            arguments.push(Argument { storage, initial_type, java_type: Some(java_type) });
            if has_upper_half {
                arguments.push(build_argument(
                    Storage::from_index(storage.index() + 1),
                    InitialType::UpperHalf,
                ));
            }
        }
        arguments
    }

    /// The call that the micro-op at `op_index` belongs to.
    pub fn find_call_site(&self, op_index: OpIndex) -> Option<&'a CallSite> {
        find_call_site(self.calls, self.get_instruction(op_index).pc)
    }

    /// The declared result type of `call`.
    pub fn find_result_type(&self, call: &CallSite) -> Option<&'a JavaType> {
        let safepoint = self.method.find_safepoint(call.next_pc)?;
        let named = safepoint.callee.as_ref().map(|callee| &callee.descriptor);
        Some(&safepoint.call_signature.as_ref().or(named)?.result)
    }

    /// The unpatched site whose copy has the instruction at `pc`.
    pub fn find_unpatched_site(&self, pc: Address) -> Option<&'a PatchSite> {
        self.code.patch_sites.iter().find(|patch| patch.get_copy_range().contains(&pc))
    }

    /// What the bytecode says of the unpatched site that the micro-op at `op_index` belongs to.
    pub fn find_patch_operand(&self, op_index: OpIndex) -> Option<&'a PatchOperand> {
        let patch = self.find_unpatched_site(self.get_instruction(op_index).pc)?;
        let call = find_call_site(self.calls, patch.call)?;
        self.method.find_safepoint(call.next_pc)?.patch_operand.as_deref()
    }

    /// The first site at or after the micro-op at `op_index`, or else the index past the last.
    pub fn find_next_site(&self, op_index: OpIndex) -> SiteIndex {
        SiteIndex::new(self.sites.raw.partition_point(|site| site.op_index < op_index))
    }

    pub fn get_instruction_ops(&self, index: InstructionIndex) -> Range<OpIndex> {
        self.op_ranges[index].clone()
    }

    pub fn get_block_ops(&self, block: BlockIndex) -> Range<OpIndex> {
        let instructions = self.cfg.blocks[block].instructions;
        self.get_instruction_ops(instructions.start).start
            ..self.get_instruction_ops(instructions.get_last()).end
    }

    /// The index of the micro-op before which `edge` leaves `block`.
    pub fn get_exit_op_index(&self, block: BlockIndex, edge: Edge) -> OpIndex {
        let last = self.get_instruction_ops(self.cfg.blocks[block].instructions.get_last());
        if edge.kind == EdgeKind::ImplicitException { last.start } else { last.end }
    }

    pub fn get_block_index(&self, op_index: OpIndex) -> BlockIndex {
        self.cfg.get_block_index(self.ops[op_index].instruction_index)
    }

    pub fn get_instruction(&self, op_index: OpIndex) -> &'a Instruction {
        &self.code.instructions[self.ops[op_index].instruction_index]
    }

    /// The scope of the instruction of `op_index`.
    pub fn find_scope(&self, op_index: OpIndex) -> Option<&ScopeDesc> {
        scopes::find_scope(self.method, self.code, self.get_instruction(op_index).pc)
    }

    /// The name of the bytecode that the instruction of `op_index` was compiled from, if a `PcDesc`
    /// follows too closely to describe another instruction.
    pub fn find_bytecode_name(&self, op_index: OpIndex) -> Option<&str> {
        const MAX_DISTANCE: u64 = 8;
        let end = self.get_instruction(op_index).get_next_pc();
        let pc_desc = self.method.find_next_pc_desc(end)?;
        let is_own =
            pc_desc.pc - end <= MAX_DISTANCE && self.method.find_safepoint(pc_desc.pc).is_none();
        pc_desc.scope.bytecode.as_deref().filter(|_| is_own)?.split(' ').next()
    }
}
