//! Decodes a method's code.
//!
//! HotSpot's code decodes linearly, with one exception: C1's unpatched sites, where a jump is
//! written over the first five bytes of an instruction and a stub holds the copy and a record.

use super::lift::Lifter;
use crate::ir::{Code, Instruction, PatchSite};
use crate::model::{Address, Segment};
use iced_x86::{Decoder, DecoderOptions, Mnemonic};

/// Decodes and lifts all of `segment`.
pub fn decode_code(segment: &Segment) -> Code {
    let (mut code, mut lifter) = (Code::default(), Lifter::new());
    code.instructions.reserve(segment.bytes.len() / 4);
    let mut decoder = Decoder::with_ip(64, &segment.bytes, segment.start, DecoderOptions::NONE);
    while decoder.can_decode() {
        let instruction = decoder.decode();
        code.instructions.push(lifter.lift_instruction(&instruction));
        if let Some(patch) = match_patch_site(segment, &instruction) {
            let end = patch.site.end;
            code.patch_sites.push(patch);
            if decoder.set_position((end - segment.start) as usize).is_err() {
                break;
            }
            decoder.set_ip(end);
        }
    }
    code
}

/// Decodes and lifts the instruction at `pc`. It is invalid if `segment` does not contain it.
pub fn decode_instruction(segment: &Segment, pc: Address) -> Instruction {
    Lifter::new().lift_instruction(&decode_machine_instruction(segment, pc))
}

/// The decoder's own form of the instruction at `pc`, for formatting, patching and execution.
pub fn decode_machine_instruction(segment: &Segment, pc: Address) -> iced_x86::Instruction {
    let offset = usize::try_from(pc.wrapping_sub(segment.start)).unwrap_or(usize::MAX);
    let bytes = segment.bytes.get(offset..).unwrap_or_default();
    Decoder::with_ip(64, bytes, pc, DecoderOptions::NONE).decode()
}

/// Matches a jump to a patching stub.
pub fn match_patch_site(code: &Segment, jump: &iced_x86::Instruction) -> Option<PatchSite> {
    if jump.code() != iced_x86::Code::Jmp_rel32_64 {
        return None;
    }
    match_patch_stub(code, jump.near_branch64()).filter(|patch| patch.site.start == jump.ip())
}

/// Matches the call of a patching stub, which ends `b8 00 xx SKIP LENGTH; call; jmp site`.
pub fn match_patch_stub(code: &Segment, call: Address) -> Option<PatchSite> {
    let &[0xb8, 0, _, skip, length, 0xe8] = code.get(call.checked_sub(5)?, 6)? else {
        return None;
    };
    // A post-call nop may come between the call and the jump back.
    let after_call = code.bytes.get((call + 5 - code.start) as usize..)?;
    let mut following =
        Decoder::with_ip(64, after_call, call + 5, DecoderOptions::NONE).into_iter();
    let jump_back = following.find(|i| i.mnemonic() != Mnemonic::Nop)?;
    let is_patch = length >= 5 && jump_back.is_jmp_short_or_near();
    let copy = call.checked_sub(u64::from(skip) + u64::from(length))?;
    let site = jump_back.near_branch64()..jump_back.near_branch64().checked_add(length.into())?;
    is_patch.then_some(PatchSite { site, copy, call })
}
