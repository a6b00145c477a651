//! Runs both sides on one input, and classifies how they differ.

use super::effects::{Detail, Effects};
use super::executor::{Completion, Executor};
use super::legality::NAN_PAYLOAD;
use super::result::FindingKind;
use super::schema::InputSchema;
use super::test_input::TestInput;
use super::tracer::Failure;
use crate::model::{Address, JavaType};
use crate::vm::{OopMapError, StopReason};

/// The allocated bytes that count as one bytecode.
const BYTES_PER_BYTECODE: u64 = 32;
/// The compiled side's budget is this multiple of the bytecode's cost, plus a constant.
const BUDGET_RATIO: u64 = 2;
const MIN_COMPILED_BUDGET: u64 = 200;

#[derive(Debug)]
pub enum Verdict {
    Agreed,
    Differed(FindingKind),
    /// One side did not reach its end, through no fault of the compiled code.
    Stopped(StopReason),
}

/// Keeps the buffers of a comparison, and what it learned of the last input.
#[derive(Default)]
pub struct Comparator {
    expected: Effects,
    actual: Effects,
    /// The bytecodes that the interpreter executed, and a share for what it allocated.
    pub bytecode_cost: u64,
    pub has_thrown: bool,
    /// The slot from which the interpreter last loaded null.
    pub last_null_load: Address,
}

/// The kind of finding that `failure` of compiled code is, where the bytecode ran to its end. The
/// error is a stop that is not the code's fault.
pub fn classify_failure(
    failure: &Failure,
    has_deoptimized: bool,
) -> Result<FindingKind, StopReason> {
    Ok(match failure {
        Failure::InvalidAccess(_) => FindingKind::InvalidAccess,
        Failure::Stop(StopReason::Fault(_)) if has_deoptimized => FindingKind::WrongDeoptState,
        Failure::Stop(StopReason::Fault(_)) => FindingKind::UnexpectedFault,
        Failure::Stop(StopReason::OutOfBudget) => FindingKind::NonTermination,
        Failure::Stop(StopReason::WrongOopMap(error)) => match error {
            OopMapError::NotAnOop(..) => FindingKind::NotAnOop,
            OopMapError::BadLocation(_) => FindingKind::BadLocation,
            _ => FindingKind::MissingOop,
        },
        Failure::Stop(stop) => return Err(stop.clone()),
    })
}

pub fn classify_mismatch(has_deoptimized: bool) -> FindingKind {
    if has_deoptimized { FindingKind::WrongDeoptState } else { FindingKind::WrongResult }
}

/// Frames differ in size, so a stack may overflow on one side alone.
pub fn reject_stack_overflow(
    executor: &mut Executor,
    completion: Completion,
) -> Result<(), StopReason> {
    let Err(exception) = completion else { return Ok(()) };
    let types = &executor.target.tables.types;
    let id = executor.machine.read_klass(exception).ok().and_then(|klass| types.find_klass(klass));
    match id.map(|id| &types[id].java_type) {
        Some(JavaType::Object(name)) if name == "java.lang.StackOverflowError" => {
            Err(StopReason::Refused("the stack overflows".to_owned()))
        }
        _ => Ok(()),
    }
}

impl Comparator {
    /// Compares both sides on `input`. The bytecode may execute `budget` instructions.
    pub fn compare_sides(
        &mut self,
        executor: &mut Executor,
        schema: &InputSchema,
        input: &TestInput,
        budget: u64,
    ) -> Verdict {
        (self.bytecode_cost, self.has_thrown) = (0, false);
        let mut compare = |detail| {
            self.compare_effects(executor, schema, input, budget, detail)
                .unwrap_or_else(Verdict::Stopped)
        };
        match compare(Detail::Changes) {
            // The first run may also have linked something.
            Verdict::Differed(FindingKind::WrongResult | FindingKind::WrongDeoptState) => {
                compare(Detail::Full)
            }
            verdict => verdict,
        }
    }

    fn compare_effects(
        &mut self,
        executor: &mut Executor,
        schema: &InputSchema,
        input: &TestInput,
        budget: u64,
        detail: Detail,
    ) -> Result<Verdict, StopReason> {
        executor.prepare_input(input)?;
        let completion = executor.run_bytecode(schema, input, budget);
        self.bytecode_cost = budget - executor.interpreter.get_budget().min(budget)
            + executor.get_allocated_size() / BYTES_PER_BYTECODE;
        let completion = completion?;
        (self.has_thrown, self.last_null_load) =
            (completion.is_err(), executor.machine.heap.last_null_load);
        let has_read_nan_bits = executor.interpreter.get_nan_reads().has_quiet;
        reject_stack_overflow(executor, completion)?;
        self.expected.scan_call(executor, schema, input, completion, detail)?;

        let budget = BUDGET_RATIO * self.bytecode_cost + MIN_COMPILED_BUDGET;
        let result = executor.run_compiled(schema, input, budget).and_then(|completion| {
            Ok(self.actual.scan_call(executor, schema, input, completion, detail)?)
        });
        let has_deoptimized = executor.deoptimization.is_some();
        match result {
            Ok(()) if self.expected.words == self.actual.words => Ok(Verdict::Agreed),
            _ if has_read_nan_bits => Err(StopReason::Refused(NAN_PAYLOAD.to_owned())),
            Ok(()) => Ok(Verdict::Differed(classify_mismatch(has_deoptimized))),
            Err(failure) => classify_failure(&failure, has_deoptimized).map(Verdict::Differed),
        }
    }
}
