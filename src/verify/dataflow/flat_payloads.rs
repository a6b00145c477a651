//! References inside the 64-bit payload of a flat value object.
//!
//! C2 reads a flat field or element atomically, as one `long`, and then truncates each half of it to
//! a field. No oop map can describe the payload, so no safepoint may come between the two steps.

use super::DataflowResult;
use crate::analysis::cfg::BlockIndex;
use crate::verify::Kind;
use crate::verify::ops::{OpIndex, SiteIndex, Storage};
use crate::verify::violation::Violation;
use oxc_index::{IndexVec, index_vec};
use std::ops::Range;

/// Reports each payload that crosses a safepoint before its reference is extracted.
pub fn find_violations(dataflow: &DataflowResult) -> Vec<Violation> {
    let (lowered, values) = (dataflow.lowered, &dataflow.values);
    let mut violations = Vec::new();
    for extraction in lowered.ops.indices() {
        let Some(load) = values.find_payload_load(lowered, extraction) else { continue };
        if !dataflow.get_equivalence_classes().is_certain_reference(values.outputs[extraction]) {
            continue;
        }
        let carriers = [values.outputs[load], values.inputs[extraction][0]];
        for site in find_sites_between(dataflow, load, extraction) {
            let holds_payload =
                |storage: &Storage| carriers.contains(&dataflow.get_value_at(site, *storage));
            let Some(storage) = dataflow.liveness.site_live_out[site].iter().find(holds_payload)
            else {
                continue;
            };
            let location =
                lowered.storage_layout.get_location(storage, lowered.sites[site].stack_height);
            let message = format!(
                "`{location}` holds a flat value object with a reference in it, which no oop map can list"
            );
            let origin = lowered.ops[load].instruction_index;
            violations.push(Violation {
                origin: Some((origin, "the value object is loaded here".into())),
                stale_use: Some(Violation::label_stale_use(lowered, extraction, "extracted")),
                ..Violation::new(Kind::MissingOop, site, location, message)
            });
        }
    }
    violations
}

/// The sites on the paths from the micro-op `definition` to the micro-op `usage`, which it
/// dominates.
fn find_sites_between(
    dataflow: &DataflowResult,
    definition: OpIndex,
    usage: OpIndex,
) -> Vec<SiteIndex> {
    let (lowered, blocks) = (dataflow.lowered, &dataflow.lowered.cfg.blocks);
    let mut sites = Vec::new();
    let mut add_sites = |ops: Range<OpIndex>| {
        let [start, end] = [ops.start, ops.end].map(|op_index| lowered.find_next_site(op_index));
        sites.extend((start.index()..end.index()).map(SiteIndex::new));
    };
    let mut is_visited: IndexVec<BlockIndex, _> = index_vec![false; blocks.len()];
    let mut worklist = vec![(lowered.get_block_index(usage), usage)];
    while let Some((block, end)) = worklist.pop() {
        let ops = lowered.get_block_ops(block).start..end;
        if ops.contains(&definition) {
            add_sites(definition..end);
            continue;
        }
        add_sites(ops);
        for &predecessor in &blocks[block].predecessors {
            if !std::mem::replace(&mut is_visited[predecessor], true) {
                worklist.push((predecessor, lowered.get_block_ops(predecessor).end));
            }
        }
    }
    sites
}
