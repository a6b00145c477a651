//! Infers the names of runtime calls from the surrounding code. JDK 8 prints none.
//!
//! Each call site whose code and bytecode identify one routine votes for that name for its target.
//! Some sites are misleading, as when C2 allocates a string's array for a `new`, so a name needs
//! more than two thirds of a target's votes.

use crate::arch::idioms;
use crate::ir::{
    Code, Condition, ControlFlow, Instruction, InstructionIndex, Opcode, Operand, PatchSite, Target,
};
use crate::model::{Address, Architecture, Compiler, Gpr, Method, REGISTERS, RelocationKind};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The number of instructions, no-ops included, that are examined on each side of a call site.
const MAX_CONTEXT_LENGTH: usize = 16;
/// The maximum distance in bytes from the unverified entry to its jump to the miss handler.
const MAX_INLINE_CACHE_CHECK_SIZE: u64 = 32;

/// The relocation of a reference to each address.
pub type RelocationsByAddress = FxHashMap<Address, RelocationKind>;

/// A routine's name as JDK 17 prints it, in two parts.
type RoutineName = (&'static str, &'static str);

const fn name_c1_stub(name: &'static str) -> Option<RoutineName> {
    Some((name, " Runtime1 stub"))
}

const fn name_routine(name: &'static str) -> Option<RoutineName> {
    Some((name, ""))
}

/// The target outside `method` of the instruction at `index`: a direct branch, or the load of an
/// indirect branch's target. HotSpot attaches the call's relocation to that instruction.
pub fn find_external_target(
    method: &Method,
    code: &Code,
    index: InstructionIndex,
) -> Option<Address> {
    let target = code.instructions[index].get_direct_target().or_else(|| {
        code.instructions[index].match_constant_load()?;
        let mut following = code.get_following(index).iter().take(MAX_CONTEXT_LENGTH);
        let branch = index + 1 + following.position(|it| it.flow != ControlFlow::Next)?;
        let (target, load) = method.get_instruction_set().find_target_load(code, branch)?;
        (load == index).then_some(target)
    })?;
    (!method.code.get_range().contains(&target)).then_some(target)
}

/// For each call target, the number of sites that vote for each name.
#[derive(Default)]
pub struct CallNameVotes(FxHashMap<Address, BTreeMap<RoutineName, u32>>);

impl CallNameVotes {
    /// Adds the votes of the unnamed runtime calls in `method`. The sequences are those of x86-64:
    /// JDK 8 prints no AArch64 code in hexadecimal.
    pub fn add_method(&mut self, method: &Method, code: &Code) {
        if method.abi.get_architecture() != Architecture::X86_64 {
            return;
        }
        let branches = code.instructions.iter().filter(|instruction| !instruction.is_call());
        let branch_conditions = branches
            .filter_map(|branch| Some((branch.get_direct_target()?, branch.get_branch_condition())))
            .collect();
        let rows = method.implicit_exceptions.rows.iter();
        let mut continuations: Vec<Address> = rows.map(|row| row.continuation).collect();
        continuations.sort_unstable();
        for (index, instruction) in code.instructions.iter_enumerated() {
            let Some(target) = find_external_target(method, code, index) else { continue };
            let is_named = method.get_relocations(instruction.get_range()).iter().any(|row| {
                matches!(
                    row.kind,
                    RelocationKind::JavaCall(_) | RelocationKind::RuntimeCall(Some(_))
                )
            });
            if is_named {
                continue;
            }
            let branch_index = index + usize::from(instruction.flow == ControlFlow::Next);
            let site = UnnamedCall {
                method,
                code,
                branch_conditions: &branch_conditions,
                continuations: &continuations,
                preceding: code.get_preceding(index),
                branch: &code.instructions[branch_index],
                following: code.get_following(branch_index),
            };
            if let Some(name) = site.infer_name() {
                *self.0.entry(target).or_default().entry(name).or_default() += 1;
            }
        }
    }

    /// Returns the targets for which one name has more than two thirds of the votes.
    pub fn into_majority_names(self) -> RelocationsByAddress {
        let find_majority = |(target, votes): (Address, BTreeMap<RoutineName, u32>)| {
            let total: u32 = votes.values().sum();
            let ((name, suffix), _) =
                votes.into_iter().find(|&(_, count)| count * 3 > total * 2)?;
            Some((target, RelocationKind::RuntimeCall(Some([name, suffix].concat()))))
        };
        self.0.into_iter().filter_map(find_majority).collect()
    }
}

struct UnnamedCall<'a> {
    method: &'a Method,
    code: &'a Code,
    /// For each branch target, the condition of the last branch to it. `None` is unconditional.
    branch_conditions: &'a FxHashMap<Address, Option<Condition>>,
    /// The sorted continuation pcs of implicit exceptions.
    continuations: &'a [Address],
    /// The instructions before the call and the load of its target.
    preceding: &'a [Instruction],
    branch: &'a Instruction,
    following: &'a [Instruction],
}

impl UnnamedCall<'_> {
    fn infer_name(&self) -> Option<RoutineName> {
        let has_map = self.method.find_safepoint(self.branch.get_next_pc()).is_some();
        match self.method.header.compiler {
            Compiler::C1 | Compiler::C2 if !self.branch.is_call() => self.infer_jump_name(),
            _ if self.is_followed_by_halt()
                && self.get_previous(0).is_some_and(idioms::aligns_stack) =>
            {
                name_routine("MacroAssembler::debug64")
            }
            Compiler::C1 if has_map => self.infer_c1_safepoint_name(),
            Compiler::C1 => self.infer_c1_leaf_name(),
            Compiler::C2 if has_map => self.infer_c2_safepoint_name(),
            Compiler::C2 => {
                let is_osr_entry =
                    self.preceding.is_empty() && self.method.header.osr_bci.is_some();
                let follows_trap =
                    is_direct_call(self.branch) && self.get_previous(0).is_some_and(is_direct_call);
                name_routine("os::breakpoint").filter(|_| is_osr_entry || follows_trap)
            }
            _ => None,
        }
    }

    /// The instruction `distance` before the site, not counting no-ops.
    fn get_previous(&self, distance: usize) -> Option<&Instruction> {
        let context = self.preceding.iter().rev().take(MAX_CONTEXT_LENGTH);
        context.filter(|it| !idioms::is_alignment_nop(&self.method.code, it)).nth(distance)
    }

    /// The instruction `distance` after the site, not counting no-ops.
    fn get_next(&self, distance: usize) -> Option<&Instruction> {
        let context = self.following.iter().take(MAX_CONTEXT_LENGTH);
        context.filter(|it| !idioms::is_alignment_nop(&self.method.code, it)).nth(distance)
    }

    fn is_followed_by_halt(&self) -> bool {
        self.get_next(0).is_some_and(|next| next.flow == ControlFlow::Halt)
    }

    /// A slow path jumps back to the main code after its call.
    fn is_followed_by_jump(&self) -> bool {
        self.get_next(0).is_some_and(|next| matches!(next.flow, ControlFlow::Jump(_)))
    }

    /// The value of stub parameter `index`. C1 stores the last parameter first.
    fn get_stub_parameter(&self, index: usize) -> Option<Operand> {
        idioms::match_stub_parameter(self.get_previous(index)?, index)
    }

    fn get_bytecode_mnemonic(&self) -> Option<&str> {
        self.method.find_scope(self.branch.get_next_pc())?.bytecode.as_deref()?.split(' ').next()
    }

    fn infer_jump_name(&self) -> Option<RoutineName> {
        let (pc, entries) = (self.branch.pc, &self.method.entries);
        if entries.deopt_handler.is_some_and(|handler| pc >= handler) {
            return name_routine("DeoptimizationBlob");
        }
        if let Some(check) = entries.unverified
            && (check..entries.verified.min(check + MAX_INLINE_CACHE_CHECK_SIZE)).contains(&pc)
        {
            return name_routine("ic_miss_stub");
        }
        // A jump after the epilogue passes an exception to the caller.
        let pop = self.get_previous(0)?.match_op(Opcode::Pop)?;
        (pop.destination.as_gpr() == Some(REGISTERS.frame_pointer)).then_some(())?;
        match self.method.header.compiler {
            Compiler::C1 => name_c1_stub("unwind_exception"),
            _ => name_routine("_rethrow_Java"),
        }
    }

    fn infer_c1_safepoint_name(&self) -> Option<RoutineName> {
        if let Some(patch) = self.code.patch_sites.iter().find(|it| it.call == self.branch.pc) {
            return self.infer_patching_name(patch);
        }
        let (bytecode, returns) = (self.get_bytecode_mnemonic()?, self.is_followed_by_jump());
        if returns
            && self.get_stub_parameter(1).is_some()
            && let Some(first) = self.get_stub_parameter(0)
        {
            let is_constant = first.as_constant().is_some();
            return name_c1_stub(if is_constant { "counter_overflow" } else { "monitorenter" });
        }
        name_c1_stub(match bytecode {
            "new" if returns => "new_instance",
            "newarray" if returns => "new_type_array",
            "anewarray" if returns => "new_object_array",
            "multianewarray" => "new_multi_array",
            "return" | "return_register_finalizer" => "register_finalizer",
            "idiv" | "irem" | "ldiv" | "lrem" => "throw_div0_exception",
            _ => return self.infer_c1_throw_name(bytecode),
        })
    }

    fn infer_patching_name(&self, patch: &PatchSite) -> Option<RoutineName> {
        let relocation = self.method.get_relocations(patch.copy..patch.copy + 1).first();
        name_c1_stub(match relocation.map(|row| &row.kind) {
            Some(RelocationKind::Metadata(_)) => "load_klass_patching",
            Some(RelocationKind::Oop(_)) if self.get_bytecode_mnemonic()?.starts_with("invoke") => {
                "load_appendix_patching"
            }
            Some(RelocationKind::Oop(_)) => "load_mirror_patching",
            _ if self.get_bytecode_mnemonic()?.starts_with(['g', 'p'])
                && self.code.find_instruction(patch.copy)?.get_memory_operand().is_some() =>
            {
                "access_field_patching"
            }
            _ => return None,
        })
    }

    fn infer_c1_throw_name(&self, bytecode: &str) -> Option<RoutineName> {
        let is_array_access =
            bytecode.len() > 5 && ["aload", "astore"].contains(&bytecode.get(1..)?);
        if self.continuations.binary_search(&self.branch.pc).is_ok() {
            let dereferences = is_array_access
                || ["invoke", "getfield", "putfield", "arraylength", "athrow"]
                    .iter()
                    .any(|name| bytecode.starts_with(name));
            return name_c1_stub("throw_null_pointer_exception").filter(|_| dereferences);
        }
        if self.get_stub_parameter(0).is_none() {
            let is_class_check = bytecode.starts_with("invoke")
                && *self.branch_conditions.get(&self.branch.pc)? != Some(Condition::Equal);
            return name_c1_stub("throw_incompatible_class_change_error")
                .filter(|_| is_class_check);
        }
        name_c1_stub(match self.branch_conditions.get(&self.get_previous(0)?.pc)? {
            Some(Condition::AboveOrEqual | Condition::BelowOrEqual) if is_array_access => {
                "throw_range_check_failed"
            }
            Some(Condition::AboveOrEqual | Condition::BelowOrEqual) => "throw_index_exception",
            _ if bytecode == "aastore" => "throw_array_store_exception",
            _ if bytecode == "checkcast" => "throw_class_cast_exception",
            _ => return None,
        })
    }

    fn infer_c1_leaf_name(&self) -> Option<RoutineName> {
        let mut arithmetic = ["lmul", "ldiv", "lrem", "frem", "drem"].into_iter();
        if let Some(name) = arithmetic.find(|&name| self.get_bytecode_mnemonic() == Some(name)) {
            return name_routine(name);
        }
        let previous = self.get_previous(0)?;
        if previous.loads_own_address() && get_first_gpr(previous) == Some(REGISTERS.exception_pc) {
            return name_c1_stub("handle_exception");
        }
        let is_pop =
            |distance| self.get_next(distance).and_then(|it| it.match_op(Opcode::Pop)).is_some();
        if previous.match_op(Opcode::Push).is_some() && is_pop(0) && is_pop(1) {
            return name_c1_stub("slow_subtype_check");
        }
        let parameter = self.get_stub_parameter(0).filter(|_| self.is_followed_by_jump())?;
        let setup = self.get_previous(1)?;
        if setup.match_op(Opcode::Address).is_some() {
            let is_lock_address = setup.get_memory_operand()?.base == Some(REGISTERS.stack_pointer);
            return name_c1_stub("monitorexit").filter(|_| is_lock_address);
        }
        (setup.get_branch_condition() == Some(Condition::Equal)).then_some(())?;
        // G1 skips null. The pre-barrier tests the value that it passes, and the post-barrier tests
        // the new value but passes the field's address.
        let tests_parameter = get_first_gpr(self.get_previous(2)?) == parameter.as_gpr();
        name_routine(if tests_parameter { "g1_pre_barrier_slow" } else { "g1_post_barrier_slow" })
    }

    fn infer_c2_safepoint_name(&self) -> Option<RoutineName> {
        const MAX_ARGUMENT_DISTANCE: usize = 12;
        let never_returns = self.get_next(0)?.flow == ControlFlow::Halt
            || self.following.first().is_some_and(|next| {
                is_direct_call(next) && self.method.find_safepoint(next.get_next_pc()).is_none()
            });
        if never_returns {
            return name_routine("UncommonTrapBlob");
        }
        let find_argument_definition = |index: usize| {
            let register = self.method.abi.get_java_convention().integer_registers.get(index);
            (0..MAX_ARGUMENT_DISTANCE)
                .map_while(|distance| self.get_previous(distance))
                .take_while(|instruction| instruction.flow == ControlFlow::Next)
                .find(|instruction| get_first_gpr(instruction).as_ref() == register)
        };
        // A trap takes a 32-bit request, whereas these routines take a klass or an object.
        if find_argument_definition(0).is_some_and(|definition| {
            definition.ops[0].size == 4 && definition.get_encoded_immediate().is_some()
        }) {
            return None;
        }
        let scope = self.method.find_scope(self.branch.get_next_pc())?;
        name_routine(match self.get_bytecode_mnemonic()? {
            "invokestatic" if scope.bytecode.as_deref()?.ends_with(" arraycopy") => {
                "_slow_arraycopy_Java"
            }
            "new" if find_argument_definition(1).is_none() => "_new_instance_Java",
            "newarray" | "anewarray" => "_new_array_Java",
            "monitorenter" | "synchronization" => "_complete_monitor_locking_Java",
            "return" | "return_register_finalizer" => "_register_finalizer_Java",
            _ => return None,
        })
    }
}

fn is_direct_call(instruction: &Instruction) -> bool {
    matches!(instruction.flow, ControlFlow::Call(Target::Direct(_)))
}

/// The destination register of `instruction` or, if it has no destination, its first source.
fn get_first_gpr(instruction: &Instruction) -> Option<Gpr> {
    let op = instruction.ops.last()?;
    if op.destination == Operand::None { op.sources[0] } else { op.destination }.as_gpr()
}
