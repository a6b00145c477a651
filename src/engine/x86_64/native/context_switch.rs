//! Switches the processor between Rust and the guest.
//!
//! The guest leaves through a trampoline, which calls `reheat_leave_by_trampoline`, or by a signal, whose
//! handler sends it on to `reheat_leave`. The confined process has one thread and one [`Processor`],
//! so the state that both sides share is a static.
#![allow(unsafe_code)]

use super::sandbox::check_errno;
use super::state::{COMPONENTS, XsaveArea};
use crate::engine::TRAMPOLINE_SIZE;
use crate::model::Address;
use libc::{REG_EFL, REG_ERR, REG_RAX, REG_RIP, c_int, siginfo_t, ucontext_t};
use std::mem::offset_of;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

const TRAP_FLAG: u64 = 1 << 8;
/// The length of the call in a trampoline.
const TRAMPOLINE_CALL_LENGTH: u64 = 6;
const SIGNAL_STACK_SIZE: usize = 1 << 18;

/// A signal that stopped the guest.
#[derive(Clone, Copy)]
pub struct Signal {
    pub number: c_int,
    /// The address and whether it was written, for a page fault.
    pub fault: Option<(Address, bool)>,
}

#[repr(C)]
pub struct GuestContext {
    pub vectors: XsaveArea,
    pub gprs: [u64; 16],
    pub pc: Address,
    pub flags: u64,
    host_stack: u64,
    host_mxcsr: u32,
    has_avx: bool,
    in_guest: bool,
    signal: Option<Signal>,
}

static mut CONTEXT: GuestContext = GuestContext {
    vectors: XsaveArea::INITIAL,
    gprs: [0; 16],
    pc: 0,
    flags: 0,
    host_stack: 0,
    host_mxcsr: 0,
    has_avx: false,
    in_guest: false,
    signal: None,
};

static HAS_TIMED_OUT: AtomicBool = AtomicBool::new(false);
static HAS_DENIED_CALL: AtomicBool = AtomicBool::new(false);

/// Whether the sandbox has denied Rust a system call that a result may depend on, such as `open`.
pub fn has_denied_system_call() -> bool {
    HAS_DENIED_CALL.load(Relaxed)
}

std::arch::global_asm!(
    ".macro reheat_each_register action",
    "    .set .Lslot, 0",
    "    .irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
    "        \\action \\name",
    "        .set .Lslot, .Lslot + 8",
    "    .endr",
    ".endm",
    ".macro reheat_load name",
    "    .ifnc \\name, rsp",
    "        mov \\name, [rip + {context} + {gprs} + .Lslot]",
    "    .endif",
    ".endm",
    ".macro reheat_save name",
    "    mov [rip + {context} + {gprs} + .Lslot], \\name",
    ".endm",
    ".text",
    ".globl reheat_enter, reheat_leave_by_trampoline, reheat_leave, reheat_switch_end",
    "reheat_enter:",
    "    .irp name, rbx, rbp, r12, r13, r14, r15",
    "        push \\name",
    "    .endr",
    "    mov [rip + {context} + {host_stack}], rsp",
    "    stmxcsr [rip + {context} + {host_mxcsr}]",
    "    mov eax, {components}",
    "    xor edx, edx",
    "    xrstor64 [rip + {context}]",
    "    mov byte ptr [rip + {context} + {in_guest}], 1",
    "    test edi, edi",
    "    reheat_each_register reheat_load",
    "    jnz 2f",
    "    push [rip + {context} + {flags}]",
    "    popfq",
    "    mov rsp, [rip + {context} + {gprs} + 32]",
    "    jmp [rip + {context} + {pc}]",
    // Only `iretq` sets the trap flag and the pc at once, so that exactly one instruction runs.
    "2:  mov eax, ss",
    "    push rax",
    "    push [rip + {context} + {gprs} + 32]",
    "    push [rip + {context} + {flags}]",
    "    or qword ptr [rsp], {trap_flag}",
    "    mov eax, cs",
    "    push rax",
    "    push [rip + {context} + {pc}]",
    "    mov rax, [rip + {context} + {gprs}]",
    "    iretq",
    "reheat_leave_by_trampoline:",
    "    pop [rip + {context} + {pc}]",
    "reheat_leave:",
    "    reheat_each_register reheat_save",
    "    mov rsp, [rip + {context} + {host_stack}]",
    "    pushfq",
    "    pop [rip + {context} + {flags}]",
    "    mov byte ptr [rip + {context} + {in_guest}], 0",
    "    push 0",
    "    popfq",
    "    mov eax, {components}",
    "    xor edx, edx",
    "    xsave64 [rip + {context}]",
    "    emms",
    "    ldmxcsr [rip + {context} + {host_mxcsr}]",
    "    cmp byte ptr [rip + {context} + {has_avx}], 0",
    "    je 3f",
    "    vzeroupper",
    "3:  .irp name, r15, r14, r13, r12, rbp, rbx",
    "        pop \\name",
    "    .endr",
    "    ret",
    "reheat_switch_end:",
    context = sym CONTEXT,
    gprs = const offset_of!(GuestContext, gprs),
    pc = const offset_of!(GuestContext, pc),
    flags = const offset_of!(GuestContext, flags),
    host_stack = const offset_of!(GuestContext, host_stack),
    host_mxcsr = const offset_of!(GuestContext, host_mxcsr),
    has_avx = const offset_of!(GuestContext, has_avx),
    in_guest = const offset_of!(GuestContext, in_guest),
    components = const COMPONENTS,
    trap_flag = const TRAP_FLAG,
);

unsafe extern "C" {
    fn reheat_enter(stepping: c_int);
    fn reheat_leave_by_trampoline();
    fn reheat_leave();
    fn reheat_switch_end();
}

fn get_label_address(label: unsafe extern "C" fn()) -> Address {
    label as usize as Address
}

/// The code of a trampoline: `call [rip + 2]`, two `hlt`, and the address to call.
pub fn encode_trampoline() -> [u8; TRAMPOLINE_SIZE as usize] {
    let call = u64::from_le_bytes([0xff, 0x15, 2, 0, 0, 0, 0xf4, 0xf4]);
    (u128::from(get_label_address(reheat_leave_by_trampoline)) << 64 | u128::from(call))
        .to_le_bytes()
}

unsafe extern "C" fn on_signal(number: c_int, info: *mut siginfo_t, frame: *mut ucontext_t) {
    // SAFETY: the kernel passes both pointers. Rust holds no reference to the context while
    // `in_guest` is set, and otherwise only that field is read.
    unsafe {
        let registers = &mut (*frame).uc_mcontext.gregs;
        let pc = registers[REG_RIP as usize] as Address;
        let switch = reheat_enter as *const () as Address..get_label_address(reheat_switch_end);
        if number == libc::SIGPROF {
            HAS_TIMED_OUT.store(true, Relaxed);
        }
        let is_timer = matches!(number, libc::SIGPROF | libc::SIGVTALRM);
        if CONTEXT.in_guest && !(is_timer && switch.contains(&pc)) {
            let is_page_fault = number == libc::SIGSEGV && (*info).si_code != libc::SI_KERNEL;
            let fault = ((*info).si_addr() as Address, registers[REG_ERR as usize] & 2 != 0);
            CONTEXT.signal = Some(Signal { number, fault: is_page_fault.then_some(fault) });
            CONTEXT.pc = pc;
            registers[REG_RIP as usize] = get_label_address(reheat_leave) as i64;
            registers[REG_EFL as usize] &= !TRAP_FLAG as i64;
        } else if number == libc::SIGSYS {
            let is_optional =
                matches!(registers[REG_RAX as usize], libc::SYS_madvise | libc::SYS_futex);
            HAS_DENIED_CALL.fetch_or(!is_optional, Relaxed);
            // Rust's libraries handle `EPERM`.
            registers[REG_RAX as usize] = -i64::from(libc::EPERM);
        } else if !is_timer {
            libc::_exit(1);
        }
    }
}

/// A `delay` of `None` stops the timer.
fn set_timer(kind: c_int, delay: Option<Duration>, interval: Duration) {
    let [it_value, it_interval] = [delay.unwrap_or_default(), interval].map(|time| libc::timeval {
        tv_sec: time.as_secs() as _,
        tv_usec: time.subsec_micros().into(),
    });
    let timer = libc::itimerval { it_interval, it_value };
    // SAFETY: the timer outlives the call, and the old one is not asked for.
    unsafe { libc::syscall(libc::SYS_setitimer, kind, &raw const timer, 0) };
}

/// Exclusive access to the guest context.
pub struct Processor(());

impl Processor {
    /// Takes over the signals. To be called once, in a process with one thread.
    pub fn acquire() -> std::io::Result<Processor> {
        use libc::{SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP, SIGVTALRM};
        let memory = vec![0u8; SIGNAL_STACK_SIZE].leak();
        let stack =
            libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: memory.len() };
        nix::sys::signal::SigSet::empty().thread_set_mask()?;
        // SAFETY: the stack is never freed, zero is a valid action and an empty set of signals, and
        // the handler has the signature that `SA_SIGINFO` asks for.
        unsafe {
            check_errno(libc::sigaltstack(&stack, null_mut()))?;
            let mut action: libc::sigaction = std::mem::zeroed();
            // A timer must not interrupt the handler of another signal.
            libc::sigaddset(&mut action.sa_mask, SIGVTALRM);
            libc::sigaddset(&mut action.sa_mask, SIGPROF);
            action.sa_sigaction = on_signal as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
            for number in [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF, SIGVTALRM] {
                check_errno(libc::sigaction(number, &action, null_mut()))?;
            }
        }
        let mut processor = Processor(());
        processor.get_context_mut().has_avx = is_x86_feature_detected!("avx");
        Ok(processor)
    }

    pub fn get_context(&self) -> &GuestContext {
        // SAFETY: this is the only processor, and the guest runs only while it is borrowed mutably.
        unsafe { (&raw const CONTEXT).as_ref_unchecked() }
    }

    pub fn get_context_mut(&mut self) -> &mut GuestContext {
        // SAFETY: as in `get_context`.
        unsafe { (&raw mut CONTEXT).as_mut_unchecked() }
    }

    /// Stops the guest once the process has had this much more processor time.
    pub fn set_time_limit(&mut self, limit: Option<Duration>) {
        // It repeats, since a signal in the middle of a switch is ignored.
        set_timer(libc::ITIMER_PROF, limit, Duration::from_millis(10));
        HAS_TIMED_OUT.store(false, Relaxed);
    }

    /// Interrupts the guest with `SIGVTALRM` after each `interval` of processor time.
    pub fn set_tick_interval(&mut self, interval: Option<Duration>) {
        set_timer(libc::ITIMER_VIRTUAL, interval, interval.unwrap_or_default());
    }

    /// Runs the guest from its pc. `None` means that it reached a trampoline, where the pc now is.
    pub fn enter_guest(&mut self, stepping: bool) -> Option<Signal> {
        if HAS_TIMED_OUT.load(Relaxed) {
            return Some(Signal { number: libc::SIGPROF, fault: None });
        }
        // SAFETY: the switch keeps all that the C convention asks. The guest itself can do
        // anything to this process, which is why the process is confined and thrown away.
        unsafe { reheat_enter(stepping.into()) };
        let context = self.get_context_mut();
        let signal = context.signal.take();
        if signal.is_none() {
            context.pc = context.pc.wrapping_sub(TRAMPOLINE_CALL_LENGTH);
        }
        signal
    }
}
