//! A parsed grammar as plain data. It is all that the oracle's recogniser and the fast matcher have in common.
//!
//! This crate is internal to logitmus, and may change in any release.

#![forbid(unsafe_code)]

/// One element of an alternative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// One byte from the first to the second, both included.
    Byte(u8, u8),
    /// The whole token of this id.
    Token(u32),
    /// Any other whole token that has bytes.
    AnyTokenBut(u32),
    /// What this rule derives.
    Rule(u32),
}

/// Context-free rules, numbered from 0. Every alternative derives some text, so only `root` can be both used and
/// without alternatives.
#[derive(Clone, Debug)]
pub struct Bnf {
    /// How many rules there are.
    pub rules: usize,
    /// The rule whose texts are the members.
    pub root: u32,
    symbols: Vec<Symbol>,
    /// Each alternative's rule, and where its symbols begin and end.
    alternatives: Vec<[u32; 3]>,
}

impl Bnf {
    /// So many rules, with no alternatives yet.
    pub fn new(rules: usize, root: u32) -> Self {
        Self { rules, root, symbols: Vec::new(), alternatives: Vec::new() }
    }

    /// Gives a rule one more alternative.
    pub fn push(&mut self, rule: u32, symbols: impl IntoIterator<Item = Symbol>) {
        let first = self.symbols.len() as u32;
        self.symbols.extend(symbols);
        self.alternatives.push([rule, first, self.symbols.len() as u32]);
    }

    /// Every alternative, after its rule.
    pub fn alternatives(&self) -> impl ExactSizeIterator<Item = (u32, &[Symbol])> {
        self.alternatives
            .iter()
            .map(|&[rule, first, end]| (rule, &self.symbols[first as usize..end as usize]))
    }
}
