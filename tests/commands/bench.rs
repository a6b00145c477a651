//! `bench --compare`, the estimate of `llvm-mca`, and the library's reports.

use crate::common::{self, Output};
use crate::{LEDGER, assert_contains, run_reheat, scratch::Scratch};
use reheat::{BenchOptions, Dump, ListingOptions, Status, bench_methods};
use serde_json::{Value, json};

const NEW_LEDGER: &str = "corpus/stock/ledger-25.txt";

fn format_interest_call(files: &str) -> String {
    let sums: Value = (0..500).collect();
    format!("bench {files} --method Ledger::interest --arg {sums} --arg 0.5")
}

#[test]
fn the_last_versions_of_two_inputs_get_a_ratio_within_its_interval() {
    let call = format_interest_call(&format!("{LEDGER} {NEW_LEDGER}"));
    let report = run_reheat(&format!("{call} --compare --time 0.01 --format json")).exits(0).json();
    let comparison = &report["comparisons"][0];
    assert_eq!(comparison["benchmarks"], json!([1, 3]));
    assert_eq!([1, 3].map(|index| &report["benchmarks"][index]["compiler"]), ["c2", "c2"]);
    let [lower, upper] = [0, 1].map(|index| &comparison["interval"][index]);
    assert!([lower, &comparison["ratio"], upper].map(|it| it.as_f64().unwrap()).is_sorted());
}

#[test]
fn a_loop_has_no_difference_from_itself() {
    let call = format_interest_call(&format!("{LEDGER} {LEDGER}"));
    let text = run_reheat(&format!("{call} --compare --compiler c2 --no-time")).exits(0).stdout;
    let rows: Vec<_> = text.lines().skip_while(|line| !line.contains("[1] hottest loop")).collect();
    assert!(rows.len() > 10, "{text}");
    for row in &rows[1..rows.len() - 1] {
        let words: Vec<_> = row.split_whitespace().collect();
        assert_eq!(words[..words.len() / 2], words[words.len() / 2..]);
    }
}

#[test]
fn two_methods_are_compared() {
    let methods = "--method Ledger::spread --other-method Ledger::rejected";
    let text = run_reheat(&format!("bench {LEDGER} --compare {methods} --arg [3,9] --no-time"));
    let text = text.exits(0).stdout;
    for expected in ["[1] Ledger::spread([I)J", "[2] Ledger::rejected([I)I", "outcomes differ"] {
        assert_contains(&text, expected);
    }
}

/// The oracle is `llvm-mca` itself, on the exported loop.
#[test]
fn the_estimate_is_that_of_llvm_mca_and_is_optional() {
    let scratch = Scratch::new();
    let path = scratch.get_path("loop.s");
    let call = format!("{} --time 0 --format json", format_interest_call(LEDGER));
    let report = run_reheat(&format!("{call} --mca {path}")).exits(0).json();
    let estimate = &report["loops"][0]["mca"];
    let mut mca = std::process::Command::new("llvm-mca");
    let expected = Output::of(mca.args(["-iterations=1000", "-json", &path])).exits(0).json();
    let expected = expected["CodeRegions"][0]["SummaryView"]["TotalCycles"].as_f64().unwrap() / 1e3;
    assert!((estimate["cycles_per_iteration"].as_f64().unwrap() / expected - 1.0).abs() < 0.05);

    let without_mca = Output::of(common::command().env("PATH", "").args(call.split(' ')));
    assert_eq!(without_mca.exits(0).json()["loops"][0].get("mca"), None);
}

#[test]
fn the_library_writes_what_the_command_writes() {
    let scratch = Scratch::new();
    let [baseline, assembly, page] =
        ["counts.json", "loop.s", "page.html"].map(|it| scratch.get_path(it));
    let dump = Dump::open(common::corpus("stock/ledger-17.txt")).unwrap();
    let mut options = BenchOptions::default();
    options.duration = None;
    let methods = [dump.method("Ledger::chain").unwrap()];
    let mut report = bench_methods(&methods, "case = [{ args = [[1, 2, 3]] }]", &options).unwrap();
    report.save_baseline(&baseline).unwrap();
    report.apply_baseline(&baseline, 0.0).unwrap();

    let input = common::corpus("stock/ledger-17.txt");
    let call = format!("bench {} --method Ledger::chain --arg [1,2,3] --no-time", input.display());
    let call = format!("{call} --baseline {baseline} --mca {assembly} --html {page}");
    let listing = ListingOptions::default();
    assert_eq!(run_reheat(&call).exits(0).stdout, report.render_text(1, &listing).unwrap());
    assert_eq!(run_reheat(&format!("{call} --format json")).json(), report.to_json());
    assert_eq!(crate::read_text(&assembly), report.export_loop(1).unwrap());
    assert_eq!(crate::read_text(&page), report.render_html(&listing).unwrap());

    let mut saved: Value = serde_json::from_str(&crate::read_text(&baseline)).unwrap();
    let entry = saved["benchmarks"].as_object_mut().unwrap().values_mut().next().unwrap();
    entry["counts"]["loads"] = json!(1);
    report.apply_baseline(scratch.write("counts.json", saved.to_string()), 0.0).unwrap();
    assert_eq!(report.get_status(), Status::Findings);
}
