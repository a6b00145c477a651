//! Real crashes. Expected values come from the programs' source, and from the JVM's own log.

use crate::common::{self, expand_page, reheat};
use crate::jvm::{CLASSES, CrashedJvm, has_kernel_cores};
use crate::{SECRET, explain, find_frame, find_line};
use serde_json::{Value, json};
use std::os::unix::fs::FileExt;
use std::path::Path;

const VERSIONS: [&str; 6] = ["17.0.3", "21.0.10", "25.0.2", "26", "27", "28"];
/// The argument of `Faults.java`, the method that it calls, and the expected diagnosis.
const KINDS: [(&str, &str, &str); 6] = [
    ("reference", "Faults::testReference", "invalid-reference"),
    ("unsafe", "Faults::testUnsafe", "raw-address"),
    ("stub", "Faults::testStub", "stub"),
    ("collector", "Faults::testCollector", "collector"),
    ("overflow", "Faults::testOverflow", "stack-overflow"),
    ("memory", "Faults::testMemory", "native-memory"),
];

fn iter_threads(report: &Value) -> impl Iterator<Item = &Value> {
    std::iter::once(report).chain(report["other_threads"].as_array().unwrap())
}

fn find_frame_in_any_thread<'a>(report: &'a Value, method: &str) -> Option<&'a Value> {
    iter_threads(report).find_map(|thread| find_frame(thread, method))
}

fn assert_has_no_secret(path: &Path) {
    let page = path.with_extension("html");
    let [path, page_name] = [path, &page].map(|path| path.to_str().unwrap());
    let text = reheat(["crash", path, "--all", "--html", page_name]).exits(0).stdout;
    let document = explain(path.as_ref(), 0).to_string();
    for report in [text, document, expand_page(std::fs::read_to_string(&page).unwrap())] {
        assert!(report.contains("Faults::testReference") && !report.contains(SECRET), "{report}");
    }
}

/// Runs every combination if `REHEAT_ALL_CRASHES` is set, and otherwise each kind once with each
/// compiler.
#[test]
#[ignore = "needs the JDKs"]
fn each_kind_of_crash_is_explained_from_its_log_and_its_core() {
    let runs_all = std::env::var_os("REHEAT_ALL_CRASHES").is_some();
    for (kind_index, kind) in KINDS.into_iter().enumerate() {
        for (compiler, shift) in [("c1", 0), ("c2", 3)] {
            for (index, version) in VERSIONS.into_iter().enumerate() {
                if runs_all || index == (kind_index + shift) % VERSIONS.len() {
                    check_crash(version, compiler, kind);
                }
            }
        }
    }
}

fn check_crash(version: &str, compiler: &str, (kind, method, diagnosis): (&str, &str, &str)) {
    let jvm = CrashedJvm::run_faults(version, "FAULTS_SIGNAL_STACK=1", kind, compiler, "");
    let (text, log) = (std::fs::read(jvm.get_log()).unwrap(), explain(&jvm.get_log(), 0));
    let text = String::from_utf8_lossy(&text);
    let context = format!("{kind}, {compiler}, JDK {version}: {log:#}");
    assert_eq!(log["diagnosis"]["kind"], diagnosis, "{context}");
    // The JVM writes no core file when it is out of memory.
    if kind == "memory" {
        return assert!(
            log["diagnosis"]["evidence"].to_string().contains("data size limit: 585 MB"),
            "{context}"
        );
    }
    // In a core file from `gcore`, the signal or the outer frames may not be found.
    if !has_kernel_cores() {
        return;
    }
    let core = explain(&jvm.get_core(), 0);
    let context = format!("{context} {core:#}");
    let pc = text.split_once(" at pc=0x0000").unwrap().1.split(',').next().unwrap();
    assert!(log["pc"] == format!("0x{pc}") && log["instruction"].is_string(), "{context}");
    for key in ["signal", "pc", "fault_address", "instruction", "registers"] {
        assert_eq!(log[key], core[key], "{key} of {context}");
    }
    assert_eq!(core["diagnosis"]["kind"], diagnosis, "{context}");
    assert_eq!(core["missing"], json!([]), "{context}");

    let line = find_line("crash/Faults.java", &format!("// {kind}: caller"));
    let frame = find_frame_in_any_thread(&core, method).expect(&context);
    assert!(frame["line"] == line && frame["compiler"] == compiler, "{context}");
    if let Some(logged) = find_frame_in_any_thread(&log, method) {
        let has_lines = log["missing"] == json!([]);
        assert_eq!(logged["pc"], frame["pc"], "{context}");
        assert!(logged["line"] == line || !has_lines && logged["line"].is_null(), "{context}");
    }
    let bystander = find_frame_in_any_thread(&core, "Faults$1::run").expect(&context);
    assert_eq!(bystander["line"], find_line("crash/Faults.java", "// bystander: caller"));

    let frames = iter_threads(&core).flat_map(|thread| thread["frames"].as_array().unwrap());
    let references = frames.flat_map(|frame| frame["references"].as_array().unwrap());
    let invalid: Vec<_> =
        references.filter(|it| it["invalid"] == true).map(|it| &it["address"]).collect();
    assert_eq!(invalid, if kind == "collector" { vec!["0x7bad0008"] } else { vec![] }, "{context}");
    if kind == "reference" {
        assert_eq!(
            core["frames"][0]["line"],
            find_line("crash/Faults.java", "// reference: fault")
        );
        let steps = core["origins"][0]["steps"].to_string();
        assert!(
            steps.contains("from `Faults$Cell.next`") && steps.contains("across the call"),
            "{context}"
        );
        assert!(text.contains(SECRET));
        [jvm.get_log(), jvm.get_core()].iter().for_each(|path| assert_has_no_secret(path));
    }
}

#[test]
#[ignore = "needs JDK 17.0.3"]
fn cores_of_real_bugs_lead_to_the_faulty_map() {
    let common_options = "-XX:-TieredCompilation -XX:+UseSerialGC";
    let raw_oop = "-Xmx32m --add-modules=jdk.incubator.vector -XX:CompileCommand=dontinline,RawOop::pause RawOop gc";
    let early_load = "-Xmx64m -Xmn16m -XX:CompileCommand=dontinline,EarlyLoad::pick EarlyLoad gc";
    let cases = [
        (
            raw_oop,
            "RawOop::make",
            "missing-oop",
            "returns-bad-value-type",
            ("RawOop.java", "  pause();"),
        ),
        (
            early_load,
            "EarlyLoad::pick",
            "not-an-oop",
            "invalid-value-on-stack",
            ("EarlyLoad.java", "new long[size]"),
        ),
    ];
    for (arguments, method, kind, relation, (file, marker)) in cases {
        let jvm = CrashedJvm::run("17.0.3", "", &format!("{common_options} {arguments}"));
        let report = explain(&jvm.get_core(), 1);
        let first = &report["findings"][0];
        assert_eq!(
            [&first["method"], &first["kind"], &first["relation"]],
            [method, kind, relation]
        );
        assert_eq!(first["source"][0]["line"], find_line(file, marker));
        assert_eq!(report["diagnosis"]["kind"], "faulty-oop-map");
        let text = reheat(["crash", jvm.get_core().to_str().unwrap()]).exits(1).stdout;
        assert!(text.lines().nth(1).unwrap().contains(&format!("{kind} in {method}")), "{text}");
        // The log has no finding, so it must not blame the compiler.
        assert_eq!(explain(&jvm.get_log(), 0)["diagnosis"]["blames_jit"], false);
    }
}

#[test]
#[ignore = "needs JDK 25.0.2"]
fn bytecode_gives_the_line_of_an_access_that_has_no_position() {
    let jvm =
        CrashedJvm::run("25.0.2", "", "-Xmx16m -XX:CompileCommand=dontinline,Crash::sum Crash");
    let [log, classes] = [&jvm.get_log(), &*CLASSES].map(|path| path.to_str().unwrap().to_owned());
    let with_classes =
        reheat(["crash", &log, "--classes", &classes, "--format", "json"]).exits(0).json();
    for report in [with_classes, explain(&jvm.get_core(), 0)] {
        assert_eq!(report["frames"][0]["line"], find_line("Crash.java", "sum += node.value"));
        assert_eq!(report["frames"][1]["line"], find_line("Crash.java", "0x7ffffff0") + 1);
    }
}

#[test]
#[ignore = "needs JDK 25.0.2"]
fn snapshot_of_a_crashed_jvm_is_explained() {
    let capture = format!("{} capture -o crash.reheat --", env!("CARGO_BIN_EXE_reheat"));
    let jvm =
        CrashedJvm::run_faults("25.0.2", &capture, "reference", "c2", "-XX:-CreateCoredumpOnCrash");
    let (snapshot, log) = (explain(&jvm.get_path("crash.reheat"), 0), explain(&jvm.get_log(), 0));
    for key in ["signal", "pc", "fault_address", "instruction", "registers", "origins"] {
        assert_eq!(snapshot[key], log[key], "{key}");
    }
    assert_eq!(
        snapshot["frames"][0]["line"],
        find_line("crash/Faults.java", "// reference: fault")
    );
    assert_has_no_secret(&jvm.get_path("crash.reheat"));
}

#[test]
#[ignore = "needs JDK 25.0.2"]
fn stack_overflow_that_leaves_no_log_is_explained_from_the_core() {
    let jvm = CrashedJvm::run_faults("25.0.2", "", "overflow", "c2", "");
    assert!(!jvm.get_log().exists());
    // No handler of the JVM runs, so only the kernel can write this core.
    if has_kernel_cores() {
        let report = explain(&jvm.get_core(), 0);
        assert_eq!(report["diagnosis"]["kind"], "stack-overflow");
        let frame = find_frame(&report, "Faults::testOverflow").unwrap();
        assert_eq!(frame["line"], find_line("crash/Faults.java", "// overflow: caller"));
    }
}

/// Appends a table of over 65,535 program headers to `core`. The added segments span 16 GB.
fn add_segments(core: &Path) {
    let file = std::fs::File::options().read(true).write(true).open(core).unwrap();
    let read_number = |offset, size| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes[..size], offset).unwrap();
        u64::from_le_bytes(bytes)
    };
    let (added_count, added_size) = (65_536, 256 << 10);
    let (first_offset, count) = (file.metadata().unwrap().len(), read_number(56, 2));
    let mut table = vec![0; 56 * count as usize];
    file.read_exact_at(&mut table, read_number(32, 8)).unwrap();
    // The JVM's own segments come last, so that a reader of only 65,535 misses them.
    let added = (0..added_count).flat_map(|index| {
        let (offset, address) = (first_offset + index * added_size, (1 << 44) + index * added_size);
        [4 << 32 | 1, offset, address, 0, added_size, added_size, 4096]
            .into_iter()
            .flat_map(u64::to_le_bytes)
    });
    table.splice(0..0, added);
    let mut section = [0; 64];
    section[44..48].copy_from_slice(&((count + added_count) as u32).to_le_bytes());
    let section_offset = first_offset + added_count * added_size;
    file.write_all_at(&[&section[..], &table].concat(), section_offset).unwrap();
    file.write_all_at(&[section_offset + 64, section_offset].map(u64::to_le_bytes).concat(), 32)
        .unwrap();
    file.write_all_at(&[0xff, 0xff, 64, 0, 1, 0], 56).unwrap();
}

/// Changes the directory of `libjvm.so` in the notes of `core`, as if the JDK had been moved.
fn move_jdk(core: &Path) {
    let file = std::fs::File::options().read(true).write(true).open(core).unwrap();
    let bytes = std::fs::read(core).unwrap();
    let note_header = u64::from_le_bytes(bytes[32..40].try_into().unwrap()) as usize;
    let read_word =
        |offset| u64::from_le_bytes(bytes[note_header + offset..][..8].try_into().unwrap());
    let (start, size) = (read_word(8), read_word(32));
    for offset in memchr::memmem::find_iter(&bytes[start as usize..][..size as usize], "/25.0.2/") {
        file.write_all_at(b"/absent/", start + offset as u64).unwrap();
    }
}

#[test]
#[ignore = "needs JDK 25.0.2"]
fn large_core_from_another_machine_is_read_and_replayed() {
    let jvm = CrashedJvm::run_faults("25.0.2", "", "unsafe", "c2", "");
    let (core, home) = (jvm.get_core(), common::get_jdk_home("25.0.2"));
    let expected = explain(&core, 0);
    let [core_name, home] = [&core, &home].map(|path| path.to_str().unwrap());

    // The crashed method's argument is still in its register, and only the stack refers to it.
    let log = std::fs::read_to_string(jvm.get_log()).unwrap();
    let cell = log.split_once("RSI=0x00000000").unwrap().1.split(',').next().unwrap();
    let argument = json!({"@constant": format!("0x{cell}")}).to_string();
    let replay =
        reheat(["replay", core_name, "--method", "Faults::testUnsafe", "--arg", &argument]);
    assert!(replay.exits(3).stdout.contains(expected["fault_address"].as_str().unwrap()));

    move_jdk(&core);
    add_segments(&core);
    assert!(reheat(["crash", core_name]).exits(2).stderr.contains("--sysroot"));
    for command in ["list", "show", "verify"] {
        let output =
            reheat([command, core_name, "--sysroot", home, "--method", "Faults::testUnsafe"])
                .exits(0);
        assert_eq!(output.stdout.contains("records a crash"), command == "verify");
    }
    let mut command = std::process::Command::new("bash");
    command.args(["-c", "ulimit -v 4000000; exec \"$@\"", "bash", env!("CARGO_BIN_EXE_reheat")]);
    command.args(["crash", core_name, "--sysroot", home, "--format", "json"]);
    assert_eq!(common::Output::of(&mut command).exits(0).json(), expected);
}
