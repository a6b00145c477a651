//! The loaded classes: their names, fields and declared methods.

use super::constant_pool::{ClassRef, ConstantPool};
use super::declarations::{self, FieldInfo};
use super::{knowledge::KlassKind, stream::StreamFormat, value_types, vm::Vm};
use crate::capture::error::{CaptureError, Result, check};
use crate::model::{Address, Class, DeclaredMethod, Initialization, JavaType};
use rustc_hash::FxHashMap;
use std::cell::{Cell, OnceCell, RefCell};
use std::{collections::BTreeSet, rc::Rc};

const ACC_FINAL: u64 = 0x10;
const ACC_INTERFACE: u64 = 0x200;
const ACC_ABSTRACT: u64 = 0x400;
const ACC_SYNTHETIC: u64 = 0x1000;
/// In an array klass's layout helper.
const PRIMITIVE_ARRAY_BIT: u64 = 1 << 30;
/// Longer chains of superclasses, element types or flat fields are cycles.
const MAX_DEPTH: usize = 512;
/// The packages of the JDK. The boot class path may also have an agent's or an application's.
const JDK_PACKAGES: [&str; 5] = ["java.", "javax.", "jdk.", "sun.", "com.sun."];
/// What starts the suffix of a hidden class's name.
const HIDDEN_SUFFIX: &str = "+0x";
const MALFORMED: CaptureError = CaptureError::Malformed("class");

/// How a klass's instances are laid out.
#[derive(Clone, Copy)]
pub enum InstanceLayout {
    Instance { size: u64 },
    Array { header_size: u64, element_size: u64 },
}

/// A primitive or a reference in an instance. A flat field has one for each of its own.
pub struct FieldSlot {
    pub offset: u32,
    pub java_type: JavaType,
    /// The name of the field, or of the flat field that contains it.
    pub name: String,
    /// Whether that field is written once.
    pub is_constant: bool,
    pub is_declared_in_jdk: bool,
}

/// One klass of the VM. It outlives the VM's if a discarded method refers to it.
pub struct Klass {
    pub address: Address,
    /// As dumps print it: dotted, but with a slash before a hidden class's suffix.
    pub printed_name: String,
    pub java_type: JavaType,
    pub kind: KlassKind,
    pub shape: InstanceLayout,
    pub superclass: Option<Rc<Klass>>,
    /// The element's klass, for an array of references or of flat values.
    pub element: Option<Rc<Klass>>,
    /// Whether the boot loader defined it in one of the JDK's packages.
    pub is_in_jdk: bool,
    pub is_hidden: bool,
    /// The `ClassLoaderData` with which it is freed.
    pub loader_data: Address,
    pub is_unloaded: Cell<bool>,
    fields: OnceCell<Vec<FieldInfo>>,
    slots: OnceCell<Vec<FieldSlot>>,
    methods: OnceCell<Vec<DeclaredMethod>>,
}

impl Klass {
    pub fn is_array(&self) -> bool {
        matches!(self.shape, InstanceLayout::Array { .. })
    }

    pub fn is_flat_array(&self) -> bool {
        self.kind == KlassKind::RefinedArray { is_flat: true }
    }

    /// The klass, then its superclasses.
    pub fn iter_ancestors(self: &Rc<Klass>) -> impl Iterator<Item = &Rc<Klass>> {
        std::iter::successors(Some(self), |klass| klass.superclass.as_ref())
    }

    pub fn is_enum(self: &Rc<Klass>) -> bool {
        self.iter_ancestors().any(|klass| klass.is_in_jdk && klass.printed_name == "java.lang.Enum")
    }
}

/// Every klass that has been read from one JVM, under a name of its own.
///
/// Loaders may define one name many times. The second and later get their address as a suffix, as
/// hidden classes have, so that later stages cannot confuse them.
#[derive(Default)]
pub struct KlassTable {
    by_address: RefCell<FxHashMap<Address, Rc<Klass>>>,
    /// Unloaded classes keep their names.
    by_type: RefCell<FxHashMap<JavaType, Rc<Klass>>>,
    by_loader_data: RefCell<FxHashMap<Address, Vec<Address>>>,
    /// The names that a second class has too.
    repeated_names: RefCell<BTreeSet<String>>,
    /// The names of the classes that were unloaded before they were read.
    unread_names: RefCell<BTreeSet<String>>,
}

impl KlassTable {
    /// The names that more than one class has had.
    pub fn list_ambiguous_names(&self) -> BTreeSet<String> {
        let (by_type, mut names) = (self.by_type.borrow(), self.repeated_names.borrow().clone());
        let is_reused = |name: &&String| by_type.contains_key(&JavaType::object(name));
        names.extend(self.unread_names.borrow().iter().filter(is_reused).cloned());
        names
    }

    /// A saved method's descriptor may name a class that is unloaded without being read.
    fn record_unread_names(&self, vm: &Vm, loader_data: Address) -> Result<()> {
        let (mut klass, mut visited) =
            (vm.read_field(loader_data, "ClassLoaderData::_klasses")?, BTreeSet::new());
        while klass != 0 && visited.insert(klass) {
            let name = vm.read_symbol(vm.read_field(klass, "Klass::_name")?)?;
            if !name.contains(HIDDEN_SUFFIX) && !self.by_address.borrow().contains_key(&klass) {
                self.unread_names.borrow_mut().insert(name.replace('/', "."));
            }
            klass = vm.read_field(klass, "Klass::_next_link")?;
        }
        Ok(())
    }

    /// Removes the addresses of the classes that are freed with `loader_data`.
    pub fn unload_classes(&self, vm: &Vm, loader_data: Address) {
        if vm.has_field("ClassLoaderData::_klasses") && vm.has_field("Klass::_next_link") {
            vm.memory.clear_cache();
            let _ = self.record_unread_names(vm, loader_data);
        }
        for address in self.by_loader_data.borrow_mut().remove(&loader_data).unwrap_or_default() {
            if let Some(klass) = self.by_address.borrow_mut().remove(&address) {
                klass.is_unloaded.set(true);
            }
        }
    }
}

/// Reads klasses into a [`KlassTable`].
#[derive(Clone, Copy)]
pub struct Klasses<'a> {
    pub vm: &'a Vm,
    pub table: &'a KlassTable,
    pub stream_format: StreamFormat,
}

impl Klasses<'_> {
    /// Reads every loaded class. Until then, [`Klasses::find`] knows only those already read.
    pub fn read_all(self) -> Result<Vec<Rc<Klass>>> {
        let vm = self.vm;
        let (mut pending, mut all) = (vec![vm.get_well_known_klass("Object")?], BTreeSet::new());
        while let Some(klass) = pending.pop() {
            // A class from the shared archive points to its arrays before they have a loader.
            if klass != 0
                && vm.read_field(klass, "Klass::_class_loader_data")? != 0
                && all.insert(klass)
            {
                // Not every release lists array klasses among the subclasses.
                let is_array = (vm.read_field(klass, "Klass::_layout_helper")? as i32) < 0;
                let array = match is_array {
                    true => "ArrayKlass::_higher_dimension",
                    false => "InstanceKlass::_array_klasses",
                };
                for link in ["Klass::_subklass", "Klass::_next_sibling", array] {
                    pending.push(vm.read_field(klass, link)?);
                }
            }
        }
        let get_klass = |address| {
            self.get(address).inspect_err(|cause| vm.report_failure("a loaded class", cause)).ok()
        };
        let classes: Vec<_> = all.into_iter().filter_map(get_klass).collect();
        // The rules for constants read the fields of classes that are not kept, too.
        for klass in classes.iter().filter(|_| !vm.is_tested_release()) {
            if let Err(cause) = self.get_fields(klass) {
                vm.report_failure(&klass.printed_name, &cause);
            }
        }
        Ok(classes)
    }

    /// The klass at `address`. It is an error if anything else is there.
    pub fn get(self, address: Address) -> Result<Rc<Klass>> {
        self.get_at_depth(address, 0)
    }

    fn get_at_depth(self, address: Address, depth: usize) -> Result<Rc<Klass>> {
        if let Some(klass) = self.table.by_address.borrow().get(&address) {
            return Ok(klass.clone());
        }
        let klass = Rc::new(self.read(address, depth)?);
        self.table.by_address.borrow_mut().insert(address, klass.clone());
        self.table.by_loader_data.borrow_mut().entry(klass.loader_data).or_default().push(address);
        if !matches!(klass.kind, KlassKind::RefinedArray { .. }) {
            self.table.by_type.borrow_mut().insert(klass.java_type.clone(), klass.clone());
        }
        Ok(klass)
    }

    fn read(self, address: Address, depth: usize) -> Result<Klass> {
        let vm = self.vm;
        // A subtype check finds a klass in its own list of primary supers, or else in the cache.
        let check_address =
            address.wrapping_add(vm.read_field(address, "Klass::_super_check_offset")?);
        let loader_data = vm.read_field(address, "Klass::_class_loader_data")?;
        let is_klass = check_address
            == vm.get_field_address(address, "Klass::_secondary_super_cache")?
            || vm.memory.read_uint(check_address, 8)? == address;
        check(is_klass && depth <= MAX_DEPTH, "a klass passes its own subtype check")?;
        check(loader_data != 0, "a loaded class has a loader")?;
        let superclass = match vm.read_field(address, "Klass::_super")? {
            0 => {
                let is_root = address == vm.get_well_known_klass("Object")?;
                check(is_root, "only java.lang.Object has no superclass").map(|()| None)?
            }
            superclass => Some(self.get_at_depth(superclass, depth + 1)?),
        };
        let symbol = vm.read_symbol(vm.read_field(address, "Klass::_name")?)?;
        let layout_helper = vm.read_field(address, "Klass::_layout_helper")?;
        let shape = match layout_helper {
            helper if helper as i32 >= 0 => InstanceLayout::Instance { size: helper & !7 },
            helper => InstanceLayout::Array {
                header_size: helper >> 16 & 0xff,
                element_size: 1 << (helper & 15),
            },
        };
        let is_array = matches!(shape, InstanceLayout::Array { .. });
        // The name is not sufficient: the collectors' filler is an array of ints with a class's name.
        let element = (is_array && layout_helper & PRIMITIVE_ARRAY_BIT == 0)
            .then(|| {
                self.get_at_depth(
                    vm.read_field(address, "ObjArrayKlass::_element_klass")?,
                    depth + 1,
                )
            })
            .transpose()?;
        let (printed_name, java_type) = if is_array {
            let java_type = match &element {
                Some(element) => element.java_type.clone().array(),
                None => JavaType::from_descriptor(&symbol).ok_or(MALFORMED)?,
            };
            (java_type.to_string(), java_type)
        } else {
            let name = self.make_unique_name(address, &symbol);
            let java_type = JavaType::object(&name);
            (name, java_type)
        };
        let is_in_jdk = JDK_PACKAGES.iter().any(|package| printed_name.starts_with(package))
            && vm.read_field(loader_data, "ClassLoaderData::_class_loader")? == 0;
        Ok(Klass {
            address,
            printed_name,
            java_type,
            kind: self.read_kind(address, is_array)?,
            shape,
            superclass,
            element,
            is_in_jdk,
            is_hidden: symbol.contains(HIDDEN_SUFFIX),
            loader_data,
            is_unloaded: Cell::new(false),
            fields: OnceCell::new(),
            slots: OnceCell::new(),
            methods: OnceCell::new(),
        })
    }

    fn read_kind(self, address: Address, is_array: bool) -> Result<KlassKind> {
        let vm = self.vm;
        if !vm.has_field("Klass::_kind") {
            return Ok(if is_array { KlassKind::Array } else { KlassKind::Instance });
        }
        let code = vm.read_field(address, "Klass::_kind")?;
        let has_code = |row: &&(&str, KlassKind)| {
            vm.find_constant(&format!("Klass::KlassKind::{}KlassKind", row.0)) == Some(code)
        };
        (vm.knowledge.klass_kinds.iter().find(has_code).map(|row| row.1))
            .ok_or_else(|| vm.refuse_layout(format!("Klass::_kind {code} is not a known kind")))
    }

    fn make_unique_name(self, address: Address, symbol: &str) -> String {
        let name = symbol.replace('/', ".").replace(HIDDEN_SUFFIX, "/0x");
        let by_type = self.table.by_type.borrow();
        if by_type.contains_key(&JavaType::object(&name)) && !symbol.contains(HIDDEN_SUFFIX) {
            self.table.repeated_names.borrow_mut().insert(name.clone());
        }
        // An unloaded class may have had the same address.
        let suffixed = (address..).map(|suffix| format!("{name}/{suffix:#018x}"));
        let mut names = std::iter::once(name.clone()).chain(suffixed);
        names.find(|name| !by_type.contains_key(&JavaType::object(name))).unwrap_or_default()
    }

    /// The loaded class with this name.
    pub fn find(self, java_type: &JavaType) -> Option<Rc<Klass>> {
        self.table.by_type.borrow().get(java_type).filter(|klass| !klass.is_unloaded.get()).cloned()
    }

    /// The klass that a pool refers to, if it is loaded, and its dotted name in any case.
    pub fn resolve_class_ref(self, class: ClassRef) -> Result<(Option<Rc<Klass>>, String)> {
        match class {
            ClassRef::Resolved(address) if let Ok(klass) = self.get(address) => {
                let name = klass.java_type.to_string();
                Ok((Some(klass), name))
            }
            // A pool from the shared archive may point to a class that nothing has loaded yet.
            ClassRef::Resolved(address) => self.resolve_class_ref(ClassRef::Named(
                self.vm.read_symbol(self.vm.read_field(address, "Klass::_name")?)?,
            )),
            ClassRef::Named(name) => {
                let array = name.starts_with('[').then(|| JavaType::from_descriptor(&name));
                let java_type = array.flatten().unwrap_or_else(|| JavaType::object(&name));
                Ok((self.find(&java_type), java_type.to_string()))
            }
        }
    }

    pub fn read_initialization(self, klass: &Klass) -> Result<Initialization> {
        let vm = self.vm;
        let state = vm.read_field(klass.address, "InstanceKlass::_init_state")?;
        for (name, initialization) in [
            ("InstanceKlass::fully_initialized", Initialization::Complete),
            ("InstanceKlass::being_initialized", Initialization::Running),
            ("InstanceKlass::initialization_error", Initialization::Failed),
        ] {
            if state == vm.get_constant(name)? {
                return Ok(initialization);
            }
        }
        Ok(Initialization::Pending)
    }

    fn has_access_flag(self, klass: &Klass, flag: u64) -> Result<bool> {
        Ok(!klass.is_array()
            && self.vm.read_field(klass.address, "Klass::_access_flags")? & flag != 0)
    }

    /// A value class extends only `Object`, abstract classes and interfaces.
    pub fn may_have_value_subclass(self, klass: &Klass) -> bool {
        klass.superclass.is_none() || self.has_access_flag(klass, ACC_ABSTRACT).unwrap_or(true)
    }

    /// Whether a compiler generated the class.
    pub fn is_synthetic(self, klass: &Klass) -> Result<bool> {
        self.has_access_flag(klass, ACC_SYNTHETIC)
    }

    pub fn has_static_references(self, klass: &Klass) -> Result<bool> {
        Ok(!klass.is_array()
            && self.vm.read_field(klass.address, "InstanceKlass::_static_oop_field_count")? != 0)
    }

    /// The pointers in an `InstanceKlass`'s array `member`. An array klass has none.
    pub fn list_pointers(self, klass: &Klass, member: &str) -> Result<Vec<Address>> {
        match klass.is_array() {
            true => Ok(Vec::new()),
            false => self.vm.read_pointer_array(self.vm.read_field(klass.address, member)?),
        }
    }

    /// The interfaces that the class names directly.
    pub fn list_interfaces(self, klass: &Klass) -> Result<Vec<Rc<Klass>>> {
        let interfaces = self.list_pointers(klass, "InstanceKlass::_local_interfaces")?;
        interfaces.into_iter().map(|address| self.get(address)).collect()
    }

    fn read_source_file(self, klass: &Klass) -> Option<String> {
        let vm = self.vm;
        let pool =
            (!klass.is_array()).then(|| ConstantPool::from_klass(vm, klass.address))?.ok()?;
        let index = match vm.has_field("ConstantPool::_source_file_name_index") {
            true => vm.read_field(pool.address, "ConstantPool::_source_file_name_index"),
            false => vm.read_field(klass.address, "InstanceKlass::_source_file_name_index"),
        };
        pool.read_symbol(index.ok()?).ok()
    }

    /// The bytes of a klass with its vtable and itable, which follow it.
    pub fn get_size(self, klass: &Klass) -> Result<u64> {
        let vm = self.vm;
        let vtable = match vm.has_field("Klass::_vtable_len") {
            true => "Klass::_vtable_len",
            false if klass.is_array() => "ArrayKlass::_vtable_len",
            false => "InstanceKlass::_vtable_len",
        };
        let itable_length = match klass.is_array() {
            true => 0,
            false => vm.read_field(klass.address, "InstanceKlass::_itable_len")?,
        };
        Ok(vm.get_type_size("InstanceKlass")?
            + 8 * (vm.read_field(klass.address, vtable)? + itable_length))
    }

    pub fn get_methods(self, klass: &Klass) -> Result<&[DeclaredMethod]> {
        get_or_read(&klass.methods, || {
            let methods = self.list_pointers(klass, "InstanceKlass::_methods")?;
            methods.into_iter().map(|method| declarations::read_method(self.vm, method)).collect()
        })
    }

    /// The fields that the class declares.
    pub fn get_fields(self, klass: &Klass) -> Result<&[FieldInfo]> {
        let fields = self.get_all_fields(klass)?;
        Ok(&fields[..fields.partition_point(|info| !info.is_injected)])
    }

    /// The fields that the class declares, then those that the VM injects.
    pub fn get_all_fields(self, klass: &Klass) -> Result<&[FieldInfo]> {
        get_or_read(&klass.fields, || {
            let InstanceLayout::Instance { size } = klass.shape else { return Ok(Vec::new()) };
            let fields = declarations::read_fields(self.vm, self.stream_format, klass.address)?;
            let instance_fields = fields.iter().filter(|info| !info.field.is_static);
            let mut offsets = instance_fields.filter_map(|info| info.field.offset);
            check(
                offsets.all(|offset| u64::from(offset) <= size),
                "each field is in its instance",
            )?;
            Ok(fields)
        })
    }

    /// Every slot of an instance, in the order of the calling convention: superclasses first, and a
    /// flat field's null marker after its fields.
    pub fn get_slots(self, klass: &Rc<Klass>) -> Result<&[FieldSlot]> {
        self.get_slots_at_depth(klass, 0)
    }

    fn get_slots_at_depth(self, klass: &Rc<Klass>, depth: usize) -> Result<&[FieldSlot]> {
        get_or_read(&klass.slots, || {
            check(depth < MAX_DEPTH, "no flat field contains itself")?;
            let mut slots = Vec::new();
            for holder in Vec::from_iter(klass.iter_ancestors()).into_iter().rev() {
                let fields = (0..).zip(self.get_fields(holder)?);
                for (index, info) in fields.filter(|(_, info)| !info.field.is_static) {
                    let parts = self.expand_field(holder, index, info, depth)?;
                    slots.extend(parts.into_iter().map(|(offset, java_type)| FieldSlot {
                        offset,
                        java_type,
                        name: info.field.name.clone(),
                        is_constant: info.is_constant,
                        is_declared_in_jdk: holder.is_in_jdk,
                    }));
                }
            }
            let offsets: BTreeSet<_> = slots.iter().map(|slot| slot.offset).collect();
            check(offsets.len() == slots.len(), "no two fields have one offset")?;
            Ok(slots)
        })
    }

    /// The offsets and types of the slots of the field that `holder` declares at `index`.
    fn expand_field(
        self,
        holder: &Klass,
        index: u64,
        info: &FieldInfo,
        depth: usize,
    ) -> Result<Vec<(u32, JavaType)>> {
        let offset = info.field.offset.ok_or(MALFORMED)?;
        let Some(flat) = info.field.flat else {
            return Ok(vec![(offset, info.field.field_type.clone())]);
        };
        let value = self.get_flat_field_klass(holder, index)?;
        let origin = offset.wrapping_sub(value_types::read_payload_offset(self.vm, value.address)?);
        let slots = self.get_slots_at_depth(&value, depth + 1)?.iter();
        let slots = slots.map(|slot| (origin.wrapping_add(slot.offset), slot.java_type.clone()));
        Ok(slots.chain(flat.null_marker_offset.map(|offset| (offset, JavaType::Boolean))).collect())
    }

    /// The offsets of the references in the payload of a value class.
    pub fn list_payload_references(self, value: &Rc<Klass>) -> Result<Vec<u64>> {
        let origin = value_types::read_payload_offset(self.vm, value.address)?;
        let slots = self.get_slots(value)?.iter().filter(|slot| slot.java_type.is_reference());
        Ok(slots.map(|slot| slot.offset.wrapping_sub(origin).into()).collect())
    }

    /// The value class of the flat field that `holder` declares at `index`.
    pub fn get_flat_field_klass(self, holder: &Klass, index: u64) -> Result<Rc<Klass>> {
        let klass =
            self.get(value_types::read_flat_field_klass(self.vm, holder.address, index)?)?;
        check(klass.kind == KlassKind::Value, "a flat field has a value class").map(|()| klass)
    }

    /// The class as the model describes it, without the VM's addresses.
    pub fn describe_class(self, klass: &Klass) -> Result<Class> {
        let get_name = |klass: &Rc<Klass>| klass.java_type.to_string();
        Ok(Class {
            superclass: klass.superclass.as_ref().map(get_name),
            interfaces: self.list_interfaces(klass)?.iter().map(get_name).collect(),
            is_interface: self.has_access_flag(klass, ACC_INTERFACE)?,
            source_file: self.read_source_file(klass),
            fields: self.get_fields(klass)?.iter().map(|info| info.field.clone()).collect(),
            methods: self.get_methods(klass)?.to_vec(),
            loaded: None,
            is_final: self.has_access_flag(klass, ACC_FINAL)?,
            is_abstract: self.has_access_flag(klass, ACC_ABSTRACT)?,
        })
    }
}

fn get_or_read<T>(cell: &OnceCell<Vec<T>>, read: impl FnOnce() -> Result<Vec<T>>) -> Result<&[T]> {
    match cell.get() {
        Some(rows) => Ok(rows),
        None => read().map(|rows| &cell.get_or_init(|| rows)[..]),
    }
}
