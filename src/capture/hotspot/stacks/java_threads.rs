//! The VM's list of Java threads.

use super::x86_64::read_pushed_return_address;
use crate::capture::error::Result;
use crate::capture::hotspot::vm::Vm;
use crate::capture::process::FrameRegisters;
use crate::model::Address;
use std::ops::Range;

const MAX_THREAD_COUNT: usize = 1 << 17;

pub struct JavaThread {
    pub address: Address,
    /// The operating system's id.
    pub id: u32,
    pub stack: Option<Range<Address>>,
    /// The innermost Java frame, unless the thread is running Java code or has none.
    pub anchor: Option<FrameRegisters>,
}

/// Reads the first of `names` that this release describes. Fields have moved between classes.
pub fn find_field(vm: &Vm, base: Address, names: &[&str]) -> Option<u64> {
    vm.read_field(base, names.iter().find(|name| vm.has_field(name))?).ok()
}

/// Reads the `JavaFrameAnchor` that is the field `name` of the structure at `base`.
pub fn read_anchor(vm: &Vm, base: Address, name: &str) -> Option<FrameRegisters> {
    let anchor = vm.has_field(name).then(|| vm.get_field_address(base, name))?.ok()?;
    let read_field = |name| find_field(vm, anchor, &[name]);
    let stack_pointer = read_field("JavaFrameAnchor::_last_Java_sp").filter(|&it| it != 0)?;
    let pc = match read_field("JavaFrameAnchor::_last_Java_pc")? {
        0 => read_pushed_return_address(&vm.memory, stack_pointer)?,
        pc => pc,
    };
    Some(FrameRegisters {
        pc,
        stack_pointer,
        frame_pointer: read_field("JavaFrameAnchor::_last_Java_fp")?,
    })
}

pub fn list_java_threads(vm: &Vm) -> Vec<JavaThread> {
    let addresses = list_addresses(vm).unwrap_or_default().into_iter();
    addresses.filter_map(|address| read_thread(vm, address)).collect()
}

fn list_addresses(vm: &Vm) -> Result<Vec<Address>> {
    if let Some(list) = find_field(vm, 0, &["ThreadsSMRSupport::_java_thread_list"]) {
        let count = find_field(vm, list, &["ThreadsList::_length"]).unwrap_or(0);
        let first = find_field(vm, list, &["ThreadsList::_threads"]).unwrap_or(0);
        return vm.read_pointers(first, count.min(MAX_THREAD_COUNT as u64));
    }
    let first = find_field(vm, 0, &["Threads::_thread_list"]);
    let threads = std::iter::successors(first, |&it| find_field(vm, it, &["JavaThread::_next"]));
    Ok(threads.take_while(|&thread| thread != 0).take(MAX_THREAD_COUNT).collect())
}

fn read_thread(vm: &Vm, address: Address) -> Option<JavaThread> {
    let os_thread = find_field(vm, address, &["JavaThread::_osthread", "Thread::_osthread"])?;
    let id_field = "OSThread::_thread_id";
    let id_address =
        vm.has_field(id_field).then(|| vm.get_field_address(os_thread, id_field))?.ok()?;
    let base = find_field(vm, address, &["JavaThread::_stack_base", "Thread::_stack_base"]);
    let size = find_field(vm, address, &["JavaThread::_stack_size", "Thread::_stack_size"]);
    Some(JavaThread {
        address,
        id: vm.memory.read_uint(id_address, 4).ok()? as u32,
        stack: base.zip(size).map(|(base, size)| base.saturating_sub(size)..base),
        anchor: read_anchor(vm, address, "JavaThread::_anchor"),
    })
}
