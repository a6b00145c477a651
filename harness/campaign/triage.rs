//! Confirms findings on the real JVM, and finds the JVM options on which each depends.

use super::generator::Test;
use super::settings::{Result, Settings};
use super::summary::Finding;
use serde_json::Value;
use std::ffi::OsString;
use std::fs;
use std::os::unix::{fs::PermissionsExt, process::ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub const SUPPORT_SOURCES: [(&str, &str); 2] = [
    ("Test.java", include_str!("java/Test.java")),
    ("WarmUp.java", include_str!("java/WarmUp.java")),
];

/// The wall time after which a reproducer counts as an endless loop, in seconds.
const REPRODUCER_TIMEOUT: &str = "20";
/// The exit code of `timeout` when the time has passed.
const TIMEOUT_EXIT_CODE: i32 = 124;

/// Shorter warm-ups, which end before a later version of the method replaces the faulty one.
const SHORTER_WARMUPS: [&str; 4] = ["-Dcalls=161", "-Dcalls=193", "-Dcalls=225", "-Dcalls=257"];

/// The options that disable one optimization each. One that enables others comes after them.
const OPTIMIZATIONS: [&str; 16] = [
    "-XX:-UseSuperWord",
    "-XX:-MergeStores",
    "-XX:-OptimizeFill",
    "-XX:-OptimizeStringConcat",
    "-XX:-ReduceAllocationMerges",
    "-XX:-EliminateAutoBox",
    "-XX:-EliminateLocks",
    "-XX:-EliminateAllocations",
    "-XX:-DoEscapeAnalysis",
    "-XX:ConditionalMoveLimit=0",
    "-XX:-PartialPeelLoop",
    "-XX:-RangeCheckElimination",
    "-XX:-UseLoopPredicate",
    "-XX:-LoopUnswitching",
    "-XX:-SplitIfBlocks",
    "-XX:LoopMaxUnroll=0",
];

/// The names of library methods, each with the intrinsics that implement it.
const INTRINSICS: [(&str, &str); 19] = [
    ("compress", "_compress_i,_compress_l"),
    ("expand", "_expand_i,_expand_l"),
    ("bitCount", "_bitCount_i,_bitCount_l"),
    ("numberOfLeadingZeros", "_numberOfLeadingZeros_i,_numberOfLeadingZeros_l"),
    ("numberOfTrailingZeros", "_numberOfTrailingZeros_i,_numberOfTrailingZeros_l"),
    ("reverse", "_reverse_i,_reverse_l"),
    ("reverseBytes", "_reverseBytes_i,_reverseBytes_l,_reverseBytes_s,_reverseBytes_c"),
    ("divideUnsigned", "_divideUnsigned_i,_divideUnsigned_l"),
    ("remainderUnsigned", "_remainderUnsigned_i,_remainderUnsigned_l"),
    ("compareUnsigned", "_compareUnsigned_i,_compareUnsigned_l"),
    ("multiplyHigh", "_multiplyHigh"),
    ("unsignedMultiplyHigh", "_unsignedMultiplyHigh"),
    ("float16ToFloat", "_float16ToFloat"),
    ("floatToFloat16", "_floatToFloat16"),
    ("round", "_roundF,_roundD"),
    ("signum", "_fsignum,_dsignum"),
    ("arraycopy", "_arraycopy"),
    ("clone", "_clone"),
    ("copyOf", "_copyOf"),
];

/// A batch whose tests are compiled in `directory`.
#[derive(Clone, Copy)]
pub struct Triage<'a> {
    pub settings: &'a Settings,
    pub tests: &'a [Test],
    pub flags: &'a [String],
    pub directory: &'a Path,
}

/// The kind and the cause of a JVM's crash or timeout.
pub fn describe_failure(output: &Output) -> Option<(&'static str, String)> {
    let stdout = String::from_utf8_lossy(&output.stdout);
    if !stdout.contains("A fatal error has been detected") {
        return match output.status.signal() {
            // A stack overflow in a compiler thread leaves no room for a crash report.
            Some(libc::SIGSEGV) => Some(("jvm-crash", "no crash report".to_owned())),
            _ => (output.status.code() == Some(TIMEOUT_EXIT_CODE))
                .then(|| ("jvm-timeout", "unknown".to_owned())),
        };
    }
    let is_cause = |line: &&str| line.starts_with("# V ") || line.contains("Internal Error");
    let line = stdout.lines().find(is_cause).and_then(|line| line.split(", pid=").next());
    Some(("jvm-crash", line.map_or("in compiled code", |line| line[1..].trim()).to_owned()))
}

impl Triage<'_> {
    /// The arguments of `timeout` that run a JVM, up to its main class.
    pub fn list_jvm_arguments(&self, timeout: &str) -> Vec<OsString> {
        let mut arguments = vec!["--kill-after=5".into(), timeout.into()];
        arguments.push(self.settings.get_tool("java").into());
        arguments.extend(self.flags.iter().map(OsString::from));
        let error_file = format!("-XX:ErrorFile={}/hs_err.log", self.directory.display());
        arguments.extend([error_file.into(), "-cp".into(), self.directory.join("classes").into()]);
        arguments
    }

    /// Whether the JVM crashes, times out or reports a difference. `command` is its main class with
    /// its arguments, and any options before it.
    fn is_failing(&self, flags: &[&str], command: &[&str]) -> Result<bool> {
        let mut jvm = Command::new("timeout");
        let output = jvm
            .args(self.list_jvm_arguments(REPRODUCER_TIMEOUT))
            .args(flags)
            .args(command)
            .output()?;
        Ok(output.stdout.ends_with(b"the outcomes differ\n") || describe_failure(&output).is_some())
    }

    /// The finding for a test whose warm-up ended the JVM.
    pub fn examine_failure(&self, test: &Test, kind: &str, cause: String) -> Result<Finding> {
        let command = ["WarmUp", &test.name];
        let is_confirmed = self.is_failing(&[], &command)?;
        let directory = self.write_finding(test, kind, &command)?;
        Ok(Finding {
            kind: kind.to_owned(),
            cause,
            is_confirmed,
            directory,
            size: test.source.len(),
        })
    }

    /// One finding for each test and kind in the JSON reports of `verify` and `fuzz`.
    pub fn examine_findings(&self, verified: &Value, fuzzed: &Value) -> Result<Vec<Finding>> {
        let reports = [fuzzed, verified].into_iter().filter_map(|it| it["findings"].as_array());
        let mut reports: Vec<&Value> = reports.flatten().collect();
        // The last version is the one that a complete warm-up leaves.
        reports.sort_by_key(|it| {
            let rank = (it["osr"] == true, std::cmp::Reverse(it["id"].as_u64()));
            (it["method"].as_str(), it["kind"].as_str(), rank)
        });
        reports.dedup_by_key(|it| (it["method"].as_str(), it["kind"].as_str()));
        let sources = reports.iter().filter_map(|it| it["reproducer_file"].as_str());
        let sources: Vec<_> = sources.map(PathBuf::from).collect();
        if !sources.is_empty() {
            self.settings.compile_sources(&sources, &self.directory.join("classes"))?;
        }
        let count_versions = |report: &Value| {
            let methods = fuzzed["coverage"].as_array().into_iter().flatten();
            methods.filter(|method| method["method"] == report["method"]).count()
        };
        reports.into_iter().map(|it| self.examine_report(it, count_versions(it))).collect()
    }

    fn examine_report(&self, report: &Value, version_count: usize) -> Result<Finding> {
        let get_text = |key: &str| report[key].as_str().unwrap_or_default();
        let test = self.tests.iter().find(|it| get_text("method") == format!("{}::test", it.name));
        let test = test.ok_or_else(|| format!("{} is no test of the batch", report["method"]))?;
        let reproducer =
            Path::new(get_text("reproducer_file")).file_stem().and_then(|it| it.to_str());
        let mut command = Vec::from_iter(reproducer.into_iter().chain(["WarmUp", &test.name]));
        let is_confirmed = reproducer.is_some() && self.confirm(&mut command, version_count)?;
        let cause = match is_confirmed {
            true => self.find_cause(test, &command)?,
            false => "unknown".to_owned(),
        };
        let directory = self.write_finding(test, get_text("kind"), &command)?;
        let path = self.settings.output.join(&directory);
        fs::write(path.join("finding.json"), format!("{report:#}\n"))?;
        for source in ["reproducer_file", "scenario_file"].map(|key| Path::new(get_text(key))) {
            source.file_name().map(|name| fs::copy(source, path.join(name))).transpose()?;
        }
        let kind = get_text("kind").to_owned();
        Ok(Finding { kind, cause, is_confirmed, directory, size: test.source.len() })
    }

    /// Whether `command` fails, and passes in the interpreter. It may get an option that it needs.
    fn confirm(&self, command: &mut Vec<&str>, version_count: usize) -> Result<bool> {
        let mut is_failing = self.is_failing(&[], command)?;
        for flag in SHORTER_WARMUPS {
            if !is_failing && version_count > 1 && self.is_failing(&[flag], command)? {
                command.insert(0, flag);
                is_failing = true;
            }
        }
        Ok(is_failing && !self.is_failing(&["-Xint"], command)?)
    }

    /// Names the first optimization, and each intrinsic, without which `command` passes.
    fn find_cause(&self, test: &Test, command: &[&str]) -> Result<String> {
        let mut causes = Vec::new();
        if !self.is_failing(&OPTIMIZATIONS, command)? {
            let (mut failing_count, mut passing_count) = (0, OPTIMIZATIONS.len());
            while passing_count - failing_count > 1 {
                let count = failing_count.midpoint(passing_count);
                match self.is_failing(&OPTIMIZATIONS[..count], command)? {
                    true => failing_count = count,
                    false => passing_count = count,
                }
            }
            causes.push(OPTIMIZATIONS[failing_count]);
        }
        for (method, intrinsics) in INTRINSICS {
            let flag = format!("-XX:DisableIntrinsic={intrinsics}");
            if test.source.contains(&format!(".{method}("))
                && !self.is_failing(&[&flag], command)?
            {
                causes.push(method);
            }
        }
        Ok(if causes.is_empty() { "no known option".to_owned() } else { causes.join(", ") })
    }

    /// Writes the sources of `test` and a script that runs `command`. Returns their directory,
    /// relative to the output directory.
    fn write_finding(&self, test: &Test, kind: &str, command: &[&str]) -> Result<PathBuf> {
        let relative_path = Path::new("findings").join(format!("{}-{kind}", test.name));
        let directory = self.settings.output.join(&relative_path);
        fs::create_dir_all(&directory)?;
        let test_file = format!("{}.java", test.name);
        for (name, source) in [&SUPPORT_SOURCES[..], &[(&test_file, &test.source)]].concat() {
            fs::write(directory.join(name), source)?;
        }
        let flags = shlex::try_join(self.flags.iter().map(String::as_str))?;
        let script = format!(
            "#!/bin/sh\n# Usage: run JDK_HOME [JVM_OPTION...]\nset -eu\njdk=$1\nshift\n\
             classes=$(mktemp -d)\ntrap 'rm -r \"$classes\"' EXIT\n\
             \"$jdk/bin/javac\" -d \"$classes\" \"$(dirname \"$0\")\"/*.java\n\
             \"$jdk/bin/java\" {flags} \"$@\" -cp \"$classes\" {}\n",
            command.join(" ")
        );
        fs::write(directory.join("run"), script)?;
        fs::set_permissions(directory.join("run"), fs::Permissions::from_mode(0o755))?;
        Ok(relative_path)
    }
}
