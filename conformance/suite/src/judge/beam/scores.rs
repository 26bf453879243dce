//! Judges a returned score, and tells it from the mark of filler.

use logitmus_oracle::beam::Finished;
use logitmus_oracle::beam::ties::{Contender, Standing};
use logitmus_oracle::processors::Past;
use logitmus_protocol::profile::{MaskStage, Score, ShortList};
use logitmus_protocol::reply::{Finish, Output};
use logitmus_protocol::{Real, Rule, Token};

use super::{Prompt, Returned};
use crate::judge::{Finding, Hearing};
use crate::show;

/// A sum at or below this marks filler.
pub(crate) const FILLER_SUM: f64 = -1e8;
/// An allowance on a sum that is still a test of it, however near to zero the sum is.
const SMALL_ALLOWANCE: f64 = 0.01;

impl Hearing<'_> {
    pub(super) fn score(&mut self, prompt: &Prompt, place: &str, output: &Output, due: &Finished) {
        let Some(seen) = output.score.map(|score| score.0) else {
            return self.exam.leave_untested(Rule::BeamScoreIsFrozen, "the engine reports no score");
        };
        let standing = prompt.reported(due);
        let (allowance, size) = (prompt.tolerance.of_reported(standing), f64::from(standing.value.abs()));
        self.exam.noise = self.exam.noise.max(2.0 * allowance / size.max(1.0));
        // A score at the end of f32 may overflow.
        let is_near = |value: f64| (f64::from(seen.max(f32::MIN)) - value).abs() <= allowance;
        let is_swallowed = allowance > (size / 2.0).max(SMALL_ALLOWANCE / standing.divisor);
        let cause = if seen.is_nan() {
            return;
        } else if !is_near(standing.value.into()) {
            prompt.other_length(due, is_near)
        } else if !is_swallowed {
            return self.exam.check(Rule::BeamScoreIsFrozen);
        } else if seen <= standing.value || f64::from(seen) <= prompt.highest_score(&due.tokens, standing) {
            let why = "the engine's rounding error could be as large as half the score";
            self.exam.passed_over.insert(Rule::BeamScoreIsFrozen, why);
            return;
        } else {
            Some("no rounding of these log-probabilities gives so high a score".into())
        };
        let scored = |score: f32| format!("{} at {}", show::list(&output.tokens), show::real(score));
        let finding = Finding::new(Rule::BeamScoreIsFrozen, place, scored(standing.value), scored(seen));
        self.exam.find(Finding { cause, ..finding });
    }
}

impl Prompt<'_> {
    /// The number that is returned as the score.
    fn reported(&self, due: &Finished) -> Standing {
        let sum = Standing::of_sum(due.sum, due.tokens.len());
        if self.search.rules.choices.score == Score::Sum { sum } else { due.standing() }
    }

    /// How a wrong score was normalised, if one length alone gives it. Of many, some would fit by chance.
    fn other_length(&self, due: &Finished, is_near: impl Fn(f64) -> bool) -> Option<String> {
        let (request, generated) = (self.search.request, due.tokens.len());
        let prompted = generated + self.tokens.len();
        let mut lengths =
            vec![1, generated - 1, generated, generated + 1, prompted - 1, prompted, request.max_new_tokens];
        lengths.sort_unstable();
        lengths.dedup();
        lengths.retain(|&length| is_near(f64::from(due.sum) / (length as f64).powf(request.length_penalty)));
        match lengths[..] {
            [1] => Some("the sum is not divided by its length".into()),
            [length] => Some(format!("the sum is normalised by a length of {length}")),
            _ => None,
        }
    }

    /// The highest score that any rounding gives to a conforming sequence. The allowance grows with the square
    /// of the steps, but no log-probability is above 0, and no addition turns a sign.
    fn highest_score(&self, tokens: &[Token], standing: Standing) -> f64 {
        let rules = &self.search.rules;
        let mut beam = rules.root();
        let highest_value = |&token: &Token| {
            let value = f64::from(self.values_after(&beam)[token as usize]) + self.tolerance.log_probability;
            let ceiling = self.value_if_certain(&beam.tokens, token);
            beam = rules.child(&beam, 0, token, 0.0);
            value.min(ceiling)
        };
        self.tolerance.highest_sum(&Vec::from_iter(tokens.iter().map(highest_value)), standing.divisor)
    }

    /// The highest value of a token whose probability were 1. No processor lowers a value by raising its input.
    fn value_if_certain(&self, generated: &[Token], token: Token) -> f64 {
        let (rules, request) = (&self.search.rules, self.search.request);
        let chain =
            if rules.choices.mask_stage == MaskStage::AfterSoftmax { &request.processors[..] } else { &[] };
        let past = Past { history: &[self.tokens, generated].concat(), prompt_length: self.tokens.len() };
        let (mut row, mut largest) = (vec![0.0; request.model.vocab_size], 0.0);
        for processor in chain {
            past.apply(processor, &mut row, rules.profile.process);
            largest = row[token as usize].abs().max(largest);
        }
        // A token that the chain bans is here only because the constraint won, with a value of 0 at most.
        if largest.is_finite() {
            self.tolerance.above(row[token as usize], largest)
        } else {
            self.tolerance.above(0.0, 0.0)
        }
    }

    pub(super) fn is_truly_scored(&self, returned: &Returned) -> bool {
        returned.output.score.is_some()
            && self.replay(returned).is_ok_and(|it| self.has_score_of(returned, &it))
    }

    pub(super) fn has_score_of(&self, returned: &Returned, finished: &Finished) -> bool {
        let due = self.reported(finished);
        let error = |score: Real| (f64::from(score.0) - f64::from(due.value)).abs();
        returned.output.score.is_some_and(|score| error(score) <= self.tolerance.of_reported(due))
    }

    /// A real score may look like the mark, as under a negative length penalty. It is then the sequence's own.
    pub(super) fn is_filler(&self, returned: &Returned) -> bool {
        let Some(score) = returned.output.score else { return false };
        // Filler need not have a meaningful length, so any length may have divided it.
        let lengths = [1, self.search.request.max_new_tokens];
        let divisors = lengths.map(|length| self.search.rules.divisor(self.tokens, length, Finish::Length));
        let as_sum = |score: f32| f64::from(score) * divisors.into_iter().fold(1.0, f64::max);
        let is_only_misscored = || {
            (self.search.rules.choices.short_list != ShortList::Filler || self.search.request.beam_groups > 1)
                && self.replay(returned).is_ok_and(|it| as_sum(self.reported(&it).value) <= FILLER_SUM / 10.0)
        };
        // A replay does not know a group's penalties, so it cannot give the true score.
        let may_be_penalised = || {
            self.search.request.beam_groups > 1
                && self.search.rules.choices.short_list != ShortList::Filler
                && self.replay(returned).is_ok()
        };
        as_sum(score.0) <= FILLER_SUM
            && !self.is_truly_scored(returned)
            && !is_only_misscored()
            && !may_be_penalised()
    }
}
