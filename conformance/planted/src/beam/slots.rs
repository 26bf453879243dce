//! What a slot holds, and how it is gathered from the parent's.

use logitmus_protocol::Token;
use logitmus_protocol::profile::ShortList;
use logitmus_protocol::reply::{ObservedRow, ObservedStep};

use super::candidates::Candidate;
use super::{Batch, Search};
use crate::faults::*;
use crate::habits::scatter;
use crate::language::Place;

/// An engine keeps a beam in several buffers, and each must follow the parent.
#[derive(Clone)]
pub(crate) struct Slot {
    /// What is returned.
    pub tokens: Vec<Token>,
    /// What the model reads, prompt included.
    pub cache: Vec<Token>,
    /// What a hook is given.
    pub hook: Vec<Token>,
    /// What the processors read.
    pub seen: Vec<Token>,
    /// What the stop rules read.
    pub recent: Vec<Token>,
    pub place: Option<Place>,
    pub sum: f32,
    /// Its place among the live beams, whichever slot it is in.
    pub rank: usize,
}

impl Slot {
    pub(super) fn first(batch: &Batch, prompt: &[Token]) -> Self {
        let (tokens, hook, seen, recent) = Default::default();
        let place = batch.language.as_ref().map(|language| language.start(prompt));
        Self {
            tokens,
            cache: prompt.to_vec(),
            hook,
            seen,
            recent,
            place,
            sum: batch.engine.left_sum(batch.width),
            rank: 0,
        }
    }
}

impl Search<'_> {
    pub(super) fn show_slots(&mut self, number: usize) {
        let Some(observed) = &mut self.observed else { return };
        let row = |slot: &Slot| {
            ObservedRow::new(Some(slot.hook.clone()), Some(slot.cache[self.prompt.len()..].to_vec()))
        };
        let mut rows: Vec<ObservedRow> = self.slots.iter().map(row).collect();
        if self.batch.choices.short_list == ShortList::Filler {
            let idle = Some(vec![self.batch.request.pad.unwrap_or(0); number - 1]);
            rows.resize(self.batch.width, ObservedRow::new(idle.clone(), idle));
        }
        observed.push(ObservedStep::new(number, rows));
    }

    /// Puts the chosen candidates into the slots.
    pub(super) fn gather(&mut self, number: usize, mut chosen: Vec<Candidate>) {
        let engine = self.batch.engine;
        if engine.has(&DIVERSE_BEAMS_RANK_BY_SUM) {
            chosen.sort_by(|left, right| right.sum.total_cmp(&left.sum));
        }
        let mut ranks = Vec::from_iter(0..chosen.len());
        if engine.habits.shuffles_slots {
            ranks.sort_by_key(|&rank| scatter(scatter(number as u64) ^ chosen[rank].index()));
            chosen = ranks.iter().map(|&rank| chosen[rank]).collect();
        }
        let mut next: Vec<Slot> = Vec::new();
        for (index, candidate) in chosen.iter().enumerate() {
            let (parent, token) = (candidate.parent, candidate.token);
            // At the first step, every slot holds a copy of the prompt.
            let own = index.min(self.slots.len() - 1);
            let source = |fault| &self.slots[if engine.has(fault) { own } else { parent }];
            let extended = |tokens: &[Token]| [tokens, &[token]].concat();

            let matcher = if engine.has(&ONE_MATCHER_FOLLOWS_THE_BEST_BEAM) {
                (&self.slots[0], chosen[0].token)
            } else if engine.has(&MATCHER_STAYS_IN_SLOTS_FROM_16) && index >= 16 {
                (&self.slots[own], token)
            } else {
                (source(&MATCHER_STAYS_WITH_THE_SLOT), token)
            };
            let language = self.batch.language.as_ref();
            let mut cache = self.cache_for(number, own, parent, &next).to_vec();
            cache.push(if engine.has(&CACHE_TOKEN_IN_16_BITS) { token & 0xFFFF } else { token });
            let is_hook_stale = engine.has(&HOOK_IS_STALE_ABOVE_WIDTH_EIGHT) && self.batch.width > 8;
            let hook = if is_hook_stale { &self.slots[own] } else { source(&BEAM_CALLBACK_SLOT_HISTORY) };
            let stale_sum = self.slots[own].sum - self.slots[parent].sum;
            next.push(Slot {
                tokens: extended(&source(&OUTPUT_IS_NOT_TRACED_BACK).tokens),
                cache,
                hook: extended(&hook.hook),
                seen: extended(&source(&PROCESSORS_READ_THE_SLOT).seen),
                recent: extended(&source(&BEAM_STOP_CALLBACK_ROWS_DIFFER).recent),
                place: language
                    .zip(matcher.0.place.as_ref())
                    .map(|(language, place)| language.follow(place, matcher.1)),
                sum: candidate.sum + if engine.has(&SUM_STAYS_WITH_THE_SLOT) { stale_sum } else { 0.0 },
                rank: ranks[index],
            });
        }
        let has_begun = |slot: &Slot| slot.place.as_ref().is_some_and(|it| !it.is_waiting());
        if engine.has(&ONE_BEAMS_MARKER_STARTS_ALL) && next.iter().any(has_begun) {
            for slot in next.iter_mut().filter(|slot| !has_begun(slot)) {
                slot.place = self.batch.language.as_ref().map(|language| language.inner_start());
            }
        }
        self.earlier_parents = chosen.iter().map(|candidate| candidate.parent).collect();
        self.slots = next;
    }

    /// The cache that a slot takes over, before its new token. `written` are the slots before it.
    fn cache_for<'s>(&'s self, number: usize, own: usize, parent: usize, written: &'s [Slot]) -> &'s [Token] {
        let engine = self.batch.engine;
        if let Some(overwritten) = written.get(parent).filter(|_| engine.has(&CACHE_IS_GATHERED_IN_PLACE)) {
            return &overwritten.cache[..overwritten.cache.len() - 1];
        }
        let is_first_prompts =
            self.batch.request.prompts.iter().take(4).any(|it| std::ptr::eq(&it[..], self.prompt));
        let is_left = engine.has(&BEAM_CACHE_NOT_REORDERED)
            || (engine.has(&CACHE_IS_GATHERED_FOR_32_STEPS) && number > 32)
            || (engine.has(&CACHE_IS_GATHERED_FOR_FOUR_PROMPTS) && !is_first_prompts)
            || (engine.has(&CACHE_IS_LEFT_WHEN_A_BEAM_FINISHES) && self.pool.grew_at(number));
        let source = if is_left {
            own
        } else if engine.has(&PARENT_INDEX_IN_EIGHT_BITS) {
            parent % 256
        } else if engine.has(&CACHE_IS_GATHERED_A_STEP_LATE) {
            self.earlier_parents.get(own).copied().unwrap_or(0)
        } else {
            parent
        };
        &self.slots[source].cache
    }
}
