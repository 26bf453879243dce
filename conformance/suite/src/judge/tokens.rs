//! Judges the tokens that were chosen from one row, however the row came about.

use std::collections::BTreeMap;

use logitmus_analysis::tolerance::Tolerance;
use logitmus_oracle::arithmetic::maximum;
use logitmus_oracle::processors::support;
use logitmus_oracle::rejection::Proposal;
use logitmus_oracle::sample::{Distribution, greedy};
use logitmus_oracle::sequence::Sequence;
use logitmus_protocol::profile::{Conflict, DrawOrder};
use logitmus_protocol::request::{Generate, Random};
use logitmus_protocol::{Refusal, Rule, Token};

use super::bans::Origin;
use super::frequencies::{Doubts, could_fail, worst_excess};
use super::pooled::Drawn;
use super::{Finding, Hearing};
use crate::show;

/// One token that an engine chose, with the given draws that should have decided it.
pub(crate) struct Pick<'a> {
    pub token: Token,
    /// None, one for plain sampling, or two for speculative sampling.
    pub draws: &'a [f64],
}

/// How the tokens of a request are chosen.
pub(crate) struct Choosing<'a> {
    pub random: Option<&'a Random>,
    pub tolerance: Tolerance,
    /// The most rows that the case can test.
    pub rows: usize,
    pub greedy_rule: Rule,
    pub frequency_rule: Rule,
    /// The other tokens that may have been drawn from the row, by outputs that hide theirs.
    pub doubts: &'a Doubts,
    /// The drafts at the row, if they have distributions of their own.
    pub proposals: &'a [Proposal<'a>],
    /// The token that was generated before the row.
    pub previous: Option<Token>,
}

impl Choosing<'_> {
    /// The given draws that are set aside for one repeat of one batch row.
    pub(crate) fn draws(&self, row: usize, repeat: usize, each: usize) -> &[f64] {
        match self.random {
            Some(Random::Draws(draws)) => &draws[row][repeat * each..][..each],
            _ => &[],
        }
    }

    /// The given draw for one position of one output of a generation, if it decides the token.
    pub(crate) fn draws_at(
        &self,
        request: &Generate,
        (row, repeat): (usize, usize),
        position: usize,
    ) -> &[f64] {
        let draws = self.draws(row, repeat, request.draws_each());
        draws.get(position..=position).filter(|_| request.draft.is_none()).unwrap_or_default()
    }
}

impl Hearing<'_> {
    /// Judges what was chosen after `sequence`, and gives whether the engine's tokens were all available.
    pub(super) fn picks_after(
        &mut self,
        choosing: &Choosing,
        place: &str,
        sequence: &Sequence,
        drafted: &[Token],
        picks: &[Pick],
    ) -> Result<bool, Refusal> {
        let decoder = sequence.decoder;
        let mut row = sequence.masked_row();
        let was_picked = |token| picks.iter().any(|pick| pick.token == token);
        let is_decided =
            self.apply_chain(decoder.chain, sequence.past(), &mut row, &choosing.tolerance, was_picked);
        if self.profile.stop.conflict == Conflict::ConstraintWins && support(&row).next().is_none() {
            row = sequence.row();
        }
        let origin = || Origin {
            logits: sequence.logits(),
            allowed: sequence.allowed(),
            eos: decoder.eos,
            too_early: sequence.too_early(),
            chain: decoder.chain,
            past: sequence.past(),
            choices: self.profile.process,
        };
        greedy(&row)?;
        if let Some(token) = unavailable(&row, picks) {
            let finding = if decoder.bans_eos && decoder.eos.contains(&token) {
                Finding::new(Rule::StopIgnoreEos, place, "no EOS", format_args!("token {token}"))
                    .because("under the profile, ignore_eos bans it")
            } else {
                origin().blame(place, token)
            };
            self.exam.find(finding);
            return Ok(false);
        }
        if is_decided {
            // A token that is beaten by EOS alone is what a minimum length that lasts too long gives.
            let is_beaten_by_eos_alone = |pick: &Pick| {
                support(&row).all(|token| {
                    row[token as usize] <= row[pick.token as usize] || decoder.eos.contains(&token)
                })
            };
            let holds_back_eos = choosing.random.is_none()
                && decoder.min_new_tokens > 0
                && picks.iter().all(is_beaten_by_eos_alone);
            self.exam.expose(choosing.random.is_none().then_some(choosing.greedy_rule));
            let greedy_rule = if holds_back_eos { Rule::StopMinLength } else { choosing.greedy_rule };
            let previous = sequence.generated().last().copied();
            self.available_picks(
                &Choosing { greedy_rule, previous, ..*choosing },
                place,
                &row,
                drafted,
                picks,
            );
        }
        Ok(true)
    }

    /// Judges tokens that are all in the support of `row`.
    pub(super) fn available_picks(
        &mut self,
        choosing: &Choosing,
        place: &str,
        row: &[f32],
        drafted: &[Token],
        picks: &[Pick],
    ) {
        let error = choosing.tolerance.log_probability;
        // No token outside the support was drawn.
        self.exam.expose(choosing.random.map(|_| Rule::SampleSupport));
        match choosing.random {
            None => {
                let best = maximum(row);
                self.exam.expose([Rule::SampleGreedy, choosing.greedy_rule]);
                let is_beaten = |pick: &&Pick| {
                    f64::from(best - row[pick.token as usize]) > 2.0 * choosing.tolerance.near(best)
                };
                if let Some(Pick { token, .. }) = picks.iter().find(is_beaten) {
                    let winners = show::set(support(row).filter(|&token| row[token as usize] == best));
                    let finding = Finding::new(
                        choosing.greedy_rule,
                        place,
                        format_args!("the best: {winners}"),
                        format_args!("token {token}"),
                    );
                    self.exam.find(finding.because(format_args!(
                        "its value is {}, the best {}",
                        show::real(row[*token as usize]),
                        show::real(best)
                    )));
                }
            }
            Some(_) if !choosing.proposals.is_empty() => {
                self.acceptances(choosing, place, &probabilities(row), picks);
            }
            // A tiny temperature in half precision can leave nothing of a probability.
            Some(Random::Seed(_)) if error >= 1.0 => {
                self.exam.pool.is_spoilt = true;
                self.exam
                    .leave_untested(choosing.frequency_rule, "the engine's rounding could hide any bias");
            }
            Some(Random::Seed(_)) => {
                let mut counts = BTreeMap::new();
                picks.iter().for_each(|pick| *counts.entry(pick.token).or_insert(0) += 1);
                let probabilities = probabilities(row);
                // A rejection has 1 less the draft's probability, and so has the same absolute error.
                let slack =
                    if choosing.frequency_rule == Rule::VerifyDistribution { error.exp_m1() } else { 0.0 };
                let factor = error.exp();
                let bounds = |&it: &f64| match it > 0.0 {
                    true => ((it / factor - slack).max(0.0), it * factor + slack),
                    false => (0.0, 0.0),
                };
                self.exam.pool.add(Drawn {
                    chances: &Vec::from_iter(probabilities.iter().map(bounds)),
                    counts: &counts,
                    rounding: error + 2.0 * slack,
                    drafted,
                    previous: choosing.previous,
                    rule: choosing.frequency_rule,
                });
                if could_fail(
                    &probabilities,
                    picks.len().saturating_sub(choosing.doubts.outputs),
                    error,
                    choosing.rows,
                ) {
                    self.exam.expose([choosing.frequency_rule]);
                } else {
                    self.exam
                        .passed_over
                        .insert(choosing.frequency_rule, "there are too few draws to show a bias");
                }
                if let Some(excess) =
                    worst_excess(&probabilities, &counts, choosing.doubts, (error, slack), choosing.rows)
                {
                    let (first, last) = excess.tokens.into_inner();
                    let tokens = if first == last {
                        format!("token {first}")
                    } else {
                        format!("tokens {first} to {last}")
                    };
                    let expected = format!(
                        "{tokens} about {:.0} times in {}",
                        excess.probability * excess.draws as f64,
                        excess.draws
                    );
                    let finding = Finding::new(
                        choosing.frequency_rule,
                        place,
                        expected,
                        format_args!("{} times", excess.count),
                    );
                    // Counts vary from run to run, and so does the row at which a bias first shows.
                    self.exam.find_with(finding.because("the draws follow another distribution"), []);
                }
            }
            Some(_) if self.profile.process.draw_order != DrawOrder::TokenId => {
                self.exam
                    .leave_untested(Rule::SampleDraw, "the profile does not say which token a draw selects");
            }
            Some(_) => {
                let (probabilities, error) = (probabilities(row), if self.is_exact { 0.0 } else { error });
                for pick in picks.iter().filter(|pick| !pick.draws.is_empty()) {
                    let drawn = |draws: &[f64]| {
                        let distribution = Distribution::new(row).ok()?;
                        Some(match *draws {
                            [first, second] => distribution.draw_among_drafts(drafted, [first, second]),
                            _ => distribution.draw(draws[0]),
                        })
                    };
                    let Some(due) = drawn(pick.draws) else { return };
                    // With an error of 1, every draw is within reach of every share.
                    if error < 1.0 {
                        self.exam.check(Rule::SampleDraw);
                        self.exam.expose([choosing.frequency_rule]);
                    }
                    if pick.token != due && !is_within_reach(probabilities.clone(), drafted, pick, error) {
                        let expected = format!("token {due} for the draws {:?}", pick.draws);
                        let finding = Finding::new(
                            Rule::SampleDraw,
                            place,
                            expected,
                            format_args!("token {}", pick.token),
                        );
                        let just_below =
                            Vec::from_iter(pick.draws.iter().map(|draw| draw.next_down().max(0.0)));
                        let cause = (drawn(&just_below) == Some(pick.token))
                            .then(|| "the draw equals a cumulative probability, and the comparison confuses < and ≤".into());
                        self.exam.find(Finding { cause, ..finding });
                    }
                }
            }
        }
    }
}

/// The lowest picked token that is banned or outside the vocabulary.
pub(crate) fn unavailable(row: &[f32], picks: &[Pick]) -> Option<Token> {
    picks
        .iter()
        .map(|pick| pick.token)
        .filter(|&token| !row.get(token as usize).is_some_and(|value| value.is_finite()))
        .min()
}

fn probabilities(row: &[f32]) -> Vec<f64> {
    let best = f64::from(maximum(row));
    let weights: Vec<f64> = row.iter().map(|&value| (f64::from(value) - best).exp()).collect();
    let total: f64 = weights.iter().sum();
    weights.into_iter().map(|weight| weight / total).collect()
}

/// Whether the draws lie in the token's share, if each edge may be off by `error`.
fn is_within_reach(mut probabilities: Vec<f64>, drafted: &[Token], pick: &Pick, error: f64) -> bool {
    let lies_in =
        |draw: f64, start: f64, share: f64, error: f64| start - error <= draw && draw < start + share + error;
    let (first, last) = (pick.draws[0], pick.draws[pick.draws.len() - 1]);
    let mut taken = 0.0;
    for &token in drafted {
        let share = probabilities.get_mut(token as usize).map_or(0.0, std::mem::take);
        if token == pick.token {
            return lies_in(first, taken, share, error);
        }
        taken += share;
    }
    let (before, rest) = probabilities.split_at(pick.token as usize);
    let remaining: f64 = probabilities.iter().sum();
    first >= taken - error
        && lies_in(last, before.iter().sum::<f64>() / remaining, rest[0] / remaining, error)
}
