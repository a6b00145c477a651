//! Names the reason that an uncommon trap passes to the VM.

use crate::arch::idioms::is_entry_guard;
use crate::ir::{Code, Opcode};
use crate::model::{Method, RelocationKind, VmFacts};
use std::ops::RangeInclusive;

/// The reasons that C1 and C2 pass, each with the releases that have it. A reason's number is its
/// position among those of one release.
#[rustfmt::skip]
const REASONS: &[(&str, RangeInclusive<u32>)] = &[
    ("none", ALWAYS), ("null_check", ALWAYS), ("null_assert", ALWAYS), ("range_check", ALWAYS),
    ("class_check", ALWAYS), ("array_check", ALWAYS), ("intrinsic", ALWAYS), ("bimorphic", ALWAYS),
    ("profile_predicate", 11..=LATEST), ("auto_vectorization_check", 25..=LATEST), ("unloaded", ALWAYS),
    ("uninitialized", ALWAYS), ("initialized", 17..=LATEST), ("unreached", ALWAYS), ("unhandled", ALWAYS),
    ("constraint", ALWAYS), ("div0_check", ALWAYS), ("age", ALWAYS), ("predicate", ALWAYS),
    ("loop_limit_check", ALWAYS), ("speculate_class_check", ALWAYS), ("speculate_null_check", 11..=LATEST),
    ("speculate_null_assert", 11..=LATEST), ("rtm_state_change", 0..=21), ("unstable_if", ALWAYS),
    ("unstable_fused_if", 11..=LATEST), ("receiver_constraint", 17..=LATEST),
    ("not_compiled_exception_handler", 26..=LATEST), ("short_running_loop", 26..=LATEST),
];
const LATEST: u32 = 28;
const ALWAYS: RangeInclusive<u32> = 0..=LATEST;
/// The releases whose lists were compared with the VM's own.
const CHECKED: [u32; 9] = [8, 11, 17, 21, 24, 25, 26, 27, LATEST];

/// The releases that can have produced `method`, as far as its code and comments show.
pub fn infer_releases(method: &Method, code: &Code) -> RangeInclusive<u32> {
    let relocations = &method.relocations.rows;
    let polls = relocations.iter().filter(|it| it.kind == RelocationKind::PollReturn);
    let has_watermark_poll = polls
        .filter_map(|it| code.find_instruction(it.pc))
        .any(|it| it.match_op(Opcode::Compare).is_some());
    let calls_routine = |is_match: fn(&str) -> bool| {
        relocations
            .iter()
            .any(|it| matches!(&it.kind, RelocationKind::RuntimeCall(Some(name)) if is_match(name)))
    };
    let has_entry_barrier = code.instructions.raw.windows(2).any(is_entry_guard);
    let is_before_22 = !has_entry_barrier
        || calls_routine(|name| name.starts_with("StubRoutines ("))
            && relocations.iter().all(|it| it.kind != RelocationKind::PostCallNop);
    if calls_routine(|name| name.starts_with("Stub::") && name.contains("entry_barrier")) {
        return 25..=LATEST;
    }
    (if has_watermark_poll || has_entry_barrier { 17 } else { 0 })..=(if is_before_22 {
        21
    } else {
        LATEST
    })
}

/// The name of the reason in `request`. The VM's own name comes first, then that in the list of the
/// stated release. Where none is stated, a number gets its meanings in all the `possible` releases.
pub fn get_trap_reason_name(
    request: i32,
    facts: &VmFacts,
    possible: RangeInclusive<u32>,
) -> String {
    if request >= 0 {
        return "unloaded".to_owned();
    }
    let number = (!request >> 3) & 31;
    let mut stated = facts.constants.iter().filter(|(_, value)| **value == i64::from(number));
    let stated = stated.find_map(|(name, _)| {
        name.strip_prefix("Deoptimization::Reason_").filter(|name| !name.ends_with("LIMIT"))
    });
    let releases = CHECKED.into_iter().filter(|&release| {
        facts.release.map_or(possible.contains(&release), |stated| stated == release)
    });
    let mut names = Vec::new();
    for release in releases {
        let mut reasons = REASONS.iter().filter(|row| row.1.contains(&release));
        names
            .extend(reasons.nth(number as usize).map(|row| row.0).filter(|it| !names.contains(it)));
    }
    match stated {
        Some(name) => name.to_owned(),
        None if names.is_empty() => format!("reason {number}"),
        None => names.join(" or "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_name(number: i32, release: u32) -> String {
        let facts = VmFacts { release: Some(release), ..VmFacts::default() };
        get_trap_reason_name(!(number << 3), &facts, ALWAYS)
    }

    #[test]
    fn each_release_has_its_own_numbers() {
        for (release, number) in
            [(8, 19), (11, 22), (17, 23), (21, 23), (24, 22), (25, 23), (28, 23)]
        {
            assert_eq!(get_name(number, release), "unstable_if", "JDK {release}");
        }
        assert_eq!(get_name(26, 27), "not_compiled_exception_handler");
    }

    #[test]
    fn an_unchecked_release_gets_no_names_but_its_own() {
        assert_eq!(get_name(23, 29), "reason 23");
        assert_eq!(get_name(23, 22), "reason 23");
        let constants = [("Deoptimization::Reason_new_check".to_owned(), 23)].into();
        let facts = VmFacts { release: Some(29), constants, ..VmFacts::default() };
        assert_eq!(get_trap_reason_name(!(23 << 3), &facts, ALWAYS), "new_check");
    }
}
