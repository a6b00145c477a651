//! The moves between general and vector registers that Unicorn executes.
//!
//! C2 spills integers to vector registers, and a loop that did so would otherwise run in Rust. For
//! these moves Unicorn receives the low word of a register, with a nonzero marker as the second word.
//! Each of them that writes the register clears that word, which is how a write is noticed.

use super::lane::Vector;
use iced_x86::{Code, EncodingKind, Instruction};

#[derive(Default)]
pub struct SpillMoves {
    /// A bit for each vector register that an admitted move names.
    registers: u16,
    /// A write does not tell which move made it, so all have one encoding: that of the first.
    encoding: Option<EncodingKind>,
}

impl SpillMoves {
    /// Whether this is such a move, and Unicorn may execute it.
    pub fn register_move(&mut self, instruction: &Instruction) -> bool {
        use Code::*;
        let (vector, general) = match instruction.code() {
            Movd_xmm_rm32 | Movq_xmm_rm64 | VEX_Vmovd_xmm_rm32 | VEX_Vmovq_xmm_rm64 => (0, 1),
            Movd_rm32_xmm | Movq_rm64_xmm | VEX_Vmovd_rm32_xmm | VEX_Vmovq_rm64_xmm => (1, 0),
            _ => return false,
        };
        let is_admitted = instruction.op_register(general).is_gpr()
            && *self.encoding.get_or_insert(instruction.encoding()) == instruction.encoding();
        self.registers |= u16::from(is_admitted) << instruction.op_register(vector).number();
        is_admitted
    }

    /// The numbers of the registers that are copied to Unicorn.
    pub fn iter_registers(&self) -> impl Iterator<Item = usize> {
        super::ops::iterate_set_bits(self.registers.into())
    }

    pub fn encode_for_unicorn(vector: &Vector) -> [u64; 2] {
        [vector.get(0), 1]
    }

    pub fn decode_from_unicorn(&self, vector: &mut Vector, [low, marker]: [u64; 2]) {
        if marker == 0 {
            let cleared = if self.encoding == Some(EncodingKind::Legacy) { 1 } else { 4 };
            vector.0[..cleared].fill([0; 16]);
            vector.set(0, low);
        }
    }
}
