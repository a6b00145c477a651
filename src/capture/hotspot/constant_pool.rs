//! A class's constant pool, and the cache through which rewritten bytecode refers to it.

use super::vm::Vm;
use crate::capture::error::{CaptureError, Result};
use crate::model::{Address, JavaType};

const MALFORMED: CaptureError = CaptureError::Malformed("constant pool");

/// The tags of the class file format.
pub mod tag {
    pub const INVALID: u8 = 0;
    pub const UTF8: u8 = 1;
    pub const INTEGER: u8 = 3;
    pub const FLOAT: u8 = 4;
    pub const LONG: u8 = 5;
    pub const DOUBLE: u8 = 6;
    pub const CLASS: u8 = 7;
    pub const STRING: u8 = 8;
    pub const FIELD: u8 = 9;
    pub const NAME_AND_TYPE: u8 = 12;
    pub const METHOD_HANDLE: u8 = 15;
    pub const METHOD_TYPE: u8 = 16;
    pub const DYNAMIC: u8 = 17;
    pub const INVOKE_DYNAMIC: u8 = 18;
}

/// The class file's tag for one of the VM's, which also tell whether resolution is pending or failed.
pub fn normalize_tag(vm_tag: u8) -> u8 {
    match vm_tag {
        100 | 103 => tag::CLASS,
        104 => tag::METHOD_HANDLE,
        105 => tag::METHOD_TYPE,
        106 => tag::DYNAMIC,
        standard => standard,
    }
}

/// What the operand of a rewritten bytecode indexes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum OperandKind {
    /// The cache's entries for fields.
    Field,
    /// Its entries for methods.
    Method,
    /// Its entries for `invokedynamic` sites.
    Dynamic,
    /// The resolved references.
    Reference,
    /// The pool itself.
    Pool,
}

/// A class as a pool refers to it.
pub enum ClassRef {
    Resolved(Address),
    Named(String),
}

/// A field, method or call site as a pool refers to it.
pub struct MemberRef {
    /// The pool index of the class. A dynamic call site has none.
    pub class: u64,
    pub name: String,
    pub signature: String,
    /// The `Method*` that a dynamic or signature-polymorphic call was linked to, or null.
    pub adapter: Address,
}

/// What the operand of a rewritten bytecode refers to.
#[derive(Default)]
pub struct CacheEntry {
    pub pool_index: u64,
    /// For a dynamic or signature-polymorphic call: the `Method*` that it is linked to or null, and
    /// the index of its appendix among the resolved references.
    pub adapter: Address,
    pub appendix_index: usize,
}

#[derive(Clone, Copy)]
pub struct ConstantPool<'a> {
    pub vm: &'a Vm,
    pub address: Address,
}

impl<'a> ConstantPool<'a> {
    pub fn from_klass(vm: &'a Vm, klass: Address) -> Result<Self> {
        Ok(ConstantPool { vm, address: vm.read_field(klass, "InstanceKlass::_constants")? })
    }

    pub fn read_tags(self) -> Result<Vec<u8>> {
        self.vm.read_array_bytes(self.vm.read_field(self.address, "ConstantPool::_tags")?, 1)
    }

    /// The word of each entry.
    pub fn read_slots(self) -> Result<Vec<u64>> {
        let (vm, length) = (self.vm, self.vm.read_field(self.address, "ConstantPool::_length")?);
        let bytes =
            vm.memory.read_bytes(self.address + vm.get_type_size("ConstantPool")?, 8 * length)?;
        Ok(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect())
    }

    /// Whether the bytecode has been rewritten to refer to a cache.
    pub fn has_cache(self) -> Result<bool> {
        Ok(self.vm.read_field(self.address, "ConstantPool::_cache")? != 0)
    }

    /// The rows of the `BootstrapMethods` attribute: a method handle, a count and the arguments.
    pub fn list_bootstrap_methods(self) -> Result<Vec<Vec<u16>>> {
        let vm = self.vm;
        let (offsets, shorts) = if vm.has_field("ConstantPool::_operands") {
            // The array starts with the rows' 32-bit offsets.
            let array = vm.read_field(self.address, "ConstantPool::_operands")?;
            let mut offsets = vm.read_array_bytes(array, 2)?;
            offsets.truncate(
                offsets.first_chunk().map_or(0, |&it| 2 * u32::from_le_bytes(it) as usize),
            );
            (offsets, vm.read_short_array(array)?)
        } else {
            let entries = vm.get_field_address(self.address, "ConstantPool::_bsm_entries")?;
            (
                vm.read_array_bytes(vm.read_field(entries, "BSMAttributeEntries::_offsets")?, 4)?,
                vm.read_short_array(
                    vm.read_field(entries, "BSMAttributeEntries::_bootstrap_methods")?,
                )?,
            )
        };
        let get_row = |&offset: &[u8; 4]| {
            let rest = shorts.get(u32::from_le_bytes(offset) as usize..)?;
            Some(rest.get(..2 + usize::from(*rest.get(1)?))?.to_vec())
        };
        offsets.as_chunks().0.iter().map(get_row).collect::<Option<_>>().ok_or(MALFORMED)
    }

    fn list_indexes(self, expected_tag: u8) -> Result<impl Iterator<Item = u64>> {
        let tags = (0..).zip(self.read_tags()?);
        Ok(tags.filter(move |&(_, tag)| tag == expected_tag).map(|(index, _)| index))
    }

    /// The `Symbol` of a string entry. An entry that a live object was patched into has none.
    fn find_string_symbol(self, index: u64) -> Option<Address> {
        let symbol = self.vm.memory.read_pointer(self.get_slot_address(index).ok()?).ok()?;
        (symbol != 0 && symbol & 1 == 0).then_some(symbol)
    }

    /// The texts of the class file's string entries.
    pub fn list_strings(self) -> Result<Vec<String>> {
        let indexes = self.list_indexes(tag::STRING)?;
        let symbols = indexes.filter_map(|index| self.find_string_symbol(index));
        symbols.map(|symbol| self.vm.read_symbol(symbol)).collect()
    }

    pub fn list_resolved_klasses(self) -> Result<Vec<Address>> {
        let get_klass = |index| match self.read_class_ref(index) {
            Ok(ClassRef::Resolved(klass)) => Some(klass),
            _ => None,
        };
        Ok(self.list_indexes(tag::CLASS)?.filter_map(get_klass).collect())
    }

    /// The structure that has the resolved references, and the names of its two fields for them.
    fn find_reference_owner(self) -> Result<(Address, [&'static str; 2])> {
        Ok(match self.vm.has_field("ConstantPool::_reference_map") {
            true => (
                self.address,
                ["ConstantPool::_resolved_references", "ConstantPool::_reference_map"],
            ),
            false => (
                self.vm.read_field(self.address, "ConstantPool::_cache")?,
                ["ConstantPoolCache::_resolved_references", "ConstantPoolCache::_reference_map"],
            ),
        })
    }

    /// For each resolved reference that stands for an entry, the index of that entry.
    pub fn read_reference_map(self) -> Result<Vec<u16>> {
        match self.find_reference_owner()? {
            (0, _) => Ok(Vec::new()),
            (owner, [_, map]) => self.vm.read_short_array(self.vm.read_field(owner, map)?),
        }
    }

    /// The handle of the array of resolved objects, and for each element that stands for an entry,
    /// whether that is a string of the class file. `None` until the class is linked.
    pub fn read_resolved_references(self) -> Result<Option<(Address, Vec<bool>)>> {
        let handle = match self.find_reference_owner()? {
            (0, _) => 0,
            (owner, [name, _]) => {
                self.vm.memory.read_pointer(self.vm.get_field_address(owner, name)?)?
            }
        };
        if handle == 0 {
            return Ok(None);
        }
        let tags = self.read_tags()?;
        let is_literal = |index: u16| {
            tags.get(usize::from(index)) == Some(&tag::STRING)
                && self.find_string_symbol(index.into()).is_some()
        };
        Ok(Some((handle, self.read_reference_map()?.into_iter().map(is_literal).collect())))
    }

    /// The type of the value that `ldc` loads from the entry at `index`.
    pub fn read_constant_type(self, index: u64) -> Result<JavaType> {
        Ok(match normalize_tag(*self.read_tags()?.get(index as usize).ok_or(MALFORMED)?) {
            tag::INTEGER => JavaType::Int,
            tag::FLOAT => JavaType::Float,
            tag::LONG => JavaType::Long,
            tag::DOUBLE => JavaType::Double,
            tag::CLASS => JavaType::object("java.lang.Class"),
            tag::STRING if self.find_string_symbol(index).is_some() => {
                JavaType::object("java.lang.String")
            }
            tag::STRING => JavaType::object("java.lang.Object"),
            tag::METHOD_HANDLE => JavaType::object("java.lang.invoke.MethodHandle"),
            tag::METHOD_TYPE => JavaType::object("java.lang.invoke.MethodType"),
            tag::DYNAMIC => {
                let signature = self.read_member_ref(OperandKind::Pool, index)?.signature;
                JavaType::from_descriptor(&signature).ok_or(MALFORMED)?
            }
            _ => return Err(MALFORMED),
        })
    }

    fn get_slot_address(self, index: u64) -> Result<Address> {
        if index == 0 || index >= self.vm.read_field(self.address, "ConstantPool::_length")? {
            return Err(MALFORMED);
        }
        Ok(self.address + self.vm.get_type_size("ConstantPool")? + 8 * index)
    }

    /// The two indexes that an entry packs, low half first.
    fn read_index_pair(self, index: u64) -> Result<(u64, u64)> {
        let packed = self.vm.memory.read_uint(self.get_slot_address(index)?, 4)?;
        Ok((packed & 0xffff, packed >> 16))
    }

    pub fn read_symbol(self, index: u64) -> Result<String> {
        self.vm.read_symbol(self.vm.memory.read_pointer(self.get_slot_address(index)?)?)
    }

    pub fn read_class_ref(self, index: u64) -> Result<ClassRef> {
        let vm = self.vm;
        if !vm.has_field("ConstantPool::_resolved_klasses") {
            // The slot holds the klass, or the name with the low bit set.
            let slot = vm.memory.read_pointer(self.get_slot_address(index)?)?;
            let named = || vm.read_symbol(slot - 1).map(ClassRef::Named);
            return if slot & 1 == 0 { Ok(ClassRef::Resolved(slot)) } else { named() };
        }
        let (resolved, name) = self.read_index_pair(index)?;
        let tags = vm.get_field_address(
            vm.read_field(self.address, "ConstantPool::_tags")?,
            "Array<u1>::_data",
        )?;
        if vm.memory.read_uint(tags + index, 1)? != u64::from(tag::CLASS) {
            return self.read_symbol(name).map(ClassRef::Named);
        }
        let klasses = vm.read_field(self.address, "ConstantPool::_resolved_klasses")?;
        vm.memory
            .read_pointer(vm.get_element_address(klasses, resolved, 8)?)
            .map(ClassRef::Resolved)
    }

    /// What the operand of a rewritten bytecode refers to.
    pub fn read_member_ref(self, site: OperandKind, operand: u64) -> Result<MemberRef> {
        let CacheEntry { pool_index, adapter, .. } = self.read_cache_entry(site, operand)?;
        let (class, name_and_type) = self.read_index_pair(pool_index)?;
        let (name, signature) = self.read_index_pair(name_and_type)?;
        Ok(MemberRef {
            class,
            name: self.read_symbol(name)?,
            signature: self.read_symbol(signature)?,
            adapter,
        })
    }

    pub fn read_cache_entry(self, site: OperandKind, operand: u64) -> Result<CacheEntry> {
        let vm = self.vm;
        let cache = vm.read_field(self.address, "ConstantPool::_cache")?;
        let (list, kind, index) = match site {
            OperandKind::Pool => {
                return Ok(CacheEntry { pool_index: operand, ..Default::default() });
            }
            OperandKind::Reference => {
                let index = self.read_reference_map()?.get(operand as usize).copied();
                let pool_index = index.ok_or(MALFORMED)?.into();
                return Ok(CacheEntry { pool_index, ..Default::default() });
            }
            OperandKind::Field => (
                "ConstantPoolCache::_resolved_field_entries",
                "ResolvedFieldEntry",
                "ResolvedFieldEntry::_cpool_index",
            ),
            OperandKind::Method => (
                "ConstantPoolCache::_resolved_method_entries",
                "ResolvedMethodEntry",
                "ResolvedMethodEntry::_cpool_index",
            ),
            OperandKind::Dynamic => (
                "ConstantPoolCache::_resolved_indy_entries",
                "ResolvedIndyEntry",
                "ResolvedIndyEntry::_cpool_index",
            ),
        };
        if vm.has_field(list) {
            let entry = vm.get_element_address(
                vm.read_field(cache, list)?,
                operand,
                vm.get_type_size(kind)?,
            )?;
            // The entry of a call starts with two fields that are not described.
            return Ok(CacheEntry {
                pool_index: vm.read_field(entry, index)?,
                adapter: vm.memory.read_uint(entry, 8)?,
                appendix_index: vm.memory.read_uint(entry + 8, 2)? as usize,
            });
        }
        let entries = cache + vm.get_type_size("ConstantPoolCache")?;
        let entry = entries + operand * vm.get_type_size("ConstantPoolCacheEntry")?;
        Ok(CacheEntry {
            pool_index: vm.read_field(entry, "ConstantPoolCacheEntry::_indices")? & 0xffff,
            adapter: vm.read_field(entry, "ConstantPoolCacheEntry::_f1")?,
            appendix_index: vm.read_field(entry, "ConstantPoolCacheEntry::_f2")? as usize,
        })
    }
}
