//! What a backend is asked. Each type is also its JSON form on the wire.
//!
//! Requests may gain fields, so build one with its `new` and then set what you need.

mod beam;
mod constraint;
mod model;
mod processor;
mod tree;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use beam::{BeamSearch, EarlyStopping};
pub use constraint::{ConstraintSpec, Hex};
pub use model::{Row, ScriptedModel, ScriptedRow};
pub use processor::Processor;
pub use tree::DraftTree;

/// One self-contained question. It never carries the expected answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "op", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Request {
    /// Who are you?
    Hello(Hello),
    /// A whole constrained beam search.
    BeamSearch(BeamSearch),
    /// The grammar mask of every node of a draft tree.
    DraftTree(DraftTree),
}

impl Request {
    /// The name of the operation on the wire.
    pub fn op(&self) -> &'static str {
        match self {
            Self::Hello(_) => "hello",
            Self::BeamSearch(_) => "beam_search",
            Self::DraftTree(_) => "draft_tree",
        }
    }
}

/// The first request of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Hello {
    /// The version of the protocol that the runner speaks.
    pub protocol: u32,
}

impl Default for Hello {
    fn default() -> Self {
        Self { protocol: crate::PROTOCOL }
    }
}
