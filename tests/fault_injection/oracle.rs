//! An independent liveness analysis, from the instructions alone.
//!
//! It shares only the instruction boundaries and the control-flow graph with the verifier. It uses no values,
//! types or oop map entries.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use reheat::internals::analysis::DecodedMethod;
use reheat::internals::analysis::calls::{CallSite, Callee};
use reheat::internals::analysis::cfg::EdgeKind;
use reheat::internals::arch::decode_code;
use reheat::internals::arch::x86_64::decode::decode_machine_instruction;
use reheat::internals::arch::x86_64::registers::get_gpr;
use reheat::internals::model::{
    Abi, Address, Compiler, Compression, Dispatch, Gpr, Location, Method, Safepoint, VmProcess,
};
use reheat::internals::runtime::Routine;

/// A register, or a stack address relative to the return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Storage {
    Gpr(Gpr),
    Xmm(u8),
    Stack(i32),
}

#[derive(Clone, Copy, PartialEq)]
pub enum AccessKind {
    Read,
    Overwrite,
    None,
}

pub struct LivenessOracle<'a> {
    pub decoded: &'a DecodedMethod,
    pub method: &'a Method,
    /// The decoder's instructions, with the indexes that the control-flow graph uses.
    pub instructions: Vec<Instruction>,
    /// Whether `r12` may be reserved and hold zero, so that code uses it as null.
    pub is_heap_base_zero: bool,
    info_factory: InstructionInfoFactory,
}

impl<'a> LivenessOracle<'a> {
    pub fn new(decoded: &'a DecodedMethod, process: &VmProcess) -> LivenessOracle<'a> {
        let method = &decoded.method;
        let lifted = decode_code(&method.code).instructions.into_iter();
        let oops = process.facts.oops.map(|fact| fact.value);
        LivenessOracle {
            decoded,
            method,
            instructions: lifted
                .map(|it| decode_machine_instruction(&method.code, it.pc))
                .collect(),
            is_heap_base_zero: matches!(oops, None | Some(Compression::On { base: 0, .. })),
            info_factory: InstructionInfoFactory::new(),
        }
    }

    /// The call whose return address is `pc`.
    pub fn find_call_before(&self, pc: Address) -> Option<&'a CallSite> {
        let index = self.instructions.binary_search_by_key(&pc, Instruction::next_ip).ok()?;
        let call = &self.instructions[index];
        self.decoded.find_call_site(call.ip()).filter(|_| call.mnemonic() == Mnemonic::Call)
    }

    pub fn is_deoptimization(&self, pc: Address) -> bool {
        let callee = self.find_call_before(pc).map(|call| &call.callee);
        matches!(callee, Some(Callee::Runtime(call)) if call.routine == Routine::Deoptimize)
    }

    pub fn is_c1(&self) -> bool {
        self.method.header.compiler == Compiler::C1
    }

    /// The index of the call or poll of the safepoint at `pc`.
    pub fn find_safepoint_instruction(&self, pc: Address) -> Option<usize> {
        let start = self.find_call_before(pc).map_or(pc, |call| call.pc);
        self.instructions.binary_search_by_key(&start, Instruction::ip).ok()
    }

    /// The distance of `register` below the return address before instruction `index`, if it points
    /// into the frame.
    pub fn get_register_height(&self, index: usize, register: Register) -> Option<i32> {
        self.decoded
            .get_cfg()
            .get_stack_height(index.into())
            .get_register_height(get_gpr(register)?)
    }

    /// The storage that `location` denotes at instruction `index`.
    pub fn convert_location(&self, index: usize, location: Location) -> Option<Storage> {
        Some(match location {
            Location::Gpr(register) => Storage::Gpr(register),
            Location::Xmm(number) | Location::Simd(number) => Storage::Xmm(number),
            Location::Stack(offset) => {
                Storage::Stack(offset - self.get_register_height(index, Register::RSP)?)
            }
        })
    }

    /// The unreserved registers and the 4-byte frame slots that the map of `safepoint` omits.
    pub fn list_unlisted_locations(&self, safepoint: &Safepoint) -> Vec<Location> {
        let reserved: &[Gpr] = match self.method.abi {
            Abi::SystemV => &[Gpr::Rsp],
            _ => &[Gpr::Rsp, Gpr::R12, Gpr::R15],
        };
        let registers = Gpr::ALL.into_iter().filter(|register| !reserved.contains(register));
        let index = self.find_safepoint_instruction(safepoint.pc);
        let height = index.and_then(|index| self.get_register_height(index, Register::RSP));
        let slots = (0..height.unwrap_or(0) - 8).step_by(4).map(Location::Stack);
        let is_unlisted =
            |location: &Location| safepoint.map.iter().all(|entry| entry.location != *location);
        registers.map(Location::Gpr).chain(slots).filter(is_unlisted).collect()
    }

    /// The instruction index of the safepoint at `pc` and the storage of `location`, unless the
    /// safepoint's call clobbers it.
    pub fn find_preserved_storage(
        &self,
        pc: Address,
        location: Location,
    ) -> Option<(usize, Storage)> {
        let index = self.find_safepoint_instruction(pc)?;
        let storage = self.convert_location(index, location)?;
        let is_clobbered =
            self.find_call_before(pc).is_some_and(|call| self.is_clobbered(call, storage));
        (!is_clobbered).then_some((index, storage))
    }

    /// Whether some path from the safepoint at `pc` reads `location` before it writes it.
    pub fn is_live(&mut self, pc: Address, location: Location) -> bool {
        let Some((start, storage)) = self.find_preserved_storage(pc, location) else {
            return false;
        };
        let mut is_visited = vec![false; self.instructions.len()];
        let mut worklist = self.get_successors(start, |_| true);
        while let Some(index) = worklist.pop() {
            if std::mem::replace(&mut is_visited[index], true) {
                continue;
            }
            match self.classify_access(index, storage) {
                AccessKind::Read => return true,
                access => worklist.extend(self.get_successors(index, |kind| {
                    access == AccessKind::None || kind == EdgeKind::ImplicitException
                })),
            }
        }
        false
    }

    pub fn get_successors(&self, index: usize, follows: impl Fn(EdgeKind) -> bool) -> Vec<usize> {
        let cfg = self.decoded.get_cfg();
        let block = &cfg.blocks[cfg.get_block_index(index.into())];
        if index + 1 < block.instructions.end {
            return follows(EdgeKind::FallThrough).then_some(index + 1).into_iter().collect();
        }
        let edges = block.edges.iter().filter(|edge| follows(edge.kind));
        edges.map(|edge| cfg.blocks[edge.target].instructions.start.index()).collect()
    }

    /// Each instruction that can execute just before `index`, with the kind of its edge.
    pub fn get_predecessors(&self, index: usize) -> Vec<(usize, EdgeKind)> {
        let cfg = self.decoded.get_cfg();
        let block = cfg.get_block_index(index.into());
        if index > cfg.blocks[block].instructions.start {
            return vec![(index - 1, EdgeKind::FallThrough)];
        }
        let mut predecessors = Vec::new();
        for source in cfg.blocks[block].predecessors.iter().map(|&source| &cfg.blocks[source]) {
            let edges = source.edges.iter().filter(|edge| edge.target == block);
            predecessors
                .extend(edges.map(|edge| (source.instructions.get_last().index(), edge.kind)));
        }
        predecessors
    }

    /// Whether instruction `index` may change `storage`.
    pub fn writes_storage(&mut self, index: usize, storage: Storage) -> bool {
        let instruction = &self.instructions[index];
        match self.decoded.find_call_site(instruction.ip()) {
            Some(call) if instruction.mnemonic() == Mnemonic::Call => {
                self.is_clobbered(call, storage)
            }
            // A fence adds zero to a stack slot.
            _ if instruction.has_lock_prefix() && instruction.mnemonic() == Mnemonic::Add => false,
            _ => self.collect_accesses(index, storage).iter().any(|access| {
                !matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess)
            }),
        }
    }

    /// The accesses to `storage` that the decoder reports for instruction `index`.
    fn collect_accesses(&mut self, index: usize, storage: Storage) -> Vec<OpAccess> {
        let height = self.decoded.get_cfg().get_stack_height(index.into());
        let info = self.info_factory.info(&self.instructions[index]);
        let registers = info.used_registers().iter().filter(|used| match storage {
            Storage::Gpr(register) => get_gpr(used.register()) == Some(register),
            Storage::Xmm(number) => {
                used.register().is_vector_register()
                    && used.register().number() == usize::from(number)
            }
            Storage::Stack(_) => false,
        });
        let slots = info.used_memory().iter().filter_map(|used| {
            let start =
                used.displacement() as i32 - height.get_register_height(get_gpr(used.base())?)?;
            let Storage::Stack(slot) = storage else { return None };
            let covered = (start..start + used.memory_size().size() as i32).contains(&slot);
            // The upper half of a wider value is not a value of its own.
            covered.then_some(if start == slot { used.access() } else { OpAccess::Write })
        });
        registers.map(|used| used.access()).chain(slots).collect()
    }

    fn is_clobbered(&self, call: &CallSite, storage: Storage) -> bool {
        let method = self.method;
        let is_c1_stub = method.header.compiler == Compiler::C1;
        let convention = match method.find_safepoint(call.next_pc) {
            Some(_) => method.abi.get_java_convention(),
            None => method.abi.get_native_convention(),
        };
        match (&call.callee, storage) {
            (_, Storage::Stack(_)) => false,
            (Callee::Runtime(contract), Storage::Gpr(register)) => {
                let result = contract.result.map(|result| result.0.to_location(method.abi));
                result == Some(Location::Gpr(register))
                    || !contract.preserves.is_preserved(register, method.abi)
            }
            (Callee::Unknown(_), Storage::Gpr(register)) if is_c1_stub => register == Gpr::Rax,
            (_, Storage::Gpr(register)) => !convention.callee_saved.contains(&register),
            (_, Storage::Xmm(_)) => true,
        }
    }

    pub fn classify_access(&mut self, index: usize, storage: Storage) -> AccessKind {
        let (method, instruction) = (self.method, self.instructions[index]);
        if let Some(call) = self
            .decoded
            .find_call_site(instruction.ip())
            .filter(|_| instruction.mnemonic() == Mnemonic::Call)
        {
            let has_receiver =
                matches!(call.callee, Callee::Java(dispatch) if dispatch != Dispatch::Static);
            return match storage {
                _ if has_receiver
                    && storage
                        == Storage::Gpr(method.abi.get_java_convention().integer_registers[0]) =>
                {
                    AccessKind::Read
                }
                _ if self.is_clobbered(call, storage) => AccessKind::Overwrite,
                _ => AccessKind::None,
            };
        }
        if instruction.mnemonic() == Mnemonic::Ret {
            let returns_reference =
                method.header.descriptor.as_ref().is_some_and(|d| d.result.is_reference());
            return if returns_reference && storage == Storage::Gpr(Gpr::Rax) {
                AccessKind::Read
            } else {
                AccessKind::None
            };
        }
        let is_dummy_read = is_dummy_read(&instruction, storage, method.abi);
        let accesses = self.collect_accesses(index, storage);
        let reads = |access: &OpAccess| {
            !matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::NoMemAccess)
        };
        match accesses.iter().any(reads) {
            true if !is_dummy_read => AccessKind::Read,
            _ if accesses
                .iter()
                .any(|access| matches!(access, OpAccess::Write | OpAccess::ReadWrite))
                && !instruction.has_lock_prefix() =>
            {
                AccessKind::Overwrite
            }
            _ => AccessKind::None,
        }
    }
}

/// Whether `instruction` reads `storage` without depending on its value.
fn is_dummy_read(instruction: &Instruction, storage: Storage, abi: Abi) -> bool {
    use Mnemonic::*;
    let is_eax = |number| {
        instruction.op_kind(number) == OpKind::Register
            && get_gpr(instruction.op_register(number)) == Some(Gpr::Rax)
    };
    let has_plain_address = instruction.op_kinds().any(|kind| kind == OpKind::Memory)
        && instruction.memory_displacement64() == 0
        && instruction.memory_index() == Register::None
        && get_gpr(instruction.memory_base()) != Some(Gpr::Rax);
    let is_below_stack = instruction.memory_base() == Register::RSP
        && (instruction.memory_displacement64() as i64) < 0;
    match (instruction.mnemonic(), storage) {
        // Register saves around a stub, the frame pointer's slot, and fences.
        (Push, Storage::Gpr(_)) | (Pop, Storage::Stack(_)) | (Prefetchw | Prefetchnta, _) => true,
        (Add, Storage::Stack(_)) => instruction.has_lock_prefix(),
        // Polls, null checks and stack bangs.
        (Test, Storage::Gpr(Gpr::Rax)) => {
            instruction.op0_kind() == OpKind::Memory && is_eax(1) && abi != Abi::SystemV
        }
        (Cmp, Storage::Gpr(Gpr::Rax)) => has_plain_address && is_eax(0) && abi != Abi::SystemV,
        (Mov, Storage::Gpr(_)) => is_below_stack && abi != Abi::SystemV,
        (mnemonic, Storage::Xmm(_)) => {
            !matches!(mnemonic, Movq | Vmovq | Movd | Vmovd | Movapd | Vmovapd | Movsd | Vmovsd)
        }
        _ => false,
    }
}
