//! A violation as the checks produce it, and its conversion to a [`Finding`].

use super::lowered_method::LoweredMethod;
use super::{Finding, Kind, Place, Witness};
use crate::analysis::cfg::BlockIndex;
use crate::ir::InstructionIndex;
use crate::model::{Address, Location, Method, Safepoint};
use crate::verify::ops::{OpIndex, SiteIndex};

/// An instruction and its label.
pub type LabeledIndex = (InstructionIndex, String);

#[derive(Clone, Debug)]
pub struct Violation {
    pub kind: Kind,
    /// The index of the site whose map is wrong.
    pub site_index: SiteIndex,
    pub location: Option<Location>,
    pub message: String,
    pub origin: Option<LabeledIndex>,
    pub stale_use: Option<LabeledIndex>,
    /// The blocks that an execution must follow from the safepoint to reproduce the violation.
    pub block_path: Vec<BlockIndex>,
    /// The index of the load that must read out of bounds to reproduce the violation.
    pub out_of_bounds_load: Option<OpIndex>,
    pub witness: Option<Witness>,
}

impl Violation {
    pub fn new(
        kind: Kind,
        site_index: SiteIndex,
        location: impl Into<Option<Location>>,
        message: String,
    ) -> Violation {
        let location = location.into();
        Violation {
            kind,
            site_index,
            location,
            message,
            origin: None,
            stale_use: None,
            block_path: Vec::new(),
            out_of_bounds_load: None,
            witness: None,
        }
    }

    /// `verb` completes "the stale value is …".
    pub fn label_stale_use(lowered: &LoweredMethod, op_index: OpIndex, verb: &str) -> LabeledIndex {
        (lowered.ops[op_index].instruction_index, format!("the stale value is {verb} here"))
    }

    pub fn into_finding(self, lowered: &LoweredMethod) -> Finding {
        let site = &lowered.sites[self.site_index];
        let resolve_label = |(index, label): LabeledIndex| {
            label_instruction(lowered.method, lowered.code.instructions[index].pc, label)
        };
        let label = match (self.kind, self.location) {
            (Kind::MissingOop | Kind::MissingDerived | Kind::StaleAddress, Some(location)) => {
                format!("objects may move here, and `{location}` is not updated")
            }
            (
                Kind::NotAnOop | Kind::WrongWidth | Kind::WrongBase | Kind::BadLocation,
                Some(location),
            ) => {
                format!("the collector reads and writes `{location}` here")
            }
            (Kind::ScopeMismatch, _) => "the frame may be deoptimized here".into(),
            _ => "objects may move here".into(),
        };
        Finding {
            kind: self.kind,
            pc: site.pc,
            location: self.location,
            message: self.message,
            map: site.safepoint.map(format_oop_map),
            origin: self.origin.map(resolve_label),
            safepoint: resolve_label((lowered.ops[site.op_index].instruction_index, label)),
            used: self.stale_use.map(resolve_label),
            source: lowered
                .method
                .find_scope(site.pc)
                .map(|scope| scope.frames.clone())
                .unwrap_or_default(),
            variable: site
                .safepoint
                .zip(self.location)
                .and_then(|(safepoint, location)| safepoint.find_variable_name(location)),
            witness: self.witness,
            fingerprint: String::new(),
        }
    }
}

/// Formats the oop map of `safepoint`: `{rbp=Oop [8]=NarrowOop}`.
pub fn format_oop_map(safepoint: &Safepoint) -> String {
    let entries: Vec<String> = safepoint.map.iter().map(ToString::to_string).collect();
    format!("{{{}}}", entries.join(" "))
}

pub fn label_instruction(method: &Method, pc: Address, label: String) -> Place {
    Place {
        pc,
        instruction: method.get_instruction_set().format_instruction(&method.code, pc),
        label,
    }
}
