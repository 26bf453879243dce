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
    /// Its settings.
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
        let rules = Rules::of_valid(request.settings(), constraint, request.constraint.as_ref(), profile);
        Ok(Self { request, rules, script: Script::new(&request.model) })
    }

    /// Step 1 for one beam.
    pub fn values(&self, prompt: &[Token], beam: &Beam) -> Result<Vec<f32>, Refusal> {
        self.rules.values(prompt, beam, self.script.logits(&[prompt, &beam.tokens].concat()))
    }

    /// Searches one prompt, shows each step to `watch`, and gives the best `num_return` of the pool.
    pub fn run(&self, prompt: &[Token], mut watch: impl FnMut(&Step)) -> Result<Vec<Finished>, Refusal> {
        self.run_with(prompt, &mut Exact, |_, step| watch(step))
    }

    #[doc(hidden)]
    pub fn run_with<T: TieBreaker>(
        &self,
        prompt: &[Token],
        ties: &mut T,
        mut watch: impl FnMut(&mut T, &Step),
    ) -> Result<Vec<Finished>, Refusal> {
        let mut step = self.rules.start();
        while step.stop.is_none() {
            step = self.rules.step_with(prompt, step, &Prompted(self, prompt), ties)?;
            watch(ties, &step);
            if ties.has_given_up() {
                return Ok(Vec::new());
            }
        }
        keep_first(&mut step.pool, self.request.returned(), Cut::Pool, ties);
        Ok(step.pool)
    }

    /// Searches every prompt.
    pub fn answer(&self) -> Result<BeamAnswer, Refusal> {
        let watched = self.request.is_small_enough_to_observe();
        let row = |beam: &Beam| ObservedRow::new(Some(beam.tokens.clone()), Some(beam.tokens.clone()));
        let mut answer = BeamAnswer::default();
        for prompt in &self.request.prompts {
            let mut observed = Vec::new();
            let result = self.run(prompt, |step| {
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
