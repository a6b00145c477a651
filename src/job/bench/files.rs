//! Reads and writes the files of `bench`: baselines, the page and a loop's assembly.

use crate::bench::Baseline;
use crate::ci::Status;
use crate::job::event::{Event, Listener};
use crate::job::{Error, Result, ResultExt};
use crate::output_file::{FileFormat, OutputFile};
use crate::read::Input;
use crate::report::bench::{BenchResults, Benchmark, render_mca};
use crate::report::listing::Annotator;
use crate::report::{html, json};
use std::path::{Path, PathBuf};

/// The files that `bench` reads or writes, other than its inputs.
#[derive(Default)]
pub struct BenchPaths {
    pub baseline: Option<PathBuf>,
    pub save_baseline: Option<PathBuf>,
    pub html: Option<PathBuf>,
    pub mca: Option<PathBuf>,
    /// The snapshot of a command, which the capture writes.
    pub snapshot: Option<PathBuf>,
}

/// The files of [`BenchPaths`], checked before any measurement.
pub struct BenchFiles {
    baseline: Option<Baseline>,
    baseline_file: Option<OutputFile>,
    page_file: Option<OutputFile>,
    mca_file: Option<OutputFile>,
}

impl BenchFiles {
    pub fn prepare<'a>(paths: &'a BenchPaths, mut inputs: Vec<&'a Path>) -> Result<BenchFiles> {
        let prepare = |path: &Option<PathBuf>, format, inputs: &[&Path]| {
            OutputFile::prepare_optional(path.as_deref(), format, inputs)
        };
        // `save_baseline` may be the file that `baseline` names, since saving keeps other entries.
        let baseline_file = prepare(&paths.save_baseline, FileFormat::BenchBaseline, &inputs)?;
        inputs.extend(paths.baseline.as_deref());
        let page_file = prepare(&paths.html, FileFormat::Html, &inputs)?;
        let mca_file = prepare(&paths.mca, FileFormat::McaAssembly, &inputs)?;
        let snapshot_file = prepare(&paths.snapshot, FileFormat::Snapshot, &inputs)?;
        let outputs = [&page_file, &baseline_file, &mca_file, &snapshot_file];
        OutputFile::check_all_distinct(outputs.into_iter().flatten())?;
        baseline_file.as_ref().map(read_existing_baseline).transpose()?;
        let baseline = paths.baseline.as_deref().map(read_baseline).transpose()?;
        Ok(BenchFiles { baseline, baseline_file, page_file, mca_file })
    }

    /// Records in `results` how each count differs from the baseline. An increase of more than
    /// `threshold_percent` is a regression.
    pub fn apply_baseline(&self, results: &mut BenchResults, threshold_percent: f64) -> Result<()> {
        let Some(baseline) = &self.baseline else { return Ok(()) };
        for benchmark in results.groups.iter_mut().flat_map(|group| &mut group.benchmarks) {
            let Benchmark { header, case, measurement, .. } = &*benchmark;
            if !measurement.has_stopped() {
                let changes = baseline
                    .compare(header, case, &measurement.counts, threshold_percent)
                    .into_job_result()?;
                benchmark.changes = Some(changes);
            }
            if benchmark.has_regression() {
                results.status = Status::Findings;
            }
        }
        Ok(())
    }

    pub fn write_page(&self, results: &BenchResults, annotator: &Annotator) -> Result<()> {
        let Some(file) = &self.page_file else { return Ok(()) };
        Ok(file.write_bytes(html::build_bench_page(results, annotator).render())?)
    }

    /// Writes the baseline and the assembly of loop `loop_number`, unless a call has stopped.
    pub fn write_measurements(
        &self,
        results: &BenchResults,
        loop_number: usize,
        listener: Listener,
    ) -> Result<()> {
        let benchmarks: Vec<_> = results.iter_benchmarks().collect();
        if benchmarks.iter().any(|benchmark| benchmark.measurement.has_stopped()) {
            for file in self.baseline_file.iter().chain(&self.mca_file) {
                let path = file.get_path().display();
                listener(Event::Warning(format!("a call stopped, so {path} is not written")));
            }
            return Ok(());
        }
        self.baseline_file.iter().try_for_each(|file| save_baseline(file, &benchmarks))?;
        let Some(file) = &self.mca_file else { return Ok(()) };
        Ok(file.write_bytes(export_loop(results, loop_number)?)?)
    }
}

fn read_baseline(path: &Path) -> Result<Baseline> {
    Baseline::parse(&Input::open(path)?.text())
        .map_err(|error| Error::Baseline(format!("{}: {error}", path.display())))
}

fn read_existing_baseline(file: &OutputFile) -> Result<Baseline> {
    if file.has_contents() { read_baseline(file.get_path()) } else { Ok(Baseline::default()) }
}

/// Keeps the file's other entries, so that one file can cover many methods.
fn save_baseline(file: &OutputFile, benchmarks: &[&Benchmark]) -> Result<()> {
    let _lock = file.lock_for_update();
    let mut baseline = read_existing_baseline(file)?;
    for Benchmark { header, case, measurement, .. } in benchmarks {
        baseline.record_counts(header, case, &measurement.counts);
    }
    Ok(file.write_bytes(json::format_printable(&serde_json::json!(baseline)))?)
}

/// The assembly of loop `loop_number` of the first benchmark that is reported in full.
pub fn export_loop(results: &BenchResults, loop_number: usize) -> Result<String> {
    let measurement = results.groups.first().and_then(|group| group.get_main_benchmark());
    let measurement = measurement.map(|benchmark| &benchmark.measurement);
    let loops = measurement.map_or_default(|measurement| &measurement.loops[..]);
    let loop_counts = loop_number.checked_sub(1).and_then(|index| loops.get(index));
    let Some((measurement, loop_counts)) = measurement.zip(loop_counts) else {
        let message =
            format!("--mca cannot write loop {loop_number}: the call runs {}", loops.len());
        return Err(Error::Input(message));
    };
    Ok(render_mca(measurement, loop_counts))
}
