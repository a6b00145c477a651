//! Parses a class file for execution. Unlike `cafebabe`, it keeps constant pool indexes, by which a
//! snapshot names resolved entries, and accepts the files that `capture` rebuilds.

use crate::model::access_flags::{BRIDGE, PUBLIC, STATIC, SYNTHETIC};
use crate::model::{
    BytecodeHandler, ClassCode, Constant, ConstantIndex, Field, InnerClass, JavaType,
    LocalVariable, MethodCode,
};

const MAGIC: u32 = 0xcafe_babe;

/// The contents of the class file `bytes`, or what is wrong with it.
pub fn parse_class_code(bytes: &[u8]) -> Result<ClassCode, String> {
    let mut reader = Reader(bytes);
    reader.read_class().ok_or_else(|| {
        format!("the class file is malformed before offset {}", bytes.len() - reader.0.len())
    })
}

/// The unread part of a class file or of an attribute.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn read_array<const SIZE: usize>(&mut self) -> Option<[u8; SIZE]> {
        self.0.split_off(..SIZE)?.try_into().ok()
    }

    fn read_u16(&mut self) -> Option<u16> {
        self.read_array().map(u16::from_be_bytes)
    }

    fn read_u32(&mut self) -> Option<u32> {
        self.read_array().map(u32::from_be_bytes)
    }

    fn read_row<const COUNT: usize>(&mut self) -> Option<[u16; COUNT]> {
        let mut row = [0; COUNT];
        for value in &mut row {
            *value = self.read_u16()?;
        }
        Some(row)
    }

    /// A 32-bit length, and that many bytes.
    fn read_block(&mut self) -> Option<&'a [u8]> {
        let length = self.read_u32()?;
        self.0.split_off(..length as usize)
    }

    /// A 16-bit count, and that many items.
    fn read_list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.read_u16()?).map(|_| read(self)).collect()
    }

    /// Each attribute's name and contents.
    fn read_attributes(&mut self) -> Option<Vec<(ConstantIndex, Reader<'a>)>> {
        self.read_list(|reader| Some((reader.read_u16()?, Reader(reader.read_block()?))))
    }

    fn read_class(&mut self) -> Option<ClassCode> {
        self.read_u32().filter(|&magic| magic == MAGIC)?;
        let (version, constants) = (self.read_u32()?, self.read_constant_pool()?);
        let [flags, this_class, superclass] = self.read_row()?;
        let mut class =
            ClassCode { version, constants, flags, this_class, superclass, ..ClassCode::default() };
        class.get_class_name(this_class)?;
        class.interfaces = self.read_list(Self::read_u16)?;
        class.fields = self.read_list(|reader| reader.read_field(&class))?;
        class.methods = self.read_list(|reader| reader.read_method(&class))?;
        class.methods.retain(|method| !is_overpass(method));
        for (name, mut attribute) in self.read_attributes()? {
            match &*class.get_text(name)? {
                "BootstrapMethods" => {
                    class.bootstrap_methods = attribute.read_list(|reader| {
                        Some([vec![reader.read_u16()?], reader.read_list(Self::read_u16)?].concat())
                    })?;
                }
                "InnerClasses" => {
                    let own_name = class.get_class_name(this_class);
                    let mut rows = attribute.read_list(Self::read_row::<4>)?.into_iter();
                    class.inner_class =
                        rows.find(|row| class.get_class_name(row[0]) == own_name).map(
                            |[_, outer_class, name, flags]| InnerClass { outer_class, name, flags },
                        );
                }
                "EnclosingMethod" => class.enclosing_method = Some(attribute.read_row()?),
                "NestHost" => class.nest_host = attribute.read_u16()?,
                _ => {}
            }
        }
        Some(class)
    }

    fn read_constant_pool(&mut self) -> Option<Vec<Constant>> {
        let count = usize::from(self.read_u16()?);
        let mut constants = vec![Constant::Unusable];
        while constants.len() < count {
            let constant = self.read_constant()?;
            let is_wide = matches!(constant, Constant::Long(_) | Constant::Double(_));
            constants.push(constant);
            constants.extend(is_wide.then_some(Constant::Unusable));
        }
        Some(constants)
    }

    fn read_constant(&mut self) -> Option<Constant> {
        let [tag] = self.read_array()?;
        Some(match tag {
            1 => {
                let length = self.read_u16()?;
                Constant::Utf8(self.0.split_off(..usize::from(length))?.into())
            }
            3 => Constant::Integer(self.read_u32()?),
            4 => Constant::Float(self.read_u32()?),
            5 => Constant::Long(u64::from_be_bytes(self.read_array()?)),
            6 => Constant::Double(u64::from_be_bytes(self.read_array()?)),
            7 => Constant::Class(self.read_u16()?),
            8 => Constant::String(self.read_u16()?),
            9..=11 => Constant::Member { class: self.read_u16()?, name_and_type: self.read_u16()? },
            12 => Constant::NameAndType { name: self.read_u16()?, descriptor: self.read_u16()? },
            15 => Constant::MethodHandle {
                reference_kind: u8::from_be_bytes(self.read_array()?),
                member: self.read_u16()?,
            },
            16 => Constant::MethodType(self.read_u16()?),
            17 | 18 => Constant::Dynamic {
                bootstrap_method: self.read_u16()?,
                name_and_type: self.read_u16()?,
            },
            19 | 20 => self.read_u16().map(|_| Constant::Unusable)?,
            _ => return None,
        })
    }

    fn read_field(&mut self, class: &ClassCode) -> Option<(Field, ConstantIndex)> {
        let [flags, name, descriptor] = self.read_row()?;
        let field_type = JavaType::from_descriptor(&class.get_text(descriptor)?);
        let field = Field {
            name: class.get_text(name)?.into_owned(),
            field_type: field_type.filter(|field_type| *field_type != JavaType::Void)?,
            is_static: flags & STATIC != 0,
            flags,
            ..Field::default()
        };
        let mut constant_value = 0;
        for (name, mut attribute) in self.read_attributes()? {
            if class.get_text(name)? == "ConstantValue" {
                constant_value = attribute.read_u16()?;
            }
        }
        Some((field, constant_value))
    }

    fn read_method(&mut self, class: &ClassCode) -> Option<MethodCode> {
        let [flags, name, descriptor] = self.read_row()?;
        let mut method = MethodCode {
            name: class.get_text(name)?.into_owned(),
            descriptor: class.get_text(descriptor)?.into_owned(),
            flags,
            ..MethodCode::default()
        };
        for (name, mut attribute) in self.read_attributes()? {
            if class.get_text(name)? == "Code" {
                attribute.read_code(class, &mut method)?;
            }
        }
        Some(method)
    }

    fn read_code(&mut self, class: &ClassCode, method: &mut MethodCode) -> Option<()> {
        let [_max_stack, max_locals] = self.read_row()?;
        method.max_locals = max_locals;
        method.bytecode =
            self.read_block().filter(|code| code.len() <= usize::from(u16::MAX))?.to_vec();
        method.handlers = self.read_list(|reader| {
            let [start, end, handler_bci, catch_type] = reader.read_row()?;
            Some(BytecodeHandler { bci_range: start..end, handler_bci, catch_type })
        })?;
        for (name, mut attribute) in self.read_attributes()? {
            match &*class.get_text(name)? {
                "LineNumberTable" => method.lines.extend(attribute.read_list(|reader| {
                    reader.read_row().map(|[bci, line]| (i32::from(bci), u32::from(line)))
                })?),
                "LocalVariableTable" => method.variables.extend(attribute.read_list(|reader| {
                    let [start, length, name, _descriptor, slot] = reader.read_row()?;
                    let bci_range = u32::from(start)..u32::from(start) + u32::from(length);
                    Some(LocalVariable { bci_range, name, slot })
                })?),
                _ => {}
            }
        }
        Some(())
    }
}

/// Whether HotSpot added the method to throw a linkage error. It takes no part in method selection.
fn is_overpass(method: &MethodCode) -> bool {
    const NEW: u8 = 187;
    const ATHROW: u8 = 191;
    method.flags == PUBLIC | SYNTHETIC | BRIDGE && matches!(method.bytecode[..], [NEW, .., ATHROW])
}
