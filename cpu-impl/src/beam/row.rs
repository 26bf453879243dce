//! One live beam's row of logits: what it allows, and what each token would score.

use std::ops::Range;
use std::sync::Arc;

use logitmus_common::arithmetic::TILE;
use logitmus_protocol::Token;
use logitmus_protocol::reply::Finish;
use logitmus_pushdown::Mask;

use super::plan::Plan;
use super::special::{Special, Specials, within};
use crate::constraint::{Allowed, Place};
use crate::logits::Values;
use crate::simd::TileMask;

/// A live beam.
#[derive(Debug)]
pub(super) struct Beam {
    pub tokens: Vec<Token>,
    pub sum: f32,
    /// The rank of the beam that it continues.
    pub parent: usize,
    /// Where it stands in the constraint.
    pub place: Place,
    /// What that allows, where the constraint has no table. It is fetched when a step begins.
    pub mask: Option<Arc<Mask>>,
}

impl Beam {
    pub(crate) fn with_room(tokens: usize) -> Self {
        Self { tokens: Vec::with_capacity(tokens), sum: 0.0, parent: 0, place: Place::Ended, mask: None }
    }

    /// Every token that the constraint allows, if there is one, with the EOS ids last.
    pub(crate) fn allowed<'a>(&'a self, plan: &'a Plan) -> Option<impl Iterator<Item = Token>> {
        let constraint = plan.config.constraint.as_ref()?;
        let ends = constraint.ends(&self.place).iter().copied();
        Some(constraint.allowed(&self.place, self.mask.as_deref()).tokens().chain(ends))
    }
}

/// A log-probability is `(logit - best) - ln_sum`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Softmax {
    pub best: f32,
    pub ln_sum: f32,
}

impl Softmax {
    pub(crate) fn apply(self, logit: f32) -> f32 {
        (logit - self.best) - self.ln_sum
    }
}

pub(super) struct Row<'a> {
    pub plan: &'a Plan,
    pub beam: &'a Beam,
    pub logits: Values<'a>,
    pub specials: Specials<'a>,
    /// The tokens in each of the rules' windows.
    pub windows: &'a [Vec<Special>],
    /// Where the constraint or a processor lists what it allows: no other token but EOS is allowed.
    pub listed: Option<&'a [Token]>,
    language: Option<Allowed<'a>>,
    allows_eos: bool,
}

impl<'a> Row<'a> {
    pub(crate) fn new(
        plan: &'a Plan,
        beam: &'a Beam,
        logits: Values<'a>,
        specials: Specials<'a>,
        windows: &'a [Vec<Special>],
    ) -> Self {
        let constraint = plan.config.constraint.as_ref();
        let language = constraint.map(|it| it.allowed(&beam.place, beam.mask.as_deref()));
        let listed = language.and_then(|it| it.listed).or(plan.rules.allow_list.as_deref());
        let allows_eos = beam.tokens.len() >= plan.config.min_new_tokens
            && constraint.is_none_or(|it| it.is_member(&beam.place));
        Self { plan, beam, logits, specials, windows, listed, language, allows_eos }
    }

    #[inline]
    pub(crate) fn tile_tokens(&self, tile: usize) -> Range<Token> {
        (tile * TILE) as Token..((tile + 1) * TILE).min(self.logits.len()) as Token
    }

    #[inline]
    pub(crate) fn logits_of(&self, tokens: &Range<Token>) -> Values<'a> {
        self.logits.slice(tokens.start as usize..tokens.end as usize)
    }

    pub(crate) fn listed_within(&self, tokens: &Range<Token>) -> Option<&'a [Token]> {
        self.listed.map(|listed| within(listed, tokens, |&token| token))
    }

    pub(crate) fn allows(&self, special: Special) -> bool {
        let is_in_language = match special.finish {
            Some(Finish::Eos) => self.allows_eos,
            _ => self.language.is_none_or(|it| it.contains(special.token)),
        };
        is_in_language && !special.is_banned && self.plan.rules.permits(special.token)
    }

    /// Whether an ordinary token is allowed, given that it is among any that are `listed`.
    #[inline]
    pub(crate) fn permits(&self, token: Token) -> bool {
        self.plan.rules.permits(token)
            && self.language.is_none_or(|it| it.listed.is_some() || it.contains(token))
    }

    /// Every allowed token of a tile, special or not.
    pub(crate) fn mask(&self, tokens: &Range<Token>) -> TileMask {
        let place = |token: Token| ((token - tokens.start) as usize / 32, 1 << (token % 32));
        let words = tokens.start as usize / 32..(tokens.start as usize + TILE) / 32;
        let mut mask: TileMask = [0; _];
        match self.language.map(|it| it.dense) {
            None => mask.fill(u32::MAX),
            Some(Some(dense)) => {
                mask.iter_mut().zip(&dense[words.start..]).for_each(|(word, dense)| *word = *dense)
            }
            Some(None) => {
                let children = self.listed_within(tokens).unwrap_or_default();
                children.iter().map(|&token| place(token)).for_each(|(word, bit)| mask[word] |= bit);
            }
        }
        let permitted = &self.plan.rules.permitted[words];
        mask.iter_mut().zip(permitted).for_each(|(word, permitted)| *word &= permitted);
        for special in self.specials.within(tokens) {
            let (word, bit) = place(special.token);
            mask[word] = if self.allows(special) { mask[word] | bit } else { mask[word] & !bit };
        }
        mask
    }

    /// The S of an ordinary token with this logit. It never falls as the logit rises.
    #[inline]
    pub(crate) fn ordinary_sum(&self, softmax: Softmax, logit: f32) -> f32 {
        self.sum(softmax, logit, |value| self.plan.rules.adjust_ordinary(value))
    }

    /// The S of a special token, if it is allowed and above -inf. It never falls as `ln_sum` falls.
    pub(crate) fn special_sum(&self, softmax: Softmax, special: Special) -> Option<f32> {
        let adjust = |value| self.plan.rules.adjust_special(value, special, self.windows);
        let sum = || self.sum(softmax, self.logits.get(special.token as usize), adjust);
        self.allows(special).then(sum).filter(|&sum| sum > f32::NEG_INFINITY)
    }

    #[inline]
    fn sum(&self, softmax: Softmax, logit: f32, adjust: impl Fn(f32) -> f32) -> f32 {
        let is_adjusted_first = self.plan.masks_before_softmax();
        self.beam.sum
            + if is_adjusted_first { softmax.apply(adjust(logit)) } else { adjust(softmax.apply(logit)) }
    }
}
