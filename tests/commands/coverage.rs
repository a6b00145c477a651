//! Every format reports what `verify` does not check.

use crate::common::{corpus, reheat};
use crate::scratch::Scratch;
use crate::{CORRECT, FAULTY, LEDGER, assert_contains, read_text, run_reheat, run_shell};
use reheat::internals::read::{Dump, snapshot};
use std::os::unix::fs::symlink;

/// Asserts the exit code, and that each format has every one of `expected_texts`.
#[track_caller]
fn assert_reported(arguments: &str, exit_code: i32, expected_texts: &[&str]) {
    let words: Vec<_> = ["verify"].into_iter().chain(arguments.split_whitespace()).collect();
    let text = reheat(&words).exits(exit_code);
    let documents = ["json", "sarif", "junit"]
        .map(|format| reheat([&words[..], &["--format", format]].concat()).exits(exit_code).stdout);
    let page = Scratch::new().render_page(&words);
    for report in documents.iter().chain([&page, &(text.stdout + &text.stderr)]) {
        expected_texts.iter().for_each(|expected| assert_contains(report, expected));
    }
}

#[test]
fn run_without_checked_method_is_incomplete() {
    let wrapper = "corpus/commands/native-wrapper.log";
    assert_reported(wrapper, 3, &["nothing was checked", "native wrappers"]);
    assert_reported(&format!("{wrapper} {CORRECT}"), 0, &["1 method skipped", "native wrappers"]);
    let expected = ["shard 2/2 has 0 of the 1 selected methods", "nothing was checked"];
    assert_reported(&format!("{FAULTY} --shard 2/2"), 3, &expected);
}

#[test]
fn empty_selection_is_reported() {
    assert_reported(&format!("{FAULTY} --method Absent::*"), 2, &["no compiled method matches"]);
    assert_reported("absent.log", 2, &["absent.log: No such file"]);
    let expected = format!("(no method matches the selection): {LEDGER}");
    assert_reported(&format!("{CORRECT} {LEDGER} --method RawOop::*"), 0, &[&expected]);
    let scenario = format!("{CORRECT} --scenario corpus/commands/cycle.toml");
    assert_reported(&scenario, 2, &["no compiled method matches"]);
}

#[test]
fn address_selects_safepoint_or_is_error() {
    // The call's first byte, the address of the log's comment, and the return address.
    for address in ["0x7fb12148299f", "0x7fb1214829a0", "0x7fb1214829a4"] {
        let report =
            run_reheat(&format!("verify {FAULTY} --at {address} --format json")).exits(1).json();
        assert_eq!(report["summary"]["findings"], 1);
        assert_eq!(report["findings"][0]["pc"], "0x7fb1214829a4");
    }
    assert_reported(
        &format!("{FAULTY} --at 0x7fb121482ab8"),
        0,
        &["only the safepoint at 0x7fb121482ab8"],
    );
    let expected =
        ["has a safepoint at 0x7fb121482990", "nearest safepoints are at 0x7fb1214829a4"];
    assert_reported(&format!("{FAULTY} --at 0x7fb121482990"), 2, &expected);
    assert_reported(&format!("{FAULTY} --at 0x10"), 2, &["has a safepoint at 0x10"]);
}

#[test]
fn every_coverage_gap_is_named() {
    assert_reported("corpus/commands/handler-entry-dropped.log", 0, &["no handler table"]);
    assert_reported("corpus/commands/wrong-width-unscaled.log", 0, &["unscaled"]);
}

#[test]
fn discarded_methods_and_an_untested_release_are_reported() {
    let path = corpus("commands/rawoop-discarded.reheat");
    let dump = Dump::open(&path).unwrap();
    let discarded_count = dump.runs()[0].discarded_methods.unwrap();
    let expected = format!("lacks {discarded_count} compiled method");
    assert_reported(&format!("{} --compiler c2 --no-run", path.display()), 0, &[&expected]);

    let mut recording = snapshot::Recording::default();
    recording.run = dump.runs()[0].clone();
    (recording.run.is_untested_release, recording.run.facts.release) = (true, Some(99));
    recording.run.discarded_methods = None;
    (0..5).for_each(|index| recording.add(&dump.method(index).unwrap()));
    let (scratch, mut bytes) = (Scratch::new(), Vec::new());
    snapshot::write(&[recording], &mut bytes).unwrap();
    let expected = ["JDK 99, an untested release", "lacks an unknown number of compiled methods"];
    assert_reported(&scratch.write("new.reheat", bytes), 0, &expected);
}

#[test]
fn scenario_respects_budget_and_stopped_case_is_unchecked() {
    let cycle = "corpus/commands/total.log --scenario corpus/commands/cycle.toml";
    assert_reported(&format!("{cycle} --budget 1000"), 0, &["did not end within --budget"]);
    assert_reported(&format!("{cycle} --no-run"), 0, &["cases were not run"]);
    let scratch = Scratch::new();
    let scenario = format!(
        "method = 'Ledger::interest'\ncase = [{{ name = 'sums', args = [{:?}, 0.5] }}]",
        [1.0; 17]
    );
    let scenario = scratch.write("interest.toml", scenario);
    let arguments = format!("corpus/commands/compare-c2-crash.log --scenario {scenario}");
    assert_reported(&arguments, 3, &["case `sums` stopped"]);
}

#[test]
fn archives_and_links_in_a_directory_are_read() {
    let scratch = Scratch::new();
    scratch.write("elsewhere/faulty.log", read_text(FAULTY));
    scratch.write("elsewhere/notes.txt", "no code\n");
    let root = scratch.get_path("");
    for (name, command) in [
        ("zip", "jar -cMf zip/logs.zip elsewhere"),
        ("tar", "tar -czf tar/logs.tgz elsewhere"),
        (
            "link",
            "ln -s ../elsewhere link/more; ln -s . link/loop; ln -s ../elsewhere/faulty.log link/z.log",
        ),
    ] {
        scratch.write(&format!("{name}/correct.log"), read_text(CORRECT));
        run_shell(&format!("cd {root}; {command}")).exits(0);
        assert_reported(&scratch.get_path(name), 1, &["notes.txt"]);
        let report = run_reheat(&format!("verify {root}{name} --format json")).json();
        assert_eq!(
            (&report["summary"]["methods"], &report["summary"]["findings"]),
            (&2.into(), &2.into())
        );
    }
    assert_contains(
        &run_reheat(&format!("list {root}tar/logs.tgz")).exits(0).stdout,
        "RawOop::make",
    );
}

#[test]
fn directory_ignores_other_files_and_reports_unreadable_ones() {
    let scratch = Scratch::new();
    let root = scratch.get_path("");
    scratch.write("correct.log", read_text(CORRECT));
    scratch.write(".hidden/faulty.log", read_text(FAULTY));
    scratch.write("notes.txt", "no code\n");
    std::fs::copy("/bin/true", scratch.get_path("program")).unwrap();
    run_shell(&format!("cd {root}; mkfifo pipe; jar -cf library.jar notes.txt")).exits(0);
    assert_reported(&root, 0, &["/program", "/library.jar", "/pipe", "/.hidden"]);
    assert_reported(&scratch.get_path("library.jar"), 2, &["no file in the archive"]);

    symlink("absent", scratch.get_path("broken")).unwrap();
    assert_reported(&root, 2, &["/broken: No such file"]);
    std::fs::remove_file(scratch.get_path("broken")).unwrap();
    scratch.write("logs.7z", b"7z\xbc\xaf\x27\x1c");
    assert_reported(&root, 2, &["logs.7z"]);
}
