use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ConstraintSpec, Hex, Processor, Random, ScriptedModel, is_once, once};
use crate::profile::SpecialTokens;
use crate::{Profile, Token, is_default};

/// A whole generation without beams: greedy or sampled, plain or speculative.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Generate {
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
    /// The most tokens to generate.
    #[serde(deserialize_with = "super::size::deserialize")]
    pub max_new_tokens: usize,
    /// EOS is banned while fewer generated tokens than this precede it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub min_new_tokens: usize,
    /// No EOS id ends a sequence. It cannot be given with a constraint, under which nothing follows EOS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_eos: bool,
    /// Applied in order to each row, after the minimum length and the constraint.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub processors: Vec<Processor>,
    /// The sequences that may be generated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub constraint: Option<ConstraintSpec>,
    /// One constraint a prompt, or null for none, in place of `constraint`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub row_constraints: Vec<Option<ConstraintSpec>>,
    /// A sequence ends when its generated tokens end with one of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stop_sequences: Vec<Vec<Token>>,
    /// A sequence ends when its generated text holds one of these. Needs `vocabulary`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stop_strings: Vec<String>,
    /// Each token's bytes, for text constraints and stop strings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vocabulary: Option<Vec<Hex>>,
    /// The source of draws. Without it decoding is greedy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub random: Option<Random>,
    /// How many independent sequences to generate for each prompt.
    #[serde(
        default = "once",
        skip_serializing_if = "is_once",
        deserialize_with = "super::size::deserialize"
    )]
    pub count: usize,
    /// Makes decoding speculative. It never changes what may be generated, or how often.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draft: Option<Draft>,
    /// Asks for each output's text. Needs `vocabulary`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<Text>,
    /// Asks for each token's log-probability, and for those of this many of the best tokens at its step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logprobs: Option<usize>,
}

impl Generate {
    /// Plain greedy decoding.
    pub fn new(model: ScriptedModel, prompts: Vec<Vec<Token>>, max_new_tokens: usize) -> Self {
        Self {
            model,
            prompts,
            eos: Vec::new(),
            pad: None,
            max_new_tokens,
            min_new_tokens: 0,
            ignore_eos: false,
            processors: Vec::new(),
            constraint: None,
            row_constraints: Vec::new(),
            stop_sequences: Vec::new(),
            stop_strings: Vec::new(),
            vocabulary: None,
            random: None,
            count: 1,
            draft: None,
            text: None,
            logprobs: None,
        }
    }

    /// The constraint of one prompt.
    pub fn constraint_of(&self, prompt: usize) -> Option<&ConstraintSpec> {
        self.row_constraints.get(prompt).unwrap_or(&self.constraint).as_ref()
    }

    /// The draws set aside for each sequence: one a position, or two if speculative.
    #[doc(hidden)]
    pub fn draws_each(&self) -> usize {
        self.max_new_tokens * if self.draft.is_some() { 2 } else { 1 }
    }
}

/// A drafter, which proposes chains of tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Draft {
    /// Its logits. It proposes the best token of each raw row, even beyond EOS.
    pub model: ScriptedModel,
    /// The tokens in each chain.
    #[serde(deserialize_with = "super::size::deserialize")]
    pub length: usize,
}

impl Draft {
    /// A drafter of chains of `length` tokens.
    pub fn new(model: ScriptedModel, length: usize) -> Self {
        Self { model, length }
    }
}

/// How the text of an output is asked for. The default is the whole text, with no special token.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Text {
    /// The special tokens. One that is skipped adds no bytes, to the text or to a stop string.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub special: Vec<Token>,
    /// Whether they are kept. If absent, the choice `output.special_tokens` says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_special: Option<bool>,
    /// Asks for the text as a stream of chunks.
    #[serde(skip_serializing_if = "is_default")]
    pub stream: bool,
}

impl Text {
    /// The tokens that add no bytes under a profile.
    #[doc(hidden)]
    pub fn skipped(&self, profile: &Profile) -> &[Token] {
        let by_default = profile.output.special_tokens == SpecialTokens::Kept;
        if self.keep_special.unwrap_or(by_default) { &[] } else { &self.special }
    }
}
