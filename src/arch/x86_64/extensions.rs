//! Recognizes the instruction set extensions that the decoder does not support.

use crate::ir::{Code, ControlFlow};
use crate::model::Segment;

const LEGACY_PREFIXES: [u8; 11] =
    [0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3];
const REX2: u8 = 0xd5;
const EVEX: u8 = 0x62;

/// The reason that `code` cannot be decoded, if its first invalid instruction belongs to an
/// unsupported extension. The decoder loses synchronization there, so later instructions are
/// ignored.
pub fn find_unsupported_extension(segment: &Segment, code: &Code) -> Option<String> {
    let pc =
        code.instructions.iter().find(|instruction| instruction.flow == ControlFlow::Invalid)?.pc;
    let extension = get_extension(segment.bytes.get((pc - segment.start) as usize..)?)?;
    Some(format!("the instruction at {pc:#x} is from {extension}, which reheat cannot decode"))
}

/// The extension of an invalid instruction, with the JVM option that avoids it.
fn get_extension(bytes: &[u8]) -> Option<&'static str> {
    const APX: &str = "APX (-XX:-UseAPX avoids it)";
    const AVX10_2: &str = "AVX10.2 (-XX:UseAVX=2 avoids it)";
    let prefix_count = bytes.iter().take_while(|byte| LEGACY_PREFIXES.contains(byte)).count();
    let &[EVEX, payload0, payload1, _, opcode, modrm, ..] = &bytes[prefix_count..] else {
        return (bytes.get(prefix_count) == Some(&REX2)).then_some(APX);
    };
    let has_extended_base = payload0 & 0b1000 != 0;
    let has_extended_index = payload1 & 0b100 == 0 && modrm < 0xc0;
    match (payload0 & 0b111, opcode) {
        (0, _) => None,
        _ if has_extended_base || has_extended_index => Some(APX),
        // APX promotes the legacy instructions, `kmov` and BMI to EVEX.
        (4 | 7, _) | (1, 0x90..=0x93) | (2, 0xf2..=0xf7) | (3, 0xf0) => Some(APX),
        // Conversions and moves between vector registers and `r16` to `r31`.
        (1, 0x2c | 0x2d | 0x78 | 0x79 | 0xc5) if payload0 & 0b1_0000 == 0 => Some(APX),
        _ => Some(AVX10_2),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe_bytes(bytes: &[u8]) -> Option<String> {
        let segment = Segment { start: 0x1000, bytes: [&[0x90], bytes, &[0x90; 16]].concat() };
        find_unsupported_extension(&segment, &crate::arch::x86_64::decode::decode_code(&segment))
    }

    #[test]
    fn each_extension_is_named() {
        let instructions: [(&[u8], &str); 6] = [
            // mov r16, rax
            (&[0xd5, 0x18, 0x89, 0xc0], "APX"),
            // add ecx, eax, ebx
            (&[0x62, 0xf4, 0x74, 0x18, 0x01, 0xd8], "APX"),
            // vmovdqu32 zmm0, [r16]
            (&[0x62, 0xf9, 0x7e, 0x48, 0x6f, 0x00], "APX"),
            // vcvttsd2sis eax, xmm0
            (&[0x62, 0xf5, 0x7f, 0x08, 0x6d, 0xc0], "AVX10.2"),
            // vminmaxsd xmm0, xmm1, xmm2, 4
            (&[0x62, 0xf3, 0xf5, 0x08, 0x53, 0xc2, 0x04], "AVX10.2"),
            // vucomxsd xmm0, xmm1
            (&[0x62, 0xf1, 0xff, 0x08, 0x2e, 0xc1], "AVX10.2"),
        ];
        for (bytes, extension) in instructions {
            let message = describe_bytes(bytes).unwrap_or_default();
            assert!(
                message.contains(&format!("0x1001 is from {extension} ")),
                "{bytes:x?}: {message}"
            );
        }
    }

    #[test]
    fn other_bytes_name_no_extension() {
        // vmovdqu32 zmm0, [rax], and an opcode that 64-bit mode lacks.
        assert_eq!(describe_bytes(&[0x62, 0xf1, 0x7e, 0x48, 0x6f, 0x00]), None);
        assert_eq!(describe_bytes(&[0x06]), None);
    }
}
