//! Judges what the outputs of `generate` show beside their tokens, and works out the tokens where they are hidden.

mod chunks;
mod diagnose;
mod logprobs;
mod matching;
mod names;
mod recover;
mod seen;
mod text;
mod usage;
mod values;

use std::collections::HashMap;

use logitmus_oracle::generate::Generation;
use logitmus_protocol::reply::{Finish, Output};
use logitmus_protocol::request::Random;
use logitmus_protocol::{Refusal, Rule};

use super::ending::Endings;
use super::generate::Told;
use super::tokens::Choosing;
use super::{Finding, Hearing};
pub(crate) use seen::Shown;
use seen::{Ended, Seen};

/// A rival that is less likely than this exponent is too rare to move a frequency.
const RIVALS_WITHIN: f64 = 9.0;

/// An output, and what is known of its tokens.
pub(crate) struct Reading<'a> {
    seen: Seen<'a>,
    /// Its likeliest tokens, if they end where they should.
    ended: Option<Ended>,
    /// The other sequences that may have given it. None if they are not known.
    rivals: Option<Vec<Ended>>,
    /// The same output has been read before.
    is_repeated: bool,
}

impl Reading<'_> {
    /// The output as an engine that gives ids would have told it.
    pub(super) fn told(&self) -> Told {
        let Self { seen, ended, rivals, .. } = self;
        let mut output = Output::new(seen.output.tokens.clone(), None, seen.shown.finish);
        output.padding.clone_from(&seen.output.padding);
        if let Some(ended) = ended.as_ref().filter(|_| seen.output.hides_tokens) {
            output.tokens.clone_from(&ended.tokens);
            output.finish =
                output.finish.map(|it| if seen.may_have_ended_by(ended.finish) { ended.finish } else { it });
        }
        Told {
            output: Some(output).filter(|_| ended.is_some() || !seen.output.hides_tokens),
            rivals: rivals.as_ref().map(|rivals| rivals.iter().map(|it| it.tokens.clone()).collect()),
        }
    }
}

impl<'h> Hearing<'h> {
    /// Reads the outputs of one prompt. Of one without ids that no conforming sequence gives, it finds the fault.
    pub(super) fn read<'a>(
        &mut self,
        generation: &'a Generation,
        choosing: &'a Choosing,
        index: usize,
        outputs: &'a [Output],
    ) -> Result<Vec<Reading<'a>>, Refusal> {
        let (mut readings, mut firsts) = (Vec::<Reading>::new(), HashMap::new());
        let has_draws = matches!(generation.request.random, Some(Random::Draws(_)));
        for (repeat, output) in outputs.iter().enumerate() {
            let seen = Seen::new(generation, choosing, self.profile.output, (index, repeat), output);
            let first =
                if has_draws { repeat } else { *firsts.entry(format!("{output:?}")).or_insert(repeat) };
            let (ended, rivals) = match readings.get(first) {
                Some(same) => (same.ended.clone(), same.rivals.clone()),
                None if !self.has_what_was_asked(&seen) => {
                    (None, Some(Vec::new()).filter(|_| !output.hides_tokens))
                }
                None if output.hides_tokens => self.recovered(&seen)?,
                None => (self.given(&seen), Some(Vec::new())),
            };
            readings.push(Reading { seen, ended, rivals, is_repeated: first < repeat });
        }
        Ok(readings)
    }

    /// Judges all that is the output's own, but for its tokens and its counts.
    pub(super) fn shown(&mut self, reading: &Reading) {
        if !reading.is_repeated {
            reading.ended.iter().for_each(|ended| self.beside_tokens(&reading.seen, ended));
            self.chunks(&reading.seen);
        }
    }

    fn beside_tokens(&mut self, seen: &Seen, ended: &Ended) {
        let request = seen.generation.request;
        let spellings = if request.text.is_some() { self.text(seen, ended) } else { Vec::new() };
        if request.logprobs.is_some() {
            self.logprobs(seen, ended, &spellings);
        }
    }

    /// An engine that gives none of it may be older than these fields, and is not at fault.
    fn has_what_was_asked(&mut self, Seen { generation, output, shown, .. }: &Seen) -> bool {
        let (asked, has_text) = (generation.request.text.as_ref(), shown.text.is_some());
        let (expected, saw) = match asked {
            None if output.hides_tokens => ("token ids", "none"),
            _ if !has_text && shown.entries.is_none() && !output.hides_tokens => {
                self.exam.undecided = Some("the engine gives neither text nor log-probabilities".into());
                return false;
            }
            Some(_) if !has_text => ("a text", "none"),
            Some(text) if text.stream && output.stream.is_none() => ("a stream", "the whole text"),
            _ => return true,
        };
        self.exam.find(Finding::new(Rule::ProtocolReplyShape, "an output", expected, saw));
        false
    }

    /// The tokens of an output that has ids, with an EOS that the engine may drop put back.
    fn given(&self, seen: &Seen) -> Option<Ended> {
        let (endings, tokens) = (Endings::of(seen.generation, seen.index.0), &seen.output.tokens);
        if let Some((length, finish)) = endings.first(tokens) {
            return (length == tokens.len()).then(|| Ended { tokens: tokens.clone(), finish });
        }
        let is_known = tokens.iter().all(|&token| (token as usize) < endings.vocab_size);
        let ids = if is_known && self.dropped_its_eos(&endings, 1, tokens) { endings.rules.eos } else { &[] };
        let each =
            ids.iter().map(|&eos| Ended { tokens: [tokens, &[eos][..]].concat(), finish: Finish::Eos });
        each.min_by_key(|ended| {
            let mut aside = self.aside();
            aside.beside_tokens(seen, ended);
            aside.exam.snapshot.len()
        })
    }

    fn recovered(&mut self, seen: &Seen) -> Result<(Option<Ended>, Option<Vec<Ended>>), Refusal> {
        let request = seen.generation.request;
        let mut found = self.recover(seen, (request.count > 1).then_some(RIVALS_WITHIN));
        if !found.sequences.is_empty() {
            return Ok((
                Some(found.sequences.remove(0)),
                Some(found.sequences).filter(|_| found.is_complete),
            ));
        }
        if !found.is_complete {
            self.exam.undecided = Some("too many token sequences could give the text".into());
            return Ok((None, None));
        }
        if found.nearest.is_none() {
            self.diagnose_text(seen, &found.leading)?;
        }
        Ok((found.nearest, None))
    }

    /// A hearing of the same case, for trying an explanation out.
    pub(super) fn aside(&self) -> Hearing<'h> {
        Hearing { exam: Default::default(), ..*self }
    }
}
