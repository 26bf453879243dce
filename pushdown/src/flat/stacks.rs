//! Follows a [`Pushdown`] on the host, as plainly as can be. Kernels are tested against it.

use std::collections::BTreeSet;

use super::Pushdown;
use crate::{Lexicon, mask};

/// The most that a record of fixed size holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    /// Stacks at once.
    pub stacks: usize,
    /// States on one stack, its top included.
    pub depth: usize,
}

/// A sequence needs more than its [`Bounds`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Overflow {
    /// Too many stacks.
    #[error("the text can be read in too many ways")]
    Ambiguity,
    /// Too deep a stack.
    #[error("the text is nested too deeply")]
    Depth,
}

/// Where a sequence stands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stacks {
    /// Each has its top last, and that top reads. Beside a stack whose top returns is what popping it leads to.
    pub stacks: BTreeSet<Vec<u32>>,
    /// Whether some stack was popped empty, so that EOS is allowed.
    pub is_match: bool,
    /// The most that the sequence has needed after any byte or token.
    pub peak: Bounds,
}

impl Stacks {
    /// The empty sequence.
    pub fn start(pushdown: &Pushdown) -> Self {
        let mut start = Self::default();
        start.add(pushdown, vec![0]);
        start
    }

    /// Where a token of the vocabulary that is no EOS id leads, if it is allowed.
    pub fn advance(
        &self,
        pushdown: &Pushdown,
        lexicon: &Lexicon,
        token: u32,
        bounds: Bounds,
    ) -> Result<Option<Self>, Overflow> {
        let bytes = lexicon.spellings.get(token);
        let mut next = Self { peak: self.peak, ..Self::default() };
        for (index, &byte) in bytes.iter().enumerate() {
            let mut after = Self { peak: next.peak, ..Self::default() };
            let column = pushdown.byte_columns[usize::from(byte)].into();
            after.read(pushdown, if index == 0 { self } else { &next }, column, bounds)?;
            next = after;
        }
        if let Some(column) = pushdown.token_column(token, !bytes.is_empty()) {
            next.read(pushdown, self, column, bounds)?;
        }
        Ok((next.is_match || !next.stacks.is_empty()).then_some(next))
    }

    /// The bitmask of the tokens that may come next, EOS ids aside.
    pub fn mask(&self, pushdown: &Pushdown, lexicon: &Lexicon, bounds: Bounds) -> Result<Vec<u32>, Overflow> {
        let mut row = vec![0; pushdown.words];
        for stack in &self.stacks {
            let top = pushdown.states[stack[stack.len() - 1] as usize];
            let settled = &pushdown.masks[top.settled as usize * pushdown.words..];
            row.iter_mut().zip(settled).for_each(|(word, settled)| *word |= settled);
            let alone = Self { stacks: [stack.clone()].into(), ..Self::default() };
            for &token in pushdown.open.get(top.open) {
                if alone.advance(pushdown, lexicon, token, bounds)?.is_some() {
                    mask::set(&mut row, &[token]);
                }
            }
        }
        Ok(row)
    }

    /// Adds what the stacks of `from` become by reading a column.
    fn read(
        &mut self,
        pushdown: &Pushdown,
        from: &Self,
        column: usize,
        bounds: Bounds,
    ) -> Result<(), Overflow> {
        for (&top, below) in from.stacks.iter().filter_map(|stack| stack.split_last()) {
            for way in pushdown.moves.get(pushdown.cells[top as usize * pushdown.columns + column]) {
                self.add(pushdown, [below, pushdown.pushes.get(way.pushed), &[way.top]].concat());
            }
        }
        match self.peak {
            peak if peak.depth > bounds.depth => Err(Overflow::Depth),
            peak if peak.stacks > bounds.stacks => Err(Overflow::Ambiguity),
            _ => Ok(()),
        }
    }

    /// Adds a stack, and all that popping it leads to.
    fn add(&mut self, pushdown: &Pushdown, mut stack: Vec<u32>) {
        while let Some(top) = stack.last().map(|&top| pushdown.states[top as usize]) {
            if top.reads == 1 {
                self.stacks.insert(stack.clone());
                self.peak.stacks = self.peak.stacks.max(self.stacks.len());
                self.peak.depth = self.peak.depth.max(stack.len());
            }
            if top.returns == 0 {
                return;
            }
            stack.pop();
        }
        self.is_match = true;
    }
}
