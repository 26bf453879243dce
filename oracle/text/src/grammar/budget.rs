//! Bounds what reading by a grammar may cost. An ambiguous one costs more at each byte than at the one before.

use std::cell::{Cell, OnceCell};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Grammar, GrammarState, TokenSet};
use crate::{Recogniser, TextError, limits};

/// The work that some readings may do together, in Earley items.
#[derive(Debug)]
pub struct Budget {
    /// None bounds nothing, not even memory.
    most: Option<usize>,
    spent: AtomicUsize,
}

impl Default for Budget {
    fn default() -> Self {
        Self::of(Some(limits::GRAMMAR_ITEMS))
    }
}

impl Budget {
    /// A budget of this many items, or one that refuses nothing.
    pub fn of(most: Option<usize>) -> Self {
        Self { most, spent: AtomicUsize::new(0) }
    }

    /// What `read` makes of `grammar`, unless that passes a limit.
    pub fn spend<T>(&self, grammar: &Grammar, read: impl FnOnce(&Metered) -> T) -> Result<T, TextError> {
        let spent = Cell::new(self.spent.load(Relaxed));
        let metered = Metered { grammar, most: self.most, spent, refusal: OnceCell::new() };
        let outcome = read(&metered);
        self.spent.store(metered.spent.get(), Relaxed);
        metered.refusal.into_inner().map_or(Ok(outcome), Err)
    }
}

/// A grammar that takes no byte once a limit is passed.
pub struct Metered<'a> {
    grammar: &'a Grammar,
    most: Option<usize>,
    spent: Cell<usize>,
    refusal: OnceCell<TextError>,
}

impl Metered<'_> {
    /// `step` is given a count of items to add to, and the most that it may reach.
    fn counted(&self, step: impl FnOnce(&mut usize, usize) -> Option<GrammarState>) -> Option<GrammarState> {
        let Some(most) = self.most else { return step(&mut 0, usize::MAX) };
        if self.refusal.get().is_some() {
            return None;
        }
        let mut items = 0;
        let next = step(&mut items, limits::ITEMS_A_BYTE);
        self.spent.set(self.spent.get() + items);
        let sizes = [
            ("the number of items that the grammar takes for one byte", items, limits::ITEMS_A_BYTE),
            ("the number of items that the grammar takes for this request", self.spent.get(), most),
            (
                "the size in bytes of the grammar's states",
                self.grammar.held.load(Relaxed),
                limits::STATE_BYTES,
            ),
        ];
        if let Some(&(what, _, limit)) = sizes.iter().find(|(_, size, limit)| size > limit) {
            self.refusal.get_or_init(|| TextError::over_limit(what, limit));
        }
        next
    }
}

impl Recogniser for Metered<'_> {
    type State = GrammarState;

    fn start(&self) -> Option<GrammarState> {
        self.grammar.start()
    }

    fn step(&self, state: &GrammarState, byte: u8) -> Option<GrammarState> {
        self.counted(|items, most| self.grammar.step_counting(state, byte, items, most))
    }

    fn is_match(&self, state: &GrammarState) -> bool {
        self.grammar.is_match(state)
    }

    fn token_sets(&self, state: &GrammarState) -> Vec<TokenSet> {
        let sets = self.grammar.token_sets(state);
        // Whoever asks goes through them all.
        self.counted(|items, _| {
            *items += sets.len();
            None
        });
        sets
    }

    fn step_token(
        &self,
        state: &GrammarState,
        is_in: &dyn Fn(TokenSet) -> bool,
        spelled: Option<GrammarState>,
    ) -> Option<GrammarState> {
        self.counted(|items, most| self.grammar.step_token_counting(state, is_in, spelled, items, most))
    }
}
