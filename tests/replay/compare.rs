//! `--compare`.

use crate::common::{self, corpus};
use crate::{assert_contains, replay, replay_control, replay_ledger};
use iced_x86::{Code, Decoder};
use reheat::internals::model::Compiler;
use reheat::internals::read::{Dump, Selection};

/// The log, with the byte at `address` of its machine code replaced.
fn with_byte(log: &str, address: u64, byte: u8) -> String {
    let patch = |line: &str| {
        let (start, bytes) = line.trim_start().strip_prefix("0x")?.split_once(": ")?;
        let offset = address.checked_sub(u64::from_str_radix(start, 16).ok()?)?;
        let digits =
            bytes.char_indices().filter(|(_, c)| c.is_ascii_hexdigit() && !bytes.starts_with(';'));
        let column = line.len() - bytes.len() + digits.into_iter().nth(2 * offset as usize)?.0;
        Some(format!("{}{byte:02x}{}", &line[..column], &line[column + 2..]))
    };
    log.lines().map(|line| patch(line).unwrap_or_else(|| line.to_owned()) + "\n").collect()
}

#[test]
fn versions_that_agree_exit_0() {
    for method in ["spread", "chain", "interest"] {
        let result = replay_ledger(&format!(
            "--method Ledger::{method} --compare --inputs 40 --format json"
        ))
        .exits(0)
        .json();
        assert!(result["compared"].as_u64().unwrap() >= 5, "{result}");
    }
}

#[test]
fn two_files_are_compared() {
    let other = corpus("stock/ledger-25.txt");
    let result = replay_ledger(&format!(
        "{} --method Ledger::spread --compare --arg [1,5] --format json",
        other.display()
    ));
    assert_eq!(result.exits(0).json()["versions"].as_array().unwrap().len(), 4);
}

#[test]
fn one_changed_instruction_is_found() {
    let path = corpus("stock/ledger-17.txt");
    let dump = Dump::open(&path).unwrap();
    let selection =
        Selection { method: Some("Ledger::spread".into()), id: None, compiler: Some(Compiler::C2) };
    let method = dump.method(dump.select_one(&selection).unwrap().index).unwrap();
    let mut instructions =
        Decoder::with_ip(64, &method.code.bytes, method.code.start, 0).into_iter();
    let subtraction = instructions.find(|i| i.code() == Code::Sub_r64_rm64).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    const ADD: u8 = 0x03;
    std::fs::write(
        &file,
        with_byte(&std::fs::read_to_string(path).unwrap(), subtraction.ip() + 1, ADD),
    )
    .unwrap();

    let difference = replay(file.path(), "--method Ledger::spread --compare --format json")
        .exits(1)
        .json()["difference"]
        .take();
    let amounts = difference["args"][0].as_array().unwrap();
    let [low, high] = [&amounts[0], amounts.last().unwrap()].map(|amount| amount.as_i64().unwrap());
    assert_eq!(difference["results"][0]["value"], high - low);
    assert_eq!(difference["results"][1]["value"], high + low);
}

#[test]
fn nothing_compared_is_not_a_pass() {
    assert_contains(
        &replay_control("--method Control::next --compare --inputs 3").exits(3).stdout,
        "incomplete",
    );
}

/// `stock/replay_ledger-17.txt` with one instruction of `compiler`'s `Ledger::spread` replaced by
/// a jump to itself.
fn write_endless_log(compiler: Compiler) -> tempfile::NamedTempFile {
    let path = corpus("stock/ledger-17.txt");
    let dump = Dump::open(&path).unwrap();
    let selection =
        Selection { method: Some("Ledger::spread".into()), id: None, compiler: Some(compiler) };
    let method = dump.method(dump.select_one(&selection).unwrap().index).unwrap();
    let mut instructions =
        Decoder::with_ip(64, &method.code.bytes, method.code.start, 0).into_iter();
    let subtraction = instructions.find(|it| it.code() == Code::Sub_r64_rm64).unwrap();
    let mut log = std::fs::read_to_string(path).unwrap();
    for (offset, byte) in (0..).zip([0x90, 0xeb, 0xfe]) {
        log = with_byte(&log, subtraction.ip() + offset, byte);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, log).unwrap();
    file
}

#[test]
fn a_fault_in_one_version_is_a_difference() {
    for engine in ["unicorn", "native"] {
        let options = format!("--method Ledger::interest --compare --engine {engine}");
        let output = replay(&corpus("commands/compare-c2-crash.log"), &options).exits(1);
        assert_contains(&output.stdout, "one faults, and the other finishes");
    }
}

#[test]
fn an_endless_version_is_a_difference() {
    for compiler in [Compiler::C1, Compiler::C2] {
        let options = "--method Ledger::spread --compare --arg [1,5] --budget 1000000";
        let output = replay(write_endless_log(compiler).path(), options).exits(1);
        assert_contains(&output.stdout, "the other does not end");
    }
}

#[test]
fn a_version_that_may_only_be_slow_is_undecided() {
    // C2 could have removed a loop with this many iterations.
    let options = "--method Ledger::spread --compare --arg [1,2000000000] --budget 1000000";
    assert_contains(
        &replay(write_endless_log(Compiler::C1).path(), options).exits(3).stdout,
        "undecided",
    );
    // C2 needs about 600 instructions, and C1 about 5,600.
    let sums: serde_json::Value = (0..100).collect();
    let options =
        format!("--method Ledger::interest --compare --arg {sums} --arg 0.5 --budget 2500");
    assert_contains(&replay_ledger(&options).exits(3).stdout, "undecided");
}

#[test]
fn a_file_that_lacks_the_method_is_an_error() {
    let [first, second] =
        ["commands/spread.log", "real-bugs/raw-oop-17.0.8-correct.txt"].map(corpus);
    for command in ["replay", "bench"] {
        let mut reheat = common::command();
        reheat.arg(command).args([&first, &second]);
        reheat.args(["--method", "Ledger::spread", "--compare", "--arg", "[1]"]);
        assert_contains(
            &common::Output::of(&mut reheat).exits(2).stderr,
            "has no version of Ledger::spread",
        );
    }
}

#[test]
fn the_compiler_option_restricts_the_versions() {
    let options = "--method Ledger::spread --compare --compiler c2 --arg [1,5] --format json";
    assert_contains(&replay_ledger(options).exits(2).stderr, "only one c2 version");
    let other = corpus("stock/ledger-25.txt");
    let result = replay_ledger(&format!("{} {options}", other.display())).exits(0).json();
    let versions = result["versions"].as_array().unwrap();
    assert_eq!(versions.iter().map(|it| &it["compiler"]).collect::<Vec<_>>(), ["c2", "c2"]);
}

const RATES: &str = r#"
public class Rates {
    static int rate;
    static int[] table;
    static final long[] TOTALS = new long[2];
    static long scale(int amount) { return amount * rate + table[amount & 1] + TOTALS[1] + OFFSET; }
    static final int OFFSET = 0;
    public static void main(String[] args) {
        rate = Integer.parseInt(args[0]);
        table = new int[] {rate, rate + 1};
        TOTALS[1] = 100 * rate;
        for (int i = 0; i < 20000; i++) scale(i);
    }
}"#;

#[test]
fn snapshots_of_two_jvms_are_compared_from_one_initial_state() {
    let directory = tempfile::tempdir().unwrap();
    let capture = |name: &str, source: &str, rate: &str| {
        std::fs::write(directory.path().join("Rates.java"), source).unwrap();
        let mut javac = std::process::Command::new("javac");
        common::Output::of(javac.arg("Rates.java").current_dir(&directory)).exits(0);
        let mut command = common::command();
        command.args([
            "capture",
            "--heap-depth=4",
            "-o",
            name,
            "--",
            "java",
            "-Xbatch",
            "Rates",
            rate,
        ]);
        common::Output::of(command.current_dir(&directory)).exits(0);
        directory.path().join(name)
    };
    let first = capture("first.reheat", RATES, "3");
    let compare = |other: std::path::PathBuf| {
        let options = "--method Rates::scale --compare --inputs 20 --format json";
        replay(&first, &format!("{} {options}", other.display()))
    };
    let result = compare(capture("second.reheat", RATES, "5")).exits(0).json();
    assert_eq!(result["compared"], 20);
    assert_eq!(
        result["unified"],
        serde_json::json!(["Rates.rate", "Rates.table", "a constant long[]"])
    );
    let changed = RATES.replace("OFFSET = 0", "OFFSET = 1");
    let result = compare(capture("changed.reheat", &changed, "5")).exits(1).json();
    let [first, second] =
        [0, 1].map(|it| result["difference"]["results"][it]["value"].as_i64().unwrap());
    assert_eq!(second, first + 1);
}

#[test]
fn a_stub_that_matches_no_call_is_reported() {
    let scenario = "stub = [{ call = 'absent', returns = 1 }]\ncase = [{ args = [[1, 5]] }]";
    for command in ["replay --compare", "bench --no-time"] {
        let output = crate::with_scenario(scenario, |options| {
            let line =
                format!("{command} corpus/stock/ledger-17.txt --method Ledger::spread {options}");
            common::reheat(line.split(' '))
        });
        assert_contains(&output.exits(3).json()["unused"].to_string(), "absent");
    }
}

#[test]
fn generated_arguments_stay_small_where_classes_have_many_references() {
    let fields = (0..40).map(|index| format!("f{index} = 'Ledger$Entry@{}'\n", 32 + 4 * index));
    let scenario = format!(
        "[classes.'Ledger$Entry'.fields]\naccount = 'int@12'\namount = 'long@16'\nnext = 'Ledger$Entry@24'\n{}",
        fields.collect::<String>()
    );
    // Four levels of 41 references would be three million objects for each input.
    let output = crate::with_scenario(&scenario, |options| {
        replay_ledger(&format!("--method Ledger::total --compare --inputs 5 {options}"))
    });
    assert_eq!(output.exits(0).json()["compared"], 5);
}
