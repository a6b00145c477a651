//! Confirms a difference with each side in a new machine, and finds the instruction behind it.
//!
//! No finding therefore depends on what an earlier input left in the search's machine.

use super::comparison::{classify_failure, classify_mismatch, reject_stack_overflow};
use super::effects::{Detail, Effects, Label};
use super::executor::{Completion, Executor};
use super::legality::{BytecodeUses, has_library_instance, is_library_internal};
use super::result::{CallEnd, Finding, FindingKind};
use super::schema::InputSchema;
use super::spelling::{list_object_paths, spell_input};
use super::target::{ProcessTables, Target};
use super::test_input::TestInput;
use super::tracer::{Access, Failure};
use super::types::{Shape, SlotType};
use crate::analysis::scopes::get_safepoint_instruction_pc;
use crate::engine::Engine;
use crate::ir::{Instruction, InstructionIndex, Register};
use crate::model::{Address, JavaType, Location, REGISTERS};
use crate::replay::{abbreviate_value, read_heap_value};
use crate::vm::{CollectionPolicy, FrameLocation, OopMapError, StopReason, hierarchy::OBJECT};
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

/// Compiled code is endless if its budget is this multiple of the bytecode's, plus a constant.
const BUDGET_RATIO: u64 = 8;
const MIN_COMPILED_BUDGET: u64 = 20_000;
const MAX_SPELLED_OBJECT_COUNT: usize = 500;
/// Each costs a run.
const MAX_SUSPECT_COUNT: usize = 16;

/// One input, and how to run it.
#[derive(Clone, Copy)]
pub struct Experiment<'a> {
    pub target: &'a Target<'a>,
    pub schema: &'a InputSchema,
    pub input: &'a TestInput,
    /// The most bytecodes that the interpreter needs.
    pub budget: u64,
    /// The policy of the compiled side.
    pub collection: CollectionPolicy,
}

/// The bytecode's behavior.
struct Expectation {
    effects: Effects,
    uses: BytecodeUses,
    cost: u64,
}

/// How the bytecode's call ended, and its arguments afterwards. What is too large is `None`.
struct SpelledExpectation {
    end: Option<CallEnd>,
    args: Option<Vec<Value>>,
}

/// `None` if the value reaches too many objects, as one that leads into the snapshot often does.
fn spell_value(executor: &mut Executor, bits: u64, java_type: &JavaType) -> Option<Value> {
    let (machine, ProcessTables { types, snapshot, .. }) =
        (&mut executor.machine, executor.target.tables);
    let mut pending = Vec::from_iter(java_type.is_reference().then_some(bits));
    let mut reached = FxHashSet::default();
    while let Some(object) = pending.pop() {
        let id = machine.read_klass(object).ok().and_then(|klass| types.find_klass(klass));
        let Some(id) =
            id.filter(|_| !snapshot.mirrors.contains_key(&object) && reached.insert(object))
        else {
            continue;
        };
        let references =
            types[id].fields.iter().filter(|it| matches!(it.slot_type, SlotType::Reference(_)));
        let mut offsets: Vec<_> = references.map(|field| field.offset).collect();
        if let Shape::Array(element @ SlotType::Reference(_)) = types[id].shape {
            let (base, size) = (snapshot.get_array_base(element), snapshot.get_slot_size(element));
            let length = machine
                .read_array_length(object)
                .ok()
                .filter(|&it| it as usize <= MAX_SPELLED_OBJECT_COUNT)?;
            offsets.extend((0..u64::from(length)).map(|index| base + index * size));
        }
        let reference = JavaType::object(OBJECT);
        pending.extend(
            offsets.into_iter().filter_map(|it| machine.load_field(object + it, &reference).ok()),
        );
        (reached.len() <= MAX_SPELLED_OBJECT_COUNT).then_some(())?;
    }
    read_heap_value(machine, bits, java_type)
}

fn spell_completion(executor: &mut Executor, completion: Completion) -> Option<CallEnd> {
    match completion {
        Ok(bits) => {
            spell_value(executor, bits, &executor.target.descriptor.result).map(CallEnd::Returned)
        }
        Err(exception) => {
            executor.machine.read_class(exception).ok().map(|it| CallEnd::Threw(it.to_string()))
        }
    }
}

impl<'a> Experiment<'a> {
    /// `None` if the sides agree. The error says why a difference is legal or cannot be judged.
    pub fn diagnose_difference(
        self,
        engine: &mut dyn Engine,
    ) -> Result<Option<Finding>, StopReason> {
        let Experiment { target, schema, input, .. } = self;
        let expectation = self.observe_bytecode(engine)?;
        let mut executor = Executor::new(engine, target, self.collection)?;
        executor.tracer.log = Some(Vec::new());
        let mut effects = Effects::default();
        let result = self.run_compiled(&mut executor, &expectation, &mut effects);
        let mut finding = match result {
            Ok(completion) => {
                let Some(labels) = expectation.effects.find_difference(&effects) else {
                    return Ok(None);
                };
                reject_stack_overflow(&mut executor, completion)?;
                self.describe_mismatch(&mut executor, completion, labels)
            }
            Err(ref failure) => {
                let kind = classify_failure(failure, executor.deoptimization.is_some())?;
                self.describe_failure(&executor, &expectation, kind, failure)
            }
        };
        let is_unchecked = is_library_internal(target) || has_library_instance(target, input);
        if let Some(reason) = expectation.uses.find_legal_reason(&mut executor, is_unchecked) {
            return Err(StopReason::Refused(reason.to_owned()));
        }
        drop(executor);
        if let Err(Failure::Stop(StopReason::WrongOopMap(error))) = &result {
            let location = self.locate_wrong_map(engine, &expectation, error);
            self.describe_wrong_map(&mut finding, location.ok_or_else(|| error.clone())?);
        }
        let SpelledExpectation { end, args } = self.spell_expectation(engine)?;
        finding.expected_end = end.clone().unwrap_or(finding.expected_end);
        if result.is_err() {
            (finding.path, finding.expected) = match &finding.expected_end {
                CallEnd::Returned(value) => ("result".to_owned(), value.clone()),
                CallEnd::Threw(class) | CallEnd::Stopped(class) => {
                    ("exception".to_owned(), class.as_str().into())
                }
            };
        }
        let method = &target.get_decoded().method;
        finding.instruction =
            method.get_instruction_set().format_instruction(&method.code, finding.pc);
        finding.source = target.find_source(finding.pc);
        let spelled = spell_input(&target.tables.types, &target.tables.snapshot, schema, input);
        let args = args.as_deref().filter(|_| finding.path.starts_with("args"));
        finding.scenario = spelled.format_scenario(&method.header, end.as_ref(), args);
        finding.input = spelled.input;
        Ok(Some(finding))
    }

    fn run_bytecode<'e>(
        self,
        engine: &'e mut dyn Engine,
    ) -> Result<(Executor<'e>, Completion), StopReason>
    where
        'a: 'e,
    {
        let mut executor = Executor::new(engine, self.target, CollectionPolicy::Never)?;
        executor.prepare_input(self.input)?;
        let completion = executor.run_bytecode(self.schema, self.input, self.budget)?;
        reject_stack_overflow(&mut executor, completion)?;
        Ok((executor, completion))
    }

    fn observe_bytecode(self, engine: &mut dyn Engine) -> Result<Expectation, StopReason> {
        let (mut executor, completion) = self.run_bytecode(engine)?;
        let mut effects = Effects::default();
        effects.scan_call(&mut executor, self.schema, self.input, completion, Detail::Labeled)?;
        let bytecode_count = self.budget.saturating_sub(executor.interpreter.get_budget());
        let cost = bytecode_count + executor.get_allocated_size() / 8;
        Ok(Expectation { effects, uses: BytecodeUses::collect(&mut executor), cost })
    }

    fn spell_expectation(self, engine: &mut dyn Engine) -> Result<SpelledExpectation, StopReason> {
        let Experiment { target, schema, input, .. } = self;
        let (mut executor, completion) = self.run_bytecode(engine)?;
        let end = spell_completion(&mut executor, completion);
        let spell_argument = |index: usize| {
            let java_type = match schema.roots[index].slot_type {
                _ if schema.is_osr => return None,
                SlotType::Primitive(primitive) => primitive.to_java_type(),
                SlotType::Reference(Some(id)) => target.tables.types[id].java_type.clone(),
                SlotType::Reference(None) => JavaType::object(OBJECT),
            };
            let bits = executor.image.get_root_bits(schema, input, index);
            spell_value(&mut executor, bits, &java_type)
        };
        Ok(SpelledExpectation {
            end,
            args: (0..schema.argument_count).map(spell_argument).collect(),
        })
    }

    fn run_compiled(
        self,
        executor: &mut Executor,
        expectation: &Expectation,
        effects: &mut Effects,
    ) -> Result<Completion, Failure> {
        executor.prepare_input(self.input)?;
        let budget = BUDGET_RATIO * expectation.cost + MIN_COMPILED_BUDGET;
        let completion = match executor.run_compiled(self.schema, self.input, budget) {
            // Collections count against the budget.
            Err(Failure::Stop(StopReason::OutOfBudget))
                if self.collection == CollectionPolicy::Stress =>
            {
                let reason = "a collection at every safepoint takes too long".to_owned();
                return Err(StopReason::Refused(reason).into());
            }
            completion => completion?,
        };
        effects.scan_call(executor, self.schema, self.input, completion, Detail::Labeled)?;
        Ok(completion)
    }

    /// A finding at the last executed instruction. An empty object stands for a result that is not
    /// spelled.
    fn start_finding(self, executor: &Executor, kind: FindingKind, message: String) -> Finding {
        Finding {
            kind,
            input: Default::default(),
            path: String::new(),
            expected: Value::Null,
            actual: message.as_str().into(),
            expected_end: CallEnd::Returned(json!({})),
            actual_end: CallEnd::Stopped(message.clone()),
            message,
            pc: self.get_instruction(executor.tracer.last_index).pc,
            instruction: String::new(),
            source: Vec::new(),
            location: None,
            scenario: String::new(),
            needs_gc_stress: self.collection == CollectionPolicy::Stress,
            warmup_inputs: Vec::new(),
        }
    }

    fn get_instruction(&self, index: u32) -> &Instruction {
        &self.target.get_decoded().code.instructions[InstructionIndex::from_raw(index)]
    }

    fn describe_failure(
        self,
        executor: &Executor,
        expectation: &Expectation,
        kind: FindingKind,
        failure: &Failure,
    ) -> Finding {
        let message = match failure {
            Failure::InvalidAccess(access) => self.describe_access(executor, *access),
            Failure::Stop(StopReason::OutOfBudget) => format!(
                "the code does not end, and its bytecode ends within {} instructions",
                expectation.cost
            ),
            Failure::Stop(stop) => stop.to_string(),
        };
        self.start_finding(executor, kind, message)
    }

    fn describe_access(
        self,
        executor: &Executor,
        Access { address, size, is_write, base }: Access,
    ) -> String {
        let (image, types) = (&executor.image, &self.target.tables.types);
        let verb = if is_write { "writes" } else { "reads" };
        let nearest =
            (0..image.addresses.len()).min_by_key(|&it| image.addresses[it].abs_diff(address));
        let is_new_object = (image.range.end..executor.machine.heap.open.end).contains(&address);
        let Some(object) =
            image.find_object(self.input, base).or(nearest.filter(|_| !is_new_object))
        else {
            return format!("the code {verb} {size} bytes past the last object of the heap");
        };
        let node = self.input.objects[object];
        let (path, class) = (
            &list_object_paths(types, self.schema, self.input)[object],
            &types[node.type_id].java_type,
        );
        let length =
            class.element().map_or(String::new(), |_| format!(" of length {}", node.length));
        let offset = address.wrapping_sub(image.addresses[object]) as i64;
        format!("the code {verb} {size} bytes at offset {offset} of {path}, a {class}{length}")
    }

    fn describe_mismatch(
        self,
        executor: &mut Executor,
        completion: Completion,
        [expected, actual]: [Label; 2],
    ) -> Finding {
        let describe = |label: &Label| match &label.value {
            Value::String(class) if label.path == "exception" => format!("throws {class}"),
            _ => "returns".to_owned(),
        };
        let message = match expected.path.as_str() {
            "exception" => {
                format!("the code {}, and its bytecode {}", describe(&actual), describe(&expected))
            }
            path => {
                let [expected, actual] = [&expected, &actual].map(|it| abbreviate_value(&it.value));
                let subject = if path == "result" { "the result" } else { path };
                format!("{subject} is {actual}, and the bytecode gives {expected}")
            }
        };
        let kind = classify_mismatch(executor.deoptimization.is_some());
        let finding = self.start_finding(executor, kind, message);
        let culprit =
            self.find_culprit(executor, &actual).filter(|_| kind == FindingKind::WrongResult);
        Finding {
            actual_end: spell_completion(executor, completion)
                .unwrap_or_else(|| CallEnd::Returned(json!({}))),
            pc: culprit.unwrap_or(finding.pc),
            path: expected.path,
            expected: expected.value,
            actual: actual.value,
            ..finding
        }
    }

    /// The last instruction that wrote what `label` describes.
    fn find_culprit(self, executor: &Executor, label: &Label) -> Option<Address> {
        let result = match REGISTERS.float_result {
            Location::Xmm(number) if self.target.descriptor.result.is_floating() => {
                Register::Vector(number)
            }
            _ => Register::Gpr(REGISTERS.result),
        };
        let (index, _) =
            executor.tracer.log.as_ref()?.iter().rfind(|&&(index, access)| {
                match label.address {
                    Some(address) => access.is_some_and(|it| {
                        it.is_write && address.wrapping_sub(it.address) < it.size
                    }),
                    None => {
                        let instruction = self.get_instruction(index);
                        instruction.is_call()
                            || label.path == "result" && instruction.writes_register(result)
                    }
                }
            })?;
        Some(self.get_instruction(*index).pc)
    }

    /// Several unlisted locations may have held a stale address. Only clearing the one that the code
    /// uses changes how the run ends.
    fn locate_wrong_map(
        self,
        engine: &mut dyn Engine,
        expectation: &Expectation,
        error: &OopMapError,
    ) -> Option<FrameLocation> {
        let OopMapError::StaleReference { address, suspects } = error else {
            return error.get_location();
        };
        suspects.iter().copied().take(MAX_SUSPECT_COUNT).find(|&suspect| {
            Executor::new(engine, self.target, self.collection).is_ok_and(|mut executor| {
                executor.machine.collector.cleared_location = Some(suspect);
                let result = self.run_compiled(&mut executor, expectation, &mut Effects::default());
                !matches!(result, Err(Failure::Stop(StopReason::WrongOopMap(OopMapError::StaleReference { address: other, .. }))) if other == *address)
            })
        })
    }

    fn describe_wrong_map(self, finding: &mut Finding, wrong: FrameLocation) {
        if finding.kind == FindingKind::MissingOop {
            finding.message = OopMapError::MissingOop(wrong).to_string();
        }
        finding.pc =
            get_safepoint_instruction_pc(&self.target.get_decoded().code, wrong.safepoint.pc);
        finding.location = Some(wrong.location);
    }
}
