//! AVX-512 forms that have no VEX equivalent, compared with their definitions, written here a second time.

use crate::cases::{Sample, State};
use crate::contract::DATA;
use crate::evex::{bytes, encode, execute};
use fastrand::Rng;
use iced_x86::{Code, Instruction, MemoryOperand, OpKind, Register};
use reheat::internals::engine::{Emulator, Exit, PAGE};

/// The registers before an instruction: zmm17 is its target, zmm2 and zmm29 its sources.
struct Inputs<'a>(&'a State);

impl Inputs<'_> {
    fn lane(&self, register: usize, size: usize, index: usize) -> u64 {
        let bytes = bytes(self.0.vectors[register]);
        bytes[index * size..][..size]
            .iter()
            .rev()
            .fold(0, |word, &byte| word << 8 | u64::from(byte))
    }

    fn t(&self, size: usize, index: usize) -> u64 {
        self.lane(17, size, index)
    }

    fn a(&self, size: usize, index: usize) -> u64 {
        self.lane(2, size, index)
    }

    fn b(&self, size: usize, index: usize) -> u64 {
        self.lane(29, size, index)
    }

    fn k(&self, register: usize, bit: usize) -> bool {
        self.0.masks[register] >> bit & 1 != 0
    }
}

/// A form, its operands, its immediate, the size and number of its lanes, and what each must be. A
/// mask register's lanes are its bits. `k2` masks the forms whose operands end in `m`.
type Definition = (Code, &'static str, u32, usize, usize, fn(&Inputs, usize) -> u64);

#[rustfmt::skip]
const DEFINITIONS: &[Definition] = {
    use Code::*;
    &[
        (EVEX_Vpternlogd_zmm_k1z_zmm_zmmm512b32_imm8, "tab", 0xca, 4, 16, |v, i| v.t(4, i) & v.a(4, i) | !v.t(4, i) & v.b(4, i)),
        (EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64, "tab", 0, 8, 8, |v, i| v.a(8, i).wrapping_mul(v.b(8, i))),
        (EVEX_Vpminsq_zmm_k1z_zmm_zmmm512b64, "tab", 0, 8, 8, |v, i| (v.a(8, i) as i64).min(v.b(8, i) as i64) as u64),
        (EVEX_Vpabsq_zmm_k1z_zmmm512b64, "tb", 0, 8, 8, |v, i| (v.b(8, i) as i64).unsigned_abs()),
        (EVEX_Vpsraq_zmm_k1z_zmmm512b64_imm8, "tb", 7, 8, 8, |v, i| (v.b(8, i) as i64 >> 7) as u64),
        (EVEX_Vprold_zmm_k1z_zmmm512b32_imm8, "tb", 37, 4, 16, |v, i| (v.b(4, i) << 5 | v.b(4, i) >> 27) & 0xffff_ffff),
        (EVEX_Vprorvq_zmm_k1z_zmm_zmmm512b64, "tab", 0, 8, 8, |v, i| v.a(8, i).rotate_right(v.b(8, i) as u32 % 64)),
        (EVEX_Vpshldvd_zmm_k1z_zmm_zmmm512b32, "tab", 0, 4, 16, |v, i| (v.t(4, i) << 32 | v.a(4, i)) << (v.b(4, i) % 32) >> 32),
        (EVEX_Vpshrdvd_zmm_k1z_zmm_zmmm512b32, "tab", 0, 4, 16, |v, i| (v.a(4, i) << 32 | v.t(4, i)) >> (v.b(4, i) % 32) & 0xffff_ffff),
        (EVEX_Vpopcntd_zmm_k1z_zmmm512b32, "tb", 0, 4, 16, |v, i| v.b(4, i).count_ones().into()),
        (EVEX_Vplzcntq_zmm_k1z_zmmm512b64, "tb", 0, 8, 8, |v, i| v.b(8, i).leading_zeros().into()),
        (EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er, "tb", 0, 8, 8, |v, i| (v.b(8, i) as i64 as f64).to_bits()),
        (EVEX_Vcvtqq2ps_ymm_k1z_zmmm512b64_er, "Tb", 0, 4, 8, |v, i| (v.b(8, i) as i64 as f32).to_bits().into()),
        (EVEX_Vpmovzxbw_zmm_k1z_ymmm256, "tB", 0, 2, 32, |v, i| v.b(1, i)),
        (EVEX_Vpmovwb_ymmm256_k1z_zmm, "Tb", 0, 1, 32, |v, i| v.b(1, 2 * i)),
        (EVEX_Vpmovuswb_ymmm256_k1z_zmm, "Tb", 0, 1, 32, |v, i| v.b(2, i).min(255)),
        (EVEX_Vpmovqb_xmmm64_k1z_zmm, "xb", 0, 1, 8, |v, i| v.b(1, 8 * i)),
        (EVEX_Vpermw_zmm_k1z_zmm_zmmm512, "tab", 0, 2, 32, |v, i| v.b(2, v.a(2, i) as usize % 32)),
        (EVEX_Vpermq_zmm_k1z_zmmm512b64_imm8, "tb", 0x1b, 8, 8, |v, i| v.b(8, i ^ 3)),
        (EVEX_Vpermt2b_zmm_k1z_zmm_zmmm512, "tab", 0, 1, 64, |v, i| v.lane([17, 29][v.a(1, i) as usize / 64 % 2], 1, v.a(1, i) as usize % 64)),
        (EVEX_Vpermi2q_zmm_k1z_zmm_zmmm512b64, "tab", 0, 8, 8, |v, i| v.lane([2, 29][v.t(8, i) as usize / 8 % 2], 8, v.t(8, i) as usize % 8)),
        (EVEX_Valignq_zmm_k1z_zmm_zmmm512b64_imm8, "tab", 3, 8, 8, |v, i| if i < 5 { v.b(8, i + 3) } else { v.a(8, i - 5) }),
        (EVEX_Vshufi64x2_zmm_k1z_zmm_zmmm512b64_imm8, "tab", 0x1b, 8, 8, |v, i| if i < 4 { v.a(8, i ^ 6) } else { v.b(8, i ^ 6) }),
        (EVEX_Vextracti64x4_ymmm256_k1z_zmm_imm8, "Tb", 1, 8, 4, |v, i| v.b(8, i + 4)),
        (EVEX_Vextractf32x4_xmmm128_k1z_zmm_imm8, "xb", 3, 4, 4, |v, i| v.b(4, i + 12)),
        (EVEX_Vinserti64x4_zmm_k1z_zmm_ymmm256_imm8, "taB", 1, 8, 8, |v, i| if i < 4 { v.a(8, i) } else { v.b(8, i - 4) }),
        (EVEX_Vpbroadcastw_zmm_k1z_r32, "tr", 0, 2, 32, |v, _| v.0.gprs[1] & 0xffff),
        (EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32, "tabm", 0, 4, 16, |v, i| if v.k(2, i) { v.b(4, i) } else { v.a(4, i) }),
        (EVEX_Vpcompressq_zmmm512_k1z_zmm, "tbm", 0, 8, 8, |v, i| (0..8).filter(|&n| v.k(2, n)).nth(i).map_or(v.t(8, i), |n| v.b(8, n))),
        (EVEX_Vpexpandd_zmm_k1z_zmmm512, "tbm", 0, 4, 16, |v, i| if v.k(2, i) { v.b(4, (0..i).filter(|&n| v.k(2, n)).count()) } else { v.t(4, i) }),
        (EVEX_Vpmovm2w_zmm_kr, "t2", 0, 2, 32, |v, i| 0xffff * u64::from(v.k(2, i))),
        (EVEX_Vpmovb2m_kr_zmm, "1b", 0, 0, 64, |v, i| v.b(1, i) >> 7),
        (EVEX_Vpcmpeqb_kr_k1_zmm_zmmm512, "1ab", 0, 0, 64, |v, i| (v.a(1, i) == v.b(1, i)).into()),
        (EVEX_Vpcmpuw_kr_k1_zmm_zmmm512_imm8, "1ab", 2, 0, 32, |v, i| (v.a(2, i) <= v.b(2, i)).into()),
        (EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8, "1ab", 5, 0, 16, |v, i| (v.a(4, i) as i32 >= v.b(4, i) as i32).into()),
        (EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae, "1ab", 3, 0, 8, |v, i| [v.a(8, i), v.b(8, i)].map(f64::from_bits).iter().any(|x| x.is_nan()).into()),
        (EVEX_Vptestnmd_kr_k1_zmm_zmmm512b32, "1ab", 0, 0, 16, |v, i| (v.a(4, i) & v.b(4, i) == 0).into()),
        (EVEX_Vfpclasssd_kr_k1_xmmm64_imm8, "1y", 0x81, 0, 1, |v, _| f64::from_bits(v.b(8, 0)).is_nan().into()),
        (VEX_Kmovd_kr_r32, "1r", 0, 0, 32, |v, i| v.0.gprs[1] >> i & 1),
        (VEX_Knotw_kr_kr, "12", 0, 0, 16, |v, i| (!v.k(2, i)).into()),
        (VEX_Kandnq_kr_kr_kr, "123", 0, 0, 64, |v, i| (!v.k(2, i) && v.k(3, i)).into()),
        (VEX_Kshiftrq_kr_kr_imm8, "12", 9, 0, 55, |v, i| v.k(2, i + 9).into()),
        (VEX_Kunpckdq_kr_kr_kr, "123", 0, 0, 64, |v, i| v.k(3 - i / 32, i % 32).into()),
    ]
};

fn assemble(code: Code, operands: &str, immediate: u32) -> Sample {
    use Register::*;
    let mut instruction = Instruction::default();
    instruction.set_code(code);
    for (index, letter) in (0..).zip(operands.chars()) {
        let registers = [ZMM17, YMM17, XMM17, ZMM2, ZMM29, YMM29, XMM29, ECX, K1, K2, K3];
        match "tTxabByr123".find(letter) {
            Some(position) => instruction.set_op_register(index, registers[position]),
            _ => instruction.set_op_mask(K2),
        }
    }
    if format!("{code:?}").contains("imm8") {
        instruction.set_op_kind(instruction.op_count() - 1, OpKind::Immediate8);
        instruction.set_immediate8(immediate as u8);
    }
    encode(&instruction).unwrap_or_else(|| panic!("{code:?} does not take {operands}"))
}

#[test]
fn forms_without_a_vex_equivalent_match_their_definitions() {
    let (emulator, mut rng) = (&mut Emulator::new().unwrap(), Rng::with_seed(3));
    for &(code, operands, immediate, size, lanes, define) in DEFINITIONS {
        let sample = assemble(code, operands, immediate);
        for _ in 0..40 {
            let before = State::random(&sample.instruction, &mut rng);
            let after = execute(emulator, &sample, &before);
            assert_eq!(after.exit, None, "{code:?}");
            for lane in 0..64 / size.max(1) {
                let actual = if size == 0 {
                    after.masks[1] >> lane & 1
                } else {
                    Inputs(&after).t(size, lane)
                };
                let expected = if lane < lanes { define(&Inputs(&before), lane) } else { 0 };
                assert_eq!(actual, expected, "lane {lane} of {}", sample.instruction);
            }
        }
    }
}

#[test]
fn a_mask_suppresses_faults_and_kortest_sees_it() {
    let emulator = &mut Emulator::new().unwrap();
    let at_end = MemoryOperand::with_displ(DATA + PAGE - 5, 8);
    let load = Instruction::with2(Code::EVEX_Vmovdqu8_zmm_k1z_zmmm512, Register::ZMM17, at_end);
    let store = Instruction::with2(Code::EVEX_Vmovdqu8_zmmm512_k1z_zmm, at_end, Register::ZMM17);
    let mut state = State::random(&Instruction::default(), &mut Rng::with_seed(4));
    for (mut instruction, write) in [(load.unwrap(), false), (store.unwrap(), true)] {
        instruction.set_op_mask(Register::K2);
        let sample = encode(&instruction).unwrap();
        state.masks[2] = 0b1_1111;
        let after = execute(emulator, &sample, &state);
        assert_eq!(bytes(after.vectors[17])[..5], after.window[after.window.len() - 5..]);
        state.masks[2] = 0b11_1111;
        let exit = Some(Exit::Fault { address: DATA + PAGE, write });
        assert_eq!(execute(emulator, &sample, &state), State { exit, ..state.clone() });
    }
    for (masks, flags) in [([0, 0], 0x40), ([0xff00, 0x1_00ff], 1), ([1, 2], 0)] {
        state.masks[1..3].copy_from_slice(&masks);
        let after = execute(emulator, &assemble(Code::VEX_Kortestw_kr_kr, "12", 0), &state);
        assert_eq!(after.flags & 0x8d5, flags);
    }
}
