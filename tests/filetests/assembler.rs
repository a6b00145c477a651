//! Builds a method from lines of Intel-syntax assembly.
//!
//! | Line | Meaning |
//! |---|---|
//! | `method c2 (I)V OPTION…` | Starts a static method, and builds a frame with 32 bytes of slots |
//! | `name:` | A label |
//! | `call (I)J {MAP} ATTRIBUTE…` | A static Java call. `?` stands for an unknown descriptor |
//! | `call "NAME" {MAP} ATTRIBUTE…` | A runtime call. Without braces, a call has no oop map |
//! | `poll {MAP} ATTRIBUTE…` | A safepoint poll |
//! | `cmp r8d, klass:NAME` | An instruction whose immediate is the relocated klass of a class |
//! | `return` | Removes the frame and returns |
//!
//! The option `text` leaves out the tables that a stock log lacks, `snapshot` adds the classes and VM
//! offsets of `process.rs`, and `value-classes` turns on their convention. `gc=serial` and `gc=g1`
//! state the collector. The attributes are `scope:LOCATION=KIND`, `throws:LABEL` and `scalarized`.

use crate::process::get_klass_address;
use reheat::internals::arch::assembler::assemble;
use reheat::internals::model::*;
use std::collections::BTreeMap;

const CODE_START: Address = 0x7f00_0000_1000;
const CALL_TARGET: Address = 0x7f00_0010_0000;
const PROLOGUE: [&str; 2] = ["push rbp", "sub rsp, 0x20"];
const EPILOGUE: [&str; 3] = ["add rsp, 0x20", "pop rbp", "ret"];
const FRAME_SIZE: u32 = 0x30;

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub number: usize,
    pub code: &'a str,
    comment: &'a str,
}

impl<'a> Line<'a> {
    /// A comment's semicolon follows a space or starts the line, unlike those of a descriptor.
    pub fn parse(number: usize, text: &'a str) -> Line<'a> {
        let (code, comment) = match text.strip_prefix(';') {
            Some(comment) => ("", comment),
            None => text.split_once(" ;").unwrap_or((text, "")),
        };
        Line { number, code: code.trim(), comment }
    }

    /// The text of each comment that starts with `key`.
    pub fn find_comments(&self, key: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.comment
            .split(';')
            .filter_map(move |comment| Some(comment.trim().strip_prefix(key)?.trim()))
    }
}

/// The method, and the line of each of its safepoints and other instructions by pc.
pub fn assemble_method(lines: &[Line]) -> (Method, BTreeMap<Address, usize>) {
    // Every branch has a 32-bit displacement, so the first pass gives each label its address.
    let labels = Assembler::assemble_lines(lines, BTreeMap::new()).labels;
    let Assembler { method, line_numbers, .. } = Assembler::assemble_lines(lines, labels);
    (method, line_numbers)
}

struct Assembler<'a> {
    method: Method,
    labels: BTreeMap<&'a str, Address>,
    line_numbers: BTreeMap<Address, usize>,
}

impl<'a> Assembler<'a> {
    fn assemble_lines(lines: &[Line<'a>], labels: BTreeMap<&'a str, Address>) -> Assembler<'a> {
        let method = parse_header(lines[0].code);
        let mut assembler = Assembler { method, labels, line_numbers: BTreeMap::new() };
        PROLOGUE.iter().for_each(|text| assembler.emit_instruction(text));
        lines[1..].iter().for_each(|line| assembler.emit_line(line));
        assembler.method.header.code = assembler.method.code.get_range();
        assembler.method.header.safepoints = assembler.method.safepoints.len() as u32;
        assembler
    }

    fn get_pc(&self) -> Address {
        self.method.code.get_range().end
    }

    fn get_label(&self, name: &str) -> Address {
        self.labels.get(name).copied().unwrap_or(CODE_START)
    }

    fn emit_line(&mut self, line: &Line<'a>) {
        let pc = self.get_pc();
        let (mnemonic, operands) = line.code.split_once(' ').unwrap_or((line.code, ""));
        match mnemonic {
            _ if let Some(label) = mnemonic.strip_suffix(':') => {
                self.labels.insert(label, pc);
            }
            "return" => EPILOGUE.iter().for_each(|text| self.emit_instruction(text)),
            "poll" => {
                self.emit_instruction("test dword ptr [r10], eax");
                self.method.relocations.rows.push(Relocation { pc, kind: RelocationKind::Poll });
                self.add_safepoint(line.number, pc, None, operands);
            }
            "call" => self.emit_call(line.number, operands),
            _ if mnemonic.starts_with('j') => {
                let text = format!("{mnemonic} {:#x}", self.get_label(operands));
                let length = if mnemonic == "jmp" { 5 } else { 6 };
                self.method.code.bytes.extend(assemble(&text, pc, length).unwrap());
            }
            _ if let Some((instruction, name)) = line.code.split_once("klass:") => {
                let kind = RelocationKind::Metadata(Metadata::Klass(JavaType::object(name)));
                self.method.relocations.rows.push(Relocation { pc, kind });
                self.emit_instruction(&format!("{instruction}{:#x}", get_klass_address(name)));
            }
            _ => {
                self.line_numbers.entry(pc).or_insert(line.number);
                self.emit_instruction(line.code);
            }
        }
    }

    fn emit_instruction(&mut self, text: &str) {
        let bytes = (1..=15).find_map(|length| assemble(text, self.get_pc(), length).ok());
        self.method.code.bytes.extend(bytes.unwrap_or_else(|| panic!("cannot assemble `{text}`")));
    }

    fn emit_call(&mut self, line_number: usize, operands: &str) {
        let (kind, descriptor, rest) = match operands.strip_prefix('"') {
            Some(quoted) => {
                let (name, rest) = quoted.split_once('"').unwrap();
                (RelocationKind::RuntimeCall(Some(name.to_owned())), None, rest)
            }
            None => {
                let (descriptor, rest) = operands.split_once(' ').unwrap_or((operands, ""));
                let descriptor = (descriptor != "?").then(|| descriptor.parse().unwrap());
                (RelocationKind::JavaCall(Dispatch::Static), descriptor, rest)
            }
        };
        self.method.relocations.rows.push(Relocation { pc: self.get_pc(), kind });
        self.emit_instruction(&format!("call {CALL_TARGET:#x}"));
        self.add_safepoint(line_number, self.get_pc(), descriptor, rest);
    }

    /// `text` is empty, or a map and attributes.
    fn add_safepoint(&mut self, line: usize, pc: Address, callee: Option<Descriptor>, text: &str) {
        self.line_numbers.insert(pc, line);
        let Some((map, attributes)) =
            text.trim().strip_prefix('{').and_then(|rest| rest.split_once('}'))
        else {
            return;
        };
        let returns_oop = callee.as_ref().is_some_and(|callee| callee.result.is_reference());
        let mut scope = ScopeDesc { returns_oop, ..ScopeDesc::default() };
        let mut frame = InterpreterFrame::default();
        for attribute in attributes.split_whitespace() {
            match attribute.split_once(':').unwrap_or((attribute, "")) {
                ("scalarized", _) => scope.returns_scalarized = true,
                ("scope", value) => frame.locals.push(parse_scope_value(value)),
                ("throws", label) => {
                    let to = self.get_label(label);
                    let handler = Handler { from: pc, bci: 0, scope_depth: 0, to, catches: None };
                    self.method.handlers.as_mut().unwrap().push(handler);
                }
                _ => panic!("line {line}: unknown attribute `{attribute}`"),
            }
        }
        let has_tables = self.method.handlers.is_some();
        self.method.pc_descs.push(PcDesc { pc, scope });
        self.method.safepoints.push(Safepoint {
            pc,
            map: map.split_whitespace().map(parse_map_entry).collect(),
            values: has_tables.then(|| FrameValues { frames: vec![frame], objects: Vec::new() }),
            callee: callee.map(|descriptor| MethodRef {
                holder: "Test".to_owned(),
                name: "callee".to_owned(),
                descriptor,
            }),
            ..Safepoint::default()
        });
    }
}

fn parse_header(text: &str) -> Method {
    let words: Vec<&str> = text.split_whitespace().collect();
    let ["method", compiler, descriptor, options @ ..] = &words[..] else {
        panic!("`{text}` starts no method");
    };
    let has_tables = !options.contains(&"text");
    let has_value_convention = options.contains(&"value-classes");
    Method {
        header: Header {
            name: "Test::test".to_owned(),
            descriptor: Some(descriptor.parse().unwrap()),
            compiler: serde_json::from_value((*compiler).into()).unwrap(),
            ..Header::default()
        },
        is_static: Some(true),
        code: Segment { start: CODE_START, bytes: Vec::new() },
        entries: EntryPoints {
            verified: CODE_START,
            has_value_convention,
            ..EntryPoints::default()
        },
        frame_size: Some(FRAME_SIZE),
        relocations: Table { rows: Vec::new(), is_complete: has_tables },
        handlers: has_tables.then(Vec::new),
        implicit_exceptions: Table { rows: Vec::new(), is_complete: has_tables },
        ..Method::default()
    }
}

fn parse_map_entry(text: &str) -> OopMapEntry {
    let (location, kind) = text.split_once('=').unwrap();
    let kind = match kind {
        "Oop" => EntryKind::Oop,
        "NarrowOop" => EntryKind::NarrowOop,
        _ => {
            EntryKind::Derived { base: kind.strip_prefix("Derived_oop_").unwrap().parse().unwrap() }
        }
    };
    OopMapEntry { location: location.parse().unwrap(), kind }
}

fn parse_scope_value(text: &str) -> ScopeValue {
    let (location, kind) = text.split_once('=').unwrap();
    ScopeValue::At(location.parse().unwrap(), serde_json::from_value(kind.into()).unwrap())
}
