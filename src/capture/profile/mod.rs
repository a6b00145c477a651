//! Samples where a traced JVM spends its CPU time, with no privilege and no hardware counter.
//!
//! A thread is interrupted at any instruction, so samples have no safepoint bias. Each is attributed
//! as it is taken, since the code cache reuses the addresses of discarded methods.

mod task;
mod timer;

use super::error::CaptureError;
use super::hotspot::{Knowledge, Vm, find_blob};
use super::process::{Library, Memory};
use crate::model::{Address, CpuProfile, CpuTime, MethodSamples, VmProcess};
use std::collections::BTreeMap;
use std::rc::Rc;
use timer::SamplingTimer;

/// The parts of the VM that have their own threads, by the prefixes of those threads' names. A name
/// itself is never kept, since it may be application data.
const VM_THREADS: [(&str, &[&str]); 2] = [
    ("JIT compilers", &["C1 Compiler", "C2 Compiler", "JVMCI"]),
    ("garbage collector", &["GC Thread", "G1 ", "ZWorker", "ZDriver", "XWorker", "Shenandoah"]),
];

/// Where a sample is, if that is in no compiled method.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum OtherCode {
    VmThread(&'static str),
    /// A pc in the code cache, and the name of its blob.
    Stub(Address, String),
    Native(Address),
}

/// Collects the samples of one JVM.
pub struct Profiler {
    pid: u32,
    libjvm: Rc<Library>,
    /// `None` once sampling has stopped.
    timer: Option<SamplingTimer>,
    /// Opened at the first sample after the JVM has started.
    vm: Option<Vm>,
    sample_count: u64,
    methods: BTreeMap<(u32, Address), MethodSamples>,
    other_code: BTreeMap<OtherCode, CpuTime>,
}

impl Profiler {
    pub fn start(pid: u32, libjvm: Rc<Library>) -> Profiler {
        let (vm, sample_count, methods, other_code) = Default::default();
        let timer = Some(SamplingTimer::start(pid));
        Profiler { pid, libjvm, timer, vm, sample_count, methods, other_code }
    }

    pub fn stop_sampling(&mut self) {
        self.timer = None;
    }

    /// Records that `thread` is stopped at the sampling signal, at `pc`.
    pub fn add_sample(&mut self, thread: u32, pc: Address, knowledge: &Knowledge) {
        let timer = self.timer.as_ref();
        let Some(sample) = timer.and_then(|timer| timer.take_sample(thread)) else {
            return;
        };
        let has_prefix = |prefix: &&str| sample.thread_name.starts_with(prefix);
        let vm_thread = VM_THREADS.iter().find(|(_, prefixes)| prefixes.iter().any(has_prefix));
        self.open_vm(knowledge);
        let blob = self.vm.as_ref().and_then(|vm| {
            vm.memory.clear_cache();
            let blob = find_blob(vm, pc).ok()??;
            let id = blob.is_method().then(|| vm.read_field(blob.address, "nmethod::_compile_id"));
            Some((id.transpose().ok()?, blob))
        });
        let total_time = match (blob, vm_thread) {
            (Some((Some(id), blob)), _) => self
                .methods
                .entry((id as u32, blob.code.start))
                .or_default()
                .0
                .entry(pc)
                .or_default(),
            (Some((None, blob)), _) => {
                self.other_code.entry(OtherCode::Stub(pc, blob.name)).or_default()
            }
            (None, Some((name, _))) => {
                self.other_code.entry(OtherCode::VmThread(name)).or_default()
            }
            (None, None) => self.other_code.entry(OtherCode::Native(pc)).or_default(),
        };
        *total_time += sample.cpu_time;
        self.sample_count += 1;
    }

    fn open_vm(&mut self, knowledge: &Knowledge) {
        if self.vm.is_some() {
            return;
        }
        let memory = Memory::from_process(self.pid);
        match memory.and_then(|memory| Vm::open(memory, self.libjvm.clone(), knowledge)) {
            Ok(vm) => self.vm = Some(vm),
            // The final read fails likewise, and reports it.
            Err(CaptureError::Layout(_)) => self.stop_sampling(),
            Err(_) => {}
        }
    }

    /// `process` names the stubs. The JVM must still have its address space.
    pub fn finish(self, process: &VmProcess) -> CpuProfile {
        let memory = Memory::from_process(self.pid).ok();
        let find_library_name = |pc| {
            let name = memory.as_ref()?.find_mapping(pc)?.path.file_name()?;
            Some(name.to_string_lossy().into_owned())
        };
        let mut other_code = BTreeMap::new();
        for (code, cpu_time) in self.other_code {
            let name = match code {
                OtherCode::VmThread(name) => name.to_owned(),
                OtherCode::Stub(pc, blob_name) => {
                    process.find_symbol(pc).map_or(blob_name, |symbol| symbol.name.clone())
                }
                OtherCode::Native(pc) => {
                    find_library_name(pc).unwrap_or_else(|| "other native code".to_owned())
                }
            };
            *other_code.entry(name).or_default() += cpu_time;
        }
        let methods = self.methods.into_iter().collect();
        CpuProfile { sample_count: self.sample_count, methods, other_code }
    }
}
