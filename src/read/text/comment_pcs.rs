//! Resolves each comment from the address that it is printed at to the pc that it describes.
//!
//! Without a disassembler, HotSpot treats every four bytes as one instruction. A comment printed at
//! W then describes a pc in `W..W+4` (relocations) or `W+1..=W+4` (oop maps and scopes), and the
//! decoded instructions determine which. With a disassembler, each window is one instruction.

use super::body::CommentGroup;
use crate::ir::{Code, Instruction, Opcode};
use crate::model::*;
use smallvec::SmallVec;
use std::ops::Range;

/// The size in bytes of a window in hexadecimal code.
pub const WINDOW_SIZE: u64 = 4;

/// Adds one method's comments to its tables, in address order.
pub struct CommentResolver<'a> {
    pub method: &'a mut Method,
    pub code: &'a Code,
    /// The sorted pcs in the log's oop map table, if it has one.
    pub table_pcs: &'a [Address],
    /// Whether each window is exactly one instruction.
    pub is_exact: bool,
}

impl<'a> CommentResolver<'a> {
    /// Adds the comments of `window`. Fails if its oop maps do not match its calls and polls.
    pub fn resolve(&mut self, group: CommentGroup, window: Range<Address>) -> Result<(), String> {
        let instructions = self.find_overlapping(&window);
        if let Some(kind) = group.relocation {
            self.add_relocation(kind, instructions, &window);
        }
        if let Some(continuation) = group.continuation {
            let row = ImplicitException { pc: window.start, continuation };
            self.method.implicit_exceptions.rows.push(row);
        }
        let pcs = self.find_map_pcs(&group.maps, instructions, &window)?;
        if let Some(scope) = group.scope {
            self.add_scope(scope, pcs.first().copied(), instructions, &window);
        }
        let build_safepoint = |(pc, (map, _))| Safepoint { pc, map, ..Safepoint::default() };
        self.method.safepoints.extend(pcs.into_iter().zip(group.maps).map(build_safepoint));
        Ok(())
    }

    /// The instructions that overlap `window` or are adjacent to it.
    fn find_overlapping(&self, window: &Range<Address>) -> &'a [Instruction] {
        let all = &self.code.instructions.raw;
        let rest = &all[all.partition_point(|it| it.get_next_pc() < window.start)..];
        &rest[..rest.iter().take_while(|it| it.pc <= window.end).count()]
    }

    fn find_map_pcs(
        &self,
        maps: &[(Vec<OopMapEntry>, Option<u32>)],
        instructions: &[Instruction],
        window: &Range<Address>,
    ) -> Result<SmallVec<Address, 2>, String> {
        if maps.is_empty() {
            return Ok(SmallVec::new());
        }
        let instruction_set = self.method.get_instruction_set();
        let is_in_window = |pc: &Address| window.start < *pc && *pc <= window.end;
        let start = self.method.code.start;
        let printed_pcs = maps.iter().filter_map(|map| start.checked_add(map.1?.into()));
        let mut pcs: SmallVec<Address, 2> = printed_pcs.filter(is_in_window).collect();
        if pcs.is_empty() {
            let first = self.table_pcs.partition_point(|&pc| pc <= window.start);
            pcs.extend(self.table_pcs[first..].iter().copied().take_while(is_in_window));
        }
        if pcs.is_empty() {
            let polls = instructions
                .iter()
                .filter(|it| instruction_set.is_poll(it) || it.loads_own_address());
            pcs.extend(polls.map(|poll| poll.pc).filter(is_in_window));
            // A poll always has a map, whereas a call in the same window may be a leaf call.
            if pcs.len() < maps.len() {
                let calls = instructions.iter().filter(|it| it.is_call());
                pcs.splice(0..0, calls.map(Instruction::get_next_pc).filter(is_in_window));
            }
        }
        if pcs.is_empty() {
            let placeholders =
                instructions.iter().filter(|it| instruction_set.is_call_placeholder(it));
            pcs.extend(placeholders.map(Instruction::get_next_pc).filter(is_in_window));
        }
        // C1 and C2 have maps only at the instructions above. An excerpt may end before its poll.
        let is_restricted = matches!(self.method.header.compiler, Compiler::C1 | Compiler::C2)
            && window.end < self.method.code.get_range().end;
        if pcs.is_empty() && self.is_exact && !is_restricted {
            pcs.push(window.end);
        }
        pcs.dedup();
        if pcs.len() == maps.len() {
            return Ok(pcs);
        }
        Err(format!("the oop map fits {} calls or polls, not one", pcs.len()))
    }

    /// HotSpot prints only the first scope of a window, and records a scope that is not a
    /// safepoint's at the end of its instruction.
    fn add_scope(
        &mut self,
        scope: ScopeDesc,
        map_pc: Option<Address>,
        instructions: &[Instruction],
        window: &Range<Address>,
    ) {
        let instruction_set = self.method.get_instruction_set();
        let mut ends = instructions.iter().map(Instruction::get_next_pc);
        let first_end = ends.find(|&end| end > window.start).filter(|&end| end <= window.end);
        let is_poll_pc =
            |pc| instructions.iter().any(|it| it.pc == pc && instruction_set.is_poll(it));
        let pc = match map_pc {
            // A poll's own scope has the `reexecute` flag.
            Some(pc) if is_poll_pc(pc) && !scope.reexecute && !self.is_exact => first_end,
            Some(pc) => Some(pc),
            None => first_end,
        };
        self.method.pc_descs.extend(pc.map(|pc| PcDesc { pc, scope }));
    }

    fn add_relocation(
        &mut self,
        mut kind: RelocationKind,
        instructions: &[Instruction],
        window: &Range<Address>,
    ) {
        let mut candidates = instructions.iter().filter(|it| window.contains(&it.pc));
        let instruction_set = self.method.get_instruction_set();
        let instruction = match kind {
            _ if instruction_set.get_instruction_size().is_some() => candidates.next(),
            RelocationKind::Poll | RelocationKind::PollReturn => {
                candidates.clone().find(|it| instruction_set.is_poll(it)).or(candidates.next_back())
            }
            RelocationKind::Barrier(0) => candidates.find(|it| {
                it.match_op(Opcode::ShiftLeft).or(it.match_op(Opcode::ShiftRight)).is_some()
            }),
            // ZGC's other formats mark the end of the patched instruction.
            RelocationKind::Barrier(_) => instructions.iter().find(|it| {
                window.contains(&it.get_next_pc()) && it.get_encoded_immediate().is_some()
            }),
            // Every other relocated instruction is longer than a window, so it starts last.
            _ => candidates.next_back(),
        };
        let Some(instruction) = instruction else { return };
        if let RelocationKind::Oop(Some(constant @ ConstantOop { address: 0, .. })) = &mut kind {
            constant.address = instruction.get_encoded_immediate().map_or(0, |it| it.value);
        }
        self.method.relocations.rows.push(Relocation { pc: instruction.pc, kind });
    }
}
