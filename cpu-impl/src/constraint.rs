//! Constraints as token automata.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use logitmus_common::arithmetic::TILE;
use logitmus_common::step::checks;
use logitmus_protocol::constraint::Table;
use logitmus_protocol::{Constraint, Token, bitmask};

use crate::error::{Result, no_fast_path};

/// A state is dense if it allows one token in this many. Its mask is then small beside its edges.
const DENSE_ONE_IN: usize = 16;

/// A trie, an automaton or a regular expression, ready for beam search. Clones share it, and any number of
/// searches may use it at once.
#[derive(Clone, Debug)]
pub struct CpuConstraint(Arc<Prepared>);

#[derive(Debug)]
struct Prepared {
    source: Constraint,
    /// A regular expression's table. The other kinds hold their own, which is too large to copy.
    built: Option<Table>,
    /// The children of each dense state, as a bitmask of whole tiles.
    dense_masks: BTreeMap<u32, Vec<u32>>,
}

impl CpuConstraint {
    /// Takes a compiled constraint. A regular expression is expanded into a token automaton here, once; a
    /// grammar has none, and is `Unsupported`.
    pub fn new(source: Constraint) -> Result<Self> {
        let table = source.table()?.ok_or_else(|| no_fast_path("constraint", "a grammar"))?;
        let bits = source.vocab_size().next_multiple_of(TILE);
        let states = (0..table.accepting.len() as u32).map(|state| (state, table.edges(state)));
        let dense_masks = states
            .filter(|(_, edges)| edges.len() >= bits / DENSE_ONE_IN)
            .map(|(state, edges)| (state, bitmask::from_tokens(bits, table.tokens[edges].iter().copied())))
            .collect();
        let built = if let Cow::Owned(table) = table { Some(table) } else { None };
        Ok(Self(Arc::new(Prepared { source, built, dense_masks })))
    }

    pub(crate) fn table(&self) -> &Table {
        self.0.built.as_ref().unwrap_or_else(|| match self.0.source.table() {
            Ok(Some(Cow::Borrowed(table))) => table,
            _ => unreachable!("`new` kept every table that the constraint does not hold"),
        })
    }

    /// The tokens that a state allows, ascending, without EOS.
    pub(crate) fn children(&self, state: u32) -> &[Token] {
        let table = self.table();
        &table.tokens[table.edges(state)]
    }

    /// The same as a bitmask, where they are many.
    pub(crate) fn dense_mask(&self, state: u32) -> Option<&[u32]> {
        self.0.dense_masks.get(&state).map(Vec::as_slice)
    }

    pub(crate) fn starts_late(&self) -> bool {
        self.0.source.starts_late()
    }

    pub(crate) fn is_accepting(&self, state: u32) -> bool {
        self.table().accepting[state as usize]
    }

    /// How many tokens a state allows, EOS ids included.
    pub(crate) fn allowed_count(&self, state: u32) -> usize {
        self.children(state).len() + if self.is_accepting(state) { self.eos().len() } else { 0 }
    }

    /// The EOS ids, ascending.
    pub(crate) fn eos(&self) -> &[Token] {
        self.0.source.eos()
    }

    /// The state after `token`, which must be one of the state's children.
    pub(crate) fn follow(&self, state: u32, token: Token) -> u32 {
        let table = self.table();
        table.targets[table.edges(state)][self.children(state).partition_point(|&child| child < token)]
    }

    pub(crate) fn require_fit(&self, vocab_size: usize, eos: &[Token]) -> Result<()> {
        checks::require_fit((self.0.source.vocab_size(), self.eos()), vocab_size, eos)
    }
}
