//! Code that the JVM compiled correctly, with each kind of legal difference.

use crate::{SHAPES, capture_shapes, common, fuzz_methods, limit_executions};
use reheat::Compiler;
use reheat::internals::read::Dump;

fn assert_no_findings(dump: &Dump) {
    let results = fuzz_methods(dump, "Shapes", &limit_executions(300));
    for result in &results {
        assert_eq!(result.findings, [], "{}", result.header.name);
    }
    let optimized = results.iter().filter(|it| it.header.compiler == Compiler::C2);
    for name in ["push", "area", "locked", "describe", "find", "same", "spin", "sum", "cost"] {
        let mut versions = optimized.clone().filter(|it| it.header.bare_name() == name).peekable();
        assert!(versions.peek().is_some(), "{name} has no C2 code");
        versions.for_each(|it| assert!(it.compared_count >= 50, "{name}: {:?}", it.obstacles));
    }
    assert!(results.iter().any(|it| it.header.osr_bci.is_some() && it.compared_count > 0));
}

#[test]
fn a_default_snapshot_has_no_findings() {
    assert_no_findings(&SHAPES);
}

#[test]
fn a_heap_snapshot_has_no_findings() {
    assert_no_findings(&capture_shapes("heap", &["--heap"]));
}

#[test]
fn the_seed_determines_the_result() {
    let fuzz = || fuzz_methods(&SHAPES, "Shapes::push", &limit_executions(200));
    assert_eq!(fuzz(), fuzz());
}

#[test]
fn comparison_operands_lead_to_a_rare_branch() {
    let results = fuzz_methods(&SHAPES, "Shapes::area", &limit_executions(300));
    let optimized = results.iter().find(|it| it.header.compiler == Compiler::C2).unwrap();
    assert!(optimized.block_count > 1);
    assert_eq!(optimized.covered_block_count, optimized.block_count);
}

#[test]
fn a_log_is_not_compared() {
    let dump = Dump::open(&common::corpus("stock/ledger-17.txt")).unwrap();
    let result = &fuzz_methods(&dump, "Ledger::spread", &limit_executions(10))[0];
    assert_eq!(result.execution_count, 0);
    assert!(result.obstacles[0].help.as_ref().unwrap().contains("reheat capture"));
}
