//! What each node's row holds, and the masks of a table's states that are kept from call to call.

use std::collections::HashMap;

use logitmus_protocol::profile::{DeadRow, TreeChoices};
use logitmus_protocol::reply::Mask;
use logitmus_protocol::{Constraint, Token, bitmask};

use super::NodeStatus;
use crate::constraint::{CpuConstraint, Place};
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

    /// Keeps a state's mask, if that will save time. The constraint keeps those of text itself.
    pub(crate) fn remember(&mut self, constraint: &CpuConstraint, place: &Place) {
        let &Place::Node(node) = place else { return };
        let (allowed, words) =
            (constraint.allowed(place, None), bitmask::words(constraint.source().vocab_size()));
        let is_quick =
            allowed.dense.is_some() || allowed.listed.is_some_and(|it| it.len() <= words / WORDS_AN_EDGE);
        if !is_quick && !self.kept.contains_key(&node) && (self.kept.len() + 1) * words <= MOST_KEPT_WORDS {
            let mut mask = vec![0; words];
            constraint.write_mask(place, &mut mask, &mut 0);
            self.kept.insert(node, mask);
        }
    }

    pub(crate) fn write(
        &self,
        constraint: &CpuConstraint,
        status: NodeStatus,
        place: Option<&Place>,
        row: &mut [u32],
    ) {
        let [rejected, eos, cut_off] = &self.dead;
        let ready = match (status, place) {
            (NodeStatus::Live, Some(Place::Node(node))) if self.kept.contains_key(node) => {
                self.kept.get(node)
            }
            (NodeStatus::Live, Some(place)) => return constraint.write_mask(place, row, &mut 0),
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
