//! Compares the bytecode interpreter with the real JVM, alone and together with compiled code.
//!
//! The JVM that is captured sees only two inputs of each method, and another gives the expected
//! results. The other inputs therefore reach traps, unloaded classes and unlinked call sites.

use crate::{common, for_each_version, record_on, replay_all};
use reheat::internals::engine::EngineKind;
use reheat::internals::model::Compiler;
use reheat::internals::read::classes::parse_class_code;
use reheat::internals::replay::{ExecutionMode, Options, Outcome, Replayer};
use reheat::internals::vm::CollectionPolicy;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const CLASS_NAMES: [&str; 3] = ["Opcodes", "Semantics", "LibraryCalls"];
/// The number of standard opcodes.
const OPCODE_COUNT: usize = 202;

fn get_directory(name: &str) -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("interpreter").join(name);
    std::fs::create_dir_all(&directory).unwrap();
    directory
}

fn run_command(command: &mut Command) {
    common::Output::of(command).exits(0);
}

/// The classes of `harness/oracle/interpreter`, and the recorder.
static CLASS_DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
    let (directory, home) = (get_directory("classes"), common::get_jdk_home("21.0.10"));
    let sources = "Recorder Inputs Json Layouts interpreter/Assembler interpreter/Semantics \
        interpreter/LibraryCalls";
    let sources = sources.split(' ').map(|name| format!("harness/oracle/{name}.java"));
    let mut javac = Command::new(home.join("bin/javac"));
    javac.current_dir(common::root()).arg("-J-XX:TieredStopAtLevel=1").args(sources);
    run_command(javac.arg("-d").arg(&directory));
    let mut assembler = Command::new(home.join("bin/java"));
    run_command(assembler.arg("-cp").arg(&directory).arg("Assembler").arg(&directory));
    directory
});

/// Records the classes on the JDK `version`, and returns the snapshot's path.
fn record_cold_paths(version: &str) -> PathBuf {
    let (directory, java) =
        (get_directory(version), common::get_jdk_home(version).join("bin/java"));
    let run_recorder = |command: &mut Command, output_name: &str| {
        command.args(["-ea:Asserting", "-cp"]).arg(&*CLASS_DIRECTORY).arg("Recorder");
        run_command(command.arg(directory.join(output_name)).args(CLASS_NAMES));
    };
    let (mut capture, snapshot) = (common::command(), directory.join("dump.reheat"));
    capture.args(["capture", "--heap", "-o"]).arg(&snapshot).arg("--").arg(&java);
    capture.args([
        "-Xbatch",
        // Collections leave cleared references in the JDK's queues, whatever the host's memory.
        "-Xmn2m",
        "-XX:-OmitStackTraceInFastThrow",
        "-XX:CompileCommand=quiet",
        "-Dcases=0",
        "-Dcalls=400",
        "-Dinputs=2",
    ]);
    let scale = |name| format!("-XX:CompileCommand=CompileThresholdScaling,{name}::*,0.03");
    run_recorder(capture.args(CLASS_NAMES.map(scale)), "warm-up.jsonl");
    run_recorder(Command::new(&java).args(["-Xint", "-Dcases=6", "-Dcalls=0"]), "cases.jsonl");
    snapshot
}

static SNAPSHOT_ON_25: LazyLock<PathBuf> = LazyLock::new(|| record_cold_paths("25.0.2"));

#[derive(Debug, Default)]
struct Tally {
    case_count: usize,
    stop_count: usize,
    deoptimized_count: usize,
}

/// Replays the cases of each version of `compiler`. Asserts that none is wrong and few stop.
fn check_cases(snapshot: &Path, compiler: Compiler, options: Options) -> Tally {
    let (mut tally, mut wrong) = (Tally::default(), Vec::new());
    for_each_version(snapshot, |dump, index, scenario| {
        let header = &dump.headers()[index];
        if header.compiler != compiler {
            return;
        }
        let replayer = Replayer::new(dump, index, scenario, options).unwrap();
        let replays = replay_all(&replayer, &scenario.cases, EngineKind::Unicorn);
        for (case, replay) in scenario.cases.iter().zip(replays) {
            tally.case_count += 1;
            tally.deoptimized_count += usize::from(!replay.deoptimizations.is_empty());
            if matches!(replay.outcome, Outcome::Stopped { .. } | Outcome::Deoptimized { .. }) {
                tally.stop_count += 1;
                println!("  {}, {}: {:?}", header.name, case.name, replay.outcome);
            } else if !replay.failures.is_empty() {
                wrong.push(format!("{}, {}: {:?}", header.name, case.name, replay.failures));
            }
        }
    });
    println!("{}, {compiler}, {:?}: {tally:?}", snapshot.display(), options.mode);
    assert!(wrong.is_empty(), "wrong results:\n{}", wrong.join("\n"));
    assert!(tally.case_count >= 300 && tally.stop_count * 50 <= tally.case_count, "{tally:?}");
    tally
}

fn get_interpreter_options() -> Options {
    Options { mode: ExecutionMode::Interpreted, ..Options::default() }
}

#[test]
#[ignore = "needs JDK 21 and 25"]
fn the_interpreter_alone_gives_what_the_jvm_gave() {
    check_cases(&SNAPSHOT_ON_25, Compiler::C1, get_interpreter_options());
}

#[test]
#[ignore = "needs JDK 25"]
fn the_interpreter_alone_runs_the_whole_oracle() {
    let [_, snapshot] =
        record_on("25.0.2", "interpreter", "Numbers Loops Graphs Later Types", "--heap", &[]);
    check_cases(&snapshot, Compiler::C1, get_interpreter_options());
}

#[test]
#[ignore = "needs JDK 21 and 25"]
fn cold_paths_give_what_the_jvm_gave_on_25() {
    assert!(
        check_cases(&SNAPSHOT_ON_25, Compiler::C2, Options::default()).deoptimized_count >= 100
    );
}

#[test]
#[ignore = "needs JDK 21 and 25"]
fn cold_paths_give_what_the_jvm_gave_under_gc_stress() {
    let options = Options { collection: CollectionPolicy::Stress, ..Options::default() };
    check_cases(&SNAPSHOT_ON_25, Compiler::C2, options);
}

#[test]
#[ignore = "needs JDK 21"]
fn cold_paths_give_what_the_jvm_gave_on_21() {
    check_cases(&record_cold_paths("21.0.10"), Compiler::C2, Options::default());
}

#[test]
#[ignore = "needs JDK 21 and 27"]
fn cold_paths_give_what_the_jvm_gave_on_27() {
    check_cases(&record_cold_paths("27"), Compiler::C2, Options::default());
}

#[test]
#[ignore = "needs JDK 21"]
fn the_recorded_classes_have_every_opcode() {
    let mut opcodes = BTreeSet::new();
    for name in CLASS_NAMES {
        let bytes = std::fs::read(CLASS_DIRECTORY.join(format!("{name}.class"))).unwrap();
        for method in parse_class_code(&bytes).unwrap().methods {
            opcodes.extend(method.iter_instructions().map(|(_, bytes)| usize::from(bytes[0])));
        }
    }
    assert_eq!(opcodes, (0..OPCODE_COUNT).collect());
}
