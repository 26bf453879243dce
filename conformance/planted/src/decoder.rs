//! One step of decoding without beams, for `generate` and `verify`.

use logitmus_common::model::Script;
use logitmus_protocol::Token;
use logitmus_protocol::profile::{Conflict, Scope};
use logitmus_protocol::request::Processor;

use crate::Engine;
use crate::declined::Declined;
use crate::draw::Draws;
use crate::faults::*;
use crate::language::{Language, Place};
use crate::numbers::{BANNED, is_empty, keep_only};
use crate::stopping::Stopping;

#[derive(Clone, Copy)]
pub(crate) struct Decoder<'a> {
    pub engine: &'a Engine,
    pub model: &'a Script<'a>,
    pub language: Option<&'a Language<'a>>,
    pub chain: &'a [Processor],
    pub stopping: Stopping<'a>,
}

/// An engine keeps a sequence in several places, and they can fall out of step.
#[derive(Clone)]
pub(crate) struct Sequence<'a> {
    pub prompt: &'a [Token],
    /// What the model reads.
    pub cache: Vec<Token>,
    /// What the processors read.
    pub seen: Vec<Token>,
    /// What the minimum length reads.
    pub length: usize,
    pub place: Option<Place>,
}

impl Sequence<'_> {
    pub(crate) fn is_waiting(&self) -> bool {
        self.place.as_ref().is_some_and(Place::is_waiting)
    }
}

impl Engine {
    /// The part of a prompt that processors see.
    pub(crate) fn seen_of<'a>(&self, prompt: &'a [Token]) -> &'a [Token] {
        if self.profile.process.history == Scope::Generated { &[] } else { prompt }
    }
}

impl<'a> Decoder<'a> {
    pub(crate) fn start(&self, prompt: &'a [Token]) -> Sequence<'a> {
        let place = self.language.map(|language| language.start(prompt));
        Sequence {
            prompt,
            cache: prompt.to_vec(),
            seen: self.engine.seen_of(prompt).to_vec(),
            length: 0,
            place,
        }
    }

    pub(crate) fn push(&self, sequence: &mut Sequence, token: Token) {
        sequence.cache.push(token);
        sequence.seen.push(token);
        sequence.length += 1;
        sequence.place =
            self.language.zip(sequence.place.as_ref()).map(|(language, place)| language.follow(place, token));
    }

    /// Whether a row goes unmasked, because its block began at `start`, before the marker.
    pub(crate) fn overlooks_marker(&self, start: &Sequence, now: &Sequence, is_bonus: bool) -> bool {
        let is_faulty = self.engine.has(&ROWS_AFTER_THE_MARKER_ARE_FREE)
            || self.engine.has(&BONUS_ROW_UNCONSTRAINED)
            || (is_bonus && self.engine.has(&BONUS_ROW_AFTER_THE_MARKER_IS_FREE));
        is_faulty && start.is_waiting() && !now.is_waiting()
    }

    pub(crate) fn row(&self, sequence: &Sequence) -> Result<Vec<f32>, Declined> {
        let engine = self.engine;
        let mut row = engine.loaded(self.model.logits(&sequence.cache));
        let allowed =
            self.language.zip(sequence.place.as_ref()).map(|(language, place)| language.allowed(place));
        if let Some(pad) = self.stopping.pad.filter(|_| engine.has(&PAD_IS_BANNED)) {
            row[pad as usize] = BANNED;
        }
        self.stopping.ban_ignored_eos(&mut row);
        let unheld = (engine.profile.stop.conflict == Conflict::MinimumYields).then(|| row.clone());
        if allowed.is_none() || !engine.has(&CONSTRAINT_LIFTS_THE_MINIMUM) {
            self.stopping.hold_back_eos(&mut row, sequence.prompt, sequence.length);
        }
        if let Some((unheld, allowed)) = unheld.zip(allowed.as_ref())
            && allowed.iter().all(|&token| row[token as usize] == BANNED)
        {
            row = unheld;
        }
        let masks_last = engine.has(&TRUNCATION_PRECEDES_THE_CONSTRAINT);
        allowed.iter().filter(|_| !masks_last).for_each(|allowed| keep_only(&mut row, allowed));
        let prompt_length = engine.seen_of(sequence.prompt).len();
        if engine.has(&PAD_IS_STRIPPED_FROM_THE_HISTORY) {
            let seen = sequence.seen.iter().copied().filter(|&token| Some(token) != self.stopping.pad);
            engine.apply_chain(self.chain, &Vec::from_iter(seen), prompt_length, &mut row)?;
        } else {
            engine.apply_chain(self.chain, &sequence.seen, prompt_length, &mut row)?;
        }
        allowed.iter().filter(|_| masks_last).for_each(|allowed| keep_only(&mut row, allowed));

        if let Some(allowed) = allowed.filter(|_| is_empty(&row)) {
            // The argmax of a row of -inf is token 0.
            let takes_token_zero = match allowed.is_empty() {
                true => engine.has(&EMPTY_ALLOWED_SET_NOT_REJECTED),
                false => {
                    engine.has(&ALLOWED_SET_ALL_MINUS_INF)
                        || (sequence.length < self.stopping.min_new_tokens
                            && engine.has(&MIN_TOKENS_EMPTIES_GRAMMAR_MASK))
                }
            };
            if takes_token_zero {
                row[0] = 0.0;
            } else if engine.profile.stop.conflict == Conflict::ConstraintWins {
                allowed.iter().for_each(|&token| row[token as usize] = 0.0);
            }
        }
        Ok(row)
    }

    /// The token at a position where `drafted` were proposed. Each position has two draws.
    pub(crate) fn verified(
        &self,
        row: &[f32],
        drafted: &[Token],
        draws: Option<Draws>,
        position: usize,
    ) -> Result<Token, Declined> {
        let engine = self.engine;
        let Some(draws) = draws else { return Ok(engine.greedy(row)?) };
        let second = 2 * position + 1 - engine.one_if(&RESIDUAL_REUSES_THE_FIRST_DRAW);
        Ok(engine.select_among(
            row,
            drafted,
            [engine.draw(draws, 2 * position)?, engine.draw(draws, second)?],
        )?)
    }
}
