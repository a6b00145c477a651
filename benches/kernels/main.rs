//! Benchmarks both engines against other emulators, on the kernels in `harness/kernels`.
//!
//! `cargo bench --bench kernels -- [PART [KERNELS]]` runs one of the parts `sse`, `avx2`, `memory`
//! and `fill`, or else all. Each kernel's result is checked against the JVM's on every engine.

mod baselines;
mod call_snapshot;
#[path = "../../harness/kernels/mod.rs"]
mod kernels;

use call_snapshot::CallSnapshot;
use criterion::Criterion;
use kernels::{KernelMeasurement, KernelRecording};
use reheat::internals::bench::TimingOptions;
use reheat::internals::engine::{Emulator, EngineKind, UNLIMITED};
use reheat::internals::replay::{Options, Outcome, Replayer};
use std::time::Duration;

const SIZES: [usize; 2] = [16 << 10, 1 << 20];
const DURATION: Duration = Duration::from_millis(80);
const ENGINES: [EngineKind; 2] = [EngineKind::Unicorn, EngineKind::Native];
const BASELINE_COMMANDS: [&[&str]; 2] =
    [&["qemu-x86_64", "-cpu", "max"], &["valgrind", "-q", "--tool=none"]];

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let names = arguments.get(1).map_or("all", String::as_str);
    let is_selected = |part: &str| arguments.first().is_none_or(|selected| selected == part);
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    if arguments.first().is_some_and(|flag| flag == baselines::CHILD_PROCESS_FLAG) {
        let snapshot = postcard::from_bytes(&std::fs::read(names).unwrap()).unwrap();
        return println!("{}", baselines::measure_snapshot(&snapshot, DURATION));
    }
    if is_selected("sse") {
        compare_with_baselines(names, 0);
    }
    if is_selected("avx2") {
        compare_with_baselines(names, 2);
    }
    if is_selected("memory") {
        benchmark_working_sets();
    }
    if is_selected("fill") {
        benchmark_fill_loop();
    }
}

/// Returns the median time of `kernel` in nanoseconds on each of [`ENGINES`].
fn measure_engines(recording: &KernelRecording, kernel: &KernelMeasurement) -> [f64; 2] {
    let (bencher, case) = recording.prepare_benchmark(kernel);
    ENGINES.map(|engine| {
        let measured = bencher
            .measure_case(&case, Some(TimingOptions { engine, duration: DURATION, is_cold: false }))
            .unwrap();
        assert_eq!(
            measured.replay.outcome,
            Outcome::Returned(kernel.result.into()),
            "{}",
            kernel.name
        );
        measured.timing.unwrap().unwrap().median
    })
}

fn compute_geometric_mean(values: impl Iterator<Item = f64>) -> f64 {
    let logarithms: Vec<_> = values.map(f64::ln).collect();
    (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp()
}

fn compare_with_baselines(names: &str, avx: u8) {
    let recording = KernelRecording::new(names, &SIZES, &[&format!("-XX:UseAVX={avx}")]);
    println!("\nUseAVX={avx}: times as multiples of the JVM's");
    let columns = ["emulator", "native", "default", "qemu", "valgrind"];
    let format_row = |cells: [String; 5]| cells.map(|cell| format!("{cell:>10}")).concat();
    let format_cell =
        |ratio: Option<f64>| ratio.map_or("-".to_owned(), |ratio| format!("{ratio:.2}"));
    println!(
        "{:12}{:>10}{:>12}{}",
        "kernel",
        "bytes",
        "JVM ns",
        format_row(columns.map(String::from))
    );
    let mut rows = Vec::new();
    for kernel in &recording.kernels {
        let [emulator, native] = measure_engines(&recording, kernel);
        let (bencher, case) = recording.prepare_benchmark(kernel);
        let snapshot = CallSnapshot::new(bencher.get_replayer(), &case);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, postcard::to_vec(&snapshot).unwrap()).unwrap();
        let [qemu, valgrind] = BASELINE_COMMANDS
            .map(|command| baselines::measure_under_emulator(command, file.path()));
        // Unicorn alone cannot run AVX.
        let default = (avx == 0).then(|| {
            baselines::measure_nanoseconds(DURATION, baselines::prepare_default_unicorn(&snapshot))
        });
        let times = [Some(emulator), Some(native), default, qemu, valgrind];
        let ratios = times.map(|time| Some(time? / kernel.jvm_nanoseconds));
        let KernelMeasurement { name, bytes, jvm_nanoseconds, .. } = kernel;
        println!(
            "{name:12}{bytes:>10}{jvm_nanoseconds:>12.0}{}",
            format_row(ratios.map(format_cell))
        );
        rows.push(ratios);
    }
    let means: [_; 5] = std::array::from_fn(|column| {
        rows[0][column].map(|_| compute_geometric_mean(rows.iter().filter_map(|row| row[column])))
    });
    println!("{:34}{}", "geometric mean", format_row(means.map(format_cell)));
    for (engine, baseline) in [(0, 2), (1, 3), (1, 4)] {
        if let (Some(engine_mean), Some(baseline_mean)) = (means[engine], means[baseline]) {
            println!(
                "{} is {:.2}× as fast as {}",
                columns[engine],
                baseline_mean / engine_mean,
                columns[baseline]
            );
        }
    }
}

/// Each of these kernels accesses one or two arrays of the given size.
fn benchmark_working_sets() {
    let sizes = [64 << 10, 16 << 20];
    let recording = KernelRecording::new("sum lookUp prefixSum mix", &sizes, &["-XX:UseAVX=0"]);
    println!("\nThe emulator's time as a multiple of native time, by the size of an array");
    println!("{:12}{:>10}{:>10}{:>10}", "kernel", "64 KiB", "16 MiB", "ratio");
    let ratios = recording.kernels.chunks(2).map(|pair| {
        let [small, large] = [0, 1]
            .map(|size| measure_engines(&recording, &pair[size]))
            .map(|[emulated, native]| emulated / native);
        println!("{:12}{small:>10.2}{large:>10.2}{:>10.2}", pair[0].name, large / small);
        large / small
    });
    println!("{:32}{:>10.2}", "geometric mean", compute_geometric_mean(ratios));
}

fn benchmark_fill_loop() {
    let recording = KernelRecording::new("fill", &SIZES[..1], &["-XX:UseAVX=0"]);
    let (bencher, case) = recording.prepare_benchmark(&recording.kernels[0]);
    let snapshot = CallSnapshot::new(bencher.get_replayer(), &case);
    let mut criterion = Criterion::default().measurement_time(Duration::from_secs(2));
    let mut group = criterion.benchmark_group("fill 16 KiB");
    let mut default = baselines::prepare_default_unicorn(&snapshot);
    group.bench_function("default Unicorn", |timer| timer.iter(&mut default));

    let index = recording.find_method_index(&recording.kernels[0]);
    let options = Options { budget: UNLIMITED, ..Options::default() };
    let replayer = Replayer::new(&recording.dump, index, &recording.scenario, options).unwrap();
    let engine = &mut Emulator::new().unwrap();
    let plan = replayer.plan(engine, &case).unwrap().1.unwrap();
    let mut call = replayer.prepare(engine, &case, &plan).unwrap();
    group.bench_function("reheat", |timer| timer.iter(|| call.run(None).unwrap()));
    group.finish();
}
