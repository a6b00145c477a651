//! `verify` on JDK 26 to 28, on AArch64, and on the output of a JDK that reheat has not seen.

#[path = "../common/mod.rs"]
mod common;

mod aarch64;
mod releases;
mod unknown_release;
mod value_classes;

use common::Output;
use serde_json::Value;
use std::io::Read;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

/// The text of a corpus file, decompressed.
fn read_log(name: &str) -> String {
    let input = reheat::internals::read::Input::open(&common::corpus(name)).unwrap();
    let mut text = String::new();
    (&input.bytes()[..]).read_to_string(&mut text).unwrap();
    text
}

/// Verifies `log`, asserts the exit code and returns the JSON report.
#[track_caller]
fn verify_log(log: &str, expected_code: i32) -> Value {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("test.log");
    std::fs::write(&path, log).unwrap();
    let arguments = ["verify", path.to_str().unwrap(), "--format", "json"];
    common::reheat(arguments).exits(expected_code).json()
}

/// A program of `harness/programs`, compiled by one JDK.
struct Program {
    release: &'static str,
    class: &'static str,
    directory: TempDir,
}

impl Program {
    fn compile(release: &'static str, class: &'static str) -> Program {
        let program = Program { release, class, directory: TempDir::new().unwrap() };
        let source = common::root().join(format!("harness/programs/{class}.java"));
        let options = ["--enable-preview", "--release", release, "-d", "classes"];
        program.run_tool("javac", &[&options[..], &[source.to_str().unwrap()]].concat());
        program.run_tool("jar", &["--create", "--file", "program.jar", "-C", "classes", "."]);
        program
    }

    fn run_tool(&self, tool: &str, arguments: &[&str]) -> Output {
        let tool = common::get_jdk_home(self.release).join(Path::new("bin").join(tool));
        let mut command = Command::new("timeout");
        command.args(["-s", "KILL", "300"]).arg(tool).args(arguments);
        Output::of(command.current_dir(self.directory.path())).exits(0)
    }

    /// Runs the program with `options`, and returns the printed code of its own methods.
    fn print_code(&self, options: &[&str]) -> String {
        let print = format!("-XX:CompileCommand=print,{}*::*", self.class);
        let common_options = ["-Xbatch", "-XX:CompileCommand=quiet", &print, "-cp", "program.jar"];
        self.run_tool("java", &[&common_options, options, &[self.class]].concat()).stdout
    }
}

/// The text of the last C2 version of `method`.
fn find_c2_version<'a>(log: &'a str, method: &str) -> &'a str {
    let mut versions = log.split("Compiled method (c2)").skip(1);
    let is_selected = |text: &&str| text.lines().next().unwrap().contains(&format!(" {method} "));
    let version = versions.by_ref().filter(is_selected).last().expect("C2 compiled the method");
    version.split("[/MachCode]").next().unwrap()
}
