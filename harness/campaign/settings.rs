//! The command line of the campaign, and the programs that it runs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The number of tests that one seed has.
const TESTS_PER_SEED: u64 = 1_000_000_000;

/// Search a JDK's compilers for miscompilations
#[derive(clap::Parser)]
pub struct Settings {
    /// The home of the JDK to test, of release 21 or later
    #[arg(long, value_name = "DIRECTORY")]
    pub jdk: PathBuf,
    /// The directory of the results; a second run resumes from it
    #[arg(long, short, value_name = "DIRECTORY")]
    pub output: PathBuf,
    /// The seed of the tests and of the JVM's options
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u32,
    /// The number of batches in all shards together; each batch has its own JVM options
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub batches: u64,
    /// The number of tests in a batch
    #[arg(long, value_name = "N", default_value_t = 400, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    pub batch_size: u64,
    /// The number of inputs for each compiled method
    #[arg(long, value_name = "N", default_value_t = 1000)]
    pub executions: u64,
    /// Run only every N-th batch, starting with the K-th
    #[arg(long, value_name = "K/N", default_value = "1/1")]
    pub shard: reheat::Shard,
    /// Start no batch after this much wall time
    #[arg(long, value_name = "SECONDS")]
    pub time: Option<u64>,
    /// Keep the sources, classes and snapshots of batches that have no finding too
    #[arg(long)]
    pub keep: bool,
    /// The reheat executable
    #[arg(long, value_name = "FILE", default_value = "reheat")]
    pub reheat: PathBuf,
}

impl Settings {
    /// Creates the output directory, and rejects one that has the results of other settings.
    pub fn prepare_output(&self) -> Result<()> {
        let version = run_command(Command::new(self.get_tool("java")).arg("--full-version"), &[0])?;
        let description = format!(
            "{} --seed {} --batch-size {} --executions {}\n",
            String::from_utf8_lossy(&version.stdout).trim(),
            self.seed,
            self.batch_size,
            self.executions
        );
        let path = self.output.join("settings.txt");
        if let Some(previous) = fs::read_to_string(&path).ok().filter(|it| *it != description) {
            let (output, previous) = (self.output.display(), previous.trim());
            return Err(format!("{output} has the results of other settings: {previous}").into());
        }
        fs::create_dir_all(self.output.join("results"))?;
        Ok(fs::write(path, description)?)
    }

    /// The number of the first test of the batch at `index`, which is also the batch's seed.
    pub fn get_first_test(&self, index: u64) -> u64 {
        u64::from(self.seed) * TESTS_PER_SEED + index * self.batch_size
    }

    pub fn get_tool(&self, name: &str) -> PathBuf {
        self.jdk.join("bin").join(name)
    }

    /// Compiles `sources` into the directory `classes`.
    pub fn compile_sources(&self, sources: &[PathBuf], classes: &Path) -> Result<()> {
        let mut javac = Command::new(self.get_tool("javac"));
        // javac ends before C2 or a parallel collector would repay its own CPU time.
        javac.args(["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-proc:none", "-nowarn"]);
        run_command(javac.arg("-d").arg(classes).args(sources), &[0]).map(drop)
    }
}

/// Returns the output of `command`, unless its exit code is none of `expected_codes`.
pub fn run_command(command: &mut Command, expected_codes: &[i32]) -> Result<Output> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot run {program}: {error}"))?;
    if output.status.code().is_some_and(|code| expected_codes.contains(&code)) {
        return Ok(output);
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Err(format!("{program} failed with {}:\n{stderr}", output.status).into())
}
