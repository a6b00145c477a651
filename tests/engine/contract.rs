//! What the `Engine` trait promises, checked on small programs.

use crate::HAS_NATIVE;
use iced_x86::{Decoder, DecoderOptions};
use reheat::internals::engine::{
    Access, Cpu, Emulator, Engine, EngineKind, Exit, Observer, PAGE, TRAMPOLINE_SIZE, Unmapped,
    with_engine,
};
use reheat::internals::model::{Address, Gpr, Gpr::*, Segment};
use std::ops::ControlFlow;

pub const CODE: Address = 0x2000_0000;
pub const TRAMPOLINES: Address = 0x2100_0000;
pub const DATA: Address = 0x3000_0000;
const STACK: Address = 0x3800_0000;

pub fn load_at(engine: &mut dyn Engine, start: Address, bytes: &[u8]) {
    let decoder = Decoder::with_ip(64, bytes, start, DecoderOptions::NONE);
    let pcs: Vec<_> = decoder.into_iter().map(|instruction| instruction.ip()).collect();
    engine.load_code(&Segment { start, bytes: bytes.to_vec() }, &pcs).unwrap();
}

/// Loads `hex` with a page of data, and a stack on which `ret` finds trampoline 0.
pub fn prepare(engine: &mut dyn Engine, hex: &str) {
    let byte = |text| u8::from_str_radix(text, 16).unwrap();
    engine.reset();
    load_at(engine, CODE, &hex.split_whitespace().map(byte).collect::<Vec<_>>());
    engine.map_trampolines(TRAMPOLINES, 4).unwrap();
    engine.map(DATA, PAGE, Access::ReadWrite).unwrap();
    engine.map(STACK - PAGE, PAGE, Access::ReadWrite).unwrap();
    engine.store(STACK - 8, 8, TRAMPOLINES).unwrap();
    engine.set_gpr(Rsp, STACK - 8);
    engine.set_pc(CODE);
}

pub fn on_each_engine(test: fn(&mut dyn Engine)) {
    test(&mut Emulator::new().unwrap());
    if HAS_NATIVE {
        with_engine(EngineKind::Native, test).unwrap();
    }
}

fn run_with(engine: &mut dyn Engine, hex: &str, registers: &[(Gpr, u64)]) -> (Exit, Address) {
    prepare(engine, hex);
    registers.iter().for_each(|&(register, value)| engine.set_gpr(register, value));
    (engine.run().unwrap(), engine.get_pc())
}

/// `top: add rax, rcx; dec rcx; jnz top; ret`
const SUM: &str = "48 01 c8  48 ff c9  75 f8  c3";

#[test]
fn a_loop_returns_through_a_trampoline() {
    on_each_engine(|engine| {
        assert_eq!(run_with(engine, SUM, &[(Rcx, 1000)]), (Exit::Trampoline(0), TRAMPOLINES));
        assert_eq!(engine.get_gpr(Rax), 500_500);
        let trampoline = TRAMPOLINES + 3 * TRAMPOLINE_SIZE;
        assert_eq!(
            run_with(engine, "ff d0", &[(Rax, trampoline)]),
            (Exit::Trampoline(3), trampoline)
        );
        assert_eq!(engine.load(engine.get_gpr(Rsp), 8), Ok(CODE + 2));
    });
}

#[test]
fn a_fault_names_its_address_and_can_be_stepped_over() {
    on_each_engine(|engine| {
        // inc rax; add [rbx + 0x18], rax; ret
        prepare(engine, "48 ff c0  48 01 43 18  c3");
        engine.set_gpr(Rbx, DATA);
        for round in 1..4 {
            engine.protect(DATA, PAGE, Access::None);
            engine.set_pc(CODE);
            assert_eq!(engine.run(), Ok(Exit::Fault { address: DATA + 0x18, write: true }));
            assert_eq!((engine.get_pc(), engine.get_gpr(Rax)), (CODE + 3, round));
            engine.protect(DATA, PAGE, Access::ReadWrite);
            assert_eq!((engine.step(), engine.get_pc()), (Ok(None), CODE + 7));
        }
        assert_eq!(engine.load(DATA + 0x18, 8), Ok(6));
    });
}

#[test]
fn a_spill_clears_as_much_of_its_register_as_its_encoding_says() {
    let engine = &mut Emulator::new().unwrap();
    // movq xmm0, rax and vmovq xmm1, rax in both orders, then a read of xmm2 in each encoding
    let (legacy, vex) = ("66 48 0f 6e c0", "c4 e1 f9 6e c8");
    for writes in [format!("{legacy} {vex}"), format!("{vex} {legacy}")] {
        let padding = "90 ".repeat(20);
        prepare(
            engine,
            &format!("{padding} {writes} {} 66 0f 7e d3 c5 f9 7e d1 c3", "90 ".repeat(600)),
        );
        (0..3).for_each(|number| engine.set_vector(number, [7; 8]));
        engine.set_gpr(Rax, 7);
        assert_eq!(
            (engine.run(), engine.get_gpr(Rbx), engine.get_gpr(Rcx)),
            (Ok(Exit::Trampoline(0)), 7, 7)
        );
        let expected = [[7, 0, 7, 7, 7, 7, 7, 7], [7, 0, 0, 0, 0, 0, 0, 0], [7; 8]];
        assert_eq!([0, 1, 2].map(|number| engine.get_vector(number)), expected);
    }
}

#[test]
fn divide_errors_do_not_escalate() {
    on_each_engine(|engine| {
        for _ in 0..5 {
            let stop = run_with(engine, "90  48 f7 f1  c3", &[(Rax, 7), (Rbx, 9)]);
            assert_eq!(stop, (Exit::DivideError, CODE + 1));
            assert_eq!((engine.step(), engine.get_gpr(Rbx)), (Ok(Some(Exit::DivideError)), 9));
            engine.set_gpr(Rcx, 2);
            assert_eq!((engine.step(), engine.get_gpr(Rax)), (Ok(None), 3));
        }
    });
}

#[test]
fn system_instructions_are_unsupported() {
    on_each_engine(|engine| {
        for (hex, text) in [("0f 05", "syscall"), ("cd 80", "int 80h"), ("fa", "cli")] {
            let stop = run_with(engine, &format!("90 {hex}"), &[]);
            assert_eq!(stop, (Exit::Unsupported(text.into()), CODE + 1));
        }
        assert_eq!(run_with(engine, "90 f4", &[]), (Exit::Halt, CODE + 1));
    });
}

#[test]
fn only_the_starts_of_instructions_execute() {
    let engine = &mut Emulator::new().unwrap();
    // jmp rax; mov eax, 0x9090050f, which hides a system call
    for target in [CODE + 3, CODE + 7, CODE + 0x800, DATA, TRAMPOLINES + 1, 0, u64::MAX] {
        let stop = run_with(engine, "ff e0  b8 0f 05 90 90", &[(Rax, target)]);
        assert_eq!(stop, (Exit::WildJump, target));
    }
    assert_eq!(run_with(engine, "90", &[]), (Exit::WildJump, CODE + 1));
}

#[test]
fn every_loop_consumes_the_budget() {
    on_each_engine(|engine| {
        // The second has a `bzhi`, which the emulator executes in Rust.
        for hex in ["eb fe", "c4 e2 70 f5 c0  eb f9"] {
            engine.set_budget(100_000);
            assert_eq!(run_with(engine, hex, &[]).0, Exit::OutOfBudget);
            assert_eq!(engine.run(), Ok(Exit::OutOfBudget));
        }
    });
}

#[test]
fn code_can_be_read_overwritten_and_added() {
    on_each_engine(|engine| {
        // mov eax, [rip - 6]; jmp rbx
        let callee = CODE + 0x10_0000;
        let stop = run_with(engine, "8b 05 fa ff ff ff  ff e3", &[(Rbx, callee)]);
        assert_eq!((stop, engine.get_gpr(Rax)), ((Exit::WildJump, callee), 0xfffa_058b));
        load_at(engine, callee, &[0xff, 0xc0, 0xc3]);
        engine.set_pc(CODE);
        assert_eq!((engine.run(), engine.get_gpr(Rax)), (Ok(Exit::Trampoline(0)), 0xfffa_058c));
        engine.fill(callee, 2, 0xf4).unwrap();
        engine.set_pc(CODE);
        assert_eq!((engine.run(), engine.get_pc()), (Ok(Exit::Halt), callee));
    });
}

#[test]
fn memory_is_sparse_and_cleared_by_a_reset() {
    on_each_engine(|engine| {
        for _ in 0..2 {
            engine.reset();
            let end = DATA + (32 << 30);
            engine.map(DATA, 32 << 30, Access::Read).unwrap();
            let bytes: Vec<u8> = (0..10_000u32).map(|n| (n % 251) as u8).collect();
            engine.write(DATA + 100, &[1]).unwrap();
            assert_eq!(engine.load(DATA + 1000, 8), Ok(0));
            engine.write(DATA + 1000, &bytes).unwrap();
            engine.copy(DATA + 1000, DATA + 1777, 10_000).unwrap();
            engine.copy(DATA + 1777, DATA + 5, 10_000).unwrap();
            let mut copied = vec![0; 10_000];
            engine.read(DATA + 5, &mut copied).unwrap();
            assert_eq!(copied, bytes);
            assert_eq!(engine.store(end - 4, 8, 1), Err(Unmapped(end)));
            assert_eq!(
                (engine.get_access(end - 1), engine.get_access(end)),
                (Some(Access::Read), None)
            );
        }
    });
}

#[test]
fn a_working_set_larger_than_the_tlb_is_summed_correctly() {
    on_each_engine(|engine| {
        // top: add [rbx], rcx; add rax, [rbx]; add rbx, 4093; dec rcx; jnz top; ret
        prepare(engine, "48 01 0b  48 03 03  48 81 c3 fd 0f 00 00  48 ff c9  75 ee  c3");
        engine.map(1 << 32, 32 << 20, Access::ReadWrite).unwrap();
        engine.set_gpr(Rbx, 1 << 32);
        engine.set_gpr(Rcx, 5000);
        assert_eq!((engine.run(), engine.get_gpr(Rax)), (Ok(Exit::Trampoline(0)), 5000 * 5001 / 2));
    });
}

#[test]
fn memory_keeps_its_contents_as_the_guest_touches_more() {
    const PAGE_COUNT: u64 = 20_000;
    on_each_engine(|engine| {
        // top: mov [rbx], rcx; add rbx, 4096; dec rcx; jnz top; ret
        prepare(engine, "48 89 0b  48 81 c3 00 10 00 00  48 ff c9  75 f1  c3");
        engine.map(1 << 32, 1 << 32, Access::ReadWrite).unwrap();
        // Each store crosses into the next page.
        let start = (1 << 32) + PAGE - 1;
        engine.set_gpr(Rbx, start);
        engine.set_gpr(Rcx, PAGE_COUNT);
        assert_eq!(engine.run(), Ok(Exit::Trampoline(0)));
        for index in 0..PAGE_COUNT {
            assert_eq!(engine.load(start + index * PAGE, 8), Ok(PAGE_COUNT - index));
        }
    });
}

#[test]
fn a_cache_write_back_changes_nothing_and_faults_on_an_unmapped_line() {
    // clflush [rbx], clflushopt [rbx] and clwb [rbx], each with a ret
    for code in ["0f ae 3b c3", "66 0f ae 3b c3", "66 0f ae 33 c3"] {
        let engine = &mut Emulator::new().unwrap();
        assert_eq!(run_with(engine, code, &[(Rbx, DATA + PAGE - 1)]).0, Exit::Trampoline(0));
        let fault = Exit::Fault { address: DATA + PAGE, write: false };
        assert_eq!(run_with(engine, code, &[(Rbx, DATA + PAGE)]), (fault, CODE));
    }
}

#[test]
fn an_observer_sees_each_instruction_and_may_skip_one() {
    struct SkipsBranch(Vec<u64>);
    impl Observer for SkipsBranch {
        fn before_instruction(&mut self, cpu: &mut dyn Cpu, pc: Address) -> ControlFlow<()> {
            self.0.push(pc - CODE);
            if self.0.len() == 6 {
                cpu.set_pc(pc + 2);
            }
            ControlFlow::Continue(())
        }
    }
    on_each_engine(|engine| {
        prepare(engine, SUM);
        engine.set_gpr(Rcx, 10);
        let mut observer = SkipsBranch(Vec::new());
        assert_eq!(engine.run_observed(&mut observer), Ok(Exit::Trampoline(0)));
        assert_eq!((observer.0, engine.get_gpr(Rax)), (vec![0, 3, 6, 0, 3, 6, 8], 19));
    });
}
