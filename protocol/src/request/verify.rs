use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ConstraintSpec, Hex, Processor, Random, ScriptedModel, children, is_once, once};
use crate::Token;

/// The acceptance of a batch of draft trees by a target model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Verify {
    /// The target's logits for every history.
    pub model: ScriptedModel,
    /// The batch. Trees may differ in size; none is empty.
    pub trees: Vec<VerifyTree>,
    /// The ids that end a sequence.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub eos: Vec<Token>,
    /// Applied in order to each node's row, after the constraint.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub processors: Vec<Processor>,
    /// One chain a tree, in place of `processors`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub row_processors: Vec<Vec<Processor>>,
    /// The sequences that may be generated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub constraint: Option<ConstraintSpec>,
    /// One constraint a tree, or null for none, in place of `constraint`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub row_constraints: Vec<Option<ConstraintSpec>>,
    /// Each token's bytes, for text constraints.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vocabulary: Option<Vec<Hex>>,
    /// The source of draws. Without it acceptance is greedy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub random: Option<Random>,
    /// How many times to verify each tree, independently.
    #[serde(
        default = "once",
        skip_serializing_if = "is_once",
        deserialize_with = "super::size::deserialize"
    )]
    pub count: usize,
}

impl Verify {
    /// Greedy acceptance with no constraint.
    pub fn new(model: ScriptedModel, trees: Vec<VerifyTree>) -> Self {
        let (eos, processors, row_processors) = Default::default();
        Self {
            model,
            trees,
            eos,
            processors,
            row_processors,
            constraint: None,
            row_constraints: Vec::new(),
            vocabulary: None,
            random: None,
            count: 1,
        }
    }

    /// The constraint of one tree.
    pub fn constraint_of(&self, tree: usize) -> Option<&ConstraintSpec> {
        self.row_constraints.get(tree).unwrap_or(&self.constraint).as_ref()
    }

    /// The chain of one tree.
    pub fn chain(&self, tree: usize) -> &[Processor] {
        self.row_processors.get(tree).unwrap_or(&self.processors)
    }
}

/// One sequence and its draft tree. The arrays are those of `draft_tree`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct VerifyTree {
    /// The prompt, which the constraint does not see. It is not empty.
    pub prompt: Vec<Token>,
    /// The tokens generated before the tree, the root's included. None is an EOS id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prefix: Vec<Token>,
    /// Each node's first child, or -1. Node 0 is the root.
    pub next_token: Vec<i64>,
    /// Each node's next sibling, or -1.
    pub next_sibling: Vec<i64>,
    /// Each node's token. The root's is not consumed; one outside the vocabulary is never accepted.
    pub draft_tokens: Vec<i64>,
    /// For each node but the root, the probabilities that its token was drawn with. If absent, each was certain.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub draft_probs: Vec<Vec<f64>>,
}

// No probability of a valid tree is NaN.
impl Eq for VerifyTree {}

impl VerifyTree {
    /// A tree directly after a prompt.
    pub fn new(
        prompt: Vec<Token>,
        next_token: Vec<i64>,
        next_sibling: Vec<i64>,
        draft_tokens: Vec<i64>,
    ) -> Self {
        Self { prompt, prefix: Vec::new(), next_token, next_sibling, draft_tokens, draft_probs: Vec::new() }
    }

    /// The nodes on the longest path from the root of a valid tree.
    #[doc(hidden)]
    pub fn levels(&self) -> usize {
        let below = |level: &Vec<usize>| {
            let next = level.iter().flat_map(|&node| children(&self.next_token, &self.next_sibling, node));
            Some(Vec::from_iter(next)).filter(|next| !next.is_empty())
        };
        std::iter::successors(Some(vec![0]), below).count()
    }

    /// The draws set aside for each verification of a valid tree: two a level.
    #[doc(hidden)]
    pub fn draws_each(&self) -> usize {
        2 * self.levels()
    }
}
