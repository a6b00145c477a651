//! A dump yields the same methods and findings inside every supported wrapper.

use crate::{common, describe_difference, map_lines, parse_methods, read_corpus_text};
use std::io::Write;
use std::process::Stdio;

const FAULTY: &str = "real-bugs/raw-oop-17.0.3-faulty.txt";

fn add_prefix(text: &str, prefix: impl Fn(usize) -> String) -> Vec<u8> {
    map_lines(text, |index, line| format!("{}{line}", prefix(index)).trim_end().to_owned() + "\n")
        .into()
}

fn wrap_in_xml(text: &str) -> String {
    let escapes = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("'", "&apos;"), ("\"", "&quot;")];
    let escaped = escapes
        .into_iter()
        .fold(text.to_owned(), |text, (plain, entity)| text.replace(plain, entity));
    let body = map_lines(&escaped, |index, line| match index % 40 {
        39 => format!("<writer thread='7'/>\n{line}\n"),
        _ => format!("{line}\n"),
    });
    format!(
        "<?xml version='1.0' encoding='UTF-8'?>\n<hotspot_log version='160 1' process='1'>\n<tty>\n{body}"
    )
}

fn encode_utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(bytes).collect()
}

fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Inserts `output` into every fifth line of bytes, instructions or maps.
fn interleave_output(text: &str, output: &str) -> Vec<u8> {
    let interrupt = |index: usize, line: &str| {
        let offsets = line.match_indices([' ', '=']).map(|found| found.0);
        let offsets: Vec<usize> = offsets
            .filter(|&offset| {
                offset > 22 && !line[..offset].contains(';')
                    || line[..offset].contains("; ImmutableOopMap {")
            })
            .collect();
        match offsets.get(index % offsets.len().max(1)) {
            Some(&offset)
                if index.is_multiple_of(5)
                    && line.starts_with("  0x")
                    && !line.contains(":   0x")
                    && !line.contains("offset:")
                    // A stub name is arbitrary text, so its end cannot be detected.
                    && !line[..offset].contains("Stub::") =>
            {
                format!("{}{output}{}\n", &line[..offset], &line[offset..])
            }
            _ => format!("{line}\n"),
        }
    };
    map_lines(text, interrupt).into()
}

fn apply_wrappers(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let jmh =
        format!("# JMH version: 1.37\n# Fork: 1 of 1\n# Warmup Iteration   1: {text}5.390 ns/op\n");
    vec![
        ("cut-off XML", wrap_in_xml(text).into()),
        ("XML", (wrap_in_xml(text) + "</tty>\n</hotspot_log>\n").into()),
        ("JMH", jmh.into()),
        (
            "CI",
            add_prefix(text, |index| {
                format!("2025-03-04T10:15:{:02}.{:07}Z ", index % 60, index * 977)
            }),
        ),
        ("Docker", add_prefix(text, |index| format!("#12 {}.{:03} ", index / 7, index % 1000))),
        ("Maven", add_prefix(text, |_| "[\x1b[1;34mINFO\x1b[m] ".into())),
        ("Ant", add_prefix(text, |_| "     [java] ".into())),
        ("mail", add_prefix(text, |_| "> > ".into())),
        ("line comment", add_prefix(text, |_| "    // ".into())),
        ("block comment", add_prefix(text, |_| " * ".into())),
        ("shell comment", add_prefix(text, |_| "# ".into())),
        ("Markdown", format!("# Report\n\nIt prints:\n\n```text\n{text}```\n\nWhy?\n").into()),
        ("no indentation", map_lines(text, |_, line| format!("{}\n", line.trim())).into()),
        ("no blank lines", text.replace("\n\n", "\n").into()),
        ("web page", text.replace("  ", "\u{a0} ").into()),
        ("color", map_lines(text, |_, line| format!("\x1b[0;32m{line}\x1b[m\n")).into()),
        ("CRLF", text.replace('\n', "\r\n").into()),
        ("BOM", format!("\u{feff}{text}").into()),
        ("UTF-16LE", encode_utf16(text, u16::to_le_bytes)),
        ("UTF-16BE", encode_utf16(text, u16::to_be_bytes)),
        (
            "invalid UTF-8",
            text.split("\n\n")
                .map(str::as_bytes)
                .collect::<Vec<_>>()
                .join(&b"\nGr\xfc\xdfe \x93\xfa\x96\x7b\n"[..]),
        ),
        ("gzip", compress_gzip(text.as_bytes())),
        ("gzip of UTF-16", compress_gzip(&encode_utf16(text, u16::to_le_bytes))),
        ("zstd", zstd::encode_all(text.as_bytes(), 1).unwrap()),
        ("xz", liblzma::encode_all(text.as_bytes(), 1).unwrap()),
        ("a line of output", interleave_output(text, "12:00:01 order 17 shipped\n")),
        ("lines of output", interleave_output(text, "WARN pool is full\nretrying\n")),
    ]
}

#[test]
fn wrappers_do_not_change_methods() {
    let forms = [
        FAULTY,
        "stock/ledger-25.txt",
        "hsdis/ledger-8-att.txt.xz",
        "hsdis/ledger-25-intel.txt.xz",
        "debug-build/ledger-17-debug-g1.txt.xz",
    ];
    let mut changed = Vec::new();
    for form in forms {
        let text = read_corpus_text(form);
        let expected = parse_methods(text.as_str());
        for (wrapper, bytes) in apply_wrappers(&text) {
            let methods = parse_methods(bytes);
            if methods != expected {
                changed.push(format!(
                    "{form}, {wrapper}: {}",
                    describe_difference(&expected, &methods)
                ));
            }
        }
    }
    assert!(changed.is_empty(), "{}", changed.join("\n"));
}

#[test]
fn wrappers_on_standard_input_do_not_change_findings() {
    let collect_findings = |bytes: &[u8]| {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        std::io::Seek::rewind(&mut file).unwrap();
        let mut command = common::command();
        command.args(["verify", "--format", "json", "-"]).stdin(Stdio::from(file));
        let report = common::Output::of(&mut command).json();
        let get_key_fields = |finding: &serde_json::Value| {
            ["kind", "method", "id", "pc", "location", "observed"].map(|key| finding[key].clone())
        };
        report["findings"].as_array().unwrap().iter().map(get_key_fields).collect::<Vec<_>>()
    };
    let text = read_corpus_text(FAULTY);
    let expected = collect_findings(text.as_bytes());
    assert_eq!(expected[0][4], "[32]");
    for (wrapper, bytes) in apply_wrappers(&text)
        .into_iter()
        .chain([("progress dots", interleave_output(&text, "..."))])
    {
        assert_eq!(collect_findings(&bytes), expected, "{wrapper}");
    }
}

#[test]
fn scenarios_may_have_a_bom_crlf_and_any_text() {
    let scenario =
        "# Größe, 合計\nmethod = \"Ledger::checked\"\n[[case]]\nname = \"größer ✓\"\nargs = [7]\n";
    let directory = tempfile::tempdir().unwrap();
    let replay = |bytes: Vec<u8>| {
        let path = directory.path().join("scenario.toml");
        std::fs::write(&path, bytes).unwrap();
        let arguments = [
            "replay",
            "corpus/stock/ledger-17.txt",
            "--format",
            "json",
            "--scenario",
            path.to_str().unwrap(),
        ];
        common::reheat(arguments).exits(0).stdout
    };
    let plain = replay(scenario.into());
    assert!(plain.contains("returned"), "{plain}");
    assert_eq!(replay(format!("\u{feff}{}", scenario.replace('\n', "\r\n")).into()), plain);
    assert_eq!(replay(encode_utf16(scenario, u16::to_le_bytes)), plain);
}
