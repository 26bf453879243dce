//! Processors.

use logitmus_protocol::request::Processor;
use logitmus_protocol::{Real, Token};
use serde_json::json;

use super::sketch::Sketch;
use crate::model::LEVELS;

/// The kinds that have one number: its field, and its usual values.
const NUMBERS: &[(&str, &str, &[f64])] = &[
    ("repetition_penalty", "penalty", &[1.5, 2.0, 4.0]),
    ("frequency_penalty", "penalty", &[0.375, 0.75, 1.25]),
    ("presence_penalty", "penalty", &[0.75, 1.25, 2.0]),
    ("no_repeat_ngram", "size", &[2.0, 2.0, 3.0]),
    ("temperature", "value", &[0.5, 0.7, 1.5, 2.0]),
    ("top_k", "k", &[2.0, 2.0, 3.0, 4.0]),
    ("typical_p", "p", &[0.4, 0.6, 0.8]),
    ("top_p", "p", &[0.5, 0.6, 0.75, 0.85]),
    ("min_p", "p", &[0.15, 0.25, 0.4]),
];

/// Bans and biases, then penalties, temperature and cuts: the order that most engines fix.
fn usual_place(processor: &Processor) -> Option<usize> {
    NUMBERS.iter().position(|(kind, ..)| *kind == processor.unwrapped().kind())
}

impl Sketch<'_> {
    pub(super) fn numbered(&mut self, &(kind, field, usual): &(&str, &str, &[f64])) -> Processor {
        let level = LEVELS.iter().find(|(name, of, ..)| *of == kind && self.has(name));
        let mut number = level.map_or_else(|| self.words.pick(usual), |level| level.3);
        // Counts in the hundreds would leave nothing of the logits.
        if kind == "frequency_penalty" && self.from > 100 {
            number /= 16.0;
        }
        let is_whole = matches!(field, "k" | "size");
        let number = if is_whole { json!(number as usize) } else { json!(number) };
        serde_json::from_value(json!({"kind": kind, field: number})).expect("the table has each kind's field")
    }

    /// Those that act at every step.
    pub(super) fn add_broad_processors(&mut self) {
        for entry in NUMBERS.iter().filter(|(kind, ..)| self.plan.has(kind)) {
            let processor = self.numbered(entry);
            self.twin.processors.push(processor);
        }
        if self.has("min_keep") {
            let count = self.words.within(2, 3);
            self.wrap(&["top_p", "min_p", "typical_p"], |processor| Processor::MinKeep { count, processor });
        }
        if self.has("penalty_window") {
            let size = match &self.prompt {
                _ if self.has("window-of-1") => 1,
                // It ends among the tokens before the run.
                Some(run) if self.has("distant-history") => run.times + 3,
                _ => self.words.within(2, 4),
            };
            let penalties = ["repetition_penalty", "frequency_penalty", "presence_penalty"];
            self.wrap(&penalties, |processor| Processor::PenaltyWindow { size, processor });
        }
        if self.has("processor-twice") {
            let entry = NUMBERS.iter().find(|(kind, ..)| self.has(kind));
            let again = entry.map(|entry| self.numbered(entry));
            self.twin.processors.extend(again);
        }
        if self.has("allowed_tokens") {
            let all = Vec::from_iter(0..self.vocab_size() as Token);
            let count = all.len() - self.words.within(1, all.len().div_ceil(3));
            let tokens = self.words.distinct(&all, count.max(1));
            self.add(Processor::AllowedTokens { tokens });
        }
        self.order();
    }

    /// Those that name tokens.
    pub(super) fn add_aimed_processors(&mut self) -> Option<()> {
        if self.has("forbidden_tokens") {
            let tokens = vec![self.aim(1, 1)?.token()];
            self.add(Processor::ForbiddenTokens { tokens });
        }
        if self.has("logit_bias") {
            let is_on_eos = self.has("bias-on-eos") && !self.twin.eos.is_empty();
            let token = if is_on_eos { self.twin.eos[0] } else { self.aim(1, 1)?.token() };
            let amount = match () {
                () if self.has("infinite-bias") && !is_on_eos => f32::NEG_INFINITY,
                () if is_on_eos => self.words.pick(&[-2.5, 1.5, 2.5]),
                () => self.words.pick(&[-4.0, -2.5, -1.5]),
            };
            let (mut bias, other) = (vec![(token, Real(amount))], self.token());
            let by = if self.has("infinite-bias") && is_on_eos { f32::NEG_INFINITY } else { 1.25 };
            bias.extend((other != token && self.from < 8).then_some((other, Real(by))));
            self.add(Processor::LogitBias { bias });
        }
        if self.has("bad_words") {
            let length = if self.has("bad-word-of-1") { 1 } else { self.phrase_length() };
            let aim = self.aim(1, length)?;
            // A word that begins in the prompt is another matter, on which engines differ.
            let reaches_back =
                self.has("prompt-as-history") || self.twin.max_new_tokens == 1 || self.plan.is_loose;
            let word = aim.phrase(if reaches_back { length } else { length.min(aim.generated.max(2)) });
            let sequences = vec![self.near_miss(&word), word];
            self.add(Processor::BadWords { sequences });
        }
        Some(())
    }

    /// Long enough to come only once in the output.
    pub(super) fn phrase_length(&mut self) -> usize {
        match self.from {
            _ if self.has("long-phrase") => self.from + 1,
            ..8 => self.words.within(2, 3),
            _ if self.vocab_size() > 32 => 3,
            _ => 7,
        }
    }

    /// A phrase that differs from this one only in its first token, or has one more before it.
    pub(super) fn near_miss(&mut self, phrase: &[Token]) -> Vec<Token> {
        let first = (phrase[0] + 1) % self.vocab_size() as Token;
        [&[first], &phrase[phrase.len().min(2) - 1..]].concat()
    }

    fn wrap(&mut self, kinds: &[&str], wrapper: impl FnOnce(Box<Processor>) -> Processor) {
        if let Some(inner) = self.twin.processors.iter_mut().find(|it| kinds.contains(&it.kind())) {
            *inner = wrapper(inner.clone().into());
        }
    }

    fn add(&mut self, processor: Processor) {
        self.twin.processors.push(processor);
        self.order();
    }

    fn order(&mut self) {
        let chain = &mut self.twin.processors;
        chain.sort_by_key(usual_place);
        if self.plan.has("cut-first") {
            chain.sort_by_key(|processor| !processor.truncates());
        } else if (self.plan.is_loose || self.plan.has("typical_p")) && self.words.one_in(3) {
            self.words.shuffle(chain);
        }
    }

    /// The chain of the last row is the generation's. Each other row has none, or one other processor.
    pub(super) fn row_chains(&mut self) -> Vec<Vec<Processor>> {
        let mut chains = Vec::new();
        for _ in 1..self.twin.prompts.len() {
            let entry = &NUMBERS[self.words.below(3)];
            chains.push(if self.words.one_in(2) { Vec::new() } else { vec![self.numbered(entry)] });
        }
        chains.push(self.twin.processors.clone());
        chains
    }
}
