//! Bytecodes as a running VM keeps them: rewritten to faster forms, with operands in native order.

use super::{constant_pool::OperandKind, vm::Vm};
use crate::capture::error::{Result, check};
use crate::read::classes::bytecode::get_mnemonic;

/// The opcode with which a debugger hides an instruction.
pub const BREAKPOINT: u8 = 202;

/// The rewritten bytecodes whose names do not end in the name of the original.
const REWRITTEN: [(&str, &str); 12] = [
    ("fast_iaccess_0", "aload_0"),
    ("fast_aaccess_0", "aload_0"),
    ("fast_faccess_0", "aload_0"),
    ("fast_iload2", "iload"),
    ("fast_icaload", "iload"),
    ("fast_invokevfinal", "invokevirtual"),
    ("invokehandle", "invokevirtual"),
    ("fast_linearswitch", "lookupswitch"),
    ("fast_binaryswitch", "lookupswitch"),
    ("fast_aldc", "ldc"),
    ("fast_aldc_w", "ldc_w"),
    ("return_register_finalizer", "return"),
];
/// The originals of the others, such as `fast_igetfield` and `nofast_iload`.
const REWRITTEN_SUFFIXES: [&str; 4] = ["getfield", "putfield", "aload_0", "iload"];

/// One instruction of a loaded method.
pub struct Bytecode {
    /// The mnemonic that the class file had.
    pub name: &'static str,
    /// The opcode that the class file had.
    pub opcode: u8,
    /// The index by which it refers to the constant pool, if it does.
    pub operand: Option<(OperandKind, u64)>,
    /// Whether it calls an adapter that the VM chose, not the method that it names.
    pub calls_adapter: bool,
}

/// One VM's numbering of bytecodes.
pub struct Bytecodes {
    /// The class file's opcode for each of the VM's.
    originals: [Option<u8>; 256],
    invoke_handle: Option<u8>,
}

impl Bytecodes {
    /// Takes the numbers from the interpreter, which has a named codelet for each bytecode. Unlike
    /// `Bytecodes::_name`, those need no symbol table.
    pub fn read(vm: &Vm) -> Result<Bytecodes> {
        let queue = vm.read_static_field("AbstractInterpreter::_code")?;
        let buffer = vm.read_field(queue, "StubQueue::_stub_buffer")?;
        let mut codelet = buffer + vm.read_field(queue, "StubQueue::_queue_begin")?;
        let end = buffer + vm.read_field(queue, "StubQueue::_queue_end")?;
        let mut bytecodes = Bytecodes { originals: [None; 256], invoke_handle: None };
        while codelet < end {
            if let Ok(opcode) =
                u8::try_from(vm.read_field(codelet, "InterpreterCodelet::_bytecode")?)
            {
                let name = vm
                    .memory
                    .read_c_string(vm.read_field(codelet, "InterpreterCodelet::_description")?)?;
                bytecodes.originals[usize::from(opcode)] = match get_mnemonic(opcode) {
                    Some(standard) => (standard == name).then_some(opcode),
                    None => find_original(&name),
                };
                if name == "invokehandle" {
                    bytecodes.invoke_handle = Some(opcode);
                }
            }
            codelet += vm.read_field(codelet, "InterpreterCodelet::_size")?.max(1);
        }
        check(
            bytecodes.originals[..usize::from(BREAKPOINT)].iter().all(Option::is_some),
            "the interpreter has each standard bytecode under its own number",
        )?;
        Ok(bytecodes)
    }

    /// The instruction at the start of `code`, unless it is unknown or a breakpoint.
    pub fn decode(&self, code: &[u8]) -> Option<Bytecode> {
        let (&opcode, operands) = code.split_first()?;
        let original = self.originals[usize::from(opcode)]?;
        let name = get_mnemonic(original)?;
        let short = || operands.first_chunk().map(|&bytes| u64::from(u16::from_le_bytes(bytes)));
        let operand = match name {
            "getfield" | "putfield" | "getstatic" | "putstatic" => {
                Some((OperandKind::Field, short()?))
            }
            "invokedynamic" => {
                // Older releases store the complement.
                let index = i32::from_le_bytes(*operands.first_chunk()?);
                Some((OperandKind::Dynamic, index.max(!index) as u64))
            }
            _ if name.starts_with("invoke") => Some((OperandKind::Method, short()?)),
            "ldc" if opcode != original => {
                Some((OperandKind::Reference, (*operands.first()?).into()))
            }
            "ldc_w" if opcode != original => Some((OperandKind::Reference, short()?)),
            "ldc" => Some((OperandKind::Pool, (*operands.first()?).into())),
            "ldc_w" | "ldc2_w" | "new" | "anewarray" | "multianewarray" | "checkcast"
            | "instanceof" => {
                Some((OperandKind::Pool, u16::from_be_bytes(*operands.first_chunk()?).into()))
            }
            _ => None,
        };
        let calls_adapter = Some(opcode) == self.invoke_handle || name == "invokedynamic";
        Some(Bytecode { name, opcode: original, operand, calls_adapter })
    }
}

fn find_original(rewritten: &str) -> Option<u8> {
    let listed = REWRITTEN.iter().find(|row| row.0 == rewritten).map(|row| row.1);
    let name = listed
        .or_else(|| REWRITTEN_SUFFIXES.into_iter().find(|suffix| rewritten.ends_with(suffix)))?;
    (0..BREAKPOINT).find(|&opcode| get_mnemonic(opcode) == Some(name))
}

/// The big-endian word at `index` after the padding of the switch at `bci`.
fn read_switch_word(code: &[u8], bci: usize, index: usize) -> Option<i32> {
    let offset = (bci + 1).next_multiple_of(4) + 4 * index;
    Some(i32::from_be_bytes(*code.get(offset..)?.first_chunk()?))
}

/// How many words follow the padding of the switch at `bci`.
fn count_switch_words(name: &str, code: &[u8], bci: usize) -> Option<usize> {
    let read_word = |index| read_switch_word(code, bci, index).map(i64::from);
    let count = match name {
        "tableswitch" => 4 + read_word(2)? - read_word(1)?,
        _ => 2 + 2 * read_word(1)?,
    };
    usize::try_from(count).ok()
}

/// The size of the instruction at `bci`, whose opcode in the class file is `opcode`.
pub fn read_instruction_length(opcode: u8, code: &[u8], bci: usize) -> Option<usize> {
    let name = get_mnemonic(opcode)?;
    Some(match name {
        "tableswitch" | "lookupswitch" => {
            (bci + 1).next_multiple_of(4) - bci + 4 * count_switch_words(name, code, bci)?
        }
        "wide" if get_mnemonic(*code.get(bci + 1)?) == Some("iinc") => 6,
        "invokeinterface" | "invokedynamic" | "goto_w" | "jsr_w" => 5,
        "wide" | "multianewarray" => 4,
        "sipush" | "ldc_w" | "ldc2_w" | "iinc" | "goto" | "jsr" | "new" | "anewarray"
        | "checkcast" | "instanceof" => 3,
        _ if ["if", "get", "put", "invoke"].iter().any(|prefix| name.starts_with(prefix)) => 3,
        "bipush" | "ldc" | "ret" | "newarray" => 2,
        _ if matches!(&name[1..], "load" | "store") => 2,
        _ => 1,
    })
}

/// The explicit targets of the instruction at `bci`, unless it is `jsr`.
pub fn list_branch_targets(name: &str, code: &[u8], bci: usize) -> Option<Vec<usize>> {
    let operands = code.get(bci + 1..)?;
    let offsets = match name {
        "tableswitch" | "lookupswitch" => {
            let step = if name == "tableswitch" { 1 } else { 2 };
            let cases = (3..count_switch_words(name, code, bci)?).step_by(step);
            cases
                .chain([0])
                .map(|index| read_switch_word(code, bci, index))
                .collect::<Option<_>>()?
        }
        "goto_w" => vec![i32::from_be_bytes(*operands.first_chunk()?)],
        _ if name == "goto" || name.starts_with("if") => {
            vec![i16::from_be_bytes(*operands.first_chunk()?).into()]
        }
        _ => Vec::new(),
    };
    offsets.into_iter().map(|offset| bci.checked_add_signed(offset as isize)).collect()
}
