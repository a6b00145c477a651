//! Decodes a method's bytecode, and checks that executing it stays inside its frame.
//!
//! The checks are those of the JVM's verifier but for types: operands are in range, branches lead to
//! instructions, and the stack has one height at each instruction.

use super::instruction::{
    Condition, Instruction, InstructionIndex, SwitchTable, SymbolicOperation,
};
use super::value::{Signature, ValueKind};
use crate::model::{ClassCode, JavaType, MethodCode, get_constant_operand};
use smallvec::SmallVec;

/// Slots above the stack's greatest height, for a call site's appendix and a callee's result.
const SPARE_SLOT_COUNT: usize = 2;

/// What is known of an instruction apart from its operation.
#[derive(Clone, Copy, Debug)]
pub struct InstructionInfo {
    pub bci: u16,
    pub popped_count: u16,
    pub pushed_count: u16,
    /// The number of slots on the stack before it. `None` if it is unreachable.
    pub stack_height: Option<u16>,
}

/// A method's code, ready to execute.
#[derive(Debug, Default)]
pub struct DecodedCode {
    pub instructions: Vec<Instruction>,
    /// One for each instruction.
    pub infos: Vec<InstructionInfo>,
    pub switches: Vec<SwitchTable>,
    pub local_count: usize,
    /// Slots for the locals and the stack.
    pub frame_size: usize,
}

impl DecodedCode {
    /// Decodes `method` of `class`, or says what is wrong with it.
    pub fn decode(
        class: &ClassCode,
        method: &MethodCode,
        signature: &Signature,
    ) -> Result<DecodedCode, String> {
        let mut code = DecodedCode { local_count: method.max_locals.into(), ..Self::default() };
        let mut end = 0;
        for (bci, bytes) in method.iter_instructions() {
            let bci = bci as u16;
            code.infos.push(InstructionInfo {
                bci,
                popped_count: 0,
                pushed_count: 0,
                stack_height: None,
            });
            end += bytes.len();
        }
        if end == 0 || end < method.bytecode.len() {
            return Err(format!("the instruction at index {end} is unknown or truncated"));
        }
        if signature.parameter_slot_count > code.local_count {
            return Err(format!("max_locals is {}, too few for the parameters", code.local_count));
        }
        for (index, (bci, bytes)) in method.iter_instructions().enumerate() {
            let (instruction, popped_count, pushed_count) = code
                .decode_instruction(class, signature.result, bci, bytes)
                .ok_or_else(|| format!("the instruction at index {bci} has an invalid operand"))?;
            code.instructions.push(instruction);
            code.infos[index].popped_count = popped_count;
            code.infos[index].pushed_count = pushed_count;
        }
        code.compute_stack_heights(method)?;
        Ok(code)
    }

    /// The instruction that starts at `bci`.
    pub fn find_instruction(&self, bci: impl TryInto<u16>) -> Option<InstructionIndex> {
        let index = self.infos.binary_search_by_key(&bci.try_into().ok()?, |info| info.bci).ok()?;
        Some(index as InstructionIndex)
    }

    /// The instructions that may follow the one at `index`, unless it throws or is a `ret`.
    pub fn list_successors(&self, index: usize) -> SmallVec<usize, 2> {
        use Instruction::*;
        match self.instructions[index] {
            If(_, target) | IfCompare(_, target) | IfIdentity(_, target) | Jsr(target) => {
                [target.into(), index + 1].into_iter().collect()
            }
            Goto(target) => [target.into()].into_iter().collect(),
            Switch(table) => {
                let SwitchTable { cases, default } = &self.switches[usize::from(table)];
                cases.iter().map(|case| case.1).chain([*default]).map(usize::from).collect()
            }
            Return(_) | Athrow | Ret(_) => SmallVec::new(),
            _ => [index + 1].into_iter().collect(),
        }
    }

    fn compute_stack_heights(&mut self, method: &MethodCode) -> Result<(), String> {
        let mut pending = vec![(0, 0)];
        for handler in &method.handlers {
            let index = self.find_instruction(handler.handler_bci).ok_or_else(|| {
                format!("no instruction starts at the handler's index {}", handler.handler_bci)
            })?;
            pending.push((usize::from(index), 1));
        }
        let mut greatest_height = 1;
        while let Some((index, height)) = pending.pop() {
            let info =
                self.infos.get_mut(index).ok_or("execution runs past the end of the code")?;
            let bci = info.bci;
            match info.stack_height.replace(height) {
                Some(earlier) if earlier == height => continue,
                Some(earlier) => {
                    return Err(format!(
                        "the stack has {earlier} or {height} slots at index {bci}"
                    ));
                }
                None => {}
            }
            let next_height = (height.checked_sub(info.popped_count))
                .and_then(|rest| rest.checked_add(info.pushed_count))
                .ok_or_else(|| format!("the stack underflows or overflows at index {bci}"))?;
            greatest_height = greatest_height.max(next_height);
            let successors = self.list_successors(index);
            pending.extend(successors.into_iter().map(|next| (next, next_height)));
            // A subroutine has consumed its return address when it returns.
            if let (Instruction::Jsr(_), Some(last)) =
                (self.instructions[index], pending.last_mut())
            {
                last.1 = height;
            }
        }
        self.frame_size = self.local_count + usize::from(greatest_height) + SPARE_SLOT_COUNT;
        Ok(())
    }

    /// The instruction, and how many slots it pops and pushes.
    fn decode_instruction(
        &mut self,
        class: &ClassCode,
        result: ValueKind,
        bci: usize,
        bytes: &[u8],
    ) -> Option<(Instruction, u16, u16)> {
        use Instruction::*;
        let (opcode, operand, increment) = match *bytes {
            [WIDE, opcode @ (21..=25 | 54..=58 | 169), high, low] => {
                (opcode, u16::from_be_bytes([high, low]), 0)
            }
            [WIDE, IINC, high, low, first, second] => {
                (IINC, u16::from_be_bytes([high, low]), i16::from_be_bytes([first, second]))
            }
            [IINC, slot, amount] => (IINC, slot.into(), (amount as i8).into()),
            [opcode, high, low, ..] => (opcode, u16::from_be_bytes([high, low]), 0),
            [opcode, operand] => (opcode, operand.into(), 0),
            _ => (bytes[0], 0, 0),
        };
        let get_target = |offset: i32| self.find_instruction(bci as i64 + i64::from(offset));
        let get_near_target = || get_target((operand as i16).into());
        let get_far_target = || get_target(i32::from_be_bytes(*bytes.last_chunk()?));
        let check_slot = |slot: u16, count: u16| {
            (usize::from(slot) + usize::from(count) <= self.local_count).then_some(slot)
        };
        // The opcodes for `int`, `long`, `float`, `double` and references are in that order.
        let decode_load = |type_index: u8, slot| match type_index % 2 {
            0 => Some((Load(check_slot(slot, 1)?), 0, 1)),
            _ => Some((LoadWide(check_slot(slot, 2)?), 0, 2)),
        };
        let decode_store = |type_index: u8, slot| match type_index % 2 {
            0 => Some((Store(check_slot(slot, 1)?), 1, 0)),
            _ => Some((StoreWide(check_slot(slot, 2)?), 2, 0)),
        };
        let get_condition = |first: u8| Condition::ALL[usize::from(opcode - first)];
        let get_element = |first: u8| {
            let kind = ELEMENT_KINDS[usize::from(opcode - first)];
            (kind, kind.get_slot_count() as u16)
        };
        Some(match opcode {
            0 => (Nop, 0, 0),
            1 => (Push(0), 0, 1),
            2..=8 => (Push(u32::from(opcode).wrapping_sub(3)), 0, 1),
            9 | 10 => (PushWide((opcode - 9).into()), 0, 2),
            11..=13 => (Push(f32::from(opcode - 11).to_bits()), 0, 1),
            14 | 15 => (PushWide(f64::from(opcode - 14).to_bits()), 0, 2),
            16 => (Push(operand as i8 as u32), 0, 1),
            17 => (Push(operand as i16 as u32), 0, 1),
            21..=25 => decode_load(opcode - 21, operand)?,
            26..=45 => decode_load((opcode - 26) / 4, u16::from(opcode - 26) % 4)?,
            46..=53 => (LoadElement(get_element(46).0), 2, get_element(46).1),
            54..=58 => decode_store(opcode - 54, operand)?,
            59..=78 => decode_store((opcode - 59) / 4, u16::from(opcode - 59) % 4)?,
            79..=86 => (StoreElement(get_element(79).0), 2 + get_element(79).1, 0),
            IINC => (Increment { slot: check_slot(operand, 1)?, amount: increment }, 0, 0),
            87..=152 => STACK_OPERATIONS[usize::from(opcode - 87)],
            153..=158 => (If(get_condition(153), get_near_target()?), 1, 0),
            159..=164 => (IfCompare(get_condition(159), get_near_target()?), 2, 0),
            165 | 166 => (IfIdentity(get_condition(165), get_near_target()?), 2, 0),
            167 => (Goto(get_near_target()?), 0, 0),
            168 => (Jsr(get_near_target()?), 0, 1),
            169 => (Ret(check_slot(operand, 1)?), 0, 0),
            170 | 171 => {
                let table = decode_switch(opcode == 170, &bytes[4 - bci % 4..], get_target)?;
                self.switches.push(table);
                (Switch(self.switches.len() as u16 - 1), 1, 0)
            }
            172..=177 => {
                let slot_count = [1, 2, 1, 2, 1, 0][usize::from(opcode - 172)];
                let is_valid = result.get_slot_count() == usize::from(slot_count)
                    && (result == ValueKind::Reference) == (opcode == 176);
                is_valid.then_some((Return(result), slot_count, 0))?
            }
            188 => (Unresolved(SymbolicOperation::NewPrimitiveArray, operand), 1, 1),
            190 => (ArrayLength, 1, 1),
            191 => (Athrow, 1, 0),
            194 => (MonitorEnter, 1, 0),
            195 => (MonitorExit, 1, 0),
            198 | 199 => (If(get_condition(198), get_near_target()?), 1, 0),
            200 => (Goto(get_far_target()?), 0, 0),
            201 => (Jsr(get_far_target()?), 0, 1),
            _ => decode_symbolic(class, bytes)?,
        })
    }
}

/// `table` starts at the default offset.
fn decode_switch(
    is_dense: bool,
    table: &[u8],
    get_target: impl Fn(i32) -> Option<InstructionIndex>,
) -> Option<SwitchTable> {
    let words: Vec<_> = table.as_chunks().0.iter().copied().map(i32::from_be_bytes).collect();
    let offsets: Vec<_> = match is_dense {
        true => (words[1]..=words[2]).zip(words[3..].iter().copied()).collect(),
        false => words[2..].as_chunks().0.iter().map(|&[key, offset]| (key, offset)).collect(),
    };
    let cases = offsets.into_iter().map(|(key, offset)| Some((key, get_target(offset)?)));
    let mut cases = cases.collect::<Option<Vec<_>>>()?;
    // HotSpot may have reordered a `lookupswitch`.
    cases.sort_unstable();
    Some(SwitchTable { cases, default: get_target(words[0])? })
}

/// Decodes an instruction that has a constant pool index.
fn decode_symbolic(class: &ClassCode, bytes: &[u8]) -> Option<(Instruction, u16, u16)> {
    use SymbolicOperation::*;
    let index = get_constant_operand(bytes)?;
    let get_field_size = || {
        let field_type = JavaType::from_descriptor(&class.get_name_and_type(index)?[1])?;
        Some(ValueKind::from_type(&field_type).get_slot_count())
    };
    let decode_call = |operation, has_receiver| {
        let signature = Signature::parse(&class.get_name_and_type(index)?[1], has_receiver)?;
        Some((operation, signature.parameter_slot_count, signature.result.get_slot_count()))
    };
    let (operation, popped_count, pushed_count) = match *bytes {
        [18 | 19, ..] => (LoadConstant, 0, 1),
        [20, ..] => (LoadConstant, 0, 2),
        [178, ..] => (GetStatic, 0, get_field_size()?),
        [179, ..] => (PutStatic, get_field_size()?, 0),
        [180, ..] => (GetField, 1, get_field_size()?),
        [181, ..] => (PutField, 1 + get_field_size()?, 0),
        [182, ..] => decode_call(InvokeVirtual, true)?,
        [183, ..] => decode_call(InvokeSpecial, true)?,
        [184, ..] => decode_call(InvokeStatic, false)?,
        [185, ..] => decode_call(InvokeInterface, true)?,
        [186, ..] => decode_call(InvokeDynamic, false)?,
        [187, ..] => (New, 0, 1),
        [189, ..] => (NewReferenceArray, 1, 1),
        [192, ..] => (CheckCast, 1, 1),
        [193, ..] => (InstanceOf, 1, 1),
        [197, _, _, dimension_count @ 1..=255] => {
            (NewMultiArray { dimension_count }, dimension_count.into(), 1)
        }
        _ => return None,
    };
    let instruction = Instruction::Unresolved(operation, index);
    Some((instruction, popped_count.try_into().ok()?, pushed_count as u16))
}

const IINC: u8 = 132;
const WIDE: u8 = 196;

/// In the order of the opcodes that load or store an element.
const ELEMENT_KINDS: [ValueKind; 8] = {
    use ValueKind::*;
    [Word, Wide, Word, Wide, Reference, Byte, Char, Short]
};

/// The opcodes from `pop` to `dcmpg`, with the slots that each pops and pushes. `Nop` is `iinc`.
#[rustfmt::skip]
const STACK_OPERATIONS: [(Instruction, u16, u16); 66] = {
    use Instruction::*;
    [
        (Pop(1), 1, 0), (Pop(2), 2, 0), (Dup, 1, 2),
        (DupBelow { count: 1, depth: 2 }, 2, 3), (DupBelow { count: 1, depth: 3 }, 3, 4),
        (DupBelow { count: 2, depth: 2 }, 2, 4), (DupBelow { count: 2, depth: 3 }, 3, 5),
        (DupBelow { count: 2, depth: 4 }, 4, 6), (Swap, 2, 2),
        (Iadd, 2, 1), (Ladd, 4, 2), (Fadd, 2, 1), (Dadd, 4, 2),
        (Isub, 2, 1), (Lsub, 4, 2), (Fsub, 2, 1), (Dsub, 4, 2),
        (Imul, 2, 1), (Lmul, 4, 2), (Fmul, 2, 1), (Dmul, 4, 2),
        (Idiv, 2, 1), (Ldiv, 4, 2), (Fdiv, 2, 1), (Ddiv, 4, 2),
        (Irem, 2, 1), (Lrem, 4, 2), (Frem, 2, 1), (Drem, 4, 2),
        (Ineg, 1, 1), (Lneg, 2, 2), (Fneg, 1, 1), (Dneg, 2, 2),
        (Ishl, 2, 1), (Lshl, 3, 2), (Ishr, 2, 1), (Lshr, 3, 2), (Iushr, 2, 1), (Lushr, 3, 2),
        (Iand, 2, 1), (Land, 4, 2), (Ior, 2, 1), (Lor, 4, 2), (Ixor, 2, 1), (Lxor, 4, 2),
        (Nop, 0, 0),
        (I2l, 1, 2), (I2f, 1, 1), (I2d, 1, 2), (L2i, 2, 1), (L2f, 2, 1), (L2d, 2, 2),
        (F2i, 1, 1), (F2l, 1, 2), (F2d, 1, 2), (D2i, 2, 1), (D2l, 2, 2), (D2f, 2, 1),
        (I2b, 1, 1), (I2c, 1, 1), (I2s, 1, 1),
        (Lcmp, 4, 1), (Fcmpl, 2, 1), (Fcmpg, 2, 1), (Dcmpl, 4, 1), (Dcmpg, 4, 1),
    ]
};
