//! Snapshots of the programs in `harness/programs` that print the JVM's result of each call.

use crate::common::{Output, command, root};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// A compiled program.
pub struct Recording {
    /// `None` is the JDK on the `PATH`.
    jdk_home: Option<PathBuf>,
    class: &'static str,
    options: Vec<String>,
    directory: TempDir,
}

/// A call that the JVM made.
pub struct RecordedCall {
    pub method: String,
    pub argument: i64,
    pub result: i64,
}

impl Recording {
    /// Compiles the program `class`, and captures a run of it with the JVM `options`.
    pub fn capture(jdk_home: Option<PathBuf>, class: &'static str, options: &str) -> Recording {
        Recording::capture_with(jdk_home, class, options, &["--heap"])
    }

    pub fn capture_with(
        jdk_home: Option<PathBuf>,
        class: &'static str,
        options: &str,
        capture_options: &[&str],
    ) -> Recording {
        let options =
            ["-Xbatch", "-XX:CompileCommand=quiet"].into_iter().chain(options.split_whitespace());
        let options: Vec<_> = options.map(str::to_owned).collect();
        let recording = Recording { jdk_home, class, options, directory: TempDir::new().unwrap() };
        let modules = recording.options.iter().filter(|it| it.starts_with("--add-modules"));
        let source = root().join(format!("harness/programs/{class}.java"));
        let mut javac = Command::new(recording.find_tool("javac"));
        Output::of(javac.args(modules).arg("-d").arg(recording.directory.path()).arg(source))
            .exits(0);
        let java = recording.build_java_command(&[]);
        let mut capture = command();
        capture
            .arg("capture")
            .args(capture_options)
            .arg("-o")
            .arg(recording.get_snapshot())
            .arg("--");
        Output::of(capture.arg(java.get_program()).args(java.get_args())).exits(0);
        recording
    }

    fn find_tool(&self, name: &str) -> PathBuf {
        self.jdk_home.as_ref().map_or(name.into(), |home| home.join("bin").join(name))
    }

    pub fn get_snapshot(&self) -> PathBuf {
        self.directory.path().join("program.reheat")
    }

    pub fn get_directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn build_java_command(&self, more_options: &[&str]) -> Command {
        let mut java = Command::new("timeout");
        java.args(["-s", "KILL", "120"])
            .arg(self.find_tool("java"))
            .args(&self.options)
            .args(more_options);
        java.arg("-cp").arg(self.directory.path()).arg(self.class);
        java
    }

    /// The calls that the program prints when it is run with `arguments`.
    pub fn list_calls(&self, arguments: &[&str]) -> Vec<RecordedCall> {
        let output = Output::of(self.build_java_command(&[]).args(arguments)).exits(0);
        let parse_call = |line: &str| {
            let [name, argument, result] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            let method = format!("{}::{name}", self.class);
            RecordedCall {
                method,
                argument: argument.parse().unwrap(),
                result: result.parse().unwrap(),
            }
        };
        output.stdout.lines().map(parse_call).collect()
    }

    /// Replays `call` with `options`, asserts that it returns the JVM's result, and returns the report.
    #[track_caller]
    pub fn assert_replays(&self, call: &RecordedCall, options: &str) -> Value {
        let options =
            format!("--method {} --arg {} --format json {options}", call.method, call.argument);
        let report = crate::replay(&self.get_snapshot(), &options).exits(0).json();
        assert_eq!(report["value"], call.result, "{options}: {report}");
        report
    }
}
