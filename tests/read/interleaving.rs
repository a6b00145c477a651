//! Other output, inserted anywhere in a log, causes no finding and hides none.
//!
//! `REHEAT_INSERTIONS` sets the number of insertions for each test, and `REHEAT_SEED` the seed:
//! `REHEAT_INSERTIONS=10000 REHEAT_SEED=5 cargo test --test read interleaving -- --nocapture`.

use crate::{map_lines, read_corpus_text};
use fastrand::Rng;
use reheat::internals::model::Method;
use reheat::internals::read::Dump;
use reheat::internals::verify::{MethodReport, Options, Verdict, Verifier};
use std::collections::BTreeMap;

const DEFAULT_INSERTION_COUNT: u64 = 650;
/// Larger methods are skipped, since they add time but no coverage.
const MAX_METHOD_SIZE: usize = 40 << 10;
const SAMPLES_PER_DIALECT: usize = 8;

/// `@` stands for a random digit.
#[rustfmt::skip]
const OTHER_OUTPUT: &[&str] = &[
    // Applications.
    "@@:00:0@.@@@ INFO [worker-@] processed order @@",
    "2027-01-0@T10:15:3@Z WARN  c.e.Pool - pool is full; retrying",
    "[INFO] Running com.example.LedgerTest",
    "[main] DEBUG size = @@, name = 'a'",
    "done", "error: add failed", "order @ shipped", "OK", "...", "#", "-----", "====", "@@%", "@", "@@@", " ", "",
    r#"{"level":"info","id":@@}"#, "}", "# Warmup Iteration   @: @.@@@ ns/op", "Größe: @ ✓",
    "\x1b[32mPASS\x1b[0m test @", "\rprogress @@%", "\nStep @: load", "first line\nsecond line @",
    // The JVM.
    "[@.@@@s][info][gc] GC(@) Pause Young (Normal) (G1 Evacuation Pause) 24M->3M(256M) @.@@@ms",
    "[@.@@@s][info][gc,task] GC(@) Using 2 workers of 2 for evacuation",
    "[@.@@@s][info][class,load] java.lang.Object source: shared objects file",
    "[GC (Allocation Failure)  33280K->@@@K(125952K), 0.00@@@ secs]",
    "    @@@   @@       3       java.lang.String::hashCode (55 bytes)",
    "    @@@   @@ %     4       Other::loop @ 4 (21 bytes)   made not entrant",
    // Stack traces.
    "java.lang.IllegalStateException: closed\n\tat a.B.run(B.java:@@)\n\tat java.base/java.lang.Thread.run(Thread.java:840)",
    "\tat a.B$$Lambda/0x00007f344c001a00.apply(Unknown Source)", "Caused by: a.Error@1b6d3586",
    // Text that resembles code.
    "4883 ec@0 | 5d49 3ba7", "dead beef", "9@", "e8 ", " | ", "0x@@", "mov    %rax,%rbx", ",%r1@", "d",
    "  0x00007f00000@@@@0: 4883 ec20 | 5d49 3ba7 ", "  0x00007ffffff@@@@0: call   0x00007f00000010@0",
    "0x00000000@@@@@@@0:   0x00000001", "[Entry Point]", "[Verified Entry Point]", "[/MachCode]",
    // Text that resembles maps.
    "rbx=Oop ", "[@@]=NarrowOop", "[8]=Oop is stale", "} ", "=Oop", "OopMap", "off=@@",
    "  ; ImmutableOopMap {rax=Oop }", "; OopMap{[16]=Oop off=@@}", "ImmutableOopMap {} pc offsets: @@",
    // Text that resembles other comments.
    "; note", ";; B@: # comment", "a; b", "    ;*getfield next {reexecute=0 rethrow=0 return_oop=1}",
    "    ; - a.B::run@@ (line @@)", "   ;   {runtime_call _new_array_Java}", "   ;   {poll}",
    "   ;   {static_call}", "   ;   {metadata('a/B')}", "; implicit exception: dispatches to 0x00007f0000001000",
    "  # parm0:    rdx       = int", "    - l0: stack[8],oop",
];

fn get_setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("the setting is a number"))
}

/// A log in each form that HotSpot prints, by name.
fn load_dialects() -> Vec<(&'static str, String)> {
    let recorded = [
        "stock/ledger-17.txt",
        "stock/ledger-21.txt",
        "stock/ledger-25.txt",
        "stock/ledger-26-g1.txt.xz",
        "stock/ledger-27-z.txt.xz",
        "stock/ledger-28-shenandoah.txt.xz",
        "hsdis/ledger-8-att.txt.xz",
        "hsdis/ledger-11-att.txt.xz",
        "hsdis/ledger-21-att.txt.xz",
        "hsdis/ledger-25-intel.txt.xz",
        "debug-build/ledger-17-debug-g1.txt.xz",
    ];
    // With -XX:+PrintAssembly, JDK 8 prints neither a header line nor a section list.
    let without_headers = map_lines(&read_corpus_text("hsdis/ledger-8-att.txt.xz"), |_, line| {
        match line.strip_prefix("Decoding CodeBlob ") {
            Some(address) => format!("Decoding compiled method {address}:\nCode:\n"),
            None if line.starts_with("Compiled method") || line.contains("] = ") => String::new(),
            None => format!("{line}\n"),
        }
    });
    let escaped =
        read_corpus_text("stock/ledger-21.txt").replace('<', "&lt;").replace('\'', "&apos;");
    let derived = [("JDK 8 without headers", without_headers), ("XML", escaped)];
    recorded.map(|name| (name, read_corpus_text(name))).into_iter().chain(derived).collect()
}

/// The text of each method that has an oop map with an entry.
fn split_methods(log: &str) -> Vec<&str> {
    let header_pattern =
        ["Compiled method (", "Decoding compiled method"].into_iter().find(|it| log.contains(it));
    let starts = log.match_indices(header_pattern.unwrap()).map(|(start, _)| start);
    let starts: Vec<usize> = starts.chain([log.len()]).collect();
    let methods = starts.array_windows().map(|&[start, end]| &log[start..end]);
    methods.filter(|text| text.len() < MAX_METHOD_SIZE && text.contains("Oop ")).collect()
}

/// The methods as they were read, without their line numbers.
fn read_methods(dump: &Dump) -> Vec<Option<Method>> {
    let read = |index| {
        let mut method: Method = dump.method(index).ok()?;
        method.header.line = None;
        Some(method)
    };
    (0..dump.headers().len()).map(read).collect()
}

fn verify_all(dump: &Dump) -> Vec<MethodReport> {
    let options = Options { instruction_budget: 100_000, ..Options::default() };
    let verifier = Verifier::new(dump, &options);
    (0..dump.headers().len()).map(|index| verifier.verify_index(index)).collect()
}

struct Sample {
    text: String,
    methods: Vec<Option<Method>>,
}

impl Sample {
    /// `None` unless the one method of `text` gets the verdict `expected`.
    fn create(text: String, expected: Verdict) -> Option<Sample> {
        let dump = Dump::from_bytes("sample", text.clone().into()).ok()?;
        let has_verdict = matches!(&verify_all(&dump)[..], [report] if report.verdict == expected);
        has_verdict.then(|| Sample { text, methods: read_methods(&dump) })
    }

    /// The method with one entry removed from all of its maps, if that causes a finding.
    fn inject_fault(text: &str, random: &mut Rng) -> Option<Sample> {
        let entries: Vec<_> =
            text.split([' ', '{']).filter(|word| word.ends_with("=Oop")).collect();
        let entry = random.choice(entries)?;
        Sample::create(text.replace(&format!("{entry} "), ""), Verdict::Faulty)
    }
}

/// Half of all insertions go into the short lines that matter most.
fn choose_offset(text: &str, random: &mut Rng) -> usize {
    const MARKS: [&str; 8] =
        ["OopMap", "OopMap", "Compiled method", "] = ", "  # ", "Point]", "_call", "return_oop"];
    let marks: Vec<_> = text.match_indices(MARKS[random.usize(..MARKS.len())]).collect();
    let offset = match random.choice(marks).filter(|_| random.bool()) {
        Some((mark, _)) => {
            let start = text[..mark].rfind('\n').map_or(0, |newline| newline + 1);
            let end = text[mark..].find('\n').map_or(text.len(), |length| mark + length + 1);
            random.usize(start..=end)
        }
        None => random.usize(..=text.len()),
    };
    text.floor_char_boundary(offset)
}

fn generate_output(random: &mut Rng) -> String {
    let template = OTHER_OUTPUT[random.usize(..OTHER_OUTPUT.len())];
    let fill = |character| if character == '@' { random.digit(10) } else { character };
    let text: String = template.replace("run@@", "run\0@").chars().map(fill).collect();
    text.replace('\0', "@") + ["\n", "\n", ""][random.usize(..3)]
}

/// Whether `output` only changes the entries of a map into other well-formed entries. Such a log
/// is, byte for byte, that of a compiler with a faulty map.
fn yields_valid_map(text: &str, offset: usize, output: &str) -> bool {
    let Some(start) = text[..offset].rfind("OopMap") else { return false };
    let Some((_, before)) = text[start..offset].split_once('{') else { return false };
    let after = text[offset..].split('}').next().unwrap();
    let is_location = |name: &str| match name.strip_circumfix('[', ']') {
        Some(number) => number.parse::<u32>().is_ok(),
        None => name.starts_with('r') && name.len() <= 3,
    };
    let is_entry = |word: &str| match word.split_once('=') {
        Some((location, "Oop" | "NarrowOop")) => is_location(location),
        Some((location, kind)) => location == "off" || kind.starts_with("Derived_oop_"),
        None => false,
    };
    let entries = [before, output, after].concat();
    !entries.contains(['}', '\n'])
        && !output.trim().is_empty()
        && entries.split_whitespace().all(is_entry)
}

/// Whether no method of `dump` has the code of the one method in `expected`.
fn has_other_code(dump: &Dump, expected: &[Option<Method>]) -> bool {
    let expected = expected[0].as_ref().unwrap();
    // The address of a stub is derived from its printed name, so it changes with a relocation.
    let differs = |method: &Method| {
        method.code != expected.code && method.relocations == expected.relocations
    };
    read_methods(dump).iter().flatten().all(differs)
}

fn is_operand_text(output: &str) -> bool {
    output.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b' ')
}

/// Inserts output into the samples of each dialect. `is_acceptable` checks the reports of a log
/// that parses differently.
fn check_insertions(
    create_sample: fn(&str, &mut Rng) -> Option<Sample>,
    is_acceptable: fn(&[MethodReport]) -> bool,
) {
    let seed = get_setting("REHEAT_SEED", 1);
    let (mut random, dialects) = (Rng::with_seed(seed), load_dialects());
    let samples = dialects.iter().map(|(name, log)| {
        let mut methods = split_methods(log);
        random.shuffle(&mut methods);
        let samples = methods.iter().filter_map(|text| create_sample(text, &mut random));
        let samples: Vec<_> = samples.take(SAMPLES_PER_DIALECT).collect();
        assert!(samples.len() >= 2, "{name} has {} samples", samples.len());
        (name, samples)
    });
    let samples: Vec<_> = samples.collect();
    let (mut outcomes, mut failures) = (BTreeMap::new(), Vec::new());
    let insertion_count = get_setting("REHEAT_INSERTIONS", DEFAULT_INSERTION_COUNT);
    for (name, samples) in samples.iter().cycle().take(insertion_count as usize) {
        let Sample { text, methods } = &samples[random.usize(..samples.len())];
        let insertions = std::iter::repeat_with(|| {
            (choose_offset(text, &mut random), generate_output(&mut random))
        });
        let (offset, output) = { insertions }
            .find(|(offset, output)| !yields_valid_map(text, *offset, output))
            .unwrap();
        let (before, after) = text.split_at(offset);
        let outcome = match Dump::from_bytes("sample", [before, &output, after].concat().into()) {
            Ok(dump) if read_methods(&dump) == *methods => "unchanged",
            Ok(dump) => match verify_all(&dump) {
                reports if !is_acceptable(&reports) => "failed",
                reports if reports.iter().any(|it| matches!(it.verdict, Verdict::Unchecked(_))) => {
                    "unchecked"
                }
                // Digits alone can turn an operand into another valid one.
                _ if has_other_code(&dump, methods) && !is_operand_text(&output) => "failed",
                _ => "same verdict",
            },
            Err(error) if error.is_unrecognized() => "failed",
            Err(_) => "rejected",
        };
        if outcome == "failed" {
            let (before, after) = (before.rsplit('\n').next(), after.split('\n').next());
            failures.push(format!("{name}: {output:?} between {before:?} and {after:?}"));
        }
        *outcomes.entry(outcome).or_insert(0) += 1;
    }
    println!("seed {seed}: {outcomes:?}");
    assert!(failures.is_empty(), "seed {seed}:\n{}", failures.join("\n"));
    assert!(
        outcomes["unchanged"] * 3 > insertion_count,
        "too few logs were repaired: {outcomes:?}"
    );
}

#[test]
fn insertions_into_correct_logs_cause_no_finding() {
    check_insertions(
        |text, _| Sample::create(text.to_owned(), Verdict::Clean),
        |reports| reports.iter().all(|report| report.findings.is_empty()),
    );
}

#[test]
fn insertions_into_faulty_logs_never_pass() {
    check_insertions(Sample::inject_fault, |reports| reports.iter().any(|it| !it.verdict.passes()));
}
