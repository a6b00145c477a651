//! Chooses the compiled versions whose recorded calls `bench --recorded` measures.
//!
//! The hottest compiled method is often a loop that is entered once, such as JMH's, and that inlines
//! the method of interest. Its time is then credited to that method.

use crate::job::ranking::rank_methods;
use crate::job::recorded::select_calls;
use crate::job::{Error, Result};
use crate::model::{Compiler, CpuTime, Header, Method};
use crate::read::{Dump, Selection};
use crate::replay::recorded::{CallId, list_recorded_calls};
use crate::report::list::RankedMethod;
use crate::report::listing::list_inlined_calls;
use crate::report::profile::TimeShare;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Without a selection, a compiled version with a smaller share of its process's time is ignored,
/// unless it is the hottest.
const MIN_SHARE: f64 = 0.01;
const JMH_STUB_SUFFIX: &str = "_jmhStub";

/// A method to measure.
pub struct Candidate {
    /// The index of the version to measure. It is `hottest_index` if no version has a call.
    pub index: usize,
    /// The index of the hottest compiled version whose time it stands for.
    pub hottest_index: usize,
    pub share: Option<TimeShare>,
    pub calls: Vec<CallId>,
}

struct Chooser<'a> {
    dump: &'a Dump,
    /// The selected versions, hottest first.
    versions: Vec<RankedMethod<'a>>,
    calls_by_index: BTreeMap<usize, Vec<CallId>>,
}

/// The methods of `selection` that have recorded calls, or without a selection, the methods that
/// have sampled time. The hottest is first, and there is at least one.
pub fn list_candidates(dump: &Dump, selection: &Selection) -> Result<Vec<Candidate>> {
    let is_selected = *selection != Selection::default();
    let mut chooser =
        Chooser { dump, versions: rank_methods(dump, selection), calls_by_index: BTreeMap::new() };
    let has_samples = chooser.versions.first().is_some_and(|hottest| get_time(hottest.share) > 0);
    let calls = match is_selected || !has_samples {
        true => select_calls(dump, selection, None)?,
        false => list_recorded_calls(dump, selection),
    };
    if !is_selected && !has_samples {
        return Err(Error::Input(format!(
            "{} has no sample in a compiled method; use `reheat capture --profile`, or select \
             methods with --method",
            dump.name()
        )));
    }
    for call in calls {
        chooser.calls_by_index.entry(call.method_index).or_default().push(call);
    }
    let mut candidates = chooser.collect_candidates(is_selected)?;
    candidates.retain(|candidate| !is_selected || !candidate.calls.is_empty());
    candidates.sort_by_key(|candidate| Reverse(get_time(candidate.share)));
    // Each fork of a benchmark has the same methods.
    let mut methods = BTreeSet::new();
    candidates.retain(|candidate| methods.insert(get_identity(&dump.headers()[candidate.index])));
    Ok(candidates)
}

fn get_time(share: Option<TimeShare>) -> CpuTime {
    share.map_or(0, |share| share.microseconds)
}

fn get_identity(header: &Header) -> (&str, Option<String>) {
    (&header.name, header.descriptor.as_ref().map(ToString::to_string))
}

impl Chooser<'_> {
    /// One for each method of each process.
    fn collect_candidates(&self, is_selected: bool) -> Result<Vec<Candidate>> {
        let (mut candidates, mut positions) = (Vec::new(), BTreeMap::new());
        for (rank, version) in self.versions.iter().enumerate() {
            let is_hot = version.share.is_some_and(|share| share.get_fraction() >= MIN_SHARE);
            if !is_selected && !is_hot && rank > 0 {
                continue;
            }
            let header = version.header;
            let find_own_version = || {
                self.find_recorded_version(header.run, |other| {
                    other.name == header.name && other.descriptor == header.descriptor
                })
            };
            let recorded_index = match header.name.strip_suffix(JMH_STUB_SUFFIX) {
                _ if is_selected => find_own_version(),
                // The stub runs until another thread stops it, so its own calls never end.
                Some(stub) => self.find_jmh_benchmark(stub, &self.dump.method(version.index)?),
                None if let index @ Some(_) = find_own_version() => index,
                None => self.find_inlined_method(&self.dump.method(version.index)?),
            };
            let index = recorded_index.unwrap_or(version.index);
            let key = (header.run, get_identity(&self.dump.headers()[index]));
            let position = *positions.entry(key).or_insert_with(|| {
                let calls = recorded_index.map_or_default(|it| self.calls_by_index[&it].clone());
                let share = version.share.map(|it| TimeShare::new(0, it.total_microseconds));
                candidates.push(Candidate { index, hottest_index: version.index, share, calls });
                candidates.len() - 1
            });
            if let Some(share) = &mut candidates[position].share {
                share.microseconds = share.microseconds.saturating_add(get_time(version.share));
            }
        }
        Ok(candidates)
    }

    /// The index of the best version of process `run` that has calls and satisfies `is_match`.
    fn find_recorded_version(
        &self,
        run: usize,
        is_match: impl Fn(&Header) -> bool,
    ) -> Option<usize> {
        let versions =
            self.versions.iter().filter(|it| it.header.run == run && is_match(it.header));
        versions
            .filter(|version| self.calls_by_index.contains_key(&version.index))
            .max_by_key(|it| (it.header.compiler != Compiler::C1, get_time(it.share), it.header.id))
            .map(|version| version.index)
    }

    /// JMH runs `a.B::m` from `a.jmh_generated.B_m_jmhTest::m_MODE_jmhStub`, of which `stub_name` is
    /// all but the suffix. The method may be inherited, and the class nested.
    fn find_jmh_benchmark(&self, stub_name: &str, stub: &Method) -> Option<usize> {
        let (test_class, stub_method) = stub_name.rsplit_once("::")?;
        let (name, _mode) = stub_method.rsplit_once('_')?;
        let class = test_class.strip_suffix(&format!("_{name}_jmhTest"))?;
        let (class, inlined_calls) =
            (class.replace("jmh_generated.", ""), list_inlined_calls(stub));
        self.find_recorded_version(stub.header.run, |header| {
            header.bare_name() == name
                && (header.holder().replace('$', "_") == class
                    || inlined_calls.iter().any(|call| call.method == header.name))
        })
    }

    /// The outermost method with calls whose inlined code has most of the time of `caller`.
    fn find_inlined_method(&self, caller: &Method) -> Option<usize> {
        let run = caller.header.run;
        let samples = self.dump.runs()[run].cpu_profile.as_ref()?.find_samples(&caller.header)?;
        let mut times = BTreeMap::<(usize, &str), CpuTime>::new();
        for (&pc, &time) in &samples.0 {
            let pc_desc = caller.find_next_pc_desc(pc.saturating_add(1));
            let frames = pc_desc.iter().flat_map(|pc_desc| pc_desc.scope.frames.iter().rev());
            for (depth, frame) in frames.enumerate().skip(1) {
                let total = times.entry((depth, &frame.method)).or_default();
                *total = total.saturating_add(time);
            }
        }
        let min_time = samples.compute_total_time() / 2;
        (times.into_iter().filter(|&(_, time)| time > min_time))
            .find_map(|((_, name), _)| self.find_recorded_version(run, |it| it.name == name))
    }
}
