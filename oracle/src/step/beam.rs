use super::Result;
use super::checks::require;
use crate::request::{BeamSearch, EarlyStopping, Hex, Processor, Row, ScriptedModel};
use crate::{Profile, Token, limits};

/// The settings of a batch of beam searches. Each means what it does in a [`BeamSearch`] request.
///
/// `C` is a constraint in the form that the backend takes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BeamConfig<C> {
    /// The logits in a row.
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
    /// A beam ends when its generated text holds one of these. They are unsupported on a GPU.
    pub stop_strings: Vec<String>,
    /// Each token's bytes. Only stop strings need it.
    pub vocabulary: Option<Vec<Hex>>,
    /// Applied in order to each beam's row. Those that truncate are refused.
    pub processors: Vec<Processor>,
    /// The sequences that may be generated. It must have been compiled for this vocabulary and these EOS ids.
    pub constraint: Option<C>,
    /// The choices on which engines differ.
    pub profile: Profile,
}

impl<C> BeamConfig<C> {
    /// A search under the reference profile, with every other setting at its default.
    pub fn new(vocab_size: usize, beam_width: usize, max_new_tokens: usize) -> Self {
        let model = ScriptedModel::new(vocab_size, Row::default());
        Self::of(&BeamSearch::new(model, Vec::new(), beam_width, max_new_tokens), None, &Profile::default())
    }
}

#[doc(hidden)]
impl<C> BeamConfig<C> {
    pub fn of(request: &BeamSearch, constraint: Option<C>, profile: &Profile) -> Self {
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
            stop_strings: request.stop_strings.clone(),
            vocabulary: request.vocabulary.as_ref().filter(|_| !request.stop_strings.is_empty()).cloned(),
            processors: request.processors.clone(),
            constraint,
            profile: profile.clone(),
        }
    }

    /// These settings as a request, with no constraint and a model that is not meant to be read.
    pub fn request(&self, prompts: &[Vec<Token>]) -> BeamSearch {
        let model = ScriptedModel::new(self.vocab_size, Row::default());
        BeamSearch {
            num_return: self.num_return,
            min_new_tokens: self.min_new_tokens,
            length_penalty: self.length_penalty,
            early_stopping: self.early_stopping,
            eos: self.eos.clone(),
            stop_sequences: self.stop_sequences.clone(),
            stop_strings: self.stop_strings.clone(),
            vocabulary: self.vocabulary.clone(),
            processors: self.processors.clone(),
            ..BeamSearch::new(model, prompts.to_vec(), self.beam_width, self.max_new_tokens)
        }
    }

    /// The same settings for another backend.
    pub fn with_constraint<D>(&self, constraint: Option<D>) -> BeamConfig<D> {
        BeamConfig::of(&self.request(&[]), constraint, &self.profile)
    }

    pub fn returned(&self) -> usize {
        self.num_return.unwrap_or(self.beam_width)
    }

    /// Checks all but the constraint.
    pub fn validate(&self, prompts: &[Vec<Token>]) -> Result<()> {
        let (width, returned) = (self.beam_width, self.returned());
        limits::check("vocab_size", &[self.vocab_size], limits::VOCAB_SIZE)?;
        limits::check("beam_width", &[width], limits::BEAM_WIDTH)?;
        limits::check("max_new_tokens", &[self.max_new_tokens], limits::TOKENS)?;
        require(self.vocab_size > 0, || "vocab_size is 0".into())?;
        require(width > 0, || "beam_width is 0".into())?;
        require((1..=width).contains(&returned), || {
            format!("num_return is {returned}, and must be from 1 to beam_width, {width}")
        })?;
        // One beam and one step, since the limits on the work of a whole request do not bind an engine.
        let max_new_tokens = self.max_new_tokens.min(1);
        BeamSearch { beam_width: 1, num_return: None, max_new_tokens, ..self.request(prompts) }
            .validate_settings()?;
        Ok(())
    }
}
