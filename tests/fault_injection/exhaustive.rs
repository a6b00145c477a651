//! Soundness by exhaustion: no faulty edit of a proved oop map may be proved.
//!
//! Every single edit is made to every proved map, and then random pairs and triples of edits. Each
//! edited safepoint must lose its proof, and no other safepoint may get a finding. For a large run:
//!
//! ```sh
//! REHEAT_SNAPSHOTS=a.reheat,directory REHEAT_METHODS=2000 \
//!     cargo test --release --test fault_injection exhaustive -- --nocapture
//! ```
//!
//! `REHEAT_METHODS` limits the methods, which are sampled evenly from all files by `REHEAT_SEED`. A
//! method takes time quadratic in its size, so `REHEAT_MAX_MAPS` skips those with more oop maps.

use crate::oracle::LivenessOracle;

use crate::{common, get_setting, list_files};
use fastrand::Rng;
use rayon::prelude::*;
use reheat::internals::analysis::DecodedMethod;
use reheat::internals::model::{
    Address, Compiler, Compression, EntryKind, Location, Method, OopMapEntry, Safepoint, VmProcess,
};
use reheat::internals::read::Dump;
use reheat::internals::verify::{MethodReport, Options, Verdict, Verifier};
use std::collections::BTreeMap;
use std::path::PathBuf;

const DEFAULT_SNAPSHOTS: [&str; 2] = ["snapshots/proof-27.reheat", "snapshots/derived-21.reheat"];
/// The number of pairs, and of triples, for each method.
const COMBINATION_COUNT: usize = 10;

/// Replaces the entry for `location` in the map at `pc`.
#[derive(Clone, Copy, Debug)]
struct Edit {
    category: &'static str,
    pc: Address,
    location: Location,
    /// `None` drops the entry.
    kind: Option<EntryKind>,
}

impl Edit {
    fn apply_to(self, method: &mut Method) {
        let safepoint = method.safepoints.iter_mut().find(|it| it.pc == self.pc).unwrap();
        safepoint.map.retain(|entry| entry.location != self.location);
        safepoint.map.extend(self.kind.map(|kind| OopMapEntry { location: self.location, kind }));
    }

    fn describe(self) -> String {
        let Edit { category, pc, location, kind } = self;
        let entry =
            kind.map_or(location.to_string(), |kind| OopMapEntry { location, kind }.to_string());
        format!("{category} {entry} at {pc:#x}")
    }
}

/// The outcomes for one category of edit. Each trial has exactly one.
#[derive(Clone, Copy, Default)]
struct OutcomeCounts {
    /// Every edited safepoint has a finding, and no other has.
    reported: usize,
    /// Some edited safepoint is only unproved.
    unproved: usize,
    /// A safepoint that was not edited has a finding.
    misattributed: usize,
    /// An edited safepoint is still proved.
    proved: usize,
}

#[derive(Default)]
struct Results {
    method_count: usize,
    map_count: usize,
    outcomes: BTreeMap<&'static str, OutcomeCounts>,
    failure_count: usize,
}

impl Results {
    fn merge(mut self, other: Results) -> Results {
        self.method_count += other.method_count;
        self.map_count += other.map_count;
        for (category, counts) in other.outcomes {
            let total = self.outcomes.entry(category).or_default();
            total.reported += counts.reported;
            total.unproved += counts.unproved;
            total.misattributed += counts.misattributed;
            total.proved += counts.proved;
        }
        self.failure_count += other.failure_count;
        self
    }

    fn print(&self) {
        println!("{} proved maps in {} methods", self.map_count, self.method_count);
        println!(
            "{:<20}{:>9}{:>10}{:>10}{:>15}{:>8}",
            "edit", "count", "reported", "unproved", "misattributed", "proved"
        );
        for (category, &OutcomeCounts { reported, unproved, misattributed, proved }) in
            &self.outcomes
        {
            let count = reported + unproved + misattributed + proved;
            println!(
                "{category:<20}{count:>9}{reported:>10}{unproved:>10}{misattributed:>15}{proved:>8}"
            );
        }
    }
}

pub fn is_proved(report: &MethodReport, pc: Address) -> bool {
    matches!(report.verdict, Verdict::Clean | Verdict::Faulty)
        && report.findings.iter().all(|finding| finding.pc != pc)
        && report.unproved.iter().all(|unproved| unproved.pc != pc)
}

/// Every single edit that makes the map of `safepoint` faulty.
fn enumerate_edits(
    oracle: &mut LivenessOracle,
    safepoint: &Safepoint,
    process: &VmProcess,
) -> Vec<Edit> {
    let (pc, mut edits) = (safepoint.pc, Vec::new());
    let mut add_edit = |category, location, kind| edits.push(Edit { category, pc, location, kind });

    let has_identical_widths =
        process.facts.oops.is_some_and(|fact| fact.value == Compression::On { base: 0, shift: 0 });
    for &OopMapEntry { location, kind } in &safepoint.map {
        if oracle.is_always_null(pc, location) {
            continue;
        }
        let is_base =
            safepoint.map.iter().any(|it| it.kind == EntryKind::Derived { base: location });
        if is_base || oracle.is_used(safepoint, location) {
            add_edit("drop entry", location, None);
        }
        match kind {
            EntryKind::Derived { base } => {
                let base_origins = oracle.find_origins(pc, base);
                for other in safepoint.map.iter().filter(|other| other.kind == EntryKind::Oop) {
                    if oracle.find_origins(pc, other.location) != base_origins {
                        add_edit(
                            "change base",
                            location,
                            Some(EntryKind::Derived { base: other.location }),
                        );
                    }
                }
            }
            _ if has_identical_widths => {}
            EntryKind::Oop => add_edit("change width", location, Some(EntryKind::NarrowOop)),
            EntryKind::NarrowOop => add_edit("change width", location, Some(EntryKind::Oop)),
        }
    }
    for location in oracle.list_unlisted_locations(safepoint) {
        // In correct code, a value that is used without being listed is not a reference.
        if oracle.is_used(safepoint, location) && !oracle.is_always_null(pc, location) {
            if !matches!(location, Location::Stack(offset) if offset % 8 != 0) {
                add_edit("list non-reference", location, Some(EntryKind::Oop));
            }
            add_edit("list non-reference", location, Some(EntryKind::NarrowOop));
        }
    }
    // Most of a frame is never written, and all such slots are equivalent, so one is enough.
    let mut locations = oracle.list_unlisted_locations(safepoint);
    Rng::with_seed(pc).shuffle(&mut locations);
    let is_unwritten = |location: &Location| {
        let origins = oracle.find_origins(pc, *location);
        origins.iter().any(|origin| origin.is_uninitialized_slot())
    };

    if let Some(location) = locations.into_iter().find(is_unwritten) {
        add_edit("list unwritten slot", location, Some(EntryKind::NarrowOop));
    }
    edits
}

/// Edits each proved map of the method at `index`, if the method has no finding.
fn check_method(dump: &Dump, verifier: &Verifier, index: usize, seed: u64) -> Results {
    let mut results = Results::default();
    let method = dump.method(index).unwrap();
    let original = verifier.verify_method(method.clone());
    if original.verdict != Verdict::Clean {
        return results;
    }
    let process = &dump.runs()[method.header.run];
    let decoded = DecodedMethod::new(method.clone(), process);
    let mut oracle = LivenessOracle::new(&decoded, process);
    let proved: Vec<_> =
        method.safepoints.iter().filter(|it| is_proved(&original, it.pc)).collect();
    (results.method_count, results.map_count) = (usize::from(!proved.is_empty()), proved.len());
    let edits: Vec<_> =
        proved.iter().flat_map(|it| enumerate_edits(&mut oracle, it, process)).collect();

    let mut trials: Vec<_> = edits.iter().map(|&edit| (edit.category, vec![edit])).collect();
    let mut rng = Rng::with_seed(seed ^ index as u64);
    for (category, size) in [("pair", 2), ("triple", 3)] {
        for _ in 0..COMBINATION_COUNT.min(edits.len()) {
            // Half of the combinations edit one location, where a fault can mask another.
            let (first, is_same_location) = (edits[rng.usize(..edits.len())], rng.bool());
            let candidates =
                edits.iter().filter(|it| !is_same_location || it.location == first.location);
            let mut combination = rng.choose_multiple(candidates.copied(), size);
            combination.sort_by_key(|edit| (edit.pc, edit.location));
            combination.dedup_by_key(|edit| (edit.pc, edit.location));
            trials.extend((combination.len() == size).then_some((category, combination)));
        }
    }
    for (category, edits) in trials {
        let mut faulty = method.clone();
        edits.iter().for_each(|edit| edit.apply_to(&mut faulty));
        let report = verifier.verify_method(faulty);
        let counts = results.outcomes.entry(category).or_default();
        let is_reported = |edit: &Edit| report.findings.iter().any(|finding| finding.pc == edit.pc);
        let elsewhere = report.findings.iter().find(|it| edits.iter().all(|edit| edit.pc != it.pc));
        let problem = if let Some(edit) = edits.iter().find(|edit| is_proved(&report, edit.pc)) {
            counts.proved += 1;
            format!("{:#x} is proved", edit.pc)
        } else if let Some(finding) = elsewhere {
            counts.misattributed += 1;
            format!("{:#x} is blamed: {}", finding.pc, finding.message)
        } else {
            *(if edits.iter().all(is_reported) {
                &mut counts.reported
            } else {
                &mut counts.unproved
            }) += 1;
            continue;
        };
        let (header, edits) =
            (&method.header, Vec::from_iter(edits.iter().map(|edit| edit.describe())));
        results.failure_count += 1;
        println!(
            "{} --id {} ({}): {}: {problem}",
            dump.name(),
            header.id,
            header.compiler,
            edits.join(", ")
        );
    }
    results
}

#[test]
fn no_edit_of_a_proved_map_is_proved() {
    let files = match std::env::var("REHEAT_SNAPSHOTS") {
        Ok(paths) => paths.split(',').flat_map(|path| list_files(&PathBuf::from(path))).collect(),
        Err(_) => Vec::from(DEFAULT_SNAPSHOTS.map(common::corpus)),
    };
    let seed = get_setting("REHEAT_SEED", 1);
    let methods_per_file = get_setting("REHEAT_METHODS", usize::MAX).div_ceil(files.len());
    let max_map_count = get_setting("REHEAT_MAX_MAPS", u32::MAX);
    let options = Options { runs_dynamic_check: false, ..Options::default() };
    let mut results = Results::default();
    for file in files {
        let dump = Dump::open(&file).unwrap();
        let verifier = Verifier::new(&dump, &options);
        let has_maps = |&index: &usize| {
            let header = &dump.headers()[index];
            (1..=max_map_count).contains(&header.safepoints) && header.compiler != Compiler::Native
        };
        let mut indexes: Vec<_> = (0..dump.headers().len()).filter(has_maps).collect();
        Rng::with_seed(seed).shuffle(&mut indexes);
        indexes.truncate(methods_per_file);
        let by_method = indexes
            .into_par_iter()
            .with_max_len(1)
            .map(|index| check_method(&dump, &verifier, index, seed));
        let file_results = by_method.reduce(Results::default, Results::merge);
        println!("{}: {} proved maps", dump.name(), file_results.map_count);
        results = results.merge(file_results);
    }

    results.print();
    assert!(results.outcomes.contains_key("triple"), "too few maps were proved");
    assert!(
        results.failure_count == 0,
        "{} edits were proved or misattributed",
        results.failure_count
    );
}
