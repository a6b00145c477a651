//! Selects the fewest edges of a flow graph whose counts determine all others.
//!
//! As much flows into a node as out of it, so the edges of a spanning tree follow from the rest. The
//! tree takes the edges that would cost the most to count.

/// An edge between two node indexes.
#[derive(Clone, Copy)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
}

fn find_representative(parents: &mut [usize], mut node: usize) -> usize {
    while parents[node] != node {
        parents[node] = parents[parents[node]];
        node = parents[node];
    }
    node
}

/// For each of `edges`, whether it needs a counter. `costs` has an element for each edge.
pub fn select_counted_edges(node_count: usize, edges: &[Edge], costs: &[f32]) -> Vec<bool> {
    let mut order: Vec<_> = (0..edges.len()).collect();
    order.sort_by(|&first, &second| costs[second].total_cmp(&costs[first]));
    let mut parents: Vec<_> = (0..node_count).collect();
    let mut is_counted = vec![false; edges.len()];
    for index in order {
        let Edge { from, to } = edges[index];
        let [from, to] = [from, to].map(|node| find_representative(&mut parents, node));
        is_counted[index] = from == to;
        parents[from] = to;
    }
    is_counted
}

/// The count of each edge. `counted` has those that [`select_counted_edges`] selected, and
/// `surpluses` has what entered each node by no edge, less what left it by none, modulo 2^64.
pub fn solve_counts(edges: &[Edge], counted: &[Option<u64>], mut surpluses: Vec<u64>) -> Vec<u64> {
    let mut counts: Vec<_> = counted.iter().map(|count| count.unwrap_or(0)).collect();
    // For each node, the number of its unsolved edges, and the exclusive or of their indexes.
    let mut unsolved = vec![(0usize, 0usize); surpluses.len()];
    let add_flow = |surpluses: &mut [u64], Edge { from, to }, count: u64| {
        surpluses[from] = surpluses[from].wrapping_sub(count);
        surpluses[to] = surpluses[to].wrapping_add(count);
    };
    for (index, &edge) in edges.iter().enumerate() {
        add_flow(&mut surpluses, edge, counts[index]);
        for node in [edge.from, edge.to].into_iter().filter(|_| counted[index].is_none()) {
            unsolved[node] = (unsolved[node].0 + 1, unsolved[node].1 ^ index);
        }
    }
    for mut leaf in 0..surpluses.len() {
        while let (1, index) = unsolved[leaf] {
            let edge = edges[index];
            let (count, neighbor) = match edge.from == leaf {
                true => (surpluses[leaf], edge.to),
                false => (surpluses[leaf].wrapping_neg(), edge.from),
            };
            counts[index] = count;
            add_flow(&mut surpluses, edge, count);
            unsolved[leaf] = (0, 0);
            unsolved[neighbor] = (unsolved[neighbor].0 - 1, unsolved[neighbor].1 ^ index);
            leaf = neighbor;
        }
    }
    counts
}
