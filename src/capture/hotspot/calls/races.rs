//! Finds out whether another thread ran Java code between two moments.

use crate::capture::error::Result;
use crate::capture::hotspot::vm::Vm;
use crate::capture::process::ThreadStatus;

/// The names, as the kernel shortens them, of the threads that install compiled code.
const COMPILER_THREADS: [&str; 3] = ["C1 CompilerThre", "C2 CompilerThre", "JVMCI"];
/// The other `JavaThread` that runs regularly, and never runs Java code.
const MONITOR_DEFLATION_THREAD: &str = "Monitor Deflati";

pub fn is_compiler_thread(status: &ThreadStatus) -> bool {
    COMPILER_THREADS.iter().any(|name| status.name.starts_with(name))
}

/// The kernel's id of each `JavaThread`.
pub fn list_java_threads(vm: &Vm) -> Result<Vec<u32>> {
    let list = vm.read_static_field("ThreadsSMRSupport::_java_thread_list")?;
    let first = vm.read_field(list, "ThreadsList::_threads")?;
    let member = match vm.has_field("Thread::_osthread") {
        true => "Thread::_osthread",
        false => "JavaThread::_osthread",
    };
    let read_id = |thread| {
        let field = vm.get_field_address(vm.read_field(thread, member)?, "OSThread::_thread_id")?;
        Ok(vm.memory.read_uint(field, 4)? as u32)
    };
    let threads = vm.read_pointers(first, vm.read_field(list, "ThreadsList::_length")?)?;
    threads.into_iter().map(read_id).collect()
}

/// Each other Java thread with its number of context switches. A thread that is not running at two
/// moments, and has the same number at both, did not run between them.
#[derive(PartialEq)]
pub struct IdleThreads(Vec<(u32, u64)>);

impl IdleThreads {
    /// `None` if a Java thread other than `own_thread` may be running.
    pub fn read(vm: &Vm, own_thread: u32) -> Option<IdleThreads> {
        let mut rows = Vec::new();
        for thread in list_java_threads(vm).ok()?.into_iter().filter(|&it| it != own_thread) {
            let status = ThreadStatus::read(thread)?;
            if !is_compiler_thread(&status) && status.name != MONITOR_DEFLATION_THREAD {
                rows.push((!status.is_running).then_some((thread, status.switch_count))?);
            }
        }
        Some(IdleThreads(rows))
    }
}
