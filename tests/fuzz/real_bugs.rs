//! Programs that some JDK miscompiles, captured before the input that shows it.

use crate::{capture_program, common, create_directory, fuzz_methods, limit_executions};
use serde_json::Value;

/// Each sample, and a JDK that has its bug.
const SAMPLES: [(&str, &str); 3] =
    [("JDK-8301491", "17.0.3"), ("JDK-8323274", "17.0.3"), ("JDK-8357782", "21.0.10")];

fn count_findings(sample: &Value, jdk: &str, max_executions: u64) -> usize {
    let id = sample["id"].as_str().unwrap();
    let get_flags = |key: &str| -> Vec<_> {
        sample[key].as_array().unwrap().iter().map(|flag| flag.as_str().unwrap()).collect()
    };
    let dump = capture_program(
        &common::get_jdk_home(jdk).join("bin"),
        &common::shared(&format!("samples/miscompilations/{id}/Main.java")),
        &create_directory(&format!("{id}-{jdk}")),
        [&get_flags("javac_flags"), &[], &get_flags("flags")],
    );
    let results = fuzz_methods(&dump, "Main::test", &limit_executions(max_executions));
    assert!(results.iter().any(|result| result.compared_count > 0), "{id} on {jdk}");
    results.iter().map(|result| result.findings.len()).sum()
}

#[test]
#[ignore = "needs the JDKs and the shared samples"]
fn a_faulty_jdk_has_a_finding_and_a_fixed_one_has_none() {
    let manifest = std::fs::read(common::shared("samples/miscompilations/manifest.json")).unwrap();
    let manifest: Vec<Value> = serde_json::from_slice(&manifest).unwrap();
    for (id, faulty_jdk) in SAMPLES {
        let sample = manifest.iter().find(|sample| sample["id"] == id).unwrap();
        assert_ne!(count_findings(sample, faulty_jdk, 2000), 0, "{id}");
        assert_eq!(count_findings(sample, sample["fixed_jdk"].as_str().unwrap(), 2000), 0, "{id}");
    }
}
