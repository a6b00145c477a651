//! Java methods as the VM has loaded them: names, bytecode, lines and exception tables.

use super::bytecode::{BREAKPOINT, Bytecode, read_instruction_length};
use super::constant_pool::{ConstantPool, OperandKind};
use super::klasses::{Klass, Klasses};
use super::stream::{CompressedStream, StreamFormat};
use super::{declarations, encodings::Encodings, heap::Object, vm::Vm};
use crate::capture::error::{CaptureError, Result};
use crate::model::{
    Address, CatchType, DeclaredMethod, Descriptor, Field, JavaType, Metadata, MethodRef,
    PatchOperand, SourceFrame,
};
use crate::read::classes::bytecode::find_line_number;
use rustc_hash::FxHashMap;
use std::{cell::RefCell, ops::Range, rc::Rc, sync::Arc};

/// JVMCI's lowest marker.
const MIN_SPECIAL_BCI: i32 = -6;
const MALFORMED: CaptureError = CaptureError::Malformed("method");

pub struct JavaMethod {
    pub address: Address,
    pub holder: Rc<Klass>,
    pub reference: MethodRef,
    pub is_static: bool,
    name: Arc<str>,
    /// The class file's access flags.
    pub flags: u16,
    pub max_locals: u16,
    pool: Address,
    pub code: Vec<u8>,
    /// Bytecode indexes and their lines, in the class file's order.
    pub lines: Vec<(i32, u32)>,
    pub variables: Vec<VariableRow>,
    pub exception_table: Vec<ExceptionTableEntry>,
    /// The results of [`Methods::get_bytecode_text`].
    bytecode_texts: RefCell<FxHashMap<i32, Option<Arc<str>>>>,
}

/// A row of the `LocalVariableTable`: start, length, name, descriptor and slot.
pub type VariableRow = [u16; 5];

pub struct ExceptionTableEntry {
    pub covers: Range<i32>,
    pub handler: i32,
    /// A pool index; zero catches everything.
    pub class: u64,
}

/// The resolved target of a call.
pub struct Callee {
    pub method: MethodRef,
    /// Its class, if that is loaded.
    pub holder: Option<Rc<Klass>>,
    pub is_static: bool,
}

impl JavaMethod {
    pub fn as_callee(&self) -> Callee {
        Callee {
            method: self.reference.clone(),
            holder: Some(self.holder.clone()),
            is_static: self.is_static,
        }
    }

    pub fn build_source_frame(&self, bci: i32) -> SourceFrame {
        SourceFrame { method: self.name.clone(), bci, line: find_line_number(&self.lines, bci) }
    }

    /// Whether `bci` is an index in its bytecode, or one of the negative ones that mark its entry
    /// and its exits. A compiler's intrinsic for a native method is at index zero.
    pub fn has_bci(&self, bci: i32) -> bool {
        (MIN_SPECIAL_BCI..(self.code.len() as i32).max(1)).contains(&bci)
    }

    fn get_code_from(&self, bci: i32) -> &[u8] {
        usize::try_from(bci).ok().and_then(|index| self.code.get(index..)).unwrap_or_default()
    }
}

/// Reads each method once.
pub struct Methods<'a> {
    vm: &'a Vm,
    klasses: Klasses<'a>,
    encodings: &'a Encodings,
    methods: RefCell<FxHashMap<Address, Rc<JavaMethod>>>,
}

impl<'a> Methods<'a> {
    pub fn new(klasses: Klasses<'a>, encodings: &'a Encodings) -> Self {
        Methods { vm: klasses.vm, klasses, encodings, methods: RefCell::default() }
    }

    pub fn decode_bytecode(&self, method: &JavaMethod, bci: i32) -> Option<Bytecode> {
        self.encodings.bytecodes.decode(method.get_code_from(bci))
    }

    /// Whether the bytecode at `bci` is a call, or a debugger's breakpoint that may hide one.
    pub fn may_invoke(&self, method: &JavaMethod, bci: i32) -> bool {
        method.get_code_from(bci).first() == Some(&BREAKPOINT)
            || self.decode_bytecode(method, bci).is_some_and(|it| it.name.starts_with("invoke"))
    }

    pub fn get_method(&self, address: Address) -> Result<Rc<JavaMethod>> {
        if let Some(method) = self.methods.borrow().get(&address) {
            return Ok(method.clone());
        }
        let method = Rc::new(self.read(address)?);
        self.methods.borrow_mut().insert(address, method.clone());
        Ok(method)
    }

    /// The methods of `klass`, in the VM's order.
    pub fn list_declared_methods(&self, klass: &Klass) -> Result<Vec<Rc<JavaMethod>>> {
        let addresses = self.klasses.list_pointers(klass, "InstanceKlass::_methods")?;
        addresses.into_iter().map(|address| self.get_method(address)).collect()
    }

    /// Each instruction with its bci. Fails at a debugger's breakpoint.
    pub fn list_instructions(&self, method: &JavaMethod) -> Result<Vec<(usize, Bytecode)>> {
        let (mut instructions, mut bci) = (Vec::new(), 0);
        let is_rewritten = self.get_pool(method).has_cache()?;
        while bci < method.code.len() {
            let mut bytecode = self.decode_bytecode(method, bci as i32).ok_or(MALFORMED)?;
            let length = read_instruction_length(bytecode.opcode, &method.code, bci);
            // Until its class is linked, a method has the class file's operands.
            if !is_rewritten && bytecode.operand.is_some_and(|it| it.0 != OperandKind::Pool) {
                let index = u16::from_be_bytes([method.code[bci + 1], method.code[bci + 2]]);
                bytecode.operand = Some((OperandKind::Pool, index.into()));
            }
            instructions.push((bci, bytecode));
            bci += length.ok_or(MALFORMED)?;
        }
        Ok(instructions)
    }

    /// The bytecode with the class file's opcodes and constant pool indexes.
    pub fn restore_code(&self, method: &JavaMethod) -> Result<Vec<u8>> {
        let (pool, mut code) = (self.get_pool(method), method.code.clone());
        for (bci, bytecode) in self.list_instructions(method)? {
            code[bci] = bytecode.opcode;
            if let Some((kind, operand)) = bytecode.operand.filter(|it| it.0 != OperandKind::Pool) {
                let [high, low] =
                    (pool.read_cache_entry(kind, operand)?.pool_index as u16).to_be_bytes();
                let operands: &[u8] = match bytecode.name {
                    "ldc" => &[low],
                    "invokedynamic" => &[high, low, 0, 0],
                    _ => &[high, low],
                };
                code[bci + 1..][..operands.len()].copy_from_slice(operands);
            }
        }
        Ok(code)
    }

    /// The method that the `ResolvedMethodName` `name` stands for.
    pub fn read_method_name_target(&self, name: &Object) -> Option<Rc<JavaMethod>> {
        let fields = self.klasses.get_all_fields(&name.klass).ok()?;
        let offset = fields.iter().find(|info| info.field.name == "vmtarget")?.field.offset?;
        self.get_method(self.vm.memory.read_pointer(name.address + u64::from(offset)).ok()?).ok()
    }

    /// The class of the `Method` at `address`.
    pub fn read_holder(&self, address: Address) -> Result<Rc<Klass>> {
        let body = self.vm.read_field(address, "Method::_constMethod")?;
        let pool = self.vm.read_field(body, "ConstMethod::_constants")?;
        self.klasses.get(self.vm.read_field(pool, "ConstantPool::_pool_holder")?)
    }

    fn read(&self, address: Address) -> Result<JavaMethod> {
        let vm = self.vm;
        let body = vm.read_field(address, "Method::_constMethod")?;
        let pool = vm.read_field(body, "ConstMethod::_constants")?;
        let holder = self.read_holder(address)?;
        let class = holder.printed_name.clone();
        let DeclaredMethod { name, descriptor, flags } = declarations::read_method(vm, address)?;
        let reference = MethodRef { holder: class, name, descriptor };

        let end = body + 8 * vm.read_field(body, "ConstMethod::_constMethod_size")?;
        let mut code = vm.memory.read_range(body + vm.get_type_size("ConstMethod")?..end)?;
        let code_size = vm.read_field(body, "ConstMethod::_code_size")? as usize;
        let tables = code.get(code_size..).ok_or(MALFORMED)?;
        let parts = vm.read_field(body, "ConstMethod::_flags._flags")?;
        let has = |part: &str| {
            Ok(parts & vm.get_constant(&format!("ConstMethodFlags::_misc_has_{part}"))? != 0)
        };
        let lines = if has("linenumber_table")? {
            decode_line_table(self.encodings.stream, tables)?
        } else {
            Vec::new()
        };
        let (exception_table, variables) = decode_trailing_tables(tables, has)?;
        code.truncate(code_size);
        let (name, is_static) = (reference.get_qualified_name().into(), flags & Field::STATIC != 0);
        Ok(JavaMethod {
            address,
            holder,
            reference,
            is_static,
            flags,
            max_locals: vm.read_field(body, "ConstMethod::_max_locals")? as u16,
            name,
            pool,
            code,
            lines,
            variables,
            exception_table,
            bytecode_texts: RefCell::default(),
        })
    }

    fn get_pool(&self, method: &JavaMethod) -> ConstantPool<'a> {
        ConstantPool { vm: self.vm, address: method.pool }
    }

    /// What a pointer in a metadata relocation points to, and the klass that it belongs to.
    pub fn resolve_metadata(&self, address: Address) -> (Metadata, Option<Rc<Klass>>) {
        if address == 0 {
            return (Metadata::Unknown, None);
        }
        if let Ok(klass) = self.klasses.get(address) {
            return (Metadata::Klass(klass.java_type.clone()), Some(klass));
        }
        let owner = self.vm.read_field(address, "MethodData::_method").ok();
        let owner = owner.filter(|&owner| {
            self.vm.read_field(owner, "Method::_method_data").ok() == Some(address)
        });
        match self.get_method(owner.unwrap_or(address)) {
            Ok(method) if owner.is_some() => (Metadata::MethodData(method.reference.clone()), None),
            Ok(method) => (Metadata::Method(method.reference.clone()), None),
            Err(_) => (Metadata::Unknown, None),
        }
    }

    /// The bytecode at `bci` as dumps print it: `iaload`, `invokestatic total`.
    pub fn get_bytecode_text(&self, method: &JavaMethod, bci: i32) -> Option<Arc<str>> {
        let mut texts = method.bytecode_texts.borrow_mut();
        texts.entry(bci).or_insert_with(|| self.format_bytecode(method, bci)).clone()
    }

    fn format_bytecode(&self, method: &JavaMethod, bci: i32) -> Option<Arc<str>> {
        if bci == -1 {
            return Some("synchronization entry".into());
        }
        let bytecode = self.decode_bytecode(method, bci)?;
        let Some((site @ (OperandKind::Field | OperandKind::Method), operand)) = bytecode.operand
        else {
            return Some(bytecode.name.into());
        };
        let member = self.get_pool(method).read_member_ref(site, operand).ok()?;
        Some(format!("{} {}", bytecode.name, member.name).into())
    }

    /// The method that the call at `bci` resolves to.
    pub fn resolve_callee(&self, method: &JavaMethod, bci: i32) -> Option<Callee> {
        let bytecode = self.decode_bytecode(method, bci)?;
        let (site, operand) = bytecode.operand.filter(|_| bytecode.name.starts_with("invoke"))?;
        let pool = self.get_pool(method);
        let member = pool.read_member_ref(site, operand).ok()?;
        if bytecode.calls_adapter {
            return Some(self.get_method(member.adapter).ok()?.as_callee());
        }
        let (klass, holder) =
            self.klasses.resolve_class_ref(pool.read_class_ref(member.class).ok()?).ok()?;
        let mut callee =
            MethodRef { holder, name: member.name, descriptor: member.signature.parse().ok()? };
        if let Some(declaring) =
            klass.as_ref().and_then(|klass| self.find_declaring_class(klass, &callee))
        {
            callee.holder = declaring.printed_name.clone();
        }
        Some(Callee { method: callee, holder: klass, is_static: bytecode.name == "invokestatic" })
    }

    /// The descriptor that an invoke bytecode names.
    pub fn read_site_descriptor(
        &self,
        method: &JavaMethod,
        bytecode: &Bytecode,
    ) -> Result<Descriptor> {
        let (kind, operand) = bytecode.operand.ok_or(MALFORMED)?;
        self.get_pool(method)
            .read_member_ref(kind, operand)?
            .signature
            .parse()
            .map_err(|_| MALFORMED)
    }

    /// The arguments and the result of the compiled call at `bci`. Only a call of an adapter that is
    /// not yet linked has no `callee`.
    pub fn build_call_signature(
        &self,
        method: &JavaMethod,
        bci: i32,
        callee: Option<&Callee>,
    ) -> Option<Descriptor> {
        let object = JavaType::object("java.lang.Object");
        let bytecode = self.decode_bytecode(method, bci).filter(|bytecode| bytecode.calls_adapter);
        let site = bytecode.as_ref().and_then(|it| self.read_site_descriptor(method, it).ok());
        let Some(Callee { method: callee, is_static, .. }) = callee else {
            let (mut signature, bytecode) = (site?, bytecode?);
            if bytecode.name != "invokedynamic" {
                signature.parameters.insert(0, object.clone());
            }
            // C1 passes an appendix whether or not the adapter will take one. `invokeBasic` is the
            // one intrinsic that such a bytecode can name, and it has no adapter.
            let (kind, operand) = bytecode.operand?;
            if self.get_pool(method).read_member_ref(kind, operand).ok()?.name != "invokeBasic" {
                signature.parameters.push(object);
            }
            return Some(signature);
        };
        let mut signature = callee.descriptor.clone();
        if !is_static {
            signature.parameters.insert(0, JavaType::from_source(&callee.holder)?);
        }
        // An adapter's descriptor is erased, and compilers trust the site's result type.
        if let Some(site) =
            site.filter(|site| site.result.is_reference() && signature.result == object)
        {
            signature.result = site.result;
        }
        Some(signature)
    }

    /// The declared types of the constant pool operand of `bytecode`.
    pub fn resolve_operand(
        &self,
        method: &JavaMethod,
        bytecode: &Bytecode,
    ) -> Result<PatchOperand> {
        let (pool, (kind, operand)) = (self.get_pool(method), bytecode.operand.ok_or(MALFORMED)?);
        Ok(match bytecode.name {
            name if kind == OperandKind::Field => {
                let member = pool.read_member_ref(kind, operand)?;
                PatchOperand::Field {
                    holder: self.read_class_type(method, member.class)?,
                    field_type: JavaType::from_descriptor(&member.signature).ok_or(MALFORMED)?,
                    is_static: name.ends_with("static"),
                }
            }
            _ if bytecode.calls_adapter => {
                PatchOperand::Constant(JavaType::object("java.lang.Object"))
            }
            "ldc" | "ldc_w" | "ldc2_w" => PatchOperand::Constant(
                pool.read_constant_type(pool.read_cache_entry(kind, operand)?.pool_index)?,
            ),
            _ if kind != OperandKind::Pool => return Err(MALFORMED),
            "anewarray" => PatchOperand::Klass(self.read_class_type(method, operand)?.array()),
            _ => PatchOperand::Klass(self.read_class_type(method, operand)?),
        })
    }

    fn read_class_type(&self, method: &JavaMethod, index: u64) -> Result<JavaType> {
        let class = self.get_pool(method).read_class_ref(index)?;
        JavaType::from_source(&self.klasses.resolve_class_ref(class)?.1).ok_or(MALFORMED)
    }

    /// The nearest superclass that declares the method. One that only interfaces declare stays
    /// with the class that the bytecode names, since which of them applies depends on the receiver.
    fn find_declaring_class(&self, klass: &Rc<Klass>, callee: &MethodRef) -> Option<Rc<Klass>> {
        let declares_callee = |klass: &&Rc<Klass>| {
            let mut methods = self.klasses.get_methods(klass).unwrap_or_default().iter();
            methods
                .any(|method| method.name == callee.name && method.descriptor == callee.descriptor)
        };
        klass.iter_ancestors().find(declares_callee).cloned()
    }

    /// What a row of the method's exception table catches, and that class if it is loaded.
    pub fn resolve_catch_type(
        &self,
        method: &JavaMethod,
        row: &ExceptionTableEntry,
    ) -> Result<(CatchType, Option<Rc<Klass>>)> {
        if row.class == 0 {
            return Ok((CatchType::Any, None));
        }
        let (klass, name) =
            self.klasses.resolve_class_ref(self.get_pool(method).read_class_ref(row.class)?)?;
        Ok((CatchType::Class(name), klass))
    }
}

/// Deltas from row to row: five bits of index and three of line, or an escape and two numbers.
fn decode_line_table(format: StreamFormat, table: &[u8]) -> Result<Vec<(i32, u32)>> {
    let mut stream = CompressedStream::new(table, 0, format);
    let (mut bci, mut line, mut rows) = (0i32, 0u32, Vec::new());
    loop {
        let (bytecodes, lines) = match stream.read_byte()? {
            0 => return Ok(rows),
            0xff => (stream.read_signed()?, stream.read_signed()?),
            both => (i32::from(both >> 3), i32::from(both & 7)),
        };
        (bci, line) = (bci.wrapping_add(bytecodes), line.wrapping_add_signed(lines));
        rows.push((bci, line));
    }
}

/// A `ConstMethod` ends in optional parts, found from the back. Each table ends with its length.
fn decode_trailing_tables(
    mut rest: &[u8],
    has: impl Fn(&str) -> Result<bool>,
) -> Result<(Vec<ExceptionTableEntry>, Vec<VariableRow>)> {
    let mut take_shorts = |count: usize| -> Result<Vec<u16>> {
        let bytes = rest.split_off(rest.len().checked_sub(2 * count).ok_or(MALFORMED)?..);
        Ok(bytes.ok_or(MALFORMED)?.as_chunks().0.iter().map(|&it| u16::from_le_bytes(it)).collect())
    };
    for part in
        ["method_annotations", "parameter_annotations", "type_annotations", "default_annotations"]
    {
        take_shorts(4 * usize::from(has(part)?))?;
    }
    take_shorts(has("generic_signature")?.into())?;
    let mut take_table = |part: &str, column_count: usize| {
        let row_count = if has(part)? { take_shorts(1)?[0] } else { 0 };
        take_shorts(column_count * usize::from(row_count))
    };
    take_table("method_parameters", 2)?;
    take_table("checked_exceptions", 1)?;
    let (handlers, variables) =
        (take_table("exception_table", 4)?, take_table("localvariable_table", 6)?);
    let to_entry = |&[start, end, handler, class]: &[u16; 4]| ExceptionTableEntry {
        covers: start.into()..end.into(),
        handler: handler.into(),
        class: class.into(),
    };
    // The VM also keeps each variable's generic signature.
    let to_variable = |&[start, length, name, descriptor, _, slot]: &[u16; 6]| {
        [start, length, name, descriptor, slot]
    };
    Ok((
        handlers.as_chunks().0.iter().map(to_entry).collect(),
        variables.as_chunks().0.iter().map(to_variable).collect(),
    ))
}
