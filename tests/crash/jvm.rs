//! Runs the programs that crash a JVM.

use crate::SECRET;
use crate::common::{Output, get_jdk_home, root};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use tempfile::TempDir;

const FAULTS_OPTIONS: &str = "-XX:CompileCommand=dontinline,Faults::*OutOfLine \
    -XX:CompileCommand=dontinline,Faults::test* -XX:CompileCommand=exclude,Faults::main";

/// The directory of the compiled programs and of their native library.
pub static CLASSES: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("crash-classes");
    let sources =
        ["crash/Faults.java", "crash/Account.java", "Crash.java", "RawOop.java", "EarlyLoad.java"];
    let mut javac = Command::new(get_jdk_home("17.0.3").join("bin/javac"));
    javac
        .current_dir(root().join("harness/programs"))
        .args(["-g", "--add-modules=jdk.incubator.vector"]);
    Output::of(javac.arg("-d").arg(&directory).args(sources)).exits(0);
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-o"]).arg(directory.join("librecurse.so"));
    Output::of(cc.arg(root().join("harness/programs/crash/recurse.c"))).exits(0);
    directory
});

/// A directory with the files of one crash.
pub struct CrashedJvm(TempDir);

/// Whether the kernel writes core files to the working directory.
pub fn has_kernel_cores() -> bool {
    let pattern = std::fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap();
    let can_raise_limit =
        Output::of(Command::new("bash").args(["-c", "ulimit -c unlimited"])).code == 0;
    pattern.starts_with("core") && can_raise_limit
}

impl CrashedJvm {
    /// Runs `java ARGUMENTS` of the JDK `version`. `prefix` has the shell words before `java`.
    pub fn run(version: &str, prefix: &str, arguments: &str) -> CrashedJvm {
        let directory = TempDir::new().unwrap();
        let mut command = Command::new("bash");
        command.args(["-c", &format!("ulimit -c unlimited; {prefix} \"$@\""), "bash"]);
        command.arg(get_jdk_home(version).join("bin/java")).arg("-cp").arg(&*CLASSES);
        command.args(["-Xbatch", "-XX:ErrorFile=hs_err.log", "-XX:CompileCommand=quiet"]);
        command.args(["-XX:ReservedCodeCacheSize=8m", "-XX:CompressedClassSpaceSize=8m"]);
        if !has_kernel_cores() {
            command.arg("-XX:OnError=gcore %p");
        }
        command.args(arguments.split_whitespace()).env("FAULTS_SECRET", SECRET);
        let output = command.current_dir(directory.path()).output().unwrap();
        assert!(!output.status.success(), "`{arguments}` did not crash JDK {version}");
        CrashedJvm(directory)
    }

    /// Crashes `Faults.java` in the way that `kind` names, with only `compiler`.
    pub fn run_faults(
        version: &str,
        prefix: &str,
        kind: &str,
        compiler: &str,
        options: &str,
    ) -> CrashedJvm {
        let tier =
            if compiler == "c1" { "-XX:TieredStopAtLevel=1" } else { "-XX:-TieredCompilation" };
        let (limit, heap) = match kind {
            "memory" => ("ulimit -d 600000;", "-Xms8m -Xmx1g"),
            _ => ("", "-Xmx16m"),
        };
        let library = CLASSES.join("librecurse.so");
        let arguments =
            format!("{tier} {heap} {FAULTS_OPTIONS} {options} Faults {kind} {}", library.display());
        CrashedJvm::run(version, &format!("{limit} {prefix}"), &arguments)
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn get_log(&self) -> PathBuf {
        self.get_path("hs_err.log")
    }

    pub fn get_core(&self) -> PathBuf {
        let mut entries = std::fs::read_dir(self.0.path()).unwrap().map(Result::unwrap);
        let core = entries.find(|entry| entry.file_name().to_string_lossy().starts_with("core"));
        core.expect("the JVM left a core file").path()
    }
}
