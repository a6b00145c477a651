//! Replays Java methods and compares each result with what the real JVM returned.
//!
//! By default the oracle is recorded afresh on the machine's JDK. `REHEAT_ORACLE` names a directory of
//! recordings to use instead, as `harness/record-matrix` makes them. The ignored tests record on
//! particular JDKs, and replay both the log and the snapshot of each run.

#[path = "../common/mod.rs"]
mod common;
mod interpreter;
mod orders;

use reheat::internals::analysis::DecodedMethod;
use reheat::internals::engine::{Emulator, EngineKind, with_engine};
use reheat::internals::model::{Compiler, Header, Method, VmProcess};
use reheat::internals::read::{Dump, InputFormat, ReadError, Selection};
use reheat::internals::replay::{Case, Options, Outcome, Replay, Replayer, Scenario};
use reheat::internals::{analysis::calls::Callee, runtime::parse_name};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// How one compiled version did over its cases, worst last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Grade {
    /// Every case gave what the JVM gave.
    Exact,
    /// C2 left for the interpreter in a case where the JVM throws, which is what it really does.
    LeftToThrow,
    /// It left for the interpreter in a case that the JVM finished.
    Deoptimized,
    Stopped,
    Wrong,
}

#[derive(Default)]
struct Score {
    /// By whether the version calls other methods.
    grades: BTreeMap<(bool, Grade), usize>,
    wrong: Vec<String>,
}

impl Score {
    /// The share of versions with an answer to every case.
    fn answered(&self, counts: impl Fn(bool) -> bool) -> f64 {
        let total = |worst| {
            self.grades
                .iter()
                .filter(|((calls, grade), _)| counts(*calls) && *grade <= worst)
                .map(|(_, n)| n)
                .sum::<usize>()
        };
        total(Grade::LeftToThrow) as f64 / total(Grade::Wrong) as f64
    }
}

fn grade(case: &Case, replay: &Replay) -> Grade {
    match replay.outcome {
        Outcome::Stopped { .. } => Grade::Stopped,
        Outcome::Deoptimized { .. } if case.expect.exception.is_some() => Grade::LeftToThrow,
        Outcome::Deoptimized { .. } => Grade::Deoptimized,
        _ if replay.failures.is_empty() => Grade::Exact,
        _ => Grade::Wrong,
    }
}

fn replay_all(replayer: &Replayer, cases: &[Case], kind: EngineKind) -> Vec<Replay> {
    let replays = with_engine(kind, |engine| {
        cases
            .iter()
            .map(|case| replayer.run(engine, case).map_err(|error| error.to_string()))
            .collect::<Result<_, _>>()
    });
    replays
        .unwrap()
        .unwrap_or_else(|error| panic!("{}: {error}", replayer.get_method().header.name))
}

/// Calls `visit` with the last C1 and the last C2 version of each method recorded in `dump_path`.
fn for_each_version(dump_path: &Path, mut visit: impl FnMut(&Dump, usize, &Scenario)) {
    let dump = Dump::open(dump_path).unwrap();
    for line in std::fs::read_to_string(dump_path.with_file_name("cases.jsonl")).unwrap().lines() {
        let scenario: Scenario = serde_json::from_str(line).unwrap();
        for compiler in [Compiler::C1, Compiler::C2] {
            let selection = scenario
                .merge_selection(Selection { compiler: Some(compiler), ..Selection::default() });
            let whole = |index: &usize| dump.headers()[*index].osr_bci.is_none();
            if let Some(index) = dump.select(&selection).into_iter().rfind(whole) {
                visit(&dump, index, &scenario);
            }
        }
    }
}

/// Grades each version, and passes its cases and their replays to `inspect`.
fn compute_score(
    dump_path: &Path,
    is_alone: bool,
    mut inspect: impl FnMut(&Replayer, &[Case], &[Replay]),
) -> Score {
    let mut score = Score::default();
    for_each_version(dump_path, |dump, index, scenario| {
        let alone = is_alone.then(|| common::alone::alone(dump, index));
        let (dump, index) = alone.as_ref().map_or((dump, index), |alone| (alone, 0));
        let replayer = Replayer::new(dump, index, scenario, Options::default()).unwrap();
        let unit = DecodedMethod::new(replayer.get_method().clone(), replayer.get_process());
        let calls = unit.calls.iter().any(|call| matches!(call.callee, Callee::Java(_)));
        let replays = replay_all(&replayer, &scenario.cases, EngineKind::Unicorn);
        inspect(&replayer, &scenario.cases, &replays);
        let graded = scenario
            .cases
            .iter()
            .zip(&replays)
            .map(|(case, replay)| (grade(case, replay), case, replay));
        let (worst, case, replay) = graded.max_by_key(|graded| graded.0).unwrap();
        *score.grades.entry((calls, worst)).or_default() += 1;
        let header = &replayer.get_method().header;
        let what =
            format!("{} {} {}, {}", get_label(dump_path), header.compiler, header.name, case.name);
        match worst {
            Grade::Wrong => score.wrong.push(format!("{what}: {:?}", replay.failures)),
            Grade::Stopped | Grade::Deoptimized => println!("  {what}: {:?}", replay.outcome),
            _ => {}
        }
    });
    println!("{}: {:?}", get_label(dump_path), score.grades);
    score
}

/// The recording's name and the kind of dump.
fn get_label(dump_path: &Path) -> String {
    dump_path.strip_prefix(dump_path.ancestors().nth(2).unwrap()).unwrap().display().to_string()
}

/// Runs `harness/record-oracle` with `environment` and the JVM `options`, and returns its directory.
fn record(name: &str, java: &Path, environment: &[(&str, &str)], options: &[&str]) -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("oracle").join(name);
    let mut recorder = Command::new(common::root().join("harness/record-oracle"));
    recorder.arg(&directory).arg(java).args(options).envs(environment.iter().copied());
    assert!(recorder.status().unwrap().success(), "see {}", directory.display());
    directory
}

/// The option that compiles the classes whose names start with `prefix` after a tenth of the calls.
fn scale_thresholds(prefix: &str) -> String {
    format!("-XX:CompileCommand=CompileThresholdScaling,{prefix}*::*,0.1")
}

/// The log and the snapshot of one run of `classes` on the JDK `version`.
fn record_on(
    version: &str,
    name: &str,
    classes: &str,
    capture_options: &str,
    options: &[&str],
) -> [PathBuf; 2] {
    let environment = [
        ("ORACLE_CLASSES", classes),
        ("REHEAT", env!("CARGO_BIN_EXE_reheat")),
        ("REHEAT_OPTIONS", capture_options),
    ];
    let java = common::get_jdk_home(version).join("bin/java");
    let scalings: Vec<_> = classes.split(' ').map(scale_thresholds).collect();
    let scalings = scalings.iter().map(String::as_str);
    let options: Vec<_> = scalings.chain(["-Dcalls=1500"]).chain(options.iter().copied()).collect();
    let directory = record(&format!("{version}-{name}"), &java, &environment, &options);
    DUMP_NAMES.map(|name| directory.join(name))
}

const DUMP_NAMES: [&str; 2] = ["dump.txt", "dump.reheat"];

static RECORDINGS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let Some(given) = std::env::var_os("REHEAT_ORACLE") else {
        let wide = ["-XX:+UseSerialGC", "-XX:-UseCompressedOops", "-XX:UseAVX=0"];
        let configurations = [("g1", &["-XX:+UseG1GC"][..]), ("serial-wide-sse", &wide)];
        let record_log =
            |(name, options)| record(name, Path::new("java"), &[], options).join("dump.txt");
        return configurations.map(record_log).into();
    };
    let directories = std::fs::read_dir(given).unwrap().map(|entry| entry.unwrap().path());
    let dumps = directories.flat_map(|directory| DUMP_NAMES.map(|name| directory.join(name)));
    let mut dump_paths: Vec<_> = dumps.filter(|path| path.exists()).collect();
    dump_paths.sort();
    dump_paths
});

/// Gives the share of versions with no Java call that answer every case.
fn check_all(is_alone: bool) -> f64 {
    let mut all = Score::default();
    for dump_path in RECORDINGS.iter() {
        let score = compute_score(dump_path, is_alone, |_, _, _| {});
        score
            .grades
            .into_iter()
            .for_each(|(key, count)| *all.grades.entry(key).or_default() += count);
        all.wrong.extend(score.wrong);
    }
    let (leaves, every) = (all.answered(|calls| !calls), all.answered(|_| true));
    println!("all: {:?}", all.grades);
    println!(
        "answered: {:.1}% of versions with no Java call, {:.1}% of all",
        100.0 * leaves,
        100.0 * every
    );
    assert!(all.wrong.is_empty(), "wrong results:\n{}", all.wrong.join("\n"));
    assert!(all.grades.values().sum::<usize>() >= 40, "too few methods were compiled");
    leaves
}

#[test]
fn replays_give_what_the_jvm_gave() {
    assert!(check_all(false) >= 0.95);
}

/// Replays every case on both engines, and returns how many there were.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn compare_engines(dump_path: &Path) -> usize {
    let mut case_count = 0;
    for_each_version(dump_path, |dump, index, scenario| {
        let replayer = Replayer::new(dump, index, scenario, Options::default()).unwrap();
        let [emulated, native] = [EngineKind::Unicorn, EngineKind::Native]
            .map(|kind| replay_all(&replayer, &scenario.cases, kind));
        assert_eq!(
            emulated,
            native,
            "{} in {}",
            replayer.get_method().header.name,
            get_label(dump_path)
        );
        case_count += emulated.len();
    });
    case_count
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn both_engines_agree() {
    let case_count: usize = RECORDINGS.iter().map(|dump_path| compare_engines(dump_path)).sum();
    println!("{case_count} cases agree");
    assert!(case_count >= 160);
}

#[test]
fn the_load_address_makes_no_difference() {
    for_each_version(&RECORDINGS[0], |dump, index, scenario| {
        let at = |load_address| {
            let replayer = Replayer::new(
                dump,
                index,
                scenario,
                Options { load_address, ..Options::default() },
            )
            .unwrap();
            replay_all(&replayer, &scenario.cases[..2], EngineKind::Unicorn)
        };
        let usual = at(Options::default().load_address);
        for address in [0x40_0010, 0x1234_5678_9abc] {
            assert_eq!(at(address), usual, "{} at {address:#x}", dump.headers()[index].name);
        }
    });
}

#[test]
fn a_method_printed_alone_is_never_wrong() {
    assert!(check_all(true) >= 0.85);
}

/// Asserts that no result is wrong, and returns the share of versions that answer every case.
fn check_recording(dump_path: &Path) -> f64 {
    check_score(dump_path, compute_score(dump_path, false, |_, _, _| {}))
}

fn check_score(dump_path: &Path, score: Score) -> f64 {
    assert!(score.wrong.is_empty(), "wrong results:\n{}", score.wrong.join("\n"));
    let version_count: usize = score.grades.values().sum();
    assert!(version_count >= 40, "only {version_count} versions were compiled");
    let share = score.answered(|_| true);
    println!(
        "{}: {:.1}% of {version_count} versions answered",
        get_label(dump_path),
        100.0 * share
    );
    share
}

/// The shares that are answered from the log and from the snapshot.
fn check_release(version: &str) -> [f64; 2] {
    let dump_paths =
        record_on(version, "g1", "Numbers Loops Graphs Later Types", "", &["-XX:+UseG1GC"]);
    dump_paths.map(|dump_path| check_recording(&dump_path))
}

static SHARES_ON_25: LazyLock<[f64; 2]> = LazyLock::new(|| check_release("25.0.2"));

/// Compilers of different releases trap on different inputs.
const RELEASE_TOLERANCE: f64 = 0.02;

fn assert_answers_as_25(version: &str) {
    for (share, share_on_25) in check_release(version).into_iter().zip(*SHARES_ON_25) {
        assert!(
            share >= share_on_25 - RELEASE_TOLERANCE,
            "{share} on JDK {version}, and {share_on_25} on 25"
        );
    }
}

#[test]
#[ignore = "needs JDK 25"]
fn jdk_25_answers_most_versions() {
    let [from_log, from_snapshot] = *SHARES_ON_25;
    assert!(from_log >= 0.85 && from_snapshot >= 0.93);
}

#[test]
#[ignore = "needs JDK 21"]
fn jdk_21_answers_most_versions() {
    // Its logs do not name the class of a callee.
    let [from_log, from_snapshot] = check_release("21.0.10");
    assert!(from_log >= 0.8 && from_snapshot >= 0.93);
}

#[test]
#[ignore = "needs JDK 25 and 26"]
fn jdk_26_answers_as_25_does() {
    assert_answers_as_25("26");
}

#[test]
#[ignore = "needs JDK 25 and 27"]
fn jdk_27_answers_as_25_does() {
    assert_answers_as_25("27");
}

#[test]
#[ignore = "needs JDK 25 and 28"]
fn jdk_28_answers_as_25_does() {
    assert_answers_as_25("28");
}

/// The log and the snapshot of `Values`.
static VALUE_DUMPS: LazyLock<[PathBuf; 2]> = LazyLock::new(|| {
    record_on("28", "preview", "Values", "", &["--enable-preview", "-XX:+UseG1GC"])
});

#[test]
#[ignore = "needs JDK 28"]
fn value_classes_give_what_the_jvm_gave() {
    let [from_log, from_snapshot] =
        VALUE_DUMPS.each_ref().map(|dump_path| check_recording(dump_path));
    assert!(from_log >= 0.85 && from_snapshot >= 0.93);
}

/// A dump in which no call can be linked to one compiler's versions of `Values`.
struct HiddenCompiler {
    dump: Dump,
    headers: Vec<Header>,
}

impl InputFormat for HiddenCompiler {
    fn headers(&self) -> &[Header] {
        &self.headers
    }

    fn runs(&self) -> &[VmProcess] {
        self.dump.runs()
    }

    fn method(&self, index: usize) -> Result<Method, ReadError> {
        self.dump.method(index)
    }
}

#[test]
#[ignore = "needs JDK 28"]
fn c1_and_c2_pass_value_objects_to_each_other() {
    let snapshot = &VALUE_DUMPS[1];
    let dumps = [Compiler::C1, Compiler::C2].map(|compiler| {
        let dump = Dump::open(snapshot).unwrap();
        let mut headers = dump.headers().to_vec();
        let hidden = headers
            .iter_mut()
            .filter(|it| it.compiler == compiler && it.name.starts_with("Values::"));
        hidden.for_each(|header| header.compiler = Compiler::Jvmci);
        Dump::from_format("mixed", Box::new(HiddenCompiler { dump, headers }))
    });
    let mut exact_count = 0;
    for_each_version(snapshot, |whole, index, scenario| {
        let header = &whole.headers()[index];
        let dump = &dumps[usize::from(header.compiler == Compiler::C2)];
        let replayer = Replayer::new(dump, index, scenario, Options::default()).unwrap();
        let replays = replay_all(&replayer, &scenario.cases, EngineKind::Unicorn);
        let (worst, replay) = scenario
            .cases
            .iter()
            .zip(&replays)
            .map(|(case, it)| (grade(case, it), it))
            .max_by_key(|it| it.0)
            .unwrap();
        assert_ne!(
            worst,
            Grade::Wrong,
            "{} {}: {:?}",
            header.compiler,
            header.name,
            replay.failures
        );
        match worst {
            Grade::Exact => exact_count += 1,
            _ => println!("  {} {}: {:?}", header.compiler, header.name, replay.outcome),
        }
    });
    assert!(exact_count >= 70, "{exact_count} versions are exact");
}

#[test]
#[ignore = "needs JDK 28"]
fn a_trap_rebuilds_a_scalarized_argument() {
    let get_first_local = |point: &str| {
        let mut replay = common::command();
        replay.arg("replay").arg(&VALUE_DUMPS[1]).args([
            "--method",
            "Values::trapRarely",
            "--compiler",
            "c2",
        ]);
        replay.args(["--arg", point, "--arg", "123456789", "--format", "json"]);
        common::Output::of(&mut replay).exits(0).json()["frames"][0]["locals"][0].take()
    };
    let point = get_first_local(r#"{"x": 3, "y": -4}"#);
    let fields = point.get("slots").cloned().unwrap_or_else(|| json!([point["x"], point["y"]]));
    assert_eq!((&point["class"], fields), (&json!("Values$Point"), json!([3, -4])));
    assert!(get_first_local("null").is_null());
}

/// The names of the stub routines whose code the snapshot holds. Tables in libjvm lie outside the
/// code cache.
fn list_exported_routines(replayer: &Replayer) -> Vec<String> {
    const MAX_CODE_CACHE_SIZE: u64 = 256 << 20;
    let (run, method_address) = (replayer.get_process(), replayer.get_method().code.start);
    let is_routine = |address: u64| {
        run.find_segment(address).is_some()
            && address.abs_diff(method_address) < MAX_CODE_CACHE_SIZE
    };
    let routines = run.symbols.iter().filter(|it| is_routine(it.range.start));
    routines.map(|it| parse_name(&it.name).1.to_owned()).collect()
}

/// Adds the name of each routine that `case` calls to `reached`.
fn add_reached_routines(replayer: &Replayer, case: &Case, reached: &mut BTreeSet<String>) {
    let engine = &mut Emulator::new().unwrap();
    let Some(plan) = replayer.plan(engine, case).unwrap().1 else { return };
    replayer.trace(engine, case, &plan, &mut |step| {
        let call = plan.program.methods[step.site.method_index].find_call_site(step.site.pc);
        let symbol = call.and_then(|call| replayer.get_process().find_symbol(call.target?));
        reached.extend(symbol.map(|symbol| parse_name(&symbol.name).1.to_owned()));
        ControlFlow::Continue(())
    });
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
#[ignore = "needs JDK 25"]
fn stub_routines_give_what_the_jvm_gave() {
    let supported = [
        true,
        is_x86_feature_detected!("avx"),
        is_x86_feature_detected!("avx2"),
        is_x86_feature_detected!("avx512f"),
    ];
    let check_level = |level: usize| {
        let (mut reached, mut exported) = (BTreeSet::new(), BTreeSet::new());
        // Only C2 calls most stubs, so it must compile the library's callers too.
        let callers = [
            "com.sun.crypto.",
            "sun.security.provider.",
            "java.math.",
            "java.util.Base64",
            "java.util.zip.",
            "java.nio.",
            "jdk.internal.misc.",
        ];
        let options =
            callers.map(scale_thresholds).into_iter().chain([format!("-XX:UseAVX={level}")]);
        let options: Vec<_> = options.collect();
        let options: Vec<_> = options
            .iter()
            .map(String::as_str)
            .chain(["-XX:+UseG1GC", "-XX:+OptimizeFill"])
            .collect();
        let [log, snapshot] =
            record_on("25.0.2", &format!("stubs-avx{level}"), "Stubs", "--heap-depth 12", &options);
        check_recording(&log);
        let score = compute_score(&snapshot, false, |replayer, cases, emulated| {
            let header = &replayer.get_method().header;
            assert_eq!(
                replay_all(replayer, cases, EngineKind::Native),
                emulated,
                "{}",
                header.name
            );
            exported.extend(list_exported_routines(replayer));
            if header.compiler == Compiler::C2 {
                add_reached_routines(replayer, &cases[2], &mut reached);
            }
        });
        assert!(check_score(&snapshot, score) >= 0.8);
        (reached, exported)
    };
    let (mut reached, mut exported) = (BTreeSet::new(), BTreeSet::new());
    std::thread::scope(|scope| {
        let levels = (0..supported.len()).filter(|&level| supported[level]);
        let threads: Vec<_> = levels.map(|level| scope.spawn(move || check_level(level))).collect();
        for thread in threads {
            let routines = thread.join().unwrap();
            reached.extend(routines.0);
            exported.extend(routines.1);
        }
    });
    println!("reached: {:?}", Vec::from_iter(exported.intersection(&reached)));
    println!("not reached: {:?}", Vec::from_iter(exported.difference(&reached)));
    for name in [
        "jbyte_arraycopy",
        "jint_fill",
        "base64_encodeBlock",
        "sha256_implCompress",
        "counterMode_AESCrypt",
        "multiplyToLen",
        "dsin",
    ] {
        assert!(reached.contains(name), "no case reached {name}");
    }
}
