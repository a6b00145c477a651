//! Random instances of an instruction form, and random states to execute them in.

use crate::contract::{CODE, DATA, load_at};
use fastrand::Rng;
use iced_x86::{
    Code, Decoder, DecoderOptions, EncodingKind, FlowControl, Instruction, MandatoryPrefix,
    Mnemonic, OpCodeTableKind, OpKind, Register,
};
use reheat::internals::engine::{Access, Engine, Exit, PAGE};
use reheat::internals::model::{Address, Gpr};
use serde::{Deserialize, Serialize};

/// Memory operands lie in the last bytes of a writable page, or reach into the page after it.
pub const WINDOW: Address = DATA + PAGE - WINDOW_SIZE;
const WINDOW_SIZE: u64 = 512;
const STATUS_FLAGS: u64 = 0x8d5;
const DIRECTION_FLAG: u64 = 0x400;

#[derive(Clone)]
pub struct Sample {
    pub instruction: Instruction,
    pub bytes: Vec<u8>,
}

/// Bytes that begin like an instruction of this form and go on at random.
fn generate_encoding(code: Code, rng: &mut Rng) -> Vec<u8> {
    let form = code.op_code();
    let prefix = match form.mandatory_prefix() {
        MandatoryPrefix::P66 => 1,
        MandatoryPrefix::PF3 => 2,
        MandatoryPrefix::PF2 => 3,
        _ => 0,
    };
    let map = match form.table() {
        OpCodeTableKind::T0F => 1,
        OpCodeTableKind::T0F38 => 2,
        OpCodeTableKind::T0F3A => 3,
        OpCodeTableKind::MAP5 => 5,
        OpCodeTableKind::MAP6 => 6,
        _ => 0,
    };
    let unused = if rng.bool() { 0x78 } else { 0 };
    let (w_and_source, length) = (rng.u8(..) & 0xf8 | unused, form.l() as u8);
    let mut bytes = match form.encoding() {
        EncodingKind::VEX => {
            vec![0xc4, rng.u8(..) & 0xe0 | map, w_and_source | length << 2 | prefix]
        }
        EncodingKind::EVEX => {
            let masking = rng.u8(..) & if rng.u8(..4) == 0 { 0x18 } else { 0x9f };
            vec![0x62, rng.u8(..) & 0xf0 | map, w_and_source | 4 | prefix, masking | length << 5]
        }
        _ => {
            let optional = [
                (0x66, form.operand_size() == 16 && prefix != 1),
                (0x67, !code.is_string_instruction() && rng.u8(..16) == 0),
                (0xf0, form.can_use_lock_prefix() && rng.u8(..4) == 0),
                ([0xf2, 0xf3][rng.usize(..2)], code.is_string_instruction() && rng.bool()),
                ([0, 0x66, 0xf3, 0xf2][usize::from(prefix)], prefix != 0),
                (0x40 | rng.u8(..16), rng.bool()),
                (0x0f, map != 0),
                ([0, 0, 0x38, 0x3a][usize::from(map)], map > 1),
            ];
            optional
                .into_iter()
                .filter_map(|(byte, is_present)| is_present.then_some(byte))
                .collect()
        }
    };
    let opcode = &form.op_code().to_be_bytes()[4 - form.op_code_len() as usize..];
    bytes.extend(opcode);
    // Some opcodes hold a register.
    *bytes.last_mut().unwrap() |= if rng.bool() { rng.u8(..8) } else { 0 };
    bytes.push(rng.u8(..) | if rng.u8(..3) == 0 { 0xc0 } else { 0 });
    let small = rng.bool();
    bytes.extend((0..12).map(|_| if small { rng.u8(..66) } else { rng.u8(..) }));
    bytes
}

impl Sample {
    /// An instance of `code` that the engines claim to support, if one turns up.
    pub fn random(code: Code, rng: &mut Rng) -> Option<Sample> {
        (0..2000).find_map(|_| Sample::accept(generate_encoding(code, rng), code, rng))
    }

    pub fn decode(mut bytes: Vec<u8>) -> Sample {
        let instruction = Decoder::with_ip(64, &bytes, CODE, DecoderOptions::NONE).decode();
        bytes.truncate(instruction.len());
        Sample { instruction, bytes }
    }

    fn accept(mut bytes: Vec<u8>, code: Code, rng: &mut Rng) -> Option<Sample> {
        let mut decoder = Decoder::with_ip(64, &bytes, CODE, DecoderOptions::NONE);
        let instruction = decoder.decode();
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let loops = (CODE..instruction.next_ip()).contains(&instruction.near_branch_target());
        if instruction.code() != code || loops || base == index && base != Register::None {
            return None;
        }
        // Without a base register, the displacement itself must lead to the window.
        let offsets = decoder.get_constant_offsets(&instruction);
        if offsets.has_displacement() && !base.is_gpr() {
            let origin = if base == Register::None { 0 } else { instruction.next_ip() };
            let displacement = (WINDOW + 16 * rng.u64(8..16) - origin).to_le_bytes();
            let size = offsets.displacement_size();
            bytes[offsets.displacement_offset()..][..size].copy_from_slice(&displacement[..size]);
        }
        Some(Sample::decode(bytes))
            .filter(|sample| reheat::internals::engine::x86_64::is_supported(&sample.instruction))
    }

    /// Loads it alone, with `beyond` as the access of the page after the window.
    pub fn load(&self, engine: &mut dyn Engine, beyond: Access) {
        engine.reset();
        load_at(engine, CODE, &self.bytes);
        engine.map(DATA, PAGE, Access::ReadWrite).unwrap();
        engine.map(DATA + PAGE, PAGE, beyond).unwrap();
    }
}

/// Words that are likely to find a corner of integer or floating-point arithmetic.
fn word(rng: &mut Rng) -> u64 {
    fn float(rng: &mut Rng) -> f64 {
        let corners =
            [0.0, 0.5, 1.0, 2.5, 65520.0, 6e-8, 1e-40, 5e-324, 3.4e38, f64::MAX, f64::INFINITY];
        let magnitude = match rng.u8(..4) {
            0 => corners[rng.usize(..corners.len())],
            1 => 2f64.powi([15, 31, 32, 63, 64][rng.usize(..5)]) + f64::from(rng.i8(-2..3)) / 2.0,
            2 => f64::from(rng.u8(..)) / 4.0,
            _ => rng.f64() * 2f64.powi(rng.i32(-30..40)),
        };
        if rng.bool() { magnitude } else { -magnitude }
    }
    let lanes = |rng: &mut Rng, bits: u32, lane: &dyn Fn(&mut Rng) -> u64| {
        (0..64 / bits).fold(0u64, |word, _| {
            word.unbounded_shl(bits) | lane(rng) << (64 - bits) >> (64 - bits)
        })
    };
    let bits = 8 << rng.u32(..4);
    match rng.u8(..8) {
        0 => float(rng).to_bits(),
        1 => lanes(rng, 32, &|rng| (float(rng) as f32).to_bits().into()),
        // NaNs, quiet and signalling
        2 => rng.u64(..) | if rng.bool() { 0x7ff << 52 } else { 0x7f80_0000_7f80_0000 },
        3 => lanes(rng, bits, &|rng| rng.i64(-2..3) as u64),
        4 => lanes(rng, bits, &|rng| (1u64 << (bits - 1)) - rng.u64(..2)),
        5 => lanes(rng, bits, &|rng| rng.u64(..u64::from(bits) + 3)),
        _ => rng.u64(..),
    }
}

/// The state that an instruction can read or write.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct State {
    pub exit: Option<Exit>,
    pub pc: Address,
    pub flags: u64,
    pub gprs: [u64; 16],
    pub masks: [u64; 8],
    pub vectors: [[u64; 8]; 32],
    pub window: Vec<u8>,
}

impl State {
    /// A state in which the instruction's memory is in or near the window.
    pub fn random(instruction: &Instruction, rng: &mut Rng) -> State {
        // A few values recur, so that comparisons are sometimes equal.
        let pool: [u64; 64] = std::array::from_fn(|_| word(rng));
        let recurring = rng.usize(1..6);
        let mut next =
            || pool[if rng.u8(..3) == 0 { rng.usize(..recurring) } else { rng.usize(..64) }];
        let mut state = State {
            exit: None,
            pc: CODE,
            flags: 0,
            gprs: std::array::from_fn(|_| next()),
            masks: std::array::from_fn(|_| next()),
            vectors: std::array::from_fn(|_| std::array::from_fn(|_| next())),
            window: (0..WINDOW_SIZE / 8).flat_map(|_| next().to_le_bytes()).collect(),
        };
        state.flags = rng.u64(..) & (STATUS_FLAGS | DIRECTION_FLAG) | 0x202;
        state.constrain_operands(instruction, rng);
        state.point_operand_at_window(instruction, rng);
        state
    }

    fn gpr(&mut self, register: Register) -> &mut u64 {
        &mut self.gprs[register.full_register().number()]
    }

    /// Keeps the registers and words that act as addresses, counts and control bits in range.
    fn constrain_operands(&mut self, instruction: &Instruction, rng: &mut Rng) {
        use Mnemonic::*;
        let mut pointer = || WINDOW + rng.u64(128..WINDOW_SIZE + 8);
        if instruction.is_stack_instruction() {
            (*self.gpr(Register::RSP), *self.gpr(Register::RBP)) = (pointer(), pointer());
        }
        if instruction.is_string_instruction() {
            (*self.gpr(Register::RSI), *self.gpr(Register::RDI)) = (pointer(), pointer());
            *self.gpr(Register::RCX) %= 12;
        }
        let mut fill = |word: u64| self.window = word.to_le_bytes().repeat(self.window.len() / 8);
        match (instruction.mnemonic(), instruction.flow_control()) {
            (Popfq, _) => fill(0x0101_0101_0101_0101 * (rng.u64(..) & 0xc0)),
            (Ldmxcsr | Vldmxcsr, _) => fill(0x1_0000_0001 * (0x1f80 | rng.u64(..4) << 13)),
            (_, FlowControl::Return | FlowControl::IndirectBranch | FlowControl::IndirectCall) => {
                fill(0x1234_5678);
                if instruction.op0_register().is_gpr()
                    && instruction.op0_register() != Register::RSP
                {
                    *self.gpr(instruction.op0_register()) = rng.u64(..1 << 40);
                } else if instruction.op0_register() == Register::RSP {
                    *self.gpr(Register::RSP) = WINDOW + 64;
                }
                *self.gpr(Register::RSP) &= !7;
            }
            (Bt | Bts | Btr | Btc, _) if instruction.op1_register().is_gpr() => {
                *self.gpr(instruction.op1_register()) = rng.i64(-200..200) as u64;
            }
            (Div | Idiv, _) if rng.bool() => *self.gpr(Register::RDX) = rng.i64(-1..1) as u64,
            _ => {}
        }
    }

    /// Points the memory operand at the window.
    fn point_operand_at_window(&mut self, instruction: &Instruction, rng: &mut Rng) {
        if !instruction.op_kinds().any(|kind| kind == OpKind::Memory) {
            return;
        }
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let mut offset = instruction.memory_displacement64();
        if index.is_gpr() {
            *self.gpr(index) = rng.u64(..2) * 16;
            offset =
                offset.wrapping_add(*self.gpr(index) * u64::from(instruction.memory_index_scale()));
        } else if index.is_vector_register() {
            let narrow = instruction.is_vsib32();
            for word in &mut self.vectors[index.number()] {
                let [low, high] = [rng.i64(-8..8), rng.i64(-8..8)].map(|index| index as u64);
                *word = if narrow { high << 32 | low & 0xffff_ffff } else { low };
            }
        }
        // Makers differ on whether the operands of SHA must be aligned.
        let must_fit_window = instruction.is_vsib()
            || instruction.cpuid_features().contains(&iced_x86::CpuidFeature::SHA)
            || instruction.flow_control() != FlowControl::Next
            || matches!(instruction.mnemonic(), Mnemonic::Ldmxcsr | Mnemonic::Vldmxcsr);
        let window_offset = match rng.u8(..8) {
            0 if !must_fit_window => WINDOW_SIZE - rng.u64(..40),
            1 if !must_fit_window => rng.u64(128..256),
            _ => 64 * rng.u64(2..6),
        };
        if base.is_gpr() {
            *self.gpr(base) = (WINDOW + window_offset).wrapping_sub(offset);
        }
    }

    pub fn load_into(&self, engine: &mut dyn Engine) {
        engine.set_pc(self.pc);
        engine.set_flags(self.flags);
        Gpr::ALL.into_iter().zip(self.gprs).for_each(|(gpr, value)| engine.set_gpr(gpr, value));
        (0..).zip(self.masks).for_each(|(number, value)| engine.set_mask(number, value));
        (0..).zip(self.vectors).for_each(|(number, value)| engine.set_vector(number, value));
        engine.write(WINDOW, &self.window).unwrap();
    }

    pub fn of(engine: &dyn Engine, exit: Option<Exit>) -> State {
        let mut window = vec![0; WINDOW_SIZE as usize];
        engine.read(WINDOW, &mut window).unwrap();
        State {
            exit,
            pc: engine.get_pc(),
            flags: engine.get_flags(),
            gprs: Gpr::ALL.map(|gpr| engine.get_gpr(gpr)),
            masks: std::array::from_fn(|number| engine.get_mask(number as u8)),
            vectors: std::array::from_fn(|number| engine.get_vector(number as u8)),
            window,
        }
    }

    /// The parts that differ from `expected`, one on each line.
    pub fn describe_differences(&self, expected: &State, before: &State) -> String {
        let lines = |state: &State| {
            let mut lines = vec![format!("{:x?} at {:x}", state.exit, state.pc)];
            lines.push(format!("flags {:x}", state.flags));
            lines.extend(Gpr::ALL.iter().zip(state.gprs).map(|(r, v)| format!("{r:?} {v:x}")));
            lines.extend((0..).zip(state.masks).map(|(n, v)| format!("k{n} {v:x}")));
            lines.extend((0..).zip(state.vectors).map(|(n, v)| format!("zmm{n} {v:x?}")));
            lines
                .extend((0..).zip(state.window.chunks(16)).map(|(n, v)| format!("row {n} {v:x?}")));
            lines
        };
        let rows = lines(self).into_iter().zip(lines(expected)).zip(lines(before));
        let differing = rows.filter(|((actual, expected), _)| actual != expected).take(3);
        differing
            .map(|((actual, expected), initial)| {
                format!("   was {initial}\n   got {actual}\n   not {expected}\n")
            })
            .collect()
    }
}
