//! Checks the scope values for deoptimization against the oop map, the frame and the class file.

use super::Kind;
use super::lowered_method::{LoweredMethod, SafepointSite};
use super::violation::Violation;
use crate::model::{EntryKind, Safepoint, ScopeSlot, SlotKind};

pub fn check_scope_values(lowered: &LoweredMethod) -> Vec<Violation> {
    let mut violations = Vec::new();
    for (index, site) in lowered.sites.iter_enumerated() {
        for slot in site.safepoint.into_iter().flat_map(Safepoint::iter_scope_slots) {
            let mismatch = compare_with_oop_map(lowered, site, &slot)
                .or_else(|| compare_with_class_file(&slot));
            if let Some(mismatch) = mismatch {
                let message = format!("deoptimization reads `{}` {mismatch}", slot.location);
                violations.push(Violation::new(Kind::ScopeMismatch, index, slot.location, message));
            }
        }
    }
    violations
}

fn compare_with_oop_map(
    lowered: &LoweredMethod,
    site: &SafepointSite,
    slot: &ScopeSlot,
) -> Option<String> {
    if let Some(&(_, reason)) =
        site.invalid_locations.iter().find(|invalid| invalid.0 == slot.location)
    {
        return Some(format!("but that {reason}"));
    }
    let entry = site.oop_map_entries.iter().find(|entry| entry.1.location == slot.location);
    let mismatch = match (slot.kind, entry.map(|entry| entry.1.kind)) {
        (SlotKind::Oop, Some(EntryKind::Oop))
        | (SlotKind::NarrowOop, Some(EntryKind::NarrowOop)) => return None,
        // LLVM's deoptimization operands have no types.
        _ if !lowered.method.get_rules().has_typed_scope_values => return None,
        (SlotKind::Oop | SlotKind::NarrowOop, None) => "as a reference, but the oop map omits it",
        (SlotKind::Oop, Some(_)) => "as a wide reference, but the oop map says otherwise",
        (SlotKind::NarrowOop, Some(_)) => "as a narrow reference, but the oop map says otherwise",
        (_, Some(_)) => "as a number, but the oop map lists it",
        (_, None) => return None,
    };
    Some(mismatch.into())
}

fn compare_with_class_file(slot: &ScopeSlot) -> Option<String> {
    let local = slot.declared.filter(|local| local.is_reference != slot.is_reference())?;
    let kinds = ["a number", "a reference"];
    let (read, declared) =
        (kinds[usize::from(slot.is_reference())], kinds[usize::from(local.is_reference)]);
    Some(format!("as {read}, but the class file has {declared} in local {}", local.slot))
}
