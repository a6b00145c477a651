//! Runs the verifier on the methods in `verifier/*.s`, and compares its findings with their comments.
//!
//! `assembler.rs` describes the syntax. On a safepoint's line, `; error: KIND LOCATION` is an
//! expected finding, `; run-error: KIND LOCATION` one that only the dynamic check makes, and `;
//! unproved: REASON` an expected gap in the proof. Every other oop map must be proved. `;
//! unchecked: TEXT` on any line is a part of the reason for an unchecked method.

#[path = "../common/mod.rs"]
mod common;

mod assembler;
mod process;
mod samples;

use assembler::{Line, assemble_method};

use reheat::internals::verify::{Kind, Options, Verdict, Verifier};
use std::collections::BTreeSet;

/// Each file's name and text.
fn read_files() -> Vec<(String, String)> {
    let entries = common::root().join("tests/filetests/verifier").read_dir().unwrap();
    let read_file = |entry: std::fs::DirEntry| {
        (entry.file_name().into_string().unwrap(), std::fs::read_to_string(entry.path()).unwrap())
    };
    entries.map(|entry| read_file(entry.unwrap())).collect()
}

fn split_methods(text: &str) -> Vec<Vec<Line<'_>>> {
    let lines = (1..).zip(text.lines()).map(|(number, text)| Line::parse(number, text));
    let lines: Vec<Line> = lines.filter(|line| !line.code.is_empty()).collect();
    lines.chunk_by(|_, next| !next.code.starts_with("method ")).map(<[Line]>::to_vec).collect()
}

/// Describes how the verifier's report on the method differs from its comments.
fn find_mismatch(lines: &[Line], options: &Options) -> Option<String> {
    let (method, line_numbers) = assemble_method(lines);
    let words: Vec<_> = lines[0].code.split(' ').collect();
    let dump = common::alone::build_dump(method.clone(), process::build_process(&words));
    let report = Verifier::new(&dump, options).verify_method(method);

    let describe_finding = |finding: &reheat::Finding| {
        let location = finding.location.map(|location| format!(" {location}")).unwrap_or_default();
        (line_numbers[&finding.pc], format!("error: {}{location}", finding.kind.code()))
    };
    let unproved = report
        .unproved
        .iter()
        .filter(|it| it.reason.code() != "unchecked")
        .map(|it| (line_numbers[&it.pc], format!("unproved: {}", it.reason.code())));
    let actual: BTreeSet<_> =
        report.findings.iter().map(describe_finding).chain(unproved).collect();
    let mut expected = BTreeSet::new();
    for line in lines {
        let run_errors = line.find_comments("run-error:").filter(|_| options.runs_dynamic_check);
        if let Some(text) = { run_errors }.next() {
            expected.insert((line.number, format!("error: {text}")));
            continue;
        }
        for key in ["error:", "unproved:"] {
            expected
                .extend(line.find_comments(key).map(|text| (line.number, format!("{key} {text}"))));
        }
    }
    let expected_reason = lines.iter().find_map(|line| line.find_comments("unchecked:").next());
    let has_expected_verdict = match (&report.verdict, expected_reason) {
        (Verdict::Unchecked(reason), Some(part)) => reason.contains(part),
        (verdict, part) => part.is_none() && matches!(verdict, Verdict::Clean | Verdict::Faulty),
    };
    (actual != expected || !has_expected_verdict).then(|| {
        format!(
            "{}: expected {expected:?}, but got {actual:?}, {:?}",
            lines[0].number, report.verdict
        )
    })
}

#[test]
fn findings_match_the_comments() {
    let mut mismatches = Vec::new();
    for (name, text) in read_files() {
        for (lines, run) in
            split_methods(&text).iter().flat_map(|lines| [(lines, false), (lines, true)])
        {
            let mismatch =
                find_mismatch(lines, &Options { runs_dynamic_check: run, ..Options::default() });
            mismatches.extend(mismatch.map(|mismatch| format!("{name}:{mismatch} (run: {run})")));
        }
    }
    assert!(mismatches.is_empty(), "\n{}", mismatches.join("\n"));
}

#[test]
fn each_kind_has_a_file_with_a_clean_and_a_faulty_method() {
    let files = read_files();
    for kind in Kind::ALL.map(Kind::code) {
        let file = files.iter().find(|file| file.0 == format!("{kind}.s"));
        let methods = split_methods(&file.unwrap_or_else(|| panic!("{kind}.s is missing")).1);
        let errors = methods.iter().map(|lines| {
            lines.iter().flat_map(|line| line.find_comments("error:")).collect::<Vec<_>>()
        });
        assert!(errors.clone().any(|errors| errors.is_empty()), "{kind}");
        assert!(errors.flatten().any(|error| error.starts_with(kind)), "{kind}");
    }
}
