//! Injects faults into the oop maps of real dumps, one at a time, and measures the detection rate.
//!
//! By default the tests use the corpus. For a large run, give comma-separated files or directories:
//!
//! ```sh
//! REHEAT_PLANT=logs cargo test --release --test fault_injection -- --nocapture
//! ```
//!
//! `REHEAT_PLANTS` is the number of safepoints sampled per file and mutation (1,000),
//! `REHEAT_NO_RUN` disables the dynamic check, and `REHEAT_MISSES` lists the undetected faults.

#[path = "../common/mod.rs"]
mod common;
mod exhaustive;
mod mutations;
mod oracle;
mod samples;
mod value_flow;

use mutations::Mutation;
use oracle::LivenessOracle;
use rayon::prelude::*;
use reheat::internals::analysis::DecodedMethod;
use reheat::internals::model::Compiler;
use reheat::internals::read::Dump;
use reheat::internals::verify::{Options, Verifier};
use reheat::internals::vm::collect_layout_constraints;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The correct and complete dumps of the corpus.
const CORRECT_DUMPS: [&str; 7] = [
    "stock",
    "debug-build",
    "lookalikes",
    "releases",
    "snapshots",
    "hsdis/ledger-8-att.txt.xz",
    "hsdis/ledger-25-intel.txt.xz",
];

#[derive(Clone, Debug, Default)]
struct Score {
    injected_count: usize,
    /// The faults reported with the expected pc, location and kind.
    detected_count: usize,
    /// The detected faults that the dynamic check reproduced.
    reproduced_count: usize,
    /// The faults that caused a finding at another safepoint.
    misattributions: Vec<String>,
    /// Those of them whose finding is at a safepoint that was proved.
    blamed_proofs: Vec<String>,
    misses: Vec<String>,
    /// The faults whose safepoint is still proved.
    proved_faults: Vec<String>,
}

impl Score {
    fn merge(mut self, other: Score) -> Score {
        self.injected_count += other.injected_count;
        self.detected_count += other.detected_count;
        self.reproduced_count += other.reproduced_count;
        self.misattributions.extend(other.misattributions);
        self.blamed_proofs.extend(other.blamed_proofs);
        self.misses.extend(other.misses);
        self.proved_faults.extend(other.proved_faults);
        self
    }

    fn get_detection_percent(&self) -> f64 {
        100.0 * self.detected_count as f64 / self.injected_count.max(1) as f64
    }
}

type Scores = BTreeMap<Mutation, Score>;

/// Samples `sample_size` safepoints of each file for each mutation, and applies it where possible.
fn score_files(files: &[PathBuf], sample_size: usize, options: &Options) -> Scores {
    let mut scores = Scores::new();
    for file in files {
        let dump = Dump::open(file).unwrap();
        let verifier = Verifier::new(&dump, options);
        let compiled = dump
            .headers()
            .iter()
            .enumerate()
            .filter(|(_, header)| header.compiler != Compiler::Native);
        let safepoints: Vec<(usize, usize)> = compiled
            .flat_map(|(method, header)| {
                (0..header.safepoints as usize)
                    .map(move |safepoint_index| (method, safepoint_index))
            })
            .collect();
        let is_shifted = matches!(
            collect_layout_constraints(&dump, 0, 0).get_possible_oop_shifts()[..],
            [Some(1..)]
        );
        for mutation in Mutation::ALL
            .into_iter()
            .filter(|&mutation| is_shifted || mutation != Mutation::OopMadeNarrow)
        {
            // Derived entries are so rare that every safepoint is tried.
            let sample_size =
                if mutation == Mutation::DerivedEntryDropped { usize::MAX } else { sample_size };
            let mut sampled = safepoints.clone();
            fastrand::Rng::with_seed(mutation as u64).shuffle(&mut sampled);
            sampled.truncate(sample_size);
            sampled.sort_unstable();
            let by_method = sampled.par_chunk_by(|one, other| one.0 == other.0);
            let score = by_method
                .map(|sampled| score_method(&dump, &verifier, mutation, sampled))
                .reduce(Score::default, Score::merge);
            let total = scores.entry(mutation).or_default();
            *total = std::mem::take(total).merge(score);
        }
    }
    scores
}

fn score_method(
    dump: &Dump,
    verifier: &Verifier,
    mutation: Mutation,
    sampled: &[(usize, usize)],
) -> Score {
    let mut score = Score::default();
    let Some(method) =
        dump.method(sampled[0].0).ok().filter(|method| method.unusable_reason.is_none())
    else {
        return score;
    };
    let original = verifier.verify_method(method.clone());
    let process = &dump.runs()[method.header.run];
    let decoded = DecodedMethod::new(method, process);
    let (method, mut oracle) = (&decoded.method, LivenessOracle::new(&decoded, process));
    for safepoint in
        sampled.iter().filter_map(|&(_, safepoint_index)| method.safepoints.get(safepoint_index))
    {
        let locations = mutation.find_locations(&mut oracle, safepoint, method.abi);
        let Some(location) = fastrand::Rng::with_seed(safepoint.pc).choice(locations) else {
            continue;
        };
        let mut faulty = method.clone();
        mutation.apply_to(&mut faulty, safepoint.pc, location);
        let report = verifier.verify_method(faulty);
        let (at_safepoint, mut elsewhere): (Vec<_>, Vec<_>) =
            report.findings.iter().partition(|finding| finding.pc == safepoint.pc);
        // If nothing types a value, a finding names both of the maps that disagree on it.
        elsewhere.retain(|finding| {
            !finding.message.contains(&format!("the one at {:#x}", safepoint.pc))
                && original
                    .findings
                    .iter()
                    .all(|it| (it.pc, it.location) != (finding.pc, finding.location))
        });
        let detected = at_safepoint.iter().find(|finding| {
            finding.location == location && mutation.get_expected_kinds().contains(&finding.kind)
        });
        score.injected_count += 1;
        score.detected_count += usize::from(detected.is_some());
        score.reproduced_count += usize::from(detected.is_some_and(|finding| finding.observed()));
        let describe_fault = |finding: Option<&reheat::Finding>| {
            let (header, location) =
                (&method.header, location.map(|location| location.to_string()).unwrap_or_default());
            let outcome = finding.map_or("not detected".to_owned(), |other| {
                format!("reported at {:#x}: {}", other.pc, other.message)
            });
            format!(
                "{mutation:?} {} --id {} {} {:#x} {location} {outcome}",
                dump.name(),
                header.id,
                header.compiler,
                safepoint.pc
            )
        };
        let blamed_proof =
            elsewhere.iter().find(|other| exhaustive::is_proved(&original, other.pc));
        score.blamed_proofs.extend(blamed_proof.map(|&other| describe_fault(Some(other))));
        score.misattributions.extend(elsewhere.first().map(|&other| describe_fault(Some(other))));
        if exhaustive::is_proved(&report, safepoint.pc)
            && mutation.is_harmful(&mut oracle, safepoint, location)
        {
            score.proved_faults.push(describe_fault(None));
        }
        score.misses.extend(detected.is_none().then(|| describe_fault(report.findings.first())));
    }
    score
}

fn print_scores(scores: &Scores) {
    println!(
        "{:<26}{:>9}{:>9}{:>9}{:>12}{:>15}",
        "fault", "injected", "detected", "%", "reproduced", "misattributed"
    );
    for (mutation, score) in scores.iter().filter(|(_, score)| score.injected_count > 0) {
        let Score { injected_count, detected_count, reproduced_count, .. } = score;
        let misattributed_count = score.misattributions.len();
        println!(
            "{:<26}{injected_count:>9}{detected_count:>9}{:>9.2}{reproduced_count:>12}{misattributed_count:>15}",
            format!("{mutation:?}"),
            score.get_detection_percent()
        );
    }
}

fn get_setting<T: std::str::FromStr>(name: &str, default: T) -> T {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name} is not a number"));
    std::env::var(name).map_or(default, parse)
}

fn list_files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return vec![path.to_owned()] };
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().flat_map(|path| list_files(path)).collect()
}

/// Correct dumps: those that `REHEAT_PLANT` names, or else the corpus's.
fn list_correct_dumps() -> Vec<PathBuf> {
    let configured = std::env::var("REHEAT_PLANT");
    let paths = configured.map_or(CORRECT_DUMPS.map(common::corpus).into(), |paths| {
        Vec::from_iter(paths.split(',').map(PathBuf::from))
    });
    paths.iter().flat_map(|path| list_files(path)).collect()
}

#[test]
fn isolated_methods_have_no_false_positive() {
    let mut false_positives = Vec::new();
    for file in list_correct_dumps() {
        let (dump, options) = (Dump::open(&file).unwrap(), Options::default());
        false_positives.par_extend((0..dump.headers().len()).into_par_iter().filter_map(|index| {
            let isolated = common::alone::alone(&dump, index);
            let report =
                Verifier::new(&isolated, &options).verify_method(isolated.method(0).unwrap());
            let finding = report.findings.first()?;
            Some(format!(
                "{} --id {} {:#x}: {}",
                dump.name(),
                report.header.id,
                finding.pc,
                finding.message
            ))
        }));
    }
    assert!(false_positives.is_empty(), "{}", false_positives.join("\n"));
}

#[test]
fn injected_faults_are_detected() {
    let sample_size = get_setting("REHEAT_PLANTS", 1000);
    let options = Options {
        runs_dynamic_check: std::env::var_os("REHEAT_NO_RUN").is_none(),
        ..Options::default()
    };
    let scores = score_files(&list_correct_dumps(), sample_size, &options);
    if std::env::var_os("REHEAT_MISSES").is_some() {
        scores.values().flat_map(|score| &score.misses).for_each(|miss| println!("{miss}"));
    }
    print_scores(&scores);
    let proved_faults: Vec<_> = scores.values().flat_map(|score| &score.proved_faults).collect();
    assert!(proved_faults.is_empty(), "a faulty map is proved: {proved_faults:#?}");
    let misattributions: Vec<_> =
        scores.values().flat_map(|score| &score.misattributions).collect();
    let blamed_proofs: Vec<_> = scores.values().flat_map(|score| &score.blamed_proofs).collect();
    assert!(blamed_proofs.is_empty(), "a proved safepoint is blamed: {blamed_proofs:#?}");
    // A log lacks types, so there a wrong entry can change the evidence at an unproved safepoint.
    let injected_count: usize = scores.values().map(|score| score.injected_count).sum();
    assert!(
        misattributions.len() * 1000 <= injected_count,
        "over 0.1% of the faults are blamed on another safepoint: {misattributions:#?}"
    );
    assert!(scores.values().any(|score| score.injected_count > 0), "no fault could be injected");
    for (mutation, score) in scores.iter().filter(|(_, score)| score.injected_count > 0) {
        assert!(
            score.get_detection_percent() >= mutation.get_required_percent(),
            "{mutation:?} is below {}%",
            mutation.get_required_percent()
        );
    }
}
