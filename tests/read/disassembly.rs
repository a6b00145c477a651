//! Logs in which hsdis printed the code as text.

use crate::{common, describe_difference, map_lines, open_dump, parse_methods, read_corpus_text};
use reheat::internals::analysis::call_resolution::find_call_sites;
use reheat::internals::analysis::calls::Callee;
use reheat::internals::arch::{decode_code, x86_64::decode::decode_machine_instruction};
use reheat::internals::model::*;
use reheat::internals::runtime;
use serde_json::json;

const LEDGERS: [&str; 4] = ["8-att", "11-att", "21-att", "25-intel"];

fn get_ledger_path(form: &str) -> String {
    format!("corpus/hsdis/ledger-{form}.txt.xz")
}

#[test]
fn disassembly_of_every_jdk_verifies_clean() {
    for form in LEDGERS {
        let summary = &common::reheat(["verify", "--format", "json", &get_ledger_path(form)])
            .exits(0)
            .json()["summary"];
        assert_eq!((&summary["methods"], &summary["unchecked"]), (&json!(29), &json!(0)), "{form}");
    }
}

#[test]
fn methods_replay_from_text() {
    for (form, compiler) in LEDGERS.into_iter().flat_map(|form| [(form, "c1"), (form, "c2")]) {
        let replay = |words: &[&str]| {
            let start =
                ["replay", &get_ledger_path(form), "--compiler", compiler, "--format", "json"];
            common::reheat(start.iter().chain(words))
        };
        replay(&["--scenario", "harness/scenarios/ledger-total.toml"]).exits(0);
        let chain = replay(&["--method", "Ledger::chain", "--arg", "[5,6]"]).exits(0).json();
        let amounts = [&chain["value"]["int@16"], &chain["value"]["ref@24"]["int@16"]];
        assert_eq!(amounts, [6, 5], "{form} {compiler}");
        let interest = replay(&["--method", "Ledger::interest", "--arg", "[2,-4]", "--arg", "0.5"]);
        // JDK 8 does not print the constants that this method loads.
        match form {
            "8-att" => assert_eq!(interest.exits(3).json()["outcome"], "stopped"),
            _ => assert_eq!(interest.exits(0).json()["value"], 2.75 + 6.25),
        }
    }
}

#[test]
fn graal_methods_are_shown_but_unchecked() {
    let (file, graal) = ("corpus/hsdis/tenant-11-graal.txt.xz", "--compiler=jvmci");
    let shown = common::reheat(["show", file, graal]).exits(0).stdout;
    assert!(shown.contains("Tenant::size([I)I") && shown.contains("eax, [rsi+0xc]"), "{shown}");
    let report = common::reheat(["verify", "--format", "json", file]).exits(3).json();
    let summary = ["methods", "unchecked", "findings"].map(|key| &report["summary"][key]);
    assert_eq!(summary, [7, 2, 0]);
}

/// Empties the maps of `Ledger::chain`, which keeps its list and its array across allocations.
#[test]
fn faults_injected_into_disassembly_are_found() {
    for form in LEDGERS {
        let mut is_chain = false;
        let faulty =
            map_lines(&crate::read_text(&common::root().join(get_ledger_path(form))), |_, line| {
                let (line, header) =
                    line.split_at(line.find("Compiled method").unwrap_or(line.len()));
                let words = line
                    .split_inclusive([' ', '{'])
                    .filter(|word| !is_chain || !word.ends_with("=Oop "));
                let edited = format!("{}{header}\n", words.collect::<String>());
                is_chain =
                    if header.is_empty() { is_chain } else { header.contains("Ledger::chain") };
                edited
            });
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, faulty).unwrap();
        let report = common::reheat(["verify", "--format", "json", file.path().to_str().unwrap()])
            .exits(1)
            .json();
        let findings = report["findings"].as_array().unwrap();
        assert!(findings.iter().all(|finding| finding["method"] == "Ledger::chain"), "{form}");
        assert!(
            findings.iter().filter(|finding| finding["kind"] == "missing-oop").count() >= 4,
            "{form}"
        );
    }
}

/// The symbols from `-XX:+PrintStubCode` are the oracle for the inferred names.
#[test]
fn inferred_jdk_8_call_names_match_stub_symbols() {
    let dump = open_dump(read_corpus_text("hsdis/slow-paths-8-stubs.txt.xz"));
    let mut named = std::collections::BTreeSet::new();
    for method in (0..dump.headers().len()).map(|index| dump.method(index).unwrap()) {
        assert!(
            method.unusable_reason.is_none() || method.header.name.ends_with("main"),
            "{:?}",
            method.unusable_reason
        );
        for site in find_call_sites(&method, &decode_code(&method.code), &VmProcess::default()) {
            let symbol = site.target.and_then(|target| dump.runs()[0].find_symbol(target));
            match (site.callee, symbol.and_then(|symbol| runtime::lookup(&symbol.name))) {
                (Callee::Runtime(inferred), Some(expected)) => {
                    assert_eq!(
                        (inferred.routine, inferred.inputs),
                        (expected.routine, expected.inputs),
                        "{:#x}",
                        site.pc
                    );
                    named.insert(expected.name);
                }
                (Callee::Unknown(_), Some(expected)) if method.unusable_reason.is_none() => {
                    assert!(
                        !expected.is_safepoint || expected.name.starts_with("multi"),
                        "{} at {:#x}",
                        expected.name,
                        site.pc
                    );
                }
                _ => {}
            }
        }
    }
    assert!(named.len() >= 20, "{named:?}");
}

#[test]
fn printed_bytes_are_used_instead_of_the_text() {
    let text = read_corpus_text("hsdis/ledger-11-att.txt.xz");
    let text = &text[..text.match_indices("Compiled method").nth(1).unwrap().0];
    let original = parse_methods(text).remove(0);
    let code = decode_code(&original.code);
    let with_bytes = |print: fn(&str, &[u8]) -> String| {
        let printed = map_lines(text, |_, line| {
            let address =
                line.strip_prefix("  0x").map(|rest| u64::from_str_radix(&rest[..16], 16).unwrap());
            let Some(instruction) = address.and_then(|pc| code.find_instruction(pc)) else {
                return format!("{line}\n");
            };
            let bytes = original.code.get(instruction.pc, instruction.length.into()).unwrap();
            format!(
                "{} {}\n",
                &line[..21],
                print(&line[line.find(';').unwrap_or(line.len())..], bytes)
            )
        });
        parse_methods(printed).remove(0)
    };
    fn format_hex(bytes: &[u8], before: &str) -> String {
        bytes.iter().map(|byte| format!("{before}{byte:02x}")).collect()
    }
    let printed = [
        with_bytes(|comment, bytes| {
            format!("unknown {comment}{}", format_hex(bytes, "\n      ;..."))
        }),
        with_bytes(|comment, bytes| format!("{}  unknown {comment}", format_hex(bytes, ""))),
    ];
    let original = [original.clone(), original];
    assert!(printed == original, "{}", describe_difference(&original, &printed));
}

/// The plugin recorded its input bytes, which are the oracle for the reassembled code.
#[test]
fn desynchronized_disassembly_is_recovered_or_rejected() {
    let dump = open_dump(read_corpus_text("hsdis/unpatched-11-att.txt.xz"));
    let original_bytes = read_corpus_text("hsdis/unpatched-11-bytes.txt.xz");
    let mut recovered = 0;
    for (index, line) in original_bytes.lines().enumerate() {
        let method = dump.method(index).unwrap();
        if let Some(reason) = &method.unusable_reason {
            assert!(
                reason.contains("lost the instruction boundaries") && reason.contains("capture"),
                "{reason}"
            );
            continue;
        }
        let parse_byte = |index| u8::from_str_radix(&line[2 * index..][..2], 16).unwrap();
        let original =
            Segment { bytes: (0..line.len() / 2).map(parse_byte).collect(), ..method.code };
        // Text names some stubs in place of their addresses.
        let format_instructions = |code: &Segment| {
            let instructions = decode_code(code).instructions.into_iter();
            let instructions = instructions.map(|it| decode_machine_instruction(code, it.pc));
            let formatted = instructions.map(|i| match i.near_branch_target() {
                target if target != 0 && !code.get_range().contains(&target) => {
                    (i.ip(), String::new())
                }
                _ => (i.ip(), i.to_string()),
            });
            formatted.collect::<Vec<_>>()
        };
        assert_eq!(
            format_instructions(&method.code),
            format_instructions(&original),
            "{}",
            method.header.name
        );
        recovered += 1;
    }
    assert!(recovered * 2 > dump.headers().len(), "{recovered} of {}", dump.headers().len());
}

#[test]
#[ignore = "reads the shared samples"]
fn windows_logs_verify_clean() {
    // In the JDK 8 log, the plugin itself failed on two methods.
    for (name, exit, unchecked) in
        [("14-logcompilation-hex", 0, 0), ("8-logcompilation-intel-crlf", 3, 2)]
    {
        let path = common::shared(&format!("samples/public/windows-{name}.log"));
        assert!(
            parse_methods(crate::read_text(&path))
                .iter()
                .all(|method| method.abi == Abi::HotSpotWindows)
        );
        let report = common::reheat(["verify", "--format", "json", path.to_str().unwrap()])
            .exits(exit)
            .json();
        assert_eq!(report["summary"]["unchecked"], unchecked);
    }
}
