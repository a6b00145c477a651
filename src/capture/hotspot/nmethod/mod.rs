//! From one nmethod in the code cache to a [`Method`].

mod call_sites;
mod dependencies;
mod entries;
mod exceptions;
mod relocation_table;
mod relocations;
mod scopes;
mod sections;
mod unpatch;

use super::methods::{JavaMethod, Methods};
use super::osr_frame::infer_osr_frame;
use super::{code_cache::Blob, constants::Constants, encodings::Encodings, heap::Heap};
use super::{klasses::Klass, roots::Roots, vm::Vm};
use crate::arch::{decode_code, find_unsupported_extension, live_code};
use crate::capture::error::{CaptureError, Result};
use crate::model::*;
use relocation_table::{RawRelocation, RelocationTable};
use scopes::{PcRecord, Scopes};
use sections::Sections;
use std::{cell::RefCell, rc::Rc};

/// No oop table has more entries.
const MAX_OOP_COUNT: usize = 1 << 16;

/// The readers of one stopped JVM, which all of its methods share.
pub struct JvmView<'a> {
    pub vm: &'a Vm,
    pub encodings: &'a Encodings,
    pub heap: &'a Heap<'a>,
    pub methods: Methods<'a>,
    pub constants: &'a Constants,
}

pub struct Nmethod<'a> {
    jvm: &'a JvmView<'a>,
    blob: &'a Blob,
    method: Rc<JavaMethod>,
    sections: Sections,
    /// The immediate of its entry barrier.
    guard: Option<u32>,
    roots: &'a RefCell<Roots>,
}

/// An immediate or an entry of the oop table that refers to an object.
pub struct OopSlot {
    pub address: Address,
    pub is_narrow: bool,
}

/// Whether an nmethod in `state` is installed, and is neither a zombie nor unloaded.
pub fn is_alive(vm: &Vm, state: i8) -> bool {
    // JDK 9 inserted `not_used`. The states are not described, and have only become fewer since.
    (0..if vm.release <= 8 { 2 } else { 3 }).contains(&state)
}

impl<'a> Nmethod<'a> {
    /// `None` if the method is dead or not yet installed.
    pub fn open(
        jvm: &'a JvmView<'a>,
        blob: &'a Blob,
        roots: &'a RefCell<Roots>,
    ) -> Result<Option<Self>> {
        let vm = jvm.vm;
        if !is_alive(vm, vm.read_field(blob.address, "nmethod::_state")? as i8) {
            return Ok(None);
        }
        let method = jvm.methods.get_method(vm.read_field(blob.address, "nmethod::_method")?)?;
        let sections = Sections::read(vm, blob)?;
        Ok(Some(Nmethod { jvm, blob, method, sections, guard: None, roots }))
    }

    fn read_field(&self, name: &str) -> Result<u64> {
        self.jvm.vm.read_field(self.blob.address, name)
    }

    /// Everything but the number of safepoints.
    pub fn read_header(&self) -> Result<Header> {
        let (vm, level) = (self.jvm.vm, self.read_field("nmethod::_comp_level")? as u8);
        let compiler = match (level, vm.find_bool_flag("UseJVMCICompiler")) {
            _ if self.blob.is_native_wrapper() => Compiler::Native,
            (..=3, _) => Compiler::C1,
            (_, Some(true)) => Compiler::Jvmci,
            (_, Some(false)) => Compiler::C2,
            _ if vm.has_type("Compile") || vm.get_constant("COMPILER2")? != 0 => Compiler::C2,
            _ => return Err(vm.refuse_layout(format!("no known compiler has level {level}"))),
        };
        Ok(Header {
            id: self.read_field("nmethod::_compile_id")? as u32,
            name: self.method.reference.get_qualified_name(),
            descriptor: Some(self.method.reference.descriptor.clone()),
            compiler,
            tier: (vm.find_bool_flag("TieredCompilation") != Some(false)).then_some(level),
            osr_bci: Some(self.read_field("nmethod::_entry_bci")? as i32).filter(|&bci| bci != -1),
            code: self.blob.code.clone(),
            ..Header::default()
        })
    }

    pub fn get_holder(&self) -> Rc<Klass> {
        self.method.holder.clone()
    }

    /// The method without its tables, with its code as the JVM has patched it.
    pub fn read_code(&self, header: Header) -> Result<Method> {
        let (vm, blob) = (self.jvm.vm, self.blob);
        let read_segment =
            |start, end| vm.memory.read_range(start..end).map(|bytes| Segment { start, bytes });
        let mut method = Method {
            abi: Abi::HotSpotUnix,
            is_static: Some(self.method.is_static),
            code: read_segment(blob.code.start, blob.code.end)?,
            constants: read_segment(blob.content, blob.code.start)?,
            frame_size: Some((self.read_field("CodeBlob::_frame_size")? as u32).saturating_mul(8)),
            header,
            ..Method::default()
        };
        let parameters = method.get_parameters().unwrap_or_default();
        method.entries = self.read_entries(method.header.osr_bci.is_some(), &parameters)?;
        Ok(method)
    }

    /// Returns the method with the tables that could be decoded, and the error for the others.
    pub fn read(mut self, header: Header) -> Result<(Method, Option<CaptureError>)> {
        let mut method = self.read_code(header)?;
        self.guard = live_code::find_entry_guard(&method.code, method.entries.verified);
        self.add_signature(&self.method.as_callee());
        let mut failure = self.read_tables(&mut method).err();
        // The tables of such code name registers and instructions that the model lacks.
        if failure.is_some()
            && let Some(reason) =
                find_unsupported_extension(&method.code, &decode_code(&method.code))
        {
            (method.unusable_reason, failure) = (Some(reason), None);
        }
        method.header.safepoints = method.safepoints.len() as u32;
        Ok((method, failure))
    }

    fn read_relocations(&self, code: &Segment) -> Result<Vec<(Address, RawRelocation)>> {
        let table = RelocationTable {
            bytes: &self.jvm.vm.memory.read_range(self.sections.relocations.clone())?,
            origin: self.blob.content,
            code,
            has_color_barriers: self.jvm.heap.configuration.collector == Collector::GenerationalZ,
        };
        let encodings = self.jvm.encodings;
        match (
            encodings.relocations.decode(|format| table.decode(format)),
            encodings.tested_relocation_format,
        ) {
            (Err(CaptureError::Ambiguous(_)), Some(format)) => table.decode(format),
            (rows, _) => rows,
        }
    }

    /// Where the method, which has this `code`, keeps its references. A collector updates them.
    pub fn list_oop_slots(&self, code: &Segment) -> Result<Vec<OopSlot>> {
        let rows = self.read_relocations(code)?.into_iter();
        let immediates = rows
            .filter(|row| matches!(row.1, RawRelocation::Oop { .. }))
            .filter_map(|row| live_code::PointerImmediate::find(code, row.0))
            .map(|it| OopSlot { address: it.address, is_narrow: it.size == 4 });
        let entries = self.sections.oops.clone().step_by(8).take(MAX_OOP_COUNT);
        Ok(immediates.chain(entries.map(|address| OopSlot { address, is_narrow: false })).collect())
    }

    fn read_tables(&self, method: &mut Method) -> Result<()> {
        let (vm, encodings) = (self.jvm.vm, self.jvm.encodings);
        method.safepoints = encodings.oop_maps.read_safepoints(vm, encodings.stream, self.blob)?;
        let mut rows = self.read_relocations(&method.code)?;
        unpatch::finish_patches(&mut method.code, &mut rows);
        unpatch::reset_sites(&mut method.code, &rows)?;
        // The VM does not patch the entry of an OSR method, and a wrapper may start with a jump.
        let may_be_patched =
            method.header.osr_bci.is_none() && self.read_field("nmethod::_state")? != 0;
        if may_be_patched && !self.restore_entry(method, &rows)? {
            method.unusable_reason =
                Some("the JVM overwrote its entry when it made the method not entrant".into());
        }
        method.relocations = self.resolve_relocations(&mut method.code, &rows)?;
        let record = self.read_scopes(method, &rows)?;
        method.handlers = Some(self.read_handlers(&record)?);
        method.implicit_exceptions = self.read_implicit_exceptions()?;
        if method.header.compiler != Compiler::Native {
            self.add_dependencies(method);
        }
        method.osr_frame = method.header.osr_bci.and_then(|bci| self.read_osr_frame(bci));
        Ok(())
    }

    /// Fills in the positions, and the values and callees of the safepoints.
    fn read_scopes(
        &self,
        method: &mut Method,
        rows: &[(Address, RawRelocation)],
    ) -> Result<Vec<PcRecord>> {
        let scopes = Scopes::read(self)?;
        let all = scopes.read_pc_records()?;
        method.pc_descs = all.iter().map(|record| scopes.build_position(record)).collect();
        if method.header.compiler == Compiler::Native {
            return Ok(all);
        }
        let find_recorded = |safepoint: &Safepoint| {
            let index = all.binary_search_by_key(&safepoint.pc, |record| record.pc);
            index
                .map(|index| &all[index])
                .map_err(|_| CaptureError::Check("each oop map has a scope"))
        };
        let at_safepoints =
            method.safepoints.iter().map(find_recorded).collect::<Result<Vec<_>>>()?;
        let values = scopes.read_values(&all, &at_safepoints)?;
        for (index, (record, values)) in at_safepoints.into_iter().zip(values).enumerate() {
            method.safepoints[index].values = Some(values);
            self.describe_call(method, index, record, rows)?;
        }
        Ok(all)
    }

    /// `None` if the bytecode cannot be analyzed.
    fn read_osr_frame(&self, entry_bci: i32) -> Option<OsrFrame> {
        let frame = infer_osr_frame(&self.jvm.methods, &self.method, entry_bci).ok()?;
        for local in &frame.locals {
            if let LocalType::Reference(types) = local {
                types.iter().for_each(|java_type| self.roots.borrow_mut().add_type(java_type));
            }
        }
        Some(frame)
    }

    /// An entry of one of the two tables. Index zero is null.
    fn read_table_entry(&self, table: Address, index: u32) -> Result<u64> {
        index
            .checked_sub(1)
            .map_or(Ok(0), |index| self.jvm.vm.memory.read_pointer(table + 8 * u64::from(index)))
    }

    fn read_metadata(&self, index: u32) -> Result<Address> {
        self.read_table_entry(self.sections.metadata, index)
    }

    fn read_stored_oop(&self, index: u32) -> Result<u64> {
        self.read_table_entry(self.sections.oops.start, index)
    }

    /// Where the object with this index is now.
    fn resolve_oop(&self, index: u32) -> Result<Address> {
        let stored = self.read_stored_oop(index)?;
        if stored == 0 {
            return Ok(0);
        }
        let object = self.jvm.heap.load_from_code(stored, self.guard)?;
        let (mut roots, id) = (self.roots.borrow_mut(), self.read_field("nmethod::_compile_id")?);
        roots.add_object(&object);
        let slot = self.sections.oops.start + 8 * u64::from(index - 1);
        roots.table_constants.entry(id as u32).or_default().insert(slot, object.address);
        Ok(object.address)
    }
}
