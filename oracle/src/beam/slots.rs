//! The search in which a finished beam keeps its slot.

use super::step::{Candidate, keep_first};
use super::{Contender, Cut, Finished, Referee, Search, Standing};
use crate::Token;
use crate::profile::FinishedBeam;

/// What competes for a slot.
enum Claimant<'a> {
    Finished(Finished),
    Candidate(Candidate<'a>),
}

impl Contender for Claimant<'_> {
    fn standing(&self) -> Standing {
        match self {
            Self::Finished(it) => Standing { value: it.sum, divisor: 1.0, steps: it.tokens.len() },
            Self::Candidate(it) => it.standing(),
        }
    }

    fn tokens(&self) -> Vec<Token> {
        match self {
            Self::Finished(it) => it.tokens(),
            Self::Candidate(it) => it.tokens(),
        }
    }

    fn ends(&self) -> bool {
        match self {
            Self::Finished(_) => true,
            Self::Candidate(it) => it.ends(),
        }
    }
}

impl Search<'_> {
    /// Under `FinishedBeam::KeepsSlot`, leaves only the best k by S of the pool and the candidates together.
    pub(super) fn share_slots(
        &self,
        pool: &mut Vec<Finished>,
        candidates: &mut Vec<Candidate>,
        referee: &mut impl Referee,
    ) {
        if self.choices.finished_beam == FinishedBeam::Leaves {
            return;
        }
        let mut claimants: Vec<_> = pool
            .drain(..)
            .map(Claimant::Finished)
            .chain(candidates.drain(..).map(Claimant::Candidate))
            .collect();
        // The sort is stable, so of equal sums a finished beam comes first.
        claimants.sort_by(|left, right| right.standing().value.total_cmp(&left.standing().value));
        keep_first(&mut claimants, self.request.beam_width, Cut::Slots, referee);
        for claimant in claimants {
            match claimant {
                Claimant::Finished(finished) => pool.push(finished),
                Claimant::Candidate(candidate) => candidates.push(candidate),
            }
        }
    }
}
