//! One step of a search: who finishes, who goes on, and whether to stop.

use logitmus_protocol::Token;
use logitmus_protocol::profile::{AtCap, FinishedBeam, FinishingRanks, StopTest, WidthOne};
use logitmus_protocol::reply::Finish;
use logitmus_protocol::request::EarlyStopping;

use super::Search;
use super::candidates::Candidate;
use crate::declined::Declined;
use crate::faults::*;

impl Search<'_> {
    pub(super) fn is_greedy(&self) -> bool {
        self.batch.request.beam_width == 1 && self.batch.choices.width_one == WidthOne::Greedy
    }

    /// Whether only the first k candidates count, be they finished or live.
    pub(super) fn is_plain_top_k(&self) -> bool {
        self.is_greedy() || self.batch.choices.finished_beam == FinishedBeam::KeepsSlot
    }

    /// Adds the tokens that its beams take to `taken`.
    pub(super) fn step(&mut self, number: usize, taken: &mut Vec<Token>) -> Result<(), Declined> {
        let (batch, engine) = (self.batch, self.batch.engine);
        self.show_slots(number);
        let (mut ranked, dead) = self.candidates()?;
        if !dead.is_empty() && engine.has(&DEAD_BEAM_ENDS_THE_SEARCH) {
            ranked.clear();
        }
        for slot in dead.iter().map(|&slot| &self.slots[slot]).filter(|_| engine.has(&DEAD_BEAM_IS_RETURNED))
        {
            self.pool.admit(slot.tokens.clone(), slot.sum, Finish::Length);
        }
        if self.is_plain_top_k() {
            self.pool.share_slots_with(&mut ranked);
        }
        let is_last = number >= batch.stopping.cap(self.prompt);
        self.mark_endings(&mut ranked, is_last);
        self.best_has_ended |= ranked.first().is_some_and(|best| best.finish.is_some());

        self.finish(&ranked);
        taken.extend(self.pool.last_tokens_at_the_cap());
        let survivors = self.survivors(&ranked, is_last);
        taken.extend(survivors.iter().map(|candidate| candidate.token));
        self.gather(number, survivors);
        self.is_running &= !self.slots.is_empty() && !self.may_stop(number, &ranked);
        if is_last {
            for slot in std::mem::take(&mut self.slots).into_iter().filter(|_| self.is_running) {
                self.pool.admit(slot.tokens, slot.sum, Finish::Length);
            }
            self.is_running = false;
        }
        Ok(())
    }

    fn mark_endings(&self, ranked: &mut [Candidate], is_last: bool) {
        let batch = self.batch;
        let meets_a_rule = |candidate: &Candidate| candidate.finish == Some(Finish::Stop);
        if batch.engine.has(&BEAM_STOP_NEEDS_ALL_BEAMS) && !ranked.iter().take(batch.width).all(meets_a_rule)
        {
            ranked
                .iter_mut()
                .filter(|candidate| meets_a_rule(candidate))
                .for_each(|candidate| candidate.finish = None);
        }
        if is_last && (batch.choices.at_cap == AtCap::Candidates || self.is_plain_top_k()) {
            ranked.iter_mut().for_each(|candidate| _ = candidate.finish.get_or_insert(Finish::Length));
        }
    }

    fn finish(&mut self, ranked: &[Candidate]) {
        let (batch, engine) = (self.batch, self.batch.engine);
        let ranks = match batch.choices.finishing_ranks {
            FinishingRanks::All => ranked.len(),
            FinishingRanks::BeforeKLive => {
                let mut going_on = (0..ranked.len()).filter(|&rank| ranked[rank].finish.is_none());
                going_on.nth(batch.width - 1).unwrap_or(ranked.len())
            }
            _ => batch.width + engine.one_if(&RANK_K_PLUS_ONE_FINISHES),
        };
        let ended =
            ranked.iter().take(ranks).enumerate().filter_map(|(rank, it)| Some((rank, it, it.finish?)));
        let mut has_taken_eos = false;
        for (rank, candidate, finish) in ended {
            if finish == Finish::Eos
                && std::mem::replace(&mut has_taken_eos, true)
                && engine.has(&ONE_EOS_FINISHES_A_STEP)
            {
                continue;
            }
            let is_misplaced = finish == Finish::Eos && engine.has(&FINISHER_TAKES_THE_FIRST_SLOTS_TOKENS);
            let stem = &self.slots[if is_misplaced { 0 } else { candidate.parent }].tokens;
            self.pool.admit(
                [stem, &[candidate.token][..]].concat(),
                self.finishing_sum(rank, candidate),
                finish,
            );
        }
    }

    fn survivors(&self, ranked: &[Candidate], is_last: bool) -> Vec<Candidate> {
        let (width, engine) = (self.batch.width, self.batch.engine);
        let room = if width > 4 && engine.has(&WIDTH_ROUNDS_DOWN_TO_FOURS) { width / 4 * 4 } else { width };
        let mut chosen: Vec<Candidate> =
            ranked.iter().filter(|it| it.finish.is_none()).take(room).copied().collect();
        if engine.has(&EQUAL_SUMS_ARE_MERGED) {
            chosen.dedup_by_key(|candidate| candidate.sum);
        }
        let vacant = if is_last { 0 } else { width - chosen.len() };
        if engine.has(&EOS_CANDIDATES_REFILL_THE_SLOTS) {
            chosen.extend(ranked.iter().filter(|it| it.finish == Some(Finish::Eos)).take(vacant));
        }
        if engine.has(&VACANT_SLOTS_KEEP_OLD_TOKENS) && ranked.len() == 2 * width {
            let stale =
                self.slots.iter().enumerate().skip(chosen.len()).take(vacant).map(|(parent, slot)| {
                    Candidate {
                        parent,
                        token: slot.tokens.last().copied().unwrap_or(0),
                        sum: slot.sum,
                        key: slot.sum,
                        finish: None,
                    }
                });
            chosen.extend(stale);
        }
        chosen
    }

    /// The stop test, while some beam is live.
    fn may_stop(&self, number: usize, ranked: &[Candidate]) -> bool {
        let (batch, engine, request) = (self.batch, self.batch.engine, self.batch.request);
        let is_immediate = request.early_stopping == EarlyStopping::Immediate;
        let needed = if engine.has(&POOL_IS_FULL_AT_NUM_RETURN) {
            request.returned()
        } else if is_immediate && engine.has(&FILLER_COUNTS_AS_FINISHED) {
            // Each slot that holds no beam yields an EOS of its own.
            self.slots.len()
        } else {
            batch.width
        };
        let worst = self.pool.score_at(needed - 1);
        match batch.choices.stop_test {
            _ if self.is_plain_top_k() => false,
            StopTest::BestLive => {
                let looks_ahead = request.early_stopping == EarlyStopping::Never
                    && (request.length_penalty > 0.0 || engine.has(&NEVER_LOOKS_AHEAD_AT_ANY_PENALTY))
                    && !engine.has(&NEVER_IS_TAKEN_FOR_HEURISTIC);
                let length = if looks_ahead {
                    request.max_new_tokens
                } else {
                    number + engine.one_if(&STOP_TEST_IS_A_TOKEN_AHEAD)
                };
                let sums = self.slots.iter().map(|slot| slot.sum);
                let best = if engine.has(&STOP_TEST_TAKES_THE_WORST_BEAM) {
                    sums.reduce(f32::min)
                } else if engine.has(&STOP_TEST_TAKES_THE_FIRST_BEAM) {
                    self.slots.first().map(|slot| slot.sum)
                } else {
                    sums.reduce(f32::max)
                };
                worst.zip(best).is_some_and(|(worst, best)| {
                    is_immediate || self.pool.score(best, length, Finish::Length) <= worst
                })
            }
            StopTest::BestCandidate => worst.is_some_and(|worst| {
                is_immediate || self.pool.score(ranked[0].sum, number, Finish::Eos) <= worst
            }),
            StopTest::EnoughFinished if request.length_penalty == 0.0 => {
                self.best_has_ended && self.pool.len() >= request.returned().min(batch.width)
            }
            StopTest::EnoughFinished => worst.is_some(),
            _ => false,
        }
    }
}
