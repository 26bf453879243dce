//! Judges all the seeded draws of a case together. One row seldom has enough to show a small bias, and none shows
//! dependence. `docs/spec/numbers.md` gives the power of each test.

mod dependence;
mod power;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use logitmus_protocol::{Rule, Token};

use super::{Finding, Hearing};
use dependence::{Dependence, FlatDraws, MOST_TOKENS};
pub use power::Power;
use tally::{Bounds, Tally};

/// The most that the tests of bias can fail a correct engine by chance, and the same for those of dependence.
const FALSE_ALARM_RATE: f64 = 5e-11;

/// The draws from one row.
pub(super) struct Drawn<'a> {
    pub chances: &'a [Bounds],
    pub counts: &'a BTreeMap<Token, usize>,
    /// The relative error that a probability may have.
    pub rounding: f64,
    pub drafted: &'a [Token],
    /// The token that was generated last.
    pub previous: Option<Token>,
    pub rule: Rule,
}

#[derive(Debug, Default)]
pub(super) struct Pool {
    by_token: Vec<Tally>,
    up_to_token: Vec<Tally>,
    likeliest: Tally,
    drafted: Tally,
    repeated: Tally,
    rounding: f64,
    /// The narrowest rule of any row.
    rule: Option<Rule>,
    /// The support and each token's chance, if all rows are the same flat one.
    flat: Option<(Vec<Token>, Bounds)>,
    /// Some row's chances were settled by what the engine drew, or some draws are not known.
    pub is_spoilt: bool,
}

impl Pool {
    pub(super) fn add(&mut self, Drawn { chances, counts, rounding, drafted, previous, rule }: Drawn) {
        if self.rule.is_none() {
            self.by_token = vec![Tally::default(); chances.len()];
            self.up_to_token = self.by_token.clone();
        }
        self.flat = flat(chances).filter(|it| self.rule.is_none() || self.flat.as_ref() == Some(it));
        self.rule = self.rule.filter(|&it| it == Rule::VerifyAcceptance).or(Some(rule));
        self.rounding = self.rounding.max(rounding);

        let draws = counts.values().sum();
        let hits = |token: usize| counts.get(&(token as Token)).copied().unwrap_or(0);
        let (mut so_far, mut mass, mut among_drafts, mut best) = (0, (0.0, 0.0), (0, (0.0, 0.0)), 0);
        for (token, &chance) in chances.iter().enumerate() {
            let (own, with) = (hits(token), |sum: Bounds| (sum.0 + chance.0, sum.1 + chance.1));
            (so_far, mass) = (so_far + own, with(mass));
            self.by_token[token].add(Tally::new(draws, own, chance));
            self.up_to_token[token].add(Tally::new(draws, so_far, mass));
            if drafted.contains(&(token as Token)) {
                among_drafts = (among_drafts.0 + own, with(among_drafts.1));
            }
            best = if chance.1 > chances[best].1 { token } else { best };
        }
        self.likeliest.add(Tally::new(draws, hits(best), chances[best]));
        if !drafted.is_empty() {
            self.drafted.add(Tally::new(draws, among_drafts.0, among_drafts.1));
        }
        if let Some(token) = previous {
            self.repeated.add(Tally::new(draws, hits(token as usize), chances[token as usize]));
        }
    }

    fn threshold(&self) -> f64 {
        tally::threshold(2 * self.by_token.len() + 3, FALSE_ALARM_RATE)
    }

    /// The first event that came about too often or too seldom, in words.
    fn bias(&self) -> Option<(String, Tally)> {
        let threshold = self.threshold();
        let named = |name: &str, tally: Tally| tally.exceeds(threshold).then(|| (name.to_string(), tally));
        let numbered = |name: &str, tallies: &[Tally]| {
            let token = tallies.iter().position(|tally| tally.exceeds(threshold))?;
            Some((format!("{name} {token}"), tallies[token]))
        };
        named("a drafted token", self.drafted)
            .or_else(|| numbered("token", &self.by_token))
            .or_else(|| named("the likeliest token", self.likeliest))
            .or_else(|| numbered("tokens 0 to", &self.up_to_token))
    }
}

/// The tokens of a row, if they are few and equally likely, and their chance.
fn flat(chances: &[Bounds]) -> Option<(Vec<Token>, Bounds)> {
    let allowed = || (0..).zip(chances).filter(|(_, chance)| chance.1 > 0.0);
    let (_, &first) = allowed().next()?;
    let support = Vec::from_iter(allowed().map(|(token, _)| token).take(MOST_TOKENS + 1));
    let is_flat = support.len() <= MOST_TOKENS && allowed().all(|(_, &chance)| chance == first);
    is_flat.then_some((support, first))
}

impl Hearing<'_> {
    /// Judges the draws of a reply that is right row by row. `in_order` has them by row, then repeat, then step,
    /// unless the engine may have sorted its repeats.
    pub(super) fn pooled_draws(&mut self, in_order: Option<impl Iterator<Item = Token>>) {
        let pool = std::mem::take(&mut self.exam.pool);
        let Some(rule) = pool.rule.filter(|_| !pool.is_spoilt && self.exam.is_clean()) else { return };
        self.exam.power = Some(Power::of(pool.likeliest.draws, pool.rounding, pool.threshold()));
        let mut finding = pool.bias().map(|(event, tally)| {
            of_tally(rule, &event, tally).because("the draws follow another distribution")
        });
        if finding.is_none() && pool.repeated.exceeds(pool.threshold()) {
            finding = Some(of_tally(Rule::SampleIndependent, "the token of the step before", pool.repeated));
        }
        // Steps that share a draw would repeat each token.
        let Tally { draws: steps, .. } = pool.repeated;
        let chance = (pool.repeated.expected() / steps.max(1) as f64) * pool.rounding.exp();
        if Tally::new(steps, steps, (chance, chance)).exceeds(pool.threshold()) {
            self.exam.expose([Rule::SampleIndependent]);
        }
        let flat = pool.flat.zip(in_order);
        let flat =
            flat.map(|((support, chance), drawn)| FlatDraws::new(drawn, &support, chance, FALSE_ALARM_RATE));
        if let Some(draws) = flat.filter(FlatDraws::could_fail) {
            self.exam.expose([Rule::SampleIndependent]);
            finding = finding.or_else(|| draws.dependence().map(of_dependence));
        }
        // Counts vary from run to run.
        finding.into_iter().for_each(|finding| self.exam.find_with(finding, []));
    }
}

fn of_tally(rule: Rule, event: &str, tally: Tally) -> Finding {
    let expected = format!("{event} about {:.0} times in {}", tally.expected(), tally.draws);
    Finding::new(rule, "all draws", expected, format_args!("{} times", tally.hits))
}

fn of_dependence(dependence: Dependence) -> Finding {
    let rule = Rule::SampleIndependent;
    match dependence {
        Dependence::Repeat { first, second, length } => {
            let place = format!("draws {second} to {}", second + length - 1);
            Finding::new(rule, place, "new draws", format_args!("those from draw {first} again")).because(
                format_args!("counted by row, then repeat, then step, they are {} apart", second - first),
            )
        }
        Dependence::AtDistance(distance, tally) => {
            of_tally(rule, &format!("the token of {distance} draws earlier"), tally)
        }
        Dependence::Spread(tally) => of_tally(rule, "a token that is behind its share", tally),
    }
}
