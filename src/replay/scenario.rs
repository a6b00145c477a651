//! Scenario files: what to run, on what, and all that the dump lacks for it.

use super::declarations::{self, ClassEntries};
use super::{Json, ReplayError};
use crate::analysis::layout_constraints::{LayoutConstraints, ObjectHeaderLayout, OopWidth};
use crate::model::{
    Address, Compiler, Header, HeapPolicy, Method, RecordedResult, Symbol, VmProcess,
};
use crate::read::{Dump, Input, SelectError, Selected, Selection};
use crate::runtime;
use serde::Deserialize;
use std::{borrow::Cow, collections::BTreeMap, path::Path, sync::Arc};

/// The newest format that this release reads.
pub const VERSION: u32 = 1;

/// Field values by class.
pub type Statics = BTreeMap<String, BTreeMap<String, Json>>;

/// A scenario file. `docs/replay.md` describes each key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "the manual describes the format")]
pub struct Scenario {
    pub version: Option<u32>,
    pub method: Option<String>,
    pub id: Option<u32>,
    pub compiler: Option<Compiler>,
    pub descriptor: Option<String>,
    pub recorded_call: Option<usize>,
    pub(super) vm: Vm,
    pub(super) classes: ClassEntries,
    pub(super) routines: BTreeMap<String, String>,
    pub constants: BTreeMap<String, Json>,
    pub statics: Statics,
    pub objects: Vec<Json>,
    #[serde(rename = "stub")]
    pub stubs: Vec<Stub>,
    #[serde(rename = "case")]
    pub cases: Vec<Case>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Vm {
    oops: Option<Oops>,
    headers: Option<HeaderName>,
    compact_strings: Option<bool>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Oops {
    Off,
    Unscaled,
    Shifted,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum HeaderName {
    Standard,
    Compact,
    Wide,
    WidePacked,
}

/// One call of the method.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    /// Its name in reports.
    pub name: String,
    /// One per parameter, receiver first. For an OSR method, one per local variable slot.
    pub args: Vec<Json>,
    /// Static fields, which replace the scenario's.
    pub statics: Statics,
    /// Stubs that are tried before the scenario's.
    #[serde(rename = "stub")]
    pub stubs: Vec<Stub>,
    /// The expected result.
    pub expect: Expectation,
}

impl Case {
    /// A case with these arguments and nothing else.
    pub fn new(args: impl IntoIterator<Item = impl Into<Json>>) -> Case {
        Case { args: args.into_iter().map(Into::into).collect(), ..Case::default() }
    }
}

/// What a case must give. What is left out is not checked.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expectation {
    /// The outcome's name. With `value` it defaults to `returned`, with `exception` to `threw`.
    pub outcome: Option<String>,
    /// The result.
    #[serde(deserialize_with = "deserialize_present")]
    pub value: Option<Json>,
    /// The exception's class.
    pub exception: Option<String>,
    /// The arguments after the call.
    pub args: Option<Vec<Json>>,
    /// What the call left behind in the JVM, if it is a recorded one.
    #[serde(skip)]
    pub recorded: Option<Arc<RecordedResult>>,
}

/// Replaces the calls that match it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stub {
    /// A glob on the callee's bare name, or on `Class::name`.
    pub call: String,
    /// A glob on the call's source position, `Class::method@bci`.
    pub at: Option<String>,
    /// What every call returns.
    #[serde(deserialize_with = "deserialize_present")]
    pub returns: Option<Json>,
    /// What successive calls return.
    pub returns_each: Option<Vec<Json>>,
    /// The index of the integer or reference argument that every call returns.
    pub returns_arg: Option<usize>,
    /// The class of the exception that every call throws.
    pub throws: Option<String>,
    /// The compiled method that the call runs: `Class::name`, then a descriptor if need be.
    pub runs: Option<String>,
}

/// Tells a null that is given from a value that is left out.
fn deserialize_present<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}

impl Scenario {
    /// Reads a scenario file.
    pub fn read(path: &Path) -> Result<Scenario, ReplayError> {
        let input = Input::open(path)?;
        Scenario::parse(&input.text())
            .map_err(|error| ReplayError::Input(format!("{}: {error}", input.name())))
    }

    /// Reads a scenario's TOML.
    pub fn parse(text: &str) -> Result<Scenario, ReplayError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<u32>,
        }
        let scenario = toml::from_str::<Scenario>(text);
        let version = scenario
            .as_ref()
            .map_or_else(|_| toml::from_str::<Versioned>(text).ok()?.version, |s| s.version);
        if let Some(version) = version.filter(|version| *version > VERSION) {
            return Err(ReplayError::Input(format!(
                "the scenario has format {version}, and this release reads up to {VERSION}; upgrade reheat"
            )));
        }
        let scenario = scenario
            .map_err(|error| ReplayError::Input(error.to_string().trim_end().to_owned()))?;
        scenario.validate().map_err(ReplayError::Input)?;
        Ok(scenario)
    }

    fn validate(&self) -> Result<(), String> {
        for stub in self.stubs.iter().chain(self.cases.iter().flat_map(|case| &case.stubs)) {
            let actions = [
                stub.returns.is_some(),
                stub.returns_each.is_some(),
                stub.returns_arg.is_some(),
                stub.throws.is_some(),
                stub.runs.is_some(),
            ];
            if stub.call.is_empty() {
                return Err("a [[stub]] has no `call`".to_owned());
            }
            if actions.into_iter().filter(|given| *given).count() > 1 {
                return Err(format!(
                    "the stub for `{}` may have only one of returns, returns_each, returns_arg, throws and runs",
                    stub.call
                ));
            }
        }
        let outcomes = ["returned", "threw", "deoptimized", "stopped"];
        let mut expected = self.cases.iter().filter_map(|case| case.expect.outcome.as_deref());
        expected.find(|outcome| !outcomes.contains(outcome)).map_or(Ok(()), |outcome| {
            Err(format!("`{outcome}` is no outcome; they are {}", outcomes.join(", ")))
        })
    }

    /// `given`, with what it leaves open taken from the scenario.
    pub fn merge_selection(&self, given: Selection) -> Selection {
        // An id names one method, so the two sources are not combined when either has one.
        let id =
            given.id.or(self.id.filter(|_| given.method.is_none() && given.compiler.is_none()));
        let compiler = given.compiler.or(self.compiler.filter(|_| given.id.is_none()));
        Selection { method: given.method.or_else(|| self.method.clone()), id, compiler }
    }

    /// The one method that `given` and the scenario stand for. A descriptor picks among overloads.
    pub fn select(&self, dump: &Dump, given: Selection) -> Result<Selected, SelectError> {
        let selection = self.merge_selection(given);
        let has_descriptor = |header: &Header| {
            header.descriptor.as_ref().map(ToString::to_string) == self.descriptor
                && header.osr_bci.is_none()
        };
        dump.select_one(&selection).or_else(|error| {
            let mut candidates = dump
                .select(&selection)
                .into_iter()
                .filter(|&index| has_descriptor(&dump.headers()[index]));
            let index = candidates.next_back().filter(|_| self.descriptor.is_some());
            let is_one_method = |&index: &usize| {
                candidates.all(|other| dump.headers()[other].name == dump.headers()[index].name)
            };
            index.filter(is_one_method).map(|index| Selected { index, note: None }).ok_or(error)
        })
    }

    /// Gives `method` the scenario's descriptor, if there is one.
    pub(crate) fn apply_descriptor(&self, method: &mut Method) -> Result<(), ReplayError> {
        let Some(given) = &self.descriptor else { return Ok(()) };
        let given = given.parse().map_err(|error| ReplayError::Input(format!("{error}")))?;
        match &method.header.descriptor {
            Some(own) if *own != given => {
                let name = &method.header.name;
                return Err(ReplayError::Input(format!(
                    "{name} has the descriptor {own}, not {given}"
                )));
            }
            _ => method.header.descriptor = Some(given),
        }
        method.is_static.get_or_insert(true);
        Ok(())
    }

    /// What the scenario states about the layout.
    pub(super) fn get_layout_constraints(&self) -> LayoutConstraints {
        let mut constraints = LayoutConstraints::default();
        match self.vm.oops {
            Some(Oops::Off) => constraints.oop_width.join_value(OopWidth::Uncompressed),
            Some(Oops::Unscaled) => constraints.constrain_narrow_oop_shift(0),
            Some(Oops::Shifted) => constraints.constrain_narrow_oop_shift(3),
            None => {}
        }
        if let Some(name) = self.vm.headers {
            let stated = [
                ObjectHeaderLayout::Standard,
                ObjectHeaderLayout::Compact,
                ObjectHeaderLayout::UncompressedKlass,
                ObjectHeaderLayout::UncompressedKlassPacked,
            ][name as usize];
            constraints.retain_headers(|headers| headers == stated);
        }
        constraints
    }

    /// `process`, with the scenario's classes and routine names added.
    pub(super) fn extend_process<'r>(
        &self,
        process: &'r VmProcess,
    ) -> Result<Cow<'r, VmProcess>, String> {
        if self.recorded_call.is_some() && process.heap_policy != HeapPolicy::RecordedCall {
            return Err("this command cannot run a scenario that has `recorded_call`".to_owned());
        }
        let mut process = Cow::Borrowed(process);
        if let Some(compact) = self.vm.compact_strings {
            process.to_mut().facts.constants.insert("CompactStrings".to_owned(), compact.into());
        }
        if !self.classes.is_empty() {
            declarations::add_classes(&self.classes, &mut process.to_mut().classes)?;
        }
        for (address, name) in &self.routines {
            runtime::lookup(name).ok_or_else(|| {
                format!("[routines] names `{name}`, which is no known runtime routine")
            })?;
            let start = parse_address(address)?;
            let symbols = &mut process.to_mut().symbols;
            symbols.retain(|symbol| !symbol.range.contains(&start));
            let index = symbols.partition_point(|symbol| symbol.range.start < start);
            symbols.insert(
                index,
                Symbol { range: start..start.saturating_add(1), name: name.clone() },
            );
        }
        Ok(process)
    }
}

pub(super) fn parse_address(text: &str) -> Result<Address, String> {
    let address =
        text.strip_prefix("0x").and_then(|digits| Address::from_str_radix(digits, 16).ok());
    address.ok_or_else(|| format!("`{text}` is not an address such as 0x7f00c0de"))
}
