//! The arguments that describe the calls of `replay` and `bench`.

use super::args::parse_address;
use super::error::{Error, Result};
use crate::engine::EngineKind;
use crate::job::replay::{CallRequest, ReplayOptions};
use crate::model::Address;
use crate::read::Input;
use crate::replay::{Case, Json, Scenario};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(next_help_heading = "Running")]
pub struct CallArgs {
    /// An argument as JSON, or @FILE; one per parameter, receiver first
    #[arg(long = "arg", value_name = "JSON", allow_hyphen_values = true)]
    args: Vec<String>,
    /// A TOML file with cases, stubs, statics and expected results
    #[arg(long, value_name = "FILE")]
    scenario: Option<PathBuf>,
    /// Run only the scenario's case of this name
    #[arg(long, value_name = "NAME", requires = "scenario", conflicts_with = "args")]
    case: Option<String>,
    /// The method's descriptor, such as '([II)J', if the input lacks it
    #[arg(long)]
    descriptor: Option<String>,
    /// Assume what the input lacks, and list it
    #[arg(long)]
    assume: bool,
    /// End at a deoptimization or an uncompiled callee, as --compare always does
    #[arg(long)]
    no_interpret: bool,
    /// The engine that executes the code
    #[arg(long, default_value = "auto")]
    engine: EngineName,
    /// The address to which the code is relocated
    #[arg(long, value_name = "HEX", value_parser = parse_address)]
    load_address: Option<Address>,
    /// The approximate number of instructions that one call may execute
    #[arg(long, value_name = "N", default_value_t = ReplayOptions::default().instruction_budget)]
    budget: u64,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum EngineName {
    /// The host's processor to time a call or run a long one, if it can; otherwise the emulator
    Auto,
    /// The emulator, which works on any host
    Unicorn,
    /// The host's processor, in a sandboxed child process
    Native,
}

impl CallArgs {
    /// Reads the scenario and the arguments. `--arg` replaces the scenario's cases.
    pub fn read_request(&self, options: &ReplayOptions) -> Result<CallRequest> {
        let scenario = self.scenario.as_deref().map(Scenario::read).transpose()?;
        let mut request = CallRequest::new(scenario.unwrap_or_default(), options);
        if !self.args.is_empty() {
            let arguments = self.args.iter().map(|text| parse_argument(text));
            request.scenario.cases = vec![Case::new(arguments.collect::<Result<Vec<_>>>()?)];
        }
        self.case.iter().try_for_each(|name| request.select_case(name))?;
        Ok(request)
    }

    pub fn to_options(&self) -> ReplayOptions {
        ReplayOptions {
            assume: self.assume,
            interprets: !self.no_interpret,
            engine: match self.engine {
                EngineName::Auto => EngineKind::Auto,
                EngineName::Unicorn => EngineKind::Unicorn,
                EngineName::Native => EngineKind::Native,
            },
            load_address: self.load_address.unwrap_or(ReplayOptions::default().load_address),
            instruction_budget: self.budget,
            descriptor: self.descriptor.clone(),
            ..ReplayOptions::default()
        }
    }

    /// The files that these options name, which no output may replace.
    pub fn iter_paths(&self) -> impl Iterator<Item = &Path> {
        let argument_files = self.args.iter().filter_map(|text| text.strip_prefix('@'));
        argument_files.map(Path::new).chain(self.scenario.as_deref())
    }

    /// Whether the cases come from a scenario file, and so are reported by name.
    pub fn has_named_cases(&self) -> bool {
        self.scenario.is_some() && self.args.is_empty()
    }
}

fn parse_argument(text: &str) -> Result<Json> {
    if let Some(path) = text.strip_prefix('@') {
        let input = Input::open(Path::new(path))?;
        return serde_json::from_str(&input.text())
            .map_err(|error| Error::with_context(path, error));
    }
    if matches!(text, "NaN" | "Infinity" | "-Infinity") {
        return Ok(text.into());
    }
    serde_json::from_str(text).map_err(|error| {
        Error::new(format!(
            "--arg {text} is not JSON ({error}); a string needs its own quotes, as in '\"text\"'"
        ))
    })
}
