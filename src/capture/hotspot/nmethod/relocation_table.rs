//! The packed relocation table: 16-bit words of type, format and distance, some after a prefix.

use crate::arch::live_code::{SiteKind, matches_site};
use crate::capture::error::{CaptureError, Result, check};
use crate::capture::hotspot::knowledge::{BarrierType, RelocationFormat};
use crate::model::{Address, Dispatch, Segment};

const PREFIX: u16 = 15;
const FIRST_BARRIER_TYPE: u16 = 17;
/// In a patchable barrier's metadata: it is a jump while the collector is active.
const JUMPS_WHEN_ACTIVE: u16 = 1 << 8;

/// A relocation before its target is looked up. An index of zero means "see the instruction".
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RawRelocation {
    Oop {
        index: u32,
    },
    Metadata {
        index: u32,
    },
    /// `callee` indexes the metadata, if the compiler named the callee.
    JavaCall {
        dispatch: Dispatch,
        callee: u32,
    },
    StaticStub,
    RuntimeCall,
    ExternalWord,
    InternalWord,
    SectionWord,
    Poll,
    PollReturn,
    PostCallNop,
    EntryGuard,
    Barrier {
        format: u8,
    },
    PatchableBarrier {
        target: Address,
        jumps_when_idle: bool,
    },
}

/// One method's table, and what its rows are checked against.
pub struct RelocationTable<'a> {
    pub bytes: &'a [u8],
    /// The address from which distances count.
    pub origin: Address,
    pub code: &'a Segment,
    /// Whether the collector patches immediates.
    pub has_color_barriers: bool,
}

impl RelocationTable<'_> {
    /// Fails unless each row is at an instruction of its kind.
    pub fn decode(&self, encoding: RelocationFormat) -> Result<Vec<(Address, RawRelocation)>> {
        let words: Vec<u16> =
            self.bytes.as_chunks().0.iter().map(|&word| u16::from_le_bytes(word)).collect();
        let payload_bits = 16 - encoding.type_bits;
        let distance_bits = payload_bits - encoding.format_bits;
        let (mut rest, mut pc, mut data, mut rows) =
            (&words[..], self.origin, Vec::new(), Vec::new());
        while let Some(&word) = rest.split_off_first() {
            let (kind, payload) = (word >> payload_bits, word & ((1 << payload_bits) - 1));
            if kind == PREFIX {
                // The payload is one small word of data or, with its top bit set, a count of words.
                match payload.checked_sub(1 << (payload_bits - 1)) {
                    Some(count) => {
                        data.extend(rest.split_off(..usize::from(count)).ok_or(
                            CaptureError::Check("a relocation's data ends within its table"),
                        )?)
                    }
                    None => data.push(payload),
                }
                continue;
            }
            pc += u64::from(payload & ((1 << distance_bits) - 1));
            // Type 0 only advances the pc.
            if kind != 0 {
                let format = (payload >> distance_bits) as u8;
                let raw = self.decode_row(kind, format, &data, encoding);
                let raw = raw.ok_or(CaptureError::Check("each relocation has a known type"))?;
                check(
                    self.matches_code(pc, raw),
                    "each relocation is at an instruction of its type",
                )?;
                rows.push((pc, raw));
            }
            data.clear();
        }
        Ok(rows)
    }

    fn decode_row(
        &self,
        kind: u16,
        format: u8,
        data: &[u16],
        encoding: RelocationFormat,
    ) -> Option<RawRelocation> {
        // One number takes up to two words. Two numbers take a word each, or else two words each.
        let (first, second) = data.split_at(if data.len() <= 2 { data.len().min(1) } else { 2 });
        // Up to JDK 22 an offset may follow an index. It is always zero, and then is left out
        // unless the index takes two words.
        let index = decode_number(&data[..data.len().min(2)]);
        let call =
            |dispatch, callee| RawRelocation::JavaCall { dispatch, callee: decode_number(callee) };
        Some(match kind {
            1 => RawRelocation::Oop { index },
            2 => call(Dispatch::Virtual, second),
            3 => call(Dispatch::OptimizedVirtual, data),
            4 => call(Dispatch::Static, data),
            5 => RawRelocation::StaticStub,
            6 => RawRelocation::RuntimeCall,
            7 => RawRelocation::ExternalWord,
            8 => RawRelocation::InternalWord,
            9 => RawRelocation::SectionWord,
            10 => RawRelocation::Poll,
            11 => RawRelocation::PollReturn,
            12 => RawRelocation::Metadata { index },
            16 => RawRelocation::PostCallNop,
            _ => match encoding
                .barrier_types
                .get(usize::from(kind.checked_sub(FIRST_BARRIER_TYPE)?))?
            {
                BarrierType::EntryGuard => RawRelocation::EntryGuard,
                BarrierType::Barrier => RawRelocation::Barrier { format },
                BarrierType::PatchableBarrier => RawRelocation::PatchableBarrier {
                    target: self.code.start + u64::from(decode_number(first)),
                    jumps_when_idle: data.get(2)? & JUMPS_WHEN_ACTIVE == 0,
                },
            },
        })
    }

    fn matches_code(&self, pc: Address, raw: RawRelocation) -> bool {
        let is_at = |kind| matches_site(self.code, pc, kind);
        match raw {
            _ if pc > self.code.get_range().end => false,
            RawRelocation::JavaCall { .. } => is_at(SiteKind::DirectCall),
            RawRelocation::RuntimeCall => is_at(SiteKind::AddressOperand),
            RawRelocation::Poll | RawRelocation::PollReturn => is_at(SiteKind::Poll),
            RawRelocation::PostCallNop => is_at(SiteKind::PostCallNop),
            RawRelocation::EntryGuard => is_at(SiteKind::EntryGuard),
            RawRelocation::Barrier { format } => {
                self.has_color_barriers && (format != 0 || is_at(SiteKind::ColorShift))
            }
            RawRelocation::PatchableBarrier { target, .. } => {
                self.code.get_range().contains(&target) && is_at(SiteKind::PatchableJump { target })
            }
            _ => true,
        }
    }
}

fn decode_number(words: &[u16]) -> u32 {
    words.iter().fold(0, |high, &low| high << 16 | u32::from(low))
}
