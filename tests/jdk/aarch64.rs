//! Logs of AArch64 JVMs. LLVM's disassembler gives the expected instructions and the live references.
//!
//! `REHEAT_AARCH64_LOGS` names a directory of correct logs to use instead of the corpus.

use crate::common::{self, Output};
use crate::read_log;
use reheat::internals::arch::decode_method;
use reheat::internals::ir::ControlFlow;
use reheat::internals::model::*;
use reheat::internals::read::Dump;
use reheat::internals::verify::{Kind, Options, Verdict, Verifier};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::process::Command;

const LOG: &str = "aarch64/ledger-25-g1.txt.xz";

/// Calls `visit` with each C1 and C2 method of each log.
fn for_each_method(mut visit: impl FnMut(&Verifier, Method)) {
    let directory =
        std::env::var_os("REHEAT_AARCH64_LOGS").map_or(common::corpus("aarch64"), Into::into);
    for entry in std::fs::read_dir(directory).unwrap() {
        let (dump, options) = (Dump::open(&entry.unwrap().path()).unwrap(), Options::default());
        let verifier = Verifier::new(&dump, &options);
        let methods = (0..dump.headers().len()).map(|index| dump.method(index).unwrap());
        methods
            .filter(|it| it.header.compiler != Compiler::Native)
            .for_each(|it| visit(&verifier, it));
    }
}

/// The words of each instruction by its pc, as `llvm-mc` prints them. Data may be absent.
fn disassemble_with_llvm(code: &Segment) -> BTreeMap<Address, Vec<String>> {
    let mut input = String::new();
    for word in code.bytes.chunks(4) {
        writeln!(input, "{:#x} {:#x} {:#x} {:#x}", word[0], word[1], word[2], word[3]).unwrap();
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let mut llvm = Command::new("llvm-mc");
    llvm.args(["--disassemble", "--triple=aarch64", "-mattr=+v8.5a,+sve2,+sve2-bitperm,+sha3"])
        .arg(file.path());
    let Output { stdout, stderr, .. } = Output::of(&mut llvm);
    let is_invalid = |index: &u64| {
        stderr.contains(&format!("{}:{}:1: warning: invalid", file.path().display(), index + 1))
    };
    let pcs = (0..).filter(|index| !is_invalid(index)).map(|index| code.start + 4 * index);
    let lines = stdout.lines().map(str::trim).filter(|line| !line.starts_with('.'));
    let split = |line: &str| {
        line.split([' ', '\t', ',']).filter(|it| !it.is_empty()).map(str::to_owned).collect()
    };
    pcs.zip(lines.map(split)).collect()
}

/// Whether the code from `pc` on uses the value in `location` as an address, or decodes it, before any
/// call. It follows only the path on which no conditional branch is taken.
fn is_dereferenced(
    listing: &BTreeMap<Address, Vec<String>>,
    mut pc: Address,
    location: Location,
) -> bool {
    let mut holder = match location {
        Location::Gpr(register) => format!("x{}", register.index()),
        Location::Stack(0) => "[sp]".to_owned(),
        Location::Stack(offset) => format!("[sp #{offset}]"),
        _ => return false,
    };
    for _ in 0..40 {
        let Some([mnemonic, operands @ ..]) = listing.get(&pc).map(Vec::as_slice) else {
            return false;
        };
        let text = operands.join(" ");
        let is_access = mnemonic.starts_with("ldr") || mnemonic.starts_with("str");
        match (mnemonic.as_str(), operands) {
            ("b", [offset]) => {
                pc = pc.wrapping_add_signed(offset[1..].parse().unwrap());
                continue;
            }
            ("bl" | "blr" | "br" | "ret" | "dcps1" | "brk", _) => return false,
            _ if is_access && text.contains(&format!("[{holder} #")) => return true,
            ("ldr" | "mov", [copy, ..])
                if copy.starts_with('x') && text == format!("{copy} {holder}") =>
            {
                holder.clone_from(copy);
            }
            _ if holder.starts_with('[') && mnemonic.starts_with("st") && text.contains("[sp") => {
                return false;
            }
            _ if holder.starts_with('[') && operands.first().is_some_and(|it| it == "sp") => {
                return false;
            }
            _ if operands.iter().take(2).any(|it| it.get(1..) == holder.get(1..))
                && !mnemonic.starts_with("cb") =>
            {
                return false;
            }
            _ => {}
        }
        pc += 4;
    }
    false
}

#[test]
fn correct_code_has_no_finding() {
    let mut method_count = 0;
    for_each_method(|verifier, method| {
        let report = verifier.verify_method(method.clone());
        assert_eq!(report.verdict, Verdict::Clean, "{:?}: {:?}", method.header, report.findings);
        method_count += 1;
    });
    assert!(method_count >= 190, "{method_count}");
}

#[test]
fn control_flow_and_destinations_are_those_of_llvm() {
    for_each_method(|_, method| {
        let listing = disassemble_with_llvm(&method.code);
        for instruction in decode_method(&method).instructions.iter().filter(|it| !it.is_padding())
        {
            let words = &listing[&instruction.pc];
            let (mnemonic, context) = (words[0].as_str(), format!("{words:?}: {instruction:?}"));
            let is_branch = ["b.", "cb", "tbz", "tbnz"].iter().any(|it| mnemonic.starts_with(it));
            assert_eq!(
                matches!(instruction.flow, ControlFlow::Branch { .. }),
                is_branch,
                "{context}"
            );
            assert_eq!(instruction.is_call(), matches!(mnemonic, "bl" | "blr"), "{context}");
            if let Some(target) = instruction.get_direct_target() {
                let offset = words.last().unwrap()[1..].parse().unwrap();
                assert_eq!(target, instruction.pc.wrapping_add_signed(offset), "{context}");
                continue;
            }
            let reads_first = ["st", "cm", "ccm", "tst", "b", "ret", "swp", "ldadd", "while"];
            let first: Option<usize> =
                words.get(1).and_then(|it| it.strip_prefix(['x', 'w'])?.parse().ok());
            if let Some(number) =
                first.filter(|_| !reads_first.iter().any(|it| mnemonic.starts_with(it)))
            {
                let mut destinations =
                    instruction.ops.iter().filter_map(|op| op.destination.as_gpr());
                assert!(destinations.any(|register| register.index() == number), "{context}");
            }
        }
    });
}

#[test]
fn a_pointer_is_the_sum_of_its_three_fields() {
    let mut pointer_count = 0;
    for_each_method(|_, method| {
        let listing = disassemble_with_llvm(&method.code);
        for instruction in &decode_method(&method).instructions {
            let Some((_, address)) = instruction.match_pointer_load() else { continue };
            let parts: Vec<_> = listing.range(instruction.pc..).take(4).map(|row| row.1).collect();
            if parts.iter().map(|words| words[0] == "movk").eq([false, true, true, false]) {
                let get_field = |words: &&Vec<String>| {
                    let parse = |index: usize| {
                        words.get(index).map_or(0, |it| it[1..].parse::<i64>().unwrap())
                    };
                    parse(2) << parse(4)
                };
                let expected: i64 = parts[..3].iter().map(get_field).sum();
                assert!(expected < 0 || address == expected as u64, "{parts:?}: {address:#x}");
                pointer_count += 1;
            }
        }
    });
    assert!(pointer_count >= 1000, "{pointer_count}");
}

#[test]
fn a_dropped_entry_that_is_dereferenced_is_reported() {
    let (mut fault_count, mut misses) = (0, Vec::new());
    for_each_method(|verifier, method| {
        let listing = disassemble_with_llvm(&method.code);
        for (index, safepoint) in method.safepoints.iter().enumerate() {
            // Only a post-call no-op or a jump back shows that the callee returns.
            let is_trap = method.find_scope(safepoint.pc).is_none_or(|scope| scope.reexecute);
            let continues = match listing.get(&safepoint.pc).map(|words| words[0].as_str()) {
                Some("ldr") => listing[&safepoint.pc][1] == "wzr",
                Some("nop") => method
                    .get_relocations(safepoint.pc - 4..safepoint.pc)
                    .iter()
                    .any(|it| matches!(it.kind, RelocationKind::JavaCall(_)) && !is_trap),
                mnemonic => mnemonic == Some("b") && method.header.compiler == Compiler::C1,
            };
            let is_live = |entry: &&OopMapEntry| {
                continues && is_dereferenced(&listing, safepoint.pc, entry.location)
            };
            for entry in safepoint.map.iter().filter(is_live) {
                let mut faulty = method.clone();
                faulty.safepoints[index].map.retain(|other| other != entry);
                let report = verifier.verify_method(faulty);
                let is_reported = report.findings.iter().any(|finding| {
                    (finding.pc, finding.location) == (safepoint.pc, Some(entry.location))
                        && matches!(finding.kind, Kind::MissingOop | Kind::MissingDerived)
                });
                fault_count += 1;
                misses.extend(
                    (!is_reported)
                        .then(|| format!("id {} {:#x} {entry}", method.header.id, safepoint.pc)),
                );
            }
        }
    });
    println!("{} of {fault_count} are missed: {misses:?}", misses.len());
    assert!(fault_count >= 100 && misses.len() * 100 <= fault_count, "{fault_count}, {misses:?}");
}

#[test]
fn other_faults_in_the_text_are_reported() {
    let log = read_log(LOG);
    // The first map is that of `Entry::<init>(long, int, Entry)`, before any argument is moved.
    let map = "{c_rarg1=Oop c_rarg4=Oop }";
    for (faulty_map, kind, location) in [
        ("{c_rarg1=Oop }", "missing-oop", "c_rarg4"),
        ("{c_rarg1=Oop c_rarg2=Oop c_rarg4=Oop }", "not-an-oop", "c_rarg2"),
        ("{c_rarg1=Oop c_rarg4=Oop rthread=Oop }", "bad-location", "rthread"),
        ("{c_rarg1=Oop c_rarg4=Oop [56]=Oop }", "bad-location", "[56]"),
    ] {
        let report = crate::verify_log(&log.replacen(map, faulty_map, 1), 1);
        let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
        assert_eq!(
            (finding["kind"].as_str(), finding["location"].as_str()),
            (Some(kind), Some(location))
        );
    }
    let report = crate::verify_log(&log.replacen(map, "{rcx=Oop c_rarg4=Oop }", 1), 3);
    assert!(report.to_string().contains("`rcx` is not a register of AArch64"), "{report}");
}

#[test]
fn show_prints_sve_and_replay_refuses() {
    let run = |arguments: &str| common::reheat(arguments.split(' '));
    let listing = run("show corpus/aarch64/lanes-25-sve2.txt.xz").exits(0).stdout;
    assert!(listing.contains("ldr     wzr, [x") && listing.contains("st1w    z"));
    let replay = run(&format!("replay corpus/{LOG} --method Ledger::spread --arg [1]")).exits(3);
    assert!(replay.stdout.contains("cannot run AArch64 code"), "{replay:?}");
}
