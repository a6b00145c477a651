//! The files of `corpus/faults`, each with one fault that a verifier without a proof can miss.

use crate::common::corpus;
use reheat::internals::arch::{decode_instruction, idioms};
use reheat::internals::model::{EntryKind, OopMapEntry};
use reheat::internals::read::Dump;
use reheat::internals::verify::{Options, Verifier, verify_methods};

/// Each file, and the code offset, kind and location of each of its findings.
const EXPECTED_FINDINGS: [(&str, &[&str]); 9] = [
    ("hoist-drop.reheat", &["0x4e missing-oop r11"]),
    ("hoist-int.reheat", &["0x33 not-an-oop r10"]),
    ("outvoted.txt", &["0x1c missing-oop rbp", "0x24 missing-oop rbp"]),
    ("leaf-clobber.txt", &["0x2c not-an-oop rbp"]),
    ("difference.txt", &["0x18 stale-address rbp"]),
    ("vector-copy.txt", &["0x1c missing-oop [0]"]),
    ("null-base.txt", &["0x1c not-an-oop [0]"]),
    ("swapped-base.txt", &["0x30 wrong-base [0]"]),
    ("unpublished.txt", &["0x20 not-an-oop rbp"]),
];

#[test]
fn each_fault_is_found_without_running_the_code() {
    let options = Options { runs_dynamic_check: false, ..Options::default() };
    let mut mismatches = Vec::new();
    for (name, expected) in EXPECTED_FINDINGS {
        let dump = Dump::open(&corpus("faults").join(name)).unwrap();
        let indexes = Vec::from_iter(0..dump.headers().len());
        let mut actual = Vec::new();
        for report in verify_methods(&dump, &indexes, &options, &|_| ()) {
            actual.extend(report.findings.iter().map(|finding| {
                let offset = finding.pc - report.header.code.start;
                format!("{offset:#x} {} {}", finding.kind.code(), finding.location.unwrap())
            }));
        }
        if actual != expected {
            mismatches.push(format!("{name}: expected {expected:?}, but got {actual:?}"));
        }
    }
    assert!(mismatches.is_empty(), "\n{}", mismatches.join("\n"));
}

/// C1's `athrow` has its map at the instruction that overwrites `rdx` with the throwing pc.
#[test]
fn register_of_the_throwing_pc_cannot_be_listed() {
    let options = Options { runs_dynamic_check: false, ..Options::default() };
    let dump = Dump::open(&corpus("stock/ledger-17.txt")).unwrap();
    let (verifier, mut throw_count) = (Verifier::new(&dump, &options), 0);
    let entry = OopMapEntry { location: "rdx".parse().unwrap(), kind: EntryKind::Oop };
    for method in (0..dump.headers().len()).map(|index| dump.method(index).unwrap()) {
        for (index, safepoint) in method.safepoints.iter().enumerate() {
            if idioms::is_throw_start(&decode_instruction(&method.code, safepoint.pc)) {
                let mut faulty = method.clone();
                faulty.safepoints[index].map.push(entry);
                let findings = verifier.verify_method(faulty).findings;
                let actual = Vec::from_iter(findings.iter().map(|it| (it.pc, it.kind.code())));
                assert_eq!(actual, [(safepoint.pc, "bad-location")]);
                throw_count += 1;
            }
        }
    }
    assert!(throw_count > 0, "the log has no athrow");
}
