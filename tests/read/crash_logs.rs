//! The `hs_err` files of each JDK. In all of them `Crash::sum` loads through a corrupt reference.

use crate::{common, open_dump, read_corpus_text};
use reheat::internals::model::{Collector, Compression, Fact};

#[test]
fn crash_logs_are_verified_and_state_their_facts() {
    for version in ["17.0.15", "22", "23", "24", "25", "26", "27", "28"] {
        let path = format!("corpus/crash/hs_err-{version}.log.xz");
        let report = common::reheat(["verify", "--format", "json", &path]).exits(0).json();
        let counts = ["methods", "safepoints"].map(|key| &report["summary"][key]);
        assert_eq!(counts, [1, 1], "{version}");

        let shown = common::reheat(["show", &path]).exits(0).stdout;
        let marked = shown.lines().find(|line| line.starts_with("=>")).unwrap();
        assert!(marked.contains("add     eax, ["), "{version}: {marked}");

        let text = read_corpus_text(&format!("crash/hs_err-{version}.log.xz"));
        let release: u32 = version[..2].parse().unwrap();
        // The second form is a report that was cut off after its code.
        for text in [&text, &text[..text.find("P R O C E S S").unwrap()]] {
            let dump = open_dump(text);
            let facts = &dump.runs()[0].facts;
            assert_eq!(facts.release, Some(release));
            assert_eq!(facts.collector, Fact::stated(Collector::G1), "{version}");
            assert_eq!(facts.compact_headers, Fact::stated(release >= 27), "{version}");
        }
        let dump = open_dump(text);
        let facts = &dump.runs()[0].facts;
        assert_eq!(facts.oops, Fact::stated(Compression::On { base: 0, shift: 0 }), "{version}");
        let has_shift = |shift| matches!(facts.klasses, Some(Fact { value: Compression::On { shift: actual, .. }, .. }) if actual == shift);
        assert!(has_shift(if release >= 27 { 10 } else { 0 }), "{version}: {facts:?}");
    }
}

#[test]
fn code_without_header_is_named_by_its_stack_frame() {
    let cases = [
        ("crash/hs_err-17.0.3.log.xz", "Crash::sum(LCrash$Node;)I"),
        ("user-files/hserr-17-bare-machcode.log.xz", "Gauge::readWeight(LGauge$Cell;I)I"),
    ];
    for (name, method) in cases {
        let (text, path) = (read_corpus_text(name), format!("corpus/{name}"));
        let pc = text.split_once(" at pc=0x0000").unwrap().1.split(',').next().unwrap();
        let shown = common::reheat(["show", &path]).exits(3).stdout;
        assert!(shown.starts_with(method) && shown.contains(&format!("\n=>0x{pc} ")), "{shown}");
        assert!(common::reheat(["verify", &path]).exits(3).stdout.contains("no oop maps"));

        let twice = open_dump(text.repeat(2));
        let lines: Vec<_> = twice.headers().iter().map(|header| header.line.unwrap()).collect();
        let first = 1 + text.lines().position(|line| line == "[MachCode]").unwrap() as u64;
        assert_eq!(lines, [first, first + text.lines().count() as u64]);
    }
}

#[test]
fn jdk_8_and_11_print_no_code() {
    for release in [8, 11] {
        let path = format!("corpus/crash/hs_err-{release}.log.xz");
        let message = common::reheat(["show", &path]).exits(2).stderr;
        assert!(message.contains(&format!("JDK {release} writes no compiled code")), "{message}");
    }
}

#[test]
fn crash_log_truncated_inside_code_is_reported() {
    let text = read_corpus_text("crash/hs_err-27.log.xz");
    let dump = open_dump(&text[..text.find("{poll_return}").unwrap()]);
    assert!(dump.find_truncation_error().is_some());
}
