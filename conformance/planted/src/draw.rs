//! From a row to a token.

use logitmus_protocol::profile::DrawOrder;
use logitmus_protocol::request::Random;
use logitmus_protocol::{Code, Refusal, Token};

use crate::Engine;
use crate::declined::Declined;
use crate::faults::*;
use crate::numbers::{BANNED, peak, support};
use crate::precision::Stage;

/// The draws that are set aside for one sequence.
#[derive(Clone, Copy)]
pub(crate) struct Draws<'a> {
    pub random: &'a Random,
    pub row: usize,
    pub first: usize,
}

/// The shares of [0, 1) that a row's tokens have.
pub(crate) struct Shares {
    tokens: Vec<Token>,
    /// Where each token's share ends.
    ends: Vec<f64>,
}

pub(crate) fn nothing_allowed() -> Refusal {
    Refusal::new(Code::NoAllowedToken, "every token is banned")
}

impl Engine {
    pub(crate) fn draw(&self, draws: Draws, index: usize) -> Result<f64, Declined> {
        Ok(match draws.random {
            // A block may run on past the cap, where no draw is given and no token is kept.
            Random::Draws(given) => given[draws.row].get(draws.first + index).copied().unwrap_or(0.0),
            Random::Seed(seed) => self.seeded_draw(*seed, draws, index),
            _ => return Err(Declined::unknown("random", "this source of draws")),
        })
    }

    pub(crate) fn greedy(&self, row: &[f32]) -> Result<Token, Refusal> {
        let scanned = match row.len() {
            length if length > 1024 && self.has(&ARGMAX_SKIPS_THE_LAST_BLOCK) => &row[..length / 1024 * 1024],
            _ => row,
        };
        let best = self.narrowed(Stage::Greedy, peak(scanned));
        if best < 0.0 && best != BANNED && self.has(&ARGMAX_STARTS_FROM_ZERO) {
            return Ok(0);
        }
        let winners =
            support(scanned).filter(|&token| self.narrowed(Stage::Greedy, row[token as usize]) == best);
        winners.min_by_key(|&token| self.habits.ties.key(token.into())).ok_or_else(nothing_allowed)
    }

    pub(crate) fn shares(&self, row: &[f32]) -> Result<Shares, Refusal> {
        let tokens = match self.profile.process.draw_order {
            _ if self.has(&DRAW_OF_ZERO_TAKES_TOKEN_ZERO) && peak(row) != BANNED => {
                (0..row.len() as Token).collect()
            }
            DrawOrder::TokenId if !self.has(&DRAWS_GO_BY_RANK) => support(row).collect(),
            _ => self.ranked(row),
        };
        let tokens = self.fitted(&SAMPLER_SCANS_65536_TOKENS, 65_536, &tokens).to_vec();
        let mut probabilities = self.softmax(row);
        self.bias(&mut probabilities);
        let running = tokens.iter().scan(0.0, |total, &token| {
            *total += probabilities[token as usize];
            Some(*total)
        });
        let ends: Vec<f64> = running.collect();
        match ends.last() {
            None => Err(nothing_allowed()),
            Some(total) if total.is_nan() => Err(Refusal::new(Code::EngineRefused, "a probability is NaN")),
            Some(total) => Ok(Shares { tokens, ends: ends.iter().map(|end| end / total).collect() }),
        }
    }

    pub(crate) fn select(&self, row: &[f32], shares: &Shares, draw: f64) -> Token {
        if let Some(token) = self.by_gumbel_noise(row, draw) {
            return token;
        }
        let draw = if self.has(&LARGEST_DRAW_FALLS_OFF_THE_END) { f64::from(draw as f32) } else { draw };
        let is_closed_above = self.has(&DRAW_OF_ZERO_TAKES_TOKEN_ZERO) || self.has(&SHARES_CLOSE_AT_THE_TOP);
        let place = shares.ends.partition_point(|&end| end < draw || (end == draw && !is_closed_above));
        shares.tokens.get(place).copied().unwrap_or(row.len() as Token - 1)
    }

    /// Speculative sampling: the first draw may take a drafted token, and the second takes from the rest.
    pub(crate) fn select_among(
        &self,
        row: &[f32],
        drafted: &[Token],
        draws: [f64; 2],
    ) -> Result<Token, Refusal> {
        if self.has(&SPEC_PATH_TAKES_ARGMAX) {
            return self.greedy(row);
        }
        self.shares(row)?;
        let (probabilities, mut rest, mut mass) = (self.softmax(row), row.to_vec(), 0.0);
        for (index, &token) in drafted.iter().enumerate() {
            if drafted[..index].contains(&token) && !self.has(&TWIN_SIBLINGS_COUNT_TWICE) {
                continue;
            }
            mass += self
                .chance_of_draft(self.narrowed_probability(Stage::Acceptance, probabilities[token as usize]));
            let is_on_the_edge = mass == draws[0] && self.has(&ZERO_COIN_ACCEPTS_ZERO_MASS);
            if mass > draws[0] || is_on_the_edge || self.has(&SPEC_ACCEPTS_EVERY_DRAFT) {
                return Ok(token);
            }
            if !self.has(&RESIDUAL_KEEPS_REJECTED_TOKENS) {
                rest[token as usize] = BANNED;
            }
        }
        match self.shares(&rest) {
            Ok(shares) => Ok(self.select(&rest, &shares, draws[1])),
            // The drafts hold all the mass, which was rounded to less than the draw.
            Err(refusal) => {
                drafted.iter().copied().rfind(|&token| row[token as usize] != BANNED).ok_or(refusal)
            }
        }
    }
}
