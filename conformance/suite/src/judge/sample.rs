//! Judges `sample`.

use std::collections::BTreeSet;

use logitmus_analysis::tolerance::{Rows, Tolerance, overflows};
use logitmus_oracle::processors::{Past, support};
use logitmus_oracle::sample::greedy;
use logitmus_protocol::reply::SampleAnswer;
use logitmus_protocol::request::{Random, Sample};
use logitmus_protocol::{Refusal, Rule, Token};

use super::bans::Origin;
use super::frequencies::Doubts;
use super::process::values;
use super::tokens::{Choosing, Pick, unavailable};
use super::{Finding, Hearing};
use crate::show;

impl Hearing<'_> {
    pub(super) fn sample(&mut self, request: &Sample, answer: &SampleAnswer) -> Result<(), Refusal> {
        request.validate()?;
        let batch = request.logits.len();
        let supports = answer.support.as_ref().map_or(batch, Vec::len);
        if !self.exam.has_length("tokens", answer.tokens.len(), batch)
            || !self.exam.has_length("support", supports, batch)
        {
            return Ok(());
        }
        if answer.support.is_none() && !matches!(request.random, Some(Random::Seed(_))) {
            self.exam.leave_untested(Rule::SampleSupport, "the engine does not report its support");
        }
        for (index, tokens) in answer.tokens.iter().enumerate() {
            if self.exam.has_length(format_args!("tokens[{index}]"), tokens.len(), request.count) {
                self.sampled_row(
                    request,
                    index,
                    tokens,
                    answer.support.as_ref().map(|rows| rows[index].as_slice()),
                )?;
            }
        }
        self.pooled_draws(Some(answer.tokens.iter().flatten().copied()));
        Ok(())
    }

    fn sampled_row(
        &mut self,
        request: &Sample,
        index: usize,
        tokens: &[Token],
        shown: Option<&[Token]>,
    ) -> Result<(), Refusal> {
        let (logits, chain, history) = (&request.logits[index], request.chain(index), request.history(index));
        let choosing = Choosing {
            doubts: &Doubts::default(),
            proposals: &[],
            previous: None,
            random: request.random.as_ref(),
            tolerance: Tolerance::new(self.greeting.dtype, Rows::of_row(logits, self.greeting.dtype), chain),
            rows: request.logits.len(),
            greedy_rule: Rule::SampleGreedy,
            frequency_rule: Rule::SampleFrequencies,
        };
        let kept: BTreeSet<Token> = shown.unwrap_or(tokens).iter().copied().collect();
        let mut row = values(logits);
        let is_decided =
            self.apply_chain(chain, Past::whole(history), &mut row, &choosing.tolerance, |token| {
                kept.contains(&token)
            });
        greedy(&row)?;

        let place = format!("row {index}");
        if is_decided && shown.is_some() {
            self.exam.check(Rule::SampleSupport);
            // A logit below the range of the engine's format is -inf from the start.
            let is_lost = |token: &Token| {
                let logit = logits[*token as usize].0;
                logit < 0.0 && overflows(logit, self.greeting.dtype.logits) && !kept.contains(token)
            };
            let due = BTreeSet::from_iter(support(&row).filter(|token| !is_lost(token)));
            if due != kept {
                self.exam.find(Finding::new(Rule::SampleSupport, &place, show::set(due), show::set(kept)));
            }
        }
        let pick = |(repeat, &token)| Pick { token, draws: choosing.draws(index, repeat, 1) };
        let picks: Vec<Pick> = tokens.iter().enumerate().map(pick).collect();
        match unavailable(&row, &picks) {
            Some(token) => {
                let choices = self.profile.process;
                let origin = Origin {
                    logits: values(logits),
                    allowed: None,
                    eos: &[],
                    too_early: Vec::new(),
                    chain,
                    past: Past::whole(history),
                    choices,
                };
                self.exam.find(origin.blame(&place, token));
            }
            None if is_decided => self.available_picks(&choosing, &place, &row, &[], &picks),
            None => {}
        }
        Ok(())
    }
}
