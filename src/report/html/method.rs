//! The view of one compiled method: its control-flow graph, and its listing by blocks.

use super::annotations::{MethodAnnotations, SafepointState, format_row_id};
use super::cfg::{find_path_edges, order_blocks};
use super::graph::{Edge, Node, draw_graph};
use super::panels::render_panels;
use super::view::{MethodView, Panes};
use crate::analysis::cfg::{BlockIndex, BlockKind, ControlFlowGraph, EdgeKind};
use crate::ir::{ControlFlow, Instruction};
use crate::model::{Address, CpuTime, ScopeDesc};
use crate::report::header::render_signature;
use crate::report::listing::AnnotatedListing;
use crate::report::show;
use crate::report::text::{Style, Text};
use maud::{Html, html};
use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// The shade of a block that `fuzz` reached, from 0 to 1.
const COVERED_BLOCK_HEAT: f32 = 0.3;

/// `file` is the name of the method's input.
pub fn build_method_view(
    file: &str,
    mut listing: AnnotatedListing,
    annotations: &MethodAnnotations,
) -> MethodView {
    listing.is_compact = true;
    let (listing, method) = (&listing, listing.method);
    let counts = annotations.profile.iter().flat_map(|profile| &profile.counts);
    let builder = ViewBuilder {
        listing,
        annotations,
        cfg: ControlFlowGraph::build(method, &listing.code, &listing.calls),
        markers: collect_markers(listing, annotations),
        max_execution_count: counts.map(|counts| counts.instructions).max().unwrap_or(0),
        method_time: listing.compute_method_share().map_or(0, |share| share.microseconds),
    };
    MethodView::new(Panes {
        heading: html! {
            h1 { (render_signature(&method.header)) }
            p {
                span.file { (file) } " · " (show::format_summary(method))
                @if let Some(parameters) = show::format_parameters(method) { " · " (parameters) }
                @if let Some(time) = show::format_time(listing) { " · " (time) }
                @if let Some(reason) = &method.unusable_reason { " · " i.Warning { (reason) } }
            }
        },
        graph: builder.render_graph(),
        listing: builder.render_listing(),
        panels: render_panels(listing, annotations),
    })
}

/// The label of a finding's step or of a crash, at an instruction.
#[derive(PartialEq)]
struct Marker<'a> {
    style: Style,
    label: &'a str,
}

impl Marker<'_> {
    /// Whether it belongs to a crash, or to a finding that is not accepted.
    fn is_error(&self) -> bool {
        self.style != Style::Faint
    }
}

fn collect_markers<'a>(
    listing: &AnnotatedListing,
    annotations: &MethodAnnotations<'a>,
) -> HashMap<Address, Vec<Marker<'a>>> {
    let mut markers = HashMap::<_, Vec<_>>::new();
    for &(finding, is_accepted) in &annotations.findings {
        for (pc, step) in finding.iter_code_steps() {
            let style = match step.role.is_primary() {
                _ if is_accepted => Style::Faint,
                true => Style::Error,
                false => Style::Note,
            };
            markers.entry(pc).or_default().push(Marker { style, label: &step.label });
        }
    }
    let mut instructions = listing.code.instructions.iter();
    if let Some(crashed) =
        instructions.find(|instruction| show::has_crashed(instruction, annotations.crash_pc))
    {
        let marker = Marker { style: Style::Error, label: "the VM crashed here" };
        markers.entry(crashed.pc).or_default().push(marker);
    }
    markers.values_mut().for_each(Vec::dedup);
    markers
}

struct ViewBuilder<'a> {
    listing: &'a AnnotatedListing<'a>,
    annotations: &'a MethodAnnotations<'a>,
    cfg: ControlFlowGraph,
    /// By pc.
    markers: HashMap<Address, Vec<Marker<'a>>>,
    max_execution_count: u64,
    method_time: CpuTime,
}

fn get_range(instructions: &[Instruction]) -> Range<Address> {
    instructions[0].pc..instructions[instructions.len() - 1].get_next_pc()
}

impl<'a> ViewBuilder<'a> {
    fn get_instructions(&self, block: BlockIndex) -> &'a [Instruction] {
        self.listing.code.get_instructions(self.cfg.blocks[block].instructions)
    }

    fn get_markers(&self, pc: Address) -> &[Marker<'a>] {
        self.markers.get(&pc).map_or_default(Vec::as_slice)
    }

    fn has_error(&self, pc: Address) -> bool {
        self.get_markers(pc).iter().any(Marker::is_error)
    }

    fn find_safepoint_state(&self, pc: Address) -> Option<SafepointState> {
        Some(self.annotations.get_safepoint_state(self.listing.find_safepoint(pc)?.pc))
    }

    /// The CSS that shades `block` by its execution count, or else by its sampled time. Neither scale
    /// is linear, so that an outer loop is still visible beside its inner loop.
    fn format_heat_style(&self, block: BlockIndex) -> Option<String> {
        let instructions = self.get_instructions(block);
        let pc = instructions[0].pc;
        if self.annotations.covered_pcs.contains(&pc) {
            return Some(format!("--heat:{COVERED_BLOCK_HEAT}"));
        }
        if self.annotations.profile.is_none() && self.annotations.covered_pcs.is_empty() {
            let time = self.listing.compute_share(get_range(instructions))?.microseconds;
            let heat = (time as f32 / self.method_time as f32).sqrt();
            return (time > 0).then(|| format!("--heat:{heat:.2}"));
        }
        let count = self.annotations.count_executions(pc);
        let heat = (count as f32).ln_1p() / (self.max_execution_count as f32).ln_1p();
        (count > 0).then(|| format!("--heat:{heat:.2}"))
    }

    fn render_graph(&self) -> Html {
        let order = order_blocks(&self.cfg);
        let node_indexes: HashMap<BlockIndex, usize> = order.iter().copied().zip(0..).collect();
        let finding_edges = find_path_edges(&self.cfg, self.collect_step_pairs());
        let mut edges = Vec::new();
        for (source, &block) in order.iter().enumerate() {
            let mut targets = HashSet::new();
            for edge in
                self.cfg.blocks[block].edges.iter().filter(|edge| targets.insert(edge.target))
            {
                edges.extend(node_indexes.get(&edge.target).map(|&target| Edge {
                    source,
                    target,
                    is_exceptional: matches!(
                        edge.kind,
                        EdgeKind::ImplicitException | EdgeKind::Exception
                    ),
                    is_on_finding_path: finding_edges.contains(&(block, edge.target)),
                }));
            }
        }
        let nodes: Vec<Node> = order.iter().map(|&block| self.build_node(block)).collect();
        draw_graph(&nodes, &edges)
    }

    /// The blocks of each two consecutive steps of the findings that are not accepted.
    fn collect_step_pairs(&self) -> HashSet<[BlockIndex; 2]> {
        let mut pairs = HashSet::new();
        for (finding, _) in self.annotations.findings.iter().filter(|(_, is_accepted)| !is_accepted)
        {
            let blocks: Vec<_> = finding
                .iter_code_steps()
                .filter_map(|(pc, _)| self.listing.code.find_index(pc))
                .map(|index| self.cfg.get_block_index(index))
                .collect();
            pairs.extend(blocks.array_windows().copied());
        }
        pairs
    }

    fn build_node(&self, block: BlockIndex) -> Node {
        let instructions = self.get_instructions(block);
        let (first_pc, last) = (instructions[0].pc, &instructions[instructions.len() - 1]);
        let is_return = last.flow == ControlFlow::Return;
        let offset = self.listing.format_offset(first_pc);
        let pcs = || instructions.iter().map(|instruction| instruction.pc);
        Node {
            block_id: block.index(),
            label: self.listing.find_label(first_pc).unwrap_or(&offset["+0x".len()..]).to_owned(),
            is_terminal: is_return || Some(block) == self.cfg.entry,
            is_dead_end: self.cfg.blocks[block].edges.is_empty() && !is_return,
            is_on_finding_path: pcs().any(|pc| self.has_error(pc)),
            style: self.format_heat_style(block),
            safepoint_state: pcs().filter_map(|pc| self.find_safepoint_state(pc)).min(),
        }
    }

    fn render_listing(&self) -> Html {
        let mut previous_scope = None;
        html! {
            .code data-start=(format_args!("{:#x}", self.listing.method.code.start)) {
                @for block in self.cfg.blocks.indices() {
                    (self.render_block(block, &mut previous_scope))
                }
            }
            pre { (show::render_constants(self.listing)) }
        }
    }

    fn render_block(&self, block: BlockIndex, previous_scope: &mut Option<&'a ScopeDesc>) -> Html {
        let instructions = self.get_instructions(block);
        let is_unreachable = self.cfg.blocks[block].kind == BlockKind::Unreachable;
        let is_padding = is_unreachable
            && instructions.iter().all(|instruction| instruction.flow == ControlFlow::Halt);
        html! {
            @if !is_padding {
                section.block.unreachable[is_unreachable] style=[self.format_heat_style(block)]
                    id={ "b" (block.index()) }
                {
                    @if let Some(label) = self.listing.find_label(instructions[0].pc) {
                        h3 { (label) ":" }
                    }
                    @for line in self.listing.iter_lines(instructions) {
                        (self.render_row(line, previous_scope))
                    }
                }
            }
        }
    }

    fn render_row(&self, line: &[Instruction], previous_scope: &mut Option<&'a ScopeDesc>) -> Html {
        let (listing, pc) = (self.listing, line[0].pc);
        let mut comments = Text::new();
        for Marker { style, label } in self.get_markers(pc) {
            comments.push_styled(*style, format_args!("◀ {}", label.replace('`', ""))).end_line();
        }
        for comment in listing.list_comments(line, previous_scope) {
            comments.append(&comment).end_line();
        }
        let target = line[0].get_direct_target().filter(|&pc| listing.find_label(pc).is_some());
        let share = listing.compute_share(get_range(line)).filter(|it| it.microseconds > 0);
        let share = share.map(|share| share.render_percentage());
        html! {
            .row.marked[self.has_error(pc)] {
                span.offset { (listing.format_offset(pc)) }
                @if let Some(state) = self.find_safepoint_state(pc) {
                    span.dot.(state.get_name()) title=(state.get_name()) {}
                }
                code data-target=[target.map(|pc| format_row_id(listing, pc))] {
                    (listing.format_instruction(pc))
                }
                @if !comments.is_empty() { span.comments { (comments) } }
                @if let count @ 1.. = self.annotations.count_executions(pc) {
                    span.count { (count) "×" @if let Some(share) = share { " " (share) } }
                } @else if let Some(share) = share {
                    span.count { (share) }
                }
            }
        }
    }
}
