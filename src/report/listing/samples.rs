//! The sampled time of a listing's instructions and loops.

use super::annotated::AnnotatedListing;
use crate::analysis::cfg::{BlockIndex, ControlFlowGraph};
use crate::analysis::loops::find_loops;
use crate::model::{Address, sum_cpu_times};
use crate::report::profile::TimeShare;
use crate::report::text::Text;
use std::ops::Range;

/// The width of `100.00%`.
const SHARE_WIDTH: usize = 7;

/// A loop, and its time without that of its inner loops.
pub struct SampledLoop {
    pub header: Address,
    pub share: TimeShare,
    /// The address ranges of its blocks, sorted and coalesced.
    pub ranges: Vec<Range<Address>>,
}

impl AnnotatedListing<'_> {
    /// The time in `range`. `None` if the method has no sample.
    pub fn compute_share(&self, range: Range<Address>) -> Option<TimeShare> {
        let (samples, total_time) = self.samples?;
        let times = samples.0.range(range.start..).take_while(|(pc, _)| **pc < range.end);
        Some(TimeShare::new(sum_cpu_times(times.map(|(_, &time)| time)), total_time))
    }

    /// The time in the whole method. `None` if it has no sample.
    pub fn compute_method_share(&self) -> Option<TimeShare> {
        self.compute_share(self.method.code.get_range())
    }

    /// The column of a listing for the time in `range`. It is empty if the method has no sample.
    pub fn render_share_column(&self, range: Range<Address>) -> Text {
        let mut text = Text::new();
        if let Some(share) = self.compute_share(range) {
            let percentage = share.render_percentage();
            text.pad_to(SHARE_WIDTH.saturating_sub(percentage.get_width()));
            text.append(&percentage).push_plain("  ");
        }
        text
    }

    /// The loop that has the most time outside its inner loops.
    pub fn find_hottest_loop(&self) -> Option<SampledLoop> {
        let (_, total_time) = self.samples?;
        let cfg = ControlFlowGraph::build(self.method, &self.code, &self.calls);
        let get_range = |&block: &BlockIndex| {
            let instructions = self.code.get_instructions(cfg.blocks[block].instructions);
            instructions[0].pc..instructions[instructions.len() - 1].get_next_pc()
        };
        let loops = find_loops(&cfg);
        let times = loops.iter().map(|cfg_loop| {
            let shares = cfg_loop.blocks.iter().filter_map(|it| self.compute_share(get_range(it)));
            sum_cpu_times(shares.map(|share| share.microseconds))
        });
        let times: Vec<_> = times.collect();
        let mut own_times = times.clone();
        for (cfg_loop, &time) in loops.iter().zip(&times) {
            if let Some(parent) = cfg_loop.parent {
                own_times[parent] = own_times[parent].saturating_sub(time);
            }
        }
        let (hottest, own_time) = loops.iter().zip(own_times).max_by_key(|(_, time)| *time)?;
        let mut ranges: Vec<_> = hottest.blocks.iter().map(get_range).collect();
        ranges.dedup_by(|next, joined| {
            (joined.end == next.start).then(|| joined.end = next.end).is_some()
        });
        let (header, share) =
            (get_range(&hottest.header).start, TimeShare::new(own_time, total_time));
        (own_time > 0).then_some(SampledLoop { header, share, ranges })
    }
}
