//! The static check: runs the proof, and checks each oop map against its types.
//!
//! `obligations` gives each safepoint its verdict. The other modules serve findings, never a proof:
//! `ssa` and `type_inference` collect evidence for values that no declaration types,
//! `stale_use_search` and `origins` explain a finding, and the rest report particular faults at
//! safepoints that the input does not allow to be proved.

mod code_evidence;
mod edge_inference;
mod flat_payloads;
mod hoisted_loads;
mod missing_edge_check;
mod missing_edges;
mod obligations;
mod origins;
mod ssa;
mod stale_use_search;
mod trap_spills;
mod type_inference;

pub use obligations::{Obligations, find_type_mismatch};
pub use ssa::{Definition, ValueId};
pub use stale_use_search::{SEARCH_BUDGET, TaintedStorage};

use super::liveness::Liveness;
use super::lowered_method::LoweredMethod;
use super::ops::{SiteIndex, Storage};
use super::proof::{self, ProcessFacts, Solution};
use super::type_set::TypeSet;
use code_evidence::CodeEvidence;
use ssa::SsaValues;
use std::cell::OnceCell;
use type_inference::EquivalenceClasses;

/// The results of the dataflow analyses of one method.
pub struct DataflowResult<'a> {
    pub lowered: &'a LoweredMethod<'a>,
    pub liveness: Liveness,
    pub values: SsaValues,
    pub solution: Solution,
    /// Computed only if some value has no declared type.
    equivalence_classes: OnceCell<EquivalenceClasses>,
    /// The types of each SSA value where it is defined.
    value_types: Vec<TypeSet>,
}

/// The size of the page at address zero, within which an access checks for null.
const NULL_PAGE_SIZE: i32 = 4096;

/// The limit on the number of blocks and safepoints times the number of registers and slots.
const MAX_STATE_SIZE: usize = 32 << 20;

impl<'a> DataflowResult<'a> {
    pub fn compute(
        lowered: &'a LoweredMethod<'a>,
        facts: &ProcessFacts,
    ) -> Result<DataflowResult<'a>, String> {
        let frame_count = lowered.cfg.blocks.len() + lowered.sites.len();
        let slot_count = lowered.storage_layout.count;
        if frame_count * slot_count > MAX_STATE_SIZE {
            return Err(format!(
                "dataflow state too large: {frame_count} frames × {slot_count} slots exceeds {}",
                MAX_STATE_SIZE
            ));
        }
        let liveness = Liveness::compute(lowered);
        let (values, equivalence_classes) =
            (SsaValues::compute(lowered, &liveness), OnceCell::new());
        let evidence = CodeEvidence::new(lowered, &liveness, &values, &equivalence_classes);
        let context = proof::Context { lowered, facts, evidence: &evidence };
        let solution = proof::interpret_method(context, &liveness);
        let value_types = collect_value_types(&values, &solution);
        Ok(DataflowResult { lowered, liveness, values, solution, equivalence_classes, value_types })
    }

    pub fn get_type_set(&self, value: ValueId) -> TypeSet {
        self.value_types[value.index()]
    }

    /// The value in `storage` at the site with `site_index`.
    pub fn get_value_at(&self, site_index: SiteIndex, storage: Storage) -> ValueId {
        self.values.get_site_state(site_index)[storage.index()]
    }

    fn get_equivalence_classes(&self) -> &EquivalenceClasses {
        let compute = || EquivalenceClasses::compute(self.lowered, &self.liveness, &self.values);
        self.equivalence_classes.get_or_init(compute)
    }

    /// Checks each oop map.
    pub fn check_oop_maps(&self) -> Obligations {
        let mut obligations = self.check_oop_maps_on_known_edges();
        obligations.violations.extend(missing_edge_check::check_unlinked_blocks(self));
        obligations
    }

    /// Like [`DataflowResult::check_oop_maps`], without the violations that follow from missing
    /// edges.
    pub fn check_oop_maps_on_known_edges(&self) -> Obligations {
        let mut obligations = obligations::check_obligations(self);
        obligations.violations.extend(hoisted_loads::find_hoisted_loads(self));
        obligations.violations.extend(flat_payloads::find_violations(self));
        obligations.violations.extend(trap_spills::find_unlisted_spills(self));
        obligations
    }
}

fn collect_value_types(values: &SsaValues, solution: &Solution) -> Vec<TypeSet> {
    let get_types = |definition: &Definition| match *definition {
        Definition::Op(op_index) => solution.output_types[op_index],
        // An exception. The loop below sets the types of arguments.
        Definition::Incoming { .. } => TypeSet::OOP,
        _ => TypeSet::empty(),
    };
    let mut value_types: Vec<_> = values.definitions.iter().map(get_types).collect();
    for &(block, storage, types) in &solution.live_in_types {
        let value = values.get_block_state(block)[storage.index()];
        if values.get_definition(value).get_block() == Some(block) {
            value_types[value.index()] = types;
        }
    }
    value_types[..ValueId::SENTINEL_COUNT].copy_from_slice(&ValueId::SENTINEL_TYPES);
    // One SSA value stands for every stage of an allocation, and of a reference's decoding.
    value_types
        .into_iter()
        .map(|types| {
            types
                .replace(TypeSet::TRANSIENT, TypeSet::OOP)
                .replace(TypeSet::NARROW_NULL, TypeSet::NULL)
        })
        .collect()
}
