//! Reads the fatal error of a JVM that crashed, and the stack of each of its threads.

mod fatal_error;
mod java_threads;
mod references;
mod walker;
mod x86_64;

use super::{code_cache::Blob, heap::Heap, nmethod::JvmView, roots::Roots, stubs::Stubs, vm::Vm};
use crate::analysis::source_positions::parse_field_name;
use crate::model::*;
use fatal_error::{FatalError, parse_signal_info};
use java_threads::{JavaThread, find_field, list_java_threads};
use references::ReferenceChecker;
use std::{cell::RefCell, collections::BTreeSet};
use walker::StackWalker;

/// The number of bytes that are kept on each side of the pc, as in a crash log.
const CODE_CONTEXT_SIZE: u64 = 256;
/// The functions at the bottom of the stacks of the collectors' threads.
const COLLECTOR_FUNCTIONS: [&str; 4] =
    ["WorkerThread::run", "GangWorker::", "ConcurrentGCThread::run", "GCTaskThread::run"];

/// Returns `None` if the JVM has not crashed. The objects in its frames are added to `roots`.
pub fn read_crash(
    jvm: &JvmView,
    blobs: &[Blob],
    stubs: &Stubs,
    roots: &RefCell<Roots>,
) -> Option<Crash> {
    let vm = jvm.vm;
    let core = vm.memory.get_core();
    let core_event = core.and_then(|core| parse_signal_info(&core.signal_info));
    (vm.has_crashed() || core_event.is_some()).then_some(())?;
    let states = core.map_or(&[][..], |core| &core.threads);
    let references = ReferenceChecker::new(jvm.heap, roots);
    let mut walker = StackWalker::new(jvm, blobs, stubs, &references);

    // A core file starts with the thread that got the signal.
    let signaled = states.first().filter(|_| core_event.is_some());
    let error = FatalError::from_error_report(vm)
        .or_else(|| {
            let context = walker.walk_stack(Some(&signaled?.1), None).signal_context?;
            FatalError::from_signal_frame(vm, context)
        })
        .unwrap_or(FatalError {
            event: core_event.unwrap_or_default(),
            state: signaled.map(|it| it.1.clone()),
        });
    let reporting_id = vm.read_symbol_value("_ZN7VMError16_first_error_tidE", 8);
    let reporting_id = reporting_id.and_then(|id| u32::try_from(id).ok());
    let crashed_id = reporting_id.or(signaled.map(|it| it.0)).unwrap_or(0);

    let java_threads = list_java_threads(vm);
    let ids = states.iter().map(|it| it.0).chain(java_threads.iter().map(|thread| thread.id));
    let other_ids: BTreeSet<_> = ids.filter(|&id| id != crashed_id).collect();
    let find_java_thread = |id| java_threads.iter().find(|thread| thread.id == id);
    let read_stack = |id| {
        let own_state = states.iter().find(|it| it.0 == id).map(|it| &it.1);
        let state = error.state.as_ref().filter(|_| id == crashed_id).or(own_state);
        let java_thread = find_java_thread(id);
        let walked = walker.walk_stack(state, java_thread.and_then(|thread| thread.anchor));
        ThreadStack {
            id: (id != 0).then_some(id),
            kind: classify_thread(java_thread, &walked.frames, references.is_collecting),
            bounds: java_thread.and_then(|thread| thread.stack.clone()),
            frames: walked.frames,
            is_truncated: walked.is_truncated,
        }
    };
    let threads: Vec<_> = std::iter::once(crashed_id).chain(other_ids).map(read_stack).collect();
    let compiler = find_java_thread(crashed_id).filter(|_| threads[0].kind == ThreadKind::Compiler);
    let mut crash = Crash {
        field_accesses: error
            .state
            .as_ref()
            .and_then(|state| walker.find_method(state.pc))
            .map_or_default(|decoded| list_field_accesses(jvm, &decoded.method)),
        compiled_method: compiler.and_then(|thread| read_compiled_method(jvm, thread)),
        heap: references.reserved.clone(),
        event: error.event,
        threads,
        ..Crash::default()
    };
    if let Some(state) = error.state {
        let addresses = state.registers.values().flat_map(|&bits| references.list_readings(bits));
        crash.pointees =
            addresses.map(|address| (address, references.find_pointee(address))).collect();
        (crash.pc, crash.code, crash.registers) =
            (Some(state.pc), read_code(vm, state.pc), state.registers);
    }
    if crash.event == CrashEvent::Unknown {
        crash.missing_parts.push("the signal or the error; the crash log has it".to_owned());
    }
    if core.is_none() {
        let part = "the native frames of the other threads, and those that were running Java code";
        crash.missing_parts.push(format!("{part}; a core file has them"));
    }
    Some(crash)
}

/// Adds the objects that [`CoreOptions::objects`](crate::capture::CoreOptions) names to `roots`.
pub fn add_requested_objects(heap: &Heap, roots: &RefCell<Roots>) {
    for &address in heap.klasses.vm.memory.get_core().iter().flat_map(|core| &core.objects) {
        heap.get_object(address).iter().for_each(|object| roots.borrow_mut().add_object(object));
    }
}

fn classify_thread(
    java_thread: Option<&JavaThread>,
    frames: &[MachineFrame],
    is_collecting: bool,
) -> ThreadKind {
    let has_function = |prefix: &str| {
        frames.iter().filter_map(|frame| frame.code.get_symbol()).any(|it| it.starts_with(prefix))
    };
    match java_thread {
        Some(_) if has_function("CompileBroker::compiler_thread_loop") => ThreadKind::Compiler,
        Some(_) => ThreadKind::Java,
        None if COLLECTOR_FUNCTIONS.into_iter().any(has_function) => ThreadKind::Collector,
        None if is_collecting && has_function("VMThread::") => ThreadKind::Collector,
        None => ThreadKind::Other,
    }
}

fn list_field_accesses(jvm: &JvmView, compiled: &Method) -> Vec<(String, SourceFrame)> {
    let frames = compiled.pc_descs.iter().flat_map(|record| &record.scope.frames);
    let names: BTreeSet<&str> = frames.map(|frame| &*frame.method).collect();
    let mut accesses = Vec::new();
    for (holder, name) in names.into_iter().filter_map(|name| name.rsplit_once("::")) {
        let klass = jvm.heap.klasses.find(&JavaType::object(holder));
        let methods = klass.and_then(|klass| jvm.methods.list_declared_methods(&klass).ok());
        for method in methods.iter().flatten().filter(|method| method.reference.name == name) {
            for (bci, _) in jvm.methods.list_instructions(method).unwrap_or_default() {
                let text = jvm.methods.get_bytecode_text(method, bci as i32);
                let field = text.as_deref().and_then(parse_field_name).map(str::to_owned);
                accesses.extend(field.map(|field| (field, method.build_source_frame(bci as i32))));
            }
        }
    }
    accesses
}

fn read_compiled_method(jvm: &JvmView, compiler: &JavaThread) -> Option<String> {
    let path = ["CompilerThread::_env", "ciEnv::_task", "CompileTask::_method"];
    let method = path
        .into_iter()
        .try_fold(compiler.address, |base, name| find_field(jvm.vm, base, &[name]))?;
    Some(jvm.methods.get_method(method).ok()?.reference.get_qualified_name())
}

fn read_code(vm: &Vm, pc: Address) -> Segment {
    let read_from = |start: Address| {
        let bytes = vm.memory.read_available(start, pc - start + CODE_CONTEXT_SIZE);
        Some(Segment { start, bytes }).filter(|code| code.get_range().contains(&pc))
    };
    read_from(pc.saturating_sub(CODE_CONTEXT_SIZE)).or_else(|| read_from(pc)).unwrap_or_default()
}
