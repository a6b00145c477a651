//! The view of one MoarVM specialization.

use super::graph::{Edge, Node, draw_graph};
use super::panels::{FindingPanel, PanelStep};
use super::view::{MethodView, Panes};
use crate::moar::{Block, Graph, Instruction, Specialization, Violation, ViolationSite};
use crate::report::moar::{
    format_block_heading, format_instruction, format_signature, get_last_graph, iter_remarks,
};
use crate::report::text::{Style, Text};
use maud::{Html, html};

/// `findings` has each violation that is a finding, and whether a baseline accepts it.
pub fn build_moar_view(
    specialization: &Specialization,
    findings: &[(&Violation, bool)],
) -> MethodView {
    let graph = get_last_graph(specialization);
    MethodView::new(Panes {
        heading: html! { h1 { (format_signature(specialization)) } },
        graph: render_graph(graph),
        listing: html! {
            @for block in &graph.blocks {
                section.block.ssa id={ "b" (block.number) } {
                    h3 { (format_block_heading(block)) }
                    @for instruction in &block.instructions {
                        (render_row(graph, instruction, findings))
                    }
                }
            }
        },
        panels: html! {
            @for (index, &(violation, is_accepted)) in findings.iter().enumerate() {
                (build_finding_panel(index, violation, is_accepted).render())
            }
        },
    })
}

fn render_row(graph: &Graph, instruction: &Instruction, findings: &[(&Violation, bool)]) -> Html {
    let (mut comments, mut has_error) = (Text::new(), false);
    for &(violation, is_accepted) in findings {
        for site in violation.sites.iter().filter(|site| site.line == instruction.line) {
            let style = if is_accepted { Style::Faint } else { Style::Error };
            let marker = format_args!("◀ {}: {}", violation.message, site.label);
            comments.push_styled(style, marker).end_line();
            has_error |= !is_accepted;
        }
    }
    for (style, remark) in iter_remarks(graph, instruction) {
        comments.push_styled(style, remark).end_line();
    }
    html! {
        .row.marked[has_error] {
            span.offset { (instruction.line) }
            code { (format_instruction(instruction)) }
            span.comments { (comments) }
        }
    }
}

fn build_finding_panel(index: usize, violation: &Violation, is_accepted: bool) -> FindingPanel<'_> {
    let build_step = |site: &ViolationSite| PanelStep {
        row_id: format!("i{}", site.line),
        is_primary: violation.sites.last() == Some(site),
        instruction: Text::from_plain(&site.text),
        label: site.label,
    };
    FindingPanel {
        index,
        kind: violation.rule.get_id_and_description().0,
        message: &violation.message,
        is_accepted,
        steps: violation.sites.iter().map(build_step).collect(),
        note: format!("In the {} graph.", violation.stage),
    }
}

fn render_graph(graph: &Graph) -> Html {
    let build_node = |block: &Block| Node {
        block_id: block.number as usize,
        label: format!("BB {}", block.number),
        ..Node::default()
    };
    let block_indexes = graph.compute_block_indexes();
    let mut edges = Vec::new();
    for (source, block) in graph.blocks.iter().enumerate() {
        let targets = block.successors.iter().filter_map(|number| block_indexes.get(number));
        edges.extend(targets.map(|&target| Edge { source, target, ..Edge::default() }));
    }
    draw_graph(&graph.blocks.iter().map(build_node).collect::<Vec<_>>(), &edges)
}
