//! What a beam search is asked to do.

use logitmus_oracle::request::{BeamSearch, EarlyStopping, Hex, Processor, Row, ScriptedModel};
use logitmus_oracle::{Profile, Token, limits};

use crate::constraint::CpuConstraint;
use crate::error::{Result, require};
use crate::simd::InstructionSet;

/// Rows × vocabulary: the logits of one step.
const MAX_LOGITS: usize = 1 << 31;
/// Rows × `max_new_tokens`: the tokens of all histories.
const MAX_HISTORY_TOKENS: usize = 1 << 28;

/// The settings of a batch of searches. Those that a [`BeamSearch`] request has mean the same as there.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BeamConfig {
    /// The logits in a row.
    pub vocab_size: usize,
    /// See [`BeamSearch::beam_width`].
    pub beam_width: usize,
    /// See [`BeamSearch::num_return`].
    pub num_return: Option<usize>,
    /// See [`BeamSearch::max_new_tokens`].
    pub max_new_tokens: usize,
    /// See [`BeamSearch::min_new_tokens`].
    pub min_new_tokens: usize,
    /// See [`BeamSearch::length_penalty`].
    pub length_penalty: f64,
    /// See [`BeamSearch::early_stopping`].
    pub early_stopping: EarlyStopping,
    /// See [`BeamSearch::eos`].
    pub eos: Vec<Token>,
    /// See [`BeamSearch::stop_sequences`].
    pub stop_sequences: Vec<Vec<Token>>,
    /// See [`BeamSearch::stop_strings`].
    pub stop_strings: Vec<String>,
    /// Each token's bytes. Only stop strings need it.
    pub vocabulary: Option<Vec<Hex>>,
    /// See [`BeamSearch::processors`].
    pub processors: Vec<Processor>,
    /// What may be generated, compiled for this vocabulary and these EOS ids.
    pub constraint: Option<CpuConstraint>,
    /// The choices on which engines differ. Every one is followed.
    pub profile: Profile,
    /// If absent, rows are shared out in the rayon pool that `step` is called from, or else in the global one.
    /// With 1, the calling thread does all. With more, the stepper starts a pool of its own.
    pub threads: Option<usize>,
    #[doc(hidden)]
    pub instruction_set: InstructionSet,
}

impl BeamConfig {
    /// A search under the reference profile, with every other setting at its default.
    pub fn new(vocab_size: usize, beam_width: usize, max_new_tokens: usize) -> Self {
        Self::of(&plain_request(vocab_size, &[], beam_width, max_new_tokens))
    }

    /// A request's settings, but for its constraint.
    pub(crate) fn of(request: &BeamSearch) -> Self {
        let &BeamSearch { beam_width, num_return, max_new_tokens, min_new_tokens, .. } = request;
        Self {
            vocab_size: request.model.vocab_size,
            beam_width,
            num_return,
            max_new_tokens,
            min_new_tokens,
            length_penalty: request.length_penalty,
            early_stopping: request.early_stopping,
            eos: request.eos.clone(),
            stop_sequences: request.stop_sequences.clone(),
            stop_strings: request.stop_strings.clone(),
            vocabulary: request.vocabulary.as_ref().filter(|_| !request.stop_strings.is_empty()).cloned(),
            processors: request.processors.clone(),
            constraint: None,
            profile: Profile::default(),
            threads: None,
            instruction_set: InstructionSet::default(),
        }
    }

    pub(super) fn returned(&self) -> usize {
        self.num_return.unwrap_or(self.beam_width)
    }

    pub(super) fn validate(&self, prompts: &[Vec<Token>]) -> Result<()> {
        let (width, returned) = (self.beam_width, self.returned());
        limits::check("beam_width", &[width], limits::BEAM_WIDTH)?;
        limits::check("max_new_tokens", &[self.max_new_tokens], limits::TOKENS)?;
        require(width > 0, || "beam_width is 0".into())?;
        require((1..=width).contains(&returned), || {
            format!("num_return is {returned}, and must be from 1 to beam_width, {width}")
        })?;

        // The oracle's limits on the work of a whole request do not bind an engine, so it is shown little.
        let mut request = plain_request(self.vocab_size, prompts, 1, self.max_new_tokens.min(1));
        (request.min_new_tokens, request.length_penalty) = (self.min_new_tokens, self.length_penalty);
        (request.eos, request.processors) = (self.eos.clone(), self.processors.clone());
        (request.stop_sequences, request.stop_strings) =
            (self.stop_sequences.clone(), self.stop_strings.clone());
        request.vocabulary = self.vocabulary.clone();
        request.validate()?;

        let rows = prompts.len() * width;
        limits::check("prompts × beam_width × vocab_size", &[rows, self.vocab_size], MAX_LOGITS)?;
        limits::check(
            "prompts × beam_width × max_new_tokens",
            &[rows, self.max_new_tokens],
            MAX_HISTORY_TOKENS,
        )?;
        self.constraint.iter().try_for_each(|constraint| constraint.require_fit(self.vocab_size, &self.eos))
    }
}

fn plain_request(vocab_size: usize, prompts: &[Vec<Token>], width: usize, steps: usize) -> BeamSearch {
    BeamSearch::new(ScriptedModel::new(vocab_size, Row::default()), prompts.to_vec(), width, steps)
}
