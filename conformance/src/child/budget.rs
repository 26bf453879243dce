//! How often an engine is started again.

use std::collections::BTreeSet;

/// A hang takes the whole time limit, so it spends as much as this many crashes.
const COST_OF_A_HANG: usize = 5;

/// Counts losses in a row. Past the budget, each further loss gives up its operation: the cases of one
/// feature stand together and may all crash, and that should not cost the other operations theirs.
pub(crate) struct Budget {
    restarts: usize,
    spent: usize,
    given_up: BTreeSet<&'static str>,
}

impl Budget {
    pub(crate) fn new(restarts: usize) -> Self {
        Self { restarts, spent: 0, given_up: BTreeSet::new() }
    }

    pub(crate) fn note_reply(&mut self) {
        self.spent = 0;
    }

    pub(crate) fn note_loss(&mut self, op: &'static str, is_a_hang: bool) {
        self.spent += if is_a_hang { COST_OF_A_HANG } else { 1 };
        if self.spent > self.restarts {
            self.given_up.insert(op);
        }
    }

    /// The error says why `op` is not asked any more.
    pub(crate) fn check(&self, op: &str) -> Result<(), String> {
        if self.given_up.contains(op) {
            return Err(format!(
                "{op} is given up, since the budget of --restarts {} is spent",
                self.restarts
            ));
        }
        Ok(())
    }
}
