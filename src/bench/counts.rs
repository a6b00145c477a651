//! Derives the counts of each instruction from a call's profile.

use crate::analysis::DecodedMethod;
use crate::arch::compute_instruction_cost;
use crate::ir::{self, InstructionIndex};
use crate::model::{Address, Method, RelocationKind};
use crate::vm::InstructionEvents;
use oxc_index::IndexVec;
use std::sync::Arc;

/// The width in bits of each element of [`Counts::vector`].
const VECTOR_WIDTHS: [u32; 3] = [128, 256, 512];

/// The events that a method, a loop or an instruction caused in one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Executed instructions.
    pub instructions: u64,
    /// Memory operands that are read, of any size, on the stack too.
    pub loads: u64,
    /// Memory operands that are written.
    pub stores: u64,
    /// Jumps, conditional or not. Calls and returns are not branches.
    pub branches_taken: u64,
    /// Safepoint polls, in loops and at returns.
    pub polls: u64,
    /// Bytes allocated on the Java heap.
    pub allocated_bytes: u64,
    /// Calls and jumps out of the compiled methods. Their targets are not counted.
    pub runtime_calls: u64,
    /// Instructions that operate on several lanes, with a width of 128, 256 and 512 bits.
    pub vector: [u64; 3],
}

impl Counts {
    /// The counts whose increase is a regression, under their names in JSON.
    pub fn list_costs(&self) -> [(&'static str, u64); 7] {
        [
            ("instructions", self.instructions),
            ("loads", self.loads),
            ("stores", self.stores),
            ("branches_taken", self.branches_taken),
            ("polls", self.polls),
            ("allocated_bytes", self.allocated_bytes),
            ("runtime_calls", self.runtime_calls),
        ]
    }

    /// The fraction of the instructions that are vector instructions.
    pub fn get_vector_share(&self) -> f64 {
        self.vector.iter().sum::<u64>() as f64 / self.instructions.max(1) as f64
    }

    /// The most frequent width of the vector instructions, in bits.
    pub fn get_vector_width(&self) -> Option<u32> {
        let (count, width) = self.vector.into_iter().zip(VECTOR_WIDTHS).max()?;
        (count > 0).then_some(width)
    }
}

impl<'a> std::iter::Sum<&'a Counts> for Counts {
    fn sum<I: Iterator<Item = &'a Counts>>(counts: I) -> Counts {
        counts.fold(Counts::default(), |a, b| Counts {
            instructions: a.instructions + b.instructions,
            loads: a.loads + b.loads,
            stores: a.stores + b.stores,
            branches_taken: a.branches_taken + b.branches_taken,
            polls: a.polls + b.polls,
            allocated_bytes: a.allocated_bytes + b.allocated_bytes,
            runtime_calls: a.runtime_calls + b.runtime_calls,
            vector: std::array::from_fn(|width| a.vector[width] + b.vector[width]),
        })
    }
}

/// The counts of each instruction of one method.
pub struct MethodProfile {
    pub decoded: Arc<DecodedMethod>,
    pub counts: IndexVec<InstructionIndex, Counts>,
}

impl MethodProfile {
    /// `events` has an element for each instruction of `decoded`.
    pub(super) fn new(decoded: Arc<DecodedMethod>, events: &[InstructionEvents]) -> MethodProfile {
        let instructions = decoded
            .code
            .instructions
            .iter()
            .zip(events.iter().copied().chain(std::iter::repeat(Default::default())));
        let counts = instructions
            .map(|(instruction, events)| derive_counts(&decoded.method, instruction, events))
            .collect();
        MethodProfile { decoded, counts }
    }

    pub fn get_code(&self) -> &ir::Code {
        &self.decoded.code
    }

    /// The number of executions of the instruction at `pc`.
    pub fn count_executions(&self, pc: Address) -> u64 {
        self.get_code().find_index(pc).map_or(0, |index| self.counts[index].instructions)
    }
}

fn derive_counts(
    method: &Method,
    instruction: &ir::Instruction,
    events: InstructionEvents,
) -> Counts {
    let InstructionEvents { executions, branches_taken, runtime_calls, allocated_bytes } = events;
    if executions == 0 {
        return Counts::default();
    }
    let cost = compute_instruction_cost(&method.code, instruction.pc);
    let mut relocations = method.get_relocations(instruction.get_range()).iter();
    let is_poll =
        relocations.any(|it| matches!(it.kind, RelocationKind::Poll | RelocationKind::PollReturn));
    Counts {
        instructions: executions,
        loads: executions.saturating_mul(cost.load_count),
        stores: executions.saturating_mul(cost.store_count),
        branches_taken,
        polls: executions * u64::from(is_poll),
        allocated_bytes,
        runtime_calls,
        vector: VECTOR_WIDTHS.map(|width| executions * u64::from(cost.vector_width == Some(width))),
    }
}
