//! Describes the loaded methods in DWARF: names, inlining, source lines and frames.

use super::x86_64::{DWARF_FRAME_POINTER, DWARF_RETURN_ADDRESS, DWARF_STACK_POINTER};
use crate::analysis::cfg::{BlockIndex, BlockKind};
use crate::analysis::source_positions::PositionFinder;
use crate::arch::idioms::saves_frame_pointer;
use crate::ir::Instruction;
use crate::model::{Address, Classes, SourceFrame};
use crate::read::source_path::SourcePath;
use crate::report::text::escape;
use crate::vm::{LoadedMethod, Machine};
use gimli::write::{
    self, AttributeValue, CallFrameInstruction, CommonInformationEntry, DwarfUnit, EndianVec,
    FileId, FrameDescriptionEntry, FrameTable, LineProgram, LineString, Sections, UnitEntryId,
};
use gimli::{DwTag, Encoding, Format, LineEncoding, LittleEndian, constants::*};
use std::{collections::BTreeMap, ops::Range};

const ENCODING: Encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: 8 };
const WORD_SIZE: i32 = 8;
/// Deeper scopes than compilers produce would exhaust the stack.
const MAX_INLINING_DEPTH: usize = 128;
/// The name of the outermost frame, to which the replayed method returns.
const CALLER_NAME: &str = "replay";

/// One instruction.
struct Row<'a> {
    /// Its relocated addresses.
    range: Range<Address>,
    block: BlockIndex,
    /// Innermost first.
    frames: &'a [SourceFrame],
}

impl<'a> Row<'a> {
    /// Whether both are in one basic block, and on one line.
    fn has_same_statement(&self, other: &Row<'a>) -> bool {
        let get_line = |row: &Row<'a>| row.frames.first().map(|frame| (&frame.method, frame.line));
        self.block == other.block && get_line(self) == get_line(other)
    }

    /// The callee and the position of the call that is inlined at `depth`.
    fn find_call(&self, depth: usize) -> Option<(&'a str, &'a SourceFrame)> {
        let index =
            self.frames.len().checked_sub(depth + 1).filter(|_| depth < MAX_INLINING_DEPTH)?;
        Some((&self.frames[index].method, &self.frames[index + 1]))
    }
}

fn get_range(rows: &[Row]) -> Range<Address> {
    rows[0].range.start..rows[rows.len() - 1].range.end
}

struct UnitBuilder<'a> {
    dwarf: DwarfUnit,
    source_path: &'a SourcePath,
    classes: &'a Classes,
    int_type: UnitEntryId,
    /// The abstract entry of each inlined method.
    inlined_entries: BTreeMap<String, UnitEntryId>,
}

/// The addresses at which GDB looks up the caller of the replayed method.
pub fn get_caller_range(machine: &Machine) -> Range<Address> {
    let exit = machine.code.get_exit_address();
    exit - 1..exit + 1
}

pub fn build_sections(
    machine: &Machine,
    source_path: &SourcePath,
) -> write::Result<Sections<EndianVec<LittleEndian>>> {
    let mut builder = UnitBuilder::new(source_path, &machine.process.classes);
    let mut frames = FrameTable::default();
    let mut common =
        CommonInformationEntry::new(ENCODING, 1, -WORD_SIZE as i8, DWARF_RETURN_ADDRESS);
    common.add_instruction(CallFrameInstruction::Cfa(DWARF_STACK_POINTER, WORD_SIZE));
    common.add_instruction(CallFrameInstruction::Offset(DWARF_RETURN_ADDRESS, -WORD_SIZE));
    let common = frames.add_cie(common);
    for loaded in &machine.code.methods {
        builder.add_method(loaded);
        frames.add_fde(common, describe_frame(loaded));
    }
    let caller = get_caller_range(machine);
    let mut outermost = FrameDescriptionEntry::new(write::Address::Constant(caller.start), 2);
    outermost.add_instruction(0, CallFrameInstruction::Undefined(DWARF_RETURN_ADDRESS));
    frames.add_fde(common, outermost);
    builder.add_function(CALLER_NAME, caller);

    let mut sections = Sections::new(EndianVec::new(LittleEndian));
    builder.dwarf.write(&mut sections)?;
    frames.write_debug_frame(&mut sections.debug_frame)?;
    Ok(sections)
}

/// The rules that find the caller at each instruction of `loaded`.
fn describe_frame(loaded: &LoadedMethod) -> FrameDescriptionEntry {
    let (decoded, range) = (&loaded.decoded, loaded.get_code_range());
    let mut entry = FrameDescriptionEntry::new(
        write::Address::Constant(range.start),
        (range.end - range.start) as u32,
    );
    let save = decoded.code.instructions.iter().find(|it| saves_frame_pointer(it));
    let (saved_pc, mut last_rule) =
        (save.map_or(Address::MAX, Instruction::get_next_pc), (0, false));
    for (index, instruction) in decoded.code.instructions.iter_enumerated() {
        let height = decoded.get_cfg().get_stack_height(index).stack_pointer.unwrap_or(0);
        let rule = (height, height > 0 && instruction.pc >= saved_pc);
        if rule != std::mem::replace(&mut last_rule, rule) {
            let offset = (instruction.pc - decoded.method.code.start) as u32;
            entry.add_instruction(
                offset,
                CallFrameInstruction::CfaOffset(height.saturating_add(WORD_SIZE)),
            );
            let frame_pointer = match rule {
                (_, true) => CallFrameInstruction::Offset(DWARF_FRAME_POINTER, -2 * WORD_SIZE),
                (_, false) => CallFrameInstruction::SameValue(DWARF_FRAME_POINTER),
            };
            entry.add_instruction(offset, frame_pointer);
        }
    }
    entry
}

impl<'a> UnitBuilder<'a> {
    fn new(source_path: &'a SourcePath, classes: &'a Classes) -> Self {
        let mut dwarf = DwarfUnit::new(ENCODING);
        let [directory, name] = [".", CALLER_NAME].map(|text| LineString::String(text.into()));
        let unit = &mut dwarf.unit;
        unit.line_program =
            LineProgram::new(ENCODING, LineEncoding::default(), directory, None, name, None);
        let root = unit.root();
        unit.get_mut(root).set(DW_AT_name, AttributeValue::String(CALLER_NAME.into()));
        // In C, GDB takes `a.B::m` as one name.
        unit.get_mut(root).set(DW_AT_language, AttributeValue::Language(DW_LANG_C));
        let int_type = unit.add(root, DW_TAG_base_type);
        let entry = unit.get_mut(int_type);
        entry.set(DW_AT_name, AttributeValue::String("int".into()));
        entry.set(DW_AT_encoding, AttributeValue::Encoding(DW_ATE_signed));
        entry.set(DW_AT_byte_size, AttributeValue::Data1(4));
        UnitBuilder { dwarf, source_path, classes, int_type, inlined_entries: BTreeMap::new() }
    }

    fn add_entry(&mut self, parent: UnitEntryId, tag: DwTag, range: Range<Address>) -> UnitEntryId {
        let id = self.dwarf.unit.add(parent, tag);
        let entry = self.dwarf.unit.get_mut(id);
        entry.set(DW_AT_low_pc, AttributeValue::Address(write::Address::Constant(range.start)));
        entry.set(DW_AT_high_pc, AttributeValue::Udata(range.end - range.start));
        id
    }

    fn set_name(&mut self, id: UnitEntryId, name: &str) {
        let entry = self.dwarf.unit.get_mut(id);
        entry.set(DW_AT_name, AttributeValue::String(escape(name).as_bytes().into()));
        entry.set(DW_AT_external, AttributeValue::Flag(true));
    }

    fn add_function(&mut self, name: &str, range: Range<Address>) -> UnitEntryId {
        let id = self.add_entry(self.dwarf.unit.root(), DW_TAG_subprogram, range);
        self.set_name(id, name);
        id
    }

    fn add_file(&mut self, frame: &SourceFrame) -> FileId {
        let path = self.source_path.find_file(frame, self.classes);
        let path =
            path.map_or("unknown".to_owned(), |path| escape(&path.to_string_lossy()).into_owned());
        let program = &mut self.dwarf.unit.line_program;
        program.add_file(LineString::String(path.into()), program.default_directory(), None)
    }

    fn add_method(&mut self, loaded: &LoadedMethod) {
        let (decoded, range) = (&loaded.decoded, loaded.get_code_range());
        let (positions, entry) = (PositionFinder::new(decoded), loaded.get_verified_entry());
        let cfg = decoded.get_cfg();
        let rows = decoded.code.instructions.iter_enumerated().map(|(index, instruction)| {
            let (position, start) =
                (positions.find_position(index, None), loaded.to_relocated(instruction.pc));
            Row {
                range: start..start + u64::from(instruction.length),
                block: cfg.get_block_index(index),
                frames: position.map_or(&[], |position| &position.scope.frames),
            }
        });
        // A breakpoint must not be on padding, nor on the inline cache check, which calls skip.
        let is_executed = |row: &Row| {
            row.range.start >= entry && cfg.blocks[row.block].kind != BlockKind::Unreachable
        };
        let rows: Vec<_> = rows.filter(is_executed).collect();
        let function = self.add_function(&decoded.method.header.name, entry..range.end.max(entry));
        self.add_scopes(function, &rows, 1);
        self.add_lines(&rows, entry..range.end);
    }

    /// Adds an entry for each run of `rows` in one call that is inlined at `depth`.
    fn add_scopes(&mut self, parent: UnitEntryId, rows: &[Row], depth: usize) {
        for run in rows.chunk_by(|left, right| left.find_call(depth) == right.find_call(depth)) {
            let Some((callee, caller)) = run[0].find_call(depth) else {
                run.chunk_by(Row::has_same_statement)
                    .for_each(|rows| self.add_statement(parent, rows));
                continue;
            };
            let (origin, file) = (self.get_inlined_entry(callee), self.add_file(caller));
            let id = self.add_entry(parent, DW_TAG_inlined_subroutine, get_range(run));
            let entry = self.dwarf.unit.get_mut(id);
            entry.set(DW_AT_abstract_origin, AttributeValue::UnitRef(origin));
            entry.set(DW_AT_call_file, AttributeValue::FileIndex(Some(file)));
            entry.set(DW_AT_call_line, AttributeValue::Udata(caller.line.unwrap_or(0).into()));
            self.add_scopes(id, run, depth + 1);
        }
    }

    /// The compilers copy and split lines. GDB breaks at only one address of a line in each lexical
    /// block, and ignores a block that has no variable.
    fn add_statement(&mut self, parent: UnitEntryId, rows: &[Row]) {
        let Some(frame) = rows[0].frames.first() else { return };
        let block = self.add_entry(parent, DW_TAG_lexical_block, get_range(rows));
        let variable = self.dwarf.unit.add(block, DW_TAG_variable);
        let entry = self.dwarf.unit.get_mut(variable);
        entry.set(DW_AT_name, AttributeValue::String("first_bci".into()));
        entry.set(DW_AT_type, AttributeValue::UnitRef(self.int_type));
        entry.set(DW_AT_const_value, AttributeValue::Sdata(frame.bci.into()));
    }

    fn get_inlined_entry(&mut self, name: &str) -> UnitEntryId {
        if let Some(&id) = self.inlined_entries.get(name) {
            return id;
        }
        let id = self.dwarf.unit.add(self.dwarf.unit.root(), DW_TAG_subprogram);
        self.set_name(id, name);
        self.dwarf.unit.get_mut(id).set(DW_AT_inline, AttributeValue::Inline(DW_INL_inlined));
        self.inlined_entries.insert(name.to_owned(), id);
        id
    }

    fn add_lines(&mut self, rows: &[Row], range: Range<Address>) {
        self.dwarf.unit.line_program.begin_sequence(Some(write::Address::Constant(range.start)));
        for statement in rows.chunk_by(Row::has_same_statement) {
            if let Some(frame @ SourceFrame { line: Some(line), .. }) = statement[0].frames.first()
            {
                let file = self.add_file(frame);
                let program = &mut self.dwarf.unit.line_program;
                let row = program.row();
                row.address_offset = statement[0].range.start - range.start;
                (row.file, row.line) = (file, (*line).into());
                program.generate_row();
            }
        }
        self.dwarf.unit.line_program.end_sequence(range.end.saturating_sub(range.start));
    }
}
