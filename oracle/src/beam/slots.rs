//! The search in which a finished beam keeps its slot.

use logitmus_protocol::Token;
use logitmus_protocol::profile::FinishedBeam;

use super::step::{Model, Turn};
use super::ties::{Contender, Cut, Extension, Standing, TieBreaker, keep_first};
use super::{Candidate, Finished};

/// What competes for a slot.
enum Claimant<'a> {
    Finished(Finished),
    Candidate(Extension<'a>),
}

impl Contender for Claimant<'_> {
    fn standing(&self) -> Standing {
        match self {
            Self::Finished(it) => Standing::of_sum(it.sum, it.tokens.len()),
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

impl<M: Model, T: TieBreaker> Turn<'_, M, T> {
    /// Under `FinishedBeam::KeepsSlot`, leaves only the best k by S of the pool and the candidates together.
    pub(super) fn share_slots(&mut self, pool: &mut Vec<Finished>, candidates: &mut Vec<Candidate>) {
        if self.rules.choices.finished_beam == FinishedBeam::Leaves {
            return;
        }
        let mut claimants: Vec<_> = pool
            .drain(..)
            .map(Claimant::Finished)
            .chain(candidates.drain(..).map(|it| Claimant::Candidate(Extension::new(self.beams, it))))
            .collect();
        // The sort is stable, so of equal sums a finished beam comes first.
        claimants.sort_by(|left, right| right.standing().value.total_cmp(&left.standing().value));
        keep_first(&mut claimants, self.rules.settings.beam_width, Cut::Slots, self.ties);
        for claimant in claimants {
            match claimant {
                Claimant::Finished(finished) => pool.push(finished),
                Claimant::Candidate(it) => candidates.push(it.candidate),
            }
        }
    }
}
