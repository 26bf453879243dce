use logitmus_protocol::request::{BeamSearch, BeamSettings, EarlyStopping, Hex, Processor};
use logitmus_protocol::{Profile, Token, limits};

use super::Result;
use super::checks::require;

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
    /// A beam ends when its generated text holds one of these.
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
        Self {
            vocab_size,
            beam_width,
            num_return: None,
            max_new_tokens,
            min_new_tokens: 0,
            length_penalty: 1.0,
            early_stopping: EarlyStopping::default(),
            eos: Vec::new(),
            stop_sequences: Vec::new(),
            stop_strings: Vec::new(),
            vocabulary: None,
            processors: Vec::new(),
            constraint: None,
            profile: Profile::default(),
        }
    }
}

#[doc(hidden)]
impl<C> BeamConfig<C> {
    pub fn of(request: &BeamSearch, constraint: Option<C>, profile: &Profile) -> Self {
        Self::from_settings(request.settings(), request.num_return, constraint, profile)
    }

    fn from_settings(
        settings: BeamSettings,
        num_return: Option<usize>,
        constraint: Option<C>,
        profile: &Profile,
    ) -> Self {
        Self {
            num_return,
            min_new_tokens: settings.min_new_tokens,
            length_penalty: settings.length_penalty,
            early_stopping: settings.early_stopping,
            eos: settings.eos.into(),
            stop_sequences: settings.stop_sequences.into(),
            stop_strings: settings.stop_strings.into(),
            vocabulary: settings.vocabulary.filter(|_| !settings.stop_strings.is_empty()).map(Vec::from),
            processors: settings.processors.into(),
            constraint,
            profile: profile.clone(),
            ..Self::new(settings.vocab_size, settings.beam_width, settings.max_new_tokens)
        }
    }

    pub fn settings(&self) -> BeamSettings<'_> {
        BeamSettings {
            vocab_size: self.vocab_size,
            beam_width: self.beam_width,
            returned: self.returned(),
            max_new_tokens: self.max_new_tokens,
            min_new_tokens: self.min_new_tokens,
            length_penalty: self.length_penalty,
            early_stopping: self.early_stopping,
            eos: &self.eos,
            stop_sequences: &self.stop_sequences,
            stop_strings: &self.stop_strings,
            vocabulary: self.vocabulary.as_deref(),
            processors: &self.processors,
        }
    }

    /// The same settings for another backend.
    pub fn with_constraint<D>(&self, constraint: Option<D>) -> BeamConfig<D> {
        BeamConfig::from_settings(self.settings(), self.num_return, constraint, &self.profile)
    }

    pub fn returned(&self) -> usize {
        self.num_return.unwrap_or(self.beam_width)
    }

    /// Checks all but the constraint.
    pub fn validate(&self, prompts: &[Vec<Token>]) -> Result<()> {
        let (width, returned) = (self.beam_width, self.returned());
        limits::check("vocab_size", &[self.vocab_size], limits::VOCAB_SIZE)?;
        limits::check("beam_width", &[width], limits::BEAM_WIDTH)?;
        limits::check("max_new_tokens", &[self.max_new_tokens], limits::NEW_TOKENS)?;
        require(self.vocab_size > 0, || "vocab_size is 0".into())?;
        require(width > 0, || "beam_width is 0".into())?;
        require((1..=width).contains(&returned), || {
            format!("num_return is {returned}, and must be from 1 to beam_width, {width}")
        })?;
        // One beam and one step, since the limits on the work of a whole request do not bind an engine.
        let max_new_tokens = self.max_new_tokens.min(1);
        let one_step = BeamSettings { beam_width: 1, returned: 1, max_new_tokens, ..self.settings() };
        Ok(one_step.validate(prompts, None, None)?)
    }
}
