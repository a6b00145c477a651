//! No output replaces an input or a file of another format, and a failed write changes nothing.

use crate::scratch::Scratch;
use crate::{CORRECT, FAULTY, LEDGER, assert_contains, read_text, run_reheat, run_shell};
use std::os::unix::fs::{PermissionsExt, symlink};

const BENCH: &str = "--method Ledger::spread --arg [1,2,3] --no-time";

/// Every command line that writes a file, without that file's path.
fn list_writers(input: &str) -> [String; 6] {
    [
        format!("verify {input} --method *spread --html"),
        format!("verify {input} --method *spread --save-baseline"),
        format!("show {input} --method *spread --html"),
        format!("bench {input} {BENCH} --html"),
        format!("bench {input} {BENCH} --save-baseline"),
        format!("bench {input} --method Ledger::chain --arg [1,2,3,4,5] --no-time --mca"),
    ]
}

#[test]
fn glob_after_output_option_overwrites_no_log() {
    let scratch = Scratch::new();
    let logs = [("a.log", FAULTY), ("b.log", CORRECT)]
        .map(|(name, path)| scratch.write(name, read_text(path)));
    for option in ["--html", "--save-baseline"] {
        let output =
            run_shell(&format!("reheat verify {option} {}*.log", scratch.get_path(""))).exits(2);
        assert_contains(&output.stderr, "a.log: the file exists and is not");
        assert_eq!((output.stdout, read_text(&logs[0])), (String::new(), read_text(FAULTY)));
    }
}

#[test]
fn no_output_replaces_an_input_under_any_name() {
    let scratch = Scratch::new();
    // It starts as a page does, so only its being an input protects it.
    let contents = format!("<!doctype html>\n{}", read_text(LEDGER));
    let input = scratch.write("logs/input.html", &contents);
    let [hard_link, symbolic_link] = ["hard", "symbolic"].map(|name| scratch.get_path(name));
    std::fs::hard_link(&input, &hard_link).unwrap();
    symlink(&input, &symbolic_link).unwrap();
    for output in [&input, &hard_link, &symbolic_link] {
        for writer in list_writers(&input) {
            assert_contains(
                &run_reheat(&format!("{writer} {output}")).exits(2).stderr,
                "is the input",
            );
        }
    }
    for inputs in [
        scratch.get_path("logs"),
        format!("- < {input}"),
        format!("{FAULTY} --classes {input}"),
        format!("{FAULTY} --scenario {input}"),
        format!("{FAULTY} --baseline {input}"),
        format!("{FAULTY} --ir {input}"),
    ] {
        let output = run_shell(&format!("reheat verify --html {hard_link} {inputs}")).exits(2);
        assert_contains(&output.stderr, "is the input");
    }
    assert_eq!(read_text(&input), contents);
}

#[test]
fn output_replaces_only_file_of_same_format() {
    let scratch = Scratch::new();
    let writers = list_writers(LEDGER);
    let paths = ["0.html", "1.json", "2.html", "3.html", "4.json", "5.s"]
        .map(|name| scratch.get_path(name));
    for (writer, path) in writers.iter().zip(&paths) {
        run_reheat(&format!("{writer} {path}")).exits(0);
    }
    let report = run_reheat(&format!("verify {CORRECT} --format json")).stdout;
    let report = scratch.write("report.json", report);
    for (writer, own_path) in writers.iter().zip(&paths) {
        for path in paths.iter().chain([&report]) {
            let is_own_format =
                path == own_path || [path, own_path].iter().all(|path| path.ends_with("html"));
            let contents = read_text(path);
            run_reheat(&format!("{writer} {path}")).exits(if is_own_format { 0 } else { 2 });
            assert!(is_own_format || read_text(path) == contents, "{writer} {path}");
        }
    }
}

#[test]
fn outputs_are_checked_before_the_input_is_read() {
    let scratch = Scratch::new();
    for writer in list_writers("absent.log") {
        let output = run_reheat(&format!("{writer} {}", scratch.get_path("absent/out"))).exits(2);
        assert_contains(&output.stderr, "cannot write");
    }
    let path = scratch.get_path("both");
    let output = run_reheat(&format!("verify {FAULTY} --html {path} --save-baseline {path}"));
    assert_contains(&output.exits(2).stderr, "two options name this output");
}

#[test]
fn failed_write_keeps_old_file_and_leaves_no_temporary() {
    for writer in list_writers(LEDGER) {
        let scratch = Scratch::new();
        let path = scratch.get_path("out");
        run_reheat(&format!("{writer} {path}")).exits(0);
        let contents = read_text(&path);
        let output = run_shell(&format!("set -f; ulimit -f 0; reheat {writer} {path}")).exits(2);
        assert_contains(&output.stderr, "File too large");
        assert_eq!(read_text(&path), contents);
        assert_eq!(std::fs::read_dir(scratch.get_path("")).unwrap().count(), 1);
    }
}

#[test]
fn output_preserves_symlink_and_mode_and_supports_pipe() {
    let scratch = Scratch::new();
    let (page, link) = (scratch.write("page.html", "<!DOCTYPE html>"), scratch.get_path("link"));
    std::fs::set_permissions(&page, PermissionsExt::from_mode(0o640)).unwrap();
    symlink("page.html", &link).unwrap();
    run_reheat(&format!("verify {CORRECT} --html {link}")).exits(0);
    assert_contains(&read_text(&page), "RawOop::make");
    assert_eq!(std::fs::metadata(&page).unwrap().permissions().mode() & 0o777, 0o640);
    assert_contains(
        &run_reheat(&format!("verify {CORRECT} --html /dev/stdout")).exits(0).stdout,
        "<title>",
    );
}

#[test]
fn page_can_be_rewritten_in_verified_directory() {
    let scratch = Scratch::new();
    scratch.write("run.log", read_text(FAULTY));
    let [first, second] = [(); 2].map(|()| {
        run_reheat(&format!("verify {0} --html {0}report.html", scratch.get_path("")))
            .exits(1)
            .stdout
    });
    assert_eq!(first, second);
}

#[test]
fn man_pages_replace_only_man_pages() {
    let scratch = Scratch::new();
    let command = format!("man {}", scratch.get_path(""));
    run_reheat(&command).exits(0);
    run_reheat(&command).exits(0);
    let notes = scratch.write("reheat-verify.1", "notes\n");
    assert_contains(&run_reheat(&command).exits(2).stderr, "is not a man page");
    assert_eq!(read_text(&notes), "notes\n");
}
