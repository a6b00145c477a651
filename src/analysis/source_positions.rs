//! Finds the source position of any instruction.
//!
//! By default HotSpot records positions only at safepoints, and the next record in address order is
//! often that of an unrelated slow path. So an instruction without a record takes the position of
//! the code that control flow relates it to.

use super::cfg::{BlockIndex, BlockKind};
use super::{DecodedMethod, scopes};
use crate::ir::{Condition, ControlFlow, Instruction, InstructionIndex, Opcode};
use crate::model::{Gpr, RegisterRoles, ScopeDesc};

/// The number of preceding instructions that are searched for a position.
const MAX_DISTANCE: usize = 200;
/// The number of blocks between a failed check and its trap.
const MAX_TRAP_DISTANCE: usize = 4;

#[derive(Clone, Copy)]
pub struct SourcePosition<'a> {
    pub scope: &'a ScopeDesc,
    /// Whether the scope was recorded for this instruction, and is not just the nearest.
    pub is_exact: bool,
}

pub struct PositionFinder<'a> {
    decoded: &'a DecodedMethod,
    /// The scopes of the null checks whose instructions the input does not give, in bytecode order.
    unlinked_checks: Vec<&'a ScopeDesc>,
}

/// The bytecode indexes of `scope`, outermost first.
fn list_bcis(scope: &ScopeDesc) -> Vec<i32> {
    scope.frames.iter().rev().map(|frame| frame.bci).collect()
}

/// The name in `getfield name` or `putfield name`.
pub fn parse_field_name(bytecode: &str) -> Option<&str> {
    let (opcode, name) = bytecode.split_once(' ')?;
    opcode.ends_with("field").then_some(name)
}

/// The name of the field that the bytecode of `scope` accesses.
pub fn get_field_name(scope: &ScopeDesc) -> Option<&str> {
    parse_field_name(scope.bytecode.as_deref()?)
}

/// The register that `instruction` dereferences, unless it points to the stack or the thread.
fn find_dereferenced_register(registers: &RegisterRoles, instruction: &Instruction) -> Option<Gpr> {
    let is_access = |opcode| !matches!(opcode, Opcode::Address | Opcode::Prefetch);
    let mut accesses = instruction.ops.iter().filter(|op| is_access(op.opcode));
    let memory = accesses.find_map(|op| op.get_memory_operand())?;
    let register = match (memory.base?, memory.index) {
        (base, Some(index)) if base == registers.heap_base => index.as_gpr()?,
        (base, _) => base,
    };
    (register != registers.stack_pointer && register != registers.thread).then_some(register)
}

impl<'a> PositionFinder<'a> {
    pub fn new(decoded: &'a DecodedMethod) -> Self {
        let mut finder = PositionFinder { decoded, unlinked_checks: Vec::new() };
        let traps = decoded.get_cfg().iter_blocks_of_kind(&[BlockKind::Trap]);
        finder.unlinked_checks = traps.filter_map(|block| finder.find_trap_scope(block)).collect();
        finder.unlinked_checks.sort_by_cached_key(|scope| list_bcis(scope));
        finder
    }

    /// The scope that is recorded for the instruction at `index`, or for its implicit exception.
    pub fn find_exact_scope(&self, index: InstructionIndex) -> Option<&'a ScopeDesc> {
        let DecodedMethod { method, code, .. } = self.decoded;
        let pc = code.instructions[index].pc;
        let find_continuation_scope = || {
            let continuation = code.find_index(method.find_continuation(pc)?)?;
            self.find_trap_scope(self.decoded.get_cfg().get_block_index(continuation))
        };
        find_continuation_scope().or_else(|| scopes::find_exact_scope(method, code, pc))
    }

    /// The position of the instruction at `index`. `field_name` is the field that it accesses.
    pub fn find_position(
        &self,
        index: InstructionIndex,
        field_name: Option<&str>,
    ) -> Option<SourcePosition<'a>> {
        if let Some(scope) = self.find_exact_scope(index) {
            return Some(SourcePosition { scope, is_exact: true });
        }
        let pc = self.decoded.code.instructions[index].pc;
        let scope = (self.find_covering_scope(index))
            .or_else(|| self.find_related_scope(index, field_name))
            .or_else(|| self.decoded.find_scope(pc))?;
        Some(SourcePosition { scope, is_exact: false })
    }

    /// With `-XX:+DebugNonSafepoints`, one record covers the instructions of a block up to its pc.
    fn find_covering_scope(&self, index: InstructionIndex) -> Option<&'a ScopeDesc> {
        let DecodedMethod { method, code, .. } = self.decoded;
        let record = method.find_next_pc_desc(code.instructions[index].get_next_pc())?;
        let covered = code.get_suffix(index).iter().take_while(|it| it.get_next_pc() < record.pc);
        let is_straight = |it: &Instruction| it.flow == ControlFlow::Next;
        (method.find_safepoint(record.pc).is_none() && covered.into_iter().all(is_straight))
            .then_some(&record.scope)
    }

    /// The scope of the trap that `block` leads to, if it does nothing else.
    fn find_trap_scope(&self, mut block: BlockIndex) -> Option<&'a ScopeDesc> {
        let (DecodedMethod { method, code, .. }, cfg) = (self.decoded, self.decoded.get_cfg());
        for _ in 0..MAX_TRAP_DISTANCE {
            let instructions = code.get_instructions(cfg.blocks[block].instructions);
            if let Some(call) = instructions.iter().find(|instruction| instruction.is_call()) {
                let site = self.decoded.find_call_site(call.pc)?;
                let is_trap =
                    matches!(site.callee, super::calls::Callee::Runtime(it) if !it.returns);
                return method.find_scope(site.next_pc).filter(|_| is_trap);
            }
            let [edge] = &cfg.blocks[block].edges[..] else { return None };
            block = edge.target;
        }
        None
    }

    /// Iterates backward from `index` along one path from the entry. Each item has its successor.
    fn iter_path(&self, index: InstructionIndex) -> impl Iterator<Item = [InstructionIndex; 2]> {
        let cfg = self.decoded.get_cfg();
        let find_previous = move |&[current, _]: &[InstructionIndex; 2]| {
            let block_index = cfg.get_block_index(current);
            let block = &cfg.blocks[block_index];
            if current != block.instructions.start {
                return Some([current - 1, current]);
            }
            // Back edges and slow paths come from higher addresses.
            let earlier = block.predecessors.iter().filter(|&&it| it < block_index).max();
            Some([
                cfg.blocks[*earlier.or(block.predecessors.first())?].instructions.get_last(),
                current,
            ])
        };
        std::iter::successors(Some([index; 2]), find_previous).skip(1).take(MAX_DISTANCE)
    }

    /// The scope of the trap that the branch at `index` takes if it does not go to `successor`.
    fn find_check_scope(&self, [index, successor]: [InstructionIndex; 2]) -> Option<&'a ScopeDesc> {
        let cfg = self.decoded.get_cfg();
        self.decoded.code.instructions[index].get_branch_condition()?;
        let targets = cfg.blocks[cfg.get_block_index(index)].edges.iter().map(|edge| edge.target);
        let mut others = targets.filter(|&target| target != cfg.get_block_index(successor));
        self.find_trap_scope(others.next()?)
    }

    fn is_null_test(&self, branch: InstructionIndex, register: Gpr) -> bool {
        let code = &self.decoded.code;
        let test = code.get_preceding(branch).iter().rev().find(|it| it.writes_flags);
        matches!(
            code.instructions[branch].get_branch_condition(),
            Some(Condition::Equal | Condition::NotEqual)
        ) && test
            .and_then(|test| test.match_op(Opcode::Test))
            .is_some_and(|op| op.sources.iter().all(|source| source.as_gpr() == Some(register)))
    }

    /// The scope of the null check of the instruction's base, or else the last one before it.
    fn find_related_scope(
        &self,
        index: InstructionIndex,
        field_name: Option<&str>,
    ) -> Option<&'a ScopeDesc> {
        let instructions = &self.decoded.code.instructions;
        let base =
            find_dereferenced_register(self.decoded.method.get_registers(), &instructions[index]);
        let (mut previous, mut other_bases) = (None, Vec::new());
        for step @ [earlier, _] in self.iter_path(index) {
            previous = self.find_exact_scope(earlier).or_else(|| self.find_check_scope(step));
            if previous.is_some() {
                if base.is_some_and(|base| self.is_null_test(earlier, base)) {
                    return previous;
                }
                break;
            }
            let other = find_dereferenced_register(
                self.decoded.method.get_registers(),
                &instructions[earlier],
            );
            other_bases.extend(other.filter(|it| Some(*it) != base && !other_bases.contains(it)));
        }
        // Each earlier base may have used one of the checks that follow `previous`.
        let earliest = previous.map_or_default(list_bcis);
        let checks = self.unlinked_checks.iter().filter(|scope| {
            base.is_some()
                && list_bcis(scope) >= earliest
                && field_name.is_none_or(|name| get_field_name(scope) == Some(name))
        });
        let skipped_count = if field_name.is_some() { 0 } else { other_bases.len() };
        let check = checks.take(skipped_count + 1).last().copied();
        check.or(previous).or(self.unlinked_checks.first().copied())
    }
}
