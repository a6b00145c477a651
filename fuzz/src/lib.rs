//! Invariants of each parser on arbitrary input. cargo-fuzz and the seeded property tests in
//! `tests/read` call these functions.

use reheat::internals::arch::assembler::assemble;
use reheat::internals::arch::decode_code;
use reheat::internals::model::{Method, Segment, VmProcess};
use reheat::internals::read::{Dump, Input, ReadOptions, snapshot};
use reheat::internals::{moar, replay::Scenario};

/// Parses `data` as a log or object file, and checks the model's invariants on the result.
pub fn fuzz_dump(data: &[u8]) {
    if let Ok(dump) = Dump::from_bytes("fuzz", data.to_vec()) {
        assert_invariants(&dump);
    }
}

fn assert_invariants(dump: &Dump) {
    assert!(dump.headers().iter().all(|header| header.run < dump.runs().len()));
    for method in (0..dump.headers().len()).filter_map(|index| dump.method(index).ok()) {
        assert!(method.header.code.start <= method.header.code.end);
        assert!(method.safepoints.is_sorted_by_key(|safepoint| safepoint.pc));
        assert!(method.pc_descs.is_sorted_by_key(|position| position.pc));
        assert!(method.relocations.rows.is_sorted_by_key(|relocation| relocation.pc));
        assert!(method.implicit_exceptions.rows.is_sorted_by_key(|row| row.pc));
        assert!(method.unusable_reason.is_some() || method.code.get_range() == method.header.code);
    }
}

/// Parses `data` as a length byte and a line of disassembly. Assembled code must have that length.
pub fn fuzz_instruction(data: &[u8]) {
    let [length, text @ ..] = data else { return };
    let (start, length) = (0x7f00_0000_1000, usize::from(length % 16));
    if let Ok(bytes) = assemble(&String::from_utf8_lossy(text), start, length) {
        assert_eq!(bytes.len(), length);
        assert!(!decode_code(&Segment { start, bytes: bytes.to_vec() }).instructions.is_empty());
    }
}

/// Parses `data` as a scenario file. An error must have a message.
pub fn fuzz_scenario(data: &[u8]) {
    if let Err(error) = Scenario::parse(&String::from_utf8_lossy(data)) {
        assert!(!error.to_string().is_empty());
    }
}

/// Parses `data` as a snapshot file, or else as the serialized contents of one. The second form
/// reaches content validation, which a mutated file rarely does because of its checksums.
pub fn fuzz_snapshot(data: &[u8]) {
    if snapshot::matches_format(data) {
        return fuzz_dump(data);
    }
    let Ok((run, method)) = rmp_serde::from_slice::<(VmProcess, Method)>(data) else { return };
    let (mut recording, mut file) = (snapshot::Recording::default(), Vec::new());
    recording.run = run;
    recording.add(&method);
    snapshot::write(&[recording], &mut file).expect("writing to a Vec cannot fail");
    fuzz_dump(&file);
}

/// Parses `data` as a MoarVM log. Each specialization must have an optimized graph or be unusable.
pub fn fuzz_spesh(data: &[u8]) {
    let log = Input::from_bytes("fuzz", data.to_vec())
        .and_then(|input| moar::SpeshLog::from_input(&input));
    for specialization in log.iter().flat_map(|log| log.select_specializations(&Default::default()))
    {
        assert!(
            specialization.get_optimized_graph().is_some()
                || specialization.get_unusable_reason().is_some()
        );
    }
}

/// Passes `data` as a class listing or class file to `--classes`, for a dump of `RawOop`.
pub fn fuzz_classes(data: &[u8]) {
    const DUMP: &[u8] = include_bytes!("../../corpus/real-bugs/raw-oop-17.0.8-correct.txt");
    let directory = tempfile::tempdir().expect("the temporary directory is created");
    let file = directory.path().join("RawOop.class");
    std::fs::write(&file, data).expect("the directory is writable");
    let path = if data.starts_with(b"\xca\xfe") { directory.path().to_owned() } else { file };
    let options = ReadOptions { classes: vec![path], ..ReadOptions::default() };
    let input = Input::from_bytes("fuzz", DUMP.to_vec()).expect("the dump is plain text");
    if let Ok(dump) = Dump::from_input(input, &options) {
        assert_invariants(&dump);
    }
}
