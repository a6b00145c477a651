//! Inputs that are existing objects, and state that only the VM has. Expected values are Java's.

use crate::common::{Output, corpus};
use crate::{assert_contains, replay, with_scenario};
use serde_json::{Value, json};
use std::path::Path;

#[track_caller]
fn get_value(dump: &Path, options: &str) -> Value {
    replay(dump, &format!("{options} --format json")).exits(0).json()["value"].take()
}

/// The reason and the help of a stop.
#[track_caller]
fn get_stop(dump: &Path, options: &str) -> String {
    replay(dump, options).exits(3).stdout
}

#[test]
fn a_string_that_equals_a_literal_must_say_which_object_it_is() {
    let dump = corpus("replay/identity.log");
    assert_contains(
        &get_stop(&dump, r#"--arg "abc""#),
        r#"write {"@interned": "abc"} for the literal"#,
    );
    assert_eq!(get_value(&dump, r#"--arg {"@interned":"abc"}"#), true);
    assert_eq!(get_value(&dump, r#"--arg {"@new":"abc"}"#), false);
    assert_eq!(get_value(&dump, r#"--arg "abd""#), false);
    let assumed = replay(&dump, r#"--arg "abc" --assume --format json"#).exits(0).json();
    assert_eq!(
        assumed["assumptions"],
        json!([r#"whether the string "abc" is interned: it is not"#])
    );
}

#[test]
fn a_result_that_does_not_depend_on_identity_does_not_stop() {
    let dump = corpus("replay/probe.reheat");
    for compiler in ["c1", "c2"] {
        let options = format!(r#"--method Probe::isEqualText --compiler {compiler} --arg "abc""#);
        assert_eq!(get_value(&dump, &options), true);
    }
}

#[test]
fn a_format_1_snapshot_gives_enum_constants_by_name() {
    let dump = corpus("replay/probe.reheat");
    for (argument, expected) in [
        (r#""RED""#, true),
        (r#"{"name":"RED","ordinal":0}"#, true),
        (r#"{"@static":"Probe$Color.RED"}"#, true),
        (r#""GREEN""#, false),
    ] {
        assert_eq!(get_value(&dump, &format!("--method Probe::isRed --arg {argument}")), expected);
    }
    let misspelled = replay(&dump, r#"--method Probe::isRed --arg "REDD""#).exits(2);
    assert_contains(&misspelled.stderr, "has no constant `REDD`");
}

#[test]
fn strings_are_not_assumed_to_be_compact() {
    let dump = corpus("replay/no-compact-strings.log.xz");
    for compiler in ["c1", "c2"] {
        let options = format!(r#"--method Probe::getLength --compiler {compiler} --arg "abcd""#);
        let result = replay(&dump, &format!("{options} --format json")).json();
        assert!(result["value"] == 4 || result["outcome"] == "stopped", "{result}");
        let stated = with_scenario("vm.compact_strings = false", |it| {
            replay(&dump, &format!("{options} {it}"))
        });
        assert_eq!(stated.exits(0).json()["value"], 4);
    }
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod captured {
    use super::*;
    use crate::common::{command, root};
    use std::{path::PathBuf, process::Command, sync::LazyLock};

    /// Captures `Identities.java` with `options`. Returns the snapshot, and the log of the same run.
    fn capture(name: &str, options: &[&str]) -> [PathBuf; 2] {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("identities").join(name);
        let paths = ["dump.reheat", "dump.txt"].map(|name| directory.join(name));
        let source = root().join("harness/programs/Identities.java");
        Output::of(Command::new("javac").arg("-d").arg(&directory).arg(source)).exits(0);
        let java = "timeout -s KILL 120 java -Xbatch -XX:TieredStopAtLevel=1 -XX:CompileCommand=quiet \
                    -XX:CompileCommand=dontinline,Identities::* -XX:CompileCommand=print,Identities::* -cp";
        let mut capture = command();
        capture.arg("capture").args(options).arg("-o").arg(&paths[0]).arg("--");
        capture.args(java.split_whitespace()).arg(&directory).arg("Identities");
        Output::of(capture.stdout(std::fs::File::create(&paths[1]).unwrap())).exits(0);
        paths
    }

    static DUMPS: LazyLock<[PathBuf; 2]> = LazyLock::new(|| capture("default", &[]));

    #[test]
    fn constants_boxes_and_static_fields_are_given_by_name() {
        for (options, expected) in [
            (r#"isGreen --arg "GREEN""#, json!(true)),
            (r#"isGreen --arg {"ordinal":1}"#, json!(true)),
            (r#"isGreen --arg "BLUE""#, json!(false)),
            (r#"isSameColor --arg "BLUE" --arg "BLUE""#, json!(true)),
            (r#"getOrdinal --arg "BLUE""#, json!(2)),
            ("isTrue --arg true", json!(true)),
            (r#"isTrue --arg {"value":true}"#, json!(true)),
            (r#"isTrue --arg {"@static":"java.lang.Boolean.TRUE"}"#, json!(true)),
            (r#"isTrue --arg {"value":true,"@new":true}"#, json!(false)),
            ("isTrue --arg false", json!(false)),
            ("isBox --arg 100", json!(true)),
            ("isBox --arg 101", json!(false)),
            (r#"isSentinel --arg {"@static":"Identities.SENTINEL"}"#, json!(true)),
            (r#"isSentinel --arg {"class":"java.lang.Object"}"#, json!(false)),
            (r#"isSameText --arg {"@interned":"x"} --arg {"@interned":"x"}"#, json!(true)),
            (r#"isAccented --arg {"@interned":"café"}"#, json!(true)),
        ] {
            assert_eq!(
                get_value(&DUMPS[0], &format!("--method Identities::{options}")),
                expected,
                "{options}"
            );
        }
    }

    #[test]
    fn equal_strings_may_be_one_object() {
        for dump in DUMPS.iter() {
            for options in [r#"isSameText --arg "x" --arg "x""#, r#"isAccented --arg "café""#] {
                assert_contains(
                    &get_stop(dump, &format!("--method Identities::{options}")),
                    "is interned",
                );
            }
        }
    }

    #[test]
    fn a_log_asks_which_constant_an_input_is() {
        let log = &DUMPS[1];
        for (method, input) in
            [("isGreen", r#""GREEN""#), ("isTrue", "true"), ("isTrue", r#"{"boolean@12":true}"#)]
        {
            let stop = get_stop(log, &format!("--method Identities::{method} --arg {input}"));
            let address = stop.split('"').find(|word| word.starts_with("0x")).expect(&stop);
            let options =
                format!(r#"--method Identities::{method} --arg {{"@constant":"{address}"}}"#);
            assert_eq!(get_value(log, &options), true);
        }
    }

    #[test]
    fn a_scenario_can_name_the_constant_of_a_log() {
        let stop = get_stop(&DUMPS[1], "--method Identities::isTrue --arg true");
        let address = stop.split('"').find(|word| word.starts_with("0x")).unwrap();
        let scenario = format!(
            "method = 'Identities::isTrue'\nconstants.{address} = true\n\
             case = [{{ args = [true], expect.value = true }}, {{ args = [false], expect.value = false }}]"
        );
        with_scenario(&scenario, |options| replay(&DUMPS[1], options)).exits(0);
    }

    #[test]
    fn missing_application_data_names_the_option_that_keeps_it() {
        let stop = get_stop(&DUMPS[0], "--method Identities::getNext");
        assert_contains(&stop, "needs the static field Identities.counter");
        assert_contains(&stop, "capture again with --heap");
        let template = replay(&DUMPS[0], "--method Identities::getNext --init").exits(0).stdout;
        assert_contains(&template, "[statics.\"Identities\"]\ncounter = 0");
        let [with_heap, _] = capture("heap", &["--heap"]);
        assert_eq!(get_value(&with_heap, "--method Identities::getNext"), 1001);
    }

    #[test]
    fn an_exception_from_the_vm_has_its_message() {
        let length = get_value(&DUMPS[0], "--method Identities::measureMessage --arg [1] --arg 5");
        assert_eq!(length, "Index 5 out of bounds for length 1".len());
    }

    #[test]
    fn a_class_is_not_assumed_to_be_initialized() {
        let options = "--method Identities::createLazy --arg true";
        for dump in DUMPS.iter() {
            let stop = get_stop(dump, &format!("{options} --no-interpret"));
            assert_contains(&stop, "whether Identities$Lazy is initialized");
            let scenario =
                "classes.'Identities$Lazy'.initialized = true\nstub = [{ call = '<init>' }]";
            let stated = with_scenario(scenario, |it| replay(dump, &format!("{options} {it}")));
            assert_eq!(stated.exits(0).json()["value"]["class"], "Identities$Lazy");
        }
    }
}
