//! Errors state the cause and the fix, and a malformed method is never accepted as complete.

use crate::{common, map_lines, open_dump, parse_methods, read_corpus_text};
use reheat::internals::read::{Dump, ReadError};
use std::io::Write;

const RAW_OOP: &str = "real-bugs/raw-oop-17.0.8-correct.txt";

#[track_caller]
fn assert_rejected(bytes: impl Into<Vec<u8>>, words: &[&str]) -> ReadError {
    let error = Dump::from_bytes("test", bytes.into()).err().expect("the input is rejected");
    assert!(words.iter().all(|word| error.message.contains(word)), "{error}");
    error
}

/// Returns the reason that the only method in `text` cannot be checked, if any.
fn find_error(text: &str) -> Option<String> {
    let method = Dump::from_bytes("test", text.into()).and_then(|dump| dump.method(0));
    method.map_or_else(|error| Some(error.to_string()), |method| method.unusable_reason)
}

fn remove_lines(text: &str, is_dropped: impl Fn(usize, &str) -> bool) -> String {
    map_lines(
        text,
        |index, line| if is_dropped(index, line) { String::new() } else { format!("{line}\n") },
    )
}

#[test]
fn unusable_file_errors_have_line_cause_and_fix() {
    assert_eq!(assert_rejected("", &["empty", "CompileCommand=print"]).line, Some(1));
    let error = assert_rejected("one\ntwo\nthree\n", &["no compiled method", "reheat capture"]);
    assert!(error.line == Some(3) && error.is_unrecognized());
    assert!(
        !assert_rejected("CompileCommand: print A.b bool print = true\n", &["was compiled"])
            .is_unrecognized()
    );
    assert_rejected(&b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xff\xff"[..], &["gzip"]);
    let archive = std::fs::read(common::corpus("hsdis/ledger-8-att.txt.xz")).unwrap();
    assert_rejected(&archive[..1000], &["cut off", "xz -dc"]);
    assert_rejected(read_corpus_text(RAW_OOP).replace('\n', "\r"), &["carriage return"]);
}

#[test]
fn list_reports_truncated_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &read_corpus_text("stock/ledger-17.txt")[..3000]).unwrap();
    let listed = common::reheat(["list", file.path().to_str().unwrap()]).exits(3);
    assert!(listed.stderr.contains("line 56: the code is cut off"), "{listed:?}");
    assert!(listed.stdout.contains("Ledger$Entry::<init>"), "{listed:?}");
}

#[test]
fn jdk_8_or_11_log_without_hsdis_suggests_capture() {
    for form in ["hsdis/ledger-8-att.txt.xz", "hsdis/ledger-11-att.txt.xz"] {
        let stripped = remove_lines(&read_corpus_text(form), |_, line| {
            line.starts_with("  ") || line.starts_with('[') || line.contains("hsdis")
        });
        assert_eq!(assert_rejected(stripped, &["hsdis", "reheat capture"]).line, Some(1));
    }
}

#[test]
fn unsupported_architectures_are_named() {
    let text = read_corpus_text(RAW_OOP);
    assert_rejected(text.replace("parm0:    rsi ", "parm0:    c_rarg1 "), &["RISC-V", "x86-64"]);
    assert_rejected(text.replace("0x00007ff8", "0x"), &["32-bit"]);
}

#[test]
fn code_without_comments_is_unusable() {
    let stripped = remove_lines(&read_corpus_text(RAW_OOP), |_, line| {
        line.contains("; ") || line.contains(";*")
    });
    assert!(find_error(&stripped).unwrap().contains("no oop maps"));
}

#[test]
fn method_truncated_at_any_byte_is_unusable() {
    let hsdis = read_corpus_text("hsdis/ledger-8-att.txt.xz");
    for text in [&read_corpus_text(RAW_OOP), &hsdis[..hsdis.find("OopMapSet").unwrap()]] {
        assert_eq!(find_error(text), None);
        let last_code = text.rfind("  0x0").unwrap();
        for end in (0..last_code).step_by(7) {
            assert!(
                find_error(&text[..end]).is_some_and(|reason| reason.contains("line ")),
                "{}",
                &text[..end]
            );
        }
    }
}

#[test]
fn missing_hex_row_affects_only_its_method() {
    let text = read_corpus_text("stock/ledger-21.txt");
    let original = parse_methods(text.as_str());
    let code_lines = text
        .lines()
        .enumerate()
        .filter(|(_, line)| line.starts_with("  0x") && !line.contains(';'));
    for (missing, _) in code_lines.step_by(41) {
        let methods = parse_methods(remove_lines(&text, |index, _| index == missing));
        let changed: Vec<_> = methods
            .iter()
            .zip(&original)
            .filter(|(method, original)| {
                method.unusable_reason.is_some() || method.code != original.code
            })
            .collect();
        assert!(
            matches!(changed[..], [(method, _)] if method.unusable_reason.is_some()),
            "line {}",
            missing + 1
        );
    }
}

/// Detection is incomplete: the previous instruction may have a longer encoding that fills the gap
/// exactly.
#[test]
fn over_99_percent_of_missing_instructions_are_detected() {
    let text = read_corpus_text("hsdis/ledger-21-att.txt.xz");
    let (mut attempt_count, mut missed) = (0, Vec::new());
    for method in text
        .split_inclusive("[/Disassembly]")
        .filter(|method| method.contains("Ledger::chain (") || method.contains("Ledger::post ("))
    {
        for (missing, line) in
            method.lines().enumerate().filter(|(_, line)| line.starts_with("  0x"))
        {
            attempt_count += 1;
            if find_error(&remove_lines(method, |index, _| index == missing)).is_none() {
                missed.push((method.lines().nth(missing - 1).unwrap(), line));
            }
        }
    }
    println!("{} of {attempt_count} missed", missed.len());
    assert!(attempt_count > 500 && missed.len() * 100 < attempt_count, "{missed:#?}");
}

#[test]
fn map_without_call_or_poll_is_rejected() {
    let text = read_corpus_text(RAW_OOP);
    let first = text.lines().find(|line| line.starts_with("  0x")).unwrap();
    let misplaced = text.replacen(
        first,
        &format!("{} ; ImmutableOopMap {{}}\n;*nop\n{first}", &first[..21]),
        1,
    );
    assert!(find_error(&misplaced).unwrap().contains("the oop map fits"));
}

#[test]
fn size_errors_state_their_limit() {
    assert_rejected(vec![b'x'; 17 << 20], &["limit of 16 MB"]);
    let text = read_corpus_text(RAW_OOP);
    let stubs = text.lines().find(|line| line.starts_with(" stub code")).unwrap();
    let huge = text.replace(stubs, " stub code [0x00007ff861482600,0x00007ff871482600] = 1");
    assert!(open_dump(huge).method(0).unwrap_err().message.contains("limit of 8 MB"));
}

#[test]
fn decompression_stops_at_size_limit() {
    let compress = |line: &[u8], megabytes| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
        encoder.write_all(&line.repeat((1 << 20) / line.len())).unwrap();
        encoder.finish().unwrap().repeat(megabytes)
    };
    assert_rejected(compress(b"x", 20), &["limit of 16 MB"]);
    assert_rejected(compress(b"x\n", 100), &["200 times its size", "unpack it"]);
}

#[test]
#[ignore = "reads the shared samples"]
fn published_excerpts_report_their_cause() {
    let verify = |name| common::reheat(["verify".into(), common::shared(name)]);
    assert!(verify("samples/public/jmh-21-perfasm.txt").exits(3).stdout.contains("excerpt"));
    let shown =
        common::reheat(["show".into(), common::shared("samples/public/jmh-21-perfasm.txt")]);
    assert!(shown.stdout.contains("vptest"), "{shown:?}");
}
