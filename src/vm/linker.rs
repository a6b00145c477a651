//! Relocates the methods of a program, binds their calls, and loads them into the engine.

use super::breakpoints::{Breakpoint, find_breakpoints, iter_polls};
use super::placement::{Placement, get_image_range};
use super::stub_code::{Binding, find_binding};
use super::{
    Constants, GuardedMemory, InstructionSite, LoadedCode, LoadedMethod, ObjectModel, Program,
    StopReason, Trampoline, external_data,
};
use crate::analysis::calls::{CallSite, Callee};
use crate::analysis::{DecodedMethod, layout_constraints::ObjectHeaderLayout};
use crate::arch::patch::{CACHE_LINE_SIZE, KlassCheck, Patcher};
use crate::engine::{Engine, PAGE};
use crate::ir::{ControlFlow, Instruction, Opcode, Target};
use crate::model::{Address, Dispatch, JavaType, RelocationKind};
use std::collections::BTreeMap;

pub(super) struct Linker<'l, 'a> {
    pub engine: &'l mut dyn Engine,
    pub memory: &'l mut GuardedMemory<'a>,
    pub model: &'l mut ObjectModel<'a>,
    pub constants: &'l Constants,
    pub program: &'l Program,
    pub placement: Placement,
    /// Whether instructions that depend on a missing input become breakpoints.
    pub checks_inputs: bool,
    /// See [`RuntimeSupport::binds_routines`](super::RuntimeSupport::binds_routines).
    pub binds_routines: bool,
    /// Whether polls and linked calls exit to the VM.
    pub exits_at_safepoints: bool,
}

/// The method that is being linked, and its image.
struct MethodImage<'l> {
    method_index: usize,
    decoded: &'l DecodedMethod,
    delta: u64,
    patcher: Patcher,
}

impl Linker<'_, '_> {
    pub fn link_program(mut self) -> Result<LoadedCode, StopReason> {
        let Placement {
            start,
            trampoline_start,
            trampoline_count,
            batch_loop_start,
            proxy_start,
            ..
        } = self.placement;
        self.engine.map_trampolines(trampoline_start, trampoline_count)?;
        let mut code = LoadedCode {
            trampoline_start,
            extent: start & !(PAGE - 1)..proxy_start,
            batch_loop_start,
            binds_routines: self.binds_routines,
            ..LoadedCode::default()
        };
        code.add_trampoline(Trampoline::Exit);
        for method_index in 0..self.program.methods.len() {
            self.link_method(&mut code, method_index)?;
        }
        Ok(code)
    }

    fn link_method(
        &mut self,
        code: &mut LoadedCode,
        method_index: usize,
    ) -> Result<(), StopReason> {
        let (decoded, delta) =
            (&self.program.methods[method_index], self.placement.deltas[method_index]);
        let (method, instructions) = (&decoded.method, &decoded.code);
        let patcher =
            Patcher::new(get_image_range(decoded), [&method.constants, &method.code], delta);
        let mut image = MethodImage { method_index, decoded, delta, patcher };
        let mut breakpoints = match self.checks_inputs && !self.binds_routines {
            true => find_breakpoints(decoded, &self.model.klasses.span),
            false => BTreeMap::new(),
        };
        if self.exits_at_safepoints {
            breakpoints.extend(iter_polls(decoded).map(|pc| (pc, Breakpoint::Poll)));
        }
        self.relocate_jump_tables(&mut image)?;
        for instruction in &instructions.instructions {
            self.relocate_instruction(code, &mut image, instruction)?;
        }
        for call in &decoded.calls {
            let target = self.bind_call(code, &mut image, call)?;
            let target_load = instructions.find_instruction(call.target_load.unwrap_or(call.pc));
            if !target_load.is_some_and(|it| image.patcher.redirect_call(it, target)) {
                breakpoints.insert(call.pc, Breakpoint::Call(target));
            }
        }
        for instruction in breakpoints.keys().filter_map(|&pc| instructions.find_instruction(pc)) {
            image.patcher.insert_breakpoint(instruction);
        }
        let (segment, mut pcs) = image.patcher.finish();
        pcs.splice(0..0, instructions.instructions.iter().map(|it| it.pc.wrapping_add(delta)));
        self.engine.load_code(&segment, &pcs)?;
        code.methods.push(LoadedMethod { decoded: decoded.clone(), delta, breakpoints });
        Ok(())
    }

    fn relocate_jump_tables(&mut self, image: &mut MethodImage) -> Result<(), StopReason> {
        let method = &image.decoded.method;
        for address in method.constants.get_range().step_by(8) {
            let entry = method.constants.read_word(address);
            if let Some(target) =
                entry.filter(|&word| is_internal_word(image.decoded, address, word))
            {
                let relocated = target.wrapping_add(image.delta);
                image.patcher.write_word(address, relocated);
                // Code that is not position-independent refers to its table by a 32-bit address.
                if method.get_rules().is_object_code {
                    self.memory.define_bytes(self.engine, address, &relocated.to_le_bytes())?;
                }
            }
        }
        Ok(())
    }

    fn relocate_instruction(
        &mut self,
        code: &mut LoadedCode,
        image: &mut MethodImage,
        instruction: &Instruction,
    ) -> Result<(), StopReason> {
        let decoded = image.decoded;
        let relative = instruction.get_memory_operand().and_then(|it| it.get_relative_address());
        if let Some(target) = relative.filter(|&target| !moves_with_code(decoded, target)) {
            return self.relocate_external_operand(code, image, instruction, target);
        }
        let relocations = || decoded.method.get_relocations(instruction.get_range()).iter();
        // A method that was printed during a collection has jumps in place of barrier no-ops.
        if let ControlFlow::Jump(Target::Direct(target)) = instruction.flow
            && relocations().any(|it| it.kind == RelocationKind::PatchableBarrier { target })
        {
            image
                .patcher
                .redirect_call(instruction, instruction.get_next_pc().wrapping_add(image.delta));
        }
        let Some(immediate) = instruction.get_immediate().filter(|it| it.size != 0) else {
            return Ok(());
        };
        if decoded.vm_info.entry_guards.contains(&instruction.pc) {
            // The thread's side of the comparison is zero, so this disarms the barrier.
            image.patcher.set_immediate(instruction, 0);
        }
        let (is_wide, oops) = (immediate.size == 8, self.model.layout.oops);
        if is_wide && is_internal_word(decoded, instruction.pc, immediate.value) {
            image.patcher.set_immediate(instruction, immediate.value.wrapping_add(image.delta));
        } else if let Some(&first_address) = self.constants.moved.get(&match is_wide {
            true => immediate.value,
            false => oops.decode(immediate.value & u64::from(u32::MAX)),
        }) && (is_wide
            || relocations().any(|it| matches!(it.kind, RelocationKind::Oop(_))))
        {
            let value = if is_wide { first_address } else { oops.encode(first_address) };
            image.patcher.set_immediate(instruction, value);
        }
        Ok(())
    }

    /// Rewrites a pc-relative operand whose `target` does not move, and is out of its range now.
    fn relocate_external_operand(
        &mut self,
        code: &mut LoadedCode,
        image: &mut MethodImage,
        instruction: &Instruction,
        target: Address,
    ) -> Result<(), StopReason> {
        let (method, patcher) = (&image.decoded.method, &mut image.patcher);
        if instruction.match_op(Opcode::Address).is_some() {
            patcher.replace_address_by_literal(instruction, target);
            return Ok(());
        }
        let mut relocations = method.get_relocations(instruction.get_range()).iter();
        let is_variable = method.get_rules().is_object_code
            && relocations.any(|it| matches!(it.kind, RelocationKind::ExternalWord(_)));
        let address = if is_variable {
            // A copy would miss the stores to it.
            target
        } else if let Some(bytes) =
            external_data::infer_contents(self.model, image.decoded, instruction, target)
        {
            patcher.append_literal(&bytes)
        } else {
            let proxies = &mut code.proxy_addresses;
            let unused = self.placement.proxy_start + proxies.len() as u64 * CACHE_LINE_SIZE;
            let proxy =
                proxies.iter().find(|entry| *entry.1 == target).map_or(unused, |entry| *entry.0);
            proxies.insert(proxy, target);
            proxy
        };
        patcher.redirect_operand(instruction, address).ok_or_else(|| {
            StopReason::Refused(format!(
                "the variable at {target:#x} is out of the code's reach; load the code within 2 GiB of it"
            ))
        })
    }

    /// Returns the new target of `call`: a linked method, dispatch code, a stub or a trampoline.
    fn bind_call(
        &mut self,
        code: &mut LoadedCode,
        image: &mut MethodImage,
        call: &CallSite,
    ) -> Result<Address, StopReason> {
        match find_binding(self.model.process, image.decoded, call).filter(|_| self.binds_routines)
        {
            Some(Binding::Stub(entry)) if call.target_load.is_some() => return Ok(entry),
            Some(Binding::Stub(entry)) => return Ok(image.patcher.emit_far_jump(entry)),
            Some(Binding::Return) => return Ok(image.patcher.emit_return()),
            None => {}
        }
        let site = InstructionSite { method_index: image.method_index, pc: call.pc };
        let mut target = code.add_trampoline(Trampoline::From(site));
        let is_virtual = call.callee == Callee::Java(Dispatch::Virtual);
        for link in self.program.links.iter().filter(|link| link.call == site) {
            let entry = self.model.select_entry(
                image.decoded,
                &self.program.methods[link.target],
                is_virtual,
            )?;
            let mut entry = entry.wrapping_add(self.placement.deltas[link.target]);
            if self.exits_at_safepoints {
                entry = code.add_trampoline(Trampoline::Linked {
                    call: site,
                    callee_index: link.target,
                    entry,
                });
            }
            target = match &link.receiver {
                Some(class) => {
                    let check = self.build_klass_check(image.decoded, class);
                    let dispatch = image.patcher.emit_dispatch(check, entry, target);
                    dispatch.map_err(|error| {
                        StopReason::Refused(format!("cannot bind a call: {error}"))
                    })?
                }
                None => entry,
            };
        }
        Ok(target)
    }

    fn build_klass_check(&mut self, caller: &DecodedMethod, class: &JavaType) -> KlassCheck {
        let layout = self.model.layout;
        let (offset, shift) = match layout.headers {
            Some(ObjectHeaderLayout::Compact) => (4, ObjectHeaderLayout::COMPACT_KLASS_SHIFT - 32),
            _ => (8, 0),
        };
        KlassCheck {
            receiver: caller.method.abi.get_java_convention().integer_registers[0],
            offset,
            shift,
            klass: layout.klasses.encode(self.model.klasses.get_klass_address(class)) as u32,
        }
    }
}

/// Whether `address` is part of the method. In an ELF file, other functions and data lie between
/// its code and its constants.
fn moves_with_code(decoded: &DecodedMethod, address: Address) -> bool {
    match decoded.method.get_rules().is_object_code {
        true => decoded.method.constants.get_range().contains(&address),
        false => get_image_range(decoded).contains(&address),
    }
}

/// Whether `value`, a word at `pc`, is an address in this method. Text omits some relocations, and
/// no number in real code equals such an address by chance.
fn is_internal_word(decoded: &DecodedMethod, pc: Address, value: u64) -> bool {
    let (method, range) = (&decoded.method, get_image_range(decoded));
    let has_relocation = || {
        let mut relocations = method.get_relocations(pc..pc + 1).iter();
        relocations
            .any(|it| matches!(it.kind, RelocationKind::InternalWord | RelocationKind::SectionWord))
    };
    match method.get_rules().is_object_code {
        true => {
            has_relocation()
                && (moves_with_code(decoded, value) || method.code.get_range().contains(&value))
        }
        false => range.contains(&value) && (range.start >= 1 << 24 || has_relocation()),
    }
}
