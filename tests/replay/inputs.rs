//! Arguments, and the values that come back.

use crate::common::corpus;
use crate::{assert_contains, replay, replay_control, replay_ledger};
use serde_json::json;

#[test]
fn changed_arguments_are_reported() {
    for release in [17, 21, 25] {
        for compiler in ["c1", "c2"] {
            let dump = corpus(&format!("stock/ledger-{release}.txt"));
            let sums = json!(vec![8.0; 70]);
            let options = format!(
                "--method Ledger::interest --compiler {compiler} --arg {sums} --arg -1.5 --format json"
            );
            let result = replay(&dump, &options).exits(0).json();
            assert_eq!(result["args"], json!([vec![-4.25; 70], -1.5]));
            assert_eq!(result["value"], 70.0 * 4.25);
            assert_eq!(result["changed_args"], json!([0]));
        }
    }
}

#[test]
fn special_floats_are_strings() {
    let options =
        r#"--method Ledger::interest --compiler c1 --arg ["Infinity"] --arg NaN --format json"#;
    let result = replay_ledger(options).exits(0).json();
    assert_eq!(result["args"], json!([["NaN"], "NaN"]));
}

#[test]
fn wrong_arguments_are_named() {
    for (options, message) in [
        ("--arg [1] --arg 2", "expected 1 --arg, found 2"),
        ("--arg [1,2147483648]", "argument 0: element 1: expected an int from -2147483648"),
        ("--arg [1.5]", "found 1.5"),
        ("--arg five", "is not JSON"),
        ("--arg \"text\"", "expected int[], found java.lang.String"),
        ("--arg {\"long[]\":[1]}", "expected int[], found long[]"),
        ("--arg {\"@ref\":3}", "no object has the @id 3"),
        ("--arg @no-such-file.json", "no-such-file.json"),
    ] {
        assert_contains(
            &replay_ledger(&format!("--method Ledger::spread {options}")).exits(2).stderr,
            message,
        );
    }
}

#[test]
fn impossible_fields_are_rejected() {
    for (object, message) in [
        (r#"{"amount":1}"#, "the offset of `amount` in Ledger$Entry is unknown"),
        (r#"{"long@16":1,"int@20":2}"#, "overlap"),
        (r#"{"int@4":1}"#, "between offsets 12 and"),
    ] {
        let options = format!("--method Ledger::total --arg {object} --arg 0");
        assert_contains(&replay_ledger(&options).exits(2).stderr, message);
    }
}

#[test]
fn a_field_that_is_not_given_is_not_assumed_zero() {
    let options =
        r#"--method Ledger::total --arg {"int@12":1,"ref@24":null} --arg 1 --format json"#;
    let result = replay_ledger(options).exits(3).json();
    assert_eq!(
        result["reason"],
        "needs the 8-byte field at offset 16 of an input of class Ledger$Entry"
    );
    let assumed = replay_ledger(&format!("{options} --assume")).exits(0).json();
    assert_eq!(
        (&assumed["value"], assumed["assumptions"].as_array().unwrap().len()),
        (&json!(0), 1)
    );
}

#[test]
fn cyclic_values_round_trip() {
    let ring = r#"{"@id":"a","ref@16":{"ref@16":{"ref@16":{"@ref":"a"}}}}"#;
    let result = replay_control(&format!(
        "--method Control::cycleLength --compiler c1 --arg {ring} --format json"
    ))
    .exits(0)
    .json();
    assert_eq!(result["value"], 3);
    let first = &result["args"][0];
    assert_eq!(first["ref@16"]["ref@16"]["ref@16"], json!({ "@ref": first["@id"] }));
}

#[test]
fn a_deep_list_is_returned_complete_and_flattened() {
    let amounts = json!((1..=3000).collect::<Vec<_>>());
    let result = replay_ledger(&format!("--method Ledger::chain --arg {amounts} --format json"))
        .exits(0)
        .json();
    let printed = format!("{}{}", result["value"], result["objects"]);
    assert_eq!(printed.matches("Ledger$Entry").count(), 3000);
    assert_contains(&printed, r#""int@16":1}"#);
}

#[test]
fn an_occupied_load_address_is_rejected() {
    let result = replay_ledger("--method Ledger::spread --arg [1] --load-address 0x10").exits(3);
    assert_contains(&result.stdout, "cannot be loaded at 0x10");
}
