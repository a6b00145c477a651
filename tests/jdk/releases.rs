//! Correct and faulty code from JDK 26, 27 and 28.

use crate::{Program, find_c2_version, read_log, verify_log};

#[test]
fn every_safepoint_of_each_release_is_reached() {
    for name in ["reflect-26", "shapes-27-g1", "shapes-28-shenandoah"] {
        let summary = &verify_log(&read_log(&format!("releases/{name}.txt.xz")), 0)["summary"];
        assert!(summary["safepoints"].as_u64() > Some(0), "{name}");
        assert_eq!(summary["observed"], summary["safepoints"], "{name}");
    }
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn a_dropped_call_result_is_found_in_each_release() {
    for release in ["26", "27", "28"] {
        let options = ["-XX:-TieredCompilation", "-XX:CompileCommand=dontinline,Calls::*"];
        let log = Program::compile(release, "Calls").print_code(&options);
        verify_log(&log, 0);
        let method = find_c2_version(&log, "Calls::keepResult");
        let faulty = log.replace(method, &method.replacen("{rbp=Oop }", "{}", 1));
        let report = verify_log(&faulty, 1);
        assert_eq!(report["summary"]["findings"], 1, "JDK {release}");
        assert_eq!(report["findings"][0]["kind"], "missing-oop");
        assert_eq!(report["findings"][0]["location"], "rbp");
    }
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn blobs_from_an_aot_cache_keep_their_contracts() {
    for release in ["27", "28"] {
        let program = Program::compile(release, "Calls");
        // A JVM occasionally writes or loads a cache without C2's blobs.
        let mut logs = (0..5).map(|_| {
            program
                .run_tool("java", &["-XX:AOTCacheOutput=calls.aot", "-cp", "program.jar", "Calls"]);
            program.print_code(&["-XX:AOTCache=calls.aot"])
        });
        let log = logs
            .find(|log| log.contains("uncommon_trap_blob (C2 runtime)"))
            .unwrap_or_else(|| panic!("JDK {release} used no cached blob"));
        verify_log(&log, 0);
    }
}
