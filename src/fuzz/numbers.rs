//! Random primitives that favor boundary values and the constants of the code.

use super::schema::InputSchema;
use super::types::Primitive;
use fastrand::Rng;

#[rustfmt::skip]
const EDGE_INTEGERS: [i64; 16] = [
    0, -1, i32::MIN as i64, i32::MAX as i64, i32::MIN as i64, i32::MAX as i64, i64::MIN, i64::MAX,
    i8::MIN as i64, i8::MAX as i64, i16::MIN as i64, i16::MAX as i64,
    u8::MAX as i64, u16::MAX as i64, u32::MAX as i64, 1 << 30,
];
#[rustfmt::skip]
const EDGE_FLOATS: [f64; 14] = [
    0.0, 0.0, 1.0, 0.5, f64::NAN, f64::INFINITY, f64::MAX, f64::MIN_POSITIVE, 5e-324,
    f32::MAX as f64, f32::MIN_POSITIVE as f64, 1.4e-45, 2147483648.0, 9223372036854775808.0,
];
/// The boundaries of ASCII, Latin-1, UTF-8's lengths and the basic plane.
const EDGE_CODE_POINTS: [u64; 10] =
    [0, 0x7f, 0x80, 0xff, 0x100, 0x7ff, 0x800, 0xffff, 0x1_0000, 0x10_ffff];
/// Long enough for the main loop after the widest vectors have been unrolled.
pub const MAX_ARRAY_LENGTH: usize = 4200;

/// A source of primitives for one method.
pub struct NumberSource<'a> {
    pub random: &'a mut Rng,
    pub schema: &'a InputSchema,
    /// The length of the input's arrays, which an index or a count is often related to.
    pub array_length: usize,
}

/// The word of a `primitive` that holds `value`, truncated or converted.
pub fn encode_integer(primitive: Primitive, value: i64) -> u64 {
    match primitive {
        Primitive::Boolean => value as u64 & 1,
        Primitive::Float | Primitive::Double => encode_float(primitive, value as f64),
        _ => primitive.normalize(value as u64),
    }
}

fn encode_float(primitive: Primitive, value: f64) -> u64 {
    let is_float = primitive == Primitive::Float;
    primitive.normalize(if is_float { (value as f32).to_bits().into() } else { value.to_bits() })
}

impl NumberSource<'_> {
    pub fn generate_length(&mut self) -> usize {
        match self.random.u32(..100) {
            0..35 => self.random.usize(..=8),
            35..68 => self.random.usize(..=40),
            68..86 => self.random.usize(..=140),
            86..90 => self.random.usize(..=600),
            90..93 => (1 << self.random.u32(..=10)) + self.random.usize(..3) - 1,
            _ => {
                let constant = self.choose_constant().unsigned_abs() as usize;
                let length = constant.saturating_add(self.random.usize(..20));
                if length <= MAX_ARRAY_LENGTH { length } else { self.random.usize(..=16) }
            }
        }
    }

    fn choose_constant(&mut self) -> i64 {
        self.random.choice(&self.schema.integers).copied().unwrap_or(0)
    }

    /// Zero in half of the cases, and otherwise small.
    pub fn generate_delta(&mut self) -> i64 {
        match self.random.u32(..8) {
            0..4 => 0,
            4 => 1,
            5 => -1,
            _ => self.random.i64(-9..=9),
        }
    }

    fn generate_integer(&mut self) -> i64 {
        let base = match self.random.u32(..100) {
            0..18 => return self.random.i64(0..=8),
            18..28 => return self.random.i64(-12..=70),
            28..40 => return self.random.i64(0..=self.array_length as i64),
            40..50 => return self.random.i64(..),
            50..58 => return self.random.i64(..) >> self.random.u32(..60),
            58..62 => self.array_length as i64,
            62..76 => EDGE_INTEGERS[self.random.usize(..EDGE_INTEGERS.len())],
            76..82 => 1 << self.random.u32(..64),
            82..85 => -1 << self.random.u32(..64),
            85..89 => self.choose_constant().wrapping_neg(),
            _ => self.choose_constant(),
        };
        base.wrapping_add(self.generate_delta())
    }

    fn generate_float(&mut self) -> f64 {
        let sign = if self.random.u32(..3) == 0 { -1.0 } else { 1.0 };
        match self.random.u32(..10) {
            0..3 => sign * EDGE_FLOATS[self.random.usize(..EDGE_FLOATS.len())],
            3 if let Some(constant) = self.random.choice(&self.schema.floats) => sign * constant,
            3..5 => self.generate_integer() as f64,
            5 => self.generate_integer() as f64 + 0.5,
            6 => f32::from_bits(self.random.u32(..)).into(),
            7 => f64::from_bits(self.random.u64(..)),
            _ => sign * 100.0 * self.random.f64(),
        }
    }

    pub fn generate_word(&mut self, primitive: Primitive) -> u64 {
        match primitive {
            Primitive::Boolean => self.random.bool().into(),
            Primitive::Float | Primitive::Double => encode_float(primitive, self.generate_float()),
            Primitive::Char if self.random.bool() => self.random.u64(0x20..0x7f),
            _ => encode_integer(primitive, self.generate_integer()),
        }
    }

    pub fn mutate_word(&mut self, primitive: Primitive, word: u64) -> u64 {
        let bit_count = 8 * primitive.get_size() as u32;
        primitive.normalize(match self.random.u32(..12) {
            _ if primitive == Primitive::Boolean => word ^ 1,
            0 => word.wrapping_add(1),
            1 => word.wrapping_sub(1),
            2 => word.wrapping_add_signed(self.random.i64(-16..=16)),
            3 => word ^ 1 << self.random.u32(..bit_count),
            4 if self.random.bool() => word ^ 1 << (bit_count - 1),
            4 => word.wrapping_neg(),
            5 => word ^ self.choose_constant() as u64,
            _ => self.generate_word(primitive),
        })
    }

    /// Fills `words` in one of several styles, since a loop may leave at the first unusual element.
    pub fn fill_array(&mut self, primitive: Primitive, words: &mut [u64]) {
        let (style, first) = (self.random.u32(..12), self.generate_word(primitive));
        let length = words.len() as i64;
        for (index, word) in (0..).zip(words) {
            *word = match style {
                0 => first,
                1 => encode_integer(primitive, index),
                2 => encode_integer(primitive, self.random.i64(0..length)),
                3 => encode_integer(primitive, self.random.i64(-3..=3)),
                4 | 5 => encode_integer(primitive, self.random.i64(0x20..0x7f)),
                6..9 if primitive.is_floating() => {
                    encode_float(primitive, 200.0 * self.random.f64() - 100.0)
                }
                6..9 => encode_integer(primitive, self.random.i64(..)),
                _ => self.generate_word(primitive),
            };
        }
    }

    /// Fills `words` with code points.
    pub fn fill_text(&mut self, words: &mut [u64]) {
        let style = self.random.u32(..8);
        for word in words {
            *word = match (style, self.random.u32(..6)) {
                (0, _) => self.random.u64(0x30..0x3a),
                (1, _) => self.random.u64(0x61..0x64),
                (2, 0) => self.random.u64(..0x100),
                (3, 0) => self.random.u64(0x100..0x3000),
                (4, 0 | 1) => EDGE_CODE_POINTS[self.random.usize(..EDGE_CODE_POINTS.len())],
                (5, 0 | 1) => self.choose_constant() as u64 & 0x7f,
                _ => self.random.u64(0x20..0x7f),
            };
        }
    }
}
