//! A debug build prints both comments and tables, so its tables are the oracle for the comments.

use crate::{common, map_lines, parse_methods, read_corpus_text, read_text};
use reheat::internals::model::*;
use std::mem::discriminant;

/// Returns the log as a product build would print it.
fn remove_tables(text: &str) -> String {
    let mut is_table = false;
    map_lines(text, |_, line| {
        is_table &= !line.starts_with("Compiled method");
        let kept = if is_table { String::new() } else { format!("{line}\n") };
        is_table |= line == "[/MachCode]";
        kept
    })
}

/// Returns the number of maps.
fn compare_with_tables(text: &str) -> usize {
    let (exact, recovered) = (parse_methods(text), parse_methods(remove_tables(text)));
    let expected_offsets = text.lines().filter_map(|line| line.split_once("pc offsets:"));
    let mut expected_offsets: Vec<u64> = expected_offsets
        .flat_map(|line| line.1.split_whitespace())
        .map(|offset| offset.parse().unwrap())
        .collect();
    let get_safepoint_offsets = |method: &Method| {
        method.safepoints.iter().map(|s| s.pc - method.code.start).collect::<Vec<_>>()
    };
    let mut actual_offsets: Vec<u64> = recovered.iter().flat_map(get_safepoint_offsets).collect();
    expected_offsets.sort();
    actual_offsets.sort();
    assert_eq!(actual_offsets, expected_offsets);
    for (exact, recovered) in exact.iter().zip(&recovered) {
        let name = &exact.header.name;
        assert_eq!((&exact.unusable_reason, &recovered.unusable_reason), (&None, &None), "{name}");
        assert!(
            exact.relocations.is_complete
                && exact.implicit_exceptions.is_complete
                && exact.handlers.is_some()
        );
        assert_eq!(get_safepoint_offsets(exact), get_safepoint_offsets(recovered), "{name}");
        for safepoint in &exact.safepoints {
            let [exact_scope, scope] =
                [exact, recovered].map(|method| method.find_scope(safepoint.pc));
            let exact_scope = exact_scope.unwrap();
            assert_eq!(safepoint.values.as_ref().unwrap().frames.len(), exact_scope.frames.len());
            assert!(
                scope.is_none_or(|scope| scope.frames == exact_scope.frames),
                "{name} {:#x}",
                safepoint.pc
            );
        }
        compare_relocations(exact, recovered);
        assert!(
            recovered
                .implicit_exceptions
                .rows
                .iter()
                .all(|row| exact.implicit_exceptions.rows.contains(row))
        );
    }
    actual_offsets.len()
}

/// Asserts that no relocation is at the wrong instruction, and no call is missing or of the wrong
/// kind.
fn compare_relocations(exact: &Method, recovered: &Method) {
    let has_relocation = |method: &Method, row: &Relocation| {
        method.get_relocations(row.pc..row.pc + 1).iter().any(|other| match row.kind {
            RelocationKind::JavaCall(_) => other.kind == row.kind,
            RelocationKind::InternalWord => {
                matches!(other.kind, RelocationKind::InternalWord | RelocationKind::SectionWord)
            }
            _ => discriminant(&other.kind) == discriminant(&row.kind),
        })
    };
    let is_call = |row: &&Relocation| {
        matches!(row.kind, RelocationKind::JavaCall(_) | RelocationKind::RuntimeCall(Some(_)))
    };
    // C2's calls through `r10` have no relocation, so the reader synthesizes one.
    let is_synthesized = |row: &&Relocation| {
        matches!(row.kind, RelocationKind::RuntimeCall(_))
            && exact.code.get(row.pc, 2) == Some(&[0x49, 0xba])
    };
    for row in recovered.relocations.rows.iter().filter(|row| !is_synthesized(row)) {
        assert!(has_relocation(exact, row), "{}: {row:x?} is not in the table", exact.header.name);
    }
    for row in exact.relocations.rows.iter().filter(is_call) {
        assert!(has_relocation(recovered, row), "{}: {row:x?} is missing", exact.header.name);
    }
}

#[test]
fn comments_match_debug_tables() {
    assert_eq!(compare_with_tables(&read_corpus_text("debug-build/ledger-17-debug-g1.txt.xz")), 96);
    assert_eq!(
        compare_with_tables(&read_corpus_text(
            "debug-build/ledger-17-debug-serial-wide-sse.txt.xz"
        )),
        95
    );
}

#[test]
#[ignore = "reads the shared samples"]
fn comments_match_debug_tables_for_javac_and_jmh() {
    assert_eq!(
        compare_with_tables(&read_text(&common::shared(
            "samples/debug-build/javac-17-debug-g1.txt.xz"
        ))),
        1858
    );
    let seed = read_text(&common::shared("seeds/compress-jmh-fastdebug.txt"));
    assert_eq!(compare_with_tables(&seed), 74);
    let counts: Vec<_> =
        parse_methods(seed).iter().map(|method| method.header.safepoints).collect();
    assert_eq!(counts, [13, 61]);
}

#[test]
fn scope_values_are_read_as_printed() {
    let methods = parse_methods(read_corpus_text("debug-build/ledger-17-debug-g1.txt.xz"));
    let values = |id| {
        let method = methods.iter().find(|method| method.header.id == id).unwrap();
        method.safepoints.iter().map(|safepoint| safepoint.values.as_ref().unwrap())
    };
    let in_register = |register, kind| ScopeValue::At(Location::Gpr(register), kind);
    let locals = [
        in_register(Gpr::R8, SlotKind::NarrowOop),
        in_register(Gpr::Rdx, SlotKind::Int),
        ScopeValue::Int(0),
        in_register(Gpr::Rax, SlotKind::Long),
    ];
    assert_eq!(values(44).next().unwrap().frames[0].locals, locals);

    let pair =
        values(49).flat_map(|values| &values.objects).find(|object| object.id == 58).unwrap();
    assert_eq!(pair.class, Some(JavaType::object("Ledger$Pair")));
    assert_eq!(pair.fields[3], ScopeValue::At(Location::Stack(8), SlotKind::Long));

    let monitor = values(39)
        .flat_map(|values| &values.frames)
        .find_map(|frame| frame.monitors.first())
        .unwrap();
    assert_eq!(
        (&monitor.owner, monitor.lock),
        (&ScopeValue::At(Location::Stack(136), SlotKind::Oop), Location::Stack(128))
    );
}

#[test]
fn truncated_table_is_ignored() {
    let text = read_corpus_text("debug-build/ledger-17-debug-g1.txt.xz");
    let last =
        parse_methods(&text[..text.rfind("  bci ").unwrap().min(text.rfind("catch_pco").unwrap())])
            .pop()
            .unwrap();
    assert_eq!((last.handlers, last.unusable_reason), (None, None));
}

#[test]
fn map_that_differs_from_its_table_is_rejected() {
    let text = read_corpus_text("debug-build/ledger-17-debug-g1.txt.xz");
    let methods = parse_methods(text.replacen(
        "; ImmutableOopMap {r8=NarrowOop }",
        "; ImmutableOopMap {}",
        1,
    ));
    let reasons: Vec<_> = methods.iter().flat_map(|method| &method.unusable_reason).collect();
    assert!(matches!(reasons[..], [reason] if reason.contains("differs")), "{reasons:?}");
}
