use std::collections::HashMap;
use std::ops::Range;

use crate::{Refusal, Token};

/// A deterministic automaton over tokens, in compressed sparse rows. State 0 is the start.
/// No edge carries an EOS id: those are allowed exactly in accepting states.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    /// State s owns the edges `first_edge[s]..first_edge[s + 1]`.
    pub first_edge: Vec<u32>,
    /// Each edge's token, ascending within a state.
    pub tokens: Vec<Token>,
    /// Each edge's next state.
    pub targets: Vec<u32>,
    /// One for each state.
    pub accepting: Vec<bool>,
}

impl Table {
    pub(super) fn without_states() -> Self {
        Self { first_edge: vec![0], tokens: Vec::new(), targets: Vec::new(), accepting: Vec::new() }
    }

    /// Adds the next state, with its edges in the order of their tokens.
    pub(super) fn push_state(&mut self, accepting: bool, edges: impl IntoIterator<Item = (Token, u32)>) {
        for (token, target) in edges {
            self.tokens.push(token);
            self.targets.push(target);
        }
        self.first_edge.push(self.tokens.len() as u32);
        self.accepting.push(accepting);
    }

    pub(super) fn from_automaton(
        start: u32,
        accepting: &[u32],
        edges: &[(u32, Token, u32)],
    ) -> Result<Self, Refusal> {
        // A request may name its states as it likes, so they are numbered afresh.
        let mut numbers = HashMap::from([(start, 0)]);
        let mut number = |name: u32| {
            let next = numbers.len() as u32;
            *numbers.entry(name).or_insert(next)
        };
        let mut sorted: Vec<_> = edges
            .iter()
            .enumerate()
            .map(|(index, &(from, token, to))| (number(from), token, index, number(to)))
            .collect();
        sorted.sort_unstable();
        if let Some(pair) = sorted.windows(2).find(|pair| (pair[0].0, pair[0].1) == (pair[1].0, pair[1].1)) {
            let (from, token, _) = edges[pair[1].2];
            let cause = format_args!("state {from} already has an edge for token {token}");
            return Err(Refusal::invalid(format_args!("constraint.edges[{}]", pair[1].2), cause));
        }

        let mut table = Self::without_states();
        let mut rest = sorted.as_slice();
        for state in 0..numbers.len() as u32 {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|edge| edge.0 == state));
            table.push_state(false, own.iter().map(|edge| (edge.1, edge.3)));
        }
        for &state in accepting.iter().filter_map(|name| numbers.get(name)) {
            table.accepting[state as usize] = true;
        }
        Ok(table)
    }

    /// The indices of a state's edges.
    pub fn edges(&self, state: u32) -> Range<usize> {
        self.first_edge[state as usize] as usize..self.first_edge[state as usize + 1] as usize
    }

    pub(super) fn follow(&self, state: u32, token: Token) -> Option<u32> {
        let edges = self.edges(state);
        self.tokens[edges.clone()].binary_search(&token).ok().map(|found| self.targets[edges.start + found])
    }
}
