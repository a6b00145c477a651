//! The fields and methods that a klass declares.

use super::stream::{CompressedStream, StreamFormat};
use super::{constant_pool::ConstantPool, vm::Vm};
use crate::capture::error::{CaptureError, Result, check};
use crate::model::{Address, DeclaredMethod, Field, FlatField, JavaType};

/// The bits of a method's flags that come from the class file.
const METHOD_FLAGS: u64 = 0x1dff;
/// The bits of a field's flags that do, `ACC_STRICT` aside.
const FIELD_FLAGS: u32 = 0x50df;
/// The bit with which tabled fields are marked `@Stable`.
const TABLED_STABLE_FLAG: u32 = 0x20;
/// The bit of a tabled field that has a generic signature, whose index follows the table's rows.
const TABLED_GENERIC_FLAG: u16 = 0x800;
const VM_SYMBOLS: &str = "Symbol::_vm_symbols[0]";

/// A field, with what the model does not keep.
pub struct FieldInfo {
    pub field: Field,
    /// Whether it is written once: it is final or `@Stable`.
    pub is_constant: bool,
    /// The pool index of its value, if the class file gives that.
    pub constant_value_index: Option<u16>,
    pub name_index: u16,
    pub signature_index: u16,
    /// Whether the VM adds it to those of the class file.
    pub is_injected: bool,
}

impl FieldInfo {
    /// Whether it is the field that `javac` generates for `assert`.
    pub fn is_assertion_flag(&self) -> bool {
        self.field.has_flags(Field::STATIC | Field::FINAL | Field::SYNTHETIC)
            && self.field.name == "$assertionsDisabled"
    }
}

/// The name, descriptor and flags of the `Method` at `method`.
pub fn read_method(vm: &Vm, method: Address) -> Result<DeclaredMethod> {
    let body = vm.read_field(method, "Method::_constMethod")?;
    let pool = ConstantPool { vm, address: vm.read_field(body, "ConstMethod::_constants")? };
    let signature = pool.read_symbol(vm.read_field(body, "ConstMethod::_signature_index")?)?;
    Ok(DeclaredMethod {
        name: pool.read_symbol(vm.read_field(body, "ConstMethod::_name_index")?)?,
        descriptor: signature.parse().map_err(|_| CaptureError::Malformed("method"))?,
        flags: (vm.read_field(method, "Method::_access_flags")? & METHOD_FLAGS) as u16,
    })
}

/// The fields that the class file of `klass` declares, then those that the VM injects.
pub fn read_fields(vm: &Vm, format: StreamFormat, klass: Address) -> Result<Vec<FieldInfo>> {
    let rows = match vm.has_field("InstanceKlass::_fieldinfo_stream") {
        true => read_field_stream(vm, format, klass)?,
        false => read_field_table(vm, klass)?,
    };
    let pool = ConstantPool::from_klass(vm, klass)?;
    let to_field = |row: FieldRow| {
        let flags = (row.flags & FIELD_FLAGS) as u16;
        let read_symbol = |index: u32| match row.is_injected {
            true => {
                let slot = vm.get_field_address(8 * u64::from(index), VM_SYMBOLS)?;
                vm.read_symbol(vm.memory.read_pointer(slot)?)
            }
            false => pool.read_symbol(index.into()),
        };
        let field = Field {
            name: read_symbol(row.name)?,
            field_type: JavaType::from_descriptor(&read_symbol(row.signature)?)
                .ok_or(CaptureError::Check("each field has a descriptor"))?,
            is_static: flags & Field::STATIC != 0,
            offset: Some(row.offset),
            flags,
            flat: row.flat,
        };
        let is_constant = row.is_stable || field.has_flags(Field::FINAL);
        Ok(FieldInfo {
            field,
            is_constant,
            constant_value_index: (row.initial_value != 0).then_some(row.initial_value as u16),
            name_index: row.name as u16,
            signature_index: row.signature as u16,
            is_injected: row.is_injected,
        })
    };
    rows.into_iter()
        .filter(|row| !row.is_injected || vm.has_field(VM_SYMBOLS))
        .map(to_field)
        .collect()
}

#[derive(Default)]
struct FieldRow {
    name: u32,
    signature: u32,
    offset: u32,
    flags: u32,
    is_stable: bool,
    initial_value: u32,
    is_injected: bool,
    flat: Option<FlatField>,
}

/// Six `u2` a field: flags, name, signature, initial value, and the offset above two tag bits.
fn read_field_table(vm: &Vm, klass: Address) -> Result<Vec<FieldRow>> {
    let table = vm.read_short_array(vm.read_field(klass, "InstanceKlass::_fields")?)?;
    let declared_count = vm.read_field(klass, "InstanceKlass::_java_fields_count")? as usize;
    let rows = table.as_chunks::<6>().0;
    let declared = rows.iter().take(declared_count);
    let generic_count = declared.filter(|row| row[0] & TABLED_GENERIC_FLAG != 0).count();
    let decode_row = |(index, row): (usize, &[u16; 6])| {
        let [flags, name, signature, initial_value, low, high] = row.map(u32::from);
        FieldRow {
            flags,
            name,
            signature,
            offset: (high << 16 | low) >> 2,
            is_stable: flags & TABLED_STABLE_FLAG != 0,
            initial_value,
            is_injected: index >= declared_count,
            flat: None,
        }
    };
    Ok(rows.iter().enumerate().take((table.len() - generic_count) / 6).map(decode_row).collect())
}

/// Two counts, then five numbers a field and one more for each optional part that it has.
fn read_field_stream(vm: &Vm, format: StreamFormat, klass: Address) -> Result<Vec<FieldRow>> {
    let find_mask = |part: &str| {
        vm.find_constant(&format!("FieldInfo::FieldFlags::_ff_{part}")).map(|bit| 1 << (bit & 31))
    };
    let parts = vm.knowledge.optional_field_parts.iter();
    let parts: Vec<(&str, u32)> =
        parts.filter_map(|&part| Some((part, find_mask(part)?))).collect();
    let stable_mask = find_mask("stable").unwrap_or(0);
    let bytes =
        vm.read_array_bytes(vm.read_field(klass, "InstanceKlass::_fieldinfo_stream")?, 1)?;
    let mut stream = CompressedStream::new(&bytes, 0, format);
    let mut next = || stream.read_unsigned();
    let (count, injected_count) = (next()?, next()?);
    let decode_row = |index| {
        let (name, signature, offset, flags) = (next()?, next()?, next()?, next()?);
        let vm_flags = next()?;
        let is_stable = vm_flags & stable_mask != 0;
        let mut row = FieldRow { name, signature, offset, flags, is_stable, ..Default::default() };
        row.is_injected = index >= count;
        for &(part, _) in parts.iter().filter(|part| vm_flags & part.1 != 0) {
            match (part, next()?) {
                ("initialized", index) => row.initial_value = index,
                ("flat", _) => row.flat = Some(FlatField { null_marker_offset: None }),
                ("null_marker", offset) => {
                    row.flat = Some(FlatField { null_marker_offset: Some(offset) });
                }
                _ => {}
            }
        }
        Ok(row)
    };
    let rows = (0..count.saturating_add(injected_count)).map(decode_row);
    let rows = rows.collect::<Result<Vec<_>>>()?;
    check(matches!(stream.get_rest(), [] | [0]), "a field stream ends with its last field")?;
    Ok(rows)
}
