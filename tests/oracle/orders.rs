//! Collections as inputs and results, and the class files and calls at which the interpreter stops.

use crate::common::{self, Output};
use reheat::internals::engine::EngineKind;
use reheat::internals::model::{Header, Method, VmProcess};
use reheat::internals::read::{Dump, InputFormat, ReadError, Selection, classes::parse_class_code};
use reheat::internals::replay::{ExecutionMode, Options, Outcome, Replayer, Scenario};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The operand of the multiplication in `Orders::scale`.
const FACTOR: i32 = 1234567;

/// Holds `Orders.class`, and the snapshots `heap.reheat` and `default.reheat`.
static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("interpreter/orders");
    let source = common::root().join("harness/oracle/interpreter/Orders.java");
    Output::of(Command::new("javac").arg("-d").arg(&directory).arg(source)).exits(0);
    for (name, options) in [("heap.reheat", &["--heap"][..]), ("default.reheat", &[])] {
        let mut capture = common::command();
        capture
            .args(["capture", "--method", "Orders::*", "-o"])
            .arg(directory.join(name))
            .args(options);
        capture.args([
            "--",
            "java",
            "-Xbatch",
            "-XX:CompileCommand=CompileThresholdScaling,Orders::*,0.03",
        ]);
        Output::of(capture.arg("-cp").arg(&directory).arg("Orders")).exits(0);
    }
    directory
});

fn replay(snapshot_name: &str, method: &str, arguments: &[Value], options: &[&str]) -> Output {
    let mut command = common::command();
    command
        .arg("replay")
        .arg(DIRECTORY.join(snapshot_name))
        .args(["--format", "json", "--method", method]);
    command.args(arguments.iter().map(|argument| format!("--arg={argument}")));
    Output::of(command.args(options))
}

#[test]
fn a_list_of_records_goes_in_and_a_map_comes_out() {
    let get_line = |item, count| json!({"class": "Orders$Line", "item": item, "count": count});
    let lines = json!([get_line("pen", 2), get_line("ink", 5), get_line("pen", 4)]);
    let arguments = [lines];
    let result = replay("heap.reheat", "Orders::sumCounts", &arguments, &[]).exits(0).json();
    assert_eq!(result["value"], json!({"ink": 5, "pen": 6}));
    assert_eq!(result["args"], json!(arguments));
}

#[test]
fn nested_collections_are_printed_as_inputs_spell_them() {
    let arguments = [json!({"pen": [3, 4]}), json!({"java.util.HashSet": ["pen", "cap"]})];
    let result = replay("heap.reheat", "Orders::describeStock", &arguments, &[]).exits(0).json();
    let expected =
        json!([1, {"long": 2}, {"java.util.Set": [7]}, {"java.util.Map": [[1, [3, 4]]]}]);
    assert_eq!((&result["value"], &result["args"]), (&expected, &json!([arguments[0], ["pen"]])));
}

#[test]
fn an_expected_map_must_have_every_entry() {
    let run_case = |expected: &str| {
        let scenario = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
        let lines = "{ class = 'Orders$Line', item = 'b', count = 1 }, { class = 'Orders$Line', item = 'a', count = 2 }";
        let text = format!(
            "version = 1\n[[case]]\nname = 'two'\nargs = [[{lines}]]\nexpect.value = {expected}"
        );
        std::fs::write(&scenario, text).unwrap();
        replay(
            "heap.reheat",
            "Orders::sumCounts",
            &[],
            &["--scenario", scenario.path().to_str().unwrap()],
        )
        .code
    };
    assert_eq!(["{ b = 1, a = 2 }", "{ a = 2 }"].map(run_case), [0, 1]);
}

#[test]
fn a_collection_of_the_wrong_shape_is_rejected() {
    let output =
        replay("heap.reheat", "Orders::describeStock", &[json!([1]), json!([])], &[]).exits(2);
    assert!(output.stderr.contains("expected an object or [key, value] pairs"), "{output:?}");
}

#[test]
fn output_stops_at_its_native_method() {
    let result = replay("heap.reheat", "Orders::print", &[json!(-1)], &[]).exits(3).json();
    assert!(
        result["reason"].as_str().unwrap().contains("java.io.FileOutputStream::writeBytes"),
        "{result}"
    );
}

#[test]
fn a_changed_class_file_is_refused() {
    let replay_with =
        |options: &[&str]| replay("default.reheat", "Orders::scale", &[json!(-2)], options);
    assert_eq!(replay_with(&[]).exits(0).json()["value"], -2 * FACTOR);
    let mut bytes = std::fs::read(DIRECTORY.join("Orders.class")).unwrap();
    let offset = bytes.windows(4).position(|it| it == FACTOR.to_be_bytes()).unwrap();
    bytes[offset + 3] += 1;
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("Orders.class"), bytes).unwrap();
    let result = replay_with(&["--classes", directory.path().to_str().unwrap()]).exits(3).json();
    assert!(result["reason"].as_str().unwrap().contains("has other bytecode"), "{result}");
}

/// A dump whose process is edited.
struct EditedProcess {
    dump: Dump,
    processes: Vec<VmProcess>,
}

impl InputFormat for EditedProcess {
    fn headers(&self) -> &[Header] {
        self.dump.headers()
    }

    fn runs(&self) -> &[VmProcess] {
        &self.processes
    }

    fn method(&self, index: usize) -> Result<Method, ReadError> {
        self.dump.method(index)
    }
}

#[test]
fn damaged_bytecode_never_panics() {
    const MUTANT_COUNT: usize = 100;
    let original = std::fs::read(DIRECTORY.join("Orders.class")).unwrap();
    let code = parse_class_code(&original).unwrap();
    let bytecode = &code.methods.iter().find(|method| method.name == "scale").unwrap().bytecode;
    let start = original.windows(bytecode.len()).position(|it| it == bytecode).unwrap();
    let scenario: Scenario =
        serde_json::from_value(json!({"version": 1, "method": "Orders::scale", "case": [{"name": "negative", "args": [-2]}]})).unwrap();
    let options =
        Options { mode: ExecutionMode::Interpreted, budget: 10_000, ..Options::default() };
    let (mut random, mut refused_count) = (fastrand::Rng::with_seed(1), 0);
    for index in 0..MUTANT_COUNT {
        let mut bytes = original.clone();
        let range = if index % 4 == 0 { 0..bytes.len() } else { start..start + bytecode.len() };
        bytes[random.usize(range)] = random.u8(..);
        let dump = Dump::open(&DIRECTORY.join("default.reheat")).unwrap();
        let method_index = dump.select(&scenario.merge_selection(Selection::default()))[0];
        let mut processes = dump.runs().to_vec();
        processes[0].java_runtime.classes.get_mut("Orders").unwrap().class_file = bytes;
        let dump = Dump::from_format("damaged", Box::new(EditedProcess { dump, processes }));
        let replayer = Replayer::new(&dump, method_index, &scenario, options).unwrap();
        let replay =
            replayer.run_cases(EngineKind::Unicorn, &scenario.cases).unwrap().remove(0).unwrap();
        refused_count += usize::from(
            matches!(replay.outcome, Outcome::Stopped { reason, .. } if reason.starts_with("the bytecode of Orders")),
        );
    }
    assert!(refused_count >= MUTANT_COUNT / 2, "{refused_count} mutants were refused");
}
