//! Each engine's profile of small programs, against counts that follow from the code.

use crate::contract::{CODE, DATA, TRAMPOLINES, on_each_engine, prepare};
use reheat::internals::engine::{Access, Engine, Exit, PAGE, ProfileRequest, TRAMPOLINE_SIZE};
use reheat::internals::model::Gpr::{self, *};

fn start_profile(
    engine: &mut dyn Engine,
    hex: &str,
    registers: &[(Gpr, u64)],
    store_offsets: &[u64],
) {
    prepare(engine, hex);
    registers.iter().for_each(|&(register, value)| engine.set_gpr(register, value));
    let watched_stores = store_offsets.iter().map(|offset| CODE + offset).collect();
    engine.start_profile(&ProfileRequest { code: CODE..CODE + PAGE, watched_stores }).unwrap();
}

/// How often the instruction at each of `offsets` executed.
fn count_executions<const N: usize>(engine: &mut dyn Engine, offsets: [u64; N]) -> [u64; N] {
    let ranges = engine.take_profile().unwrap().ranges;
    offsets.map(|offset| {
        let covering = ranges.iter().filter(|it| (it.start..it.end).contains(&(CODE + offset)));
        covering.map(|range| range.count).sum()
    })
}

#[test]
fn a_long_loop_is_counted_exactly() {
    // Long enough for the native engine to move its counters to registers.
    const COUNT: u64 = 30_000_000;
    on_each_engine(|engine| {
        // top: test cl, 3; jnz skip; inc rax; skip: dec rcx; jnz top; ret
        start_profile(
            engine,
            "f6 c1 03  75 03  48 ff c0  48 ff c9  75 f3  c3",
            &[(Rcx, COUNT)],
            &[],
        );
        assert_eq!((engine.run(), engine.get_gpr(Rax)), (Ok(Exit::Trampoline(0)), COUNT / 4));
        assert_eq!(count_executions(engine, [0, 5, 8, 13]), [COUNT, COUNT / 4, COUNT, 1]);
    });
}

#[test]
fn a_counter_keeps_flags_that_are_read_later() {
    on_each_engine(|engine| {
        // top: cmp ecx, 5; jl skip; nop; skip: sete dl; add al, dl; dec ecx; jnz top; ret
        let code = "83 f9 05  7c 01  90  0f 94 c2  00 d0  ff c9  75 f1  c3";
        start_profile(engine, code, &[(Rcx, 9)], &[]);
        assert_eq!((engine.run(), engine.get_gpr(Rax)), (Ok(Exit::Trampoline(0)), 1));
        assert_eq!(count_executions(engine, [0, 5, 6]), [9, 5, 9]);
    });
}

#[test]
fn an_indirect_jump_is_counted_at_each_target() {
    on_each_engine(|engine| {
        // top: jmp [rbx + rcx * 8]; first: inc eax; second: inc eax; dec ecx; jnz top; ret
        start_profile(
            engine,
            "ff 24 cb  ff c0  ff c0  ff c9  75 f5  c3",
            &[(Rbx, DATA), (Rcx, 9), (Rdx, 7)],
            &[],
        );
        for index in 0..10 {
            engine.store(DATA + 8 * index, 8, CODE + if index % 3 == 0 { 3 } else { 5 }).unwrap();
        }
        assert_eq!(engine.run(), Ok(Exit::Trampoline(0)));
        assert_eq!([Rax, Rcx, Rdx].map(|register| engine.get_gpr(register)), [12, 0, 7]);
        assert_eq!(count_executions(engine, [0, 3, 5, 11]), [9, 3, 9, 1]);
    });
}

#[test]
fn exits_show_original_addresses_and_a_call_need_not_return() {
    on_each_engine(|engine| {
        // call inner; ret; inner: add [rbx], eax; call rsi; nop; ret
        let trampoline = TRAMPOLINES + TRAMPOLINE_SIZE;
        start_profile(
            engine,
            "e8 01 00 00 00  c3  01 03  ff d6  90  c3",
            &[(Rbx, DATA), (Rsi, trampoline)],
            &[],
        );
        engine.protect(DATA, PAGE, Access::None);
        assert_eq!(
            (engine.run(), engine.get_pc()),
            (Ok(Exit::Fault { address: DATA, write: true }), CODE + 6)
        );
        engine.protect(DATA, PAGE, Access::ReadWrite);
        assert_eq!((engine.step(), engine.get_pc()), (Ok(None), CODE + 8));
        assert_eq!(engine.run(), Ok(Exit::Trampoline(1)));
        // Both frames are unwound, as for an exception.
        assert_eq!([(); 2].map(|()| engine.return_from_call()), [Ok(CODE + 10), Ok(CODE + 5)]);
        // A return address that the caller pushes is an original one too.
        engine.enter_call(CODE + 11, CODE + 5).unwrap();
        assert_eq!(engine.run(), Ok(Exit::Trampoline(0)));
        assert_eq!(count_executions(engine, [0, 5, 6, 8, 10, 11]), [1, 1, 1, 1, 0, 1]);
    });
}

#[test]
fn a_watched_store_sums_its_increases() {
    on_each_engine(|engine| {
        // top: add rax, rcx; mov [rbx], rax; dec rcx; jnz top; ret
        start_profile(
            engine,
            "48 01 c8  48 89 03  48 ff c9  75 f5  c3",
            &[(Rax, 50), (Rbx, DATA), (Rcx, 100)],
            &[3],
        );
        engine.store(DATA, 8, 50).unwrap();
        assert_eq!((engine.run(), engine.load(DATA, 8)), (Ok(Exit::Trampoline(0)), Ok(5100)));
        assert_eq!(engine.take_profile().unwrap().store_increases, [(CODE + 3, 5050)]);
    });
}
