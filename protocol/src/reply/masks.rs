//! Answers that hold bitmasks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One bit a token: token t is bit t % 32 of word t / 32.
pub type Mask = Vec<u32>;

/// The result of a draft-tree traversal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TreeAnswer {
    /// One row a node; null where the engine left it unwritten.
    pub masks: Vec<Option<Mask>>,
    /// The matcher's own mask after the call; null after EOS. Absent if the engine cannot show it.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub mask_after: Option<Option<Mask>>,
    /// The matcher's mask after each token of `then`; null after EOS or a token that it refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub masks_then: Option<Vec<Option<Mask>>>,
}

impl TreeAnswer {
    /// An answer that says nothing of the matcher's state.
    pub fn new(masks: Vec<Option<Mask>>) -> Self {
        Self { masks, ..Self::default() }
    }
}

/// Tells a null from an absent field.
fn present<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(field: D) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

/// The result of a matcher script.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MatcherAnswer {
    /// The mask before any call.
    pub mask: Mask,
    /// One for each call.
    pub steps: Vec<MatcherStep>,
    /// Under `fill`, the whole buffer after the last call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub buffer: Option<Vec<Vec<u32>>>,
}

impl MatcherAnswer {
    /// The first mask, and the outcome of each call.
    pub fn new(mask: Mask, steps: Vec<MatcherStep>) -> Self {
        Self { mask, steps, buffer: None }
    }
}

/// The outcome of one call to a matcher.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MatcherStep {
    /// For `accept`, how many tokens were accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<usize>,
    /// The mask after the call; null if the matcher says that it has ended.
    pub mask: Option<Mask>,
}

impl MatcherStep {
    /// What a call accepted, and the mask after it.
    pub fn new(accepted: Option<usize>, mask: Option<Mask>) -> Self {
        Self { accepted, mask }
    }
}
