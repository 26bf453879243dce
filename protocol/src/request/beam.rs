use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ConstraintSpec, Hex, Processor, Random, ScriptedModel};
use crate::{Token, is_default, limits};

/// A whole constrained beam search over a scripted model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct BeamSearch {
    /// The logits for every history.
    pub model: ScriptedModel,
    /// The batch. Prompts may differ in length; none is empty.
    pub prompts: Vec<Vec<Token>>,
    /// The ids that end a sequence.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub eos: Vec<Token>,
    /// The id to pad with, for an engine that pads. It never changes the result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pad: Option<Token>,
    /// The width, k.
    #[serde(deserialize_with = "super::size::deserialize")]
    pub beam_width: usize,
    /// How many sequences to return for each prompt. The width if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub num_return: Option<usize>,
    /// The last step.
    #[serde(deserialize_with = "super::size::deserialize")]
    pub max_new_tokens: usize,
    /// EOS is banned while fewer generated tokens than this precede it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub min_new_tokens: usize,
    /// The exponent α in the score S / t^α.
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub length_penalty: f64,
    /// When a search with a full pool stops.
    #[serde(default, skip_serializing_if = "is_default")]
    pub early_stopping: EarlyStopping,
    /// Applied in order to each beam's row. Those that truncate need `random`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub processors: Vec<Processor>,
    /// The sequences that may be generated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub constraint: Option<ConstraintSpec>,
    /// A beam ends when its generated tokens end with one of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stop_sequences: Vec<Vec<Token>>,
    /// A beam ends when its generated text holds one of these. Needs `vocabulary`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stop_strings: Vec<String>,
    /// Each token's bytes, for text constraints and stop strings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vocabulary: Option<Vec<Hex>>,
    /// A seed, for beam sampling: the candidates of each step are drawn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub random: Option<Random>,
    /// A candidate ranks by its sum plus this much for each beam that ranks above its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub diversity_rate: f64,
    /// The beams form this many equal groups, each a search of its own.
    #[serde(default = "one_group", skip_serializing_if = "is_one_group")]
    pub beam_groups: usize,
    /// A token loses this much for each beam of an earlier group that took it at the same step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub diversity_penalty: f64,
}

impl BeamSearch {
    /// A search with every other field at its default.
    pub fn new(
        model: ScriptedModel,
        prompts: Vec<Vec<Token>>,
        beam_width: usize,
        max_new_tokens: usize,
    ) -> Self {
        Self {
            model,
            prompts,
            eos: Vec::new(),
            pad: None,
            beam_width,
            num_return: None,
            max_new_tokens,
            min_new_tokens: 0,
            length_penalty: one(),
            early_stopping: EarlyStopping::default(),
            processors: Vec::new(),
            constraint: None,
            stop_sequences: Vec::new(),
            stop_strings: Vec::new(),
            vocabulary: None,
            random: None,
            diversity_rate: 0.0,
            beam_groups: one_group(),
            diversity_penalty: 0.0,
        }
    }

    /// `num_return`, or its default.
    pub fn returned(&self) -> usize {
        self.num_return.unwrap_or(self.beam_width)
    }

    /// The fields that make it more than a plain search. A valid request has one at most.
    #[doc(hidden)]
    pub fn variety(&self) -> Vec<&'static str> {
        let fields = [
            ("random", self.random.is_some()),
            ("diversity_rate", self.diversity_rate != 0.0),
            ("beam_groups", self.beam_groups != 1),
        ];
        fields.into_iter().filter_map(|(field, is_set)| is_set.then_some(field)).collect()
    }

    /// Whether the built-in backends report `observed`, which grows with the square of the steps.
    #[doc(hidden)]
    pub fn is_small_enough_to_observe(&self) -> bool {
        let factors = [self.prompts.len(), self.beam_width, self.max_new_tokens, self.max_new_tokens];
        limits::check("observed", &factors, limits::OBSERVED_TOKENS).is_ok()
    }

    #[doc(hidden)]
    pub fn settings(&self) -> BeamSettings<'_> {
        BeamSettings {
            vocab_size: self.model.vocab_size,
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
}

/// What a search needs besides its model, prompts and constraint: from a request, or from an engine's own call.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct BeamSettings<'a> {
    pub vocab_size: usize,
    pub beam_width: usize,
    pub returned: usize,
    pub max_new_tokens: usize,
    pub min_new_tokens: usize,
    pub length_penalty: f64,
    pub early_stopping: EarlyStopping,
    pub eos: &'a [Token],
    pub stop_sequences: &'a [Vec<Token>],
    pub stop_strings: &'a [String],
    pub vocabulary: Option<&'a [Hex]>,
    pub processors: &'a [Processor],
}

fn one() -> f64 {
    1.0
}

fn is_one(value: &f64) -> bool {
    *value == 1.0
}

fn one_group() -> usize {
    1
}

fn is_one_group(count: &usize) -> bool {
    *count == 1
}

/// When a search whose finished pool is full stops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EarlyStopping {
    /// At once.
    Immediate,
    /// When no live beam would enter the pool at its present length.
    #[default]
    Heuristic,
    /// When no live beam could enter the pool at any length.
    Never,
}
