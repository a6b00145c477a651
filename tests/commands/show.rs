//! The field names, the inlining tree and the line width of `show`.

use crate::{LEDGER, assert_contains, run_reheat, run_shell};
use serde_json::Value;

const SNAPSHOT: &str = "corpus/snapshots/proof-27.reheat";

fn iter_remarks(instruction: &Value) -> impl Iterator<Item = &str> {
    instruction["remarks"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// The JVM's own scope for a null check in C1's code names the field that the check accesses.
#[test]
fn field_names_agree_with_the_bytecode() {
    let document = run_reheat(&format!("show {SNAPSHOT} --compiler c1 --format json")).json();
    let mut named_count = 0;
    for method in document["methods"].as_array().unwrap() {
        let instructions = method["instructions"].as_array().unwrap();
        for instruction in instructions {
            let find_label = |remark| str::strip_prefix(remark, "a fault continues at ");
            let Some(label) = iter_remarks(instruction).find_map(find_label) else { continue };
            let stub = instructions.iter().find(|other| other["label"] == label).unwrap();
            let bytecode = stub["scope"]["bytecode"].as_str().unwrap_or_default();
            let Some(("getfield" | "putfield", field)) = bytecode.split_once(' ') else { continue };
            let name = iter_remarks(instruction).next().unwrap();
            if let Some((_, actual)) = name.rsplit_once('.') {
                assert_eq!(actual, field, "{} at {}", method["name"], instruction["pc"]);
                named_count += 1;
            }
        }
    }
    assert_eq!(named_count, 2);
}

/// The constructor stores its parameters `amount` and `account`, which are in `rdx` and `ecx`.
#[test]
fn stores_name_their_fields() {
    let listing = run_reheat(&format!("show {SNAPSHOT} --method *Entry::<init> --compiler c2"));
    for (register, field) in [("rdx", "amount"), ("ecx", "account")] {
        let store = listing.stdout.lines().find(|line| line.contains(&format!("], {register}")));
        assert_contains(store.unwrap(), &format!("; Ledger$Entry.{field}"));
    }
}

/// The expected lines are those of `harness/programs/Ledger.java`.
#[test]
fn inlined_calls_are_listed_under_their_callers() {
    let command = format!("show {LEDGER} --method Ledger::chain --compiler c1");
    assert_contains(
        &run_reheat(&command).exits(0).stdout,
        "inlined:\n  Ledger$Entry::<init> at line 20\n    java.lang.Object::<init> at line 7\n\n",
    );
}

#[test]
fn lines_fit_the_terminal_and_lose_no_comment() {
    let run_in_terminal = |command: &str| {
        let command = format!("stty cols 80 rows 24; NO_COLOR=1 $0 {command} {SNAPSHOT}");
        run_shell(&format!("script -qec \"{command}\" /dev/null")).exits(0).stdout
    };
    let (list, listing) = (run_in_terminal("list"), run_in_terminal("show --compiler c2"));
    for line in list.lines().chain(listing.lines()) {
        assert!(line.chars().count() <= 80, "{line}");
    }
    let join_comments = |text: &str| {
        let comments = text.lines().filter_map(|line| Some(line.split_once(" ; ")?.1));
        comments.flat_map(str::split_whitespace).collect::<String>()
    };
    let unlimited = run_reheat(&format!("show --compiler c2 {SNAPSHOT}")).stdout;
    assert_eq!(join_comments(&listing), join_comments(&unlimited));
}
