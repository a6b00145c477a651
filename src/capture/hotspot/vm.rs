//! A JVM's memory, read by the names of its C++ fields.

use super::knowledge::Knowledge;
use super::vm_structs::{Member, VmStructs};
use crate::capture::error::{CaptureError, Result};
use crate::capture::process::{Libraries, Library, Memory};
use crate::model::Address;
use rustc_hash::FxHashMap;
use std::{cell::RefCell, fmt::Display, rc::Rc};

const LIBJVM: &str = "libjvm.so";
/// No array of metadata, and no table of flags, is longer.
const MAX_LENGTH: u64 = 1 << 24;

pub struct Vm {
    pub memory: Memory,
    pub libraries: Libraries,
    pub libjvm: Rc<Library>,
    pub structs: VmStructs,
    pub release: u32,
    pub knowledge: Knowledge,
    /// The address of each `-XX` flag's value.
    flags: FxHashMap<String, Address>,
    /// The first reason to refuse the JVM. It is kept here so that no caller can discard it.
    refusal: RefCell<Option<CaptureError>>,
}

impl Vm {
    /// HotSpot's library, if the process has loaded it.
    pub fn find_libjvm(memory: &Memory) -> Result<Rc<Library>> {
        Library::find(memory, LIBJVM)?.map(Rc::new).ok_or(CaptureError::NotJava)
    }

    pub fn open(memory: Memory, libjvm: Rc<Library>, knowledge: &Knowledge) -> Result<Vm> {
        let structs = VmStructs::read(&memory, &libjvm, &knowledge.renamed_members)?;
        let (libraries, flags, refusal) = Default::default();
        let knowledge = knowledge.clone();
        let mut vm =
            Vm { memory, libraries, libjvm, structs, release: 0, knowledge, flags, refusal };
        vm.release = match vm.read_static_field("Abstract_VM_Version::_vm_major_version")? as u32 {
            0 => return Err(CaptureError::NotStarted),
            // Before JDK 9, HotSpot counted its own versions: 25 came with JDK 8.
            version if vm.has_field("CodeCache::_heap") => version.saturating_sub(17),
            release => release,
        };
        vm.flags = vm.read_flags()?;
        Ok(vm)
    }

    pub fn is_tested_release(&self) -> bool {
        self.knowledge.tested_releases.contains(&self.release)
    }

    /// The error for a layout that capture does not know. It refuses the JVM, even if discarded.
    pub fn refuse_layout(&self, reason: String) -> CaptureError {
        self.refusal.borrow_mut().get_or_insert_with(|| CaptureError::Layout(reason.clone()));
        CaptureError::Layout(reason)
    }

    fn refuse_undescribed(&self, name: &str) -> CaptureError {
        self.refuse_layout(format!("libjvm.so does not describe {name}"))
    }

    /// Notes that `subject` could not be decoded. On a tested release the memory is at fault, and
    /// only `subject` is lost. On any other the decoding may be, which refuses the JVM.
    pub fn report_failure(&self, subject: impl Display, cause: &CaptureError) {
        if !self.is_tested_release() {
            self.refusal.borrow_mut().get_or_insert_with(|| CaptureError::Untested {
                release: self.release,
                subject: subject.to_string(),
                cause: cause.to_string(),
            });
        }
    }

    /// Fails if anything read so far is a reason to refuse the JVM.
    pub fn take_refusal(&self) -> Result<()> {
        self.refusal.take().map_or(Ok(()), Err)
    }

    fn read_flags(&self) -> Result<FxHashMap<String, Address>> {
        let (first, size) =
            (self.read_static_field("JVMFlag::flags")?, self.get_type_size("JVMFlag")?);
        let mut flags = FxHashMap::default();
        for index in 0..self.read_static_field("JVMFlag::numFlags")?.min(MAX_LENGTH) {
            let flag = first + index * size;
            let name = match self.read_field(flag, "JVMFlag::_name")? {
                0 => break,
                name => self.memory.read_c_string(name)?,
            };
            flags.insert(
                name,
                self.memory.read_pointer(self.get_field_address(flag, "JVMFlag::_addr")?)?,
            );
        }
        Ok(flags)
    }

    fn get_member(&self, name: &str) -> Result<Member> {
        self.structs.members.get(name).copied().ok_or_else(|| self.refuse_undescribed(name))
    }

    /// Whether this release has the field.
    pub fn has_field(&self, name: &str) -> bool {
        self.structs.members.contains_key(name)
    }

    /// The address of a field of the structure at `base`.
    pub fn get_field_address(&self, base: Address, name: &str) -> Result<Address> {
        Ok(base.wrapping_add(self.get_member(name)?.offset_or_address))
    }

    /// A field of the structure at `base`, without sign.
    pub fn read_field(&self, base: Address, name: &str) -> Result<u64> {
        let member = self.get_member(name)?;
        let address = base.wrapping_add(member.offset_or_address);
        match member.width.ok_or_else(|| self.refuse_undescribed(name))? {
            _ if member.is_pointer => self.memory.read_pointer(address),
            width => self.memory.read_uint(address, width),
        }
    }

    /// A static field.
    pub fn read_static_field(&self, name: &str) -> Result<u64> {
        self.read_field(0, name)
    }

    /// A variable that only libjvm's symbol table locates. A stripped library has none.
    pub fn read_symbol_value(&self, mangled: &str, width: u64) -> Option<u64> {
        self.memory.read_uint(self.libjvm.find_address(mangled)?, width).ok()
    }

    pub fn get_type_size(&self, name: &str) -> Result<u64> {
        self.structs.sizes.get(name).copied().ok_or_else(|| self.refuse_undescribed(name))
    }

    pub fn get_constant(&self, name: &str) -> Result<u64> {
        self.find_constant(name).ok_or_else(|| self.refuse_undescribed(name))
    }

    /// A constant that not every release has.
    pub fn find_constant(&self, name: &str) -> Option<u64> {
        self.structs.constants.get(name).map(|&value| value as u64)
    }

    /// Whether this release has the C++ type.
    pub fn has_type(&self, name: &str) -> bool {
        self.structs.sizes.contains_key(name)
    }

    /// The klass of `java.lang.{name}`, which the VM loads at its start.
    pub fn get_well_known_klass(&self, name: &str) -> Result<Address> {
        let key = format!("::{name}_klass_knum");
        let member = self.structs.members.keys().find(|member| member.contains(&key));
        Some(self.read_static_field(member.unwrap_or(&key))?)
            .filter(|&klass| klass != 0)
            .ok_or(CaptureError::NotStarted)
    }

    /// The low `width` bytes of a flag, if this release has it.
    pub fn find_flag(&self, name: &str, width: u64) -> Option<u64> {
        self.memory.read_uint(*self.flags.get(name)?, width).ok()
    }

    /// A boolean flag. `None` says nothing of the feature: flags are removed once it is always on.
    pub fn find_bool_flag(&self, name: &str) -> Option<bool> {
        self.find_flag(name, 1).map(|value| value != 0)
    }

    /// The length of an `Array<T>`. Null is empty.
    pub fn read_array_length(&self, array: Address) -> Result<u64> {
        let length = if array == 0 { 0 } else { self.read_field(array, "Array<int>::_length")? };
        (length <= MAX_LENGTH).then_some(length).ok_or(CaptureError::Malformed("metadata"))
    }

    /// The address of an element of an `Array<T>` whose elements are aligned as pointers are.
    pub fn get_element_address(&self, array: Address, index: u64, size: u64) -> Result<Address> {
        if index >= self.read_array_length(array)? {
            return Err(CaptureError::Malformed("metadata"));
        }
        Ok(self.get_field_address(array, "Array<Klass*>::_data")? + index * size)
    }

    /// The elements of an `Array<T*>`.
    pub fn read_pointer_array(&self, array: Address) -> Result<Vec<Address>> {
        self.read_pointers(
            self.get_field_address(array, "Array<Klass*>::_data")?,
            self.read_array_length(array)?,
        )
    }

    pub fn read_pointers(&self, first: Address, count: u64) -> Result<Vec<Address>> {
        (0..count.min(MAX_LENGTH))
            .map(|index| self.memory.read_pointer(first + 8 * index))
            .collect()
    }

    /// The bytes of an `Array<u1>` or `Array<u2>`.
    pub fn read_array_bytes(&self, array: Address, element_size: u64) -> Result<Vec<u8>> {
        let size = self.read_array_length(array)? * element_size;
        self.memory.read_bytes(self.get_field_address(array, "Array<u1>::_data")?, size)
    }

    /// The elements of an `Array<u2>`.
    pub fn read_short_array(&self, array: Address) -> Result<Vec<u16>> {
        let bytes = self.read_array_bytes(array, 2)?;
        Ok(bytes.as_chunks().0.iter().map(|&short| u16::from_le_bytes(short)).collect())
    }

    /// The text of a `Symbol`.
    pub fn read_symbol(&self, symbol: Address) -> Result<String> {
        self.read_symbol_bytes(symbol).map(String::from_utf8_lossy_owned)
    }

    /// The modified UTF-8 of a `Symbol`.
    pub fn read_symbol_bytes(&self, symbol: Address) -> Result<Vec<u8>> {
        let length = self.read_field(symbol, "Symbol::_length")?;
        self.memory.read_bytes(self.get_field_address(symbol, "Symbol::_body")?, length)
    }

    /// Whether a stop-the-world collection is under way, so that objects may be half moved.
    pub fn is_collecting(&self) -> Result<bool> {
        match self.read_static_field("Universe::_collectedHeap")? {
            0 => Err(CaptureError::NotStarted),
            heap => Ok(self.read_field(heap, "CollectedHeap::_is_stw_gc_active")? != 0),
        }
    }

    /// Whether the VM has started to report a fatal error.
    pub fn has_crashed(&self) -> bool {
        let names = ["_ZN7VMError16_first_error_tidE", "_ZN7VMError15first_error_tidE"];
        names
            .iter()
            .any(|name| self.read_symbol_value(name, 8).is_some_and(|thread| thread as i64 != -1))
    }
}
