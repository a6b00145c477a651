//! Dominators of a directed graph, by the iterative algorithm of Cooper, Harvey and Kennedy.

/// The dominator tree, rooted at node 0.
pub struct Dominators {
    /// Each node's immediate dominator. The root is its own, and an unreachable node has none.
    immediate_dominators: Vec<Option<usize>>,
    /// Each node's index in postorder, in which a dominator follows every node that it dominates.
    postorder_indexes: Vec<usize>,
}

impl Dominators {
    /// `successors` holds the outgoing edges of each node, and must not be empty.
    pub fn compute(successors: &[Vec<usize>]) -> Dominators {
        let order = compute_postorder(successors);
        let mut predecessors = vec![Vec::new(); successors.len()];
        let mut postorder_indexes = vec![0; successors.len()];
        for (index, &node) in order.iter().enumerate() {
            postorder_indexes[node] = index;
            successors[node].iter().for_each(|&successor| predecessors[successor].push(node));
        }
        let mut tree =
            Dominators { immediate_dominators: vec![None; successors.len()], postorder_indexes };
        tree.immediate_dominators[0] = Some(0);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &node in order.iter().rev().skip(1) {
                let processed = predecessors[node]
                    .iter()
                    .copied()
                    .filter(|&predecessor| tree.is_reachable(predecessor));
                let dominator = processed.reduce(|a, b| tree.find_common_dominator(a, b));
                changed |=
                    std::mem::replace(&mut tree.immediate_dominators[node], dominator) != dominator;
            }
        }
        tree
    }

    pub fn is_reachable(&self, node: usize) -> bool {
        self.immediate_dominators[node].is_some()
    }

    /// The immediate dominator. The root and unreachable nodes have none.
    pub fn get_immediate_dominator(&self, node: usize) -> Option<usize> {
        self.immediate_dominators[node].filter(|_| node != 0)
    }

    /// Whether both are reachable and every path to `node` passes `dominator`, or ends there.
    pub fn dominates(&self, dominator: usize, node: usize) -> bool {
        self.is_reachable(dominator)
            && self.is_reachable(node)
            && self.find_common_dominator(dominator, node) == dominator
    }

    fn find_common_dominator(&self, mut a: usize, mut b: usize) -> usize {
        while a != b {
            let lower =
                if self.postorder_indexes[a] < self.postorder_indexes[b] { &mut a } else { &mut b };
            *lower = self.immediate_dominators[*lower].unwrap_or(0);
        }
        a
    }
}

fn compute_postorder(successors: &[Vec<usize>]) -> Vec<usize> {
    let mut is_visited = vec![false; successors.len()];
    is_visited[0] = true;
    let (mut order, mut stack) = (Vec::new(), vec![(0, successors[0].iter())]);
    while let Some((node, edges)) = stack.last_mut() {
        if let Some(&successor) = edges.find(|&&successor| !is_visited[successor]) {
            is_visited[successor] = true;
            stack.push((successor, successors[successor].iter()));
        } else {
            order.push(*node);
            stack.pop();
        }
    }
    order
}
