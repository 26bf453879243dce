//! Step 1: the value of each token for each live beam.

use super::{Beam, Search};
use crate::arithmetic::log_softmax;
use crate::constraint::State;
use crate::processors::{BANNED, apply_chain, ban, keep_only};
use crate::profile::{DeadEnd, MaskStage, Scope};
use crate::{Code, Constraint, Refusal, Token};

impl Search<'_> {
    /// The log-probabilities after a beam, with processors, the minimum length and the constraint applied.
    pub fn values(&self, prompt: &[Token], beam: &Beam) -> Result<Vec<f32>, Refusal> {
        let history = [prompt, &beam.tokens].concat();
        let mut row = self.script.logits(&history);
        if self.choices.mask_stage == MaskStage::AfterSoftmax {
            log_softmax(&mut row);
        }
        let seen = match self.profile.process.history {
            Scope::WithPrompt => &history,
            Scope::Generated => &beam.tokens,
        };
        apply_chain(&self.request.processors, seen, &mut row, self.profile.process);
        self.mask(beam, &mut row)?;
        if self.choices.mask_stage == MaskStage::BeforeSoftmax {
            log_softmax(&mut row);
        }
        Ok(row)
    }

    /// Applies the minimum length and the constraint.
    pub(super) fn mask(&self, beam: &Beam, row: &mut [f32]) -> Result<(), Refusal> {
        if beam.tokens.len() < self.request.min_new_tokens {
            ban(row, self.request.eos.iter().copied());
        }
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

    /// The values where the constraint wins a conflict: 0 for all that it allows.
    pub fn forced_values(&self, beam: &Beam) -> Vec<f32> {
        let mut row = vec![BANNED; self.request.model.vocab_size];
        let allowed = self.constrained(beam).map(|(it, state)| it.allowed(state));
        allowed.into_iter().flatten().for_each(|token| row[token as usize] = 0.0);
        if self.choices.mask_stage == MaskStage::BeforeSoftmax {
            log_softmax(&mut row);
        }
        row
    }

    fn constrained<'a>(&'a self, beam: &'a Beam) -> Option<(&'a Constraint, &'a State)> {
        self.constraint.as_ref().zip(beam.state.as_ref())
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
