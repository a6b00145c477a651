//! Counts, which come from blocks under the emulator and from edge counters on the host, against single steps.

use crate::HAS_NATIVE;
use crate::common::corpus;
use crate::kernels::KernelRecording;
use reheat::internals::bench::{Bencher, Measurement};
use reheat::internals::engine::{Cpu, Emulator, Engine, EngineKind, Observer, with_engine};
use reheat::internals::ir;
use reheat::internals::model::Address;
use reheat::internals::read::Dump;
use reheat::internals::replay::{Case, Options, Outcome, Scenario};
use serde_json::{Value, json};
use std::ops::ControlFlow;

struct Steps(Vec<Address>);

impl Observer for Steps {
    fn before_instruction(&mut self, _: &mut dyn Cpu, pc: Address) -> ControlFlow<()> {
        self.0.push(pc);
        ControlFlow::Continue(())
    }
}

/// The method and the pc of each instruction, as the host's trap flag sees them if it can.
fn single_steps(bencher: &Bencher, case: &Case) -> Vec<(usize, Address)> {
    let replayer = bencher.get_replayer();
    let plan = replayer.plan(&mut Emulator::new().unwrap(), case).unwrap().1.unwrap();
    let job = |engine: &mut dyn Engine| {
        let (mut call, mut steps) = (replayer.prepare(engine, case, &plan).unwrap(), Steps(vec![]));
        call.run(Some(&mut steps)).unwrap();
        let sites = steps.0.into_iter().filter_map(|address| call.machine.code.find_site(address));
        sites.map(|site| (site.method_index, site.pc)).collect()
    };
    with_engine(if HAS_NATIVE { EngineKind::Native } else { EngineKind::Unicorn }, job).unwrap()
}

#[track_caller]
fn measure_and_check(bencher: Bencher, case: &Case) -> Measurement {
    let name = bencher.get_replayer().get_method().header.name.clone();
    let bencher = bencher.with_engine(EngineKind::Unicorn);
    let measured = bencher.measure_case(case, None).unwrap();
    assert!(!measured.has_stopped(), "{name}: {:?}", measured.replay.outcome);
    let bencher =
        bencher.with_engine(if HAS_NATIVE { EngineKind::Native } else { EngineKind::Unicorn });
    let native = bencher.measure_case(case, None).unwrap();
    assert_eq!(measured.counts, native.counts, "{name}");
    for (emulated, native) in measured.profiles.iter().zip(&native.profiles) {
        assert_eq!(emulated.counts, native.counts, "{name}");
    }

    let steps = single_steps(&bencher, case);
    assert_eq!(measured.counts.instructions, steps.len() as u64, "{name}");
    let times = |site| steps.iter().filter(|&&step| step == site).count() as u64;
    for (method, profile) in measured.profiles.iter().enumerate() {
        for pc in profile.get_code().instructions.iter().map(|instruction| instruction.pc) {
            assert_eq!(profile.count_executions(pc), times((method, pc)), "{name} at {pc:#x}");
        }
    }
    for counted in &measured.loops {
        assert_eq!(counted.iterations, times((counted.method_index, counted.header)), "{name}");
    }
    let jumps = steps.iter().zip(&steps[1..]).filter(|&(&(method, pc), &next)| {
        let instruction = measured.profiles[method].get_code().find_instruction(pc).unwrap();
        let is_jump = matches!(
            instruction.flow,
            ir::ControlFlow::Branch { .. } | ir::ControlFlow::Jump(ir::Target::Direct(_))
        );
        is_jump && next != (method, instruction.get_next_pc())
    });
    assert_eq!(measured.counts.branches_taken, jumps.count() as u64, "{name}");
    measured
}

#[test]
fn kernel_counts_equal_single_step_counts() {
    const BYTES: usize = 2048;
    let recording = KernelRecording::new("all", &[BYTES], &["-Dsamples=1"]);
    assert_eq!(recording.kernels.len(), 16);
    for kernel in &recording.kernels {
        let (bencher, case) = recording.prepare_benchmark(kernel);
        let measured = measure_and_check(bencher, &case);
        assert_eq!(measured.replay.outcome, Outcome::Returned(kernel.result.into()));
        let (counts, ints) = (measured.counts, BYTES as u64 / 4);
        // What follows from the Java source, with a little over for the frame and the lengths.
        let is_close = |count: u64, least: u64| (least..least + 16).contains(&count);
        let is_as_written = match kernel.name.as_str() {
            "xorshift" => is_close(counts.loads, 0) && counts.get_vector_width().is_none(),
            "prefixSum" => is_close(counts.loads, ints) && is_close(counts.stores, ints),
            "allocate" => counts.allocated_bytes == 24 * ints,
            "calls" => counts.polls > ints && counts.runtime_calls == 0,
            "mix" => counts.get_vector_share() > 0.1,
            _ => counts.allocated_bytes == 0,
        };
        assert!(is_as_written, "{}: {counts:?}", kernel.name);
    }
}

#[test]
fn counts_of_each_compiler_and_jdk_equal_single_step_counts() {
    let amounts: Value = (1..200).collect();
    let calls = [
        ("Ledger::chain", Case::new([amounts.clone()])),
        ("Ledger::interest", Case::new([amounts, json!(0.5)])),
    ];
    let (scenario, mut checked) = (Scenario::default(), 0);
    for jdk in [17, 21, 25] {
        let dump = Dump::open(&corpus(&format!("stock/ledger-{jdk}.txt"))).unwrap();
        for (index, header) in dump.headers().iter().enumerate() {
            let call = calls.iter().find(|it| it.0 == header.name && header.osr_bci.is_none());
            let Some((_, case)) = call else { continue };
            let options = Options { assume: true, ..Options::default() };
            measure_and_check(Bencher::new(&dump, index, &scenario, options).unwrap(), case);
            checked += 1;
        }
    }
    assert_eq!(checked, 12);
}
