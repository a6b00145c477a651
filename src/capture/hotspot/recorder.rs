//! Reads one JVM: each method that it discards while it runs, and then all the rest.

use super::calls::{CallTracer, StateRecorder};
use super::code_cache::{self, Blob};
use super::java_runtime::RuntimeCollector;
use super::klasses::{KlassTable, Klasses};
use super::method_writer::MethodWriter;
use super::nmethod::{self, JvmView, Nmethod};
use super::{configuration::Configuration, constants::Constants, discard_points::DiscardPoint};
use super::{discarded::DiscardedMethods, encodings::Encodings, facts, heap::Heap};
use super::{
    methods::Methods, objects::ObjectCopier, reachability, roots::Roots, stacks, stubs::Stubs,
    vm::Vm,
};
use crate::capture::error::{CaptureError, Result};
use crate::capture::{CaptureOptions, CapturedJvm, process::BreakpointHit};
use crate::model::*;
use rustc_hash::FxHashSet;
use std::cell::RefCell;

/// The state that is kept for one JVM between reads.
pub struct Recorder {
    pub vm: Vm,
    encodings: Encodings,
    configuration: Configuration,
    klass_table: KlassTable,
    discarded: DiscardedMethods,
    /// The compile ids of the Java methods that were read, or that the selection excludes.
    seen_ids: FxHashSet<u32>,
    /// The recorded calls, once no further one is recorded.
    pub calls: Option<StateRecorder>,
}

impl Recorder {
    /// The JVM must have started, and may be running.
    pub fn new(vm: Vm) -> Result<Recorder> {
        let configuration = Configuration::detect(&vm)?;
        let blobs = code_cache::list_blobs(&vm)?;
        vm.take_refusal()?;
        let encodings = Encodings::detect(&vm, &blobs)?;
        let (klass_table, discarded, seen_ids) = Default::default();
        Ok(Recorder { vm, encodings, configuration, klass_table, discarded, seen_ids, calls: None })
    }

    /// Passes `hit` to `tracer`, with the JVM as it is now.
    pub fn handle_call_hit(&self, tracer: &mut CallTracer, hit: BreakpointHit) -> Result<()> {
        let (vm, encodings) = (&self.vm, &self.encodings);
        vm.memory.clear_cache();
        let klasses = Klasses { vm, table: &self.klass_table, stream_format: encodings.stream };
        let heap = &Heap::new(klasses, &self.configuration)?;
        let methods = Methods::new(klasses, encodings);
        tracer.handle_hit(
            &JvmView { vm, encodings, heap, methods, constants: &Constants::default() },
            hit,
        );
        Ok(())
    }

    /// Handles a thread that is stopped at `point` with `arguments`. Other threads may be running.
    pub fn handle_discard(
        &mut self,
        point: DiscardPoint,
        arguments: [u64; 2],
        options: &CaptureOptions,
        tracer: Option<&mut CallTracer>,
    ) {
        let address = match point {
            DiscardPoint::FreeClasses => {
                tracer.into_iter().for_each(|tracer| tracer.remove_loader(arguments[0]));
                return self.klass_table.unload_classes(&self.vm, arguments[0]);
            }
            DiscardPoint::UnloadMethod(index) => arguments[index],
            DiscardPoint::ChangeMethodState if nmethod::is_alive(&self.vm, arguments[1] as i8) => {
                return;
            }
            DiscardPoint::ChangeMethodState => arguments[0],
        };
        tracer.into_iter().for_each(|tracer| tracer.remove_method(address));
        // A concurrent collector may move an object as it is read, so a failure is tried again. A
        // method that fails twice is missing from `seen_ids`, and so counts as discarded.
        if self.save_method(address, options, false).is_err() {
            let _ = self.save_method(address, options, true);
        }
    }

    fn save_method(
        &mut self,
        address: Address,
        options: &CaptureOptions,
        is_last_try: bool,
    ) -> Result<()> {
        let (vm, encodings) = (&self.vm, &self.encodings);
        vm.memory.clear_cache();
        let klasses = Klasses { vm, table: &self.klass_table, stream_format: encodings.stream };
        let heap = &Heap::new(klasses, &self.configuration)?;
        let methods = Methods::new(klasses, encodings);
        let jvm = JvmView { vm, encodings, heap, methods, constants: &Constants::default() };
        let (blob, roots) = (Blob::read(vm, address)?, RefCell::default());
        let Some(nmethod) = Nmethod::open(&jvm, &blob, &roots)? else { return Ok(()) };
        let header = nmethod.read_header()?;
        let id = (header.compiler != Compiler::Native).then_some(header.id);
        if options.selection.matches(&header) && !self.discarded.contains(&header) {
            let method = match nmethod.read(header)? {
                (_, Some(cause)) if !is_last_try => return Err(cause),
                (method, failure) => mark_failure(vm, method, failure),
            };
            self.discarded.add(heap, method, roots.into_inner())?;
        }
        self.seen_ids.extend(id);
        Ok(())
    }

    /// Reads the selected methods of the code cache, and what all methods need. No thread may run.
    pub fn finish(mut self, options: &CaptureOptions) -> Result<CapturedJvm> {
        let (vm, encodings) = (&self.vm, &self.encodings);
        let klasses = Klasses { vm, table: &self.klass_table, stream_format: encodings.stream };
        let classes = klasses.read_all()?;
        let heap = &Heap::new(klasses, &self.configuration)?;
        let constants = Constants::find_all(heap, &classes);
        let blobs = code_cache::list_blobs(vm)?;
        let stubs = Stubs::new(vm, &blobs);
        let methods = Methods::new(klasses, encodings);
        let jvm = JvmView { vm, encodings, heap, methods, constants: &constants };

        let (roots, output) = (RefCell::<Roots>::default(), MethodWriter::start());
        let mut read_method = |blob, is_last_try: bool| {
            let Some(nmethod) = Nmethod::open(&jvm, blob, &roots)? else { return Ok(()) };
            let header = nmethod.read_header()?;
            let id = (header.compiler != Compiler::Native).then_some(header.id);
            if options.selection.matches(&header) && !self.discarded.contains(&header) {
                match nmethod.read(header)? {
                    (_, Some(cause @ CaptureError::Ambiguous(_))) if !is_last_try => {
                        return Err(cause);
                    }
                    (method, failure) => {
                        output.add_method(&stubs, mark_failure(vm, method, failure))
                    }
                }
            }
            self.seen_ids.extend(id);
            Ok(())
        };
        // The other methods may eliminate an encoding that one of them leaves open.
        let mut remaining: Vec<_> = blobs.iter().filter(|blob| blob.is_method()).collect();
        remaining.retain(|blob| read_method(blob, false).is_err());
        remaining.retain(|blob| {
            let report = |cause: &CaptureError| vm.report_failure("a compiled method", cause);
            read_method(blob, true).inspect_err(report).is_err()
        });

        let crash = stacks::read_crash(&jvm, &blobs, &stubs, &roots);
        stacks::add_requested_objects(heap, &roots);
        let (mut roots, methods) = (roots.into_inner(), Methods::new(klasses, encodings));
        self.discarded.add_roots(heap, &constants, &mut roots);
        let mut objects = ObjectCopier::new(heap, constants, options.heap);
        let mut runtime = RuntimeCollector::new(heap, &methods, &classes, &mut objects);
        let (classes, mut memory) =
            reachability::collect_classes(heap, &roots, &mut objects, runtime.as_mut());
        let java_runtime = runtime.map(|runtime| runtime.finish(&objects)).unwrap_or_default();
        memory.append(&mut objects.memory);
        let mut run = VmProcess {
            facts: facts::read_facts(heap),
            memory: merge_segments(memory),
            classes,
            discarded_methods: count_compilations(vm)
                .map(|count| count.saturating_sub(self.seen_ids.len() as u64) as u32),
            heap_policy: options.heap.get_policy(),
            is_untested_release: !vm.is_tested_release(),
            java_runtime,
            crash,
            ambiguous_class_names: self.klass_table.list_ambiguous_names(),
            ..VmProcess::default()
        };
        let mut table_constants = roots.table_constants;
        let mut discarded = self.discarded.into_methods(
            &self.configuration,
            &mut run,
            objects.extents,
            &mut table_constants,
        );
        let calls = self.calls.and_then(|it| it.finish(heap, &run.java_runtime, table_constants));
        run.call_recording = calls.map(Into::into);
        if let Some(zgc) = &heap.zgc {
            discarded.iter_mut().for_each(|method| zgc.recolor_method(method));
        }
        let saved_count = discarded.len();
        discarded.into_iter().for_each(|method| output.add_method(&stubs, method));
        roots.immediates.into_iter().for_each(|address| drop(stubs.resolve_symbol(address)));
        let (symbols, stub_memory) = stubs.finish();
        run.memory.extend(stub_memory);
        let memory = merge_segments(run.memory);
        let (mut recording, defective_count) = output.finish();
        let literals = std::mem::take(&mut recording.run.literals);
        recording.run = VmProcess { symbols, memory, literals, ..run };
        let was_collecting = vm.is_collecting()?;
        vm.take_refusal()?;
        Ok(CapturedJvm {
            recording,
            defective_count,
            unreadable_count: remaining.len(),
            saved_count,
            heap_object_count: objects.application_count,
            heap_bytes: objects.application_size,
            has_crashed: vm.has_crashed(),
            was_collecting,
        })
    }
}

/// Turns the `failure` to decode the tables of `method` into its `unusable_reason`.
fn mark_failure(vm: &Vm, mut method: Method, failure: Option<CaptureError>) -> Method {
    if let Some(cause) = failure {
        vm.report_failure(&method.header.name, &cause);
        method.unusable_reason = Some(format!("its tables could not be captured: {cause}"));
    }
    method
}

/// How many Java methods the JVM has ever installed. `None` if libjvm is stripped.
fn count_compilations(vm: &Vm) -> Option<u64> {
    vm.read_symbol_value("_ZN13CompileBroker20_total_compile_countE", 4)
}

/// Sorts the segments and joins those that touch or overlap.
fn merge_segments(mut segments: Vec<Segment>) -> Vec<Segment> {
    segments.retain(|segment| !segment.bytes.is_empty());
    segments.sort_by_key(|segment| segment.start);
    segments.dedup_by(|next, joined| {
        let Some(overlap) = joined.get_range().end.checked_sub(next.start) else { return false };
        joined.bytes.extend(next.bytes.get(overlap as usize..).unwrap_or_default());
        true
    });
    segments
}
