//! Lays out a directed graph in layers, top to bottom, by Sugiyama's method.
//!
//! An edge that spans layers gets a bend in each, so that it passes around nodes and not through them.
//! Each connected component is laid out separately, and those after the first go in rows below it.

/// The distance from one layer to the next.
pub const LAYER_DISTANCE: f32 = 44.0;
const NODE_GAP: f32 = 10.0;
const BEND_GAP: f32 = 7.0;
/// Beyond this number of bends, edges are drawn straight.
const MAX_BEND_COUNT: usize = 20_000;
const SWEEP_COUNT: usize = 8;
/// The minimum width of a row of components.
const MIN_WIDTH: f32 = 300.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub x: f32,
    pub y: f32,
}

#[derive(Debug, Default)]
pub struct GraphLayout {
    /// The center of each node.
    pub nodes: Vec<Point>,
    /// The bends of each edge, from its source to its target.
    pub bends: Vec<Vec<Point>>,
    pub size: Point,
}

/// A node or a bend.
#[derive(Clone, Default)]
struct LayoutItem {
    width: f32,
    layer: usize,
    x: f32,
    /// Its neighbors in the layer above and in the layer below.
    neighbors: [Vec<usize>; 2],
}

/// In the order of `widths`, only back edges may lead to an earlier node.
pub fn compute_layout(widths: &[f32], edges: &[(usize, usize)]) -> GraphLayout {
    let mut items: Vec<LayoutItem> =
        widths.iter().map(|&width| LayoutItem { width, ..LayoutItem::default() }).collect();
    assign_layers(&mut items, edges);
    let chains: Vec<Vec<usize>> =
        edges.iter().map(|&edge| add_bends(&mut items, edge, widths.len())).collect();
    let mut points = vec![Point::default(); items.len()];
    let (mut corner, mut size) = (Point::default(), Point::default());
    for mut layers in find_components(&items) {
        let extent = arrange_component(&mut items, &mut layers);
        if corner.x > 0.0 && corner.x + extent.x > size.x.max(MIN_WIDTH) {
            corner = Point { x: 0.0, y: size.y };
        }
        for &item in layers.iter().flatten() {
            let y = corner.y + (items[item].layer as f32 + 0.5) * LAYER_DISTANCE;
            points[item] = Point { x: corner.x + items[item].x, y };
        }
        size = Point { x: size.x.max(corner.x + extent.x), y: size.y.max(corner.y + extent.y) };
        corner.x += if corner.y == 0.0 { f32::INFINITY } else { extent.x + NODE_GAP };
    }
    let bends =
        chains.iter().map(|chain| chain.iter().map(|&item| points[item]).collect()).collect();
    points.truncate(widths.len());
    GraphLayout { nodes: points, bends, size }
}

fn assign_layers(items: &mut [LayoutItem], edges: &[(usize, usize)]) {
    let mut forward: Vec<(usize, usize)> =
        edges.iter().copied().filter(|(from, to)| from < to).collect();
    forward.sort_unstable();
    for &(from, to) in &forward {
        items[to].layer = items[to].layer.max(items[from].layer + 1);
    }
    // A root other than the first, such as a handler, goes just above its highest successor.
    for successor_edges in forward.chunk_by(|a, b| a.0 == b.0).rev() {
        let from = successor_edges[0].0;
        if from > 0 && items[from].layer == 0 {
            items[from].layer =
                successor_edges.iter().map(|edge| items[edge.1].layer - 1).min().unwrap_or(0);
        }
    }
}

/// Adds the bends of an edge, and returns them from its source to its target.
fn add_bends(
    items: &mut Vec<LayoutItem>,
    (from, to): (usize, usize),
    node_count: usize,
) -> Vec<usize> {
    let (upper, lower) = if items[from].layer <= items[to].layer { (from, to) } else { (to, from) };
    let first = items.len();
    let layers = items[upper].layer + 1..items[lower].layer;
    if first - node_count + layers.len() <= MAX_BEND_COUNT {
        items.extend(layers.map(|layer| LayoutItem { layer, ..LayoutItem::default() }));
    }
    let mut bends: Vec<usize> = (first..items.len()).collect();
    let chain = [&[upper], &bends[..], &[lower]].concat();
    for &[above, below] in chain.array_windows().filter(|[above, below]| above != below) {
        items[above].neighbors[1].push(below);
        items[below].neighbors[0].push(above);
    }
    if upper != from {
        bends.reverse();
    }
    bends
}

/// The layers of each connected component, each in depth-first order, which has few crossings.
fn find_components(items: &[LayoutItem]) -> Vec<Vec<Vec<usize>>> {
    let mut is_visited = vec![false; items.len()];
    let mut components = Vec::new();
    for root in 0..items.len() {
        let (mut layers, mut pending): (Vec<Vec<usize>>, _) = (Vec::new(), vec![root]);
        while let Some(item) = pending.pop() {
            if !std::mem::replace(&mut is_visited[item], true) {
                layers.resize(layers.len().max(items[item].layer + 1), Vec::new());
                layers[items[item].layer].push(item);
                let [above, below] = &items[item].neighbors;
                pending.extend(above.iter().chain(below.iter().rev()));
            }
        }
        if !layers.is_empty() {
            components.push(layers);
        }
    }
    components
}

/// Sorts and spaces the layers of one component, from `x` = 0, and returns its size.
fn arrange_component(items: &mut [LayoutItem], layers: &mut [Vec<usize>]) -> Point {
    for layer in layers.iter() {
        space_layer(items, layer, &vec![0.0; layer.len()]);
    }
    for sweep in 0..=SWEEP_COUNT {
        let side = sweep % 2;
        for step in 0..layers.len() {
            let layer = &mut layers[if side == 0 { step } else { layers.len() - 1 - step }];
            let mut targets: Vec<(f32, usize)> =
                layer.iter().map(|&item| (compute_barycenter(items, item, side), item)).collect();
            targets.sort_by(|a, b| a.0.total_cmp(&b.0));
            let positions: Vec<f32>;
            (positions, *layer) = targets.into_iter().unzip();
            space_layer(items, layer, &positions);
        }
    }
    let iter_items = || layers.iter().flatten().copied();
    let left =
        iter_items().map(|item| items[item].x - items[item].width / 2.0).fold(f32::MAX, f32::min);
    iter_items().for_each(|item| items[item].x -= left);
    let width =
        iter_items().map(|item| items[item].x + items[item].width / 2.0).fold(0.0, f32::max);
    Point { x: width, y: layers.len() as f32 * LAYER_DISTANCE }
}

/// The mean position of an item's neighbors on one side.
fn compute_barycenter(items: &[LayoutItem], item: usize, side: usize) -> f32 {
    let [near, far] = [side, 1 - side].map(|side| &items[item].neighbors[side]);
    match &(if near.is_empty() { far } else { near })[..] {
        [] => items[item].x,
        neighbors => {
            neighbors.iter().map(|&other| items[other].x).sum::<f32>() / neighbors.len() as f32
        }
    }
}

/// Positions a layer's items in order, without overlap, and as near as possible to `targets`: items that would
/// overlap form a cluster, which sits at the mean of its members' targets.
fn space_layer(items: &mut [LayoutItem], layer: &[usize], targets: &[f32]) {
    let mut offsets = vec![0.0; layer.len()];
    for index in 1..layer.len() {
        let widths = items[layer[index - 1]].width + items[layer[index]].width;
        offsets[index] =
            offsets[index - 1] + if widths > 0.0 { widths / 2.0 + NODE_GAP } else { BEND_GAP };
    }
    let mut clusters: Vec<Cluster> = Vec::new();
    for (index, &item) in layer.iter().enumerate() {
        // A node with no successors has a lower weight, so that the main path stays straight.
        let weight = if items[item].neighbors[1].is_empty() { 0.05 } else { 1.0 };
        let mut cluster =
            Cluster { shift: targets[index] - offsets[index], weight, member_count: 1 };
        while let Some(left) = clusters.pop_if(|left| left.shift > cluster.shift) {
            let weight = left.weight + cluster.weight;
            let shift = (left.shift * left.weight + cluster.shift * cluster.weight) / weight;
            cluster =
                Cluster { shift, weight, member_count: left.member_count + cluster.member_count };
        }
        clusters.push(cluster);
    }
    let shifts = clusters
        .iter()
        .flat_map(|cluster| std::iter::repeat_n(cluster.shift, cluster.member_count));
    for ((&item, offset), shift) in layer.iter().zip(offsets).zip(shifts) {
        items[item].x = offset + shift;
    }
}

struct Cluster {
    shift: f32,
    weight: f32,
    member_count: usize,
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn nodes_are_in_bounds_and_do_not_overlap(edges in prop::collection::vec((0..20usize, 0..20usize), 0..40)) {
            let layout = compute_layout(&[40.0; 20], &edges);
            for (index, a) in layout.nodes.iter().enumerate() {
                prop_assert!(a.x > 19.9 && a.x < layout.size.x - 19.9 && a.y < layout.size.y);
                for b in &layout.nodes[..index] {
                    prop_assert!(a.y != b.y || (a.x - b.x).abs() >= 40.0);
                }
            }
        }
    }
}
