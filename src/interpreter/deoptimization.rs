//! Converts between the frames of a deoptimized method and the interpreter's own.

use super::error::{Outcome, build_missing_error};
use super::ids::MethodId;
use super::runtime::{Runtime, State, Step};
use super::value::{Signature, ValueKind, decode_reference, encode_reference, is_reference};
use crate::model::{Address, Descriptor, MethodCode, SourceFrame, get_constant_operand};
use crate::read::classes::bytecode::find_line_number;
use crate::vm::StopReason;

/// The value of a local variable or operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// It has no value, or the next slot is `Wide`.
    Dead,
    Bits(u32),
    /// A `long` or `double`, in the second of its two slots.
    Wide(u64),
    Reference(Address),
}

/// An interpreter frame. In a caller, `stack` lacks the arguments of the call.
#[derive(Clone, Debug, PartialEq)]
pub struct UnpackedFrame {
    pub position: SourceFrame,
    pub locals: Vec<Slot>,
    /// Bottom first.
    pub stack: Vec<Slot>,
    /// The locked objects.
    pub monitors: Vec<Address>,
}

/// How the innermost frame of a deoptimized method continues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resumption {
    /// It executes its current instruction.
    Reexecute,
    /// Its current instruction is a call that has returned this value.
    Return(u64),
    /// Its current instruction has thrown this exception.
    Throw(Address),
}

impl Runtime<'_, '_, '_> {
    /// Pushes `frames`, outermost first. `descriptor` is that of the outermost.
    pub fn push_frames(
        &mut self,
        frames: &[UnpackedFrame],
        descriptor: &Descriptor,
        resumption: Resumption,
    ) -> Outcome<Step> {
        let mut step = Err(StopReason::Fault("a deoptimization has no frames".to_owned()).into());
        let mut expected = None;
        for (index, frame) in frames.iter().enumerate() {
            let named = expected.as_ref().map(|callee: &CallSite| &callee.descriptor);
            let outermost = (index == 0).then(|| descriptor.to_string());
            let method = self.find_frame_method(frame, outermost.as_ref(), named)?;
            let result = self.state.methods[method].signature.result;
            let fits_caller =
                expected.is_none_or(|it| it.result.get_slot_count() == result.get_slot_count());
            let resumption =
                if index + 1 == frames.len() { resumption } else { Resumption::Return(0) };
            let is_pushed = self.push_unpacked_frame(method, frame, resumption)?;
            expected = is_pushed.then(|| self.find_call_site()).flatten();
            step = match (resumption, &expected) {
                _ if !is_pushed || !fits_caller => return Err(build_mismatch_error(frame).into()),
                (Resumption::Reexecute, _) => Ok(Step::Execute),
                (Resumption::Throw(exception), _) => Ok(Step::Throw(exception)),
                (Resumption::Return(bits), Some(call)) => {
                    Ok(Step::Return(call.result, call.result.normalize(bits)))
                }
                (Resumption::Return(_), None) => return Err(build_mismatch_error(frame).into()),
            };
        }
        step
    }

    /// A scope has no descriptors, so overloads are told apart by the frame's size and line, and then
    /// by the descriptor that the caller `named`.
    fn find_frame_method(
        &mut self,
        frame: &UnpackedFrame,
        descriptor: Option<&String>,
        named: Option<&String>,
    ) -> Outcome<MethodId> {
        let mut candidates = self.list_methods_at(&frame.position)?;
        let methods = &self.state.methods;
        candidates.retain(|&method| {
            descriptor.is_none_or(|descriptor| *descriptor == methods[method].descriptor)
                && usize::from(methods[method].get_declaration().max_locals) == frame.locals.len()
        });
        if candidates.len() > 1 {
            candidates.retain(|&method| Some(&methods[method].descriptor) == named);
        }
        if let [method] = candidates[..] {
            Ok(method)
        } else {
            Err(build_mismatch_error(frame).into())
        }
    }

    /// The methods that have the name of `position`, and an instruction at its index and line.
    pub fn list_methods_at(&mut self, position: &SourceFrame) -> Outcome<Vec<MethodId>> {
        let SourceFrame { method, bci, line } = position;
        let (holder, name) = method.rsplit_once("::").unwrap_or_default();
        let class = self.get_named_class(holder);
        self.load_class(class)?;
        let code = self.get_code(class)?;
        let has_position = |method: &MethodCode| {
            method.iter_instructions().any(|it| it.0 == *bci as usize)
                && (line.is_none() || *line == find_line_number(&method.lines, *bci))
        };
        let methods = code.methods.iter().enumerate();
        let methods = methods.filter(|(_, it)| it.name == name && (*bci < 0 || has_position(it)));
        methods.map(|(index, method)| self.get_method(class, index, &method.descriptor)).collect()
    }

    /// Returns whether `frame` has the shape that the bytecode of `method` requires.
    fn push_unpacked_frame(
        &mut self,
        method: MethodId,
        frame: &UnpackedFrame,
        resumption: Resumption,
    ) -> Outcome<bool> {
        let base = self.state.stack_top;
        self.push_frame(method, base)?;
        let code = &self.state.methods[method].code;
        let Some(pc) = code.find_instruction(frame.position.bci.max(0)) else { return Ok(false) };
        let info = code.infos[usize::from(pc)];
        let (stack, consumed_count) = match resumption {
            Resumption::Reexecute => (&frame.stack[..], 0),
            Resumption::Return(_) => (&frame.stack[..], info.popped_count.into()),
            Resumption::Throw(_) => (&[][..], info.stack_height.map_or(0, usize::from)),
        };
        if info.stack_height.map(usize::from) != Some(stack.len() + consumed_count) {
            return Ok(false);
        }
        let operand_start = self.state.stack_top;
        self.state.stack_top += stack.len();
        pack_slots(&frame.locals, &mut self.state.stack[base..]);
        pack_slots(stack, &mut self.state.stack[operand_start..]);
        self.state.monitors.extend(&frame.monitors);
        self.state.get_top_frame().pc = pc.into();
        Ok(true)
    }

    /// The top frame's current instruction, if it is a call.
    fn find_call_site(&mut self) -> Option<CallSite> {
        let frame = *self.state.get_top_frame();
        let method = &self.state.methods[frame.method];
        let bci = method.code.infos[frame.pc].bci.into();
        let index = get_constant_operand(method.get_declaration().get_instruction(bci)?)?;
        let [_, descriptor] = method.class_code.get_name_and_type(index)?;
        let result = Signature::parse(&descriptor, false)?.result;
        let is_call =
            result.get_slot_count() == usize::from(method.code.infos[frame.pc].pushed_count);
        is_call.then(|| CallSite { descriptor: descriptor.into_owned(), result })
    }
}

struct CallSite {
    descriptor: String,
    result: ValueKind,
}

fn build_mismatch_error(frame: &UnpackedFrame) -> StopReason {
    build_missing_error(
        format!("bytecode that matches the deoptimized frame {}", frame.position),
        "pass --classes with the JVM's own class files; if they are, the scope values are wrong",
    )
}

fn pack_slots(values: &[Slot], slots: &mut [u64]) {
    for (index, value) in values.iter().enumerate() {
        slots[index] = match *value {
            Slot::Dead => 0,
            Slot::Bits(bits) => bits.into(),
            Slot::Reference(object) => encode_reference(object),
            Slot::Wide(bits) => {
                slots[index.saturating_sub(1)] = (bits as u32).into();
                bits >> 32
            }
        };
    }
}

/// The frames of `state`. Slots have no types, so null is `Bits(0)`, and a `long` or `double` is two
/// `Bits` with the low half first.
pub fn unpack_frames(state: &State) -> Vec<UnpackedFrame> {
    let unpack_slots = |slots: &[u64]| {
        let unpack = |&slot: &u64| match is_reference(slot) {
            true => Slot::Reference(decode_reference(slot)),
            false => Slot::Bits(slot as u32),
        };
        slots.iter().map(unpack).collect()
    };
    let ends = state.frames.iter().skip(1).map(|callee| (callee.base, callee.monitor_start));
    let frames = state.frames.iter().zip(ends.chain([(state.stack_top, state.monitors.len())]));
    let unpacked = frames.map(|(frame, (stack_end, monitor_end))| {
        let method = &state.methods[frame.method];
        let (locals, stack) = state.stack[frame.base..stack_end].split_at(method.code.local_count);
        let bci = method.code.infos[frame.pc].bci.into();
        let line = find_line_number(&method.get_declaration().lines, bci);
        UnpackedFrame {
            position: SourceFrame { method: state.get_method_name(frame.method).into(), bci, line },
            locals: unpack_slots(locals),
            stack: unpack_slots(stack),
            monitors: state.monitors[frame.monitor_start..monitor_end].to_vec(),
        }
    });
    unpacked.collect()
}
