//! Lowers calls, returns and polls: their argument uses, safepoints, clobbers and results.

use super::{Lowering, NO_FRAME_POINTERS, operands::LoweredOperand};
use crate::analysis::calls::{CallSite, Callee, find_call_site};
use crate::analysis::cfg::StackHeight;
use crate::ir::{self, ControlFlow, Instruction, Target};
use crate::model::{
    Address, Compiler, Descriptor, Dispatch, Function, JavaType, Location, MethodRef,
    RelocationKind, Safepoint,
};
use crate::runtime::{OperandType, Preserves, Routine, RuntimeCall};
use crate::verify::lowered_method::SafepointSite;
use crate::verify::ops::{
    ClobberSet, DeclaredType, InitialType, Opcode, Storage, StorageLayout, UseKind,
};

impl<'a> Lowering<'a> {
    fn get_result_storage(&self) -> Storage {
        Storage::from_gpr(self.registers.result)
    }

    pub fn find_call_site(&self, pc: Address) -> Option<&'a CallSite> {
        find_call_site(self.lowered.calls, pc)
    }

    pub fn find_runtime_call(&self, pc: Address) -> Option<&'static RuntimeCall> {
        match self.find_call_site(pc)?.callee {
            Callee::Runtime(call) => Some(call),
            _ => None,
        }
    }

    /// Emits the safepoint that precedes `instruction`, if there is one. Returns whether the
    /// instruction has no other effect.
    pub fn lower_poll(&mut self, instruction: &Instruction) -> Result<bool, String> {
        let (method, pc) = (self.lowered.method, instruction.pc);
        let is_test = instruction.match_op(ir::Opcode::Test).is_some();
        let relocations = if is_test { method.get_relocations(pc..pc + 1) } else { &[] };
        let has_relocation = |kind| relocations.iter().any(|relocation| relocation.kind == kind);
        let follows_call = || {
            self.lowered
                .code
                .get_preceding(self.instruction_index)
                .last()
                .is_some_and(Instruction::is_call)
        };
        let has_map = method.find_safepoint(pc).is_some() && !follows_call();
        // JDK 8 and 11 also poll on return, after the frame is popped.
        let has_frame =
            self.stack_height.stack_pointer != StackHeight::at_entry(method).stack_pointer;
        if self.lowered.get_compiler() == Compiler::C1
            && self.instruction_set.is_throw_start(instruction)
        {
            // The collector sees the registers at the call, when this one has the throwing pc.
            self.emit_safepoint(
                pc,
                None,
                1 << Storage::from_gpr(self.registers.exception_pc).index(),
            )?;
        } else if has_map || has_relocation(RelocationKind::Poll) && has_frame {
            self.emit_safepoint(pc, None, 0)?;
        }
        Ok(self.instruction_set.is_poll(instruction)
            && (has_map || !relocations.is_empty() || !has_frame))
    }

    /// Lowers a jump, call or return.
    pub fn lower_control_transfer(&mut self, instruction: &Instruction) -> Result<(), String> {
        match instruction.get_single_op().map(|op| self.resolve_operand(op.sources[0])) {
            Some(LoweredOperand::Memory(target)) => self.emit_access(target, false),
            Some(LoweredOperand::Storage(target)) => self.emit_use(UseKind::Bits(64), target),
            _ => {}
        }
        match (instruction.flow, self.find_call_site(instruction.pc)) {
            (ControlFlow::Jump(_) | ControlFlow::Call(_), Some(call)) => {
                self.lower_call(instruction, call)?
            }
            (ControlFlow::Return, _) => self.lower_return(),
            _ => {}
        }
        Ok(())
    }

    fn lower_return(&mut self) {
        match self.lowered.method.header.descriptor.as_ref().map(|d| &d.result) {
            None => self.emit_op(Opcode::UnknownUse, Storage::NONE, [Storage::NONE; 2]),
            Some(java_type) if *java_type == JavaType::Void || java_type.is_floating() => {}
            // The result register may hold a tagged klass, and the other registers fields.
            Some(java_type) if self.may_scalarize(java_type) => {
                self.emit_op(Opcode::UnknownUse, Storage::NONE, [Storage::NONE; 2]);
            }
            Some(java_type) => self
                .emit_use(UseKind::Result(get_declared_type(java_type)), self.get_result_storage()),
        }
    }

    fn lower_call(&mut self, instruction: &Instruction, call: &'a CallSite) -> Result<(), String> {
        let is_call = instruction.is_call();
        let safepoint = self.lowered.method.find_safepoint(call.next_pc).filter(|_| is_call);
        if let Some(function) = self.lowered.method.find_function(call.pc) {
            return self.lower_function_call(call, function);
        }
        let is_c1 = self.lowered.get_compiler() == Compiler::C1;
        match call.callee {
            Callee::Runtime(contract) => {
                let needs_map = is_call && contract.needs_map(self.lowered.get_compiler());
                self.lower_runtime_call(call, contract, safepoint.is_some() || needs_map)
            }
            Callee::Java(dispatch) if is_call => self.lower_java_call(call, dispatch, safepoint),
            Callee::Unknown(_) if safepoint.is_some() && !is_c1 => {
                self.lower_java_call(call, Dispatch::Static, safepoint)
            }
            // Only Java methods are called through a vtable.
            Callee::Unknown(_)
                if instruction.flow == ControlFlow::Call(Target::Indirect)
                    && instruction.get_memory_operand().is_some()
                    && self.lowered.get_compiler() == Compiler::C2 =>
            {
                self.lower_java_call(call, Dispatch::Virtual, None)
            }
            _ => {
                self.emit_op(Opcode::UnknownUse, Storage::NONE, [Storage::NONE; 2]);
                if safepoint.is_some() {
                    self.emit_safepoint(call.next_pc, Some(call), 0)?;
                }
                // A C1 stub that preserves the result register lists it in its oop map.
                let lists_result = |site: &SafepointSite| {
                    site.pc == call.next_pc
                        && site.find_map_entry(self.get_result_storage()).is_some()
                };
                if !self.lowered.sites.last().is_some_and(lists_result) {
                    self.emit_define(InitialType::Unknown, self.get_result_storage());
                }
                Ok(())
            }
        }
    }

    fn lower_java_call(
        &mut self,
        call: &'a CallSite,
        dispatch: Dispatch,
        safepoint: Option<&Safepoint>,
    ) -> Result<(), String> {
        let method = self.lowered.method;
        let callee = safepoint.and_then(|safepoint| safepoint.callee.as_ref());
        // A scalarized receiver starts with its buffer, so the first argument is still a reference.
        let has_receiver = dispatch != Dispatch::Static;
        let has_value_receiver = |callee: &&MethodRef| {
            dispatch == Dispatch::OptimizedVirtual
                && method.entries.has_value_convention
                && self.may_dispatch_to_value(&callee.holder)
        };
        let is_shifted = callee.filter(has_value_receiver).is_some();
        match safepoint.and_then(|safepoint| safepoint.call_signature.as_ref()) {
            Some(signature) => self.emit_argument_uses(false, Some(signature)),
            None => {
                let descriptor = callee.filter(|_| !is_shifted).map(|callee| &callee.descriptor);
                self.emit_argument_uses(has_receiver, descriptor);
            }
        }
        let clobbered = self.get_clobber_set(Preserves::Java);
        self.emit_safepoint(call.next_pc, Some(call), clobbered.get_mask())?;
        self.emit_clobber(clobbered);
        let scope = method.find_scope(call.next_pc);
        if scope.is_some_and(|scope| scope.returns_scalarized) {
            self.define_returned_fields();
        }
        let initial_type = match self.lowered.find_result_type(call) {
            _ if scope.is_some_and(|scope| scope.returns_oop) => InitialType::Reference,
            Some(result) if result.is_reference() => InitialType::Reference,
            Some(_) => InitialType::Number,
            None => InitialType::Unknown,
        };
        self.emit_define(initial_type, self.get_result_storage());
        self.define_float_result();
        Ok(())
    }

    fn lower_function_call(
        &mut self,
        call: &'a CallSite,
        function: &Function,
    ) -> Result<(), String> {
        self.emit_argument_uses(false, function.descriptor.as_ref());
        let clobbered = self.get_clobber_set(Preserves::C);
        if function.collects {
            self.emit_safepoint(call.next_pc, Some(call), clobbered.get_mask())?;
        }
        self.emit_clobber(clobbered);
        let initial_type = match function.descriptor.as_ref().map(|descriptor| &descriptor.result) {
            Some(java_type) if java_type.is_reference() => InitialType::Reference,
            None => InitialType::Unknown,
            Some(_) => InitialType::Number,
        };
        self.emit_define(initial_type, self.get_result_storage());
        self.define_float_result();
        // The second half of a pair.
        self.emit_define(InitialType::Unknown, Storage::from_gpr(self.registers.second_result));
        Ok(())
    }

    fn define_float_result(&mut self) {
        let storage = self.resolve_location(self.registers.float_result);
        self.emit_define(InitialType::Number, storage);
    }

    fn emit_argument_uses(&mut self, has_receiver: bool, descriptor: Option<&Descriptor>) {
        let convention = self.lowered.method.abi.get_java_convention();

        let Some(descriptor) = descriptor else {
            if has_receiver {
                self.emit_use(
                    UseKind::Argument(DeclaredType::Reference),
                    Storage::from_gpr(convention.integer_registers[0]),
                );
            }
            return self.emit_op(Opcode::UnknownUse, Storage::NONE, [Storage::NONE; 2]);
        };
        let receiver = has_receiver.then(|| JavaType::object("java.lang.Object"));
        let iter_types = || receiver.iter().chain(&descriptor.parameters);
        for (java_type, location) in iter_types().zip(convention.assign_locations(iter_types())) {
            let storage = self.resolve_location(location);
            self.emit_use(UseKind::Argument(get_declared_type(java_type)), storage);
            // This is the buffer. Whether fields follow it, and displace the rest, is not known.
            if self.may_scalarize(java_type) {
                return self.emit_op(Opcode::UnknownUse, Storage::NONE, [Storage::NONE; 2]);
            }
        }
    }

    fn lower_runtime_call(
        &mut self,
        call: &'a CallSite,
        contract: &RuntimeCall,
        needs_map: bool,
    ) -> Result<(), String> {
        let abi = self.lowered.method.abi;
        for &(operand, operand_type) in contract.inputs {
            let declared = match operand_type {
                OperandType::Reference => DeclaredType::Reference,
                OperandType::Number => DeclaredType::Number,
                OperandType::Interior | OperandType::Raw => DeclaredType::Other,
            };
            let storage = self.resolve_location(operand.to_location(abi));
            // Older JDKs pass some stubs fewer operands.
            if !storage.is_slot() || self.is_recently_written(storage) {
                self.emit_use(UseKind::Argument(declared), storage);
            }
        }
        let result = contract.result.map(|(operand, operand_type)| {
            (self.resolve_location(operand.to_location(abi)), operand_type)
        });
        let clobbered = self.get_clobber_set(contract.preserves);
        if contract.is_safepoint || needs_map {
            let mut clobber_mask = clobbered.get_mask();
            clobber_mask |= result
                .filter(|result| result.0 == self.get_result_storage())
                .map_or(0, |_| 1 << self.get_result_storage().index());
            self.emit_safepoint(call.next_pc, Some(call), clobber_mask)?;
        }
        self.emit_clobber(clobbered);
        if let Some((storage, operand_type)) = result {
            let initial_type = match operand_type {
                // A barrier returns a reference as wide as its argument. ZGC has no narrow ones.
                OperandType::Reference
                    if !contract.is_safepoint && contract.routine != Routine::Reload =>
                {
                    InitialType::Unknown
                }
                OperandType::Reference => InitialType::Reference,
                _ => InitialType::Number,
            };
            self.emit_define(initial_type, storage);
        }
        Ok(())
    }

    fn is_recently_written(&self, storage: Storage) -> bool {
        let cfg = self.lowered.cfg;
        let block = &cfg.blocks[cfg.get_block_index(self.instruction_index)].instructions;
        let recent = self.lowered.ops.iter().rev().take(32);
        recent.take_while(|op| block.contains(op.instruction_index)).any(|op| op.output == storage)
    }

    fn resolve_location(&mut self, location: Location) -> Storage {
        let height = self
            .stack_height
            .stack_pointer
            .or((!matches!(location, Location::Stack(_))).then_some(0));
        height
            .and_then(|height| self.lowered.storage_layout.allocate_storage(location, height))
            .unwrap_or(Storage::NONE)
    }

    fn get_clobber_set(&self, preserves: Preserves) -> ClobberSet {
        let abi = self.lowered.method.abi;
        let clobbered = self.registers.gprs.iter().filter(|&&it| !preserves.is_preserved(it, abi));
        ClobberSet {
            gprs: clobbered.fold(0, |mask, register| mask | 1 << register.index()),
            vectors: match preserves {
                Preserves::Java => !abi.get_java_convention().callee_saved_vectors,
                Preserves::C => !abi.get_native_convention().callee_saved_vectors,
                _ => 0,
            },
        }
    }

    fn emit_clobber(&mut self, registers: ClobberSet) {
        if registers != ClobberSet::default() {
            self.frame_pointers = NO_FRAME_POINTERS;
            self.emit_op(Opcode::Clobber(registers), Storage::NONE, [Storage::NONE; 2]);
        }
    }

    /// Emits a safepoint at `pc`. The registers in `clobber_mask` do not survive it.
    pub fn emit_safepoint(
        &mut self,
        pc: Address,
        call: Option<&'a CallSite>,
        clobber_mask: u64,
    ) -> Result<(), String> {
        let height = self
            .stack_height
            .stack_pointer
            .ok_or_else(|| format!("the stack height at {pc:#x} is unknown"))?;
        let method = self.lowered.method;
        // Every slot offset would be wrong, and each entry would be reported as a violation.
        if !method.get_rules().pushes_arguments
            && method.frame_size.is_some_and(|size| i64::from(height) + 8 < size.into())
        {
            return Err(format!("the stack height at {pc:#x} is inconsistent with the frame size"));
        }
        let safepoint = method.find_safepoint(pc);
        let (mut oop_map_entries, mut invalid_locations) = (Vec::new(), Vec::new());
        for &entry in safepoint.iter().flat_map(|safepoint| &safepoint.map) {
            match self.resolve_map_location(entry.location, height, clobber_mask) {
                Ok(storage) => oop_map_entries.push((storage, entry)),
                Err(reason) => invalid_locations.push((entry.location, reason)),
            }
        }
        for slot in safepoint.into_iter().flat_map(Safepoint::iter_scope_slots) {
            let declared = match slot.is_reference() {
                true => DeclaredType::Reference,
                false if !self.lowered.method.get_rules().has_typed_scope_values => {
                    DeclaredType::Other
                }
                false => DeclaredType::Number,
            };
            match self.resolve_map_location(slot.location, height, clobber_mask) {
                Ok(storage) => self.emit_use(UseKind::Scope(declared), storage),
                Err(reason) => invalid_locations.push((slot.location, reason)),
            }
        }
        let (site_index, op_index) = (self.lowered.sites.next_idx(), self.lowered.ops.next_idx());
        self.lowered.sites.push(SafepointSite {
            pc,
            safepoint,
            call,
            op_index,
            stack_height: height,
            clobber_mask,
            oop_map_entries,
            invalid_locations,
        });
        self.emit_op(Opcode::Safepoint(site_index), Storage::NONE, [Storage::NONE; 2]);
        Ok(())
    }

    /// The storage of `location` at a safepoint, or the reason that it cannot hold a reference.
    fn resolve_map_location(
        &mut self,
        location: Location,
        height: i32,
        clobber_mask: u64,
    ) -> Result<Storage, &'static str> {
        const OUTSIDE_FRAME: &str = "is outside the frame";
        let method = self.lowered.method;
        let is_hotspot = method.get_rules().has_reserved_registers;
        match location {
            Location::Gpr(register) if register == self.registers.stack_pointer => {
                return Err("is the stack pointer");
            }
            Location::Gpr(register) if is_hotspot && register == self.registers.thread => {
                return Err("holds the thread");
            }
            Location::Stack(offset) => match i64::from(offset) - i64::from(height) {
                _ if offset < 0 => return Err(OUTSIDE_FRAME),
                _ if offset % 4 != 0 => return Err("is not aligned"),
                0..8 => return Err("holds the return address"),
                -8..0 if is_hotspot => return Err("holds the caller's frame pointer"),
                frame_offset
                    if frame_offset >= 8
                        && frame_offset >= 8 + i64::from(self.get_stack_argument_bytes()) =>
                {
                    return Err(OUTSIDE_FRAME);
                }
                _ => {}
            },
            _ => {}
        }
        let storage =
            self.lowered.storage_layout.allocate_storage(location, height).ok_or(OUTSIDE_FRAME)?;
        if storage.is_in_mask(clobber_mask) {
            Err("does not survive the call")
        } else {
            Ok(storage)
        }
    }

    /// Bytes above the return address that belong to this method's stack arguments.
    fn get_stack_argument_bytes(&self) -> i32 {
        let method = self.lowered.method;
        if method.header.osr_bci.is_some() && self.lowered.get_compiler() == Compiler::C2 {
            return 0;
        }
        let Some(parameters) = method.get_entry_parameters(method.get_body_entry()) else {
            return StorageLayout::MAX_ARGUMENT_BYTES;
        };
        let end = |location| if let Location::Stack(offset) = location { offset + 8 } else { 0 };
        method
            .abi
            .get_java_convention()
            .assign_locations(&parameters)
            .into_iter()
            .map(end)
            .max()
            .unwrap_or(0)
    }
}

fn get_declared_type(java_type: &JavaType) -> DeclaredType {
    if java_type.is_reference() { DeclaredType::Reference } else { DeclaredType::Number }
}
