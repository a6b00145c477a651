//! Resolves the targets of indirect jumps.

use crate::arch::idioms::JumpTable;
use crate::ir::{Code, ControlFlow, InstructionIndex, Target};
use crate::model::{Method, RelocationKind};

/// The jump tables in a method's constants, each with the jump that uses it.
pub struct JumpTables<'a> {
    method: &'a Method,
    code: &'a Code,
    tables: Vec<(InstructionIndex, JumpTable)>,
}

impl<'a> JumpTables<'a> {
    pub fn find(method: &'a Method, code: &'a Code) -> JumpTables<'a> {
        let tables = (code.instructions.iter_enumerated())
            .filter(|(_, jump)| jump.flow == ControlFlow::Jump(Target::Indirect))
            .filter_map(|(index, _)| {
                Some((index, JumpTable::find(&method.constants, code, index)?))
            });
        JumpTables { method, code, tables: tables.collect() }
    }

    /// The distinct targets of the jump at `jump_index`. Empty if they are unknown.
    pub fn get_targets(&self, jump_index: InstructionIndex) -> Vec<InstructionIndex> {
        if self.method.get_rules().is_object_code {
            return self.get_relocated_targets(jump_index);
        }
        let Some(&(_, table)) = self.tables.iter().find(|(index, _)| *index == jump_index) else {
            return Vec::new();
        };
        // A table states no length. It ends at the next one, or at the first word that is no target.
        let constants = &self.method.constants;
        let starts = self.tables.iter().map(|(_, other)| other.start);
        let end = starts.filter(|&start| start > table.start).min();
        let entries = table.read_targets(constants, end.unwrap_or(constants.get_range().end));
        let mut targets: Vec<_> = entries.map_while(|pc| self.code.find_index(pc)).collect();
        targets.sort_unstable();
        targets.dedup();
        targets
    }

    fn get_relocated_targets(&self, jump_index: InstructionIndex) -> Vec<InstructionIndex> {
        let pc = self.code.instructions[jump_index].pc;
        let relocations = self.method.get_relocations(pc..pc + 1).iter();
        let targets = relocations.flat_map(|relocation| match &relocation.kind {
            RelocationKind::JumpTable(cases) => &cases[..],
            _ => &[],
        });
        targets.filter_map(|&target| self.code.find_index(target)).collect()
    }
}
