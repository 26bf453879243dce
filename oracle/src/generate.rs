//! Greedy, sampled and speculative generation, as in `docs/spec/stopping.md`.

use logitmus_common::model::{Script, extend_hash};
use logitmus_protocol::constraint::RowConstraints;
use logitmus_protocol::profile::IgnoredEos;
use logitmus_protocol::reply::Finish;
use logitmus_protocol::request::Generate;
use logitmus_protocol::{Profile, Refusal, Token};
use logitmus_text::Budget;

use crate::sample::{Distribution, greedy};
use crate::sequence::{Decoder, Sequence};
use crate::stop::StopRules;

/// A valid request under a profile.
pub struct Generation<'a> {
    /// The request.
    pub request: &'a Generate,
    /// What ends a sequence before `max_new_tokens`.
    pub stop_rules: StopRules<'a>,
    pub(crate) profile: &'a Profile,
    constraints: RowConstraints,
    script: Script<'a>,
    drafter: Option<(Script<'a>, usize)>,
    budget: Budget,
}

/// One generated sequence.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Generated {
    /// The tokens after the prompt.
    pub tokens: Vec<Token>,
    /// Why it ended.
    pub finish: Finish,
    /// The chain that was drafted for each step, and how many tokens the step added.
    pub blocks: Vec<(Vec<Token>, usize)>,
}

impl<'a> Generation<'a> {
    /// Validates a request.
    pub fn new(request: &'a Generate, profile: &'a Profile) -> Result<Self, Refusal> {
        let Generate { eos, stop_sequences, stop_strings, vocabulary, .. } = request;
        let skipped = request.text.as_ref().map_or(&[][..], |text| text.skipped(profile));
        Ok(Self {
            constraints: request.validate_rows()?,
            script: Script::new(&request.model),
            drafter: request.draft.as_ref().map(|draft| (Script::new(&draft.model), draft.length)),
            stop_rules: StopRules::new(
                eos,
                stop_sequences,
                stop_strings,
                vocabulary.as_deref(),
                request.constraint.as_ref(),
                profile,
            )
            .with_minimum(request.min_new_tokens, profile)
            .ignoring_eos(request.ignore_eos, profile)
            .skipping(skipped),
            budget: Budget::default(),
            request,
            profile,
        })
    }

    /// The sequence that holds only one of the prompts.
    pub fn start(&self, prompt_index: usize) -> Sequence<'_> {
        let decoder = Decoder {
            script: &self.script,
            constraint: self.constraints.of(prompt_index),
            chain: &self.request.processors,
            eos: &self.request.eos,
            stop_sequences: &self.request.stop_sequences,
            min_new_tokens: self.request.min_new_tokens,
            bans_eos: self.request.ignore_eos && self.profile.stop.ignored_eos == IgnoredEos::Banned,
            profile: self.profile,
            row: prompt_index,
        };
        Sequence::new(decoder, &self.request.prompts[prompt_index])
    }

    /// The stop rules of one prompt, which may wait for the marker of its own constraint.
    pub fn stop_rules_of(&self, prompt_index: usize) -> StopRules<'a> {
        self.stop_rules.under(self.request.constraint_of(prompt_index), self.profile)
    }

    /// Why `token` would end a sequence, if it would.
    pub fn finish(&self, sequence: &Sequence, token: Token) -> Option<Finish> {
        let is_last = sequence.generated().len() + 1 == self.request.max_new_tokens;
        self.stop_rules_of(sequence.decoder.row)
            .finish(&sequence.history, sequence.prompt_length, token)
            .or(is_last.then_some(Finish::Length))
    }

    /// The `count` sequences of one prompt.
    pub fn sequences(&self, prompt_index: usize) -> Result<Vec<Generated>, Refusal> {
        self.repeats(prompt_index).collect()
    }

    pub(crate) fn repeats(&self, prompt_index: usize) -> impl Iterator<Item = Result<Generated, Refusal>> {
        let (request, each) = (self.request, self.request.draws_each());
        let draws = request.random.as_ref().map(|random| random.draws(prompt_index, request.count * each));
        let start = self.start(prompt_index);
        (0..request.count).map(move |repeat| {
            self.generate(start.clone(), draws.as_ref().map(|draws| &draws[repeat * each..][..each]))
        })
    }

    /// A step adds the drafted tokens that the model agrees with, and one more. Each of them meets the stop
    /// rules as if it came alone. Plain decoding drafts nothing.
    fn generate(&self, mut sequence: Sequence, draws: Option<&[f64]>) -> Result<Generated, Refusal> {
        let mut drafters_hash = self.drafter.as_ref().map_or(0, |(script, _)| script.hash(&sequence.history));
        let mut blocks = Vec::new();
        loop {
            let chain = self.drafter.as_ref().map_or_else(Vec::new, |(script, length)| {
                draft(script, &mut sequence.history, drafters_hash, *length)
            });
            let mut finish = None;
            let mut added = 0;
            while finish.is_none() {
                let drafted = chain.get(added).copied();
                let (row, position) = (sequence.row_within(&self.budget)?, sequence.generated().len());
                let token = match draws {
                    None => greedy(&row)?,
                    Some(draws) if self.drafter.is_none() => Distribution::new(&row)?.draw(draws[position]),
                    Some(draws) => Distribution::new(&row)?.draw_among_drafts(
                        drafted.as_slice(),
                        [draws[2 * position], draws[2 * position + 1]],
                    ),
                };
                finish = self.finish(&sequence, token);
                sequence.push(token);
                drafters_hash = extend_hash(drafters_hash, token);
                added += 1;
                if drafted != Some(token) {
                    break;
                }
            }
            blocks.push((chain, added));
            if let Some(finish) = finish {
                return Ok(Generated { tokens: sequence.generated().to_vec(), finish, blocks });
            }
        }
    }
}

/// The drafter's greedy chain. It ends early at a row with no finite logit.
fn draft(script: &Script, history: &mut Vec<Token>, mut hash: u32, length: usize) -> Vec<Token> {
    let before = history.len();
    for _ in 0..length {
        let Ok(best) = greedy(&script.logits_from(history, hash)) else {
            break;
        };
        history.push(best);
        hash = extend_hash(hash, best);
    }
    history.split_off(before)
}
