//! A whole search over a scripted model.

use std::borrow::Cow;

use logitmus_common::model::Script;
use logitmus_protocol::reply::{BeamAnswer, ObservedRow, ObservedStep};
use logitmus_protocol::request::BeamSearch;
use logitmus_protocol::{Profile, Refusal, Token};

use super::ties::{Cut, Exact, TieBreaker, keep_first};
use super::{Beam, Finished, Model, Rules, Step};

/// A valid request under a profile. Its prompts are searched one by one.
pub struct Search<'a> {
    /// The request.
    pub request: &'a BeamSearch,
    /// Its settings. Where it has groups, they are those of one group.
    pub rules: Rules<'a>,
    script: Script<'a>,
}

/// The script after one prompt.
struct Prompted<'a>(&'a Search<'a>, &'a [Token]);

impl Model for Prompted<'_> {
    fn values(&self, _: usize, beam: &Beam) -> Result<Vec<f32>, Refusal> {
        self.0.values(self.1, beam)
    }
}

impl<'a> Search<'a> {
    /// Validates a request.
    pub fn new(request: &'a BeamSearch, profile: &'a Profile) -> Result<Self, Refusal> {
        let constraint = request.validate()?.map(Cow::Owned);
        let mut rules = Rules::of_valid(request.settings(), constraint, request.constraint.as_ref(), profile);
        rules.diversity_rate = request.diversity_rate as f32;
        rules.settings.beam_width /= request.beam_groups;
        rules.settings.returned = request.returned().min(rules.settings.beam_width);
        Ok(Self { request, rules, script: Script::new(&request.model) })
    }

    /// Step 1 for one beam.
    pub fn values(&self, prompt: &[Token], beam: &Beam) -> Result<Vec<f32>, Refusal> {
        self.rules.values(prompt, beam, self.logits(prompt, beam))
    }

    pub fn logits(&self, prompt: &[Token], beam: &Beam) -> Vec<f32> {
        self.script.logits(&[prompt, &beam.tokens].concat())
    }

    /// Searches one prompt, shows each step to `watch`, and gives the best `num_return` of the pool. Under
    /// `random`, it has the draws of the first batch row that holds this prompt.
    pub fn run(&self, prompt: &[Token], mut watch: impl FnMut(&Step)) -> Result<Vec<Finished>, Refusal> {
        self.run_with(prompt, &mut Exact, |_, step| watch(step))
    }

    pub fn run_with<T: TieBreaker>(
        &self,
        prompt: &[Token],
        ties: &mut T,
        watch: impl FnMut(&mut T, &Step),
    ) -> Result<Vec<Finished>, Refusal> {
        let BeamSearch { random, prompts, .. } = self.request;
        let row = random.as_ref().and_then(|_| prompts.iter().position(|it| it == prompt));
        self.run_row(row.unwrap_or(0), prompt, ties, watch)
    }

    fn run_row<T: TieBreaker>(
        &self,
        row: usize,
        prompt: &[Token],
        ties: &mut T,
        mut watch: impl FnMut(&mut T, &Step),
    ) -> Result<Vec<Finished>, Refusal> {
        let mut step = self.rules.start();
        let mut groups = vec![step.clone(); self.request.beam_groups];
        while step.stop.is_none() {
            step = match &self.request.random {
                Some(random) => self.sampled_step((random, row), prompt, step, ties)?,
                None if groups.len() > 1 => self.grouped_step(prompt, &mut groups, ties)?,
                None => self.rules.step_with(prompt, step, &Prompted(self, prompt), ties)?,
            };
            watch(ties, &step);
            if ties.has_given_up() {
                return Ok(Vec::new());
            }
        }
        Ok(self.result(step, ties))
    }

    /// The best `num_return` of the pool after the last step.
    pub fn result(&self, mut last: Step, ties: &mut impl TieBreaker) -> Vec<Finished> {
        keep_first(&mut last.pool, self.request.returned(), Cut::Pool, ties);
        last.pool
    }

    /// Searches every prompt.
    pub fn answer(&self) -> Result<BeamAnswer, Refusal> {
        let watched = self.request.is_small_enough_to_observe();
        let row = |beam: &Beam| ObservedRow::new(Some(beam.tokens.clone()), Some(beam.tokens.clone()));
        let mut answer = BeamAnswer::default();
        for (index, prompt) in self.request.prompts.iter().enumerate() {
            let mut observed = Vec::new();
            let result = self.run_row(index, prompt, &mut Exact, |_, step| {
                observed.extend(
                    watched.then(|| ObservedStep::new(step.number, step.parents.iter().map(row).collect())),
                );
            })?;
            answer.outputs.push(result.iter().map(|finished| self.rules.output(finished)).collect());
            if watched {
                answer.observed.get_or_insert_default().push(observed);
            }
        }
        Ok(answer)
    }
}
