//! Keeps the inputs that had new features, and derives the next input from them.

use super::coverage::Coverage;
use super::generator::Generator;
use super::mutator::{ComparedOperands, Feedback};
use super::test_input::{Slot, TestInput};
use super::types::SlotType;

const MAX_CORPUS_SIZE: usize = 4000;
/// How many null fields in a row are filled to get past a `NullPointerException`.
const MAX_REPAIR_COUNT: u32 = 16;
/// How often a comparison gets a directed mutation before it is left to the random ones.
const MAX_ATTEMPT_COUNT: u8 = 12;
const ATTEMPTS_PER_ENTRY: u8 = 3;

/// An input that had a new feature.
pub struct CorpusEntry {
    pub input: TestInput,
    pub feedback: Feedback,
    pub blocks: Vec<u32>,
    pub bytecode_cost: u64,
    /// The work of its mutants so far, starting with its own.
    pub spent_work: u64,
    pub is_warmup_input: bool,
}

/// A mutation that aims at one instruction.
#[derive(Clone, Copy)]
enum DirectedMutation {
    Solve(ComparedOperands),
    ToggleNull(Slot),
}

/// How an input follows from the one before it.
#[derive(Clone, Copy)]
enum FollowUp {
    /// Fills this null field. The number counts those that were filled before it.
    Repair(Slot, u32),
    /// Copies the snapshot's objects that the code read, in the corpus entry at this index.
    Import(usize),
}

#[derive(Default)]
pub struct Scheduler {
    pub corpus: Vec<CorpusEntry>,
    /// The current input.
    pub input: TestInput,
    /// The corpus entry from which it descends.
    pub parent: Option<usize>,
    /// What produced it, if it is a follow-up.
    origin: Option<FollowUp>,
    /// A repair is last, since it applies to the current input.
    follow_ups: Vec<FollowUp>,
    /// Each with the index of its corpus entry. The last comes first, which leads deeper.
    directed_mutations: Vec<(usize, DirectedMutation)>,
    /// The number of those so far, by instruction. The first is for its load, the second for its comparison.
    attempt_counts: Vec<[u8; 2]>,
    scratch_input: TestInput,
}

impl Scheduler {
    pub fn new(instruction_count: usize) -> Scheduler {
        Scheduler { attempt_counts: vec![[0; 2]; instruction_count], ..Scheduler::default() }
    }

    /// Replaces the current input.
    pub fn choose_input(&mut self, generator: &mut Generator, coverage: &Coverage) {
        loop {
            self.origin = self.follow_ups.pop();
            let is_changed = match self.origin {
                Some(follow_up) => self.apply_follow_up(generator, follow_up),
                None if generator.random.u32(..4) != 0
                    && let Some((index, mutation)) = self.directed_mutations.pop() =>
                {
                    self.apply_directed_mutation(generator, coverage, index, mutation)
                }
                None => {
                    self.apply_random_mutation(generator, coverage);
                    true
                }
            };
            if is_changed && generator.has_receiver(&self.scratch_input) {
                generator.add_missing_roots(&mut self.scratch_input);
                return generator.remove_unreachable(&self.scratch_input, &mut self.input);
            }
        }
    }

    fn start_from_entry(&mut self, index: usize) -> (&mut TestInput, &Feedback) {
        self.parent = Some(index);
        self.scratch_input.copy_from(&self.corpus[index].input);
        (&mut self.scratch_input, &self.corpus[index].feedback)
    }

    fn apply_follow_up(&mut self, generator: &mut Generator, follow_up: FollowUp) -> bool {
        match follow_up {
            FollowUp::Repair(slot, _) => {
                self.scratch_input.copy_from(&self.input);
                generator.toggle_null(&mut self.scratch_input, slot);
                self.scratch_input.get_word(slot) != 0
            }
            FollowUp::Import(index) => {
                let (input, feedback) = self.start_from_entry(index);
                generator.import_read_constants(input, feedback)
            }
        }
    }

    fn apply_directed_mutation(
        &mut self,
        generator: &mut Generator,
        coverage: &Coverage,
        index: usize,
        mutation: DirectedMutation,
    ) -> bool {
        let (input, feedback) = self.start_from_entry(index);
        match mutation {
            DirectedMutation::Solve(it) if coverage.is_comparison_solved(it.instruction_index) => {
                return false;
            }
            DirectedMutation::Solve(comparison) => {
                generator.solve_comparison(input, feedback, comparison)
            }
            DirectedMutation::ToggleNull(slot) => generator.toggle_null(input, slot),
        }
        true
    }

    fn apply_random_mutation(&mut self, generator: &mut Generator, coverage: &Coverage) {
        let random = &mut generator.random;
        if self.corpus.is_empty() || random.u32(..6) == 0 {
            self.parent = None;
            generator.generate_input(&mut self.scratch_input);
            if generator.random.u32(..4) == 0 {
                generator.mutate_input(&mut self.scratch_input, &Feedback::default());
            }
            return;
        }
        let choices = [(); 3].map(|()| random.usize(..self.corpus.len()));
        let index = choices.into_iter().min_by_key(|&it| self.corpus[it].spent_work).unwrap_or(0);
        let (input, feedback) = self.start_from_entry(index);
        let comparisons = [(); 4].map(|()| random.choice(&feedback.comparisons));
        let comparison = (comparisons.into_iter().flatten())
            .min_by_key(|it| coverage.is_comparison_solved(it.instruction_index));
        match comparison.filter(|_| random.u32(..3) == 0) {
            Some(&comparison) => generator.solve_comparison(input, feedback, comparison),
            None => generator.mutate_input(input, feedback),
        }
    }

    /// Whether the current input should be kept even if it has no new feature.
    pub fn is_import(&self) -> bool {
        matches!(self.origin, Some(FollowUp::Import(_)))
    }

    /// Adds `entry`, whose input is the current one, and plans the mutations that it suggests.
    pub fn add_entry(&mut self, generator: &Generator, coverage: &Coverage, entry: CorpusEntry) {
        let index = self.corpus.len();
        if index == MAX_CORPUS_SIZE {
            return;
        }
        let Feedback { read_slots, reading_instructions, read_constants, comparisons } =
            &entry.feedback;
        for (&slot, &instruction_index) in read_slots.iter().zip(reading_instructions) {
            let [count, _] = &mut self.attempt_counts[instruction_index as usize];
            if *count < 2
                && matches!(generator.get_slot_type(&entry.input, slot), SlotType::Reference(_))
            {
                *count += 1;
                self.directed_mutations.push((index, DirectedMutation::ToggleNull(slot)));
            }
        }
        for &comparison in comparisons {
            let [_, count] = &mut self.attempt_counts[comparison.instruction_index as usize];
            if *count < MAX_ATTEMPT_COUNT
                && !coverage.is_comparison_solved(comparison.instruction_index)
            {
                *count += ATTEMPTS_PER_ENTRY;
                let mutation = (index, DirectedMutation::Solve(comparison));
                self.directed_mutations.extend([mutation; ATTEMPTS_PER_ENTRY as usize]);
            }
        }
        if !read_constants.is_empty() && !self.is_import() {
            self.follow_ups.push(FollowUp::Import(index));
        }
        self.corpus.push(entry);
    }

    /// Plans to fill `slot`, from which the current input's run loaded null before it threw. A new
    /// series of repairs starts only if `may_start`.
    pub fn plan_repair(&mut self, slot: Slot, may_start: bool) {
        let count = match self.origin {
            Some(FollowUp::Repair(_, count)) => Some(count + 1),
            _ => may_start.then_some(0),
        };
        let repair = count.filter(|&it| it < MAX_REPAIR_COUNT).map(|it| FollowUp::Repair(slot, it));
        self.follow_ups.extend(repair);
    }
}
