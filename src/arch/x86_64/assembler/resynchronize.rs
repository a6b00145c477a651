//! Recovers the code that a disassembler misdecoded after one of C1's unpatched sites.
//!
//! Such a site is a jump followed by the tail of the original instruction, so a linear disassembler
//! loses the instruction boundaries for a few rows. The text of each such row still limits its
//! bytes to a few encodings. They are searched until decoding reaches a row boundary, and the
//! result is accepted only if it is unique.

use super::Encoding;
use crate::arch::x86_64::decode::match_patch_site;
use crate::ir::PatchSite;
use crate::model::{Address, Segment};

use iced_x86::{Decoder, DecoderError, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;
use std::{ops::Range, rc::Rc};

/// The maximum number of encodings to try for one method. Real methods need a few hundred.
const MAX_ATTEMPTS: u32 = 20_000;
/// Disassemblers resynchronize within a few rows.
const MAX_ROW_COUNT: usize = 32;
const JUMP_LENGTH: u64 = 5;
const NOP: u8 = 0x90;

/// The search state for one method.
pub struct Resynchronizer<'a> {
    /// The code. The bytes of misaligned rows are arbitrary until they are recovered.
    code: Segment,
    /// The address range of each row. The ranges are contiguous.
    rows: &'a [Range<Address>],
    /// Returns every encoding of the row with this index.
    get_encodings: &'a dyn Fn(usize) -> Vec<Encoding>,
    encoding_cache: FxHashMap<usize, Rc<[Encoding]>>,
    attempt_count: u32,
}

/// The encodings of consecutive rows, after which the disassembler is synchronized again.
#[derive(PartialEq)]
struct Solution {
    /// The number of further patch sites in it. Each is strong evidence, since its stub jumps back
    /// to it.
    site_count: usize,
    rows: Vec<Encoding>,
}

/// The state of decoding at the true instruction boundaries.
#[derive(Clone)]
struct DecoderState {
    pc: Address,
    last_site: PatchSite,
    site_count: usize,
}

impl<'a> Resynchronizer<'a> {
    pub fn new(
        code: Segment,
        rows: &'a [Range<Address>],
        get_encodings: &'a dyn Fn(usize) -> Vec<Encoding>,
    ) -> Self {
        Resynchronizer {
            code,
            rows,
            get_encodings,
            encoding_cache: FxHashMap::default(),
            attempt_count: 0,
        }
    }

    /// Returns the index of the first row of each misaligned sequence, with the rows' encodings if
    /// they are unique.
    pub fn recover_rows(mut self) -> Vec<(usize, Option<Vec<Encoding>>)> {
        let (mut segments, mut index) = (Vec::new(), 0);
        while let Some(row) = self.rows.get(index) {
            index += 1;
            let jump =
                (row.end - row.start == JUMP_LENGTH).then(|| self.decode_range(row.clone()).0);
            let Some(site) = jump.and_then(|jump| match_patch_site(&self.code, &jump)) else {
                continue;
            };
            index = self.rows.partition_point(|row| row.end <= site.site.end);
            if self.rows.get(index).is_some_and(|row| row.start < site.site.end) {
                let bytes = self.find_unique_solution(index, site);
                let count = bytes.as_ref().map_or(1, Vec::len);
                segments.push((index, bytes));
                index += count;
            }
        }
        segments
    }

    fn find_unique_solution(&mut self, first: usize, site: PatchSite) -> Option<Vec<Encoding>> {
        let (state, mut solutions) =
            (DecoderState { pc: site.site.end, last_site: site, site_count: 0 }, vec![]);
        self.search(first, &mut Vec::new(), &state, &mut solutions)?;
        let max_site_count = solutions.iter().map(|solution| solution.site_count).max()?;
        let mut best =
            solutions.into_iter().filter(|solution| solution.site_count == max_site_count);
        let first = best.next()?;
        best.all(|other| other == first).then_some(first.rows)
    }

    /// Adds the solutions that start with `chosen`. Returns `None` if the search is incomplete.
    fn search(
        &mut self,
        first: usize,
        chosen: &mut Vec<Encoding>,
        state: &DecoderState,
        solutions: &mut Vec<Solution>,
    ) -> Option<()> {
        let index = first + chosen.len();
        let row = self.rows.get(index).filter(|_| chosen.len() < MAX_ROW_COUNT)?;
        let encodings =
            self.encoding_cache.entry(index).or_insert_with(|| (self.get_encodings)(index).into());
        for encoding in Some(encodings.clone()).filter(|all| !all.is_empty())?.iter() {
            self.attempt_count = Some(self.attempt_count + 1)
                .filter(|&attempt_count| attempt_count < MAX_ATTEMPTS)?;
            let offset = (row.start - self.code.start) as usize;
            self.code.bytes[offset..][..encoding.len()].copy_from_slice(encoding);
            let Some(state) = self.decode_row(state.clone(), row) else { continue };
            chosen.push(encoding.clone());
            if state.pc == row.end {
                solutions.push(Solution { site_count: state.site_count, rows: chosen.clone() });
            } else {
                self.search(first, chosen, &state, solutions)?;
            }
            chosen.pop();
        }
        Some(())
    }

    /// Decodes the instructions that end in `row`. Returns `None` if C1 cannot have emitted them.
    fn decode_row(&self, mut state: DecoderState, row: &Range<Address>) -> Option<DecoderState> {
        while self.matches_site_tail(&state.last_site, row) {
            if state.pc >= row.end {
                return Some(state);
            }
            match self.decode_range(state.pc..row.end) {
                (_, DecoderError::NoMoreBytes) => return Some(state),
                (instruction, _) if !is_emitted_by_c1(&instruction) => return None,
                (instruction, _) => match match_patch_site(&self.code, &instruction) {
                    Some(last_site) => {
                        state = DecoderState {
                            pc: last_site.site.end,
                            last_site,
                            site_count: state.site_count + 1,
                        }
                    }
                    None => state.pc = instruction.next_ip(),
                },
            }
        }
        None
    }

    /// Whether the bytes of the patch site in `row` are no-ops or equal the stub's copy.
    fn matches_site_tail(&self, patch: &PatchSite, row: &Range<Address>) -> bool {
        (row.start.max(patch.site.start + JUMP_LENGTH)..row.end.min(patch.site.end)).all(
            |address| {
                let byte = self.code.get(address, 1);
                byte == Some(&[NOP])
                    || byte == self.code.get(patch.copy + (address - patch.site.start), 1)
            },
        )
    }

    fn decode_range(&self, range: Range<Address>) -> (Instruction, DecoderError) {
        let bytes = self.code.get(range.start, (range.end - range.start) as usize);
        let mut decoder =
            Decoder::with_ip(64, bytes.unwrap_or_default(), range.start, DecoderOptions::NONE);
        (decoder.decode(), decoder.last_error())
    }
}

/// Returns false only for encodings that HotSpot's assembler never emits for C1.
fn is_emitted_by_c1(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    use iced_x86::OpCodeOperandKind::{r32_or_mem, r64_or_mem};
    let mnemonic = instruction.mnemonic();
    // For two registers, HotSpot uses the opcode with the destination in the `reg` field.
    let is_reversed = matches!(mnemonic, Mov | Add | Adc | Sub | Sbb | And | Or | Xor | Cmp)
        && instruction.op_kinds().all(|kind| kind == OpKind::Register)
        && matches!(instruction.op_code().op0_kind(), r32_or_mem | r64_or_mem);
    let is_padded_branch = instruction.is_jcc_near() && instruction.len() != 6;
    let (base, index) = (instruction.memory_base(), instruction.memory_index());
    let adds_base_to_itself = base != Register::None
        && base == index
        && instruction.memory_index_scale() == 1
        && !matches!(mnemonic, Nop | Lea);
    let size = instruction.memory_size().size().clamp(1, 8) as u64;
    let splits_thread_field =
        base == Register::R15 && !instruction.memory_displacement64().is_multiple_of(size);
    !(instruction.is_invalid()
        || instruction.is_privileged() && mnemonic != Hlt
        || is_reversed
        || is_padded_branch
        || instruction.has_segment_prefix()
        || index == Register::None && instruction.memory_index_scale() != 1
        || adds_base_to_itself
        || splits_thread_field)
}
