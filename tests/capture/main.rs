//! Capture from real JVMs, the snapshot format, and class sources.
//!
//! Tests use the `java` on the path. The ignored ones use the JDKs under `REHEAT_JDKS`, and also
//! the versions there that `REHEAT_EXTRA_JDKS` lists, such as "8.0.472 11.0.30".

#[path = "../common/mod.rs"]
mod common;

mod barriers;
mod classes;
mod contents;
mod discarded;
mod format;
mod java_runtime;
mod leaks;
mod printed;
mod processes;
mod profile;
mod recorded;
mod releases;
mod type_facts;
mod value_classes;
mod wrappers;

use common::Output;
use reheat::internals::model::{Compiler, ConstantOop, Method, Relocation, RelocationKind};
use reheat::internals::read::Dump;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use tempfile::TempDir;

const CONFIGURATIONS: &[&[&str]] = &[
    &["-XX:+UseG1GC"],
    &["-XX:+UseSerialGC", "-XX:-UseCompressedOops"],
    &["-XX:+UseZGC"],
    &["-XX:+UseZGC", "-XX:+ZGenerational"],
    &["-XX:+UseShenandoahGC"],
    &["-XX:+UseParallelGC", "-XX:HeapBaseMinAddress=40g"],
    &["-XX:+UseConcMarkSweepGC"],
    &["-XX:+UseEpsilonGC", "-XX:-UseCompressedClassPointers"],
    &["-XX:+UseCompactObjectHeaders"],
];

const JDK_VERSIONS: [&str; 5] = ["21.0.10", "25.0.2", "26", "27", "28"];
const PROGRAMS: &str = "Barriers Tenant Linking capture/Canaries capture/Isolated capture/Probe \
    capture/Recorded capture/Service capture/TypeFacts capture/Unloading profile/KnownCosts";

/// The directory with the class files of `PROGRAMS`.
static CLASSES: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("capture-classes");
    let sources = PROGRAMS
        .split(' ')
        .map(|name| common::root().join(format!("harness/programs/{name}.java")));
    let mut javac = Command::new("javac");
    Output::of(javac.args(["-g", "--release", "8", "-d"]).arg(&directory).args(sources)).exits(0);
    directory
});

/// The words that start the default JVM.
fn get_default_jvm() -> Vec<String> {
    vec!["java".into()]
}

fn get_launcher(version: &str) -> String {
    common::get_jdk_home(version).join("bin/java").to_str().unwrap().to_owned()
}

/// The `java` of each JDK under test. Only ignored tests may ask.
fn list_jdk_launchers() -> Vec<String> {
    let extra = std::env::var("REHEAT_EXTRA_JDKS").unwrap_or_default();
    JDK_VERSIONS.into_iter().chain(extra.split_whitespace()).map(get_launcher).collect()
}

/// Whether the JVM accepts its flags, and ignores none as obsolete.
fn can_start(jvm: &[String]) -> bool {
    let output = Output::of(Command::new(&jvm[0]).args(&jvm[1..]).arg("-version"));
    output.code == 0 && !output.stderr.contains("Ignoring option")
}

/// The words that start `java` in each of `configurations` that it accepts, and at least two.
fn configure_jvms(java: &str, configurations: &[&[&str]]) -> Vec<Vec<String>> {
    let configure = |flags: &&[&str]| {
        let words = [java, "-XX:+UnlockExperimentalVMOptions", "-Xmx256m"];
        words.iter().chain(*flags).map(|word| word.to_string()).collect::<Vec<_>>()
    };
    let jvms: Vec<_> = configurations.iter().map(configure).filter(|jvm| can_start(jvm)).collect();
    assert!(jvms.len() >= 2, "{java} starts only as {jvms:?}");
    jvms
}

/// The words that start the default JVM, under three collectors.
fn list_default_jvms() -> Vec<Vec<String>> {
    configure_jvms("java", &CONFIGURATIONS[..3])
}

/// The words that start each JDK under test in each configuration. Only ignored tests may ask.
fn list_jdk_jvms() -> Vec<Vec<String>> {
    list_jdk_launchers().iter().flat_map(|java| configure_jvms(java, CONFIGURATIONS)).collect()
}

/// The command that runs one of `PROGRAMS` on this JVM.
fn build_command(jvm: &[String], main_class: &str) -> Vec<String> {
    let rest = ["-Xbatch", "-cp", CLASSES.to_str().unwrap(), main_class];
    jvm.iter().cloned().chain(rest.map(String::from)).collect()
}

/// The command that runs `Tenant` on this JVM.
fn build_tenant_command(jvm: &[String], ending: &str) -> Vec<String> {
    [build_command(jvm, "Tenant"), vec![ending.into()]].concat()
}

/// A directory to capture in.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Scratch {
        Scratch(TempDir::new().unwrap())
    }

    fn get_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `reheat capture -o out`, to be run in the directory.
    fn build_capture_command(&self) -> Command {
        let mut command = common::command();
        command.current_dir(self.0.path()).args(["capture", "-o", "out"]);
        command
    }

    fn capture_command(&self, options: &[&str], command: &[String]) -> Output {
        Output::of(self.build_capture_command().args(options).arg("--").args(command))
    }

    fn open_snapshot(&self) -> Dump {
        Dump::open(&self.get_path("out")).unwrap()
    }
}

fn iter_methods(dump: &Dump) -> impl Iterator<Item = Method> {
    (0..dump.headers().len()).map(|index| dump.method(index).unwrap())
}

fn list_constants(method: &Method) -> Vec<ConstantOop> {
    let get_constant = |row: &Relocation| match &row.kind {
        RelocationKind::Oop(constant) => constant.clone(),
        _ => None,
    };
    method.relocations.rows.iter().filter_map(get_constant).collect()
}

/// The newest version of the method from this compiler.
fn find_newest_method(dump: &Dump, name: &str, compiler: Compiler) -> Method {
    let headers = dump.headers().iter().enumerate();
    let versions = headers.filter(|(_, header)| header.name == name && header.compiler == compiler);
    let newest = versions.max_by_key(|(_, header)| header.id);
    dump.method(newest.unwrap_or_else(|| panic!("{compiler} has not compiled {name}")).0).unwrap()
}
