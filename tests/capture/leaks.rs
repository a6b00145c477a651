//! No run-time value is in a default snapshot, and none is in a report of any snapshot.

use crate::common::{self, Output};
use crate::{Scratch, build_command, get_default_jvm, list_jdk_launchers};
use std::fs::File;

/// The variables that `Canaries.java` and `Service.java` read.
const VARIABLES: &str = "ENUM_FIELD INSTANCE_ARRAY INSTANCE_FIELD STATIC_FINAL INTERNED \
    STATIC_ARRAY COLLECTION PATTERN BIG_INTEGER BOUND_REFERENCE CAPTURED MESSAGE STATIC_MUTABLE \
    THREAD_NAME STANDARD_OUTPUT STANDARD_ERROR TEST_TOKEN TEST_DB_PASSWORD TEST_UNUSED_STATIC";
/// Every text canary starts with this.
const PREFIX: &str = "zq7kvx";
/// Every numeric canary differs from this in its lowest byte alone.
const NUMBER: u64 = 0x5ec2_e7ca_4a21_e500;

/// Captures `main_class` with a canary in each source of run-time data.
fn capture_canaries(options: &[&str], jvm: &[String], main_class: &str) -> Scratch {
    let scratch = Scratch::new();
    std::fs::write(scratch.get_path("input"), format!("{PREFIX}STANDARD_INPUT\n")).unwrap();
    let mut jvm = jvm.to_vec();
    jvm.push(format!("-Dcanary={PREFIX}PROPERTY"));
    let mut capture = scratch.build_capture_command();
    capture
        .args(options)
        .arg("--")
        .args(build_command(&jvm, main_class))
        .arg(format!("{PREFIX}ARGUMENT"));
    capture.envs(VARIABLES.split(' ').map(|name| (name, format!("{PREFIX}{name}"))));
    capture
        .env("NUMBER", format!("{NUMBER:x}"))
        .stdin(File::open(scratch.get_path("input")).unwrap());
    Output::of(&mut capture).exits(0);
    scratch
}

/// Every byte of the snapshot, decompressed: zstd frames follow a header of 28 bytes.
fn decompress_snapshot(scratch: &Scratch) -> Vec<u8> {
    zstd::decode_all(&std::fs::read(scratch.get_path("out")).unwrap()[28..]).unwrap()
}

/// The names of the canaries in `bytes`, as Latin-1, UTF-16 or a number.
fn find_canaries(bytes: &[u8]) -> Vec<String> {
    let utf16: Vec<u8> = PREFIX.bytes().flat_map(|byte| [byte, 0]).collect();
    let mut names = Vec::new();
    for (prefix, stride) in [(PREFIX.as_bytes(), 1), (&utf16[..], 2)] {
        for start in memchr::memmem::find_iter(bytes, prefix) {
            let name =
                bytes[start + prefix.len()..].iter().step_by(stride).map(|&it| char::from(it));
            names.push(name.take_while(|&it| it.is_ascii_uppercase() || it == '_').collect());
        }
    }
    let numbers = memchr::memmem::find_iter(bytes, &NUMBER.to_le_bytes()[1..]).collect::<Vec<_>>();
    names.extend(numbers.into_iter().map(|start| format!("NUMBER_{}", bytes[start - 1])));
    names
}

fn assert_reports_have_no_canary(scratch: &Scratch, selection: &str) {
    let run = |arguments: &[&str]| {
        let mut command = common::command();
        command
            .current_dir(scratch.get_path(""))
            .args(arguments)
            .args(["out", "--method", selection]);
        let output = Output::of(&mut command).exits(0);
        output.stdout + &output.stderr
    };
    let mut reports = run(&["verify", "--no-run", "--html", "verify.html"]);
    reports += &run(&["show", "--compiler", "c1"]);
    reports += &run(&["show", "--format", "json", "--html", "show.html"]);
    for page in ["verify.html", "show.html"] {
        reports +=
            &crate::common::expand_page(std::fs::read_to_string(scratch.get_path(page)).unwrap());
    }
    assert!(reports.contains("java.lang.String"));
    assert_eq!(find_canaries(reports.as_bytes()), [""; 0]);
}

fn assert_default_snapshot_has_no_canary(jvm: &[String]) {
    let scratch = capture_canaries(&[], jvm, "Canaries");
    assert_eq!(find_canaries(&decompress_snapshot(&scratch)), [""; 0], "{jvm:?}");
    assert!(scratch.open_snapshot().runs()[0].literals.contains("a literal"), "{jvm:?}");
}

#[test]
fn a_default_snapshot_has_no_canary() {
    assert_default_snapshot_has_no_canary(&get_default_jvm());
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn a_default_snapshot_has_no_canary_on_any_jdk() {
    for java in list_jdk_launchers() {
        assert_default_snapshot_has_no_canary(std::slice::from_ref(&java));
        // C1 compiles all of the JDK that runs, its handling of the environment and streams too.
        let flags = ["-Xcomp", "-XX:TieredStopAtLevel=1"].map(String::from);
        assert_default_snapshot_has_no_canary(&[&[java], &flags[..]].concat());
    }
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn a_default_snapshot_has_no_canary_if_c2_compiles_everything() {
    let java = common::get_jdk_home("27").join("bin/java").to_str().unwrap().to_owned();
    assert_default_snapshot_has_no_canary(&[java, "-Xcomp".into()]);
}

#[test]
fn a_heap_snapshot_has_the_canaries_and_its_reports_do_not() {
    let scratch = capture_canaries(&["--heap-depth", "4"], &get_default_jvm(), "Canaries");
    let found = find_canaries(&decompress_snapshot(&scratch));
    let expected = "ENUM_FIELD INSTANCE_ARRAY INSTANCE_FIELD STATIC_FINAL INTERNED STATIC_ARRAY \
        COLLECTION PATTERN BOUND_REFERENCE CAPTURED MESSAGE STATIC_MUTABLE PROPERTY ARGUMENT \
        STANDARD_INPUT STANDARD_OUTPUT NUMBER_1 NUMBER_2 NUMBER_3 NUMBER_4 NUMBER_5 NUMBER_6";
    for name in expected.split(' ') {
        assert!(found.iter().any(|found| found.starts_with(name)), "no {name} in {found:?}");
    }
    assert_reports_have_no_canary(&scratch, "Canaries::readStrings");
}

#[test]
fn a_default_snapshot_omits_a_password_and_a_token() {
    let scratch = capture_canaries(&[], &get_default_jvm(), "Service");
    assert_eq!(find_canaries(&decompress_snapshot(&scratch)), [""; 0]);
    assert_reports_have_no_canary(&scratch, "Service::isAuthorized");
}
