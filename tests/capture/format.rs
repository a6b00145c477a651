//! The snapshot file: old ones open unchanged, and bad ones are refused.

use crate::{Scratch, common, iter_methods};
use reheat::internals::model::*;
use reheat::internals::read::snapshot::{self, Recording};
use reheat::internals::read::{Dump, ReadError};
use serde_json::Value;
use std::io::Read;

const FORMAT_1: &str = "snapshots/format-1.reheat";
const INDEX_START: usize = 28;

fn read_format_1_file() -> Vec<u8> {
    std::fs::read(common::corpus(FORMAT_1)).unwrap()
}

fn read_all(bytes: Vec<u8>) -> Result<Vec<Method>, ReadError> {
    let dump = Dump::from_bytes("snapshot", bytes)?;
    (0..dump.headers().len()).map(|index| dump.method(index)).collect()
}

pub fn write_snapshot(run: VmProcess, methods: &[Method]) -> Vec<u8> {
    let (mut recording, mut bytes) = (Recording::default(), Vec::new());
    recording.run = run;
    methods.iter().for_each(|method| recording.add(method));
    snapshot::write(&[recording], &mut bytes).unwrap();
    bytes
}

/// The model's fields that format 1 does not have.
const LATER_FIELDS: &[&str] = &[
    "scalarized",
    "returns_scalarized",
    "properties",
    "has_value_convention",
    "heap_policy",
    "literals",
    "is_untested_release",
    "value_layout",
    "refined_arrays",
    "flat",
    "java_runtime",
    "call_signature",
    "patch_operand",
    "subtype_dependencies",
    "osr_frame",
    "is_final",
    "is_abstract",
    "injected_fields",
    "is_merge_candidate",
    "ambiguous_class_names",
    "crash",
    "method_dependencies",
    "call_recording",
    "cpu_profile",
];

fn remove_later_fields(value: &mut Value) {
    match value {
        Value::Array(elements) => elements.iter_mut().for_each(remove_later_fields),
        Value::Object(fields) => {
            // A method's flags are in format 1, and a field's are not.
            if fields.contains_key("offset") {
                fields.shift_remove("flags");
            }
            fields.retain(|name, _| !LATER_FIELDS.contains(&name.as_str()));
            fields.values_mut().for_each(remove_later_fields);
        }
        _ => {}
    }
}

/// Never record the file or its checksum again. A new field goes into `LATER_FIELDS`.
#[test]
fn format_1_keeps_its_meaning() {
    let dump = Dump::open(&common::corpus(FORMAT_1)).unwrap();
    // JSON spells out the names of fields and variants, which the file only counts.
    let content = (dump.runs(), iter_methods(&dump).collect::<Vec<_>>());
    let mut content = serde_json::to_value(&content).unwrap();
    remove_later_fields(&mut content);
    let content = serde_json::to_vec(&content).unwrap();
    let mut checked = flate2::CrcReader::new(&content[..]);
    checked.read_to_end(&mut Vec::new()).unwrap();
    assert_eq!((content.len(), checked.crc().sum()), (1247267, 784930664));
}

#[test]
fn current_format_keeps_everything_of_format_1() {
    let dump = Dump::open(&common::corpus(FORMAT_1)).unwrap();
    let expected: Vec<Method> = iter_methods(&dump).collect();
    let bytes = write_snapshot(dump.runs()[0].clone(), &expected);
    assert_eq!(Dump::from_bytes("snapshot", bytes.clone()).unwrap().runs(), dump.runs());
    assert_eq!(read_all(bytes).unwrap(), expected);
}

/// The file holds few variants of some types, so their numbers are pinned here.
#[test]
fn format_1_keeps_its_variant_numbers() {
    fn list_variants<T: serde::de::DeserializeOwned + std::fmt::Debug>() -> String {
        let name = |number: u8| {
            // Zeros are a valid content for every variant, except where a type belongs.
            let fills: [&[u8]; 4] = [&[0; 32], b"\0\x01I", b"\0\0\0\x01I", b"\x01I"];
            let value: T = fills
                .iter()
                .find_map(|fill| postcard::from_bytes(&[&[number], *fill].concat()).ok())?;
            format!("{value:?}").split(['(', ' ']).next().map(str::to_owned)
        };
        (0..).map_while(name).collect::<Vec<_>>().join(" ")
    }
    let all = [
        list_variants::<Abi>(),
        list_variants::<Basis>(),
        list_variants::<CatchType>(),
        list_variants::<Collector>(),
        list_variants::<Compiler>(),
        list_variants::<Compression>(),
        list_variants::<ConstantDetail>(),
        list_variants::<Dispatch>(),
        list_variants::<EntryKind>(),
        list_variants::<Gpr>(),
        list_variants::<Location>(),
        list_variants::<Metadata>(),
        list_variants::<RelocationKind>(),
        list_variants::<ScopeValue>(),
        list_variants::<SlotKind>(),
    ];
    let expected: Vec<&str> = include_str!("format-1-variants.txt").lines().collect();
    assert_eq!(all.len(), expected.len());
    for (actual, expected) in all.iter().zip(expected) {
        assert!(actual.starts_with(expected), "variants `{actual}` do not start with `{expected}`");
    }
}

#[test]
fn every_command_takes_a_snapshot() {
    let file = format!("corpus/{FORMAT_1}");
    let replayed = common::reheat([
        "replay",
        &file,
        "--method",
        "Tenant::usesStatics",
        "--arg",
        "2",
        "--format",
        "json",
    ]);
    assert_eq!(
        replayed.exits(0).json()["value"],
        0x1122334455667788i64 + 33 + 0x7a7a0001 + 100_000
    );
    for command in ["list", "show", "verify"] {
        common::reheat([command, &file]).exits(0);
    }
}

#[test]
fn a_newer_or_damaged_snapshot_is_refused() {
    let scratch = Scratch::new();
    let get_error = |bytes: &[u8]| {
        std::fs::write(scratch.get_path("file"), bytes).unwrap();
        common::reheat(["list", scratch.get_path("file").to_str().unwrap()]).exits(2).stderr
    };
    let replace_byte = |offset: usize, byte| {
        let mut bytes = read_format_1_file();
        bytes[offset] = byte;
        bytes
    };
    assert!(
        get_error(&replace_byte(8, 3)).contains("format 3, and this release reads formats 1 to 2")
    );
    assert!(get_error(&replace_byte(26, 1)).contains("claims to unpack to far more"));
    assert!(
        get_error(&replace_byte(1000, !read_format_1_file()[1000])).contains("fails its checksum")
    );
    for length in [10, INDEX_START, 5000, read_format_1_file().len() - 1] {
        assert!(get_error(&read_format_1_file()[..length]).contains("cut short"));
    }
}

#[test]
fn a_corrupt_block_leaves_others_readable() {
    let method = read_all(read_format_1_file()).unwrap().swap_remove(0);
    let mut bytes = write_snapshot(VmProcess::default(), &vec![method; 1000]);
    *bytes.last_mut().unwrap() ^= 1;
    let dump = Dump::from_bytes("snapshot", bytes).unwrap();
    assert!(dump.method(0).is_ok() && dump.method(999).is_err());
}

#[test]
fn impossible_contents_are_refused() {
    let valid = read_all(read_format_1_file())
        .unwrap()
        .into_iter()
        .find(|m| m.safepoints.len() > 1)
        .unwrap();
    let faults: [fn(&mut Method); 5] = [
        |method| method.safepoints.reverse(),
        |method| method.safepoints[0].pc = 0,
        |method| {
            method.safepoints[0]
                .map
                .push(OopMapEntry { location: Location::Xmm(99), kind: EntryKind::Oop })
        },
        |method| method.code.bytes.clear(),
        |method| method.header.code.end = u64::MAX,
    ];
    assert!(read_all(write_snapshot(VmProcess::default(), std::slice::from_ref(&valid))).is_ok());
    for fault in faults {
        let mut method = valid.clone();
        fault(&mut method);
        assert!(
            read_all(write_snapshot(VmProcess::default(), &[method]))
                .unwrap_err()
                .message
                .contains("damaged")
        );
    }
}

/// Changes made under the checksum, as a hostile writer would make them.
#[test]
fn arbitrary_contents_never_panic() {
    let valid = write_snapshot(VmProcess::default(), &read_all(read_format_1_file()).unwrap()[..2]);
    let index_end = INDEX_START + u64::from_le_bytes(valid[12..20].try_into().unwrap()) as usize;
    let index = zstd::decode_all(&valid[INDEX_START..index_end]).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut is_refused = || {
        let mut index = index.clone();
        let offset = random.usize(..index.len());
        index[offset] = random.u8(..);
        let frame = zstd::encode_all(&index[..], 1).unwrap();
        let size = (frame.len() as u64).to_le_bytes();
        read_all(
            [&valid[..12], &size, &valid[20..INDEX_START], &frame, &valid[index_end..]].concat(),
        )
        .is_err()
    };
    assert!((0..2000).filter(|_| is_refused()).count() > 1000);
}
