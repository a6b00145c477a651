//! Mutations that inject a fault into a method's oop maps. They edit the model, so they apply to
//! every input format.

use crate::oracle::LivenessOracle;
use reheat::internals::model::{Abi, Address, EntryKind, Location, Method, OopMapEntry, Safepoint};
use reheat::internals::verify::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mutation {
    LiveEntryDropped,
    DerivedEntryDropped,
    OopMadeNarrow,
    NonReferenceListed,
    MapRemoved,
    TrapEntryDropped,
    /// The same in a stock log, where no scope value shows that the entry is needed.
    UnscopedTrapEntryDropped,
    /// An entry that later code reads or that a scope names, in an input that has scope values.
    NeededEntryDropped,
}

impl Mutation {
    pub const ALL: [Mutation; 8] = [
        Mutation::LiveEntryDropped,
        Mutation::DerivedEntryDropped,
        Mutation::OopMadeNarrow,
        Mutation::NonReferenceListed,
        Mutation::MapRemoved,
        Mutation::TrapEntryDropped,
        Mutation::UnscopedTrapEntryDropped,
        Mutation::NeededEntryDropped,
    ];

    /// The minimum percentage of injected faults that must be detected.
    pub fn get_required_percent(self) -> f64 {
        match self {
            Mutation::UnscopedTrapEntryDropped => 25.0,
            Mutation::NonReferenceListed => 90.0,
            Mutation::DerivedEntryDropped => 95.0,
            Mutation::OopMadeNarrow => 98.0,
            Mutation::LiveEntryDropped | Mutation::MapRemoved | Mutation::TrapEntryDropped => 99.0,
            Mutation::NeededEntryDropped => 99.5,
        }
    }

    /// The kinds of finding that describe this fault.
    pub fn get_expected_kinds(self) -> &'static [Kind] {
        match self {
            Mutation::DerivedEntryDropped => &[Kind::MissingDerived],
            // A narrow entry for a value that nothing else shows to be a reference lists a number.
            Mutation::OopMadeNarrow => &[Kind::WrongWidth, Kind::NotAnOop, Kind::ScopeMismatch],
            Mutation::NonReferenceListed => &[Kind::NotAnOop, Kind::ScopeMismatch],
            Mutation::MapRemoved => &[Kind::MissingMap],
            Mutation::LiveEntryDropped
            | Mutation::UnscopedTrapEntryDropped
            | Mutation::TrapEntryDropped => &[Kind::MissingOop, Kind::ScopeMismatch],
            Mutation::NeededEntryDropped => {
                &[Kind::MissingOop, Kind::MissingDerived, Kind::ScopeMismatch]
            }
        }
    }

    /// The locations in `safepoint` to which this mutation applies.
    pub fn find_locations(
        self,
        oracle: &mut LivenessOracle,
        safepoint: &Safepoint,
        abi: Abi,
    ) -> Vec<Option<Location>> {
        let pc = safepoint.pc;
        let is_derived = |entry: &OopMapEntry| matches!(entry.kind, EntryKind::Derived { .. });
        let is_applicable = |entry: &&OopMapEntry| match self {
            Mutation::LiveEntryDropped => !is_derived(entry) && oracle.is_live(pc, entry.location),
            Mutation::DerivedEntryDropped => {
                is_derived(entry) && oracle.is_live(pc, entry.location)
            }
            Mutation::OopMadeNarrow => entry.kind == EntryKind::Oop,
            // C1 also lists there what only the code after the check needs.
            Mutation::TrapEntryDropped => {
                safepoint.values.is_some()
                    && oracle.is_deoptimization(pc)
                    && (!oracle.is_c1() || is_in_scope(safepoint, entry.location))
            }
            Mutation::UnscopedTrapEntryDropped => {
                safepoint.values.is_none() && oracle.is_deoptimization(pc)
            }
            Mutation::NeededEntryDropped => {
                safepoint.values.is_some()
                    && abi != Abi::SystemV
                    && (is_in_scope(safepoint, entry.location)
                        || oracle.is_live(pc, entry.location))
            }
            Mutation::NonReferenceListed | Mutation::MapRemoved => false,
        };
        match self {
            Mutation::MapRemoved => oracle.find_call_before(pc).map(|_| None).into_iter().collect(),
            Mutation::NonReferenceListed => {
                // In correct code, a live location that the map omits holds no reference.
                let unlisted = oracle.list_unlisted_locations(safepoint).into_iter();
                unlisted.filter(|&location| oracle.is_live(pc, location)).map(Some).collect()
            }
            _ => safepoint
                .map
                .iter()
                .filter(is_applicable)
                .map(|entry| Some(entry.location))
                .collect(),
        }
    }

    /// Whether the mutation of `location` is certainly a fault. A live location may hold null, or be
    /// only copied.
    pub fn is_harmful(
        self,
        oracle: &mut LivenessOracle,
        safepoint: &Safepoint,
        location: Option<Location>,
    ) -> bool {
        location.is_none_or(|location| {
            !oracle.is_always_null(safepoint.pc, location)
                && (self == Mutation::OopMadeNarrow || oracle.is_used(safepoint, location))
        })
    }

    pub fn apply_to(self, method: &mut Method, pc: Address, location: Option<Location>) {
        let index = method.safepoints.iter().position(|safepoint| safepoint.pc == pc).unwrap();
        let Some(location) = location else {
            method.safepoints.remove(index);
            method.header.safepoints -= 1;
            return;
        };
        let map = &mut method.safepoints[index].map;
        map.retain(|entry| entry.location != location);
        let is_upper_half = matches!(location, Location::Stack(offset) if offset % 8 != 0);
        match self {
            Mutation::NonReferenceListed if !is_upper_half => {
                map.push(OopMapEntry { location, kind: EntryKind::Oop })
            }
            Mutation::NonReferenceListed | Mutation::OopMadeNarrow => {
                map.push(OopMapEntry { location, kind: EntryKind::NarrowOop })
            }
            _ => {}
        }
    }
}

fn is_in_scope(safepoint: &Safepoint, location: Location) -> bool {
    safepoint.iter_scope_slots().any(|slot| slot.location == location)
}
