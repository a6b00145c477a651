//! Draws a control-flow graph as SVG.

use super::annotations::SafepointState;
use super::layout::{LAYER_DISTANCE, Point, compute_layout};
use maud::{Html, html};

const NODE_HEIGHT: f32 = 20.0;
const NODE_PADDING: f32 = 6.0;
const MARGIN: f32 = 24.0;
const CHARACTER_WIDTH: f32 = 6.4;
/// Separates an upward edge from a downward edge between the same nodes.
const UPWARD_EDGE_OFFSET: f32 = 9.0;

#[derive(Default)]
pub struct Node {
    /// The number in the element id of its block in the listing.
    pub block_id: usize,
    pub label: String,
    /// Whether it is the entry, or ends with a return.
    pub is_terminal: bool,
    /// Whether it has no successor and does not return, as an uncommon trap does.
    pub is_dead_end: bool,
    pub is_on_finding_path: bool,
    /// Inline CSS.
    pub style: Option<String>,
    /// The most severe state of its safepoints.
    pub safepoint_state: Option<SafepointState>,
}

/// An edge between two node indexes.
#[derive(Default)]
pub struct Edge {
    pub source: usize,
    pub target: usize,
    pub is_exceptional: bool,
    pub is_on_finding_path: bool,
}

/// In the order of `nodes`, only back edges may lead to an earlier node.
pub fn draw_graph(nodes: &[Node], edges: &[Edge]) -> Html {
    let compute_width =
        |node: &Node| 2.0 * NODE_PADDING + CHARACTER_WIDTH * node.label.len() as f32;
    let widths: Vec<f32> = nodes.iter().map(compute_width).collect();
    let endpoints: Vec<_> = edges.iter().map(|edge| (edge.source, edge.target)).collect();
    let layout = compute_layout(&widths, &endpoints);
    let (width, height) = ((layout.size.x + 2.0 * MARGIN).ceil(), layout.size.y.ceil());
    html! {
        svg viewBox={ (-MARGIN) " 0 " (width) " " (height) } width=(width) role="img"
            aria-label="Control-flow graph"
        {
            @for (edge, bends) in edges.iter().zip(&layout.bends) {
                @let [source, target] = [edge.source, edge.target].map(|index| layout.nodes[index]);
                @let path = match edge.source == edge.target {
                    true => format_self_loop_path(source, widths[edge.source]),
                    false => format_edge_path(source, bends, target),
                };
                path.edge.exceptional[edge.is_exceptional].back[edge.target <= edge.source]
                    .faulty[edge.is_on_finding_path] d=(path)
                    data-blocks={ "b" (nodes[edge.source].block_id) " b" (nodes[edge.target].block_id) }
                {}
            }
            @for ((node, center), width) in nodes.iter().zip(&layout.nodes).zip(&widths) {
                (draw_node(node, *center, *width))
            }
        }
    }
}

fn draw_node(node: &Node, center: Point, width: f32) -> Html {
    let (half_width, top) = ((width / 2.0).round(), -NODE_HEIGHT / 2.0);
    html! {
        g.node.terminal[node.is_terminal].dead-end[node.is_dead_end].faulty[node.is_on_finding_path]
            style=[node.style.as_ref()] data-target={ "b" (node.block_id) }
            transform=(format_args!("translate({:.0} {:.0})", center.x, center.y))
        {
            rect x=(-half_width) y=(top) width=(2.0 * half_width) height=(NODE_HEIGHT) {}
            text { (node.label) }
            @if let Some(state) = node.safepoint_state {
                circle class=(state.get_name()) cx=(half_width) cy=(top) r="4" {}
            }
        }
    }
}

/// A path that is straight through each layer, and curved between layers. Its coordinates are
/// relative, since those compress better.
fn format_edge_path(source: Point, bends: &[Point], target: Point) -> String {
    let (half_height, offset) = match target.y >= source.y {
        true => (NODE_HEIGHT / 2.0, 0.0),
        false => (-NODE_HEIGHT / 2.0, UPWARD_EDGE_OFFSET),
    };
    let mut start = Point { x: (source.x + offset).round(), y: source.y + half_height };
    let mut path = format!("M{} {}", start.x, start.y);
    let end = Point { x: target.x + offset, ..target };
    for (index, point) in bends.iter().chain([&end]).enumerate() {
        let (dx, dy) = (point.x.round() - start.x, point.y - half_height - start.y);
        path += &format!("c0 {0} {dx} {0} {dx} {dy}", dy / 2.0);
        if index < bends.len() {
            path += &format!("v{}", 2.0 * half_height);
        }
        start = Point { x: start.x + dx, y: point.y + half_height };
    }
    path
}

fn format_self_loop_path(center: Point, width: f32) -> String {
    let (x, y, extent) = (center.x + width / 2.0, center.y + 5.0, LAYER_DISTANCE / 2.0);
    format!("M{x:.0} {y:.0}c{extent} 10 {extent} -20 0 -10")
}
