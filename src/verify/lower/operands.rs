//! Resolves operands to storage, and emits memory accesses.

use super::Lowering;
use crate::ir::{Immediate, MemoryOperand, Operand, Register};
use crate::model::{Compiler, Relocation, RelocationKind};
use crate::verify::ops::{AddressBase, InitialType, MemoryAccess, Opcode, Storage, UseKind};

/// A constant of smaller magnitude is not an address, compressed or not.
const MIN_ADDRESS: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoweredOperand {
    /// A register, or a slot of the frame.
    Storage(Storage),
    /// Memory outside the frame.
    Memory(MemoryOperand),
    /// An immediate, a register that never changes, or no operand.
    Constant(InitialType),
}

impl Lowering<'_> {
    pub fn resolve_operand(&mut self, operand: Operand) -> LoweredOperand {
        match operand {
            Operand::None => LoweredOperand::Constant(InitialType::Number),
            Operand::Register(register) => self.resolve_register(register),
            Operand::Immediate(immediate) => {
                LoweredOperand::Constant(self.classify_immediate(immediate))
            }
            Operand::Memory(memory) => match self.get_frame_offset(memory) {
                // Only stack bangs and fences are outside the range of slots.
                Some(offset) => self.lowered.storage_layout.allocate_slot(offset).map_or(
                    LoweredOperand::Constant(InitialType::Unknown),
                    LoweredOperand::Storage,
                ),
                None => LoweredOperand::Memory(memory),
            },
        }
    }

    fn resolve_register(&self, register: Register) -> LoweredOperand {
        let thread = self.lowered.method.abi.get_thread_register();
        LoweredOperand::Storage(match register {
            Register::Gpr(gpr) if self.is_heap_base(Some(gpr)) => {
                return LoweredOperand::Constant(InitialType::Zero);
            }
            Register::Gpr(gpr) if Some(gpr) == thread => {
                return LoweredOperand::Constant(InitialType::Thread);
            }
            Register::Gpr(gpr) if gpr != self.registers.stack_pointer => Storage::from_gpr(gpr),
            Register::Vector(number) => Storage::from_vector(number),
            Register::Temporary => Storage::SCRATCH,
            _ => return LoweredOperand::Constant(InitialType::Number),
        })
    }

    pub fn get_register_storage(&self, register: Option<Register>) -> Storage {
        match register.map(|register| self.resolve_register(register)) {
            Some(LoweredOperand::Storage(storage)) => storage,
            _ => Storage::NONE,
        }
    }

    /// The offset of `memory` from the return address, if it is on the stack.
    pub fn get_frame_offset(&self, memory: MemoryOperand) -> Option<i64> {
        let base = memory.base?;
        let pointer = match self.stack_height.get_register_height(base) {
            Some(height) => height.checked_neg()?,
            None => self.frame_pointers[base.index()]?,
        };
        Some(i64::from(pointer) + memory.get_offset_from(base)?)
    }

    fn classify_immediate(&self, Immediate { value, size }: Immediate) -> InitialType {
        let (method, is_64_bit) = (self.lowered.method, size == 8);
        // A narrower one cannot be patched.
        if size < 4 {
            return if value == 0 { InitialType::Zero } else { InitialType::Number };
        }
        if is_64_bit && let Some(routine) = self.find_patch_routine() {
            return match routine {
                Some("load_klass_patching") => InitialType::Metadata,
                Some(_) => InitialType::Reference,
                None => InitialType::Unknown,
            };
        }
        let relocations = method.get_relocations(self.get_instruction().get_range());
        let relocated = relocations.iter().find_map(|relocation| match relocation.kind {
            _ if value == 0 => None,
            RelocationKind::Oop(_) if is_64_bit => Some(InitialType::Reference),
            RelocationKind::Oop(_) => Some(InitialType::NarrowReference),
            RelocationKind::Metadata(_) => Some(InitialType::Metadata),
            RelocationKind::ExternalWord(_) | RelocationKind::InternalWord => {
                Some(InitialType::Number)
            }
            _ => None,
        });
        let is_small = value < MIN_ADDRESS
            || !is_64_bit && (-(MIN_ADDRESS as i32)..0).contains(&(value as i32));
        // C1 has no narrow constants.
        let is_int = !is_64_bit && self.lowered.get_compiler() == Compiler::C1;
        relocated.unwrap_or(match value {
            0 => InitialType::Zero,
            _ if is_small || is_int || method.relocations.is_complete => InitialType::Number,
            _ => InitialType::LargeConstant,
        })
    }

    /// If the instruction is the copy of an unpatched site, the name of the stub that patches it.
    fn find_patch_routine(&self) -> Option<Option<&'static str>> {
        let patch = self.lowered.find_unpatched_site(self.get_instruction().pc)?;
        Some(self.find_runtime_call(patch.call).map(|call| call.name))
    }

    /// Emits the access to `memory`, which is outside the frame.
    pub fn emit_access(&mut self, memory: MemoryOperand, is_write: bool) {
        let mut inputs = [memory.base.map(Register::Gpr), memory.index]
            .map(|register| self.get_register_storage(register));
        let base = match memory.base {
            base if self.is_heap_base(base) => AddressBase::Heap,
            Some(base) if Some(base) == self.lowered.method.abi.get_thread_register() => {
                AddressBase::Thread
            }
            _ => AddressBase::Register,
        };
        if base == AddressBase::Heap {
            inputs.reverse();
        }
        let offset = memory.displacement as i32;
        let access = MemoryAccess {
            offset: (offset != 0 || self.find_patch_routine().is_none()).then_some(offset),
            scale: memory.shift,
            size: memory.size,
            is_write,
            base,
        };
        self.emit_op(Opcode::Access(access), Storage::NONE, inputs);
    }

    /// The storage that holds the value of `operand`. Memory is loaded into [`Storage::SCRATCH`].
    pub fn emit_read(&mut self, operand: LoweredOperand) -> Storage {
        match operand {
            LoweredOperand::Storage(storage) => storage,
            LoweredOperand::Constant(_) => Storage::NONE,
            LoweredOperand::Memory(memory) => {
                self.emit_load(memory, Storage::SCRATCH);
                Storage::SCRATCH
            }
        }
    }

    pub fn emit_load(&mut self, memory: MemoryOperand, output: Storage) {
        self.emit_access(memory, false);
        let method = self.lowered.method;
        let is_read_only = |row: &Relocation| row.kind == RelocationKind::SectionWord;
        // No collector could update a reference there.
        if method.get_rules().is_object_code
            && method.get_relocations(self.get_instruction().get_range()).iter().any(is_read_only)
        {
            return self.emit_define(InitialType::Number, output);
        }
        self.emit_op(Opcode::Load(memory.size), output, [Storage::NONE; 2]);
    }

    pub fn emit_store(&mut self, memory: MemoryOperand, value: LoweredOperand) {
        self.emit_access(memory, true);
        let input = self.emit_read(value);
        let opcode = Opcode::Use(UseKind::Store(memory.size));
        self.emit_op(opcode, Storage::NONE, [input, Storage::NONE]);
    }

    pub fn emit_define(&mut self, initial_type: InitialType, output: Storage) {
        self.emit_op(Opcode::Define(initial_type), output, [Storage::NONE; 2]);
    }

    pub fn emit_use(&mut self, use_kind: UseKind, storage: Storage) {
        if storage != Storage::NONE {
            self.emit_op(Opcode::Use(use_kind), Storage::NONE, [storage, Storage::NONE]);
        }
    }

    /// Overwrites the slots above `first` that a value of `size` bytes occupies.
    pub fn clobber_upper_slots(&mut self, first: Storage, size: u8) {
        if !first.is_slot() {
            return;
        }
        let end = first.index() + usize::from(size / 4);
        let storage_layout = &mut self.lowered.storage_layout;
        storage_layout.count = storage_layout.count.max(end + 1);
        for index in first.index() + 1..end {
            let initial_type = if index == first.index() + 1 {
                InitialType::UpperHalf
            } else {
                InitialType::Unknown
            };
            self.emit_define(initial_type, Storage::from_index(index));
        }
    }
}
