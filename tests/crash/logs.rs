//! Crash logs of each JDK and operating system, whole, cut and pasted.

use crate::common::{self, corpus, reheat};
use crate::{explain, find_line};
use reheat::{CrashOptions, DiagnosisKind, explain_crash};
use serde_json::{Value, json};

const VERSIONS: [&str; 11] =
    ["8", "11", "17.0.3", "17.0.15", "22", "23", "24", "25", "26", "27", "28"];

fn read_log(name: &str) -> String {
    let file = std::fs::File::open(corpus(&format!("crash/{name}.log.xz"))).unwrap();
    std::io::read_to_string(liblzma::read::XzDecoder::new(file)).unwrap()
}

fn try_explain_text(text: impl AsRef<[u8]>) -> Result<reheat::CrashReport, reheat::Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), text).unwrap();
    explain_crash(file.path(), &CrashOptions::default())
}

/// The JSON document for `text`, without the name of its file.
fn explain_text(text: &str) -> Value {
    let mut document = try_explain_text(text).unwrap().json;
    document["file"].take();
    document
}

/// The number after `key` in `log`, in the notation of JSON documents.
fn find_address(log: &str, key: &str) -> String {
    let digits = &log.split_once(key).unwrap().1["0x".len()..][..16];
    format!("{:#x}", u64::from_str_radix(digits, 16).unwrap())
}

#[test]
fn corrupt_reference_is_found_on_each_jdk() {
    for version in VERSIONS {
        let log = read_log(&format!("hs_err-{version}"));
        let report = explain_text(&log);
        assert_eq!(report["pc"], find_address(&log, " at pc="), "{version}");
        assert_eq!(report["fault_address"], find_address(&log, "si_addr: "), "{version}");
        assert!(report["instruction"].as_str().unwrap().starts_with("add eax, ["), "{version}");
        let registers: Vec<_> = report["registers"].as_object().unwrap().values().collect();
        assert_eq!(registers, ["0x7ffffff0"], "{version}");
        assert_eq!(report["diagnosis"]["kind"], "invalid-reference", "{version}");
        assert_eq!(report["diagnosis"]["blames_jit"], false, "{version}");

        let (frame, has_code) = (&report["frames"][0], !VERSIONS[..3].contains(&version));
        // Only the poll of the loop has a position.
        let line = has_code.then(|| find_line("Crash.java", "node = node.next"));
        assert_eq!(frame["nearest"], has_code, "{version}");
        assert_eq!(
            (&frame["method"], &frame["line"]),
            (&json!("Crash::sum"), &json!(line)),
            "{version}"
        );
        assert_eq!(report["missing"].to_string().contains("Crash::sum"), !has_code, "{version}");
    }
}

#[test]
#[ignore = "needs the shared samples"]
fn known_failing_inputs_are_explained() {
    let explain_sample =
        |name| explain(&common::shared(&format!("faults/reading/hserr-{name}.log")), 0);
    for name in ["no-line-or-register-a", "instructions-only-a"] {
        let report = explain_sample(name);
        assert_eq!(report["instruction"], "add eax, [r10+0xc]");
        assert_eq!(report["registers"], json!({"r10": "0x7bad0008"}));
        assert_eq!(report["fault_address"], "0x7bad0014");
        assert!(report["origins"][0]["steps"][0].as_str().unwrap().contains("`Gauge$Cell.next`"));
    }
    let frame = &explain_sample("no-line-or-register-a")["frames"][0];
    assert_eq!((&frame["line"], &frame["nearest"]), (&json!(20), &json!(true)));

    let report = explain_sample("caller-not-marked");
    let caller = crate::find_frame(&report, "Native::fillTwice").unwrap();
    assert_eq!([&caller["pc"], &caller["call"]["pc"]], ["0x7f08d42c9308", "0x7f08d42c9303"]);
    assert_eq!(report["diagnosis"]["kind"], "raw-address");
}

#[test]
fn wrappers_of_a_pasted_log_change_nothing() {
    let log = read_log("hs_err-25");
    let expected = explain_text(&log);
    let add_prefix =
        |prefix| log.lines().map(|line| format!("{prefix}{line}\n")).collect::<String>();
    let summary = format!(
        "{}# An error report file with more information is saved as:\n# /a.log\n",
        &log[..log.find("-----").unwrap()]
    );
    let pasted = [
        add_prefix("> "),
        add_prefix("[INFO] "),
        log.replace('\n', "\r\n"),
        format!("It crashed:\n\n```\n{log}```\nAny idea?"),
        format!("{summary}{log}"),
    ];
    for (index, text) in pasted.iter().enumerate() {
        assert_eq!(explain_text(text), expected, "wrapper {index}");
    }
    let report = explain_text(&summary);
    assert_eq!(
        (&report["signal"], &report["frames"][0]["method"]),
        (&json!("SIGSEGV"), &json!("Crash::sum"))
    );
    assert!(report["missing"][0].as_str().unwrap().contains("`/a.log`"));
}

#[test]
fn cut_log_names_what_is_missing() {
    let log = read_log("hs_err-25");
    let cut_at = |marker| explain_text(&log[..log.find(marker).unwrap()]);
    let report = cut_at("Registers:");
    assert_eq!(report["fault_address"], find_address(&log, "si_addr: "));
    assert_eq!(report["diagnosis"]["kind"], "unknown");
    assert!(
        ["`Registers:`", "`Instructions:`", "the code of"]
            .iter()
            .all(|it| report["missing"].to_string().contains(it))
    );
    assert_eq!(cut_at("[MachCode]")["diagnosis"]["kind"], "invalid-reference");

    // Neither a cut at any line nor a changed byte is more than an incomplete input.
    let mut random = fastrand::Rng::with_seed(19);
    for (offset, _) in log.match_indices('\n').step_by(3) {
        let mut damaged = log.clone().into_bytes();
        damaged[random.usize(..offset.max(1))] = *random.choice(b"0f9 \n(['=\xff").unwrap();
        for text in [&log.as_bytes()[..offset], &log.as_bytes()[offset..], &damaged] {
            match try_explain_text(text) {
                Ok(report) => assert!(report.to_string().starts_with("crash: ")),
                Err(error) => assert!(error.to_string().contains("records no crash"), "{error}"),
            }
        }
    }
}

const WINDOWS_LOG: &str = "#  EXCEPTION_ACCESS_VIOLATION (0xc0000005) at pc=0x000001d4a0001010, pid=7, tid=8
# Java VM: OpenJDK 64-Bit Server VM (25.402-b06 mixed mode windows-amd64 compressed oops)
# Problematic frame:
# J 41 C2 a.Buffer.read(IJ)I (9 bytes) @ 0x000001d4a0001010 [0x000001d4a0001000+0x10]
Current thread (0x000001d4c0000000):  JavaThread \"main\" [_thread_in_Java, id=8, stack(0x000000ca24900000,0x000000ca24a00000)]
siginfo: ExceptionCode=0xc0000005, reading address 0xffffffffffffffff
RAX=0x8000000000000040, RBX=0x0000000000000000, RCX=0x0000000000000000, RDX=0x0000000000000001
RSP=0x000000ca249ff000, R8 =0x8000000000000040
Instructions: (pc=0x000001d4a0001010)
0x000001d4a0000ff0:   00 00 00 00 00 00 00 00 00 00 00 00 00 00 00 00
0x000001d4a0001000:   48 81 ec 18 00 00 00 48 89 6c 24 10 90 49 8b c0
0x000001d4a0001010:   8b 40 08 48 83 c4 10 5d c3 f4 f4 f4 f4 f4 f4 f4
Stack: [0x000000ca24900000,0x000000ca24a00000],  sp=0x000000ca249ff000,  free space=1020k
Native frames: (J=compiled Java code, j=interpreted, Vv=VM code, C=native code)
C  0x000001d4a0001010
Java frames: (J=compiled Java code, j=interpreted, Vv=VM code)
J 41 C2 a.Buffer.read(IJ)I (9 bytes) @ 0x000001d4a0001010 [0x000001d4a0001000+0x10]
j  a.Main.main([Ljava/lang/String;)V+7
";

#[test]
fn windows_log_has_its_own_convention_and_signal_format() {
    let report = explain_text(&format!("# A fatal error has been detected\n{WINDOWS_LOG}"));
    assert_eq!(report["signal"], "EXCEPTION_ACCESS_VIOLATION");
    // Windows reports no address that is not canonical.
    assert_eq!(report["fault_address"], "0x8000000000000048");
    assert_eq!(
        report["origins"],
        json!([{"register": "rax", "steps": ["passed as argument 1 (long)"]}])
    );
    assert_eq!(report["diagnosis"]["kind"], "raw-address");
    assert_eq!(report["frames"][1]["method"], "a.Main::main");
}

#[test]
fn threads_and_events_decide_the_diagnosis() {
    use DiagnosisKind::*;
    let thread = |description: &str, frames: &str| {
        format!(
            "#  SIGSEGV (0xb) at pc=0x000000010608a6a0, pid=1, tid=2\nCurrent thread (0x01):  {description}\nNative frames:\n{frames}\n"
        )
    };
    let java_thread = "JavaThread \"GC watcher\" [_thread_in_native, id=2]";
    let vm_frame = "V  [libjvm.dylib+0x48a6a0]  Node::dominates(Node*)+0x10";
    let cases = [
        (
            thread(java_thread, "C  [libglfw.dylib+0x1a2b3]  draw+0x23\nj  a.B.draw()V+0"),
            NativeCode,
            "`draw` of libglfw.dylib",
        ),
        (thread(java_thread, vm_frame), Vm, "`Node::dominates` of libjvm.dylib"),
        (
            thread("GCTaskThread [stack: 0x01,0x02] [id=2]", "V  [jvm.dll+0x47e1ed]"),
            Collector,
            "in jvm.dll",
        ),
        (
            thread("VMThread \"VM Thread\" [id=2]", vm_frame)
                + "VM_Operation (0x01): G1CollectFull, mode: safepoint",
            Collector,
            "collecting",
        ),
        (
            thread("VMThread \"VM Thread\" [id=2]", vm_frame)
                + "VM_Operation (0x01): RedefineClasses, mode: safepoint",
            Vm,
            "libjvm",
        ),
        (
            thread(java_thread, vm_frame) + "Current CompileTask:\nC2:  91  7  4  a.B::m (5 bytes)",
            Compiler,
            "compiling a.B::m",
        ),
        (
            thread(java_thread, vm_frame)
                + "siginfo: si_signo: 11 (SIGSEGV), si_code: 0 (SI_USER), si_pid: 9",
            ExternalSignal,
            "SI_USER",
        ),
        (
            "siginfo: ExceptionCode=0xc00000fd, ExceptionInformation=0x01 0x00000000c9dd0000"
                .to_owned(),
            StackOverflow,
            "Windows",
        ),
        (
            format!(
                "#  Internal Error (/src/exceptions.cpp:551), pid=1\n#  fatal error: Saw a.Failure: {}, aborting\nNative frames:",
                crate::SECRET
            ),
            RequestedAbort,
            "`fatal error: Saw a.Failure, aborting`",
        ),
        (
            thread(java_thread, "C  [libc.dylib+0x10]  free+0x4")
                + "# Java VM: OpenJDK (21+35, mixed mode, linux-riscv64)",
            NativeCode,
            "does not decode RISC-V",
        ),
    ];
    for (log, kind, expected) in cases {
        let report = try_explain_text(&log).unwrap();
        assert_eq!(report.explanation.diagnosis.kind, kind, "{log}");
        assert!(report.to_string().contains(expected), "{report}");
    }
}

#[test]
fn exhausted_native_memory_is_explained() {
    let report = explain(&corpus("user-files/hserr-out-of-memory.log.xz"), 0);
    assert_eq!(report["diagnosis"]["kind"], "native-memory");
    assert!(report["diagnosis"]["evidence"][0].as_str().unwrap().contains("262144 bytes"));
    assert_eq!(report["native_frames"][1]["function"], "AllocateHeap");
}

#[test]
fn faulty_map_is_blamed_only_if_the_bad_value_crosses_it() {
    let log = read_log("faults-reference-25");
    let report = explain_text(&log);
    assert_eq!(
        (&report["diagnosis"]["blames_jit"], &report["findings"]),
        (&json!(false), &json!([]))
    );
    let report =
        explain_text(&log.replace("ImmutableOopMap {rbp=NarrowOop }", "ImmutableOopMap {}"));
    assert_eq!(report["diagnosis"]["kind"], "faulty-oop-map");
    assert_eq!(report["findings"][0]["relation"], "crossed-by-bad-value");
}

#[test]
fn verify_mentions_the_crash() {
    for (name, has_crashed) in [("crash/hs_err-21.log", true), ("stock/ledger-17.txt", false)] {
        let output = reheat(["verify", "--no-run", corpus(name).to_str().unwrap()]).exits(0).stdout;
        assert_eq!(output.contains("records a crash of the JVM"), has_crashed, "{output}");
    }
}

#[test]
fn input_without_a_crash_is_refused() {
    for name in ["stock/ledger-17.txt", "replay/probe.reheat"] {
        let message = reheat(["crash", corpus(name).to_str().unwrap()]).exits(2).stderr;
        assert!(message.contains("records no crash"), "{message}");
    }
}

#[test]
fn corrupt_reference_is_found_on_aarch64() {
    for version in ["21", "25"] {
        let log = read_log(&format!("hs_err-{version}-aarch64"));
        let without_code = log.split("[MachCode]").next().unwrap().replace("Compiled method", "");
        for (text, has_code) in [(&log, true), (&without_code, false)] {
            let report = explain_text(text);
            assert_eq!(report["fault_address"], find_address(&log, "si_addr: "), "{report}");
            assert_eq!(report["instruction"], "ldp w10, w13, [x1, #0xc]", "{report}");
            let registers: Vec<_> = report["registers"].as_object().unwrap().values().collect();
            assert_eq!(registers, ["0x7ffffff0"], "{report}");
            assert_eq!(report["diagnosis"]["kind"], "invalid-reference", "{report}");
            assert_eq!(report["frames"][0]["line"].is_u64(), has_code, "{report}");
        }
    }
}
