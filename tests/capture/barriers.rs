//! Removes each GC barrier from real compiled code, and expects a finding at its access.

use super::*;
use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use reheat::internals::model::{Collector, VmProcess};
use reheat::internals::verify::{BlindSpot, Kind, Options, Verdict, Verifier};

const STORES: [&str; 3] = ["storeField", "storeStatic", "storeElement"];
const LOADS: [&str; 3] = ["loadField", "loadElement", "loadReferent"];
const COLLECTORS: &[&[&str]] = &[
    &["-XX:+UseG1GC"],
    &["-XX:+UseSerialGC", "-XX:-UseCompressedOops"],
    &["-XX:+UseZGC"],
    &["-XX:+UseZGC", "-XX:+ZGenerational"],
    &["-XX:+UseShenandoahGC"],
];

/// Selects the instructions to remove. It gets the instructions up to and including a candidate.
type Mutation = fn(&Method, &VmProcess, &[Instruction]) -> bool;

/// A byte store outside the thread, or C1's call of the stub that has one.
fn is_card_mark(_: &Method, process: &VmProcess, instructions: &[Instruction]) -> bool {
    let last = instructions.last().unwrap();
    let stores_byte = last.mnemonic() == Mnemonic::Mov
        && last.op0_kind() == OpKind::Memory
        && last.memory_size().size() == 1
        && last.memory_base() != Register::R15;
    let callee = process.find_symbol(last.near_branch_target());
    stores_byte || callee.is_some_and(|symbol| symbol.name.contains("g1_post_barrier_slow"))
}

/// The branch to a barrier's slow path: the first after a test of a thread flag or of a color.
fn is_barrier_branch(method: &Method, _: &VmProcess, instructions: &[Instruction]) -> bool {
    let has_relocation = |instruction: &Instruction, is_match: fn(&RelocationKind) -> bool| {
        let relocations = method.get_relocations(instruction.ip()..instruction.next_ip());
        relocations.iter().any(|relocation| is_match(&relocation.kind))
    };
    let is_barrier_test = |test: &Instruction| {
        test.memory_base() == Register::R15
            && (test.memory_size().size() == 1 || test.mnemonic() == Mnemonic::Test)
            || has_relocation(test, |kind| matches!(kind, RelocationKind::Barrier(_)))
    };
    let (branch, preceding) = instructions.split_last().unwrap();
    let mut preceding =
        preceding.iter().rev().take(4).take_while(|it| it.flow_control() == FlowControl::Next);
    let is_return_poll =
        instructions.iter().rev().take(2).any(|it| it.op0_register() == Register::RSP);
    has_relocation(branch, |kind| matches!(kind, RelocationKind::PatchableBarrier { .. }))
        || branch.is_jcc_short_or_near() && !is_return_poll && preceding.any(is_barrier_test)
}

fn remove_instruction(method: &mut Method, instruction: &Instruction) {
    let offset = (instruction.ip() - method.code.start) as usize;
    method.code.bytes[offset..][..instruction.len()].fill(0x90);
    method.relocations.rows.retain(|relocation| relocation.pc != instruction.ip());
}

/// For each mutation of the barriers of `collector`, the methods that have it and a part of the message.
fn list_mutations(collector: Collector) -> Vec<(Mutation, &'static [&'static str], &'static str)> {
    let card_mark: (Mutation, &[&str], _) = (is_card_mark, &STORES, "no card mark");
    let satb: (Mutation, &[&str], _) = (is_barrier_branch, &STORES, "no SATB pre-barrier");
    let load: (Mutation, &[&str], _) = (is_barrier_branch, &LOADS, "no load barrier");
    match collector {
        Collector::CardTable => vec![card_mark],
        Collector::G1 => vec![card_mark, satb],
        Collector::Shenandoah => vec![satb, load],
        Collector::Z => vec![load],
        Collector::GenerationalZ => vec![(is_barrier_branch, &STORES, "no store barrier"), load],
    }
}

/// Captures `Barriers` on `jvm`, and asserts that every access of it is checked and has no finding.
fn capture_clean_program(jvm: &[String]) -> Dump {
    let scratch = Scratch::new();
    let options = ["quiet", "compileonly,Barriers::*", "exclude,Barriers::main"];
    let options = options.map(|option| format!("-XX:CompileCommand={option}"));
    scratch.capture_command(&[], &build_command(&[jvm, &options].concat(), "Barriers")).exits(0);
    let (dump, options) = (scratch.open_snapshot(), Options::default());
    let verifier = Verifier::new(&dump, &options);
    for method in iter_methods(&dump).filter(|method| method.header.holder() == "Barriers") {
        let report = verifier.verify_method(method);
        assert_eq!(report.verdict, Verdict::Clean, "{jvm:?}: {report:?}");
        assert!(
            report.blind_spots.iter().all(|gap| gap.0 != BlindSpot::Barriers),
            "{jvm:?}: {report:?}"
        );
    }
    dump
}

fn assert_removals_are_reported(jvm: &[String]) {
    let (dump, options) = (capture_clean_program(jvm), Options::default());
    let (process, verifier) = (&dump.runs()[0], Verifier::new(&dump, &options));
    for (is_removed, names, message) in list_mutations(process.facts.collector.unwrap().value) {
        for (name, compiler) in
            names.iter().flat_map(|name| [(name, Compiler::C1), (name, Compiler::C2)])
        {
            let original = find_newest_method(&dump, &format!("Barriers::{name}"), compiler);
            let (instructions, mut mutant) =
                (common::decode_machine_code(&original.code), original.clone());
            for (index, instruction) in instructions.iter().enumerate() {
                if is_removed(&original, process, &instructions[..=index]) {
                    remove_instruction(&mut mutant, instruction);
                }
            }
            let report = verifier.verify_method(mutant);
            let context = format!("{jvm:?}, {name} from {compiler}, {message}: {report:?}");
            let [finding] = &report.findings[..] else { panic!("{context}") };
            assert!(
                finding.kind == Kind::MissingBarrier && finding.message.contains(message),
                "{context}"
            );
            let access = instructions.iter().find(|it| it.ip() == finding.pc).expect(&context);
            let memory_operand = if STORES.contains(name) { 0 } else { 1 };
            assert_eq!(
                (access.mnemonic(), access.op_kind(memory_operand)),
                (Mnemonic::Mov, OpKind::Memory),
                "{context}"
            );
        }
    }
}

#[test]
fn removed_barriers_are_reported() {
    configure_jvms("java", COLLECTORS).iter().for_each(|jvm| assert_removals_are_reported(jvm));
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn removed_barriers_are_reported_on_each_jdk() {
    for java in list_jdk_launchers() {
        configure_jvms(&java, COLLECTORS).iter().for_each(|jvm| assert_removals_are_reported(jvm));
    }
}

#[test]
fn modes_with_other_barriers_have_no_finding() {
    let shenandoah = |mode| ["-XX:+UnlockDiagnosticVMOptions", "-XX:+UseShenandoahGC", mode];
    let modes: &[&[&str]] = &[
        &["-XX:+UseEpsilonGC"],
        &["-XX:+UseParallelGC", "-XX:+UseCondCardMark"],
        &shenandoah("-XX:ShenandoahGCMode=passive"),
        &shenandoah("-XX:ShenandoahGCMode=iu"),
        &shenandoah("-XX:ShenandoahGCMode=generational"),
    ];
    for jvm in configure_jvms("java", modes) {
        capture_clean_program(&jvm);
    }
}
