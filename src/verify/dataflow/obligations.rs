//! Checks each oop map and its scope values against the types that the proof computed.
//!
//! A safepoint is proved if each entry holds a reference of its width, each derived entry shares an
//! object with its base, and each unlisted location that is read later is independent of the heap.
//! The verdict is about one map: it takes for granted that earlier maps updated what they had to.

use super::origins::{collect_def_chain, find_origin};
use super::stale_use_search::{SEARCH_BUDGET, StaleUse};
use super::{DataflowResult, Definition, ValueId};
use crate::model::{Address, Compiler, EntryKind, Location, OopMapEntry};
use crate::verify::lowered_method::{LoweredMethod, SafepointSite};
use crate::verify::ops::{Opcode, SiteIndex, Storage};
use crate::verify::proof::{AbstractValue, Assumption, Detail, ObjectLabel, SiteState};
use crate::verify::taint::{DEREFERENCED, LISTED};
use crate::verify::type_set::TypeSet;
use crate::verify::violation::Violation;
use crate::verify::{Kind, Unproved, UnprovedReason};
use oxc_index::{IndexVec, index_vec};

pub struct Obligations {
    pub violations: Vec<Violation>,
    /// For each site, the first obligation that is neither proved nor violated.
    pub unproved: IndexVec<SiteIndex, Option<Unproved>>,
    /// Whether every search for a stale use finished within [`SEARCH_BUDGET`].
    pub is_complete: bool,
}

struct Checker<'a> {
    dataflow: &'a DataflowResult<'a>,
    lowered: &'a LoweredMethod<'a>,
    result: Obligations,
    budget: usize,
    /// Whether a call or a return reads registers that the input does not name.
    has_unknown_uses: bool,
}

pub fn check_obligations(dataflow: &DataflowResult) -> Obligations {
    let lowered = dataflow.lowered;
    let unproved = index_vec![None; lowered.sites.len()];
    let mut checker = Checker {
        dataflow,
        lowered,
        result: Obligations { violations: Vec::new(), unproved, is_complete: true },
        budget: SEARCH_BUDGET,
        has_unknown_uses: lowered.ops.iter().any(|op| op.opcode == Opcode::UnknownUse),
    };
    lowered.sites.indices().for_each(|site_index| checker.check_site(site_index));
    Obligations { is_complete: checker.budget > 0, ..checker.result }
}

/// How a value of `types` in `storage` contradicts an entry of `kind`, with the types that do.
pub fn find_type_mismatch(
    lowered: &LoweredMethod,
    types: TypeSet,
    storage: Storage,
    kind: EntryKind,
) -> Option<(Kind, TypeSet)> {
    if !lowered.method.get_rules().has_strict_roots {
        // Only LLVM's IR can rule out a reference that is made from an integer.
        let is_number = types == TypeSet::SCALAR && lowered.method.loads_only_references;
        return (is_number || types == TypeSet::UNDEFINED).then_some((Kind::NotAnOop, types));
    }
    let unlistable =
        TypeSet::NON_POINTER | TypeSet::TRANSIENT | TypeSet::PACKED_OOPS | TypeSet::ADDRESS_BITS;
    let (invalid, other_width) = match kind {
        EntryKind::Derived { .. } => (unlistable, TypeSet::NARROW_OOP),
        EntryKind::Oop => (unlistable | TypeSet::DERIVED_OOP, TypeSet::NARROW_OOP),
        EntryKind::NarrowOop => (unlistable | TypeSet::DERIVED_OOP, TypeSet::OOP),
    };
    let invalid =
        if kind == EntryKind::NarrowOop { invalid } else { invalid | TypeSet::NARROW_NULL };
    if types.intersects(invalid) {
        return Some((Kind::NotAnOop, types.intersection(invalid)));
    }
    // An unscaled reference has the same low half in both widths, but a slot's upper half is garbage.
    let widths_differ =
        !lowered.layout.may_be_unscaled() || storage.is_slot() && kind != EntryKind::NarrowOop;
    (widths_differ && types.intersects(other_width)).then_some((Kind::WrongWidth, other_width))
}

impl Checker<'_> {
    fn mark_unproved(
        &mut self,
        site_index: SiteIndex,
        location: Option<Location>,
        reason: UnprovedReason,
    ) {
        let pc = self.lowered.sites[site_index].pc;
        self.result.unproved[site_index].get_or_insert(Unproved::new(pc, location, reason));
    }

    fn check_site(&mut self, site_index: SiteIndex) {
        let (dataflow, site) = (self.dataflow, &self.lowered.sites[site_index]);
        let Some(safepoint) = site.safepoint else {
            let noun = if site.call.is_some() { "call" } else { "instruction" };
            let message = format!("this {noun} is a safepoint, but it has no oop map");
            let violation = Violation::new(Kind::MissingMap, site_index, None, message);
            return self.result.violations.push(violation);
        };
        for &(location, reason) in &site.invalid_locations {
            if safepoint.map.iter().any(|entry| entry.location == location) {
                let message = format!("the oop map lists `{location}`, which {reason}");
                let violation = Violation::new(Kind::BadLocation, site_index, location, message);
                self.result.violations.push(violation);
            }
        }
        let Some(state) = &dataflow.solution.site_states[site_index] else {
            return self.mark_unproved(site_index, None, UnprovedReason::Unreachable);
        };
        for (storage, value) in state.iter_values() {
            let location = self.lowered.storage_layout.get_location(storage, site.stack_height);
            if let Some(Assumption { reason, op_index }) = value.assumption {
                let origin = self
                    .lowered
                    .ops
                    .get(op_index)
                    .map(|op| self.lowered.code.instructions[op.instruction_index].pc);
                let unproved =
                    Unproved { origin, ..Unproved::new(site.pc, Some(location), reason) };
                self.result.unproved[site_index].get_or_insert(unproved);
            }
            for &(_, entry) in site.oop_map_entries.iter().filter(|entry| entry.0 == storage) {
                let violation = self.check_entry(site_index, state, storage, value, entry);
                self.result.violations.extend(violation);
            }
            // LLVM relocates every live pointer, even one that a test has shown to be null.
            let needs_entry = match self.lowered.method.get_rules().has_strict_roots {
                true => value.may_depend_on_address(),
                false => value.types.intersects(TypeSet::ADDRESS_DEPENDENT),
            };
            if needs_entry && site.find_map_entry(storage).is_none() {
                let violation = self.check_unlisted(site_index, storage, location, value);
                self.result.violations.extend(violation);
            }
        }
        if let Some(op_index) = dataflow.solution.escaping_address {
            let origin = Some(self.lowered.get_instruction(op_index).pc);
            let unproved = Unproved {
                origin,
                ..Unproved::new(site.pc, None, UnprovedReason::EscapingAddress)
            };
            self.result.unproved[site_index].get_or_insert(unproved);
        }
        if let Some(reason) = self.find_unknown_reader(site)
            && let Some(storage) = state.invalidated.iter().next()
        {
            let location = self.lowered.storage_layout.get_location(storage, site.stack_height);
            self.mark_unproved(site_index, Some(location), reason);
        }
    }

    /// Why a location that liveness analysis finds dead after `site` may still be read.
    fn find_unknown_reader(&self, site: &SafepointSite) -> Option<UnprovedReason> {
        if !self.lowered.has_scope_values(site) {
            Some(UnprovedReason::ScopeValues)
        } else if !self.lowered.has_complete_edges() {
            Some(UnprovedReason::ExceptionEdges)
        } else {
            self.has_unknown_uses.then_some(UnprovedReason::CallSignature)
        }
    }

    fn check_entry(
        &mut self,
        site_index: SiteIndex,
        state: &SiteState,
        storage: Storage,
        value: &AbstractValue,
        entry: OopMapEntry,
    ) -> Option<Violation> {
        let (dataflow, lowered) = (self.dataflow, self.lowered);
        if let Some(violation) = self.check_late_class_check(site_index, value, entry) {
            return Some(violation);
        }
        let mut types = value.types;
        if let EntryKind::Derived { base } = entry.kind {
            match self.check_base(site_index, state, storage, value, base) {
                Err(violation) => return Some(*violation),
                // On a path where the base is null, the derived pointer is a plain offset.
                Ok(true) => types.remove(TypeSet::NON_POINTER),
                Ok(false) => {}
            }
        }
        let Some((mut kind, types)) = find_type_mismatch(lowered, types, storage, entry.kind)
        else {
            let is_reference =
                (TypeSet::POINTER | TypeSet::NULL | TypeSet::NARROW_NULL).contains(types);
            if !is_reference {
                self.mark_unproved(
                    site_index,
                    Some(entry.location),
                    UnprovedReason::AddressArithmetic,
                );
            } else if !lowered.layout.is_compression_known() {
                self.mark_unproved(site_index, Some(entry.location), UnprovedReason::OopEncoding);
            }
            return None;
        };
        let ssa_value = dataflow.get_value_at(site_index, storage);
        let is_corroborated = value.assumption.is_none()
            || dataflow.get_equivalence_classes().is_corroborated(ssa_value);
        let contents = match kind {
            Kind::WrongWidth if !is_corroborated => {
                kind = Kind::NotAnOop;
                format!("a {}-bit value", if types == TypeSet::OOP { 64 } else { 32 })
            }
            Kind::WrongWidth if types == TypeSet::OOP => "a wide reference".into(),
            _ => types.format_with_article(),
        };
        let location = entry.location;
        let message = match self.find_disagreement(ssa_value, value) {
            Some([_, omitting_pc]) if types == TypeSet::SCALAR => format!(
                "the oop maps disagree: this one says `{entry}`, and the one at {omitting_pc:#x} omits its value"
            ),
            _ => format!("the oop map says `{entry}`, but `{location}` holds {contents}"),
        };
        Some(Violation {
            origin: find_origin(dataflow, ssa_value, types),
            ..Violation::new(kind, site_index, location, message)
        })
    }

    /// The pcs of a map that lists `value` and of one that omits it, if nothing else types it.
    fn find_disagreement(&self, ssa_value: ValueId, value: &AbstractValue) -> Option<[Address; 2]> {
        value.assumption?;
        let sites = self.dataflow.get_equivalence_classes().find_disagreement(ssa_value)?;
        Some(sites.map(|site_index| self.lowered.sites[site_index].pc))
    }

    /// Reports a listed field that was loaded before the check of its holder's class. If that check
    /// fails, the collector has followed a field of some other class.
    fn check_late_class_check(
        &self,
        site_index: SiteIndex,
        value: &AbstractValue,
        entry: OopMapEntry,
    ) -> Option<Violation> {
        let is_unchecked = matches!(value.detail, Detail::UncheckedField { .. });
        let load = value.assumption.filter(|_| is_unchecked)?.op_index;
        let &check = self.dataflow.solution.late_checks.get(&load)?;
        let location = entry.location;
        let message = format!(
            "the oop map says `{entry}`, but `{location}` holds a field of an object whose class has not been checked"
        );
        let load_index = self.lowered.ops[load].instruction_index;
        Some(Violation {
            origin: Some((
                load_index,
                "the field is loaded here, perhaps from another class".into(),
            )),
            stale_use: Some((check, "the object's class is not checked until here".into())),
            out_of_bounds_load: Some(load),
            ..Violation::new(Kind::NotAnOop, site_index, location, message)
        })
    }

    /// Checks the base of the derived pointer in `storage`. Returns whether the pointer may be an
    /// offset from a null base.
    fn check_base(
        &mut self,
        site_index: SiteIndex,
        state: &SiteState,
        storage: Storage,
        derived: &AbstractValue,
        base_location: Location,
    ) -> Result<bool, Box<Violation>> {
        let (dataflow, site) = (self.dataflow, &self.lowered.sites[site_index]);
        let location = self.lowered.storage_layout.get_location(storage, site.stack_height);
        let is_strict = self.lowered.method.get_rules().has_strict_roots;
        let base_entry = OopMapEntry { location: base_location, kind: EntryKind::Oop };
        let base = site.oop_map_entries.iter().find(|entry| entry.1 == base_entry);
        let may_be_correlated =
            || base.is_some_and(|entry| self.may_be_correlated(site_index, [storage, entry.0]));
        let problem = match base.and_then(|entry| state.find_value(entry.0)) {
            None if is_strict => "which the map does not list as a reference",
            Some(base)
                if base.object == derived.object && base.object != ObjectLabel::UNTRACKED =>
            {
                // A klass has the label of its object too.
                let is_pointer = matches!(
                    derived.detail,
                    Detail::Pointer { .. } | Detail::Mirror { .. } | Detail::UnresolvedField(_)
                );
                return Ok(is_pointer || base.object == ObjectLabel::NULL);
            }
            Some(base) if is_traced(base) && is_traced(derived) && !may_be_correlated() => {
                if !derived.types.intersects(TypeSet::POINTER) {
                    return Ok(false);
                }
                "but it points into another object"
            }
            // LLVM's collectors read a base that has no entry of its own, and leave it stale.
            base => {
                self.mark_unproved(site_index, Some(location), UnprovedReason::DerivedBase);
                return Ok(base.is_some_and(|base| base.types.intersects(TypeSet::NULL)));
            }
        };
        let message = format!("the oop map ties `{location}` to `{base_location}`, {problem}");
        let ssa_value = dataflow.get_value_at(site_index, storage);
        Err(Box::new(Violation {
            origin: find_origin(dataflow, ssa_value, TypeSet::DERIVED_OOP),
            ..Violation::new(Kind::WrongBase, site_index, location, message)
        }))
    }

    /// Whether separate choices on one condition may have produced the two pointers, so that their
    /// labels differ only on infeasible paths. LLVM also branches twice for such a pair.
    fn may_be_correlated(&self, site_index: SiteIndex, pair: [Storage; 2]) -> bool {
        let (dataflow, lowered) = (self.dataflow, self.lowered);
        let [left, right] = pair.map(|storage| {
            collect_def_chain(
                dataflow,
                dataflow.get_value_at(site_index, storage),
                TypeSet::POINTER,
            )
        });
        let is_select = |&value: &ValueId| {
            let op_index = dataflow.values.get_defining_op(value);
            op_index.is_some_and(|index| lowered.ops[index].opcode == Opcode::Select)
        };
        left.iter().any(is_select) && right.iter().any(is_select)
            || !lowered.method.get_rules().has_strict_roots
                && left.iter().any(|it| right.contains(it))
    }

    /// Checks an address-dependent `value` that the map omits, and that is read at or after the site.
    fn check_unlisted(
        &mut self,
        site_index: SiteIndex,
        storage: Storage,
        location: Location,
        value: &AbstractValue,
    ) -> Option<Violation> {
        let (dataflow, lowered) = (self.dataflow, self.lowered);
        self.mark_unproved(site_index, Some(location), UnprovedReason::StaleValue);
        let ssa_value = dataflow.get_value_at(site_index, storage);
        let types = value.types.intersection(TypeSet::ADDRESS_DEPENDENT);
        let stale_use =
            dataflow.find_stale_use(site_index, storage, value.get_taint()?, &mut self.budget);
        let Some(stale_use) = stale_use else {
            return self.check_scope_number(site_index, location, value);
        };
        if stale_use.verb != DEREFERENCED && may_be_spilled_null(dataflow, ssa_value) {
            return None;
        }
        if let Some(violation) = self.blame_listing_site(site_index, &stale_use) {
            return Some(violation);
        }
        let kind = match types {
            _ if !stale_use.as_pointer => Kind::StaleAddress,
            _ if types.intersects(TypeSet::DERIVED_OOP) => Kind::MissingDerived,
            _ => Kind::MissingOop,
        };
        let message = match (kind, self.find_disagreement(ssa_value, value)) {
            (Kind::StaleAddress, _) => {
                format!("`{location}` keeps an object's address as an integer across a safepoint")
            }
            (_, Some([listing_pc, _])) => format!(
                "the oop maps disagree: this one omits `{location}`, and the one at {listing_pc:#x} lists its value"
            ),
            _ => format!(
                "`{location}` holds {}, but the oop map omits it",
                types.format_with_article()
            ),
        };
        Some(Violation {
            origin: find_origin(dataflow, ssa_value, types),
            stale_use: Some(Violation::label_stale_use(
                lowered,
                stale_use.op_index,
                stale_use.verb,
            )),
            block_path: stale_use.block_path,
            ..Violation::new(kind, site_index, location, message)
        })
    }

    /// If nothing but a later map reads a stale value, and the input shows every read, then that
    /// later entry is superfluous.
    fn blame_listing_site(&self, site_index: SiteIndex, stale_use: &StaleUse) -> Option<Violation> {
        let lowered = self.lowered;
        let Opcode::Safepoint(later_index) = lowered.ops[stale_use.op_index].opcode else {
            return None;
        };
        let later = &lowered.sites[later_index];
        let entry = later.find_map_entry(stale_use.storage)?;
        let is_base = |other: &(Storage, OopMapEntry)| {
            other.1.kind == EntryKind::Derived { base: entry.location }
        };
        if stale_use.verb != LISTED
            || self.find_unknown_reader(later).is_some()
            || !lowered.method.get_rules().has_strict_roots
            || later.oop_map_entries.iter().any(is_base)
        {
            return None;
        }
        let (location, site) = (entry.location, &lowered.sites[site_index]);
        let message = format!(
            "the oop map says `{entry}`, but `{location}` has been stale since the map at {:#x} omitted it",
            site.pc
        );
        let origin = lowered.ops[site.op_index].instruction_index;
        Some(Violation {
            origin: Some((origin, "objects may move here, and the value is not updated".into())),
            ..Violation::new(Kind::NotAnOop, later_index, location, message)
        })
    }

    /// Reports a reference that deoptimization reads as a number.
    fn check_scope_number(
        &self,
        site_index: SiteIndex,
        location: Location,
        value: &AbstractValue,
    ) -> Option<Violation> {
        let mut slots = self.lowered.sites[site_index].safepoint?.iter_scope_slots();
        let is_mismatch = value.assumption.is_none()
            && value.types.intersects(TypeSet::POINTER)
            && self.lowered.method.get_rules().has_typed_scope_values
            && slots.any(|slot| slot.location == location && !slot.is_reference());
        let contents = value.types.format_with_article();
        let message =
            format!("deoptimization reads `{location}` as a number, but it holds {contents}");
        is_mismatch.then(|| Violation::new(Kind::ScopeMismatch, site_index, location, message))
    }
}

/// Whether a label other than that of `value` implies another definition.
fn is_traced(value: &AbstractValue) -> bool {
    value.object != ObjectLabel::UNTRACKED && !matches!(value.detail, Detail::UncheckedField { .. })
}

/// C2 lists no null constant, and a value that arrives by a missing edge may be one.
pub fn may_be_spilled_null(dataflow: &DataflowResult, value: ValueId) -> bool {
    let lowered = dataflow.lowered;
    let sources = collect_def_chain(dataflow, value, TypeSet::ADDRESS_DEPENDENT);
    let is_inherited = |&source: &ValueId| {
        let definition = dataflow.values.get_definition(source);
        matches!(definition, Definition::UnknownLiveIn { .. } | Definition::Phi { .. })
    };
    let lists_source = |(index, site): (SiteIndex, &SafepointSite)| {
        site.oop_map_entries
            .iter()
            .any(|entry| sources.contains(&dataflow.get_value_at(index, entry.0)))
    };
    lowered.get_compiler() == Compiler::C2
        && sources.iter().all(is_inherited)
        && !lowered.sites.iter_enumerated().any(lists_source)
}
