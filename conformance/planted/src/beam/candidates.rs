//! From the rows of the live beams to one ranked list of candidates.

use logitmus_protocol::profile::{Candidates, Conflict, DeadEnd, MaskStage};
use logitmus_protocol::reply::Finish;
use logitmus_protocol::request::Processor;
use logitmus_protocol::{Code, Refusal, Token};

use super::Search;
use super::slots::Slot;
use crate::declined::Declined;
use crate::faults::*;
use crate::numbers::{BANNED, is_empty, keep_only, support};
use crate::precision::Stage;

#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    pub parent: usize,
    pub token: Token,
    pub sum: f32,
    /// What it ranks by.
    pub key: f32,
    pub finish: Option<Finish>,
}

impl Candidate {
    pub(crate) fn index(&self) -> u64 {
        (self.parent as u64) << 32 | u64::from(self.token)
    }
}

impl Search<'_> {
    /// The candidates that this step looks at, best first, and the slots that had none.
    pub(super) fn candidates(&self) -> Result<(Vec<Candidate>, Vec<usize>), Declined> {
        let (batch, engine) = (self.batch, self.batch.engine);
        let (mut all, mut dead) = (Vec::new(), Vec::new());
        for (parent, slot) in self.slots.iter().enumerate() {
            let mut values = self.values(slot)?;
            let quotas = [(&TILE_KEEPS_K_CANDIDATES, batch.width), (&TILE_KEEPS_64_CANDIDATES, 64)];
            for (_, quota) in
                quotas.into_iter().filter(|(bug, _)| engine.has(bug) && batch.request.model.vocab_size > 1024)
            {
                values.chunks_mut(1024).for_each(|tile| engine.top_k(quota, tile));
            }
            let best = self.best_of_row(parent, &values);
            dead.extend(best.is_empty().then_some(parent));
            all.extend(best);
        }
        if all.is_empty() && engine.profile.stop.conflict == Conflict::ConstraintWins {
            for (parent, slot) in self.slots.iter().enumerate() {
                let mut row = vec![BANNED; batch.request.model.vocab_size];
                self.allowed(slot).into_iter().flatten().for_each(|token| row[token as usize] = 0.0);
                if self.masks_logits() {
                    engine.log_softmax(&mut row);
                }
                all.extend(self.best_of_row(parent, &row));
            }
        }
        if let Some(draws) = self.draws() {
            self.draw_among(draws, &mut all)?;
        }
        self.add_bonuses(&mut all);
        let looked_at = match batch.choices.candidates {
            _ if self.is_plain_top_k() => usize::MAX,
            Candidates::TwiceWidth => 2 * batch.width,
            Candidates::WidthPerEos => self.reach(),
            _ if engine.has(&ONLY_K_CANDIDATES_ARE_SEEN) => batch.width,
            _ if engine.has(&SORT_HOLDS_256_CANDIDATES) => 256,
            _ => usize::MAX,
        };
        self.keep_best(&mut all, looked_at);
        Ok((all, dead))
    }

    fn masks_logits(&self) -> bool {
        self.batch.choices.mask_stage == MaskStage::BeforeSoftmax
            || self.is_greedy()
            || self.batch.engine.has(&MASKED_ROW_IS_RENORMALISED)
    }

    fn allowed(&self, slot: &Slot) -> Option<Vec<Token>> {
        Some(self.batch.language.as_ref()?.allowed(slot.place.as_ref()?))
    }

    /// What each token would add to the slot's sum.
    fn values(&self, slot: &Slot) -> Result<Vec<f32>, Declined> {
        let (batch, engine) = (self.batch, self.batch.engine);
        let mut row = engine.loaded(batch.model.logits(&slot.cache));
        if !self.masks_logits() {
            engine.log_softmax(&mut row);
            if !engine.has(&DIVERSITY_PENALTY_FOLLOWS_THE_PROCESSORS) {
                self.penalise(&mut row);
            }
        }
        // Only a truncation can tell whether the bans come before it.
        if batch.request.random.is_some() && !engine.has(&BEAM_TRUNCATES_BEFORE_THE_MASK) {
            batch.stopping.hold_back_eos(&mut row, self.prompt, slot.tokens.len());
            self.allowed(slot).iter().for_each(|allowed| keep_only(&mut row, allowed));
        }
        if engine.has(&MASK_COMES_AFTER_THE_TOP_2K) {
            engine.top_k(2 * batch.width, &mut row);
        }
        engine.apply_chain(
            &batch.request.processors,
            &[&self.preamble[..], &slot.seen].concat(),
            self.preamble.len(),
            &mut row,
        )?;
        batch.stopping.hold_back_eos(&mut row, self.prompt, slot.tokens.len());
        if let Some(allowed) = self.allowed(slot) {
            if allowed.is_empty()
                && (batch.choices.dead_end == DeadEnd::Refused || engine.has(&DEAD_END_REFUSES_THE_SEARCH))
            {
                return Err(Refusal::new(Code::NoAllowedToken, "the constraint allows a beam nothing").into());
            }
            let unmasked = engine.has(&CONSTRAINT_ONLY_SUBTRACTS).then(|| row.clone());
            keep_only(&mut row, &allowed);
            row.iter_mut()
                .zip(unmasked.into_iter().flatten())
                .for_each(|(value, before)| *value = value.max(before - 1e4));
        }
        if self.masks_logits() {
            engine.log_softmax(&mut row);
        }
        if self.masks_logits() || engine.has(&DIVERSITY_PENALTY_FOLLOWS_THE_PROCESSORS) {
            self.penalise(&mut row);
        }
        if engine.has(&BANNED_TOKEN_COMES_AT_NO_COST) && is_empty(&row) {
            row[0] = 0.0;
        }
        Ok(row)
    }

    /// No profile looks further down one row than this, but for candidates that end.
    pub(super) fn reach(&self) -> usize {
        self.batch.width * (1 + self.batch.request.eos.len()).max(2)
    }

    fn best_of_row(&self, parent: usize, row: &[f32]) -> Vec<Candidate> {
        let (batch, engine, slot) = (self.batch, self.batch.engine, &self.slots[parent]);
        let row = match row.len() {
            length if length > 4096 && engine.has(&CANDIDATES_SKIP_THE_LAST_TILE) => {
                &row[..length / 256 * 256]
            }
            _ => row,
        };
        let mut base = slot.sum;
        let compounds = engine.has(&TEMPERATURE_DIVIDES_THE_SUM)
            || (engine.has(&TEMPERATURE_COMPOUNDS_BEAM_SCORE) && batch.request.random.is_some());
        for processor in batch.request.processors.iter().filter(|_| compounds) {
            if let Processor::Temperature { value } = processor {
                base /= *value as f32;
            }
        }
        let reach = if engine.has(&A_BEAM_HAS_32_CHILDREN) { self.reach().min(32) } else { self.reach() };
        // Any candidate may be drawn.
        let reach = if self.draws().is_some() { row.len().max(reach) } else { reach };
        let tail = batch.stopping.tail(self.prompt, &slot.recent);
        let (mut ending, mut going_on, mut floor) = (Vec::new(), Vec::new(), BANNED);
        for token in support(row) {
            let sum = engine.narrowed(Stage::BeamSum, engine.as_sum(base + row[token as usize]));
            if sum < floor && !batch.stopping.has_stop_rules() && !batch.stopping.eos.contains(&token) {
                continue;
            }
            let candidate =
                Candidate { parent, token, sum, key: sum, finish: batch.stopping.finish(&tail, token) };
            if candidate.finish.is_some() { &mut ending } else { &mut going_on }.push(candidate);
            if going_on.len() == 8 * reach {
                self.keep_best(&mut going_on, reach);
                floor = going_on[reach - 1].sum;
            }
        }
        self.keep_best(&mut going_on, reach);
        going_on.append(&mut ending);
        if batch.choices.candidates == Candidates::TwiceWidthPerBeam && self.draws().is_none() {
            self.keep_best(&mut going_on, 2 * batch.width);
        }
        going_on
    }

    /// Leaves the best `count`, best first. NaN ranks above everything, as it does in tensor libraries.
    pub(super) fn keep_best(&self, candidates: &mut Vec<Candidate>, count: usize) {
        let ties = self.batch.engine.habits.ties;
        let value =
            |candidate: &Candidate| if candidate.key.is_nan() { f32::INFINITY } else { candidate.key + 0.0 };
        let order = |left: &Candidate, right: &Candidate| {
            value(right)
                .total_cmp(&value(left))
                .then_with(|| ties.key(left.index()).cmp(&ties.key(right.index())))
        };
        if count < candidates.len() {
            candidates.select_nth_unstable_by(count, order);
            candidates.truncate(count);
        }
        candidates.sort_unstable_by(order);
    }
}
