//! What ends a sequence, and what is shown of it.

use logitmus_common::model::Script;
use logitmus_protocol::request::{Row, Text};
use logitmus_protocol::{Request, Token};

use super::sketch::Sketch;

impl Sketch<'_> {
    /// In a long output EOS is a token that comes late, unless something holds it back.
    fn has_a_late_eos(&self) -> bool {
        self.from > 8 && !self.has("min_new_tokens") && self.vocab_size() > 32 && !self.is_constrained()
    }

    pub(super) fn choose_eos(&mut self) {
        if self.has("eos") && !self.has_a_late_eos() {
            let all = Vec::from_iter(0..self.vocab_size() as Token);
            let count = if self.has("several_eos") { 2 } else { 1 };
            self.twin.eos = if self.has("eos-of-0") { vec![0] } else { self.words.distinct(&all, count) };
            self.mention_eos();
        }
        if self.has("min_new_tokens") {
            self.twin.min_new_tokens = self.from + self.words.within(1, self.twin.max_new_tokens - self.from);
        }
        if self.has("minimum-without-eos") {
            self.twin.min_new_tokens = self.twin.max_new_tokens;
        }
    }

    /// EOS in a prompt is a value of its own, so it is there only by plan.
    fn mention_eos(&mut self) {
        let (eos, vocab_size) = (self.twin.eos.clone(), self.vocab_size() as Token);
        let (Some(other), None) = ((0..vocab_size).find(|token| !eos.contains(token)), &self.prompt) else {
            return;
        };
        for token in self.twin.prompts.iter_mut().flatten().filter(|token| eos.contains(token)) {
            *token = other;
        }
        if self.has("eos-in-prompt") {
            let at = self.words.below(self.twin.prompts.iter().map(Vec::len).min().unwrap_or(1));
            self.twin.prompts.iter_mut().for_each(|prompt| prompt[at] = eos[0]);
        }
    }

    pub(super) fn add_endings(&mut self) -> Option<()> {
        if self.has("ignore_eos") {
            let eos = vec![self.aim(1, 1)?.token()];
            (self.twin.eos, self.twin.ignore_eos) = (eos, true);
        }
        if self.has("eos") && self.has_a_late_eos() {
            let late = self.aim(1, 1)?.token();
            let first = self.has("several_eos").then(|| self.aim(1, 1)).flatten().map(|aim| aim.token());
            self.twin.eos = first.into_iter().filter(|&first| first != late).chain([late]).collect();
        }
        if self.has("stop_sequences") {
            let length = if self.has("stop-of-1") { 1 } else { self.phrase_length() };
            let stop = self.aim(length, length)?.phrase(length);
            let other = (length > 1).then(|| self.near_miss(&stop));
            self.twin.stop_sequences = other.into_iter().chain([stop]).collect();
        }
        if self.has("stop_strings") {
            self.twin.stop_strings = self.stop_strings()?;
        }
        if self.has("pad") {
            let pad = if self.has("pad-is-eos") { *self.twin.eos.first()? } else { self.aim(1, 1)?.token() };
            self.twin.pad = Some(pad);
        }
        if self.has("ends-at-cap") {
            let steps = self.outputs()?.into_iter().flatten().map(|tokens| tokens.len()).min()?;
            self.twin.max_new_tokens = steps.max(self.twin.min_new_tokens);
        }
        Some(())
    }

    /// One that may begin and end inside a token, and one that goes the same way at first.
    fn stop_strings(&mut self) -> Option<Vec<String>> {
        let length = self.phrase_length() - usize::from(self.from < 8 && self.words.one_in(3));
        let (phrase, spellings) = (self.aim(length, length)?.phrase(length), self.twin.vocabulary.as_ref()?);
        let bytes = Vec::from_iter(phrase.iter().flat_map(|&token| spellings[token as usize].0.clone()));
        let text = bytes.utf8_chunks().map(|chunk| chunk.valid()).max_by_key(|valid| valid.len())?;
        let mut letters = Vec::from_iter(text.chars());
        for is_at_the_end in [false, true] {
            if letters.len() > 2 && !self.has("long-phrase") && self.words.one_in(2) {
                letters.remove(if is_at_the_end { letters.len() - 1 } else { 0 });
            }
        }
        let unmet = String::from_iter(letters.iter().take(2).chain(&['!']));
        (!letters.is_empty()).then(|| vec![unmet, letters.into_iter().collect()])
    }

    pub(super) fn add_outputs(&mut self) -> Option<()> {
        if self.has("text") {
            let mut text = Text::default();
            text.stream = self.has("stream");
            if self.has("special") {
                text.special.push(self.aim(1, 9)?.token());
                text.keep_special = self.plan.is_loose.then(|| self.words.one_in(3));
            }
            self.twin.text = Some(text);
        }
        self.twin.logprobs = match () {
            () if self.has("logprobs-of-0") => Some(0),
            () if self.has("logprobs-of-all") => Some(self.vocab_size()),
            () => self.has("logprobs").then(|| self.words.within(1, 3)),
        };
        Some(())
    }

    /// The drafter is the target, but for a wrong token where a rejection is planned.
    pub(super) fn generate(&mut self) -> Option<Request> {
        if self.twin.draft.is_some() {
            let mut model = self.twin.model.clone();
            if self.has("draft-rejected") && self.prompt.is_none() {
                let mut aim = self.aim(1, 9)?;
                let right = aim.history.pop()?;
                let mut logits = Script::new(&model).logits(&aim.history);
                logits[(right as usize + 1) % self.vocab_size()] = 12.0;
                model.rows.retain(|row| row.history != aim.history);
                model = model.with_row(aim.history, Row::list(logits));
            } else if self.has("draft-rejected") {
                model.rows.truncate(1);
                model.default = if model.rows.is_empty() { Row::Seeded { seed: 0 } } else { model.default };
            }
            self.twin.draft.as_mut()?.model = model;
        }
        Some(self.as_request())
    }
}
