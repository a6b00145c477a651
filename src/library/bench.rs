//! Benchmarks of a method.

use super::dump::Dump;
use super::method::{Method, build_single_case_scenario};
use crate::bench::{Counts, LoopCounts, Timing};
use crate::ci::Status;
use crate::job::bench::{
    BenchFiles, BenchPaths, DEFAULT_CALL_COUNT, DEFAULT_DURATION, MeasureOptions, RecordedLimits,
    compare_recorded_calls, export_loop, measure_recorded_calls, measure_versions,
};
use crate::job::replay::{CallRequest, ReplayOptions};
use crate::job::{Error, ListingOptions, ResultExt};
use crate::model::Header;
use crate::read::Selection;
use crate::replay::{Replay, Scenario};
use crate::report::bench::{self as report, BenchResults, GroupKind, LoopEstimate, TimeRatio};
use crate::report::{html, json};
use serde_json::Value;
use std::{fmt, path::Path, time::Duration};

/// The options of [`Method::bench`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BenchOptions {
    /// How the method is executed. Every engine gives the same counts.
    pub replay: ReplayOptions,
    /// The time for measuring each case, warm-up included, or `None` to only count. The default is
    /// half a second.
    pub duration: Option<Duration>,
    /// Whether each timed call starts from the initial state, as with `--cold`.
    pub is_cold: bool,
    /// The number of methods that [`Dump::bench_recorded`] measures. The default is all that are
    /// selected, or three if none is.
    pub method_count: Option<usize>,
    /// The number of recorded calls that it measures for each method. The default is three.
    pub call_count: u32,
}

impl Default for BenchOptions {
    fn default() -> BenchOptions {
        BenchOptions {
            replay: ReplayOptions::default(),
            duration: Some(DEFAULT_DURATION),
            is_cold: false,
            method_count: None,
            call_count: DEFAULT_CALL_COUNT,
        }
    }
}

impl BenchOptions {
    fn to_measure_options(&self) -> MeasureOptions {
        MeasureOptions { duration: self.duration, is_cold: self.is_cold }
    }
}

/// The measurements of one call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Benchmark {
    /// The version that was called.
    pub header: Header,
    /// The name of the case, which may be empty.
    pub case_name: String,
    /// The result of the call. If it stopped, nothing was measured.
    pub replay: Replay,
    /// The counts of one call, compiled callees included.
    pub counts: Counts,
    /// The loops that were executed, hottest first.
    pub loops: Vec<LoopCounts>,
    /// The time, or why it could not be measured. `None` if no time was requested.
    pub timing: Option<Result<Timing, String>>,
    /// The estimate of `llvm-mca` for the hottest loop, or why there is none. `None` if the call
    /// has no loop or was not timed, or that tool is not installed.
    pub estimate: Option<Result<LoopEstimate, String>>,
}

impl Method<'_> {
    /// Measures a call with `args`, receiver first.
    ///
    /// ```
    /// let dump = reheat::Dump::open("corpus/stock/ledger-17.txt")?;
    /// let mut options = reheat::BenchOptions::default();
    /// options.duration = None;
    /// let benchmark = dump.method("Ledger::chain")?.bench([vec![1, 2, 3, 4, 5]], &options)?;
    /// assert_eq!(benchmark.loops[0].iterations, 5);
    /// # Ok::<(), reheat::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`Method::replay`].
    pub fn bench(
        &self,
        args: impl IntoIterator<Item = impl Into<Value>>,
        options: &BenchOptions,
    ) -> Result<Benchmark, Error> {
        Ok(self.measure_cases(build_single_case_scenario(args), options)?.remove(0))
    }

    /// Measures each case of the scenario `toml` or, if it has none, a call with no arguments. The
    /// scenario's own selection is ignored.
    ///
    /// # Errors
    ///
    /// [`Error::Input`] if `toml` is invalid, and those of [`Method::bench`].
    pub fn bench_scenario(
        &self,
        toml: &str,
        options: &BenchOptions,
    ) -> Result<Vec<Benchmark>, Error> {
        self.measure_cases(Scenario::parse(toml).into_job_result()?, options)
    }

    fn measure_cases(
        &self,
        scenario: Scenario,
        options: &BenchOptions,
    ) -> Result<Vec<Benchmark>, Error> {
        Ok(measure_methods(&[*self], scenario, options)?.list_benchmarks())
    }
}

/// Measures each case of the scenario `toml` on each of `methods`, which may be of several dumps.
/// Several methods are compared, as by `reheat bench --compare`.
///
/// ```
/// let old = reheat::Dump::open("corpus/stock/ledger-17.txt")?;
/// let new = reheat::Dump::open("corpus/stock/ledger-25.txt")?;
/// let methods = [old.method("Ledger::interest")?, new.method("Ledger::interest")?];
/// let mut options = reheat::BenchOptions::default();
/// options.duration = None;
/// let report = reheat::bench_methods(&methods, "case = [{ args = [[1.0], 0.5] }]", &options)?;
/// assert_eq!(report.list_benchmarks().len(), 2);
/// # Ok::<(), reheat::Error>(())
/// ```
///
/// # Errors
///
/// [`Error::Input`] if `methods` is empty, and those of [`Method::bench_scenario`].
pub fn bench_methods<'a>(
    methods: &[Method<'a>],
    toml: &str,
    options: &BenchOptions,
) -> Result<BenchReport<'a>, Error> {
    if methods.is_empty() {
        return Err(Error::Input("`methods` is empty".to_owned()));
    }
    measure_methods(methods, Scenario::parse(toml).into_job_result()?, options)
}

fn measure_methods<'a>(
    methods: &[Method<'a>],
    scenario: Scenario,
    options: &BenchOptions,
) -> Result<BenchReport<'a>, Error> {
    let request = CallRequest::new(scenario, &options.replay);
    let versions: Vec<_> = methods.iter().map(|method| method.version).collect();
    measure_versions(&versions, &request, options.to_measure_options()).map(BenchReport)
}

impl Dump {
    /// Measures the recorded calls of the methods of `selection` or, if that is the default, of
    /// the hottest methods.
    ///
    /// ```no_run
    /// let dump = reheat::Dump::open("app.reheat")?;
    /// let report = dump.bench_recorded(&Default::default(), &Default::default())?;
    /// println!("{}", report.render_text(1, &Default::default())?);
    /// # Ok::<(), reheat::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Input`] if no selected method has a recorded call, or if there is neither a
    /// selection nor a profile, and those of [`Method::bench`].
    pub fn bench_recorded(
        &self,
        selection: &Selection,
        options: &BenchOptions,
    ) -> Result<BenchReport<'_>, Error> {
        let request = CallRequest::new(Scenario::default(), &options.replay);
        let &BenchOptions { method_count, call_count, .. } = options;
        let limits = RecordedLimits { method_count, call_count };
        let (dump, options) = (self.get_inner(), options.to_measure_options());
        measure_recorded_calls(dump, selection, limits, &request, options).map(BenchReport)
    }
}

/// Compares the first recorded call of the hottest selected method of each of two `sides`, as
/// `reheat bench --recorded --compare` does.
///
/// # Errors
///
/// Those of [`Dump::bench_recorded`].
pub fn bench_recorded_pair<'a>(
    sides: [(&'a Dump, &Selection); 2],
    options: &BenchOptions,
) -> Result<BenchReport<'a>, Error> {
    let request = CallRequest::new(Scenario::default(), &options.replay);
    let sides = sides.map(|(dump, selection)| (dump.get_inner(), selection));
    compare_recorded_calls(sides, &request, options.to_measure_options()).map(BenchReport)
}

/// All that one run of `reheat bench` measures.
pub struct BenchReport<'a>(BenchResults<'a>);

impl BenchReport<'_> {
    /// The status that the command would exit with.
    pub fn get_status(&self) -> Status {
        self.0.status
    }

    /// For each case in turn, one benchmark for each method.
    pub fn list_benchmarks(&self) -> Vec<Benchmark> {
        let convert = |benchmark: &report::Benchmark| Benchmark {
            header: benchmark.header.clone(),
            case_name: benchmark.case.name.clone(),
            replay: benchmark.measurement.replay.clone(),
            counts: benchmark.measurement.counts,
            loops: benchmark.measurement.loops.clone(),
            timing: benchmark.measurement.timing.clone(),
            estimate: benchmark.estimate.clone(),
        };
        self.0.iter_benchmarks().map(convert).collect()
    }

    /// For each compared case, the time of the last method divided by that of the last method of
    /// another dump, or else of its predecessor. `None` unless both have a complete time.
    pub fn list_ratios(&self) -> Vec<Option<TimeRatio>> {
        let ratios = self.0.groups.iter().filter_map(|group| match &group.kind {
            GroupKind::Comparison(comparison) => Some(comparison.ratio),
            _ => None,
        });
        ratios.collect()
    }

    /// Compares the counts with the baseline at `path`, as `--baseline` does. An increase of more
    /// than `threshold_percent` makes the status [`Status::Findings`].
    ///
    /// # Errors
    ///
    /// [`Error::Unreadable`] if `path` cannot be read, and [`Error::Baseline`] if it is malformed or
    /// has no entry for a benchmark.
    pub fn apply_baseline(
        &mut self,
        path: impl AsRef<Path>,
        threshold_percent: f64,
    ) -> Result<(), Error> {
        let paths = BenchPaths { baseline: Some(path.as_ref().into()), ..BenchPaths::default() };
        BenchFiles::prepare(&paths, Vec::new())?.apply_baseline(&mut self.0, threshold_percent)
    }

    /// Adds the counts to the baseline at `path`, as `--save-baseline` does.
    ///
    /// # Errors
    ///
    /// [`Error::Output`] if `path` cannot be written or has another format, and
    /// [`Error::Baseline`] if a call stopped.
    pub fn save_baseline(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        if self.0.iter_benchmarks().any(|benchmark| benchmark.measurement.has_stopped()) {
            return Err(Error::Baseline("a call stopped, so it has no counts to save".to_owned()));
        }
        let paths =
            BenchPaths { save_baseline: Some(path.as_ref().into()), ..BenchPaths::default() };
        BenchFiles::prepare(&paths, Vec::new())?.write_measurements(&self.0, 1, &|_| {})
    }

    /// The assembly that `--mca` writes for loop `loop_number`, of which 1 is the hottest.
    ///
    /// # Errors
    ///
    /// [`Error::Input`] if the first case executes no such loop.
    pub fn export_loop(&self, loop_number: usize) -> Result<String, Error> {
        export_loop(&self.0, loop_number)
    }

    /// The text that the command prints, with the code of the `loop_count` hottest loops.
    ///
    /// # Errors
    ///
    /// [`Error::Input`] if a source directory does not exist.
    pub fn render_text(
        &self,
        loop_count: usize,
        options: &ListingOptions,
    ) -> Result<String, Error> {
        Ok(report::render_text(&self.0, loop_count, &options.create_annotator()?).to_string())
    }

    /// The document of `--format json`.
    pub fn to_json(&self) -> Value {
        json::add_schema(report::render_json(&self.0))
    }

    /// The page of `--html`.
    ///
    /// # Errors
    ///
    /// [`Error::Input`] if a source directory does not exist.
    pub fn render_html(&self, options: &ListingOptions) -> Result<String, Error> {
        Ok(html::build_bench_page(&self.0, &options.create_annotator()?).render())
    }
}

impl fmt::Debug for BenchReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BenchReport")
            .field("status", &self.0.status)
            .field("benchmarks", &self.list_benchmarks())
            .finish()
    }
}
