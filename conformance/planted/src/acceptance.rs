//! Rejection sampling among drafts that have distributions of their own.

use logitmus_protocol::Token;
use logitmus_protocol::profile::DrawOrder;

use crate::Engine;
use crate::declined::Declined;
use crate::faults::*;
use crate::numbers::{BANNED, support};

impl Engine {
    /// Each of `drafts` is a token and its q. What a rejection leaves of the first draw tries the next.
    pub(crate) fn accept_or_resample(
        &self,
        row: &[f32],
        drafts: &[(Token, &[f64])],
        [mut coin, second]: [f64; 2],
    ) -> Result<Token, Declined> {
        self.shares(row)?;
        let target = self.softmax(row);
        let mut p = target.clone();
        for &(token, q) in drafts {
            let (token_at, mut q) =
                (token as usize, Vec::from_iter(q.iter().map(|&it| self.as_sum(it as f32).into())));
            if self.has(&DRAFT_PROBS_GET_THE_TARGETS_MASK) {
                q.iter_mut().zip(row).filter(|(_, value)| **value == BANNED).for_each(|(q, _)| *q = 0.0);
                normalise(&mut q);
            }
            let chance =
                if p[token_at] > 0.0 { self.chance_of_ratio(p[token_at] / q[token_at]) } else { 0.0 };
            if coin < chance {
                return Ok(token);
            }
            coin = (coin - chance) / (1.0 - chance);
            let mut rest = Vec::from_iter(p.iter().zip(q).map(|(p, q)| (p - q).max(0.0)));
            if self.has(&RESIDUAL_DROPS_ONLY_THE_DRAFT) {
                rest.clone_from(&p);
                rest[token_at] = 0.0;
            }
            match rest.iter().any(|&share| share > 0.0) {
                true => p = rest,
                // p is q but for rounding.
                false if chance > 0.0 => return Ok(token),
                false => {}
            }
            if !self.has(&RESIDUAL_IS_NOT_RENORMALISED) {
                normalise(&mut p);
            }
        }
        if self.has(&REJECTION_SAMPLES_THE_TARGET) {
            p = target;
        }
        normalise(&mut p);
        let mut tokens = match self.profile.process.draw_order {
            DrawOrder::TokenId => support(row).collect(),
            _ => self.ranked(row),
        };
        tokens.retain(|&token| p[token as usize] > 0.0);
        let mut reached = 0.0;
        let passed = tokens.iter().take_while(|&&token| {
            reached += p[token as usize];
            reached <= second
        });
        Ok(tokens.get(passed.count()).or(tokens.last()).copied().unwrap_or(0))
    }
}

fn normalise(weights: &mut [f64]) {
    let total: f64 = weights.iter().sum();
    weights.iter_mut().filter(|_| total > 0.0).for_each(|weight| *weight /= total);
}
