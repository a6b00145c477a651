//! One compiled method of a dump.

use crate::job::recorded::open_scenario_state;
use crate::job::replay::{CallRequest, ReplayOptions};
use crate::job::verify::VerifyOptions;
use crate::job::{Error, ListingOptions, ResultExt};
use crate::model::Header;
use crate::read::{Dump, Selection};
use crate::replay::{Case, Replay, Scenario, Version};
use crate::report::show;
use crate::verify::{self, FieldNamer, MethodReport, Verifier};
use serde_json::Value;
use std::fmt;

/// One compiled version of a method.
#[derive(Clone, Copy)]
pub struct Method<'a> {
    pub(super) version: Version<'a>,
}

impl<'a> Method<'a> {
    pub(super) fn new(dump: &'a Dump, index: usize) -> Method<'a> {
        Method { version: Version { dump, index } }
    }

    /// Its name, compiler and address range.
    pub fn header(&self) -> &'a Header {
        self.version.header()
    }

    /// Its annotated disassembly, as `reheat show` prints it.
    ///
    /// # Errors
    ///
    /// [`Error::Unreadable`] if the method cannot be parsed, and [`Error::Input`] if a source
    /// directory does not exist.
    pub fn disassemble(&self, options: &ListingOptions) -> Result<String, Error> {
        let Version { dump, index } = self.version;
        let (method, annotator) = (dump.method(index)?, options.create_annotator()?);
        let process = &dump.runs()[method.header.run];
        let code = annotator.annotate(&method, process).with_field_names(&FieldNamer::new(process));
        Ok(show::render_text(&code, dump.get_crash_pc(&method.header)).to_string())
    }

    /// Checks its oop maps statically and by execution, and reports the frame at each safepoint.
    ///
    /// ```
    /// let dump = reheat::Dump::open("corpus/real-bugs/raw-oop-17.0.3-faulty.txt")?;
    /// let report = dump.method("RawOop::make")?.verify();
    /// assert_eq!(report.safepoints.iter().filter(|safepoint| safepoint.reached).count(), 6);
    /// # Ok::<(), reheat::Error>(())
    /// ```
    pub fn verify(&self) -> MethodReport {
        self.run_verifier(&verify::Options { reports_frames: true, ..verify::Options::default() })
    }

    /// Like [`Method::verify`], with `options`. A scenario's own selection is ignored.
    ///
    /// # Errors
    ///
    /// [`Error::Unreadable`] or [`Error::Input`] if the scenario is invalid.
    pub fn verify_with(&self, options: &VerifyOptions) -> Result<MethodReport, Error> {
        Ok(self.run_verifier(&options.resolve()?))
    }

    fn run_verifier(&self, options: &verify::Options) -> MethodReport {
        Verifier::new(self.version.dump, options).verify_index(self.version.index)
    }

    /// Calls it with `args`, receiver first. `docs/replay.md` describes the format of values.
    ///
    /// # Errors
    ///
    /// [`Error::Input`] if `args` does not match the parameters, [`Error::Unreadable`] if the
    /// method cannot be parsed, and [`Error::Engine`] if the engine fails.
    pub fn replay(
        &self,
        args: impl IntoIterator<Item = impl Into<Value>>,
    ) -> Result<Replay, Error> {
        self.replay_with(args, &ReplayOptions::default())
    }

    /// Like [`Method::replay`], with `options`.
    ///
    /// ```
    /// use reheat::{Dump, ReplayOptions, StopKind, json};
    ///
    /// let dump = Dump::open("corpus/stock/ledger-17.txt")?;
    /// let mut options = ReplayOptions::default();
    /// options.instruction_budget = 100;
    /// let replay = dump.method("Ledger::chain")?.replay_with([json!(vec![1; 5000])], &options)?;
    /// assert_eq!(replay.stop_kind, Some(StopKind::OutOfBudget));
    /// # Ok::<(), reheat::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`Method::replay`].
    pub fn replay_with(
        &self,
        args: impl IntoIterator<Item = impl Into<Value>>,
        options: &ReplayOptions,
    ) -> Result<Replay, Error> {
        Ok(self.replay_cases(build_single_case_scenario(args), options)?.remove(0))
    }

    /// Runs each case of the scenario `toml`. The scenario's own selection is ignored.
    ///
    /// ```
    /// let dump = reheat::Dump::open("corpus/stock/control-17.txt")?;
    /// let replays = dump.method("Control::scaled")?.replay_scenario(
    ///     r#"
    ///     stub = [{ call = "factor", returns.double = 2.5 }]
    ///     case = [{ args = [4], expect.value = 10.0 }]
    ///     "#,
    /// )?;
    /// assert_eq!(replays[0].value(), Some(&10.0.into()));
    /// assert!(replays[0].failures.is_empty());
    /// # Ok::<(), reheat::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Input`] if `toml` is invalid, and those of [`Method::replay`].
    pub fn replay_scenario(&self, toml: &str) -> Result<Vec<Replay>, Error> {
        self.replay_scenario_with(toml, &ReplayOptions::default())
    }

    /// Like [`Method::replay_scenario`], with `options`.
    ///
    /// # Errors
    ///
    /// Those of [`Method::replay_scenario`].
    pub fn replay_scenario_with(
        &self,
        toml: &str,
        options: &ReplayOptions,
    ) -> Result<Vec<Replay>, Error> {
        self.replay_cases(Scenario::parse(toml).into_job_result()?, options)
    }

    fn replay_cases(
        &self,
        scenario: Scenario,
        options: &ReplayOptions,
    ) -> Result<Vec<Replay>, Error> {
        let request = CallRequest::new(scenario, options);
        let state = open_scenario_state(self.version.dump, &request.scenario)?;
        let version = match &state {
            Some(dump) => {
                let selection = Selection { id: Some(self.header().id), ..Selection::default() };
                Version { dump, index: dump.select_one(&selection)?.index }
            }
            None => self.version,
        };
        request.replay_cases(&request.create_replayer(version)?, &request.scenario.cases)
    }
}

pub(super) fn build_single_case_scenario(
    args: impl IntoIterator<Item = impl Into<Value>>,
) -> Scenario {
    let mut scenario = Scenario::default();
    scenario.cases.push(Case::new(args.into_iter().map(Into::<Value>::into)));
    scenario
}

impl fmt::Debug for Method<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Method").field(self.header()).finish()
    }
}
