//! The parts of a step that a profile chooses.

use super::step::Candidate;
use super::{Cut, Finished, Referee, Search, Standing, Step};
use crate::Token;
use crate::arithmetic::{length_divisor, normalise};
use crate::beam::Contender;
use crate::profile::{Candidates, FinishingRanks, Length, StopTest};
use crate::reply::Finish;
use crate::request::EarlyStopping;

const UNLIMITED: usize = usize::MAX;

impl Search<'_> {
    pub(super) fn considered_per_beam(&self) -> usize {
        match self.choices.candidates {
            Candidates::TwiceWidthPerBeam => 2 * self.request.beam_width,
            _ => UNLIMITED,
        }
    }

    pub(super) fn considered_overall(&self) -> usize {
        match self.choices.candidates {
            Candidates::TwiceWidth => 2 * self.request.beam_width,
            Candidates::WidthPerEos => (1 + self.request.eos.len()).max(2) * self.request.beam_width,
            Candidates::All | Candidates::TwiceWidthPerBeam => UNLIMITED,
        }
    }

    /// How far down the ranking a candidate that ends may be, and finish.
    pub(super) fn finishing_ranks(&self) -> usize {
        match self.choices.finishing_ranks {
            FinishingRanks::AmongFirstK => self.request.beam_width,
            FinishingRanks::All => UNLIMITED,
        }
    }

    /// length^α for a sequence of `generated` tokens.
    pub fn divisor(&self, prompt: &[Token], generated: usize, finish: Finish) -> f64 {
        let length = match self.choices.length {
            Length::Generated => generated,
            Length::WithPromptWithoutEos => prompt.len() + generated - usize::from(finish == Finish::Eos),
        };
        length_divisor(length, self.request.length_penalty)
    }

    pub fn finished(&self, prompt: &[Token], tokens: Vec<Token>, sum: f32, finish: Finish) -> Finished {
        let divisor = self.divisor(prompt, tokens.len(), finish);
        Finished { tokens, sum, divisor, score: normalise(sum, divisor), finish }
    }

    /// Whether the first-ranked candidate ends, under the one stop test that asks.
    pub(super) fn leader_ends(&self, candidates: &mut [Candidate], referee: &mut impl Referee) -> bool {
        let is_asked =
            self.choices.stop_test == StopTest::EnoughFinished && self.request.length_penalty == 0.0;
        if !is_asked || candidates.iter().all(|candidate| candidate.finish.is_none()) {
            return false;
        }
        if candidates.len() > 1 {
            referee.cut(Cut::Leader, candidates, 1);
        }
        candidates[0].finish.is_some()
    }

    /// Step 5, for a step that leaves some beam live.
    pub(super) fn stops_early(&self, prompt: &[Token], step: &Step, referee: &mut impl Referee) -> bool {
        let request = self.request;
        let worst_of_full_pool = step.pool.get(request.beam_width - 1).map(Finished::standing);
        let mut cannot_enter = |sum: f32, generated: usize, finish: Finish| {
            let divisor = self.divisor(prompt, generated, finish);
            let best = Standing { value: normalise(sum, divisor), divisor, steps: step.number };
            worst_of_full_pool.is_some_and(|worst| {
                request.early_stopping == EarlyStopping::Immediate || referee.at_most(best, worst)
            })
        };
        match self.choices.stop_test {
            StopTest::BestLive => {
                let may_grow = request.early_stopping == EarlyStopping::Never && request.length_penalty > 0.0;
                let length = if may_grow { request.max_new_tokens } else { step.number };
                cannot_enter(step.live[0].sum, length, Finish::Length)
            }
            StopTest::BestCandidate => cannot_enter(step.ranked[0].sum, step.number, Finish::Eos),
            StopTest::EnoughFinished if request.length_penalty == 0.0 => {
                step.leader_has_ended && step.pool.len() >= request.returned()
            }
            StopTest::EnoughFinished => worst_of_full_pool.is_some(),
            StopTest::Never => false,
        }
    }
}
