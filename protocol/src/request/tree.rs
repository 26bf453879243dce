use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ConstraintSpec, Hex};
use crate::Token;

/// The grammar mask of every node of a speculative draft tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DraftTree {
    /// The number of tokens. A mask row has one bit for each.
    #[serde(deserialize_with = "super::size::deserialize")]
    pub vocab_size: usize,
    /// The ids that end a sequence.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub eos: Vec<Token>,
    /// The sequences that may be generated.
    pub constraint: ConstraintSpec,
    /// Each token's bytes, for text constraints.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vocabulary: Option<Vec<Hex>>,
    /// The tokens accepted before the tree, the root's included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prefix: Vec<Token>,
    /// Each node's first child, or -1. Node 0 is the root.
    pub next_token: Vec<i64>,
    /// Each node's next sibling, or -1.
    pub next_sibling: Vec<i64>,
    /// Each node's token. The root's is not consumed; one outside the vocabulary is not allowed.
    pub draft_tokens: Vec<i64>,
    /// Tokens to accept after the traversal, to show what state it left the matcher in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub then: Vec<Token>,
}

impl DraftTree {
    /// An empty tree with no EOS and no prefix.
    pub fn new(vocab_size: usize, constraint: ConstraintSpec) -> Self {
        Self {
            vocab_size,
            eos: Vec::new(),
            constraint,
            vocabulary: None,
            prefix: Vec::new(),
            next_token: Vec::new(),
            next_sibling: Vec::new(),
            draft_tokens: Vec::new(),
            then: Vec::new(),
        }
    }
}

/// The children of a node of a valid tree, in order.
pub fn children(next_token: &[i64], next_sibling: &[i64], node: usize) -> impl Iterator<Item = usize> {
    let index = |link: i64| usize::try_from(link).ok();
    std::iter::successors(index(next_token[node]), move |&child| index(next_sibling[child]))
}
