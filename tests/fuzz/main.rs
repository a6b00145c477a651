//! `fuzz`: no finding in correct code, and one in mutated or miscompiled code.

#[path = "../common/mod.rs"]
mod common;
mod correct_code;
mod mutations;
mod real_bugs;

use reheat::internals::fuzz::{Fuzzer, MethodResult, Options};
use reheat::internals::read::Dump;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

/// Options under which a result does not depend on the time.
fn limit_executions(max_executions: u64) -> Options {
    Options { time: Duration::from_secs(3600), max_executions, seed: 0 }
}

/// Compiles `source` into `directory` with the tools in `bin`, and captures the classes of its name.
fn capture_program(bin: &Path, source: &Path, directory: &Path, flags: [&[&str]; 3]) -> Dump {
    let [javac_flags, capture_flags, java_flags] = flags;
    let mut javac = Command::new(bin.join("javac"));
    common::Output::of(javac.args(javac_flags).arg("-d").args([directory, source])).exits(0);
    let (class, snapshot) = (source.file_stem().unwrap(), directory.join("snapshot.reheat"));
    let mut capture = common::command();
    capture.args(["capture", "--method", &format!("{}*", class.display())]).args(capture_flags);
    capture.arg("-o").arg(&snapshot).arg("--").arg(bin.join("java")).args(java_flags);
    common::Output::of(capture.arg("-cp").arg(directory).arg(class)).exits(0);
    Dump::open(&snapshot).unwrap()
}

/// The class files must outlive the snapshot, which refers to them.
fn create_directory(name: &str) -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fuzz").join(name);
    let _ = std::fs::remove_dir_all(&directory);
    std::fs::create_dir_all(&directory).unwrap();
    directory
}

fn capture_shapes(name: &str, capture_flags: &[&str]) -> Dump {
    let source = common::root().join("harness/programs/fuzz/Shapes.java");
    let java_flags = [
        "-Xbatch",
        "-XX:+UseG1GC",
        "-XX:CompileCommand=quiet",
        "-XX:CompileCommand=dontinline,Shapes::*",
        "-XX:CompileCommand=dontinline,Shapes$Numeric::*",
        "-XX:CompileCommand=exclude,Shapes::main",
    ];
    capture_program(
        Path::new(""),
        &source,
        &create_directory(name),
        [&[], capture_flags, &java_flags],
    )
}

static SHAPES: LazyLock<Dump> = LazyLock::new(|| capture_shapes("default", &[]));

/// The results for the methods of `dump` whose names start with `prefix`.
fn fuzz_methods(dump: &Dump, prefix: &str, options: &Options) -> Vec<MethodResult> {
    let mut fuzzer = Fuzzer::new(dump).unwrap();
    let selected = dump.headers().iter().enumerate().filter(|(_, it)| it.name.starts_with(prefix));
    selected.map(|(index, _)| fuzzer.fuzz_method(index, options).unwrap()).collect()
}
