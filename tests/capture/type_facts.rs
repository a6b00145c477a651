//! The facts for a type proof agree with the Java source, and with the compilers' own tables.

use crate::{JDK_VERSIONS, Scratch, build_command, find_newest_method, get_launcher, iter_methods};
use reheat::internals::model::*;
use reheat::internals::read::Dump;
use reheat::internals::runtime::{self, Routine};

fn parse_type(name: &str) -> JavaType {
    JavaType::from_source(name).unwrap()
}

/// Compares each method's facts with its relocations and scope values, which the compiler wrote.
fn check_against_tables(dump: &Dump) {
    for method in iter_methods(dump).filter(|method| method.header.compiler != Compiler::Native) {
        let (header, compiler) = (&method.header, method.header.compiler);
        for row in &method.relocations.rows {
            let context = format!("{} at {:#x}", header.name, row.pc);
            let safepoint = method.find_safepoint(row.pc + 5);
            match &row.kind {
                RelocationKind::JavaCall(_) => {
                    let signature = safepoint.unwrap().call_signature.as_ref().expect(&context);
                    let returns_oop = method.find_scope(row.pc + 5).unwrap().returns_oop;
                    assert!(!returns_oop || signature.result.is_reference(), "{context}");
                }
                RelocationKind::RuntimeCall(Some(name)) => {
                    let contract = runtime::find_contract(name, compiler).expect(name);
                    let has_operand = safepoint.is_some_and(|it| it.patch_operand.is_some());
                    assert_eq!(has_operand, contract.routine == Routine::Patch, "{context}");
                }
                _ => {}
            }
        }
        assert_eq!(method.osr_frame.is_some(), header.osr_bci.is_some(), "{}", header.name);
        let Some(frame) = &method.osr_frame else { continue };
        for safepoint in &method.safepoints {
            let bci = method.find_scope(safepoint.pc).unwrap().frames.last().unwrap().bci;
            let values = safepoint.values.as_ref().unwrap().frames.last().unwrap();
            let locals = values.locals.iter().zip(&frame.locals);
            for (value, local) in locals.filter(|_| Some(bci) == header.osr_bci) {
                if let ScopeValue::At(_, kind) = value {
                    let is_oop = matches!(kind, SlotKind::Oop | SlotKind::NarrowOop);
                    assert_ne!(*local, LocalType::Dead, "{}", header.name);
                    assert_eq!(matches!(local, LocalType::Reference(_)), is_oop, "{}", header.name);
                }
            }
        }
    }
}

/// The value of the XML attribute `name` in `line`.
fn get_attribute<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.split_once(&format!(" {name}='"))?.1.split('\'').next()
}

/// Compares each method's dependencies with those that `-XX:+LogCompilation` wrote to `log`.
fn check_dependencies(dump: &Dump, log: &str) {
    let mut compared_count = 0;
    for method in iter_methods(dump).filter(|method| method.header.compiler != Compiler::Native) {
        let task = log.split_once(&format!("<task compile_id='{}'", method.header.id)).unwrap().1;
        let lines = task.lines().take_while(|line| !line.starts_with("</task>"));
        let find_row = |id: &str| lines.clone().find(|line| get_attribute(line, "id") == Some(id));
        // A method stands for its holder.
        let resolve_class = |id| {
            let row = find_row(id)?;
            let row = get_attribute(row, "holder").map_or(Some(row), find_row)?;
            Some(JavaType::object(get_attribute(row, "name")?))
        };
        let mut logged = Vec::new();
        for line in lines.clone().filter(|line| line.starts_with("<dependency")) {
            let Some(context) = get_attribute(line, "ctxk").and_then(resolve_class) else {
                continue;
            };
            let subtype = get_attribute(line, "x").and_then(resolve_class);
            let dependency =
                SubtypeDependency { subtype: subtype.unwrap_or(context.clone()), context };
            if line.contains("unique_concrete_subtype") || line.contains("unique_implementor") {
                assert!(method.subtype_dependencies.contains(&dependency), "{line}");
            }
            logged.push(dependency);
        }
        for dependency in &method.subtype_dependencies {
            assert!(logged.contains(dependency), "{}: {dependency:?}", method.header.name);
            compared_count += 1;
        }
    }
    assert!(compared_count > 1);
}

fn list_signatures(method: &Method) -> Vec<String> {
    let signatures = method.safepoints.iter().filter_map(|it| it.call_signature.as_ref());
    signatures.map(Descriptor::to_string).collect()
}

fn check_unresolved_sites(dump: &Dump) {
    let method = find_newest_method(dump, "TypeFacts::skipUnresolved", Compiler::C1);
    let operands: Vec<_> =
        method.safepoints.iter().filter_map(|it| it.patch_operand.as_deref()).collect();
    let build_field = |name, is_static| PatchOperand::Field {
        holder: parse_type("TypeFacts$Unresolved"),
        field_type: parse_type(name),
        is_static,
    };
    for expected in [
        build_field("java.lang.String", false),
        build_field("long[]", true),
        PatchOperand::Klass(parse_type("TypeFacts$Unresolved[]")),
        PatchOperand::Constant(parse_type("java.lang.Object")),
    ] {
        assert!(operands.contains(&&expected), "{expected:?} is not in {operands:?}");
    }
    let signatures = list_signatures(&method);
    for expected in [
        "(DLjava/lang/Object;)Ljava/util/function/IntSupplier;",
        "(Ljava/lang/Object;DLjava/lang/String;Ljava/lang/Object;)Ljava/lang/Integer;",
    ] {
        assert!(signatures.iter().any(|it| it == expected), "{expected} is not in {signatures:?}");
    }
}

fn check_osr_frame(dump: &Dump) {
    let build_reference =
        |names: &[&str]| LocalType::Reference(names.iter().copied().map(parse_type).collect());
    let method = iter_methods(dump).find(|it| it.header.name == "TypeFacts::loop");
    let mut frame = method.unwrap().osr_frame.unwrap();
    if let LocalType::Reference(types) = &mut frame.locals[4] {
        types.sort_by_key(JavaType::to_string);
    }
    let locals = vec![
        LocalType::Primitive(JavaType::Int),
        build_reference(&["java.lang.String[]"]),
        LocalType::Primitive(JavaType::Long),
        LocalType::Primitive(JavaType::Long),
        build_reference(&["int[]", "java.lang.ArithmeticException", "java.lang.String"]),
        build_reference(&[]),
        LocalType::Primitive(JavaType::Float),
        // javac's copy of the monitor's owner.
        build_reference(&["java.lang.String[]"]),
        LocalType::Primitive(JavaType::Int),
        LocalType::Dead,
        LocalType::Dead,
        LocalType::Dead,
    ];
    assert_eq!(frame, OsrFrame { locals, monitor_count: 2 });
}

fn check_classes(run: &VmProcess) {
    assert_eq!(Vec::from_iter(&run.ambiguous_class_names), ["TypeFacts$Twice"]);
    assert_eq!(run.classes["TypeFacts$OnlyInStatic"].fields[0].name, "payload");
    let get_modifiers = |name: &str| (run.classes[name].is_final, run.classes[name].is_abstract);
    assert_eq!(get_modifiers("TypeFacts$Shape"), (false, true));
    assert_eq!(get_modifiers("java.lang.String"), (true, false));
    let injected = &run.classes["java.lang.Class"].loaded.as_ref().unwrap().injected_fields;
    let klass = injected.iter().find(|field| field.name == "klass").unwrap();
    let constants = &run.facts.constants;
    assert_eq!(klass.offset.map(i64::from), Some(constants["java_lang_Class::_klass_offset"]));
    let length_offset = constants["arrayOopDesc::length_offset"];
    assert!((4..=8).contains(&(constants["arrayOopDesc::base_offset(int)"] - length_offset)));
    assert_eq!(constants["CardTable::card_shift"], 9);
}

fn check_type_facts(java: &str) {
    let flags = "-XX:+UseG1GC -XX:CompileCommand=dontinline,*::invokeExact_MT \
        -XX:+UnlockDiagnosticVMOptions -XX:+LogCompilation -XX:LogFile=compilation.log";
    let jvm: Vec<_> = [java].into_iter().chain(flags.split(' ')).map(String::from).collect();
    let scratch = Scratch::new();
    scratch.capture_command(&[], &build_command(&jvm, "TypeFacts")).exits(0);
    let dump = scratch.open_snapshot();
    check_against_tables(&dump);
    check_dependencies(
        &dump,
        &std::fs::read_to_string(scratch.get_path("compilation.log")).unwrap(),
    );
    check_unresolved_sites(&dump);
    check_osr_frame(&dump);
    check_classes(&dump.runs()[0]);
    let method = find_newest_method(&dump, "TypeFacts::callUniqueMethod", Compiler::C2);
    let (context, subtype) = (parse_type("TypeFacts$Shape"), parse_type("TypeFacts$Square"));
    assert_eq!(method.subtype_dependencies, [SubtypeDependency { context, subtype }], "{java}");
    let unique_methods = method.method_dependencies.iter().flatten();
    let names: Vec<_> = unique_methods.map(|it| it.method.get_qualified_name()).collect();
    assert_eq!(names, ["TypeFacts$Square::getArea"], "{java}");
    let method = find_newest_method(&dump, "TypeFacts::callHandle", Compiler::C1);
    let expected = "(Ljava/lang/Object;JLjava/lang/Object;)Ljava/lang/String;";
    assert_eq!(list_signatures(&method), [expected], "{java}");
}

#[test]
fn type_facts_match_source_and_tables() {
    check_type_facts("java");
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn type_facts_match_on_each_jdk() {
    JDK_VERSIONS.map(get_launcher).iter().for_each(|java| check_type_facts(java));
}
