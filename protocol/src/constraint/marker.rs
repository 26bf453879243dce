//! The free text before a constraint that starts late, as an automaton that waits for each marker in turn.

use super::table::{Builder, Table};
use crate::{Refusal, Token, limits};

/// Its states count the tokens of the markers that have been matched. The last is the constraint's start.
#[derive(Clone, Debug, Default)]
pub(super) struct Markers {
    /// The markers, end to end.
    tokens: Vec<Token>,
    /// For each state, the one at which its marker begins.
    firsts: Vec<usize>,
    /// Whether EOS is allowed before the last marker.
    pub may_end: bool,
}

impl Markers {
    pub(super) fn push(&mut self, marker: &[Token]) {
        self.firsts.resize(self.firsts.len() + marker.len(), self.tokens.len());
        self.tokens.extend(marker);
    }

    pub(super) fn len(&self) -> usize {
        self.tokens.len()
    }

    pub(super) fn each(&self) -> impl Iterator<Item = &[Token]> {
        self.firsts.chunk_by(usize::eq).map(|states| &self.tokens[states[0]..][..states.len()])
    }

    /// The state after `token`: the longest beginning of the awaited marker that the tokens now end with.
    pub(super) fn follow(&self, state: usize, token: Token) -> usize {
        let (first, matched) = (self.firsts[state], &self.tokens[self.firsts[state]..state]);
        let goes_on =
            |&next: &usize| self.tokens[next] == token && matched.ends_with(&self.tokens[first..next]);
        (first..=state).rev().find(goes_on).map_or(first, |next| next + 1)
    }

    /// These states, and then those of `inner`.
    pub(super) fn before(
        &self,
        inner: &Table,
        ordinary: impl Iterator<Item = Token> + Clone,
    ) -> Result<Table, Refusal> {
        let edges = self.len() * ordinary.clone().count() + inner.tokens.len();
        limits::check("constraint.marker: edges", &[edges], limits::EDGES)?;
        let mut table = Builder::default();
        for state in 0..self.len() {
            table.push_state(self.may_end, ordinary.clone().map(|it| (it, self.follow(state, it) as u32)));
        }
        for state in 0..inner.states() as u32 {
            let edge = |edge: usize| (inner.tokens[edge], inner.target(edge) + self.len() as u32);
            table.push_state(inner.is_accepting(state), inner.edges(state).map(edge));
        }
        Ok(table.into_automaton())
    }
}
