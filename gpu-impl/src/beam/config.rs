//! What a beam search is asked to do.

use logitmus_oracle::request::{BeamSearch, EarlyStopping, Processor, Row, ScriptedModel};
use logitmus_oracle::{Profile, Token, limits};

use crate::constraint::DeviceConstraint;
use crate::error::{Result, require, supported_up_to};
use crate::logits::MAX_VOCAB;

/// The widest beam.
pub const MAX_WIDTH: usize = 1024;

/// The settings of a batch of searches. Each means what it does in a [`BeamSearch`] request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BeamConfig {
    /// The length of a row of logits.
    pub vocab_size: usize,
    /// The width, k.
    pub beam_width: usize,
    /// How many sequences to return for each prompt. The width if absent.
    pub num_return: Option<usize>,
    /// The last step.
    pub max_new_tokens: usize,
    /// EOS is banned while fewer generated tokens than this precede it.
    pub min_new_tokens: usize,
    /// The exponent α in the score S / t^α.
    pub length_penalty: f64,
    /// When a search with a full pool stops.
    pub early_stopping: EarlyStopping,
    /// The ids that end a sequence.
    pub eos: Vec<Token>,
    /// A beam ends when its generated tokens end with one of these.
    pub stop_sequences: Vec<Vec<Token>>,
    /// Applied in order to each beam's row. Those that truncate are refused.
    pub processors: Vec<Processor>,
    /// The sequences that may be generated. It must have been compiled for this vocabulary and EOS ids.
    pub constraint: Option<DeviceConstraint>,
    /// The choices on which engines differ.
    pub profile: Profile,
}

impl BeamConfig {
    /// A search under the reference profile, with every other setting at its default.
    pub fn new(vocab_size: usize, beam_width: usize, max_new_tokens: usize) -> Self {
        let model = ScriptedModel::new(vocab_size, Row::default());
        Self::of(&BeamSearch::new(model, Vec::new(), beam_width, max_new_tokens))
    }

    /// A request's settings, but for its constraint and stop strings.
    pub(crate) fn of(request: &BeamSearch) -> Self {
        Self {
            vocab_size: request.model.vocab_size,
            beam_width: request.beam_width,
            num_return: request.num_return,
            max_new_tokens: request.max_new_tokens,
            min_new_tokens: request.min_new_tokens,
            length_penalty: request.length_penalty,
            early_stopping: request.early_stopping,
            eos: request.eos.clone(),
            stop_sequences: request.stop_sequences.clone(),
            processors: request.processors.clone(),
            constraint: None,
            profile: Profile::default(),
        }
    }

    pub(super) fn returned(&self) -> usize {
        self.num_return.unwrap_or(self.beam_width)
    }

    pub(super) fn validate(&self, prompts: &[Vec<Token>]) -> Result<()> {
        supported_up_to("vocab_size", self.vocab_size, MAX_VOCAB)?;
        supported_up_to("beam_width", self.beam_width, MAX_WIDTH)?;
        limits::check("max_new_tokens", &[self.max_new_tokens], limits::TOKENS)?;
        require((1..=self.beam_width).contains(&self.returned()), || {
            format!(
                "num_return is {} and beam_width {}: it must be 1 ≤ num_return ≤ beam_width",
                self.returned(),
                self.beam_width
            )
        })?;

        // One beam and one step, since the oracle's limits on a whole request's work do not bind an engine.
        let model = ScriptedModel::new(self.vocab_size, Row::default());
        let mut request = BeamSearch::new(model, prompts.to_vec(), 1, self.max_new_tokens.min(1));
        request.min_new_tokens = self.min_new_tokens;
        request.length_penalty = self.length_penalty;
        request.eos.clone_from(&self.eos);
        request.stop_sequences.clone_from(&self.stop_sequences);
        request.processors.clone_from(&self.processors);
        request.validate()?;

        self.constraint.iter().try_for_each(|constraint| constraint.require_fit(self.vocab_size, &self.eos))
    }
}
