//! Differential testing of a method's compiled versions.

use super::dump::Dump;
use crate::ci::Status;
use crate::job::replay::{CallRequest, DEFAULT_INPUT_COUNT, ReplayOptions};
use crate::job::{Error, ResultExt};
use crate::model::Header;
use crate::read::Selection;
use crate::replay::{Comparison, Scenario, Version, select_versions};

/// The options of [`Dump::compare`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompareOptions {
    /// How each version is executed.
    pub replay: ReplayOptions,
    /// The text of a TOML scenario, with stubs, static fields or the cases to compare on.
    pub scenario_toml: Option<String>,
    /// The number of inputs that are generated if there are no cases. The default is 200.
    pub input_count: u64,
}

impl Default for CompareOptions {
    fn default() -> CompareOptions {
        CompareOptions {
            replay: ReplayOptions::default(),
            scenario_toml: None,
            input_count: DEFAULT_INPUT_COUNT,
        }
    }
}

/// The result of [`Dump::compare`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ComparisonReport {
    /// [`Status::Findings`] if two versions differ, and [`Status::Incomplete`] if one was never
    /// compared.
    pub status: Status,
    /// The versions that were executed. The indexes in `comparison` refer to these.
    pub versions: Vec<Header>,
    /// The versions that cannot be called with the method's arguments, such as OSR versions.
    pub skipped_versions: Vec<Header>,
    /// The counts, and the first difference.
    pub comparison: Comparison,
}

impl Dump {
    /// Runs every version of the method that matches `selection` on the same inputs. The versions
    /// in `other_dump` are included.
    ///
    /// ```
    /// use reheat::{CompareOptions, Dump, Selection, Status};
    ///
    /// let dump = Dump::open("corpus/stock/ledger-17.txt")?;
    /// let selection = Selection { method: Some("Ledger::spread".into()), ..Selection::default() };
    /// let report = dump.compare(&selection, None, &CompareOptions::default())?;
    /// assert_eq!(report.status, Status::Clean);
    /// # Ok::<(), reheat::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Selection`] unless one method matches, [`Error::Input`] if it has fewer than two
    /// callable versions or the scenario is invalid, and [`Error::Engine`] if the engine fails.
    pub fn compare(
        &self,
        selection: &Selection,
        other_dump: Option<&Dump>,
        options: &CompareOptions,
    ) -> Result<ComparisonReport, Error> {
        let scenario =
            options.scenario_toml.as_deref().map(Scenario::parse).transpose().into_job_result()?;
        let request = CallRequest::new(scenario.unwrap_or_default(), &options.replay);
        let dumps: Vec<_> = [self].into_iter().chain(other_dump).map(Dump::get_inner).collect();
        let versions = select_versions(&dumps, &request.scenario, selection).into_job_result()?;
        let (comparison, status) = request.compare_versions(&versions, options.input_count)?;
        let clone_headers =
            |versions: &[Version]| versions.iter().map(Version::header).cloned().collect();
        Ok(ComparisonReport {
            status,
            versions: clone_headers(&versions.runnable),
            skipped_versions: clone_headers(&versions.skipped),
            comparison,
        })
    }
}
