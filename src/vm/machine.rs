//! One emulated VM, set up for a program.

use super::placement::{Placement, compute_program_size};
use super::{
    Assumptions, CollectionPolicy, CollectorState, Constants, Declarations, ExitLog, GuardedMemory,
    Heap, InstructionSite, Journal, LoadedCode, MissingInput, ObjectLayout, ObjectModel, Program,
    StopReason, Strictness, Thread, linker::Linker, stub_code::StubCode, thread::FrameAnchor,
};
use crate::analysis::DecodedMethod;
use crate::engine::{Access, Engine, PAGE};
use crate::model::{Address, Architecture, JavaType, Location, REGISTERS, VmProcess};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Address space for stack arguments above the first frame. A method has at most 255.
pub(super) const ARGUMENT_AREA_SIZE: u64 = PAGE;

#[derive(Clone, Copy, Debug)]
pub struct MachineOptions {
    pub load_address: Address,
    pub strictness: Strictness,
}

/// The parts of the runtime that only some users of a machine need.
#[derive(Clone, Copy, Debug, Default)]
pub struct RuntimeSupport {
    pub collection: CollectionPolicy,
    /// Whether [`Machine::call_math_stub`] may be used.
    pub loads_math_stubs: bool,
    /// Whether the machine is timed: calls go straight to the VM's own stubs, and not every access is
    /// checked. That is right only for a call which has been replayed without it.
    pub binds_routines: bool,
}

/// The state of an emulated VM. The other files of this module add the operations that need
/// several of its parts.
pub struct Machine<'a> {
    pub engine: &'a mut dyn Engine,
    pub process: &'a VmProcess,
    /// A copy of `model.layout`.
    pub layout: ObjectLayout,
    pub model: ObjectModel<'a>,
    pub memory: GuardedMemory<'a>,
    pub code: LoadedCode,
    pub heap: Heap,
    pub thread: Thread,
    pub constants: Constants,
    pub assumptions: Assumptions,
    pub collector: CollectorState,
    pub environment: Environment,
    /// Present if calls are to be undone, or their writes listed.
    pub journal: Option<Journal>,
    /// The instruction that last exited to the VM.
    pub site: Option<InstructionSite>,
    /// Present while exits are recorded.
    pub exit_log: Option<ExitLog>,
    pub(super) exceptions: ExceptionState,
    pub(super) synthetic_klass_data: SyntheticKlassData,
    /// How often the code may still exit to the VM. The engine's budget does not count that time.
    pub(super) exits_left: u64,
}

/// The values that a JVM would take from outside the program.
#[derive(Default)]
pub struct Environment {
    /// A sentence for each kind that the run has used.
    pub inputs: BTreeSet<String>,
    pub(super) clock_read_count: u64,
    pub(super) identity_hash_count: u32,
}

#[derive(Default)]
pub(super) struct ExceptionState {
    /// The pending exception, and where it was first thrown.
    pub thrown: Option<(Address, Option<InstructionSite>)>,
    /// Objects that stand for parts of exceptions, each with its class and role.
    pub placeholders: BTreeMap<Address, (JavaType, &'static str)>,
    /// The backtrace of the `NullPointerException`s that the VM threw at each instruction.
    pub null_pointer_backtraces: FxHashMap<Option<InstructionSite>, Address>,
}

/// The values that were synthesized for klasses which the input does not hold.
#[derive(Default)]
pub(super) struct SyntheticKlassData {
    /// The last value of each field.
    pub field_values: FxHashMap<Address, u64>,
    /// The memory that those values point to, by its contents.
    pub tables: FxHashMap<Vec<u64>, Address>,
    /// The klasses that have been given a `super_check_offset`.
    pub checked_types: Vec<Address>,
}

impl<'a> Machine<'a> {
    /// Resets the engine and loads the program into it.
    pub fn new(
        engine: &'a mut dyn Engine,
        process: &'a VmProcess,
        program: &Program,
        layout: ObjectLayout,
        options: MachineOptions,
    ) -> Result<Self, StopReason> {
        Machine::with_declarations(
            engine,
            process,
            program,
            layout,
            options,
            Declarations::NONE,
            RuntimeSupport::default(),
        )
    }

    /// Like [`Machine::new`], with what a scenario adds to `process`.
    pub fn with_declarations(
        engine: &'a mut dyn Engine,
        process: &'a VmProcess,
        program: &Program,
        layout: ObjectLayout,
        options: MachineOptions,
        declarations: &'a Declarations,
        support: RuntimeSupport,
    ) -> Result<Self, StopReason> {
        let methods = &program.methods;
        if let Some(decoded) =
            methods.iter().find(|decoded| decoded.method.unusable_reason.is_some())
        {
            let reason = decoded.method.unusable_reason.as_deref().unwrap_or_default();
            return Err(StopReason::Refused(format!(
                "{} cannot be run: {reason}",
                decoded.method.header.name
            )));
        }
        let mut architectures = methods.iter().map(|decoded| decoded.method.abi.get_architecture());
        if let Some(architecture) = architectures.find(|&it| it != Architecture::X86_64) {
            return Err(StopReason::Refused(format!("reheat cannot run {architecture} code")));
        }
        engine.reset();
        let mut model = ObjectModel::new(process, program, layout, declarations)?;
        let constants = Constants::collect(methods, &layout);
        let code_range = options.load_address
            ..options.load_address.saturating_add(compute_program_size(program));
        let known = process.memory.iter().map(|segment| segment.get_range());
        let reserved =
            constants.iter_extents().chain(known).chain([model.klasses.span.clone(), code_range]);
        let heap = Heap::choose_range(layout.oops, reserved)?;
        engine.map(heap.guarded.start, heap.guarded.end - heap.guarded.start, Access::None)?;
        engine.map(heap.open.start, heap.get_extent().end - heap.open.start, Access::ReadWrite)?;
        let thread = Thread::new(engine, methods, &heap)?;
        let reserved = [thread.get_extent(), model.klasses.span.clone()];
        let placement = Placement::compute(program, options.load_address, &reserved)?;
        let mut memory = GuardedMemory::new(process);
        let checks_inputs = options.strictness != Strictness::Permissive;
        let linker = Linker {
            engine,
            memory: &mut memory,
            model: &mut model,
            constants: &constants,
            program,
            placement,
            checks_inputs,
            binds_routines: support.binds_routines,
            exits_at_safepoints: support.collection == CollectionPolicy::Stress,
        };
        let code = linker.link_program()?;
        let mut machine = Machine {
            engine,
            process,
            layout,
            model,
            memory,
            code,
            heap,
            thread,
            constants,
            assumptions: Assumptions { strictness: options.strictness, listed: Vec::new() },
            collector: CollectorState::default(),
            environment: Environment::default(),
            journal: None,
            site: None,
            exit_log: None,
            exceptions: ExceptionState::default(),
            synthetic_klass_data: SyntheticKlassData::default(),
            exits_left: u64::MAX,
        };
        machine.create_card_table()?;
        if checks_inputs {
            machine.code.stub_code = StubCode::load(
                machine.engine,
                process,
                program,
                support.loads_math_stubs,
                support.binds_routines,
            )?;
            machine.define_constants()?;
        }
        if support.binds_routines {
            machine.store_thread_fields()?;
        }
        machine.collector.policy = support.collection;
        if support.collection == CollectionPolicy::WhenFull && program.has_unknown_safepoint_call()
        {
            // It may be an allocation's slow path, which the TLAB's end would lead to.
            machine.collector.obstacle =
                Some("the code calls a runtime routine that has no name".to_owned());
        } else {
            machine.reset_allocation_limit(machine.get_heap_top())?;
        }
        Ok(machine)
    }

    pub fn get_method(&self, index: usize) -> &Arc<DecodedMethod> {
        &self.code.methods[index].decoded
    }

    /// Sets the registers for the outermost call, of a loaded method. Stack offsets in `arguments`
    /// are from the caller's stack pointer.
    pub fn enter_method(
        &mut self,
        method_index: usize,
        arguments: &[(Location, u64)],
    ) -> Result<(), StopReason> {
        self.engine.set_gpr(REGISTERS.stack_pointer, self.thread.stack.end - ARGUMENT_AREA_SIZE);
        if let Some(thread) = self.get_method(method_index).method.abi.get_thread_register() {
            self.engine.set_gpr(thread, self.thread.address);
            self.engine.set_gpr(REGISTERS.heap_base, self.layout.get_heap_base());
        }
        (self.site, self.exceptions.thrown) = (None, None);
        self.thread.anchors.clear();
        self.call_entry(self.code.methods[method_index].get_verified_entry(), arguments)
    }

    /// Calls `entry` on top of the current frames. When that call has returned or thrown,
    /// [`Machine::leave_nested_call`] restores the stack pointer and the pc.
    pub fn enter_nested_call(
        &mut self,
        entry: Address,
        arguments: &[(Location, u64)],
    ) -> Result<(), StopReason> {
        let stack_pointer = self.get_slot_address(0);
        self.thread.anchors.push(FrameAnchor { stack_pointer, pc: self.engine.get_pc() });
        let argument_area = stack_pointer.wrapping_sub(8 * arguments.len() as u64) & !15;
        self.engine.set_gpr(REGISTERS.stack_pointer, argument_area);
        self.call_entry(entry, arguments)
    }

    pub fn leave_nested_call(&mut self) {
        if let Some(anchor) = self.thread.anchors.pop() {
            self.engine.set_gpr(REGISTERS.stack_pointer, anchor.stack_pointer);
            self.engine.set_pc(anchor.pc);
        }
    }

    fn call_entry(
        &mut self,
        entry: Address,
        arguments: &[(Location, u64)],
    ) -> Result<(), StopReason> {
        for &(location, value) in arguments {
            self.write_location(location, value)?;
        }
        Ok(self.engine.enter_call(entry, self.code.get_exit_address())?)
    }

    /// The 64 bits at `location`, with stack slots counted from the stack pointer.
    pub fn read_location(&self, location: Location) -> Result<u64, StopReason> {
        Ok(match location {
            Location::Gpr(register) => self.engine.get_gpr(register),
            Location::Xmm(number) | Location::Simd(number) => self.engine.get_vector(number)[0],
            Location::Stack(offset) => self.engine.load(self.get_slot_address(offset), 8)?,
        })
    }

    pub fn write_location(&mut self, location: Location, value: u64) -> Result<(), StopReason> {
        match location {
            Location::Gpr(register) => self.engine.set_gpr(register, value),
            Location::Xmm(number) | Location::Simd(number) => {
                self.engine.set_vector(number, [value, 0, 0, 0, 0, 0, 0, 0])
            }
            Location::Stack(offset) => {
                self.engine.store(self.get_slot_address(offset), 8, value)?
            }
        }
        Ok(())
    }

    /// The bits of a returned value of `result_type`.
    pub fn read_result(&self, result_type: &JavaType) -> Result<u64, StopReason> {
        self.read_location(if result_type.is_floating() {
            REGISTERS.float_result
        } else {
            Location::Gpr(REGISTERS.result)
        })
    }

    /// Sets the integer and floating-point result registers to `bits`.
    pub fn set_result(&mut self, bits: u64) -> Result<(), StopReason> {
        self.engine.set_gpr(REGISTERS.result, bits);
        self.write_location(REGISTERS.float_result, bits)
    }

    pub(super) fn get_slot_address(&self, offset: i32) -> Address {
        self.engine.get_gpr(REGISTERS.stack_pointer).wrapping_add_signed(offset.into())
    }

    /// Stops because of `missing`, or records `assumed_value` for it, as the strictness says.
    pub fn assume(&mut self, missing: MissingInput, assumed_value: &str) -> Result<(), StopReason> {
        self.assumptions.add(missing, assumed_value)
    }

    /// The buffer from which an OSR method takes these locals, first slot first. Dead ones are `None`.
    pub fn new_osr_buffer(&mut self, locals: &[Option<u64>]) -> Result<Address, StopReason> {
        let buffer = self.thread.reserve_osr_buffer(locals.len() as u64)?;
        for (index, local) in locals.iter().rev().enumerate() {
            local.map_or(Ok(()), |value| self.store(buffer + 8 * index as u64, 8, value))?;
        }
        Ok(buffer)
    }

    /// Calls `read` with `strictness` set to `Exact`, so a missing input returns an error.
    pub fn with_strict_mode<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let strictness = std::mem::replace(&mut self.assumptions.strictness, Strictness::Exact);
        let result = read(self);
        self.assumptions.strictness = strictness;
        result
    }
}
