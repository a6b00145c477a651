//! The inner loop, which executes the instructions that need only the stack, the heap and caches.

use super::error::Abrupt;
use super::heap::Heap;
use super::instruction::Instruction;
use super::runtime::{Frame, State};
use super::value::{ValueKind, decode_reference, encode_reference};
use std::cmp::Ordering;

/// Deeper than the default stack of a JVM allows.
pub const MAX_FRAME_COUNT: usize = 200_000;

/// Why the inner loop ends. The top frame is at the instruction that caused it.
pub enum Exit {
    /// The instruction needs the runtime, and has had no effect.
    SlowPath,
    NullPointer,
    IndexOutOfBounds {
        index: i32,
        length: u32,
    },
    DivisionByZero,
    OutOfBudget,
    Abrupt(Abrupt),
}

/// A primitive type as operands hold it.
trait Operand: Copy {
    const KIND: ValueKind;
    fn decode(bits: u64) -> Self;
    fn encode(self) -> u64;
}

macro_rules! implement_operand {
    ($type:ty, $unsigned:ty, $kind:ident) => {
        impl Operand for $type {
            const KIND: ValueKind = ValueKind::$kind;

            #[inline(always)]
            fn decode(bits: u64) -> Self {
                <$type>::from_ne_bytes((bits as $unsigned).to_ne_bytes())
            }

            #[inline(always)]
            fn encode(self) -> u64 {
                <$unsigned>::from_ne_bytes(self.to_ne_bytes()).into()
            }
        }
    };
}

implement_operand!(i32, u32, Word);
implement_operand!(f32, u32, Word);
implement_operand!(i64, u64, Wide);
implement_operand!(f64, u64, Wide);

/// The slots of all frames. The decoder has checked that no instruction leaves its frame.
struct Stack<'a> {
    slots: &'a mut [u64],
    top: usize,
}

impl Stack<'_> {
    #[inline(always)]
    fn push_slot(&mut self, slot: u64) {
        self.slots[self.top] = slot;
        self.top += 1;
    }

    #[inline(always)]
    fn pop_slot(&mut self) -> u64 {
        self.top -= 1;
        self.slots[self.top]
    }

    /// The slot that has `depth - 1` others above it.
    #[inline(always)]
    fn peek_slot(&self, depth: usize) -> u64 {
        self.slots[self.top - depth]
    }

    #[inline(always)]
    fn push_bits(&mut self, kind: ValueKind, bits: u64) {
        self.top = kind.write(self.slots, self.top, bits);
    }

    #[inline(always)]
    fn pop_bits(&mut self, kind: ValueKind) -> u64 {
        self.top -= kind.get_slot_count();
        kind.read(self.slots, self.top)
    }

    #[inline(always)]
    fn pop<T: Operand>(&mut self) -> T {
        T::decode(self.pop_bits(T::KIND))
    }

    #[inline(always)]
    fn apply_unary<T: Operand, Output: Operand>(&mut self, operation: impl FnOnce(T) -> Output) {
        let result = operation(self.pop());
        self.push_bits(Output::KIND, result.encode());
    }

    #[inline(always)]
    fn apply_binary<Left: Operand, Right: Operand, Output: Operand>(
        &mut self,
        operation: impl FnOnce(Left, Right) -> Output,
    ) {
        let right = self.pop();
        self.apply_unary(|left| operation(left, right));
    }

    /// Compares two operands. `unordered` is the result if either is NaN.
    #[inline(always)]
    fn compare<T: Operand + PartialOrd>(&mut self, unordered: Ordering) {
        self.apply_binary(|left: T, right: T| left.partial_cmp(&right).unwrap_or(unordered) as i32);
    }
}

/// Executes from the top frame's current instruction.
pub fn execute_instructions(state: &mut State, heap: &mut Heap) -> Exit {
    use Instruction::*;
    let frame_start = state.frames.len() - state.get_active_frames().len();
    let Frame { method, mut pc, mut base, .. } = *state.get_top_frame();
    let State { methods, caches, frames, monitors, roots, .. } = state;
    let mut stack = Stack { slots: &mut state.stack, top: state.stack_top };
    let (mut code, mut budget) = (&methods[method].code, state.budget);
    let mut instructions = &code.instructions[..];

    let exit = 'execution: loop {
        macro_rules! attempt {
            ($outcome:expr) => {
                match $outcome {
                    Ok(value) => value,
                    Err(abrupt) => break 'execution Exit::Abrupt(abrupt),
                }
            };
        }
        macro_rules! dereference {
            ($slot:expr) => {
                match decode_reference($slot) {
                    0 => break 'execution Exit::NullPointer,
                    object => object,
                }
            };
        }
        macro_rules! check_index {
            ($array:expr, $slot:expr) => {{
                let (length, index) = (attempt!(heap.read_length($array)), $slot as u32);
                if index >= length {
                    break 'execution Exit::IndexOutOfBounds { index: index as i32, length };
                }
                index
            }};
        }
        macro_rules! divide {
            ($type:ty, $operation:ident) => {
                match stack.pop::<$type>() {
                    0 => break 'execution Exit::DivisionByZero,
                    divisor => stack.apply_unary(|dividend: $type| dividend.$operation(divisor)),
                }
            };
        }
        macro_rules! jump {
            ($target:expr) => {{
                if budget < 0 {
                    break 'execution Exit::OutOfBudget;
                }
                pc = usize::from($target);
                continue 'execution;
            }};
        }
        macro_rules! call {
            ($method:expr) => {{
                let (method, callee) = ($method, &methods[$method]);
                let callee_base = stack.top - callee.signature.parameter_slot_count;
                if !callee.has_simple_entry
                    || callee_base + callee.code.frame_size > stack.slots.len()
                    || frames.len() >= MAX_FRAME_COUNT
                {
                    break 'execution Exit::SlowPath;
                }
                let caller_index = frames.len() - 1;
                frames[caller_index].pc = pc;
                (code, base, pc) = (&callee.code, callee_base, 0);
                frames.push(Frame { method, pc, base, monitor_start: monitors.len() });
                // An earlier frame's references are stale, and the collector must not see them.
                while stack.top < base + code.local_count {
                    stack.push_slot(0);
                }
                instructions = &code.instructions;
                jump!(0u16)
            }};
        }

        budget -= 1;
        match instructions[pc] {
            Nop => {}
            Push(bits) => stack.push_slot(bits.into()),
            PushWide(bits) => stack.push_bits(ValueKind::Wide, bits),
            PushRoot(index) => stack.push_slot(encode_reference(roots[index as usize])),
            Load(slot) => stack.push_slot(stack.slots[base + usize::from(slot)]),
            LoadWide(slot) => {
                stack.push_slot(stack.slots[base + usize::from(slot)]);
                stack.push_slot(stack.slots[base + usize::from(slot) + 1]);
            }
            Store(slot) => stack.slots[base + usize::from(slot)] = stack.pop_slot(),
            StoreWide(slot) => {
                stack.slots[base + usize::from(slot) + 1] = stack.pop_slot();
                stack.slots[base + usize::from(slot)] = stack.pop_slot();
            }
            Increment { slot, amount } => {
                let local = &mut stack.slots[base + usize::from(slot)];
                *local = i32::decode(*local).wrapping_add(amount.into()).encode();
            }

            Pop(count) => stack.top -= usize::from(count),
            Dup => stack.push_slot(stack.peek_slot(1)),
            Swap => stack.slots.swap(stack.top - 1, stack.top - 2),
            DupBelow { count, depth } => {
                let (start, count) = (stack.top - usize::from(depth), usize::from(count));
                stack.slots.copy_within(start..stack.top, start + count);
                stack.slots.copy_within(stack.top..stack.top + count, start);
                stack.top += count;
            }

            Iadd => stack.apply_binary(i32::wrapping_add),
            Isub => stack.apply_binary(i32::wrapping_sub),
            Imul => stack.apply_binary(i32::wrapping_mul),
            Idiv => divide!(i32, wrapping_div),
            Irem => divide!(i32, wrapping_rem),
            Ineg => stack.apply_unary(i32::wrapping_neg),
            Ishl => stack.apply_binary(|a: i32, b: i32| a << (b & 31)),
            Ishr => stack.apply_binary(|a: i32, b: i32| a >> (b & 31)),
            Iushr => stack.apply_binary(|a: i32, b: i32| (a as u32 >> (b & 31)) as i32),
            Iand => stack.apply_binary(|a: i32, b: i32| a & b),
            Ior => stack.apply_binary(|a: i32, b: i32| a | b),
            Ixor => stack.apply_binary(|a: i32, b: i32| a ^ b),
            Ladd => stack.apply_binary(i64::wrapping_add),
            Lsub => stack.apply_binary(i64::wrapping_sub),
            Lmul => stack.apply_binary(i64::wrapping_mul),
            Ldiv => divide!(i64, wrapping_div),
            Lrem => divide!(i64, wrapping_rem),
            Lneg => stack.apply_unary(i64::wrapping_neg),
            Lshl => stack.apply_binary(|a: i64, b: i32| a << (b & 63)),
            Lshr => stack.apply_binary(|a: i64, b: i32| a >> (b & 63)),
            Lushr => stack.apply_binary(|a: i64, b: i32| (a as u64 >> (b & 63)) as i64),
            Land => stack.apply_binary(|a: i64, b: i64| a & b),
            Lor => stack.apply_binary(|a: i64, b: i64| a | b),
            Lxor => stack.apply_binary(|a: i64, b: i64| a ^ b),
            Fadd => stack.apply_binary(|a: f32, b: f32| a + b),
            Fsub => stack.apply_binary(|a: f32, b: f32| a - b),
            Fmul => stack.apply_binary(|a: f32, b: f32| a * b),
            Fdiv => stack.apply_binary(|a: f32, b: f32| a / b),
            Frem => stack.apply_binary(|a: f32, b: f32| a % b),
            Fneg => stack.apply_unary(|a: f32| -a),
            Dadd => stack.apply_binary(|a: f64, b: f64| a + b),
            Dsub => stack.apply_binary(|a: f64, b: f64| a - b),
            Dmul => stack.apply_binary(|a: f64, b: f64| a * b),
            Ddiv => stack.apply_binary(|a: f64, b: f64| a / b),
            Drem => stack.apply_binary(|a: f64, b: f64| a % b),
            Dneg => stack.apply_unary(|a: f64| -a),

            I2l => stack.apply_unary(|a: i32| i64::from(a)),
            I2f => stack.apply_unary(|a: i32| a as f32),
            I2d => stack.apply_unary(|a: i32| f64::from(a)),
            L2i => stack.apply_unary(|a: i64| a as i32),
            L2f => stack.apply_unary(|a: i64| a as f32),
            L2d => stack.apply_unary(|a: i64| a as f64),
            F2i => stack.apply_unary(|a: f32| a as i32),
            F2l => stack.apply_unary(|a: f32| a as i64),
            F2d => stack.apply_unary(|a: f32| f64::from(a)),
            D2i => stack.apply_unary(|a: f64| a as i32),
            D2l => stack.apply_unary(|a: f64| a as i64),
            D2f => stack.apply_unary(|a: f64| a as f32),
            I2b => stack.apply_unary(|a: i32| i32::from(a as i8)),
            I2c => stack.apply_unary(|a: i32| i32::from(a as u16)),
            I2s => stack.apply_unary(|a: i32| i32::from(a as i16)),
            Lcmp => stack.compare::<i64>(Ordering::Equal),
            Fcmpl => stack.compare::<f32>(Ordering::Less),
            Fcmpg => stack.compare::<f32>(Ordering::Greater),
            Dcmpl => stack.compare::<f64>(Ordering::Less),
            Dcmpg => stack.compare::<f64>(Ordering::Greater),

            If(condition, target) => {
                if condition.is_true(stack.pop_slot(), 0) {
                    jump!(target)
                }
            }
            IfCompare(condition, target) => {
                let right = stack.pop_slot();
                if condition.is_true(stack.pop_slot(), right) {
                    jump!(target)
                }
            }
            IfIdentity(condition, target) => {
                let (right, left) = (stack.pop_slot(), stack.pop_slot());
                if left != right {
                    attempt!(heap.check_distinct([left, right].map(decode_reference)));
                }
                if condition.is_true(left, right) {
                    jump!(target)
                }
            }
            Goto(target) => jump!(target),
            Jsr(target) => {
                stack.push_slot(code.infos[pc].bci.into());
                jump!(target)
            }
            Switch(table) => jump!(code.switches[usize::from(table)].find_target(stack.pop())),

            ArrayLength => {
                let array = dereference!(stack.pop_slot());
                stack.push_slot(attempt!(heap.read_length(array)).into());
            }
            LoadElement(kind) => {
                let (index, array) = (stack.pop_slot(), dereference!(stack.pop_slot()));
                let index = check_index!(array, index);
                stack.push_bits(kind, attempt!(heap.load_element(array, kind, index)));
            }
            StoreElement(kind) => {
                let depth = kind.get_slot_count();
                let array = dereference!(stack.peek_slot(depth + 2));
                let index = check_index!(array, stack.peek_slot(depth + 1));
                let mut bits = kind.read(stack.slots, stack.top - depth);
                if kind == ValueKind::Reference && bits != 0 {
                    let key = (attempt!(heap.read_klass(array)), attempt!(heap.read_klass(bits)));
                    if caches.array_stores.get(&key) != Some(&true) {
                        break Exit::SlowPath;
                    }
                } else if kind == ValueKind::Byte
                    && bits > 1
                    && attempt!(heap.is_boolean_array(array))
                {
                    bits &= 1;
                }
                attempt!(heap.store_element(array, kind, index, bits));
                stack.top -= depth + 2;
            }
            GetStatic(kind, address) => stack.push_bits(kind, attempt!(heap.load(address, kind))),
            PutStatic(kind, address) => attempt!(heap.store(address, kind, stack.pop_bits(kind))),
            GetField(kind, offset) => {
                let address = dereference!(stack.pop_slot()) + u64::from(offset);
                stack.push_bits(kind, attempt!(heap.load(address, kind)));
            }
            PutField(kind, offset) => {
                let bits = stack.pop_bits(kind);
                let address = dereference!(stack.pop_slot()) + u64::from(offset);
                attempt!(heap.store(address, kind, bits));
            }
            CheckCast(_) | InstanceOf(_) if stack.peek_slot(1) == 0 => {}
            CheckCast(class) => {
                let klass = attempt!(heap.read_klass(decode_reference(stack.peek_slot(1))));
                if caches.subtypes.get(&(klass, class)) != Some(&true) {
                    break Exit::SlowPath;
                }
            }
            InstanceOf(class) => {
                let klass = attempt!(heap.read_klass(decode_reference(stack.peek_slot(1))));
                let Some(&is_instance) = caches.subtypes.get(&(klass, class)) else {
                    break Exit::SlowPath;
                };
                stack.slots[stack.top - 1] = is_instance.into();
            }

            InvokeStatic(method) => call!(method),
            InvokeDirect(method) => {
                dereference!(stack.peek_slot(methods[method].signature.parameter_slot_count));
                call!(method)
            }
            InvokeVirtual(method) => {
                let depth = methods[method].signature.parameter_slot_count;
                let klass = attempt!(heap.read_klass(dereference!(stack.peek_slot(depth))));
                let Some(&selected) = caches.selected_methods.get(&(klass, method)) else {
                    break Exit::SlowPath;
                };
                call!(selected)
            }
            Return(kind) => {
                let [.., caller, callee] = frames[frame_start..] else { break Exit::SlowPath };
                frames.pop();
                monitors.truncate(callee.monitor_start);
                let bits = kind.normalize(stack.pop_bits(kind));
                stack.top = base;
                stack.push_bits(kind, bits);
                (code, base, pc) = (&methods[caller.method].code, caller.base, caller.pc);
                instructions = &code.instructions;
            }

            Unresolved(..)
            | InvokeAdapter { .. }
            | New(_)
            | NewArray { .. }
            | Ret(_)
            | Athrow
            | MonitorEnter
            | MonitorExit => break Exit::SlowPath,
        }
        pc += 1;
    };
    (state.stack_top, state.budget) = (stack.top, budget);
    state.get_top_frame().pc = pc;
    exit
}
