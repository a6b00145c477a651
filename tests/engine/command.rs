//! `reheat bench` as users call it, on sound dumps and on edited ones.

use crate::HAS_NATIVE;
use crate::common::{Output, corpus, reheat};
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;

const LEDGER: &str = "corpus/stock/ledger-17.txt";

fn run(line: &str) -> Output {
    reheat(line.split_whitespace())
}

fn bench_interest(file: &str, rest: &str) -> Output {
    let sums: Value = (0..500).collect();
    run(&format!("bench {file} --method Ledger::interest --arg {sums} --arg 0.5 {rest}"))
}

/// A copy of the ledger in which the row of code that starts with `row` holds `hex` and no-ops.
fn write_edited_log(directory: &Path, row: &str, hex: &str) -> String {
    let text = std::fs::read_to_string(corpus("stock/ledger-17.txt")).unwrap();
    let mut digits = hex.chars().filter(|it| *it != ' ').chain("90".chars().cycle());
    let old = text[text.find(row).unwrap()..].lines().next().unwrap();
    let new =
        old.chars().map(|it| if it.is_ascii_hexdigit() { digits.next().unwrap() } else { it });
    let path = directory.join("edited.txt");
    std::fs::write(&path, text.replace(old, &new.collect::<String>())).unwrap();
    path.display().to_string()
}

#[test]
fn a_timing_names_its_engine() {
    for (engine, kind) in [("unicorn", "emulated"), ("native", "native")] {
        if HAS_NATIVE || engine == "unicorn" {
            let options = format!("--engine {engine} --time 0.02");
            assert!(
                bench_interest(LEDGER, &options).exits(0).stdout.contains(&format!("call, {kind}"))
            );
            let report =
                bench_interest(LEDGER, &format!("{options} --format json")).exits(0).json();
            assert_eq!([&report["engine"], &report["time"]["kind"]], [engine, kind]);
        }
    }
}

#[test]
fn versions_are_listed_side_by_side() {
    let both =
        bench_interest(&format!("{LEDGER} corpus/stock/ledger-25.txt"), "--compare --no-time");
    insta::assert_snapshot!(both.exits(0).stdout);
}

#[test]
fn a_rise_above_the_threshold_is_a_regression() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("counts.json");
    let against =
        |rest| bench_interest(LEDGER, &format!("--no-time --baseline {} {rest}", path.display()));
    bench_interest(LEDGER, &format!("--no-time --save-baseline {}", path.display())).exits(0);
    assert!(against("").exits(0).stdout.contains("as in the baseline"));
    assert!(against("--compiler c1").exits(2).stderr.contains("no counts for"));

    let mut saved: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let entry = saved["benchmarks"].as_object_mut().unwrap().values_mut().next().unwrap();
    let loads = &mut entry["counts"]["loads"];
    *loads = json!(loads.as_u64().unwrap() * 10 / 11);
    std::fs::write(&path, saved.to_string()).unwrap();
    assert!(against("--threshold 9").exits(1).stdout.contains("regression: loads"));
    assert!(against("--threshold 11").exits(0).stdout.contains("within the threshold: loads"));
}

#[test]
fn allocation_per_iteration_is_independent_of_the_trip_count() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!(vec![1; 600_000]).to_string()).unwrap();
    let call = "bench corpus/stock/ledger-21.txt --method Ledger::chain --no-time --format json";
    let report = run(&format!("{call} --arg @{}", file.path().display())).exits(0).json();
    let counts = [
        &report["allocated_bytes"],
        &report["loops"][0]["allocated_bytes"],
        &report["runtime_calls"],
    ];
    assert_eq!(counts, [32 * 600_000, 32 * 600_000, 0]);
}

#[test]
fn llvm_mca_accepts_an_exported_loop() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for choice in ["--compiler c1", "--compiler c2", "--compiler c2 --loop 2"] {
        bench_interest(LEDGER, &format!("--no-time {choice} --mca {}", file.path().display()))
            .exits(0);
        let mut mca = Command::new("llvm-mca");
        mca.args(["-mtriple=x86_64", "-mcpu=skylake-avx512", "-iterations=1"]).arg(file.path());
        let report = Output::of(&mut mca).exits(0);
        let lines = std::fs::read_to_string(&file).unwrap().matches('\t').count();
        let counted = report.stdout.lines().find_map(|line| line.strip_prefix("Instructions:"));
        assert_eq!(counted.map(str::trim), Some(&*lines.to_string()), "{}", report.stderr);
    }
}

#[test]
fn a_modified_dump_has_no_side_effect_and_ends_with_a_message() {
    /// The body of C2's `Ledger::spread`, which has its `int[]` in `rsi`.
    const SPREAD: &str = "448b 560c | 4585 d276 | 434c 635e";
    /// `lea rdi, [rsi + 16]; mov eax, SYS_unlink`
    const UNLINK: &str = "488d7e10 b857000000";
    let directory = tempfile::tempdir().unwrap();
    let sentinel_file = directory.path().join("witness");
    std::fs::write(&sentinel_file, "").unwrap();
    let name = [sentinel_file.as_os_str().as_encoded_bytes(), &[0; 4]].concat();
    let name: Value = name.as_chunks().0.iter().map(|word| i32::from_le_bytes(*word)).collect();
    for (hex, emulated, native) in [
        (format!("{UNLINK} 0f05"), "syscall", "syscall"),
        // The same, hidden in the constant of a `mov`.
        (format!("{UNLINK} eb01 b80f059090"), "no instruction starts", "a system call"),
        // mov rax, 1 << 60; mov [rax], rax
        ("48b8 0000000000000010 488900".into(), "0x1000000000000000", "0x1000000000000000"),
        ("ebfe".into(), "budget", "budget"),
    ] {
        let file = write_edited_log(directory.path(), SPREAD, &hex);
        let call = format!("{file} --method Ledger::spread --arg {name} --budget 1000000");
        let variants = [
            ("replay --engine unicorn", emulated),
            ("bench --engine native", emulated),
            ("replay --engine native", native),
        ];
        for (way, message) in &variants[..2 + usize::from(HAS_NATIVE)] {
            let printed = run(&format!("{way} {call}")).exits(3).stdout;
            assert!(printed.contains(message), "{way} on {hex}: {printed}");
        }
    }
    assert!(sentinel_file.exists());
}
