//! The state that the interpreter needs agrees with the class files and with `TypeFacts.java`.

use crate::contents::Heap;
use crate::{CLASSES, JDK_VERSIONS, Scratch, build_command, get_launcher};
use cafebabe::attributes::{AttributeData, AttributeInfo};
use cafebabe::{ClassFile, ParseOptions, parse_class_with_options};
use reheat::internals::model::*;
use reheat::internals::read::classes::ClassPath;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

fn format_attributes(attributes: &[AttributeInfo]) -> BTreeSet<String> {
    let format_attribute = |attribute: &AttributeInfo| match &attribute.data {
        AttributeData::Code(code) => {
            let tables = (&code.exception_table, format_attributes(&code.attributes));
            Some(format!("{} {:?} {tables:?}", code.max_locals, code.code))
        }
        AttributeData::BootstrapMethods(_)
        | AttributeData::ConstantValue(_)
        | AttributeData::EnclosingMethod { .. }
        | AttributeData::InnerClasses(_)
        | AttributeData::LocalVariableTable(_)
        | AttributeData::SourceFile(_) => {
            Some(format!("{:?}", attribute.data)).filter(|text| !text.ends_with("([])"))
        }
        _ => None,
    };
    attributes.iter().filter_map(format_attribute).collect()
}

/// One line for the class, and one for each field and method.
fn format_class(bytes: &[u8]) -> BTreeSet<String> {
    let ClassFile { this_class, super_class, interfaces, attributes, fields, methods, .. } =
        parse_class_with_options(bytes, ParseOptions::default().parse_bytecode(false)).unwrap();
    let class =
        format!("{:?}", (this_class, super_class, interfaces, format_attributes(&attributes)));
    let fields = fields.into_iter().map(|it| {
        format!(
            "{:?}",
            (it.name, it.descriptor, it.access_flags, format_attributes(&it.attributes))
        )
    });
    let methods = methods.into_iter().map(|it| {
        format!(
            "{:?}",
            (it.name, it.descriptor, it.access_flags, format_attributes(&it.attributes))
        )
    });
    fields.chain(methods).chain([class]).collect()
}

fn check_class_files(runtime: &JavaRuntime) {
    let paths: Vec<_> = runtime.class_path.iter().map(PathBuf::from).collect();
    assert_eq!(paths[1..], [CLASSES.as_path()]);
    let (class_path, mut compared_count) = (ClassPath::open(&paths).unwrap(), 0);
    for (name, state) in &runtime.classes {
        assert!(!state.class_file.is_empty(), "{name} has no class file");
        // A shared archive has its own versions of the holders of lambda forms, and JFR extends events.
        let is_regenerated = name.ends_with("$Holder") || name.ends_with("Event");
        if let Some(file) = class_path.read_class_file(name).unwrap().filter(|_| !is_regenerated) {
            // The JVM may add methods that throw linkage errors.
            let (expected, actual) = (format_class(&file.bytes), format_class(&state.class_file));
            assert_eq!(expected.difference(&actual).next(), None, "{name}");
            compared_count += 1;
        }
    }
    assert!(compared_count > 400, "{compared_count}");
}

fn check_linked_calls(run: &VmProcess) {
    let runtime = &run.java_runtime;
    let calls = &runtime.classes["TypeFacts"].linked_calls;
    let find_call = |caller| calls.iter().find(|call| call.caller.starts_with(caller));
    assert_eq!(find_call("skipUnresolved"), None);
    let call = find_call("callHandle").unwrap();
    assert_eq!((call.bci, &*call.adapter.name), (4, "invokeExact_MT"));
    // The appendix is the site's `MethodType`.
    let heap = Heap(run);
    let slot = heap.get_field_address(call.appendix, "java.lang.invoke.MethodType", "rtype");
    assert!(heap.read_reference(slot) == Some(get_mirror(run, "java.lang.String")));
    assert!(run.classes.contains_key(&call.adapter.holder.replace('/', ".")));
    let get_initialization = |name| runtime.classes.get(name).map(|state| state.initialization);
    assert_eq!(get_initialization("TypeFacts"), Some(Initialization::Complete));
    assert_eq!(get_initialization("TypeFacts$Twice"), Some(Initialization::Pending));
    assert_eq!(get_initialization("java.sql.Date"), None);
    assert!(Path::new(&runtime.class_path[0]).join("lib/modules").exists());
    assert_eq!(runtime.primitive_mirrors.len(), 9);
}

fn get_mirror(run: &VmProcess, class: &str) -> Address {
    run.classes[class].loaded.as_ref().unwrap().mirror
}

fn check_whole_state(run: &VmProcess) {
    let (heap, runtime) = (Heap(run), &run.java_runtime);
    let read_field =
        |object, class, name| heap.read_reference(heap.get_field_address(object, class, name));
    let read_static = |class, name| read_field(get_mirror(run, class), class, name);
    assert_eq!(read_static("java.lang.Integer", "TYPE"), Some(runtime.primitive_mirrors["int"]));
    assert!(read_static("TypeFacts", "handle").is_some());
    // No bytecode reads this field.
    assert_eq!(read_static("TypeFacts", "onlyInStatic"), None);
    let loader = read_field(get_mirror(run, "TypeFacts"), "java.lang.Class", "classLoader");
    assert_eq!(loader, read_static("jdk.internal.loader.ClassLoaders", "APP_LOADER"));
    assert!(read_field(runtime.thread.unwrap(), "java.lang.Thread", "name").is_some());
    assert!(read_field(runtime.interned_strings["name"], "java.lang.String", "value").is_some());
    let mut targets = runtime.resolved_methods.values().map(MethodRef::get_qualified_name);
    assert!(targets.any(|name| name == "java.lang.Long::toString"));
}

fn check_java_runtime(java: &str) {
    println!("{java}");
    let (scratch, command) = (Scratch::new(), build_command(&[java.into()], "TypeFacts"));
    scratch.capture_command(&[], &command).exits(0);
    let dump = scratch.open_snapshot();
    let run = &dump.runs()[0];
    check_linked_calls(run);
    assert!(run.java_runtime.classes["TypeFacts"].class_file.is_empty());

    scratch.capture_command(&["--heap"], &command).exits(0);
    let dump = scratch.open_snapshot();
    let run = &dump.runs()[0];
    check_linked_calls(run);
    check_whole_state(run);
    check_class_files(&run.java_runtime);
}

#[test]
fn java_runtime_matches_class_files() {
    check_java_runtime("java");
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn java_runtime_matches_on_each_jdk() {
    JDK_VERSIONS.map(get_launcher).iter().for_each(|java| check_java_runtime(java));
}
