//! The guest's x87, vector and mask registers, kept as `xsave` lays them out.
//!
//! Restoring them with `xrstor` leaves unused upper halves clean. Loading them one by one would mark
//! them dirty, and that slows SSE code on some processors.

use std::arch::x86_64::__cpuid_count;
use std::ops::Range;

const X87: u32 = 0;
const SSE: u32 = 1;
const AVX: u32 = 2;
const MASKS: u32 = 5;
const ZMM_UPPER: u32 = 6;
const ZMM_EXTRA: u32 = 7;
/// The components that are saved, where the host has them.
pub const COMPONENTS: u32 =
    1 << X87 | 1 << SSE | 1 << AVX | 1 << MASKS | 1 << ZMM_UPPER | 1 << ZMM_EXTRA;

const MXCSR: usize = 24;
/// The byte with a bit for each x87 register that is not empty.
const X87_TAGS: usize = 4;
/// Sixteen bytes for each x87 register, whose low word is an MMX register.
const MMX: Range<usize> = 32..160;
const XMM: Range<usize> = 160..416;
/// The byte with a bit for each component that is not all zero.
const XSTATE_BV: usize = 512;

#[repr(C, align(64))]
pub struct XsaveArea([u8; 4096]);

/// Where the host keeps each component. One that it lacks has no bytes.
pub struct XsaveOffsets([Range<usize>; 8]);

impl XsaveOffsets {
    pub fn from_host() -> XsaveOffsets {
        let (avx, avx512) = (is_x86_feature_detected!("avx"), is_x86_feature_detected!("avx512f"));
        XsaveOffsets(std::array::from_fn(|component| match (component as u32, avx, avx512) {
            (SSE, ..) => XMM,
            (AVX, true, _) | (MASKS.., _, true) => {
                let leaf = __cpuid_count(0xd, component as u32);
                leaf.ebx as usize..(leaf.ebx + leaf.eax) as usize
            }
            _ => 0..0,
        }))
    }
}

/// The components that hold a vector register, each with the words that it holds.
fn list_components(number: u8) -> &'static [(u32, Range<usize>)] {
    if number < 16 { &[(SSE, 0..2), (AVX, 2..4), (ZMM_UPPER, 4..8)] } else { &[(ZMM_EXTRA, 0..8)] }
}

impl XsaveArea {
    pub const INITIAL: XsaveArea = {
        let mut bytes = [0; 4096];
        let [low, high, ..] = crate::engine::x86_64::machine::DEFAULT_MXCSR.to_le_bytes();
        (bytes[MXCSR], bytes[MXCSR + 1]) = (low, high);
        XsaveArea(bytes)
    };

    fn read(&self, offsets: &XsaveOffsets, component: u32, number: u8, into: &mut [u64]) {
        if self.0[XSTATE_BV] >> component & 1 != 0 {
            let words = self.0[offsets.0[component as usize].clone()].as_chunks().0;
            let words = &words[usize::from(number % 16) * into.len()..];
            into.iter_mut().zip(words).for_each(|(word, bytes)| *word = u64::from_le_bytes(*bytes));
        }
    }

    fn write(&mut self, offsets: &XsaveOffsets, component: u32, number: u8, values: &[u64]) {
        let bytes = offsets.0[component as usize].clone();
        if self.0[XSTATE_BV] >> component & 1 == 0 {
            if bytes.is_empty() || values.iter().all(|&value| value == 0) {
                return;
            }
            self.0[bytes.clone()].fill(0);
            self.0[XSTATE_BV] |= 1 << component;
        }
        let words = &mut self.0[bytes].as_chunks_mut().0[usize::from(number % 16) * values.len()..];
        words.iter_mut().zip(values).for_each(|(word, value)| *word = value.to_le_bytes());
    }

    pub fn get_vector(&self, offsets: &XsaveOffsets, number: u8) -> [u64; 8] {
        let mut value = [0; 8];
        for (component, words) in list_components(number) {
            self.read(offsets, *component, number, &mut value[words.clone()]);
        }
        value
    }

    pub fn set_vector(&mut self, offsets: &XsaveOffsets, number: u8, value: [u64; 8]) {
        for (component, words) in list_components(number) {
            self.write(offsets, *component, number, &value[words.clone()]);
        }
    }

    pub fn get_mmx(&self, number: usize) -> u64 {
        u64::from_le_bytes(self.0[MMX].as_chunks().0[2 * number])
    }

    pub fn set_mmx_registers(&mut self, values: [u64; 8]) {
        // All x87 exceptions masked, and the top of the stack at register 0.
        self.0[..X87_TAGS].copy_from_slice(&[0x7f, 0x03, 0, 0]);
        self.0[X87_TAGS] = u8::MAX;
        let registers = self.0[MMX].as_chunks_mut().0.iter_mut();
        registers.zip(values).for_each(|(bytes, value)| *bytes = u128::from(value).to_le_bytes());
        self.0[XSTATE_BV] |= 1 << X87;
    }

    /// Gives the x87 registers their initial state.
    pub fn clear_mmx_registers(&mut self) {
        self.0[XSTATE_BV] &= !(1 << X87);
    }

    pub fn get_mask(&self, offsets: &XsaveOffsets, number: u8) -> u64 {
        let mut value = [0];
        self.read(offsets, MASKS, number, &mut value);
        value[0]
    }

    #[cfg(feature = "internals")]
    pub fn set_mask(&mut self, offsets: &XsaveOffsets, number: u8, value: u64) {
        self.write(offsets, MASKS, number, &[value]);
    }
}
