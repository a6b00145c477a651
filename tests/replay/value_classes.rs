//! Value classes from a log of `Values.java` on JDK 28. Expected values are those that it prints.

use crate::common::{Output, corpus};
use crate::{assert_contains, replay, with_scenario};
use serde_json::json;

fn replay_values(options: &str) -> Output {
    replay(&corpus("replay/values-28.txt.xz"), options)
}

const POINT: &str =
    "[classes.'Values$Point']\nvalue = true\nfields = { x = 'int@8', y = 'int@12' }";

#[test]
fn boxes_are_scalarized_and_substitutable() {
    for compiler in ["c1", "c2"] {
        for (options, expected) in [
            ("unboxTwice --arg 1000 --arg 7", json!(2007)),
            (r#"unboxTwice --arg {"int@8":1000} --arg 7"#, json!(2007)),
            ("isSame --arg 1000 --arg 1000", json!(true)),
            ("isSame --arg 1000 --arg 1001", json!(false)),
            ("boxSum --arg 1000 --arg 234", json!({ "class": "java.lang.Integer", "value": 1234 })),
            ("callUnbox --arg 1000 --assume", json!(2001)),
        ] {
            let options = format!("--method Values::{options} --compiler {compiler} --format json");
            assert_eq!(replay_values(&options).exits(0).json()["value"], expected, "{options}");
        }
    }
}

#[test]
fn a_scalarized_result_needs_its_class_declared() {
    let options = "--method Values::makePoint --compiler c2 --arg 3 --arg 4";
    assert_contains(
        &replay_values(options).exits(3).stdout,
        "whether Values$Point is a value class",
    );
    let declared = with_scenario(POINT, |it| replay_values(&format!("{options} {it}"))).exits(0);
    assert_eq!(declared.json()["value"], json!({ "class": "Values$Point", "x": 4, "y": 6 }));
}

#[test]
fn a_class_of_unknown_kind_is_not_compared_by_identity() {
    let point = r#"{"class":"Values$Point","int@8":1,"int@12":2}"#;
    for compiler in ["c1", "c2"] {
        let options =
            format!("--method Values::isSame --compiler {compiler} --arg {point} --arg {point}");
        let undeclared = replay_values(&format!("{options} --format json")).json();
        assert_ne!(undeclared["value"], false, "{undeclared}");
    }
    let options = format!("--method Values::isSame --compiler c1 --arg {point} --arg {point}");
    let declared = with_scenario(POINT, |it| replay_values(&format!("{options} {it}")));
    assert_eq!(declared.exits(0).json()["value"], true);
}

#[test]
fn an_array_that_may_be_flat_is_not_built_from_references() {
    let options = "--method Values::sumArray --compiler c2 --arg [1,2,3000]";
    assert_contains(
        &replay_values(options).exits(3).stdout,
        "an array of java.lang.Integer is flat",
    );
    let integer = "[classes.'java.lang.Integer']\nfields.value = 'int@8'\n\
                   value = { null_marker_offset = 12, element_size = 8 }";
    let declared = with_scenario(integer, |it| replay_values(&format!("{options} {it}")));
    assert_eq!(declared.exits(0).json()["value"], 3003);
}

#[test]
fn a_stub_returns_its_value_in_registers() {
    let scenario = format!(
        "method = 'Values::callMake'\ncase = [{{ args = [5], expect.value = 42 }}]\n\
         stub = [{{ call = 'makePoint', returns = {{ class = 'Values$Point', x = 1, y = 42 }} }}]\n{POINT}"
    );
    for compiler in ["c1", "c2"] {
        with_scenario(&scenario, |it| replay_values(&format!("{it} --compiler {compiler}")))
            .exits(0);
    }
}

#[test]
fn a_flat_field_needs_the_layout_of_its_class() {
    let holder = "classes.'Values$Holder'.fields.point = 'flat Values$Point@8'";
    let refused =
        with_scenario(holder, |it| replay_values(&format!("--method Values::readHolder {it}")));
    assert_contains(&refused.exits(2).stderr, "needs a `value` with a `null_marker_offset`");
}
