//! Indexes the functions of an ELF file, and matches them with their stack map records and IR.

use super::callees::{self, CalleeTable};
use super::code::FunctionCode;
use super::image::{ElfImage, SectionKind, build_malformed_error};
use super::ir::{FunctionDeclaration, IrModule};
use super::stackmaps::{self, FunctionRecords, StackMap};
use super::statepoint::{DEFAULT_STATEPOINT_ID, Statepoint, StatepointsByPc};
use super::unwind;
use crate::arch::idioms;
use crate::model::{Address, Compiler, Header, Symbol, VmProcess};
use crate::read::{ReadError, limits};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

pub const STACK_MAP_SECTION: &str = ".llvm_stackmaps";
pub const NO_STACK_MAPS_MESSAGE: &str = "the ELF file has no `.llvm_stackmaps` section; run \
    `opt -passes=rewrite-statepoints-for-gc` before `llc`, and link without --gc-sections";
const IR_MISMATCH_MESSAGE: &str = "--ir defines none of the functions in this file";

/// Parses the `.llvm_stackmaps` sections of `image`.
pub fn parse_stack_maps(image: &ElfImage) -> Result<Vec<StackMap>, ReadError> {
    let mut tables = Vec::new();
    for section in image.sections.iter().filter(|section| section.name == STACK_MAP_SECTION) {
        let range = section.contents.get_range();
        if image.failed_relocations.iter().any(|(address, _)| range.contains(address)) {
            return Err(build_malformed_error(
                "a function's address in its stack maps cannot be relocated",
            ));
        }
        tables.extend(stackmaps::parse_section(&section.contents.bytes)?);
    }
    Ok(tables)
}

/// An indexed ELF file with its optional IR module.
#[derive(Default)]
pub struct ElfFile {
    pub image: ElfImage,
    pub ir: IrModule,
    pub headers: Vec<Header>,
    /// Parallel to `headers`.
    pub functions: Vec<FunctionMetadata>,
    pub callees: CalleeTable,
    /// Every data address that a function references.
    data_starts: BTreeSet<Address>,
    pub processes: Vec<VmProcess>,
}

/// The stack map records and unwind information of one function.
pub struct FunctionMetadata {
    pub stack_map: Option<FunctionRecords>,
    exception_table: Option<Address>,
    /// Whether the name is unique. Local functions of two modules can share a name.
    has_unique_name: bool,
}

impl ElfFile {
    /// `is_relocatable` is true for an object file and false for a linked file.
    pub fn new(image: ElfImage, ir: IrModule, is_relocatable: bool) -> Result<ElfFile, ReadError> {
        let mut file = ElfFile { image, ir, ..ElfFile::default() };
        file.find_functions(is_relocatable)?;
        file.scan_functions();
        file.processes.push(file.build_process());
        Ok(file)
    }

    /// Adds the functions that have stack map records or are defined in the IR. If
    /// `is_relocatable`, adds all other functions too, since they come from the same module. In a
    /// linked file, the others are mostly libc's.
    fn find_functions(&mut self, is_relocatable: bool) -> Result<(), ReadError> {
        let mut starts = BTreeMap::new();
        for records in parse_stack_maps(&self.image)?.into_iter().flat_map(|table| table.functions)
        {
            // Each module has records for its copy of an inline function. The first copy is kept.
            starts.entry(records.address).or_insert(Some(records));
        }
        let has_records = !starts.is_empty();
        for symbol in &self.image.function_symbols {
            let is_defined = self
                .ir
                .functions
                .get(&symbol.name)
                .is_some_and(|declaration| declaration.is_defined);
            if is_defined || is_relocatable && has_records {
                starts.entry(symbol.range.start).or_insert(None);
            }
        }
        match starts.len() {
            0 => return Err(ReadError::new(NO_STACK_MAPS_MESSAGE).mark_unrecognized()),
            count if count > limits::MAX_METHOD_COUNT => {
                return Err(ReadError::new(limits::TOO_MANY_METHODS));
            }
            _ => self.add_functions(starts)?,
        }
        let has_ir = !self.ir.functions.is_empty();
        let has_symbol =
            |header: &Header| !self.image.find_function_symbols(header.code.start).is_empty();
        let is_in_ir = |header: &Header| self.ir.functions.contains_key(&header.name);
        if has_ir && self.headers.iter().all(|header| has_symbol(header) && !is_in_ir(header)) {
            return Err(ReadError::new(IR_MISMATCH_MESSAGE));
        }
        Ok(())
    }

    fn add_functions(
        &mut self,
        mut starts: BTreeMap<Address, Option<FunctionRecords>>,
    ) -> Result<(), ReadError> {
        let unwind_entries = unwind::parse_unwind_entries(&self.image);
        let unwind_entries = unwind_entries
            .map_err(|error| build_malformed_error(format_args!("`.eh_frame`: {error}")))?;
        let mut name_counts: FxHashMap<&str, u32> = FxHashMap::default();
        for symbol in &self.image.function_symbols {
            *name_counts.entry(&symbol.name).or_default() += 1;
        }
        while let Some((start, stack_map)) = starts.pop_first() {
            let available_code =
                self.image.get_bytes_from(start, SectionKind::Code).ok_or_else(|| {
                    build_malformed_error(format_args!(
                        "it has a function at {start:#x}, where there is no code"
                    ))
                })?;
            let unwind_entry = unwind_entries.get(&start);
            let symbol_end =
                self.image.find_function_symbols(start).iter().map(|symbol| symbol.range.end).max();
            let declared_end =
                symbol_end.filter(|&end| end > start).or(unwind_entry.map(|entry| entry.end));
            let next_index =
                self.image.function_symbols.partition_point(|symbol| symbol.range.start <= start);
            let next_symbol_start =
                self.image.function_symbols.get(next_index).map(|symbol| symbol.range.start);
            let bounds = [declared_end.or(next_symbol_start), starts.keys().next().copied()];
            let end =
                bounds.into_iter().flatten().fold(start + available_code.len() as u64, u64::min);
            let name = callees::get_symbol_name(start, &self.image, &self.ir);
            self.functions.push(FunctionMetadata {
                stack_map,
                exception_table: unwind_entry.and_then(|entry| entry.exception_table),
                has_unique_name: name_counts.get(&*name) == Some(&1),
            });
            self.headers.push(Header {
                id: self.functions.len() as u32,
                name,
                descriptor: None,
                compiler: Compiler::Llvm,
                tier: None,
                osr_bci: None,
                code: start..end.max(start),
                safepoints: 0,
                run: 0,
                line: None,
            });
        }
        Ok(())
    }

    /// Fills in each header's descriptor and safepoint count, and collects callee usage and data
    /// references across all functions.
    fn scan_functions(&mut self) {
        let (mut callees, mut data_starts) = (CalleeTable::default(), BTreeSet::new());
        for index in 0..self.headers.len() {
            self.headers[index].descriptor =
                self.find_declaration(index).and_then(|declaration| declaration.descriptor.clone());
            let Ok(function) = self.decode_function(index) else { continue };
            let statepoints = self.find_statepoints(index, &function);
            callees::collect_calls(&function, &statepoints)
                .iter()
                .for_each(|(_, call)| callees.record_call(call));
            data_starts.extend(
                function
                    .code
                    .instructions
                    .iter()
                    .filter_map(|instruction| function.get_data_reference(instruction)),
            );
            self.headers[index].safepoints = statepoints.len() as u32;
        }
        (self.callees, self.data_starts) = (callees, data_starts);
    }

    pub fn find_declaration(&self, index: usize) -> Option<&FunctionDeclaration> {
        self.ir
            .functions
            .get(&self.headers[index].name)
            .filter(|_| self.functions[index].has_unique_name)
    }

    pub fn decode_function(&self, index: usize) -> Result<FunctionCode<'_>, ReadError> {
        let range = self.headers[index].code.clone();
        if range.end - range.start > limits::MAX_CODE_SIZE {
            return Err(ReadError::new(limits::CODE_TOO_LARGE));
        }
        let exception_table = self.functions[index].exception_table;
        Ok(FunctionCode::decode(&self.image, range, exception_table, &self.data_starts))
    }

    /// Returns the statepoint records of function `index`. A record is classified by its id if that
    /// is unambiguous. Otherwise it is a statepoint if it has a statepoint's operand layout and
    /// follows a call or the no-ops of a patchable call.
    pub fn find_statepoints(&self, index: usize, function: &FunctionCode) -> StatepointsByPc<'_> {
        let mut statepoints = StatepointsByPc::new();
        for record in
            self.functions[index].stack_map.iter().flat_map(|stack_map| &stack_map.records)
        {
            let pc = function.segment.start + u64::from(record.offset);
            let previous = function.code.find_instruction_ending_at(pc);
            let has_statepoint_layout = Statepoint::from_record(record).is_some()
                && previous.is_some_and(|it| {
                    it.is_call() || idioms::is_alignment_nop(&function.segment, it)
                });
            let has_statepoint_id =
                record.id == DEFAULT_STATEPOINT_ID || self.ir.statepoint_ids.contains(&record.id);
            let is_statepoint =
                match (has_statepoint_id, self.ir.non_statepoint_ids.contains(&record.id)) {
                    (true, false) => true,
                    (false, true) => false,
                    _ => has_statepoint_layout,
                };
            if is_statepoint {
                statepoints.entry(pc).or_insert(record);
            }
        }
        statepoints
    }

    /// Builds the process state at program start: the symbols and the initial contents of data
    /// sections.
    fn build_process(&self) -> VmProcess {
        let mut symbols: Vec<Symbol> =
            self.image.function_symbols.iter().chain(&self.image.data_symbols).cloned().collect();
        symbols.retain(|symbol| !symbol.range.is_empty());
        symbols.sort_by_key(|symbol| symbol.range.start);
        symbols.dedup_by(|current, previous| current.range.start < previous.range.end);
        let data = self.image.sections.iter().filter(|section| section.kind != SectionKind::Code);
        let memory = data.map(|section| section.contents.clone()).collect();
        VmProcess { symbols, memory, ..VmProcess::default() }
    }
}
