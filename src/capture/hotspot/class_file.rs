//! Rebuilds a class file from a loaded class.
//!
//! The constant pool keeps the VM's indexes, and entries that the VM has dropped are appended. Only
//! the attributes that execution needs are written, so the result has no `StackMapTable`.

use super::constant_pool::{ConstantPool, normalize_tag, tag};
use super::klasses::{Klass, Klasses};
use super::methods::{JavaMethod, Methods};
use super::vm::Vm;
use crate::capture::error::{CaptureError, Result};
use crate::model::Address;
use rustc_hash::FxHashMap;

const MAGIC: [u16; 2] = [0xcafe, 0xbabe];
/// The bits of a class's access flags that come from the class file.
const CLASS_FLAGS: u64 = 0x7631;
const MALFORMED: CaptureError = CaptureError::Malformed("class");

/// A name and its contents.
type Attribute = (&'static str, Vec<u8>);

fn encode_shorts(shorts: impl IntoIterator<Item = u16>) -> Vec<u8> {
    shorts.into_iter().flat_map(u16::to_be_bytes).collect()
}

/// A 16-bit count and the rows.
fn encode_table(rows: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let rows: Vec<_> = rows.into_iter().collect();
    [encode_shorts([rows.len() as u16]), rows.concat()].concat()
}

/// The encoded constant pool, which grows while the rest of the file is written.
struct PoolWriter<'a> {
    vm: &'a Vm,
    /// By pool index. Index zero and the second slot of a long or double are empty.
    entries: Vec<Vec<u8>>,
    /// The indexes of the text entries, and of the class entries, by the address of their `Symbol`.
    texts: FxHashMap<Address, u16>,
    classes: FxHashMap<Address, u16>,
    attribute_names: FxHashMap<&'static str, u16>,
}

impl<'a> PoolWriter<'a> {
    fn read(pool: ConstantPool<'a>) -> Result<Self> {
        let (vm, tags, slots) = (pool.vm, pool.read_tags()?, pool.read_slots()?);
        let rows = || (0..=u16::MAX).zip(tags.iter().copied().map(normalize_tag).zip(&slots));
        let texts = rows().filter(|row| row.1.0 == tag::UTF8).map(|(index, row)| (*row.1, index));
        let (classes, attribute_names) = Default::default();
        let entries = vec![Vec::new(); slots.len()];
        let mut writer =
            PoolWriter { vm, entries, texts: texts.collect(), classes, attribute_names };
        let mut is_second_slot = false;
        for (index, (tag, &slot)) in rows().skip(1) {
            if !std::mem::replace(&mut is_second_slot, matches!(tag, tag::LONG | tag::DOUBLE)) {
                writer.entries[usize::from(index)] = writer.encode_entry(tag, slot)?;
            }
            if tag == tag::CLASS {
                let name = slots.get(usize::from((slot >> 16) as u16)).ok_or(MALFORMED)?;
                writer.classes.entry(*name).or_insert(index);
            }
        }
        Ok(writer)
    }

    fn encode_entry(&mut self, tag: u8, slot: u64) -> Result<Vec<u8>> {
        let (low, high) = (slot as u16, (slot >> 16) as u16);
        let contents = match tag {
            tag::INVALID => return Ok(encode_text(&[])),
            tag::UTF8 => return Ok(encode_text(&self.vm.read_symbol_bytes(slot)?)),
            tag::INTEGER | tag::FLOAT => (slot as u32).to_be_bytes().into(),
            tag::LONG | tag::DOUBLE => slot.to_be_bytes().into(),
            tag::CLASS => encode_shorts([high]),
            tag::STRING => encode_shorts([self.add_symbol(slot)?]),
            tag::METHOD_HANDLE => [vec![low as u8], encode_shorts([high])].concat(),
            tag::METHOD_TYPE => encode_shorts([low]),
            tag::FIELD..=tag::NAME_AND_TYPE | tag::DYNAMIC | tag::INVOKE_DYNAMIC => {
                encode_shorts([low, high])
            }
            _ => return Err(CaptureError::Check("each constant pool entry has a known tag")),
        };
        Ok([vec![tag], contents].concat())
    }

    /// `encode_class` fails if the pool grows beyond a 16-bit index.
    fn append_entry(&mut self, entry: Vec<u8>) -> u16 {
        self.entries.push(entry);
        (self.entries.len() - 1) as u16
    }

    fn add_symbol(&mut self, symbol: Address) -> Result<u16> {
        match self.texts.get(&symbol) {
            Some(&index) => Ok(index),
            None => Ok(self.append_entry(encode_text(&self.vm.read_symbol_bytes(symbol)?))),
        }
    }

    fn add_class(&mut self, klass: &Klass) -> Result<u16> {
        let symbol = self.vm.read_field(klass.address, "Klass::_name")?;
        if let Some(&index) = self.classes.get(&symbol) {
            return Ok(index);
        }
        let name = self.add_symbol(symbol)?;
        Ok(self.append_entry([vec![tag::CLASS], encode_shorts([name])].concat()))
    }

    fn encode_attributes(&mut self, attributes: impl IntoIterator<Item = Attribute>) -> Vec<u8> {
        encode_table(attributes.into_iter().map(|(name, contents)| {
            let index = match self.attribute_names.get(name) {
                Some(&index) => index,
                None => self.append_entry(encode_text(name.as_bytes())),
            };
            self.attribute_names.insert(name, index);
            [&index.to_be_bytes()[..], &(contents.len() as u32).to_be_bytes(), &contents].concat()
        }))
    }
}

fn encode_text(bytes: &[u8]) -> Vec<u8> {
    [&[tag::UTF8][..], &(bytes.len() as u16).to_be_bytes(), bytes].concat()
}

/// Fails for a class in which a debugger has set a breakpoint.
pub fn encode_class(klasses: Klasses, methods: &Methods, klass: &Klass) -> Result<Vec<u8>> {
    let (vm, pool) = (klasses.vm, ConstantPool::from_klass(klasses.vm, klass.address)?);
    let mut writer = PoolWriter::read(pool)?;
    let flags = (vm.read_field(klass.address, "Klass::_access_flags")? & CLASS_FLAGS) as u16;
    let superclass = klass.superclass.as_ref().map_or(Ok(0), |it| writer.add_class(it))?;
    let names = encode_shorts([flags, writer.add_class(klass)?, superclass]);
    let (mut interfaces, mut fields, mut method_rows) = (Vec::new(), Vec::new(), Vec::new());
    for interface in klasses.list_interfaces(klass)? {
        interfaces.push(encode_shorts([writer.add_class(&interface)?]));
    }
    for info in klasses.get_fields(klass)? {
        let value =
            info.constant_value_index.map(|index| ("ConstantValue", encode_shorts([index])));
        let header = encode_shorts([info.field.flags, info.name_index, info.signature_index]);
        fields.push([header, writer.encode_attributes(value)].concat());
    }
    for method in methods.list_declared_methods(klass)? {
        method_rows.push(encode_method(&mut writer, methods, &method)?);
    }
    let attributes = writer.encode_attributes(list_class_attributes(pool, klass)?);

    let read_version = |name| vm.read_field(pool.address, name).map(|version| version as u16);
    let header = [
        read_version("ConstantPool::_minor_version")?,
        read_version("ConstantPool::_major_version")?,
        u16::try_from(writer.entries.len()).map_err(|_| MALFORMED)?,
    ];
    let tables = [interfaces, fields, method_rows].map(encode_table).concat();
    let header = encode_shorts(MAGIC.into_iter().chain(header));
    Ok([header, writer.entries.concat(), names, tables, attributes].concat())
}

fn encode_method(
    writer: &mut PoolWriter,
    methods: &Methods,
    method: &JavaMethod,
) -> Result<Vec<u8>> {
    let (vm, mut attributes) = (writer.vm, Vec::new());
    let body = vm.read_field(method.address, "Method::_constMethod")?;
    let read_short = |name| vm.read_field(body, name).map(|value| value as u16);
    if !method.code.is_empty() {
        let handlers = method.exception_table.iter().map(|row| {
            let bcis = [row.covers.start, row.covers.end, row.handler].map(|bci| bci as u16);
            encode_shorts(bcis.into_iter().chain([row.class as u16]))
        });
        let lines = method.lines.iter().map(|row| encode_shorts([row.0 as u16, row.1 as u16]));
        let variables = method.variables.iter().map(|&row| encode_shorts(row));
        let tables = [
            ("LineNumberTable", encode_table(lines)),
            ("LocalVariableTable", encode_table(variables)),
        ];
        let parts = [
            encode_shorts([read_short("ConstMethod::_max_stack")?, method.max_locals]),
            (method.code.len() as u32).to_be_bytes().into(),
            methods.restore_code(method)?,
            encode_table(handlers),
            writer.encode_attributes(tables.into_iter().filter(|table| table.1 != [0, 0])),
        ];
        attributes.push(("Code", parts.concat()));
    }
    let name = read_short("ConstMethod::_name_index")?;
    let header = encode_shorts([method.flags, name, read_short("ConstMethod::_signature_index")?]);
    Ok([header, writer.encode_attributes(attributes)].concat())
}

fn list_class_attributes(pool: ConstantPool, klass: &Klass) -> Result<Vec<Attribute>> {
    let vm = pool.vm;
    let bootstrap_methods = pool.list_bootstrap_methods()?.into_iter().map(encode_shorts);
    // The two indexes of `EnclosingMethod` follow the rows of `InnerClasses`.
    let inner =
        vm.read_short_array(vm.read_field(klass.address, "InstanceKlass::_inner_classes")?)?;
    let (inner_classes, enclosing_method) = inner.as_chunks::<4>();
    let read_index = |base, name| match vm.has_field(name) {
        true => vm.read_field(base, name).map(|index| encode_shorts([index as u16])),
        false => Ok(Vec::new()),
    };
    let mut attributes = vec![
        ("BootstrapMethods", encode_table(bootstrap_methods)),
        ("InnerClasses", encode_table(inner_classes.iter().map(|&row| encode_shorts(row)))),
        ("EnclosingMethod", encode_shorts(enclosing_method.iter().copied())),
        ("NestHost", read_index(klass.address, "InstanceKlass::_nest_host_index")?),
        ("SourceFile", read_index(pool.address, "ConstantPool::_source_file_name_index")?),
    ];
    attributes.retain(|attribute| attribute.1.iter().any(|&byte| byte != 0));
    Ok(attributes)
}
