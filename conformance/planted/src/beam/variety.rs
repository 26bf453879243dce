//! What varies the beams: draws, the diversity rate, and groups.

use logitmus_protocol::Token;
use logitmus_protocol::profile::{Candidates, DrawnOrder};
use logitmus_protocol::reply::{ObservedStep, Output};

use super::Search;
use super::candidates::Candidate;
use super::slots::Slot;
use crate::declined::Declined;
use crate::draw::Draws;
use crate::faults::*;

impl Search<'_> {
    pub(super) fn draws(&self) -> Option<Draws<'_>> {
        let (engine, request) = (self.batch.engine, self.batch.request);
        let random = request.random.as_ref().filter(|_| !engine.has(&BEAM_SAMPLING_DRAWS_NOTHING))?;
        let row = if engine.has(&PROMPTS_SHARE_THEIR_BEAM_DRAWS) { 0 } else { self.row };
        let step = self.slots.first().map_or(0, |slot| slot.tokens.len());
        Some(Draws { random, row, first: step * request.beam_width * request.model.vocab_size })
    }

    /// Leaves the candidates that are drawn, by Gumbel noise on their sums.
    pub(super) fn draw_among(&self, draws: Draws, all: &mut Vec<Candidate>) -> Result<(), Declined> {
        let (batch, engine) = (self.batch, self.batch.engine);
        let count = match batch.choices.candidates {
            _ if self.is_greedy() => 1,
            Candidates::WidthPerEos if !self.is_plain_top_k() => self.reach(),
            _ => 2 * batch.width,
        };
        let rounds = if engine.has(&BEAMS_ARE_DRAWN_WITH_REPLACEMENT) { count } else { 1 };
        let mut drawn = Vec::new();
        for round in 0..rounds {
            let mut noisy = Vec::new();
            for (index, candidate) in all.iter().enumerate() {
                let forgotten = if engine.has(&BEAM_DRAW_FORGETS_THE_SUM) {
                    self.slots[candidate.parent].sum
                } else {
                    0.0
                };
                let noise = -(-engine.draw(draws, round * all.len() + index)?.ln()).ln();
                noisy.push((f64::from(candidate.sum - forgotten) + noise, *candidate));
            }
            noisy.sort_by(|left, right| right.0.total_cmp(&left.0));
            drawn.extend(noisy.into_iter().take(count / rounds));
        }
        let stay_unsorted = (batch.choices.drawn_order == DrawnOrder::AsDrawn && !self.is_plain_top_k())
            || engine.has(&DRAWN_CANDIDATES_STAY_UNSORTED);
        let kept = |(noisy, it): (f64, Candidate)| Candidate {
            sum: if engine.has(&GUMBEL_NOISE_STAYS_IN_THE_SUM) { noisy as f32 } else { it.sum },
            key: if stay_unsorted { noisy as f32 } else { it.key },
            ..it
        };
        *all = drawn.into_iter().map(kept).collect();
        Ok(())
    }

    pub(super) fn add_bonuses(&self, all: &mut Vec<Candidate>) {
        let (batch, engine) = (self.batch, self.batch.engine);
        let rate = batch.request.diversity_rate as f32;
        if rate == 0.0 {
            return;
        }
        if engine.has(&DIVERSITY_BONUS_COMES_AFTER_THE_CUT) {
            self.keep_best(all, 2 * batch.width);
        }
        let rate = if engine.has(&DIVERSITY_RATE_IS_SUBTRACTED) { -rate } else { rate };
        for candidate in all {
            candidate.key = engine.as_sum(candidate.sum + rate * self.slots[candidate.parent].rank as f32);
            if engine.has(&DIVERSITY_BONUS_STAYS_IN_THE_SUM) {
                candidate.sum = candidate.key;
            }
        }
    }

    /// The sum with which the candidate of this rank enters the pool.
    pub(super) fn finishing_sum(&self, rank: usize, candidate: &Candidate) -> f32 {
        let batch = self.batch;
        let is_wide_kernel = batch.width > 8 && batch.request.diversity_rate > 0.0;
        match self
            .slots
            .get(rank)
            .filter(|_| is_wide_kernel && batch.engine.has(&FINISHED_BEAM_RANK_USED_AS_ID))
        {
            Some(Slot { sum, .. }) => candidate.sum - self.slots[candidate.parent].sum + sum,
            None => candidate.sum,
        }
    }

    pub(super) fn penalise(&self, row: &mut [f32]) {
        let engine = self.batch.engine;
        let mut avoided = self.avoided.clone();
        avoided.sort_unstable();
        for repeats in avoided.chunk_by(|left, right| left == right) {
            let count = if engine.has(&DIVERSITY_PENALTY_COUNTS_A_TOKEN_ONCE) { 1 } else { repeats.len() };
            let value = &mut row[repeats[0] as usize];
            *value = engine.as_sum(*value - (count as f64 * self.batch.request.diversity_penalty) as f32);
        }
    }

    /// Takes over the tokens that the groups before it have `taken` at this step.
    pub(super) fn begin_turn(&mut self, is_first_group: bool, taken: &mut Vec<Token>) {
        let (engine, request) = (self.batch.engine, self.batch.request);
        if is_first_group && !(request.beam_groups > 1 && engine.has(&DIVERSITY_PENALTY_CROSSES_PROMPTS)) {
            taken.clear();
        }
        self.avoided.clone_from(taken);
        if engine.has(&ONLY_THE_PREVIOUS_GROUP_PENALISES) {
            taken.clear();
        }
        if !self.is_running && engine.has(&STOPPED_GROUP_PENALISES_THE_PAD) {
            taken.extend(request.pad.into_iter().cycle().take(self.batch.width));
        }
    }
}

/// The outputs of one prompt's groups together, and what they were seen to hold.
pub(super) fn joined(groups: &mut [Search]) -> (Vec<Output>, Option<Vec<ObservedStep>>) {
    let (first, others) = groups.split_first_mut().expect("a valid request has a group");
    let mut observed = first.observed.take();
    for group in others {
        first.pool.absorb(group.pool.take());
        let Some(steps) = &mut observed else { continue };
        for step in group.observed.take().into_iter().flatten() {
            match steps.get_mut(step.step - 1) {
                Some(shared) => shared.rows.extend(step.rows),
                None => steps.push(step),
            }
        }
    }
    (first.pool.outputs(), observed)
}
