//! Recognizes the sites that a running JVM patches, and resets them in a copy of the code.
//!
//! A function that writes returns `None` if its site is not inside the code.

use super::decode::{decode_machine_instruction, match_patch_stub};
use crate::ir::PatchSite;
use crate::model::{Address, Compression, Segment};
use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic};

/// The size of a call or jump with a 32-bit displacement.
pub const BRANCH_SIZE: u64 = 5;
const CALL: u8 = 0xe8;
pub(super) const JUMP: u8 = 0xe9;
/// A no-op of `BRANCH_SIZE` bytes.
pub(super) const BRANCH_NOP: [u8; 5] = [0x0f, 0x1f, 0x44, 0, 0];
/// `cmp dword [r15 + disp8], imm32`, with which an entry barrier starts.
const GUARD_CHECK: [u8; 3] = [0x41, 0x81, 0x7f];
const POST_CALL_NOP: [u8; 3] = [0x0f, 0x1f, 0x84];
/// What replaces a post-call nop in a deoptimized method.
const DEOPTIMIZING_TRAP: [u8; 2] = [0x0f, 0xff];
/// `mov rbx, 0` and a jump to itself.
const CLEAN_STATIC_STUB: [u8; 15] =
    [0x48, 0xbb, 0, 0, 0, 0, 0, 0, 0, 0, JUMP, 0xfb, 0xff, 0xff, 0xff];

/// For each format of ZGC's barrier relocation: the offset of its immediate from the relocation,
/// the immediate's size, and the VM's global that it holds.
pub const ZGC_BARRIER_FORMATS: [(i64, usize, &str); 7] = [
    (3, 1, "PointerLoadShift"),
    (-4, 2, "PointerLoadBadMask"),
    (-4, 2, "PointerMarkBadMask"),
    (-2, 2, "PointerStoreGoodMask"),
    (-4, 2, "PointerStoreBadMask"),
    (-4, 2, "PointerStoreGoodMask"),
    (-3, 2, "PointerStoreGoodMask"),
];

/// The kinds of instruction that a relocation requires at its pc.
#[derive(Clone, Copy)]
pub enum SiteKind {
    DirectCall,
    /// Any instruction with an absolute address.
    AddressOperand,
    Poll,
    PostCallNop,
    EntryGuard,
    /// The shift of a ZGC load barrier.
    ColorShift,
    /// A no-op, or a jump to `target`.
    PatchableJump {
        target: Address,
    },
}

pub fn matches_site(code: &Segment, pc: Address, kind: SiteKind) -> bool {
    let starts_with = |bytes: &[u8]| has_bytes(code, pc, bytes);
    // The decoder does not know every extension.
    let is_instruction = |accepts: fn(&Instruction) -> bool| {
        let instruction = decode_machine_instruction(code, pc);
        pc >= code.start && (instruction.is_invalid() || accepts(&instruction))
    };
    match kind {
        SiteKind::DirectCall => starts_with(&[CALL]),
        SiteKind::AddressOperand => is_instruction(|it| get_address_operand(it).is_some()),
        // JDK 8 also marks the instruction that loads a distant polling page.
        SiteKind::Poll => is_instruction(|it| {
            matches!(it.mnemonic(), Mnemonic::Test | Mnemonic::Cmp | Mnemonic::Mov)
        }),
        SiteKind::PostCallNop => starts_with(&POST_CALL_NOP) || starts_with(&DEOPTIMIZING_TRAP),
        SiteKind::EntryGuard => starts_with(&GUARD_CHECK),
        SiteKind::ColorShift => {
            is_instruction(|it| matches!(it.mnemonic(), Mnemonic::Shl | Mnemonic::Shr))
        }
        SiteKind::PatchableJump { target } => {
            starts_with(&BRANCH_NOP) || starts_with(&encode_branch(JUMP, pc, target))
        }
    }
}

pub fn overwrite_bytes(code: &mut Segment, address: Address, bytes: &[u8]) -> Option<()> {
    let offset = address.wrapping_sub(code.start) as usize;
    code.bytes.get_mut(offset..)?.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(())
}

pub(super) fn has_bytes(code: &Segment, address: Address, bytes: &[u8]) -> bool {
    code.get(address, bytes.len()) == Some(bytes)
}

fn encode_branch(opcode: u8, pc: Address, target: Address) -> [u8; 5] {
    let [a, b, c, d] = (target.wrapping_sub(pc.wrapping_add(BRANCH_SIZE)) as u32).to_le_bytes();
    [opcode, a, b, c, d]
}

pub fn write_direct_call(code: &mut Segment, pc: Address, target: Address) -> Option<()> {
    overwrite_bytes(code, pc, &encode_branch(CALL, pc, target))
}

/// Writes a jump to `target`, or a no-op if there is none.
pub fn write_patchable_jump(
    code: &mut Segment,
    pc: Address,
    target: Option<Address>,
) -> Option<()> {
    overwrite_bytes(code, pc, &target.map_or(BRANCH_NOP, |target| encode_branch(JUMP, pc, target)))
}

/// Clears the method and the target of the static stub at `pc`, if it has the usual form.
pub fn reset_static_stub(code: &mut Segment, pc: Address) -> Option<()> {
    match has_bytes(code, pc, &CLEAN_STATIC_STUB[..2]) && has_bytes(code, pc + 10, &[JUMP]) {
        true => overwrite_bytes(code, pc, &CLEAN_STATIC_STUB),
        false => Some(()),
    }
}

pub fn reset_post_call_nop(code: &mut Segment, pc: Address) -> Option<()> {
    overwrite_bytes(code, pc, &POST_CALL_NOP)
}

/// While a class is being initialized, C1's site for its mirror jumps to the patched copy in the
/// stub whose call is at `call_pc`. Moves that copy to the site, as the VM does afterwards.
pub fn finish_pending_patch(code: &mut Segment, call_pc: Address) -> Option<PatchSite> {
    let patch = match_patch_stub(code, call_pc)?;
    let site = &patch.site;
    let copy = code.get(patch.copy, (site.end - site.start) as usize)?.to_vec();
    has_bytes(code, site.start, &encode_branch(JUMP, site.start, patch.copy))
        .then(|| overwrite_bytes(code, site.start, &copy))??;
    Some(patch)
}

/// The immediate of the first entry barrier at or after `entry`.
pub fn find_entry_guard(code: &Segment, entry: Address) -> Option<u32> {
    let bytes = code.bytes.get(entry.checked_sub(code.start)? as usize..)?;
    let offset = memchr::memmem::find(bytes, &GUARD_CHECK)?;
    Some(u32::from_le_bytes(*bytes.get(offset + GUARD_CHECK.len() + 1..)?.first_chunk()?))
}

fn get_address_operand(instruction: &Instruction) -> Option<Address> {
    match instruction.code() {
        Code::Mov_r64_imm64 => Some(instruction.immediate64()),
        _ if instruction.is_ip_rel_memory_operand() => Some(instruction.ip_rel_memory_address()),
        _ => Some(instruction.near_branch_target()).filter(|&target| target != 0),
    }
}

/// The absolute address that the instruction at `pc` loads, reads or branches to.
pub fn find_address_operand(code: &Segment, pc: Address) -> Option<Address> {
    get_address_operand(&decode_machine_instruction(code, pc))
}

/// The absolute addresses of all instructions in `bytes`, which are at `start`.
pub fn iter_address_operands(bytes: &[u8], start: Address) -> impl Iterator<Item = Address> {
    let decoder = Decoder::with_ip(64, bytes, start, DecoderOptions::NONE);
    decoder.into_iter().filter_map(|instruction| get_address_operand(&instruction))
}

/// An immediate that holds a pointer, in 8 bytes or compressed in 4.
pub struct PointerImmediate {
    pub address: Address,
    pub size: usize,
    value: u64,
}

impl PointerImmediate {
    /// That of the instruction at `pc`. The jump over an unpatched C1 instruction has none.
    pub fn find(code: &Segment, pc: Address) -> Option<PointerImmediate> {
        let bytes = code.bytes.get(pc.checked_sub(code.start)? as usize..)?;
        let mut decoder = Decoder::with_ip(64, bytes, pc, DecoderOptions::NONE);
        let instruction = decoder.decode();
        let offsets = decoder.get_constant_offsets(&instruction);
        let (address, size) = (pc + offsets.immediate_offset() as u64, offsets.immediate_size());
        let bytes = code.get(address, size)?;
        let value = bytes.iter().rev().fold(0, |high, &low| high << 8 | u64::from(low));
        let is_pointer = size >= 4 && instruction.near_branch_target() == 0;
        is_pointer.then_some(PointerImmediate { address, size, value })
    }

    pub fn decode_pointer(&self, compression: Compression) -> Address {
        if self.size == 4 { compression.decode(self.value) } else { self.value }
    }

    /// Returns `None` if the encoding of `pointer` does not fit.
    pub fn store_pointer(
        &self,
        code: &mut Segment,
        compression: Compression,
        pointer: Address,
    ) -> Option<()> {
        let value = match self.size {
            4 => u32::try_from(compression.encode(pointer)).ok()?.into(),
            _ => pointer,
        };
        overwrite_bytes(code, self.address, &value.to_le_bytes()[..self.size])
    }
}
