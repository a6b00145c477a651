//! Logs as other tools produce them: truncated, prefixed, wrapped in records, or from old
//! disassemblers.

use crate::common::{self, Output};
use crate::{describe_difference, map_lines, open_dump, parse_methods, read_corpus_text};
use serde_json::json;

fn run_command(command: &str, name: &str) -> Output {
    common::reheat([command, &format!("corpus/user-files/{name}.xz")])
}

fn read_user_file(name: &str) -> String {
    read_corpus_text(&format!("user-files/{name}.xz"))
}

#[test]
fn complete_logs_verify_with_every_map_counted() {
    let names = [
        "old-binutils-jmpq.txt",
        "debug-hsdis-relocations.txt",
        "jdk8-one-app-line.log",
        "app-line-in-map.log",
        "docker-json.log",
        "jdk8-compose-color.log",
        "jdk8-timestamp.log",
        "xml-writer-splits-line.log",
    ];
    for name in names {
        let path = format!("corpus/user-files/{name}.xz");
        let report = common::reheat(["verify", "--format", "json", &path]).exits(0).json();
        let text = read_user_file(name);
        let map_count =
            text.matches("; OopMap{").count() + text.matches("; ImmutableOopMap").count();
        assert_eq!(report["summary"]["safepoints"], map_count, "{name}");
    }
}

#[test]
fn map_split_by_log_line_is_repaired() {
    let expected = parse_methods(read_corpus_text("real-bugs/raw-oop-17.0.8-correct.txt"));
    assert_eq!(parse_methods(read_user_file("app-line-in-map.log")), expected);
}

#[test]
fn brace_inside_map_is_rejected() {
    let text = read_corpus_text("real-bugs/raw-oop-17.0.8-correct.txt");
    let methods = parse_methods(text.replacen("{[8]=Oop }", "{}[8]=Oop }", 1));
    assert!(methods[0].unusable_reason.as_ref().unwrap().contains("the comment is damaged"));
}

#[test]
fn output_inside_header_makes_method_unusable() {
    let text = read_corpus_text("real-bugs/raw-oop-17.0.3-faulty.txt");
    for (original, damaged) in [("(40 b", "(40 b[/MachCode]\n"), ("# {method}", "# {method}error")]
    {
        let method = open_dump(text.replacen(original, damaged, 1)).method(0);
        assert!(method.ok().is_none_or(|method| method.unusable_reason.is_some()), "{damaged}");
    }
}

#[test]
fn map_table_on_last_code_line_is_not_counted() {
    let text = read_user_file("map-table-on-last-line.txt");
    let dump = open_dump(text.as_str());
    assert_eq!(dump.headers()[0].safepoints, 1);
    assert_eq!(dump.method(0).unwrap().code.get_range().end, 0x7f698c0d1e94);

    let separate = read_corpus_text("hsdis/ledger-11-att.txt.xz");
    let joined = separate.replace("hlt\n\nImmutableOopMap{", "hltImmutableOopMap{");
    assert_ne!(joined, separate);
    let [expected, actual] = [separate, joined].map(parse_methods);
    assert!(actual == expected, "{}", describe_difference(&expected, &actual));
}

#[test]
fn perfasm_regions_are_shown_completely() {
    for name in ["perfasm-lambda-frame.txt", "perfasm-hlt.txt", "perfasm-last-map.txt"] {
        let (text, path) = (read_user_file(name), format!("corpus/user-files/{name}.xz"));
        let shown = common::reheat(["show", "--format", "json", &path]).exits(3).json();
        let instructions = shown["methods"][0]["instructions"].as_array().unwrap();
        let parse_row = |line: &str| {
            let (address, instruction) = line.split_once("0x0000")?.1.split_once(":   ")?;
            Some((json!(format!("0x{address}")), instruction.starts_with("call")))
        };
        let expected: Vec<_> = text.lines().filter_map(parse_row).collect();
        let describe = |it: &serde_json::Value| {
            assert_ne!(it["text"], "hlt", "{name}");
            (it["pc"].clone(), it["text"].as_str().unwrap().starts_with("call"))
        };
        assert_eq!(instructions.iter().map(describe).collect::<Vec<_>>(), expected, "{name}");
        let map_count = instructions.iter().filter(|it| !it["safepoint"].is_null()).count();
        assert_eq!(map_count, text.matches("OopMap").count(), "{name}");
    }
}

#[test]
fn excerpt_error_names_unreadable_instruction() {
    let methods =
        parse_methods(read_user_file("perfasm-hlt.txt").replace("push   %rbp", "push2p %r16"));
    let reason = methods[0].unusable_reason.as_ref().unwrap();
    assert!(reason.contains("0x7f34bc2cfa27") && reason.contains("`hlt`"), "{reason}");
}

#[test]
fn unsupported_extension_is_named() {
    let cases = [
        ("push2p %rbx,%rbp", "APX"),
        ("mov    %r16d,%eax", "APX"),
        ("vminmaxsd $0x4,%xmm1,%xmm0,%xmm0", "AVX10.2"),
    ];
    for (instruction, extension) in cases {
        let methods = parse_methods(
            read_user_file("old-binutils-jmpq.txt").replace("push   %rbp", instruction),
        );
        let reason = methods[0].unusable_reason.as_ref().unwrap();
        assert!(reason.contains(&format!("is from {extension},")), "{reason}");
    }
}

#[test]
fn messages_name_the_cause() {
    let unchecked = run_command("verify", "capstone-byte.txt").exits(3).stdout;
    assert!(unchecked.contains("line 22: the disassembler could not decode"), "{unchecked}");
    let errors = [
        ("x86-32-no-parameters.txt", "32-bit code"),
        ("crash-console.txt", "summary of a crash; read its report, `hs_err-21.0.10.log`"),
        ("hserr-out-of-memory.log", "ran out of native memory"),
        ("hserr-26-code-snippet.log", "crashed outside compiled code, in `v ~StubRoutines::Stub"),
        ("hserr-stack-slot-banner.log", "in `v ~StubRoutines::jlong_disjoint_arraycopy"),
    ];
    for (name, cause) in errors {
        let message = run_command("verify", name).exits(2).stderr;
        assert!(message.contains(cause), "{name}: {message}");
    }
    let without_machine =
        read_user_file("x86-32-no-parameters.txt").replace("[Disassembling for", "");
    let error = reheat::Dump::from_bytes("test", without_machine).err().unwrap();
    assert!(error.to_string().contains("32-bit code"), "{error}");
}

#[test]
fn docker_records_are_joined_by_stream() {
    let text = read_corpus_text("real-bugs/raw-oop-17.0.3-faulty.txt");
    let record = |stream, text: &str| format!("{}\n", json!({"log": text, "stream": stream}));
    let records = map_lines(&text, |_, line| {
        let (head, tail) = line.split_at(line.len() / 2);
        let error = if line.starts_with("  0x") { "retrying\n" } else { "" };
        [("stdout", head), ("stderr", error), ("stdout", &format!("{tail}\n"))]
            .map(|(stream, text)| record(stream, text))
            .concat()
    });
    let [expected, actual] = [text, records].map(parse_methods);
    assert!(actual == expected, "{}", describe_difference(&expected, &actual));
}

#[test]
fn xml_lines_split_by_another_thread_are_joined() {
    const INTERRUPTION: &str = "\n<writer thread='12'/>\n<uncommon_trap thread='12'>\n\
        <jvms bci='6'/>\n</uncommon_trap>\n<writer thread='11'/>\n";
    for name in ["hsdis/ledger-8-att.txt.xz", "stock/ledger-21.txt"] {
        let text = read_corpus_text(name);
        let text = text[..text.match_indices("Compiled method").nth(4).unwrap().0].to_owned();
        let interrupted = map_lines(&text, |index, line| {
            let row = line.starts_with("  0x").then(|| line.split(';').next().unwrap().trim_end());
            match row.filter(|row| row.len() > 23 && !row.contains(":   0x")) {
                Some(row) => {
                    let (head, tail) = line.split_at(22 + index % (row.len() - 22));
                    format!("{head}{INTERRUPTION}{tail}\n")
                }
                None => format!("{line}\n"),
            }
        });
        let log =
            format!("<hotspot_log version='160 1'>\n<tty>\n<writer thread='11'/>\n{interrupted}");
        let [expected, actual] = [text, log].map(parse_methods);
        assert!(actual == expected, "{name}: {}", describe_difference(&expected, &actual));
    }
}
