//! Changes one instruction of C2's code at a time. Replays on random inputs check independently
//! whether a mutant that `fuzz` does not report behaves differently.

use crate::{SHAPES, limit_executions};
use iced_x86::{Decoder, Mnemonic, OpKind, Register};
use reheat::internals::engine::Emulator;
use reheat::internals::fuzz::{FindingKind, Fuzzer};
use reheat::internals::model::{Header, JavaType, Method, VmProcess};
use reheat::internals::read::{Dump, InputFormat, ReadError};
use reheat::internals::replay::{Case, Options, Outcome, Replay, Replayer, Scenario};
use reheat::{Compiler, StopKind, Value};

const RANDOM_INPUT_COUNT: u64 = 40;
const REPLAY_BUDGET: u64 = 100_000;

/// Versions of methods in one process.
struct Versions(Vec<Header>, Vec<Method>, [VmProcess; 1]);

impl InputFormat for Versions {
    fn headers(&self) -> &[Header] {
        &self.0
    }

    fn runs(&self) -> &[VmProcess] {
        &self.2
    }

    fn method(&self, index: usize) -> Result<Method, ReadError> {
        Ok(self.1[index].clone())
    }
}

/// Each mutant of `method` that has another constant, shift, displacement or condition.
fn list_mutants(method: &Method) -> Vec<Method> {
    let code = &method.code;
    let mut decoder = Decoder::with_ip(64, &code.bytes, code.start, 0);
    let mut edits = Vec::new();
    while decoder.can_decode() && Some(decoder.ip()) < method.entries.stubs {
        let instruction = decoder.decode();
        let (offsets, start) =
            (decoder.get_constant_offsets(&instruction), (instruction.ip() - code.start) as usize);
        // Frames, the thread and the VM's addresses are not the compiler's to choose.
        let is_vm_operand = [instruction.op0_register(), instruction.memory_base()]
            .iter()
            .any(|register| [Register::RSP, Register::R15, Register::RIP].contains(register));
        if is_vm_operand
            || instruction.mnemonic() == Mnemonic::Nop
            || !method.get_relocations(instruction.ip()..instruction.next_ip()).is_empty()
        {
            continue;
        }
        if instruction.is_jcc_short_or_near() {
            let index = start + usize::from(instruction.is_jcc_near());
            // The opposite condition, and for a signed order the one that differs at equality.
            edits.push((index, 1));
            edits.extend((code.bytes[index] & 0xc == 0xc).then_some((index, 2)));
        } else if instruction.op0_kind() != OpKind::NearBranch64 {
            edits.extend(offsets.has_immediate().then(|| (start + offsets.immediate_offset(), 1)));
            edits.extend(
                offsets.has_displacement().then(|| (start + offsets.displacement_offset(), 4)),
            );
        }
    }
    let apply_edit = |(index, flipped_bits): (usize, u8)| {
        let mut mutant = method.clone();
        mutant.code.bytes[index] ^= flipped_bits;
        mutant
    };
    edits.into_iter().map(apply_edit).collect()
}

fn generate_argument(random: &mut fastrand::Rng, java_type: &JavaType, length: usize) -> Value {
    match java_type {
        JavaType::Array(element) => {
            (0..length).map(|_| generate_argument(random, element, length)).collect()
        }
        JavaType::Byte => random.i8(..).into(),
        _ if random.bool() => random.i32(-2..=length as i32).into(),
        _ => random.i32(..).into(),
    }
}

fn replay_case(engine: &mut Emulator, dump: &Dump, index: usize, scenario: &Scenario) -> Replay {
    let options = Options { budget: REPLAY_BUDGET, ..Options::default() };
    Replayer::new(dump, index, scenario, options).unwrap().run(engine, &scenario.cases[0]).unwrap()
}

/// Whether the two methods at `indexes` differ on some random input.
fn differs_on_random_input(engine: &mut Emulator, dump: &Dump, indexes: [usize; 2]) -> bool {
    let parameters = dump.method(indexes[0]).unwrap().get_parameters().unwrap();
    let (scenario, options) =
        (Scenario::default(), Options { budget: REPLAY_BUDGET, ..Options::default() });
    let replayers = indexes.map(|index| Replayer::new(dump, index, &scenario, options).unwrap());
    (0..RANDOM_INPUT_COUNT).any(|seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let length = random.usize(..(4 << (seed % 7)));
        let case =
            Case::new(parameters.iter().map(|it| generate_argument(&mut random, it, length)));
        let [original, mutant] = replayers.each_ref().map(|it| it.run(engine, &case).unwrap());
        let is_undecided = |replay: &Replay| replay.stop_kind == Some(StopKind::MissingInput);
        !matches!(original.outcome, Outcome::Stopped { .. })
            && !is_undecided(&mutant)
            && (original.outcome, original.args) != (mutant.outcome, mutant.args)
    })
}

/// Fuzzes every `step`th mutant, and returns how many were reported and how many were missed.
fn fuzz_mutants(step: usize, max_executions: u64) -> [usize; 2] {
    let is_selected = |it: &Header| {
        it.name.starts_with("Shapes$Numeric::")
            && it.compiler == Compiler::C2
            && it.osr_bci.is_none()
    };
    let (mut methods, mut pairs) = (Vec::new(), Vec::new());
    for (index, _) in SHAPES.headers().iter().enumerate().filter(|(_, it)| is_selected(it)) {
        let (original, original_index) = (SHAPES.method(index).unwrap(), methods.len());
        let mutants = list_mutants(&original);
        methods.push(original);
        for mutant in mutants.into_iter().step_by(step) {
            pairs.push([original_index, methods.len()]);
            methods.push(mutant);
        }
    }
    let headers = methods.iter().map(|method| method.header.clone()).collect();
    let dump = Dump::from_format(
        "mutants",
        Box::new(Versions(headers, methods, [SHAPES.runs()[0].clone()])),
    );
    let (mut fuzzer, mut engine) = (Fuzzer::new(&dump).unwrap(), Emulator::new().unwrap());
    let [mut reported_count, mut missed_count, mut reproduced_count] = [0; 3];
    for [original, mutant] in pairs {
        let result = fuzzer.fuzz_method(mutant, &limit_executions(max_executions)).unwrap();
        let Some(finding) = result.findings.first() else {
            if differs_on_random_input(&mut engine, &dump, [original, mutant]) {
                println!(
                    "missed mutant {} of {}: {:?}",
                    mutant - original,
                    result.header.name,
                    result.obstacles
                );
                missed_count += 1;
            }
            continue;
        };
        reported_count += 1;
        let scenario = Scenario::parse(&finding.scenario).unwrap();
        let replay = replay_case(&mut engine, &dump, original, &scenario);
        assert!(replay.failures.is_empty(), "the original fails {}: {replay:?}", finding.scenario);
        if finding.kind == FindingKind::WrongResult
            && finding.path == "result"
            && finding.actual.is_number()
        {
            let replay = replay_case(&mut engine, &dump, mutant, &scenario);
            reproduced_count += usize::from(replay.value() == Some(&finding.actual));
        }
    }
    assert!(reproduced_count >= 5, "{reproduced_count} scenarios give the reported result");
    [reported_count, missed_count]
}

#[test]
fn mutants_that_change_behavior_are_reported() {
    // A larger run sets the step to 1.
    let step = std::env::var("MUTATION_STEP").map_or(8, |step| step.parse().unwrap());
    let [reported_count, missed_count] = fuzz_mutants(step, 2000);
    println!("{reported_count} reported, {missed_count} missed");
    assert!(reported_count >= 20 && 19 * missed_count <= reported_count);
}
