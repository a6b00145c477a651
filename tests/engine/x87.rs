//! The x87 remainder loop, executed by the emulator and by the host.

use crate::contract::{DATA, prepare};
use fastrand::Rng;
use reheat::internals::engine::{Engine, EngineKind, Exit, with_engine};
use reheat::internals::model::Gpr;

/// ```text
/// fld qword [rbx]; fld qword [rbx+8]; fxch
/// top: fprem; fwait; fnstsw ax; test ah, 4; jnz top
/// fstp st1; fst dword [rbx+24]; fstp qword [rbx+16]; ret
/// ```
const REMAINDER: &str =
    "dd 03  dd 43 08  d9 c9  d9 f8  9b  df e0  f6 c4 04  75 f6  dd d9  d9 53 18  dd 5b 10  c3";
/// The condition codes and the top of the stack. Exception flags are not emulated.
const STATUS_MASK: u64 = 0x7f00;
const STACK_TOP_MASK: u64 = 0x3800;

fn generate_double(rng: &mut Rng) -> u64 {
    let edges = [0.0, 1.0, 3.0, 5e-324, f64::MIN_POSITIVE, f64::MAX, f64::INFINITY, f64::NAN];
    let sign = rng.u64(..2) << 63;
    sign ^ match rng.u8(..5) {
        0 => edges[rng.usize(..edges.len())].to_bits(),
        1 => 0x7ff << 52 | rng.u64(..),
        2 => rng.u64(..),
        _ => (rng.f64() * 2f64.powi(rng.i32(-8..24))).to_bits(),
    }
}

/// For each pair of operands: the remainder as a double and as a float, and the status word.
fn compute_remainders(engine: &mut dyn Engine) -> Vec<[u64; 5]> {
    let mut rng = Rng::with_seed(87);
    let compute = |_| {
        let [dividend, divisor] = [(); 2].map(|()| generate_double(&mut rng));
        prepare(engine, REMAINDER);
        engine.set_gpr(Gpr::Rbx, DATA);
        engine.store(DATA, 8, dividend).unwrap();
        engine.store(DATA + 8, 8, divisor).unwrap();
        assert_eq!(engine.run(), Ok(Exit::Trampoline(0)));
        let [double, float] = [16, 24].map(|offset| engine.load(DATA + offset, 8).unwrap());
        let status_mask =
            if f64::from_bits(double).is_nan() { STACK_TOP_MASK } else { STATUS_MASK };
        [dividend, divisor, double, float, engine.get_gpr(Gpr::Rax) & status_mask]
    };
    (0..3000).map(compute).collect()
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs an x86-64 host")]
fn the_remainder_loop_agrees_with_the_host() {
    let [emulated, native] = [EngineKind::Unicorn, EngineKind::Native]
        .map(|kind| with_engine(kind, compute_remainders).unwrap());
    for (actual, expected) in emulated.iter().zip(&native) {
        assert!(actual == expected, "expected {expected:x?}, found {actual:x?}");
    }
}
