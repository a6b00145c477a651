//! Ranks the methods of a profiled snapshot by their CPU time.

use crate::read::{Dump, Selection};
use crate::report::list::RankedMethod;
use crate::report::profile::TimeShare;
use std::cmp::Reverse;

/// The methods of `selection`, hottest first. Those without a sample keep the input's order.
pub fn rank_methods<'a>(dump: &'a Dump, selection: &Selection) -> Vec<RankedMethod<'a>> {
    let profiles = dump.runs().iter().map(|process| process.cpu_profile.as_ref());
    let profiles: Vec<_> = profiles.map(|it| Some((it?, it?.compute_total_time()))).collect();
    let rank_method = |index: usize| {
        let header = &dump.headers()[index];
        let share = profiles[header.run].map(|(profile, total_time)| {
            TimeShare::new(profile.compute_method_time(header), total_time)
        });
        RankedMethod { index, header, share }
    };
    let mut methods: Vec<_> = dump.select(selection).into_iter().map(rank_method).collect();
    methods.sort_by_key(|method| Reverse(method.share.map_or(0, |share| share.microseconds)));
    methods
}
