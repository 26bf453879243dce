//! One growing sequence, and the row that follows it. Generation and verification share this.

use logitmus_common::model::{Script, extend_hash};
use logitmus_protocol::constraint::State;
use logitmus_protocol::profile::{Conflict, Scope};
use logitmus_protocol::request::Processor;
use logitmus_protocol::{Constraint, Profile, Refusal, Token};
use logitmus_text::Budget;

use crate::processors::{Past, ban, keep_only, support};

/// What shapes the rows of a sequence.
#[derive(Clone, Copy)]
pub struct Decoder<'a> {
    pub(crate) script: &'a Script<'a>,
    pub(crate) constraint: Option<&'a Constraint>,
    pub(crate) profile: &'a Profile,
    pub(crate) stop_sequences: &'a [Vec<Token>],
    /// Its place in the batch.
    pub(crate) row: usize,
    /// The processors.
    pub chain: &'a [Processor],
    /// The EOS ids.
    pub eos: &'a [Token],
    /// EOS is banned while fewer generated tokens than this precede it.
    pub min_new_tokens: usize,
    /// EOS is banned at every step.
    pub bans_eos: bool,
}

/// A prompt and the tokens generated after it.
#[derive(Clone)]
pub struct Sequence<'a> {
    /// What shapes its rows.
    pub decoder: Decoder<'a>,
    /// The prompt and the generated tokens.
    pub history: Vec<Token>,
    pub(crate) prompt_length: usize,
    /// None without a constraint, or after a token that it forbids.
    pub state: Option<State>,
    /// The model's hash of the history.
    hash: u32,
}

impl<'a> Sequence<'a> {
    pub(crate) fn new(decoder: Decoder<'a>, prompt: &[Token]) -> Self {
        let state = decoder.constraint.map(Constraint::start);
        Self {
            decoder,
            history: prompt.to_vec(),
            prompt_length: prompt.len(),
            state,
            hash: decoder.script.hash(prompt),
        }
    }

    /// The tokens after the prompt.
    pub fn generated(&self) -> &[Token] {
        &self.history[self.prompt_length..]
    }

    /// The part of the history that processors see, by `process.history`.
    pub fn seen(&self) -> &[Token] {
        if self.decoder.profile.process.history == Scope::Generated {
            self.generated()
        } else {
            &self.history
        }
    }

    pub fn past(&self) -> Past<'_> {
        Past { history: &self.history, prompt_length: self.prompt_length }
    }

    /// The tokens that the minimum length bans now.
    pub fn too_early(&self) -> Vec<Token> {
        let Decoder { eos, stop_sequences, min_new_tokens, profile, .. } = self.decoder;
        let banned = eos.iter().copied().chain(profile.stop.banned_stops(stop_sequences));
        let banned = Vec::from_iter(banned.filter(|_| self.generated().len() < min_new_tokens));
        let leaves_nothing = |allowed: Vec<Token>| {
            let logits = self.logits();
            allowed.iter().all(|token| banned.contains(token) || !logits[*token as usize].is_finite())
        };
        let may_yield = !banned.is_empty() && profile.stop.conflict == Conflict::MinimumYields;
        if may_yield && self.allowed().is_some_and(leaves_nothing) { Vec::new() } else { banned }
    }

    /// Adds a token.
    pub fn push(&mut self, token: Token) {
        self.history.push(token);
        self.hash = extend_hash(self.hash, token);
        self.state =
            self.decoder.constraint.zip(self.state.as_ref()).and_then(|(it, state)| it.advance(state, token));
    }

    /// What the constraint allows next, if there is one.
    pub fn allowed(&self) -> Option<Vec<Token>> {
        let constraint = self.decoder.constraint?;
        Some(self.state.as_ref().map_or_else(Vec::new, |state| constraint.allowed(state)))
    }

    /// The model's row for the history.
    pub fn logits(&self) -> Vec<f32> {
        self.decoder.script.logits_from(&self.history, self.hash)
    }

    /// The raw logits under the minimum length and the constraint. Masks come before processors, so that
    /// truncation works on what is allowed.
    pub fn masked_row(&self) -> Vec<f32> {
        self.masked_by(self.allowed().as_deref())
    }

    /// The row that the next token is chosen from.
    pub fn row(&self) -> Vec<f32> {
        self.row_under(self.decoder.chain, self.allowed().as_deref())
    }

    /// That row as it would be with other processors.
    pub fn row_after(&self, chain: &[Processor]) -> Vec<f32> {
        self.row_under(chain, self.allowed().as_deref())
    }

    /// That row, unless a grammar passes its budget.
    pub(crate) fn row_within(&self, budget: &Budget) -> Result<Vec<f32>, Refusal> {
        let constrained = self.decoder.constraint.zip(self.state.as_ref());
        let allowed = constrained.map(|(it, state)| it.allowed_within(budget, state)).transpose()?;
        Ok(self.row_under(self.decoder.chain, allowed.as_deref()))
    }

    fn masked_by(&self, allowed: Option<&[Token]>) -> Vec<f32> {
        let mut row = self.logits();
        ban(&mut row, self.too_early());
        ban(&mut row, self.decoder.eos.iter().copied().filter(|_| self.decoder.bans_eos));
        if let Some(allowed) = allowed {
            keep_only(&mut row, allowed);
        }
        row
    }

    fn row_under(&self, chain: &[Processor], allowed: Option<&[Token]>) -> Vec<f32> {
        let profile = self.decoder.profile;
        let mut row = self.masked_by(allowed);
        self.past().apply_chain(chain, &mut row, profile.process);
        if profile.stop.conflict == Conflict::ConstraintWins && support(&row).next().is_none() {
            allowed.into_iter().flatten().for_each(|&token| row[token as usize] = 0.0);
        }
        row
    }
}
