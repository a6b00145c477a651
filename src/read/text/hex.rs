//! Parses the rows in which HotSpot prints code and constants in hexadecimal.

use super::lines::{parse_hex_digit, split_hex, split_pointer};

/// The maximum number of bytes in a row. HotSpot prints at most 32.
pub const MAX_ROW_SIZE: usize = 64;

pub fn parse_byte(digits: &[u8]) -> Option<u8> {
    let &[high, low] = digits else { return None };
    Some(parse_hex_digit(high)? << 4 | parse_hex_digit(low)?)
}

/// Parses `8984 2400 | c0fe ff55` into `bytes`, and returns the byte count.
pub fn parse_row(text: &str, bytes: &mut [u8; MAX_ROW_SIZE]) -> Option<usize> {
    let (mut rest, mut length) = (text.trim_end_matches([' ', '|']).as_bytes(), 0);
    while !rest.is_empty() {
        *bytes.get_mut(length)? = parse_byte(rest.get(..2)?)?;
        (rest, length) = (&rest[2..], length + 1);
        if length % 2 == 0 && !rest.is_empty() {
            rest = rest.strip_prefix(if length % 4 == 0 { &b" | "[..] } else { b" " })?;
        }
    }
    // `fadd` is an instruction, and only a method's last line is shorter than four bytes.
    (length >= 4 || !text.trim_ascii_end().eq("fadd")).then_some(length)
}

/// Parses the 32-bit word of a constant pool row, after its address. A 64-bit word may follow.
pub fn parse_constant(text: &str) -> Option<u32> {
    let (word, rest) = split_hex(text)?;
    let has_eight_digits = text.len() - rest.len() == "0x12345678".len();
    let is_consistent = match split_pointer(rest.trim_ascii()) {
        Some((long, rest)) => rest.is_empty() && long as u32 == word as u32,
        None => rest.trim_ascii().is_empty(),
    };
    (has_eight_digits && is_consistent).then_some(word as u32)
}
