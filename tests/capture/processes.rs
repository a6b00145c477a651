//! Launching, following, attaching and core files, and what happens when they fail.

use crate::common::{self, Output};
use crate::{Scratch, build_tenant_command, get_default_jvm};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::{fs::PermissionsExt, process::ExitStatusExt};
use std::process::{Child, ChildStdout, Command, Stdio};

/// Starts its arguments in the background, and ends after their first line of output.
pub const DAEMON_SCRIPT: &str =
    r#"exec 3<&0; mkfifo pipe; "$@" <&3 >pipe & { head -n 1; exec 4<&0; cat <&4 & } <pipe"#;

pub fn build_shell_command(script: &str, arguments: &[String]) -> Vec<String> {
    ["sh", "-c", script, "sh"].into_iter().map(String::from).chain(arguments.to_vec()).collect()
}

fn list_files(scratch: &Scratch) -> Vec<String> {
    let entries = std::fs::read_dir(scratch.get_path("")).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[track_caller]
fn assert_stderr_contains(output: &Output, words: &str) {
    assert!(output.stderr.contains(words), "no `{words}` in:\n{}", output.stderr);
}

fn assert_has_tenant(scratch: &Scratch, runs: usize) {
    let dump = scratch.open_snapshot();
    assert_eq!(dump.runs().len(), runs);
    for run in 0..runs {
        assert!(dump.headers().iter().any(|h| h.run == run && h.name == "Tenant::usesStatics"));
    }
}

/// A program that has printed `ready`, and reads its input. It ends when this is dropped.
pub struct RunningProgram {
    pub child: Child,
    pub output: BufReader<ChildStdout>,
}

impl RunningProgram {
    pub fn start(command: &mut Command) -> RunningProgram {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut running = RunningProgram { child, output };
        assert_eq!(running.read_line(), "ready\n");
        running
    }

    fn start_tenant(jvm: &[String]) -> RunningProgram {
        let words = build_tenant_command(jvm, "echo");
        RunningProgram::start(
            Command::new(&words[0]).args(&words[1..]).env("MALLOC_ARENA_MAX", "1"),
        )
    }

    fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line
    }

    pub fn assert_answers(&mut self) {
        writeln!(self.child.stdin.as_ref().unwrap(), "still there").unwrap();
        assert_eq!(self.read_line(), "still there\n");
    }
}

impl Drop for RunningProgram {
    fn drop(&mut self) {
        // Waiting closes its input, at which it ends.
        self.child.wait().unwrap();
    }
}

#[test]
fn follows_children_and_keeps_output_and_status() {
    let scratch = Scratch::new();
    let output = scratch
        .capture_command(
            &[],
            &build_shell_command(
                r#""$@"; echo said >&2; exit 7"#,
                &build_tenant_command(&get_default_jvm(), "fork"),
            ),
        )
        .exits(7);
    assert_eq!(output.stdout, "ready\nready\n");
    assert!(output.stderr.starts_with("said\n"));
    assert_stderr_contains(&output, "no application objects");
    assert_has_tenant(&scratch, 2);
    assert_eq!(scratch.get_path("out").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(list_files(&scratch), ["out"]);
}

#[test]
fn forwards_input_and_termination_signals() {
    let scratch = Scratch::new();
    let mut capture = scratch.build_capture_command();
    let mut running = RunningProgram::start(
        capture
            .arg("--")
            .args(build_tenant_command(&get_default_jvm(), "echo"))
            .stderr(Stdio::null()),
    );
    running.assert_answers();
    let input = running.child.stdin.take();
    Output::of(Command::new("sh").args(["-c", &format!("kill {}", running.child.id())])).exits(0);
    assert_eq!(running.child.wait().unwrap().code(), Some(143));
    drop(input);
    assert_has_tenant(&scratch, 1);
}

#[test]
fn reads_a_jvm_that_outlives_the_command_and_resumes_it() {
    let scratch = Scratch::new();
    let mut capture = scratch.build_capture_command();
    let mut running = RunningProgram::start(
        capture
            .arg("--")
            .args(build_shell_command(
                DAEMON_SCRIPT,
                &build_tenant_command(&get_default_jvm(), "echo"),
            ))
            .stderr(Stdio::null()),
    );
    let input = running.child.stdin.take();
    assert!(running.child.wait().unwrap().success());
    running.child.stdin = input;
    running.assert_answers();
    assert_has_tenant(&scratch, 1);
}

#[test]
fn a_crashed_jvm_is_captured_and_its_signal_is_forwarded() {
    let scratch = Scratch::new();
    let command = build_shell_command(
        r#"ulimit -c 0; exec "$@""#,
        &build_tenant_command(&get_default_jvm(), "crash"),
    );
    let output = scratch.build_capture_command().arg("--").args(command).output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGABRT));
    assert!(String::from_utf8_lossy(&output.stderr).contains("crashed"));
    assert_has_tenant(&scratch, 1);
}

#[test]
fn a_command_without_a_jvm_is_reported() {
    let scratch = Scratch::new();
    assert_stderr_contains(
        &scratch.capture_command(&[], &build_shell_command("true", &[])).exits(2),
        "`sh` started no HotSpot JVM",
    );
    assert_stderr_contains(
        &scratch.capture_command(&[], &build_shell_command("exit 9", &[])).exits(9),
        "started no HotSpot JVM",
    );
    assert_stderr_contains(
        &scratch.capture_command(&[], &["./absent".into()]).exits(2),
        "cannot run `./absent`: No such file",
    );
    assert_stderr_contains(
        &scratch.capture_command(&[], &["java".into(), "-XX:+Nonsense".into()]).exits(1),
        "had not finished starting",
    );
    let own = std::process::id().to_string();
    assert_stderr_contains(
        &Output::of(scratch.build_capture_command().args(["--pid", &own])).exits(2),
        "not a HotSpot JVM",
    );
    assert_stderr_contains(
        &Output::of(scratch.build_capture_command().args(["--pid", "2000000000"])).exits(2),
        "no process",
    );
    assert_stderr_contains(
        &Output::of(scratch.build_capture_command().arg(common::root().join("LICENSE"))).exits(2),
        "not an ELF core",
    );
    assert!(list_files(&scratch).is_empty());
}

#[test]
fn an_unknown_vm_is_refused() {
    let (scratch, maps) = (Scratch::new(), std::fs::read_to_string("/proc/self/maps").unwrap());
    let library = maps.split_whitespace().find(|word| word.contains("/libgcc_s.so")).unwrap();
    std::fs::copy(library, scratch.get_path("libjvm.so")).unwrap();
    let output = scratch
        .capture_command(&[], &build_shell_command("LD_PRELOAD=./libjvm.so sleep 0", &[]))
        .exits(2);
    assert_stderr_contains(&output, "unknown VM layout: libjvm.so does not export");
    assert_eq!(list_files(&scratch), ["libjvm.so"]);
}

#[test]
fn attach_resumes_the_jvm_even_on_failure() {
    let (scratch, mut running) = (Scratch::new(), RunningProgram::start_tenant(&get_default_jvm()));
    let pid = running.child.id().to_string();
    Output::of(scratch.build_capture_command().args(["--pid", &pid])).exits(0);
    running.assert_answers();
    assert_has_tenant(&scratch, 1);

    // A limit on file size fails the write half way, as a full disk does.
    let before = std::fs::read(scratch.get_path("out")).unwrap();
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        r#"ulimit -f 20; exec "$0" capture -o out --pid $1"#,
        env!("CARGO_BIN_EXE_reheat"),
        &pid,
    ]);
    assert_stderr_contains(
        &Output::of(limited.current_dir(scratch.get_path(""))).exits(2),
        "cannot write out: File too large",
    );
    assert_eq!(list_files(&scratch), ["out"]);
    assert!(std::fs::read(scratch.get_path("out")).unwrap() == before);

    let nothing =
        Output::of(scratch.build_capture_command().args(["--pid", &pid, "--method", "absent"]));
    assert_stderr_contains(&nothing.exits(2), "no compiled method was kept");
    running.assert_answers();
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_the_run() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.get_path("out")).unwrap();
    let output = scratch.capture_command(&[], &build_shell_command("echo ran", &[])).exits(2);
    assert_stderr_contains(&output, "cannot write out: it is not a regular file");
    assert_eq!(output.stdout, "");
}

#[test]
fn a_refused_attach_is_explained() {
    // A process can have only one tracer, and here that is another capture.
    let (outer, inner) = (Scratch::new(), Scratch::new());
    let command = build_shell_command(
        r#"echo $$ >pid; exec "$@""#,
        &build_tenant_command(&get_default_jvm(), "echo"),
    );
    let mut running = RunningProgram::start(
        outer.build_capture_command().arg("--").args(command).stderr(Stdio::null()),
    );
    let pid = std::fs::read_to_string(outer.get_path("pid")).unwrap();
    assert_stderr_contains(
        &Output::of(inner.build_capture_command().args(["--pid", pid.trim()])).exits(2),
        "cannot attach to process",
    );
    running.assert_answers();
    assert!(list_files(&inner).is_empty());
}

#[test]
fn a_core_file_gives_what_the_live_jvm_does() {
    let small = "java -XX:+UseSerialGC -Xmx24m -XX:ReservedCodeCacheSize=8m -XX:CompressedClassSpaceSize=8m";
    let (scratch, running) = (
        Scratch::new(),
        RunningProgram::start_tenant(&small.split(' ').map(String::from).collect::<Vec<_>>()),
    );
    let pid = running.child.id().to_string();
    Output::of(Command::new("gcore").arg(&pid).current_dir(scratch.get_path(""))).exits(0);
    let (selection, core) =
        (["--heap", "--method", "Tenant::*"], scratch.get_path(&format!("core.{pid}")));
    let read = |source: &[&str]| {
        Output::of(scratch.build_capture_command().args(selection).args(source)).exits(0);
        let dump = scratch.open_snapshot();
        (crate::iter_methods(&dump).collect::<Vec<_>>(), dump.runs().to_vec())
    };
    assert!(read(&[core.to_str().unwrap()]) == read(&["--pid", &pid]));

    assert!(reheat::Dump::open(&core).unwrap().methods().len() > 0);

    let size = core.metadata().unwrap().len();
    let mut over_input = common::command();
    Output::of(over_input.args(["capture", "-o"]).args([&core, &core])).exits(2);
    assert_eq!(core.metadata().unwrap().len(), size);

    std::fs::File::options().write(true).open(&core).unwrap().set_len(1 << 20).unwrap();
    assert_stderr_contains(
        &Output::of(scratch.build_capture_command().arg(core)).exits(2),
        "cut short",
    );
}
