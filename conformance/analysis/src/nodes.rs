//! A draft tree as each node's parent and token, in which form it is easy to grow and to prune.

use logitmus_protocol::request::{TreeArrays, children};

/// Node 0 is the root; any other without a parent is unreachable. Siblings are in the order of their indices.
pub struct Nodes(Vec<(Option<usize>, i64)>);

impl Nodes {
    pub fn root(token: i64) -> Self {
        Self(vec![(None, token)])
    }

    /// From the three arrays of a valid tree.
    pub fn read(tree: &TreeArrays) -> Self {
        let mut nodes = Vec::from_iter(tree.draft_tokens.iter().map(|&token| (None, token)));
        for parent in 0..nodes.len() {
            children(tree.next_token, tree.next_sibling, parent)
                .for_each(|child| nodes[child].0 = Some(parent));
        }
        Self(nodes)
    }

    /// `next_token`, `next_sibling` and `draft_tokens`.
    pub fn arrays(&self) -> (Vec<i64>, Vec<i64>, Vec<i64>) {
        let (mut first, mut next) = (vec![-1; self.len()], vec![-1; self.len()]);
        for (node, (parent, _)) in self.0.iter().enumerate().rev() {
            if let Some(parent) = *parent {
                next[node] = std::mem::replace(&mut first[parent], node as i64);
            }
        }
        (first, next, self.0.iter().map(|(_, token)| *token).collect())
    }

    pub fn write(&self, tree: TreeArrays) {
        (*tree.next_token, *tree.next_sibling, *tree.draft_tokens) = self.arrays();
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, parent: Option<usize>, token: i64) {
        self.0.push((parent, token));
    }

    /// The node, and those above it.
    pub fn lineage(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| self.0[node].0)
    }

    /// The deepest node that the root reaches; of several, the last.
    pub fn deepest(&self) -> usize {
        let (first, next, _) = self.arrays();
        let below = |level: &Vec<usize>| {
            let nodes = Vec::from_iter(level.iter().flat_map(|&node| children(&first, &next, node)));
            (!nodes.is_empty()).then_some(nodes)
        };
        let levels = std::iter::successors((!self.is_empty()).then(|| vec![0]), below);
        levels.last().into_iter().flatten().max().unwrap_or(0)
    }

    pub fn has_child(&self, parent: usize, token: i64) -> bool {
        self.0.contains(&(Some(parent), token))
    }

    /// Whether two children of one node have the same token.
    pub fn has_twin_siblings(&self) -> bool {
        let mut seen = std::collections::HashSet::new();
        self.0.iter().any(|node| node.0.is_some() && !seen.insert(node))
    }

    pub fn is_chain(&self) -> bool {
        self.len() < 2 || self.lineage(self.deepest()).count() == self.len()
    }

    /// The root and the nodes that `stay`, each below the nearest of its ancestors that does.
    pub fn pruned(&self, stays: impl Fn(usize) -> bool) -> Self {
        self.arranged(&Vec::from_iter((0..self.len()).filter(|&node| node == 0 || stays(node))))
    }

    /// The same tree, with all nodes but the root in the opposite order.
    pub fn reversed(&self) -> Self {
        self.arranged(&Vec::from_iter([0].into_iter().chain((1..self.len()).rev())))
    }

    fn arranged(&self, order: &[usize]) -> Self {
        let mut places = vec![None; self.len()];
        order.iter().enumerate().for_each(|(place, &node)| places[node] = Some(place));
        let moved =
            |&node: &usize| (self.lineage(node).skip(1).find_map(|above| places[above]), self.0[node].1);
        Self(order.iter().map(moved).collect())
    }
}
