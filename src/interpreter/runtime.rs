//! The interpreter's tables and stack, and the context in which its operations run.

use super::decoder::DecodedCode;
use super::error::{Abrupt, Outcome};
use super::heap::{Heap, ObjectTemplate};
use super::ids::{ClassId, MethodId};
use super::library::ClassLibrary;
use super::value::{Signature, ValueKind, decode_reference, encode_reference, is_reference};
use crate::model::{Address, ClassCode, ConstantIndex, Field, JavaType, MethodCode, MethodRef};
use crate::vm::StopReason;
use oxc_index::IndexVec;
use rustc_hash::FxHashMap;
use std::{collections::BTreeSet, rc::Rc, sync::Arc};

/// Why the interpreter returns to its user.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The innermost activation has ended with this result.
    Returned(u64),
    /// The innermost activation has ended with this exception.
    Threw(Address),
    /// A call that the filter selected, with its arguments.
    Call(MethodRef, Vec<u64>),
    /// The heap should be collected before execution resumes.
    CollectionNeeded,
}

pub type CallFilter<'a> = Box<dyn Fn(&MethodRef) -> bool + 'a>;

/// What the interpreter does next.
#[derive(Debug)]
pub enum Step {
    /// Execute the top frame's current instruction.
    Execute,
    /// Call a method whose arguments are on the stack, or announce the call if the filter says so.
    Call(MethodId),
    /// Like `Call`, whatever the filter says.
    Enter(MethodId),
    /// Complete the top frame's call with this result.
    Return(ValueKind, u64),
    /// Throw at the top frame's current instruction.
    Throw(Address),
}

impl Step {
    pub fn from_outcome(outcome: Outcome<Step>) -> Result<Step, StopReason> {
        match outcome {
            Ok(step) => Ok(step),
            Err(Abrupt::Throw(exception)) => Ok(Step::Throw(exception)),
            Err(Abrupt::Stop(reason)) => Err(*reason),
        }
    }
}

/// A type that has been named. Its other parts are filled in when they are first needed.
#[derive(Default)]
pub struct RuntimeClass {
    pub java_type: JavaType,
    pub code: Option<Arc<ClassCode>>,
    pub definition: Option<Rc<ClassDefinition>>,
    pub mirror: Option<Address>,
    pub template: Option<ObjectTemplate>,
    /// Whether its static initializer has started.
    pub is_initialized: bool,
    /// Whether the interpreter laid it out or initialized it, so that no compiler has seen it.
    pub is_new: bool,
    /// For a class that bytecode defined, a class with the same loader and module.
    pub lookup_class: Option<ClassId>,
    /// For a hidden class that bytecode defined, the class whose nest it joins.
    pub nest_member: Option<ClassId>,
}

/// A loaded class's supertypes and layout.
#[derive(Default)]
pub struct ClassDefinition {
    pub superclass: Option<ClassId>,
    pub interfaces: Vec<ClassId>,
    pub is_interface: bool,
    pub fields: Vec<Field>,
}

pub struct RuntimeMethod {
    pub holder: ClassId,
    pub class_code: Arc<ClassCode>,
    /// Its index among the methods of `class_code`.
    pub index: usize,
    /// That of the call, if the method is signature-polymorphic.
    pub descriptor: String,
    pub signature: Signature,
    pub implementation: Implementation,
    /// Whether the call filter selects it.
    pub is_external: bool,
    /// Empty until it is first entered.
    pub code: DecodedCode,
    /// Whether a call needs nothing but a new frame.
    pub has_simple_entry: bool,
}

impl RuntimeMethod {
    pub fn get_declaration(&self) -> &MethodCode {
        &self.class_code.methods[self.index]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Implementation {
    Bytecode,
    /// This row of the table of native methods.
    Native(usize),
    /// `MethodHandle.invokeBasic`.
    InvokeBasic,
    /// `MethodHandle.linkToStatic` and the like.
    LinkTo {
        is_virtual: bool,
    },
    /// It is abstract, or native and not in the table.
    Absent,
}

#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub method: MethodId,
    /// The index of its current instruction, which in a caller is the call.
    pub pc: usize,
    /// The index in the stack of its first local. Its operands follow the locals.
    pub base: usize,
    /// The number of monitors that its callers hold.
    pub monitor_start: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Activation {
    /// The number of frames below it.
    pub frame_start: usize,
    pub stack_start: usize,
}

/// The kinds of NaN whose bits code has read.
#[derive(Clone, Copy, Debug, Default)]
pub struct NanReads {
    pub has_quiet: bool,
    pub has_signaling: bool,
}

impl NanReads {
    pub fn record_read(&mut self, is_quiet: bool) {
        self.has_quiet |= is_quiet;
        self.has_signaling |= !is_quiet;
    }
}

pub struct State<'a> {
    pub library: &'a ClassLibrary<'a>,
    pub call_filter: Option<CallFilter<'a>>,
    pub classes: IndexVec<ClassId, RuntimeClass>,
    pub methods: IndexVec<MethodId, RuntimeMethod>,
    pub caches: Caches,

    /// The slots of all frames. A callee's parameters are its caller's last operands.
    pub stack: Vec<u64>,
    /// The number of slots in use.
    pub stack_top: usize,
    pub frames: Vec<Frame>,
    pub activations: Vec<Activation>,
    /// The objects that frames have locked. With one thread, nothing else needs to know.
    pub monitors: Vec<Address>,
    /// The objects that instructions refer to.
    pub roots: Vec<Address>,
    pub next_step: Step,
    /// The result kind of each announced call that is not finished.
    pub awaited_results: Vec<ValueKind>,
    /// How many calls from Rust are in progress. They hold references, so no object may move.
    pub upcall_depth: usize,
    /// How many more bytecodes may be executed.
    pub budget: i64,
    pub has_invalidated_code: bool,
    /// Whether `budget` is that of linking, not that of the call.
    pub is_linking: bool,
    pub nan_reads: NanReads,
    pub environment_inputs: BTreeSet<String>,
}

#[derive(Default)]
pub struct Caches {
    pub class_by_type: FxHashMap<JavaType, ClassId>,
    pub class_by_klass: FxHashMap<Address, ClassId>,
    pub class_by_mirror: FxHashMap<Address, ClassId>,
    /// By holder, index in the class file, and descriptor.
    pub method_by_declaration: FxHashMap<(ClassId, usize, String), MethodId>,
    /// By the address of a `ResolvedMethodName`, which never moves.
    pub method_by_name_object: FxHashMap<Address, MethodId>,
    /// By the receiver's klass and the resolved method.
    pub selected_methods: FxHashMap<(Address, MethodId), MethodId>,
    /// Whether instances of a klass are instances of a class.
    pub subtypes: FxHashMap<(Address, ClassId), bool>,
    /// Whether arrays of the first klass accept instances of the second.
    pub array_stores: FxHashMap<(Address, Address), bool>,
    /// The index in `roots` of each resolved constant.
    pub constants: FxHashMap<(ClassId, ConstantIndex), u32>,
    /// Why initializing a class, or linking one of its instructions, stopped.
    pub failed_links: FxHashMap<(ClassId, Option<(MethodId, usize)>), StopReason>,
    /// The message for a null reference at an instruction.
    pub null_messages: FxHashMap<(MethodId, usize), Option<Rc<str>>>,
}

impl<'a> State<'a> {
    pub fn new(library: &'a ClassLibrary<'a>) -> Self {
        State {
            library,
            call_filter: None,
            classes: IndexVec::new(),
            methods: IndexVec::new(),
            caches: Caches::default(),
            stack: Vec::new(),
            stack_top: 0,
            frames: Vec::new(),
            activations: Vec::new(),
            monitors: Vec::new(),
            roots: Vec::new(),
            next_step: Step::Execute,
            awaited_results: Vec::new(),
            upcall_depth: 0,
            budget: i64::MAX,
            has_invalidated_code: false,
            is_linking: false,
            nan_reads: NanReads::default(),
            environment_inputs: BTreeSet::new(),
        }
    }

    pub fn push_activation(&mut self) {
        let (frame_start, stack_start) = (self.frames.len(), self.stack_top);
        self.activations.push(Activation { frame_start, stack_start });
    }

    /// The frames of the innermost activation.
    pub fn get_active_frames(&self) -> &[Frame] {
        &self.frames[self.activations.last().map_or(0, |activation| activation.frame_start)..]
    }

    pub fn get_top_frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("an instruction is executed in a frame")
    }

    /// Makes the stack at least `slot_count` slots long.
    pub fn reserve_stack(&mut self, slot_count: usize) {
        if self.stack.len() < slot_count {
            self.stack.resize(slot_count.next_power_of_two(), 0);
        }
    }

    pub fn push_value(&mut self, kind: ValueKind, bits: u64) {
        self.reserve_stack(self.stack_top + kind.get_slot_count());
        self.stack_top = kind.write(&mut self.stack, self.stack_top, kind.normalize(bits));
    }

    pub fn pop_value(&mut self, kind: ValueKind) -> u64 {
        self.stack_top -= kind.get_slot_count();
        kind.read(&self.stack, self.stack_top)
    }

    /// The reference that has `depth - 1` slots above it.
    pub fn peek_reference(&self, depth: usize) -> Address {
        decode_reference(self.stack[self.stack_top - depth])
    }

    /// Keeps `object` alive, and returns its index in `roots`.
    pub fn add_root(&mut self, object: Address) -> u32 {
        self.roots.push(object);
        self.roots.len() as u32 - 1
    }

    pub fn visit_roots(&mut self, visit: &mut dyn FnMut(&mut Address)) {
        for slot in self.stack[..self.stack_top].iter_mut().filter(|slot| is_reference(**slot)) {
            let mut object = decode_reference(*slot);
            visit(&mut object);
            *slot = encode_reference(object);
        }
        if let Step::Throw(object) | Step::Return(ValueKind::Reference, object) =
            &mut self.next_step
        {
            visit(object);
        }
        self.monitors.iter_mut().chain(&mut self.roots).for_each(visit);
    }

    /// The name of a class as the model spells it.
    pub fn get_class_name(&self, class: ClassId) -> String {
        self.classes[class].java_type.to_string()
    }

    /// `java.util.HashMap::put`.
    pub fn get_method_name(&self, method: MethodId) -> String {
        let method = &self.methods[method];
        format!("{}::{}", self.classes[method.holder].java_type, method.get_declaration().name)
    }
}

/// The interpreter's state with the heap that it works on.
pub struct Runtime<'r, 'a, 'm> {
    pub state: &'r mut State<'a>,
    pub heap: Heap<'r, 'm>,
}
