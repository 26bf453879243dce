//! Beam search, as in `docs/spec/beam-search.md`. Start with `step.rs`, which has its five steps.

mod choices;
mod driven;
mod referee;
mod rows;
mod slots;
mod step;
mod trace;

pub use referee::{Contender, Cut, Margins, Referee, Standing};
pub use trace::{Beam, Fate, Finished, Ranked, Step, Stop, Trace};

use logitmus_text::Budget;

use crate::model::Script;
use crate::profile::{BeamChoices, Score};
use crate::reply::{BeamAnswer, ObservedRow, ObservedStep, Output};
use crate::request::BeamSearch;
use crate::stop::StopRules;
use crate::{Constraint, Profile, Refusal, Token, limits};

/// A valid request under a profile. Its prompts are searched one by one.
pub struct Search<'a> {
    pub request: &'a BeamSearch,
    pub profile: &'a Profile,
    /// The profile's choices at this request's width.
    pub choices: BeamChoices,
    pub constraint: Option<Constraint>,
    pub stop_rules: StopRules<'a>,
    script: Script<'a>,
    budget: Budget,
}

impl<'a> Search<'a> {
    pub fn new(request: &'a BeamSearch, profile: &'a Profile) -> Result<Self, Refusal> {
        let BeamSearch { eos, stop_sequences, stop_strings, vocabulary, .. } = request;
        Ok(Self {
            constraint: request.validate()?,
            choices: profile.beam.at_width(request.beam_width),
            script: Script::new(&request.model),
            stop_rules: StopRules::new(eos, stop_sequences, stop_strings, vocabulary.as_deref(), profile),
            budget: Budget::default(),
            request,
            profile,
        })
    }

    /// Searches one prompt, and records every step.
    pub fn trace(&self, prompt: &[Token]) -> Result<Trace, Refusal> {
        let (mut margins, mut steps) = (Margins::default(), Vec::new());
        let result =
            self.run(prompt, &mut margins, |margins, step| steps.push((step.clone(), margins.take())))?;
        Ok(Trace { steps, result, result_margin: margins.take() })
    }

    /// Searches every prompt.
    pub fn answer(&self) -> Result<BeamAnswer, Refusal> {
        let watched = self.request.is_small_enough_to_observe();
        let mut answer = BeamAnswer::default();
        for prompt in &self.request.prompts {
            let mut observed = Vec::new();
            let result = self.run(prompt, &mut Margins::default(), |_, step| {
                let row =
                    |beam: &Beam| ObservedRow::new(Some(beam.tokens.clone()), Some(beam.tokens.clone()));
                observed.extend(
                    watched.then(|| ObservedStep::new(step.number, step.parents.iter().map(row).collect())),
                );
            })?;
            answer.outputs.push(result.iter().map(|finished| self.output(finished)).collect());
            if watched {
                answer.observed.get_or_insert_default().push(observed);
            }
        }
        Ok(answer)
    }

    pub fn output(&self, finished: &Finished) -> Output {
        let score = match self.choices.score {
            Score::Normalised => finished.score,
            Score::Sum => finished.sum,
        };
        Output::new(finished.tokens.clone(), Some(score), Some(finished.finish))
    }
}

impl BeamSearch {
    /// Whether the built-in backends report `observed`, which grows with the square of the steps.
    #[doc(hidden)]
    pub fn is_small_enough_to_observe(&self) -> bool {
        let factors = [self.prompts.len(), self.beam_width, self.max_new_tokens, self.max_new_tokens];
        limits::check("observed", &factors, limits::OBSERVED_TOKENS).is_ok()
    }
}
