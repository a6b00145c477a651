//! The data around a log's methods: process boundaries, VM facts, descriptors and crashes.

use crate::{common, open_dump, parse_methods, read_corpus_text};
use reheat::internals::model::*;
use reheat::internals::read::{SelectError, Selection};

fn get_process_indexes(text: &str) -> Vec<usize> {
    open_dump(text).headers().iter().map(|header| header.run).collect()
}

/// Reads a log from its first method, so that nothing marks the start of a JVM.
fn read_without_preamble(name: &str) -> String {
    let text = read_corpus_text(name);
    text[text.find("Compiled method").unwrap()..].to_owned()
}

#[test]
fn concatenated_logs_are_separate_processes() {
    let [first, other] = ["raw-oop-17.0.3-faulty", "stale-align-25.0.2-correct"]
        .map(|name| read_without_preamble(&format!("real-bugs/{name}.txt")));
    assert_eq!(get_process_indexes(&[&*first, &first].concat()), [0, 1], "the id repeats");
    assert_eq!(
        get_process_indexes(&[&*other, &first].concat()),
        [0, 1],
        "the code cache is elsewhere"
    );
    assert!(
        get_process_indexes(&read_corpus_text("stock/ledger-25.txt")).iter().all(|&run| run == 0)
    );
}

#[test]
fn each_jmh_benchmark_has_its_own_facts() {
    let method = read_without_preamble("real-bugs/raw-oop-17.0.8-correct.txt");
    let format_benchmark = |version, options| {
        format!(
            "# VM version: JDK {version}, OpenJDK 64-Bit Server VM, {version}+1\n# VM options: {options}\n# Fork: 1 of 2\n{method}# Fork: 2 of 2\n{method}"
        )
    };
    let dump = open_dump(
        format_benchmark("1.8.0_92", "-XX:+UseSerialGC -XX:-UseCompressedOops")
            + &format_benchmark("21", "<none>"),
    );
    let facts =
        dump.runs().iter().map(|run| (run.facts.release, run.facts.collector, run.facts.oops));
    let old = (Some(8), Fact::stated(Collector::CardTable), Fact::stated(Compression::Off));
    let new = (Some(21), None, None);
    assert_eq!(facts.collect::<Vec<_>>(), [old, old, new, new]);
}

#[test]
fn unified_logging_states_the_compression() {
    let log = "[0.065s][info][gc] Using Parallel\n\
        [0.065s][debug][gc,heap,coops] Heap address: 0x0000001000800000, size: 64 MB, Compressed Oops mode: Non-zero disjoint base: 0x0000001000000000, Oop shift amount: 3\n\
        [0.069s][info ][gc,metaspace ] Narrow klass base: 0x0000000800000000, Narrow klass shift: 0, Narrow klass range: 0x100000000\n";
    let dump = open_dump(log.to_owned() + &read_corpus_text("stock/ledger-17.txt"));
    let facts = &dump.runs()[0].facts;
    assert_eq!(facts.oops, Fact::stated(Compression::On { base: 1 << 36, shift: 3 }));
    assert_eq!(facts.klasses, Fact::stated(Compression::On { base: 1 << 35, shift: 0 }));
    assert_eq!(facts.collector, Fact::stated(Collector::CardTable));
}

#[test]
fn crash_log_has_one_method_and_marks_crash_pc() {
    let dump = open_dump(read_corpus_text("crash/hs_err-21.log"));
    let [header] = dump.headers() else { panic!("{:?}", dump.headers()) };
    assert_eq!(dump.runs()[0].facts.oops, Fact::stated(Compression::On { base: 0, shift: 3 }));
    assert_eq!(dump.get_crash_pc(header), Some(0x7fe5f02c8534));
    let shown = common::reheat(["show", "corpus/crash/hs_err-21.log"]).exits(0).stdout;
    assert!(shown.lines().any(|line| line.starts_with("=>") && line.contains('[')), "{shown}");
}

/// JDK 17 prints every descriptor, so it is the oracle for those inferred for JDK 25.
#[test]
fn inferred_descriptors_match_printed_ones() {
    let printed = parse_methods(read_corpus_text("stock/ledger-17.txt"));
    let text = read_corpus_text("stock/ledger-25.txt");
    let without_listings = &text[..text.rfind("[/MachCode]").unwrap()];
    for methods in [parse_methods(text.as_str()), parse_methods(without_listings)] {
        for method in methods
            .iter()
            .filter(|method| method.header.tier != Some(1) && method.header.osr_bci.is_none())
        {
            let expected =
                printed.iter().find(|other| other.header.name == method.header.name).unwrap();
            assert_eq!(
                method.get_parameters().unwrap(),
                expected.get_parameters().unwrap(),
                "{}",
                method.header.name
            );
        }
    }
    let methods = parse_methods(text);
    let fees = methods.iter().find(|method| method.header.name == "Ledger::fees").unwrap();
    let callee = fees.safepoints.iter().find_map(|safepoint| safepoint.callee.as_ref()).unwrap();
    assert_eq!(
        format!("{}{}", callee.get_qualified_name(), callee.descriptor),
        "Ledger$Fee::on(J)J"
    );
}

#[test]
fn header_pattern_in_string_constant_is_ignored() {
    let text = read_corpus_text("real-bugs/early-load-21.0.10-correct.txt");
    let constant = "Compiled method (c2) 1 2 a::b (3 bytes); # {method} ";
    let edited = text.replacen(
        "a 'java/lang/Class'{0x00000000fc012ee0} = 'EarlyLoad'",
        &format!("\"{constant}\"{{0x00000000fc012ee0}}"),
        1,
    );
    let [method] = &parse_methods(edited)[..] else { panic!("there is not one method") };
    let is_text = |row: &Relocation| matches!(&row.kind, RelocationKind::Oop(Some(oop)) if oop.detail == Some(ConstantDetail::Text(constant.into())));
    assert!(method.unusable_reason.is_none() && method.relocations.rows.iter().any(is_text));
}

#[test]
fn xml_entities_in_plain_log_strings_are_preserved() {
    let text = read_corpus_text("real-bugs/early-load-21.0.10-correct.txt");
    let edited = text.replacen(
        "a 'java/lang/Class'{0x00000000fc012ee0} = 'EarlyLoad'",
        "\"&apos;&lt;\"{0x00000000fc012ee0}",
        1,
    );
    assert!(format!("{:?}", parse_methods(edited)[0].relocations).contains("Text(\"&apos;&lt;\")"));
}

#[test]
fn selection_prefers_last_non_osr_version() {
    let dump = open_dump(read_corpus_text("hsdis/ledger-21-att.txt.xz"));
    let select = |glob: &str| {
        dump.select_one(&Selection { method: Some(glob.into()), ..Selection::default() })
    };
    let selected = select("*::interest").unwrap();
    let header = &dump.headers()[selected.index];
    assert_eq!((header.compiler, header.osr_bci), (Compiler::C2, None));
    assert!(selected.note.unwrap().contains("3 versions"));
    assert!(matches!(select("*::on"), Err(SelectError::Several(names)) if names.len() == 3));
    assert_eq!(select("Ledger::chain(J)*"), Err(SelectError::Nothing));
}
