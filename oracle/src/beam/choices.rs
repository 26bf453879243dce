//! The parts of a step that a profile chooses.

use logitmus_common::arithmetic::{length_divisor, normalise};
use logitmus_protocol::known::{Candidates, FinishingRanks, StopTest};
use logitmus_protocol::profile::{Conflict, Length, Score};
use logitmus_protocol::reply::{Finish, Output};
use logitmus_protocol::request::EarlyStopping;
use logitmus_protocol::{Refusal, Token};

use super::step::{Model, Turn};
use super::ties::{Contender, Cut, Standing, TieBreaker};
use super::{Beam, Candidate, Finished, Rules};

const UNLIMITED: usize = usize::MAX;

impl Rules<'_> {
    /// How many of one beam's candidates a step looks at.
    pub fn considered_per_beam(&self) -> usize {
        match self.choices.candidates.known() {
            Candidates::TwiceWidthPerBeam => 2 * self.settings.beam_width,
            Candidates::All | Candidates::TwiceWidth | Candidates::WidthPerEos => UNLIMITED,
        }
    }

    /// How many it looks at in all.
    pub fn considered_overall(&self) -> usize {
        match self.choices.candidates.known() {
            Candidates::TwiceWidth => 2 * self.settings.beam_width,
            Candidates::WidthPerEos => (1 + self.settings.eos.len()).max(2) * self.settings.beam_width,
            Candidates::All | Candidates::TwiceWidthPerBeam => UNLIMITED,
        }
    }

    /// How far down `ranked` a candidate that ends may be, and finish.
    fn finishing_ranks(&self, ranked: &[Candidate]) -> usize {
        match self.choices.finishing_ranks.known() {
            FinishingRanks::AmongFirstK => self.settings.beam_width,
            FinishingRanks::All => UNLIMITED,
            FinishingRanks::BeforeKLive => self
                .last_live(ranked)
                .map_or(UNLIMITED, |last| ranked.partition_point(|it| it.key >= last.key)),
        }
    }

    /// The k-th candidate that goes on.
    fn last_live(&self, ranked: &[Candidate]) -> Option<Candidate> {
        ranked.iter().copied().filter(|it| it.finish.is_none()).nth(self.settings.beam_width - 1)
    }

    /// length^α for a sequence of `generated` tokens.
    pub fn divisor(&self, prompt: &[Token], generated: usize, finish: Finish) -> f64 {
        let length = if self.choices.length == Length::WithPromptWithoutEos {
            prompt.len() + generated - usize::from(finish == Finish::Eos)
        } else {
            generated
        };
        length_divisor(length, self.settings.length_penalty)
    }

    /// The hypothesis of these generated tokens, with its score.
    pub fn finished(&self, prompt: &[Token], tokens: Vec<Token>, sum: f32, finish: Finish) -> Finished {
        let divisor = self.divisor(prompt, tokens.len(), finish);
        Finished { tokens, sum, divisor, score: normalise(sum, divisor), finish }
    }

    /// A hypothesis as it is returned.
    pub fn output(&self, finished: &Finished) -> Output {
        let score = if self.choices.score == Score::Sum { finished.sum } else { finished.score };
        Output::new(finished.tokens.clone(), Some(score), Some(finished.finish))
    }
}

impl<M: Model, T: TieBreaker> Turn<'_, M, T> {
    /// The candidates that steps 3 to 5 look at. Under the reference profile, that is the whole ranking.
    pub(super) fn looked_at(
        &mut self,
        mut ranking: Vec<Candidate>,
        pool: &mut Vec<Finished>,
    ) -> Result<Vec<Candidate>, Refusal> {
        let rules = self.rules;
        if ranking.is_empty() && rules.profile.stop.conflict == Conflict::ConstraintWins {
            ranking = self.rank_candidates(self.beams.iter().map(|beam| Ok(rules.forced_values(beam))))?;
        }
        let mut candidates = self.first(Cut::Considered, rules.considered_overall(), ranking);
        self.share_slots(pool, &mut candidates);
        Ok(candidates)
    }

    /// For step 3, the candidates that finish if they end.
    pub(super) fn may_finish(&mut self, ranked: &[Candidate]) -> Vec<Candidate> {
        let by_last_live = matches!(self.rules.choices.finishing_ranks.known(), FinishingRanks::BeforeKLive);
        let Some(last) = self.rules.last_live(ranked).filter(|_| by_last_live) else {
            return self.first_candidates(self.rules.finishing_ranks(ranked), ranked);
        };
        let standing = |it: &Candidate| Standing::of_sum(it.key, self.number);
        let ending = ranked.iter().copied().filter(|it| it.finish.is_some());
        ending.filter(|it| self.ties.at_most(standing(&last), standing(it))).collect()
    }

    /// Step 5, for a step that leaves some beam live.
    pub(super) fn stop_test_holds(
        &mut self,
        candidates: &[Candidate],
        live: &[Beam],
        pool: &[Finished],
    ) -> bool {
        let settings = self.rules.settings;
        match self.rules.choices.stop_test.known() {
            StopTest::BestLive => {
                let may_grow =
                    settings.early_stopping == EarlyStopping::Never && settings.length_penalty > 0.0;
                let length = if may_grow { settings.max_new_tokens } else { self.number };
                let best = live.iter().map(|beam| beam.sum).fold(f32::NEG_INFINITY, f32::max);
                self.cannot_enter(pool, best, length, Finish::Length)
            }
            StopTest::BestCandidate => self.cannot_enter(pool, candidates[0].sum, self.number, Finish::Eos),
            StopTest::EnoughFinished if settings.length_penalty == 0.0 => {
                self.leader_has_ended = self.leader_has_ended || self.leader_ends(candidates);
                self.leader_has_ended && pool.len() >= settings.returned
            }
            StopTest::EnoughFinished => pool.len() == settings.beam_width,
            StopTest::Never => false,
        }
    }

    /// Whether the pool is full, and a sum scored at this length is at most its worst or `immediate` holds.
    fn cannot_enter(&mut self, pool: &[Finished], sum: f32, generated: usize, finish: Finish) -> bool {
        let (settings, divisor) = (self.rules.settings, self.rules.divisor(self.prompt, generated, finish));
        let best = Standing { value: normalise(sum, divisor), divisor, steps: self.number };
        pool.get(settings.beam_width - 1).is_some_and(|worst| {
            settings.early_stopping == EarlyStopping::Immediate || self.ties.at_most(best, worst.standing())
        })
    }

    fn leader_ends(&mut self, candidates: &[Candidate]) -> bool {
        let ends = |candidate: &Candidate| candidate.finish.is_some();
        candidates.iter().any(ends) && self.first(Cut::Leader, 1, candidates.to_vec()).iter().any(ends)
    }

    /// Beams outlive the last step only under `at_cap: live_beams`, and then enter the pool.
    pub(super) fn finish_live_beams(&mut self, live: &[Beam], pool: &mut Vec<Finished>) {
        let finished =
            |it: &Beam| self.rules.finished(self.prompt, it.tokens.clone(), it.sum, Finish::Length);
        pool.extend(live.iter().map(finished));
        self.keep_best(self.rules.settings.beam_width, pool);
    }
}
