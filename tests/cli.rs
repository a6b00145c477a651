//! The output of `list`, `show`, and every format and CI option of `verify`.

mod common;
#[path = "commands/scratch.rs"]
mod scratch;

use common::{Output, command, corpus, reheat, shared};
use scratch::Scratch;
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;

const FAULTY: &str = "corpus/real-bugs/raw-oop-17.0.3-faulty.txt";
const CORRECT: &str = "corpus/real-bugs/raw-oop-17.0.8-correct.txt";
const LEDGER: &str = "corpus/stock/ledger-17.txt";
const DEBUG: &str = "corpus/debug-build/ledger-17-debug-g1.txt.xz";
const HOSTILE: &str = "</script><b/id=planted>\"'&\x07\u{9b}\u{202e}";

fn read_faulty_log() -> String {
    std::fs::read_to_string(common::root().join(FAULTY)).unwrap()
}

impl Scratch {
    /// The faulty dump, with hostile text in its method's name and in a string constant.
    fn write_hostile_dump(&self) -> String {
        let mirror = "{oop(a 'java/lang/Class'{0x00000000ff7002b0} = 'RawOop')}";
        let string = format!("{{oop(\"text{HOSTILE}\"{{0x00000000ff7002b0}})}}");
        let text = read_faulty_log().replace(mirror, &string);
        self.write("hostile.txt", text.replace("RawOop::make", &format!("RawOop::make{HOSTILE}")))
    }
}

fn run_verify_json(arguments: &[&str]) -> Value {
    reheat([&["verify", "--format", "json"], arguments].concat()).json()
}

#[test]
fn list_names_each_method() {
    insta::assert_snapshot!(reheat(["list", FAULTY, CORRECT]).exits(0).stdout);
    insta::assert_snapshot!(
        "list_json",
        reheat(["list", FAULTY, "--format", "json"]).exits(0).stdout
    );
    assert!(
        reheat(["list", FAULTY, "--method", "Absent::*"])
            .exits(2)
            .stderr
            .contains("no compiled method")
    );
}

#[test]
fn show_annotates_instructions() {
    let stock = reheat(["show", FAULTY, "--source", "harness/programs"]);
    insta::assert_snapshot!("show_stock", stock.exits(0).stdout);
    let debug =
        reheat(["show", DEBUG, "--method", "Ledger::chain", "--compiler", "c2", "--syntax", "att"]);
    insta::assert_snapshot!("show_debug_att", debug.exits(0).stdout);
}

#[test]
fn show_attaches_each_map_to_one_instruction() {
    for file in [LEDGER, DEBUG, "corpus/stock/ledger-25.txt"] {
        let output = reheat(["show", file, "--format", "json"]).exits(0).json();
        assert_eq!(output["schema"], 1);
        for method in output["methods"].as_array().unwrap() {
            let instructions = method["instructions"].as_array().unwrap();
            let maps =
                instructions.iter().filter(|instruction| instruction.get("safepoint").is_some());
            assert_eq!(method["safepoints"], maps.count(), "{}", method["name"]);
        }
    }
}

#[test]
fn color_depends_on_terminal_and_no_color() {
    let run_show = |variables: &[(&str, &str)]| {
        Output::of(
            command().args(["show", FAULTY]).env_remove("NO_COLOR").envs(variables.iter().copied()),
        )
        .stdout
    };
    assert!(!run_show(&[]).contains('\x1b'));
    assert!(run_show(&[("CLICOLOR_FORCE", "1")]).contains('\x1b'));
    assert!(!run_show(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]).contains('\x1b'));
}

#[test]
fn closed_pipe_prints_no_error_and_keeps_exit_code() {
    for (arguments, code) in
        [(["show", LEDGER], 0), (["verify", FAULTY], 1), (["completions", "zsh"], 0)]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(Output::of(command().args(arguments).stdout(writer)).exits(code).stderr, "");
    }
}

#[test]
fn verify_reports_findings_in_every_format() {
    for format in ["text", "json", "sarif", "junit"] {
        let output =
            reheat(["verify", FAULTY, CORRECT, "--source", "harness/programs", "--format", format]);
        let normalized = output.exits(1).stdout.replace(env!("CARGO_PKG_VERSION"), "VERSION");
        insta::assert_snapshot!(format!("verify_{format}"), normalized);
    }
}

#[test]
fn observed_finding_has_reproducing_command() {
    let scratch = Scratch::new();
    let finding =
        &run_verify_json(&[&scratch.write("it's a log", read_faulty_log())])["findings"][1];
    let command_line = finding["command"].as_str().unwrap().replacen("reheat", "\"$0\"", 1);
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{command_line} --format json"), env!("CARGO_BIN_EXE_reheat")]);
    let output = &Output::of(&mut shell).exits(1).json()["findings"];
    assert_eq!(output.as_array().unwrap().len(), 1);
    assert_eq!((&output[0]["pc"], &output[0]["observed"]), (&finding["pc"], &json!(true)));
}

#[test]
fn baseline_matches_relocated_code_but_no_new_finding() {
    let scratch = Scratch::new();
    let baseline = scratch.get_path("known.json");
    reheat(["verify", FAULTY, "--save-baseline", &baseline]).exits(0);
    let relocated = read_faulty_log()
        .replace("0x00007fb12148", "0x00007fb12158")
        .replace("690   24", "731   57");
    let relocated = scratch.write("relocated.txt", relocated);
    reheat(["verify", &relocated]).exits(1);
    reheat(["verify", &relocated, "--baseline", &baseline]).exits(0);

    let with_new_fault =
        scratch.write("with_new_fault.txt", read_faulty_log().replacen("{[8]=Oop }", "{}", 1));
    let report = run_verify_json(&[&with_new_fault, "--baseline", &baseline]);
    assert_eq!(
        (&report["summary"]["accepted"], &report["summary"]["findings"]),
        (&json!(2), &json!(1))
    );
    assert_eq!(report["findings"][0]["location"], "[8]");

    for (contents, message) in [(r#"{"schema": 2}"#, "format 2"), ("[", "not a baseline")] {
        let output = reheat(["verify", FAULTY, "--baseline", &scratch.write("bad.json", contents)]);
        assert!(output.exits(2).stderr.contains(message));
    }
}

#[test]
fn shards_partition_the_methods() {
    let unsharded = run_verify_json(&[LEDGER, FAULTY, "--no-run"]);
    let shards = ["1/3", "2/3", "3/3"]
        .map(|shard| run_verify_json(&[LEDGER, FAULTY, "--no-run", "--shard", shard]));
    for field in ["methods", "safepoints", "findings"] {
        let sum: u64 = shards.iter().map(|shard| shard["summary"][field].as_u64().unwrap()).sum();
        assert_eq!(unsharded["summary"][field], sum, "{field}");
    }
    assert!(shards.iter().all(|shard| shard["summary"]["methods"] != 0));
    reheat(["verify", FAULTY, "--shard", "2/2"]).exits(3);
    reheat(["verify", FAULTY, "--shard", "0/2"]).exits(2);
}

#[test]
fn output_is_independent_of_thread_count() {
    let run_with = |thread_count| {
        Output::of(
            command()
                .args(["verify", LEDGER, "corpus/real-bugs"])
                .env("RAYON_NUM_THREADS", thread_count),
        )
    };
    assert_eq!(run_with("1").exits(1).stdout, run_with("5").exits(1).stdout);
}

#[test]
fn directory_may_contain_other_files_but_no_unreadable_dump() {
    let scratch = Scratch::new();
    let (directory, notes) =
        (scratch.get_path(""), scratch.write("notes.txt", "nothing compiled\n"));
    reheat(["verify", &directory]).exits(2);
    scratch.write("deep/er/run.log", read_faulty_log());
    assert!(
        reheat(["verify", &directory]).exits(1).stderr.contains("notes.txt holds no compiled code")
    );

    let named = reheat(["verify", &notes, CORRECT, "--format", "json"]).exits(2).json();
    assert_eq!(
        (&named["summary"]["methods"], named["unreadable"].as_array().unwrap().len()),
        (&json!(1), 1)
    );
    scratch.write(
        "truncated.xz",
        &std::fs::read(corpus("debug-build/ledger-17-debug-g1.txt.xz")).unwrap()[..20],
    );
    reheat(["verify", &directory]).exits(2);
}

#[test]
fn every_format_reports_unchecked_method() {
    let (scratch, text) = (Scratch::new(), read_faulty_log());
    let truncated = scratch.write("truncated.txt", &text[..text.len() / 2]);
    let expected_texts = [
        ("text", "incomplete"),
        ("json", "\"unchecked\": 1"),
        ("sarif", "is unchecked"),
        ("junit", "errors=\"1\""),
    ];
    for (format, expected_text) in expected_texts {
        let output = reheat(["verify", &truncated, "--format", format]).exits(3);
        assert!(output.stdout.contains(expected_text), "{}", output.stdout);
    }
}

#[test]
fn every_format_escapes_hostile_names() {
    let scratch = Scratch::new();
    let dump = scratch.write_hostile_dump();
    let has_no_control_characters = |output: &str| !output.contains(['\x07', '\u{9b}', '\u{202e}']);
    let escaped = r#"</script><b/id=planted>"'&\u{7}\u{9b}\u{202e}"#;
    for name in ["list", "show", "verify"] {
        let text = reheat([name, &dump]).stdout;
        assert!(
            has_no_control_characters(&text) && text.contains(&format!("make{escaped}")),
            "{text}"
        );
        let json = reheat([name, &dump, "--format", "json"]);
        let names = [&json.json()["methods"][0]["name"], &json.json()["findings"][0]["method"]]
            .map(Value::clone);
        assert!(
            has_no_control_characters(&json.stdout)
                && names.contains(&format!("RawOop::make{HOSTILE}").into())
        );
    }
    let sarif = reheat(["verify", &dump, "--format", "sarif"]).exits(1);
    let message = sarif.json()["runs"][0]["results"][0]["message"]["text"].to_string();
    assert!(has_no_control_characters(&sarif.stdout) && message.contains("</script>"), "{message}");
    let junit = reheat(["verify", &dump, "--format", "junit"]).exits(1).stdout;
    for markup in
        [junit, scratch.render_page(&["show", &dump]), scratch.render_page(&["verify", &dump])]
    {
        assert!(has_no_control_characters(&markup) && !markup.contains("<b/"));
        assert!(markup.contains("make&lt;/script&gt;&lt;b/id=planted&gt;"), "{markup}");
    }
    let ambiguous = reheat([
        "replay",
        &scratch.write("two.txt", read_faulty_log() + &std::fs::read_to_string(&dump).unwrap()),
    ]);
    assert!(ambiguous.exits(2).stderr.contains(escaped));
}

#[test]
fn bench_page_shades_executed_blocks() {
    let call = ["--method", "Ledger::chain", "--arg", "[1,2,3,4,5]", "--no-time"];
    let page = Scratch::new().render_page(&[&["bench", LEDGER], &call[..]].concat());
    assert!(page.contains("<th>iterations</th><td>5</td>"), "{page}");
    assert!(page.contains("--heat:1.00") && page.contains(">5×<"));
}

#[test]
fn show_marks_the_instruction_that_crashed() {
    let crash_log = "corpus/crash/hs_err-21.log";
    let text = std::fs::read_to_string(common::root().join(crash_log)).unwrap();
    let pc = text.split_once("pc=0x").unwrap().1.split(',').next().unwrap().trim_start_matches('0');
    let output = reheat(["show", crash_log]).stdout;
    let marked: Vec<&str> = output.lines().filter(|line| line.starts_with("=>")).collect();
    assert!(marked.len() == 1 && marked[0].starts_with(&format!("=>0x{pc} ")), "{output}");
}

#[test]
fn completions_and_man_pages_cover_every_command() {
    assert!(reheat(["completions", "bash"]).exits(0).stdout.contains("--save-baseline"));
    assert!(reheat(["man"]).exits(0).stdout.contains(".TH reheat 1"));
    let scratch = Scratch::new();
    reheat(["man", &scratch.get_path("man1")]).exits(0);
    for name in ["list", "show", "replay", "verify", "bench", "capture"] {
        assert!(Path::new(&scratch.get_path(&format!("man1/reheat-{name}.1"))).is_file());
        assert!(reheat([name, "--help"]).exits(0).stdout.contains("Examples:"), "{name}");
    }
}

#[test]
#[ignore = "reads REHEAT_SHARED"]
fn list_finds_both_methods_of_fastdebug_log() {
    let seed = shared("seeds/compress-jmh-fastdebug.txt");
    let listed = reheat(["list", seed.to_str().unwrap(), "--format", "json"]).exits(0).json();
    let safepoints: Value = listed["methods"]
        .as_array()
        .unwrap()
        .iter()
        .map(|method| method["safepoints"].clone())
        .collect();
    assert_eq!(safepoints, json!([13, 61]));
}

#[test]
#[ignore = "needs jsonschema"]
fn sarif_conforms_to_schema() {
    let scratch = Scratch::new();
    let schema = reheat::internals::read::Input::open(
        &common::root().join("tests/data/sarif-2.1.0.json.xz"),
    )
    .unwrap();
    let schema = scratch.write("schema.json", schema.bytes());
    let validate = |sarif: &str| {
        Output::of(Command::new("jsonschema").args([
            "-i",
            &scratch.write("out.sarif", sarif),
            &schema,
        ]))
    };
    let (hostile, truncated) =
        (scratch.write_hostile_dump(), scratch.write("truncated.txt", &read_faulty_log()[..3000]));
    for files in [&[CORRECT][..], &[FAULTY, &hostile, &truncated, "Cargo.toml"]] {
        let sarif = reheat([&["verify", "--format", "sarif"], files].concat()).stdout;
        validate(&sarif).exits(0);
        validate(&sarif.replace("\"driver\"", "\"rider\"")).exits(1);
    }
}

#[test]
#[ignore = "needs Chromium, and `npm ci`"]
fn page_passes_browser_tests() {
    let mut node = Command::new("node");
    node.args(["--test", "tests/page/page.test.js"]).current_dir(common::root());
    Output::of(node.env("REHEAT", env!("CARGO_BIN_EXE_reheat"))).exits(0);
}
