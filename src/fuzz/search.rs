//! The coverage-guided loop over the inputs of one method.
//!
//! Every decision depends on counts of work, so only the moment at which it ends depends on time.

use super::comparison::{Comparator, Verdict};
use super::coverage::{Coverage, FeatureSpace};
use super::diagnosis::Experiment;
use super::executor::Executor;
use super::generator::{Generator, MAX_OBJECT_COUNT};
use super::legality::has_library_instance;
use super::minimizer::minimize_input;
use super::obstacles::Obstacles;
use super::result::{Finding, FindingKind, MethodResult, Options};
use super::scheduler::{CorpusEntry, Scheduler};
use super::spelling::spell_input;
use super::target::Target;
use super::test_input::TestInput;
use super::types::SlotType;
use crate::analysis::{calls::Callee, scopes::get_safepoint_instruction_pc};
use crate::engine::{Engine, read_thread_cpu_time};
use crate::runtime::Routine;
use crate::vm::{CollectionPolicy, StopReason};
use rustc_hash::FxHashMap;
use std::time::Duration;

/// The bytecodes that any input may take, and the number for each of its words.
const BASE_BUDGET: u64 = 3000;
const BUDGET_PER_WORD: u64 = 40;
/// An input that has timed out is retried with up to this many bytecodes for each second of time.
const MAX_BUDGET_PER_SECOND: f64 = 2e7;
const MAX_BUDGET_RANGE: std::ops::RangeInclusive<f64> = 2e6..=1e8;
/// The work of an execution besides its instructions, in bytecodes.
const EXECUTION_COST: u64 = 150;
/// The work between two reads of the clock.
const CLOCK_INTERVAL: u64 = 30_000;
const MAX_WARMUP_INPUT_COUNT: usize = 16;
const WARMUP_ATTEMPT_COUNT: usize = 200;
/// The work that minimizing may take, and the number of attempts if each needs new machines.
const MINIMIZATION_BUDGET: u64 = 20_000_000;
const MAX_ISOLATED_ATTEMPT_COUNT: usize = 40;
/// The share of the time in which inputs run with forced collections.
const STRESS_SHARE: f64 = 0.06;
const MAX_STRESS_INPUT_COUNT: u64 = 64;
const EXECUTIONS_PER_STRESS_INPUT: u64 = 500;
const MAX_STRESS_COST: u64 = 20_000;
/// A machine is replaced once it has this many objects that no rollback frees.
const MAX_GUARDED_OBJECT_COUNT: usize = 1 << 13;

/// The kind of a difference, its last instruction, and whether its input has an instance of the JDK's.
type CandidateKey = (Option<FindingKind>, u32, bool);

pub struct Search<'a> {
    target: &'a Target<'a>,
    generator: Generator<'a>,
    options: Options,
    start_time: Duration,
    comparator: Comparator,
    coverage: Coverage,
    scheduler: Scheduler,
    total_work: u64,
    /// The part of it that went to retries with larger budgets.
    retry_work: u64,
    /// How often each kind of candidate has occurred, and why the last was no finding.
    candidates: FxHashMap<CandidateKey, (u64, Option<StopReason>)>,
    obstacles: Obstacles<'a>,
    result: MethodResult,
}

impl<'a> Search<'a> {
    /// `start_time` is the thread's CPU time at which the method's own began.
    pub fn new(
        target: &'a Target<'a>,
        generator: Generator<'a>,
        options: Options,
        start_time: Duration,
    ) -> Self {
        let decoded = target.get_decoded();
        Search {
            target,
            generator,
            options,
            start_time,
            comparator: Comparator::default(),
            coverage: Coverage::new(FeatureSpace::new(decoded)),
            scheduler: Scheduler::new(decoded.code.instructions.len()),
            total_work: 0,
            retry_work: 0,
            candidates: FxHashMap::default(),
            obstacles: Obstacles::new(target.tables.snapshot.process),
            result: MethodResult {
                header: decoded.method.header.clone(),
                ..MethodResult::default()
            },
        }
    }

    /// Whether `share` of the method's time has passed.
    fn has_used_time(&self, share: f64) -> bool {
        let elapsed =
            read_thread_cpu_time().unwrap_or(Duration::MAX).saturating_sub(self.start_time);
        elapsed.as_secs_f64() >= share * self.options.time.as_secs_f64()
    }

    /// Searches on `engine`, and confirms on `second_engine`.
    pub fn run(
        &mut self,
        engine: &mut dyn Engine,
        second_engine: &mut dyn Engine,
    ) -> Result<(), StopReason> {
        let mut next_clock_read = CLOCK_INTERVAL;
        'machines: loop {
            let mut executor = Executor::new(engine, self.target, CollectionPolicy::Never)?;
            while executor.machine.heap.guarded_classes.len() < MAX_GUARDED_OBJECT_COUNT {
                if self.total_work >= next_clock_read {
                    next_clock_read = self.total_work + CLOCK_INTERVAL;
                    if self.has_used_time(1.0 - STRESS_SHARE) {
                        break 'machines;
                    }
                }
                if self.result.execution_count >= self.options.max_executions {
                    break 'machines;
                }
                self.scheduler.choose_input(&mut self.generator, &self.coverage);
                let verdict = self.execute_input(&mut executor);
                if executor.machine.code.has_requested_math_stub
                    && !self.target.loads_math_stubs.replace(true)
                {
                    continue 'machines;
                }
                self.handle_verdict(&mut executor, second_engine, verdict);
                if !self.result.findings.is_empty() {
                    self.add_warmup_inputs(&mut executor);
                    return Ok(());
                }
            }
        }
        self.force_collections(second_engine);
        Ok(())
    }

    /// The bytecodes that the current input may take.
    fn compute_budget(&self) -> u64 {
        let Scheduler { corpus, parent, input, .. } = &self.scheduler;
        let inherited = corpus.get(parent.unwrap_or(0)).map_or(0, |entry| entry.bytecode_cost);
        (BASE_BUDGET + BUDGET_PER_WORD * input.count_words() as u64).max(2 * inherited)
    }

    fn execute_input(&mut self, executor: &mut Executor) -> Verdict {
        let budget = self.compute_budget();
        self.result.execution_count += 1;
        let verdict = self.compare_sides(executor, budget);
        if !matches!(verdict, Verdict::Stopped(StopReason::OutOfBudget)) {
            return verdict;
        }
        let max_budget = (MAX_BUDGET_PER_SECOND * self.options.time.as_secs_f64())
            .clamp(*MAX_BUDGET_RANGE.start(), *MAX_BUDGET_RANGE.end());
        let larger_budget = (budget << self.generator.random.u32(2..=12)).min(max_budget as u64);
        // Retries get a quarter of the work, or more while no input has ended.
        let is_needed = self.scheduler.corpus.is_empty() && self.result.execution_count > 20;
        if !is_needed && 4 * (self.retry_work + larger_budget) > self.total_work {
            return verdict;
        }
        let earlier_work = self.total_work;
        let verdict = self.compare_sides(executor, larger_budget);
        self.retry_work += self.total_work - earlier_work;
        verdict
    }

    fn compare_sides(&mut self, executor: &mut Executor, budget: u64) -> Verdict {
        executor.tracer.instruction_count = 0;
        let verdict = self.comparator.compare_sides(
            executor,
            &self.generator.schema,
            &self.scheduler.input,
            budget,
        );
        let work = compute_work(&self.comparator, executor, &self.scheduler.input);
        self.total_work += work;
        if let Some(parent) = self.scheduler.parent {
            self.scheduler.corpus[parent].spent_work += work;
        }
        verdict
    }

    fn handle_verdict(
        &mut self,
        executor: &mut Executor,
        second_engine: &mut dyn Engine,
        verdict: Verdict,
    ) {
        let kind = match verdict {
            Verdict::Stopped(stop) => {
                let Generator { schema, types, snapshot, .. } = &mut self.generator;
                if !matches!(&stop, StopReason::Missing(it) if schema.add_missing_input(it, types, snapshot))
                {
                    self.obstacles.add_stop(&stop, 1);
                }
                return;
            }
            Verdict::Differed(kind) => Some(kind),
            Verdict::Agreed => None,
        };
        // This machine ran the static initializer before the compiled code, and a new one runs it in between.
        if (kind.is_some() || executor.has_initialized_class)
            && let Err(stop) = self.examine_candidate(executor, second_engine, kind)
        {
            return self.obstacles.add_stop(&stop, 1);
        }
        self.result.compared_count += 1;
        let is_new = self.coverage.add_execution(&executor.tracer.features);
        if !self.result.findings.is_empty() {
            return;
        }
        if is_new || self.scheduler.is_import() {
            let entry = CorpusEntry {
                input: self.scheduler.input.clone(),
                feedback: executor.tracer.feedback.clone(),
                blocks: executor.tracer.features.iter_blocks(self.coverage.space).collect(),
                bytecode_cost: self.comparator.bytecode_cost,
                spent_work: compute_work(&self.comparator, executor, &self.scheduler.input),
                is_warmup_input: is_warmup_input(&self.comparator, executor),
            };
            self.scheduler.add_entry(&self.generator, &self.coverage, entry);
        }
        if self.comparator.has_thrown
            && self.scheduler.input.objects.len() < MAX_OBJECT_COUNT
            && let Some(slot) =
                executor.image.find_slot(&self.scheduler.input, self.comparator.last_null_load)
            && matches!(
                self.generator.get_slot_type(&self.scheduler.input, slot),
                SlotType::Reference(_)
            )
        {
            self.scheduler.plan_repair(slot, is_new || self.generator.random.u32(..4) == 0);
        }
    }

    /// Adds a finding if the current input shows one in new machines. That is slow, so candidates
    /// like earlier ones are examined ever more rarely.
    fn examine_candidate(
        &mut self,
        executor: &mut Executor,
        engine: &mut dyn Engine,
        kind: Option<FindingKind>,
    ) -> Result<(), StopReason> {
        let key = (
            kind,
            executor.tracer.last_index,
            has_library_instance(self.target, &self.scheduler.input),
        );
        let (count, last_stop) = self.candidates.entry(key).or_default();
        *count += 1;
        if !count.is_power_of_two() {
            let unconfirmed =
                || StopReason::Refused("a difference did not recur in a new machine".to_owned());
            return kind.map_or(Ok(()), |_| Err(last_stop.clone().unwrap_or_else(unconfirmed)));
        }
        let budget = 2 * self.comparator.bytecode_cost + BASE_BUDGET;
        let (target, schema) = (self.target, &self.generator.schema);
        let experiment = Experiment {
            target,
            schema,
            input: &self.scheduler.input,
            budget,
            collection: CollectionPolicy::Never,
        };
        let result = experiment.diagnose_difference(engine);
        *last_stop = result.as_ref().err().cloned();
        let Some(finding) = result? else { return Ok(()) };
        let finding = match kind {
            Some(_) if !executor.has_initialized_class => {
                let (mut comparator, mut work) = (Comparator::default(), 0);
                let minimal =
                    minimize_input(&self.generator, &self.scheduler.input, &mut |input| {
                        let verdict = comparator.compare_sides(executor, schema, input, budget);
                        work += compute_work(&comparator, executor, input);
                        (work < MINIMIZATION_BUDGET)
                            .then(|| matches!(verdict, Verdict::Differed(it) if Some(it) == kind))
                    });
                let smaller =
                    Experiment { input: &minimal, ..experiment }.diagnose_difference(engine);
                smaller.ok().flatten().unwrap_or(finding)
            }
            _ => self.minimize_in_new_machines(engine, experiment, finding),
        };
        self.add_finding(finding);
        Ok(())
    }

    fn minimize_in_new_machines(
        &self,
        engine: &mut dyn Engine,
        experiment: Experiment,
        mut finding: Finding,
    ) -> Finding {
        let mut attempts = 0..MAX_ISOLATED_ATTEMPT_COUNT;
        minimize_input(&self.generator, experiment.input, &mut |input| {
            attempts.next()?;
            let smaller =
                Experiment { input, ..experiment }.diagnose_difference(engine).ok().flatten();
            Some(smaller.filter(|it| it.kind == finding.kind).map(|it| finding = it).is_some())
        });
        finding
    }

    fn add_finding(&mut self, mut finding: Finding) {
        let Generator { types, snapshot, schema, .. } = &self.generator;
        let entries = self.scheduler.corpus.iter().filter(|entry| entry.is_warmup_input);
        let step = entries.clone().count().div_ceil(MAX_WARMUP_INPUT_COUNT).max(1);
        let inputs =
            entries.step_by(step).map(|it| spell_input(types, snapshot, schema, &it.input));
        finding.warmup_inputs = inputs.map(|spelled| spelled.input).collect();
        self.result.findings.push(finding);
    }

    /// Tries further inputs, since the corpus of an early finding has few that return normally.
    fn add_warmup_inputs(&mut self, executor: &mut Executor) {
        for _ in 0..WARMUP_ATTEMPT_COUNT {
            if self.result.findings[0].warmup_inputs.len() >= MAX_WARMUP_INPUT_COUNT {
                return;
            }
            self.scheduler.choose_input(&mut self.generator, &self.coverage);
            let verdict = self.compare_sides(executor, self.compute_budget());
            if matches!(verdict, Verdict::Agreed) && is_warmup_input(&self.comparator, executor) {
                let Generator { types, snapshot, schema, .. } = &self.generator;
                let spelled = spell_input(types, snapshot, schema, &self.scheduler.input);
                self.result.findings[0].warmup_inputs.push(spelled.input);
            }
        }
    }

    /// Runs inputs with a collection at every safepoint, first those that pass most new safepoints.
    fn force_collections(&mut self, engine: &mut dyn Engine) {
        let decoded = self.target.get_decoded();
        let mut has_untested_safepoint = vec![false; decoded.get_cfg().blocks.len()];
        for safepoint in &decoded.method.safepoints {
            let pc = get_safepoint_instruction_pc(&decoded.code, safepoint.pc);
            let is_trap = decoded.find_call_site(pc).is_some_and(|call| {
                matches!(call.callee, Callee::Runtime(it) if it.routine == Routine::Deoptimize)
            });
            if let Some(index) = decoded.code.find_index(pc).filter(|_| !is_trap) {
                has_untested_safepoint[decoded.get_cfg().get_block_index(index).index()] = true;
            }
        }
        let input_count = 1 + self.result.execution_count / EXECUTIONS_PER_STRESS_INPUT;
        for index in 0..input_count.min(MAX_STRESS_INPUT_COUNT) {
            let count_untested = |entry: &&CorpusEntry| {
                entry.blocks.iter().filter(|&&block| has_untested_safepoint[block as usize]).count()
            };
            let entries =
                self.scheduler.corpus.iter().rev().filter(|it| it.bytecode_cost <= MAX_STRESS_COST);
            let entry = entries.max_by_key(count_untested).filter(|it| count_untested(it) > 0);
            let Some(entry) = entry.filter(|_| index == 0 || !self.has_used_time(1.0)) else {
                return;
            };
            entry.blocks.iter().for_each(|&block| has_untested_safepoint[block as usize] = false);
            let (mut input, budget) = (entry.input.clone(), 2 * entry.bytecode_cost + BASE_BUDGET);
            self.generator.add_missing_roots(&mut input);
            let (target, schema) = (self.target, &self.generator.schema);
            let experiment = Experiment {
                target,
                schema,
                input: &input,
                budget,
                collection: CollectionPolicy::Stress,
            };
            match experiment.diagnose_difference(engine) {
                Ok(None) => {}
                Ok(Some(finding)) => {
                    let finding = self.minimize_in_new_machines(engine, experiment, finding);
                    return self.add_finding(finding);
                }
                Err(stop) => self.obstacles.add_stop(&stop, 1),
            }
        }
    }

    pub fn finish(self) -> MethodResult {
        let blocks = self.coverage.list_blocks(self.target.get_decoded());
        let covered_pcs: Vec<_> = blocks.iter().filter(|it| it.1).map(|it| it.0).collect();
        MethodResult {
            block_count: blocks.len(),
            covered_block_count: covered_pcs.len(),
            covered_pcs,
            obstacles: self.obstacles.finish(self.result.compared_count > 0),
            ..self.result
        }
    }
}

/// Whether the last call returned without a deoptimization.
fn is_warmup_input(comparator: &Comparator, executor: &Executor) -> bool {
    !comparator.has_thrown && executor.deoptimization.is_none()
}

/// An estimate of the time that the last comparison took, in bytecodes.
fn compute_work(comparator: &Comparator, executor: &Executor, input: &TestInput) -> u64 {
    const INSTRUCTION_COST: u64 = 4;
    const EXCEPTION_COST: u64 = 2000;
    let slow_event_count =
        u64::from(comparator.has_thrown) + u64::from(executor.deoptimization.is_some());
    EXECUTION_COST
        + comparator.bytecode_cost
        + INSTRUCTION_COST * executor.tracer.instruction_count
        + EXCEPTION_COST * slow_event_count
        + input.count_words() as u64
}
