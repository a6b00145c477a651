//! The campaign of `harness/campaign`.

#[path = "../../../harness/campaign/main.rs"]
#[expect(dead_code, reason = "the tests call `run_campaign` in place of `main`")]
mod harness;

use crate::common::get_jdk_home;
use clap::Parser;
use harness::generator::Test;
use harness::settings::Settings;
use std::fs;
use std::path::Path;
use std::process::ExitCode;

fn run_campaign(jdk: &str, output: &Path, options: &str) -> Result<ExitCode, String> {
    let jdk = get_jdk_home(jdk);
    let paths = [
        ["--jdk", jdk.to_str().unwrap()],
        ["--output", output.to_str().unwrap()],
        ["--reheat", env!("CARGO_BIN_EXE_reheat")],
    ];
    let arguments = ["campaign"].into_iter().chain(paths.concat()).chain(options.split(' '));
    harness::run_campaign(&Settings::parse_from(arguments)).map_err(|error| error.to_string())
}

#[test]
fn test_depends_only_on_its_number() {
    for number in 0..2000 {
        let source = Test::generate(number).source;
        assert_eq!(source, Test::generate(number).source);
        assert!(source.contains(" test(") && !source.contains(['#', '$']), "{source}");
    }
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn shards_resume_in_one_directory() {
    let directory = tempfile::tempdir().unwrap();
    let run_shard = |shard: &str| {
        let options = format!("--batches 2 --batch-size 10 --executions 50 --shard {shard}");
        let exit_code = run_campaign("28", directory.path(), &options).unwrap();
        assert_eq!(exit_code, ExitCode::SUCCESS);
    };
    let paths = ["results/0.json", "results/1.json"].map(|name| directory.path().join(name));
    run_shard("2/2");
    assert_eq!(paths.each_ref().map(|path| path.exists()), [false, true]);
    // A batch that ran again would lose this suffix.
    let marked_result = fs::read_to_string(&paths[1]).unwrap() + "\n\n";
    fs::write(&paths[1], &marked_result).unwrap();
    run_shard("1/1");
    assert_eq!(fs::read_to_string(&paths[1]).unwrap(), marked_result);
    let result: serde_json::Value = serde_json::from_slice(&fs::read(&paths[0]).unwrap()).unwrap();
    assert!(result["counts"]["compared_executions"].as_u64().unwrap() > 0);
    let error = run_campaign("28", directory.path(), "--seed 1").unwrap_err();
    assert!(error.contains("has the results of other settings"), "{error}");
}
