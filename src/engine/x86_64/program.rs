//! The loaded code, decoded ahead of time, and the trampolines.

use super::allowlist;
use crate::engine::regions::round_to_pages;
use crate::engine::x86_64::ops::{self, Op, Trap};
use crate::engine::x86_64::spills::SpillMoves;
use crate::engine::{EngineError, Exit, TRAMPOLINE_SIZE, Unmapped};
use crate::model::{Address, Segment};
use iced_x86::{
    Code, Decoder, DecoderOptions, Instruction, InstructionInfoFactory, OpAccess, OpKind, Register,
    UsedMemory,
};
use std::ops::Range;

pub const HLT: u8 = 0xf4;

/// One piece of code, with its constants.
pub struct Image {
    pub code: Segment,
    pub pages: Range<Address>,
    /// Sorted by address, and disjoint.
    pub ops: Vec<Op>,
    /// For each offset, and for the end, how many instructions start before it.
    ranks: Vec<u32>,
    /// Where Unicorn's copy is in its code memory, once it needs one.
    pub unicorn_offset: Option<usize>,
}

fn decode_at(code: &Segment, pc: Address) -> Option<Instruction> {
    let bytes = code.bytes.get(usize::try_from(pc.checked_sub(code.start)?).ok()?..)?;
    (!bytes.is_empty()).then(|| Decoder::with_ip(64, bytes, pc, DecoderOptions::NONE).decode())
}

/// Whether a profile can watch `instruction`.
pub fn is_register_store(instruction: &Instruction) -> bool {
    instruction.code() == Code::Mov_rm64_r64
        && instruction.op0_kind() == OpKind::Memory
        && !instruction.has_segment_prefix()
}

fn decode_op(code: &Segment, instruction: &Instruction, spills: &mut SpillMoves) -> Op {
    let bytes = code.get(instruction.ip(), instruction.len());
    let in_unicorn = bytes.is_some_and(|bytes| allowlist::has_plain_prefixes(instruction, bytes))
        && (allowlist::is_allowed(instruction) || spills.register_move(instruction));
    let in_rust = ops::decode(instruction);
    let run_length = u8::from(in_rust.is_some() || !in_unicorn);
    let op = in_rust.unwrap_or_else(|| match in_unicorn {
        true => Op::without_operands(instruction, |_, _| Err(Trap::NeedsUnicorn)),
        false => Op::without_operands(instruction, |_, _| Err(Trap::Unsupported)),
    });
    Op { in_unicorn, run_length, ..op }
}

/// Computes `run_length` and `before_rust` for each instruction, from its successor's.
fn compute_sequence_lengths(ops: &mut [Op]) {
    for op in ops.iter_mut() {
        (op.run_length, op.before_rust) =
            (op.run_length.min(1), if op.in_unicorn { u8::MAX } else { 0 });
    }
    for index in (1..ops.len()).rev() {
        let (next, op) = (ops[index], &mut ops[index - 1]);
        if op.run_length > 0 && op.next == next.ip && next.run_length < u8::MAX {
            op.run_length += next.run_length;
            op.before_rust = op.before_rust.min(next.before_rust.saturating_add(1));
        }
    }
}

impl Image {
    /// Decodes the instructions at `starts` afresh: the bytes are what Unicorn will execute.
    fn decode(&mut self, mut starts: Vec<Address>, spills: &mut SpillMoves) {
        starts.sort_unstable();
        self.ops = Vec::with_capacity(starts.len());
        self.ranks = Vec::with_capacity(self.code.bytes.len() + 1);
        self.unicorn_offset = None;
        let mut decoder = Decoder::new(64, &self.code.bytes, DecoderOptions::NONE);
        let mut instruction = Instruction::default();
        let mut next_free_pc = self.code.start;
        for pc in starts.into_iter().filter(|pc| self.code.get_range().contains(pc)) {
            let offset = (pc - self.code.start) as usize;
            if pc < next_free_pc || decoder.set_position(offset).is_err() {
                continue;
            }
            decoder.set_ip(pc);
            decoder.decode_out(&mut instruction);
            next_free_pc = instruction.next_ip();
            self.ranks.resize(offset + 1, self.ops.len() as u32);
            self.ops.push(decode_op(&self.code, &instruction, spills));
        }
        self.ranks.resize(self.code.bytes.len() + 1, self.ops.len() as u32);
        compute_sequence_lengths(&mut self.ops);
    }

    /// Replaces the instructions that overlap `written` by decoding the new bytes.
    fn decode_overwritten(&mut self, written: Range<Address>, spills: &mut SpillMoves) {
        let overlapping = |op: &&Op| op.ip < written.end && written.start < op.next;
        let Some(first) = self.ops.iter().find(overlapping) else { return };
        let mut starts: Vec<_> =
            self.ops.iter().filter(|op| !overlapping(op)).map(|op| op.ip).collect();
        let mut pc = first.ip;
        while let Some(instruction) = decode_at(&self.code, pc).filter(|_| pc < written.end) {
            starts.push(pc);
            pc = instruction.next_ip();
        }
        self.decode(starts, spills);
    }

    /// How many instructions start before `address`, which is not before the image.
    #[inline(always)]
    pub fn count_ops_before(&self, address: Address) -> usize {
        let offset = address.wrapping_sub(self.code.start) as usize;
        self.ranks.get(offset).map_or(self.ops.len(), |&rank| rank as usize)
    }

    #[inline(always)]
    pub fn find_op(&self, pc: Address) -> Option<&Op> {
        self.ops.get(self.count_ops_before(pc)).filter(|op| op.ip == pc)
    }

    /// Writes the pages as Unicorn fetches them: `hlt` but for the instructions that it may run.
    pub fn write_unicorn_code(&self, pages: &mut [u8]) {
        pages.fill(HLT);
        let code = &mut pages[(self.code.start - self.pages.start) as usize..];
        for op in self.ops.iter().filter(|op| op.in_unicorn) {
            let span = (op.ip - self.code.start) as usize..(op.next - self.code.start) as usize;
            code[span.clone()].copy_from_slice(&self.code.bytes[span]);
        }
    }
}

#[derive(Default)]
pub struct Program {
    /// Sorted by address.
    pub images: Vec<Image>,
    pub spills: SpillMoves,
    trampolines: Vec<Range<Address>>,
    /// The index of the image that was found last.
    last_image_index: usize,
}

impl Program {
    /// Returns the image's pages.
    pub fn load(
        &mut self,
        code: &Segment,
        instruction_pcs: &[Address],
    ) -> Result<Range<Address>, EngineError> {
        let pages = round_to_pages(code.start, code.bytes.len() as u64)?;
        let position = self.images.partition_point(|image| image.pages.end <= pages.start);
        if self.images.get(position).is_some_and(|next| next.pages.start < pages.end) {
            return Err(EngineError(format!("other code is loaded at {:#x}", code.start)));
        }
        let (ops, ranks) = (Vec::new(), Vec::new());
        let mut image =
            Image { code: code.clone(), pages: pages.clone(), ops, ranks, unicorn_offset: None };
        image.decode(instruction_pcs.to_vec(), &mut self.spills);
        self.images.insert(position, image);
        Ok(pages)
    }

    /// Makes the stores at the sorted `pcs` add to the machine's `store_increases`, which Unicorn cannot.
    pub fn watch_stores(&mut self, pcs: &[Address]) {
        for image in &mut self.images {
            let watched = pcs.iter().enumerate().filter(|(_, pc)| image.pages.contains(pc));
            for (watch_index, &pc) in watched {
                let index = image.count_ops_before(pc);
                if let Some(op) = image.ops.get_mut(index).filter(|op| op.ip == pc)
                    && decode_at(&image.code, pc).is_some_and(|it| is_register_store(&it))
                {
                    (op.run, op.in_unicorn) = (ops::store_and_sum_increase, false);
                    op.immediate = watch_index as u64;
                    image.unicorn_offset = None;
                }
            }
            compute_sequence_lengths(&mut image.ops);
        }
    }

    pub fn map_trampolines(&mut self, trampolines: Range<Address>) {
        self.trampolines.push(trampolines);
    }

    /// The image whose pages hold `address`.
    pub fn find_image(&self, address: Address) -> Option<&Image> {
        let index = self.images.partition_point(|image| image.pages.end <= address);
        self.images.get(index).filter(|image| image.pages.contains(&address))
    }

    /// Like [`Program::find_image`], and quicker when it is the same as last time.
    #[inline(always)]
    pub fn find_image_mut(&mut self, address: Address) -> Option<&mut Image> {
        let contains_address = |image: &Image| image.pages.contains(&address);
        if !self.images.get(self.last_image_index).is_some_and(contains_address) {
            let index = self.images.partition_point(|image| image.pages.end <= address);
            self.images.get(index).filter(|image| contains_address(image))?;
            self.last_image_index = index;
        }
        self.images.get_mut(self.last_image_index)
    }

    /// Decodes again the code in a range that was written. Returns the images that it touches.
    pub fn reload_code(
        &mut self,
        range: Range<Address>,
        read: impl Fn(Address, &mut [u8]) -> Result<(), Unmapped>,
    ) -> Result<Vec<Address>, Unmapped> {
        let first = self.images.partition_point(|image| image.code.get_range().end <= range.start);
        let mut overlapping = Vec::new();
        for image in self.images[first..].iter_mut().take_while(|it| it.code.start < range.end) {
            let code = image.code.get_range();
            let written = range.start.max(code.start)..range.end.min(code.end);
            let offsets =
                (written.start - code.start) as usize..(written.end - code.start) as usize;
            read(written.start, &mut image.code.bytes[offsets])?;
            image.decode_overwritten(written, &mut self.spills);
            overlapping.push(code.start);
        }
        Ok(overlapping)
    }

    #[inline(always)]
    pub fn find_op(&mut self, pc: Address) -> Option<&Op> {
        self.find_image_mut(pc)?.find_op(pc)
    }

    /// The instruction at `pc`, or an invalid one.
    pub fn decode_instruction(&mut self, pc: Address) -> Instruction {
        self.find_image_mut(pc).and_then(|image| decode_at(&image.code, pc)).unwrap_or_default()
    }

    /// The memory that the instruction at `pc` would use, and whether it would write there.
    pub fn list_memory_accesses(
        &mut self,
        pc: Address,
        gprs: &[u64],
    ) -> Vec<(Range<Address>, bool)> {
        let value = |register: Register, _, _| {
            Some(if register.is_gpr() { gprs[register.full_register().number()] } else { 0 })
        };
        let access = |used: &UsedMemory| {
            let start = used.virtual_address(0, value)?;
            let end = start.saturating_add(used.memory_size().size() as u64);
            Some((start..end, !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)))
        };
        let mut factory = InstructionInfoFactory::new();
        factory.info(&self.decode_instruction(pc)).used_memory().iter().filter_map(access).collect()
    }

    /// The exit for a `pc` at which no instruction starts.
    pub fn classify_exit(&self, pc: Address) -> Exit {
        let offset = self
            .trampolines
            .iter()
            .find(|trampolines| trampolines.contains(&pc))
            .map(|trampolines| pc - trampolines.start);
        match offset {
            Some(offset) if offset.is_multiple_of(TRAMPOLINE_SIZE) => {
                Exit::Trampoline((offset / TRAMPOLINE_SIZE) as u32)
            }
            _ => Exit::WildJump,
        }
    }
}
