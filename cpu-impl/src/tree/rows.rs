//! What each node's row holds, and the masks that are kept from call to call.

use std::collections::HashMap;

use logitmus_protocol::constraint::State;
use logitmus_protocol::profile::{DeadRow, TreeChoices};
use logitmus_protocol::reply::Mask;
use logitmus_protocol::{Constraint, Token, bitmask};

use super::NodeStatus;
use crate::error::{Result, no_fast_path};

/// 64 MiB. A state that is met once this is full has its mask worked out each time.
const MOST_KEPT_WORDS: usize = 1 << 24;
/// With fewer edges than one for this many words, setting their bits costs less than reading a kept mask.
const WORDS_AN_EDGE: usize = 16;

#[derive(Debug)]
pub(super) struct Rows {
    kept: HashMap<u32, Mask>,
    /// The rows of rejected, EOS and other dead nodes. None is left unwritten.
    dead: [Option<Mask>; 3],
}

impl Rows {
    pub(crate) fn new(constraint: &Constraint, choices: TreeChoices) -> Result<Self> {
        let size = constraint.vocab_size();
        let row = |choice| match choice {
            DeadRow::Zeros | DeadRow::Any => Ok(Some(bitmask::from_tokens(size, []))),
            DeadRow::Ones => Ok(Some(bitmask::from_tokens(size, 0..size as Token))),
            DeadRow::EosOnly => Ok(Some(bitmask::from_tokens(size, constraint.eos().iter().copied()))),
            DeadRow::Unwritten => Ok(None),
            other => Err(no_fast_path("profile.tree", format_args!("a dead row of {other:?}"))),
        };
        let dead = [row(choices.rejected_row)?, row(choices.eos_row)?, row(choices.cut_off_row)?];
        Ok(Self { kept: HashMap::new(), dead })
    }

    /// Keeps a state's mask, if that will save time.
    pub(crate) fn remember(&mut self, constraint: &Constraint, state: &State) {
        let Some(number) = state.number() else { return };
        let words = bitmask::words(constraint.vocab_size());
        let is_sparse =
            constraint.token_table().is_some_and(|table| table.edges(number).len() <= words / WORDS_AN_EDGE);
        if !is_sparse && !self.kept.contains_key(&number) && (self.kept.len() + 1) * words <= MOST_KEPT_WORDS
        {
            let mut mask = vec![0; words];
            work_out(constraint, state, &mut mask);
            self.kept.insert(number, mask);
        }
    }

    pub(crate) fn write(
        &self,
        constraint: &Constraint,
        status: NodeStatus,
        state: Option<&State>,
        row: &mut [u32],
    ) {
        let [rejected, eos, cut_off] = &self.dead;
        let ready = match (status, state) {
            (NodeStatus::Live, Some(state)) => match state.number().and_then(|number| self.kept.get(&number))
            {
                None => return work_out(constraint, state, row),
                kept => kept,
            },
            (NodeStatus::Malformed, _) => return row.fill(0),
            (NodeStatus::Rejected, _) => rejected.as_ref(),
            (NodeStatus::Eos, _) => eos.as_ref(),
            _ => cut_off.as_ref(),
        };
        if let Some(mask) = ready {
            row.copy_from_slice(mask);
        }
    }
}

fn work_out(constraint: &Constraint, state: &State, row: &mut [u32]) {
    row.fill(0);
    constraint.for_each_allowed(state, |token| row[token as usize / 32] |= 1 << (token % 32));
}
