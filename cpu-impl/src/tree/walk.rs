//! Checks each tree of a batch, and finds its nodes' states.

use logitmus_protocol::validate::validate_tree;
use logitmus_protocol::{Refusal, Token};

use super::{DraftTrees, NodeStatus};
use crate::constraint::{CpuConstraint, Place};

#[derive(Debug, Default)]
pub(super) struct Walker {
    pub statuses: Vec<NodeStatus>,
    /// A node has one if its token was allowed.
    pub places: Vec<Option<Place>>,
    /// For each tree, its root's. A place means nothing to another masker's copy.
    pub constraints: Vec<CpuConstraint>,
    pub faults: Vec<Option<Refusal>>,
    linked: Vec<bool>,
    /// One tree's nodes, each with its parent and after it. Those that hang from no node have no parent.
    order: Vec<(usize, Option<usize>)>,
}

impl Walker {
    pub(crate) fn walk(&mut self, batch: &DraftTrees, nodes: usize) {
        refill(&mut self.statuses, batch.draft_tokens.len(), NodeStatus::Malformed);
        refill(&mut self.places, batch.draft_tokens.len(), None);
        self.constraints.clear();
        self.constraints.extend(batch.root_states.iter().map(|root| root.constraint.clone()));
        refill(&mut self.faults, batch.root_states.len(), None);
        for (tree, root) in batch.root_states.iter().enumerate() {
            let own = tree * nodes..(tree + 1) * nodes;
            let [next_token, next_sibling, tokens] =
                [batch.next_token, batch.next_sibling, batch.draft_tokens].map(|array| &array[own.clone()]);
            if !self.put_in_order(next_token, next_sibling) {
                self.faults[tree] = validate_tree("", next_token, next_sibling, tokens).err();
                continue;
            }
            let (statuses, places) = (&mut self.statuses[own.clone()], &mut self.places[own]);
            for &(node, parent) in &self.order {
                let reached = match parent.map(|parent| (statuses[parent], &places[parent])) {
                    None if node == 0 => Ok(root.place.clone()),
                    None | Some((NodeStatus::Unreachable, _)) => Err(NodeStatus::Unreachable),
                    Some((NodeStatus::Live, Some(place))) => Token::try_from(tokens[node])
                        .ok()
                        .and_then(|token| root.constraint.advance(place, token, &mut 0))
                        .ok_or(NodeStatus::Rejected),
                    Some(_) => Err(NodeStatus::CutOff),
                };
                (statuses[node], places[node]) = match reached {
                    Ok(Place::Ended) => (NodeStatus::Eos, Some(Place::Ended)),
                    Ok(place) => (NodeStatus::Live, Some(place)),
                    Err(status) => (status, None),
                };
            }
        }
    }

    /// Says whether the links form a tree. Unlike the oracle's check, it has its memory already.
    fn put_in_order(&mut self, next_token: &[i64], next_sibling: &[i64]) -> bool {
        let nodes = next_token.len();
        refill(&mut self.linked, nodes, false);
        let mut links = next_token.iter().chain(next_sibling).filter(|&&link| link != -1);
        let is_first_link = |&link: &i64| {
            (1..nodes as i64).contains(&link) && !std::mem::replace(&mut self.linked[link as usize], true)
        };
        if next_sibling.first().is_some_and(|&link| link != -1) || !links.all(is_first_link) {
            return false;
        }

        self.order.clear();
        self.order.reserve(nodes);
        self.order.extend((0..nodes).filter(|&node| !self.linked[node]).map(|node| (node, None)));
        let mut visited = 0;
        while let Some(&(node, parent)) = self.order.get(visited) {
            for (link, parent) in [(next_token[node], Some(node)), (next_sibling[node], parent)] {
                self.order.extend(usize::try_from(link).ok().map(|next| (next, parent)));
            }
            visited += 1;
        }
        // What was not visited is in or below a cycle.
        visited == nodes
    }
}

fn refill<T: Clone>(list: &mut Vec<T>, length: usize, value: T) {
    list.clear();
    list.resize(length, value);
}
