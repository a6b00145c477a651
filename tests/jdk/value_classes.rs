//! Value classes, under JDK 28's `--enable-preview`.

use crate::{Program, common, read_log, verify_log};
use iced_x86::{Code, Register};
use reheat::internals::model::{Compiler, EntryKind, Location, Method};
use reheat::internals::read::Dump;
use reheat::internals::verify::{Kind, Options, Verifier};

const LOG: &str = "releases/value-classes-28.txt.xz";

fn find_c2_method(dump: &Dump, name: &str) -> Method {
    let mut headers = dump.headers().iter();
    let index = headers.rposition(|header| header.name == name && header.compiler == Compiler::C2);
    dump.method(index.unwrap()).unwrap()
}

/// The kind and location of each finding.
fn verify_method(dump: &Dump, method: Method) -> Vec<(Kind, Option<Location>)> {
    let report = Verifier::new(dump, &Options::default()).verify_method(method);
    report.findings.iter().map(|finding| (finding.kind, finding.location)).collect()
}

#[test]
fn every_safepoint_of_a_correct_log_is_reached() {
    let summary = &verify_log(&read_log(LOG), 0)["summary"];
    assert_eq!(summary["observed"], summary["safepoints"]);
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn fresh_logs_have_no_finding() {
    let configurations: [&[&str]; 4] = [
        &["-XX:+UseG1GC"],
        &["-XX:+UseZGC"],
        &["-XX:+UseShenandoahGC", "-XX:-TieredCompilation"],
        &["-XX:+UseParallelGC", "-Xmx1g", "-XX:+PreserveFramePointer"],
    ];
    for (class, non_inlined) in [("Values", "Values::*"), ("ValueClasses", "ValueClasses::far*")] {
        let program = Program::compile("28", class);
        let dont_inline = format!("-XX:CompileCommand=dontinline,{non_inlined}");
        for options in configurations {
            let log = program.print_code(&[&["--enable-preview", &dont_inline], options].concat());
            assert!(log.contains("(null marker)"));
            verify_log(&log, 0);
        }
    }
}

#[test]
fn a_dropped_field_of_a_scalarized_argument_is_found() {
    let dump = Dump::open(&common::corpus(LOG)).unwrap();
    // Both fields of the argument cross the call, and are only returned.
    let method = find_c2_method(&dump, "ValueClasses::farSwap");
    assert_eq!(method.safepoints[0].map.len(), 2);
    for index in 0..2 {
        let mut faulty = method.clone();
        let dropped = faulty.safepoints[0].map.remove(index);
        assert_eq!(verify_method(&dump, faulty), [(Kind::MissingOop, Some(dropped.location))]);
    }
}

#[test]
fn a_flat_payload_must_not_cross_a_safepoint() {
    let dump = Dump::open(&common::corpus(LOG)).unwrap();
    let mut method = find_c2_method(&dump, "ValueClasses::farReadFields");
    let (instructions, safepoint) =
        (common::decode_machine_code(&method.code), method.safepoints[0].clone());
    let rbp: Location = "rbp".parse().unwrap();
    let entry = safepoint.map.iter().find(|entry| entry.location == rbp).unwrap();
    assert_eq!(entry.kind, EntryKind::NarrowOop);

    // `mov r, r; …; mov ebp, r; call; nop` becomes `nop; …; mov rbp, r; call; mov ebp, ebp`.
    let before_call = || instructions.iter().rev().skip_while(|i| i.ip() >= safepoint.pc);
    let copy = before_call().find(|i| i.op0_register() == Register::EBP).unwrap();
    let extraction = before_call().find(|i| i.op0_register() == copy.op1_register()).unwrap();
    assert_eq!((copy.len(), extraction.code()), (3, Code::Mov_r32_rm32));
    let get_offset = |pc: u64| (pc - method.header.code.start) as usize;
    let bytes = &mut method.code.bytes;
    bytes[get_offset(extraction.ip())..][..extraction.len()].fill(0x90);
    bytes[get_offset(copy.ip())] |= 0x08;
    bytes[get_offset(safepoint.pc)..][..8].copy_from_slice(b"\x8b\xed\x90\x90\x90\x90\x90\x90");
    method.safepoints[0].map.retain(|entry| entry.location != rbp);

    assert_eq!(verify_method(&dump, method), [(Kind::MissingOop, Some(rbp))]);
}
