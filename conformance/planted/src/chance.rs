//! The engine's own generator, and what only a request with a seed goes through.

use logitmus_protocol::request::Random;
use logitmus_protocol::{Dtype, Request, Token};

use crate::Engine;
use crate::draw::Draws;
use crate::faults::*;
use crate::habits::scatter;
use crate::numbers::{rounded, support};

pub(crate) fn is_seeded(request: &Request) -> bool {
    let random = match request {
        Request::Sample(it) => &it.random,
        Request::Generate(it) => &it.random,
        Request::Verify(it) => &it.random,
        _ => &None,
    };
    matches!(random, Some(Random::Seed(_)))
}

/// Rounded to f16, and kept below 1.
fn in_f16(draw: f64) -> f64 {
    f64::from(rounded(Dtype::F16, draw as f32)).min(1.0 - 0.5_f64.powi(11))
}

impl Engine {
    pub(crate) fn has_with_seed(&self, fault: &'static Fault) -> bool {
        self.is_seeded && self.has(fault)
    }

    /// Draw number `step` of those that are set aside for one sequence.
    pub(crate) fn seeded_draw(&self, seed: u32, Draws { row, first, .. }: Draws, step: usize) -> f64 {
        let seed = if self.has(&SEED_IS_IGNORED) { self.calls } else { u64::from(seed) };
        let step = match () {
            () if self.has(&STEP_1024_REUSES_THE_FIRST_DRAW) => step % 1024,
            () if self.has(&LATE_STEP_REUSES_THE_LAST_DRAW) && step % 16 == 15 => step - 1,
            () if self.has(&COIN_ALSO_PICKS_FROM_THE_RESIDUAL) => step & !1,
            () if self.has(&LEVELS_SHARE_THEIR_COIN) && step.is_multiple_of(2) => 0,
            () => step,
        };
        let (row, index) = match first + step {
            index if self.has(&ROWS_SHARE_A_GENERATOR) => (0, index),
            index if self.has(&GENERATORS_WRAP_AT_256_ROWS) => (row % 256, index),
            index if self.has(&ROWS_ARE_ONE_DRAW_APART) => (0, index + row),
            index if self.has(&NOISE_REPEATS_EVERY_1024) => (row, index % 1024),
            index if self.has(&NOISE_REPEATS_EVERY_4096) => (row, index % 4096),
            index if self.has(&NOISE_REPEATS_EVERY_65536) => (row, index % 65_536),
            index => (row, index),
        };
        let stream = scatter(seed << 32 | row as u64);
        let bits = if self.has(&GENERATOR_GIVES_EIGHT_BITS) { 8 } else { 53 };
        let uniform = |index: usize| {
            (scatter(stream.wrapping_add(index as u64)) >> (64 - bits)) as f64 / (1_u64 << bits) as f64
        };
        match () {
            () if self.has(&DRAWS_COME_IN_ANTITHETIC_PAIRS) && index % 2 == 1 => 1.0 - uniform(index - 1),
            () if self.has(&SECOND_BLOCK_MIRRORS_THE_FIRST) && index & 4096 != 0 => {
                1.0 - uniform(index - 4096)
            }
            () if self.has(&DRAWS_ARE_STRATIFIED) => {
                (shuffled(index, stream) as f64 + uniform(index)) / 4096.0
            }
            () if self.has(&UNIFORMS_ARE_F16) => in_f16(uniform(index)),
            () => uniform(index),
        }
    }

    /// The probabilities that a draw is made from.
    pub(crate) fn bias(&self, probabilities: &mut [f64]) {
        let is_tilted = [&SAMPLER_IS_3_PERCENT_OFF, &GENERATION_IS_3_PERCENT_OFF, &RESIDUAL_IS_3_PERCENT_OFF];
        if is_tilted.into_iter().any(|fault| self.has_with_seed(fault))
            && let Some(best) = probabilities.iter_mut().max_by(|left, right| left.total_cmp(right))
            && *best < 1.0
        {
            // Once the row is renormalised, it has 0.97 of what it had.
            *best *= 0.97 * (1.0 - *best) / (1.0 - 0.97 * *best);
        }
        if self.has_with_seed(&RARE_TAIL_IS_NEVER_DRAWN) {
            probabilities.iter_mut().filter(|it| **it < 1e-5).for_each(|it| *it = 0.0);
        }
    }

    /// How often a certain draft of this probability is accepted.
    pub(crate) fn chance_of_draft(&self, probability: f64) -> f64 {
        let has = |fault| self.has_with_seed(fault);
        match probability {
            p if has(&VERIFIER_ACCEPTS_3_PERCENT_LESS) || has(&SPECULATION_ACCEPTS_3_PERCENT_LESS) => {
                0.97 * p
            }
            0.999.. if has(&LIKELY_DRAFT_IS_ALWAYS_ACCEPTED) => 1.0,
            0.99.. if has(&SPECULATION_ACCEPTS_A_LIKELY_DRAFT) => 1.0,
            ..0.001 if has(&UNLIKELY_DRAFT_IS_ALWAYS_REJECTED) => 0.0,
            ..0.01 if has(&SPECULATION_REJECTS_AN_UNLIKELY_DRAFT) => 0.0,
            p => p,
        }
    }

    /// How often a sampled draft with this p/q is accepted.
    pub(crate) fn chance_of_ratio(&self, ratio: f64) -> f64 {
        match ratio {
            ..1.0 if self.has_with_seed(&RATIO_IS_3_PERCENT_LOW) => 0.97 * ratio,
            0.99.. if self.has_with_seed(&HIGH_RATIO_IS_ALWAYS_ACCEPTED) => 1.0,
            ..0.01 if self.has_with_seed(&LOW_RATIO_IS_ALWAYS_REJECTED) => 0.0,
            _ => ratio,
        }
    }

    /// The best token once each has Gumbel noise, where that is how the engine samples.
    pub(crate) fn by_gumbel_noise(&self, row: &[f32], draw: f64) -> Option<Token> {
        let (has_short_noise, has_short_sum) =
            (self.has_with_seed(&GUMBEL_NOISE_IS_F16), self.has_with_seed(&GUMBEL_SUM_IS_F16));
        let noisy = |&token: &Token| {
            let bits = scatter(scatter(draw.to_bits()).wrapping_add(token.into()));
            let uniform = (bits >> 11) as f64 / (1_u64 << 53) as f64;
            let noise = -(-(if has_short_noise { in_f16(uniform) } else { uniform }).ln()).ln();
            rounded(if has_short_sum { Dtype::F16 } else { Dtype::F32 }, row[token as usize] + noise as f32)
        };
        let tokens = (has_short_noise || has_short_sum).then(|| support(row))?;
        tokens
            .map(|token| (noisy(&token), token))
            .max_by(|left, right| left.0.total_cmp(&right.0))
            .map(|it| it.1)
    }
}

/// A permutation of each block of 4,096 indices, by a Feistel network.
fn shuffled(index: usize, key: u64) -> u64 {
    let (mut left, mut right, block) = (index as u64 >> 6 & 63, index as u64 & 63, index as u64 >> 12);
    for round in 0..6 {
        (left, right) = (right, left ^ scatter(key ^ (block << 16 | round << 8 | right)) & 63);
    }
    left << 6 | right
}
