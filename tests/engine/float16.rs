//! AVX512-FP16, compared with the JVM's `Float16`, since few hosts have the extension.

use crate::common::{Output, get_jdk_home, root};
use crate::contract::{CODE, DATA, load_at, prepare};
use crate::evex::{bytes, encode};
use iced_x86::{Code, Instruction, MemoryOperand, Register};
use reheat::internals::engine::{Cpu, Emulator, Engine, Exit};
use reheat::internals::model::Gpr;
use std::process::Command;

/// The columns of `Float16Results.java` that hold the operands.
const A: usize = 0;
const B: usize = 1;
const C: usize = 2;
const DOUBLE: usize = 3;
const FROM_DOUBLE: usize = 13;
const IS_LESS: usize = 15;

/// A column of results, and the packed and scalar forms that compute it.
#[rustfmt::skip]
const OPERATIONS: [(usize, Code, Option<Code>); 10] = {
    use Code::*;
    [
        (4, EVEX_Vaddph_zmm_k1z_zmm_zmmm512b16_er, Some(EVEX_Vaddsh_xmm_k1z_xmm_xmmm16_er)),
        (5, EVEX_Vsubph_zmm_k1z_zmm_zmmm512b16_er, Some(EVEX_Vsubsh_xmm_k1z_xmm_xmmm16_er)),
        (6, EVEX_Vmulph_zmm_k1z_zmm_zmmm512b16_er, Some(EVEX_Vmulsh_xmm_k1z_xmm_xmmm16_er)),
        (7, EVEX_Vdivph_zmm_k1z_zmm_zmmm512b16_er, Some(EVEX_Vdivsh_xmm_k1z_xmm_xmmm16_er)),
        (8, EVEX_Vsqrtph_zmm_k1z_zmmm512b16_er, Some(EVEX_Vsqrtsh_xmm_k1z_xmm_xmmm16_er)),
        (9, EVEX_Vfmadd132ph_zmm_k1z_zmm_zmmm512b16_er, Some(EVEX_Vfmadd132sh_xmm_k1z_xmm_xmmm16_er)),
        (10, EVEX_Vminph_zmm_k1z_zmm_zmmm512b16_sae, Some(EVEX_Vminsh_xmm_k1z_xmm_xmmm16_sae)),
        (11, EVEX_Vmaxph_zmm_k1z_zmm_zmmm512b16_sae, Some(EVEX_Vmaxsh_xmm_k1z_xmm_xmmm16_sae)),
        (12, EVEX_Vcvtw2ph_zmm_k1z_zmmm512b16_er, None),
        (14, EVEX_Vcvttph2w_zmm_k1z_zmmm512b16_sae, None),
    ]
};

type Row = Vec<u64>;

fn read_jvm_results() -> Vec<Row> {
    let mut java = Command::new(get_jdk_home("27").join("bin/java"));
    java.args(["--add-modules", "jdk.incubator.vector"]);
    let output = Output::of(java.arg(root().join("tests/data/Float16Results.java"))).exits(0);
    let parse_row = |line: &str| {
        line.split_whitespace().map(|word| u64::from_str_radix(word, 16).unwrap()).collect()
    };
    output.stdout.lines().map(parse_row).collect()
}

/// Executes `instruction` with column C in zmm1, A in zmm2, B in zmm3 and at `DATA`, and the first
/// row's double in xmm4. Returns the lanes of zmm1.
fn execute(engine: &mut Emulator, instruction: &Instruction, rows: &[Row]) -> Vec<u64> {
    prepare(engine, "90");
    load_at(engine, CODE + 0x1000, &encode(instruction).unwrap().bytes);
    engine.set_pc(CODE + 0x1000);
    for (register, column) in [(1, C), (2, A), (3, B)] {
        let pack =
            |word: usize| (0..4).map(|lane| rows[4 * word + lane][column] << (16 * lane)).sum();
        engine.set_vector(register, std::array::from_fn(pack));
    }
    engine.set_vector(4, [rows[0][DOUBLE]; 8]);
    engine.write(DATA, &bytes(engine.get_vector(3))).unwrap();
    assert_eq!(engine.step(), Ok(None), "{instruction}");
    bytes(engine.get_vector(1))
        .as_chunks()
        .0
        .iter()
        .map(|it| u16::from_le_bytes(*it).into())
        .collect()
}

/// Java leaves a NaN's sign and payload open.
fn canonicalize_nan(half: u64) -> u64 {
    if half & 0x7fff > 0x7c00 { 0x7e00 } else { half }
}

#[test]
#[ignore = "needs JDK 27"]
fn arithmetic_agrees_with_the_jvm() {
    use Register::{K1, XMM1, XMM2, XMM4, ZMM1, ZMM2, ZMM3};
    let (all_rows, engine) = (read_jvm_results(), &mut Emulator::new().unwrap());
    assert_eq!(all_rows.len(), 32_000);
    for rows in all_rows.chunks(32) {
        let mut check = |instruction: Instruction, column: usize, lane_count: usize| {
            let is_integer = instruction.code() == Code::EVEX_Vcvttph2w_zmm_k1z_zmmm512b16_sae;
            let normalize = |bits| if is_integer { bits } else { canonicalize_nan(bits) };
            for (lane, row) in
                execute(engine, &instruction, rows).into_iter().zip(&rows[..lane_count])
            {
                assert_eq!(normalize(lane), normalize(row[column]), "{instruction} on {row:x?}");
            }
        };
        for (column, packed, scalar) in OPERATIONS {
            let packed = match packed.op_code().op_count() {
                2 => Instruction::with2(packed, ZMM1, ZMM3),
                _ => Instruction::with3(packed, ZMM1, ZMM2, ZMM3),
            };
            check(packed.unwrap(), column, 32);
            if let Some(scalar) = scalar {
                let memory = MemoryOperand::with_displ(DATA, 8);
                check(Instruction::with3(scalar, XMM1, XMM2, memory).unwrap(), column, 1);
            }
        }
        let narrow =
            Instruction::with3(Code::EVEX_Vcvtsd2sh_xmm_k1z_xmm_xmmm64_er, XMM1, XMM2, XMM4);
        check(narrow.unwrap(), FROM_DOUBLE, 1);
        let compare = Code::EVEX_Vcmpph_kr_k1_zmm_zmmm512b16_imm8_sae;
        execute(engine, &Instruction::with4(compare, K1, ZMM2, ZMM3, 1).unwrap(), rows);
        let expected_mask = rows.iter().rev().fold(0, |mask, row| mask << 1 | row[IS_LESS]);
        assert_eq!(engine.get_mask(1), expected_mask);
    }
}

/// The code that C2 emits for a `Float16` sum: 1.5 + 2.25 is 3.75, which is 0x4380.
#[test]
fn vmovw_moves_two_bytes_and_clears_the_rest() {
    let engine = &mut Emulator::new().unwrap();
    // vmovw xmm0, esi; vmovw xmm1, edx; vaddsh xmm0, xmm0, xmm1; vmovw eax, xmm0; ret
    prepare(
        engine,
        "62 f5 7d 08 6e c6  62 f5 7d 08 6e ca  62 f5 7e 08 58 c1  62 f5 7d 08 7e c0  c3",
    );
    engine.set_vector(0, [u64::MAX; 8]);
    for (register, value) in [(Gpr::Rsi, 0xffff_3e00), (Gpr::Rdx, 0x4080), (Gpr::Rax, u64::MAX)] {
        engine.set_gpr(register, value);
    }
    assert_eq!(engine.run(), Ok(Exit::Trampoline(0)));
    assert_eq!(
        (engine.get_gpr(Gpr::Rax), engine.get_vector(0)),
        (0x4380, [0x4380, 0, 0, 0, 0, 0, 0, 0])
    );
}
