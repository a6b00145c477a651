//! `capture --profile`, and what `list`, `show` and `bench` make of its samples.

use crate::common::{self, Output};
use crate::{Scratch, build_command, get_default_jvm, get_launcher, list_jdk_launchers};
use serde_json::Value;
use std::process::Command;

/// Profiles `KnownCosts` as the child of a shell, as a forked JVM is the child of a harness.
fn profile_known_costs(jvm: &[String]) -> Scratch {
    let prefix = ["sh", "-c", "\"$@\"; exit", "sh"].map(String::from);
    let options = ["-XX:CompileCommand=dontinline,KnownCosts::cost*".to_owned()];
    let mut command = build_command(&[&prefix, jvm, &options].concat(), "KnownCosts");
    command.push("60000".into());
    let scratch = Scratch::new();
    scratch.capture_command(&["--profile"], &command).exits(0);
    scratch
}

fn run_on_snapshot(scratch: &Scratch, command: &str, options: &str) -> Output {
    let mut reheat = common::command();
    reheat.current_dir(scratch.get_path("")).args([command, "out"]);
    Output::of(reheat.args(options.split_whitespace())).exits(0)
}

fn sum_shares<'a>(rows: impl IntoIterator<Item = &'a Value>) -> f64 {
    rows.into_iter().filter_map(|row| row["share"].as_f64()).sum()
}

/// Only costs that differ by a factor of four are compared: that is over six standard deviations.
fn check_ranking(scratch: &Scratch) {
    let list = run_on_snapshot(scratch, "list", "--format json").json();
    let methods = list["methods"].as_array().unwrap();
    assert!(methods.iter().map(|row| row["cpu_ms"].as_f64().unwrap()).rev().is_sorted());
    let [eight, four, two, one] = ["Eight", "Four", "Two", "One"].map(|cost| {
        sum_shares(methods.iter().filter(|row| row["name"] == format!("KnownCosts::cost{cost}")))
    });
    assert!(eight > two && four > one, "{:?}", [eight, four, two, one]);
    assert!((sum_shares(list["profiles"][0]["parts"].as_array().unwrap()) - 1.0).abs() < 1e-9);
}

#[test]
fn samples_rank_methods_and_lie_in_their_loops() {
    let scratch = profile_known_costs(&get_default_jvm());
    check_ranking(&scratch);
    let selection = "--method KnownCosts::costEight";
    let method = &run_on_snapshot(&scratch, "show", &format!("{selection} --format json")).json()["methods"]
        [0];
    let share = method["share"].as_f64().unwrap();
    assert!((sum_shares(method["instructions"].as_array().unwrap()) - share).abs() < 1e-9);
    assert!(method["hottest_loop"]["share"].as_f64().unwrap() > share / 2.0);

    let text = run_on_snapshot(&scratch, "show", &format!("{selection} --html page.html")).stdout;
    let page = common::expand_page(std::fs::read_to_string(scratch.get_path("page.html")).unwrap());
    let expected = format!("{:.2}% of the CPU time", 100.0 * share);
    assert!(text.contains(&expected) && page.contains(&expected), "{text}");

    let output = common::reheat([
        "bench".as_ref(),
        scratch.get_path("out").as_os_str(),
        "--recorded".as_ref(),
    ]);
    let text = output.exits(3).stdout;
    assert!(text.contains("no recorded call") && text.contains("hottest loop of"), "{text}");
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn the_newest_jdk_is_profiled() {
    check_ranking(&profile_known_costs(&[list_jdk_launchers().pop().unwrap()]));
}

/// The JVM's own results are the expectations, so exit code 0 means that each call gave them.
#[test]
#[ignore = "needs REHEAT_JDKS"]
fn one_command_measures_the_method_behind_a_jmh_stub() {
    let scratch = Scratch::new();
    let sources = ["Mixer", "Mixer_mix_jmhTest"]
        .map(|name| common::root().join(format!("harness/programs/profile/{name}.java")));
    Output::of(Command::new("javac").arg("-d").arg(scratch.get_path("")).args(sources)).exits(0);
    let mut reheat = common::command();
    reheat.current_dir(scratch.get_path(""));
    reheat.args("bench -o out --time 0.01 --format json --".split(' ')).arg(get_launcher("25.0.2"));
    let command = ["-Xbatch", "-cp", ".", "profile.jmh_generated.Mixer_mix_jmhTest"];
    let report = Output::of(reheat.args(command)).exits(0).json();
    let [method] = &report["methods"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(method["method"], "profile.Mixer::mix");
    assert!(method["ns_per_call"].is_f64());
    assert_eq!(report["benchmarks"][0]["loops"][0]["method"], "profile.Mixer::mix");

    let text = run_on_snapshot(&scratch, "bench", "--recorded --top 1 --no-time --html page.html");
    assert!(text.stdout.contains("loop 1: profile.Mixer::mix"), "{}", text.stdout);
    let options = "out --recorded --compare --time 0.01 --format json";
    let comparison = &run_on_snapshot(&scratch, "bench", options).json()["comparisons"][0];
    assert_eq!(comparison["equal_arguments"], true);
    assert!(comparison["ratio"].is_f64());
}
