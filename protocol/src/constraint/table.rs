use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use super::words::Words;
use crate::{Refusal, Token, bitmask};

/// A deterministic automaton over tokens, in compressed sparse rows. State 0 is the start.
/// No edge carries an EOS id: those are allowed exactly in accepting states.
#[derive(Clone, Debug)]
pub struct Table {
    /// State s owns the edges `first_edge[s]..first_edge[s + 1]`.
    pub first_edge: Words,
    /// Each edge's token, ascending within a state.
    pub tokens: Words,
    /// Each edge's next state. A trie needs none: its edge e leads to state e + 1.
    pub(super) targets: Option<Vec<u32>>,
    /// A bit for each state.
    pub(super) accepting: Words,
}

/// A table that grows by a state at a time.
pub(super) struct Builder {
    first_edge: Vec<u32>,
    pub tokens: Vec<Token>,
    targets: Vec<u32>,
    accepting: Vec<u32>,
}

impl Default for Builder {
    fn default() -> Self {
        Self { first_edge: vec![0], tokens: Vec::new(), targets: Vec::new(), accepting: Vec::new() }
    }
}

impl Builder {
    pub(super) fn states(&self) -> usize {
        self.first_edge.len() - 1
    }

    /// Adds the next state, with its edges in the order of their tokens.
    pub(super) fn push_state(&mut self, accepting: bool, edges: impl IntoIterator<Item = (Token, u32)>) {
        for (token, target) in edges {
            self.tokens.push(token);
            self.targets.push(target);
        }
        self.push_node(accepting, []);
    }

    /// The same for a trie.
    #[inline]
    pub(super) fn push_node(&mut self, accepting: bool, tokens: impl IntoIterator<Item = Token>) {
        let state = self.states();
        if state.is_multiple_of(32) {
            self.accepting.push(0);
        }
        self.accepting[state / 32] |= u32::from(accepting) << (state % 32);
        tokens.into_iter().for_each(|token| self.tokens.push(token));
        self.first_edge.push(self.tokens.len() as u32);
    }

    pub(super) fn into_automaton(mut self) -> Table {
        Table { targets: Some(std::mem::take(&mut self.targets)), ..self.into_trie() }
    }

    pub(super) fn into_trie(self) -> Table {
        let [first_edge, tokens, accepting] = [self.first_edge, self.tokens, self.accepting].map(Words::from);
        Table { first_edge, tokens, targets: None, accepting }
    }
}

impl Table {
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

        let mut is_accepting = vec![false; numbers.len()];
        for &state in accepting.iter().filter_map(|name| numbers.get(name)) {
            is_accepting[state as usize] = true;
        }
        let mut table = Builder::default();
        let mut rest = sorted.as_slice();
        for (state, accepting) in (0..).zip(is_accepting) {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|edge| edge.0 == state));
            table.push_state(accepting, own.iter().map(|edge| (edge.1, edge.3)));
        }
        Ok(table.into_automaton())
    }

    #[inline]
    pub fn states(&self) -> usize {
        self.first_edge.len() - 1
    }

    #[inline]
    pub fn is_accepting(&self, state: u32) -> bool {
        bitmask::contains(&self.accepting, state)
    }

    /// The indices of a state's edges.
    #[inline]
    pub fn edges(&self, state: u32) -> Range<usize> {
        self.first_edge[state as usize] as usize..self.first_edge[state as usize + 1] as usize
    }

    /// The state that an edge leads to.
    #[inline]
    pub fn target(&self, edge: usize) -> u32 {
        self.targets.as_ref().map_or(edge as u32 + 1, |targets| targets[edge])
    }

    /// The same for every edge.
    pub fn targets(&self) -> Cow<'_, [u32]> {
        self.targets.as_deref().map_or_else(|| (1..self.states() as u32).collect(), Cow::Borrowed)
    }

    #[inline]
    pub fn follow(&self, state: u32, token: Token) -> Option<u32> {
        let edges = self.edges(state);
        self.tokens[edges.clone()].binary_search(&token).ok().map(|found| self.target(edges.start + found))
    }
}
