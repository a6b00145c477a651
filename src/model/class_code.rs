//! A class's bytecode and constant pool, as an interpreter executes them.

use super::Field;
use std::{borrow::Cow, ops::Range};

/// An index into a constant pool. Zero refers to nothing.
pub type ConstantIndex = u16;

/// The contents of a class file. Indexes are unchecked, so every lookup can fail.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClassCode {
    /// The class file's minor version in the high half, and its major version in the low half.
    pub version: u32,
    /// The class file's access flags.
    pub flags: u16,
    /// The class's own entry.
    pub this_class: ConstantIndex,
    /// The superclass.
    pub superclass: ConstantIndex,
    /// The interfaces that it names directly.
    pub interfaces: Vec<ConstantIndex>,
    /// The constant pool.
    pub constants: Vec<Constant>,
    /// The fields that it declares, each with its `ConstantValue`.
    pub fields: Vec<(Field, ConstantIndex)>,
    /// The methods that it declares.
    pub methods: Vec<MethodCode>,
    /// Each bootstrap method's handle, followed by its arguments.
    pub bootstrap_methods: Vec<Vec<ConstantIndex>>,
    /// The class's own row of `InnerClasses`.
    pub inner_class: Option<InnerClass>,
    /// The class, and the name and type, of `EnclosingMethod`.
    pub enclosing_method: Option<[ConstantIndex; 2]>,
    /// The class of `NestHost`.
    pub nest_host: ConstantIndex,
}

/// An entry of a constant pool.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names are the JVM specification's")]
pub enum Constant {
    /// Entry zero, the second half of a `long` or `double`, or an entry that no code can use.
    Unusable,
    /// Text in modified UTF-8.
    Utf8(Box<[u8]>),
    Integer(u32),
    Float(u32),
    Long(u64),
    Double(u64),
    Class(ConstantIndex),
    String(ConstantIndex),
    /// A field, method or interface method.
    Member {
        class: ConstantIndex,
        name_and_type: ConstantIndex,
    },
    NameAndType {
        name: ConstantIndex,
        descriptor: ConstantIndex,
    },
    MethodHandle {
        reference_kind: u8,
        member: ConstantIndex,
    },
    MethodType(ConstantIndex),
    /// A dynamic constant or call site.
    Dynamic {
        bootstrap_method: u16,
        name_and_type: ConstantIndex,
    },
}

/// How a nested class is declared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InnerClass {
    /// The class of which it is a member.
    pub outer_class: ConstantIndex,
    /// Its simple name.
    pub name: ConstantIndex,
    /// Its modifiers in the source.
    pub flags: u16,
}

/// A method of a class file. One that is abstract or native has no bytecode.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MethodCode {
    /// Its name, without its class.
    pub name: String,
    /// Its descriptor, such as `(I)J`.
    pub descriptor: String,
    /// The class file's access flags.
    pub flags: u16,
    /// The number of local variable slots.
    pub max_locals: u16,
    /// Its instructions.
    pub bytecode: Vec<u8>,
    /// Its exception table.
    pub handlers: Vec<BytecodeHandler>,
    /// Its `LineNumberTable`: bytecode indexes and lines.
    pub lines: Vec<(i32, u32)>,
    /// Its `LocalVariableTable`.
    pub variables: Vec<LocalVariable>,
}

/// A row of an exception table.
#[derive(Clone, Debug, PartialEq)]
pub struct BytecodeHandler {
    /// The bytecode indexes that it covers.
    pub bci_range: Range<u16>,
    /// The handler's bytecode index.
    pub handler_bci: u16,
    /// The class that it catches, or zero for any.
    pub catch_type: ConstantIndex,
}

/// A row of a `LocalVariableTable`.
#[derive(Clone, Debug, PartialEq)]
pub struct LocalVariable {
    /// The bytecode indexes at which it has a value.
    pub bci_range: Range<u32>,
    /// Its name.
    pub name: ConstantIndex,
    /// Its slot.
    pub slot: u16,
}

/// The access flags of classes, fields and methods.
#[allow(missing_docs, reason = "the names are the JVM specification's")]
pub mod access_flags {
    pub const PUBLIC: u16 = 0x1;
    pub const PRIVATE: u16 = 0x2;
    pub const PROTECTED: u16 = 0x4;
    pub const STATIC: u16 = 0x8;
    pub const FINAL: u16 = 0x10;
    pub const SYNCHRONIZED: u16 = 0x20;
    pub const BRIDGE: u16 = 0x40;
    pub const VARARGS: u16 = 0x80;
    pub const NATIVE: u16 = 0x100;
    pub const INTERFACE: u16 = 0x200;
    pub const ABSTRACT: u16 = 0x400;
    pub const SYNTHETIC: u16 = 0x1000;
}

/// Dynamic constants may nest, and in a damaged pool entries may refer to each other.
const MAX_CHECKSUM_DEPTH: u32 = 6;

impl ClassCode {
    /// The entry at `index`.
    pub fn get_constant(&self, index: ConstantIndex) -> &Constant {
        self.constants.get(usize::from(index)).unwrap_or(&Constant::Unusable)
    }

    /// The UTF-16 code units of a `Utf8` entry.
    pub fn decode_utf16(&self, index: ConstantIndex) -> Option<Vec<u16>> {
        let Constant::Utf8(bytes) = self.get_constant(index) else { return None };
        let (mut units, mut bytes) = (Vec::new(), bytes.iter().map(|&byte| u16::from(byte)));
        while let Some(first) = bytes.next() {
            units.push(match first {
                ..0x80 => first,
                0x80..0xe0 => (first & 0x1f) << 6 | bytes.next()? & 0x3f,
                _ => first << 12 | (bytes.next()? & 0x3f) << 6 | bytes.next()? & 0x3f,
            });
        }
        Some(units)
    }

    /// The text of a `Utf8` entry.
    pub fn get_text(&self, index: ConstantIndex) -> Option<Cow<'_, str>> {
        let Constant::Utf8(bytes) = self.get_constant(index) else { return None };
        match str::from_utf8(bytes) {
            Ok(text) => Some(text.into()),
            Err(_) => Some(String::from_utf16_lossy(&self.decode_utf16(index)?).into()),
        }
    }

    /// The name in a `Class` entry: `java/lang/String` or `[I`.
    pub fn get_class_name(&self, index: ConstantIndex) -> Option<Cow<'_, str>> {
        let &Constant::Class(name) = self.get_constant(index) else { return None };
        self.get_text(name)
    }

    /// The name and descriptor in a `NameAndType`, `Member` or `Dynamic` entry.
    pub fn get_name_and_type(&self, mut index: ConstantIndex) -> Option<[Cow<'_, str>; 2]> {
        if let Constant::Member { name_and_type, .. } | Constant::Dynamic { name_and_type, .. } =
            *self.get_constant(index)
        {
            index = name_and_type;
        }
        let &Constant::NameAndType { name, descriptor } = self.get_constant(index) else {
            return None;
        };
        Some([self.get_text(name)?, self.get_text(descriptor)?])
    }

    /// A checksum of the constant fields and of each method's code. It depends on neither the order
    /// of methods nor the numbering of constants. Snapshots store it, so it must not change.
    pub fn compute_checksum(&self) -> u64 {
        let fields =
            self.fields.iter().filter(|(field, _)| field.is_static).map(|(field, value)| {
                let mut checksum = flate2::Crc::new();
                checksum.update(field.name.as_bytes());
                self.add_constant_to_checksum(*value, 0, &mut checksum);
                checksum.sum()
            });
        let methods = self.methods.iter().map(|method| self.compute_method_checksum(method));
        fields.chain(methods).map(u64::from).sum()
    }

    fn compute_method_checksum(&self, method: &MethodCode) -> u32 {
        let mut checksum = flate2::Crc::new();
        checksum.update(method.name.as_bytes());
        checksum.update(method.descriptor.as_bytes());
        for (_, instruction) in method.iter_instructions() {
            match get_constant_operand(instruction) {
                Some(index) => {
                    checksum.update(&instruction[..1]);
                    self.add_constant_to_checksum(index, 0, &mut checksum);
                }
                None => checksum.update(instruction),
            }
        }
        for BytecodeHandler { bci_range, handler_bci, catch_type } in &method.handlers {
            let indexes = [bci_range.start, bci_range.end, *handler_bci];
            checksum.update(indexes.map(u16::to_be_bytes).as_flattened());
            self.add_constant_to_checksum(*catch_type, 0, &mut checksum);
        }
        checksum.sum()
    }

    fn add_constant_to_checksum(&self, index: ConstantIndex, depth: u32, output: &mut flate2::Crc) {
        /// With `MAX_CHECKSUM_DEPTH`, this bounds the work for a hostile pool.
        const MAX_NESTED_ARGUMENTS: usize = 4;
        let parts = match *self.get_constant(index) {
            _ if depth > MAX_CHECKSUM_DEPTH => return,
            Constant::Unusable => return,
            Constant::Utf8(ref bytes) => return output.update(bytes),
            Constant::Integer(bits) | Constant::Float(bits) => {
                return output.update(&bits.to_be_bytes());
            }
            Constant::Long(bits) | Constant::Double(bits) => {
                return output.update(&bits.to_be_bytes());
            }
            Constant::Class(part)
            | Constant::String(part)
            | Constant::MethodType(part)
            | Constant::MethodHandle { member: part, .. } => vec![part],
            Constant::Member { class, name_and_type } => vec![class, name_and_type],
            Constant::NameAndType { name, descriptor } => vec![name, descriptor],
            Constant::Dynamic { bootstrap_method, name_and_type } => {
                let bootstrap = self.bootstrap_methods.get(usize::from(bootstrap_method));
                let limit = if depth == 0 { usize::MAX } else { MAX_NESTED_ARGUMENTS };
                let arguments = bootstrap.into_iter().flatten().copied().take(limit);
                arguments.chain([name_and_type]).collect()
            }
        };
        parts.into_iter().for_each(|part| self.add_constant_to_checksum(part, depth + 1, output));
    }
}

impl MethodCode {
    /// Whether any bit of `flags` is set.
    pub fn has_any_flag(&self, flags: u16) -> bool {
        self.flags & flags != 0
    }

    /// Each instruction's index and bytes, up to the first that is unknown or truncated.
    pub fn iter_instructions(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let mut next_bci = 0;
        std::iter::from_fn(move || {
            let (bci, instruction) = (next_bci, self.get_instruction(next_bci)?);
            next_bci += instruction.len();
            Some((bci, instruction))
        })
    }

    /// The bytes of the instruction that starts at `bci`.
    pub fn get_instruction(&self, bci: usize) -> Option<&[u8]> {
        let code = self.bytecode.get(bci..)?;
        let table_start = 4 - bci % 4;
        let read_word = |index: usize| {
            let bytes = code.get(table_start + 4 * index..)?.first_chunk()?;
            Some(i64::from(i32::from_be_bytes(*bytes)))
        };
        let length = match *code.first()? {
            16 | 18 | 21..=25 | 54..=58 | 169 | 188 => 2,
            17 | 19 | 20 | 132 | 153..=168 | 178..=184 | 187 | 189 | 192 | 193 | 198 | 199 => 3,
            197 => 4,
            185 | 186 | 200 | 201 => 5,
            170 => table_start + 16 + 4 * usize::try_from(read_word(2)? - read_word(1)?).ok()?,
            171 => table_start + 8 + 8 * usize::try_from(read_word(1)?).ok()?,
            196 if code.get(1) == Some(&132) => 6,
            196 => 4,
            202.. => return None,
            _ => 1,
        };
        code.get(..length)
    }
}

/// The constant pool index in an instruction's bytes, if it has one.
pub fn get_constant_operand(instruction: &[u8]) -> Option<ConstantIndex> {
    match *instruction {
        [18, index] => Some(index.into()),
        [19 | 20 | 178..=187 | 189 | 192 | 193 | 197, high, low, ..] => {
            Some(u16::from_be_bytes([high, low]))
        }
        _ => None,
    }
}
