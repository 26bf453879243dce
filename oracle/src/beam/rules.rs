//! The settings of a search, and what they make of a beam: its values and its children.

use std::borrow::Cow;

use logitmus_common::step::{BeamConfig, CHOICE_BEFORE_MARKER};
use logitmus_protocol::constraint::State;
use logitmus_protocol::profile::{BeamChoices, DeadEnd, MaskStage};
use logitmus_protocol::request::{BeamSettings, ConstraintSpec};
use logitmus_protocol::{Code, Constraint, Profile, Refusal, Token};
use logitmus_text::Budget;

use super::Beam;
use crate::arithmetic::log_softmax;
use crate::processors::{BANNED, Past, ban, keep_only};
use crate::stop::StopRules;

/// All that shapes a search besides its model and its prompt.
pub struct Rules<'a> {
    pub settings: BeamSettings<'a>,
    /// The choices on which engines differ.
    pub profile: &'a Profile,
    /// Those of them that are in force at this width.
    pub choices: BeamChoices,
    /// What ends a candidate before the last step.
    pub stop_rules: StopRules<'a>,
    pub(super) diversity_rate: f32,
    constraint: Option<Cow<'a, Constraint>>,
    budget: Budget,
}

impl<'a> Rules<'a> {
    /// Checks the settings for searches of `prompts`.
    pub fn new(config: &'a BeamConfig<Constraint>, prompts: &[Vec<Token>]) -> Result<Self, Refusal> {
        config.settings().validate(prompts, None, None)?;
        config.settings().validate_work(prompts, None)?;
        let constraint = config.constraint.as_ref();
        if constraint.is_some_and(Constraint::starts_late) && config.profile.stop.departs_before_marker() {
            return Err(Refusal::invalid("profile", CHOICE_BEFORE_MARKER));
        }
        Ok(Self::of_valid(config.settings(), constraint.map(Cow::Borrowed), None, &config.profile))
    }

    pub(super) fn of_valid(
        settings: BeamSettings<'a>,
        constraint: Option<Cow<'a, Constraint>>,
        spec: Option<&'a ConstraintSpec>,
        profile: &'a Profile,
    ) -> Self {
        let BeamSettings { eos, stop_sequences, stop_strings, vocabulary, .. } = settings;
        let stop_rules = StopRules::new(eos, stop_sequences, stop_strings, vocabulary, spec, profile)
            .with_minimum(settings.min_new_tokens, profile);
        let choices = profile.beam.at_width(settings.beam_width);
        Self {
            settings,
            profile,
            choices,
            stop_rules,
            diversity_rate: 0.0,
            constraint,
            budget: Budget::default(),
        }
    }

    /// Step 1, from the model's `row` after a beam: the log-softmax, the masks, and then the processors.
    pub fn values(&self, prompt: &[Token], beam: &Beam, row: Vec<f32>) -> Result<Vec<f32>, Refusal> {
        self.values_with(prompt, beam, row, |_| {})
    }

    /// The same, with a penalty that directly follows the log-softmax.
    pub(super) fn values_with(
        &self,
        prompt: &[Token],
        beam: &Beam,
        mut row: Vec<f32>,
        penalise: impl Fn(&mut [f32]),
    ) -> Result<Vec<f32>, Refusal> {
        if self.choices.mask_stage == MaskStage::AfterSoftmax {
            log_softmax(&mut row);
            penalise(&mut row);
        }
        self.mask(beam, &mut row)?;
        let past = Past { history: &[prompt, &beam.tokens].concat(), prompt_length: prompt.len() };
        past.apply_chain(self.settings.processors, &mut row, self.profile.process);
        if self.choices.mask_stage == MaskStage::BeforeSoftmax {
            log_softmax(&mut row);
            penalise(&mut row);
        }
        Ok(row)
    }

    /// Bans EOS below the minimum length, and what the constraint does not allow.
    pub fn mask(&self, beam: &Beam, row: &mut [f32]) -> Result<(), Refusal> {
        ban(row, self.too_early(beam));
        if let Some((constraint, state)) = self.constrained(beam) {
            let allowed = constraint.allowed_within(&self.budget, state)?;
            if allowed.is_empty() && self.choices.dead_end == DeadEnd::Refused {
                let cause = format_args!("allows nothing after {:?}", beam.tokens);
                return Err(Refusal::at(Code::NoAllowedToken, "constraint", cause));
            }
            keep_only(row, &allowed);
        }
        Ok(())
    }

    /// The tokens that the minimum length bans after a beam.
    pub fn too_early(&self, beam: &Beam) -> Vec<Token> {
        let BeamSettings { eos, stop_sequences, min_new_tokens, .. } = self.settings;
        let banned = eos.iter().copied().chain(self.profile.stop.banned_stops(stop_sequences));
        banned.filter(|_| beam.tokens.len() < min_new_tokens).collect()
    }

    /// What the constraint allows after a beam, if there is one.
    pub fn allowed(&self, beam: &Beam) -> Option<Vec<Token>> {
        self.constrained(beam).map(|(constraint, state)| constraint.allowed(state))
    }

    /// The values where the constraint wins a conflict: 0 for all that it allows.
    pub fn forced_values(&self, beam: &Beam) -> Vec<f32> {
        let mut row = vec![BANNED; self.settings.vocab_size];
        self.allowed(beam).into_iter().flatten().for_each(|token| row[token as usize] = 0.0);
        if self.choices.mask_stage == MaskStage::BeforeSoftmax {
            log_softmax(&mut row);
        }
        row
    }

    fn constrained<'b>(&'b self, beam: &'b Beam) -> Option<(&'b Constraint, &'b State)> {
        self.constraint.as_deref().zip(beam.state.as_ref())
    }

    /// The empty beam that a search starts from.
    pub fn root(&self) -> Beam {
        Beam { tokens: Vec::new(), sum: 0.0, parent: 0, state: self.constraint.as_ref().map(|it| it.start()) }
    }

    /// A beam that follows `parent`, whose rank is `rank`, in history and in constraint state.
    pub fn child(&self, parent: &Beam, rank: usize, token: Token, sum: f32) -> Beam {
        let state = self.constrained(parent).and_then(|(constraint, state)| constraint.advance(state, token));
        Beam { tokens: [parent.tokens.as_slice(), &[token]].concat(), sum, parent: rank, state }
    }
}
