//! Walks one thread's stack through native, generated, interpreted and compiled frames.
//!
//! Java frames are reached from the thread's frame anchor wherever it has one, so they do not depend
//! on the libraries' unwind tables.

use super::java_threads::{find_field, read_anchor};
use super::{fatal_error::read_context, references::ReferenceChecker, x86_64 as layout};
use crate::analysis::DecodedMethod;
use crate::arch::idioms::match_stack_repair;
use crate::capture::hotspot::nmethod::{JvmView, Nmethod};
use crate::capture::hotspot::{code_cache::Blob, stubs::Stubs};
use crate::capture::process::{CpuState, FrameRegisters, NativeCaller, NativeUnwinder};
use crate::model::*;
use rustc_hash::FxHashMap;
use std::{collections::BTreeMap, rc::Rc};

/// The number of frames of one thread that are walked, and that are kept.
const MAX_WALKED_FRAME_COUNT: usize = 1 << 18;
const MAX_FRAME_COUNT: usize = 2048;
/// The number of native frames in a row that are kept, as in a crash log.
const MAX_NATIVE_RUN_LENGTH: usize = 100;

/// A frame that is about to be unwound.
struct Cursor {
    frame: FrameRegisters,
    /// Whether the pc is an interrupted instruction, and not a return address.
    is_interrupted: bool,
    /// The other registers whose values in this frame are known.
    registers: BTreeMap<Location, u64>,
}

impl Cursor {
    fn from_state(state: &CpuState) -> Cursor {
        let get_register = |register| state.registers.get(&register).copied().unwrap_or(0);
        let frame = FrameRegisters {
            pc: state.pc,
            stack_pointer: get_register(REGISTERS.stack_pointer),
            frame_pointer: get_register(REGISTERS.frame_pointer),
        };
        let registers = state.registers.iter().map(|(&it, &value)| (Location::Gpr(it), value));
        Cursor { frame, is_interrupted: true, registers: registers.collect() }
    }

    fn from_caller(frame: FrameRegisters) -> Cursor {
        Cursor { frame, is_interrupted: false, registers: BTreeMap::new() }
    }

    /// An address inside the frame's current instruction.
    fn get_instruction_address(&self) -> Address {
        self.frame.pc.wrapping_sub((!self.is_interrupted).into())
    }
}

#[derive(Default)]
pub struct WalkedStack {
    pub frames: Vec<MachineFrame>,
    /// Whether the walk ended inside Java frames.
    pub is_truncated: bool,
    /// The `ucontext` of the outermost signal frame.
    pub signal_context: Option<Address>,
}

pub struct StackWalker<'a> {
    jvm: &'a JvmView<'a>,
    blobs: &'a [Blob],
    stubs: &'a Stubs<'a>,
    references: &'a ReferenceChecker<'a>,
    native_unwinder: NativeUnwinder,
    /// By the address of the blob.
    methods: FxHashMap<Address, Option<Rc<DecodedMethod>>>,
    /// The pc of each entry frame, through which the VM calls Java code.
    entry_return_address: Option<Address>,
}

impl<'a> StackWalker<'a> {
    pub fn new(
        jvm: &'a JvmView<'a>,
        blobs: &'a [Blob],
        stubs: &'a Stubs<'a>,
        references: &'a ReferenceChecker<'a>,
    ) -> Self {
        let entry_return_address =
            find_field(jvm.vm, 0, &["StubRoutines::_call_stub_return_address"]);
        let (native_unwinder, methods) = Default::default();
        StackWalker {
            jvm,
            blobs,
            stubs,
            references,
            native_unwinder,
            methods,
            entry_return_address,
        }
    }

    /// Walks from `state`, or without it from `anchor`, which is the thread's last Java frame.
    pub fn walk_stack(
        &mut self,
        state: Option<&CpuState>,
        mut anchor: Option<FrameRegisters>,
    ) -> WalkedStack {
        let (mut stack, mut next) = (WalkedStack::default(), state.map(Cursor::from_state));
        let (mut native_run_length, mut is_in_java) = (0, false);
        for _ in 0..MAX_WALKED_FRAME_COUNT {
            // The anchor replaces what native frames return to, and resumes a walk that failed.
            let reaches_anchor = |anchor: &mut FrameRegisters| {
                next.as_ref().is_none_or(|cursor: &Cursor| {
                    native_run_length > 0
                        && !cursor.is_interrupted
                        && self.find_blob(cursor.get_instruction_address()).is_some()
                        && cursor.frame.stack_pointer <= anchor.stack_pointer
                })
            };
            let Some(cursor) = anchor.take_if(reaches_anchor).map(Cursor::from_caller).or(next)
            else {
                stack.is_truncated |= is_in_java;
                return stack;
            };
            let mut frame = MachineFrame {
                pc: Some(cursor.frame.pc),
                code: FrameCode::Stub(String::new()),
                slots: Vec::new(),
            };
            let blob = self.find_blob(cursor.get_instruction_address());
            let is_entry = Some(cursor.frame.pc) == self.entry_return_address;
            next = match blob {
                None => self.unwind_native(&cursor, &mut frame, &mut stack.signal_context),
                Some(blob) => {
                    // A frame of the same segment makes the anchor obsolete.
                    anchor.take_if(|anchor| anchor.stack_pointer <= cursor.frame.stack_pointer);
                    let caller =
                        self.unwind_generated(blob, &cursor, &mut frame, native_run_length > 0);
                    if is_entry {
                        anchor = self.read_previous_anchor(cursor.frame);
                    }
                    caller.filter(|caller| caller.frame.stack_pointer > cursor.frame.stack_pointer)
                }
            };
            is_in_java = !is_entry && (is_in_java || blob.is_some());
            native_run_length = if blob.is_none() { native_run_length + 1 } else { 0 };
            if stack.frames.len() == MAX_FRAME_COUNT {
                break;
            }
            if native_run_length <= MAX_NATIVE_RUN_LENGTH {
                stack.frames.push(frame);
            }
        }
        WalkedStack { is_truncated: true, ..stack }
    }

    fn find_blob(&self, address: Address) -> Option<&'a Blob> {
        let later = self.blobs.partition_point(|blob| blob.address <= address);
        self.blobs[..later].last().filter(|blob| blob.code.contains(&address))
    }

    fn read_word(&self, base: Address, offset: i64) -> Option<u64> {
        self.jvm.vm.memory.read_uint(base.wrapping_add_signed(offset), 8).ok()
    }

    /// The last Java frame before the entry frame `frame`.
    fn read_previous_anchor(&self, frame: FrameRegisters) -> Option<FrameRegisters> {
        let wrapper = self.read_word(frame.frame_pointer, layout::CALL_WRAPPER_OFFSET)?;
        let anchor = read_anchor(self.jvm.vm, wrapper, "JavaCallWrapper::_anchor");
        anchor.filter(|anchor| anchor.stack_pointer > frame.stack_pointer)
    }

    fn unwind_native(
        &mut self,
        cursor: &Cursor,
        frame: &mut MachineFrame,
        signal_context: &mut Option<Address>,
    ) -> Option<Cursor> {
        let (vm, address) = (self.jvm.vm, cursor.get_instruction_address());
        let library = match vm.libjvm.range.contains(&address) {
            true => Some(vm.libjvm.clone()),
            false => vm.libraries.find_library(&vm.memory, address),
        };
        let mapping = vm.memory.find_mapping(address);
        let file_name =
            mapping.and_then(|mapping| Some(mapping.path.file_name()?.to_string_lossy()));
        let symbol =
            library.as_ref().and_then(|it| Some(it.build_symbol(it.find_definition(address)?)));
        frame.code =
            FrameCode::from_native(file_name.as_deref(), symbol.as_ref().map(|it| &*it.name));
        if mapping.is_none() && cursor.is_interrupted {
            // A call through a bad pointer has pushed its return address.
            return self.guess_caller(cursor.frame);
        }
        match self.native_unwinder.find_caller(
            &vm.memory,
            library?.range.start,
            address,
            cursor.frame,
        )? {
            NativeCaller::Frame(caller) => (caller.stack_pointer > cursor.frame.stack_pointer)
                .then(|| Cursor::from_caller(caller)),
            NativeCaller::SignalContext(context) => {
                *signal_context = Some(context);
                Some(Cursor::from_state(&read_context(vm, context)?))
            }
        }
    }

    /// The caller of code that has no unwind information, and either no frame or a linked one.
    fn guess_caller(&mut self, frame: FrameRegisters) -> Option<Cursor> {
        let memory = &self.jvm.vm.memory;
        let frameless =
            layout::pop_return_address(memory, frame.stack_pointer, frame.frame_pointer);
        let mut candidates =
            frameless.into_iter().chain(layout::pop_linked_frame(memory, frame.frame_pointer));
        candidates.find(|caller| self.is_return_address(caller.pc)).map(Cursor::from_caller)
    }

    fn is_return_address(&mut self, pc: Address) -> bool {
        let vm = self.jvm.vm;
        match self.find_blob(pc.wrapping_sub(1)) {
            Some(blob) if blob.is_method() => self.get_method(blob).is_some_and(|decoded| {
                decoded.code.find_instruction_ending_at(pc).is_some_and(|it| it.is_call())
            }),
            Some(blob) => is_interpreter(blob),
            None => vm.libraries.find_library(&vm.memory, pc).is_some_and(|library| {
                library.find_definition(pc).is_some_and(|it| it.is_function && it.range.start != pc)
            }),
        }
    }

    fn unwind_generated(
        &mut self,
        blob: &'a Blob,
        cursor: &Cursor,
        frame: &mut MachineFrame,
        has_native_callee: bool,
    ) -> Option<Cursor> {
        let vm = self.jvm.vm;
        let address = cursor.get_instruction_address();
        let name = (!blob.is_method()).then(|| self.stubs.resolve_symbol(address)).flatten();
        frame.code = FrameCode::Stub(name.unwrap_or_else(|| blob.name.clone()));
        if blob.is_method() {
            return self.unwind_compiled(blob, cursor, frame);
        }
        if is_interpreter(blob) {
            return self.unwind_interpreted(cursor, frame);
        }
        if Some(cursor.frame.pc) == self.entry_return_address {
            return layout::pop_linked_frame(&vm.memory, cursor.frame.frame_pointer)
                .map(Cursor::from_caller);
        }
        let word_count = vm.read_field(blob.address, "CodeBlob::_frame_size").ok()? as i16;
        let saved = (self.jvm.encodings.oop_maps).read_saved_registers(
            vm,
            self.jvm.encodings.stream,
            blob,
            cursor.frame.pc,
        );
        // A stub's frame has its stated size only at a call that has an oop map.
        let Some(saved) = saved.filter(|_| word_count > 0 && !cursor.is_interrupted) else {
            return (cursor.is_interrupted || has_native_callee)
                .then(|| self.guess_caller(cursor.frame))?;
        };
        let caller =
            layout::pop_sized_frame(&vm.memory, cursor.frame, 8 * (word_count as u64 - 1))?;
        let read_saved = |(register, offset): (Location, i32)| {
            Some((register, self.read_word(cursor.frame.stack_pointer, offset.into())?))
        };
        Some(Cursor {
            registers: saved.into_iter().filter_map(read_saved).collect(),
            ..Cursor::from_caller(caller)
        })
    }

    fn unwind_interpreted(&self, cursor: &Cursor, frame: &mut MachineFrame) -> Option<Cursor> {
        let (vm, link) = (self.jvm.vm, cursor.frame.frame_pointer);
        let method =
            self.jvm.methods.get_method(self.read_word(link, layout::METHOD_OFFSET)?).ok()?;
        let body = vm.read_field(method.address, "Method::_constMethod").ok()?;
        let code_start = body + vm.get_type_size("ConstMethod").ok()?;
        let current = cursor.registers.get(&Location::Gpr(layout::BYTECODE_POINTER)).copied();
        let saved = layout::BYTECODE_POINTER_OFFSETS.map(|offset| self.read_word(link, offset));
        let offsets = current
            .into_iter()
            .chain(saved.into_iter().flatten())
            .map(|it| it.wrapping_sub(code_start));
        let bci = offsets.into_iter().find(|&offset| offset < method.code.len() as u64);
        // A native method has no bytecode.
        let bci = bci.or(method.code.is_empty().then_some(0))?;
        frame.code = FrameCode::Interpreted(method.build_source_frame(bci as i32));
        // The interpreter extends a compiled caller's frame, and saves its stack pointer.
        let stack_pointer = self.read_word(link, layout::SENDER_STACK_POINTER_OFFSET)?;
        Some(Cursor::from_caller(FrameRegisters {
            stack_pointer,
            ..layout::pop_linked_frame(&vm.memory, link)?
        }))
    }

    /// The compiled method that contains `pc`.
    pub fn find_method(&mut self, pc: Address) -> Option<Rc<DecodedMethod>> {
        self.get_method(self.find_blob(pc).filter(|blob| blob.is_method())?)
    }

    fn get_method(&mut self, blob: &'a Blob) -> Option<Rc<DecodedMethod>> {
        let read_method = || {
            let roots = Default::default();
            let nmethod = Nmethod::open(self.jvm, blob, &roots).ok()??;
            let header = nmethod.read_header().ok()?;
            let (mut method, _) = nmethod.read(header).ok()?;
            self.stubs.link_method(&mut method).ok()?;
            Some(Rc::new(DecodedMethod::new(method, &VmProcess::default())))
        };
        self.methods.entry(blob.address).or_insert_with(read_method).clone()
    }

    fn unwind_compiled(
        &mut self,
        blob: &'a Blob,
        cursor: &Cursor,
        frame: &mut MachineFrame,
    ) -> Option<Cursor> {
        let (vm, decoded) = (self.jvm.vm, self.get_method(blob)?);
        let Method { header, entries, .. } = &decoded.method;
        frame.code = FrameCode::Compiled {
            name: header.name.clone(),
            descriptor: header.descriptor.clone(),
            id: Some(header.id),
            compiler: header.compiler,
            is_osr: header.osr_bci.is_some(),
            start: Some(header.code.start),
        };
        let FrameRegisters { mut pc, stack_pointer, .. } = cursor.frame;
        // A deoptimized frame returns to a handler in the stub section, and saves its own pc.
        if !cursor.is_interrupted
            && entries.stubs.is_some_and(|stubs| pc >= stubs)
            && let Some(offset) = find_field(vm, blob.address, &["nmethod::_orig_pc_offset"])
            && let Some(original) = self.read_word(stack_pointer, (offset as i32).into())
            && decoded.method.find_safepoint(original).is_some()
        {
            (pc, frame.pc) = (original, Some(original));
        }
        let safepoint = decoded.method.find_safepoint(pc).filter(|_| !cursor.is_interrupted);
        for &entry in safepoint.iter().flat_map(|safepoint| &safepoint.map) {
            let bits = self.read_location(cursor, entry.location);
            frame.slots.extend(bits.and_then(|bits| self.references.check_slot(entry, bits)));
        }
        let height = self.find_stack_height(&decoded, pc, cursor)?;
        layout::pop_sized_frame(&vm.memory, cursor.frame, height).map(Cursor::from_caller)
    }

    fn read_location(&self, cursor: &Cursor, location: Location) -> Option<u64> {
        match location {
            Location::Stack(offset) => self.read_word(cursor.frame.stack_pointer, offset.into()),
            Location::Gpr(register) if register == REGISTERS.frame_pointer => {
                Some(cursor.frame.frame_pointer)
            }
            register => cursor.registers.get(&register).copied(),
        }
    }

    /// The distance from the stack pointer of `cursor`, which is at `pc`, to its return address.
    fn find_stack_height(
        &self,
        decoded: &DecodedMethod,
        pc: Address,
        cursor: &Cursor,
    ) -> Option<u64> {
        let (code, body_height) =
            (&decoded.code, u64::from(decoded.method.frame_size?).checked_sub(8));
        let index = match cursor.is_interrupted {
            true => code.find_index(pc),
            false if decoded.method.find_safepoint(pc).is_some() => None,
            false => code.find_index_ending_at(pc),
        };
        // A barrier's slow path pushes registers, and a prologue has not built the frame yet.
        let height = match index {
            Some(index) => {
                decoded.get_cfg().get_stack_height(index).stack_pointer?.try_into().ok()?
            }
            None => body_height?,
        };
        // A frame that was extended for scalarized arguments stores the offset of its link.
        match code.instructions.iter().find_map(match_stack_repair) {
            Some(slot)
                if decoded.method.entries.has_value_convention && Some(height) == body_height =>
            {
                self.read_word(cursor.frame.stack_pointer, slot)?.checked_add(8)
            }
            _ => Some(height),
        }
    }
}

fn is_interpreter(blob: &Blob) -> bool {
    blob.name == "Interpreter"
}
