//! Greedy, sampled and speculative generation, as in `docs/spec/stopping.md`.

use crate::model::Script;
use crate::reply::{Finish, GenerateAnswer, Output};
use crate::request::Generate;
use crate::sample::Distribution;
use crate::sequence::{Decoder, Sequence};
use crate::stop::StopRules;
use crate::{Constraint, Profile, Refusal, Token};

/// A valid request under a profile.
pub struct Generation<'a> {
    pub request: &'a Generate,
    pub stop_rules: StopRules<'a>,
    profile: &'a Profile,
    constraint: Option<Constraint>,
    script: Script<'a>,
    drafter: Option<(Script<'a>, usize)>,
}

/// One generated sequence.
#[derive(Clone, Debug)]
pub struct Generated {
    pub tokens: Vec<Token>,
    pub finish: Finish,
    /// The chain that was drafted for each step, and how many tokens the step added.
    pub blocks: Vec<(Vec<Token>, usize)>,
}

impl<'a> Generation<'a> {
    pub fn new(request: &'a Generate, profile: &'a Profile) -> Result<Self, Refusal> {
        let Generate { eos, stop_sequences, stop_strings, vocabulary, .. } = request;
        Ok(Self {
            constraint: request.validate()?,
            script: Script::new(&request.model),
            drafter: request.draft.as_ref().map(|draft| (Script::new(&draft.model), draft.length)),
            stop_rules: StopRules::new(eos, stop_sequences, stop_strings, vocabulary.as_deref(), profile),
            request,
            profile,
        })
    }

    pub fn start(&self, prompt: &[Token]) -> Sequence<'_> {
        let decoder = Decoder {
            script: &self.script,
            constraint: self.constraint.as_ref(),
            chain: &self.request.processors,
            eos: &self.request.eos,
            min_new_tokens: self.request.min_new_tokens,
            profile: self.profile,
        };
        Sequence::new(decoder, prompt)
    }

    /// Why `token` would end a sequence, if it would.
    pub fn finish(&self, sequence: &Sequence, token: Token) -> Option<Finish> {
        let is_last = sequence.generated().len() + 1 == self.request.max_new_tokens;
        self.stop_rules
            .finish(&sequence.history, sequence.prompt_length, token)
            .or(is_last.then_some(Finish::Length))
    }

    /// The `count` sequences of one prompt.
    pub fn sequences(&self, prompt_index: usize) -> Result<Vec<Generated>, Refusal> {
        let (request, each) = (self.request, self.request.draws_each());
        let draws = request.random.as_ref().map(|random| random.draws(prompt_index, request.count * each));
        let draws_of = |repeat: usize| draws.as_ref().map(|draws| &draws[repeat * each..][..each]);
        (0..request.count)
            .map(|repeat| self.generate(&request.prompts[prompt_index], draws_of(repeat)))
            .collect()
    }

    pub fn answer(&self) -> Result<GenerateAnswer, Refusal> {
        let output = |generated: Generated| Output::new(generated.tokens, None, Some(generated.finish));
        let outputs = |prompt| Ok(self.sequences(prompt)?.into_iter().map(output).collect());
        (0..self.request.prompts.len()).map(outputs).collect::<Result<_, _>>().map(GenerateAnswer::new)
    }

    /// A step adds the drafted tokens that the model agrees with, and one more. Each of them meets the stop
    /// rules as if it came alone. Plain decoding drafts nothing.
    fn generate(&self, prompt: &[Token], draws: Option<&[f64]>) -> Result<Generated, Refusal> {
        let (mut sequence, mut blocks) = (self.start(prompt), Vec::new());
        loop {
            let chain = self.draft(&sequence.history);
            let mut finish = None;
            let mut added = 0;
            while finish.is_none() {
                let drafted = chain.get(added).copied();
                let (distribution, position) =
                    (Distribution::new(&sequence.row())?, sequence.generated().len());
                let token = match draws {
                    None => distribution.best,
                    Some(draws) if self.drafter.is_none() => distribution.draw(draws[position]),
                    Some(draws) => distribution.draw_among_drafts(
                        drafted.as_slice(),
                        [draws[2 * position], draws[2 * position + 1]],
                    ),
                };
                finish = self.finish(&sequence, token);
                sequence.push(token);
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

    /// The drafter's greedy chain. It ends early at a row with no finite logit.
    fn draft(&self, history: &[Token]) -> Vec<Token> {
        let Some((script, length)) = &self.drafter else { return Vec::new() };
        let mut extended = history.to_vec();
        for _ in 0..*length {
            let Ok(distribution) = Distribution::new(&script.logits(&extended)) else { break };
            extended.push(distribution.best);
        }
        extended.split_off(history.len())
    }
}
