//! Tries and automata, which are tables of tokens already.

use std::collections::BTreeMap;

use logitmus_common::arithmetic::TILE;
use logitmus_protocol::constraint::Table;
use logitmus_protocol::{Constraint, Token, bitmask};

/// A state is dense if it allows one token in this many. Its mask is then small beside its edges.
const DENSE_ONE_IN: usize = 16;

/// The children of each dense state, as a bitmask.
#[derive(Debug)]
pub(super) struct DenseMasks(BTreeMap<u32, Vec<u32>>);

impl DenseMasks {
    pub(super) fn new(source: &Constraint) -> Self {
        let (size, table) = (source.vocab_size(), table(source));
        let states =
            (0..).zip(table.first_edge.array_windows().map(|&[first, end]| first as usize..end as usize));
        let masks = states
            .filter(|(_, edges)| edges.len() >= size.next_multiple_of(TILE) / DENSE_ONE_IN)
            .map(|(state, edges)| (state, bitmask::from_tokens(size, table.tokens[edges].iter().copied())));
        Self(masks.collect())
    }

    pub(super) fn get(&self, state: u32) -> Option<&[u32]> {
        self.0.get(&state).map(Vec::as_slice)
    }
}

pub(super) fn table(source: &Constraint) -> &Table {
    source.token_table().expect("a constraint that is not on text has a table")
}

/// The tokens that a state allows, ascending, without EOS.
pub(super) fn children(source: &Constraint, state: u32) -> &[Token] {
    let table = table(source);
    &table.tokens[table.edges(state)]
}
