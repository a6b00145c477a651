//! No report quotes a string that may be run-time data.

use crate::common::{corpus, reheat};
use crate::scratch::Scratch;
use crate::{FAULTY, assert_contains, read_text};
use reheat::internals::model::{ConstantDetail, ConstantOop, RelocationKind};
use reheat::internals::read::{Dump, Selection, snapshot};

/// A snapshot of format 1, which holds the values of environment variables.
const SERVICE: &str = "corpus/commands/service.reheat";

/// The string that the code of `Service::isAuthorized` embeds.
fn read_token(dump: &Dump) -> String {
    let selection =
        Selection { method: Some("Service::isAuthorized".into()), ..Selection::default() };
    let method = dump.method(dump.select_one(&selection).unwrap().index).unwrap();
    let text = method.relocations.rows.into_iter().find_map(|row| match row.kind {
        RelocationKind::Oop(Some(ConstantOop {
            detail: Some(ConstantDetail::Text(text)), ..
        })) => Some(text),
        _ => None,
    });
    text.expect("the code embeds the token")
}

/// Every format of every command that reports on `file`, for the methods that match `glob`.
fn render_reports(file: &str, glob: &str) -> Vec<String> {
    let mut reports = Vec::new();
    for (command, formats) in
        [("list", "text json"), ("show", "text json"), ("verify", "text json sarif junit")]
    {
        let words = [command, file, "--method", glob];
        for format in formats.split(' ') {
            let output = reheat([&words[..], &["--format", format]].concat());
            assert!(output.code <= 1, "{output:?}");
            reports.push(output.stdout + &output.stderr);
        }
        reports.extend((command != "list").then(|| Scratch::new().render_page(&words)));
    }
    reports
}

#[test]
fn reports_omit_token_of_format_1_snapshot() {
    let token = read_token(&Dump::open(&corpus("commands/service.reheat")).unwrap());
    let mut reports = render_reports(SERVICE, "Service::*");
    let bench =
        ["bench", SERVICE, "--method", "Service::isAuthorized", "--arg", "\"x\"", "--no-time"];
    reports.push(Scratch::new().render_page(&bench));
    assert_contains(reports.last().unwrap(), "oop java.lang.String");
    assert!(reports.iter().all(|report| !report.contains(&token)));
}

#[test]
fn reports_omit_strings_of_log() {
    let mirror = "{oop(a 'java/lang/Class'{0x00000000ff7002b0} = 'RawOop')}";
    let text = read_text(FAULTY).replace(mirror, "{oop(\"canary-token\"{0x00000000ff7002b0})}");
    let scratch = Scratch::new();
    let reports = render_reports(&scratch.write("run.log", text), "*");
    assert!(reports.iter().any(|report| report.contains("oop java.lang.String")));
    assert!(reports.iter().all(|report| !report.contains("canary")));
}

#[test]
fn class_file_literal_is_quoted() {
    let dump = Dump::open(&corpus("commands/service.reheat")).unwrap();
    let (token, mut recording) = (read_token(&dump), snapshot::Recording::default());
    recording.run = dump.runs()[0].clone();
    recording.run.literals.insert(token.clone());
    let selection = Selection { method: Some("Service::*".into()), ..Selection::default() };
    dump.select(&selection)
        .into_iter()
        .for_each(|index| recording.add(&dump.method(index).unwrap()));
    let (scratch, mut bytes) = (Scratch::new(), Vec::new());
    snapshot::write(&[recording], &mut bytes).unwrap();
    let listing = reheat(["show", &scratch.write("literal.reheat", bytes)]).exits(0).stdout;
    assert_contains(&listing, &format!("oop \"{token}\""));
}

#[test]
fn bench_page_omits_returned_object() {
    let words =
        ["bench", "corpus/stock/ledger-17.txt", "--method", "Ledger::chain", "--arg", "[771]"];
    let words = [&words[..], &["--no-time"]].concat();
    assert_contains(&reheat(&words).exits(0).stdout, "returned {");
    assert!(!Scratch::new().render_page(&words).contains("Ledger$Entry&quot;"));
}
