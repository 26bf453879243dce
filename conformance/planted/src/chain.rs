//! Chains of processors, and those processors that look at one token at a time.

use std::collections::BTreeMap;

use logitmus_protocol::known::Processor as Known;
use logitmus_protocol::profile::{OwnScope, TopPMass};
use logitmus_protocol::request::Processor::{self, *};
use logitmus_protocol::{Code, Real, Refusal, Token};

use crate::Engine;
use crate::declined::Declined;
use crate::faults::*;
use crate::numbers::{BANNED, keep_only};
use crate::precision::Stage;
use crate::truncate::Leftovers;

impl Engine {
    pub(crate) fn apply_chain(
        &self,
        chain: &[Processor],
        history: &[Token],
        prompt_length: usize,
        row: &mut [f32],
    ) -> Result<(), Declined> {
        let choices = self.profile.process;
        let mut left = Leftovers::default();
        self.schedule(chain).into_iter().try_for_each(|processor| {
            if self.cut_with_leftovers(processor, &mut left, row) {
                return Ok(());
            }
            let scope = match processor.unwrapped() {
                FrequencyPenalty { .. } | PresencePenalty { .. } => choices.count_history,
                NoRepeatNgram { .. } | BadWords { .. } => choices.ban_history,
                _ => OwnScope::AsHistory,
            };
            let hidden = if scope == OwnScope::Generated { prompt_length } else { 0 };
            self.apply(processor, history.get(hidden..).unwrap_or_default(), row)
        })
    }

    /// The processors in the order in which they run.
    fn schedule<'a>(&self, chain: &'a [Processor]) -> Vec<&'a Processor> {
        let place = |kind: &str| chain.iter().position(|it| it.layers().any(|it| it.kind() == kind));
        let mut steps = Vec::from_iter(self.fitted(&CHAIN_HOLDS_EIGHT, 8, chain));
        while self.profile.process.top_p_mass == TopPMass::BeforeTopK
            && place("top_p").is_some()
            && let Some(at) = steps.windows(2).position(|pair| {
                matches!([pair[0], pair[1].unwrapped()], [TopK { .. }, TopP { .. } | Temperature { .. }])
            })
        {
            steps.swap(at, at + 1);
        }
        if self.has(&SAMPLER_ORDER_DIFFERS_BY_FRONTEND)
            && let (Some(top_k), Some(top_p)) = (place("top_k"), place("top_p"))
        {
            steps.swap(top_k.min(top_p), top_p);
        }
        if self.has(&TEMPERATURE_RUNS_LAST) {
            steps.sort_by_key(|step| matches!(step, Temperature { .. }));
        }
        if self.has(&REPEATED_KIND_RUNS_ONCE) {
            steps.retain(|step| place(step.kind()).is_some_and(|first| std::ptr::eq(&chain[first], *step)));
        }
        if self.has(&PRESENCE_LOST_BESIDE_FREQUENCY) && place("frequency_penalty").is_some() {
            steps.retain(|step| !matches!(step, PresencePenalty { .. }));
        }
        steps
    }

    fn apply(&self, processor: &Processor, history: &[Token], row: &mut [f32]) -> Result<(), Declined> {
        // The smallest parameters have hardly a significant bit in f16.
        let parameter =
            |value: f64| if value.abs() < 1e-4 { value as f32 } else { self.as_logit(value as f32) };
        match processor.known() {
            Known::Temperature { value: &value } => {
                let value = if self.has(&TEMPERATURE_HAS_A_FLOOR) { value.max(0.01) } else { value };
                let value =
                    if self.has_with_seed(&TEMPERATURE_IS_1_PERCENT_HIGH) { value * 1.01 } else { value };
                let divisor = parameter(value);
                row.iter_mut().for_each(|logit| *logit = self.as_logit(*logit / divisor));
            }
            Known::RepetitionPenalty { penalty: &penalty } => self.penalise(history, row, |logit, count| {
                let times = if self.has(&REPETITION_COMPOUNDS) { count as i32 } else { 1 };
                let factor = parameter(penalty).powi(times);
                if logit > 0.0 || self.has(&REPETITION_DIVIDES_NEGATIVES) {
                    logit / factor
                } else {
                    logit * factor
                }
            }),
            Known::FrequencyPenalty { penalty: &penalty } => self.penalise(history, row, |logit, count| {
                let count = if self.has(&COUNTS_SATURATE_AT_255) { count.min(255) } else { count };
                logit - count as f32 * parameter(penalty)
            }),
            Known::PresencePenalty { penalty: &penalty }
                if penalty < 0.0 && self.has(&NEGATIVE_PRESENCE_IS_OFF) => {}
            Known::PresencePenalty { penalty: &penalty } => {
                self.penalise(history, row, |logit, _| logit - parameter(penalty))
            }
            Known::LogitBias { bias } => self.add_bias(bias, row),
            Known::NoRepeatNgram { size: &size } => self.ban_ngrams(size, history, row),
            Known::BadWords { sequences } => self.ban_words(sequences, history, row),
            Known::AllowedTokens { tokens } => {
                keep_only(row, self.fitted(&ALLOW_LIST_HOLDS_256, 256, tokens))
            }
            Known::ForbiddenTokens { tokens } => {
                let value = if self.has(&BAN_IS_THE_LOWEST_FLOAT) { f32::MIN } else { BANNED };
                tokens.iter().for_each(|&token| row[token as usize] = value);
            }
            Known::TopK { k: &k } => self.top_k(k, row),
            Known::TopP { p: &p } => self.top_p(p, row),
            Known::MinP { p: &p } => self.min_p(p, row),
            Known::TypicalP { p: &p } => self.typical_p(p, row),
            Known::MinKeep { count: 2.., processor }
                if matches!(**processor, MinP { .. }) && self.has(&MIN_P_KEEP_FLOOR_RAISES) =>
            {
                return Err(
                    Refusal::new(Code::EngineRefused, "the mask's argument has the wrong type").into()
                );
            }
            Known::MinKeep { count: &count, processor } => {
                let before = row.to_vec();
                self.apply(processor, history, row)?;
                self.keep_at_least(count, processor, &before, row);
            }
            Known::PenaltyWindow { size: &size, processor } => {
                self.apply(processor, &self.window(size, history), row)?
            }
        }
        Ok(())
    }

    pub(crate) fn lose_with_a_draft(&self, chain: &mut Vec<Processor>) {
        if self.has(&REPETITION_PENALTY_SKIPPED) {
            chain.retain(|processor| !matches!(processor, RepetitionPenalty { .. }));
        }
    }

    fn window(&self, size: usize, history: &[Token]) -> Vec<Token> {
        let size = size.saturating_add(self.one_if(&WINDOW_IS_ONE_LONGER));
        let history = self.fitted(&WINDOW_HOLDS_THE_OLDEST_TOKENS, size, history);
        let (gone, recent) = history.split_at(history.len().saturating_sub(size));
        let mut recent = recent.to_vec();
        if self.has(&WINDOW_FORGETS_A_REPEATED_TOKEN) {
            recent.retain(|token| Some(token) != gone.last());
        }
        recent
    }

    /// `changed` is given the value and the count of each distinct token of the history.
    fn penalise(&self, history: &[Token], row: &mut [f32], changed: impl Fn(f32, usize) -> f32) {
        let forgotten =
            if self.has(&PENALTY_WINDOW_OF_1024) { history.len().saturating_sub(1024) } else { 0 };
        let mut counts = BTreeMap::new();
        for &token in &history[forgotten..] {
            let token = if self.has(&HISTORY_IN_16_BITS) { token & 0xFFFF } else { token };
            *counts.entry(token as usize).or_insert(0) += 1;
        }
        if self.has(&PENALTY_SKIPS_TOKEN_ZERO) {
            counts.remove(&0);
        }
        counts.into_iter().for_each(|(token, count)| row[token] = self.as_logit(changed(row[token], count)));
        self.narrow(Stage::Penalty, row);
    }

    fn add_bias(&self, bias: &[(Token, Real)], row: &mut [f32]) {
        for &(token, Real(amount)) in self.fitted(&BIAS_HOLDS_64, 64, bias) {
            let logit = &mut row[token as usize];
            let base = if *logit == BANNED && self.has(&BIAS_LIFTS_A_BAN) { 0.0 } else { *logit };
            *logit = self.as_logit(base + self.as_logit(amount));
        }
    }

    fn ban_ngrams(&self, size: usize, history: &[Token], row: &mut [f32]) {
        let size = if self.has(&NGRAM_KEY_HOLDS_FOUR) { size.min(5) } else { size };
        if history.len() < size {
            return;
        }
        let mut buffer = history.to_vec();
        if self.has(&NGRAM_BLOCK_READS_PADDING) {
            buffer.resize(history.len() + size, Token::MAX);
        }
        let suffix = &buffer[buffer.len() + 1 - size..];
        let searched = &history[..history.len() - self.one_if(&NGRAM_SKIPS_THE_NEWEST)];
        let searched = self.fitted(&NGRAM_SEARCHES_256_TOKENS, 256, searched);
        for ngram in searched.windows(size).filter(|ngram| ngram.starts_with(suffix)) {
            row[ngram[size - 1] as usize] = BANNED;
        }
    }

    fn ban_words(&self, words: &[Vec<Token>], history: &[Token], row: &mut [f32]) {
        for word in self.fitted(&BAD_WORDS_HOLD_32, 32, words) {
            let Some((&last, stem)) = word.split_last() else { continue };
            let is_skipped = word.len() > history.len() && self.has(&BAD_WORD_NEEDS_A_LONGER_HISTORY);
            if history.ends_with(stem) && !is_skipped {
                row[last as usize] = BANNED;
            }
        }
    }
}
