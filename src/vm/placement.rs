//! Assigns an address to each method of a program.
//!
//! Only code moves. Each method becomes one image: its constants, its code, and a tail with the
//! literals and dispatch code that the new address needs. The trampolines follow the last image.

use super::{Program, StopReason};
use crate::analysis::DecodedMethod;
use crate::arch::{batch_loop::MAX_BATCH_LOOP_SIZE, patch::CACHE_LINE_SIZE};
use crate::engine::{PAGE, TRAMPOLINE_SIZE};
use crate::model::Address;
use std::ops::Range;

/// Outside the ranges that JVMs, their heaps and this process use.
pub const DEFAULT_LOAD_ADDRESS: Address = 0x3000_0000_0000;
/// The default for object code, whose displacements must still reach the file's data.
const OBJECT_CODE_LOAD_ADDRESS: Address = 0x6000_0000;
/// Far below the reach of a 32-bit displacement.
const MAX_PROGRAM_SIZE: u64 = 1 << 30;

pub(super) struct Placement {
    /// For each method, its new address minus its address in the dump.
    pub deltas: Vec<u64>,
    pub trampoline_start: Address,
    pub trampoline_count: u32,
    pub start: Address,
    /// The first page after the trampolines.
    pub batch_loop_start: Address,
    /// The first unmapped page after the batch loop.
    pub proxy_start: Address,
}

impl Placement {
    /// Fails if `program` at `load_address` would overlap one of the `reserved` ranges.
    pub fn compute(
        program: &Program,
        load_address: Address,
        reserved: &[Range<Address>],
    ) -> Result<Placement, StopReason> {
        let is_object_code =
            program.methods.first().is_some_and(|it| it.method.get_rules().is_object_code);
        let start = match load_address {
            DEFAULT_LOAD_ADDRESS if is_object_code => OBJECT_CODE_LOAD_ADDRESS,
            _ => load_address,
        };
        let size = compute_program_size(program);
        if size > MAX_PROGRAM_SIZE {
            return Err(StopReason::Refused(
                "the code and its constants span over 1 GiB".to_owned(),
            ));
        }
        let end = start.saturating_add(size);
        let overlaps = |range: &Range<Address>| range.start < end && start < range.end;
        if start < 16 * PAGE || end > 1 << 47 || reserved.iter().any(overlaps) {
            return Err(StopReason::Refused(format!(
                "the code cannot be loaded at {start:#x}: the address is taken or out of range"
            )));
        }
        let (mut deltas, mut next) = (Vec::new(), start);
        for (index, decoded) in program.methods.iter().enumerate() {
            // Code keeps its offset in a cache line, which also keeps vector constants aligned. A callee
            // keeps its offset in a page, so that the entries do not compete for one cache set.
            let alignment = if index == 0 { CACHE_LINE_SIZE } else { PAGE };
            let original = get_image_range(decoded).start;
            let address = next + original.wrapping_sub(next) % alignment;
            deltas.push(address.wrapping_sub(original));
            next = (address + compute_image_size(program, index)).next_multiple_of(PAGE);
        }
        let trampoline_count = count_trampolines(program);
        let batch_loop_start = (next + trampoline_count * TRAMPOLINE_SIZE).next_multiple_of(PAGE);
        Ok(Placement {
            deltas,
            trampoline_start: next,
            trampoline_count: trampoline_count as u32,
            start,
            batch_loop_start,
            proxy_start: batch_loop_start + MAX_BATCH_LOOP_SIZE,
        })
    }
}

/// The dump's addresses that move with the code.
pub(super) fn get_image_range(decoded: &DecodedMethod) -> Range<Address> {
    let (code, constants) = (decoded.method.code.get_range(), decoded.method.constants.get_range());
    if constants.is_empty() {
        code
    } else {
        code.start.min(constants.start)..code.end.max(constants.end)
    }
}

/// One for each call and each link, and the exit.
fn count_trampolines(program: &Program) -> u64 {
    let call_count: usize = program.methods.iter().map(|decoded| decoded.calls.len()).sum();
    (call_count + program.links.len() + 1) as u64
}

fn compute_image_size(program: &Program, method_index: usize) -> u64 {
    let decoded = &program.methods[method_index];
    let operands = decoded.code.instructions.iter().filter_map(|it| it.get_memory_operand());
    let literal_count = operands.filter_map(|it| it.get_relative_address()).count();
    let dispatch_count =
        program.links.iter().filter(|link| link.call.method_index == method_index).count();
    let range = get_image_range(decoded);
    (range.end - range.start).min(MAX_PROGRAM_SIZE)
        + (literal_count + dispatch_count + decoded.calls.len() + 2) as u64 * CACHE_LINE_SIZE
}

/// An upper bound on the address space that `program` takes.
pub(super) fn compute_program_size(program: &Program) -> u64 {
    let image_sizes =
        (0..program.methods.len()).map(|index| 2 * compute_image_size(program, index) + 2 * PAGE);
    image_sizes.sum::<u64>()
        + count_trampolines(program) * TRAMPOLINE_SIZE
        + MAX_BATCH_LOOP_SIZE
        + 4 * PAGE
}
