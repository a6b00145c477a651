//! The fuzz targets' checks, on seeded mutations of real inputs.

#[path = "../../fuzz/src/lib.rs"]
mod targets;

use crate::{common, open_dump, read_corpus_text};
use fastrand::Rng;

type Seeds = Vec<Vec<u8>>;
type Target = (&'static str, fn(&[u8]), fn() -> Seeds);

const TARGETS: [Target; 6] = [
    ("dump", targets::fuzz_dump, load_dump_seeds),
    ("instruction", targets::fuzz_instruction, load_instruction_seeds),
    ("scenario", targets::fuzz_scenario, load_scenario_seeds),
    ("snapshot", targets::fuzz_snapshot, load_snapshot_seeds),
    ("spesh", targets::fuzz_spesh, || vec![read_corpus_text("moarvm/rotr.log").into()]),
    ("classes", targets::fuzz_classes, || vec![LISTING.into()]),
];
const MUTATION_COUNT: usize = 1500;
const MAX_SEED_SIZE: usize = 16 << 10;

const LISTING: &str = "public class RawOop\n  minor version: 0\n  major version: 61\n  this_class: RawOop\n  \
    super_class: java.lang.Object\n{\n  static int count;\n    descriptor: I\n    flags: (0x0008) ACC_STATIC\n\n  \
    static jdk.incubator.vector.IntVector make(boolean);\n    descriptor: (Z)Ljdk/incubator/vector/IntVector;\n    \
    flags: (0x0008) ACC_STATIC\n    Code:\n      stack=1, locals=1, args_size=1\n        start local 0 // boolean flag\n         \
    0: .line 9\n            aconst_null\n            areturn\n        end local 0 // boolean flag\n}\nSourceFile: \"RawOop.java\"\n";

fn load_dump_seeds() -> Seeds {
    let logs = [
        "stock/ledger-25.txt",
        "hsdis/ledger-8-att.txt.xz",
        "hsdis/ledger-11-att.txt.xz",
        "hsdis/ledger-25-intel.txt.xz",
        "debug-build/ledger-17-debug-g1.txt.xz",
    ];
    let methods = logs.into_iter().flat_map(|log| {
        let text = read_corpus_text(log);
        let methods =
            text.split("Compiled method").map(|method| format!("Compiled method{method}"));
        methods.filter(|method| method.len() < MAX_SEED_SIZE).step_by(2).collect::<Vec<_>>()
    });
    let stubs = read_corpus_text("hsdis/slow-paths-8-stubs.txt.xz")[..4096].to_owned();
    let stock = read_corpus_text("stock/ledger-25.txt");
    let listings =
        stock[stock.rfind("Compiled method").unwrap()..].chars().take(2 * MAX_SEED_SIZE).collect();
    let faulty = read_corpus_text("real-bugs/raw-oop-17.0.3-faulty.txt");
    let quoted = faulty.replace('\n', "\n[12:00] ").replace('\'', "&apos;");
    let others = [read_corpus_text("crash/hs_err-21.log"), stubs + &faulty, listings, quoted];
    methods.chain(others).map(String::into_bytes).collect()
}

fn load_instruction_seeds() -> Seeds {
    let text = read_corpus_text("hsdis/ledger-21-att.txt.xz")
        + &read_corpus_text("hsdis/ledger-25-intel.txt.xz");
    let lines = text.lines().filter(|line| line.starts_with("  0x")).step_by(20);
    (0u32..)
        .zip(lines)
        .map(|(index, line)| {
            [&[index as u8 % 11], line[21..].split(';').next().unwrap().trim().as_bytes()].concat()
        })
        .collect::<Vec<_>>()
}

fn load_scenario_seeds() -> Seeds {
    let directory = std::fs::read_dir(common::root().join("harness/scenarios")).unwrap();
    let mut paths: Vec<_> = directory.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().filter_map(|path| std::fs::read(path).ok()).collect()
}

fn load_snapshot_seeds() -> Seeds {
    let file = std::fs::read(common::corpus("snapshots/format-1.reheat")).unwrap();
    let dump = open_dump(read_corpus_text("debug-build/ledger-17-debug-g1.txt.xz"));
    let contents =
        |index| rmp_serde::to_vec(&(&dump.runs()[0], dump.method(index).unwrap())).unwrap();
    (0..dump.headers().len()).map(contents).chain([file]).collect()
}

fn mutate(bytes: &mut Vec<u8>, random: &mut Rng) {
    const TOKENS: [&str; 8] =
        ["\n", "0xffffffffffffffff", "99999999999999999999", "-", "é", " ; ", "{", "0"];
    let start = random.usize(..=bytes.len());
    let max_length = 1 << random.u32(..10);
    let range = start..bytes.len().min(start + random.usize(..=max_length));
    let replacement = match random.u8(..5) {
        0 => Vec::new(),
        1 => bytes[range.clone()].repeat(2),
        2 => random.choice(TOKENS).unwrap().into(),
        3 => bytes[range.clone()]
            .iter()
            .map(|&byte| if byte.is_ascii_hexdigit() { random.digit(16) as u8 } else { byte })
            .collect(),
        _ => vec![random.u8(..); range.len().min(9)],
    };
    bytes.splice(range, replacement);
}

#[test]
fn mutated_inputs_do_not_panic() {
    for (name, check, seeds) in TARGETS {
        let (seeds, mut random) = (seeds(), Rng::with_seed(7));
        for iteration in 0..MUTATION_COUNT {
            let mut bytes = seeds[iteration % seeds.len()].clone();
            (0..random.u8(1..4)).for_each(|_| mutate(&mut bytes, &mut random));
            assert!(
                std::panic::catch_unwind(|| check(&bytes)).is_ok(),
                "{name}, iteration {iteration}"
            );
        }
    }
}

/// `fuzz/run` sets `REHEAT_SEEDS` to have them written out.
#[test]
fn seeds_pass_their_checks() {
    for (name, check, seeds) in TARGETS {
        let directory =
            std::env::var_os("REHEAT_SEEDS").map(|root| std::path::Path::new(&root).join(name));
        for (index, seed) in seeds().iter().enumerate() {
            check(seed);
            if let Some(directory) = &directory {
                std::fs::create_dir_all(directory).unwrap();
                std::fs::write(directory.join(format!("seed-{index}")), seed).unwrap();
            }
        }
    }
}
