//! One growing sequence, and the row that follows it. Generation and verification share this.

use crate::constraint::State;
use crate::model::Script;
use crate::processors::{apply_chain, ban, keep_only, support};
use crate::profile::{Conflict, Scope};
use crate::request::Processor;
use crate::{Constraint, Profile, Token};

/// What shapes the rows of a sequence.
#[derive(Clone, Copy)]
pub struct Decoder<'a> {
    pub script: &'a Script<'a>,
    pub constraint: Option<&'a Constraint>,
    pub chain: &'a [Processor],
    pub eos: &'a [Token],
    pub min_new_tokens: usize,
    pub profile: &'a Profile,
}

#[derive(Clone)]
pub struct Sequence<'a> {
    pub decoder: Decoder<'a>,
    /// The prompt and the generated tokens.
    pub history: Vec<Token>,
    pub prompt_length: usize,
    /// None without a constraint, or after a token that it forbids.
    pub state: Option<State>,
}

impl<'a> Sequence<'a> {
    pub fn new(decoder: Decoder<'a>, prompt: &[Token]) -> Self {
        let state = decoder.constraint.map(Constraint::start);
        Self { decoder, history: prompt.to_vec(), prompt_length: prompt.len(), state }
    }

    pub fn generated(&self) -> &[Token] {
        &self.history[self.prompt_length..]
    }

    /// The part of the history that processors see.
    pub fn seen(&self) -> &[Token] {
        match self.decoder.profile.process.history {
            Scope::WithPrompt => &self.history,
            Scope::Generated => self.generated(),
        }
    }

    pub fn push(&mut self, token: Token) {
        self.history.push(token);
        self.state =
            self.decoder.constraint.zip(self.state.as_ref()).and_then(|(it, state)| it.advance(state, token));
    }

    /// What the constraint allows next, if there is one.
    pub fn allowed(&self) -> Option<Vec<Token>> {
        let constraint = self.decoder.constraint?;
        Some(self.state.as_ref().map_or_else(Vec::new, |state| constraint.allowed(state)))
    }

    /// The raw logits under the minimum length and the constraint. Masks come before processors, so that
    /// truncation works on what is allowed.
    pub fn masked_row(&self) -> Vec<f32> {
        let mut row = self.decoder.script.logits(&self.history);
        if self.generated().len() < self.decoder.min_new_tokens {
            ban(&mut row, self.decoder.eos.iter().copied());
        }
        if let Some(allowed) = self.allowed() {
            keep_only(&mut row, &allowed);
        }
        row
    }

    /// The row that the next token is chosen from.
    pub fn row(&self) -> Vec<f32> {
        let Decoder { chain, profile, .. } = self.decoder;
        let mut row = self.masked_row();
        apply_chain(chain, self.seen(), &mut row, profile.process);
        if profile.stop.conflict == Conflict::ConstraintWins && support(&row).next().is_none() {
            self.allowed().into_iter().flatten().for_each(|token| row[token as usize] = 0.0);
        }
        row
    }
}
