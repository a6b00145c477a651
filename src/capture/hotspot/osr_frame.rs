//! Types the interpreter frame at an OSR entry, by a forward type-flow pass over the bytecode.
//!
//! The JVM may have dropped the `StackMapTable`, and hidden classes need none. A merge keeps the set
//! of declared types, so the pass needs no class hierarchy.

use super::bytecode::{Bytecode, list_branch_targets, read_instruction_length};
use super::methods::{JavaMethod, Methods};
use crate::analysis::solver::{Analysis, solve};
use crate::capture::error::{CaptureError, Result, check};
use crate::model::{CatchType, JavaType, LocalType, OsrFrame, PatchOperand};
use std::iter::repeat_n;

const ACC_SYNCHRONIZED: u16 = 0x20;
const MALFORMED: CaptureError = CaptureError::Malformed("bytecode");
/// The element types of `newarray`, from code 4 on.
const ELEMENT_DESCRIPTORS: &str = "ZCFDBSIJ";

oxc_index::define_index_type! { struct Bci = u32; }

/// A long or a double takes two slots, in the locals and on the stack.
#[derive(Clone)]
struct Frame {
    locals: Vec<LocalType>,
    stack: Vec<LocalType>,
    monitor_count: u32,
}

struct TypeFlow<'a> {
    methods: &'a Methods<'a>,
    method: &'a JavaMethod,
    first_error: Option<CaptureError>,
}

/// The frame at `entry_bci`. Fails for a method with `jsr` or with a debugger's breakpoint.
pub fn infer_osr_frame(methods: &Methods, method: &JavaMethod, entry_bci: i32) -> Result<OsrFrame> {
    let receiver = (!method.is_static).then_some(&method.holder.java_type);
    let parameters = receiver.into_iter().chain(&method.reference.descriptor.parameters);
    let mut locals: Vec<_> = parameters.flat_map(to_slots).collect();
    locals.resize(method.max_locals.into(), LocalType::Dead);
    let entry = Frame {
        locals,
        stack: Vec::new(),
        monitor_count: (method.flags & ACC_SYNCHRONIZED != 0).into(),
    };

    let (mut flow, length) = (TypeFlow { methods, method, first_error: None }, method.code.len());
    check(length > 0, "an OSR method has bytecode")?;
    let mut frames = solve(&mut flow, length, (0..length).map(Bci::new), [(Bci::new(0), entry)]);
    flow.first_error.map_or(Ok(()), Err)?;
    let frame = frames.raw.get_mut(entry_bci as usize).and_then(Option::take).ok_or(MALFORMED)?;
    check(frame.stack.is_empty(), "the expression stack is empty at an OSR entry")?;
    Ok(OsrFrame { locals: frame.locals, monitor_count: frame.monitor_count })
}

impl Analysis for TypeFlow<'_> {
    type Node = Bci;
    type State = Frame;

    fn transfer_node(&mut self, bci: Bci, frame: &Frame, outputs: &mut Vec<(Bci, Frame)>) {
        match self.list_successors(bci.index(), frame) {
            Ok(successors) => {
                outputs.extend(successors.into_iter().map(|(bci, frame)| (Bci::new(bci), frame)));
            }
            Err(error) => drop(self.first_error.get_or_insert(error)),
        }
    }

    fn join_state(&mut self, _: Bci, frame: &mut Frame, incoming: Frame) -> bool {
        if (frame.stack.len(), frame.monitor_count)
            != (incoming.stack.len(), incoming.monitor_count)
        {
            self.first_error.get_or_insert(MALFORMED);
            return false;
        }
        let slots = frame.locals.iter_mut().chain(&mut frame.stack);
        let pairs = slots.zip(incoming.locals.into_iter().chain(incoming.stack));
        pairs.fold(false, |has_changed, (slot, incoming)| join_type(slot, incoming) | has_changed)
    }
}

impl TypeFlow<'_> {
    fn list_successors(&self, bci: usize, frame: &Frame) -> Result<Vec<(usize, Frame)>> {
        let code = &self.method.code;
        let bytecode = self.methods.decode_bytecode(self.method, bci as i32).ok_or(MALFORMED)?;
        let mut successors = Vec::new();
        let handlers = self.method.exception_table.iter().filter(|_| can_throw(bytecode.name));
        for row in handlers.filter(|row| row.covers.contains(&(bci as i32))) {
            let (catch_type, _) = self.methods.resolve_catch_type(self.method, row)?;
            let class = match &catch_type {
                CatchType::Class(name) => name,
                CatchType::Any => "java.lang.Throwable",
            };
            let stack = vec![LocalType::Reference(vec![JavaType::object(class)])];
            successors.push((row.handler as usize, Frame { stack, ..frame.clone() }));
            if catch_type == CatchType::Any {
                break;
            }
        }
        let mut next = frame.clone();
        self.execute_instruction(bci, &bytecode, &mut next)?;
        let mut targets = list_branch_targets(bytecode.name, code, bci).ok_or(MALFORMED)?;
        let ends_block = ["return", "athrow", "switch", "goto", "goto_w"];
        if !ends_block.iter().any(|suffix| bytecode.name.ends_with(suffix)) {
            targets
                .push(bci + read_instruction_length(bytecode.opcode, code, bci).ok_or(MALFORMED)?);
        }
        successors.extend(targets.into_iter().map(|target| (target, next.clone())));
        check(successors.iter().all(|row| row.0 < code.len()), "a branch stays in its method")?;
        Ok(successors)
    }

    fn execute_instruction(
        &self,
        bci: usize,
        bytecode: &Bytecode,
        frame: &mut Frame,
    ) -> Result<()> {
        let (method, name) = (self.method, bytecode.name);
        let read_byte = |offset| method.code.get(bci + offset).copied().ok_or(MALFORMED);
        if name == "wide" {
            let widened = self.methods.decode_bytecode(method, bci as i32 + 1).ok_or(MALFORMED)?;
            let index = u16::from_be_bytes([read_byte(2)?, read_byte(3)?]);
            return frame.access_local(widened.name, index.into());
        }
        let (stem, suffix) = name.split_once('_').unwrap_or((name, ""));
        if matches!(&stem[1..], "load" | "store" | "inc") {
            return frame.access_local(stem, suffix.parse().or_else(|_| read_byte(1))?.into());
        }
        let (pop_count, result) = match name {
            _ if name.starts_with("invoke") => {
                let descriptor = self.methods.read_site_descriptor(method, bytecode)?;
                let has_receiver = !matches!(name, "invokestatic" | "invokedynamic");
                let slot_count: usize = descriptor.parameters.iter().map(count_slots).sum();
                (slot_count + usize::from(has_receiver), descriptor.result)
            }
            _ if bytecode.operand.is_some() => {
                match (name, self.methods.resolve_operand(method, bytecode)?) {
                    (_, PatchOperand::Field { field_type, is_static, .. }) => {
                        match name.starts_with("get") {
                            true => (usize::from(!is_static), field_type),
                            false => {
                                (usize::from(!is_static) + count_slots(&field_type), JavaType::Void)
                            }
                        }
                    }
                    ("instanceof", _) => (1, JavaType::Int),
                    ("multianewarray", PatchOperand::Klass(array)) => (read_byte(3)?.into(), array),
                    (_, PatchOperand::Klass(class)) => (usize::from(name != "new"), class),
                    (_, PatchOperand::Constant(constant)) => (0, constant),
                }
            }
            "newarray" => {
                let index = usize::from(read_byte(1)?.wrapping_sub(4));
                let element =
                    ELEMENT_DESCRIPTORS.get(index..=index).and_then(JavaType::from_descriptor);
                (1, element.ok_or(MALFORMED)?.array())
            }
            _ => return frame.execute_stack_instruction(name),
        };
        frame.pop_slots(pop_count)?;
        frame.stack.extend(to_slots(&result));
        Ok(())
    }
}

impl Frame {
    fn pop_slots(&mut self, count: usize) -> Result<Vec<LocalType>> {
        Ok(self.stack.split_off(self.stack.len().checked_sub(count).ok_or(MALFORMED)?))
    }

    /// Executes a load, a store or `iinc`.
    fn access_local(&mut self, name: &str, index: usize) -> Result<()> {
        let range = index..index + count_slots(&parse_type_prefix(name));
        match &name[1..] {
            "load" => self.stack.extend_from_slice(self.locals.get(range).ok_or(MALFORMED)?),
            "store" => {
                let value = self.pop_slots(range.len())?;
                self.locals.get_mut(range).ok_or(MALFORMED)?.clone_from_slice(&value);
            }
            "inc" => {}
            _ => return Err(MALFORMED),
        }
        Ok(())
    }

    /// Executes an instruction whose effect depends on its mnemonic alone.
    fn execute_stack_instruction(&mut self, name: &str) -> Result<()> {
        match name {
            "aconst_null" => self.stack.push(LocalType::Reference(Vec::new())),
            "aaload" => {
                let LocalType::Reference(arrays) = self.pop_slots(2)?.swap_remove(0) else {
                    return Err(MALFORMED);
                };
                // Bytecode that the JVM does not verify may index an `Object`.
                let object = JavaType::object("java.lang.Object");
                let elements = arrays.iter().map(|array| array.element().unwrap_or(&object));
                self.stack.push(LocalType::Reference(elements.cloned().collect()));
            }
            "swap" => {
                let slots = self.pop_slots(2)?;
                self.stack.extend(slots.into_iter().rev());
            }
            _ if name.starts_with("dup") => {
                let copy_count = if name.starts_with("dup2") { 2 } else { 1 };
                let skip_count = name.split_once("_x").map_or(0, |row| row.1.parse().unwrap_or(0));
                let slots = self.pop_slots(copy_count + skip_count)?;
                self.stack.extend_from_slice(&slots[skip_count..]);
                self.stack.extend(slots);
            }
            _ => {
                let (pop_count, result) = get_stack_effect(name).ok_or(MALFORMED)?;
                self.pop_slots(pop_count)?;
                self.stack.extend(to_slots(&result));
            }
        }
        match name {
            "monitorenter" => self.monitor_count += 1,
            "monitorexit" => {
                self.monitor_count = self.monitor_count.checked_sub(1).ok_or(MALFORMED)?
            }
            _ => {}
        }
        Ok(())
    }
}

/// How many slots an instruction pops, and the primitive type that it pushes.
fn get_stack_effect(name: &str) -> Option<(usize, JavaType)> {
    use JavaType::{Int, Void};
    let operand = parse_type_prefix(name);
    let size = count_slots(&operand);
    Some(match (name, &name[1..]) {
        ("nop" | "goto" | "goto_w" | "athrow", _) => (0, Void),
        _ if name.ends_with("return") => (0, Void),
        ("bipush" | "sipush", _) => (0, Int),
        ("arraylength", _) => (1, Int),
        ("pop" | "tableswitch" | "lookupswitch" | "monitorenter" | "monitorexit", _) => (1, Void),
        ("pop2", _) => (2, Void),
        _ if name.starts_with("if") => (if name.starts_with("if_") { 2 } else { 1 }, Void),
        (_, "aload") => (2, operand),
        (_, "astore") => (2 + size, Void),
        (_, "add" | "sub" | "mul" | "div" | "rem" | "and" | "or" | "xor") => (2 * size, operand),
        (_, "shl" | "shr" | "ushr") => (size + 1, operand),
        (_, "neg") => (size, operand),
        (_, "cmp" | "cmpl" | "cmpg") => (2 * size, Int),
        (_, rest) if rest.starts_with("const") => (0, operand),
        (_, rest) => (size, parse_type_prefix(rest.strip_prefix('2')?)),
    })
}

/// The computational type that the first letter of a mnemonic names. A reference counts as an int.
fn parse_type_prefix(name: &str) -> JavaType {
    match name.as_bytes().first() {
        Some(b'l') => JavaType::Long,
        Some(b'f') => JavaType::Float,
        Some(b'd') => JavaType::Double,
        _ => JavaType::Int,
    }
}

/// Whether an instruction has edges to exception handlers. One that only moves values may lie in a
/// handler's range with another monitor count than the handler has.
fn can_throw(name: &str) -> bool {
    let stem = name.split('_').next().unwrap_or(name);
    !(matches!(&stem[1..], "load" | "store" | "const" | "return")
        || matches!(stem, "goto" | "return"))
}

fn count_slots(java_type: &JavaType) -> usize {
    java_type.primitive_size().map_or(1, |size| size.div_ceil(4) as usize)
}

fn to_slots(java_type: &JavaType) -> impl Iterator<Item = LocalType> + use<> {
    let slot = match java_type {
        JavaType::Object(_) | JavaType::Array(_) => LocalType::Reference(vec![java_type.clone()]),
        JavaType::Long | JavaType::Float | JavaType::Double => {
            LocalType::Primitive(java_type.clone())
        }
        _ => LocalType::Primitive(JavaType::Int),
    };
    repeat_n(slot, count_slots(java_type))
}

/// Returns whether `slot` changed.
fn join_type(slot: &mut LocalType, incoming: LocalType) -> bool {
    match (slot, incoming) {
        (LocalType::Reference(types), LocalType::Reference(incoming)) => {
            let count = types.len();
            for java_type in incoming {
                if !types.contains(&java_type) {
                    types.push(java_type);
                }
            }
            types.len() > count
        }
        (slot, incoming) if *slot == incoming => false,
        (slot, _) => std::mem::replace(slot, LocalType::Dead) != LocalType::Dead,
    }
}
