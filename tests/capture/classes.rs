//! What `--classes` adds to a log equals what the JVM itself had loaded.

use crate::common::{self, Output};
use crate::printed::add_printing_flags;
use crate::{
    CLASSES, Scratch, build_tenant_command, find_newest_method, get_default_jvm, iter_methods,
    list_default_jvms,
};
use reheat::internals::model::*;
use reheat::internals::read::{
    Dump, Input, InputFormat, ReadError, ReadOptions, Selection, classes,
};
use reheat::internals::verify::{Kind, Options, Verdict, Verifier};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Methods that a test has modified or constructed.
struct InMemoryInput(Vec<Header>, Vec<Method>, Vec<VmProcess>);

impl InputFormat for InMemoryInput {
    fn headers(&self) -> &[Header] {
        &self.0
    }

    fn runs(&self) -> &[VmProcess] {
        &self.2
    }

    fn method(&self, index: usize) -> Result<Method, ReadError> {
        Ok(self.1[index].clone())
    }
}

fn enrich_run(methods: Vec<Method>, paths: &[PathBuf], run: VmProcess) -> Box<dyn InputFormat> {
    let headers = methods.iter().map(|method| method.header.clone()).collect();
    let input = Box::new(InMemoryInput(headers, methods, vec![run]));
    classes::enrich(input, paths, &Default::default()).unwrap()
}

fn enrich_methods(methods: Vec<Method>, paths: &[PathBuf]) -> Dump {
    Dump::from_format("given", enrich_run(methods, paths, VmProcess::default()))
}

/// The method with only what a text dump of a debug build may be limited to.
fn strip_class_facts(mut method: Method) -> Method {
    (method.header.descriptor, method.is_static) = (None, None);
    method.safepoints.iter_mut().for_each(|safepoint| safepoint.callee = None);
    method.handlers.iter_mut().flatten().for_each(|handler| handler.catches = None);
    method
}

fn find_java_home(java: &str) -> PathBuf {
    let settings = Output::of(Command::new(java).args(["-XshowSettings:properties", "-version"]));
    settings
        .stderr
        .lines()
        .find_map(|line| line.trim().strip_prefix("java.home = "))
        .unwrap()
        .into()
}

/// Counts facts that were recovered, and fails on one that is wrong.
#[derive(Debug, Default)]
struct RecoveryCounts {
    known: usize,
    recovered: usize,
}

impl RecoveryCounts {
    #[track_caller]
    fn add<T: PartialEq + std::fmt::Debug>(
        &mut self,
        found: Option<T>,
        expected: Option<T>,
        name: &str,
    ) {
        (self.known, self.recovered) = (
            self.known + usize::from(expected.is_some()),
            self.recovered + usize::from(found.is_some()),
        );
        assert!(found.is_none() || found == expected, "{name}: {found:?} is not {expected:?}");
    }
}

fn check_locals(method: &Method, counts: &mut RecoveryCounts) {
    let frames = method.safepoints.iter().flat_map(|s| &s.values).flat_map(|values| &values.frames);
    for frame in frames {
        for (slot, value) in (0..).zip(&frame.locals) {
            if let ScopeValue::At(_, kind) = value {
                let declared = frame.declared.iter().find(|local| local.slot == slot);
                let is_reference = matches!(kind, SlotKind::Oop | SlotKind::NarrowOop);
                counts.add(
                    declared.map(|local| local.is_reference),
                    Some(is_reference),
                    &method.header.name,
                );
            }
        }
    }
}

/// Strips a snapshot's methods, enriches them again, and compares.
pub fn check_enrichment(snapshot: &Dump, paths: &[PathBuf]) -> Dump {
    let dump = enrich_methods(iter_methods(snapshot).map(strip_class_facts).collect(), paths);
    let [mut signatures, mut callees, mut handlers, mut locals]: [RecoveryCounts; 4] =
        Default::default();
    for (index, (found, expected)) in iter_methods(&dump).zip(iter_methods(snapshot)).enumerate() {
        let name = &expected.header.name;
        assert_eq!(found.header, dump.headers()[index]);
        signatures.add(
            found.header.descriptor.as_ref().zip(found.is_static),
            expected.header.descriptor.as_ref().zip(expected.is_static),
            name,
        );
        for (found, expected) in found.safepoints.iter().zip(&expected.safepoints) {
            // The compiler may have bound the call to a subclass's method.
            let call =
                |s: &Safepoint| s.callee.clone().map(|callee| (callee.name, callee.descriptor));
            callees.add(call(found), call(expected), name);
        }
        let is_typed = |all: &&Vec<Handler>| all.iter().all(|handler| handler.catches.is_some());
        if expected.handlers.as_ref().is_some_and(|all| !all.is_empty()) {
            handlers.add(
                found.handlers.as_ref().filter(is_typed),
                expected.handlers.as_ref(),
                name,
            );
        }
        check_locals(&found, &mut locals);
    }
    println!(
        "{signatures:?} signatures, {callees:?} callees, {handlers:?} handlers, {locals:?} locals"
    );
    for counts in [signatures, callees, handlers, locals] {
        assert!(counts.recovered * 10 >= counts.known * 7 && counts.known > 0, "{counts:?}");
    }
    dump
}

#[test]
fn class_files_supply_the_facts_of_a_snapshot() {
    for jvm in list_default_jvms().into_iter().filter(|jvm| jvm.contains(&"-XX:+UseG1GC".into())) {
        let (scratch, paths) = (Scratch::new(), [CLASSES.clone(), find_java_home(&jvm[0])]);
        scratch.capture_command(&[], &build_tenant_command(&add_printing_flags(jvm), "")).exits(0);
        let snapshot = scratch.open_snapshot();
        let dump = check_enrichment(&snapshot, &paths);
        let frames = iter_methods(&dump)
            .flat_map(|m| m.safepoints)
            .flat_map(|s| s.values)
            .flat_map(|values| values.frames);
        assert!(
            frames
                .flat_map(|frame| frame.declared)
                .any(|local| local.name.as_deref() == Some("link") && local.slot == 3)
        );

        let options = ReadOptions { classes: paths.into(), ir: None };
        let Ok(log) = Dump::open_with(&scratch.get_path("log"), &options) else { continue };
        for name in ["Tenant$Link", "java.util.HashMap", "java.util.Map"] {
            let (found, expected) =
                (&log.runs()[0].classes[name], &snapshot.runs()[0].classes[name]);
            let outline = |class: &Class| {
                let fields: Vec<_> =
                    class.fields.iter().map(|f| Field { offset: None, ..f.clone() }).collect();
                Class { fields, methods: Vec::new(), loaded: None, ..class.clone() }
            };
            assert_eq!(outline(found), outline(expected));
        }
    }
}

/// A stock log's method, as if it had been compiled from this frame alone.
fn build_method_at(name: &str, bci: i32, line: u32, bytecode: &str) -> Method {
    let log = Dump::open(&common::corpus("stock/ledger-17.txt")).unwrap();
    let is_call = |row: &Relocation| row.kind == RelocationKind::JavaCall(Dispatch::Static);
    let mut method = iter_methods(&log)
        .find(|m| m.relocations.rows.iter().any(is_call))
        .map(strip_class_facts)
        .unwrap();
    let pc = method.relocations.rows.iter().find(|row| is_call(row)).unwrap().pc + 5;
    let frames = vec![SourceFrame { method: name.into(), bci, line: Some(line) }];
    let scope = ScopeDesc { frames, bytecode: Some(bytecode.into()), ..ScopeDesc::default() };
    let values = FrameValues { frames: vec![InterpreterFrame::default()], objects: Vec::new() };
    method.header.name = name.into();
    method.pc_descs = vec![PcDesc { pc, scope }];
    method.safepoints = vec![Safepoint { pc, values: Some(values), ..Safepoint::default() }];
    method
}

fn find_source_line(text: &str) -> u32 {
    let source = include_str!("../../harness/programs/Tenant.java");
    1 + source.lines().position(|line| line.contains(text)).unwrap() as u32
}

#[test]
fn jars_class_files_and_other_versions() {
    let scratch = Scratch::new();
    let jar = scratch.get_path("tenant.jar");
    Output::of(Command::new("jar").arg("cf").arg(&jar).arg("-C").arg(&*CLASSES).arg(".")).exits(0);
    let line = find_source_line("parse(text) + text.length()");
    let versions =
        [(1, line, "parse"), (1, line + 1, "parse"), (2, line, "parse"), (1, line, "other")];
    let versions = versions.map(|(bci, line, name)| {
        build_method_at("Tenant::size", bci, line, &format!("invokestatic {name}"))
    });
    for path in [jar, scratch.get_path(""), CLASSES.join("Tenant.class")] {
        let found: Vec<_> = iter_methods(&enrich_methods(versions.to_vec(), &[path])).collect();
        assert_eq!(found[0].header.descriptor, "(Ljava/lang/String;)I".parse().ok());
        assert_eq!(
            found[0].safepoints[0].callee.as_ref().unwrap().get_qualified_name(),
            "Tenant::parse"
        );
        assert_eq!(found[1..], versions[1..]);
    }
}

#[test]
fn findings_name_variables_and_scopes_are_checked_against_the_class_file() {
    let (scratch, size) = (Scratch::new(), "Tenant::size(Ljava/lang/String;)I");
    scratch
        .capture_command(&["--method", size], &build_tenant_command(&get_default_jvm(), ""))
        .exits(0);
    let options = ReadOptions { classes: vec![CLASSES.clone()], ir: None };
    let dump = Dump::open_with(&scratch.get_path("out"), &options).unwrap();
    let (sound, traced) =
        (find_newest_method(&dump, "Tenant::size", Compiler::C1), Options::default());
    let verifier = Verifier::new(&dump, &traced);
    assert_eq!(verifier.verify_method(sound.clone()).verdict, Verdict::Clean);

    let text_in = |(index, safepoint): (usize, &Safepoint)| {
        let frame = safepoint.values.as_ref()?.frames.last()?;
        let ScopeValue::At(location, _) = frame.locals[0] else { return None };
        (!frame.declared.is_empty()).then_some((index, location))
    };
    let (index, location) = sound.safepoints.iter().enumerate().find_map(text_in).unwrap();
    let mut faulty = sound.clone();
    faulty.safepoints[index].map.retain(|entry| entry.location != location);
    assert_eq!(verifier.verify_method(faulty).findings[0].variable.as_deref(), Some("text"));

    // The map and the scope agree that this slot holds a number. Only the class file knows better.
    let (mut faulty, spare) = (sound, Location::Stack(16));
    let values = faulty.safepoints[index].values.as_mut().unwrap();
    values.frames.last_mut().unwrap().locals[0] = ScopeValue::At(spare, SlotKind::Normal);
    let [finding] = &verifier.verify_method(faulty).findings[..] else { panic!("not one finding") };
    assert_eq!((finding.kind, finding.location), (Kind::ScopeMismatch, Some(spare)));
    assert!(finding.message.contains("the class file has a reference in local 0"));
}

#[test]
fn a_selection_gets_the_classes_of_its_own_methods() {
    let scratch = Scratch::new();
    let source = common::root().join("harness/programs/Ledger.java");
    Output::of(Command::new("javac").arg("-d").arg(scratch.get_path("")).arg(source)).exits(0);
    let options = ReadOptions { classes: vec![scratch.get_path("")], ir: None };
    let knows_entry = |glob: &str| {
        let input = Input::open(&common::corpus("stock/ledger-17.txt")).unwrap();
        let focus = Selection { method: Some(glob.into()), ..Selection::default() };
        Dump::open_selected(input, &options, &focus).unwrap().runs()[0]
            .classes
            .contains_key("Ledger$Entry")
    };
    assert!(knows_entry("Ledger::total(L*;I)J") && !knows_entry("Ledger$Pair::*"));
}

#[test]
fn bad_class_sources_are_named() {
    let scratch = Scratch::new();
    let refusal = |path: &Path| {
        let mut list = common::command();
        Output::of(list.args(["list", "corpus/stock/ledger-17.txt", "--classes"]).arg(path))
            .exits(2)
            .stderr
    };
    assert!(refusal(Path::new("LICENSE")).contains("LICENSE: is not a jar"));
    std::fs::write(scratch.get_path("Ledger.class"), b"\xca\xfe\xba\xbe\0\0").unwrap();
    assert!(refusal(&scratch.get_path("")).contains("class Ledger: "));
    std::fs::write(scratch.get_path("modules"), b"\xda\xda\xfe\xca\0\0\x01\0").unwrap();
    assert!(refusal(&scratch.get_path("modules")).contains("damaged JDK image"));
}

#[test]
#[ignore = "needs REHEAT_SHARED"]
fn class_listings() {
    let class = "org.graalvm.compiler.lir.constopt.ConstantTreeAnalyzer";
    let method = build_method_at(&format!("{class}::analyze"), 6, 48, "invokestatic scope");
    let dump = enrich_methods(
        vec![method, build_method_at(&format!("{class}::analyze"), 6, 480, "invokestatic scope")],
        &[common::shared("seeds")],
    );
    let [found, elsewhere] = [0, 1].map(|index| dump.method(index).unwrap());
    assert_eq!(
        (found.is_static, found.header.descriptor.unwrap().parameters.len()),
        (Some(true), 2)
    );
    assert_eq!(
        found.safepoints[0].callee.as_ref().unwrap().holder,
        "org.graalvm.compiler.debug.Debug"
    );
    let declared = &found.safepoints[0].values.as_ref().unwrap().frames[0].declared;
    assert_eq!(
        declared.iter().flat_map(|local| &local.name).collect::<Vec<_>>(),
        ["tree", "startBlock"]
    );
    assert_eq!(elsewhere.header.descriptor, None);
    let listed = &dump.runs()[0].classes[class];
    assert_eq!(listed.source_file.as_deref(), Some("ConstantTreeAnalyzer.java"));
    assert_eq!(
        (listed.fields[1].name.as_str(), &listed.fields[1].field_type),
        ("visited", &JavaType::object("java.util.BitSet"))
    );
}

/// What `--classes` loads for a run that has one method of each class in `names`.
fn load_classes(names: &[&str], paths: &[PathBuf], run: VmProcess) -> Classes {
    let create_method = |name| {
        let header = Header { name: format!("{name}::method"), ..Header::default() };
        Method { header, ..Method::default() }
    };
    enrich_run(names.iter().map(create_method).collect(), paths, run).runs()[0].classes.clone()
}

/// The facts of a log whose JVM had `--enable-preview`.
fn create_preview_run() -> VmProcess {
    let log = std::fs::read_to_string(common::corpus("stock/ledger-17.txt")).unwrap();
    let log = format!("# VM options: --enable-preview\n# Fork: 1 of 1\n{log}");
    Dump::from_bytes("log", log.into()).unwrap().runs()[0].clone()
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn every_class_of_each_jdk_opens() {
    for version in ["26", "27", "28"] {
        let home = common::get_jdk_home(version);
        let mut jimage = Command::new(home.join("bin/jimage"));
        let listing = Output::of(jimage.arg("list").arg(home.join("lib/modules"))).exits(0).stdout;
        let names = listing.lines().filter_map(|line| line.trim().strip_suffix(".class"));
        let names = names.filter(|name| *name != "module-info").map(|name| name.replace('/', "."));
        let (preview, standard): (Vec<_>, Vec<_>) =
            names.partition(|it| it.starts_with("META-INF"));
        assert!(standard.len() > 25_000 && preview.is_empty() == (version != "28"), "{version}");
        for (names, run) in [(standard, VmProcess::default()), (preview, create_preview_run())] {
            let names: Vec<_> =
                names.iter().map(|it| it.trim_start_matches("META-INF.preview.")).collect();
            let classes = load_classes(&names, std::slice::from_ref(&home), run);
            assert_eq!(names.iter().find(|name| !classes.contains_key(**name)), None, "{version}");
        }
    }
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn a_value_class_is_read_and_selects_the_preview_classes() {
    let (scratch, home) = (Scratch::new(), common::get_jdk_home("28"));
    let mut javac = Command::new(home.join("bin/javac"));
    javac.args(["--enable-preview", "--release", "28", "-g", "-d"]).arg(scratch.get_path(""));
    Output::of(javac.arg(common::root().join("harness/programs/Point.java"))).exits(0);
    let mut javap = Command::new(home.join("bin/javap"));
    let listing = Output::of(javap.args(["-v", "-p"]).arg(scratch.get_path("Point.class"))).stdout;
    assert!(listing.contains("frame_type = 246"), "{listing}");

    // The constructor's `this.y = y`, which follows two `early_larval` frames.
    let store = listing.lines().find(|line| line.contains("putfield") && line.contains("y:I"));
    let bci = store.unwrap().split(':').next().unwrap().trim().parse().unwrap();
    let dump = enrich_methods(
        vec![build_method_at("Point::<init>", bci, 3, "putfield y")],
        &[scratch.get_path("")],
    );
    let constructor = dump.method(0).unwrap();
    let locals = &constructor.safepoints[0].values.as_ref().unwrap().frames[0].declared;
    let locals: Vec<_> =
        locals.iter().map(|it| (it.name.as_deref().unwrap(), it.is_reference)).collect();
    assert_eq!(locals, [("this", true), ("x", false), ("y", false)]);

    // A value class sets its fields before it calls `super()`, so `Integer` stores at another bci.
    for jdk in [home.clone(), home.join("jmods/java.base.jmod")] {
        let paths = [scratch.get_path(""), jdk];
        let find_store = |other_class: &str, run: VmProcess| {
            let create_store = |bci| {
                let mut method =
                    build_method_at("java.lang.Integer::<init>", bci, 0, "putfield value");
                method.header.descriptor = "(I)V".parse().ok();
                method.pc_descs[0].scope.frames[0].line = None;
                method
            };
            let methods =
                vec![create_store(2), create_store(6), build_method_at(other_class, 0, 0, "nop")];
            let source = enrich_run(methods, &paths, run);
            [(0, 2), (1, 6)]
                .map(|(index, bci)| source.method(index).unwrap().is_static.and(Some(bci)))
        };
        assert_eq!(find_store("Other::run", VmProcess::default()), [None, Some(6)]);
        assert_eq!(find_store("Other::run", create_preview_run()), [Some(2), None]);
        assert_eq!(find_store("Point::run", VmProcess::default()), [Some(2), None]);
    }
}

#[test]
fn only_a_string_in_a_class_file_is_a_literal() {
    let create_constant = |text: &str| {
        let detail = Some(ConstantDetail::Text(text.into()));
        let constant =
            ConstantOop { address: 8, class: JavaType::object("java.lang.String"), detail };
        Relocation { pc: 0, kind: RelocationKind::Oop(Some(constant)) }
    };
    let mut method = build_method_at("java.lang.Boolean::toString", 0, 1, "iload_0");
    method.relocations.rows = vec![create_constant("false"), create_constant("a password")];
    let dump = enrich_methods(vec![method], &[find_java_home(&get_default_jvm()[0])]);
    assert_eq!(Vec::from_iter(&dump.runs()[0].literals), ["false"]);
}
