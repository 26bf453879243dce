//! Judges the tokens that were chosen among drafts with distributions of their own.

mod chances;

use std::collections::BTreeMap;

use logitmus_oracle::rejection::Outcomes;
use logitmus_protocol::profile::DrawOrder;
use logitmus_protocol::request::Random;
use logitmus_protocol::{Rule, Token};

use super::frequencies::is_too_unlikely;
use super::pooled::Drawn;
use super::tokens::{Choosing, Pick};
use super::{Finding, Hearing};
use chances::Chances;

impl Hearing<'_> {
    /// The drafts are given, so the tokens follow not `target` but what rejection sampling makes of it.
    pub(super) fn acceptances(&mut self, choosing: &Choosing, place: &str, target: &[f64], picks: &[Pick]) {
        if choosing.tolerance.log_probability >= 1.0 {
            self.exam.pool.is_spoilt = true;
            return self
                .exam
                .leave_untested(Rule::VerifyAcceptance, "the engine's rounding could hide any bias");
        }
        let is_seeded = matches!(choosing.random, Some(Random::Seed(_)));
        let tolerance = (is_seeded || !self.is_exact).then_some(&choosing.tolerance);
        let due = Outcomes::new(target.to_vec(), choosing.proposals);
        let chances = Chances::new(target, choosing.proposals, tolerance);
        if is_seeded {
            self.acceptance_counts(choosing, place, (&due, &chances), picks);
        } else if self.profile.process.draw_order == DrawOrder::TokenId {
            picks.iter().for_each(|pick| self.acceptance_by_draws(place, (&due, &chances), pick));
        } else {
            for rule in [Rule::SampleDraw, Rule::VerifyAcceptance] {
                self.exam.passed_over.insert(rule, "the profile does not say which token a draw selects");
            }
        }
    }

    fn acceptance_counts(
        &mut self,
        choosing: &Choosing,
        place: &str,
        (due, chances): (&Outcomes, &Chances),
        picks: &[Pick],
    ) {
        let mut counts = BTreeMap::new();
        picks.iter().for_each(|pick| *counts.entry(pick.token).or_insert(0) += 1);
        let (bounds, draws) = (chances.by_token(), picks.len());
        self.exam.pool.add(Drawn {
            chances: &bounds,
            counts: &counts,
            rounding: choosing.tolerance.log_probability,
            drafted: &Vec::from_iter(due.accepted.iter().map(|it| it.0)),
            previous: choosing.previous,
            rule: Rule::VerifyAcceptance,
        });
        let is_wrong = |token: Token, count| {
            is_too_unlikely((count, draws), bounds[token as usize], bounds.len(), choosing.rows)
        };
        // The draws are a test if they would expose an engine that accepts a draft always, or never.
        let drafted = || due.accepted.iter().map(|&(token, _)| token);
        if drafted().any(|token| is_wrong(token, draws) || is_wrong(token, 0)) {
            self.exam.check(Rule::VerifyAcceptance);
        } else {
            self.exam.passed_over.insert(Rule::VerifyAcceptance, "there are too few draws to show a bias");
        }
        let count = |token| counts.get(&token).copied().unwrap_or(0);
        let Some(token) = drafted().chain(0..bounds.len() as Token).find(|&it| is_wrong(it, count(it)))
        else {
            return;
        };
        let expected =
            format!("token {token} about {:.0} times in {draws}", due.chance_of(token) * draws as f64);
        let finding =
            Finding::new(Rule::VerifyAcceptance, place, expected, format_args!("{} times", count(token)));
        let cause = match drafted().any(|it| it == token) {
            true => "the draft is not accepted with probability min(1, p/q)",
            false => "the token after a rejection does not follow max(0, p - q)",
        };
        // Counts vary from run to run.
        self.exam.find_with(finding.because(cause), []);
    }

    fn acceptance_by_draws(&mut self, place: &str, (due, chances): (&Outcomes, &Chances), pick: &Pick) {
        let &[first, second] = pick.draws else { return };
        self.exam.check(Rule::SampleDraw);
        self.exam.check(Rule::VerifyAcceptance);
        let (token, drawn) = (pick.token, due.draw([first, second]));
        if token == drawn || chances.may_select([first, second], token) {
            return;
        }
        let expected = format!("token {drawn} for the draws {:?}", pick.draws);
        let finding = |rule| Finding::new(rule, place, &expected, format_args!("token {token}"));
        self.exam.find(match due.chance_of(token) == 0.0 {
            true => finding(Rule::VerifyAcceptance).because("no draws select it after these drafts"),
            false => finding(Rule::SampleDraw),
        });
    }
}
