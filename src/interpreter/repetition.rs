//! Lets one interpreter run many calls on a machine that is rolled back between them, and tells
//! what those calls have used.
//!
//! The interpreter's tables refer to what linking and static initializers create, so those run with
//! the machine's journal paused. One that stops is not tried again.

use super::error::{Abrupt, Outcome};
use super::heap::Heap;
use super::ids::{ClassId, MethodId};
use super::members::CallKind;
use super::runtime::{Implementation, NanReads, Runtime, Step};
use super::{Interpreter, value::ValueKind};
use crate::model::access_flags::{PROTECTED, PUBLIC};
use crate::model::{JavaType, MethodRef};
use crate::vm::{Machine, StopReason, hierarchy::CLASS};

/// The bytecodes that linking one instruction may take.
const LINKING_BUDGET: i64 = 5_000_000;

/// A method that [`Interpreter::enter_resolved_call`] calls without a search.
#[derive(Clone, Copy)]
pub struct ResolvedCallee(MethodId, CallKind);

/// A method that the interpreter has entered.
pub struct EnteredMethod {
    pub method: MethodRef,
    /// Whether its class is public, and it is public or protected.
    pub is_public: bool,
}

impl Interpreter<'_> {
    /// Discards all activations, which makes the interpreter usable after a stop.
    pub fn reset_stack(&mut self) {
        let state = &mut self.state;
        state.frames.clear();
        state.activations.clear();
        state.monitors.clear();
        state.awaited_results.clear();
        (state.stack_top, state.upcall_depth, state.next_step) = (0, 0, Step::Execute);
        state.nan_reads = NanReads::default();
    }

    /// How many more bytecodes may be executed.
    pub fn get_budget(&self) -> u64 {
        self.state.budget.max(0) as u64
    }

    pub fn resolve_callee(
        &mut self,
        machine: &mut Machine,
        callee: &MethodRef,
        kind: CallKind,
    ) -> Result<ResolvedCallee, StopReason> {
        let method = self.run_to_completion(machine, |it| it.resolve_callee(callee, kind))?;
        Ok(ResolvedCallee(method, kind))
    }

    /// Like [`Interpreter::enter_call`].
    pub fn enter_resolved_call(
        &mut self,
        machine: &mut Machine,
        ResolvedCallee(method, kind): ResolvedCallee,
        arguments: &[u64],
    ) -> Result<(), StopReason> {
        self.begin_activation(machine, |runtime| runtime.prepare_call(method, kind, arguments))
    }

    /// Runs the static initializer of `class`, unless it has started.
    pub fn initialize_class(
        &mut self,
        machine: &mut Machine,
        class: &JavaType,
    ) -> Result<(), StopReason> {
        self.run_to_completion(machine, |runtime| {
            let class = runtime.get_class(class);
            runtime.initialize_class(class)
        })
    }

    fn run_to_completion<T>(
        &mut self,
        machine: &mut Machine,
        operation: impl FnOnce(&mut Runtime) -> Outcome<T>,
    ) -> Result<T, StopReason> {
        let mut runtime = Runtime { heap: Heap::new(machine), state: &mut self.state };
        runtime.heap.check_support()?;
        let result = operation(&mut runtime);
        runtime.stop_at_exception(result, "linking").map_err(|abrupt| match abrupt {
            Abrupt::Stop(reason) => *reason,
            Abrupt::Throw(_) => unreachable!("`stop_at_exception` converts an exception"),
        })
    }

    /// The NaNs whose bits code has read since [`Interpreter::reset_stack`].
    pub fn get_nan_reads(&self) -> NanReads {
        self.state.nan_reads
    }

    /// The methods whose bytecode has run, and the native methods that have been resolved.
    pub fn list_entered_methods(&mut self, machine: &mut Machine) -> Vec<EnteredMethod> {
        let runtime = Runtime { heap: Heap::new(machine), state: &mut self.state };
        let entered = runtime.state.methods.iter_enumerated().filter(|(_, method)| {
            matches!(method.implementation, Implementation::Native(_))
                || !method.code.instructions.is_empty()
        });
        let described = entered.map(|(id, method)| EnteredMethod {
            method: runtime.get_method_ref(id),
            is_public: method.class_code.flags & PUBLIC != 0
                && runtime.has_method_flag(id, PUBLIC | PROTECTED),
        });
        described.collect()
    }

    /// The methods that virtual calls have selected.
    pub fn list_selected_methods(&mut self, machine: &mut Machine) -> Vec<MethodRef> {
        let runtime = Runtime { heap: Heap::new(machine), state: &mut self.state };
        let selected = runtime.state.caches.selected_methods.values();
        selected.map(|&method| runtime.get_method_ref(method)).collect()
    }

    /// The classes of the objects that a virtual call, a type check or a native method has used.
    pub fn list_inspected_classes(&self) -> Vec<JavaType> {
        let inspected = self.state.caches.class_by_klass.values();
        inspected.map(|&class| self.state.classes[class].java_type.clone()).collect()
    }

    /// The classes of which bytecode has created an instance.
    pub fn list_instantiated_classes(&self) -> Vec<JavaType> {
        let instantiated = self.state.classes.iter().filter(|class| class.template.is_some());
        instantiated.map(|class| class.java_type.clone()).collect()
    }
}

impl Runtime<'_, '_, '_> {
    /// Runs `link`, whose effects no rollback undoes. `key` identifies it: a class, and for an
    /// instruction its method and index.
    pub fn link_permanently<T>(
        &mut self,
        key: (ClassId, Option<(MethodId, usize)>),
        link: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Outcome<T> {
        if let Some(reason) = self.state.caches.failed_links.get(&key) {
            return Err(reason.clone().into());
        }
        let Some(pause) = self.heap.pause_journal() else { return link(self) };
        let (budget, was_linking) = (self.state.budget, self.state.is_linking);
        if !was_linking {
            (self.state.budget, self.state.is_linking) = (LINKING_BUDGET, true);
        }
        let (initial_budget, nan_reads) = (self.state.budget, self.state.nan_reads);
        let result = link(self);
        // A stop before any bytecode is cheap to repeat, and the user may supply what it lacks.
        if let Err(Abrupt::Stop(reason)) = &result
            && (self.state.budget != initial_budget || key.1.is_none())
        {
            let reason = match &**reason {
                StopReason::OutOfBudget => StopReason::Refused(format!(
                    "linking or initializing a class takes over {LINKING_BUDGET} bytecodes"
                )),
                reason => reason.clone(),
            };
            self.state.caches.failed_links.insert(key, reason);
        }
        if !was_linking {
            (self.state.budget, self.state.is_linking) = (budget, false);
        }
        self.state.nan_reads = nan_reads;
        self.heap.resume_journal(pause);
        result
    }

    /// On a machine with a journal, stops unless the `size` bytes at `offset` of `object` are a
    /// field, or elements, that can hold a value of `kind`. A JVM's behavior is undefined otherwise.
    pub fn check_unsafe_access(
        &mut self,
        [object, offset]: [u64; 2],
        kind: ValueKind,
        size: u64,
    ) -> Outcome<()> {
        let reason = "the bytecode uses Unsafe outside the fields or elements of an object";
        let build_error = || StopReason::Refused(reason.to_owned()).into();
        if !self.heap.has_journal() || object == 0 {
            return (!self.heap.has_journal()).ok_or_else(build_error);
        }
        let class = self.get_object_class(object)?;
        let is_compatible = |declared: ValueKind| match declared {
            ValueKind::Reference | ValueKind::Boolean => kind == declared,
            _ => kind != ValueKind::Reference,
        };
        let is_valid = match self.state.classes[class].java_type.element().map(ValueKind::from_type)
        {
            Some(element) => {
                let length = self.heap.read_length(object)?;
                let [start, end] = [0, length].map(|it| self.heap.get_element_offset(element, it));
                is_compatible(element)
                    && (start..=end).contains(&offset)
                    && size <= end - offset
                    && (kind != ValueKind::Reference || (offset - start).is_multiple_of(size))
            }
            None => {
                let mut holders = self.list_ancestors(class)?;
                let instance_holder_count = holders.len();
                if class == self.get_named_class(CLASS) {
                    holders.push(self.get_mirrored_class(object)?);
                }
                let mut is_field = false;
                for (index, holder) in holders.into_iter().enumerate() {
                    is_field |= self.load_class(holder)?.fields.iter().any(|field| {
                        let declared = ValueKind::from_type(&field.field_type);
                        field.is_static == (index == instance_holder_count)
                            && field.offset.map(u64::from) == Some(offset)
                            && is_compatible(declared)
                            && size <= self.heap.get_size(declared)
                    });
                }
                is_field
            }
        };
        is_valid.ok_or_else(build_error)
    }
}
