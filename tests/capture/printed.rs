//! What is captured equals what the same JVM printed when it installed the code.

use crate::{
    Scratch, build_tenant_command, common, get_default_jvm, iter_methods, list_default_jvms,
    list_jdk_jvms,
};
use reheat::internals::arch::{decode_code, x86_64::decode::decode_machine_instruction};
use reheat::internals::model::*;
use reheat::internals::read::Dump;
use std::collections::HashMap;

const PRINTING: [&str; 5] = [
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:+PrintAssembly",
    "-XX:+LogVMOutput",
    "-XX:LogFile=log",
    "-XX:-DisplayVMOutput",
];

pub fn add_printing_flags(mut jvm: Vec<String>) -> Vec<String> {
    jvm.extend(PRINTING.map(String::from));
    jvm
}

/// Runs the command, compares the two, and returns how many methods and maps were compared.
pub fn compare_with_log(scratch: &Scratch, command: &[String]) -> (usize, usize) {
    scratch.capture_command(&[], command).exits(0);
    let snapshot = scratch.open_snapshot();
    for method in iter_methods(&snapshot) {
        assert_eq!(method.unusable_reason, None, "{command:?}: {}", method.header.name);
    }
    let log = Dump::open(&scratch.get_path("log")).unwrap();
    let key = |method: &Method| (method.header.id, method.code.start);
    let mut printed: HashMap<_, _> =
        iter_methods(&log).map(|method| (key(&method), method)).collect();
    // Text loses the maps of native wrappers, and the VM may exit in the middle of printing.
    printed.retain(|_, method| {
        method.header.compiler != Compiler::Native && method.unusable_reason.is_none()
    });
    let (mut method_count, mut map_count) = (0, 0);
    for captured in iter_methods(&snapshot) {
        let Some(printed) = printed.remove(&key(&captured)) else { continue };
        let context = format!("{command:?}: {} ({})", captured.header.name, captured.header.id);
        assert_same_tables(&captured, &printed, &context);
        assert_same_code(&captured, &printed, &context);
        (method_count, map_count) = (method_count + 1, map_count + printed.safepoints.len());
    }
    let missing: Vec<_> = printed.values().map(|method| &method.header.name).collect();
    assert!(missing.is_empty(), "{command:?}: the snapshot lacks {missing:?}");
    (method_count, map_count)
}

fn assert_same_tables(captured: &Method, printed: &Method, context: &str) {
    let identity = |m: &Method| {
        let header = m.header.clone();
        (header.name, header.compiler, header.tier, header.osr_bci, header.code, m.entries.verified)
    };
    assert_eq!(identity(captured), identity(printed), "{context}");
    assert_same_value_entries(&captured.entries, &printed.entries, context);
    let list_barriers = |method: &Method| {
        let rows = method.relocations.rows.iter().cloned();
        rows.filter(|row| matches!(row.kind, RelocationKind::PatchableBarrier { .. }))
            .collect::<Vec<_>>()
    };
    let barriers = list_barriers(captured);
    assert!(list_barriers(printed).iter().all(|row| barriers.contains(row)), "{context}");
    let maps = |m: &Method| m.safepoints.iter().map(|s| (s.pc, s.map.clone())).collect::<Vec<_>>();
    assert_eq!(maps(captured), maps(printed), "{context}");
    assert!(printed.frame_size.is_none() || printed.frame_size == captured.frame_size, "{context}");
    for row in &printed.implicit_exceptions.rows {
        assert_eq!(captured.find_continuation(row.pc), Some(row.continuation), "{context}");
    }
    for pc in printed.safepoints.iter().map(|safepoint| safepoint.pc) {
        // Text shows only the first scope of every four bytes.
        let is_alone = (1..4).all(|back| captured.find_scope(pc - back).is_none());
        if let Some(scope) = printed.find_scope(pc).filter(|_| is_alone) {
            assert_eq!(captured.find_scope(pc), Some(scope), "{context}: {pc:#x}");
        }
    }
}

fn assert_same_value_entries(captured: &EntryPoints, printed: &EntryPoints, context: &str) {
    assert_eq!(captured.scalarized.len(), printed.scalarized.len(), "{context}");
    for (captured, printed) in captured.scalarized.iter().zip(&printed.scalarized) {
        let get_identity = |entry: &ScalarizedEntry| (entry.address, entry.has_buffered_receiver);
        assert_eq!(get_identity(captured), get_identity(printed), "{context}");
        // A log may spell a narrow type as int, and does not name the classes of fields.
        let list_kinds = |types: &Vec<JavaType>| {
            let get_kind = |it: &JavaType| {
                (it.is_reference(), it.is_floating(), it.primitive_size() == Some(8))
            };
            types.iter().map(get_kind).collect::<Vec<_>>()
        };
        if let Some(expected) = printed.parameters.as_ref().map(list_kinds) {
            assert_eq!(captured.parameters.as_ref().map(list_kinds), Some(expected), "{context}");
        }
    }
}

/// The VM may have changed operands since, and filled in C1's patch sites, but no more.
fn assert_same_code(captured: &Method, printed: &Method, context: &str) {
    let entry = |method: &Method| method.code.get(method.entries.verified, 5).map(<[u8]>::to_vec);
    assert_eq!(entry(captured), entry(printed), "{context}");
    let (now, then) = (decode_code(&captured.code), decode_code(&printed.code));
    for pc in then.instructions.iter().map(|instruction| instruction.pc) {
        if then.patch_sites.iter().all(|patch| !patch.site.contains(&pc)) {
            let get_form = |method: &Method| decode_machine_instruction(&method.code, pc).code();
            assert!(now.find_index(pc).is_some(), "{context}: {pc:#x}");
            assert_eq!(get_form(captured), get_form(printed), "{context}: {pc:#x}");
        }
    }
}

fn compare_small_program(jvm: Vec<String>) {
    let command = build_tenant_command(&add_printing_flags(jvm), "");
    let (method_count, map_count) = compare_with_log(&Scratch::new(), &command);
    assert!(method_count > 15 && map_count > 100, "{command:?}: {method_count}, {map_count}");
}

#[test]
fn small_program_under_each_collector() {
    list_default_jvms().into_iter().for_each(compare_small_program);
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn small_program_on_each_jdk() {
    // JDK 8 and 11 print no code without a plugin.
    let prints_code = |jvm: &Vec<String>| !jvm[0].contains("/8.") && !jvm[0].contains("/11.");
    list_jdk_jvms().into_iter().filter(prints_code).for_each(compare_small_program);
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn javac_on_the_oldest_and_the_newest_jdk() {
    let [oldest, .., newest] = crate::JDK_VERSIONS;
    for home in [oldest, newest].map(common::get_jdk_home) {
        let flags = add_printing_flags(get_default_jvm()).split_off(1).into_iter();
        let flags = flags.chain(["-Xbatch", "-Xmx32m"].map(String::from));
        let source = common::root().join("harness/programs/Tenant.java");
        let mut command = vec![home.join("bin/javac").to_str().unwrap().to_owned()];
        command.extend(flags.map(|flag| format!("-J{flag}")));
        command.extend(["-d", ".", source.to_str().unwrap()].map(String::from));
        let scratch = Scratch::new();
        let (method_count, map_count) = compare_with_log(&scratch, &command);
        println!("{}: {method_count} methods and {map_count} maps are equal", home.display());
        assert!(method_count > 500 && map_count > 5000);
        crate::classes::check_enrichment(&scratch.open_snapshot(), &[home]);
    }
}
