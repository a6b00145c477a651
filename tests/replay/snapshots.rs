//! JDK methods on real objects, from a snapshot of the machine's JDK.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use crate::common::{Output, command, root};
use crate::replay;
use std::process::Command;

#[test]
fn library_methods_replay_by_field_name() {
    let directory = tempfile::tempdir().unwrap();
    let (classes, snapshot) = (directory.path(), directory.path().join("library.reheat"));
    Output::of(
        Command::new("javac")
            .arg("-d")
            .arg(classes)
            .arg(root().join("harness/programs/Library.java")),
    )
    .exits(0);
    let java = "timeout -s KILL 120 java -Xbatch -XX:CompileCommand=dontinline,Library::parse* -cp";
    Output::of(
        command()
            .args(["capture", "--heap", "-o"])
            .arg(&snapshot)
            .arg("--")
            .args(java.split(' '))
            .arg(classes)
            .arg("Library"),
    )
    .exits(0);

    for name in ["map-get", "list-add", "index-of", "append", "catch"] {
        let scenario = root().join(format!("harness/scenarios/library-{name}.toml"));
        for compiler in ["c1", "c2"] {
            let options =
                format!("--scenario {} --compiler {compiler} --format json", scenario.display());
            let result = replay(&snapshot, &options).exits(0).json();
            assert!(
                result["cases"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .all(|case| case["outcome"] == "returned")
            );
        }
    }
}
