//! JDK 26 to 28, and what happens on a release that capture does not know.

use crate::common::{self, Output};
use crate::processes::RunningProgram;
use crate::value_classes::compile_with_preview;
use crate::{
    Scratch, build_command, build_tenant_command, find_newest_method, get_launcher, iter_methods,
};
use reheat::internals::capture::{self, CaptureOptions, Knowledge};
use reheat::internals::model::*;
use reheat::internals::read::{Dump, snapshot};
use std::process::Command;

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn each_change_of_jdk_26_to_28_is_read() {
    for version in ["25.0.2", "26", "27", "28"] {
        let jvm =
            [get_launcher(version), "-XX:CompileCommand=dontinline,Probe::pauseThread".into()];
        let scratch = Scratch::new();
        scratch.capture_command(&["--heap"], &build_command(&jvm, "Probe")).exits(0);
        let (dump, file) = (scratch.open_snapshot(), scratch.get_path("out"));
        common::reheat(["verify".as_ref(), file.as_os_str()]).exits(0);
        let replay = |name: &str, arguments: &[&str]| {
            let mut command = common::command();
            command.arg("replay").arg(&file).args(["--format", "json", "--method", name]);
            Output::of(command.args(arguments)).exits(0).json()["value"].clone()
        };
        assert_eq!(replay("Probe::readLocked", &[]), 7, "{version}");
        assert_eq!(replay("Probe::readInflated", &[]), 7, "{version}");
        assert_eq!(replay("Probe::readName", &["--arg", "1"]), 2, "{version}");
        let created = replay("Probe::createArray", &["--arg", "2"]).to_string();
        assert!(created.contains("[null,null]"), "{version}: {created}");

        let versions = iter_methods(&dump).filter(|it| it.header.name == "Probe::updateCell");
        let bytecodes: Vec<_> =
            versions.flat_map(|it| it.pc_descs).filter_map(|it| it.scope.bytecode).collect();
        for expected in ["putfield large", "getfield small"] {
            assert!(bytecodes.contains(&expected.into()), "{version}: {bytecodes:?}");
        }
        let safepoints = find_newest_method(&dump, "Probe::replaceScalar", Compiler::C2).safepoints;
        let object =
            safepoints.into_iter().flat_map(|it| it.values.unwrap().objects).next().unwrap();
        // An int, a short, a reference, and two slots for a long.
        assert_eq!((object.class, object.fields.len()), (Some(JavaType::object("Probe$Cell")), 5));
        let run = &dump.runs()[0];
        assert!(run.facts.constants.contains_key("Deoptimization::Reason_unstable_if"));
        assert!(!run.is_untested_release);
    }
}

/// The methods and the run of process `pid`, as read with `knowledge`.
fn attach(pid: u32, knowledge: &Knowledge) -> Result<(Vec<Method>, VmProcess), String> {
    // The JDK's own threads still change the heap.
    let options = CaptureOptions::default();
    let captured =
        capture::attach_process(pid, &options, knowledge).map_err(|error| error.to_string())?;
    let mut bytes = Vec::new();
    snapshot::write(&[captured.recording], &mut bytes).unwrap();
    let dump = Dump::from_bytes("snapshot", bytes).unwrap();
    Ok((iter_methods(&dump).collect(), dump.runs()[0].clone()))
}

/// What was known at `release`; then all that is known, but for one table as it was at `release`.
fn list_partial_knowledge(release: u32) -> [(&'static str, Knowledge); 7] {
    let old = || Knowledge::from_releases_up_to(release);
    let new = || Knowledge { tested_releases: old().tested_releases, ..Knowledge::default() };
    [
        ("everything", old()),
        ("the release", new()),
        ("names", Knowledge { renamed_members: old().renamed_members, ..new() }),
        ("relocations", Knowledge { relocation_formats: old().relocation_formats, ..new() }),
        ("objects", Knowledge { object_formats: old().object_formats, ..new() }),
        ("klasses", Knowledge { klass_kinds: old().klass_kinds, ..new() }),
        ("fields", Knowledge { optional_field_parts: old().optional_field_parts, ..new() }),
    ]
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn an_unknown_release_is_read_correctly_or_refused() {
    let (name, kind) = ("does not describe Klass::_access_flags", "is not a known kind");
    let (relocation, field) = ("each relocation is at an instruction", "this check failed");
    // A JDK, its flags, and for each table that it must not be read without, the message.
    type Case<'a> = (&'a str, &'a [&'a str], &'a [(&'a str, &'a str)]);
    let cases: [Case; 6] = [
        ("27", &["-XX:+UseG1GC"], &[("everything", name), ("names", name)]),
        ("27", &["-XX:+UseZGC"], &[("everything", name), ("names", name)]),
        ("28", &["-XX:+UseG1GC"], &[("klasses", kind), ("objects", "Tenant::removed")]),
        ("28", &["-XX:+UseZGC"], &[("relocations", relocation)]),
        ("28", &["-XX:+UseShenandoahGC"], &[("relocations", relocation)]),
        ("28", &["--enable-preview"], &[("fields", field)]),
    ];
    let scratch = Scratch::new();
    let preview_classes = compile_with_preview(&scratch, "capture/FlatField");
    for (version, flags, refusals) in cases {
        let jvm = [get_launcher(version), "-Xmx256m".into(), flags.join(" ")];
        let words = match flags {
            ["--enable-preview"] => {
                let rest = ["-Xbatch", "-cp", preview_classes.to_str().unwrap(), "FlatField"];
                [&jvm[..], &rest.map(String::from)].concat()
            }
            _ => build_tenant_command(&jvm, "echo"),
        };
        let mut running = RunningProgram::start(Command::new(&words[0]).args(&words[1..]));
        // After its first answer it loads and compiles nothing more.
        running.assert_answers();
        let (expected_methods, run) = attach(running.child.id(), &Knowledge::default()).unwrap();
        let expected_run = VmProcess { is_untested_release: true, ..run };
        for (unknown, knowledge) in list_partial_knowledge(26) {
            let context = format!("JDK {version} {flags:?} without {unknown}");
            let expected_refusal = refusals.iter().find(|row| row.0 == unknown).map(|row| row.1);
            match attach(running.child.id(), &knowledge) {
                Ok((methods, run)) => {
                    assert_eq!(expected_refusal, None, "{context}");
                    assert!(methods == expected_methods && run == expected_run, "{context}");
                }
                Err(message) => {
                    println!("{context}: {message}");
                    assert_ne!(unknown, "the release", "{context}: {message}");
                    assert!(
                        message.contains(expected_refusal.unwrap_or("")),
                        "{context}: {message}"
                    );
                }
            }
        }
    }
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn stub_routines_from_an_aot_cache_have_names_and_code() {
    let (scratch, home) = (Scratch::new(), common::get_jdk_home("27"));
    let mut jar = Command::new(home.join("bin/jar"));
    jar.arg("cf").arg(scratch.get_path("app.jar")).arg("-C").arg(&*crate::CLASSES).arg(".");
    Output::of(&mut jar).exits(0);
    let build_aot_command = |flag: &str| {
        [&get_launcher("27"), flag, "-Xbatch", "-cp", "app.jar", "Tenant"].map(String::from)
    };
    let training = build_aot_command("-XX:AOTCacheOutput=app.aot");
    Output::of(Command::new(&training[0]).args(&training[1..]).current_dir(scratch.get_path("")))
        .exits(0);
    scratch.capture_command(&[], &build_aot_command("-XX:AOTCache=app.aot")).exits(0);
    let dump = scratch.open_snapshot();
    let run = &dump.runs()[0];
    let copy = run.symbols.iter().find(|symbol| symbol.name.contains("jbyte_disjoint_arraycopy"));
    assert!(run.find_segment(copy.unwrap().range.start).is_some());
    common::reheat(["verify".as_ref(), scratch.get_path("out").as_os_str()]).exits(0);
}
