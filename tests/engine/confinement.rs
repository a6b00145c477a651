//! Code that misbehaves under the native engine harms nothing outside its process.

use crate::contract::{CODE, DATA, prepare};
use reheat::internals::engine::{Access, Engine, EngineError, EngineKind, Exit, PAGE, with_engine};
use reheat::internals::model::Gpr::{self, *};
use std::io::{Read, Seek};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// `jmp +1; mov eax, …`, whose constant is `syscall; ret`. Screening the instructions misses it.
const HIDDEN_SYSTEM_CALL: &str = "eb 01  b8 0f 05 c3 90";

fn run_natively(
    hex: &str,
    data: &[u8],
    registers: &[(Gpr, u64)],
) -> Result<(Exit, u64), EngineError> {
    with_engine(EngineKind::Native, |engine| {
        prepare(engine, hex);
        engine.write(DATA, data).unwrap();
        registers.iter().for_each(|&(register, value)| engine.set_gpr(register, value));
        (engine.run().unwrap(), engine.get_gpr(Rax))
    })
}

#[test]
fn a_hidden_system_call_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().as_os_str().as_encoded_bytes();
    let unlink = [(Rax, libc::SYS_unlink as u64), (Rdi, DATA)];
    let (exit, _) = run_natively(HIDDEN_SYSTEM_CALL, path, &unlink).unwrap();
    assert_eq!(exit, Exit::Unsupported("a system call".into()));
    assert!(file.path().exists());
}

#[test]
fn the_parents_files_and_environment_are_inaccessible() {
    let mut file = tempfile::tempfile().unwrap();
    let write =
        [(Rax, libc::SYS_write as u64), (Rdi, file.as_raw_fd() as u64), (Rsi, DATA), (Rdx, 1)];
    let result = run_natively(HIDDEN_SYSTEM_CALL, b"x", &write).unwrap();
    assert_eq!(result, (Exit::Trampoline(0), -libc::EBADF as u64));
    file.rewind().unwrap();
    assert_eq!(file.read(&mut [0]).unwrap(), 0);

    assert_ne!(std::env::vars_os().count(), 0);
    assert_eq!(with_engine(EngineKind::Native, |_| std::env::vars_os().count()), Ok(0));
}

#[test]
fn a_store_outside_the_guests_memory_does_not_reach_the_parent() {
    static WORD: AtomicU64 = AtomicU64::new(1);
    // mov [rdi], rax; ret
    let store = |address| run_natively("48 89 07 c3", &[], &[(Rdi, address), (Rax, 2)]).unwrap().0;
    assert_eq!((store(WORD.as_ptr() as u64), WORD.load(SeqCst)), (Exit::Trampoline(0), 1));
    for address in [8, CODE, 1 << 60] {
        assert_eq!(store(address), Exit::Fault { address, write: true });
    }
}

#[test]
fn the_guest_cannot_map_addresses_that_the_host_uses() {
    static TAKEN: u8 = 0;
    let page = &raw const TAKEN as u64 & !(PAGE - 1);
    let map =
        |engine: &mut dyn Engine| engine.map(page, PAGE, Access::ReadWrite).map_err(|it| it.0);
    let error = with_engine(EngineKind::Native, map).unwrap().unwrap_err();
    assert!(error.contains("cannot have the addresses"), "{error}");
}

#[test]
fn a_child_that_dies_is_an_error() {
    let exit = [(Rax, libc::SYS_exit_group as u64)];
    let error = run_natively(HIDDEN_SYSTEM_CALL, &[], &exit).unwrap_err();
    assert_eq!(error.0, "the native code crashed the process that confined it");
}
