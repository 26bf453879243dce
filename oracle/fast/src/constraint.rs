//! Constraints as token automata.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use logitmus_oracle::internal::Table;
use logitmus_oracle::{Constraint, Token};

use crate::error::{Error, Result, require};

/// A trie, an automaton or a regular expression, ready for beam search. Clones share it, and any number of
/// searches may use it at once.
#[derive(Clone, Debug)]
pub struct CpuConstraint(Arc<Prepared>);

#[derive(Debug)]
struct Prepared {
    source: Constraint,
    /// A regular expression's table. The other kinds hold their own, which is too large to copy.
    built: Option<Table>,
}

impl CpuConstraint {
    /// Takes a compiled constraint. A regular expression is expanded into a token automaton here, once; a
    /// grammar has none, and is `Unsupported`.
    pub fn new(source: Constraint) -> Result<Self> {
        let built = match source.table()? {
            Some(Cow::Owned(table)) => Some(table),
            Some(Cow::Borrowed(_)) => None,
            None => return Err(Error::unsupported("constraint", "a grammar")),
        };
        Ok(Self(Arc::new(Prepared { source, built })))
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
        let own_size = self.0.source.vocab_size();
        require(own_size == vocab_size, || {
            format!("the constraint was compiled for a vocabulary of {own_size}, not {vocab_size}")
        })?;
        require(BTreeSet::from_iter(eos).into_iter().eq(self.eos()), || {
            format!("the constraint was compiled for the EOS ids {:?}, not {eos:?}", self.eos())
        })
    }
}
